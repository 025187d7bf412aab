//! `memory`: what the model keeps for later sessions. Nobody is asked, and every call shows in the chat.

use std::time::Duration;

use anyhow::Result;
use serde::Deserialize;

use super::registry::Arguments;
use super::{Action, Output, Run, Running, Workshop, blocking};
use crate::config::MemoryMode;
use crate::knowledge::memory::{Fact, Kind};
use crate::policy::Verdict;
use crate::protocol::{Access, Event};
use crate::session::now;

const RESULTS: usize = 8;
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Deserialize)]
struct Use {
    action: Verb,
    #[serde(default)]
    name: String,
    description: Option<String>,
    #[serde(rename = "type")]
    kind: Option<Kind>,
    #[serde(default, alias = "content", alias = "text")]
    body: String,
    #[serde(default)]
    query: String,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Verb {
    #[serde(alias = "update", alias = "add")]
    Save,
    #[serde(alias = "delete")]
    Forget,
    Read,
    Search,
}

pub fn prepare(arguments: Arguments, _: &Workshop) -> Result<Box<dyn Action>> {
    Ok(Box::new(arguments.parse::<Use>()?))
}

impl Action for Use {
    fn access(&self) -> Option<Access> {
        matches!(self.action, Verb::Save | Verb::Forget).then_some(Access::Write)
    }

    fn name(&self) -> Option<&str> {
        Some(["save", "forget", "read", "search"][self.action as usize])
    }

    fn usual(&self) -> Option<(Verdict, &str)> {
        Some((Verdict::Allow, "it only uses the memories"))
    }

    fn run(self: Box<Self>, run: Run) -> Running {
        Box::pin(async move {
            let (events, cancel) = (run.events.clone(), run.cancel.clone());
            let text = match self.action {
                Verb::Search => cancel.run_until_cancelled(self.search(&run.workshop)).await,
                _ => Some(blocking(move || self.carry_out(&run.workshop)).await),
            };
            events.send(Event::Changed).await;
            text.map_or(Ok(Output::cancelled()), |text| text.map(Output::ok))
        })
    }
}

impl Use {
    fn carry_out(self, workshop: &Workshop) -> Result<String> {
        let (memories, session) = (&workshop.knowledge.memories, &workshop.team.session);
        let Self { action, name, description, kind, body, .. } = self;
        let body = if body.trim().is_empty() { description.clone().unwrap_or_default() } else { body };
        let keeps_a_journal = workshop.settings.memory.mode == MemoryMode::Journal && !memories.is_dreaming();
        match action {
            // A correction cannot wait for a dream, or the old fact would go on being recalled.
            Verb::Save if keeps_a_journal && memories.read()?.named(&name).is_err() => {
                // So that the dream files it in the profile.
                let mark = if kind == Some(Kind::User) && !body.trim().is_empty() { " (type user)" } else { "" };
                memories.change(|shelf| shelf.observe(&name, &(body + mark), session, now()))?;
                Ok("Noted in the journal.".to_owned())
            }
            Verb::Save => memories.change(|shelf| shelf.save(Fact { name, description, kind, body }, session, now())),
            Verb::Forget => memories.change(|shelf| shelf.forget(&name)),
            Verb::Read | Verb::Search => {
                let memory = memories.read()?.named(&name)?;
                if !memories.is_dreaming() {
                    memories.note_use(std::slice::from_ref(&memory.key), now())?;
                }
                Ok(memory.quote(now()))
            }
        }
    }

    async fn search(&self, workshop: &Workshop) -> Result<String> {
        let (found, _) = workshop.knowledge.recall(&self.query, PATIENCE, now()).await?;
        let texts: Vec<_> = found.into_iter().take(RESULTS).map(|it| it.text).collect();
        Ok(if texts.is_empty() { "No memory matches.".to_owned() } else { texts.join("\n\n") })
    }
}
