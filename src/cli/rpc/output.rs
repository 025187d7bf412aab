//! Writes the lines of `rpc` output: a response and a reply for each command, and the events.

use std::io;
use std::mem::discriminant;

use serde::Serialize;
use serde_json::{Value, json};

use crate::cli::arguments::OutputFormat;
use crate::cli::headless_output::HeadlessOutput;
use crate::cli::output::eprint_warning;
use crate::cli::{inbox, json_lines, sessions};
use crate::config::Settings;
use crate::protocol::{ApprovalRequest, CallPreview, Event, QueryResult, Response};

/// Release 0.1 had these commands and no `reply` line. They get one only if they have an `id`.
const COMMANDS_WITHOUT_REPLY: [&str; 22] = [
    "abort",
    "answer",
    "attach",
    "cancel",
    "compact",
    "fill_form",
    "fork",
    "get_sessions",
    "get_tree",
    "interrupt",
    "new_session",
    "open_session",
    "prompt",
    "resume",
    "rewind",
    "send",
    "set_goal",
    "set_mode",
    "set_model",
    "side_question",
    "stop_agent",
    "tell_agent",
];

/// The `id` and the `type` of a command's line as the program wrote them, which the lines about it repeat.
pub struct RequestOrigin {
    id: Value,
    command: Value,
}

impl RequestOrigin {
    pub fn of(line: &Value) -> Self {
        Self { id: line["id"].clone(), command: line["type"].clone() }
    }

    fn wants_reply(&self) -> bool {
        !self.id.is_null() || !COMMANDS_WITHOUT_REPLY.iter().any(|command| self.command == *command)
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "reply")]
struct ReplyLine<'a> {
    id: &'a Value,
    command: &'a Value,
    #[serde(flatten)]
    response: &'a Response,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "event")]
struct EventLine<'a> {
    #[serde(flatten)]
    event: &'a Event,
}

/// Writes events: those of `stream-json`, a few more, and after `subscribe` all of them.
pub struct RpcOutput {
    stream: HeadlessOutput,
    is_subscribed: bool,
    /// The latest event of each kind that describes a state, for a program that subscribes later.
    state: Vec<Event>,
}

impl RpcOutput {
    pub fn new(settings: &Settings) -> Self {
        Self {
            stream: HeadlessOutput::new(OutputFormat::StreamJson, settings),
            is_subscribed: false,
            state: Vec::new(),
        }
    }

    /// Writes the current state, and from now on every event.
    pub fn subscribe(&mut self) -> io::Result<()> {
        self.is_subscribed = true;
        self.state.iter().try_for_each(write_event_line)
    }

    pub fn write_event(&mut self, event: Event) -> io::Result<()> {
        if self.is_subscribed {
            write_event_line(&event)?;
        }
        self.stream.handle_event(&event)?;
        if let Event::TurnEnded(end) = &event {
            self.stream.finish(end)?;
        } else if let Some(line) = named_event_json(&event) {
            json_lines::write(&line)?;
        }
        if describes_state(&event) {
            self.state.retain(|earlier| discriminant(earlier) != discriminant(&event));
            self.state.push(event);
        }
        Ok(())
    }
}

/// Says whether a line was understood.
pub fn write_response(origin: &RequestOrigin, error: Option<String>) -> io::Result<()> {
    json_lines::write(&json!({
        "type": "response",
        "id": origin.id,
        "command": origin.command,
        "success": error.is_none(),
        "error": error,
    }))
}

/// Says how a command went. The `reply` line comes last, so a program that waits for it has seen the other.
pub fn write_reply(origin: &RequestOrigin, response: &Response) -> io::Result<()> {
    if let Response::Failed(message) = response {
        eprint_warning(message);
    }
    if let Some(line) = named_response_json(origin, response) {
        json_lines::write(&line)?;
    }
    if !origin.wants_reply() {
        return Ok(());
    }
    let reply_json =
        |response: &Response| serde_json::to_value(ReplyLine { id: &origin.id, command: &origin.command, response });
    // A result may hold what JSON cannot, such as a path that is not UTF-8. The command still gets its one reply.
    let line = reply_json(response).or_else(|error| reply_json(&Response::Failed(error.to_string().into())))?;
    json_lines::write(&line)
}

fn write_event_line(event: &Event) -> io::Result<()> {
    json_lines::write(&match serde_json::to_value(EventLine { event }) {
        Ok(line) => line,
        Err(error) => json!({"type": "warning", "message": format!("an event was left out: {error}")}),
    })
}

/// The event itself, whether it is the main agent's, a subagent's or a running branch's.
pub fn without_agent(event: &Event) -> &Event {
    if let Event::Agent(_, inner) | Event::RaceBranch(_, inner) = event { without_agent(inner) } else { event }
}

/// Whether the event replaces the last one of its kind.
fn describes_state(event: &Event) -> bool {
    matches!(
        event,
        Event::Attached(_)
            | Event::Branch(_)
            | Event::Busy(_)
            | Event::CommandRunning(_)
            | Event::Completions(_)
            | Event::InboxUnread(_)
            | Event::Indexing(_)
            | Event::Jobs(_)
            | Event::Meter(_)
            | Event::Mode(_)
            | Event::Pending(_)
            | Event::Profile(_)
            | Event::Races(_)
            | Event::Sandboxed(_)
            | Event::SideTasks(_)
            | Event::Waiting(_)
    )
}

/// The line of an event that has a `type` of its own in `rpc`, and none in `stream-json`.
fn named_event_json(event: &Event) -> Option<Value> {
    if let Event::ApprovalAsked(approval) = without_agent(event) {
        return Some(approval_json(approval));
    }
    Some(match event {
        Event::TurnStarted => json!({"type": "turn_started"}),
        Event::Form(form) => json!({
            "type": "form",
            "form": form.id,
            "server": form.server,
            "message": form.message,
            "schema": form.schema,
            "call": form.call,
            "questions": form.questions,
        }),
        Event::JobEnded(job) => {
            json!({"type": "job_ended", "job": job.number, "command": job.command, "status": job.exit_status})
        }
        Event::JobResult(item) => json!({"type": "job_result", "item": inbox::item_json(item)}),
        Event::Mode(mode) => json!({"type": "mode", "mode": mode}),
        Event::Returned(text) | Event::Recalled(text) => json!({"type": "returned", "text": text}),
        Event::Notice(message) => json!({"type": "notice", "message": message}),
        _ => return None,
    })
}

/// The line that reports a command's outcome to a program that does not read `reply` lines.
fn named_response_json(origin: &RequestOrigin, response: &Response) -> Option<Value> {
    Some(match response {
        Response::Done(Some(message)) => json!({"type": "notice", "message": message}),
        Response::Failed(message) => json!({"type": "refused", "message": message}),
        Response::SessionInUse(id) => {
            json!({"type": "refused", "message": format!("session {id} is open in another instance")})
        }
        Response::SideAnswer { question, answer } => json!({"type": "aside", "question": question, "answer": answer}),
        Response::Data(QueryResult::Tree(outline)) if origin.command == "get_tree" => {
            json!({"type": "tree", "tree": sessions::tree_json(outline)})
        }
        Response::Data(QueryResult::Sessions(summaries)) if origin.command == "get_sessions" => {
            json!({"type": "sessions", "sessions": sessions::sessions_json(summaries)})
        }
        Response::Done(None)
        | Response::Data(_)
        | Response::Bisected(_)
        | Response::SetupChecked(_)
        | Response::CacheLoss(_) => return None,
    })
}

fn approval_json(approval: &ApprovalRequest) -> Value {
    let preview = match &approval.preview {
        CallPreview::None => None,
        CallPreview::Code { source, .. } => Some(source.as_str()),
        CallPreview::Diff(diff) => Some(&*diff.patch),
    };
    json!({
        "type": "approval",
        "approval": approval.id,
        "call": approval.call,
        "asker": approval.asker,
        "branch": approval.branch,
        "tool": approval.tool,
        "path": approval.path,
        "reason": approval.reason,
        "preview": preview,
        "rules": approval.rules,
    })
}
