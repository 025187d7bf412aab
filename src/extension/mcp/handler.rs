//! Handles what an MCP server sends of its own accord: progress, changes to its lists, and its questions.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use rmcp::model::{ClientConfig, ElicitRequestParams, ElicitResult, ProgressNotificationParam, ProtocolVersion};
use rmcp::service::{NotificationContext, RequestContext, RoleClient};
use rmcp::{ClientHandler, ErrorData};
use serde_json::{Map, Value, json};
use tokio::sync::{Notify, oneshot};

use crate::config::Settings;
use crate::platform::RealPath;
use crate::process::lock;
use crate::protocol::{CallId, ElicitationForm, Event, EventSender};

/// Whoever is waiting for a call, and so gets the server's progress and questions.
#[derive(Clone)]
pub struct McpCaller {
    pub call_id: CallId,
    pub events: EventSender,
    pub elicitation: ElicitationMode,
}

/// Who answers a server's questions.
#[derive(Clone, Copy, PartialEq)]
pub enum ElicitationMode {
    AskUser,
    Decline,
    AcceptDefaults,
}

/// The forms that are waiting for the user, by id: the servers' questions, and the model's.
#[derive(Default)]
pub struct PendingElicitations {
    next_id: AtomicU32,
    pending: Mutex<HashMap<u32, oneshot::Sender<Option<Value>>>>,
    pub opened: Notify,
}

impl PendingElicitations {
    /// Returns the id of a new form, and where its values will arrive.
    pub fn open(&self) -> (u32, oneshot::Receiver<Option<Value>>) {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let (sender, receiver) = oneshot::channel();
        lock(&self.pending).insert(id, sender);
        self.opened.notify_one();
        (id, receiver)
    }

    pub fn has_open_form(&self) -> bool {
        lock(&self.pending).values().any(|sender| !sender.is_closed())
    }

    /// `None` declines the question.
    pub fn answer(&self, id: u32, answer: Option<Value>) {
        if let Some(sender) = lock(&self.pending).remove(&id) {
            // The server may have stopped waiting.
            let _ = sender.send(answer);
        }
    }
}

/// A call that is in progress, and the ids of the questions that the server has asked during it.
struct ActiveCall {
    caller: McpCaller,
    elicitation_ids: Vec<u32>,
}

/// Our side of the connection to one server.
#[derive(Clone)]
pub struct McpClientHandler {
    server_name: String,
    settings: Arc<Settings>,
    elicitations: Arc<PendingElicitations>,
    /// Calls seldom overlap, so whatever the server sends goes to the latest.
    active_calls: Arc<Mutex<Vec<ActiveCall>>>,
    /// Fires on any sign that a call is advancing, which restarts its timeout.
    pub progress: Arc<Notify>,
    pub lists_changed: Arc<Notify>,
}

/// Keeps a caller registered. Dropping it declines the questions that are still open.
pub struct ActiveCallGuard<'a> {
    handler: &'a McpClientHandler,
    call_id: CallId,
}

impl Drop for ActiveCallGuard<'_> {
    fn drop(&mut self) {
        let mut calls = lock(&self.handler.active_calls);
        if let Some(index) = calls.iter().position(|call| call.caller.call_id == self.call_id) {
            for id in calls.remove(index).elicitation_ids {
                self.handler.elicitations.answer(id, None);
            }
        }
    }
}

impl McpClientHandler {
    pub fn new(server_name: &str, settings: Arc<Settings>, elicitations: Arc<PendingElicitations>) -> Self {
        Self {
            server_name: server_name.to_owned(),
            settings,
            elicitations,
            active_calls: Arc::default(),
            progress: Arc::default(),
            lists_changed: Arc::default(),
        }
    }

    pub fn register_caller(&self, caller: McpCaller) -> ActiveCallGuard<'_> {
        let call_id = caller.call_id.clone();
        lock(&self.active_calls).push(ActiveCall { caller, elicitation_ids: Vec::new() });
        ActiveCallGuard { handler: self, call_id }
    }

    /// A call does not time out while the user thinks.
    pub fn is_waiting_for_user(&self) -> bool {
        lock(&self.active_calls)
            .iter()
            .flat_map(|call| &call.elicitation_ids)
            .any(|id| lock(&self.elicitations.pending).contains_key(id))
    }

    /// Returns the answer to a server's question, or `None` to decline it.
    async fn elicit(&self, request: &Value) -> Option<Value> {
        let id = self.elicitations.next_id.fetch_add(1, Ordering::Relaxed);
        let caller = {
            let mut calls = lock(&self.active_calls);
            let call = calls.last_mut()?;
            call.elicitation_ids.push(id);
            call.caller.clone()
        };
        let schema = request["requestedSchema"].clone();
        let mut values = default_values(&schema);
        match caller.elicitation {
            ElicitationMode::Decline => return None,
            ElicitationMode::AcceptDefaults => {}
            ElicitationMode::AskUser => {
                let (sender, receiver) = oneshot::channel();
                lock(&self.elicitations.pending).insert(id, sender);
                let lines: Vec<_> = ["message", "url"].into_iter().filter_map(|key| request[key].as_str()).collect();
                let form = ElicitationForm {
                    id,
                    call: caller.call_id,
                    branch: None,
                    server: self.server_name.clone(),
                    message: lines.join("\n"),
                    schema,
                    questions: Vec::new(),
                };
                caller.events.for_session().send(Event::Form(form)).await;
                let Ok(Some(Value::Object(answers))) = receiver.await else { return None };
                values.extend(answers);
                self.progress.notify_waiters();
            }
        }
        Some(values.into())
    }
}

fn default_values(schema: &Value) -> Map<String, Value> {
    let Value::Object(fields) = &schema["properties"] else { return Map::new() };
    fields.iter().filter_map(|(name, field)| Some((name.clone(), field.get("default")?.clone()))).collect()
}

impl ClientHandler for McpClientHandler {
    fn get_info(&self) -> ClientConfig {
        let info = json!({
            "protocolVersion": ProtocolVersion::LATEST_WITH_INITIALIZE,
            "capabilities": {"elicitation": {"form": {}}, "roots": {}},
            "clientInfo": {"name": env!("CARGO_PKG_NAME"), "version": env!("CARGO_PKG_VERSION")},
        });
        serde_json::from_value(info).expect("a fixed value")
    }

    async fn create_elicitation(
        &self,
        request: ElicitRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let answer = self.elicit(&serde_json::to_value(request).unwrap_or_default()).await;
        let result = match answer {
            Some(content) => json!({"action": "accept", "content": content}),
            None => json!({"action": "decline"}),
        };
        serde_json::from_value(result).map_err(|error| ErrorData::internal_error(error.to_string(), None))
    }

    // The newest version of the protocol has deprecated roots, but servers of the older ones ask for them.
    #[expect(deprecated)]
    async fn list_roots(&self, _: RequestContext<RoleClient>) -> Result<rmcp::model::ListRootsResult, ErrorData> {
        let paths = &self.settings.paths;
        let added = self.settings.added_folders.iter().filter_map(|typed| paths.absolute(typed).real_path().ok());
        let folders = [paths.workspace.clone()].into_iter().chain(added);
        let roots = folders.filter_map(|folder| reqwest::Url::from_file_path(folder).ok());
        Ok(rmcp::model::ListRootsResult::new(roots.map(rmcp::model::Root::new).collect()))
    }

    async fn on_progress(&self, update: ProgressNotificationParam, _: NotificationContext<RoleClient>) {
        self.progress.notify_waiters();
        let Some(caller) = lock(&self.active_calls).last().map(|call| call.caller.clone()) else { return };
        let total = update.total.map(|total| format!(" of {total}")).unwrap_or_default();
        let text = format!("{}{total} {}", update.progress, update.message.unwrap_or_default());
        caller.events.send(Event::ToolOutput(caller.call_id, text)).await;
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.lists_changed.notify_one();
    }

    async fn on_prompt_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.lists_changed.notify_one();
    }

    async fn on_resource_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.lists_changed.notify_one();
    }
}
