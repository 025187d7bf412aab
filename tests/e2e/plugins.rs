//! Plugins, the packages that they come in, and the two that ship.

use crate::support::*;

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/word-count");

#[test]
fn the_guides_plugin_installs_runs_and_goes() {
    let (world, guide) = (World::new([]), include_str!("../../docs/plugins.md"));
    for file in files_under(EXAMPLE.as_ref()) {
        assert_has(guide, &std::fs::read_to_string(file).unwrap());
    }
    let refused = world.run(&["package", "install", EXAMPLE]).exits(1);
    assert_has(&refused.stderr, "as the tool word-count__count: sh ${PLUGIN_ROOT}/count.sh");
    world.run(&["package", "install", "--yes", EXAMPLE]).exits(0);
    assert_eq!(world.tool_results([("word-count__count", json!({"text": "one two\nthree"}))]), ["3"]);
    assert_has(&world.run(&["skills", "list"]).stdout, "word-count:shorten");
    world.run(&["package", "remove", "word-count"]).exits(0);
    assert_eq!(world.run(&["package", "list", "--json"]).json(), json!([]));
    assert!(files_under(&world.home.join("plugins")).is_empty());
}

#[test]
fn a_git_package_is_pinned_runs_nothing_and_stays_in_its_folder() {
    let world = World::new([]);
    let manifest = json!({"name": "@ann/kit", "scripts": {"postinstall": "touch ran"}, "pi": {"extensions": ["x.ts"]}});
    world.write("kit/package.json", manifest.to_string());
    world.write("kit/prompts/tidy.md", "Tidy up");
    world.write("private.txt", "mine");
    let commit = "git add -A && git -c user.name=t -c user.email=t@example.com commit -qm change";
    world.shell(&format!(
        "cd kit && ln -s ../private.txt link && git init -q && {commit} && git rev-parse HEAD >../head"
    ));
    let run = world.run(&["package", "install", &format!("file://{}/kit", world.project.display())]).exits(0);
    assert_has(&run.stderr, "JavaScript extensions need their own host");
    world.shell(&format!("cd kit && echo Changed >prompts/tidy.md && {commit}"));
    assert_eq!(world.run(&["package", "list", "--json"]).json()[0]["revision"], world.read("head").trim());
    let installed = files_under(&world.home.join("plugins"));
    assert_eq!(installed.iter().map(|it| it.file_name().unwrap()).collect::<Vec<_>>(), ["package.json", "tidy.md"]);
    assert_has(&world.run(&["package", "update"]).exits(0).stdout, "Updated kit");

    for manifest in [json!({"name": "../out"}), json!({"name": "out", "skills": "../kit"})] {
        world.write("bad/plugin.json", manifest.to_string());
        assert_has(&world.run(&["package", "install", "--yes", "bad"]).exits(1).stderr, "../");
    }
}

#[test]
fn a_claude_code_plugin_loads_as_it_is_and_switching_it_off_releases_everything() {
    let (server, world) = (McpMock::start([tool("echo")]), World::new([say("one"), say("two")]));
    let file = |name: &str, text: &str| world.write(&format!("../.deepthink/plugins/kit/{name}"), text);
    let hook = json!({"type": "command", "command": "cat ${CLAUDE_PLUGIN_ROOT}/mark >> marks"});
    file(".claude-plugin/plugin.json", r#"{"name": "kit", "version": "2.0.0"}"#);
    file("hooks/hooks.json", &json!({"hooks": {"UserPromptSubmit": [{"hooks": [hook]}]}}).to_string());
    file(".mcp.json", &json!({"shop": server.entry()}).to_string());
    file("mark", "x");
    file("skills/polish/SKILL.md", "---\ndescription: Polishes\n---\nBody");
    file("agents/critic.md", "---\nname: critic\ndescription: Finds fault\n---\nBe harsh.");
    let pty = world.open(&[]);
    server.wait_to_hear("tools/list");
    pty.submit("first");
    pty.settle_on("one");
    let request = world.mock.last().body.to_string();
    ["mcp__plugin_kit_shop__echo", "kit:polish", "kit:critic"].into_iter().for_each(|it| assert_has(&request, it));

    pty.submit("/plugins");
    pty.wait_for("1 server, 1 hook, 1 agent, 1 skill");
    pty.press("t", "kit is off");
    pty.press(ESC, IDLE);
    world.mock.allow_new_prefixes();
    pty.submit("second");
    pty.settle_on("two");
    assert_eq!(world.read("marks"), "x");
    server.assert_gone();
}

#[test]
fn supabase_uses_a_labelled_sample_until_it_has_a_connection() {
    let mut world = World::new([]).configured(json!({"plugins": {"supabase": true}}));
    let query = ("supabase__query", json!({"table": "products", "filters": {"price": "gt.20"}, "columns": ["name"]}));
    let insert = ("supabase__insert", json!({"table": "products", "rows": [{"name": "O'Kettle", "price": 30}]}));
    let tables = ("supabase__list_tables", json!({}));
    let bad = ("supabase__query", json!({"table": "products; drop table orders"}));
    let [listed, _, rows, bad] = world.tool_results([tables.clone(), insert.clone(), query.clone(), bad]);
    assert!(listed.starts_with("[A local sample") && listed.contains("orders"), "{listed}");
    assert_has(&rows, r#"[{"name":"Teapot"},{"name":"O'Kettle"}]"#);
    assert_has(&bad, "is not the name of a table");

    let description = json!({"definitions": {"products": {"properties": {"id": {}}}}});
    let site = Site::start([json_page("/rest/v1/products", json!([{"id": 9}])), json_page("/rest/v1/", description)]);
    world.environment.extend([("SUPABASE_URL", site.url.clone()), ("SUPABASE_KEY", "anon-key-123456".into())]);
    assert_eq!(
        world.tool_results([tables, insert, query]),
        [r#"{"products":["id"]}"#, r#"[{"id":9}]"#, r#"[{"id":9}]"#]
    );
    let [_, insert, query] = &site.requests()[..] else { panic!("not three requests") };
    assert_eq!((&*insert.line(), &insert.body[0]["price"]), ("POST /rest/v1/products", &json!(30)));
    assert_eq!(query.line(), "GET /rest/v1/products?select=name&limit=50&price=gt.20");
    assert_has(&query.head, "apikey: anon-key-123456");
}

#[test]
fn weather_is_off_until_it_is_switched_on() {
    let now = json!({"temperature_2m": 8.5, "relative_humidity_2m": 70, "wind_speed_10m": 4, "weather_code": 61});
    let place = json!({"results": [{"name": "杭州", "latitude": 30.3, "longitude": 120.2}]});
    let site = Site::start([json_page("/v1/search", place), json_page("/v1/forecast", json!({"current": now}))]);
    let (mut world, forecast) = (World::new([]), ("weather__forecast", json!({"city": "杭州"})));
    world.environment.insert("OPEN_METEO_URL", site.url.clone());
    world.tool_results([forecast.clone()]);
    assert!(site.requests().is_empty());
    let world = world.configured(json!({"plugins": {"weather": true}}));
    assert_eq!(world.tool_results([forecast]), ["杭州, now: rain, 8.5 °C, humidity 70%, wind 4 km/h"]);
    assert_has(&site.requests()[1].line(), "latitude=30.3&longitude=120.2");
}

#[test]
fn a_marketplaces_entry_is_the_manifest_and_all_that_it_would_allow_is_shown() {
    let world = World::new([]);
    let entry = |name: &str| json!({"name": name, "source": "./", "commands": [format!("./{name}.md"), "./gone.md"]});
    world.write(
        "market/.claude-plugin/marketplace.json",
        json!({"plugins": [entry("push"), entry("pull")]}).to_string(),
    );
    world.write("market/push.md", "---\nallowed-tools:\n  - Bash(git push *)\n  - Write\n---\nPush");
    world.write("market/pull.md", "Pull");
    let run = world.run(&["package", "install", "market", "--plugin", "push", "--yes"]).exits(0);
    for part in ["has 1 command", "allows Bash(git push *), Write", "names ./gone.md, which is not there"] {
        assert_has(&run.stderr, part);
    }
    assert_has(&run.stdout, "Installed push");
}
