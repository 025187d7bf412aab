//! `/btw`: a question about the conversation whose answer stays out of it.

use anyhow::{Result, ensure};

use crate::agent::prompt::clock::{self, RequestOccasion};
use crate::agent::prompt::setup;
use crate::agent::request::{self, SideRequest};
use crate::agent::{Turn, model};
use crate::context::{ContextView, wrap_in_note_tag};
use crate::i18n::msg;
use crate::protocol::RequestPurpose;

const INSTRUCTION: &str =
    "<note>This is a side question. Answer it briefly from what you know, and call no tool.</note>";

/// It is asked of the main model at the end of the conversation, so nearly all of the request is in the cache.
pub async fn ask_side_question(mut turn: Turn, question: &str) -> Result<String> {
    ensure!(!question.is_empty(), msg!("agent-side-question-empty"));
    // Beside a running turn, the setup is that turn's and must be left alone.
    if turn.is_at_head() {
        model::use_selected(&mut turn).await;
        setup::update(&turn)?;
    }
    let mut prompt = format!("{}\n\n{INSTRUCTION}", turn.session.settings().secrets.redact(question));
    let time = clock::note(&ContextView::of(turn.snapshot().branch()), RequestOccasion::Message);
    if let Some(time) = time {
        prompt += &wrap_in_note_tag(&time.text);
    }
    let request = SideRequest { prefers_side_model: false, ..SideRequest::new(RequestPurpose::SideQuestion, prompt) };
    request::ask_making_room(&turn, &request).await
}
