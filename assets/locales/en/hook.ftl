hook-left-out = { $file }: a hook of { $event } is left out: { $cause }
hook-no-reason = no reason given

# The list of hooks and their runs
hook-report-no-hooks = No hooks are in force. They go under `hooks` in the settings, and a project's need trust.
hook-report-switched-off = `disableAllHooks` in { $file } has switched off hooks of Claude Code and its plugins.
hook-report-no-runs = None has run in this session.
hook-report-runs = Runs, the latest first:
hook-started = { $event } hook `{ $command }`: started
# $result is one of the effects or failures below.
hook-run-summary = { $event } hook `{ $command }`: { $result } ({ $duration })
hook-effect-ok = ok
hook-effect-rewrote = rewrote
hook-effect-allowed = allowed
hook-effect-asked = asked
hook-effect-blocked = blocked

# $failure is one of the messages that follow.
hook-failure = the { $event } hook `{ $command }` { $failure }
hook-could-not-run = could not be run: { $cause }
hook-timed-out = timed out after { $timeout }
hook-failed = failed with { $status }
hook-failed-with-stderr = failed with { $status }: { $stderr }
hook-broken-json = printed broken JSON ({ $cause })
hook-unknown-decision = gave the unknown decision `{ $decision }`
