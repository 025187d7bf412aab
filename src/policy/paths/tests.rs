//! What the gate says of other spellings of a path, with the syntax of macOS or Windows on whichever system this is.

use std::path::Path;

use PermissionVerdict::{Allow, Ask, Deny, Insist, Routine};

use crate::config::{CliOverrides, Environment, SettingsSources};
use crate::platform::{PathSyntax, RealPath};
use crate::policy::*;
use crate::protocol::ToolAccess;

fn with_rules(mut gate: PermissionGate, rules: &[(RuleKind, &str)]) -> PermissionGate {
    for (kind, text) in rules {
        gate.set_rule(RuleText { kind: *kind, text: (*text).to_owned(), origin: RuleOrigin::Session }, true).unwrap();
    }
    gate
}

/// A call is `read PATH`, `write PATH`, or else a command line.
#[track_caller]
fn check(gate: &PermissionGate, verdict: PermissionVerdict, calls: &[&str]) {
    for call in calls {
        let on_file = |tool, access, path| {
            let target = gate.resolver.resolve(path).unwrap();
            gate.evaluate(&PermissionRequest::new(tool, access).with_target(&target))
        };
        let decision = match call.split_once(' ') {
            Some(("read", path)) => on_file("read_file", ToolAccess::Read, path),
            Some(("write", path)) => on_file("write_file", ToolAccess::Write, path),
            _ => gate.evaluate(&PermissionRequest {
                command: Some(call),
                ..PermissionRequest::new("bash", ToolAccess::Exec)
            }),
        };
        assert_eq!(decision.verdict, verdict, "{call}: {}", decision.reason);
    }
}

/// `None` where the temporary folder ignores letter case, since these tests are about a volume that does not.
fn gate_on_disk(syntax: PathSyntax, files: &[(&str, &str)]) -> Option<(PermissionGate, tempfile::TempDir)> {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().real_path().unwrap();
    for (name, text) in files.iter().chain(&[("shop/.env", ""), ("shop/src/a.rs", "")]) {
        std::fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
        std::fs::write(root.join(name), text).unwrap();
    }
    if root.join("SHOP").exists() {
        return None;
    }
    let paths =
        Paths { user_home: Some(root.clone()), syntax, ..Paths::new(root.join("shop"), root.join(".deepthink")) };
    let overrides = CliOverrides { demo: true, mode: PermissionMode::Ask, ..Default::default() };
    let settings = Settings::resolve(SettingsSources::read(paths, Environment::default()), overrides).unwrap();
    Some((PermissionGate::new(&settings, &mut Vec::new()), folder))
}

const RULES: [(RuleKind, &str); 6] = [
    (RuleKind::Deny, "Read(.env)"),
    (RuleKind::Deny, "Edit(/Café/**)"),
    (RuleKind::Deny, "Read(//etc/hosts)"),
    (RuleKind::Deny, "Read(/[!a-z]*.key)"),
    (RuleKind::Ask, "Edit(*.lock)"),
    (RuleKind::Allow, "Edit(/src/**)"),
];

#[test]
fn on_macos_what_is_forbidden_is_so_in_any_spelling() {
    let Some((gate, folder)) = gate_on_disk(PathSyntax::MacOs, &[("more/a", "")]) else { return };
    let gate = with_rules(gate, &RULES);
    gate.added_folders().add(folder.path().real_path().unwrap().join("more"));
    check(&gate, Deny, &["read .ENV", "read ../SHOP/.Env", "read ../MORE/.ENV", "write cafe\u{301}/a", "read A.key"]);
    check(
        &gate,
        Deny,
        &["read ~/.SSH/id", "read ~/.ſsh/id", "read ~/.DeepThink/config.json", "read ~/library/keychains"],
    );
    check(&gate, Deny, &["read /private/etc/hosts", "read /System/Volumes/Data/private/ETC/passwd"]);
    check(&gate, Deny, &["cat .ENV", "cat .EN*", "echo > CAFÉ/a", "rm -r /USERS", "rm -r /private/etc"]);
    check(
        &gate,
        Insist,
        &["write src/Cargo.LOCK", "write src/.g\u{200c}it/config", "write deepthin\u{212a}.config.json"],
    );
    assert!(gate.is_path_hidden(&gate.paths.workspace.join("src/.ENV")));
}

#[test]
fn on_a_case_sensitive_volume_nothing_is_allowed_in_another_spelling() {
    let Some((gate, _folder)) = gate_on_disk(PathSyntax::MacOs, &[(".SSH/id", "")]) else { return };
    let gate = with_rules(gate, &[&RULES[..], &[(RuleKind::Allow, "Edit(/SRC/b.md)")]].concat());
    check(&gate, Allow, &["write src/b.rs", "read src/a.rs"]);
    check(&gate, Routine, &["write SRC/b.rs", "write Src/b.md"]);
    check(&gate, Ask, &["read ../SHOP/src/a.rs"]);
    check(&gate, Deny, &["read ~/.deepthink/SKILLS/a", "write ~/.deepthink/DEMO/a"]);
    assert!(gate.resolve_folder_to_add("~/.SSH").is_err());
}

/// A link from one spelling to another stands in for a volume that ignores letter case.
#[test]
fn an_allow_rule_holds_in_another_spelling_where_that_is_the_same_folder() {
    let Some((gate, _folder)) = gate_on_disk(PathSyntax::MacOs, &[]) else { return };
    crate::platform::symlink("src", gate.paths.workspace.join("SRC")).unwrap();
    let gate = with_rules(gate, &[(RuleKind::Allow, "Edit(SRC/new/*.rs)")]);
    check(&gate, Allow, &["write src/new/b.rs", "write SRC/new/b.rs"]);
    check(&gate, Routine, &["write src/NEW/b.rs", "write src/new/b.RS", "write lib/src/new/b.rs"]);
}

#[test]
fn on_linux_another_spelling_is_another_file() {
    let Some((gate, _folder)) = gate_on_disk(PathSyntax::Posix, &[]) else { return };
    let gate = with_rules(gate, &RULES);
    check(&gate, Allow, &["read .ENV", "read .env.", "read a:b", "read nul", "cat .EN*"]);
    check(&gate, Ask, &["read ~/.SSH/id"]);
}

#[test]
fn other_agents_prohibitions_hold_in_any_spelling_and_their_exceptions_do_not() {
    let opencode = r#"{"permission": {"read": {"*.Pem": "deny", "public.Pem": "allow"}}}"#;
    let gemini = "[[rule]]\ntoolName = 'write_file'\nargsPattern = '\"file_path\":\".*Cargo\\.lock\"'\ndecision = 'deny'\npriority = 5";
    let files = [(".config/opencode/opencode.json", opencode), (".gemini/policies/a.toml", gemini)];
    let Some((gate, _folder)) = gate_on_disk(PathSyntax::MacOs, &files) else { return };
    check(&gate, Deny, &["read a.pEM", "read PUBLIC.Pem", "write cargo.LOCK"]);
    check(&gate, Allow, &["read public.Pem"]);
}

/// Nothing of it is on a disk.
fn gate_on_windows(rules: &[(RuleKind, &str)]) -> PermissionGate {
    let paths = Paths::new(r"Q:\Shop".into(), r"Q:\Users\Li\.deepthink".into());
    let paths = Paths { user_home: Some(r"Q:\Users\Li".into()), syntax: PathSyntax::Windows, ..paths };
    with_rules(PermissionGate::without_rules(&paths, PermissionMode::Auto, UserRole::Owner), rules)
}

#[test]
fn on_windows_no_spelling_gets_round_a_rule() {
    let denied = ["Read(.env)", r"Edit(locked\**)", r"Read(R:\Data\**)", "Read(//Vault/**)", r"Read(\\nas\hr\**)"];
    let gate = gate_on_windows(&denied.map(|rule| (RuleKind::Deny, rule)));
    check(&gate, Deny, &["read .ENV. ", "read q:.env", r"read \shop\a\..\.env", r"read \\?\Q:\Shop\.env"]);
    check(
        &gate,
        Deny,
        &[r"read \\localhost\Q$\Shop\.env", "write src/Locked./a", "read r:/data/a", r"read S:\vault\a"],
    );
    check(&gate, Deny, &["read //NAS/HR/a", "read ~/.SSH./id", r"read q:\users\li\.deepthink\config.json"]);
    check(&gate, Deny, &["cat /q/shop/.env", "cat '.env::$DATA'", "cat ../../r/data/a", r"cat 'R:\DATA\a'"]);
    check(
        &gate,
        Deny,
        &["cd /r && cat data/a", "cat ~/../../../r/data/a", "cat ~/.ssh/id", "echo > /cygdrive/q/shop/locked/a"],
    );
    check(&gate, Deny, &["rm -r /q/Windows", "rm -r /usr", "rm -r q:/users/li", "dd of=/dev/sda"]);
    check(&gate, Allow, &["ps aux", "cat src/a.rs 2> /dev/null", "curl https://example.com/a"]);
}

#[test]
fn on_windows_a_share_always_asks_and_a_file_tool_takes_no_device_or_stream() {
    let gate = gate_on_windows(&[(RuleKind::Allow, "Read"), (RuleKind::Allow, "Bash")]);
    check(&gate, Insist, &[r"read \\nas\docs\a", "cat //nas/docs/*", r"cat '\\.\Q:'", "cat /proc/self/cwd/a"]);
    for (path, cause) in [("a.txt:notes", "data stream"), ("src/NUL.txt", "device"), (r"\\.\pipe\a", "device")] {
        let error = gate.resolver.resolve(path).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn on_windows_an_allow_rule_takes_either_slash_and_covers_no_other_drive() {
    let gate = gate_on_windows(&[]);
    for text in [r"Read(R:\Data\**)", "Read(r:/Data/**)", "Read(//r/Data/**)"] {
        let source = RuleText { kind: RuleKind::Allow, text: text.to_owned(), origin: RuleOrigin::Session };
        let rule = PermissionRule::parse(source, &gate.paths).unwrap();
        let covered = [r"R:\Data\a", r"S:\Data\a", r"\\r\Data\a", r"\\nas\R$\Data\a", r"R:\DATA\a"]
            .map(|path| rule.covers_path("read_file", Path::new(path)));
        assert_eq!(covered, [true, false, false, false, false], "{text}");
    }
}
