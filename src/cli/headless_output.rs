//! Prints events as text, json or stream-json. Scripts rely on these shapes, which `docs/headless.md` describes.

use std::collections::HashMap;
use std::io::{self, IsTerminal};
use std::time::Instant;

use serde_json::{Value, json};

use super::arguments::OutputFormat;
use super::json_lines;
use super::output::{eprint_message, eprint_warning, write_line};
use super::race::{self, RaceProgress};
use crate::config::Settings;
use crate::i18n::{Message, msg};
use crate::protocol::{
    Activity, CallId, Currency, EntryBody, Event, LimitKind, ModelProfile, RaceKind, Reply, Response, SubagentStatus,
    ToolCall, ToolResult, ToolStatus, TurnEnd, UsageTotal,
};
use crate::text::{format, one_line, sanitize, width};

const STREAM_VERSION: u32 = 1;
const CALL_SUBJECT_COLUMNS: usize = 100;

/// Follows a turn's events. It prints progress on standard error, and the stream and the result on standard output.
pub struct HeadlessOutput {
    format: OutputFormat,
    is_verbose: bool,
    profile: ModelProfile,
    session_id: String,
    turn_started_at: Instant,
    /// The text of the turn's latest reply.
    answer: String,
    reply_count: u32,
    /// Until this turn has logged something, the meter still shows the previous turn, perhaps of an earlier run.
    is_meter_current: bool,
    spent: UsageTotal,
    /// The titles of the calls in each agent's latest reply. The main agent's key is `None`.
    call_titles: HashMap<Option<u32>, HashMap<CallId, String>>,
    /// As `call_titles`, for the running branches.
    branch_call_titles: HashMap<u32, HashMap<CallId, String>>,
    /// The race that is the running turn.
    race: Option<RaceProgress>,
}

impl HeadlessOutput {
    pub fn new(format: OutputFormat, settings: &Settings) -> Self {
        let profile = settings.profile(&settings.model);
        if profile.demo {
            eprint_message(msg!("cli-demo-model"));
        }
        Self {
            format,
            // The stream has all that `--verbose` would add.
            is_verbose: settings.flags.is_verbose && format != OutputFormat::StreamJson,
            profile,
            session_id: String::new(),
            turn_started_at: Instant::now(),
            answer: String::new(),
            reply_count: 0,
            is_meter_current: false,
            spent: UsageTotal::default(),
            call_titles: HashMap::new(),
            branch_call_titles: HashMap::new(),
            race: None,
        }
    }

    pub fn handle_event(&mut self, event: &Event) -> io::Result<()> {
        self.update_state(event);
        self.eprint_progress(event);
        if self.format == OutputFormat::StreamJson
            && let Some(line) = self.event_json(event)
        {
            json_lines::write(&line)?;
        }
        Ok(())
    }

    /// Prints the turn's result.
    pub fn finish(&mut self, end: &TurnEnd) -> io::Result<()> {
        let written = self.write_result(end);
        self.race = None;
        written
    }

    fn write_result(&self, end: &TurnEnd) -> io::Result<()> {
        match end {
            TurnEnd::Done => {}
            TurnEnd::Interrupted => eprint_message(msg!("cli-stopped-interrupted")),
            TurnEnd::Failed { message } => eprint_message(msg!("cli-error", error = message)),
            TurnEnd::Braked { message, .. } => eprint_message(msg!("cli-stopped", reason = message)),
        }
        match self.format {
            OutputFormat::Text if self.answer.is_empty() => Ok(()),
            OutputFormat::Text if io::stdout().is_terminal() => write_line(sanitize(&self.answer).trim_end()),
            OutputFormat::Text => write_line(self.answer.trim_end()),
            OutputFormat::Json | OutputFormat::StreamJson => json_lines::write(&self.result_json(end)),
        }
    }

    /// Keeps what the result and the later progress lines need.
    fn update_state(&mut self, event: &Event) {
        match event {
            Event::Opened(opened) => self.session_id.clone_from(&opened.session),
            Event::Profile(profile) => self.profile = (**profile).clone(),
            Event::Meter(meter) if self.is_meter_current => self.spent = meter.turn.clone(),
            Event::TurnStarted => {
                self.turn_started_at = Instant::now();
                self.answer.clear();
                self.reply_count = 0;
                self.is_meter_current = false;
            }
            Event::Races(board) => {
                if let Some(race) = &mut self.race {
                    race.update(board);
                    if let Some((answer, reply_count)) = race.kept_answer() {
                        answer.clone_into(&mut self.answer);
                        self.reply_count = reply_count;
                    }
                }
            }
            Event::RaceBranch(number, event) => {
                if let Event::Entry(entry) = &**event
                    && let Some(reply) = entry.as_reply()
                {
                    self.branch_call_titles.insert(*number, call_titles(&reply.calls));
                    if let Some(race) = &mut self.race {
                        race.set_answer(*number, &reply.text);
                    }
                }
            }
            Event::Entry(entry) => match entry.body() {
                EntryBody::User(_) | EntryBody::Request(_) => self.is_meter_current = true,
                EntryBody::Race(record) if record.kind != RaceKind::Background => {
                    self.is_meter_current = true;
                    self.race = Some(RaceProgress::new(record.number));
                }
                EntryBody::Assistant(reply) => {
                    self.reply_count += 1;
                    self.answer.clone_from(&reply.text);
                    self.call_titles.insert(None, call_titles(&reply.calls));
                }
                _ => {}
            },
            Event::Agent(number, event) => {
                if let Event::Entry(entry) = &**event
                    && let Some(reply) = entry.as_reply()
                {
                    self.call_titles.insert(Some(*number), call_titles(&reply.calls));
                }
            }
            _ => {}
        }
    }

    /// Tells a person who is watching how the turn is going.
    fn eprint_progress(&self, event: &Event) {
        match event {
            Event::Warning(warning) | Event::Reply(Reply { response: Response::Failed(warning), .. }) => {
                eprint_warning(warning)
            }
            Event::Notice(notice) => eprint_message(notice),
            Event::Races(board) => {
                if let Some(armed) = &board.armed {
                    eprint_message(race::describe_likely_cost(armed));
                }
            }
            Event::RaceBranch(number, event) => self.eprint_branch_progress(*number, event),
            Event::Activity(Activity::RateLimited(wait)) => {
                eprint_message(msg!("cli-progress-rate-limited", wait = format::duration(*wait)));
            }
            Event::Activity(Activity::Retrying { attempt, of, wait, cause }) => {
                let wait = format::duration(*wait);
                eprint_message(msg!("cli-progress-retry", attempt = *attempt, of = *of, wait = wait, cause = cause));
            }
            Event::Entry(entry) => match entry.body() {
                EntryBody::Reduction(reduction) => {
                    eprint_message(msg!("cli-progress-context", change = reduction.describe(format::compact_count)));
                }
                EntryBody::Agent(record)
                    if self.format == OutputFormat::Text && record.state != SubagentStatus::Queued =>
                {
                    let status = record.state.label();
                    eprint_message(msg!(
                        "cli-progress-subagent",
                        number = record.number,
                        status = status,
                        task = &record.task
                    ));
                }
                EntryBody::Assistant(reply) if self.is_verbose && !reply.calls.is_empty() && !reply.text.is_empty() => {
                    eprint_message(reply.text.trim_end());
                }
                EntryBody::ToolResult(result) => self.eprint_tool_result(None, result),
                _ => {}
            },
            Event::Agent(number, event) => match &**event {
                Event::Entry(entry) => {
                    if let Some(result) = entry.as_tool_result() {
                        self.eprint_tool_result(Some(*number), result);
                    }
                }
                Event::Warning(warning) => eprint_warning(msg!("cli-from-subagent", number = *number, text = warning)),
                _ => {}
            },
            _ => {}
        }
    }

    fn eprint_branch_progress(&self, number: u32, event: &Event) {
        if let Event::Warning(warning) = event {
            eprint_warning(msg!("branch-cli-from", number = number, text = warning));
        } else if let Event::Entry(entry) = event
            && let Some(result) = entry.as_tool_result()
        {
            let title = self.branch_call_titles.get(&number).and_then(|titles| titles.get(&result.call));
            let title = title.map_or("", |title| title.trim_end());
            self.eprint_call(msg!("branch-cli-from", number = number, text = title), result);
        }
    }

    fn eprint_tool_result(&self, agent: Option<u32>, result: &ToolResult) {
        let title = self.call_titles.get(&agent).and_then(|titles| titles.get(&result.call));
        let title = title.map_or("", |title| title.trim_end());
        let call = match agent {
            Some(number) => msg!("cli-from-subagent", number = number, text = title),
            None => Message::verbatim(title),
        };
        self.eprint_call(call, result);
    }

    /// A denial is printed in every format, and other results only with text or `--verbose`.
    fn eprint_call(&self, call: Message, result: &ToolResult) {
        if result.status == ToolStatus::Denied {
            eprint_message(msg!("cli-progress-denied", call = call));
        } else if self.format == OutputFormat::Text || self.is_verbose {
            eprint_message(msg!("cli-progress-tool", status = result.status.label(), call = call));
        }
        if self.is_verbose {
            eprint_message(result.output.trim_end());
        }
    }

    /// The event's line in `stream-json`, if it has one.
    fn event_json(&self, event: &Event) -> Option<Value> {
        Some(match event {
            // A race that keeps a branch by itself does so within its turn, whose stream has one beginning.
            Event::Opened(_) if self.race.is_some() => return None,
            Event::Opened(opened) => json!({
                "type": "system",
                "subtype": "init",
                "version": STREAM_VERSION,
                "session_id": opened.session,
                "model": self.profile.model,
                "demo": self.profile.demo,
            }),
            // The session's own `usage` lines already include what its subagents spend.
            Event::Agent(_, event) if matches!(**event, Event::Opened(_) | Event::Meter(_)) => return None,
            Event::Agent(number, event) => {
                json!({"type": "subagent", "agent": number, "event": self.event_json(event)?})
            }
            Event::RaceBranch(_, event) if matches!(**event, Event::Meter(_)) => return None,
            Event::RaceBranch(number, event) => {
                json!({"type": "branch", "branch": number, "event": self.event_json(event)?})
            }
            Event::Races(board) => json!({"type": "races", "armed": board.armed, "races": board.races}),
            Event::Text(text) => json!({"type": "text_delta", "text": text}),
            Event::Reasoning(text) => json!({"type": "reasoning_delta", "text": text}),
            Event::ReplyDiscarded => json!({"type": "reply_discarded"}),
            Event::Activity(Activity::Retrying { attempt, of, wait, cause }) => json!({
                "type": "retry",
                "attempt": attempt,
                "of": of,
                "wait_ms": wait.as_millis() as u64,
                "cause": cause,
            }),
            Event::Entry(entry) => json!({"type": "entry", "entry": entry}),
            Event::ToolStarted(call) => json!({"type": "tool_started", "call": call}),
            Event::ToolOutput(call, latest) => json!({"type": "tool_output", "call": call, "latest": latest}),
            Event::Meter(meter) if self.is_meter_current => {
                self.with_usage_fields(json!({"type": "usage", "context_tokens": meter.context.total()}))
            }
            Event::Warning(message) => json!({"type": "warning", "message": message}),
            _ => return None,
        })
    }

    fn result_json(&self, end: &TurnEnd) -> Value {
        let (subtype, error) = match end {
            TurnEnd::Done => ("success", None),
            TurnEnd::Interrupted => ("interrupted", Some("interrupted".to_owned())),
            TurnEnd::Failed { message } => ("error_during_execution", Some(message.to_string())),
            TurnEnd::Braked { brake, message } => (limit_subtype(*brake), Some(message.to_string())),
        };
        let result = if self.answer.is_empty() { error.as_deref().unwrap_or_default() } else { &self.answer };
        let mut line = self.with_usage_fields(json!({
            "type": "result",
            "subtype": subtype,
            "is_error": error.is_some(),
            "result": result,
            "error": error,
            "session_id": self.session_id,
            "num_turns": self.reply_count,
            "duration_ms": self.turn_started_at.elapsed().as_millis() as u64,
        }));
        if let Some(race) = &self.race {
            race.add_result_fields(&mut line);
        }
        line
    }

    fn with_usage_fields(&self, mut line: Value) -> Value {
        let usage = self.spent.usage;
        let spent_currency = self.spent.cost.first().map(|money| money.currency);
        let currency = spent_currency.or(self.profile.price.map(|price| price.currency));
        let cost = currency.and_then(|currency| self.spent.cost_in(currency)).map(|money| money.amount());
        line["total_cost_usd"] = if currency == Some(Currency::Usd) { cost.into() } else { Value::Null };
        line["total_cost"] = cost.into();
        line["currency"] = json!(currency);
        line["usage"] = json!({
            "input_tokens": usage.input,
            "cache_read_input_tokens": usage.cache_read,
            "cache_creation_input_tokens": usage.cache_write,
            "output_tokens": usage.output,
        });
        line["reasoning_tokens"] = usage.reasoning.into();
        line["estimated"] = self.spent.estimated.into();
        if self.spent.plan || self.profile.plan {
            line["plan"] = true.into();
        }
        line["simulated"] = self.profile.demo.into();
        line
    }
}

fn call_titles(calls: &[ToolCall]) -> HashMap<CallId, String> {
    let mut titles = HashMap::new();
    for call in calls {
        let subject = one_line(&call.subject());
        titles.insert(call.id.clone(), format!("{} {}", call.name, width::truncate(&subject, CALL_SUBJECT_COLUMNS)));
    }
    titles
}

fn limit_subtype(limit: LimitKind) -> &'static str {
    match limit {
        LimitKind::Steps => "error_max_turns",
        LimitKind::Tokens => "error_max_tokens",
        LimitKind::Loop => "error_loop",
        LimitKind::Cost => "error_max_cost",
        LimitKind::Goal => "error_goal_unmet",
        LimitKind::Hook => "error_hook_stop",
        LimitKind::OutputLength => "error_output_length",
    }
}
