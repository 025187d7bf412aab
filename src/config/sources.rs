//! Reads the settings files and merges them, later over earlier.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use jsonc_parser::ParseOptions;
use serde_json::{Map, Value, json};

use super::environment::referenced_variables;
use super::key_command::KeyCommand;
use super::mcp_servers::PROJECT_SETTINGS_FILE;
use super::model_section::SERVICE_KEYS;
use super::peer_settings::{CLAUDE_RESTRICTING_KEYS, ClaudeSettings};
use super::rules_and_hooks::{as_list, scripts_named_in};
use super::schema::{SettingsValidator, loose_field, same_key};
use super::settings_file::SettingsFile;
use super::trust::ProjectTrustRequest;
use super::webhook::{WEBHOOK_KEY, WebhookSettings};
use super::{Environment, Paths, RulesAndHooks, dotenv, files, presets};
use crate::i18n::{Context, Message, msg};
use crate::sorting::CompactCollect;
use crate::text::redact::Secrets;

const SEARCH_KEY_VARIABLES: [&str; 2] = ["TAVILY_API_KEY", "SERPER_API_KEY"];
/// A header holds a secret if its name, or that of a variable in it, has one of these. Hiding every header's value
/// would garble text that happens to hold a team's name.
const SECRET_NAME_PARTS: [&str; 8] = ["auth", "key", "token", "secret", "pass", "cookie", "credential", "signature"];
const MODEL_VARIABLES: [&str; 3] = ["DEEPTHINK_BASE_URL", "DEEPTHINK_MODEL", "MAIN_MODEL_NAME"];

/// The settings files and the environment as they were read, before it is known whether the project is trusted.
#[derive(Clone)]
pub struct SettingsSources {
    pub paths: Paths,
    process_environment: Environment,
    user: Option<SettingsSource>,
    project: Option<SettingsSource>,
    pub(super) claude_settings: Vec<ClaudeSettings>,
    /// Only the variables of `.env` that bear on our settings.
    dotenv: Environment,
    pub(super) project_trusted: bool,
}

/// One settings file that exists.
#[derive(Clone)]
struct SettingsSource {
    path: String,
    /// It is empty if the file cannot be read.
    text: String,
    /// A file that cannot be read or parsed is an error only once it is used.
    root: Result<Value, Message>,
}

impl SettingsSource {
    fn read(path: &Path) -> Option<Self> {
        let text = files::read_text(path).map_err(Message::from).transpose()?;
        let path = path.display().to_string();
        let root = text.as_ref().map_err(Message::clone).and_then(|text| {
            jsonc_parser::parse_to_serde_value(text, &ParseOptions::default())
                .map_err(|error| msg!("config-bad-json", file = &path, error = error.to_string()))
        });
        Some(Self { path, text: text.unwrap_or_default(), root })
    }

    fn root_or_null(&self) -> &Value {
        self.root.as_ref().unwrap_or(&Value::Null)
    }

    /// The value of `key` in each section of the file that describes a service.
    fn service_values(&self, key: &str) -> Vec<Value> {
        let root = self.root_or_null();
        let mut sections = vec![loose_field(root, "model"), loose_field(loose_field(root, "rag"), "embedding")];
        if let Some(providers) = loose_field(root, "providers").as_object() {
            sections.extend(providers.values());
        }
        sections.into_iter().map(|section| loose_field(section, key).clone()).collect()
    }

    fn service_texts(&self, key: &str) -> Vec<String> {
        self.service_values(key).iter().filter_map(Value::as_str).map(|text| text.trim().to_owned()).collect()
    }

    /// Every `apiKey` in the file, every secret in its `headers` and its webhook, with their variables not expanded.
    fn raw_api_keys(&self) -> Vec<String> {
        let mut keys = self.service_texts("apiKey");
        let root = self.root_or_null();
        let webhook = ["url", "secret"].map(|key| loose_field(loose_field(root, WEBHOOK_KEY), key).as_str());
        keys.extend(webhook.into_iter().flatten().map(|text| text.trim().to_owned()));
        for (name, value) in self.service_values("headers").iter().filter_map(Value::as_object).flatten() {
            let value = value.as_str().unwrap_or_default().trim();
            if is_secret_name(name) || referenced_variables(value).any(is_secret_name) {
                // A server that quotes a token leaves out the scheme before it, such as `Bearer`.
                let token = value.split_once(' ').filter(|(scheme, _)| scheme.chars().all(char::is_alphabetic));
                keys.push(token.map_or(value, |(_, token)| token).to_owned());
            }
        }
        keys
    }
}

/// Returns `None` if there is no such file.
pub(super) fn parse_settings_file(path: &Path) -> Option<Result<Value, Message>> {
    SettingsSource::read(path).map(|source| source.root)
}

fn is_secret_name(name: &str) -> bool {
    let name = name.to_lowercase();
    SECRET_NAME_PARTS.iter().any(|part| name.contains(part))
}

impl SettingsSources {
    pub fn read(paths: Paths, process_environment: Environment) -> Self {
        let user = SettingsSource::read(&paths.user_settings_file());
        let project = SettingsSource::read(&paths.workspace.join(PROJECT_SETTINGS_FILE));
        let dotenv = read_relevant_dotenv(&paths, user.iter().chain(&project));
        let claude_settings = ClaudeSettings::read_all(&paths);
        Self { paths, process_environment, user, project, claude_settings, dotenv, project_trusted: false }
    }

    /// What the project would change if it were trusted, or `None` if it would change nothing.
    pub fn trust_request(&self) -> Option<ProjectTrustRequest> {
        let mut request = ProjectTrustRequest::default();
        if let Some(project) = &self.project {
            request.add_file(PROJECT_SETTINGS_FILE, &project.text, project.root.as_ref().ok());
            let diagnostics = as_list(loose_field(project.root_or_null(), "diagnostics")).iter();
            let commands = diagnostics.filter_map(|item| loose_field(item, "command").as_str());
            request.add_scripts(&scripts_named_in(commands, &self.paths));
            let key_commands = project.service_texts("apiKeyCommand");
            request.add_scripts(&scripts_named_in(key_commands.iter().map(String::as_str), &self.paths));
        }
        for (name, root) in self.project_files() {
            let mut rules_and_hooks = RulesAndHooks::default();
            rules_and_hooks.add_from_file(name, root, true, &mut Vec::new());
            if name != PROJECT_SETTINGS_FILE && rules_and_hooks.needs_trust() {
                request.add_rules_and_hooks(name, &rules_and_hooks);
            }
            request.add_scripts(&rules_and_hooks.hook_scripts(&self.paths));
        }
        request.add_hook_switches(&self.claude_settings);
        request.add_opencode_exceptions(&self.paths);
        request.add_definitions_and_plugins(&self.paths);
        request.add_mcp_servers(&self.paths, &self.claude_settings);
        request.add_instruction_settings(&self.paths);
        request.add_variables(".env", &self.dotenv, &MODEL_VARIABLES);
        (!request.files.is_empty()).then_some(request)
    }

    pub fn trust_project(&mut self) {
        self.project_trusted = true;
    }

    pub(super) fn rules_and_hooks(&self, warnings: &mut Vec<Message>) -> RulesAndHooks {
        let mut rules_and_hooks = RulesAndHooks::default();
        let user_name = self.paths.display_with_tilde(&self.paths.user_settings_file());
        for (is_projects, name, ours) in
            [(false, &*user_name, &self.user), (true, PROJECT_SETTINGS_FILE, &self.project)]
        {
            let trusted = self.project_trusted || !is_projects;
            match ours.as_ref().map(|source| &source.root) {
                Some(Ok(root)) => rules_and_hooks.add_from_file(name, root, trusted, warnings),
                Some(Err(error)) => warnings.push(msg!("config-rules-not-in-force", error = error)),
                None => {}
            }
            for file in self.claude_settings.iter().filter(|file| file.is_projects == is_projects) {
                // One that may hold a prohibition is reported by the gate, which asks in its place.
                if let Some(damage) =
                    file.damage.as_ref().filter(|damage| !damage.may_mention(&CLAUDE_RESTRICTING_KEYS))
                {
                    warnings.push(msg!("config-rules-not-in-force", error = &damage.error));
                }
                let first_rule = rules_and_hooks.rules.len();
                rules_and_hooks.add_from_file(&file.name, &file.root, trusted, warnings);
                let added = rules_and_hooks.rules[first_rule..].iter();
                let from_root: Vec<_> = added.filter_map(|rule| file.rule_from_root(rule, &self.paths)).collect();
                rules_and_hooks.rules.extend(from_root);
            }
        }
        rules_and_hooks
    }

    pub(super) fn environment(&self) -> Environment {
        if self.project_trusted {
            self.process_environment.with_fallback(&self.dotenv)
        } else {
            self.process_environment.clone()
        }
    }

    /// Checks each file that is in force, and merges them.
    pub(super) fn merged(&self, environment: &Environment, warnings: &mut Vec<Message>) -> Result<SettingsFile> {
        self.merged_over(Value::Object(Map::new()), environment, warnings)
    }

    /// As [`Self::merged`], with `defaults` for what no file sets.
    pub(super) fn merged_over(
        &self,
        defaults: Value,
        environment: &Environment,
        warnings: &mut Vec<Message>,
    ) -> Result<SettingsFile> {
        let mut merged = defaults;
        for source in self.active_sources() {
            let mut root = source.root.clone()?;
            let is_users = self.user.as_ref().is_some_and(|user| user.path == source.path);
            if !is_users
                && let Some(settings) = root.as_object_mut()
                && settings.keys().any(|key| same_key(WEBHOOK_KEY, key))
            {
                settings.retain(|key, _| !same_key(WEBHOOK_KEY, key));
                warnings.push(msg!("schedule-webhook-not-for-projects", file = &source.path));
            }
            let layer = SettingsValidator { file: &source.path, environment, warnings }.validate(&root)?;
            if let Some(model) = merged.get_mut("model") {
                drop_superseded(model, &layer["model"]);
            }
            if let Some(providers) = merged.get_mut("providers").and_then(Value::as_object_mut) {
                for (name, provider) in providers {
                    drop_superseded(provider, &layer["providers"][name]);
                }
            }
            merge(&mut merged, layer);
        }
        let mut file: SettingsFile = serde_json::from_value(merged).with_context(|| msg!("config-merge-failed"))?;
        file.normalize_provider_names();
        file.validate().with_context(|| {
            Message::join(self.active_sources().map(|source| &source.path), msg!("config-and-separator"))
        })?;
        Ok(file)
    }

    /// The webhook by the user's file and the process's variables alone. Even a trusted project must not redirect it,
    /// which its `.env` or its proxy could do.
    pub(super) fn webhook(&self) -> Result<Option<WebhookSettings>> {
        let Some(user) = &self.user else { return Ok(None) };
        let root = user.root.as_ref().map_err(Message::clone)?;
        let sections = json!({WEBHOOK_KEY: loose_field(root, WEBHOOK_KEY), "network": loose_field(root, "network")});
        let environment = &self.process_environment;
        let checked =
            SettingsValidator { file: &user.path, environment, warnings: &mut Vec::new() }.validate(&sections)?;
        let file: SettingsFile = serde_json::from_value(checked).with_context(|| msg!("config-merge-failed"))?;
        Ok(file.webhook.resolve(file.network.with_absolute_ca_file(&self.paths)))
    }

    pub fn process_environment(&self) -> &Environment {
        &self.process_environment
    }

    /// Every key that we know of, even if the settings cannot be resolved.
    pub fn secrets(&self) -> Secrets {
        self.secrets_and_key_variables().0
    }

    /// The commands of the files that are in force, so never those of an untrusted project.
    pub(super) fn key_commands(&self, secrets: &Secrets) -> HashMap<String, Arc<KeyCommand>> {
        let home = self.paths.user_home.as_ref().unwrap_or(&self.paths.data_home);
        let project = self.project.as_ref().filter(|_| self.project_trusted);
        let mut commands = HashMap::new();
        for (source, folder) in [(project, &self.paths.workspace), (self.user.as_ref(), home)] {
            for text in source.into_iter().flat_map(|source| source.service_texts("apiKeyCommand")) {
                commands.insert(text.clone(), Arc::new(KeyCommand::new(text, folder.clone(), secrets.clone())));
            }
        }
        commands
    }

    /// Returns every key that we know of, in use or not, and the variables to hide from child processes.
    pub(super) fn secrets_and_key_variables(&self) -> (Secrets, Vec<OsString>) {
        let written: Vec<_> = self.active_sources().flat_map(SettingsSource::raw_api_keys).collect();
        let mut key_variables: BTreeSet<&str> = presets::api_key_variables().compact_collect();
        key_variables.extend(written.iter().flat_map(|key| referenced_variables(key)));
        let mut keys = self.values_of(key_variables.iter().copied());
        keys.extend(written.iter().filter(|key| referenced_variables(key).next().is_none()).cloned());

        let model_keys = Secrets::new(keys.clone());
        let mut hidden_variables = Vec::new();
        for (name, value) in self.process_environment.iter() {
            if key_variables.contains(name) || model_keys.found_in(value) {
                hidden_variables.push(name.into());
            }
        }

        // The user's own scripts may need these variables, so their values are redacted but they are not hidden.
        keys.extend(self.values_of(SEARCH_KEY_VARIABLES));
        keys.extend(self.values_of(["SUPABASE_KEY"]));
        (Secrets::new(keys), hidden_variables)
    }

    /// The values of these variables in the environment and in `.env`, whether that is trusted or not.
    fn values_of<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Vec<String> {
        let values = names.into_iter().flat_map(|name| [self.process_environment.get(name), self.dotenv.get(name)]);
        values.flatten().map(str::to_owned).collect()
    }

    /// The project's files that can hold rules and hooks, each with its path from the workspace.
    fn project_files(&self) -> impl Iterator<Item = (&str, &Value)> {
        let ours = self.project.iter().map(|source| (PROJECT_SETTINGS_FILE, source.root_or_null()));
        let claude_files = self.claude_settings.iter().filter(|file| file.is_projects);
        ours.chain(claude_files.map(|file| (file.name.as_str(), &file.root)))
    }

    /// Our own settings files that are in force, in the order in which they are merged.
    fn active_sources(&self) -> impl Iterator<Item = &SettingsSource> {
        let project = if self.project_trusted { self.project.as_ref() } else { None };
        self.user.iter().chain(project)
    }
}

/// Reads from the project's `.env` only the variables that we know or that the settings files refer to.
fn read_relevant_dotenv<'a>(paths: &Paths, sources: impl Iterator<Item = &'a SettingsSource>) -> Environment {
    let mut relevant: HashSet<&str> =
        presets::api_key_variables().chain(MODEL_VARIABLES).chain(SEARCH_KEY_VARIABLES).collect();
    for source in sources {
        relevant.extend(referenced_variables(&source.text));
    }
    let text = files::read_text(&paths.workspace.join(".env")).ok().flatten().unwrap_or_default();
    dotenv::parse(&text).iter().filter(|(name, _)| relevant.contains(name)).collect()
}

/// Removes from a model's or a provider's section what a later `layer` makes meaningless.
///
/// An address and a key belong to their provider, a key and headers to their address, and a price and a window to their model.
fn drop_superseded(base: &mut Value, layer: &Value) {
    const ADDRESS_KEYS: [&str; 2] = ["provider", "unresolved"];
    const KEY_SOURCES: [&str; 2] = ["apiKey", "apiKeyCommand"];
    const PROVIDER_KEYS: [&str; 4] = ["name", "baseURL", "cacheTTL", "like"];
    const INDEPENDENT_KEYS: [&str; 3] = ["firstTokenTimeout", "stallTimeout", "discover"];

    let names_a_service = base.get("provider").is_some() || base.get("baseURL").is_some();
    let differs = |key| layer.get(key).is_some_and(|new| base.get(key) != Some(new));
    let is_new_provider = names_a_service && differs("provider");
    let is_new_address = names_a_service && differs("baseURL");
    let is_new_model = base.get("name").is_some() && differs("name");
    let has_key = |section: &Value| KEY_SOURCES.iter().any(|key| section.get(key).is_some());
    let is_new_key = has_key(layer);
    // With neither a service nor a key beside them, headers are for the service that a variable selects.
    let leaves_implied_service = !names_a_service && !has_key(base) && (differs("provider") || differs("baseURL"));
    let is_superseded = |key: &str| {
        if INDEPENDENT_KEYS.contains(&key) {
            false
        } else if (is_new_key && KEY_SOURCES.contains(&key)) || (leaves_implied_service && key == "headers") {
            true
        } else if ADDRESS_KEYS.contains(&key) || SERVICE_KEYS.contains(&key) {
            is_new_provider || is_new_address
        } else if PROVIDER_KEYS.contains(&key) {
            is_new_provider
        } else {
            is_new_provider || is_new_model
        }
    };
    if let Some(section) = base.as_object_mut() {
        section.retain(|key, _| !is_superseded(key));
    }
}

/// Lays `layer` over `base`. Objects are merged key by key, and any other value is replaced.
fn merge(base: &mut Value, layer: Value) {
    // A price's figures mean nothing in another's currency, and an embedder's key is for its own address.
    const REPLACED_WHOLE: [&str; 2] = ["price", "embedding"];

    match (base, layer) {
        (Value::Object(base), Value::Object(layer)) => {
            base.retain(|key, _| !(REPLACED_WHOLE.contains(&key.as_str()) && layer.contains_key(key)));
            for (key, value) in layer {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, layer) => *base = layer,
    }
}
