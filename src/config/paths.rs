//! Where things are stored. Nothing is ever put in the user's project.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Environment;
use crate::i18n::{Context, msg};
use crate::platform::{self, PathSyntax, RealPath};
use crate::protocol::AddedFolders;

/// The workspace and the home folders, from which every other path is derived.
#[derive(Clone, Debug)]
pub struct Paths {
    /// The folder the program was started in, with links resolved.
    pub workspace: PathBuf,
    /// Where our own data is kept: `$DEEPTHINK_HOME` or `~/.deepthink`.
    pub data_home: PathBuf,
    pub user_home: Option<PathBuf>,
    /// If the workspace is a private copy, this is the original, whose data the copy shares.
    pub original_workspace: Option<PathBuf>,
    /// A mounted copy has the path of its original, but only for the commands that are started in it. This is where
    /// this process finds the root folder that they see, so it has to open every file through [`Self::on_disk`].
    pub mount_root: Option<PathBuf>,
    /// It is empty in the settings, because each session has a list of its own.
    pub added_folders: AddedFolders,
    /// Each of other agents' paths that one of [`PEER_HOME_VARIABLES`] has moved, and where it is instead.
    pub moved_peer_paths: Vec<(&'static str, PathBuf)>,
    /// It is this system's own, except in tests.
    pub syntax: PathSyntax,
}

/// A variable that moves another agent's files, their usual path, and their path inside the variable's folder.
const PEER_HOME_VARIABLES: [(&str, &str, &str); 9] = [
    ("CLAUDE_CONFIG_DIR", "~/.claude", ""),
    ("CLAUDE_CONFIG_DIR", "~/.claude.json", ".claude.json"),
    ("CODEX_HOME", "~/.codex", ""),
    ("GEMINI_CLI_HOME", "~/.gemini", ".gemini"),
    ("PI_CODING_AGENT_DIR", "~/.pi/agent", ""),
    ("XDG_CONFIG_HOME", "~/.config/opencode", "opencode"),
    ("XDG_DATA_HOME", "~/.local/share/opencode", "opencode"),
    // These two have no usual path, because they add to opencode's files.
    ("OPENCODE_CONFIG", ADDED_OPENCODE_FILE, ""),
    ("OPENCODE_CONFIG_DIR", ADDED_OPENCODE_FOLDER, ""),
];
const ADDED_OPENCODE_FILE: &str = "$OPENCODE_CONFIG";
const ADDED_OPENCODE_FOLDER: &str = "$OPENCODE_CONFIG_DIR";

impl Paths {
    pub fn new(workspace: PathBuf, data_home: PathBuf) -> Self {
        Self {
            workspace,
            data_home,
            user_home: None,
            original_workspace: None,
            mount_root: None,
            added_folders: AddedFolders::default(),
            moved_peer_paths: Vec::new(),
            syntax: PathSyntax::NATIVE,
        }
    }

    pub fn discover(environment: &Environment) -> Result<Self> {
        let workspace = std::env::current_dir().and_then(|folder| folder.real_path());
        let workspace = workspace.with_context(|| msg!("config-no-current-folder"))?;
        let user_home = platform::user_home(environment.get("HOME"));
        let mut paths = Self { user_home, ..Self::new(workspace, PathBuf::new()) };
        paths.data_home = match environment.get("DEEPTHINK_HOME") {
            Some(home) => paths.absolute(home),
            None => paths.user_home.as_ref().with_context(|| msg!("config-no-home-folder"))?.join(".deepthink"),
        };
        for (variable, usual, inside) in PEER_HOME_VARIABLES {
            if let Some(folder) = environment.get(variable) {
                paths.moved_peer_paths.push((usual, paths.absolute(folder).join(inside).components().collect()));
            }
        }
        Ok(paths)
    }

    pub fn with_added_folders(&self, added_folders: AddedFolders) -> Self {
        Self { added_folders, ..self.clone() }
    }

    /// Whether `folder`, whose links are resolved, is the user's home folder or one above it.
    pub fn holds_user_home(&self, folder: &Path) -> bool {
        self.user_home.as_ref().and_then(|home| home.real_path().ok()).is_some_and(|home| home.starts_with(folder))
    }

    /// The workspace or the added folder that `path` belongs to.
    pub fn root_of(&self, path: &Path) -> Option<PathBuf> {
        if path.starts_with(&self.workspace) {
            Some(self.workspace.clone())
        } else {
            self.added_folders.folder_of(path)
        }
    }

    /// The paths of a run in another folder, whose links are resolved.
    pub fn for_folder(&self, folder: &Path) -> Self {
        Self {
            workspace: folder.to_owned(),
            original_workspace: None,
            mount_root: None,
            added_folders: AddedFolders::default(),
            ..self.clone()
        }
    }

    pub fn for_isolated_copy(&self, copy: PathBuf) -> Self {
        Self {
            workspace: copy,
            original_workspace: Some(self.project_root().to_owned()),
            mount_root: None,
            ..self.clone()
        }
    }

    pub fn for_mounted_copy(&self, mount_root: PathBuf) -> Self {
        Self { mount_root: Some(mount_root), ..self.for_isolated_copy(self.workspace.clone()) }
    }

    /// Where this process finds the file that a command in the workspace finds at the absolute `path`.
    pub fn on_disk(&self, path: &Path) -> PathBuf {
        match (&self.mount_root, path.strip_prefix("/")) {
            (Some(root), Ok(relative)) => root.join(relative),
            _ => path.to_owned(),
        }
    }

    pub fn workspace_on_disk(&self) -> PathBuf {
        self.on_disk(&self.workspace)
    }

    /// The inverse of [`Self::on_disk`]. Any other path stays as it is.
    pub fn as_commands_see<'a>(&self, path: &'a Path) -> Cow<'a, Path> {
        match self.mount_root.as_ref().and_then(|root| path.strip_prefix(root).ok()) {
            Some(relative) => Cow::Owned(Path::new("/").join(relative)),
            None => Cow::Borrowed(path),
        }
    }

    /// The user's own folder, even when the workspace is an isolated copy of it.
    pub fn project_root(&self) -> &Path {
        self.original_workspace.as_ref().unwrap_or(&self.workspace)
    }

    pub fn user_settings_file(&self) -> PathBuf {
        self.data_home.join("config.json")
    }

    /// Where this project's data is kept. The folder's name is for people, and its hash keeps two projects apart.
    pub fn project_data_dir(&self) -> PathBuf {
        let name = self.project_root().file_name().unwrap_or_default().to_string_lossy();
        let name: String = name.chars().map(|c| if c.is_alphanumeric() { c } else { '-' }).take(32).collect();
        self.data_home.join("projects").join(format!("{name}-{}", self.workspace_key()))
    }

    /// A hash of the project's path, for use in file names.
    pub fn workspace_key(&self) -> String {
        blake3::hash(self.project_root().as_os_str().as_encoded_bytes()).to_hex().chars().take(16).collect()
    }

    pub fn sessions_dir(&self) -> PathBuf {
        self.project_data_dir().join("sessions")
    }

    /// Where a session keeps its permission mode, its rules and its waiting messages.
    pub fn session_state_file(&self, session: &str) -> PathBuf {
        self.project_data_dir().join("session-state").join(format!("{session}.json"))
    }

    /// Where the sessions of every folder keep a record and a socket while they have work in progress.
    pub fn live_dir(&self) -> PathBuf {
        self.data_home.join("live")
    }

    /// Where the inbox is kept, and the list of the folders that have scheduled jobs.
    pub fn jobs_dir(&self) -> PathBuf {
        self.data_home.join("jobs")
    }

    /// What detached sessions have to tell the user.
    pub fn notices_file(&self) -> PathBuf {
        self.data_home.join("notices.jsonl")
    }

    pub fn tool_outputs_dir(&self) -> PathBuf {
        self.project_data_dir().join("outputs")
    }

    /// A subagent's log is among the saved outputs, so that it lasts as long as any session that refers to it.
    pub fn subagent_log_file(&self, session: &str, number: u32) -> PathBuf {
        self.tool_outputs_dir().join(session).join("agents").join(format!("{number}.jsonl"))
    }

    pub fn copies_dir(&self) -> PathBuf {
        self.data_home.join("copies")
    }

    /// Where a session's private copies are kept.
    pub fn isolated_copies_dir(&self, session: &str) -> PathBuf {
        self.copies_dir().join(session)
    }

    pub fn user_plugins_dir(&self) -> PathBuf {
        self.data_home.join("plugins")
    }

    pub fn project_plugins_dir(&self) -> PathBuf {
        self.workspace.join(".deepthink/plugins")
    }

    /// Whether the plugin in this folder was installed for us, and not by another agent.
    pub fn is_our_plugin(&self, root: &Path) -> bool {
        root.starts_with(self.user_plugins_dir()) || root.starts_with(self.project_plugins_dir())
    }

    pub fn checkpoints_dir(&self) -> PathBuf {
        self.project_data_dir().join("checkpoints")
    }

    /// Usage is recorded for all workspaces together, since the daily cost cap covers them all.
    pub fn usage_dir(&self) -> PathBuf {
        self.data_home.join("usage")
    }

    /// Where the estimates of the requests that are under way are kept.
    pub fn in_flight_dir(&self) -> PathBuf {
        self.usage_dir().join("in-flight")
    }

    /// The requests of a killed session that are in the usage files, but not yet in its log.
    pub fn unlogged_requests_file(&self, session: &str) -> PathBuf {
        self.usage_dir().join("unlogged").join(format!("{session}.jsonl"))
    }

    /// Where the debug log is written.
    pub fn log_dir(&self) -> PathBuf {
        self.data_home.join("logs")
    }

    pub fn demo_scratch_dir(&self) -> PathBuf {
        self.data_home.join("demo")
    }

    /// The data home of the demo model's memories, documents and jobs. It lies outside the scratch folder, which
    /// any command may write to.
    pub fn demo_data_home(&self) -> PathBuf {
        self.data_home.join("demo-data")
    }

    /// Expands `~` and makes the path absolute from the workspace.
    pub fn absolute(&self, path: &str) -> PathBuf {
        match (Path::new(path).strip_prefix("~"), &self.user_home) {
            (Ok(rest), Some(user_home)) => user_home.join(rest),
            _ => self.workspace.join(path),
        }
    }

    /// Like [`Self::absolute`], for a file of another agent's, whose home folder the user may have moved.
    pub fn peer_path(&self, usual_path: &str) -> PathBuf {
        for (usual, moved) in &self.moved_peer_paths {
            if let Ok(rest) = Path::new(usual_path).strip_prefix(usual) {
                return moved.components().chain(rest.components()).collect();
            }
        }
        self.absolute(usual_path)
    }

    pub fn added_opencode_file(&self) -> Option<&Path> {
        self.moved_peer_path(ADDED_OPENCODE_FILE)
    }

    pub fn added_opencode_folder(&self) -> Option<&Path> {
        self.moved_peer_path(ADDED_OPENCODE_FOLDER)
    }

    fn moved_peer_path(&self, usual_path: &str) -> Option<&Path> {
        self.moved_peer_paths.iter().find(|(usual, _)| *usual == usual_path).map(|(_, moved)| moved.as_path())
    }

    pub fn display_with_tilde(&self, path: &Path) -> String {
        match self.user_home.as_ref().and_then(|user_home| path.strip_prefix(user_home).ok()) {
            Some(rest) => {
                Path::new("~").join(rest).to_string_lossy().trim_end_matches(std::path::is_separator).to_owned()
            }
            None => path.to_string_lossy().into_owned(),
        }
    }
}
