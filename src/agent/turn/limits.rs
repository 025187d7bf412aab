//! The limits that end a turn before its next step or request.

use super::Turn;
use super::loop_detector::LoopDetector;
use crate::agent::Session;
use crate::i18n::msg;
use crate::protocol::{LimitKind, TurnEnd};
use crate::text::format;

/// Counts a turn's steps, and watches them for loops.
pub struct StepLimits {
    max_steps: u32,
    steps: u32,
    pub loops: LoopDetector,
}

impl StepLimits {
    pub fn new(max_steps: u32) -> Self {
        Self { max_steps, steps: 0, loops: LoopDetector::default() }
    }

    /// Counts a step, or says why there may not be another.
    pub fn begin_step(&mut self, turn: &Turn) -> Option<TurnEnd> {
        if turn.is_cancelled() {
            return Some(TurnEnd::Interrupted);
        }
        if let Some(reason) = turn.stop_reason() {
            let message = msg!("agent-limit-hook", reason = reason);
            return Some(TurnEnd::Braked { brake: LimitKind::Hook, message });
        }
        if let Some(pattern) = self.loops.stuck() {
            let message = msg!("agent-limit-loop", pattern = pattern.describe());
            return Some(TurnEnd::Braked { brake: LimitKind::Loop, message });
        }
        if self.steps >= self.max_steps {
            let steps = msg!("common-steps", count = self.steps);
            let message = if turn.session.settings().flags.max_steps == Some(self.max_steps) {
                msg!("switch-limit-max-turns", steps = steps)
            } else {
                msg!("agent-limit-steps", steps = steps)
            };
            return Some(TurnEnd::Braked { brake: LimitKind::Steps, message });
        }
        self.steps += 1;
        None
    }
}

/// The limit on the uncached tokens of a turn and all of its subagents.
#[derive(Clone, Copy)]
pub struct TokenLimit {
    used_before: u64,
    max_tokens: u64,
}

impl TokenLimit {
    pub fn starting_now(session: &Session) -> Self {
        Self { used_before: full_price_tokens(session), max_tokens: session.limits.max_tokens }
    }

    pub fn check(self, session: &Session) -> Option<TurnEnd> {
        if full_price_tokens(session).saturating_sub(self.used_before) < self.max_tokens {
            return None;
        }
        let tokens = format::compact_count(self.max_tokens);
        let message = msg!("agent-limit-tokens", tokens = tokens);
        Some(TurnEnd::Braked { brake: LimitKind::Tokens, message })
    }
}

fn full_price_tokens(session: &Session) -> u64 {
    let usage = session.main().ledger.session_total().usage;
    usage.uncached().saturating_add(usage.output)
}
