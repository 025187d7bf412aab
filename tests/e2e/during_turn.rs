//! Nothing waits for a turn: every command works while the model streams or a tool runs.

use std::collections::BTreeSet;
use std::path::Path;

use crate::support::*;

/// The composer's placeholder while a turn runs and no view is open.
const RUNNING: &str = "Type to steer";
const STOP_QUESTION: &str = "Stop the turn?";
const SIDE_QUESTION: &str = "This is a side question";

/// What a command leads to during a turn.
#[derive(Clone, Copy)]
enum Outcome {
    /// A view with this text, which Esc closes.
    View(&'static str),
    /// This text, with the chat still on the screen.
    Says(&'static str),
    /// Another program, which makes this file.
    Runs(&'static str),
    OffersToStop,
}

use Outcome::{OffersToStop, Runs, Says, View};

/// Every slash command but `/quit`, `/detach` and `/bg`, which would end the wait, with what is typed after it.
const SLASH_COMMANDS: &[(&str, &str, Outcome)] = &[
    ("help", "", View("Help")),
    ("new", "", OffersToStop),
    ("tree", "", View("first prompt")),
    ("rewind", "start", OffersToStop),
    ("revert", "5", View("Revert step 5?")),
    ("retry", "", OffersToStop),
    ("prev", "", OffersToStop),
    ("next", "", OffersToStop),
    ("race", "", Says("/race MODEL MODEL")),
    ("ladder", "", Says("/ladder MODEL MODEL")),
    ("diff", "", View("kept.txt")),
    ("mine", "", View("[ ] kept.txt")),
    ("bisect", "test ! -e kept.txt", Says("first fails after step")),
    ("blame", "kept.txt:1", View("first prompt")),
    ("fork", "", OffersToStop),
    ("rename", "Mid-turn title", Says("Renamed to Mid-turn title")),
    ("sessions", "", View("Sessions")),
    ("export", "out.md", Says("Exported to out.md")),
    ("import", "", Says("no conversations of this folder")),
    ("model", "", View("custom/mock")),
    ("setup", "", View("Set up a model")),
    ("effort", "", Says("/effort takes off")),
    ("image", "missing.png", Says("take images")),
    ("add-dir", "../missing", Says("Cannot add ../missing")),
    ("context", "", View("likely cached")),
    ("compact", "", Says("compact the conversation")),
    ("btw", "what is this?", View("It is a test.")),
    ("goal", "$ true", Says("set the goal: $ true")),
    ("cost", "", View("Cost in this session")),
    ("prices", "", Says("Refreshed the prices")),
    ("approve", "", Says("no plan to approve")),
    ("mode", "accept-edits", Says("accept-edits mode")),
    ("permissions", "", View("deny decides first")),
    ("hooks", "", View("Hooks")),
    ("agents", "", View("Agents")),
    ("board", "", View("Board")),
    ("memory", "", View("0 about you")),
    ("dream", "", Says("no memories to dream about")),
    ("rag", "", View("Knowledge base")),
    ("mcp", "", View("MCP servers")),
    ("skills", "", View("explore")),
    ("plugins", "", View("weather")),
    ("marketplace", "", View("No marketplace yet")),
    ("switch", "", View("From other agents")),
    ("cron", "every 1h check the build", Says("Job 1 runs every 1h")),
    ("later", "review the tests", Says("no off-peak hours")),
    ("inbox", "", View("Inbox")),
    ("tools", "", View("Tool log")),
    ("panel", "", View("This session")),
    ("jobs", "", View("Background jobs")),
    ("terminal", "", Says("No running command has a terminal")),
    ("reasoning", "", Says(RUNNING)),
    ("copy", "", Says("to the clipboard")),
    ("clip", "", View("Copy")),
    ("find", "", View("In the transcript")),
    ("pager", "", Runs("paged")),
    ("palette", "", View("Commands")),
    ("history", "", View("History")),
    ("editor", "", Runs("edited")),
    ("shell", "echo beside-$((1 + 1))", Says("beside-2")),
    ("theme", "", View("Themes")),
    ("mouse", "", Says("Mouse released")),
];

/// The commands that only a key runs, except Enter, Tab, Esc and Ctrl+Z, which have tests of their own.
const KEY_COMMANDS: &[(&str, &str)] = &[
    ("pageup", "\x1b[5~"),
    ("pagedown", "\x1b[6~"),
    ("tostart", "\x1b[1;5H"),
    ("previousturn", "\x1b[1;3A"),
    ("nextturn", "\x1b[1;3B"),
    ("toend", "\x1b[1;5F"),
    ("repaint", "\x0c"),
    ("newline", "a\nb"),
    ("clear", "\x03"),
];

#[test]
fn the_lists_here_hold_every_command_of_the_table() {
    let declaration = regex::Regex::new(r#"UiCommand::(?:slash|key_only)\(\s*"([\w-]+)""#).unwrap();
    let mut declared = BTreeSet::new();
    for file in files_under(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src/ui/commands")) {
        let source = std::fs::read_to_string(file).unwrap();
        declared.extend(declaration.captures_iter(&source).map(|found| found[1].to_owned()));
    }
    let slash = SLASH_COMMANDS.iter().map(|(name, ..)| *name);
    let keys = KEY_COMMANDS.iter().map(|(name, _)| *name);
    let tested = slash.chain(keys).chain(["quit", "detach", "bg", "send", "tab", "stop", "suspend"]);
    assert_eq!(tested.map(str::to_owned).collect::<BTreeSet<_>>(), declared);
}

/// A session with two branches and a changed file, so that every command has something to work on.
fn world_with_history() -> World {
    let mut world = World::new([]);
    world.environment.extend([("EDITOR", "touch edited".into()), ("PAGER", "touch paged".into())]);
    let prices = json!({"m": {"litellm_provider": "openai", "mode": "chat", "input_cost_per_token": 1e-6, "output_cost_per_token": 2e-6}});
    world.mock.route("GET /v1/prices", prices);
    let settings = json!({"network": {"pricesURL": format!("{}/prices", world.mock.url())}});
    let world = world.configured(settings);
    world.turn("a prompt to leave behind", []);
    world.rewind(&["start"]).exits(0);
    world.turn("first prompt", [write("kept.txt", "kept\n")]);
    world.mock.answer_when(SIDE_QUESTION, say("It is a test."));
    // Without a summary `/compact` changes nothing, so every request has to extend the one before.
    world.mock.answer_when("for your later self", Reply::error(400, "no summaries here", None));
    world
}

fn run_every_command(world: &World, pty: &Pty) {
    for (name, argument, outcome) in SLASH_COMMANDS {
        let command = format!("/{name} {argument}");
        if matches!(outcome, Runs(_)) {
            pty.submit_and_wait_for_return(command.trim_end());
        } else {
            pty.submit(command.trim_end());
        }
        match outcome {
            Runs(file) => assert!(world.has(file), "/{name} ran no program"),
            Says(text) => pty.wait_for(text),
            View(text) => {
                pty.wait_until(&format!("/{name} show {text:?}"), |screen| {
                    let shown = text_of(screen);
                    shown.contains(text) && ["Esc close", "Esc cancel"].iter().any(|hint| shown.contains(hint))
                });
                pty.send(ESC);
            }
            OffersToStop => {
                pty.wait_for(STOP_QUESTION);
                pty.send("n");
                pty.wait_for_none(STOP_QUESTION);
            }
        }
        pty.wait_for(RUNNING);
    }
    for (_, keys) in KEY_COMMANDS {
        pty.send(keys);
    }
    pty.submit("/mode auto");
    pty.wait_for("auto mode");
    pty.wait_for(RUNNING);
}

/// The mock also fails the test if any request was invalid, or did not extend the one before.
fn assert_the_turn_went_on(world: &World, pty: Pty) {
    wait_for_the_end(&pty, "The goal is met.");
    let last = world.mock.last();
    assert!(last.holds("beside-2") && last.holds("`true` succeeds") && !last.holds("what is this?"));
    assert_eq!(world.entries("turn_end").last().unwrap()["reason"], "done");
    assert!(world.read("out.md").contains("long work"));
    pty.quit();
}

#[test]
fn every_command_works_during_a_stalled_stream() {
    let world = world_with_history();
    let stalled = Reply::new().text("Stalled here.").then(Step::Hold).call("glob", json!({"pattern": "*.txt"}));
    world.mock.script([stalled.finish("tool_calls"), say("Finished.")]);
    let pty = world.open(&["-c", AUTO[0], AUTO[1], "long work"]);
    pty.wait_for("Stalled here.");
    run_every_command(&world, &pty);
    world.mock.release();
    assert_the_turn_went_on(&world, pty);
}

#[test]
fn every_command_works_during_a_long_shell_call() {
    let world = world_with_history();
    world.gate("gate");
    world.mock.script([bash("echo waiting-$((1 + 1)); cat gate"), say("Finished.")]);
    let pty = world.open(&["-c", AUTO[0], AUTO[1], "long work"]);
    pty.wait_for("waiting-2");
    run_every_command(&world, &pty);
    world.write("gate", "open");
    assert_the_turn_went_on(&world, pty);
}

/// A confirmation may be in the status line, where `settle_on` looks for the end of a turn.
#[track_caller]
fn wait_for_the_end(pty: &Pty, text: &str) {
    pty.wait_for(text);
    pty.wait_for("Ask, or describe a change");
}

fn held_call() -> Reply {
    Reply::new().text("Working.").then(Step::Hold).call("glob", json!({"pattern": "*"})).finish("tool_calls")
}

#[test]
fn open_views_keep_updating() {
    let world = World::new([held_call(), held_call(), held("Last words.")]);
    let pty = world.open(&["go"]);
    pty.wait_for("Working.");
    pty.submit("/cost");
    pty.wait_for("Cost in this session");
    assert!(!pty.text().contains("$0.0013"));
    world.mock.release();
    pty.wait_for("$0.0013");
    pty.press("q", RUNNING);

    pty.submit("/tree");
    pty.wait_for("3 steps");
    world.mock.release();
    pty.wait_for("5 steps");
    pty.press("q", RUNNING);

    pty.submit("/context");
    pty.wait_for("likely cached");
    assert!(!pty.text().contains("Last words."));
    world.mock.release();
    pty.wait_for("Last words.");
    assert_has(&pty.text(), "likely cached");
}

#[test]
fn a_change_of_model_is_pending_and_the_next_request_of_the_same_turn_has_it() {
    let world = World::new([held_call(), say("From the other.")]);
    let pty = world.open(&["go"]);
    pty.wait_for("Working.");
    pty.submit("/model custom/other");
    pty.wait_for("pending: switch to custom/other");
    world.mock.expect_new_prefix();
    world.mock.release();
    wait_for_the_end(&pty, "From the other.");
    let models: Vec<_> = world.mock.requests().iter().map(|request| request.body["model"].clone()).collect();
    assert_eq!(models, ["mock", "other"]);
    assert!(!pty.text().contains("pending:") && world.entries("turn_end").len() == 1);
}

#[test]
fn a_change_of_model_ends_the_wait_for_a_retry() {
    let world = World::new([Reply::error(503, "overloaded", Some("Retry-After: 55")), say("From the other.")]);
    world.mock.allow_new_prefixes();
    let pty = world.open(&["go"]);
    pty.wait_for("overloaded");
    pty.submit("/model custom/other");
    wait_for_the_end(&pty, "From the other.");
    assert_eq!(world.mock.last().body["model"], "other");
}

#[test]
fn a_drop_and_a_compaction_are_pending_and_apply_before_the_next_request() {
    let read = Reply::new().call("read_file", json!({"path": "a"})).uncounted();
    let step = || Reply::new().text("Working.").then(Step::Hold).call("glob", json!({"pattern": "*"})).uncounted();
    let world =
        World::new([read, answer(&"Filler. ".repeat(400)), step(), step(), answer("In short."), answer("End.")]);
    world.mock.allow_new_prefixes();
    world.write("a", "a needle in the file\n".repeat(900));
    let pty = world.open(&["first"]);
    pty.settle_on("Filler.");
    pty.submit("second");
    world.mock.wait_until_holding();
    pty.submit("/context");
    pty.wait_for("likely cached");
    pty.press("\t", "d frees");
    pty.press("d", "pending: drop step");
    pty.press("q", RUNNING);
    assert!(world.entries("reduction").is_empty());
    world.mock.release();
    pty.wait_for_none("pending:");

    pty.wait_until("the next request", |_| world.mock.requests().len() == 4);
    assert_eq!(world.mock.results()[0], "[Dropped by the user.]");
    pty.submit("/compact");
    pty.wait_for("pending: compact the conversation");
    world.mock.release();
    wait_for_the_end(&pty, "End.");
    assert!(world.mock.last().holds("In short.") && !world.mock.last().holds("Filler."));
}

#[test]
fn a_change_that_is_pending_when_esc_stops_the_turn_is_still_made() {
    let world = World::new([held("Working.")]);
    let pty = world.open(&["go"]);
    pty.wait_for("Working.");
    pty.submit("/model custom/other");
    pty.wait_for("pending:");
    pty.send(ESC);
    wait_for_the_end(&pty, "Now on custom/other");
}

#[test]
fn a_side_question_is_billed_and_esc_stops_one_that_outlasts_the_turn() {
    let world = World::new([held("Working.")]);
    world.mock.answer_when(SIDE_QUESTION, Reply::new().text("Slowly").then(Step::KeepAlive));
    let pty = world.open(&["go"]);
    pty.wait_for("Working.");
    pty.submit("/btw why?");
    pty.wait_until("the side request", |screen| {
        text_of(screen).contains("asking on the side") && world.mock.requests().len() == 2
    });
    world.mock.release();
    pty.wait_for_none(RUNNING);
    assert!(pty.text().contains("asking on the side") && !pty.text().contains("Slowly"));
    pty.send(ESC);
    world.mock.wait_for_hang_ups(1);
    pty.wait_for_none("asking on the side");
    let purposes: Vec<_> = world.entries("request").iter().map(|request| request["purpose"].clone()).collect();
    assert_eq!(purposes, [Value::Null, json!("side_question")]);
}

#[test]
fn leaving_the_session_names_the_jobs_that_would_end_and_then_ends_them() {
    let server = call("bash", json!({"command": "echo $$ > pid; exec sleep 300", "background": true}));
    let world = World::new([server, held("Working.")]);
    let pty = world.open(&[AUTO[0], AUTO[1], "go"]);
    pty.wait_for("Working.");
    pty.submit("/new");
    pty.wait_for("This background job would end:");
    assert_has(&pty.text(), "- echo $$ > pid; exec sleep 300");
    pty.send("y");
    pty.settle_on("Ask about this project");
    assert!(!is_running(&world.read("pid")));
    assert_eq!(world.entries("turn_end")[0]["reason"], "interrupted");
}

#[test]
fn a_rewind_stops_the_turn_first_and_takes_back_what_its_command_had_done() {
    let world = World::new([bash("echo half > made.txt; echo started-$((1 + 1)); sleep 300")]);
    let pty = world.open(&[AUTO[0], AUTO[1], "go"]);
    pty.wait_for("started-2");
    pty.submit("/rewind start");
    pty.wait_for(STOP_QUESTION);
    pty.press("y", "Rewind to the start?");
    assert_has(&pty.text(), "made.txt");
    pty.press("\r", "Restored 1 file");
    assert!(!world.has("made.txt"));
}

#[test]
fn esc_is_not_held_up_by_a_schedule_command_that_waits_for_the_store() {
    let world = World::new([held("Working.")]);
    world.run(&["cron", "add", "--every", "1h", "earlier"]).exits(0);
    let pty = world.open(&["go"]);
    pty.wait_for("Working.");
    let store = files_under(&world.home).into_iter().find(|path| path.ends_with("jobs.db")).unwrap();
    let other_instance = rusqlite::Connection::open(store).unwrap();
    other_instance.execute_batch("BEGIN IMMEDIATE").unwrap();
    pty.submit("/cron every 1h later");
    pty.submit("/mode plan");
    pty.wait_for("plan mode");
    pty.send(ESC);
    world.mock.wait_for_hang_ups(1);
    pty.settle_on("Interrupted.");
    // Had Esc waited for the command, that would have given up on the lock by now.
    other_instance.execute_batch("COMMIT").unwrap();
    pty.wait_for("Job 2 runs");
}

#[test]
fn a_turn_waits_for_a_scheduled_job_that_is_writing_in_the_folder() {
    let world = World::new([write("mine.txt", "mine"), say("Wrote mine.")]);
    world.gate("started");
    world.gate("gate");
    world.mock.thread("nightly", [bash("echo > started; cat gate; ls > listing"), say("Job done.")]);
    let pty = world.open(&AUTO);
    pty.submit("/cron every 1h nightly");
    pty.wait_for("Job 1 runs");
    world.run(&["cron", "now", "1"]).exits(0);
    world.read("started");
    pty.submit("go");
    pty.wait_for("waiting for another agent");
    world.write("gate", "open");
    pty.settle_on("Wrote mine.");
    assert!(!world.read("listing").contains("mine.txt") && world.has("mine.txt"));
}

#[test]
fn a_message_behind_the_users_own_command_is_shown_as_waiting_and_esc_returns_it() {
    let world = World::new([say("Seen.")]);
    world.gate("gate");
    let pty = world.open(&[]);
    pty.submit("!cat gate");
    pty.wait_for("running your command");
    pty.submit("what did it print?");
    pty.wait_for("next step: what did it print?");
    pty.press(ESC, "> what did it print?");
    pty.wait_for_none("running your command");
    assert!(world.mock.requests().is_empty());

    pty.control('c');
    pty.submit("!cat gate");
    pty.submit("and now?");
    pty.wait_for("next step: and now?");
    world.write("gate", "through the gate");
    pty.settle_on("Seen.");
    assert!(world.mock.last().holds("through the gate"));
}

fn piped(world: &World, arguments: &[&str], commands: &[Value]) -> Vec<Value> {
    let input: String = commands.iter().map(|command| format!("{command}\n")).collect();
    world.pipe(input.as_bytes(), &[&["rpc"], arguments].concat()).exits(0).lines()
}

#[test]
fn a_mode_that_is_set_during_a_change_of_session_holds_for_the_turn_that_was_sent_before_it() {
    let world = World::new([write("made", "text"), say("Refused.")]);
    let send = json!({"type": "send", "text": "go"});
    piped(&world, &AUTO, &[json!({"type": "new_session"}), send, json!({"type": "set_mode", "mode": "plan"})]);
    assert!(!world.has("made") && world.mock.results()[0].contains("permission denied"));
}

#[test]
fn a_command_that_follows_a_waiting_change_of_session_is_for_the_new_session() {
    let world = World::new([say("One.")]);
    let rename = json!({"type": "rename_session", "title": "The copy"});
    piped(&world, &[], &[json!({"type": "send", "text": "The original"}), json!({"type": "fork"}), rename]);
    let titles: BTreeSet<_> = world.sessions(&["list"]).iter().map(|session| session["title"].to_string()).collect();
    assert_eq!(titles, ["\"The copy\"", "\"The original\""].map(String::from).into());
}

#[test]
fn a_message_that_waits_behind_a_task_and_a_failed_turn_is_returned() {
    let world = World::new([Reply::error(401, "bad key", None)]);
    let shell = json!({"type": "shell", "command": "true"});
    let follow_up = json!({"type": "send", "text": "second", "after_turn": true});
    let lines = piped(&world, &[], &[shell, json!({"type": "send", "text": "first"}), follow_up]);
    assert!(lines.contains(&json!({"type": "returned", "text": "second"})), "{lines:?}");
    assert_eq!(world.mock.requests().len(), 1);
}
