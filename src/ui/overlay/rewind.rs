//! The confirmation before a rewind touches files: what it would do, what it cannot, and a choice for each conflict.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::Rect;
use ratatui::text::Span;

use super::file_changes::{self, DiffLimits};
use super::scroll_view::index_after_key;
use super::{AuthorshipList, KeyHints, Overlay, OverlayAction, ScrollView, git_rows};
use crate::i18n::{id, msg, tr};
use crate::protocol::{
    Command, ConflictChoice, PathAuthorship, Query, QueryResult, RewindPreview, RewindRequest, RewindScope,
};
use crate::sorting::CompactCollect;
use crate::ui::draw::{Canvas, RowCache, StyledRow, Theme, span};
use crate::ui::state::UiState;

const KEY_HINTS: KeyHints = &[
    ("g", id!("git-hint-move")),
    ("Enter", id!("view-hint-chat-and-files")),
    ("c", id!("view-hint-chat-only")),
    ("f", id!("view-hint-files-only")),
    ("s", id!("view-hint-summary")),
    ("m", id!("authorship-hint-mark")),
    ("PgDn", id!("view-hint-scroll")),
    ("Up Down Space", id!("view-hint-keep-or-overwrite")),
    ("a", id!("view-hint-the-same-for-all")),
];
/// This many hints at the start of [`KEY_HINTS`] are shown only if git can be moved.
const GIT_HINT_COUNT: usize = 1;
/// This many hints at the end of [`KEY_HINTS`] are shown only if there are conflicts.
const CONFLICT_HINT_COUNT: usize = 2;

/// Shows a [`RewindPreview`], and completes the [`RewindRequest`] with the user's choices.
pub struct RewindDialog {
    preview: Arc<RewindPreview>,
    request: RewindRequest,
    /// Whether the user may have marked files since the preview was made, so that it has to be made again.
    is_stale: bool,
    selected_conflict: usize,
    /// The next frame has to scroll the selected conflict into view.
    selection_moved: bool,
    /// The diffs below the conflicts, which no key changes.
    plan_rows: RowCache,
    scroll_view: ScrollView,
}

impl RewindDialog {
    pub fn open(preview: Arc<RewindPreview>, mut request: RewindRequest) -> Box<dyn Overlay> {
        request.choices = preview.plan.conflicts.iter().map(|path| (path.clone(), ConflictChoice::KeepMine)).collect();
        if preview.git.iter().any(|crossing| crossing.offer.is_some()) {
            request.git = Some(preview.moves_git_by_default);
        }
        request.summarise &= preview.abandons_steps;
        Box::new(Self {
            preview,
            request,
            is_stale: false,
            selected_conflict: 0,
            selection_moved: false,
            plan_rows: RowCache::default(),
            scroll_view: ScrollView::default(),
        })
    }

    fn mark_files(&mut self) -> OverlayAction {
        let plan = &self.preview.plan;
        let mut is_mine: BTreeMap<_, _> = plan.marked_as_mine.iter().map(|path| (path, true)).compact_collect();
        is_mine.extend(plan.files.iter().map(|file| (&file.path, false)));
        let paths = is_mine.into_iter().map(|(path, mine)| PathAuthorship { path: path.clone(), mine, step: None });
        self.is_stale = true;
        OverlayAction::Open(AuthorshipList::of_paths(paths.collect()))
    }

    /// The choices that the user has made stay, for the conflicts that are left.
    fn replace_preview(&mut self, preview: Arc<RewindPreview>) {
        let earlier: HashMap<_, _> = self.request.choices.drain(..).collect();
        let choice_for = |path| earlier.get(path).copied().unwrap_or(ConflictChoice::KeepMine);
        self.request.choices = preview.plan.conflicts.iter().map(|path| (path.clone(), choice_for(path))).collect();
        self.preview = preview;
        self.is_stale = false;
        self.selected_conflict = 0;
        self.plan_rows = RowCache::default();
    }

    fn confirm(&self, scope: RewindScope) -> OverlayAction {
        if self.is_stale {
            return OverlayAction::ShowMessage(id!("authorship-updating"));
        }
        if scope != RewindScope::Chat && self.preview.plan.refusal.is_some() {
            return OverlayAction::ShowMessage(id!("view-rewind-refused"));
        }
        OverlayAction::close_all_and_send(Command::Rewind(RewindRequest { scope, ..self.request.clone() }))
    }

    fn summary_rows(&self, state: &UiState, columns: usize, theme: &Theme) -> Vec<StyledRow> {
        let mut rows = vec![file_changes::restore_summary_row(&self.preview.plan, theme)];
        rows.extend(file_changes::cost_estimate_rows(&self.preview.next_request, columns, theme));
        if self.preview.abandons_steps {
            let checkbox = span(if self.request.summarise { "[x] " } else { "[ ] " }, theme.accent);
            rows.push(StyledRow::from_spans([checkbox, Span::raw(tr!("view-rewind-summarise"))]));
        }
        let running_jobs = state.running_jobs().count();
        if running_jobs > 0 {
            let warning = tr!("view-rewind-jobs-running", jobs = msg!("common-jobs", count = running_jobs));
            rows.push(StyledRow::text(warning, theme.warning));
        }
        rows.push(StyledRow::default());
        rows.extend(git_rows::crossing_rows(&self.preview.git, self.request.git, columns, theme));
        rows
    }

    fn conflict_rows(&self, theme: &Theme) -> Vec<StyledRow> {
        let keep_label = span(format!("  {}  ", tr!("view-rewind-keep-mine")), theme.ok);
        let overwrite_label = span(format!("  {}  ", tr!("view-rewind-overwrite")), theme.error);
        let mut rows = Vec::new();
        for (index, (path, choice)) in self.request.choices.iter().enumerate() {
            let label = match choice {
                ConflictChoice::KeepMine => &keep_label,
                ConflictChoice::Overwrite => &overwrite_label,
            };
            let row = StyledRow::from_spans([label.clone(), Span::raw(file_changes::display_path(path))]);
            rows.push(if index == self.selected_conflict { row.with_background(theme.selected) } else { row });
        }
        rows
    }
}

impl Overlay for RewindDialog {
    fn title(&self, _: &UiState) -> String {
        tr!("view-rewind-title", target = &self.preview.title)
    }

    fn key_hints(&self) -> KeyHints {
        let first = if self.request.git.is_some() { 0 } else { GIT_HINT_COUNT };
        let hidden_at_end = if self.request.choices.is_empty() { CONFLICT_HINT_COUNT } else { 0 };
        &KEY_HINTS[first..KEY_HINTS.len() - hidden_at_end]
    }

    fn queries(&self, _: &UiState) -> Vec<Query> {
        if self.is_stale { vec![Query::RewindPreview { to: self.request.target.clone() }] } else { Vec::new() }
    }

    fn on_query_result(&mut self, _: &Query, result: QueryResult) {
        if let QueryResult::RewindPreview(preview) = result {
            self.replace_preview(preview);
        }
    }

    fn handle_key(&mut self, key: KeyEvent, _: &UiState) -> OverlayAction {
        let choices = &mut self.request.choices;
        let selected_choice = choices.get(self.selected_conflict).map(|(_, choice)| *choice);
        match (key.code, selected_choice) {
            (KeyCode::Enter, _) => return self.confirm(RewindScope::Both),
            (KeyCode::Char('c'), _) => return self.confirm(RewindScope::Chat),
            (KeyCode::Char('f'), _) => return self.confirm(RewindScope::Files),
            (KeyCode::Char('m'), _) => return self.mark_files(),
            (KeyCode::Char('s'), _) => self.request.summarise = self.preview.abandons_steps && !self.request.summarise,
            (KeyCode::Char('g'), _) if self.request.git.is_some() => {
                self.request.git = self.request.git.map(|is_chosen| !is_chosen);
            }
            (KeyCode::Char(' '), Some(selected_choice)) => {
                let (_, choice) = &mut choices[self.selected_conflict];
                *choice = match selected_choice {
                    ConflictChoice::KeepMine => ConflictChoice::Overwrite,
                    ConflictChoice::Overwrite => ConflictChoice::KeepMine,
                };
            }
            (KeyCode::Char('a'), Some(selected_choice)) => {
                for (_, choice) in choices {
                    *choice = selected_choice;
                }
            }
            (KeyCode::Up | KeyCode::Down | KeyCode::Char('j' | 'k'), Some(_)) if choices.len() > 1 => {
                self.selected_conflict = index_after_key(self.selected_conflict, key, 1).min(choices.len() - 1);
                self.selection_moved = true;
            }
            _ => self.scroll_view.handle_key(key),
        }
        OverlayAction::KeepOpen
    }

    fn draw(&mut self, area: Rect, state: &UiState, canvas: &mut Canvas) {
        let columns = usize::from(area.width);
        let theme = canvas.theme;
        let mut rows = self.summary_rows(state, columns, theme);
        if !self.request.choices.is_empty() {
            rows.push(StyledRow::text(tr!("view-rewind-conflicts"), theme.error));
            if std::mem::take(&mut self.selection_moved) {
                self.scroll_view.scroll_into_view(rows.len() + self.selected_conflict);
            }
            rows.extend(self.conflict_rows(theme));
            rows.push(StyledRow::default());
        }
        let lay_out_plan = || file_changes::restore_plan_rows(&self.preview.plan, DiffLimits::FULL, columns, theme);
        let plan_rows = self.plan_rows.get_or_layout(columns, lay_out_plan);
        self.scroll_view.draw_parts(area, &[&rows, plan_rows], canvas);
    }
}
