//! What a server lists and answers, in our own terms.

use std::sync::Arc;

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::server::Server;
use super::session::Client;
use crate::extension::external::{Backend, External, Outcome};
use crate::extension::schema;
use crate::protocol::{Offer, Offers, ToolSpec};
use crate::text::{gist, head};

const DESCRIPTION_BYTES: usize = 2048;
const HELP_BYTES: usize = 200;
const MOST_ITEMS: usize = 10_000;
/// Prompts and resources are extras, which must not hold up the tools.
const EXTRAS_PATIENCE: std::time::Duration = std::time::Duration::from_secs(2);

pub async fn lists(server: &Arc<Server>, client: &Client) -> Result<(Vec<Arc<External>>, Offers)> {
    let (spec, info) = (&server.spec, serde_json::to_value(client.peer_info())?);
    let has = |capability: &str| !info["capabilities"][capability].is_null();
    let tools = match client.list_all_tools().await {
        Ok(tools) => tools.iter().flat_map(serde_json::to_value).collect(),
        Err(_) if !has("tools") => Vec::new(),
        Err(_) => list_leniently(client).await?,
    };
    let tools: Vec<_> = tools.iter().filter(|it| it["name"].as_str().is_some_and(|name| spec.offers(name))).collect();
    let tool = |tool: &&Value| {
        let own_name = text(&tool["name"]);
        let name = schema::alias(&spec.prefix, own_name, tools.iter().map(|other| text(&other["name"])));
        let about = tool["description"].as_str().or(tool["title"].as_str()).unwrap_or(own_name);
        Arc::new(External {
            spec: ToolSpec {
                name,
                description: head(about, DESCRIPTION_BYTES).to_owned(),
                parameters: tool["inputSchema"].clone(),
            },
            access: spec.access,
            backend: Backend::Server(Arc::downgrade(server), own_name.to_owned()),
        })
    };
    let prompts =
        async { if has("prompts") { serde_json::to_value(client.list_all_prompts().await.ok()?).ok() } else { None } };
    let resources = async {
        if has("resources") { serde_json::to_value(client.list_all_resources().await.ok()?).ok() } else { None }
    };
    let (prompts, resources) =
        tokio::join!(tokio::time::timeout(EXTRAS_PATIENCE, prompts), tokio::time::timeout(EXTRAS_PATIENCE, resources));
    let offers = |items: Option<Value>, key: &str| {
        let argument = |it: &Value| {
            if it["required"] == true { text(&it["name"]).to_owned() } else { format!("[{}]", text(&it["name"])) }
        };
        let offer = |item: &Value| Offer {
            name: format!("{}:{}", spec.name, text(&item[key])),
            argument: item["arguments"].as_array().into_iter().flatten().map(argument).collect::<Vec<_>>().join(" "),
            help: gist(item["description"].as_str().unwrap_or(text(&item["name"])), HELP_BYTES),
        };
        items.iter().filter_map(Value::as_array).flatten().take(MOST_ITEMS).map(offer).collect()
    };
    let offers =
        Offers { commands: offers(prompts.ok().flatten(), "name"), resources: offers(resources.ok().flatten(), "uri") };
    Ok((tools.iter().take(MOST_ITEMS).map(tool).collect(), offers))
}

/// The SDK refuses a whole list for one tool that has no schema, or for an empty cursor.
async fn list_leniently(client: &Client) -> Result<Vec<Value>> {
    let (mut tools, mut cursors) = (Vec::new(), Vec::new());
    loop {
        let request = serde_json::json!({"method": "tools/list", "params": {"cursor": cursors.last()}});
        let page = serde_json::to_value(client.send_request(serde_json::from_value(request)?).await?)?;
        tools.extend(page["tools"].as_array().into_iter().flatten().cloned());
        match text(&page["nextCursor"]).to_owned() {
            next if next.is_empty() || cursors.contains(&next) || tools.len() >= MOST_ITEMS => return Ok(tools),
            next => cursors.push(next),
        }
    }
}

pub fn outcome(result: &Value) -> Outcome {
    let blocks = || result["content"].as_array().into_iter().flatten();
    let (mut said, structured) = (text_of(blocks()), &result["structuredContent"]);
    // A server is meant to repeat it as text, and many do not.
    let is_repeated = blocks().any(|block| {
        let text = text(&block["text"]);
        serde_json::from_str::<Value>(text).is_ok_and(|it| it == *structured)
            || (structured["result"] == text && !text.is_empty())
    });
    if !structured.is_null() && !is_repeated {
        said = format!("{said}\n{structured}").trim_start().to_owned();
    }
    let images = blocks()
        .filter(|block| block["type"] == "image")
        .filter_map(|block| BASE64_STANDARD.decode(text(&block["data"])).ok());
    Outcome { text: said, is_error: result["isError"] == true, images: images.collect() }
}

/// Content blocks, or a resource's contents.
pub fn text_of<'a>(blocks: impl Iterator<Item = &'a Value>) -> String {
    let describe = |block: &Value| {
        let inner = block.get("resource").unwrap_or(block);
        match (inner["text"].as_str(), text(&block["type"])) {
            (Some(text), _) => text.to_owned(),
            (None, "resource_link") => format!("[A resource: {} {}]", text(&block["uri"]), text(&block["name"])),
            (None, kind) => format!("[{}]", [kind, text(&inner["mimeType"]), text(&inner["uri"])].join(" ").trim()),
        }
    };
    blocks.map(describe).collect::<Vec<_>>().join("\n")
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
