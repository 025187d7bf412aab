//! What users add to the program: agents, skills, commands, plugins and MCP servers.
//! This module finds and loads them, and runs the servers. The tools and the agent put them to use.

mod agent_formats;
pub mod agents;
mod call_log;
pub mod external;
mod gemini_commands;
mod listing;
pub mod marketplace;
pub mod mcp;
mod native;
pub mod package;
pub mod peer_items;
mod plugin_manifest;
pub mod plugins;
mod records;
pub mod restrictions;
pub mod schema;
mod servers;
mod skill_arguments;
pub mod skills;
mod switches;
pub mod unsupported;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use self::agents::AgentDefinitions;
use self::external::ExternalTool;
use self::mcp::McpServerManager;
use self::plugins::Plugin;
use self::skills::Skills;
use self::switches::Switches;
use crate::config::definition_files::{self, DefinitionFile, DefinitionKind};
use crate::config::mcp_servers::McpServerConfig;
use crate::config::{HookSpec, Settings};
use crate::i18n::{Message, msg};
use crate::policy;
use crate::process::lock;
use crate::protocol::{Completion, Completions, PeerItem};
use crate::sorting::CompactSort;
use crate::text::markdown_preview;

const HELP_BYTES: usize = 200;
const MAX_STARTUP_WARNINGS: usize = 5;
/// Fewer files than this are read in about the time that a thread takes to start.
const MIN_FILES_FOR_A_THREAD: usize = 24;

/// The loaded extensions and the running MCP servers.
pub struct Extensions {
    settings: Arc<Settings>,
    catalog: Mutex<Arc<ExtensionCatalog>>,
    pub servers: McpServerManager,
}

/// All that was in the extensions' files when they were last read.
pub struct ExtensionCatalog {
    pub agents: AgentDefinitions,
    pub skills: Skills,
    pub plugins: Vec<Plugin>,
    pub servers: Vec<McpServerConfig>,
    pub problems: ExtensionLoadErrors,
    /// Each server of another agent's, in use or not.
    peer_servers: Vec<PeerItem>,
}

/// What could not be loaded. Each message begins with the file or the plugin that it is about.
#[derive(Default)]
pub struct ExtensionLoadErrors {
    /// The errors in the files of skills, commands and agents.
    pub files: Vec<Message>,
    pub servers: Vec<Message>,
    pub plugins: Vec<Message>,
    /// Why each file of a skill, a command or an agent is not in use, including reasons that are not worth a warning.
    pub left_out: Vec<(PathBuf, Message)>,
    /// The parts of loaded files that have no effect here. They are shown only on request.
    pub remarks: Vec<(PathBuf, Message)>,
    /// The skills and commands that were found, and that another agent has switched off.
    switched_off_skills: Vec<PeerItem>,
    /// Those of `servers` that are about a whole file, each with its path.
    damaged_server_files: Vec<(PathBuf, Message)>,
}

impl ExtensionLoadErrors {
    /// One file may hold both servers and rules. If it is damaged, the gate's warning says so, and says more.
    fn startup_warnings(&self, settings: &Settings) -> Vec<Message> {
        let mut warnings = [self.files.as_slice(), &self.servers, &self.plugins].concat();
        for (path, warning) in &self.damaged_server_files {
            if policy::peer_items(settings).iter().any(|rule| rule.file == *path) {
                warnings.retain(|other| other != warning);
            }
        }
        warnings
    }

    fn why_skill_is_off(&self, name: &str) -> Option<Message> {
        let is_named = |item: &&PeerItem| item.label.to_string().eq_ignore_ascii_case(name);
        self.switched_off_skills.iter().find(is_named)?.unused_because.clone()
    }
}

impl ExtensionCatalog {
    /// Where names clash, a project's extensions win over the user's, those over plugins', and those over ours.
    pub fn load(settings: &Settings) -> Self {
        let paths = &settings.paths;
        let mut problems = ExtensionLoadErrors::default();
        let plugins = plugins::load(settings, &mut problems.plugins);
        let files = |kind| find_definition_files(kind, settings, &plugins);
        let gemini = &settings.gemini_settings;
        let mut agent_files = files(DefinitionKind::Agent);
        let mut agents = AgentDefinitions(Vec::new());
        let mut skill_files = Default::default();
        run_both(
            agent_files.len(),
            &mut || agents = AgentDefinitions::load(std::mem::take(&mut agent_files), paths, gemini, &mut problems),
            &mut || skill_files = [files(DefinitionKind::Skill), files(DefinitionKind::Command)],
        );
        let mut skills = Skills::load(skill_files, paths, gemini, &mut problems);
        let switches = Switches::read(settings, &mut problems.servers);
        let mut switched_off = switches.apply_to_skills(&mut skills, &mut problems.files);
        problems.switched_off_skills.append(&mut switched_off);
        // This comes after all that removes or hides skills, since an agent must not be given one of those.
        agents.resolve_skills(&skills, paths, &mut problems);
        let mut peer_servers = Vec::new();
        let servers = servers::find(settings, &plugins, &switches, &mut problems, &mut peer_servers);
        Self { agents, skills, plugins, servers, problems, peer_servers }
    }

    /// Why there is no skill of this name, if that is because something has switched it off.
    pub fn why_skill_is_off(&self, name: &str) -> Option<Message> {
        self.problems.why_skill_is_off(name).or_else(|| {
            let (plugin_name, _) = name.split_once(':')?;
            let plugin = self.plugins.iter().find(|plugin| !plugin.is_enabled && plugin.name == plugin_name)?;
            Some(msg!("extension-skill-plugin-off", name = &plugin.name))
        })
    }

    /// Where a server is declared, for people: a file, or the plugin that brings it.
    pub fn server_source(&self, server: &McpServerConfig) -> Message {
        match self.plugins.iter().find(|plugin| plugin.servers.contains(server)) {
            Some(plugin) => msg!("extension-plugin-named", name = &plugin.name),
            None => Message::from(&server.source_file),
        }
    }

    pub fn hooks(&self) -> Vec<HookSpec> {
        enabled(&self.plugins).flat_map(|plugin| plugin.hooks.clone()).collect()
    }
}

/// Runs both, `first` on another thread if it has enough files to read.
fn run_both(file_count: usize, first: &mut (dyn FnMut() + Send), second: &mut dyn FnMut()) {
    let on_thread = &mut *first;
    let has_thread = std::thread::scope(|scope| {
        let has_thread =
            file_count >= MIN_FILES_FOR_A_THREAD && std::thread::Builder::new().spawn_scoped(scope, on_thread).is_ok();
        second();
        has_thread
    });
    if !has_thread {
        first();
    }
}

fn enabled(plugins: &[Plugin]) -> impl Iterator<Item = &Plugin> {
    plugins.iter().filter(|plugin| plugin.is_enabled)
}

/// Lists the files in order of precedence, each with the plugin that it belongs to.
fn find_definition_files<'a>(
    kind: DefinitionKind,
    settings: &Settings,
    plugins: &'a [Plugin],
) -> Vec<(DefinitionFile, Option<&'a Plugin>)> {
    let mut own_files = Vec::new();
    if settings.project_trusted {
        own_files.extend(definition_files::find_in_project(&settings.paths, kind));
    }
    own_files.extend(definition_files::find_for_user(&settings.paths, kind));
    let mut files: Vec<_> = own_files.into_iter().map(|file| (file, None)).collect();
    for plugin in enabled(plugins) {
        files.extend(plugin.files(kind).map(|file| (file.clone(), Some(plugin))));
    }
    files
}

impl Extensions {
    /// Reads the files, but starts no server.
    pub fn load(settings: &Arc<Settings>, warnings: &mut Vec<Message>) -> Self {
        let catalog = ExtensionCatalog::load(settings);
        let mut problems = catalog.problems.startup_warnings(settings).into_iter();
        warnings.extend(problems.by_ref().take(MAX_STARTUP_WARNINGS));
        let remaining = problems.count();
        if remaining > 0 {
            warnings.push(msg!("extension-more-problems", count = remaining));
        }
        Self {
            servers: McpServerManager::new(settings.clone()),
            settings: settings.clone(),
            catalog: Mutex::new(catalog.into()),
        }
    }

    pub fn catalog(&self) -> Arc<ExtensionCatalog> {
        lock(&self.catalog).clone()
    }

    /// Starts the servers that are not running, and stops those that are no longer configured.
    pub fn sync_servers(&self) {
        self.servers.reconcile(&self.catalog().servers);
    }

    /// Reads the files again, which blocks. Call [`Self::sync_servers`] afterwards.
    pub fn reload(&self) {
        let catalog = ExtensionCatalog::load(&self.settings).into();
        *lock(&self.catalog) = catalog;
    }

    /// Every tool of a server or a plugin, sorted by name.
    pub fn tools(&self) -> Vec<Arc<ExternalTool>> {
        let mut tools = self.servers.tools();
        tools.extend(enabled(&self.catalog().plugins).flat_map(|plugin| plugin.tools.clone()));
        tools.compact_sort_by(|a, b| a.spec.name.cmp(&b.spec.name));
        tools.dedup_by(|a, b| a.spec.name == b.spec.name);
        tools
    }

    /// What the input box can complete: skills, and the servers' prompts and resources.
    pub fn completions(&self) -> Completions {
        let mut completions = self.servers.completions();
        let catalog = self.catalog();
        let skills = catalog.skills.0.iter().filter(|skill| skill.is_user_invocable).map(|skill| Completion {
            name: skill.name.clone(),
            argument: skill.argument_hint.clone(),
            help: describe(&skill.name, markdown_preview(&skill.description, HELP_BYTES), skill.path.is_none()),
            former_names: skill.former_names.clone(),
        });
        completions.commands.splice(..0, skills);
        completions
    }
}

/// The description of a skill, an agent or a plugin, for people. Only that of a built-in one is translated.
pub fn describe(name: &str, description: String, is_built_in: bool) -> Message {
    if is_built_in {
        msg!("extension-built-in-description", name = name, description = description)
    } else {
        Message::verbatim(description)
    }
}
