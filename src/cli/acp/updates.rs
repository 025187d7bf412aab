//! Translates our events into the protocol's session updates. It does no I/O.

use std::path::Path;

use serde::Serialize;
use serde_json::{Value, json};

use super::diffs;
use crate::cli::output::{localized, money_json};
use crate::i18n::{Message, msg, tr};
use crate::protocol::{
    CallId, Command, Completion, EntryBody, Event, ModelProfile, PermissionMode, Todo, TodoStatus, ToolCall,
    ToolResult, ToolStatus, TurnEnd, UsageMeter,
};
use crate::text::format::code_block;
use crate::text::{one_line, width};
use crate::tools;

const TITLE_COLUMNS: usize = 120;
const APPROVE_COMMAND: &str = "approve";

/// The `update` of a `session/update` notification.
#[derive(Serialize)]
#[serde(tag = "sessionUpdate", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum SessionUpdate {
    UserMessageChunk {
        content: ContentBlock,
    },
    AgentMessageChunk {
        content: ContentBlock,
    },
    AgentThoughtChunk {
        content: ContentBlock,
    },
    ToolCall {
        tool_call_id: String,
        title: String,
        kind: &'static str,
        status: ToolCallStatus,
        locations: Vec<ToolCallLocation>,
        raw_input: Value,
    },
    ToolCallUpdate {
        tool_call_id: String,
        status: ToolCallStatus,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        content: Vec<ToolCallContent>,
    },
    Plan {
        entries: Vec<PlanEntry>,
    },
    CurrentModeUpdate {
        current_mode_id: PermissionMode,
    },
    AvailableCommandsUpdate {
        available_commands: Vec<Value>,
    },
    UsageUpdate {
        used: u64,
        size: u64,
        cost: Option<Value>,
    },
}

/// A piece of a message. We only send text.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ContentBlock {
    Text { text: String },
}

/// What the editor shows under a tool call.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum ToolCallContent {
    Content { content: ContentBlock },
    Diff { path: String, old_text: Option<String>, new_text: String },
}

/// How far a tool call has come.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolCallStatus {
    Pending,
    InProgress,
    Completed,
    Failed,
}

/// A file that a tool call works on, which the editor can open.
#[derive(Serialize)]
pub struct ToolCallLocation {
    path: String,
}

/// One item of the todo list.
#[derive(Serialize)]
pub struct PlanEntry {
    content: String,
    priority: &'static str,
    status: &'static str,
}

/// Turns one session's events into updates.
pub struct AcpEventTranslator {
    profile: ModelProfile,
    /// The context's size when it was last reported.
    reported_context_tokens: u64,
    /// Whether a command of the user's has taken the name of ours.
    is_approve_taken: bool,
}

impl AcpEventTranslator {
    pub fn new(profile: ModelProfile) -> Self {
        Self { profile, reported_context_tokens: 0, is_approve_taken: false }
    }

    /// What a prompt asks for. The protocol has no way to approve a plan, so that is offered as a slash command.
    pub fn command_for(&self, prompt: String) -> Result<Command, Message> {
        let (word, argument) = prompt.split_once(char::is_whitespace).unwrap_or((&prompt, ""));
        if word.strip_prefix('/') == Some(APPROVE_COMMAND) && !self.is_approve_taken {
            return Command::approve_plan(argument);
        }
        Ok(Command::Send { text: prompt })
    }

    pub fn translate(&mut self, event: &Event) -> Vec<SessionUpdate> {
        match event {
            Event::Opened(opened) => opened.entries.iter().flat_map(|entry| self.replay_entry(entry.body())).collect(),
            Event::TurnStarted if self.profile.demo => vec![agent_message(format!("*{}*\n\n", tr!("cli-acp-demo")))],
            Event::Text(text) => vec![agent_message(text)],
            Event::Reasoning(text) => vec![SessionUpdate::AgentThoughtChunk { content: text_block(text) }],
            Event::ReplyDiscarded => vec![agent_message(format!("\n\n*{}*\n\n", tr!("cli-acp-retrying")))],
            Event::TurnEnded(TurnEnd::Braked { message, .. }) => {
                vec![agent_message(format!("\n\n*{}*", message.localized()))]
            }
            Event::Mode(mode) => vec![SessionUpdate::CurrentModeUpdate { current_mode_id: *mode }],
            Event::Completions(completions) => {
                let mut available_commands: Vec<_> = completions.commands.iter().map(available_command).collect();
                self.is_approve_taken = completions.commands.iter().any(|command| command.name == APPROVE_COMMAND);
                if !self.is_approve_taken {
                    available_commands.push(available_command(&Completion {
                        name: APPROVE_COMMAND.to_owned(),
                        argument: "[clean]".to_owned(),
                        help: msg!("command-help-approve"),
                        former_names: Vec::new(),
                    }));
                }
                vec![SessionUpdate::AvailableCommandsUpdate { available_commands }]
            }
            Event::Profile(profile) => {
                self.profile = (**profile).clone();
                Vec::new()
            }
            Event::Meter(meter) => self.translate_meter(meter),
            Event::Agent(number, event) => self.translate_tool_event(event, Some(*number)),
            event => self.translate_tool_event(event, None),
        }
    }

    /// Usage is reported when the context's size has changed, and never when it is only an estimate.
    fn translate_meter(&mut self, meter: &UsageMeter) -> Vec<SessionUpdate> {
        let used = meter.context.total();
        if meter.session.estimated || used == self.reported_context_tokens {
            return Vec::new();
        }
        self.reported_context_tokens = used;
        let cost = meter.session.cost.first().and_then(|first| meter.session.cost_in(first.currency));
        vec![SessionUpdate::UsageUpdate {
            used,
            size: self.profile.context_window,
            cost: cost.as_ref().map(money_json),
        }]
    }

    fn translate_tool_event(&self, event: &Event, agent: Option<u32>) -> Vec<SessionUpdate> {
        let in_progress = |call: &CallId, content| SessionUpdate::ToolCallUpdate {
            tool_call_id: call_id(agent, call),
            status: ToolCallStatus::InProgress,
            content,
        };
        match event {
            Event::Entry(entry) => self.tool_updates(entry.body(), agent),
            Event::ToolStarted(call) => vec![in_progress(call, Vec::new())],
            Event::ToolOutput(call, latest) => vec![in_progress(call, tool_call_content(code_block("", latest)))],
            _ => Vec::new(),
        }
    }

    /// An entry of a loaded session. Unlike a live entry's, its text has not been streamed to the editor.
    fn replay_entry(&self, body: &EntryBody) -> Vec<SessionUpdate> {
        let mut updates = match body {
            EntryBody::User(message) => vec![SessionUpdate::UserMessageChunk { content: text_block(&*message.text) }],
            EntryBody::Assistant(reply) if !reply.text.is_empty() => vec![agent_message(&reply.text)],
            _ => Vec::new(),
        };
        updates.extend(self.tool_updates(body, None));
        updates
    }

    /// The updates for the tool calls or the tool result in an entry.
    fn tool_updates(&self, body: &EntryBody, agent: Option<u32>) -> Vec<SessionUpdate> {
        match body {
            EntryBody::Assistant(reply) => reply.calls.iter().map(|call| self.new_tool_call(call, agent)).collect(),
            EntryBody::ToolResult(result) => {
                let mut updates = vec![tool_result_update(result, agent, &self.profile.workspace)];
                // The editor shows one plan, which is the main agent's.
                if agent.is_none()
                    && let Some(todos) = &result.detail.todos
                {
                    updates.push(SessionUpdate::Plan { entries: todos.iter().map(plan_entry).collect() });
                }
                updates
            }
            _ => Vec::new(),
        }
    }

    fn new_tool_call(&self, call: &ToolCall, agent: Option<u32>) -> SessionUpdate {
        let raw_input: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
        let mut title = format!("{} {}", call.name, width::truncate(&one_line(&call.subject()), TITLE_COLUMNS));
        if let Some(number) = agent {
            title = tr!("cli-from-subagent", number = number, text = title);
        }
        let mut locations = Vec::new();
        for path in call.paths() {
            locations.push(ToolCallLocation { path: self.profile.workspace.join(path).to_string_lossy().into_owned() });
        }
        SessionUpdate::ToolCall {
            tool_call_id: call_id(agent, &call.id),
            title: title.trim().to_owned(),
            kind: tools::kind_of(&call.name).name(),
            status: ToolCallStatus::Pending,
            locations,
            raw_input,
        }
    }
}

/// A subagent's number is part of the id, because two agents' calls may have the same id.
pub fn call_id(agent: Option<u32>, call: &CallId) -> String {
    match agent {
        Some(number) => format!("{number}:{}", call.0),
        None => call.0.clone(),
    }
}

pub fn tool_call_content(text: String) -> Vec<ToolCallContent> {
    vec![ToolCallContent::Content { content: text_block(text) }]
}

fn text_block(text: impl Into<String>) -> ContentBlock {
    ContentBlock::Text { text: text.into() }
}

fn agent_message(text: impl Into<String>) -> SessionUpdate {
    SessionUpdate::AgentMessageChunk { content: text_block(text) }
}

/// The protocol has no update for a warning, so it is a paragraph of the reply. An editor reads that as Markdown.
pub fn warning_message(warning: &Message) -> SessionUpdate {
    let mut text = String::new();
    for character in one_line(&tr!("cli-warning", warning = warning)).chars() {
        if "\\*[<".contains(character) {
            text.push('\\');
        }
        text.push(character);
    }
    agent_message(format!("\n\n> {text}\n\n"))
}

fn available_command(command: &Completion) -> Value {
    json!({"name": command.name, "description": localized(&command.help), "input": {"hint": command.argument}})
}

fn tool_result_update(result: &ToolResult, agent: Option<u32>, workspace: &Path) -> SessionUpdate {
    let path = result.detail.seen.as_ref().map(|file| &*file.path);
    let mut content = result.detail.diff.as_ref().map(|diff| diffs::content(diff, path, workspace)).unwrap_or_default();
    if content.is_empty() {
        content = tool_call_content(code_block("", &result.output));
    }
    SessionUpdate::ToolCallUpdate {
        tool_call_id: call_id(agent, &result.call),
        status: if result.status == ToolStatus::Ok { ToolCallStatus::Completed } else { ToolCallStatus::Failed },
        content,
    }
}

fn plan_entry(todo: &Todo) -> PlanEntry {
    let status = match todo.status {
        TodoStatus::Pending => "pending",
        TodoStatus::Active => "in_progress",
        TodoStatus::Done => "completed",
    };
    PlanEntry { content: todo.text.clone(), priority: "medium", status }
}
