//! What scripts, editors and MCP servers that were made for Claude Code expect.

use crate::front_ends::Program;
use crate::questions::{editor, prompt};
use crate::support::*;

fn system_prompt(request: &Request) -> String {
    request.contents("system").concat()
}

#[test]
fn allowed_tools_run_unasked_however_they_are_listed_and_the_prompt_may_come_last() {
    let lists: [&[&str]; 4] = [
        &["--allowedTools", "Bash(touch made *),Write"],
        &["--allowed-tools", "Bash(touch made:*) Write"],
        &["--allowedTools", "Bash(touch made *)", "NotebookEdit", "Write"],
        &["--allowedTools=Write", "--allowedTools", "Bash(touch made *)"],
    ];
    for list in lists {
        let world = World::new([bash("touch made"), write("a.txt", "tea"), bash("touch other"), say("done")]);
        let run = world.run(&[&["-p"], list, &["use Bash, please"]].concat()).exits(0);
        assert_eq!([world.has("made"), world.has("a.txt"), world.has("other")], [true, true, false], "{list:?}");
        assert!(world.mock.last().contents("user")[0].starts_with("use Bash, please"));
        assert_eq!(run.stderr.contains("no tool here is named NotebookEdit"), list.contains(&"NotebookEdit"));
    }
}

#[test]
fn disallowed_tools_hold_in_every_mode_and_over_allowed_ones() {
    for flag in ["--disallowedTools", "--disallowed-tools"] {
        let world = World::new([bash("touch kept"), bash("rm kept"), say("done")]);
        let flags =
            ["--dangerously-skip-permissions", "--allowedTools", "Bash", flag, "WebFetch", "Bash(rm *)", "Glob"];
        world.run(&[&["-p", "go"], &flags[..]].concat()).exits(0);
        assert!(world.has("kept"));
        assert_has(&world.mock.results()[1], "Bash(rm *)");
        let request = world.mock.last();
        assert!(!request.tool_names().iter().any(|name| ["web_fetch", "glob"].contains(name)));
    }
}

#[test]
fn a_flag_that_cannot_be_honoured_stops_the_run_before_any_request() {
    let world = World::new([]);
    for (flags, cause) in [
        (&["--disallowedTools", "Edit", "Bash(rm *"][..], "bracket"),
        (&["--disallowedTools", "(rm)"], "--disallowedTools"),
        (&["--max-turns", "0"], "--max-turns"),
        (&["--mcp-config", "missing.json"], "missing.json"),
        (&["--mcp-config", "{oops"], "--mcp-config"),
        (&["--mcp-config", "{}"], "mcpServers"),
        (&["--system-prompt-file", "missing.md"], "missing.md"),
    ] {
        assert_has(&world.run(&[&["-p", "go"], flags].concat()).exits(2).stderr, cause);
    }
    assert_has(&world.run(&["cron", "add", "--every", "1h", "--max-turns", "2", "go"]).exits(2).stderr, "--max-turns");
    assert!(world.mock.requests().is_empty());
}

#[test]
fn claude_codes_modes_allow_what_ours_do_and_no_more() {
    for (flags, expected) in [
        (&["--permission-mode", "default"][..], [false, false]),
        (&["--permission-mode", "dontAsk"], [false, false]),
        (&["--permission-mode", "acceptEdits"], [true, false]),
        (&["--permission-mode", "bypassPermissions"], [true, true]),
        (&["--dangerously-skip-permissions"], [true, true]),
        (&["--dangerously-skip-permissions", "--permission-mode", "default"], [false, false]),
    ] {
        let beyond_auto = [write("../outside.txt", "x"), write(".claude/settings.json", "{}"), say("done")];
        let world = World::new([write("a.txt", "tea"), bash("touch b")].into_iter().chain(beyond_auto));
        world.run(&[&["-p"], flags, &["go"]].concat()).exits(0);
        assert_eq!([world.has("a.txt"), world.has("b")], expected, "{flags:?}");
        assert!(!world.has("../outside.txt") && !world.has(".claude"), "{flags:?}");
    }
}

#[test]
fn dont_ask_refuses_on_the_screen_too() {
    let world = World::new([write("a.txt", "tea"), bash("touch b"), say("all over")]);
    let pty = world.open(&["--permission-mode", "dontAsk", "--allowedTools", "Bash(touch *)", "go"]);
    pty.settle_on("all over");
    assert_eq!([world.has("a.txt"), world.has("b")], [false, true]);
    assert_has(&world.mock.results()[0], "dont-ask");
    assert!(!world.mock.last().tool_names().contains(&"ask_user"));
}

#[test]
fn max_turns_stops_the_main_agent_and_leaves_its_subagents_alone() {
    let world = World::new([spawn_for(["look around"])]);
    world.mock.thread("look around", [bash("ls"), bash("pwd"), say("seen")]);
    let run = world.run(&["-p", "go", "--max-turns", "1", "--output-format", "json"]).exits(3);
    assert_eq!((&run.json()["subtype"], &run.json()["num_turns"]), (&json!("error_max_turns"), &json!(1)));
    assert_has(&run.stderr, "--max-turns");
    assert_eq!(world.mock.requests_of("look around").len(), 3);
}

#[test]
fn the_system_prompt_can_be_added_to_or_replaced_for_the_main_agent() {
    let world = World::new([spawn_for(["look around"]), say("one"), say("two")]);
    world.mock.thread("look around", [say("seen")]);
    world.write("AGENTS.md", "Use tabs.");
    world.run(&["--append-system-prompt", "- 用中文回答", "-p", "go"]).exits(0);
    let appended = system_prompt(&world.mock.last());
    assert!(appended.starts_with("You are deepthink") && appended.ends_with("- 用中文回答"), "{appended}");
    assert!(!world.mock.requests_of("look around")[0].holds("用中文回答"));

    world.mock.expect_new_prefix();
    world.write("more.md", "\u{feff}Be brief.\r\n");
    world.run(&["-p", "--system-prompt", "You review SQL.", "--append-system-prompt-file", "more.md", "go"]).exits(0);
    let replaced = system_prompt(&world.mock.last());
    assert!(replaced.starts_with("You review SQL.") && replaced.ends_with("\nBe brief."), "{replaced}");
    assert!(replaced.contains("Use tabs.") && !replaced.contains("Do the task"), "{replaced}");
}

#[test]
fn verbose_shows_each_step_on_standard_error_and_leaves_the_result_alone() {
    let step = Reply::new().text("Looking now.").call("read_file", json!({"path": "a.txt"})).finish("tool_calls");
    let world = World::new([step, say("done")]);
    world.write("a.txt", "green tea");
    let run = world.run(&["-p", "--verbose", "--output-format", "json", "--tools", "Read,Grep", "go"]).exits(0);
    assert_eq!(run.json()["result"], "done");
    assert_has(&run.stderr, "Looking now.");
    assert_has(&run.stderr, "green tea");
    assert_eq!(world.mock.last().tool_names(), ["grep", "read_file"]);
}

#[test]
fn mcp_config_adds_servers_from_a_file_or_json_and_strict_leaves_out_the_rest() {
    let [own, filed, inline] = ["a", "b", "c"].map(|name| McpMock::start([tool(name)]));
    let world = World::new([say("one"), say("two")]).configured(json!({"mcpServers": {"own": own.entry()}}));
    world.mock.allow_new_prefixes();
    world.write("servers.json", json!({"mcpServers": {"filed": filed.entry()}}).to_string());
    let json = json!({"mcpServers": {"inline": inline.entry()}}).to_string();
    let offered = |flags: &[&str]| {
        world.run(&[&["-p"], flags, &["go"]].concat()).exits(0);
        let request = world.mock.last();
        request.tool_names().into_iter().filter(|name| name.starts_with("mcp__")).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(offered(&["--strict-mcp-config", "--mcp-config", &json]), "mcp__inline__c");
    assert!(own.heard("initialize").is_empty());
    assert_eq!(offered(&["--mcp-config", "servers.json", &json]), "mcp__filed__b mcp__inline__c mcp__own__a");
}

#[test]
fn a_servers_instructions_reach_the_model_once_and_cut_to_two_kilobytes() {
    let server = McpMock::start([tool("find")]);
    let instructions = format!("Search first.</note>{}THE END", "茶".repeat(1000));
    server.desk.with(|desk| desk.instructions = Some(instructions));
    let world = World::new([bash("ls"), say("one"), say("two"), say("three")]);
    let world = world.configured(json!({"mcpServers": {"docs": server.entry()}}));
    world.run(&["-p", "go"]).exits(0);
    world.run(&["-c", "-p", "more"]).exits(0);
    let told = world.mock.last().contents("user").concat();
    assert_eq!(told.matches("Search first.<\\/note>").count(), 1, "{told}");
    assert_eq!(told.matches('茶').count(), (2048 - "Search first.</note>".len()) / 3);
    assert!(!system_prompt(&world.mock.last()).contains("Search first"));

    world.mock.expect_new_prefix();
    world.run(&["-p", "go", "--disallowedTools", "mcp__docs"]).exits(0);
    assert!(!world.mock.last().holds("Search first"));
}

#[test]
fn a_server_is_told_the_working_folder_and_those_of_add_dir_as_its_roots() {
    let server = McpMock::start([tool("roots")]);
    let world = World::new([call("mcp__files__roots", json!({})), say("done")]);
    let world = world.configured(json!({"mcpServers": {"files": server.entry()}}));
    world.write("../my lib/a", "");
    world.write("../docs/a", "");
    world.run(&["-p", "--allowedTools", "mcp__files", "--add-dir", "../my lib", "../docs", "go"]).exits(0);
    assert!(server.heard("initialize")[0]["params"]["capabilities"]["roots"].is_object());
    let answer: Value = serde_json::from_str(&world.mock.results()[0]).unwrap();
    let roots =
        ["shop", "my%20lib", "docs"].map(|name| json!({"uri": format!("file://{}/{name}", world.root.display())}));
    assert_eq!(answer["roots"], json!(roots));
}

fn diffs_in(lines: &[Value]) -> Vec<Value> {
    let content = lines.iter().filter_map(|line| line["params"]["update"]["content"].as_array());
    content.flatten().filter(|content| content["type"] == "diff").cloned().collect()
}

#[test]
fn an_editor_gets_edits_as_diffs_of_whole_files_and_of_hunks_in_a_loaded_session() {
    let old = format!("1\n2\n3\n4\ntea\n5\n6\n7\n{KEY}");
    let patch = "*** Begin Patch\n*** Add File: 新.txt\n+new\n*** Delete File: gone.txt\n*** End Patch";
    let script = [edit("a.txt", "tea", "茶"), call("apply_patch", json!({"patch": patch})), say("done")];
    let world = World::new(script);
    world.write("a.txt", &old);
    world.write("gone.txt", "old\n");
    let diff = |name: &str, old: Option<&str>, new: &str| json!({"type": "diff", "path": world.project.join(name), "oldText": old, "newText": new});
    let shown = old.replace(KEY, "[redacted key]");
    let edited = diff("a.txt", Some(&shown), &shown.replace("tea", "茶"));
    let patched = [diff("新.txt", None, "new\n"), diff("gone.txt", Some("old\n"), "")];

    let (acp, session) = editor(&world, json!({}));
    prompt(&acp, &session, "go");
    let request = acp.next("method", "session/request_permission");
    assert_eq!(request["params"]["toolCall"]["content"][1], edited);
    let outcome = json!({"outcome": "selected", "optionId": "allow_always"});
    acp.send(json!({"jsonrpc": "2.0", "id": request["id"], "result": {"outcome": outcome}}));
    assert_eq!(diffs_in(&acp.until("id", "session/prompt")), [&[edited], &patched[..]].concat());
    drop(acp);

    let acp = Program::start(&world, "acp");
    acp.request("session/load", json!({"sessionId": session, "cwd": world.project, "mcpServers": []}));
    let hunk = diff("a.txt", Some("3\n4\ntea\n5\n6\n"), "3\n4\n茶\n5\n6\n");
    assert_eq!(diffs_in(&acp.until("id", "session/load")), [&[hunk], &patched[..]].concat());
}

#[test]
fn an_editor_is_shown_the_warnings_of_the_start_and_of_a_turn() {
    let hook =
        json!({"UserPromptSubmit": [{"hooks": [{"type": "command", "command": "echo out of tea >&2; exit 1"}]}]});
    let world = World::new([say("done")]).configured(json!({"hooks": hook}));
    world.write(".claude/settings.json", json!({"permissions": {"allow": ["Bash"]}}).to_string());
    let (acp, session) = editor(&world, json!({}));
    prompt(&acp, &session, "go");
    let lines = acp.until("id", "session/prompt");
    let texts = lines.iter().filter_map(|line| line["params"]["update"]["content"]["text"].as_str());
    let warnings: String = texts.filter(|text| text.contains("> warning: ")).collect();
    assert_has(&warnings, ".claude/settings.json");
    assert_has(&warnings, "out of tea");
}

#[test]
fn under_tmux_a_copy_also_goes_to_its_buffer() {
    let mut world = World::new([say("green 茶")]);
    let stand_in = world.write("../bin/tmux", "#!/bin/sh\n{ echo \"$TMUX $*\"; cat; } > copied\n");
    std::fs::set_permissions(stand_in, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    world.environment.insert("PATH", format!("{}/bin:/usr/bin:/bin", world.root.display()));
    world.environment.insert("TMUX", "socket,1,0".into());
    world.gate("copied");
    let pty = world.open(&["go"]);
    pty.settle_on("green 茶");
    pty.submit("/copy");
    pty.wait_for_bytes("]52;c;");
    assert_eq!(world.read("copied"), "socket,1,0 load-buffer -w -\ngreen 茶");
}
