# Why a call is allowed, asked about or denied. Each of these follows a word such as "because".
policy-plan-mode = plan mode changes nothing; present a plan instead
policy-plan-mode-asks = { $reason }, and plan mode asks before whatever may make changes
policy-read-only-agent = this agent can only read
policy-role-forbids = this role cannot do that
policy-not-in-allowlist = this agent's tools do not cover it
policy-leaves-sandbox = it runs outside the sandbox
policy-auto-mode = auto mode skips routine questions
policy-throwaway-allows = nothing asks in a throwaway container
policy-throwaway-refuses = { $reason }, which needs approval, and nothing asks in a throwaway container
policy-allowed-for-session = it was allowed for this session
policy-covered-by-rule = { $rule } covers it
policy-touches-no-file = it touches no file
policy-reads-network = it only reads from the network
policy-uses-database = it uses a database
policy-unknown-target = what it would touch is unknown

# Reasons about a file
policy-reads-inside = it reads in the working folder
policy-reads-outside = it reads outside the working folder
policy-writes-outside = it writes outside the working folder
policy-writes-protected = it writes in .git or to settings, which decide what runs
policy-isolated-agent = an isolated agent changes only its own copy
policy-changes-file = it changes a file
policy-mode-accepts-edits = this mode accepts edits
policy-app-data-closed = this program's own settings and data are closed to tools
policy-secrets-closed = keys, credentials and account files are closed to tools

# Reasons about a shell command or code
policy-runs-nothing = it runs nothing
policy-only-reads = it only reads
policy-runs-command = it runs a command
policy-runs-code = it runs code
policy-types-into = it types into `{ $command }`
policy-typed-as-command = a shell could read what it types, and then { $reason }
policy-types-into-restricted = it types into `{ $command }`, and { $reason }
policy-runs-download = it runs what it downloads
policy-runs-as-another-user = it runs as another user
policy-runs-unanalysable-code = it runs code that cannot be analysed
policy-partly-unanalysable = part of it cannot be analysed
policy-shell-not-analysed = it is not a plain command, and { $shell } cannot be analysed further
policy-too-complex = it is too large or too deeply nested to analyse
policy-sets-variable = it sets a variable that may change what runs
policy-opens-connection = it opens a connection
policy-uses-temporary-file = it uses a temporary file
policy-file-unknown-until-run = it names a file that is known only when it runs
policy-could-hide-rule = { $reason }, which could hide { $rule }
policy-arguments-could-match = its arguments could turn out to be { $rule }
policy-recursive-read-reaches-rule = it reads whole folders, which could reach { $rule }
policy-recursive-read-reaches-keys = it reads whole folders, which could reach keys
policy-never-fork-bomb = it would start processes without end, which is never allowed
policy-never-destroy-folder = it would wipe or ruin the root, a system or the home folder, which is never allowed
policy-never-overwrite-disk = it would overwrite a disk, which is never allowed

# Rules
policy-rule-description = the { $kind } rule { $rule } ({ $origin })
policy-rule-invalid = the rule `{ $rule }` cannot be used
policy-rule-missing-bracket = its closing bracket is missing
policy-rule-missing-tool = it does not begin with a tool, as in Bash(cargo test *) or Edit(src/**)
policy-rule-in-settings-file = that rule is in { $file }; change it there
policy-no-home-folder = there is no home folder
policy-saved-rules-not-json = { $path } is not valid JSON
policy-saved-rules-unknown-version = { $path } is of a version that this program does not know
policy-saved-rules-cannot-lock = cannot lock the saved rules
policy-rule-with-origin = { $rule } ({ $origin })
policy-allow-glob-ignored = the allow rule `{ $rule }` is ignored; there, `*` may only follow a server's name, as in mcp__github__*

# Other agents' rules
policy-peer-might-cover = { $rule } might cover it, and cannot be honoured: { $why }
policy-peer-mode-ban = { $key } in { $file } forbids running without questions
policy-peer-auto-mode-asks = { $ban }, so auto mode asks as ask mode does
policy-peer-arguments-could-match = its arguments could turn out to match { $rule }
policy-peer-warning = { $rule } cannot be honoured: { $why }. Whatever it might cover asks first
policy-peer-more-warnings = { $count ->
    [one] 1 more rule cannot be honoured; /permissions lists it
   *[other] { $count } more rules cannot be honoured; /permissions lists them
}
policy-peer-asks-instead = { $why }, so whatever it might cover asks
policy-peer-whole-file = a rule ({ $origin })
policy-peer-exceptions = Except: { $rules }
policy-peer-damaged = the file cannot be read ({ $error })
policy-peer-unknown-statement = line { $line } is not a plain rule, and Starlark is not run here
policy-peer-unknown-decision = its decision { $decision } is unknown
policy-peer-unknown-field = `{ $field }` is not supported
policy-peer-unknown-tool = the tool `{ $tool }` is unknown
policy-peer-unknown-pattern = its pattern cannot be checked here
policy-peer-unknown-shape = it is not written as a rule is
policy-peer-connections-unseen = where a command connects to cannot be seen
policy-peer-prohibitions = { $count ->
    [one] 1 deny or ask rule
   *[other] { $count } deny or ask rules
}
policy-peer-allows-not-adopted = only prohibitions carry over; this agent's allow rule allows nothing here
policy-peer-no-such-tool = there is no such tool here
policy-peer-not-trusted = the project is not trusted

# Paths
policy-path-empty = the path is empty
policy-path-impossible = that is not a possible path
policy-path-device = Windows takes { $path } for a device, not a file; use another name
policy-path-stream = { $path } has a colon in a name, which on Windows means a data stream; name the file itself
policy-path-unchecked = it names a network share or a device, which could lead to any file
policy-name-ambiguous = nothing is named { $name }, and several names look like it: { $names }
policy-link-loop = { $path } is a loop of links
