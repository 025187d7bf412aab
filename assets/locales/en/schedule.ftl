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
schedule-not-understood = the time was not understood; give one such as every 30m, at 09:00, in 2h, 0 9 * * 1-5 or 每天早上九点, and then the prompt
schedule-ambiguous-hour = `{ $text }` may be in the morning or the afternoon; say which, as in 早上{ $hour }点 or 下午{ $hour }点
schedule-ambiguous-interval = `{ $text }` may mean every one or every other; say which, as in 每天 or 每两天
schedule-hour-missing = `{ $text }` names no hour; add one, as in 下午3点
schedule-hour-outside-period = the hour of `{ $text }` is not in that part of the day
schedule-no-such-time-of-day = `{ $text }`: there is no such time of day
schedule-no-such-date = `{ $text }`: there is no such date
schedule-offer-title = Ask the model to schedule it?
schedule-offer =
    The time was not understood: { $text }

    The model can work it out, at the price of a turn, and you approve the job that it makes. Times such as every 30m, at 09:00 and 每天早上九点 need no model.
schedule-offer-yes = ask the model
schedule-offer-request = Schedule this with the cron tool: { $text }

## The webhook

schedule-webhook-title = deepthink job { $job }: { $status }
schedule-webhook-reminder-title = deepthink reminder { $job }
schedule-webhook-test-title = deepthink test
schedule-webhook-test-text = The results of your scheduled jobs will arrive here.
schedule-webhook-cut = [Cut to fit. The whole text is in deepthink-tui.]
schedule-webhook-delivered = The webhook ({ $kind }) took the test message.
schedule-webhook-missing = no webhook is set up; set `webhook.url` in { $file }
schedule-webhook-expected-url = an address such as "https://ntfy.sh/TOPIC"
schedule-webhook-not-for-projects = { $file }: `webhook` is ignored, because only your own settings can set it
schedule-webhook-not-delivered = the result of job { $job } is kept, but did not reach the webhook
schedule-webhook-unreachable = cannot reach the webhook's server: { $cause }
schedule-webhook-timeout = the webhook's server did not answer in { $duration }
schedule-webhook-stopped = it was stopped before the server answered
schedule-webhook-status = the webhook's server answered with status { $status }
schedule-webhook-refused = the service refused the message with code { $code }
schedule-webhook-unconfirmed = the reply is not that of { $kind }; check `webhook.url` and `webhook.kind`

## The service

schedule-service-installed =
    Installed the service. It fires your jobs from now on, and after each login.
    File: { $file }
    Log:  { $log }
schedule-service-running =
    The service is running.
    File: { $file }
    Log:  { $log }
schedule-service-not-running =
    The service is installed, but not running. Its log says why, and `cron service install` starts it again.
    File: { $file }
    Log:  { $log }
schedule-service-not-installed = The service is not installed. `cron service install` installs it.
schedule-service-removed = Removed the service. Your jobs are kept, and fire while the screen or `cron run` is open.
schedule-service-no-manager = neither systemd nor launchd runs services for you here, so start `deepthink-tui cron run` yourself, or call `deepthink-tui cron run --once` from crontab
schedule-service-unsupported = no service can be installed on this system; have its scheduler (Task Scheduler on Windows) start `deepthink-tui cron run` at login
schedule-service-program-missing = `{ $program }` is not on the PATH
schedule-service-command-failed = `{ $command }` failed: { $cause }
schedule-service-timeout = `{ $command }` did not end in { $duration }
schedule-service-no-program = cannot find this program's own file
schedule-service-cannot-delete = cannot delete { $file }
schedule-service-bad-path = a service cannot use { $path }, which has a control character or is not UTF-8
schedule-service-key-in-shell = the model's key is only in this shell's { $variable }, which the service does not get, so jobs that need the model will not work. Put the key itself in `model.apiKey` in { $file }, or set `model.apiKeyCommand`, and run `cron service install` again
schedule-service-no-model = your own settings name no model, so jobs that need one will not work. Run `deepthink-tui init`, and then `cron service install` again
schedule-service-bad-settings = the service gets few of this shell's variables, and cannot use your settings: { $cause }. For the service, write the value itself in { $file }
schedule-service-secret-left-out = the service does not get { $variable }, which may hold a password or a key; if jobs need it, put it in your settings as `network.proxy` or `model.baseURL`
schedule-service-variable-left-out = the service does not get { $variable }, which has a control character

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
schedule-resume-to-repeat = `cron resume { $id }`, in its folder, runs it again.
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
