//! Gemini CLI's settings: its MCP servers, and which of its skills, agents and servers are switched off.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use super::peer_settings::{DamagedFile, project_folders, switched_off};
use super::{Environment, Paths, as_list, files};
use crate::i18n::{Message, msg};

pub const PROJECT_SETTINGS: &str = ".gemini/settings.json";
pub const USER_SETTINGS: &str = "~/.gemini/settings.json";
/// This is where `gemini mcp disable` writes.
const SERVER_SWITCHES: &str = "~/.gemini/mcp-server-enablement.json";
/// A damaged settings file with one of these in it may switch any server off.
const SERVER_LIST_KEYS: [&str; 4] = ["\"allowed\"", "\"excluded\"", "allowmcpservers", "excludemcpservers"];
/// Gemini CLI's names for a server's fields, and ours.
const SERVER_FIELDS: [(&str, &str); 3] =
    [("httpUrl", "url"), ("includeTools", "enabledTools"), ("excludeTools", "disabledTools")];

static BARE_VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$([A-Za-z_][A-Za-z0-9_]*)").expect("a built-in pattern"));

/// The user's settings, and the project's from the repository's root down. What they switch off needs no trust.
pub struct GeminiSettings {
    pub files: Vec<GeminiSettingsFile>,
}

/// One file that exists.
pub struct GeminiSettingsFile {
    /// The file as people are shown it.
    pub name: String,
    pub path: PathBuf,
    /// It is null if the file is damaged.
    pub root: Value,
    pub damage: Option<DamagedFile>,
}

impl GeminiSettings {
    pub fn read(paths: &Paths) -> Self {
        let mut candidates = vec![paths.peer_path(USER_SETTINGS)];
        candidates.extend(project_folders(paths).iter().map(|folder| folder.join(PROJECT_SETTINGS)));
        candidates.dedup();
        let mut found = Vec::new();
        for path in candidates {
            let (root, damage) = match files::read_json_or_toml(&path) {
                Ok(Some((_, root))) => (root, None),
                Ok(None) => continue,
                Err(error) => (Value::Null, Some(DamagedFile::new(&path, error.into()))),
            };
            found.push(GeminiSettingsFile { name: paths.display_with_tilde(&path), path, root, damage });
        }
        Self { files: found }
    }

    pub fn why_skill_is_off(&self, name: &str) -> Option<Message> {
        self.switch("skills.enabled", &|value| *value == false)
            .or_else(|| self.switch("skills.disabled", &|list| lists(list, name)))
    }

    pub fn why_agent_is_off(&self, name: &str) -> Option<Message> {
        self.switch("agents.overrides", &|agents| agents[name]["enabled"] == false)
    }

    fn why_server_is_off(&self, name: &str) -> Option<Message> {
        let omits = |list: &Value| !as_list(list).is_empty() && !lists(list, name);
        let names = |list: &Value| lists(list, name);
        // The second of each pair is the key of older releases.
        (self.switch("mcp.allowed", &omits).or_else(|| self.switch("allowMCPServers", &omits)))
            .or_else(|| self.switch("mcp.excluded", &names).or_else(|| self.switch("excludeMCPServers", &names)))
            .or_else(|| self.damaged_server_list())
    }

    fn damaged_server_list(&self) -> Option<Message> {
        let may_list_servers = |damage: &DamagedFile| damage.may_mention(&SERVER_LIST_KEYS);
        let file = self.files.iter().find(|file| file.damage.as_ref().is_some_and(may_list_servers))?;
        Some(msg!("extension-switch-damaged", file = &file.name))
    }

    /// Names the first file in which the dotted `key` has a value that switches something off.
    pub fn switch(&self, key: &str, is_off: &dyn Fn(&Value) -> bool) -> Option<Message> {
        let file = self.files.iter().find(|file| is_off(file.value(key)))?;
        Some(switched_off(key, &file.name))
    }
}

impl GeminiSettingsFile {
    pub fn value(&self, dotted_key: &str) -> &Value {
        dotted_key.split('.').fold(&self.root, |section, key| &section[key])
    }
}

fn lists(list: &Value, name: &str) -> bool {
    as_list(list).iter().filter_map(Value::as_str).any(|listed| listed.trim().eq_ignore_ascii_case(name))
}

pub(super) fn is_settings_file(path: &Path) -> bool {
    path.ends_with(PROJECT_SETTINGS)
}

/// The servers of a settings file, written as ours are. Their `trust` is not adopted, since it would allow calls.
/// Beside them is the name of each that is switched off, with the reason.
pub(super) fn servers(
    settings: &Value,
    paths: &Paths,
    environment: Option<&Environment>,
) -> (Value, Vec<(String, Message)>) {
    let mut section = settings["mcpServers"].clone();
    let mut off = Vec::new();
    let Some(entries) = section.as_object_mut() else { return (section, off) };
    let switches = GeminiSettings::read(paths);
    let switches_file = paths.peer_path(SERVER_SWITCHES);
    let server_switches = files::read_value_or_null(&switches_file);
    for (name, entry) in entries {
        brace_variables(entry, environment);
        let Some(fields) = entry.as_object_mut() else { continue };
        // An empty `includeTools` leaves no tool, where an empty `enabledTools` would leave them all.
        let has_no_tools = fields.get("includeTools").and_then(Value::as_array).is_some_and(Vec::is_empty);
        let why = if server_switches[name.to_lowercase()]["enabled"] == false {
            Some(switched_off("enabled", &paths.display_with_tilde(&switches_file)))
        } else {
            switches.why_server_is_off(name)
        };
        if has_no_tools || why.is_some() {
            fields.insert("disabled".to_owned(), true.into());
        }
        off.extend(why.map(|why| (name.clone(), why)));
        for (theirs, ours) in SERVER_FIELDS {
            if let Some(value) = fields.remove(theirs) {
                fields.insert(ours.to_owned(), value);
            }
        }
    }
    (section, off)
}

/// Rewrites `$NAME` as `${NAME}`. An unset name with a small letter in it is left, as it is likely a script's own.
fn brace_variables(value: &mut Value, environment: Option<&Environment>) {
    match value {
        Value::String(text) if text.contains('$') => {
            let braced = BARE_VARIABLE.replace_all(text, |found: &Captures| {
                let name = &found[1];
                let is_set = environment.is_some_and(|environment| environment.get(name).is_some());
                if is_set || !name.contains(char::is_lowercase) { format!("${{{name}}}") } else { found[0].to_owned() }
            });
            *text = braced.into_owned();
        }
        Value::Array(items) => items.iter_mut().for_each(|item| brace_variables(item, environment)),
        Value::Object(fields) => fields.values_mut().for_each(|field| brace_variables(field, environment)),
        _ => {}
    }
}
