//! Instruction files, ours and other agents'. Those that always apply go into the system prompt. A subfolder's files and
//! the rules for certain paths are sent as [`notes`], once a call has [`touched`] a file that they apply to.
//!
//! `sources` finds the files, `reader` reads them with their imports, and `system_prompt` keeps the cache.

mod consent;
mod imports;
mod listed;
pub mod notes;
mod omissions;
mod reader;
mod report;
mod rules;
mod sources;
mod system_prompt;
pub mod touched;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use self::report::peer_items;
pub use self::system_prompt::system_prompt_inputs;

use self::omissions::Omissions;
use self::reader::{InstructionReader, LoadedFile};
use self::sources::{InstructionSource, SourceFinder};
use crate::agent::{ActiveSession, Turn};
use crate::config::instruction_settings::InstructionSettings;
use crate::config::{Model, Paths, Settings};
use crate::i18n::id;
use crate::policy::{PathResolver, PermissionGate};
use crate::process::{lock, run_blocking};
use crate::sorting::CompactSort;
use crate::text::redact::Secrets;

/// However large the window is, the further files take no more than this, and neither do the notes for one request.
const MAX_SHARE_BYTES: usize = 128 << 10;

/// The instruction files of the working folder and above it, as they were when a turn began.
pub struct Instructions {
    /// Each file is followed by those that it imports.
    user_files: Vec<LoadedFile>,
    project_files: Vec<LoadedFile>,
    /// Files whose text is among the others already.
    duplicates: Vec<PathBuf>,
    /// The rules that wait for a matching file.
    scoped_rules: Vec<InstructionSource>,
    omissions: Omissions,
    settings: InstructionSettings,
    max_further_bytes: usize,
}

/// What decides whether a file may be read, and how it is named.
#[derive(Clone, Copy)]
struct ReadAccess<'a> {
    paths: &'a Paths,
    resolver: &'a PathResolver,
    gate: &'a PermissionGate,
    secrets: &'a Secrets,
}

impl Instructions {
    pub fn of_session(active: &ActiveSession, model: &Model) -> Self {
        // A running branch has the prompt of the user's own folder, so that its requests extend the session's.
        let home = active.session.branch.as_ref().map_or(active, |branch| &branch.user);
        let tool_context = &home.workspace.tool_context;
        Self::load(&tool_context.settings, &tool_context.paths, &home.session.permissions.gate(), model)
    }

    fn load(settings: &Settings, paths: &Paths, gate: &PermissionGate, model: &Model) -> Self {
        let access = ReadAccess { paths, resolver: &PathResolver::new(paths), gate, secrets: &settings.secrets };
        let instruction_settings = InstructionSettings::read(paths, settings.project_trusted);
        let mut omissions = Omissions::default();
        for unused in &instruction_settings.unused {
            omissions.add_setting(unused, paths);
        }
        let mut finder = SourceFinder { paths, settings: &instruction_settings, omissions: &mut omissions };
        let user_sources = finder.of_user();
        let user_count = user_sources.len();
        let mut sources: Vec<_> = user_sources.into_iter().chain(finder.of_project()).enumerate().collect();

        // What is read first is the last to be left out for its size, and the copy that is kept of identical texts.
        sources.compact_sort_by_key(|(_, source)| source.kind);
        let max_further_bytes = share_of_window(model);
        let mut reader = InstructionReader::new(access, &instruction_settings, max_further_bytes, &mut omissions);
        let unscoped = sources.iter().filter(|(_, source)| source.scope.is_none());
        reader.read_anyway = unscoped.map(|(_, source)| source.path.clone()).collect();
        let mut scoped_rules = Vec::new();
        let mut loaded = Vec::new();
        for (position, source) in sources {
            if source.scope.is_none() {
                loaded.extend(reader.read(&source).into_iter().map(|file| (position, file)));
            } else if reader.may_read(&source) {
                scoped_rules.push(source);
            }
        }
        let duplicates = reader.duplicates;
        loaded.compact_sort_by_key(|(position, _)| *position);
        let user_file_count = loaded.partition_point(|(position, _)| *position < user_count);
        let mut user_files: Vec<_> = loaded.into_iter().map(|(_, file)| file).collect();
        let project_files = user_files.split_off(user_file_count);
        Self {
            user_files,
            project_files,
            duplicates,
            scoped_rules,
            omissions,
            settings: instruction_settings,
            max_further_bytes,
        }
    }

    fn files(&self) -> impl Iterator<Item = &LoadedFile> {
        self.user_files.iter().chain(&self.project_files)
    }
}

/// As many bytes as the window has tokens is about a quarter of it.
fn share_of_window(model: &Model) -> usize {
    (model.context_window() as usize).min(MAX_SHARE_BYTES)
}

/// Reads the files for a turn that is about to begin, and asks about those that lie outside the project.
pub async fn prepare(turn: &Turn) {
    loop {
        let active = turn.active_session();
        let model = turn.client.model.clone();
        let work = run_blocking(move || Ok(Instructions::of_session(&active, &model)));
        let labelled = turn.label_if_slow(Some(id!("project-activity-instructions")), work);
        let Some(Ok(instructions)) = turn.cancel.run_until_cancelled(labelled).await else { return };
        // A file that is allowed may import others.
        if !consent::ask(turn, &instructions.omissions.outside_project).await {
            keep_for_turn(turn, instructions);
            return;
        }
    }
}

/// The files stay as they are for a turn, unless it goes on with a model that has another share for them.
pub fn of_turn(turn: &Turn) -> Arc<Instructions> {
    let kept = lock(&turn.instructions).clone();
    match kept {
        Some(instructions) if instructions.max_further_bytes == share_of_window(&turn.client.model) => instructions,
        Some(_) | None => keep_for_turn(turn, Instructions::of_session(&turn.active_session(), &turn.client.model)),
    }
}

fn keep_for_turn(turn: &Turn, instructions: Instructions) -> Arc<Instructions> {
    warn_of(turn, &instructions.omissions, instructions.max_further_bytes);
    lock(&turn.instructions).insert(Arc::new(instructions)).clone()
}

fn warn_of(turn: &Turn, omissions: &Omissions, max_bytes: usize) {
    let session = turn.session.main();
    let session = session.branch.as_ref().map_or(session, |branch| &branch.user.session);
    for warning in omissions.warnings(max_bytes) {
        session.warn_once(&warning.to_string(), warning);
    }
}

/// A file's name for people: from the working folder if it is inside, and otherwise from `~`.
pub fn short_name(paths: &Paths, path: &Path) -> String {
    match path.strip_prefix(&paths.workspace) {
        Ok(inside) => inside.to_string_lossy().into_owned(),
        Err(_) => paths.display_with_tilde(path),
    }
}
