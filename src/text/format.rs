//! Formats numbers, sizes, times and short lists for reading.

use std::time::Duration;

use crate::i18n::{Message, msg};
use crate::platform::local_time_zone;

/// A count such as `950`, `3.1k`, `84k` or `1.2M`.
pub fn compact_count(n: u64) -> String {
    match n {
        ..1_000 => n.to_string(),
        1_000..9_950 => format!("{:.1}k", n as f64 / 1e3),
        9_950..999_500 => format!("{:.0}k", n as f64 / 1e3),
        _ => format!("{:.1}M", n as f64 / 1e6).replace(".0M", "M"),
    }
}

/// A duration such as `2 ms`, `4.1 s` or `3m 05s`.
pub fn duration(time: Duration) -> String {
    match time.as_secs() {
        0 if time.as_millis() == 0 => "<1 ms".to_owned(),
        0 => format!("{} ms", time.as_millis()),
        1..60 => format!("{:.1} s", time.as_secs_f64()),
        seconds => format!("{}m {:02}s", seconds / 60, seconds % 60),
    }
}

/// An age such as `now`, `5 min ago`, `3 h ago` or `12 d ago`.
pub fn time_ago(then_ms: i64, now_ms: i64) -> Message {
    match now_ms.saturating_sub(then_ms) / 60_000 {
        ..1 => msg!("common-just-now"),
        minutes @ 1..60 => msg!("common-minutes-ago", count = minutes),
        minutes @ 60..2880 => msg!("common-hours-ago", count = minutes / 60),
        minutes => msg!("common-days-ago", count = minutes / 1440),
    }
}

/// A time such as `2026-12-25 09:15`, in the user's time zone.
pub fn local_time(ms: i64) -> String {
    format_in_local_zone(ms, "%Y-%m-%d %H:%M")
}

fn format_in_local_zone(ms: i64, format: &str) -> String {
    let time = jiff::Timestamp::from_millisecond(ms).unwrap_or_default();
    time.to_zoned_datetime(local_time_zone()).strftime(format).to_string()
}

/// The local time as `20261225-091500`, which is how a session's name begins.
pub fn compact_timestamp() -> String {
    format_in_local_zone(jiff::Timestamp::now().as_millisecond(), "%Y%m%d-%H%M%S")
}

/// Times such as `2026-12-25 09:15, 2026-12-26 09:15 CST`. The user's zone is named, since a job may have another.
pub fn local_time_list(times_ms: &[i64]) -> String {
    let needs_seconds = times_ms.windows(2).any(|pair| pair[1] - pair[0] < 60_000);
    let format = if needs_seconds { "%Y-%m-%d %H:%M:%S" } else { "%Y-%m-%d %H:%M" };
    let times: Vec<_> = times_ms.iter().map(|ms| format_in_local_zone(*ms, format)).collect();
    let zone = times_ms.last().map(|ms| format_in_local_zone(*ms, " %Z")).unwrap_or_default();
    times.join(", ") + &zone
}

/// A time such as `09:15`, in the user's time zone.
pub fn time_of_day(ms: i64) -> String {
    format_in_local_zone(ms, "%H:%M")
}

/// A Markdown code block, whose fence is longer than any in it.
pub fn code_block(language: &str, text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end_matches('\n'))
}

/// A list of at most `limit` names, such as `a, b and 3 more`.
pub fn truncated_list(names: impl ExactSizeIterator<Item = String>, limit: usize) -> Message {
    let more = names.len().saturating_sub(limit);
    let shown = names.take(limit).collect::<Vec<_>>().join(", ");
    if more == 0 { shown.into() } else { msg!("common-and-more", shown = shown, count = more) }
}

/// A size such as `12 bytes`, `3.5 KB` or `1 MB`, in English.
pub fn bytes(n: u64) -> String {
    match n {
        ..1024 => format!("{n} bytes"),
        1024..1_048_576 => format!("{:.1} KB", n as f64 / 1024.0),
        _ => format!("{:.1} MB", n as f64 / 1_048_576.0).replace(".0 ", " "),
    }
}

/// Like [`bytes`], but translatable.
pub fn bytes_label(n: u64) -> Message {
    if n < 1024 { msg!("text-bytes", count = n) } else { bytes(n).into() }
}

/// A line such as `making vectors [=====               ] 25%`.
pub fn progress_bar(what: impl Into<Message>, done: u64, total: u64) -> Message {
    let percent = (done.saturating_mul(100) / total.max(1)).min(100) as usize;
    let bar = format!("[{:<20}] {percent}%", "=".repeat(percent / 5));
    Message::join([what.into(), bar.into()], " ")
}

/// A count such as `1 line` or `2 lines`. It is always English, for text that the model reads.
pub fn plural(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounds_without_growing() {
        let counts = [999, 3_100, 9_960, 999_600, 1_250_000].map(compact_count);
        assert_eq!(counts, ["999", "3.1k", "10k", "1M", "1.2M"]);
        assert_eq!([2, 4_100, 185_000].map(|ms| duration(Duration::from_millis(ms))), ["2 ms", "4.1 s", "3m 05s"]);
    }
}
