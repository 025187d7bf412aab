//! The `/cron` dialogs: the scheduled jobs of every folder, and the runs of one job.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::Span;

use super::selection::ListSelection;
use super::text_input::{TextInput, TextInputEvent};
use super::transcript::TranscriptViewer;
use super::{KeyHints, Overlay, OverlayAction, RefreshPolicy};
use crate::i18n::{Language, MessageId, id, language, tr};
use crate::protocol::{
    Command, Query, QueryResult, RawPath, ScheduleCommand, ScheduledJobChange, ScheduledJobState, ScheduledJobSummary,
    ScheduledRun, ScheduledRunOutcome,
};
use crate::text::width::{pad, pad_start, truncate_start};
use crate::text::{format, head, one_line};
use crate::ui::commands::schedule_add::add_job;
use crate::ui::draw::{Canvas, StyledRow, Theme, span, wrap};
use crate::ui::state::UiState;

const EMPTY_MESSAGE: MessageId = id!("view-schedule-empty");
const EMPTY_HISTORY_MESSAGE: MessageId = id!("view-schedule-history-empty");
const MAX_DETAIL_ROWS: u16 = 10;
const MAX_ROWS_PER_FACT: usize = 2;
/// What was denied and how to allow it take longer to say.
const MAX_DENIAL_ROWS: usize = 4;
const FOLDER_COLUMNS: usize = 16;
/// Only the start of a long prompt can be seen, so no more than this is laid out.
const MAX_ROW_PROMPT_BYTES: usize = 600;
const MAX_DETAIL_PROMPT_BYTES: usize = 2400;

/// Lists the current jobs or the past ones, with the selected job's details below.
#[derive(Default)]
pub struct ScheduledJobList {
    jobs: Arc<[ScheduledJobSummary]>,
    shows_history: bool,
    selection: ListSelection,
    input: Option<TextInput>,
    /// The job that the last key asked to remove. Pressing the key again confirms it.
    pending_removal: Option<(RawPath, i64)>,
    /// The text of the last new job. It is offered again until the job appears, so that a mistake can be mended.
    last_submitted: String,
}

impl ScheduledJobList {
    fn visible_jobs(&self) -> Vec<&ScheduledJobSummary> {
        filter_jobs(&self.jobs, self.shows_history)
    }

    fn handle_input_key(&mut self, mut input: TextInput, key: KeyEvent) -> OverlayAction {
        match input.handle_key(key) {
            TextInputEvent::Submitted => {
                self.last_submitted = input.text();
                return OverlayAction::run(move |app| add_job(app, input.text()));
            }
            TextInputEvent::Cancelled => {}
            TextInputEvent::Navigated | TextInputEvent::Edited => self.input = Some(input),
        }
        OverlayAction::KeepOpen
    }
}

impl Overlay for ScheduledJobList {
    fn title(&self, _: &UiState) -> String {
        let title = if self.shows_history { tr!("view-schedule-history-title") } else { tr!("view-schedule-title") };
        format!("{title}   {}", self.visible_jobs().len())
    }

    fn key_hints(&self) -> KeyHints {
        if self.input.is_some() {
            // Examples of a schedule stand where a key's name would, and that place is not translated by id.
            match language() {
                Language::English => &[
                    ("Enter", id!("view-hint-add")),
                    ("every 30m, at 09:00, in 2h or 0 9 * * 1-5,", id!("view-hint-then-the-prompt")),
                ],
                Language::Chinese => &[
                    ("Enter", id!("view-hint-add")),
                    ("every 30m、at 09:00、in 2h 或 0 9 * * 1-5，", id!("view-hint-then-the-prompt")),
                ],
            }
        } else if self.shows_history {
            &[
                ("Enter", id!("view-hint-runs")),
                ("p", id!("view-hint-restore")),
                ("x", id!("view-hint-remove")),
                ("Tab", id!("view-hint-current-jobs")),
            ]
        } else {
            &[
                ("Enter", id!("view-hint-runs")),
                ("a", id!("view-hint-add")),
                ("p", id!("view-hint-pause-or-resume")),
                ("n", id!("view-hint-run-now")),
                ("x", id!("view-hint-remove")),
                ("Tab", id!("view-hint-history")),
            ]
        }
    }

    fn is_full_width(&self) -> bool {
        true
    }

    fn text_input(&mut self) -> Option<&mut TextInput> {
        self.input.as_mut()
    }

    fn queries(&self, _: &UiState) -> Vec<Query> {
        vec![Query::ScheduledJobs]
    }

    fn on_query_result(&mut self, _: &Query, result: QueryResult) {
        let QueryResult::ScheduledJobs(jobs) = result else { return };
        let selected = self.visible_jobs().get(self.selection.index).map(|job| identity(job));
        if jobs.len() > self.jobs.len() {
            self.last_submitted.clear();
        }
        self.jobs = jobs;
        if let Some(index) = self.visible_jobs().iter().position(|job| Some(identity(job)) == selected) {
            self.selection.index = index;
        }
    }

    fn handle_key(&mut self, key: KeyEvent, _: &UiState) -> OverlayAction {
        if let Some(input) = self.input.take() {
            return self.handle_input_key(input, key);
        }
        let pending_removal = self.pending_removal.take();
        let jobs = filter_jobs(&self.jobs, self.shows_history);
        let selected = self.selection.handle_key(key, jobs.len()).map(|index| jobs[index]);
        match (key.code, selected) {
            (KeyCode::Tab, _) => {
                self.shows_history = !self.shows_history;
                self.selection.index = 0;
                OverlayAction::KeepOpen
            }
            (KeyCode::Char('a'), _) => {
                self.input = Some(TextInput::new(id!("view-prompt-new-job"), &self.last_submitted));
                self.shows_history = false;
                OverlayAction::KeepOpen
            }
            (KeyCode::Enter, Some(job)) => {
                let runs = ScheduledRunList { job_id: job.id, folder: job.folder.clone(), ..Default::default() };
                OverlayAction::Open(Box::new(runs))
            }
            (KeyCode::Char('p'), Some(job)) if job.state == ScheduledJobState::Active => {
                send_change(job, ScheduledJobChange::Pause)
            }
            (KeyCode::Char('p'), Some(job)) => send_change(job, ScheduledJobChange::Resume),
            (KeyCode::Char('n'), Some(job)) => send_change(job, ScheduledJobChange::RunNow),
            (KeyCode::Char('x'), Some(job)) if pending_removal == Some(identity(job)) => {
                send_change(job, ScheduledJobChange::Remove)
            }
            (KeyCode::Char('x'), Some(job)) => {
                self.pending_removal = Some(identity(job));
                OverlayAction::ShowMessage(id!("view-schedule-confirm-remove"))
            }
            _ => OverlayAction::KeepOpen,
        }
    }

    fn draw(&mut self, area: Rect, state: &UiState, canvas: &mut Canvas) {
        let here = &state.profile.workspace;
        let columns = usize::from(area.width);
        let theme = canvas.theme;
        let detail_height = MAX_DETAIL_ROWS.min(area.height / 2);
        let [header_area, list_area, detail_area] =
            Layout::vertical([Constraint::Length(1), Constraint::Fill(1), Constraint::Length(detail_height)])
                .areas(area);
        let jobs = filter_jobs(&self.jobs, self.shows_history);
        if !jobs.is_empty() {
            canvas.draw_row(header_area, &header_row(columns, theme));
        }
        let empty_message = if self.shows_history { EMPTY_HISTORY_MESSAGE } else { EMPTY_MESSAGE };
        let row = |index: usize| job_row(jobs[index], here, columns, theme);
        self.selection.draw(list_area, jobs.len(), Some(empty_message), canvas, row);
        if let Some(job) = jobs.get(self.selection.index) {
            canvas.draw_rows(detail_area, &job_detail_rows(job, here, columns, theme));
        }
    }
}

fn filter_jobs(jobs: &[ScheduledJobSummary], shows_history: bool) -> Vec<&ScheduledJobSummary> {
    jobs.iter().filter(|job| job.state.is_current() != shows_history).collect()
}

/// Two folders can have jobs of one number.
fn identity(job: &ScheduledJobSummary) -> (RawPath, i64) {
    (job.folder.clone(), job.id)
}

fn send_change(job: &ScheduledJobSummary, change: ScheduledJobChange) -> OverlayAction {
    let folder = Some(job.folder.clone());
    OverlayAction::Send(Command::Schedule(ScheduleCommand::Change { job: job.id, change, folder }))
}

fn header_row(columns: usize, theme: &Theme) -> StyledRow {
    let left = format!("    {}", tr!("view-column-prompt"));
    let right = [
        pad(&tr!("view-column-next-run"), 18),
        pad(&tr!("view-column-last-run"), 11),
        pad_start(&tr!("view-column-duration"), 8),
        pad_start(&tr!("view-column-cost"), 10),
    ];
    StyledRow::left_right([span(left, theme.muted)], [span(right.concat(), theme.muted)], columns)
}

fn job_row(job: &ScheduledJobSummary, here: &Path, columns: usize, theme: &Theme) -> StyledRow {
    let next_run = match job.next.first() {
        Some(time) => Span::raw(format!(" {:<16}", format::local_time(*time))),
        None if job.state == ScheduledJobState::Active => Span::raw(" ".repeat(17)),
        None => {
            let style = if job.state.is_current() { theme.warning } else { theme.muted };
            span(format!(" {}", pad(&job.state.label().localized(), 16)), style)
        }
    };
    let mut left = vec![span(format!("{:<4}", job.id), theme.accent)];
    if *job.folder != *here {
        let name = one_line(&job.folder.file_name().unwrap_or(job.folder.as_os_str()).to_string_lossy());
        let style = if job.is_folder_gone { theme.warning } else { theme.muted };
        left.push(span(format!("[{}] ", truncate_start(&name, FOLDER_COLUMNS)), style));
    }
    left.push(Span::raw(one_line(head(&job.prompt, MAX_ROW_PROMPT_BYTES))));
    let [outcome, duration, cost] = run_stats(job.last.as_ref(), theme);
    StyledRow::left_right(left, [next_run, outcome, duration, cost], columns)
}

fn job_detail_rows(job: &ScheduledJobSummary, here: &Path, columns: usize, theme: &Theme) -> Vec<StyledRow> {
    let mut rows = vec![StyledRow::default()];
    let mut add_fact = |fact: String, style: Style, max_rows: usize| {
        rows.extend(wrap::plain(&fact, style, columns).into_iter().take(max_rows));
    };
    if *job.folder != *here {
        add_fact(tr!("view-schedule-folder", folder = &job.folder_name), theme.muted, 1);
    }
    if job.is_folder_gone && !job.remind {
        add_fact(tr!("schedule-folder-gone"), theme.warning, MAX_DENIAL_ROWS);
    }
    let what = if job.remind {
        tr!("schedule-preview-reminder", schedule = &job.schedule)
    } else {
        tr!("view-schedule-runs-with", schedule = &job.schedule, rights = &job.rights)
    };
    add_fact(what, theme.muted, MAX_ROWS_PER_FACT);
    if !job.next.is_empty() {
        add_fact(tr!("view-schedule-next", times = format::local_time_list(&job.next)), theme.muted, MAX_ROWS_PER_FACT);
    }
    if let Some(run) = job.last.as_ref().filter(|run| !job.remind && !run.message.is_empty()) {
        let max_rows = if run.outcome == ScheduledRunOutcome::Denied { MAX_DENIAL_ROWS } else { MAX_ROWS_PER_FACT };
        add_fact(tr!("view-schedule-last", message = one_line(&run.message.localized())), theme.muted, max_rows);
    }
    rows.extend(wrap::plain(head(&job.prompt, MAX_DETAIL_PROMPT_BYTES), Style::new(), columns));
    rows
}

/// Lists the runs of one job. Enter opens a run's transcript.
#[derive(Default)]
struct ScheduledRunList {
    job_id: i64,
    folder: RawPath,
    runs: Arc<[ScheduledRun]>,
    selection: ListSelection,
}

impl Overlay for ScheduledRunList {
    fn title(&self, _: &UiState) -> String {
        tr!("view-runs-title", job = self.job_id)
    }

    fn key_hints(&self) -> KeyHints {
        &[("Up Down", id!("view-hint-choose")), ("Enter", id!("view-hint-transcript"))]
    }

    fn is_full_width(&self) -> bool {
        true
    }

    fn queries(&self, _: &UiState) -> Vec<Query> {
        vec![Query::Runs { job: self.job_id, folder: Some(self.folder.clone()) }]
    }

    fn refresh_policy(&self) -> RefreshPolicy {
        RefreshPolicy::WhenListsChange
    }

    fn on_query_result(&mut self, _: &Query, result: QueryResult) {
        if let QueryResult::Runs(runs) = result {
            self.selection.follow_item(&self.runs, &runs, |old, new| old.slot == new.slot);
            self.runs = runs;
        }
    }

    fn handle_key(&mut self, key: KeyEvent, _: &UiState) -> OverlayAction {
        let selected = self.selection.handle_key(key, self.runs.len());
        let (KeyCode::Enter, Some(index)) = (key.code, selected) else { return OverlayAction::KeepOpen };
        let run = &self.runs[index];
        match &run.session {
            Some(session) => OverlayAction::Open(TranscriptViewer::for_job_run(run.job, session, &run.folder)),
            None if run.outcome == ScheduledRunOutcome::Missed => {
                OverlayAction::ShowMessage(id!("view-runs-no-transcript"))
            }
            None => OverlayAction::ShowMessage(id!("view-runs-reminder")),
        }
    }

    fn draw(&mut self, area: Rect, _: &UiState, canvas: &mut Canvas) {
        let theme = canvas.theme;
        let row = |index: usize| run_row(&self.runs[index], area.width.into(), theme);
        self.selection.draw(area, self.runs.len(), Some(id!("view-runs-empty")), canvas, row);
    }
}

fn run_row(run: &ScheduledRun, columns: usize, theme: &Theme) -> StyledRow {
    let due_time = span(format!("{}  ", format::local_time(run.slot)), theme.muted);
    let message = Span::raw(one_line(&run.message.localized()));
    StyledRow::left_right([due_time, message], run_stats(Some(run), theme), columns)
}

/// The columns for a run's outcome, duration and cost. They are blank if there is no run.
fn run_stats(run: Option<&ScheduledRun>, theme: &Theme) -> [Span<'static>; 3] {
    let style = run.map(|run| outcome_style(run.outcome, theme)).unwrap_or_default();
    let outcome = run.map(|run| run.outcome_label().localized()).unwrap_or_default();
    let duration = match run.and_then(|run| run.duration_ms) {
        Some(ms) => format::duration(Duration::from_millis(ms.unsigned_abs())),
        None => String::new(),
    };
    let cost = run.map(|run| run.spent.cost_or("")).unwrap_or_default();
    [
        span(format!("  {}", pad(&outcome, 11)), style),
        span(format!("{duration:>8}"), theme.muted),
        Span::raw(format!("{cost:>10}")),
    ]
}

pub(super) fn outcome_style(outcome: ScheduledRunOutcome, theme: &Theme) -> Style {
    match outcome {
        ScheduledRunOutcome::Done => theme.ok,
        ScheduledRunOutcome::Running => theme.running,
        ScheduledRunOutcome::Failed => theme.error,
        ScheduledRunOutcome::Denied | ScheduledRunOutcome::Interrupted | ScheduledRunOutcome::Missed => theme.warning,
    }
}
