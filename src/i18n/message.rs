//! A message that has not been put into a language yet.

use std::borrow::Cow;
use std::fmt;

use fluent_bundle::FluentArgs;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Language, catalog, language, msg};

/// Text for a person. It is an error too, so `bail!(msg!(…))` keeps it translatable.
///
/// In JSON it is its English text. [`super::stored`] writes the id beside that.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Message(pub(super) MessageContent);

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum MessageContent {
    Verbatim(String),
    Number(i64),
    Translatable { id: Cow<'static, str>, arguments: Vec<(Cow<'static, str>, MessageContent)> },
    Joined { separator: Box<MessageContent>, parts: Vec<MessageContent> },
}

/// What fills a placeholder: a number, which can select a plural form, someone's text, or another message.
pub struct MessageArgument(MessageContent);

/// A message without arguments, for tables and constants. Make one with `id!`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MessageId(pub &'static str);

impl MessageId {
    pub fn localized(self) -> String {
        Message::from(self).localized()
    }
}

impl Message {
    /// Use `msg!`, which lets the tests check the id and the arguments.
    /// The arguments are an array because a `vec!` at each of two thousand call sites slows the build.
    pub fn new<const N: usize>(id: &'static str, arguments: [(&'static str, MessageArgument); N]) -> Self {
        let arguments = arguments.into_iter().map(|(name, value)| (name.into(), value.0)).collect();
        Self(MessageContent::Translatable { id: id.into(), arguments })
    }

    /// Text that is not ours to translate: the user's, a model's or another program's.
    pub fn verbatim(text: impl Into<String>) -> Self {
        Self(MessageContent::Verbatim(text.into()))
    }

    pub fn join(parts: impl IntoIterator<Item = impl Into<Self>>, separator: impl Into<Self>) -> Self {
        let parts = parts.into_iter().map(|part| part.into().0).collect();
        Self(MessageContent::Joined { separator: Box::new(separator.into().0), parts })
    }

    /// As in "a, b, c".
    pub fn list(items: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self::join(items, ", ")
    }

    pub fn lines(lines: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self::join(lines, "\n")
    }

    /// With a space between them in a language that has one.
    pub fn sentences(sentences: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self::join(sentences, msg!("common-sentence-separator"))
    }

    /// As in "cannot open a.txt: no such file".
    pub fn because(self, cause: impl Into<Self>) -> Self {
        Self::join([self, cause.into()], msg!("common-cause-separator"))
    }

    /// The first of some [`Self::lines`], or the first line of a verbatim text.
    pub fn first_line(&self) -> Self {
        match &self.0 {
            MessageContent::Verbatim(text) => Self::verbatim(text.lines().next().unwrap_or_default()),
            MessageContent::Joined { separator, parts } if **separator == MessageContent::Verbatim("\n".to_owned()) => {
                parts.first().map(|first| Self(first.clone()).first_line()).unwrap_or_default()
            }
            MessageContent::Joined { .. } | MessageContent::Number(_) | MessageContent::Translatable { .. } => {
                self.clone()
            }
        }
    }

    /// `text` with this message in the place of its English. `None` if the text does not have that.
    pub fn within(&self, text: &str) -> Option<Self> {
        let (before, after) = text.rsplit_once(&self.to_string())?;
        Some(Self::join([Self::verbatim(before), self.clone(), Self::verbatim(after)], ""))
    }

    pub fn is_empty(&self) -> bool {
        match &self.0 {
            MessageContent::Verbatim(text) => text.is_empty(),
            MessageContent::Joined { parts, .. } => parts.is_empty(),
            MessageContent::Number(_) | MessageContent::Translatable { .. } => false,
        }
    }

    /// In the user's language.
    pub fn localized(&self) -> String {
        self.in_language(language())
    }

    pub fn in_language(&self, language: Language) -> String {
        self.0.render(language).into_owned()
    }

    /// Changes every part that is someone else's text, for example to redact a key.
    pub fn map_verbatim(mut self, change: impl Fn(&str) -> String) -> Self {
        self.0.map_verbatim(&change);
        self
    }
}

impl MessageContent {
    fn render(&self, language: Language) -> Cow<'_, str> {
        match self {
            Self::Verbatim(text) => text.into(),
            Self::Number(number) => number.to_string().into(),
            Self::Joined { separator, parts } => {
                let parts: Vec<_> = parts.iter().map(|part| part.render(language)).collect();
                parts.join(&separator.render(language)).into()
            }
            Self::Translatable { id, arguments } => {
                let mut values = FluentArgs::with_capacity(arguments.len());
                for (name, value) in arguments {
                    match value {
                        Self::Number(number) => values.set(&**name, *number),
                        text => values.set(&**name, text.render(language)),
                    }
                }
                match catalog::format(language, id, Some(&values)) {
                    Some(text) => text.into(),
                    None => Cow::Borrowed(id),
                }
            }
        }
    }

    fn map_verbatim(&mut self, change: &dyn Fn(&str) -> String) {
        match self {
            Self::Verbatim(text) => *text = change(text),
            Self::Number(_) => {}
            Self::Joined { parts, .. } => parts.iter_mut().for_each(|part| part.map_verbatim(change)),
            Self::Translatable { arguments, .. } => {
                arguments.iter_mut().for_each(|(_, value)| value.map_verbatim(change));
            }
        }
    }
}

impl Default for Message {
    fn default() -> Self {
        Self::verbatim("")
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.render(Language::English))
    }
}

impl std::error::Error for Message {}

impl Serialize for Message {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Message {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(Self::verbatim)
    }
}

impl From<MessageId> for Message {
    fn from(id: MessageId) -> Self {
        Self::new(id.0, [])
    }
}

impl From<&Message> for Message {
    fn from(message: &Message) -> Self {
        message.clone()
    }
}

macro_rules! verbatim_from {
    ($($source:ty),*) => {$(
        impl From<$source> for Message {
            fn from(text: $source) -> Self {
                Self::verbatim(text.to_string())
            }
        }
    )*};
}
verbatim_from!(&str, String, &String, Cow<'_, str>, char, std::path::Display<'_>);

impl<T: Into<Message>> From<T> for MessageArgument {
    fn from(text: T) -> Self {
        Self(text.into().0)
    }
}

macro_rules! number_from {
    ($($source:ty),*) => {$(
        impl From<$source> for MessageArgument {
            fn from(number: $source) -> Self {
                // Fluent keeps a number as a float, which would round a very large one.
                match i32::try_from(number) {
                    Ok(number) => Self(MessageContent::Number(number.into())),
                    Err(_) => Self(MessageContent::Verbatim(number.to_string())),
                }
            }
        }
    )*};
}
number_from!(u32, u64, u128, usize, i64);

macro_rules! small_number_from {
    ($($source:ty),*) => {$(
        impl From<$source> for MessageArgument {
            fn from(number: $source) -> Self {
                Self(MessageContent::Number(number.into()))
            }
        }
    )*};
}
small_number_from!(u8, u16, i32);
