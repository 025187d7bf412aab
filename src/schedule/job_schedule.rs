//! The kinds of schedule: how people write them, and which slot follows which. They are part of the stored format.

use anyhow::{Result, bail, ensure};
use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::{Offset, TimeZone};
use jiff::{Span, SpanRelativeTo, Timestamp};
use serde::{Deserialize, Serialize};

use super::chinese_time::{self, Keyword, TimePhrase};
use crate::config::pricing::{OffPeakDiscount, time_zone};
use crate::i18n::{Context, Message, MessageId, id, msg};
use crate::protocol::SCHEDULE_NOT_UNDERSTOOD;
use crate::text::{format, one_line};

const TIME_ZONE_AREAS: [&str; 9] =
    ["Africa", "America", "Asia", "Atlantic", "Australia", "Etc", "Europe", "Indian", "Pacific"];
const MAX_SCHEDULE_BYTES: usize = 200;
/// No schedule with its time zone takes more words than this.
const MAX_SCHEDULE_WORDS: usize = 8;
const DAY_MS: i64 = 86_400_000;
const MAX_DURATION_MS: i64 = 3660 * DAY_MS;
const USAGE_HINT: MessageId = id!("schedule-usage");

/// When a job runs. Times are Unix milliseconds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum JobSchedule {
    Cron {
        expression: String,
        zone: String,
    },
    Every {
        ms: i64,
        from: i64,
    },
    At {
        time: i64,
    },
    /// The job runs once, as soon as the model's off-peak hours begin.
    OffPeak {
        hours: OffPeakDiscount,
    },
}

/// The ways in which a schedule can be written.
#[derive(Clone, Copy)]
enum ScheduleSyntax {
    Cron,
    Every,
    At,
}

impl JobSchedule {
    /// Parses the options of the command line or the tool, of which exactly one must be given.
    pub fn parse(options: [Option<&str>; 3], zone: Option<&str>, now: i64) -> Result<Self> {
        let zone = zone_or(zone, TimeZone::system())?;
        let chinese = match options.map(|option| option.filter(|text| !text.trim().is_empty())) {
            [None, Some(interval), None] => TimePhrase::read(interval, Keyword::Every),
            [None, None, Some(time)] => read_chinese_time(time),
            _ => None,
        };
        let schedule = match (Self::parse_standard(options, zone.clone(), now), chinese) {
            (Err(_), Some(phrase)) if phrase.rest.is_empty() && phrase.text.len() <= MAX_SCHEDULE_BYTES => {
                phrase.resolve(zone, now)?
            }
            (standard, _) => standard?,
        };
        schedule.ensure_it_comes(now)
    }

    /// Splits a line such as `at 09:00 Asia/Shanghai PROMPT` or `每天九点PROMPT` into its schedule and its prompt.
    /// The time zone is optional. If the line has no time that we know, the error is [`SCHEDULE_NOT_UNDERSTOOD`].
    pub fn parse_with_prompt(line: &str, now: i64) -> Result<(Self, &str)> {
        Self::parse_with_prompt_in(line, TimeZone::system(), now)
    }

    pub(super) fn parse_with_prompt_in(line: &str, default_zone: TimeZone, now: i64) -> Result<(Self, &str)> {
        let words: Vec<_> = line.split_whitespace().take(MAX_SCHEDULE_WORDS).collect();
        ensure!(!words.is_empty(), Message::from(USAGE_HINT));
        let standard = Self::parse_standard_line(line, &words, default_zone.clone(), now);
        let (schedule, prompt) = match (standard, read_chinese_time(line)) {
            (Some(Ok(parsed)), _) => parsed,
            // Words such as `at 9:00` are the standard syntax, so the fault that it found stands.
            (Some(Err(error)), Some(phrase)) if words.get(1) == Some(&phrase.text) && phrase.text.is_ascii() => {
                return Err(error);
            }
            (_, Some(phrase)) => {
                let zone = phrase.rest.split_whitespace().next().filter(|word| looks_like_time_zone(word));
                let prompt = phrase.rest.strip_prefix(zone.unwrap_or_default()).unwrap_or(phrase.rest);
                (phrase.resolve(zone_or(zone, default_zone)?, now)?, prompt)
            }
            (Some(Err(error)), None) if words.iter().take(2).all(|word| word.is_ascii()) => return Err(error),
            (Some(Err(_)) | None, None) => bail!(Message::from(SCHEDULE_NOT_UNDERSTOOD)),
        };
        Ok((schedule.ensure_it_comes(now)?, prompt.trim()))
    }

    /// Parses a cron expression, a length such as `30m`, or a time such as `09:00`.
    fn parse_standard(options: [Option<&str>; 3], zone: TimeZone, now: i64) -> Result<Self> {
        let options = options.map(non_empty);
        ensure!(
            options.iter().flatten().all(|text| text.len() <= MAX_SCHEDULE_BYTES),
            msg!("schedule-too-long", bytes = MAX_SCHEDULE_BYTES)
        );
        Ok(match options {
            [Some(expression), None, None] => {
                parse_cron(&expression)?;
                Self::Cron { expression, zone: zone_name(&zone, now)? }
            }
            [None, Some(interval), None] => Self::Every { ms: parse_duration_ms(&interval)?, from: now },
            [None, None, Some(time)] => Self::At { time: parse_datetime_ms(&time, zone, now)? },
            _ => bail!(msg!("schedule-give-exactly-one")),
        })
    }

    /// Gives `None` unless the line begins as the standard syntax does. `words` are its first words.
    fn parse_standard_line<'a>(
        line: &'a str,
        words: &[&str],
        default_zone: TimeZone,
        now: i64,
    ) -> Option<Result<(Self, &'a str)>> {
        // A schedule takes `required` words, and then each further word that can continue it.
        let end = |required: usize, continues: fn(&str) -> bool| {
            required + words.iter().skip(required).take_while(|word| continues(word)).count()
        };
        let (syntax, schedule_words) = match &*words.first()?.to_lowercase() {
            "every" => (ScheduleSyntax::Every, 1..end(2, is_duration_word)),
            "in" => (ScheduleSyntax::At, 0..end(2, is_duration_word)),
            "at" if is_date_with_chinese_time(words) => return None,
            "at" => (ScheduleSyntax::At, 1..end(2, is_time_of_day_word)),
            first if first.starts_with('@') => (ScheduleSyntax::Cron, 0..1),
            first if first.starts_with(|c: char| c == '*' || c.is_ascii_digit()) => {
                (ScheduleSyntax::Cron, 0..end(5, is_wildcard_cron_field))
            }
            _ => return None,
        };
        let Some(text) = words.get(schedule_words.clone()).map(|words| words.join(" ")) else {
            return Some(Err(Message::from(USAGE_HINT).into()));
        };
        let options = match syntax {
            ScheduleSyntax::Cron => [Some(&*text), None, None],
            ScheduleSyntax::Every => [None, Some(&*text), None],
            ScheduleSyntax::At => [None, None, Some(&*text)],
        };
        let zone = words.get(schedule_words.end).copied().filter(|word| looks_like_time_zone(word));
        let mut prompt = line;
        for word in words.iter().take(schedule_words.end + usize::from(zone.is_some())) {
            prompt = prompt.trim_start().strip_prefix(word).unwrap_or(prompt);
        }
        let schedule = zone_or(zone, default_zone).and_then(|zone| Self::parse_standard(options, zone, now));
        Some(schedule.map(|schedule| (schedule, prompt)))
    }

    fn ensure_it_comes(self, now: i64) -> Result<Self> {
        if let Self::At { time } = self
            && time <= now
        {
            bail!(msg!("schedule-time-has-passed", time = format::local_time(time)));
        }
        ensure!(self.first_slot(now).is_some(), msg!("schedule-never-due"));
        Ok(self)
    }

    pub fn is_one_off(&self) -> bool {
        matches!(self, Self::At { .. } | Self::OffPeak { .. })
    }

    /// The first slot of a job that is added or resumed now. A one-off job whose time has passed is due at once.
    pub fn first_slot(&self, now: i64) -> Option<i64> {
        match self {
            Self::At { time } => Some(now.max(*time)),
            Self::OffPeak { hours } => hours.next_active_time(now),
            Self::Cron { .. } | Self::Every { .. } => self.next_slot_after(now),
        }
    }

    pub fn next_slot_after(&self, time: i64) -> Option<i64> {
        self.slots_after(time).next()
    }

    /// Every slot after `time`, in order. A one-off job has none.
    pub fn slots_after(&self, time: i64) -> Box<dyn Iterator<Item = i64>> {
        match *self {
            Self::Cron { ref expression, ref zone } => {
                let Ok(cron) = parse_cron(expression) else { return Box::new(std::iter::empty()) };
                let Some(zone) = time_zone(zone) else { return Box::new(std::iter::empty()) };
                let whole_second = timestamp_from_ms(time - time.rem_euclid(1000));
                let slots = cron.iter_after(whole_second.to_zoned_datetime(zone));
                Box::new(slots.map(|slot| slot.timestamp().as_millisecond()))
            }
            Self::Every { ms, from } if ms > 0 => {
                let passed = time.saturating_sub(from).max(0) / ms;
                Box::new((passed + 1..).map_while(move |nth| from.checked_add(nth.checked_mul(ms)?)))
            }
            Self::Every { .. } | Self::At { .. } | Self::OffPeak { .. } => Box::new(std::iter::empty()),
        }
    }

    pub fn describe(&self) -> Message {
        match self {
            Self::Cron { expression, zone } => msg!("schedule-cron", expression = expression, zone = zone),
            Self::Every { ms, .. } => msg!("schedule-every", interval = super::interval::describe(*ms)),
            Self::At { time } => msg!("schedule-once", time = format::local_time(*time)),
            Self::OffPeak { .. } => msg!("schedule-once-off-peak"),
        }
    }
}

/// Reads a Chinese time, which may follow `every`, `in` or `at`.
fn read_chinese_time(text: &str) -> Option<TimePhrase<'_>> {
    let text = text.trim_start();
    let (first, rest) = text.split_at(text.find(|c: char| !c.is_ascii_alphabetic())?);
    let keyword = match &*first.to_lowercase() {
        "every" => Keyword::Every,
        "in" => Keyword::In,
        "at" | "" => Keyword::At,
        _ => return None,
    };
    TimePhrase::read(rest, keyword)
}

/// In `at 2027-01-31 下午3点`, the date alone would be a whole schedule too.
fn is_date_with_chinese_time(words: &[&str]) -> bool {
    let [_, date, time, ..] = words else { return false };
    let is_date = !date.contains(':') && date.parse::<Date>().is_ok();
    is_date && !is_time_of_day_word(time) && chinese_time::starts_with_time_of_day(time) && !time.is_ascii()
}

fn non_empty(text: Option<&str>) -> Option<String> {
    text.map(one_line).filter(|text| !text.is_empty())
}

fn zone_or(name: Option<&str>, default: TimeZone) -> Result<TimeZone> {
    match non_empty(name) {
        Some(name) => time_zone(&name).with_context(|| msg!("schedule-bad-time-zone", name = &name)),
        None => Ok(default),
    }
}

fn is_duration_word(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_digit()) && parse_duration_ms(word).is_ok()
}

fn is_time_of_day_word(word: &str) -> bool {
    parse_time_of_day(word).is_some() || ["am", "pm"].contains(&&*word.to_lowercase())
}

/// A sixth or seventh cron field counts only if it has a wildcard, since a number or `**` may begin the prompt.
fn is_wildcard_cron_field(word: &str) -> bool {
    word.starts_with(['*', '?']) && word.chars().all(|c| c.is_ascii_digit() || "*?/".contains(c)) && word != "**"
}

/// Only the area is checked, so that a misspelt zone is an error and not the start of the prompt.
fn looks_like_time_zone(word: &str) -> bool {
    match word.split_once('/') {
        Some((area, _)) => TIME_ZONE_AREAS.iter().any(|known| known.eq_ignore_ascii_case(area)),
        None => word == "UTC",
    }
}

fn parse_cron(expression: &str) -> Result<Cron> {
    // As in Vixie cron, `30 1,2 * * *` names times of day, which a change of the clocks neither skips nor repeats.
    let parser = CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).sloppy_ranges(true).build();
    let invalid = |cause: Message| msg!("schedule-bad-cron", expression = expression, cause = cause);
    ensure!(expression.is_ascii(), invalid(msg!("schedule-cron-not-ascii")));
    // From the right, the three fields of the date are followed by the hours, the minutes and the seconds.
    let time_fields = expression.split_whitespace().rev().skip(3);
    for (field, max_step) in time_fields.zip([24, 60, 60]) {
        if let Some((_, step)) = field.split_once('/')
            && let Ok(step) = step.parse::<u32>()
        {
            ensure!(step <= max_step, invalid(msg!("schedule-cron-step-too-large")));
        }
    }
    Ok(parser.parse(expression).map_err(|error| invalid(error.to_string().into()))?)
}

pub(super) fn zone_name(zone: &TimeZone, now: i64) -> Result<String> {
    match zone.iana_name() {
        Some(name) => Ok(name.to_owned()),
        None if zone.to_offset(timestamp_from_ms(now)) == Offset::UTC => Ok("UTC".to_owned()),
        None => bail!(msg!("schedule-unnamed-time-zone")),
    }
}

fn parse_duration_ms(text: &str) -> Result<i64> {
    let span = text.to_lowercase().parse::<Span>().ok();
    let duration = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok());
    checked_duration_ms(duration.and_then(|duration| i64::try_from(duration.as_millis()).ok()), text)
}

/// `text` is what `ms` was read from.
pub(super) fn checked_duration_ms(ms: Option<i64>, text: &str) -> Result<i64> {
    ms.filter(|ms| (1000..=MAX_DURATION_MS).contains(ms)).with_context(|| msg!("schedule-bad-duration", text = text))
}

fn parse_datetime_ms(text: &str, zone: TimeZone, now: i64) -> Result<i64> {
    if let Some(delay) = text.to_lowercase().strip_prefix("in ").or(text.strip_prefix('+')) {
        return Ok(now + parse_duration_ms(delay)?);
    }
    if let Ok(exact) = text.parse::<Timestamp>() {
        return Ok(exact.as_millisecond());
    }
    parse_local_time_ms(text, &zone, now).with_context(|| msg!("schedule-bad-time", text = text))
}

/// Parses a date and time in `zone`. A time of day alone means the next time that the clock shows it.
fn parse_local_time_ms(text: &str, zone: &TimeZone, now: i64) -> Option<i64> {
    let to_ms = |time: DateTime| Some(time.to_zoned_datetime(zone.clone()).ok()?.timestamp().as_millisecond());
    if let Some(time) = parse_time_of_day(text) {
        let today = zone.to_datetime(timestamp_from_ms(now)).date();
        let later_today = to_ms(today.to_datetime(time)).filter(|ms| *ms > now);
        return later_today.or_else(|| to_ms(today.tomorrow().ok()?.to_datetime(time)));
    }
    match text.split_once(' ') {
        Some((date, time)) => to_ms(date.parse::<Date>().ok()?.to_datetime(parse_time_of_day(time)?)),
        None => to_ms(text.parse().ok()?),
    }
}

fn parse_time_of_day(text: &str) -> Option<Time> {
    let text = text.replace('：', ":");
    ["%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M%p", "%I%p", "%I %p"]
        .iter()
        .find_map(|format| Time::strptime(format, &text).ok())
}

pub(super) fn timestamp_from_ms(ms: i64) -> Timestamp {
    Timestamp::from_millisecond(ms).unwrap_or_default()
}
