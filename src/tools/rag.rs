//! `rag`: searches and changes the knowledge base, and searches what was said in past sessions.

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{PreparedCall, Tool, ToolArguments, ToolContext, ToolFuture, ToolKind, ToolOutput, ToolRun};
use crate::i18n::{Context, Message, MessageId, id};
use crate::knowledge::{SearchCollection, SearchQuery, SearchResults};
use crate::policy::{PermissionVerdict, ResolvedPath};
use crate::protocol::{Event, ToolAccess};

const DEFAULT_RESULTS: usize = 5;
const MAX_RESULTS: usize = 20;
const MAX_SKIPPED_LISTED: usize = 30;

/// The `rag` tool.
pub struct RagTool;

impl Tool for RagTool {
    fn name(&self) -> &'static str {
        "rag"
    }

    fn description(&self) -> &'static str {
        "Search the user's ingested documents, or with sessions what was said before. Cite the sources."
    }

    fn parameters(&self) -> Value {
        json!({
            "type": "object",
            "properties": {
                "action": {"type": "string", "enum": ["search", "sessions", "ingest", "forget", "status"]},
                "query": {"type": "string"},
                "path": {"type": "string"},
            },
            "required": ["action"],
        })
    }

    fn access(&self) -> ToolAccess {
        ToolAccess::Read
    }

    fn uses_stored_data(&self) -> bool {
        true
    }

    fn kind(&self) -> ToolKind {
        ToolKind::Search
    }

    fn prepare(&self, arguments: ToolArguments, tool_context: &ToolContext) -> Result<Box<dyn PreparedCall>> {
        let RagArguments { action, query, path, top } = arguments.parse()?;
        let mut target = None;
        match action {
            RagAction::Search | RagAction::Sessions => ensure!(!query.trim().is_empty(), "give a query"),
            RagAction::Ingest | RagAction::Forget => {
                let path = path.context("give the path of a file or a folder")?;
                target = Some(tool_context.resolver.resolve(&path)?);
                let is_isolated = tool_context.paths.original_workspace.is_some();
                ensure!(!is_isolated, "an isolated agent cannot change the knowledge base");
            }
            RagAction::Status => {}
        }
        let max_results = top.unwrap_or(DEFAULT_RESULTS).clamp(1, MAX_RESULTS);
        Ok(Box::new(RagCall { action, query, max_results, target }))
    }
}

#[derive(Deserialize)]
struct RagArguments {
    #[serde(default)]
    action: RagAction,
    #[serde(default)]
    query: String,
    path: Option<String>,
    top: Option<usize>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum RagAction {
    #[default]
    Search,
    Sessions,
    Ingest,
    Forget,
    Status,
}

struct RagCall {
    action: RagAction,
    query: String,
    max_results: usize,
    /// The file or folder to ingest or forget. The other actions have none.
    target: Option<ResolvedPath>,
}

impl PreparedCall for RagCall {
    fn access(&self) -> Option<ToolAccess> {
        self.target.is_some().then_some(ToolAccess::Write)
    }

    fn read_target(&self) -> Option<&ResolvedPath> {
        self.target.as_ref().filter(|_| self.action == RagAction::Ingest)
    }

    fn rule_subject(&self) -> Option<&str> {
        Some(match self.action {
            RagAction::Search => "search",
            RagAction::Sessions => "sessions",
            RagAction::Ingest => "ingest",
            RagAction::Forget => "forget",
            RagAction::Status => "status",
        })
    }

    fn default_verdict(&self) -> Option<(PermissionVerdict, MessageId)> {
        if self.action == RagAction::Forget {
            Some((PermissionVerdict::Routine, id!("tool-reason-rag-forget")))
        } else {
            Some((PermissionVerdict::Allow, id!("tool-reason-rag")))
        }
    }

    fn run(self: Box<Self>, run: ToolRun) -> ToolFuture {
        Box::pin(async move { ToolOutput::unless_cancelled(&run.cancel, self.execute(&run)).await })
    }
}

impl RagCall {
    async fn execute(&self, run: &ToolRun) -> Result<String> {
        let knowledge = &run.context.knowledge;
        let collection =
            if self.action == RagAction::Sessions { SearchCollection::Sessions } else { SearchCollection::Documents };
        let query = || SearchQuery::new(&self.query, collection, self.max_results);
        let target = || self.target.as_ref().context("give the path of a file or a folder");
        let events = run.events.for_session();
        let text = match self.action {
            RagAction::Ingest => {
                let roots = vec![target()?.path().to_owned()];
                let report = knowledge.ingest(roots, collection, run.gate.clone(), run.cancel.clone(), |_| {}).await?;
                report.summary_with_skipped(MAX_SKIPPED_LISTED).to_string()
            }
            RagAction::Forget => {
                format!("Files forgotten: {}.", knowledge.remove_documents(target()?, collection).await?)
            }
            RagAction::Sessions => {
                knowledge.index_sessions(run.context.subagents.session_id.clone()).await?;
                format_passages(knowledge.search(query()).await?)
            }
            RagAction::Search => {
                // An isolated agent's rules are about its copy, so they cannot say which real files may be read.
                let refreshes = run.context.paths.original_workspace.is_none();
                let results =
                    knowledge.search(SearchQuery { gate: Some(run.gate.clone()), refreshes, ..query() }).await?;
                knowledge.catch_up_in_background(&results, run.gate.clone(), &events).await;
                if results.hits.is_empty() {
                    let status = knowledge.status(run.gate.clone()).await?;
                    let summary = format!("Nothing matches. The knowledge base has {}.", status.summary());
                    with_remark(summary, status.behind_summary())
                } else {
                    format_passages(results)
                }
            }
            RagAction::Status => {
                let status = knowledge.status(run.gate.clone()).await?;
                let roots = Message::list(status.roots.iter().map(|root| root.label()));
                with_remark(format!("{}\nFrom: {roots}", status.summary()), status.behind_summary())
            }
        };
        knowledge.embed_pending_in_background(collection, &events).await;
        events.send(Event::ListsChanged).await;
        Ok(text)
    }
}

fn with_remark(text: String, remark: Option<Message>) -> String {
    match remark {
        Some(remark) => format!("{text}\n{remark}"),
        None => text,
    }
}

fn format_passages(results: SearchResults) -> String {
    let mut parts: Vec<_> =
        results.hits.iter().map(|hit| format!("[{}]\n{}", hit.citation(), hit.chunk.text)).collect();
    if parts.is_empty() {
        parts.push("Nothing matches.".to_owned());
    }
    if let Some(warning) = &results.warning {
        parts.push(warning.to_string());
    }
    parts.join("\n\n")
}
