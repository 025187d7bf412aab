use std::io::{BufRead, BufReader};

use rustix::process::Signal;

use crate::support::*;

const FILES: usize = 200;

/// A request that was under way may still reach the old mock, so another takes over.
fn carry_on(world: &mut World) {
    std::mem::forget(std::mem::replace(&mut world.mock, Mock::start()));
    world.environment.insert("DEEPTHINK_BASE_URL", world.mock.url());
    world.turn("carry on", []);
}

#[test]
fn killed_at_any_point_of_a_turn_the_session_continues_and_its_files_can_be_rewound() {
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..12 {
        let mut world = World::new([]);
        world.write("a", "one\n");
        let (first, before) = (world.turn("first", []), world.folder());
        let edit = call("edit_file", json!({"path": "a", "old_string": "one", "new_string": "two"}));
        let create = call("write_file", json!({"path": "new/deep/b", "content": "b"}));
        world.mock.script([edit, bash("echo c > c; echo more >> a"), create, say("done")]);

        let arguments = [AUTO[0], AUTO[1], "-c", "-p", "go", "--output-format", "stream-json"];
        let mut child = world.command(&arguments).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        lines.by_ref().take(random.usize(1..26)).for_each(drop);
        signal(child.id(), Signal::KILL);
        child.wait().unwrap();

        carry_on(&mut world);
        world.rewind(&[&first]).exits(0);
        assert_eq!(world.folder(), before);
    }
}

#[test]
fn killed_at_any_point_of_a_rewind_the_folder_is_whole_and_agrees_with_the_chat() {
    let (mut world, mut random) = (World::new([]), fastrand::Rng::with_seed(8));
    let fill =
        |word| bash(&format!("mkdir {word}; touch {word}/x; for n in $(seq -w {FILES}); do echo {word} > $n; done"));
    let ends = ["old", "new"].map(|word| (world.turn(word, [fill(word)]), world.folder(), format!("{word}\n")));
    let mut rolled_back = 0;
    for _ in 0..10 {
        let (target, _, content) = &ends[usize::from(world.read("001") == "old\n")];
        let (from, watched) = (world.here(), format!("{:03}", random.usize(1..=FILES)));
        let mut child = world.command(&["sessions", "rewind", &world.session(), target]).spawn().unwrap();
        while world.read(&watched) != *content && child.try_wait().unwrap().is_none() {}
        let _ = child.kill();
        child.wait().unwrap();

        let warned = world.run(&["sessions", "list"]).exits(0).stderr.contains("a rewind was interrupted");
        let (_, folder, _) = ends.iter().find(|(.., other)| (other == content) != warned).unwrap();
        assert_eq!((&world.here(), &world.folder()), (if warned { &from } else { target }, folder));
        rolled_back += usize::from(warned);
        carry_on(&mut world);
    }
    assert!(rolled_back > 0, "no kill landed inside a rewind");
}

#[test]
fn a_command_cut_off_by_a_crash_is_a_step_that_can_be_undone() {
    let world = World::new([bash("echo made > a; echo ready-$((1 + 1)); read x < gate")]);
    world.gate("gate");
    let pty = world.open(&[AUTO[0], AUTO[1], "go"]);
    pty.wait_for("ready-2");
    drop(pty);
    assert_eq!(world.rewind(&["start", "--dry-run"]).exits(0).stdout, "delete  a\n");
    world.rewind(&["start"]).exits(0);
    assert!(!world.has("a"));
    assert_eq!(world.tree().last().unwrap()["title"], "files from a call that was cut off");
}

#[test]
fn a_full_disk_is_a_clear_error_and_loses_nothing() {
    let mut world = World::new([]);
    world.turn("first", []);
    let stored = std::fs::read(&world.logs()[0]).unwrap();
    world.mock.script([say(&"a long answer ".repeat(2000))]);
    // A limit on file size fails a write half way, as a full disk does.
    let limited = format!("trap '' XFSZ; ulimit -f {}; exec \"$0\" -c -p second", stored.len() / 512 + 4);
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", &limited, BINARY]).current_dir(&world.project).env_clear().envs(&world.environment);
    let output = shell.output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_has(&String::from_utf8_lossy(&output.stderr), "cannot write to");
    assert!(std::fs::read(&world.logs()[0]).unwrap().starts_with(&stored));
    carry_on(&mut world);
    assert_eq!((world.entries("user").len(), &*world.mock.last().contents("assistant")[0]), (3, "did first"));
}

#[test]
fn a_damaged_record_costs_only_itself_also_at_a_fork() {
    let mut world = World::new([]);
    let first = world.turn("first", []);
    world.turn("abandoned", []);
    world.rewind(&[&first]).exits(0);
    world.turn("kept", []);
    let log = std::fs::read_to_string(&world.logs()[0]).unwrap();
    std::fs::write(&world.logs()[0], log.replace("\"did first\"", "\0").replace("\"scope\"", "")).unwrap();
    assert_has(&world.run(&["sessions", "tree", &world.session()]).exits(0).stderr, "skipped 2 damaged records");
    carry_on(&mut world);
    let said: Vec<_> =
        world.mock.last().contents("user").iter().map(|text| text.lines().next().unwrap().to_owned()).collect();
    assert_eq!(said, ["first", "kept", "carry on"]);
}

#[test]
fn what_appears_after_a_crash_is_the_users() {
    let world = World::new([bash("echo ready-$((1 + 1)); read x < gate")]);
    world.gate("gate");
    let pty = world.open(&[AUTO[0], AUTO[1], "go"]);
    pty.wait_for("ready-2");
    drop(pty);
    let note = &files_under(&world.checkpoint_store().with_file_name("pending"))[0];
    world.shell(&format!(
        "touch -d '1 hour ago' '{}'; mkdir ../photos; touch ../photos/1; mv ../photos .",
        note.display()
    ));
    world.rewind(&["start"]).exits(0);
    assert!(world.has("photos/1"));
}

#[test]
fn a_limit_on_file_size_that_nothing_reaches_changes_nothing() {
    let world = World::new([call("read_file", json!({"path": "a"})), say("Read.")]);
    world.write("a", "line\n".repeat(500));
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", "ulimit -f 4096; exec \"$0\" -p go", BINARY]).current_dir(&world.project);
    assert_eq!(shell.env_clear().envs(&world.environment).output().unwrap().stdout, b"Read.\n");
}
