//! What users add to the program: agents, skills, commands, plugins and MCP servers. The layers below act on it.

pub mod agents;
mod arguments;
pub mod external;
pub mod foreign;
pub mod mcp;
mod native;
pub mod package;
pub mod plugins;
pub mod schema;
pub mod skills;

use std::sync::{Arc, Mutex};

use self::agents::Definitions;
use self::external::External;
use self::mcp::Servers;
use self::plugins::Plugin;
use self::skills::Skills;
use crate::config::servers::{Reader, ServerSpec};
use crate::config::shelves::{self, Found, Kind};
use crate::config::{HookSpec, Settings};
use crate::process::lock;
use crate::protocol::{Offer, Offers};
use crate::text::gist;

const HELP_BYTES: usize = 200;

pub struct Extensions {
    settings: Arc<Settings>,
    library: Mutex<Arc<Library>>,
    pub servers: Servers,
}

/// All that was in the files when they were last read.
pub struct Library {
    pub agents: Definitions,
    pub skills: Skills,
    pub plugins: Vec<Plugin>,
    pub servers: Vec<ServerSpec>,
    pub problems: Problems,
}

/// What could not be loaded, each beginning with its file.
#[derive(Default)]
pub struct Problems {
    /// Of skills and agents.
    pub files: Vec<String>,
    pub servers: Vec<String>,
    pub plugins: Vec<String>,
}

impl Problems {
    fn all(&self) -> Vec<String> {
        [&*self.files, &*self.servers, &*self.plugins].concat()
    }
}

impl Library {
    /// A project's win over the user's, those over plugins', and those over ours.
    pub fn load(settings: &Settings) -> Self {
        let (places, mut problems) = (&settings.places, Problems::default());
        let plugins = plugins::load(settings, &mut problems.plugins);
        let files = |kind: Kind| -> Vec<(Found, Option<&Plugin>)> {
            let project = if settings.trusted { shelves::in_project(places, kind) } else { Vec::new() };
            let brought = plugins
                .iter()
                .filter(|it| it.is_on)
                .flat_map(|it| it.files[kind as usize].iter().map(move |file| (file.clone(), Some(it))));
            project.into_iter().chain(shelves::of_user(places, kind)).map(|file| (file, None)).chain(brought).collect()
        };
        let agents = Definitions::load(files(Kind::Agent), places, &mut problems.files);
        let skills = Skills::load([files(Kind::Skill), files(Kind::Command)], places, &mut problems.files);

        let mut reader = Reader::new(places, Some(settings.environment()), &mut problems.servers);
        let project = if settings.trusted { reader.of_project() } else { Vec::new() };
        let brought = plugins.iter().filter(|plugin| plugin.is_on).flat_map(|plugin| plugin.servers.clone());
        let mut servers = Vec::<ServerSpec>::new();
        for server in settings.given_servers.iter().cloned().chain(project).chain(reader.of_user()).chain(brought) {
            if servers.iter().all(|other| other.name != server.name) {
                servers.push(server);
            }
        }
        servers.retain(|server| !reader.unwanted.contains(&server.name));
        Self { agents, skills, plugins, servers, problems }
    }

    pub fn hooks(&self) -> Vec<HookSpec> {
        self.plugins.iter().filter(|plugin| plugin.is_on).flat_map(|plugin| plugin.hooks.clone()).collect()
    }
}

impl Extensions {
    /// No server is started yet.
    pub fn load(settings: &Arc<Settings>, warnings: &mut Vec<String>) -> Self {
        const MOST_WARNINGS: usize = 5;
        let library = Library::load(settings);
        let problems: Vec<_> = library.problems.all();
        let more = (problems.len() > MOST_WARNINGS)
            .then(|| format!("{} more are in /skills, /mcp and /plugins", problems.len() - MOST_WARNINGS));
        warnings.extend(problems.into_iter().take(MOST_WARNINGS).chain(more));
        Self {
            servers: Servers::new(settings.clone()),
            settings: settings.clone(),
            library: Mutex::new(library.into()),
        }
    }

    pub fn library(&self) -> Arc<Library> {
        lock(&self.library).clone()
    }

    /// Starts the servers that are not running, and stops those that are no longer wanted.
    pub fn activate(&self) {
        self.servers.keep(&self.library().servers);
    }

    /// It blocks. [`Self::activate`] then brings the servers in line.
    pub fn reload(&self) {
        let library = Library::load(&self.settings).into();
        *lock(&self.library) = library;
    }

    /// Every tool of a server or a plugin, by name.
    pub fn tools(&self) -> Vec<Arc<External>> {
        let mut tools = self.servers.tools();
        tools.extend(
            self.library().plugins.iter().filter(|plugin| plugin.is_on).flat_map(|plugin| plugin.tools.clone()),
        );
        tools.sort_by(|a, b| a.spec.name.cmp(&b.spec.name));
        tools.dedup_by(|a, b| a.spec.name == b.spec.name);
        tools
    }

    pub fn offers(&self) -> Offers {
        let (mut offers, library) = (self.servers.offers(), self.library());
        let skills = library.skills.0.iter().filter(|skill| skill.is_for_the_user);
        let skills = skills.map(|it| Offer {
            name: it.name.clone(),
            argument: it.hint.clone(),
            help: gist(&it.description, HELP_BYTES),
        });
        offers.commands.splice(..0, skills);
        offers
    }
}
