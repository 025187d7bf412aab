//! What the user is shown before a plugin is installed: where it is from, what it would run and add, and how that
//! differs from the installed version.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::PackageOrigin;
use super::git_source::describe_source;
use crate::config::Paths;
use crate::config::definition_files::{DefinitionFile, DefinitionKind};
use crate::config::mcp_servers::McpTransportConfig;
use crate::extension::plugins::Plugin;
use crate::i18n::{Message, msg};
use crate::platform;
use crate::protocol::{PluginReview, PluginReviewSection, PluginReviewTopic};
use crate::text::format;
use crate::text::front_matter::FrontMatterDocument;

const SCRIPT_EXTENSIONS: [&str; 14] =
    ["sh", "bash", "zsh", "py", "js", "mjs", "cjs", "ts", "rb", "pl", "ps1", "cmd", "bat", "exe"];
const MAX_SCRIPTS_SHOWN: usize = 40;

/// What one version of a plugin would run and add.
#[derive(Default)]
struct Inventory {
    commands: Vec<Message>,
    definitions: Vec<(DefinitionKind, String)>,
    /// By the path in the plugin.
    files: BTreeMap<String, PackageFile>,
}

#[derive(PartialEq)]
struct PackageFile {
    is_script: bool,
    digest: blake3::Hash,
}

/// `previous` is the name and the origin of the installed version, if there is one.
pub(super) fn review(
    plugin: &Plugin,
    origin: &PackageOrigin,
    has_commit: bool,
    previous: Option<&(String, PackageOrigin)>,
    warnings: Vec<Message>,
    paths: &Paths,
) -> PluginReview {
    let inventory = Inventory::of(plugin);
    let location = origin.location.clone().unwrap_or_else(|| describe_source(&origin.source));
    let title = format!("{} {}", plugin.name, plugin.version);
    let mut sections = Vec::new();
    let mut add = |topic, heading, lines| sections.push(PluginReviewSection { topic, heading, lines });

    let heading = msg!("cli-package-contents", name = title.trim_end(), contents = plugin.describe_contents());
    add(PluginReviewTopic::Origin, heading, origin_lines(origin, &location, has_commit));

    let mut is_current = false;
    if let Some((old_name, old_origin)) = previous {
        let old_plugin = Plugin::read(&paths.user_plugins_dir().join(old_name), paths, None);
        let old = old_plugin.as_ref().map(Inventory::of).unwrap_or_default();
        let mut changes = Vec::new();
        if let Some(old_location) = old_origin.location.as_ref().filter(|old_location| **old_location != location) {
            changes.push(msg!("market-review-moved", old = old_location));
        }
        changes.extend(inventory.declared_changes_since(&old));
        // At the same revision a file can only differ because the user or the plugin has changed the installed one.
        is_current = changes.is_empty() && old_origin.revision == origin.revision && *old_name == plugin.name;
        if is_current {
            add(PluginReviewTopic::Changes, msg!("market-review-current"), Vec::new());
        } else {
            changes.extend(inventory.file_changes_since(&old));
            let heading = msg!("market-review-changes", revision = super::short_revision(&old_origin.revision));
            add(PluginReviewTopic::Changes, heading, changes);
        }
    }

    let runs_commands = !inventory.commands.is_empty();
    let heading = if runs_commands { msg!("cli-package-commands") } else { msg!("cli-package-no-commands") };
    add(PluginReviewTopic::Commands, heading, inventory.commands.clone());
    let scripts: Vec<_> = inventory.files.iter().filter(|(_, file)| file.is_script).map(|(path, _)| path).collect();
    if !scripts.is_empty() {
        add(PluginReviewTopic::Scripts, msg!("market-review-scripts"), vec![list_of_scripts(scripts)]);
    }
    if !inventory.definitions.is_empty() {
        add(PluginReviewTopic::Additions, msg!("market-review-adds"), inventory.addition_lines());
    }
    PluginReview {
        name: plugin.name.clone(),
        version: plugin.version.clone(),
        description: plugin.description.clone(),
        location,
        revision: origin.revision.clone(),
        runs_commands,
        is_current,
        sections,
        warnings,
    }
}

fn origin_lines(origin: &PackageOrigin, location: &str, has_commit: bool) -> Vec<Message> {
    let mut lines = vec![msg!("market-review-from", location = location)];
    if has_commit {
        lines.push(msg!("market-review-commit", commit = &origin.revision));
    } else {
        lines.push(msg!("market-review-digest", digest = &origin.revision));
    }
    if let Some(entry) = &origin.plugin {
        lines.push(msg!("market-review-listed", name = entry, source = describe_source(&origin.source)));
    }
    lines
}

fn list_of_scripts(paths: Vec<&String>) -> Message {
    format::truncated_list(paths.into_iter().cloned(), MAX_SCRIPTS_SHOWN)
}

/// A skill and an agent may name themselves, and a command is always named after its file.
fn definition_name(kind: DefinitionKind, file: &DefinitionFile) -> String {
    let document = file.read_text().and_then(|text| FrontMatterDocument::parse(&text)).unwrap_or_default();
    document.text("name").filter(|_| kind != DefinitionKind::Command).unwrap_or_else(|| file.name.clone())
}

impl Inventory {
    fn of(plugin: &Plugin) -> Self {
        let Some(root) = &plugin.root else { return Self::default() };
        let root_text = root.to_string_lossy();
        let mut commands = Vec::new();
        for line in plugin.describe_commands().into_iter().chain(describe_server_settings(plugin)) {
            commands.push(line.map_verbatim(|text| text.replace(&*root_text, "${PLUGIN_ROOT}")));
        }
        let mut definitions = Vec::new();
        for kind in DefinitionKind::ALL {
            definitions.extend(plugin.files(kind).map(|file| (kind, definition_name(kind, file))));
        }
        let mut files = BTreeMap::new();
        for entry in ignore::WalkBuilder::new(root).standard_filters(false).build().flatten() {
            if entry.file_type().is_some_and(|kind| kind.is_file())
                && let Ok(path) = entry.path().strip_prefix(root)
                && let Ok(file) = PackageFile::read(entry.path())
            {
                files.insert(path.display().to_string(), file);
            }
        }
        Self { commands, definitions, files }
    }

    fn addition_lines(&self) -> Vec<Message> {
        let mut lines = Vec::new();
        for kind in DefinitionKind::ALL {
            let names = Message::list(self.definitions.iter().filter(|(of, _)| *of == kind).map(|(_, name)| name));
            if !names.is_empty() {
                lines.push(kind.plural_label().because(names));
            }
        }
        lines
    }

    /// A line with `-` for each command or definition that has gone, and one with `+` for each that is new.
    fn declared_changes_since(&self, old: &Self) -> Vec<Message> {
        let mut lines = Vec::new();
        for (sign, from, other) in [("-", old, self), ("+", self, old)] {
            for command in from.commands.iter().filter(|command| !other.commands.contains(command)) {
                lines.push(Message::join([sign.into(), command.clone()], " "));
            }
            for (kind, name) in from.definitions.iter().filter(|definition| !other.definitions.contains(definition)) {
                lines.push(Message::join([sign.into(), kind.label(), name.into()], " "));
            }
        }
        lines
    }

    /// A command that reads the same does something else once its script has changed.
    fn file_changes_since(&self, old: &Self) -> Vec<Message> {
        let mut added = Vec::new();
        let mut changed = Vec::new();
        let mut other_count: usize = 0;
        for (path, file) in &self.files {
            match old.files.get(path) {
                Some(old_file) if old_file == file => {}
                Some(_) if file.is_script => changed.push(path),
                None if file.is_script => added.push(path),
                Some(_) | None => other_count += 1,
            }
        }
        let gone = old.files.iter().filter(|(path, file)| file.is_script && !self.files.contains_key(*path));
        let gone: Vec<_> = gone.map(|(path, _)| path).collect();
        let mut lines = Vec::new();
        for (sign, paths) in [("-", gone), ("+", added), ("~", changed)] {
            if !paths.is_empty() {
                let scripts = msg!("market-review-script-list", paths = list_of_scripts(paths));
                lines.push(Message::join([sign.into(), scripts], " "));
            }
        }
        lines.push(msg!("market-review-other-files", count = other_count));
        lines
    }
}

impl PackageFile {
    fn read(path: &Path) -> io::Result<Self> {
        let mut file = File::open(path)?;
        let mut start = Vec::new();
        file.by_ref().take(2).read_to_end(&mut start)?;
        let extension = path.extension().unwrap_or_default();
        let is_script = start == b"#!"
            || platform::mode_of(&file.metadata()?) & 0o111 != 0
            || SCRIPT_EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known));
        Ok(Self { is_script, digest: blake3::Hasher::new().update(&start).update_reader(file)?.finalize() })
    }
}

/// A server's variables can change what its program does, and its headers and query can carry the user's keys away.
/// They are shown as the plugin wrote them, with nothing filled in.
fn describe_server_settings(plugin: &Plugin) -> Vec<Message> {
    let standard = plugin.variables();
    let mut lines = Vec::new();
    for server in &plugin.servers {
        let (pairs, query) = match &server.transport {
            McpTransportConfig::Stdio { env, .. } => (env, None),
            McpTransportConfig::Http { url, headers, .. } => (headers, url.split_once('?')),
        };
        let mut settings: Vec<_> = query.map(|(_, query)| format!("?{query}")).into_iter().collect();
        for (name, value) in pairs {
            if !standard.iter().any(|(our_name, our_value)| name == our_name && value == our_value) {
                settings.push(format!("{name}={value}"));
            }
        }
        if !settings.is_empty() {
            lines.push(msg!("market-review-server-settings", name = &server.name, settings = settings.join(" ")));
        }
    }
    lines
}
