//! Tests of parsing schedules, and of claiming slots across clock changes, crashes and several instances.

use std::collections::{BTreeMap, BTreeSet};

use jiff::civil::date;
use jiff::tz::TimeZone;

use super::*;
use crate::config::Paths;
use crate::config::pricing::OffPeakDiscount;
use crate::i18n::Language;
use crate::protocol::{Money, ScheduledJobChange, ScheduledRunOutcome, UsageTotal};

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;

fn at(time: &str) -> i64 {
    time.parse::<jiff::Timestamp>().unwrap().as_millisecond()
}

fn cron(expression: &str, zone: &str) -> JobSchedule {
    JobSchedule::parse([Some(expression), None, None], Some(zone), 0).unwrap()
}

/// A throwaway home, in which several instances can open the same store.
struct TestHome(tempfile::TempDir);

impl TestHome {
    fn with_jobs(schedules: &[JobSchedule], now: i64) -> (Self, ScheduledJobStore) {
        let home = Self(tempfile::tempdir().unwrap());
        let permissions = ScheduledJobPermissions {
            mode: Default::default(),
            role: Default::default(),
            tools: None,
            rules: Default::default(),
            model: None,
            max_cost: Money::default(),
        };
        let mut store = home.open_store();
        for schedule in schedules {
            store.add("go", schedule, Some(&permissions), now).unwrap();
        }
        (home, store)
    }

    fn open_store(&self) -> ScheduledJobStore {
        let home = self.0.path().to_owned();
        let store = ScheduledJobStore::open(&Paths::new("/shop".into(), home)).unwrap();
        store.database.pragma_update(None, "synchronous", "OFF").unwrap();
        store
    }
}

impl ScheduledJobStore {
    fn due(&mut self, now: i64) -> Vec<ClaimedJobRun> {
        self.claim_due(now, 9, |_| true).unwrap().into_iter().map(|(claim, _)| claim).collect()
    }

    fn end(&mut self, claim: ClaimedJobRun, outcome: ScheduledRunOutcome, now: i64) {
        self.finish_run(claim, &JobRunResult { outcome, usage: UsageTotal::default(), message: "said".into() }, now)
            .unwrap();
    }

    fn fire(&mut self, now: i64, outcome: ScheduledRunOutcome) -> usize {
        self.due(now).into_iter().map(|claim| self.end(claim, outcome, now)).count()
    }

    fn states(&mut self, now: i64) -> BTreeMap<i64, &'static str> {
        self.summaries(now).unwrap().iter().map(|job| (job.id, job.state.name())).collect()
    }

    fn history(&self, job: i64) -> Vec<(&'static str, i64)> {
        self.runs(Some(job), 99).unwrap().iter().rev().map(|run| (run.outcome.name(), run.slots)).collect()
    }
}

#[test]
fn a_repeated_time_fires_once_and_a_skipped_one_right_after_the_gap() {
    let next =
        |expression, from| cron(expression, "America/New_York").slots_after(at(from)).take(2).collect::<Vec<_>>();
    assert_eq!(
        next("30 2 * * *", "2027-03-14T00:00-05:00"),
        [at("2027-03-14T03:00-04:00"), at("2027-03-15T02:30-04:00")]
    );
    assert_eq!(
        next("30 1 * * *", "2027-11-07T00:00-04:00"),
        [at("2027-11-07T01:30-04:00"), at("2027-11-08T01:30-05:00")]
    );
    // Asked during the second pass of that hour, as after a restart.
    assert_eq!(next("30 1 * * *", "2027-11-07T01:10-05:00")[0], at("2027-11-08T01:30-05:00"));
    assert_eq!(next("30 1,9 * * *", "2027-11-07T01:40-04:00")[0], at("2027-11-07T09:30-05:00"));
}

#[test]
fn a_year_with_crashes_downtime_and_two_instances_fires_no_slot_twice_and_loses_none() {
    let daily =
        [(1, 30, "America/New_York"), (2, 30, "America/New_York"), (9, 0, "America/New_York"), (9, 0, "Asia/Shanghai")];
    let schedules = daily.map(|(hour, minute, zone)| cron(&format!("{minute} {hour} * * *"), zone));
    let start = at("2027-01-01T00:00Z");
    let mut random = fastrand::Rng::with_seed(7);
    let (home, first) = TestHome::with_jobs(&schedules, start);
    let mut instances = [first, home.open_store()];
    let mut held = [Vec::<ClaimedJobRun>::new(), Vec::new()];
    let mut now = start;
    let mut fired = BTreeSet::new();
    while now < start + 365 * DAY {
        now += if random.u8(..100) == 0 { random.i64(DAY..5 * DAY) } else { random.i64(MINUTE..6 * HOUR) };
        for index in if random.bool() { [0, 1] } else { [1, 0] } {
            if random.u8(..40) == 0 {
                // This instance crashes and starts again.
                held[index].clear();
                instances[index] = home.open_store();
            }
            for claim in held[index].extract_if(.., |_| random.u8(..4) > 0) {
                instances[index].end(claim, ScheduledRunOutcome::Done, now);
            }
            for claim in instances[index].due(now) {
                assert!(fired.insert((claim.job.id, claim.slot)), "fired twice");
                assert!(
                    claim.slot <= now && claim.job.schedule.next_slot_after(claim.slot) > Some(now),
                    "more than one catch-up"
                );
                held[index].push(claim);
            }
        }
    }
    drop(held);
    instances[0].fire(now, ScheduledRunOutcome::Done);

    let mut outcomes = BTreeSet::new();
    for (id, (hour, minute, zone)) in (1..).zip(daily) {
        let slot_on = |day: jiff::civil::Date| {
            if day == date(2027, 3, 14) && hour == 2 {
                return at("2027-03-14T03:00-04:00");
            }
            let time = day.at(hour, minute, 0, 0).to_zoned_datetime(TimeZone::get(zone).unwrap()).unwrap();
            time.timestamp().as_millisecond()
        };
        let days = std::iter::successors(Some(date(2027, 1, 1)), |day| day.tomorrow().ok());
        let mut expected = days.map(slot_on).take_while(|slot| *slot <= now);
        for run in instances[1].runs(Some(id), usize::MAX).unwrap().iter().rev() {
            let covered: Vec<_> = expected.by_ref().take(run.slots as usize).collect();
            assert_eq!((covered[0], covered.len() as i64), (run.slot, run.slots));
            outcomes.insert(run.outcome.name());
        }
        assert_eq!(expected.next(), None);
    }
    assert_eq!(Vec::from_iter(outcomes), ["done", "interrupted", "missed"]);
    assert!(fired.len() > 1000);
}

#[test]
fn three_missed_slots_give_one_catch_up_and_a_restart_none() {
    let (home, mut store) = TestHome::with_jobs(&[JobSchedule::Every { ms: HOUR, from: 0 }], 0);
    assert_eq!(store.fire(3 * HOUR + MINUTE, ScheduledRunOutcome::Done), 1);
    assert_eq!([3 * HOUR + MINUTE, HOUR].map(|now| home.open_store().fire(now, ScheduledRunOutcome::Done)), [0, 0]);
    assert_eq!(store.history(1), [("missed", 2), ("done", 1)]);
}

#[test]
fn only_three_failures_in_a_row_pause_a_job_and_the_notice_is_given_once() {
    let (_home, mut store) = TestHome::with_jobs(&[JobSchedule::Every { ms: HOUR, from: 0 }], 0);
    let ok = ScheduledRunOutcome::Done;
    let bad = ScheduledRunOutcome::Failed;
    let fired: Vec<_> =
        (1..).zip([bad, bad, ok, bad, bad, bad, ok]).map(|(nth, outcome)| store.fire(nth * HOUR, outcome)).collect();
    assert_eq!(fired, [1, 1, 1, 1, 1, 1, 0]);
    let notice = "job 1 is paused, because it failed 3 times in a row: said. /cron can resume it.";
    assert_eq!(
        [false, true, true].map(|mark_shown| Message::lines(store.pending_notices(mark_shown).unwrap()).to_string()),
        [notice, notice, ""]
    );
    store.change(1, ScheduledJobChange::RunNow, 8 * HOUR).unwrap();
    assert_eq!((store.fire(8 * HOUR + 1, ok), store.states(9 * HOUR)[&1]), (1, "paused"));
}

#[test]
fn a_job_left_for_a_week_is_retired_but_not_one_that_waits_for_its_month() {
    let schedules = [JobSchedule::Every { ms: DAY, from: 0 }, cron("0 9 1 2 *", "UTC"), cron("0 9 1 2 *", "UTC")];
    let (_home, mut store) = TestHome::with_jobs(&schedules, 0);
    store.change(3, ScheduledJobChange::Pause, DAY).unwrap();
    assert_eq!(Vec::from_iter(store.states(8 * DAY - 1).into_values()), ["active", "active", "paused"]);
    assert_eq!(Vec::from_iter(store.states(8 * DAY).into_values()), ["retired", "active", "retired"]);
    assert_eq!(store.history(1), [("missed", 8)]);
    store.change(1, ScheduledJobChange::Resume, 9 * DAY + 1).unwrap();
    assert_eq!([9 * DAY + 2, 10 * DAY].map(|now| store.fire(now, ScheduledRunOutcome::Done)), [0, 1]);
}

#[test]
fn a_one_off_goes_when_done_and_can_be_restored_when_not() {
    let (_home, mut store) = TestHome::with_jobs(&[JobSchedule::At { time: HOUR }], 0);
    drop(store.due(HOUR));
    assert_eq!(store.states(2 * HOUR)[&1], "retired");
    store.change(1, ScheduledJobChange::Resume, 2 * HOUR).unwrap();
    assert_eq!([2 * HOUR, 3 * HOUR].map(|now| store.fire(now, ScheduledRunOutcome::Done)), [1, 0]);
    assert_eq!((store.states(3 * HOUR)[&1], store.history(1)), ("finished", vec![("interrupted", 1), ("done", 1)]));
}

#[test]
fn a_reminder_fires_however_late_and_has_no_session() {
    let (_home, mut store) = TestHome::with_jobs(&[], 0);
    store.add("tea", &JobSchedule::At { time: HOUR }, None, 0).unwrap();
    assert_eq!((store.fire(30 * DAY, ScheduledRunOutcome::Done), store.states(30 * DAY)[&1]), (1, "finished"));
    assert_eq!(store.runs(Some(1), 9).unwrap()[0].session, None);
}

#[test]
fn a_one_off_that_was_denied_can_be_allowed_more_and_resumed() {
    let (_home, mut store) = TestHome::with_jobs(&[JobSchedule::At { time: HOUR }], 0);
    store.fire(HOUR, ScheduledRunOutcome::Denied);
    assert!(store.allow(1, &["Edit(".to_owned()]).is_err());
    assert!(store.allow(1, &["Edit(/**)".to_owned()]).unwrap().to_string().contains("cron resume 1"));
    store.change(1, ScheduledJobChange::Resume, 2 * HOUR).unwrap();
    assert_eq!(store.due(2 * HOUR)[0].job.permissions.as_ref().unwrap().rules[2], ["Edit(/**)"]);
}

#[test]
fn a_stored_notice_is_translated_when_it_is_read() {
    let (_home, mut store) = TestHome::with_jobs(&[JobSchedule::At { time: HOUR }], 0);
    drop(store.due(HOUR));
    store.recover_and_retire(2 * HOUR).unwrap();
    let notice = store.pending_notices(true).unwrap().remove(0);
    let english =
        "job 1 is retired, because its run did not finish: the program ended before the run did. /cron can resume it.";
    assert_eq!(notice.to_string(), english);
    assert!(notice.in_language(Language::Chinese).contains("运行尚未结束，程序就已退出"));
}

#[test]
fn work_that_misses_the_cheap_hours_waits_for_the_next() {
    let hours = OffPeakDiscount { factor: Some(0.5), time_zone: None, times: vec!["02:00-04:00".into()] };
    let (_home, mut store) = TestHome::with_jobs(&[JobSchedule::OffPeak { hours }], 0);
    let fired = [HOUR, 5 * HOUR, DAY + HOUR, DAY + 3 * HOUR].map(|now| store.fire(now, ScheduledRunOutcome::Done));
    assert_eq!((fired, store.history(1)), ([0, 0, 0, 1], vec![("missed", 1), ("done", 1)]));
}

#[test]
fn a_typed_schedule_is_told_from_its_prompt() {
    let now = at("2027-01-04T10:00Z");
    for (line, first, prompt) in [
        ("every 1h30m 查看 CI", "2027-01-04T11:30Z", "查看 CI"),
        ("In 2D  two\nlines", "2027-01-06T10:00Z", "two\nlines"),
        ("at 9：00 Asia/Shanghai 早报", "2027-01-05T01:00Z", "早报"),
        ("at 2027-02-01 8:05 UTC src/a.rs", "2027-02-01T08:05Z", "src/a.rs"),
        ("0 9 * * mon-fri europe/paris 5 things", "2027-01-05T08:00Z", "5 things"),
        ("every 1h 30m 2 things", "2027-01-04T11:30Z", "2 things"),
        ("at 9:00 pm UTC dinner", "2027-01-04T21:00Z", "dinner"),
        ("0 0 9 * * * UTC hi", "2027-01-05T09:00Z", "hi"),
        ("@monthly UTC report", "2027-02-01T00:00Z", "report"),
    ] {
        let (schedule, rest) = JobSchedule::parse_with_prompt(line, now).unwrap();
        assert_eq!((schedule.first_slot(now), rest), (Some(at(first)), prompt), "{line}");
    }
    for (line, cause) in [
        ("", "give a schedule"),
        ("0 9 *", "give a schedule"),
        ("61 9 * * * x", "no cron expression"),
        ("0 9 * * 周一 x", "not ASCII"),
        ("0 9 30 2 * x", "never comes"),
        ("every 0s x", "no length"),
        ("every 9999999d x", "no length"),
        ("at 2020-01-01 09:00 x", "has passed"),
        ("0 9 * * * Asia/Shangai x", "no time zone"),
        ("*/90 * * * * x", "use every"),
        ("at noon x", "no time"),
    ] {
        let error = JobSchedule::parse_with_prompt(line, now).unwrap_err().to_string();
        assert!(error.contains(cause), "{line}: {error}");
    }
}
