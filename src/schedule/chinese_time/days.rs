//! One day, such as `下周五` or `1月3日`, and days that repeat, such as `工作日` or `每月1号`.

use std::collections::BTreeSet;

use jiff::Span;
use jiff::civil::Date;

use super::clock::clock;
use super::cursor::Cursor;
use crate::sorting::CompactCollect;

const WEEK_WORDS: [&str; 3] = ["周", "星期", "礼拜"];
const DAY_MARKS: [&str; 2] = ["号", "日"];
const LIST_SEPARATORS: [&str; 5] = ["、", ",", "和", "与", "及"];
pub const RANGE_SEPARATORS: [&str; 5] = ["到", "至", "-", "~", "—"];
const SUNDAY: u32 = 7;
const WEEKDAYS: [(&str, u32); 9] =
    [("一", 1), ("二", 2), ("三", 3), ("四", 4), ("五", 5), ("六", 6), ("七", 7), ("日", 7), ("天", 7)];
const NEAR_DAYS: [(&str, u32); 6] = [("今天", 0), ("今日", 0), ("明天", 1), ("明日", 1), ("后天", 2), ("大后天", 3)];
/// How many weeks or months ahead.
const OFFSETS: [(&str, u32); 4] = [("下下", 2), ("下", 1), ("这", 0), ("本", 0)];
/// 29 February can be this far away.
const MAX_YEARS_TO_A_DATE: u32 = 8;

/// One day as it was written, which may not exist. Weekdays count from Monday as 1.
#[derive(Clone, Copy, PartialEq)]
pub enum Day {
    AfterDays(u32),
    NextWeekday(u32),
    InWeek { weeks_ahead: u32, weekday: u32 },
    InMonth { months_ahead: Option<u32>, day: u32 },
    InYear { years_ahead: Option<u32>, month: u32, day: u32 },
    Exact { year: u32, month: u32, day: u32 },
}

pub enum RepeatingDays {
    Daily,
    Weekly(BTreeSet<u32>),
    Monthly(BTreeSet<u32>),
    LastOfMonth,
    Yearly { month: u32, day: u32 },
}

pub fn day(cursor: &mut Cursor) -> Option<Day> {
    let forms: [fn(&mut Cursor) -> Option<Day>; 5] = [near_day, day_of_week, exact_date, day_of_year, day_of_month];
    forms.into_iter().find_map(|form| cursor.attempt(form))
}

fn near_day(cursor: &mut Cursor) -> Option<Day> {
    if let Some(days) = cursor.look_up(&NEAR_DAYS) {
        return Some(Day::AfterDays(days));
    }
    // In 今晚 and 明早, the second character belongs to the time of day.
    let days = cursor.look_up(&[("今", 0), ("明", 1)])?;
    cursor.sees(clock).then_some(Day::AfterDays(days))
}

fn day_of_week(cursor: &mut Cursor) -> Option<Day> {
    let weeks_ahead = offset(cursor);
    let weekday = weekday(cursor)?;
    Some(match weeks_ahead {
        Some(weeks_ahead) => Day::InWeek { weeks_ahead, weekday },
        None => Day::NextWeekday(weekday),
    })
}

fn exact_date(cursor: &mut Cursor) -> Option<Day> {
    let year = cursor.number().filter(|year| *year >= 1000)?;
    if cursor.skip(&["年"]) {
        let (month, day) = month_and_day(cursor)?;
        return Some(Day::Exact { year, month, day });
    }
    let mut field = || cursor.adjacent(&["-", "/", "."]).and_then(|()| cursor.digits());
    Some(Day::Exact { year, month: field()?, day: field()? })
}

fn day_of_year(cursor: &mut Cursor) -> Option<Day> {
    let years_ahead = cursor.look_up(&[("今年", 0), ("明年", 1)]);
    let (month, day) = month_and_day(cursor)?;
    Some(Day::InYear { years_ahead, month, day })
}

fn day_of_month(cursor: &mut Cursor) -> Option<Day> {
    let months_ahead = offset(cursor);
    if months_ahead.is_some() {
        cursor.word(&["月的", "月"])?;
    }
    let day = cursor.number()?;
    cursor.word(&DAY_MARKS)?;
    Some(Day::InMonth { months_ahead, day })
}

fn offset(cursor: &mut Cursor) -> Option<u32> {
    let offset = cursor.look_up(&OFFSETS)?;
    cursor.skip(&["个"]);
    Some(offset)
}

fn month_and_day(cursor: &mut Cursor) -> Option<(u32, u32)> {
    let month = cursor.number()?;
    cursor.word(&["月"])?;
    let day = cursor.number()?;
    (cursor.skip(&DAY_MARKS) || cursor.is_at_boundary()).then_some((month, day))
}

pub fn weekday(cursor: &mut Cursor) -> Option<u32> {
    cursor.attempt(|ahead| ahead.word(&WEEK_WORDS).and_then(|()| weekday_name(ahead)))
}

/// The `五` of `周五`.
fn weekday_name(cursor: &mut Cursor) -> Option<u32> {
    if cursor.is_at_boundary() || cursor.is_before(&["天气"]) {
        return None;
    }
    cursor.look_up(&WEEKDAYS).or_else(|| cursor.attempt(|ahead| ahead.digits().filter(|day| (1..=7).contains(day))))
}

/// Days that repeat even without `每`.
pub fn working_days_or_weekdays(cursor: &mut Cursor) -> Option<RepeatingDays> {
    if cursor.skip(&["工作日"]) {
        return Some(RepeatingDays::Weekly((1..=5).compact_collect()));
    }
    if cursor.skip(&["天天"]) {
        return Some(RepeatingDays::Daily);
    }
    cursor.attempt(|ahead| weekdays(ahead).filter(|days| days.len() > 1)).map(RepeatingDays::Weekly)
}

/// What follows `每`.
pub fn repeating_days(cursor: &mut Cursor) -> Option<RepeatingDays> {
    if cursor.skip(&["天", "日"]) || cursor.sees(clock) {
        return Some(RepeatingDays::Daily);
    }
    if cursor.skip(&["周末"]) {
        return Some(RepeatingDays::Weekly([6, SUNDAY].into()));
    }
    if cursor.skip(&["月的", "月"]) {
        if cursor.skip(&["最后一天", "月底", "月末", "底", "末"]) {
            return Some(RepeatingDays::LastOfMonth);
        }
        return days_of_month(cursor).map(RepeatingDays::Monthly);
    }
    if cursor.skip(&["年的", "年"]) {
        return month_and_day(cursor).map(|(month, day)| RepeatingDays::Yearly { month, day });
    }
    if let Some(days) = working_days_or_weekdays(cursor) {
        return Some(days);
    }
    // 每周的周五 and 每周周五 say the week twice.
    cursor.attempt(|ahead| {
        ahead.word(&["周的", "周"])?;
        ahead.sees(weekday).then_some(())
    });
    weekdays(cursor).map(RepeatingDays::Weekly)
}

/// As in `周一三五`, `周一、周四` and `周一到周五`.
fn weekdays(cursor: &mut Cursor) -> Option<BTreeSet<u32>> {
    let mut last = weekday(cursor)?;
    let mut days = BTreeSet::from([last]);
    loop {
        if let Some(end) = cursor.attempt(|ahead| weekday_after(ahead, &RANGE_SEPARATORS)) {
            while last != end {
                last = last % 7 + 1;
                days.insert(last);
            }
            continue;
        }
        let listed = cursor.attempt(|ahead| weekday_after(ahead, &LIST_SEPARATORS));
        let Some(next) = listed.or_else(|| cursor.attempt(|ahead| unseparated_weekday(ahead, last))) else {
            return Some(days);
        };
        last = next;
        days.insert(next);
    }
}

fn weekday_after(cursor: &mut Cursor, separators: &[&str]) -> Option<u32> {
    // A comma also ends the time, so a bare numeral after it may begin the task, as in 周五，一起吃饭.
    let follows_comma = cursor.is_before(&[","]);
    cursor.word(separators)?;
    if let Some(day) = weekday(cursor) {
        return Some(day);
    }
    if is_at_hour(*cursor) {
        return None;
    }
    let day = weekday_name(cursor)?;
    (!follows_comma || ends_the_days(*cursor)).then_some(day)
}

/// Days that are run together ascend, which tells 周一三五 from 周五一起吃饭.
pub fn unseparated_weekday(cursor: &mut Cursor, previous: u32) -> Option<u32> {
    if cursor.is_at_boundary() || is_at_hour(*cursor) {
        return None;
    }
    if let Some(day) = weekday(cursor) {
        return Some(day);
    }
    let day = weekday_name(cursor).filter(|day| *day > previous)?;
    // 日 and 天 begin many words, such as 日报.
    (day != SUNDAY || previous == 6 || ends_the_days(*cursor)).then_some(day)
}

fn ends_the_days(cursor: Cursor) -> bool {
    cursor.is_at_boundary() || cursor.sees(clock)
}

/// In 周一三点 the 三 is the hour, and in 周一三十点 it is Wednesday.
fn is_at_hour(cursor: Cursor) -> bool {
    cursor.sees(|ahead| clock(ahead)?.hour.filter(|hour| *hour <= 24))
}

/// As in `1号`, `1号和15号` and `1、15号`.
fn days_of_month(cursor: &mut Cursor) -> Option<BTreeSet<u32>> {
    let mut days = BTreeSet::new();
    loop {
        days.insert(cursor.number()?);
        let is_marked = cursor.skip(&DAY_MARKS);
        let separator = cursor.attempt(|ahead| {
            ahead.word(&LIST_SEPARATORS)?;
            let mut after = *ahead;
            after.number()?;
            after.word(&DAY_MARKS).or_else(|| after.word(&LIST_SEPARATORS))
        });
        if separator.is_none() {
            return is_marked.then_some(days);
        }
    }
}

impl Day {
    /// Where the week, month or year is left out, it is the first such day from `today` on. A week begins on Monday.
    pub fn date(self, today: Date) -> Option<Date> {
        let after_days = |days: i64| today.checked_add(Span::new().try_days(days).ok()?).ok();
        let todays_weekday = i64::from(today.weekday().to_monday_one_offset());
        let this_year = u32::try_from(today.year()).ok()?;
        let this_month = u32::try_from(today.month()).ok()?;
        match self {
            Self::AfterDays(days) => after_days(days.into()),
            Self::NextWeekday(weekday) => after_days((i64::from(weekday) - todays_weekday).rem_euclid(7)),
            Self::InWeek { weeks_ahead, weekday } => after_days(i64::from(weeks_ahead * 7 + weekday) - todays_weekday),
            Self::InMonth { months_ahead, day } => {
                let in_month = |ahead: u32| {
                    let months = this_month - 1 + ahead;
                    date_of(this_year + months / 12, months % 12 + 1, day)
                };
                match months_ahead {
                    Some(ahead) => in_month(ahead),
                    None => (0..12).filter_map(in_month).find(|date| *date >= today),
                }
            }
            Self::InYear { years_ahead, month, day } => {
                let in_year = |ahead: u32| date_of(this_year + ahead, month, day);
                match years_ahead {
                    Some(ahead) => in_year(ahead),
                    None => (0..=MAX_YEARS_TO_A_DATE).filter_map(in_year).find(|date| *date >= today),
                }
            }
            Self::Exact { year, month, day } => date_of(year, month, day),
        }
    }
}

impl RepeatingDays {
    pub fn exist(&self) -> bool {
        const LEAP_YEAR: u32 = 2000;
        match self {
            Self::Daily | Self::Weekly(_) | Self::LastOfMonth => true,
            Self::Monthly(days) => days.iter().all(|day| (1..=31).contains(day)),
            Self::Yearly { month, day } => date_of(LEAP_YEAR, *month, *day).is_some(),
        }
    }

    /// The last three fields of a cron expression for the days that are `days_later` than these, if it can say that.
    pub fn cron_fields(&self, days_later: u32) -> Option<String> {
        let fields = match self {
            Self::Daily => return Some("* * *".to_owned()),
            Self::Weekly(days) => {
                let from_sunday = days.iter().map(|day| (day + days_later) % 7).compact_collect();
                return Some(format!("* * {}", cron_list(&from_sunday)));
            }
            Self::Monthly(days) => format!("{} * *", cron_list(days)),
            Self::LastOfMonth => "L * *".to_owned(),
            Self::Yearly { month, day } => format!("{day} {month} *"),
        };
        (days_later == 0).then_some(fields)
    }
}

/// As in `1,3,5` or `1-5`.
pub fn cron_list(values: &BTreeSet<u32>) -> String {
    if let (Some(first), Some(last)) = (values.first(), values.last())
        && values.len() > 2
        && (*first..=*last).count() == values.len()
    {
        return format!("{first}-{last}");
    }
    values.iter().map(u32::to_string).collect::<Vec<_>>().join(",")
}

fn date_of(year: u32, month: u32, day: u32) -> Option<Date> {
    Date::new(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?).ok()
}
