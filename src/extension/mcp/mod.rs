//! MCP servers, each looked after by a task of its own, so that a slow or dead one holds up nobody else.

mod content;
mod handler;
mod login;
mod server;
mod session;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

pub use content::outcome;
pub use handler::{Caller, Forms, Listener};
pub use server::{Phase, Server};

use super::external::External;
use crate::config::Settings;
use crate::config::servers::ServerSpec;
use crate::process::lock;
use crate::protocol::Offers;
use crate::text::suggestion;

pub struct Servers {
    settings: Arc<Settings>,
    all: Mutex<Vec<Arc<Server>>>,
    pub forms: Arc<Forms>,
    /// Fires when a server's state or lists have changed.
    pub changed: Arc<Notify>,
}

impl Servers {
    pub fn new(settings: Arc<Settings>) -> Self {
        let (all, forms, changed) = Default::default();
        Self { settings, all, forms, changed }
    }

    /// Starts those of `wanted` that are not running, and stops all others.
    pub fn keep(&self, wanted: &[ServerSpec]) {
        let mut all = lock(&self.all);
        for server in all.extract_if(.., |server| !wanted.contains(&server.spec)) {
            server.stop();
            self.changed.notify_one();
        }
        let new: Vec<_> = wanted.iter().filter(|spec| all.iter().all(|server| server.spec != **spec)).collect();
        all.extend(
            new.into_iter().map(|spec| {
                Server::start(spec.clone(), self.settings.clone(), self.forms.clone(), self.changed.clone())
            }),
        );
    }

    pub fn all(&self) -> Vec<Arc<Server>> {
        lock(&self.all).clone()
    }

    pub fn named(&self, name: &str) -> Result<Arc<Server>> {
        let all = self.all();
        let hint = || suggestion(name, all.iter().map(|server| &*server.spec.name));
        all.iter()
            .find(|server| server.spec.name == name)
            .cloned()
            .with_context(|| format!("there is no server `{name}`{}", hint()))
    }

    pub fn tools(&self) -> Vec<Arc<External>> {
        self.all().iter().flat_map(|server| server.state().tools).collect()
    }

    pub fn offers(&self) -> Offers {
        let (commands, resources): (Vec<_>, Vec<_>) =
            self.all().iter().map(|it| it.state().offers).map(|it| (it.commands.clone(), it.resources.clone())).unzip();
        Offers { commands: commands.concat(), resources: resources.concat() }
    }

    /// Those that began less than `within` ago and are not ready yet.
    pub fn starting(&self, within: Duration) -> Vec<Arc<Server>> {
        let is_young =
            |server: &Arc<Server>| matches!(server.state().phase, Phase::Starting(since) if since.elapsed() < within);
        self.all().into_iter().filter(is_young).collect()
    }

    /// Gives each server until `patience` after it began.
    pub async fn settled(&self, patience: Duration) {
        for server in self.all() {
            if let Phase::Starting(since) = server.state().phase {
                let _ = timeout_at(Instant::from_std(since + patience), server.settled()).await;
            }
        }
    }

    pub async fn stop_all(&self) {
        let all = std::mem::take(&mut *lock(&self.all));
        all.iter().for_each(|server| server.stop());
        for server in all {
            server.ended().await;
        }
    }
}
