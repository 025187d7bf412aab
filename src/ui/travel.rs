//! The screen's side of the commands that need the session to stand still, and of what overlays ask the worker.

use super::actions::Action;
use super::app::App;
use super::overlay::{
    ModelPicker, Overlay, Page, RewindDialog, RuleList, SessionList, SpendingCharts, TreeView, XrayView,
};
use crate::protocol::{
    Command, Destination, Effort, Finding, ModelChoice, Query, Reshape, RewindOrder, SessionCommand, Side,
};
use crate::text::language::sentence;

impl App {
    pub(super) fn navigate(&mut self, action: Action, argument: &str) {
        if self.state.turn.as_ref().is_some_and(|turn| !turn.stopping) {
            self.message = Some("Stop the turn first, with Esc".to_owned());
            return;
        }
        let given = (!argument.is_empty()).then(|| argument.to_owned());
        let mut travel = |destination| self.travel(RewindOrder::to(destination));
        match (action, given) {
            (Action::Tree | Action::Rewind, None) => self.open(Box::new(TreeView::default())),
            (Action::Tree | Action::Rewind, Some(place)) => match Destination::parse(&place, Destination::Node) {
                Some(destination) => travel(destination),
                None => self.message = Some("Give a step's number from the tree, start or undo".to_owned()),
            },
            (Action::Retry, model) => travel(Destination::Retry { model }),
            (Action::OlderBranch, _) => travel(Destination::Sibling(Side::Older)),
            (Action::NewerBranch, _) => travel(Destination::Sibling(Side::Newer)),
            (Action::Diff, _) => self.open(Page::asking(Query::Diff)),
            (Action::Sessions, _) => self.open(SessionList::open(argument)),
            (Action::Fork, _) => self.order(SessionCommand::Fork(None)),
            (Action::Rename, title) => {
                self.order(SessionCommand::Rename { id: None, title: title.unwrap_or_default() })
            }
            (Action::Export, to) => self.order(SessionCommand::Export { id: None, to: to.unwrap_or_default() }),
            (Action::Model, Some(model)) if model.contains('/') => self.choose(model, None),
            (Action::Model, _) => self.open(ModelPicker::open(argument)),
            (Action::Effort, _) => self.set_effort(argument),
            (Action::Context, _) => self.open(XrayView::open()),
            (Action::Compact, _) => self.order(SessionCommand::Reshape(Reshape::Compact(argument.to_owned()))),
            (Action::SideQuestion, _) => self.order(SessionCommand::SideQuestion(argument.to_owned())),
            (Action::Shell, _) => self.order(SessionCommand::Shell(argument.to_owned())),
            (Action::Goal, None) if self.state.goal.is_empty() => {
                self.message = Some("Give a goal: /goal the page loads, or /goal $ cargo test".to_owned());
            }
            (Action::Goal, _) => self.order(SessionCommand::Goal(argument.to_owned())),
            (Action::Permissions, None) => self.open(Box::new(RuleList::default())),
            (Action::Permissions, Some(call)) => self.open(Page::asking(Query::Explain(call))),
            (Action::Hooks, _) => self.open(Page::asking(Query::Hooks)),
            (Action::Cost, _) => self.open(SpendingCharts::open()),
            (Action::Dream, _) => self.order(SessionCommand::Dream),
            (Action::Prices, _) => self.order(SessionCommand::RefreshPrices),
            _ => {}
        }
    }

    fn choose(&mut self, model: String, effort: Option<Effort>) {
        self.order(SessionCommand::Choose { choice: ModelChoice { model, effort }, confirmed: false });
    }

    fn set_effort(&mut self, level: &str) {
        let profile = &self.state.profile;
        let effort = profile.efforts.iter().copied().find(|effort| effort.name().eq_ignore_ascii_case(level));
        if effort.is_some() || level.eq_ignore_ascii_case("default") {
            return self.choose(profile.model_id.clone(), effort);
        }
        let levels: Vec<_> = profile.efforts.iter().map(|effort| effort.name()).collect();
        self.message = Some(match profile.effort.map_or("default", Effort::name) {
            _ if levels.is_empty() => format!("The thinking of {} cannot be adjusted", profile.model),
            now => format!("The effort is {now}. /effort takes {} or default.", levels.join(", ")),
        });
    }

    pub(super) fn open(&mut self, overlay: Box<dyn Overlay>) {
        self.overlays.push(overlay);
        self.ask_for_overlay();
    }

    pub(super) fn order(&mut self, command: SessionCommand) {
        self.remote.send(Command::Session(command));
    }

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
