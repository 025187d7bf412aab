## The header and the status line

ui-header-branch = branch { $position }/{ $count }
ui-demo-banner = DEMO  A scripted model with simulated usage. For a real one: /setup
ui-demo-banner-short = DEMO  Simulated usage. Real model: /setup
ui-status-plan = plan:
ui-status-knowledge = knowledge:
ui-status-goal = goal:
ui-status-images = images:
ui-status-job = job { $number } ({ $status }):
ui-status-job-ended = job { $number } has ended ({ $status }):
ui-status-more-queued = { $count } more waiting
ui-status-next-step = next step:
ui-status-afterwards = afterwards:
ui-status-pending = pending:
ui-status-ready = ready:
ui-status-ready-page = a page opens when you have finished typing or answering
ui-status-mode = { $mode } mode
ui-status-sandbox = sandbox
ui-status-inbox = /inbox { $count } unread
ui-status-no-sandbox = no sandbox
ui-status-context = ctx

## What a key does, shown after its name

ui-hint-approve-plan = carries it out, or say what to change
ui-hint-approve-clean = does so with only the plan in the context
ui-hint-drop = drop
ui-hint-edit = edit
ui-hint-to-latest = to the latest
ui-hint-stop = stop
ui-hint-stop-all = stop all
ui-hint-background = to the background
ui-hint-type = type into it
ui-hint-agents = agents
ui-hint-tools = tools
ui-hint-reasoning = reasoning
ui-hint-steer = steer
ui-hint-queue = queue
ui-hint-commands = commands
ui-hint-keys = keys
ui-hint-tree = tree
ui-hint-mode = mode
ui-hint-send = send
ui-hint-new-line = new line

## What an agent is doing

ui-activity-idle = idle
ui-activity-stopping = stopping
ui-activity-waiting-for-user = waiting for you
ui-activity-waiting-for-model = waiting for the model
ui-activity-subagents = { $agents } at work
ui-activity-rate-limited = at the rate limit
ui-activity-rate-limit-wait = { $seconds } s more (limits.requestsPerMinute)
ui-activity-checkpointing = saving a checkpoint
ui-activity-thinking = thinking
ui-activity-writing = writing
ui-activity-preparing-call = preparing { $tool }
ui-activity-retrying = retrying
ui-activity-retry-in = retry { $attempt } of { $max } in { $seconds } s
ui-activity-running-tool = running { $tool }
ui-activity-running-tools = running tools
ui-subagent-waiting = waiting
ui-subagent-to-review = { $files } to review

## The transcript and the composer

ui-chat-interrupted = Interrupted.
ui-chat-context-reduced = { $description }. /context shows it.
ui-chat-branch-summary = From the branch that you left:
    { $summary }
ui-chat-image = [image { $name }, { $width }x{ $height }]
ui-chat-folded-message = [{ $lines }, { $size } in all; click or /pager to read]
ui-chat-thought-for = thought for { $duration }
ui-composer-paste-placeholder = [paste { $number }: { $lines }, { $size }]

## The kind of a block, in the lists for searching and copying

ui-block-user = you
ui-block-answer = answer
ui-block-tool = tool
ui-block-reasoning = thought
ui-block-notice = notice
ui-block-code = code
ui-block-last-code = code block

## Notices for the notes that the model was sent

ui-note-loop = The model seems to be in a loop, and has been warned.
ui-note-stray-call = The model wrote a tool call as text, and is asked again.

## Tool calls. The tool log has four columns for a state.

ui-tool-log-queued = wait
ui-tool-log-asking = ask
ui-tool-log-running = run
ui-tool-log-ok = ok
ui-tool-log-failed = fail
ui-tool-log-denied = deny
ui-tool-log-cancelled = stop
ui-tool-needs-approval = needs approval
ui-tool-running = running
ui-tool-outcome-unknown = outcome unknown
ui-tool-whole-output = Whole output: { $path }
ui-tool-output-truncated = truncated; { $key } names the file that has more

## The approval dialog

ui-approval-question = Allow { $tool }?
ui-approval-asker = { $asker } asks
ui-approval-asker-and-others = { $asker } asks, { $others } waiting
ui-approval-reason = Because { $reason }.
ui-approval-reason-and-rules = Because { $reason }. Rule: { $rules }
ui-approval-rule-for-workspace = { $rule }, which is any file in this folder
ui-approval-scroll-position = rows { $rows }; PgUp and PgDn scroll
ui-approval-yes = yes
ui-approval-no = no
ui-approval-no-with-draft = no, with the draft as why
ui-approval-this-session = this session
ui-approval-always = always
ui-approval-give-reason = say why not
ui-approval-take-focus = answer this; your draft is kept
ui-approval-back = back
ui-approval-confirm-save-rule = save the rule for this folder
ui-approval-confirm-session-rule = allow the rule for this session
ui-approval-confirm-session-command = allow this exact command for this session
ui-approval-no-with-reason = no, with this reason
ui-approval-send-draft = send as a message
ui-approval-run-command = run your command
ui-question-title = Question
ui-question-title-of-several = Question { $number } of { $count }
ui-question-choose-any = choose any
ui-question-type = Type your answer
ui-question-type-own = Or type your own answer
ui-question-skip = Skip this question
ui-question-not-answered = not answered
ui-question-hint-next = next
ui-question-hint-skip = skip
ui-question-hint-tick = tick
ui-question-hint-move = move

## The side panel

ui-panel-cost = Cost
ui-panel-simulated = simulated
ui-panel-price-unknown = price unknown
# The name of a setting follows this.
ui-panel-set-price = set
ui-panel-turn = turn
ui-panel-today = today
ui-panel-of-limit = of { $limit }
ui-panel-speed = { $tokens } tok/s
ui-panel-tokens-in = in
ui-panel-tokens-cached = cached
ui-panel-tokens-out = out
ui-panel-tokens-written = written
ui-panel-tokens-reasoning = thinking
ui-panel-cache = cache
ui-panel-saved = saved
# These two are shown together, in different colours.
ui-panel-likely = likely
ui-panel-cold = cold
ui-panel-cold-in = cold in
ui-panel-warm-until = warm until
ui-panel-first-token = first token
ui-panel-first-token-short = first
ui-panel-last-miss = last miss
ui-panel-context = Context
ui-panel-context-system = system
ui-panel-context-chat = chat
ui-panel-context-tools = tools
ui-panel-agents = Agents
ui-panel-more-agents = and { $count } more
ui-panel-plan = Plan
ui-panel-plan-progress = { $done } of { $total }
ui-panel-jobs = Jobs
ui-panel-tools = Tools
ui-panel-no-calls = no calls yet

## Themes

ui-theme-unknown = there is no theme `{ $name }`; choose one of { $names }, or create { $path }
ui-theme-unknown-style = there is no style `{ $name }`{ $suggestion }
ui-theme-bad-colour = `{ $word }` is no colour; write one as #rrggbb
