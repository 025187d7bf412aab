//! The plugins of one marketplace or of all, narrowed as the user types.

use std::sync::Arc;

use crossterm::event::KeyEvent;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Span;

use super::draw_details;
use super::fetch::PendingFetch;
use crate::i18n::{id, tr};
use crate::protocol::{
    MarketplaceCommand, MarketplaceInfo, MarketplacePlugin, MarketplacePluginState, Query, QueryResult,
    search_marketplaces,
};
use crate::text::{one_line, width};
use crate::ui::draw::{Canvas, StyledRow, Theme, span, wrap};
use crate::ui::overlay::selection::ListSelection;
use crate::ui::overlay::text_input::TextInputEvent;
use crate::ui::overlay::{KeyHints, Overlay, OverlayAction, RefreshPolicy, TextInput};
use crate::ui::state::UiState;

const NAME_COLUMNS: usize = 24;

pub struct MarketplaceBrowser {
    /// The marketplace to show. With `None` all are.
    only: Option<String>,
    /// It is `None` until the worker has answered.
    marketplaces: Option<Arc<[MarketplaceInfo]>>,
    /// For each row, the index of its marketplace and of its plugin.
    matches: Vec<(usize, usize)>,
    search: TextInput,
    selection: ListSelection,
    fetch: PendingFetch,
}

impl MarketplaceBrowser {
    pub fn open(only: Option<String>, search: &str) -> Box<dyn Overlay> {
        Box::new(Self {
            only,
            marketplaces: None,
            matches: Vec::new(),
            search: TextInput::new(id!("view-prompt-search"), search),
            selection: ListSelection::default(),
            fetch: PendingFetch::default(),
        })
    }

    fn marketplaces(&self) -> &[MarketplaceInfo] {
        self.marketplaces.as_deref().unwrap_or_default()
    }

    fn plugin_count(&self) -> usize {
        let is_shown = |marketplace: &&MarketplaceInfo| self.only.as_ref().is_none_or(|name| *name == marketplace.name);
        self.marketplaces().iter().filter(is_shown).map(|marketplace| marketplace.plugins.len()).sum()
    }

    fn update_matches(&mut self) {
        self.matches = search_marketplaces(self.marketplaces(), self.only.as_deref(), &self.search.text());
    }

    fn selected(&self) -> Option<(&MarketplaceInfo, &MarketplacePlugin)> {
        let (outer, inner) = *self.matches.get(self.selection.index)?;
        let marketplace = &self.marketplaces()[outer];
        Some((marketplace, &marketplace.plugins[inner]))
    }

    fn fetch_selected(&mut self) -> OverlayAction {
        let Some((marketplace, plugin)) = self.selected() else { return OverlayAction::KeepOpen };
        let name = one_line(&plugin.name);
        let command = MarketplaceCommand::Fetch { marketplace: marketplace.name.clone(), plugin: plugin.name.clone() };
        self.fetch.start(&name, command)
    }
}

impl Overlay for MarketplaceBrowser {
    fn title(&self, _: &UiState) -> String {
        let name = match &self.only {
            Some(name) => one_line(name),
            None => tr!("market-title-all"),
        };
        format!("{name}   {}/{}", self.matches.len(), self.plugin_count())
    }

    fn key_hints(&self) -> KeyHints {
        if self.fetch.is_running() {
            return &[];
        }
        &[("Up Down", id!("view-hint-choose")), ("Enter", id!("market-hint-review"))]
    }

    fn is_full_width(&self) -> bool {
        true
    }

    fn text_input(&mut self) -> Option<&mut TextInput> {
        self.fetch.label().or(Some(&mut self.search))
    }

    fn queries(&self, _: &UiState) -> Vec<Query> {
        vec![Query::Marketplaces]
    }

    fn refresh_policy(&self) -> RefreshPolicy {
        RefreshPolicy::WhenListsChange
    }

    fn on_query_result(&mut self, _: &Query, result: QueryResult) {
        let QueryResult::Marketplaces(marketplaces) = result else { return };
        let selected = self.selected().map(|(marketplace, plugin)| (marketplace.name.clone(), plugin.name.clone()));
        self.marketplaces = Some(marketplaces.clone());
        self.update_matches();
        let Some((marketplace, plugin)) = selected else { return };
        let is_selected = |(outer, inner): &(usize, usize)| {
            marketplaces[*outer].name == marketplace && marketplaces[*outer].plugins[*inner].name == plugin
        };
        self.selection.index = self.matches.iter().position(is_selected).unwrap_or(0);
    }

    fn handle_key(&mut self, key: KeyEvent, _: &UiState) -> OverlayAction {
        if self.fetch.is_running() {
            return self.fetch.handle_key(key);
        }
        match self.search.handle_key(key) {
            TextInputEvent::Submitted => return self.fetch_selected(),
            TextInputEvent::Cancelled => return OverlayAction::Close,
            TextInputEvent::Navigated => _ = self.selection.handle_key(key, self.matches.len()),
            TextInputEvent::Edited => {
                self.update_matches();
                self.selection.index = 0;
            }
        }
        OverlayAction::KeepOpen
    }

    fn draw(&mut self, area: Rect, _: &UiState, canvas: &mut Canvas) {
        let Some(marketplaces) = &self.marketplaces else { return };
        let theme = canvas.theme;
        let columns = usize::from(area.width);
        let details = self.selected().map(|(marketplace, plugin)| detail_rows(marketplace, plugin, columns, theme));
        let list_area = draw_details(area, &details.unwrap_or_default(), canvas);
        let empty_message = if self.plugin_count() == 0 { id!("market-no-plugins") } else { id!("view-no-matches") };
        let row = |index: usize| {
            let (outer, inner) = self.matches[index];
            item_row(&marketplaces[outer].plugins[inner], columns, theme)
        };
        self.selection.draw(list_area, self.matches.len(), Some(empty_message), canvas, row);
    }
}

fn item_row(plugin: &MarketplacePlugin, columns: usize, theme: &Theme) -> StyledRow {
    let style = match plugin.state {
        MarketplacePluginState::Available | MarketplacePluginState::Refused => theme.muted,
        MarketplacePluginState::Installed => theme.ok,
        MarketplacePluginState::Outdated => theme.warning,
    };
    let name = one_line(&plugin.name);
    let gap = " ".repeat(NAME_COLUMNS.saturating_sub(width::width(&name)) + 2);
    let left = [Span::raw(name + &gap), span(plugin.description.clone(), theme.muted)];
    StyledRow::left_right(left, [span(plugin.state.label().localized(), style)], columns)
}

fn detail_rows(
    marketplace: &MarketplaceInfo,
    plugin: &MarketplacePlugin,
    columns: usize,
    theme: &Theme,
) -> Vec<StyledRow> {
    let id = span(one_line(&format!("{}@{}", plugin.name, marketplace.name)), theme.heading);
    let about = one_line(&format!("{} {}", plugin.author, plugin.keywords.join(", ")));
    let mut rows = vec![StyledRow::from_spans([id, span(format!("  {about}"), theme.muted)]).truncated(columns)];
    match &plugin.problem {
        Some(problem) => rows.extend(wrap::plain(&problem.localized(), theme.error, columns)),
        None => {
            let revision = plugin.revision.as_deref().unwrap_or_default();
            let origin = one_line(&format!("{} {revision:.12}", plugin.location));
            rows.extend(wrap::plain(&origin, theme.accent, columns));
        }
    }
    rows.extend(wrap::plain(&plugin.description, Style::new(), columns));
    rows
}
