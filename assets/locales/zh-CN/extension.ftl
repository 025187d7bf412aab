extension-more-problems = 另有 { $count } 条，见 /skills、/mcp 和 /plugins
extension-switched-off-by = 已被 { $file } 中的 `{ $key }` 关闭
extension-switch-damaged = { $file } 可能关闭了它，但该文件无法读取
extension-switch-unknown = { $file }：`deniedMcpServers` 中的 { $entry } 没有指明服务器；请写上 serverName、serverCommand 或 serverUrl
extension-switch-unknown-for-skill = { $file }：`skillOverrides` 中 { $name } 的取值无法识别，因此只有你能启动它
extension-server-name-taken = 已有同名的服务器
extension-hooks-not-read = 只运行 Claude Code 设置、插件和本程序自己的文件中的钩子
extension-cannot-run = 无法运行 { $program }
extension-tool-timed-out = 耗时超过 { $time }
extension-path-leads-out = 路径 `{ $path }` 指向其文件夹之外
extension-no-such-agent = 没有代理 `{ $name }`{ $hint }
extension-agent-left-out = { $path }：{ $cause }；已跳过此代理
extension-agent-empty = 内容为空
extension-agent-bad-max-turns = `maxTurns` 不是整数
extension-agent-bad-permission = 无法解析它的 `permission`
extension-kind-skill = 技能
extension-kind-command = 命令
extension-skill-name-taken = { $path }：第 1 行：名称 { $name } 已被占用；已跳过此{ $kind }
extension-skill-left-out = { $path }：{ $cause }；已跳过此{ $kind }
extension-skill-empty = 第 1 行：内容为空
extension-skill-bad-name = 技能名只能包含字母、数字和连字符，例如 release-notes
extension-skill-exists = { $path } 已存在
extension-plugin-left-out = { $path }：{ $cause }；已跳过此插件
extension-plugin-warning = 插件 { $name }：{ $warning }
extension-plugin-bad-name = 名称 `{ $name }` 只能包含字母、数字和连字符
extension-plugin-javascript = 它的 JavaScript 扩展需要专用的宿主，未加载
extension-plugin-missing-path = { $file } 引用的 { $path } 不存在
extension-plugin-unsupported-key = 不支持它的 `{ $key }`
extension-plugin-tool-no-name = 缺少 `name`
extension-plugin-tool-no-command = 缺少 `command`
extension-runs-server = 作为服务器 { $name }：{ $command }
extension-runs-tool = 作为工具 { $name }：{ $command }
extension-package-list-damaged = { $path } 已损坏
extension-sample-damaged = { $path } 已损坏；删除后即可得到新的示例数据
extension-package-list-newer = { $path } 来自更新版本的 deepthink-tui
extension-package-npm = 不支持获取 npm 包；请给出该包的 git 地址或文件夹
extension-package-unnamed = 包的文件夹没有名称
extension-package-name-taken = 已有名为 { $name } 的插件；请先移除它
extension-package-not-installed = 未安装插件包 `{ $name }`
extension-package-bad-source = `{ $source }` 既不是文件夹，也不是 git 地址
extension-package-no-git = 无法运行 git
extension-package-git-failed = git 报错：{ $output }
extension-package-choose-plugin = 请用 --plugin 选择其中一个插件：{ $names }
extension-package-elsewhere = 该插件存放在别处；请从 { $source } 安装
extension-package-no-folder = 其中没有文件夹 { $path }
extension-package-too-large = 一个包最多包含 { $count } 个文件、{ $size }
extension-folder-not-loaded = { $path }：未加载；{ $hint }
extension-key-not-loaded = { $file }：`{ $key }` 未加载；{ $hint }
extension-above-workspace = { $path }：未加载；请在仓库根目录启动
extension-hint-scripts = JavaScript 扩展需要其专用的宿主
extension-hint-markdown-files = 请分别存为 Markdown 文件
extension-hint-package-install = 可用 `package install` 加文件夹或 git 地址逐个安装
extension-status-starting = 启动中
extension-status-ready = 就绪
extension-status-failed = 失败
extension-status-needs-login = 需要登录
extension-status-ended = 已结束
extension-no-such-server = 没有服务器 `{ $name }`{ $hint }
extension-server-removed = 它的服务器已被移除
extension-server-waiting = 已有 { $time } 没有响应
extension-server-how-to-log-in = 请运行 `deepthink-tui mcp login { $name }`，或在 /mcp 中按 l
extension-server-exited = 它已退出
extension-server-exited-with = 它已退出（{ $status }）
extension-server-bad-header = 请求头 { $name } 含有无法发送的字符
extension-server-bad-url = 它的 `url` 不是 http 或 https 地址
extension-server-no-command = 它没有配置命令
extension-server-not-running = 服务器 { $name } 未在运行：{ $cause }
extension-server-failed = 服务器 { $name } 出错：{ $cause }
extension-server-stalled = 服务器 { $name } 已有 { $time } 没有进展（见其 `timeout`）
extension-login-needs-url = 只有配置了 `url` 的服务器才能登录
extension-login-cannot-begin = 无法开始登录
extension-login-timed-out = 十分钟内未完成登录
extension-login-failed = 登录失败
extension-clause-separator = ；
extension-line = 第 { $number } 行
extension-plugin-tool-number = { $file }：第 { $number } 个工具
extension-runs-hook = 在 { $event } 时：{ $command }
extension-prompt-allows = 在 { $name } 中允许：{ $rules }
extension-prompt-hooks = 在 { $name } 中设置钩子：{ $hooks }
extension-prompt-runs = 在 { $name } 中运行：{ $command }
extension-package-empty = 其中没有可加载的工具、技能、命令、代理、钩子、服务器或主题
extension-server-no-answer = 未能在 { $time } 内响应
extension-server-no-tool-list = 未能在 { $time } 内列出工具
extension-plugin-named = 插件 { $name }
extension-built-in-description = { $name ->
    [code-review] 在合并前检查改动中的缺陷
    [init] 起草 AGENTS.md，并建议用于检查每次编辑的命令
    [research] 综合多个网页来源回答问题，并注明出处
    [explorer] 只搜索和阅读，不做改动
    [worker] 可用全部工具
    [supabase] 通过 SUPABASE_URL 和 SUPABASE_KEY 访问 Supabase 的数据表；未设置时使用本地示例
    [weather] 当前和未来几天的天气，数据来自 Open-Meteo
   *[other] { $description }
}
