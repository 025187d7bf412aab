//! Other agents' settings that forbid their mode without questions. Our `auto` mode stays, because it keeps every
//! deny and ask rule and scripts rely on it, so each such setting is named.

use crate::config::{Settings, files, gemini, loose_field};
use crate::i18n::msg;
use crate::protocol::{PeerAgent, PeerItem, PeerItemKind};

const CLAUDE_KEY: &str = "disableBypassPermissionsMode";
const GEMINI_KEY: &str = "disableYoloMode";

pub(super) fn find(settings: &Settings) -> Vec<PeerItem> {
    let ban = |agent, key: &str, file| PeerItem {
        agent,
        kind: PeerItemKind::Rules,
        label: key.into(),
        file,
        unused_because: Some(msg!("policy-peer-auto-mode-stays")),
    };
    let mut bans = Vec::new();
    for file in &settings.claude_settings {
        if loose_field(file.field("permissions"), CLAUDE_KEY) == "disable" {
            bans.push(ban(PeerAgent::ClaudeCode, CLAUDE_KEY, file.path.clone()));
        }
    }
    for file in gemini::settings_files(&settings.paths) {
        if files::read_value_or_null(&file)["security"][GEMINI_KEY] == true {
            bans.push(ban(PeerAgent::GeminiCli, GEMINI_KEY, file));
        }
    }
    bans
}
