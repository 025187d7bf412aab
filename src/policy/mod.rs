//! The one gate that every tool call passes. It decides; it neither asks nor runs.

mod paths;
mod rules;
mod ruling;
mod shell;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

pub use paths::{Resolver, Target, Zone};
pub use rules::{Rule, split_call};
pub use ruling::{Ruling, Verdict};
pub use shell::commands_in;

use crate::config::{Places, Settings};
use crate::protocol::{Access, PermissionMode, Role, RuleKind, RuleOrigin, RuleText};

const PLAN: &str = "plan mode changes nothing; present a plan instead";
const READ_ONLY: &str = "this agent can only read";
/// What is written there runs later, outside the sandbox, or decides what may.
const DECIDES_WHAT_RUNS: [&str; 11] = [
    "deepthink.config.json",
    ".deepthink",
    ".claude",
    ".mcp.json",
    ".skills",
    ".agents",
    ".codex",
    ".pi",
    ".opencode",
    "opencode.json",
    "opencode.jsonc",
];

/// What a call would do, with its path resolved.
#[derive(Clone, Copy)]
pub struct Intent<'a> {
    pub tool: &'a str,
    pub access: Access,
    pub target: Option<&'a Target>,
    pub command: Option<&'a str>,
    /// What a rule can name in a call that has no path or command, as in `Agent(explorer)`.
    pub name: Option<&'a str>,
    /// For such a call, what it gets where no rule and no mode has a say.
    pub usual: Option<(Verdict, &'a str)>,
    pub leaves_sandbox: bool,
}

impl<'a> Intent<'a> {
    pub fn of(tool: &'a str, access: Access) -> Self {
        Self { tool, access, target: None, command: None, name: None, usual: None, leaves_sandbox: false }
    }

    pub fn on(self, target: &'a Target) -> Self {
        Self { target: Some(target), ..self }
    }
}

/// How a subagent's rights are less than its parent's.
#[derive(Clone, Default)]
pub struct Narrowing {
    pub read_only: bool,
    /// Its private copy of the workspace.
    pub places: Option<Places>,
    pub denied: Vec<Rule>,
    /// A tool that is named here may do only what one of these covers.
    pub only: Vec<Rule>,
}

#[derive(Clone)]
pub struct Gate {
    pub mode: PermissionMode,
    role: Role,
    places: Places,
    resolver: Resolver,
    temporary: Vec<PathBuf>,
    rules: Vec<Rule>,
    /// Code that no rule could describe, and that was allowed for the session as it stands.
    granted: HashSet<String>,
    read_only: bool,
    /// Each list is one [`Narrowing::only`], and all of them hold.
    fences: Vec<Vec<Rule>>,
}

impl Gate {
    pub fn new(settings: &Settings, warnings: &mut Vec<String>) -> Self {
        let mut gate = Self::bare(&settings.places, settings.mode, settings.role);
        gate.temporary.clone_from(&settings.sandbox.temporary);
        let saved = rules::saved(&settings.places).map_err(|error| warnings.push(format!("{error:#}")));
        for written in settings.guards.rules.iter().cloned().chain(saved.unwrap_or_default()) {
            let origin = written.origin.name().to_owned();
            gate.rules.extend(
                Rule::parse(written, &gate.places).map_err(|error| warnings.push(format!("{origin}: {error:#}"))),
            );
        }
        gate
    }

    fn bare(places: &Places, mode: PermissionMode, role: Role) -> Self {
        let (resolver, places) = (Resolver::new(places), places.clone());
        let (temporary, rules, granted, fences) = Default::default();
        Self { mode, role, places, resolver, temporary, rules, granted, read_only: false, fences }
    }

    /// With these allow rules in place of today's. What restricts, then or now, holds.
    pub fn with_rights(mut self, mode: PermissionMode, role: Role, rules: &[RuleText]) -> Result<Self> {
        self.rules.retain(|rule| rule.written.kind != RuleKind::Allow);
        for written in rules {
            self.rules.push(Rule::parse(written.clone(), &self.places)?);
        }
        Ok(Self { mode, role, ..self })
    }

    pub fn narrowed(&self, narrowing: &Narrowing) -> Self {
        let mut gate = self.clone();
        gate.rules.extend(narrowing.denied.iter().cloned());
        gate.fences.extend((!narrowing.only.is_empty()).then(|| narrowing.only.clone()));
        if narrowing.read_only {
            (gate.mode, gate.read_only) = (PermissionMode::Plan, true);
        }
        if let Some(places) = &narrowing.places {
            // A rule about the project is about its copy too.
            let moved = |rules: &[Rule]| {
                rules.iter().flat_map(|rule| Rule::parse(rule.written.clone(), places)).collect::<Vec<_>>()
            };
            gate.rules.extend(moved(&gate.rules));
            gate.fences.iter_mut().for_each(|fence| fence.extend(moved(fence)));
            (gate.resolver, gate.places) = (Resolver::new(places), places.clone());
        }
        gate
    }

    pub fn role(&self) -> Role {
        self.role
    }

    /// In the order in which they decide.
    pub fn rules(&self) -> Vec<RuleText> {
        RuleKind::ALL.iter().flat_map(|kind| self.of_kind(*kind)).map(|rule| rule.written.clone()).collect()
    }

    /// Adds the rule, or with `keep` false removes it.
    pub fn set_rule(&mut self, written: RuleText, keep: bool) -> Result<()> {
        let rule = Rule::parse(written, &self.places)?;
        match &rule.written.origin {
            RuleOrigin::File(name) => bail!("that rule is in {name}; change it there"),
            RuleOrigin::Saved => rules::save(&self.places, &rule.written, keep)?,
            RuleOrigin::Session | RuleOrigin::Skill => {}
        }
        self.rules.retain(|other| other.written != rule.written);
        self.rules.extend(keep.then_some(rule));
        Ok(())
    }

    pub fn end_skills(&mut self) {
        self.rules.retain(|rule| rule.written.origin != RuleOrigin::Skill);
    }

    pub fn grant(&mut self, command: &str) {
        self.granted.insert(command.to_owned());
    }

    /// Whether the model is told of the tool at all.
    pub fn offers(&self, tool: &str, access: Access) -> bool {
        self.role_allows(access) && !self.of_kind(RuleKind::Deny).any(|rule| rule.covers_all_of(tool))
    }

    /// Whether a search must pass over this file or folder.
    pub fn hides(&self, path: &Path) -> bool {
        // A rule about a whole tool is settled when that is called, unless it forbids all reading.
        let hides = |rule: &Rule, tool| {
            rule.covers_path(tool, path)
                && (!rule.covers_all_of(tool)
                    || (rule.written.kind == RuleKind::Deny && rule.covers_all_of("read_file")))
        };
        matches!(self.resolver.zone(path), Zone::Private | Zone::Sensitive)
            || self.restrictions().any(|rule| hides(rule, "read_file") || hides(rule, "grep"))
    }

    pub fn judge(&self, intent: &Intent) -> Ruling {
        let ruling = match (intent.access, intent.target, intent.command) {
            _ if !self.role_allows(intent.access) => Ruling::new(Verdict::Deny, "this role cannot do that"),
            (Access::Exec, _, Some(line)) if intent.tool == "bash" => shell::judge(self, line),
            (Access::Exec, _, Some(_)) => shell::judge_program(self, intent.tool),
            (access, Some(target), _) => self.judge_path(intent.tool, access, target),
            (_, None, _) => self.judge_by_name(intent),
        };
        match ruling.verdict {
            Verdict::Deny if self.read_only && ruling.reason == PLAN => Ruling::new(Verdict::Deny, READ_ONLY),
            Verdict::Deny => ruling,
            _ if !self.is_within_fences(intent) => Ruling::new(Verdict::Deny, "this agent's tools do not cover it"),
            _ if intent.leaves_sandbox && self.mode == PermissionMode::Plan => Ruling::new(Verdict::Deny, PLAN),
            _ if intent.leaves_sandbox => Ruling::new(Verdict::Insist, "it runs outside the sandbox"),
            Verdict::Routine if self.mode == PermissionMode::Auto => {
                Ruling::new(Verdict::Allow, "auto mode skips routine questions")
            }
            Verdict::Routine | Verdict::Ask if intent.command.is_some_and(|it| self.granted.contains(it)) => {
                Ruling::new(Verdict::Allow, "it was allowed for this session")
            }
            _ => ruling,
        }
    }

    fn judge_by_name(&self, intent: &Intent) -> Ruling {
        let covers = |rule: &Rule| rule.covers_name(intent.tool, intent.name);
        let usual = intent.usual.unwrap_or(match intent.access {
            Access::Read => (Verdict::Allow, "it touches no file"),
            Access::Network => (Verdict::Allow, "it only reads from the network"),
            Access::Db => (Verdict::Routine, "it uses a database"),
            Access::Write | Access::Exec => (Verdict::Deny, "what it would touch is unknown"),
        });
        // To allow the web is not to allow the user's own network.
        let is_private_address = intent.access == Access::Network;
        let ruling = match usual {
            _ if intent.access.may_change_things() && self.mode == PermissionMode::Plan => {
                Ruling::new(Verdict::Deny, PLAN)
            }
            (verdict @ (Verdict::Routine | Verdict::Ask), why) => self
                .allowance(|rule| covers(rule) && !(is_private_address && rule.covers_all_of(intent.tool)))
                .unwrap_or_else(|| {
                    Ruling::new(verdict, why).spared_by(Some(Rule::text_for_name(intent.tool, intent.name)))
                }),
            (verdict, why) => Ruling::new(verdict, why),
        };
        self.restriction(covers).into_iter().fold(ruling, Ruling::and)
    }

    fn is_within_fences(&self, intent: &Intent) -> bool {
        self.fences.iter().all(|fence| {
            let about = || fence.iter().filter(|rule| rule.is_about(intent.tool));
            about().next().is_none()
                || about().any(|rule| rule.covers_all_of(intent.tool))
                || match (intent.target, intent.command) {
                    (Some(target), _) => about().any(|rule| rule.covers_target(intent.tool, target)),
                    (_, Some(line)) => shell::is_made_of(line, |part| about().any(|rule| rule.covers_command(part))),
                    _ => about().any(|rule| rule.covers_name(intent.tool, intent.name)),
                }
        })
    }

    fn judge_path(&self, tool: &str, access: Access, target: &Target) -> Ruling {
        let restriction = self.refusal(tool, target);
        let writes = access != Access::Read;
        let is_guarded = || {
            let name = target.path().strip_prefix(self.places.demo_scratch()).unwrap_or(Path::new(&target.name));
            target.zone() == Zone::Repository
                || name.iter().any(|part| DECIDES_WHAT_RUNS.iter().any(|it| part.eq_ignore_ascii_case(it)))
        };
        let this_path = || Rule::text_for(if writes { "edit_file" } else { "read_file" }, target.path());
        let ruling = match (writes, target.zone()) {
            (true, _) if self.mode == PermissionMode::Plan => Ruling::new(Verdict::Deny, PLAN),
            (true, Zone::Outside) if self.places.original.as_ref().is_some_and(|it| target.path().starts_with(it)) => {
                Ruling::new(Verdict::Deny, "an isolated agent changes only its own copy")
            }
            (true, _) if is_guarded() => {
                Ruling::new(Verdict::Insist, "it writes in .git or to settings, which decide what runs")
            }
            _ if let Some(allowed) = self.allowance(|rule| rule.covers_target(tool, target)) => allowed,
            (false, Zone::Outside) => {
                Ruling::new(Verdict::Ask, "it reads outside the working folder").spared_by(this_path())
            }
            (true, Zone::Outside | Zone::Outputs) => {
                Ruling::new(Verdict::Ask, "it writes outside the working folder").spared_by(this_path())
            }
            (true, _) if self.mode == PermissionMode::Ask => {
                let inside = target.path().starts_with(&self.places.workspace);
                Ruling::new(Verdict::Routine, "it changes a file").spared_by(if inside {
                    Some("Edit(/**)".to_owned())
                } else {
                    this_path()
                })
            }
            (true, _) => Ruling::new(Verdict::Allow, "this mode accepts edits"),
            (false, _) => Ruling::new(Verdict::Allow, "it reads in the working folder"),
        };
        restriction.into_iter().chain([ruling]).reduce(Ruling::and).expect("there is at least one")
    }

    /// What stands against touching this path, whatever the mode. What may not be read may not be changed either.
    fn refusal(&self, tool: &str, target: &Target) -> Option<Ruling> {
        let closed = |why: &str| Some(Ruling::new(Verdict::Deny, why));
        let is_unreadable = |rule: &Rule| !rule.covers_all_of("read_file") && rule.covers_target("read_file", target);
        match target.zone() {
            Zone::Private => closed("this program's own settings and data are closed to tools"),
            Zone::Sensitive => closed("keys, credentials and account files are closed to tools"),
            _ => self.restriction(|rule| rule.covers_target(tool, target) || is_unreadable(rule)),
        }
    }

    fn restriction(&self, covers: impl Fn(&Rule) -> bool) -> Option<Ruling> {
        let rule = self.restrictions().find(|rule| covers(rule))?;
        Some(Ruling::new(
            if rule.written.kind == RuleKind::Deny { Verdict::Deny } else { Verdict::Insist },
            format!("{} covers it", rule.describe()),
        ))
    }

    fn allowance(&self, covers: impl Fn(&Rule) -> bool) -> Option<Ruling> {
        let rule = self.of_kind(RuleKind::Allow).find(|rule| covers(rule))?;
        Some(Ruling::new(Verdict::Allow, format!("{} covers it", rule.describe())))
    }

    fn restrictions(&self) -> impl Iterator<Item = &Rule> {
        self.of_kind(RuleKind::Deny).chain(self.of_kind(RuleKind::Ask))
    }

    fn of_kind(&self, kind: RuleKind) -> impl Iterator<Item = &Rule> {
        self.rules.iter().filter(move |rule| rule.written.kind == kind)
    }

    fn role_allows(&self, access: Access) -> bool {
        match self.role {
            Role::Owner => true,
            Role::Collaborator => access != Access::Exec,
            Role::Guest => !access.may_change_things(),
        }
    }
}

#[cfg(test)]
mod tests;
