use std::io::{BufRead, BufReader};

use rustix::process::Signal;

use crate::support::*;

impl World {
    fn cron(&self, arguments: &[&str]) -> Value {
        self.run(&[&["cron", "--json"], arguments].concat()).exits(0).json()
    }

    fn fire(&self, id: &str) -> Run {
        self.cron(&["now", id]);
        self.run(&["cron", "run", "--once"]).exits(0)
    }
}

#[test]
fn a_job_keeps_its_zone_and_shows_its_next_three_runs() {
    let mut world = World::new([]);
    assert!(world.cron(&["list"]) == json!([]) && files_under(&world.home).len() == 1);
    world.environment.insert("TZ", "Asia/Shanghai".into());
    world.cron(&["add", "--cron", "0 9 * * *", "早报"]);
    world.environment.insert("TZ", "America/New_York".into());
    let jobs = world.cron(&["list"]);
    let next = jobs[0]["next"].as_array().unwrap();
    assert!(next.len() == 3 && next.iter().all(|slot| slot.as_str().unwrap().ends_with("T01:00:00Z")), "{next:?}");
    assert_has(
        &world.run(&["cron", "list"]).stdout,
        "active, at 0 9 * * * (Asia/Shanghai); ask mode, custom/mock and $1.00 a run",
    );

    for (arguments, cause) in [
        (&["--cron", "0 25 * * *"][..], "no cron expression"),
        (&["--every", "soon"], "no length"),
        (&["--at", "2001-01-01 09:00"], "has passed"),
        (&["--cron", "@daily", "--tz", "Mars/Olympus"], "no time zone"),
        (&["--every", "1h", "--at", "09:00"], "cannot be used with"),
    ] {
        assert_has(&world.run(&[&["cron", "add", "x"], arguments].concat()).exits(2).stderr, cause);
    }
    assert_has(&world.run(&["cron", "remove", "7"]).exits(1).stderr, "no job 7");
    world.cron(&["remove", "1"]);
    assert_eq!(world.cron(&["list", "--all"]), json!([]));
}

#[test]
fn a_run_is_its_own_session_with_the_rights_and_the_cap_that_it_was_made_with() {
    let world = World::new([]).configured(json!({"permissions": {"allow": ["Bash(touch *)"]}}));
    world.turn("mine", []);
    world.cron(&["add", "--every", "1d", "--max-cost", "0.005", "tidy"]);
    let world = world.configured(json!({"permissions": {"allow": ["Edit"]}, "cron": {"maxCost": 9}}));
    world.mock.thread("tidy", [bash("touch allowed"), spawn_for(["helper"])]);
    world.mock.thread("helper", [write("denied", "x"), bash("ls")]);
    assert_has(&world.fire("1").stdout, "Job 1 failed ($0.0053): 1 call denied.");
    assert!(world.has("allowed") && !world.has("denied"));
    assert_has(&world.mock.requests_of("helper")[1].last_message(), "nobody is there");
    assert!(!world.mock.requests_of("tidy")[0].tool_names().contains(&"cron"));
    assert!(!world.mock.requests_of("tidy")[0].tool_names().contains(&"ask_user"));
    let run = &world.cron(&["log"])[0];
    assert_eq!((&run["cost_usd"], &world.sessions(&["list"])[0]["id"]), (&json!(0.00528), &run["session_id"]));
    world.turn("still mine", []);
    assert!(world.mock.last().holds("did mine"));
}

#[test]
fn two_runners_fire_a_slot_once_and_a_one_off_goes_when_done() {
    let world = World::new([held("Sent.")]);
    let mut runners = [(); 2].map(|()| world.command(&["cron", "run"]).spawn().unwrap());
    for runner in &mut runners {
        assert_has(
            &BufReader::new(runner.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap(),
            "Running the jobs",
        );
    }
    world.cron(&["add", "--at", "in 1s", "remind"]);
    world.mock.wait_until_holding();
    assert_eq!(world.run(&["cron", "run", "--once"]).exits(0).stdout, "");
    assert_eq!(world.cron(&["log"])[0]["outcome"], "running");
    let (sender, lines) = std::sync::mpsc::channel();
    for runner in &mut runners {
        let (output, sender) = (BufReader::new(runner.stdout.take().unwrap()), sender.clone());
        std::thread::spawn(move || output.lines().for_each(|line| drop(sender.send(line.unwrap()))));
    }
    world.mock.release();
    assert_has(&lines.recv_timeout(PATIENCE).unwrap(), "Job 1 done ($0.0013): Sent.");
    for mut runner in runners {
        signal(runner.id(), Signal::TERM);
        assert_eq!(runner.wait().unwrap().code(), Some(130));
    }
    assert_eq!((world.mock.requests().len(), world.cron(&["list"])), (1, json!([])));
}

#[test]
fn a_run_cut_by_a_crash_or_a_signal_is_recorded_and_not_run_again() {
    for stop in [Signal::KILL, Signal::TERM] {
        let world = World::new([held("half")]);
        world.cron(&["add", "--every", "1d", "long"]);
        world.cron(&["now", "1"]);
        let mut runner = world.command(&["cron", "run"]).spawn().unwrap();
        world.mock.wait_until_holding();
        signal(runner.id(), stop);
        runner.wait().unwrap();
        world.run(&["cron", "run", "--once"]).exits(0);
        assert_eq!((&world.cron(&["log", "1"])[0]["outcome"], world.mock.requests().len()), (&json!("interrupted"), 1));
    }
}

#[test]
fn three_failures_pause_a_job_and_the_next_screen_says_so() {
    let world = World::new([]);
    world.mock.answer_when("flaky", Reply::error(401, "bad key", None));
    world.cron(&["add", "--every", "1d", "flaky"]);
    let told = [(); 3].map(|()| world.fire("1").stderr.contains("job 1 is paused"));
    assert_eq!(told, [false, false, true]);
    let pty = world.open(&[]);
    pty.wait_for("failed 3 times in a row");
    pty.submit("/cron");
    pty.wait_for("Last: ");
    pty.press("p", "Job 1 runs next at");
    assert_eq!(world.cron(&["list"])[0]["state"], "active");
}

#[test]
fn the_model_needs_approval_for_a_job_even_in_auto_mode() {
    let add = json!({"action": "add", "prompt": "check CI", "cron": "0 9 * * 1-5", "zone": "Asia/Shanghai"});
    let world = World::new([]);
    let [unattended, listed] = world.tool_results([("cron", add.clone()), ("cron", json!({"action": "list"}))]);
    assert!(unattended.contains("permission denied") && listed == "No job is scheduled.");
    world.mock.expect_new_prefix();
    world.mock.script([call("cron", add), say("Scheduled.")]);
    let pty = world.open(&[AUTO[0], AUTO[1], "go"]);
    pty.wait_for("Next: 20");
    pty.answer("y");
    pty.settle_on("Scheduled.");
    assert_has(&world.mock.results()[0], "Job 1 runs at 0 9 * * 1-5 (Asia/Shanghai)");
    assert_has(world.cron(&["list"])[0]["allowance"].as_str().unwrap(), "auto mode");
}

#[test]
fn a_job_fires_behind_the_draft_and_the_screen_opens_its_transcript() {
    let world = World::new([]);
    world.mock.thread("查看构建", [held("The build is **green**.")]);
    let pty = world.open(&[]);
    pty.submit("/cron every day 查看构建");
    pty.wait_for("is no length");
    pty.press(UP, "/cron every day");
    pty.control('c');
    pty.submit("/cron every 1d 查看构建");
    pty.wait_for("Job 1 runs every 1d");
    pty.submit("/cron");
    pty.wait_for("next run");
    pty.press("n", "running");
    pty.press("q", IDLE);
    pty.press("half a tho", "half a tho");
    world.mock.release();
    pty.wait_for("Job 1 done ($0.0013)");
    pty.press("ught", "> half a thought");
    pty.control('c');
    pty.submit("/cron");
    pty.wait_for("Last: The build");
    pty.press("\r", "The runs of job 1");
    pty.wait_for("$0.0013");
    pty.press("\r", "The build is green.");
    pty.press("qqx", "x again");
    pty.press("x", "No jobs.");
}

#[test]
fn later_holds_work_for_the_off_peak_price_and_shows_the_saving() {
    let priced = |times: Value| json!({"model": {"price": {"input": 3, "output": 15, "cacheRead": 0.3, "offPeak": {"factor": 0.25, "times": times}}}});
    let soon = (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(48)).strftime("%Y-%m-%d").to_string();
    let world = World::new([say("Reviewed.")]).configured(priced(json!([soon])));
    let pty = world.open_sized(200, 40, &[]);
    pty.submit("/later review it");
    pty.wait_for("cost $0.75 / $3.75 instead of $3 / $15, which saves 75%");
    assert_eq!(
        (&world.cron(&["list"])[0]["next"], world.mock.requests().len()),
        (&json!([format!("{soon}T00:00:00Z")]), 0)
    );
    pty.quit();

    let world = world.configured(priced(json!(["Mon-Sun"])));
    let pty = world.open(&[]);
    pty.submit("/later review it");
    for text in ["Job 2 done ($0.0003)", "Saved $0.0010.", "Reviewed."] {
        pty.wait_for(text);
    }
    pty.quit();
    let world = world.configured(json!({}));
    let pty = world.open(&[]);
    pty.submit("/later review it");
    pty.wait_for("no off-peak hours");
}

#[test]
fn the_first_format_of_the_jobs_opens_and_runs() {
    let world = World::new([say("Still here.")]);
    world.cron(&["add", "--every", "1d", "to learn where they are kept"]);
    let stored = files_under(&world.home).into_iter().find(|path| path.ends_with("jobs.db")).unwrap();
    std::fs::write(stored, include_bytes!("../fixtures/jobs-v1.db")).unwrap();
    let jobs = world.cron(&["list", "--all"]);
    let first = jobs.as_array().unwrap().iter().find(|job| job["id"] == 1).unwrap();
    let oldest_run = world.cron(&["log", "1"]).as_array().unwrap().last().unwrap().clone();
    assert_eq!((&first["prompt"], &oldest_run["outcome"]), (&json!("早报"), &json!("done")));
    assert_has(first["allowance"].as_str().unwrap(), "accept-edits mode, 1 allow rule");
    assert_has(&world.fire("2").stdout, "Still here.");
}

#[test]
fn the_warnings_of_a_run_are_kept_with_it() {
    let hooks = json!({"Stop": [{"hooks": [{"type": "command", "command": "exit 7"}]}]});
    let world = World::new([say(&"A long answer. ".repeat(100))]).configured(json!({"hooks": hooks}));
    world.cron(&["add", "--every", "1h", "nightly"]);
    assert_has(&world.fire("1").stderr, "warning: job 1: the Stop hook");
    assert_has(world.cron(&["log"])[0]["message"].as_str().unwrap(), "[warning: the Stop hook");
}
