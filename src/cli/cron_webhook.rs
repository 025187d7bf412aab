//! `cron webhook`: tries the user's webhook without waiting for a job.

use serde_json::json;

use super::output::print_result;
use super::{CliError, non_interactive, usage_error};
use crate::config::SettingsSources;
use crate::i18n::msg;
use crate::schedule::webhook;

#[derive(Clone, Copy, clap::Subcommand)]
pub enum WebhookAction {
    /// Send a test message, and report what the service answered
    Test,
}

pub fn run(action: WebhookAction, sources: SettingsSources, json: bool) -> Result<(), CliError> {
    let WebhookAction::Test = action;
    let (settings, ..) = non_interactive::load_settings(sources, false, non_interactive::without_chat_model())?;
    let is_set_up = matches!(settings.webhook, Ok(Some(_)));
    let kind = match super::block_on(webhook::send_test(&settings))? {
        Ok(kind) => kind.name(),
        Err(error) if is_set_up => return Err(error.into()),
        Err(error) => return Err(usage_error(error)),
    };
    Ok(print_result(json, json!({"kind": kind, "delivered": true}), msg!("schedule-webhook-delivered", kind = kind))?)
}
