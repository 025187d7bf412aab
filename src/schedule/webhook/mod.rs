//! Sends the result of a run to the user's webhook. No error from here holds its address or its secret.

mod request;
mod text;

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use reqwest::header::CONTENT_TYPE;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use self::request::{Notification, WebhookRequest};
use crate::config::{Settings, WebhookKind, WebhookSettings};
use crate::i18n::{Context, Message, msg};
use crate::protocol::ScheduledRunOutcome;
use crate::provider::{HttpClient, root_cause};
use crate::session::now;
use crate::sorting::CompactSort;
use crate::text::{encoding, format, one_line, width};

const MAX_REPLY_BYTES: usize = 64 << 10;
const MAX_REASON_COLUMNS: usize = 200;
/// A result that is ready as the program stops gets this long to leave.
const MAX_WAIT_AFTER_CANCEL: Duration = Duration::from_secs(1);
/// Hiding a shorter part of an address would garble the words of an error.
const MIN_HIDDEN_BYTES: usize = 4;
const HIDDEN: &str = "***";

/// How a run ended, as the webhook is told.
pub struct RunReport<'a> {
    pub job: i64,
    pub is_reminder: bool,
    pub folder: &'a Path,
    pub status: ScheduledRunOutcome,
    pub text: &'a str,
}

/// Does nothing unless a webhook is set up. Call it once the run is recorded, and show its error as a warning.
pub async fn send(settings: &Settings, report: &RunReport<'_>, cancel: &CancellationToken) -> Result<()> {
    let title = if report.is_reminder {
        msg!("schedule-webhook-reminder-title", job = report.job)
    } else {
        msg!("schedule-webhook-title", job = report.job, status = report.status.label())
    };
    let stopped = async {
        cancel.cancelled().await;
        tokio::time::sleep(MAX_WAIT_AFTER_CANCEL).await;
    };
    let outcome = tokio::select! {
        outcome = deliver(settings, &title, report) => outcome,
        () = stopped => Err(anyhow!(msg!("schedule-webhook-stopped"))),
    };
    outcome.map(drop).with_context(|| msg!("schedule-webhook-not-delivered", job = report.job))
}

/// Sends a message that says it is a test, as job 0. Returns the kind of service that took it.
pub async fn send_test(settings: &Settings) -> Result<WebhookKind> {
    let text = msg!("schedule-webhook-test-text").in_language(settings.ui.language);
    let report = RunReport {
        job: 0,
        is_reminder: false,
        folder: &settings.paths.workspace,
        status: ScheduledRunOutcome::Done,
        text: &text,
    };
    let kind = deliver(settings, &msg!("schedule-webhook-test-title"), &report).await?;
    kind.with_context(|| msg!("schedule-webhook-missing", file = settings.paths.user_settings_file().display()))
}

/// Gives `None` if there is no webhook.
async fn deliver(settings: &Settings, title: &Message, report: &RunReport<'_>) -> Result<Option<WebhookKind>> {
    let Some(webhook) = settings.webhook.as_ref().map_err(Message::clone)? else { return Ok(None) };
    // A service has no terminal, so the language of its own output is always English.
    let language = settings.ui.language;
    let notification = Notification {
        report: RunReport { text: &settings.secrets.redact(report.text), ..*report },
        title: title.in_language(language),
        folder_name: settings.paths.display_with_tilde(report.folder),
        cut_notice: msg!("schedule-webhook-cut").in_language(language),
    };
    let request = WebhookRequest::new(webhook, &notification, now());
    let Ok(outcome) = tokio::time::timeout(webhook.timeout, post(webhook, &request)).await else {
        bail!(msg!("schedule-webhook-timeout", duration = format::duration(webhook.timeout)));
    };
    outcome?;
    tracing::debug!(job = report.job, kind = webhook.kind.name(), "webhook delivered");
    Ok(Some(webhook.kind))
}

async fn post(webhook: &WebhookSettings, request: &WebhookRequest) -> Result<()> {
    let hide = |text: &str| {
        let line = one_line(&hide_address(text, webhook, request));
        width::truncate(&line, MAX_REASON_COLUMNS).into_owned()
    };
    let unreachable =
        |error: reqwest::Error| msg!("schedule-webhook-unreachable", cause = root_cause(&error).map_verbatim(hide));
    let http = HttpClient::unauthenticated(webhook.url.clone(), &webhook.network);
    let client = http.client().map_err(|error| error.message)?;
    let mut builder = client.post(request.url.clone()).header(CONTENT_TYPE, request.content_type);
    if let Some(token) = &request.bearer_token {
        builder = builder.bearer_auth(token);
    }
    let mut response = builder.body(request.body.clone()).send().await.map_err(unreachable)?;
    let mut bytes = Vec::new();
    while bytes.len() < MAX_REPLY_BYTES
        && let Some(chunk) = response.chunk().await.map_err(unreachable)?
    {
        bytes.extend_from_slice(&chunk);
    }
    let reply: Value = serde_json::from_str(&encoding::decode(&bytes)).unwrap_or_default();
    let reason = ["errmsg", "msg", "error", "message"].iter().find_map(|field| reply[*field].as_str()).map(hide);
    let refusal = |summary: Message| match &reason {
        Some(reason) => summary.because(reason),
        None => summary,
    };
    let status = response.status();
    ensure!(status.is_success(), refusal(msg!("schedule-webhook-status", status = status.as_u16())));
    // The chat services answer 200 even when they refuse a message.
    let code = match webhook.kind {
        WebhookKind::Json | WebhookKind::Ntfy => return Ok(()),
        WebhookKind::Feishu => reply["code"].as_i64().or(reply["StatusCode"].as_i64()),
        WebhookKind::DingTalk | WebhookKind::WeCom => reply["errcode"].as_i64(),
    };
    let code = code.with_context(|| msg!("schedule-webhook-unconfirmed", kind = webhook.kind.name()))?;
    ensure!(code == 0, refusal(msg!("schedule-webhook-refused", code = code)));
    Ok(())
}

/// Servers and the network's errors quote parts of what they were sent.
fn hide_address(text: &str, webhook: &WebhookSettings, request: &WebhookRequest) -> String {
    let url = &request.url;
    let mut parts: Vec<String> = url.query_pairs().map(|(_, value)| value.into_owned()).collect();
    let raw_values = url.query().unwrap_or_default().split('&').filter_map(|pair| Some(pair.split_once('=')?.1));
    parts.extend(raw_values.map(str::to_owned));
    parts.extend(url.path().split('/').map(str::to_owned));
    parts.extend([url.host_str(), url.password(), webhook.secret.as_deref()].into_iter().flatten().map(str::to_owned));
    parts.retain(|part| part.len() >= MIN_HIDDEN_BYTES);
    // The longest come first, in case one part contains another.
    parts.compact_sort_by_key(|part| std::cmp::Reverse(part.len()));
    parts.iter().fold(text.to_owned(), |text, part| text.replace(part, HIDDEN))
}
