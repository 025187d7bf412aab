//! External tools: those of MCP servers and of plugins, behind one interface.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use serde_json::Value;

use super::call_log::{ExternalCallLog, ExternalCallOutcome};
use super::mcp::{McpCaller, McpServer};
use super::native::NativePluginTool;
use crate::config::Settings;
use crate::i18n::{Context, msg};
use crate::process::{ProcessLauncher, ProcessOutput, describe_exit_status};
use crate::protocol::{ToolAccess, ToolSpec};
use crate::text::format;

/// A tool of an MCP server or a plugin.
pub struct ExternalTool {
    /// It has our name for the tool, and the schema as its author wrote it.
    pub spec: ToolSpec,
    pub access: ToolAccess,
    pub backend: ExternalToolBackend,
}

/// What carries out the calls to an external tool.
pub enum ExternalToolBackend {
    /// A server, and that server's own name for the tool.
    Mcp(std::sync::Weak<McpServer>, String),
    /// A program that reads the arguments as JSON on its standard input. Its standard output is the result.
    Program {
        argv: Vec<String>,
        env: Vec<(&'static str, String)>,
        timeout: Duration,
    },
    Native(NativePluginTool),
}

/// What an external tool answered.
#[derive(Default)]
pub struct ExternalToolResult {
    pub text: String,
    pub is_error: bool,
    pub images: Vec<Vec<u8>>,
}

impl ExternalTool {
    /// Dropping the future cancels the call.
    pub async fn call(
        &self,
        arguments: Value,
        caller: McpCaller,
        launcher: &ProcessLauncher,
        settings: &Arc<Settings>,
    ) -> Result<ExternalToolResult> {
        match &self.backend {
            ExternalToolBackend::Mcp(server, name) => {
                let server = server.upgrade().with_context(|| msg!("extension-server-removed"))?;
                server.call_tool(name, arguments, caller).await
            }
            ExternalToolBackend::Native(native) => {
                let log = ExternalCallLog::for_plugin(&self.spec.name);
                let text = native.call(arguments, settings).await;
                log.finish(if text.is_ok() { ExternalCallOutcome::Ok } else { ExternalCallOutcome::Failed });
                Ok(ExternalToolResult { text: text?, ..Default::default() })
            }
            ExternalToolBackend::Program { argv, env, timeout } => {
                self.run_program(argv, env, *timeout, &arguments, launcher).await
            }
        }
    }

    async fn run_program(
        &self,
        argv: &[String],
        env: &[(&'static str, String)],
        timeout: Duration,
        arguments: &Value,
        launcher: &ProcessLauncher,
    ) -> Result<ExternalToolResult> {
        let tool = &self.spec.name;
        let program = &argv[0];
        let env: Vec<_> = env.iter().map(|(name, value)| (*name, value.as_str())).collect();
        let input = arguments.to_string();
        tracing::debug!(%tool, "plugin process starting");
        let log = ExternalCallLog::for_plugin(tool);
        let running = async {
            match argv {
                [shell, flag, line] if shell == "sh" && flag == "-c" => {
                    launcher.run_shell("sh", line, &env, &input).await
                }
                _ => launcher.run(program, &argv[1..], &env, &input).await,
            }
        };
        let output = match tokio::time::timeout(timeout, running).await {
            Ok(Ok(output)) => output,
            Ok(Err(error)) => {
                log.finish(ExternalCallOutcome::Failed);
                return Err(msg!("extension-cannot-run", program = program).caused_by(error));
            }
            Err(elapsed) => {
                log.finish(ExternalCallOutcome::TimedOut);
                return Err(msg!("extension-tool-timed-out", time = format::duration(timeout)).caused_by(elapsed));
            }
        };
        let ProcessOutput { status, stdout, stderr } = output;
        tracing::debug!(%tool, %status, "plugin process ended");
        let is_error = !status.success();
        log.finish(if is_error { ExternalCallOutcome::ToolError } else { ExternalCallOutcome::Ok });
        let text = if is_error { format!("{stdout}{stderr}\n[{}]", describe_exit_status(status)) } else { stdout };
        Ok(ExternalToolResult { text: text.trim().to_owned(), is_error, images: Vec::new() })
    }
}
