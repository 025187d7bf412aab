//! Embeds text with a model in a local folder. It runs in a child process, so it takes memory only while in use.

use std::io::{self, BufRead, BufReader, Seek, Write};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::{ChildStdout, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use rayon::{ThreadBuilder, ThreadPoolBuilder};
use tokio::sync::Mutex;

use super::bert::{BertModel, read_json_or_null};
use super::weights::WEIGHTS_FILE;
use crate::i18n::{Context, msg};
use crate::knowledge::subprocess_error::ErrorFromChildProcess;
use crate::platform::{lower_priority, wait_for_data};
use crate::process::helper::HelperProcess;
use crate::process::run_blocking;

/// The child exits after this long without a request.
const IDLE_TIMEOUT: Duration = Duration::from_secs(300);
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(300);
const BATCH_CHUNKS_PER_CORE: usize = 8;
/// The default model takes under a second over this much. A query waits for one request, and so does a stop.
const REQUEST_BYTES_PER_CORE: usize = 4096;

/// What the child answers to one request.
type EmbedderResponse = Result<Vec<Vec<f32>>, ErrorFromChildProcess>;

/// A local model. Its child process starts with the first request.
pub struct LocalEmbedder {
    pub id: String,
    pub max_tokens: usize,
    folder: PathBuf,
    cores: usize,
    /// This lock is fair, so a query gets its turn between two requests of an ingest.
    subprocess: Arc<Mutex<Option<EmbedderProcess>>>,
}

/// A running child process. Dropping this ends it.
struct EmbedderProcess {
    child: HelperProcess,
    output: BufReader<ChildStdout>,
}

impl LocalEmbedder {
    pub fn open(folder: PathBuf) -> Result<Self> {
        let fingerprint = weights_fingerprint(&folder.join(WEIGHTS_FILE))
            .with_context(|| msg!("knowledge-not-a-model", path = folder.display(), weights = WEIGHTS_FILE))?;
        let id = format!("{} ({fingerprint:.8})", folder.file_name().unwrap_or_default().to_string_lossy());
        let config = read_json_or_null(&folder, "sentence_bert_config.json");
        let max_tokens = config["max_seq_length"].as_u64().unwrap_or(256).clamp(64, 512) as usize;
        Ok(Self { id, max_tokens, folder, cores: core_count(), subprocess: Arc::default() })
    }

    pub fn batch_size(&self) -> usize {
        self.cores * BATCH_CHUNKS_PER_CORE
    }

    /// Sends the texts in short requests. If this future is dropped, the child finishes only the current one.
    pub async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>> {
        let bytes: usize = texts.iter().map(String::len).sum();
        let requests = bytes.div_ceil(self.cores * REQUEST_BYTES_PER_CORE).max(1);
        let mut vectors = Vec::new();
        for request in texts.chunks(texts.len().div_ceil(requests).max(1)) {
            let request = request.to_vec();
            let folder = self.folder.clone();
            let mut subprocess = self.subprocess.clone().lock_owned().await;
            vectors.extend(run_blocking(move || request_embeddings(&mut subprocess, &folder, &request)).await?);
        }
        Ok(vectors)
    }
}

/// Blocks until the child process has answered. It leaves the child in `subprocess` only if that happened.
fn request_embeddings(
    subprocess: &mut Option<EmbedderProcess>,
    folder: &Path,
    texts: &[String],
) -> Result<Vec<Vec<f32>>> {
    let mut attempt = || {
        let mut process = match subprocess.take() {
            Some(process) => process,
            None => EmbedderProcess::start(folder)?,
        };
        let response = process.exchange(texts)?;
        *subprocess = Some(process);
        anyhow::Ok(response)
    };
    // The first attempt fails if the child has exited for being idle. The second then starts a new one.
    let response = attempt().or_else(|_| attempt()).with_context(|| msg!("knowledge-local-embedder-crashed"))?;
    response.map_err(|error| anyhow!(msg!("knowledge-local-embedder-failed", cause = error.message)))
}

impl EmbedderProcess {
    fn start(folder: &Path) -> Result<Self> {
        let mut child = HelperProcess::start(&["embed".as_ref(), folder.as_ref()], Stdio::piped(), Stdio::piped())?;
        let output = child.0.stdout.take().with_context(|| msg!("knowledge-child-no-output"))?;
        Ok(Self { child, output: BufReader::new(output) })
    }

    fn exchange(&mut self, texts: &[String]) -> Result<EmbedderResponse> {
        let input = self.child.0.stdin.as_mut().with_context(|| msg!("knowledge-child-no-input"))?;
        input.write_all(format!("{}\n", serde_json::to_string(texts)?).as_bytes())?;
        let timed_out = !wait_for_data(self.output.get_ref(), RESPONSE_TIMEOUT);
        ensure!(!timed_out, msg!("knowledge-child-timeout"));
        let mut line = String::new();
        self.output.read_line(&mut line)?;
        Ok(serde_json::from_str(&line)?)
    }
}

/// Hashes the end of the weights, which tells apart two models of the same name and shape without reading them whole.
fn weights_fingerprint(path: &Path) -> io::Result<String> {
    let mut weights = std::fs::File::open(path)?;
    weights.seek(io::SeekFrom::End(-4096))?;
    Ok(blake3::Hasher::new().update_reader(weights)?.finalize().to_string())
}

/// The child's main loop. It reads a line of JSON with texts, and writes a line with their vectors or an error.
pub fn run_embedder_subprocess(folder: &Path) -> Result<()> {
    lower_priority();
    let model = BertModel::load(folder).map_err(ErrorFromChildProcess::from);
    let input = io::stdin();
    loop {
        let is_idle = !wait_for_data(&input, IDLE_TIMEOUT);
        let mut line = String::new();
        if is_idle || input.read_line(&mut line)? == 0 {
            return Ok(());
        }
        let texts: Vec<String> = serde_json::from_str(&line)?;
        let response: EmbedderResponse = match &model {
            Ok(model) => embed_in_parallel(model, &texts).map_err(ErrorFromChildProcess::from),
            Err(error) => Err(error.clone()),
        };
        writeln!(io::stdout(), "{}", serde_json::to_string(&response)?)?;
    }
}

/// The threads end with the request. A query gets only one: on a busy machine several would wait for each other.
fn embed_in_parallel(model: &BertModel, texts: &[String]) -> Result<Vec<Vec<f32>>> {
    let builder = ThreadPoolBuilder::new().num_threads(texts.len().clamp(1, core_count()));
    builder.build_scoped(ThreadBuilder::run, |pool| pool.install(|| model.embed(texts)))?
}

fn core_count() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get)
}
