//! The tree of subagents, and what can be done with each.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::Span;

use super::board::BoardView;
use super::field::{Field, Typing};
use super::proposal::ProposalDialog;
use super::selection::Selection;
use super::transcript::Transcript;
use super::{Hints, Overlay, Response};
use crate::protocol::{AgentRecord, AgentState, Command};
use crate::text::language::{phrase, tr};
use crate::text::width::pad_start;
use crate::text::{format, one_line, width};
use crate::ui::draw::{Canvas, Row, span, wrap};
use crate::ui::panel;
use crate::ui::state::State;

const EMPTY: &str = "No subagent has worked on this branch. Ask for work to be split, or done in parallel.";
const STANDING_COLUMNS: usize = 22;
const DETAIL_ROWS: u16 = 4;

/// The keys that act on one agent, in the tree and in its transcript.
#[derive(Default)]
pub struct AgentKeys {
    /// A message, and whom it is for.
    typing: Option<(u32, Field)>,
}

impl AgentKeys {
    pub fn field(&mut self) -> Option<&mut Field> {
        self.typing.as_mut().map(|(_, field)| field)
    }

    pub fn is_typing(&self) -> bool {
        self.typing.is_some()
    }

    /// `None` if the key is not one of these.
    pub fn key(&mut self, key: KeyEvent, agent: Option<&AgentRecord>) -> Option<Response> {
        if let Some((number, mut field)) = self.typing.take() {
            match field.key(key) {
                Typing::Accepted if !field.text().is_empty() => {
                    return Some(Response::Send(Command::TellAgent(number, field.text())));
                }
                Typing::Accepted | Typing::Cancelled => {}
                Typing::Moved | Typing::Edited => self.typing = Some((number, field)),
            }
            return Some(Response::Stay);
        }
        let (agent, is_live) = agent.map(|agent| (agent, agent.state.is_live()))?;
        Some(match key.code {
            KeyCode::Char('m') if !is_live && agent.under.is_some() => {
                Response::Say("It has ended, and only the agent above it can take it up again")
            }
            KeyCode::Char('m') => {
                self.typing = Some((agent.number, Field::new("Message:", "")));
                Response::Stay
            }
            KeyCode::Char('x') if is_live => Response::Send(Command::StopAgent(agent.number)),
            KeyCode::Char('x') => Response::Say("It has already ended"),
            KeyCode::Char('d') if agent.open_proposal().is_some() && !is_live => {
                Response::Open(ProposalDialog::open(agent.number))
            }
            KeyCode::Char('d') => Response::Say("It has no changes waiting; only an isolated agent that has ended can"),
            _ => return None,
        })
    }
}

#[derive(Default)]
pub struct AgentTree {
    selection: Selection,
    /// Lines are added anywhere in the tree, so the choice goes by number.
    chosen: Option<u32>,
    keys: AgentKeys,
}

impl AgentTree {
    pub fn open(state: &State) -> Box<dyn Overlay> {
        let lines = state.team.lines();
        let mut numbers = lines.iter().map(|line| line.member.record.number);
        let chosen = numbers.clone().find(|number| *number >= state.team.first_of_turn).or(numbers.next_back());
        Box::new(Self { chosen, ..Self::default() })
    }
}

impl Overlay for AgentTree {
    fn title(&self, state: &State) -> String {
        let counts = [AgentState::Running, AgentState::Queued].map(|it| (state.team.count(it), tr(it.name())));
        let counts: String =
            counts.iter().filter(|(count, _)| *count > 0).map(|(count, name)| format!("   {count} {name}")).collect();
        phrase!("Agents{counts}")
    }

    fn hints(&self) -> Hints {
        match self.keys.is_typing() {
            true => &[("Enter", "send")],
            false => {
                &[("Enter", "transcript"), ("m", "message"), ("x", "cancel it"), ("d", "its changes"), ("b", "board")]
            }
        }
    }

    fn is_wide(&self) -> bool {
        true
    }

    fn field(&mut self) -> Option<&mut Field> {
        self.keys.field()
    }

    fn key(&mut self, key: KeyEvent, state: &State) -> Response {
        let lines = state.team.lines();
        self.selection.at = lines.iter().position(|line| Some(line.member.record.number) == self.chosen).unwrap_or(0);
        if let Some(response) = self.keys.key(key, lines.get(self.selection.at).map(|line| &line.member.record)) {
            return response;
        }
        self.chosen = self.selection.key(key, lines.len()).map(|at| lines[at].member.record.number);
        match (key.code, self.chosen.and_then(|number| state.team.member(number))) {
            (KeyCode::Enter, Some(member)) => Response::Open(Transcript::of_agent(member)),
            (KeyCode::Char('b'), _) => Response::Open(BoardView::open()),
            _ => Response::Stay,
        }
    }

    fn draw(&mut self, area: Rect, state: &State, canvas: &mut Canvas) {
        let (columns, theme, now, lines) = (usize::from(area.width), canvas.theme, canvas.now, state.team.lines());
        let (one, detail_rows) = (Constraint::Length(1), if area.height > 3 * DETAIL_ROWS { DETAIL_ROWS } else { 0 });
        let [heading, root, list, detail] =
            Layout::vertical([one, one, Constraint::Fill(1), Constraint::Length(detail_rows)]).areas(area);
        let row = |title: Row, standing: Span<'static>, [time, context]: [String; 2], cost: String, style| {
            let text = width::truncate(&standing.content, STANDING_COLUMNS).into_owned();
            let padding = " ".repeat(STANDING_COLUMNS.saturating_sub(width::width(&text)));
            let figures = [
                span(format!("{padding}{}{}", pad_start(&time, 8), pad_start(&context, 8)), theme.muted),
                span(pad_start(&cost, 10), style),
            ];
            Row::spread(title.spans, [Span::raw(" "), span(text, standing.style)].into_iter().chain(figures), columns)
        };
        let (names, own) = ([tr("time"), tr("context")].map(str::to_owned), state.meter.context.total());
        canvas.row(
            heading,
            &row(
                Row::text(tr("task"), theme.muted),
                span(tr("state"), theme.muted),
                names,
                tr("cost").to_owned(),
                theme.muted,
            ),
        );
        let figures = [state.elapsed(now).map(format::duration).unwrap_or_default(), format::count(own)];
        let total = panel::cost(&state.meter.session, &state.profile).replace(tr("price unknown"), "?");
        canvas.row(
            root,
            &row(Row::text(tr("main"), theme.title), panel::main_standing(state, theme), figures, total, theme.title),
        );

        self.selection.at = lines.iter().position(|line| Some(line.member.record.number) == self.chosen).unwrap_or(0);
        let agent_row = |at: usize| {
            let line = &lines[at];
            row(
                line.title(theme),
                line.member.standing(state, theme),
                line.member.figures(now),
                line.cost(),
                Style::new(),
            )
        };
        self.selection.draw(list, lines.len(), EMPTY, canvas, agent_row);
        if let Some(record) = lines.get(self.selection.at).map(|line| &line.member.record) {
            let copy = record.proposal.as_ref().map(|_| tr("on a private copy").to_owned());
            let facts =
                [Some(phrase!("agent {}", record.number)), Some(record.definition.clone()), record.model.clone(), copy];
            let facts = Row::text(one_line(&facts.into_iter().flatten().collect::<Vec<_>>().join(", ")), theme.muted);
            canvas.rows(
                detail,
                &[vec![Row::default(), facts], wrap::plain(&record.task, Style::new(), columns)].concat(),
            );
        }
    }
}
