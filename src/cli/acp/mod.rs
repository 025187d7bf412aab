//! `acp`: serves editors over version 1 of the Agent Client Protocol. Each of its sessions has a worker of its own.

mod diffs;
mod json_rpc;
mod open_session;
mod params;
mod permission;
mod questions;
mod updates;

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use futures_util::future::select_all;
use serde_json::{Value, json};

use self::json_rpc::{INTERNAL_ERROR, JsonRpcError, METHOD_NOT_FOUND, PARSE_ERROR, respond, send_update};
use self::open_session::{AcpSession, RunningPrompt};
use self::params::AcpPrompt;
use self::questions::OpenQuestions;
use self::updates::AcpEventTranslator;
use super::arguments::AgentFlags;
use super::json_lines::{self, JsonLine};
use super::{CliExitCode, non_interactive};
use crate::config::mcp_servers::McpConfigReader;
use crate::config::{Environment, Paths, SettingsSources};
use crate::i18n::{Context, Message, msg, tr};
use crate::platform::RealPath;
use crate::protocol::{ApprovalId, Command, Event, PermissionMode, Reply, Response, TurnEnd};
use crate::worker::{self, Audience, WorkerOptions};
use crate::{checkpoint, session};

const MODES: [PermissionMode; 4] =
    [PermissionMode::Ask, PermissionMode::AcceptEdits, PermissionMode::Plan, PermissionMode::Auto];
const PROMPT_IS_RUNNING: &str = "a prompt is still running in this session";

/// Our end of the connection to one editor.
struct AcpServer<'a> {
    agent_flags: &'a AgentFlags,
    paths: Paths,
    environment: Environment,
    sessions: HashMap<String, AcpSession>,
    /// The permission requests that the editor has not answered yet, by their JSON-RPC ids.
    pending_approvals: HashMap<u64, PendingApproval>,
    /// The same for the requests that put the model's questions.
    pending_questions: HashMap<u64, OpenQuestions>,
    editor_takes_forms: bool,
    last_request_id: u64,
}

struct PendingApproval {
    session_id: String,
    approval: ApprovalId,
}

pub fn run(agent_flags: &AgentFlags, paths: Paths, environment: Environment) -> Result<CliExitCode> {
    let mut server = AcpServer {
        agent_flags,
        paths,
        environment,
        sessions: HashMap::new(),
        pending_approvals: HashMap::new(),
        pending_questions: HashMap::new(),
        editor_takes_forms: false,
        last_request_id: 0,
    };
    let exit_code = non_interactive::run_until_signal(async |cancel| {
        let mut input = json_lines::spawn_stdin_reader();
        loop {
            tokio::select! {
                () = cancel.cancelled() => return Ok(()),
                (session_id, event) = server.next_event() => match event {
                    Some(event) => server.forward_event(&session_id, event)?,
                    None => server.remove_dead_session(&session_id)?,
                },
                lines = input.recv() => match lines {
                    Some(lines) => server.handle_lines(lines)?,
                    None => return Ok(()),
                },
            }
        }
    });
    // Every worker is told to stop before the first is waited for, so that they wind down together.
    let workers: Vec<_> = server.sessions.into_values().map(AcpSession::stop).collect();
    for worker in workers {
        let _ = worker.join();
    }
    exit_code
}

impl AcpServer<'_> {
    /// Waits for the next event of any session. `None` means that the worker of that session has ended.
    async fn next_event(&mut self) -> (String, Option<Event>) {
        if self.sessions.is_empty() {
            return std::future::pending().await;
        }
        let receivers =
            self.sessions.iter_mut().map(|(id, session)| Box::pin(async move { (id, session.events.recv().await) }));
        let ((session_id, event), ..) = select_all(receivers).await;
        (session_id.clone(), event)
    }

    fn remove_dead_session(&mut self, session_id: &str) -> io::Result<()> {
        match self.sessions.remove(session_id) {
            Some(mut session) => session.finish_prompt(TurnEnd::failed(msg!("cli-agent-stopped"))),
            None => Ok(()),
        }
    }

    fn handle_lines(&mut self, lines: Vec<JsonLine>) -> io::Result<()> {
        for line in lines {
            match line {
                Ok(message) => self.handle_message(&message)?,
                Err(message) => respond(&Value::Null, Err(JsonRpcError { code: PARSE_ERROR, message }))?,
            }
        }
        Ok(())
    }

    fn handle_message(&mut self, message: &Value) -> io::Result<()> {
        let Some(method) = message["method"].as_str() else {
            self.handle_permission_response(message);
            return self.handle_question_response(message);
        };
        let request_id = &message["id"];
        let params = &message["params"];
        // `Ok(None)` means that a later event sends the response.
        let outcome = match method {
            "initialize" => {
                self.editor_takes_forms = questions::takes_forms(params);
                Ok(Some(initialize_result()))
            }
            "session/new" | "session/load" => self.open_session(request_id, params).map(|()| None),
            "session/prompt" => self.send_prompt(request_id, params).map(|()| None),
            "session/cancel" => self.cancel_turn(params).map(Some),
            "session/set_mode" => self.set_mode(params).map(Some),
            _ if request_id.is_null() => return Ok(()),
            _ => {
                let message = format!("there is no method {method}");
                return respond(request_id, Err(JsonRpcError { code: METHOD_NOT_FOUND, message }));
            }
        };
        // A message without an id is a notification, which gets no response.
        if request_id.is_null() {
            return Ok(());
        }
        match outcome {
            Ok(None) => Ok(()),
            Ok(Some(result)) => respond(request_id, Ok(result)),
            Err(error) => respond(
                request_id,
                Err(JsonRpcError { code: INTERNAL_ERROR, message: Message::from(error).to_string() }),
            ),
        }
    }

    fn handle_permission_response(&mut self, response: &Value) {
        if let Some(request_id) = response["id"].as_u64()
            && let Some(pending) = self.pending_approvals.remove(&request_id)
            && let Some(session) = self.sessions.get(&pending.session_id)
        {
            let answer = permission::parse_answer(&response["result"]);
            session.commands.send(Command::Answer { approval: pending.approval, answer });
        }
    }

    fn ask_questions(&mut self, questions: OpenQuestions) -> io::Result<()> {
        let (method, params) = questions.request();
        self.last_request_id += 1;
        self.pending_questions.insert(self.last_request_id, questions);
        json_lines::write(&json!({"jsonrpc": "2.0", "id": self.last_request_id, "method": method, "params": params}))
    }

    fn handle_question_response(&mut self, response: &Value) -> io::Result<()> {
        let pending = response["id"].as_u64().and_then(|request_id| self.pending_questions.remove(&request_id));
        let Some(mut questions) = pending else { return Ok(()) };
        let Some(answer) = questions.handle_result(&response["result"]) else { return self.ask_questions(questions) };
        if let Some(session) = self.sessions.get(&questions.session_id) {
            session.commands.send(answer);
        }
        Ok(())
    }

    /// Tells the editor to close the questions that a turn has left open.
    fn withdraw_questions(&mut self, session_id: &str) -> io::Result<()> {
        for (request_id, _) in self.pending_questions.extract_if(|_, questions| questions.session_id == session_id) {
            let params = json!({"requestId": request_id});
            json_lines::write(&json!({"jsonrpc": "2.0", "method": "$/cancel_request", "params": params}))?;
        }
        Ok(())
    }

    fn find_session(&mut self, params: &Value) -> Result<&mut AcpSession> {
        self.sessions.get_mut(params["sessionId"].as_str().unwrap_or_default()).context("there is no such session")
    }

    fn open_session(&mut self, request_id: &Value, params: &Value) -> Result<()> {
        let folder = params["cwd"].as_str().context("give `cwd`")?;
        let workspace = Path::new(folder).real_path().with_context(|| msg!("cli-acp-cannot-open", folder = folder))?;
        let paths = Paths { workspace, ..self.paths.clone() };
        let mut warnings = super::relocation::before_conversation(&paths, &session::SessionSelector::New);
        let sources = SettingsSources::read(paths.clone(), self.environment.clone());
        let mut overrides = self.agent_flags.overrides();
        overrides.flags.reports_whole_files = true;
        let loaded = non_interactive::load_settings_quietly(sources, self.agent_flags.trust, overrides, &mut warnings);
        let (mut settings, gate, registry) = loaded.map_err(|failure| failure.error)?;

        let mcp_servers = params::mcp_servers_to_config(&params["mcpServers"]);
        let editor_servers =
            McpConfigReader::new(&paths, None, &mut warnings).parse_section(&mcp_servers, &tr!("cli-acp-editor"), "");
        settings.given_mcp_servers.splice(..0, editor_servers);
        let log = match params["sessionId"].as_str() {
            Some(session_id) => {
                self.close_idle_session(session_id)?;
                warnings.extend(checkpoint::recover_interrupted_rewinds(&paths, settings.checkpoints));
                session::open(&paths, session_id, &mut warnings)?
            }
            None => session::create(&paths),
        };

        let session_id = log.id();
        let translator = AcpEventTranslator::new(settings.profile(&settings.model));
        let modes = MODES.map(|mode| json!({"id": mode, "name": mode.name()}));
        let result =
            json!({"sessionId": session_id, "modes": {"currentModeId": settings.mode, "availableModes": modes}});
        let (front_end, worker) = worker::start(WorkerOptions {
            settings: Arc::new(settings),
            gate,
            registry,
            log,
            images: Vec::new(),
            audience: Audience::Program,
            screen: None,
            mode_is_from_flag: self.agent_flags.has_permission_mode(),
        })?;
        let session = AcpSession {
            commands: front_end.commands,
            events: front_end.events,
            worker,
            paths,
            translator,
            pending_open_response: Some((request_id.clone(), result)),
            unsent_warnings: warnings,
            prompt: None,
        };
        self.sessions.insert(session_id, session);
        Ok(())
    }

    /// A session's log has one writer, so a worker of ours that has it open must end before it is loaded again.
    fn close_idle_session(&mut self, session_id: &str) -> Result<()> {
        let is_running = self.sessions.get(session_id).is_some_and(|session| session.prompt.is_some());
        ensure!(!is_running, PROMPT_IS_RUNNING);
        if let Some(session) = self.sessions.remove(session_id) {
            let _ = session.stop().join();
        }
        Ok(())
    }

    fn send_prompt(&mut self, request_id: &Value, params: &Value) -> Result<()> {
        let session = self.find_session(params)?;
        ensure!(session.prompt.is_none(), PROMPT_IS_RUNNING);
        let prompt = AcpPrompt::parse(&params["prompt"], &session.paths)?;
        let command = session.translator.command_for(prompt.text)?;
        for path in &prompt.images {
            session.commands.send(Command::Attach { path: path.display().to_string() });
        }
        let send_request = session.commands.send_after_turn(command);
        session.prompt = Some(RunningPrompt { request_id: request_id.clone(), send_request });
        Ok(())
    }

    fn cancel_turn(&mut self, params: &Value) -> Result<Value> {
        self.find_session(params)?.commands.interrupt();
        Ok(json!({}))
    }

    fn set_mode(&mut self, params: &Value) -> Result<Value> {
        let session = self.find_session(params)?;
        session.commands.send(Command::SetMode { mode: serde_json::from_value(params["modeId"].clone())? });
        Ok(json!({}))
    }

    /// Sends the editor an event's updates, and then any response or request that the event calls for.
    fn forward_event(&mut self, session_id: &str, event: Event) -> io::Result<()> {
        let Some(session) = self.sessions.get_mut(session_id) else { return Ok(()) };
        for update in session.translator.translate(&event) {
            send_update(session_id, &update)?;
        }
        let is_main_agent = !matches!(event, Event::Agent(..));
        let event = if let Event::Agent(_, inner) = event { *inner } else { event };
        match event {
            Event::Warning(warning) => {
                session.unsent_warnings.push(warning);
                session.send_warnings(session_id)?;
            }
            Event::Reply(Reply { id, response: Response::Failed(message) }) => {
                // A prompt that is refused starts no turn.
                if session.prompt.as_ref().is_some_and(|prompt| prompt.send_request == id) {
                    session.finish_prompt(TurnEnd::failed(message))?;
                } else {
                    session.unsent_warnings.push(message);
                    session.send_warnings(session_id)?;
                }
            }
            Event::Form(form) if !form.questions.is_empty() => {
                self.ask_questions(OpenQuestions::new(session_id, form, self.editor_takes_forms))?;
            }
            // An MCP server's form cannot be shown in the editor, so it is declined.
            Event::Form(form) => {
                session.commands.send(Command::FillForm { form: form.id, values: None });
            }
            Event::Opened(_) if is_main_agent => {
                if let Some((request_id, result)) = session.pending_open_response.take() {
                    respond(&request_id, Ok(result))?;
                    session.send_warnings(session_id)?;
                }
            }
            Event::TurnEnded(end) if is_main_agent => {
                session.finish_prompt(end)?;
                self.withdraw_questions(session_id)?;
            }
            Event::ApprovalAsked(approval) => {
                self.last_request_id += 1;
                let pending = PendingApproval { session_id: session_id.to_owned(), approval: approval.id };
                self.pending_approvals.insert(self.last_request_id, pending);
                json_lines::write(&json!({
                    "jsonrpc": "2.0",
                    "id": self.last_request_id,
                    "method": "session/request_permission",
                    "params": permission::request_params(session_id, &approval, &session.paths.workspace),
                }))?;
            }
            _ => {}
        }
        Ok(())
    }
}

fn initialize_result() -> Value {
    json!({
        "protocolVersion": 1,
        "agentInfo": {"name": env!("CARGO_PKG_NAME"), "version": env!("CARGO_PKG_VERSION")},
        "agentCapabilities": {
            "loadSession": true,
            "promptCapabilities": {"image": true, "embeddedContext": true},
            "mcpCapabilities": {"http": true},
        },
        "authMethods": [],
    })
}
