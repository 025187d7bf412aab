//! Joins streamed fragments into tool calls. Servers leave out, repeat or blank any of their fields.

use std::sync::LazyLock;

use pulldown_cmark::{Event, Parser, Tag};
use regex::Regex;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::config::presets;
use crate::protocol::ToolCall;
use crate::provider::StreamEvent;

const MAX_CALLS: usize = 500;
const MAX_NAME_CHARS: usize = 64;
const CUT_OFF_MESSAGE: &str = "Not run: the call was cut off, probably by the output limit. Send less in one call; write a large file in smaller parts.";

/// One entry of `tool_calls` in a Chat Completions delta.
#[derive(Deserialize)]
pub struct ToolCallFragment {
    index: Option<i64>,
    id: Option<String>,
    function: Option<FunctionFragment>,
    extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
struct FunctionFragment {
    name: Option<String>,
    /// A piece of JSON text or, from some local servers, the whole object.
    arguments: Option<Value>,
}

#[derive(Default)]
struct PartialToolCall {
    index: Option<i64>,
    id: Option<String>,
    name: Option<String>,
    arguments: String,
    extra: Option<Value>,
}

/// Collects the tool calls of one reply.
#[derive(Default)]
pub struct ToolCallAssembler {
    /// It holds at most one more than [`MAX_CALLS`], which is enough to tell that the limit was passed.
    calls: Vec<PartialToolCall>,
}

impl ToolCallAssembler {
    /// Adds a fragment to the call that it continues, or starts a call with it. Returns an event if that is progress.
    pub fn add(&mut self, fragment: ToolCallFragment) -> Option<StreamEvent> {
        let function = fragment.function.unwrap_or_default();
        let id = fragment.id.filter(|id| !id.is_empty());
        let name = function.name.filter(|name| !name.is_empty());
        let text = match function.arguments {
            Some(Value::String(text)) => text,
            Some(object) => object.to_string(),
            None => String::new(),
        };
        let continued = self.continued_call(fragment.index, id.as_deref(), name.as_deref(), &text);
        let call = match continued {
            Some(position) => &mut self.calls[position],
            None if self.calls.len() > MAX_CALLS => return None,
            None => {
                self.calls.push(PartialToolCall { index: fragment.index, ..Default::default() });
                self.calls.last_mut()?
            }
        };
        call.id = call.id.take().or(id);
        call.name = call.name.take().or(name);
        call.extra = call.extra.take().or(fragment.extra_content);
        call.arguments.push_str(&text);
        if continued.is_some() && text.is_empty() {
            return None;
        }
        Some(call.delta_event(text))
    }

    /// Starts a call, for an API that says explicitly where each one begins.
    pub fn start_call(&mut self, index: i64, id: &Value, name: &Value, arguments: &str) -> StreamEvent {
        let non_empty = |field: &Value| field.as_str().filter(|text| !text.is_empty()).map(str::to_owned);
        let call = PartialToolCall {
            index: Some(index),
            id: non_empty(id),
            name: non_empty(name),
            arguments: arguments.to_owned(),
            extra: None,
        };
        let event = call.delta_event(arguments.to_owned());
        if self.calls.len() <= MAX_CALLS {
            self.calls.push(call);
        }
        event
    }

    pub fn append_arguments(&mut self, index: i64, text: &str) -> Option<StreamEvent> {
        let call = self.call_at(index)?;
        call.arguments.push_str(text);
        Some(call.delta_event(text.to_owned()))
    }

    /// Replaces a call's streamed arguments with the complete ones that the server sends at the end, unless
    /// those are empty. Returns an event for any part that the server had held back.
    pub fn set_arguments(&mut self, index: i64, arguments: &str) -> Option<StreamEvent> {
        let call = self.call_at(index).filter(|_| !arguments.is_empty())?;
        let streamed = std::mem::replace(&mut call.arguments, arguments.to_owned());
        let held_back = arguments.strip_prefix(&streamed).filter(|rest| !rest.is_empty())?;
        Some(call.delta_event(held_back.to_owned()))
    }

    /// Returns calls that are safe to keep in the history: each has a unique id, a legal name and valid JSON.
    /// A call that must not be run has a `defect`, which the model gets as its result.
    pub fn finish(self, hit_output_limit: bool) -> Vec<ToolCall> {
        let has_too_many = self.calls.len() > MAX_CALLS;
        let mut calls: Vec<ToolCall> = Vec::new();
        for partial in self.calls {
            if partial.name.is_none() && partial.arguments.is_empty() {
                continue;
            }
            let unique_id = partial.id.filter(|id| calls.iter().all(|earlier| earlier.id.0 != *id));
            let id = unique_id.unwrap_or_else(generate_id);
            let name = legal_name(partial.name.as_deref().unwrap_or("unnamed"));
            let (arguments, defect) = if has_too_many {
                ("{}", Some(format!("Not run: a reply may have at most {MAX_CALLS} calls.")))
            } else {
                validate_arguments(&partial.arguments, hit_output_limit)
            };
            calls.push(ToolCall { defect, extra: partial.extra.map(Box::new), ..ToolCall::new(&id, &name, arguments) });
        }
        calls
    }

    fn call_at(&mut self, index: i64) -> Option<&mut PartialToolCall> {
        self.calls.iter_mut().rfind(|call| call.index == Some(index))
    }

    /// The position of the call that a fragment continues, or `None` if it starts a new one.
    fn continued_call(&self, index: Option<i64>, id: Option<&str>, name: Option<&str>, text: &str) -> Option<usize> {
        let index_matches = |call: &PartialToolCall| index.is_none() || call.index.is_none() || call.index == index;
        let by_id =
            id.and_then(|id| self.calls.iter().rposition(|call| index_matches(call) && call.id.as_deref() == Some(id)));
        let position = by_id.or_else(|| self.calls.iter().rposition(index_matches))?;
        let call = &self.calls[position];
        // Only a fragment with a name can start another call, and only once this call has a name.
        if name.is_none() || call.name.is_none() {
            return Some(position);
        }
        let has_other_id = by_id.is_none() && id.is_some() && call.id.is_some();
        let starts_another = has_other_id
            || name != call.name.as_deref()
            || (text.trim_start().starts_with('{') && call.has_complete_arguments());
        if starts_another { None } else { Some(position) }
    }
}

impl PartialToolCall {
    fn delta_event(&self, text: String) -> StreamEvent {
        StreamEvent::ToolCallDelta { tool: self.name.clone().unwrap_or_default(), text }
    }

    fn has_complete_arguments(&self) -> bool {
        self.arguments.trim_end().ends_with('}') && parse_object(&self.arguments).is_ok()
    }
}

/// Whether a call's arguments ended before they were whole.
pub fn is_cut_off(call: &ToolCall) -> bool {
    call.defect.as_deref() == Some(CUT_OFF_MESSAGE)
}

/// Whether a reply's text holds a model's raw markup for a tool call, other than quoted as code.
pub fn has_tool_call_markup(text: &str) -> bool {
    static MARKUP: LazyLock<Regex> = LazyLock::new(|| presets::any_of(&presets::error_patterns().call_markup));
    // All markup has a bracket, so most answers never need the pattern to be compiled.
    if !text.contains(['<', '[']) || !MARKUP.is_match(text) {
        return false;
    }
    let mut prose = String::new();
    let mut prose_start = 0;
    for (event, range) in Parser::new(text).into_offset_iter() {
        if matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_))) {
            prose += text.get(prose_start..range.start).unwrap_or_default();
            // The mark keeps what stands on either side of the code from being read as one.
            prose.push('`');
            prose_start = range.end;
        }
    }
    prose += text.get(prose_start..).unwrap_or_default();
    MARKUP.is_match(&prose)
}

fn legal_name(name: &str) -> String {
    name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).take(MAX_NAME_CHARS).collect()
}

/// Returns the arguments to keep in the history, and the reason if the call must not be run.
fn validate_arguments(arguments: &str, hit_output_limit: bool) -> (&str, Option<String>) {
    let arguments = if arguments.trim().is_empty() { "{}" } else { arguments };
    match parse_object(arguments) {
        // Even a call that looks complete may be the start of a longer plan, or of a runaway repetition.
        Ok(_) if hit_output_limit => (arguments, Some(CUT_OFF_MESSAGE.to_owned())),
        Ok(_) => (arguments, None),
        Err(error) if hit_output_limit || error.is_eof() => ("{}", Some(CUT_OFF_MESSAGE.to_owned())),
        Err(error) => {
            ("{}", Some(format!("Not run: the arguments are not a JSON object ({error}). Send the call again.")))
        }
    }
}

fn parse_object(text: &str) -> serde_json::Result<Map<String, Value>> {
    serde_json::from_str(text)
}

fn generate_id() -> String {
    format!("call_{:016x}", fastrand::u64(..))
}
