//! `rag`: the knowledge base, and what was said in past sessions.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::registry::Arguments;
use super::{Action, Output, Run, Running, Workshop};
use crate::knowledge::{Answer, Collection, Question};
use crate::policy::{Target, Verdict};
use crate::protocol::{Access, Event};

const USUAL_RESULTS: usize = 5;
const MOST_RESULTS: usize = 20;
const SKIPPED_NAMED: usize = 30;

#[derive(Deserialize)]
struct Asked {
    #[serde(default)]
    action: Verb,
    #[serde(default)]
    query: String,
    path: Option<String>,
    top: Option<usize>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Verb {
    #[default]
    Search,
    Sessions,
    Ingest,
    Forget,
    Status,
}

struct Use(Asked, Option<Target>);

pub fn prepare(arguments: Arguments, workshop: &Workshop) -> Result<Box<dyn Action>> {
    let asked: Asked = arguments.parse()?;
    ensure!(!matches!(asked.action, Verb::Search | Verb::Sessions) || !asked.query.trim().is_empty(), "give a query");
    let resolve = || workshop.resolver.resolve(asked.path.as_deref().context("give the path of a file or a folder")?);
    let target = matches!(asked.action, Verb::Ingest | Verb::Forget).then(resolve).transpose()?;
    ensure!(
        target.is_none() || workshop.places.original.is_none(),
        "an isolated agent cannot change the knowledge base"
    );
    Ok(Box::new(Use(asked, target)))
}

impl Action for Use {
    fn access(&self) -> Option<Access> {
        self.1.as_ref().map(|_| Access::Write)
    }

    fn reads(&self) -> Option<&Target> {
        self.1.as_ref().filter(|_| self.0.action == Verb::Ingest)
    }

    fn name(&self) -> Option<&str> {
        Some(["search", "sessions", "ingest", "forget", "status"][self.0.action as usize])
    }

    fn usual(&self) -> Option<(Verdict, &str)> {
        Some(match self.0.action {
            Verb::Forget => (Verdict::Routine, "it takes files out of the knowledge base"),
            _ => (Verdict::Allow, "it only uses the knowledge base"),
        })
    }

    fn run(self: Box<Self>, run: Run) -> Running {
        Box::pin(async move { Output::unless_cancelled(&run.cancel, self.carry_out(&run)).await })
    }
}

impl Use {
    async fn carry_out(&self, run: &Run) -> Result<String> {
        let (Self(asked, target), knowledge) = (self, &run.workshop.knowledge);
        let (events, mut collection) = (run.events.of_session(), Collection::Documents);
        let question = |collection| {
            Question::new(&asked.query, collection, asked.top.unwrap_or(USUAL_RESULTS).clamp(1, MOST_RESULTS))
        };
        let text = match (asked.action, target) {
            (Verb::Ingest, Some(root)) => knowledge
                .ingest(vec![root.path().to_owned()], run.gate.clone(), run.cancel.clone(), |_| {})
                .await?
                .report(SKIPPED_NAMED),
            (Verb::Forget, Some(root)) => format!("Files forgotten: {}.", knowledge.forget(root.path()).await?),
            (Verb::Sessions, _) => {
                collection = Collection::Sessions;
                knowledge.index_sessions(run.workshop.team.session.clone()).await?;
                passages(knowledge.search(question(collection)).await?)
            }
            (Verb::Search, _) => {
                match knowledge.search(Question { gate: Some(run.gate.clone()), ..question(collection) }).await? {
                    answer if answer.hits.is_empty() => {
                        format!("Nothing matches. The knowledge base has {}.", knowledge.status().await?.summary())
                    }
                    answer => passages(answer),
                }
            }
            _ => knowledge
                .status()
                .await
                .map(|status| format!("{}\nFrom: {}", status.summary(), status.roots.join(", ")))?,
        };
        knowledge.catch_up(collection, &events).await;
        events.send(Event::Changed).await;
        Ok(text)
    }
}

fn passages(Answer { hits, caveat }: Answer) -> String {
    let none = hits.is_empty().then(|| "Nothing matches.".to_owned());
    let hits = hits.iter().map(|hit| format!("[{}]\n{}", hit.citation(), hit.chunk.text));
    hits.chain(none).chain(caveat).collect::<Vec<_>>().join("\n\n")
}
