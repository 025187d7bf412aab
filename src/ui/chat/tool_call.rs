//! Draws a tool call in the chat, in the tool log and in the output viewer.

use std::path::Path;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use ratatui::style::Style;
use ratatui::text::Span;

use crate::i18n::{id, tr};
use crate::protocol::{
    APPLY_PATCH, ASK_USER, CallId, LargeText, NewProblems, QuestionAnswer, Todo, TodoStatus, ToolCall, ToolDetail,
    ToolResult, ToolStatus,
};
use crate::text::width::pad;
use crate::text::{escape_unprintable, format, head, one_line, sanitize, tail, width};
use crate::ui::commands;
use crate::ui::draw::{StyledRow, Theme, code, hanging_indent, label, span, wrap};

const MAX_DIFF_LINES: usize = 20;
const MAX_OUTPUT_LINES: usize = 5;
const MAX_ANSWER_BYTES: usize = 16 << 10;
const MAX_PROBLEM_LINES: usize = 8;
/// The chat looks at no more than this much of the end of an output.
const MAX_OUTPUT_BYTES: usize = 64 << 10;

static NO_DETAIL: LazyLock<ToolDetail> = LazyLock::new(ToolDetail::default);

/// How far a tool call has got.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ToolCallState {
    Queued,
    AwaitingApproval,
    Running(Instant),
    Finished(ToolStatus, Duration),
    /// The session ended before a result was logged.
    Unknown,
}

impl ToolCallState {
    pub fn is_pending(self) -> bool {
        matches!(self, Self::Queued | Self::AwaitingApproval | Self::Running(_))
    }
}

/// What the screen knows about one tool call.
pub struct ToolCallView {
    pub call_id: CallId,
    pub name: String,
    /// The path, command or other argument that says what the call is about.
    pub subject: String,
    pub state: ToolCallState,
    /// The latest output while it runs, and then the result.
    pub output: LargeText,
    /// Most calls have none that the screen shows.
    detail: Option<Box<ToolDetail>>,
    /// The files that changed while it ran and what happened in git, in words.
    pub changed_files: Option<String>,
    /// How many hooks ran, in words. It is kept because the tool log is laid out again for every frame.
    hook_count_label: Option<String>,
}

impl ToolCallView {
    pub fn new(call: &ToolCall, workspace: &Path) -> Self {
        let relative = |path: &String| {
            let path = Path::new(path);
            path.strip_prefix(workspace).unwrap_or(path).display().to_string()
        };
        let subject = if is_file_tool(&call.name) {
            call.paths().iter().map(relative).collect::<Vec<_>>().join(", ")
        } else {
            call.subject()
        };
        Self {
            call_id: call.id.clone(),
            name: one_line(&call.name),
            subject,
            state: ToolCallState::Queued,
            output: "".into(),
            detail: None,
            changed_files: None,
            hook_count_label: None,
        }
    }

    pub fn finish(&mut self, result: &ToolResult) {
        self.state = ToolCallState::Finished(result.status, Duration::from_millis(result.duration_ms));
        self.output = result.output.clone();
        let shown = ToolDetail { seen: None, also_seen: Vec::new(), instructions: Vec::new(), ..result.detail.clone() };
        self.detail = (shown != *NO_DETAIL).then(|| Box::new(shown));
        let hook_count = self.detail().hooks.0.len();
        self.hook_count_label = (hook_count > 0).then(|| tr!("common-hooks", count = hook_count));
    }

    /// The call's single row in the tool log.
    pub fn log_row(&self, now: Instant, columns: usize, theme: &Theme) -> StyledRow {
        let mut summary = match self.state {
            ToolCallState::Running(since) => format::duration(now.duration_since(since)),
            ToolCallState::Finished(ToolStatus::Ok | ToolStatus::Error, duration) => format::duration(duration),
            ToolCallState::Finished(ToolStatus::Denied | ToolStatus::Cancelled, _)
            | ToolCallState::Queued
            | ToolCallState::AwaitingApproval
            | ToolCallState::Unknown => String::new(),
        };
        if let Some(hooks) = &self.hook_count_label {
            summary = format!("{hooks}  {summary}");
        }
        let (status, style) = self.status_label(theme);
        self.title_row(span(pad(status, 5), style), &self.subject, vec![span(summary, theme.muted)], columns, theme)
    }

    pub fn has_body(&self) -> bool {
        self.detail().diff.is_some()
            || self.detail().todos.is_some()
            || !self.detail().answers.is_empty()
            || self.detail().problems.is_some()
            || self.shows_output()
            || self.shown_changes().is_some()
    }

    pub fn chat_rows(&self, columns: usize, theme: &Theme) -> Vec<StyledRow> {
        let (_, style) = self.status_label(theme);
        let summary = match (&self.detail().diff, self.state) {
            (Some(diff), _) => {
                vec![span(format!("+{}", diff.added), theme.ok), span(format!(" -{}", diff.removed), theme.error)]
            }
            (_, ToolCallState::Finished(ToolStatus::Ok, time)) => vec![span(format::duration(time), theme.muted)],
            (_, ToolCallState::Finished(status, _)) => vec![span(label(status.label()), style)],
            (_, ToolCallState::Queued) => Vec::new(),
            (_, ToolCallState::AwaitingApproval) => vec![span(label(id!("ui-tool-needs-approval")), style)],
            (_, ToolCallState::Running(_)) if self.name == ASK_USER => {
                vec![span(label(id!("ui-activity-waiting-for-user")), theme.warning)]
            }
            (_, ToolCallState::Running(_)) => vec![span(label(id!("ui-tool-running")), style)],
            (_, ToolCallState::Unknown) => vec![span(label(id!("ui-tool-outcome-unknown")), style)],
        };
        let bullet = span(format!("{} ", theme.glyphs.bullet), style);
        // The rows under it give each question in full.
        let subject = if self.detail().answers.is_empty() { self.subject.as_str() } else { "" };
        let mut rows = vec![self.title_row(bullet, subject, summary, columns, theme)];
        rows.extend(hanging_indent(span("  ", Style::new()), self.body_rows(columns.saturating_sub(2), theme)));
        if let Some(problems) = &self.detail().problems {
            rows.extend(hanging_indent(
                span("  ", Style::new()),
                problem_rows(problems, columns.saturating_sub(2), theme),
            ));
        }
        rows
    }

    /// Everything that is known about the call, for the output viewer.
    pub fn detail_rows(&self, columns: usize, theme: &Theme) -> Vec<StyledRow> {
        let mut rows = wrap::plain(&escape_unprintable(&self.subject), theme.inline_code, columns);
        if !rows.is_empty() {
            rows.push(StyledRow::default());
        }
        if let Some(diff) = &self.detail().diff {
            let (diff_rows, _) = code::diff_rows(diff, &self.subject, usize::MAX, columns, theme);
            rows.extend(diff_rows);
            rows.push(StyledRow::default());
        }
        if let Some(todos) = &self.detail().todos {
            rows.extend(todos.iter().map(|todo| todo_row(todo, theme)));
        }
        for hook in &self.detail().hooks.0 {
            rows.extend(wrap::plain(&hook.localized(), theme.muted, columns));
        }
        if let Some(path) = &self.detail().full_output {
            rows.extend(wrap::plain(&tr!("ui-tool-whole-output", path = path.display()), theme.warning, columns));
        }
        rows.extend(wrap::hard_wrap_text(&self.detail().translatable_output(&self.output).localized(), columns));
        rows
    }

    fn detail(&self) -> &ToolDetail {
        self.detail.as_deref().unwrap_or(&NO_DETAIL)
    }

    fn status_label(&self, theme: &Theme) -> (&'static str, Style) {
        match self.state {
            ToolCallState::Queued => (label(id!("ui-tool-log-queued")), theme.muted),
            ToolCallState::AwaitingApproval => (label(id!("ui-tool-log-asking")), theme.warning),
            ToolCallState::Running(_) => (label(id!("ui-tool-log-running")), theme.running),
            ToolCallState::Finished(ToolStatus::Ok, _) => (label(id!("ui-tool-log-ok")), theme.ok),
            ToolCallState::Finished(ToolStatus::Error, _) => (label(id!("ui-tool-log-failed")), theme.error),
            ToolCallState::Finished(ToolStatus::Denied, _) => (label(id!("ui-tool-log-denied")), theme.warning),
            ToolCallState::Finished(ToolStatus::Cancelled, _) => (label(id!("ui-tool-log-cancelled")), theme.muted),
            ToolCallState::Unknown => ("?", theme.warning),
        }
    }

    fn title_row(
        &self,
        mark: Span<'static>,
        subject: &str,
        right: Vec<Span<'static>>,
        columns: usize,
        theme: &Theme,
    ) -> StyledRow {
        let mut left = StyledRow::from_spans([mark, span(format!("{} ", self.name), theme.tool)]);
        let right = StyledRow::from_spans(right);
        let room = columns.saturating_sub(left.width() + right.width() + 1);
        let subject = one_line(subject);
        // The end of a path says the most, and the start of anything else.
        let subject = if is_file_tool(&self.name) && !subject.contains(", ") {
            width::truncate_start(&subject, room)
        } else {
            width::truncate(&subject, room)
        };
        left.spans.push(Span::raw(subject.into_owned()));
        StyledRow::left_right(left.spans, right.spans, columns)
    }

    fn shows_output(&self) -> bool {
        if self.output.is_empty() {
            return false;
        }
        let runs_a_program = matches!(&*self.name, "bash" | "job" | "run_python");
        match self.state {
            ToolCallState::Finished(ToolStatus::Error | ToolStatus::Denied, _) => true,
            ToolCallState::Finished(ToolStatus::Cancelled, duration) => runs_a_program && !duration.is_zero(),
            // Any tool may report progress while it runs, as MCP servers do.
            ToolCallState::Running(_) => true,
            ToolCallState::Finished(ToolStatus::Ok, _)
            | ToolCallState::Queued
            | ToolCallState::AwaitingApproval
            | ToolCallState::Unknown => runs_a_program,
        }
    }

    fn body_rows(&self, columns: usize, theme: &Theme) -> Vec<StyledRow> {
        if let Some(diff) = &self.detail().diff {
            let (mut rows, left_out) = code::diff_rows(diff, &self.subject, MAX_DIFF_LINES, columns, theme);
            if left_out > 0 {
                rows.push(hidden_lines_row(&tr!("common-more-lines", count = left_out), theme));
            }
            return rows;
        }
        if let Some(todos) = &self.detail().todos {
            return todos.iter().map(|todo| todo_row(todo, theme).truncated(columns)).collect();
        }
        if !self.detail().answers.is_empty() {
            return self.detail().answers.iter().flat_map(|answer| answer_rows(answer, columns, theme)).collect();
        }
        let mut rows = if self.shows_output() { self.output_rows(columns, theme) } else { Vec::new() };
        if let Some(changes) = self.shown_changes() {
            rows.extend(wrap::plain(changes, theme.tool, columns));
        }
        rows
    }

    /// A file tool's own row already names the files that it changed.
    fn shown_changes(&self) -> Option<&str> {
        self.changed_files.as_deref().filter(|_| !is_file_tool(&self.name))
    }

    /// The last lines of the output, under a row that says where the rest is.
    fn output_rows(&self, columns: usize, theme: &Theme) -> Vec<StyledRow> {
        let output = self.detail().translatable_output(tail(&self.output, MAX_OUTPUT_BYTES)).localized();
        let output = sanitize(&output);
        let lines: Vec<_> = output.trim_end().lines().collect();
        let (earlier, latest) = lines.split_at(lines.len().saturating_sub(MAX_OUTPUT_LINES));
        let mut rows = Vec::new();
        if self.detail().full_output.is_some() {
            rows.push(StyledRow::text(
                tr!("ui-tool-output-truncated", key = commands::activity::TOOLS.key_label()),
                theme.warning,
            ));
        } else if !self.state.is_pending() && !earlier.is_empty() {
            rows.push(hidden_lines_row(&tr!("common-earlier-lines", count = earlier.len()), theme));
        }
        for line in latest {
            rows.extend(wrap::plain(&width::truncate(line, columns * 2), theme.muted, columns.saturating_sub(2)));
        }
        let bar = span(format!("{} ", theme.glyphs.vertical), theme.rule);
        rows.into_iter().map(|row| row.prefixed(bar.clone())).collect()
    }
}

/// What the diagnostics newly found after an edit.
fn problem_rows(problems: &NewProblems, columns: usize, theme: &Theme) -> Vec<StyledRow> {
    let lines: Vec<_> = problems.listed.iter().flat_map(|problem| problem.lines()).collect();
    let mut body = Vec::new();
    for line in lines.iter().take(MAX_PROBLEM_LINES) {
        body.extend(wrap::plain(
            &width::truncate(&sanitize(line), columns * 2),
            Style::new(),
            columns.saturating_sub(2),
        ));
    }
    if lines.len() > MAX_PROBLEM_LINES {
        body.push(hidden_lines_row(&tr!("common-more-lines", count = lines.len() - MAX_PROBLEM_LINES), theme));
    }
    let bar = span(format!("{} ", theme.glyphs.vertical), theme.warning);
    let mut rows = vec![StyledRow::text(tr!("project-new-problems", count = problems.count), theme.warning)];
    rows.extend(body.into_iter().map(|row| row.prefixed(bar.clone())));
    rows
}

/// Says how many lines are left out, and which key shows them.
fn hidden_lines_row(count_label: &str, theme: &Theme) -> StyledRow {
    StyledRow::text(format!("{count_label} ({})", commands::activity::TOOLS.key_label()), theme.muted)
}

fn is_file_tool(tool: &str) -> bool {
    tool.ends_with("_file") || tool == APPLY_PATCH
}

/// A question of the model's, and under it what the user said.
fn answer_rows(answer: &QuestionAnswer, columns: usize, theme: &Theme) -> Vec<StyledRow> {
    let mut rows = wrap::plain(&answer.question, Style::new(), columns);
    if answer.is_empty() {
        rows.push(StyledRow::text(format!("  {}", label(id!("ui-question-not-answered"))), theme.muted));
    }
    for text in answer.chosen.iter().chain([&answer.text]).filter(|text| !text.is_empty()) {
        let text_rows = wrap::plain(head(text, MAX_ANSWER_BYTES), theme.accent, columns.saturating_sub(2));
        rows.extend(hanging_indent(span("> ", theme.accent), text_rows));
    }
    rows
}

pub fn todo_row(todo: &Todo, theme: &Theme) -> StyledRow {
    let (mark, mark_style, style) = match todo.status {
        TodoStatus::Pending => ("[ ] ", theme.muted, Style::new()),
        TodoStatus::Active => ("[>] ", theme.running, theme.title),
        TodoStatus::Done => ("[x] ", theme.ok, theme.muted),
    };
    StyledRow::from_spans([span(mark, mark_style), span(one_line(&todo.text), style)])
}
