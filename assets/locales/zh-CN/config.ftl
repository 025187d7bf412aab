# Settings files
config-and-separator = {" 和 "}
config-comma-separator = 、
config-bad-json = { $file }：{ $error }；请修正该处的 JSON
config-bad-json-before-update = { $file }：{ $error }；请先修正该处的 JSON
config-not-an-object = { $file }：设置必须是对象，例如 {"{"}"model": {"{"}"name": "..."{"}}"}
config-unknown-key = { $file }：已忽略未知的键 `{ $key }`{ $hint }
config-unset-variable = { $file }：`{ $key }` 用到的 { $reference } 未设置；请先 export
config-merge-failed = 各项设置互不相容
config-bad-value = { $file }：`{ $key }` 的值无效；应为：{ $expected }
config-expected-object = 对象，例如 {"{"}"{ $key }": ...{"}"}
config-expected-objects = 由对象组成的对象，例如 {"{"}"name": {"{...}}"}
config-expected-text = 带引号的文本
config-expected-one-of = { $names } 之一
config-expected-integer = { $min } 到 { $max } 之间的整数
config-expected-number = { $min } 到 { $max } 之间的数
config-expected-bool = true 或 false
config-expected-base-url = 地址，例如 "https://api.example.com/v1"
config-expected-proxy = 地址，例如 "http://127.0.0.1:7890"
config-expected-time-zone = 时区，例如 "Asia/Shanghai"
config-expected-period = 星期、时段或两者（例如 "Mon-Fri 18:00-09:00"），或一个日期
config-expected-date = 日期（如 "2027-01-01"）或时刻（如 "2027-01-01T08:00:00Z"）
config-unusable-value = { $file }：`{ $key }` 无法使用：{ $problem }
config-bad-header-name = 请求头的名称只能含 ASCII 字母、数字和 `-` 等符号，不能有空格或冒号
config-bad-header-value = `{ $name }` 的值必须是单行文本，且只含 ASCII 字符
config-reserved-request-part = `{ $name }` 由程序设置；请删除它

# Models and prices
config-unknown-provider = `model.provider` 的值无效；应为 { $names } 之一
config-model-id-without-provider = `models.{ $name }` 未指定服务商；请写成“服务商/名称”，例如 custom/{ $name }
config-price-incomplete = `{ $section }.price` 缺少 { $missing }；价格按每百万 token 计
config-price-tier-keys = `tiers` 各档的 `above`、`input` 和 `output`
config-price-change-keys = 每个 `changes` 项中的 `from`、`input` 和 `output`
config-no-such-price-list = { $provider } 以 { $billed } 计费，没有 { $currency } 价目；请删除 `currency`，或自行给出 `price`
config-own-address-needed = 此服务商没有公共地址；请把 `model.baseURL` 设为你自己的地址，形如 { $template }
config-setup-unknown-provider = 配置时须指明预设的服务商或 `custom`
config-setup-address-mismatch = 当且仅当服务商没有自己的地址时，配置才需给出地址
config-key-unencrypted = 模型地址以 http:// 开头，API 密钥将以明文传输
config-throwaway-ignores-sandbox = --throwaway-container 不使用沙箱，因此 `sandbox.kind` 和 `sandbox.network` 不生效
config-key-names-model = `{ $key }` 指定了 { $name }
config-embedding-unusable = `rag.embedding` 无法使用
config-no-effort-switch = { $model } 不支持思考强度 `{ $effort }`；它的思考强度不可调
config-unsupported-effort = { $model } 不支持思考强度 `{ $effort }`；可选 { $supported }
config-bad-address = 地址须以 https:// 或 http:// 开头，例如 https://api.example.com/v1
config-bad-base-url-variable = DEEPTHINK_BASE_URL 无法使用
config-model-name-empty = 模型名称不能为空
config-name-without-provider = `{ $name }` 没有指明服务商；请写成 服务商/模型名，或使用 /setup
config-or-run-init = { $problem }，或运行 `deepthink-tui init`
config-no-model-named = 未指定模型；请设置 `model.name` 或 DEEPTHINK_MODEL，或运行 `deepthink-tui init`
config-no-service = 已设置模型，但未设置服务商；请设置 `model.provider`、`model.baseURL` 或 DEEPTHINK_BASE_URL，或运行 `deepthink-tui init`
config-no-api-key = 没有 API 密钥；请 export { $variable }、设置 `model.apiKey`，或运行 `deepthink-tui init`
config-malformed-api-key = API 密钥含有空格、换行或非 ASCII 字符；请重新复制
config-unsupported-cache-mode = { $api } API 不支持 `model.cache` 指定的模式；请移除此项
config-catalogue-unused = { $file } 未被使用：{ $error }；请更新价格
config-catalogue-newer-format = 它的格式版本较新

# Rules and hooks
config-rules-not-in-force = { $error }；其中的规则和钩子未生效
config-rule-not-text = { $file }：规则应为文本，例如 "Bash(ls *)"，已忽略 { $rule }
config-permissions-not-an-object = { $file }：已忽略 `permissions`；请写成 {"{"}"deny": [...]{"}"}
config-unknown-hook-event = { $file }：没有 `{ $event }` 这个事件，其钩子不会运行
config-hook-left-out = { $file }：已跳过 { $event } 的一个钩子：{ $error }
config-unsupported-hook-type = 其类型为 `{ $kind }`，而目前只支持 `command`
config-bad-hook-timeout = `timeout` 应为秒数

# MCP servers
config-servers-not-an-object = { $file }：服务器配置应为对象，例如 {"{"}"name": {"{"}"command": ...{"}}"}
config-server-left-out = { $file }：第 { $line } 行：已跳过服务器 { $name }：{ $error }
config-server-switched-off = 它在定义处已被关闭
config-server-unset-variable = { $file }：服务器 { $name } 用到的 { $reference } 未设置
config-unsupported-transport = 不支持 { $kind } 传输方式；多数服务器也在 /mcp 提供 streamable HTTP
config-server-without-transport = 既没有 `command` 也没有 `url`
config-bad-access = `access` 为 `{ $access }`，应为 read、network、db 或 exec

# What a project asks to be trusted with
config-trust-invalid-json = （不是有效的 JSON）
config-trust-hook = 在 { $event } 时运行 { $command }
config-trust-allow-rule = 允许 { $rule }
config-trust-runs-commands = { $file } 会运行或允许命令
config-trust-server = 服务器 { $name } 为 { $target }
config-trust-server-value = 带有 { $name } = { $value }
config-agent = 代理
config-skill = 技能
config-command = 命令
config-agents = 代理
config-skills = 技能
config-commands = 命令
config-plugins = 插件
config-plugin-switches = 插件开关
config-trust-enables-plugin = 开启插件 { $name }

# Files and folders
config-no-current-folder = 无法打开当前文件夹
config-no-home-folder = 找不到主目录；请设置 DEEPTHINK_HOME
config-cannot-read = 无法读取 { $path }
config-cannot-write = 无法写入 { $path }
config-cannot-lock = 无法锁定 { $path }
config-lock-held = 另一个实例正在占用
config-file-too-large = 大小超过 { $size }
config-file-unreadable = 无法读取
config-broken-link = 这是一个失效的链接
