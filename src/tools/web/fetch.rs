//! `web_fetch`: reads a page as Markdown. Each redirect is checked against the permissions, and each request goes
//! to the very addresses that were checked.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use encoding_rs::Encoding;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderName, LOCATION};
use reqwest::{Response, Url};
use serde::Deserialize;
use serde_json::{Value, json};

use super::address;
use crate::config::Settings;
use crate::i18n::{Context, MessageId, id};
use crate::knowledge::readers::{self, DocumentFormat};
use crate::policy::{PermissionRequest, PermissionVerdict};
use crate::protocol::{CallPreview, ToolAccess};
use crate::provider::{HttpClient, root_cause};
use crate::text::{encoding, format, head, markdown_preview, slice};
use crate::tools::{
    PreparedCall, Tool, ToolArguments, ToolContext, ToolFuture, ToolOutput, ToolRun, lock, run_blocking,
};

const MAX_BYTES: usize = 20 << 20;
const MAX_REDIRECTS: usize = 10;
const TIMEOUT: Duration = Duration::from_secs(60);
const PRIVATE_ADDRESS_VERDICT: (PermissionVerdict, MessageId) =
    (PermissionVerdict::Ask, id!("tool-reason-private-address"));
const PROXY_VARIABLES: [&str; 6] = ["https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"];

/// The `web_fetch` tool.
pub struct WebFetchTool;

impl Tool for WebFetchTool {
    fn name(&self) -> &'static str {
        "web_fetch"
    }

    fn description(&self) -> &'static str {
        "Read a web page or PDF as Markdown."
    }

    fn parameters(&self) -> Value {
        json!({
            "type": "object",
            "properties": {"url": {"type": "string"}, "offset": {"type": "integer"}},
            "required": ["url"],
        })
    }

    fn access(&self) -> ToolAccess {
        ToolAccess::Network
    }

    fn supports_parallel(&self) -> bool {
        true
    }

    fn prepare(&self, arguments: ToolArguments, tool_context: &ToolContext) -> Result<Box<dyn PreparedCall>> {
        let WebFetchArguments { url, offset } = arguments.parse()?;
        let url = if url.contains("://") { url } else { format!("https://{}", url.trim()) };
        let url = Url::parse(&url).context("that is no address")?;
        Ok(Box::new(WebFetchCall { destination: FetchDestination::new(url, tool_context)?, offset }))
    }
}

#[derive(Deserialize)]
struct WebFetchArguments {
    url: String,
    #[serde(default)]
    offset: usize,
}

struct WebFetchCall {
    destination: FetchDestination,
    offset: usize,
}

/// The address of one request: the one that was asked for, or the target of a redirect.
struct FetchDestination {
    url: Url,
    /// The host as a permission rule names it, such as `domain:example.com`.
    domain: String,
    is_private: bool,
}

struct FetchedResponse {
    /// The address after all redirects.
    url: Url,
    content_type: String,
    bytes: Vec<u8>,
}

impl PreparedCall for WebFetchCall {
    fn rule_subject(&self) -> Option<&str> {
        Some(&self.destination.domain)
    }

    fn default_verdict(&self) -> Option<(PermissionVerdict, MessageId)> {
        self.destination.is_private.then_some(PRIVATE_ADDRESS_VERDICT)
    }

    fn preview(&mut self, _: &ToolContext) -> Result<CallPreview> {
        Ok(CallPreview::Code { language: "text", source: self.destination.url.to_string() })
    }

    fn run(self: Box<Self>, run: ToolRun) -> ToolFuture {
        Box::pin(async move { ToolOutput::unless_cancelled(&run.cancel, self.fetch_page(&run)).await })
    }
}

impl FetchDestination {
    fn new(url: Url, tool_context: &ToolContext) -> Result<Self> {
        ensure!(
            matches!(url.scheme(), "http" | "https") && url.has_host(),
            "only http and https addresses can be fetched"
        );
        let domain = format!("domain:{}", url.host_str().unwrap_or_default().trim_end_matches('.'));
        let is_private = address::looks_private(&url) || lock(&tool_context.private_domains).contains(&domain);
        Ok(Self { url, domain, is_private })
    }

    fn host(&self) -> &str {
        self.url.host_str().unwrap_or_default()
    }

    /// Returns no address for a name that only the proxy can resolve.
    async fn resolve(&self, settings: &Settings) -> Result<Vec<SocketAddr>> {
        let host = self.host();
        let port = self.url.port_or_known_default().unwrap_or(80);
        let has_proxy = settings.model_registry.network.proxy.is_some()
            || PROXY_VARIABLES.iter().any(|name| settings.environment().get(name).is_some());
        match tokio::net::lookup_host((host.trim_matches(['[', ']']), port)).await {
            Ok(addresses) => Ok(addresses.collect()),
            Err(_) if has_proxy => Ok(Vec::new()),
            Err(error) => bail!("cannot find {host}: {error}"),
        }
    }

    /// Nobody can be asked in the middle of a call, so anything short of a plain permission is an error.
    fn check_permission(&self, run: &ToolRun) -> Result<()> {
        let decision = run.gate.evaluate(&PermissionRequest {
            name: Some(&self.domain),
            default_verdict: self.is_private.then_some(PRIVATE_ADDRESS_VERDICT),
            ..PermissionRequest::new(WebFetchTool.name(), ToolAccess::Network)
        });
        if self.is_private {
            lock(&run.context.private_domains).insert(self.domain.clone());
        }
        if decision.verdict == PermissionVerdict::Allow {
            return Ok(());
        }
        let is_denied = decision.verdict == PermissionVerdict::Deny;
        let remedy = if is_denied { "" } else { "; fetch that address itself, and the user is asked" };
        bail!("it leads to {}, which needs permission: {}{remedy}", self.url, decision.reason)
    }
}

impl WebFetchCall {
    async fn fetch_page(&self, run: &ToolRun) -> Result<String> {
        let download = tokio::time::timeout(TIMEOUT, self.download(run)).await;
        let download = download.with_context(|| format!("it took more than {}", format::duration(TIMEOUT)))??;
        let mut result = String::new();
        if download.url != self.destination.url {
            result += &format!("[Redirected to {}]\n", download.url);
        }
        let cancel = run.cancel.clone();
        let text = run_blocking(move || download.extract_text(&|| cancel.is_cancelled())).await?;
        let start = text.floor_char_boundary(self.offset);
        ensure!(start < text.len() || start == 0, "offset {} is past the end, which is {}", self.offset, text.len());
        let page = head(slice(&text, start..), run.context.max_page_bytes());
        result += if page.trim().is_empty() { "[The page has no text. It may need JavaScript.]" } else { page };
        let end = start + page.len();
        if end < text.len() {
            result += &format!("\n[Continue with offset={end} of {}.]", text.len());
        }
        Ok(result)
    }

    async fn download(&self, run: &ToolRun) -> Result<FetchedResponse> {
        // Another call may have found the domain to be private since this one was prepared.
        let mut next = FetchDestination::new(self.destination.url.clone(), &run.context)?;
        for _ in 0..=MAX_REDIRECTS {
            let response = self.request(next, run).await?;
            match header_text(&response, LOCATION) {
                Some(location) if response.status().is_redirection() => {
                    let url = response.url().join(&location).context("it redirects to no address")?;
                    next = FetchDestination::new(url, &run.context)?;
                }
                _ => return FetchedResponse::read(response).await,
            }
        }
        bail!("it redirects more than {MAX_REDIRECTS} times")
    }

    async fn request(&self, mut destination: FetchDestination, run: &ToolRun) -> Result<Response> {
        let settings = &run.context.settings;
        let addresses = destination.resolve(settings).await?;
        destination.is_private |= addresses.iter().any(|socket| address::is_private(socket.ip()));
        // The call was permitted for its own origin, as private or public as that was then known to be.
        let permitted = &self.destination;
        if destination.url.origin() != permitted.url.origin() || destination.is_private != permitted.is_private {
            destination.check_permission(run)?;
        }
        let host = destination.host();
        let http = HttpClient::unauthenticated(destination.url.clone(), &settings.model_registry.network);
        let mut builder = http.client_builder().map_err(|cause| anyhow!(cause))?;
        if !addresses.is_empty() {
            builder = builder.resolve_to_addrs(host, &addresses);
        }
        let client = run_blocking(move || Ok(builder.build()?)).await?;
        let request = client.get(destination.url.clone()).header(ACCEPT, "text/markdown, text/html;q=0.9, */*;q=0.8");
        request.send().await.map_err(|error| anyhow!("cannot reach {host}: {}", root_cause(&error)))
    }
}

impl FetchedResponse {
    async fn read(mut response: Response) -> Result<Self> {
        let content_type = header_text(&response, CONTENT_TYPE).unwrap_or_default().to_lowercase();
        let too_large = || format!("it is larger than {}", format::bytes(MAX_BYTES as u64));
        ensure!(response.content_length() <= Some(MAX_BYTES as u64), too_large());
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| anyhow!(root_cause(&error)))? {
            bytes.extend_from_slice(&chunk);
            ensure!(bytes.len() <= MAX_BYTES, too_large());
        }
        let status = response.status();
        if !status.is_success() {
            let is_html = content_type.contains("html");
            let excerpt = if is_html { String::new() } else { markdown_preview(&encoding::decode(&bytes), 300) };
            bail!("the server answered {status} {excerpt}");
        }
        Ok(Self { url: response.url().clone(), content_type, bytes })
    }

    fn extract_text(self, should_stop: &dyn Fn() -> bool) -> Result<String> {
        let Self { url, content_type, mut bytes } = self;
        let start = String::from_utf8_lossy(&bytes[..bytes.len().min(2048)]).to_lowercase();
        let format = detect_format(&url, &content_type, &start);
        if !format.is_binary()
            && let Some(charset) = declared_charset(&content_type).or(declared_charset(&start))
            && std::str::from_utf8(&bytes).is_err()
        {
            bytes = charset.decode(&bytes).0.into_owned().into_bytes();
        }
        let sections = readers::read_document(&bytes, format, should_stop)
            .with_context(|| format!("its content ({content_type}) cannot be read"))?;
        Ok(readers::join_sections(&sections))
    }
}

fn header_text(response: &Response, name: HeaderName) -> Option<String> {
    Some(String::from_utf8_lossy(response.headers().get(name)?.as_bytes()).into_owned())
}

/// `start` is the beginning of the content, in lower case.
fn detect_format(url: &Url, content_type: &str, start: &str) -> DocumentFormat {
    let by_extension = DocumentFormat::from_path(url.path().as_ref());
    if start.starts_with("%pdf") {
        DocumentFormat::Pdf
    } else if by_extension.is_binary() && by_extension != DocumentFormat::Pdf && !content_type.starts_with("text/") {
        by_extension
    } else if content_type.contains("html") || (content_type.is_empty() && start.contains("<html")) {
        DocumentFormat::Html
    } else {
        DocumentFormat::Text
    }
}

/// Finds the `charset=` of a header or a page. UTF-8 and Latin-1 do not count: servers often claim them for whatever
/// they hold, and then a guess is better.
fn declared_charset(text: &str) -> Option<&'static Encoding> {
    let (_, rest) = text.split_once("charset=")?;
    let label = rest.trim_start_matches(['"', '\'']).split(['"', '\'', ';', ' ', '>', '/']).next()?;
    let charset = Encoding::for_label(label.as_bytes())?;
    (charset != encoding_rs::UTF_8 && charset != encoding_rs::WINDOWS_1252).then_some(charset)
}
