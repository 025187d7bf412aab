//! Tells the user what a run was denied, and how to allow it next time. The text is Markdown.

use crate::config::Paths;
use crate::i18n::{Message, msg};
use crate::protocol::DeniedCall;
use crate::relocation::quote_for_shell;
use crate::text::{one_line, width};

const MAX_CALLS_NAMED: usize = 5;
const SUBJECT_COLUMNS: usize = 120;

/// One sentence for each thing to say, or none if nothing was denied.
pub fn describe(denied: &[DeniedCall], job: i64, folder: &Paths) -> Vec<Message> {
    if denied.is_empty() {
        return Vec::new();
    }
    let mut sentences = vec![msg!("worker-run-denied", calls = msg!("common-calls", count = denied.len()))];
    let mut rules = Vec::new();
    for call in denied {
        let subject = one_line(&format!("{} {}", call.tool, call.subject));
        let subject = code_span(&width::truncate(&subject, SUBJECT_COLUMNS));
        let sentence = msg!("schedule-denied-call", call = subject, reason = &call.reason);
        if sentences.len() <= MAX_CALLS_NAMED && !sentences.contains(&sentence) {
            sentences.push(sentence);
            // Only the rules of the calls that are named are offered, so that nothing is allowed unseen.
            let new_rules: Vec<_> = call.rules.iter().filter(|rule| !rules.contains(rule)).collect();
            rules.extend(new_rules);
        }
    }
    if !rules.is_empty() {
        let rules: Vec<_> = rules.iter().map(|rule| quote_for_shell(rule)).collect();
        let folder = quote_for_shell(&folder.display_with_tilde(&folder.workspace));
        let job = job.to_string();
        let command = [env!("CARGO_PKG_NAME"), "cron", "allow", &job, &rules.join(" "), "--folder", &folder].join(" ");
        sentences.push(msg!("schedule-denied-allow-with", command = code_span(&command)));
    }
    if denied.iter().any(|call| call.rules.is_empty()) {
        sentences.push(msg!("schedule-denied-no-rule"));
    }
    sentences
}

/// Inline code, whose fence is longer than any run of backticks in it.
fn code_span(text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run + 1);
    let padding = if longest_run > 0 { " " } else { "" };
    format!("{fence}{padding}{text}{padding}{fence}")
}
