//! Tells a plain reminder from a prompt in what follows `/cron`.

use anyhow::Result;

use super::JobSchedule;

/// As the first word, any of these asks for a reminder and is not part of its text.
const KEYWORDS: [&str; 3] = ["--remind", "remind", "提醒"];
/// In Chinese this may also come before the time, as in `提醒我明天九点开会`.
const REMIND_ME: &str = "提醒我";
/// A task that begins like this is a reminder in the user's own words.
const OPENINGS: [&str; 2] = ["remind me to ", REMIND_ME];

/// A job as it was typed after `/cron`.
pub struct TypedJob {
    pub schedule: JobSchedule,
    pub text: String,
    pub is_reminder: bool,
}

impl TypedJob {
    pub fn parse(line: &str, now: i64) -> Result<Self> {
        let line = line.trim();
        let after_keyword = strip_first_word(line, &KEYWORDS).or_else(|| line.strip_prefix(REMIND_ME));
        let (schedule, task) = JobSchedule::parse_with_prompt(after_keyword.unwrap_or(line), now)?;
        // After the time only the flag counts, since a prompt may well begin with the plain word.
        let after_flag = strip_first_word(task, &["--remind"]);
        let has_opening = OPENINGS.iter().any(|opening| task.to_lowercase().starts_with(opening));
        let is_reminder = after_keyword.is_some() || after_flag.is_some() || has_opening;
        Ok(Self { schedule, text: after_flag.unwrap_or(task).to_owned(), is_reminder })
    }
}

fn strip_first_word<'a>(text: &'a str, words: &[&str]) -> Option<&'a str> {
    let (first, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    words.iter().any(|word| word.eq_ignore_ascii_case(first)).then(|| rest.trim_start())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reminder_is_asked_for_by_a_keyword_or_in_so_many_words() {
        for (line, text, is_reminder) in [
            ("Remind in 10m tea", "tea", true),
            ("提醒\u{3000}every 1h 喝水", "喝水", true),
            ("in 10m --remind tea", "tea", true),
            ("提醒我明天下午3点开会", "开会", true),
            ("提醒我 十分钟后 喝水", "喝水", true),
            ("in 10m 提醒我喝水", "提醒我喝水", true),
            ("in 10m Remind me to stretch", "Remind me to stretch", true),
            ("in 10m remind the team by mail", "remind the team by mail", false),
            ("in 10m 提醒张三交周报", "提醒张三交周报", false),
        ] {
            let job = TypedJob::parse(line, 0).unwrap();
            assert_eq!((&*job.text, job.is_reminder), (text, is_reminder), "{line}");
        }
    }
}
