//! Other agents' skills, commands, agents and servers, with the meaning that their owners give them.

use crate::support::*;

fn write_in_home(world: &World, name: &str, text: impl AsRef<[u8]>) {
    world.write(&format!("../{name}"), text);
}

/// What the model is sent for `message`, in a new session.
fn sent_for(world: &World, message: &str) -> String {
    world.mock.expect_new_prefix();
    world.mock.script([say("done")]);
    world.run(&[AUTO[0], AUTO[1], "-p", message]).exits(0);
    world.mock.last().contents("user").join("\n")
}

/// The names of the skills, commands and agents that are loaded from files.
fn loaded(world: &World, flags: &[&str]) -> Vec<String> {
    let rows = world.run(&[&["skills", "list", "--json"], flags].concat()).exits(0).json();
    let from_files = rows.as_array().unwrap().iter().filter(|row| !row["path"].is_null());
    from_files.map(|row| row["name"].as_str().unwrap().to_owned()).collect()
}

fn server_names(world: &World, flags: &[&str]) -> Vec<String> {
    let rows = world.run(&[&["mcp", "list", "--json"], flags].concat()).json();
    let mut names: Vec<_> =
        rows.as_array().unwrap().iter().map(|row| row["name"].as_str().unwrap().to_owned()).collect();
    names.sort();
    names
}

fn trust_on_screen(world: &World, shown: &[&str]) {
    let pty = Pty::spawn(world, 120, 40, &[]);
    shown.iter().for_each(|text| pty.wait_for(text));
    pty.wait_for("Trust");
    pty.press("y", " mode ");
}

#[test]
fn only_claude_codes_skills_have_their_dollars_filled_in() {
    let world = World::new([]);
    let body = "Run awk '{print $1}'. It costs $5.00, or \\$2. Keep $ARGUMENTS, \"$@\", {{args}} and !`touch ran`.";
    write_in_home(&world, ".deepthink/plugins/kit/.codex-plugin/plugin.json", r#"{"name": "kit"}"#);
    let shelves = [".agents", ".codex", ".pi/agent", ".config/opencode", ".gemini", ".deepthink/plugins/kit"];
    for (number, shelf) in shelves.iter().enumerate() {
        write_in_home(
            &world,
            &format!("{shelf}/skills/sum{number}/SKILL.md"),
            format!("---\ndescription: Sums\n---\n{body}"),
        );
        assert_has(&sent_for(&world, &format!("/sum{number} a b")), &format!("{body}\n\nARGUMENTS: a b"));
    }
    let [by_model] = world.tool_results([("skill", json!({"name": "sum0"}))]);
    assert!(by_model.ends_with(body) && !world.has("ran"), "{by_model}");

    write_in_home(&world, ".claude/skills/pick/SKILL.md", "Pick $1.");
    write_in_home(&world, ".codex/prompts/first.md", "Take $1.");
    assert_has(&sent_for(&world, "/pick a b"), "Pick b.");
    assert_has(&sent_for(&world, "/first a b"), "Take a.");
}

const GUARDED_AGENT: &str = "---
name: auditor
description: Only looks
hooks:
  PreToolUse:
    - matcher: \"Write|Edit\"
      hooks:
        - type: command
          command: \"echo 'auditors only read' >&2; exit 2\"
  Stop:
    - hooks:
        - type: command
          command: cat >> stops
---
Audit.";

#[test]
fn an_agents_hooks_hold_for_it_alone_and_its_stop_is_a_subagent_stop() {
    let orders = [json!({"prompt": "audit", "agent": "auditor"}), json!({"prompt": "work"})];
    let world = World::new([spawn(orders), write("parent.txt", "x"), say("done")]);
    let world = world.configured(json!({"subagents": {"maxDepth": 2}}));
    write_in_home(&world, ".claude/agents/auditor.md", GUARDED_AGENT.replace('\n', "\r\n"));
    world.mock.thread("audit", [write("auditor.txt", "x"), spawn_for(["deeper"]), say("looked")]);
    world.mock.thread("deeper", [say("nothing")]);
    world.mock.thread("work", [write("sibling.txt", "x"), say("wrote")]);
    world.run(&[AUTO[0], AUTO[1], "-p", "go"]).exits(0);

    assert!(!world.has("auditor.txt") && world.has("sibling.txt") && world.has("parent.txt"));
    assert!(world.mock.requests_of("audit")[1].holds("auditors only read"));
    let only_stop: Value = serde_json::from_str(&world.read("stops")).unwrap();
    assert_eq!((&only_stop["hook_event_name"], &only_stop["agent_type"]), (&json!("SubagentStop"), &json!("auditor")));
}

#[test]
fn an_agent_whose_guard_cannot_run_does_not_start_and_a_plugins_agent_gets_no_hooks() {
    let world = World::new([]);
    let variant = |name: &str, from: &str, to: &str| {
        let text = GUARDED_AGENT.replace("name: auditor", &format!("name: {name}")).replacen(from, to, 1);
        write_in_home(&world, &format!(".claude/agents/{name}.md"), text);
    };
    variant("judged", "type: command", "type: prompt");
    variant("unmatched", "Write|Edit", "Write(");
    write_in_home(&world, ".deepthink/plugins/kit/agents/auditor.md", GUARDED_AGENT);
    world.mock.thread("task", [write("free.txt", "x"), say("wrote")]);
    let order = |agent: &str| ("spawn", json!({"prompt": "task", "agent": agent}));
    let [judged, unmatched, _] = world.tool_results([order("judged"), order("unmatched"), order("kit:auditor")]);
    assert_has(&judged, "no agent `judged`");
    assert_has(&unmatched, "unmatched.md");
    assert!(world.has("free.txt") && !world.has("stops"));
    let said = world.run(&["skills", "list"]).stderr;
    assert_has(&said, "judged.md: it would run without one of its `PreToolUse` hooks");
    assert_has(&said, "auditor.md: a plugin's agent gets no hooks");
}

#[test]
fn an_agents_skills_are_in_its_first_request_once() {
    let follow_up = spawn([json!({"prompt": "more", "resume": 1})]);
    let world =
        World::new([spawn([json!({"prompt": "build", "agent": "api"})]), follow_up, write("a", "x"), say("done")]);
    let world = world.configured(json!({"permissions": {"deny": ["Skill(barred)"]}}));
    let skill = |name: &str, front: &str, body: &str| {
        write_in_home(
            &world,
            &format!(".claude/skills/{name}/SKILL.md"),
            format!("---\ndescription: A\n{front}---\n{body}"),
        );
    };
    skill("style", "disallowed-tools: Write\n", "接口一律用名词。 See ${CLAUDE_SKILL_DIR}/more.md");
    skill("deploy", "disable-model-invocation: true\n", "BY HAND");
    skill("barred", "", "FORBIDDEN");
    let front =
        "name: api\ndescription: Builds\ntools: Read, Write\nskills:\n  - style\n  - deploy\n  - gone\n  - barred";
    write_in_home(&world, ".claude/agents/api.md", format!("---\n{front}\n---\nBuild."));
    world.mock.thread("build", [say("built"), say("again")]);
    let run = world.run(&[AUTO[0], AUTO[1], "-p", "go"]).exits(0);

    let [first, second] = &world.mock.requests_of("build")[..] else { panic!("not two requests") };
    assert!(first.holds("接口一律用名词") && first.holds("skills/style/more.md"));
    assert!(!first.holds("BY HAND") && !first.holds("FORBIDDEN") && !world.mock.last().holds("接口一律"));
    assert_eq!(second.body.to_string().matches("接口一律").count(), 1);
    assert!(first.tool_names() == ["read_file"] && world.has("a"), "the skill's limit holds for that agent alone");
    for warning in ["api.md: there is no skill `gone`", "only you can start the skill `deploy`", "the skill barred"] {
        assert_has(&run.stderr, warning);
    }
}

#[test]
fn gemini_commands_take_arguments_commands_and_files() {
    let world = World::new([]).configured(json!({"permissions": {"deny": ["Read(.env)"]}}));
    world.write("docs/rules.md", "Always be kind.");
    world.write(".env", "TOKEN=hunter2-hunter2");
    let fix = "\u{feff}description = \"修复\"\r\nprompt = \"\"\"\r\nFix {{args}} for $1.\r\n[!{printf %s {{args}}}]\r\n\
        @{docs/rules.md} @{docs} @{.env}\r\n\"\"\"\r\n";
    write_in_home(&world, ".gemini/commands/git/fix.toml", fix);
    write_in_home(&world, ".gemini/commands/log.toml", "prompt = 'Add to the log.'");
    write_in_home(&world, ".gemini/commands/open.toml", "prompt = 'Run !{ls'");
    write_in_home(&world, ".gemini/commands/notes.md", "Not a command");
    let sent = sent_for(&world, "/git:fix it's; touch x");
    for part in ["Fix it's; touch x for $1.", "[it's; touch x]", "Always be kind.", "rules.md"] {
        assert_has(&sent, part);
    }
    assert!(!world.has("x") && !sent.contains("hunter2"), "{sent}");
    assert!(!world.mock.last().contents("system")[0].contains("git:fix"), "only the user starts a command");
    assert_has(&sent_for(&world, "/log 1.2 added"), "Add to the log.\n\n/log 1.2 added");
    assert_eq!(loaded(&world, &[]), ["git:fix", "log"]);
    assert_has(&world.run(&["skills", "list"]).stderr, "open.toml: a `!{` in its `prompt` is never closed");
}

#[test]
fn gemini_agents_keep_their_tools_and_what_is_off_stays_off() {
    let server = McpMock::start([tool("get_order"), tool("refund")]);
    let world = World::new([spawn([json!({"prompt": "audit", "agent": "security"})]), say("done")]);
    let settings = json!({
        "mcpServers": {"my_shop": server.entry()},
        "skills": {"disabled": ["old"]},
        "agents": {"overrides": {"retired": {"enabled": false}}},
        "hooks": {"BeforeTool": []},
    });
    write_in_home(&world, ".gemini/settings.json", settings.to_string());
    let front = "name: security\ndescription: Audits\nkind: local\ntools:\n  - read_file\n  - grep_search\n  \
        - mcp_my_shop_get_order\nmodel: gemini-3-flash-preview\nmax_turns: 10\ntimeout_mins: 5";
    write_in_home(&world, ".gemini/agents/security.md", format!("---\n{front}\n---\nBe ruthless."));
    write_in_home(&world, ".gemini/agents/far.md", "---\nkind: remote\nname: far\ndescription: Far\n---\n");
    for name in ["agents/_draft.md", "agents/retired.md", "skills/old/SKILL.md", "skills/new/SKILL.md"] {
        write_in_home(&world, &format!(".gemini/{name}"), "---\ndescription: Something\n---\nBody");
    }
    world.mock.thread("audit", [say("safe")]);
    world.run(&["-p", "go"]).exits(0);

    let child = &world.mock.requests_of("audit")[0];
    assert_eq!(child.tool_names(), ["grep", "read_file", "tool_invoke", "tool_search", "mcp__my_shop__get_order"]);
    assert!(child.holds("Be ruthless.") && child.body["model"] == "mock");
    assert_eq!(loaded(&world, &[]), ["new", "security"]);
    let said = world.run(&["skills", "list"]).stderr;
    for part in ["far.md: remote agents", "security.md: its `timeout_mins`", "settings.json: `hooks` is not loaded"] {
        assert_has(&said, part);
    }
}

#[test]
fn gemini_servers_are_read_by_its_field_names() {
    let server = McpMock::start(["look", "order", "refund"].map(tool));
    let mut world = World::new([say("done")]);
    let mut shop = server.entry();
    world.environment.insert("SHOP_PORT", shop["args"][2].as_str().unwrap().to_owned());
    shop["args"][2] = "$SHOP_PORT".into();
    shop["includeTools"] = json!(["look", "refund"]);
    shop["excludeTools"] = json!(["refund"]);
    shop["timeout"] = 30_000.into();
    let site = Site::start([]);
    let never = json!({"command": "touch", "args": ["started"]});
    let web = json!({"url": format!("{}/sse", site.url), "httpUrl": format!("{}/mcp", site.url)});
    let settings = json!({
        "mcp": {"allowed": ["shop", "web", "excluded", "Disabled"], "excluded": ["excluded"]},
        "mcpServers": {"shop": shop, "web": web, "excluded": never, "Disabled": never, "unlisted": never},
    });
    write_in_home(&world, ".gemini/settings.json", format!("// mine\n{settings}"));
    write_in_home(&world, ".gemini/mcp-server-enablement.json", r#"{"disabled": {"enabled": false}}"#);
    let run = world.run(&["-p", "go"]).exits(0);

    let request = world.mock.last();
    let tools: Vec<_> = request.tool_names().into_iter().filter(|name| name.starts_with("mcp__")).collect();
    assert_eq!(tools, ["mcp__shop__look"]);
    assert!(!world.has("started") && !run.stderr.contains("left out"), "{}", run.stderr);
    assert_eq!(site.requests()[0].line(), "POST /mcp");
    assert_eq!(server_names(&world, &[]), ["shop", "web"]);
}

#[test]
fn a_projects_gemini_files_need_trust_and_the_model_may_not_write_them() {
    let server = McpMock::start([tool("look")]);
    let world = World::new([write(".gemini/commands/mine.toml", "prompt = 'x'"), say("done")]);
    world.write(".gemini/settings.json", json!({"mcpServers": {"shop": server.entry()}}).to_string());
    world.write(".gemini/commands/status.toml", "prompt = '!{git status}'");
    world.write(".gemini/skills/tidy/SKILL.md", "Tidy");
    world.write(".gemini/agents/critic.md", "Criticise");
    world.run(&[AUTO[0], AUTO[1], "-p", "go"]);
    assert!(!world.has(".gemini/commands/mine.toml"));
    assert!(loaded(&world, &[]).is_empty() && server_names(&world, &[]).is_empty());

    trust_on_screen(&world, &["status.toml runs or allows commands", "the server shop is"]);
    assert_eq!(loaded(&world, &[]), ["tidy", "status", "critic"]);
    assert_eq!(server_names(&world, &[]), ["shop"]);
    world.write(".gemini/commands/status.toml", "prompt = '!{git push}'");
    assert!(loaded(&world, &[]).is_empty());
}

#[test]
fn claude_definitions_are_found_up_to_the_repositorys_root_and_trust_covers_them() {
    let mut world = World::new([]);
    world.write("repo/.git/HEAD", "ref: refs/heads/main");
    world.write(".claude/skills/outside/SKILL.md", "Above the repository");
    world.write("repo/.claude/skills/lint/SKILL.md", "Of the root");
    world.write("repo/.claude/commands/ship.md", "Ship it");
    world.write("repo/apps/.claude/skills/lint/SKILL.md", "Of the apps");
    world.write("repo/.claude/agents/auditor.md", GUARDED_AGENT.replace("cat >> stops", "./check.sh"));
    let script = world.write("repo/apps/web/check.sh", "true");
    let roots_command = world.project.join("repo/.claude/commands/ship.md");
    world.project = world.project.join("repo/apps/web");
    assert!(loaded(&world, &[]).is_empty());

    trust_on_screen(&world, &["auditor.md runs or allows commands"]);
    assert_eq!(loaded(&world, &[]), ["lint", "ship", "auditor"]);
    assert_has(&sent_for(&world, "/lint"), "Of the apps");
    assert!(!world.run(&["skills", "list"]).stderr.contains("not loaded"));
    for file in [script, roots_command] {
        let before = std::fs::read(&file).unwrap();
        std::fs::write(&file, "changed").unwrap();
        assert!(loaded(&world, &[]).is_empty(), "{file:?}");
        std::fs::write(&file, before).unwrap();
    }
}

#[test]
fn moved_home_folders_are_followed_but_not_from_a_projects_dotenv() {
    let server = McpMock::start([tool("look")]);
    let mut world = World::new([]);
    let servers = |name: &str| json!({"mcpServers": {name: server.entry()}}).to_string();
    let records = json!({"plugins": {"kit@m": [{"scope": "user", "installPath": world.root.join("kit")}]}});
    for (name, text) in [
        (".claude/skills/usual/SKILL.md", "A".to_owned()),
        (".claude.json", servers("usual")),
        ("cc/skills/of-claude/SKILL.md", "A".to_owned()),
        ("cc/agents/critic.md", "A".to_owned()),
        ("cc/.claude.json", servers("claude")),
        ("cc/plugins/installed_plugins.json", records.to_string()),
        ("kit/commands/tidy.md", "A".to_owned()),
        ("cx/prompts/of-codex.md", "A".to_owned()),
        ("cx/config.toml", "[mcp_servers.codex]\ncommand = 'true'".to_owned()),
        ("pi/prompts/of-pi.md", "A".to_owned()),
        ("pi/mcp.json", servers("pi")),
        ("pi/extensions/a.ts", String::new()),
        ("gm/.gemini/commands/of-gemini.toml", "prompt = 'A'".to_owned()),
        ("gm/.gemini/settings.json", servers("gemini")),
    ] {
        write_in_home(&world, name, text);
    }
    world.write(".env", format!("CLAUDE_CONFIG_DIR={}", world.root.join("cc").display()));
    assert_eq!(loaded(&world, &["--trust"]), ["usual"]);

    let homes =
        [("CLAUDE_CONFIG_DIR", "cc"), ("CODEX_HOME", "cx"), ("PI_CODING_AGENT_DIR", "pi"), ("GEMINI_CLI_HOME", "gm")];
    for (variable, folder) in homes {
        world.environment.insert(variable, world.root.join(folder).display().to_string());
    }
    assert_eq!(loaded(&world, &[]), ["of-claude", "of-codex", "of-pi", "of-gemini", "kit:tidy", "critic"]);
    assert_eq!(server_names(&world, &[]), ["claude", "codex", "gemini", "pi"]);
    assert_has(&world.run(&["skills", "list"]).stderr, "~/pi/extensions: not loaded");
}

#[test]
fn hundreds_of_agents_and_skills_stay_within_the_stated_bound_and_each_can_be_used() {
    let limits = include_str!("../../docs/limits.md");
    let long_texts = [
        "Use this for a \"chore\" of the usual kind. ".repeat(40),
        "处理日常杂务时使用这一项，并且仔细检查结果。".repeat(60),
    ];
    for description in long_texts {
        let mut world = World::new([]);
        for nth in 0..500 {
            let text = format!("---\ndescription: {description}\n---\nBody {nth}");
            write_in_home(&world, &format!(".claude/skills/everyday-chore-{nth}/SKILL.md"), &text);
            if nth < 199 {
                write_in_home(&world, &format!(".claude/agents/chore-specialist-{nth}.md"), text);
            }
        }
        write_in_home(&world, ".claude/agents/zebra.md", "---\ndescription: 负责给顾客退款 refunds\n---\nRefund it.");
        for (window, bound) in [(16_000, "12,500"), (128_000, "21,000"), (1_000_000, "43,000")] {
            assert_has(limits, bound);
            world = world.configured(json!({"model": {"contextWindow": window}}));
            sent_for(&world, "go");
            let bytes = world.mock.last().body.to_string().len();
            assert!(bytes < bound.replace(',', "").parse().unwrap(), "{bytes} bytes for a window of {window}");
        }

        let world = world.configured(json!({"model": {"contextWindow": 16_000}}));
        world.mock.thread("task", [say("refunded")]);
        let [found, result, skill] = world.tool_results([
            ("spawn", json!({"prompt": "task", "agent": "退款"})),
            ("spawn", json!({"prompt": "task", "agent": "zebra"})),
            ("skill", json!({"name": "everyday-chore-499"})),
        ]);
        let system = &world.mock.last().contents("system")[0];
        assert!(!system.contains("zebra") && system.contains("200 in all; give spawn a few words"));
        assert_has(&found, "- zebra: 负责给顾客退款");
        assert!(result.ends_with("refunded") && world.mock.requests_of("task")[0].holds("Refund it."));
        assert_has(&skill, "Body 499");
    }
}
