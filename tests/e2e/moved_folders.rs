//! What is stored for a folder follows it when it is renamed or moved.

use std::fs;
use std::path::PathBuf;

use crate::support::*;

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\x02\0\0\0\x90wS\xde";

impl World {
    fn enter(&mut self, folder: &str) {
        self.project = self.root.join(folder);
    }

    /// Runs `script` in the folder above the projects, and goes on in `folder`.
    fn rearrange(&mut self, script: &str, folder: &str) {
        self.enter("");
        self.shell(script);
        self.enter(folder);
    }

    /// A session that changes `NAME.txt` and saves a memory, and a job and a document, all called `name`.
    fn work_on(&self, name: &str) -> String {
        let memory = json!({"action": "save", "name": name, "type": "project", "description": name, "body": name});
        self.mock.allow_new_prefixes();
        self.write(&format!("{name}.txt"), format!("{name} before"));
        self.mock.script([bash(&format!("echo after > {name}.txt")), call("memory", memory), say("done")]);
        let result = self.run(&[AUTO[0], AUTO[1], "-p", name, "--output-format", "json"]).exits(0).json();
        self.ask(&["cron", "add", "--every", "1d", name]);
        self.write(&format!("docs/{name}.md"), format!("All about {name}"));
        self.ask(&["rag", "ingest", &format!("docs/{name}.md")]);
        result["session_id"].as_str().unwrap().to_owned()
    }

    fn listed(&self, subcommand: &str, field: &str) -> Vec<String> {
        let only_here: &[_] = if subcommand == "cron" { &["--folder", "."] } else { &[] };
        let items = self.ask(&[&[subcommand, "list"], only_here].concat());
        let mut names: Vec<_> =
            items.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap().to_owned()).collect();
        names.sort();
        names
    }

    #[track_caller]
    fn assert_holds(&self, names: &[&str]) {
        assert_eq!(self.listed("sessions", "title"), names);
        assert_eq!(self.listed("memory", "name"), names);
        assert_eq!(self.listed("cron", "prompt"), names);
    }

    fn told(&self) -> String {
        self.run(&["sessions", "list"]).exits(0).stderr
    }

    fn data_dir(&self) -> PathBuf {
        let log = PathBuf::from(self.sessions(&["list"])[0]["path"].as_str().unwrap());
        log.ancestors().nth(2).unwrap().to_owned()
    }
}

/// Without the time at which a folder was made, every move is an unsure one.
fn world_that_knows_folders() -> Option<World> {
    let world = World::new([]).configured(json!({"model": {"images": true}}));
    let has_birth_times = world.project.metadata().unwrap().created().is_ok();
    if !has_birth_times {
        report_skipped("this file system does not keep the time at which a folder was made");
    }
    has_birth_times.then_some(world)
}

#[test]
fn everything_follows_a_folder_that_is_renamed_moved_and_moved_back() {
    let Some(mut world) = world_that_knows_folders() else { return };
    let session = world.work_on("tea");
    world.write("logo.png", PNG);
    world.mock.script([say("A dot.")]);
    world.run(&["-c", "--image", "logo.png", "-p", "look"]).exits(0);
    let rule = format!("Read(/{}/private/**)", world.project.display());
    let rules = json!({"version": 1, "deny": [rule], "ask": [], "allow": []});
    fs::write(world.data_dir().join("permissions.json"), rules.to_string()).unwrap();
    world.write("private/recipe", "secret");
    let files = world.folder();

    for (from, to) in [("shop", "茶 店"), ("茶 店", "code/store"), ("code/store", "shop")] {
        world.rearrange(&format!("mkdir -p code; mv '{from}' '{to}'"), to);
        world.mock.script([call("read_file", json!({"path": "private/recipe"})), say("Still here.")]);
        let run = world.run(&["-c", "-p", "go on"]).exits(0);
        assert_has(&run.stderr, &format!("this folder was {}/{from};", world.root.display()));
        assert_has(&world.mock.last().body.to_string(), "data:image/png");
        assert_eq!(world.entries("tool_result").last().unwrap()["status"], "denied");
        world.assert_holds(&["tea"]);
        assert_eq!(world.found("tea", "source"), ["docs/tea.md"]);
        assert_eq!(world.ask(&["rag", "ingest"])["unchanged"], 1);
        assert_eq!(world.ask(&["usage"])["total"]["requests"], world.mock.requests().len());
        assert_eq!(world.told(), "");
        assert_eq!(world.folder(), files);
    }
    world.rearrange("mv shop last; mkdir shop", "last");
    world.run(&["sessions", "rewind", &session, "start"]).exits(0);
    assert_eq!(world.read("tea.txt"), "tea before");
    world.enter("shop");
    world.assert_holds(&[]);
}

#[test]
fn trust_and_a_draft_follow_but_not_while_the_old_path_is_in_use() {
    let Some(mut world) = world_that_knows_folders() else { return };
    world.write("deepthink.config.json", r#"{"limits": {"maxSteps": 9}}"#);
    world.mock.script([say("Hello.")]);
    let mut pty = Pty::spawn(&world, 120, 40, &["hi"]);
    pty.wait_for("Trust this folder?");
    pty.send("y");
    pty.settle_on("Hello.");
    pty.paste("half a thought");
    let draft = world.data_dir().join("drafts-1/0.txt");
    pty.wait_until("the draft is saved", |_| {
        pty.control('l');
        draft.metadata().is_ok_and(|metadata| metadata.len() > 0)
    });

    world.rearrange("mv shop store", "store");
    assert_has(&world.told(), "is still running in");
    signal(pty.pid(), rustix::process::Signal::KILL);
    pty.exit_code();
    let pty = world.open(&["-c"]);
    for text in ["this folder was", "Hello.", "> half a thought"] {
        pty.wait_for(text);
    }
}

#[test]
fn a_copy_takes_nothing_from_the_original() {
    let mut world = World::new([]);
    world.work_on("tea");
    world.rearrange("cp -a shop copy", "copy");
    assert_eq!(world.told(), "");
    world.assert_holds(&[]);
    assert_has(&world.run(&["sessions", "adopt", "../shop"]).exits(1).stderr, "still exists");
    assert_has(&world.run(&["sessions", "adopt", "../nowhere"]).exits(1).stderr, "nothing is stored");
    assert_has(&world.run(&["sessions", "adopt", "."]).exits(1).stderr, "that is this folder");
    world.enter("shop");
    world.assert_holds(&["tea"]);
}

#[test]
fn where_a_move_is_unsure_the_user_is_told_a_command_that_brings_everything_over() {
    let replace_and_use = format!("mv shop store; mkdir shop; cd shop; {BINARY} sessions list > /dev/null");
    let unsure_moves = [
        // This is what a move to another file system does.
        ("mkdir disk; cp -a shop disk/shop; rm -r shop", "disk/shop", "adopt /"),
        // The first release kept no records.
        ("rm -r .deepthink/folders; mv shop store", "store", "adopt /"),
        // Many file systems give the new folder the inode of the old.
        ("tar cf shop.tar -C shop .; rm -r shop; mkdir store; tar xf shop.tar -C store", "store", "adopt /"),
        // Another folder has been used at the old path since.
        (replace_and_use.as_str(), "store", "adopt --force /"),
    ];
    for (script, folder, command) in unsure_moves {
        let mut world = World::new([]);
        let first_session = world.work_on("tea");
        world.rearrange(script, folder);
        world.assert_holds(&[]);
        assert_has(&world.told(), &format!("if this folder used to be {}/shop,", world.root.display()));
        let told = world.run(&["--demo", "-p", "hello"]).exits(0).stderr;
        assert_has(&told, command);
        let demo_session = world.sessions(&["list"])[0]["id"].as_str().unwrap().to_owned();
        world.ask(&["sessions", "delete", &demo_session]);

        // The user has worked here before acting on it.
        let second_session = world.work_on("coffee");
        let (_, arguments) = told.lines().find_map(|line| line.split_once("with: deepthink-tui ")).unwrap();
        world.run(&arguments.split(' ').collect::<Vec<_>>()).exits(0);
        world.assert_holds(&["coffee", "tea"]);
        let index = fs::read_to_string(world.data_dir().join("memory/MEMORY.md")).unwrap();
        assert!(index.contains("(tea.md)") && index.contains("(coffee.md)"), "{index}");
        assert_eq!(world.ask(&["rag", "ingest"])["added"], 1);
        for (session, name) in [(first_session, "tea"), (second_session, "coffee")] {
            world.run(&["sessions", "rewind", &session, "start"]).exits(0);
            assert_eq!(world.read(&format!("{name}.txt")), format!("{name} before"));
        }
        assert_eq!(world.ask(&["sessions", "adopt"]), json!([]));
    }
}

#[test]
fn an_unrelated_folder_hears_of_a_vanished_one_only_when_it_looks_for_sessions() {
    let mut world = World::new([]);
    world.rearrange("mv shop \"it's mine\"", "it's mine");
    world.work_on("tea");
    let old_folder = world.project.clone();
    world.rearrange("mkdir -p elsewhere/other; rm -r \"it's mine\"", "elsewhere/other");
    assert!(!world.run(&["cron", "list"]).exits(0).stderr.contains("adopt"));
    assert_eq!(world.ask(&["sessions", "adopt"]), json!([{"folder": old_folder}]));
    let told = world.told();
    let (_, arguments) = told.split_once("with: deepthink-tui ").unwrap();
    world.shell(&format!("{BINARY} {arguments}"));
    world.assert_holds(&["tea"]);
}

#[test]
fn the_first_format_of_a_folders_record_is_read() {
    let Some(mut world) = world_that_knows_folders() else { return };
    world.work_on("tea");
    let [path] = &files_under(&world.home.join("folders"))[..] else { panic!("not exactly one record") };
    let written: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    let mut record: Value = serde_json::from_str(include_str!("../fixtures/folder-v1.json")).unwrap();
    record["path"] = json!(world.project);
    for key in ["device", "inode", "created"] {
        record["identity"][key] = written["identity"][key].clone();
    }
    fs::write(path, record.to_string()).unwrap();
    world.rearrange("mv shop store", "store");
    world.assert_holds(&["tea"]);
}
