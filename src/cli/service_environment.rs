//! Which of the shell's variables the runner's service is given, and what it will lack without the others.

use std::path::{Path, PathBuf};

use crate::config::{CliOverrides, Environment, Paths, ProviderEndpoint, Settings, SettingsSources};
use crate::i18n::{Message, msg};

/// A service inherits nothing from the shell. A job needs these to find its programs and to speak the user's language.
const PLAIN_VARIABLES: [&str; 12] = [
    "PATH",
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "LC_MESSAGES",
    "TZ",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NO_PROXY",
    "no_proxy",
    "DEEPTHINK_MODEL",
    "MAIN_MODEL_NAME",
];
/// An address can hold a password before its host, or a token in its query.
const ADDRESS_VARIABLES: [&str; 8] = [
    "DEEPTHINK_BASE_URL",
    "HF_ENDPOINT",
    "HTTP_PROXY",
    "http_proxy",
    "HTTPS_PROXY",
    "https_proxy",
    "ALL_PROXY",
    "all_proxy",
];

pub struct ServiceEnvironment {
    pub data_home: PathBuf,
    pub variables: Vec<(String, String)>,
    pub warnings: Vec<Message>,
}

impl ServiceEnvironment {
    pub fn new(sources: &SettingsSources, user_home: &Path) -> Self {
        let shell = sources.process_environment();
        let secrets = sources.secrets();
        let mut variables = Vec::new();
        let mut warnings = Vec::new();
        for name in PLAIN_VARIABLES.into_iter().chain(ADDRESS_VARIABLES) {
            let Some(value) = shell.get(name) else { continue };
            let has_credentials = ADDRESS_VARIABLES.contains(&name) && value.contains(['@', '?']);
            if has_credentials || secrets.found_in(value) {
                warnings.push(msg!("schedule-service-secret-left-out", variable = name));
            } else if value.contains(char::is_control) {
                warnings.push(msg!("schedule-service-variable-left-out", variable = name));
            } else {
                variables.push((name.to_owned(), value.to_owned()));
            }
        }
        let mut given = variables.clone();
        given.push(("HOME".to_owned(), user_home.display().to_string()));
        given.push(("DEEPTHINK_HOME".to_owned(), sources.paths.data_home.display().to_string()));
        warnings.extend(model_warning(&sources.paths.for_folder(user_home), shell, given.into_iter().collect()));
        Self { data_home: sources.paths.data_home.clone(), variables, warnings }
    }
}

/// Resolves the user's settings as the service will, and compares the model with the one that the shell gets.
fn model_warning(paths: &Paths, shell: &Environment, service: Environment) -> Option<Message> {
    let resolve =
        |environment| Settings::resolve(SettingsSources::read(paths.clone(), environment), CliOverrides::default());
    let file = paths.display_with_tilde(&paths.user_settings_file());
    let in_service = resolve(service);
    let has_key = |settings: &Settings| settings.model.endpoint.as_ref().is_some_and(ProviderEndpoint::has_key);
    if in_service.as_ref().is_ok_and(has_key) {
        return None;
    }
    let key = resolve(shell.clone()).ok().and_then(|settings| settings.model.endpoint.as_ref()?.api_key.clone());
    if let Some((variable, _)) = shell.iter().find(|(_, value)| key.as_deref() == Some(*value)) {
        return Some(msg!("schedule-service-key-in-shell", variable = variable, file = file));
    }
    match in_service {
        Ok(settings) => settings.model.is_demo().then(|| msg!("schedule-service-no-model")),
        Err(error) => Some(msg!("schedule-service-bad-settings", cause = error, file = file)),
    }
}
