//! What the next request holds after each agent's transcript is imported.
//!
//! In `tests/fixtures/transcripts`, `benches/record_transcripts.py` has recorded the real programs. The files named
//! `*-written` hold the cases that a short conversation does not reach.

use std::path::Path;

use base64::Engine;

use crate::protocols::PNG;
use crate::support::*;

pub const RECORDED: [&str; 3] = ["codex.jsonl", "pi.jsonl", "opencode.json"];
pub const WRITTEN: [&str; 4] =
    ["claude-code-written.jsonl", "codex-written.jsonl", "pi-written.jsonl", "opencode-written.json"];
const UNKNOWN: &str = "tool: Outcome unknown";

/// The transcript as if it had been made in the world's project.
pub fn fixture(world: &World, name: &str) -> String {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/transcripts").join(name);
    std::fs::read_to_string(path).unwrap().replace("/example/project", world.project.to_str().unwrap())
}

/// The file has a name that says nothing about its format.
pub fn import(world: &World, content: impl AsRef<[u8]>) -> Run {
    world.write("../transcript", content);
    world.run(&["sessions", "import", "../transcript", "--json"])
}

/// Continues the latest session. Returns a line for each message that came between the prompt and the new one.
pub fn continued(world: &World) -> Vec<String> {
    world.mock.script([say("ok")]);
    world.run(&["-c", "-p", "go on"]).exits(0);
    let request = world.mock.last();
    let [_, messages @ .., _] = &request.body["messages"].as_array().unwrap()[..] else { panic!("too few messages") };
    let line = |message: &Value| {
        let mut line = format!("{}: {}", message["role"].as_str().unwrap(), message["content"].as_str().unwrap_or(""));
        for call in message["tool_calls"].as_array().into_iter().flatten() {
            let text = |field: &str| call["function"][field].as_str().unwrap();
            line += &format!("[{} {}]", text("name"), text("arguments"));
        }
        line
    };
    messages.iter().map(line).collect()
}

/// Each expected line is `role: text`, and the message has to be of that role and hold that text.
#[track_caller]
pub fn assert_messages(lines: &[String], expected: &[&str]) {
    let matches = |(line, expected): (&String, &&str)| {
        let (role, text) = expected.split_once(": ").unwrap();
        line.starts_with(role) && line.contains(text)
    };
    assert!(lines.len() == expected.len() && lines.iter().zip(expected).all(matches), "{lines:#?}");
}

fn lines(records: impl IntoIterator<Item = Value>) -> String {
    records.into_iter().map(|record| format!("{record}\n")).collect()
}

/// Imports a written fixture, and checks what all of them have in common.
fn check_written(name: &str, title: &str, expected: &[&str]) -> World {
    let world = World::new([]);
    let run = import(&world, fixture(&world, name)).exits(0);
    assert_eq!((&run.json()[0]["title"], run.stderr.trim()), (&json!(title), "Imported 1 conversation."));
    let tree = world.tree();
    for text in ["Here is an early plan.", "Floats would round badly."] {
        assert!(tree.iter().any(|node| node["text"] == text), "{text} is not in the tree");
    }
    assert_messages(&continued(&world), expected);
    let log = std::fs::read_to_string(&world.logs()[0]).unwrap();
    for left_out in
        ["Its own prompt", "A private thought", "a private line", "Half of an ans", "for a subagent", "Use tabs"]
    {
        assert!(!log.contains(left_out), "{left_out}");
    }
    world
}

#[test]
fn every_transcript_continues_in_all_three_apis() {
    for api in APIS {
        let world = World::with_provider(api, json!({}));
        for name in RECORDED.iter().chain(&WRITTEN) {
            let imported = import(&world, fixture(&world, name)).exits(0).json();
            let id = imported[0]["id"].as_str().unwrap();
            world.mock.expect_new_prefix();
            // The second request has to extend the first.
            for _ in 0..2 {
                world.mock.script([Answer::saying("Going on.").in_shape(api)]);
                assert_has(&world.run(&["-r", id, "-p", "go on"]).exits(0).stdout, "Going on.");
            }
            let last_words = if RECORDED.contains(name) { "咖啡更贵。" } else { "We planned a cart." };
            assert_has(&world.mock.last().body.to_string(), last_words);
        }
    }
}

#[test]
fn what_the_real_programs_recorded_is_sent_whole() {
    for (name, title) in RECORDED.into_iter().zip(["Read both price lists.", "Read both price lists.", "Price lists"]) {
        let world = World::new([]);
        assert_eq!(import(&world, fixture(&world, name)).exits(0).json()[0]["title"], title);
        let messages = continued(&world);
        assert_messages(
            &messages,
            &[
                "user: Read both price lists.",
                "assistant: I will read them.[",
                "tool: green tea: 3 yuan",
                "tool: coffee: 5 yuan",
                "assistant: Tea is 3 and coffee is 5.",
                "user: 哪个更贵？",
                "assistant: 咖啡更贵。",
            ],
        );
        assert!(world.tree()[2]["title"].as_str().unwrap().contains("tea.txt"), "{name}");
    }
}

#[test]
fn claude_code_gives_its_live_branch_from_the_summary_on() {
    let expected = [
        "user: We planned a cart.",
        "assistant: (No reply",
        "user: Use whole cents.",
        "assistant: Cents it is.",
        "user: Read both files.",
        r#"assistant: Reading.[Read {"file_path":"cart.rs"}][mcp__shop_v2__stock {}]"#,
        "tool: fn cart() {}",
        "tool: no such item",
        "user: And be brief.",
        "assistant: One is empty.",
        "user: /review cart.rs",
        "assistant: [Bash",
        UNKNOWN,
    ];
    let world = check_written(WRITTEN[0], "购物车 in cents", &expected);
    assert_eq!(world.entries("tool_result")[0]["duration_ms"], 3000);
    assert_eq!(world.entries("setup")[0]["model"], "claude-sonnet-4-5");
    assert!(!world.mock.last().holds("API Error") && !world.mock.last().holds("A caveat"));
}

#[test]
fn claude_code_records_may_come_twice_or_before_their_parents() {
    let world = World::new([]);
    let mut records: Vec<_> = fixture(&world, WRITTEN[0]).lines().take(6).map(str::to_owned).collect();
    records.swap(3, 4);
    records.insert(5, records[2].clone());
    assert_eq!(import(&world, records.join("\n")).exits(0).json()[0]["title"], "Plan the 购物车 page.");
    let expected = ["user: Plan the", "assistant: an early plan", "user: Use whole cents.", "assistant: Cents it is."];
    assert_messages(&continued(&world), &expected);
}

#[test]
fn an_image_is_kept_and_an_attachment_that_is_not_is_named() {
    let world = World::with_provider("chat", json!({"images": true}));
    let data = base64::engine::general_purpose::STANDARD.encode(PNG);
    let attachment = |kind: &str, data: &str| json!({"type": kind, "source": {"type": "base64", "data": data}});
    let message = json!({"role": "user", "content": [attachment("image", &data), attachment("document", "JVBERg==")]});
    let record = json!({"type": "user", "uuid": "u", "parentUuid": null, "sessionId": "s", "message": message});
    assert_has(&import(&world, lines([record])).exits(0).stderr, "Left out 1 of the attachments");
    continued(&world);
    let request = world.mock.last().body.to_string();
    assert!(request.contains(&data) && request.contains("An attachment is left out"), "{request}");
}

#[test]
fn codex_obeys_rollbacks_and_keeps_what_an_encrypted_summary_replaced() {
    let expected = [
        "user: Plan the cart.\n\nWe planned a cart.",
        "assistant: (No reply",
        "user: Follow AGENTS.md and patch it.",
        r#"assistant: *** End Patch"}][shell {"command":["cargo","test"]}]"#,
        "tool: (empty)",
        "tool: 2 passed",
        "assistant: Patched.",
    ];
    let world = check_written(WRITTEN[1], "Plan the cart.", &expected);
    let titles: Vec<_> = world.tree().iter().map(|node| node["title"].clone()).collect();
    assert!(titles.contains(&json!("apply_patch cart.rs")) && titles.contains(&json!("shell cargo test")));
}

#[test]
fn a_codex_thread_that_begins_in_another_file_is_followed_there_or_says_so() {
    let base_id = "0199aaaa-0000-7000-8000-00000000c0de";
    for has_base in [true, false] {
        let world = World::new([]);
        let base = fixture(&world, WRITTEN[1]);
        let end: usize = base.split_inclusive('\n').take(8).map(str::len).sum();
        if has_base {
            let compressed = zstd::encode_all(base.as_bytes(), 0).unwrap();
            world.write(&format!("../.codex/sessions/2026/03/01/rollout-1-{base_id}.jsonl.zst"), compressed);
        }
        let meta = json!({"id": "fork", "history_base": {"thread_id": base_id, "end_byte_offset": end}});
        let reply =
            json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Forked."}]});
        let records =
            [json!({"type": "session_meta", "payload": meta}), json!({"type": "response_item", "payload": reply})];
        let fork = world.write("../.codex/sessions/2026/03/02/rollout-2.jsonl", lines(records));
        world.write("../.codex/session_index.jsonl", lines([json!({"id": "fork", "thread_name": "A named thread"})]));

        let run = world.run(&["sessions", "import", fork.to_str().unwrap()]).exits(0);
        assert_has(&run.stdout, "A named thread");
        assert_eq!(run.stderr.contains(base_id), !has_base, "{}", run.stderr);
        let start = if has_base { "user: Plan the cart." } else { "user: is left out" };
        assert_messages(&continued(&world), &[start, "assistant: Forked."]);
    }
}

#[test]
fn pi_sends_its_summary_before_what_it_kept_and_applies_its_edits() {
    let expected = [
        "user: We planned a cart.",
        "assistant: (No reply",
        "user: Read the file.",
        r#"assistant: [read {"path":"cart.rs"}]"#,
        "tool: a short file",
        "assistant: It is long.",
        "user: Floats were no good.",
        "user: $ ls\ncart.rs",
        "user: Lint is clean.",
        "assistant: Use cents.",
    ];
    let world = check_written(WRITTEN[2], "Cart in cents", &expected);
    assert!(world.tree().iter().any(|node| node["label"] == "read" && node["text"] == "It is long."));
}

#[test]
fn pi_version_1_is_a_plain_list() {
    let world = World::new([]);
    let said = |role: &str, text: &str| json!({"type": "message", "message": {"role": role, "content": text}});
    let compaction = json!({"type": "compaction", "summary": "Counting.", "firstKeptEntryIndex": 2});
    let records = [json!({"type": "session", "id": "old"}), said("user", "one"), said("assistant", "two"), compaction];
    import(&world, lines(records)).exits(0);
    assert_messages(&continued(&world), &["user: Counting.", "assistant: two"]);
}

#[test]
fn opencode_keeps_the_tail_of_a_compaction_and_leaves_out_what_was_undone() {
    let expected = [
        "user: We planned a cart.",
        "assistant: (No reply",
        "user: Read the files.",
        r#"assistant: [read {"filePath":"cart.rs"}][read {"filePath":"gone.rs"}]"#,
        "tool: This old output was removed",
        "tool: no such file",
        "assistant: One more.[read",
        "tool: fn total() {}",
        UNKNOWN,
        "user: Use cents.",
        "assistant: Cents it is.",
    ];
    let world = check_written(WRITTEN[3], "Cart in cents", &expected);
    assert!(!world.mock.last().holds("Only for the screen"));
}

#[test]
fn opencode_version_2_has_flat_messages() {
    let world = World::new([]);
    let state = json!({"status": "completed", "input": {}, "content": [{"type": "text", "text": "cart.rs"}]});
    let messages = json!([
        {"id": "1", "type": "user", "text": "Plan the cart."},
        {"id": "2", "type": "compaction", "summary": "We planned a cart.", "recent": "The last words."},
        {"id": "3", "type": "assistant", "content": [{"type": "tool", "id": "c", "name": "ls", "state": state}]},
        {"id": "4", "type": "assistant", "content": [{"type": "text", "text": "One file."}]},
    ]);
    import(&world, json!({"info": {"id": "ses_2"}, "messages": messages}).to_string()).exits(0);
    let expected = ["user: a cart.\n\nThe last words.", "assistant: [ls {}]", "tool: cart.rs", "assistant: One file."];
    assert_messages(&continued(&world), &expected);
}
