//! Which key does what: the table's keys, with the user's own in their place.

use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use serde_json::Value;

use super::actions::{Action, BINDINGS, Binding};
use crate::config::{Places, field, files, items};
use crate::text::suggestion;

const MODIFIERS: [(KeyModifiers, &str); 3] =
    [(KeyModifiers::CONTROL, "Ctrl+"), (KeyModifiers::ALT, "Alt+"), (KeyModifiers::SHIFT, "Shift+")];
const NAMED: [&str; 14] = [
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

static REBOUND: OnceLock<Vec<(Action, Vec<String>)>> = OnceLock::new();

/// Only the user's own settings count, so that no project can change what a key does.
pub fn load(places: &Places, warnings: &mut Vec<String>) {
    let settings = files::data_or_null(&places.user_settings());
    let written = field(&settings, "keys");
    let is_misshapen = !written.is_null() && !written.is_object();
    warnings.extend(is_misshapen.then(|| r#"`keys` is not an object, such as {"tree": "F4"}"#.to_owned()));
    let read = |(name, keys): (&String, _)| {
        rebinding(name, keys).map_err(|error| warnings.push(format!("`keys.{name}` is left out: {error:#}"))).ok()
    };
    let _ = REBOUND.set(written.as_object().into_iter().flatten().filter_map(read).collect());
}

impl Binding {
    pub fn keys(&self) -> Vec<&'static str> {
        match rebound().iter().find(|(action, _)| *action == self.action) {
            Some((_, keys)) => keys.iter().map(String::as_str).collect(),
            None => self.default_keys.iter().copied().filter(|key| rebound_to(key).is_none()).collect(),
        }
    }

    fn setting(&self) -> String {
        self.command.map_or_else(|| format!("{:?}", self.action).to_lowercase(), str::to_owned)
    }
}

impl Action {
    /// To show in a hint. It is empty if there is none.
    pub fn key(self) -> &'static str {
        BINDINGS.iter().find(|it| it.action == self).and_then(|it| it.keys().first().copied()).unwrap_or_default()
    }

    pub fn of_key(key: KeyEvent) -> Option<Self> {
        let name = key_name(key);
        let is_kept = |binding: &&Binding| rebound().iter().all(|(action, _)| *action != binding.action);
        rebound_to(&name).or_else(|| {
            BINDINGS.iter().find(|it| it.default_keys.contains(&&*name)).filter(is_kept).map(|it| it.action)
        })
    }
}

/// A key as the table spells it.
pub fn key_name(key: KeyEvent) -> String {
    let base = match key.code {
        KeyCode::BackTab => return "Shift+Tab".to_owned(),
        KeyCode::Char(c) => c.to_ascii_uppercase().to_string(),
        KeyCode::F(number) => format!("F{number}"),
        KeyCode::PageUp => "PgUp".to_owned(),
        KeyCode::PageDown => "PgDn".to_owned(),
        other => format!("{other:?}"),
    };
    MODIFIERS.iter().filter(|(flag, _)| key.modifiers.contains(*flag)).map(|(_, name)| *name).chain([&*base]).collect()
}

fn rebound() -> &'static [(Action, Vec<String>)] {
    REBOUND.get().map_or(&[], Vec::as_slice)
}

fn rebound_to(key: &str) -> Option<Action> {
    rebound().iter().find(|(_, keys)| keys.iter().any(|it| it == key)).map(|(action, _)| *action)
}

fn rebinding(name: &str, keys: &Value) -> Result<(Action, Vec<String>)> {
    let name = name.to_lowercase().replace(['/', '-', '_'], "");
    let binding = BINDINGS.iter().find(|it| it.setting() == name).with_context(|| {
        let known: Vec<_> = BINDINGS.iter().map(Binding::setting).collect();
        format!("there is no such action{}", suggestion(&name, known.iter().map(String::as_str)))
    })?;
    let keys = items(keys).iter().filter(|key| !key.is_null());
    let mut keys =
        keys.map(|key| spelled(key.as_str().context("a key is text in quotes")?)).collect::<Result<Vec<_>>>()?;
    ensure!(binding.action == Action::Stop || keys.iter().all(|key| key != "Esc"), "Esc always stops");
    keys.extend((binding.action == Action::Stop).then(|| "Esc".to_owned()));
    Ok((binding.action, keys))
}

fn spelled(written: &str) -> Result<String> {
    let text = written.to_uppercase().replace(' ', "").replace("PAGEUP", "PGUP").replace("PAGEDOWN", "PGDN");
    let (held, base) = text.rsplit_once(['+', '-']).unwrap_or(("", &text));
    let held: Vec<_> = held.split(['+', '-']).filter(|part| !part.is_empty()).map(|part| format!("{part}+")).collect();
    let known = MODIFIERS.iter().map(|(_, name)| *name).filter(|name| held.contains(&name.to_uppercase()));
    let (known, named): (Vec<_>, _) = (known.collect(), NAMED.iter().find(|name| name.eq_ignore_ascii_case(base)));
    let is_function = base.strip_prefix('F').is_some_and(|number| matches!(number.parse(), Ok(1..=24)));
    let is_chord = base.len() == 1 && known.iter().any(|name| *name != "Shift+");
    ensure!(
        known.len() == held.len() && (named.is_some() || is_function || is_chord),
        "`{written}` is no key such as Ctrl+B, Alt+Up or F4"
    );
    Ok(known.concat() + named.unwrap_or(&base))
}
