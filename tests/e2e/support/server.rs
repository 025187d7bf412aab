//! An MCP server in the test's own process. The product starts a shell that relays its standard streams here.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use super::{Value, Watched, json};

#[derive(Default)]
pub struct Desk {
    pub tools: Vec<Value>,
    /// A method that is not answered while it stands here.
    pub silent_at: Option<&'static str>,
    pub instructions: Option<String>,
    pub heard: Vec<Value>,
    /// Of each relay and its child.
    pub pids: Vec<String>,
    line: Option<TcpStream>,
}

pub struct McpMock {
    port: u16,
    pub desk: Arc<Watched<Desk>>,
}

pub fn tool(name: &str) -> Value {
    json!({"name": name, "description": format!("Does {name}."), "inputSchema": {"type": "object"}})
}

impl McpMock {
    pub fn start(tools: impl IntoIterator<Item = Value>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let desk = Arc::new(Watched::new(Desk { tools: tools.into_iter().collect(), ..Desk::default() }));
        let mock = Self { port: listener.local_addr().unwrap().port(), desk: desk.clone() };
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let desk = desk.clone();
                std::thread::spawn(move || serve(&stream, &desk));
            }
        });
        mock
    }

    pub fn silent_at(self, method: &'static str) -> Self {
        self.desk.with(|desk| desk.silent_at = Some(method));
        self
    }

    /// Its entry in `mcpServers`.
    pub fn entry(&self) -> Value {
        let relay = "exec 3<>/dev/tcp/127.0.0.1/$0; echo warming up >&2; cat <&3 & echo $$ $! >&3; exec cat >&3";
        json!({"command": "bash", "args": ["-c", relay, self.port.to_string()]})
    }

    pub fn heard(&self, method: &str) -> Vec<Value> {
        self.desk.with(|desk| desk.heard.iter().filter(|it| it["method"] == method).cloned().collect())
    }

    pub fn wait_to_hear(&self, method: &str) {
        assert!(self.desk.wait(|desk| desk.heard.iter().any(|it| it["method"] == method)), "no {method} came");
    }

    pub fn announce(&self, tool: Value) {
        self.desk.with(|desk| {
            desk.tools.push(tool);
            send(desk.line.as_ref().unwrap(), json!({"method": "notifications/tools/list_changed"}));
        });
    }

    #[track_caller]
    pub fn assert_gone(&self) {
        let pids = self.desk.with(|desk| desk.pids.clone());
        assert!(!pids.is_empty() && !pids.iter().any(|pid| super::is_running(pid)), "of {pids:?} some still run");
    }
}

fn send(mut stream: &TcpStream, mut message: Value) {
    message["jsonrpc"] = "2.0".into();
    let _ = stream.write_all(format!("{message}\n").as_bytes());
}

fn serve(stream: &TcpStream, desk: &Watched<Desk>) {
    let mut lines = BufReader::new(stream).lines().map_while(Result::ok);
    let pids = lines.next().unwrap_or_default();
    desk.with(|desk| {
        desk.pids.extend(pids.split(' ').map(str::to_owned));
        desk.line = stream.try_clone().ok();
    });
    while let Some(line) = lines.next() {
        let request: Value = serde_json::from_str(&line).unwrap();
        let (method, given) = (request["method"].as_str().unwrap_or_default(), &request["params"]);
        desk.with(|desk| desk.heard.push(request.clone()));
        desk.wait(|desk| desk.silent_at != Some(method));
        let text = |text: &str| json!({"content": [{"type": "text", "text": text}]});
        let result = match (method, given["name"].as_str().unwrap_or_default()) {
            ("initialize", _) => json!({
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {"listChanged": true}, "prompts": {}, "resources": {}},
                "serverInfo": {"name": "mock", "version": "1"},
                "instructions": desk.with(|desk| desk.instructions.clone()),
            }),
            ("tools/list", _) => desk.with(|desk| {
                let start = given["cursor"].as_str().map_or(0, |cursor| cursor.parse().unwrap());
                let end = desk.tools.len().min(start + 200);
                json!({"tools": desk.tools[start..end], "nextCursor": (end < desk.tools.len()).then(|| end.to_string())})
            }),
            ("prompts/list", _) => json!({"prompts": [{"name": "greet", "arguments": [{"name": "who"}]}]}),
            ("prompts/get", _) => {
                let content = json!({"type": "text", "text": format!("Greet {}", given["arguments"]["who"])});
                json!({"messages": [{"role": "user", "content": content}]})
            }
            ("resources/list", _) => json!({"resources": [{"uri": "note://plan", "name": "plan"}]}),
            ("resources/read", _) => json!({"contents": [{"uri": given["uri"], "text": "Ship on Friday."}]}),
            ("tools/call", "hang") => {
                let progress = json!({"progressToken": given["_meta"]["progressToken"], "progress": 1, "total": 4});
                send(stream, json!({"method": "notifications/progress", "params": progress}));
                continue;
            }
            ("tools/call", "flood") => text(&format!("first\n{}last", "0123456789abcdefghi\n".repeat(250_000))),
            ("tools/call", "garble") => text("\x1b[2J\x1b]0;owned\x07plain words"),
            ("tools/call", "measure") => json!({"content": [], "structuredContent": {"celsius": 21}}),
            ("tools/call", "fail") => json!({"content": [{"type": "text", "text": "no such order"}], "isError": true}),
            ("tools/call", "ask") => {
                let fields = json!({"city": {"type": "string"}, "days": {"type": "integer", "default": 2}});
                let schema = json!({"type": "object", "properties": fields, "required": ["city"]});
                let question = json!({"message": "Where to?", "requestedSchema": schema});
                send(stream, json!({"id": "q", "method": "elicitation/create", "params": question}));
                text(&serde_json::from_str::<Value>(&lines.next().unwrap()).unwrap()["result"].to_string())
            }
            ("tools/call", "roots") => {
                send(stream, json!({"id": "r", "method": "roots/list"}));
                text(&serde_json::from_str::<Value>(&lines.next().unwrap()).unwrap()["result"].to_string())
            }
            ("tools/call", name) => text(&format!("{name} got {}", given["arguments"])),
            _ if request["id"].is_null() => continue,
            _ => json!({}),
        };
        send(stream, json!({"id": request["id"], "result": result}));
    }
}
