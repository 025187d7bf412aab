//! `!command`: the user runs something without the model, which sees the output with its next request.

use anyhow::{Result, ensure};

use crate::agent::{Session, Turn, stopped};
use crate::checkpoint::FolderAuthor;
use crate::i18n::{Context, Message, msg};
use crate::policy::edits_files;
use crate::process::run_blocking;
use crate::protocol::{Note, PermissionMode, UserRole};
use crate::tools::typed_command;

const TIMEOUT_SECONDS: f64 = 600.0;

/// Returns the command and its output, as the chat shows them.
///
/// Nobody is asked to approve it. It takes no lock and no checkpoint: what it changes counts as the user's own edit, so
/// a rewind asks before overwriting it. A command of the model's that runs meanwhile learns that it was not alone.
pub async fn run_shell_command(turn: &Turn, command: &str) -> Result<Message> {
    ensure!(!command.is_empty(), msg!("agent-shell-empty"));
    ensure_may_run_commands(&turn.session)?;
    if turn.session.permissions.mode() == PermissionMode::Plan {
        ensure_edits_no_file(turn, command).await?;
    }
    let author = FolderAuthor::begin(turn.workspace.paths(), None);
    let output = typed_command(command, TIMEOUT_SECONDS).run(turn.user_tool_run()).await;
    author.end();
    let output = turn.tool_context().truncate_output(output?);
    let transcript =
        turn.session.settings().secrets.redact(&format!("$ {command}\n{}", output.text.trim_end())).into_owned();
    turn.session.inbox.add_note(Note::new(Note::COMMAND, format!("The user ran:\n{transcript}")));
    Ok(output.detail.translatable_output(&transcript))
}

/// Where the model's command would be asked about, the user's own needs no question: typing it was the answer.
async fn ensure_edits_no_file(turn: &Turn, command: &str) -> Result<()> {
    let line = command.to_owned();
    let analysis = run_blocking(move || Ok(edits_files(&line)));
    let is_edit = turn.cancel.run_until_cancelled(analysis).await.with_context(stopped)??;
    ensure!(!is_edit, msg!("agent-shell-plan-mode"));
    Ok(())
}

pub fn ensure_may_run_commands(session: &Session) -> Result<()> {
    ensure!(session.permissions.gate().role() == UserRole::Owner, msg!("agent-role-no-commands"));
    Ok(())
}
