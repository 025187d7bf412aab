//! Rows for changed files and for what a rewind would do to them.

use std::path::Path;

use ratatui::style::Style;
use ratatui::text::Span;

use crate::protocol::{FileDiff, FileEffect, FilePlan, Quote};
use crate::text::language::{phrase, plural, sentence, tr};
use crate::text::{format, one_line, reveal, width};
use crate::ui::draw::{Row, Theme, code, hang, span, wrap};

/// How much of each diff to show, and after how many rows to stop.
#[derive(Clone, Copy)]
pub struct Detail {
    pub lines_each: usize,
    pub rows: usize,
}

impl Detail {
    pub const BRIEF: Self = Self { lines_each: 30, rows: 300 };
    pub const FULL: Self = Self { lines_each: 5000, rows: 50_000 };
}

pub fn heading(file: &FileDiff, columns: usize, theme: &Theme) -> Row {
    let style = match file.effect {
        FileEffect::Create => theme.ok,
        FileEffect::Change => theme.warning,
        FileEffect::Delete => theme.error,
    };
    let mut right: Vec<_> = file
        .remark
        .iter()
        .map(|it| span(width::truncate(&one_line(it), columns / 2).into_owned(), theme.muted))
        .collect();
    if let Some(diff) = &file.diff {
        right.extend([span(format!(" +{}", diff.added), theme.ok), span(format!(" -{}", diff.removed), theme.error)]);
    }
    let effect = span(format!("{} ", tr(file.effect.name())), style);
    let room = columns.saturating_sub(effect.content.len() + Row::of(right.clone()).width() + 1);
    Row::spread([effect, Span::raw(width::truncate_start(&name(&file.path), room).into_owned())], right, columns)
}

/// The one captured file that is outside the workspace is the demo's, whose end says enough.
pub fn name(path: &Path) -> String {
    match path.ancestors().nth(2).filter(|_| path.is_absolute()).and_then(|above| path.strip_prefix(above).ok()) {
        Some(end) => format!("{}/{}", width::ellipsis(), name(end)),
        None => spelled(&path.to_string_lossy()),
    }
}

fn spelled(path: &str) -> String {
    reveal(path).replace('\n', "\\n")
}

/// Several files are first listed, and then shown.
pub fn diffs(files: &[FileDiff], detail: Detail, columns: usize, theme: &Theme) -> Vec<Row> {
    let listed = if files.len() > 1 { files.len().min(detail.rows) } else { 0 };
    let mut rows: Vec<_> = files[..listed].iter().map(|file| heading(file, columns, theme)).collect();
    rows.extend(
        (listed > 0 && listed < files.len())
            .then(|| Row::text(phrase!("and {} more", files.len() - listed), theme.muted)),
    );
    for file in files.iter().filter(|file| listed == 0 || file.diff.is_some()) {
        if rows.len() > detail.rows {
            break;
        }
        rows.extend((!rows.is_empty()).then(Row::default).into_iter().chain([heading(file, columns, theme)]));
        if let Some(diff) = &file.diff {
            let (lines, left_out) = code::diff(diff, &name(&file.path), detail.lines_each, columns, theme);
            rows.extend(lines);
            rows.extend((left_out > 0).then(|| Row::text(plural(left_out, "more line"), theme.muted)));
        }
    }
    rows
}

/// The plan in one line.
pub fn tally(plan: &FilePlan, theme: &Theme) -> Row {
    let count = |n: usize, text: String, style| (n > 0).then(|| span(format!(", {text}"), style));
    let files = match plan.files.len() {
        0 => span(tr("No file changes"), theme.muted),
        files => span(phrase!("Restores {}", plural(files, "file")), theme.title),
    };
    let conflicts = count(plan.conflicts.len(), plural(plan.conflicts.len(), "conflict"), theme.error);
    let uncaptured = count(plan.uncaptured.len(), phrase!("{} not captured", plan.uncaptured.len()), theme.warning);
    Row::of([Some(files), conflicts, uncaptured].into_iter().flatten())
}

/// What cannot be done, and then what would be.
pub fn plan(plan: &FilePlan, detail: Detail, columns: usize, theme: &Theme) -> Vec<Row> {
    let mut rows = Vec::new();
    if let Some(refusal) = &plan.refusal {
        rows.extend(hang(
            span("! ", theme.error),
            wrap::plain(&sentence(refusal), theme.error, columns.saturating_sub(2)),
        ));
        rows.push(Row::default());
    }
    if !plan.uncaptured.is_empty() {
        rows.push(Row::text(tr("Not captured, so not restored"), theme.warning));
        for (path, why) in plan.uncaptured.iter().take(detail.rows) {
            let mut text = wrap::Styled::default();
            text.push(&spelled(path), Style::new());
            text.push(&format!("  {}", sentence(why)), theme.muted);
            rows.extend(hang(Span::raw("  "), text.wrap(columns.saturating_sub(2))));
        }
        rows.push(Row::default());
    }
    rows.extend(diffs(&plan.files, detail, columns, theme));
    rows
}

pub fn quote(quote: &Quote, columns: usize, theme: &Theme) -> Vec<Row> {
    let mut text = wrap::Styled::default();
    text.push(tr("Next request "), theme.muted);
    text.push(&phrase!("{} tokens", format::count(quote.tokens)), Style::new());
    for (price, cache) in
        quote.warm.zip(quote.cold).into_iter().flat_map(|(warm, cold)| [(warm, tr("warm")), (cold, tr("cold"))])
    {
        text.push(&format!("  {price}"), Style::new());
        text.push(&format!(" {cache}"), theme.muted);
    }
    text.wrap(columns)
}
