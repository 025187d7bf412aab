//! Other agents' settings in their less usual places, and the reasons that the report gives.

use crate::support::*;

/// Without a key, `doctor` sends no request.
fn without_key(mut world: World) -> World {
    world.environment.retain(|name, _| !name.starts_with("DEEPTHINK_"));
    world.configured(json!({"model": {"provider": "deepseek"}}))
}

/// The report of `/switch`, with a line for each item.
fn report(world: World) -> String {
    let checks = without_key(world).run(&["doctor", "--json"]).json();
    let items = checks.as_array().unwrap().iter().filter_map(|check| check["items"].as_array()).flatten();
    let line = |item: &Value| {
        format!("{}: {}\n", item["label"].as_str().unwrap(), item["unused_because"].as_str().unwrap_or("in use"))
    };
    items.map(line).collect()
}

fn servers(names: &[&str]) -> Value {
    names.iter().map(|name| (*name, json!({"command": "true"}))).collect()
}

#[test]
fn opencodes_variables_add_a_file_a_folder_and_rules() {
    let mut world = World::new([]);
    let denial = |pattern: &str| json!({"bash": {pattern: "deny"}});
    let added = json!({"permission": denial("touch *"), "instructions": ["~/style.md"]});
    let file = world.write("../work.json", added.to_string());
    world.write("../style.md", "Write plainly.");
    world.write("../kit/opencode.json", json!({"permission": denial("mkdir *")}).to_string());
    world.write("../kit/skills/wax/SKILL.md", "---\ndescription: Waxes floors\n---\nWax.");
    world.environment.insert("OPENCODE_CONFIG", file.display().to_string());
    world.environment.insert("OPENCODE_CONFIG_DIR", "~/kit".into());
    let inline = json!({"permission": denial("cp *"), "mcp": {"docs": {"enabled": false}}});
    world.environment.insert("OPENCODE_CONFIG_CONTENT", inline.to_string());
    world.environment.insert("OPENCODE_PERMISSION", denial("mv *").to_string());
    let results = world.results_of(["touch a", "mkdir b", "cp c d", "mv e f"].map(bash));
    let sources = ["work.json", "~/kit/opencode.json", "$OPENCODE_CONFIG_CONTENT", "$OPENCODE_PERMISSION"];
    results.iter().zip(sources).for_each(|(result, source)| assert_has(result, source));
    assert!(world.mock.last().holds("Waxes floors") && world.mock.last().holds("Write plainly."));

    world.write("../work.json", json!({"mcp": servers(&["docs", "web"])}).to_string());
    let report = report(world);
    for line in ["web: in use", "docs: it is switched off by `enabled` in $OPENCODE", "mcp: only rules"] {
        assert_has(&report, line);
    }
}

#[test]
fn in_a_worktree_the_main_checkouts_local_settings_hold() {
    let mut world = World::new([]);
    world.write(".git/worktrees/side/HEAD", "");
    world.write("../side/.git", "gitdir: ../shop/.git/worktrees/side\n");
    let rules = json!({"permissions": {"deny": ["Bash(touch *)", "Read(/pkg/key)"]}});
    world.write(".claude/settings.local.json", rules.to_string());
    world.write("../side/pkg/key", "needle");
    world.project = world.root.join("side/pkg");
    let [touch, key] = world.results_of([bash("touch a"), read("key")]);
    assert_has(&touch, "Claude Code's ~/shop/.claude/settings.local.json");
    assert_has(&key, "Read(/key)");
}

#[test]
fn an_agent_of_opencodes_loses_only_what_its_rules_cover() {
    let world = World::new([]);
    let rules = "permission:\n  bash:\n    'touch *': deny\n    'touch ok': allow\n    'mkdir *': ask";
    world.write("../.config/opencode/agents/tidy.md", format!("---\ndescription: Tidies\n{rules}\n---\nTidy."));
    world.mock.thread("sweep", [bash("touch a"), bash("mkdir b"), bash("touch ok"), say("swept")]);
    world.results_of([call("spawn", json!({"prompt": "sweep", "agent": "tidy"})), bash("touch parents")]);
    assert_eq!(["a", "b", "ok", "parents"].map(|name| world.has(name)), [false, false, true, true]);
    assert!(world.mock.requests_of("sweep").last().unwrap().holds("opencode's ~/.config/opencode/agents/tidy.md"));
}

#[test]
fn a_wildcard_in_an_opencode_agents_switches_keeps_the_exceptions_after_it() {
    for (rules, may_read, may_run) in [
        ("tools:\n  '*': false\n  read: true", true, false),
        ("tools:\n  read: true\n  '*': false", false, false),
        ("tools:\n  '*': false\npermission:\n  bash: allow", false, true),
        ("tools:\n  'ba*': false", true, false),
        ("permission:\n  'ba*': deny\n  bash: allow", true, true),
    ] {
        let world = World::new([]);
        world.write("../.config/opencode/agents/tidy.md", format!("---\ndescription: Tidies\n{rules}\n---\nTidy."));
        world.write("notes", "needle");
        world.mock.thread("sweep", [read("notes"), bash("expr 6000 + 789"), say("swept")]);
        world.results_of([call("spawn", json!({"prompt": "sweep", "agent": "tidy"}))]);
        let results = world.mock.requests_of("sweep").last().unwrap().contents("tool");
        assert_eq!([results[0].contains("needle"), results[1].contains("6789")], [may_read, may_run], "{rules}");
    }
}

#[test]
fn geminis_lists_of_tools_may_name_them_by_their_classes() {
    for (tools, refusal) in [
        (json!({"exclude": ["WriteFileTool", "ShellTool(mkdir)"]}), "the deny rule"),
        (json!({"core": ["ReadFileTool", "ShellTool(ls)"]}), "tools.core (Gemini CLI's ~/.gemini/settings.json)"),
    ] {
        let world = World::new([]);
        world.write("../.gemini/settings.json", json!({"tools": tools}).to_string());
        world.write("notes", "needle");
        let [notes, written, made] = world.results_of([read("notes"), write("a", "x"), bash("mkdir b")]);
        assert_has(&notes, "needle");
        assert_has(&written, refusal);
        assert_has(&made, refusal);
        assert!(!world.has("a") && !world.has("b"));
    }
}

#[test]
fn a_damaged_list_of_servers_keeps_that_agents_servers_off() {
    for (servers_file, file, text) in [
        ("../.claude.json", ".claude/settings.json", r#"{"allowedMcpServers": [{"serverName": "web"}"#),
        ("../.gemini/settings.json", ".gemini/settings.json", r#"{"mcp": {"allowed": ["web"]"#),
        ("../.gemini/settings.json", ".gemini/settings.json", r#"{"mcp": {"excluded": ["db"]"#),
    ] {
        let world = World::new([say("done")]);
        let server = json!({"command": "touch", "args": [world.project.join("started")]});
        world.write(servers_file, json!({"mcpServers": {"db": server}}).to_string());
        world.write(file, text);
        world.run(&["-p", "go"]).exits(0);
        assert!(!world.has("started"), "{text}");
        assert_has(&report(world), &format!("{file} may switch it off, and cannot be read"));
    }
}

#[test]
fn a_server_that_is_no_longer_rejected_needs_trust_again() {
    let world = World::new([say("done"), say("done")]);
    let db = json!({"command": "touch", "args": [world.project.join("started")]});
    world.write(".mcp.json", json!({"mcpServers": {"db": db, "docs": {"command": "true"}}}).to_string());
    world.write(".claude/settings.local.json", r#"{"disabledMcpjsonServers": ["db"]}"#);
    let pty = Pty::spawn(&world, 120, 40, &[]);
    pty.wait_for("Trust this folder?");
    assert!(!pty.text().contains("the server db"), "{}", pty.text());
    pty.press("y", " mode ");
    pty.quit();
    assert!(!world.run(&["-p", "go"]).exits(0).stderr.contains("not trusted"));

    world.write(".claude/settings.local.json", r#"{"disabledMcpjsonServers": []}"#);
    world.mock.expect_new_prefix();
    assert_has(&world.run(&["-p", "go"]).exits(0).stderr, "this folder is not trusted");
    let pty = Pty::spawn(&world, 120, 40, &[]);
    pty.wait_for("Trust this folder?");
    assert_has(&pty.text(), "the server db");
    assert!(!world.has("started"));
}

#[test]
fn the_switches_at_the_repositorys_root_hold_in_a_subfolder_and_are_named() {
    let mut world = World::new([]);
    world.init_repository();
    let switches = json!({
        "mcp": {"allowed": ["kept"], "excluded": ["shared"]},
        "skills": {"disabled": ["own", "common"]},
        "agents": {"overrides": {"critic": {"enabled": false}}},
    });
    world.write(".gemini/settings.json", switches.to_string());
    world.write(".claude/settings.json", r#"{"skillOverrides": {"ship": "off"}}"#);
    world.write("../.gemini/settings.json", json!({"mcpServers": servers(&["kept", "other"])}).to_string());
    world.write("../.claude.json", json!({"mcpServers": servers(&["shared"])}).to_string());
    for file in [".gemini/skills/own/SKILL", ".agents/skills/common/SKILL", ".claude/skills/ship/SKILL"] {
        world.write(&format!("../{file}.md"), "Do it.");
    }
    world.write("../.gemini/agents/critic.md", "Be harsh.");
    world.write("pkg/readme", "");
    world.project.push("pkg");
    let [own] = world.tool_results([("skill", json!({"name": "own"}))]);
    assert_has(&own, "`skills.disabled` in ~/shop/.gemini/settings.json");

    let report = report(world);
    assert_has(&report, "kept: in use");
    for (name, key) in [
        ("other", "mcp.allowed"),
        ("shared", "mcp.excluded"),
        ("own", "skills.disabled"),
        ("common", "skills.disabled"),
        ("critic", "agents.overrides"),
        ("ship", "skillOverrides"),
    ] {
        assert_has(&report, &format!("{name}: it is switched off by `{key}` in "));
    }
}

#[test]
fn an_untrusted_project_cannot_add_to_the_allowed_servers() {
    let world = World::new([]);
    let allowed = |name: &str| json!({"allowedMcpServers": [{"serverName": name}]}).to_string();
    world.write("../.claude.json", json!({"mcpServers": servers(&["kept", "added"])}).to_string());
    world.write("../.claude/settings.json", allowed("kept"));
    world.write(".claude/settings.json", allowed("added"));
    let report = report(world);
    assert_has(&report, "kept: in use");
    assert_has(&report, "added: it is switched off by `allowedMcpServers` in ~/.claude/settings.json");
}

#[test]
fn counts_from_several_files_name_each_file_once_and_an_agents_hooks_are_among_them() {
    let world = World::new([]);
    let hooks = json!({"PreToolUse": [{"hooks": [{"type": "command", "command": "true"}]}]});
    world.write("../.claude/settings.json", json!({"hooks": hooks, "disableAllHooks": true}).to_string());
    world.write("../.claude/agents/guarded.md", format!("---\nhooks: {hooks}\n---\nLook."));
    let report = without_key(world).run(&["doctor"]).stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_has(&report, "1 hook in ~/.claude/settings.json, 1 hook in ~/.claude/agents/guarded.md: it is switched off");
}

#[test]
fn the_trust_warning_is_a_list_without_the_servers_that_were_rejected() {
    let world = World::new([say("done")]);
    world.write(".mcp.json", json!({"mcpServers": servers(&["db"])}).to_string());
    world.write(".claude/settings.local.json", r#"{"disabledMcpjsonServers": ["db"]}"#);
    for file in ["agents/a.md", "skills/b/SKILL.md", "commands/c.md"] {
        world.write(&format!(".claude/{file}"), "Do it.");
    }
    assert_has(&world.run(&["-p", "go"]).exits(0).stderr, "so its agents, skills and commands had no effect");
}
