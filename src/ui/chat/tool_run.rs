//! One tool call as the screen knows it: for the chat, the tool log and the output viewer.

use std::path::Path;
use std::time::{Duration, Instant};

use ratatui::style::Style;
use ratatui::text::Span;

use crate::protocol::{Bulk, CallId, Todo, TodoStatus, ToolCall, ToolDetail, ToolResult, ToolStatus};
use crate::text::language::{phrase, plural, sentence, tr};
use crate::text::width::pad;
use crate::text::{format, one_line, reveal, sanitize, tail, width};
use crate::ui::actions::Action;
use crate::ui::draw::{Row, Theme, code, hang, span, wrap};

const DIFF_LINES: usize = 20;
const OUTPUT_LINES: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress {
    Queued,
    Asking,
    Running(Instant),
    Ended(ToolStatus, Duration),
    Unknown,
}

impl Progress {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Queued | Self::Asking | Self::Running(_))
    }
}

pub struct ToolRun {
    pub call: CallId,
    pub name: String,
    pub subject: String,
    pub progress: Progress,
    /// The latest output while it runs, and then the result.
    pub output: Bulk,
    pub detail: ToolDetail,
}

impl ToolRun {
    pub fn new(call: &ToolCall, workspace: &Path) -> Self {
        let mut subject = call.subject();
        if let Some(inside) = Path::new(&subject).strip_prefix(workspace).ok().filter(|_| is_about_a_file(&call.name)) {
            subject = inside.display().to_string();
        }
        let (name, progress) = (one_line(&call.name), Progress::Queued);
        Self { call: call.id.clone(), name, subject, progress, output: "".into(), detail: ToolDetail::default() }
    }

    pub fn finish(&mut self, result: &ToolResult) {
        self.progress = Progress::Ended(result.status, Duration::from_millis(result.duration_ms));
        (self.output, self.detail) = (result.output.clone(), result.detail.clone());
    }

    pub fn log_row(&self, now: Instant, columns: usize, theme: &Theme) -> Row {
        let (word, style) = self.status(theme);
        let time = match self.progress {
            Progress::Running(since) => Some(now.duration_since(since)),
            Progress::Ended(ToolStatus::Ok | ToolStatus::Error, time) => Some(time),
            _ => None,
        };
        let hooks = Some(self.detail.hooks.len()).filter(|runs| *runs > 0).map(|runs| plural(runs, "hook") + "  ");
        let right = [span(hooks.unwrap_or_default() + &time.map(format::duration).unwrap_or_default(), theme.muted)];
        self.title(span(pad(word, 5), style), right.into(), columns, theme)
    }

    pub fn has_body(&self) -> bool {
        self.detail.diff.is_some() || self.detail.todos.is_some() || self.shows_output()
    }

    pub fn chat_rows(&self, columns: usize, theme: &Theme) -> Vec<Row> {
        let (_, style) = self.status(theme);
        let summary = match (&self.detail.diff, self.progress) {
            (Some(diff), _) => {
                vec![span(format!("+{}", diff.added), theme.ok), span(format!(" -{}", diff.removed), theme.error)]
            }
            (_, Progress::Ended(ToolStatus::Ok, time)) => vec![span(format::duration(time), theme.muted)],
            (_, Progress::Ended(status, _)) => vec![span(tr(status.name()), style)],
            (_, Progress::Queued) => Vec::new(),
            (_, Progress::Asking) => vec![span(tr("needs approval"), style)],
            (_, Progress::Running(_)) => vec![span(tr("running"), style)],
            (_, Progress::Unknown) => vec![span(tr("outcome unknown"), style)],
        };
        let title = self.title(span(format!("{} ", theme.glyphs.bullet), style), summary, columns, theme);
        let body = hang(span("  ", Style::new()), self.body(columns.saturating_sub(2), theme));
        std::iter::once(title).chain(body).collect()
    }

    /// Everything known about the call.
    pub fn full_rows(&self, columns: usize, theme: &Theme) -> Vec<Row> {
        let mut rows = wrap::plain(&reveal(&self.subject), theme.inline_code, columns);
        rows.extend((!rows.is_empty()).then(Row::default));
        if let Some(diff) = &self.detail.diff {
            rows.extend(
                code::diff(diff, &self.subject, usize::MAX, columns, theme).0.into_iter().chain([Row::default()]),
            );
        }
        rows.extend(self.detail.todos.iter().flatten().map(|todo| todo_row(todo, theme)));
        rows.extend(self.detail.hooks.iter().flat_map(|run| wrap::plain(&sentence(run), theme.muted, columns)));
        if let Some(path) = &self.detail.full_output {
            rows.extend(wrap::plain(&phrase!("Whole output: {}", path.display()), theme.warning, columns));
        }
        rows.extend(wrap::lines_of(&self.output, columns));
        rows
    }

    fn status(&self, theme: &Theme) -> (&'static str, Style) {
        match self.progress {
            Progress::Queued => (tr("wait"), theme.muted),
            Progress::Asking => (tr("ask"), theme.warning),
            Progress::Running(_) => (tr("run"), theme.running),
            Progress::Ended(ToolStatus::Ok, _) => (tr("ok"), theme.ok),
            Progress::Ended(ToolStatus::Error, _) => (tr("fail"), theme.error),
            Progress::Ended(ToolStatus::Denied, _) => (tr("deny"), theme.warning),
            Progress::Ended(ToolStatus::Cancelled, _) => (tr("stop"), theme.muted),
            Progress::Unknown => ("?", theme.warning),
        }
    }

    fn title(&self, mark: Span<'static>, right: Vec<Span<'static>>, columns: usize, theme: &Theme) -> Row {
        let mut left = Row::of([mark, span(format!("{} ", self.name), theme.tool)]);
        let (subject, room) =
            (one_line(&self.subject), columns.saturating_sub(left.width() + Row::of(right.clone()).width() + 1));
        let subject = if is_about_a_file(&self.name) {
            width::truncate_start(&subject, room)
        } else {
            width::truncate(&subject, room)
        };
        left.spans.push(Span::raw(subject.into_owned()));
        Row::spread(left.spans, right, columns)
    }

    fn shows_output(&self) -> bool {
        let runs_a_program = matches!(&*self.name, "bash" | "run_python");
        match self.progress {
            _ if self.output.is_empty() => false,
            Progress::Ended(ToolStatus::Error | ToolStatus::Denied, _) => true,
            Progress::Ended(ToolStatus::Cancelled, time) => runs_a_program && !time.is_zero(),
            // A server's progress.
            Progress::Running(_) => true,
            _ => runs_a_program,
        }
    }

    fn body(&self, columns: usize, theme: &Theme) -> Vec<Row> {
        let more = |count: usize, side: &str| {
            (count > 0).then(|| Row::text(format!("{} ({})", plural(count, side), Action::ToolLog.key()), theme.muted))
        };
        if let Some(diff) = &self.detail.diff {
            let (rows, left_out) = code::diff(diff, &self.subject, DIFF_LINES, columns, theme);
            return rows.into_iter().chain(more(left_out, "more line")).collect();
        }
        if let Some(todos) = &self.detail.todos {
            return todos.iter().map(|todo| todo_row(todo, theme).truncated(columns)).collect();
        }
        if !self.shows_output() {
            return Vec::new();
        }
        let output = sanitize(tail(&self.output, 64 << 10));
        let lines: Vec<_> = output.trim_end().lines().collect();
        let (earlier, latest) = lines.split_at(lines.len().saturating_sub(OUTPUT_LINES));
        let cut =
            |line: &&str| wrap::plain(&width::truncate(line, columns * 2), theme.muted, columns.saturating_sub(2));
        let is_whole = !self.progress.is_open() && self.detail.full_output.is_none();
        let heading = if is_whole {
            more(earlier.len(), "earlier line")
        } else {
            self.detail.full_output.as_ref().map(|_| {
                Row::text(phrase!("truncated; {} names the file that has more", Action::ToolLog.key()), theme.warning)
            })
        };
        let bar = span(format!("{} ", theme.glyphs.vertical), theme.rule);
        heading.into_iter().chain(latest.iter().flat_map(cut)).map(|row| row.prefixed(bar.clone())).collect()
    }
}

fn is_about_a_file(tool: &str) -> bool {
    tool.ends_with("_file")
}

pub fn todo_row(todo: &Todo, theme: &Theme) -> Row {
    let (mark, mark_style, style) = match todo.status {
        TodoStatus::Pending => ("[ ] ", theme.muted, Style::new()),
        TodoStatus::Active => ("[>] ", theme.running, theme.title),
        TodoStatus::Done => ("[x] ", theme.ok, theme.muted),
    };
    Row::of([span(mark, mark_style), span(one_line(&todo.text), style)])
}
