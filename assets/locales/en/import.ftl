## Importing other agents' conversations

import-busy = importing conversations
import-conversations = { $count ->
    [one] 1 conversation
   *[other] { $count } conversations
}
import-not-yet = { $count } not imported yet
import-done = { $count ->
    [0] Nothing new was imported.
    [one] Imported 1 conversation.
   *[other] Imported { $count } conversations.
}
import-existing = { $count } had been imported before.
import-failed = { $count } could not be imported.
import-stopped = { $count ->
    [0] The import was stopped.
   *[other] The import was stopped after { $count }. Import again for the rest.
}
import-none-found = Claude Code, Codex, pi and opencode have no conversations of this folder.
import-where-to-find = See /sessions.

## Errors

import-already-running = another import into this folder is running
import-cannot-import = cannot import { $path }
import-not-a-file = { $path } is neither a file nor a folder; save the transcript to a file first
import-unknown-format = not a transcript of Claude Code, Codex, pi or opencode: { $files }
import-none-in-folder = { $path } holds no transcript of Claude Code, Codex, pi or opencode
import-no-messages = { $path } holds no messages
import-subagent = { $path } is a subagent's transcript; import the conversation that started it

## Warnings

import-damaged = Skipped { $records } in { $path }, the first at line { $line }.
import-damaged-rows = Skipped { $records } in { $path }.
import-too-large = Skipped the record at line { $line } of { $path }, which is larger than { $size }.
import-not-utf8 = { $path } is not UTF-8, so some of its characters may have been read wrongly.
import-lost-attachments = Left out { $count } of the attachments in { $path }. Only images within the size limit are kept, one for each result.
import-start-missing = The start of { $path } is in the rollout { $id }, which was not found. Only the rest is imported.
import-from-other-folders = Conversations that were held in { $folders } are now sessions of this folder.
import-more-warnings = Further warnings that are not shown: { $count }.
