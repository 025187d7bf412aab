//! Decides about a line for PowerShell or cmd, whose languages are not analysed.
//!
//! One program with plain words means the same to them as to bash, and is judged as it is there. Any other line asks,
//! in every mode and whatever the allow rules say. It is still searched for commands that are denied.

use super::syntax::list_contains;
use super::{evaluate_bash, opaque_code_decision};
use crate::i18n::msg;
use crate::platform::{PathSyntax, ShellKind, programs};
use crate::policy::{PermissionDecision, PermissionGate, PermissionVerdict};

/// These are built into one of the shells, or are other programs than on Unix, or run or wipe what no rule can see.
const OTHER_MEANINGS: &str = r#"ac asnp assoc bcdedit begin break call cat cd chdir clc clear clhy cli clp cls clv cmd
    cnsn color compare continue copy cp cpi cpp cscript curl cvpa data date dbp del diff dir diskpart dnsn do ebp echo
    endlocal epal epcsv erase etsn exit expand exsn fc fhx filter find fl for foreach forfiles format ft ftype function
    fw gal gbp gc gcb gci gcm gcs gdr ghy gi gin gjb gl gm gmo goto gp gps gpv group gsn gsudo gsv gtz gu gv gwmi h help
    history icm iex if ihy ii ipal ipcsv ipmo irm ise iwmi iwr kill lp ls man md measure mi mkdir mklink more mount move
    mp mshta mv nal ndr ni nmo nsn nv ogv oh path pause popd powershell prompt ps pushd pwd pwsh r rbp rcjb rcsn rd rdr
    reg rem ren rename replace return ri rjb rm rmdir rmo rni rnp robocopy rp rsn runas rundll32 rv rvpa rwmi sajb sal
    saps sasv sbp sc scb select set setlocal shcm shift si sl sleep sls sort sp spjb spps spsv start stz sv switch swmi
    tee throw time timeout title trap tree try type using ver verify vol wget where while wjb wmic write wscript wsl"#;
/// What the commands that rules most often deny are called here.
const OTHER_NAMES: [(&str, &str); 4] = [
    ("rm", r#"del erase rd rmdir ri remove-item"#),
    ("cat", r#"type gc get-content"#),
    ("mv", r#"move mi move-item ren rename rni rename-item"#),
    ("curl", r#"iwr irm invoke-webrequest invoke-restmethod"#),
];

pub(super) fn evaluate(gate: &PermissionGate, line: &str, shell: ShellKind) -> PermissionDecision {
    let has_own_rule =
        || gate.match_allow_rule(|rule| !rule.covers_whole_tool("bash") && rule.covers_command(line.trim())).is_some();
    let decision = if plain_program(line).is_some_and(|program| !may_be_cmdlet(program) || has_own_rule()) {
        evaluate_bash(gate, line)
    } else {
        let reason = msg!("policy-shell-not-analysed", shell = shell.name());
        PermissionDecision::new(PermissionVerdict::Ask, reason.clone())
            .merge_stricter(opaque_code_decision(gate, "bash", reason))
            .restricted_by(gate.match_restricting_rule(|rule| rule.covers_command(line.trim())))
    };
    let of_parts = possible_commands(line).into_iter().map(|command| evaluate_bash(gate, &command));
    of_parts.filter(|part| part.verdict >= PermissionVerdict::Insist).fold(decision, PermissionDecision::merge_stricter)
}

/// Whether what is found by reading the line as bash also holds in the shell that runs it.
pub(super) fn reads_as_bash(line: &str) -> bool {
    programs::shell_kind() == ShellKind::Bash || plain_program(line).is_some_and(|program| !may_be_cmdlet(program))
}

fn may_be_cmdlet(program: &str) -> bool {
    program.contains('-') && !programs::is_on_path(program)
}

/// The program, if the line is only its bare name and arguments that all three shells pass on alike.
fn plain_program(line: &str) -> Option<&str> {
    let line = line.trim_matches([' ', '\r', '\n']);
    let (program, mut rest) = line.split_once(' ').unwrap_or((line, ""));
    let is_name = !program.is_empty() && program.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    if !is_name || list_contains(OTHER_MEANINGS, &program.to_ascii_lowercase()) {
        return None;
    }
    while !rest.is_empty() {
        let (word, after) = match rest.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"').filter(|(word, after)| {
                // Windows PowerShell drops an empty argument.
                !word.is_empty() && (after.is_empty() || after.starts_with(' '))
            })?,
            None => rest.split_once(' ').unwrap_or((rest, "")),
        };
        if !is_plain_word(word) {
            return None;
        }
        rest = after;
    }
    Some(program)
}

fn is_plain_word(word: &str) -> bool {
    // PowerShell splits `-a.b` and `-a:b` in two.
    let is_split = word.starts_with('-') && !word.starts_with("--") && word.contains(['.', ':']);
    // This is an option or a path on the present drive, and to Git Bash `/c/a` is `C:\a`.
    let is_rooted = word.starts_with('/') || word.contains("=/");
    !is_split && !is_rooted && word.chars().all(|c| c.is_alphanumeric() || " -_./:=+".contains(c))
}

/// Each stretch of the line that could be a command, as it is written and under the name that a rule for bash has.
fn possible_commands(line: &str) -> Vec<String> {
    let bare = line.replace(['`', '^', '"', '\''], "").replace('\\', "/");
    let mut commands = Vec::new();
    for part in bare.split([';', '|', '&', '\n', '\r', '(', ')', '{', '}']) {
        let is_lead_in = |word: &&str| [".", "call", "start"].iter().any(|lead_in| word.eq_ignore_ascii_case(lead_in));
        let mut words = part.trim_start_matches([' ', '@']).split_whitespace().skip_while(is_lead_in);
        let Some(program) = words.next() else { continue };
        let arguments = words.collect::<Vec<_>>().join(" ");
        let name = &PathSyntax::Windows.program_name(program);
        let usual_name = OTHER_NAMES.iter().find(|(_, others)| list_contains(others, name)).map(|(usual, _)| *usual);
        commands.extend([program, usual_name.unwrap_or(name)].map(|program| format!("{program} {arguments}")));
    }
    commands.dedup();
    commands
}

#[cfg(test)]
mod tests {
    use PermissionVerdict::{Allow, Ask, Deny, Insist, Routine};

    use super::*;
    use crate::policy::tests::gate;
    use crate::protocol::{PermissionMode, RuleKind};

    fn check(mode: PermissionMode, rules: &[(RuleKind, &str)], expected: PermissionVerdict, lines: &[&str]) {
        let (gate, _folder) = gate(mode, rules);
        for line in lines {
            assert_eq!(evaluate(&gate, line, ShellKind::PowerShell).verdict, expected, "{line}");
        }
    }

    #[test]
    fn a_plain_command_is_judged_as_in_bash() {
        let rules = [(RuleKind::Allow, "Bash(cargo test:*)"), (RuleKind::Allow, "Bash(Get-ChildItem:*)")];
        let allowed = ["git status", "cargo test  --lib cart::total", r#"cargo test "空 车""#, "Get-ChildItem src"];
        check(PermissionMode::Ask, &rules, Allow, &allowed);
        check(PermissionMode::Ask, &rules, Routine, &["npm install", "yes\n", r#"git commit -m "mend the cart""#]);
    }

    #[test]
    fn no_rule_and_no_mode_allows_what_the_shell_reads_otherwise_than_bash() {
        let lines = [
            r"git log \; calc",
            r#"git log "a\"; calc; \"""#,
            "git log 'a & calc'",
            "git log 'a’; calc; ‘'",
            "git log # & calc",
            "git log\rcalc",
            "git log %PATH%",
            "git log @args",
            "git log a,b",
            "git log --% a",
            "git log -o.x",
            "git log /c/a",
            r#"git log """#,
            "cat env:OPENAI_API_KEY",
            "sort a",
            "Stop-Computer -Force",
            "SC a b",
            "powershell -c calc",
        ];
        let rules = [(RuleKind::Allow, "Bash"), (RuleKind::Allow, "Bash(git:*)"), (RuleKind::Allow, "Bash(sort:*)")];
        check(PermissionMode::Auto, &rules, Ask, &lines);
        check(PermissionMode::Plan, &rules, Ask, &lines);
    }

    #[test]
    fn a_deny_rule_holds_under_other_spellings_and_what_could_hide_it_always_asks() {
        let rules = ["Bash(git push:*)", "Bash(rm:*)", "Read(.env)"].map(|rule| (RuleKind::Deny, rule));
        let denied = [
            "git push",
            "GIT push",
            r"& 'C:\Git\cmd\git.exe' push",
            "echo a & g^it push",
            "if ($true) { gi`t push }",
            r"Remove-Item src\a.rs",
            "del other",
            r"Get-Content .\.env",
        ];
        check(PermissionMode::Auto, &rules, Deny, &denied);
        check(PermissionMode::Auto, &rules, Insist, &["$p = 'pu' + 'sh'; git $p"]);
    }
}
