//! What the program keeps for the user (memories, documents, servers, skills and plugins), as lists to browse and
//! commands that change them.

use serde::{Deserialize, Serialize};

use crate::i18n::Message;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "topic", rename_all = "snake_case")]
pub enum ListTopic {
    Memories,
    MemoryLint,
    Documents,
    /// What a search of the documents finds.
    Passages {
        search: String,
    },
    Servers,
    Skills,
    Plugins,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Listing {
    /// A line to show above the list.
    pub summary: Message,
    pub items: Vec<ListItem>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct ListItem {
    /// What a [`ManageCommand`] names it by.
    pub id: String,
    pub name: Message,
    pub remark: Message,
    pub status: Message,
    pub health: ListItemHealth,
    pub detail: Message,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ListItemHealth {
    #[default]
    Plain,
    Good,
    Bad,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum ManageCommand {
    /// Replaces a memory's text, or without `text` deletes it. It is refused if the file no longer holds `listed`.
    EditMemory {
        key: String,
        listed: String,
        text: Option<String>,
    },
    /// A personal memory applies in every folder.
    AddMemory {
        text: String,
        #[serde(default)]
        personal: bool,
    },
    /// Moves a memory to the scope that it is not in.
    MoveMemory {
        key: String,
    },
    /// Copies the memories in the workspace's `.memory/` folder.
    ImportMemories,
    UndoDream,
    /// An empty path ingests again all that was ingested before.
    Ingest {
        #[serde(default)]
        path: String,
        /// Whether it is to be found from every folder.
        #[serde(default)]
        personal: bool,
    },
    ForgetDocuments {
        path: String,
        /// Whether to leave this folder's documents as they are.
        #[serde(default)]
        personal: bool,
    },
    StopIndexing,
    DownloadEmbedder,
    RestartServer {
        name: String,
    },
    LogIn {
        name: String,
    },
    /// Reads the skills, commands, agents, plugins and servers again.
    Reload,
    NewSkill {
        name: String,
    },
    TogglePlugin {
        name: String,
    },
}

/// What the composer can complete, besides the program's own commands.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Completions {
    pub commands: Vec<Completion>,
    /// The resources of MCP servers, which may follow an `@`.
    pub resources: Vec<Completion>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Completion {
    pub name: String,
    pub argument: String,
    pub help: Message,
}
