//! Hooks: the user's own commands, which run at set events such as before a tool call.
//!
//! This module runs them and reads their answers. Acting on an answer is the agent's job.

mod matching;
mod outcome;
mod process;

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use futures_util::future::join_all;
use serde_json::{Value, json};

pub use matching::{HookMatchInput, HookSource};
pub use outcome::{HookDecision, HookOutcome};

use self::matching::RegisteredHook;
use self::process::{FinishedHook, HookProcess};
use crate::config::{HookSpec, HookSwitch, Paths, Settings};
use crate::i18n::{Message, msg};
use crate::process::{ProcessLauncher, ProcessOutput, lock, spawn_task};
use crate::protocol::{HookEvent, PermissionMode};
use crate::text::redact::Secrets;
use crate::text::{format, one_line, width};

const MAX_RUN_HISTORY: usize = 100;
const MAX_COMMAND_COLUMNS: usize = 60;

/// Holds the hooks of a session or a subagent, and runs those that match an event.
#[derive(Clone)]
pub struct HookRunner {
    /// Clones share this list, because plugins and skills add to it while the session runs.
    hooks: Arc<Mutex<Vec<Arc<RegisteredHook>>>>,
    /// The project folder, where the hooks' scripts are. It stays the same for a subagent that works on a copy.
    project_root: PathBuf,
    /// The fields of a hook's input that identify the subagent. This is empty for the main agent.
    subagent_fields: Vec<(&'static str, Value)>,
    /// It is set if Claude Code's hooks are switched off. Those are then never registered.
    switch: Option<Arc<HookSwitch>>,
    launcher: ProcessLauncher,
    secrets: Secrets,
    session_id: String,
    transcript_path: PathBuf,
    /// A line for each recent run, the latest first.
    run_history: Arc<Mutex<VecDeque<Message>>>,
}

impl HookRunner {
    pub fn new(
        settings: &Settings,
        launcher: ProcessLauncher,
        session_id: String,
        transcript_path: PathBuf,
        warnings: &mut Vec<Message>,
    ) -> Self {
        let runner = Self {
            hooks: Arc::default(),
            project_root: settings.paths.workspace.clone(),
            subagent_fields: Vec::new(),
            switch: settings.hook_switch.clone().map(Arc::new),
            launcher,
            secrets: settings.secrets.clone(),
            session_id,
            transcript_path,
            run_history: Arc::default(),
        };
        warnings.extend(runner.add(HookSource::Settings, &settings.rules_and_hooks.hooks, &settings.paths));
        runner
    }

    /// Registers hooks, and returns a warning for each one that is left out.
    /// Plugin hooks replace all earlier plugin hooks. Any other hook replaces only an identical one from its source.
    pub fn add(&self, source: HookSource, specs: &[HookSpec], paths: &Paths) -> Vec<Message> {
        let is_replaced = |hook: &RegisteredHook| {
            hook.source == source && (source == HookSource::Plugin || specs.contains(&hook.spec))
        };
        let mut hooks = lock(&self.hooks);
        hooks.retain(|hook| !is_replaced(hook));
        let mut warnings = Vec::new();
        for spec in specs.iter().filter(|spec| !self.switch.as_ref().is_some_and(|switch| switch.silences(spec))) {
            match RegisteredHook::new(source, spec, paths) {
                Ok(hook) => hooks.push(Arc::new(hook)),
                Err(error) => {
                    let event = spec.event.name();
                    warnings.push(msg!("hook-left-out", file = &spec.source_file, event = event, cause = &error));
                }
            }
        }
        warnings
    }

    /// Returns a runner with its own copy of the hooks, whose conditions are read against the subagent's `paths`.
    pub fn for_subagent(&self, number: u32, kind: &str, log: &Path, launcher: ProcessLauncher, paths: &Paths) -> Self {
        let subagent_fields = vec![
            ("agent_id", json!(number.to_string())),
            ("agent_type", json!(kind)),
            ("agent_transcript_path", json!(log.to_string_lossy())),
        ];
        let runner = Self { subagent_fields, ..self.for_copy(launcher, paths) };
        // The hooks in an agent's definition hold for that agent alone, and not for those that it starts.
        lock(&runner.hooks).retain(|hook| hook.source != HookSource::Agent);
        runner
    }

    /// Returns a runner with its own copy of the hooks, which run through `launcher` and are read against `paths`.
    pub fn for_copy(&self, launcher: ProcessLauncher, paths: &Paths) -> Self {
        let mut hooks = Vec::new();
        for hook in lock(&self.hooks).iter() {
            if let Ok(hook) = RegisteredHook::new(hook.source, &hook.spec, paths) {
                hooks.push(Arc::new(hook));
            }
        }
        Self { hooks: Arc::new(Mutex::new(hooks)), launcher, ..self.clone() }
    }

    pub fn has_matching(&self, event: HookEvent, subject: HookMatchInput) -> bool {
        lock(&self.hooks).iter().any(|hook| hook.matches(event, subject))
    }

    /// Whether any hook looks at [`HookMatchInput::shell_commands`].
    pub fn needs_shell_commands(&self) -> bool {
        lock(&self.hooks).iter().any(|hook| hook.has_shell_condition())
    }

    /// Runs all matching hooks at once, and waits for those that are not asynchronous. Dropping the future kills those.
    /// `event_fields` is a JSON object with the parts of the hooks' input that are particular to this event.
    pub async fn run(
        &self,
        event: HookEvent,
        subject: HookMatchInput<'_>,
        mode: PermissionMode,
        event_fields: Value,
    ) -> HookOutcome {
        let input = self.input_json(event, mode, event_fields);
        let matching: Vec<_> = lock(&self.hooks).iter().filter(|hook| hook.matches(event, subject)).cloned().collect();
        let mut awaited = Vec::new();
        for hook in matching {
            let process = HookProcess {
                launcher: self.launcher.clone(),
                project_root: self.project_root.clone(),
                spec: hook.spec.clone(),
                input: input.clone(),
            };
            if hook.spec.is_async {
                // Nothing waits for an asynchronous hook, so whatever it answers has no effect.
                spawn_task(async move { process.run().await.log("ignored") });
                self.record_run(msg!("hook-started", event = event.name(), command = self.short_command(&hook.spec)));
            } else {
                awaited.push(process.run());
            }
        }
        let mut outcome = HookOutcome::default();
        for finished in join_all(awaited).await {
            self.add_to_outcome(&mut outcome, &finished);
        }
        outcome
    }

    /// Describes the hooks that are registered and their recent runs.
    pub fn report(&self) -> Message {
        match &self.switch {
            Some(switch) => Message::lines([msg!("hook-report-switched-off", file = &switch.file), self.list_hooks()]),
            None => self.list_hooks(),
        }
    }

    fn list_hooks(&self) -> Message {
        let hooks = lock(&self.hooks).clone();
        if hooks.is_empty() {
            return msg!("hook-report-no-hooks");
        }
        let mut listing = String::new();
        for hook in hooks {
            let HookSpec { event, matcher, source_file, command, .. } = &hook.spec;
            listing += &format!("{} {matcher}  ({source_file})\n  {}\n", event.name(), self.secrets.redact(command));
        }
        let runs = lock(&self.run_history).clone();
        let heading = if runs.is_empty() { msg!("hook-report-no-runs") } else { msg!("hook-report-runs") };
        Message::lines([Message::verbatim(listing), heading, Message::lines(runs)])
    }

    /// Builds what a hook reads on its standard input, with Claude Code's names for the fields and the modes.
    fn input_json(&self, event: HookEvent, mode: PermissionMode, mut input: Value) -> String {
        let mode_name = match mode {
            PermissionMode::Ask => "default",
            PermissionMode::AcceptEdits => "acceptEdits",
            PermissionMode::Plan | PermissionMode::Auto => mode.name(),
        };
        input["session_id"] = json!(self.session_id);
        input["transcript_path"] = json!(self.transcript_path.to_string_lossy());
        input["cwd"] = json!(self.launcher.cwd.to_string_lossy());
        input["permission_mode"] = json!(mode_name);
        input["hook_event_name"] = json!(event.name());
        for (key, value) in &self.subagent_fields {
            input[*key] = value.clone();
        }
        input.to_string()
    }

    /// Merges one hook's answer into `outcome`, and records the run in the history and the debug log.
    fn add_to_outcome(&self, outcome: &mut HookOutcome, finished: &FinishedHook) {
        let effect = match &finished.output {
            Ok(output) => outcome.add_output(finished.spec.event, &self.redact_output(output)),
            Err(failure) => Err(failure.clone()),
        };
        let event = finished.spec.event.name();
        let command = self.short_command(&finished.spec);
        let result = match effect {
            Ok(effect) => {
                finished.log(effect.name());
                effect.label()
            }
            Err(failure) => {
                // The failure can quote the hook's output, which may repeat its input, so it stays out of the log.
                finished.log("failed");
                outcome.failures.push(msg!("hook-failure", event = &event, command = &command, failure = &failure));
                failure.map_verbatim(one_line)
            }
        };
        let duration = format::duration(finished.duration);
        let summary = msg!("hook-run-summary", event = event, command = command, result = result, duration = duration);
        outcome.run_summaries.push(summary.clone());
        self.record_run(summary);
    }

    fn redact_output(&self, output: &ProcessOutput) -> ProcessOutput {
        ProcessOutput {
            status: output.status,
            stdout: self.secrets.redact(&output.stdout).into_owned(),
            stderr: self.secrets.redact(&output.stderr).into_owned(),
        }
    }

    /// Returns the end of the hook's command on one line, which is how messages name the hook.
    fn short_command(&self, spec: &HookSpec) -> String {
        self.secrets.redact(&width::truncate_start(&one_line(&spec.command), MAX_COMMAND_COLUMNS)).into_owned()
    }

    pub fn has_run_any(&self) -> bool {
        !lock(&self.run_history).is_empty()
    }

    fn record_run(&self, summary: Message) {
        let mut runs = lock(&self.run_history);
        runs.push_front(summary);
        runs.truncate(MAX_RUN_HISTORY);
    }
}
