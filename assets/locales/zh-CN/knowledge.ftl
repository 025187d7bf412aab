# Status and progress
knowledge-status = { $files }，{ $chunks } 个片段，其中 { $embedded } 个已有向量（来自 { $embedder }）
knowledge-status-keywords-only = { $files }，{ $chunks } 个片段；仅限关键词搜索：{ $reason }
knowledge-busy = 知识库正忙；可用 /rag 停止
knowledge-progress-read = 已读取 { $count } 个文件
knowledge-progress-download = 正在下载模型
knowledge-progress-embed = 正在生成向量

# The index and searches
knowledge-index-damaged = { $path } 已损坏；请删除后重新导入，记忆不会因此丢失
knowledge-index-unusable = 无法使用 { $path }
knowledge-no-sqlite-vec = 无法加载 sqlite-vec
knowledge-no-full-text-search = 无法启用关键词搜索
knowledge-keywords-only = 本次搜索只用了关键词：{ $reason }。
knowledge-vectors-not-made = { $embedder } 的向量尚未生成
knowledge-dimensions-changed = { $embedder } 返回的向量长度变了，因此需要重新生成
knowledge-vectors-missing = { $total } 个片段中还有 { $missing } 个没有向量。

# Where a passage is from. The model reads the English, and a position must come out as it is stored.
knowledge-location-within = { $outer }，{ $inner }
knowledge-location-line = 第 { $number } 行
knowledge-location-lines = 第 { $number } 行
knowledge-location-row = 第 { $number } 行
knowledge-location-rows = 第 { $number } 行
knowledge-location-page = 第 { $number } 页
knowledge-location-slide = 第 { $number } 张幻灯片
knowledge-location-chapter = 第 { $number } 章
knowledge-location-cell = 第 { $number } 个单元格
knowledge-location-header = 页眉
knowledge-location-footer = 页脚
knowledge-location-footnote = 脚注 { $number }
knowledge-location-endnote = 尾注 { $number }
knowledge-location-comment = 批注 { $number }
knowledge-location-part = 第 { $number } 部分
knowledge-location-step = 步骤 { $number }
knowledge-location-sheet = 工作表 { $name }
knowledge-personal-name = { $name }（个人）
knowledge-stale-name = { $name }（可能已过时：文件{ $reason }）

# Ingesting
knowledge-ingest-summary = 文件：新增 { $added }，更新 { $changed }，未变 { $unchanged }，移除 { $removed }，跳过 { $skipped }。
knowledge-ingest-stopped = 已停止；再次导入即可继续。
knowledge-ingest-skipped = 已跳过 { $path }：{ $reason }
knowledge-nothing-ingested = 还没有导入任何内容；请指定文件或文件夹
knowledge-moved-needs-ingest = 新旧路径下都有文档；请运行 `deepthink-tui rag ingest` 重新索引旧路径的文档
knowledge-not-ingested = 知识库中没有来自 { $path } 的内容
knowledge-no-such-path = 没有文件或文件夹 { $path }
knowledge-path-denied = { $path } 不对工具开放，因此无法导入

# Freshness
knowledge-stale-changed = 已修改
knowledge-stale-new = 新增
knowledge-stale-deleted = 已删除
knowledge-stale-unreachable = 无法访问
knowledge-behind = 尚未同步：{ $counts }。
knowledge-behind-count = { $count } 个{ $state }
knowledge-list-separator = ，
knowledge-refresh-unfinished = 还有修改过或新增的文件尚未读取；`rag ingest` 可补齐。
knowledge-refresh-failed = 无法为修改过或新增的文件建立索引：{ $cause }。
knowledge-refresh-skipped = 已跳过 { $path }：{ $reason }。
knowledge-refresh-not-embedded = 最新的改动只能按关键词搜到：{ $cause }。

# Why a file cannot be read
knowledge-drive-missing = 它所在的磁盘可能未连接，因此予以保留；`rag forget` 可移除
knowledge-now-a-link = 它的路径现在经过链接，因此不再读取；请移除后重新导入
knowledge-name-not-utf8 = 文件名不是 UTF-8 编码
knowledge-not-regular-file = 不是普通文件
knowledge-file-too-large = 大小超过 { $limit }
knowledge-too-much-text = 其中的文本超过 { $limit }
knowledge-read-stopped = 操作已停止
knowledge-read-timeout = 读取耗时超过 { $duration }
knowledge-parser-crashed = 文件已损坏，或过于复杂而无法读取
knowledge-binary-file = 这是二进制文件
knowledge-not-word = 不是 Word 文档
knowledge-not-workbook = 不是工作簿
knowledge-not-pdf = 不是 PDF 文件
knowledge-needs-password = 需要密码
knowledge-copy-protected = 受 DRM 保护
knowledge-not-presentation = 不是 PowerPoint 演示文稿
knowledge-not-epub = 不是 EPUB 电子书
knowledge-not-notebook = 不是 Jupyter 笔记本
knowledge-old-office-format = 这是 2007 年以前的 Office 格式；请另存为新格式
knowledge-empty-file = 文件为空
knowledge-cut-short = 已损坏或不完整
knowledge-unpacks-too-large = 解压后超过 { $limit }
knowledge-part-missing = 缺少其中的 { $part }
knowledge-part-unreadable = 无法读取其中的 { $part }
knowledge-sheet-unreadable = 无法读取工作表 { $name }
knowledge-xml-too-deep = 元素嵌套超过 { $limit } 层
knowledge-xml-too-large = 元素超过 { $limit } 个
knowledge-too-many-rows = 超过 { $limit } 行
knowledge-too-many-merges = 合并单元格累计覆盖超过 { $limit } 行
knowledge-pdf-no-text = 其中没有文本；扫描件需先做 OCR

# Embedders
knowledge-no-embedder = 没有嵌入模型；可用 `deepthink-tui rag download` 下载本地模型，或设置 `rag.embedding`
knowledge-embedding-off = `rag.embedding` 已关闭
knowledge-no-embedding-service = `rag.embedding` 没有指定服务
knowledge-embedder-failed = { $embedder } 请求失败：{ $cause }
knowledge-wrong-vector-count = 嵌入模型为 { $texts } 段文本返回了 { $vectors } 个向量
knowledge-uneven-vectors = 嵌入模型返回的向量长度不一或过长
knowledge-response-lacks-vectors = 嵌入模型没有为每段文本都返回向量
knowledge-not-a-model = { $path } 不是嵌入模型；需要有 { $weights }、config.json 和 tokenizer.json
knowledge-local-embedder-crashed = 本地嵌入模型崩溃了
knowledge-local-embedder-failed = 本地嵌入模型出错：{ $cause }
knowledge-child-no-output = 它没有输出流
knowledge-child-no-input = 它没有输入流
knowledge-child-timeout = 它没有及时响应
knowledge-not-bert = 它的 config.json 不是 BERT 模型的配置
knowledge-config-lacks-key = 它的 config.json 缺少 { $key }
knowledge-config-wrong-heads = 它的 config.json 中的 num_attention_heads 与权重不符
knowledge-weights-damaged = 它的 { $file } 已损坏或不完整
knowledge-weights-lack-tensor = 它的权重缺少 { $tensor }
knowledge-weights-wrong-shape = 它的权重中 { $tensor } 的形状不对
knowledge-weights-unknown-type = 它的权重是 { $kind } 类型，不受支持
knowledge-wrong-tokenizer = 它的分词器属于另一个模型

# Downloading the local model
knowledge-downloaded = 已下载 { $model }。
knowledge-download-locked = 另一个实例正在下载模型
knowledge-download-bad-hub = HF_ENDPOINT 无法使用
knowledge-download-failed = 无法从 { $hub } 下载 { $file }（可用 HF_ENDPOINT 指定镜像）
knowledge-download-wrong-hash = { $file } 与预期的文件不符，已删除
knowledge-download-no-answer = 对方没有响应
knowledge-download-status = 对方返回了 { $status }
knowledge-download-stalled = 下载停滞

# Memories
knowledge-memory-kind-user = 用户
knowledge-memory-kind-feedback = 反馈
knowledge-memory-kind-project = 项目
knowledge-memory-kind-reference = 参考
knowledge-memory-scope-personal = 个人
knowledge-memory-scope-folder = 此文件夹
knowledge-memory-reach-personal = 适用于所有文件夹
knowledge-memory-reach-folder = 仅适用于此文件夹
knowledge-memory-no-text = 请给出要记住的内容
knowledge-memory-added = 已记住“{ $name }”，{ $reach }。
knowledge-memory-already-saved = 之前已记住“{ $name }”，{ $reach }。
knowledge-memory-moved = “{ $name }”现在{ $reach }。
knowledge-memory-in-both-scopes = 个人记忆和此文件夹的记忆中都有 `{ $name }`；请先删除其中一条，或给它改名
knowledge-memory-found = { $name }（{ $scope }，{ $kind }，保存于 { $age }）：
    { $text }
knowledge-recalled-personal-memory = 想起了个人记忆 { $name }（{ $kind }，保存于 { $age }）
knowledge-import-offer = 此文件夹的 .memory/ 里有 { $count } 条记忆。输入 /memory import 可复制一份在这里使用，原文件保持不变。
knowledge-import-done = 已从 .memory/ 导入 { $imported } 条，仅适用于此文件夹；{ $present } 条已存在，{ $skipped } 条未导入。
knowledge-import-about-user = 其中 { $count } 条是关于你的。要用于所有文件夹，请在 /memory 中选中后按 p，或运行 `memory move 名称 --to personal`。
knowledge-import-skipped = 未导入 { $file }：{ $reason }
knowledge-import-no-folder = 此文件夹没有可导入的 .memory/
knowledge-import-too-large = .memory/ 超过 { $files } 个文件或 { $megabytes } MB，因此没有导入
knowledge-import-name-taken = 已有一条内容不同的记忆 `{ $name }`，保留了原有的
knowledge-import-index-full = 此文件夹的记忆索引已满；请删除一些，或用 /dream 合并
knowledge-import-link = 它是指向此文件夹之外的链接
knowledge-import-not-text = 它不是文本
knowledge-import-empty = 它是空的
knowledge-memory-lock-failed = 无法锁定记忆
knowledge-memory-newer-format = 这些记忆来自更新版本的 deepthink-tui；请升级后使用
knowledge-delete-failed = 无法删除 { $path }
knowledge-memory-bad-type = 它的 `type` 不是 user、feedback、project 或 reference
knowledge-memory-secret = 这看起来像密码或密钥，因此未保存；请改为记下它的存放位置
knowledge-no-such-memory = 没有记忆 `{ $name }`{ $suggestion }
knowledge-memory-bad-name = 请用几个词给它命名
knowledge-memory-no-body = 请在 `body` 中给出事实
knowledge-memory-too-long = 一条记忆只记一个事实，最多 { $limit } 字节
knowledge-forgot-memory = 已删除记忆 { $name }。
knowledge-forgot-journal-entry = 已从日志中删除 { $name }。
knowledge-memory-gone = 该记忆已不存在
knowledge-memory-edit-conflict = 它在此期间被改动过，因此保持原样；请查看后重试
knowledge-journal-full = 今天的日志已满；/dream 可将其并入记忆
knowledge-memory-full = 记忆已满，因此未保存：{ $excess }。请先删除或合并一些；可用 /dream 整理
knowledge-cap-index-lines = { $index } 将达到 { $size } 行，而上限为 { $cap } 行
knowledge-cap-index-bytes = { $index } 将达到 { $size } 字节，而上限为 { $cap } 字节
knowledge-cap-profile-bytes = 用户档案将达到 { $size } 字节，而上限为 { $cap } 字节
knowledge-memories-not-loaded = 部分记忆未载入：{ $over_cap } 条超出索引上限，{ $unreadable } 条无法读取；/memory lint 可查看原因

knowledge-memories-loaded = 已载入记忆：{ $user } 条关于用户，{ $project } 条关于此项目。
knowledge-memories-loaded-with-faded = 已载入记忆：{ $user } 条关于用户，{ $project } 条关于此项目；另有 { $faded } 条已淡忘，仍可搜索。
knowledge-journal-entry = 来自 { $day } 的日志：
    { $entry }

# Dreams
knowledge-dream-conflict = 整理期间有记忆被改动，因此未保留任何整理结果
knowledge-no-dream-to-undo = 没有可撤销的整理
knowledge-no-dream-yet = 还没有整理过记忆
knowledge-dream-undone = 已撤销对 { $files }的整理
knowledge-dream-partly-undone = 已撤销对 { $files }的整理，但之后改动过的文件除外：{ $changed }
knowledge-dream-log-damaged = { $path } 已损坏
knowledge-dream-log-unusable = { $path } 已损坏，或来自更新版本的 deepthink-tui

# Memory lint
knowledge-lint-kind-unreadable = 无法读取
knowledge-lint-kind-dead-path = 路径失效
knowledge-lint-kind-expired = 已过期
knowledge-lint-kind-duplicate = 重复
knowledge-lint-kind-conflict = 冲突
knowledge-lint-kind-stale-index = 索引过时
knowledge-lint-kind-over-cap = 超出上限
knowledge-lint-dead-path = { $path } 不存在
knowledge-lint-expired = 已有 { $days } 天未使用，而{ $kind }类记忆的有效期为 { $lifetime } 天
knowledge-lint-duplicate = 内容重复，见 { $other }
knowledge-lint-conflict = 内容可能矛盾，见 { $other }
knowledge-lint-stale-index = 所列文件与实际不符；下次改动时会重写
knowledge-recalled-memory = 想起了记忆 { $name }（{ $kind }，保存于 { $age }）
knowledge-recalled-journal = 想起了 { $day } 的日志
knowledge-saved-just-now = 刚才
