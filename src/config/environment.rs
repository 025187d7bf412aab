//! Environment variables as a value, and `${VAR}` expansion.

use std::borrow::Cow;
use std::collections::BTreeMap;

use crate::platform::variable_name;
use crate::sorting::CompactCollect;

/// A snapshot of environment variables, which tests can build without touching the process.
#[derive(Clone, Default)]
pub struct Environment(BTreeMap<String, String>);

impl Environment {
    pub fn from_process() -> Self {
        std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok())).collect()
    }

    /// Returns the trimmed value. An empty variable counts as unset.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(&*variable_name(name.into())).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    /// The value of `DEEPTHINK_LOG`, which says what goes into the debug log.
    pub fn log_filter(&self) -> Option<&str> {
        self.get("DEEPTHINK_LOG")
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.keys().filter_map(|name| Some((name.as_str(), self.get(name)?)))
    }

    /// This environment, with `fallback` filling in what it lacks.
    pub fn with_fallback(&self, fallback: &Self) -> Self {
        fallback.iter().chain(self.iter()).collect()
    }

    /// Replaces `${VAR}` and `${VAR:-default}`. The error is the name of a variable that is not set.
    pub fn expand(&self, text: &str) -> Result<String, String> {
        let mut expanded = String::new();
        let mut rest = text;
        while let Some((before, reference, after)) = next_reference(rest) {
            let value = self.get(reference.name).or(reference.default).ok_or(reference.name)?;
            expanded.extend([before, value]);
            rest = after;
        }
        Ok(expanded + rest)
    }
}

impl<S: Into<String>> FromIterator<(S, S)> for Environment {
    fn from_iter<I: IntoIterator<Item = (S, S)>>(pairs: I) -> Self {
        Self(
            pairs
                .into_iter()
                .map(|(name, value)| (variable_name(Cow::Owned(name.into())).into_owned(), value.into()))
                .compact_collect(),
        )
    }
}

/// The variables that `text` refers to.
pub(super) fn referenced_variables(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let (_, reference, after) = next_reference(text)?;
        text = after;
        Some(reference.name)
    })
}

struct VariableReference<'a> {
    name: &'a str,
    default: Option<&'a str>,
}

/// Splits `text` around its first `${…}`.
fn next_reference(text: &str) -> Option<(&str, VariableReference<'_>, &str)> {
    let (before, rest) = text.split_once("${")?;
    let (inside, after) = rest.split_once('}')?;
    let (name, default) = match inside.split_once(":-") {
        Some((name, default)) => (name, Some(default)),
        None => (inside, None),
    };
    Some((before, VariableReference { name: name.trim(), default }, after))
}
