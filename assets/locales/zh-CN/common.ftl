common-cause-separator = ：
common-sentence-separator = {""}
common-and-more = { $shown } 等，另有 { $count } 个
common-did-you-mean = （是不是 `{ $name }`？）
common-placeholder = { $name ->
    [OPTIONS] 选项
    [COMMAND] 命令
    [PROMPT] 提示词
    [FORMAT] 格式
    [FILE] 文件
    [FILES] 文件
    [FOLDER] 文件夹
    [TEXT] 文本
    [MODEL] 模型
    [MODELS] 模型
    [SECONDS] 秒数
    [PROVIDER] 服务商
    [NAME] 名称
    [LEVEL] 级别
    [MODE] 模式
    [ROLE] 角色
    [PATH] 路径
    [PATHS] 路径
    [OLD_PATH] 原路径
    [AMOUNT] 金额
    [ENTRY] 条目
    [TITLE] 标题
    [QUERY] 查询
    [N] 数量
    [SHARE] 比例
    [URL] 地址
    [VALUE] 值
    [SERVER] 服务器
    [TOOL] 工具
    [LIST] 操作
    [ACTION] 操作
    [SOURCE] 来源
    [EXPR] 表达式
    [LENGTH] 时长
    [TIME] 时间
    [ZONE] 时区
    [SHELL] 类型
    [TYPE] 类型
    [BY] 维度
    [YYYY] 年
    [MM] 月
    [DD] 日
    [STEP] 步骤
    [SCOPE] 范围
    [LINE] 行号
    [FOCUS] 重点
    [QUESTION] 问题
    [CALL] 调用
    [JOB] 任务
    [BRANCH] 分支
    [COMMIT] 提交
    [RULE] 规则
   *[other] { $name }
}
common-dollars = 美元
common-yuan = 人民币
common-just-now = 刚刚
common-minutes-ago = { $count } 分钟前
common-hours-ago = { $count } 小时前
common-days-ago = { $count } 天前
common-agents = { $count } 个代理
common-calls = { $count } 次调用
common-files = { $count } 个文件
common-hooks = { $count } 个钩子
common-items = { $count } 条
common-jobs = { $count } 个任务
common-lines = { $count } 行
common-more-lines = 另有 { $count } 行
common-earlier-lines = 前面还有 { $count } 行
common-others = 另有 { $count } 个
common-requests = { $count } 次请求
common-steps = { $count } 步
common-step = 第 { $number } 步
common-step-with-id = 第 { $number } 步（ID { $id }）
common-turns = { $count } 个回合
common-conflicts = { $count } 处冲突
common-folders = { $count } 个文件夹
common-skills = { $count } 个技能
common-commands = { $count } 条命令
common-servers = { $count } 个服务器
common-themes = { $count } 个主题
common-chunks = { $count } 个片段
common-observations = { $count } 条观察记录
common-tools = { $count } 个工具
common-models = { $count } 个模型
common-damaged-records = { $count } 条损坏的记录
common-allow-rules = { $count } 条允许规则
common-os-error = { $kind ->
    [NotFound] 文件或文件夹不存在
    [PermissionDenied] 权限不足
    [AlreadyExists] 文件已存在
    [NotADirectory] 不是文件夹
    [IsADirectory] 这是一个文件夹
    [DirectoryNotEmpty] 文件夹非空
    [InvalidInput] 参数无效
    [InvalidFilename] 文件名无效或过长
    [FilesystemLoop] 符号链接层数过多
    [FileTooLarge] 文件过大
    [StorageFull] 磁盘空间不足
    [QuotaExceeded] 超出磁盘配额
    [ReadOnlyFilesystem] 文件系统只读
    [ArgumentListTooLong] 参数列表过长
    [OutOfMemory] 内存不足
    [BrokenPipe] 管道已断开
    [WouldBlock] 资源暂时不可用
    [ConnectionRefused] 连接被拒绝
    [ConnectionReset] 连接被对方重置
    [TimedOut] 操作超时
    [NetworkUnreachable] 网络不可达
    [HostUnreachable] 无法到达主机
    [AddrInUse] 地址已被占用
   *[other] { $text }
}
