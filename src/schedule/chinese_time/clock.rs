//! Times of day, such as `早上九点`, `下午三点半` and `9:30`.

use anyhow::{Result, bail, ensure};

use super::cursor::Cursor;
use crate::i18n::{Context, msg};

pub const MINUTES_A_DAY: u32 = 24 * 60;

const PERIODS: [(&str, Period); 14] = [
    ("凌晨", Period::SmallHours),
    ("早上", Period::Morning),
    ("早晨", Period::Morning),
    ("清晨", Period::Morning),
    ("上午", Period::Morning),
    ("中午", Period::Noon),
    ("下午", Period::Afternoon),
    ("傍晚", Period::Afternoon),
    ("晚上", Period::Night),
    ("晚间", Period::Night),
    ("夜里", Period::Night),
    ("夜间", Period::Night),
    ("深夜", Period::Night),
    ("半夜", Period::Night),
];
/// These also begin ordinary words, such as 早报, so they count only before an hour.
const SHORT_PERIODS: [(&str, Period); 3] = [("早", Period::Morning), ("晚", Period::Night), ("夜", Period::Night)];
/// A number before one of these counts something in the task, and is not the minutes.
const MEASURE_WORDS: [&str; 11] = ["个", "条", "件", "次", "篇", "道", "页", "份", "公里", "天", "号"];

#[derive(Clone, Copy, PartialEq)]
enum Period {
    SmallHours,
    Morning,
    Noon,
    Afternoon,
    Night,
}

/// A time of day as it was written, which may be ambiguous or impossible.
#[derive(Clone, Copy)]
pub struct Clock {
    period: Option<Period>,
    pub hour: Option<u32>,
    minute: u32,
    /// A colon or a leading zero shows that the hours are counted to 24.
    is_24_hour: bool,
}

/// The times of day that are next, as in `9点和18点`. There may be none.
pub fn clocks(cursor: &mut Cursor) -> Vec<Clock> {
    let mut clocks: Vec<Clock> = Vec::new();
    let mut next = cursor.attempt(|ahead| {
        ahead.skip(&["的", ","]);
        clock(ahead)
    });
    while let Some(mut found) = next {
        // In 下午3点和5点 the period holds for both.
        if let Some(previous) = clocks.last()
            && found.hour > previous.hour
            && found.hour <= Some(12)
        {
            found.period = found.period.or(previous.period);
        }
        clocks.push(found);
        next = cursor.attempt(|ahead| ahead.word(&["和", "与", "及", "、"]).and_then(|()| clock(ahead)));
    }
    clocks
}

pub fn clock(cursor: &mut Cursor) -> Option<Clock> {
    if let Some(period) = cursor.look_up(&PERIODS) {
        let period_alone = Clock { period: Some(period), hour: None, minute: 0, is_24_hour: false };
        return Some(Clock { period: Some(period), ..cursor.attempt(hour_and_minute).unwrap_or(period_alone) });
    }
    cursor.attempt(|ahead| {
        let period = ahead.look_up(&SHORT_PERIODS);
        // 早一点 means "a little earlier".
        if period.is_some() && ahead.is_before(&["一点"]) {
            return None;
        }
        Some(Clock { period, ..hour_and_minute(ahead)? })
    })
}

fn hour_and_minute(cursor: &mut Cursor) -> Option<Clock> {
    cursor.skip_spaces();
    let has_leading_zero = cursor.is_before(&["0"]);
    let hour = Some(cursor.number()?);
    if cursor.adjacent(&[":"]).is_some() {
        let minute = cursor.digits()?;
        let has_seconds = cursor.sees(|ahead| ahead.adjacent(&[":"]).and_then(|()| ahead.digits()));
        skip_minute_mark(cursor);
        return (!has_seconds).then_some(Clock { period: None, hour, minute, is_24_hour: true });
    }
    cursor.word(&["点钟", "点", "时"])?;
    let minute = cursor.attempt(minutes).unwrap_or(0);
    if !cursor.is_before(&["整理", "整合", "整改"]) {
        cursor.adjacent(&["整"]);
    }
    Some(Clock { period: None, hour, minute, is_24_hour: has_leading_zero })
}

/// What follows `点`. A number there may just as well begin the task, as in `九点一起吃饭`.
fn minutes(cursor: &mut Cursor) -> Option<u32> {
    if cursor.adjacent(&["半"]).is_some() {
        return (!cursor.is_before(&["小时", "个小时"])).then_some(30);
    }
    let is_adjacent = !cursor.is_at_boundary();
    cursor.adjacent(&["过"]);
    let has_leading_zero = cursor.is_before(&["0", "零", "〇"]);
    let number = cursor.number()?;
    if cursor.is_before(&MEASURE_WORDS) || cursor.sees(|ahead| ahead.word(&["分钟"])) {
        return None;
    }
    if cursor.skip(&["刻"]) {
        return Some(number.saturating_mul(15));
    }
    // After a space, 9 点 30 分 is spaced throughout, so its 分 cannot begin the task.
    let is_marked = if is_adjacent { skip_minute_mark(cursor) } else { cursor.skip(&["分"]) };
    let looks_like_minutes = number >= 10 || has_leading_zero || cursor.is_at_boundary();
    (is_marked || (is_adjacent && looks_like_minutes)).then_some(number)
}

fn skip_minute_mark(cursor: &mut Cursor) -> bool {
    let mark = cursor.attempt(|ahead| {
        let is_adjacent = !ahead.is_at_boundary();
        ahead.word(&["分"])?;
        let begins_a_word = if is_adjacent { ahead.is_before(&["析", "享", "类"]) } else { !ahead.is_at_boundary() };
        (!begins_a_word).then_some(())
    });
    mark.is_some()
}

impl Clock {
    /// The time of a day that is named without one.
    pub const DEFAULT: Self = Self { period: None, hour: Some(9), minute: 0, is_24_hour: true };

    /// The hour, if nothing says which half of the day it is in.
    pub fn hour_of_either_half(self) -> Option<u32> {
        self.hour.filter(|hour| self.period.is_none() && !self.is_24_hour && (1..=11).contains(hour))
    }

    /// The minutes since the start of the day that was named. A night goes on past midnight, so they can pass a day.
    pub fn minutes(self, phrase: &str) -> Result<u32> {
        let noon = (self.period == Some(Period::Noon)).then_some(12);
        let hour = self.hour.or(noon).with_context(|| msg!("schedule-hour-missing", text = phrase))?;
        let exists = (hour < 24 && self.minute < 60) || (hour == 24 && self.minute == 0);
        ensure!(exists, msg!("schedule-no-such-time-of-day", text = phrase));
        // 9点 is the morning to nearly everyone, but 3点 is seldom the night.
        if let Some(1..=6) = self.hour_of_either_half() {
            bail!(msg!("schedule-ambiguous-hour", text = phrase, hour = hour));
        }
        let hour = match self.period {
            Some(period) => period.hour_of_day(hour),
            None => Some(hour),
        };
        let hour = hour.with_context(|| msg!("schedule-hour-outside-period", text = phrase))?;
        Ok(hour * 60 + self.minute)
    }
}

impl Period {
    fn hour_of_day(self, hour: u32) -> Option<u32> {
        match self {
            Self::SmallHours => matches!(hour, 0..=7 | 12).then_some(hour % 12),
            Self::Morning => (hour <= 12).then_some(hour),
            Self::Noon => match hour {
                1..=2 => Some(hour + 12),
                10..=14 => Some(hour),
                _ => None,
            },
            Self::Afternoon => matches!(hour, 1..=23).then_some(hour % 12 + 12),
            Self::Night => match hour {
                0..=4 => Some(hour + 24),
                5..=12 => Some(hour + 12),
                17..=24 => Some(hour),
                _ => None,
            },
        }
    }
}
