//! The text that makes up most of a session: what tools were given and gave. The log moves it out of memory.

use std::fmt;
use std::ops::Deref;

use serde::{Deserialize, Serialize, Serializer};

use crate::platform::{Spool, Spooled};

/// Less is not worth a write.
const SPOOLED_FROM_BYTES: usize = 512;

#[derive(Clone, Deserialize)]
#[serde(from = "String")]
pub enum Bulk {
    Own(String),
    Spooled(Spooled),
}

impl Bulk {
    /// With a full disk it stays where it is.
    pub fn move_to(&mut self, spool: &mut Spool) {
        if matches!(self, Self::Own(text) if text.len() >= SPOOLED_FROM_BYTES)
            && let Ok(spooled) = spool.keep(self)
        {
            *self = Self::Spooled(spooled);
        }
    }
}

impl Deref for Bulk {
    type Target = str;

    fn deref(&self) -> &str {
        match self {
            Self::Own(text) => text,
            Self::Spooled(text) => text.as_str(),
        }
    }
}

impl<T: Into<String>> From<T> for Bulk {
    fn from(text: T) -> Self {
        Self::Own(text.into())
    }
}

impl PartialEq for Bulk {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl fmt::Debug for Bulk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&**self, f)
    }
}

impl fmt::Display for Bulk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self)
    }
}

impl Serialize for Bulk {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}
