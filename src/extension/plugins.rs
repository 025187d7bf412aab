//! Plugins: folders that bring tools, commands, skills, agents, hooks, servers and themes.
//! This module finds the plugins and describes them; `plugin_manifest` reads one.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::external::{ExternalTool, ExternalToolBackend};
use super::{native, skill_arguments};
use crate::config::claude_plugins::{self, PluginSwitch};
use crate::config::definition_files::{DefinitionFile, DefinitionKind};
use crate::config::mcp_servers::{McpServerConfig, PROJECT_SETTINGS_FILE};
use crate::config::{HookSpec, Settings, files, loose_field};
use crate::i18n::{Message, msg};
use crate::sorting::CompactSort;
use crate::text::front_matter::FrontMatterDocument;

/// One plugin and all that it brings.
#[derive(Default)]
pub struct Plugin {
    pub name: String,
    /// What earlier releases called a plugin of Claude Code's that has no manifest, which is usually its version.
    pub(super) former_name: Option<String>,
    pub version: String,
    pub description: String,
    /// The plugin's folder, or `None` for a built-in plugin.
    pub root: Option<PathBuf>,
    /// Where the plugin may store data, which outlives an update.
    pub(super) data_dir: PathBuf,
    pub is_enabled: bool,
    /// Whether our own settings say if it is on.
    pub(super) has_own_switch: bool,
    /// The files of its agents, skills and commands.
    pub(super) definition_files: Vec<(DefinitionKind, DefinitionFile)>,
    pub hooks: Vec<HookSpec>,
    pub servers: Vec<McpServerConfig>,
    pub tools: Vec<Arc<ExternalTool>>,
    /// What the plugin has that does not work here.
    pub warnings: Vec<Message>,
}

/// Loads the project's plugins, the user's, those that Claude Code has installed, and the built-in ones.
/// The first plugin with a name wins.
pub fn load(settings: &Settings, problems: &mut Vec<Message>) -> Vec<Plugin> {
    let paths = &settings.paths;
    let mut own_roots = Vec::new();
    // In the settings files, the user's choice comes before the project's.
    let mut settings_files = vec![files::read_value_or_null(&paths.user_settings_file())];
    if settings.project_trusted {
        own_roots.extend(plugin_folders_in(&paths.project_plugins_dir()));
        settings_files.push(files::read_value_or_null(&paths.workspace.join(PROJECT_SETTINGS_FILE)));
    }
    own_roots.extend(plugin_folders_in(&paths.user_plugins_dir()));

    let mut plugins = Vec::new();
    for root in own_roots {
        match Plugin::read(&root, paths, Some(settings.environment())) {
            Ok(plugin) => plugins.push(Plugin { is_enabled: true, ..plugin }),
            Err(error) => {
                problems.push(msg!("extension-plugin-left-out", path = paths.display_with_tilde(&root), cause = error));
            }
        }
    }
    plugins.extend(claude_code_plugins(settings, problems));
    plugins.extend(native::plugins());
    let mut names = HashSet::new();
    plugins.retain(|plugin| names.insert(plugin.name.clone()));

    for plugin in &mut plugins {
        let choice_for =
            |name: &String| settings_files.iter().find_map(|file| loose_field(file, "plugins")[name].as_bool());
        // Many plugins had the same former name, so it can keep one off but switches none on.
        let former_choice = plugin.former_name.as_ref().and_then(choice_for).filter(|is_on| !is_on);
        let choice = choice_for(&plugin.name).or(former_choice);
        plugin.is_enabled = choice.unwrap_or(plugin.is_enabled);
        plugin.has_own_switch = choice.is_some();
        if !plugin.is_enabled {
            continue;
        }
        if plugin.runs_programs() {
            // A plugin that needs the folder will report the failure itself when it cannot write there.
            let _ = files::create_private_folder(&plugin.data_dir);
        }
        for warning in &plugin.warnings {
            problems.push(msg!("extension-plugin-warning", name = &plugin.name, warning = warning));
        }
    }
    plugins
}

/// The subfolders that are not hidden, sorted by name.
fn plugin_folders_in(folder: &Path) -> Vec<PathBuf> {
    let Ok(entries) = std::fs::read_dir(folder) else { return Vec::new() };
    let visible = entries.flatten().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut roots: Vec<_> = visible.map(|entry| entry.path()).filter(|root| root.is_dir()).collect();
    roots.sort();
    roots
}

/// The plugins that Claude Code has installed for this folder. Those that are on come first, because two
/// marketplaces may each have one of the same name.
fn claude_code_plugins(settings: &Settings, problems: &mut Vec<Message>) -> Vec<Plugin> {
    let paths = &settings.paths;
    let mut plugins = Vec::new();
    for installed in claude_plugins::installed(paths) {
        let Some(root) = &installed.root else { continue };
        let choice = match installed.switch {
            PluginSwitch::On => Some(true),
            PluginSwitch::OnIfTrusted { .. } if settings.project_trusted => Some(true),
            PluginSwitch::Off(_) | PluginSwitch::OnIfTrusted { is_off_otherwise: true } => Some(false),
            PluginSwitch::Unset | PluginSwitch::OnIfTrusted { is_off_otherwise: false } => None,
        };
        match Plugin::read_installed(root, installed.name(), paths, Some(settings.environment())) {
            Ok(plugin) => plugins.push(Plugin { is_enabled: choice.unwrap_or(plugin.is_enabled), ..plugin }),
            Err(_) if choice == Some(false) => {}
            Err(error) => {
                problems.push(msg!("extension-plugin-left-out", path = paths.display_with_tilde(root), cause = error));
            }
        }
    }
    plugins.compact_sort_by_key(|plugin| !plugin.is_enabled);
    plugins
}

impl Plugin {
    pub fn built_in(name: &str, description: &str, tools: Vec<Arc<ExternalTool>>) -> Self {
        Self {
            name: name.to_owned(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            description: description.to_owned(),
            tools,
            ..Self::default()
        }
    }

    pub fn files(&self, kind: DefinitionKind) -> impl Iterator<Item = &DefinitionFile> {
        self.definition_files.iter().filter(move |(file_kind, _)| *file_kind == kind).map(|(_, file)| file)
    }

    /// The full name of one of the plugin's agents, skills or servers.
    pub fn qualified_name(&self, name: &str) -> String {
        format!("{}:{name}", self.name)
    }

    /// `short_name` under the plugin's name and under the one that earlier releases gave it, but not the `current` one.
    pub(super) fn former_names_of(&self, short_name: &str, current: &str) -> Vec<String> {
        let plugin_names = self.former_name.iter().chain([&self.name]);
        plugin_names.map(|plugin| format!("{plugin}:{short_name}")).filter(|name| name != current).collect()
    }

    /// The environment variables that the plugin's programs are given.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        let root = self.root.clone().unwrap_or_default().display().to_string();
        let data = self.data_dir.display().to_string();
        let mut variables = vec![
            ("PLUGIN_ROOT", root.clone()),
            ("CLAUDE_PLUGIN_ROOT", root.clone()),
            ("PLUGIN_DATA", data.clone()),
            ("CLAUDE_PLUGIN_DATA", data),
        ];
        let programs = Path::new(&root).join("bin");
        if let Some(path) = std::env::var_os("PATH")
            && programs.is_dir()
            && let Ok(path) = std::env::join_paths(std::env::split_paths(&path).chain([programs]))
        {
            variables.push(("PATH", path.to_string_lossy().into_owned()));
        }
        variables
    }

    /// Fills in `${PLUGIN_ROOT}` and the like.
    pub fn expand_variables(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for (name, value) in self.variables() {
            if name != "PATH" {
                text = text.replace(&format!("${{{name}}}"), &value);
            }
        }
        text
    }

    /// Counts what the plugin brings, as in "1 hook, 2 skills". The message is empty if it brings nothing.
    pub fn describe_contents(&self) -> Message {
        let tools = self.tools.len();
        let servers = self.servers.len();
        let hooks = self.hooks.len();
        let themes = self.count_themes();
        let agents = self.files(DefinitionKind::Agent).count();
        let skills = self.files(DefinitionKind::Skill).count();
        let commands = self.files(DefinitionKind::Command).count();
        let counts = [
            (tools, msg!("common-tools", count = tools)),
            (servers, msg!("common-servers", count = servers)),
            (hooks, msg!("common-hooks", count = hooks)),
            (themes, msg!("common-themes", count = themes)),
            (agents, msg!("common-agents", count = agents)),
            (skills, msg!("common-skills", count = skills)),
            (commands, msg!("common-commands", count = commands)),
        ];
        Message::list(counts.into_iter().filter(|(count, _)| *count > 0).map(|(_, label)| label))
    }

    /// A line for each command that the plugin would run or allow, so that the user can judge it.
    pub fn describe_commands(&self) -> Vec<Message> {
        let mut lines = Vec::new();
        for hook in &self.hooks {
            let command = format!("{} {}", hook.command, hook.arguments.as_deref().unwrap_or_default().join(" "));
            lines.push(msg!("extension-runs-hook", event = hook.event.name(), command = command));
        }
        for server in &self.servers {
            lines.push(msg!("extension-runs-server", name = &server.name, command = server.describe()));
        }
        for tool in &self.tools {
            if let ExternalToolBackend::Program { argv, .. } = &tool.backend {
                lines.push(msg!("extension-runs-tool", name = &tool.spec.name, command = argv.join(" ")));
            }
        }
        for (_, file) in &self.definition_files {
            lines.extend(describe_commands_in(file));
        }
        lines
    }

    fn runs_programs(&self) -> bool {
        self.root.is_some() && !(self.hooks.is_empty() && self.servers.is_empty() && self.tools.is_empty())
    }

    fn count_themes(&self) -> usize {
        let Some(root) = &self.root else { return 0 };
        let Ok(entries) = std::fs::read_dir(root.join("themes")) else { return 0 };
        entries.flatten().filter(|entry| entry.path().extension().is_some_and(|extension| extension == "toml")).count()
    }
}

/// A prompt can allow tools, add hooks and run inline commands.
fn describe_commands_in(file: &DefinitionFile) -> Vec<Message> {
    let text = file.read_text().unwrap_or_default();
    let document = FrontMatterDocument::parse(&text).unwrap_or_default();
    let mut lines = Vec::new();
    if let Ok(Some(rules)) = document.list("allowed-tools") {
        lines.push(msg!("extension-prompt-allows", name = &file.name, rules = rules.join(", ")));
    }
    if let Ok(hooks) = document.value("hooks")
        && !hooks.is_null()
    {
        lines.push(msg!("extension-prompt-hooks", name = &file.name, hooks = hooks.to_string()));
    }
    for command in skill_arguments::inline_commands(&text) {
        lines.push(msg!("extension-prompt-runs", name = &file.name, command = command));
    }
    lines
}
