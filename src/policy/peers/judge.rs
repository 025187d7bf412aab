//! What other agents' rules say of a call, a command or a path.

use std::path::Path;

use super::rule::{Coverage, OUTSIDE_PATHS, PathSpellings, PeerRule, Subject};
use crate::i18n::{Message, msg};
use crate::platform::PathSyntax;
use crate::policy::{PathZone, PermissionDecision, PermissionGate, PermissionVerdict, ResolvedPath};
use crate::protocol::{PermissionMode, RuleKind};

impl PermissionGate {
    /// The strictest verdict of the other agents' lists, unless none of them restricts the call.
    pub fn peer_restriction(&self, tool: &str, subject: Subject) -> Option<PermissionDecision> {
        let decisions = self.peer_objections(tool, subject).into_iter().map(|(rule, coverage)| {
            if coverage == Coverage::Possible {
                let reason = msg!("policy-peer-arguments-could-match", rule = rule.describe());
                return PermissionDecision::new(PermissionVerdict::Insist, reason);
            }
            let verdict = if rule.kind == RuleKind::Deny { PermissionVerdict::Deny } else { PermissionVerdict::Insist };
            PermissionDecision::new(verdict, rule.reason())
        });
        decisions.reduce(PermissionDecision::merge_stricter)
    }

    /// For each list, the deny or ask rule that decides, and the first before it that only might cover the call.
    fn peer_objections(&self, tool: &str, subject: Subject) -> Vec<(&PeerRule, Coverage)> {
        let mut objections = Vec::new();
        for list in &self.peers.lists {
            let mut unsure = None;
            for rule in list.iter().filter(|rule| rule.holds_in(self.mode_for_peers())) {
                let coverage = rule.coverage(tool, subject);
                if coverage == Coverage::Yes && rule.doubt.is_none() {
                    if rule.restricts() {
                        objections.push((rule, coverage));
                    }
                    break;
                }
                if coverage != Coverage::No && unsure.is_none() {
                    unsure = Some((rule, coverage));
                }
            }
            objections.extend(unsure);
        }
        objections
    }

    /// Why the gate asks although it is in `auto` mode.
    pub fn auto_mode_ban(&self) -> Option<&Message> {
        self.peers.auto_mode_ban.as_ref().filter(|_| self.mode == PermissionMode::Auto)
    }

    /// A read-only subagent is in plan mode whichever mode the user is in, and a banned mode is none of theirs.
    fn mode_for_peers(&self) -> Option<PermissionMode> {
        (!self.read_only && self.auto_mode_ban().is_none()).then_some(self.mode)
    }

    /// For a call of a tool that takes a path.
    pub fn peer_restriction_on_call(&self, tool: &str, target: &ResolvedPath) -> Option<PermissionDecision> {
        self.peer_path_restriction(tool, target, false)
    }

    /// For a file that a command names. `tool` is the file tool that would do the same to it.
    pub fn peer_restriction_on_argument(&self, tool: &str, target: &ResolvedPath) -> Option<PermissionDecision> {
        // Most words that name nothing on disk are no paths at all.
        if self.peers.lists.is_empty() || (tool == "read_file" && !target.may_exist()) {
            return None;
        }
        self.peer_path_restriction(tool, target, true)
    }

    fn peer_path_restriction(
        &self,
        tool: &str,
        target: &ResolvedPath,
        is_indirect: bool,
    ) -> Option<PermissionDecision> {
        if self.peers.lists.is_empty() {
            return None;
        }
        let mut path = self.spellings_of(target.location(), is_indirect);
        for other in [Some(target.lexical_path()), target.look_alike()].into_iter().flatten() {
            let PathSpellings { exact, others, .. } = self.spellings_of(other, is_indirect);
            path.others.extend(exact.into_iter().chain(others));
        }
        let is_folder = !target.is_unchecked() && target.path().is_dir();
        if is_folder {
            // So `secrets/*` covers the folder itself.
            let with_slashes: Vec<_> = path.exact.iter().map(|text| format!("{text}/")).collect();
            path.exact.extend(with_slashes);
        }
        let mut decisions = Vec::new();
        // To name a folder in a command is not to read the files in it.
        if !(is_indirect && is_folder && tool == "read_file") {
            decisions.extend(self.peer_restriction(tool, Subject::Path(&path)));
        }
        if target.zone() == PathZone::Outside {
            decisions.extend(self.peer_restriction(OUTSIDE_PATHS, Subject::Path(&path)));
        }
        // A search in a file, an edit and its diff all show what is in it.
        if tool != "read_file" && !is_folder && target.may_exist() {
            path.is_indirect = true;
            decisions.extend(self.peer_restriction("read_file", Subject::Path(&path)));
        }
        decisions.into_iter().reduce(PermissionDecision::merge_stricter)
    }

    /// Whether a search must skip this file or folder.
    pub fn is_hidden_by_peers(&self, path: &Path) -> bool {
        if !self.peers_may_hide_paths() {
            return false;
        }
        let spellings = self.spellings_of(path, true);
        let objections = self.peer_objections("read_file", Subject::Path(&spellings));
        if !objections.iter().any(|(rule, _)| hides_paths(rule)) {
            return false;
        }
        // An exception may lie inside a folder, so a search has to go in.
        let has_exceptions = self.peers.rules().any(|rule| !rule.restricts() && rule.tools.contains("read_file"));
        !(has_exceptions && self.paths.on_disk(path).is_dir())
    }

    pub fn peers_may_hide_paths(&self) -> bool {
        self.peers.rules().any(hides_paths)
    }

    /// Names a rule that a command could get round by reading whole folders.
    pub fn peer_rule_on_reading(&self) -> Option<Message> {
        self.peers.rules().find(|rule| hides_paths(rule)).map(PeerRule::describe)
    }

    /// Names a rule that denies, or may deny, some calls of one of these tools.
    pub fn peer_denial_for(&self, tools: &[&str]) -> Option<Message> {
        for list in &self.peers.lists {
            for tool in tools {
                let rules =
                    list.iter().filter(|rule| rule.holds_in(self.mode_for_peers()) && rule.tools.contains(tool));
                for rule in rules {
                    let is_about_call = rule.tools.is_every_tool && rule.is_catch_all() && *tool != "bash";
                    if (rule.kind == RuleKind::Deny || rule.doubt.is_some()) && !is_about_call {
                        return Some(rule.describe());
                    }
                    if rule.is_catch_all() && rule.doubt.is_none() {
                        break;
                    }
                }
            }
        }
        None
    }

    /// The reason, if an agent's rules deny every call of the tool in every mode.
    pub fn peer_denial_of_whole_tool(&self, tool: &str) -> Option<Message> {
        self.peers.lists.iter().find_map(|list| {
            let rules = list.iter().filter(|rule| rule.doubt.is_none() && rule.tools.contains(tool));
            let mut denials = rules.take_while(|rule| rule.kind == RuleKind::Deny);
            denials.find(|rule| rule.is_catch_all() && rule.modes.is_empty()).map(PeerRule::reason)
        })
    }

    /// A path in a private copy goes by the names that it has in the user's own folder.
    fn spellings_of(&self, path: &Path, is_indirect: bool) -> PathSpellings {
        let syntax = self.paths.syntax;
        let text = |path: &Path| syntax.with_slashes(&path.to_string_lossy());
        let mut spellings = PathSpellings { exact: Vec::new(), others: Vec::new(), is_indirect, syntax };
        let mut path = path.to_owned();
        if let Ok(inside) = path.strip_prefix(&self.paths.workspace) {
            spellings.others.extend([text(inside), format!("./{}", text(inside))]);
            path = self.paths.project_root().components().chain(inside.components()).collect();
        }
        if syntax == PathSyntax::Windows {
            spellings.others.push(path.to_string_lossy().into_owned());
        }
        spellings.exact.push(text(&path));
        for (levels, folder) in self.peers.project_root.ancestors().enumerate() {
            if let Ok(relative) = path.strip_prefix(folder) {
                spellings.exact.push("../".repeat(levels) + &text(relative));
                break;
            }
        }
        spellings
    }
}

/// A question before every read is asked when a tool is called. It hides no files.
fn hides_paths(rule: &PeerRule) -> bool {
    let is_about_files = !rule.is_catch_all() || (rule.kind == RuleKind::Deny && !rule.tools.is_every_tool);
    rule.restricts() && rule.tools.contains("read_file") && is_about_files
}
