//! Builds the note that starts a session: the user's profile in full, and the index of the project's memories.

use super::index_file::{MAX_INDEX_BYTES, MAX_INDEX_LINES, MAX_PROFILE_BYTES};
use super::store::MAX_NAME_BYTES;
use super::{MemoryStore, PROJECT_SCOPE};
use crate::i18n::{Message, msg};
use crate::sorting::CompactSort;

impl MemoryStore {
    /// Returns the note for the model, and a warning if some memories could not go into it. Only the note's first line,
    /// which the user sees too, is translatable. Faded memories are left out, but can still be searched.
    pub fn startup_context(&self, now: i64) -> (Option<Message>, Option<Message>) {
        let mut memories = self.memories();
        memories.compact_sort_by_key(|memory| std::cmp::Reverse(memory.last_used));
        let mut profile_lines = Vec::new();
        let mut index_lines = Vec::new();
        let mut faded: usize = 0;
        for memory in &memories {
            if memory.is_in_profile() && memory.name == memory.content() {
                profile_lines.push(format!("- {}", memory.name));
            } else if memory.is_in_profile() {
                profile_lines.push(format!("- {}: {}", memory.name, memory.content()));
            } else if memory.has_faded(now) {
                faded += 1;
            } else {
                index_lines.push(format!("- {} ({}): {}", memory.name, memory.kind.name(), memory.description));
            }
        }
        let project_memories = index_lines.len();
        let handwritten = self.handwritten_index_lines(PROJECT_SCOPE).filter(|line| !line.trim().is_empty());
        index_lines.extend(handwritten.map(str::to_owned));
        let has_content = !memories.is_empty() || !index_lines.is_empty();

        // The profile's cap counts only the content of its memories, so room is added for their names.
        let max_profile_bytes = MAX_PROFILE_BYTES + MAX_INDEX_LINES * MAX_NAME_BYTES;
        let left_out =
            keep_what_fits(&mut profile_lines, max_profile_bytes) + keep_what_fits(&mut index_lines, MAX_INDEX_BYTES);

        let mut note = vec![summary(profile_lines.len(), index_lines.len().min(project_memories), faded)];
        for (title, lines) in [("Personal, for every folder", profile_lines), ("This project's index", index_lines)] {
            if !lines.is_empty() {
                note.push(Message::verbatim(format!("{title}:\n{}", lines.join("\n"))));
            }
        }
        (has_content.then_some(Message::lines(note)), self.startup_warning(left_out))
    }

    fn startup_warning(&self, left_out: usize) -> Option<Message> {
        let unreadable = self.unreadable.len() + self.parse_all().filter(|(_, memory)| memory.is_err()).count();
        if left_out == 0 && unreadable == 0 {
            return None;
        }
        Some(msg!("knowledge-memories-not-loaded", over_cap = left_out, unreadable = unreadable))
    }
}

fn summary(about_user: usize, about_project: usize, faded: usize) -> Message {
    if faded == 0 {
        msg!("knowledge-memories-loaded", user = about_user, project = about_project)
    } else {
        msg!("knowledge-memories-loaded-with-faded", user = about_user, project = about_project, faded = faded)
    }
}

/// Keeps the lines that fit within the caps, and returns how many were dropped. A short line may follow a dropped one.
fn keep_what_fits(lines: &mut Vec<String>, max_bytes: usize) -> usize {
    let count = lines.len();
    let mut bytes_left = max_bytes;
    lines.retain(|line| {
        let fits = line.len() <= bytes_left;
        if fits {
            bytes_left -= line.len();
        }
        fits
    });
    lines.truncate(MAX_INDEX_LINES);
    count - lines.len()
}
