//! The task behind an MCP server. It connects in whichever protocol version the server speaks, keeps the server's
//! lists fresh, and leaves no process behind.

use std::collections::HashMap;
use std::error::Error;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use rmcp::model::{ProtocolVersion, SubscriptionFilter};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RoleClient, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use tokio::io::AsyncReadExt;
use tokio::time::timeout;

use super::handler::McpClientHandler;
use super::server::{McpServer, McpServerPhase};
use super::{content, login};
use crate::config::mcp_servers::McpTransportConfig;
use crate::config::{Settings, parse_base_url};
use crate::i18n::{Message, msg};
use crate::process::{self, ProcessGroup, ProcessLauncher, spawn_task};
use crate::provider::HttpClient;
use crate::text::{format, head};

/// An open connection to a server.
pub type McpClient = RunningService<RoleClient, McpClientHandler>;

/// This is generous, because a first start may have to download the server.
const START_TIMEOUT: Duration = Duration::from_secs(60);
const CLOSE_TIMEOUT: Duration = Duration::from_millis(200);
/// The pause between two readings of the lists, so that a server that keeps announcing changes cannot keep us busy.
const LIST_REFRESH_DELAY: Duration = Duration::from_millis(100);
const MAX_INSTRUCTIONS_BYTES: usize = 2 << 10;
const MAX_MESSAGE_BYTES: usize = 64 << 20;

/// Runs a server until it is stopped. After a failure it waits to be restarted.
pub async fn supervise(server: Arc<McpServer>) {
    let name = &server.spec.name;
    while !server.stop.is_cancelled() {
        let mut group = None;
        let failure = tokio::select! {
            biased;
            () = server.stop.cancelled() => None,
            () = server.restart.notified() => None,
            Err(error) = serve(&server, &mut group) => Some(error),
        };
        close_client(&server).await;
        let mut exit_status = None;
        if let Some(group) = &mut group {
            // A server that failed is given a moment to exit, since its exit status is the best explanation.
            let wait = if failure.is_some() { CLOSE_TIMEOUT } else { Duration::ZERO };
            exit_status = timeout(wait, group.wait_for_leader()).await.ok().and_then(Result::ok);
            group.terminate().await;
        }
        if let Some(error) = failure {
            record_failure(&server, &error, exit_status);
            server.stop.run_until_cancelled(server.restart.notified()).await;
        }
    }
    tracing::debug!(server = %name, "MCP server stopped");
    server.update(|state| state.phase = McpServerPhase::Ended);
}

async fn close_client(server: &McpServer) {
    let mut client = None;
    server.update(|state| client = state.client.take());
    let Some(client) = client else { return };
    client.cancellation_token().cancel();
    // Closing tells an HTTP server that the session is over.
    if let Some(mut client) = Arc::into_inner(client) {
        let _ = client.close_with_timeout(CLOSE_TIMEOUT).await;
    }
}

fn record_failure(server: &McpServer, error: &anyhow::Error, exit_status: Option<ExitStatus>) {
    let name = &server.spec.name;
    let phase = if let Some(refusal) = error.downcast_ref::<ClientInitializeError>()
        && refusal.is_authorization_required()
    {
        tracing::debug!(server = %name, "MCP server needs a login");
        McpServerPhase::NeedsLogin(refusal.auth_challenge().unwrap_or_default().to_owned())
    } else if let Some(status) = exit_status.filter(|status| !status.success()) {
        // A clean exit explains nothing: it is only the server's answer to our closing its input.
        tracing::debug!(server = %name, cause = %status, "MCP server failed");
        McpServerPhase::Failed(msg!("extension-server-exited-with", status = process::describe_exit_status(status)))
    } else {
        tracing::debug!(server = %name, cause = %loggable_cause(error), "MCP server failed");
        McpServerPhase::Failed(root_cause(error.as_ref()))
    };
    server.update(|state| state.phase = phase);
}

/// The server's own words are kept out of the debug log, because they may repeat a header or a token.
fn loggable_cause(error: &anyhow::Error) -> String {
    for cause in error.chain() {
        if let Some(message) = cause.downcast_ref::<Message>() {
            return message.to_string();
        }
        if let Some(error) = cause.downcast_ref::<std::io::Error>() {
            return error.kind().to_string();
        }
    }
    "a transport or protocol error, which /mcp shows".to_owned()
}

/// The innermost error says what happened; the outer ones name the SDK's types and the address.
pub fn root_cause(error: &(dyn Error + 'static)) -> Message {
    let innermost = std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error);
    if let Some(message) = innermost.downcast_ref::<Message>() {
        return message.clone();
    }
    let text = innermost.to_string();
    let without_type = text.rsplit("] error: ").next().unwrap_or_default();
    let without_url = without_type.split(" for url (").next().unwrap_or_default();
    let cause = without_url.split(", when send ").next().unwrap_or_default();
    let cause = cause.trim_start_matches("unexpected server response: ");
    match cause.split_once(": <") {
        Some((status, page)) if page.to_lowercase().contains("</html>") => {
            msg!("extension-server-sent-page", status = status)
        }
        Some(_) | None => Message::verbatim(cause),
    }
}

/// Connects, and returns only once the server has failed. A process that it starts is left in `group`.
async fn serve(server: &Arc<McpServer>, group: &mut Option<ProcessGroup>) -> Result<()> {
    let transport = if matches!(server.spec.transport, McpTransportConfig::Stdio { .. }) { "stdio" } else { "http" };
    tracing::debug!(server = %server.spec.name, transport, "MCP server starting");
    let started = Instant::now();
    let Ok(client) = timeout(START_TIMEOUT, connect(server, group)).await else {
        bail!(msg!("extension-server-no-answer", time = format::duration(START_TIMEOUT)));
    };
    let client = Arc::new(client?);
    let exit = async {
        let Some(group) = group else { return std::future::pending().await };
        let _ = group.wait_for_leader().await;
    };
    tokio::select! {
        outcome = refresh_lists(server, &client, started) => outcome,
        () = forward_list_changes(server, &client) => Ok(()),
        () = exit => bail!(msg!("extension-server-exited")),
    }
}

/// Reads the server's lists, which makes it ready, and reads them again whenever it announces a change.
async fn refresh_lists(server: &Arc<McpServer>, client: &Arc<McpClient>, started: Instant) -> Result<()> {
    let name = &server.spec.name;
    let mut is_ready = false;
    loop {
        let Ok(lists) = timeout(START_TIMEOUT, content::fetch_lists(server, client)).await else {
            bail!(msg!("extension-server-no-tool-list", time = format::duration(START_TIMEOUT)));
        };
        let (tools, completions) = lists?;
        if is_ready {
            tracing::debug!(server = %name, tools = tools.len(), "MCP server's lists changed");
        } else {
            let duration_ms = started.elapsed().as_millis();
            tracing::debug!(server = %name, tools = tools.len(), duration_ms, "MCP server ready");
            is_ready = true;
        }
        server.update(|state| {
            state.phase = McpServerPhase::Ready;
            state.tools = tools;
            state.completions = completions.into();
            state.instructions = instructions_of(client);
            state.client = Some(client.clone());
        });
        tokio::time::sleep(LIST_REFRESH_DELAY).await;
        server.handler.lists_changed.notified().await;
    }
}

fn instructions_of(client: &McpClient) -> Arc<str> {
    let info = serde_json::to_value(client.peer_info()).unwrap_or_default();
    head(info["instructions"].as_str().unwrap_or_default().trim(), MAX_INSTRUCTIONS_BYTES).into()
}

/// In newer protocol versions, a server announces changes to its lists only to a subscriber. This never returns.
async fn forward_list_changes(server: &McpServer, client: &McpClient) {
    let filter =
        SubscriptionFilter::builder().tools_list_changed().prompts_list_changed().resources_list_changed().build();
    let info = serde_json::to_value(client.peer_info()).unwrap_or_default();
    let announces_changes = info["capabilities"]
        .as_object()
        .is_some_and(|all| all.values().any(|capability| capability["listChanged"] == true));
    if announces_changes
        && info["protocolVersion"].as_str() >= Some(ProtocolVersion::NO_INITIALIZE.as_str())
        && let Ok(mut subscription) = client.listen(filter).await
    {
        while let Ok(Some(_)) = subscription.next().await {
            server.handler.lists_changed.notify_one();
        }
    }
    std::future::pending().await
}

async fn connect(server: &Arc<McpServer>, group: &mut Option<ProcessGroup>) -> Result<McpClient> {
    match &server.spec.transport {
        McpTransportConfig::Stdio { .. } => connect_stdio(server, group).await,
        McpTransportConfig::Http { url, headers, .. } => connect_http(server, url, headers).await,
    }
}

/// Many older programs ignore the newer handshake, or die of it, so the older one is tried first.
async fn connect_stdio(server: &Arc<McpServer>, group: &mut Option<ProcessGroup>) -> Result<McpClient> {
    let transport = spawn(server, group)?;
    match server.handler.clone().serve_with_lifecycle(transport, ClientLifecycleMode::Initialize).await {
        Err(ClientInitializeError::JsonRpcError(_)) => {
            let transport = spawn(server, group)?;
            let mode = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] };
            Ok(server.handler.clone().serve_with_lifecycle(transport, mode).await?)
        }
        outcome => Ok(outcome?),
    }
}

async fn connect_http(server: &McpServer, url: &str, headers: &[(String, String)]) -> Result<McpClient> {
    let mut parsed_headers = HashMap::new();
    for (name, value) in headers {
        let (Ok(parsed_name), Ok(parsed_value)) = (name.parse(), value.parse()) else {
            bail!(msg!("extension-server-bad-header", name = name));
        };
        parsed_headers.insert(parsed_name, parsed_value);
    }
    let config = StreamableHttpClientTransportConfig::with_uri(url)
        .custom_headers(parsed_headers)
        .max_sse_event_size(MAX_MESSAGE_BYTES)
        .max_json_response_size(MAX_MESSAGE_BYTES);
    let settings = server.settings.clone();
    let address = url.to_owned();
    let plain_client = process::run_blocking(move || http_client(&address, &settings)).await?;
    let authorized_client = login::authorized_client(url, plain_client.clone(), &server.settings.paths).await?;
    let handshake = |mode| {
        let authorized_client = authorized_client.clone();
        let plain_client = plain_client.clone();
        let handler = server.handler.clone();
        let config = config.clone();
        async move {
            // The two clients, and so the two transports, have different types.
            if let Some(client) = authorized_client {
                handler.serve_with_lifecycle(StreamableHttpClientTransport::with_client(client, config), mode).await
            } else {
                handler
                    .serve_with_lifecycle(StreamableHttpClientTransport::with_client(plain_client, config), mode)
                    .await
            }
        }
    };
    let any_version = ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::LATEST],
        legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
    };
    match handshake(any_version).await {
        // Some older servers answer the newer handshake with nonsense instead of an error.
        Err(error) if !error.is_authorization_required() => Ok(handshake(ClientLifecycleMode::Initialize).await?),
        outcome => Ok(outcome?),
    }
}

pub fn http_client(url: &str, settings: &Settings) -> Result<reqwest::Client> {
    // The parser's own error is dropped, because it would quote an address that may hold a token.
    let url = parse_base_url(url).map_err(|_| anyhow!(msg!("extension-server-bad-url")))?;
    let http = HttpClient::unauthenticated(url, &settings.model_registry.network);
    Ok(http.client_builder().map_err(|cause| anyhow!(cause))?.build()?)
}

type StdioTransport = AsyncRwTransport<RoleClient, tokio::process::ChildStdout, tokio::process::ChildStdin>;

/// Starts the server's process, leaves it in `group`, and collects its standard error.
fn spawn(server: &Arc<McpServer>, group: &mut Option<ProcessGroup>) -> Result<StdioTransport> {
    let McpTransportConfig::Stdio { command, env, cwd } = &server.spec.transport else {
        bail!(msg!("extension-server-no-command"));
    };
    let cwd = server.settings.paths.absolute(cwd.as_deref().unwrap_or("."));
    let launcher = ProcessLauncher::new(cwd, server.settings.api_key_variables.clone());
    let (child, stdin, stdout, mut stderr) = launcher.spawn_piped(command, env).map_err(|error| {
        let program = command.first().map_or("it", String::as_str);
        anyhow!(msg!("extension-cannot-run", program = program).because(error))
    })?;
    *group = Some(child);
    let server = server.clone();
    spawn_task(async move {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(count @ 1..) = stderr.read(&mut buffer).await {
            server.append_stderr(&String::from_utf8_lossy(&buffer[..count]));
        }
    });
    Ok(AsyncRwTransport::new_client(stdout, stdin).with_max_line_length(MAX_MESSAGE_BYTES))
}
