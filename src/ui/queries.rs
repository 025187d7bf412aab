//! Asks the worker what an overlay or a rewind needs, and hands on what it finds.

use super::app::App;
use super::overlay::RewindDialog;
use crate::protocol::{Command, Finding, Query, RewindOrder, SessionCommand};
use crate::text::language::sentence;

impl App {
    /// The rewind is previewed afresh, because files may have changed since it was last shown.
    pub(super) fn travel(&mut self, order: RewindOrder) {
        if self.trip.is_none() {
            self.ask(Query::Preview(order.destination.clone()));
            self.trip = Some(order);
        }
    }

    pub(super) fn ask_for_overlay(&mut self) {
        if let Some(query) = self.overlays.last().and_then(|top| top.query()).filter(|_| self.open_queries == 0) {
            self.overlays.last_mut().into_iter().for_each(|top| top.asked());
            self.ask(query);
        }
    }

    pub(super) fn found(&mut self, query: &Query, finding: Finding) {
        self.open_queries = self.open_queries.saturating_sub(1);
        self.overlays.iter_mut().for_each(|overlay| overlay.found(query, &finding));
        let is_for_trip =
            |order: &mut RewindOrder| self.open_queries == 0 && *query == Query::Preview(order.destination.clone());
        match (self.trip.take_if(is_for_trip), finding) {
            (Some(order), Finding::Preview(preview)) if preview.plan.is_empty() && !preview.is_costly => {
                self.overlays.clear();
                self.order(SessionCommand::Rewind(order));
            }
            (Some(order), Finding::Preview(preview)) => self.open(RewindDialog::open(preview, order)),
            (_, Finding::Files(files)) => self.state.files = files,
            (_, Finding::Failed(why)) => self.refuse(&why),
            _ => {}
        }
    }

    pub(super) fn refuse(&mut self, why: &str) {
        let why = sentence(why);
        let mut letters = why.chars();
        self.message = Some(letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect());
    }

    pub(super) fn ask(&mut self, query: Query) {
        self.open_queries += 1;
        self.remote.send(Command::Ask(query));
    }
}
