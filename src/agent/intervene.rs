//! What the user does with a subagent between turns. The main model is told with its next request.

use anyhow::{Context, Result};
use tokio_util::sync::CancellationToken;

use super::Agent;
use super::pipeline::Pipeline;
use crate::checkpoint::Reach;
use crate::process::Confinement;
use crate::protocol::{Body, CallId, Note, Settlement, TurnEnd};
use crate::tools::team::{self, Crew, Order};

impl Agent {
    pub(super) async fn follow_up(&mut self, number: u32, text: String, cancel: &CancellationToken) -> Result<TurnEnd> {
        let (parent, brakes) = (self.as_parent(), self.brakes());
        let run = Pipeline::new(&parent, cancel).run_of(&CallId::of_user(), Confinement::Workspace);
        let work = parent.delegate(Order { prompt: text.clone(), resume: Some(number), ..Default::default() }, run);
        let output = self.workshop.clone().fit(self.journal.attend(work, &brakes).await??);
        let note = format!("The user wrote to agent {number}: {text}\n\n{}", output.text);
        self.journal.record(Body::Note(Note::new(Note::AGENT, note))).await?;
        Ok(if cancel.is_cancelled() { TurnEnd::Interrupted } else { TurnEnd::Done })
    }

    /// The user has seen the diff, so nobody is asked.
    pub async fn settle(&mut self, number: u32, settlement: Settlement, cancel: &CancellationToken) -> Result<String> {
        let (parent, brakes) = (self.as_parent(), self.brakes());
        let (pipeline, call) = (Pipeline::new(&parent, cancel), CallId::of_user());
        let work =
            team::settle(number, settlement, &self.workshop)?.run(pipeline.run_of(&call, Confinement::Workspace));
        let work = pipeline.checkpointing.around(&call, Reach::Anything, work);
        let (output, mut observed) = self.journal.attend(work, &brakes).await?.context("it was stopped")?;
        observed.changes.agent = Some(number);
        observed.log(&mut self.journal).await?;
        let done = output?.text;
        self.journal.record(Body::Note(Note::new(Note::AGENT, format!("The user decided. {done}")))).await?;
        Ok(done.lines().next().unwrap_or_default().to_owned())
    }
}
