//! Reads instruction files together with the files that they import, each text once.
//!
//! Instructions need no trust, so a cloned project's link or import must not be a way to send other files to a provider.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::omissions::Omissions;
use super::sources::{InstructionOrigin, InstructionSource, SourceKind};
use super::{ReadAccess, consent, imports, rules};
use crate::config::files;
use crate::config::instruction_settings::InstructionSettings;
use crate::context::prompt::{InstructionFile, instructions_heading};
use crate::i18n::{Message, msg};
use crate::policy::{PathZone, ResolvedPath};
use crate::protocol::PeerAgent;
use crate::text::{format, head};

const MAX_FILE_BYTES: usize = 64 << 10;
/// This many imports may follow one another, as in Claude Code.
const MAX_IMPORT_DEPTH: usize = 4;
const MAX_GEMINI_IMPORT_DEPTH: usize = 5;
const MAX_IMPORTS: usize = 100;
const MAX_IMPORTED_BYTES: usize = 256 << 10;

/// A file that is to be sent. Its text is trimmed and has its keys hidden, so that it equals what the log holds.
pub struct LoadedFile {
    pub content: InstructionFile,
    /// These are its source's, also for a file that the source imports.
    pub agent: Option<PeerAgent>,
    pub kind: SourceKind,
}

impl LoadedFile {
    pub fn is_only_an_import(&self) -> bool {
        let text = &self.content.text;
        text.starts_with('@') && !text.contains(char::is_whitespace) && imports::is_document(Path::new(text))
    }
}

pub struct InstructionReader<'a> {
    access: ReadAccess<'a>,
    settings: &'a InstructionSettings,
    omissions: &'a mut Omissions,
    /// The real paths of the files that have been read.
    seen: HashSet<PathBuf>,
    texts: HashSet<blake3::Hash>,
    /// The files that were passed over because another has the same text.
    pub duplicates: Vec<PathBuf>,
    /// Files that are sources themselves, so that nobody is asked about a project's import of one.
    pub read_anyway: Vec<PathBuf>,
    /// What is left for the further files and their imports.
    room_bytes: usize,
    import_count: usize,
    imported_bytes: usize,
}

impl<'a> InstructionReader<'a> {
    pub(super) fn new(
        access: ReadAccess<'a>,
        settings: &'a InstructionSettings,
        room_bytes: usize,
        omissions: &'a mut Omissions,
    ) -> Self {
        Self {
            access,
            settings,
            omissions,
            seen: HashSet::new(),
            texts: HashSet::new(),
            duplicates: Vec::new(),
            read_anyway: Vec::new(),
            room_bytes,
            import_count: 0,
            imported_bytes: 0,
        }
    }

    /// Returns the file and then what it imports, without what has been read before. What is left out is noted.
    pub fn read(&mut self, source: &InstructionSource) -> Vec<LoadedFile> {
        let mut found = Vec::new();
        if let Err(error) = self.read_source(source, &mut found) {
            self.omissions.add(source.agent, &source.path, error.into());
        }
        // A `CLAUDE.md` often says only `@AGENTS.md`, which the model has already.
        if let [only] = &found[..]
            && source.kind != SourceKind::Main
            && only.is_only_an_import()
        {
            self.omissions.add_expected(source.agent, &source.path, msg!("project-instructions-only-import"));
            found.clear();
        }
        found
    }

    /// For a file that is read later. If it will not be, the reason is noted.
    pub fn may_read(&mut self, source: &InstructionSource) -> bool {
        match self.admit(source) {
            Ok(target) => target.is_some(),
            Err(error) => {
                self.omissions.add(source.agent, &source.path, error.into());
                false
            }
        }
    }

    fn read_source(&mut self, source: &InstructionSource, found: &mut Vec<LoadedFile>) -> Result<()> {
        let Some(target) = self.admit(source)? else { return Ok(()) };
        self.seen.insert(target.location().to_owned());
        let Some(mut text) = self.read_text(&target)? else { return Ok(()) };
        let is_binary = source.kind != SourceKind::Main && text.contains('\0');
        ensure!(!is_binary, msg!("project-instructions-binary", path = self.name_of(&source.path)));
        if source.kind == SourceKind::Rule {
            text = rules::without_front_matter(text);
        }
        if self.take(&source.path, &text, source, found) && source.kind != SourceKind::Listed {
            self.follow_imports(&target, &text, source, 1, found);
        }
        Ok(())
    }

    /// `None` for a file that has been read, or that the user has excluded.
    fn admit(&mut self, source: &InstructionSource) -> Result<Option<ResolvedPath>> {
        let path = &source.path;
        let target = self.access.resolver.resolve_path(path)?;
        if self.seen.contains(target.location()) {
            return Ok(None);
        }
        let Some(agent) = source.agent else { return Ok(Some(target)) };
        let is_projects = source.origin != InstructionOrigin::User;
        if (is_projects || agent == PeerAgent::ClaudeCode) && self.is_excluded(&target) {
            self.omissions.add_expected(source.agent, path, msg!("project-instructions-excluded"));
            return Ok(None);
        }
        let name = self.name_of(path);
        // A rule that keeps tools out of a folder is not meant to silence the user's own files there, or the main ones.
        let heeds_rules = source.kind == SourceKind::Listed || (is_projects && source.kind != SourceKind::Main);
        if target.location() != target.lexical_path() {
            ensure!(!self.is_closed(&target), msg!("project-instructions-link-denied", path = &name));
        } else if heeds_rules {
            ensure!(!self.is_closed(&target), msg!("project-instructions-denied", path = &name));
        }
        if let Some(advice) = self.lacking_consent(&target, &source.origin) {
            bail!(msg!("project-instructions-outside", path = name, advice = advice));
        }
        Ok(Some(target))
    }

    /// Returns false if there is no room for it. The imports of a copy still count, since they start from its own folder.
    fn take(&mut self, path: &Path, text: &str, source: &InstructionSource, found: &mut Vec<LoadedFile>) -> bool {
        let text = self.access.secrets.redact(text.trim()).into_owned();
        if text.is_empty() {
            return true;
        }
        let hash = blake3::hash(text.as_bytes());
        if self.texts.contains(&hash) {
            self.duplicates.push(path.to_owned());
            self.omissions.add_expected(source.agent, path, msg!("project-instructions-duplicate"));
            return true;
        }
        let content = InstructionFile { path: path.to_string_lossy().into_owned(), text };
        if source.kind != SourceKind::Main {
            let size = instructions_heading(&content.path).len() + content.text.len();
            let Some(room_bytes) = self.room_bytes.checked_sub(size) else {
                let name = self.name_of(path);
                self.omissions.add_without_room(source.agent, path, name);
                return false;
            };
            self.room_bytes = room_bytes;
        }
        self.texts.insert(hash);
        found.push(LoadedFile { content, agent: source.agent, kind: source.kind });
        true
    }

    fn follow_imports(
        &mut self,
        importer: &ResolvedPath,
        text: &str,
        source: &InstructionSource,
        depth: usize,
        found: &mut Vec<LoadedFile>,
    ) {
        for import in imports::find(text) {
            let outcome = match import.spellings.iter().find_map(|name| self.find_file(importer, name)) {
                Some(target) => self.import(&target, source, depth, found),
                // An `@` also begins the name of a person, a package or a decorator.
                None if import.is_surely_a_path() => Err(msg!("project-import-missing").into()),
                None => Ok(()),
            };
            if let Err(cause) = outcome {
                let cause = Message::from(cause);
                let warning = msg!("project-import-left-out", file = &importer.display_name, name = import.name());
                self.omissions.warn(warning.because(&cause));
                self.omissions.add_part(source.agent, importer.location(), format!("@{}", import.name()), cause);
            }
        }
    }

    /// A name is relative to the importing file. If that is a link, the link's own folder is tried too.
    fn find_file(&self, importer: &ResolvedPath, name: &str) -> Option<ResolvedPath> {
        let resolver = self.access.resolver;
        [importer.location(), importer.lexical_path()].into_iter().find_map(|file| {
            let target = if name.starts_with("~/") {
                resolver.resolve(name)
            } else if imports::is_document(Path::new(name)) {
                // Looking for a look-alike lists the folder, which is not worth it for each `@alice`.
                resolver.resolve_typed(&file.parent()?.join(name))
            } else {
                resolver.resolve_path(&file.parent()?.join(name))
            };
            target.ok().filter(|target| !target.is_unchecked() && target.path().is_file())
        })
    }

    fn import(
        &mut self,
        target: &ResolvedPath,
        source: &InstructionSource,
        depth: usize,
        found: &mut Vec<LoadedFile>,
    ) -> Result<()> {
        if self.seen.contains(target.location()) {
            return Ok(());
        }
        if let InstructionOrigin::Project(project) = &source.origin
            && !target.location().starts_with(project)
            && self.read_anyway.iter().any(|path| path == target.lexical_path())
        {
            return Ok(());
        }
        if source.agent.is_some() && self.is_excluded(target) {
            self.omissions.add_expected(source.agent, target.location(), msg!("project-instructions-excluded"));
            return Ok(());
        }
        // The user's own file is among this program's data, and so are the pages that they keep beside it.
        let is_users_page = source.origin == InstructionOrigin::User
            && target.zone() == PathZone::AppData
            && imports::is_document(target.location());
        ensure!(is_users_page || !self.is_closed(target), msg!("project-import-denied"));
        let is_geminis = source.agent == Some(PeerAgent::GeminiCli);
        let max_depth = if is_geminis { MAX_GEMINI_IMPORT_DEPTH } else { MAX_IMPORT_DEPTH };
        ensure!(depth <= max_depth, msg!("project-import-too-deep", count = max_depth));
        let has_room = self.import_count < MAX_IMPORTS && self.imported_bytes < MAX_IMPORTED_BYTES;
        let size = format::bytes(MAX_IMPORTED_BYTES as u64);
        ensure!(has_room, msg!("project-import-too-many", count = MAX_IMPORTS, size = size));
        if let Some(advice) = self.lacking_consent(target, &source.origin) {
            bail!(msg!("project-import-outside", advice = advice));
        }
        self.seen.insert(target.location().to_owned());
        self.import_count += 1;
        let Some(text) = self.read_text(target)? else { return Ok(()) };
        ensure!(!text.contains('\0'), msg!("project-import-binary"));
        self.imported_bytes += text.len();
        if self.take(target.location(), &text, source, found) {
            self.follow_imports(target, &text, source, depth + 1, found);
        }
        Ok(())
    }

    /// If a project reaches for a file outside it that the user has not allowed, this says how to allow it.
    fn lacking_consent(&mut self, target: &ResolvedPath, origin: &InstructionOrigin) -> Option<Message> {
        let InstructionOrigin::Project(project) = origin else { return None };
        let location = target.location();
        if location.starts_with(project) {
            return None;
        }
        let Some(rule) = consent::rule_for(location) else { return Some(Message::default()) };
        if consent::is_given(self.access.gate, &rule) {
            return None;
        }
        if !self.omissions.outside_project.iter().any(|known| known == location) {
            self.omissions.outside_project.push(location.to_owned());
        }
        Some(msg!("project-instructions-allow-with", rule = rule))
    }

    fn is_excluded(&self, target: &ResolvedPath) -> bool {
        self.settings.excludes(target.location()) || self.settings.excludes(target.lexical_path())
    }

    /// A repository's settings can hold a password, so its `.git` counts as closed.
    fn is_closed(&self, target: &ResolvedPath) -> bool {
        let is_in_git_folder = target.location().iter().any(|name| name.eq_ignore_ascii_case(".git"));
        let gate = self.access.gate;
        is_in_git_folder || gate.is_path_hidden(target.location()) || gate.is_path_hidden(target.lexical_path())
    }

    fn read_text(&mut self, target: &ResolvedPath) -> Result<Option<String>> {
        let Some(text) = files::read_text(target.path())? else { return Ok(None) };
        if text.len() > MAX_FILE_BYTES {
            let size = format::bytes(MAX_FILE_BYTES as u64);
            self.omissions.warn(msg!("agent-instructions-cut", size = size, path = target.lexical_path().display()));
        }
        Ok(Some(head(&text, MAX_FILE_BYTES).replace("\r\n", "\n").replace('\r', "\n")))
    }

    fn name_of(&self, path: &Path) -> String {
        super::short_name(self.access.paths, path)
    }
}
