//! Git addresses and revisions, as a user types them and as a catalogue gives them. What passes here is never taken by
//! git for an option or for a program to run.

use std::path::{MAIN_SEPARATOR, Path};

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::i18n::{Context, msg};
use crate::platform::RealPath;
use crate::text::one_line;

const REMOTE_SCHEMES: [&str; 4] = ["https", "http", "ssh", "git"];

/// A repository, and what to check out of it.
#[derive(Clone, Debug, PartialEq)]
pub struct GitSource {
    pub url: String,
    pub revision: GitRevision,
}

#[derive(Clone, Debug, PartialEq)]
pub enum GitRevision {
    DefaultBranch,
    /// A branch, a tag, or whatever else the user typed.
    Named(String),
    /// A commit's id in lower case, which the checkout must turn out to have.
    Pinned(String),
}

impl GitRevision {
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::DefaultBranch => None,
            Self::Named(name) | Self::Pinned(name) => Some(name),
        }
    }
}

impl GitSource {
    /// Takes `URL`, `URL#REF`, `URL@REF` or pi's `git:HOST/PATH@REF`. The URL may be a repository's folder.
    pub fn parse(source: &str) -> Result<Self> {
        let (url, reference) = split_reference(source);
        let url = match Path::new(&url).real_path() {
            Ok(folder) if folder.is_dir() => {
                format!("file://{}", folder.to_string_lossy().replace(MAIN_SEPARATOR, "/"))
            }
            Ok(_) | Err(_) => url,
        };
        // Git would take a leading `-` for an option, and `::` for a helper program to run.
        let is_address = url.contains(':') && !url.contains("::") && !url.starts_with('-');
        ensure!(
            is_address && !reference.is_some_and(|reference| reference.starts_with('-')),
            msg!("extension-package-bad-source", source = source)
        );
        let revision = reference.map_or(GitRevision::DefaultBranch, |name| GitRevision::Named(name.to_owned()));
        Ok(Self { url, revision })
    }

    /// Reads the `source` object of a catalogue's entry, whose address is under `address_key`.
    pub fn from_catalogue(source: &Value, address_key: &str, may_be_local: bool) -> Result<Self> {
        let bad_field = |key: &str| msg!("market-bad-field", key = key, value = one_line(&source[key].to_string()));
        let address = source[address_key].as_str().with_context(|| bad_field(address_key))?;
        let url = github_url(address).unwrap_or_else(|| address.to_owned());
        if url.starts_with("file://") {
            ensure!(may_be_local, msg!("market-file-url", url = one_line(&url)));
        } else {
            ensure!(is_remote_address(&url), bad_field(address_key));
        }
        let revision = match (&source["sha"], &source["ref"]) {
            (Value::Null, Value::Null) => GitRevision::DefaultBranch,
            (Value::Null, Value::String(name)) if is_reference_name(name) => GitRevision::Named(name.clone()),
            (Value::Null, _) => return Err(bad_field("ref").into()),
            (Value::String(id), _) if is_commit_id(id) => GitRevision::Pinned(id.to_lowercase()),
            _ => return Err(bad_field("sha").into()),
        };
        Ok(Self { url, revision })
    }

    /// The form that [`Self::parse`] reads back.
    pub fn to_source(&self) -> String {
        match self.revision.name() {
            Some(name) => format!("{}#{name}", self.url),
            None => self.url.clone(),
        }
    }
}

fn split_reference(source: &str) -> (String, Option<&str>) {
    // An `@` before the path belongs to a user name, as in `git@host:owner/repository`.
    let after_at = source.rsplit_once('@').filter(|(url, reference)| {
        url.split_once("://").map_or(*url, |(_, rest)| rest).contains('/') && !reference.contains(':')
    });
    let (url, reference) = match source.split_once('#').or(after_at) {
        Some((url, reference)) => (url, Some(reference)),
        None => (source, None),
    };
    let url = match url.strip_prefix("git:").filter(|rest| !rest.starts_with("//")) {
        Some(rest) if rest.contains(':') => rest.to_owned(),
        Some(rest) => format!("https://{rest}"),
        None => url.to_owned(),
    };
    (url, reference)
}

/// Turns `OWNER/REPO`, which may have a revision after it, into a URL. Any other source stays as it is.
pub fn expand_shorthand(source: &str) -> String {
    let (repository, reference) = split_reference(source);
    match (github_url(&repository), reference) {
        (Some(url), Some(reference)) => format!("{url}#{reference}"),
        (Some(url), None) => url,
        (None, _) => source.to_owned(),
    }
}

fn github_url(shorthand: &str) -> Option<String> {
    let (owner, repository) = shorthand.split_once('/')?;
    let is_repository = repository.chars().all(is_host_character) && !repository.trim_matches('.').is_empty();
    let is_owner = is_host_name(owner) && !owner.contains('.');
    (is_owner && is_repository)
        .then(|| format!("https://github.com/{owner}/{}.git", repository.trim_end_matches(".git")))
}

/// Whether it is `SCHEME://[USER@]HOST/…` with one of git's own network transports, or `USER@HOST:PATH`.
fn is_remote_address(url: &str) -> bool {
    if url.contains(|c: char| !c.is_ascii_graphic() || "#\\".contains(c)) {
        return false;
    }
    if let Some((scheme, rest)) = url.split_once("://") {
        let authority = rest.split(['/', '?']).next().unwrap_or_default();
        let host = authority.rsplit('@').next().unwrap_or_default();
        let begins_plainly = |text: &str| text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '[');
        return REMOTE_SCHEMES.contains(&scheme) && begins_plainly(authority) && begins_plainly(host);
    }
    let Some((login, path)) = url.split_once(':') else { return false };
    let Some((user, host)) = login.split_once('@') else { return false };
    is_host_name(user) && is_host_name(host) && !path.starts_with(['-', ':'])
}

fn is_host_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.chars().all(is_host_character)
}

fn is_host_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_.".contains(c)
}

/// It leaves out every character that has a meaning in a refspec or a revision.
fn is_reference_name(name: &str) -> bool {
    !name.is_empty()
        && !name.starts_with(['-', '+'])
        && !name.contains("..")
        && name.chars().all(|c| c.is_alphanumeric() || "-_./+@".contains(c))
}

fn is_commit_id(id: &str) -> bool {
    (7..=64).contains(&id.len()) && id.chars().all(|c| c.is_ascii_hexdigit())
}

/// Whether two sources are the same folder or repository, at whichever revision.
pub fn is_same_source(first: &str, second: &str) -> bool {
    let repository = |source: &str| {
        let url = if Path::new(source).has_root() { source.to_owned() } else { split_reference(source).0 };
        url.trim_end_matches('/').trim_end_matches(".git").to_owned()
    };
    repository(first) == repository(second)
}

/// A source for people. A web address loses its user name, which can hold a token or pose as the host.
pub fn describe_source(source: &str) -> String {
    let Some((scheme @ ("http" | "https"), rest)) = source.split_once("://") else { return source.to_owned() };
    let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    format!("{scheme}://{}{path}", authority.rsplit('@').next().unwrap_or_default())
}

/// A source without its revision, and the folder inside it if that is not its root.
pub fn describe_location(source: &str, path: &str) -> String {
    let source = if Path::new(source).has_root() { source } else { source.split('#').next().unwrap_or_default() };
    match path.trim_start_matches("./").trim_end_matches('/') {
        "" | "." => describe_source(source),
        path => format!("{} ({path})", describe_source(source)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn from_remote_catalogue(source: Value) -> Result<GitSource> {
        GitSource::from_catalogue(&source, "url", false)
    }

    #[test]
    fn a_catalogue_may_name_only_network_addresses() {
        for url in ["https://h.test/a.git", "http://[::1]:8/a", "ssh://git@h.test:22/a", "git@h.test:a/b.git", "a/b"] {
            assert!(from_remote_catalogue(json!({"url": url})).is_ok(), "{url}");
        }
        let options =
            ["-u", "--upload-pack=x:y", "ssh://-oX=y/a", "ssh://a@-oX=y/a", "ssh://%2doX/a", "a@-o:b", "a@h:-b"];
        let transports = ["ext::sh", "ext::a://b", "fd::7", "a@h::b", "helper://h/a", "https://h/a b", "https://h/a\n"];
        let local = ["file:///a", "FILE:///a", "/a", "./a", "../a", "a/..", "~/a", "a", ""];
        for url in [&options[..], &transports, &local].concat() {
            assert!(from_remote_catalogue(json!({"url": url})).is_err(), "{url}");
        }
    }

    #[test]
    fn a_sha_wins_over_a_ref_and_neither_can_be_an_option_or_a_refspec() {
        let pinned = from_remote_catalogue(json!({"url": "a/b", "ref": "main", "sha": "ABCDEF12"})).unwrap();
        assert_eq!(pinned.to_source(), "https://github.com/a/b.git#abcdef12");
        for name in ["-x", "+main", "a:b", "refs/*", "main~1", "a..b", "a b", ""] {
            assert!(from_remote_catalogue(json!({"url": "a/b", "ref": name})).is_err(), "{name}");
            assert!(from_remote_catalogue(json!({"url": "a/b", "ref": "main", "sha": name})).is_err(), "{name}");
        }
    }

    #[test]
    fn the_host_that_is_shown_is_the_one_that_is_reached() {
        assert_eq!(describe_source("https://github.com@h.test/a@b#v1"), "https://h.test/a@b#v1");
        assert_eq!(describe_location("git@h.test:a/b#v1", "./kit/"), "git@h.test:a/b (kit)");
    }
}
