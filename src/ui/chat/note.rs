//! Decides what the transcript shows for a note, which is otherwise only for the model.

use super::NoticeLevel;
use crate::i18n::{Message, msg};
use crate::protocol::{Note, StoredMessage};
use crate::text::head;

const MAX_SUBAGENT_NOTE_BYTES: usize = 2000;
const MAX_REASON_BYTES: usize = 600;

/// The notice for a note, or `None` if the user is not shown it.
pub fn notice_for(note: &Note) -> Option<(NoticeLevel, Message)> {
    let text = note.text.as_str();
    let heading = text.lines().next().unwrap_or_default().trim_end_matches(':');
    // The start of the note's own text stands in where an older log has no notice.
    let (level, start, max_bytes) = match &*note.topic {
        Note::LOOP => return Some((NoticeLevel::Warning, msg!("ui-note-loop"))),
        Note::STRAY_CALL => return Some((NoticeLevel::Warning, msg!("ui-note-stray-call"))),
        Note::GOAL_CHECK | Note::STOP_HOOK => (NoticeLevel::Warning, text, MAX_REASON_BYTES),
        Note::AGENT => (NoticeLevel::Info, before(text, "\n--- "), MAX_SUBAGENT_NOTE_BYTES),
        Note::MEMORY | Note::RECALL | Note::RETRIEVED | Note::RESOURCE | Note::REVERT => {
            (NoticeLevel::Info, heading, usize::MAX)
        }
        Note::FOLDERS | Note::INSTRUCTIONS => (NoticeLevel::Info, heading, usize::MAX),
        Note::KEEP => (NoticeLevel::Info, heading, usize::MAX),
        Note::RACE if note.notice.is_some() => (NoticeLevel::Warning, heading, MAX_REASON_BYTES),
        Note::JOB_RESULT if note.notice.is_some() => (NoticeLevel::Info, heading, usize::MAX),
        Note::IMPORTED => (NoticeLevel::Info, text, MAX_REASON_BYTES),
        Note::JOB => (NoticeLevel::Info, before(text, " Log:"), usize::MAX),
        _ => return None,
    };
    let notice = match &note.notice {
        Some(StoredMessage(notice)) => notice.clone(),
        None => Message::verbatim(start),
    };
    Some((level, notice.map_verbatim(|text| head(text, max_bytes).to_owned())))
}

/// `text` up to `marker`, or all of it if there is no marker.
fn before<'a>(text: &'a str, marker: &str) -> &'a str {
    text.split(marker).next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::i18n::Language;

    #[test]
    fn a_note_shows_its_notice_or_else_the_start_of_its_text() {
        let in_chinese = |note: Note| notice_for(&note).map(|(_, notice)| notice.in_language(Language::Chinese));
        let note = Note::new(Note::RESOURCE, "Attached history:\ntext");
        assert_eq!(in_chinese(note.clone()).unwrap(), "Attached history");
        assert_eq!(in_chinese(note.with_notice(msg!("common-files", count = 2))).unwrap(), "2 个文件");
        assert_eq!(in_chinese(Note::new(Note::DATE, "Today is Monday.")), None);
    }
}
