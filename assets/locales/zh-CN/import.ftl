## Importing other agents' conversations

import-busy = 正在导入对话
import-conversations = { $count } 个对话
import-not-yet = { $count } 个尚未导入
import-done = { $count ->
    [0] 没有导入新的对话。
   *[other] 已导入 { $count } 个对话。
}
import-existing = { $count } 个此前已导入。
import-failed = { $count } 个无法导入。
import-stopped = { $count ->
    [0] 导入已停止。
   *[other] 导入 { $count } 个后已停止。再次导入即可补齐其余的。
}
import-none-found = Claude Code、Codex、pi 和 opencode 中都没有此文件夹的对话。
import-where-to-find = 用 /sessions 查看。

## Errors

import-already-running = 此文件夹正在进行另一次导入
import-cannot-import = 无法导入 { $path }
import-not-a-file = { $path } 既不是文件也不是文件夹；请先把对话记录保存为文件
import-unknown-format = 不是 Claude Code、Codex、pi 或 opencode 的对话记录：{ $files }
import-none-in-folder = { $path } 中没有 Claude Code、Codex、pi 或 opencode 的对话记录
import-no-messages = { $path } 中没有任何消息
import-subagent = { $path } 是子代理的对话记录；请导入启动它的那个对话

## Warnings

import-damaged = 已跳过 { $path } 中的 { $records }，第一条在第 { $line } 行。
import-damaged-rows = 已跳过 { $path } 中的 { $records }。
import-too-large = 已跳过 { $path } 第 { $line } 行的记录，它超过了 { $size }。
import-not-utf8 = { $path } 不是 UTF-8 编码，部分字符可能读取有误。
import-lost-attachments = 已略去 { $path } 中的 { $count } 个附件。只保留不超过大小上限的图片，每个工具结果一张。
import-start-missing = { $path } 的开头在记录 { $id } 中，但没有找到该记录，因此只导入其余部分。
import-from-other-folders = 在 { $folders } 中进行的对话现已成为此文件夹的会话。
import-more-warnings = 另有 { $count } 条警告未显示。
