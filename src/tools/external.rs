//! Calls to the tools of MCP servers and plugins. They take the same path as calls to built-in tools.

use std::sync::Arc;

use anyhow::Result;
use serde_json::{Map, Value};

pub use super::discovery::{TOOL_SEARCH, unwrap_invoke};
use super::{PreparedCall, ToolArguments, ToolContext, ToolFuture, ToolOutput, ToolRun, image};
use crate::config::as_list;
use crate::extension::external::ExternalTool;
use crate::extension::mcp::{ElicitationMode, McpCaller};
use crate::extension::schema;
use crate::i18n::{MessageId, id};
use crate::policy::PermissionVerdict;
use crate::protocol::{CallPreview, ToolAccess, ToolStatus};

const MAX_IMAGES: usize = 20;

/// A prepared call to a tool of a server or a plugin.
pub struct ExternalToolCall {
    pub tool: Arc<ExternalTool>,
    pub arguments: Value,
}

impl ExternalToolCall {
    /// Mends the arguments as for a built-in tool, but keeps each null that the tool's schema allows.
    pub(super) fn new(tool: Arc<ExternalTool>, given: Map<String, Value>) -> Self {
        let schema = &tool.spec.parameters;
        let allowed_nulls: Vec<_> = given
            .iter()
            .filter(|(name, value)| value.is_null() && is_nullable(&schema["properties"][name]))
            .map(|(name, _)| (name.clone(), Value::Null))
            .collect();
        let mut arguments = ToolArguments::new(given, &schema::sanitize(schema, true)).into_map();
        arguments.extend(allowed_nulls);
        Self { tool, arguments: arguments.into() }
    }

    /// The first image is shown to a model that takes images. The result names the files of the others.
    fn attach_images(&self, images: &[Vec<u8>], output: &mut ToolOutput, run: &ToolRun) {
        for (index, bytes) in images.iter().take(MAX_IMAGES).enumerate() {
            match image::save(self.tool.spec.name.clone(), bytes, &run.context.output_dir) {
                Ok(image) if index == 0 && run.model.supports_images() => output.detail.image = Some(Box::new(image)),
                Ok(image) => output.text += &format!("\n[An image is in {}.]", image.path.display()),
                Err(error) => output.text += &format!("\n[An image is left out: {error:#}.]"),
            }
        }
        if images.len() > MAX_IMAGES {
            output.text += &format!("\n[Only the first {MAX_IMAGES} images are kept.]");
        }
    }
}

impl PreparedCall for ExternalToolCall {
    fn default_verdict(&self) -> Option<(PermissionVerdict, MessageId)> {
        (self.tool.access == ToolAccess::Exec).then_some((PermissionVerdict::Routine, id!("tool-reason-external")))
    }

    fn preview(&mut self, _: &ToolContext) -> Result<CallPreview> {
        Ok(CallPreview::Code { language: "json", source: format!("{:#}", self.arguments) })
    }

    fn run(mut self: Box<Self>, run: ToolRun) -> ToolFuture {
        Box::pin(async move {
            let ToolContext { launcher, settings, .. } = &*run.context;
            let call = self.tool.call(self.arguments.take(), run.mcp_caller(), launcher, settings);
            let Some(result) = run.cancel.run_until_cancelled(call).await.transpose()? else {
                return Ok(ToolOutput::cancelled());
            };
            let status = if result.is_error { ToolStatus::Error } else { ToolStatus::Ok };
            let text = if result.text.is_empty() { "[No output.]".to_owned() } else { result.text };
            let mut output = ToolOutput::new(status, text);
            self.attach_images(&result.images, &mut output, &run);
            Ok(output)
        })
    }
}

impl ToolRun {
    /// Where a server's progress and questions go during this call.
    pub fn mcp_caller(&self) -> McpCaller {
        McpCaller {
            call_id: self.call_id.clone(),
            events: self.events.clone(),
            elicitation: if self.is_attended { ElicitationMode::AskUser } else { ElicitationMode::Decline },
        }
    }
}

/// Whether null is a value of its own for this parameter, for example to clear a field.
fn is_nullable(schema: &Value) -> bool {
    let mut branches = ["anyOf", "oneOf"].iter().filter_map(|key| schema[key].as_array()).flatten();
    as_list(&schema["type"]).contains(&"null".into())
        || schema["nullable"] == true
        || branches.any(|branch| branch["type"] == "null")
}
