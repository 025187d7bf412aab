//! Reads a plugin's folder, in our layout or that of Claude Code, Codex or pi. Nothing in the plugin is run.

use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use globset::Glob;
use serde_json::{Value, json};

use super::external::{ExternalTool, ExternalToolBackend};
use super::plugins::Plugin;
use super::schema;
use crate::config::definition_files::{self, DefinitionDialect, DefinitionFile, DefinitionKind};
use crate::config::mcp_servers::{self, McpConfigReader, McpTransportConfig};
use crate::config::{Environment, HookSpec, Paths, RulesAndHooks, as_list, files, loose_field};
use crate::i18n::{Context, Message, msg};
use crate::protocol::ToolSpec;
use crate::text::one_line;

pub(super) const NATIVE_MANIFEST: &str = "plugin.json";
pub(super) const CLAUDE_MANIFEST: &str = ".claude-plugin/plugin.json";
const CODEX_MANIFEST: &str = ".codex-plugin/plugin.json";
const NPM_MANIFEST: &str = "package.json";
/// The first of these that exists is the plugin's manifest.
const MANIFESTS: [&str; 4] = [NATIVE_MANIFEST, CLAUDE_MANIFEST, CODEX_MANIFEST, NPM_MANIFEST];
const DEFAULT_TOOL_TIMEOUT_SECONDS: f64 = 120.0;

impl Plugin {
    /// Reads the plugin in `root`. With no environment, variables in its servers' settings stay as they are written.
    pub fn read(root: &Path, paths: &Paths, environment: Option<&Environment>) -> Result<Self> {
        let manifest = PluginManifest::read(root)?;
        Self::from_manifest(&manifest, manifest.plugin_name(None)?, paths, environment)
    }

    /// Reads a plugin that Claude Code has installed as `listed_name`, in a folder that is named after its version.
    /// It is enabled unless its manifest says otherwise.
    pub fn read_installed(
        root: &Path,
        listed_name: &str,
        paths: &Paths,
        environment: Option<&Environment>,
    ) -> Result<Self> {
        ensure!(root.is_dir(), msg!("extension-plugin-no-folder"));
        let mut manifest = PluginManifest::read(root)?;
        let former_name = manifest.plugin_name(None).ok();
        // To Claude Code, a `package.json` only lists what the plugin's scripts depend on.
        if manifest.file_name == NPM_MANIFEST {
            manifest = PluginManifest { root, file_name: "", text: String::new(), value: Value::Null };
        }
        let plugin = Self::from_manifest(&manifest, manifest.plugin_name(Some(listed_name))?, paths, environment)?;
        Ok(Self {
            former_name: former_name.filter(|name| *name != plugin.name),
            is_enabled: manifest.field("defaultEnabled").as_bool().unwrap_or(true),
            ..plugin
        })
    }

    fn from_manifest(
        manifest: &PluginManifest,
        name: String,
        paths: &Paths,
        environment: Option<&Environment>,
    ) -> Result<Self> {
        let mut plugin = Self {
            version: manifest.line("version"),
            description: manifest.line("description"),
            root: Some(manifest.root.to_owned()),
            data_dir: paths.data_home.join("plugin-data").join(&name),
            name,
            ..Self::default()
        };
        for kind in DefinitionKind::ALL {
            plugin.definition_files.extend(manifest.find_files(kind)?.into_iter().map(|file| (kind, file)));
        }
        if manifest.has_javascript() {
            plugin.warnings.push(msg!("extension-plugin-javascript"));
        }
        plugin.read_hooks(manifest)?;
        plugin.read_servers(manifest, paths, environment)?;
        plugin.read_tools(manifest)?;
        plugin.warnings.extend(manifest.unusable_entries());
        Ok(plugin)
    }

    fn read_hooks(&mut self, manifest: &PluginManifest) -> Result<()> {
        for section in manifest.sections("hooks", "hooks/hooks.json")? {
            let source = format!("{}/{}", self.name, section.file_name);
            let mut parsed = RulesAndHooks::default();
            parsed.add_from_file(&source, &json!({"hooks": section.value}), true, &mut self.warnings);
            let variables = self.variables();
            self.hooks.extend(parsed.hooks.into_iter().map(|hook| HookSpec { variables: variables.clone(), ..hook }));
        }
        Ok(())
    }

    /// Each server is named after the plugin, and is given the plugin's variables.
    fn read_servers(
        &mut self,
        manifest: &PluginManifest,
        paths: &Paths,
        environment: Option<&Environment>,
    ) -> Result<()> {
        let variables: Environment =
            self.variables().into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        let environment = environment.map(|environment| variables.with_fallback(environment));
        for section in manifest.sections("mcpServers", ".mcp.json")? {
            let servers = McpConfigReader::new(paths, environment.as_ref(), &mut self.warnings).parse_section(
                &section.value,
                &section.file_name,
                &section.file_text,
            );
            for mut server in servers {
                if let McpTransportConfig::Stdio { env, .. } = &mut server.transport {
                    env.splice(..0, variables.iter().map(|(name, value)| (name.to_owned(), value.to_owned())));
                }
                server.tool_prefix = if manifest.is_native() {
                    self.name.clone()
                } else {
                    format!("mcp__plugin_{}_{}", self.name, server.name)
                };
                server.name = self.qualified_name(&server.name);
                server.source_file = format!("the plugin {}", self.name);
                self.servers.push(server);
            }
        }
        Ok(())
    }

    /// Only our own manifest can declare tools.
    fn read_tools(&mut self, manifest: &PluginManifest) -> Result<()> {
        if manifest.is_native()
            && let Value::Array(entries) = manifest.field("tools")
        {
            for (index, entry) in entries.iter().enumerate() {
                let tool = self.parse_tool(entry).with_context(|| {
                    msg!("extension-plugin-tool-number", file = manifest.file_name, number = index + 1)
                })?;
                self.tools.push(tool.into());
            }
        }
        Ok(())
    }

    fn parse_tool(&self, entry: &Value) -> Result<ExternalTool> {
        let name = loose_field(entry, "name").as_str().with_context(|| msg!("extension-plugin-tool-no-name"))?;
        let argv: Vec<_> = match loose_field(entry, "command") {
            Value::String(line) => ["sh", "-c", line].map(str::to_owned).into(),
            words => strings(words).map(|word| self.expand_variables(word)).collect(),
        };
        ensure!(!argv.is_empty(), msg!("extension-plugin-tool-no-command"));
        let seconds = loose_field(entry, "timeout").as_f64().unwrap_or(DEFAULT_TOOL_TIMEOUT_SECONDS);
        let timeout = Duration::from_secs_f64(seconds.clamp(0.05, 86_400.0));
        Ok(ExternalTool {
            spec: ToolSpec {
                name: schema::qualified_tool_name(&self.name, name, std::iter::empty()),
                description: loose_field(entry, "description").as_str().unwrap_or(name).to_owned(),
                parameters: loose_field(entry, "parameters").clone(),
            },
            access: mcp_servers::parse_access(loose_field(entry, "access"))?,
            backend: ExternalToolBackend::Program { argv, env: self.variables(), timeout },
        })
    }
}

/// A plugin's manifest. For a plugin that has none, the name and text are empty and the value is null.
struct PluginManifest<'a> {
    root: &'a Path,
    file_name: &'static str,
    text: String,
    value: Value,
}

/// The hooks or the servers that one file declares.
struct ManifestSection {
    file_name: String,
    file_text: String,
    value: Value,
}

impl<'a> PluginManifest<'a> {
    fn read(root: &'a Path) -> Result<Self> {
        let file_name = MANIFESTS.into_iter().find(|name| root.join(name).is_file()).unwrap_or_default();
        let (text, value) = files::read_json_or_toml(&root.join(file_name)).context(file_name)?.unwrap_or_default();
        Ok(Self { root, file_name, text, value })
    }

    fn is_native(&self) -> bool {
        self.file_name == NATIVE_MANIFEST
    }

    fn is_for_pi(&self) -> bool {
        self.file_name == NPM_MANIFEST && (self.value["pi"].is_object() || !self.root.join("commands").is_dir())
    }

    fn field(&self, key: &str) -> &Value {
        loose_field(&self.value, key)
    }

    fn line(&self, key: &str) -> String {
        one_line(self.field(key).as_str().unwrap_or_default())
    }

    /// The part of the manifest that says where the plugin's files are.
    fn layout(&self) -> &Value {
        if self.is_for_pi() { &self.value["pi"] } else { &self.value }
    }

    /// The declared name without npm's `@scope/`, or else `listed_name`, or else the name of the folder.
    fn plugin_name(&self, listed_name: Option<&str>) -> Result<String> {
        let folder_name = self.root.file_name().unwrap_or_default().to_string_lossy();
        let name = self.field("name").as_str().or(listed_name).unwrap_or(&folder_name);
        let name = name.strip_prefix('@').and_then(|scoped| scoped.split_once('/')).map_or(name, |(_, name)| name);
        let is_plain = name.starts_with(char::is_alphanumeric)
            && name.len() <= 64
            && name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
        // A plugin called `mcp` would give its tools the names of servers' tools.
        ensure!(is_plain && name != "mcp", msg!("extension-plugin-bad-name", name = one_line(name)));
        Ok(name.to_owned())
    }

    /// Collects what is declared for `key`: in its default file, in files that the manifest names, and in the manifest.
    fn sections(&self, key: &str, default_file: &str) -> Result<Vec<ManifestSection>> {
        let new_section = |file_name: &str, file_text: String, value: &Value| {
            // A file may hold the section itself, or wrap it in its key.
            let inner = loose_field(value, key);
            let value = if inner.is_object() { inner } else { value };
            ManifestSection { file_name: file_name.to_owned(), file_text, value: value.clone() }
        };
        let declared = self.field(key);
        let mut file_names = vec![default_file];
        file_names.extend(strings(declared).map(|name| name.trim_start_matches("./")));
        file_names.dedup();
        let mut sections = Vec::new();
        for file_name in file_names {
            let path = join_within(self.root, file_name)?;
            if let Some((text, value)) = files::read_json_or_toml(&path).context(file_name)? {
                sections.push(new_section(file_name, text, &value));
            }
        }
        if declared.is_object() {
            sections.push(new_section(self.file_name, self.text.clone(), declared));
        }
        Ok(sections)
    }

    /// The manifest may list paths and globs to include, and with a leading `!` to exclude.
    fn find_files(&self, kind: DefinitionKind) -> Result<Vec<DefinitionFile>> {
        let is_for_pi = self.is_for_pi();
        let dialect = if is_for_pi {
            DefinitionDialect::Pi
        } else if self.file_name == CODEX_MANIFEST && kind == DefinitionKind::Skill {
            DefinitionDialect::Codex
        } else {
            DefinitionDialect::Claude
        };
        let key = if is_for_pi && kind == DefinitionKind::Command { "prompts" } else { kind.plural() };
        let (excluded, mut included): (Vec<_>, Vec<_>) =
            strings(loose_field(self.layout(), key)).partition(|pattern| pattern.starts_with('!'));
        // A list replaces the default folder, except that skills in Claude Code's layout add to it.
        if included.is_empty() || (kind == DefinitionKind::Skill && !is_for_pi) {
            included.push(key);
        }
        let mut folders = Vec::new();
        for pattern in &included {
            folders.push((join_within(self.root, &literal_prefix(pattern))?, dialect));
        }
        let is_single_skill = kind == DefinitionKind::Skill && self.root.join("SKILL.md").is_file();
        if is_single_skill {
            folders.push((self.root.to_owned(), dialect));
        }
        let mut files = definition_files::find_in_folders(folders, kind);
        files.retain(|file| {
            let path = file.path.strip_prefix(self.root).unwrap_or(&file.path);
            (is_single_skill || matches_any(&included, path)) && !matches_any(&excluded, path)
        });
        Ok(files)
    }

    fn has_javascript(&self) -> bool {
        !loose_field(self.layout(), "extensions").is_null()
            || self.root.join("extensions").is_dir()
            || self.root.join(".opencode/plugins").is_dir()
    }

    /// A warning for each path that does not exist, and for each key that is not supported.
    fn unusable_entries(&self) -> Vec<Message> {
        let mut warnings = Vec::new();
        for key in ["commands", "skills", "agents", "hooks", "mcpServers"] {
            for path in strings(self.field(key)) {
                if !path.contains(['*', '!', '?', '{']) && !self.root.join(path).exists() {
                    warnings.push(msg!("extension-plugin-missing-path", file = self.file_name, path = one_line(path)));
                }
            }
        }
        for key in ["lspServers", "outputStyles"] {
            if !self.field(key).is_null() {
                warnings.push(msg!("extension-plugin-unsupported-key", key = key));
            }
        }
        warnings
    }
}

/// The folders at the start of a pattern that have no wildcard.
fn literal_prefix(pattern: &str) -> String {
    let parts: Vec<_> = pattern.split('/').take_while(|part| !part.contains(['*', '?', '{'])).collect();
    parts.join("/")
}

/// Whether a pattern matches the relative path or a folder above it.
fn matches_any(patterns: &[&str], path: &Path) -> bool {
    patterns.iter().any(|pattern| {
        if ["", ".", "./"].contains(pattern) {
            return true;
        }
        let glob = Glob::new(pattern.trim_start_matches('!').trim_start_matches("./").trim_end_matches('/'));
        let Ok(matcher) = glob.map(|glob| glob.compile_matcher()) else { return false };
        path.ancestors().any(|ancestor| matcher.is_match(ancestor))
    })
}

/// A value that is one string, or the strings of a list.
fn strings(value: &Value) -> impl Iterator<Item = &str> {
    as_list(value).iter().filter_map(Value::as_str)
}

/// Joins a path that a plugin gave to `root`, and refuses one that is absolute or has `..`.
pub(super) fn join_within(root: &Path, path: &str) -> Result<PathBuf> {
    let stays_inside =
        Path::new(path).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    ensure!(stays_inside, msg!("extension-path-leads-out", path = one_line(path)));
    Ok(root.join(path).components().collect())
}
