//! The models that one session talks to.

use std::sync::{Arc, Mutex};

use tokio::task::JoinHandle;

use crate::config::{Model, Paths, Settings};
use crate::process::{lock, spawn_task};
use crate::protocol::ModelChoice;
use crate::provider::ModelClient;

pub struct ModelSelection {
    /// A cheaper model for summaries and checks, if the settings name one.
    side: Option<ModelClient>,
    state: Mutex<SelectionState>,
    /// Held while a server is asked about the selected model, so that a turn can wait for the answer.
    pub(super) discovery_lock: tokio::sync::Mutex<()>,
}

struct SelectionState {
    /// The model that turns begin on.
    selected: ModelClient,
    /// How the user picked it, if that was not in the settings.
    choice: Option<ModelChoice>,
    needs_discovery: bool,
    /// A model's id, and the smaller window that its server named in an error.
    stated_window: Option<(String, u64)>,
    /// The tasks that delete what replaced clients keep on their servers.
    closing: Vec<JoinHandle<()>>,
}

impl ModelSelection {
    pub fn new(model: Arc<Model>, settings: &Settings) -> Self {
        let side = settings.side_model.clone().map(|model| ModelClient::new(model, &settings.paths));
        Self::with_clients(ModelClient::new(model, &settings.paths), side, None)
    }

    /// For another conversation, which shares connections where the model is the same.
    pub fn for_new_conversation(&self, model: Arc<Model>, paths: &Paths) -> Self {
        let selected = self.selected();
        let client = if Arc::ptr_eq(&model, &selected.model) {
            selected.for_new_conversation()
        } else {
            ModelClient::new(model, paths)
        };
        Self::with_clients(client, self.side.as_ref().map(ModelClient::for_new_conversation), None)
    }

    /// For a running branch. It keeps the user's choice, so on the same model its setup is the session's.
    pub fn for_branch(&self, model: Arc<Model>, paths: &Paths) -> Self {
        let selection = self.for_new_conversation(model, paths);
        lock(&selection.state).choice = self.choice();
        selection
    }

    /// For the session that the user goes on to, which begins on the same model.
    pub fn for_next_session(&self) -> Self {
        Self::with_clients(self.selected(), self.side.clone(), self.choice())
    }

    fn with_clients(selected: ModelClient, side: Option<ModelClient>, choice: Option<ModelChoice>) -> Self {
        let state =
            SelectionState { selected, choice, needs_discovery: true, stated_window: None, closing: Vec::new() };
        Self { side, state: Mutex::new(state), discovery_lock: tokio::sync::Mutex::default() }
    }

    pub fn selected(&self) -> ModelClient {
        lock(&self.state).selected.clone()
    }

    pub fn side(&self) -> Option<&ModelClient> {
        self.side.as_ref()
    }

    pub fn choice(&self) -> Option<ModelChoice> {
        lock(&self.state).choice.clone()
    }

    pub(super) fn remember_choice(&self, model: &Model) {
        lock(&self.state).choice = Some(ModelChoice { model: model.id(), effort: model.effort });
    }

    pub(super) fn replace(&self, client: ModelClient) {
        let previous = std::mem::replace(&mut lock(&self.state).selected, client);
        self.retire(previous);
    }

    /// Deletes what a client keeps on its server, without making anyone wait.
    pub(super) fn retire(&self, client: ModelClient) {
        let mut state = lock(&self.state);
        state.closing.retain(|task| !task.is_finished());
        state.closing.push(spawn_task(async move { client.provider.close().await }));
    }

    pub fn request_discovery(&self) {
        lock(&self.state).needs_discovery = true;
    }

    pub(super) fn needs_discovery(&self) -> bool {
        lock(&self.state).needs_discovery
    }

    pub(super) fn finish_discovery(&self) {
        lock(&self.state).needs_discovery = false;
    }

    /// The model's context window, or the smaller one that its server has said it has.
    pub fn window_of(&self, model: &Model) -> u64 {
        match &lock(&self.state).stated_window {
            Some((id, window)) if *id == model.id() => *window,
            _ => model.context_window(),
        }
    }

    pub fn set_stated_window(&self, model: &Model, window: u64) {
        lock(&self.state).stated_window = Some((model.id(), window));
    }

    /// Deletes whatever the providers keep for this session.
    pub async fn close(&self) {
        self.selected().provider.close().await;
        if let Some(side) = &self.side {
            side.provider.close().await;
        }
        let closing = std::mem::take(&mut lock(&self.state).closing);
        futures_util::future::join_all(closing).await;
    }
}
