//! `package`: installs, lists, updates and removes plugins.

use std::io::{self, IsTerminal};

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::output::{eprint_message, eprint_warning, eprint_warnings, escape_for_review, print_list, print_result};
use super::terminal_input;
use crate::config::Paths;
use crate::extension::package::{self, StagedPackage};
use crate::extension::plugins::Plugin;
use crate::i18n::{msg, tr};
use crate::text::input_method::yes_or_no;

// The arguments of `package`.
#[derive(clap::Args)]
pub struct PackageFlags {
    #[command(subcommand)]
    command: PackageSubcommand,
    /// Report as JSON
    #[arg(long, global = true)]
    json: bool,
    /// Agree to the commands that the package would run
    #[arg(short, long, global = true)]
    yes: bool,
}

#[derive(clap::Subcommand)]
enum PackageSubcommand {
    /// Copy a plugin from a folder or a git address; URL#REF chooses the revision
    Install {
        source: String,
        /// Which one, if the source is a marketplace of several
        #[arg(long, value_name = "NAME")]
        plugin: Option<String>,
    },
    /// The installed packages and their revisions
    List,
    /// Fetch one again, or all
    Update { name: Option<String> },
    /// Delete one
    Remove { name: String },
}

/// One package in a report, in both forms.
struct PackageRow {
    json: Value,
    text: String,
}

pub fn run(PackageFlags { command, json, yes }: PackageFlags, paths: &Paths) -> Result<()> {
    match command {
        PackageSubcommand::Install { source, plugin } => {
            let staged = package::fetch(&source, plugin.as_deref(), paths)?;
            let name = staged.plugin.name.clone();
            let revision = staged.origin.revision.clone();
            confirm_and_install(staged, yes, paths)?;
            let message = msg!("cli-package-installed", name = &name, revision = short_revision(&revision));
            print_result(json, json!({"name": name, "revision": revision}), message)
        }
        PackageSubcommand::Remove { name } => {
            package::remove(&name, paths)?;
            print_result(json, json!({"name": name}), msg!("cli-removed", name = &name))
        }
        PackageSubcommand::Update { name } => print_rows(json, &update(name.as_deref(), yes, paths)?),
        PackageSubcommand::List => print_rows(json, &list(paths)?),
    }
}

fn print_rows(json: bool, rows: &[PackageRow]) -> Result<()> {
    print_list(json, rows, |row| row.json.clone(), |row| row.text.clone(), msg!("cli-package-none"))
}

fn list(paths: &Paths) -> Result<Vec<PackageRow>> {
    let mut rows = Vec::new();
    for (name, origin) in package::installed(paths)? {
        let path = paths.user_plugins_dir().join(&name);
        let Plugin { version, description, .. } = Plugin::read(&path, paths, None).unwrap_or_default();
        rows.push(PackageRow {
            text: format!("{name} {version}  {}  {}", short_revision(&origin.revision), origin.source),
            json: json!({
                "name": name,
                "version": version,
                "description": description,
                "source": origin.source,
                "revision": origin.revision,
                "path": path.to_string_lossy(),
            }),
        });
    }
    Ok(rows)
}

/// Fetches the package called `only`, or else all of them, and installs each that has a new revision.
fn update(only: Option<&str>, has_agreed: bool, paths: &Paths) -> Result<Vec<PackageRow>> {
    let mut installed = package::installed(paths)?;
    if let Some(only) = only {
        installed.retain(|name, _| name == only);
        ensure!(!installed.is_empty(), msg!("cli-package-not-installed", name = only));
    }
    let mut rows = Vec::new();
    for (name, origin) in &installed {
        let staged = package::fetch(&origin.source, origin.plugin.as_deref(), paths)?;
        let revision = staged.origin.revision.clone();
        let text = if revision == origin.revision {
            tr!("cli-package-kept", name = name, revision = short_revision(&revision))
        } else {
            confirm_and_install(staged, has_agreed, paths)?;
            tr!("cli-package-updated", name = name, revision = short_revision(&revision))
        };
        rows.push(PackageRow { json: json!({"name": name, "revision": revision}), text });
    }
    Ok(rows)
}

fn short_revision(revision: &str) -> String {
    format!("{revision:.12}")
}

/// Describes the package and installs it. If it would run commands, the user must first agree to them.
fn confirm_and_install(staged: StagedPackage, has_agreed: bool, paths: &Paths) -> Result<()> {
    let plugin = &staged.plugin;
    let title = format!("{} {}", plugin.name, plugin.version);
    eprint_message(msg!("cli-package-contents", name = title.trim_end(), contents = plugin.describe_contents()));
    eprint_warnings(&plugin.warnings);
    for path in &staged.skipped_files {
        eprint_warning(msg!("cli-package-skipped-file", path = path));
    }
    let commands = staged.commands();
    if commands.is_empty() {
        eprint_message(msg!("cli-package-no-commands"));
    } else {
        eprint_message(msg!("cli-package-commands"));
        for command in &commands {
            eprint_message(format!("  {}", escape_for_review(command)));
        }
        if !has_agreed {
            ask_to_install()?;
        }
    }
    staged.install(paths)?;
    Ok(())
}

/// Fails unless the user answers yes.
fn ask_to_install() -> Result<()> {
    let is_yes = |answer: &str| Ok(yes_or_no(answer) == Some(true));
    if terminal_input::ask(msg!("cli-package-question"), None, is_yes).unwrap_or(false) {
        return Ok(());
    }
    if io::stdin().is_terminal() {
        bail!(msg!("cli-package-declined"));
    }
    bail!(msg!("cli-package-needs-yes"))
}
