//! Converts what an MCP server lists and answers into our own types.

use std::sync::Arc;

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::connection::McpClient;
use super::server::McpServer;
use crate::extension::external::{ExternalTool, ExternalToolBackend, ExternalToolResult};
use crate::extension::schema;
use crate::protocol::{Completion, Completions, ToolSpec};
use crate::text::{head, markdown_preview};

const DESCRIPTION_BYTES: usize = 2048;
const HELP_BYTES: usize = 200;
const MAX_ITEMS: usize = 10_000;
/// Prompts and resources are extras, which must not hold up the tools.
const PROMPTS_AND_RESOURCES_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(2);

/// Returns the server's tools, and its prompts and resources as completions.
pub async fn fetch_lists(server: &Arc<McpServer>, client: &McpClient) -> Result<(Vec<Arc<ExternalTool>>, Completions)> {
    let info = serde_json::to_value(client.peer_info())?;
    let supports = |capability: &str| !info["capabilities"][capability].is_null();
    let mut listed: Vec<Value> = match client.list_all_tools().await {
        Ok(tools) => tools.iter().flat_map(serde_json::to_value).collect(),
        Err(_) if !supports("tools") => Vec::new(),
        Err(_) => list_tools_leniently(client).await?,
    };
    listed.retain(|tool| tool["name"].as_str().is_some_and(|name| server.spec.is_tool_enabled(name)));
    let (prompts, resources) = tokio::join!(
        fetch_optional_list(supports("prompts"), client.list_all_prompts()),
        fetch_optional_list(supports("resources"), client.list_all_resources())
    );
    let completions = Completions {
        commands: prompts.iter().map(|prompt| to_completion(server, prompt, "name")).collect(),
        resources: resources.iter().map(|resource| to_completion(server, resource, "uri")).collect(),
    };
    let tools = listed.iter().take(MAX_ITEMS).map(|tool| Arc::new(to_tool(server, tool, &listed))).collect();
    Ok((tools, completions))
}

/// A list that is unsupported, fails or is late counts as empty.
async fn fetch_optional_list<T: serde::Serialize>(
    is_supported: bool,
    request: impl Future<Output = Result<Vec<T>, rmcp::ServiceError>>,
) -> Vec<Value> {
    if is_supported && let Ok(Ok(items)) = tokio::time::timeout(PROMPTS_AND_RESOURCES_TIMEOUT, request).await {
        return items.iter().take(MAX_ITEMS).flat_map(serde_json::to_value).collect();
    }
    Vec::new()
}

fn to_tool(server: &Arc<McpServer>, tool: &Value, all_tools: &[Value]) -> ExternalTool {
    let own_name = str_or_empty(&tool["name"]);
    let all_names = all_tools.iter().map(|other| str_or_empty(&other["name"]));
    let description = tool["description"].as_str().or(tool["title"].as_str()).unwrap_or(own_name);
    ExternalTool {
        spec: ToolSpec {
            name: schema::qualified_tool_name(&server.spec.tool_prefix, own_name, all_names),
            description: head(description, DESCRIPTION_BYTES).to_owned(),
            parameters: tool["inputSchema"].clone(),
        },
        access: server.spec.access,
        backend: ExternalToolBackend::Mcp(Arc::downgrade(server), own_name.to_owned()),
    }
}

/// `item` is a prompt or a resource, and `id_key` is the field that identifies it.
fn to_completion(server: &McpServer, item: &Value, id_key: &str) -> Completion {
    let mut arguments = Vec::new();
    for argument in items_of(&item["arguments"]) {
        let name = str_or_empty(&argument["name"]);
        arguments.push(if argument["required"] == true { name.to_owned() } else { format!("[{name}]") });
    }
    Completion {
        name: format!("{}:{}", server.spec.name, str_or_empty(&item[id_key])),
        argument: arguments.join(" "),
        help: markdown_preview(item["description"].as_str().unwrap_or(str_or_empty(&item["name"])), HELP_BYTES).into(),
        former_names: Vec::new(),
    }
}

/// The SDK refuses a whole list because of one tool that has no schema, or because of an empty cursor.
async fn list_tools_leniently(client: &McpClient) -> Result<Vec<Value>> {
    let mut tools = Vec::new();
    let mut cursors = Vec::new();
    loop {
        let request = serde_json::json!({"method": "tools/list", "params": {"cursor": cursors.last()}});
        let page = serde_json::to_value(client.send_request(serde_json::from_value(request)?).await?)?;
        tools.extend_from_slice(items_of(&page["tools"]));
        let next = str_or_empty(&page["nextCursor"]).to_owned();
        if next.is_empty() || cursors.contains(&next) || tools.len() >= MAX_ITEMS {
            return Ok(tools);
        }
        cursors.push(next);
    }
}

pub fn parse_tool_result(result: &Value) -> ExternalToolResult {
    let blocks = items_of(&result["content"]);
    let structured = &result["structuredContent"];
    let mut text = blocks_to_text(blocks);
    // A server is meant to repeat its structured content as text, and many do not.
    let is_repeated = blocks.iter().any(|block| {
        let text = str_or_empty(&block["text"]);
        serde_json::from_str::<Value>(text).is_ok_and(|parsed| parsed == *structured)
            || (structured["result"] == text && !text.is_empty())
    });
    if !structured.is_null() && !is_repeated {
        text = format!("{text}\n{structured}").trim_start().to_owned();
    }
    let images = blocks
        .iter()
        .filter(|block| block["type"] == "image")
        .filter_map(|block| BASE64_STANDARD.decode(str_or_empty(&block["data"])).ok());
    ExternalToolResult { text, is_error: result["isError"] == true, images: images.collect() }
}

/// Joins content blocks, or a resource's contents, into text. A block that is not text becomes a note in brackets.
pub fn blocks_to_text<'a>(blocks: impl IntoIterator<Item = &'a Value>) -> String {
    let texts: Vec<_> = blocks.into_iter().map(block_to_text).collect();
    texts.join("\n")
}

fn block_to_text(block: &Value) -> String {
    let content = block.get("resource").unwrap_or(block);
    if let Some(text) = content["text"].as_str() {
        return text.to_owned();
    }
    let kind = str_or_empty(&block["type"]);
    if kind == "resource_link" {
        return format!("[A resource: {} {}]", str_or_empty(&block["uri"]), str_or_empty(&block["name"]));
    }
    let note = [kind, str_or_empty(&content["mimeType"]), str_or_empty(&content["uri"])].join(" ");
    format!("[{}]", note.trim())
}

/// The items of an array. Any other value has none.
pub fn items_of(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn str_or_empty(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
