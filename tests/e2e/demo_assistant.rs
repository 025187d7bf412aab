//! The demo's memory, retrieval and reminder, which work on scratch data.

use std::fs;

use crate::support::*;

#[test]
fn each_phrase_drives_the_real_tool_and_leaves_the_users_own_data_alone() {
    let world = World::new([]).configured(json!({"rag": {"embedding": "off"}}));
    world.write("own.md", "OWN 报销 expenses");
    world.ask(&["rag", "ingest", "own.md"]);
    world.ask(&["memory", "add", "--personal", "OWN 香菜 coriander"]);
    let embedding = json!({"baseURL": world.mock.url(), "name": "embedder"});
    let world = world.configured(json!({"rag": {"embedding": embedding, "auto": true}}));
    let own_data = || [["memory", "list"], ["rag", "status"], ["cron", "list"]].map(|command| world.ask(&command));
    let before = own_data();
    let table = ["help", "帮助"].map(|prompt| world.run(&["--demo", "-p", prompt]).stdout).concat();

    for (phrase, tool, evidence) in [
        ("记住我不吃香菜", "memory", "just now):\n我不吃香菜"),
        ("remember that I dislike coriander", "memory", "just now):\nI dislike coriander"),
        ("在知识库里查一下报销", "rag", "住宿每晚不超过 500 元"),
        ("search the knowledge base for expenses", "rag", "documents/travel.md"),
        ("十分钟后提醒我喝水", "cron", "1"),
        ("remind me in ten minutes to drink water", "cron", "2"),
    ] {
        assert_has(&table, phrase);
        assert_has(include_str!("../../docs/screen.md"), phrase);
        let run = world.run(&["--demo", AUTO[0], AUTO[1], "-p", phrase, "--output-format", "json"]).exits(0).json();
        assert_eq!(run["result"].as_str().unwrap().is_ascii(), phrase.is_ascii(), "{run}");
        let id = run["session_id"].as_str().unwrap();
        let log = world.logs().into_iter().find(|path| path.file_stem().unwrap() == id).unwrap();
        let log = fs::read_to_string(log).unwrap();
        assert!(log.contains(&format!(r#""name":"{tool}","arguments""#)) && !log.contains("OWN"), "{log}");
        let mut records = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let result = records.rfind(|record| record["kind"] == "tool_result").unwrap();
        assert_eq!(result["status"], "ok", "{result}");
        assert_has(result["output"].as_str().unwrap(), evidence);
    }
    assert_eq!(own_data(), before);
    assert!(world.mock.requests().is_empty() && world.mock.other_requests().is_empty());
    assert_eq!(files_under(&world.project).len(), 1);
}

#[test]
fn the_demos_reminder_fires_on_the_screen() {
    let world = World::bare();
    let pty = world.open(&[]);
    pty.submit("remind me in five seconds to stretch");
    pty.answer("y");
    pty.settle_on("It is set.");
    pty.wait_for("Reminder 1");
    assert_eq!(world.ask(&["cron", "list"]), json!([]));
}
