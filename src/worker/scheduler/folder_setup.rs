//! What a job runs with: the settings and the trust of its own folder, and nothing of the folder that fires it.

use std::sync::Arc;

use anyhow::{Result, ensure};

use crate::agent::{Audience, SharedServices};
use crate::config::{CliOverrides, Environment, Paths, Settings, SettingsSources};
use crate::i18n::{Message, msg};
use crate::schedule::folders;

/// The instance that fires the jobs.
#[derive(Clone)]
pub struct SchedulerHost {
    pub settings: Arc<Settings>,
    /// What the jobs of the instance's own folder run with, or why they cannot.
    pub services: Result<SharedServices, Message>,
    pub audience: Audience,
}

#[derive(Clone)]
pub enum FolderSetup {
    /// The instance's own folder, whose servers and index a run shares with the open session.
    Own(Box<SharedServices>),
    /// Another folder, as it would be if the program were started there with no flags and nobody to ask.
    Other { settings: Arc<Settings>, warnings: Vec<Message> },
}

impl SchedulerHost {
    /// The error says why no prompt can run in that folder now.
    pub(super) fn setup_for(&self, folder: &Paths) -> Result<FolderSetup> {
        ensure!(!folders::is_gone(folder), msg!("schedule-folder-gone"));
        if folder.workspace == self.settings.paths.workspace {
            return Ok(FolderSetup::Own(Box::new(self.services.clone()?)));
        }
        // The host's own environment will not do, since it includes that folder's `.env`.
        let mut sources = SettingsSources::read(folder.clone(), Environment::from_process());
        let mut warnings = Vec::new();
        match sources.trust_request() {
            Some(request) if request.is_trusted(folder) => sources.trust_project(),
            Some(request) => warnings.push(msg!("schedule-folder-not-trusted", files = request.file_names())),
            None => {}
        }
        let mut settings = Settings::resolve(sources, CliOverrides::default())?;
        warnings.append(&mut settings.warnings);
        Ok(FolderSetup::Other { settings: Arc::new(settings), warnings })
    }

    /// Whether this is a screen that was started on the demo model, which spends nothing.
    pub(super) fn is_demo(&self) -> bool {
        self.audience == Audience::Person && self.settings.model_is_from_cli && self.settings.default_model().is_demo()
    }
}

impl FolderSetup {
    pub fn settings(&self) -> &Arc<Settings> {
        match self {
            Self::Own(services) => &services.settings,
            Self::Other { settings, .. } => settings,
        }
    }
}
