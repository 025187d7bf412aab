//! `package` and `skills`: installing plugins, and listing what has been loaded.

use std::io::{self, IsTerminal};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{Exit, Failure, answer, ask, quote, report, setup, tell};
use crate::config::{Overrides, Places, Sources};
use crate::extension::Library;
use crate::extension::foreign;
use crate::extension::package::{self, Staged};
use crate::extension::plugins::Plugin;
use crate::protocol::RuleKind;
use crate::text::language::{phrase, plural};
use crate::text::{gist, reveal};

#[derive(clap::Args)]
pub struct Package {
    #[command(subcommand)]
    command: Command,
    /// Report as JSON
    #[arg(long, global = true)]
    json: bool,
    /// Agree to the commands that the package would run
    #[arg(short, long, global = true)]
    yes: bool,
}

#[derive(clap::Subcommand)]
enum Command {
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

#[derive(clap::Args)]
pub struct Skills {
    #[arg(value_parser = ["list"])]
    list: String,
    /// Report as JSON
    #[arg(long)]
    json: bool,
    /// Trust this folder's configuration for this run
    #[arg(long)]
    trust: bool,
}

pub fn run(Package { command, json, yes }: Package, places: &Places) -> Result<()> {
    let done = |name: &str, revision: &str, what: &str| {
        (json!({"name": name, "revision": revision}), format!("{what} {name} {revision:.12}"))
    };
    let mut results = Vec::new();
    match command {
        Command::Install { source, plugin } => {
            let staged = package::fetch(&source, plugin.as_deref(), places)?;
            let (value, text) = done(&staged.plugin.name, &staged.origin.revision, "Installed");
            install(staged, yes, places)?;
            return answer(json, value, &text);
        }
        Command::Remove { name } => {
            package::remove(&name, places)?;
            return answer(json, json!({"name": name}), &format!("Removed {name}"));
        }
        Command::Update { name } => {
            let installed = package::installed(places)?;
            name.iter().try_for_each(|name| {
                installed.get(name).map(drop).ok_or_else(|| anyhow::anyhow!("no package `{name}` is installed"))
            })?;
            for (name, origin) in installed.iter().filter(|(it, _)| name.as_ref().is_none_or(|name| name == *it)) {
                let staged = package::fetch(&origin.source, origin.plugin.as_deref(), places)?;
                let is_new = staged.origin.revision != origin.revision;
                results.push(done(name, &staged.origin.revision, if is_new { "Updated" } else { "Kept" }));
                if is_new {
                    install(staged, yes, places)?;
                }
            }
        }
        Command::List => {
            for (name, origin) in package::installed(places)? {
                let path = places.plugins().join(&name);
                let Plugin { version, description, .. } = Plugin::read(&path, places, None).unwrap_or_default();
                let text = format!("{name} {version}  {:.12}  {}", origin.revision, origin.source);
                results.push((json!({"name": name, "version": version, "description": description, "source": origin.source, "revision": origin.revision, "path": path}), text));
            }
        }
    }
    report(json, &results, |(value, _)| value.clone(), |(_, text)| text.clone(), "no package is installed")
}

fn install(staged: Staged, agreed: bool, places: &Places) -> Result<()> {
    let (plugin, commands) = (&staged.plugin, staged.commands());
    let name = [&*plugin.name, &plugin.version].join(" ");
    quote(&phrase!("{} has {}.", name.trim_end(), plugin.contents(plural)));
    plugin.remarks.iter().for_each(|remark| tell(&format!("warning: {remark}")));
    staged
        .left_out
        .iter()
        .for_each(|path| tell(&format!("warning: {path} is no file of the package itself, and is left out")));
    tell(if commands.is_empty() {
        "It runs no command of its own."
    } else {
        "With your rights, it would run or allow:"
    });
    commands.iter().for_each(|line| quote(&format!("  {}", reveal(line).replace('\n', "\\n"))));
    if !agreed && !commands.is_empty() {
        let answer = ask::ask("Install it? y or n", None, |text| {
            Ok(text.eq_ignore_ascii_case("y") || text.eq_ignore_ascii_case("yes"))
        });
        ensure!(
            answer.unwrap_or(false),
            "nothing was installed{}",
            if io::stdin().is_terminal() { "" } else { "; --yes agrees to these commands" }
        );
    }
    staged.install(places).map(drop)
}

pub fn list_skills(Skills { json, trust, .. }: Skills, sources: Sources) -> Result<Exit, Failure> {
    let (settings, ..) = setup::unattended(sources, trust, Overrides { demo: true, ..Default::default() })?;
    let library = Library::load(&settings);
    [&library.problems.files, &library.problems.plugins, &foreign::not_loaded(&settings.places)]
        .into_iter()
        .flatten()
        .for_each(|problem| tell(&format!("warning: {problem}")));
    let skills = library.skills.0.iter().map(|it| {
        let rules = |kind| it.rules.iter().filter(|rule| rule.kind == kind).map(|rule| &*rule.text).collect::<Value>();
        json!({
            "name": it.name,
            "kind": it.kind.name(),
            "description": it.description,
            "path": it.path,
            "argument_hint": it.hint,
            "model_invocable": it.is_for_the_model,
            "user_invocable": it.is_for_the_user,
            "allowed_tools": rules(RuleKind::Allow),
            "disallowed_tools": rules(RuleKind::Deny),
        })
    });
    let agents = library.agents.0.iter().map(|it| json!({"name": it.name, "kind": "agent", "description": it.description, "path": it.path, "tools": it.tools}));
    let line = |it: &Value| {
        let [kind, name, description] = ["kind", "name", "description"].map(|key| it[key].as_str().unwrap_or_default());
        format!("{kind:<8}{name}: {}", gist(description, 120))
    };
    Ok(report(json, &skills.chain(agents).collect::<Vec<_>>(), Value::clone, line, "").map(|()| Exit::Done)?)
}
