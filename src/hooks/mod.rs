//! The user's own commands, run at set moments. This runs them and reads their answers; the agent acts on those.

mod answer;

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use futures_util::future::join_all;
use regex::Regex;
use serde_json::{Value, json};

pub use answer::{Answer, Decision};

use crate::config::{HookSpec, Places, Settings};
use crate::policy::{Rule, Target, commands_in};
use crate::process::{Finished, Launcher};
use crate::protocol::{HookEvent, PermissionMode, RuleKind, RuleOrigin, RuleText, names_of};
use crate::text::redact::Secrets;
use crate::text::{format, one_line, width};

const RUNS_KEPT: usize = 100;
const COMMAND_COLUMNS: usize = 60;

#[derive(Clone)]
pub struct Hooks {
    hooks: Arc<[Hook]>,
    /// Where their scripts are, also for an agent that works on a copy.
    project: PathBuf,
    /// Facts that say which subagent this is.
    agent: Vec<(&'static str, Value)>,
    launcher: Launcher,
    secrets: Secrets,
    session: String,
    transcript: PathBuf,
    runs: Arc<Mutex<VecDeque<String>>>,
}

struct Hook {
    spec: HookSpec,
    matcher: Option<Regex>,
    condition: Option<Rule>,
}

/// What a hook's `matcher` and `if` are tested against.
#[derive(Clone, Copy, Default)]
pub struct Subject<'a> {
    /// A tool, a source, a trigger or a reason. An event without one runs all its hooks.
    pub name: Option<&'a str>,
    pub target: Option<&'a Target>,
    pub command: Option<&'a str>,
}

impl Hook {
    fn new(spec: &HookSpec, places: &Places) -> anyhow::Result<Self> {
        let is_list = spec.matcher.chars().all(|c| c.is_ascii_alphanumeric() || "_-|, ".contains(c));
        let matcher = match &*spec.matcher {
            "" | "*" => None,
            names if is_list => Some(Regex::new(&format!("(?i)^({})$", names.replace(' ', "").replace(',', "|")))?),
            pattern => Some(Regex::new(pattern)?),
        };
        let rule = |text| Rule::parse(RuleText { kind: RuleKind::Ask, text, origin: RuleOrigin::Session }, places);
        Ok(Self { spec: spec.clone(), matcher, condition: spec.condition.clone().map(rule).transpose()? })
    }

    fn applies(&self, event: HookEvent, subject: Subject) -> bool {
        let is_named = |(matcher, name): (&Regex, &str)| names_of(name).any(|name| matcher.is_match(name));
        let holds = |rule: &Rule| match (subject.name.unwrap_or_default(), subject.target, subject.command) {
            // In doubt a guard runs.
            ("bash", _, Some(line)) => {
                rule.is_about("bash")
                    && commands_in(line).is_none_or(|all| all.iter().any(|it| rule.covers_command(it)))
            }
            (tool, Some(target), _) => rule.covers_target(tool, target),
            (tool, ..) => rule.covers_all_of(tool),
        };
        self.spec.event == event
            && self.matcher.as_ref().zip(subject.name).is_none_or(is_named)
            && self.condition.as_ref().is_none_or(holds)
    }

    fn title(&self) -> String {
        format!(
            "{} hook `{}`",
            self.spec.event.name(),
            width::truncate_start(&one_line(&self.spec.command), COMMAND_COLUMNS)
        )
    }
}

impl Hooks {
    pub fn new(
        settings: &Settings,
        launcher: Launcher,
        session: String,
        transcript: PathBuf,
        warnings: &mut Vec<String>,
    ) -> Self {
        let mut compile = |spec| {
            let hook = Hook::new(spec, &settings.places);
            hook.map_err(|error| {
                warnings.push(format!("{}: a hook of {} is left out: {error:#}", spec.file, spec.event.name()))
            })
            .ok()
        };
        let hooks = settings.guards.hooks.iter().filter_map(&mut compile).collect();
        let (project, secrets) = (settings.places.workspace.clone(), settings.secrets.clone());
        Self { hooks, project, agent: Vec::new(), launcher, secrets, session, transcript, runs: Arc::default() }
    }

    pub fn for_agent(&self, number: u32, kind: &str, log: &Path, launcher: Launcher, places: &Places) -> Self {
        let agent = vec![
            ("agent_id", json!(number.to_string())),
            ("agent_type", json!(kind)),
            ("agent_transcript_path", json!(log.to_string_lossy())),
        ];
        let hooks = match places.original {
            Some(_) => self.hooks.iter().flat_map(|hook| Hook::new(&hook.spec, places)).collect(),
            None => self.hooks.clone(),
        };
        Self { hooks, agent, launcher, ..self.clone() }
    }

    pub fn any(&self, event: HookEvent, subject: Subject) -> bool {
        self.hooks.iter().any(|hook| hook.applies(event, subject))
    }

    /// Runs the hooks that apply, all at once. Dropping this ends them.
    pub async fn run(&self, event: HookEvent, subject: Subject<'_>, mode: PermissionMode, mut facts: Value) -> Answer {
        let mode = match mode {
            PermissionMode::Ask => "default",
            PermissionMode::AcceptEdits => "acceptEdits",
            other => other.name(),
        };
        let common = [
            ("session_id", json!(self.session)),
            ("transcript_path", json!(self.transcript.to_string_lossy())),
            ("cwd", json!(self.launcher.folder.to_string_lossy())),
            ("permission_mode", json!(mode)),
            ("hook_event_name", json!(event.name())),
        ];
        common.into_iter().chain(self.agent.clone()).for_each(|(key, value)| facts[key] = value);
        let input = facts.to_string();
        let mut due: Vec<_> = self.hooks.iter().filter(|hook| hook.applies(event, subject)).collect();
        for hook in due.extract_if(.., |hook| hook.spec.detached) {
            tokio::spawn(execute(self.launcher.clone(), self.project.clone(), hook.spec.clone(), input.clone()));
            self.remember(format!("{}: started", hook.title()));
        }
        let timed = |hook: &&Hook| {
            let (started, work) = (
                Instant::now(),
                execute(self.launcher.clone(), self.project.clone(), hook.spec.clone(), input.clone()),
            );
            async move { (work.await, started.elapsed()) }
        };
        let mut answer = Answer::default();
        for ((finished, took), hook) in join_all(due.iter().map(timed)).await.into_iter().zip(&due) {
            let redacted = |text: String| self.secrets.redact(&text).into_owned();
            let outcome = finished.and_then(|it| {
                answer.add(event, &Finished { output: redacted(it.output), errors: redacted(it.errors), ..it })
            });
            let title = redacted(hook.title());
            answer.failures.extend(outcome.as_ref().err().map(|failure| format!("the {title} {failure}")));
            let line = format!(
                "{title}: {} ({})",
                outcome.map_or_else(|failure| one_line(&failure), str::to_owned),
                format::duration(took)
            );
            answer.runs.push(line.clone());
            self.remember(line);
        }
        answer
    }

    /// What is set up, and what has run.
    pub fn report(&self) -> String {
        if self.hooks.is_empty() {
            return "No hooks are in force. They go under `hooks` in the settings, and a project's need trust."
                .to_owned();
        }
        let describe = |Hook { spec, .. }: &Hook| {
            format!(
                "{} {}  ({})\n  {}\n",
                spec.event.name(),
                spec.matcher,
                spec.file,
                self.secrets.redact(&spec.command)
            )
        };
        let runs: Vec<_> = self.runs.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned().collect();
        let heading = if runs.is_empty() { "None has run in this session." } else { "Runs, the latest first:" };
        format!("{}\n{heading}\n{}", self.hooks.iter().map(describe).collect::<String>(), runs.join("\n"))
    }

    fn remember(&self, line: String) {
        let mut runs = self.runs.lock().unwrap_or_else(PoisonError::into_inner);
        runs.push_front(line);
        runs.truncate(RUNS_KEPT);
    }
}

async fn execute(launcher: Launcher, project: PathBuf, spec: HookSpec, input: String) -> Result<Finished, String> {
    let folder = project.to_string_lossy();
    // With no shell, nothing else would expand it.
    let expand = |word: &String| word.replace("${CLAUDE_PROJECT_DIR}", &folder);
    let words: Vec<_> = match &spec.arguments {
        Some(arguments) => [&spec.command].into_iter().chain(arguments).map(expand).collect(),
        None => ["bash", "-c", &spec.command].map(str::to_owned).into(),
    };
    let variables = ["CLAUDE_PROJECT_DIR", "DEEPTHINK_PROJECT_DIR"].map(|name| (name, &*folder));
    match tokio::time::timeout(spec.timeout, launcher.run(&words[0], &words[1..], &variables, &input)).await {
        Ok(finished) => finished.map_err(|error| format!("could not be run: {error}")),
        Err(_) => Err(format!("timed out after {}", format::duration(spec.timeout))),
    }
}
