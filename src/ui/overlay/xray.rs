//! What the next request holds, item by item, and the keys that change it.

use std::sync::Arc;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Span;

use super::field::{Field, Typing};
use super::selection::Selection;
use super::{Hints, Overlay, Page, Response};
use crate::protocol::{Command, EntryId, Finding, ItemKind, Query, Reshape, SessionCommand, Usage, Xray, XrayItem};
use crate::text::format::count;
use crate::text::language::{phrase, sentence, tr};
use crate::text::width::pad;
use crate::ui::draw::{Canvas, Row, Theme, span};
use crate::ui::state::State;

const BAR_COLUMNS: usize = 10;

#[derive(Default)]
pub struct XrayView {
    xray: Option<Arc<Xray>>,
    is_stale: bool,
    /// The items in the order shown.
    order: Vec<usize>,
    by_size: bool,
    selection: Selection,
    /// Where a range to sum up begins.
    mark: Option<usize>,
    editing: Option<(EntryId, Field)>,
}

impl XrayView {
    pub fn open() -> Box<dyn Overlay> {
        Box::new(Self { is_stale: true, selection: Selection::on_last(), ..Self::default() })
    }

    fn sort(&mut self, xray: &Xray) {
        self.order = (0..xray.items.len()).collect();
        if self.by_size {
            self.order.sort_by_key(|at| std::cmp::Reverse(xray.items[*at].tokens));
        }
    }

    fn act(&mut self, xray: &Xray, at: usize, letter: char) -> Response {
        let (item, send) =
            (&xray.items[at], |reshape| Response::Send(Command::Session(SessionCommand::Reshape(reshape))));
        let Some(entry) = item.entry else {
            return Response::Say("The prompt and the tools come from the settings and AGENTS.md.");
        };
        match letter {
            'p' => send(Reshape::Pin(entry)),
            'd' => send(Reshape::Drop(entry)),
            'r' => send(Reshape::Restore(entry)),
            'e' if item.kind == ItemKind::Summary => {
                self.editing = Some((entry, Field::of_many_lines(&item.text)));
                Response::Stay
            }
            'e' => Response::Say("Only a summary can be edited."),
            _ => match self.mark.take().and_then(|first| xray.items.get(first)?.entry) {
                Some(first) => send(Reshape::Summarise(first, entry)),
                None => {
                    self.mark = Some(at);
                    Response::Stay
                }
            },
        }
    }

    /// What the action at hand would free, and what it would cost to cache the rest again.
    fn forecast(&self, xray: &Xray, at: usize) -> String {
        let (first, last) = self.mark.map_or((at, at), |mark| (mark.min(at), mark.max(at)));
        let sum = |items: Option<&[XrayItem]>| items.unwrap_or_default().iter().map(|item| item.tokens).sum::<u64>();
        let (freed, after) = (count(sum(xray.items.get(first..=last))), sum(xray.items.get(last + 1..xray.cached)));
        let action = match (self.mark, xray.items[at].whole_tokens) {
            _ if xray.items[at].entry.is_none() => return String::new(),
            (Some(_), _) => phrase!("s sums up {freed} tokens"),
            (None, Some(whole)) => {
                phrase!("r brings back about {}, d frees {freed}", count(whole.saturating_sub(xray.items[at].tokens)))
            }
            (None, None) => phrase!("d frees {freed} tokens"),
        };
        let extra = xray.price.map(|price| {
            let [cold, warm] = [(after, 0), (0, after)]
                .map(|(cache_write, cache_read)| price.of(&Usage { cache_write, cache_read, ..Usage::default() }));
            phrase!(", {} once", crate::protocol::Money { pico: cold.pico.saturating_sub(warm.pico), ..cold })
        });
        match after {
            0 => phrase!("{action}, and costs no cache"),
            _ => phrase!("{action}, and costs {} of cache{}", count(after), extra.unwrap_or_default()),
        }
    }

    fn row(&self, xray: &Xray, at: usize, largest: u64, columns: usize, theme: &Theme) -> Row {
        let item = &xray.items[at];
        let style = match item.kind {
            ItemKind::Tool | ItemKind::Prompt => theme.context_system,
            ItemKind::Result => theme.context_results,
            _ => theme.context_chat,
        };
        let cache = span(format!("{} ", if at < xray.cached { theme.glyphs.vertical } else { " " }), theme.ok);
        let id = span(format!("{:>4} ", item.entry.map(String::from).unwrap_or_default()), theme.muted);
        let tags = [
            (self.mark == Some(at)).then(|| span(tr(" from here"), theme.warning)),
            item.pinned.then(|| span(tr(" pinned"), theme.accent)),
            item.whole_tokens.map(|whole| span(phrase!(" was {}", count(whole)), theme.muted)),
            (at + 1 == xray.cached).then(|| span(tr(" cache ends"), theme.ok)),
        ];
        let bar = theme.glyphs.levels[4].repeat((item.tokens * BAR_COLUMNS as u64 / largest.max(1)) as usize);
        let size = [Span::raw(format!(" {:>5} ", count(item.tokens))), span(format!("{bar:<BAR_COLUMNS$}"), style)];
        Row::spread(
            [cache, id, span(pad(tr(item.kind.name()), 8), style), Span::raw(item.title.clone())],
            tags.into_iter().flatten().chain(size),
            columns,
        )
    }
}

impl Overlay for XrayView {
    fn title(&self, state: &State) -> String {
        if let Some(doing) = crate::ui::status::doing(state) {
            return phrase!("Context   {doing}; Esc stops it");
        }
        let tokens = |items: &[XrayItem]| count(items.iter().map(|item| item.tokens).sum());
        let figures = self.xray.as_ref().map(|it| {
            phrase!(
                "   {} of {}, {} likely cached",
                tokens(&it.items),
                count(state.profile.context_window),
                tokens(&it.items[..it.cached])
            )
        });
        phrase!("Context{}", figures.unwrap_or_default())
    }

    fn hints(&self) -> Hints {
        match self.editing {
            Some(_) => &[("Enter", "save"), ("Ctrl+J", "new line")],
            None => &[
                ("Enter", "open"),
                ("Tab", "by size"),
                ("p", "pin"),
                ("d", "drop"),
                ("r", "restore"),
                ("s s", "sum up a range"),
                ("e", "edit a summary"),
                ("u", "undo"),
                ("x", "exact request"),
            ],
        }
    }

    fn is_wide(&self) -> bool {
        true
    }

    fn field(&mut self) -> Option<&mut Field> {
        self.editing.as_mut().map(|(_, field)| field)
    }

    fn query(&self) -> Option<Query> {
        self.is_stale.then_some(Query::Context)
    }

    fn found(&mut self, _: &Query, finding: &Finding) {
        if let Finding::Context(xray) = finding {
            self.sort(xray);
            (self.xray, self.is_stale, self.mark) = (Some(xray.clone()), false, None);
        }
    }

    fn refresh(&mut self) {
        self.is_stale = true;
    }

    fn key(&mut self, key: KeyEvent, _: &State) -> Response {
        if let Some((entry, mut field)) = self.editing.take() {
            match field.key(key) {
                Typing::Accepted => {
                    return Response::Send(Command::Session(SessionCommand::Reshape(Reshape::Rewrite(
                        entry,
                        field.text(),
                    ))));
                }
                Typing::Cancelled => {}
                Typing::Moved | Typing::Edited => self.editing = Some((entry, field)),
            }
            return Response::Stay;
        }
        let Some((xray, row)) = self.xray.clone().zip(self.selection.key(key, self.order.len())) else {
            return Response::Stay;
        };
        let at = self.order[row];
        match key.code {
            KeyCode::Enter => Response::Open(Page::text(tr(xray.items[at].kind.name()), xray.items[at].text.clone())),
            KeyCode::Char('x') => Response::Open(Page::asking(Query::Request)),
            KeyCode::Char('u') => Response::Send(Command::Session(SessionCommand::Reshape(Reshape::Undo))),
            KeyCode::Char(letter @ ('p' | 'd' | 'r' | 'e' | 's')) => self.act(&xray, at, letter),
            KeyCode::Tab => {
                self.by_size = !self.by_size;
                self.sort(&xray);
                self.selection.at = if self.by_size { 0 } else { at };
                Response::Stay
            }
            _ => Response::Stay,
        }
    }

    fn draw(&mut self, area: Rect, _: &State, canvas: &mut Canvas) {
        let Some(xray) = self.xray.clone() else { return };
        let (columns, theme, one) = (usize::from(area.width), canvas.theme, Constraint::Length(1));
        let [list, forecast, undo] = Layout::vertical([Constraint::Fill(1), one, one]).areas(area);
        let largest = xray.items.iter().map(|item| item.tokens).max().unwrap_or(0);
        let mut selection = std::mem::take(&mut self.selection);
        selection
            .draw(list, self.order.len(), "", canvas, |row| self.row(&xray, self.order[row], largest, columns, theme));
        self.selection = selection;
        if let Some(at) = self.order.get(self.selection.at) {
            canvas.row(forecast, &Row::text(self.forecast(&xray, *at), theme.title).truncated(columns));
        }
        xray.undoable.iter().for_each(|what| {
            canvas.row(undo, &Row::text(phrase!("u undoes: {}", sentence(what)), theme.muted).truncated(columns))
        });
    }
}
