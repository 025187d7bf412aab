//! What the user forbade in Claude Code, Codex, opencode or Gemini CLI is forbidden here.

use crate::support::*;

const CODEX_RULES: &str = "\u{feff}# 不要创建文件\r\nprefix_rule(\r\n    pattern = [[\"touch\", \"truncate\"]],\r\n    \
    decision = \"forbidden\",\r\n    justification = \"Use the editor.\",\r\n)\r\n\
    prefix_rule(pattern = [\"mkdir\"], decision = \"prompt\")\r\nprefix_rule(pattern = [\"cp\"])\r\n";
const CODEX_FILE: &str = "../.codex/rules/default.rules";
const USER_OPENCODE_FILE: &str = "../.config/opencode/opencode.json";

fn claude_rules(world: &World, file: &str, rules: Value) {
    world.write(file, json!({"permissions": rules}).to_string());
}

#[test]
fn one_relative_folder_is_denied_at_any_depth_and_allowed_only_at_the_top() {
    let reads = ["pkg/secrets/a", "pkg/top/a", "pkg/a/b/c"].map(read);
    let writes = [write("src/a", "x"), write("pkg/src/a", "x"), say("done")];
    let world = World::new(reads.into_iter().chain([call("grep", json!({"pattern": "needle"}))]).chain(writes));
    let rules = json!({"deny": ["Read(secrets/**)", "Read(/top/**)", "Read(a/b/**)"], "allow": ["Edit(src/**)"]});
    claude_rules(&world, "../.claude/settings.json", rules);
    for name in ["pkg/secrets/a", "pkg/top/a", "pkg/a/b/c"] {
        world.write(name, "needle");
    }
    world.run(&["-p", "go"]).exits(0);
    let results = world.mock.results();
    assert_has(&results[0], "the deny rule Read(secrets/**) (Claude Code's ~/.claude/settings.json)");
    assert!(results[1..4].iter().all(|result| result.contains("needle") && !result.contains("secrets")), "{results:?}");
    assert!(world.has("src/a") && !world.has("pkg/src/a"));
}

#[test]
fn a_glob_over_tool_names_denies_and_asks_but_allows_nothing() {
    let world = World::new([]);
    claude_rules(&world, ".claude/settings.json", json!({"deny": ["*"]}));
    let [refusal] = world.results_of([bash("touch a")]);
    assert_has(&refusal, "the deny rule * (Claude Code's .claude/settings.json)");
    assert!(world.mock.last().body["tools"].as_array().is_none_or(Vec::is_empty));

    let server = McpMock::start([tool("echo")]);
    let world = World::new([call("mcp__shop__echo", json!({})), call("glob", json!({"pattern": "*"})), say("done")])
        .configured(json!({"mcpServers": {"shop": server.entry()}}));
    claude_rules(&world, "../.claude/settings.json", json!({"allow": ["*", "mcp__*"], "ask": ["G*"]}));
    assert_has(&world.run(&["-p", "go"]).exits(0).stderr, "the allow rule `mcp__*` is ignored");
    assert!(world.mock.results().iter().all(|result| result.contains("nobody is there")));
}

#[test]
fn the_rules_at_the_repositorys_root_hold_in_a_subfolder() {
    let mut world = World::new([]);
    world.init_repository();
    claude_rules(&world, ".claude/settings.local.json", json!({"deny": ["Bash(touch *)", "Read(/pkg/key)"]}));
    world.write(".codex/rules/team.rules", "prefix_rule(['mkdir'], 'forbidden')");
    world.write("opencode.json", r#"{"permission": {"edit": {"pkg/locked/*": "deny"}}}"#);
    world.write("pkg/key", "needle");
    world.project.push("pkg");
    let [touch, key, mkdir, locked] =
        world.results_of([bash("touch a"), read("key"), bash("mkdir b"), write("locked/a", "x")]);
    assert_has(&touch, "Claude Code's ../.claude/settings.local.json");
    assert_has(&key, "Read(/key)");
    assert_has(&mkdir, "Codex's ~/shop/.codex/rules/team.rules");
    assert_has(&locked, "opencode's ~/shop/opencode.json");
}

#[test]
fn of_the_roots_shared_settings_only_the_prohibitions_hold_in_a_subfolder() {
    let mut world = World::new([bash("touch a"), bash("mkdir b"), say("done")]);
    world.init_repository();
    claude_rules(&world, ".claude/settings.json", json!({"deny": ["Bash(touch *)"], "allow": ["Bash(mkdir *)"]}));
    world.write("pkg/readme", "");
    world.project.push("pkg");
    world.run(&["--trust", "-p", "go"]).exits(0);
    let results = world.mock.results();
    assert_has(&results[0], "Claude Code's ../.claude/settings.json");
    assert!(!world.has("a") && !world.has("b"));
}

#[test]
fn under_a_ban_on_the_mode_without_questions_auto_mode_asks_and_says_why() {
    for (file, settings, ban) in [
        (
            "../.claude/settings.json",
            json!({"permissions": {"disableBypassPermissionsMode": "disable"}}),
            "disableBypassPermissionsMode in ~/.claude/settings.json forbids",
        ),
        (
            ".gemini/settings.json",
            json!({"security": {"disableYoloMode": true}}),
            "disableYoloMode in ~/shop/.gemini/settings.json forbids",
        ),
    ] {
        for flags in [&AUTO[..], &["--dangerously-skip-permissions"]] {
            let world = World::new([bash("touch a"), write("b", "x"), bash("mkdir c"), say("done")])
                .configured(json!({"permissions": {"allow": ["Bash(mkdir *)"]}}));
            world.write(file, settings.to_string());
            assert_has(&world.run(&[flags, &["-p", "go"]].concat()).exits(0).stderr, "so auto mode asks");
            world.mock.results()[..2].iter().for_each(|result| assert_has(result, ban));
            assert_eq!(["a", "b", "c"].map(|name| world.has(name)), [false, false, true]);
        }
    }
}

#[test]
fn a_ban_on_claude_codes_model_approved_mode_does_not_stop_a_script_that_bypasses_questions() {
    let world = World::new([bash("touch a"), say("done")]);
    world.write("../.claude/settings.json", r#"{"permissions": {"disableAutoMode": "disable"}}"#);
    world.run(&["--dangerously-skip-permissions", "-p", "go"]).exits(0);
    assert!(world.has("a"));
}

#[test]
fn codex_forbids_and_prompts_from_its_moved_home_and_its_allows_are_not_adopted() {
    let mut world = World::new([bash("ls && touch a"), bash("mkdir b"), bash("cp c d"), say("done")])
        .configured(json!({"permissions": {"allow": ["Bash(touch *)", "Bash(mkdir *)"]}}));
    world.environment.insert("CODEX_HOME", world.root.join("moved").display().to_string());
    world.write("../moved/rules/default.rules", CODEX_RULES);
    world.write("c", "");
    world.run(&["-p", "go"]).exits(0);
    let results = world.mock.results();
    assert_has(
        &results[0],
        "the deny rule touch|truncate (Codex's ~/moved/rules/default.rules) covers it: Use the editor",
    );
    assert_has(&results[1], "the ask rule mkdir (Codex's");
    assert_has(&results[2], "nobody is there");
    assert!(["a", "b", "d"].iter().all(|name| !world.has(name)));
}

#[test]
fn each_agents_list_keeps_its_exceptions_and_the_strictest_verdict_wins() {
    let world = World::new([]);
    let opencode = r#"{ // mine
        "tools": {"read": false},
        "permission": {"bash": {"*": "deny", "mkdir *": "allow"}},
    }"#;
    world.write("opencode.json", opencode);
    let gemini =
        "[[rule]]\ntoolName = 'run_shell_command'\ncommandPrefix = 'mkdir -p'\ndecision = 'deny'\npriority = 9";
    world.write("../.gemini/policies/mine.toml", gemini);
    let [_, other, parents, reading] =
        world.results_of([bash("mkdir a"), bash("mkdir b; touch b/c"), bash("mkdir -p d"), read("e")]);
    assert_has(&other, "the deny rule bash: * (opencode's opencode.json)");
    assert_has(&parents, "Gemini CLI's ~/.gemini/policies/mine.toml");
    assert_has(&reading, "there is no tool `read_file`, because the deny rule read (opencode's opencode.json)");
    assert_eq!(["a", "b", "d"].map(|name| world.has(name)), [true, false, false]);
}

#[test]
fn only_a_trusted_project_makes_an_exception_to_the_users_prohibition() {
    for is_trusted in [false, true] {
        let world = World::new([bash("touch a"), bash("mkdir b"), say("done")]);
        world.write(
            USER_OPENCODE_FILE,
            r#"{"permission": {"bash": {"*": "ask", "touch *": "deny", "mkdir *": "deny"}}}"#,
        );
        world.write("opencode.json", r#"{"permission": {"bash": {"*": "allow", "touch *": "allow"}}}"#);
        let trust: &[&str] = if is_trusted { &["--trust"] } else { &[] };
        let run = world.run(&[&AUTO[..], trust, &["-p", "go"]].concat()).exits(0);
        assert_eq!((world.has("a"), world.has("b")), (is_trusted, false));
        assert_eq!(run.stderr.contains("opencode.json had no effect"), !is_trusted, "{}", run.stderr);
    }
}

#[test]
fn a_prohibition_holds_for_subagents_jobs_branches_and_throwaway_containers() {
    let check = |run: &dyn Fn(&World)| {
        let world = World::new([]);
        world.write(CODEX_FILE, CODEX_RULES);
        world.mock.thread("errand", [bash("touch a"), say("refused")]);
        run(&world);
        assert_has(&world.mock.requests_of("errand")[1].last_message(), "Codex's ~/.codex/rules/default.rules");
    };
    for is_isolated in [false, true] {
        check(&|world| drop(world.turn("go", [spawn([json!({"prompt": "errand", "isolated": is_isolated})])])));
    }
    check(&|world| {
        world.ask(&["cron", "add", "--every", "1d", "errand"]);
        world.ask(&["cron", "now", "1"]);
        world.run(&["cron", "run", "--once"]).exits(0);
    });
    check(&|world| drop(world.run(&["--throwaway-container", "-p", "errand"]).exits(0)));

    let rival = Mock::start();
    let settings = json!({
        "providers": {"rival": {"baseURL": rival.url(), "discover": false}},
        "models": {"rival/m": {"price": {"input": 1, "output": 1}}},
    });
    let world = World::new([say("nothing")]).configured(settings);
    world.write("opencode.json", r#"{"permission": {"edit": {"locked/*": "deny"}}}"#);
    rival.script([write("locked/a", "x"), say("refused")]);
    world.run(&[AUTO[0], AUTO[1], "-p", "go", "--race", "mock,rival/m", "--check", "false"]).exits(1);
    assert_has(&rival.results()[0], "opencode's opencode.json");
}

#[test]
fn a_damaged_file_is_named_once_and_a_headless_run_refuses_what_it_might_cover() {
    for (file, text) in [
        (".claude/settings.json", r#"{"permissions": {"deny": ["Bash(touch *)""#),
        (".codex/rules/a.rules", "prefix_rule(pattern = ['touch'], decision = 'forb"),
        ("opencode.json", r#"{"permission": {"bash": "#),
        (".gemini/policies/a.toml", "[[rule]\ndecision = 'deny'"),
        (".claude/settings.json", r#"{"permissions": {"disableBypassPermissionsMode": "disable""#),
        (".gemini/settings.json", r#"{"security": {"disableYoloMode": true"#),
        (".gemini/settings.json", r#"{"tools": {"core": ["read_file""#),
    ] {
        let world = World::new([bash("touch a"), say("done")]);
        world.write(file, text);
        let run = world.run(&[AUTO[0], AUTO[1], "-p", "go"]).exits(0);
        assert_eq!(run.stderr.matches("Whatever it might cover asks first").count(), 1, "{}", run.stderr);
        let refusal = &world.mock.results()[0];
        assert_has(refusal, &format!("{file}) might cover it, and cannot be honoured: "));
        assert_has(refusal, "nobody is there");
        assert!(!world.has("a"));
    }
}

#[test]
fn a_damaged_file_that_holds_both_rules_and_servers_is_named_once() {
    for (file, text, asks) in [
        (USER_OPENCODE_FILE, r#"{"mcp": {}, "permission": {"bash": "#, true),
        (USER_OPENCODE_FILE, r#"{"mcp": {"#, false),
        ("opencode.json", r#"{"permission": {"bash": "#, true),
        ("../.gemini/settings.json", r#"{"mcpServers": {}, "tools": {"exclude": ["#, true),
        ("../.gemini/settings.json", r#"{"mcpServers": {"#, false),
        (".gemini/settings.json", r#"{"tools": {"exclude": ["#, true),
    ] {
        let world = World::new([say("done")]);
        world.write(file, text);
        let name = file.trim_start_matches("../");
        let warnings = world.run(&["--trust", "-p", "go"]).exits(0).stderr;
        assert_eq!((warnings.matches(name).count(), warnings.contains("asks first")), (1, asks), "{warnings}");
        assert_has(&world.run(&["mcp", "list"]).stderr, name);
    }
}

#[test]
fn the_question_names_the_file_and_permissions_lists_the_rules() {
    let world = World::new([bash("mkdir b"), say("Over.")]);
    world.write(CODEX_FILE, CODEX_RULES);
    world.write("opencode.json", r#"{"permission": {"edit": {"*": "ask", "docs/*": "allow"}}}"#);
    let pty = world.open(&[AUTO[0], AUTO[1], "go"]);
    pty.wait_for("mkdir (Codex's");
    pty.answer("y");
    pty.wait_for("Over.");
    assert!(world.has("b"));
    pty.submit("/permissions");
    pty.wait_for("touch|truncate");
    pty.wait_for("Use the editor.");
    pty.press("\x1b[B\x1b[B", "Except: edit: docs/*");
    pty.press("x", "change it there");
}

#[test]
fn opencodes_rules_hold_from_its_older_file_and_from_a_moved_folder() {
    let mut world = World::new([]);
    world.write("../moved/opencode/config.json", r#"{"permission": {"bash": {"uname*": "deny"}}}"#);
    world.environment.insert("XDG_CONFIG_HOME", world.root.join("moved").display().to_string());
    let [result] = world.tool_results([("bash", json!({"command": "uname"}))]);
    assert_has(&result, "the deny rule bash: uname* (opencode's ~/moved/opencode/config.json)");
}
