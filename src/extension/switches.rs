//! Keeps off the MCP servers and the skills that are switched off in other agents' settings.
//!
//! To switch off only restricts, so a project's files are read for it whether or not they are trusted.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::skills::Skills;
use crate::config::mcp_servers::{McpServerConfig, McpTransportConfig};
use crate::config::peer_settings::{
    OPENCODE_INLINE_SETTINGS, opencode_inline_settings, opencode_project_files, opencode_user_files, project_folders,
    switched_off,
};
use crate::config::{Settings, as_list, files, loose_field};
use crate::i18n::{Message, msg};
use crate::platform::RealPath;
use crate::protocol::{PeerAgent, PeerItem};
use crate::text::wildcard;

const SERVER_KEYS: [&str; 3] = ["serverName", "serverCommand", "serverUrl"];

/// The switches in the settings of Claude Code, Codex and Gemini CLI.
pub struct Switches<'a> {
    settings: &'a Settings,
}

/// What a switch leaves of a skill, from the most to the least.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum SkillVisibility {
    On,
    NameOnly,
    UserOnly,
    Off,
}

impl<'a> Switches<'a> {
    /// Warns of each switch that is not understood.
    pub fn read(settings: &'a Settings, problems: &mut Vec<Message>) -> Self {
        for file in &settings.claude_settings {
            for entry in as_list(file.field("deniedMcpServers")) {
                if !entry.is_string() && SERVER_KEYS.iter().all(|key| loose_field(entry, key).is_null()) {
                    problems.push(msg!("extension-switch-unknown", file = &file.name, entry = entry.to_string()));
                }
            }
        }
        Self { settings }
    }

    /// Why the server stays off, if it does. `is_claude_codes` is for one that Claude Code would load too.
    pub fn why_server_is_off(&self, server: &McpServerConfig, is_claude_codes: bool) -> Option<Message> {
        let is_listed = |list: &Value| as_list(list).iter().any(|entry| self.entry_matches(entry, server));
        for file in &self.settings.claude_settings {
            let off_by = |key: &str| Some(switched_off(key, &file.name));
            if is_listed(file.field("deniedMcpServers")) {
                return off_by("deniedMcpServers");
            }
            if server.source_file.ends_with(".mcp.json") && is_listed(file.field("disabledMcpjsonServers")) {
                return off_by("disabledMcpjsonServers");
            }
            if let Some(damage) = &file.damage
                && is_claude_codes
                && damage.may_mention(&["deniedmcpservers", "disabledmcpjsonservers", "allowedmcpservers"])
            {
                return Some(msg!("extension-switch-damaged", file = &file.name));
            }
        }
        // The lists of allowed servers add up, but an untrusted one cannot add to another.
        let mut trusted_lists = Vec::new();
        for file in self.settings.claude_settings.iter().filter(|_| is_claude_codes) {
            let list = file.field("allowedMcpServers");
            if list.is_array() && (self.settings.project_trusted || !file.is_projects || trusted_lists.is_empty()) {
                trusted_lists.push((&file.name, is_listed(list)));
            }
        }
        if let Some((file, _)) = trusted_lists.first()
            && !trusted_lists.iter().any(|(_, is_allowed)| *is_allowed)
        {
            return Some(switched_off("allowedMcpServers", file));
        }
        if let Some(file) = self.project_file_that_disables(server) {
            return Some(switched_off("enabled", &self.settings.paths.display_with_tilde(&file)));
        }
        if opencode_inline_settings(self.settings.environment())["mcp"][server.name.as_str()]["enabled"] == false {
            return Some(switched_off("enabled", &format!("${OPENCODE_INLINE_SETTINGS}")));
        }
        self.settings.gemini_settings.switch("mcp.excluded", &is_listed)
    }

    /// Codex and opencode merge a project's entry into the user's, so the project can switch the user's server off.
    fn project_file_that_disables(&self, server: &McpServerConfig) -> Option<PathBuf> {
        let paths = &self.settings.paths;
        let source = paths.absolute(&server.source_file);
        let (key, project_files): (&str, Vec<PathBuf>) = if source == paths.peer_path("~/.codex/config.toml") {
            ("mcp_servers", project_folders(paths).iter().map(|folder| folder.join(".codex/config.toml")).collect())
        } else if opencode_user_files(paths).contains(&source) {
            ("mcp", opencode_project_files(&project_folders(paths)))
        } else {
            return None;
        };
        project_files
            .into_iter()
            .find(|file| files::read_value_or_null(file)[key][server.name.as_str()]["enabled"] == false)
    }

    /// An entry is a name, or an object with one of [`SERVER_KEYS`].
    fn entry_matches(&self, entry: &Value, server: &McpServerConfig) -> bool {
        let [name, words, address] = SERVER_KEYS.map(|key| loose_field(entry, key));
        if let Some(name) = entry.as_str().or(name.as_str()) {
            return names_server(name, server);
        }
        let expanded = |value: &Value| {
            let text = value.as_str().unwrap_or_default();
            self.settings.environment().expand(text).unwrap_or_else(|_| text.to_owned())
        };
        match &server.transport {
            McpTransportConfig::Stdio { command, .. } => match words {
                Value::String(_) => expanded(words) == command.join(" "),
                _ => as_list(words).iter().map(expanded).eq(command.iter().cloned()),
            },
            McpTransportConfig::Http { url, .. } => address.is_string() && url_matches(&expanded(address), url),
        }
    }

    /// Removes or hides the skills that are switched off, and returns an item for each that was removed.
    pub fn apply_to_skills(&self, skills: &mut Skills, problems: &mut Vec<Message>) -> Vec<PeerItem> {
        let mut switches = self.claude_skill_switches(skills, problems);
        for file in &self.settings.gemini_settings.files {
            let why = switched_off("skills.disabled", &file.name);
            for position in as_list(file.value("skills.disabled")).iter().filter_map(|name| position_of(skills, name)) {
                switches.insert(position, (SkillVisibility::Off, PeerAgent::GeminiCli, why.clone()));
            }
        }
        for (position, why) in self.skills_off_in_codex(skills) {
            switches.insert(position, (SkillVisibility::Off, PeerAgent::Codex, why));
        }
        let mut items = Vec::new();
        // From the end, so that a removal moves none of the positions that are still to come.
        for (position, (visibility, agent, why)) in switches.into_iter().rev() {
            match visibility {
                SkillVisibility::On => {}
                SkillVisibility::NameOnly => skills.0[position].description.clear(),
                SkillVisibility::UserOnly => skills.0[position].is_model_invocable = false,
                SkillVisibility::Off => {
                    items.extend(skills.0.remove(position).into_unused_item(agent, why));
                }
            }
        }
        items
    }

    /// By the skill's position. A later file wins, but an untrusted one can only hide more.
    fn claude_skill_switches(
        &self,
        skills: &Skills,
        problems: &mut Vec<Message>,
    ) -> BTreeMap<usize, (SkillVisibility, PeerAgent, Message)> {
        let mut switches: BTreeMap<_, (SkillVisibility, _, _)> = BTreeMap::new();
        for file in &self.settings.claude_settings {
            let is_trusted = self.settings.project_trusted || !file.is_projects;
            for (name, value) in file.field("skillOverrides").as_object().into_iter().flatten() {
                let visibility = match value.as_str() {
                    Some("on") => SkillVisibility::On,
                    Some("name-only") => SkillVisibility::NameOnly,
                    Some("user-invocable-only") => SkillVisibility::UserOnly,
                    Some("off") => SkillVisibility::Off,
                    Some(_) | None => {
                        problems.push(msg!("extension-switch-unknown-for-skill", file = &file.name, name = name));
                        SkillVisibility::UserOnly
                    }
                };
                let Some(position) = position_of(skills, &name.as_str().into()) else { continue };
                if is_trusted || switches.get(&position).is_none_or(|(earlier, _, _)| *earlier < visibility) {
                    let why = switched_off("skillOverrides", &file.name);
                    switches.insert(position, (visibility, PeerAgent::ClaudeCode, why));
                }
            }
        }
        switches
    }

    /// `[[skills.config]]` names a skill by its name, its file or its folder. A file's last entry for it decides.
    fn skills_off_in_codex(&self, skills: &Skills) -> BTreeMap<usize, Message> {
        let paths = &self.settings.paths;
        let mut config_files = vec![paths.peer_path("~/.codex/config.toml")];
        config_files.extend(project_folders(paths).iter().map(|folder| folder.join(".codex/config.toml")));
        let real = |path: &Path| path.real_path().ok();
        let mut real_paths: Option<Vec<Option<PathBuf>>> = None;
        let mut off = BTreeMap::new();
        for file in config_files {
            let root = files::read_value_or_null(&file);
            let mut off_in_file = BTreeMap::new();
            for entry in as_list(&root["skills"]["config"]) {
                let mut position = position_of(skills, &entry["name"]);
                if let Some(written) = entry["path"].as_str() {
                    let mut path =
                        if written.starts_with('~') { paths.absolute(written) } else { file.with_file_name(written) };
                    if path.is_dir() {
                        path.push("SKILL.md");
                    }
                    let Some(path) = real(&path) else { continue };
                    let real_paths = real_paths
                        .get_or_insert_with(|| skills.0.iter().map(|skill| real(skill.path.as_deref()?)).collect());
                    position = real_paths.iter().position(|own| own.as_ref() == Some(&path));
                }
                let Some(position) = position else { continue };
                if entry["enabled"] == false {
                    off_in_file.insert(position, switched_off("skills.config", &paths.display_with_tilde(&file)));
                } else {
                    off_in_file.remove(&position);
                }
            }
            off.append(&mut off_in_file);
        }
        off
    }
}

/// Claude Code calls a plugin's server `plugin:PLUGIN:SERVER`.
pub fn names_server(name: &str, server: &McpServerConfig) -> bool {
    let without_prefix = |name: &str| name.strip_prefix("plugin:").unwrap_or(name).to_owned();
    without_prefix(name) == without_prefix(&server.name)
}

/// A plugin's skill is found only by its full name.
fn position_of(skills: &Skills, name: &Value) -> Option<usize> {
    let name = name.as_str().filter(|name| !name.trim().is_empty())?;
    let found = skills.find(name).filter(|skill| !skill.name.contains(':') || name.contains([':', '/']))?;
    skills.0.iter().position(|skill| std::ptr::eq(skill, found))
}

/// The host's letter case and a dot at its end do not count, and a pattern without a path matches every path.
fn url_matches(pattern: &str, url: &str) -> bool {
    let split = |url: &str| {
        let (scheme, rest) = url.split_once("://").unwrap_or(("*", url));
        let (host, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let host = host.rsplit('@').next().unwrap_or_default().trim_end_matches('.').replace(".:", ":");
        (format!("{scheme}://{host}").to_lowercase(), path.trim_start_matches('/').to_owned())
    };
    let (origin_pattern, path_pattern) = split(pattern);
    let (origin, path) = split(url);
    let without_query = path.split('?').next().unwrap_or_default().trim_end_matches('/');
    let matches_path = path_pattern.is_empty()
        || wildcard::matches(&path_pattern, &path)
        || wildcard::matches(path_pattern.trim_end_matches('/'), without_query);
    wildcard::matches(&origin_pattern, &origin) && matches_path
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_matched_by_its_host_in_any_case_and_by_its_path() {
        for (pattern, url, is_match) in [
            ("https://Mcp.Example.com/*", "https://mcp.example.com./api", true),
            ("https://mcp.example.com", "https://mcp.example.com/api?key=1", true),
            ("https://*.example.com/*", "https://a.example.com", true),
            ("*://localhost:*/mcp", "http://localhost:8/mcp/?key=1", true),
            ("https://mcp.example.com/API", "https://mcp.example.com/api", false),
            ("https://mcp.example.com", "https://mcp.example.com.cn/", false),
        ] {
            assert_eq!(url_matches(pattern, url), is_match, "{pattern} {url}");
        }
    }
}
