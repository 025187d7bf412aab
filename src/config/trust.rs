//! Trust in a project's own settings. It is stored outside the project and tied to their content.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};

use super::environment::references;
use super::schema::same_key;
use super::shelves::{self, Kind};
use super::{Environment, Guards, Places, files};
use crate::protocol::RuleKind;
use crate::text::format;

const FORMAT_VERSION: u32 = 1;
const MOST_NAMED: usize = 8;
const HIDDEN: &str = "(hidden)";

/// The settings that a project would bring.
#[derive(Default)]
pub struct Offer {
    /// Each file's name with a line for every setting in it. Keys are not shown.
    pub files: Vec<(&'static str, Vec<String>)>,
    digest: blake3::Hasher,
}

impl Offer {
    pub(super) fn add_file(&mut self, name: &'static str, text: &str, parsed: Option<&Value>) {
        self.absorb(text);
        let mut lines = Vec::new();
        match parsed {
            Some(settings) => list_settings("", settings, &mut lines),
            None => lines.push("(not valid JSON)".to_owned()),
        }
        self.files.push((name, lines));
    }

    /// For a file of which nothing else is read, so that other changes to it ask nothing.
    pub(super) fn add_guards(&mut self, name: &'static str, guards: &Guards) {
        let allowed =
            guards.rules.iter().filter(|rule| rule.kind == RuleKind::Allow).map(|rule| format!("allows {}", rule.text));
        let hooks = guards.hooks.iter().map(|hook| {
            let arguments = hook.arguments.iter().flatten().map(|word| format!(" {word}"));
            format!("at {} runs {}{}", hook.event.name(), hook.command, arguments.collect::<String>())
        });
        let lines: Vec<_> = hooks.chain(allowed).collect();
        lines.iter().for_each(|line| self.absorb(line));
        self.files.push((name, lines));
    }

    pub(super) fn add_scripts(&mut self, paths: &[PathBuf]) {
        for path in paths {
            let mut content = blake3::Hasher::new();
            // One that cannot be read cannot be run either.
            let _ = std::fs::File::open(path).and_then(|file| content.update_reader(file).map(drop));
            self.digest.update(content.finalize().as_bytes());
        }
    }

    pub(super) fn add_shelves(&mut self, places: &Places) {
        let mut found = shelves::in_project(places, Kind::Agent);
        found.sort_by(|a, b| a.path.cmp(&b.path));
        if !found.is_empty() {
            let paths: Vec<_> = found.into_iter().map(|file| file.path).collect();
            let name = |path: &PathBuf| path.strip_prefix(&places.workspace).unwrap_or(path).display().to_string();
            let names: Vec<_> = paths.iter().map(name).collect();
            names.iter().for_each(|name| self.absorb(name));
            self.add_scripts(&paths);
            self.files.push(("agents", vec![format::some_of(names.into_iter(), MOST_NAMED)]));
        }
    }

    pub(super) fn add_variables(&mut self, name: &'static str, variables: &Environment, public: &[&str]) {
        let mut lines = Vec::new();
        for (variable, value) in variables.iter() {
            self.absorb(variable);
            self.absorb(value);
            let shown = public.contains(&variable) || value.starts_with("http");
            lines.push(format!("{variable} = {}", if shown { value } else { HIDDEN }));
        }
        if !lines.is_empty() {
            self.files.push((name, lines));
        }
    }

    pub fn file_names(&self) -> String {
        self.files.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(" and ")
    }

    pub fn is_trusted(&self, places: &Places) -> bool {
        let stored = files::read_text(&record_path(places)).ok().flatten();
        let record = stored.and_then(|text| serde_json::from_str::<Value>(&text).ok());
        record.is_some_and(|record| record["digest"] == self.digest())
    }

    pub fn remember_trust(&self, places: &Places) -> Result<()> {
        let folder = places.workspace.to_string_lossy();
        let record = json!({"version": FORMAT_VERSION, "folder": folder, "digest": self.digest()});
        files::replace_private(&record_path(places), format!("{record}\n").as_bytes())
    }

    fn absorb(&mut self, text: &str) {
        self.digest.update(blake3::hash(text.as_bytes()).as_bytes());
    }

    fn digest(&self) -> String {
        self.digest.finalize().to_string()
    }
}

/// One file per folder, so that instances never compete for it.
fn record_path(places: &Places) -> PathBuf {
    places.home.join("trust").join(format!("{}.json", places.workspace_key()))
}

fn list_settings(path: &str, value: &Value, lines: &mut Vec<String>) {
    let is_key = same_key("apiKey", path.rsplit('.').next().unwrap_or(path));
    match value {
        Value::Object(section) => {
            for (key, value) in section {
                list_settings(format!("{path}.{key}").trim_start_matches('.'), value, lines);
            }
        }
        Value::Array(items) if path.starts_with("hooks") || path.starts_with("permissions") => {
            items.iter().for_each(|item| list_settings(path, item, lines));
        }
        Value::Null => {}
        // Which variable would be sent away is just what the user has to know.
        Value::String(text) if is_key && references(text).next().is_some() => lines.push(format!("{path} = {value}")),
        _ if is_key => lines.push(format!("{path} = {HIDDEN}")),
        _ => lines.push(format!("{path} = {value}")),
    }
}
