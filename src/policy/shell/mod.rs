//! Judges a command line part by part. This spares questions and catches accidents; the boundary is the sandbox.

mod files;
mod habits;
mod script;
mod syntax;

use std::path::Path;

use self::files::Files;
use self::script::{Kind, Part, Script, joined};
use self::syntax::{Word, is_among};
use super::{Gate, PLAN, Rule, Ruling, Target, Verdict, Zone};
use crate::protocol::{Access, PermissionMode, RuleKind};

const HARMLESS_DEVICES: &str = "/dev/null /dev/stdin /dev/stdout /dev/stderr /dev/zero /dev/urandom /dev/tty";
const SYSTEM_FOLDERS: &str =
    "/bin /boot /dev /etc /home /lib /lib64 /opt /root /sbin /srv /usr /usr/bin /usr/lib /usr/sbin /var";

/// Each command of the line as a rule would see it; `None` if there may be others.
pub fn commands_in(line: &str) -> Option<Vec<String>> {
    let script = Script::of(line);
    let is_whole = !script.is_unclear && script.parts.iter().all(|part| part.kind != Kind::Opaque);
    is_whole.then(|| script.parts.iter().flat_map(|part| [part.line(), joined(&part.essence())]).collect())
}

/// Whether `covers` takes every command of the line, and no redirect writes a file.
pub(super) fn is_made_of(line: &str, covers: impl Fn(&str) -> bool) -> bool {
    let script = Script::of(line);
    let is_harmless = |word: &Word| !word.is_dynamic && is_among(HARMLESS_DEVICES, &word.text);
    !script.is_unclear && script.writes.iter().all(is_harmless) && script.parts.iter().all(|part| covers(&part.line()))
}

pub(super) fn judge(gate: &Gate, line: &str) -> Ruling {
    let script = Script::of(line);
    let judge = Judge { gate, files: Files::of(line, &script, gate) };
    if let Some(harm) = judge.catastrophe(&script) {
        return Ruling::new(Verdict::Deny, format!("it would {harm}, which is never allowed"));
    }
    let mut rulings: Vec<_> = script.parts.iter().flat_map(|part| judge.part(part)).collect();
    rulings.extend(script.reads.iter().flat_map(|word| judge.file(word, Access::Read)));
    rulings.extend(script.writes.iter().flat_map(|word| judge.file(word, Access::Write)));
    rulings.extend(gate.restriction(|rule| rule.covers_command(line.trim())));
    rulings.extend(habits::runs_a_download(&script).then(|| Ruling::new(Verdict::Insist, "it runs what it downloads")));
    if script.is_unclear || judge.files.is_lost {
        rulings.push(unseen(gate, "bash", "part of it cannot be analysed"));
    }
    rulings
        .extend(script.steers_programs.then(|| routine(gate, "bash", "it sets a variable that may change what runs")));
    rulings.into_iter().reduce(Ruling::and).unwrap_or_else(|| Ruling::new(Verdict::Allow, "it runs nothing"))
}

/// Code in another language, which could do whatever a command can.
pub(super) fn judge_program(gate: &Gate, tool: &str) -> Ruling {
    let ruling = unseen(gate, tool, "it runs code");
    gate.restriction(|rule| rule.covers_all_of(tool)).into_iter().fold(ruling, Ruling::and)
}

fn routine(gate: &Gate, tool: &str, why: &str) -> Ruling {
    if gate.mode == PermissionMode::Plan {
        return Ruling::new(Verdict::Deny, PLAN);
    }
    gate.allowance(|rule| rule.covers_all_of(tool)).unwrap_or_else(|| Ruling::new(Verdict::Routine, why))
}

fn unseen(gate: &Gate, tool: &str, why: &str) -> Ruling {
    hidden_denial(gate, why).into_iter().fold(routine(gate, tool, why), Ruling::and)
}

fn hidden_denial(gate: &Gate, why: &str) -> Option<Ruling> {
    let rule = gate.of_kind(RuleKind::Deny).find(|rule| is_among("bash read_file write_file edit_file", &rule.tool))?;
    Some(Ruling::new(Verdict::Insist, format!("{why}, which could hide {}", rule.written.text)))
}

struct Judge<'a> {
    gate: &'a Gate,
    files: Files<'a>,
}

impl Judge<'_> {
    fn catastrophe(&self, script: &Script) -> Option<&'static str> {
        let home = self.gate.resolver.resolve("~").ok().filter(|_| self.gate.places.user_home.is_some());
        let is_vital = |path: &Path| {
            path.parent().is_none()
                || is_among(SYSTEM_FOLDERS, &path.to_string_lossy())
                || home.as_ref().is_some_and(|home| home.path().starts_with(path))
        };
        let ruins = |word: &Word| {
            // All that is in a folder is as good as the folder.
            let folder = word
                .text
                .strip_suffix('*')
                .map(|it| it.strip_suffix('.').unwrap_or(it))
                .filter(|it| word.is_glob && (it.is_empty() || it.ends_with('/')));
            let word = folder.map_or(word.clone(), |folder| Word { text: format!("{folder}."), ..word.clone() });
            self.files.named(&word).into_iter().flatten().any(|target| is_vital(target.path()))
        };
        let changed = script.parts.iter().flat_map(habits::changed_files).chain(script.writes.iter().cloned());
        let mut changed = changed.flat_map(|word| self.files.named(&word).into_iter().flatten());
        if script.has_fork_bomb {
            Some("start processes without end")
        } else if script.parts.iter().flat_map(habits::ruined_folders).any(ruins) {
            Some("wipe or ruin the root, a system or the home folder")
        } else {
            let overwrites = changed.any(|target| habits::is_disk(&target.path().to_string_lossy()));
            (overwrites || script.parts.iter().any(habits::formats_a_disk)).then_some("overwrite a disk")
        }
    }

    fn part(&self, part: &Part) -> Vec<Ruling> {
        let (gate, essence) = (self.gate, part.essence());
        let spellings = [part.line(), joined(&essence)];
        let mut rulings = Vec::from_iter(
            gate.restriction(|rule| spellings.iter().chain([&part.written]).any(|it| rule.covers_command(it))),
        );
        rulings.extend(habits::takes_root(part).then(|| Ruling::new(Verdict::Insist, "it runs as another user")));
        if let Some(known) = essence.iter().position(|word| !word.is_fixed())
            && let Some(rule) = gate.restrictions().find(|rule| rule.may_cover_command(&joined(&essence[..known])))
        {
            rulings.push(Ruling::new(
                Verdict::Insist,
                format!("its arguments could turn out to be {}", rule.written.text),
            ));
        }
        if part.kind == Kind::Wrapper {
            return rulings;
        }

        let only_reads = part.kind == Kind::Program && habits::only_reads(part);
        // A path before the name is part of what is allowed, and so are git's own options.
        let allowed = gate.allowance(|rule| {
            rule.covers_command(&spellings[0]) || (!part.written.is_empty() && rule.covers_command(&part.written))
        });
        let changed = habits::changed_files(part);
        for word in habits::possible_paths(part).iter().filter(|_| !habits::opens_no_file(part)) {
            match self.files.named(word) {
                _ if only_reads && allowed.is_none() => rulings.extend(self.file(word, Access::Read)),
                Some(targets) => rulings.extend(targets.iter().filter_map(|it| gate.refusal("read_file", it))),
                None if habits::takes_files(part)
                    && gate.of_kind(RuleKind::Deny).any(|rule| rule.tool == "read_file") =>
                {
                    rulings.extend(self.file(word, Access::Read))
                }
                None => {}
            }
        }
        // The command itself is asked about, so only what is worse than that counts.
        rulings.extend(
            changed.iter().flat_map(|word| self.file(word, Access::Write)).filter(|it| it.verdict > Verdict::Routine),
        );
        if part.kind == Kind::Opaque {
            rulings.extend(hidden_denial(gate, "it runs code that cannot be analysed"));
        }
        if only_reads && habits::reads_whole_folders(part) {
            let closed =
                gate.restrictions().find(|rule| rule.tool == "read_file").map(|rule| rule.written.text.as_str());
            let closed = closed.or(gate.resolver.workspace_holds_secrets().then_some("keys"));
            rulings.extend(
                closed.map(|what| routine(gate, "bash", &format!("it reads whole folders, which could reach {what}"))),
            );
        }
        rulings.push(match allowed {
            _ if only_reads => Ruling::new(Verdict::Allow, "it only reads"),
            Some(allowed) if gate.mode != PermissionMode::Plan => allowed,
            _ => {
                let ruling = routine(gate, "bash", "it runs a command");
                if ruling.verdict == Verdict::Routine {
                    ruling.spared_by(habits::rule_for(part).filter(|_| part.kind == Kind::Program))
                } else {
                    ruling
                }
            }
        });
        rulings
    }

    fn file(&self, word: &Word, access: Access) -> Vec<Ruling> {
        let (gate, tool) = (self.gate, if access == Access::Read { "read_file" } else { "write_file" });
        if !word.is_dynamic && is_among(HARMLESS_DEVICES, &word.text) {
            return Vec::new();
        }
        if word.text.starts_with("/dev/tcp/") || word.text.starts_with("/dev/udp/") {
            return vec![routine(gate, "bash", "it opens a connection")];
        }
        let Some(targets) = self.files.named(word) else {
            let could_hide = gate.of_kind(RuleKind::Deny).any(|rule| rule.is_about(tool) || rule.tool == "read_file");
            let why = "it names a file that is known only when it runs";
            return vec![if could_hide { unseen(gate, "bash", why) } else { routine(gate, "bash", why) }];
        };
        let judge = |target: &Target| {
            // An argument that names nothing is a pattern or an option.
            if access == Access::Read && target.path().symlink_metadata().is_err() {
                return gate.refusal(tool, target);
            }
            let ruling = gate.judge_path(tool, access, target);
            let is_temporary =
                target.zone() == Zone::Outside && gate.temporary.iter().any(|it| target.path().starts_with(it));
            let path = target.path().strip_prefix(&gate.places.workspace).unwrap_or(target.path());
            let rule = Rule::text_for(if access == Access::Read { tool } else { "edit_file" }, path);
            match ruling.verdict {
                Verdict::Allow => None,
                Verdict::Ask if is_temporary => {
                    Some(Ruling::new(Verdict::Routine, "it uses a temporary file").spared_by(rule))
                }
                // Saying yes to a command should not open every file to edits.
                Verdict::Routine => Some(ruling.spared_by(rule)),
                _ => Some(ruling),
            }
        };
        targets.iter().filter_map(judge).collect()
    }
}

#[test]
fn damage_after_a_command_never_hides_it() {
    let seeds: Vec<_> = include_str!("../../../tests/fixtures/commands.txt").lines().collect();
    crate::text::fuzz::fuzz(&seeds, |bytes| {
        let commands = commands_in(&format!("touch mark\n{}", String::from_utf8_lossy(bytes)));
        assert!(commands.is_none_or(|commands| commands.iter().any(|it| it.starts_with("touch mark"))));
    });
}
