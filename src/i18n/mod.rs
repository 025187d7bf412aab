//! Messages for people, in English and Chinese. This module knows nothing of the screen or the settings.
//!
//! A [`Message`] is an id and its arguments, and is translated only where it is shown. Its `Display` is always English,
//! which is what logs, JSON and the model get. Users' text is an argument, so it is never translated.
//! The wording is in `assets/locales/LANGUAGE/AREA.ftl`, where the area is the first word of the id.

mod catalog;
mod error;
mod message;
pub mod stored;

use std::sync::atomic::{AtomicBool, Ordering};

pub use catalog::lookup;
pub use error::{Context, message_of};
pub use message::{Message, MessageArgument, MessageId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    English,
    Chinese,
}

static IS_CHINESE: AtomicBool = AtomicBool::new(false);

pub fn set_language(language: Language) {
    IS_CHINESE.store(language == Language::Chinese, Ordering::Relaxed);
}

pub fn language() -> Language {
    if IS_CHINESE.load(Ordering::Relaxed) { Language::Chinese } else { Language::English }
}

/// The [`MessageId`] of a message without arguments. It can be a constant: `id!("ui-close")`.
macro_rules! id {
    ($id:literal) => {
        $crate::i18n::MessageId($id)
    };
}

/// A [`Message`] to be shown later: `msg!("agent-retry", attempt = 2, cause = error)`.
macro_rules! msg {
    ($id:literal $(, $name:ident = $value:expr)* $(,)?) => {
        $crate::i18n::Message::new($id, [$((stringify!($name), $crate::i18n::MessageArgument::from($value))),*])
    };
}

/// As [`msg`], but as a `String` in the user's language, for code that shows it at once.
macro_rules! tr {
    ($($message:tt)*) => {
        $crate::i18n::msg!($($message)*).localized()
    };
}

pub(crate) use {id, msg, tr};

/// A form of a call, such as `sessions blame ID PATH`, with the words in capitals put into the user's language.
pub fn localize_placeholders(form: &str) -> String {
    let is_in_word = |c: char| c.is_ascii_alphabetic() || c == '_';
    let mut localized = String::new();
    for piece in form.split_inclusive(|c| !is_in_word(c)) {
        let (word, separator) = piece.split_at(piece.trim_end_matches(|c| !is_in_word(c)).len());
        let is_placeholder = !word.is_empty() && !word.contains(|c: char| c.is_ascii_lowercase());
        localized += &if is_placeholder { tr!("common-placeholder", name = word) } else { word.to_owned() };
        localized += separator;
    }
    localized
}

#[cfg(test)]
mod tests;
