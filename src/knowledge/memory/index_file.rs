//! `MEMORY.md`, the file that lists a scope's memories, and the caps on a scope's size.
//!
//! The caps exist because the project's index and the whole profile go into the context of every session.

use super::{Memory, MemoryStore, PROFILE_SCOPE, PROJECT_SCOPE};
use crate::i18n::{Message, msg};

pub(super) const INDEX_FILE: &str = "MEMORY.md";
pub(super) const MAX_INDEX_LINES: usize = 200;
pub(super) const MAX_INDEX_BYTES: usize = 25_000;
pub(super) const MAX_PROFILE_BYTES: usize = 12_000;

/// The sizes of one scope that have a cap.
struct MemoryScopeSize {
    index_lines: usize,
    index_bytes: usize,
    /// The content of all memories in the profile. It is zero for the project.
    profile_bytes: usize,
}

/// How much more an index can take. It saves parsing every memory again for each of many that are added.
pub(super) struct IndexRoom {
    lines: usize,
    bytes: usize,
}

impl IndexRoom {
    /// Takes the room for a memory's line, or returns false if there is not enough.
    pub fn try_take(&mut self, memory: &Memory) -> bool {
        let bytes = index_line(memory).len();
        let fits = self.lines > 0 && bytes <= self.bytes;
        if fits {
            self.lines -= 1;
            self.bytes -= bytes;
        }
        fits
    }
}

impl MemoryStore {
    pub(super) fn index_room(&self, scope: &str) -> IndexRoom {
        let size = self.scope_size(scope);
        IndexRoom {
            lines: MAX_INDEX_LINES.saturating_sub(size.index_lines),
            bytes: MAX_INDEX_BYTES.saturating_sub(size.index_bytes),
        }
    }

    /// The key and the correct text of each index that is out of date.
    pub(super) fn stale_indexes(&self) -> Vec<(String, String)> {
        let mut stale = Vec::new();
        for scope in [PROFILE_SCOPE, PROJECT_SCOPE] {
            let key = self.index_key(scope);
            let text = self.render_index(scope);
            if self.text_of(&key).unwrap_or_default().trim_end() != text.trim_end() {
                stale.push((key, text));
            }
        }
        stale
    }

    /// Says which cap the scope exceeds, if any.
    pub(super) fn describe_cap_exceeded(&self, scope: &str) -> Option<Message> {
        let size = self.scope_size(scope);
        let index = self.index_key(scope);
        if size.index_lines > MAX_INDEX_LINES {
            Some(msg!("knowledge-cap-index-lines", index = index, size = size.index_lines, cap = MAX_INDEX_LINES))
        } else if size.index_bytes > MAX_INDEX_BYTES {
            Some(msg!("knowledge-cap-index-bytes", index = index, size = size.index_bytes, cap = MAX_INDEX_BYTES))
        } else if size.profile_bytes > MAX_PROFILE_BYTES {
            Some(msg!("knowledge-cap-profile-bytes", size = size.profile_bytes, cap = MAX_PROFILE_BYTES))
        } else {
            None
        }
    }

    /// Whether any size of the scope is both over its cap and larger than it was in `before`.
    pub(super) fn has_grown_past_cap(&self, before: &Self, scope: &str) -> bool {
        let old = before.scope_size(scope);
        let new = self.scope_size(scope);
        new.index_lines > old.index_lines.max(MAX_INDEX_LINES)
            || new.index_bytes > old.index_bytes.max(MAX_INDEX_BYTES)
            || new.profile_bytes > old.profile_bytes.max(MAX_PROFILE_BYTES)
    }

    /// The lines of an index that a person wrote, which are all that do not link to a memory in the same folder.
    pub(super) fn handwritten_index_lines(&self, scope: &str) -> impl Iterator<Item = &str> {
        self.text_of(&self.index_key(scope)).unwrap_or_default().lines().filter(|line| !links_to_memory(line))
    }

    fn scope_size(&self, scope: &str) -> MemoryScopeSize {
        let index = self.render_index(scope);
        let profile_bytes = if scope == PROFILE_SCOPE {
            self.memories().iter().filter(|memory| memory.is_in_profile()).map(|memory| memory.content().len()).sum()
        } else {
            0
        };
        MemoryScopeSize { index_lines: index.lines().count(), index_bytes: index.len(), profile_bytes }
    }

    /// An index that exists keeps its own spelling of the file name, such as `memory.md`.
    fn index_key(&self, scope: &str) -> String {
        let existing = self.files.keys().find(|key| is_index(key) && key.starts_with(scope));
        existing.cloned().unwrap_or_else(|| format!("{scope}/{INDEX_FILE}"))
    }

    /// The handwritten lines, followed by a line for each memory.
    fn render_index(&self, scope: &str) -> String {
        let mut text = String::new();
        for line in self.handwritten_index_lines(scope) {
            text += line;
            text.push('\n');
        }
        for memory in self.memories().iter().filter(|memory| memory.key.starts_with(scope)) {
            text += &index_line(memory);
        }
        text
    }
}

fn index_line(memory: &Memory) -> String {
    let (_, file_name) = memory.key.split_once('/').unwrap_or_default();
    // A link in the name would make the line pass for a handwritten one, which is kept beside each new copy.
    let name = memory.name.replace("](", "] (");
    format!("- [{name}]({file_name}): {}\n", memory.description)
}

pub(super) fn is_index(key: &str) -> bool {
    key.split_once('/').is_some_and(|(_, name)| name.eq_ignore_ascii_case(INDEX_FILE))
}

fn links_to_memory(line: &str) -> bool {
    link_target(line).is_some_and(|target| !target.contains('/') && target.to_lowercase().ends_with(".md"))
}

/// The target in a line such as `- [name](target): description`.
fn link_target(line: &str) -> Option<&str> {
    let (_, rest) = line.trim_start().strip_prefix("- [")?.split_once("](")?;
    let (target, _) = rest.split_once(')')?;
    Some(target)
}
