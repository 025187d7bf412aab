//! Other agents' settings that forbid their mode without questions. Under one, our `auto` mode asks as `ask` does.

use std::path::Path;

use super::PolicyLoader;
use crate::config::loose_field;
use crate::i18n::{Message, msg};
use crate::protocol::PeerAgent;

const CLAUDE_KEYS: [&str; 2] = ["disableBypassPermissionsMode", "disableAutoMode"];
const GEMINI_KEYS: [&str; 2] = ["security.disableYoloMode", "admin.secureModeEnabled"];

/// Notes each ban, and returns the first as the reason for a question.
pub(super) fn load(loader: &mut PolicyLoader) -> Option<Message> {
    let settings = loader.settings;
    let mut reason = None;
    let mut add = |agent, key: &str, path: &Path, name: &str| {
        loader.add_item(agent, path, key.into(), None);
        reason.get_or_insert_with(|| msg!("policy-peer-mode-ban", key = key, file = name));
    };
    for file in &settings.claude_settings {
        for key in CLAUDE_KEYS {
            if loose_field(file.field("permissions"), key) == "disable" || file.field(key) == "disable" {
                add(PeerAgent::ClaudeCode, key, &file.path, &file.name);
            }
        }
    }
    for file in &settings.gemini_settings.files {
        for key in GEMINI_KEYS.into_iter().filter(|key| *file.value(key) == true) {
            add(PeerAgent::GeminiCli, key, &file.path, &file.name);
        }
    }
    reason
}
