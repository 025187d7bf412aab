//! Skills and Markdown commands: prompts that the model or the user invokes by name.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use super::gemini_commands::GeminiCommand;
use super::plugins::Plugin;
pub use super::skill_arguments::SkillSegment;
use super::{ExtensionLoadErrors, listing, run_both};
use crate::config::definition_files::{DefinitionDialect, DefinitionFile, DefinitionKind};
use crate::config::gemini::GeminiSettings;
use crate::config::{HookSpec, Paths, RulesAndHooks, files};
use crate::i18n::{Context, Message, id, msg};
use crate::policy::PermissionRule;
use crate::protocol::{PeerAgent, PeerItem, PeerItemKind, RuleKind, RuleOrigin, RuleText};
use crate::text::front_matter::FrontMatterDocument;
use crate::text::{markdown_preview, search_terms};

const BUILT_IN: [(&str, &str); 3] = [
    ("code-review", include_str!("../../assets/skills/code-review.md")),
    ("init", include_str!("../../assets/skills/init.md")),
    ("research", include_str!("../../assets/skills/research.md")),
];
const DESCRIPTION_BYTES: usize = 1536;
pub(super) const MAX_SUGGESTIONS: usize = 8;
const TEMPLATE: &str = include_str!("../../assets/skills/template.md");

/// A skill or a Markdown command, as read from its file.
pub struct Skill {
    pub name: String,
    /// Other names that find it: the one in its front matter, or for a plugin's skill those without the plugin's.
    aliases: Vec<String>,
    /// What earlier releases called a plugin's skill. These names still find it, and rules that use them still hold.
    pub former_names: Vec<String>,
    pub kind: DefinitionKind,
    pub description: String,
    pub argument_hint: String,
    /// `None` for a built-in skill.
    pub path: Option<PathBuf>,
    pub is_model_invocable: bool,
    pub is_user_invocable: bool,
    /// The subagent that runs the skill, if one does. An empty name means the default agent.
    pub fork_agent: Option<String>,
    pub model: Option<String>,
    /// Permission rules that hold from the skill's start until the user's next message.
    pub rules: Vec<RuleText>,
    pub hooks: Vec<HookSpec>,
    /// If set, the model is told of the skill only once it has read or written a file that matches.
    pub paths: Option<GlobSet>,
    pub body: String,
    pub(super) argument_names: Vec<String>,
    pub(super) dialect: DefinitionDialect,
}

/// Every skill and command, in order of precedence.
pub struct Skills(pub Vec<Skill>);

impl Skills {
    /// `files` holds the skills and then the commands. The first with a name wins, and the built-in ones come last.
    pub fn load(
        files: [Vec<(DefinitionFile, Option<&Plugin>)>; 2],
        paths: &Paths,
        gemini: &GeminiSettings,
        errors: &mut ExtensionLoadErrors,
    ) -> Self {
        let ExtensionLoadErrors { files: problems, left_out, switched_off_skills, .. } = errors;
        let mut skills: Vec<Skill> = Vec::new();
        let mut names = HashSet::new();
        let kinds = [
            (DefinitionKind::Skill, id!("extension-kind-skill")),
            (DefinitionKind::Command, id!("extension-kind-command")),
        ];
        for ((kind, label), files) in kinds.into_iter().zip(files) {
            let parsed = read_all(&files, kind, paths, problems);
            for ((file, plugin), outcome) in files.into_iter().zip(parsed) {
                let path = || paths.display_with_tilde(&file.path);
                match outcome {
                    Ok(skill) if let Some(why) = skill.why_off_in(gemini) => {
                        switched_off_skills.extend(skill.into_unused_item(PeerAgent::GeminiCli, why));
                    }
                    Ok(skill) if names.insert(skill.name.to_lowercase()) => skills.push(skill),
                    // Two skills of one plugin may declare the same name, and then the second keeps its folder's.
                    Ok(skill)
                        if let Some(name) = plugin.map(|plugin| plugin.qualified_name(&hyphenated(&file.name)))
                            && names.insert(name.to_lowercase()) =>
                    {
                        skills.push(Skill { name, ..skill });
                    }
                    Ok(skill) => {
                        left_out.push((file.path.clone(), msg!("extension-unused-name-taken", name = &skill.name)));
                        // An identical copy, such as one kept for another program, is not worth a warning.
                        if !skills.iter().any(|other| other.name == skill.name && other.body == skill.body) {
                            let name = skill.name;
                            problems.push(msg!("extension-skill-name-taken", path = path(), name = name, kind = label));
                        }
                    }
                    Err(error) => {
                        let cause = Message::from(error);
                        problems.push(msg!("extension-skill-left-out", path = path(), cause = &cause, kind = label));
                        left_out.push((file.path, cause));
                    }
                }
            }
        }
        for (name, text) in BUILT_IN.into_iter().filter(|(name, _)| !names.contains(*name)) {
            let file = DefinitionFile {
                path: PathBuf::new(),
                name: name.to_owned(),
                dialect: DefinitionDialect::Claude,
                size: None,
            };
            if let Ok(skill) = Skill::parse(text, DefinitionKind::Skill, &file, None, paths, problems) {
                skills.push(Skill { path: None, ..skill });
            }
        }
        Self(skills)
    }

    /// The name may also be spelled as in pi or opencode, or be given without its plugin's name.
    pub fn find(&self, name: &str) -> Option<&Skill> {
        let name = name.trim().trim_start_matches('/').replace('/', ":").to_lowercase();
        let name = name.strip_prefix("skill:").unwrap_or(&name);
        let is_among = |names: &[String]| names.iter().any(|other| other.to_lowercase() == name);
        let exact = self.0.iter().find(|skill| skill.name.to_lowercase() == name);
        exact.or_else(|| self.0.iter().find(|skill| is_among(&skill.former_names) || is_among(&skill.aliases)))
    }

    /// Of the skills that the model may invoke, those that share the most words with `query`.
    pub fn search(&self, query: &str) -> Vec<&Skill> {
        let candidates = self.0.iter().filter(|skill| skill.is_model_invocable);
        search_terms::best_matches(query, candidates, |skill| (&skill.name, &skill.description), MAX_SUGGESTIONS)
    }

    /// Lists the skills for the system prompt.
    pub fn listing(&self, max_bytes: usize) -> String {
        let listed = self.0.iter().filter(|skill| skill.is_model_invocable && skill.paths.is_none());
        let entries: Vec<_> = listed.map(|skill| (&*skill.name, &*skill.description)).collect();
        listing::fit(&entries, DESCRIPTION_BYTES, max_bytes, "give skill a few words to search them")
    }
}

/// The outcome for each of `files`, in their order.
fn read_all(
    files: &[(DefinitionFile, Option<&Plugin>)],
    kind: DefinitionKind,
    paths: &Paths,
    problems: &mut Vec<Message>,
) -> Vec<Result<Skill>> {
    let read = |files: &[(DefinitionFile, Option<&Plugin>)], problems: &mut Vec<Message>| {
        let mut skills = Vec::with_capacity(files.len());
        for (file, plugin) in files {
            skills.push(file.read_text().and_then(|text| Skill::parse(&text, kind, file, *plugin, paths, problems)));
        }
        skills
    };
    let (earlier_files, later_files) = files.split_at(files.len() / 2);
    let mut skills = Vec::new();
    let mut later_skills = Vec::new();
    let mut later_problems = Vec::new();
    let read_later = &mut || later_skills = read(later_files, &mut later_problems);
    run_both(later_files.len(), read_later, &mut || skills = read(earlier_files, problems));
    skills.append(&mut later_skills);
    problems.append(&mut later_problems);
    skills
}

impl Skill {
    fn parse(
        text: &str,
        kind: DefinitionKind,
        file: &DefinitionFile,
        plugin: Option<&Plugin>,
        paths: &Paths,
        problems: &mut Vec<Message>,
    ) -> Result<Self> {
        if kind != DefinitionKind::Command || file.dialect != DefinitionDialect::Gemini {
            return Self::from_document(&FrontMatterDocument::parse(text)?, kind, file, plugin, paths, problems);
        }
        let GeminiCommand { prompt, description } = GeminiCommand::parse(text)?;
        let skill = Self::from_document(&FrontMatterDocument::of_body(prompt), kind, file, plugin, paths, problems)?;
        Ok(Self { description: description.unwrap_or(skill.description), ..skill })
    }

    fn from_document(
        document: &FrontMatterDocument,
        kind: DefinitionKind,
        file: &DefinitionFile,
        plugin: Option<&Plugin>,
        paths: &Paths,
        problems: &mut Vec<Message>,
    ) -> Result<Self> {
        let description = document.text("description");
        let has_description = description.is_some();
        ensure!(!document.body.is_empty() || has_description, msg!("extension-skill-empty"));
        let rules = parse_rules(document, file, plugin, paths, problems)?;
        let hooks = parse_hooks(document, file, plugin, paths, problems)?;
        let forks = document.text("context").is_some_and(|context| context.eq_ignore_ascii_case("fork"))
            || document.flag("subtask")? == Some(true);
        let is_model_invocable = match document.flag("disable-model-invocation")? {
            Some(is_disabled) => !is_disabled,
            // A command that does not describe itself was written for a person to type.
            None => kind == DefinitionKind::Skill || has_description,
        };
        let is_user_invocable = document.flag("user-invocable")? != Some(false);
        let path_globs = match document.globs("paths")? {
            Some(globs) => Some(glob_set(&globs).with_context(|| line_label(document, "paths"))?),
            None => None,
        };
        let file_name = hyphenated(&file.name);
        let declared_name = document.text("name");
        let (name, former_names, aliases) = match plugin {
            Some(plugin) => {
                let declared = declared_name.filter(|_| kind == DefinitionKind::Skill);
                // The folder of a plugin that is a single skill may be named after its version.
                let is_whole_plugin = kind == DefinitionKind::Skill && file.path.parent() == plugin.root.as_deref();
                let undeclared = if is_whole_plugin { &plugin.name } else { &file_name };
                let short_name = declared.and_then(|name| name_in_plugin(&name)).unwrap_or_else(|| undeclared.clone());
                let name = plugin.qualified_name(&short_name);
                let former_names = plugin.former_names_of(&file_name, &name);
                (name, former_names, vec![short_name, file_name])
            }
            None => (file_name, Vec::new(), Vec::from_iter(declared_name)),
        };
        Ok(Self {
            name,
            aliases,
            former_names,
            kind,
            description: parse_description(description, document),
            argument_hint: document.text("argument-hint").unwrap_or_default(),
            path: Some(file.path.clone()),
            is_model_invocable,
            is_user_invocable,
            fork_agent: forks.then(|| document.text("agent").unwrap_or_default()),
            model: document.text("model"),
            rules,
            hooks,
            paths: path_globs,
            argument_names: document.list("arguments").ok().flatten().unwrap_or_default(),
            body: expand_plugin_variables(&document.body, plugin),
            dialect: file.dialect,
        })
    }

    fn why_off_in(&self, gemini: &GeminiSettings) -> Option<Message> {
        if self.dialect != DefinitionDialect::Gemini || self.kind != DefinitionKind::Skill {
            return None;
        }
        self.aliases.iter().chain([&self.name]).find_map(|name| gemini.why_skill_is_off(name))
    }

    /// `agent` is the one that has switched it off. A built-in skill is no item, since it has no file.
    pub(super) fn into_unused_item(self, agent: PeerAgent, why: Message) -> Option<PeerItem> {
        let kind = if self.kind == DefinitionKind::Command { PeerItemKind::Command } else { PeerItemKind::Skill };
        Some(PeerItem { agent, kind, label: self.name.into(), file: self.path?, unused_because: Some(why) })
    }

    /// The folder with the skill's other files. A skill that is a single file has none.
    pub fn folder(&self) -> Option<&Path> {
        let path = self.path.as_ref()?;
        if path.file_stem()?.eq_ignore_ascii_case("SKILL") { path.parent() } else { None }
    }
}

fn hyphenated(name: &str) -> String {
    name.split_whitespace().collect::<Vec<_>>().join("-")
}

/// The name that a plugin's skill declares, without the plugin's own before it. `None` if no command could spell it.
fn name_in_plugin(declared: &str) -> Option<String> {
    let name = hyphenated(declared.rsplit(':').next()?);
    (!name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c))).then_some(name)
}

/// A skill without a description is described by its first paragraph.
fn parse_description(written: Option<String>, document: &FrontMatterDocument) -> String {
    let first_paragraph = || document.body.split("\n\n").next().unwrap_or_default().to_owned();
    let mut description = written.unwrap_or_else(first_paragraph);
    if let Some(when_to_use) = document.text("when_to_use") {
        description += &format!(" {when_to_use}");
    }
    markdown_preview(&description, DESCRIPTION_BYTES)
}

/// A bad allow rule is only a warning. A bad deny rule is an error, since the skill would run with too many rights.
fn parse_rules(
    document: &FrontMatterDocument,
    file: &DefinitionFile,
    plugin: Option<&Plugin>,
    paths: &Paths,
    problems: &mut Vec<Message>,
) -> Result<Vec<RuleText>> {
    let mut rules = Vec::new();
    for (key, kind) in [("allowed-tools", RuleKind::Allow), ("disallowed-tools", RuleKind::Deny)] {
        for text in document.list(key)?.unwrap_or_default() {
            let text = RuleText { kind, text: expand_plugin_variables(&text, plugin), origin: RuleOrigin::Skill };
            match PermissionRule::parse(text, paths).with_context(|| line_label(document, key)) {
                Ok(rule) => rules.push(rule.source),
                Err(error) if kind == RuleKind::Allow => {
                    problems.push(Message::verbatim(paths.display_with_tilde(&file.path)).because(error));
                }
                Err(error) => return Err(error),
            }
        }
    }
    Ok(rules)
}

fn parse_hooks(
    document: &FrontMatterDocument,
    file: &DefinitionFile,
    plugin: Option<&Plugin>,
    paths: &Paths,
    problems: &mut Vec<Message>,
) -> Result<Vec<HookSpec>> {
    let hooks = document.value("hooks")?;
    if hooks.is_null() {
        return Ok(Vec::new());
    }
    let section = serde_json::json!({"hooks": hooks});
    let mut parsed = RulesAndHooks::default();
    parsed.add_from_file(&paths.display_with_tilde(&file.path), &section, true, problems);
    let folder = file.path.parent().unwrap_or(Path::new("")).to_string_lossy().into_owned();
    for hook in &mut parsed.hooks {
        hook.variables = plugin.map(Plugin::variables).unwrap_or_default();
        hook.variables.push(("CLAUDE_SKILL_DIR", folder.clone()));
    }
    Ok(parsed.hooks)
}

fn expand_plugin_variables(text: &str, plugin: Option<&Plugin>) -> String {
    match plugin {
        Some(plugin) => plugin.expand_variables(text),
        None => text.to_owned(),
    }
}

fn line_label(document: &FrontMatterDocument, key: &str) -> Message {
    msg!("extension-line", number = document.line_of(key))
}

fn glob_set(globs: &[String]) -> Result<GlobSet> {
    let mut set = GlobSetBuilder::new();
    for glob in globs {
        let anchored = if glob.contains('/') { glob.trim_start_matches("./").to_owned() } else { format!("**/{glob}") };
        set.add(GlobBuilder::new(&anchored).literal_separator(true).build()?);
    }
    Ok(set.build()?)
}

/// Creates a skill from the template among the user's own, and returns its file.
pub fn scaffold(name: &str, paths: &Paths) -> Result<PathBuf> {
    let is_plain = !name.is_empty() && name.len() <= 64 && name.chars().all(|c| c.is_alphanumeric() || c == '-');
    ensure!(is_plain, msg!("extension-skill-bad-name"));
    let path = paths.data_home.join("skills").join(name).join("SKILL.md");
    ensure!(!path.exists(), msg!("extension-skill-exists", path = paths.display_with_tilde(&path)));
    files::write_private_atomically(&path, TEMPLATE.replace("{name}", name).as_bytes())?;
    Ok(path)
}
