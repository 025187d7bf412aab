//! Keeps API keys out of logs, the screen and the model's view.

use std::borrow::Cow;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use super::slice;
use crate::i18n::Message;
use crate::sorting::CompactSort;

pub const REDACTION_MARKER: &str = "[redacted key]";

/// Placeholders such as `x` or `ollama` protect nothing, and hiding them would garble ordinary text.
const MIN_SECRET_LENGTH: usize = 8;
/// Longer placeholders, which the manuals of local servers suggest.
const PLACEHOLDERS: [&str; 8] = [
    "lm-studio",
    "lmstudio",
    "not-needed",
    "sk-no-key-required",
    "no-key-required",
    "token-abc123",
    "placeholder",
    "anything",
];

/// The API keys to hide. Its clones share one list, so a key that is added later is hidden everywhere.
#[derive(Clone, Default)]
pub struct Secrets(Arc<RwLock<Vec<String>>>);

impl Secrets {
    pub fn new(values: impl IntoIterator<Item = String>) -> Self {
        let secrets = Self::default();
        for value in values {
            secrets.add(value);
        }
        secrets
    }

    pub fn add(&self, value: String) {
        let mut values = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if value.len() >= MIN_SECRET_LENGTH && !PLACEHOLDERS.contains(&&*value) && !values.contains(&value) {
            values.push(value);
            // The longest come first, in case one key contains another.
            values.compact_sort_by_key(|value| std::cmp::Reverse(value.len()));
        }
    }

    fn values(&self) -> RwLockReadGuard<'_, Vec<String>> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_empty(&self) -> bool {
        self.values().is_empty()
    }

    pub fn found_in(&self, text: &str) -> bool {
        self.values().iter().any(|secret| text.contains(secret.as_str()))
    }

    pub fn redact_message(&self, message: Message) -> Message {
        message.map_verbatim(|text| self.redact(text).into_owned())
    }

    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if !self.found_in(text) {
            return text.into();
        }
        let mut redacted = text.to_owned();
        for secret in self.values().iter() {
            redacted = redacted.replace(secret.as_str(), REDACTION_MARKER);
        }
        redacted.into()
    }
}

/// Redacts text that arrives in pieces, holding back an ending that could be the start of a key.
pub struct RedactingStream {
    secrets: Secrets,
    pending: String,
}

impl RedactingStream {
    pub fn new(secrets: Secrets) -> Self {
        Self { secrets, pending: String::new() }
    }

    /// Returns the text that is now safe to show.
    pub fn push(&mut self, piece: &str) -> String {
        self.pending.push_str(piece);
        let mut ready = self.secrets.redact(&self.pending).into_owned();
        let secrets = self.secrets.values();
        let longest = secrets.first().map_or(0, String::len);
        let may_begin_secret = |at: &usize| {
            ready.is_char_boundary(*at) && secrets.iter().any(|secret| secret.starts_with(slice(&ready, *at..)))
        };
        let cut = (ready.len().saturating_sub(longest)..ready.len()).find(may_begin_secret);
        self.pending = ready.split_off(cut.unwrap_or(ready.len()));
        ready
    }

    /// Returns what was held back, once no more text can follow.
    pub fn finish(&mut self) -> String {
        std::mem::take(&mut self.pending)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_hidden_wherever_the_stream_is_cut() {
        let text = "密钥 sk-12345678 and sk-123";
        for cut in (0..text.len()).filter(|at| text.is_char_boundary(*at)) {
            let mut stream = RedactingStream::new(Secrets::new(["sk-12345678".to_owned(), "and".to_owned()]));
            let (first, second) = text.split_at(cut);
            assert_eq!(stream.push(first) + &stream.push(second) + &stream.finish(), "密钥 [redacted key] and sk-123");
        }
    }
}
