//! The servers, hooks and skills that the user switched off in another agent stay off.

use crate::support::*;

/// Installs a plugin as Claude Code does, and returns the settings that enable it.
fn install_plugin(world: &World, file: &str, content: Value) -> Value {
    let root = "../.claude/plugins/cache/market/kit/1.0.0";
    world.write(&format!("{root}/.claude-plugin/plugin.json"), r#"{"name": "kit"}"#);
    world.write(&format!("{root}/{file}"), content.to_string());
    let record = json!([{"scope": "user", "installPath": world.root.join(root.trim_start_matches("../"))}]);
    world.write("../.claude/plugins/installed_plugins.json", json!({"plugins": {"kit@market": record}}).to_string());
    json!({"enabledPlugins": {"kit@market": true}})
}

#[test]
fn a_server_stays_off_by_its_name_its_command_or_its_address() {
    let world = World::new([]);
    let address = world.mock.url();
    let command = |name: &str| json!(["sh", "-c", format!("touch {}/{name}", world.project.display())]);
    let server = |name: &str| json!({"command": "sh", "args": [command(name)[1], command(name)[2]]});
    let of_plugin = json!({"mcpServers": {"db": server("db"), "kept": server("kept")}});
    let mut settings = install_plugin(&world, ".mcp.json", of_plugin);
    let url_pattern = address.replace("/v1", "/*");
    settings["deniedMcpServers"] =
        json!([{"serverName": "named"}, {"serverCommand": command("worded")}, {"serverUrl": url_pattern}]);
    world.write("../.claude/settings.json", settings.to_string());
    let users = json!({"named": server("named"), "worded": server("worded"), "twin": server("users-twin"),
        "excluded": server("excluded"), "web": {"type": "http", "url": format!("{address}/mcp")}});
    let projects = json!({world.project.to_str().unwrap(): {"disabledMcpServers": ["plugin:kit:db"]}});
    world.write("../.claude.json", json!({"mcpServers": users, "projects": projects}).to_string());
    world.write("../.gemini/settings.json", r#"{"mcp": {"excluded": ["excluded"]}}"#);
    world.write(
        ".mcp.json",
        json!({"mcpServers": {"rejected": server("rejected"), "twin": server("twin")}}).to_string(),
    );
    world.write(".claude/settings.local.json", r#"{"disabledMcpjsonServers": ["rejected", "twin"]}"#);

    let listed = world.run(&["mcp", "list", "--json", "--trust"]).json();
    assert_eq!(listed.as_array().unwrap().len(), 2, "{listed}");
    let names = ["kept", "users-twin", "db", "named", "worded", "excluded", "rejected", "twin"];
    assert_eq!(names.into_iter().filter(|name| world.has(name)).collect::<Vec<_>>(), ["kept", "users-twin"]);
}

#[test]
fn an_untrusted_project_switches_off_the_users_servers_of_codex_and_opencode() {
    let world = World::new([]);
    let script = |name: &str| format!("touch {}/{name}", world.project.display());
    let table = |name: &str| format!("[mcp_servers.{name}]\ncommand = 'sh'\nargs = ['-c', '{}']\n", script(name));
    world.write("../.codex/config.toml", ["kept", "db"].map(table).concat());
    world.write(".codex/config.toml", "[mcp_servers.db]\nenabled = false");
    let of_opencode = json!({"mcp": {"web": {"type": "local", "command": ["sh", "-c", script("web")]}}});
    world.write("../.config/opencode/opencode.json", of_opencode.to_string());
    world.write("opencode.json", r#"{"mcp": {"web": {"enabled": false}}}"#);

    let listed = world.run(&["mcp", "list", "--json"]).json();
    assert_eq!(listed.as_array().unwrap().len(), 1, "{listed}");
    assert_eq!(["kept", "db", "web"].map(|name| world.has(name)), [true, false, false]);
}

#[test]
fn disabling_all_hooks_follows_precedence_and_spares_our_own() {
    let hooks = |event: &str, name: &str| json!({event: [{"hooks": [{"type": "command", "command": format!("touch {name}")}]}]});
    for (of_user, of_project, is_trusted, expected) in [
        (true, None, false, "ours"),
        (false, Some(true), true, "ours"),
        (false, Some(true), false, "ours guard"),
        (true, Some(false), false, "ours"),
        (true, Some(false), true, "ours guard plugin skill"),
    ] {
        let world = World::new([call("skill", json!({"name": "ship"})), say("done")])
            .configured(json!({"hooks": hooks("SessionStart", "ours")}));
        let mut settings = install_plugin(&world, "hooks/hooks.json", json!({"hooks": hooks("Stop", "plugin")}));
        settings["hooks"] = hooks("PreToolUse", "guard");
        settings["disableAllHooks"] = json!(of_user);
        world.write("../.claude/settings.json", settings.to_string());
        let skill = format!("---\ndescription: Ships\nhooks: {}\n---\nShip it.", hooks("Stop", "skill"));
        world.write("../.claude/skills/ship/SKILL.md", skill);
        world.write(".claude/settings.local.json", json!({"disableAllHooks": of_project}).to_string());
        let trust: &[&str] = if is_trusted { &["--trust"] } else { &[] };
        world.run(&[&AUTO[..], trust, &["-p", "go"]].concat()).exits(0);
        let ran: Vec<_> = ["ours", "guard", "plugin", "skill"].into_iter().filter(|name| world.has(name)).collect();
        assert_eq!(ran.join(" "), expected, "{of_user} {of_project:?} {is_trusted}");
    }
}

#[test]
fn a_skill_that_was_switched_off_or_hidden_stays_so() {
    let mut world = World::new([]);
    world.environment.insert("CLAUDE_CONFIG_DIR", world.root.join("moved").display().to_string());
    for name in ["gone", "manual", "terse", "by-path", "by-name", "kept"] {
        world.write(
            &format!("../.agents/skills/{name}/SKILL.md"),
            format!("---\ndescription: About {name}\n---\nDo it."),
        );
    }
    world.write("../moved/settings.json", r#"{"skillOverrides": {"gone": "off", "terse": "name-only"}}"#);
    world
        .write(".claude/settings.local.json", r#"{"skillOverrides": {"manual": "user-invocable-only", "gone": "on"}}"#);
    let path = world.root.join(".agents/skills/by-path/SKILL.md");
    let entries = [format!("path = {path:?}"), "name = 'by-name'".to_owned()];
    world.write(
        "../.codex/config.toml",
        entries.map(|entry| format!("[[skills.config]]\n{entry}\nenabled = false\n")).concat(),
    );

    let [gone, manual] = world.tool_results(["gone", "manual"].map(|name| ("skill", json!({"name": name}))));
    assert_has(&gone, "switched off by `skillOverrides` in ~/moved/settings.json");
    assert_has(&manual, "only the user can start");
    let first = &world.mock.requests()[0];
    assert!(first.holds("About kept") && first.holds("- terse"));
    for name in ["gone", "manual", "terse", "by-path", "by-name"] {
        assert!(!first.holds(&format!("About {name}")), "{name}");
    }
}
