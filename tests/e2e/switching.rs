//! `/switch`, the notice at the first start, and the same report from `doctor` and `rpc`.

use crate::front_ends::Program;
use crate::support::*;

const F6: &str = "\x1b[17~";
const ANNOUNCEMENT: &str = "Found your set-up from Claude Code";

/// A home with something of each kind, of which some cannot be used.
fn switcher(script: impl IntoIterator<Item = Reply>) -> World {
    let world = World::new(script);
    world.write("../.claude/CLAUDE.md", "Be terse.");
    world.write("../.claude/settings.json", json!({"permissions": {"deny": ["Bash(rm *)"]}}).to_string());
    world.write("../.claude/skills/deploy/SKILL.md", "---\ndescription: Deploys\n---\nShip it.");
    let market = json!({"tools": {"source": {"source": "github", "repo": "a/b"}, "installLocation": "~/gone"}});
    world.write("../.claude/plugins/known_marketplaces.json", market.to_string());
    world.write("../.codex/config.toml", "[mcp_servers.docs]\ncommand = \"docs-server\"\nenabled = false\n");
    world.write("../.pi/agent/extensions/status.ts", "");

    let record = |role: &str, uuid: &str, parent: Option<&str>, text: &str| {
        let message = json!({"role": role, "content": [{"type": "text", "text": text}]});
        let id = "0b9d7c1e-4a52-4f0e-9a55-2f6d1c3b8e70";
        json!({"type": role, "uuid": uuid, "parentUuid": parent, "sessionId": id, "cwd": world.project, "message": message})
    };
    let records = [record("user", "a", None, "mend the kettle"), record("assistant", "b", Some("a"), "Mended.")];
    let slug = world.project.to_str().unwrap().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let transcript = format!("../.claude/projects/{slug}/0b9d7c1e-4a52-4f0e-9a55-2f6d1c3b8e70.jsonl");
    world.write(&transcript, records.map(|record| format!("{record}\n")).concat());
    world
}

fn row_with(pty: &Pty, part: &str) -> String {
    pty.wait_for(part);
    pty.text().lines().find(|row| row.contains(part)).unwrap().to_owned()
}

#[test]
fn the_first_start_names_the_agents_once_and_two_keys_import_their_conversations() {
    let world = switcher([]);
    let pty = world.open_sized(80, 24, &[]);
    pty.wait_for(ANNOUNCEMENT);
    assert_has(&pty.text(), "Ask about this project");
    pty.send(F6);
    assert_has(&row_with(&pty, "deploy"), "in use");
    assert_has(&row_with(&pty, "MCP servers"), "unused  docs");
    assert_has(&row_with(&pty, "Conversations"), "unused");
    pty.press("i", "Imported 1");
    pty.submit("/switch");
    assert_has(&row_with(&pty, "Conversations"), "in use");
    pty.press(ESC, IDLE);
    pty.quit();
    assert_has(&world.run(&["sessions", "list"]).exits(0).stdout, "mend the kettle");

    let pty = world.open(&[]);
    pty.press(F6, "deploy");
    pty.press(ESC, "Ask about this project");
    assert!(!pty.text().contains(ANNOUNCEMENT));
}

#[test]
fn the_notice_takes_neither_a_first_prompt_nor_keys_typed_ahead() {
    let world = switcher([say("Hello there.")]);
    let pty = Pty::spawn(&world, 120, 40, &["greet me"]);
    pty.send("initial ideas");
    for part in ["Hello there.", ANNOUNCEMENT, "initial ideas"] {
        pty.wait_for(part);
    }
}

#[test]
fn with_no_other_agent_nothing_is_announced_and_a_command_of_the_users_keeps_its_name() {
    let world = World::new([say("Switched.")]);
    world.write("../.deepthink/commands/switch.md", "Switch to the branch $ARGUMENTS");
    let pty = world.open(&[]);
    pty.press(F6, "Nothing of Claude Code");
    pty.press(ESC, IDLE);
    pty.submit("/switch main");
    pty.settle_on("Switched.");
    assert!(world.mock.last().holds("Switch to the branch main"));
    assert!(!pty.text().contains("Found your set-up"));
}

#[test]
fn five_hundred_skills_take_a_few_rows_and_each_can_be_looked_up() {
    let mut world = World::new([]);
    for number in 0..500 {
        let skill = "---\ndescription: Helps\n---\nHelp.";
        world.write(&format!("../.claude/skills/skill-{number:03}/SKILL.md"), skill);
        if number < 10 {
            world.write(&format!("../.deepthink/skills/skill-{number:03}/SKILL.md"), skill);
        }
    }
    let pty = world.open_sized(80, 24, &[]);
    pty.send(F6);
    assert_has(&row_with(&pty, "Skills"), "in use  skill-010, skill-011, skill-012, skill-013 +486");
    assert_has(&row_with(&pty, "each for its own reason"), "skill-002, skill-003 +6");
    pty.send("G");
    pty.press("\r", "~/.claude/skills/skill-009/SKILL.md");
    assert_has(&pty.text(), "another has the name skill-009");
    drop(pty);

    world.environment.insert("LANG", "zh_CN.UTF-8".into());
    let pty = Pty::spawn(&world, 80, 24, &[]);
    pty.wait_for("可以询问这个项目");
    pty.send(F6);
    assert_has(&row_with(&pty, "+486"), "已沿用");
}

#[test]
fn doctor_and_rpc_report_the_same_items() {
    let mut world = switcher([]);
    let rpc = Program::start(&world, "rpc");
    let listed = rpc.call(json!({"type": "get", "query": "switch"}))["result"].take();
    drop(rpc);
    let items = listed.as_array().unwrap();
    for kind in ["instructions", "rules", "skill", "mcp_server", "plugin", "marketplace", "conversations"] {
        assert!(items.iter().any(|item| item["kind"] == kind), "no {kind} in {listed:#}");
    }
    let skill = json!({
        "agent": "claude_code", "kind": "skill", "label": "deploy", "unused_because": null,
        "file": world.root.join(".claude/skills/deploy/SKILL.md"), "place": "~/.claude/skills/deploy/SKILL.md",
    });
    assert!(items.contains(&skill), "{listed:#}");

    // The report needs no key.
    world.environment.retain(|name, _| !name.starts_with("DEEPTHINK_"));
    let world = world.configured(json!({"model": {"provider": "deepseek"}}));
    let checks = world.run(&["doctor", "--json"]).exits(2).json();
    let of_checks = checks.as_array().unwrap().iter().filter_map(|check| check["items"].as_array()).flatten();
    assert_eq!(of_checks.collect::<Vec<_>>(), items.iter().collect::<Vec<_>>());
    let report = world.run(&["doctor"]).stdout;
    assert_has(&report, "Skills in use: deploy");
    assert_has(&report, "MCP servers unused: docs (~/.codex/config.toml): ");
}
