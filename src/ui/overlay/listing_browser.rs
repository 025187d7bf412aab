//! The dialog for the lists that the worker manages: memories, documents, servers, skills and plugins.
//!
//! What differs between those lists is in [`super::listing_config`].

use std::sync::Arc;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::Span;

use super::listing_config::{self, ListingConfig, ListingKeyAction};
use super::selection::ListSelection;
use super::text_input::{TextInput, TextInputEvent};
use super::{KeyHints, Overlay, OverlayAction, ReadOnlyPage, RefreshPolicy};
use crate::i18n::{Message, id};
use crate::protocol::{Command, ListItem, ListItemHealth, ListTopic, Listing, ManageCommand, Query, QueryResult};
use crate::text::{head, one_line};
use crate::ui::draw::{Canvas, StyledRow, Theme, span, wrap};
use crate::ui::state::UiState;

const MAX_DETAIL_BYTES: usize = 8000;
const MAX_SUMMARY_ROWS: usize = 2;

type SubmitHandler = Box<dyn Fn(String) -> OverlayAction>;

/// Shows a [`Listing`] with the selected item's text below it, and handles the keys that act on an item.
pub struct ListingBrowser {
    topic: ListTopic,
    config: &'static ListingConfig,
    listing: Option<Arc<Listing>>,
    selection: ListSelection,
    input: Option<(TextInput, SubmitHandler)>,
    /// The last key, if its action is only taken when it is pressed a second time.
    unconfirmed_key: Option<KeyCode>,
    pending_edit: Option<PendingEdit>,
}

/// An edit that has been sent. It is kept until the list shows it, so that a refusal does not lose the user's text.
struct PendingEdit {
    item_id: String,
    text: String,
}

impl PendingEdit {
    fn is_saved_in(&self, listing: &Listing) -> bool {
        listing.items.iter().any(|item| item.id == self.item_id && item.detail.to_string().trim() == self.text.trim())
    }
}

impl ListingBrowser {
    pub fn open(topic: ListTopic) -> Box<dyn Overlay> {
        Box::new(Self {
            config: listing_config::listing_config(&topic),
            topic,
            listing: None,
            selection: ListSelection::default(),
            input: None,
            unconfirmed_key: None,
            pending_edit: None,
        })
    }

    fn items(&self) -> &[ListItem] {
        self.listing.as_ref().map_or(&[], |listing| &listing.items)
    }

    fn handle_input_key(&mut self, mut input: TextInput, on_submit: SubmitHandler, key: KeyEvent) -> OverlayAction {
        match input.handle_key(key) {
            TextInputEvent::Submitted => {
                // A multi-line input edits the selected item, and a single line answers a prompt.
                self.pending_edit = match self.items().get(self.selection.index) {
                    Some(item) if input.is_multiline => {
                        Some(PendingEdit { item_id: item.id.clone(), text: input.text() })
                    }
                    _ => None,
                };
                return on_submit(input.text());
            }
            TextInputEvent::Cancelled => {}
            TextInputEvent::Navigated | TextInputEvent::Edited => self.input = Some((input, on_submit)),
        }
        OverlayAction::KeepOpen
    }

    fn start_editing(&mut self, item: ListItem, save_command: fn(&ListItem, String) -> ManageCommand) {
        let text = match self.pending_edit.take() {
            Some(edit) if edit.item_id == item.id => edit.text,
            _ => item.detail.to_string(),
        };
        let on_submit = move |text| OverlayAction::Send(Command::Manage(save_command(&item, text)));
        self.input = Some((TextInput::multiline(&text), Box::new(on_submit)));
    }
}

impl Overlay for ListingBrowser {
    fn title(&self, state: &UiState) -> String {
        let subtitle = match &self.topic {
            ListTopic::Passages { search: search_text } => search_text.clone(),
            ListTopic::Documents => state.indexing_status.as_ref().map(Message::localized).unwrap_or_default(),
            ListTopic::Memories
            | ListTopic::MemoryLint
            | ListTopic::Servers
            | ListTopic::Skills
            | ListTopic::Plugins => String::new(),
        };
        format!("{}   {subtitle}", self.config.title.localized())
    }

    fn key_hints(&self) -> KeyHints {
        match &self.input {
            Some((input, _)) if input.is_multiline => {
                &[("Enter", id!("view-hint-save")), ("Ctrl+J", id!("view-hint-new-line"))]
            }
            Some(_) => &[("Enter", id!("view-hint-done"))],
            None => self.config.hints,
        }
    }

    fn is_full_width(&self) -> bool {
        true
    }

    fn text_input(&mut self) -> Option<&mut TextInput> {
        self.input.as_mut().map(|(input, _)| input)
    }

    fn queries(&self, _: &UiState) -> Vec<Query> {
        vec![Query::Listing(self.topic.clone())]
    }

    fn refresh_policy(&self) -> RefreshPolicy {
        match self.topic {
            // A search may cost money, so it is run once.
            ListTopic::Passages { .. } => RefreshPolicy::Never,
            ListTopic::Documents | ListTopic::Servers | ListTopic::Plugins => RefreshPolicy::WhenListsChange,
            // The model changes these with its tools.
            ListTopic::Memories | ListTopic::MemoryLint | ListTopic::Skills => RefreshPolicy::Always,
        }
    }

    fn on_query_result(&mut self, _: &Query, result: QueryResult) {
        let QueryResult::Listing(listing) = result else { return };
        self.pending_edit.take_if(|edit| edit.is_saved_in(&listing));
        if let Some(previous) = &self.listing
            && !self.selection.follow_item(&previous.items, &listing.items, |old, new| old.id == new.id)
        {
            // The second press must not delete another item than the one that the user was warned about.
            self.unconfirmed_key = None;
            // A memory that moves to the other scope gets another id.
            self.selection.follow_item(&previous.items, &listing.items, |old, new| old.name == new.name);
        }
        self.listing = Some(listing);
    }

    fn handle_key(&mut self, key: KeyEvent, _: &UiState) -> OverlayAction {
        if let Some((input, on_submit)) = self.input.take() {
            return self.handle_input_key(input, on_submit, key);
        }
        let is_confirmed = self.unconfirmed_key.take() == Some(key.code);
        let count = self.items().len();
        let item = self.selection.handle_key(key, count).map(|index| self.items()[index].clone());
        match listing_config::action_for_key(&self.topic, key.code, item.as_ref()) {
            Some(ListingKeyAction::Immediate(action)) => return action,
            Some(ListingKeyAction::Confirm(_, command)) if is_confirmed => {
                return OverlayAction::Send(command);
            }
            Some(ListingKeyAction::Confirm(warning, _)) => {
                self.unconfirmed_key = Some(key.code);
                return OverlayAction::ShowMessage(warning);
            }
            Some(ListingKeyAction::Prompt(prompt, on_submit)) => {
                self.input = Some((TextInput::new(prompt, ""), Box::new(on_submit)));
            }
            Some(ListingKeyAction::Edit(save_command)) => {
                if let Some(item) = item {
                    self.start_editing(item, save_command);
                }
            }
            None => {
                if let Some(item) = item
                    && key.code == KeyCode::Enter
                    && !item.detail.is_empty()
                {
                    return OverlayAction::Open(ReadOnlyPage::text(self.config.title, item.detail.localized().into()));
                }
            }
        }
        OverlayAction::KeepOpen
    }

    fn draw(&mut self, area: Rect, _: &UiState, canvas: &mut Canvas) {
        let Some(listing) = &self.listing else { return };
        let items = &listing.items;
        let columns = usize::from(area.width);
        let theme = canvas.theme;

        let mut summary = Vec::new();
        if !listing.summary.is_empty() {
            summary = wrap::plain(&listing.summary.localized(), theme.muted, columns);
            summary.truncate(MAX_SUMMARY_ROWS);
        }
        let has_details = items.iter().any(|item| !item.detail.is_empty());
        let list_height =
            if has_details { (items.len() as u16).clamp(1, (area.height / 2).max(1)) } else { area.height };
        let [summary_area, list_area, rule_area, detail_area] = Layout::vertical([
            Constraint::Max(summary.len() as u16),
            Constraint::Max(list_height),
            Constraint::Max(has_details.into()),
            Constraint::Fill(1),
        ])
        .areas(area);

        canvas.draw_rows(summary_area, &summary);
        let row = |index: usize| item_row(&items[index], columns, theme);
        self.selection.draw(list_area, items.len(), self.config.empty_message, canvas, row);
        if has_details && let Some(item) = items.get(self.selection.index) {
            canvas.draw_rule(rule_area, theme.glyphs.horizontal, theme.rule);
            let detail = listing_config::preview(&self.topic, item);
            canvas.draw_rows(detail_area, &wrap::plain(head(&detail, MAX_DETAIL_BYTES), Style::new(), columns));
        }
    }
}

fn item_row(item: &ListItem, columns: usize, theme: &Theme) -> StyledRow {
    let status_style = match item.health {
        ListItemHealth::Plain => theme.muted,
        ListItemHealth::Good => theme.ok,
        ListItemHealth::Bad => theme.error,
    };
    let name = Span::raw(one_line(&item.name.localized()));
    let remark = span(format!("  {}", one_line(&item.remark.localized())), theme.muted);
    let status = span(format!(" {}", item.status.localized()), status_style);
    StyledRow::left_right([name, remark], [status], columns)
}
