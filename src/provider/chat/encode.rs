//! Encodes a Chat Completions request. Messages come last, so each body extends the previous one and hits the cache.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Value, json};

use crate::config::presets::RequestFields;
use crate::protocol::{AssistantContent, ModelMessage, ModelRequest, ToolSpec};
use crate::provider::encode::{CallIdMapper, EncodedImage, cache_breakpoints, encode_images};
use crate::provider::remote::RequestTarget;
use crate::provider::think_tags::text_with_reasoning;

const MAX_CALL_ID_LEN: usize = 40;

#[derive(Serialize)]
struct ChatRequestBody<'a> {
    #[serde(flatten)]
    fields: RequestFields,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<ChatTool<'a>>,
    messages: Vec<ChatMessage<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct ChatTool<'a> {
    function: &'a ToolSpec,
}

#[derive(Default, Serialize)]
struct ChatMessage<'a> {
    role: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<Cow<'a, str>>,
    content: Option<ChatContent<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<&'a str>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    reasoning_details: &'a [Value],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<ChatToolCall<'a>>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum ChatContent<'a> {
    Text(Cow<'a, str>),
    Blocks(Vec<Value>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct ChatToolCall<'a> {
    id: Cow<'a, str>,
    function: ChatFunctionCall<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<&'a Value>,
}

#[derive(Serialize)]
struct ChatFunctionCall<'a> {
    name: &'a str,
    arguments: &'a str,
}

pub fn request_body(request: &ModelRequest, target: RequestTarget) -> Vec<u8> {
    let cache_control = target.cache_control();
    let cache_control = cache_control.as_ref();
    let breakpoints = cache_breakpoints(&request.messages);
    let mut ids = CallIdMapper::new(MAX_CALL_ID_LEN);

    let system = encode_content(request.system.as_str().into(), &[], cache_control, true);
    let mut messages = vec![ChatMessage { role: "system", content: Some(system), ..Default::default() }];
    for (index, message) in request.messages.iter().enumerate() {
        let is_breakpoint = breakpoints.contains(&Some(index));
        messages.push(match message {
            ModelMessage::User(text, images) => {
                let (text, images) = encode_images(text, images, target.model);
                let content = encode_content(text, &images, cache_control, is_breakpoint);
                ChatMessage { role: "user", content: Some(content), ..Default::default() }
            }
            ModelMessage::ToolResult { call, output, .. } => ChatMessage {
                role: "tool",
                tool_call_id: Some(ids.for_result(call)),
                content: Some(encode_content((*output).into(), &[], cache_control, is_breakpoint)),
                ..Default::default()
            },
            ModelMessage::Assistant(reply) => encode_assistant(reply, &mut ids, target),
        });
    }

    let limit_field = target.endpoint.preset.output_field.as_deref().unwrap_or("max_tokens");
    let mut fields =
        target.common_fields(request, target.optional_output_limit(request).map(|tokens| (limit_field, tokens)));
    fields.insert("stream_options".to_owned(), json!({"include_usage": true}));
    let tools = request.tools.iter().map(|function| ChatTool { function }).collect();
    serde_json::to_vec(&ChatRequestBody { fields, tools, messages }).expect("strings and JSON values always serialise")
}

/// For a service that uses cache marks all text is sent as a block, so that a message keeps its shape when the mark
/// moves on to a later one.
fn encode_content<'a>(
    text: Cow<'a, str>,
    images: &[EncodedImage],
    cache_control: Option<&Value>,
    is_breakpoint: bool,
) -> ChatContent<'a> {
    if images.is_empty() && cache_control.is_none() {
        return ChatContent::Text(text);
    }
    let mut text_block = json!({"type": "text", "text": text});
    if is_breakpoint && let Some(cache_control) = cache_control {
        text_block["cache_control"] = cache_control.clone();
    }
    let mut blocks = Vec::new();
    for image in images {
        blocks.push(json!({"type": "image_url", "image_url": {"url": image.data_url()}}));
    }
    blocks.push(text_block);
    ChatContent::Blocks(blocks)
}

/// Reasoning and signatures are sent back only to the model that wrote them. A foreign reply is another model's.
fn encode_assistant<'a>(
    reply: &AssistantContent<'a>,
    ids: &mut CallIdMapper<'a>,
    target: RequestTarget<'a>,
) -> ChatMessage<'a> {
    let preset = target.endpoint.preset;
    let mut tool_calls = Vec::new();
    for call in reply.calls {
        let signature = if reply.foreign { None } else { call.extra.as_deref() };
        // A service that demands a signature on a reply's first call accepts a placeholder where there is none.
        let placeholder = if tool_calls.is_empty() { preset.foreign_signature.as_ref() } else { None };
        tool_calls.push(ChatToolCall {
            id: ids.for_call(&call.id, !reply.foreign),
            function: ChatFunctionCall { name: &call.name, arguments: &call.arguments },
            extra_content: signature.or(placeholder),
        });
    }
    let reasoning = if reply.foreign { None } else { reply.reasoning };
    let reasoning_in = |field| reasoning.filter(|reasoning| reasoning.field == field).map(|reasoning| &*reasoning.text);
    let text = text_with_reasoning(reply);
    ChatMessage {
        role: "assistant",
        tool_call_id: None,
        content: if text.is_empty() { None } else { Some(ChatContent::Text(text)) },
        reasoning_content: reasoning_in("reasoning_content").or(preset.reasoning_required.then_some("")),
        // `reasoning_details` holds the same text.
        reasoning: if reply.native.is_empty() { reasoning_in("reasoning") } else { None },
        reasoning_details: reply.native,
        tool_calls,
    }
}
