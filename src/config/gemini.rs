//! Gemini CLI's settings: its MCP servers, and which of its skills, agents and servers are switched off.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use super::peer_settings::project_folders;
use super::{Environment, Paths, as_list, files};

pub const PROJECT_SETTINGS: &str = ".gemini/settings.json";
pub const USER_SETTINGS: &str = "~/.gemini/settings.json";
/// This is where `gemini mcp disable` writes.
const SERVER_SWITCHES: &str = "~/.gemini/mcp-server-enablement.json";
/// Gemini CLI's names for a server's fields, and ours.
const SERVER_FIELDS: [(&str, &str); 3] =
    [("httpUrl", "url"), ("includeTools", "enabledTools"), ("excludeTools", "disabledTools")];

static BARE_VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$([A-Za-z_][A-Za-z0-9_]*)").expect("a built-in pattern"));

/// What the user's settings switch off, and the project's from the repository's root down. That needs no trust.
pub struct GeminiSwitches(Vec<Value>);

impl GeminiSwitches {
    pub fn read(paths: &Paths) -> Self {
        Self(settings_files(paths).iter().map(|file| files::read_value_or_null(file)).collect())
    }

    pub fn disables_skill(&self, name: &str) -> bool {
        self.0.iter().any(|file| file["skills"]["enabled"] == false || lists(&file["skills"]["disabled"], name))
    }

    pub fn disables_agent(&self, name: &str) -> bool {
        self.0.iter().any(|file| file["agents"]["overrides"][name]["enabled"] == false)
    }

    fn disables_server(&self, name: &str) -> bool {
        self.0.iter().any(|file| {
            // The second of each pair is the key of older releases.
            let allowed = [&file["mcp"]["allowed"], &file["allowMCPServers"]];
            let excluded = [&file["mcp"]["excluded"], &file["excludeMCPServers"]];
            allowed.iter().any(|list| !as_list(list).is_empty() && !lists(list, name))
                || excluded.iter().any(|list| lists(list, name))
        })
    }
}

pub fn settings_files(paths: &Paths) -> Vec<PathBuf> {
    let mut files = vec![paths.peer_path(USER_SETTINGS)];
    files.extend(project_folders(paths).iter().map(|folder| folder.join(PROJECT_SETTINGS)));
    files.dedup();
    files
}

fn lists(list: &Value, name: &str) -> bool {
    as_list(list).iter().filter_map(Value::as_str).any(|listed| listed.trim().eq_ignore_ascii_case(name))
}

pub(super) fn is_settings_file(path: &Path) -> bool {
    path.ends_with(PROJECT_SETTINGS)
}

/// The servers of a settings file, written as ours are. Their `trust` is not adopted, since it would allow calls.
pub(super) fn servers(settings: &Value, paths: &Paths, environment: Option<&Environment>) -> Value {
    let mut section = settings["mcpServers"].clone();
    let Some(entries) = section.as_object_mut() else { return section };
    let switches = GeminiSwitches::read(paths);
    let server_switches = files::read_value_or_null(&paths.peer_path(SERVER_SWITCHES));
    for (name, entry) in entries {
        brace_variables(entry, environment);
        let Some(fields) = entry.as_object_mut() else { continue };
        // An empty `includeTools` leaves no tool, where an empty `enabledTools` would leave them all.
        let has_no_tools = fields.get("includeTools").and_then(Value::as_array).is_some_and(Vec::is_empty);
        if has_no_tools || switches.disables_server(name) || server_switches[name.to_lowercase()]["enabled"] == false {
            fields.insert("disabled".to_owned(), true.into());
        }
        for (theirs, ours) in SERVER_FIELDS {
            if let Some(value) = fields.remove(theirs) {
                fields.insert(ours.to_owned(), value);
            }
        }
    }
    section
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
