//! What each of the [`Browser`]'s lists is called, and what its keys do.

use crossterm::event::KeyCode;

use super::{Browser, Hints, Response};
use crate::protocol::{Command, ListItem, SessionCommand, Topic, Upkeep};
use crate::ui::state::State;

pub struct Manner {
    pub title: &'static str,
    pub if_empty: &'static str,
    pub hints: Hints,
}

pub enum Deed {
    Now(Response),
    /// With what to say the first time.
    Twice(&'static str, Upkeep),
    /// With the prompt.
    Ask(&'static str, fn(String) -> Response),
    /// From the item and its new text.
    Edit(fn(&ListItem, String) -> Upkeep),
}

pub fn manner(topic: &Topic) -> &'static Manner {
    match topic {
        Topic::Memories => &Manner {
            title: "Memories",
            if_empty: "No memories yet. Tell the model something to remember.",
            hints: &[
                ("Enter", "read"),
                ("e", "edit"),
                ("x", "delete"),
                ("l", "lint"),
                ("D", "dream"),
                ("u", "undo the dream"),
            ],
        },
        Topic::MemoryFaults => &Manner {
            title: "Memory lint",
            if_empty: "Nothing is wrong with the memories.",
            hints: &[("Enter", "read"), ("e", "edit"), ("x", "delete"), ("D", "dream")],
        },
        Topic::Documents => &Manner {
            title: "Knowledge base",
            if_empty: "It is empty. Press a and name a file or a folder.",
            hints: &[
                ("/", "search"),
                ("a", "add"),
                ("r", "refresh all"),
                ("x", "forget"),
                ("s", "stop"),
                ("m", "get the local model"),
            ],
        },
        Topic::Servers => &Manner {
            title: "MCP servers",
            if_empty: "No servers. Add one with: deepthink-tui mcp add NAME -- COMMAND, and press R.",
            hints: &[("Enter", "read"), ("r", "restart"), ("l", "log in"), ("R", "reload the settings")],
        },
        Topic::Skills => &Manner {
            title: "Skills, commands and agents",
            if_empty: "",
            hints: &[("Enter", "read"), ("u", "use it"), ("n", "new skill"), ("r", "reload")],
        },
        Topic::Plugins => &Manner {
            title: "Plugins",
            if_empty: "",
            hints: &[("t", "turn on or off"), ("Enter", "read"), ("r", "reload")],
        },
        Topic::Passages(_) => &Manner { title: "Passages", if_empty: "Nothing matches.", hints: &[("Enter", "read")] },
    }
}

pub fn deed(topic: &Topic, key: KeyCode, item: Option<&ListItem>, state: &State) -> Option<Deed> {
    let (tend, id) = (|order| Deed::Now(Response::Send(Command::Tend(order))), item.map(|item| item.id.clone()));
    Some(match (topic, key.as_char()?) {
        (Topic::Memories | Topic::MemoryFaults, 'e') => Deed::Edit(|item, text| edit_memory(item, Some(text))),
        (Topic::Memories | Topic::MemoryFaults, 'x') => {
            Deed::Twice("Press x again to delete it", edit_memory(item?, None))
        }
        (Topic::Memories | Topic::MemoryFaults, 'D') if state.turn.is_some() => {
            Deed::Now(Response::Say("That has to wait until the turn has ended"))
        }
        (Topic::Memories | Topic::MemoryFaults, 'D') => Deed::Now(Response::Finish(SessionCommand::Dream)),
        (Topic::Memories, 'l') => Deed::Now(Response::Open(Browser::open(Topic::MemoryFaults))),
        (Topic::Memories, 'u') => tend(Upkeep::UndoDream),
        (Topic::Documents, '/') => Deed::Ask("Search:", |words| Response::Open(Browser::open(Topic::Passages(words)))),
        (Topic::Documents, 'a') => {
            Deed::Ask("File or folder:", |path| Response::Send(Command::Tend(Upkeep::Ingest(path))))
        }
        (Topic::Documents, 'r') => tend(Upkeep::Ingest(String::new())),
        (Topic::Documents, 'x') => {
            Deed::Twice("Press x again to forget it; the file stays", Upkeep::ForgetDocuments(id?))
        }
        (Topic::Documents, 's') => tend(Upkeep::StopIndexing),
        (Topic::Documents, 'm') => {
            Deed::Twice("Press m again to download 480 MB from Hugging Face", Upkeep::DownloadEmbedder)
        }
        (Topic::Servers, 'r') => tend(Upkeep::RestartServer(id?)),
        (Topic::Servers, 'l') => tend(Upkeep::LogIn(id?)),
        (Topic::Servers, 'R') | (Topic::Skills | Topic::Plugins, 'r') => tend(Upkeep::Reload),
        (Topic::Skills, 'u') => Deed::Now(Response::Draft(id.filter(|id| id.starts_with('/'))? + " ")),
        (Topic::Skills, 'n') => Deed::Ask("Its name:", |name| Response::Send(Command::Tend(Upkeep::NewSkill(name)))),
        (Topic::Plugins, 't') => tend(Upkeep::SwitchPlugin(id?)),
        _ => return None,
    })
}

fn edit_memory(item: &ListItem, text: Option<String>) -> Upkeep {
    Upkeep::EditMemory { key: item.id.clone(), listed: item.detail.clone(), text }
}
