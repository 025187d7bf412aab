//! `cron service`: has the system run `cron run` from login on. No key is ever written into the service's file.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use serde_json::json;

use super::output::{eprint_warnings, print_result};
use super::service_environment::ServiceEnvironment;
use crate::config::{SettingsSources, files};
use crate::i18n::{Context, Message, msg};
use crate::platform::service::{ServiceCommand, ServiceDefinition, ServiceManager, UserService};
use crate::process::{ProcessLauncher, describe_exit_status};
use crate::text::{format, head, one_line};

const SERVICE_NAME: &str = env!("CARGO_PKG_NAME");
/// Stopping a service waits for its runs to be recorded.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, clap::Subcommand)]
pub enum ServiceAction {
    /// Start the service now and at each login, or update and restart it
    Install,
    /// Stop the service and delete its file; the jobs stay
    Remove,
    /// Whether the service is installed and running
    Status,
}

/// The service of one data folder.
struct RunnerService {
    service: UserService,
    user_home: PathBuf,
    log_file: PathBuf,
}

pub fn run(action: ServiceAction, sources: &SettingsSources, json: bool) -> Result<()> {
    let runner = RunnerService::new(sources)?;
    let environment = ServiceEnvironment::new(sources, &runner.user_home);
    let file = sources.paths.display_with_tilde(&runner.service.file);
    let log = runner.service.log_location(&runner.log_file);
    let was_installed = runner.service.file.exists();
    match action {
        ServiceAction::Install => runner.install(&environment)?,
        ServiceAction::Remove if was_installed => runner.remove()?,
        ServiceAction::Remove | ServiceAction::Status => {}
    }
    let is_installed = runner.service.file.exists();
    let is_running = is_installed && runner.is_running()?;
    let message = match action {
        ServiceAction::Install => msg!("schedule-service-installed", file = file, log = &log),
        ServiceAction::Remove if was_installed => msg!("schedule-service-removed"),
        ServiceAction::Status if is_running => msg!("schedule-service-running", file = file, log = &log),
        ServiceAction::Status if is_installed => msg!("schedule-service-not-running", file = file, log = &log),
        ServiceAction::Remove | ServiceAction::Status => msg!("schedule-service-not-installed"),
    };
    let warnings = if is_installed { environment.warnings } else { Vec::new() };
    let value = json!({
        "manager": runner.service.manager.name(),
        "name": runner.service.name,
        "file": runner.service.file.to_string_lossy(),
        "log": log,
        "installed": is_installed,
        "running": is_running,
        "warnings": warnings,
    });
    print_result(json, value, message)?;
    eprint_warnings(warnings);
    Ok(())
}

impl RunnerService {
    fn new(sources: &SettingsSources) -> Result<Self> {
        let paths = &sources.paths;
        let manager = ServiceManager::of_this_system().with_context(|| msg!("schedule-service-unsupported"))?;
        let user_home = paths.user_home.clone().with_context(|| msg!("config-no-home-folder"))?;
        // Each data folder has jobs of its own, so one's service must not replace another's.
        let data_home: PathBuf = paths.data_home.components().collect();
        let name = if data_home == user_home.join(".deepthink") {
            SERVICE_NAME.to_owned()
        } else {
            format!("{SERVICE_NAME}-{}", head(&blake3::hash(data_home.as_os_str().as_encoded_bytes()).to_hex(), 8))
        };
        let config_home = sources.process_environment().get("XDG_CONFIG_HOME");
        let service = UserService::new(manager, name, &user_home, config_home);
        Ok(Self { service, user_home, log_file: paths.log_dir().join("service.log") })
    }

    fn install(&self, environment: &ServiceEnvironment) -> Result<()> {
        let definition = self.definition(environment)?;
        self.call(&self.service.probe_command()).with_context(|| msg!("schedule-service-no-manager"))?;
        if let Some(folder) = self.log_file.parent() {
            files::create_private_folder(folder)
                .with_context(|| msg!("config-cannot-write", path = folder.display()))?;
        }
        let was_installed = self.service.file.exists();
        files::write_private_atomically(&self.service.file, self.service.file_text(&definition).as_bytes())?;
        let started = self.service.start_commands().iter().try_for_each(|command| self.call(command).map(drop));
        if started.is_err() && !was_installed {
            // Half an installation would pass for a whole one. The first error is the one to report.
            let _ = self.call(&self.service.stop_command());
            let _ = self.delete_file();
        }
        started
    }

    fn definition(&self, environment: &ServiceEnvironment) -> Result<ServiceDefinition> {
        let program = std::env::current_exe().with_context(|| msg!("schedule-service-no-program"))?;
        let mut variables = vec![("DEEPTHINK_HOME".to_owned(), path_text(&environment.data_home)?)];
        variables.extend(environment.variables.iter().cloned());
        Ok(ServiceDefinition {
            program: path_text(&program)?,
            arguments: vec!["cron".to_owned(), "run".to_owned()],
            variables,
            user_home: path_text(&self.user_home)?,
            log_file: path_text(&self.log_file)?,
        })
    }

    fn remove(&self) -> Result<()> {
        self.call(&self.service.stop_command())?;
        self.delete_file()
    }

    fn delete_file(&self) -> Result<()> {
        let file = &self.service.file;
        std::fs::remove_file(file).with_context(|| msg!("schedule-service-cannot-delete", file = file.display()))?;
        if let Some(command) = self.service.forget_command() {
            self.call(&command)?;
        }
        Ok(())
    }

    fn is_running(&self) -> Result<bool> {
        Ok(self.service.is_running(&self.call(&self.service.state_command())?))
    }

    /// Returns what the manager printed.
    fn call(&self, command: &ServiceCommand) -> Result<String> {
        let program = self.service.manager.program();
        let line = format!("{program} {}", command.arguments.join(" "));
        let launcher = ProcessLauncher::new(self.user_home.clone(), Vec::new());
        let running = launcher.run(program, &command.arguments, &[], "");
        let output = match super::block_on(async { tokio::time::timeout(COMMAND_TIMEOUT, running).await })? {
            Ok(Ok(output)) => output,
            Ok(Err(error)) if error.kind() == ErrorKind::NotFound => {
                bail!(msg!("schedule-service-program-missing", program = program))
            }
            Ok(Err(error)) => bail!(msg!("schedule-service-command-failed", command = line, cause = error)),
            Err(_) => {
                bail!(msg!("schedule-service-timeout", command = line, duration = format::duration(COMMAND_TIMEOUT)))
            }
        };
        let cause = match one_line(&output.stderr) {
            reason if reason.is_empty() => describe_exit_status(output.status),
            reason => Message::verbatim(reason),
        };
        ensure!(
            output.status.success() || command.may_fail,
            msg!("schedule-service-command-failed", command = line, cause = cause)
        );
        Ok(output.stdout)
    }
}

fn path_text(path: &Path) -> Result<String> {
    let text = path.to_str().filter(|text| !text.contains(char::is_control));
    text.map(str::to_owned).with_context(|| msg!("schedule-service-bad-path", path = format!("{path:?}")))
}
