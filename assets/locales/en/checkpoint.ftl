# Making checkpoints
checkpoint-failed = no checkpoint: { $cause }
checkpoint-cannot-write = cannot write { $path }
checkpoint-cannot-use-store = cannot use { $path }
checkpoint-used-since-crash = the program was stopped, and the folder has been used since
checkpoint-oldest-dropped = the largest and oldest saved files were dropped to stay within checkpoints.maxStoreBytes
checkpoint-unfinished = the call was stopped, and what it changed is logged as a later step
checkpoint-postponed = what the call changed could not be saved, and will be tried again before the next step: { $cause }
checkpoint-crashed = the checkpoint crashed
checkpoint-activity-store-locked = waiting for the checkpoint store
checkpoint-store-damaged = { $path } is damaged; move it away to start a new store, without the earlier checkpoints
checkpoint-store-set-aside = { $path } was damaged, and is now { $aside }; a rewind cannot restore what earlier steps changed, but later ones are covered
checkpoint-store-replaced = { $path } was damaged, and another instance has started a new store
checkpoint-everything-ignored = the ignore rules hide every file here that they make no exception for; a rewind cannot undo what a command does to those
checkpoint-partial-coverage = checkpoints cover only part of this folder; a rewind cannot restore { $list }
# $what is a count of files or folders.
checkpoint-left-out = { $what } ({ $reason })

# Why a path cannot be restored. $reason is a label-skip-* message.
checkpoint-untracked-folder = { $reason }; a command may have changed it
checkpoint-more-untracked-folders = too many to name; a command may have changed them
checkpoint-more-folders = more folders
checkpoint-unknown-changes = whatever step { $entry } changed
checkpoint-moved-here = moved here from { $path } ({ $reason })
checkpoint-moved-away = { $reason }; it seems to have been moved to { $path }
checkpoint-moved-as-it-is = it is moved as it is now; changes inside it are not undone
checkpoint-gone-for-good = { $reason }; it is gone and cannot be brought back
checkpoint-now-skipped = now { $reason }

# Remarks beside a file in a list of changes
checkpoint-remark-not-stored = no longer stored
checkpoint-remark-binary = binary, { $size }
checkpoint-remark-too-large = too large to show, { $size }
checkpoint-remark-mode = mode { $old } to { $new }
checkpoint-remark-link = link to { $target }
checkpoint-remark-moved = moved from { $path }
checkpoint-remark-contested = another command may have written this
checkpoint-remark-unsavable = overwriting cannot be undone: { $reason }
checkpoint-remark-folder = folder
checkpoint-remark-was-link = was a link
checkpoint-remark-was-folder = was a folder

# Rewinding
checkpoint-no-such-entry = there is no such entry
checkpoint-unresolved-conflicts = nothing was changed, because you have edited { $paths } since
checkpoint-in-the-way = { $path } is in the way of the file { $file }; move it away first
checkpoint-contents-gone = the saved content of { $paths } is gone, so only the chat can be rewound
checkpoint-cannot-save-first = { $path } cannot be saved first ({ $reason }), so nothing was changed
checkpoint-just-changed = { $path } has just changed; try again
checkpoint-cannot-restore = cannot restore { $path }
checkpoint-content-gone = its saved content is gone
checkpoint-nothing-changed = nothing was changed
# The reason why the files cannot be put back now follows this, after a colon.
checkpoint-rollback-postponed = { $cause }; the files will be put back at the next start, since for now
checkpoint-rewind-rolled-back = a rewind was interrupted, so its files have been put back as they were
checkpoint-cannot-roll-back = an interrupted rewind cannot be rolled back: { $cause } (see { $path })
