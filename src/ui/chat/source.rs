//! The transcript as the text that it was made from, for searching, copying and the pager.

use super::Chat;
use super::block::Content;
use crate::text::{format, sanitize};
use crate::ui::markdown::{Segment, SegmentKind, Segmenter};

impl Chat {
    /// The newest first, each with its block and what kind that is.
    pub fn lines(&self) -> impl Iterator<Item = (usize, &'static str, &str)> {
        self.blocks.iter().enumerate().rev().flat_map(|(at, block)| {
            let (kind, texts) = match &block.content {
                Content::User { text, .. } => ("you", [&**text, ""]),
                Content::Markdown(segment) => ("answer", [&*segment.source, ""]),
                Content::Tool(run) => ("tool", [&*run.subject, &run.output]),
                Content::Reasoning { text, .. } => ("thought", [&**text, ""]),
                Content::Notice(_, text) => ("notice", [&**text, ""]),
            };
            texts
                .into_iter()
                .flat_map(str::lines)
                .rev()
                .filter(|line| !line.trim().is_empty())
                .map(move |line| (at, kind, line))
        })
    }

    /// The source of the latest answer's last code block, or else the whole answer.
    pub fn copyable(&self) -> Option<(&'static str, String)> {
        let mut segmenter = Segmenter::default();
        let segments = rejoined(&[segmenter.push(&self.last_answer), segmenter.unfinished()].concat());
        let code = code_blocks(&segments).next_back().map(|code| ("code block", code));
        code.or_else(|| (!self.last_answer.is_empty()).then(|| ("answer", self.last_answer.clone())))
    }

    /// Each message, and before an answer its code blocks.
    pub fn clips(&self) -> Vec<(&'static str, String)> {
        let clips = self.passages().flat_map(|passage| match passage.as_slice() {
            [Content::User { text, .. }] => vec![("you", text.clone())],
            [Content::Markdown(_), ..] => {
                let parts = segments_of(&passage);
                code_blocks(&parts).map(|code| ("code", code)).chain([("answer", as_markdown(&parts))]).collect()
            }
            _ => Vec::new(),
        });
        clips.collect()
    }

    pub fn as_text(&self) -> String {
        let texts = self.passages().map(|passage| match passage[0] {
            Content::User { text, .. } => format!("> {}", text.replace('\n', "\n> ")),
            Content::Markdown(_) => as_markdown(&segments_of(&passage)),
            Content::Tool(run) => format!("[{} {}]\n{}", run.name, run.subject, run.output.trim_end()),
            Content::Reasoning { text, .. } | Content::Notice(_, text) => format!("({})", text.trim()),
        });
        sanitize(&(texts.collect::<Vec<_>>().join("\n\n") + "\n")).into_owned()
    }

    /// The blocks of one answer go together; every other is alone.
    fn passages(&self) -> impl Iterator<Item = Vec<&Content>> {
        let is_answer = |content: &Content| matches!(content, Content::Markdown(_));
        let runs = self.blocks.chunk_by(move |one, next| is_answer(&one.content) && is_answer(&next.content));
        runs.map(|blocks| blocks.iter().map(|block| &block.content).collect())
    }
}

fn segments_of(passage: &[&Content]) -> Vec<Segment> {
    rejoined(passage.iter().filter_map(|content| if let Content::Markdown(it) = content { Some(it) } else { None }))
}

/// Undoes the cuts that streaming made.
fn rejoined<'a>(segments: impl IntoIterator<Item = &'a Segment>) -> Vec<Segment> {
    let mut whole = Vec::<Segment>::new();
    for next in segments {
        match whole.last_mut() {
            Some(last) if next.continued && next.kind == last.kind => last.source += &next.source,
            _ => whole.push(next.clone()),
        }
    }
    whole
}

fn code_blocks(segments: &[Segment]) -> impl DoubleEndedIterator<Item = String> {
    let code = segments.iter().filter(|it| it.kind != SegmentKind::Prose);
    code.map(|it| it.source.trim_end_matches(['\r', '\n']).to_owned())
}

fn as_markdown(segments: &[Segment]) -> String {
    let text = |Segment { kind, source, .. }: &Segment| match kind {
        SegmentKind::Prose => source.trim_matches(['\r', '\n']).to_owned(),
        SegmentKind::Code { language } => format::fenced(language, source.trim_end_matches(['\r', '\n'])),
    };
    segments.iter().map(text).collect::<Vec<_>>().join("\n\n")
}
