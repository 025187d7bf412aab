//! Sends the instructions that are not in the system prompt as notes, which leave the cache alone.
//!
//! A call's result names the files that apply to it, and the notes in the context say which the model has. So nothing is
//! remembered outside the log, and a resume, a rewind or a summary needs no care of its own.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::omissions::Omissions;
use super::reader::{InstructionReader, LoadedFile};
use super::rules::{self, RULES_FOLDER};
use super::sources::{CLAUDE_FOLDER, InstructionSource, SourceKind, project_around};
use super::{Instructions, ReadAccess, short_name};
use crate::agent::Turn;
use crate::config::Paths;
use crate::config::instruction_settings::{GEMINI_FILE, InstructionSettingKind};
use crate::context::prompt::{self, InstructionFile, instructions_heading};
use crate::context::{ContextItemContent, ContextView};
use crate::i18n::msg;
use crate::protocol::{Entry, Note, PeerAgent};
use crate::text::{format, head, one_line};

/// After a summary, the rules for what this many of the latest steps touched are sent again at once. Any others come
/// again when they are next needed.
const RECENT_STEPS: usize = 5;
const BEFORE_NAME: &str = " these instructions from ";
const BEFORE_IMPORTED_NAME: &str = "Those instructions import ";

/// The notes that the model should have by now, and does not.
pub fn due(turn: &Turn, branch: &[Arc<Entry>], view: &ContextView) -> Vec<Note> {
    let mut notes = late_notes(turn, view);
    notes.extend(notes_for(turn, &recently_needed(branch), view));
    notes
}

/// As [`due`], for the instruction files of what the user has attached to a message.
pub fn for_attachments(turn: &Turn, mut names: Vec<String>) -> Vec<Note> {
    if names.is_empty() {
        return Vec::new();
    }
    let snapshot = turn.snapshot();
    let sent_anyway = recently_needed(snapshot.branch());
    names.retain(|name| !sent_anyway.contains(name));
    notes_for(turn, &names, &ContextView::of(snapshot.branch()))
}

/// The instruction file that a note holds, if it is such a note.
pub fn file_in(note: &Note) -> Option<&str> {
    let heading = note.text.lines().next().filter(|_| note.topic == Note::INSTRUCTIONS)?.strip_suffix(':')?;
    heading.strip_prefix(BEFORE_IMPORTED_NAME).or_else(|| Some(heading.split_once(BEFORE_NAME)?.1))
}

pub(super) fn was_sent_late(view: &ContextView, file: &InstructionFile) -> bool {
    sent_notes(view).contains(&&late_note(file))
}

/// The files that always apply, and came too late for the system prompt.
fn late_notes(turn: &Turn, view: &ContextView) -> Vec<Note> {
    let instructions = super::of_turn(turn);
    let mut notes = Vec::new();
    for LoadedFile { content, .. } in instructions.files().filter(|file| file.kind != SourceKind::Main) {
        if !is_in_system_prompt(view, content) && !was_sent_late(view, content) {
            let name = short_name(turn.workspace.paths(), Path::new(&content.path));
            notes.push(late_note(content).with_notice(msg!("project-note-instructions", path = name)));
        }
    }
    notes
}

fn late_note(file: &InstructionFile) -> Note {
    Note::new(Note::INSTRUCTIONS, instructions_heading(&file.path) + &file.text)
}

fn recently_needed(branch: &[Arc<Entry>]) -> Vec<String> {
    let has_calls = |entry: &Entry| entry.as_reply().is_some_and(|reply| !reply.calls.is_empty());
    let mut steps = branch.iter().enumerate().rev().filter(|(_, entry)| has_calls(entry));
    let start = steps.nth(RECENT_STEPS - 1).map_or(0, |(position, _)| position);
    let mut names = Vec::new();
    for entry in &branch[start..] {
        let Some(result) = entry.as_tool_result() else { continue };
        for name in &result.detail.instructions {
            if !names.contains(name) {
                names.push(name.clone());
            }
        }
    }
    names
}

fn notes_for(turn: &Turn, names: &[String], view: &ContextView) -> Vec<Note> {
    if names.is_empty() {
        return Vec::new();
    }
    let instructions = super::of_turn(turn);
    let tool_context = turn.tool_context();
    let paths = &tool_context.paths;
    let gate = turn.session.permissions.gate();
    let access = ReadAccess { paths, resolver: &tool_context.resolver, gate: &gate, secrets: &tool_context.secrets };
    let mut omissions = Omissions::default();
    let mut batch = NoteBatch::new(turn, view, &instructions);
    for name in names {
        let path = paths.workspace.join(name);
        let of_subfolder;
        let source = match instructions.scoped_rules.iter().find(|rule| rule.path == path) {
            Some(rule) => rule,
            None => {
                // A name comes from the log, and its folder may no longer be added.
                of_subfolder = subfolder_source(paths, &instructions, path, &mut omissions);
                let Some(source) = &of_subfolder else { continue };
                source
            }
        };
        let files = InstructionReader::new(access, &instructions.settings, usize::MAX, &mut omissions).read(source);
        batch.add(source, &files, &mut omissions);
    }
    super::warn_of(turn, &omissions, instructions.max_further_bytes);
    batch.notes
}

fn subfolder_source(
    paths: &Paths,
    instructions: &Instructions,
    path: PathBuf,
    omissions: &mut Omissions,
) -> Option<InstructionSource> {
    let origin = project_around(paths, &paths.root_of(&path)?);
    let folder = folder_of(&path);
    if path.starts_with(folder.join(CLAUDE_FOLDER).join(RULES_FOLDER)) {
        return Some(rules::source(paths, &path, folder, &origin, omissions));
    }
    let renamed =
        instructions.settings.of_kind(InstructionSettingKind::GeminiNames).flat_map(|setting| &setting.values);
    let is_geminis = renamed.map(String::as_str).chain([GEMINI_FILE]).any(|name| path.ends_with(name));
    let agent = if is_geminis { PeerAgent::GeminiCli } else { PeerAgent::Shared };
    Some(InstructionSource::new(path, agent, &origin, SourceKind::Named))
}

/// The folder that a subfolder's file is for, which is the one above its `.claude` if it lies in that.
fn folder_of(file: &Path) -> &Path {
    let parent = file.parent().unwrap_or(file);
    let rules_folder = parent.ancestors().find(|above| above.ends_with(Path::new(CLAUDE_FOLDER).join(RULES_FOLDER)));
    let holder = rules_folder.and_then(Path::parent).unwrap_or(parent);
    if holder.ends_with(CLAUDE_FOLDER) { holder.parent().unwrap_or(holder) } else { holder }
}

/// The notes for one request. They repeat no text that the model has already.
struct NoteBatch<'a> {
    turn: &'a Turn,
    view: &'a ContextView<'a>,
    instructions: &'a Instructions,
    sent: Vec<&'a Note>,
    notes: Vec<Note>,
    /// What the notes take that the latest steps need, sent or not. Counting only new ones would let each step add more.
    needed_bytes: usize,
}

impl<'a> NoteBatch<'a> {
    fn new(turn: &'a Turn, view: &'a ContextView<'a>, instructions: &'a Instructions) -> Self {
        Self { turn, view, instructions, sent: sent_notes(view), notes: Vec::new(), needed_bytes: 0 }
    }

    /// `files` are the source and what it imports.
    fn add(&mut self, source: &InstructionSource, files: &[LoadedFile], omissions: &mut Omissions) {
        let scope = self.describe_scope(source);
        let is_known = |file: &LoadedFile| self.known().any(|note| body_of(note) == file.content.text);
        // A `CLAUDE.md` that says only `@AGENTS.md` adds nothing to the file beside it.
        if let [first, imported] = files
            && first.is_only_an_import()
            && Path::new(&imported.content.path).parent() == Some(folder_of(&source.path))
            && is_known(imported)
        {
            return;
        }
        for LoadedFile { content: file, .. } in files {
            let always_applies = self.instructions.files().any(|loaded| loaded.content.text == file.text);
            if always_applies || is_in_system_prompt(self.view, file) {
                continue;
            }
            let name = self.turn.tool_context().resolver.display_name(Path::new(&file.path));
            let is_imported = Path::new(&file.path) != source.path;
            let heading = if is_imported {
                format!("{BEFORE_IMPORTED_NAME}{name}:")
            } else {
                format!("{scope}{BEFORE_NAME}{name}:")
            };
            // This is about an eighth of the window. A larger note would call for a summary, and then be sent again.
            let max_bytes = self.turn.client.model.context_window() as usize / 2;
            if file.text.len() > max_bytes {
                omissions.warn(msg!("agent-instructions-cut", size = format::bytes(max_bytes as u64), path = &name));
            }
            let mut text = head(&file.text, max_bytes).to_owned();
            let earlier = self.known().find(|note| body_of(note) == text).cloned();
            if let Some(earlier) = &earlier {
                if earlier.text.starts_with(&heading) {
                    self.needed_bytes += text.len();
                    continue;
                }
                if is_imported || earlier.text.starts_with(&scope) {
                    continue;
                }
                // The model has the text, but for other files.
                text = format!("They are the same as those of {}.", file_in(earlier).unwrap_or_default());
            }
            let note = Note::new(Note::INSTRUCTIONS, format!("{heading}\n{text}"));
            if self.known().any(|known| *known == note) {
                continue;
            }
            if self.needed_bytes + text.len() > self.instructions.max_further_bytes {
                omissions.add_without_room(source.agent, Path::new(&file.path), name);
                return;
            }
            self.needed_bytes += text.len();
            self.notes.push(note.with_notice(msg!("project-note-instructions", path = name)));
        }
    }

    /// The start of a heading, which says what the instructions are for.
    fn describe_scope(&self, source: &InstructionSource) -> String {
        let resolver = &self.turn.tool_context().resolver;
        match &source.scope {
            Some(scope) => {
                let patterns = one_line(&scope.patterns.join(", "));
                format!("For the files in {}/ that match {patterns}, follow", resolver.display_name(&scope.base))
            }
            None => format!("For the files in {}/, follow", resolver.display_name(folder_of(&source.path))),
        }
    }

    fn known(&self) -> impl Iterator<Item = &Note> {
        self.sent.iter().copied().chain(&self.notes)
    }
}

fn body_of(note: &Note) -> &str {
    note.text.split_once('\n').map_or("", |(_, body)| body)
}

fn is_in_system_prompt(view: &ContextView, file: &InstructionFile) -> bool {
    let heading = instructions_heading(&file.path);
    let mut sections = view.setup.iter().flat_map(|setup| &setup.system);
    sections.any(|section| {
        section.text.contains(&heading)
            || prompt::instruction_files_in(section).iter().any(|logged| logged.text == file.text)
    })
}

/// A note that the user has dropped counts too, or dropping it would only bring it back.
fn sent_notes<'a>(view: &ContextView<'a>) -> Vec<&'a Note> {
    let mut notes: Vec<_> = view.notes().collect();
    for item in view.items.iter().filter(|item| item.is_reduced) {
        if let ContextItemContent::Note(note) = item.kind {
            notes.push(note);
        }
    }
    notes.retain(|note| note.topic == Note::INSTRUCTIONS);
    notes
}
