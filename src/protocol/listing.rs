//! The things that the program keeps for the user, as lists to browse and orders to change them.

#[derive(Clone, Debug, PartialEq)]
pub enum Topic {
    Memories,
    MemoryFaults,
    Documents,
    /// What a search of the documents finds.
    Passages(String),
    Servers,
    Skills,
    Plugins,
}

#[derive(Clone, Debug, Default)]
pub struct Listing {
    /// Above the list.
    pub summary: String,
    pub items: Vec<ListItem>,
}

#[derive(Clone, Debug, Default)]
pub struct ListItem {
    /// What an [`Upkeep`] knows it by.
    pub id: String,
    pub name: String,
    pub remark: String,
    pub standing: String,
    pub health: Health,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Health {
    #[default]
    Plain,
    Good,
    Bad,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Upkeep {
    /// Replaces the file's text if it is as it was listed, or with none forgets the memory.
    EditMemory {
        key: String,
        listed: String,
        text: Option<String>,
    },
    UndoDream,
    /// A path, or empty for all that were ingested before.
    Ingest(String),
    ForgetDocuments(String),
    StopIndexing,
    DownloadEmbedder,
    RestartServer(String),
    LogIn(String),
    /// Reads the skills, commands, agents, plugins and servers again.
    Reload,
    NewSkill(String),
    /// On if it is off, and off if it is on.
    SwitchPlugin(String),
}

/// What the composer can complete, besides the program's own commands.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Offers {
    pub commands: Vec<Offer>,
    /// What may follow an `@`.
    pub resources: Vec<Offer>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Offer {
    pub name: String,
    pub argument: String,
    pub help: String,
}

/// What a server asks of the user in the middle of a call.
#[derive(Clone, Debug, PartialEq)]
pub struct Form {
    pub id: u32,
    pub server: String,
    pub message: String,
    /// A flat JSON Schema of the answer.
    pub schema: serde_json::Value,
}
