//! The request that each service takes: its shape, its size and its signature. It has no I/O or clock.

use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reqwest::Url;
use serde_json::json;

use super::RunReport;
use super::text::{cut_to_fit, without_markup};
use crate::config::{WebhookKind, WebhookSettings};
use crate::text::{head, one_line, sanitize};

/// Feishu and DingTalk take a body of 20,000 bytes, of which this leaves some for the fields around the text.
const MAX_BOT_TEXT_BYTES: usize = 19_500;
const MAX_WECOM_TEXT_BYTES: usize = 2048;
/// From 4,096 bytes on, ntfy makes an attachment of a message.
const MAX_NTFY_TEXT_BYTES: usize = 4000;
const MAX_JSON_TEXT_BYTES: usize = 1_000_000;
/// More than any service takes, so that a huge result is not copied only to be cut.
const MAX_PREPARED_BYTES: usize = 100_000;
const JSON: &str = "application/json; charset=utf-8";
const PLAIN_TEXT: &str = "text/plain; charset=utf-8";

/// A run's report, and the words around it in the user's language.
pub struct Notification<'a> {
    pub report: RunReport<'a>,
    pub title: String,
    pub folder_name: String,
    pub cut_notice: String,
}

pub struct WebhookRequest {
    pub url: Url,
    pub content_type: &'static str,
    pub bearer_token: Option<String>,
    pub body: String,
}

impl WebhookRequest {
    pub fn new(webhook: &WebhookSettings, notification: &Notification, now_ms: i64) -> Self {
        let mut request =
            Self { url: webhook.url.clone(), content_type: JSON, bearer_token: None, body: String::new() };
        match webhook.kind {
            WebhookKind::Json => {
                let RunReport { job, folder, status, text, .. } = notification.report;
                let body = json!({
                    "job": job,
                    "folder": folder.to_string_lossy(),
                    "status": status.name(),
                    "text": cut_to_fit(text, MAX_JSON_TEXT_BYTES, &notification.cut_notice),
                });
                request.body = body.to_string();
                request.bearer_token = webhook.secret.clone();
            }
            WebhookKind::Feishu => {
                let text = notification.chat_text(MAX_BOT_TEXT_BYTES);
                let mut body = json!({"msg_type": "text", "content": {"text": text}});
                if let Some(secret) = &webhook.secret {
                    let seconds = now_ms / 1000;
                    body["timestamp"] = seconds.to_string().into();
                    // Feishu makes the key of what DingTalk signs, and signs nothing with it.
                    body["sign"] = sign(&format!("{seconds}\n{secret}"), "").into();
                }
                request.body = body.to_string();
            }
            WebhookKind::DingTalk => {
                let text = notification.chat_text(MAX_BOT_TEXT_BYTES);
                request.body =
                    json!({"msgtype": "text", "text": {"content": text}, "at": {"isAtAll": false}}).to_string();
                if let Some(secret) = &webhook.secret {
                    let signature = sign(secret, &format!("{now_ms}\n{secret}"));
                    let mut query = request.url.query_pairs_mut();
                    query.append_pair("timestamp", &now_ms.to_string()).append_pair("sign", &signature);
                }
            }
            WebhookKind::WeCom => {
                let text = notification.chat_text(MAX_WECOM_TEXT_BYTES);
                request.body = json!({"msgtype": "text", "text": {"content": text}}).to_string();
            }
            WebhookKind::Ntfy => {
                // In a header, a title would have to be ASCII to get past some proxies.
                let title = format!("{} · {}", notification.title, one_line(&notification.folder_name));
                request.url.query_pairs_mut().append_pair("title", &title);
                let text = notification.printable_text();
                // ntfy shows an empty message as "triggered".
                let text = if text.is_empty() { &notification.title } else { &text };
                request.body = cut_to_fit(text, MAX_NTFY_TEXT_BYTES, &notification.cut_notice);
                request.content_type = PLAIN_TEXT;
                request.bearer_token = webhook.secret.clone();
            }
        }
        request
    }
}

impl Notification<'_> {
    fn printable_text(&self) -> String {
        sanitize(head(self.report.text.trim(), MAX_PREPARED_BYTES)).into_owned()
    }

    fn chat_text(&self, max_bytes: usize) -> String {
        let text = format!("{} · {}\n{}", self.title, one_line(&self.folder_name), self.printable_text());
        cut_to_fit(&without_markup(text.trim_end()), max_bytes, &self.cut_notice)
    }
}

/// HMAC-SHA256, in Base64.
fn sign(key: &str, message: &str) -> String {
    let key = hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes());
    STANDARD.encode(hmac::sign(&key, message.as_bytes()))
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use serde_json::Value;

    use super::*;
    use crate::protocol::ScheduledRunOutcome;

    fn request(kind: WebhookKind, text: &str) -> WebhookRequest {
        let webhook = WebhookSettings {
            url: "https://example.com/send?access_token=t".parse().unwrap(),
            kind,
            secret: Some("SEC密钥".into()),
            timeout: Default::default(),
            network: Default::default(),
        };
        let notification = Notification {
            report: RunReport {
                job: 1,
                is_reminder: false,
                folder: Path::new("/shop"),
                status: ScheduledRunOutcome::Done,
                text,
            },
            title: "title".into(),
            folder_name: "~/shop".into(),
            cut_notice: "[cut]".into(),
        };
        WebhookRequest::new(&webhook, &notification, 1_800_000_000_123)
    }

    /// The expected signatures are from Python's `hmac`.
    #[test]
    fn feishu_and_dingtalk_are_each_signed_in_their_own_way() {
        let feishu: Value = serde_json::from_str(&request(WebhookKind::Feishu, "hi").body).unwrap();
        assert_eq!(feishu["timestamp"], "1800000000");
        assert_eq!(feishu["sign"], "B4WDls5U5C6e/znlvZ4FLx+cam8OtxdSJ1F1XPZCtAo=");
        assert_eq!(
            request(WebhookKind::DingTalk, "hi").url.query(),
            Some("access_token=t&timestamp=1800000000123&sign=Wlb%2BoxsiQyKfVDh9sl99g8xMclgGX4szTogk4tGwQEk%3D")
        );
    }

    #[test]
    fn a_long_text_fits_each_service_however_it_is_escaped() {
        for piece in ["中", "\"\\\n", "😀a", "<a"] {
            let text = piece.repeat(30_000);
            for (kind, limit) in
                [(WebhookKind::Feishu, 20_000), (WebhookKind::DingTalk, 20_000), (WebhookKind::Ntfy, 4095)]
            {
                let body = request(kind, &text).body;
                assert!((limit / 3..=limit).contains(&body.len()) && body.contains("[cut]"), "{kind:?} {piece}");
            }
            let wecom: Value = serde_json::from_str(&request(WebhookKind::WeCom, &text).body).unwrap();
            let content = wecom["text"]["content"].as_str().unwrap();
            assert!(content.len() <= 2048 && content.ends_with("[cut]"));
        }
    }
}
