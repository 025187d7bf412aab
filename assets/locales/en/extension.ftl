extension-more-problems = { $count } more are in /skills, /mcp and /plugins
extension-switched-off-by = it is switched off by `{ $key }` in { $file }
extension-switch-damaged = { $file } may switch it off, and cannot be read
extension-switch-unknown = { $file }: { $entry } in `deniedMcpServers` names no server; give it a serverName, serverCommand or serverUrl
extension-switch-unknown-for-skill = { $file }: `skillOverrides` has an unknown value for { $name }, so only you can start it
extension-server-name-taken = another server has the same name
extension-hooks-not-read = only hooks in Claude Code's settings, in plugins and in our own files are run
extension-clause-separator = {"; "}
extension-line = line { $number }
extension-cannot-run = cannot run { $program }
extension-tool-timed-out = it took more than { $time }
extension-path-leads-out = its path `{ $path }` leads out of its folder

# Agents.
extension-no-such-agent = there is no agent `{ $name }`{ $hint }
extension-agent-left-out = { $path }: { $cause }; the agent is left out
extension-agent-empty = it is empty
extension-agent-bad-max-turns = `maxTurns` is not a whole number
extension-agent-bad-permission = its `permission` cannot be read
extension-agent-bad-hooks = line { $line }: `hooks` has to list events, such as `PreToolUse`
extension-agent-unusable-guard = it would run without one of its `PreToolUse` hooks
extension-agent-plugin-hooks = { $path }: a plugin's agent gets no hooks, so it runs without them
extension-agent-missing-skill = { $path }: there is no skill `{ $name }`, so the agent starts without it
extension-agent-skill-off = { $path }: the agent starts without the skill `{ $name }`: { $why }
extension-agent-manual-skill = { $path }: only you can start the skill `{ $name }`, so the agent starts without it
extension-agent-unsupported-key = its `{ $key }` has no effect here
extension-agent-remote = remote agents are not supported
extension-agent-policy = its `policy` is not supported

# Skills and commands.
extension-command-no-prompt = it has no `prompt`
extension-command-open-block = a `{ $opening }` in its `prompt` is never closed
extension-skill-not-preloaded = the agent starts without the skill { $name }: { $reason }
extension-kind-skill = skill
extension-kind-command = command
extension-skill-name-taken = { $path }: line 1: another has the name { $name }; this { $kind } is left out
extension-skill-left-out = { $path }: { $cause }; the { $kind } is left out
extension-skill-empty = line 1: it is empty
extension-skill-bad-name = a skill's name is letters, digits and hyphens, such as release-notes
extension-skill-exists = { $path } is already there

# Plugins.
extension-plugin-left-out = { $path }: { $cause }; the plugin is left out
extension-plugin-no-folder = its folder is not there
extension-plugin-named = the plugin { $name }
extension-plugin-warning = the plugin { $name }: { $warning }
extension-plugin-bad-name = its name `{ $name }` is not letters, digits and hyphens
extension-plugin-javascript = its JavaScript extensions need their own host, and are not loaded
extension-plugin-missing-path = { $file } names { $path }, which is not there
extension-plugin-unsupported-key = its `{ $key }` are not supported
extension-plugin-tool-number = { $file }: tool { $number }
extension-plugin-tool-no-name = it has no `name`
extension-plugin-tool-no-command = it has no `command`

# What a plugin would run or allow.
extension-runs-hook = at { $event }: { $command }
extension-runs-server = as the server { $name }: { $command }
extension-runs-tool = as the tool { $name }: { $command }
extension-prompt-allows = in { $name }: allows { $rules }
extension-prompt-hooks = in { $name }: hooks { $hooks }
extension-prompt-runs = in { $name }: runs { $command }

# Installing a package.
extension-package-list-damaged = { $path } is damaged
extension-sample-damaged = { $path } is damaged; delete it to get a new sample
extension-package-list-newer = { $path } is from a newer deepthink-tui
extension-package-npm = npm packages are not fetched; give the package's git address or its folder
extension-package-unnamed = the package's folder has no name
extension-package-empty = it has no tool, skill, command, agent, hook, server or theme to load
extension-package-name-taken = another plugin has the name { $name }; remove that first
extension-package-not-installed = no package `{ $name }` is installed
extension-package-bad-source = `{ $source }` is neither a folder nor a git address
extension-package-no-git = cannot run git
extension-package-git-failed = git says: { $output }
extension-package-choose-plugin = choose one of its plugins with --plugin: { $names }
extension-package-no-folder = it has no folder { $path }
extension-package-too-large = a package has at most { $count } files and { $size }

# Other agents' extensions that are not loaded.
extension-folder-not-loaded = { $path }: not loaded; { $hint }
extension-key-not-loaded = { $file }: `{ $key }` is not loaded; { $hint }
extension-hint-start-in-root = start in the repository's root
extension-hint-gemini-extensions = copy their skills, agents and commands to ~/.gemini, and their servers to its settings
extension-hint-hooks = only hooks in Claude Code's format run
extension-hint-scripts = JavaScript extensions need their own host
extension-hint-markdown-files = save each as a Markdown file
extension-hint-package-install = `package install` takes each one's folder or git address

# Why another agent's skill, command, agent or plugin is not in use.
extension-unused-not-trusted = the project is not trusted
extension-unused-name-taken = another has the name { $name }
extension-unused-switched-off = it is switched off
extension-unused-not-a-subagent = it is disabled, or is not a subagent
extension-unused-other-project = it is installed for another project
extension-unused-plugin-off = you switched it off here; /plugins switches it on
extension-unused-plugin-off-by-default = its manifest has `defaultEnabled: false`; /plugins switches it on
extension-skill-plugin-off = its plugin { $name } is switched off
extension-unused-inline-settings = only rules and switches are read from a variable; put it in a file

# MCP servers.
extension-status-starting = starting
extension-status-ready = ready
extension-status-failed = failed
extension-status-needs-login = needs login
extension-status-ended = ended
extension-no-such-server = there is no server `{ $name }`{ $hint }
extension-server-removed = its server has been removed
extension-server-waiting = it has not answered for { $time }
extension-server-how-to-log-in = run `deepthink-tui mcp login { $name }`, or press l in /mcp
extension-server-no-answer = it did not answer in { $time }
extension-server-no-tool-list = it did not list its tools in { $time }
extension-server-exited = it ended
extension-server-exited-with = it ended with { $status }
extension-server-sent-page = { $status }, with a web page in place of an answer; check the server's address
extension-server-bad-header = its header { $name } has a character that cannot be sent
extension-server-bad-url = its `url` is not an http or https address
extension-server-no-command = it has no command
extension-server-not-running = the server { $name } is not running: { $cause }
extension-server-failed = the server { $name } failed: { $cause }
extension-server-stalled = the server { $name } showed no progress for { $time } (its `timeout`)
extension-login-needs-url = only a server with a `url` has a login
extension-login-cannot-begin = the login cannot begin
extension-login-timed-out = nobody logged in within ten minutes
extension-login-failed = the login failed

# The English of a built-in skill, agent or plugin is in its own file. Other languages choose theirs by its name.
extension-built-in-description = { $name ->
   *[other] { $description }
}
