//! `memory`: saves and finds facts for later sessions. It needs no approval, and every call shows in the chat.

use std::time::Duration;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::blocking::{WriteGate, run_cancellable};
use super::{PreparedCall, SubagentToolScope, Tool, ToolArguments, ToolContext, ToolFuture, ToolOutput, ToolRun};
use crate::config::{MemoryMode, Settings};
use crate::i18n::{MessageId, id};
use crate::knowledge::memory::{MemoryKind, MemoryScope, SaveMemoryInput};
use crate::policy::{PermissionRequest, PermissionVerdict};
use crate::protocol::{Event, ToolAccess};
use crate::session::now;

const MAX_RESULTS: usize = 8;
const DEFAULT_VERDICT: (PermissionVerdict, MessageId) = (PermissionVerdict::Allow, id!("tool-reason-memory"));
const SEARCH_TIMEOUT: Duration = Duration::from_secs(30);

/// The `memory` tool.
pub struct MemoryTool;

impl Tool for MemoryTool {
    fn name(&self) -> &'static str {
        "memory"
    }

    fn description(&self) -> &'static str {
        "Save lasting facts, preferences, corrections and whatever follows 记住 or remember, one each; the same name \
         replaces. Not guesses, secrets, temporary things, what code or git tells, or what instructions exclude."
    }

    fn parameters(&self) -> Value {
        json!({
            "type": "object",
            "properties": {
                "action": {"type": "string", "enum": ["save", "forget", "read", "search"]},
                "name": {"type": "string"},
                "description": {"type": "string", "description": "One line"},
                "type": {"type": "string", "enum": ["user", "feedback", "project", "reference"]},
                "personal": {"type": "boolean", "description": "For every folder; default for user"},
                "body": {"type": "string"},
                "query": {"type": "string"},
            },
            "required": ["action"],
        })
    }

    fn access(&self) -> ToolAccess {
        ToolAccess::Read
    }

    fn request_for_action(&self, action: &str) -> Option<PermissionRequest<'static>> {
        let write = PermissionRequest::new(self.name(), ToolAccess::Write);
        matches!(action, "save" | "forget")
            .then_some(PermissionRequest { default_verdict: Some(DEFAULT_VERDICT), ..write })
    }

    fn is_enabled(&self, settings: &Settings) -> bool {
        settings.memory.mode != MemoryMode::Off
    }

    fn uses_stored_data(&self) -> bool {
        true
    }

    fn is_available_to_subagent(&self, _: SubagentToolScope) -> bool {
        false
    }

    fn prepare(&self, arguments: ToolArguments, _: &ToolContext) -> Result<Box<dyn PreparedCall>> {
        Ok(Box::new(arguments.parse::<MemoryCall>()?))
    }
}

#[derive(Deserialize)]
struct MemoryCall {
    action: MemoryAction,
    #[serde(default)]
    name: String,
    description: Option<String>,
    #[serde(rename = "type")]
    kind: Option<MemoryKind>,
    personal: Option<bool>,
    #[serde(default, alias = "content", alias = "text")]
    body: String,
    #[serde(default)]
    query: String,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum MemoryAction {
    #[serde(alias = "update", alias = "add")]
    Save,
    #[serde(alias = "delete")]
    Forget,
    Read,
    Search,
}

impl PreparedCall for MemoryCall {
    fn access(&self) -> Option<ToolAccess> {
        matches!(self.action, MemoryAction::Save | MemoryAction::Forget).then_some(ToolAccess::Write)
    }

    fn rule_subject(&self) -> Option<&str> {
        Some(match self.action {
            MemoryAction::Save => "save",
            MemoryAction::Forget => "forget",
            MemoryAction::Read => "read",
            MemoryAction::Search => "search",
        })
    }

    fn default_verdict(&self) -> Option<(PermissionVerdict, MessageId)> {
        Some(DEFAULT_VERDICT)
    }

    fn wait_label(&self) -> Option<MessageId> {
        Some(id!("agent-activity-memory-lock"))
    }

    fn run(self: Box<Self>, run: ToolRun) -> ToolFuture {
        Box::pin(async move {
            let context = run.context.clone();
            // All but a search may wait for another instance's lock on the memories.
            let output = match self.action {
                MemoryAction::Search => ToolOutput::unless_cancelled(&run.cancel, self.search(&context)).await,
                MemoryAction::Read => run_cancellable(&run.cancel, move |_| self.read(&context)).await,
                MemoryAction::Save => run_cancellable(&run.cancel, move |gate| self.save(&context, gate)).await,
                MemoryAction::Forget => run_cancellable(&run.cancel, move |gate| self.forget(&context, gate)).await,
            };
            run.events.send(Event::ListsChanged).await;
            output
        })
    }
}

impl MemoryCall {
    fn save(self, tool_context: &ToolContext, write_gate: &WriteGate) -> Result<String> {
        let memories = &tool_context.knowledge.memories;
        let session = &tool_context.subagents.session_id;
        let Self { name, description, kind, personal, mut body, .. } = self;
        let scope = personal.map(MemoryScope::personal_if);
        if body.trim().is_empty() {
            body = description.clone().unwrap_or_default();
        }
        let uses_journal = tool_context.settings.memory.mode == MemoryMode::Journal && !memories.is_dreaming();
        // A correction to a memory cannot wait for a dream, or the old fact would go on being recalled.
        // Nor can what is wanted in every folder, since the journal is this folder's.
        if uses_journal && scope != Some(MemoryScope::Personal) && memories.read()?.find_by_name(&name).is_err() {
            if kind == Some(MemoryKind::User) && scope.is_none() && !body.trim().is_empty() {
                // This makes the dream file the entry in the user's profile.
                body.push_str(" (type user)");
            }
            memories.update(|store| {
                write_gate.begin_write()?;
                store.add_journal_entry(&name, &body, session, now())
            })?;
            return Ok("Noted in the journal.".to_owned());
        }
        let confirmation = memories.update(|store| {
            write_gate.begin_write()?;
            store.save(SaveMemoryInput { name, description, kind, scope, body }, session, now())
        })?;
        Ok(confirmation.to_string())
    }

    fn forget(&self, tool_context: &ToolContext, write_gate: &WriteGate) -> Result<String> {
        let confirmation = tool_context.knowledge.memories.update(|store| {
            write_gate.begin_write()?;
            store.forget(&self.name)
        })?;
        Ok(confirmation.to_string())
    }

    fn read(&self, tool_context: &ToolContext) -> Result<String> {
        let memories = &tool_context.knowledge.memories;
        let memory = memories.read()?.find_by_name(&self.name)?;
        if !memories.is_dreaming() {
            memories.mark_recalled(std::slice::from_ref(&memory.key), now())?;
        }
        Ok(memory.format_for_model(now()))
    }

    async fn search(&self, tool_context: &ToolContext) -> Result<String> {
        let (found, _) = tool_context.knowledge.recall_memories(&self.query, SEARCH_TIMEOUT, now()).await?;
        let texts: Vec<_> = found.into_iter().take(MAX_RESULTS).map(|memory| memory.text).collect();
        Ok(if texts.is_empty() { "No memory matches.".to_owned() } else { texts.join("\n\n") })
    }
}
