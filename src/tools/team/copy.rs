//! An isolated agent's private copy of the workspace. A second, untouched copy says later what it changed.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use ignore::WalkBuilder;

use super::Changes;
use super::proposal::{Content, SIDES};
use crate::config::files;
use crate::platform;
use crate::process::Launcher;
use crate::protocol::{Proposal, RawPath};
use crate::text::format;
use crate::tools::{Run, Workshop, blocking};

const MOST_FILES: usize = 100_000;
const MOST_BYTES: u64 = 2 << 30;
/// Borrows the history, and has no remote through which to change the original.
const CLONE: &str = r#"git clone -q --shared --no-checkout -- "$0" .clone && mv .clone/.git . && rmdir .clone &&
    git remote remove origin && git reset -q"#;

#[derive(Clone)]
pub struct PrivateCopy {
    folder: PathBuf,
    pub workspace: PathBuf,
}

impl PrivateCopy {
    /// `earlier` is laid over it. A copy that a crash left behind is used as it is, since it may hold work.
    pub async fn make(number: u32, earlier: Option<Changes>, run: &Run) -> Result<Self> {
        let Workshop { places, team, launcher, .. } = &*run.workshop;
        let folder = places.copies(&team.session).join(number.to_string());
        files::create_private_folder(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
        let folder = folder.canonicalize()?;
        let copy = Self { workspace: folder.join(SIDES[1]), folder };
        if copy.whole_mark().exists() {
            return Ok(copy);
        }
        let (original, gate, cancel, made) =
            (places.workspace.clone(), run.gate.clone(), run.cancel.clone(), copy.clone());
        blocking(move || {
            let filled = made.fill(&original, earlier, move |path| gate.hides(path), || cancel.is_cancelled());
            filled.inspect_err(|_| made.remove()).context("cannot copy the working folder")
        })
        .await?;
        if places.workspace.join(".git").exists() {
            let (inside, words) = (Launcher { folder: copy.workspace.clone(), ..launcher.clone() }, ["-c", CLONE]);
            let words: Vec<_> =
                words.map(str::to_owned).into_iter().chain([places.workspace.display().to_string()]).collect();
            // The agent can work without a history.
            let _ = run.cancel.run_until_cancelled(inside.run("sh", &words, &[], "")).await;
        }
        files::open_private(&copy.whole_mark())?;
        Ok(copy)
    }

    /// Keeps what has changed among the saved outputs, and removes the copy. Of ignored files, only `written` count.
    pub fn into_proposal(self, number: u32, written: Vec<PathBuf>, workshop: &Workshop) -> Result<Proposal> {
        let name = format!("{}/agents/{number}-{:08x}", workshop.team.session, fastrand::u32(..));
        let (kept, mut paths) = (workshop.places.outputs().join(&name), Vec::new());
        let roots = SIDES.map(|side| self.folder.join(side));
        let original = &workshop.places.workspace;
        let mut ignores = crate::config::ignores::Ignores::new(original);
        // An ignore rule that the agent has added must not hide what it did to a file.
        let all: BTreeSet<_> = listed(&roots[0], Ignores::None, |_| false)
            .chain(listed(&roots[1], Ignores::Own, |_| false).filter(|path| !ignores.covers(&original.join(path))))
            .chain(written)
            .collect();
        let bytes: u64 = all.iter().flat_map(|path| roots[1].join(path).symlink_metadata()).map(|it| it.len()).sum();
        ensure!(
            all.len() <= 2 * MOST_FILES && bytes <= 2 * MOST_BYTES,
            "the agent's copy has grown too large to compare; it is in {}",
            self.workspace.display()
        );
        for path in all {
            let content =
                |root| Content::at(root, &path).map(|it| if it == Content::Other { Content::Absent } else { it });
            let mut sides = [content(&roots[0])?, content(&roots[1])?];
            if sides[0] != sides[1] {
                for side in &mut sides {
                    if let Content::Link(target) = side
                        && let Ok(inside) = target.strip_prefix(&self.workspace)
                    {
                        *target = workshop.places.workspace.join(inside);
                    }
                }
                files::create_private_folder(&kept)?;
                sides.iter().zip(SIDES).try_for_each(|(content, side)| content.put(&kept.join(side).join(&path)))?;
                paths.push(RawPath::new(path));
            }
        }
        self.remove();
        Ok(Proposal { folder: name, paths, fate: None })
    }

    fn fill(
        &self,
        original: &Path,
        earlier: Option<Changes>,
        hides: impl Fn(&Path) -> bool + Send + Sync + 'static,
        should_stop: impl Fn() -> bool,
    ) -> Result<()> {
        let paths: Vec<_> = listed(original, Ignores::All, hides).take(MOST_FILES + 1).collect();
        ensure!(paths.len() <= MOST_FILES, "it has more than {MOST_FILES} files that are not ignored");
        let bytes: u64 = paths.iter().flat_map(|path| original.join(path).symlink_metadata()).map(|it| it.len()).sum();
        ensure!(bytes <= MOST_BYTES, "it has more than {} that is not ignored", format::bytes(MOST_BYTES));
        let roots = SIDES.map(|side| self.folder.join(side));
        for root in &roots {
            let _ = fs::remove_dir_all(root);
            fs::create_dir(root)?;
        }
        for path in &paths {
            ensure!(!should_stop(), "it was stopped");
            let relink = |target: PathBuf| {
                let depth = path.components().count() - 1;
                let leaves = target.components().take_while(|part| *part == Component::ParentDir).count() > depth;
                match target.strip_prefix(original) {
                    Ok(inside) => self.workspace.join(inside),
                    Err(_) if leaves => original.join(path.parent().unwrap_or(path)).join(target),
                    Err(_) => target,
                }
            };
            // The second is taken from the first, so that the two are alike whatever the user is saving.
            let copied = copy_one(original, &roots[0], path, &relink)
                .and_then(|()| copy_one(&roots[0], &roots[1], path, &|it| it));
            copied.with_context(|| path.display().to_string())?;
        }
        for change in earlier.iter().flat_map(Changes::each) {
            let (path, sides) = change?;
            for (content, root) in sides.iter().zip(&roots).filter(|(_, root)| !is_below_a_link(root, path)) {
                content.put(&root.join(path))?;
            }
        }
        Ok(())
    }

    fn whole_mark(&self) -> PathBuf {
        self.folder.join("whole")
    }

    fn remove(&self) {
        // Whatever stays goes with the session.
        let _ = fs::remove_file(self.whole_mark());
        let _ = fs::remove_dir_all(&self.folder);
        let _ = self.folder.parent().map(fs::remove_dir);
    }
}

fn is_below_a_link(root: &Path, path: &Path) -> bool {
    path.ancestors().skip(1).any(|folder| root.join(folder).is_symlink())
}

#[derive(Clone, Copy, PartialEq)]
enum Ignores {
    None,
    Own,
    /// Those of the folders above too.
    All,
}

/// Files and links, relative to `root`.
fn listed(
    root: &Path,
    ignores: Ignores,
    hides: impl Fn(&Path) -> bool + Send + Sync + 'static,
) -> impl Iterator<Item = PathBuf> {
    let mut walk = WalkBuilder::new(root);
    walk.standard_filters(ignores != Ignores::None).hidden(false).parents(ignores == Ignores::All).require_git(false);
    let entries = walk.filter_entry(move |entry| entry.file_name() != ".git" && !hides(entry.path())).build().flatten();
    let files = entries.filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file() || kind.is_symlink()));
    files.filter_map(move |entry| Some(entry.path().strip_prefix(root).ok()?.to_owned()))
}

/// `relink` keeps a link leading to the same thing: in the copy if that is in the project.
fn copy_one(from: &Path, to: &Path, path: &Path, relink: &dyn Fn(PathBuf) -> PathBuf) -> std::io::Result<()> {
    let (from, to) = (from.join(path), to.join(path));
    fs::create_dir_all(to.parent().unwrap_or(&to))?;
    match fs::read_link(&from) {
        Ok(target) => platform::symlink(relink(target), to),
        Err(_) => fs::copy(from, to).map(drop),
    }
}
