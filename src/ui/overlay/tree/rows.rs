//! Lays out a line of the session tree, and the preview of the selected line.

use ratatui::style::Style;
use ratatui::text::Span;

use super::RewindPreviewResult;
use super::layout::{SessionTreeLine, ancestors};
use crate::i18n::tr;
use crate::protocol::{Race, RaceBranch, RewindPreview, TreeNode, TreeNodeKind, TreeOutline};
use crate::text::{format, head, one_line, width};
use crate::ui::draw::{StyledRow, Theme, hanging_indent, span, wrap};
use crate::ui::overlay::file_changes::{self, DiffLimits};
use crate::ui::overlay::git_rows;
use crate::ui::{markdown, race};

/// Deeper branches are drawn at this depth.
const MAX_INDENT_DEPTH: usize = 8;
const MIN_COLUMNS_FOR_STATS: usize = 50;
/// This is enough for a heading and a table or a block of code.
const MAX_MESSAGE_ROWS: usize = 14;
const MAX_MESSAGE_BYTES: usize = 4000;
const MAX_FILE_NAMES: usize = 8;
const MAX_GIT_EVENTS: usize = 8;
const MAX_MODEL_COLUMNS: usize = 20;
const MAX_GIT_TAG_COLUMNS: usize = 20;

/// What the view knows about a line that changes how it is drawn.
pub struct TreeLineFlags<'a> {
    pub on_current_branch: bool,
    pub marked: bool,
    /// Whether lines in this view can stand for several steps.
    pub hides_steps: bool,
    /// The branch of a race whose first node this is, and the one whose latest node it is.
    pub begins_branch: Option<(&'a Race, &'a RaceBranch)>,
    pub ends_branch: Option<(&'a Race, &'a RaceBranch)>,
}

pub fn header_row(columns: usize, theme: &Theme) -> StyledRow {
    let stats = (columns >= MIN_COLUMNS_FOR_STATS).then(|| span(tr!("view-column-cost-and-context"), theme.muted));
    StyledRow::left_right([span(tr!("view-column-step"), theme.muted)], stats, columns)
}

pub fn node_row(
    outline: &TreeOutline,
    line: &SessionTreeLine,
    flags: TreeLineFlags,
    columns: usize,
    theme: &Theme,
) -> StyledRow {
    let node = &outline.nodes[line.node];
    let or_dimmed = |style: Style| if flags.on_current_branch { style } else { theme.muted };

    let (kind_marker, title_style) = match node.kind {
        TreeNodeKind::User => (span("> ", or_dimmed(theme.accent)), theme.title),
        TreeNodeKind::Assistant => (Span::raw("  "), Style::new()),
        TreeNodeKind::Tool => (span(format!("  {} ", theme.glyphs.bullet), or_dimmed(theme.tool)), Style::new()),
        TreeNodeKind::Files => (Span::raw("  "), theme.warning),
    };
    let mut left = vec![
        span(step_numbers(outline, line, flags.hides_steps), theme.muted),
        span(indent_guides(line, theme), theme.rule),
        kind_marker,
    ];
    if let Some(branch) = line.branch {
        left.push(span(format!("{}/{} ", branch.number, branch.count), or_dimmed(theme.accent)));
    }
    if let Some((_, branch)) = flags.begins_branch {
        let model = one_line(&branch.model);
        left.push(span(format!("{}: ", width::truncate_start(&model, MAX_MODEL_COLUMNS)), theme.accent));
    }
    if let Some(label) = &node.label {
        left.push(span(format!("[{label}] "), theme.warning));
    }
    left.push(span(node.title.localized(), or_dimmed(title_style)));

    let mut right = Vec::new();
    let mut add_tag = |text: String, style| right.push(span(format!(" {text}"), style));
    if line.folded_count > 0 {
        add_tag(tr!("view-tree-folded", count = line.folded_count), theme.running);
    }
    if let Some(ending) = &node.abnormal_end {
        add_tag(ending.localized(), theme.warning);
    }
    if let Some((race, branch)) = flags.ends_branch {
        if race.kept == Some(branch.number) {
            add_tag(tr!("race-kept"), theme.ok.bold());
        }
        // How a branch ended that did not end well is already there.
        if node.abnormal_end.is_none() {
            let state = race::state_label(branch, theme);
            add_tag(state.content.into_owned(), state.style);
        }
    }
    if flags.marked {
        add_tag(tr!("view-tree-marked"), theme.warning);
    }
    if outline.current == Some(line.node) {
        add_tag(tr!("view-tree-here"), theme.ok.bold());
    }
    if let Some(summary) = &line.git_summary {
        let summary = one_line(&summary.localized());
        add_tag(width::truncate(&summary, MAX_GIT_TAG_COLUMNS).into_owned(), or_dimmed(theme.warning));
    }
    if !line.files.is_empty() {
        add_tag(tr!("common-files", count = line.files.len()), or_dimmed(theme.tool));
    }
    if columns >= MIN_COLUMNS_FOR_STATS {
        right.push(span(format!(" {:>8}", line.spent.cost_text().unwrap_or_default()), or_dimmed(Style::new())));
        right.push(span(format!(" {:>7}", format::compact_count(node.context)), theme.muted));
    }
    StyledRow::left_right(left, right, columns)
}

/// The line's number, or the range of them if it stands for several steps, so that no number seems to be missing.
fn step_numbers(outline: &TreeOutline, line: &SessionTreeLine, has_ranges: bool) -> String {
    let digits = outline.nodes.len().to_string().len();
    let columns = if has_ranges { 2 * digits + 1 } else { digits };
    let last = outline.nodes[line.node].number;
    let numbers = if line.first_number < last { format!("{}-{last}", line.first_number) } else { last.to_string() };
    format!("{numbers:>columns$} ")
}

/// One vertical line for each level of indentation. The last is a tee where an older branch begins.
fn indent_guides(line: &SessionTreeLine, theme: &Theme) -> String {
    let begins_older_branch = line.branch.is_some_and(|branch| branch.number < branch.count);
    let depth = line.depth.min(MAX_INDENT_DEPTH);
    let mut guides = String::new();
    for level in 1..=depth {
        guides.push_str(if level == depth && begins_older_branch { theme.glyphs.tee } else { theme.glyphs.vertical });
        guides.push(' ');
    }
    guides
}

/// `result` is the worker's preview of a rewind to this line, once it has come.
pub fn preview_rows(
    outline: &TreeOutline,
    line: &SessionTreeLine,
    result: Option<&RewindPreviewResult>,
    columns: usize,
    theme: &Theme,
) -> Vec<StyledRow> {
    let mut rows = Vec::new();
    match result {
        Some(Ok(preview)) => {
            rows.push(file_changes::restore_summary_row(&preview.plan, theme));
            rows.extend(file_changes::cost_estimate_rows(&preview.next_request, columns, theme));
        }
        Some(Err(error)) => rows.extend(wrap::plain(&error.localized(), theme.error, columns)),
        // Blank rows hold the place of the summary, so that the rest does not jump when it comes.
        None => rows.extend([StyledRow::default(), StyledRow::default()]),
    }
    rows.push(StyledRow::default());
    rows.extend(exchange_rows(outline, line, columns, theme));
    if let Some(Ok(preview)) = result
        && !(preview.plan.is_empty() && preview.git.is_empty())
    {
        rows.extend(rewind_effect_rows(preview, columns, theme));
    }
    rows
}

/// Lays out the user's message that led to the line's step, the step itself, and the files that it changed.
fn exchange_rows(outline: &TreeOutline, line: &SessionTreeLine, columns: usize, theme: &Theme) -> Vec<StyledRow> {
    let indented_columns = columns.saturating_sub(2);
    let mut rows = Vec::new();
    let user_message = ancestors(outline, Some(line.node))
        .map(|node| &outline.nodes[node])
        .find(|node| node.kind == TreeNodeKind::User);
    if let Some(user_message) = user_message {
        let message_rows = clip(wrap::plain(text_start(user_message), Style::new(), indented_columns), theme);
        for row in hanging_indent(span("> ", theme.accent), message_rows) {
            rows.push(row.with_background(theme.user));
        }
    }

    let node = &outline.nodes[line.node];
    let text = text_start(node);
    let step_rows = match node.kind {
        TreeNodeKind::User => Vec::new(),
        TreeNodeKind::Assistant if !text.trim().is_empty() => markdown::render_text(text, indented_columns, theme),
        TreeNodeKind::Assistant | TreeNodeKind::Tool | TreeNodeKind::Files => {
            let mut step_rows = wrap::plain(&node.title.localized(), theme.tool, indented_columns);
            if node.is_report {
                step_rows.extend(markdown::render_text(text, indented_columns, theme));
            } else {
                step_rows.extend(wrap::plain(text, theme.muted, indented_columns));
            }
            step_rows
        }
    };
    rows.extend(hanging_indent(Span::raw("  "), clip(step_rows, theme)));

    if !line.files.is_empty() || !line.git.is_empty() {
        rows.push(StyledRow::default());
    }
    if !line.files.is_empty() {
        let names =
            format::truncated_list(line.files.iter().map(|path| file_changes::display_path(path)), MAX_FILE_NAMES);
        let changed = tr!("view-tree-changed-files", files = names);
        rows.extend(hanging_indent(Span::raw("  "), wrap::plain(&changed, theme.tool, indented_columns)));
    }
    rows.extend(git_rows::event_rows(&line.git[..line.git.len().min(MAX_GIT_EVENTS)], columns, theme));
    rows
}

fn rewind_effect_rows(preview: &RewindPreview, columns: usize, theme: &Theme) -> Vec<StyledRow> {
    let plan = &preview.plan;
    let mut rows = vec![StyledRow::default()];
    rows.extend(git_rows::crossing_rows(&preview.git, None, columns, theme));
    if !plan.is_empty() {
        rows.push(StyledRow::text(tr!("view-tree-rewind-effect"), theme.heading));
    }
    for path in plan.conflicts.iter().take(MAX_FILE_NAMES) {
        let label = span(tr!("view-tree-conflict") + " ", theme.error);
        rows.push(StyledRow::from_spans([label, Span::raw(file_changes::display_path(path))]));
    }
    rows.extend(file_changes::restore_plan_rows(plan, DiffLimits::BRIEF, columns, theme));
    rows
}

fn text_start(node: &TreeNode) -> &str {
    head(node.entry.body().text(), MAX_MESSAGE_BYTES)
}

/// Cuts a long message short, with an ellipsis as its last row.
fn clip(mut rows: Vec<StyledRow>, theme: &Theme) -> Vec<StyledRow> {
    if rows.len() > MAX_MESSAGE_ROWS {
        rows.truncate(MAX_MESSAGE_ROWS - 1);
        rows.push(StyledRow::text(width::ellipsis(), theme.muted));
    }
    rows
}
