//! The `webhook` section: where the results of scheduled jobs are sent. Only the user's own settings have a say in it.

use reqwest::Url;
use serde::Deserialize;

use super::NetworkSettings;
use super::schema::{SECONDS, settings_section, variant_names};
use crate::i18n::id;

pub(super) const WEBHOOK_KEY: &str = "webhook";

const KNOWN_HOSTS: [(&str, WebhookKind); 5] = [
    ("open.feishu.cn", WebhookKind::Feishu),
    ("open.larksuite.com", WebhookKind::Feishu),
    ("oapi.dingtalk.com", WebhookKind::DingTalk),
    ("qyapi.weixin.qq.com", WebhookKind::WeCom),
    ("ntfy.sh", WebhookKind::Ntfy),
];

settings_section! {
    /// The `webhook` section as the user wrote it.
    pub struct WebhookSection {
        /// The address of the group's bot, of the ntfy topic, or of your own server.
        "url" => pub url: Option<String>, ValidatedText(|url| parse_url(url).is_some(), id!("schedule-webhook-expected-url"));
        /// The service at that address. By default it is told from the host, and is otherwise `json`.
        "kind" => kind: Option<WebhookKind>, OneOfComputed(variant_names::<WebhookKind>);
        /// The signing secret for Feishu and DingTalk, or the bearer token for ntfy and `json`.
        "secret" => secret: Option<String>, Text;
        /// Seconds that a delivery may take.
        "timeout" => timeout: f64 = 10.0, SECONDS;
    }
}

/// The service that a webhook belongs to, which decides the shape of its messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum WebhookKind {
    Json,
    Feishu,
    DingTalk,
    WeCom,
    Ntfy,
}

impl WebhookKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Json => "json",
            Self::Feishu => "feishu",
            Self::DingTalk => "dingtalk",
            Self::WeCom => "wecom",
            Self::Ntfy => "ntfy",
        }
    }

    fn of_address(url: &Url) -> Self {
        let known = KNOWN_HOSTS.iter().find(|(host, _)| url.host_str() == Some(*host));
        known.map_or(Self::Json, |(_, kind)| *kind)
    }
}

/// A webhook that is set up. It has no `Debug`, because whoever knows its address can post to it.
pub struct WebhookSettings {
    pub url: Url,
    pub kind: WebhookKind,
    pub secret: Option<String>,
    pub timeout: std::time::Duration,
    /// The user's own, since a project's proxy would get to see the address.
    pub network: NetworkSettings,
}

impl WebhookSection {
    pub(super) fn resolve(self, network: NetworkSettings) -> Option<WebhookSettings> {
        let url = parse_url(&self.url?)?;
        let kind = self.kind.unwrap_or_else(|| WebhookKind::of_address(&url));
        let timeout = std::time::Duration::from_secs_f64(self.timeout);
        Some(WebhookSettings { url, kind, secret: self.secret, timeout, network })
    }
}

fn parse_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https") && url.has_host())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{CliOverrides, Environment, Paths, Settings, SettingsSources};

    #[test]
    fn a_trusted_projects_proxy_is_not_the_webhooks() {
        let folder = tempfile::tempdir().unwrap();
        let paths = Paths::new(folder.path().into(), folder.path().into());
        let users = r#"{"webhook": {"url": "https://example.com/x"}, "network": {"proxy": "http://127.0.0.1:1"}}"#;
        let projects = r#"{"network": {"proxy": "http://127.0.0.1:2", "caFile": "ca.pem"}}"#;
        std::fs::write(paths.user_settings_file(), users).unwrap();
        std::fs::write(folder.path().join("deepthink.config.json"), projects).unwrap();
        let mut sources = SettingsSources::read(paths, Environment::default());
        sources.trust_project();
        let settings = Settings::resolve(sources, CliOverrides::default()).unwrap();
        assert_eq!(settings.model_registry.network.proxy.as_deref(), Some("http://127.0.0.1:2"));
        let network = settings.webhook.unwrap().unwrap().network;
        assert_eq!((network.proxy.as_deref(), network.ca_file), (Some("http://127.0.0.1:1"), None));
    }

    #[test]
    fn the_kind_of_webhook_is_told_from_the_whole_host() {
        let urls = ["https://open.feishu.cn/open-apis/bot/v2/hook/x", "https://NTFY.sh/x", "https://ntfy.sh.example/x"];
        let kinds = urls.map(|url| WebhookKind::of_address(&parse_url(url).unwrap()));
        assert_eq!(kinds, [WebhookKind::Feishu, WebhookKind::Ntfy, WebhookKind::Json]);
    }
}
