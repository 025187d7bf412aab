//! `doctor`: checks the settings, the key, the connection, tool calling and the terminal, and says how to fix each.

use std::io::IsTerminal;
use std::time::Instant;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::output::print;
use super::{CliExitCode, non_interactive, start_debug_log, trust};
use crate::config::{CliOverrides, Environment, Model, Paths, Settings, SettingsSources};
use crate::cost::UsageStore;
use crate::debug_log;
use crate::extension::ExtensionCatalog;
use crate::i18n::{Message, MessageId, id, msg, tr};
use crate::process::SandboxBackend;
use crate::protocol::{ListedPeerItem, UsageBasis};
use crate::provider::{ModelProbe, ProviderError, discovery};
use crate::session::now;
use crate::text::{format, one_line, width};
use crate::tools::built_in_tool;
use crate::worker::{self, Audience};

const SMALL_CONTEXT_WINDOW: u64 = 16_000;
const MIN_TERMINAL_COLUMNS: u16 = 60;
const MIN_TERMINAL_ROWS: u16 = 15;
const STATUS_COLUMNS: usize = 6;
const NAME_COLUMNS: usize = 12;
const MAX_NAMES_IN_A_LINE: usize = 3;

// The arguments of `doctor`.
#[derive(clap::Args)]
pub struct DoctorFlags {
    /// Check this model instead
    #[arg(long, value_name = "[PROVIDER/]NAME")]
    model: Option<String>,
    /// Trust this folder's configuration for this run
    #[arg(long)]
    trust: bool,
    /// Report as JSON
    #[arg(long)]
    json: bool,
}

/// One line of the report.
#[derive(Serialize)]
struct DoctorCheck {
    name: CheckName,
    status: CheckStatus,
    detail: Message,
    remedy: Option<Message>,
    /// What was found of the other agent that the check is about.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    items: Vec<ListedPeerItem>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum CheckName {
    Settings,
    Model,
    Connection,
    Key,
    Tools,
    Usage,
    Window,
    Price,
    Search,
    Sandbox,
    Switch,
    Terminal,
    Log,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum CheckStatus {
    Ok,
    Warn,
    Fail,
}

pub fn run(flags: DoctorFlags, paths: &Paths, environment: &Environment) -> Result<CliExitCode> {
    let mut sources = SettingsSources::read(paths.clone(), environment.clone());
    let mut warnings = Vec::new();
    trust::resolve_trust(&mut sources, flags.trust, Audience::Script, &mut warnings)?;
    let settings = Settings::resolve(sources.clone(), CliOverrides { model: flags.model, ..Default::default() });

    let mut checks = match &settings {
        Ok(settings) => check_settings_and_model(settings, warnings)?,
        Err(error) => vec![CheckName::Settings.fail(error, msg!("cli-doctor-fix-settings"))],
    };
    if let Ok(settings) = &settings {
        checks.extend(check_other_agents(settings));
    } else if let Ok(settings) = Settings::resolve(sources, non_interactive::without_chat_model()) {
        // Someone who has only just switched may have no key yet.
        checks.extend(check_other_agents(&settings));
    }
    checks.extend(check_terminal(environment));
    checks.push(check_debug_log(paths));

    if flags.json {
        print(&json!(checks).to_string())?;
    } else {
        let lines: Vec<_> = checks.iter().map(format_check).collect();
        print(&lines.join("\n"))?;
    }
    if settings.is_err() {
        Ok(CliExitCode::UsageError)
    } else if checks.iter().any(|check| check.status == CheckStatus::Fail) {
        Ok(CliExitCode::Failed)
    } else {
        Ok(CliExitCode::Success)
    }
}

fn format_check(check: &DoctorCheck) -> String {
    let status = width::pad(&check.status.label().localized(), STATUS_COLUMNS);
    let name = width::pad(&check.name.label().localized(), NAME_COLUMNS);
    let mut text = format!("{status}{name}{}", one_line(&check.detail.localized()));
    let indent = " ".repeat(STATUS_COLUMNS + NAME_COLUMNS);
    for run in ListedPeerItem::runs(&check.items) {
        text += &format!("\n{indent}{}", one_line(&describe_run(run)));
    }
    if let Some(remedy) = &check.remedy {
        text += &format!("\n{indent}{}", tr!("cli-doctor-remedy", remedy = remedy));
    }
    text
}

fn check_settings_and_model(settings: &Settings, mut warnings: Vec<Message>) -> Result<Vec<DoctorCheck>> {
    start_debug_log(settings, &mut warnings);
    let mut checks = Vec::new();
    for warning in warnings.iter().chain(&settings.warnings) {
        checks.push(CheckName::Settings.warn(warning, msg!("cli-doctor-see-settings-docs")));
    }
    if checks.is_empty() {
        checks.push(CheckName::Settings.ok(settings.paths.display_with_tilde(&settings.paths.user_settings_file())));
    }
    checks.extend(super::block_on(check_model(settings))?);
    checks.push(check_web_search(settings));
    checks.push(check_sandbox(&settings.sandbox.kind));
    // A server's error may quote the key that it was sent.
    for check in &mut checks {
        check.detail =
            std::mem::take(&mut check.detail).map_verbatim(|text| settings.secrets.redact(text).into_owned());
    }
    Ok(checks)
}

async fn check_model(settings: &Settings) -> Vec<DoctorCheck> {
    let model = &settings.model;
    let Some(endpoint) = &model.endpoint else {
        return vec![CheckName::Model.fail(msg!("cli-doctor-no-model"), msg!("cli-doctor-no-model-remedy"))];
    };
    let address = endpoint.base_url.origin().ascii_serialization();
    let description = msg!("cli-doctor-model", model = model.id(), address = address, api = endpoint.api.name());
    let mut checks = vec![CheckName::Model.ok(description)];

    let started = Instant::now();
    let probe = ModelProbe::send(model.clone(), settings, &CancellationToken::new()).await;
    book(settings, &probe);
    match &probe.outcome {
        Ok(_) => {
            let elapsed = format::duration(started.elapsed());
            checks.push(CheckName::Connection.ok(msg!("cli-doctor-answered", duration = elapsed)));
            let key =
                if endpoint.has_key() { id!("cli-doctor-key-accepted") } else { id!("cli-doctor-key-not-needed") };
            checks.push(CheckName::Key.ok(key));
            checks.push(check_tool_call(&probe));
            checks.push(if probe.record.basis == UsageBasis::Reported {
                CheckName::Usage.ok(msg!("cli-doctor-usage-reported"))
            } else {
                CheckName::Usage.warn(msg!("cli-doctor-no-usage"), msg!("cli-doctor-no-usage-remedy"))
            });
        }
        Err(error) => checks.push(check_other_region(settings, &probe).await.unwrap_or_else(|| diagnose(error, model))),
    }

    // The server's own list of models may know the window and the price of a model that the catalogue lacks.
    let is_unreachable =
        checks.iter().any(|check| check.name == CheckName::Connection && check.status != CheckStatus::Ok);
    let mut discovered = None;
    if !is_unreachable
        && endpoint.preset.catalogue.is_none()
        && let Ok(models) = discovery::list_models(endpoint, model.stall_timeout).await
    {
        discovered = discovery::find_model(models, &model.name, endpoint);
    }
    let metadata = model.metadata.clone().with_fallback(discovered.unwrap_or_default());
    checks.push(check_context_window(metadata.context_window));
    checks.push(check_price(&Model { metadata, ..Model::clone(model) }));
    if let Some(date) = &model.metadata.retires {
        let retirement = msg!("cli-doctor-retirement", date = date);
        checks.push(CheckName::Model.warn(retirement, msg!("cli-doctor-retirement-remedy")));
    }
    checks
}

/// `None` unless the key was refused, and the provider's other region knows it.
async fn check_other_region(settings: &Settings, probe: &ModelProbe) -> Option<DoctorCheck> {
    let other = probe.try_other_region(settings, &CancellationToken::new()).await?;
    book(settings, &other);
    let provider = &other.model.provider;
    let detail = msg!("cli-doctor-other-region", provider = provider);
    other.recognised_key().then(|| CheckName::Key.fail(detail, msg!("cli-doctor-fix-region", provider = provider)))
}

fn book(settings: &Settings, probe: &ModelProbe) {
    // A home folder that cannot be written to is reported at the next start, and must not hide these findings.
    let _ = UsageStore::new(&settings.paths).append(probe.time, "doctor", &probe.record);
}

fn check_tool_call(probe: &ModelProbe) -> DoctorCheck {
    if probe.called_tool() {
        CheckName::Tools.ok(msg!("cli-doctor-tool-called"))
    } else {
        CheckName::Tools.fail(msg!("cli-doctor-tool-not-called"), msg!("cli-doctor-tool-not-called-remedy"))
    }
}

fn check_context_window(window: Option<u64>) -> DoctorCheck {
    match window {
        None => CheckName::Window.warn(msg!("cli-doctor-window-unknown"), msg!("cli-doctor-window-unknown-remedy")),
        Some(tokens) if tokens < SMALL_CONTEXT_WINDOW => CheckName::Window
            .warn(msg!("cli-doctor-window-small", tokens = tokens), msg!("cli-doctor-window-small-remedy")),
        Some(tokens) => CheckName::Window.ok(msg!("cli-doctor-window", tokens = format::compact_count(tokens))),
    }
}

fn check_price(model: &Model) -> DoctorCheck {
    match model.pricing() {
        Some(pricing) => {
            let mut parts = vec![msg!("cli-doctor-price", price = pricing.list_price(now()).per_million())];
            parts.extend(pricing.as_of().map(|date| msg!("cli-prices-as-of", date = date)));
            CheckName::Price.ok(Message::list(parts))
        }
        None if model.is_on_plan() => CheckName::Price.ok(msg!("cli-doctor-price-plan")),
        None => CheckName::Price.warn(msg!("cli-doctor-price-unknown"), msg!("cli-doctor-price-unknown-remedy")),
    }
}

fn check_web_search(settings: &Settings) -> DoctorCheck {
    if built_in_tool("web_search").is_some_and(|tool| tool.is_enabled(settings)) {
        CheckName::Search.ok(msg!("cli-doctor-search-on"))
    } else {
        CheckName::Search.ok(msg!("cli-doctor-search-off"))
    }
}

fn check_sandbox(kind: &str) -> DoctorCheck {
    match SandboxBackend::detect(kind) {
        Some(backend) => CheckName::Sandbox.ok(msg!("cli-doctor-sandbox-on", kind = backend.name())),
        None if kind == "off" => CheckName::Sandbox.ok(msg!("cli-doctor-sandbox-off")),
        None => {
            let detail = SandboxBackend::probe_failure(kind).unwrap_or_else(|| msg!("cli-doctor-no-sandbox"));
            CheckName::Sandbox.warn(detail, msg!("cli-doctor-no-sandbox-remedy"))
        }
    }
}

/// A check for each other agent, with what `/switch` shows of it.
fn check_other_agents(settings: &Settings) -> Vec<DoctorCheck> {
    let report = worker::peer_report(settings, &ExtensionCatalog::load(settings));
    if report.is_empty() {
        return vec![CheckName::Switch.ok(msg!("switch-doctor-nothing"))];
    }
    let mut checks = Vec::new();
    for items in report.chunk_by(|a, b| a.item.agent == b.item.agent) {
        let has_unused = items.iter().any(|listed| listed.item.unused_because.is_some());
        let status = if has_unused { CheckStatus::Warn } else { CheckStatus::Ok };
        checks.push(DoctorCheck { status, items: items.to_vec(), ..CheckName::Switch.ok(items[0].item.agent.name()) });
    }
    checks
}

/// One line for items of one kind, which are all in use or all unused for one reason.
fn describe_run(run: &[ListedPeerItem]) -> String {
    let first = &run[0].item;
    let names = format::truncated_list(run.iter().map(|listed| listed.item.label.localized()), MAX_NAMES_IN_A_LINE);
    let Some(reason) = &first.unused_because else {
        return tr!("switch-doctor-in-use", kind = first.kind.label(), names = names);
    };
    let mut places: Vec<_> =
        run.iter().filter(|listed| !listed.names_its_place()).map(|listed| listed.place.clone()).collect();
    places.dedup();
    if places.is_empty() {
        return tr!("switch-doctor-unused-without-files", kind = first.kind.label(), names = names, reason = reason);
    }
    let files = format::truncated_list(places.into_iter(), 1);
    tr!("switch-doctor-unused", kind = first.kind.label(), names = names, files = files, reason = reason)
}

/// Names the likeliest cause of a failed request, going by its HTTP status.
fn diagnose(error: &ProviderError, model: &Model) -> DoctorCheck {
    let key_variable = model.endpoint.as_ref().and_then(|endpoint| endpoint.preset.key_variable.as_deref());
    let key_variable = key_variable.unwrap_or("DEEPTHINK_API_KEY");
    let mentions_tools = error.message.to_string().to_lowercase().contains("tool");
    let lacks_key = model.endpoint.as_ref().is_some_and(|endpoint| endpoint.pending_key_command().is_some());
    let (name, remedy) = match error.status {
        None | Some(401) if lacks_key => (CheckName::Key, msg!("cli-doctor-fix-key-command")),
        _ if error.out_of_credit => (CheckName::Key, msg!("cli-doctor-fix-account")),
        Some(401 | 403) => (CheckName::Key, msg!("cli-doctor-fix-key", variable = key_variable)),
        Some(402 | 429) => (CheckName::Key, msg!("cli-doctor-fix-account")),
        Some(400 | 422) if mentions_tools => (CheckName::Tools, msg!("cli-doctor-fix-tools")),
        Some(400..500) => (CheckName::Model, msg!("cli-doctor-fix-model")),
        Some(_) => (CheckName::Connection, msg!("cli-doctor-fix-server")),
        None => (CheckName::Connection, msg!("cli-doctor-fix-connection")),
    };
    name.fail(&error.message, remedy)
}

fn check_terminal(environment: &Environment) -> Vec<DoctorCheck> {
    let terminal = CheckName::Terminal;
    let term = environment.get("TERM").unwrap_or("unset");
    let size = if std::io::stdout().is_terminal() { crossterm::terminal::size().ok() } else { None };
    let mut checks = vec![match size {
        None => terminal.warn(msg!("cli-doctor-no-terminal"), msg!("cli-doctor-no-terminal-remedy")),
        Some(_) if term == "unset" => terminal.warn(msg!("cli-doctor-term-unset"), msg!("cli-doctor-term-remedy")),
        Some(_) if term == "dumb" => terminal.warn(msg!("cli-doctor-term-dumb"), msg!("cli-doctor-term-remedy")),
        Some((columns, rows)) if columns < MIN_TERMINAL_COLUMNS || rows < MIN_TERMINAL_ROWS => terminal.warn(
            msg!("cli-doctor-terminal-small", columns = columns, rows = rows),
            msg!("cli-doctor-terminal-small-remedy"),
        ),
        Some((columns, rows)) => terminal.ok(format!("{term}, {columns}x{rows}")),
    }];
    let locale = ["LC_ALL", "LC_CTYPE", "LANG"].iter().find_map(|name| environment.get(name)).unwrap_or("C");
    if !locale.to_lowercase().replace('-', "").contains("utf8") {
        checks.push(terminal.warn(msg!("cli-doctor-locale", locale = locale), msg!("cli-doctor-locale-remedy")));
    }
    let has_true_colour = matches!(environment.get("COLORTERM"), Some("truecolor" | "24bit"));
    if !has_true_colour && environment.get("NO_COLOR").is_none() {
        checks.push(terminal.warn(msg!("cli-doctor-colours"), msg!("cli-doctor-colours-remedy")));
    }
    checks
}

fn check_debug_log(paths: &Paths) -> DoctorCheck {
    let folder = paths.display_with_tilde(&paths.log_dir());
    if debug_log::is_on() {
        CheckName::Log.ok(msg!("cli-doctor-log-on", folder = folder))
    } else {
        CheckName::Log.ok(msg!("cli-doctor-log-off", folder = folder))
    }
}

impl CheckName {
    fn ok(self, detail: impl Into<Message>) -> DoctorCheck {
        DoctorCheck { name: self, status: CheckStatus::Ok, detail: detail.into(), remedy: None, items: Vec::new() }
    }

    fn warn(self, detail: impl Into<Message>, remedy: Message) -> DoctorCheck {
        DoctorCheck { status: CheckStatus::Warn, remedy: Some(remedy), ..self.ok(detail) }
    }

    fn fail(self, detail: impl Into<Message>, remedy: Message) -> DoctorCheck {
        DoctorCheck { status: CheckStatus::Fail, remedy: Some(remedy), ..self.ok(detail) }
    }

    fn label(self) -> MessageId {
        match self {
            Self::Settings => id!("cli-doctor-name-settings"),
            Self::Model => id!("cli-doctor-name-model"),
            Self::Connection => id!("cli-doctor-name-connection"),
            Self::Key => id!("cli-doctor-name-key"),
            Self::Tools => id!("cli-doctor-name-tools"),
            Self::Usage => id!("cli-doctor-name-usage"),
            Self::Window => id!("cli-doctor-name-window"),
            Self::Price => id!("cli-doctor-name-price"),
            Self::Search => id!("cli-doctor-name-search"),
            Self::Sandbox => id!("cli-doctor-name-sandbox"),
            Self::Switch => id!("switch-doctor-name"),
            Self::Terminal => id!("cli-doctor-name-terminal"),
            Self::Log => id!("cli-doctor-name-log"),
        }
    }
}

impl CheckStatus {
    fn label(self) -> MessageId {
        match self {
            Self::Ok => id!("cli-doctor-status-ok"),
            Self::Warn => id!("cli-doctor-status-warn"),
            Self::Fail => id!("cli-doctor-status-fail"),
        }
    }
}
