//! Finds the instruction files of the user and of each folder, in the order in which they are sent.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::omissions::Omissions;
use super::rules::{self, RULES_FOLDER, RuleScope};
use crate::config::instruction_settings::{
    AGENTS_FILE, CLAUDE_FILE, GEMINI_FILE, InstructionSettingKind, InstructionSettings, pi_appended_file,
    repository_top,
};
use crate::config::{Paths, files};
use crate::i18n::msg;
use crate::platform::RealPath;
use crate::protocol::PeerAgent;

pub const CLAUDE_FOLDER: &str = ".claude";
const OVERRIDE_FILE: &str = "AGENTS.override.md";
const CLAUDE_LOCAL_FILE: &str = "CLAUDE.local.md";
const PI_APPENDED_FILE: &str = "APPEND_SYSTEM.md";
const PI_PROMPT_FILE: &str = "SYSTEM.md";

/// An instruction file that has been found, and not yet read.
pub struct InstructionSource {
    pub path: PathBuf,
    /// `None` for the file in our own home.
    pub agent: Option<PeerAgent>,
    pub origin: InstructionOrigin,
    pub kind: SourceKind,
    /// Set for a rule that applies only to certain files.
    pub scope: Option<RuleScope>,
}

/// Whose instructions are being read, which decides what they may import.
#[derive(Clone, PartialEq)]
pub enum InstructionOrigin {
    User,
    /// With the folder that the project fills.
    Project(PathBuf),
}

/// The order is that in which they are given room.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum SourceKind {
    /// The `AGENTS.md`, or else the `CLAUDE.md`, of our home or of a folder of the repository. All the others are the
    /// further files, which share a part of the window.
    Main,
    /// Found by its name.
    Named,
    /// In a folder of Claude Code's rules, and so perhaps with front matter.
    Rule,
    /// Listed in a setting. It is any document of the project, so an `@` in it imports nothing.
    Listed,
}

impl InstructionSource {
    pub fn new(path: PathBuf, agent: PeerAgent, origin: &InstructionOrigin, kind: SourceKind) -> Self {
        Self { path, agent: Some(agent), origin: origin.clone(), kind, scope: None }
    }
}

pub struct SourceFinder<'a> {
    pub paths: &'a Paths,
    pub settings: &'a InstructionSettings,
    pub omissions: &'a mut Omissions,
}

impl<'a> SourceFinder<'a> {
    pub fn of_user(&mut self) -> Vec<InstructionSource> {
        let paths = self.paths;
        let origin = InstructionOrigin::User;
        let mut sources = Vec::new();
        if let Some(path) = FolderListing::of(paths, &paths.data_home).main_file() {
            sources.push(InstructionSource {
                path,
                agent: None,
                origin: origin.clone(),
                kind: SourceKind::Main,
                scope: None,
            });
        }
        let listing = |folder| FolderListing::of(paths, &paths.peer_path(folder));
        let named = |agent, path| InstructionSource::new(path, agent, &origin, SourceKind::Named);

        let claude = listing("~/.claude");
        sources.extend(claude.find(CLAUDE_FILE).map(|path| named(PeerAgent::ClaudeCode, path)));
        if let Some(folder) = claude.find(RULES_FOLDER) {
            sources.extend(rules::find(paths, &folder, &paths.workspace, &origin, self.omissions));
        }

        let codex = self.first_with_text(&listing("~/.codex"), &[OVERRIDE_FILE, AGENTS_FILE], PeerAgent::Codex);
        sources.extend(codex.map(|path| named(PeerAgent::Codex, path)));

        let pi = listing("~/.pi/agent");
        let pi_file = self.first_with_text(&pi, &[OVERRIDE_FILE, AGENTS_FILE, CLAUDE_FILE], PeerAgent::Pi);
        sources.extend(pi_file.into_iter().chain(pi.find(PI_APPENDED_FILE)).map(|path| named(PeerAgent::Pi, path)));
        self.name_replaced_prompt(&pi);

        let added_folder = paths.added_opencode_folder().and_then(Path::to_str);
        let opencode = added_folder.and_then(|folder| listing(folder).find(AGENTS_FILE));
        let opencode = opencode.or_else(|| listing("~/.config/opencode").find(AGENTS_FILE));
        sources.extend(opencode.map(|path| named(PeerAgent::Opencode, path)));

        let gemini = listing("~/.gemini");
        for name in self.gemini_names(&origin) {
            sources.extend(gemini.find(name).map(|path| named(PeerAgent::GeminiCli, path)));
        }
        sources.extend(self.listed_by_user());
        sources
    }

    /// The files from the home folder, or else from the top of the repository, down to the working folder.
    pub fn of_project(&mut self) -> Vec<InstructionSource> {
        let paths = self.paths;
        // A private copy lies elsewhere, but has the same folders above it as its original.
        let original = paths.project_root();
        let top = repository_top(original);
        let home = paths.user_home.as_ref().and_then(|home| home.real_path().ok());
        let is_in_home = |folder: &Path| home.as_ref().is_some_and(|home| folder.starts_with(home));
        let above = original.ancestors().skip(1).take_while(|folder| folder.starts_with(top) || is_in_home(folder));
        let mut folders: Vec<_> = std::iter::once(&*paths.workspace).chain(above).collect();
        folders.reverse();

        let mut sources = Vec::new();
        for folder in folders {
            let mut listing = FolderListing::of(paths, folder);
            if home.as_deref() == Some(folder) {
                // That is the user's own folder, or a former one if they have moved it.
                listing.names.retain(|name| name != CLAUDE_FOLDER);
            }
            let is_in_repository = folder == paths.workspace || folder.starts_with(top);
            let main_file = listing.main_file().filter(|_| is_in_repository);
            for mut source in self.in_listing(&listing, &project_around(paths, folder)) {
                if main_file.as_ref() == Some(&source.path) {
                    source.kind = SourceKind::Main;
                }
                sources.push(source);
            }
        }
        if let Some(path) = pi_appended_file(paths) {
            if self.settings.is_project_trusted {
                let origin = project_around(paths, &paths.workspace);
                sources.push(InstructionSource::new(path, PeerAgent::Pi, &origin, SourceKind::Named));
            } else {
                self.omissions.add_expected(Some(PeerAgent::Pi), &path, msg!("project-instructions-untrusted"));
            }
        }
        self.name_replaced_prompt(&FolderListing::of(paths, &paths.workspace.join(".pi")));
        sources.extend(self.listed_in_project());
        sources
    }

    pub fn in_folder(&mut self, folder: &Path, origin: &InstructionOrigin) -> Vec<InstructionSource> {
        self.in_listing(&FolderListing::of(self.paths, folder), origin)
    }

    fn in_listing(&mut self, listing: &FolderListing, origin: &InstructionOrigin) -> Vec<InstructionSource> {
        let named = |agent, path| InstructionSource::new(path, agent, origin, SourceKind::Named);
        let mut sources = Vec::new();
        match self.first_with_text(listing, &[OVERRIDE_FILE, AGENTS_FILE], PeerAgent::Shared) {
            Some(path) => sources.push(named(PeerAgent::Shared, path)),
            None => {
                let setting = self.settings.of_kind(InstructionSettingKind::FallbackNames).next_back();
                let names: Vec<_> = setting.iter().flat_map(|setting| &setting.values).map(String::as_str).collect();
                let fallback = self.first_with_text(listing, &names, PeerAgent::Codex);
                sources.extend(fallback.map(|path| named(PeerAgent::Codex, path)));
            }
        }
        let claude = listing.find(CLAUDE_FOLDER).map(|folder| FolderListing::of(self.paths, &folder));
        let in_claude_folder = |name| claude.as_ref()?.find(name);
        let claude_files = listing.find(CLAUDE_FILE).into_iter().chain(in_claude_folder(CLAUDE_FILE));
        sources.extend(claude_files.map(|path| named(PeerAgent::ClaudeCode, path)));
        for name in self.gemini_names(origin) {
            sources.extend(listing.find(name).map(|path| named(PeerAgent::GeminiCli, path)));
        }
        if let Some(folder) = in_claude_folder(RULES_FOLDER) {
            sources.extend(rules::find(self.paths, &folder, &listing.folder, origin, self.omissions));
        }
        sources.extend(listing.find(CLAUDE_LOCAL_FILE).map(|path| named(PeerAgent::ClaudeCode, path)));
        sources
    }

    /// A project's setting does not rename the user's file.
    fn gemini_names(&self, origin: &InstructionOrigin) -> Vec<&'a str> {
        let mut settings = self.settings.of_kind(InstructionSettingKind::GeminiNames);
        match settings.rfind(|setting| setting.is_users || *origin != InstructionOrigin::User) {
            Some(setting) => setting.values.iter().map(String::as_str).collect(),
            None => vec![GEMINI_FILE],
        }
    }

    /// The first of these files that is not empty. It hides the others.
    fn first_with_text(&mut self, listing: &FolderListing, names: &[&str], agent: PeerAgent) -> Option<PathBuf> {
        let mut found = names.iter().filter_map(|name| listing.find(name));
        let first = found.find(|path| match files::read_text(&self.paths.on_disk(path)) {
            Ok(text) => text.is_some_and(|text| !text.trim().is_empty()),
            // The reader names the error.
            Err(_) => true,
        })?;
        for hidden in found {
            let name = first.file_name().unwrap_or_default().to_string_lossy();
            self.omissions.add_expected(Some(agent), &hidden, msg!("project-instructions-overridden", name = name));
        }
        Some(first)
    }

    /// pi's `SYSTEM.md` takes the place of its whole prompt, and so speaks of its tools.
    fn name_replaced_prompt(&mut self, pi_folder: &FolderListing) {
        if let Some(path) = pi_folder.find(PI_PROMPT_FILE) {
            let reason = msg!("project-instructions-replace-prompt", path = self.paths.display_with_tilde(&path));
            self.omissions.add(Some(PeerAgent::Pi), &path, reason);
        }
    }
}

/// The origin of an instruction file in `folder`, with the folder that its links and imports have to stay in.
pub fn project_around(paths: &Paths, folder: &Path) -> InstructionOrigin {
    let top = repository_top(folder);
    // A repository of dotfiles does not make the whole home folder part of a project.
    InstructionOrigin::Project(if paths.holds_user_home(top) { folder } else { top }.to_owned())
}

/// The names in a folder, so that a file is found in any letter case.
struct FolderListing {
    folder: PathBuf,
    names: Vec<OsString>,
}

impl FolderListing {
    fn of(paths: &Paths, folder: &Path) -> Self {
        let entries = std::fs::read_dir(paths.on_disk(folder)).into_iter().flatten().flatten();
        Self { folder: folder.to_owned(), names: entries.map(|entry| entry.file_name()).collect() }
    }

    fn find(&self, wanted: &str) -> Option<PathBuf> {
        let name = self.names.iter().filter(|name| name.eq_ignore_ascii_case(wanted)).min()?;
        Some(self.folder.join(name))
    }

    fn main_file(&self) -> Option<PathBuf> {
        self.find(AGENTS_FILE).or_else(|| self.find(CLAUDE_FILE))
    }
}
