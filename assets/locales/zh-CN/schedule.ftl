schedule-retired-while-paused = 任务 { $id } 已归档，因为它已暂停 7 天。可用 /cron 恢复。
schedule-retired-while-overdue = 任务 { $id } 已归档，因为它已逾期 7 天。可用 /cron 恢复。
schedule-retired-unfinished = 任务 { $id } 已归档，因为它的运行未完成：{ $cause }。可用 /cron 恢复。
schedule-paused-after-failures = 任务 { $id } 已暂停，因为它连续失败了 { $count } 次：{ $cause }。可用 /cron 恢复。
schedule-usage = 请给出时间安排和提示词：every 30m 提示词、at 09:00 提示词、in 2h 提示词，或 0 9 * * 1-5 提示词
schedule-too-long = 时间安排不能超过 { $bytes } 字节
schedule-give-exactly-one = cron、every 和 at 须给出且只能给出一个
schedule-time-has-passed = { $time } 已经过去
schedule-never-due = 该时间永远不会到来
schedule-bad-time-zone = `{ $name }` 不是有效的时区，应形如 Asia/Shanghai
schedule-unnamed-time-zone = 系统时区没有名称；请指定一个，例如 Asia/Shanghai
schedule-bad-cron = `{ $expression }` 不是有效的 cron 表达式（应形如 `0 9 * * 1-5`）：{ $cause }
schedule-cron-not-ascii = 含有非 ASCII 字符
schedule-cron-step-too-large = 步长不能超过一小时或一天的范围；请改用 every
schedule-bad-duration = `{ $text }` 不是一秒到十年之间的时长，应形如 30分钟、两小时、30m 或 1d
schedule-bad-time = `{ $text }` 不是有效的时间，应形如 `明天9点`、`十分钟后`、`2027-01-31 09:00` 或 `in 2h`
schedule-not-understood = 没能理解这个时间；请先写时间再写任务，例如 每天早上九点、每隔两小时、十分钟后 或 0 9 * * 1-5
schedule-ambiguous-hour = `{ $text }` 分不清上午还是下午；请写明，例如 早上{ $hour }点 或 下午{ $hour }点
schedule-ambiguous-interval = `{ $text }` 有两种理解；请写明，例如 每天 或 每两天
schedule-hour-missing = `{ $text }` 没有说几点；请补上，例如 下午3点
schedule-hour-outside-period = `{ $text }` 的钟点不在所说的时段内
schedule-no-such-time-of-day = `{ $text }`：一天中没有这个时刻
schedule-no-such-date = `{ $text }`：没有这个日期
schedule-offer-title = 交给模型来安排？
schedule-offer =
    没能理解其中的时间：{ $text }

    可以交给模型理解，这会产生一轮对话的费用，它创建的任务仍需你批准。“每天早上九点”“每隔两小时”“十分钟后”这类写法不需要模型。
schedule-offer-yes = 交给模型
schedule-offer-request = 请用 cron 工具安排：{ $text }
schedule-webhook-title = deepthink 任务 { $job }：{ $status }
schedule-webhook-test-title = deepthink 测试
schedule-webhook-test-text = 定时任务的结果会发送到这里。
schedule-webhook-cut = [内容过长，已截断。全文请在 deepthink-tui 中查看。]
schedule-webhook-delivered = Webhook（{ $kind }）已接收测试消息。
schedule-webhook-missing = 尚未设置 webhook；请在 { $file } 中设置 `webhook.url`
schedule-webhook-expected-url = 地址，例如 "https://ntfy.sh/TOPIC"
schedule-webhook-not-for-projects = { $file }：已忽略 `webhook`，它只能写在你自己的设置中
schedule-webhook-not-delivered = 任务 { $job } 的结果已保存，但未能发送到 webhook
schedule-webhook-unreachable = 无法连接 webhook 服务器：{ $cause }
schedule-webhook-timeout = webhook 服务器在 { $duration } 内没有响应
schedule-webhook-stopped = 服务器尚未响应，发送就被停止
schedule-webhook-status = webhook 服务器返回状态码 { $status }
schedule-webhook-refused = 对方拒绝了这条消息，错误码 { $code }
schedule-webhook-unconfirmed = 收到的不是 { $kind } 的回复；请检查 `webhook.url` 和 `webhook.kind`
schedule-service-installed =
    服务已安装。从现在起以及每次登录后，它都会运行到期的任务。
    文件：{ $file }
    日志：{ $log }
schedule-service-running =
    服务正在运行。
    文件：{ $file }
    日志：{ $log }
schedule-service-not-running =
    服务已安装，但没有运行。原因见日志；可用 `cron service install` 重新启动。
    文件：{ $file }
    日志：{ $log }
schedule-service-not-installed = 服务尚未安装。可用 `cron service install` 安装。
schedule-service-removed = 服务已移除。任务仍然保留，在界面或 `cron run` 打开时运行。
schedule-service-no-manager = 这里没有可用的 systemd 或 launchd 用户服务，请自行启动 `deepthink-tui cron run`，或在 crontab 中调用 `deepthink-tui cron run --once`
schedule-service-program-missing = PATH 中没有 `{ $program }`
schedule-service-command-failed = `{ $command }` 失败：{ $cause }
schedule-service-timeout = `{ $command }` 在 { $duration } 内没有结束
schedule-service-no-program = 找不到本程序的文件
schedule-service-cannot-delete = 无法删除 { $file }
schedule-service-bad-path = 服务无法使用 { $path }：它含有控制字符，或不是 UTF-8
schedule-service-key-in-shell = 模型的密钥只在当前终端的 { $variable } 中，服务拿不到它，需要模型的任务将无法运行。请把密钥本身写入 { $file } 的 `model.apiKey`，或设置 `model.apiKeyCommand`，然后再次运行 `cron service install`
schedule-service-no-model = 你自己的设置中没有模型，需要模型的任务将无法运行。请先运行 `deepthink-tui init`，再运行 `cron service install`
schedule-service-bad-settings = 服务只能得到当前终端的少数变量，无法使用你的设置：{ $cause }。要供服务使用，请把值直接写入 { $file }
schedule-service-secret-left-out = 服务不会得到 { $variable }，因为其中可能有密码或密钥；如果任务需要它，请写入设置的 `network.proxy` 或 `model.baseURL`
schedule-service-variable-left-out = 服务不会得到 { $variable }，因为其中有控制字符
schedule-cron = 按 { $expression }（{ $zone }）
schedule-every = 每 { $interval }
schedule-once = { $time } 运行一次
schedule-once-off-peak = 错峰时运行一次
schedule-permissions = { $permissions }，每次运行上限 { $cost }
schedule-permission-mode = { $mode }模式
schedule-permission-role = { $role } 角色
schedule-job-added = 任务 { $id } 的运行时间：{ $schedule }。下次：{ $next }。使用：{ $permissions }。
schedule-job-paused = 已暂停任务 { $id }
schedule-job-resumed = 任务 { $id } 下次运行于 { $time }
schedule-job-due-now = 任务 { $id } 现已到期，等待运行
schedule-job-removed = 已移除任务 { $id }
schedule-wrong-state = 任务 { $id } 的状态是{ $state }
schedule-no-such-job = 此文件夹没有任务 { $id }
schedule-job-damaged = 任务 { $id } 的记录已损坏
schedule-prompt-missing = 任务需要提示词
schedule-prompt-too-long = 任务的提示词不能超过 { $size }
schedule-too-many-jobs = 每个文件夹最多 { $count } 个任务；请先移除一个
schedule-cannot-open-store = 无法使用 { $path }
schedule-store-damaged = { $path } 已损坏；请删除后重新添加此文件夹的任务
schedule-run-interrupted = 运行尚未结束，程序就已退出
schedule-permission-tools = 仅限 { $tools }
