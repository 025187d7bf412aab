//! Asks whether a project's instructions may bring in files from outside the project.
//!
//! A yes is kept as an allow rule for exactly that file. Neither trust nor a wider rule counts, since those were given
//! without this file in view.

use std::path::{Path, PathBuf};

use crate::agent::{Audience, Turn};
use crate::i18n::msg;
use crate::policy::{PermissionGate, PermissionRule};
use crate::protocol::{
    ApprovalAnswer, ApprovalRequest, CallId, CallPreview, Event, RuleKind, RuleOrigin, RuleText, SubagentRecord,
};

const READ_TOOL: &str = "read_file";
const MAX_FILES_IN_QUESTION: usize = 20;

/// `None` for a path that no rule can name.
pub fn rule_for(file: &Path) -> Option<String> {
    PermissionRule::text_for_path(READ_TOOL, file)
}

pub fn is_given(gate: &PermissionGate, rule: &str) -> bool {
    gate.rules().iter().any(|known| known.kind == RuleKind::Allow && known.text == rule)
}

/// Returns whether more is allowed now. Only a person is asked, and once a session about each file.
pub async fn ask(turn: &Turn, files: &[PathBuf]) -> bool {
    let session = &turn.session;
    let topic = |file: &PathBuf| format!("outside:{}", file.display());
    if session.audience != Audience::Person || !session.is_users_own() {
        return false;
    }
    let unasked: Vec<_> = files.iter().filter(|file| !session.has_raised(&topic(file))).collect();
    if unasked.is_empty() {
        return false;
    }
    let shown = &unasked[..unasked.len().min(MAX_FILES_IN_QUESTION)];
    let rules: Vec<_> = shown.iter().filter_map(|file| rule_for(file)).collect();
    let names: Vec<_> = shown.iter().map(|file| turn.workspace.paths().display_with_tilde(file)).collect();
    let (id, answer) = session.permissions.open_approval();
    turn.events.send_now(Event::ApprovalAsked(ApprovalRequest {
        id,
        call: CallId::of_user(),
        agent: None,
        branch: None,
        asker: SubagentRecord::label_of(None),
        tool: READ_TOOL.to_owned(),
        path: Some(names.join(", ")),
        reason: msg!("project-instructions-ask-outside"),
        preview: CallPreview::None,
        rules: rules.clone(),
        can_allow_exact_command: false,
    }));
    let Some(Ok(answer)) = turn.cancel.run_until_cancelled(answer).await else { return false };
    let origin = match answer {
        // The files stay in the system prompt, so a yes cannot be for less than the session.
        ApprovalAnswer::Once | ApprovalAnswer::ForSession => Some(RuleOrigin::Session),
        ApprovalAnswer::Always => Some(RuleOrigin::Saved),
        ApprovalAnswer::No { .. } => None,
    };
    // A no is also for the files that there was no room to show.
    for file in if origin.is_some() { shown } else { &unasked } {
        session.mark_raised(&topic(file));
    }
    let Some(origin) = origin else { return false };
    for text in rules {
        let rule = RuleText { kind: RuleKind::Allow, text, origin: origin.clone() };
        if let Err(error) = session.permissions.change_gate(|gate| gate.set_rule(rule, true)) {
            turn.events.warn(msg!("agent-rule-not-saved", cause = error));
        }
    }
    session.save_state();
    true
}
