//! Lays out the items of the diff pane: hunk headers, lines in one column or two, and comments.

use std::collections::BTreeSet;

use ratatui::layout::Rect;
use ratatui::style::Style;

use super::diff_pane::PaneItem;
use super::notes::ReviewComment;
use crate::i18n::{Message, msg, tr};
use crate::protocol::{BlameStep, DiffLineKind, FileReview};
use crate::sorting::CompactCollect;
use crate::text::one_line;
use crate::ui::draw::{Canvas, DiffCode, StyledRow, Theme, hanging_indent, span, wrap};
use crate::ui::overlay::step_details::step_summary;

const MAX_NAMED_STEPS: usize = 4;
/// Beside the line's number, a gutter has the cursor's mark, the sign and two spaces.
const GUTTER_COLUMNS: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum ItemMark {
    None,
    Selected,
    Cursor,
}

pub enum PaneRow {
    Whole(StyledRow),
    Split(StyledRow, StyledRow),
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Old,
    New,
    /// The one column of a pane that is not split.
    Both,
}

pub struct ItemLayout<'a> {
    review: &'a FileReview,
    code: &'a DiffCode,
    comments: &'a [ReviewComment],
    theme: &'a Theme,
    columns: usize,
    /// The width of each side, if the pane is split.
    side_columns: Option<usize>,
    /// A line that would take more rows than this is cut, so that it cannot fill the pane.
    max_line_rows: usize,
    digits: usize,
}

impl<'a> ItemLayout<'a> {
    pub fn new(
        review: &'a FileReview,
        code: &'a DiffCode,
        comments: &'a [ReviewComment],
        area: Rect,
        is_split: bool,
        theme: &'a Theme,
    ) -> Self {
        let columns = usize::from(area.width);
        Self {
            review,
            code,
            comments,
            theme,
            columns,
            side_columns: is_split.then_some(columns.saturating_sub(1) / 2),
            max_line_rows: usize::from(area.height).saturating_sub(2).max(1),
            digits: review.lines.last().map_or(1, |last| last.old.max(last.new).to_string().len()),
        }
    }

    pub fn rows(&self, item: PaneItem, mark: ItemMark) -> Vec<PaneRow> {
        let rows = match (item, self.side_columns) {
            (PaneItem::Header(0), _) => vec![self.header_row(0)],
            (PaneItem::Header(hunk), _) => vec![StyledRow::default(), self.header_row(hunk)],
            (PaneItem::Comment { index, is_outdated }, None) => {
                self.comment_rows(index, is_outdated, self.columns, mark)
            }
            (PaneItem::Comment { index, is_outdated }, Some(columns)) => {
                let rows = self.comment_rows(index, is_outdated, columns, mark);
                let is_on_old_side = self.comments.get(index).is_some_and(ReviewComment::is_on_removed_lines);
                let place = |row| {
                    if is_on_old_side {
                        PaneRow::Split(row, StyledRow::default())
                    } else {
                        PaneRow::Split(StyledRow::default(), row)
                    }
                };
                return rows.into_iter().map(place).collect();
            }
            (PaneItem::Lines { old, new }, None) => self.line_rows(new.or(old), Side::Both, self.columns, mark),
            (PaneItem::Lines { old, new }, Some(columns)) => {
                let mut left = self.line_rows(old, Side::Old, columns, mark).into_iter();
                let mut right = self.line_rows(new, Side::New, columns, mark).into_iter();
                let height = left.len().max(right.len());
                let next_row = |_| PaneRow::Split(left.next().unwrap_or_default(), right.next().unwrap_or_default());
                return (0..height).map(next_row).collect();
            }
        };
        rows.into_iter().map(PaneRow::Whole).collect()
    }

    pub fn draw_row(&self, area: Rect, row: &PaneRow, canvas: &mut Canvas) {
        match row {
            PaneRow::Whole(row) => canvas.draw_row(area, row),
            PaneRow::Split(left, right) => {
                let width = self.side_columns.unwrap_or_default() as u16;
                canvas.draw_row(Rect { width, ..area }, left);
                canvas.draw_rule(
                    Rect { x: area.x + width, width: 1, ..area },
                    self.theme.glyphs.vertical,
                    self.theme.rule,
                );
                canvas.draw_row(
                    Rect { x: area.x + width + 1, width: area.width.saturating_sub(width + 1), ..area },
                    right,
                );
            }
        }
    }

    /// Names the steps that changed the hunk's lines, and the prompt of the latest.
    fn header_row(&self, hunk: usize) -> StyledRow {
        let FileReview { lines, hunks, steps, .. } = self.review;
        let changed = lines[hunks[hunk].lines.clone()].iter().filter(|line| line.kind != DiffLineKind::Context);
        let entries: BTreeSet<_> = changed.filter_map(|line| line.entry).compact_collect();
        let steps: Vec<_> = entries.into_iter().filter_map(|entry| BlameStep::find(steps, Some(entry))).collect();
        let mut left = vec![span("@@ ", self.theme.accent)];
        match steps.last() {
            None => left.push(span(tr!("review-hunk-no-step"), self.theme.muted)),
            Some(latest) => {
                let named = &steps[steps.len().saturating_sub(MAX_NAMED_STEPS)..];
                let numbers = Message::list(named.iter().map(|step| step.number.to_string()));
                let mut name = msg!("review-hunk-steps", count = named.len(), numbers = numbers);
                if let Some(agent) = latest.agent {
                    name = msg!("review-hunk-agent", steps = name, agent = agent);
                }
                left.push(span(name.localized() + "  ", self.theme.accent));
                let summary = step_summary(latest);
                let summary =
                    if latest.prompt.is_empty() { summary } else { tr!("review-hunk-prompt", prompt = summary) };
                left.push(span(summary, self.theme.muted));
            }
        }
        let position = (hunks.len() > 1).then(|| span(format!(" {}/{}", hunk + 1, hunks.len()), self.theme.muted));
        StyledRow::left_right(left, position, self.columns)
    }

    fn line_rows(&self, index: Option<usize>, side: Side, columns: usize, mark: ItemMark) -> Vec<StyledRow> {
        let digits = self.digits;
        let gutter_style = |style: Style| if mark == ItemMark::None { style } else { style.patch(self.theme.selected) };
        let pointer = if mark == ItemMark::Cursor { '>' } else { ' ' };
        let Some(index) = index else {
            return vec![StyledRow::text(format!("{pointer}{:digits$}   ", ""), gutter_style(self.theme.muted))];
        };
        let line = &self.review.lines[index];
        let style = self.theme.diff_line(line.kind);
        let number = match side {
            Side::Old => line.old,
            Side::New => line.new,
            Side::Both => line.number(),
        };
        let code_columns = columns.saturating_sub(digits + GUTTER_COLUMNS);
        let mut code = self.code.first_rows(index, self.max_line_rows + 1, code_columns, self.theme);
        if code.len() > self.max_line_rows {
            code[self.max_line_rows] = StyledRow::text(tr!("review-line-cut"), self.theme.muted);
        } else if line.lacks_newline && line.kind != DiffLineKind::Context {
            code.push(StyledRow::text(tr!("review-no-newline"), self.theme.muted));
        }
        let mut rows = Vec::new();
        for (nth, row) in code.into_iter().enumerate() {
            let gutter = match nth {
                0 => format!("{pointer}{number:>digits$} {} ", line.kind.sign()),
                _ => " ".repeat(digits + GUTTER_COLUMNS),
            };
            let background = Style { bg: style.bg, ..Style::new() };
            rows.push(row.prefixed(span(gutter, gutter_style(style))).with_background(background));
        }
        rows
    }

    fn comment_rows(&self, index: usize, is_outdated: bool, columns: usize, mark: ItemMark) -> Vec<StyledRow> {
        let Some(comment) = self.comments.get(index) else { return Vec::new() };
        let mut text = wrap::StyledText::default();
        text.push(&comment.text, self.theme.warning);
        let lines = comment.line_numbers();
        if is_outdated {
            let was = comment.lines.last().map(|line| one_line(&line.text)).unwrap_or_default();
            text.push(&format!("  {}", tr!("review-comment-outdated", lines = lines, text = was)), self.theme.muted);
        } else if lines.contains('-') {
            text.push(&format!("  {}", tr!("review-comment-lines", lines = lines)), self.theme.muted);
        }
        let (pointer, style) = match mark {
            ItemMark::Cursor => ('>', self.theme.warning.patch(self.theme.selected)),
            ItemMark::None | ItemMark::Selected => (' ', self.theme.warning),
        };
        let gutter = span(format!("{pointer}{} ! ", " ".repeat(self.digits)), style);
        hanging_indent(gutter, text.wrap(columns.saturating_sub(self.digits + GUTTER_COLUMNS)))
    }
}
