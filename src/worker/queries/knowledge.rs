//! The lists of memories and of the knowledge base's documents.

use std::collections::HashSet;

use anyhow::Result;

use crate::agent::Session;
use crate::i18n::{Message, msg};
use crate::knowledge::memory::MemoryScope;
use crate::knowledge::{SearchCollection, SearchQuery, Staleness};
use crate::protocol::{Event, ListItem, ListItemHealth, Listing};
use crate::session::now;
use crate::text::{format, markdown_preview, width};

const MAX_PASSAGES_SHOWN: usize = 30;
const REMARK_BYTES: usize = 300;
const AGE_COLUMNS: usize = 10;

pub fn memories(session: &Session) -> Result<Listing> {
    let store = session.services.knowledge.memories.read()?;
    let memories = store.memories();
    let now = now();
    let file = |key: &str| ListItem {
        id: key.to_owned(),
        detail: store.text_of(key).unwrap_or_default().into(),
        ..Default::default()
    };
    let kind_columns = memories.iter().map(|memory| width::width(&memory.kind.label().localized())).max().unwrap_or(0);
    let mut items = Vec::new();
    for memory in &memories {
        let age =
            if memory.has_faded(now) { msg!("worker-memory-faded") } else { format::time_ago(memory.updated, now) };
        items.push(ListItem {
            name: Message::verbatim(&memory.name),
            remark: Message::verbatim(memory.remark()),
            status: Message::join(
                [memory.scope().label(), align_right(memory.kind.label(), kind_columns), align_right(age, AGE_COLUMNS)],
                "  ",
            ),
            ..file(&memory.key)
        });
    }
    for (key, text) in store.journal() {
        items.push(ListItem {
            name: msg!(
                "worker-memory-journal",
                day = key.trim_start_matches("project/journal/").trim_end_matches(".md")
            ),
            status: msg!("common-observations", count = text.lines().count()),
            ..file(key)
        });
    }
    let about_user = memories.iter().filter(|memory| memory.is_in_profile()).count();
    let summary = msg!("worker-memory-summary", user = about_user, project = memories.len() - about_user);
    Ok(Listing { summary, items })
}

/// Pads a label so that it lines up with those of other rows, in the language that the list is shown in.
fn align_right(label: Message, columns: usize) -> Message {
    let padding = " ".repeat(columns.saturating_sub(width::width(&label.localized())));
    Message::join([Message::verbatim(padding), label], "")
}

pub fn memory_problems(session: &Session) -> Result<Listing> {
    let store = session.services.knowledge.memories.read()?;
    let items = store.lint(&session.settings().paths, now()).into_iter().map(|issue| ListItem {
        detail: store.text_of(&issue.key).unwrap_or_default().into(),
        name: Message::verbatim(&issue.key),
        status: Message::join([issue.label.into(), MemoryScope::of_key(&issue.key).label()], "  "),
        id: issue.key,
        remark: issue.message,
        health: ListItemHealth::Bad,
    });
    Ok(Listing { summary: Message::default(), items: items.collect() })
}

pub async fn documents(session: &Session) -> Result<Listing> {
    let status = session.services.knowledge.status(session.permissions.gate()).await?;
    let mut items = Vec::new();
    for (staleness, path) in &status.behind {
        items.push(ListItem {
            id: path.name.clone(),
            name: path.label(),
            status: staleness.label(),
            health: if *staleness == Staleness::New { ListItemHealth::Plain } else { ListItemHealth::Bad },
            ..Default::default()
        });
    }
    let behind: HashSet<_> = status.behind.iter().map(|(_, path)| path).collect();
    for (path, chunks) in status.files.iter().filter(|(path, _)| !behind.contains(path)) {
        items.push(ListItem {
            id: path.name.clone(),
            name: path.label(),
            status: msg!("common-chunks", count = *chunks),
            ..Default::default()
        });
    }
    let summary = Message::lines(status.behind_summary().into_iter().chain([status.summary()]));
    Ok(Listing { summary, items })
}

pub async fn passages(session: &Session, search: &str) -> Result<Listing> {
    let knowledge = &session.services.knowledge;
    let query = SearchQuery {
        gate: Some(session.permissions.gate()),
        ..SearchQuery::new(search, SearchCollection::Documents, MAX_PASSAGES_SHOWN)
    };
    let results = knowledge.search(query).await?;
    knowledge.catch_up_in_background(&results, session.permissions.gate(), &session.events).await;
    session.events.send_now(Event::ListsChanged);
    let items = results.hits.iter().map(|hit| ListItem {
        name: hit.citation(),
        remark: markdown_preview(&hit.chunk.text, REMARK_BYTES).into(),
        status: format!("{:.2}", hit.score).into(),
        detail: Message::verbatim(&hit.chunk.text),
        ..Default::default()
    });
    Ok(Listing { items: items.collect(), summary: results.warning.unwrap_or_default() })
}
