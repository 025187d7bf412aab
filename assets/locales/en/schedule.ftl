## Writing a schedule

schedule-usage = give a schedule and a prompt: every 30m PROMPT, at 09:00 PROMPT, in 2h PROMPT or 0 9 * * 1-5 PROMPT
schedule-too-long = a schedule is at most { $bytes } bytes
schedule-give-exactly-one = give exactly one of cron, every and at
schedule-time-has-passed = { $time } has passed
schedule-never-due = that time never comes
schedule-bad-time-zone = `{ $name }` is no time zone, as Asia/Shanghai is
schedule-unnamed-time-zone = this system's time zone has no name; give one, such as Asia/Shanghai
schedule-bad-cron = `{ $expression }` is no cron expression, as `0 9 * * 1-5` is: { $cause }
schedule-cron-not-ascii = it has a character that is not ASCII
schedule-cron-step-too-large = a step cannot pass the hour or the day; use every
schedule-bad-duration = `{ $text }` is no length from a second to ten years, as 30m, 2h and 1d are
schedule-bad-time = `{ $text }` is no time, as `2027-01-31 09:00`, `09:00` and `in 2h` are

## Describing a job

schedule-cron = at { $expression } ({ $zone })
schedule-every = every { $interval }
schedule-once = once at { $time }
schedule-days = { $count }d
schedule-hours = { $count }h
schedule-minutes = { $count }m
schedule-seconds = { $count }s
schedule-milliseconds = { $count }ms
schedule-once-off-peak = once, off-peak
schedule-permissions = { $permissions } and { $cost } a run
schedule-permission-mode = { $mode } mode
schedule-permission-role = the { $role } role
schedule-permission-tools = only { $tools }

## Adding and changing jobs

schedule-job-added = Job { $id } runs { $schedule }. Next: { $next }. It has { $permissions }.
schedule-job-paused = Paused job { $id }
schedule-job-resumed = Job { $id } runs next at { $time }
schedule-job-due-now = Job { $id } is due now
schedule-job-removed = Removed job { $id }
schedule-wrong-state = job { $id } is { $state }
schedule-no-such-job = this folder has no job { $id }
schedule-job-damaged = the record of job { $id } is damaged
schedule-prompt-missing = a job needs a prompt
schedule-prompt-too-long = a job's prompt is at most { $size }
schedule-too-many-jobs = a folder has at most { $count } jobs; remove one
schedule-cannot-open-store = cannot use { $path }
schedule-store-damaged = { $path } is damaged; delete it and add this folder's jobs again
schedule-reminder-added = Reminder { $id } fires { $schedule }, and asks no model. Next: { $next }.
schedule-needs-runner = It needs the screen or `cron run` to be open, in any folder; `deepthink-tui cron service install` keeps one running.
schedule-reminder-rights = a reminder, with no model
schedule-reminder-has-no-rules = job { $id } is a reminder, which does nothing that a rule could allow
schedule-job-allowed = Job { $id } is now also allowed { $rules }.
schedule-resume-to-repeat = `cron resume { $id }` runs it again.
schedule-preview-job = Runs { $schedule }
schedule-preview-reminder = Reminds you { $schedule }
schedule-preview-next = Next: { $times }
schedule-preview-pause = Pause job { $id } in { $folder }
schedule-preview-resume = Resume job { $id } in { $folder }
schedule-preview-remove = Remove job { $id } in { $folder }
schedule-folder = in { $folder }
schedule-in-folder = in { $folder }: { $message }
schedule-job-waits = job { $job } is due but cannot run: { $cause }
schedule-folder-gone = its folder is gone. If that has moved, start deepthink-tui there and its jobs follow; if not, remove the job
schedule-folder-has-no-model = no model is set up for its folder
schedule-folder-not-trusted = the job's folder is not trusted, so its { $files } had no effect, apart from deny and ask rules; open the screen there to trust it
schedule-folder-unknown = the folder of the jobs in { $path } is not known; they fire again once you have started deepthink-tui there
schedule-result-heading = Job { $job } { $outcome }{ $cost }
schedule-reminder-heading = Reminder { $job }
schedule-heading-in-folder = { $heading } in { $folder }
schedule-heading-due = { $heading }, due { $time }
schedule-run-warning = [warning: { $warning }]
schedule-denied-call = Not run: { $call } ({ $reason }).
schedule-denied-allow-with = To allow it from the next run on, use { $command }.
schedule-denied-no-rule = Where no allow rule is offered, change the rule or the hook that is named, or add the job again with another `--permission-mode` or `--role`.
schedule-arrived-while-closed = { $count ->
    [one] 1 result or reminder has
   *[other] { $count } results or reminders have
} come while no screen was open. See /inbox.
schedule-earlier-in-inbox = The latest are below, and /inbox has the other { $count }.
schedule-result-attached = From the inbox: { $heading }
schedule-result-goes-with-next = The model gets it with your next message
schedule-no-such-item = the inbox has no item { $id }
schedule-not-in-inbox = the result of job { $job } could not be put in the inbox: { $cause }
schedule-inbox-damaged = { $path } is damaged; delete it, and find earlier results with `cron log`

## Notices. Their English is stored in jobs.db.

schedule-retired-while-paused = job { $id } is retired, because it was paused for 7 days. /cron can resume it.
schedule-retired-while-overdue = job { $id } is retired, because it was overdue for 7 days. /cron can resume it.
schedule-retired-unfinished = job { $id } is retired, because its run did not finish: { $cause } /cron can resume it.
schedule-paused-after-failures = job { $id } is paused, because it failed { $count } times in a row: { $cause } /cron can resume it.
schedule-sentence = { $text }.
schedule-run-interrupted = the program ended before the run did
