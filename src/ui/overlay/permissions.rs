//! The `/permissions` dialog: add and remove rules, and ask what they would decide about a call.

use std::sync::Arc;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::Rect;
use ratatui::text::Span;

use super::selection::ListSelection;
use super::text_input::{TextInput, TextInputEvent};
use super::{KeyHints, Overlay, OverlayAction, ReadOnlyPage};
use crate::i18n::{MessageId, id, tr};
use crate::protocol::{Command, Query, QueryResult, RuleKind, RuleOrigin, RuleText};
use crate::text::one_line;
use crate::text::width::{pad, truncate, width};
use crate::ui::draw::{Canvas, StyledRow, Theme, span, wrap};
use crate::ui::state::UiState;

const EMPTY_MESSAGE: MessageId = id!("view-permissions-empty");
const REMARK_ROWS: u16 = 3;

/// Lists the permission rules in force, each with where it comes from.
#[derive(Default)]
pub struct PermissionRuleList {
    rules: Arc<[RuleText]>,
    selection: ListSelection,
    input: Option<(RuleInputMode, TextInput)>,
    /// The text that was last entered as a new rule. That rule is selected when it shows up.
    added_rule: Option<String>,
}

/// What the user is typing.
#[derive(Clone, Copy)]
enum RuleInputMode {
    NewRule(RuleKind),
    ExplainCall,
}

impl RuleInputMode {
    fn prompt(self) -> MessageId {
        match self {
            Self::NewRule(RuleKind::Allow) => id!("view-prompt-allow"),
            Self::NewRule(RuleKind::Ask) => id!("view-prompt-ask"),
            Self::NewRule(RuleKind::Deny) => id!("view-prompt-deny"),
            Self::ExplainCall => id!("view-prompt-explain"),
        }
    }

    fn submit(self, text: String) -> OverlayAction {
        match self {
            Self::NewRule(kind) => {
                let rule = RuleText { kind, text, origin: RuleOrigin::Saved };
                OverlayAction::Send(Command::AddRule(rule))
            }
            Self::ExplainCall => {
                OverlayAction::Open(ReadOnlyPage::for_query(id!("view-page-explain"), Query::Explain { call: text }))
            }
        }
    }
}

impl Overlay for PermissionRuleList {
    fn title(&self, state: &UiState) -> String {
        tr!("view-permissions-title", mode = state.mode.label())
    }

    fn key_hints(&self) -> KeyHints {
        match self.input {
            Some(_) => &[("Enter", id!("view-hint-done"))],
            None => &[
                ("a", id!("view-hint-allow")),
                ("s", id!("view-hint-ask")),
                ("d", id!("view-hint-deny")),
                ("x", id!("view-hint-remove")),
                ("e", id!("view-hint-explain-a-call")),
            ],
        }
    }

    fn text_input(&mut self) -> Option<&mut TextInput> {
        self.input.as_mut().map(|(_, input)| input)
    }

    fn queries(&self, _: &UiState) -> Vec<Query> {
        vec![Query::Rules]
    }

    fn on_query_result(&mut self, _: &Query, result: QueryResult) {
        if let QueryResult::Rules(rules) = result {
            self.selection.follow_item(&self.rules, &rules, RuleText::eq);
            let is_added = |rule: &RuleText| Some(rule.text.as_str()) == self.added_rule.as_deref().map(str::trim);
            if let Some(position) = rules.iter().position(|rule| is_added(rule) && !self.rules.contains(rule)) {
                self.selection.index = position;
            }
            self.rules = rules;
        }
    }

    fn handle_key(&mut self, key: KeyEvent, _: &UiState) -> OverlayAction {
        if let Some((mode, mut input)) = self.input.take() {
            match input.handle_key(key) {
                TextInputEvent::Submitted => {
                    self.added_rule = matches!(mode, RuleInputMode::NewRule(_)).then(|| input.text());
                    return mode.submit(input.text());
                }
                TextInputEvent::Cancelled => {}
                TextInputEvent::Navigated | TextInputEvent::Edited => self.input = Some((mode, input)),
            }
            return OverlayAction::KeepOpen;
        }
        let selected = self.selection.handle_key(key, self.rules.len());
        let mode = match (key.code, selected) {
            (KeyCode::Char('x'), Some(index)) => {
                let rule = self.rules[index].clone();
                return OverlayAction::Send(Command::RemoveRule(rule));
            }
            (KeyCode::Char('a'), _) => RuleInputMode::NewRule(RuleKind::Allow),
            (KeyCode::Char('s'), _) => RuleInputMode::NewRule(RuleKind::Ask),
            (KeyCode::Char('d'), _) => RuleInputMode::NewRule(RuleKind::Deny),
            (KeyCode::Char('e'), _) => RuleInputMode::ExplainCall,
            _ => return OverlayAction::KeepOpen,
        };
        self.input = Some((mode, TextInput::new(mode.prompt(), "")));
        OverlayAction::KeepOpen
    }

    fn draw(&mut self, area: Rect, _: &UiState, canvas: &mut Canvas) {
        let theme = canvas.theme;
        let remark = match self.rules.get(self.selection.index).map(|rule| &rule.origin) {
            Some(RuleOrigin::Peer { remark: Some(remark), .. }) => one_line(&remark.localized()),
            _ => String::new(),
        };
        // The rows are kept free for as long as any rule has a remark, so that the list does not jump.
        let has_remarks = self.rules.iter().any(|rule| matches!(rule.origin, RuleOrigin::Peer { remark: Some(_), .. }));
        let remark_rows = if has_remarks { REMARK_ROWS.min(area.height / 3) } else { 0 };
        let remark_area = Rect { y: area.bottom() - remark_rows, height: remark_rows, ..area };
        canvas.draw_rows(remark_area, &wrap::plain(&remark, theme.muted, area.width.into()));
        let area = Rect { height: area.height - remark_rows, ..area };
        let row = |index: usize| rule_row(&self.rules[index], area.width.into(), theme);
        self.selection.draw(area, self.rules.len(), Some(EMPTY_MESSAGE), canvas, row);
    }
}

fn rule_row(rule: &RuleText, columns: usize, theme: &Theme) -> StyledRow {
    let kind_style = match rule.kind {
        RuleKind::Deny => theme.error,
        RuleKind::Ask => theme.warning,
        RuleKind::Allow => theme.ok,
    };
    let kind = span(pad(&rule.kind.label().localized(), 7), kind_style);
    // A long path must leave room for the rule.
    let origin = one_line(&rule.origin.label().localized());
    let room = columns.saturating_sub(8 + width(&rule.text)).max(columns / 2);
    let origin = span(truncate(&origin, room).into_owned(), theme.muted);
    StyledRow::left_right([kind, Span::raw(one_line(&rule.text))], [origin], columns)
}
