//! One server as the rest of the program sees it: its state, and what can be asked of it.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::{Context, Result, anyhow, bail};
use serde_json::{Value, json};
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use super::content;
use super::handler::{Caller, Forms, Handler};
use super::session::{self, Client};
use crate::config::Settings;
use crate::config::servers::ServerSpec;
use crate::extension::arguments;
use crate::extension::external::{External, Outcome};
use crate::process::lock;
use crate::protocol::Offers;
use crate::text::{format, tail};

const ERROR_OUTPUT_BYTES: usize = 16 << 10;
const TIMEOUTS_BEFORE_RESTART: u32 = 3;

pub struct Server {
    pub spec: ServerSpec,
    pub(super) settings: Arc<Settings>,
    pub(super) handler: Handler,
    pub(super) restart: Notify,
    pub(super) stop: CancellationToken,
    state: watch::Sender<State>,
    changed: Arc<Notify>,
    error_output: Mutex<String>,
    /// In a row.
    timeouts: AtomicU32,
}

#[derive(Clone)]
pub struct State {
    pub phase: Phase,
    /// They stay while it is down, so that a call can bring it back.
    pub tools: Vec<Arc<External>>,
    pub offers: Arc<Offers>,
    pub(super) client: Option<Arc<Client>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Phase {
    Starting(Instant),
    Ready,
    Failed(String),
    /// With the server's challenge.
    NeedsLogin(String),
    Ended,
}

impl Server {
    pub(super) fn start(
        spec: ServerSpec,
        settings: Arc<Settings>,
        forms: Arc<Forms>,
        changed: Arc<Notify>,
    ) -> Arc<Self> {
        let state =
            State { phase: Phase::Starting(Instant::now()), tools: Vec::new(), offers: Arc::default(), client: None };
        let (handler, (restart, stop, error_output, timeouts)) = (Handler::new(&spec.name, forms), Default::default());
        let server = Arc::new(Self {
            spec,
            settings,
            handler,
            restart,
            stop,
            state: watch::Sender::new(state),
            changed,
            error_output,
            timeouts,
        });
        tokio::spawn(session::look_after(server.clone()));
        server
    }

    pub fn state(&self) -> State {
        self.state.borrow().clone()
    }

    /// "ready", "starting", "failed" or "needs login", and the cause if there is one.
    pub fn standing(&self) -> (&'static str, String) {
        match self.state().phase {
            Phase::Starting(since) => {
                ("starting", format!("it has not answered for {}", format::duration(since.elapsed())))
            }
            Phase::Ready => ("ready", String::new()),
            Phase::Failed(cause) => ("failed", self.settings.secrets.redact(&cause).into_owned()),
            Phase::NeedsLogin(_) => {
                ("needs login", format!("run `deepthink-tui mcp login {}`, or press l in /mcp", self.spec.name))
            }
            Phase::Ended => ("ended", String::new()),
        }
    }

    pub fn error_output(&self) -> String {
        self.settings.secrets.redact(&lock(&self.error_output)).into_owned()
    }

    pub fn restart(&self) {
        self.update(|state| (state.phase, state.client) = (Phase::Starting(Instant::now()), None));
        self.restart.notify_one();
    }

    pub(super) fn stop(&self) {
        self.stop.cancel();
    }

    pub async fn settled(&self) {
        let _ = self.state.subscribe().wait_for(|state| !matches!(state.phase, Phase::Starting(_))).await;
    }

    pub(super) async fn ended(&self) {
        let _ = self.state.subscribe().wait_for(|state| state.phase == Phase::Ended).await;
    }

    pub(super) fn update(&self, change: impl FnOnce(&mut State)) {
        self.state.send_modify(change);
        self.changed.notify_one();
    }

    pub(super) fn note_error_output(&self, text: &str) {
        let mut kept = lock(&self.error_output);
        *kept = tail(&(std::mem::take(&mut *kept) + text), ERROR_OUTPUT_BYTES).to_owned();
    }

    pub async fn call(&self, tool: &str, arguments: Value, caller: Caller) -> Result<Outcome> {
        Ok(content::outcome(&self.call_for_json(tool, arguments, caller).await?))
    }

    /// The result as the server gave it.
    pub async fn call_for_json(&self, tool: &str, arguments: Value, caller: Caller) -> Result<Value> {
        let parameters = serde_json::from_value(json!({"name": tool, "arguments": arguments}))?;
        self.ask(caller, |client| async move { client.call_tool(parameters).await }).await
    }

    /// `name=value`, or values in the order of the prompt's arguments, the last of which takes the rest.
    pub async fn prompt(&self, name: &str, given: &str, caller: Caller) -> Result<String> {
        let offers = self.state().offers;
        let offer = offers.commands.iter().find(|offer| offer.name == format!("{}:{name}", self.spec.name));
        let names: Vec<_> = offer
            .iter()
            .flat_map(|offer| offer.argument.split_whitespace())
            .map(|name| name.trim_matches(['[', ']']))
            .collect();
        let (mut values, mut free) = (json!({}), Vec::new());
        for word in arguments::split(given) {
            match word.split_once('=').filter(|(key, _)| names.contains(key)) {
                Some((key, value)) => values[key] = value.into(),
                None => free.push(word),
            }
        }
        let open: Vec<_> = names.iter().filter(|name| values[**name].is_null()).collect();
        for (at, name) in open.iter().enumerate().take(free.len()) {
            values[**name] = if at + 1 == open.len() { free[at..].join(" ") } else { free[at].clone() }.into();
        }
        let parameters = serde_json::from_value(json!({"name": name, "arguments": values}))?;
        let answer = self.ask(caller, |client| async move { client.get_prompt(parameters).await }).await?;
        Ok(content::text_of(answer["messages"].as_array().into_iter().flatten().map(|message| &message["content"])))
    }

    pub async fn resource(&self, uri: &str, caller: Caller) -> Result<String> {
        let parameters = serde_json::from_value(json!({"uri": uri}))?;
        let answer = self.ask(caller, |client| async move { client.read_resource(parameters).await }).await?;
        Ok(content::text_of(answer["contents"].as_array().into_iter().flatten()))
    }

    async fn ask<T: serde::Serialize, F: Future<Output = Result<T, rmcp::ServiceError>>>(
        &self,
        caller: Caller,
        request: impl FnOnce(Arc<Client>) -> F,
    ) -> Result<Value> {
        if matches!(self.state().phase, Phase::Failed(_)) {
            self.restart();
        }
        self.settled().await;
        let (name, timeout) = (&self.spec.name, self.spec.timeout);
        let client =
            self.state().client.with_context(|| format!("the server {name} is not running: {}", self.standing().1))?;
        let (_attending, mut answer) = (self.handler.attend(caller), Box::pin(request(client)));
        loop {
            tokio::select! {
                answer = &mut answer => {
                    self.timeouts.store(0, Ordering::Relaxed);
                    let answer = answer.map_err(|error| anyhow!("the server {name} failed: {}", session::cause(&error)))?;
                    return Ok(serde_json::to_value(answer)?);
                }
                () = self.handler.progress.notified() => {}
                () = tokio::time::sleep(timeout) => if !self.handler.is_asking() { break },
            }
        }
        if self.timeouts.fetch_add(1, Ordering::Relaxed) + 1 >= TIMEOUTS_BEFORE_RESTART {
            self.timeouts.store(0, Ordering::Relaxed);
            self.restart();
        }
        bail!("the server {name} showed no progress for {} (its `timeout`)", format::duration(timeout))
    }
}
