//! Claude Code's `disableAllHooks`, which silences its hooks and its plugins', but not those in our own files.

use super::peer_settings::ClaudeSettings;
use super::{HookSpec, Paths};
use crate::protocol::HookEvent;

pub(super) const KEY: &str = "disableAllHooks";
const CLAUDE_HOOK_FILES: [&str; 4] = [".claude/settings", ".claude/skills/", ".claude/commands/", ".claude/agents/"];

/// Which of Claude Code's hooks are switched off.
#[derive(Clone)]
pub struct HookSwitch {
    /// The file that says so, by the name that it is shown with.
    pub file: String,
    /// A hook before a call may be the user's guard, which an untrusted project must not take away.
    spares_guards: bool,
    paths: Paths,
}

impl HookSwitch {
    /// Returns `None` if hooks are on. The last file to have the key decides, but an untrusted one cannot switch on.
    pub(super) fn read(files: &[ClaudeSettings], project_trusted: bool, paths: &Paths) -> Option<Self> {
        let mut switch = None;
        for file in files {
            let is_trusted = project_trusted || !file.is_projects;
            match file.field(KEY).as_bool() {
                Some(true) if is_trusted || switch.is_none() => {
                    switch = Some(Self { file: file.name.clone(), spares_guards: !is_trusted, paths: paths.clone() });
                }
                Some(false) if is_trusted => switch = None,
                Some(_) | None => {}
            }
        }
        switch
    }

    pub fn silences(&self, hook: &HookSpec) -> bool {
        !(self.spares_guards && hook.event == HookEvent::PreToolUse) && hook.is_claude_codes(&self.paths)
    }
}

impl HookSpec {
    /// Whether it comes from a file of Claude Code's, or from a plugin that Claude Code has installed.
    pub fn is_claude_codes(&self, paths: &Paths) -> bool {
        if let Some((_, root)) = self.variables.iter().find(|(name, _)| *name == "CLAUDE_PLUGIN_ROOT") {
            return !paths.is_our_plugin(root.as_ref());
        }
        let is_in_home = self.source_file.starts_with(['~', '/'])
            && paths.absolute(&self.source_file).starts_with(paths.peer_path("~/.claude"));
        is_in_home || CLAUDE_HOOK_FILES.iter().any(|part| self.source_file.contains(part))
    }
}
