//! The request body. The input comes last, so each body extends the one before it.

use serde_json::{Value, json};

use crate::protocol::{Message, Request, Said, ToolCall};
use crate::provider::history::{Ids, with_pictures};
use crate::provider::wire::Target;

const LONGEST_ID: usize = 64;

pub fn body(request: &Request, target: Target) -> Vec<u8> {
    let (mut input, mut ids) = (Vec::new(), Ids::new(LONGEST_ID));
    for message in &request.messages {
        match message {
            Message::User(text, images) => {
                let (text, pictures) = with_pictures(text, images, target.model);
                let pictures =
                    pictures.iter().map(|it| json!({"type": "input_image", "image_url": it.url(), "detail": "auto"}));
                let content: Vec<_> = pictures.chain([json!({"type": "input_text", "text": text})]).collect();
                input.push(json!({"role": "user", "content": content}));
            }
            Message::ToolResult { call, output, .. } => {
                input.push(json!({"type": "function_call_output", "call_id": ids.of_result(call), "output": output}));
            }
            Message::Assistant(said) => input.extend(assistant(said, &mut ids)),
        }
    }
    let mut body = target.head(request, target.model.max_output.map(|tokens| ("max_output_tokens", tokens)));
    body.insert("store".to_owned(), false.into());
    body.insert("instructions".to_owned(), request.system.clone().into());
    if !request.tools.is_empty() {
        // Left to itself the API is strict, and makes the model fill in every optional argument.
        let tools = request.tools.iter().map(|it| {
            json!({"type": "function", "name": it.name, "description": it.description, "parameters": it.parameters, "strict": false})
        });
        body.insert("tools".to_owned(), tools.collect());
    }
    body.insert("input".to_owned(), input.into());
    serde_json::to_vec(&body).expect("JSON values always serialise")
}

/// Items go back whole and in order. In `native` a call lacks what the log has elsewhere.
fn assistant<'a>(said: &Said<'a>, ids: &mut Ids<'a>) -> Vec<Value> {
    let mut filled = |mut item: Value, call: &'a ToolCall| {
        item["call_id"] = ids.of_call(&call.id, false).into();
        (item["name"], item["arguments"]) = (call.name.clone().into(), call.arguments.to_string().into());
        item
    };
    let (mut items, mut calls) = (Vec::new(), said.calls.iter());
    for item in said.native {
        match item["type"].as_str() {
            Some("function_call") => items.extend(calls.next().map(|call| filled(item.clone(), call))),
            _ => items.push(item.clone()),
        }
    }
    if !said.text.trim().is_empty() && !items.iter().any(|item| item["type"] == "message") {
        let content = [json!({"type": "output_text", "text": said.text, "annotations": []})];
        let before_calls = items.iter().position(|item| item["type"] == "function_call").unwrap_or(items.len());
        items.insert(
            before_calls,
            json!({"type": "message", "role": "assistant", "status": "completed", "content": content}),
        );
    }
    items.extend(calls.map(|call| filled(json!({"type": "function_call"}), call)));
    items
}
