//! Decides about a shell command line by looking at each command and redirect in it.
//!
//! This avoids needless questions and catches accidents. It is not a security boundary: the sandbox is.

mod catastrophic;
mod files;
mod known_programs;
mod script;
mod syntax;
mod typed_input;
mod windows_shells;
mod word;

use self::files::ShellPathResolver;
use self::script::{ShellCommandKind, ShellScript, SimpleShellCommand};
use self::syntax::list_contains;
pub(super) use self::typed_input::evaluate_typed_input;
use self::word::{ShellWord, join_words};
use super::evaluate::PLAN_MODE_REASON;
use super::peers::{CommandSpellings, Subject};
use super::{PathZone, PermissionDecision, PermissionGate, PermissionRule, PermissionVerdict, ResolvedPath};
use crate::i18n::{Message, msg};
use crate::platform::{ShellKind, programs};
use crate::protocol::{PermissionMode, RuleKind, ToolAccess};

const HARMLESS_DEVICES: &str = "/dev/null /dev/stdin /dev/stdout /dev/stderr /dev/zero /dev/urandom /dev/tty";

/// Lists each command of the line in the spellings that a rule is matched against.
/// Returns `None` if the line may run other commands too.
pub fn commands_in(line: &str) -> Option<Vec<String>> {
    let script = ShellScript::parse(line);
    let runs_opaque_code = script.commands.iter().any(|command| command.kind == ShellCommandKind::Opaque);
    if script.has_unsupported_syntax || runs_opaque_code || !windows_shells::reads_as_bash(line) {
        return None;
    }
    let spellings = |command: &SimpleShellCommand| [command.command_line(), join_words(&command.normalized_words())];
    Some(script.commands.iter().flat_map(spellings).collect())
}

/// Whether the line names a file that it changes, by a redirect or with a program such as `rm` or `sed -i`.
pub fn edits_files(line: &str) -> bool {
    let script = ShellScript::parse(line);
    let mut changed: Vec<_> = script.commands.iter().flat_map(known_programs::changed_files).collect();
    changed.extend(script.output_redirects);
    !changed.iter().all(is_harmless_device)
}

/// Whether `covers` accepts every command of the line, and no redirect writes a file.
pub(super) fn all_commands_match(line: &str, covers: impl Fn(&str) -> bool) -> bool {
    let script = ShellScript::parse(line);
    windows_shells::reads_as_bash(line)
        && !script.has_unsupported_syntax
        && script.output_redirects.iter().all(is_harmless_device)
        && script.commands.iter().all(|command| covers(&command.command_line()))
}

pub(super) fn evaluate(gate: &PermissionGate, line: &str) -> PermissionDecision {
    match programs::shell_kind() {
        ShellKind::Bash => evaluate_bash(gate, line),
        shell @ (ShellKind::PowerShell | ShellKind::Cmd) => windows_shells::evaluate(gate, line, shell),
    }
}

/// Returns the strictest of the decisions about the parts of the line.
fn evaluate_bash(gate: &PermissionGate, line: &str) -> PermissionDecision {
    let script = ShellScript::parse(line);
    let path_resolver = ShellPathResolver::new(line, &script, gate);
    if let Some(reason) = catastrophic::denial_reason(&script, gate, &path_resolver) {
        return PermissionDecision::new(PermissionVerdict::Deny, reason);
    }
    let evaluator = ShellCommandEvaluator { gate, path_resolver };
    let mut decisions = Vec::new();
    for command in &script.commands {
        decisions.extend(evaluator.evaluate_command(command));
    }
    for word in &script.input_redirects {
        decisions.extend(evaluator.evaluate_file_access(word, ToolAccess::Read));
    }
    for word in &script.output_redirects {
        decisions.extend(evaluator.evaluate_file_access(word, ToolAccess::Write));
    }
    if let Some(restriction) = gate.match_restricting_rule(|rule| rule.covers_command(line.trim())) {
        decisions.push(restriction);
    }
    decisions.extend(gate.peer_restriction("bash", Subject::Line(line.trim())));
    if script.commands.is_empty() || script.has_unsupported_syntax {
        // No exception can be shown to apply to what was not found as a command, so a rule for all commands holds.
        decisions.extend(gate.peer_restriction("bash", Subject::Name(None)));
    }
    if known_programs::runs_a_download(&script) {
        decisions.push(PermissionDecision::new(gate.verdict_on_risk_to_machine(), msg!("policy-runs-download")));
    }
    if script.exceeds_limits {
        // What was not looked at could be something that is never allowed.
        decisions.push(PermissionDecision::new(PermissionVerdict::Insist, msg!("policy-too-complex")));
    }
    if script.has_unsupported_syntax || evaluator.path_resolver.has_unknown_cwd {
        decisions.push(opaque_code_decision(gate, "bash", msg!("policy-partly-unanalysable")));
    }
    if script.sets_unsafe_variable {
        decisions.push(routine_decision(gate, "bash", msg!("policy-sets-variable")));
    }
    let strictest = decisions.into_iter().reduce(PermissionDecision::merge_stricter);
    strictest.unwrap_or_else(|| PermissionDecision::new(PermissionVerdict::Allow, msg!("policy-runs-nothing")))
}

/// Decides about code in another language, which could do whatever a shell command can.
pub(super) fn evaluate_code(gate: &PermissionGate, tool: &str) -> PermissionDecision {
    let restriction = gate.match_restricting_rule(|rule| rule.covers_whole_tool(tool));
    opaque_code_decision(gate, tool, msg!("policy-runs-code"))
        .restricted_by(restriction)
        .restricted_by(gate.peer_restriction(tool, Subject::Name(None)))
}

/// Decides about an action that may change things. A rule for the whole tool allows it, except in plan mode.
fn routine_decision(gate: &PermissionGate, tool: &str, reason: Message) -> PermissionDecision {
    if gate.read_only {
        return PermissionDecision::new(PermissionVerdict::Deny, PLAN_MODE_REASON);
    }
    if gate.mode == PermissionMode::Plan {
        let asks = PermissionDecision::new(PermissionVerdict::Ask, msg!("policy-plan-mode-asks", reason = reason));
        return PermissionDecision { is_plan_mode_exception: true, ..asks };
    }
    gate.match_allow_rule(|rule| rule.covers_whole_tool(tool))
        .unwrap_or_else(|| PermissionDecision::new(PermissionVerdict::Routine, reason))
}

/// Decides about code whose effects cannot be analysed.
fn opaque_code_decision(gate: &PermissionGate, tool: &str, reason: Message) -> PermissionDecision {
    let bypass = possible_deny_rule_bypass(gate, &reason);
    routine_decision(gate, tool, reason).restricted_by(bypass)
}

/// Code that cannot be analysed could get round a deny rule about commands or files, so it always asks if there is one.
fn possible_deny_rule_bypass(gate: &PermissionGate, reason: &Message) -> Option<PermissionDecision> {
    let tools = ["bash", "read_file", "write_file", "edit_file"];
    let mut deny_rules = gate.rules_of_kind(RuleKind::Deny);
    let is_about = |rule: &PermissionRule, tool: &str| rule.tool == tool || rule.matches_tool_group(tool);
    let rule = match deny_rules.find(|rule| tools.iter().any(|tool| is_about(rule, tool))) {
        Some(rule) => rule.mention(),
        None => gate.peer_denial_for(&tools)?,
    };
    let reason = msg!("policy-could-hide-rule", reason = reason, rule = rule);
    Some(PermissionDecision::new(PermissionVerdict::Insist, reason))
}

fn is_harmless_device(word: &ShellWord) -> bool {
    !word.is_dynamic && list_contains(HARMLESS_DEVICES, &word.text)
}

/// Decides about the commands and redirects of one script.
struct ShellCommandEvaluator<'a> {
    gate: &'a PermissionGate,
    path_resolver: ShellPathResolver<'a>,
}

impl ShellCommandEvaluator<'_> {
    /// Returns a decision for each thing that matters about the command. Of equally strict ones, the first is shown.
    fn evaluate_command(&self, command: &SimpleShellCommand) -> Vec<PermissionDecision> {
        let gate = self.gate;
        let command_line = command.command_line();
        let mut decisions = self.command_restrictions(command, &command_line);
        if command.kind == ShellCommandKind::Wrapper {
            return decisions;
        }

        let is_read_only = command.kind == ShellCommandKind::Program && known_programs::is_read_only(command);
        // An allow rule does not see the normalised words: a path before the name and git's own options must match too.
        let allowed_by_rule = gate.match_allow_rule(|rule| {
            rule.covers_command(&command_line)
                || (!command.source_text.is_empty() && rule.covers_command(&command.source_text))
        });
        if !known_programs::opens_no_file(command) {
            let runs_only_because_it_reads = is_read_only && allowed_by_rule.is_none();
            for word in known_programs::possible_paths(command) {
                if runs_only_because_it_reads {
                    decisions.extend(self.evaluate_file_access(&word, ToolAccess::Read));
                } else {
                    decisions.extend(self.argument_restrictions(command, &word));
                }
            }
        }
        for word in known_programs::changed_files(command) {
            // The command itself gets a routine question, so only a stricter decision about a file adds anything.
            let file_decisions = self.evaluate_file_access(&word, ToolAccess::Write).into_iter();
            decisions.extend(file_decisions.filter(|decision| decision.verdict > PermissionVerdict::Routine));
        }
        if command.kind == ShellCommandKind::Opaque
            && let Some(bypass) = possible_deny_rule_bypass(gate, &msg!("policy-runs-unanalysable-code"))
        {
            decisions.push(bypass);
        }
        if is_read_only
            && known_programs::reads_recursively(command)
            && let Some(reason) = self.recursive_read_risk()
        {
            decisions.push(routine_decision(gate, "bash", reason));
        }

        if is_read_only {
            decisions.push(PermissionDecision::new(PermissionVerdict::Allow, msg!("policy-only-reads")));
        } else if let Some(allowed) = allowed_by_rule
            && gate.mode != PermissionMode::Plan
        {
            decisions.push(allowed);
        } else {
            let mut decision = routine_decision(gate, "bash", msg!("policy-runs-command"));
            if decision.verdict == PermissionVerdict::Routine && command.kind == ShellCommandKind::Program {
                decision = decision.with_suggested_rule(known_programs::suggested_rule(command));
            }
            decisions.push(decision);
        }
        decisions
    }

    /// Returns what restricts the command by its words alone. This applies to a wrapper too.
    fn command_restrictions(&self, command: &SimpleShellCommand, command_line: &str) -> Vec<PermissionDecision> {
        let mut decisions = Vec::new();
        let normalized_words = command.normalized_words();
        let normalized_line = join_words(&normalized_words);
        let spellings = [command_line, normalized_line.as_str(), command.source_text.as_str()];
        let covers = |rule: &PermissionRule| spellings.iter().any(|spelling| rule.covers_command(spelling));
        if let Some(restriction) = self.gate.match_restricting_rule(covers) {
            decisions.push(restriction);
        }
        let first_unknown = normalized_words.iter().position(|word| !word.is_literal());
        let for_peers = CommandSpellings {
            words: command.words.iter().map(|word| word.text.as_str()).collect(),
            normalized_words: normalized_words.iter().map(|word| word.text.as_str()).collect(),
            known_words: first_unknown.unwrap_or(normalized_words.len()),
            line: command_line,
            normalized_line: &normalized_line,
            source_text: &command.source_text,
        };
        decisions.extend(self.gate.peer_restriction("bash", Subject::Command(&for_peers)));
        if known_programs::escalates_privileges(command) {
            let verdict = self.gate.verdict_on_risk_to_machine();
            decisions.push(PermissionDecision::new(verdict, msg!("policy-runs-as-another-user")));
        }
        if let Some(first_unknown) = first_unknown {
            let known_words = join_words(&normalized_words[..first_unknown]);
            if let Some(rule) = self.gate.restricting_rules().find(|rule| rule.may_cover_command(&known_words)) {
                let reason = msg!("policy-arguments-could-match", rule = rule.mention());
                decisions.push(PermissionDecision::new(PermissionVerdict::Insist, reason));
            }
        }
        decisions
    }

    /// Returns what restricts reading an argument of a command that a rule or the user has to allow anyway.
    fn argument_restrictions(&self, command: &SimpleShellCommand, word: &ShellWord) -> Vec<PermissionDecision> {
        let gate = self.gate;
        if let Some(targets) = self.path_resolver.resolve(word) {
            let ours = targets.iter().filter_map(|target| gate.path_restriction("read_file", target));
            let files = targets.iter().filter(|_| !is_harmless_device(word));
            let of_peers = files.filter_map(|target| gate.peer_restriction_on_argument("read_file", target));
            return ours.chain(of_peers).collect();
        }
        let some_reading_is_denied = gate.rules_of_kind(RuleKind::Deny).any(|rule| rule.tool == "read_file")
            || gate.peer_denial_for(&["read_file"]).is_some();
        if some_reading_is_denied && known_programs::takes_files(command) {
            self.evaluate_file_access(word, ToolAccess::Read)
        } else {
            Vec::new()
        }
    }

    /// Says what a command that reads whole folders could reach that it should not, if anything.
    fn recursive_read_risk(&self) -> Option<Message> {
        if let Some(rule) = self.gate.restricting_rules().find(|rule| rule.tool == "read_file") {
            Some(msg!("policy-recursive-read-reaches-rule", rule = rule.mention()))
        } else if let Some(rule) = self.gate.peer_rule_on_reading() {
            Some(msg!("policy-recursive-read-reaches-rule", rule = rule))
        } else if self.gate.resolver.workspace_holds_secrets() {
            Some(msg!("policy-recursive-read-reaches-keys"))
        } else {
            None
        }
    }

    /// Decides about reading or writing each file that the word can mean. An allowed access gives no decision.
    fn evaluate_file_access(&self, word: &ShellWord, access: ToolAccess) -> Vec<PermissionDecision> {
        let gate = self.gate;
        let tool = if access == ToolAccess::Read { "read_file" } else { "write_file" };
        if is_harmless_device(word) {
            return Vec::new();
        }
        if access == ToolAccess::Write && gate.mode == PermissionMode::Plan {
            return vec![PermissionDecision::new(PermissionVerdict::Deny, PLAN_MODE_REASON)];
        }
        if word.text.starts_with("/dev/tcp/") || word.text.starts_with("/dev/udp/") {
            return vec![routine_decision(gate, "bash", msg!("policy-opens-connection"))];
        }
        if let Some(targets) = self.path_resolver.resolve(word) {
            let ours = targets.iter().filter_map(|target| self.evaluate_target(tool, access, target));
            let of_peers = targets.iter().filter_map(|target| gate.peer_restriction_on_argument(tool, target));
            return ours.chain(of_peers).collect();
        }
        let reason = msg!("policy-file-unknown-until-run");
        let could_be_denied =
            gate.rules_of_kind(RuleKind::Deny).any(|rule| rule.applies_to_tool(tool) || rule.tool == "read_file")
                || gate.peer_denial_for(&[tool, "read_file"]).is_some();
        if could_be_denied {
            vec![opaque_code_decision(gate, "bash", reason)]
        } else {
            vec![routine_decision(gate, "bash", reason)]
        }
    }

    fn evaluate_target(&self, tool: &str, access: ToolAccess, target: &ResolvedPath) -> Option<PermissionDecision> {
        let gate = self.gate;
        // An argument that names no existing file is probably a pattern or an option.
        if access == ToolAccess::Read && (target.is_unchecked() || target.path().symlink_metadata().is_err()) {
            return gate.path_restriction(tool, target);
        }
        let decision = gate.evaluate_path(tool, access, target);
        let is_temporary =
            || target.zone() == PathZone::Outside && gate.resolver.is_in_any(target.location(), &gate.temp_dirs);
        let rule_tool = if access == ToolAccess::Read { tool } else { "edit_file" };
        let rule_path = target.location().strip_prefix(&gate.paths.workspace).unwrap_or(target.location());
        let rule_for_target = PermissionRule::text_for_path(rule_tool, rule_path);
        match decision.verdict {
            PermissionVerdict::Allow => None,
            PermissionVerdict::Ask if is_temporary() => {
                let routine = PermissionDecision::new(PermissionVerdict::Routine, msg!("policy-uses-temporary-file"));
                Some(routine.with_suggested_rule(rule_for_target))
            }
            // Approving a command should not allow edits to every file, so the rule names only this one.
            PermissionVerdict::Routine => Some(decision.with_suggested_rule(rule_for_target)),
            PermissionVerdict::Ask | PermissionVerdict::Insist | PermissionVerdict::Deny => Some(decision),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::commands_in;

    #[test]
    fn malformed_text_after_a_command_never_hides_it() {
        let seeds: Vec<_> = include_str!("../../../tests/fixtures/commands.txt").lines().collect();
        crate::text::fuzz::fuzz(&seeds, |bytes| {
            let commands = commands_in(&format!("touch mark\n{}", String::from_utf8_lossy(bytes)));
            assert!(commands.is_none_or(|commands| commands.iter().any(|command| command.starts_with("touch mark"))));
        });
    }
}
