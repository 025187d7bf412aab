//! The plugins that Claude Code has installed: their names, their records and their switches.

use crate::support::*;

const CACHE: &str = ".claude/plugins/cache/market";

/// Writes a file of one version of a plugin, and returns the user's record of that version.
fn plugin_file(world: &World, name_and_version: &str, file: &str, text: &str) -> Value {
    world.write(&format!("../{CACHE}/{name_and_version}/{file}"), text);
    json!({"scope": "user", "installPath": world.root.join(CACHE).join(name_and_version), "version": "1.0.0"})
}

fn write_records(world: &World, plugins: Value) {
    world.write("../.claude/plugins/installed_plugins.json", json!({"version": 2, "plugins": plugins}).to_string());
}

fn write_switches(world: &World, file: &str, switches: Value) {
    world.write(file, json!({"enabledPlugins": switches}).to_string());
}

fn loaded(world: &World, flags: &[&str]) -> Vec<String> {
    let rows = world.run(&[&["skills", "list", "--json"], flags].concat()).exits(0).json();
    let from_files = rows.as_array().unwrap().iter().filter(|row| !row["path"].is_null());
    from_files.map(|row| row["name"].as_str().unwrap().to_owned()).collect()
}

fn install_kit(world: &World) {
    let skill = |name: &str, body: &str| format!("---\nname: {name}\ndescription: Polishes\n---\n{body}");
    plugin_file(world, "kit/2.1.0", ".claude-plugin/plugin.json", r#"{"name": "kit"}"#);
    plugin_file(world, "kit/2.1.0", "skills/polish/SKILL.md", &skill("shine", "Rub $ARGUMENTS"));
    plugin_file(world, "kit/2.1.0", "skills/polish-more/SKILL.md", &skill("shine", "Rub harder"));
    let kit = plugin_file(world, "kit/2.1.0", "skills/plain/SKILL.md", "Nameless");
    plugin_file(world, "bare/1.0.0", "agents/critic.md", "Be harsh.");
    let bare = plugin_file(world, "bare/1.0.0", "skills/wax/SKILL.md", "Wax it");
    plugin_file(world, "node/1.0.0", "package.json", r#"{"name": "node-deps"}"#);
    let node = plugin_file(world, "node/1.0.0", "SKILL.md", "The only skill");
    write_records(world, json!({"bare@market": [bare], "kit@market": [kit], "node@market": node}));
}

#[test]
fn skills_and_plugins_have_claude_codes_names_and_their_former_names_still_work() {
    let world = World::new([]);
    install_kit(&world);
    let names = ["bare:wax", "kit:plain", "kit:shine", "kit:polish-more", "node:node", "bare:critic"];
    assert_eq!(loaded(&world, &[]), names);
    let skill = |name: &str| ("skill", json!({"name": name, "arguments": "it"}));
    for result in world.tool_results(["kit:shine", "shine", "kit:polish", "polish"].map(skill)) {
        assert_has(&result, "Rub it");
    }
    world.mock.thread("judge", [say("bad")]);
    let [wax, critic] =
        world.tool_results([skill("1.0.0:wax"), ("spawn", json!({"prompt": "judge", "agent": "1.0.0:critic"}))]);
    assert!(wax.contains("Wax it") && critic.ends_with("bad"), "{wax} {critic}");

    let world = world.configured(json!({"permissions": {"deny": ["Skill(kit:polish)"]}, "plugins": {"1.0.0": false}}));
    let [denied, off] = world.tool_results(["kit:shine", "bare:wax"].map(skill));
    assert_has(&denied, "Skill(kit:polish)");
    assert_has(&off, "its plugin bare is switched off");
}

#[test]
fn a_rule_for_a_skills_folder_holds_in_a_plugin_without_a_manifest() {
    let world = World::new([]).configured(json!({"permissions": {"deny": ["Skill(bare:wax)"]}}));
    let bare =
        plugin_file(&world, "bare/1.0.0", "skills/wax/SKILL.md", "---\nname: buff\ndescription: Buffs\n---\nBuff it");
    write_records(&world, json!({"bare@market": [bare]}));
    for result in world.tool_results(["bare:buff", "bare:wax"].map(|name| ("skill", json!({"name": name})))) {
        assert_has(&result, "Skill(bare:wax)");
    }
}

#[test]
fn a_skills_former_name_can_still_be_typed_on_the_screen() {
    let world = World::new([say("first done"), say("second done"), say("third done")]);
    install_kit(&world);
    let pty = world.open(&[]);
    for (line, reply) in
        [("/kit:polish shoes", "first done"), ("/kit:polish", "second done"), ("/polish", "third done")]
    {
        pty.submit(line);
        pty.settle_on(reply);
        assert_has(&world.mock.last().last_message(), "The user called up kit:shine");
    }
}

#[test]
fn a_plugins_server_has_claude_codes_names() {
    let server = McpMock::start([tool("echo")]);
    let world = World::new([say("done")]);
    let record = plugin_file(&world, "my.kit/1.0.0", ".mcp.json", &json!({"shop.eu": server.entry()}).to_string());
    write_records(&world, json!({"my.kit@market": [record]}));
    world.run(&["-p", "go"]).exits(0);
    assert!(world.mock.last().tool_names().contains(&"mcp__plugin_my_kit_shop_eu__echo"));
    for name in ["plugin:my.kit:shop.eu", "my.kit:shop.eu"] {
        assert_has(&world.run(&["mcp", "call", name, "echo", "{}"]).exits(0).stdout, "echo got");
    }
}

#[test]
fn this_projects_record_wins_and_another_projects_never_loads() {
    let mut world = World::new([]);
    world.write(".git/HEAD", "ref: refs/heads/main");
    world.write("sub/file", "");
    world.write("../other/file", "");
    let scoped = |folder: &str, command: &str, project: &str| {
        let mut record = plugin_file(&world, folder, &format!("commands/{command}.md"), "Do it");
        record["scope"] = "project".into();
        record["projectPath"] = json!(world.root.join(project));
        record
    };
    let users = plugin_file(&world, "kit/2", "commands/users.md", "Do it");
    let kit = [scoped("kit/1", "others", "other"), users, scoped("kit/3", "ours", "shop")];
    write_records(&world, json!({"kit@market": kit, "far@market": [scoped("far/1", "others", "other")]}));
    write_switches(&world, "../.claude/settings.json", json!({"kit@market": true, "far@market": true}));
    for (folder, expected) in [("shop", "kit:ours"), ("shop/sub", "kit:ours"), (".deepthink", "kit:users")] {
        world.project = world.root.join(folder);
        assert_eq!(loaded(&world, &[]), [expected]);
    }
}

#[test]
fn local_switches_beat_the_projects_which_beat_the_users_and_switching_on_needs_trust() {
    let world = World::new([]);
    let mut records = json!({});
    for name in
        ["a-unset", "b-opt-in", "c-project-off", "d-project-on", "e-local-off", "f-local-on", "g-on-anyway", "h-shared"]
    {
        let record = plugin_file(&world, &format!("{name}/1"), "commands/go.md", "Go");
        records[format!("{name}@market")] = json!([record]);
    }
    records["h-shared@market"][0]["scope"] = "project".into();
    records["h-shared@market"][0]["projectPath"] = json!(world.project);
    plugin_file(&world, "b-opt-in/1", ".claude-plugin/plugin.json", r#"{"name": "b-opt-in", "defaultEnabled": false}"#);
    write_records(&world, records);
    let users = json!({"c-project-off@market": true, "d-project-on@market": false, "f-local-on@market": true});
    let projects = json!({
        "c-project-off@market": false, "d-project-on@market": true, "e-local-off@market": true,
        "f-local-on@market": false, "g-on-anyway@market": true, "h-shared@market": true,
    });
    write_switches(&world, "../.claude/settings.json", users);
    write_switches(&world, ".claude/settings.json", projects);
    write_switches(
        &world,
        ".claude/settings.local.json",
        json!({"e-local-off@market": false, "f-local-on@market": true}),
    );
    assert_eq!(loaded(&world, &[]), ["a-unset:go", "g-on-anyway:go"]);

    let pty = Pty::spawn(&world, 120, 40, &[]);
    pty.wait_for("switches on the plugin d-project-on@market");
    pty.wait_for("Trust");
    pty.press("y", " mode ");
    assert_eq!(
        loaded(&world, &[]),
        ["a-unset:go", "d-project-on:go", "f-local-on:go", "g-on-anyway:go", "h-shared:go"]
    );

    write_switches(&world, ".claude/settings.local.json", json!({"b-opt-in@market": true}));
    assert!(!loaded(&world, &[]).contains(&"b-opt-in:go".to_owned()), "a further switch asks again");
    world.write("../.claude/settings.json", r#"{"enabledPlugins": {"a-unset@market": fal"#);
    assert!(loaded(&world, &[]).is_empty(), "a file that cannot be read may have switched them off");
}
