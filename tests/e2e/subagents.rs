use crate::support::*;

const JSON: [&str; 6] = [AUTO[0], AUTO[1], "-p", "go", "--output-format", "json"];

fn billed(world: &World, result: &Value) {
    let requests = world.mock.requests().len() as u64;
    assert_eq!(result["usage"]["output_tokens"], 50 * requests);
    assert_eq!((result["total_cost_usd"].as_f64().unwrap() * 1e5).round() as u64, 132 * requests);
    assert_eq!(world.run(&["usage", "--json"]).json()["total"]["requests"], requests);
}

#[test]
fn children_run_three_at_a_time_and_only_their_last_words_come_back() {
    let tasks = ["task a", "task b", "task c", "task d", "task e"];
    let world = World::new([spawn_for(tasks), say("all in")]);
    world.write("notes.txt", "a child's own reading");
    for task in tasks {
        world.mock.thread(task, [call("read_file", json!({"path": "notes.txt"})), held(&format!("result of {task}"))]);
    }
    let result = std::thread::scope(|scope| {
        let run = scope.spawn(|| world.run(&JSON));
        world.mock.wait_for_holds(3);
        assert_eq!(world.mock.requests().len(), 7);
        tasks.iter().for_each(|_| world.mock.release());
        run.join().unwrap().exits(0).json()
    });
    assert_eq!(world.mock.most_in_flight(), 3);
    let expected = (1..).zip(tasks).map(|(number, task)| format!("Agent {number} is done.\n\nresult of {task}"));
    assert_eq!(world.mock.results(), expected.collect::<Vec<_>>());
    assert!(!world.mock.last().holds("own reading"));
    let child = &world.mock.requests_of("task c")[0];
    assert!(
        child.contents("user").len() == 1
            && !child.tool_names().contains(&"spawn")
            && !child.tool_names().contains(&"cron")
    );
    billed(&world, &result);
    let agents = world.run(&["usage", "--by", "agent", "--json"]).json();
    assert_eq!(agents["rows"].as_array().unwrap().len(), 6);
}

#[test]
fn a_model_that_always_spawns_stops_at_the_depth_and_the_cap_and_never_deadlocks() {
    let world = World::new([])
        .configured(json!({"subagents": {"maxDepth": 3, "maxConcurrent": 1}, "limits": {"maxCost": 0.02}}));
    world.mock.allow_new_prefixes();
    world.mock.answer_when("messages", spawn_for(["again", "and again"]));
    let result = world.run(&JSON).exits(3).json();
    assert_eq!(result["subtype"], "error_max_cost");
    assert_eq!(world.mock.requests().len(), 16, "the sixteenth request is the one that passes $0.02");
    billed(&world, &result);
    let agents = world.entries("agent");
    let above = |number: &u64| agents.iter().find(|it| it["number"] == *number).unwrap()["under"].as_u64();
    assert_eq!(agents.iter().map(|it| std::iter::successors(it["number"].as_u64(), above).count()).max(), Some(3));

    let world = World::new([spawn_for(["a", "b", "c"]), say("ok")]).configured(json!({"subagents": {"maxPerTurn": 2}}));
    ["a", "b"].iter().for_each(|task| world.mock.thread(task, [say("done")]));
    world.run(&JSON).exits(0);
    assert_has(&world.mock.results()[2], "a turn can start 2 agents (subagents.maxPerTurn)");
}

#[test]
fn a_failure_is_a_result_and_a_later_session_reads_and_follows_up_a_child() {
    let world = World::new([spawn_for(["doomed", "count files"]), say("one failed")]);
    world.mock.thread("doomed", [Reply::error(401, "no entry", None)]);
    world.mock.thread("count files", [bash("echo seven-$((3 + 4))"), say("Seven."), say("Still seven.")]);
    let run = world.run(&[AUTO[0], AUTO[1], "-p", "go", "--output-format", "stream-json"]).exits(0);
    assert!(world.mock.results()[0].starts_with("Agent 1 failed") && world.mock.results()[1].ends_with("Seven."));
    let said = json!({"type": "subagent", "agent": 2, "event": {"type": "text_delta", "text": "Seven."}});
    assert!(run.lines().contains(&said));

    let steps =
        [call("subagent", json!({"action": "read", "number": 2})), spawn([json!({"prompt": "sure?", "resume": 2})])];
    world.turn("check", steps);
    assert_has(&world.mock.results()[2], "seven-7");
    assert_eq!(world.mock.results()[3], "Agent 2 is done.\n\nStill seven.");
    assert_eq!(world.mock.requests_of("count files")[2].contents("user").len(), 2);
}

#[test]
fn a_child_never_has_more_rights_than_its_parent() {
    let attempts =
        || [write("a", "x"), bash("touch b"), call("run_python", json!({"code": "open('c', 'w')"})), say("tried")];
    for (flags, agent) in [
        (&["--permission-mode", "plan"][..], "worker"),
        (&["--permission-mode", "ask"], "worker"),
        (&[AUTO[0], AUTO[1], "--role", "guest"], "worker"),
        (&[AUTO[0], AUTO[1], "--tools", "spawn,grep"], "worker"),
        (&AUTO, "explorer"),
    ] {
        let order = json!({"prompt": "try", "agent": agent, "tools": ["write_file", "bash", "run_python"]});
        let world = World::new([spawn([order]), say("done")]);
        world.mock.thread("try", attempts());
        let run = world.run(&[flags, &["-p", "go"]].concat()).exits(0);
        assert_eq!((world.mock.requests_of("try").len(), world.folder().len()), (4, 0), "{flags:?}: {}", run.stderr);
    }
}

#[test]
fn three_children_that_ask_with_nobody_there_are_denied_at_once_and_audited() {
    let world = World::new([spawn_for(["a", "b", "c"]), say("done")]);
    ["a", "b", "c"].iter().for_each(|task| world.mock.thread(task, [write(task, "x"), say("refused")]));
    assert_has(&world.run(&["-p", "go"]).exits(0).stderr, "denied: agent 3: write_file c");
    assert_has(&world.mock.requests_of("b")[1].last_message(), "nobody is there");
    let audit = std::fs::read_to_string(world.logs()[0].parent().unwrap().with_file_name("audit.jsonl")).unwrap();
    assert!((1..=3).all(|number| audit.contains(&format!("agent {number}"))), "{audit}");
}

#[test]
fn definitions_load_from_each_programs_folder_as_people_save_them() {
    let orders =
        ["Reviewer", "scribe", "planner"].map(|agent| json!({"prompt": format!("as {agent}"), "agent": agent}));
    let world = World::new([spawn(orders), say("done")]);
    let claude = "\u{feff}---\r\nname: reviewer\r\ndescription: Use for: 代码审查\r\ntools: Read, Grep\r\nmodel: other\r\n---\r\nBe stern.\r\n";
    world.write("../.claude/agents/reviewer.md", claude);
    world.write(
        "../.codex/agents/scribe.toml",
        "name = 'scribe'\ndescription = 'Writes'\ndeveloper_instructions = 'Be brief.'\n",
    );
    let (gbk, ..) = encoding_rs::GBK.encode(
        "---\ndescription: 负责制定计划，不修改任何文件\nmode: subagent\ntools:\n  bash: false\n---\n先想清楚再动手。",
    );
    world.write(".opencode/agent/planner.MD", gbk);
    world.write("../.claude/agents/broken.md", "---\nname: broken\ntools: Bash(ls\n---\nx");
    ["as Reviewer", "as scribe", "as planner"].iter().for_each(|task| world.mock.thread(task, [say("ok")]));
    assert_has(&world.run(&["--trust", "-p", "go"]).exits(0).stderr, "broken.md");

    assert!(world.mock.last().holds("Use for: 代码审查"));
    let [reviewer, scribe, planner] =
        ["as Reviewer", "as scribe", "as planner"].map(|task| world.mock.requests_of(task).remove(0));
    assert_eq!((reviewer.tool_names(), &reviewer.body["model"]), (vec!["grep", "read_file"], &json!("other")));
    assert!(reviewer.holds("Be stern.") && scribe.holds("Be brief.") && planner.holds("先想清楚"));
    assert!(!planner.tool_names().contains(&"bash") && planner.tool_names().contains(&"grep"));

    let [untrusted] = world.tool_results([("spawn", json!({"prompt": "x", "agent": "planner"}))]);
    assert_has(&untrusted, "no agent");
}

#[test]
fn a_task_on_the_board_is_claimed_once_and_the_board_outlives_the_run() {
    let post = |text, task| call("board", json!({"action": "post", "text": text, "task": task}));
    let orders = ["a", "b", "c"].map(|task| json!({"prompt": task, "notes": [2]}));
    let world =
        World::new([post("port it", true), post("uses tabs", false), post("private", false), spawn(orders), say("ok")]);
    let claim = || call("board", json!({"action": "claim", "number": 1}));
    ["a", "b", "c"].iter().for_each(|task| world.mock.thread(task, [claim(), held("done")]));
    std::thread::scope(|scope| {
        scope.spawn(|| world.run(&JSON).exits(0));
        world.mock.wait_for_holds(3);
        (0..3).for_each(|_| world.mock.release());
    });
    let seconds = ["a", "b", "c"].map(|task| world.mock.requests_of(task).remove(1));
    assert_eq!(seconds.iter().filter(|request| !request.last_message().starts_with("Error")).count(), 1);
    assert!(seconds.iter().all(|request| request.holds("uses tabs") && !request.holds("private")));

    let complete = call("board", json!({"action": "complete", "number": 1, "text": "ported"}));
    world.turn("finish", [complete, call("board", json!({"action": "read"}))]);
    assert_has(
        &world.mock.last().last_message(),
        "1. [task done by main] port it\n   Outcome: ported\n2. [finding by main] uses tabs",
    );
}

#[test]
fn a_subagent_stop_hook_sends_a_child_back_to_work() {
    let hook = r#"grep -q '"stop_hook_active":true' || { echo 'add the tests' >&2; exit 2; }"#;
    let hooks = json!({"hooks": {"SubagentStop": [{"hooks": [{"type": "command", "command": hook}]}]}});
    let world = World::new([spawn_for(["build"]), say("ok")]).configured(hooks);
    world.mock.thread("build", [say("Built."), say("Built and tested.")]);
    world.run(&JSON).exits(0);
    assert_has(&world.mock.requests_of("build")[1].last_message(), "add the tests");
    assert_eq!(world.mock.results(), ["Agent 1 is done.\n\nBuilt and tested."]);
}

#[test]
fn what_children_change_is_rewound_with_the_turn() {
    let world = World::new([]);
    world.write("kept.txt", "old");
    let (before, start) = (world.folder(), world.turn("hello", []));
    world.mock.thread("a", [write("new/a.txt", "a"), bash("echo more >> kept.txt"), say("ok")]);
    world.mock.thread("b", [bash("echo b > b.txt"), bash("echo too >> kept.txt"), say("ok")]);
    let end = world.turn("split it", [spawn_for(["a", "b"])]);
    let after = world.folder();
    assert_eq!(after.len(), 4);
    world.rewind(&[&start]).exits(0);
    assert_eq!(world.folder(), before);
    world.rewind(&[&end]).exits(0);
    assert_eq!(world.folder(), after);
}
