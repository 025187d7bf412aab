//! The screen's side of the commands that need the session to stand still.

use super::actions::Action;
use super::app::App;
use super::overlay::{ModelPicker, Overlay, Page, RuleList, SessionList, SpendingCharts, TreeView, XrayView};
use crate::protocol::{Command, Destination, Effort, ModelChoice, Query, Reshape, RewindOrder, SessionCommand, Side};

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
}
