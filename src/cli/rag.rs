//! `rag`: fills and searches the knowledge base.

use std::io::{self, BufRead, Read};
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::arguments::WorkspaceFlags;
use super::output::{eprint_message, eprint_warning, print, print_result, timestamp_json};
use super::progress::ProgressLine;
use super::{CliError, CliExitCode, non_interactive};
use crate::config::{Settings, SettingsSources};
use crate::i18n::{Context, msg, tr};
use crate::knowledge::embedding::download;
use crate::knowledge::memory::MemoryScope;
use crate::knowledge::{
    KnowledgeBase, KnowledgeBaseStatus, MAX_CHUNKS_EMBEDDED_BEFORE_SEARCH, PassageHit, SearchCollection, SearchQuery,
};
use crate::policy::{PathResolver, PermissionGate, ResolvedPath};
use crate::text::{encoding, format, sanitize};

const MAX_QUERY_BYTES: u64 = 1 << 20;
const MAX_BEHIND_LISTED: usize = 20;

// The arguments of `rag`.
#[derive(clap::Args)]
pub struct RagFlags {
    #[command(subcommand)]
    command: RagSubcommand,
    #[command(flatten)]
    flags: WorkspaceFlags,
}

#[derive(clap::Subcommand)]
enum RagSubcommand {
    /// Add files and folders, or bring them up to date; with no path, all that were added before
    Ingest {
        paths: Vec<String>,
        /// Make them searchable from every folder
        #[arg(long)]
        personal: bool,
    },
    /// Find passages; with the query -, one search for each line of standard input
    Search {
        #[arg(allow_hyphen_values = true)]
        query: String,
        #[arg(hide = true)]
        more_words: Vec<String>,
        #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..=1000))]
        top: u16,
        /// Search what was said in past sessions instead
        #[arg(long)]
        sessions: bool,
        /// From 0, keywords alone, to 1, vectors alone [default: rag.vectorWeight]
        #[arg(long, value_name = "SHARE", value_parser = parse_fraction)]
        vector_weight: Option<f64>,
    },
    /// What is in it, how much of that has vectors, and what is behind its files
    Status,
    /// Take a file or a folder out of it
    Forget {
        path: String,
        /// Only out of the personal documents
        #[arg(long)]
        personal: bool,
    },
    /// Get the local multilingual embedding model from Hugging Face (480 MB)
    Download,
}

fn parse_fraction(text: &str) -> Result<f64, String> {
    match text.parse() {
        Ok(fraction) if (0.0..=1.0).contains(&fraction) => Ok(fraction),
        _ => Err(tr!("cli-rag-invalid-fraction")),
    }
}

/// What the subcommands of `rag` work with.
struct RagRunner {
    settings: Arc<Settings>,
    gate: Arc<PermissionGate>,
    knowledge: KnowledgeBase,
    json: bool,
}

/// The options of `rag search`, which hold for each of its queries.
struct SearchOptions {
    collection: SearchCollection,
    limit: usize,
    vector_weight: Option<f64>,
}

pub fn run(RagFlags { command, flags }: RagFlags, sources: SettingsSources) -> Result<CliExitCode, CliError> {
    let (settings, gate, _) =
        non_interactive::load_settings(sources, flags.trust, non_interactive::without_chat_model())?;
    let settings = Arc::new(settings);
    let knowledge = KnowledgeBase::new(settings.clone());
    let runner = RagRunner { settings, gate: Arc::new(gate), knowledge, json: flags.json };
    Ok(non_interactive::run_until_signal(async |cancel| match command {
        RagSubcommand::Ingest { paths, personal } => {
            runner.ingest(&paths, SearchCollection::documents(personal), cancel).await
        }
        RagSubcommand::Search { query, more_words, top, sessions, vector_weight } => {
            let collection = if sessions { SearchCollection::Sessions } else { SearchCollection::Documents };
            let options = SearchOptions { collection, limit: top.into(), vector_weight };
            let query = [vec![query], more_words].concat().join(" ");
            cancel.run_until_cancelled(runner.search(&query, &options)).await.unwrap_or(Ok(()))
        }
        RagSubcommand::Status => cancel.run_until_cancelled(runner.status()).await.unwrap_or(Ok(())),
        RagSubcommand::Forget { path, personal } => runner.forget(&path, SearchCollection::documents(personal)).await,
        RagSubcommand::Download => runner.download(cancel).await,
    })?)
}

impl RagRunner {
    async fn ingest(&self, paths: &[String], collection: SearchCollection, cancel: &CancellationToken) -> Result<()> {
        let roots: Vec<_> =
            paths.iter().map(|path| Ok(self.resolve_path(path)?.path().to_owned())).collect::<Result<_>>()?;
        let collections = self.knowledge.ingested_collections(&roots, collection);
        let progress = ProgressLine::new();
        let ingesting = self.knowledge.ingest(roots, collection, self.gate.clone(), cancel.clone(), move |counts| {
            progress.show(msg!("cli-rag-files-read", count = counts.file_count()));
        });
        let counts = ingesting.await?;
        let mut skipped = Vec::new();
        for (path, reason) in &counts.skip_reasons {
            eprint_warning(msg!("cli-rag-skipped", path = path, reason = reason));
            skipped.push(json!({"path": path, "reason": reason}));
        }
        let value = json!({
            "added": counts.added,
            "changed": counts.changed,
            "unchanged": counts.unchanged,
            "removed": counts.removed,
            "skipped": skipped,
        });
        print_result(self.json, value, counts.summary())?;
        let embedded = cancel.run_until_cancelled(self.embed_documents(&collections)).await;
        embedded.unwrap_or(Ok(())).context(msg!("cli-rag-vectors-missing"))
    }

    async fn embed_documents(&self, collections: &[SearchCollection]) -> Result<()> {
        if self.knowledge.needs_model_download() {
            self.download_with_progress().await?;
        }
        if let Err(error) = self.knowledge.embedder() {
            eprint_message(msg!("cli-rag-keywords-only", reason = error));
        }
        for collection in collections {
            self.embed_with_progress(*collection).await?;
        }
        Ok(())
    }

    /// Answers `query`, or each line of standard input if it is `-`.
    async fn search(&self, query: &str, options: &SearchOptions) -> Result<()> {
        self.update_index(options).await?;
        let reads_stdin = query == "-";
        let mut last_warning = None;
        let mut search_one = async |text: &str| {
            let results = self.knowledge.search(self.search_query(text, options)).await?;
            // A batch of queries would repeat the same warning for each.
            if let Some(warning) = &results.warning
                && results.warning != last_warning
            {
                eprint_message(warning);
                last_warning = Some(warning.clone());
            }
            self.print_hits(&results.hits, self.json || reads_stdin)
        };
        if !reads_stdin {
            return search_one(query).await;
        }
        let mut queries = spawn_query_reader();
        while let Some(query) = queries.recv().await {
            search_one(&query?).await?;
        }
        Ok(())
    }

    /// Indexes new sessions if those are searched, and makes the missing vectors if that is quick or unavoidable.
    async fn update_index(&self, options: &SearchOptions) -> Result<()> {
        let searches_sessions = options.collection == SearchCollection::Sessions;
        if searches_sessions {
            self.knowledge.index_sessions(String::new()).await?;
        }
        if options.vector_weight == Some(0.0) {
            return Ok(());
        }
        for (collection, backlog, embedder_has_changed) in self.knowledge.embedding_backlogs(options.collection).await?
        {
            let should_embed =
                searches_sessions || embedder_has_changed || backlog <= MAX_CHUNKS_EMBEDDED_BEFORE_SEARCH;
            if should_embed && let Err(error) = self.embed_with_progress(collection).await {
                eprint_warning(error);
            }
        }
        Ok(())
    }

    fn search_query(&self, text: &str, options: &SearchOptions) -> SearchQuery {
        // The permission rules are about files, so they do not apply to sessions.
        let gate = if options.collection == SearchCollection::Sessions { None } else { Some(self.gate.clone()) };
        SearchQuery {
            vector_weight: options.vector_weight,
            gate,
            ..SearchQuery::new(text, options.collection, options.limit)
        }
    }

    fn print_hits(&self, hits: &[PassageHit], json: bool) -> Result<()> {
        if json {
            return print(&hits.iter().map(hit_json).collect::<Value>().to_string());
        }
        if hits.is_empty() {
            eprint_message(if self.knowledge.has_index() { msg!("cli-rag-no-match") } else { msg!("cli-rag-empty") });
        }
        for hit in hits {
            print(&sanitize(&format!("{}  ({:.2})\n{}\n", hit.citation().localized(), hit.score, hit.chunk.text)))?;
        }
        Ok(())
    }

    async fn status(&self) -> Result<()> {
        let status = self.knowledge.status(self.gate.clone()).await?;
        let mut lines = vec![status.summary().localized()];
        lines.extend(status.roots.iter().map(|root| format!("  {}", root.label().localized())));
        lines.extend(status.behind_summary().map(|summary| summary.localized()));
        for (staleness, path) in status.behind.iter().take(MAX_BEHIND_LISTED) {
            lines.push(format!("  {}", path.label().because(staleness.label()).localized()));
        }
        if status.behind.len() > MAX_BEHIND_LISTED {
            lines.push("  …".to_owned());
        }
        print_result(self.json, status_json(&status), lines.join("\n"))
    }

    async fn forget(&self, path: &str, collection: SearchCollection) -> Result<()> {
        let count = self.knowledge.remove_documents(&self.resolve_path(path)?, collection).await?;
        print_result(
            self.json,
            json!({"removed": count}),
            msg!("cli-rag-forgot", files = msg!("common-files", count = count)),
        )
    }

    async fn download(&self, cancel: &CancellationToken) -> Result<()> {
        let outcome = cancel.run_until_cancelled(self.download_with_progress()).await;
        outcome.context(msg!("cli-rag-download-stopped"))??;
        let folder = download::model_dir(&self.settings.paths).display().to_string();
        print_result(self.json, json!({"path": folder}), msg!("cli-rag-model-folder", folder = &folder))
    }

    async fn download_with_progress(&self) -> Result<()> {
        let size = format::bytes_label(download::TOTAL_BYTES);
        let hub = self.settings.rag.model_hub_url.as_str();
        eprint_message(msg!("cli-rag-downloading-model", model = download::MODEL_NAME, size = size, hub = hub));
        let progress = ProgressLine::new();
        let show_progress =
            |bytes| progress.show(format::progress_bar(msg!("cli-rag-downloading"), bytes, download::TOTAL_BYTES));
        download::download_model(&self.settings, &show_progress).await
    }

    async fn embed_with_progress(&self, collection: SearchCollection) -> Result<()> {
        let progress = ProgressLine::new();
        let show_progress =
            |done, total| progress.show(format::progress_bar(msg!("cli-rag-embedding"), done as u64, total as u64));
        self.knowledge.embed_pending(collection, &show_progress).await
    }

    fn resolve_path(&self, path: &str) -> Result<ResolvedPath> {
        PathResolver::new(&self.settings.paths).resolve(path)
    }
}

/// Reads standard input on a thread, so that a signal can end the wait for the next line.
fn spawn_query_reader() -> mpsc::Receiver<Result<String>> {
    let (sender, receiver) = mpsc::channel(1);
    std::thread::spawn(move || {
        while let Some(query) = read_query().transpose() {
            if sender.blocking_send(query).is_err() {
                return;
            }
        }
    });
    receiver
}

/// Returns `None` at the end of standard input.
fn read_query() -> Result<Option<String>> {
    let mut line = Vec::new();
    let length = io::stdin().lock().take(MAX_QUERY_BYTES + 1).read_until(b'\n', &mut line)?;
    ensure!(length as u64 <= MAX_QUERY_BYTES, msg!("cli-rag-query-too-long"));
    Ok(if length == 0 { None } else { Some(encoding::decode(&line).into_owned()) })
}

fn status_json(status: &KnowledgeBaseStatus) -> Value {
    let personal_roots = status.roots.iter().filter(|root| root.is_personal);
    let mut behind = Vec::new();
    for (staleness, path) in &status.behind {
        let scope = MemoryScope::personal_if(path.is_personal).name();
        behind.push(json!({"path": path.name, "state": staleness, "scope": scope}));
    }
    json!({
        "files": status.files.len(),
        "chunks": status.chunks,
        "embedded": status.embedded_chunks,
        "embedder": status.embedder.as_ref().ok(),
        "roots": status.roots.iter().map(|root| &root.name).collect::<Vec<_>>(),
        "personal_roots": personal_roots.map(|root| &root.name).collect::<Vec<_>>(),
        "behind": behind,
    })
}

fn hit_json(hit: &PassageHit) -> Value {
    json!({
        "source": hit.source,
        "text": hit.chunk.text,
        "score": hit.score,
        "position": hit.chunk.position,
        "heading": hit.chunk.heading,
        "modified": timestamp_json(hit.modified),
        "scope": MemoryScope::personal_if(hit.is_personal).name(),
        "stale": hit.staleness.is_some(),
    })
}
