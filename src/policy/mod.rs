//! The permission gate, which every tool call passes. It only decides: it never asks the user or runs a call.
//!
//! This file holds the gate's state: the mode, the role and the rules. `evaluate` decides about a call.

mod added_folders;
mod decision;
mod evaluate;
mod look_alike_names;
mod path_pattern;
mod paths;
mod peers;
mod rules;
mod saved_rules;
mod shell;
mod throwaway;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

pub use added_folders::added_folders_of;
pub use decision::{PermissionDecision, PermissionVerdict};
pub use evaluate::{PermissionRequest, TypedInput};
pub use paths::{PathResolver, PathZone, ResolvedPath};
pub use peers::peer_items;
pub use rules::{PermissionRule, split_rule_text};
pub use saved_rules::move_saved_rules;
pub use shell::{commands_in, edits_files};

use self::peers::PeerPolicies;
use crate::config::{Paths, Settings};
use crate::i18n::{Message, msg};
use crate::protocol::{AddedFolders, PermissionMode, RuleKind, RuleOrigin, RuleText, UserRole};

/// The ways in which a subagent may do less than its parent.
#[derive(Clone, Default)]
pub struct SubagentRestrictions {
    /// The file of one of opencode's agents, and the rules in its front matter.
    pub opencode_rules: Option<(String, serde_json::Value)>,
    pub read_only: bool,
    /// The paths of the subagent's private copy of the workspace, if it has one.
    pub isolated_paths: Option<Paths>,
    pub deny_rules: Vec<PermissionRule>,
    /// A tool that these rules name may do only what one of them covers. Other tools are not affected.
    pub allowlist: Vec<PermissionRule>,
}

/// What the user has allowed for one session, in a form that can be saved and restored with that session.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SessionGrants {
    /// Allow rules as they are written, such as `Bash(cargo test *)`.
    pub rules: Vec<String>,
    /// Whole command lines, each of which is allowed only exactly as it stands.
    pub commands: Vec<String>,
    /// Those of `commands` that were allowed in plan mode, and so may run in it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub plan_mode_commands: Vec<String>,
}

impl SessionGrants {
    pub fn is_empty(&self) -> bool {
        self.rules.is_empty() && self.commands.is_empty()
    }
}

/// Decides whether a tool call is allowed, needs approval or is denied.
#[derive(Clone)]
pub struct PermissionGate {
    pub mode: PermissionMode,
    role: UserRole,
    paths: Paths,
    resolver: PathResolver,
    temp_dirs: Vec<PathBuf>,
    rules: Vec<PermissionRule>,
    /// What other agents' files prohibit. It holds beside `rules`, and the stricter verdict wins.
    peers: Arc<PeerPolicies>,
    /// Commands that no rule could describe, which the user allowed for the session word for word.
    approved_commands: BTreeSet<String>,
    /// Those of them that were allowed in plan mode. What was allowed in another mode does not hold there.
    plan_mode_commands: BTreeSet<String>,
    /// Whether this is the gate of a read-only subagent.
    read_only: bool,
    /// One [`SubagentRestrictions::allowlist`] for each level of subagent. A call must pass them all.
    allowlists: Vec<Vec<PermissionRule>>,
    /// Whether the command line said that this is a throwaway container.
    is_throwaway: bool,
}

impl PermissionGate {
    /// Makes a gate with the rules in the settings and those saved for the workspace.
    /// A rule that cannot be used is left out with a warning.
    pub fn new(settings: &Settings, warnings: &mut Vec<Message>) -> Self {
        let paths = settings.paths.with_added_folders(AddedFolders::default());
        let mut gate = Self::without_rules(&paths, settings.mode, settings.role);
        gate.temp_dirs.clone_from(&settings.sandbox.temp_dirs);
        gate.is_throwaway = settings.is_throwaway;
        let saved = match saved_rules::load(&settings.paths) {
            Ok(saved) => saved,
            Err(error) => {
                warnings.push(Message::from(&error));
                Vec::new()
            }
        };
        for source in settings.rules_and_hooks.rules.iter().chain(&settings.flags.rules).cloned().chain(saved) {
            let origin = source.origin.label();
            let is_claude_codes = peers::is_claude_codes(&source);
            if is_claude_codes && peers::is_unanchored_allow_glob(&source) {
                warnings.push(origin.because(msg!("policy-allow-glob-ignored", rule = &source.text)));
                continue;
            }
            // The peers' policies name such a rule, and ask before what it might cover.
            let is_reported_later = is_claude_codes && source.kind != RuleKind::Allow;
            match PermissionRule::parse(source, &gate.paths) {
                Ok(rule) => gate.rules.push(rule),
                Err(_) if is_reported_later => {}
                Err(error) => warnings.push(origin.because(&error)),
            }
        }
        gate.peers = Arc::new(PeerPolicies::load(settings, warnings));
        gate
    }

    fn without_rules(paths: &Paths, mode: PermissionMode, role: UserRole) -> Self {
        Self {
            mode,
            role,
            paths: paths.clone(),
            resolver: PathResolver::new(paths),
            temp_dirs: Vec::new(),
            rules: Vec::new(),
            peers: Arc::default(),
            approved_commands: BTreeSet::new(),
            plan_mode_commands: BTreeSet::new(),
            read_only: false,
            allowlists: Vec::new(),
            is_throwaway: false,
        }
    }

    /// Replaces the mode, the role and the allow rules. The deny and ask rules in `rules` are added to the gate's own.
    pub fn with_permissions(mut self, mode: PermissionMode, role: UserRole, rules: &[RuleText]) -> Result<Self> {
        self.rules.retain(|rule| rule.source.kind != RuleKind::Allow);
        for source in rules {
            self.rules.push(PermissionRule::parse(source.clone(), &self.paths)?);
        }
        Ok(Self { mode, role, ..self })
    }

    /// Returns the gate for a subagent.
    pub fn restricted(&self, restrictions: &SubagentRestrictions) -> Self {
        let mut gate = self.clone();
        gate.rules.extend(restrictions.deny_rules.iter().cloned());
        if !restrictions.allowlist.is_empty() {
            gate.allowlists.push(restrictions.allowlist.clone());
        }
        if let Some((file, front_matter)) = &restrictions.opencode_rules {
            gate.peers = Arc::new(self.peers.with_opencode_agent(front_matter, file, &self.paths));
        }
        if restrictions.read_only {
            // The parent's mode is about to be replaced, and it decides whether this agent is asked.
            gate.is_throwaway = self.skips_questions();
            gate.mode = PermissionMode::Plan;
            gate.read_only = true;
        }
        if let Some(paths) = &restrictions.isolated_paths {
            add_rules_for_copy(&mut gate.rules, paths);
            for allowlist in &mut gate.allowlists {
                add_rules_for_copy(allowlist, paths);
            }
            gate.resolver = PathResolver::new(paths);
            gate.paths = paths.clone();
        }
        gate
    }

    pub fn role(&self) -> UserRole {
        self.role
    }

    /// Lists the rules in order of precedence: deny, then ask, then allow.
    pub fn rules(&self) -> Vec<RuleText> {
        let rules = RuleKind::ALL.iter().flat_map(|kind| self.rules_of_kind(*kind));
        rules.map(|rule| rule.source.clone()).collect()
    }

    /// As [`Self::rules`], together with the prohibitions of other agents, which are in their own notations.
    pub fn listed_rules(&self) -> Vec<RuleText> {
        let mut listed = Vec::new();
        for kind in RuleKind::ALL {
            let ours = self.rules_of_kind(kind).filter(|rule| !self.peers.stands_in_for(&rule.source));
            listed.extend(ours.map(|rule| rule.source.clone()));
            listed.extend(self.peers.listed(kind));
        }
        listed
    }

    /// Adds the rule if `keep` is true, and removes it otherwise. A saved rule is changed on disk too.
    pub fn set_rule(&mut self, source: RuleText, keep: bool) -> Result<()> {
        let is_saved = match &source.origin {
            RuleOrigin::File(_) | RuleOrigin::Peer { .. } | RuleOrigin::Agent(_) | RuleOrigin::Job => {
                bail!(msg!("policy-rule-in-settings-file", file = source.origin.label()))
            }
            RuleOrigin::Saved => true,
            RuleOrigin::Session | RuleOrigin::Skill => false,
        };
        let rule = PermissionRule::parse(source, &self.paths)?;
        if is_saved {
            saved_rules::update(&self.paths, &rule.source, keep)?;
        }
        self.rules.retain(|other| other.source != rule.source);
        if keep {
            self.rules.push(rule);
        }
        Ok(())
    }

    pub fn clear_skill_rules(&mut self) {
        self.rules.retain(|rule| rule.source.origin != RuleOrigin::Skill);
    }

    /// Allows exactly this command line for the rest of the session.
    pub fn approve_for_session(&mut self, command: &str) {
        self.approved_commands.insert(command.to_owned());
        if self.mode == PermissionMode::Plan {
            self.plan_mode_commands.insert(command.to_owned());
        }
    }

    /// Returns what the user has allowed for this session. A skill's rules last only a turn, so they are left out.
    pub fn session_grants(&self) -> SessionGrants {
        let session_rules =
            self.rules_of_kind(RuleKind::Allow).filter(|rule| rule.source.origin == RuleOrigin::Session);
        SessionGrants {
            rules: session_rules.map(|rule| rule.source.text.clone()).collect(),
            commands: self.approved_commands.iter().cloned().collect(),
            plan_mode_commands: self.plan_mode_commands.iter().cloned().collect(),
        }
    }

    /// Adds the grants as if the user had just given them, so deny rules, ask rules and the role still win.
    /// Returns a warning for each rule that no longer parses.
    pub fn restore_session_grants(&mut self, grants: &SessionGrants) -> Vec<Message> {
        let mut warnings = Vec::new();
        for text in &grants.rules {
            let source = RuleText { kind: RuleKind::Allow, text: text.clone(), origin: RuleOrigin::Session };
            if let Err(error) = self.set_rule(source, true) {
                warnings.push(RuleOrigin::Session.label().because(&error));
            }
        }
        self.approved_commands.extend(grants.commands.iter().cloned());
        self.plan_mode_commands.extend(grants.plan_mode_commands.iter().cloned());
        warnings
    }

    /// Returns the deny rules and then the ask rules.
    fn restricting_rules(&self) -> impl Iterator<Item = &PermissionRule> {
        self.rules_of_kind(RuleKind::Deny).chain(self.rules_of_kind(RuleKind::Ask))
    }

    fn rules_of_kind(&self, kind: RuleKind) -> impl Iterator<Item = &PermissionRule> {
        self.rules.iter().filter(move |rule| rule.source.kind == kind)
    }
}

/// Makes each rule about the workspace apply to an isolated copy of it too.
fn add_rules_for_copy(rules: &mut Vec<PermissionRule>, copy_paths: &Paths) {
    let rules_for_copy: Vec<_> =
        rules.iter().filter_map(|rule| PermissionRule::parse(rule.source.clone(), copy_paths).ok()).collect();
    rules.extend(rules_for_copy);
}

#[cfg(test)]
mod tests;
