//! What only the command line can set for a run: the flags that scripts written for Claude Code use.

use anyhow::{Result, anyhow, ensure};
use jsonc_parser::ParseOptions;
use serde_json::Value;

use super::mcp_servers::{McpConfigReader, McpServerConfig};
use super::{Environment, Paths, loose_field};
use crate::i18n::{Message, msg};
use crate::protocol::RuleText;

/// No file or variable sets any of these, and a session does not remember them.
#[derive(Clone, Default)]
pub struct RunFlags {
    /// It stands in for the built-in part of the main agent's system prompt.
    pub system_prompt: Option<String>,
    pub appended_system_prompt: Option<String>,
    /// The most steps that a turn of the main agent may take.
    pub max_steps: Option<u32>,
    pub rules: Vec<RuleText>,
    /// Whether a call that needs approval is refused, although someone could be asked.
    pub refuses_approvals: bool,
    pub mcp_configs: Vec<McpConfigText>,
    /// Whether the MCP servers of files and plugins are left out.
    pub has_only_given_servers: bool,
    pub is_verbose: bool,
    /// Whether the diff of an edit carries the whole text of its files, which an editor shows.
    pub reports_whole_files: bool,
}

/// One value of `--mcp-config`.
#[derive(Clone)]
pub struct McpConfigText {
    /// The file, or the flag if it was given the JSON itself.
    pub source: String,
    pub json: String,
}

impl RunFlags {
    /// The first server with a name wins, so those of a later `--mcp-config` come first.
    pub(super) fn mcp_servers(
        &self,
        paths: &Paths,
        environment: &Environment,
        warnings: &mut Vec<Message>,
    ) -> Result<Vec<McpServerConfig>> {
        let mut reader = McpConfigReader::new(paths, Some(environment), warnings);
        let mut servers = Vec::new();
        for McpConfigText { source, json } in self.mcp_configs.iter().rev() {
            let root: Value = jsonc_parser::parse_to_serde_value(json, &ParseOptions::default())
                .map_err(|error| anyhow!(msg!("config-bad-json", file = source, error = error.to_string())))?;
            let section = loose_field(&root, "mcpServers");
            ensure!(section.is_object(), msg!("switch-no-servers-key", file = source));
            servers.extend(reader.parse_section(section, source, json));
        }
        Ok(servers)
    }
}
