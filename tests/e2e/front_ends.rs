//! `rpc` and `acp`, driven as a program would.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::Arc;

use crate::support::*;

const RPC_MANUAL: &str = include_str!("../../docs/rpc.md");

/// A running `rpc` or `acp`, and the lines that it has printed and the test has not taken yet.
pub struct Program {
    child: Child,
    lines: Arc<Watched<Vec<Value>>>,
}

impl Program {
    pub fn start(world: &World, subcommand: &str) -> Self {
        let arguments: Vec<_> = subcommand.split(' ').collect();
        let mut child = world.command(&arguments).stdin(Stdio::piped()).spawn().unwrap();
        let stdout = child.stdout.take().unwrap();
        let program = Self { child, lines: Arc::default() };
        let lines = program.lines.clone();
        std::thread::spawn(move || {
            for line in BufReader::new(stdout).lines() {
                lines.with(|all| all.push(serde_json::from_str(&line.unwrap()).unwrap()));
            }
        });
        program
    }

    pub fn send(&self, line: impl std::fmt::Display) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    /// Waits for a line that `is_wanted`, and takes the lines up to and including it.
    #[track_caller]
    fn until_line(&self, is_wanted: impl Fn(&Value) -> bool) -> Vec<Value> {
        let has_come = self.lines.wait(|all| all.iter().any(&is_wanted));
        assert!(has_come, "the line is not among {:#?}", self.lines.with(|all| all.clone()));
        self.lines.with(|all| all.drain(..=all.iter().position(&is_wanted).unwrap()).collect())
    }

    /// Takes the lines up to and including the first in which `key` is `value`.
    #[track_caller]
    pub fn until(&self, key: &str, value: &str) -> Vec<Value> {
        self.until_line(|line| line[key] == value)
    }

    #[track_caller]
    pub fn next(&self, key: &str, value: &str) -> Value {
        self.until(key, value).pop().unwrap()
    }

    /// Sends an `rpc` command, with its own text as its id, and returns its reply.
    #[track_caller]
    pub fn call(&self, mut command: Value) -> Value {
        let id = command.to_string();
        command["id"] = json!(id);
        self.send(command);
        let response = self.next("id", &id);
        assert!(response["type"] == "response" && response["success"] == true, "{response}");
        let reply = self.next("id", &id);
        assert_eq!(reply["type"], "reply");
        reply
    }

    /// The `result` of a query that must succeed.
    #[track_caller]
    fn get(&self, mut query: Value) -> Value {
        query["type"] = json!("get");
        let mut reply = self.call(query);
        assert_eq!(reply["status"], "data", "{reply}");
        reply["result"].take()
    }

    /// The names that `rpc` accepts for a tag. Its error for the unknown name in `line` lists them.
    fn accepted_names(&self, line: Value) -> BTreeSet<String> {
        self.send(line);
        let response = self.next("type", "response");
        let (_, listed) = response["error"].as_str().unwrap().split_once("expected one of").unwrap();
        listed.split('`').skip(1).step_by(2).map(str::to_owned).collect()
    }

    /// Sends an `acp` request, with its method as its id.
    pub fn request(&self, method: &str, params: Value) {
        self.send(json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params}));
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        assert!(self.child.wait().unwrap().success() || std::thread::panicking());
    }
}

#[test]
fn rpc_runs_a_turn_with_an_approval_an_interrupt_and_a_rewind() {
    let world = World::new([write("a.txt", "tea"), say("written"), held("thinking")]);
    let rpc = Program::start(&world, "rpc");
    rpc.send(json!({"type": "send", "text": "write it", "id": "one"}));
    let lines = rpc.until("type", "approval");
    assert_eq!((&lines[0]["type"], &lines[0]["version"]), (&json!("system"), &json!(1)));
    assert!(lines.iter().any(|line| line["id"] == "one" && line["success"] == true));
    assert_has(lines.last().unwrap()["preview"].as_str().unwrap(), "+tea");
    rpc.send(json!({"type": "answer", "approval": lines.last().unwrap()["approval"], "answer": "once"}));
    assert_eq!(rpc.next("type", "result")["result"], "written");
    assert_eq!(world.read("a.txt"), "tea");

    for (wrong, cause) in [("{oops", "JSON"), (r#"{"type": "dance"}"#, "dance"), (r#"{"type": "send"}"#, "text")] {
        rpc.send(wrong);
        assert_has(rpc.next("type", "response")["error"].as_str().unwrap(), cause);
    }
    rpc.send(json!({"type": "send", "text": "more"}));
    world.mock.wait_until_holding();
    rpc.send(json!({"type": "interrupt"}));
    assert_eq!(rpc.next("type", "result")["subtype"], "interrupted");
    rpc.send(json!({"type": "rewind", "to": "start"}));
    rpc.send(json!({"type": "get_tree"}));
    assert_has(&rpc.next("type", "tree").to_string(), "write it");
    assert!(!world.has("a.txt"));
}

#[test]
fn rpc_sends_a_command_to_the_background_types_into_it_and_reports_its_end() {
    let command = "echo early; cat gate; read -p 'Name: ' name; echo hello-$name";
    let world = World::new([call("bash", json!({"command": command, "tty": true})), say("started"), say("heard")]);
    world.gate("gate");
    let rpc = Program::start(&world, "rpc");
    rpc.call(json!({"type": "set_mode", "mode": "auto"}));
    rpc.call(json!({"type": "subscribe"}));
    rpc.send(json!({"type": "send", "text": "go"}));
    rpc.until_line(|line| line["event"] == "command_running" && line["data"] == true);
    rpc.send(json!({"type": "send_to_background"}));
    assert_eq!(rpc.next("type", "result")["result"], "started");
    assert_eq!(rpc.call(json!({"type": "report_jobs"}))["status"], "failed");

    rpc.send(json!({"type": "watch_job", "job": 1}));
    world.write("gate", "");
    rpc.until_line(|line| line["event"] == "job_screen" && line["data"]["rows"][1] == "Name: ");
    rpc.send(json!({"type": "type_in_job", "job": 1, "text": "tea\n"}));
    let ended = rpc.next("type", "job_ended");
    assert_eq!((&ended["job"], &ended["status"]), (&json!(1), &json!("exit code 0")));
    assert_eq!(world.mock.requests().len(), 2);
    rpc.send(json!({"type": "report_jobs"}));
    assert_eq!(rpc.next("type", "result")["result"], "heard");
    assert_has(&world.mock.last().last_message(), "Job 1 has ended (exit code 0).");
}

#[test]
fn rpc_finishes_piped_work_and_denies_what_would_ask() {
    let world = World::new([write("a.txt", "tea"), say("could not")]);
    let lines = world.pipe(br#"{"type": "send", "text": "go"}"#, &["rpc"]).exits(0).lines();
    assert_eq!(lines.last().unwrap()["result"], "could not");
    assert!(!world.has("a.txt"));
}

fn values_of(lines: &[Value], key: &str) -> BTreeSet<String> {
    lines.iter().map(|line| line[key].as_str().unwrap().to_owned()).collect()
}

fn of_type<'a>(lines: &'a [Value], kind: &str) -> Vec<&'a Value> {
    lines.iter().filter(|line| line["type"] == kind).collect()
}

#[test]
fn rpc_replies_by_id_to_every_query() {
    let world = World::new([say("hello")]);
    let rpc = Program::start(&world, "rpc");
    let session = rpc.next("type", "system")["session_id"].take();
    rpc.send(json!({"type": "send", "text": "green tea"}));
    rpc.next("type", "result");
    let entry = rpc.get(json!({"query": "tree"}))["nodes"][0]["entry"].take();
    assert!(entry.is_string(), "{entry}");

    world.write("tea.txt", "green\n");
    let file = json!({"path": "tea.txt", "old": {"checkpoint": "absent"}, "new": "absent"});
    let answered = [
        json!({"query": "tree"}),
        json!({"query": "rewind_preview", "to": "start"}),
        json!({"query": "diff"}),
        json!({"query": "changed_paths"}),
        json!({"query": "review", "scope": "turn"}),
        json!({"query": "review_file", "file": file}),
        json!({"query": "line_counts", "files": [file]}),
        json!({"query": "blame", "path": "tea.txt"}),
        json!({"query": "sessions", "search": "tea"}),
        json!({"query": "models"}),
        json!({"query": "providers"}),
        json!({"query": "setup_models", "provider": "deepseek", "api_key": KEY}),
        json!({"query": "cost"}),
        json!({"query": "context"}),
        json!({"query": "request_body"}),
        json!({"query": "rules"}),
        json!({"query": "explain", "call": "ls"}),
        json!({"query": "hooks"}),
        json!({"query": "switch"}),
        json!({"query": "transcript", "session_id": session}),
        json!({"query": "scheduled_jobs"}),
        json!({"query": "inbox"}),
        json!({"query": "listing", "topic": "memories"}),
        json!({"query": "listing", "topic": "servers"}),
        json!({"query": "listing", "topic": "skills"}),
        json!({"query": "files"}),
        json!({"query": "marketplaces"}),
    ];
    for query in &answered {
        rpc.get(query.clone());
    }
    // This session has none of what these ask about, which may be an empty result or a failure.
    let about_nothing = [
        json!({"type": "get", "query": "compare", "first": entry, "second": entry}),
        json!({"type": "get", "query": "revert_preview", "step": {"entry": entry}}),
        json!({"type": "get", "query": "proposal", "agent": 1}),
        json!({"type": "get", "query": "races"}),
        json!({"type": "get", "query": "branch_transcript", "branch": 1}),
        json!({"type": "get", "query": "keep_preview", "branch": 1}),
        json!({"type": "get", "query": "runs", "job": 1}),
        json!({"type": "get", "query": "last_dream"}),
    ];
    for query in &about_nothing {
        let reply = rpc.call(query.clone());
        assert!(reply["status"] == "data" || reply["status"] == "failed", "{reply}");
    }
    let tried = &values_of(&answered, "query") | &values_of(&about_nothing, "query");
    assert_eq!(tried, rpc.accepted_names(json!({"type": "get", "query": "?"})));
    for name in tried {
        assert_has(RPC_MANUAL, &format!("`{name}`"));
    }
}

#[test]
fn rpc_replies_by_id_to_every_command() {
    let world = World::new(std::iter::repeat_with(|| say("hello")).take(10));
    // This keeps `refresh_prices` from fetching the public list.
    let settings = json!({"network": {"pricesURL": format!("{}/prices.json", world.mock.url())}});
    let world = world.configured(settings);
    world.mock.allow_new_prefixes();
    let rpc = Program::start(&world, "rpc");
    let session = rpc.next("type", "system")["session_id"].take();
    rpc.send(json!({"type": "send", "text": "green tea"}));
    rpc.next("type", "result");
    let entry = rpc.get(json!({"query": "tree"}))["nodes"][0]["entry"].take();

    let succeeding = [
        json!({"type": "set_mode", "mode": "auto"}),
        json!({"type": "add_rule", "kind": "deny", "text": "Bash(rm *)", "origin": "session"}),
        json!({"type": "remove_rule", "kind": "deny", "text": "Bash(rm *)", "origin": "session"}),
        json!({"type": "clear_attachments"}),
        json!({"type": "set_label", "entry": entry, "text": "first"}),
        json!({"type": "mark_paths", "paths": ["a"], "mine": true}),
        json!({"type": "rename_session", "title": "Tea"}),
        json!({"type": "get", "query": "cost"}),
        json!({"type": "manage", "action": "reload"}),
        json!({"type": "marketplace", "action": "stop"}),
        json!({"type": "schedule", "action": "add", "text": "every 1d make tea"}),
        json!({"type": "inbox", "action": "mark_read"}),
        json!({"type": "export_session", "to": "tea.md"}),
        json!({"type": "side_question", "text": "why?"}),
        json!({"type": "shell", "command": "echo tea > made.txt"}),
        json!({"type": "set_model", "model": "custom/other"}),
        json!({"type": "add_dir", "path": "."}),
        json!({"type": "set_goal", "text": ""}),
        json!({"type": "edit_context", "edit": "pin", "entry": entry}),
        json!({"type": "send", "text": "more"}),
        json!({"type": "wait_until_idle"}),
        json!({"type": "fork"}),
        json!({"type": "rewind", "to": "start", "scope": "chat"}),
        json!({"type": "open_session", "session_id": session}),
        json!({"type": "new_session"}),
        json!({"type": "delete_session", "session_id": session}),
    ];
    for command in &succeeding {
        let reply = rpc.call(command.clone());
        assert!(reply["status"] != "failed" && reply["command"] == command["type"], "{reply}");
    }
    assert_has(&world.read("tea.md"), "green tea");
    assert_eq!(world.read("made.txt"), "tea\n");

    // These have nothing to act on, which may be ignored or refused. Either way there is a reply.
    let with_nothing_to_do = [
        json!({"type": "withdraw_message"}),
        json!({"type": "approve_plan"}),
        json!({"type": "check_setup", "provider": "nobody", "model": "m"}),
        json!({"type": "save_setup", "provider": "nobody", "model": "m"}),
        json!({"type": "bisect", "command": "true"}),
        json!({"type": "import_sessions"}),
        json!({"type": "arm_race", "models": []}),
        json!({"type": "disarm_race"}),
        json!({"type": "tell_branch", "branch": 9, "text": "go on"}),
        json!({"type": "stop_branch", "branch": 9}),
        json!({"type": "start_branch"}),
        json!({"type": "keep_branch", "branch": 9}),
        json!({"type": "answer", "approval": 9, "answer": "no", "reason": "too late"}),
        json!({"type": "revert_step", "step": {"number": 1}, "on_conflict": "skip"}),
        json!({"type": "fill_form", "form": 9, "values": null}),
        json!({"type": "attach", "path": "missing.png"}),
        json!({"type": "stop_job", "job": 9}),
        json!({"type": "watch_job", "job": 9}),
        json!({"type": "type_in_job", "job": 9, "text": "y"}),
        json!({"type": "send_to_background"}),
        json!({"type": "report_jobs"}),
        json!({"type": "stop_agent", "agent": 9}),
        json!({"type": "resolve_proposal", "agent": 9, "decision": "discard"}),
        json!({"type": "revert_hunk", "file": {"path": "none", "old": {"checkpoint": "absent"}, "new": "absent"}}),
        json!({"type": "undo_hunk_revert"}),
        json!({"type": "set_effort"}),
        json!({"type": "refresh_prices"}),
        json!({"type": "dream"}),
        json!({"type": "tell_agent", "agent": 9, "text": "go on"}),
        json!({"type": "resume"}),
    ];
    for command in &with_nothing_to_do {
        let reply = rpc.call(command.clone());
        assert!(reply["status"] == "done" || reply["status"] == "failed", "{reply}");
    }

    let tried = &values_of(&succeeding, "type") | &values_of(&with_nothing_to_do, "type");
    let mut accepted = rpc.accepted_names(json!({"type": "?"}));
    // This is another name for `send`.
    accepted.remove("prompt");
    assert_eq!(tried, accepted);
    for name in tried {
        assert_has(RPC_MANUAL, &format!("`{name}`"));
    }
}

#[test]
fn rpc_answers_queries_during_a_stalled_stream_and_shows_a_change_of_model_as_pending() {
    let stalled =
        Reply::new().text("thinking").then(Step::Hold).call("glob", json!({"pattern": "*"})).finish("tool_calls");
    let world = World::new([stalled, say("done")]);
    let rpc = Program::start(&world, "rpc");
    rpc.send(json!({"type": "send", "text": "green tea"}));
    rpc.next("type", "turn_started");
    world.mock.wait_until_holding();

    assert_has(&rpc.get(json!({"query": "context"})).to_string(), "green tea");
    assert!(rpc.get(json!({"query": "cost"}))["by_request"].is_array());
    rpc.send(json!({"type": "get_tree"}));
    assert_has(&rpc.next("type", "tree").to_string(), "green tea");

    rpc.send(json!({"type": "subscribe"}));
    let state = rpc.until("type", "reply");
    assert!(state.iter().any(|line| line["type"] == "event" && line["event"] == "meter"), "{state:#?}");
    rpc.send(json!({"type": "set_model", "model": "custom/other", "after_turn": false, "id": "model"}));
    let lines = rpc.until_line(|line| line["event"] == "pending" && line["data"] != json!([]));
    assert!(of_type(&lines, "reply").is_empty(), "{lines:#?}");

    world.mock.expect_new_prefix();
    world.mock.release();
    let lines = rpc.until("type", "result");
    assert!(
        of_type(&lines, "reply").iter().any(|reply| reply["id"] == "model" && reply["status"] == "done"),
        "{lines:#?}"
    );
    let models: Vec<_> = world.mock.requests().iter().map(|request| request.body["model"].clone()).collect();
    assert_eq!(models, ["mock", "other"]);
}

#[test]
fn rpc_keeps_the_order_of_a_script_that_pipes_its_lines_in_at_once() {
    let world = World::new([say("hello there")]);
    let script = [
        json!({"type": "send", "text": "green tea"}),
        json!({"type": "get_tree"}),
        json!({"type": "fork"}),
        json!({"type": "get_sessions"}),
    ];
    let input = script.map(|line| format!("{line}\n")).concat();
    let lines = world.pipe(input.as_bytes(), &["rpc"]).exits(0).lines();
    let position = |kind: &str| lines.iter().position(|line| line["type"] == kind).unwrap();
    assert!(position("result") < position("tree"), "{lines:#?}");
    assert_has(&lines[position("tree")].to_string(), "hello there");
    assert_eq!(lines[position("sessions")]["sessions"].as_array().unwrap().len(), 2);
    // Without an id or a subscription, a program sees neither of these.
    assert!(of_type(&lines, "reply").is_empty() && of_type(&lines, "event").is_empty(), "{lines:#?}");
}

#[test]
fn acp_cancels_a_prompt_and_loads_a_session() {
    let world = World::new([say("hello there"), held("thinking")]);
    let acp = Program::start(&world, "acp");
    acp.request("initialize", json!({"protocolVersion": 1}));
    assert_eq!(acp.next("id", "initialize")["result"]["agentCapabilities"]["loadSession"], true);
    acp.request("session/new", json!({"cwd": world.project, "mcpServers": []}));
    let session = acp.next("id", "session/new")["result"]["sessionId"].take();
    let prompt = json!({"sessionId": session, "prompt": [{"type": "text", "text": "你好"}]});
    acp.request("session/prompt", prompt.clone());
    assert_eq!(acp.next("id", "session/prompt")["result"]["stopReason"], "end_turn");
    acp.request("session/prompt", prompt);
    world.mock.wait_until_holding();
    acp.send(json!({"jsonrpc": "2.0", "method": "session/cancel", "params": {"sessionId": session}}));
    assert_eq!(acp.next("id", "session/prompt")["result"]["stopReason"], "cancelled");
    acp.request("session/dance", json!({}));
    assert_eq!(acp.next("id", "session/dance")["error"]["code"], -32601);
    drop(acp);

    let acp = Program::start(&world, "acp");
    acp.request("session/load", json!({"sessionId": session, "cwd": world.project, "mcpServers": []}));
    let replayed = acp.until("id", "session/load");
    let texts: Vec<_> =
        replayed.iter().filter_map(|line| line["params"]["update"]["content"]["text"].as_str()).collect();
    assert_eq!(texts[..3], ["你好", "hello there", "你好"]);
}

#[test]
fn schema_prints_the_json_schema_of_the_settings() {
    let schema = World::bare().run(&["schema"]).exits(0).json();
    assert_has(schema["$schema"].as_str().unwrap(), "json-schema.org");
    assert!(schema["properties"]["model"].is_object(), "{schema}");
}

#[test]
fn doctor_says_where_the_debug_log_is_and_whether_it_is_on() {
    let log_check = |world: &World| {
        let checks = world.run(&["doctor", "--json"]).json();
        let check = checks.as_array().unwrap().iter().find(|check| check["name"] == "log").unwrap();
        check["detail"].as_str().unwrap().to_owned()
    };
    let mut world = World::bare();
    assert_has(&log_check(&world), "off; DEEPTHINK_LOG=debug");
    world.environment.insert("DEEPTHINK_LOG", "debug".into());
    let detail = log_check(&world);
    assert!(detail.starts_with("on; ") && detail.ends_with("/logs"), "{detail}");
}
