//! A conversation other than the main one, as it streams or as it was read from a log, with its scroll position.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Instant;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::{Constraint, Layout, Rect};

use crate::i18n::tr;
use crate::protocol::{Event, ModelProfile, OpenedSession, QueryResult};
use crate::text::one_line;
use crate::ui::chat::ChatTranscript;
use crate::ui::draw::{Canvas, StyledRow, Theme, span};
use crate::ui::state::UiState;
use crate::ui::subagents::SubagentTranscript;

type SharedTranscript = Rc<RefCell<SubagentTranscript>>;

#[derive(Default)]
pub struct TranscriptPane {
    /// The log has been read, or need not be. Until then an empty pane says nothing.
    pub is_loaded: bool,
    displayed: Option<SharedTranscript>,
    /// Entries that have been read from the log. The next frame makes a transcript of them.
    loaded_log: Option<OpenedSession>,
    /// How many entries the log had when it was last read.
    loaded_length: usize,
    /// Scrolling needs the layout, so these keys take effect with the next frame.
    pending_scroll_keys: Vec<KeyCode>,
}

impl TranscriptPane {
    pub fn load(&mut self, result: QueryResult) {
        self.is_loaded = true;
        // A log only grows, and laying the same one out again would fold what the user has opened.
        if let QueryResult::Transcript(entries) = result
            && std::mem::replace(&mut self.loaded_length, entries.len()) != entries.len()
        {
            self.loaded_log = Some(OpenedSession { session: String::new(), entries });
        }
    }

    pub fn handle_key(&mut self, key: KeyEvent) {
        self.pending_scroll_keys.push(key.code);
    }

    /// Below the transcript come `status` and the messages that wait for its next step.
    pub fn draw(
        &mut self,
        area: Rect,
        live: Option<SharedTranscript>,
        status: Option<StyledRow>,
        profile: &ModelProfile,
        canvas: &mut Canvas,
    ) {
        let theme = canvas.theme;
        let now = canvas.now;
        self.update_displayed(live, profile, now);

        let mut footer = Vec::new();
        if let Some(status) = status {
            footer.extend([StyledRow::default(), status]);
        }
        let mut transcript = self.displayed.as_ref().map(|transcript| transcript.borrow_mut());
        let transcript_state = transcript.as_mut().map(|transcript| transcript.flushed_state(now));
        if let Some(transcript_state) = &transcript_state {
            for message in &transcript_state.queued_messages {
                let label = span(tr!("view-transcript-next-step") + " ", theme.accent);
                footer.push(StyledRow::from_spans([label, one_line(&message.text).into()]));
            }
        }
        let [chat_area, footer_area] =
            Layout::vertical([Constraint::Fill(1), Constraint::Length(footer.len() as u16)]).areas(area);
        canvas.draw_rows(footer_area, &footer);

        if let Some(UiState { chat, .. }) = transcript_state
            && !chat.is_empty()
        {
            for key in self.pending_scroll_keys.drain(..) {
                apply_scroll_key(chat, key, theme);
            }
            chat.draw(chat_area, canvas);
        } else if self.is_loaded {
            canvas.draw_row(chat_area, &StyledRow::text(tr!("view-transcript-empty"), theme.muted));
        }
    }

    /// Displays the live transcript if there is one, and otherwise the latest that was read from the log.
    fn update_displayed(&mut self, live: Option<SharedTranscript>, profile: &ModelProfile, now: Instant) {
        // Replacing a transcript that the user has scrolled up in would lose their place.
        let is_scrolled = self
            .displayed
            .as_ref()
            .is_some_and(|transcript| transcript.borrow_mut().flushed_state(now).chat.is_scrolled());
        if live.is_some() {
            self.displayed = live;
            self.loaded_log = None;
        } else if !is_scrolled && let Some(log) = self.loaded_log.take() {
            let transcript = SubagentTranscript::new(profile);
            transcript.borrow_mut().apply_event(Event::Opened(Box::new(log)), now);
            self.displayed = Some(transcript);
        }
    }
}

fn apply_scroll_key(chat: &mut ChatTranscript, key: KeyCode, theme: &Theme) {
    match key {
        KeyCode::Up | KeyCode::Char('k') => chat.scroll(-1, theme),
        KeyCode::Down | KeyCode::Char('j') => chat.scroll(1, theme),
        KeyCode::PageUp => chat.scroll(-chat.page_rows(), theme),
        KeyCode::PageDown | KeyCode::Char(' ') => chat.scroll(chat.page_rows(), theme),
        KeyCode::Home | KeyCode::Char('g') => chat.scroll_to_start(theme),
        KeyCode::End | KeyCode::Char('G') => chat.scroll_to_end(),
        KeyCode::Char('t') => chat.toggle_all_reasoning(),
        _ => {}
    }
}
