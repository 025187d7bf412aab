//! The two plugins that are built in. They are off until the user turns them on.

mod supabase;
mod weather;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use reqwest::{Method, Url};
use serde_json::Value;

use super::external::{Backend, External};
use super::plugins::Plugin;
use crate::config::Settings;
use crate::protocol::{Access, ToolSpec};
use crate::provider::Http;

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub enum Native {
    ListTables,
    Query,
    Insert,
    Forecast,
}

impl Native {
    pub async fn call(self, arguments: Value, settings: &Arc<Settings>) -> Result<String> {
        match self {
            Self::Forecast => weather::forecast(serde_json::from_value(arguments)?, settings).await,
            _ => supabase::call(self, serde_json::from_value(arguments)?, settings).await,
        }
    }
}

pub fn plugins() -> [Plugin; 2] {
    let wordings: Value = serde_json::from_str(include_str!("../../../assets/plugins.json")).expect("a built-in asset");
    let plugin = |name: &str, access, tools: &[(&str, Native)]| {
        let text = |value: &Value| value["description"].as_str().unwrap_or_default().to_owned();
        let tool = |(tool, native): &(&str, Native)| {
            let wording = &wordings[name]["tools"][tool];
            let spec = ToolSpec {
                name: format!("{name}__{tool}"),
                description: text(wording),
                parameters: wording["parameters"].clone(),
            };
            Arc::new(External { spec, access, backend: Backend::Native(*native) })
        };
        Plugin::built_in(name, &text(&wordings[name]), tools.iter().map(tool).collect())
    };
    [
        plugin(
            "supabase",
            Access::Db,
            &[("list_tables", Native::ListTables), ("query", Native::Query), ("insert", Native::Insert)],
        ),
        plugin("weather", Access::Network, &[("forecast", Native::Forecast)]),
    ]
}

async fn request(
    method: Method,
    url: Url,
    headers: &[(&str, &str)],
    body: Option<&Value>,
    settings: &Settings,
) -> Result<Value> {
    ensure!(url.scheme().starts_with("http"), "{url} is not a web address");
    let answer =
        Http::public(url, &settings.roster.network).with_headers(headers).json(method, "", body, PATIENCE).await;
    answer.map_err(|error| anyhow!(error.message))
}
