//! `sessions import`: makes sessions of other agents' conversations.

use std::collections::HashMap;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::output::{eprint_message, eprint_warnings, print};
use super::progress::ProgressLine;
use super::{CliError, CliExitCode, non_interactive};
use crate::config::{MaintenanceSettings, Paths};
use crate::import::{ImportedSession, Importer};
use crate::session::SessionIndex;

// The arguments of `sessions import`.
#[derive(clap::Args)]
pub struct ImportFlags {
    /// A transcript, or a folder of them [default: this folder's, from where each agent keeps them]
    path: Option<PathBuf>,
}

/// If some conversations could not be imported, it fails after printing the others.
pub fn run(flags: ImportFlags, json: bool, settings: MaintenanceSettings) -> Result<CliExitCode, CliError> {
    let MaintenanceSettings { paths, secrets, .. } = settings;
    let path = flags.path.map(|path| paths.workspace.join(path));
    let mut has_failures = false;
    let exit_code = non_interactive::run_until_signal(async |cancel| {
        let progress = ProgressLine::without_first_delay();
        let importer = Importer { paths: paths.clone(), secrets, cancel: cancel.clone() };
        let report = importer.run(path, |message| progress.show(message)).await?;
        drop(progress);
        has_failures = report.failed > 0;
        eprint_warnings(&report.warnings);
        print_sessions(&report.sessions, json, &paths)?;
        eprint_message(report.summary());
        Ok(())
    })?;
    Ok(if exit_code == CliExitCode::Success && has_failures { CliExitCode::Failed } else { exit_code })
}

/// A script also gets the sessions that were there already, so that it can be run twice.
fn print_sessions(sessions: &[ImportedSession], json: bool, paths: &Paths) -> anyhow::Result<()> {
    if !json {
        let id_columns = sessions.iter().map(|session| session.id.len()).max().unwrap_or(0);
        for ImportedSession { id, new_title } in sessions {
            if let Some(title) = new_title {
                print(&format!("{id:id_columns$}  {title}"))?;
            }
        }
        return Ok(());
    }
    let mut titles = HashMap::new();
    if sessions.iter().any(|session| session.new_title.is_none()) {
        titles.extend(SessionIndex::list(paths)?.into_iter().map(|session| (session.id, session.title)));
    }
    let as_json = |ImportedSession { id, new_title }: &ImportedSession| json!({"id": id, "title": new_title.as_ref().or(titles.get(id)), "new": new_title.is_some()});
    print(&sessions.iter().map(as_json).collect::<Value>().to_string())
}
