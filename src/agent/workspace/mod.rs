//! A folder that an agent works in, the user's own or a private copy: its lock, checkpoints, sandbox and background
//! jobs.

mod branch_files;
pub(super) mod checkpoint;
mod git;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use tokio::sync::{Notify, RwLock};

pub(super) use branch_files::BranchFiles;

use super::SharedServices;
use super::diagnostics::DiagnosticsState;
use super::prompt::git_status::GitStatusProbe;
use crate::checkpoint::CheckpointManager;
use crate::checkpoint::git::GitRecorder;
use crate::config::{CheckpointLimits, Paths};
use crate::private_copy::{PrivateCopy, WorkingFolder};
use crate::process::lock;
use crate::protocol::{AddedFolders, Entry, EventSender};
use crate::session::SessionRecorder;
use crate::tools::ToolContext;
use crate::tools::subagent::SubagentState;

/// One agent's use of a folder.
pub struct Workspace {
    /// The folder's paths, its sandbox, and this agent's background jobs and the files that it has seen.
    pub tool_context: Arc<ToolContext>,
    /// Reads share it and a write holds it alone, so that each change has one author.
    folder_lock: Arc<RwLock<()>>,
    checkpoints: Arc<Mutex<CheckpointManager>>,
    git: Arc<Mutex<GitRecorder>>,
    /// Is notified while `checkpoints` waits for a store that another process has locked.
    store_waits: Arc<Notify>,
    pub(super) git_status: GitStatusProbe,
    pub(super) diagnostics: Mutex<DiagnosticsState>,
    /// In the copy of a running branch, this takes the place of checkpoints.
    branch_files: Option<Arc<Mutex<BranchFiles>>>,
}

impl Workspace {
    /// The user's own folder, for a main agent.
    pub(super) fn new(
        services: &SharedServices,
        added_folders: AddedFolders,
        subagents: Arc<SubagentState>,
        events: EventSender,
    ) -> Self {
        let folder = WorkingFolder::of_session(&services.settings, added_folders, subagents.sandbox_mechanism);
        let tool_context = new_tool_context(services, folder, subagents, None, events);
        Self::with_own_checkpoints(tool_context, services.settings.checkpoints)
    }

    /// The same folder, or with `copy` a private copy of it, for a subagent.
    pub(super) fn for_subagent(
        &self,
        services: &SharedServices,
        number: u32,
        copy: Option<&PrivateCopy>,
        events: EventSender,
    ) -> Self {
        let folder = match copy {
            Some(copy) => copy.folder().clone(),
            None => self.tool_context.working_folder(),
        };
        let tool_context =
            new_tool_context(services, folder, self.tool_context.subagents.clone(), Some(number), events);
        if copy.is_some() {
            // A copy is thrown away and not rewound.
            let limits = CheckpointLimits { enabled: false, ..services.settings.checkpoints };
            return Self::with_own_checkpoints(tool_context, limits);
        }
        Self {
            tool_context,
            folder_lock: self.folder_lock.clone(),
            checkpoints: self.checkpoints.clone(),
            git: self.git.clone(),
            store_waits: self.store_waits.clone(),
            git_status: GitStatusProbe::default(),
            diagnostics: Mutex::default(),
            branch_files: self.branch_files.clone(),
        }
    }

    /// A private copy of the folder, for the main agent of a running branch.
    pub(super) fn for_branch(
        &self,
        services: &SharedServices,
        recorder: Arc<SessionRecorder>,
        copy: WorkingFolder,
        files: Arc<Mutex<BranchFiles>>,
        events: EventSender,
    ) -> Self {
        let subagents = Arc::new(self.tool_context.subagents.for_branch(recorder, events.clone()));
        let tool_context = new_tool_context(services, copy, subagents, None, events);
        lock(&tool_context.discovered_tools).clone_from(&lock(&self.tool_context.discovered_tools));
        let limits = CheckpointLimits { enabled: false, ..services.settings.checkpoints };
        Self { branch_files: Some(files), ..Self::with_own_checkpoints(tool_context, limits) }
    }

    fn with_own_checkpoints(tool_context: Arc<ToolContext>, limits: CheckpointLimits) -> Self {
        let checkpoints = CheckpointManager::new(&tool_context.paths, limits, &tool_context.subagents.session_id);
        Self {
            folder_lock: lock_of(&tool_context.paths.workspace_on_disk()),
            store_waits: checkpoints.store_waits(),
            checkpoints: Arc::new(Mutex::new(checkpoints)),
            git: Arc::new(Mutex::new(GitRecorder::new(&tool_context.paths.workspace))),
            git_status: GitStatusProbe::default(),
            diagnostics: Mutex::default(),
            branch_files: None,
            tool_context,
        }
    }

    pub fn paths(&self) -> &Paths {
        &self.tool_context.paths
    }

    pub fn is_sandboxed(&self) -> bool {
        self.tool_context.launcher.sandbox.is_some()
    }

    pub(super) fn is_private_copy(&self) -> bool {
        self.paths().original_workspace.is_some()
    }

    /// A connection of its own to the checkpoint store, so that a query does not wait for a tool's checkpoint.
    pub fn checkpoint_reader(&self) -> CheckpointManager {
        let tool_context = &self.tool_context;
        CheckpointManager::new(self.paths(), tool_context.settings.checkpoints, &tool_context.subagents.session_id)
    }

    /// Remembers the version of a file that this entry shows to the model, if it shows one.
    pub(super) fn note_seen_file(&self, entry: &Entry) {
        if let Some(result) = entry.as_tool_result() {
            for file in result.detail.seen_files() {
                self.tool_context.mark_seen(file);
            }
        }
    }
}

fn new_tool_context(
    services: &SharedServices,
    folder: WorkingFolder,
    subagents: Arc<SubagentState>,
    agent: Option<u32>,
    events: EventSender,
) -> Arc<ToolContext> {
    let SharedServices { settings, extensions, knowledge, .. } = services;
    Arc::new(ToolContext::new(settings, extensions.clone(), knowledge.clone(), folder, subagents, agent, events))
}

/// A folder has one lock in this process, whichever turn, scheduled job or editor session works in it.
fn lock_of(folder: &Path) -> Arc<RwLock<()>> {
    static LOCKS: Mutex<BTreeMap<PathBuf, Weak<RwLock<()>>>> = Mutex::new(BTreeMap::new());
    let mut locks = lock(&LOCKS);
    if let Some(in_use) = locks.get(folder).and_then(Weak::upgrade) {
        return in_use;
    }
    locks.retain(|_, folder_lock| folder_lock.strong_count() > 0);
    let folder_lock = Arc::default();
    locks.insert(folder.to_owned(), Arc::downgrade(&folder_lock));
    folder_lock
}
