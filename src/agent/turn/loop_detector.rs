//! Notices a model going round in circles. A call that gets a new result is progress, never a loop.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use crate::i18n::{Message, msg};
use crate::protocol::{ToolCall, ToolResult};

/// How many of the latest calls are looked at.
const WINDOW: usize = 30;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LoopPattern {
    Repeat,
    PingPong,
    Polling,
}

impl LoopPattern {
    /// The number of calls that earns a warning, and the number that ends the turn.
    fn thresholds(self) -> (usize, usize) {
        match self {
            Self::Repeat => (3, 5),
            Self::PingPong => (6, 10),
            Self::Polling => (5, 8),
        }
    }

    /// What the model did, in words that can follow "the model" or "you".
    pub fn describe(self) -> Message {
        match self {
            Self::Repeat => msg!("agent-loop-repeat"),
            Self::PingPong => msg!("agent-loop-ping-pong"),
            Self::Polling => msg!("agent-loop-polling"),
        }
    }
}

/// A call and its result, each as a hash.
#[derive(Clone, Copy, PartialEq)]
struct CallFingerprint {
    call: u64,
    result: u64,
    changed_a_file: bool,
}

#[derive(Default)]
pub struct LoopDetector {
    /// The latest calls, the newest first.
    recent: VecDeque<CallFingerprint>,
    warning_due: Option<LoopPattern>,
    /// How many calls ago the model was warned.
    warned: Option<usize>,
    /// The loop that went on in spite of a warning.
    stuck: Option<LoopPattern>,
}

impl LoopDetector {
    pub fn observe(&mut self, call: &ToolCall, result: &ToolResult) {
        let mut arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
        arguments.sort_all_objects();
        // Each oversized output is saved under a name of its own.
        let saved_as = result.detail.full_output.as_deref().and_then(|path| path.to_str());
        let output = saved_as.map(|path| result.output.replace(path, ""));
        self.recent.push_front(CallFingerprint {
            call: hash((&call.name, arguments.to_string())),
            result: hash(output.as_deref().unwrap_or(&result.output)),
            changed_a_file: result.detail.diff.is_some(),
        });
        self.recent.truncate(WINDOW);
        self.warned = self.warned.map(|age| age + 1).filter(|age| *age < WINDOW);

        for pattern in [LoopPattern::Repeat, LoopPattern::PingPong, LoopPattern::Polling] {
            let length = self.length_of(pattern);
            let (warn, stop) = pattern.thresholds();
            if length >= stop && self.warned.is_some() {
                self.stuck.get_or_insert(pattern);
            } else if length == warn || (length > warn && self.warned.is_none()) {
                self.warning_due.get_or_insert(pattern);
            }
        }
    }

    pub fn stuck(&self) -> Option<LoopPattern> {
        self.stuck
    }

    /// Nothing is stopped until a warning has been taken from here and sent.
    pub fn take_warning(&mut self) -> Option<String> {
        let pattern = self.warning_due.take()?.describe();
        self.warned = Some(0);
        Some(format!(
            "Loop warning: you {pattern}. Try another way or tell the user what is in the way, or you will be stopped."
        ))
    }

    /// How far back from the newest call the pattern reaches.
    fn length_of(&self, pattern: LoopPattern) -> usize {
        let recent = &self.recent;
        let with_period =
            |period: usize| recent.iter().enumerate().take_while(|(at, old)| **old == recent[at % period]).count();
        match pattern {
            LoopPattern::Repeat => with_period(1),
            LoopPattern::PingPong if recent.get(1).is_some_and(|second| *second != recent[0]) => with_period(2),
            LoopPattern::PingPong => 0,
            LoopPattern::Polling => {
                // Running the same check after each new edit is work, not waiting.
                let is_new_edit = |old: &CallFingerprint| {
                    old.changed_a_file && recent.iter().filter(|other| *other == old).count() == 1
                };
                let same_call =
                    recent.iter().take_while(|old| !is_new_edit(old)).filter(|old| old.call == recent[0].call);
                same_call.take_while(|old| old.result == recent[0].result).count()
            }
        }
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::{CallId, Diff, ToolDetail, ToolStatus};

    fn observe(detector: &mut LoopDetector, (name, arguments, output): (&str, String, String)) {
        let diff = (name == "edit").then(|| Diff { added: 1, removed: 1, patch: "".into(), ..Diff::default() });
        let detail = ToolDetail { diff: diff.map(Box::new), ..Default::default() };
        let result = ToolResult {
            call: CallId(String::new()),
            status: ToolStatus::Ok,
            output: output.into(),
            duration_ms: 0,
            detail,
        };
        detector.observe(&ToolCall::new("", name, arguments), &result);
    }

    /// The calls at which the first warning and the stop came, and the pattern that was stopped.
    fn run(step: impl Fn(usize) -> (&'static str, String, String)) -> (Option<usize>, Option<(usize, LoopPattern)>) {
        let mut detector = LoopDetector::default();
        let mut warned = None;
        for n in 1..=100 {
            observe(&mut detector, step(n));
            if let Some(pattern) = detector.stuck() {
                return (warned, Some((n, pattern)));
            }
            warned = warned.or(detector.take_warning().map(|_| n));
        }
        (warned, None)
    }

    fn call(name: &'static str, argument: usize, output: usize) -> (&'static str, String, String) {
        (name, format!(r#"{{"n":{argument}}}"#), output.to_string())
    }

    #[test]
    fn each_pattern_is_warned_and_then_stopped() {
        let respelled =
            |n: usize| ("grep", [r#"{"a":1,"b":2}"#, r#"{ "b": 2, "a": 1 }"#][n % 2].to_owned(), String::new());
        assert_eq!(run(respelled), (Some(3), Some((5, LoopPattern::Repeat))));
        assert_eq!(run(|n| call("edit", n % 2, 0)), (Some(6), Some((10, LoopPattern::PingPong))));
        assert_eq!(
            run(|n| if n % 2 == 1 { call("status", 0, 0) } else { call("sleep", n, 0) }),
            (Some(9), Some((15, LoopPattern::Polling)))
        );
        assert_eq!(run(|n| call("edit", n % 3, 0)), (Some(13), Some((22, LoopPattern::Polling))));
    }

    #[test]
    fn progress_is_left_alone() {
        assert_eq!(run(|n| call("status", 0, n)), (None, None));
        assert_eq!(run(|n| call("read", n, 0)), (None, None));
        assert_eq!(run(|n| if n % 2 == 1 { call("edit", n, 0) } else { call("build", 0, 0) }), (None, None));
        assert_eq!(run(|n| call("read", if n % 8 == 0 { 0 } else { n }, 0)), (None, None));
    }

    #[test]
    fn one_reply_full_of_repeats_gets_its_warning_first() {
        let mut detector = LoopDetector::default();
        for _ in 0..12 {
            observe(&mut detector, call("read", 0, 0));
        }
        assert!(detector.stuck().is_none() && detector.take_warning().is_some());
        observe(&mut detector, call("read", 0, 0));
        assert_eq!(detector.stuck(), Some(LoopPattern::Repeat));
    }
}
