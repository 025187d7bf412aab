//! `mcp`: adds, lists and calls MCP servers, and logs in to them.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use serde_json::{Map, Value, json};

use super::arguments::WorkspaceFlags;
use super::output::{eprint_message, eprint_warnings, print_list, print_result};
use super::{CliError, CliExitCode, exit_code_of, non_interactive, usage_error};
use crate::config::{Paths, Settings, SettingsSources, files, loose_field, update_user_settings};
use crate::extension::Extensions;
use crate::extension::external::{ExternalTool, ExternalToolBackend};
use crate::extension::mcp::{ElicitationMode, McpCaller, McpServer, parse_tool_result};
use crate::i18n::{Context, msg, tr};
use crate::process::open_in_browser;
use crate::protocol::{self, CallId};
use crate::text::format;
use crate::worker::listed_tool_tokens;

const LIST_TIMEOUT: Duration = Duration::from_secs(10);

// The arguments of `mcp`.
#[derive(clap::Args)]
pub struct McpFlags {
    #[command(subcommand)]
    command: McpSubcommand,
    #[command(flatten)]
    flags: WorkspaceFlags,
}

#[derive(clap::Subcommand)]
enum McpSubcommand {
    /// Add a server to your settings: `add NAME URL`, or `add NAME -- COMMAND...`
    Add {
        /// What to call it
        name: String,
        /// Its address, or the command that starts it
        #[arg(value_name = "URL | COMMAND", required_unless_present = "url")]
        url_or_command: Vec<String>,
        #[arg(long, hide = true, conflicts_with = "url_or_command")]
        url: Option<String>,
        /// A variable for its command; the value may be ${VAR}
        #[arg(short, long, value_name = "NAME=VALUE")]
        env: Vec<String>,
        /// A header for its address; the value may be ${VAR}
        #[arg(short = 'H', long, value_name = "NAME: VALUE")]
        header: Vec<String>,
    },
    /// Take a server out of your settings
    Remove { name: String },
    /// Start the servers, and report how each is doing
    List,
    /// Call a tool. What the server asks back is answered with its own defaults
    Call {
        server: String,
        tool: String,
        #[arg(value_name = "JSON", default_value = "{}")]
        arguments: String,
    },
    /// Log in to a server with OAuth
    Login { server: String },
}

pub fn run(McpFlags { command, flags }: McpFlags, sources: SettingsSources) -> Result<CliExitCode, CliError> {
    let WorkspaceFlags { json, trust } = flags;
    match command {
        McpSubcommand::Add { name, url_or_command, url, env, header } => {
            // clap lets only one of the two through.
            let url_or_command = url.map_or(url_or_command, |url| vec![url]);
            let config = server_config_json(&url_or_command, &env, &header).map_err(usage_error)?;
            update_user_settings(&sources.paths, "mcpServers", &[(&name, config)])?;
            exit_code_of(print_result(json, json!({"name": name}), msg!("cli-mcp-added", name = &name)))
        }
        McpSubcommand::Remove { name } => {
            remove_server(&name, &sources.paths)?;
            exit_code_of(print_result(json, json!({"name": name}), msg!("cli-removed", name = &name)))
        }
        McpSubcommand::List => with_servers(sources, trust, None, async |extensions, _| {
            extensions.servers.wait_for_startup(LIST_TIMEOUT).await;
            let servers = extensions.servers.all();
            let when_empty = msg!("cli-mcp-no-servers");
            print_list(json, &servers, |server| server_json(server), |server| format_server(server), when_empty)
        }),
        McpSubcommand::Call { server: name, tool, arguments } => {
            with_servers(sources, trust, Some(&name), async |extensions, _| {
                let server = extensions.servers.find(&name)?;
                call_tool(&server, &tool, &arguments, json).await
            })
        }
        McpSubcommand::Login { server: name } => {
            with_servers(sources, trust, Some(&name), async |extensions, settings| {
                let open_login_page = async |url: String| {
                    eprint_message(msg!("cli-mcp-open-login", url = &url));
                    open_in_browser(&url, &settings.api_key_variables);
                };
                extensions.servers.find(&name)?.log_in(open_login_page).await?;
                print_result(json, json!({"name": name}), msg!("cli-mcp-logged-in", name = &name))
            })
        }
    }
}

/// Starts the server called `only`, or else all of them, runs `task`, and stops them again, also after a signal.
fn with_servers(
    sources: SettingsSources,
    has_trust_flag: bool,
    only: Option<&str>,
    task: impl AsyncFnOnce(&Extensions, &Settings) -> Result<()>,
) -> Result<CliExitCode, CliError> {
    let (settings, ..) =
        non_interactive::load_settings(sources, has_trust_flag, non_interactive::without_chat_model())?;
    let settings = Arc::new(settings);
    let extensions = Extensions::load(&settings, &mut Vec::new());
    let catalog = extensions.catalog();
    eprint_warnings(&catalog.problems.servers);
    let mut configs = catalog.servers.clone();
    configs.retain(|config| only.is_none_or(|name| config.is_named(name)));
    Ok(non_interactive::run_until_signal(async |cancel| {
        extensions.servers.reconcile(&configs);
        let outcome = cancel.run_until_cancelled(task(&extensions, &settings)).await;
        extensions.servers.stop_all().await;
        outcome.unwrap_or(Ok(()))
    })?)
}

/// The server's entry in the settings. `url_or_command` is one URL or a program with its arguments, never empty.
fn server_config_json(url_or_command: &[String], variables: &[String], headers: &[String]) -> Result<Value> {
    Ok(match url_or_command {
        [url] if url.starts_with("http://") || url.starts_with("https://") => {
            json!({"type": "http", "url": url, "headers": parse_pairs(headers, ':')?})
        }
        _ => json!({"command": url_or_command[0], "args": url_or_command[1..], "env": parse_pairs(variables, '=')?}),
    })
}

fn parse_pairs(pairs: &[String], separator: char) -> Result<Map<String, Value>> {
    let mut object = Map::new();
    for pair in pairs {
        let (name, value) =
            pair.split_once(separator).with_context(|| msg!("cli-mcp-invalid-pair", separator = separator))?;
        object.insert(name.trim().to_owned(), value.trim().into());
    }
    Ok(object)
}

fn remove_server(name: &str, paths: &Paths) -> Result<()> {
    let (_, user_settings) = files::read_json_or_toml(&paths.user_settings_file())?.unwrap_or_default();
    let exists = !loose_field(&user_settings, "mcpServers")[name].is_null();
    ensure!(exists, msg!("cli-mcp-not-own-server", name = name));
    update_user_settings(paths, "mcpServers", &[(name, Value::Null)])
}

async fn call_tool(server: &McpServer, tool: &str, arguments: &str, json: bool) -> Result<()> {
    let arguments: Map<String, Value> = match serde_json::from_str(arguments) {
        Ok(arguments) => arguments,
        Err(error) => bail!(msg!("cli-mcp-invalid-arguments", error = error.to_string())),
    };
    let (_, back_end) = protocol::channels();
    let caller = McpCaller {
        call_id: CallId(String::new()),
        events: back_end.events,
        elicitation: ElicitationMode::AcceptDefaults,
    };
    server.wait_for_startup().await;
    let result = server.call_tool_raw(tool, arguments.into(), caller).await;
    if result.is_err() {
        eprint_message(server.stderr().trim());
    }
    let result = result?;
    let outcome = parse_tool_result(&result);
    print_result(json, result, &outcome.text)?;
    ensure!(!outcome.is_error, msg!("cli-mcp-tool-failed"));
    Ok(())
}

fn server_json(server: &McpServer) -> Value {
    let state = server.state();
    let (status, cause) = server.status();
    json!({
        "name": server.spec.name,
        "state": status,
        "error": if cause.is_empty() { None } else { Some(cause) },
        "error_output": server.stderr(),
        "file": server.spec.source_file,
        "tokens": listed_tool_tokens(server),
        "tools": state.tools.iter().map(|tool| tool_json(tool)).collect::<Value>(),
        "prompts": state.completions.commands.iter().map(|prompt| &*prompt.name).collect::<Value>(),
        "resources": state.completions.resources.iter().map(|resource| &*resource.name).collect::<Value>(),
    })
}

/// `name` is what the server calls the tool, and `alias` is what the model calls it.
fn tool_json(tool: &ExternalTool) -> Value {
    let name = if let ExternalToolBackend::Mcp(_, name) = &tool.backend { name } else { &tool.spec.name };
    json!({"name": name, "alias": tool.spec.name, "description": tool.spec.description})
}

fn format_server(server: &McpServer) -> String {
    let (_, cause) = server.status();
    let detail = if cause.is_empty() {
        let tools = msg!("common-tools", count = server.state().tools.len());
        tr!("cli-mcp-server-size", tools = tools, tokens = format::compact_count(listed_tool_tokens(server)))
    } else if let Some(last_line) = server.stderr().lines().next_back() {
        format!("{}\n  {last_line}", cause.localized())
    } else {
        cause.localized()
    };
    tr!(
        "cli-mcp-server",
        name = &server.spec.name,
        file = &server.spec.source_file,
        status = server.status_label(),
        detail = detail
    )
}
