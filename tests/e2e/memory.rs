use std::fs;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use rustix::process::Signal;

use crate::support::*;

fn save(name: &str, kind: &str, body: &str) -> Reply {
    call(
        "memory",
        json!({"action": "save", "name": name, "type": kind, "description": format!("about {name}"), "body": body}),
    )
}

fn forget(name: &str) -> Reply {
    call("memory", json!({"action": "forget", "name": name}))
}

impl World {
    /// A new session, in the mode that asks. Returns its first message as the model got it.
    pub fn anew(&self, prompt: &str, calls: impl IntoIterator<Item = Reply>) -> String {
        self.mock.expect_new_prefix();
        self.mock.script(calls.into_iter().chain([say("ok")]));
        self.run(&["-p", prompt]).exits(0);
        self.mock.last().contents("user").remove(0)
    }

    fn memory_folder(&self) -> PathBuf {
        self.logs()[0].parent().unwrap().with_file_name("memory")
    }

    fn memory_files(&self) -> Vec<(PathBuf, String)> {
        let files = files_under(&self.home)
            .into_iter()
            .filter(|path| path.extension().is_some_and(|it| it.eq_ignore_ascii_case("md")));
        files.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
    }

    fn write_memory(&self, name: &str, text: impl AsRef<[u8]>, days_old: u64) {
        let path = self.write(self.memory_folder().join(name).to_str().unwrap(), text);
        fs::File::open(path)
            .unwrap()
            .set_modified(SystemTime::now() - Duration::from_secs(days_old * 86_400 + 60))
            .unwrap();
    }
}

#[test]
fn a_fact_is_used_in_the_next_session_corrected_and_kept_to_its_project() {
    let mut world = World::new([]);
    world.anew(
        "remember",
        [save("Deploy Day", "project", "周五部署redis集群"), save("language", "user", "Prefers Chinese")],
    );
    let first = &world.ask(&["memory", "list"])[1];
    assert_eq!((&first["name"], &first["session"]), (&json!("Deploy Day"), &json!(world.session())));
    assert_eq!(
        fs::read_to_string(world.memory_folder().join("MEMORY.md")).unwrap(),
        "- [Deploy Day](deploy-day.md): about Deploy Day\n"
    );

    let told = world.anew("哪天部署？", [save("deploy-day", "project", "周二部署redis集群")]);
    ["Prefers Chinese", "about Deploy Day", "Recalled memory Deploy Day", "周五部署"]
        .iter()
        .for_each(|part| assert_has(&told, part));
    assert!(!world.anew("unrelated question", []).contains("Recalled"));
    let told = world.anew("集群 回滚", []);
    assert!(told.contains("周二") && !told.contains("周五"));
    world.turn("redis again", []);
    assert_eq!(world.mock.last().last_message(), "redis again", "recalled twice");
    assert_eq!(world.ask(&["memory", "search", "redis"])[0]["text"], "周二部署redis集群");

    world.project = world.root.join("elsewhere");
    fs::create_dir(&world.project).unwrap();
    let told = world.anew("哪天部署？", []);
    assert!(told.contains("Prefers Chinese") && !told.contains("redis") && !told.contains("eploy"));
}

#[test]
fn a_full_memory_says_so_when_writing_and_can_still_be_corrected() {
    let world = World::new([]);
    world.anew("go", [save("first", "project", "the port is 80")]);
    (1..200).for_each(|n| world.write_memory(&format!("fact-{n}.md"), format!("filler{n}"), 0));
    world.anew("go", [save("one too many", "project", "x"), save("first", "project", "the port is 8080")]);
    assert_has(&world.mock.results()[0], "would have 201 lines, and its cap is 200");
    assert_has(&world.mock.results()[1], "Replaced memory first");
    assert_has(&world.anew("which port?", []), "the port is 8080");
    world.write_memory("by-hand.md", "one more", 0);
    world.mock.expect_new_prefix();
    world.mock.script([say("ok")]);
    assert_has(&world.run(&["-p", "hi"]).exits(0).stderr, "1 past the index's cap");
}

#[test]
fn secrets_bad_names_guests_and_plan_mode_save_nothing_out_of_place() {
    let world = World::new([]);
    world.anew(
        "go",
        [
            save("db", "project", "数据库密码是 hunter22"),
            save("key", "user", KEY),
            save("../../MEMORY", "project", "x"),
        ],
    );
    assert!(world.mock.results()[..2].iter().all(|result| result.contains("looks like a password or a key")));
    assert!(world.memory_folder().join("memory-2.md").exists());
    for flags in [["--role", "guest"], ["--permission-mode", "plan"]] {
        world.mock.expect_new_prefix();
        world.mock.script([save("more", "project", "x"), forget("../../memory"), say("ok")]);
        world.run(&[&flags[..], &["-p", "go"]].concat()).exits(0);
    }
    assert_eq!(world.ask(&["memory", "list"]).as_array().unwrap().len(), 1);
}

#[test]
fn an_old_memory_comes_with_a_warning_and_an_unused_one_fades_until_it_is_used() {
    let world = World::new([]);
    world.anew("go", []);
    let (gbk, ..) = encoding_rs::GBK.encode(
        "---\r\nName: staging\r\nDescription: 预发环境: 地址\r\nType: Project\r\n---\r\n预发环境在杭州机房\r\n",
    );
    world.write_memory("Staging.MD", gbk, 100);
    assert_has(&world.anew("hello", []), "0 about this project; 1 more have faded");
    assert_has(&world.anew("预发环境在哪", []), "预发环境在杭州机房\nIt is 100 days old, so check");
    assert_has(&world.anew("hello", []), "- staging (project): 预发环境: 地址");
}

#[test]
fn a_side_model_narrows_what_is_recalled() {
    let world = World::new([]).configured(json!({"memory": {"narrow": true}}));
    world.anew(
        "go",
        [
            save("cache-a", "project", "cache cache is redis"),
            save("b", "project", "the cache team sits upstairs by the door"),
        ],
    );
    world.mock.allow_new_prefixes();
    world.mock.thread("Which of these memories", [say("2")]);
    let told = world.anew("cache", []);
    assert!(told.contains("sits upstairs") && !told.contains("is redis"), "{told}");
}

#[test]
fn lint_finds_each_kind_of_fault_with_no_model() {
    let world = World::new([]);
    world.anew("go", [save("fine", "project", "See `src/real.rs`, https://x.io/a/b.html and/or TCP/IP")]);
    world.write("src/real.rs", "");
    assert_eq!(world.ask(&["memory", "lint"]), json!([]));
    for (name, text, days) in [
        ("a-dead", "入口在src/gone.rs里", 0),
        ("b1", "Always run the linter before a commit", 0),
        ("b2", "always run the linter before a commit.", 0),
        ("c1", "The staging server listens on port 8080", 0),
        ("c2", "The staging server listens on port 9090", 0),
        ("d-old", "---\ntype: reference\n---\nwiki", 200),
        ("e-broken", "---\ntype: diary\n---\nx", 0),
    ] {
        world.write_memory(&format!("{name}.md"), text, days);
    }
    let faults = world.ask(&["memory", "lint"]);
    let kinds: Vec<_> = faults.as_array().unwrap().iter().map(|fault| fault["kind"].as_str().unwrap()).collect();
    assert_eq!(kinds, ["unreadable", "dead_path", "duplicate", "conflict", "expired", "stale_index"]);
    assert_eq!(world.mock.requests().len(), 2);
}

fn before_a_dream() -> World {
    let world = World::new([]);
    world.anew("go", [save("tabs", "feedback", "Use tabs"), save("tabs-too", "feedback", "Indent with tabs")]);
    let world = world.configured(json!({"memory": {"mode": "journal"}}));
    world.anew("go", [save("ci", "project", "CI runs on Jenkins"), save("CI", "project", "CI runs on Buildkite")]);
    assert_eq!(world.mock.results(), ["Noted in the journal."; 2]);
    let told = world.anew("what runs CI?", []);
    assert!(told.contains("Recalled from the journal of") && !told.contains("Jenkins"));
    world
}

fn dreaming(last: Reply) -> [Reply; 3] {
    [forget("tabs-too"), save("ci", "project", "CI runs on Buildkite"), last]
}

#[test]
fn a_dream_merges_folds_in_the_journal_shows_its_diff_and_is_undone() {
    let world = before_a_dream();
    let before = world.memory_files();
    world.mock.thread("Tidy the memories", dreaming(say("Merged one.")));
    let pty = world.open(&[]);
    pty.submit("/dream");
    pty.wait_for("What the dream changed");
    ["create project/ci.md", "delete project/tabs-too.md", "delete project/journal/"]
        .iter()
        .for_each(|part| pty.wait_for(part));
    let first = &world.mock.requests_of("Tidy")[0];
    assert!(first.holds("Indent with tabs") && first.holds("Buildkite") && !first.tool_names().contains(&"bash"));
    pty.press("q", "The dream changed 3 files. Merged one. It cost $0.0040");
    pty.submit("/dream undo");
    pty.wait_for("Undid the dream in 3 files");
    assert_eq!(world.memory_files(), before);
}

#[test]
fn a_dream_that_is_killed_or_fails_changes_nothing_and_one_cut_while_writing_is_completed() {
    let world = before_a_dream();
    let before = world.memory_files();
    world.mock.thread("Tidy", dreaming(held("half")));
    let mut dream = world.command(&["memory", "dream"]).spawn().unwrap();
    world.mock.wait_until_holding();
    signal(dream.id(), Signal::KILL);
    dream.wait().unwrap();
    world.mock.thread("Tidy", dreaming(Reply::error(401, "no", None)));
    world.run(&["memory", "dream"]).exits(1);
    assert_eq!(world.memory_files(), before);

    world.mock.thread("Tidy", dreaming(say("Done.")));
    world.ask(&["cron", "add", "--every", "1d", "/dream"]);
    world.ask(&["cron", "now", "1"]);
    assert_has(&world.run(&["cron", "run", "--once"]).stdout, "The dream changed 3 files");
    let (after, folder) = (world.memory_files(), world.memory_folder());
    fs::rename(folder.join(".dream.json"), folder.join(".dream-pending.json")).unwrap();
    fs::remove_file(folder.join("ci.md")).unwrap();
    before.iter().for_each(|(path, text)| fs::write(path, text).unwrap());
    // While another instance has the lock, the memories read as they will be, and nothing is written.
    let other_instance = lock_memories(&world);
    let listed = world.ask(&["memory", "list"]);
    assert_eq!(Vec::from_iter(listed.as_array().unwrap().iter().map(|memory| &memory["name"])), ["ci", "tabs"]);
    assert!(!folder.join("ci.md").exists());
    drop(other_instance);
    world.ask(&["memory", "list"]);
    assert_eq!(world.memory_files(), after);
}

fn lock_memories(world: &World) -> fs::File {
    let file = fs::File::open(world.home.join("memory/.lock")).unwrap();
    file.lock().unwrap();
    file
}

#[test]
fn esc_ends_a_dream_that_waits_for_the_lock_and_an_undo_says_that_it_waits() {
    let world = before_a_dream();
    let before = world.memory_files();
    world.mock.thread("Tidy", dreaming(say("Merged one.")));
    let other_instance = lock_memories(&world);
    let pty = world.open(&[]);
    pty.submit("/dream");
    // The spinner draws frames, and each has this checked again.
    pty.wait_until("the end of the dream's turn", |_| {
        let has_ended = |log: String| log.contains("Merged one.") && log.contains("turn_end");
        world.logs().iter().any(|path| fs::read_to_string(path).is_ok_and(has_ended))
    });
    pty.press(ESC, "dream was stopped, and changed nothing");
    pty.submit("/dream undo");
    pty.wait_for("Waiting for the memories");
    drop(other_instance);
    assert_eq!(world.memory_files(), before);
}

#[test]
fn the_screen_shows_what_is_recalled_and_edits_and_deletes() {
    let world = World::new([]);
    world.anew("go", [save("editor", "project", "The team uses Helix")]);
    world.mock.expect_new_prefix();
    world.mock.script([say("Helix.")]);
    let pty = world.open(&["is it helix?"]);
    pty.settle_on("Recalled memory editor (project, saved just now)");
    assert_has(&pty.text(), "Loaded from memory: 0 about the user, 1 about this project");
    pty.submit("/memory");
    pty.wait_for("The team uses Helix");
    pty.press("e", "Ctrl+J new line");
    pty.submit("and Zed");
    pty.wait_for("Saved project/editor.md");
    assert_has(world.ask(&["memory", "list"])[0]["body"].as_str().unwrap(), "and Zed");
    pty.press("e", "Ctrl+J new line");
    world.write_memory("editor.md", "Changed elsewhere", 0);
    pty.submit("and Vim");
    ["It has changed meanwhile", "Changed elsewhere"].into_iter().for_each(|text| pty.wait_for(text));
    pty.press("e", "and Vim");
    pty.press(ESC, "undo the dream");
    pty.press("xx", "No memories yet");
}

#[test]
fn a_save_takes_nothing_from_another_memory_or_from_the_users_own_lines() {
    let world = World::new([]);
    world.anew("go", [save("testing", "user", "likes TDD"), save("C++ style", "project", "braces")]);
    world.write_memory("MEMORY.md", "- [Runbook](docs/run.md) read first\n", 0);
    world.anew("go", [save("testing", "project", "uses nextest"), save("C# style", "project", "regions")]);
    assert_eq!(world.ask(&["memory", "list"]).as_array().unwrap().len(), 4);
    assert_has(&world.anew("hello", []), "read first");
}

#[test]
fn a_correction_under_another_type_leaves_one_fact_and_a_persons_keys_stay() {
    let world = World::new([]);
    world.anew("go", [save("editor", "user", "Uses vim"), save("rest", "project", "The user is off on Mondays")]);
    world.anew("go", [save("editor", "feedback", "Now prefers helix")]);
    assert_has(&world.mock.last().last_message(), "If this corrects it, forget `profile/editor.md`");
    world.write_memory("rest.md", "---\ntags:\n  - a\nname: rest\nowner: Bo\n---\nThe user is off on Mondays", 0);
    world.anew("go", [forget("profile/editor.md"), save("rest", "user", "The user is off on Thursdays")]);
    let list = world.ask(&["memory", "list"]);
    let bodies: Vec<_> = list.as_array().unwrap().iter().map(|it| it["body"].as_str().unwrap()).collect();
    assert_eq!(bodies, ["The user is off on Thursdays", "Now prefers helix"]);
    assert_has(&fs::read_to_string(world.home.join("memory/rest.md")).unwrap(), "\ntags:\n  - a\nowner: Bo\n---\n");
}
