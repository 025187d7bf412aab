//! Chinese times in `/cron`, on the command line and in the tool.

use crate::support::*;

fn in_shanghai(mut world: World) -> World {
    world.environment.insert("TZ", "Asia/Shanghai".into());
    world
}

#[test]
fn the_screen_takes_chinese_times_without_a_request_and_shows_the_next_run() {
    let world = in_shanghai(World::new([]));
    let pty = world.open(&[]);
    for (line, shown) in [
        ("/cron 每天早上九点 喝水", "Job 1 runs at 0 9 * * * (Asia/Shanghai). Next: 20"),
        ("/cron every 30分钟 喝水", "Job 2 runs every 30m. Next: 20"),
        ("/cron at 明天９点喝水", "Job 3 runs once at 20"),
        ("/cron 明天3点 喝水", "may be in the morning or the afternoon"),
    ] {
        pty.submit(line);
        pty.wait_for(shown);
    }
    let jobs = world.run(&["cron", "list", "--json"]).exits(0).json();
    let prompts: Vec<_> = jobs.as_array().unwrap().iter().map(|job| job["prompt"].as_str().unwrap()).collect();
    assert_eq!(prompts, ["喝水"; 3]);
    assert!(world.mock.requests().is_empty());
}

#[test]
fn a_time_that_is_not_understood_reaches_the_model_only_after_a_yes() {
    let world = World::new([say("Which year?")]);
    let pty = world.open(&[]);
    pty.submit("/cron 冬至那天 吃饺子");
    pty.wait_for("Ask the model to schedule it?");
    pty.send("n");
    pty.wait_for_none("Ask the model to schedule it?");
    pty.submit("/cron");
    pty.wait_for("No jobs.");
    pty.press("a", "then the prompt");
    pty.submit("中秋节 买月饼");
    pty.wait_for("The time was not understood: 中秋节 买月饼");
    pty.press("y", "Which year?");
    let [request] = &world.mock.requests()[..] else { panic!("not exactly one request") };
    assert!(request.holds("Schedule this with the cron tool: 中秋节 买月饼") && !request.holds("冬至"));
}

#[test]
fn the_command_line_and_the_tool_take_chinese_times() {
    let world = in_shanghai(World::new([]));
    let add = |flag, time| world.run(&["cron", "add", "--json", flag, time, "喝水"]);
    assert_eq!(
        add("--every", "每周一三五下午三点半").exits(0).json()["schedule"],
        "at 30 15 * * 1,3,5 (Asia/Shanghai)"
    );
    assert_has(add("--at", "后天晚上八点一刻").exits(0).json()["next"][0].as_str().unwrap(), "T12:15:00Z");
    assert_has(&add("--at", "2月30日").exits(2).stderr, "there is no such date");

    world
        .mock
        .script([call("cron", json!({"action": "add", "prompt": "打卡", "every": "工作日早上八点半"})), say("Set.")]);
    let pty = world.open(&[]);
    pty.submit("go");
    pty.wait_for("30 8 * * 1-5 (Asia/Shanghai)");
    pty.answer("y");
    pty.wait_for("Set.");
    assert_has(&world.mock.results()[0], "Job 3 runs at 30 8 * * 1-5");
}
