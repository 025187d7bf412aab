//! MCP servers, each looked after by a task of its own, so that a slow or dead one holds up nobody else.

mod connection;
mod content;
mod handler;
mod login;
mod server;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

pub use content::parse_tool_result;
pub use handler::{ElicitationMode, McpCaller, PendingElicitations};
pub use server::{McpServer, McpServerPhase};

use super::external::ExternalTool;
use crate::config::Settings;
use crate::config::mcp_servers::McpServerConfig;
use crate::i18n::{Context, msg};
use crate::process::lock;
use crate::protocol::Completions;
use crate::text::did_you_mean;

/// All the configured MCP servers, whether running or failed.
pub struct McpServerManager {
    settings: Arc<Settings>,
    servers: Mutex<Vec<Arc<McpServer>>>,
    pub elicitations: Arc<PendingElicitations>,
    /// Fires when a server's state or lists have changed.
    pub changed: Arc<Notify>,
}

impl McpServerManager {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self { settings, servers: Mutex::default(), elicitations: Arc::default(), changed: Arc::default() }
    }

    /// Starts those of `wanted` that are not running, and stops all others.
    pub fn reconcile(&self, wanted: &[McpServerConfig]) {
        let mut servers = lock(&self.servers);
        for server in servers.extract_if(.., |server| !wanted.contains(&server.spec)) {
            server.stop();
            self.changed.notify_one();
        }
        for spec in wanted {
            if servers.iter().all(|server| server.spec != *spec) {
                let elicitations = self.elicitations.clone();
                servers.push(McpServer::start(spec.clone(), self.settings.clone(), elicitations, self.changed.clone()));
            }
        }
    }

    pub fn all(&self) -> Vec<Arc<McpServer>> {
        lock(&self.servers).clone()
    }

    pub fn find(&self, name: &str) -> Result<Arc<McpServer>> {
        let servers = self.all();
        servers.iter().find(|server| server.spec.is_named(name)).cloned().with_context(|| {
            let hint = did_you_mean(name, servers.iter().map(|server| &*server.spec.name));
            msg!("extension-no-such-server", name = name, hint = hint)
        })
    }

    pub fn tools(&self) -> Vec<Arc<ExternalTool>> {
        self.all().iter().flat_map(|server| server.state().tools).collect()
    }

    pub fn completions(&self) -> Completions {
        let mut all = Completions::default();
        for server in self.all() {
            let completions = server.state().completions;
            all.commands.extend_from_slice(&completions.commands);
            all.resources.extend_from_slice(&completions.resources);
        }
        all
    }

    /// The servers that began to start less than `within` ago and are not ready yet.
    pub fn starting(&self, within: Duration) -> Vec<Arc<McpServer>> {
        let mut servers = self.all();
        servers.retain(|server| {
            let phase = server.state().phase;
            matches!(phase, McpServerPhase::Starting(since) if since.elapsed() < within)
        });
        servers
    }

    /// Waits for each server that is starting, until `timeout` after that server began.
    pub async fn wait_for_startup(&self, timeout: Duration) {
        for server in self.all() {
            if let McpServerPhase::Starting(since) = server.state().phase {
                let _ = timeout_at(Instant::from_std(since + timeout), server.wait_for_startup()).await;
            }
        }
    }

    pub async fn stop_all(&self) {
        let servers = std::mem::take(&mut *lock(&self.servers));
        for server in &servers {
            server.stop();
        }
        for server in servers {
            server.wait_for_exit().await;
        }
    }
}
