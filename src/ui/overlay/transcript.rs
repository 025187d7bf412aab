//! Shows a conversation other than the main one: a subagent's, live or from its log, or that of a scheduled run.

use std::time::Instant;

use crossterm::event::KeyEvent;
use ratatui::layout::Rect;

use super::subagent_tree::SubagentKeyHandler;
use super::text_input::TextInput;
use super::transcript_pane::TranscriptPane;
use super::{KeyHints, Overlay, OverlayAction, RefreshPolicy};
use crate::i18n::{Message, id, tr};
use crate::protocol::{Query, QueryResult, RawPath};
use crate::text::one_line;
use crate::ui::draw::{Canvas, StyledRow, Theme, span};
use crate::ui::state::UiState;
use crate::ui::subagents::TrackedSubagent;

/// A scrollable transcript. For a subagent it also has a status line and the keys that act on the subagent.
pub struct TranscriptViewer {
    title: String,
    session_id: String,
    /// `None` stands for the session's main agent.
    agent_number: Option<u32>,
    /// The session's folder, if it may not be this one.
    folder: Option<RawPath>,
    pane: TranscriptPane,
    key_handler: SubagentKeyHandler,
}

impl TranscriptViewer {
    pub fn for_subagent(subagent: &TrackedSubagent) -> Box<dyn Overlay> {
        let record = &subagent.record;
        let title = tr!("view-transcript-title", number = record.number, task = &record.task);
        let mut viewer = Self::new(title, record.session.clone(), Some(record.number));
        viewer.pane.is_loaded = record.state.is_live();
        Box::new(viewer)
    }

    pub fn for_job_run(job: i64, session_id: &str, folder: &RawPath) -> Box<dyn Overlay> {
        let title = tr!("view-runs-transcript-title", job = job, session = session_id);
        Box::new(Self { folder: Some(folder.clone()), ..Self::new(title, session_id.to_owned(), None) })
    }

    fn new(title: String, session_id: String, agent_number: Option<u32>) -> Self {
        Self {
            title: one_line(&title),
            session_id,
            agent_number,
            folder: None,
            pane: TranscriptPane::default(),
            key_handler: SubagentKeyHandler::default(),
        }
    }

    fn subagent<'a>(&self, state: &'a UiState) -> Option<&'a TrackedSubagent> {
        state.subagents.get(self.agent_number?)
    }
}

impl Overlay for TranscriptViewer {
    fn title(&self, _: &UiState) -> String {
        self.title.clone()
    }

    fn key_hints(&self) -> KeyHints {
        if self.key_handler.is_typing() {
            return &[("Enter", id!("view-hint-send"))];
        }
        match self.agent_number {
            Some(_) => &[
                ("m", id!("view-hint-message")),
                ("x", id!("view-hint-cancel-it")),
                ("d", id!("view-hint-its-changes")),
                ("t", id!("view-hint-reasoning")),
                ("Up Down", id!("view-hint-scroll")),
            ],
            None => &[("Up Down PgUp PgDn Home End", id!("view-hint-scroll")), ("t", id!("view-hint-reasoning"))],
        }
    }

    fn text_input(&mut self) -> Option<&mut TextInput> {
        self.key_handler.text_input()
    }

    fn queries(&self, state: &UiState) -> Vec<Query> {
        if self.subagent(state).is_some_and(|subagent| subagent.record.state.is_live()) {
            return Vec::new();
        }
        vec![Query::Transcript {
            session_id: self.session_id.clone(),
            agent: self.agent_number,
            folder: self.folder.clone(),
        }]
    }

    fn refresh_policy(&self) -> RefreshPolicy {
        // A subagent's follow-up can begin and end between two frames. A scheduled run may still be adding to its log.
        if self.agent_number.is_some() { RefreshPolicy::Always } else { RefreshPolicy::WhenListsChange }
    }

    fn on_query_result(&mut self, _: &Query, result: QueryResult) {
        self.pane.load(result);
    }

    fn on_query_failed(&mut self, _: &Query, _: &Message) {
        self.pane.is_loaded = true;
    }

    fn handle_key(&mut self, key: KeyEvent, state: &UiState) -> OverlayAction {
        let record = self.subagent(state).map(|subagent| &subagent.record);
        if let Some(action) = self.key_handler.handle_key(key, record) {
            return action;
        }
        self.pane.handle_key(key);
        OverlayAction::KeepOpen
    }

    fn draw(&mut self, area: Rect, state: &UiState, canvas: &mut Canvas) {
        let subagent = self.subagent(state);
        let live = subagent.and_then(|subagent| subagent.live_transcript.clone());
        let status = subagent.map(|subagent| status_row(subagent, state, canvas.now, area.width.into(), canvas.theme));
        self.pane.draw(area, live, status, &state.profile, canvas);
    }
}

fn status_row(subagent: &TrackedSubagent, state: &UiState, now: Instant, columns: usize, theme: &Theme) -> StyledRow {
    let [time, context] = subagent.time_and_context(now);
    let figures =
        if context.is_empty() { String::new() } else { tr!("view-transcript-figures", time = time, context = context) };
    StyledRow::left_right([subagent.status_label(state, theme)], [span(figures, theme.muted)], columns)
}
