//! Turns the content of other agents' messages, calls and results into ours, in a form that every API accepts.

use std::path::PathBuf;

use base64::Engine;
use serde_json::{Value, json};

use crate::platform::TextSpool;
use crate::protocol::{CallId, Image, LargeText, ToolCall, ToolDetail, ToolResult, ToolStatus};
use crate::tools::image;

/// The APIs refuse a message or a result without text.
const NO_TEXT: &str = "(empty)";
const ATTACHMENT_LEFT_OUT: &str = "[An attachment is left out.]";
const MAX_TOOL_NAME_BYTES: usize = 64;

/// Keeps the bulk of a conversation out of memory while it is read. The default keeps nothing, for a first look.
#[derive(Default)]
pub struct ContentStore {
    spool: Option<TextSpool>,
    image_folder: Option<PathBuf>,
    /// The number of images and documents that could not be kept.
    pub lost_attachments: usize,
}

/// The text and the images of a message.
#[derive(Default)]
pub struct Content {
    pub texts: Vec<String>,
    pub images: Vec<Image>,
}

impl Content {
    pub fn text(&self) -> String {
        self.texts.join("\n\n")
    }
}

impl ContentStore {
    pub fn new(spool_folder: PathBuf, image_folder: PathBuf) -> Self {
        Self { spool: Some(TextSpool::new(spool_folder)), image_folder: Some(image_folder), lost_attachments: 0 }
    }

    /// `value` is a string or a list of blocks. Blocks that are neither text nor attachments are passed over.
    pub fn content(&mut self, value: &Value) -> Content {
        let mut content = Content::default();
        content.texts.extend(non_blank(value).map(str::to_owned));
        for block in list(value) {
            self.add_block(block, &mut content);
        }
        content
    }

    pub fn add_block(&mut self, block: &Value, content: &mut Content) {
        match string(&block["type"]) {
            "text" | "input_text" | "output_text" => content.texts.extend(non_blank(&block["text"]).map(str::to_owned)),
            // opencode puts the content of such a file in a text part as well.
            "file" if matches!(string(&block["mime"]), "text/plain" | "application/x-directory") => {}
            "image" | "input_image" | "document" | "input_file" | "file" => self.add_attachment(block, content),
            _ => {}
        }
    }

    pub fn add_attachment(&mut self, block: &Value, content: &mut Content) {
        match self.save_image(block) {
            Some(image) => content.images.push(image),
            None => self.leave_out_attachment(content),
        }
    }

    /// Arguments that are not a JSON object, or the text of one, become the field `input` of one.
    pub fn call(&mut self, id: &Value, name: &str, arguments: &Value) -> ToolCall {
        let is_legal = |c: char| c.is_ascii_alphanumeric() || c == '-';
        let name: String = name.chars().take(MAX_TOOL_NAME_BYTES).map(|c| if is_legal(c) { c } else { '_' }).collect();
        let arguments = match arguments {
            Value::Null => "{}".to_owned(),
            Value::Object(_) => arguments.to_string(),
            Value::String(text) if serde_json::from_str(text).is_ok_and(|value: Value| value.is_object()) => {
                text.clone()
            }
            other => json!({"input": other}).to_string(),
        };
        let mut call = ToolCall::new(string(id), if name.is_empty() { "unknown" } else { &name }, arguments);
        self.move_to_spool(&mut call.arguments);
        call
    }

    pub fn result(&mut self, call: &Value, mut content: Content, is_error: bool) -> Box<ToolResult> {
        // One of our results has room for one image.
        while content.images.len() > 1 {
            content.images.pop();
            self.leave_out_attachment(&mut content);
        }
        let mut output = LargeText::from(or_placeholder(content.text()));
        self.move_to_spool(&mut output);
        Box::new(ToolResult {
            call: CallId(string(call).to_owned()),
            status: if is_error { ToolStatus::Error } else { ToolStatus::Ok },
            output,
            duration_ms: 0,
            detail: ToolDetail { image: content.images.pop().map(Box::new), ..Default::default() },
        })
    }

    /// Frees the text that has been read back.
    pub fn release_memory(&self) {
        if let Some(spool) = &self.spool {
            spool.release_memory();
        }
    }

    fn move_to_spool(&mut self, text: &mut LargeText) {
        if let Some(spool) = &mut self.spool {
            LargeText::move_all(vec![text], spool);
        }
    }

    /// Only an image that is in the transcript itself is kept. A path or an address is not followed.
    fn save_image(&self, block: &Value) -> Option<Image> {
        let folder = self.image_folder.as_ref()?;
        let places = [&block["source"]["data"], &block["data"], &block["image_url"], &block["url"], &block["uri"]];
        let data = places.into_iter().find_map(Value::as_str)?;
        let data = data.split_once(";base64,").map_or(data, |(_, data)| data);
        let bytes = base64::engine::general_purpose::STANDARD.decode(data).ok()?;
        image::save(non_blank(&block["filename"]).unwrap_or("image").to_owned(), &bytes, folder).ok()
    }

    fn leave_out_attachment(&mut self, content: &mut Content) {
        self.lost_attachments += 1;
        content.texts.push(ATTACHMENT_LEFT_OUT.to_owned());
    }
}

pub fn or_placeholder(text: String) -> String {
    if text.trim().is_empty() { NO_TEXT.to_owned() } else { text }
}

/// It is empty for a value that is not a string.
pub fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn non_blank(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.trim().is_empty())
}

/// It is empty for a value that is not an array.
pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Unix milliseconds, from such a number or from an RFC 3339 string.
pub fn time(value: &Value) -> Option<i64> {
    value.as_i64().or_else(|| Some(value.as_str()?.parse::<jiff::Timestamp>().ok()?.as_millisecond()))
}
