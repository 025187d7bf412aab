//! Private copies of a folder, in which commands behave as they do in the folder and leave it untouched.
//!
//! The files that are not ignored are always copied. Where the system allows it, the copy is then mounted at the
//! folder's own path and ignored folders come through overlays. This module does not know what a copy is used for.

mod baseline;
mod changes;
mod content;
mod edit;
mod folder;
mod git;
mod ignored;
mod leased;
mod manifest;
mod mounts;
mod populate;
mod source;
mod virtual_env;

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use futures_util::future::join;
use tokio_util::sync::CancellationToken;

pub use changes::CopyChange;
pub use content::{PathContent, is_plain_path};
pub use folder::WorkingFolder;
pub use leased::LeasedStorage;

use self::baseline::Baseline;
use self::ignored::IgnoredPlan;
use self::manifest::{CopyKind, Manifest};
use self::populate::FileCopier;
use self::source::{FileTree, SourceReader};
use crate::config::{Settings, files};
use crate::i18n::{Context, Message, msg};
use crate::platform::RealPath;
use crate::policy::PermissionGate;
use crate::process::{MountNamespace, describe_exit_status, run_blocking};
use crate::protocol::RawPath;
use crate::session::now;
use crate::text::format;

const MAX_FILES: usize = 100_000;
const MAX_BYTES: u64 = 2 << 30;
const MAX_PATHS_NAMED: usize = 8;

/// What to copy, and where to keep the copy.
#[derive(Clone)]
pub struct CopyRequest {
    /// The user's folder, or another copy.
    pub source: WorkingFolder,
    /// A folder of the copy's own, in the data home.
    pub storage: PathBuf,
    pub settings: Arc<Settings>,
    /// What it hides in the source is left out of the copy.
    pub gate: Arc<PermissionGate>,
    pub cancel: CancellationToken,
}

impl CopyRequest {
    /// The copied files, without what is mounted among them.
    fn files_dir(&self) -> PathBuf {
        self.storage.join("after")
    }
}

/// A copy that is ready to be worked in. It stays on the disk until [`Self::remove`] is called.
pub struct PrivateCopy {
    request: CopyRequest,
    folder: WorkingFolder,
    manifest: Manifest,
    baseline: Baseline,
}

/// What has been found out and mounted before the first file is copied.
struct PreparedCopy {
    project: FileTree,
    ignored: IgnoredPlan,
    namespace: Option<MountNamespace>,
}

impl PrivateCopy {
    /// Makes a new copy, in place of whatever the storage holds. A failure leaves nothing behind.
    pub async fn create(mut request: CopyRequest) -> Result<Self> {
        let storage = request.storage.clone();
        files::create_private_folder(&storage).with_context(|| msg!("tool-cannot-make", path = storage.display()))?;
        request.storage = storage.real_path()?;
        let created = Self::fill_storage(request).await;
        if created.is_err() {
            let _ = run_blocking(move || Ok(files::remove_folder(&storage)?)).await;
        }
        created.with_context(|| msg!("copy-failed"))
    }

    /// Opens the copy that [`Self::keep`] left in the storage, if there is one.
    pub async fn reopen(mut request: CopyRequest) -> Result<Option<Self>> {
        let Ok(storage) = request.storage.real_path() else { return Ok(None) };
        request.storage = storage;
        run_blocking(move || {
            let Some((mut manifest, baseline)) = manifest::load(&request)? else { return Ok(None) };
            let mut namespace = None;
            if manifest.kind == CopyKind::Mounted {
                namespace = try_to_mount(&request, &manifest.overlaid);
                if namespace.is_none() {
                    manifest.kind = CopyKind::Plain;
                    manifest.missing.append(&mut manifest.overlaid);
                }
            }
            Ok(Some(Self { folder: WorkingFolder::of_copy(&request, namespace), request, manifest, baseline }))
        })
        .await
    }

    /// Lets [`Self::reopen`] find the copy after a crash, when it may hold work.
    pub fn keep(&self) -> Result<()> {
        manifest::save(&self.request, &self.manifest, &self.baseline)
    }

    /// It may take a while, so call it off the worker's thread.
    pub fn remove(self) {
        let storage = self.request.storage.clone();
        drop(self);
        manifest::remove(&storage);
        // Whatever cannot be removed now is removed with the session.
        let _ = files::remove_folder(&storage);
        if let Some(parent) = storage.parent() {
            let _ = fs::remove_dir(parent);
        }
    }

    /// Has what is started in the copy from now on end when `storage` is removed.
    pub fn lease_from(&mut self, storage: &LeasedStorage) {
        storage.mark_children_of(&mut self.folder.launcher);
    }

    pub fn folder(&self) -> &WorkingFolder {
        &self.folder
    }

    /// Where a person can find the copy's files.
    pub fn files_dir(&self) -> PathBuf {
        self.request.files_dir()
    }

    /// Whether the copy stands at the path of its source.
    pub fn is_mounted(&self) -> bool {
        self.manifest.kind == CopyKind::Mounted
    }

    /// Says which kind of copy this is, and what it lacks, in whole sentences.
    pub fn describe(&self) -> Message {
        let mut sentences = vec![match self.manifest.kind {
            CopyKind::Mounted => msg!("copy-kind-mounted"),
            CopyKind::Cloned => msg!("copy-kind-cloned"),
            CopyKind::Plain => msg!("copy-kind-plain"),
        }];
        if !self.manifest.missing.is_empty() {
            let names = self.manifest.missing.iter().map(|path| path.display().to_string());
            sentences.push(msg!("copy-lacks", paths = format::truncated_list(names, MAX_PATHS_NAMED)));
        }
        if let Some(command) = self.setup_command() {
            sentences.push(msg!("copy-set-up-by", command = self.request.settings.secrets.redact(command)));
        } else if self.manifest.kind == CopyKind::Plain && !self.manifest.missing.is_empty() {
            sentences.push(msg!("copy-setup-hint"));
        }
        Message::sentences(sentences)
    }

    /// The `workspace.setup` command, if there is one and this kind of copy needs it.
    pub fn setup_command(&self) -> Option<&str> {
        let command = self.request.settings.workspace.setup.as_deref()?;
        (self.manifest.kind == CopyKind::Plain && !command.trim().is_empty()).then_some(command)
    }

    /// Runs the command that [`Self::setup_command`] gives, if it gives one.
    pub async fn run_setup(&self) -> Result<()> {
        let Some(command) = self.setup_command() else { return Ok(()) };
        let outcome = self.folder.run(command, &self.request.settings.secrets, &self.request.cancel).await?;
        let status = describe_exit_status(outcome.status);
        ensure!(outcome.status.success(), msg!("copy-setup-failed", status = status, output = outcome.output_end));
        Ok(())
    }

    async fn fill_storage(request: CopyRequest) -> Result<Self> {
        let created_ms = now();
        let for_thread = request.clone();
        let PreparedCopy { project, ignored, namespace } = run_blocking(move || prepare(&for_thread)).await?;
        let for_thread = request.clone();
        let copy_files = run_blocking(move || {
            let baseline = Baseline::create(&for_thread.storage)?;
            let copier = FileCopier::new(&for_thread, ignored.kind);
            copier.copy_project(&project, &baseline)?;
            copier.copy_ignored(&ignored.copied)?;
            Ok((ignored.into_manifest(created_ms), baseline))
        });
        let (copied, ()) = join(copy_files, git::share_history(&request, namespace.is_some())).await;
        let (manifest, baseline) = copied?;
        ensure!(!request.cancel.is_cancelled(), msg!("copy-stopped"));
        Ok(Self { folder: WorkingFolder::of_copy(&request, namespace), request, manifest, baseline })
    }
}

/// The mounts come first, because whether they work decides how links and ignored files are copied.
fn prepare(request: &CopyRequest) -> Result<PreparedCopy> {
    let reader = SourceReader::new(request);
    let (project, ignored_entries) = reader.list_project()?;
    empty_storage(request)?;
    if mounts::are_worth_trying(request) {
        let ignored = IgnoredPlan::for_mounted_copy(&reader, &ignored_entries);
        if let Some(namespace) = try_to_mount(request, &ignored.overlaid) {
            return Ok(PreparedCopy { project, ignored, namespace: Some(namespace) });
        }
        empty_storage(request)?;
    }
    let ignored = IgnoredPlan::for_unmounted_copy(&reader, &ignored_entries, populate::can_clone(request, &project));
    Ok(PreparedCopy { project, ignored, namespace: None })
}

/// Whether mounts work depends on the kernel, the user and both file systems, so the only sure test is to make them.
fn try_to_mount(request: &CopyRequest, overlaid: &[RawPath]) -> Option<MountNamespace> {
    mounts::mount(request, overlaid).inspect_err(|error| tracing::debug!(%error, "a copy could not be mounted")).ok()
}

fn empty_storage(request: &CopyRequest) -> Result<()> {
    files::remove_folder(&request.storage)?;
    files::create_private_folder(&request.storage)?;
    Ok(fs::create_dir(request.files_dir())?)
}
