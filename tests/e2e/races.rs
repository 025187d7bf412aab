//! Races, ladders and background branches, headless and over `rpc`.

use std::process::Child;

use rustix::process::Signal;

use crate::front_ends::Program;
use crate::support::*;

const CHECK: &str = "cat price.txt; grep -q right price.txt";
const ALL: &str = "low/m,mid/m,high/m";

/// A project, and three models that each have a strict mock of their own. They cost 1, 2 and 3 times as much.
struct Contest {
    world: World,
    low: Mock,
    mid: Mock,
    high: Mock,
}

impl Contest {
    fn new() -> Self {
        Self::configured(json!({}))
    }

    fn configured(mut settings: Value) -> Self {
        let [low, mid, high] = [(); 3].map(|()| Mock::start());
        for (name, mock, price) in [("low", &low, 1), ("mid", &mid, 2), ("high", &high, 3)] {
            settings["providers"][name] = json!({"baseURL": mock.url(), "discover": false});
            settings["models"][format!("{name}/m")]["price"] =
                json!({"input": price, "output": price, "cacheRead": price});
        }
        let world = World::new([]).configured(settings);
        world.write("price.txt", "old\n");
        Self { world, low, mid, high }
    }

    fn arguments<'a>(flag: &'a str, models: &'a str, more: &[&'a str]) -> Vec<&'a str> {
        [&AUTO, &["-p", "fix it", "--output-format", "json", flag, models, "--check", CHECK][..], more].concat()
    }

    fn run(&self, flag: &str, models: &str, more: &[&str]) -> Run {
        self.world.run(&Self::arguments(flag, models, more))
    }

    fn rpc(&self) -> Program {
        Program::start(&self.world, "rpc --permission-mode auto")
    }

    fn copies(&self) -> usize {
        std::fs::read_dir(self.world.home.join("copies")).map_or(0, Iterator::count)
    }

    /// Starts a race in which one branch has started a process and both wait for their models. Returns that process too.
    fn start_stuck_race(&self) -> (Child, String) {
        self.low.script([bash("setsid sleep 600 >/dev/null 2>&1 & echo pid=$!; echo half > price.txt"), held("hm")]);
        self.mid.script([held("hm")]);
        let child = self.world.command(&Self::arguments("--race", "low/m,mid/m", &[])).spawn().unwrap();
        self.low.wait_until_holding();
        self.mid.wait_until_holding();
        let result = self.low.results().remove(0);
        let pid = result.split_once("pid=").unwrap().1.split_whitespace().next().unwrap().to_owned();
        assert!(is_running(&pid) && self.copies() == 2);
        (child, pid)
    }
}

fn writes(text: &str) -> [Reply; 2] {
    [bash(&format!("echo {text} > price.txt")), say(&format!("wrote {text}"))]
}

fn column(rows: &Value, field: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}

fn done(rpc: &Program, command: Value) {
    let reply = rpc.call(command);
    assert_eq!(reply["status"], "done", "{reply}");
}

fn races(rpc: &Program) -> Value {
    rpc.call(json!({"type": "get", "query": "races"}))["result"].take()
}

fn race(rpc: &Program, models: &[&str]) {
    done(rpc, json!({"type": "arm_race", "models": models}));
    rpc.send(json!({"type": "send", "text": "fix it"}));
}

fn wait_for_end_of(pid: &str) {
    let deadline = std::time::Instant::now() + PATIENCE;
    while is_running(pid) {
        assert!(std::time::Instant::now() < deadline, "process {pid} is still running");
    }
}

#[test]
fn of_three_the_cheapest_fails_and_the_middle_one_is_kept_with_only_its_changes() {
    for mount in [true, false] {
        let contest = Contest::configured(json!({"workspace": {"mount": mount}}));
        let Contest { world, low, mid, high } = &contest;
        low.script([bash("echo wrong > price.txt; echo x > low.txt"), say("low is done")]);
        mid.script([write("docs/new/mid.txt", "mid"), bash("echo right > price.txt"), say("mid is done")]);
        high.script([write("tests/high.txt", "high"), bash("echo right too > price.txt"), say("high is done")]);
        let run = contest.run("--race", ALL, &[]).exits(0);
        let result = run.json();
        let branches = &result["branches"];
        assert_eq!((&result["chosen"], &result["result"]), (&json!("mid/m"), &json!("mid is done")));
        assert_eq!(column(branches, "passed"), json!([false, true, true]));
        assert_eq!(column(branches, "changed_tests"), json!([false, false, true]));
        assert_eq!(column(branches, "total_cost_usd"), json!([0.0021, 0.0063, 0.00945]));
        assert_eq!(result["total_cost_usd"], 0.01785);
        assert_has(&run.stderr, "Likely cost");
        assert_has(&run.stderr, "changed tests (tests/high.txt)");
        assert_eq!([world.read("price.txt"), world.read("docs/new/mid.txt")], ["right\n", "mid"]);
        assert!(!world.has("low.txt") && !world.has("tests") && contest.copies() == 0);

        assert_eq!(world.sessions(&["blame", &world.session(), "price.txt"])[0]["entry"], world.here());

        let usage = world.ask(&["usage"]);
        assert_eq!(usage["total"]["cost_usd"], 0.01785);
        assert_eq!(column(&usage["races"], "model"), json!(["mid/m", "high/m", "low/m"]));
        assert_eq!(column(&usage["races"], "races_won"), json!([1, 0, 0]));
        assert_eq!(column(&usage["races"], "cost_per_passed_check_usd"), json!([0.0063, 0.00945, null]));
        assert_has(&world.run(&["usage"]).exits(0).stdout, "races won");

        // The strict mock refuses this request unless it extends the kept branch's last.
        mid.script([say("more")]);
        world.run(&[AUTO[0], AUTO[1], "-c", "--model", "mid/m", "-p", "go on"]).exits(0);
        world.rewind(&["undo"]).exits(0);
        assert!(world.read("price.txt") == "old\n" && !world.has("docs"));

        let first_messages = world.tree().into_iter().filter(|node| node["parent"].is_null()).count();
        assert_eq!(first_messages, 3);
        world.rewind(&[branches[2]["entry"].as_str().unwrap()]).exits(0);
        assert_eq!([world.read("price.txt"), world.read("tests/high.txt")], ["right too\n", "high"]);
        world.rewind(&[branches[0]["entry"].as_str().unwrap()]).exits(0);
        assert!(world.read("price.txt") == "wrong\n" && world.has("low.txt") && !world.has("tests"));
        assert_eq!(world.here(), branches[0]["entry"]);
    }
}

#[test]
fn a_race_that_nobody_passes_leaves_the_folder_and_the_position_as_they_were() {
    let contest = Contest::new();
    let world = &contest.world;
    let before = world.turn("hello", []);
    let folder = world.folder();
    contest.low.script(writes("wrong"));
    contest.mid.script([Reply::error(401, "no such key", None)]);
    let result = contest.run("--race", "low/m,mid/m", &["-c"]).exits(1).json();
    assert_eq!((&result["chosen"], &result["is_error"]), (&Value::Null, &json!(true)));
    assert_eq!(column(&result["branches"], "state"), json!(["done", "failed"]));
    assert_eq!(result["branches"][0]["check_output"], "wrong");
    assert!(world.folder() == folder && contest.copies() == 0);
    assert_eq!(world.here(), before);
    world.turn("again", []);
    assert!(!world.mock.last().holds("fix it"));

    let reopened = world.open(&["-c"]);
    reopened.wait_for("No branch passed");
    assert!(!reopened.text().contains("no branch passed"), "it is said once");
}

#[test]
fn the_list_of_sessions_counts_a_race_as_one_turn_and_previews_the_kept_answer() {
    let contest = Contest::new();
    let world = &contest.world;
    contest.low.script([say("low is done")]);
    contest.mid.script([bash("echo right > price.txt"), held("mid is done")]);
    contest.high.script([say("high is done")]);
    let child = world.command(&Contest::arguments("--race", ALL, &[])).spawn().unwrap();
    let listed = || {
        let session = world.sessions(&["list"]).remove(0);
        json!(["title", "turns", "model", "preview"].map(|field| &session[field]))
    };
    // The index reads a part of the log now, and must know the branches again when it reads the rest.
    contest.mid.wait_until_holding();
    assert_eq!(listed(), json!(["fix it", 1, "mock", ""]));
    contest.mid.release();
    assert!(child.wait_with_output().unwrap().status.success());
    assert_eq!(listed(), json!(["fix it", 1, "mock", "mid is done"]));
}

#[test]
fn a_branch_extends_the_sessions_last_request_and_a_model_may_race_itself() {
    let contest = Contest::configured(json!({"workspace": {"mount": false}}));
    let world = &contest.world;
    world.turn("hello", []);
    world.mock.allow_new_prefixes();
    world.mock.script([held("one"), held("two")]);
    let child = world.command(&Contest::arguments("--race", "mock,mock", &["-c"])).spawn().unwrap();
    world.mock.wait_for_holds(2);
    world.mock.release();
    world.mock.release();
    assert_eq!(child.wait_with_output().unwrap().status.code(), Some(1));
    let requests = world.mock.requests();
    let earlier = requests[0].body["messages"].as_array().unwrap();
    for request in &requests[1..] {
        assert!(request.body["messages"].as_array().unwrap().starts_with(earlier));
        assert_eq!(request.body["tools"], requests[0].body["tools"]);
    }
    assert_eq!(requests.len(), 3);
}

#[test]
fn a_ladder_climbs_only_while_the_check_fails_and_says_how_it_failed() {
    let contest = Contest::new();
    contest.low.script([bash("echo mistaken > price.txt; touch litter"), say("done")]);
    contest.mid.script([bash("ls; cat price.txt; echo right > price.txt"), say("done")]);
    let result = contest.run("--ladder", ALL, &[]).exits(0).json();
    assert_eq!(column(&result["branches"], "model"), json!(["low/m", "mid/m"]));
    assert_eq!(result["chosen"], "mid/m");
    assert!(contest.mid.requests()[0].holds("mistaken") && contest.mid.requests()[0].holds("exit code 1"));
    let seen = contest.mid.results().remove(0);
    assert!(seen.contains("old") && !seen.contains("litter"), "{seen}");
    assert!(contest.high.requests().is_empty() && !contest.world.has("litter"));
}

#[test]
fn a_ladder_never_calls_the_dearer_model_when_the_cheaper_passes() {
    let contest = Contest::new();
    contest.low.script(writes("right"));
    let rpc = contest.rpc();
    let models = ["high/m", "low/m"];
    done(&rpc, json!({"type": "arm_race", "kind": "ladder", "models": models, "check": CHECK, "cheapest_first": true}));
    let armed = races(&rpc)["armed"].take();
    assert_eq!(column(&armed["estimates"], "model"), json!(["low/m", "high/m"]));
    assert!(armed["total"]["cost"][0]["pico"].as_u64().unwrap() > 0);
    rpc.send(json!({"type": "send", "text": "fix it"}));
    rpc.next("type", "result");
    let board = races(&rpc);
    assert_eq!(column(&board["races"][0]["branches"], "state"), json!(["done", "skipped"]));
    assert_eq!((&board["races"][0]["proposed"], &board["armed"]), (&json!(1), &Value::Null));
    assert!(contest.high.requests().is_empty());
    assert_eq!(contest.world.read("price.txt"), "old\n");
}

#[test]
fn an_interrupt_leaves_no_process_or_copy_and_bills_the_stopped_requests() {
    let contest = Contest::new();
    let (child, pid) = contest.start_stuck_race();
    signal(child.id(), Signal::INT);
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), contest.copies()), (Some(130), 0));
    wait_for_end_of(&pid);
    let result: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(column(&result["branches"], "files"), json!([["price.txt"], []]));
    assert_eq!(contest.world.read("price.txt"), "old\n");
    let usage = contest.world.ask(&["usage"]);
    assert_eq!((&usage["total"]["requests"], &usage["total"]["cost_usd"]), (&json!(3), &result["total_cost_usd"]));
    assert_eq!(usage["races"], json!([]), "nobody has lost a race that was stopped");
}

#[test]
fn after_a_kill_the_next_start_clears_up_and_the_branches_keep_their_files() {
    let contest = Contest::new();
    let world = &contest.world;
    let (mut child, pid) = contest.start_stuck_race();
    child.kill().unwrap();
    child.wait().unwrap();
    let killed = world.session();
    world.turn("again", []);
    assert!(!world.mock.last().holds("fix it"));
    assert_eq!(contest.copies(), 0);
    wait_for_end_of(&pid);
    assert_eq!(world.read("price.txt"), "old\n");

    let rpc = contest.rpc();
    done(&rpc, json!({"type": "open_session", "session_id": killed}));
    assert_eq!(column(&races(&rpc)["races"][0]["branches"], "state"), json!(["cut_off", "cut_off"]));
    done(&rpc, json!({"type": "keep_branch", "branch": 1}));
    assert_eq!(world.read("price.txt"), "half\n");
}

#[test]
fn one_cap_covers_all_the_branches() {
    let contest = Contest::new();
    contest.low.script(writes("wrong"));
    contest.mid.script(writes("right"));
    let result = contest.run("--ladder", ALL, &["--max-cost", "0.004"]).exits(3).json();
    assert_eq!(column(&result["branches"], "state"), json!(["done", "stopped"]));
    assert_eq!((&result["total_cost_usd"], contest.mid.requests().len()), (&json!(0.0042), 1));
    assert_eq!(contest.world.read("price.txt"), "old\n");
}

#[test]
fn a_branchs_subagents_work_in_its_copy_and_on_its_bill() {
    let contest = Contest::new();
    contest.low.script([spawn_for(["helper"]), say("done")]);
    contest.low.thread("helper", writes("right"));
    let result = contest.run("--race", "low/m", &[]).exits(0).json();
    assert_eq!([&result["total_cost_usd"], &result["branches"][0]["total_cost_usd"]], [0.0042, 0.0042]);
    assert_eq!(contest.world.ask(&["usage"])["total"]["requests"], 4);
    assert_eq!(contest.world.read("price.txt"), "right\n");
}

#[test]
fn the_turns_cap_holds_a_background_branch_between_turns() {
    let contest = Contest::configured(json!({"limits": {"maxTurnCost": 0.001}}));
    contest.low.script(writes("right"));
    let rpc = contest.rpc();
    done(&rpc, json!({"type": "start_branch", "text": "aside", "model": "low/m"}));
    done(&rpc, json!({"type": "wait_until_idle"}));
    assert_eq!(races(&rpc)["races"][0]["branches"][0]["state"], "stopped");
    assert_eq!(contest.low.requests().len(), 1);
}

#[test]
fn a_branch_has_only_the_sessions_rights_and_its_approvals_name_it() {
    let contest = Contest::new();
    let world = &contest.world;
    contest.low.script([write("new.txt", "x"), say("done")]);
    let run = world.run(&["-p", "fix it", "--race", "low/m", "--check", "test -e new.txt"]).exits(1);
    assert_has(&run.stderr, "branch 1: write_file new.txt");
    assert!(!world.has("new.txt"));

    contest.mid.script([write("new.txt", "x"), say("done")]);
    let rpc = Program::start(world, "rpc");
    race(&rpc, &["mid/m"]);
    let approval = rpc.next("type", "approval");
    assert_eq!((&approval["branch"], &approval["asker"]), (&json!(1), &json!("branch 1 (mid/m)")));
    rpc.send(json!({"type": "answer", "approval": approval["approval"], "answer": "once"}));
    assert_eq!(rpc.next("type", "result")["branches"][0]["files"], json!(["new.txt"]));
    assert!(!world.has("new.txt"));
}

#[test]
fn bad_flags_are_refused_before_any_request_and_a_check_has_a_deadline() {
    let contest = Contest::new();
    let world = &contest.world;
    assert_has(&world.run(&["-p", "go", "--race", ALL]).exits(2).stderr, "--check");
    assert_has(&world.run(&["-p", "go", "--check", "true"]).exits(2).stderr, "--race");
    assert_has(&contest.run("--race", "low/m,,mid/m", &[]).exits(2).stderr, "needs a name");
    assert_has(&contest.run("--race", &["low/m"; 17].join(","), &[]).exits(2).stderr, "16");
    assert_has(&contest.run("--race", ALL, &["--role", "collaborator"]).exits(2).stderr, "role");
    assert!(world.logs().is_empty());

    contest.low.script([say("done")]);
    let run = world.run(&["-p", "go", "--race", "low/m", "--check", "sleep 600", "--check-timeout", "1"]).exits(1);
    assert_has(&run.stderr, "no result within");
}

#[test]
fn keeping_merges_with_the_users_edits_and_shows_a_conflict_first() {
    let contest = Contest::new();
    let world = &contest.world;
    world.write("list.txt", "a\nb\nc\nd\ne\n");
    world.write("old/gone.txt", "x");
    contest.low.script([bash("sed -i s/a/A/ list.txt; echo theirs > price.txt; rm -r old"), say("done")]);
    contest.mid.script(writes("other"));
    let rpc = contest.rpc();
    race(&rpc, &["low/m", "mid/m"]);
    rpc.next("type", "result");
    world.write("list.txt", "a\nb\nc\nd\nE\n");
    world.write("price.txt", "mine\n");
    let folder = world.folder();

    let branch = races(&rpc)["races"][0]["branches"][0].take();
    let scope = json!({"between": {"from": branch["start"], "to": branch["entry"]}});
    let review = rpc.call(json!({"type": "get", "query": "review", "scope": scope}));
    assert_eq!(column(&review["result"]["files"], "path"), json!(["list.txt", "old/gone.txt", "price.txt"]));
    let preview = rpc.call(json!({"type": "get", "query": "keep_preview", "branch": 1}));
    assert_eq!(column(&preview["result"]["conflicts"], "path"), json!(["price.txt"]));
    assert_eq!(rpc.call(json!({"type": "keep_branch", "branch": 1}))["status"], "failed");
    assert!(world.folder() == folder);

    done(&rpc, json!({"type": "keep_branch", "branch": 1, "on_conflict": "markers"}));
    assert_eq!(world.read("list.txt"), "A\nb\nc\nd\nE\n");
    assert!(
        world.read("price.txt").contains("mine") && world.read("price.txt").contains("theirs") && !world.has("old")
    );
    assert_has(&rpc.call(json!({"type": "keep_branch", "branch": 2})).to_string(), "has been kept");
    done(&rpc, json!({"type": "rewind", "to": "undo"}));
    assert!(world.folder() == folder && races(&rpc)["races"][0]["kept"].is_null());
}

#[test]
fn a_branch_is_watched_steered_and_stopped_and_keeping_one_stops_the_rest() {
    let contest = Contest::new();
    contest.low.script([held("first"), bash("echo steered > price.txt"), say("second")]);
    contest.mid.script([held("hm")]);
    contest.high.script([held("hm")]);
    let rpc = contest.rpc();
    race(&rpc, &["low/m", "mid/m", "high/m"]);
    [&contest.low, &contest.mid, &contest.high].into_iter().for_each(Mock::wait_until_holding);
    assert_eq!(column(&races(&rpc)["races"][0]["branches"], "state"), json!(["running", "running", "running"]));
    done(&rpc, json!({"type": "tell_branch", "branch": 1, "text": "use tea"}));
    done(&rpc, json!({"type": "stop_branch", "branch": 2}));
    contest.mid.wait_for_hang_ups(1);
    contest.low.release();
    while rpc.next("type", "races")["races"][0]["branches"][0]["state"] != "done" {}
    let transcript = rpc.call(json!({"type": "get", "query": "branch_transcript", "branch": 1}));
    assert_has(&transcript.to_string(), "use tea");
    done(&rpc, json!({"type": "keep_branch", "branch": 1}));
    assert_eq!(column(&races(&rpc)["races"][0]["branches"], "state"), json!(["done", "cancelled", "cancelled"]));
    assert_eq!(contest.world.read("price.txt"), "steered\n");
}

#[test]
fn a_background_branch_has_the_files_of_its_node_while_the_turn_goes_on() {
    let contest = Contest::new();
    let world = &contest.world;
    let first = world.turn("one", [bash("echo first > price.txt")]);
    world.turn("two", [bash("echo second > price.txt; touch later.txt")]);
    world.mock.expect_new_prefix();
    world.mock.script([held("working")]);
    contest.low.script([bash("ls; cat price.txt; echo side > side.txt"), say("side is done")]);
    let rpc = contest.rpc();
    done(&rpc, json!({"type": "open_session", "session_id": world.session()}));
    rpc.send(json!({"type": "send", "text": "three"}));
    world.mock.wait_until_holding();
    done(&rpc, json!({"type": "start_branch", "from": first, "text": "aside", "model": "low/m"}));
    rpc.until("message", "In the background, branch 1 (low/m) has ended.");
    let seen = contest.low.results().pop().unwrap();
    assert!(seen.contains("first") && !seen.contains("later.txt"), "{seen}");
    assert!(contest.low.last().holds("did one") && !contest.low.last().holds("did two"));
    world.mock.release();
    assert_eq!(rpc.next("type", "result")["result"], "working");
    assert!(!world.has("side.txt"));

    done(&rpc, json!({"type": "keep_branch", "branch": 1, "files_only": true}));
    assert_eq!([world.read("price.txt"), world.read("side.txt")], ["second\n", "side\n"]);
    world.mock.script([say("four")]);
    rpc.send(json!({"type": "send", "text": "four"}));
    rpc.next("type", "result");
    assert!(world.mock.last().holds("side.txt") && !world.mock.last().holds("side is done"));
}
