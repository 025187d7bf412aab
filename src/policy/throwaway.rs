//! What the gate does in place of asking, when the user has said that this is a throwaway container.
//!
//! A question that only protects the machine is skipped. One that stands for a rule or a hook becomes a refusal.

use super::{PermissionDecision, PermissionGate, PermissionVerdict};
use crate::i18n::msg;
use crate::protocol::PermissionMode;

impl PermissionGate {
    /// Whether nothing is asked. A user who leaves auto mode on the screen gets the questions back.
    pub(super) fn skips_questions(&self) -> bool {
        self.is_throwaway && self.peers.auto_mode_ban.is_none() && (self.mode == PermissionMode::Auto || self.read_only)
    }

    /// The verdict on what endangers only the machine, such as `sudo`.
    pub(super) fn verdict_on_risk_to_machine(&self) -> PermissionVerdict {
        if self.skips_questions() { PermissionVerdict::Ask } else { PermissionVerdict::Insist }
    }

    /// In a throwaway container, turns a question into an answer. Elsewhere the decision stays as it is.
    pub fn without_question(&self, decision: PermissionDecision) -> PermissionDecision {
        if !self.skips_questions() {
            return decision;
        }
        match decision.verdict {
            PermissionVerdict::Allow | PermissionVerdict::Deny => decision,
            PermissionVerdict::Routine | PermissionVerdict::Ask => {
                PermissionDecision::new(PermissionVerdict::Allow, msg!("policy-throwaway-allows"))
            }
            PermissionVerdict::Insist => {
                let reason = msg!("policy-throwaway-refuses", reason = decision.reason);
                PermissionDecision::new(PermissionVerdict::Deny, reason)
            }
        }
    }
}
