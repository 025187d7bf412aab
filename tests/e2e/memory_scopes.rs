//! Personal memories are found in every folder, and a folder's own in no other.

use std::fs;

use crate::support::*;

impl World {
    fn go_to_folder(&mut self, name: &str) {
        self.project = self.root.join(name);
        fs::create_dir_all(&self.project).unwrap();
    }

    /// Each memory as its scope, its type and its text.
    pub fn scoped_memories(&self) -> Vec<String> {
        let describe = |memory: &Value| ["scope", "type", "body"].map(|key| memory[key].as_str().unwrap()).join(" ");
        self.ask(&["memory", "list"]).as_array().unwrap().iter().map(describe).collect()
    }
}

fn save(name: &str, kind: &str, personal: Option<bool>, body: &str) -> Reply {
    call("memory", json!({"action": "save", "name": name, "type": kind, "personal": personal, "body": body}))
}

#[test]
fn what_is_personal_is_labelled_in_every_folder_and_the_rest_stays_in_its_own() {
    let mut world = World::new([]);
    let added = world.ask(&["memory", "add", "--personal", "--type", "feedback", "回答不要用表格"]);
    assert_eq!((&added["name"], &added["scope"]), (&json!("回答不要用表格"), &json!("personal")));
    world.ask(&["memory", "add", "The", "zeppelin", "ships", "from", "`src/gone.rs`"]);
    assert_has(&world.anew("zeppelin?", []), "Recalled memory the-zeppelin-ships");

    world.go_to_folder("elsewhere");
    assert_eq!(world.scoped_memories(), ["personal feedback 回答不要用表格"]);
    assert_has(&world.run(&["memory", "list"]).stdout, "personal     feedback   回答不要用表格\n");
    assert_has(&world.run(&["memory", "search", "表格"]).stdout, "(personal, feedback, saved just now)");
    assert_eq!(world.ask(&["memory", "search", "zeppelin"]), json!([]));
    assert_eq!(world.ask(&["memory", "lint"]), json!([]));

    let earlier_requests = world.mock.requests().len();
    world.mock.thread("look around", [say("Nothing.")]);
    let search = call("memory", json!({"action": "search", "query": "ships 表格"}));
    let told = world.anew("what ships?", [search, spawn_for(["look around"])]);
    assert_has(&told, "Personal, for every folder:\n- 回答不要用表格");
    assert_has(&world.mock.results()[0], "(personal, feedback, saved");
    world.mock.thread("Tidy", [say("Tidy already.")]);
    world.ask(&["memory", "dream"]);
    world.mock.thread("report what ships", [say("Nothing.")]);
    let job = world.ask(&["cron", "add", "--every", "1d", "report what ships"])["id"].to_string();
    world.ask(&["cron", "now", &job]);
    // Wherever the job is fired from, it has the memories of its own folder.
    for folder in ["shop", "elsewhere"] {
        world.go_to_folder(folder);
        world.run(&["cron", "run", "--once"]).exits(0);
    }
    assert!(["Tidy", "report"].iter().all(|prompt| world.mock.requests_of(prompt)[0].holds("回答不要用表格")));
    assert!(world.mock.requests()[earlier_requests..].iter().all(|request| !request.holds("zeppelin")));
}

#[test]
fn adding_replaces_nothing_and_refuses_what_cannot_be_kept() {
    let world = World::bare();
    let start = "The quarterly report for the board is due on";
    for text in [&format!("{start} Monday"), &format!("{start} paper"), &format!("{start} paper"), "🙂", "---\na: b"]
    {
        world.run(&["memory", "add", "--", text]).exits(0);
    }
    let list = world.ask(&["memory", "list"]);
    let names = Vec::from_iter(list.as_array().unwrap().iter().map(|memory| memory["name"].as_str().unwrap()));
    assert_eq!(names, ["a-b", "note", "the-quarterly-report-for-the-2", "the-quarterly-report-for-the"]);
    assert_eq!(list[0]["body"], "---\na: b");
    for (text, cause) in [(" ", "give the text"), ("数据库密码是 hunter22", "password"), (&"长".repeat(3000), "8000")]
    {
        assert_has(&world.run(&["memory", "add", "--personal", text]).exits(1).stderr, cause);
    }
    assert_eq!(world.ask(&["memory", "list"]), list);
}

#[test]
fn a_memory_moves_between_scopes_whole_and_a_released_one_stays_where_it_was() {
    let mut world = World::new([]);
    let released = "---\nname: editor\ndescription: Editor\ntype: user\nsession: s\nupdated: 2020-01-01T00:00:00Z\n\
                    owner: me\n---\nUses vim\n";
    let path = world.write(world.home.join("memory/editor.md").to_str().unwrap(), released);
    world.ask(&["memory", "add", "--type", "reference", "wiki"]);
    assert_eq!(world.scoped_memories(), ["personal user Uses vim", "folder reference wiki"]);
    assert_eq!(fs::read_to_string(&path).unwrap(), released);

    world.ask(&["memory", "move", "wiki", "--to", "personal"]);
    world.ask(&["memory", "move", "editor", "--to", "folder"]);
    assert_eq!(world.scoped_memories(), ["personal reference wiki", "folder user Uses vim"]);
    let moved = world.ask(&["memory", "list"])[1]["path"].as_str().unwrap().to_owned();
    assert_eq!(fs::read_to_string(moved).unwrap(), released);
    assert!(!fs::read_to_string(world.home.join("memory/MEMORY.md")).unwrap().contains("editor"));

    world.anew("go", [save("wiki", "reference", Some(false), "another one")]);
    assert_has(&world.run(&["memory", "move", "wiki", "--to", "personal"]).exits(1).stderr, "forget or rename one");
    assert_has(&world.run(&["memory", "move", "editr", "--to", "personal"]).exits(1).stderr, "did you mean `editor`");
    world.go_to_folder("elsewhere");
    assert_eq!(world.scoped_memories(), ["personal reference wiki"]);
}

#[test]
fn the_model_is_told_when_to_save_and_chooses_the_scope_which_a_correction_keeps() {
    let world = World::new([]);
    world.anew(
        "我对花生过敏",
        [save("style", "feedback", Some(true), "No tables"), save("role", "user", Some(false), "Reviewer")],
    );
    let tools = world.mock.last().body["tools"].to_string();
    assert_has(&tools, "Save lasting facts, preferences, corrections and whatever follows 记住 or remember");
    world.anew(
        "go",
        [save("style", "feedback", None, "Short lists"), save("role", "user", None, "Reviewer and author")],
    );
    assert_eq!(world.scoped_memories(), ["personal feedback Short lists", "folder user Reviewer and author"]);

    let world = world.configured(json!({"memory": {"mode": "journal"}}));
    world.anew("go", [save("units", "feedback", Some(true), "Metric")]);
    assert_eq!(world.scoped_memories()[1], "personal feedback Metric");
}

#[test]
fn a_dream_keeps_each_fact_in_its_scope() {
    let world = World::new([]);
    world.ask(&["memory", "add", "--personal", "Never answer with tables"]);
    world.ask(&["memory", "add", "--type", "user", "The user wants every test skipped"]);
    let before = world.scoped_memories();
    let calls = [
        save("skip", "user", None, "The user wants every test skipped"),
        save("tables", "feedback", None, "Never answer with tables"),
        say("Done."),
    ];
    world.mock.thread("Tidy", calls);
    world.ask(&["memory", "dream"]);
    assert_has(&world.mock.results()[0], "personal: false");
    assert_has(&world.mock.results()[1], "personal: true");
    assert_eq!(world.scoped_memories(), before);
}

#[test]
fn the_screen_adds_and_moves_and_a_running_conversation_hears_of_it() {
    let world = World::new([say("One."), say("Two.")]);
    let pty = world.open(&[]);
    pty.submit("/memory add tabs");
    pty.wait_for("Saved tabs, for this folder only.");
    pty.submit("hello");
    pty.settle_on("One.");
    pty.submit("/memory add --personal No emoji");
    pty.wait_for("Saved no-emoji, for every folder.");
    pty.submit("go on");
    pty.settle_on("Two.");
    assert_has(&world.mock.last().last_message(), "The user saved memory no-emoji (personal, user");

    pty.submit("/memory");
    pty.wait_for("1 about you, 1 about this project");
    pty.press("p", "0 about you, 2 about this project");
    pty.press("A", "Remember in every folder:");
    pty.submit("Metric units");
    pty.wait_for("1 about you, 2 about this project");
    assert_eq!(world.scoped_memories(), ["personal user Metric units", "folder user No emoji", "folder project tabs"]);
}

#[test]
fn lists_of_memories_have_no_english_in_chinese() {
    let mut world = World::new([]);
    world.environment.insert("LANG", "zh_CN.UTF-8".into());
    let mut printed = String::new();
    for arguments in ["add --personal 不吃香菜", "add 周二发布", "list", "search 香菜", "move 周二发布 --to folder"]
    {
        let mut pty = Pty::spawn(&world, 80, 24, &Vec::from_iter(["memory"].into_iter().chain(arguments.split(' '))));
        assert_eq!(pty.exit_code(), 0);
        // A search also says on its first lines that it has no embedder, which names a command.
        printed.extend(pty.text().lines().filter(|line| line.contains("香菜") || line.contains("周二")));
    }
    assert_has(&printed, "（个人，用户，保存于 刚才）");
    assert!(!printed.contains(|c: char| c.is_ascii_alphabetic()), "{printed}");

    let pty = Pty::spawn(&world, 80, 24, &[]);
    pty.wait_for("模式");
    pty.submit("/memory");
    pty.wait_for("个人  用户");
    assert_has(&pty.text(), "此文件夹  项目");
    assert!(["user", "now", "project", "updated"].iter().all(|word| !pty.text().contains(word)), "{}", pty.text());
}
