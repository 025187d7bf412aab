//! Marketplaces of plugins, and what is shown of a plugin before it is installed.

use serde::{Deserialize, Serialize};

use crate::i18n::{Message, msg};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum MarketplaceCommand {
    /// `source` is a folder, a git address or GitHub's `OWNER/REPO`.
    Add {
        source: String,
    },
    Update {
        name: String,
    },
    Remove {
        name: String,
    },
    /// Is answered with a [`PluginReview`], and installs nothing.
    Fetch {
        marketplace: String,
        plugin: String,
    },
    /// Installs the files of the latest review, which these two must be taken from.
    Install {
        name: String,
        revision: String,
    },
    Uninstall {
        name: String,
    },
    /// Stops the fetches and nothing else, where an interrupt would also stop the turn.
    Stop,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct MarketplaceInfo {
    pub name: String,
    pub description: String,
    pub source: String,
    pub commit: Option<String>,
    /// Whether it is one that Claude Code knows.
    pub read_only: bool,
    /// Why its catalogue cannot be read.
    pub problem: Option<Message>,
    pub plugins: Vec<MarketplacePlugin>,
}

/// A plugin as its marketplace describes it.
#[derive(Clone, Debug, Serialize)]
pub struct MarketplacePlugin {
    pub name: String,
    pub description: String,
    pub author: String,
    pub keywords: Vec<String>,
    /// The repository or the folder that its files would come from.
    pub location: String,
    /// The commit, branch or tag that the catalogue names.
    pub revision: Option<String>,
    pub state: MarketplacePluginState,
    /// Why it cannot be installed.
    pub problem: Option<Message>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum MarketplacePluginState {
    Available,
    Installed,
    /// It is installed, and the catalogue now pins another commit.
    Outdated,
    Refused,
}

impl MarketplacePluginState {
    pub fn label(self) -> Message {
        match self {
            Self::Available => Message::default(),
            Self::Installed => msg!("market-state-installed"),
            Self::Outdated => msg!("market-state-outdated"),
            Self::Refused => msg!("market-state-refused"),
        }
    }
}

impl MarketplaceInfo {
    /// As in "12 plugins", with whose it is if it is not the user's own.
    pub fn status(&self) -> Message {
        let size = match self.problem {
            Some(_) => msg!("worker-status-problem"),
            None => msg!("market-plugins", count = self.plugins.len()),
        };
        if self.read_only { msg!("market-from-claude-code", size = size) } else { size }
    }
}

/// The plugins that have every word of `search`, as the index of a marketplace and of a plugin in it. Those whose
/// name matches come first. With `only`, the other marketplaces are left out.
pub fn search_marketplaces(marketplaces: &[MarketplaceInfo], only: Option<&str>, search: &str) -> Vec<(usize, usize)> {
    let search = search.to_lowercase();
    let words: Vec<_> = search.split_whitespace().collect();
    let has_words = |text: &str| words.iter().all(|word| text.contains(word));
    // A plugin of exactly that name, then those with the words in their name, then the rest.
    let mut ranks = [Vec::new(), Vec::new(), Vec::new()];
    for (outer, marketplace) in marketplaces.iter().enumerate() {
        if only.is_some_and(|name| name != marketplace.name) {
            continue;
        }
        for (inner, plugin) in marketplace.plugins.iter().enumerate() {
            let name = plugin.name.to_lowercase();
            let all_text = || format!("{name} {} {} {}", plugin.description, plugin.author, plugin.keywords.join(" "));
            if name == search.trim() {
                ranks[0].push((outer, inner));
            } else if has_words(&name) {
                ranks[1].push((outer, inner));
            } else if has_words(&all_text().to_lowercase()) {
                ranks[2].push((outer, inner));
            }
        }
    }
    ranks.concat()
}

/// What a plugin that has been fetched would run and add.
#[derive(Clone, Debug, Serialize)]
pub struct PluginReview {
    pub name: String,
    pub version: String,
    pub description: String,
    /// The repository or the folder that its files came from.
    pub location: String,
    /// The commit, or for a folder a digest of its files.
    pub revision: String,
    pub runs_commands: bool,
    /// Whether exactly this is installed already.
    pub is_current: bool,
    pub sections: Vec<PluginReviewSection>,
    /// What it has that does not work here, or was left out.
    pub warnings: Vec<Message>,
}

#[derive(Clone, Debug, Serialize)]
pub struct PluginReviewSection {
    pub topic: PluginReviewTopic,
    pub heading: Message,
    pub lines: Vec<Message>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum PluginReviewTopic {
    Origin,
    /// How it differs from the installed version.
    Changes,
    Commands,
    Scripts,
    Additions,
}
