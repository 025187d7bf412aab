//! Tests of the permission gate against a small workspace on disk.

use PermissionMode::{AcceptEdits, Ask, Auto, Plan};

use super::*;
use crate::platform;
use crate::protocol::ToolAccess;

/// Returns a gate for a new workspace, and the temporary folder that holds it.
pub(super) fn gate(mode: PermissionMode, rules: &[(RuleKind, &str)]) -> (PermissionGate, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().canonicalize().unwrap();
    let paths = Paths { user_home: Some(root.clone()), ..Paths::new(root.join("shop"), root.join(".deepthink")) };
    std::fs::create_dir_all(root.join("shop/src")).unwrap();
    for name in ["other", "shop/.env", "shop/src/a.rs"] {
        std::fs::write(root.join(name), "").unwrap();
    }
    for (link, to) in [("shop/link-out", "other"), ("shop/link-env", "shop/.env"), ("shop/dangling", "not-yet")] {
        platform::symlink(root.join(to), root.join(link)).unwrap();
    }
    let mut gate = PermissionGate::without_rules(&paths, mode, UserRole::Owner);
    for (kind, text) in rules {
        add_rule(&mut gate, *kind, text, RuleOrigin::Session);
    }
    (gate, folder)
}

const RULES: [(RuleKind, &str); 7] = [
    (RuleKind::Deny, "Bash(touch *)"),
    (RuleKind::Deny, "Bash(git push:*)"),
    (RuleKind::Deny, "Read(.env)"),
    (RuleKind::Deny, "Edit(/locked/**)"),
    (RuleKind::Ask, "Bash(npm publish *)"),
    (RuleKind::Allow, "Bash(cargo test *)"),
    (RuleKind::Allow, "bash(npm run build:*)"),
];

fn evaluate_command(gate: &PermissionGate, line: &str) -> PermissionDecision {
    gate.evaluate(&PermissionRequest { command: Some(line), ..PermissionRequest::new("bash", ToolAccess::Exec) })
}

/// Returns each command line of the fixture with the verdict that it should get.
fn expected_verdicts() -> Vec<(&'static str, &'static str)> {
    let mut cases = Vec::new();
    for section in include_str!("../../tests/fixtures/commands.txt").split("\n\n[").skip(1) {
        let (verdict, lines) = section.split_once("]\n").unwrap();
        cases.extend(lines.lines().map(|line| (verdict, line)));
    }
    cases
}

#[test]
fn every_command_in_the_fixture_gets_its_verdict() {
    let (ask_gate, _ask_folder) = gate(Ask, &RULES);
    let (plan_gate, _plan_folder) = gate(Plan, &[(RuleKind::Allow, "Bash"), (RuleKind::Allow, "Edit")]);
    let (lenient_gate, _lenient_folder) = gate(Auto, &[(RuleKind::Allow, "Bash")]);
    let mut failures = Vec::new();
    for (expected, line) in expected_verdicts() {
        let decision = evaluate_command(if expected == "catastrophic" { &lenient_gate } else { &ask_gate }, line);
        let actual = if decision.reason.to_string().contains("never allowed") {
            "catastrophic".to_owned()
        } else {
            format!("{:?}", decision.verdict).to_lowercase()
        };
        if actual != expected {
            failures.push(format!("{line}: {actual}, {}", decision.reason));
        }
        let changes_files = line.starts_with("rm") || line.contains("> m") || line.ends_with(" touch m");
        let in_plan_mode = evaluate_command(&plan_gate, line).verdict;
        let is_let_through = if edits_files(line) {
            in_plan_mode != PermissionVerdict::Deny
        } else {
            changes_files && !line.contains('#') && in_plan_mode < PermissionVerdict::Ask
        };
        if is_let_through {
            failures.push(format!("{line}: in plan mode"));
        }
    }
    assert!(expected_verdicts().len() >= 200);
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn wrapping_a_denied_command_never_makes_it_allowed() {
    // `@` stands for the wrapped command, and `%` for the same in single quotes.
    const WRAPPERS: [&str; 24] = [
        "ls && @",
        "@ | wc",
        "ls\n@",
        "( @ )",
        "{ @; }",
        "echo $( @ )",
        "echo \"$( @ )\"",
        "echo `@`",
        "cat <( @ )",
        "x=$( @ )",
        "if ls; then @; fi",
        "for i in 1; do @; done",
        "ls > $( @ )",
        "cat <<E\n$( @ )\nE\nls",
        "cat <<E\n`@`\nE\nls",
        "echo ${x:-$( @ )}",
        "bash -c %",
        "eval %",
        "env A=1 sh -c %",
        "timeout 5 nice bash -c %",
        "echo % | sh",
        "find . -exec sh -c % \\;",
        "ls | xargs sh -c %",
        "trap % EXIT",
    ];
    let (gate, _folder) = gate(Auto, &[&RULES[..], &[(RuleKind::Allow, "Bash")]].concat());
    let denied: Vec<_> =
        expected_verdicts().into_iter().filter(|(verdict, _)| matches!(*verdict, "deny" | "catastrophic")).collect();
    let mut random = fastrand::Rng::with_seed(6);
    for _ in 0..2000 {
        let depth = random.usize(1..5);
        let (_, command) = random.choice(&denied).unwrap();
        let mut line = (*command).to_owned();
        for _ in 0..depth {
            let wrapper = random.choice(WRAPPERS).unwrap();
            line = if wrapper.contains('%') {
                wrapper.replace('%', &format!("'{}'", line.replace('\'', "'\\''")))
            } else {
                wrapper.replace('@', &line)
            };
        }
        assert!(evaluate_command(&gate, &line).verdict >= PermissionVerdict::Insist, "{line}");
    }
}

#[test]
fn misread_or_deeply_nested_syntax_is_never_allowed() {
    let (gate, _folder) = gate(Auto, &RULES);
    let deep_substitutions = format!("{}ls{}", "$(".repeat(20_000), ")".repeat(20_000));
    let plain = "cat <<'E'\n$(touch m)\nE\ngit commit -m \"$(cat <<'E'\na message\nE\n)\"";
    assert_eq!(evaluate_command(&gate, plain).verdict, PermissionVerdict::Allow);
    let deep_wrappers = "env ".repeat(20_000);
    let unsupported = [
        "echo \"$ $(touch m)\"",
        r"echo $'a\\'; touch m #'",
        r"echo a;\ #; touch m",
        "echo\t\\ #; touch m",
        "cat <<E\n E\necho '\nE\ntouch m\n#'",
        "cat <<E'O'F\nEOF\ntouch m\nE'O'F",
        "tou\\\nch m",
        "ls\n\\touch m",
        "ls\r#\ntouch m",
        "cat <<E\n`touch m`\nE",
        &deep_substitutions,
        &deep_wrappers,
    ];
    for line in unsupported {
        assert!(evaluate_command(&gate, line).verdict >= PermissionVerdict::Insist, "{}", crate::text::head(line, 40));
    }
}

#[test]
fn a_command_past_a_limit_asks_whatever_allows_it_and_one_within_them_is_judged() {
    let (lenient_gate, _lenient_folder) = gate(Auto, &[(RuleKind::Allow, "Bash")]);
    let (plan_gate, _plan_folder) = gate(Plan, &[]);
    let here_document = |body: String| format!("cat <<E\n{body}\nE");
    let nested =
        |opening: &str, closing: &str, depth| format!("echo {}a{}", opening.repeat(depth), closing.repeat(depth));
    for line in [
        here_document("text $name ".repeat(10_000)),
        nested("$(echo ", ")", 17),
        nested("<(echo ", ")", 10_000),
        nested("${a:-", "}", 10_000),
        format!("{}ls{}", "f() { ".repeat(5_000), "; }".repeat(5_000)),
        "ls; ".repeat(2_000),
    ] {
        let decision = evaluate_command(&lenient_gate, &line);
        let start = crate::text::head(&line, 40);
        assert_eq!(
            (decision.verdict, decision.reason),
            (PermissionVerdict::Insist, msg!("policy-too-complex")),
            "{start}"
        );
        assert_eq!(evaluate_command(&plan_gate, &line).verdict, PermissionVerdict::Insist, "{start}");
    }
    for line in [
        here_document("文字 $name\n".repeat(8_000)),
        here_document("一行文字。".repeat(7_000)),
        here_document("text $name ".repeat(1_000)),
        nested("$(echo ", ")", 16),
    ] {
        let verdict = evaluate_command(&plan_gate, &line).verdict;
        assert_eq!(verdict, PermissionVerdict::Allow, "{}", crate::text::head(&line, 40));
    }
}

#[test]
fn suggested_rules_allow_the_command_and_little_else() {
    for (line, suggested) in [
        ("cd src && cargo build --release 2>&1 | tail", "Bash(cargo build *)"),
        ("python3 -m pytest -x; rm a", "Bash(python3 -m pytest *), Bash(rm a)"),
        ("npm run lint > out", "Bash(npm run lint *), Edit(/out)"),
        ("rm *.o", ""),
        ("python3 -c 1", ""),
    ] {
        let rules = evaluate_command(&gate(Ask, &[]).0, line).suggested_rules.unwrap_or_default();
        assert_eq!(rules.join(", "), suggested);
        let (gate_with_rules, _folder) =
            gate(Ask, &rules.iter().map(|rule| (RuleKind::Allow, &**rule)).collect::<Vec<_>>());
        assert_eq!(
            evaluate_command(&gate_with_rules, line).verdict == PermissionVerdict::Allow,
            !suggested.is_empty(),
            "{line}"
        );
    }
}

#[test]
fn verdicts_follow_the_mode_and_where_a_path_really_leads() {
    for (tool, path, verdicts) in [
        ("read_file", "src/a.rs", "Allow Allow Allow Allow"),
        ("write_file", "src/a.rs", "Routine Allow Deny Allow"),
        ("read_file", "../shop-2/a", "Ask Ask Ask Ask"),
        ("write_file", "missing/../../a", "Ask Ask Deny Ask"),
        ("write_file", "dangling", "Ask Ask Deny Ask"),
        ("write_file", ".git/hooks/pre-commit", "Insist Insist Deny Insist"),
        ("edit_file", "deepthink.config.json", "Insist Insist Deny Insist"),
        ("write_file", "locked/deep/a", "Deny Deny Deny Deny"),
        ("read_file", "link-env", "Deny Deny Deny Deny"),
        ("grep", "src/.env", "Deny Deny Deny Deny"),
        ("read_file", "~/.ssh/config", "Deny Deny Deny Deny"),
        ("read_file", "~/.deepthink/trust/a", "Deny Deny Deny Deny"),
        ("write_file", "~/.deepthink/demo/cart.rs", "Routine Allow Deny Allow"),
    ] {
        let actual = [Ask, AcceptEdits, Plan, Auto].map(|mode| {
            let (gate, _folder) = gate(mode, &RULES);
            let access = if matches!(tool, "read_file" | "grep") { ToolAccess::Read } else { ToolAccess::Write };
            let target = gate.resolver.resolve(path).unwrap();
            format!("{:?}", gate.evaluate(&PermissionRequest::new(tool, access).with_target(&target)).verdict)
        });
        assert_eq!(actual.join(" "), verdicts, "{tool} {path}");
    }
}

#[test]
fn a_rule_about_a_whole_tool_hides_files_only_if_it_forbids_all_reading() {
    for (rule, hides) in [
        ((RuleKind::Deny, "Grep"), false),
        ((RuleKind::Ask, "Read"), false),
        ((RuleKind::Deny, "Read"), true),
        ((RuleKind::Ask, "Read(src/**)"), true),
    ] {
        let (gate, _folder) = gate(Ask, &[rule]);
        assert_eq!(gate.is_path_hidden(&gate.paths.workspace.join("src/a.rs")), hides, "{rule:?}");
    }
}

fn add_rule(gate: &mut PermissionGate, kind: RuleKind, text: &str, origin: RuleOrigin) {
    gate.set_rule(RuleText { kind, text: text.to_owned(), origin }, true).unwrap();
}

fn sample_grants() -> SessionGrants {
    SessionGrants {
        rules: vec!["Bash(cargo test *)".to_owned()],
        commands: vec!["python3 -c 'print(1)'".to_owned()],
        plan_mode_commands: Vec::new(),
    }
}

#[test]
fn session_grants_hold_only_what_the_user_allowed_for_the_session() {
    let (mut gate, _folder) = gate(Ask, &[(RuleKind::Deny, "Bash(touch *)"), (RuleKind::Ask, "Bash(npm publish *)")]);
    add_rule(&mut gate, RuleKind::Allow, "Bash(make *)", RuleOrigin::Skill);
    add_rule(&mut gate, RuleKind::Allow, "Bash(just *)", RuleOrigin::Saved);
    assert!(gate.session_grants().is_empty());

    add_rule(&mut gate, RuleKind::Allow, "Bash(cargo test *)", RuleOrigin::Session);
    gate.approve_for_session("python3 -c 'print(1)'");
    assert_eq!(gate.session_grants(), sample_grants());
}

#[test]
fn restored_session_grants_allow_the_same_commands_and_no_others() {
    let json = serde_json::to_string(&sample_grants()).unwrap();
    assert_eq!(json, r#"{"rules":["Bash(cargo test *)"],"commands":["python3 -c 'print(1)'"]}"#);
    let mut grants: SessionGrants = serde_json::from_str(&json).unwrap();
    grants.rules.insert(0, "Bash(rm *".to_owned());

    let (mut gate, _folder) = gate(Ask, &[]);
    let warnings = Message::lines(gate.restore_session_grants(&grants)).to_string();
    assert_eq!(warnings, "this session: the rule `Bash(rm *` cannot be used: its closing bracket is missing");
    for (line, verdict) in [
        ("cargo test --lib", PermissionVerdict::Allow),
        ("python3 -c 'print(1)'", PermissionVerdict::Allow),
        ("python3 -c 'print(2)'", PermissionVerdict::Routine),
        ("rm a", PermissionVerdict::Routine),
    ] {
        assert_eq!(evaluate_command(&gate, line).verdict, verdict, "{line}");
    }

    // Restoring a second time adds no duplicates.
    gate.restore_session_grants(&grants);
    assert_eq!(gate.session_grants(), sample_grants());
}

#[test]
fn plan_mode_asks_about_a_command_whatever_the_rules_allow_and_refuses_an_edit() {
    let (mut planning, _folder) = gate(Plan, &[&RULES[..], &[(RuleKind::Allow, "Bash")]].concat());
    planning.approve_for_session("make check");
    planning.approve_for_session("npm publish .");
    for (line, verdict, is_exception) in [
        ("git status", PermissionVerdict::Allow, false),
        ("cargo test 2>&1 | tail", PermissionVerdict::Ask, true),
        ("cat ../other && make", PermissionVerdict::Ask, true),
        ("make check", PermissionVerdict::Allow, true),
        ("npm publish .", PermissionVerdict::Insist, true),
        ("make check > log", PermissionVerdict::Deny, true),
        ("rm $name", PermissionVerdict::Deny, true),
        ("sed -i s/a/b/ src/a.rs", PermissionVerdict::Deny, true),
    ] {
        let decision = evaluate_command(&planning, line);
        assert_eq!((decision.verdict, decision.is_plan_mode_exception), (verdict, is_exception), "{line}");
        assert!(decision.suggested_rules.unwrap_or_default().is_empty(), "{line}");
    }

    let (mut reopened, _reopened_folder) = gate(Plan, &[]);
    reopened.restore_session_grants(&planning.session_grants());
    assert_eq!(evaluate_command(&reopened, "make check").verdict, PermissionVerdict::Allow);
    let explorer = reopened.restricted(&SubagentRestrictions { read_only: true, ..Default::default() });
    assert_eq!(evaluate_command(&explorer, "make check").verdict, PermissionVerdict::Deny);
}

#[test]
fn restored_session_grants_lose_to_deny_rules_ask_rules_plan_mode_and_roles() {
    for (mode, role, restriction, verdict) in [
        (Ask, UserRole::Owner, Some(RuleKind::Deny), PermissionVerdict::Deny),
        (Ask, UserRole::Owner, Some(RuleKind::Ask), PermissionVerdict::Insist),
        (Plan, UserRole::Owner, None, PermissionVerdict::Ask),
        (Ask, UserRole::Collaborator, None, PermissionVerdict::Deny),
    ] {
        let (mut gate, _folder) = gate(mode, &[]);
        gate.role = role;
        if let Some(kind) = restriction {
            add_rule(&mut gate, kind, "Bash(cargo *)", RuleOrigin::Saved);
            add_rule(&mut gate, kind, "Bash(python3 *)", RuleOrigin::Saved);
        }
        assert!(gate.restore_session_grants(&sample_grants()).is_empty());
        for line in ["cargo test --lib", "python3 -c 'print(1)'"] {
            assert_eq!(evaluate_command(&gate, line).verdict, verdict, "{line} with {mode:?} and {restriction:?}");
        }
    }
}

#[test]
fn typed_text_is_judged_as_a_command_and_by_what_reads_it() {
    let verdict = |gate: &PermissionGate, text, into_command| {
        let typed_input = Some(TypedInput { text, into_command });
        let request = PermissionRequest::new("job", ToolAccess::Exec);
        gate.evaluate(&PermissionRequest { typed_input, name: Some("send"), ..request }).verdict
    };
    let (open, _folder) = gate(Auto, &[]);
    assert_eq!(verdict(&open, "print(6 * 7)\n", "python3"), PermissionVerdict::Allow);
    assert_eq!(verdict(&open, "rm -rf /\n", "bash"), PermissionVerdict::Deny);
    assert_eq!(verdict(&open, "echo x > .git/config\n", "bash"), PermissionVerdict::Insist);
    assert_eq!(verdict(&open, "ls\n", "sudo -i"), PermissionVerdict::Insist);

    let (with_rules, _folder) = gate(Auto, &RULES);
    assert_eq!(verdict(&with_rules, "ls; touch x\n", "bash"), PermissionVerdict::Deny);
    assert_eq!(verdict(&with_rules, "cat .env\n", "bash"), PermissionVerdict::Deny);
    assert_eq!(verdict(&with_rules, "ls\n", "bash"), PermissionVerdict::Insist);

    let only_git = RuleText { kind: RuleKind::Allow, text: "Bash(git log *)".to_owned(), origin: RuleOrigin::Session };
    let allowlist = vec![PermissionRule::parse(only_git, &open.paths).unwrap()];
    let narrowed = open.restricted(&SubagentRestrictions { allowlist, ..Default::default() });
    assert_eq!(verdict(&narrowed, "git log\n", "git log"), PermissionVerdict::Deny);
}
