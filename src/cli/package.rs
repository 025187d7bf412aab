//! `package`: installs, lists, updates and removes plugins.

use std::collections::HashMap;
use std::io::{self, IsTerminal};

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::marketplace::MarketplaceSubcommand;
use super::output::{eprint_message, eprint_warnings, escape_for_review, print_list, print_result};
use super::terminal_input;
use crate::config::Paths;
use crate::extension::marketplace;
use crate::extension::package::fetcher::{Fetcher, SourceFolder};
use crate::extension::package::{self, PackageOrigin, StagedPackage, short_revision};
use crate::extension::plugins::Plugin;
use crate::i18n::{Message, msg, tr};
use crate::protocol::PluginReview;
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
    /// Copy a plugin from a folder, a git address or PLUGIN@MARKETPLACE; URL#REF chooses the revision
    Install {
        #[command(flatten)]
        package: PackageArguments,
    },
    /// Fetch a plugin and show what it would run and add, without installing it
    Show {
        #[command(flatten)]
        package: PackageArguments,
    },
    /// The marketplaces' plugins that have these words
    Search { words: Vec<String> },
    /// The installed packages and their revisions
    List,
    /// Fetch one again, or all
    Update { name: Option<String> },
    /// Delete one
    Remove { name: String },
    /// Add, list, update and remove marketplaces
    Marketplace {
        #[command(subcommand)]
        command: MarketplaceSubcommand,
    },
}

// The arguments that name a package.
#[derive(clap::Args)]
struct PackageArguments {
    source: String,
    /// Which one, if the source is a marketplace of several
    #[arg(long, value_name = "NAME")]
    plugin: Option<String>,
}

/// One package in a report, in both forms.
struct PackageRow {
    json: Value,
    text: String,
}

pub fn run(PackageFlags { command, json, yes }: PackageFlags, paths: &Paths) -> Result<()> {
    let fetcher = Fetcher::for_command_line(paths);
    match command {
        PackageSubcommand::Install { package } => {
            let staged = fetch(&package, &fetcher)?;
            let name = staged.plugin.name.clone();
            let revision = staged.origin.revision.clone();
            confirm_and_install(staged, yes, paths)?;
            let message = msg!("cli-package-installed", name = &name, revision = short_revision(&revision));
            print_result(json, json!({"name": name, "revision": revision}), message)
        }
        PackageSubcommand::Show { package } => {
            let review = fetch(&package, &fetcher)?.review;
            eprint_warnings(&review.warnings);
            print_result(json, json!(review), review_text(&review))
        }
        PackageSubcommand::Remove { name } => {
            package::remove(&name, paths)?;
            print_result(json, json!({"name": name}), msg!("cli-removed", name = &name))
        }
        PackageSubcommand::Update { name } => update(name.as_deref(), json, yes, &fetcher),
        PackageSubcommand::List => print_rows(json, &list(paths)?),
        PackageSubcommand::Search { words } => super::marketplace::search(&words, json, paths),
        PackageSubcommand::Marketplace { command } => super::marketplace::run(command, json, &fetcher),
    }
}

fn fetch(PackageArguments { source, plugin }: &PackageArguments, fetcher: &Fetcher) -> Result<StagedPackage> {
    let is_path_or_address = source.contains([':', '/', '#']) || fetcher.paths.absolute(source).is_dir();
    match source.rsplit_once('@').filter(|_| !is_path_or_address) {
        Some((name, marketplace)) => {
            package::stage(&marketplace::open(marketplace, &fetcher.paths)?, Some(name), fetcher)
        }
        None => package::stage(&fetcher.open(source)?, plugin.as_deref(), fetcher),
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
        let location = origin.location.as_ref().unwrap_or(&origin.source);
        rows.push(PackageRow {
            text: format!("{name} {version}  {}  {location}", short_revision(&origin.revision)),
            json: json!({
                "name": name,
                "version": version,
                "description": description,
                "source": origin.source,
                "plugin": origin.plugin,
                "location": origin.location,
                "revision": origin.revision,
                "path": path.to_string_lossy(),
            }),
        });
    }
    Ok(rows)
}

/// Fetches the package called `only`, or else all of them, and installs each that has changed. One that fails does not
/// keep the others from being updated.
fn update(only: Option<&str>, json: bool, has_agreed: bool, fetcher: &Fetcher) -> Result<()> {
    let mut installed = package::installed(&fetcher.paths)?;
    if let Some(only) = only {
        installed.retain(|name, _| name == only);
        ensure!(!installed.is_empty(), msg!("cli-package-not-installed", name = only));
    }
    // A marketplace is fetched once, however many of its plugins are installed.
    let mut sources = HashMap::new();
    let mut rows = Vec::new();
    let mut failures = Vec::new();
    for (name, origin) in &installed {
        let source = sources
            .entry(&origin.source)
            .or_insert_with(|| marketplace::open_latest(&origin.source, fetcher).map_err(Message::from));
        let outcome = match source {
            Ok(source) => update_one(origin, source, has_agreed, fetcher).map_err(Message::from),
            Err(error) => Err(error.clone()),
        };
        match outcome {
            Ok(row) => rows.push(row),
            Err(error) => failures.push(Message::verbatim(name).because(error)),
        }
    }
    if failures.is_empty() || !rows.is_empty() {
        print_rows(json, &rows)?;
    }
    ensure!(failures.is_empty(), Message::lines(failures));
    Ok(())
}

fn update_one(
    origin: &PackageOrigin,
    source: &SourceFolder,
    has_agreed: bool,
    fetcher: &Fetcher,
) -> Result<PackageRow> {
    let staged = package::stage(source, origin.plugin.as_deref(), fetcher)?;
    let name = staged.plugin.name.clone();
    let revision = staged.origin.revision.clone();
    let text = if staged.review.is_current {
        tr!("cli-package-kept", name = &name, revision = short_revision(&revision))
    } else {
        confirm_and_install(staged, has_agreed, &fetcher.paths)?;
        tr!("cli-package-updated", name = &name, revision = short_revision(&revision))
    };
    Ok(PackageRow { json: json!({"name": name, "revision": revision}), text })
}

/// Describes the package and installs it. If it would run commands, the user must first agree to them.
fn confirm_and_install(staged: StagedPackage, has_agreed: bool, paths: &Paths) -> Result<()> {
    eprint_message(review_text(&staged.review));
    eprint_warnings(&staged.review.warnings);
    if staged.review.runs_commands && !has_agreed {
        ask_to_install()?;
    }
    staged.install(paths)
}

fn review_text(review: &PluginReview) -> String {
    let mut lines = Vec::new();
    for section in &review.sections {
        lines.push(section.heading.localized());
        lines.extend(section.lines.iter().map(|line| format!("  {}", escape_for_review(line))));
    }
    lines.join("\n")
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
