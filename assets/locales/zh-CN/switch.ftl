## /switch and doctor

switch-help = 查看其他代理的哪些配置可以沿用，哪些不能
switch-announcement = 发现了你在 { $agents } 中的配置。{ $key } 可查看哪些已沿用，并导入此文件夹的对话。
switch-title = 来自其他代理
switch-looking = 正在查找…
switch-nothing-found = 在主文件夹和此文件夹中，都没有找到 Claude Code、Codex、pi、opencode 或 Gemini CLI 的配置。
switch-read-in-place = 这些文件只在原处读取，绝不会被改动。
switch-other-reasons = 原因各不相同
switch-hint-details = 详情
switch-hint-import = 导入此文件夹的对话
switch-in-use = 已沿用
switch-unused = 未沿用
switch-kind-instructions = 指令
switch-kind-rules = 权限
switch-kind-hooks = 钩子
switch-kind-skills = 技能
switch-kind-commands = 命令
switch-kind-agents = 代理
switch-kind-servers = MCP 服务器
switch-kind-plugins = 插件
switch-kind-marketplaces = 插件市场
switch-kind-conversations = 对话
switch-doctor-name = 迁移
switch-doctor-nothing = 没有找到其他代理的配置
switch-count-in-file = { $count }（{ $file }）
switch-doctor-in-use = 已沿用的{ $kind }：{ $names }
switch-doctor-unused = 未沿用的{ $kind }：{ $names }（{ $files }）：{ $reason }
switch-doctor-unused-without-files = 未沿用的{ $kind }：{ $names }：{ $reason }

## Flags

switch-no-servers-key = { $file } 中没有 `mcpServers` 对象
switch-strict-servers = 已被 --strict-mcp-config 排除
switch-rule-without-tool = { $flag }：这里没有名为 { $tool } 的工具，该规则不起作用
switch-flag-not-for-jobs = 定时任务无法保留 { $flag }
switch-limit-max-turns = 已暂停：达到每回合 { $steps } 的上限（--max-turns）。
switch-refused-unasked = { $reason }，需要批准，而本次运行以 dont-ask 启动

## Servers and tmux

switch-server-instructions-left-out = 已略去 MCP 服务器 { $name } 的使用说明：模型的上下文窗口放不下。
switch-tmux-failed = 已发送到终端的剪贴板，但未能写入 tmux 的缓冲区
