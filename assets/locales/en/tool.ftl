tool-unknown-in-flag = --tools: there is no tool `{ $name }`{ $hint }; the tools are { $tools }
tool-cannot-open = cannot open { $path }
tool-cannot-read = cannot read { $path }
tool-cannot-write = cannot write { $path }
tool-cannot-make = cannot make { $path }
tool-cannot-start-shell = cannot start a shell
tool-question-own = Or your own answer
tool-question-bad-fields = the values are an object with any of these fields: { $fields }
tool-question-bad-value = { $field } is a string or a list of strings
tool-job-stopped = stopped
tool-job-unknown = there is no job { $number }; jobs end with the program that started them
tool-job-has-ended = job { $number } has ended ({ $status })
tool-job-has-no-terminal = job { $number } takes no input, because it was started without `tty`
tool-job-input-too-large = nothing was typed, because a job can have at most { $size } of unread input
tool-job-none-in-foreground = no command is running that could go to the background

# Why a call is allowed, or needs approval.
tool-reason-cron-add = it will run unattended, with this session's mode and rules
tool-reason-cron-remind = it sets a reminder, which outlasts this session
tool-reason-cron-pause = it pauses a scheduled job
tool-reason-job = it only follows or stops a command that has been allowed
tool-reason-cron-change = it changes what runs unattended
tool-reason-external = what such a tool does cannot be seen from here
tool-reason-memory = it only uses the memories
tool-reason-rag = it only uses the knowledge base
tool-reason-rag-forget = it takes files out of the knowledge base
tool-reason-private-address = it is an address on this machine or its private network
tool-reason-proposal = its files decide

# Attaching an image.
tool-image-not-a-file = { $name } is not a file
tool-image-file-too-large = { $name } is larger than { $size }; scale it down
tool-image-too-large = { $name } is larger than { $size }
tool-image-unsupported = { $name } is not a PNG, JPEG, GIF or WebP image
tool-result-denied = Not run, permission denied: { $reason }.
tool-result-refused = the user said no
tool-result-nobody-to-ask = { $reason }, which needs approval, and nobody is there to give it in a headless run
tool-result-cancelled = Cancelled by the user before it ran.
tool-result-error = Error: { $error }
tool-result-command-cancelled = Cancelled by the user; the command was ended.
tool-result-command-failed = Failed with { $status }.
tool-result-command-timed-out = Timed out after { $duration }.
tool-result-no-output = No output. Standard input was empty.
tool-image-too-many-pixels = { $name } is more than { $pixels } pixels on a side; scale it down

# Reviewing the changes that an isolated agent proposes.
tool-agent-still-running = agent { $number } is still at work
tool-agent-cut-off = agent { $number } was cut off; follow it up to get its changes
tool-agent-no-proposal = agent { $number } has no changes waiting
tool-proposal-damaged = its record is damaged
tool-proposal-gone = its changes are no longer in { $path }
tool-proposal-conflicts = nothing was applied, because these have changed since the copy was made:
    { $conflicts }
tool-proposal-applied = Applied the changes of agent { $number }: { $paths }.
tool-proposal-discarded = Discarded the changes of agent { $number }.
tool-conflict-path-in-the-way = a folder or a link is in its way, so it is left out
tool-conflict-cannot-merge = it cannot be merged; forcing takes the agent's side
tool-diff-binary = binary, or too large to show
tool-diff-same-text = no change to its text
tool-note-job-ended = Job { $number } has ended ({ $status }).
