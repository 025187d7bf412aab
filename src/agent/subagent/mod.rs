//! Runs a subagent, from the call that starts it to its result: its number, its wait for a slot, its private copy, its
//! turn and its record.

mod plan;
mod running;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use tokio_util::sync::CancellationToken;

pub use plan::ParentLink;
pub use running::RunningSubagents;

use self::plan::SubagentPlan;
use super::prompt::skills;
use super::session::Inbox;
use super::workspace::checkpoint;
use super::{ActiveSession, Turn, TurnInput, model, stopped, turn};
use crate::i18n::{Context, Message, msg};
use crate::private_copy::PrivateCopy;
use crate::process::run_blocking;
use crate::protocol::{
    Activity, EntryBody, Event, Note, Proposal, SubagentRecord, SubagentStatus, ToolStatus, TurnEnd,
};
use crate::session::SessionSnapshot;
use crate::text::{format, head, one_line};
use crate::tools::subagent::{ProposalFiles, SpawnArguments, SubagentRunner, open_agent_copy, save_proposal};
use crate::tools::{ToolFuture, ToolOutput, ToolRun};

const MAX_TASK_BYTES: usize = 200;
const MAX_NOTICE_BYTES: usize = 2000;

impl SubagentRunner for Turn {
    fn run_subagent(self: Arc<Self>, arguments: SpawnArguments, tool_run: ToolRun) -> ToolFuture {
        Box::pin(async move { run(&self, arguments, tool_run).await })
    }

    fn apply_skill(self: Arc<Self>, name: String, arguments: String, tool_run: ToolRun) -> ToolFuture {
        Box::pin(async move { skills::apply(&self, &name, &arguments, tool_run).await })
    }
}

/// Starts a subagent under `parent`, or gives one that has ended another turn. Returns what the parent is told.
pub async fn run(parent: &Turn, arguments: SpawnArguments, tool_run: ToolRun) -> Result<ToolOutput> {
    // The subagent can be stopped without stopping its parent.
    let tool_run = ToolRun { cancel: tool_run.cancel.child_token(), ..tool_run };
    let records = &parent.tool_context().subagents;
    let mut record = match arguments.resume {
        Some(number) => record_to_resume(parent, number)?,
        None => new_record(parent, &arguments),
    };
    let plan = SubagentPlan::new(parent, &record)?;
    let board_items = records.format_board_items(&arguments.notes)?;
    parent.session.subagents.count_start()?;
    if arguments.resume.is_none() {
        record.number = records.next_number();
        record.proposal = (arguments.isolated || plan.is_isolated()).then(Proposal::default);
    }
    let mut prompt = arguments.prompt;
    if !board_items.is_empty() {
        prompt = format!("{prompt}\n\nFrom the board:\n{}", board_items.join("\n"));
    }

    let events = parent.events.for_subagent(record.number);
    let inbox = Arc::new(Inbox::new(events.clone()));
    let registration = parent.session.subagents.register(record.number, inbox.clone(), tool_run.cancel.clone());
    records.update(SubagentRecord { state: SubagentStatus::Queued, ..record.clone() });
    let outcome = work(parent, plan, &mut record, inbox.clone(), prompt, &tool_run).await;
    drop(registration);
    for unread in inbox.take_steering() {
        events.send_now(Event::Returned(unread));
    }
    let (end, answer) = match outcome {
        Ok(finished) => finished,
        Err(_) if tool_run.cancel.is_cancelled() => (TurnEnd::Interrupted, String::new()),
        Err(error) => (TurnEnd::failed(error), String::new()),
    };
    Ok(finish(parent, record, end, answer).await)
}

/// The user writes to a subagent that has ended. The main model is told with its next request.
pub async fn follow_up(turn: &Turn, number: u32, text: String) -> Result<TurnEnd> {
    let arguments = SpawnArguments { prompt: text.clone(), resume: Some(number), ..Default::default() };
    let output = Box::pin(run(turn, arguments, turn.user_tool_run())).await?;
    let result = turn.tool_context().truncate_output(output).text;
    let without_diffs = head(result.split("\n--- ").next().unwrap_or_default(), MAX_NOTICE_BYTES);
    let message = head(&text, MAX_NOTICE_BYTES);
    let notice = msg!("agent-note-follow-up", number = number, message = message, result = without_diffs);
    let note = Note::new(Note::AGENT, format!("The user wrote to agent {number}: {text}\n\n{result}"));
    turn.record(EntryBody::Note(note.with_notice(notice)))?;
    Ok(if turn.is_cancelled() { TurnEnd::Interrupted } else { TurnEnd::Done })
}

fn new_record(parent: &Turn, arguments: &SpawnArguments) -> SubagentRecord {
    let description = arguments.description.as_ref().filter(|text| !text.trim().is_empty());
    let task = description.unwrap_or(&arguments.prompt);
    SubagentRecord {
        under: parent.tool_context().agent_number,
        definition: arguments.agent.clone(),
        task: one_line(head(task.trim(), MAX_TASK_BYTES)),
        session: parent.tool_context().subagents.session_id.clone(),
        model: arguments.model.clone(),
        tools: arguments.tools.clone(),
        ..Default::default()
    }
}

fn record_to_resume(parent: &Turn, number: u32) -> Result<SubagentRecord> {
    let record = parent.tool_context().subagents.agent(number)?;
    // Under another parent it would have that parent's rights.
    ensure!(
        record.under == parent.tool_context().agent_number,
        msg!("agent-subagent-other-parent", parent = SubagentRecord::label_of(record.under), number = number)
    );
    ensure!(!record.state.is_live(), msg!("agent-subagent-at-work", number = number));
    Ok(record)
}

/// Returns how the subagent's turn ended, and the last thing that it said, with any caveats about its copy.
async fn work(
    parent: &Turn,
    plan: SubagentPlan,
    record: &mut SubagentRecord,
    inbox: Arc<Inbox>,
    mut prompt: String,
    tool_run: &ToolRun,
) -> Result<(TurnEnd, String)> {
    let events = parent.events.for_subagent(record.number);
    let slot = parent.session.subagents.wait_for_slot(&events, &tool_run.cancel).await.with_context(stopped)?;
    let started = Instant::now();
    let copy = match record.proposal {
        Some(_) => Some(make_private_copy(parent, record, tool_run).await?),
        None => None,
    };
    // Both models are told what could make a result in the copy differ from one in the folder.
    let mut caveats = Vec::new();
    if let Some(copy) = &copy {
        if !copy.is_mounted() {
            caveats.push(copy.describe().to_string());
        }
        if let Some(failure) = set_up_copy(parent, record.number, copy, &tool_run.cancel).await {
            prompt = format!("{prompt}\n\n{failure}");
            caveats.push(failure.to_string());
        }
    }
    let child = plan.open_session(parent, record, copy.as_ref(), inbox, slot)?;
    parent.tool_context().subagents.update(SubagentRecord { state: SubagentStatus::Running, ..record.clone() });
    child.announce();
    model::warn_if_caps_cannot_hold(&child.session, &child.session.models.selected().model);

    let end = run_turns(parent, &child, prompt, &tool_run.cancel).await;
    child.release_resources().await;
    let snapshot = child.session.recorder.snapshot();
    record.at = snapshot.branch().last().map(|entry| entry.id);
    record.context = snapshot.token_counts().total;
    record.duration_ms += started.elapsed().as_millis() as u64;
    if let Some(copy) = copy {
        record.proposal = Some(collect_proposal(parent, record.number, copy, &snapshot).await?);
    }
    let answer = format!("{}\n\n{}", snapshot.last_answer(), caveats.join("\n"));
    Ok((end, answer.trim().to_owned()))
}

/// A message of the user's that comes just as a turn ends gets a turn of its own.
async fn run_turns(parent: &Turn, child: &ActiveSession, mut prompt: String, cancel: &CancellationToken) -> TurnEnd {
    loop {
        let mut turn = Turn::new(child, cancel.clone());
        turn.token_limit = parent.token_limit;
        let end = Box::pin(turn::run(turn, TurnInput::Message(prompt))).await;
        if end != TurnEnd::Done || !child.session.inbox.has_steering() {
            return end;
        }
        prompt = child.session.inbox.take_steering().join("\n\n");
    }
}

async fn make_private_copy(parent: &Turn, record: &SubagentRecord, tool_run: &ToolRun) -> Result<PrivateCopy> {
    // The wait shows in the subagent's row, and ends if the subagent is stopped.
    let mut waiting = parent.clone();
    waiting.events = parent.events.for_subagent(record.number);
    waiting.cancel = tool_run.cancel.clone();
    waiting.show_activity(msg!("agent-activity-copy"));
    let earlier_changes = match record.open_proposal() {
        Some(proposal) => Some(ProposalFiles::from_proposal(proposal, parent.workspace.paths())?),
        None => None,
    };
    let copy = open_agent_copy(record.number, earlier_changes, tool_run);
    checkpoint::with_read_lock(&waiting, copy).await.with_context(stopped)?
}

/// Tells the user which kind of copy it is, and runs its setup command. The agent can still work if that fails, so the
/// failure is returned to be passed on.
async fn set_up_copy(parent: &Turn, number: u32, copy: &PrivateCopy, cancel: &CancellationToken) -> Option<Message> {
    let events = parent.events.for_session();
    events.notice(Message::sentences([msg!("copy-for-agent", number = number), copy.describe()]));
    copy.setup_command()?;
    events.for_subagent(number).send_now(Event::Activity(Activity::Other(msg!("agent-activity-copy-setup"))));
    let failure = Message::from(copy.run_setup().await.err()?);
    if cancel.is_cancelled() {
        return None;
    }
    events.warn(&failure);
    Some(failure)
}

async fn collect_proposal(parent: &Turn, number: u32, copy: PrivateCopy, log: &SessionSnapshot) -> Result<Proposal> {
    // A file that a tool wrote belongs to the proposal even if the project ignores it.
    let mut written = Vec::new();
    for entry in log.branch() {
        if let Some(result) = entry.as_tool_result()
            && result.detail.diff.is_some()
        {
            written.extend(result.detail.seen_files().map(|file| PathBuf::from(&file.path)));
        }
    }
    let written = written.into_iter().filter(|path| path.is_relative() && !path.starts_with(".git")).collect();
    let tool_context = parent.tool_context().clone();
    let folder = copy.files_dir();
    let proposal = run_blocking(move || save_proposal(copy, number, written, &tool_context)).await;
    proposal.with_context(|| msg!("agent-subagent-changes-left", folder = folder.display()))
}

/// Logs how the subagent ended, and words the result for its parent.
async fn finish(parent: &Turn, mut record: SubagentRecord, end: TurnEnd, answer: String) -> ToolOutput {
    let (state, status, ending) = match end {
        TurnEnd::Done => (SubagentStatus::Done, ToolStatus::Ok, "is done.".to_owned()),
        TurnEnd::Interrupted => {
            (SubagentStatus::Cancelled, ToolStatus::Cancelled, "was cancelled by the user.".to_owned())
        }
        TurnEnd::Failed { message } => (SubagentStatus::Failed, ToolStatus::Error, format!("failed: {message}")),
        TurnEnd::Braked { message, .. } => {
            (SubagentStatus::Stopped, ToolStatus::Error, format!("did not finish. {message}"))
        }
    };
    record.state = state;
    parent.tool_context().subagents.update(record.clone());
    let mut paragraphs =
        vec![format!("Agent {} {ending}", record.number), answer, describe_proposal(parent, &record).await];
    paragraphs.retain(|paragraph| !paragraph.is_empty());
    ToolOutput::new(status, paragraphs.join("\n\n"))
}

/// It is empty for a subagent that worked in its parent's folder.
async fn describe_proposal(parent: &Turn, record: &SubagentRecord) -> String {
    if record.proposal.is_none() {
        return String::new();
    }
    let Some(proposal) = record.open_proposal().cloned() else {
        return "It changed no file that is not ignored.".to_owned();
    };
    let files = format::plural(proposal.paths.len(), "file");
    let tool_context = parent.tool_context().clone();
    let read_patch =
        move || Ok(ProposalFiles::from_proposal(&proposal, &tool_context.paths)?.patch(&tool_context.secrets));
    let patch = run_blocking(read_patch).await.unwrap_or_else(|error| format!("{error:#}"));
    format!("It changed {files} in its copy. Nothing is applied until you call subagent with apply.\n{patch}")
}
