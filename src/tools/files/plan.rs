//! Works out in memory what a call would leave in each of its files, and refuses what would overwrite unseen content.

use std::fs::Metadata;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use super::text_file::TextFile;
use super::{content_hash, disk, not_found_error, replace, seen_file};
use crate::i18n::Context;
use crate::platform::FileDetails;
use crate::policy::ResolvedPath;
use crate::protocol::{Diff, LargeText, SeenExtent, SeenFile, WholeFileChange};
use crate::text::redact::{REDACTION_MARKER, Secrets};
use crate::text::{diff, format, one_line};
use crate::tools::{ToolContext, lock};

/// The files of one call are all in memory at once.
const MAX_TOTAL_BYTES: u64 = 64 << 20;

/// An editor is sent only the hunks of a change whose old and new files are larger than this in all.
const MAX_WHOLE_FILES_BYTES: usize = 2 << 20;

/// Gives the edited file, and may add remarks for the model.
pub type TextEdit = Box<dyn Fn(&TextFile, &mut Vec<String>) -> Result<TextFile> + Send>;

/// One thing that a call does to a file.
pub enum FileOperation {
    Edit { target: ResolvedPath, edit: TextEdit, move_to: Option<ResolvedPath> },
    Write { target: ResolvedPath, content: String },
    Delete { target: ResolvedPath },
}

/// The outcome of a call's operations. Nothing has been written yet.
#[derive(Default)]
pub struct ChangePlan {
    pub files: Vec<PlannedFile>,
    /// What becomes of the files, as people and the model are told it.
    effects: Vec<PlannedEffect>,
    remarks: Vec<String>,
}

/// One path before and after the call. `None` means that there is no file.
pub struct PlannedFile {
    pub target: ResolvedPath,
    pub metadata: Option<Metadata>,
    pub before: Option<Arc<TextFile>>,
    pub after: Option<Arc<TextFile>>,
    /// The index of the file whose old content `after` is an edit of. With `None`, the model gave all of it.
    pub source: Option<usize>,
}

struct PlannedEffect {
    /// For the screen. The letter is git's, which needs no translation.
    heading: String,
    /// For the model.
    summary: String,
    diff: Diff,
}

impl PlannedFile {
    pub fn old_bytes(&self) -> Option<&[u8]> {
        self.before.as_ref().map(|file| &*file.bytes)
    }

    pub fn new_bytes(&self) -> Option<&[u8]> {
        self.after.as_ref().map(|file| &*file.bytes)
    }

    pub fn is_changed(&self) -> bool {
        self.old_bytes() != self.new_bytes()
    }

    fn old_text(&self) -> &str {
        self.before.as_ref().map_or("", |file| &file.text)
    }
}

impl ChangePlan {
    /// Each operation sees what the earlier ones did.
    pub fn new(operations: &[FileOperation], tool_context: &ToolContext) -> Result<Self> {
        let mut plan = Self::default();
        for operation in operations {
            plan.add(operation)?;
        }
        for index in 0..plan.files.len() {
            if plan.files[index].is_changed() {
                plan.ensure_nothing_unseen_is_lost(index, tool_context)?;
                let effects = plan.effects_on(index, &tool_context.secrets);
                plan.effects.extend(effects);
            }
        }
        Ok(plan)
    }

    pub fn changes_nothing(&self) -> bool {
        self.effects.is_empty()
    }

    /// A change to one file that stays where it is needs no heading, since the call names that file.
    pub fn diff(&self, tool_context: &ToolContext) -> Diff {
        let mut diff = match (&*self.files, &*self.effects) {
            ([file], [effect]) if file.after.is_some() => effect.diff.clone(),
            _ => Diff::of_files(self.effects.iter().map(|effect| (&*effect.heading, &effect.diff))),
        };
        if tool_context.settings.flags.reports_whole_files {
            diff.whole_files = self.whole_files(&tool_context.secrets);
        }
        diff
    }

    fn whole_files(&self, secrets: &Secrets) -> Vec<WholeFileChange> {
        let changed = || self.files.iter().filter(|file| file.is_changed());
        let bytes: usize =
            changed().flat_map(|file| file.old_bytes().into_iter().chain(file.new_bytes())).map(<[u8]>::len).sum();
        if bytes > MAX_WHOLE_FILES_BYTES {
            return Vec::new();
        }
        let text = |file: &Option<Arc<TextFile>>| file.as_ref().map(|file| LargeText::from(secrets.redact(&file.text)));
        let change = |file: &PlannedFile| WholeFileChange {
            path: file.target.location().to_owned(),
            old_text: text(&file.before),
            new_text: text(&file.after).unwrap_or_default(),
        };
        changed().map(change).collect()
    }

    /// What the model is told once the plan has been carried out.
    pub fn report(&self) -> String {
        let mut lines = Vec::new();
        for PlannedEffect { summary, diff, .. } in &self.effects {
            lines.push(format!("{summary} (+{} -{}).", diff.added, diff.removed));
        }
        if self.changes_nothing() {
            lines.extend(
                self.files.iter().map(|file| format!("{} already has this content.", file.target.display_name)),
            );
        }
        lines.extend(self.remarks.iter().cloned());
        lines.join("\n")
    }

    /// A file that is gone counts as one that is known to be empty.
    pub fn seen_files(&self) -> impl Iterator<Item = SeenFile> {
        self.files.iter().filter(|file| file.is_changed()).map(|file| {
            let extent = match file.source.and_then(|source| self.files[source].old_bytes()) {
                Some(bytes) => SeenExtent::EditOf { hash: content_hash(bytes) },
                None => SeenExtent::Whole,
            };
            seen_file(&file.target, file.new_bytes().unwrap_or_default(), extent)
        })
    }

    fn add(&mut self, operation: &FileOperation) -> Result<()> {
        match operation {
            FileOperation::Edit { target, edit, move_to } => {
                let index = self.load(target)?;
                let (current, source) = self.take_content(index)?;
                let edited = edit(&current, &mut self.remarks)?;
                let destination = self.load(move_to.as_ref().unwrap_or(target))?;
                self.files[destination].after = Some(Arc::new(edited));
                self.files[destination].source = source;
            }
            FileOperation::Write { target, content } => {
                let index = self.load(target)?;
                let file = &mut self.files[index];
                // The old content gives the encoding and the line endings, also after this call has deleted it.
                let old = file.after.clone().or(file.before.clone()).unwrap_or_else(|| Arc::new(TextFile::empty()));
                file.after = Some(Arc::new(old.apply_splices(&[replace::whole_file_splice(&old.text, content)])?));
                file.source = None;
            }
            FileOperation::Delete { target } => {
                let index = self.load(target)?;
                self.take_content(index)?;
            }
        }
        Ok(())
    }

    /// Leaves no file at the path. Returns what was there, with its source.
    fn take_content(&mut self, index: usize) -> Result<(Arc<TextFile>, Option<usize>)> {
        let file = &mut self.files[index];
        match file.after.take() {
            Some(content) => Ok((content, file.source.take())),
            None if file.before.is_some() => bail!("{} was moved or deleted further up", file.target.display_name),
            None => Err(not_found_error(&file.target)),
        }
    }

    /// Returns the index of the file, which is read when it is first named.
    fn load(&mut self, target: &ResolvedPath) -> Result<usize> {
        if let Some(index) = self.files.iter().position(|file| file.target.path() == target.path()) {
            return Ok(index);
        }
        let index = self.files.len();
        let mut file = PlannedFile { target: target.clone(), metadata: None, before: None, after: None, source: None };
        if let Some((bytes, metadata)) = disk::read(target)? {
            self.ensure_can_add(target, &metadata)?;
            let content = TextFile::new(bytes).with_context(|| format!("{} is binary", target.display_name))?;
            file.metadata = Some(metadata);
            file.before = Some(Arc::new(content));
            file.after.clone_from(&file.before);
            file.source = Some(index);
        }
        self.files.push(file);
        Ok(index)
    }

    fn ensure_can_add(&self, target: &ResolvedPath, metadata: &Metadata) -> Result<()> {
        let mut total_bytes = metadata.len();
        for file in &self.files {
            let Some(other) = &file.metadata else { continue };
            // With hard links, or where letter case is ignored, the change to one name would undo that to the other.
            ensure!(
                FileDetails::of(file.target.path(), other)?.id != FileDetails::of(target.path(), metadata)?.id,
                "{} and {} are the same file",
                file.target.display_name,
                target.display_name
            );
            total_bytes += other.len();
        }
        ensure!(total_bytes <= MAX_TOTAL_BYTES, "the files are larger than {} in all", format::bytes(MAX_TOTAL_BYTES));
        Ok(())
    }

    /// Whether a file had content that lives on nowhere, neither edited nor moved.
    fn discards_content_of(&self, index: usize) -> bool {
        self.files[index].before.is_some() && self.files.iter().all(|file| file.source != Some(index))
    }

    fn ensure_nothing_unseen_is_lost(&self, index: usize, tool_context: &ToolContext) -> Result<()> {
        let file = &self.files[index];
        let name = &file.target.display_name;
        // A deletion says what it destroys, as `rm` does. An overwrite may only mean that the model expected no file there.
        let is_overwritten = self.discards_content_of(index) && file.after.is_some();
        if is_overwritten && !file.old_text().is_empty() {
            lock(&tool_context.known_files).ensure_known(name, &content_hash(file.old_bytes().unwrap_or_default()))?;
        }
        // The model only ever saw the redaction marker, so writing that back would destroy the key.
        let old_text = self.files[file.source.unwrap_or(index)].old_text();
        let new_text = file.after.as_ref().map_or("", |file| &file.text);
        let count_markers = |text: &str| text.matches(REDACTION_MARKER).count();
        ensure!(
            !tool_context.secrets.found_in(old_text) || count_markers(new_text) <= count_markers(old_text),
            "{name} holds a key that is hidden from you; edit only the other lines"
        );
        Ok(())
    }

    fn effects_on(&self, index: usize, secrets: &Secrets) -> Vec<PlannedEffect> {
        let file = &self.files[index];
        let name = &file.target.display_name;
        let effect = |heading: String, summary: String, old: &str, new: &str| PlannedEffect {
            heading: one_line(&heading),
            summary,
            diff: diff(&secrets.redact(old), &secrets.redact(new)),
        };
        let moved_from = file.source.filter(|source| *source != index).map(|source| &self.files[source]);
        let discards_content = self.discards_content_of(index);
        let mut effects = Vec::new();
        if discards_content && (file.after.is_none() || moved_from.is_some()) {
            effects.push(effect(format!("D {name}"), format!("Deleted {name}"), file.old_text(), ""));
        }
        let Some(new) = &file.after else { return effects };
        effects.push(if let Some(source) = moved_from {
            let from = &source.target.display_name;
            effect(format!("R {from} -> {name}"), format!("Moved {from} to {name}"), source.old_text(), &new.text)
        } else if discards_content || file.source.is_some() {
            effect(format!("M {name}"), format!("Changed {name}"), file.old_text(), &new.text)
        } else {
            effect(format!("A {name}"), format!("Created {name}"), "", &new.text)
        });
        effects
    }
}
