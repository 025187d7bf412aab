//! One MCP server as the rest of the program sees it: its state, and what can be asked of it.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::{Result, bail};
use serde_json::{Value, json};
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use super::connection::{self, McpClient};
use super::content;
use super::handler::{McpCaller, McpClientHandler, PendingElicitations};
use crate::config::Settings;
use crate::config::mcp_servers::McpServerConfig;
use crate::extension::call_log::{ExternalCallLog, ExternalCallOutcome};
use crate::extension::external::{ExternalTool, ExternalToolResult};
use crate::extension::skill_arguments;
use crate::i18n::{Message, msg};
use crate::process::{lock, spawn_task};
use crate::protocol::Completions;
use crate::text::{format, tail};

const MAX_STDERR_BYTES: usize = 16 << 10;
const TIMEOUTS_BEFORE_RESTART: u32 = 3;

/// A handle to one server. `connection::supervise` runs the server and updates its state.
pub struct McpServer {
    pub spec: McpServerConfig,
    pub(super) settings: Arc<Settings>,
    pub(super) handler: McpClientHandler,
    pub(super) restart: Notify,
    pub(super) stop: CancellationToken,
    state: watch::Sender<McpServerState>,
    changed: Arc<Notify>,
    stderr: Mutex<String>,
    consecutive_timeouts: AtomicU32,
}

/// A snapshot of a server's phase and of what it offers.
#[derive(Clone)]
pub struct McpServerState {
    pub phase: McpServerPhase,
    /// The tools stay listed while the server is down, so that a call can restart it.
    pub tools: Vec<Arc<ExternalTool>>,
    pub completions: Arc<Completions>,
    /// What the server says about how to use it. It may be empty.
    pub instructions: Arc<str>,
    pub(super) client: Option<Arc<McpClient>>,
}

/// Where a server is in its life.
#[derive(Clone, Debug, PartialEq)]
pub enum McpServerPhase {
    /// It has been starting since this time.
    Starting(Instant),
    Ready,
    Failed(Message),
    /// It refused us with this OAuth challenge, which may be empty.
    NeedsLogin(String),
    Ended,
}

impl McpServer {
    pub(super) fn start(
        spec: McpServerConfig,
        settings: Arc<Settings>,
        elicitations: Arc<PendingElicitations>,
        changed: Arc<Notify>,
    ) -> Arc<Self> {
        let state = McpServerState {
            phase: McpServerPhase::Starting(Instant::now()),
            tools: Vec::new(),
            completions: Arc::default(),
            instructions: Arc::default(),
            client: None,
        };
        let server = Arc::new(Self {
            handler: McpClientHandler::new(&spec.name, settings.clone(), elicitations),
            spec,
            settings,
            restart: Notify::new(),
            stop: CancellationToken::new(),
            state: watch::Sender::new(state),
            changed,
            stderr: Mutex::default(),
            consecutive_timeouts: AtomicU32::new(0),
        });
        spawn_task(connection::supervise(server.clone()));
        server
    }

    pub fn state(&self) -> McpServerState {
        self.state.borrow().clone()
    }

    /// The name of the phase, for JSON and the model, and why the server is not ready. The reason may be empty.
    pub fn status(&self) -> (&'static str, Message) {
        match self.state().phase {
            McpServerPhase::Starting(since) => {
                ("starting", msg!("extension-server-waiting", time = format::duration(since.elapsed())))
            }
            McpServerPhase::Ready => ("ready", Message::default()),
            McpServerPhase::Failed(cause) => ("failed", self.settings.secrets.redact_message(cause)),
            McpServerPhase::NeedsLogin(_) => {
                ("needs login", msg!("extension-server-how-to-log-in", name = &self.spec.name))
            }
            McpServerPhase::Ended => ("ended", Message::default()),
        }
    }

    /// The name of the phase, for people.
    pub fn status_label(&self) -> Message {
        match self.state().phase {
            McpServerPhase::Starting(_) => msg!("extension-status-starting"),
            McpServerPhase::Ready => msg!("extension-status-ready"),
            McpServerPhase::Failed(_) => msg!("extension-status-failed"),
            McpServerPhase::NeedsLogin(_) => msg!("extension-status-needs-login"),
            McpServerPhase::Ended => msg!("extension-status-ended"),
        }
    }

    /// The end of what the server has written to its standard error, with keys redacted.
    pub fn stderr(&self) -> String {
        self.settings.secrets.redact(&lock(&self.stderr)).into_owned()
    }

    pub fn restart(&self) {
        tracing::debug!(server = %self.spec.name, "MCP server restarting");
        self.update(|state| {
            state.phase = McpServerPhase::Starting(Instant::now());
            state.client = None;
        });
        self.restart.notify_one();
    }

    pub(super) fn stop(&self) {
        self.stop.cancel();
    }

    pub async fn wait_for_startup(&self) {
        let _ = self.state.subscribe().wait_for(|state| !matches!(state.phase, McpServerPhase::Starting(_))).await;
    }

    pub(super) async fn wait_for_exit(&self) {
        let _ = self.state.subscribe().wait_for(|state| state.phase == McpServerPhase::Ended).await;
    }

    pub(super) fn update(&self, change: impl FnOnce(&mut McpServerState)) {
        self.state.send_modify(change);
        self.changed.notify_one();
    }

    pub(super) fn append_stderr(&self, text: &str) {
        let mut stderr = lock(&self.stderr);
        stderr.push_str(text);
        *stderr = tail(&stderr, MAX_STDERR_BYTES).to_owned();
    }

    pub async fn call_tool(&self, tool: &str, arguments: Value, caller: McpCaller) -> Result<ExternalToolResult> {
        Ok(content::parse_tool_result(&self.call_tool_raw(tool, arguments, caller).await?))
    }

    /// Returns the result as the server gave it.
    pub async fn call_tool_raw(&self, tool: &str, arguments: Value, caller: McpCaller) -> Result<Value> {
        let parameters = serde_json::from_value(json!({"name": tool, "arguments": arguments}))?;
        let log = ExternalCallLog::for_server(&self.spec.name, "tools/call", Some(tool));
        self.send_request(caller, log, |client| async move { client.call_tool(parameters).await }).await
    }

    /// `given` is what the user typed after the prompt's name.
    pub async fn get_prompt(&self, name: &str, given: &str, caller: McpCaller) -> Result<String> {
        let completions = self.state().completions;
        let full_name = format!("{}:{name}", self.spec.name);
        let prompt = completions.commands.iter().find(|prompt| prompt.name == full_name);
        let signature = prompt.map_or("", |prompt| &prompt.argument);
        let parameters =
            serde_json::from_value(json!({"name": name, "arguments": prompt_arguments(signature, given)}))?;
        let log = ExternalCallLog::for_server(&self.spec.name, "prompts/get", Some(name));
        let answer =
            self.send_request(caller, log, |client| async move { client.get_prompt(parameters).await }).await?;
        Ok(content::blocks_to_text(content::items_of(&answer["messages"]).iter().map(|message| &message["content"])))
    }

    pub async fn read_resource(&self, uri: &str, caller: McpCaller) -> Result<String> {
        let parameters = serde_json::from_value(json!({"uri": uri}))?;
        let log = ExternalCallLog::for_server(&self.spec.name, "resources/read", None);
        let answer =
            self.send_request(caller, log, |client| async move { client.read_resource(parameters).await }).await?;
        Ok(content::blocks_to_text(content::items_of(&answer["contents"])))
    }

    /// Restarts a server that has failed, and one that times out again and again.
    async fn send_request<T: serde::Serialize, F: Future<Output = Result<T, rmcp::ServiceError>>>(
        &self,
        caller: McpCaller,
        log: ExternalCallLog<'_>,
        request: impl FnOnce(Arc<McpClient>) -> F,
    ) -> Result<Value> {
        let name = &self.spec.name;
        if matches!(self.state().phase, McpServerPhase::Failed(_)) {
            self.restart();
        }
        self.wait_for_startup().await;
        let Some(client) = self.state().client else {
            log.finish(ExternalCallOutcome::Failed);
            let (_, cause) = self.status();
            bail!(msg!("extension-server-not-running", name = name, cause = cause));
        };
        let _registration = self.handler.register_caller(caller);
        let Some(answer) = self.unless_stalled(request(client)).await else {
            log.finish(ExternalCallOutcome::TimedOut);
            if self.consecutive_timeouts.fetch_add(1, Ordering::Relaxed) + 1 >= TIMEOUTS_BEFORE_RESTART {
                self.consecutive_timeouts.store(0, Ordering::Relaxed);
                self.restart();
            }
            bail!(msg!("extension-server-stalled", name = name, time = format::duration(self.spec.timeout)));
        };
        self.consecutive_timeouts.store(0, Ordering::Relaxed);
        match answer {
            Ok(answer) => {
                let answer = serde_json::to_value(answer)?;
                log.finish(if answer["isError"] == true {
                    ExternalCallOutcome::ToolError
                } else {
                    ExternalCallOutcome::Ok
                });
                Ok(answer)
            }
            Err(error) => {
                log.finish(ExternalCallOutcome::Failed);
                bail!(msg!("extension-server-failed", name = name, cause = connection::root_cause(&error)))
            }
        }
    }

    /// Returns `None` once the server has shown no progress for its `timeout`, unless it is waiting for the user.
    async fn unless_stalled<T>(&self, request: impl Future<Output = T>) -> Option<T> {
        let mut request = Box::pin(request);
        loop {
            tokio::select! {
                answer = &mut request => return Some(answer),
                () = self.handler.progress.notified() => {}
                () = tokio::time::sleep(self.spec.timeout) => {
                    if !self.handler.is_waiting_for_user() {
                        return None;
                    }
                }
            }
        }
    }
}

/// Matches typed words to a signature such as `city [days]`. A word is either `name=value` or the value of the next
/// argument that has none, and the last such argument takes all the remaining words.
fn prompt_arguments(signature: &str, given: &str) -> Value {
    let names: Vec<_> = signature.split_whitespace().map(|name| name.trim_matches(['[', ']'])).collect();
    let mut values = json!({});
    let mut positional = Vec::new();
    for word in skill_arguments::split_words(given) {
        match word.split_once('=').filter(|(key, _)| names.contains(key)) {
            Some((key, value)) => values[key] = value.into(),
            None => positional.push(word),
        }
    }
    let unfilled: Vec<_> = names.into_iter().filter(|name| values[*name].is_null()).collect();
    for (index, name) in unfilled.iter().enumerate().take(positional.len()) {
        let is_last = index + 1 == unfilled.len();
        let value = if is_last { positional[index..].join(" ") } else { positional[index].clone() };
        values[*name] = value.into();
    }
    values
}
