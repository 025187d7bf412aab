//! Other agents' settings that forbid their mode without questions. Under one, our `auto` mode asks as `ask` does.

use std::path::Path;

use super::PolicyLoader;
use crate::config::loose_field;
use crate::i18n::{Message, msg};
use crate::protocol::PeerAgent;

const CLAUDE_KEY: &str = "disableBypassPermissionsMode";
const GEMINI_KEY: &str = "security.disableYoloMode";

/// Notes each ban, and returns the first as the reason for a question.
pub(super) fn load(loader: &mut PolicyLoader) -> Option<Message> {
    let settings = loader.settings;
    let mut reason = None;
    let mut add = |agent, key: &str, path: &Path, name: &str| {
        loader.add_item(agent, path, key.into(), None);
        reason.get_or_insert_with(|| msg!("policy-peer-mode-ban", key = key, file = name));
    };
    for file in &settings.claude_settings {
        if loose_field(file.field("permissions"), CLAUDE_KEY) == "disable" {
            add(PeerAgent::ClaudeCode, CLAUDE_KEY, &file.path, &file.name);
        }
    }
    for file in &settings.gemini_settings.files {
        if *file.value(GEMINI_KEY) == true {
            add(PeerAgent::GeminiCli, GEMINI_KEY, &file.path, &file.name);
        }
    }
    reason
}
