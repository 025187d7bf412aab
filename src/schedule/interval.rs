//! Puts the time between two runs of a job into words.

use crate::i18n::{Message, msg};

const SECOND_MS: i64 = 1000;
const MINUTE_MS: i64 = 60 * SECOND_MS;
const HOUR_MS: i64 = 60 * MINUTE_MS;
const DAY_MS: i64 = 24 * HOUR_MS;

/// As in `2d` or `1h 30m`. Days are used only for a whole number of them.
pub fn describe(ms: i64) -> Message {
    if ms % DAY_MS == 0 {
        return msg!("schedule-days", count = ms / DAY_MS);
    }
    let hours = ms / HOUR_MS;
    let minutes = ms % HOUR_MS / MINUTE_MS;
    let seconds = ms % MINUTE_MS / SECOND_MS;
    let milliseconds = ms % SECOND_MS;
    let parts = [
        (hours, msg!("schedule-hours", count = hours)),
        (minutes, msg!("schedule-minutes", count = minutes)),
        (seconds, msg!("schedule-seconds", count = seconds)),
        (milliseconds, msg!("schedule-milliseconds", count = milliseconds)),
    ];
    Message::join(parts.into_iter().filter(|(count, _)| *count > 0).map(|(_, part)| part), " ")
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::*;
    use crate::i18n::Language;

    #[test]
    fn an_interval_is_english_as_it_is_typed_and_chinese_in_words() {
        for ms in [1500, 30 * MINUTE_MS, 90 * MINUTE_MS, 36 * HOUR_MS + SECOND_MS] {
            assert_eq!(describe(ms).to_string(), format!("{:#}", SignedDuration::from_millis(ms)));
        }
        let chinese = [2 * DAY_MS, 90 * MINUTE_MS].map(|ms| describe(ms).in_language(Language::Chinese));
        assert_eq!(chinese, ["2 天", "1 小时 30 分钟"]);
    }
}
