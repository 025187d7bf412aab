//! The list of marketplaces, where they are added, updated and removed.

use std::sync::Arc;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Span;

use super::fetch::PendingFetch;
use super::{MarketplaceBrowser, draw_details};
use crate::i18n::{Message, id, tr};
use crate::protocol::{Command, MarketplaceCommand, MarketplaceInfo, Query, QueryResult};
use crate::text::one_line;
use crate::ui::app::App;
use crate::ui::draw::{Canvas, StyledRow, Theme, span, wrap};
use crate::ui::overlay::selection::ListSelection;
use crate::ui::overlay::text_input::TextInputEvent;
use crate::ui::overlay::{KeyHints, Overlay, OverlayAction, RefreshPolicy, TextInput};
use crate::ui::state::UiState;

#[derive(Default)]
pub struct MarketplaceList {
    /// It is `None` until the worker has answered.
    marketplaces: Option<Arc<[MarketplaceInfo]>>,
    selection: ListSelection,
    source_input: Option<TextInput>,
    /// The source that was given last. It is offered again until a new marketplace shows, so that a typo can be mended.
    last_source: String,
    /// The marketplace that a second `x` removes.
    unconfirmed_removal: Option<String>,
    fetch: PendingFetch,
}

impl MarketplaceList {
    pub fn open() -> Box<dyn Overlay> {
        Box::new(Self::default())
    }

    /// Opens the list, and adds `source` at once. With an empty one it asks for it.
    pub fn open_to_add(app: &mut App, source: String) {
        let mut list = Self::default();
        let action = list.add(source);
        app.open(Box::new(list));
        action.apply(app);
    }

    fn add(&mut self, source: String) -> OverlayAction {
        if source.is_empty() {
            self.source_input = Some(TextInput::new(id!("market-prompt-source"), &self.last_source));
            return OverlayAction::KeepOpen;
        }
        self.last_source.clone_from(&source);
        self.fetch.start(&self.last_source, MarketplaceCommand::Add { source })
    }

    fn items(&self) -> &[MarketplaceInfo] {
        self.marketplaces.as_deref().unwrap_or_default()
    }
}

impl Overlay for MarketplaceList {
    fn title(&self, _: &UiState) -> String {
        tr!("market-title")
    }

    fn key_hints(&self) -> KeyHints {
        if self.fetch.is_running() {
            return &[];
        }
        if self.source_input.is_some() {
            return &[("Enter", id!("view-hint-add"))];
        }
        &[
            ("Enter", id!("market-hint-browse")),
            ("/", id!("market-hint-search-all")),
            ("a", id!("view-hint-add")),
            ("u", id!("market-hint-update")),
            ("x", id!("market-hint-remove")),
        ]
    }

    fn is_full_width(&self) -> bool {
        true
    }

    fn text_input(&mut self) -> Option<&mut TextInput> {
        self.fetch.label().or(self.source_input.as_mut())
    }

    fn queries(&self, _: &UiState) -> Vec<Query> {
        vec![Query::Marketplaces]
    }

    fn refresh_policy(&self) -> RefreshPolicy {
        RefreshPolicy::WhenListsChange
    }

    fn on_query_result(&mut self, _: &Query, result: QueryResult) {
        let QueryResult::Marketplaces(marketplaces) = result else { return };
        if let Some(old) = &self.marketplaces {
            let is_same = |a: &MarketplaceInfo, b: &MarketplaceInfo| a.name == b.name && a.read_only == b.read_only;
            self.selection.follow_item(old, &marketplaces, is_same);
            if let Some(added) = marketplaces.iter().position(|new| !old.iter().any(|old| is_same(old, new))) {
                self.selection.index = added;
                self.last_source.clear();
            }
        }
        self.marketplaces = Some(marketplaces);
    }

    fn on_query_failed(&mut self, _: &Query, _: &Message) {
        self.marketplaces.get_or_insert_default();
    }

    fn handle_key(&mut self, key: KeyEvent, _: &UiState) -> OverlayAction {
        if self.fetch.is_running() {
            return self.fetch.handle_key(key);
        }
        if let Some(mut input) = self.source_input.take() {
            match input.handle_key(key) {
                TextInputEvent::Submitted => return self.add(input.text()),
                TextInputEvent::Cancelled => {}
                TextInputEvent::Navigated | TextInputEvent::Edited => self.source_input = Some(input),
            }
            return OverlayAction::KeepOpen;
        }
        let unconfirmed_removal = self.unconfirmed_removal.take();
        let count = self.items().len();
        let selected = self.selection.handle_key(key, count).map(|index| &self.items()[index]);
        let is_read_only = selected.is_some_and(|marketplace| marketplace.read_only);
        match (key.code, selected.map(|marketplace| marketplace.name.clone())) {
            (KeyCode::Char('a'), _) => self.add(String::new()),
            (KeyCode::Char('/'), _) => OverlayAction::Open(MarketplaceBrowser::open(None, "")),
            (KeyCode::Enter, Some(name)) => OverlayAction::Open(MarketplaceBrowser::open(Some(name), "")),
            (KeyCode::Char('u'), Some(name)) => self.fetch.start(&name.clone(), MarketplaceCommand::Update { name }),
            // The worker refuses to remove one of Claude Code's, and says why.
            (KeyCode::Char('x'), Some(name)) if is_read_only || unconfirmed_removal.as_ref() == Some(&name) => {
                OverlayAction::Send(Command::Marketplace(MarketplaceCommand::Remove { name }))
            }
            (KeyCode::Char('x'), Some(name)) => {
                self.unconfirmed_removal = Some(name);
                OverlayAction::ShowMessage(id!("market-confirm-remove"))
            }
            _ => OverlayAction::KeepOpen,
        }
    }

    fn draw(&mut self, area: Rect, _: &UiState, canvas: &mut Canvas) {
        let Some(marketplaces) = &self.marketplaces else { return };
        let theme = canvas.theme;
        let columns = usize::from(area.width);
        let selected = marketplaces.get(self.selection.index).or(marketplaces.last());
        let details = selected.map(|marketplace| detail_rows(marketplace, columns, theme)).unwrap_or_default();
        let list_area = draw_details(area, &details, canvas);
        let row = |index: usize| item_row(&marketplaces[index], columns, theme);
        self.selection.draw(list_area, marketplaces.len(), Some(id!("market-empty")), canvas, row);
    }
}

fn item_row(marketplace: &MarketplaceInfo, columns: usize, theme: &Theme) -> StyledRow {
    let name = Span::raw(one_line(&marketplace.name));
    let description = span(format!("  {}", marketplace.description), theme.muted);
    let style = if marketplace.problem.is_some() { theme.error } else { theme.muted };
    StyledRow::left_right([name, description], [span(format!(" {}", marketplace.status().localized()), style)], columns)
}

fn detail_rows(marketplace: &MarketplaceInfo, columns: usize, theme: &Theme) -> Vec<StyledRow> {
    let commit = marketplace.commit.as_deref().unwrap_or_default();
    let source = one_line(&format!("{} {commit:.12}", marketplace.source));
    let mut rows = wrap::plain(&source, theme.accent, columns);
    match &marketplace.problem {
        Some(problem) => rows.extend(wrap::plain(&problem.localized(), theme.error, columns)),
        None => rows.extend(wrap::plain(&marketplace.description, Style::new(), columns)),
    }
    rows
}
