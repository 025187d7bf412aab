//! A tool of a server or a plugin, whatever is behind it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;

use super::mcp::{Caller, Server};
use super::native::Native;
use crate::config::Settings;
use crate::process::{self, Launcher};
use crate::protocol::{Access, ToolSpec};
use crate::text::format;

pub struct External {
    /// With our name for it, and its schema as it was written.
    pub spec: ToolSpec,
    pub access: Access,
    pub backend: Backend,
}

pub enum Backend {
    /// With the server's own name for it.
    Server(std::sync::Weak<Server>, String),
    /// The arguments go to its standard input, and its standard output is the result.
    Program {
        words: Vec<String>,
        variables: Vec<(&'static str, String)>,
        timeout: Duration,
    },
    Native(Native),
}

#[derive(Default)]
pub struct Outcome {
    pub text: String,
    pub is_error: bool,
    pub images: Vec<Vec<u8>>,
}

impl External {
    /// Dropping this cancels the call.
    pub async fn call(
        &self,
        arguments: Value,
        caller: Caller,
        launcher: &Launcher,
        settings: &Arc<Settings>,
    ) -> Result<Outcome> {
        match &self.backend {
            Backend::Server(server, name) => {
                server.upgrade().context("its server has been removed")?.call(name, arguments, caller).await
            }
            Backend::Native(native) => {
                native.call(arguments, settings).await.map(|text| Outcome { text, ..Default::default() })
            }
            Backend::Program { words, variables, timeout } => {
                let (input, variables) = (
                    arguments.to_string(),
                    variables.iter().map(|(name, value)| (*name, &**value)).collect::<Vec<_>>(),
                );
                let finished =
                    tokio::time::timeout(*timeout, launcher.run(&words[0], &words[1..], &variables, &input)).await;
                let finished = finished.with_context(|| format!("it took more than {}", format::duration(*timeout)))?;
                let process::Finished { status, output, errors } =
                    finished.with_context(|| format!("cannot run {}", words[0]))?;
                let text = if status.success() {
                    output
                } else {
                    format!("{output}{errors}\n[{}]", process::describe(status))
                };
                Ok(Outcome { text: text.trim().to_owned(), is_error: !status.success(), images: Vec::new() })
            }
        }
    }
}
