//! `todo`: shows the user the model's plan. The list is stored in the session's log as part of the result.

use anyhow::{Result, ensure};
use futures_util::future;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{PreparedCall, Tool, ToolArguments, ToolContext, ToolFuture, ToolKind, ToolOutput, ToolRun};
use crate::protocol::{Todo, TodoStatus, ToolAccess};

const MAX_ITEMS: usize = 100;

/// The `todo` tool.
pub struct TodoTool;

impl Tool for TodoTool {
    fn name(&self) -> &'static str {
        "todo"
    }

    fn description(&self) -> &'static str {
        "Show the user your plan for a multi-step task. Replaces the list."
    }

    fn parameters(&self) -> Value {
        json!({
            "type": "object",
            "properties": {
                "items": {
                    "type": "array",
                    "items": {
                        "type": "object",
                        "properties": {
                            "text": {"type": "string"},
                            "status": {"type": "string", "enum": ["pending", "active", "done"]},
                        },
                        "required": ["text", "status"],
                    },
                },
            },
            "required": ["items"],
        })
    }

    fn access(&self) -> ToolAccess {
        ToolAccess::Read
    }

    fn supports_parallel(&self) -> bool {
        true
    }

    fn kind(&self) -> ToolKind {
        ToolKind::Think
    }

    fn prepare(&self, arguments: ToolArguments, _: &ToolContext) -> Result<Box<dyn PreparedCall>> {
        let call: TodoCall = arguments.parse()?;
        ensure!(call.items.len() <= MAX_ITEMS, "a list has at most {MAX_ITEMS} items");
        Ok(Box::new(call))
    }
}

#[derive(Deserialize)]
struct TodoCall {
    #[serde(alias = "todos")]
    items: Vec<Todo>,
}

impl PreparedCall for TodoCall {
    fn run(self: Box<Self>, _: ToolRun) -> ToolFuture {
        let done = self.items.iter().filter(|item| item.status == TodoStatus::Done).count();
        let mut output = ToolOutput::ok(format!("{done} of {} done.", self.items.len()));
        output.detail.todos = Some(self.items);
        Box::pin(future::ok(output))
    }
}
