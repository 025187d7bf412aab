common-cause-separator = {": "}
common-sentence-separator = {" "}
common-and-more = { $shown } and { $count } more
common-did-you-mean = {" "}(did you mean `{ $name }`?)
common-placeholder = { $name }
common-dollars = USD
common-yuan = CNY
common-just-now = now
common-minutes-ago = { $count } min ago
common-hours-ago = { $count } h ago
common-days-ago = { $count } d ago
common-agents = { $count ->
    [one] 1 agent
   *[other] { $count } agents
}
common-calls = { $count ->
    [one] 1 call
   *[other] { $count } calls
}
common-files = { $count ->
    [one] 1 file
   *[other] { $count } files
}
common-hooks = { $count ->
    [one] 1 hook
   *[other] { $count } hooks
}
common-items = { $count ->
    [one] 1 item
   *[other] { $count } items
}
common-jobs = { $count ->
    [one] 1 job
   *[other] { $count } jobs
}
common-lines = { $count ->
    [one] 1 line
   *[other] { $count } lines
}
common-more-lines = { $count ->
    [one] 1 more line
   *[other] { $count } more lines
}
common-earlier-lines = { $count ->
    [one] 1 earlier line
   *[other] { $count } earlier lines
}
common-others = { $count ->
    [one] 1 other
   *[other] { $count } others
}
common-requests = { $count ->
    [one] 1 request
   *[other] { $count } requests
}
common-steps = { $count ->
    [one] 1 step
   *[other] { $count } steps
}
common-step = step { $number }
common-step-with-id = step { $number } (id { $id })
common-turns = { $count ->
    [one] 1 turn
   *[other] { $count } turns
}
common-conflicts = { $count ->
    [one] 1 conflict
   *[other] { $count } conflicts
}
common-folders = { $count ->
    [one] 1 folder
   *[other] { $count } folders
}
common-skills = { $count ->
    [one] 1 skill
   *[other] { $count } skills
}
common-commands = { $count ->
    [one] 1 command
   *[other] { $count } commands
}
common-servers = { $count ->
    [one] 1 server
   *[other] { $count } servers
}
common-themes = { $count ->
    [one] 1 theme
   *[other] { $count } themes
}
common-chunks = { $count ->
    [one] 1 chunk
   *[other] { $count } chunks
}
common-observations = { $count ->
    [one] 1 observation
   *[other] { $count } observations
}
common-tools = { $count ->
    [one] 1 tool
   *[other] { $count } tools
}
common-models = { $count ->
    [one] 1 model
   *[other] { $count } models
}
common-damaged-records = { $count ->
    [one] 1 damaged record
   *[other] { $count } damaged records
}
common-allow-rules = { $count ->
    [one] 1 allow rule
   *[other] { $count } allow rules
}

# The system's own words, which are English. Other languages choose theirs by the name of Rust's `io::ErrorKind`.
common-os-error = { $kind ->
   *[other] { $text }
}
