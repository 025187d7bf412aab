//! `sessions import` and `/import`: where conversations are found, and what an import may and may not do.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use rustix::process::Signal;

use crate::import_formats::{RECORDED, WRITTEN, assert_messages, continued, fixture, import};
use crate::support::*;

fn claude_folder(world: &World) -> String {
    world.project.to_str().unwrap().replace(|c: char| !c.is_ascii_alphanumeric(), "-")
}

fn contents_under(folder: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    files_under(folder).into_iter().map(|path| (path.clone(), std::fs::read(path).unwrap())).collect()
}

/// Stores an export in the tables that opencode keeps it in.
fn write_opencode_database(path: &Path, export: &str) -> rusqlite::Connection {
    let export: Value = serde_json::from_str(export).unwrap();
    let database = rusqlite::Connection::open(path).unwrap();
    let tables = "PRAGMA journal_mode = WAL;
        CREATE TABLE session (id, directory, title, parent_id, revert, time_created, time_updated);
        CREATE TABLE message (id, session_id, time_created, data);
        CREATE TABLE part (id, message_id, data);";
    database.execute_batch(tables).unwrap();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let session = ["id", "directory", "title"].map(|field| text(&export["info"][field]));
    database.execute("INSERT INTO session VALUES (?, ?, ?, NULL, NULL, 1, 1)", session.clone()).unwrap();
    for message in export["messages"].as_array().unwrap() {
        let id = text(&message["info"]["id"]);
        let row = [id.clone(), session[0].clone(), message["info"].to_string()];
        database.execute("INSERT INTO message VALUES (?, ?, 1, ?)", row).unwrap();
        for part in message["parts"].as_array().unwrap() {
            database
                .execute("INSERT INTO part VALUES (?, ?, ?)", [text(&part["id"]), id.clone(), part.to_string()])
                .unwrap();
        }
    }
    database
}

/// A transcript that takes long enough to be interrupted.
fn write_large_transcript(world: &World) {
    let mut text = format!("{}\n", json!({"type": "session", "id": "large"}));
    let message = json!({"type": "message", "message": {"role": "user", "content": "word ".repeat(20)}});
    text += &format!("{message}\n").repeat(200_000);
    world.write("large.jsonl", text);
}

#[test]
fn without_a_path_this_folders_conversations_come_from_each_agents_place_and_nothing_there_changes() {
    let mut world = World::new([]);
    assert_has(&world.run(&["sessions", "import"]).exits(0).stderr, "no conversations of this folder");
    let peers = world.root.join("peers");
    for (variable, folder) in [
        ("CLAUDE_CONFIG_DIR", "claude"),
        ("CODEX_HOME", "codex"),
        ("PI_CODING_AGENT_DIR", "pi"),
        ("XDG_DATA_HOME", "data"),
    ] {
        world.environment.insert(variable, peers.join(folder).display().to_string());
    }
    let project = world.project.to_str().unwrap();
    let claude = format!("../peers/claude/projects/{}", claude_folder(&world));
    let transcript = fixture(&world, WRITTEN[0]);
    world.write(&format!("{claude}/main.jsonl"), &transcript);
    let other_id = transcript.replace("5f0c1d2e", "11111111");
    world.write(
        &format!("{claude}/main/subagents/agent-1.jsonl"),
        other_id.replace("Sidechain\":false", "Sidechain\":true"),
    );
    world.write(&format!("{claude}/of-a-folder-with-the-same-name.jsonl"), other_id.replace("/shop", "-shop"));
    world.write("../peers/codex/sessions/2026/12/31/rollout-here.jsonl", fixture(&world, RECORDED[0]));
    let elsewhere = fixture(&world, WRITTEN[1]).replace(project, "/elsewhere");
    world.write("../peers/codex/sessions/2026/12/31/rollout-elsewhere.jsonl", elsewhere);
    world
        .write(&format!("../peers/pi/sessions/-{}--/a.jsonl", project.replace('/', "-")), fixture(&world, RECORDED[1]));
    let database = world.write("../peers/data/opencode/opencode.db", "");
    drop(write_opencode_database(&database, &fixture(&world, RECORDED[2])));
    let before = contents_under(&peers);

    let imported = world.sessions(&["import"]);
    let mut agents: Vec<_> = imported.iter().map(|it| it["id"].as_str().unwrap().split('-').next().unwrap()).collect();
    agents.sort_unstable();
    assert_eq!(agents, ["claude", "codex", "opencode", "pi"]);
    assert!(contents_under(&peers) == before && world.mock.requests().is_empty());
    assert_eq!(world.sessions(&["search", "咖啡"]).len(), 3);
    assert_eq!(world.sessions(&["search", "floats"])[0]["title"], "购物车 in cents");

    // A folder is searched to any depth, and is not filtered by where its conversations were held.
    let run = world.run(&["sessions", "import", "../peers/codex"]).exits(0);
    assert_has(&run.stderr, "held in /elsewhere");
    assert_has(&run.stderr, "Imported 1 conversation. 1 had been imported before.");
}

#[test]
fn the_database_of_a_running_opencode_is_read_and_its_export_is_the_same_conversation() {
    let world = World::new([]);
    let export = fixture(&world, RECORDED[2]);
    let _running = write_opencode_database(&world.project.join("opencode.db"), &export);
    assert_eq!(world.sessions(&["import", "opencode.db"])[0]["title"], "Price lists");
    assert_eq!(import(&world, export).exits(0).json()[0]["new"], false);
    assert_eq!(continued(&world).len(), 7);
}

#[test]
fn a_second_import_adds_nothing_and_keeps_what_was_said_since() {
    let world = World::new([]);
    let transcript = fixture(&world, RECORDED[1]);
    let first = import(&world, &transcript).exits(0).json();
    continued(&world);
    let log = world.log();
    world.write("copies/renamed.jsonl", &transcript);
    world.write("copies/again.jsonl", &transcript);
    let again = json!({"id": first[0]["id"], "title": "Read both price lists.", "new": false});
    assert_eq!(world.sessions(&["import", "copies"]), [again]);
    assert_eq!(world.log(), log);
}

#[test]
fn past_usage_is_not_our_spending_and_an_old_conversation_is_not_the_latest() {
    let world = World::new([]);
    world.turn("our own", []);
    let usage = world.ask(&["usage"]);
    import(&world, fixture(&world, WRITTEN[2]).replace("2026-03", "2021-03")).exits(0);
    assert_eq!(world.ask(&["usage"]), usage);
    let imported = &world.sessions(&["list"])[1];
    assert!(imported["costs"] == json!([]) && imported["started"].as_str().unwrap().starts_with("2021-03-02"));
    assert_has(&continued(&world)[0], "our own");
}

#[test]
fn a_damaged_record_loses_only_itself_and_is_named() {
    // The header, the user's second message, and a torn last line.
    for (name, lost_text) in
        RECORDED.into_iter().zip(["\"input_text\",\"text\":\"哪", "\"text\":\"哪", "\"text\": \"哪"])
    {
        let world = World::new([]);
        let mut transcript = fixture(&world, name).replacen(lost_text, "\0{{\"", 1);
        if name.ends_with(".jsonl") {
            transcript = transcript.replacen("\"type\"", "", 1) + "{\"type\":\"mess";
        }
        let run = import(&world, transcript).exits(0);
        assert_has(&run.stderr, if name.ends_with(".jsonl") { "3 damaged records" } else { "1 damaged record" });
        assert_has(&run.stderr, "transcript, the first at line");
        let messages = continued(&world).join("\n");
        let kept = ["Read both", "green tea", "Tea is 3", "咖啡更贵"];
        assert!(kept.iter().all(|text| messages.contains(text)) && !messages.contains("个更贵"), "{messages}");
    }
}

#[test]
fn the_child_of_a_damaged_record_stays_on_its_own_branch() {
    let world = World::new([]);
    let transcript = fixture(&world, WRITTEN[0]).replace("Read both files.\"", "");
    assert_has(&import(&world, transcript).exits(0).stderr, "line 11");
    let messages = continued(&world).join("\n");
    assert!(messages.contains("Cents it is.") && messages.contains("Reading.") && !messages.contains("Floats"));
}

#[test]
fn a_file_as_people_save_it_imports_like_a_clean_one() {
    let utf16 = |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    type Save<'a> = &'a dyn Fn(&str) -> Vec<u8>;
    let variants: [(&str, Save); 5] = [
        (RECORDED[1], &|text| format!("\u{feff}{}", text.replace('\n', "\r\n\r\n")).into_bytes()),
        (RECORDED[1], &|text| text.replace("Tea is", "\\ud83d\\\\ud83d Tea is").into_bytes()),
        (RECORDED[0], &|text| zstd::encode_all(text.as_bytes(), 0).unwrap()),
        (RECORDED[2], &|text| format!("Exporting session: ses_1\n{text}").into_bytes()),
        (RECORDED[2], &utf16),
    ];
    for (name, save) in variants {
        let world = World::new([]);
        assert_eq!(import(&world, save(&fixture(&world, name))).exits(0).stderr.trim(), "Imported 1 conversation.");
        assert_messages(&continued(&world)[4..], &["assistant: Tea is 3", "user: 哪个更贵？", "assistant: 咖啡更贵。"]);
    }
    let world = World::new([]);
    let gbk = encoding_rs::GBK.encode(&fixture(&world, RECORDED[1])).0.into_owned();
    assert_has(&import(&world, gbk).exits(0).stderr, "is not UTF-8");
}

#[test]
fn what_is_no_transcript_is_refused_with_the_cause() {
    let world = World::new([]);
    world.gate("pipe");
    world.write("notes/todo.txt", "milk\n");
    world.write("empty.jsonl", "{\"type\":\"session\",\"id\":\"nothing said\"}\n");
    world.write("agent.jsonl", fixture(&world, WRITTEN[0]).replace("Sidechain\":false", "Sidechain\":true"));
    let refusals = [
        ("missing", "cannot read"),
        ("pipe", "neither a file nor a folder"),
        ("notes", "holds no transcript"),
        ("notes/todo.txt", "not a transcript"),
        ("empty.jsonl", "holds no messages"),
        ("agent.jsonl", "a subagent's transcript"),
    ];
    for (path, cause) in refusals {
        assert_has(&world.run(&["sessions", "import", path]).exits(1).stderr, cause);
    }
    assert!(world.logs().is_empty());
}

#[test]
fn a_key_in_an_old_transcript_is_redacted() {
    let world = World::new([]);
    let prompt = format!("{} {KEY}", "x".repeat(85));
    let transcript = fixture(&world, RECORDED[1]).replace("Read both price lists.", &prompt);
    let run = import(&world, transcript.replace("tea.txt", KEY).replace("3 yuan", KEY)).exits(0);
    let log = std::fs::read_to_string(&world.logs()[0]).unwrap();
    assert!(!run.stdout.contains("sk-test") && !log.contains("sk-test"), "{log}");
    assert_has(&log, "green tea: [redacted key]");
}

#[test]
fn a_rewind_in_an_imported_session_touches_no_file_and_reaches_the_other_branch() {
    let world = World::new([]);
    world.write("cart.rs", "as it is now\n");
    import(&world, fixture(&world, WRITTEN[1])).exits(0);
    let folder = world.folder();
    let tree = world.tree();
    let rolled_back = tree.iter().find(|node| node["text"] == "Floats would round badly.").unwrap();
    for entry in ["start", rolled_back["id"].as_str().unwrap()] {
        assert_eq!(world.rewind(&[entry, "--json"]).exits(0).json()["files"], json!([]));
        assert_eq!(world.folder(), folder);
    }
    assert_eq!(continued(&world).last().unwrap(), "assistant: Floats would round badly.");
}

#[test]
fn an_imported_session_can_be_compacted_before_its_first_turn() {
    let world = World::new([say("A summary.")]);
    import(&world, fixture(&world, WRITTEN[2]).replace("a short file", &"a long line\\n".repeat(400))).exits(0);
    let reply = world.send(json!({"type": "edit_context", "edit": "compact"}));
    assert_eq!(reply["status"], "done", "{reply}");
    assert!(world.mock.last().tool_names().contains(&"bash"));
}

#[test]
fn a_large_import_shows_progress_and_an_interrupted_one_leaves_no_session() {
    let world = World::new([]);
    write_large_transcript(&world);
    for (stop, code) in [(Signal::INT, Some(130)), (Signal::KILL, None)] {
        let mut child = world.command(&["sessions", "import", "large.jsonl"]).spawn().unwrap();
        let mut stderr = BufReader::new(child.stderr.take().unwrap());
        let mut line = String::new();
        stderr.read_line(&mut line).unwrap();
        assert_has(&line, "importing conversations [");
        signal(child.id(), stop);
        assert_eq!(child.wait().unwrap().code(), code);
        assert!(world.sessions(&["list"]).is_empty());
    }
    import(&world, fixture(&world, RECORDED[1])).exits(0);
    assert_eq!(continued(&world).len(), 7);
}

#[test]
fn on_the_screen_an_import_stops_on_esc_and_its_sessions_open() {
    let world = World::new([say("Going on.")]);
    write_large_transcript(&world);
    let transcript = fixture(&world, WRITTEN[0]) + "{torn";
    world.write(&format!("../.claude/projects/{}/a.jsonl", claude_folder(&world)), transcript);
    let pty = world.open(&[]);
    pty.submit("/import large.jsonl");
    pty.wait_for("importing conversations [");
    pty.send(ESC);
    pty.wait_for("The import was stopped.");
    assert!(world.logs().is_empty());

    pty.submit("/import");
    pty.wait_for("Imported 1 conversation.");
    pty.wait_for("Skipped 1 damaged record");
    pty.submit("/sessions");
    pty.wait_for("in cents");
    pty.press("\r", "One is empty.");
    pty.submit("go on");
    pty.wait_for("Going on.");
    assert!(world.mock.last().holds("fn cart() {}"));
    pty.quit();
}
