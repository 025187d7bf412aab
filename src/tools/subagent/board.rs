//! `board`: findings and tasks that the agents of a session share. Each change is an entry of the session's log.

use anyhow::{Result, ensure};
use futures_util::future;
use serde::Deserialize;
use serde_json::{Value, json};

use super::SubagentState;
use crate::config::Settings;
use crate::i18n::Context;
use crate::protocol::{BoardItem, BoardItemState, EntryBody, SubagentRecord, ToolAccess};
use crate::text::format;
use crate::tools::{PreparedCall, Tool, ToolArguments, ToolContext, ToolFuture, ToolOutput, ToolRun, lock};

const MAX_ITEMS: usize = 1000;
const MAX_TEXT_BYTES: usize = 16 << 10;

/// The `board` tool.
pub struct BoardTool;

impl Tool for BoardTool {
    fn name(&self) -> &'static str {
        "board"
    }

    fn description(&self) -> &'static str {
        "Findings and tasks that the agents share. Claim a task before doing it."
    }

    fn parameters(&self) -> Value {
        json!({
            "type": "object",
            "properties": {
                "action": {"type": "string", "enum": ["read", "post", "claim", "complete"]},
                "text": {"type": "string"},
                "task": {"type": "boolean", "description": "Post a task, not a finding"},
                "number": {"type": "integer"},
            },
            "required": ["action"],
        })
    }

    fn access(&self) -> ToolAccess {
        ToolAccess::Read
    }

    fn is_enabled(&self, settings: &Settings) -> bool {
        settings.subagents.max_depth > 0
    }

    fn prepare(&self, arguments: ToolArguments, _: &ToolContext) -> Result<Box<dyn PreparedCall>> {
        let call: BoardCall = arguments.parse()?;
        ensure!(call.text.len() <= MAX_TEXT_BYTES, "a text is at most {}", format::bytes(MAX_TEXT_BYTES as u64));
        Ok(Box::new(call))
    }
}

#[derive(Deserialize)]
struct BoardCall {
    action: BoardAction,
    #[serde(default)]
    text: String,
    #[serde(default)]
    task: bool,
    #[serde(alias = "id")]
    number: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum BoardAction {
    Read,
    Post,
    Claim,
    Complete,
}

impl PreparedCall for BoardCall {
    fn run(self: Box<Self>, run: ToolRun) -> ToolFuture {
        let caller = SubagentRecord::name_of(run.context.agent_number);
        Box::pin(future::ready(self.execute(&run.context.subagents, caller).map(ToolOutput::ok)))
    }
}

impl BoardCall {
    /// The board stays locked throughout, so that two agents cannot claim one task.
    fn execute(self, subagents: &SubagentState, caller: String) -> Result<String> {
        let mut board = lock(&subagents.board);
        let text = self.text.trim().to_owned();
        let changed = match self.action {
            BoardAction::Read if board.is_empty() => return Ok("The board is empty.".to_owned()),
            BoardAction::Read => return Ok(board.iter().map(format_item).collect::<Vec<_>>().join("\n")),
            BoardAction::Post => {
                ensure!(!text.is_empty(), "give the text to post");
                ensure!(board.len() < MAX_ITEMS, "the board is full at {MAX_ITEMS} items");
                let state = if self.task { BoardItemState::Open } else { BoardItemState::Finding };
                let number = board.last().map_or(1, |item| item.number.saturating_add(1));
                let item = BoardItem { number, text, by: caller, state, owner: None, outcome: String::new() };
                board.push(item.clone());
                item
            }
            BoardAction::Claim => {
                let task = self.take_task(&mut board, subagents, caller)?;
                task.state = BoardItemState::Claimed;
                task.outcome.clear();
                task.clone()
            }
            BoardAction::Complete => {
                let task = self.take_task(&mut board, subagents, caller)?;
                task.state = BoardItemState::Done;
                task.outcome = text;
                task.clone()
            }
        };
        let answer =
            if self.action == BoardAction::Claim { format_item(&changed) } else { format!("Item {}.", changed.number) };
        subagents.log(EntryBody::Board(changed));
        Ok(answer)
    }

    /// Makes the caller the owner of the task that the call names. A claim without a number takes the first open one.
    fn take_task<'a>(
        &self,
        board: &'a mut [BoardItem],
        subagents: &SubagentState,
        caller: String,
    ) -> Result<&'a mut BoardItem> {
        let is_wanted = |item: &&mut BoardItem| match self.number {
            Some(number) => item.number == number,
            None => self.action == BoardAction::Claim && item.state == BoardItemState::Open,
        };
        let item = board.iter_mut().find(is_wanted).context("there is no such task; read the board")?;
        let is_available = match item.state {
            BoardItemState::Open => true,
            BoardItemState::Claimed => item.owner.as_ref() == Some(&caller) || owner_has_ended(subagents, item),
            BoardItemState::Finding | BoardItemState::Done => false,
        };
        ensure!(is_available, "item {} is a {}", item.number, item.status_label());
        item.owner = Some(caller);
        Ok(item)
    }
}

/// A task must not stay with an agent that will never finish it.
fn owner_has_ended(subagents: &SubagentState, item: &BoardItem) -> bool {
    lock(&subagents.agents)
        .values()
        .any(|agent| item.owner == Some(SubagentRecord::name_of(Some(agent.number))) && !agent.state.is_live())
}

fn format_item(item: &BoardItem) -> String {
    let outcome = if item.outcome.is_empty() { String::new() } else { format!("\n   Outcome: {}", item.outcome) };
    format!("{}. [{}] {}{outcome}", item.number, item.status_label(), item.text)
}

impl SubagentState {
    /// The items with these numbers, as a subagent is given them with its task.
    pub fn format_board_items(&self, numbers: &[u32]) -> Result<Vec<String>> {
        let board = lock(&self.board);
        let quote = |number: &u32| board.iter().find(|item| item.number == *number).map(format_item);
        numbers.iter().map(|number| quote(number).with_context(|| format!("the board has no item {number}"))).collect()
    }
}
