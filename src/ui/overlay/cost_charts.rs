//! The `/cost` view: bar charts of what has been spent, by request, agent, model and day, and the races.

use std::sync::Arc;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Span;

use super::selection::ListSelection;
use super::{KeyHints, Overlay, OverlayAction, cost_races};
use crate::i18n::{MessageId, id, msg, tr};
use crate::protocol::{CostReport, CostSubtotal, Query, QueryResult, UsageTotal};
use crate::text::format::compact_count;
use crate::text::width::pad_start;
use crate::text::{one_line, width};
use crate::ui::draw::{Canvas, StyledRow, Theme, span};
use crate::ui::state::UiState;

const EMPTY_MESSAGE: MessageId = id!("view-cost-empty");
const MAX_NAME_COLUMNS: usize = 36;
/// The width of the figures that [`usage_stats`] makes.
const STATS_COLUMNS: usize = 37;
/// A bar is drawn as a warning if less of its prompt than this came from the cache.
const LOW_CACHE_HIT_PERCENT: u8 = 50;

#[derive(Clone, Copy, PartialEq, Eq)]
enum CostChartKind {
    Requests,
    Agents,
    Models,
    Days,
    Races,
}

impl CostChartKind {
    const ALL: [Self; 5] = [Self::Requests, Self::Agents, Self::Models, Self::Days, Self::Races];

    fn label(self) -> MessageId {
        match self {
            Self::Requests => id!("view-cost-by-request"),
            Self::Agents => id!("view-cost-by-agent"),
            Self::Models => id!("view-cost-by-model"),
            Self::Days => id!("view-cost-by-day"),
            Self::Races => id!("race-cost-tab"),
        }
    }

    fn next(self) -> Self {
        match self {
            Self::Requests => Self::Agents,
            Self::Agents => Self::Models,
            Self::Models => Self::Days,
            Self::Days => Self::Races,
            Self::Races => Self::Requests,
        }
    }

    fn previous(self) -> Self {
        match self {
            Self::Requests => Self::Races,
            Self::Races => Self::Days,
            Self::Agents => Self::Requests,
            Self::Models => Self::Agents,
            Self::Days => Self::Models,
        }
    }

    fn subtotals(self, report: &CostReport) -> &[CostSubtotal] {
        match self {
            Self::Requests => &report.by_request,
            Self::Agents => &report.by_agent,
            Self::Models => &report.by_model,
            Self::Days => &report.by_day,
            Self::Races => &[],
        }
    }

    fn row_count(self, report: &CostReport) -> usize {
        if self == Self::Races { report.races.len() } else { self.subtotals(report).len() }
    }
}

/// Shows one chart of a [`CostReport`] at a time, with a tab for each.
pub struct CostChartsView {
    report: Option<Arc<CostReport>>,
    chart: CostChartKind,
    /// The width of the chart's longest name. It is kept, because finding it means translating every name.
    longest_name_columns: Option<usize>,
    selection: ListSelection,
}

impl CostChartsView {
    pub fn open() -> Box<dyn Overlay> {
        Box::new(Self {
            report: None,
            chart: CostChartKind::Requests,
            longest_name_columns: None,
            selection: ListSelection::at_end(),
        })
    }

    fn show_chart(&mut self, chart: CostChartKind) {
        self.chart = chart;
        self.longest_name_columns = None;
        // The races have the best model first, and the charts the latest figure last.
        self.selection = if chart == CostChartKind::Races { ListSelection::default() } else { ListSelection::at_end() };
    }
}

impl Overlay for CostChartsView {
    fn title(&self, state: &UiState) -> String {
        let title = match self.chart {
            CostChartKind::Requests | CostChartKind::Agents | CostChartKind::Models => tr!("view-cost-title-session"),
            CostChartKind::Days => tr!("view-cost-title-folder"),
            CostChartKind::Races => tr!("race-cost-title"),
        };
        let price_source = if state.profile.demo {
            tr!("view-cost-simulated")
        } else if state.profile.plan {
            tr!("cost-plan-has-no-price")
        } else if let Some(report) = self.report.as_ref().filter(|report| !report.has_own_price) {
            tr!("view-cost-prices-date", date = one_line(&report.prices_date))
        } else {
            return title;
        };
        format!("{title}   {price_source}")
    }

    fn key_hints(&self) -> KeyHints {
        &[("Tab Left Right", id!("view-hint-another-chart")), ("Up Down", id!("view-hint-choose"))]
    }

    fn is_full_width(&self) -> bool {
        true
    }

    fn queries(&self, _: &UiState) -> Vec<Query> {
        vec![Query::Cost]
    }

    fn on_query_result(&mut self, _: &Query, result: QueryResult) {
        let QueryResult::Cost(report) = result else { return };
        if let Some(previous) = &self.report {
            let previous = self.chart.subtotals(previous);
            if self.chart == CostChartKind::Requests && self.selection.index >= previous.len().saturating_sub(1) {
                // Someone who is looking at the latest request goes on seeing the latest.
                self.selection.index = usize::MAX;
            } else {
                self.selection.follow_item(previous, self.chart.subtotals(&report), |old, new| old.name == new.name);
            }
        }
        self.report = Some(report);
        self.longest_name_columns = None;
    }

    fn handle_key(&mut self, key: KeyEvent, _: &UiState) -> OverlayAction {
        match key.code {
            KeyCode::Tab | KeyCode::Right | KeyCode::Char('l') => self.show_chart(self.chart.next()),
            KeyCode::BackTab | KeyCode::Left | KeyCode::Char('h') => self.show_chart(self.chart.previous()),
            _ => {
                let count = self.report.as_ref().map_or(0, |report| self.chart.row_count(report));
                self.selection.handle_key(key, count);
            }
        }
        OverlayAction::KeepOpen
    }

    fn draw(&mut self, area: Rect, state: &UiState, canvas: &mut Canvas) {
        let Some(report) = &self.report else { return };
        let columns = usize::from(area.width);
        let theme = canvas.theme;
        let one_row = Constraint::Length(1);
        let [tabs_area, header_area, list_area, detail_area, total_area] =
            Layout::vertical([one_row, one_row, Constraint::Fill(1), one_row, one_row]).areas(area);
        canvas.draw_row(tabs_area, &tabs_row(self.chart, theme));
        if self.chart == CostChartKind::Races {
            let area = header_area.union(total_area);
            return cost_races::draw(&report.races, state.profile.demo, &mut self.selection, area, canvas);
        }

        let subtotals = self.chart.subtotals(report);
        let mut total = UsageTotal::default();
        for subtotal in subtotals {
            total.add(&subtotal.spent);
        }
        let longest_name_columns = *self.longest_name_columns.get_or_insert_with(|| longest_name_columns(subtotals));
        let layout = ChartLayout::new(subtotals, &total, longest_name_columns, columns);
        canvas.draw_row(header_area, &layout.header_row(self.chart, theme));
        let row = |index: usize| layout.bar_row(&subtotals[index], theme);
        self.selection.draw(list_area, subtotals.len(), Some(EMPTY_MESSAGE), canvas, row);

        let Some(selected) = subtotals.get(self.selection.index) else { return };
        canvas
            .draw_row(detail_area, &StyledRow::text(token_breakdown(&selected.spent), theme.muted).truncated(columns));
        let request_count: usize = subtotals.iter().map(|subtotal| subtotal.requests).sum();
        let label = tr!("view-cost-total", requests = msg!("common-requests", count = request_count));
        canvas.draw_row(
            total_area,
            &StyledRow::left_right([span(label, theme.title)], usage_stats(&total, theme), columns),
        );
    }
}

/// What the length of a bar stands for.
#[derive(Clone, Copy)]
enum BarUnit {
    Money,
    Tokens,
}

impl BarUnit {
    fn measure(self, spent: &UsageTotal) -> u64 {
        match self {
            Self::Money => spent.cost.first().map_or(0, |money| money.pico),
            Self::Tokens => spent.usage.prompt().saturating_add(spent.usage.output),
        }
    }
}

/// The scale of one chart's bars, and the widths of its columns.
struct ChartLayout {
    unit: BarUnit,
    largest_value: u64,
    name_columns: usize,
    bar_columns: usize,
    columns: usize,
}

impl ChartLayout {
    fn new(subtotals: &[CostSubtotal], total: &UsageTotal, longest_name_columns: usize, columns: usize) -> Self {
        // Costs can only be compared if all are known and in one currency.
        let unit =
            if total.cost.len() == 1 && !total.unpriced && !total.plan { BarUnit::Money } else { BarUnit::Tokens };
        let largest_value = subtotals.iter().map(|subtotal| unit.measure(&subtotal.spent)).max().unwrap_or(0).max(1);
        let name_columns = longest_name_columns.min(MAX_NAME_COLUMNS).min(columns.saturating_sub(STATS_COLUMNS + 8));
        let bar_columns = columns.saturating_sub(name_columns + STATS_COLUMNS + 2);
        Self { unit, largest_value, name_columns, bar_columns, columns }
    }

    fn header_row(&self, chart: CostChartKind, theme: &Theme) -> StyledRow {
        let unit = match self.unit {
            BarUnit::Money => String::new(),
            BarUnit::Tokens => tr!("view-cost-bars-show-tokens"),
        };
        // A request goes by its entry in the log, so the numbers have gaps.
        let heading = if chart == CostChartKind::Requests { tr!("view-column-entry") } else { String::new() };
        let left = format!("{} {unit}", width::pad(&heading, self.name_columns));
        let right = [
            pad_start(&tr!("view-column-prompt"), 8),
            pad_start(&tr!("view-column-cache"), 7),
            pad_start(&tr!("view-column-output"), 8),
            pad_start(&tr!("view-column-cost"), 14),
        ];
        StyledRow::left_right([span(left, theme.muted)], [span(right.concat(), theme.muted)], self.columns)
    }

    fn bar_row(&self, subtotal: &CostSubtotal, theme: &Theme) -> StyledRow {
        let spent = &subtotal.spent;
        let name = width::truncate(&one_line(&subtotal.name.localized()), self.name_columns).into_owned();
        let name = width::pad(&name, self.name_columns + 1);
        let scaled_value = u128::from(self.unit.measure(spent)) * self.bar_columns as u128;
        let bar_length = scaled_value.div_ceil(self.largest_value.into()) as usize;
        let missed_cache = spent.usage.hit_percent().is_some_and(|percent| percent < LOW_CACHE_HIT_PERCENT);
        let bar_style = if missed_cache { theme.warning } else { theme.accent };
        let bar = span(theme.glyphs.bar_levels[4].repeat(bar_length), bar_style);
        StyledRow::left_right([Span::raw(name), bar], usage_stats(spent, theme), self.columns)
    }
}

fn longest_name_columns(subtotals: &[CostSubtotal]) -> usize {
    subtotals.iter().map(|subtotal| width::width(&subtotal.name.localized())).max().unwrap_or(0)
}

fn tabs_row(selected: CostChartKind, theme: &Theme) -> StyledRow {
    StyledRow::from_spans(CostChartKind::ALL.map(|chart| {
        let style = if chart == selected { theme.selected } else { theme.muted };
        span(format!(" {} ", chart.label().localized()), style)
    }))
}

/// The figures at the end of a row: prompt tokens, cache hits, output tokens and cost.
fn usage_stats(spent: &UsageTotal, theme: &Theme) -> [Span<'static>; 2] {
    let prompt = compact_count(spent.usage.prompt());
    let cache_hits = match spent.usage.hit_percent() {
        Some(percent) => format!("{percent}%"),
        None => "-".to_owned(),
    };
    let output = compact_count(spent.usage.output);
    let cost = spent.cost_or("-");
    [Span::raw(format!("{prompt:>8}{cache_hits:>7}{output:>8}")), span(format!(" {cost:>13}"), theme.title)]
}

fn token_breakdown(spent: &UsageTotal) -> String {
    let mut text = tr!(
        "view-cost-breakdown",
        input = compact_count(spent.usage.input),
        cached = compact_count(spent.usage.cache_read),
        written = compact_count(spent.usage.cache_write),
        output = compact_count(spent.usage.output),
        thinking = compact_count(spent.usage.reasoning),
    );
    for saved in spent.saved.iter().filter(|money| money.pico > 0) {
        text.push_str("  ");
        text.push_str(&tr!("view-cost-saved", amount = saved.to_string()));
    }
    text
}
