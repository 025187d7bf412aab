//! Lays out changed files, and what a rewind would do to them, for the dialogs that show either.

use std::path::Path;

use ratatui::style::Style;
use ratatui::text::Span;

use crate::i18n::{msg, tr};
use crate::protocol::{FileDiff, FileEffect, PromptCostEstimate, RestorePreview};
use crate::text::{escape_unprintable, format, one_line, width};
use crate::ui::draw::{StyledRow, Theme, code, hanging_indent, span, wrap};

const MAX_MARKED_PATHS: usize = 20;

/// How much of each diff to show, and after how many rows to stop.
#[derive(Clone, Copy)]
pub struct DiffLimits {
    pub max_lines_per_file: usize,
    pub max_rows: usize,
}

impl DiffLimits {
    pub const BRIEF: Self = Self { max_lines_per_file: 30, max_rows: 300 };
    pub const FULL: Self = Self { max_lines_per_file: 5000, max_rows: 50_000 };
}

/// Makes the row that names a changed file. It translates its labels once for a whole list of files.
pub struct FileHeadings<'a> {
    create: Span<'static>,
    change: Span<'static>,
    delete: Span<'static>,
    columns: usize,
    theme: &'a Theme,
}

impl<'a> FileHeadings<'a> {
    pub fn new(columns: usize, theme: &'a Theme) -> Self {
        let label = |effect: FileEffect, style| span(effect.label().localized() + " ", style);
        Self {
            create: label(FileEffect::Create, theme.ok),
            change: label(FileEffect::Change, theme.warning),
            delete: label(FileEffect::Delete, theme.error),
            columns,
            theme,
        }
    }

    pub fn row(&self, file: &FileDiff) -> StyledRow {
        let effect = match file.effect {
            FileEffect::Create => &self.create,
            FileEffect::Change => &self.change,
            FileEffect::Delete => &self.delete,
        };
        let mut right = StyledRow::default();
        if let Some(remark) = &file.remark {
            let remark = width::truncate(&one_line(&remark.localized()), self.columns / 2).into_owned();
            right.spans.push(span(remark, self.theme.muted));
        }
        if let Some(diff) = &file.diff {
            right.spans.push(span(format!(" +{}", diff.added), self.theme.ok));
            right.spans.push(span(format!(" -{}", diff.removed), self.theme.error));
        }
        let path_columns = self.columns.saturating_sub(effect.content.len() + right.width() + 1);
        let path = width::truncate_start(&display_path(&file.path), path_columns).into_owned();
        StyledRow::left_right([effect.clone(), Span::raw(path)], right.spans, self.columns)
    }
}

/// Makes a path safe to draw, and shortens an absolute one to its last two parts.
///
/// Only the demo captures a file outside the workspace, and the end of its path says enough.
pub fn display_path(path: &Path) -> String {
    if path.is_absolute()
        && let Some(grandparent) = path.ancestors().nth(2)
        && let Ok(end) = path.strip_prefix(grandparent)
    {
        return format!("{}/{}", width::ellipsis(), display_path(end));
    }
    escape_path(&path.to_string_lossy())
}

fn escape_path(path: &str) -> String {
    escape_unprintable(path).replace('\n', "\\n")
}

/// Lays out each file's diff. If there are several files, a list of their names comes first.
pub fn file_diff_rows(files: &[FileDiff], limits: DiffLimits, columns: usize, theme: &Theme) -> Vec<StyledRow> {
    let headings = FileHeadings::new(columns, theme);
    let mut rows = Vec::new();
    let has_list = files.len() > 1;
    if has_list {
        rows.extend(files.iter().take(limits.max_rows).map(|file| headings.row(file)));
        if files.len() > limits.max_rows {
            rows.push(StyledRow::text(tr!("view-files-more", count = files.len() - limits.max_rows), theme.muted));
        }
    }
    for file in files {
        if rows.len() > limits.max_rows {
            break;
        }
        if has_list && file.diff.is_none() {
            continue;
        }
        if !rows.is_empty() {
            rows.push(StyledRow::default());
        }
        rows.push(headings.row(file));
        if let Some(diff) = &file.diff {
            let (diff_rows, omitted_lines) =
                code::diff_rows(diff, &display_path(&file.path), limits.max_lines_per_file, columns, theme);
            rows.extend(diff_rows);
            if omitted_lines > 0 {
                rows.push(StyledRow::text(tr!("common-more-lines", count = omitted_lines), theme.muted));
            }
        }
    }
    rows
}

/// Counts, in one row, the files that a rewind would restore and those that it could not.
pub fn restore_summary_row(plan: &RestorePreview, theme: &Theme) -> StyledRow {
    let mut spans = Vec::new();
    if plan.files.is_empty() {
        spans.push(span(tr!("view-restore-nothing"), theme.muted));
    } else {
        let files = msg!("common-files", count = plan.files.len());
        spans.push(span(tr!("view-restore-files", files = files), theme.title));
        let deleted = plan.files.iter().filter(|file| file.effect == FileEffect::Delete).count();
        if deleted > 0 {
            spans.push(span(format!(" {}", tr!("view-restore-deleted", count = deleted)), theme.warning));
        }
    }
    if !plan.conflicts.is_empty() {
        let conflicts = tr!("common-conflicts", count = plan.conflicts.len());
        spans.push(span(format!(", {conflicts}"), theme.error));
    }
    if !plan.uncaptured.is_empty() {
        let uncaptured = tr!("view-restore-uncaptured-count", count = plan.uncaptured.len());
        spans.push(span(format!(", {uncaptured}"), theme.warning));
    }
    StyledRow::from_spans(spans)
}

/// Lays out what a rewind cannot restore, and then the diffs of what it would.
pub fn restore_plan_rows(plan: &RestorePreview, limits: DiffLimits, columns: usize, theme: &Theme) -> Vec<StyledRow> {
    let indented_columns = columns.saturating_sub(2);
    let mut rows = Vec::new();
    if let Some(refusal) = &plan.refusal {
        let refusal = wrap::plain(&refusal.localized(), theme.error, indented_columns);
        rows.extend(hanging_indent(span("! ", theme.error), refusal));
        rows.push(StyledRow::default());
    }
    if !plan.marked_as_mine.is_empty() {
        let paths = format::truncated_list(plan.marked_as_mine.iter().map(|path| display_path(path)), MAX_MARKED_PATHS);
        rows.extend(wrap::plain(&tr!("authorship-left-alone", paths = paths), theme.ok, columns));
        rows.push(StyledRow::default());
    }
    if !plan.uncaptured.is_empty() {
        rows.push(StyledRow::text(tr!("view-restore-uncaptured-heading"), theme.warning));
        for (path, reason) in plan.uncaptured.iter().take(limits.max_rows) {
            let mut text = wrap::StyledText::default();
            text.push(&escape_path(&RestorePreview::uncaptured_label(path).localized()), Style::new());
            text.push(&format!("  {}", reason.localized()), theme.muted);
            rows.extend(hanging_indent(Span::raw("  "), text.wrap(indented_columns)));
        }
        rows.push(StyledRow::default());
    }
    rows.extend(file_diff_rows(&plan.files, limits, columns, theme));
    rows
}

/// Shows the size of the next request, and its price with a warm cache and with a cold one.
pub fn cost_estimate_rows(estimate: &PromptCostEstimate, columns: usize, theme: &Theme) -> Vec<StyledRow> {
    let mut text = wrap::StyledText::default();
    text.push(&(tr!("view-estimate-next-request") + " "), theme.muted);
    text.push(&tr!("view-estimate-tokens", tokens = format::compact_count(estimate.tokens)), Style::new());
    if let (Some(warm), Some(cold)) = (estimate.warm, estimate.cold) {
        for (price, cache_state) in [(warm, tr!("view-estimate-warm")), (cold, tr!("view-estimate-cold"))] {
            text.push(&format!("  {price}"), Style::new());
            text.push(&format!(" {cache_state}"), theme.muted);
        }
    }
    text.wrap(columns)
}
