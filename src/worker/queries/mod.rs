//! Answers queries. Each is a plain function of a snapshot of the session, or of the stores on disk, and runs off the
//! worker's thread: looking waits for no turn, no tool and no lock that one holds.

mod authorship;
mod context;
mod cost;
mod explain;
pub mod extensions;
mod files;
mod knowledge;
mod models;
mod review;
mod tree;

use std::sync::Arc;

use anyhow::{Result, ensure};
use tokio::task::JoinHandle;

use crate::agent::{ActiveSession, race};
use crate::config::Paths;
use crate::extension::marketplace;
use crate::i18n::{Context, msg};
use crate::process::spawn_blocking_task;
use crate::protocol::{
    Entry, ListTopic, ProposalView, Query, QueryResult, RawPath, Responder, Response, ScheduledJobSummary,
};
use crate::relocation;
use crate::schedule::{JobInbox, ScheduledJobStore, folders};
use crate::session::{self, SessionIndex, SessionLog, SessionSnapshot, now};
use crate::tools::subagent::ProposalFiles;

const MAX_RUNS_SHOWN: usize = 500;

/// The answer is about the session as it is when this is called.
pub fn answer(query: Query, active: ActiveSession, responder: Responder) -> JoinHandle<()> {
    let snapshot = active.session.recorder.snapshot();
    let runtime = tokio::runtime::Handle::current();
    spawn_blocking_task(move || responder.reply(find_answer(query, &active, snapshot, &runtime).map(Response::Data)))
}

/// The few queries that wait for a server or an embedder do so through `runtime`.
fn find_answer(
    query: Query,
    active: &ActiveSession,
    snapshot: SessionSnapshot,
    runtime: &tokio::runtime::Handle,
) -> Result<QueryResult> {
    let session = &active.session;
    let paths = active.workspace.paths();
    Ok(match query {
        Query::Tree => QueryResult::Tree(session::outline(&snapshot.log().tree()).into()),
        Query::RewindPreview { to } => QueryResult::RewindPreview(tree::rewind_preview(active, &snapshot, &to)?.into()),
        Query::RevertPreview { step } => {
            QueryResult::RevertPreview(tree::revert_preview(active, &snapshot, step)?.into())
        }
        Query::Compare { first, second } => {
            QueryResult::Comparison(tree::compare(active, &snapshot, first, second)?.into())
        }
        Query::Diff => QueryResult::Diff(tree::branch_diff(active, &snapshot).into()),
        Query::ChangedPaths => QueryResult::ChangedPaths(authorship::changed_paths(&snapshot)),
        Query::Review { scope } => QueryResult::Review(review::list(active, &snapshot, scope)?),
        Query::ReviewFile { scope, file } => {
            QueryResult::ReviewFile(review::file(active, &snapshot, scope, file)?.into())
        }
        Query::LineCounts { files } => QueryResult::LineCounts(review::line_counts(active, &files)?),
        Query::Blame { path } => QueryResult::Blame(review::blame(active, &snapshot, &path)?.into()),
        Query::Context => QueryResult::Context(context::report(active, snapshot).into()),
        Query::RequestBody => QueryResult::Text(context::request_body(active, snapshot).into()),
        Query::Cost => QueryResult::Cost(cost::report(session, &snapshot).into()),
        Query::Models { discover } => QueryResult::Models(runtime.block_on(models::list(session, discover)).into()),
        Query::Providers => QueryResult::Providers(session.settings().model_registry.providers_to_set_up()),
        Query::SetupModels(setup) => {
            QueryResult::Models(runtime.block_on(models::list_for_setup(session, &setup))?.into())
        }
        Query::Rules => QueryResult::Rules(session.permissions.gate().listed_rules().into()),
        Query::Explain { call } => QueryResult::Report(explain::explain(active, &call)?),
        Query::Hooks => QueryResult::Report(session.hooks.report()),
        Query::Switch => QueryResult::PeerItems(
            super::peer_report(session.settings(), &session.services.extensions.catalog()).into(),
        ),
        Query::Sessions { search, everywhere } if search.trim().is_empty() => {
            QueryResult::Sessions(session::list_with_states(paths, everywhere)?.into())
        }
        Query::Sessions { search, .. } => {
            let mut sessions = SessionIndex::search(paths, &search)?;
            session::mark_states(&mut sessions, &session::LiveSession::list(paths));
            QueryResult::Sessions(sessions.into())
        }
        Query::Transcript { session_id, agent, folder } => {
            QueryResult::Transcript(transcript(&paths_of(folder, paths), &session_id, agent)?)
        }
        Query::Proposal { agent } => QueryResult::Proposal(proposal(active, agent)?.into()),
        Query::Races => QueryResult::Races(race::board(session).into()),
        Query::BranchTranscript { branch } => {
            QueryResult::Transcript(session::branch_entries(snapshot.log().entries(), branch))
        }
        Query::KeepPreview { branch } => QueryResult::RevertPreview(race::preview_keep(active, branch)?.into()),
        Query::ScheduledJobs => QueryResult::ScheduledJobs(scheduled_jobs(paths)?.into()),
        Query::Runs { job, folder } => {
            let runs = ScheduledJobStore::with_existing(&paths_of(folder, paths), |store| {
                store.runs(Some(job), MAX_RUNS_SHOWN)
            })?;
            QueryResult::Runs(runs.unwrap_or_default().into())
        }
        Query::Inbox => {
            QueryResult::Inbox(JobInbox::with_existing(paths, |inbox| inbox.all())?.unwrap_or_default().into())
        }
        Query::Marketplaces => QueryResult::Marketplaces(marketplace::list(&session.settings().paths)?.into()),
        Query::LastDream => QueryResult::Diff(session.services.knowledge.memories.last_dream_diffs()?.into()),
        Query::Files => QueryResult::Files(files::list(active).into()),
        Query::Listing(topic) => QueryResult::Listing(Arc::new(match topic {
            ListTopic::Memories => knowledge::memories(session)?,
            ListTopic::MemoryLint => knowledge::memory_problems(session)?,
            ListTopic::Documents => runtime.block_on(knowledge::documents(session))?,
            ListTopic::Passages { search } => runtime.block_on(knowledge::passages(session, &search))?,
            ListTopic::Servers => extensions::servers(&session.services.extensions),
            ListTopic::Skills => extensions::skills(&session.services.extensions, paths),
            ListTopic::Plugins => extensions::plugins(&session.services.extensions, paths),
        })),
    })
}

/// It is empty if the log does not exist, as a subagent's does not before its first step.
fn transcript(paths: &Paths, session_id: &str, agent: Option<u32>) -> Result<Vec<Arc<Entry>>> {
    // The id comes from outside and becomes part of a path.
    let is_plain_name = std::path::Path::new(session_id).file_name().is_some_and(|name| name == session_id);
    ensure!(is_plain_name, msg!("worker-no-such-session", id = session_id));
    let path = match agent {
        Some(number) => paths.subagent_log_file(session_id, number),
        None => session::log_path(paths, session_id),
    };
    if !path.exists() {
        return Ok(Vec::new());
    }
    Ok(SessionLog::read(path, &mut Vec::new())?.branch().to_vec())
}

fn proposal(active: &ActiveSession, agent: u32) -> Result<ProposalView> {
    let tool_context = &active.workspace.tool_context;
    let record = tool_context.subagents.agent(agent)?;
    let proposal = record.proposal.with_context(|| msg!("worker-no-proposal", agent = agent))?;
    ProposalFiles::from_proposal(&proposal, &tool_context.paths)?
        .view(&tool_context.paths.workspace, &tool_context.secrets)
}

/// Of a store that cannot be read in another folder, the user is told by the scheduler.
fn scheduled_jobs(paths: &Paths) -> Result<Vec<ScheduledJobSummary>> {
    relocation::register_job_folders(paths);
    folders::gather(paths, &mut Vec::new(), |store| store.summaries(now()))
}

/// The paths of the folder that a query names, or else of this one.
fn paths_of(folder: Option<RawPath>, own: &Paths) -> Paths {
    match folder {
        Some(folder) => own.for_folder(&folder),
        None => own.clone(),
    }
}
