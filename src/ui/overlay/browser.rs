//! A list that the worker keeps, with the chosen item's text below it and keys that act on it.

use std::sync::Arc;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::Span;

use super::field::{Field, Typing};
use super::selection::Selection;
use super::topics::{self, Deed, Manner};
use super::{Hints, Overlay, Page, Response};
use crate::protocol::{Command, Finding, Health, ListItem, Listing, Query, Topic};
use crate::text::language::{by_line, sentence, tr};
use crate::text::{head, one_line};
use crate::ui::draw::{Canvas, Row, span, wrap};
use crate::ui::state::State;

const DETAIL_BYTES: usize = 8000;
const SUMMARY_ROWS: usize = 2;

type Answerer = Box<dyn Fn(String) -> Response>;

pub struct Browser {
    topic: Topic,
    manner: &'static Manner,
    listing: Option<Arc<Listing>>,
    is_fresh: bool,
    selection: Selection,
    typing: Option<(Field, Answerer)>,
    /// The key that has to be pressed again.
    unconfirmed: Option<KeyCode>,
    /// An item and its edit, kept until the list shows it, so that a refusal does not lose it.
    edit: Option<(String, String)>,
}

impl Browser {
    pub fn open(topic: Topic) -> Box<dyn Overlay> {
        let (listing, is_fresh, selection, typing, unconfirmed, edit) = Default::default();
        Box::new(Self {
            manner: topics::manner(&topic),
            topic,
            listing,
            is_fresh,
            selection,
            typing,
            unconfirmed,
            edit,
        })
    }

    fn items(&self) -> &[ListItem] {
        self.listing.as_ref().map_or(&[], |listing| &listing.items)
    }
}

impl Overlay for Browser {
    fn title(&self, state: &State) -> String {
        let busy = state.indexing.as_ref().filter(|_| self.topic == Topic::Documents);
        let more = if let Topic::Passages(words) = &self.topic { Some(words) } else { busy };
        format!("{}   {}", tr(self.manner.title), more.map_or("", |more| more))
    }

    fn hints(&self) -> Hints {
        match &self.typing {
            Some((field, _)) if field.many_lines => &[("Enter", "save"), ("Ctrl+J", "new line")],
            Some(_) => &[("Enter", "done")],
            None => self.manner.hints,
        }
    }

    fn is_wide(&self) -> bool {
        true
    }

    fn field(&mut self) -> Option<&mut Field> {
        self.typing.as_mut().map(|(field, _)| field)
    }

    fn query(&self) -> Option<Query> {
        (!self.is_fresh).then(|| Query::Listing(self.topic.clone()))
    }

    fn asked(&mut self) {
        self.is_fresh = true;
    }

    fn found(&mut self, query: &Query, finding: &Finding) {
        if let (Query::Listing(topic), Finding::Listing(listing)) = (query, finding)
            && *topic == self.topic
        {
            self.listing = Some(listing.clone());
            self.edit
                .take_if(|(id, text)| listing.items.iter().any(|it| it.id == *id && it.detail.trim() == text.trim()));
        }
    }

    fn refresh(&mut self) {
        self.is_fresh &= matches!(self.topic, Topic::Passages(_));
    }

    fn key(&mut self, key: KeyEvent, state: &State) -> Response {
        if let Some((mut field, answer)) = self.typing.take() {
            match field.key(key) {
                Typing::Accepted => {
                    let edited = self.items().get(self.selection.at).filter(|_| field.many_lines);
                    self.edit = edited.map(|item| (item.id.clone(), field.text()));
                    return answer(field.text());
                }
                Typing::Cancelled => {}
                Typing::Moved | Typing::Edited => self.typing = Some((field, answer)),
            }
            return Response::Stay;
        }
        let (is_confirmed, count) = (self.unconfirmed.take() == Some(key.code), self.items().len());
        let item = self.selection.key(key, count).map(|at| self.items()[at].clone());
        match (topics::deed(&self.topic, key.code, item.as_ref(), state), item) {
            (Some(Deed::Now(response)), _) => return response,
            (Some(Deed::Twice(_, order)), _) if is_confirmed => return Response::Send(Command::Tend(order)),
            (Some(Deed::Twice(warning, _)), _) => {
                self.unconfirmed = Some(key.code);
                return Response::Say(warning);
            }
            (Some(Deed::Ask(prompt, answer)), _) => self.typing = Some((Field::new(prompt, ""), Box::new(answer))),
            (Some(Deed::Edit(order)), Some(item)) => {
                let text = self
                    .edit
                    .take()
                    .filter(|(edited, _)| *edited == item.id)
                    .map_or(item.detail.clone(), |(_, text)| text);
                self.typing = Some((
                    Field::of_many_lines(&text),
                    Box::new(move |text| Response::Send(Command::Tend(order(&item, text)))),
                ));
            }
            (None, Some(item)) if key.code == KeyCode::Enter && !item.detail.is_empty() => {
                return Response::Open(Page::text(tr(self.manner.title), item.detail.into()));
            }
            _ => {}
        }
        Response::Stay
    }

    fn draw(&mut self, area: Rect, _: &State, canvas: &mut Canvas) {
        let Some(listing) = self.listing.clone() else { return };
        let (columns, theme, items) = (usize::from(area.width), canvas.theme, &listing.items);
        let mut summary = if listing.summary.is_empty() {
            Vec::new()
        } else {
            wrap::plain(&by_line(&listing.summary), theme.muted, columns)
        };
        summary.truncate(SUMMARY_ROWS);
        let has_details = items.iter().any(|item| !item.detail.is_empty());
        let list_rows = if has_details { (items.len() as u16).clamp(1, (area.height / 2).max(1)) } else { area.height };
        let rows = [summary.len() as u16, list_rows, has_details.into()].map(Constraint::Max);
        let [top, list, rule, detail] = Layout::vertical(rows.into_iter().chain([Constraint::Fill(1)])).areas(area);
        canvas.rows(top, &summary);
        let row = |at: usize| {
            let ListItem { name, remark, standing, health, .. } = &items[at];
            let style = match health {
                Health::Plain => theme.muted,
                Health::Good => theme.ok,
                Health::Bad => theme.error,
            };
            // Where all is well, these are the user's own words.
            let ours =
                |text: &str| one_line(&if matches!(health, Health::Bad) { sentence(text) } else { text.to_owned() });
            let left = [Span::raw(ours(name)), span(format!("  {}", ours(remark)), theme.muted)];
            Row::spread(left, [span(format!(" {}", sentence(standing)), style)], columns)
        };
        self.selection.draw(list, items.len(), self.manner.if_empty, canvas, row);
        if let Some(item) = items.get(self.selection.at).filter(|_| has_details) {
            canvas.rule(rule, theme.glyphs.horizontal, theme.rule);
            canvas.rows(detail, &wrap::plain(head(&item.detail, DETAIL_BYTES), Style::new(), columns));
        }
    }
}
