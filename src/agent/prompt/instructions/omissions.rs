//! What was left out of the instructions, and why. Some of it is worth a warning, and all of it is in the report.

use std::path::{Path, PathBuf};

use crate::config::Paths;
use crate::config::instruction_settings::UnusedSetting;
use crate::i18n::{Message, msg};
use crate::protocol::PeerAgent;
use crate::text::format;

const MAX_NAMED_IN_WARNING: usize = 20;

#[derive(Default)]
pub struct Omissions {
    pub all: Vec<Omission>,
    /// The real paths of the files outside the project that only wait for the user's consent.
    pub outside_project: Vec<PathBuf>,
    /// Those that there was no room for share one warning.
    names_without_room: Vec<String>,
    warnings: Vec<Message>,
}

pub struct Omission {
    /// `None` for a file in our own home.
    pub agent: Option<PeerAgent>,
    pub file: PathBuf,
    /// The part of the file that has no effect, such as an import. `None` for all of it.
    pub part: Option<String>,
    pub reason: Message,
}

impl Omissions {
    /// For a file whose owner would leave it out too, which needs no warning.
    pub fn add_expected(&mut self, agent: Option<PeerAgent>, file: &Path, reason: Message) {
        self.all.push(Omission { agent, file: file.to_owned(), part: None, reason });
    }

    /// The reason has to name the file, since it is also the warning.
    pub fn add(&mut self, agent: Option<PeerAgent>, file: &Path, reason: Message) {
        self.warn(reason.clone());
        self.add_expected(agent, file, reason);
    }

    pub fn add_part(&mut self, agent: Option<PeerAgent>, file: &Path, part: String, reason: Message) {
        self.all.push(Omission { agent, file: file.to_owned(), part: Some(part), reason });
    }

    pub fn add_setting(&mut self, unused: &UnusedSetting, paths: &Paths) {
        if !unused.is_for_lack_of_trust {
            let file = paths.display_with_tilde(&unused.file);
            self.warn(msg!("project-instructions-setting", file = file, value = &unused.value).because(&unused.reason));
        }
        self.add_part(Some(unused.agent), &unused.file, unused.value.clone(), unused.reason.clone());
    }

    pub fn add_without_room(&mut self, agent: Option<PeerAgent>, file: &Path, name: String) {
        self.names_without_room.push(name);
        self.add_expected(agent, file, msg!("project-instructions-no-room-for-it"));
    }

    pub fn warn(&mut self, warning: Message) {
        self.warnings.push(warning);
    }

    pub fn warnings(&self, max_bytes: usize) -> Vec<Message> {
        let mut warnings = self.warnings.clone();
        if !self.names_without_room.is_empty() {
            let files = format::truncated_list(self.names_without_room.iter().cloned(), MAX_NAMED_IN_WARNING);
            warnings.push(msg!("project-instructions-no-room", size = format::bytes(max_bytes as u64), files = files));
        }
        warnings
    }
}
