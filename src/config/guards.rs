//! The rules and hooks of the settings files, ours and Claude Code's. They add up across files, and `${VAR}` in
//! them is left for the shell.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::schema::{field, same_key};
use super::{Environment, Places};
use crate::protocol::{HookEvent, RuleKind, RuleOrigin, RuleText};
use crate::text::suggestion;

#[derive(Default)]
pub struct Guards {
    pub rules: Vec<RuleText>,
    pub hooks: Vec<HookSpec>,
}

#[derive(Clone, PartialEq)]
pub struct HookSpec {
    pub event: HookEvent,
    pub matcher: String,
    pub command: String,
    /// With these, `command` is a program and there is no shell.
    pub arguments: Option<Vec<String>>,
    pub condition: Option<String>,
    pub timeout: Duration,
    pub detached: bool,
    pub file: String,
    /// Exported, and put in for `${NAME}` where there is no shell.
    pub variables: Vec<(&'static str, String)>,
}

#[derive(Deserialize)]
struct WrittenHook {
    command: String,
    args: Option<Vec<String>>,
    #[serde(rename = "if")]
    condition: Option<String>,
    timeout: Option<f64>,
    #[serde(default, rename = "async")]
    detached: bool,
}

impl Guards {
    /// What only restricts holds even where the file is not trusted.
    pub fn add(&mut self, file: &str, root: &Value, trusted: bool, warnings: &mut Vec<String>) {
        let permissions = field(root, "permissions");
        for kind in RuleKind::ALL.into_iter().filter(|kind| trusted || *kind != RuleKind::Allow) {
            for rule in items(field(permissions, kind.name())) {
                let origin = RuleOrigin::File(file.to_owned());
                match rule.as_str() {
                    Some(text) => self.rules.push(RuleText { kind, text: text.trim().to_owned(), origin }),
                    None => {
                        warnings.push(format!("{file}: a rule is text, such as \"Bash(ls *)\", so {rule} is ignored"))
                    }
                }
            }
        }
        if !permissions.is_null() && !permissions.is_object() {
            warnings.push(format!("{file}: `permissions` is ignored; write it as {{\"deny\": [...]}}"));
        }
        for key in permissions.as_object().into_iter().flat_map(|section| section.keys()) {
            let hint = suggestion(key, RuleKind::ALL.map(RuleKind::name));
            if !hint.is_empty() && !RuleKind::ALL.iter().any(|kind| same_key(kind.name(), key)) {
                warnings.push(format!("{file}: unknown key `permissions.{key}` is ignored{hint}"));
            }
        }
        for (name, groups) in field(root, "hooks").as_object().filter(|_| trusted).into_iter().flatten() {
            let Some(event) = HookEvent::ALL.into_iter().find(|event| same_key(&event.name(), name)) else {
                warnings.push(format!("{file}: there is no event `{name}` here, so its hooks never run"));
                continue;
            };
            for group in items(groups) {
                let listed = Some(field(group, "hooks")).filter(|hooks| !hooks.is_null()).unwrap_or(group);
                for hook in items(listed) {
                    match hook_spec(event, field(group, "matcher"), hook, file) {
                        Ok(spec) => self.hooks.push(spec),
                        Err(error) => warnings.push(format!("{file}: a hook of {name} is left out: {error:#}")),
                    }
                }
            }
        }
    }

    pub(super) fn needs_trust(&self) -> bool {
        !self.hooks.is_empty() || self.rules.iter().any(|rule| rule.kind == RuleKind::Allow)
    }

    /// The project's files that the hooks name, since a hook is whatever its script says.
    pub(super) fn scripts(&self, places: &Places) -> Vec<PathBuf> {
        let lines = self.hooks.iter().flat_map(|hook| hook.arguments.iter().flatten().chain([&hook.command]));
        let words = lines.flat_map(|line| line.split_whitespace()).map(|word| word.replace(['"', '\'', ';'], ""));
        let path = |word: String| {
            places
                .workspace
                .join(word.split_once("_PROJECT_DIR").map_or(&*word, |(_, rest)| rest.trim_start_matches(['}', '/'])))
        };
        words.map(path).filter(|path| path.starts_with(&places.workspace) && path.is_file()).collect()
    }
}

fn hook_spec(event: HookEvent, matcher: &Value, hook: &Value, file: &str) -> Result<HookSpec> {
    let kind = hook["type"].as_str().unwrap_or("command");
    ensure!(kind.eq_ignore_ascii_case("command"), "its type is `{kind}`, and only `command` is supported");
    let WrittenHook { command, args, condition, timeout, detached } = WrittenHook::deserialize(hook)?;
    let seconds = timeout.unwrap_or(match event {
        HookEvent::UserPromptSubmit => 30.0,
        HookEvent::SessionEnd => 1.5,
        _ => 600.0,
    });
    let timeout = Duration::try_from_secs_f64(seconds.min(86_400.0)).context("`timeout` is in seconds")?;
    let matcher = matcher.as_str().unwrap_or_default().trim().to_owned();
    Ok(HookSpec {
        event,
        matcher,
        command,
        arguments: args,
        condition,
        timeout,
        detached,
        file: file.to_owned(),
        variables: Vec::new(),
    })
}

/// One item needs no brackets.
pub fn items(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        one => std::slice::from_ref(one),
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct SandboxSection {
    kind: Option<String>,
    network: Option<bool>,
    writable: Vec<String>,
    temporary: Option<Vec<String>>,
}

pub struct SandboxSettings {
    /// `auto`, `landlock`, `bubblewrap` or `off`.
    pub kind: String,
    pub network: bool,
    pub temporary: Vec<PathBuf>,
    /// Besides the workspace and the temporary folders.
    pub writable: Vec<PathBuf>,
    /// Caches that a tool could not make from inside, each with the program that needs it.
    pub made_for: Vec<(&'static str, PathBuf)>,
}

impl SandboxSection {
    pub(super) fn resolve(self, places: &Places, environment: &Environment) -> SandboxSettings {
        const CACHES: [&str; 7] = [
            "~/go/pkg",
            "~/.gradle/caches",
            "~/.m2/repository",
            "~/.bun/install/cache",
            "~/.local/share/pnpm/store",
            "~/.yarn/berry/cache",
            "~/.ccache",
        ];
        const NAMED_BY: [&str; 6] =
            ["CARGO_TARGET_DIR", "VIRTUAL_ENV", "PIP_CACHE_DIR", "UV_CACHE_DIR", "GOCACHE", "GOMODCACHE"];
        let place = |variable, usual| places.absolute(environment.get(variable).unwrap_or(usual));
        let cargo = place("CARGO_HOME", "~/.cargo");
        let made_for = vec![
            ("sh", place("XDG_CACHE_HOME", "~/.cache")),
            ("npm", place("npm_config_cache", "~/.npm")),
            ("cargo", cargo.join("registry")),
            ("cargo", cargo.join("git")),
        ];
        let listed = CACHES.into_iter().chain(NAMED_BY.iter().filter_map(|name| environment.get(name)));
        let listed = listed.chain(self.writable.iter().map(String::as_str)).map(|path| places.absolute(path));
        // Not all of Cargo's home, whose `bin` and settings decide what runs outside the sandbox.
        let locks = [".package-cache", ".package-cache-mutate", ".global-cache"].map(|name| cargo.join(name));
        let usual = || {
            ["/tmp", "/var/tmp", "/dev/shm"].into_iter().chain(environment.get("TMPDIR")).map(str::to_owned).collect()
        };
        SandboxSettings {
            kind: self.kind.unwrap_or_else(|| "auto".to_owned()),
            network: self.network.unwrap_or(true),
            writable: listed.chain(locks).chain([places.demo_scratch()]).collect(),
            temporary: self.temporary.unwrap_or_else(usual).iter().map(|path| places.absolute(path)).collect(),
            made_for,
        }
    }
}
