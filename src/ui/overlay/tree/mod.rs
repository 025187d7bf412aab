//! The session tree: walk it, search it, label it, compare two of its nodes, and rewind to any.

mod layout;
mod rows;

use std::collections::HashSet;
use std::sync::Arc;

use crossterm::event::{KeyCode, KeyEvent};
use grep_matcher::Matcher;
use grep_regex::RegexMatcherBuilder;
use ratatui::layout::{Constraint, Layout, Rect};

use self::layout::{Filter, Line, Shape, upwards};
use super::field::{Field, Typing};
use super::selection::Selection;
use super::{Hints, Overlay, Page, Response, Scroller};
use crate::protocol::{
    Command, Destination, Finding, Label, Node, NodeKind, Outline, Query, RewindOrder, SessionCommand,
};
use crate::text::language::{phrase, plural, tr};
use crate::ui::draw::{Canvas, Row};
use crate::ui::state::State;

const SIDE_BY_SIDE_FROM_COLUMNS: u16 = 110;
const PREVIEW_SCROLL_ROWS: usize = 3;

/// It has nothing to show until the outline has come.
#[derive(Default)]
pub struct TreeView(Option<Walk>);

struct Walk {
    outline: Arc<Outline>,
    shape: Shape,
    lines: Vec<Line>,
    selection: Selection,
    every_step: bool,
    folded: HashSet<usize>,
    marked: Option<usize>,
    typing: Option<(Purpose, Field)>,
    /// The latest preview, and the place that it is of.
    preview: Option<(Destination, Finding)>,
    /// The preview's rows, with the width and the node that they were made for.
    laid_out: Option<((u16, usize), Vec<Row>)>,
    scroller: Scroller,
}

#[derive(Clone, Copy)]
enum Purpose {
    /// With the node to return to if it is given up.
    Search(usize),
    Label,
}

impl Overlay for TreeView {
    fn title(&self, state: &State) -> String {
        let Some(walk) = &self.0 else { return tr("Session tree").to_owned() };
        let shown = match walk.typing {
            Some((Purpose::Search(_), _)) => phrase!("{} found", walk.lines.len()),
            _ if walk.every_step => tr("every step").to_owned(),
            _ => tr("by turn").to_owned(),
        };
        let simulated = if state.profile.demo { tr("   simulated costs") } else { "" };
        phrase!("Session tree   {}   {shown}{simulated}", plural(walk.outline.nodes.len(), "step"))
    }

    fn hints(&self) -> Hints {
        macro_rules! with_enter {
            ($meaning:literal) => {
                &[
                    ("Enter", $meaning),
                    ("s", "with a summary"),
                    ("u", "undo a rewind"),
                    ("Tab", "turns or steps"),
                    ("h l", "fold"),
                    ("[ ]", "branches"),
                    ("/", "search"),
                    ("n", "label"),
                    ("m", "mark, compare"),
                    ("J K", "scroll preview"),
                ]
            };
        }
        let Some(walk) = &self.0 else { return &[] };
        match (&walk.typing, walk.chosen().map(|at| walk.outline.nodes[at].kind)) {
            (Some((Purpose::Search(_), _)), _) => &[("Enter", "show it in the tree"), ("Up Down", "choose")],
            (Some((Purpose::Label, _)), _) => &[("Enter", "save; empty removes it")],
            (None, None) => &[],
            (None, Some(NodeKind::User)) => with_enter!("edit and resend"),
            (None, Some(_)) => with_enter!("rewind to here "),
        }
    }

    fn is_wide(&self) -> bool {
        true
    }

    fn field(&mut self) -> Option<&mut Field> {
        self.0.as_mut()?.typing.as_mut().map(|(_, field)| field)
    }

    fn query(&self) -> Option<Query> {
        let Some(walk) = &self.0 else { return Some(Query::Outline) };
        walk.destination().filter(|_| walk.finding().is_none()).map(Query::Preview)
    }

    fn found(&mut self, query: &Query, finding: &Finding) {
        match (&mut self.0, query, finding) {
            (None, Query::Outline, Finding::Outline(outline)) => self.0 = Some(Walk::new(outline.clone())),
            (Some(walk), Query::Preview(destination), _) => {
                (walk.preview, walk.laid_out) = (Some((destination.clone(), finding.clone())), None);
            }
            _ => {}
        }
    }

    fn key(&mut self, key: KeyEvent, _: &State) -> Response {
        let Some(walk) = &mut self.0 else { return Response::Stay };
        match walk.typing.take() {
            Some((purpose, field)) => walk.type_key(purpose, field, key),
            None => walk.key(key),
        }
    }

    fn draw(&mut self, area: Rect, _: &State, canvas: &mut Canvas) {
        self.0.iter_mut().for_each(|walk| walk.draw(area, canvas));
    }
}

impl Walk {
    fn new(outline: Arc<Outline>) -> Self {
        let (selection, folded, scroller) = Default::default();
        let (shape, here) = (Shape::of(&outline), outline.here);
        let (marked, typing, preview, laid_out) = (None, None, None, None);
        let mut walk = Self {
            outline,
            shape,
            lines: Vec::new(),
            selection,
            every_step: false,
            folded,
            marked,
            typing,
            preview,
            laid_out,
            scroller,
        };
        walk.show(here);
        walk
    }

    fn chosen(&self) -> Option<usize> {
        self.lines.get(self.selection.at).map(|line| line.node)
    }

    fn destination(&self) -> Option<Destination> {
        self.chosen().map(|at| Destination::Node(self.outline.nodes[at].entry.id))
    }

    fn finding(&self) -> Option<&Finding> {
        self.preview.as_ref().filter(|(of, _)| Some(of) == self.destination().as_ref()).map(|(_, finding)| finding)
    }

    /// Lays the tree out again with `node` unfolded, in view and chosen.
    fn show(&mut self, node: Option<usize>) {
        upwards(&self.outline, node).skip(1).for_each(|above| _ = self.folded.remove(&above));
        let wanted = [node, self.outline.here, self.marked];
        let filter = if self.every_step { Filter::Steps } else { Filter::Turns(&wanted) };
        self.lines = self.shape.lines(&self.outline, &filter, &self.folded);
        self.selection.at = self.lines.iter().position(|line| Some(line.node) == node).unwrap_or(0);
        self.laid_out = None;
    }

    fn search(&mut self, words: &str) {
        let matcher = |word| RegexMatcherBuilder::new().case_insensitive(true).fixed_strings(true).build(word).ok();
        let matchers: Vec<_> = words.split_whitespace().filter_map(matcher).collect();
        let matches = |node: &Node| {
            let texts = [&node.title, node.label.as_deref().unwrap_or_default(), node.entry.body.text()];
            let paths = node.files.iter().map(|path| path.as_os_str().as_encoded_bytes());
            let fields = texts.map(str::as_bytes).into_iter().chain(paths);
            matchers.iter().all(|word| fields.clone().any(|field| word.is_match(field).unwrap_or(false)))
        };
        self.lines = self.shape.lines(&self.outline, &Filter::Matching(&matches), &self.folded);
        (self.selection.at, self.laid_out) = (self.lines.len().saturating_sub(1), None);
    }

    fn key(&mut self, key: KeyEvent) -> Response {
        let Some((at, destination)) = self.chosen().zip(self.destination()) else { return Response::Stay };
        let fork = self.shape.fork_above(&self.outline, at);
        match key.code {
            KeyCode::Enter => return Response::Travel(RewindOrder::to(destination)),
            KeyCode::Char('s') => {
                return Response::Travel(RewindOrder { summarise: true, ..RewindOrder::to(destination) });
            }
            KeyCode::Char('u') => return Response::Travel(RewindOrder::to(Destination::Undo)),
            KeyCode::Char('m') => return self.mark(at),
            KeyCode::Tab => {
                self.every_step = !self.every_step;
                self.show(Some(at));
            }
            KeyCode::Left | KeyCode::Char('h') => {
                let from = if self.folded.contains(&at) { self.outline.nodes[at].parent } else { Some(at) };
                let Some((branches, which)) = from.and_then(|from| self.shape.fork_above(&self.outline, from)) else {
                    return Response::Say("Only a branch can be folded.");
                };
                let top = branches[which];
                self.folded.insert(top);
                self.show(Some(top));
            }
            KeyCode::Right | KeyCode::Char('l') if self.folded.remove(&at) => self.show(Some(at)),
            KeyCode::Char(bracket @ ('[' | ']')) => {
                let Some((branches, which)) = fork else { return Response::Say("There is no fork above this step.") };
                let step = if bracket == ']' { 1 } else { branches.len() - 1 };
                self.show(Some(branches[(which + step) % branches.len()]));
            }
            KeyCode::Char('/') => {
                self.search("");
                self.typing = Some((Purpose::Search(at), Field::new("Search:", "")));
            }
            KeyCode::Char('n') => {
                let label = self.outline.nodes[at].label.as_deref().unwrap_or_default();
                self.typing = Some((Purpose::Label, Field::new("Label:", label)));
            }
            KeyCode::Char(letter @ ('J' | 'K')) => {
                let arrow = if letter == 'J' { KeyCode::Down } else { KeyCode::Up };
                (0..PREVIEW_SCROLL_ROWS).for_each(|_| self.scroller.key(arrow.into()));
            }
            _ => drop(self.selection.key(key, self.lines.len())),
        }
        Response::Stay
    }

    fn mark(&mut self, at: usize) -> Response {
        let id = |at: usize| self.outline.nodes[at].entry.id;
        match self.marked.take() {
            None => {
                self.marked = Some(at);
                Response::Say("Marked. Press m on another step to compare the two.")
            }
            Some(first) if first == at => Response::Stay,
            Some(first) => Response::Open(Page::asking(Query::Compare(id(first), id(at)))),
        }
    }

    fn type_key(&mut self, purpose: Purpose, mut field: Field, key: KeyEvent) -> Response {
        let typing = field.key(key);
        match (purpose, &typing, self.chosen()) {
            (Purpose::Search(_), Typing::Edited, _) => self.search(&field.text()),
            (Purpose::Search(_), Typing::Moved, _) => drop(self.selection.key(key, self.lines.len())),
            (Purpose::Search(_), Typing::Accepted, found @ Some(_)) => self.show(found),
            (Purpose::Search(before), ..) => self.show(Some(before)),
            (Purpose::Label, Typing::Accepted, Some(at)) => {
                let node = &mut Arc::make_mut(&mut self.outline).nodes[at];
                node.label = Some(field.text()).filter(|text| !text.is_empty());
                let label = Label { entry: node.entry.id, text: field.text() };
                return Response::Send(Command::Session(SessionCommand::Label(label)));
            }
            (Purpose::Label, ..) => {}
        }
        self.typing = matches!(typing, Typing::Edited | Typing::Moved).then_some((purpose, field));
        Response::Stay
    }

    fn draw(&mut self, area: Rect, canvas: &mut Canvas) {
        let (theme, one) = (canvas.theme, Constraint::Length(1));
        let side_by_side = area.width >= SIDE_BY_SIDE_FROM_COLUMNS;
        let [list, rule, preview] = match side_by_side {
            _ if self.lines.is_empty() => [area, Rect::ZERO, Rect::ZERO],
            true => Layout::horizontal([Constraint::Fill(5), one, Constraint::Fill(4)]).spacing(1).areas(area),
            false => {
                let list_rows = (self.lines.len() + 1).clamp(2, usize::from(area.height / 2).max(2));
                Layout::vertical([Constraint::Length(list_rows as u16), one, Constraint::Fill(1)]).areas(area)
            }
        };
        let [captions, list] = Layout::vertical([one, Constraint::Fill(1)]).areas(list);
        canvas.row(captions, &rows::captions(list.width.into(), theme));
        let row = |at: usize| {
            let line = &self.lines[at];
            let marks =
                rows::Marks { on_branch: self.shape.on_branch[line.node], marked: self.marked == Some(line.node) };
            rows::line(&self.outline, line, marks, list.width.into(), theme)
        };
        let if_empty = if self.typing.is_some() {
            tr("No step has these words.")
        } else {
            tr("Nothing has been said yet. Each step of a conversation becomes a place to go back to.")
        };
        self.selection.draw(list, self.lines.len(), if_empty, canvas, row);

        let Some(line) = self.lines.get(self.selection.at) else { return };
        canvas.rule(rule, if side_by_side { theme.glyphs.vertical } else { theme.glyphs.horizontal }, theme.rule);
        let made_for = (preview.width, line.node);
        if self.laid_out.as_ref().is_none_or(|(key, _)| *key != made_for) {
            self.laid_out =
                Some((made_for, rows::preview(&self.outline, line, self.finding(), preview.width.into(), theme)));
            self.scroller = Scroller::default();
        }
        self.laid_out.iter().for_each(|(_, rows)| self.scroller.draw(preview, rows, canvas));
    }
}
