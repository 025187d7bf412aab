//! What `write_file` and `edit_file` share: plan a change, show it, and put it in place in one step.

use std::fs::{self, Metadata, OpenOptions, Permissions};
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::document::{Document, Splice};
use super::{MAX_WHOLE_FILE, regular_file, version};
use crate::config::files::DRAFT_PREFIX;
use crate::platform::{self, MetadataExt, PermissionsExt};
use crate::policy::Target;
use crate::protocol::{Diff, Preview};
use crate::text::{diff, format, head, redact};
use crate::tools::{Action, Output, Run, Running, Workshop, blocking, lock};

const LOGGED_PATCH_BYTES: usize = 64 << 10;

/// Gives the splices for a file's text, which is `None` when the file does not exist.
type Editor = Box<dyn Fn(&Target, Option<&str>) -> Result<Vec<Splice>> + Send>;

pub struct Change {
    target: Target,
    editor: Editor,
    /// The plan that a person was shown. It is the one that is carried out.
    shown: Option<Plan>,
}

struct Plan {
    before: Option<Vec<u8>>,
    after: Vec<u8>,
    diff: Diff,
}

impl Change {
    pub fn action(target: Target, editor: Editor) -> Box<dyn Action> {
        Box::new(Self { target, editor, shown: None })
    }

    fn plan(&self, workshop: &Workshop) -> Result<Plan> {
        let name = &self.target.name;
        let current = read(&self.target)?;
        if let (Some(bytes), Some(seen)) = (&current, lock(&workshop.seen).get(name)) {
            ensure!(
                version(&self.target, bytes).hash == *seen,
                "{name} has changed since you read it; read it again first"
            );
        }
        let existed = current.is_some();
        let old =
            current.map_or(Some(Document::empty()), Document::new).with_context(|| format!("{name} is binary"))?;
        let new = old.spliced(&(self.editor)(&self.target, existed.then_some(&old.text))?)?;
        ensure!(
            new.bytes.len() as u64 <= MAX_WHOLE_FILE,
            "the result would be larger than {}",
            format::bytes(MAX_WHOLE_FILE)
        );
        // The model only ever saw the mark, so writing it back would destroy the key.
        let marks = |document: &Document| document.text.matches(redact::MARK).count();
        ensure!(
            !workshop.secrets.found_in(&old.text) || marks(&new) <= marks(&old),
            "{name} holds a key that is hidden from you; use edit_file on the other lines"
        );
        let diff = diff(&workshop.secrets.redact(&old.text), &workshop.secrets.redact(&new.text));
        Ok(Plan { before: existed.then_some(old.bytes), after: new.bytes, diff })
    }

    fn apply(mut self, workshop: &Workshop) -> Result<Output> {
        let Plan { before, after, mut diff } = self.shown.take().map_or_else(|| self.plan(workshop), Ok)?;
        let name = &self.target.name;
        let same_place = workshop.resolver.resolve_path(self.target.path())?.path() == self.target.path();
        ensure!(
            same_place && read(&self.target)? == before,
            "{name} changed while this call waited; read it again first"
        );
        if before.as_ref() == Some(&after) {
            return Ok(Output::ok(format!("{name} already has this content.")));
        }
        write(self.target.path(), &after).with_context(|| format!("cannot write {name}"))?;

        let verb = if before.is_some() { "Changed" } else { "Created" };
        let mut output = Output::ok(format!("{verb} {name} (+{} -{}).", diff.added, diff.removed));
        diff.patch = head(&diff.patch, LOGGED_PATCH_BYTES).into();
        (output.detail.seen, output.detail.diff) = (Some(version(&self.target, &after)), Some(diff));
        Ok(output)
    }
}

impl Action for Change {
    fn target(&self) -> Option<&Target> {
        Some(&self.target)
    }

    fn preview(&mut self, workshop: &Workshop) -> Result<Preview> {
        let plan = self.plan(workshop)?;
        Ok(Preview::Diff(self.shown.insert(plan).diff.clone()))
    }

    /// It takes a moment and is not abandoned on cancel, so its result is always the truth.
    fn run(self: Box<Self>, run: Run) -> Running {
        Box::pin(blocking(move || self.apply(&run.workshop)))
    }
}

fn read(target: &Target) -> Result<Option<Vec<u8>>> {
    let Some(metadata) = regular_file(target)? else { return Ok(None) };
    ensure!(
        metadata.len() <= MAX_WHOLE_FILE,
        "{} is larger than {}; change it with a command",
        target.name,
        format::bytes(MAX_WHOLE_FILE)
    );
    // A rename would get past this, so it has to be checked.
    ensure!(!metadata.permissions().readonly(), "{} is read-only", target.name);
    fs::read(target.path()).map(Some).with_context(|| format!("cannot read {}", target.name))
}

fn write(path: &Path, content: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let existing = fs::metadata(path).ok();
    // Writing the draft first also proves that the disk has room.
    let mode = existing.as_ref().map_or(0o666, |_| 0o600);
    let mut draft =
        tempfile::Builder::new().prefix(DRAFT_PREFIX).permissions(Permissions::from_mode(mode)).tempfile_in(folder)?;
    draft.write_all(content)?;
    draft.as_file().sync_data()?;
    if existing.is_none_or(|old| old.nlink() == 1 && take_identity(draft.as_file(), &old).is_ok()) {
        match draft.persist(path) {
            // A file that is mounted on its own cannot be renamed over.
            Err(failure) if failure.error.kind() == io::ErrorKind::ResourceBusy => {}
            outcome => return outcome.map(drop).map_err(io::Error::from),
        }
    } else {
        drop(draft);
    }
    // A rename would part the file from its other hard links, or from its owner.
    let mut file = OpenOptions::new().write(true).open(path)?;
    file.write_all(content)?;
    file.set_len(content.len() as u64)
}

fn take_identity(draft: &fs::File, old: &Metadata) -> io::Result<()> {
    platform::fchown(draft, Some(old.uid()), Some(old.gid()))?;
    draft.set_permissions(old.permissions())
}
