//! Moves the bodies of entries that nothing reads out of memory: those of other branches, and those behind a summary.

use std::sync::Arc;

use super::log::SharedEntries;
use crate::platform::TextSpool;
use crate::protocol::Entry;

/// Fewer would save too little to be worth writing, so a short session never packs any.
const MIN_IDLE_ENTRIES: usize = 256;
/// The worker answers nothing while it packs, so the rest wait for the next time.
const MAX_NEWLY_PACKED: usize = 2048;

/// Releases the idle bodies of a log's entries. `branch` holds some of `entries`, in their order.
///
/// An entry that anything else holds is left alone, since its body may be borrowed.
pub fn release_idle_bodies(entries: &mut SharedEntries, branch: &mut SharedEntries, spool: &mut TextSpool) {
    let (Some(entries), Some(branch)) = (Arc::get_mut(entries), Arc::get_mut(branch)) else { return };
    if entries.iter().filter(|entry| entry.lazy_body.is_idle()).count() < MIN_IDLE_ENTRIES {
        return;
    }
    // The branch gives up each of its entries while that is changed.
    let mut rest_of_branch = std::mem::replace(branch, Vec::with_capacity(branch.capacity())).into_iter().peekable();
    let mut newly_packed = 0;
    for entry in entries {
        let is_on_branch = rest_of_branch.next_if(|other| Arc::ptr_eq(other, entry)).is_some();
        if let Some(Entry { lazy_body: body, .. }) = Arc::get_mut(entry)
            && body.is_idle()
            && (body.is_packed() || newly_packed < MAX_NEWLY_PACKED)
        {
            newly_packed += usize::from(!body.is_packed());
            body.release(spool);
        }
        if is_on_branch {
            branch.push(entry.clone());
        }
    }
    branch.extend(rest_of_branch);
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

    fn bodies_in_memory(log: &SessionLog) -> usize {
        log.forget_reads();
        log.entries().iter().filter(|entry| entry.lazy_body.is_idle()).count()
    }

    fn pack_all(log: &mut SessionLog) {
        log.forget_reads();
        for _ in 0..log.entries().len().div_ceil(MAX_NEWLY_PACKED) {
            log.release_idle_bodies();
        }
    }

    #[test]
    fn a_packed_log_reads_as_before_and_shares_its_large_texts() {
        let folder = tempfile::tempdir().unwrap();
        let mut log = log_of_rounds(folder.path(), 600);
        let before: Vec<_> = log.entries().iter().map(|entry| Arc::new(Entry::clone(entry))).collect();
        for _ in 0..2 {
            pack_all(&mut log);
            assert_eq!(bodies_in_memory(&log), 0);
            assert!(log.entries() == before && log.branch() == before);
        }
        let [was, is] = [&before, log.entries()].map(|entries| &entries[2399].as_tool_result().unwrap().output);
        assert!(matches!(is, LargeText::Spooled(_)) && was.as_ptr() == is.as_ptr());
    }

    #[test]
    fn what_a_reader_holds_stays_in_memory_and_the_branch_stays_the_same() {
        let folder = tempfile::tempdir().unwrap();
        let mut log = log_of_rounds(folder.path(), 100);
        log.append_under(EntryId(8), EntryBody::User(UserMessage::default()), 0).unwrap();
        let whole_log = log.read_only_copy();
        pack_all(&mut log);
        assert_eq!(bodies_in_memory(&log), 401);
        let _one_entry = whole_log.entries()[2].clone();
        drop(whole_log);
        pack_all(&mut log);
        assert_eq!(bodies_in_memory(&log), 1);
        assert!(log.branch().iter().map(|entry| entry.id.0).eq((1..=8).chain([401])));
    }

    #[test]
    fn every_kind_of_stored_entry_comes_back_the_same() {
        let folder = tempfile::tempdir().unwrap();
        let mut spool = TextSpool::new(folder.path().to_owned());
        let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").read_dir().unwrap();
        let mut count = 0;
        for file in fixtures.flatten().filter(|file| file.file_name().to_string_lossy().starts_with("session-v")) {
            for entry in SessionLog::read(file.path(), &mut Vec::new()).unwrap().entries() {
                let mut body = entry.lazy_body.clone();
                body.release(&mut spool);
                assert!(body.is_packed());
                assert_eq!(body.get(), entry.body());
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
            log.forget_reads();
            assert_eq!(read_as_a_turn_does(&log), before);
            log.release_idle_bodies();
        }
        // The model reads three entries of each round, and the summary.
        assert_eq!(bodies_in_memory(&log), 10 * 3 + 1);
    }
}
