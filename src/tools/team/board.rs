//! `board`: findings and tasks that the agents of a session share. Each change is an entry of the session's log.

use anyhow::{Context, Result, bail, ensure};
use futures_util::future;
use serde::Deserialize;

use super::Team;
use crate::protocol::{AgentRecord, BoardItem, Body, ItemState};
use crate::text::format;
use crate::tools::registry::Arguments;
use crate::tools::{Action, Output, Run, Running, Workshop, lock};

const MOST_ITEMS: usize = 1000;
const MAX_TEXT_BYTES: usize = 16 << 10;

#[derive(Deserialize)]
struct Use {
    action: Verb,
    #[serde(default)]
    text: String,
    #[serde(default)]
    task: bool,
    #[serde(alias = "id")]
    number: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Verb {
    Read,
    Post,
    Claim,
    Complete,
}

pub fn prepare(arguments: Arguments, _: &Workshop) -> Result<Box<dyn Action>> {
    let action: Use = arguments.parse()?;
    ensure!(action.text.len() <= MAX_TEXT_BYTES, "a text is at most {}", format::bytes(MAX_TEXT_BYTES as u64));
    Ok(Box::new(action))
}

impl Action for Use {
    fn run(self: Box<Self>, run: Run) -> Running {
        let who = AgentRecord::name_of(run.workshop.agent);
        Box::pin(future::ready(self.carry_out(&run.workshop.team, who).map(Output::ok)))
    }
}

impl Use {
    /// All under one lock, so that two agents cannot claim one task.
    fn carry_out(self, team: &Team, who: String) -> Result<String> {
        let (mut board, text) = (lock(&team.board), self.text.trim().to_owned());
        let changed = match self.action {
            Verb::Read if board.is_empty() => return Ok("The board is empty.".to_owned()),
            Verb::Read => return Ok(board.iter().map(line).collect::<Vec<_>>().join("\n")),
            Verb::Post => {
                ensure!(!text.is_empty(), "give the text to post");
                ensure!(board.len() < MOST_ITEMS, "the board is full at {MOST_ITEMS} items");
                let state = if self.task { ItemState::Open } else { ItemState::Finding };
                let number = board.last().map_or(1, |item| item.number.saturating_add(1));
                board.push(BoardItem { number, text, by: who, state, owner: None, outcome: String::new() });
                board[board.len() - 1].clone()
            }
            Verb::Claim | Verb::Complete => {
                let is_wanted = |item: &&mut BoardItem| match self.number {
                    Some(number) => item.number == number,
                    None => self.action == Verb::Claim && item.state == ItemState::Open,
                };
                let item = board.iter_mut().find(is_wanted).context("there is no such task; read the board")?;
                let is_free = item.state == ItemState::Open
                    || (item.state == ItemState::Claimed && (item.owner == Some(who.clone()) || has_ended(team, item)));
                if !is_free {
                    bail!("item {} is a {}", item.number, item.standing());
                }
                item.owner = Some(who);
                (item.state, item.outcome) = if self.action == Verb::Claim {
                    (ItemState::Claimed, String::new())
                } else {
                    (ItemState::Done, text)
                };
                item.clone()
            }
        };
        let answer = if self.action == Verb::Claim { line(&changed) } else { format!("Item {}.", changed.number) };
        team.log(Body::Board(changed));
        Ok(answer)
    }
}

/// A task must not stay with an agent that will never finish it.
fn has_ended(team: &Team, item: &BoardItem) -> bool {
    lock(&team.agents)
        .values()
        .any(|it| item.owner == Some(AgentRecord::name_of(Some(it.number))) && !it.state.is_live())
}

fn line(item: &BoardItem) -> String {
    let outcome = if item.outcome.is_empty() { String::new() } else { format!("\n   Outcome: {}", item.outcome) };
    format!("{}. [{}] {}{outcome}", item.number, item.standing(), item.text)
}

impl Team {
    pub fn quote_items(&self, numbers: &[u32]) -> Result<Vec<String>> {
        let board = lock(&self.board);
        let quote = |number: &u32| board.iter().find(|item| item.number == *number).map(line);
        numbers.iter().map(|number| quote(number).with_context(|| format!("the board has no item {number}"))).collect()
    }
}
