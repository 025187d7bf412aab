## Shared by the subcommands

cli-error = error: { $error }
cli-warning = warning: { $warning }
cli-removed = Removed { $name }
cli-cannot-write-result = cannot write the result
cli-invalid-amount = give a number from 0 to 1000000, such as 2.50
cli-from-subagent = agent { $number }: { $text }

## The headings of the Chinese help. In English, clap writes its own.

cli-help-usage = Usage:{" "}
cli-help-commands = Commands:
cli-help-arguments = Arguments:
cli-help-options = Options:
cli-help-default = default: { $value }
cli-help-values = possible values: { $values }
cli-mistake-slip = did you mean `deepthink-tui { $arguments }`? To send these words as a prompt, put `--` before them.
cli-mistake-unknown-argument = unexpected argument `{ $argument }`
cli-mistake-unknown-subcommand = there is no subcommand `{ $name }`
cli-mistake-missing-subcommand = a subcommand is missing
cli-mistake-missing-arguments = required arguments are missing: { $arguments }
cli-mistake-missing-value = { $argument } needs a value
cli-mistake-invalid-value = `{ $value }` is no value for { $argument }
cli-mistake-repeated = { $argument } can be given only once
cli-mistake-conflict = { $argument } cannot be used with { $others }
cli-mistake-not-utf8 = an argument is not UTF-8
cli-mistake-other = wrong use of { $argument }
cli-mistake-expected-integer = give a whole number
cli-mistake-expected-number = give a number
cli-mistake-expected-date = give a date such as 2027-01-31
cli-mistake-expected-range = give a number from { $min } to { $max }
cli-mistake-suggestion = Did you mean `{ $name }`?
cli-mistake-see-help = For more, add --help.

## Starting a conversation

cli-resume-needs-id = --resume needs an id here; `deepthink-tui sessions list` shows them
cli-needs-terminal = the full screen needs a terminal; use -p PROMPT in a pipe or a script
cli-session-in-use = session { $session } is open in another instance; add --fork to go on in a copy of it
cli-goal-needs-commands = the goal is a command, and this role cannot run commands
cli-goal-holds-key = a goal is stored, so it cannot hold an API key
cli-to-continue = To continue: deepthink-tui --continue   (session { $session })

## Running without the screen

cli-needs-prompt = -p needs a prompt, as an argument or on standard input
cli-stdin-waiting = waiting for standard input; add </dev/null if there is none
cli-stdin-unreadable = cannot read standard input
cli-stdin-too-large = standard input is larger than { $limit }; save it to a file and name that
cli-stdin-binary = standard input is binary, not text
cli-agent-stopped = the agent stopped unexpectedly
cli-demo-model = demo model: replies are scripted and usage is simulated; run `deepthink-tui init` for a real one
cli-stopped = stopped: { $reason }
cli-stopped-interrupted = stopped: interrupted
cli-progress-rate-limited = waiting { $wait } for limits.requestsPerMinute
cli-progress-retry = retry { $attempt } of { $of } in { $wait }: { $cause }
cli-progress-context = context: { $change }
cli-progress-subagent = agent { $number } { $status }: { $task }
cli-progress-tool = { $status }: { $call }
cli-progress-denied = denied: { $call } (see --permission-mode)

## Trusting a folder

cli-trust-not-trusted = this folder is not trusted, so its { $files } had no effect, apart from deny and ask rules; pass --trust to use it
cli-trust-heading = { $folder } has settings of its own:
cli-trust-explanation = They decide what runs unasked, and where your code and your keys are sent. You will be asked again if they change.
cli-trust-question = Trust this folder?  y yes   n go on without them

## Questions on the terminal

cli-input-cancelled = cancelled; nothing was saved
cli-input-too-long = the answer is longer than 64 KB; nothing was saved
cli-input-ended = the input ended early; nothing was saved

## acp

cli-acp-cannot-open = cannot open { $folder }
cli-acp-editor = the editor
cli-acp-image = the image
cli-acp-yes = Yes
cli-acp-no = No
cli-acp-allow-rules = Allow { $rules } for this session
cli-acp-allow-command = Allow this for this session
cli-acp-question-done = Done: { $chosen }
cli-acp-question-type = Type an answer as my next message
cli-rpc-question-timed-out = the model's questions were declined, since no fill_form answered them within --question-timeout
cli-acp-asks = { $asker } asks, because { $reason }.
cli-acp-demo = This is the scripted demo model; `deepthink-tui init` sets up a real one.
cli-acp-retrying = That attempt failed, and is made again.

## cron

cli-cron-job-without-model = no model is set up here, so the job will use whichever its runner has
cli-cron-no-throwaway = a job outlives this run, so it cannot have --throwaway-container; use --permission-mode and allow rules
cli-throwaway-container = throwaway container: in auto mode nothing asks, not even sudo, and servers keep running after you quit
cli-cron-runner-without-model = no model is set up here; reminders need none, jobs that name one wait, and the others get the scripted demo
cli-cron-unknown-price = { $model } has no known price, so only limits.maxTokens bounds a run
cli-cron-no-such-job = this folder has no job { $id }
cli-cron-no-jobs = there is no job; `cron add` makes one
cli-cron-no-runs = nothing has run yet
cli-cron-running = Running the jobs of every folder until stopped.
cli-cron-job = job { $id }
cli-cron-job-facts = { $state }, { $schedule }; { $permissions }
cli-cron-next = next  { $times }
cli-cron-last = last  { $run }
cli-cron-job-is-elsewhere = this folder has no job { $id }, but another has; add { $options }
cli-inbox-empty = the inbox is empty
cli-inbox-nothing-unread = nothing is unread
cli-inbox-unread = { $heading } (unread)
cli-inbox-marked = Marked { $count } as read
cli-inbox-session = To go on from it, in { $folder }: deepthink-tui --resume { $session }

## doctor

cli-doctor-status-ok = ok
cli-doctor-status-warn = warn
cli-doctor-status-fail = FAIL
cli-doctor-name-settings = settings
cli-doctor-name-model = model
cli-doctor-name-connection = connection
cli-doctor-name-key = key
cli-doctor-name-tools = tools
cli-doctor-name-usage = usage
cli-doctor-name-window = window
cli-doctor-name-price = price
cli-doctor-name-terminal = terminal
cli-doctor-name-log = log
cli-doctor-remedy = To mend: { $remedy }
cli-doctor-fix-settings = mend that, or run `deepthink-tui init`
cli-doctor-see-settings-docs = see docs/settings.md
cli-doctor-no-model = none is set up, so only the demo runs
cli-doctor-no-model-remedy = run `deepthink-tui init`, or export a provider's key, such as DEEPSEEK_API_KEY
cli-doctor-model = { $model } at { $address }, by the { $api } API
cli-doctor-answered = answered in { $duration }
cli-doctor-no-answer = the server sent no answer in time
cli-doctor-key-accepted = accepted
cli-doctor-key-not-needed = none is needed
cli-doctor-tool-called = the model called the test tool
cli-doctor-tool-not-called = the model did not call the test tool
cli-doctor-tool-not-called-remedy = choose a model that can call tools; llama.cpp needs --jinja, and vLLM --enable-auto-tool-choice
cli-doctor-usage-reported = reported
cli-doctor-no-usage = the server reports none
cli-doctor-no-usage-remedy = none; costs will be estimates, marked ~
cli-doctor-window = { $tokens } tokens
cli-doctor-window-unknown = unknown, so 256k is assumed
cli-doctor-window-unknown-remedy = set `model.contextWindow`
cli-doctor-window-small = only { $tokens } tokens
cli-doctor-window-small-remedy = give the server more: OLLAMA_CONTEXT_LENGTH, llama.cpp's --ctx-size or vLLM's --max-model-len
cli-doctor-price = { $price } per million tokens in / out
cli-doctor-price-unknown = unknown, so no cost is shown and no cap holds
cli-doctor-price-unknown-remedy = set `model.price`, or try `deepthink-tui prices --refresh`
cli-doctor-fix-key = put a valid key for this address in { $variable } or `model.apiKey`
cli-doctor-fix-key-command = run the `apiKeyCommand` yourself, and see that it prints a valid key and nothing else
cli-doctor-other-region = refused here, but the other region, { $provider }, knows it
cli-doctor-fix-region = set `model.provider` to "{ $provider }"
cli-doctor-price-plan = none: a plan pays for it, so tokens are shown and no cost cap counts them
cli-doctor-retirement = its provider has set its retirement for { $date }
cli-doctor-retirement-remedy = choose another; `deepthink-tui prices` lists them
cli-doctor-fix-account = look at the account's balance and rate limits
cli-doctor-fix-tools = choose a model that can call tools
cli-doctor-fix-model = check `model.name`, `model.api`, and that `model.baseURL` ends as the service says, often in /v1
cli-doctor-fix-server = the trouble is at the server; try again later
cli-doctor-fix-connection = check that the server is up and `model.baseURL` is right; behind a proxy, set `network.proxy`
cli-doctor-no-terminal = the output is not one
cli-doctor-no-terminal-remedy = run this in a terminal; in a pipe, use -p
cli-doctor-term-unset = TERM is unset
cli-doctor-term-dumb = TERM is dumb
cli-doctor-term-remedy = export TERM=xterm-256color
cli-doctor-terminal-small = only { $columns }x{ $rows }
cli-doctor-terminal-small-remedy = make the window at least 80x24
cli-doctor-locale = the locale { $locale } is not UTF-8, so Chinese may show wrongly
cli-doctor-locale-remedy = export LANG=C.UTF-8
cli-doctor-colours = 256 colours are used
cli-doctor-colours-remedy = if it has more, export COLORTERM=truecolor
cli-doctor-log-on = on; the debug log is written to { $folder }
cli-doctor-log-off = off; DEEPTHINK_LOG=debug writes a debug log to { $folder }
cli-doctor-name-search = search
cli-doctor-search-on = on; web_search has a key, which was not tried
cli-doctor-search-off = off; with TAVILY_API_KEY or SERPER_API_KEY set, the model can search the web
cli-doctor-name-sandbox = sandbox
cli-doctor-sandbox-on = commands are confined by `{ $kind }`
cli-doctor-sandbox-off = off, as `sandbox.kind` says
cli-doctor-no-sandbox = none that `sandbox.kind` allows works on this system, so commands are not confined
cli-doctor-no-sandbox-remedy = permissions still apply; run code that you do not trust in a container

## init

cli-init-introduction = Set up a model. Enter takes the answer in brackets; Ctrl+C cancels.
cli-init-saved = Saved to { $file }. Start with: deepthink-tui
cli-init-provider = Provider
cli-init-custom-provider = any OpenAI-compatible address
cli-init-unknown-provider = give a number or a name from the list
cli-init-base-url = Base URL
cli-init-model = Model
cli-init-needs-model = give the model's name as the service spells it
cli-init-key-or-variable = API key, not shown [use ${ $variable }]:
cli-init-key-or-none = API key, not shown [none]:
cli-init-variable-unset = { $variable } is not set yet; export it before you start
cli-init-invalid-key = a key has no spaces and only ASCII characters; paste it again
cli-init-checking = checking the key with one small request
cli-init-two-currencies = costs are shown in { $default }; if the account is billed in { $other }, set `model.currency` to that
cli-init-price = Price
cli-init-price-unknown = unknown
cli-init-price-implied = It is in { $currency } unless you name another currency.
cli-init-currency = Currency, USD or CNY
cli-init-unknown-currency = give USD or CNY
cli-init-price-explanation = To see costs, give the price per million tokens as: input output [cached input] [USD or CNY]
cli-init-price-example = for example: 0.3 1.2 0.006 USD
cli-init-too-many-amounts = give at most three amounts

## mcp

cli-mcp-added = Added { $name }
cli-mcp-open-login = To log in, open { $url }
cli-mcp-logged-in = Logged in to { $name }
cli-mcp-no-servers = there are no servers; `mcp add` adds one
cli-mcp-invalid-pair = give a name, `{ $separator }` and a value
cli-mcp-not-own-server = your own settings have no server `{ $name }`; `mcp list` says where each is from
cli-mcp-invalid-arguments = the arguments are not a JSON object: { $error }
cli-mcp-tool-failed = the tool reported a failure
cli-mcp-server = { $name } ({ $file }): { $status }, { $detail }
cli-mcp-server-size = { $tools }, { $tokens } tokens

## memory

cli-memory-none = there are no memories yet
cli-memory-no-match = no memory matches
cli-memory-no-issues = nothing is wrong with the memories
cli-memory-dream-needs-model = a dream needs a real model; run `deepthink-tui init`

## package

cli-package-installed = Installed { $name } { $revision }
cli-package-updated = Updated { $name } { $revision }
cli-package-kept = Kept { $name } { $revision }
cli-package-none = no package is installed
cli-package-not-installed = no package `{ $name }` is installed
cli-package-contents = { $name } has { $contents }.
cli-package-skipped-file = { $path } is no file of the package itself, and is left out
cli-package-no-commands = It runs no command of its own.
cli-package-commands = With your rights, it would run or allow:
cli-package-question = Install it? y or n
cli-package-declined = nothing was installed
cli-package-needs-yes = nothing was installed; --yes agrees to these commands

## prices

cli-prices-refreshed = refreshed the prices of { $models }
cli-prices-heading = Input / output per million tokens, as of { $date }
cli-prices-bad-time = give a date such as 2027-01-01, or a time such as 2027-01-01T10:00+08:00
cli-prices-alias = the same as { $model }
cli-prices-as-of = as of { $date }
cli-prices-change = { $price } from { $date }
cli-prices-off-peak = off-peak at { $price }
cli-prices-retires = retires on { $date }
cli-prices-retired = retired on { $date }

## rag

cli-rag-invalid-fraction = give a number from 0 to 1
cli-rag-files-read = read { $count } files
cli-rag-skipped = skipped { $path }: { $reason }
cli-rag-vectors-missing = keywords can be searched, but vectors are missing
cli-rag-keywords-only = Searches use keywords only: { $reason }.
cli-rag-no-match = Nothing matches.
cli-rag-empty = The knowledge base is empty; `rag ingest PATH` fills it.
cli-rag-query-too-long = a query is longer than 1 MB
cli-rag-forgot = Forgot { $files }
cli-rag-download-stopped = it was stopped; run it again to go on
cli-rag-model-folder = The model is in { $folder }
cli-rag-downloading-model = Downloading { $model } ({ $size }) from { $hub }
cli-rag-downloading = downloading
cli-rag-embedding = making vectors

## sessions

cli-sessions-deleted = Deleted { $id }
cli-sessions-adopted = Brought over what was stored for { $folder }
cli-sessions-none-to-adopt = Nothing is stored for a folder that is gone
cli-sessions-branch-from = branch from { $entry }
cli-sessions-branch-from-start = branch from the start
cli-rewind-invalid-target = give an id from `sessions tree`, `start` or `undo`
cli-rewind-done = rewound to { $destination }
cli-rewind-dry-run = would rewind to { $destination }
cli-rewind-conflicts = nothing was changed, because of a conflict: you have edited { $paths } since; --force overwrites
cli-rewind-blocked = rewound, except that something else is in the way of { $paths }
cli-rewind-conflict-mark = (conflict)
cli-rewind-not-captured = not captured: { $path } ({ $reason })

## usage

cli-usage-skipped = skipped { $records } in { $folder }
cli-usage-by-day = day
cli-usage-by-model = model
cli-usage-by-session = session
cli-usage-by-agent = agent
cli-usage-by-purpose = purpose
cli-usage-by-folder = folder
cli-usage-by-request = request
cli-usage-requests = requests
cli-usage-input = input
cli-usage-cached = cached
cli-usage-written = written
cli-usage-output = output
cli-usage-thinking = thinking
cli-usage-cost = cost
cli-usage-cost-unknown = unknown
cli-usage-total = total
