//! Decides whether this run uses the project's own settings. With nobody to ask, it does not.

use anyhow::Result;
use crossterm::event::KeyCode;

use super::output::{eprint_message, escape_for_review};
use super::terminal_input::read_keys;
use crate::config::trust::ProjectTrustRequest;
use crate::config::{Paths, SettingsSources};
use crate::i18n::{Message, msg, tr};
use crate::platform::terminal;
use crate::text::input_method::yes_or_no;
use crate::worker::Audience;

/// Marks the project as trusted in `sources` if it is. Returns false when the user quits instead of answering.
pub fn resolve_trust(
    sources: &mut SettingsSources,
    has_trust_flag: bool,
    audience: Audience,
    warnings: &mut Vec<Message>,
) -> Result<bool> {
    if has_trust_flag {
        sources.trust_project();
        return Ok(true);
    }
    let Some(request) = sources.trust_request() else { return Ok(true) };
    let mut is_trusted = request.is_trusted(&sources.paths);
    if !is_trusted && audience == Audience::Person {
        let Some(answer) = prompt_for_trust(&request, &sources.paths)? else { return Ok(false) };
        is_trusted = answer;
        if is_trusted && let Err(error) = request.remember_trust(&sources.paths) {
            warnings.push(error.into());
        }
    }
    if is_trusted {
        sources.trust_project();
    } else {
        warnings.push(msg!("cli-trust-not-trusted", files = request.file_names()));
    }
    Ok(true)
}

/// Shows the project's settings and asks about them. Returns `None` on Ctrl+C.
fn prompt_for_trust(request: &ProjectTrustRequest, paths: &Paths) -> Result<Option<bool>> {
    eprint_message(format!("\n{}", tr!("cli-trust-heading", folder = paths.display_with_tilde(&paths.workspace))));
    for (file, lines) in &request.files {
        eprint_message(format!("\n  {}", file.localized()));
        for line in lines {
            eprint_message(format!("    {}", escape_for_review(line)));
        }
    }
    eprint_message(format!("\n{}\n", tr!("cli-trust-explanation")));
    // Keys that were typed before the question appeared are not an answer to it.
    terminal::discard_input()?;
    read_keys(&tr!("cli-trust-question"), |key| match key {
        KeyCode::Char(typed) => yes_or_no(&typed.to_string()),
        KeyCode::Esc => Some(false),
        _ => None,
    })
}
