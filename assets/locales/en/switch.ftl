## /switch and doctor

switch-help = What carries over from other agents, and what does not
switch-announcement = Found your set-up from { $agents }. { $key } shows what carries over, and can import this folder's conversations.
switch-title = From other agents
switch-looking = Looking…
switch-nothing-found = Nothing of Claude Code, Codex, pi, opencode or Gemini CLI was found, in your home or in this folder.
switch-read-in-place = Their files are read where they are, and never changed.
switch-other-reasons = each for its own reason
switch-hint-details = details
switch-hint-import = import this folder's conversations
switch-in-use = in use
switch-unused = unused
switch-kind-instructions = Instructions
switch-kind-rules = Permissions
switch-kind-hooks = Hooks
switch-kind-skills = Skills
switch-kind-commands = Commands
switch-kind-agents = Agents
switch-kind-servers = MCP servers
switch-kind-plugins = Plugins
switch-kind-marketplaces = Marketplaces
switch-kind-conversations = Conversations
switch-doctor-name = switch
switch-doctor-nothing = nothing of another agent's was found
switch-count-in-file = { $count } in { $file }
switch-doctor-in-use = { $kind } in use: { $names }
switch-doctor-unused = { $kind } unused: { $names } ({ $files }): { $reason }
switch-doctor-unused-without-files = { $kind } unused: { $names }: { $reason }

## Flags

switch-no-servers-key = { $file } has no object `mcpServers`
switch-strict-servers = --strict-mcp-config leaves it out
switch-rule-without-tool = { $flag }: no tool here is named { $tool }, so that rule covers nothing
switch-flag-not-for-jobs = a scheduled job cannot keep { $flag }
switch-limit-max-turns = Paused at the limit of { $steps } a turn (--max-turns).
switch-refused-unasked = { $reason }, which needs approval, and this run was started with dont-ask

## Servers and tmux

switch-server-instructions-left-out = The instructions of the MCP server { $name } are left out: the model's window has no room for them.
switch-tmux-failed = sent to the terminal's clipboard, but not to tmux's buffer
