//! Writes JSON-RPC responses and notifications to the editor.

use std::io;

use serde::Serialize;
use serde_json::{Value, json};

use super::updates::SessionUpdate;
use crate::cli::json_lines;

pub const PARSE_ERROR: i32 = -32700;
pub const METHOD_NOT_FOUND: i32 = -32601;
pub const INTERNAL_ERROR: i32 = -32603;

/// The `error` of a JSON-RPC response.
#[derive(Serialize)]
pub struct JsonRpcError {
    pub code: i32,
    pub message: String,
}

pub fn respond(request_id: &Value, outcome: Result<Value, JsonRpcError>) -> io::Result<()> {
    json_lines::write(&match outcome {
        Ok(result) => json!({"jsonrpc": "2.0", "id": request_id, "result": result}),
        Err(error) => json!({"jsonrpc": "2.0", "id": request_id, "error": error}),
    })
}

pub fn send_update(session_id: &str, update: &SessionUpdate) -> io::Result<()> {
    let params = json!({"sessionId": session_id, "update": update});
    json_lines::write(&json!({"jsonrpc": "2.0", "method": "session/update", "params": params}))
}
