# Settings files
config-and-separator = {" and "}
config-comma-separator = {", "}
config-bad-json = { $file }: { $error }; mend the JSON there
config-bad-json-before-update = { $file }: { $error }; mend the JSON there first
config-not-an-object = { $file }: settings must be an object, such as {"{"}"model": {"{"}"name": "..."{"}}"}
config-unknown-key = { $file }: unknown key `{ $key }` is ignored{ $hint }
config-unset-variable = { $file }: `{ $key }` uses { $reference }, which is not set; export it
config-merge-failed = the settings do not fit together
config-bad-value = { $file }: `{ $key }` has a value that cannot be used; set it to { $expected }
config-expected-object = an object, such as {"{"}"{ $key }": ...{"}"}
config-expected-objects = an object of objects, such as {"{"}"name": {"{...}}"}
config-expected-text = text in quotes
config-expected-one-of = one of { $names }
config-expected-integer = a whole number from { $min } to { $max }
config-expected-number = a number from { $min } to { $max }
config-expected-bool = true or false
config-expected-base-url = an address such as "https://api.example.com/v1"
config-expected-proxy = an address such as "http://127.0.0.1:7890"
config-expected-time-zone = a zone such as "Asia/Shanghai"
config-expected-period = days, hours or both, such as "Mon-Fri 18:00-09:00", or a date
config-expected-date = a date such as "2027-01-01", or a time such as "2027-01-01T08:00:00Z"
config-unusable-value = { $file }: `{ $key }` cannot be used: { $problem }
config-bad-header-name = a header's name has only ASCII letters, digits and signs such as `-`, and no space or colon
config-bad-header-value = the value of `{ $name }` must be one line of text, in ASCII
config-reserved-request-part = `{ $name }` is set by the program; remove it

# Models and prices
config-unknown-provider = `model.provider` has a value that cannot be used; set it to one of { $names }
config-model-id-without-provider = `models.{ $name }` names no provider; write it as PROVIDER/NAME, such as custom/{ $name }
config-price-incomplete = `{ $section }.price` needs { $missing }; prices are per million tokens
config-price-tier-keys = `above`, `input` and `output` in each of its `tiers`
config-price-change-keys = `from`, `input` and `output` in each of its `changes`
config-no-such-price-list = { $provider } bills in { $billed }, so it has no prices in { $currency }; remove `currency`, or give a `price`
config-own-address-needed = this provider has no shared address; set `model.baseURL` to yours, as in { $template }
config-setup-unknown-provider = a set-up names a preset, or `custom`
config-setup-address-mismatch = a set-up gives an address if, and only if, its provider has none of its own
config-key-unencrypted = the API key travels unencrypted, because the model's address begins with http://
config-throwaway-ignores-sandbox = --throwaway-container uses no sandbox, so `sandbox.kind` and `sandbox.network` are not in force
config-key-names-model = `{ $key }` names { $name }
config-embedding-unusable = `rag.embedding` cannot be used
config-no-effort-switch = { $model } has no thinking effort `{ $effort }`; it has no such switch
config-unsupported-effort = { $model } has no thinking effort `{ $effort }`; it has { $supported }
config-bad-address = an address begins with https:// or http://, as in https://api.example.com/v1
config-bad-base-url-variable = DEEPTHINK_BASE_URL cannot be used
config-model-name-empty = a model needs a name
config-name-without-provider = `{ $name }` names no provider; use PROVIDER/NAME, or /setup
config-or-run-init = { $problem } or run `deepthink-tui init`
config-no-model-named = no model is named; set `model.name` or DEEPTHINK_MODEL, or run `deepthink-tui init`
config-no-service = a model is set but not its service; set `model.provider`, `model.baseURL` or DEEPTHINK_BASE_URL, or run `deepthink-tui init`
config-no-api-key = no API key; export { $variable }, set `model.apiKey`, or run `deepthink-tui init`
config-malformed-api-key = the API key has a space, a line break or a non-ASCII character in it; copy it again
config-unsupported-cache-mode = `model.cache` names a mode that the { $api } API lacks; remove it
config-catalogue-unused = { $file } is not used: { $error }; refresh the prices
config-catalogue-newer-format = it is of a newer format

# Rules and hooks
config-rules-not-in-force = { $error }; its rules and hooks are not in force
config-rule-not-text = { $file }: a rule is text, such as "Bash(ls *)", so { $rule } is ignored
config-permissions-not-an-object = { $file }: `permissions` is ignored; write it as {"{"}"deny": [...]{"}"}
config-unknown-hook-event = { $file }: there is no event `{ $event }` here, so its hooks never run
config-hook-left-out = { $file }: a hook of { $event } is left out: { $error }
config-unsupported-hook-type = its type is `{ $kind }`, and only `command` is supported
config-bad-hook-timeout = `timeout` is in seconds

# MCP servers
config-servers-not-an-object = { $file }: the servers are not an object, such as {"{"}"name": {"{"}"command": ...{"}}"}
config-server-left-out = { $file }: line { $line }: the server { $name } is left out: { $error }
config-server-switched-off = it is switched off where it is defined
config-server-unset-variable = { $file }: the server { $name } uses { $reference }, which is not set
config-unsupported-transport = the { $kind } transport is not supported; most servers also speak streamable HTTP, at /mcp
config-server-without-transport = it has neither `command` nor `url`
config-bad-access = `access` is `{ $access }`, not read, network, db or exec

# What a project asks to be trusted with
config-trust-invalid-json = (not valid JSON)
config-trust-hook = at { $event } runs { $command }
config-trust-allow-rule = allows { $rule }
config-trust-runs-commands = { $file } runs or allows commands
config-trust-server = the server { $name } is { $target }
config-trust-server-value = with { $name } = { $value }
config-agent = agent
config-skill = skill
config-command = command
config-agents = agents
config-skills = skills
config-commands = commands
config-plugins = plugins
config-plugin-switches = plugin switches
config-trust-enables-plugin = switches on the plugin { $name }

# Files and folders
config-no-current-folder = cannot open the current folder
config-no-home-folder = no home folder; set DEEPTHINK_HOME
config-cannot-read = cannot read { $path }
config-cannot-write = cannot write { $path }
config-cannot-lock = cannot lock { $path }
config-lock-held = another instance is holding it
config-file-too-large = it is larger than { $size }
config-file-unreadable = it cannot be read
config-broken-link = it is a link that leads nowhere
