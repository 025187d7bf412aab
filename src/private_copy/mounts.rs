//! Mounts a copy at its source's path, with the source's large ignored entries in it through overlays.
//!
//! Whatever is written to an overlay goes to the copy's storage. The mounts exist only in a namespace of their own.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::CopyRequest;
use super::source::SourceReader;
use crate::config::files;
use crate::platform::RealPath;
use crate::process::{MountNamespace, MountStep, make_whiteout};
use crate::protocol::RawPath;

/// These name caches outside the project that go by a file's path and time. A copy has its source's paths, so the
/// source would take what was built in the copy for its own.
const BUILD_CACHE_VARIABLES: [&str; 3] = ["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "PYTHONPYCACHEPREFIX"];

pub fn are_worth_trying(request: &CopyRequest) -> bool {
    // A mount over the data home would hide the copy's own storage.
    let holds_storage = request.storage.starts_with(&request.source.paths.workspace);
    cfg!(target_os = "linux") && request.settings.workspace.mount && !holds_storage
}

pub fn mount(request: &CopyRequest, overlaid: &[RawPath]) -> io::Result<MountNamespace> {
    let source = &request.source.paths;
    let mut steps = Vec::new();
    for (number, path) in overlaid.iter().enumerate() {
        let layer = OverlayLayer::new(request, &number.to_string());
        let on_disk = source.workspace_on_disk().join(path);
        // An entry that has gone since the copy was first mounted is passed over.
        if on_disk.is_dir() {
            steps.push(overlay_folder(request, path, &layer)?);
        } else if on_disk.is_file() {
            steps.extend(overlay_file(request, path, &layer)?);
        }
    }
    if source.workspace_on_disk().join(".git/objects").is_dir() {
        steps
            .push(OverlayLayer::new(request, "git").over(source.workspace.join(".git/objects"), git_objects(request))?);
    }
    for name in BUILD_CACHE_VARIABLES {
        if let Some(cache) = outside_build_cache(request, name) {
            steps.push(OverlayLayer::new(request, name).over(cache.clone(), cache)?);
        }
    }
    steps.push(MountStep::Bind { source: request.files_dir(), target: source.workspace.clone() });
    MountNamespace::create(request.source.launcher.namespace.as_deref(), &steps)
}

/// Where a mounted copy finds the objects of its source's repository, whose own path it covers.
pub fn git_objects(request: &CopyRequest) -> PathBuf {
    request.storage.join("git-objects")
}

fn overlay_folder(request: &CopyRequest, path: &Path, layer: &OverlayLayer) -> io::Result<MountStep> {
    for hidden in SourceReader::new(request).hidden_in(path) {
        let mark = layer.upper.join(hidden);
        fs::create_dir_all(mark.parent().unwrap_or(&layer.upper))?;
        match make_whiteout(&mark) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
    }
    layer.over(request.source.paths.workspace.join(path), request.files_dir().join(path))
}

/// Only a folder can be overlaid. So the file's folder is, for just long enough to bind the one file from it.
fn overlay_file(request: &CopyRequest, path: &Path, layer: &OverlayLayer) -> io::Result<[MountStep; 3]> {
    let original = request.source.paths.workspace.join(path);
    let (folder, name) = original.parent().zip(original.file_name()).ok_or(ErrorKind::InvalidInput)?;
    let target = request.files_dir().join(path);
    fs::create_dir_all(target.parent().unwrap_or(&target))?;
    File::options().create(true).append(true).open(&target)?;
    let merged = layer.upper.with_file_name("merged");
    let overlay = layer.over(folder.to_owned(), merged.clone())?;
    Ok([overlay, MountStep::Bind { source: merged.join(name), target }, MountStep::Unmount(merged)])
}

/// The folder that a variable names, if the copy's own mount does not cover it already.
fn outside_build_cache(request: &CopyRequest, variable: &str) -> Option<PathBuf> {
    let workspace = &request.source.paths.workspace;
    let cache = PathBuf::from(std::env::var_os(variable)?);
    if !cache.is_absolute() || cache.starts_with(workspace) {
        return None;
    }
    fs::create_dir_all(&cache).ok()?;
    let cache = cache.real_path().ok()?;
    let overlaps = cache.starts_with(workspace) || workspace.starts_with(&cache) || request.storage.starts_with(&cache);
    (!overlaps).then_some(cache)
}

/// The folders in the copy's storage that one overlay writes to.
struct OverlayLayer {
    upper: PathBuf,
    work: PathBuf,
}

impl OverlayLayer {
    fn new(request: &CopyRequest, name: &str) -> Self {
        let folder = request.storage.join("overlays").join(name);
        Self { upper: folder.join("upper"), work: folder.join("work") }
    }

    fn over(&self, lower: PathBuf, target: PathBuf) -> io::Result<MountStep> {
        // The kernel refuses the work folder of an earlier mount.
        files::remove_folder(&self.work)?;
        for folder in [&self.upper, &self.work, &target] {
            fs::create_dir_all(folder)?;
        }
        Ok(MountStep::Overlay { lower, upper: self.upper.clone(), work: self.work.clone(), target })
    }
}
