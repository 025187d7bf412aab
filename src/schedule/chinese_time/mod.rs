//! Times as they are said in Chinese, such as `每周一三五下午三点半` or `十分钟后`.
//!
//! Reading finds where the time ends and the task begins, and needs no clock. `resolve` then makes a schedule of it,
//! or names what is ambiguous or impossible. A time that is understood only in part is not understood, because the
//! rest of it would silently become part of the task.

mod clock;
mod cursor;
mod days;
mod length;
mod resolve;

use self::clock::{Clock, clock, clocks};
use self::cursor::Cursor;
use self::days::{
    Day, RANGE_SEPARATORS, RepeatingDays, day, repeating_days, unseparated_weekday, weekday, working_days_or_weekdays,
};
use self::length::{DAY, interval, length};
use crate::text::head;

const EVERY_WORDS: [&str; 3] = ["每逢", "每个", "每"];
const LATER_WORDS: [&str; 4] = ["后", "之后", "以后", "过后"];
/// Right after a time, these change its meaning.
const QUALIFIERS: [&str; 11] = ["前", "之前", "以前", "后", "之后", "以后", "以内", "之内", "次", "整点", "除"];
/// These join a time to a further one.
const CONNECTORS: [&str; 12] = ["和", "与", "及", "或", "、", "的", "差", "开始", "起", "从", "(", "除了"];
/// How much of a task is searched for a time of day.
const MAX_SEARCHED_CHARS: usize = 200;

/// The flag or the English word that comes before a time.
#[derive(Clone, Copy, PartialEq)]
pub enum Keyword {
    At,
    Every,
    In,
}

/// A time that was read off the start of a text.
pub struct TimePhrase<'a> {
    pub text: &'a str,
    /// What follows it, without any punctuation between the two.
    pub rest: &'a str,
    is_beijing_time: bool,
    timing: Timing,
}

/// Lengths are in seconds.
enum Timing {
    Every(f64),
    /// `每隔一天` is every day to some people, and every other day to others.
    EveryOrEveryOther,
    After(f64),
    NextTimeOfDay(Clock),
    Once(Day, Option<Clock>),
    Repeating(RepeatingDays, Vec<Clock>),
}

impl<'a> TimePhrase<'a> {
    pub fn read(text: &'a str, keyword: Keyword) -> Option<Self> {
        let mut cursor = Cursor { rest: text };
        cursor.skip(&["在", "于"]);
        let is_beijing_time = cursor.skip(&["北京时间"]);
        let timing = timing(&mut cursor, keyword)?;
        cursor.adjacent(&["左右"]);
        cursor.adjacent(&["的时候"]);
        if time_goes_on(cursor) || (timing.lacks_time_of_day() && mentions_time_of_day(cursor)) {
            return None;
        }
        let phrase = head(text, text.len() - cursor.rest.len()).trim();
        cursor.adjacent(&[",", ":", "、", "。", ";"]);
        Some(Self { text: phrase, rest: cursor.rest.trim(), is_beijing_time, timing })
    }
}

pub fn starts_with_time_of_day(text: &str) -> bool {
    Cursor { rest: text }.sees(|ahead| clock(ahead)?.hour)
}

impl Timing {
    fn lacks_time_of_day(&self) -> bool {
        match self {
            Self::Once(_, clock) => clock.is_none(),
            Self::Repeating(_, clocks) => clocks.is_empty(),
            Self::Every(_) | Self::EveryOrEveryOther | Self::After(_) | Self::NextTimeOfDay(_) => false,
        }
    }
}

fn timing(cursor: &mut Cursor, keyword: Keyword) -> Option<Timing> {
    if cursor.skip(&["每隔", "每过"]) {
        if cursor.skip(&["一天", "1天", "一日", "一周", "1周", "一个星期"]) {
            return Some(Timing::EveryOrEveryOther);
        }
        return interval_once(cursor).map(Timing::Every);
    }
    if cursor.skip(&EVERY_WORDS) || keyword == Keyword::Every {
        return match cursor.attempt(repeating_days) {
            Some(days) => Some(repeating(cursor, days)),
            None => interval_once(cursor).map(Timing::Every),
        };
    }
    if let Some(days) = working_days_or_weekdays(cursor) {
        return Some(repeating(cursor, days));
    }
    if let Some(seconds) = cursor.attempt(|ahead| delay(ahead, keyword)) {
        if seconds % DAY == 0.0
            && let Some(clock) = cursor.attempt(clock)
        {
            return Some(Timing::Once(Day::AfterDays((seconds / DAY) as u32), Some(clock)));
        }
        return Some(Timing::After(seconds));
    }
    match (day(cursor), clocks(cursor).as_slice()) {
        // In 下周一三五 the further days are not the start of the task.
        (Some(Day::InWeek { weekday, .. }), []) if cursor.sees(|ahead| unseparated_weekday(ahead, weekday)) => None,
        (Some(day), []) => Some(Timing::Once(day, None)),
        (Some(day), [clock]) => Some(Timing::Once(day, Some(*clock))),
        (None, [clock]) => Some(Timing::NextTimeOfDay(*clock)),
        (None, []) | (_, [_, _, ..]) => None,
    }
}

fn repeating(cursor: &mut Cursor, days: RepeatingDays) -> Timing {
    // In 工作日每天九点, 每天 adds nothing.
    if matches!(days, RepeatingDays::Weekly(_)) {
        cursor.skip(&["的每天", "每天"]);
    }
    Timing::Repeating(days, clocks(cursor))
}

/// An interval, and the `一次` that often follows it.
fn interval_once(cursor: &mut Cursor) -> Option<f64> {
    let seconds = interval(cursor)?;
    cursor.adjacent(&["一次"]);
    Some(seconds)
}

fn delay(cursor: &mut Cursor, keyword: Keyword) -> Option<f64> {
    let is_introduced = cursor.skip(&["再过", "过"]) || keyword == Keyword::In;
    let seconds = length(cursor)?;
    let is_closed = cursor.attempt(|ahead| {
        let is_adjacent = !ahead.is_at_boundary();
        ahead.word(&LATER_WORDS)?;
        // In `in 10分钟 后台备份`, 后 begins the task.
        (is_adjacent || !is_introduced || ahead.is_at_boundary()).then_some(())
    });
    (is_introduced || is_closed.is_some()).then_some(seconds)
}

/// Whether what follows a time says more about it, as in `9点到18点`, `每天三次` or `工作日 每小时`.
fn time_goes_on(mut cursor: Cursor) -> bool {
    if cursor.is_before(&QUALIFIERS) {
        return true;
    }
    let is_adjacent = !cursor.is_at_boundary();
    if is_adjacent && (cursor.sees(clock) || cursor.sees(weekday) || cursor.sees(length) || cursor.sees(count)) {
        return true;
    }
    cursor.skip(&[","]);
    if cursor.sees(short_interval) || cursor.sees(half_of_day_in_english) {
        return true;
    }
    if cursor.skip(&CONNECTORS) || cursor.skip(&RANGE_SEPARATORS) {
        return cursor.sees(part_of_time) || cursor.sees(length);
    }
    // A task may begin with a time, as 三点的会 does. One that stands alone belongs to the schedule.
    part_of_time(&mut cursor).is_some() && (cursor.is_at_boundary() || cursor.is_before(&RANGE_SEPARATORS))
}

fn part_of_time(cursor: &mut Cursor) -> Option<()> {
    let is_found = clock(cursor).is_some()
        || working_days_or_weekdays(cursor).is_some()
        || day(cursor).is_some()
        || cursor.skip(&["周末", "节假日"])
        || cursor.attempt(short_interval).is_some()
        || cursor.attempt(|ahead| ahead.word(&EVERY_WORDS).and_then(|()| repeating_days(ahead))).is_some();
    is_found.then_some(())
}

/// An interval of less than a day. Longer ones begin ordinary words, such as 每日新闻.
fn short_interval(cursor: &mut Cursor) -> Option<f64> {
    cursor.word(&["每隔"]).or_else(|| cursor.word(&EVERY_WORDS))?;
    interval(cursor).filter(|seconds| *seconds < DAY)
}

fn count(cursor: &mut Cursor) -> Option<()> {
    cursor.number()?;
    cursor.adjacent(&["次"])
}

fn half_of_day_in_english(cursor: &mut Cursor) -> Option<()> {
    cursor.word(&["am", "pm"])?;
    cursor.peek().is_none_or(|next| !next.is_ascii_alphabetic()).then_some(())
}

/// In `明天 提醒我下午三点开会`, the usual hour would be a guess against what the user said.
fn mentions_time_of_day(mut cursor: Cursor) -> bool {
    for _ in 0..MAX_SEARCHED_CHARS {
        if cursor.sees(clock) {
            return true;
        }
        cursor.next_char();
    }
    false
}

#[cfg(test)]
mod tests;
