//! That no transcript can cause a panic or an invalid request, and what is counted before an import.

use std::fs;

use serde_json::Value;

use super::*;
use crate::context::build_request;
use crate::protocol::{ModelMessage, PeerAgent};
use crate::session::SessionLog;

const CLAUDE_CODE: &str = include_str!("../../tests/fixtures/transcripts/claude-code-written.jsonl");
const CODEX: &str = include_str!("../../tests/fixtures/transcripts/codex.jsonl");
const CODEX_WRITTEN: &str = include_str!("../../tests/fixtures/transcripts/codex-written.jsonl");
const PI: &str = include_str!("../../tests/fixtures/transcripts/pi.jsonl");
const PI_WRITTEN: &str = include_str!("../../tests/fixtures/transcripts/pi-written.jsonl");
const OPENCODE: &str = include_str!("../../tests/fixtures/transcripts/opencode.json");
const OPENCODE_WRITTEN: &str = include_str!("../../tests/fixtures/transcripts/opencode-written.json");

fn importer_in(home: &Path) -> Importer {
    let paths = Paths { user_home: Some(home.to_owned()), ..Paths::new("/example/project".into(), home.join("data")) };
    Importer { paths, secrets: Secrets::default(), cancel: CancellationToken::new() }
}

fn assert_valid(log: &SessionLog) {
    let mut unanswered = Vec::new();
    for message in build_request(log.branch()).messages {
        match message {
            ModelMessage::User(text, _) => assert!(unanswered.is_empty() && !text.trim().is_empty()),
            ModelMessage::ToolResult { call, output, .. } => {
                assert!(unanswered.pop() == Some(call) && !output.is_empty())
            }
            ModelMessage::Assistant(reply) => {
                assert!(unanswered.is_empty());
                for call in reply.calls.iter().rev() {
                    assert!(serde_json::from_str::<Value>(&call.arguments).unwrap().is_object());
                    assert!(!call.id.0.is_empty() && !unanswered.contains(&&call.id));
                    unanswered.push(&call.id);
                }
            }
        }
    }
}

#[test]
fn a_damaged_transcript_is_refused_or_gives_a_whole_session() {
    let home = tempfile::tempdir().unwrap();
    let importer = importer_in(home.path());
    let file = home.path().join("transcript");
    let mut imported = 0;
    let seeds = [CLAUDE_CODE, CODEX, CODEX_WRITTEN, PI, PI_WRITTEN, OPENCODE, OPENCODE_WRITTEN];
    crate::text::fuzz::fuzz(&seeds, |bytes| {
        fs::write(&file, bytes).unwrap();
        let Ok(report) = importer.import(Some(&file), watch::Sender::new(0)) else { return };
        assert_eq!(report.failed, 0, "{:?}", report.warnings);
        let path = session::log_path(&importer.paths, &report.sessions[0].id);
        let mut warnings = Vec::new();
        let log = SessionLog::read(path.clone(), &mut warnings).unwrap();
        assert_eq!(warnings, []);
        assert_valid(&log);
        assert!(session::outline(&log.tree()).nodes.len() < log.entries().len());
        fs::remove_file(path).unwrap();
        imported += 1;
    });
    assert!(imported > 0);
}

#[test]
fn each_agents_conversations_of_this_folder_are_counted_until_they_are_imported() {
    let home = tempfile::tempdir().unwrap();
    let importer = importer_in(home.path());
    assert_eq!(peer_items(&importer.paths), []);
    let write = |name: &str, content: &str| {
        let path = home.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    };
    let first = write(".pi/agent/sessions/--example-project--/first.jsonl", PI);
    write(".pi/agent/sessions/--example-project--/second.jsonl", PI_WRITTEN);
    write(".codex/sessions/2026/12/31/here.jsonl", CODEX);
    write(".codex/sessions/2026/12/31/elsewhere.jsonl", &CODEX_WRITTEN.replace("/example/project", "/example/other"));
    write(
        ".codex/sessions/2026/12/31/nothing-said.jsonl",
        CODEX_WRITTEN.lines().next().unwrap().replace("0000", "1111").as_str(),
    );
    let counts = || -> Vec<_> {
        let describe =
            |item: PeerItem| (item.agent, item.label.to_string(), item.unused_because.map(|why| why.to_string()));
        peer_items(&importer.paths).into_iter().map(describe).collect()
    };
    let one_waiting = || Some("1 not imported yet".to_owned());

    importer.import(Some(&first), watch::Sender::new(0)).unwrap();
    let codex = (PeerAgent::Codex, "1 conversation".to_owned(), one_waiting());
    assert_eq!(counts(), [codex, (PeerAgent::Pi, "2 conversations".to_owned(), one_waiting())]);
    importer.import(None, watch::Sender::new(0)).unwrap();
    assert!(counts().len() == 2 && counts().iter().all(|(.., why)| why.is_none()));
}
