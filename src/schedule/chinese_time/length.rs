//! Lengths of time, such as `十分钟`, `一个半小时` and `1小时30分`, in seconds.

use super::cursor::Cursor;

const HOUR: f64 = 3600.0;
pub const DAY: f64 = 24.0 * HOUR;
const WEEK: f64 = 7.0 * DAY;

/// A word comes before any shorter one that it begins with.
const UNITS: [(&str, f64); 13] = [
    ("秒钟", 1.0),
    ("秒", 1.0),
    ("分钟", 60.0),
    ("分", 60.0),
    ("刻钟", 900.0),
    ("刻", 900.0),
    ("小时", HOUR),
    ("钟头", HOUR),
    ("天", DAY),
    ("日", DAY),
    ("周", WEEK),
    ("星期", WEEK),
    ("礼拜", WEEK),
];
const LATIN_UNITS: [(&str, f64); 5] = [("s", 1.0), ("min", 60.0), ("m", 60.0), ("h", HOUR), ("d", DAY)];

pub fn length(cursor: &mut Cursor) -> Option<f64> {
    let (mut seconds, mut last_unit) = cursor.attempt(part)?;
    // After a space, a second length is the start of the task.
    while !cursor.is_at_boundary()
        && let Some((more, unit)) = cursor.attempt(|ahead| part(ahead).filter(|(_, unit)| *unit < last_unit))
    {
        seconds += more;
        last_unit = unit;
    }
    Some(seconds)
}

/// What follows `每`, where a unit alone means one of it.
pub fn interval(cursor: &mut Cursor) -> Option<f64> {
    length(cursor).or_else(|| cursor.look_up(&UNITS))
}

/// One amount with its unit. It gives their product and the unit.
fn part(cursor: &mut Cursor) -> Option<(f64, f64)> {
    let mut amount = amount(cursor)?;
    let unit = cursor.look_up(&UNITS).or_else(|| latin_unit(cursor))?;
    let trailing_half = cursor.attempt(|ahead| {
        ahead.adjacent(&["半钟", "半"])?;
        (!ahead.is_before(&["小时", "个"])).then_some(0.5)
    });
    amount += trailing_half.unwrap_or(0.0);
    Some((amount * unit, unit))
}

fn amount(cursor: &mut Cursor) -> Option<f64> {
    if cursor.skip(&["半个", "半"]) {
        return Some(0.5);
    }
    let mut amount = f64::from(cursor.number()?);
    if cursor.adjacent(&["."]).is_some() {
        let mut place = 1.0;
        while let Some(digit) = cursor.digit() {
            place *= 10.0;
            amount += f64::from(digit) / place;
        }
    }
    if cursor.skip(&["个"]) && cursor.skip(&["半"]) {
        amount += 0.5;
    }
    Some(amount)
}

fn latin_unit(cursor: &mut Cursor) -> Option<f64> {
    let unit = cursor.look_up(&LATIN_UNITS)?;
    cursor.peek().is_none_or(|next| !next.is_ascii_alphabetic()).then_some(unit)
}
