# Marketplaces and their catalogues.
market-plugins = { $count } 个插件
market-added = 已添加插件市场 { $name }，共 { $plugins }
market-updated = 已更新插件市场 { $name }，共 { $plugins }
market-none = 尚未添加插件市场；可用 `package marketplace add OWNER/REPO` 添加
market-from-claude-code = { $size }（Claude Code）
market-peer-label = { $name }，共 { $count } 个插件
market-hidden-by-own = 你已添加同名的插件市场
market-no-source = 请给出 git 地址、OWNER/REPO 或文件夹
market-no-catalogue = { $source } 不是插件市场：其中没有 .claude-plugin/marketplace.json
market-too-many-entries = 一份目录最多列出 { $count } 个插件
market-no-such-marketplace = 没有名为 `{ $name }` 的插件市场{ $hint }
market-no-such-plugin = 该插件市场未列出插件 `{ $name }`{ $hint }
market-name-taken = 已从 { $source } 添加过插件市场 { $name }；请先移除它
market-read-only = { $name } 属于 Claude Code，这里只读；添加 { $source } 即可拥有自己的副本
market-unsupported-marketplace = 不支持 `{ $kind }` 类型的插件市场；请添加它的 git 地址或文件夹
market-unsupported-source = 不支持 `{ $kind }` 类型的来源，只支持文件夹、`github`、`url` 和 `git-subdir`
market-bad-field = 目录中的 `{ $key }` 不被接受：{ $value }
market-file-url = 只有以文件夹形式添加的插件市场才能指向 { $url }
market-not-a-path = 目录的 `{ $key }` 中有不是路径的内容，已跳过

# Fetching.
market-cannot-fetch = 无法获取 { $source }
market-wrong-commit = 仓库给出的提交是 { $commit }，与固定的提交不符
market-stopped = 已停止获取
market-not-reviewed = { $name } 不是最近获取的插件；请重新获取
market-busy-fetching = 正在获取 { $name }
market-busy-changing = 正在更改插件

# The review before an install.
market-review-title = 安装 { $name }？
market-review-from = 来源 { $location }
market-review-commit = 提交 { $commit }
market-review-digest = 摘要 { $digest }
market-review-listed = 由 { $source } 以 { $name } 之名列出
market-review-current = 已安装的正是此版本。
market-review-changes = 与已安装的 { $revision } 相比：
market-review-moved = ! 来源已变，原先是 { $old }
market-review-script-list = 脚本：{ $paths }
market-review-other-files = { $count ->
    [0] 没有其他文件新增或改动
   *[other] 另有 { $count } 个文件新增或改动
}
market-review-server-settings = 传给服务器 { $name }：{ $settings }
market-review-scripts = 它的命令和技能可以运行这些脚本：
market-review-adds = 它将添加：
market-review-more = 它还会运行更多命令。请看完后再按 y

# The screen.
market-title = 插件市场
market-title-all = 所有市场的插件
market-empty = 还没有插件市场。按 a 添加：可以是 git 地址、文件夹，或 GitHub 的 OWNER/REPO，例如 anthropics/claude-plugins-official。
market-no-plugins = 没有可列出的插件。用 /marketplace 查看或添加插件市场。
market-prompt-source = 地址、OWNER/REPO 或文件夹:
market-prompt-fetching = 正在获取
market-confirm-remove = 再按一次 x 移除；已安装的插件会保留
market-confirm-uninstall = 再按一次 x 卸载
market-hint-browse = 浏览
market-hint-search-all = 搜索全部
market-hint-update = 更新
market-hint-remove = 移除
market-hint-review = 查看它将运行什么
market-hint-install = 安装
market-hint-uninstall = 卸载
market-hint-marketplaces = 插件市场
market-state-installed = 已安装
market-state-outdated = 可更新
market-state-refused = 无法安装
