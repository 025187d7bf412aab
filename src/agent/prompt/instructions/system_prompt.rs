//! Chooses the instruction files for the system prompt, where a change costs the whole cache.
//!
//! A further file that turns up after a session has begun is sent as a note instead. That is also how a session of an
//! earlier release, which read only the main files, gets the others.

use std::path::Path;
use std::sync::Arc;

use super::reader::LoadedFile;
use super::sources::SourceKind;
use super::{Instructions, notes};
use crate::context::prompt::{self, InstructionFile, PROJECT_INSTRUCTIONS, SystemPromptInputs, USER_INSTRUCTIONS};
use crate::context::{self, ContextView};
use crate::protocol::{Entry, RequestSetup};

pub fn system_prompt_inputs(instructions: &Instructions, branch: &[Arc<Entry>]) -> SystemPromptInputs {
    // An imported session begins with a setup that has no prompt.
    let logged = context::latest_setup(branch).filter(|setup| !setup.system.is_empty());
    if let Some(inputs) = logged.and_then(|logged| logged_if_still_right(instructions, logged)) {
        return inputs;
    }
    let view = ContextView::of(branch);
    let choose = |files: &[LoadedFile]| -> Vec<InstructionFile> {
        let is_due = |file: &&LoadedFile| file.kind == SourceKind::Main || !notes::was_sent_late(&view, &file.content);
        files.iter().filter(is_due).map(|file| file.content.clone()).collect()
    };
    SystemPromptInputs {
        user_instructions: choose(&instructions.user_files),
        project_instructions: choose(&instructions.project_files),
        ..Default::default()
    }
}

/// The logged files, unless one of them has changed or gone, or a main file has come.
fn logged_if_still_right(instructions: &Instructions, logged: &RequestSetup) -> Option<SystemPromptInputs> {
    let files_of = |name: &str| {
        let section = logged.system.iter().find(|section| section.name == name);
        section.map(prompt::instruction_files_in).unwrap_or_default()
    };
    let user_instructions = files_of(USER_INSTRUCTIONS);
    let project_instructions = files_of(PROJECT_INSTRUCTIONS);
    let logged_files = || user_instructions.iter().chain(&project_instructions);
    let is_unchanged = |logged: &InstructionFile| {
        let is_duplicate = instructions.duplicates.iter().any(|path| path == Path::new(&logged.path));
        let mut due = instructions.files().map(|file| &file.content);
        due.any(|due| due.text == logged.text && (due.path == logged.path || is_duplicate))
    };
    let is_logged = |file: &LoadedFile| logged_files().any(|logged| logged.text == file.content.text);
    let is_right = logged_files().all(is_unchanged)
        && instructions.files().filter(|file| file.kind == SourceKind::Main).all(is_logged);
    is_right.then(|| SystemPromptInputs { user_instructions, project_instructions, ..Default::default() })
}
