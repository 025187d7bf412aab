//! Keeps a message in two columns: its English, and the ids from which it can be translated when it is shown.

use serde_json::{Value, json};

use crate::i18n::Message;
use crate::protocol::StoredMessage;

/// The second column. It is `None` for a text that has no word of ours.
pub fn translatable_form(message: &Message) -> Option<String> {
    let stored = serde_json::to_value(StoredMessage(message.clone())).ok()?;
    stored.get("translatable").map(Value::to_string)
}

pub fn restore(english: String, translatable: Option<String>) -> Message {
    let Some(translatable) = translatable.and_then(|text| serde_json::from_str::<Value>(&text).ok()) else {
        return Message::verbatim(english);
    };
    match serde_json::from_value(json!({"message": &english, "translatable": translatable})) {
        Ok(StoredMessage(message)) => message,
        Err(_) => Message::verbatim(english),
    }
}
