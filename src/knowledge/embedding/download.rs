//! Downloads the default local model from Hugging Face or a mirror. It resumes partial files, and verifies each one.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use reqwest::header::RANGE;
use reqwest::{Client, StatusCode, redirect};
use tokio::time::timeout;

use crate::config::{Paths, Settings, files, parse_base_url};
use crate::i18n::{Context, msg};
use crate::platform;
use crate::process::run_blocking;
use crate::provider::{HttpClient, root_cause};

pub const MODEL_NAME: &str = "paraphrase-multilingual-MiniLM-L12-v2";
const MODEL_REVISION: &str = "e8f8c211226b894fcb81acc59f3b34ba3efd5f42";
const MODEL_FILES: [EmbeddingModelFile; 3] = [
    EmbeddingModelFile { name: "config.json", size: 645, hash_prefix: "fa4eab1af4546ec1f9d22d895e34a147" },
    EmbeddingModelFile { name: "tokenizer.json", size: 9_081_518, hash_prefix: "fbe61980d218854e1bd62160382749d7" },
    EmbeddingModelFile {
        name: "model.safetensors",
        size: 470_641_600,
        hash_prefix: "5a37b8eae6a1199539544c5b5ff0cceb",
    },
];
pub const TOTAL_BYTES: u64 = MODEL_FILES[0].size + MODEL_FILES[1].size + MODEL_FILES[2].size;
const STALL_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Clone, Copy)]
struct EmbeddingModelFile {
    name: &'static str,
    size: u64,
    /// The start of the file's BLAKE3 hash, in hexadecimal.
    hash_prefix: &'static str,
}

pub fn model_dir(paths: &Paths) -> PathBuf {
    paths.data_home.join("models").join(MODEL_NAME)
}

pub fn is_complete(folder: &Path) -> bool {
    MODEL_FILES.iter().all(|file| folder.join(file.name).is_file())
}

/// Downloads the files that are missing. `progress` is told how many of the [`TOTAL_BYTES`] are on disk.
pub async fn download_model(settings: &Settings, progress: &(dyn Fn(u64) + Sync)) -> Result<()> {
    let folder = model_dir(&settings.paths);
    let hub = &settings.rag.model_hub_url;
    let _lock = files::try_lock(&folder.join("lock"))?.with_context(|| msg!("knowledge-download-locked"))?;
    let hub_url = parse_base_url(hub).with_context(|| msg!("knowledge-download-bad-hub"))?;
    let http = HttpClient::unauthenticated(hub_url, &settings.model_registry.network);
    let client = http.client_builder()?.redirect(redirect::Policy::limited(5)).build()?;
    files::write_private_atomically(&folder.join("sentence_bert_config.json"), br#"{"max_seq_length": 128}"#)?;
    let mut finished_bytes = 0;
    for file in MODEL_FILES {
        let path = folder.join(file.name);
        if !path.is_file() {
            let partial = folder.join(format!("{}.part", file.name));
            let url = format!("{hub}/sentence-transformers/{MODEL_NAME}/resolve/{MODEL_REVISION}/{}", file.name);
            resume_download(&client, &url, &partial, file.size, &|bytes| progress(finished_bytes + bytes))
                .await
                .with_context(|| msg!("knowledge-download-failed", file = file.name, hub = hub))?;
            run_blocking(move || verify_and_rename(file, &partial, &path)).await?;
        }
        finished_bytes += file.size;
    }
    Ok(())
}

/// Gives a download its final name if its hash is right, and otherwise deletes it.
fn verify_and_rename(file: EmbeddingModelFile, partial: &Path, path: &Path) -> Result<()> {
    let hash = blake3::Hasher::new().update_reader(std::fs::File::open(partial)?)?.finalize();
    if !hash.to_hex().starts_with(file.hash_prefix) {
        std::fs::remove_file(partial)?;
        bail!(msg!("knowledge-download-wrong-hash", file = file.name));
    }
    Ok(std::fs::rename(partial, path)?)
}

/// Appends the rest of `url` to `partial`, or starts again if the server does not support ranges.
async fn resume_download(
    client: &Client,
    url: &str,
    partial: &Path,
    size: u64,
    progress: &(dyn Fn(u64) + Sync),
) -> Result<()> {
    let mut file = files::open_private(partial)?;
    let mut length = file.metadata()?.len();
    if length >= size {
        return Ok(());
    }
    let network_error = |error: reqwest::Error| anyhow!(root_cause(&error));
    let mut request = client.get(url);
    if length > 0 {
        request = request.header(RANGE, format!("bytes={length}-"));
    }
    let sent = timeout(STALL_TIMEOUT, request.send()).await.with_context(|| msg!("knowledge-download-no-answer"))?;
    let mut response = sent.map_err(network_error)?;
    ensure!(response.status().is_success(), msg!("knowledge-download-status", status = response.status().to_string()));
    if response.status() != StatusCode::PARTIAL_CONTENT {
        platform::truncate(&file, 0)?;
        length = 0;
    }
    loop {
        let chunk =
            timeout(STALL_TIMEOUT, response.chunk()).await.with_context(|| msg!("knowledge-download-stalled"))?;
        let Some(bytes) = chunk.map_err(network_error)? else { return Ok(()) };
        if length > size {
            // A body that never ends must not fill the disk. The check of the hash then rejects the file.
            return Ok(());
        }
        file.write_all(&bytes)?;
        length += bytes.len() as u64;
        progress(length);
    }
}
