//! Turns a place as a user names it into an entry of the log.

use anyhow::{Context, Result};

use super::outline::{newest_below, outline, siblings};
use super::{Lineage, Tree};
use crate::protocol::{Body, Destination, EntryId, Side, UserMessage};
use crate::text::{one_line, width};

const QUOTED_COLUMNS: usize = 40;

pub struct Place {
    /// The position of the entry that becomes the latest.
    pub at: usize,
    /// The user's message that followed it, to be edited or sent again.
    pub message: Option<UserMessage>,
    /// In words that can follow "rewind to".
    pub title: String,
}

pub fn locate(tree: &Tree, destination: &Destination) -> Result<Place> {
    let head = tree.head().context("nothing has been said yet")?;
    let find = |id: EntryId| tree.position(id).with_context(|| format!("this session has no step {id}"));
    let place = |at: usize, title: String| Place { at, message: None, title };
    match destination {
        Destination::Node(id) if matches!(tree.entries[find(*id)?].body, Body::User(_)) => before(tree, find(*id)?),
        Destination::Node(id) | Destination::After(id) => Ok(place(find(*id)?, format!("just after step {id}"))),
        Destination::Start => Ok(place(0, "the start".to_owned())),
        Destination::Undo => {
            let own = tree.entries.iter().rev().take_while(|entry| !matches!(entry.body, Body::Fork(_)));
            let mut rewinds = own.filter_map(|entry| if let Body::Rewind(it) = &entry.body { Some(it) } else { None });
            let from = rewinds.next().context("there is no rewind to undo")?.from;
            Ok(place(find(from)?, "where you were before the last rewind".to_owned()))
        }
        Destination::Retry { .. } => {
            let opens_turn = |at: &usize| matches!(&tree.entries[*at].body, Body::User(message) if !message.steering);
            let last = std::iter::successors(Some(head), |at| tree.parent(*at, Lineage::Chat)).find(opens_turn);
            before(tree, last.context("there is no turn to retry")?)
        }
        Destination::Sibling(side) => {
            let outline = outline(tree);
            let (siblings, current) = siblings(&outline).context("there is no other branch here")?;
            let step = if *side == Side::Newer { 1 } else { siblings.len() - 1 };
            let next = (current + step) % siblings.len();
            let end = outline.nodes[newest_below(&outline, siblings[next])].entry.id;
            Ok(place(find(end)?, format!("branch {} of {}", next + 1, siblings.len())))
        }
    }
}

fn before(tree: &Tree, at: usize) -> Result<Place> {
    let text = tree.entries[at].body.text();
    Ok(Place {
        at: tree.parent(at, Lineage::Chat).context("the log is damaged before that message")?,
        message: if let Body::User(message) = &tree.entries[at].body { Some(message.clone()) } else { None },
        title: format!("before \"{}\"", width::truncate(&one_line(text), QUOTED_COLUMNS)),
    })
}
