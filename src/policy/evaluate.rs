//! How the permission gate decides about one tool call. Shell commands are analysed in `shell`.

use std::path::{Path, PathBuf};

use super::peers::Subject;
use super::{PathZone, PermissionDecision, PermissionGate, PermissionRule, PermissionVerdict, ResolvedPath, shell};
use crate::i18n::{Message, MessageId, id, msg};
use crate::protocol::{EDIT_WORKSPACE_RULE, PermissionMode, RuleKind, ToolAccess, UserRole};

pub(super) const PLAN_MODE_REASON: MessageId = id!("policy-plan-mode");

/// Writing under one of these names always asks: what is there later runs outside the sandbox, or decides what may.
const PROTECTED_CONFIG_NAMES: [&str; 12] = [
    "deepthink.config.json",
    ".deepthink",
    ".claude",
    ".mcp.json",
    ".skills",
    ".agents",
    ".codex",
    ".gemini",
    ".pi",
    ".opencode",
    "opencode.json",
    "opencode.jsonc",
];

/// What a tool call would do, as far as the gate needs to know.
#[derive(Clone, Copy)]
pub struct PermissionRequest<'a> {
    pub tool: &'a str,
    pub access: ToolAccess,
    pub target: Option<&'a ResolvedPath>,
    pub command: Option<&'a str>,
    pub typed_input: Option<TypedInput<'a>>,
    /// What a rule can name in a call that has no path or command, such as `explorer` in `Agent(explorer)`.
    pub name: Option<&'a str>,
    /// What `name` was in earlier releases, which rules may still say.
    pub former_names: &'a [String],
    /// The verdict and reason for a call that has no path or command, when neither a rule nor the mode decides.
    pub default_verdict: Option<(PermissionVerdict, MessageId)>,
    pub leaves_sandbox: bool,
}

/// Text that a call types into a running command.
#[derive(Clone, Copy)]
pub struct TypedInput<'a> {
    pub text: &'a str,
    /// The command line that started what is typed into.
    pub into_command: &'a str,
}

impl<'a> PermissionRequest<'a> {
    pub fn new(tool: &'a str, access: ToolAccess) -> Self {
        Self {
            tool,
            access,
            target: None,
            command: None,
            typed_input: None,
            name: None,
            former_names: &[],
            default_verdict: None,
            leaves_sandbox: false,
        }
    }

    pub fn with_target(self, target: &'a ResolvedPath) -> Self {
        Self { target: Some(target), ..self }
    }

    fn is_named_by(&self, rule: &PermissionRule) -> bool {
        rule.covers_name(self.tool, self.name)
            || self.former_names.iter().any(|name| rule.covers_name(self.tool, Some(name)))
    }
}

impl PermissionGate {
    pub fn evaluate(&self, request: &PermissionRequest) -> PermissionDecision {
        if !self.role_allows(request.access) {
            return PermissionDecision::new(PermissionVerdict::Deny, msg!("policy-role-forbids"));
        }
        let decision = match (request.access, request.target, request.command) {
            _ if let Some(input) = request.typed_input => shell::evaluate_typed_input(self, request, input),
            (ToolAccess::Exec, _, Some(line)) if request.tool == "bash" => shell::evaluate(self, line),
            (ToolAccess::Exec, _, Some(_)) => shell::evaluate_code(self, request.tool),
            (access, Some(target), _) => self
                .evaluate_path(request.tool, access, target)
                .restricted_by(self.peer_restriction_on_call(request.tool, target)),
            (_, None, _) => self
                .evaluate_by_name(request)
                .restricted_by(self.peer_restriction(request.tool, Subject::Name(request.name))),
        };
        if decision.verdict == PermissionVerdict::Deny {
            // A read-only subagent runs in plan mode, but it is not meant to present a plan.
            if self.read_only && decision.reason == Message::from(PLAN_MODE_REASON) {
                return PermissionDecision::new(PermissionVerdict::Deny, msg!("policy-read-only-agent"));
            }
            return decision;
        }
        if !self.allowlists.iter().all(|allowlist| passes_allowlist(allowlist, request)) {
            return PermissionDecision::new(PermissionVerdict::Deny, msg!("policy-not-in-allowlist"));
        }
        if request.leaves_sandbox {
            if self.mode == PermissionMode::Plan {
                return PermissionDecision::new(PermissionVerdict::Deny, PLAN_MODE_REASON);
            }
            let mut reason = msg!("policy-leaves-sandbox");
            if decision.verdict == PermissionVerdict::Insist {
                reason = Message::list([reason, decision.reason]);
            }
            return PermissionDecision::new(PermissionVerdict::Insist, reason);
        }
        let mut decision = self.without_question(decision);
        if decision.verdict == PermissionVerdict::Routine && self.mode == PermissionMode::Auto {
            match self.auto_mode_ban() {
                Some(ban) => decision.reason = Message::list([decision.reason, ban.clone()]),
                None => return PermissionDecision::new(PermissionVerdict::Allow, msg!("policy-auto-mode")),
            }
        }
        let can_be_approved = matches!(decision.verdict, PermissionVerdict::Routine | PermissionVerdict::Ask);
        let is_plan_mode_exception = decision.is_plan_mode_exception;
        let approved = if is_plan_mode_exception { &self.plan_mode_commands } else { &self.approved_commands };
        if can_be_approved && request.command.is_some_and(|command| approved.contains(command)) {
            let allowed = PermissionDecision::new(PermissionVerdict::Allow, msg!("policy-allowed-for-session"));
            return PermissionDecision { is_plan_mode_exception, ..allowed };
        }
        decision
    }

    /// Whether the tool is offered to the model at all.
    pub fn is_tool_visible(&self, tool: &str, access: ToolAccess) -> bool {
        self.role_allows(access) && self.denial_of_whole_tool(tool).is_none()
    }

    /// The reason, if a rule denies every call of the tool.
    pub fn denial_of_whole_tool(&self, tool: &str) -> Option<Message> {
        match self.rules_of_kind(RuleKind::Deny).find(|rule| rule.covers_whole_tool(tool)) {
            Some(rule) => Some(msg!("policy-covered-by-rule", rule = rule.describe())),
            None => self.peer_denial_of_whole_tool(tool),
        }
    }

    /// Whether a search must skip this file or folder.
    pub fn is_path_hidden(&self, path: &Path) -> bool {
        let path = &*self.paths.as_commands_see(path);
        // A rule about a whole tool is applied when that tool is called. It hides files only if it denies all reading.
        let hides = |rule: &PermissionRule, tool| {
            rule.covers_path(tool, path)
                && (!rule.covers_whole_tool(tool)
                    || (rule.source.kind == RuleKind::Deny && rule.covers_whole_tool("read_file")))
        };
        matches!(self.resolver.zone(path), PathZone::AppData | PathZone::Sensitive)
            || self.restricting_rules().any(|rule| hides(rule, "read_file") || hides(rule, "grep"))
            || self.is_hidden_by_peers(path)
    }

    /// If this is false, no path in the workspace is hidden, so nobody needs to look for one.
    pub fn may_hide_workspace_paths(&self) -> bool {
        self.resolver.workspace_holds_secrets()
            || self.restricting_rules().any(|rule| rule.applies_to_tool("read_file") || rule.applies_to_tool("grep"))
            || self.peers_may_hide_paths()
    }

    /// Decides about a call that has neither a path nor a command.
    fn evaluate_by_name(&self, request: &PermissionRequest) -> PermissionDecision {
        let covers = |rule: &PermissionRule| request.is_named_by(rule);
        let (verdict, reason) = request.default_verdict.unwrap_or(default_verdict_for(request.access));
        let decision = if request.access.may_change_things() && self.mode == PermissionMode::Plan {
            PermissionDecision::new(PermissionVerdict::Deny, PLAN_MODE_REASON)
        } else if matches!(verdict, PermissionVerdict::Routine | PermissionVerdict::Ask) {
            // A network call asks only for a private address. A rule that allows the web in general does not allow
            // the user's own network.
            let is_private_address = request.access == ToolAccess::Network;
            let allows =
                |rule: &PermissionRule| covers(rule) && !(is_private_address && rule.covers_whole_tool(request.tool));
            self.match_allow_rule(allows).unwrap_or_else(|| {
                let rule = PermissionRule::text_for_name(request.tool, request.name);
                PermissionDecision::new(verdict, reason).with_suggested_rule(Some(rule))
            })
        } else {
            PermissionDecision::new(verdict, reason)
        };
        decision.restricted_by(self.match_restricting_rule(covers))
    }

    pub(super) fn evaluate_path(&self, tool: &str, access: ToolAccess, target: &ResolvedPath) -> PermissionDecision {
        let decision = if access == ToolAccess::Read {
            self.evaluate_read(tool, target)
        } else {
            self.evaluate_write(tool, target)
        };
        match self.path_restriction(tool, target) {
            // The restriction goes first, so that it gives the reason on a tie.
            Some(restriction) => restriction.merge_stricter(decision),
            None => decision,
        }
    }

    fn evaluate_read(&self, tool: &str, target: &ResolvedPath) -> PermissionDecision {
        if let Some(allowed) = self.match_allow_rule(|rule| rule.covers_target(tool, target)) {
            return allowed;
        }
        if target.zone() == PathZone::Outside {
            return PermissionDecision::new(PermissionVerdict::Ask, msg!("policy-reads-outside"))
                .with_suggested_rule(PermissionRule::text_for_path("read_file", target.location()));
        }
        PermissionDecision::new(PermissionVerdict::Allow, msg!("policy-reads-inside"))
    }

    fn evaluate_write(&self, tool: &str, target: &ResolvedPath) -> PermissionDecision {
        if self.mode == PermissionMode::Plan {
            return PermissionDecision::new(PermissionVerdict::Deny, PLAN_MODE_REASON);
        }
        let may_be_inside = |folder: &PathBuf| self.paths.syntax.may_be_inside(target.location(), folder);
        let is_in_original_workspace = self.paths.original_workspace.as_ref().is_some_and(may_be_inside);
        let is_in_workspace = target.location().starts_with(&self.paths.workspace);
        let added_folder = self.paths.added_folders.folder_of(target.location()).filter(|_| !is_in_workspace);
        // A private copy has no copy of an added folder, and no checkpoints to take a change there back.
        let leaves_copy = self.paths.original_workspace.is_some() && added_folder.is_some();
        if leaves_copy || (target.zone() == PathZone::Outside && is_in_original_workspace) {
            return PermissionDecision::new(PermissionVerdict::Deny, msg!("policy-isolated-agent"));
        }
        if self.is_protected(target) {
            return PermissionDecision::new(self.verdict_on_risk_to_machine(), msg!("policy-writes-protected"));
        }
        if let Some(allowed) = self.match_allow_rule(|rule| rule.covers_target(tool, target)) {
            return allowed;
        }
        let rule_for_target = || PermissionRule::text_for_path("edit_file", target.location());
        if matches!(target.zone(), PathZone::Outside | PathZone::ToolOutputs) {
            return PermissionDecision::new(PermissionVerdict::Ask, msg!("policy-writes-outside"))
                .with_suggested_rule(rule_for_target());
        }
        if self.mode == PermissionMode::Ask || self.auto_mode_ban().is_some() {
            let rule = match added_folder {
                Some(folder) => PermissionRule::text_for_path("edit_file", &folder),
                None if is_in_workspace => Some(EDIT_WORKSPACE_RULE.to_owned()),
                None => rule_for_target(),
            };
            return PermissionDecision::new(PermissionVerdict::Routine, msg!("policy-changes-file"))
                .with_suggested_rule(rule);
        }
        PermissionDecision::new(PermissionVerdict::Allow, msg!("policy-mode-accepts-edits"))
    }

    /// Whether the path is in `.git` or under one of [`PROTECTED_CONFIG_NAMES`], or in a peer's moved home.
    fn is_protected(&self, target: &ResolvedPath) -> bool {
        // The demo's scratch folder is itself inside `.deepthink`, so only the part below it counts.
        let path =
            target.location().strip_prefix(self.paths.demo_scratch_dir()).unwrap_or(Path::new(&target.display_name));
        let syntax = self.paths.syntax;
        let path = syntax.folded(path);
        let is_in_peers_home =
            self.paths.moved_peer_paths.iter().any(|(_, home)| syntax.may_be_inside(target.location(), home));
        target.zone() == PathZone::GitDir
            || is_in_peers_home
            || path.iter().any(|part| PROTECTED_CONFIG_NAMES.iter().any(|name| part.eq_ignore_ascii_case(name)))
    }

    /// Returns what restricts this path in every mode. A path that may not be read may not be changed either.
    pub(super) fn path_restriction(&self, tool: &str, target: &ResolvedPath) -> Option<PermissionDecision> {
        let restricts_reading =
            |rule: &PermissionRule| !rule.covers_whole_tool("read_file") && rule.covers_target("read_file", target);
        match target.zone() {
            PathZone::AppData => Some(PermissionDecision::new(PermissionVerdict::Deny, msg!("policy-app-data-closed"))),
            PathZone::Sensitive => {
                Some(PermissionDecision::new(PermissionVerdict::Deny, msg!("policy-secrets-closed")))
            }
            PathZone::Workspace | PathZone::GitDir | PathZone::ToolOutputs | PathZone::Outside => {
                // A share or a device may lead to any file, so no rule can be shown not to cover it.
                let unchecked = || PermissionDecision::new(PermissionVerdict::Insist, msg!("policy-path-unchecked"));
                self.match_restricting_rule(|rule| rule.covers_target(tool, target) || restricts_reading(rule))
                    .or_else(|| target.is_unchecked().then(unchecked))
            }
        }
    }

    /// Returns the decision of the first deny or ask rule that `covers` accepts.
    pub(super) fn match_restricting_rule(
        &self,
        covers: impl Fn(&PermissionRule) -> bool,
    ) -> Option<PermissionDecision> {
        let rule = self.restricting_rules().find(|rule| covers(rule))?;
        let verdict =
            if rule.source.kind == RuleKind::Deny { PermissionVerdict::Deny } else { PermissionVerdict::Insist };
        Some(PermissionDecision::new(verdict, msg!("policy-covered-by-rule", rule = rule.describe())))
    }

    /// Returns the decision of the first allow rule that `covers` accepts.
    pub(super) fn match_allow_rule(&self, covers: impl Fn(&PermissionRule) -> bool) -> Option<PermissionDecision> {
        let rule = self.rules_of_kind(RuleKind::Allow).find(|rule| covers(rule))?;
        Some(PermissionDecision::new(PermissionVerdict::Allow, msg!("policy-covered-by-rule", rule = rule.describe())))
    }

    fn role_allows(&self, access: ToolAccess) -> bool {
        match self.role {
            UserRole::Owner => true,
            UserRole::Collaborator => access != ToolAccess::Exec,
            UserRole::Guest => !access.may_change_things(),
        }
    }
}

fn default_verdict_for(access: ToolAccess) -> (PermissionVerdict, MessageId) {
    match access {
        ToolAccess::Read => (PermissionVerdict::Allow, id!("policy-touches-no-file")),
        ToolAccess::Network => (PermissionVerdict::Allow, id!("policy-reads-network")),
        ToolAccess::Db => (PermissionVerdict::Routine, id!("policy-uses-database")),
        ToolAccess::Write | ToolAccess::Exec => (PermissionVerdict::Deny, id!("policy-unknown-target")),
    }
}

/// A tool that the allowlist does not name always passes.
fn passes_allowlist(allowlist: &[PermissionRule], request: &PermissionRequest) -> bool {
    // Typing can run any command, so an agent that may run only some cannot type.
    if request.typed_input.is_some() && !passes_allowlist(allowlist, &PermissionRequest::new("bash", ToolAccess::Exec))
    {
        return false;
    }
    let tool = request.tool;
    let rules: Vec<_> = allowlist.iter().filter(|rule| rule.applies_to_tool(tool)).collect();
    if rules.is_empty() || rules.iter().any(|rule| rule.covers_whole_tool(tool)) {
        return true;
    }
    match (request.target, request.command) {
        (Some(target), _) => rules.iter().any(|rule| rule.covers_target(tool, target)),
        (None, Some(line)) => {
            shell::all_commands_match(line, |command| rules.iter().any(|rule| rule.covers_command(command)))
        }
        (None, None) => rules.iter().any(|rule| request.is_named_by(rule)),
    }
}
