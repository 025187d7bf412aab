//! `todo`: the model's plan. The list lives in the log as part of the result.

use anyhow::{Result, ensure};
use futures_util::future;
use serde::Deserialize;

use super::registry::Arguments;
use super::{Action, Output, Run, Running, Workshop};
use crate::protocol::{Todo, TodoStatus};

const MAX_ITEMS: usize = 100;

#[derive(Deserialize)]
struct SetTodos {
    #[serde(alias = "todos")]
    items: Vec<Todo>,
}

pub fn prepare(arguments: Arguments, _: &Workshop) -> Result<Box<dyn Action>> {
    let action: SetTodos = arguments.parse()?;
    ensure!(action.items.len() <= MAX_ITEMS, "a list has at most {MAX_ITEMS} items");
    Ok(Box::new(action))
}

impl Action for SetTodos {
    fn run(self: Box<Self>, _: Run) -> Running {
        let done = self.items.iter().filter(|item| item.status == TodoStatus::Done).count();
        let mut output = Output::ok(format!("{done} of {} done.", self.items.len()));
        output.detail.todos = Some(self.items);
        Box::pin(future::ok(output))
    }
}
