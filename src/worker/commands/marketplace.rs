//! Changes the user's marketplaces, and fetches and installs their plugins.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::manage::reload;
use crate::agent::Session;
use crate::extension::marketplace::{self, FetchedMarketplace};
use crate::extension::package::fetcher::Fetcher;
use crate::extension::package::git_source::describe_source;
use crate::extension::package::{self, StagedPackage, short_revision};
use crate::i18n::{Context, Message, msg};
use crate::process::run_blocking;
use crate::protocol::{MarketplaceCommand, QueryResult, Response};

/// What lasts from one marketplace command to the next.
#[derive(Default)]
pub struct MarketplaceTasks {
    /// The tokens of the commands that have been started since the last stop.
    started: RefCell<Vec<CancellationToken>>,
    /// The plugin whose review was sent last. An install takes these very files, and fetches nothing again.
    reviewed: RefCell<Option<StagedPackage>>,
}

/// What the screen says while the command runs.
pub fn label(command: &MarketplaceCommand) -> Message {
    match command {
        MarketplaceCommand::Add { source } => msg!("market-busy-fetching", name = describe_source(source)),
        MarketplaceCommand::Update { name } | MarketplaceCommand::Fetch { plugin: name, .. } => {
            msg!("market-busy-fetching", name = name)
        }
        MarketplaceCommand::Remove { .. }
        | MarketplaceCommand::Install { .. }
        | MarketplaceCommand::Uninstall { .. }
        | MarketplaceCommand::Stop => msg!("market-busy-changing"),
    }
}

impl MarketplaceTasks {
    /// A stop takes effect in this call, so it reaches exactly the commands that were sent before it.
    pub fn start(
        self: &Rc<Self>,
        command: MarketplaceCommand,
        session: Arc<Session>,
        interrupt: &CancellationToken,
    ) -> impl Future<Output = Result<Response>> + use<> {
        if command == MarketplaceCommand::Stop {
            for cancel in self.started.take() {
                cancel.cancel();
            }
        }
        let cancel = interrupt.child_token();
        self.started.borrow_mut().push(cancel.clone());
        let tasks = self.clone();
        async move { tasks.carry_out(command, &session, cancel).await }
    }

    async fn carry_out(
        &self,
        command: MarketplaceCommand,
        session: &Session,
        cancel: CancellationToken,
    ) -> Result<Response> {
        let settings = session.settings();
        let fetcher = Fetcher::for_worker(&settings.paths, &settings.api_key_variables, cancel);
        let confirmation = match command {
            MarketplaceCommand::Add { source } => {
                let FetchedMarketplace { name, plugin_count } =
                    run_blocking(move || marketplace::add(&source, &fetcher)).await?;
                msg!("market-added", name = name, plugins = msg!("market-plugins", count = plugin_count))
            }
            MarketplaceCommand::Update { name } => {
                let FetchedMarketplace { name, plugin_count } =
                    run_blocking(move || marketplace::update(&name, &fetcher)).await?;
                msg!("market-updated", name = name, plugins = msg!("market-plugins", count = plugin_count))
            }
            MarketplaceCommand::Remove { name } => {
                let confirmation = msg!("cli-removed", name = &name);
                run_blocking(move || marketplace::remove(&name, &fetcher.paths)).await?;
                confirmation
            }
            MarketplaceCommand::Fetch { marketplace, plugin } => return self.fetch(marketplace, plugin, fetcher).await,
            MarketplaceCommand::Install { name, revision } => self.install(&name, &revision, session).await?,
            MarketplaceCommand::Uninstall { name } => {
                let confirmation = msg!("cli-removed", name = &name);
                run_blocking(move || package::remove(&name, &fetcher.paths)).await?;
                reload(session).await?;
                confirmation
            }
            MarketplaceCommand::Stop => return Ok(Response::DONE),
        };
        Ok(Response::confirmation(confirmation))
    }

    async fn fetch(&self, marketplace: String, plugin: String, fetcher: Fetcher) -> Result<Response> {
        let abandoned = self.reviewed.take();
        let staged = run_blocking(move || {
            // Deleting its files may take a moment.
            drop(abandoned);
            package::stage(&marketplace::open(&marketplace, &fetcher.paths)?, Some(&plugin), &fetcher)
        });
        let staged = staged.await?;
        let review = Arc::new(staged.review.clone());
        self.reviewed.replace(Some(staged));
        Ok(Response::Data(QueryResult::PluginReview(review)))
    }

    async fn install(&self, name: &str, revision: &str, session: &Session) -> Result<Message> {
        let is_meant = |staged: &mut StagedPackage| staged.plugin.name == name && staged.origin.revision == revision;
        let staged = self.reviewed.borrow_mut().take_if(is_meant);
        let staged = staged.with_context(|| msg!("market-not-reviewed", name = name))?;
        let servers = &session.services.extensions.servers;
        // A server whose command is the same would go on running the files of the earlier version.
        let running: Vec<_> =
            staged.plugin.servers.iter().filter_map(|server| servers.find(&server.name).ok()).collect();
        let is_update = staged.replaces.is_some();
        let paths = session.settings().paths.clone();
        run_blocking(move || staged.install(&paths)).await?;
        reload(session).await?;
        for server in servers.all().iter().filter(|server| running.iter().any(|old| Arc::ptr_eq(old, server))) {
            server.restart();
        }
        let revision = short_revision(revision);
        Ok(if is_update {
            msg!("cli-package-updated", name = name, revision = revision)
        } else {
            msg!("cli-package-installed", name = name, revision = revision)
        })
    }
}
