//! What the gate says of calls under other agents' files, and that no such file can make a parser panic.

use serde_json::json;

use super::*;
use crate::config::{CliOverrides, Environment, SettingsSources};
use crate::policy::PermissionVerdict::{self, Allow, Deny, Insist};
use crate::policy::{PermissionGate, PermissionRequest};
use crate::protocol::{PermissionMode, ToolAccess};
use crate::text::fuzz::fuzz;

const CODEX: &str = r#"
"""Rules for the shop."""
GIT = ["git"]  # a comment with a ( and a "
prefix_rule(
    pattern = GIT + [["push", 'reset']],
    decision = "forbidden",
    justification = "Ask \"me\" \u4e2d",
    match = [["git", "push"], "git reset"],
    not_match = ["git pull"],
)
prefix_rule(pattern=["git", "push", "-n"])
prefix_rule(["npm", "publish"], "prompt"); host_executable(name = "git", paths = [r"/usr/bin/git"])
"#;
const GEMINI: &str = r#"
[[rule]]
toolName = "run_shell_command"
commandPrefix = ["git ", "rm -rf"]
decision = "deny"
priority = 10

[[rule]]
commandPrefix = "git status"
decision = "allow"
priority = 20

[[rule]]
commandRegex = 'make .*\| *tee'
decision = "ask_user"
priority = 30

[[rule]]
toolName = ["write_file", "replace"]
argsPattern = '"file_path":".*\.lock"'
decision = "deny"
priority = 5

[[rule]]
mcpName = "shop"
decision = "deny"
priority = 5

[[rule]]
toolName = "glob"
decision = "deny"
priority = 5
modes = ["plan"]
"#;
const OPENCODE: &str = r#"{"tools": {"webfetch": false, "shop_*": false, "shop_list": true}, "permission": {
    "bash": {"*": "deny", "git *": "allow", "git push *": "ask", "./gradlew *": "allow", "cat *": "allow"},
    "edit": {"*": "deny", "docs/*.m?": "allow"},
    "read": {"*.env": "deny", "a.env": "allow"},
    "task": {"explorer": "deny"}}}"#;

struct Project {
    gate: PermissionGate,
    warnings: String,
    _folder: tempfile::TempDir,
}

impl Project {
    /// In auto mode and untrusted. Each file's path is from the home folder, and the workspace is `shop`.
    fn new(files: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for (name, text) in files.iter().chain(&[("shop/a.env", ""), ("shop/src/b.env", "")]) {
            std::fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
            std::fs::write(root.join(name), text).unwrap();
        }
        let paths = Paths { user_home: Some(root.clone()), ..Paths::new(root.join("shop"), root.join(".deepthink")) };
        let overrides = CliOverrides { demo: true, mode: PermissionMode::Auto, ..Default::default() };
        let settings = Settings::resolve(SettingsSources::read(paths, Environment::default()), overrides).unwrap();
        let mut warnings = Vec::new();
        let gate = PermissionGate::new(&settings, &mut warnings);
        Self { gate, warnings: Message::lines(warnings).to_string(), _folder: folder }
    }

    /// A call is a command line, or `TOOL(SUBJECT)`.
    #[track_caller]
    fn check(&self, verdict: PermissionVerdict, calls: &[&str]) {
        for call in calls {
            let named = call.strip_suffix(')').and_then(|call| call.split_once('('));
            let (tool, subject) = named.filter(|(tool, _)| !tool.contains(' ')).unwrap_or(("bash", call));
            let target = self.gate.resolver.resolve(subject).ok();
            let request = match tool {
                "bash" => {
                    PermissionRequest { command: Some(subject), ..PermissionRequest::new(tool, ToolAccess::Exec) }
                }
                "write_file" | "apply_patch" => {
                    PermissionRequest { target: target.as_ref(), ..PermissionRequest::new(tool, ToolAccess::Write) }
                }
                "read_file" | "glob" | "grep" => {
                    PermissionRequest { target: target.as_ref(), ..PermissionRequest::new(tool, ToolAccess::Read) }
                }
                _ => PermissionRequest { name: Some(subject), ..PermissionRequest::new(tool, ToolAccess::Read) },
            };
            let decision = self.gate.evaluate(&request);
            assert_eq!(decision.verdict, verdict, "{call}: {}", decision.reason);
        }
    }
}

#[test]
fn codex_matches_the_first_words_and_its_strictest_rule_decides() {
    let project = Project::new(&[(".codex/rules/default.rules", CODEX)]);
    assert_eq!(project.warnings, "");
    project.check(Deny, &["git push -n", "ls && /usr/bin/git -C . reset", "echo $(env A=1 git 'push')"]);
    project.check(Insist, &["npm publish --tag x", "git $verb", "python3 -c 'x'"]);
    project.check(Allow, &["git pull", "git pushy", "echo git push", "npm test $x", "git 'push it'"]);
}

#[test]
fn a_statement_that_is_not_understood_asks_and_costs_no_other_rule() {
    let rule = "\nprefix_rule(['rm'], decision='forbidden')";
    let doubling = format!("A = ['a']\n{}", "A = A + A\n".repeat(80));
    let nested = format!("prefix_rule({}", "[".repeat(100_000));
    let looped = "for x in ['a']:\n    prefix_rule([x], 'forbidden')";
    for source in [looped, "prefix_rule(pattern = ['a', 'b", "prefix_rule([NAME])", &*doubling, &*nested] {
        let project = Project::new(&[("shop/.codex/rules/a.rules", &format!("{source}{rule}"))]);
        assert!(project.warnings.contains("(Codex's .codex/rules/a.rules) cannot be honoured: line "));
        project.check(Insist, &["ls"]);
        project.check(Deny, &["rm a"]);
        project.check(Allow, &["read_file(a.env)"]);
    }
    let source = "prefix_rule(['a'], 'never')\nprefix_rule(['b'], decison='forbidden')\n\
        network_rule('shop.example', 'https', 'deny')";
    let project = Project::new(&[(".codex/rules/a.rules", source)]);
    project.check(Insist, &["a", "b 1", "curl https://shop.example/a"]);
    project.check(Deny, &["web_fetch(domain:shop.example)"]);
    project.check(Allow, &["c", "web_fetch(domain:other.example)"]);
}

#[test]
fn opencodes_last_match_decides() {
    let project = Project::new(&[("shop/opencode.json", OPENCODE)]);
    assert_eq!(project.warnings, "");
    project.check(Allow, &["git status", "cd src && git add .", "./gradlew build", "cat a.env", "spawn(worker)"]);
    project.check(Allow, &["write_file(docs/a/b.md)", "read_file(a.env)", "mcp__shop__list(x)", "mcp__other__a(x)"]);
    project.check(Insist, &["git push", "git -C . push origin"]);
    project.check(Deny, &["make", "git log | wc", "git log > log.txt", "git log; $next", "cat src/b.env"]);
    project
        .check(Deny, &["apply_patch(a.md)", "grep(src/b.env)", "web_fetch(x)", "spawn(explorer)", "mcp__shop__a(x)"]);
    let is_hidden = |name| project.gate.is_path_hidden(&project.gate.paths.workspace.join(name));
    assert_eq!(["a.env", "src", "src/b.env"].map(is_hidden), [false, false, true]);
    assert!(project.gate.is_tool_visible("bash", ToolAccess::Exec));
    assert!(!project.gate.is_tool_visible("web_fetch", ToolAccess::Network));

    let reversed = r#"{"permission": {"bash": {"git *": "allow", "*": "deny"}}}"#;
    Project::new(&[("shop/opencode.json", reversed)]).check(Deny, &["git status"]);
    let listed = json!({"permissions": [{"action": "shell", "resource": "rm *", "effect": "deny"}]}).to_string();
    Project::new(&[("shop/.opencode/opencode.jsonc", &listed)]).check(Deny, &["rm a"]);
}

#[test]
fn what_opencode_says_of_every_tool_does_not_reach_into_an_allowed_command() {
    let project = Project::new(&[("shop/opencode.json", r#"{"permission": {"*": "deny", "bash": "allow"}}"#)]);
    project.check(Allow, &["cat a.env > copy", "python3 -c 'x'", "job(list)"]);
    project.check(Deny, &["read_file(a.env)", "write_file(a)", "mcp__shop__a(x)"]);

    let outside = r#"{"permission": {"external_directory": {"*": "deny", "~/notes/**": "allow"}}}"#;
    let project = Project::new(&[("shop/opencode.json", outside), ("notes/a", ""), ("other", "")]);
    project.check(Deny, &["read_file(~/other)", "cat ../other"]);
    project.check(PermissionVerdict::Ask, &["read_file(~/notes/a)"]);
    project.check(Allow, &["make /dev/null"]);
}

#[test]
fn geminis_highest_priority_decides_and_the_users_rules_come_first() {
    let of_project = "[[rule]]\ntoolName = '*'\ndecision = 'allow'\npriority = 999";
    let excluded = r#"{"tools": {"exclude": ["run_shell_command(npm publish)", "google_web_search"]}}"#;
    let mut project = Project::new(&[
        (".gemini/policies/a.toml", GEMINI),
        ("shop/.gemini/policies/a.toml", of_project),
        ("shop/.gemini/settings.json", excluded),
    ]);
    assert_eq!(project.warnings, "");
    project.check(Deny, &["git log", "git status; rm -rf a", "write_file(a.lock)", "mcp__shop__a(x)"]);
    project.check(Deny, &["npm publish", "web_search(x)"]);
    project.check(Insist, &["make all | tee"]);
    project.check(Allow, &["git status -s", "gitk", "rm a", "write_file(a)", "mcp__shopping__a(x)", "glob(.)"]);
    project.gate.mode = PermissionMode::Plan;
    project.check(Deny, &["glob(.)"]);
}

#[test]
fn a_prohibition_that_cannot_be_honoured_asks_before_what_it_might_cover() {
    let (claude, gemini, opencode) = (".claude/settings.json", ".gemini/policies/a.toml", "shop/opencode.json");
    let policy = |fields: &str| format!("[[rule]]\ndecision = 'deny'\npriority = 1\n{fields}");
    let denies = |rule: &str| json!({"permissions": {"deny": [rule]}}).to_string();
    for (file, text, asks, runs) in [
        (claude, denies("Bash(rm *"), "ls", "glob(.)"),
        (claude, denies("Bsah(rm *)"), "ls", "glob(.)"),
        (claude, denies("Agent(model:opus)"), "spawn(worker)", "ls"),
        (claude, denies("WebFetch(https://shop.example/*)"), "web_fetch(domain:a)", "ls"),
        (claude, denies("mcp__shop__pay(amount:9)"), "mcp__shop__pay(x)", "mcp__shop__list(x)"),
        (claude, r#"{"permissions": {"deny": ["#.to_owned(), "glob(.)", "job(list)"),
        (gemini, policy("commandRegex = 'rm (?!-i)'"), "ls", "glob(.)"),
        (gemini, policy("commandPrefix = 'rm'\nsubagent = 'a'"), "rm a", "ls"),
        (gemini, policy("toolName = 'write_file'\nargsPattern = 'TODO'"), "write_file(a)", "ls"),
        (gemini, policy("mcpName = '*'\ntoolAnnotations = { a = true }"), "mcp__shop__a(x)", "ls"),
        (gemini, policy("toolName = 'run_shell_comand'"), "ls", "glob(.)"),
        (gemini, policy("toolName = "), "glob(.)", "job(list)"),
        (
            ".gemini/settings.json",
            r#"{"tools": {"core": ["glob", "run_shell_command(git)"]}}"#.to_owned(),
            "ls",
            "glob(.)",
        ),
        (opencode, r#"{"permission": {"bash": {"rm *": "never"}}}"#.to_owned(), "rm a", "ls"),
        (opencode, r#"{"permission": {"grep": {"key": "deny"}}}"#.to_owned(), "grep(.)", "ls"),
        (opencode, r#"{"permission": {"bahs": "deny"}}"#.to_owned(), "ls", "glob(.)"),
        (opencode, r#"{"permission": {"#.to_owned(), "ls", "job(list)"),
    ] {
        let project = Project::new(&[(file, &text)]);
        assert_eq!(project.warnings.matches("cannot be honoured").count(), 1, "{text}: {}", project.warnings);
        project.check(Insist, &[asks]);
        project.check(Allow, &[runs]);
    }
    let listed = Project::new(&[(claude, &denies("Agent(model:opus)"))]).gate.listed_rules();
    assert_eq!(listed.iter().map(|rule| rule.kind).collect::<Vec<_>>(), [RuleKind::Ask]);
    let harmless = Project::new(&[(opencode, r#"{"theme": "#), (claude, &denies("NotebookEdit"))]);
    harmless.check(Allow, &["ls", "write_file(a)"]);
}

#[test]
fn no_damage_to_a_file_causes_a_panic() {
    let paths = Paths::new("/shop".into(), "/data".into());
    let judge = |parsed: ParsedRules| {
        let words = vec!["git", "$x"];
        let command = CommandSpellings {
            normalized_words: words.clone(),
            words,
            known_words: 1,
            line: "git $x",
            normalized_line: "git $x",
            source_text: "",
        };
        for rule in parsed.rules {
            rule.coverage("bash", Subject::Command(&command));
            rule.coverage("mcp__shop__a", Subject::Name(None));
            assert!(rule.doubt.is_none() || rule.kind == RuleKind::Ask);
        }
    };
    fuzz(&[CODEX], |bytes| judge(codex::parse(&String::from_utf8_lossy(bytes), "a")));
    fuzz(&[GEMINI], |bytes| {
        judge(gemini::parse_policy(&toml::from_str(&String::from_utf8_lossy(bytes)).unwrap_or_default(), "a"));
    });
    fuzz(&[OPENCODE], |bytes| judge(opencode::parse(&serde_json::from_slice(bytes).unwrap_or_default(), "a", &paths)));
    fuzz(&["Bash(git push:*)", "Read(secrets/**)", "mcp__shop__*(a)", "Agent(model:opus)"], |bytes| {
        let mut parsed = ParsedRules::default();
        claude::add_rule(&mut parsed, RuleKind::Deny, &String::from_utf8_lossy(bytes), "a", &paths);
        judge(parsed);
    });
}
