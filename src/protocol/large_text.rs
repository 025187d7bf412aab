//! The text that makes up most of a session: what tools were given and gave. The log moves it out of memory.

use std::fmt;
use std::ops::Deref;

use serde::{Deserialize, Serialize, Serializer};

use crate::platform::{SpooledText, TextSpool};

/// A shorter text is not worth a write.
const SPOOLED_FROM_BYTES: usize = 512;

#[derive(Clone, Deserialize)]
#[serde(from = "String")]
pub enum LargeText {
    Own(String),
    Spooled(SpooledText),
}

impl LargeText {
    /// If the disk is full, the texts stay in memory.
    pub fn move_all(mut texts: Vec<&mut Self>, spool: &mut TextSpool) {
        texts.retain(|text| matches!(text, Self::Own(text) if text.len() >= SPOOLED_FROM_BYTES));
        let contents: Vec<&str> = texts.iter().map(|text| -> &str { text }).collect();
        let handles = spool.append(&contents).unwrap_or_default();
        for (text, handle) in texts.into_iter().zip(handles) {
            *text = Self::Spooled(handle);
        }
    }

    /// If the text is in a spool, returns its place there and leaves an empty text behind.
    pub fn take_spooled(&mut self) -> Option<SpooledText> {
        let Self::Spooled(text) = self else { return None };
        let text = text.clone();
        *self = Self::default();
        Some(text)
    }
}

impl Default for LargeText {
    fn default() -> Self {
        Self::Own(String::new())
    }
}

impl Deref for LargeText {
    type Target = str;

    fn deref(&self) -> &str {
        match self {
            Self::Own(text) => text,
            Self::Spooled(text) => text.as_str(),
        }
    }
}

impl<T: Into<String>> From<T> for LargeText {
    fn from(text: T) -> Self {
        Self::Own(text.into())
    }
}

impl PartialEq for LargeText {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl fmt::Debug for LargeText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&**self, f)
    }
}

impl fmt::Display for LargeText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self)
    }
}

impl Serialize for LargeText {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}
