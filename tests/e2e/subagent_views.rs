use crate::support::*;

const TASKS: [&str; 3] = ["study Hono", "study Fastify", "study Express"];

#[test]
fn one_child_is_opened_and_cancelled_while_the_others_finish() {
    let world = World::new([spawn_for(TASKS), say("Two of three.")]);
    TASKS.iter().for_each(|task| world.mock.thread(task, [held(&task.replace("study", "Halfway through"))]));
    let pty = world.open(&["go"]);
    world.mock.wait_for_holds(3);
    pty.wait_for("3 agents at work");
    pty.press(F3, "3 running");
    pty.press(DOWN, "agent 2, worker");
    pty.press("\r", "Halfway through Fastify");
    assert!(!pty.text().contains("through Hono"));
    pty.press("x", "Interrupted.");
    world.mock.wait_for_hang_ups(1);
    (0..2).for_each(|_| world.mock.release());
    pty.wait_for("main  idle");
    pty.press(ESC, "its changes   b board");
    pty.send("q");
    pty.settle_on("Two of three.");
    let headings: Vec<_> = world.mock.results().iter().map(|it| it.lines().next().unwrap().to_owned()).collect();
    assert_eq!(headings, ["Agent 1 is done.", "Agent 2 was cancelled by the user.", "Agent 3 is done."]);
    pty.quit();

    let pty = world.open_sized(80, 24, &["-c"]);
    pty.wait_for("Two of three.");
    pty.submit("/agents");
    pty.wait_for("b board");
    assert_has(&pty.text(), "$0.0013");
    pty.press("\r", "Halfway through Hono");
    [(7, 3), (1, 1), (200, 60)].into_iter().for_each(|(columns, rows)| pty.resize(columns, rows));
    pty.wait_for("Halfway through Hono");
}

#[test]
fn a_message_steers_a_child_and_later_takes_it_up_again() {
    let world = World::new([spawn_for(["study"]), say("Got it."), say("I heard.")]);
    let post = call("board", json!({"action": "post", "text": "边缘优先"}));
    world.mock.thread("study", [held("First look."), post, say("Steered."), say("Followed up.")]);
    let pty = world.open(&["go"]);
    world.mock.wait_for_holds(1);
    pty.press(F3, "1 running");
    pty.press("\r", "First look.");
    pty.press("m", "Message:");
    pty.submit("只看性能");
    pty.wait_for("next step: 只看性能");
    world.mock.release();
    pty.wait_for("main  idle");
    assert_eq!(world.mock.results(), ["Agent 1 is done.\n\nSteered."]);
    pty.press("m", "Message:");
    pty.submit("one more thing");
    pty.wait_for("Followed up.");
    pty.wait_for("main  idle");
    pty.press("q", "b board");
    pty.press("b", "finding by agent 1");
    pty.send("qq");
    pty.settle_on("The user wrote to agent 1");
    pty.submit("well?");
    pty.settle_on("I heard.");
    assert!(world.mock.last().holds("Followed up."));
}

#[test]
fn questions_from_three_children_queue_and_name_their_askers() {
    let world = World::new([spawn_for(TASKS), say("All written.")]);
    // Some servers number the calls of every reply from zero.
    let write = |task: &str| {
        let function = json!({"name": "write_file", "arguments": json!({"path": task, "content": "x"}).to_string()});
        Reply::new()
            .delta(json!({"tool_calls": [{"index": 0, "id": "call_0", "function": function}]}))
            .finish("tool_calls")
    };
    TASKS.iter().for_each(|task| world.mock.thread(task, [write(task), say("ok")]));
    let pty = world.open(&["go"]);
    pty.wait_for("2 others waiting");
    let mut left: Vec<_> = (1..).zip(TASKS).map(|(number, task)| format!("agent {number} ({task})")).collect();
    while !left.is_empty() {
        let asks = |text: &str, asker: &String| text.contains(asker) && text.contains("y yes");
        pty.wait_until("the next question", |screen| left.iter().any(|asker| asks(&text_of(screen), asker)));
        let text = pty.text();
        left.retain(|asker| !asks(&text, asker));
        pty.send("y");
    }
    pty.settle_on("All written.");
    assert!(TASKS.iter().all(|task| world.has(task)));
}

#[test]
fn esc_cancels_the_whole_tree_and_leaves_no_request_or_process() {
    let limits = json!({"subagents": {"maxDepth": 2}});
    let world =
        World::new([spawn_for(["stream a", "stream b", "delegate", "run it"]), say("Carried on.")]).configured(limits);
    ["stream a", "stream b"].iter().for_each(|task| world.mock.thread(task, [held("streaming")]));
    world.mock.thread("delegate", [spawn_for(["left in the queue"])]);
    let stubborn = "(trap '' TERM; echo $BASHPID > pid; echo started-$((1 + 1)); exec sleep 300) & wait";
    world.mock.thread("run it", [bash(stubborn)]);
    let pty = world.open(&[AUTO[0], AUTO[1], "go"]);
    pty.wait_for("running bash");
    pty.press(F3, "1 queued");
    pty.press("G", "agent 4, worker");
    pty.press("\r", "started-2");
    pty.press("qq", "stop all");
    world.mock.wait_for_holds(2);
    pty.send(ESC);
    world.mock.wait_for_hang_ups(2);
    pty.settle_on("Interrupted.");
    assert!(!is_running(&world.read("pid")));
    pty.submit("carry on");
    pty.settle_on("Carried on.");
    assert_eq!((world.mock.results().len(), world.mock.requests().len()), (4, 6));
}

#[test]
fn children_a_summary_a_retry_a_cancel_and_a_rewind_all_land_in_one_total() {
    let busy = Reply::error(503, "busy", Some("Retry-After: 0"));
    let usage =
        json!({"prompt_tokens": 1000, "completion_tokens": 50, "prompt_tokens_details": {"cached_tokens": 900}});
    let cut =
        Reply::new().text("Cut short").event(json!({"choices": [], "usage": usage})).text(" here").then(Step::Hold);
    let world = World::new([
        spawn_for(["a", "b"]),
        busy,
        say(&"Both back. ".repeat(400)),
        say("Fine."),
        say("A summary."),
        cut,
    ]);
    world.mock.allow_new_prefixes();
    ["a", "b"].iter().for_each(|task| world.mock.thread(task, [say("ok")]));
    let pty = world.open(&["go"]);
    pty.settle_on("Both back.");
    pty.submit("more");
    pty.settle_on("Fine.");
    pty.submit("/compact");
    pty.wait_for("/context shows it");
    pty.submit("last");
    pty.wait_for("Cut short here");
    pty.send(ESC);
    pty.settle_on("Interrupted.");
    pty.submit("/rewind start");
    pty.wait_for_none("Interrupted.");
    pty.wait_for("$0.0092");
    pty.quit();
    let total = &world.run(&["usage", "--json"]).json()["total"];
    assert_eq!((&total["output_tokens"], &total["cost_usd"]), (&json!(7 * 50), &json!(0.00924)));
}
