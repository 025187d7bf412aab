//! The things that the program keeps for the user, as lists to browse and orders to change them.

#[derive(Clone, Debug, PartialEq)]
pub enum Topic {
    Memories,
    MemoryFaults,
    Documents,
    /// What a search of the documents finds.
    Passages(String),
}

#[derive(Clone, Debug, Default)]
pub struct Listing {
    /// Beside the title.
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
    /// Replaces the file's text, or with none forgets the memory.
    EditMemory(String, Option<String>),
    UndoDream,
    /// A path, or empty for all that were ingested before.
    Ingest(String),
    ForgetDocuments(String),
    StopIndexing,
    DownloadEmbedder,
}
