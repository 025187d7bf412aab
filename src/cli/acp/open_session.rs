//! One session that the editor has open: its worker, and the requests that still await a response.

use std::io;
use std::thread::JoinHandle;

use serde_json::{Value, json};

use super::json_rpc::{INTERNAL_ERROR, JsonRpcError, respond, send_update};
use super::updates::{self, AcpEventTranslator};
use crate::cli::output::eprint_warning;
use crate::config::Paths;
use crate::i18n::Message;
use crate::protocol::{CommandSender, EventReceiver, LimitKind, RequestId, TurnEnd};

pub struct AcpSession {
    pub commands: CommandSender,
    pub events: EventReceiver,
    pub worker: JoinHandle<()>,
    pub paths: Paths,
    pub translator: AcpEventTranslator,
    /// The id and the result of the request that opened the session. The response follows the replayed history.
    pub pending_open_response: Option<(Value, Value)>,
    /// They wait for that response, before which the editor does not know a new session's id.
    pub unsent_warnings: Vec<Message>,
    pub prompt: Option<RunningPrompt>,
}

/// A `session/prompt` request, which is answered when its turn ends.
pub struct RunningPrompt {
    pub request_id: Value,
    /// The request that passed the prompt to the worker.
    pub send_request: RequestId,
}

impl AcpSession {
    pub fn send_warnings(&mut self, session_id: &str) -> io::Result<()> {
        if self.pending_open_response.is_none() {
            for warning in self.unsent_warnings.drain(..) {
                send_update(session_id, &updates::warning_message(&warning))?;
                eprint_warning(warning);
            }
        }
        Ok(())
    }

    pub fn finish_prompt(&mut self, end: TurnEnd) -> io::Result<()> {
        match self.prompt.take() {
            Some(prompt) => respond(&prompt.request_id, prompt_result(end)),
            None => Ok(()),
        }
    }

    /// Tells the worker to stop, and returns its thread to wait for.
    pub fn stop(self) -> JoinHandle<()> {
        drop(self.commands);
        // With the receiver gone, the worker never waits for its last events to be read.
        drop(self.events);
        self.worker
    }
}

fn prompt_result(end: TurnEnd) -> Result<Value, JsonRpcError> {
    let stop_reason = match end {
        TurnEnd::Done => "end_turn",
        TurnEnd::Interrupted => "cancelled",
        TurnEnd::Braked { brake, .. } => match brake {
            LimitKind::Tokens | LimitKind::OutputLength => "max_tokens",
            LimitKind::Steps | LimitKind::Loop | LimitKind::Cost | LimitKind::Goal | LimitKind::Hook => {
                "max_turn_requests"
            }
        },
        TurnEnd::Failed { message } => return Err(JsonRpcError { code: INTERNAL_ERROR, message: message.to_string() }),
    };
    Ok(json!({"stopReason": stop_reason}))
}
