use crate::support::*;

#[test]
fn every_phrase_drives_real_tools_in_both_languages() {
    for (phrases, exit, tools, evidence) in [
        (["read Cargo.toml", "读一下 Cargo.toml"], 0, "read_file", "name = \\\"shop\\\""),
        (["search export", "搜索一下 export"], 0, "grep", "a.js:1:export"),
        (["test bash", "测试bash"], 0, "bash", "step 3 of 3"),
        (["test glob", "测试glob"], 0, "glob", "Cargo.toml\\na.js"),
        (["test search", "测试搜索"], 0, "grep", "a.js:1:export"),
        (["test truncate", "测试截断"], 0, "bash", "Truncated"),
        (["test edit", "测试编辑"], 0, "read_file edit_file", "+    total.checked_div"),
        (["test parallel", "测试并发"], 0, "glob grep read_file", "mean_price"),
        (["test loop", "测试死循环"], 3, "glob glob glob glob glob", "Loop warning"),
        (["test cache", "测试缓存"], 0, "read_file glob", "/cost"),
        (["test context", "测试上下文"], 0, "bash read_file", "/context"),
        (
            ["compare Hono, Fastify and Express", "帮我对比 Hono、Fastify 和 Express"],
            0,
            "spawn spawn spawn board",
            "finding by agent 3",
        ),
        (["test retry", "测试重试"], 0, "", "\"outcome\":\"failed\""),
    ] {
        let check = |phrase: &str| {
            let world = World::bare();
            let files = [("Cargo.toml", "name = \"shop\"\n"), ("a.js", "export const a = 1\n")];
            files.iter().for_each(|(name, text)| drop(world.write(name, text)));
            let run = world.run(&[AUTO[0], AUTO[1], "-p", phrase, "--output-format", "json"]).exits(exit);
            let (result, replies) = (run.json(), world.entries("assistant"));
            let called: Vec<_> = replies
                .iter()
                .flat_map(|reply| reply["calls"].as_array())
                .flatten()
                .map(|call| call["name"].as_str().unwrap())
                .collect();
            assert_eq!(called.join(" "), tools, "{phrase}");
            assert_has(&json!(world.log()).to_string(), evidence);
            assert_has(&run.stderr, "demo model");
            assert_eq!(
                (&result["simulated"], result["result"].as_str().unwrap().is_ascii()),
                (&json!(true), phrase.is_ascii())
            );
            assert!(world.entries("request").iter().all(|request| request["basis"] == "simulated"));
            assert!(
                files.iter().all(|(name, text)| world.read(name) == *text) && files_under(&world.project).len() == 2
            );
        };
        std::thread::scope(|scope| phrases.into_iter().for_each(|phrase| drop(scope.spawn(move || check(phrase)))));
    }
}

#[test]
fn with_no_key_the_screen_opens_under_a_banner_and_simulates_cache_hits() {
    let world = World::bare();
    let pty = world.open(&[]);
    pty.wait_for("a script plays the model");
    assert_has(&pty.text(), "DEMO");
    assert_has(&pty.text(), "Cost simulated");
    pty.submit("测试编辑");
    pty.answer("y");
    pty.settle_on("现在空购物车没有平均价格");
    assert_has(&pty.text(), "saved $0.0");
}

#[test]
fn the_demo_flag_sets_a_real_model_aside() {
    let world = World::new([]);
    assert_has(&world.run(&["--demo", "-p", "read missing.txt"]).exits(0).stdout, "That did not work");
    assert!(world.mock.requests().is_empty());
}
