//! Makes a schedule of a time that has been read, in one of the forms that are stored.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::TimeZone;

use super::clock::{Clock, MINUTES_A_DAY};
use super::days::{Day, RepeatingDays, cron_list};
use super::{TimePhrase, Timing};
use crate::config::pricing::time_zone;
use crate::i18n::{Context, Message, msg};
use crate::protocol::SCHEDULE_NOT_UNDERSTOOD;
use crate::schedule::job_schedule::{JobSchedule, checked_duration_ms, timestamp_from_ms, zone_name};

const BEIJING_ZONE: &str = "Asia/Shanghai";

impl TimePhrase<'_> {
    pub fn resolve(&self, mut zone: TimeZone, now: i64) -> Result<JobSchedule> {
        if self.is_beijing_time {
            zone = time_zone(BEIJING_ZONE).with_context(|| msg!("schedule-bad-time-zone", name = BEIJING_ZONE))?;
        }
        let local_now = zone.to_datetime(timestamp_from_ms(now));
        let to_ms = |seconds: f64| checked_duration_ms(Some((seconds * 1000.0).round() as i64), self.text);
        let local_time = match &self.timing {
            Timing::Every(seconds) => return Ok(JobSchedule::Every { ms: to_ms(*seconds)?, from: now }),
            Timing::EveryOrEveryOther => bail!(msg!("schedule-ambiguous-interval", text = self.text)),
            Timing::After(seconds) => return Ok(JobSchedule::At { time: now + to_ms(*seconds)? }),
            Timing::Repeating(days, clocks) => {
                let expression = self.cron_expression(days, clocks)?;
                return Ok(JobSchedule::Cron { expression, zone: zone_name(&zone, now)? });
            }
            Timing::NextTimeOfDay(clock) => self.next_time_of_day(*clock, local_now)?,
            Timing::Once(day, clock) => self.time_on_day(*day, *clock, local_now)?,
        };
        let time = local_time.to_zoned_datetime(zone).ok().with_context(|| self.no_such_date())?;
        Ok(JobSchedule::At { time: time.timestamp().as_millisecond() })
    }

    fn next_time_of_day(&self, clock: Clock, now: DateTime) -> Result<DateTime> {
        let minutes = clock.minutes(self.text)? % MINUTES_A_DAY;
        let today = self.at(now.date(), minutes)?;
        if today > now {
            return Ok(today);
        }
        // Said in the afternoon, 八点 may be this evening as well as tomorrow morning.
        if let Some(hour) = clock.hour_of_either_half()
            && self.at(now.date(), minutes + MINUTES_A_DAY / 2)? > now
        {
            bail!(msg!("schedule-ambiguous-hour", text = self.text, hour = hour));
        }
        self.at(now.date(), minutes + MINUTES_A_DAY)
    }

    fn time_on_day(&self, day: Day, clock: Option<Clock>, now: DateTime) -> Result<DateTime> {
        ensure!(clock.is_some() || day != Day::AfterDays(0), msg!("schedule-hour-missing", text = self.text));
        let date = day.date(now.date()).with_context(|| self.no_such_date())?;
        let minutes = clock.unwrap_or(Clock::DEFAULT).minutes(self.text)?;
        let time = self.at(date, minutes)?;
        if time <= now && matches!(day, Day::NextWeekday(_)) {
            return self.at(date, minutes + 7 * MINUTES_A_DAY);
        }
        Ok(time)
    }

    fn at(&self, date: Date, minutes: u32) -> Result<DateTime> {
        let time = date.to_datetime(Time::midnight()).checked_add(SignedDuration::from_secs(i64::from(minutes) * 60));
        time.ok().with_context(|| self.no_such_date())
    }

    fn cron_expression(&self, days: &RepeatingDays, clocks: &[Clock]) -> Result<String> {
        ensure!(days.exist(), self.no_such_date());
        let clocks: &[Clock] = if clocks.is_empty() { &[Clock::DEFAULT] } else { clocks };
        let mut hours = BTreeSet::new();
        let mut other_fields = BTreeSet::new();
        for clock in clocks {
            let minutes = clock.minutes(self.text)?;
            let day_fields = days.cron_fields(minutes / MINUTES_A_DAY).context(SCHEDULE_NOT_UNDERSTOOD)?;
            hours.insert(minutes / 60 % 24);
            other_fields.insert((minutes % 60, day_fields));
        }
        // One expression can hold several times only if they differ in nothing but the hour.
        let (minute, day_fields) = other_fields.pop_first().context(SCHEDULE_NOT_UNDERSTOOD)?;
        ensure!(other_fields.is_empty(), Message::from(SCHEDULE_NOT_UNDERSTOOD));
        Ok(format!("{minute} {} {day_fields}", cron_list(&hours)))
    }

    fn no_such_date(&self) -> Message {
        msg!("schedule-no-such-date", text = self.text)
    }
}
