//! The steps of a branch that changed files, and what the files were after each. This module does no I/O.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use crate::checkpoint::format_paths;
use crate::i18n::{Message, msg};
use crate::private_copy::is_plain_path;
use crate::protocol::{
    BisectStep, Entry, EntryId, FileChange, FileState, RawPath, TreeNode, TreeNodeKind, TreeOutline,
};
use crate::session::{self, AncestryKind, SessionTree};
use crate::sorting::CompactCollect;

pub type FileStates = BTreeMap<RawPath, FileState>;

pub struct FileHistory {
    pub steps: Vec<HistoryStep>,
    /// Every change of the branch, in order.
    changes: Vec<FileChange>,
    /// How many calls may have changed files that the log does not name.
    unrecorded_calls: usize,
    /// Whether a step changed a folder that was added to the session. A copy has only the working folder.
    changes_added_folder: bool,
    last_entry: Option<EntryId>,
}

pub struct HistoryStep {
    pub entry: EntryId,
    pub summary: BisectStep,
    /// Its own changes are these of the branch's.
    changes: std::ops::Range<usize>,
}

impl FileHistory {
    pub fn of(entries: &[Arc<Entry>]) -> Self {
        let tree = SessionTree::new(entries);
        let outline = session::outline(&tree);
        let prompts = prompt_of_each_node(&outline);
        let last_entry = entries.last().map(|entry| entry.id);
        let mut history = Self {
            steps: Vec::new(),
            changes: Vec::new(),
            unrecorded_calls: 0,
            changes_added_folder: false,
            last_entry,
        };
        for entry in tree.path(tree.head(), AncestryKind::Files) {
            let Some(files) = entry.as_file_changes() else { continue };
            history.unrecorded_calls += usize::from(files.failure.is_some());
            let is_in_added_folder = |change: &FileChange| change.path.is_absolute() && change.after.skip().is_none();
            history.changes_added_folder |= files.changes.iter().any(is_in_added_folder);
            let first_change = history.changes.len();
            history.changes.extend(files.changes.iter().filter(|change| is_plain_path(&change.path)).cloned());
            let changes = first_change..history.changes.len();
            let of_files = history.changes[changes.clone()].iter().filter(|change| !change.is_of_a_folder());
            let files: Vec<_> = of_files.map(|change| change.path.display().to_string()).collect();
            // The changes are a node themselves, or else belong to the result that is logged just after them.
            let index = outline.nodes.partition_point(|node| node.entry.id < entry.id);
            if let Some(node) = outline.nodes.get(index).filter(|_| !files.is_empty()) {
                let prompt = prompts[index].map(|prompt| &outline.nodes[prompt]);
                let summary = history.summarise(node, prompt, files);
                history.steps.push(HistoryStep { entry: node.entry.id, summary, changes });
            }
        }
        history
    }

    /// The state, after the first `position` steps, of each path that a step has touched and that was captured.
    ///
    /// `entries` is the log as it is now. What a running turn has changed since the history was read is taken back.
    pub fn states_at(&self, position: usize, entries: &[Arc<Entry>]) -> FileStates {
        let made = position.checked_sub(1).map_or(0, |index| self.steps[index].changes.end);
        let (earlier, later) = self.changes.split_at(made);
        let mut states: FileStates =
            earlier.iter().map(|change| (change.path.clone(), change.after.clone())).compact_collect();
        let mut later: Vec<_> = later.iter().collect();
        for entry in session::entries_outside_branches(entries).filter(|entry| Some(entry.id) > self.last_entry) {
            if let Some(files) = entry.as_file_changes() {
                later.extend(files.changes.iter().filter(|change| is_plain_path(&change.path)));
            }
        }
        for change in later {
            states.entry(change.path.clone()).or_insert_with(|| change.before.clone());
        }
        states.retain(|_, state| state.skip().is_none());
        states
    }

    /// Says what could make the answer, which is `found`, mislead.
    pub fn warnings(&self, found: Option<&HistoryStep>) -> Vec<Message> {
        let mut warnings = Vec::new();
        let edited = found.map(|step| self.edited_before(step)).unwrap_or_default();
        if !edited.is_empty() {
            warnings.push(msg!("bisect-edited-before", paths = format_paths(&edited)));
        }
        let is_uncaptured = |change: &&FileChange| change.before.skip().or(change.after.skip()).is_some();
        let uncaptured: BTreeSet<_> =
            self.changes.iter().filter(is_uncaptured).map(|change| &change.path).compact_collect();
        if !uncaptured.is_empty() {
            let paths: Vec<_> = uncaptured.into_iter().cloned().collect();
            warnings.push(msg!("bisect-uncaptured", paths = format_paths(&paths)));
        }
        if self.changes_added_folder {
            warnings.push(msg!("project-bisect-added-folder"));
        }
        if self.unrecorded_calls > 0 {
            warnings.push(msg!("bisect-unrecorded", steps = msg!("common-steps", count = self.unrecorded_calls)));
        }
        warnings
    }

    /// The paths that `step` found otherwise than an earlier step had left them.
    fn edited_before(&self, step: &HistoryStep) -> Vec<RawPath> {
        let earlier = &self.changes[..step.changes.start];
        let left: HashMap<_, _> = earlier.iter().map(|change| (&change.path, &change.after)).collect();
        let was_edited = |change: &&FileChange| left.get(&change.path).is_some_and(|state| **state != change.before);
        self.changes[step.changes.clone()].iter().filter(was_edited).map(|change| change.path.clone()).collect()
    }

    fn summarise(&self, node: &TreeNode, prompt: Option<&TreeNode>, files: Vec<String>) -> BisectStep {
        // Both places have the files as they were before this step, and the later one keeps more of the conversation.
        let previous_step = self.steps.last().map(|step| step.summary.number);
        BisectStep {
            number: node.number,
            title: node.title.clone(),
            prompt: prompt.map(|prompt| prompt.title.to_string()).unwrap_or_default(),
            files,
            rewind_to: previous_step.max(prompt.map(|prompt| prompt.number)),
        }
    }
}

/// For each node, the position of the nearest message of the user's at or above it.
fn prompt_of_each_node(outline: &TreeOutline) -> Vec<Option<usize>> {
    let mut prompts: Vec<Option<usize>> = Vec::with_capacity(outline.nodes.len());
    for (index, node) in outline.nodes.iter().enumerate() {
        let inherited = node.parent.and_then(|parent| prompts[parent]);
        prompts.push(if node.kind == TreeNodeKind::User { Some(index) } else { inherited });
    }
    prompts
}
