//! Other people's implementations of MCP and ACP. `.ci/run` installs them and runs these with only loopback.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use crate::questions::{THREE_ANSWERS, three_questions};
use crate::support::*;

const EVERYTHING: &str = "node_modules/@modelcontextprotocol/server-everything/dist/index.js";

fn installed(path: &str) -> String {
    format!("{}/{path}", std::env::var("DEEPTHINK_TEST_PEERS").expect("DEEPTHINK_TEST_PEERS names their folder"))
}

fn node(world: &World, script: &str) -> Command {
    let mut command = Command::new(installed("node_modules/node/bin/node"));
    command.arg(installed(script)).current_dir(&world.project).env_clear().envs(&world.environment);
    command
}

#[test]
#[ignore = "needs peers from npm"]
fn the_everything_server_works_over_both_transports() {
    let (world, port) =
        (World::new([]), std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port());
    let mut http = node(&world, EVERYTHING);
    let http = http.arg("streamableHttp").env("PORT", port.to_string()).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut http = http.spawn().unwrap();
    let mut said = BufReader::new(http.stderr.take().unwrap()).lines();
    assert!(said.any(|line| line.unwrap().contains("listening")));
    let stdio = json!({"command": installed("node_modules/node/bin/node"), "args": [installed(EVERYTHING)]});
    let mut results = Vec::new();
    for entry in [stdio, json!({"url": format!("http://127.0.0.1:{port}/mcp")})] {
        let world = World::new([]).configured(json!({"mcpServers": {"all": entry}}));
        let listed = world.run(&["mcp", "list", "--json"]).json()[0].to_string();
        let calls = [
            ("mcp__all__echo", json!({"message": "你好"})),
            ("mcp__all__get-structured-content", json!({"location": "Chicago"})),
            ("mcp__all__get-tiny-image", json!({})),
            ("mcp__all__trigger-long-running-operation", json!({"duration": 0.2, "steps": 2})),
        ];
        results.push((listed, world.tool_results(calls)));
    }
    http.kill().and_then(|()| http.wait()).unwrap();
    for (listed, [echo, structured, image, long]) in results {
        ["all:simple-prompt", "all:demo://"].into_iter().for_each(|it| assert_has(&listed, it));
        assert_eq!(echo, "Echo: 你好");
        assert_has(&structured, "temperature");
        assert_has(&image, "An image is in");
        assert_has(&long, "completed");
    }
}

fn conforms(suite: &str, version: &[&str], scenarios: &[(&str, usize)]) {
    let program = installed("node_modules/node/bin/node");
    let client = format!("{program} {} {BINARY}", installed("conformance-client.mjs"));
    let passed = scenarios.iter().map(|(scenario, _)| {
        let world = World::new([]);
        let browser = world.write("browser", format!("#!/bin/sh\nexec {program} -e 'fetch(process.argv[1])' \"$1\""));
        std::fs::set_permissions(&browser, PermissionsExt::from_mode(0o755)).unwrap();
        let mut suite = node(&world, &format!("node_modules/{suite}/dist/index.js"));
        suite.args(["client", "--scenario", scenario, "--command", &client]).args(version).env("BROWSER", browser);
        let output = suite.output().unwrap();
        let report = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(output.status.success() && report.contains(", 0 failed"), "{scenario}: {report}");
        (*scenario, report.split("Passed: ").nth(1).unwrap().split('/').next().unwrap().parse().unwrap())
    });
    // With a login, each further request that carries the token counts as a check.
    let passed = passed.zip(scenarios).map(|((name, count), (_, least)): ((&str, usize), _)| {
        (name, if name.starts_with("auth/") { count.min(*least) } else { count })
    });
    assert_eq!(passed.collect::<Vec<_>>(), scenarios);
}

#[test]
#[ignore = "needs peers from npm"]
fn the_client_conforms_in_the_era_of_initialize() {
    let scenarios = [
        ("initialize", 1),
        ("tools_call", 1),
        ("elicitation-sep1034-client-defaults", 5),
        ("sse-retry", 3),
        ("auth/metadata-default", 13),
    ];
    conforms("@modelcontextprotocol/conformance", &[], &scenarios);
}

#[test]
#[ignore = "needs peers from npm"]
fn the_client_conforms_in_the_stateless_era() {
    let scenarios = [
        ("tools_call", 2),
        ("request-metadata", 7),
        ("sep-2322-client-request-state", 5),
        ("http-standard-headers", 5),
        ("http-custom-headers", 18),
    ];
    conforms("conformance-next", &["--spec-version", "2026-07-28"], &scenarios);
}

#[test]
#[ignore = "needs peers from npm"]
fn the_official_acp_sdk_drives_a_turn_with_a_permission_request() {
    let world = World::new([write("a.txt", "tea"), say("written")]);
    let output = node(&world, "editor.mjs").arg(BINARY).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    let seen: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((&seen["end"]["stopReason"], &*world.read("a.txt")), (&json!("end_turn"), "tea"));
    assert_has(&seen["questions"][0]["toolCall"].to_string(), r#""newText":"tea""#);
    for part in [r#""tool_call""#, r#""completed""#, "agent_message_chunk"] {
        assert_has(&seen["updates"].to_string(), part);
    }
}

#[test]
#[ignore = "needs peers from npm"]
fn the_official_acp_sdk_answers_questions_with_a_form_or_by_permission_options() {
    let answer = |arguments: &[&str]| {
        let world = World::new([three_questions(), say("noted")]);
        let output = node(&world, "editor.mjs").arg(BINARY).args(arguments).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stderr), "");
        (serde_json::from_slice::<Value>(&output.stdout).unwrap(), world.mock.results().remove(0))
    };
    let (seen, result) = answer(&[r#"{"q1": "SQLite", "q2": ["lint", "tests"], "q3": "茶店"}"#]);
    assert_eq!(result, THREE_ANSWERS);
    let fields = &seen["forms"][0]["requestedSchema"]["properties"];
    assert_eq!(fields["q1"]["oneOf"][0]["description"], "Needs a server");
    assert_eq!(fields["q2"]["items"]["anyOf"][1]["title"], "types");

    let (seen, result) = answer(&[]);
    assert_eq!(seen["questions"][0]["toolCall"]["title"], "Which database?");
    assert_has(&result, "Chose: Postgres\n\nWhich checks?\nChose: lint\n\n");
}
