//! How a conversation is cut down to fit, as it is stored and as the screen shows it.

use std::sync::Arc;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::{EntryId, Price, ToolCall};
use crate::i18n::{Message, MessageId, id, msg};

/// Changes what later requests hold. The entries that it names stay in the log as they were.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ContextReduction {
    pub rung: ReductionKind,
    pub edits: Vec<ReductionEdit>,
    /// The earliest entry that reads differently now, and so where the prompt cache ends.
    pub from: Option<EntryId>,
    /// The tokens in the request before and after it.
    pub before: u64,
    pub after: u64,
}

impl ContextReduction {
    pub fn describe(&self, count: fn(u64) -> String) -> Message {
        let what = match (self.rung, self.edits.first()) {
            (_, Some(ReductionEdit::Pin { pinned, .. })) => {
                return if *pinned { msg!("label-reduction-pinned") } else { msg!("label-reduction-unpinned") };
            }
            (_, Some(ReductionEdit::Undo { .. })) => msg!("label-reduction-undo"),
            (_, Some(ReductionEdit::Restore { .. })) => msg!("label-reduction-restore"),
            (ReductionKind::Manual, _) => msg!("label-reduction-manual"),
            (ReductionKind::Budget, _) => msg!("label-reduction-budget"),
            (ReductionKind::Prune, _) => msg!("label-reduction-prune"),
            (ReductionKind::Collapse, _) => msg!("label-reduction-collapse"),
            (ReductionKind::Summary, _) => msg!("label-reduction-summary"),
            (ReductionKind::Snip, _) => msg!("label-reduction-snip"),
            (ReductionKind::Plan, _) => msg!("label-reduction-plan"),
        };
        msg!("label-reduction", what = what, before = count(self.before), after = count(self.after))
    }
}

/// The rung of the context ladder that made a reduction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReductionKind {
    Budget,
    Prune,
    Collapse,
    Summary,
    Snip,
    /// An approved plan was started in a clean context.
    Plan,
    /// The user made it in the context view.
    #[serde(other)]
    Manual,
}

/// One change within a reduction. A span's summary is named by the id of the reduction that made it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "edit", rename_all = "snake_case")]
pub enum ReductionEdit {
    /// Replaces all that the entry says, including its images and reasoning.
    Text {
        entry: EntryId,
        text: String,
    },
    Calls {
        entry: EntryId,
        calls: Vec<ToolCall>,
    },
    /// Replaces the entries from `first` to `last`, except for the rounds that begin at `keep`.
    Span {
        first: EntryId,
        last: EntryId,
        keep: Vec<EntryId>,
        text: String,
    },
    Restore {
        entry: EntryId,
    },
    Pin {
        entry: EntryId,
        pinned: bool,
    },
    /// Takes back a whole reduction.
    Undo {
        entry: EntryId,
    },
}

/// An amount of text in hundredths of a token, by the kinds that tokenizers treat differently:
/// Latin words, digits and symbols, and all other scripts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TokenWeight(pub [u64; 3]);

impl TokenWeight {
    pub fn hundredths(self) -> u64 {
        self.0.iter().fold(0, |sum, part| sum.saturating_add(*part))
    }

    pub fn tokens(self) -> u64 {
        self.hundredths().div_ceil(100)
    }
}

impl std::ops::Add for TokenWeight {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(std::array::from_fn(|kind| self.0[kind].saturating_add(other.0[kind])))
    }
}

impl std::iter::Sum for TokenWeight {
    fn sum<I: Iterator<Item = Self>>(weights: I) -> Self {
        weights.fold(Self::default(), |sum, weight| sum + weight)
    }
}

/// What the next request holds, in its order.
#[derive(Clone, Debug, Serialize)]
pub struct ContextReport {
    pub items: Vec<ContextReportItem>,
    /// How many of the items are likely in the provider's cache.
    pub cached: usize,
    pub price: Option<Price>,
    /// What an undo would take back, in words.
    pub undoable: Option<Message>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ContextReportItem {
    pub kind: ContextItemKind,
    /// `None` for an item that cannot be edited, such as a tool schema.
    pub entry: Option<EntryId>,
    /// Its number in the session tree, if it is a step.
    pub step: Option<usize>,
    pub title: Message,
    /// The instruction files that it holds. A part of the prompt or a note has at most one.
    pub instruction_files: Vec<String>,
    pub text: Arc<str>,
    pub tokens: u64,
    /// Its tokens before it was reduced, if it has been.
    pub whole_tokens: Option<u64>,
    pub pinned: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ContextItemKind {
    Tool,
    Prompt,
    User,
    Note,
    Reply,
    Result,
    Summary,
}

impl ContextItemKind {
    pub fn label(self) -> MessageId {
        match self {
            Self::Tool => id!("label-item-tool"),
            Self::Prompt => id!("label-item-prompt"),
            Self::User => id!("label-item-user"),
            Self::Note => id!("label-item-note"),
            Self::Reply => id!("label-item-reply"),
            Self::Result => id!("label-item-result"),
            Self::Summary => id!("label-item-summary"),
        }
    }
}

/// A change that the user makes to what the next request holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "edit", rename_all = "snake_case")]
pub enum ContextEdit {
    /// Pins an item, or unpins one that is pinned.
    Pin {
        entry: EntryId,
    },
    Drop {
        entry: EntryId,
    },
    Restore {
        entry: EntryId,
    },
    /// Replaces the text of a summary.
    Rewrite {
        entry: EntryId,
        text: String,
    },
    /// Summarises the rounds from one item to another.
    Summarise {
        first: EntryId,
        last: EntryId,
    },
    Compact {
        /// What the summary should dwell on.
        #[serde(default)]
        focus: String,
    },
    /// Takes back the latest reduction.
    Undo,
}

/// What must hold before a turn may end. An empty text is no goal.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Goal {
    pub text: String,
}

impl Goal {
    /// The id under which the files that its command changes are logged.
    pub const CALL: &str = "goal";

    /// After `$` or `!` it is a command that must succeed; otherwise a model judges it.
    pub fn command(&self) -> Option<&str> {
        self.text.strip_prefix(['$', '!', '！']).map(str::trim)
    }
}

/// A weight that is worked out when it is first wanted. It is no part of its owner's value, and a copy, which may
/// then be changed, starts without it.
///
/// Every entry has one, so it is kept in 32 bits a kind. That holds 42 million tokens.
#[derive(Debug, Default)]
pub struct CachedWeight(OnceLock<[u32; 3]>);

impl CachedWeight {
    pub fn get_or_init(&self, weigh: impl FnOnce() -> TokenWeight) -> TokenWeight {
        let parts = self.0.get_or_init(|| weigh().0.map(|part| part.try_into().unwrap_or(u32::MAX)));
        TokenWeight(parts.map(u64::from))
    }
}

impl Clone for CachedWeight {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl PartialEq for CachedWeight {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}
