//! The screen's side of the commands about what is kept for the user. They work during a turn too.

use super::actions::Action;
use super::app::App;
use super::overlay::{Browser, Page, ScheduleView};
use crate::protocol::{Command, JobOrder, Query, Topic, Upkeep};

impl App {
    pub(super) fn keep(&mut self, action: Action, argument: &str) {
        let (verb, rest) = argument.split_once(char::is_whitespace).unwrap_or((argument, ""));
        let (verb, rest) = (verb.to_lowercase(), rest.trim().to_owned());
        let tend = |order| self.remote.send(Command::Tend(order));
        match (action, &*verb) {
            (Action::Cron, "") => self.open(Box::new(ScheduleView::default())),
            (Action::Cron, _) => self.schedule(JobOrder::Add(argument.to_owned())),
            (Action::Later, "") => {
                self.refuse("give a prompt to hold until the price is off-peak: /later review the tests")
            }
            (Action::Later, _) => self.schedule(JobOrder::Later(argument.to_owned())),
            (Action::Memory, "lint") => self.open(Browser::open(Topic::MemoryFaults)),
            (Action::Memory, _) => self.open(Browser::open(Topic::Memories)),
            (Action::Dream, "") => self.navigate(Action::Dream, ""),
            (Action::Dream, "undo") => tend(Upkeep::UndoDream),
            (Action::Dream, _) => self.open(Page::asking(Query::LastDream)),
            (Action::Rag, "" | "status") => self.open(Browser::open(Topic::Documents)),
            (Action::Rag, "ingest") => tend(Upkeep::Ingest(rest)),
            (Action::Rag, "forget") => tend(Upkeep::ForgetDocuments(rest)),
            (Action::Rag, "stop") => tend(Upkeep::StopIndexing),
            (Action::Rag, "search") => self.open(Browser::open(Topic::Passages(rest))),
            (Action::Rag, _) => self.open(Browser::open(Topic::Passages(argument.to_owned()))),
            (Action::Servers, _) => self.open(Browser::open(Topic::Servers)),
            (Action::Skills, "reload") => tend(Upkeep::Reload),
            (Action::Skills, "new") => tend(Upkeep::NewSkill(rest)),
            (Action::Skills, _) => self.open(Browser::open(Topic::Skills)),
            (Action::Plugins, _) => self.open(Browser::open(Topic::Plugins)),
            _ => {}
        }
    }

    fn schedule(&mut self, order: JobOrder) {
        self.state.chat.scroll_to_end();
        self.remote.send(Command::Schedule(order));
    }
}
