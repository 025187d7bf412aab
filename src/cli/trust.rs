//! Whether this run uses the project's own settings. With nobody to ask, the answer is no.

use std::io;

use anyhow::Result;
use crossterm::event::KeyCode;

use super::ask::read_keys;
use super::{quote, tell};
use crate::config::trust::Offer;
use crate::config::{Places, Sources};
use crate::platform::{QueueSelector, tcflush};
use crate::text::reveal;
use crate::worker::Audience;

/// Returns false when the user would rather leave than answer.
pub fn settle(sources: &mut Sources, by_flag: bool, audience: Audience, warnings: &mut Vec<String>) -> Result<bool> {
    if by_flag {
        sources.trust_project();
    }
    let Some(offer) = (!by_flag).then(|| sources.offer()).flatten() else { return Ok(true) };
    let mut trusted = offer.is_trusted(&sources.places);
    if !trusted && audience == Audience::Person {
        let Some(answer) = ask(&offer, &sources.places)? else { return Ok(false) };
        trusted = answer;
        if trusted && let Err(error) = offer.remember_trust(&sources.places) {
            warnings.push(format!("{error:#}"));
        }
    }
    if trusted {
        sources.trust_project();
    } else {
        warnings.push(format!(
            "this folder is not trusted, so its {} had no effect, apart from deny and ask rules; pass --trust to use it",
            offer.file_names()
        ));
    }
    Ok(true)
}

fn ask(offer: &Offer, places: &Places) -> Result<Option<bool>> {
    tell(&format!("\n{} has settings of its own:", places.with_tilde(&places.workspace)));
    for (file, lines) in &offer.files {
        tell(&format!("\n  {file}"));
        lines.iter().for_each(|line| quote(&format!("    {}", reveal(line).replace('\n', "\\n"))));
    }
    tell(
        "\nThey decide what runs unasked, and where your code and your keys are sent. You will be asked again if they change.\n",
    );
    // What was typed ahead was not an answer to this.
    tcflush(io::stdin(), QueueSelector::IFlush)?;
    read_keys("Trust this folder?  y yes   n go on without them ", |key| match key {
        KeyCode::Char('y' | 'Y') => Some(true),
        KeyCode::Char('n' | 'N') | KeyCode::Esc => Some(false),
        _ => None,
    })
}
