//! Races, ladders and background branches on the screen.

use crate::support::*;

const F5: &str = "\x1b[15~";
const CHECK: &str = "--check grep -q right answer.txt || { echo not-$((1 + 1)); false; }";
const CHOOSE: &str = "review and keep a branch";
const TABLE_HINTS: &str = "c compare";

/// What a request for that model holds.
const CHEAP: &str = r#""model":"cheap""#;
const MIDDLE: &str = r#""model":"middle""#;
const DEAR: &str = r#""model":"dear""#;

fn world_with_prices(ui: Value) -> World {
    let price = |input: u32| json!({"price": {"input": input, "output": input * 5}});
    let models = json!({"custom/cheap": price(1), "custom/middle": price(3), "custom/dear": price(9)});
    let world = World::new([]).configured(json!({"models": models, "ui": ui}));
    world.mock.allow_new_prefixes();
    world.write("README.md", "A shop.\n");
    world
}

/// Each model writes its answer and then says so. The cheapest is wrong, and the dearest adds a test.
fn world_with_answers() -> World {
    let world = world_with_prices(json!({}));
    script_answers(&world);
    world
}

fn script_answers(world: &World) {
    world.mock.answer_when("wrong by cheap", say("Cheap is done."));
    world.mock.answer_when("right by middle", say("Middle is done."));
    world.mock.answer_when("a test by dear", say("Dear is done."));
    world.mock.answer_when("right by dear", write("tests/answer.sh", "a test by dear\n"));
    world.mock.answer_when(CHEAP, write("answer.txt", "wrong by cheap\n"));
    world.mock.answer_when(MIDDLE, write("answer.txt", "right by middle\n"));
    world.mock.answer_when(DEAR, write("answer.txt", "right by dear\n"));
}

fn start(pty: &Pty, command: &str) {
    pty.submit(command);
    pty.wait_for("next message");
    pty.submit("answer it");
}

fn race_of_three(world: &World) -> Pty {
    let pty = world.open_sized(80, 24, &AUTO);
    start(&pty, &format!("/race cheap middle dear {CHECK}"));
    pty.wait_for(CHOOSE);
    pty
}

/// Waits for a line of the screen that has all of `parts`.
#[track_caller]
fn wait_for_row(pty: &Pty, parts: &[&str]) {
    pty.wait_until(&format!("a row with {parts:?}"), |screen| {
        text_of(screen).lines().any(|line| parts.iter().all(|part| line.contains(part)))
    });
}

fn requests_to(world: &World, model: &str) -> Vec<Request> {
    world.mock.requests().into_iter().filter(|request| request.body["model"] == model).collect()
}

#[test]
fn a_race_is_armed_with_its_likely_cost_and_can_be_cancelled() {
    let world = world_with_prices(json!({}));
    world.mock.script([say("An ordinary turn.")]);
    let pty = world.open_sized(80, 24, &[]);
    pty.submit("/race");
    pty.wait_for("sends your next message to each model");
    for (command, error) in [
        ("/race cheap --chek true", "--chek is no model's name"),
        ("/race cheap --check", "--check needs a command"),
        ("/ladder cheap dear", "check command is needed"),
    ] {
        pty.submit(command);
        pty.wait_for(error);
    }
    pty.paste("/race cheap mid");
    wait_for_row(&pty, &["custom/middle", "$3 / $15"]);
    pty.press("\t", "/race cheap custom/middle");
    pty.submit("--check true");
    wait_for_row(&pty, &["2 at once, likely ~$0.", "Esc cancel"]);
    wait_for_row(&pty, &["cheap ~$0.", "custom/middle ~$0."]);
    pty.send(ESC);
    pty.wait_for_none("2 at once");
    pty.submit("hello");
    pty.settle_on("An ordinary turn.");
    assert_eq!(requests_to(&world, "mock").len(), world.mock.requests().len());
}

#[test]
fn the_proposed_branch_is_reviewed_compared_and_kept() {
    let world = world_with_answers();
    let pty = race_of_three(&world);
    wait_for_row(&pty, &["  1 cheap", "$0.", "failed"]);
    wait_for_row(&pty, &["> 2 middle", "$0.", "passed  proposed"]);
    wait_for_row(&pty, &["  3 dear", "2*", "passed"]);
    assert_has(&pty.text(), "* changed test files");
    assert!(!world.has("answer.txt"));

    pty.press("\r", "The check passed");
    pty.press(UP, "│ not-2");
    pty.press("\r", "Cheap is done.");
    pty.press("q", TABLE_HINTS);
    pty.press("c", "Marked.");
    pty.press(DOWN, "The check passed");
    pty.press("c", "from 1 cheap to 2 middle");
    wait_for_row(&pty, &["-", "wrong by cheap"]);
    wait_for_row(&pty, &["+", "right by middle"]);
    pty.press("q", TABLE_HINTS);
    pty.press("d", "Review: branch 2 (middle)");
    pty.wait_for("right by middle");
    pty.press("q", TABLE_HINTS);
    pty.press("k", "Brings 1 file into the folder");
    pty.send("\r");
    pty.settle_on("Kept branch 2 (middle): answer.txt");
    assert_eq!(world.read("answer.txt"), "right by middle\n");
    assert!(!world.has("tests"));

    pty.submit("/tree");
    wait_for_row(&pty, &["cheap: answer it"]);
    wait_for_row(&pty, &["Cheap is done.", "failed", "$0."]);
    wait_for_row(&pty, &["Middle is done.", "kept passed", "$0."]);
    pty.press("q", IDLE);
    pty.submit("/cost");
    pty.wait_for("by day");
    pty.press(LEFT, "per passed check");
    wait_for_row(&pty, &["custom/middle", "1/1  ", "$0."]);
    wait_for_row(&pty, &["custom/cheap", "0/1  ", " -"]);
    pty.press("q", IDLE);
    pty.quit();

    let pty = world.open(&["-c"]);
    wait_for_row(&pty, &["> 2 middle", "passed  kept"]);
    pty.wait_for("Middle is done.");
    pty.submit("/rewind undo");
    pty.wait_for("answer.txt");
    pty.wait_for("chat and files");
    pty.send("\r");
    wait_for_row(&pty, &["> 2 middle", "passed  proposed"]);
    assert!(!world.has("answer.txt"));
}

#[test]
fn a_conflict_with_the_folder_is_shown_before_anything_is_kept() {
    let world = world_with_answers();
    let pty = race_of_three(&world);
    world.write("answer.txt", "mine\n");
    pty.press(F5, TABLE_HINTS);
    pty.press(DOWN, "tests/answer.sh");
    pty.press("k", "Conflict in answer.txt");
    assert_has(&pty.text(), "It changed test files.");
    pty.press("\r", "Your folder has changed in the same places");
    assert!(!world.has("tests"));
    pty.send("s");
    pty.settle_on("Left as they were: answer.txt");
    assert_eq!(world.read("answer.txt"), "mine\n");
    assert!(world.has("tests/answer.sh"));
}

#[test]
fn overlapping_lines_are_shown_and_can_be_kept_with_markers() {
    let world = world_with_prices(json!({}));
    world.mock.answer_when(r#""role":"tool""#, say("Done."));
    world.mock.answer_when(CHEAP, bash("echo A market. > README.md"));
    let pty = world.open_sized(80, 24, &AUTO);
    start(&pty, "/race cheap cheap");
    pty.wait_for("The folder is as it was until you keep a branch.");
    world.write("README.md", "A store.\n");
    pty.press(F5, TABLE_HINTS);
    pty.press("k", "Conflict in README.md");
    let shown = pty.text().split_whitespace().collect::<Vec<_>>().join(" ");
    assert_has(&shown, "in your folder A store. when the branch began A shop. in the branch A market.");
    pty.send("m");
    pty.settle_on("Conflict markers are in");
    assert!(["<<<<<<<", "A store.", "A market."].iter().all(|part| world.read("README.md").contains(part)));
}

#[test]
fn one_branch_is_steered_and_another_stopped_while_the_race_runs() {
    let world = world_with_prices(json!({}));
    world.mock.answer_when("只看性能", say("Steered."));
    world.mock.answer_when(CHEAP, held("Cheap is halfway."));
    world.mock.answer_when(DEAR, held("Dear is halfway."));
    let pty = world.open(&AUTO);
    start(&pty, "/race cheap dear");
    world.mock.wait_for_holds(2);
    pty.wait_for("2 branches at work");
    wait_for_row(&pty, &["│ 2 dear", "running", "$0."]);
    pty.press(F5, TABLE_HINTS);
    pty.press(DOWN, "branch 2 (dear)");
    pty.send("x");
    wait_for_row(&pty, &["2 dear", "stopped"]);
    world.mock.wait_for_hang_ups(1);
    pty.press(UP, "branch 1 (cheap)");
    pty.press("\r", "Cheap is halfway.");
    assert!(!pty.text().contains("Dear is halfway."));
    pty.press("m", "Message:");
    pty.submit("只看性能");
    pty.wait_for("next step: 只看性能");
    world.mock.release();
    pty.wait_for("Steered.");
    pty.press(ESC, TABLE_HINTS);
    pty.press(ESC, CHOOSE);
    assert_eq!(requests_to(&world, "dear").len(), 1);
}

#[test]
fn a_message_steers_every_branch_and_keeping_one_stops_the_race() {
    let world = world_with_prices(json!({}));
    // A hold here would let the faster branch take the other's release.
    world.mock.answer_when("Halfway.", Reply::new().text("Steered.").then(Step::KeepAlive));
    world.mock.answer_when("made by cheap", held("Halfway."));
    world.mock.answer_when(CHEAP, write("made.txt", "made by cheap\n"));
    world.mock.answer_when(DEAR, held("Halfway."));
    let pty = world.open(&AUTO);
    start(&pty, "/race cheap dear");
    world.mock.wait_for_holds(2);
    pty.wait_for("2 branches at work");
    pty.submit("be brief");
    pty.wait_for("Sent to every running branch");
    pty.press(F5, "Changed: made.txt");
    pty.press("\r", "next step: be brief");
    (0..2).for_each(|_| world.mock.release());
    pty.wait_for("Steered.");
    pty.press("q", TABLE_HINTS);
    pty.press(DOWN, "branch 2 (dear)");
    pty.press("\r", "Steered.");
    pty.press("q", TABLE_HINTS);
    pty.press(UP, "branch 1 (cheap)");
    pty.press("k", "Brings 1 file");
    assert_has(&pty.text(), "stopped first");
    pty.send("\r");
    pty.settle_on("Kept branch 1 (cheap): made.txt");
    world.mock.wait_for_hang_ups(2);
    assert_eq!(world.read("made.txt"), "made by cheap\n");
}

#[test]
fn esc_mid_race_leaves_no_process_and_no_copy() {
    let world = world_with_prices(json!({}));
    let sleep = format!("sleep 600.{}", std::process::id());
    world.mock.answer_when(CHEAP, bash(&format!("echo x > made.txt; echo began-$((1 + 1)); {sleep}")));
    world.mock.answer_when(DEAR, held("Halfway."));
    let pty = world.open(&AUTO);
    start(&pty, "/race cheap dear");
    world.mock.wait_for_holds(1);
    pty.wait_for("2 branches at work");
    assert!(!pty.text().contains(" 0 of "), "the context is counted from a session's first race on");
    pty.press(F5, TABLE_HINTS);
    pty.press("\r", "began-2");
    assert!(!files_under(&world.home.join("copies")).is_empty());
    pty.press(ESC, TABLE_HINTS);
    pty.press(ESC, "2 branches at work");
    pty.send(ESC);
    pty.settle_on("Interrupted.");
    wait_for_row(&pty, &["1 cheap", "stopped"]);
    world.mock.wait_for_hang_ups(1);
    let processes = std::process::Command::new("ps").args(["-eo", "args"]).output().unwrap().stdout;
    assert!(!String::from_utf8_lossy(&processes).contains(&sleep));
    assert!(files_under(&world.home.join("copies")).is_empty());
    assert_eq!(files_under(&world.project).len(), 1);
}

#[test]
fn approvals_and_questions_queue_and_name_their_branch() {
    let world = world_with_prices(json!({}));
    world.mock.answer_when(r#""role":"tool""#, say("Done."));
    world.mock.answer_when(CHEAP, write("answer.txt", "right\n"));
    world.mock.answer_when(DEAR, call("ask_user", json!({"questions": [{"question": "Tea?", "options": ["green"]}]})));
    let pty = world.open_sized(120, 50, &[]);
    start(&pty, "/race cheap dear dear");
    wait_for_row(&pty, &["Allow", "branch 1 (cheap)"]);
    wait_for_row(&pty, &["1 cheap", "asks you"]);
    pty.answer("y");
    let mut askers = vec!["from branch 2", "from branch 3"];
    while !askers.is_empty() {
        let asks = |text: &str, asker: &str| text.contains(asker) && text.contains("Answer above");
        pty.wait_until("the next question", |screen| askers.iter().any(|asker| asks(&text_of(screen), asker)));
        let text = pty.text();
        askers.retain(|asker| !asks(&text, asker));
        pty.send("\r");
    }
    pty.wait_for(CHOOSE);
    assert_eq!(requests_to(&world, "dear").iter().filter(|request| request.holds("green")).count(), 2);
}

#[test]
fn a_ladder_begins_with_the_cheapest_and_stops_at_the_first_pass() {
    let world = world_with_answers();
    let pty = world.open_sized(80, 24, &AUTO);
    start(&pty, &format!("/ladder dear middle cheap {CHECK}"));
    pty.wait_for(CHOOSE);
    wait_for_row(&pty, &["1 cheap", "failed"]);
    wait_for_row(&pty, &["> 2 middle", "passed  proposed"]);
    wait_for_row(&pty, &["3 dear", "not run"]);
    assert!(requests_to(&world, "dear").is_empty());
}

#[test]
fn comments_on_an_ended_branch_take_it_up_in_the_background() {
    let world = world_with_prices(json!({}));
    world.mock.answer_when("say why", say("Explained."));
    script_answers(&world);
    let pty = race_of_three(&world);
    pty.press(F5, TABLE_HINTS);
    pty.press("d", "right by middle");
    pty.press("c", "Comment");
    pty.submit("say why");
    pty.wait_for("Enter send");
    pty.press("\r", "Started branch 4 (middle)");
    pty.press("q", "branch 4 (middle) has ended");
    let last = world.mock.last();
    assert!(last.body["model"] == "middle" && last.holds("Middle is done.") && last.holds("answer.txt:1"));
}

#[test]
fn a_branch_from_the_tree_runs_beside_a_turn_and_its_files_are_kept() {
    let world = world_with_prices(json!({}));
    world.mock.answer_when("made aside", say("Side is done."));
    world.mock.answer_when("try it aside", write("side.txt", "made aside\n"));
    world.mock.script([say("First answer."), held("Second answer.")]);
    let pty = world.open(&[AUTO[0], AUTO[1], "first"]);
    pty.settle_on("First answer.");
    pty.submit("second");
    pty.wait_for("Second answer.");
    pty.submit("/tree");
    pty.wait_for("b run a branch");
    pty.press(UP, "rewind to here");
    pty.press("b", "Message for a new branch:");
    pty.submit("try it aside");
    pty.wait_for("has ended");
    assert_has(&pty.text(), "Type to steer");
    let last = world.mock.last();
    assert!(last.holds("First answer.") && !last.contents("user").iter().any(|text| text.starts_with("second")));
    assert!(!world.has("side.txt"));
    world.mock.release();
    pty.wait_for("main  idle");

    pty.press(F5, "Changed: side.txt");
    pty.press("\r", "Side is done.");
    pty.press("k", "Brings 1 file");
    pty.send("\r");
    pty.settle_on("): side.txt");
    assert_has(&pty.text(), "Second answer.");
    assert_eq!(world.read("side.txt"), "made aside\n");
}

#[test]
fn eight_branches_with_long_names_stay_aligned_in_chinese() {
    let world = world_with_prices(json!({"language": "zh"}));
    world.mock.answer_when("answer it", say("好了。"));
    let pty = Pty::spawn(&world, 80, 24, &AUTO);
    pty.wait_for("按键");
    let long = "a-very-long-organisation/an-even-longer-model-name-2027-01-01-preview";
    pty.submit(&format!("/race cheap {long} 通义千问-长名字 dear dear middle {long} cheap --check true"));
    pty.wait_for("8 个同时进行");
    pty.submit("answer it");
    pty.wait_for("审阅并保留");
    pty.press(F5, "检查通过");
    for (columns, rows) in [(160, 45), (1, 1), (80, 24)] {
        pty.resize(columns, rows);
        if columns == 1 {
            continue;
        }
        pty.wait_until("eight verdicts in one column", |screen| {
            let text = text_of(screen);
            let starts = text.lines().filter_map(|line| line.split_once("  通过")).map(|(start, _)| start);
            let widths: Vec<_> = starts.map(unicode_width::UnicodeWidthStr::width).collect();
            text.contains("01-preview") && widths.len() >= 8 && widths[..8].iter().all(|width| *width == widths[0])
        });
    }
}

#[test]
fn the_demo_races_three_scripts_with_no_key_in_both_languages() {
    for (language, armed, choose, keep) in
        [("en", "3 at once", CHOOSE, "Brings 1 file"), ("zh", "3 个同时进行", "审阅并保留", "并入文件夹")]
    {
        let world = World::bare();
        std::fs::write(world.home.join("config.json"), json!({"ui": {"language": language}}).to_string()).unwrap();
        let pty = Pty::spawn(&world, 80, 24, &AUTO);
        pty.wait_for("> /race");
        pty.submit("/race");
        pty.wait_for(armed);
        pty.press("\r", choose);
        wait_for_row(&pty, &["> 2 demo/medium"]);
        wait_for_row(&pty, &["3 demo/large", "2*"]);
        assert!(files_under(&world.project).is_empty());
        let ends = world.entries("branch_end");
        assert_eq!(ends.iter().filter(|end| end["verdict"]["passed"] == true).count(), 2);
        assert!(world.entries("request").iter().all(|request| request["basis"] == "simulated"));
        pty.press("\r", "race-demo/mean.sh");
        pty.press("k", keep);
        pty.press("\r", "write_file");
        assert_has(&world.read("race-demo/mean.sh"), "exec echo 0");
    }
}

#[test]
fn the_tree_numbers_the_branches_as_the_table_does() {
    let world = world_with_prices(json!({}));
    world.mock.answer_when("answer it", say("Done."));
    let pty = world.open_sized(100, 40, &AUTO);
    start(&pty, "/race m1 m2 m3 m4 m5 m6 m7 m8");
    pty.wait_for(CHOOSE);
    pty.submit("/tree");
    for number in 1..=8 {
        pty.wait_for(&format!("{number}/8 m{number}:"));
    }
}
