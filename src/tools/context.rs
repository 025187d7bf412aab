//! The state that all the tool calls of one agent share.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::Result;

use super::capture::OutputCapture;
use super::files::known::KnownFiles;
use super::shell::BackgroundJobs;
use super::subagent::SubagentState;
use super::{ToolOutput, lock};
use crate::config::{Paths, Settings, demo};
use crate::context::ContextView;
use crate::extension::Extensions;
use crate::knowledge::KnowledgeBase;
use crate::policy::PathResolver;
use crate::private_copy::WorkingFolder;
use crate::process::ProcessLauncher;
use crate::protocol::{EventSender, SeenFile};
use crate::text::redact::Secrets;

/// The room that a page of content leaves in a result for a closing remark, such as where to continue.
const REMARK_BYTES: usize = 1500;

/// What the tools of one agent share.
pub struct ToolContext {
    pub settings: Arc<Settings>,
    /// The same as in the settings, unless the agent works on an isolated copy.
    pub paths: Paths,
    pub extensions: Arc<Extensions>,
    pub knowledge: KnowledgeBase,
    pub subagents: Arc<SubagentState>,
    /// `None` for the main agent.
    pub agent_number: Option<u32>,
    pub resolver: PathResolver,
    pub secrets: Secrets,
    pub background_jobs: Arc<BackgroundJobs>,
    pub launcher: ProcessLauncher,
    /// Where images and output too large for a result are saved.
    pub output_dir: PathBuf,
    /// The names of the tools that `tool_search` has shown to the model.
    pub discovered_tools: Mutex<BTreeSet<String>>,
    /// Domains that have turned out to lead to a private address.
    pub(super) private_domains: Mutex<BTreeSet<String>>,
    pub(super) supports_images: AtomicBool,
    /// The paths of the files that the model has read or written on this branch.
    seen_files: Mutex<BTreeSet<String>>,
    pub(super) known_files: Mutex<KnownFiles>,
    max_result_bytes: usize,
}

impl ToolContext {
    pub fn new(
        settings: &Arc<Settings>,
        extensions: Arc<Extensions>,
        knowledge: KnowledgeBase,
        folder: WorkingFolder,
        subagents: Arc<SubagentState>,
        agent_number: Option<u32>,
        events: EventSender,
    ) -> Self {
        let WorkingFolder { paths, launcher } = folder;
        Self {
            settings: settings.clone(),
            resolver: PathResolver::new(&paths),
            secrets: settings.secrets.clone(),
            background_jobs: Arc::new(BackgroundJobs::new(events)),
            launcher,
            output_dir: paths.tool_outputs_dir().join(&subagents.session_id),
            max_result_bytes: settings.limits.max_result_bytes,
            supports_images: AtomicBool::new(false),
            seen_files: Mutex::default(),
            known_files: Mutex::default(),
            discovered_tools: Mutex::default(),
            private_domains: Mutex::default(),
            paths,
            extensions,
            knowledge,
            subagents,
            agent_number,
        }
    }

    /// A context whose memories, documents and jobs are the demo's scratch ones.
    pub fn with_demo_data(&self, events: EventSender) -> Result<Self> {
        let settings = Arc::new(demo::scratch_settings(&self.settings)?);
        let knowledge = KnowledgeBase::new(settings.clone());
        let folder = WorkingFolder { paths: settings.paths.clone(), launcher: self.launcher.clone() };
        let extensions = self.extensions.clone();
        Ok(Self::new(&settings, extensions, knowledge, folder, self.subagents.clone(), self.agent_number, events))
    }

    pub fn working_folder(&self) -> WorkingFolder {
        WorkingFolder { paths: self.paths.clone(), launcher: self.launcher.clone() }
    }

    pub fn mark_seen(&self, file: &SeenFile) {
        lock(&self.seen_files).insert(file.path.clone());
    }

    pub fn has_seen_any(&self, globs: &globset::GlobSet) -> bool {
        lock(&self.seen_files).iter().any(|path| globs.is_match(path))
    }

    pub fn clear_seen(&self) {
        lock(&self.seen_files).clear();
    }

    /// Call this before a call that may overwrite a file.
    pub fn update_known_files(&self, view: &ContextView) {
        *lock(&self.known_files) = KnownFiles::of(view);
    }

    pub fn set_supports_images(&self, supports_images: bool) {
        self.supports_images.store(supports_images, Ordering::Relaxed);
    }

    /// Applies the one size limit on results: output that is too large goes to disk and leaves its head and tail.
    pub fn truncate_output(&self, mut output: ToolOutput) -> ToolOutput {
        if output.text.len() > self.max_result_bytes {
            let mut capture = self.new_capture();
            capture.push(&output.text);
            let (text, full_output) = capture.summary();
            output.replace_text(text);
            output.detail.full_output = full_output;
        }
        output
    }

    pub(super) fn new_capture(&self) -> OutputCapture {
        OutputCapture::new(&self.output_dir, self.max_page_bytes(), self.secrets.clone())
    }

    /// The most content that fits in a result together with a closing remark.
    pub(super) fn max_page_bytes(&self) -> usize {
        self.max_result_bytes - (self.max_result_bytes / 2).min(REMARK_BYTES)
    }
}
