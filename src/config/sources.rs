//! Reads the settings files and merges them, later over earlier.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use jsonc_parser::ParseOptions;
use serde_json::Value;

use super::environment::references;
use super::schema::{Checker, field};
use super::sections::SettingsFile;
use super::servers::OWN_PROJECT_FILE as PROJECT_FILE;
use super::trust::Offer;
use super::{Environment, Guards, Places, dotenv, files, presets};
use crate::text::redact::Secrets;

/// Of these, only the rules and the hooks are read.
const CLAUDE_FILES: [&str; 2] = [".claude/settings.json", ".claude/settings.local.json"];
const SEARCH_KEYS: [&str; 2] = ["TAVILY_API_KEY", "SERPER_API_KEY"];
const MODEL_VARIABLES: [&str; 3] = ["DEEPTHINK_BASE_URL", "DEEPTHINK_MODEL", "MAIN_MODEL_NAME"];

pub struct Sources {
    pub places: Places,
    process: Environment,
    user: Option<Source>,
    project: Option<Source>,
    claude_user: Option<Source>,
    claude_project: Vec<(&'static str, Source)>,
    /// Only the variables of `.env` that bear on our settings.
    dotenv: Environment,
    pub(super) project_trusted: bool,
}

struct Source {
    name: String,
    /// A file that cannot be read matters only once it is used.
    text: Result<String, String>,
}

impl Source {
    fn read(path: &Path) -> Option<Self> {
        let text = files::read_text(path).map_err(|error| format!("{error:#}")).transpose()?;
        Some(Self { name: path.display().to_string(), text })
    }

    fn parse(&self) -> Result<Value> {
        let text = self.text.as_ref().map_err(|problem| anyhow!("{problem}"))?;
        jsonc_parser::parse_to_serde_value(text, &ParseOptions::default())
            .map_err(|error| anyhow!("{}: {error}; mend the JSON there", self.name))
    }

    fn keys_as_written(&self) -> Vec<String> {
        let root = self.parse().unwrap_or_default();
        let providers = field(&root, "providers").as_object().into_iter().flat_map(|providers| providers.values());
        let sections = [field(&root, "model"), field(field(&root, "rag"), "embedding")].into_iter().chain(providers);
        sections.filter_map(|section| Some(field(section, "apiKey").as_str()?.trim().to_owned())).collect()
    }
}

impl Sources {
    pub fn read(places: Places, process: Environment) -> Self {
        let user = Source::read(&places.user_settings());
        let project = Source::read(&places.workspace.join(PROJECT_FILE));
        let texts = [&user, &project].into_iter().flatten().filter_map(|source| source.text.as_deref().ok());
        let mut wanted: BTreeSet<&str> = presets::key_variables().chain(MODEL_VARIABLES).chain(SEARCH_KEYS).collect();
        wanted.extend(texts.flat_map(references));
        let dotenv = files::read_text(&places.workspace.join(".env")).ok().flatten().unwrap_or_default();
        let dotenv = dotenv::parse(&dotenv).iter().filter(|(name, _)| wanted.contains(name)).collect();
        let claude_user = places.user_home.as_ref().and_then(|home| Source::read(&home.join(CLAUDE_FILES[0])));
        let claude_project =
            CLAUDE_FILES.into_iter().filter_map(|name| Some((name, Source::read(&places.workspace.join(name))?)));
        // Started in the home folder, the project's file is the user's.
        let claude_project =
            claude_project.filter(|(_, it)| claude_user.as_ref().is_none_or(|user| user.name != it.name)).collect();
        Self { places, process, user, project, claude_user, claude_project, dotenv, project_trusted: false }
    }

    /// What the project would change if it were trusted; `None` when it has nothing to say.
    pub fn offer(&self) -> Option<Offer> {
        let mut offer = Offer::default();
        if let Some(project) = &self.project {
            offer.add_file(PROJECT_FILE, project.text.as_deref().unwrap_or_default(), project.parse().ok().as_ref());
        }
        for (name, source) in self.project_files() {
            let (root, mut guards) = (source.parse().unwrap_or_default(), Guards::default());
            guards.add(name, &root, true, &mut Vec::new());
            if name != PROJECT_FILE && guards.needs_trust() {
                offer.add_guards(name, &guards);
            }
            offer.add_scripts(&guards.scripts(&self.places));
        }
        offer.add_shelves(&self.places);
        offer.add_servers(&self.places);
        offer.add_variables(".env", &self.dotenv, &MODEL_VARIABLES);
        (!offer.files.is_empty()).then_some(offer)
    }

    pub(super) fn guards(&self, warnings: &mut Vec<String>) -> Guards {
        let (mut guards, trusted) = (Guards::default(), self.project_trusted);
        let own =
            self.user.iter().chain(&self.claude_user).map(|it| (self.places.with_tilde(Path::new(&it.name)), it, true));
        for (name, source, trusted) in own.chain(self.project_files().map(|(name, it)| (name.to_owned(), it, trusted)))
        {
            match source.parse() {
                Ok(root) => guards.add(&name, &root, trusted, warnings),
                Err(error) => warnings.push(format!("{error:#}; its rules and hooks are not in force")),
            }
        }
        guards
    }

    fn project_files(&self) -> impl Iterator<Item = (&'static str, &Source)> {
        self.project.iter().map(|it| (PROJECT_FILE, it)).chain(self.claude_project.iter().map(|(name, it)| (*name, it)))
    }

    pub fn trust_project(&mut self) {
        self.project_trusted = true;
    }

    pub(super) fn environment(&self) -> Environment {
        if self.project_trusted { self.process.over(&self.dotenv) } else { self.process.clone() }
    }

    pub(super) fn merged(&self, environment: &Environment, warnings: &mut Vec<String>) -> Result<SettingsFile> {
        let mut merged = Value::Object(Default::default());
        for source in self.in_force() {
            let layer = Checker { file: &source.name, environment, warnings }.check(&source.parse()?)?;
            if let Some(model) = merged.get_mut("model") {
                drop_superseded(model, &layer["model"]);
            }
            for (name, service) in merged.get_mut("providers").and_then(Value::as_object_mut).into_iter().flatten() {
                drop_superseded(service, &layer["providers"][name]);
            }
            merge(&mut merged, layer);
        }
        let mut file: SettingsFile = serde_json::from_value(merged).context("the settings do not fit together")?;
        let names = || self.in_force().map(|source| &*source.name).collect::<Vec<_>>().join(" and ");
        file.check().with_context(names).map(|()| file)
    }

    /// Every key we know of, in use or not, and the variables that hold one.
    pub(super) fn keys(&self) -> (Secrets, Vec<OsString>) {
        let written: Vec<_> = self.in_force().flat_map(Source::keys_as_written).collect();
        let mut names: BTreeSet<&str> = presets::key_variables().collect();
        names.extend(written.iter().flat_map(|key| references(key)));
        let held =
            [&self.process, &self.dotenv].into_iter().flat_map(|set| names.iter().filter_map(|name| set.get(name)));
        let literal = written.iter().map(String::as_str).filter(|key| references(key).next().is_none());
        let keys: Vec<_> = held.chain(literal).map(str::to_owned).collect();
        let secrets = Secrets::new(keys.clone());
        let holders = self.process.iter().filter(|(name, value)| names.contains(name) || secrets.found_in(value));
        let variables = holders.map(|(name, _)| name.into()).collect();
        // The user's own scripts may need these, so they are only kept out of logs.
        let others = [&self.process, &self.dotenv]
            .into_iter()
            .flat_map(|set| SEARCH_KEYS.iter().chain(&["SUPABASE_KEY"]).filter_map(|name| set.get(name)));
        (Secrets::new(keys.into_iter().chain(others.map(str::to_owned))), variables)
    }

    fn in_force(&self) -> impl Iterator<Item = &Source> {
        self.user.iter().chain(self.project.iter().filter(|_| self.project_trusted))
    }
}

/// An address and a key belong to their provider, a key to its address, and a price and a window to their model.
fn drop_superseded(base: &mut Value, layer: &Value) {
    const OF_AN_ADDRESS: [&str; 5] = ["provider", "apiKey", "unresolved", "api", "cache"];
    const OF_A_SERVICE: [&str; 4] = ["name", "baseURL", "cacheTTL", "like"];
    const OF_NEITHER: [&str; 3] = ["firstTokenTimeout", "stallTimeout", "discover"];
    let names_a_service = ["provider", "baseURL"].iter().any(|key| base.get(key).is_some());
    let differs = |key| layer.get(key).is_some_and(|new| base.get(key) != Some(new));
    let (new_service, new_address) = (names_a_service && differs("provider"), names_a_service && differs("baseURL"));
    let new_model = base.get("name").is_some() && differs("name");
    let is_stale = |key: &str| match key {
        _ if OF_NEITHER.contains(&key) => false,
        _ if OF_AN_ADDRESS.contains(&key) => new_service || new_address,
        _ => new_service || (new_model && !OF_A_SERVICE.contains(&key)),
    };
    if let Some(section) = base.as_object_mut() {
        section.retain(|key, _| !is_stale(key));
    }
}

fn merge(base: &mut Value, layer: Value) {
    match (base, layer) {
        (Value::Object(base), Value::Object(layer)) => {
            // A price's figures mean nothing in another's currency, and an embedder's key is for its own address.
            base.retain(|key, _| !(["price", "embedding"].contains(&&**key) && layer.contains_key(key)));
            for (key, value) in layer {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, layer) => *base = layer,
    }
}
