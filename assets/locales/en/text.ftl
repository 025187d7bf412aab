text-bytes = { $count } bytes

# Front matter
text-front-matter-unclosed = line { $line }: the front matter has no closing ---
text-front-matter-misplaced-limit = line { $line }: a limit needs a line of its own, as `key: value` with no space before it
text-front-matter-expected-key = line { $line }: expected `key: value` in the front matter
text-front-matter-not-a-flag = line { $line }: `{ $key }` is neither true nor false
text-front-matter-open-bracket = line { $line }: `{ $key }` has a bracket that is not closed
text-front-matter-invalid-yaml = line { $line }: `{ $key }` is not valid YAML
text-front-matter-unquoted-star = line { $line }: under `{ $key }`, a name that begins with `*` needs quotes, as in `"*"`

# Child processes and threads
text-exit-code = exit code { $code }
text-exit-signal = signal { $signal }
text-command-empty = the command is empty
text-command-too-long = a command for { $shell } has at most { $limit } characters; put it in a file
text-command-of-several-lines = cmd takes a command of one line; join the lines with &&, or put them in a file
text-no-shell = neither Git Bash, PowerShell nor cmd was found; set DEEPTHINK_SHELL to the path of one
text-unknown-shell = DEEPTHINK_SHELL is { $shell }, which is not a Git Bash, PowerShell or cmd that is installed here
text-link-needs-privilege = Windows makes a link only in Developer Mode or for an administrator
text-file-in-use = another program has the file open; close it there and try again
text-child-without-pipes = the child has no pipes
text-child-without-id = the child has no process id
text-git-cannot-run = cannot run git
text-git-failed = git failed: { $error }
text-git-timed-out = git did not finish within { $seconds } s
text-git-filter-name = git was not run, because the filter { $key } in its settings cannot be turned off
text-sandbox-refused = the kernel refused to make a sandbox
text-seatbelt-failed = the Seatbelt sandbox failed its check, so commands are not confined
text-seatbelt-let-through = it let a forbidden write through
text-seatbelt-blocked = it blocked a write that it should allow
text-seatbelt-too-slow = it did not answer in time
text-tool-crashed = the tool crashed: { $error }
