//! The two scopes of a memory, and what decides between them. A personal memory is read in every folder, so one
//! changes its scope only when that is asked for.

use anyhow::{Result, bail, ensure};

use super::store::{SaveMemoryInput, is_related, is_same_name};
use super::{Memory, MemoryKind, MemoryStore, PROFILE_SCOPE, PROJECT_SCOPE};
use crate::i18n::{Message, msg};
use crate::text::search_terms;

/// Where a memory applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryScope {
    /// In every folder. These memories are the user's profile.
    Personal,
    Folder,
}

impl MemoryScope {
    pub fn personal_if(is_personal: bool) -> Self {
        if is_personal { Self::Personal } else { Self::Folder }
    }

    pub fn of_key(key: &str) -> Self {
        Self::personal_if(key.starts_with(PROFILE_SCOPE))
    }

    pub fn other(self) -> Self {
        match self {
            Self::Personal => Self::Folder,
            Self::Folder => Self::Personal,
        }
    }

    /// The name as JSON has it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Personal => "personal",
            Self::Folder => "folder",
        }
    }

    /// The name as people read it.
    pub fn label(self) -> Message {
        match self {
            Self::Personal => msg!("knowledge-memory-scope-personal"),
            Self::Folder => msg!("knowledge-memory-scope-folder"),
        }
    }

    /// Where a memory applies, in words that can follow "saved".
    pub(super) fn reach(self) -> Message {
        match self {
            Self::Personal => msg!("knowledge-memory-reach-personal"),
            Self::Folder => msg!("knowledge-memory-reach-folder"),
        }
    }

    pub(super) fn key_prefix(self) -> &'static str {
        match self {
            Self::Personal => PROFILE_SCOPE,
            Self::Folder => PROJECT_SCOPE,
        }
    }
}

impl MemoryStore {
    /// Moves the memory with this name or key, and returns what to tell the user.
    pub fn move_to(&mut self, name: &str, scope: MemoryScope, now: i64) -> Result<Message> {
        let mut memory = self.find_by_name(name)?;
        let is_twin = |other: &Memory| other.scope() != memory.scope() && is_same_name(&other.name, &memory.name);
        ensure!(!self.memories().iter().any(is_twin), msg!("knowledge-memory-in-both-scopes", name = &memory.name));
        if memory.scope() == scope {
            return Ok(msg!("knowledge-memory-already-saved", name = memory.name, reach = scope.reach()));
        }
        let before = self.clone();
        let earlier_text = self.files.remove(&memory.key).map(|file| file.text).unwrap_or_default();
        memory.key = self.unused_key(scope, &memory.name);
        memory.drop_inferred_description();
        self.insert_checked(&memory.key, memory.render(&earlier_text), &before, now)?;
        Ok(msg!("knowledge-memory-moved", name = memory.name, reach = scope.reach()))
    }

    /// Fails if a dream saves as new in one scope what it found only in the other. Nobody watches a dream, and it reads
    /// the folder's files. The error goes only to the model.
    pub(super) fn ensure_dream_keeps_scope(&self, new: &Memory) -> Result<()> {
        let words = search_terms::word_set(&new.body);
        let was_in = |scope| {
            let mut earlier = self.memories_before_dream.iter().filter(|old| old.scope() == scope);
            earlier.any(|old| is_same_name(&old.name, &new.name) || is_related(&words, old))
        };
        if was_in(new.scope().other()) && !was_in(new.scope()) {
            bail!("a dream keeps each fact in its scope: save this with personal: {}", !new.is_in_profile());
        }
        Ok(())
    }
}

/// The scope that a save goes to. `same_name` are the memories that already have its name, the folder's last.
pub(super) fn scope_for_save(input: &SaveMemoryInput, same_name: &[Memory]) -> MemoryScope {
    let corrected = same_name.iter().rfind(|old| input.kind.is_none_or(|kind| kind == old.kind));
    match (input.scope, corrected) {
        (Some(scope), _) => scope,
        (None, Some(old)) => old.scope(),
        (None, None) => MemoryScope::personal_if(input.kind == Some(MemoryKind::User)),
    }
}
