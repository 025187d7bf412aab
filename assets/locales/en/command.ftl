# What each command does, for the help, the menu and the palette.
command-help-send = Send; during a turn, steer its next step
command-help-tab = Complete a command; during a turn, queue for after it
command-help-newline = New line
command-help-stop = Stop the turn, or close what is open
command-help-clear = Clear the draft, else stop the turn; twice to quit
command-help-page-up = Scroll up
command-help-page-down = Scroll down
command-help-to-start = Go to the start
command-help-to-end = Go to the end and follow it
command-help-previous-turn = Go to your previous message
command-help-next-turn = Go to your next message
command-help-repaint = Repaint the screen
command-help-suspend = Suspend
command-help-help = Keys and commands
command-help-new = Start a new session
command-help-tree = Walk the session's tree, and rewind chat and files
command-help-rewind = Go to a step, to the start, or undo the last rewind
command-help-retry = Run the last turn again, on a new branch
command-help-prev = Switch to the previous branch
command-help-next = Switch to the next branch
command-help-diff = Review the changes: comment, revert a hunk
command-help-blame = Which step wrote each line of a file, and why
command-help-bisect = Find the first step after which a command fails
command-help-fork = Go on with this branch in a new session
command-help-sessions = Open, search, rename, export or delete sessions
command-help-rename = Give this session a title
command-help-export = Save as Markdown, or by the extension as HTML or ATIF
command-help-import = Import conversations from Claude Code, Codex, pi or opencode
command-help-model = Switch the model, on any provider
command-help-setup = Set up a provider, a key and a model
command-help-effort = How hard the model thinks
command-help-image = Attach an image to the next message; alone, drop it
command-help-context = What the next request holds; pin, drop, sum up
command-help-compact = Sum up the conversation now
command-help-btw = Ask something that stays out of the history
command-help-goal = Go on until this holds, or until $ COMMAND succeeds
command-help-cost = Charts by request, agent, model and day
command-help-prices = Fetch the latest list prices
command-help-mode = Ask, accept-edits or plan in turn; auto by name
command-help-approve = Carry out the plan, with edits accepted; clean keeps only the plan
command-help-permissions = Edit the rules, or explain what a call would get
command-help-hooks = The hooks in force, and their latest runs
command-help-agents = Watch, steer or cancel subagents, and see past ones
command-help-board = The findings and tasks that the agents share
command-help-memory = Browse, add, edit and import memories
command-help-dream = Have the model merge and prune the memories
command-help-rag = The knowledge base; also ingest [--personal] PATH, forget PATH, stop
command-help-mcp = MCP servers: state, error output, weight; restart one
command-help-skills = Skills, commands and agents; reload them, or make one
command-help-plugins = Turn plugins on and off
command-help-marketplace = Find and install plugins
command-help-cron = Scheduled jobs; or add one: every 30m PROMPT
command-help-later = Hold work until the model's price is off-peak
command-help-inbox = Results of scheduled jobs, and reminders
command-help-tools = The tool log, with each call's output
command-help-panel = Cost, context and agents, for a narrow window
command-help-jobs = Background jobs
command-help-bg = Send the running command to the background
command-help-terminal = Type into a command's terminal
command-help-reasoning = Show or fold the model's reasoning
command-help-copy = Copy the last code block, or else the last answer
command-help-clip = Choose a message or a code block to copy
command-help-find = Search the transcript
command-help-pager = Read the transcript in your pager
command-help-palette = Find a command by what it does
command-help-history = Search what you have sent before
command-help-editor = Edit the draft in your editor
command-help-shell = Run a command yourself; ! for short
command-help-theme = Choose the colours, with a preview
command-help-mouse = Release the mouse to the terminal, or take it back
command-help-quit = Quit

# What commands answer.
command-takes-no-argument = { $command } takes nothing after it. Start with a space to send it as text.
command-unknown = No such command{ $hint }. Start with a space to send it as text.
command-confirm-shell = Enter runs this in the shell. Start with a space to send it as text.
command-again-to-quit = { $key } again to quit
command-goal-missing = Give a goal: /goal the page loads, or /goal $ cargo test
command-later-missing = give a prompt to hold until the price is off-peak: /later review the tests
command-effort-fixed = The thinking of { $model } cannot be adjusted
command-effort-levels = The effort is { $current }. /effort takes { $levels } or default.
command-mode-unknown = The modes are ask, accept-edits, plan and auto
command-no-plan = There is no plan to approve; { $key } leads to plan mode
command-approve-usage = /approve takes clean or nothing
command-rewind-bad-step = Give a step's number from the tree, start or undo
command-copied = Sent it to the clipboard
command-copied-latest = Sent the { $kind } to the clipboard
command-nothing-to-copy = There is no answer to copy yet
command-mouse-captured = The wheel scrolls again
command-mouse-released = Mouse released: select as usual; { $key } takes it back
command-theme-saved = The theme is saved
command-paste-too-large = Not pasted: a draft holds { $size } in { $lines } lines. Save it to a file and name that.
command-edited-draft-too-large = the edited text is too large for a draft, and is kept in { $path }
command-external-program-failed = `{ $program }` failed, so nothing has changed; { $variable } names another

# The offer to stop the turn, for a command that cannot run beside it.
command-stop-title = Stop the turn?
command-stop-yes = stop it and go on
command-stop-no = leave it running
command-stop-for-rewind = A rewind has to stop what is running first. The steps so far stay in the tree.
command-stop-for-leaving = Leaving this session stops what is running.
command-stop-ended = Nothing is running any more. Press y to go on.
command-stop-tasks = This would be stopped: { $tasks }.
command-stop-jobs = { $count ->
    [one] This background job would end:
   *[other] These background jobs would end:
}
command-stop-waiting-messages = { $count ->
    [one] The waiting message returns to the draft.
   *[other] The waiting messages return to the draft.
}

# The titles of pickers.
command-history-title = History
command-palette-title = Commands
command-clip-title = Copy
command-find-title = In the transcript

# Faults in the `keys` setting.
command-keys-not-object = `keys` is not an object, such as {"{"}"tree": "F4"{"}"}
command-keys-entry-ignored = `keys.{ $name }` is left out: { $error }
command-keys-unknown-action = there is no such action{ $hint }
command-keys-not-text = a key is text in quotes
command-keys-esc-reserved = Esc always stops
command-keys-bad-key = `{ $key }` is no key such as Ctrl+B, Alt+Up or F4

# The composer, and the frame of a dialog.
command-placeholder = Ask, or describe a change
command-placeholder-approval = Answer above, or Tab to say why not
command-placeholder-reason = Say why not, or what to do instead
command-placeholder-question = Answer above, or Tab to type a message or a command
command-placeholder-steer = Type to steer
command-placeholder-resume = Press Enter to go on, or type a message
command-placeholder-job-news = Press Enter to tell the model and go on, or type a message
command-no-terminal = No running command has a terminal.
command-hint-cancel = cancel
command-hint-close = close
command-question-behind = a question waits behind this view

# An empty chat. The demo model has to understand the prompts of the tour.
command-welcome = Ask about this project or describe a change. Esc stops a turn at once, and ? lists the keys.
command-welcome-demo = In this demo a script plays the model. The loop and the tools are real. Type:
command-tour-cache-prompt = test cache
command-tour-cache = Watch the cost, and what a cache miss adds; then /cost
command-tour-subagents-prompt = compare Hono, Fastify and Express
command-tour-subagents = Three subagents at once; { $key } follows them
command-tour-rewind-prompt = test rewind
command-tour-rewind = Two edits; { $key } walks back through them, files and all
command-tour-help-prompt = help
command-tour-help = All that the demo can do
command-tour-setup = Choose a real model and give its key

# Notices, notifications and failures of the screen.
command-subagent-warning = agent { $number }: { $warning }
command-cache-restarts = The prompt cache starts again here: { $cause }.
command-cache-restarts-on-model = The prompt cache starts again here: on { $model }.
command-notify-question = a question is waiting
command-notify-turn-ended = the turn has ended
command-notify-job-ended = a background job has ended
command-terminal-unavailable = cannot take over the terminal
command-worker-stopped = the agent stopped unexpectedly; --continue reopens the session
