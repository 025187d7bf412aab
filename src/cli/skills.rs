//! `skills`: lists the skills, commands and agents that are loaded.

use serde_json::{Value, json};

use super::output::{eprint_warnings, print_list};
use super::{CliError, CliExitCode, non_interactive};
use crate::config::SettingsSources;
use crate::extension::{ExtensionCatalog, unsupported};
use crate::i18n::Message;
use crate::protocol::RuleKind;
use crate::text::markdown_preview;

const DESCRIPTION_COLUMNS: usize = 120;

// The arguments of `skills`.
#[derive(clap::Args)]
pub struct SkillsFlags {
    #[arg(value_parser = ["list"])]
    list: String,
    /// Report as JSON
    #[arg(long)]
    json: bool,
    /// Trust this folder's configuration for this run
    #[arg(long)]
    trust: bool,
}

pub fn run(flags: &SkillsFlags, sources: SettingsSources) -> Result<CliExitCode, CliError> {
    let (settings, ..) = non_interactive::load_settings(sources, flags.trust, non_interactive::without_chat_model())?;
    let catalog = ExtensionCatalog::load(&settings);
    eprint_warnings(&catalog.problems.files);
    eprint_warnings(&catalog.problems.plugins);
    eprint_warnings(unsupported::not_loaded(&settings.paths, &catalog));

    let mut rows = Vec::new();
    for skill in &catalog.skills.0 {
        let rules =
            |kind| -> Value { skill.rules.iter().filter(|rule| rule.kind == kind).map(|rule| &*rule.text).collect() };
        rows.push(json!({
            "name": skill.name,
            "kind": skill.kind.name(),
            "description": skill.description,
            "path": skill.path,
            "argument_hint": skill.argument_hint,
            "model_invocable": skill.is_model_invocable,
            "user_invocable": skill.is_user_invocable,
            "allowed_tools": rules(RuleKind::Allow),
            "disallowed_tools": rules(RuleKind::Deny),
        }));
    }
    for agent in &catalog.agents.0 {
        rows.push(json!({
            "name": agent.name,
            "kind": "agent",
            "description": agent.description,
            "path": agent.path,
            "tools": agent.tools,
        }));
    }
    print_list(flags.json, &rows, Value::clone, format_row, Message::default())?;
    Ok(CliExitCode::Success)
}

fn format_row(row: &Value) -> String {
    let field = |key: &str| row[key].as_str().unwrap_or_default();
    format!("{:<8}{}: {}", field("kind"), field("name"), markdown_preview(field("description"), DESCRIPTION_COLUMNS))
}
