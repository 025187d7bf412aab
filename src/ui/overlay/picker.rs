//! A list that narrows as one types: the palette, the history, the transcript's lines, and the themes.

use std::sync::Arc;

use crossterm::event::KeyEvent;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Span;

use super::field::{Field, Typing};
use super::selection::Selection;
use super::{Hints, Overlay, Response};
use crate::protocol::Diff;
use crate::text::language::tr;
use crate::text::{head, one_line, slice, tail, width};
use crate::ui::actions::{self, Action};
use crate::ui::draw::{Canvas, Row, Theme, code, span};
use crate::ui::state::State;
use crate::ui::{markdown, menu};

const SHOWN_BYTES: usize = 600;
/// What stays in view before a match far along a line.
const LEAD_BYTES: usize = 30;
const SAMPLE: &str = include_str!("../../../assets/theme-sample.md");
const SAMPLE_PATCH: &str = "@@ -7 +7 @@\n-let total = price * count;\n+let total = price * amount;\n";

#[derive(Clone)]
pub enum Pick {
    Action(Action),
    Draft(Arc<str>),
    Copy(Arc<str>),
    /// A block of the transcript, and what was looked for in it.
    Place(usize, String),
    TryTheme(String),
    KeepTheme(String),
}

pub struct PickerItem {
    pub label: String,
    pub text: Arc<str>,
    pub aside: &'static str,
    pub pick: Pick,
}

#[derive(Clone, Copy)]
pub enum Matching {
    /// Letters in order, the best first.
    Fuzzy,
    /// Whole text in any case, in the list's own order.
    Exact,
}

pub struct Picker {
    title: &'static str,
    items: Vec<PickerItem>,
    matching: Matching,
    shown: Vec<usize>,
    field: Field,
    selection: Selection,
    /// The theme to go back to, if this is a choice of themes.
    theme_before: Option<String>,
}

impl Picker {
    pub fn new(title: &'static str, items: Vec<PickerItem>, matching: Matching, typed: &str) -> Self {
        let (field, selection) = (Field::new("Search:", typed), Selection::default());
        let mut picker = Self { title, items, matching, shown: Vec::new(), field, selection, theme_before: None };
        picker.narrow();
        picker
    }

    pub fn of_themes(names: Vec<String>, current: &str) -> Self {
        let at = names.iter().position(|name| name == current).unwrap_or(0);
        let item = |name: String| PickerItem {
            label: String::new(),
            text: (*name).into(),
            aside: "",
            pick: Pick::KeepTheme(name),
        };
        let mut picker = Self::new("Themes", names.into_iter().map(item).collect(), Matching::Exact, "");
        (picker.selection.at, picker.theme_before) = (at, Some(current.to_owned()));
        picker
    }

    fn narrow(&mut self) {
        let (typed, numbered) = (self.field.text().to_lowercase(), self.items.iter().enumerate());
        self.shown = match self.matching {
            Matching::Exact => {
                numbered.filter(|(_, it)| it.text.to_lowercase().contains(&typed)).map(|(at, _)| at).collect()
            }
            Matching::Fuzzy => {
                let mut score = menu::scorer(&typed);
                let words = |it: &PickerItem| {
                    let other_name = if let Pick::Action(action) = it.pick { actions::other_name(action) } else { "" };
                    format!("{} {} {other_name}", it.label, it.text)
                };
                let scored = numbered.filter_map(|(at, it)| Some((score(&words(it))?, at)));
                let mut scored: Vec<_> = scored.collect();
                scored.sort_by_key(|(score, _)| std::cmp::Reverse(*score));
                scored.into_iter().map(|(_, at)| at).collect()
            }
        };
        self.selection.at = 0;
    }

    fn chosen(&self) -> Option<Pick> {
        Some(match &self.items[*self.shown.get(self.selection.at)?].pick {
            Pick::Place(block, _) => Pick::Place(*block, self.field.text()),
            other => other.clone(),
        })
    }
}

impl Overlay for Picker {
    fn title(&self, _: &State) -> String {
        format!("{}   {}/{}", tr(self.title), self.shown.len(), self.items.len())
    }

    fn hints(&self) -> Hints {
        match self.items.first().map(|item| &item.pick) {
            None => &[],
            Some(Pick::Place(..)) => &[("Up Down", "choose"), ("Enter", "go there")],
            Some(Pick::Copy(_)) => &[("Up Down", "choose"), ("Enter", "copy it")],
            Some(_) => &[("Up Down", "choose"), ("Enter", "take it")],
        }
    }

    fn is_wide(&self) -> bool {
        self.theme_before.is_none()
    }

    fn field(&mut self) -> Option<&mut Field> {
        Some(&mut self.field)
    }

    fn key(&mut self, key: KeyEvent, _: &State) -> Response {
        match self.field.key(key) {
            Typing::Accepted => return self.chosen().map_or(Response::Stay, Response::Picked),
            Typing::Cancelled => {
                return self
                    .theme_before
                    .take()
                    .map_or(Response::Close(None), |it| Response::Picked(Pick::TryTheme(it)));
            }
            Typing::Moved => _ = self.selection.key(key, self.shown.len()),
            Typing::Edited => self.narrow(),
        }
        match self.chosen() {
            Some(Pick::KeepTheme(name)) => Response::Try(Pick::TryTheme(name)),
            _ => Response::Stay,
        }
    }

    fn draw(&mut self, mut area: Rect, _: &State, canvas: &mut Canvas) {
        let (theme, typed) = (canvas.theme, self.field.text().to_lowercase());
        if self.theme_before.is_some() {
            let [list, rest] = Layout::horizontal([Constraint::Length(22), Constraint::Fill(1)]).spacing(2).areas(area);
            canvas.rows(rest, &sample(rest.width.into(), theme));
            area = list;
        }
        let row = |at: usize| {
            let item = &self.items[self.shown[at]];
            let found =
                item.text.to_lowercase().find(&typed).filter(|at| *at > usize::from(area.width) * 2 / 3).unwrap_or(0);
            let (before, after) = (head(&item.text, found), slice(&item.text, item.text.floor_char_boundary(found)..));
            let cut = if before.len() > LEAD_BYTES { width::ellipsis() } else { "" };
            let text = one_line(&format!("{cut}{}{}", tail(before, LEAD_BYTES), head(after, SHOWN_BYTES)));
            let left = [span(item.label.clone(), theme.accent), Span::raw(text)];
            Row::spread(left, [span(item.aside, theme.muted)], area.width.into())
        };
        let if_empty =
            if self.items.is_empty() { "Nothing is here until you send a message." } else { "Nothing matches." };
        self.selection.draw(area, self.shown.len(), if_empty, canvas, row);
    }
}

fn sample(columns: usize, theme: &Theme) -> Vec<Row> {
    let diff = Diff { added: 1, removed: 1, patch: SAMPLE_PATCH.into() };
    let states = [("ok", theme.ok), ("run", theme.running), ("ask", theme.warning), ("fail", theme.error)];
    let states = Row::of(states.map(|(word, style)| span(format!("{}  ", tr(word)), style)));
    let (gap, diff) = (vec![Row::default()], code::diff(&diff, "a.rs", usize::MAX, columns, theme).0);
    [markdown::whole(SAMPLE, columns, theme), gap.clone(), diff, gap, vec![states]].concat()
}
