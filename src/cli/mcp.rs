//! `mcp`: add, list and call MCP servers, and log in to them.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Map, Value, json};
use tokio_util::sync::CancellationToken;

use super::arguments::FolderFlags;
use super::{Exit, Failure, answer, bad_usage, print, report, setup, tell};
use crate::config::{Overrides, Places, Sources, field, files, update_section};
use crate::extension::Extensions;
use crate::extension::external::{Backend, External};
use crate::extension::mcp::{Caller, Listener, Server, outcome};
use crate::process::open_in_browser;
use crate::protocol::{self, CallId};
use crate::text::{format, sanitize};
use crate::worker::weight_of;

const LIST_PATIENCE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Mcp {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    flags: FolderFlags,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Add a server to your settings: `add NAME URL`, or `add NAME -- COMMAND...`
    Add {
        /// What to call it
        name: String,
        /// Its address, or the command that starts it
        #[arg(value_name = "URL | COMMAND", required_unless_present = "url")]
        words: Vec<String>,
        #[arg(long, hide = true, conflicts_with = "words")]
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

pub fn run(Mcp { command, flags: FolderFlags { json, trust } }: Mcp, sources: Sources) -> Result<Exit, Failure> {
    let done =
        |name: &str, what: &str| answer(json, json!({"name": name}), &format!("{what} {name}")).map(|()| Exit::Done);
    let wanted = match &command {
        Command::Add { name, words, url, env, header } => {
            let written = entry(url.iter().chain(words).cloned().collect(), env, header).map_err(bad_usage)?;
            return Ok(
                update_section(&sources.places, "mcpServers", &[(name, written)]).and_then(|()| done(name, "Added"))?
            );
        }
        Command::Remove { name } => return Ok(remove(name, &sources.places).and_then(|()| done(name, "Removed"))?),
        Command::List => None,
        Command::Call { server, .. } | Command::Login { server } => Some(server.clone()),
    };
    let (settings, ..) = setup::unattended(sources, trust, Overrides { demo: true, ..Default::default() })?;
    let settings = Arc::new(settings);
    let extensions = Extensions::load(&settings, &mut Vec::new());
    let library = extensions.library();
    library.problems.servers.iter().for_each(|problem| tell(&format!("warning: {problem}")));
    let specs: Vec<_> =
        library.servers.iter().filter(|spec| wanted.as_ref().is_none_or(|name| spec.name == *name)).cloned().collect();
    let servers = &extensions.servers;
    let work = async {
        servers.keep(&specs);
        match command {
            Command::Call { server, tool, arguments } => call(&*servers.named(&server)?, &tool, &arguments, json).await,
            Command::Login { server } => {
                let show = async |url: String| {
                    tell(&format!("To log in, open {url}"));
                    open_in_browser(&url, &settings.key_variables);
                };
                servers.named(&server)?.log_in(show).await.and_then(|()| done(&server, "Logged in to").map(drop))
            }
            _ => {
                servers.settled(LIST_PATIENCE).await;
                report(
                    json,
                    &servers.all(),
                    |it| as_json(it),
                    |it| as_text(it),
                    "there are no servers; `mcp add` adds one",
                )
            }
        }
    };
    Ok(setup::until_signal(async |cancel: &CancellationToken| {
        let outcome = cancel.run_until_cancelled(work).await.unwrap_or(Ok(()));
        servers.stop_all().await;
        outcome
    })?)
}

fn entry(words: Vec<String>, variables: &[String], headers: &[String]) -> Result<Value> {
    let pairs = |texts: &[String], mark: char| {
        let pair =
            |text: &String| text.split_once(mark).map(|(name, value)| (name.trim().to_owned(), value.trim().into()));
        texts
            .iter()
            .map(|text| pair(text).with_context(|| format!("give a name, `{mark}` and a value")))
            .collect::<Result<Map<_, _>>>()
    };
    Ok(match &words[..] {
        [url] if url.starts_with("http://") || url.starts_with("https://") => {
            json!({"type": "http", "url": url, "headers": pairs(headers, ':')?})
        }
        _ => json!({"command": words[0], "args": words[1..], "env": pairs(variables, '=')?}),
    })
}

fn remove(name: &str, places: &Places) -> Result<()> {
    let own = files::read_data(&places.user_settings())?.unwrap_or_default().1;
    ensure!(
        !field(&own, "mcpServers")[name].is_null(),
        "your own settings have no server `{name}`; `mcp list` says where each is from"
    );
    update_section(places, "mcpServers", &[(name, Value::Null)])
}

async fn call(server: &Server, tool: &str, arguments: &str, json: bool) -> Result<()> {
    let arguments: Map<String, Value> =
        serde_json::from_str(arguments).map_err(|error| anyhow!("the arguments are not a JSON object: {error}"))?;
    let caller =
        Caller { call: CallId(String::new()), events: protocol::link().1.events, listener: Listener::Defaults };
    server.settled().await;
    let result = server
        .call_for_json(tool, arguments.into(), caller)
        .await
        .inspect_err(|_| tell(server.error_output().trim()))?;
    let outcome = outcome(&result);
    print(&if json { result.to_string() } else { sanitize(&outcome.text).into_owned() })?;
    ensure!(!outcome.is_error, "the tool reported a failure");
    Ok(())
}

fn as_json(server: &Server) -> Value {
    let (state, (standing, cause)) = (server.state(), server.standing());
    let tool = |tool: &External| {
        let name = if let Backend::Server(_, name) = &tool.backend { name } else { &tool.spec.name };
        json!({"name": name, "alias": tool.spec.name, "description": tool.spec.description})
    };
    json!({
        "name": server.spec.name,
        "state": standing,
        "error": Some(cause).filter(|cause| !cause.is_empty()),
        "error_output": server.error_output(),
        "file": server.spec.file,
        "tokens": weight_of(server),
        "tools": state.tools.iter().map(|it| tool(it)).collect::<Value>(),
        "prompts": state.offers.commands.iter().map(|it| &*it.name).collect::<Value>(),
        "resources": state.offers.resources.iter().map(|it| &*it.name).collect::<Value>(),
    })
}

fn as_text(server: &Server) -> String {
    let ((standing, cause), tools) = (server.standing(), format::plural(server.state().tools.len(), "tool"));
    let said = server.error_output().lines().next_back().map(|line| format!("\n  {line}")).unwrap_or_default();
    let how =
        if cause.is_empty() { format!("{tools}, {} tokens", format::count(weight_of(server))) } else { cause + &said };
    format!("{} ({}): {standing}, {how}", server.spec.name, server.spec.file)
}
