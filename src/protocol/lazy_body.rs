//! Lets the body of an entry leave memory, and brings it back when it is read.

use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::{Deserialize, Serialize, Serializer};

use super::{EntryBody, EntryKind, LargeText};
use crate::platform::{SpooledText, TextSpool};

/// An entry's body, in memory, packed in a [`TextSpool`], or both.
#[derive(Deserialize)]
#[serde(from = "EntryBody")]
pub struct LazyBody {
    kind: EntryKind,
    was_read: AtomicBool,
    in_memory: OnceLock<Box<EntryBody>>,
    packed: Option<PackedBody>,
}

/// A body as JSON. Like the log's own line, that leaves out the parts of a diff that are never stored.
struct PackedBody {
    json: SpooledText,
    /// For each text of [`EntryBody::bulk`], its place if it was in the spool already. The JSON does not repeat those.
    bulk: Box<[Option<SpooledText>]>,
}

impl LazyBody {
    pub fn kind(&self) -> EntryKind {
        self.kind
    }

    pub fn get(&self) -> &EntryBody {
        self.was_read.store(true, Ordering::Relaxed);
        self.in_memory.get_or_init(|| Box::new(self.packed.as_ref().map_or(EntryBody::Unknown, PackedBody::unpack)))
    }

    /// The texts that may be moved out of memory.
    pub fn bulk(&mut self) -> Vec<&mut LargeText> {
        self.in_memory.get_mut().map(|body| body.bulk()).unwrap_or_default()
    }

    pub fn forget_reads(&self) {
        self.was_read.store(false, Ordering::Relaxed);
    }

    /// Whether it takes memory although nothing has read it since [`Self::forget_reads`].
    pub fn is_idle(&self) -> bool {
        !self.was_read.load(Ordering::Relaxed) && self.in_memory.get().is_some()
    }

    pub fn is_packed(&self) -> bool {
        self.packed.is_some()
    }

    /// Leaves it only in the spool. It stays in memory if the disk is full, or it would not read back.
    pub fn release(&mut self, spool: &mut TextSpool) {
        if self.packed.is_none() {
            self.packed = self.in_memory.get().and_then(|body| PackedBody::pack(EntryBody::clone(body), spool));
        }
        if self.packed.is_some() {
            self.in_memory.take();
        }
    }
}

impl PackedBody {
    fn pack(mut body: EntryBody, spool: &mut TextSpool) -> Option<Self> {
        let mut bulk: Vec<_> = body.bulk().into_iter().map(LargeText::take_spooled).collect();
        // Most bodies have none, and then the list takes no memory.
        while bulk.pop_if(|text| text.is_none()).is_some() {}
        let json = serde_json::to_string(&body).ok()?;
        // A provider's data can be nested more deeply than the parser allows.
        serde_json::from_str::<EntryBody>(&json).ok()?;
        Some(Self { json: spool.append(&[&json]).ok()?.pop()?, bulk: bulk.into() })
    }

    fn unpack(&self) -> EntryBody {
        // `pack` has checked that it parses.
        let mut body = serde_json::from_str(self.json.as_str()).unwrap_or(EntryBody::Unknown);
        for (text, spooled) in body.bulk().into_iter().zip(&self.bulk) {
            if let Some(spooled) = spooled {
                *text = LargeText::Spooled(spooled.clone());
            }
        }
        body
    }
}

impl From<EntryBody> for LazyBody {
    fn from(body: EntryBody) -> Self {
        Self { kind: EntryKind::from(&body), was_read: true.into(), in_memory: Box::new(body).into(), packed: None }
    }
}

impl Clone for LazyBody {
    fn clone(&self) -> Self {
        self.get().clone().into()
    }
}

impl PartialEq for LazyBody {
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

impl fmt::Debug for LazyBody {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.get().fmt(f)
    }
}

impl Serialize for LazyBody {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.get().serialize(serializer)
    }
}
