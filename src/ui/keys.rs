//! Which key runs which command: the default keys, with the user's own bindings in their place.

use std::sync::OnceLock;

use anyhow::{Result, bail, ensure};
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use serde_json::Value;

use super::commands::{self, UiCommand};
use crate::config::{Paths, as_list, files, loose_field};
use crate::i18n::{Context, Message, msg};
use crate::text::did_you_mean;
use crate::text::input_method::half_width;

const MODIFIERS: [(KeyModifiers, &str); 3] =
    [(KeyModifiers::CONTROL, "Ctrl+"), (KeyModifiers::ALT, "Alt+"), (KeyModifiers::SHIFT, "Shift+")];
const NAMED_KEYS: [&str; 14] = [
    "Enter",
    "Tab",
    "Esc",
    "Up",
    "Down",
    "Left",
    "Right",
    "Home",
    "End",
    "PgUp",
    "PgDn",
    "Insert",
    "Delete",
    "Backspace",
];

static USER_BINDINGS: OnceLock<Vec<UserBinding>> = OnceLock::new();

/// One entry of the `keys` setting. It replaces all of the command's default keys.
struct UserBinding {
    command: &'static UiCommand,
    keys: Vec<String>,
}

/// Only the user's own settings count, so that no project can change what a key does.
pub fn load_user_bindings(paths: &Paths, warnings: &mut Vec<Message>) {
    let settings = files::read_value_or_null(&paths.user_settings_file());
    let mut bindings = Vec::new();
    match loose_field(&settings, "keys") {
        Value::Null => {}
        Value::Object(entries) => {
            for (name, keys) in entries {
                match parse_user_binding(name, keys) {
                    Ok(binding) => bindings.push(binding),
                    Err(error) => warnings.push(msg!("command-keys-entry-ignored", name = name, error = error)),
                }
            }
        }
        _ => warnings.push(msg!("command-keys-not-object")),
    }
    let _ = USER_BINDINGS.set(bindings);
}

impl UiCommand {
    /// The keys that run it. A default key that the user has given to another command is not among them.
    pub fn bound_keys(&self) -> Vec<&'static str> {
        match user_binding_for_command(self) {
            Some(binding) => binding.keys.iter().map(String::as_str).collect(),
            None => self.default_keys.iter().copied().filter(|key| user_binding_for_key(key).is_none()).collect(),
        }
    }

    /// The key to show in a hint. It is empty if the command has none.
    pub fn key_label(&self) -> &'static str {
        self.bound_keys().first().copied().unwrap_or_default()
    }
}

pub fn command_for_key(key: KeyEvent) -> Option<&'static UiCommand> {
    let name = key_name(key);
    if let Some(binding) = user_binding_for_key(&name) {
        return Some(binding.command);
    }
    let by_default = commands::ALL.iter().find(|command| command.default_keys.contains(&name.as_str()))?;
    user_binding_for_command(by_default).is_none().then_some(by_default)
}

/// A key as the commands and the settings spell it, such as `Ctrl+J`.
pub fn key_name(key: KeyEvent) -> String {
    let base = match key.code {
        KeyCode::BackTab => return "Shift+Tab".to_owned(),
        KeyCode::Char(c) => c.to_ascii_uppercase().to_string(),
        KeyCode::F(number) => format!("F{number}"),
        KeyCode::PageUp => "PgUp".to_owned(),
        KeyCode::PageDown => "PgDn".to_owned(),
        other => format!("{other:?}"),
    };
    let held = MODIFIERS.iter().filter(|(flag, _)| key.modifiers.contains(*flag));
    let prefix: String = held.map(|(_, prefix)| *prefix).collect();
    prefix + &base
}

/// The key that was pressed, where an input method has typed a Chinese or full-width character for it.
pub fn without_input_method(key: KeyEvent) -> KeyEvent {
    let KeyCode::Char(typed) = key.code else { return key };
    let pressed = match typed {
        '、' => '/',
        '【' => '[',
        '】' => ']',
        other => half_width(other),
    };
    KeyEvent { code: KeyCode::Char(pressed), ..key }
}

fn user_bindings() -> &'static [UserBinding] {
    USER_BINDINGS.get().map_or(&[], Vec::as_slice)
}

fn user_binding_for_command(command: &UiCommand) -> Option<&'static UserBinding> {
    user_bindings().iter().find(|binding| binding.command == command)
}

fn user_binding_for_key(key: &str) -> Option<&'static UserBinding> {
    user_bindings().iter().find(|binding| binding.keys.iter().any(|bound| bound == key))
}

fn parse_user_binding(name: &str, written_keys: &Value) -> Result<UserBinding> {
    let name = name.to_lowercase().replace(['/', '-', '_'], "");
    let Some(command) = commands::ALL.iter().find(|command| command.name == name) else {
        let hint = did_you_mean(&name, commands::ALL.iter().map(|command| command.name));
        bail!(msg!("command-keys-unknown-action", hint = hint));
    };
    let mut keys = Vec::new();
    for key in as_list(written_keys).iter().filter(|key| !key.is_null()) {
        keys.push(normalize_key_name(key.as_str().with_context(|| msg!("command-keys-not-text"))?)?);
    }
    if *command == commands::stop::STOP {
        keys.push("Esc".to_owned());
    } else {
        ensure!(keys.iter().all(|key| key != "Esc"), msg!("command-keys-esc-reserved"));
    }
    Ok(UserBinding { command, keys })
}

/// Turns a spelling such as `alt-ctrl-pageup` into that of [`key_name`].
fn normalize_key_name(written: &str) -> Result<String> {
    let text = written.to_uppercase().replace(' ', "").replace("PAGEUP", "PGUP").replace("PAGEDOWN", "PGDN");
    let (written_modifiers, base) = text.rsplit_once(['+', '-']).unwrap_or(("", &text));
    let written_modifiers: Vec<_> =
        written_modifiers.split(['+', '-']).filter(|part| !part.is_empty()).map(|part| format!("{part}+")).collect();
    let all_modifiers = MODIFIERS.iter().map(|(_, prefix)| *prefix);
    let modifiers: Vec<_> = all_modifiers.filter(|prefix| written_modifiers.contains(&prefix.to_uppercase())).collect();

    let named_key = NAMED_KEYS.iter().copied().find(|name| name.eq_ignore_ascii_case(base));
    let is_function_key = base.strip_prefix('F').is_some_and(|number| matches!(number.parse(), Ok(1..=24)));
    // A character alone, or with only Shift, is for typing.
    let is_chord = base.len() == 1 && modifiers.iter().any(|prefix| *prefix != "Shift+");
    ensure!(
        modifiers.len() == written_modifiers.len() && (named_key.is_some() || is_function_key || is_chord),
        msg!("command-keys-bad-key", key = written)
    );
    Ok(modifiers.concat() + named_key.unwrap_or(base))
}
