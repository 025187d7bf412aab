//! What each of the [`ListingBrowser`]'s lists is called, and what its keys do.

use crossterm::event::KeyCode;

use super::{KeyHints, ListingBrowser, OverlayAction};
use crate::i18n::{MessageId, id};
use crate::protocol::{Command, ListItem, ListTopic, ManageCommand};
use crate::text::front_matter::FrontMatterDocument;

/// The fixed texts of one list.
pub struct ListingConfig {
    pub title: MessageId,
    pub empty_message: Option<MessageId>,
    pub hints: KeyHints,
}

/// What a key does in a list.
pub enum ListingKeyAction {
    Immediate(OverlayAction),
    /// Shows the warning, and sends the command if the key is pressed again.
    Confirm(MessageId, ManageCommand),
    /// Asks for a line of text with this prompt, and passes it to the function.
    Prompt(MessageId, fn(String) -> OverlayAction),
    /// Opens the item's text in an editor. The function makes the command that saves the new text.
    Edit(fn(&ListItem, String) -> ManageCommand),
}

pub fn listing_config(topic: &ListTopic) -> &'static ListingConfig {
    match topic {
        ListTopic::Memories => &ListingConfig {
            title: id!("view-memories-title"),
            empty_message: Some(id!("view-memories-empty")),
            hints: &[
                ("Enter", id!("view-hint-read")),
                ("e", id!("view-hint-edit")),
                ("x", id!("view-hint-delete")),
                ("a", id!("view-hint-add")),
                ("A", id!("view-hint-add-personal")),
                ("p", id!("view-hint-switch-scope")),
                ("l", id!("view-hint-lint")),
                ("D", id!("view-hint-dream")),
                ("u", id!("view-hint-undo-the-dream")),
            ],
        },
        ListTopic::MemoryLint => &ListingConfig {
            title: id!("view-memory-lint-title"),
            empty_message: Some(id!("view-memory-lint-empty")),
            hints: &[
                ("Enter", id!("view-hint-read")),
                ("e", id!("view-hint-edit")),
                ("x", id!("view-hint-delete")),
                ("D", id!("view-hint-dream")),
            ],
        },
        ListTopic::Documents => &ListingConfig {
            title: id!("view-documents-title"),
            empty_message: Some(id!("view-documents-empty")),
            hints: &[
                ("/", id!("view-hint-search")),
                ("a", id!("view-hint-add")),
                ("p", id!("view-hint-add-personal-documents")),
                ("r", id!("view-hint-refresh-all")),
                ("x", id!("view-hint-forget")),
                ("s", id!("view-hint-stop")),
                ("m", id!("view-hint-get-the-local-model")),
            ],
        },
        ListTopic::Servers => &ListingConfig {
            title: id!("view-servers-title"),
            empty_message: Some(id!("view-servers-empty")),
            hints: &[
                ("Enter", id!("view-hint-read")),
                ("r", id!("view-hint-restart")),
                ("l", id!("view-hint-log-in")),
                ("R", id!("view-hint-reload-the-settings")),
            ],
        },
        ListTopic::Skills => &ListingConfig {
            title: id!("view-skills-title"),
            empty_message: None,
            hints: &[
                ("Enter", id!("view-hint-read")),
                ("u", id!("view-hint-use-it")),
                ("n", id!("view-hint-new-skill")),
                ("r", id!("view-hint-reload")),
            ],
        },
        ListTopic::Plugins => &ListingConfig {
            title: id!("view-plugins-title"),
            empty_message: None,
            hints: &[
                ("t", id!("view-hint-turn-on-or-off")),
                ("Enter", id!("view-hint-read")),
                ("r", id!("view-hint-reload")),
            ],
        },
        ListTopic::Passages { .. } => &ListingConfig {
            title: id!("view-passages-title"),
            empty_message: Some(id!("view-no-matches")),
            hints: &[("Enter", id!("view-hint-read"))],
        },
    }
}

/// What is shown of the selected item below the list. A memory's row already gives its front matter, translated.
pub fn preview(topic: &ListTopic, item: &ListItem) -> String {
    let detail = item.detail.localized();
    if *topic == ListTopic::Memories
        && let Ok(document) = FrontMatterDocument::parse(&detail)
    {
        return document.body;
    }
    detail
}

/// Returns `None` if the key has no action in this list, or needs a selected item and there is none.
pub fn action_for_key(topic: &ListTopic, key: KeyCode, item: Option<&ListItem>) -> Option<ListingKeyAction> {
    let letter = key.as_char()?;
    match topic {
        ListTopic::Memories => match letter {
            'l' => Some(ListingKeyAction::Immediate(open_listing(ListTopic::MemoryLint))),
            'u' => Some(send_at_once(ManageCommand::UndoDream)),
            'a' => Some(ListingKeyAction::Prompt(id!("view-prompt-memory"), |text| {
                send(ManageCommand::AddMemory { text, personal: false })
            })),
            'A' => Some(ListingKeyAction::Prompt(id!("view-prompt-personal-memory"), |text| {
                send(ManageCommand::AddMemory { text, personal: true })
            })),
            'p' => Some(send_at_once(ManageCommand::MoveMemory { key: item?.id.clone() })),
            _ => memory_action(letter, item),
        },
        ListTopic::MemoryLint => memory_action(letter, item),
        ListTopic::Documents => document_action(letter, item),
        ListTopic::Servers => server_action(letter, item),
        ListTopic::Skills => skill_action(letter, item),
        ListTopic::Plugins => plugin_action(letter, item),
        ListTopic::Passages { .. } => None,
    }
}

fn memory_action(letter: char, item: Option<&ListItem>) -> Option<ListingKeyAction> {
    Some(match letter {
        'e' => ListingKeyAction::Edit(|item, text| edit_memory(item, Some(text))),
        'x' => ListingKeyAction::Confirm(id!("view-memories-confirm-delete"), edit_memory(item?, None)),
        'D' => ListingKeyAction::Immediate(OverlayAction::close_all_and_send(Command::Dream)),
        _ => return None,
    })
}

fn document_action(letter: char, item: Option<&ListItem>) -> Option<ListingKeyAction> {
    Some(match letter {
        '/' => ListingKeyAction::Prompt(id!("view-prompt-search"), |text| {
            open_listing(ListTopic::Passages { search: text })
        }),
        'a' => ListingKeyAction::Prompt(id!("view-prompt-path"), |path| {
            send(ManageCommand::Ingest { path, personal: false })
        }),
        'p' => ListingKeyAction::Prompt(id!("view-prompt-personal-path"), |path| {
            send(ManageCommand::Ingest { path, personal: true })
        }),
        'r' => send_at_once(ManageCommand::Ingest { path: String::new(), personal: false }),
        'x' => ListingKeyAction::Confirm(
            id!("view-documents-confirm-forget"),
            ManageCommand::ForgetDocuments { path: item?.id.clone(), personal: false },
        ),
        's' => send_at_once(ManageCommand::StopIndexing),
        'm' => ListingKeyAction::Confirm(id!("view-documents-confirm-download"), ManageCommand::DownloadEmbedder),
        _ => return None,
    })
}

fn server_action(letter: char, item: Option<&ListItem>) -> Option<ListingKeyAction> {
    Some(match letter {
        'r' => send_at_once(ManageCommand::RestartServer { name: item?.id.clone() }),
        'l' => send_at_once(ManageCommand::LogIn { name: item?.id.clone() }),
        'R' => send_at_once(ManageCommand::Reload),
        _ => return None,
    })
}

fn skill_action(letter: char, item: Option<&ListItem>) -> Option<ListingKeyAction> {
    Some(match letter {
        // An item that can be run has its slash command as its id.
        'u' if item?.id.starts_with('/') => {
            let command = item?.id.clone();
            ListingKeyAction::Immediate(OverlayAction::run(move |app| {
                app.close_all_overlays();
                app.composer.set_text(&format!("{command} {}", app.composer.text()));
            }))
        }
        'n' => ListingKeyAction::Prompt(id!("view-prompt-skill-name"), |name| send(ManageCommand::NewSkill { name })),
        'r' => send_at_once(ManageCommand::Reload),
        _ => return None,
    })
}

fn plugin_action(letter: char, item: Option<&ListItem>) -> Option<ListingKeyAction> {
    Some(match letter {
        't' => send_at_once(ManageCommand::TogglePlugin { name: item?.id.clone() }),
        'r' => send_at_once(ManageCommand::Reload),
        _ => return None,
    })
}

/// Makes the command that replaces a memory's text, or without a text deletes the memory.
fn edit_memory(item: &ListItem, text: Option<String>) -> ManageCommand {
    ManageCommand::EditMemory { key: item.id.clone(), listed: item.detail.to_string(), text }
}

fn open_listing(topic: ListTopic) -> OverlayAction {
    OverlayAction::Open(ListingBrowser::open(topic))
}

fn send(command: ManageCommand) -> OverlayAction {
    OverlayAction::Send(Command::Manage(command))
}

fn send_at_once(command: ManageCommand) -> ListingKeyAction {
    ListingKeyAction::Immediate(send(command))
}
