//! MCP servers that behave and that do not, and tools that are too many to list.

use crate::support::*;

fn with_servers(servers: Value) -> World {
    World::new([]).configured(json!({"mcpServers": servers}))
}

fn shop<const N: usize>(tools: [&str; N]) -> (McpMock, World) {
    let server = McpMock::start(tools.map(tool));
    let world = with_servers(json!({"shop": server.entry()}));
    (server, world)
}

#[test]
fn results_of_every_kind_reach_the_model_and_no_process_is_left() {
    let (server, world) = shop(["echo", "measure", "fail", "flood", "ask"]);
    let [echo, measure, fail, flood, ask] = world.tool_results([
        ("mcp__shop__echo", json!({"text": "你好"})),
        ("mcp__shop__measure", json!({})),
        ("mcp__shop__fail", json!({})),
        ("mcp__shop__flood", json!({})),
        ("mcp__shop__ask", json!({})),
    ]);
    assert_eq!(echo, r#"echo got {"text":"你好"}"#);
    assert_eq!(measure, r#"{"celsius":21}"#);
    assert_has(&fail, "no such order");
    assert!(flood.len() < 60_000 && flood.starts_with("first") && flood.contains("last"), "{}", flood.len());
    assert_eq!(ask, r#"{"action":"decline"}"#);
    server.assert_gone();
}

#[test]
fn a_silent_server_holds_up_nothing_and_its_late_tools_keep_the_cache() {
    let (healthy, mute) = (McpMock::start([tool("echo")]), McpMock::start([]).silent_at("initialize"));
    let slow = McpMock::start([tool("late")]).silent_at("tools/list");
    let dead = json!({"command": "sh", "args": ["-c", "echo no token >&2; exit 3"]});
    let world =
        with_servers(json!({"healthy": healthy.entry(), "mute": mute.entry(), "slow": slow.entry(), "dead": dead}));
    let late = call("tool_invoke", json!({"name": "mcp__slow__late", "arguments": {"n": 1}}));
    world.mock.script([say("first answer"), late, say("second answer")]);
    let pty = world.open(&AUTO);
    pty.submit("hello");
    pty.wait_for("first answer");
    assert!(world.mock.last().tool_names().contains(&"mcp__healthy__echo"));

    pty.submit("/mcp");
    ["1 tool, ", "starting", "exit code 3", "warming up"].into_iter().for_each(|text| pty.wait_for(text));
    slow.desk.with(|desk| desk.silent_at = None);
    pty.wait_until("two are ready", |screen| text_of(screen).matches("1 tool, ").count() == 2);
    pty.press(ESC, IDLE);
    pty.submit("again");
    pty.wait_for("second answer");
    assert!(world.mock.last().holds("mcp__slow__: late"));
    assert_eq!(world.mock.results(), [r#"late got {"n":1}"#]);
    pty.quit();
    [healthy, mute, slow].iter().for_each(McpMock::assert_gone);
}

#[test]
fn prompts_resources_questions_progress_and_cancelling_work_from_the_screen() {
    let (server, world) = shop(["ask", "hang", "garble"]);
    let calls = ["garble", "ask", "hang"].map(|name| call(&format!("mcp__shop__{name}"), json!({})));
    world.mock.script(calls);
    let pty = world.open(&AUTO);
    server.wait_to_hear("resources/list");
    pty.press("/gree", "shop:greet");
    pty.control('u');
    pty.submit("/shop:greet Li Lei, see @shop:note://plan please");
    pty.wait_for("Where to?");
    assert!(world.mock.last().holds("Greet \"Li Lei,") && world.mock.last().holds("Ship on Friday."));
    pty.press("\x1b[15~", "is missing");
    pty.press("\r", "Value:");
    pty.press("杭州\r", "fill in");
    pty.press("\x1b[15~", "1 of 4");
    assert_eq!(world.mock.results()[1], r#"{"action":"accept","content":{"days":2,"city":"杭州"}}"#);
    pty.press(ESC, IDLE);
    server.wait_to_hear("notifications/cancelled");
    assert!(!pty.output().contains("]0;owned"));

    server.announce(tool("fresh"));
    pty.submit("/mcp");
    pty.wait_for("4 tools");
    pty.send("r");
    assert!(server.desk.wait(|desk| desk.pids.len() == 4));
    pty.press(ESC, IDLE);
    pty.quit();
    server.assert_gone();
}

#[test]
fn an_error_page_in_place_of_an_answer_is_named_and_not_printed() {
    let page = "<!DOCTYPE html>\n<html><body>Nothing lives here</body></html>\n";
    let site = Site::start([("/", "404 Not Found\r\nContent-Type: text/html".to_owned(), page.into())]);
    let world = with_servers(json!({"shop": {"url": format!("{}/mcp", site.url)}}));
    let listed = world.run(&["mcp", "list"]).stdout;
    assert_has(&listed, "failed, HTTP 404 Not Found, with a web page in place of an answer");
    assert!(!listed.contains("Nothing lives here"), "{listed}");
}

#[test]
fn three_timeouts_restart_a_server_and_leave_no_orphan() {
    let server = McpMock::start(["hang", "echo"].map(tool));
    let mut entry = server.entry();
    entry["timeout"] = 0.3.into();
    let hang = |nth| ("mcp__shop__hang", json!({"nth": nth}));
    let [first, _, _, echo] =
        with_servers(json!({"shop": entry})).tool_results([hang(1), hang(2), hang(3), ("mcp__shop__echo", json!({}))]);
    assert_has(&first, "showed no progress");
    assert_eq!((&*echo, server.heard("initialize").len()), ("echo got {}", 2));
    server.assert_gone();
}

#[test]
fn odd_names_and_schemas_are_made_fit_and_a_refused_tool_is_withheld_alone() {
    let long = |end: &str| "n".repeat(89) + end;
    let mut tools = Vec::from(["a.b/c", "a_b_c", "9x", "查询", "下单", &long("1"), &long("2")].map(tool));
    let properties =
        json!({"who": {"$ref": "#/$defs/who"}, "n": {"anyOf": [{"type": "integer"}, {"type": "null"}]}, "free": {}});
    let definitions = json!({"who": {"properties": {"boss": {"$ref": "#/$defs/who"}}}});
    tools.push(json!({"name": "odd", "inputSchema": {"properties": properties, "$defs": definitions}}));
    let server = McpMock::start(tools);
    let world = with_servers(json!({"shop": server.entry()}));
    world.mock.allow_new_prefixes();
    world.mock.script([Reply::error(400, "invalid schema for function mcp__shop__9x", None), say("done")]);
    assert_has(&world.run(&["-p", "go"]).exits(0).stderr, "mcp__shop__9x can now be called only through tool_invoke");

    let [first, second] = &world.mock.requests()[..] else { panic!("not two requests") };
    let mut names = first.tool_names();
    let is_safe = |name: &&str| name.len() <= 64 && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    assert!(names.iter().all(is_safe), "{names:?}");
    assert_eq!(
        names.iter().filter(|name| name.starts_with("mcp__")).collect::<std::collections::HashSet<_>>().len(),
        8
    );
    names.retain(|name| *name != "mcp__shop__9x");
    assert_eq!(second.tool_names(), names);
    let tools = first.body["tools"].as_array().unwrap();
    let odd = &tools.iter().find(|it| it["function"]["name"] == "mcp__shop__odd").unwrap()["function"]["parameters"];
    assert!(!odd.to_string().contains("$ref"));
    assert_eq!(["who", "n", "free"].map(|name| &odd["properties"][name]["type"]), ["object", "integer", "string"]);
}

#[test]
fn five_hundred_tools_and_skills_stay_in_budget_and_one_can_be_found_and_called() {
    let plain = World::new([say("done")]);
    plain.run(&["-p", "go"]).exits(0);
    let bare_bytes = plain.mock.last().body.to_string().len();
    assert!(bare_bytes <= 10_000, "{bare_bytes}");

    let mut tools: Vec<_> = (0..499).map(|nth| tool(&format!("operation_{nth}"))).collect();
    tools.push(json!({"name": "refund", "description": "给顾客退款 money back", "inputSchema": {"type": "object"}}));
    let server = McpMock::start(tools);
    let world = with_servers(json!({"shop": server.entry()}));
    for nth in 0..500 {
        let text = format!("---\ndescription: {}\n---\nBody {nth}", "Use this for a chore. ".repeat(9));
        world.write(&format!("../.deepthink/skills/chore-{nth}/SKILL.md"), text);
    }
    let [by_word, by_name, result, skill] = world.tool_results([
        ("tool_search", json!({"query": "退款"})),
        ("tool_search", json!({"query": "mcp__shop__operation_7"})),
        ("tool_invoke", json!({"name": "mcp__shop__refund", "arguments": {"order": 5}})),
        ("skill", json!({"name": "chore-499"})),
    ]);
    assert!(by_word.starts_with(r#"{"name":"mcp__shop__refund""#), "{by_word}");
    assert_eq!(by_name.lines().count(), 1);
    assert_eq!(result, r#"refund got {"order":5}"#);
    assert_has(&skill, "Body 499");
    let first = &world.mock.requests()[0];
    assert!(!first.tool_names().iter().any(|name| name.starts_with("mcp__")));
    // 2% of the window for the tools' names and 1% for the skills', at four bytes a token.
    assert!(first.body.to_string().len() <= bare_bytes + 128_000 * 4 * 3 / 100 + 1000);
}

#[test]
fn the_gate_stands_before_a_servers_tools_by_every_route() {
    let (server, world) = shop(["erase"]);
    world.mock.allow_new_prefixes();
    let limits: [(&[&str], &[&str]); 4] = [
        (&["--permission-mode", "plan"], &[]),
        (&["--permission-mode", "auto", "--role", "guest"], &[]),
        (&["--permission-mode", "auto"], &["mcp__shop"]),
        (&[], &[]),
    ];
    for (limit, denied) in limits {
        world.write("deepthink.config.json", json!({"permissions": {"deny": denied}}).to_string());
        let wrapped = call("tool_invoke", json!({"name": "mcp__shop__erase", "arguments": {"all": true}}));
        world.mock.script([call("mcp__shop__erase", json!({})), wrapped, say("done")]);
        world.run(&[limit, &["-p", "go"]].concat()).exits(0);
        assert_eq!((world.mock.results().len(), server.heard("tools/call").len()), (2, 0), "{limit:?}");
    }
}

#[test]
fn a_projects_server_waits_for_trust() {
    let (server, world) = (McpMock::start([tool("echo")]), World::new([say("one"), say("two")]));
    world.write(".mcp.json", json!({"mcpServers": {"shop": server.entry()}}).to_string());
    assert_has(&world.run(&["-p", "go"]).exits(0).stderr, "not trusted");
    assert!(server.heard("initialize").is_empty());
    world.mock.expect_new_prefix();
    world.run(&["--trust", "-p", "go"]).exits(0);
    assert!(world.mock.last().tool_names().contains(&"mcp__shop__echo"));
}

#[test]
fn servers_are_added_called_and_removed_from_the_command_line_and_other_agents_servers_load() {
    let (server, world) = (McpMock::start([tool("echo")]), World::new([]));
    let entry = server.entry();
    let words = entry["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap());
    world.run(&["mcp", "add", "mine", "--", "bash"].into_iter().chain(words).collect::<Vec<_>>()).exits(0);
    world.write("../.codex/config.toml", format!("[mcp_servers.codex]\ncommand = \"bash\"\nargs = {}", entry["args"]));
    world.write(
        "../.claude.json",
        format!("\u{feff}{{\"mcpServers\": {{\"claude\": {entry},\r\n\"old\": {{\"type\": \"sse\"}}}}}}"),
    );
    let list = world.run(&["mcp", "list", "--json"]).exits(0);
    assert_has(&list.stderr, "~/.claude.json: line 2: the server old is left out");
    let states: Vec<_> =
        list.json().as_array().unwrap().iter().map(|it| format!("{} {}", it["name"], it["state"])).collect();
    assert_eq!(states.join(",").replace('"', ""), "mine ready,claude ready,codex ready");
    assert_eq!(world.run(&["mcp", "call", "mine", "echo", r#"{"a":1}"#]).exits(0).stdout, "echo got {\"a\":1}\n");
    world.run(&["mcp", "remove", "mine"]).exits(0);
    assert_has(&world.run(&["mcp", "call", "mine", "echo"]).exits(1).stderr, "there is no server `mine`");
    server.assert_gone();
}

#[test]
fn a_bearer_token_is_sent_and_never_shown() {
    let site = Site::start([]);
    let mut world =
        with_servers(json!({"hub": {"url": format!("{}/mcp", site.url), "bearerTokenEnvVar": "HUB_TOKEN"}}));
    world.environment.insert("HUB_TOKEN", "ghp_0123456789abcdef".into());
    let list = world.run(&["mcp", "list"]).exits(0);
    assert_has(&site.requests()[0].head, "Bearer ghp_0123456789abcdef");
    assert!(list.stdout.contains("failed") && !list.stdout.contains("ghp_"), "{}", list.stdout);
}

#[test]
fn what_was_switched_off_elsewhere_stays_off_and_a_tool_needs_no_schema() {
    let server = McpMock::start([tool("echo"), tool("erase"), json!({"name": "bare"})]);
    let mut shop = server.entry();
    shop["disabled_tools"] = json!(["erase"]);
    let world = with_servers(json!({"shop": shop, "hidden": server.entry(), "vetoed": server.entry()}));
    world.write(".mcp.json", r#"{"mcpServers": {"hidden": {"disabled": true}}}"#);
    let projects = json!({world.project.to_str().unwrap(): {"disabledMcpServers": ["vetoed"]}});
    world.write("../.claude.json", json!({"projects": projects}).to_string());
    let list = world.run(&["mcp", "list", "--json", "--trust"]).exits(0).json();
    let tools = list.as_array().unwrap().iter().flat_map(|it| it["tools"].as_array().unwrap());
    assert_eq!(tools.map(|it| &it["alias"]).collect::<Vec<_>>(), ["mcp__shop__echo", "mcp__shop__bare"]);
}

#[test]
fn a_large_id_and_a_null_that_the_tool_takes_arrive_as_they_are() {
    let mut echo = tool("echo");
    echo["inputSchema"]["properties"] = json!({"id": {"type": "integer"}, "due": {"type": ["string", "null"]}});
    let server = McpMock::start([echo]);
    let call = ("mcp__shop__echo", json!({"id": 9007199254740993u64, "due": null, "other": null}));
    let [heard] = with_servers(json!({"shop": server.entry()})).tool_results([call]);
    assert_eq!(heard, r#"echo got {"id":9007199254740993,"due":null}"#);
}

#[test]
fn servers_whose_names_are_alike_stay_apart() {
    let world = with_servers(json!({"git-hub": {"command": "true"}}));
    world.run(&["mcp", "add", "github", "--", "false"]).exits(0);
    world.run(&["mcp", "remove", "github"]).exits(0);
    assert_eq!(world.ask(&["mcp", "list"])[0]["name"], "git-hub");
}
