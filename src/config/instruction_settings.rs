//! What other agents' settings say about instruction files: further names, further files, and files to skip.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

use super::peer_settings::opencode_added_files;
use super::{Paths, as_list, files};
use crate::i18n::{Message, msg};
use crate::protocol::PeerAgent;

pub const AGENTS_FILE: &str = "AGENTS.md";
pub const CLAUDE_FILE: &str = "CLAUDE.md";
pub const GEMINI_FILE: &str = "GEMINI.md";
const PI_APPENDED_FILE: &str = ".pi/APPEND_SYSTEM.md";

#[derive(Clone, Copy, PartialEq)]
pub enum InstructionSettingKind {
    /// Names to try in a folder that has no `AGENTS.md`.
    FallbackNames,
    /// Names that take the place of `GEMINI.md`.
    GeminiNames,
    /// Paths and globs of further files.
    ListedFiles,
    /// Globs of the absolute paths to skip.
    Excludes,
}

/// Where an agent keeps one of these settings.
struct SettingLocation {
    kind: InstructionSettingKind,
    agent: PeerAgent,
    /// JSON pointers. An older spelling comes second.
    keys: &'static [&'static str],
    user_files: &'static [&'static str],
    project_files: &'static [&'static str],
}

const ADDING_SETTINGS: [SettingLocation; 3] = [
    SettingLocation {
        kind: InstructionSettingKind::FallbackNames,
        agent: PeerAgent::Codex,
        keys: &["/project_doc_fallback_filenames"],
        user_files: &["~/.codex/config.toml"],
        project_files: &[".codex/config.toml"],
    },
    SettingLocation {
        kind: InstructionSettingKind::GeminiNames,
        agent: PeerAgent::GeminiCli,
        keys: &["/context/fileName", "/contextFileName"],
        user_files: &["~/.gemini/settings.json"],
        project_files: &[".gemini/settings.json"],
    },
    SettingLocation {
        kind: InstructionSettingKind::ListedFiles,
        agent: PeerAgent::Opencode,
        keys: &["/instructions"],
        user_files: &["~/.config/opencode/opencode.json", "~/.config/opencode/opencode.jsonc"],
        project_files: &["opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc"],
    },
];
const EXCLUDES: SettingLocation = SettingLocation {
    kind: InstructionSettingKind::Excludes,
    agent: PeerAgent::ClaudeCode,
    keys: &["/claudeMdExcludes"],
    user_files: &["~/.claude/settings.json"],
    project_files: &[".claude/settings.json", ".claude/settings.local.json"],
};

/// One setting in one file.
pub struct InstructionSetting {
    pub kind: InstructionSettingKind,
    pub agent: PeerAgent,
    pub file: PathBuf,
    pub values: Vec<String>,
    pub is_users: bool,
}

impl InstructionSetting {
    /// A project's setting needs trust if it brings in a file that would not be read anyway.
    fn needs_trust(&self) -> bool {
        let is_read_anyway = |name: &String| [AGENTS_FILE, CLAUDE_FILE, GEMINI_FILE].contains(&name.as_str());
        !self.is_users && self.kind != InstructionSettingKind::Excludes && !self.values.iter().all(is_read_anyway)
    }
}

/// A setting, or one of its values, that has no effect.
pub struct UnusedSetting {
    pub agent: PeerAgent,
    pub file: PathBuf,
    pub value: String,
    pub reason: Message,
    /// The lack of trust is told once at the start, for all of the project's files together.
    pub is_for_lack_of_trust: bool,
}

/// The settings that are in force, the user's first and the innermost folder's last.
#[derive(Default)]
pub struct InstructionSettings {
    settings: Vec<InstructionSetting>,
    excludes: Vec<GlobMatcher>,
    pub unused: Vec<UnusedSetting>,
    pub is_project_trusted: bool,
}

impl InstructionSettings {
    pub fn read(paths: &Paths, is_project_trusted: bool) -> Self {
        let mut read = Self { is_project_trusted, ..Self::default() };
        for location in ADDING_SETTINGS.iter().chain([&EXCLUDES]) {
            let mut user_files: Vec<_> = location.user_files.iter().map(|name| paths.peer_path(name)).collect();
            if location.agent == PeerAgent::Opencode {
                user_files.extend(opencode_added_files(paths));
            }
            let users = user_files.into_iter().filter_map(|file| location.read(file, true));
            for setting in users.chain(location.read_in_project(paths)) {
                read.add(setting, paths);
            }
        }
        read
    }

    fn add(&mut self, mut setting: InstructionSetting, paths: &Paths) {
        let is_for_lack_of_trust = setting.needs_trust() && !self.is_project_trusted;
        for value in std::mem::take(&mut setting.values) {
            let outcome = if is_for_lack_of_trust {
                Err(msg!("project-instructions-untrusted"))
            } else {
                self.accept(setting.kind, &value, paths)
            };
            match outcome {
                Ok(()) => setting.values.push(value),
                Err(reason) => {
                    let file = setting.file.clone();
                    self.unused.push(UnusedSetting { agent: setting.agent, file, value, reason, is_for_lack_of_trust });
                }
            }
        }
        if !setting.values.is_empty() {
            self.settings.push(setting);
        }
    }

    fn accept(&mut self, kind: InstructionSettingKind, value: &str, paths: &Paths) -> Result<(), Message> {
        match kind {
            InstructionSettingKind::FallbackNames | InstructionSettingKind::GeminiNames if value.contains('/') => {
                Err(msg!("project-instructions-not-a-name"))
            }
            InstructionSettingKind::ListedFiles if value.contains("://") => Err(msg!("project-instructions-url")),
            InstructionSettingKind::ListedFiles => path_glob(value).map(drop),
            InstructionSettingKind::Excludes => {
                let expanded = if value.starts_with("~/") { paths.absolute(value) } else { value.into() };
                self.excludes.push(path_glob(&expanded.to_string_lossy())?);
                Ok(())
            }
            InstructionSettingKind::FallbackNames | InstructionSettingKind::GeminiNames => Ok(()),
        }
    }

    pub fn of_kind(&self, kind: InstructionSettingKind) -> impl DoubleEndedIterator<Item = &InstructionSetting> {
        self.settings.iter().filter(move |setting| setting.kind == kind)
    }

    pub fn excludes(&self, path: &Path) -> bool {
        self.excludes.iter().any(|glob| glob.is_match(path))
    }
}

impl SettingLocation {
    /// A broken file is reported by whatever reads its rules or its servers.
    fn read(&self, file: PathBuf, is_users: bool) -> Option<InstructionSetting> {
        let root = files::read_value_or_null(&file);
        let listed = as_list(self.keys.iter().find_map(|key| root.pointer(key))?);
        let texts = listed.iter().filter_map(|value| value.as_str()).map(str::trim);
        let values = texts.filter(|text| !text.is_empty()).map(str::to_owned).collect();
        Some(InstructionSetting { kind: self.kind, agent: self.agent, file, values, is_users })
    }

    fn read_in_project(&self, paths: &Paths) -> Vec<InstructionSetting> {
        let mut settings = Vec::new();
        for folder in folders_from_repository_top(paths.project_root()) {
            let found = self.project_files.iter().filter_map(|name| self.read(folder.join(name), false));
            // What lies in the home folder is the user's.
            settings.extend(found.filter(|_| !paths.holds_user_home(folder)));
        }
        settings
    }
}

/// The project's settings that add instruction files, for the trust question.
pub(super) fn needing_trust(paths: &Paths) -> Vec<InstructionSetting> {
    let settings = ADDING_SETTINGS.iter().flat_map(|location| location.read_in_project(paths));
    settings.filter(InstructionSetting::needs_trust).collect()
}

/// The project's addition to pi's system prompt, which needs trust there too.
pub fn pi_appended_file(paths: &Paths) -> Option<PathBuf> {
    Some(paths.workspace.join(PI_APPENDED_FILE)).filter(|path| paths.on_disk(path).is_file())
}

/// A glob whose `*` stops at a slash.
pub fn path_glob(pattern: &str) -> Result<GlobMatcher, Message> {
    match GlobBuilder::new(pattern).literal_separator(true).build() {
        Ok(glob) => Ok(glob.compile_matcher()),
        Err(_) => Err(msg!("project-instructions-bad-glob")),
    }
}

/// The top of the repository that `folder` is in, or else `folder` itself.
pub fn repository_top(folder: &Path) -> &Path {
    folder.ancestors().find(|above| above.join(".git").exists()).unwrap_or(folder)
}

/// Ends with `folder` itself.
pub fn folders_from_repository_top(folder: &Path) -> Vec<&Path> {
    let top = repository_top(folder);
    let mut folders: Vec<_> = folder.ancestors().take_while(|above| above.starts_with(top)).collect();
    folders.reverse();
    folders
}
