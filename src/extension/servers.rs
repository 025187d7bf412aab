//! Decides which of the MCP servers that files and plugins define are in use.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::ExtensionLoadErrors;
use super::plugins::Plugin;
use super::switches::{Switches, names_server};
use crate::config::Settings;
use crate::config::mcp_servers::{McpConfigReader, McpServerConfig};
use crate::config::peer_settings::{opencode_added_files, switched_off};
use crate::i18n::{Message, msg};
use crate::protocol::{PeerAgent, PeerItem, PeerItemKind};

/// A part of a file's name, and whose file that makes it.
const FILE_OWNERS: [(&str, PeerAgent); 6] = [
    (".mcp.json", PeerAgent::ClaudeCode),
    (".claude.json", PeerAgent::ClaudeCode),
    ("config.toml", PeerAgent::Codex),
    ("opencode.json", PeerAgent::Opencode),
    ("settings.json", PeerAgent::GeminiCli),
    ("mcp.json", PeerAgent::Pi),
];

/// The servers that an editor or a flag gave come before all others. Of those that are on, the first with a name wins.
/// Each server of another agent's is added to `items`, whether it is in use or not.
pub fn find(
    settings: &Settings,
    plugins: &[Plugin],
    switches: &Switches,
    errors: &mut ExtensionLoadErrors,
    items: &mut Vec<PeerItem>,
) -> Vec<McpServerConfig> {
    let mut reader = McpConfigReader::new(&settings.paths, Some(settings.environment()), &mut errors.servers);
    let mut candidates = settings.given_mcp_servers.clone();
    if settings.project_trusted {
        candidates.extend(reader.read_project_servers());
    }
    candidates.extend(reader.read_user_servers());
    candidates.extend(super::enabled(plugins).flat_map(|plugin| plugin.servers.clone()));

    let mut names = HashSet::new();
    candidates.retain(|server| {
        let owner = match plugins.iter().find(|plugin| plugin.servers.contains(server)) {
            Some(plugin) => {
                let root = plugin.root.clone().filter(|root| !settings.paths.is_our_plugin(root));
                root.map(|root| (PeerAgent::ClaudeCode, root))
            }
            None => owner_of(&server.source_file, settings),
        };
        let is_given = settings.given_mcp_servers.contains(server);
        // A file that a flag names is no other agent's, whatever it is called.
        let owner = owner.filter(|_| !is_given);
        let is_claude_codes = matches!(owner, Some((PeerAgent::ClaudeCode, _)));
        let unused_because = if reader.disabled_in_claude_code.iter().any(|name| names_server(name, server)) {
            let file = settings.paths.display_with_tilde(&settings.paths.peer_path("~/.claude.json"));
            Some(switched_off("disabledMcpServers", &file))
        } else if let Some(why) = switches.why_server_is_off(server, is_claude_codes) {
            Some(why)
        } else if settings.flags.has_only_given_servers && !is_given {
            Some(msg!("switch-strict-servers"))
        } else {
            (!names.insert(server.name.clone())).then(|| msg!("extension-server-name-taken"))
        };
        let is_used = unused_because.is_none();
        // One of our own is listed too if it was another agent's switch that turned it off.
        let is_switched_off = !is_used && !settings.flags.has_only_given_servers && !names.contains(&server.name);
        let by_switch = is_switched_off.then(|| (PeerAgent::ClaudeCode, settings.paths.absolute(&server.source_file)));
        items.extend(owner.or(by_switch).map(|owner| item(owner, &server.name, unused_because)));
        is_used
    });
    items.extend(left_out_items(&reader, settings));
    errors.damaged_server_files = reader.damaged_files;
    candidates
}

/// The servers that a project would bring if it were trusted.
pub fn untrusted_items(settings: &Settings) -> Vec<PeerItem> {
    if settings.project_trusted {
        return Vec::new();
    }
    let mut warnings = Vec::new();
    let mut reader = McpConfigReader::new(&settings.paths, None, &mut warnings);
    let servers = reader.read_project_servers();
    let mut items = left_out_items(&reader, settings);
    for server in servers {
        let owner = owner_of(&server.source_file, settings);
        items.extend(owner.map(|owner| item(owner, &server.name, Some(msg!("policy-peer-not-trusted")))));
    }
    items
}

fn left_out_items(reader: &McpConfigReader, settings: &Settings) -> Vec<PeerItem> {
    let mut items = Vec::new();
    for server in &reader.left_out {
        items.extend(owner_of(&server.file, settings).map(|owner| item(owner, &server.name, Some(server.why.clone()))));
    }
    items
}

/// The other agent that a file belongs to, and its path.
fn owner_of(file: &str, settings: &Settings) -> Option<(PeerAgent, PathBuf)> {
    let path = settings.paths.absolute(file);
    if opencode_added_files(&settings.paths).contains(&path) {
        return Some((PeerAgent::Opencode, path));
    }
    let name = Path::new(file).file_name()?.to_str()?;
    let (_, agent) = FILE_OWNERS.iter().find(|(start, _)| name.starts_with(start))?;
    Some((*agent, path))
}

fn item((agent, file): (PeerAgent, PathBuf), name: &str, unused_because: Option<Message>) -> PeerItem {
    PeerItem { agent, kind: PeerItemKind::McpServer, label: name.into(), file, unused_because }
}
