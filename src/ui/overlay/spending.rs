//! Charts of what has been spent: by request, agent, model and day.

use std::sync::Arc;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Span;

use super::selection::Selection;
use super::{Hints, Overlay, Response};
use crate::protocol::{Finding, Query, Spending, Subtotal, Tally};
use crate::text::format::count;
use crate::text::language::{phrase, plural, tr};
use crate::text::width::pad_start;
use crate::text::{one_line, width};
use crate::ui::draw::{Canvas, Row, Theme, span};
use crate::ui::state::State;

const CHARTS: [&str; 4] = ["by request", "by agent", "by model", "by day"];
const NAME_COLUMNS: usize = 36;
const FIGURE_COLUMNS: usize = 37;

pub struct SpendingCharts {
    spending: Option<Arc<Spending>>,
    chart: usize,
    selection: Selection,
}

impl SpendingCharts {
    pub fn open() -> Box<dyn Overlay> {
        Box::new(Self { spending: None, chart: 0, selection: Selection::on_last() })
    }
}

fn chart(spending: &Spending, which: usize) -> &[Subtotal] {
    [&spending.by_request, &spending.by_agent, &spending.by_model, &spending.by_day][which]
}

impl Overlay for SpendingCharts {
    fn title(&self, state: &State) -> String {
        let whose = if self.chart == 3 { tr("in this folder, for 30 days") } else { tr("in this session") };
        let date = self.spending.as_ref().map(|it| phrase!("   list prices of {}", one_line(&it.prices_date)));
        phrase!(
            "Cost {whose}{}",
            if state.profile.demo { tr("   simulated").to_owned() } else { date.unwrap_or_default() }
        )
    }

    fn hints(&self) -> Hints {
        &[("Tab Left Right", "another chart"), ("Up Down", "choose")]
    }

    fn is_wide(&self) -> bool {
        true
    }

    fn query(&self) -> Option<Query> {
        self.spending.is_none().then_some(Query::Spending)
    }

    fn found(&mut self, _: &Query, finding: &Finding) {
        if let Finding::Spending(spending) = finding {
            self.spending = Some(spending.clone());
        }
    }

    fn key(&mut self, key: KeyEvent, _: &State) -> Response {
        let step = match key.code {
            KeyCode::Tab | KeyCode::Right | KeyCode::Char('l') => 1,
            KeyCode::BackTab | KeyCode::Left | KeyCode::Char('h') => CHARTS.len() - 1,
            _ => {
                self.selection.key(key, self.spending.as_ref().map_or(0, |it| chart(it, self.chart).len()));
                return Response::Stay;
            }
        };
        (self.chart, self.selection) = ((self.chart + step) % CHARTS.len(), Selection::on_last());
        Response::Stay
    }

    fn draw(&mut self, area: Rect, _: &State, canvas: &mut Canvas) {
        let Some(spending) = &self.spending else { return };
        let (columns, theme, one) = (usize::from(area.width), canvas.theme, Constraint::Length(1));
        let [tabs, captions, list, detail, total] =
            Layout::vertical([one, one, Constraint::Fill(1), one, one]).areas(area);
        let tab =
            |(at, name)| span(format!(" {} ", tr(name)), if at == self.chart { theme.selected } else { theme.muted });
        canvas.row(tabs, &Row::of(CHARTS.into_iter().enumerate().map(tab)));

        let (subtotals, mut sum) = (chart(spending, self.chart), Tally::default());
        subtotals.iter().for_each(|subtotal| sum.add(&subtotal.spent));
        // Bars in two currencies, or in none, would compare nothing.
        let by_money = sum.cost.len() == 1 && !sum.unpriced;
        let size = |tally: &Tally| match by_money {
            true => tally.cost.first().map_or(0, |money| money.pico),
            false => tally.usage.prompt().saturating_add(tally.usage.output),
        };
        let largest = subtotals.iter().map(|it| size(&it.spent)).max().unwrap_or(0).max(1);
        let widest = subtotals.iter().map(|it| width::width(&it.name)).max().unwrap_or(0);
        let name_columns = widest.min(NAME_COLUMNS).min(columns.saturating_sub(FIGURE_COLUMNS + 8));
        let bar_columns = columns.saturating_sub(name_columns + FIGURE_COLUMNS + 2);
        let heading = [(tr("prompt"), 8), (tr("cache"), 7), (tr("output"), 8), (tr("cost"), 14)]
            .map(|(name, columns)| pad_start(name, columns))
            .concat();
        let unit = format!("{:name_columns$} {}", "", if by_money { "" } else { tr("bars show tokens") });
        canvas.row(captions, &Row::spread([span(unit, theme.muted)], [span(heading, theme.muted)], columns));

        let row = |at: usize| {
            let Subtotal { name, spent, .. } = &subtotals[at];
            let name = width::truncate(&one_line(name), name_columns).into_owned();
            let gap = " ".repeat(name_columns - width::width(&name) + 1);
            let length = (u128::from(size(spent)) * bar_columns as u128).div_ceil(largest.into()) as usize;
            let style =
                if spent.usage.hit_percent().is_some_and(|hits| hits < 50) { theme.warning } else { theme.accent };
            Row::spread(
                [Span::raw(name + &gap), span(theme.glyphs.levels[4].repeat(length), style)],
                figures(spent, theme),
                columns,
            )
        };
        self.selection.draw(
            list,
            subtotals.len(),
            "Nothing has been spent here yet. Send a message, and its cost appears.",
            canvas,
            row,
        );
        if let Some(chosen) = subtotals.get(self.selection.at) {
            canvas.row(detail, &Row::text(breakdown(chosen), theme.muted).truncated(columns));
            let requests = plural(subtotals.iter().map(|it| it.requests).sum(), "request");
            canvas.row(
                total,
                &Row::spread([span(phrase!("Total of {requests}"), theme.title)], figures(&sum, theme), columns),
            );
        }
    }
}

fn figures(spent: &Tally, theme: &Theme) -> [Span<'static>; 2] {
    let (usage, hits) = (spent.usage, spent.usage.hit_percent().map_or("-".to_owned(), |hits| format!("{hits}%")));
    let cost = spent.cost_or("-");
    [
        Span::raw(format!("{:>8}{hits:>7}{:>8}", count(usage.prompt()), count(usage.output))),
        span(format!(" {cost:>13}"), theme.title),
    ]
}

fn breakdown(subtotal: &Subtotal) -> String {
    let usage = subtotal.spent.usage;
    let [input, cached, written, output, thinking] =
        [usage.input, usage.cache_read, usage.cache_write, usage.output, usage.reasoning].map(count);
    let saved: String =
        subtotal.spent.saved.iter().filter(|money| money.pico > 0).map(|money| phrase!("  saved {money}")).collect();
    phrase!("in {input}  cached {cached}  written {written}  out {output}  of it thinking {thinking}{saved}")
}
