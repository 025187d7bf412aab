use crate::support::*;

const TREE: &str = "Session tree";

fn set(content: &str) -> Reply {
    bash(&format!("echo {content} > a.txt"))
}

/// Two turns, the second of which changes a.txt from one to two.
fn two_turns() -> (World, Pty) {
    let world = World::new([set("one"), say("First done."), set("two"), say("Second done.")]);
    let pty = world.open(&[AUTO[0], AUTO[1], "第一步"]);
    pty.settle_on("First done.");
    pty.submit("make it two");
    pty.settle_on("Second done.");
    world.mock.expect_new_prefix();
    (world, pty)
}

/// The same, with a third turn beside the second.
fn two_branches() -> (World, Pty) {
    let (world, pty) = two_turns();
    world.mock.script([set("three"), say("Third done.")]);
    pty.press("\x1b\x1b", "by turn");
    pty.press("k", "edit and resend");
    pty.wait_for("Restores 1 file");
    assert!(["1 - two", "1 + one", "warm", "cold"].iter().all(|part| pty.text().contains(part)), "{}", pty.text());
    pty.press("\r", "Rewind to before \"make it two\"?");
    pty.press("\r", "Enter send");
    assert_eq!(world.read("a.txt"), "one\n");
    pty.submit(" plus one");
    pty.settle_on("Third done.");
    world.mock.expect_new_prefix();
    (world, pty)
}

#[test]
fn by_keys_alone_a_user_rewinds_branches_and_switches_back_and_the_place_survives_a_restart() {
    let (world, pty) = two_branches();
    assert_eq!(world.mock.last().contents("user")[1], "make it two plus one");
    assert!(pty.text().contains("branch 2/2") && !pty.text().contains("Second done."));

    pty.send("\x1b[27u\x1b[27u");
    pty.wait_for("1/2 make it two");
    pty.press("[", "edit and resend");
    pty.press("j", "1 + two");
    pty.press("\r", "chat and files");
    pty.send("\r");
    pty.settle_on("branch 1/2");
    assert_eq!(world.read("a.txt"), "two\n");
    pty.quit();

    let pty = world.open(&["-c"]);
    pty.settle_on("branch 1/2");
    assert!(pty.text().contains("Second done.") && !pty.text().contains("Third done."));
    pty.wait_for("$0.0079");
    pty.press("\x1b.", "Rewind to branch 2 of 2?");
    pty.send("\r");
    pty.settle_on("Third done.");
    assert_eq!(world.read("a.txt"), "three\n");
    pty.submit("/rewind undo");
    pty.wait_for("chat and files");
    pty.send("\r");
    pty.settle_on("Second done.");
}

#[test]
fn the_tree_filters_folds_searches_labels_and_compares() {
    let (world, pty) = two_branches();
    pty.submit("/tree");
    pty.wait_for("by turn");
    let line = pty.text().lines().find(|line| line.contains("Second done.")).unwrap().to_owned();
    assert!(["1 file", "$0.0026", "1.0k"].iter().all(|figure| line.contains(figure)), "{line}");
    pty.press("\t", "bash echo two > a.txt");
    pty.press("m", "Marked.");
    pty.press("[h", "+3 folded");
    pty.wait_for_none("Second done.");
    pty.press("l", "Second done.");

    pty.press("/SECOND", "1 found");
    pty.press("\r", "every step");
    pty.press("n", "Label:");
    pty.paste("好的版本");
    pty.wait_until("the caret in the field", |screen| {
        find(screen, "好的版本").is_some_and(|(row, column)| screen.cursor_position() == (row, column + 8))
    });
    pty.press("\r", "[好的版本] Second done.");
    pty.press("m", "From the files of");
    let answers = pty.text().lines().find(|line| line.contains("Third done.")).unwrap().to_owned();
    assert!(answers.contains("Second done.") && pty.text().contains("1 - three") && pty.text().contains("$0.0026"));
    for (columns, rows) in [(1, 1), (7, 3), (40, 8), (120, 40)] {
        pty.resize(columns, rows);
        pty.send(if columns == 7 { "q" } else { "j" });
    }
    pty.wait_for(TREE);
    assert_eq!(world.tree().iter().filter(|node| node["label"] == "好的版本").count(), 1);
}

#[test]
fn a_comparison_keeps_the_chosen_branch() {
    let (world, pty) = two_branches();
    pty.submit("/tree");
    pty.wait_for("by turn");
    pty.press("m", "Marked.");
    pty.press("[jm", "[x] Step 12");
    pty.press("l", "[x] Step 8");
    pty.press("\r", "chat and files");
    pty.send("\r");
    pty.settle_on("branch 1/2");
    assert_eq!(world.read("a.txt"), "two\n");
}

#[test]
fn each_conflict_has_its_own_choice_and_the_default_keeps_the_users_work() {
    let world = World::new([bash("echo agent | tee a b c; mkdir target; echo target/ > .gitignore"), say("Done.")]);
    let pty = world.open(&[AUTO[0], AUTO[1], "go"]);
    pty.settle_on("Done.");
    world.shell("echo mine > a; echo mine > b");
    pty.submit("/rewind start");
    pty.wait_for("Restores 4 files (4 by deleting), 2 conflicts, 1 not captured");
    assert_has(&pty.text(), "target/  ignored");
    pty.press("j ", "overwrite  b");
    pty.send("\r");
    pty.settle_on("Kept your a.");
    assert_eq!((world.read("a"), world.has("b"), world.has("c")), ("mine\n".into(), false, false));
}

#[test]
fn chat_and_files_can_go_alone_and_diff_shows_the_branch() {
    let (world, pty) = two_turns();
    let first = world.tree()[3]["id"].as_str().unwrap().to_owned();
    pty.submit("/diff");
    pty.wait_for("create a.txt");
    pty.wait_for("1 + two");
    pty.press("q", IDLE);
    pty.submit(&format!("/rewind id:{first}"));
    pty.wait_for("files only");
    pty.press("f", "Moved only the files");
    assert!(world.read("a.txt") == "one\n" && pty.text().contains("Second done."));
    pty.submit("/rewind start");
    pty.wait_for("chat only");
    pty.press("c", "Moved only the chat");
    assert!(world.has("a.txt") && !pty.text().contains("First done."));
    pty.submit("/rewind 999");
    pty.wait_for("This session has no step 999");
}

#[test]
fn retry_runs_the_last_turn_again_from_its_files_on_another_model() {
    let (world, pty) = two_turns();
    world.mock.script([bash("cat a.txt"), say("Retried.")]);
    pty.submit("/retry other-model");
    pty.wait_for("chat and files");
    pty.send("\r");
    pty.settle_on("Retried.");
    let request = world.mock.last();
    assert_eq!((&request.body["model"], request.contents("user").len()), (&json!("other-model"), 2));
    assert_eq!(world.mock.results().last().unwrap(), "one\n");
    assert!(["other-model  branch 2/2", "$0.0053 + ?"].iter().all(|part| pty.text().contains(part)), "{}", pty.text());
}

#[test]
fn a_summary_is_billed_and_carried_along_and_esc_during_it_changes_nothing() {
    let world = World::new([say("Use a mutex."), Reply::new().text("Half a sum").then(Step::Hold)]);
    let pty = world.open(&["fix the race"]);
    pty.settle_on("Use a mutex.");
    let summarise = || {
        pty.submit("/tree");
        pty.wait_for("by turn");
        pty.send("ks");
    };
    summarise();
    pty.wait_for("summing up the branch");
    world.mock.wait_until_holding();
    pty.press(ESC, "Nothing was rewound");
    assert!(pty.text().contains("Use a mutex.") && !pty.text().contains("Half a sum"));

    world.mock.script([say("A mutex was too slow."), say("Use an atomic.")]);
    summarise();
    pty.wait_for("A mutex was too slow.");
    assert_has(&world.mock.last().last_message(), "going back to before \"fix the race\"");
    world.mock.expect_new_prefix();
    pty.press("\r", "Use an atomic.");
    let [sent] = &world.mock.last().contents("user")[..] else { panic!("the old branch was sent") };
    assert!(sent.starts_with("fix the race") && sent.contains("A mutex was too slow."));
    assert_eq!(world.entries("request").iter().filter(|request| request["purpose"] == "branch_summary").count(), 2);
}

#[test]
fn fork_goes_on_in_a_new_session_with_only_this_branch() {
    let (world, pty) = two_branches();
    world.mock.script([say("In the fork.")]);
    pty.submit("/fork");
    pty.settle_on("forked from");
    pty.submit("more");
    pty.settle_on("In the fork.");
    assert_eq!(world.mock.last().contents("user").len(), 3);
    let listed = world.sessions(&["list"]);
    assert_eq!((&listed[0]["title"], &listed[0]["forked_from"]), (&json!("第一步 (fork)"), &listed[1]["id"]));
    assert_eq!((&listed[0]["cost_usd"], &listed[1]["cost_usd"]), (&json!(0.00132), &json!(0.00792)));
    assert!(!json!(world.tree()).to_string().contains("Second done."));
}

#[test]
fn a_double_esc_that_stops_a_turn_opens_nothing() {
    let world = World::new([Reply::new().text("Working").then(Step::Hold)]);
    let pty = world.open(&["go"]);
    pty.wait_for("Working");
    pty.send("\x1b\x1b");
    pty.settle_on("Interrupted.");
    assert!(!pty.text().contains(TREE));
}

#[test]
fn the_demo_edits_can_be_rewound() {
    let world = World::bare();
    let pty = world.open(&[AUTO[0], AUTO[1], "测试回退"]);
    pty.settle_on("随时可以回来");
    pty.submit("/rewind start");
    pty.wait_for("chat and files");
    pty.press("\r", "Restored 1 file");
    assert_eq!(
        std::fs::read_to_string(world.home.join("demo/cart.rs")).unwrap(),
        include_str!("../../assets/demo/cart.rs")
    );
}

/// The first turn logs more entries than it takes for those of an abandoned branch to leave memory.
#[test]
fn a_long_branch_that_was_left_for_some_turns_comes_back_whole() {
    let long_text = "一行很长的文字\n".repeat(100);
    let reads = |round: usize| {
        let pages = (1..=10).map(|line| json!({"path": "long.txt", "offset": round * 2 + 1, "limit": line}));
        pages.fold(Reply::new(), |reply, page| reply.call("read_file", page)).finish("tool_calls")
    };
    let mut script = vec![write("long.txt", &long_text)];
    script.extend((0..25).map(reads));
    script.extend([say("Long done."), say("Short done."), say("Shorter done."), say("Back again.")]);
    let world = World::new(script);
    let pty = world.open(&[AUTO[0], AUTO[1], "the long way"]);
    pty.settle_on("Long done.");
    let sent_before = world.mock.last().body["messages"].as_array().unwrap().clone();
    assert!(world.log().len() > 300);

    pty.submit("/rewind start");
    pty.wait_for("chat and files");
    world.mock.expect_new_prefix();
    pty.send("\r");
    pty.settle_on("Moved to the start.");
    for (prompt, answer) in [("the short way", "Short done."), ("and on", "Shorter done.")] {
        pty.submit(prompt);
        pty.settle_on(answer);
    }
    assert!(!world.has("long.txt"));

    pty.submit("/rewind undo");
    pty.wait_for("chat and files");
    world.mock.expect_new_prefix();
    pty.send("\r");
    pty.settle_on("Long done.");
    pty.submit("carry on");
    pty.settle_on("Back again.");
    assert_eq!(world.read("long.txt"), long_text);
    assert!(world.mock.last().body["messages"].as_array().unwrap().starts_with(&sent_before));
}
