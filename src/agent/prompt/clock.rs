//! Tells the model the day, the time and the zone, and tells it again once what it knows is too far behind.

use jiff::{SignedDuration, Timestamp, ZonedDateTime};

use crate::context::ContextView;
use crate::platform::local_time_zone;
use crate::protocol::Note;

/// What a request is for, which decides how exact its time has to be.
#[derive(Clone, Copy)]
pub enum RequestOccasion {
    /// The user has written, and may be asking about the time.
    Message,
    /// The model is working. A note interrupts that, and some providers drop its reasoning at one.
    Step,
}

impl RequestOccasion {
    fn max_minutes_behind(self) -> i64 {
        match self {
            Self::Message => 2,
            Self::Step => 30,
        }
    }
}

/// `None` if the time that the model was last told will do.
pub fn note(view: &ContextView, occasion: RequestOccasion) -> Option<Note> {
    let now = Timestamp::now().to_zoned_datetime(local_time_zone());
    let is_current = view.latest_note(Note::DATE).is_some_and(|told| is_current(told, &now, occasion));
    (!is_current).then(|| Note::new(Note::DATE, describe(&now)))
}

/// Whether `told` is what would have been said a moment ago, on the same day and in the same zone.
fn is_current(told: &str, now: &ZonedDateTime, occasion: RequestOccasion) -> bool {
    (0..=occasion.max_minutes_behind())
        .map(|minutes| now.saturating_sub(SignedDuration::from_mins(minutes)))
        .take_while(|earlier| earlier.date() == now.date() && earlier.offset() == now.offset())
        .any(|earlier| describe(&earlier) == told)
}

fn describe(time: &ZonedDateTime) -> String {
    let clock = time.strftime("Today is %A, %Y-%m-%d, %H:%M UTC%:z");
    match time.time_zone().iana_name() {
        Some(zone) => format!("{clock} ({zone})."),
        None => format!("{clock}."),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(time: &str) -> ZonedDateTime {
        time.parse().unwrap()
    }

    #[test]
    fn the_time_is_told_again_when_it_is_behind_or_the_day_or_the_zone_has_changed() {
        let told = describe(&at("2026-12-31T23:20:59[Asia/Shanghai]"));
        assert_eq!(told, "Today is Thursday, 2026-12-31, 23:20 UTC+08:00 (Asia/Shanghai).");
        let holds = |told: &str, now: &str| {
            [RequestOccasion::Message, RequestOccasion::Step].map(|occasion| is_current(told, &at(now), occasion))
        };
        assert_eq!(holds(&told, "2026-12-31T23:22:59[Asia/Shanghai]"), [true, true]);
        assert_eq!(holds(&told, "2026-12-31T23:23[Asia/Shanghai]"), [false, true]);
        assert_eq!(holds(&told, "2026-12-31T23:51[Asia/Shanghai]"), [false, false]);
        assert_eq!(holds(&told, "2026-12-31T23:19[Asia/Shanghai]"), [false, false]);
        assert_eq!(holds(&told, "2026-12-31T23:20[Europe/Berlin]"), [false, false]);

        let before_midnight = describe(&at("2026-12-31T23:59[Asia/Shanghai]"));
        assert_eq!(holds(&before_midnight, "2027-01-01T00:00[Asia/Shanghai]"), [false, false]);
        let before_summer_time = describe(&at("2027-03-28T01:59[Europe/Berlin]"));
        assert_eq!(holds(&before_summer_time, "2027-03-28T03:00[Europe/Berlin]"), [false, false]);
    }
}
