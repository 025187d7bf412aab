//! Puts an approval to the editor as a `session/request_permission` request, and reads the answer.

use std::path::Path;

use serde_json::{Value, json};

use super::diffs;
use super::updates::{call_id, tool_call_content};
use crate::i18n::tr;
use crate::protocol::{ApprovalAnswer, ApprovalRequest, CallPreview};
use crate::text::format::code_block;

// These are the protocol's kinds of option. We offer at most one of each, so they serve as the options' ids too.
const ALLOW_ONCE: &str = "allow_once";
const ALLOW_ALWAYS: &str = "allow_always";
const REJECT_ONCE: &str = "reject_once";

pub fn request_params(session_id: &str, approval: &ApprovalRequest, workspace: &Path) -> Value {
    let mut options = vec![option(ALLOW_ONCE, tr!("cli-acp-yes"))];
    if !approval.rules.is_empty() {
        options.push(option(ALLOW_ALWAYS, tr!("cli-acp-allow-rules", rules = approval.rules.join(", "))));
    } else if approval.can_allow_exact_command {
        options.push(option(ALLOW_ALWAYS, tr!("cli-acp-allow-command")));
    }
    options.push(option(REJECT_ONCE, tr!("cli-acp-no")));

    let title = format!("{} {}", approval.tool, approval.path.as_deref().unwrap_or_default());
    let explanation = tr!("cli-acp-asks", asker = &approval.asker, reason = &approval.reason);
    let mut content = match &approval.preview {
        CallPreview::None | CallPreview::Diff(_) => tool_call_content(explanation),
        CallPreview::Code { language, source } => {
            tool_call_content(format!("{explanation}\n{}", code_block(language, source)))
        }
    };
    if let CallPreview::Diff(diff) = &approval.preview {
        content.extend(diffs::content(diff, approval.path.as_deref(), workspace));
    }
    let tool_call = json!({
        "toolCallId": call_id(approval.agent, &approval.call),
        "title": title.trim(),
        "content": content,
    });
    json!({"sessionId": session_id, "toolCall": tool_call, "options": options})
}

fn option(kind: &str, name: String) -> Value {
    json!({"optionId": kind, "kind": kind, "name": name})
}

/// Anything but one of the options that allow, such as a cancelled request or an error, denies the call.
pub fn parse_answer(result: &Value) -> ApprovalAnswer {
    match result["outcome"]["optionId"].as_str() {
        Some(ALLOW_ONCE) => ApprovalAnswer::Once,
        Some(ALLOW_ALWAYS) => ApprovalAnswer::ForSession,
        _ => ApprovalAnswer::No { reason: String::new() },
    }
}
