//! Two nodes side by side: what each cost since they parted, what it did to files, and what it answered.

use ratatui::style::Style;
use ratatui::text::Span;

use super::files::{self, Detail};
use crate::protocol::{Comparison, Contender};
use crate::text::language::{phrase, tr};
use crate::text::{format, head, one_line};
use crate::ui::draw::{Row, Theme, hang, span, wrap};
use crate::ui::markdown;

const PROMPT_ROWS: usize = 4;
const FILE_ROWS: usize = 12;

pub fn rows(comparison: &Comparison, columns: usize, theme: &Theme) -> Vec<Row> {
    let half = columns.saturating_sub(3) / 2;
    let [left, right] = comparison.sides.each_ref().map(|side| sections(side, half, theme));
    let mut rows = Vec::new();
    for (left, right) in left.into_iter().zip(right) {
        let height = left.len().max(right.len()) + 1;
        let [left, right] = [left, right].map(|rows| rows.into_iter().chain(std::iter::repeat_with(Row::default)));
        rows.extend(left.zip(right).take(height).map(|(left, right)| {
            let left = left.truncated(half);
            let gap =
                [Span::raw(" ".repeat(half - left.width())), span(format!(" {} ", theme.glyphs.vertical), theme.rule)];
            Row::of(left.spans.into_iter().chain(gap).chain(right.spans))
        }));
    }
    let [first, second] = comparison.sides.each_ref().map(|side| side.node);
    rows.push(Row::text(theme.glyphs.horizontal.repeat(columns), theme.rule));
    rows.push(match comparison.between.is_empty() {
        true => Row::text(tr("Their files are the same."), theme.muted),
        false => Row::text(phrase!("From the files of {first} to those of {second}"), theme.heading),
    });
    rows.extend(files::diffs(&comparison.between, Detail::FULL, columns, theme));
    rows
}

fn sections(side: &Contender, columns: usize, theme: &Theme) -> [Vec<Row>; 4] {
    let usage = side.spent.usage;
    let title = [span(phrase!("Step {}  ", side.node), theme.heading), Span::raw(one_line(&side.model))];
    let [prompt, output, context] = [usage.prompt(), usage.output, side.context].map(format::count);
    let figures = vec![
        Row::spread(title, side.spent.cost_text().map(|cost| span(cost, theme.title)), columns),
        Row::text(phrase!("in {prompt}  out {output}  context {context}"), theme.muted),
    ];
    let mut asked =
        wrap::plain(head(&side.prompt, PROMPT_ROWS * columns * 3), Style::new().bold(), columns.saturating_sub(2));
    asked.truncate(PROMPT_ROWS);
    let mut changed: Vec<_> =
        side.files.iter().take(FILE_ROWS).map(|file| files::heading(file, columns, theme)).collect();
    match side.files.len() {
        0 => changed.push(Row::text(tr("no file changes"), theme.muted)),
        1..=FILE_ROWS => {}
        all => changed.push(Row::text(phrase!("and {} more", all - FILE_ROWS), theme.muted)),
    }
    [figures, hang(span("> ", theme.accent), asked), changed, markdown::whole(&side.answer, columns, theme)]
}
