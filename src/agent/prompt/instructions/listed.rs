//! Finds the files that opencode's `instructions` setting lists, by path or by glob.

use std::path::{Component, Path, PathBuf};

use ignore::WalkBuilder;

use super::sources::{InstructionOrigin, InstructionSource, SourceFinder, SourceKind, project_around};
use crate::config::ignore_rules::IgnoreRules;
use crate::config::instruction_settings::{
    InstructionSetting, InstructionSettingKind, UnusedSetting, folders_from_repository_top, path_glob,
};
use crate::i18n::{Message, msg};

const MAX_VISITED: usize = 20_000;
const GLOB_CHARACTERS: [char; 4] = ['*', '?', '[', '{'];

impl SourceFinder<'_> {
    /// The user's own files: those listed by a full path, or by one that starts beside the settings.
    pub(super) fn listed_by_user(&mut self) -> Vec<InstructionSource> {
        let mut sources = Vec::new();
        let settings = self.settings;
        for setting in settings.of_kind(InstructionSettingKind::ListedFiles).filter(|setting| setting.is_users) {
            for pattern in &setting.values {
                // A glob such as `**/*.md` is meant for projects, and would match the agents and commands there.
                if is_full_path(pattern) || !pattern.starts_with('*') {
                    let folder = setting.file.parent().unwrap_or(&setting.file);
                    let found = self.expand(setting, pattern, folder);
                    if found.is_empty() && is_full_path(pattern) {
                        self.name_missing(setting, pattern);
                    }
                    sources.extend(listed_sources(found, setting, &InstructionOrigin::User));
                }
            }
        }
        sources
    }

    /// A relative pattern is tried in each folder from the top of the repository down, also if the user listed it.
    pub(super) fn listed_in_project(&mut self) -> Vec<InstructionSource> {
        let mut sources = Vec::new();
        let paths = self.paths;
        let settings = self.settings;
        for setting in settings.of_kind(InstructionSettingKind::ListedFiles) {
            let origin = project_around(paths, &paths.workspace);
            let mut folders = folders_from_repository_top(&paths.workspace);
            folders.retain(|folder| *folder == paths.workspace || !paths.holds_user_home(folder));
            for pattern in setting.values.iter().filter(|pattern| !(setting.is_users && is_full_path(pattern))) {
                let found: Vec<_> = folders.iter().flat_map(|folder| self.expand(setting, pattern, folder)).collect();
                if found.is_empty() && !setting.is_users {
                    self.name_missing(setting, pattern);
                }
                sources.extend(listed_sources(found, setting, &origin));
            }
        }
        sources
    }

    /// A `**` passes over what is ignored, such as `node_modules`, unless it starts there.
    fn expand(&mut self, setting: &InstructionSetting, pattern: &str, folder: &Path) -> Vec<PathBuf> {
        let paths = self.paths;
        let is_literal = |part: &Component| !part.as_os_str().to_string_lossy().contains(GLOB_CHARACTERS);
        let literal: PathBuf = Path::new(pattern).components().take_while(is_literal).collect();
        let glob: PathBuf = Path::new(pattern).components().skip_while(is_literal).collect();
        let start =
            if is_full_path(pattern) { paths.absolute(&literal.to_string_lossy()) } else { folder.join(literal) };
        let start = paths.on_disk(&start.components().collect::<PathBuf>());
        let mut found = Vec::new();
        if glob.as_os_str().is_empty() {
            found.push(start);
        } else if let Ok(matcher) = path_glob(&glob.to_string_lossy()) {
            let mut walk = WalkBuilder::new(&start);
            if pattern.contains("**") {
                walk = IgnoreRules::within(&start).walk(&start, |_| false);
            } else {
                walk.standard_filters(false).max_depth(Some(glob.components().count()));
            }
            let entries: Vec<_> = walk.build().take(MAX_VISITED + 1).collect();
            if entries.len() > MAX_VISITED {
                let path = paths.display_with_tilde(&paths.as_commands_see(&start));
                self.name_unused(
                    setting,
                    pattern,
                    msg!("project-instructions-too-many", path = path, count = MAX_VISITED),
                );
            }
            found.extend(entries.into_iter().flatten().map(ignore::DirEntry::into_path));
            found.retain(|path| path.strip_prefix(&start).is_ok_and(|inside| matcher.is_match(inside)));
            found.sort();
        }
        found.iter().filter(|path| path.is_file()).map(|path| paths.as_commands_see(path).into_owned()).collect()
    }

    /// A glob that matches nothing is no mistake.
    fn name_missing(&mut self, setting: &InstructionSetting, pattern: &str) {
        if !pattern.contains(GLOB_CHARACTERS) {
            self.name_unused(setting, pattern, msg!("project-import-missing"));
        }
    }

    fn name_unused(&mut self, setting: &InstructionSetting, pattern: &str, reason: Message) {
        let unused = UnusedSetting {
            agent: setting.agent,
            file: setting.file.clone(),
            value: pattern.to_owned(),
            reason,
            is_for_lack_of_trust: false,
        };
        self.omissions.add_setting(&unused, self.paths);
    }
}

fn listed_sources(
    found: Vec<PathBuf>,
    setting: &InstructionSetting,
    origin: &InstructionOrigin,
) -> Vec<InstructionSource> {
    found.into_iter().map(|path| InstructionSource::new(path, setting.agent, origin, SourceKind::Listed)).collect()
}

fn is_full_path(pattern: &str) -> bool {
    Path::new(pattern).has_root() || pattern.starts_with("~/")
}
