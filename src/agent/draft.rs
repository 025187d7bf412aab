//! A reply while it arrives. Deltas are merged here, so a fast model does not mean many events.

use std::time::Instant;

use crate::protocol::{Activity, Basis, Event, Money, Purpose, Reasoning, Reply, Usage};
use crate::provider::Piece;
use crate::text::redact::{RedactingStream, Secrets};
use crate::text::tokens;

pub struct Draft {
    pub purpose: Purpose,
    pub reply: Reply,
    pub reported: Option<(Usage, Basis)>,
    pub started: Instant,
    pub first_piece_at: Option<Instant>,
    pub bytes: usize,
    pub charged: Option<Money>,
    pub cache_object: Option<u64>,
    /// Tokens are arriving, so a silence now would be a stall and not thought.
    pub is_flowing: bool,
    secrets: Secrets,
    output_hundredths: u64,
    reasoning_hundredths: u64,
    call_bytes: usize,
    text_redactor: RedactingStream,
    reasoning_redactor: RedactingStream,
    unsent: Vec<Event>,
}

impl Draft {
    pub fn new(secrets: &Secrets, purpose: Purpose) -> Self {
        Self {
            purpose,
            reply: Reply::default(),
            reported: None,
            started: Instant::now(),
            first_piece_at: None,
            bytes: 0,
            charged: None,
            cache_object: None,
            is_flowing: false,
            secrets: secrets.clone(),
            output_hundredths: 0,
            reasoning_hundredths: 0,
            call_bytes: 0,
            text_redactor: RedactingStream::new(secrets.clone()),
            reasoning_redactor: RedactingStream::new(secrets.clone()),
            unsent: Vec::new(),
        }
    }

    /// Once the reply is finished, returns whether the length limit cut it.
    pub fn add(&mut self, piece: Piece) -> Option<bool> {
        if let Piece::Text(text) | Piece::Reasoning { text, .. } | Piece::CallFragment { text, .. } = &piece {
            self.first_piece_at.get_or_insert_with(Instant::now);
            let hundredths = tokens::weigh(text).hundredths();
            self.output_hundredths += hundredths;
            self.reasoning_hundredths += if matches!(piece, Piece::Reasoning { .. }) { hundredths } else { 0 };
            (self.bytes, self.is_flowing) = (self.bytes + text.len(), true);
        }
        match piece {
            Piece::Text(text) => {
                let (held, text) = (self.reasoning_redactor.finish(), self.text_redactor.push(&text));
                self.add_reasoning(held);
                self.add_text(text);
            }
            Piece::Reasoning { text, field } => {
                let reasoning = self
                    .reply
                    .reasoning
                    .get_or_insert_with(|| Reasoning { field: field.to_owned(), ..Default::default() });
                reasoning.duration_ms = self.started.elapsed().as_millis() as u64;
                let text = self.reasoning_redactor.push(&text);
                self.add_reasoning(text);
            }
            Piece::CallFragment { tool, text } => {
                self.call_bytes += text.len();
                self.unsent.pop_if(|event| matches!(event, Event::Activity(_)));
                self.unsent.push(Event::Activity(Activity::WritingCall { tool, bytes: self.call_bytes }));
            }
            Piece::Usage(usage, basis) => self.reported = Some((usage, basis)),
            Piece::Charged(money) => self.charged = Some(money),
            Piece::CacheObject(tokens) => self.cache_object = Some(tokens),
            Piece::Pondering => self.is_flowing = false,
            Piece::Warning(warning) => self.unsent.push(Event::Warning(self.secrets.redact(&warning).into_owned())),
            Piece::Finished(ending) => {
                (self.reply.calls, self.reply.native) = (ending.calls, ending.native);
                return Some(ending.cut_by_length);
            }
        }
        None
    }

    /// Releases what was held back in case it began a key.
    pub fn close(&mut self) {
        let (reasoning, text) = (self.reasoning_redactor.finish(), self.text_redactor.finish());
        self.add_reasoning(reasoning);
        self.add_text(text);
    }

    /// All of it, and the part that is reasoning.
    pub fn estimated_output(&self) -> (u64, u64) {
        (self.output_hundredths.div_ceil(100), self.reasoning_hundredths.div_ceil(100))
    }

    /// Only a reply belongs in the chat.
    pub fn take_events(&mut self) -> Vec<Event> {
        self.unsent.retain(|event| self.purpose == Purpose::Reply || matches!(event, Event::Warning(_)));
        std::mem::take(&mut self.unsent)
    }

    fn add_text(&mut self, text: String) {
        self.reply.text.push_str(&text);
        match self.unsent.last_mut() {
            _ if text.is_empty() => {}
            Some(Event::Text(unsent)) => unsent.push_str(&text),
            _ => self.unsent.push(Event::Text(text)),
        }
    }

    fn add_reasoning(&mut self, text: String) {
        let Some(reasoning) = self.reply.reasoning.as_mut().filter(|_| !text.is_empty()) else { return };
        reasoning.text.push_str(&text);
        match self.unsent.last_mut() {
            Some(Event::Reasoning(unsent)) => unsent.push_str(&text),
            _ => self.unsent.push(Event::Reasoning(text)),
        }
    }
}
