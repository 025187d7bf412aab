//! The question before a write or a command. It never takes a key that was meant for the draft.

use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::layout::{Constraint, Layout, Margin, Rect};

use super::draw::code::{self, Source};
use super::draw::{Canvas, LaidOut, Row, Theme, span, wrap};
use super::overlay::Scroller;
use crate::protocol::{Answer, Approval, Preview};
use crate::text::language::{phrase, plural, sentence, tr};
use crate::text::{one_line, reveal, width};

/// Nobody answers a question faster than this, so an earlier key was meant for something else.
const PAUSE: Duration = Duration::from_millis(400);
/// The rule, the title, the blank row and the keys.
const FRAME_ROWS: u16 = 4;

pub struct ApprovalDialog {
    pub approval: Approval,
    /// When the dialog opened or the draft last took a key.
    quiet_since: Instant,
    /// Where Tab has put the keys. Until it is pressed, a pause and an empty draft decide.
    focus: Option<Focus>,
    /// The `a` or `s` that asked to allow more than this call. Only Enter confirms it, since it may have begun a sentence.
    armed_by: Option<KeyEvent>,
    laid_out: LaidOut,
    scroller: Scroller,
}

#[derive(Clone, Copy, PartialEq)]
enum Focus {
    Question,
    Draft,
}

pub enum Reaction {
    Answered(Answer),
    /// The draft says why.
    RefusedWithDraft,
    Taken,
    /// With a key that was held back, and comes first.
    ForTheDraft(Option<KeyEvent>),
}

impl ApprovalDialog {
    pub fn new(approval: Approval, now: Instant) -> Self {
        Self {
            approval,
            quiet_since: now,
            focus: None,
            armed_by: None,
            laid_out: LaidOut::default(),
            scroller: Scroller::default(),
        }
    }

    pub fn listens(&self, draft_is_empty: bool, now: Instant) -> bool {
        self.focus.map_or(draft_is_empty && now >= self.quiet_since + PAUSE, |focus| focus == Focus::Question)
    }

    /// When the dialog may begin to listen, and so has to be drawn again.
    pub fn wakes_at(&self, now: Instant) -> Option<Instant> {
        Some(self.quiet_since + PAUSE).filter(|at| *at > now)
    }

    pub fn key(&mut self, key: KeyEvent, draft_is_empty: bool, now: Instant) -> Reaction {
        let held = self.armed_by.take();
        let listens =
            held.is_none() && self.listens(draft_is_empty, now) && (key.modifiers - KeyModifiers::SHIFT).is_empty();
        match key.code {
            KeyCode::Enter if held.is_some() => {
                return Reaction::Answered(if saves(held) { Answer::Always } else { Answer::ForSession });
            }
            KeyCode::Esc | KeyCode::Backspace if held.is_some() => {}
            KeyCode::Tab => self.focus = Some(if listens { Focus::Draft } else { Focus::Question }),
            KeyCode::Char('y' | 'Y') if listens => return Reaction::Answered(Answer::Once),
            KeyCode::Enter if listens && key.modifiers.is_empty() => return Reaction::Answered(Answer::Once),
            KeyCode::Char('a' | 'A') if listens && self.session_scope().is_some() => self.armed_by = Some(key),
            KeyCode::Char('s' | 'S') if listens && !self.approval.rules.is_empty() => self.armed_by = Some(key),
            KeyCode::Char('m' | 'M') if listens && !draft_is_empty => {
                return Reaction::RefusedWithDraft;
            }
            KeyCode::Char('n' | 'N') if listens => return Reaction::Answered(Answer::No(String::new())),
            KeyCode::Up | KeyCode::Down if listens => self.scroller.key(key),
            KeyCode::PageUp | KeyCode::PageDown if self.scroller.overflows() => self.scroller.key(key),
            _ => {
                (self.quiet_since, self.focus) =
                    (now, self.focus.filter(|focus| *focus == Focus::Draft && key.code != KeyCode::Enter));
                return Reaction::ForTheDraft(held);
            }
        }
        Reaction::Taken
    }

    fn session_scope(&self) -> Option<&'static str> {
        match (self.approval.rules.is_empty(), self.approval.can_be_repeated) {
            (false, _) => Some(tr("the rule for this session")),
            (true, repeated) => repeated.then_some(tr("this exact command for this session")),
        }
    }

    pub fn height(&mut self, columns: u16, theme: &Theme) -> u16 {
        let rows = lay_out(&mut self.laid_out, &self.approval, columns.saturating_sub(2).into(), theme).len();
        u16::try_from(rows).unwrap_or(u16::MAX).saturating_add(FRAME_ROWS)
    }

    pub fn draw(&mut self, area: Rect, queued: usize, draft_is_empty: bool, canvas: &mut Canvas) {
        let theme = canvas.theme;
        let one = Constraint::Length(1);
        let [rule, title, body, position, keys] =
            Layout::vertical([one, one, Constraint::Fill(1), one, one]).areas(area);
        let [title, body, position, keys] = [title, body, position, keys].map(|area| area.inner(Margin::new(1, 0)));
        let (approval, columns) = (&self.approval, usize::from(title.width));
        canvas.rule(rule, theme.glyphs.horizontal, theme.warning);

        let question = span(phrase!("Allow {}?", one_line(&approval.tool)), theme.warning.patch(theme.title));
        let others = if queued > 0 { phrase!(", {} waiting", plural(queued, "other")) } else { String::new() };
        let (question, others) = ([question], phrase!("{} asks{others}", one_line(&sentence(&approval.asker))));
        canvas.row(title, &Row::spread(question, [span(others, theme.muted)], columns));
        self.scroller.draw(body, lay_out(&mut self.laid_out, approval, columns, theme), canvas);
        if self.scroller.overflows() {
            let rows = phrase!("rows {}; PgUp and PgDn scroll", self.scroller.position());
            let path = one_line(approval.path.as_deref().unwrap_or_default());
            let path = width::truncate_start(&path, columns.saturating_sub(width::width(&rows) + 2)).into_owned();
            canvas.row(position, &Row::spread([span(rows, theme.warning)], [span(path, theme.title)], columns));
        }
        let confirm = match self.session_scope() {
            Some(scope) if !saves(self.armed_by) => phrase!("allow {scope}"),
            _ => tr("save the rule for this folder").to_owned(),
        };
        let offered = [
            Some(("y", "yes")),
            Some(("n", "no")),
            (!draft_is_empty).then_some(("m", "no, with the draft as why")),
            self.session_scope().map(|_| ("a", "this session")),
            (!approval.rules.is_empty()).then_some(("s", "always")),
            Some(("Esc", "stop")),
            draft_is_empty.then_some(("Tab", "say why not")),
        ];
        let offered: Vec<_> = offered.into_iter().flatten().collect();
        let hints: &[_] = match self.listens(draft_is_empty, canvas.now) {
            _ if self.armed_by.is_some() => &[("Enter", &*confirm), ("Backspace", "back")],
            true => &offered,
            false if draft_is_empty && self.focus.is_none() => &[],
            false => &[("Tab", "answer this; your draft is kept"), ("Esc", "stop")],
        };
        // The row above is free unless the question scrolls.
        let rows = Row::wrapped_hints(hints, columns, theme);
        let has_room = rows.len() > 1 && !self.scroller.overflows();
        canvas.rows(if has_room { position.union(keys) } else { keys }, &rows);
    }
}

fn saves(key: Option<KeyEvent>) -> bool {
    key.is_some_and(|key| matches!(key.code, KeyCode::Char('s' | 'S')))
}

fn lay_out<'a>(cache: &'a mut LaidOut, approval: &Approval, columns: usize, theme: &Theme) -> &'a [Row] {
    cache.at(columns, || {
        let path = approval.path.as_deref().unwrap_or_default();
        let rules =
            if approval.rules.is_empty() { String::new() } else { phrase!(" Rule: {}", approval.rules.join(", ")) };
        let mut rows =
            wrap::plain(&reveal(&phrase!("Because {}.{rules}", sentence(&approval.reason))), theme.muted, columns);
        rows.extend(wrap::plain(&reveal(path), theme.title, columns));
        match &approval.preview {
            Preview::None => {}
            Preview::Diff(diff) => rows.extend(code::diff(diff, path, usize::MAX, columns, theme).0),
            Preview::Code { language, source } => {
                rows.extend(code::block(&Source::new(source, language, reveal(source)), columns, theme))
            }
        }
        rows
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::{ApprovalId, CallId};

    /// Whether any of the keys, each given with its time and whether the draft is then empty, gave an answer.
    fn answers(keys: &[(KeyCode, u64, bool)]) -> bool {
        let (id, call, text) = (ApprovalId(0), CallId(String::new()), String::new);
        let approval = Approval {
            id,
            call,
            tool: text(),
            path: None,
            reason: text(),
            preview: Preview::None,
            agent: None,
            asker: text(),
            rules: vec![text()],
            can_be_repeated: true,
        };
        let opened = Instant::now();
        let mut dialog = ApprovalDialog::new(approval, opened);
        keys.iter().any(|(code, ms, empty)| {
            matches!(dialog.key((*code).into(), *empty, opened + Duration::from_millis(*ms)), Reaction::Answered(..))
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
        assert!(answers(&[(yes, 400, true)]));
        assert!(answers(&[(KeyCode::Tab, 10, false), (yes, 20, false)]));
    }
}
