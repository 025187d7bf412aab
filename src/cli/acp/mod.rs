//! `acp`: the Agent Client Protocol, version 1, for editors. Each of its sessions is a worker of its own.

mod updates;

use std::collections::HashMap;
use std::sync::Arc;
use std::thread::JoinHandle;

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::Engine;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use self::updates::Updates;
use super::arguments::Allowances;
use super::{Exit, Failure, lines, setup, tell};
use crate::config::servers::Reader;
use crate::config::{Environment, Places, Sources};
use crate::protocol::{
    Answer, Approval, ApprovalId, Brake, Command, Delivery, Event, Outgoing, PermissionMode, Preview, Remote, TurnEnd,
};
use crate::session;
use crate::tools::image;
use crate::worker::{self, Audience};

const MODES: [PermissionMode; 4] =
    [PermissionMode::Ask, PermissionMode::AcceptEdits, PermissionMode::Plan, PermissionMode::Auto];
const PARSE_ERROR: i32 = -32700;
const NO_SUCH_METHOD: i32 = -32601;
const FAILED: i32 = -32603;

struct Bridge<'a> {
    allowances: &'a Allowances,
    places: Places,
    environment: Environment,
    sessions: HashMap<String, Session>,
    /// Our requests for permission, by their ids.
    questions: HashMap<u64, (String, ApprovalId)>,
    asked: u64,
    events: mpsc::UnboundedSender<(String, Event)>,
}

struct Session {
    remote: Remote,
    worker: JoinHandle<()>,
    places: Places,
    updates: Updates,
    /// The request that opened it and its answer, which is sent once the history has been.
    opening: Option<(Value, Value)>,
    prompt: Option<Value>,
}

pub fn run(allowances: &Allowances, places: Places, environment: Environment) -> Result<Exit> {
    let (events, mut from_workers) = mpsc::unbounded_channel();
    let mut bridge = Bridge {
        allowances,
        places,
        environment,
        sessions: HashMap::new(),
        questions: HashMap::new(),
        asked: 0,
        events,
    };
    let exit = setup::until_signal(async |stop| {
        let mut input = lines::read();
        loop {
            tokio::select! {
                () = stop.cancelled() => return Ok(()),
                Some((session, event)) = from_workers.recv() => bridge.pass_on(&session, event)?,
                line = input.recv() => match line {
                    Some(Ok(message)) => bridge.take(&message)?,
                    Some(Err(cause)) => respond(&Value::Null, Err((PARSE_ERROR, cause)))?,
                    None => return Ok(()),
                },
            }
        }
    });
    let workers: Vec<_> = bridge.sessions.into_values().map(|session| session.worker).collect();
    workers.into_iter().for_each(|worker| drop(worker.join()));
    exit
}

fn respond(id: &Value, outcome: Result<Value, (i32, String)>) -> std::io::Result<()> {
    lines::write(&match outcome {
        Ok(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
        Err((code, message)) => json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}}),
    })
}

impl Bridge<'_> {
    fn take(&mut self, message: &Value) -> std::io::Result<()> {
        let (id, given) = (&message["id"], &message["params"]);
        let outcome = match message["method"].as_str() {
            None => {
                self.take_answer(message);
                return Ok(());
            }
            Some("initialize") => Ok(Some(json!({
                "protocolVersion": 1,
                "agentInfo": {"name": env!("CARGO_PKG_NAME"), "version": env!("CARGO_PKG_VERSION")},
                "agentCapabilities": {
                    "loadSession": true,
                    "promptCapabilities": {"image": true, "embeddedContext": true},
                    "mcpCapabilities": {"http": true},
                },
                "authMethods": [],
            }))),
            Some("session/new" | "session/load") => self.open(id, given).map(|()| None),
            Some("session/prompt") => {
                self.session(given).and_then(|session| session.prompt(id, &given["prompt"])).map(|()| None)
            }
            Some("session/cancel") => {
                self.session(given).map(|session| session.remote.interrupt()).map(|()| Some(json!({})))
            }
            Some("session/set_mode") => self.session(given).and_then(|session| {
                session.remote.send(Command::SetMode(serde_json::from_value(given["modeId"].clone())?));
                Ok(Some(json!({})))
            }),
            Some(_) if id.is_null() => return Ok(()),
            Some(other) => return respond(id, Err((NO_SUCH_METHOD, format!("there is no method {other}")))),
        };
        outcome
            .map_err(|error| (FAILED, format!("{error:#}")))
            .transpose()
            .filter(|_| !id.is_null())
            .map_or(Ok(()), |it| respond(id, it))
    }

    fn take_answer(&mut self, message: &Value) {
        let Some((session, approval)) = message["id"].as_u64().and_then(|id| self.questions.remove(&id)) else {
            return;
        };
        let answer = match message["result"]["outcome"]["optionId"].as_str() {
            Some("allow_once") => Answer::Once,
            Some("allow_always") => Answer::ForSession,
            _ => Answer::No(String::new()),
        };
        self.sessions
            .get(&session)
            .into_iter()
            .for_each(|it| it.remote.send(Command::Answer(approval, answer.clone())));
    }

    fn session(&mut self, given: &Value) -> Result<&mut Session> {
        self.sessions.get_mut(given["sessionId"].as_str().unwrap_or_default()).context("there is no such session")
    }

    fn open(&mut self, request: &Value, given: &Value) -> Result<()> {
        let folder = given["cwd"].as_str().context("give `cwd`")?;
        let workspace = std::fs::canonicalize(folder).with_context(|| format!("cannot open {folder}"))?;
        let places = Places { workspace, ..self.places.clone() };
        let sources = Sources::read(places.clone(), self.environment.clone());
        let settled = setup::unattended(sources, self.allowances.trust, self.allowances.overrides());
        let (mut settings, gate, registry) = settled.map_err(|Failure(_, error)| error)?;
        let mut problems = Vec::new();
        settings.given_servers =
            Reader::new(&places, None, &mut problems).section(&servers(&given["mcpServers"]), "the editor", "");
        let log = match given["sessionId"].as_str() {
            Some(id) => {
                ensure!(
                    self.sessions.get(id).is_none_or(|it| it.prompt.is_none()),
                    "a prompt is still running in this session"
                );
                // A session has one writer, and that may be our own earlier one.
                self.sessions.remove(id).map(|it| it.worker).into_iter().for_each(|worker| drop(worker.join()));
                problems.extend(crate::checkpoint::mend_rewinds(&places, settings.checkpoints));
                session::open(&places, id, &mut problems)?
            }
            None => session::create(&places),
        };
        problems.iter().for_each(|problem| tell(&format!("warning: {problem}")));
        let (id, updates) = (log.id(), Updates::new(settings.profile(&settings.model)));
        let modes: Value = MODES.iter().map(|mode| json!({"id": mode, "name": mode.name()})).collect();
        let answer = json!({"sessionId": id, "modes": {"currentModeId": settings.mode, "availableModes": modes}});
        let (mut front_end, worker) =
            worker::start(Arc::new(settings), gate, registry, log, Vec::new(), Audience::Program)?;
        let (events, name) = (self.events.clone(), id.clone());
        // On a thread, so that a worker can still end while the bridge waits for it.
        std::thread::spawn(move || {
            while let Some(event) = front_end.events.blocking_recv() {
                let _ = events.send((name.clone(), event));
            }
        });
        let opening = Some((request.clone(), answer));
        self.sessions.insert(id, Session { remote: front_end.remote, worker, places, updates, opening, prompt: None });
        Ok(())
    }

    fn pass_on(&mut self, id: &str, event: Event) -> std::io::Result<()> {
        let Some(session) = self.sessions.get_mut(id) else { return Ok(()) };
        for update in session.updates.of(&event) {
            lines::write(
                &json!({"jsonrpc": "2.0", "method": "session/update", "params": {"sessionId": id, "update": update}}),
            )?;
        }
        let (is_own, event) = if let Event::Agent(_, inner) = event { (false, *inner) } else { (true, event) };
        match &event {
            Event::Form(form) => session.remote.send(Command::FillForm(form.id, None)),
            Event::Warning(warning) | Event::Refused(warning) => tell(&format!("warning: {warning}")),
            _ => {}
        }
        match event {
            Event::Opened(_) if is_own => {
                session.opening.take().map_or(Ok(()), |(request, answer)| respond(&request, Ok(answer)))
            }
            Event::TurnEnded(end) if is_own => {
                session.prompt.take().map_or(Ok(()), |request| respond(&request, stop_reason(end)))
            }
            Event::ApprovalAsked(approval) => {
                self.asked += 1;
                self.questions.insert(self.asked, (id.to_owned(), approval.id));
                lines::write(
                    &json!({"jsonrpc": "2.0", "id": self.asked, "method": "session/request_permission", "params": question(id, &approval)}),
                )
            }
            _ => Ok(()),
        }
    }
}

impl Session {
    fn prompt(&mut self, request: &Value, blocks: &Value) -> Result<()> {
        ensure!(self.prompt.is_none(), "a prompt is still running in this session");
        let (mut parts, mut images) = (Vec::new(), Vec::new());
        for block in blocks.as_array().context("give `prompt` as a list")? {
            let (resource, text) = (&block["resource"], |value: &Value| value.as_str().unwrap_or_default().to_owned());
            match block["type"].as_str() {
                Some("text") => parts.push(text(&block["text"])),
                Some("resource_link") => {
                    let uri = text(&block["uri"]);
                    let path = reqwest::Url::parse(&uri).ok().and_then(|url| url.to_file_path().ok());
                    parts.push(format!("@{}", path.map_or(uri, |path| path.display().to_string())))
                }
                Some("resource") => {
                    parts.push(format!("{}:\n~~~~\n{}\n~~~~", text(&resource["uri"]), text(&resource["text"])))
                }
                Some("image") => {
                    let bytes = base64::prelude::BASE64_STANDARD
                        .decode(text(&block["data"]))
                        .map_err(|_| anyhow!("an image is not base64"))?;
                    images
                        .push(image::keep("the image".to_owned(), &bytes, &self.places.outputs().join("pasted"))?.path);
                }
                other => bail!("a prompt cannot hold {}", other.unwrap_or("a block with no type")),
            }
        }
        let text = parts.join("\n\n");
        ensure!(
            text.len() <= Outgoing::MAX_BYTES && !(text.trim().is_empty() && images.is_empty()),
            "the prompt is empty or too large"
        );
        images.iter().for_each(|path| self.remote.send(Command::Attach(Some(path.display().to_string()))));
        self.remote.send(Command::Send(Outgoing { text, delivery: Delivery::AfterTurn }));
        self.prompt = Some(request.clone());
        Ok(())
    }
}

fn stop_reason(end: TurnEnd) -> Result<Value, (i32, String)> {
    let reason = match end {
        TurnEnd::Done => "end_turn",
        TurnEnd::Interrupted => "cancelled",
        TurnEnd::Braked { brake: Brake::Tokens | Brake::OutputLength, .. } => "max_tokens",
        TurnEnd::Braked { .. } => "max_turn_requests",
        TurnEnd::Failed { message } => return Err((FAILED, message)),
    };
    Ok(json!({"stopReason": reason}))
}

fn question(session: &str, approval: &Approval) -> Value {
    let option = |kind: &str, name: String| json!({"optionId": kind, "kind": kind, "name": name});
    let scope = if approval.rules.is_empty() {
        approval.can_be_repeated.then(|| "this".to_owned())
    } else {
        Some(approval.rules.join(", "))
    };
    let options = [
        Some(option("allow_once", "Yes".to_owned())),
        scope.map(|it| option("allow_always", format!("Allow {it} for this session"))),
        Some(option("reject_once", "No".to_owned())),
    ];
    let shown = match &approval.preview {
        Preview::None => String::new(),
        Preview::Code { language, source } => crate::text::format::fenced(language, source),
        Preview::Diff(diff) => crate::text::format::fenced("diff", &diff.patch),
    };
    let (call, title) = (
        updates::call_id(approval.agent, &approval.call),
        format!("{} {}", approval.tool, approval.path.as_deref().unwrap_or_default()),
    );
    let content = updates::content(&format!("{} asks, because {}.\n{shown}", approval.asker, approval.reason));
    json!({"sessionId": session, "toolCall": {"toolCallId": call, "title": title.trim(), "content": content}, "options": options.into_iter().flatten().collect::<Value>()})
}

/// From the protocol's lists of names and values to the shape of the settings.
fn servers(listed: &Value) -> Value {
    let by_name = |list: &Value, value: &dyn Fn(&Value) -> Value| -> Value {
        Value::Object(
            list.as_array()
                .into_iter()
                .flatten()
                .filter_map(|it| Some((it["name"].as_str()?.to_owned(), value(it))))
                .collect(),
        )
    };
    by_name(listed, &|server| {
        let mut server = server.clone();
        for pairs in server
            .as_object_mut()
            .into_iter()
            .flatten()
            .filter(|(key, _)| ["env", "headers"].contains(&key.as_str()))
            .map(|(_, pairs)| pairs)
        {
            *pairs = by_name(pairs, &|pair| pair["value"].clone());
        }
        server
    })
}
