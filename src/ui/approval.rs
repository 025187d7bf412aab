//! The dialog that asks the user to approve a tool call. It never takes a key that was meant for the draft.

use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::layout::{Constraint, Layout, Margin, Rect};

use super::commands::draft_intent::{ShellLine, SlashLine};
use super::completion_menu;
use super::composer::Composer;
use super::draw::code::{self, SourceCode};
use super::draw::{Canvas, RowCache, StyledRow, Theme, label, span, wrap};
use super::keys::without_input_method;
use super::overlay::ScrollView;
use super::state::UiState;
use crate::i18n::{Message, id, msg, tr};
use crate::protocol::{ApprovalAnswer, ApprovalRequest, CallPreview, EDIT_WORKSPACE_RULE};
use crate::text::input_method::yes_or_no;
use crate::text::{escape_unprintable, one_line, width};

/// Nobody answers a question faster than this, so an earlier key was meant for something else.
pub const INPUT_GUARD_DELAY: Duration = Duration::from_millis(400);
/// The rows around the body: the rule, the title, the scroll position and the keys.
const FRAME_ROWS: u16 = 4;

/// One approval request, shown above the composer, with which it shares the keyboard.
pub struct ApprovalDialog {
    pub approval: ApprovalRequest,
    /// When the dialog opened or the draft last took a key.
    quiet_since: Instant,
    /// Where Tab has put the focus. Until then, the dialog takes keys only after a pause and while the draft is empty.
    focus: Option<ApprovalFocus>,
    /// The `a` or `s` that asked to allow more than this call.
    /// Only Enter confirms it, since it may have begun a sentence.
    unconfirmed_key: Option<KeyEvent>,
    /// Whether the draft was begun while the dialog took keys. Only then is a word in it an answer to this request.
    prompted_draft: bool,
    row_cache: RowCache,
    scroller: ScrollView,
}

#[derive(Clone, Copy, PartialEq)]
enum ApprovalFocus {
    Dialog,
    /// The draft is a message that was begun before the request came.
    Draft,
    /// The draft is the reason for a refusal, which Enter gives.
    Reason,
}

/// What the composer holds, as far as that decides what a key does.
#[derive(Clone, Copy, PartialEq)]
pub enum DraftKind {
    Empty,
    Text,
    /// A Chinese word for yes or no. It needs Enter, because 是 and 好 also begin sentences.
    Answer {
        is_yes: bool,
    },
    /// A slash command, the start of one, or a `!` command. Enter runs it, and never takes it for a reason.
    Command,
}

impl DraftKind {
    pub fn of(composer: &Composer, state: &UiState) -> Self {
        if composer.is_empty() {
            return Self::Empty;
        }
        let line = composer.typed_line().unwrap_or_default();
        if let Some(is_yes) = yes_or_no(line).filter(|_| !line.is_ascii()) {
            return Self::Answer { is_yes };
        }
        let is_slash_command = SlashLine::parse(line).is_some_and(|line| match line.rest {
            Some(_) => completion_menu::find_slash_command(state, &line.name).is_some(),
            None => !completion_menu::complete_command(&line.name, state).is_empty(),
        });
        // This runs for each frame, so the `PATH` is not searched.
        let is_shell_command = ShellLine::parse(line, str::is_ascii).is_some();
        if is_slash_command || is_shell_command { Self::Command } else { Self::Text }
    }
}

/// What became of a key that was offered to the dialog.
pub enum ApprovalKeyResult {
    Answered(ApprovalAnswer),
    /// The draft held the answer, and is to be emptied.
    AnsweredWithDraft(ApprovalAnswer),
    /// The call is denied, with the draft as the reason.
    DeniedWithDraft,
    Consumed,
    /// The key is for the composer. If the dialog had held back an earlier key, that one is given here and goes first.
    PassToComposer(Option<KeyEvent>),
}

impl ApprovalDialog {
    pub fn new(approval: ApprovalRequest, now: Instant) -> Self {
        Self {
            approval,
            quiet_since: now,
            focus: None,
            unconfirmed_key: None,
            prompted_draft: false,
            row_cache: RowCache::default(),
            scroller: ScrollView::default(),
        }
    }

    pub fn accepts_keys(&self, draft_is_empty: bool, now: Instant) -> bool {
        match self.focus {
            Some(focus) => focus == ApprovalFocus::Dialog,
            None => draft_is_empty && now >= self.quiet_since + INPUT_GUARD_DELAY,
        }
    }

    pub fn awaits_reason(&self) -> bool {
        self.focus == Some(ApprovalFocus::Reason)
    }

    /// When the dialog may begin to accept keys, and so has to be drawn again.
    pub fn next_redraw_at(&self, now: Instant) -> Option<Instant> {
        Some(self.quiet_since + INPUT_GUARD_DELAY).filter(|time| *time > now)
    }

    pub fn handle_key(&mut self, key: KeyEvent, draft: DraftKind, now: Instant) -> ApprovalKeyResult {
        let draft_is_empty = draft == DraftKind::Empty;
        let unconfirmed = self.unconfirmed_key.take();
        let has_focus = unconfirmed.is_none()
            && self.accepts_keys(draft_is_empty, now)
            && (key.modifiers - KeyModifiers::SHIFT).is_empty();
        if draft_is_empty {
            self.prompted_draft = has_focus;
        }
        if key == KeyCode::Enter.into()
            && let Some(is_yes) = self.answer_in(draft)
        {
            let answer = if is_yes { ApprovalAnswer::Once } else { ApprovalAnswer::No { reason: String::new() } };
            return ApprovalKeyResult::AnsweredWithDraft(answer);
        }
        match without_input_method(key).code {
            KeyCode::Enter if unconfirmed.is_some() => {
                let answer =
                    if is_save_rule_key(unconfirmed) { ApprovalAnswer::Always } else { ApprovalAnswer::ForSession };
                return ApprovalKeyResult::Answered(answer);
            }
            KeyCode::Esc | KeyCode::Backspace if unconfirmed.is_some() => {}
            KeyCode::Tab => self.focus = Some(self.focus_after_tab(draft_is_empty)),
            KeyCode::Enter if self.awaits_reason() && key.modifiers.is_empty() && draft != DraftKind::Command => {
                return ApprovalKeyResult::DeniedWithDraft;
            }
            KeyCode::Char('y' | 'Y') if has_focus => return ApprovalKeyResult::Answered(ApprovalAnswer::Once),
            KeyCode::Enter if has_focus && key.modifiers.is_empty() => {
                return ApprovalKeyResult::Answered(ApprovalAnswer::Once);
            }
            KeyCode::Char('a' | 'A') if has_focus && self.can_allow_for_session() => self.unconfirmed_key = Some(key),
            KeyCode::Char('s' | 'S') if has_focus && !self.approval.rules.is_empty() => {
                self.unconfirmed_key = Some(key)
            }
            KeyCode::Char('m' | 'M') if has_focus && !draft_is_empty => {
                return ApprovalKeyResult::DeniedWithDraft;
            }
            KeyCode::Char('n' | 'N') if has_focus => {
                return ApprovalKeyResult::Answered(ApprovalAnswer::No { reason: String::new() });
            }
            KeyCode::Up | KeyCode::Down if has_focus => self.scroller.handle_key(key),
            KeyCode::PageUp | KeyCode::PageDown if self.scroller.overflows() => self.scroller.handle_key(key),
            _ => {
                self.quiet_since = now;
                // The draft keeps the focus that Tab gave it until Enter sends it.
                if self.focus == Some(ApprovalFocus::Dialog) || (key.code == KeyCode::Enter && key.modifiers.is_empty())
                {
                    self.focus = None;
                }
                return ApprovalKeyResult::PassToComposer(unconfirmed);
            }
        }
        ApprovalKeyResult::Consumed
    }

    /// Whether Enter would say yes or no, if the draft answers the request.
    fn answer_in(&self, draft: DraftKind) -> Option<bool> {
        let DraftKind::Answer { is_yes } = draft else { return None };
        (self.prompted_draft && self.focus.is_none()).then_some(is_yes)
    }

    /// With an empty draft Tab begins a reason however soon it comes, or the reason's letters would answer.
    fn focus_after_tab(&self, draft_is_empty: bool) -> ApprovalFocus {
        match self.focus {
            None | Some(ApprovalFocus::Dialog) if draft_is_empty => ApprovalFocus::Reason,
            Some(ApprovalFocus::Dialog) => ApprovalFocus::Draft,
            None | Some(ApprovalFocus::Draft | ApprovalFocus::Reason) => ApprovalFocus::Dialog,
        }
    }

    fn can_allow_for_session(&self) -> bool {
        !self.approval.rules.is_empty() || self.approval.can_allow_exact_command
    }

    pub fn height(&mut self, columns: u16, theme: &Theme) -> u16 {
        let columns = usize::from(columns.saturating_sub(2));
        let rows = self.row_cache.get_or_layout(columns, || body_rows(&self.approval, columns, theme)).len();
        u16::try_from(rows).unwrap_or(u16::MAX).saturating_add(FRAME_ROWS)
    }

    /// `queued` is the number of other requests that wait behind this one.
    pub fn draw(&mut self, area: Rect, queued: usize, draft: DraftKind, canvas: &mut Canvas) {
        let theme = canvas.theme;
        let one = Constraint::Length(1);
        let [rule, title, body, position, keys] =
            Layout::vertical([one, one, Constraint::Fill(1), one, one]).areas(area);
        let [title, body, position, keys] = [title, body, position, keys].map(|area| area.inner(Margin::new(1, 0)));
        let columns = usize::from(title.width);

        canvas.draw_rule(rule, theme.glyphs.horizontal, theme.warning);
        canvas.draw_row(title, &self.title_row(queued, columns, theme));
        let rows = self.row_cache.get_or_layout(columns, || body_rows(&self.approval, columns, theme));
        self.scroller.draw(body, rows, canvas);
        if self.scroller.overflows() {
            canvas.draw_row(position, &self.position_row(columns, theme));
        }

        let hint_rows = StyledRow::wrapped_key_hints(&self.key_hints(draft, canvas.now), columns, theme);
        // The hints may also use the row of the scroll position, unless the body scrolls.
        let uses_two_rows = hint_rows.len() > 1 && !self.scroller.overflows();
        canvas.draw_rows(if uses_two_rows { position.union(keys) } else { keys }, &hint_rows);
    }

    fn title_row(&self, queued: usize, columns: usize, theme: &Theme) -> StyledRow {
        let question = tr!("ui-approval-question", tool = one_line(&self.approval.tool));
        let asker = one_line(&self.approval.asker.localized());
        let source = if queued > 0 {
            tr!("ui-approval-asker-and-others", asker = asker, others = msg!("common-others", count = queued))
        } else {
            tr!("ui-approval-asker", asker = asker)
        };
        StyledRow::left_right([span(question, theme.warning.patch(theme.title))], [span(source, theme.muted)], columns)
    }

    /// The scroll position, and the path again, since it may have scrolled out of view.
    fn position_row(&self, columns: usize, theme: &Theme) -> StyledRow {
        let position = tr!("ui-approval-scroll-position", rows = self.scroller.position_label());
        let path = one_line(self.approval.path.as_deref().unwrap_or_default());
        let path = width::truncate_start(&path, columns.saturating_sub(width::width(&position) + 2)).into_owned();
        StyledRow::left_right([span(position, theme.warning)], [span(path, theme.title)], columns)
    }

    fn key_hints(&self, draft: DraftKind, now: Instant) -> Vec<(&'static str, &'static str)> {
        let draft_is_empty = draft == DraftKind::Empty;
        let has_rules = !self.approval.rules.is_empty();
        if self.unconfirmed_key.is_some() {
            let confirmation = if is_save_rule_key(self.unconfirmed_key) {
                id!("ui-approval-confirm-save-rule")
            } else if has_rules {
                id!("ui-approval-confirm-session-rule")
            } else {
                id!("ui-approval-confirm-session-command")
            };
            return vec![("Enter", label(confirmation)), ("Backspace", label(id!("ui-approval-back")))];
        }
        let stop = ("Esc", label(id!("ui-hint-stop")));
        if !self.accepts_keys(draft_is_empty, now) {
            let enter = match draft {
                DraftKind::Empty if self.awaits_reason() => id!("ui-approval-no"),
                DraftKind::Empty if self.focus.is_none() => return Vec::new(),
                DraftKind::Text | DraftKind::Answer { .. } if self.awaits_reason() => id!("ui-approval-no-with-reason"),
                DraftKind::Answer { .. } if let Some(is_yes) = self.answer_in(draft) => {
                    if is_yes {
                        id!("ui-approval-yes")
                    } else {
                        id!("ui-approval-no")
                    }
                }
                DraftKind::Empty | DraftKind::Text | DraftKind::Answer { .. } => id!("ui-approval-send-draft"),
                DraftKind::Command => id!("ui-approval-run-command"),
            };
            let tab = if self.awaits_reason() { id!("ui-approval-back") } else { id!("ui-approval-take-focus") };
            return vec![("Enter", label(enter)), ("Tab", label(tab)), stop];
        }
        let mut hints = vec![("Enter/y", label(id!("ui-approval-yes"))), ("n", label(id!("ui-approval-no")))];
        if !draft_is_empty {
            hints.push(("m", label(id!("ui-approval-no-with-draft"))));
        }
        if self.can_allow_for_session() {
            hints.push(("a", label(id!("ui-approval-this-session"))));
        }
        if has_rules {
            hints.push(("s", label(id!("ui-approval-always"))));
        }
        hints.push(stop);
        if draft_is_empty {
            hints.push(("Tab", label(id!("ui-approval-give-reason"))));
        }
        hints
    }
}

fn is_save_rule_key(key: Option<KeyEvent>) -> bool {
    key.is_some_and(|key| matches!(without_input_method(key).code, KeyCode::Char('s' | 'S')))
}

/// In a rule, a path that begins with one slash is in the workspace. It reads like the whole disk.
fn explained_rule(rule: &str) -> Message {
    if rule == EDIT_WORKSPACE_RULE { msg!("ui-approval-rule-for-workspace", rule = rule) } else { rule.into() }
}

/// Why the call needs approval, its path, and a preview of what it would do.
fn body_rows(approval: &ApprovalRequest, columns: usize, theme: &Theme) -> Vec<StyledRow> {
    let reason = if approval.rules.is_empty() {
        tr!("ui-approval-reason", reason = &approval.reason)
    } else {
        let rules = Message::list(approval.rules.iter().map(|rule| explained_rule(rule)));
        tr!("ui-approval-reason-and-rules", reason = &approval.reason, rules = rules)
    };
    let path = approval.path.as_deref().unwrap_or_default();
    let mut rows = wrap::plain(&escape_unprintable(&reason), theme.muted, columns);
    rows.extend(wrap::plain(&escape_unprintable(path), theme.title, columns));
    match &approval.preview {
        CallPreview::None => {}
        CallPreview::Diff(diff) => {
            rows.extend(code::file_list_rows(diff, columns, theme));
            let (diff_rows, _) = code::diff_rows(diff, path, usize::MAX, columns, theme);
            rows.extend(diff_rows);
        }
        CallPreview::Code { language, source } => {
            let source = SourceCode::new(source, language, escape_unprintable(source));
            rows.extend(code::block_rows(&source, columns, theme));
        }
    }
    rows
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::{ApprovalId, CallId};

    /// Whether any of the keys, each given with its time and whether the draft is then empty, gave an answer.
    fn answers(keys: &[(KeyCode, u64, bool)]) -> bool {
        let approval = ApprovalRequest {
            id: ApprovalId(0),
            branch: None,
            call: CallId(String::new()),
            tool: String::new(),
            path: None,
            reason: Default::default(),
            preview: CallPreview::None,
            agent: None,
            asker: Default::default(),
            rules: vec![String::new()],
            can_allow_exact_command: true,
        };
        let opened = Instant::now();
        let mut dialog = ApprovalDialog::new(approval, opened);
        keys.iter().any(|(code, ms, empty)| {
            matches!(
                dialog.handle_key(
                    (*code).into(),
                    if *empty { DraftKind::Empty } else { DraftKind::Text },
                    opened + Duration::from_millis(*ms)
                ),
                ApprovalKeyResult::Answered(..)
            )
        })
    }

    #[test]
    fn only_a_pause_or_tab_lets_a_key_answer() {
        let yes = KeyCode::Char('y');
        assert!(!answers(&[
            (yes, 100, true),
            (KeyCode::Char('a'), 900, false),
            (KeyCode::Enter, 1800, false),
            (KeyCode::Enter, 1900, true)
        ]));
        assert!(!answers(&[
            (KeyCode::Char('a'), 900, true),
            (KeyCode::Char('n'), 1400, true),
            (KeyCode::Enter, 2000, false)
        ]));
        assert!(!answers(&[(KeyCode::Tab, 10, true), (yes, 20, true), (KeyCode::Enter, 900, false)]));
        assert!(answers(&[(yes, 400, true)]));
        assert!(answers(&[(KeyCode::Tab, 10, false), (yes, 20, false)]));
    }
}
