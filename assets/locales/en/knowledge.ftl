# Status and progress
knowledge-status = { $files }, { $chunks } chunks, { $embedded } with vectors from { $embedder }
knowledge-status-keywords-only = { $files }, { $chunks } chunks; keywords only: { $reason }
knowledge-busy = the knowledge base is busy; /rag can stop it
knowledge-progress-read = { $count ->
    [one] read 1 file
   *[other] read { $count } files
}
knowledge-progress-download = downloading the model
knowledge-progress-embed = making vectors

# The index and searches
knowledge-index-damaged = { $path } is damaged; delete it and ingest again, which loses no memory
knowledge-index-unusable = cannot use { $path }
knowledge-no-sqlite-vec = cannot load sqlite-vec
knowledge-no-full-text-search = cannot set up the keyword search
knowledge-keywords-only = This search used keywords only: { $reason }.
knowledge-vectors-not-made = the vectors of { $embedder } are not made yet
knowledge-dimensions-changed = { $embedder } now gives vectors of another length, so they are to be made again
knowledge-vectors-missing = { $missing } of { $total } chunks have no vector yet.

# Where a passage is from. The model reads the English, and a position must come out as it is stored.
knowledge-location-within = { $outer }, { $inner }
knowledge-location-line = line { $number }
knowledge-location-lines = lines { $number }
knowledge-location-row = row { $number }
knowledge-location-rows = rows { $number }
knowledge-location-page = page { $number }
knowledge-location-slide = slide { $number }
knowledge-location-chapter = chapter { $number }
knowledge-location-cell = cell { $number }
knowledge-location-header = header
knowledge-location-footer = footer
knowledge-location-footnote = footnote { $number }
knowledge-location-endnote = endnote { $number }
knowledge-location-comment = comment { $number }
knowledge-location-part = part { $number }
knowledge-location-step = step { $number }
knowledge-location-sheet = sheet { $name }
knowledge-personal-name = { $name } (personal)
knowledge-stale-name = { $name } (may be stale: file { $reason })

# Ingesting
knowledge-ingest-summary = Files: { $added } added, { $changed } changed, { $unchanged } unchanged, { $removed } removed, { $skipped } skipped.
knowledge-ingest-stopped = It was stopped; ingest again to go on.
knowledge-ingest-skipped = Skipped { $path }: { $reason }
knowledge-nothing-ingested = nothing has been ingested yet; name a file or a folder
knowledge-moved-needs-ingest = both paths had documents; run `deepthink-tui rag ingest` to index those of the old one again
knowledge-not-ingested = nothing from { $path } is in the knowledge base
knowledge-no-such-path = there is no file or folder { $path }
knowledge-path-denied = { $path } is closed to tools, so it cannot be ingested

# Freshness
knowledge-stale-changed = changed
knowledge-stale-new = new
knowledge-stale-deleted = deleted
knowledge-stale-unreachable = unreachable
knowledge-behind = Behind the files: { $counts }.
knowledge-behind-count = { $count } { $state }
knowledge-list-separator = {", "}
knowledge-refresh-unfinished = Some changed or new files are not read yet; `rag ingest` catches up.
knowledge-refresh-failed = Changed and new files could not be indexed: { $cause }.
knowledge-refresh-skipped = Skipped { $path }: { $reason }.
knowledge-refresh-not-embedded = The latest changes can be found only by keywords: { $cause }.

# Why a file cannot be read
knowledge-drive-missing = its drive may be unplugged, so it is kept; `rag forget` removes it
knowledge-now-a-link = it is now reached through a link, so it is not read; forget it and ingest it again
knowledge-name-not-utf8 = its name is not UTF-8
knowledge-not-regular-file = it is not a regular file
knowledge-file-too-large = it is larger than { $limit }
knowledge-too-much-text = it holds more than { $limit } of text
knowledge-read-stopped = it was stopped
knowledge-read-timeout = reading it took more than { $duration }
knowledge-parser-crashed = it is damaged, or too complex to read
knowledge-binary-file = it is binary
knowledge-not-word = it is not a Word document
knowledge-not-workbook = it is not a workbook
knowledge-not-pdf = it is not a PDF
knowledge-needs-password = it needs a password
knowledge-copy-protected = it is protected by DRM
knowledge-not-presentation = it is not a PowerPoint presentation
knowledge-not-epub = it is not an EPUB book
knowledge-not-notebook = it is not a Jupyter notebook
knowledge-old-office-format = it is in an Office format from before 2007; save it again in the current one
knowledge-empty-file = it is empty
knowledge-cut-short = it is damaged or cut short
knowledge-unpacks-too-large = it unpacks to more than { $limit }
knowledge-part-missing = its part { $part } is missing
knowledge-part-unreadable = its part { $part } cannot be read
knowledge-sheet-unreadable = its sheet { $name } cannot be read
knowledge-xml-too-deep = its elements nest more than { $limit } deep
knowledge-xml-too-large = it has more than { $limit } elements
knowledge-too-many-rows = it has more than { $limit } rows
knowledge-too-many-merges = its merged cells cover more than { $limit } rows in all
knowledge-pdf-no-text = it has no text; a scan needs OCR first

# Embedders
knowledge-no-embedder = there is no embedder; `deepthink-tui rag download` gets the local one, or set `rag.embedding`
knowledge-embedding-off = `rag.embedding` is off
knowledge-no-embedding-service = `rag.embedding` names no service
knowledge-embedder-failed = { $embedder } failed: { $cause }
knowledge-wrong-vector-count = the embedder gave { $vectors } vectors for { $texts } texts
knowledge-uneven-vectors = the embedder's vectors are uneven or too long
knowledge-response-lacks-vectors = the embedder's answer lacks a vector for each text
knowledge-not-a-model = { $path } is no embedding model; it needs { $weights }, config.json and tokenizer.json
knowledge-local-embedder-crashed = the local embedder crashed
knowledge-local-embedder-failed = the local embedder failed: { $cause }
knowledge-child-no-output = it has no output
knowledge-child-no-input = it has no input
knowledge-child-timeout = it gave no answer in time
knowledge-not-bert = its config.json is not that of a BERT model
knowledge-config-lacks-key = its config.json lacks { $key }
knowledge-config-wrong-heads = num_attention_heads in its config.json does not fit its weights
knowledge-weights-damaged = its { $file } is damaged or incomplete
knowledge-weights-lack-tensor = its weights lack { $tensor }
knowledge-weights-wrong-shape = { $tensor } has the wrong shape in its weights
knowledge-weights-unknown-type = its weights are of the type { $kind }, which is not supported
knowledge-wrong-tokenizer = its tokenizer is another model's

# Downloading the local model
knowledge-downloaded = Downloaded { $model }.
knowledge-download-locked = another instance is downloading the model
knowledge-download-bad-hub = HF_ENDPOINT cannot be used
knowledge-download-failed = cannot download { $file } from { $hub } (HF_ENDPOINT can name a mirror)
knowledge-download-wrong-hash = { $file } is not the file that was expected, so it was deleted
knowledge-download-no-answer = it does not answer
knowledge-download-status = it answered { $status }
knowledge-download-stalled = it has stalled

# Memories
knowledge-memory-kind-user = user
knowledge-memory-kind-feedback = feedback
knowledge-memory-kind-project = project
knowledge-memory-kind-reference = reference
knowledge-memory-scope-personal = personal
knowledge-memory-scope-folder = this folder
knowledge-memory-reach-personal = for every folder
knowledge-memory-reach-folder = for this folder only
knowledge-memory-no-text = give the text to remember
knowledge-memory-added = Saved { $name }, { $reach }.
knowledge-memory-already-saved = { $name } is already saved, { $reach }.
knowledge-memory-moved = { $name } is now { $reach }.
knowledge-memory-in-both-scopes = there is a personal memory `{ $name }` and one of this folder; forget or rename one first
knowledge-memory-found = { $name } ({ $scope }, { $kind }, saved { $age }):
    { $text }
knowledge-recalled-personal-memory = Recalled personal memory { $name } ({ $kind }, saved { $age })
knowledge-import-offer = This folder has { $count ->
        [one] a memory
       *[other] { $count } memories
    } in .memory/. Type /memory import to use a copy here; the files stay unchanged.
knowledge-import-done = Imported { $imported } from .memory/, for this folder only; { $present } already here, { $skipped } left out.
knowledge-import-about-user = About you: { $count }. To have one in every folder, press p on it in /memory, or run `memory move NAME --to personal`.
knowledge-import-skipped = Left out { $file }: { $reason }
knowledge-import-no-folder = this folder has no .memory/ to import
knowledge-import-too-large = .memory/ has more than { $files } files or { $megabytes } MB, so nothing was imported
knowledge-import-name-taken = a memory `{ $name }` with another text is here already, and was kept
knowledge-import-index-full = this folder's index of memories is full; forget some, or merge them with /dream
knowledge-import-link = it is a link that leads out of this folder
knowledge-import-not-text = it is not text
knowledge-import-empty = it is empty
knowledge-memory-lock-failed = cannot lock the memories
knowledge-memory-newer-format = the memories are from a newer deepthink-tui; upgrade to use them
knowledge-delete-failed = cannot delete { $path }
knowledge-memory-bad-type = its `type` is not user, feedback, project or reference
knowledge-memory-secret = that looks like a password or a key, so it was not saved; save where it is kept instead
knowledge-no-such-memory = there is no memory `{ $name }`{ $suggestion }
knowledge-memory-bad-name = give it a name of a few words
knowledge-memory-no-body = give the fact as `body`
knowledge-memory-too-long = a memory holds one fact, in at most { $limit } bytes
knowledge-forgot-memory = Forgot memory { $name }.
knowledge-forgot-journal-entry = Forgot { $name } from the journal.
knowledge-memory-gone = that memory is no longer there
knowledge-memory-edit-conflict = it has changed meanwhile, so it was left as it is; look, and try again
knowledge-journal-full = today's journal is full; /dream folds it in
knowledge-memory-full = the memory is full, so this was not saved: { $excess }. Forget or merge some first; /dream does that
knowledge-cap-index-lines = { $index } would have { $size } lines, and its cap is { $cap }
knowledge-cap-index-bytes = { $index } would have { $size } bytes, and its cap is { $cap }
knowledge-cap-profile-bytes = the profile would have { $size } bytes, and its cap is { $cap }
knowledge-memories-not-loaded = memories were not loaded: { $over_cap } past the index's cap and { $unreadable } unreadable; /memory lint names the cause

# The model reads the English of these too.
knowledge-memories-loaded = Loaded from memory: { $user } about the user, { $project } about this project.
knowledge-memories-loaded-with-faded = Loaded from memory: { $user } about the user, { $project } about this project; { $faded } more have faded, and can be searched.
knowledge-journal-entry = from the journal of { $day }:
    { $entry }

# Dreams
knowledge-dream-conflict = a memory was changed during the dream, so nothing of the dream was kept
knowledge-no-dream-to-undo = there is no dream to undo
knowledge-no-dream-yet = there has been no dream yet
knowledge-dream-undone = Undid the dream in { $files }
knowledge-dream-partly-undone = Undid the dream in { $files }, but not in those changed since: { $changed }
knowledge-dream-log-damaged = { $path } is damaged
knowledge-dream-log-unusable = { $path } is damaged, or from a newer deepthink-tui

# Memory lint
knowledge-lint-kind-unreadable = unreadable
knowledge-lint-kind-dead-path = dead path
knowledge-lint-kind-expired = expired
knowledge-lint-kind-duplicate = duplicate
knowledge-lint-kind-conflict = conflict
knowledge-lint-kind-stale-index = stale index
knowledge-lint-kind-over-cap = over cap
knowledge-lint-dead-path = { $path } does not exist
knowledge-lint-expired = it has not been used for { $days } days, and a { $kind } memory lasts { $lifetime }
knowledge-lint-duplicate = it says the same as { $other }
knowledge-lint-conflict = it may contradict { $other }
knowledge-lint-stale-index = it does not list the files as they are; the next change rewrites it
knowledge-recalled-memory = Recalled memory { $name } ({ $kind }, saved { $age })
knowledge-recalled-journal = Recalled from the journal of { $day }
knowledge-saved-just-now = just now
