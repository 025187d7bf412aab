//! The plugins that Claude Code has installed: which copy of each is for this folder, and whether it is switched on.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::definition_files::project_folders;
use super::peer_settings::main_checkout;
use super::{Paths, as_list, files};
use crate::platform::RealPath;

pub const RECORDS_FILE: &str = "~/.claude/plugins/installed_plugins.json";
const USER_SETTINGS: &str = "~/.claude/settings.json";
const PROJECT_SETTINGS: &str = ".claude/settings.json";
const LOCAL_SETTINGS: &str = ".claude/settings.local.json";

/// A plugin in Claude Code's records.
pub struct InstalledPlugin {
    /// It has the form `NAME@MARKETPLACE`.
    pub id: String,
    /// `None` if every copy is for another project.
    pub root: Option<PathBuf>,
    pub switch: PluginSwitch,
}

/// What Claude Code's settings say of a plugin.
pub enum PluginSwitch {
    On,
    /// It is switched off in this file, or the file cannot be read and may well say so.
    Off(PathBuf),
    /// The project switches it on, which takes trust. Without that it is off, or else the manifest decides.
    OnIfTrusted {
        is_off_otherwise: bool,
    },
    /// The plugin's manifest decides.
    Unset,
}

impl InstalledPlugin {
    pub fn name(&self) -> &str {
        self.id.rsplit_once('@').map_or(&self.id, |(name, _)| name)
    }
}

pub fn installed(paths: &Paths) -> Vec<InstalledPlugin> {
    let records = files::read_value_or_null(&paths.peer_path(RECORDS_FILE));
    let Value::Object(by_id) = &records["plugins"] else { return Vec::new() };
    let folders = project_folders(paths);
    let user_file = SwitchFile::read(paths.peer_path(USER_SETTINGS));
    let project_files = read_project_files(paths, &folders);
    let mut plugins = Vec::new();
    for (id, copies) in by_id {
        let record = choose_record(as_list(copies), &folders);
        let is_users_copy = record.is_some_and(is_for_user);
        plugins.push(InstalledPlugin {
            id: id.clone(),
            root: record.and_then(|record| record["installPath"].as_str()).map(|path| paths.absolute(path)),
            switch: decide(id, is_users_copy, &project_files, &user_file),
        });
    }
    plugins
}

/// The plugins that are on only if the project is trusted.
pub(super) fn needing_trust(paths: &Paths) -> Vec<String> {
    // This runs before the first frame, so the user's files are read only for a project that switches something.
    if read_project_files(paths, &project_folders(paths)).iter().all(|file| !file.switches.is_object()) {
        return Vec::new();
    }
    let mut plugins = installed(paths);
    plugins.retain(|plugin| plugin.root.is_some() && matches!(plugin.switch, PluginSwitch::OnIfTrusted { .. }));
    plugins.into_iter().map(|plugin| plugin.id).collect()
}

/// The record for the nearest of the project's `folders`, a local one before a shared one, or else the user's.
fn choose_record<'a>(records: &'a [Value], folders: &[&Path]) -> Option<&'a Value> {
    let rank = |record: &Value| {
        if is_for_user(record) {
            return Some((folders.len(), false));
        }
        let project = Path::new(record["projectPath"].as_str()?).real_path().ok()?;
        Some((folders.iter().position(|folder| *folder == project)?, record["scope"] != "local"))
    };
    let ranked = records.iter().filter_map(|record| Some((rank(record)?, record)));
    ranked.min_by_key(|(rank, _)| *rank).map(|(_, record)| record)
}

fn is_for_user(record: &Value) -> bool {
    match record["scope"].as_str() {
        Some(scope) => scope == "user" || scope == "managed",
        None => record["projectPath"].is_null(),
    }
}

fn decide(id: &str, is_users_copy: bool, project_files: &[SwitchFile], user_file: &SwitchFile) -> PluginSwitch {
    let users_choice = user_file.choice(id);
    let projects_choice = project_files.iter().find_map(|file| Some((file.choice(id)?, file)));
    let is_off_anywhere = project_files.iter().any(|file| file.choice(id) == Some(false));
    match (projects_choice, users_choice) {
        (Some((false, file)), _) => PluginSwitch::Off(file.path.clone()),
        (Some((true, _)), Some(true)) if !is_off_anywhere => PluginSwitch::On,
        (Some((true, _)), _) => {
            PluginSwitch::OnIfTrusted { is_off_otherwise: is_off_anywhere || users_choice.is_some() || !is_users_copy }
        }
        (None, Some(true)) => PluginSwitch::On,
        (None, Some(false)) => PluginSwitch::Off(user_file.path.clone()),
        (None, None) => PluginSwitch::Unset,
    }
}

/// The files are in order of precedence. Claude Code keeps the local one at the root of the main checkout.
fn read_project_files(paths: &Paths, folders: &[&Path]) -> Vec<SwitchFile> {
    let root = folders.last().copied().unwrap_or(&paths.workspace);
    let mut files =
        vec![root.join(LOCAL_SETTINGS), paths.workspace.join(LOCAL_SETTINGS), paths.workspace.join(PROJECT_SETTINGS)];
    files.dedup();
    files.splice(..0, main_checkout(root).map(|checkout| checkout.join(LOCAL_SETTINGS)));
    // When the workspace is the home folder, the project's file is the user's.
    files.retain(|file| *file != paths.peer_path(USER_SETTINGS));
    files.into_iter().map(SwitchFile::read).collect()
}

/// The `enabledPlugins` of one settings file.
struct SwitchFile {
    path: PathBuf,
    switches: Value,
    is_unreadable: bool,
}

impl SwitchFile {
    fn read(path: PathBuf) -> Self {
        let content = files::read_json_or_toml(&path);
        let is_unreadable = content.is_err();
        let (_, settings) = content.ok().flatten().unwrap_or_default();
        Self { path, switches: settings["enabledPlugins"].clone(), is_unreadable }
    }

    fn choice(&self, id: &str) -> Option<bool> {
        if self.is_unreadable { Some(false) } else { self.switches[id].as_bool() }
    }
}
