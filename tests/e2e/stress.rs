//! Locks that another instance holds, inputs that are very large, a kill during a reply, and damaged files.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;

use rusqlite::Connection;
use rustix::process::Signal;

use crate::support::*;

const SQLITE_PAGE_BYTES: usize = 4096;

fn stored_file(world: &World, name: &str) -> PathBuf {
    files_under(&world.home).into_iter().find(|path| path.ends_with(name)).unwrap()
}

/// Holds the database's write lock until the connection is dropped.
fn lock_database(world: &World, name: &str) -> Connection {
    let other_instance = Connection::open(stored_file(world, name)).unwrap();
    other_instance.execute_batch("BEGIN IMMEDIATE").unwrap();
    other_instance
}

/// Overwrites the first page of a table. The file still opens, so only a statement finds the damage.
fn damage_table(world: &World, name: &str, table: &str) -> PathBuf {
    let path = stored_file(world, name);
    let query = "SELECT rootpage FROM sqlite_schema WHERE name = ?";
    let page: u32 = Connection::open(&path).unwrap().query_row(query, [table], |row| row.get(0)).unwrap();
    let mut bytes = fs::read(&path).unwrap();
    bytes.chunks_mut(SQLITE_PAGE_BYTES).nth(page as usize - 1).unwrap().fill(7);
    fs::write(&path, bytes).unwrap();
    path
}

#[track_caller]
fn press_esc_at(pty: &Pty, label: &str) {
    pty.wait_for(label);
    pty.send(ESC);
    pty.settle_on("Interrupted.");
}

fn usage_rows(world: &World) -> Vec<Value> {
    let report = world.ask(&["usage", "--all", "--since", "2026-01-01", "--by", "request"]);
    report["rows"].as_array().unwrap().clone()
}

#[test]
fn a_wait_for_the_scheduled_jobs_has_a_label_and_esc_ends_it_with_nothing_changed() {
    for (action, asks) in [("pause", false), ("remove", true)] {
        let world = World::new([call("cron", json!({"action": action, "id": 1}))]);
        world.run(&["cron", "add", "--every", "1h", "earlier"]).exits(0);
        let other_instance = lock_database(&world, "jobs.db");
        let pty = world.open(&[AUTO[0], AUTO[1], "go"]);
        if asks {
            pty.answer("y");
        }
        press_esc_at(&pty, "waiting for the scheduled jobs");
        assert_eq!(world.entries("tool_result")[0]["output"], "Cancelled by the user.");
        drop(other_instance);
        pty.quit();
        assert_eq!(world.ask(&["cron", "list"])[0]["state"], "active");
    }
}

#[test]
fn locked_jobs_are_listed_and_a_command_that_changes_them_says_that_it_waits() {
    let world = World::new([]);
    world.run(&["cron", "add", "--every", "1h", "earlier"]).exits(0);
    let other_instance = lock_database(&world, "jobs.db");
    assert_eq!(world.ask(&["cron", "list"])[0]["prompt"], "earlier");
    world.run(&["cron", "log"]).exits(0);
    assert_has(&world.tool_results([("cron", json!({"action": "list"}))])[0], "earlier");

    let pty = world.open(&[]);
    pty.submit("/cron");
    pty.wait_for("earlier");
    pty.press("q", IDLE);
    pty.submit("/cron every 1h later");
    pty.wait_for("Waiting for the scheduled jobs");
    drop(other_instance);
    pty.wait_for("Job 2 runs");
}

#[test]
fn a_run_that_is_stopped_does_not_wait_to_be_recorded_in_locked_jobs() {
    let world = World::new([held("Working.")]);
    world.run(&["cron", "add", "--every", "1h", "earlier"]).exits(0);
    world.run(&["cron", "now", "1"]).exits(0);
    let runner = world.command(&["cron", "run"]).spawn().unwrap();
    world.mock.wait_until_holding();
    let other_instance = lock_database(&world, "jobs.db");
    signal(runner.id(), Signal::TERM);
    // Had it waited, it would say that it gave up on the lock.
    assert!(!String::from_utf8_lossy(&runner.wait_with_output().unwrap().stderr).contains("locked"));
    drop(other_instance);
    assert_eq!(world.ask(&["cron", "log"])[0]["outcome"], "interrupted");
}

#[test]
fn a_rule_or_a_theme_that_cannot_be_saved_for_a_lock_is_refused_and_the_work_goes_on() {
    let world = World::new([bash("touch one"), say("Made.")]);
    let pty = world.open(&["go"]);
    pty.wait_for("y yes");
    let project_data = world.logs()[0].ancestors().nth(2).unwrap().to_owned();
    let _other_instance = [project_data.join("permissions.lock"), world.home.join("config.lock")].map(|path| {
        let file = File::create(path).unwrap();
        file.lock().unwrap();
        file
    });
    pty.send("s");
    pty.send("\r");
    pty.settle_on("Made.");
    pty.wait_for("the rule was not saved");
    // Three waits of the usual 20 s would outlast the test's patience.
    for _ in 0..3 {
        pty.submit("/theme light");
    }
    pty.press("typed", "> typed");
    pty.control('c');
    pty.submit("/theme light");
    pty.wait_for("Cannot lock");
}

#[test]
fn esc_ends_a_wait_for_the_search_index() {
    let world = World::new([call("rag", json!({"action": "ingest", "path": "b.md"}))]);
    world.write("a.md", "apple");
    world.ask(&["rag", "ingest", "."]);
    world.write("b.md", "pear");
    let _other_instance = lock_database(&world, "knowledge.db");
    press_esc_at(&world.open(&[AUTO[0], AUTO[1], "go"]), "running rag");
    assert_eq!(world.entries("tool_result")[0]["status"], "cancelled");
}

#[test]
fn the_scheduler_ends_without_waiting_for_locked_jobs() {
    let world = World::new([]);
    world.run(&["cron", "add", "--every", "1h", "earlier"]).exits(0);
    let _other_instance = lock_database(&world, "jobs.db");
    let mut runner = world.command(&["cron", "run"]).spawn().unwrap();
    let mut lines = BufReader::new(runner.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert_has(&lines.next().unwrap(), "Running the jobs");
    signal(runner.id(), Signal::TERM);
    // Had it waited, it would say that it gave up on the lock.
    assert!(!lines.any(|line| line.contains("locked")));
    runner.wait().unwrap();
}

#[test]
fn a_wait_for_the_memories_has_a_label_and_esc_ends_it() {
    let save = |body| {
        call("memory", json!({"action": "save", "name": "day", "type": "project", "description": "When", "body": body}))
    };
    let world = World::new([save("Zeppelin releases ship on Tuesday."), say("Saved.")]);
    world.run(&["-p", "go"]).exits(0);
    let other_instance = File::open(world.home.join("memory/.lock")).unwrap();
    other_instance.lock().unwrap();

    world.mock.expect_new_prefix();
    world.mock.script([save("Friday.")]);
    let pty = world.open(&["go"]);
    press_esc_at(&pty, "waiting for the memories");
    // Only a call that has not begun to write says just this.
    let log = fs::read_to_string(stored_file(&world, &format!("{}.jsonl", world.session()))).unwrap();
    assert_has(&log, "Cancelled by the user.");
    drop(pty);

    // A memory that is recalled for a message is marked as used, which takes the lock too.
    let requests = world.mock.requests().len();
    press_esc_at(&world.open(&["Zeppelin releases ship on Tuesday?"]), "waiting for the memories");
    assert_eq!(world.mock.requests().len(), requests);
    assert_has(&fs::read_to_string(stored_file(&world, "day.md")).unwrap(), "Tuesday");
}

#[test]
fn sessions_are_listed_and_searched_while_their_index_is_locked() {
    let world = World::new([]);
    world.turn("apples", []);
    world.sessions(&["list"]);
    let other_instance = Connection::open(stored_file(&world, "index-1.db")).unwrap();
    // Only the stored index has this title, so it shows that the logs were not all read again.
    other_instance
        .execute_batch("UPDATE sessions SET card = replace(card, 'apples', 'indexed'); BEGIN IMMEDIATE")
        .unwrap();
    world.mock.expect_new_prefix();
    world.mock.script([say("Ripe.")]);
    world.run(&["-p", "pears"]).exits(0);

    let titles = |arguments| Vec::from_iter(world.sessions(arguments).iter().map(|session| session["title"].clone()));
    assert_eq!(titles(&["list"]), ["pears", "indexed"]);
    assert_eq!(titles(&["search", "apples"]), ["indexed"]);
}

#[test]
fn esc_abandons_the_planning_of_a_large_edit_and_of_its_preview() {
    let content = "a\n".repeat(3 << 20);
    for (mode, label) in [("auto", "running edit_file"), ("ask", "preparing a preview")] {
        let edit = json!({"path": "large", "old_string": "a", "new_string": "b", "replace_all": true});
        let world = World::new([call("edit_file", edit)]).configured(json!({"checkpoints": {"enabled": false}}));
        world.write("large", &content);
        press_esc_at(&world.open(&["--permission-mode", mode, "go"]), label);
        assert_eq!(world.entries("tool_result")[0]["status"], "cancelled");
        assert!(world.read("large") == content);
    }
}

#[test]
fn esc_abandons_the_judging_of_a_command() {
    // Each path is looked for in each folder that the script may be in.
    let command = format!("touch ran; {}cat {}", "cd a; ".repeat(4), "b ".repeat(50_000));
    let world = World::new([bash(&command)]);
    press_esc_at(&world.open(&[AUTO[0], AUTO[1], "go"]), "checking the command");
    assert_eq!(world.entries("tool_result")[0]["output"], "Cancelled by the user before it ran.");
    assert!(!world.has("ran"));
}

#[test]
fn a_command_that_is_too_large_to_judge_does_not_run_unasked() {
    let world = World::new([]);
    let here_document = |file, text: &str| json!({"command": format!("cat > {file} <<E\n{}\nE", text.repeat(10_000))});
    let nested = json!({"command": format!("touch nested {}{}", "$(echo ".repeat(10_000), ")".repeat(10_000))});
    let [long_line, deep, _] = world.tool_results([
        ("bash", here_document("long-line", "text $name ")),
        ("bash", nested),
        ("bash", here_document("many-lines", "text $name\n")),
    ]);
    for result in [long_line, deep] {
        assert_has(&result, "too large or too deeply nested to analyse, which needs approval");
    }
    assert_eq!(["long-line", "nested", "many-lines"].map(|name| world.has(name)), [false, false, true]);
}

#[test]
fn a_long_line_without_paste_marks_is_a_paste() {
    let world = World::new([say("Got it.")]);
    let pty = world.open(&[]);
    let line = format!("{}end", "word ".repeat(12_000));
    pty.press(&line, "[paste 1: 1 line");
    pty.press("\r", "Got it.");
    assert!(world.mock.last().holds(&line));
}

#[test]
fn a_page_of_unclosed_elements_is_ingested_to_its_end() {
    let world = World::new([]);
    world.write("page.html", format!("<html><body>{}<p>zeppelin", "<div>".repeat(20_000)));
    assert_eq!(world.ask(&["rag", "ingest", "page.html"])["added"], 1);
    assert_eq!(world.found("zeppelin", "text"), ["zeppelin"]);
}

#[test]
fn a_page_of_unclosed_elements_is_fetched_to_its_end() {
    let site = Site::start([page("/deep", "text/html", format!("{}<p>zeppelin", "<div>".repeat(20_000)))]);
    let world = World::new([]).configured(json!({"permissions": {"allow": ["WebFetch(domain:127.0.0.1)"]}}));
    let [text] = world.tool_results([("web_fetch", json!({"url": format!("{}/deep", site.url)}))]);
    assert_eq!(text.trim(), "zeppelin");
}

#[test]
fn each_reply_that_a_kill_cut_off_is_booked_once_as_an_estimate() {
    let tasks = ["task a", "task b", "task c"];
    let world = World::new([spawn_for(tasks)]);
    for task in tasks {
        world.mock.thread(task, [held("Thinking it over.")]);
    }
    let mut pty = world.open(&[AUTO[0], AUTO[1], "go"]);
    let in_flight = world.home.join("usage/in-flight");
    // The spinner draws frames, and each has this checked again.
    pty.wait_until("three estimates on disk", |_| {
        let files = fs::read_dir(&in_flight).into_iter().flatten().flatten();
        files.filter_map(|file| fs::read_to_string(file.path()).ok()).any(|text| text.matches("\"agent\"").count() == 3)
    });
    let session = world.session();
    world.open(&[]).quit();
    assert_eq!(usage_rows(&world).len(), 1, "the requests of a living instance are left to it");
    signal(pty.pid(), Signal::KILL);
    pty.exit_code();

    let is_estimate = |row: &Value| row["estimated"] == true && row["cost_usd"].as_f64() > Some(0.0);
    for arguments in [&[][..], &["--resume", &session], &["--resume", &session]] {
        world.open(arguments).quit();
        assert_eq!(Vec::from_iter(usage_rows(&world).iter().map(is_estimate)), [false, true, true, true]);
    }
    let logged = world.entries("request");
    let mut agents = Vec::from_iter(logged.iter().filter_map(|request| request["agent"].as_str()));
    agents.dedup();
    assert_eq!((logged.len(), agents.len()), (4, 3));
    assert_eq!(world.sessions(&["list"])[0]["cost_usd"], world.ask(&["usage"])["total"]["cost_usd"]);
}

#[test]
fn requests_left_in_version_1_are_booked_and_a_damaged_or_newer_file_is_not() {
    let world = World::new([say("One.")]);
    let version_1 = include_str!("../fixtures/in-flight-v1.jsonl");
    let folder = world.home.join("usage/in-flight");
    fs::create_dir_all(&folder).unwrap();
    for (name, content) in [("old.jsonl", version_1), ("damaged.jsonl", "\0\0"), ("newer.jsonl", "{\"version\":2}\n")] {
        fs::write(folder.join(name), content).unwrap();
    }
    assert_has(&world.run(&["-p", "go"]).exits(0).stderr, "damaged.jsonl could not be booked");
    assert_eq!(files_under(&folder), [folder.join("newer.jsonl")]);
    assert_eq!(Vec::from_iter(usage_rows(&world).iter().map(|row| row["input_tokens"].clone())), [1000, 100]);
}

#[test]
fn a_damaged_usage_file_is_named_when_the_day_has_a_cap() {
    let world = World::new([say("One.")]).configured(json!({"limits": {"maxDayCost": 0.001}}));
    world.mock.allow_new_prefixes();
    world.run(&["-p", "go"]).exits(0);
    assert!(!world.run(&["-p", "go"]).exits(3).stderr.contains("damaged"));

    let day_file = &files_under(&world.home.join("usage"))[0];
    fs::write(day_file, vec![0; fs::read(day_file).unwrap().len()]).unwrap();
    world.mock.script([call("glob", json!({"pattern": "*"}))]);
    let stderr = world.run(&["-p", "go"]).exits(3).stderr;
    assert_eq!(stderr.matches(&format!("{} is damaged", day_file.display())).count(), 1, "{stderr}");
}

#[test]
fn damaged_scheduled_jobs_are_named_with_a_remedy_that_works() {
    let world = World::new([]);
    let add = ["cron", "add", "--every", "1h", "nightly"];
    world.run(&add).exits(0);
    let path = damage_table(&world, "jobs.db", "jobs");
    let remedy = format!("{} is damaged; delete it", path.display());
    for arguments in [&add[..], &["cron", "list"], &["cron", "log"], &["cron", "pause", "1"]] {
        assert_has(&world.run(arguments).exits(1).stderr, &remedy);
    }
    assert_has(&world.run(&["cron", "run", "--once"]).stderr, &remedy);
    assert_has(&world.tool_results([("cron", json!({"action": "list"}))])[0], &remedy);
    fs::remove_file(path).unwrap();
    world.run(&add).exits(0);
}

#[test]
fn a_damaged_search_index_is_named_with_a_remedy_that_works() {
    let world = World::new([]);
    world.write("a.md", "apple");
    world.ask(&["rag", "ingest", "."]);
    let path = damage_table(&world, "knowledge.db", "chunks");
    world.write("b.md", "pear");
    for arguments in [["rag", "search", "apple"], ["rag", "ingest", "."]] {
        assert_has(&world.run(&arguments).exits(1).stderr, &format!("{} is damaged; delete it", path.display()));
    }
    fs::remove_file(path).unwrap();
    world.ask(&["rag", "ingest", "."]);
    assert_eq!(world.found("apple", "text"), ["apple"]);
}

#[test]
fn a_damaged_sample_database_is_named_with_a_remedy_that_works() {
    let world = World::new([]).configured(json!({"plugins": {"supabase": true}}));
    let query = || world.tool_results([("supabase__query", json!({"table": "products"}))]).concat();
    query();
    let path = damage_table(&world, "sample.db", "products");
    assert_has(&query(), &format!("{} is damaged; delete it", path.display()));
    fs::remove_file(path).unwrap();
    assert_has(&query(), "Teapot");
}

#[test]
fn a_damaged_index_of_sessions_is_built_again() {
    let world = World::new([]);
    world.turn("apples", []);
    for table in ["sessions", "passages", "words_data"] {
        world.sessions(&["search", "apples"]);
        damage_table(&world, "index-1.db", table);
        assert_eq!((world.sessions(&["list"]).len(), world.sessions(&["search", "apples"]).len()), (1, 1), "{table}");
    }
}

#[test]
fn a_character_reference_puts_no_control_character_in_an_export() {
    let reply =
        "a&#27;b&#x202e;c&#13;d [link](https://a.example/&#27; \"e&#7;f\") ![image](g&#27;h)\n\n```i&#27;j\ncode\n```";
    let world = World::new([say(reply)]);
    world.run(&["-p", "go"]).exits(0);
    let export = |format| {
        let exported = world.ask(&["sessions", "export", &world.session(), "--format", format]);
        exported["content"].as_str().unwrap().to_owned()
    };
    assert_has(&export("html"), "<p>abcd <a");
    for document in ["html", "markdown"].map(export) {
        assert!(!document.contains(['\x1b', '\x07', '\r', '\u{202e}']), "{document:?}");
    }
}
