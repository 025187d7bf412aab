//! Reads the definitions of MCP servers from our settings, from `.mcp.json` and from other agents' settings.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use serde_json::Value;

use super::peer_settings::{main_checkout, opencode_added_files, project_folders};
use super::schema::loose_field;
use super::{Environment, Paths, as_list, files, gemini};
use crate::i18n::{Message, msg};
use crate::protocol::ToolAccess;

const DEFAULT_TIMEOUT_SECONDS: f64 = 120.0;
/// Claude Code calls a plugin's server `plugin:PLUGIN:SERVER`, where we say `PLUGIN:SERVER`. Both names find it.
pub const PLUGIN_SERVER_PREFIX: &str = "plugin:";
pub const PROJECT_SETTINGS_FILE: &str = "deepthink.config.json";
/// The first file to define a name wins, and a project's files come before the user's.
pub const PROJECT_FILES: [&str; 9] = [
    PROJECT_SETTINGS_FILE,
    ".mcp.json",
    ".codex/config.toml",
    ".pi/mcp.json",
    "opencode.json",
    "opencode.jsonc",
    ".opencode/opencode.json",
    ".opencode/opencode.jsonc",
    gemini::PROJECT_SETTINGS,
];
const OPENCODE_USER_FILE: &str = "~/.config/opencode/opencode.json";
const USER_FILES: [&str; 6] = [
    "~/.claude.json",
    "~/.codex/config.toml",
    "~/.pi/agent/mcp.json",
    OPENCODE_USER_FILE,
    "~/.config/opencode/opencode.jsonc",
    gemini::USER_SETTINGS,
];

/// One MCP server's definition.
#[derive(Clone, Debug, PartialEq)]
pub struct McpServerConfig {
    pub name: String,
    /// The start of the name of each of the server's tools.
    pub tool_prefix: String,
    pub source_file: String,
    pub transport: McpTransportConfig,
    pub access: ToolAccess,
    /// How long a call may go without showing progress.
    pub timeout: Duration,
    /// If this is empty, every tool is enabled.
    pub enabled_tools: Vec<String>,
    pub disabled_tools: Vec<String>,
}

/// How an MCP server is reached.
#[derive(Clone, Debug, PartialEq)]
pub enum McpTransportConfig {
    Stdio { command: Vec<String>, env: Vec<(String, String)>, cwd: Option<String> },
    Http { url: String, headers: Vec<(String, String)>, client_id: Option<String> },
}

impl McpServerConfig {
    pub fn is_named(&self, name: &str) -> bool {
        self.name == name || name.strip_prefix(PLUGIN_SERVER_PREFIX) == Some(&self.name)
    }

    pub fn is_tool_enabled(&self, tool: &str) -> bool {
        let lists = |names: &[String]| names.iter().any(|name| name == tool);
        (self.enabled_tools.is_empty() || lists(&self.enabled_tools)) && !lists(&self.disabled_tools)
    }

    /// The command or the address, without the variables, headers and query, which may hold keys.
    pub fn describe(&self) -> String {
        match &self.transport {
            McpTransportConfig::Stdio { command, .. } => command.join(" "),
            McpTransportConfig::Http { url, .. } => url.split('?').next().unwrap_or_default().to_owned(),
        }
    }
}

/// Reads server definitions file by file, and warns of those that cannot be used.
pub struct McpConfigReader<'a> {
    pub paths: &'a Paths,
    /// With `None`, variables are left as they are written.
    pub environment: Option<&'a Environment>,
    pub warnings: &'a mut Vec<Message>,
    /// Names whose first entry is switched off, so that no later one takes its place.
    disabled_names: Vec<String>,
    /// The servers that are switched off for this folder in Claude Code, whichever file defines them.
    pub disabled_in_claude_code: Vec<String>,
    pub left_out: Vec<LeftOutServer>,
    /// Each file that could not be parsed, with its warning.
    pub damaged_files: Vec<(PathBuf, Message)>,
}

/// An entry that is switched off in its own file, or cannot be used.
pub struct LeftOutServer {
    pub name: String,
    pub file: String,
    pub why: Message,
}

impl<'a> McpConfigReader<'a> {
    pub fn new(paths: &'a Paths, environment: Option<&'a Environment>, warnings: &'a mut Vec<Message>) -> Self {
        Self {
            paths,
            environment,
            warnings,
            disabled_names: Vec::new(),
            disabled_in_claude_code: Vec::new(),
            left_out: Vec::new(),
            damaged_files: Vec::new(),
        }
    }

    pub fn read_project_servers(&mut self) -> Vec<McpServerConfig> {
        PROJECT_FILES.iter().flat_map(|name| self.read_project_file(name)).collect()
    }

    pub fn read_project_file(&mut self, name: &str) -> Vec<McpServerConfig> {
        let path = self.paths.workspace.join(name);
        // When the workspace is the home folder, the project's file is the user's.
        let is_users = USER_FILES.iter().any(|user_file| self.paths.peer_path(user_file) == path);
        if is_users { Vec::new() } else { self.read_file(&path) }
    }

    pub fn read_user_servers(&mut self) -> Vec<McpServerConfig> {
        let mut servers = self.read_file(&self.paths.user_settings_file());
        for name in USER_FILES {
            if name == OPENCODE_USER_FILE {
                for path in opencode_added_files(self.paths).iter().rev() {
                    servers.extend(self.read_file(path));
                }
            }
            servers.extend(self.read_file(&self.paths.peer_path(name)));
        }
        servers
    }

    pub fn read_file(&mut self, path: &Path) -> Vec<McpServerConfig> {
        let file = self.paths.display_with_tilde(path);
        let (text, root) = match files::read_json_or_toml(path) {
            Ok(Some(content)) => content,
            Ok(None) => return Vec::new(),
            Err(error) => {
                let warning = Message::verbatim(file).because(error);
                self.warnings.push(warning.clone());
                self.damaged_files.push((path.to_owned(), warning));
                return Vec::new();
            }
        };
        if gemini::is_settings_file(path) {
            let (section, off) = gemini::servers(&root, self.paths, self.environment);
            let servers = self.parse_section(&section, &file, &text);
            for (name, why) in off {
                if let Some(server) = self.left_out.iter_mut().rfind(|server| server.name == name) {
                    server.why = why;
                }
            }
            return servers;
        }
        // Claude Code keeps each project's servers in the user's file.
        let claude_project = &root["projects"][&*self.paths.workspace.to_string_lossy()];
        if root["projects"].is_object() {
            // In a subfolder, it files the switches under the repository's root, and in a worktree under the main one.
            let folders = project_folders(self.paths);
            let checkout = main_checkout(folders[0]);
            for folder in folders.iter().copied().chain(checkout.as_deref()) {
                let project = &root["projects"][&*folder.to_string_lossy()];
                for key in ["disabledMcpServers", "disabledMcpjsonServers"] {
                    self.disabled_in_claude_code.extend(string_list(&project[key]));
                }
            }
        }
        let mut sections = vec![loose_field(claude_project, "mcpServers"), loose_field(&root, "mcpServers")];
        let opencode = loose_field(&root, "mcp");
        if opencode.is_object() {
            sections.push(servers_or_whole(opencode));
        }
        if path.to_string_lossy().ends_with("mcp.json") && sections.iter().all(|section| section.is_null()) {
            sections.push(servers_or_whole(&root));
        }
        sections.into_iter().flat_map(|section| self.parse_section(section, &file, &text)).collect()
    }

    /// Parses an object of servers by name. `text` is the whole file, in which a warning's line number is looked up.
    pub fn parse_section(&mut self, section: &Value, file: &str, text: &str) -> Vec<McpServerConfig> {
        let Some(entries) = section.as_object() else {
            if !section.is_null() {
                self.warnings.push(msg!("config-servers-not-an-object", file = file));
            }
            return Vec::new();
        };
        let mut servers = Vec::new();
        for (name, entry) in entries.iter().filter(|(name, _)| !name.starts_with('$')) {
            let entry = RawMcpServerConfig { name, file, fields: entry };
            if entry.is_disabled() || self.disabled_names.contains(name) {
                self.disabled_names.push(name.clone());
                let why = msg!("config-server-switched-off");
                self.left_out.push(LeftOutServer { name: name.clone(), file: file.to_owned(), why });
                continue;
            }
            match self.parse_server(&entry) {
                Ok(server) => servers.push(server),
                Err(error) => {
                    let why = Message::from(&error);
                    self.left_out.push(LeftOutServer { name: name.clone(), file: file.to_owned(), why });
                    let line = line_of_server(text, name);
                    self.warnings.push(msg!(
                        "config-server-left-out",
                        file = file,
                        line = line,
                        name = name,
                        error = error
                    ));
                }
            }
        }
        servers
    }

    fn parse_server(&mut self, entry: &RawMcpServerConfig) -> Result<McpServerConfig> {
        Ok(McpServerConfig {
            name: entry.name.to_owned(),
            tool_prefix: format!("mcp__{}", entry.name),
            source_file: entry.file.to_owned(),
            transport: self.parse_transport(entry)?,
            access: parse_access(entry.field("access"))?,
            timeout: entry.timeout(),
            enabled_tools: string_list(entry.field("enabledTools")),
            disabled_tools: string_list(entry.field("disabledTools")),
        })
    }

    fn parse_transport(&mut self, entry: &RawMcpServerConfig) -> Result<McpTransportConfig> {
        let kind = entry.first_of(&["type", "transport"]).as_str().unwrap_or_default().to_lowercase();
        if kind == "sse" || kind == "ws" {
            bail!(msg!("config-unsupported-transport", kind = kind));
        }
        let program = entry.field("command");
        if !program.is_null() {
            let env = self.expand_pairs(entry, &["env", "environment"]);
            let words = as_list(program).iter().chain(as_list(entry.field("args")));
            let command = words.map(|word| self.expand(entry, word)).collect();
            let cwd = entry.field("cwd");
            let cwd = if cwd.is_null() { None } else { Some(self.expand(entry, cwd)) };
            return Ok(McpTransportConfig::Stdio { command, env, cwd });
        }
        let url = entry.first_of(&["url", "serverUrl", "httpUrl"]);
        if url.is_null() {
            bail!(msg!("config-server-without-transport"));
        }
        let mut headers = self.expand_pairs(entry, &["headers", "httpHeaders"]);
        if let Some(token) = entry.bearer_token() {
            headers.push(("Authorization".to_owned(), format!("Bearer {}", self.expand(entry, &token.into()))));
        }
        let client_id = loose_field(entry.field("oauth"), "clientId").as_str().map(str::to_owned);
        Ok(McpTransportConfig::Http { url: self.expand(entry, url), headers, client_id })
    }

    fn expand_pairs(&mut self, entry: &RawMcpServerConfig, keys: &[&str]) -> Vec<(String, String)> {
        let Some(pairs) = entry.first_of(keys).as_object() else { return Vec::new() };
        pairs.iter().map(|(name, value)| (name.clone(), self.expand(entry, value))).collect()
    }

    /// Returns a value as text, with its variables expanded in any agent's syntax. An unset variable is a warning.
    fn expand(&mut self, entry: &RawMcpServerConfig, value: &Value) -> String {
        let text = match value {
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        let Some(environment) = self.environment else { return text };
        let text = text.replace("${CLAUDE_PROJECT_DIR}", &self.paths.workspace.to_string_lossy());
        match environment.expand(&text.replace("${env:", "${").replace("{env:", "${")) {
            Ok(expanded) => expanded,
            Err(variable) => {
                let reference = format!("${{{variable}}}");
                self.warnings.push(msg!(
                    "config-server-unset-variable",
                    file = entry.file,
                    name = entry.name,
                    reference = reference
                ));
                text
            }
        }
    }
}

/// One server as it is written in a file. Each agent has its own names for the same fields.
struct RawMcpServerConfig<'a> {
    name: &'a str,
    file: &'a str,
    fields: &'a Value,
}

impl<'a> RawMcpServerConfig<'a> {
    fn field(&self, key: &str) -> &'a Value {
        loose_field(self.fields, key)
    }

    /// The value of the first of these keys that is present, or null.
    fn first_of(&self, keys: &[&str]) -> &'a Value {
        keys.iter().map(|key| self.field(key)).find(|value| !value.is_null()).unwrap_or(&Value::Null)
    }

    fn is_disabled(&self) -> bool {
        self.field("enabled").as_bool() == Some(false) || self.field("disabled").as_bool() == Some(true)
    }

    /// The token, or a reference to the variable that holds it.
    fn bearer_token(&self) -> Option<String> {
        match self.field("bearerTokenEnvVar").as_str() {
            Some(variable) => Some(format!("${{{variable}}}")),
            None => self.field("bearerToken").as_str().map(str::to_owned),
        }
    }

    fn timeout(&self) -> Duration {
        let seconds = match self.field("timeout").as_f64() {
            // Most programs give `timeout` in milliseconds, and nobody means a thousand seconds.
            Some(milliseconds) if milliseconds >= 1000.0 => milliseconds / 1000.0,
            Some(seconds) => seconds,
            None => self.field("toolTimeoutSec").as_f64().unwrap_or(DEFAULT_TIMEOUT_SECONDS),
        };
        Duration::from_secs_f64(seconds.clamp(0.05, 86_400.0))
    }
}

/// Some files put their servers under `servers`, and others list them directly.
fn servers_or_whole(section: &Value) -> &Value {
    let servers = loose_field(section, "servers");
    if servers.is_object() { servers } else { section }
}

/// The number of the first line that names the server, as a JSON key or as a TOML table.
fn line_of_server(text: &str, name: &str) -> usize {
    let json_key = format!("\"{name}\"");
    let toml_table = format!(".{name}]");
    text.lines().position(|line| line.contains(&json_key) || line.contains(&toml_table)).unwrap_or(0) + 1
}

fn string_list(list: &Value) -> Vec<String> {
    let Some(items) = list.as_array() else { return Vec::new() };
    items.iter().filter_map(Value::as_str).map(str::to_owned).collect()
}

/// Parses `access`. Unless the user says otherwise, someone else's program is assumed to be able to do anything.
pub fn parse_access(written: &Value) -> Result<ToolAccess> {
    Ok(match written.as_str().map(str::to_lowercase).as_deref() {
        None | Some("exec" | "write") => ToolAccess::Exec,
        Some("read") => ToolAccess::Read,
        Some("network") => ToolAccess::Network,
        Some("db") => ToolAccess::Db,
        Some(other) => bail!(msg!("config-bad-access", access = other)),
    })
}

/// The project's files that these servers run. Trust must cover them, since a server does whatever its script says.
pub(super) fn server_scripts(servers: &[McpServerConfig], paths: &Paths) -> Vec<PathBuf> {
    // Data files change while a server works, and that must not withdraw the trust.
    const DATA_EXTENSIONS: [&str; 6] = ["db", "sqlite", "sqlite3", "log", "jsonl", "csv"];

    let mut scripts = Vec::new();
    for server in servers {
        let McpTransportConfig::Stdio { command, .. } = &server.transport else { continue };
        for word in command {
            let path = paths.workspace.join(word);
            let is_data =
                path.extension().is_some_and(|extension| DATA_EXTENSIONS.iter().any(|data| extension == *data));
            if path.starts_with(&paths.workspace) && path.is_file() && !is_data {
                scripts.push(path);
            }
        }
    }
    scripts
}
