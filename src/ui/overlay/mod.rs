//! Views that open over the chat. They form a stack: the top one gets the keys, and Esc closes it.

mod agents;
mod board;
mod browser;
mod compare;
mod field;
mod files;
mod form;
mod help;
mod lists;
mod models;
mod pages;
mod permissions;
mod picker;
mod proposal;
mod question;
mod rewind;
mod schedule;
mod scroller;
mod selection;
mod sessions;
mod spending;
mod topics;
mod transcript;
mod tree;
mod xray;

use crossterm::event::KeyEvent;
use ratatui::layout::{Constraint, Layout, Margin, Position, Rect};

pub use agents::AgentTree;
pub use board::BoardView;
pub use browser::Browser;
pub use field::Field;
pub use form::FormDialog;
pub use lists::{JobList, ToolLog};
pub use models::ModelPicker;
pub use pages::Page;
pub use permissions::RuleList;
pub use picker::{Matching, Pick, Picker, PickerItem};
pub use question::Question;
pub use rewind::RewindDialog;
pub use schedule::ScheduleView;
pub use scroller::Scroller;
pub use sessions::SessionList;
pub use spending::SpendingCharts;
pub use tree::TreeView;
pub use xray::XrayView;

use super::draw::{Canvas, Row, span, wrap};
use super::state::State;
use crate::protocol::{Command, Finding, Query, RewindOrder, SessionCommand};
use crate::text::language::{sentence, tr};

const MOST_FOOTER_ROWS: usize = 3;

pub type Hints = &'static [(&'static str, &'static str)];

pub trait Overlay {
    fn title(&self, state: &State) -> String;

    fn hints(&self) -> Hints;

    fn key(&mut self, key: KeyEvent, state: &State) -> Response;

    fn draw(&mut self, area: Rect, state: &State, canvas: &mut Canvas);

    /// Whether it also covers the side panel.
    fn is_wide(&self) -> bool {
        false
    }

    /// While there is one, every key comes to [`Overlay::key`], Esc too.
    fn field(&mut self) -> Option<&mut Field> {
        None
    }

    /// What it needs to know next. It is not asked again until the finding has come, so a key that is
    /// held down costs one query at a time.
    fn query(&self) -> Option<Query> {
        None
    }

    /// Its query has been sent. A change from now on may not be in the finding.
    fn asked(&mut self) {}

    /// It may also be told what another overlay asked.
    fn found(&mut self, _: &Query, _: &Finding) {}

    /// A command has changed something that it may be showing.
    fn refresh(&mut self) {}

    /// What to send if it is closed with no answer. One that has this is closed when the turn ends.
    fn farewell(&mut self) -> Option<Command> {
        None
    }
}

pub enum Response {
    Stay,
    Open(Box<dyn Overlay>),
    Send(Command),
    Say(&'static str),
    /// Closes this overlay, and sends the command.
    Close(Option<SessionCommand>),
    /// Closes this overlay with an answer.
    Conclude(Command),
    /// Closes all overlays, and begins the draft with this.
    Draft(String),
    /// Closes all overlays, and sends the command.
    Finish(SessionCommand),
    /// Shows a choice without closing.
    Try(Pick),
    /// Closes this overlay with a choice.
    Picked(Pick),
    /// Rewinds, asking first if files are involved.
    Travel(RewindOrder),
}

/// Returns where the terminal's cursor belongs.
pub fn draw(
    overlay: &mut dyn Overlay,
    area: Rect,
    state: &State,
    message: Option<&str>,
    canvas: &mut Canvas,
) -> Option<Position> {
    let (theme, one) = (canvas.theme, Constraint::Length(1));
    let inset = |area: Rect| area.inner(Margin::new(1, 0));
    let fills_body = overlay.field().is_some_and(|field| field.many_lines);
    let (typing, columns) = (overlay.field().is_some(), usize::from(inset(area).width));
    let hints = [&[("Esc", if typing { tr("cancel") } else { tr("close") })], overlay.hints()].concat();
    let mut footer = message.map_or_else(
        || Row::wrapped_hints(&hints, columns, theme),
        |text| wrap::plain(&sentence(text), theme.warning, columns),
    );
    footer.truncate(MOST_FOOTER_ROWS.max(usize::from(area.height) / 4));
    let [title, upper, body, lower, field, keys] = Layout::vertical([
        one,
        one,
        Constraint::Fill(1),
        one,
        Constraint::Length((typing && !fills_body).into()),
        Constraint::Length(footer.len() as u16),
    ])
    .areas(area);
    if !fills_body {
        overlay.draw(inset(body), state, canvas);
    }
    let waiting = state.approvals.front().map(|_| span(tr("   a question waits behind this view"), theme.warning));
    canvas
        .row(inset(title), &Row::spread([span(tr(&overlay.title(state)).to_owned(), theme.heading)], waiting, columns));
    [upper, lower].into_iter().for_each(|line| canvas.rule(line, theme.glyphs.horizontal, theme.rule));
    canvas.rows(inset(keys), &footer);
    overlay.field()?.draw(inset(if fills_body { body } else { field }), canvas)
}
