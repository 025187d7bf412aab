//! Trust in a project's own settings. It is stored outside the project and tied to their content.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};

use super::definition_files::{self, DefinitionFile, DefinitionKind};
use super::environment::referenced_variables;
use super::instruction_settings;
use super::mcp_servers::{self, McpServerConfig, McpTransportConfig};
use super::peer_settings::{self, ClaudeSettings};
use super::schema::same_key;
use super::{Environment, HookSpec, Paths, RulesAndHooks, as_list, claude_plugins, files, hook_switch, loose_field};
use crate::i18n::{Message, msg};
use crate::protocol::RuleKind;
use crate::text::format;
use crate::text::front_matter::FrontMatterDocument;

const FORMAT_VERSION: u32 = 1;
/// A project's files are read before it is trusted, so the work that they can cause is limited.
const MAX_PLUGIN_FILES: usize = 50_000;
const MAX_HASHED_BYTES: u64 = 512 << 20;
const MAX_LISTED_FILES: usize = 8;
const HIDDEN: &str = "(hidden)";
/// A definition or a plugin's file with one of these in it can run or allow commands.
const COMMAND_MARKERS: [&str; 5] = ["hooks:", "allowed-tools:", "!`", "!{", "\"command\""];

/// The settings that a project would bring, for the user to review, and a digest of their content.
#[derive(Default)]
pub struct ProjectTrustRequest {
    /// The name of each file or group of files, with a line for every setting in it. API keys are not shown.
    pub files: Vec<(Message, Vec<Message>)>,
    digest: blake3::Hasher,
    /// The servers that are not shown, because they are switched off. An answer does not cover their coming on.
    rejected_servers: Vec<String>,
    bytes_read: u64,
    /// Set if some content was not hashed, in which case no earlier answer can be known to cover it.
    is_too_large: bool,
}

impl ProjectTrustRequest {
    pub(super) fn add_file(&mut self, name: &'static str, text: &str, parsed: Option<&Value>) {
        self.hash_text(text);
        let mut lines = Vec::new();
        match parsed {
            Some(settings) => list_settings("", settings, &mut lines),
            None => lines.push(msg!("config-trust-invalid-json")),
        }
        self.files.push((name.into(), lines));
    }

    /// Adds a file of which only the rules and hooks are read, so that other changes to it do not ask again.
    pub(super) fn add_rules_and_hooks(&mut self, name: &str, rules_and_hooks: &RulesAndHooks) {
        let mut lines = Vec::new();
        // Stored answers depend on the hashed text, so it must not follow a change to the wording that is shown.
        for hook in &rules_and_hooks.hooks {
            let command = command_line(hook);
            self.hash_text(&format!("at {} runs {command}", hook.event.name()));
            lines.push(msg!("config-trust-hook", event = hook.event.name(), command = command));
        }
        for rule in rules_and_hooks.rules.iter().filter(|rule| rule.kind == RuleKind::Allow) {
            self.hash_text(&format!("allows {}", rule.text));
            lines.push(msg!("config-trust-allow-rule", rule = &rule.text));
        }
        self.files.push((name.into(), lines));
    }

    /// A project may switch the user's hooks on, or switch off those that guard calls.
    pub(super) fn add_hook_switches(&mut self, files: &[ClaudeSettings]) {
        let mut are_off = false;
        for file in files {
            let Some(value) = file.field(hook_switch::KEY).as_bool() else { continue };
            if file.is_projects && value != are_off {
                self.add_lines(&file.name, vec![format!("{} = {value}", hook_switch::KEY)]);
            }
            are_off = value;
        }
    }

    /// A project's rules for opencode can make exceptions to the user's own. Without those they only restrict.
    pub(super) fn add_opencode_exceptions(&mut self, paths: &Paths) {
        let rule_lines = |path: &PathBuf| -> Vec<String> {
            let root = files::read_value_or_null(path);
            let sections = peer_settings::opencode_rule_sections(&root);
            sections.iter().map(|(key, section)| format!("{key} = {section}")).collect()
        };
        let mut user_lines = peer_settings::opencode_user_files(paths).into_iter().flat_map(|path| rule_lines(&path));
        if !user_lines.any(|line| ["deny", "ask", "false"].iter().any(|word| line.to_lowercase().contains(word))) {
            return;
        }
        for path in peer_settings::opencode_project_files(&peer_settings::project_folders(paths)) {
            let lines = rule_lines(&path);
            if lines.iter().any(|line| ["allow", "ask", "true"].iter().any(|word| line.to_lowercase().contains(word))) {
                self.add_lines(&path.strip_prefix(&paths.workspace).unwrap_or(&path).to_string_lossy(), lines);
            }
        }
    }

    /// Adds settings that are hashed just as they are shown.
    fn add_lines(&mut self, file: &str, lines: Vec<String>) {
        for line in &lines {
            self.hash_text(line);
        }
        let name = Message::from(file);
        let lines = lines.into_iter().map(Message::from);
        match self.files.iter_mut().find(|(listed, _)| *listed == name) {
            Some((_, listed)) => listed.extend(lines),
            None => self.files.push((name, lines.collect())),
        }
    }

    pub(super) fn add_scripts(&mut self, scripts: &[PathBuf]) {
        for script in scripts {
            self.hash_file(script);
        }
    }

    pub(super) fn add_definitions_and_plugins(&mut self, paths: &Paths) {
        for kind in DefinitionKind::ALL {
            let found = definition_files::find_in_project(paths, kind);
            if kind == DefinitionKind::Agent {
                for file in &found {
                    self.add_scripts(&agent_hook_scripts(file, paths));
                }
            }
            self.add_file_group(kind.plural_label(), found.into_iter().map(|file| file.path).collect(), paths);
        }
        self.add_plugin_files(paths);
        self.add_plugin_switches(claude_plugins::needing_trust(paths));
    }

    fn add_plugin_files(&mut self, paths: &Paths) {
        let folder = paths.project_plugins_dir();
        // Even a walk of nothing makes a dozen system calls, at every start.
        if !folder.exists() {
            return;
        }
        let walk = ignore::WalkBuilder::new(folder).standard_filters(false).follow_links(true).build();
        let mut plugin_files: Vec<_> = walk.take(MAX_PLUGIN_FILES).flatten().map(ignore::DirEntry::into_path).collect();
        self.is_too_large |= plugin_files.len() == MAX_PLUGIN_FILES;
        plugin_files.retain(|path| path.is_file());
        self.add_file_group(msg!("config-plugins"), plugin_files, paths);
    }

    /// Adds the plugins of the user's that the project's Claude Code settings switch on.
    fn add_plugin_switches(&mut self, ids: Vec<String>) {
        let mut lines = Vec::new();
        for id in ids {
            self.hash_text(&format!("enabledPlugins.{id}"));
            lines.push(msg!("config-trust-enables-plugin", name = id));
        }
        if !lines.is_empty() {
            self.files.push((msg!("config-plugin-switches"), lines));
        }
    }

    fn add_file_group(&mut self, title: Message, mut group: Vec<PathBuf>, paths: &Paths) {
        // Files in our own home are the user's, even if the workspace contains them.
        if group.first().is_none_or(|path| path.starts_with(&paths.data_home)) {
            return;
        }
        group.sort();
        let relative = |path: &PathBuf| path.strip_prefix(&paths.workspace).unwrap_or(path).display().to_string();
        let names: Vec<_> = group.iter().map(relative).collect();
        for name in &names {
            self.hash_text(name);
        }
        let mut lines = vec![format::truncated_list(names.iter().cloned(), MAX_LISTED_FILES)];
        for (path, name) in group.iter().zip(&names) {
            let content = self.hash_file(path);
            let runs_commands =
                COMMAND_MARKERS.iter().any(|marker| memchr::memmem::find(&content, marker.as_bytes()).is_some());
            if runs_commands && lines.len() <= MAX_LISTED_FILES {
                lines.push(msg!("config-trust-runs-commands", file = name));
            }
        }
        self.files.push((title, lines));
    }

    pub(super) fn add_mcp_servers(&mut self, paths: &Paths, claude_settings: &[ClaudeSettings]) {
        for name in mcp_servers::PROJECT_FILES {
            let servers = mcp_servers::McpConfigReader::new(paths, None, &mut Vec::new()).read_project_file(name);
            self.add_scripts(&mcp_servers::server_scripts(&servers, paths));
            // Our own settings file has been added whole already.
            if servers.is_empty() || name == mcp_servers::PROJECT_SETTINGS_FILE {
                continue;
            }
            let path = paths.workspace.join(name);
            match files::read_text(&path) {
                Ok(text) => self.hash_text(&text.unwrap_or_default()),
                Err(_) => self.add_scripts(&[path]),
            }
            let mut lines = Vec::new();
            for server in &servers {
                if claude_settings.iter().any(|file| rejects(file, server)) {
                    self.rejected_servers.push(format!("{name}:{}", server.name));
                } else {
                    lines.push(describe_server(server));
                }
            }
            if !lines.is_empty() {
                self.files.push((name.into(), lines));
            }
        }
    }

    pub(super) fn add_instruction_settings(&mut self, paths: &Paths) {
        for setting in instruction_settings::needing_trust(paths) {
            let values = setting.values.join(", ");
            self.hash_text(&values);
            let line = msg!("project-trust-instructions", files = values);
            let name = Message::from(setting.file.strip_prefix(&paths.workspace).unwrap_or(&setting.file).display());
            match self.files.iter_mut().find(|(listed, _)| *listed == name) {
                Some((_, lines)) => lines.push(line),
                None => self.files.push((name, vec![line])),
            }
        }
        let appended = Vec::from_iter(instruction_settings::pi_appended_file(paths));
        self.add_file_group(msg!("project-trust-appended-prompt"), appended, paths);
    }

    /// Adds a file of variables. Only addresses and the values of the `public` variables are shown.
    pub(super) fn add_variables(&mut self, name: &'static str, variables: &Environment, public: &[&str]) {
        let mut lines = Vec::new();
        for (variable, value) in variables.iter() {
            self.hash_text(variable);
            self.hash_text(value);
            let is_shown = public.contains(&variable) || value.starts_with("http");
            lines.push(format!("{variable} = {}", if is_shown { value } else { HIDDEN }).into());
        }
        if !lines.is_empty() {
            self.files.push((name.into(), lines));
        }
    }

    pub fn file_names(&self) -> Message {
        match &self.files[..] {
            [] => Message::default(),
            [(only, _)] => only.clone(),
            [others @ .., (last, _)] => {
                let others = Message::join(others.iter().map(|(name, _)| name), msg!("config-comma-separator"));
                Message::join([others, last.clone()], msg!("config-and-separator"))
            }
        }
    }

    /// Whether the user has trusted exactly this content before.
    pub fn is_trusted(&self, paths: &Paths) -> bool {
        let stored = files::read_text(&record_path(paths)).ok().flatten();
        let record = stored.and_then(|text| serde_json::from_str::<Value>(&text).ok());
        // An answer that was given with every server shown covers fewer of them too.
        let digests = [self.digest(), self.digest.finalize().to_string()];
        !self.is_too_large && record.is_some_and(|record| digests.iter().any(|digest| record["digest"] == *digest))
    }

    pub fn remember_trust(&self, paths: &Paths) -> Result<()> {
        let folder = paths.workspace.to_string_lossy();
        let record = json!({"version": FORMAT_VERSION, "folder": folder, "digest": self.digest()});
        files::write_private_atomically(&record_path(paths), format!("{record}\n").as_bytes())
    }

    /// Adds a file's content to the digest, as far as the limit allows, and returns that content.
    fn hash_file(&mut self, path: &Path) -> Vec<u8> {
        let mut content = Vec::new();
        let allowance = MAX_HASHED_BYTES.saturating_sub(self.bytes_read);
        // Opening a pipe would hang. An error does not matter, since a file that cannot be read cannot be run either.
        if path.is_file() {
            let _ = std::fs::File::open(path).and_then(|file| file.take(allowance).read_to_end(&mut content));
        }
        self.bytes_read += content.len() as u64;
        self.is_too_large |= self.bytes_read >= MAX_HASHED_BYTES;
        self.digest.update(blake3::hash(&content).as_bytes());
        content
    }

    fn hash_text(&mut self, text: &str) {
        self.digest.update(blake3::hash(text.as_bytes()).as_bytes());
    }

    fn digest(&self) -> String {
        let mut digest = self.digest.clone();
        for server in &self.rejected_servers {
            digest.update(blake3::hash(server.as_bytes()).as_bytes());
        }
        digest.finalize().to_string()
    }
}

/// Whether the file switches the server off by its name.
fn rejects(file: &ClaudeSettings, server: &McpServerConfig) -> bool {
    let is_its_name = |entry: &Value| *entry == server.name || *loose_field(entry, "serverName") == server.name;
    let lists = |key: &str| as_list(file.field(key)).iter().any(is_its_name);
    lists("deniedMcpServers") || (server.source_file.ends_with(".mcp.json") && lists("disabledMcpjsonServers"))
}

/// For a folder that has moved. The answer still holds only for the content that it was given for.
pub fn move_record(old: &Paths, new: &Paths) {
    // Most folders have no record, and without one the user is asked.
    let _ = std::fs::rename(record_path(old), record_path(new));
}

/// Each folder has its own record, so that instances in different folders never compete for a file.
fn record_path(paths: &Paths) -> PathBuf {
    paths.data_home.join("trust").join(format!("{}.json", paths.workspace_key()))
}

/// The project's files that the hooks in an agent's front matter name.
fn agent_hook_scripts(file: &DefinitionFile, paths: &Paths) -> Vec<PathBuf> {
    let document = file.read_text().and_then(|text| FrontMatterDocument::parse(&text)).unwrap_or_default();
    let mut parsed = RulesAndHooks::default();
    parsed.add_from_file("", &json!({"hooks": document.value("hooks").unwrap_or_default()}), true, &mut Vec::new());
    parsed.hook_scripts(paths)
}

fn command_line(hook: &HookSpec) -> String {
    let mut line = hook.command.clone();
    for argument in hook.arguments.iter().flatten() {
        line.extend([" ", argument]);
    }
    line
}

/// A variable's or a header's value is shown only if it refers to a variable, since it could otherwise be a key.
fn describe_server(server: &McpServerConfig) -> Message {
    let (McpTransportConfig::Stdio { env: pairs, .. } | McpTransportConfig::Http { headers: pairs, .. }) =
        &server.transport;
    let mut parts = vec![msg!("config-trust-server", name = &server.name, target = server.describe())];
    for (name, value) in pairs {
        let shown = if value.contains('$') { value } else { HIDDEN };
        parts.push(msg!("config-trust-server-value", name = name, value = shown));
    }
    Message::list(parts)
}

/// Adds a line of the form `a.b = value` for every setting under `path`.
fn list_settings(path: &str, value: &Value, lines: &mut Vec<Message>) {
    match value {
        Value::Object(section) => {
            for (key, value) in section {
                list_settings(format!("{path}.{key}").trim_start_matches('.'), value, lines);
            }
        }
        Value::Array(items)
            if path.starts_with("hooks") || path.starts_with("permissions") || path == "diagnostics" =>
        {
            for item in items {
                list_settings(path, item, lines);
            }
        }
        Value::Null => {}
        _ if is_secret(path, value) => lines.push(format!("{path} = {HIDDEN}").into()),
        _ => lines.push(format!("{path} = {value}").into()),
    }
}

/// A key that refers to a variable is not secret: the user has to know which variable would be sent away.
fn is_secret(path: &str, value: &Value) -> bool {
    let holds_key =
        same_key("apiKey", path.rsplit('.').next().unwrap_or(path)) || path.to_lowercase().contains(".headers.");
    let refers_to_variable = value.as_str().is_some_and(|text| referenced_variables(text).next().is_some());
    holds_key && !refers_to_variable
}
