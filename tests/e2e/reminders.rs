//! Jobs and reminders belong to the user: they fire from any folder, once, each with its own folder's settings.

use std::fs;
use std::path::PathBuf;

use crate::support::*;

const UNFOCUS: &str = "\x1b[O";

impl World {
    /// Goes on in another folder below the home folder, which is made if need be.
    pub fn go_to(&mut self, folder: &str) {
        self.project = self.root.join(folder);
        fs::create_dir_all(&self.project).unwrap();
    }

    /// Adds a daily job, makes it due, and returns its id.
    pub fn add_due_job(&self, arguments: &[&str]) -> String {
        let id = self.ask(&[&["cron", "add", "--every", "1d"], arguments].concat())["id"].to_string();
        self.ask(&["cron", "now", &id]);
        id
    }

    pub fn run_due_jobs(&self) -> Run {
        self.run(&["cron", "run", "--once"]).exits(0)
    }

    pub fn speaking_chinese(mut self) -> Self {
        self.environment.insert("LANG", "zh_CN.UTF-8".into());
        self
    }

    pub fn open_in_chinese(&self, arguments: &[&str]) -> Pty {
        let pty = Pty::spawn(self, 120, 40, arguments);
        pty.wait_for("模式");
        pty
    }

    fn jobs_store(&self) -> PathBuf {
        files_under(&self.home).into_iter().find(|path| path.ends_with("jobs.db")).unwrap()
    }
}

#[test]
fn a_reminder_that_is_set_in_chinese_in_one_folder_rings_in_another() {
    let mut world = World::new([]).speaking_chinese();
    let shop = world.open_in_chinese(&[]);
    shop.submit("/cron in 1h 提醒我喝水");
    shop.wait_for("已设置提醒 1");
    shop.wait_for("cron run");
    shop.quit();

    world.go_to("office");
    let office = world.open_in_chinese(&[]);
    office.submit("/cron");
    office.wait_for("[shop] 提醒我喝水");
    office.press("q", "/ 命令");
    office.send(UNFOCUS);
    office.press("草稿", "> 草稿");
    let bells_before = office.output().matches('\x07').count();
    world.ask(&["cron", "now", "1", "--folder", "../shop"]);
    office.wait_for("提醒 1，来自 ~/shop");
    office.wait_for("：提醒我喝水");
    office.wait_for("/inbox 1 条未读");
    assert_eq!(office.output().matches('\x07').count(), bells_before + 1);
    assert!(world.mock.requests().is_empty() && world.logs().is_empty());
    assert_eq!(world.ask(&["cron", "list"]), json!([]));
}

#[test]
fn a_reminder_that_fell_due_while_nothing_was_open_arrives_after_a_restart() {
    let mut world = World::new([]).speaking_chinese();
    let first = world.open_in_chinese(&[]);
    first.submit("/cron 提醒 in 1h 交周报");
    first.wait_for("已设置提醒 1");
    first.quit();
    // As if the computer had been off for a month.
    let store = rusqlite::Connection::open(world.jobs_store()).unwrap();
    store.execute("UPDATE jobs SET next = next - 30 * 86400000", []).unwrap();
    drop(store);

    world.go_to("office");
    let second = world.open_in_chinese(&[]);
    second.wait_for("：交周报");
    second.wait_for("/inbox 1 条未读");
    second.quit();
    let third = world.open_in_chinese(&[]);
    third.wait_for("/inbox 1 条未读");
    assert!(!third.text().contains("交周报"));
    assert_eq!(world.ask(&["inbox"]).as_array().unwrap().len(), 1);
}

#[test]
fn a_reminder_needs_no_key_even_where_the_settings_name_a_provider() {
    let world = World::bare().configured(json!({"model": {"provider": "deepseek"}}));
    let added = world.run(&["cron", "add", "--remind", "--at", "in 1h", "喝水"]).exits(0);
    for text in ["Reminder 1 fires once", "`cron run`", "cron service install"] {
        assert_has(&added.stdout, text);
    }
    world.ask(&["cron", "now", "1"]);
    assert_has(&world.run_due_jobs().stdout, "Reminder 1: 喝水");
    let item = &world.ask(&["inbox"])[0];
    assert_eq!([&item["text"], &item["status"], &item["read"]], [&json!("喝水"), &json!("done"), &json!(false)]);
    assert_eq!((&item["job"], &item["folder"]), (&json!(1), &json!(world.project)));
}

#[test]
fn a_desktop_notification_keeps_the_text_as_text() {
    let world = World::new([]).configured(json!({"ui": {"notify": "desktop"}}));
    let pty = world.open(&[]);
    pty.send(UNFOCUS);
    pty.press("draft", "> draft");
    world.add_due_job(&["--remind", "tea\x07\x1b]0;title\x07 time"]);
    pty.wait_for_bytes("\x1b]9;deepthink-tui: Reminder 1: tea");
    pty.wait_for("/inbox 1 unread");
    assert!(!pty.output().contains("]0;title"));
}

#[cfg(target_os = "linux")]
#[test]
fn the_runner_notifies_the_desktop_in_the_users_language() {
    let mut world = World::new([]).speaking_chinese();
    world.write("bin/notify-send", "#!/bin/sh\nprintf '%s\\n' \"$@\" > \"$HOME/notified\"\n");
    world.shell("chmod +x bin/notify-send");
    world.environment.insert("PATH", format!("{}/bin:/usr/bin:/bin", world.project.display()));
    world.environment.insert("DISPLAY", ":none".into());
    world.add_due_job(&["--remind", "喝水 $(id)"]);
    world.run_due_jobs();
    assert_eq!(fs::read_to_string(world.root.join("notified")).unwrap(), "--\n提醒 1\n喝水 $(id)\n");
}

#[test]
fn the_model_sets_a_reminder_with_an_approval_in_chinese_and_removes_it_from_another_folder() {
    let add = json!({"action": "add", "prompt": "喝水", "at": "in 1h", "remind": true});
    let mut world = World::new([call("cron", add), say("设好了。")]).speaking_chinese();
    let pty = world.open_in_chinese(&["一小时后提醒我喝水"]);
    pty.wait_for("提醒时间：");
    pty.wait_for("下次：20");
    pty.wait_for("y 是");
    pty.press("y", "设好了。");
    pty.quit();
    assert_has(&world.mock.results()[0], "Reminder 1 fires once");
    assert_eq!(world.ask(&["cron", "list"])[0]["remind"], true);

    world.go_to("office");
    let world = world.configured(json!({"permissions": {"allow": ["cron(remove)"]}}));
    let [listed, removed] =
        world.tool_results([("cron", json!({"action": "list"})), ("cron", json!({"action": "remove", "id": 1}))]);
    assert_has(&listed, "1. [in ~/shop; active");
    assert_eq!(removed, "Removed job 1");
}

#[test]
fn each_job_runs_in_its_own_folder_with_that_folders_settings_trust_and_rights() {
    let mut world = World::new([]);
    let with_hook = |name: &str| {
        json!({"hooks": {"Stop": [{"hooks": [{"type": "command", "command": format!("touch hook-of-{name}")}]}]}})
            .to_string()
    };
    for folder in ["trusted", "cloned"] {
        world.go_to(folder);
        world.write("deepthink.config.json", with_hook(folder));
        world.mock.thread(folder, [write("made.txt", folder), say("Written.")]);
    }
    world.go_to("trusted");
    let pty = Pty::spawn(&world, 120, 40, &[]);
    pty.wait_for("hook-of-trusted");
    pty.answer("y");
    pty.wait_for(IDLE);
    pty.quit();
    world.add_due_job(&["--permission-mode", "accept-edits", "trusted"]);
    world.go_to("cloned");
    world.add_due_job(&["cloned"]);

    world.go_to("runner");
    world.write("deepthink.config.json", with_hook("runner"));
    let run = world.run(&["cron", "run", "--once", "--trust"]).exits(0);
    assert_has(&run.stdout, "Job 1 done ($0.0026) in ~/trusted: Written.");
    assert_has(&run.stdout, "Job 2 denied ($0.0026) in ~/cloned");
    let files = |folder: &str| -> Vec<_> {
        files_under(&world.root.join(folder)).iter().map(|path| path.file_name().unwrap().to_owned()).collect()
    };
    assert_eq!(files("trusted"), ["deepthink.config.json", "hook-of-trusted", "made.txt"]);
    assert!(files("cloned") == ["deepthink.config.json"] && files("runner") == ["deepthink.config.json"]);
    assert_has(world.ask(&["cron", "log", "2"])[0]["message"].as_str().unwrap(), "folder is not trusted");
}

#[test]
fn the_variables_of_the_runners_folder_do_not_reach_another_folders_job() {
    let mut world = World::new([]);
    world.add_due_job(&["report"]);
    let address = world.environment.remove("DEEPTHINK_BASE_URL").unwrap();
    world.environment.remove("DEEPTHINK_API_KEY");
    world.environment.remove("DEEPTHINK_MODEL");
    world.go_to("runner");
    world.write(".env", format!("DEEPTHINK_BASE_URL={address}\nDEEPTHINK_MODEL=mock\n"));
    let run = world.run(&["cron", "run", "--once", "--trust"]).exits(0);
    assert_has(&run.stderr, "in ~/shop: job 1 is due but cannot run");
    assert!(world.mock.requests().is_empty());
}

#[test]
fn runners_in_different_folders_fire_every_job_exactly_once() {
    let mut world = World::new([]);
    world.mock.allow_new_prefixes();
    world.mock.answer_when("report", say("Reported."));
    for folder in ["a", "b", "c"] {
        world.go_to(folder);
        world.add_due_job(&["report"]);
        for _ in 0..5 {
            world.add_due_job(&["--remind", "tea"]);
        }
    }
    let runners = ["a", "b", "elsewhere"].map(|folder| {
        world.go_to(folder);
        world.command(&["cron", "run", "--once"]).spawn().unwrap()
    });
    let lines = runners.map(|runner| String::from_utf8(runner.wait_with_output().unwrap().stdout).unwrap()).concat();
    let mut jobs: Vec<_> =
        world.ask(&["inbox"]).as_array().unwrap().iter().map(|item| item["job"].as_i64().unwrap()).collect();
    jobs.sort();
    assert_eq!(jobs, Vec::from_iter(1..=18));
    assert_eq!((lines.lines().count(), world.mock.requests().len()), (18, 3));
}

#[test]
fn a_reminder_does_not_wait_for_the_runs_that_are_under_way() {
    let world = World::new([]);
    for prompt in ["first", "second", "third"] {
        world.mock.thread(prompt, [held("Working.")]);
        world.add_due_job(&[prompt]);
    }
    let pty = world.open(&[]);
    world.mock.wait_for_holds(3);
    pty.submit("/cron remind in 1s tea");
    pty.wait_for("Reminder 4, due");
}

#[test]
fn jobs_are_listed_from_anywhere_and_a_bare_id_changes_only_this_folders() {
    let mut world = World::new([]);
    world.ask(&["cron", "add", "--every", "1d", "there"]);
    let shop = world.project.clone();
    world.go_to("office");
    world.ask(&["cron", "add", "--every", "1d", "here"]);
    let jobs = world.ask(&["cron", "list"]);
    assert_eq!([&jobs[0]["id"], &jobs[0]["folder"]], [&json!(2), &json!(world.project)]);
    assert_eq!([&jobs[1]["id"], &jobs[1]["folder"]], [&json!(1), &json!(shop)]);
    assert_has(&world.run(&["cron", "list"]).stdout, "1    there\n     in ~/shop\n");
    assert_eq!(world.ask(&["cron", "list", "--folder", "."]).as_array().unwrap().len(), 1);

    assert_has(&world.run(&["cron", "remove", "1"]).exits(1).stderr, "add --folder '~/shop'");
    world.ask(&["cron", "remove", "2"]);
    let pty = world.open(&[]);
    pty.submit("/cron");
    pty.wait_for("[shop] there");
    pty.press("p", "Paused job 1");
    world.ask(&["cron", "remove", "1", "--folder", "~/shop"]);
    assert_eq!(world.ask(&["cron", "list"]), json!([]));
}

#[test]
fn a_job_waits_for_a_folder_that_has_moved_and_its_reminders_still_fire() {
    let mut world = World::new([write("made.txt", "x"), say("Written.")]);
    world.add_due_job(&["--permission-mode", "accept-edits", "write"]);
    world.add_due_job(&["--remind", "tea"]);
    let old_path = world.project.clone();
    world.go_to("office");
    fs::rename(&old_path, world.root.join("store")).unwrap();
    let run = world.run_due_jobs();
    assert_has(&run.stderr, "in ~/shop: job 1 is due but cannot run: its folder is gone");
    assert_has(&run.stdout, "Reminder 2 in ~/shop: tea");
    assert_has(&world.run(&["cron", "list"]).stdout, "its folder is gone");
    assert!(world.mock.requests().is_empty() && !old_path.exists());

    world.go_to("store");
    world.ask(&["sessions", "adopt", old_path.to_str().unwrap()]);
    world.go_to("office");
    assert_has(&world.run_due_jobs().stdout, "in ~/store: Written.");
    assert!(world.root.join("store/made.txt").exists());
    assert_eq!(world.ask(&["inbox"])[1]["folder"], json!(world.root.join("store")));
}

#[test]
fn a_damaged_store_of_one_folder_does_not_hold_up_the_others() {
    let mut world = World::new([]);
    world.add_due_job(&["--remind", "lost"]);
    fs::write(world.jobs_store(), "not a database, though long enough to be read as one").unwrap();
    world.go_to("office");
    world.add_due_job(&["--remind", "tea"]);
    let run = world.run_due_jobs();
    assert_has(&run.stdout, ": tea");
    assert_has(&run.stderr, "is damaged");
    assert_has(&world.run(&["cron", "list"]).exits(0).stderr, "in ~/shop: ");
}

#[test]
fn a_released_store_of_another_folder_is_found_by_the_screen_and_fires() {
    let mut world = World::new([say("Still here.")]);
    world.ask(&["cron", "add", "--every", "1d", "to learn where they are kept"]);
    fs::write(world.jobs_store(), include_bytes!("../fixtures/jobs-v1.db")).unwrap();
    let store = rusqlite::Connection::open(world.jobs_store()).unwrap();
    store.execute_batch("UPDATE jobs SET next = 32472176400000; UPDATE jobs SET wanted_now = 1 WHERE id = 2").unwrap();
    drop(store);
    fs::remove_dir_all(world.home.join("jobs")).unwrap();

    world.go_to("office");
    let pty = world.open(&[]);
    pty.wait_for("in ~/shop");
    pty.wait_for("Still here.");
    assert_eq!(world.ask(&["cron", "list", "--all"]).as_array().unwrap().len(), 3);
    assert_has(world.ask(&["cron", "log", "1"])[0]["message"].as_str().unwrap(), "我是**演示模型**");
}

#[test]
fn the_second_format_of_the_jobs_and_the_first_of_the_inbox_open() {
    let world = World::new([]).speaking_chinese();
    world.add_due_job(&["--remind", "to learn where they are kept"]);
    fs::write(world.jobs_store(), include_bytes!("../fixtures/jobs-v2.db")).unwrap();
    fs::write(world.home.join("jobs/inbox.db"), include_bytes!("../fixtures/inbox-v1.db")).unwrap();
    let jobs = world.ask(&["cron", "list"]);
    assert_eq!([&jobs[0]["remind"], &jobs[0]["prompt"]], [&json!(true), &json!("喝水")]);
    assert_eq!(jobs[1]["last"]["outcome"], "denied");
    let items = world.ask(&["inbox"]);
    assert_eq!([&items[0]["status"], &items[1]["text"]], ["denied", "喝水"]);
    assert_has(items[0]["text"].as_str().unwrap(), "Not run: `write_file");
}

#[test]
fn a_user_without_jobs_gets_no_store_and_no_inbox() {
    let world = World::new([say("Hello.")]);
    let pty = world.open(&["hi"]);
    pty.settle_on("Hello.");
    pty.submit("/inbox");
    pty.wait_for("Nothing yet.");
    pty.press("q", IDLE);
    pty.quit();
    assert_eq!(world.ask(&["inbox"]), json!([]));
    assert!(!world.home.join("jobs/folders").exists());
    assert!(!files_under(&world.home).iter().any(|path| path.ends_with("jobs.db") || path.ends_with("inbox.db")));
}
