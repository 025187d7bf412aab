//! A turn that nobody watches, in a session of its own: a scheduled job's run, or a dream.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::agent::model::ModelSelection;
use crate::agent::{ActiveSession, Audience, SessionOptions, SharedServices, Turn, TurnInput, turn};
use crate::config::AgentLimits;
use crate::i18n::{Message, msg};
use crate::policy::PermissionGate;
use crate::protocol::{self, DeniedCall, Entry, Event, Note, TurnEnd, UsageTotal};
use crate::session::SessionLog;
use crate::tools::ToolRegistry;

/// What an unattended session is made from.
pub struct UnattendedSessionOptions {
    pub services: SharedServices,
    pub limits: AgentLimits,
    pub tools: ToolRegistry,
    pub models: ModelSelection,
    pub gate: PermissionGate,
    pub log: SessionLog,
}

/// How an unattended turn went. Its subagents' denials and warnings are included.
pub struct UnattendedTurnReport {
    pub end: TurnEnd,
    pub answer: Message,
    pub spent: UsageTotal,
    pub entries: Vec<Arc<Entry>>,
    pub denied_calls: Vec<DeniedCall>,
    /// Nobody saw them when they were given, so the caller has to keep them.
    pub warnings: Vec<Message>,
}

impl UnattendedTurnReport {
    /// The report of a run that had nothing to do and asked no model.
    pub fn without_turn(answer: Message) -> Self {
        Self {
            end: TurnEnd::Done,
            answer,
            spent: UsageTotal::default(),
            entries: Vec::new(),
            denied_calls: Vec::new(),
            warnings: Vec::new(),
        }
    }

    fn observe(&mut self, event: Event) {
        let (agent, event) = match event {
            Event::Agent(number, inner) => (Some(number), *inner),
            event => (None, event),
        };
        match (event, agent) {
            (Event::CallDenied(call), _) => self.denied_calls.push(*call),
            (Event::Warning(warning), None) => self.warnings.push(warning),
            (Event::Warning(warning), Some(agent)) => {
                self.warnings.push(msg!("worker-subagent-warning", agent = agent, warning = warning));
            }
            _ => {}
        }
    }
}

/// `note` goes to the model with the prompt.
pub async fn run(
    session: UnattendedSessionOptions,
    prompt: &str,
    note: Option<Note>,
    cancel: &CancellationToken,
) -> UnattendedTurnReport {
    let UnattendedSessionOptions { services, limits, tools, models, gate, log } = session;
    let (mut front_end, back_end) = protocol::channels();
    let options =
        SessionOptions { services, audience: Audience::Script, limits, tools, models, gate, events: back_end.events };
    let mut report = UnattendedTurnReport::without_turn(Message::default());
    let active = ActiveSession::open(options, log, &mut report.warnings);
    if let Some(note) = note {
        active.session.inbox.add_note(note);
    }
    let mut work = Box::pin(async {
        let end = turn::run(Turn::new(&active, cancel.clone()), TurnInput::Message(prompt.to_owned())).await;
        active.close("other").await;
        end
    });
    report.end = loop {
        tokio::select! {
            biased;
            Some(event) = front_end.events.recv() => report.observe(event),
            end = &mut work => break end,
        }
    };
    while let Ok(event) = front_end.events.try_recv() {
        report.observe(event);
    }

    let snapshot = active.session.recorder.snapshot();
    report.answer = snapshot.last_answer().into();
    report.entries = snapshot.log().entries().to_vec();
    for entry in &report.entries {
        if let Some(record) = entry.as_request() {
            report.spent.add(&record.tally());
        }
    }
    report
}
