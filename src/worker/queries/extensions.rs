//! The lists of MCP servers, skills and plugins, with whatever could not be loaded.

use std::path::Path;

use crate::config::Paths;
use crate::config::definition_files::DefinitionKind;
use crate::extension::mcp::McpServer;
use crate::extension::plugins::Plugin;
use crate::extension::{Extensions, describe, unsupported};
use crate::i18n::{Message, msg};
use crate::protocol::{ListItem, ListItemHealth, Listing};
use crate::text::{format, markdown_preview, tail, tokens};

const REMARK_BYTES: usize = 300;
const ERROR_OUTPUT_BYTES: usize = 3000;

/// The tokens that a server's tools take if a request lists them all.
pub fn listed_tool_tokens(server: &McpServer) -> u64 {
    server.state().tools.iter().map(|tool| tokens::of_tool(&tool.spec).tokens()).sum()
}

pub fn servers(extensions: &Extensions) -> Listing {
    let items = extensions.servers.all().iter().map(|server| server_item(server, extensions)).collect();
    with_problems(items, &extensions.catalog().problems.servers)
}

fn server_item(server: &McpServer, extensions: &Extensions) -> ListItem {
    let (status, cause) = server.status();
    let state = server.state();
    let source = msg!("worker-server-source", file = extensions.catalog().server_source(&server.spec));
    let mut lines = vec![server.spec.describe().into(), Message::sentences([source, cause.clone()])];
    let error_output = server.stderr();
    if !error_output.trim().is_empty() {
        lines.push(Message::default());
        lines.push(msg!("worker-server-error-output"));
        lines.push(tail(error_output.trim(), ERROR_OUTPUT_BYTES).into());
    }
    lines.push(Message::default());
    for tool in state.tools.iter() {
        lines.push(format!("{}  {}", tool.spec.name, markdown_preview(&tool.spec.description, REMARK_BYTES)).into());
    }
    let size = msg!(
        "worker-server-size",
        tools = msg!("common-tools", count = state.tools.len()),
        tokens = format::compact_count(listed_tool_tokens(server)),
    );
    ListItem {
        id: server.spec.name.clone(),
        name: Message::verbatim(&server.spec.name),
        remark: if cause.is_empty() { size } else { cause },
        status: server.status_label(),
        health: match status {
            "ready" => ListItemHealth::Good,
            "starting" => ListItemHealth::Plain,
            _ => ListItemHealth::Bad,
        },
        detail: Message::lines(lines),
    }
}

/// Lists the skills, the commands and the agent definitions.
pub fn skills(extensions: &Extensions, paths: &Paths) -> Listing {
    let catalog = extensions.catalog();
    let item = |name: String, description: &str, kind: Message, path: Option<&Path>, body: &str| ListItem {
        name: Message::verbatim(&name),
        remark: describe(name.trim_start_matches('/'), markdown_preview(description, REMARK_BYTES), path.is_none()),
        id: name,
        status: kind,
        health: ListItemHealth::Plain,
        detail: Message::join([location(path, paths), body.into()], "\n\n"),
    };
    let mut items = Vec::new();
    for skill in &catalog.skills.0 {
        let name = if skill.is_user_invocable { format!("/{}", skill.name) } else { skill.name.clone() };
        items.push(item(name, &skill.description, skill.kind.label(), skill.path.as_deref(), &skill.body));
    }
    for agent in &catalog.agents.0 {
        let kind = DefinitionKind::Agent.label();
        items.push(item(agent.name.clone(), &agent.description, kind, agent.path.as_deref(), &agent.prompt));
    }
    with_problems(items, &[catalog.problems.files.clone(), unsupported::not_loaded(paths, &catalog)].concat())
}

pub fn plugins(extensions: &Extensions, paths: &Paths) -> Listing {
    let catalog = extensions.catalog();
    with_problems(catalog.plugins.iter().map(|plugin| plugin_item(plugin, paths)).collect(), &catalog.problems.plugins)
}

fn plugin_item(plugin: &Plugin, paths: &Paths) -> ListItem {
    let mut lines = vec![location(plugin.root.as_deref(), paths), plugin.describe_contents()];
    lines.extend(plugin.warnings.iter().cloned());
    for command in plugin.describe_commands() {
        lines.push(msg!("worker-plugin-runs", command = command));
    }
    ListItem {
        id: plugin.name.clone(),
        name: format!("{} {}", plugin.name, plugin.version).into(),
        remark: describe(&plugin.name, plugin.description.clone(), plugin.root.is_none()),
        status: if plugin.is_enabled { msg!("worker-status-on") } else { msg!("worker-status-off") },
        health: if plugin.is_enabled { ListItemHealth::Good } else { ListItemHealth::Plain },
        detail: Message::lines(lines),
    }
}

fn location(path: Option<&Path>, paths: &Paths) -> Message {
    match path {
        Some(path) => paths.display_with_tilde(path).into(),
        None => msg!("worker-built-in"),
    }
}

/// The problems come first, so that they are seen.
fn with_problems(items: Vec<ListItem>, problems: &[Message]) -> Listing {
    let problems = problems.iter().map(|problem| ListItem {
        name: problem.clone(),
        status: msg!("worker-status-problem"),
        health: ListItemHealth::Bad,
        detail: problem.clone(),
        ..Default::default()
    });
    Listing { summary: Message::default(), items: problems.chain(items).collect() }
}
