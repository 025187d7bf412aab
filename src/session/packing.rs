//! Moves the bodies of entries that nothing reads out of memory: those of other branches, and those behind a summary.

use std::sync::Arc;

use super::log::SharedEntries;
use crate::platform::TextSpool;

/// Fewer would save too little to be worth writing, so a short session never packs any.
const MIN_BATCH: usize = 256;
/// The worker answers nothing while it packs. The rest wait for the next batch.
const MAX_BATCH: usize = 2048;

/// Packs entries whose bodies have not been read since the last call. `branch` holds some of `entries`, in their order.
///
/// Each is replaced by a copy, since a reader on another thread may still be borrowing from the original.
pub fn pack_idle_entries(entries: &mut SharedEntries, branch: &mut SharedEntries, spool: &mut TextSpool) {
    let idle: Vec<usize> = (0..entries.len()).filter(|position| entries[*position].has_been_idle()).collect();
    if idle.len() < MIN_BATCH {
        return;
    }
    let mut batch = idle.into_iter().take(MAX_BATCH).peekable();
    let mut rest_of_branch = Arc::make_mut(branch).iter_mut().peekable();
    for (position, entry) in Arc::make_mut(entries).iter_mut().enumerate() {
        let in_branch = rest_of_branch.next_if(|other| Arc::ptr_eq(other, entry));
        if batch.next_if_eq(&position).is_some()
            && let Some(packed) = entry.packed_copy(spool)
        {
            *entry = Arc::new(packed);
            if let Some(in_branch) = in_branch {
                *in_branch = entry.clone();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use serde_json::json;

    use super::*;
    use crate::context::build_request;
    use crate::protocol::{
        AssistantMessage, ContextReduction, EntryBody, EntryId, LargeText, ReductionEdit, ReductionKind, RequestRecord,
        ToolCall, ToolResult, ToolStatus, UserMessage,
    };
    use crate::session::{SessionLog, StepNumbers, TreeShape, logged_folders};

    const ENTRIES_PER_ROUND: usize = 4;

    fn log_of_rounds(folder: &Path, rounds: usize) -> SessionLog {
        let mut log = SessionLog::new(folder.join("s.jsonl"), folder);
        for round in 0..rounds {
            let call = ToolCall::new(&format!("c{round}"), "write_file", json!({"content": "茶".repeat(round)}));
            let result = ToolResult {
                call: call.id.clone(),
                status: ToolStatus::Ok,
                output: round.to_string().repeat(round).into(),
                duration_ms: 0,
                detail: Default::default(),
            };
            let calls = vec![ToolCall::new("short", "read_file", "{}"), call];
            let bodies = [
                EntryBody::User(UserMessage { text: format!("第 {round} 步"), ..Default::default() }),
                EntryBody::Request(RequestRecord::default()),
                EntryBody::Assistant(AssistantMessage { calls, ..Default::default() }),
                EntryBody::ToolResult(result),
            ];
            for body in bodies {
                log.append(body, 0).unwrap();
            }
        }
        log
    }

    /// It asks twice, since the first time only forgets what has been read.
    fn bodies_in_memory(log: &SessionLog) -> usize {
        log.entries().iter().filter(|entry| entry.has_been_idle() || entry.has_been_idle()).count()
    }

    fn pack_all(log: &mut SessionLog) {
        for _ in 0..=log.entries().len().div_ceil(MAX_BATCH) {
            log.pack_idle_entries();
        }
    }

    #[test]
    fn a_packed_log_reads_as_before_and_shares_its_large_texts() {
        let folder = tempfile::tempdir().unwrap();
        let mut log = log_of_rounds(folder.path(), 600);
        let before = log.entries().to_vec();
        for _ in 0..2 {
            pack_all(&mut log);
            assert_eq!(bodies_in_memory(&log), 0);
            assert!(log.entries() == before && log.branch() == before);
        }
        assert!(log.entries().iter().zip(log.branch()).all(|(entry, other)| Arc::ptr_eq(entry, other)));
        let [was, is] = [&before, log.entries()].map(|entries| &entries[2399].as_tool_result().unwrap().output);
        assert!(matches!(is, LargeText::Spooled(_)) && was.as_ptr() == is.as_ptr());
    }

    #[test]
    fn every_kind_of_stored_entry_comes_back_the_same() {
        let folder = tempfile::tempdir().unwrap();
        let mut spool = TextSpool::new(folder.path().to_owned());
        let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").read_dir().unwrap();
        let mut count = 0;
        for file in fixtures.flatten().filter(|file| file.file_name().to_string_lossy().starts_with("session-v")) {
            for entry in SessionLog::read(file.path(), &mut Vec::new()).unwrap().entries() {
                assert_eq!(entry.packed_copy(&mut spool).unwrap(), **entry);
                count += 1;
            }
        }
        assert!(count > 50, "{count}");
    }

    #[test]
    fn a_body_that_would_not_read_back_stays_in_memory() {
        let folder = tempfile::tempdir().unwrap();
        let mut log = log_of_rounds(folder.path(), 100);
        let nested = (0..127).fold(json!(0), |inner, _| json!([inner]));
        let reply = EntryBody::Assistant(AssistantMessage { native: vec![nested], ..Default::default() });
        log.append(reply.clone(), 0).unwrap();
        pack_all(&mut log);
        assert_eq!((bodies_in_memory(&log), log.branch()[400].body()), (1, &reply));
    }

    #[test]
    fn a_turn_reads_only_what_no_summary_hides() {
        let folder = tempfile::tempdir().unwrap();
        let mut log = log_of_rounds(folder.path(), 300);
        let last = EntryId((290 * ENTRIES_PER_ROUND) as u32);
        let edits = vec![ReductionEdit::Span { first: EntryId(1), last, keep: Vec::new(), text: "so far".to_owned() }];
        let summary = ContextReduction { rung: ReductionKind::Summary, edits, from: None, before: 0, after: 0 };
        log.append(EntryBody::Reduction(summary), 0).unwrap();
        let read_as_a_turn_does = |log: &SessionLog| {
            let steps = (TreeShape::of(&log.tree()).steps.len(), StepNumbers::of(&log.tree()).nearest(last));
            (build_request(log.branch()).messages.len(), steps, logged_folders(log.entries()))
        };
        let before = read_as_a_turn_does(&log);
        for _ in 0..3 {
            log.pack_idle_entries();
            assert_eq!(read_as_a_turn_does(&log), before);
        }
        // The model reads three entries of each round, and the summary.
        assert_eq!(bodies_in_memory(&log), 10 * 3 + 1);
    }
}
