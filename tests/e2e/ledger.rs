use crate::support::*;

const PRICE: [f64; 4] = [3.0, 0.3, 3.75, 15.0];
const COUNTS: [&str; 4] = ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens"];

fn priced(api: &str) -> Value {
    json!({"api": api, "price": {"input": PRICE[0], "cacheRead": PRICE[1], "cacheWrite": PRICE[2], "output": PRICE[3]}})
}

fn usage(world: &World, flags: &[&str]) -> Value {
    world.run(&[&["usage", "--json"], flags].concat()).exits(0).json()
}

fn billed(counts: Counts, text: &'static str) -> Reply {
    Answer { counts, ..Answer::saying(text) }.in_shape("chat")
}

#[test]
fn in_every_usage_shape_the_ledger_equals_the_mocks_tally_after_retries_a_cancel_a_rewind_and_a_restart() {
    let check = |shape: &'static str| {
        let api = if APIS.contains(&shape) { shape } else { "chat" };
        let written = if shape == "deepseek" { 0 } else { 37 };
        let bills: [Counts; 3] = [[1001, 0, written, 52], [103, 907, written, 64], [11, 1013, 0, 78]];
        let answers = [Answer::calling("mock"), Answer::saying("First."), Answer::saying("After the restart.")];
        let [calling, first, last] =
            std::array::from_fn(|nth| Answer { counts: bills[nth], ..answers[nth].clone() }.in_shape(shape));
        let stalled = Answer { counts: [5, 1010, 0, 0], ..Answer::saying("twelve byte.") }.stalling(shape);
        let busy = |status| Reply::error(status, "busy", Some("Retry-After: 0"));
        let world =
            World::new([busy(429), busy(529), calling, first, stalled, last]).configured(json!({"model": priced(api)}));

        let pty = world.open(&[BASIC_TOOLS, "one"]);
        pty.settle_on("First.");
        pty.submit("two");
        pty.wait_for("twelve byte.");
        pty.send(ESC);
        pty.settle_on("Interrupted.");
        pty.submit("/rewind start");
        pty.settle_on("Moved to the start");
        pty.quit();
        world.mock.expect_new_prefix();
        let pty = world.open(&["-c", "three"]);
        pty.settle_on("After the restart.");

        let report = usage(&world, &["--by", "request"]);
        let counts = |row: &Value| COUNTS.map(|key| row[key].as_u64().unwrap());
        let rows: Vec<_> = report["rows"].as_array().unwrap().iter().map(counts).collect();
        // Of a reply that was cut off, only Messages has told the prompt. Otherwise it is our estimate.
        let cancelled = if api == "messages" { [5, 1010, 0, 4] } else { [rows[4][0], rows[4][1], rows[4][2], 4] };
        let tally = [[0; 4], [0; 4], bills[0], bills[1], cancelled, bills[2]];
        assert_eq!((&rows[..], &report["rows"][4]["estimated"]), (&tally[..], &json!(true)), "{shape}");
        assert!((1010..1200).contains(&cancelled[..3].iter().sum::<u64>()), "{shape}: {cancelled:?}");
        let micro: u64 = tally
            .iter()
            .flat_map(|counts| counts.iter().zip(PRICE))
            .map(|(tokens, price)| tokens * (price * 100.0) as u64)
            .sum();
        let dollars = micro as f64 / 1e8;
        assert_eq!(
            (&report["total"]["cost_usd"], &world.sessions(&["list"])[0]["cost_usd"]),
            (&json!(dollars), &json!(dollars)),
            "{shape}"
        );
        assert_has(&pty.text(), &format!("~${dollars:.4}"));
    };
    let shapes = ["chat", "deepseek", "dashscope", "moonshot", "gemini", "responses", "messages"];
    std::thread::scope(|scope| shapes.into_iter().for_each(|shape| drop(scope.spawn(move || check(shape)))));
}

#[test]
fn a_price_goes_by_exact_id_tier_and_currency_and_the_user_can_override_it() {
    let cost = |model: &str, counts: Counts, mut settings: Value| {
        let world = World::bare();
        world.mock.script([billed(counts, "ok")]);
        settings["providers"][model.split('/').next().unwrap()] = json!({"baseURL": world.mock.url()});
        settings["model"]["price"] = Value::Null;
        let result =
            world.configured(settings).run(&["--model", model, "-p", "go", "--output-format", "json"]).exits(0).json();
        json!([result["total_cost"], result["currency"], result["total_cost_usd"]])
    };
    let (short, long, none) = ([1000, 0, 0, 1000], [1000, 32_000, 0, 1000], || json!({}));
    assert_eq!(cost("dashscope-intl/qwen3-coder-plus", short, none()), json!([0.006, "USD", 0.006]));
    assert_eq!(cost("dashscope-intl/qwen3-coder-plus", long, none()), json!([0.01656, "USD", 0.01656]));
    for unknown in ["dashscope-intl/qwen3-coder-plus-2", "dashscope/qwen3-coder-plus", "mine/qwen3-coder-plus"] {
        assert_eq!(cost(unknown, short, none()), json!([null, null, null]), "{unknown}");
    }
    let off_peak = json!({"factor": 0.5, "timeZone": "UTC", "times": ["Mon-Sun"]});
    let yuan = json!({"models": {"dashscope/qwen3-coder-plus": {"price": {"input": 4, "output": 16, "currency": "cny", "offPeak": off_peak}}}});
    assert_eq!(cost("dashscope/qwen3-coder-plus", short, yuan), json!([0.01, "CNY", null]));
}

#[test]
fn prices_are_refreshed_on_request_and_a_bad_list_changes_nothing() {
    let mut world = World::bare();
    let entry = json!({
        "litellm_provider": "deepseek", "mode": "chat", "max_input_tokens": 64000.0,
        "input_cost_per_token": 1e-6, "output_cost_per_token": 2e-6,
        "input_cost_per_token_above_1k_tokens": 1e-5, "output_cost_per_token_above_1k_tokens": 2e-5,
        "off_peak_pricing": {"input_cost_per_token": 5e-7, "windows": [{"hours_utc": "00:00-00:00", "weekdays": [1, 2, 3, 4, 5, 6, 7]}]},
    });
    world.mock.route("GET /v1/list", json!({"deepseek/deepseek-next": entry, "other": {"mode": "chat"}}));
    world.mock.script([billed([2000, 0, 0, 1000], "Priced.")]);
    world.environment.insert("DEEPTHINK_MODEL", "deepseek-next".into());
    let settings = json!({"model": {"provider": "deepseek", "baseURL": world.mock.url(), "price": null}, "network": {"pricesURL": world.mock.url() + "/list"}});
    let world = world.configured(settings);
    let pty = world.open(&[]);
    pty.wait_for("price unknown");
    pty.submit("/prices");
    pty.wait_for("Refreshed the prices of 1 model");
    pty.submit("go");
    pty.settle_on("Priced.");
    assert!(pty.text().contains("$0.02 ") && pty.text().contains("of 64k"), "{}", pty.text());

    world.write("bad.json", "{\"a\": 1}");
    assert_has(&world.run(&["prices", "--refresh", "bad.json"]).exits(1).stderr, "stay as they were");
    let listed = world.run(&["prices"]).exits(0).stdout;
    assert!(listed.contains("deepseek/deepseek-next") && listed.contains("anthropic/claude-sonnet-5-5"));
}

#[test]
fn the_turn_and_day_caps_warn_then_stop_and_the_day_counts_every_folder() {
    let steps = || (0..9).map(|n| call("glob", json!({"pattern": n.to_string()})));
    let mut world = World::new(steps()).configured(json!({"limits": {"maxTurnCost": 0.003, "maxDayCost": 0.006}}));
    let run = world.run(&["-p", "go"]).exits(3);
    assert!(
        run.stderr.contains("$0.0026 is spent of the turn's cost cap")
            && run.stderr.contains("Paused at the turn's cost cap of $0.0030")
    );
    assert_eq!(world.mock.requests().len(), 3);

    world.project = world.write("../other/x", "").parent().unwrap().to_owned();
    world.mock.expect_new_prefix();
    assert_has(&world.run(&["-p", "go"]).exits(3).stderr, "limits.maxDayCost");
    assert_eq!([&[][..], &["--all"]].map(|flags| usage(&world, flags)["total"]["requests"].clone()), [2, 5]);

    world.mock.expect_new_prefix();
    world.mock.script([say("Went on.")]);
    let pty = world.open(&["go"]);
    pty.settle_on("Press Enter to go on");
    assert_has(&pty.text(), "today $0.0066 of $0.0060");
    pty.press("\r", "Went on.");
}

#[test]
fn a_cap_that_cannot_be_enforced_says_so() {
    for (settings, why) in [
        (json!({"model": {"price": null}, "limits": {"maxDayCost": 1}}), "the price of mock is unknown"),
        (json!({"limits": {"maxCost": 1, "currency": "CNY"}}), "it is in CNY and mock is priced in USD"),
    ] {
        assert_has(
            &World::new([say("ok")]).configured(settings).run(&["-p", "go"]).exits(0).stderr,
            &format!("cannot be enforced: {why}"),
        );
    }
}

#[test]
fn the_limit_on_requests_a_minute_shows_its_wait_and_esc_ends_it() {
    let world =
        World::new([call("glob", json!({"pattern": "*"}))]).configured(json!({"limits": {"requestsPerMinute": 1}}));
    let pty = world.open(&["go"]);
    pty.wait_for("s more (limits.requestsPerMinute)");
    pty.send(ESC);
    pty.settle_on("Interrupted.");
}

#[test]
fn usage_outlives_sessions_survives_damage_and_keeps_cells_as_text() {
    let mut world = World::new([say("a"), say("b")]);
    world.project = world.write("../=SUM(1,\"2\")/x", "").parent().unwrap().to_owned();
    let world = {
        let providers = json!({"=cmd|\"x\"": {"baseURL": world.mock.url()}});
        world.configured(json!({"providers": providers, "models": {"=cmd|\"x\"/m": {"price": {"input": 1, "output": 2, "currency": "CNY"}}}}))
    };
    world.run(&["-p", "go"]).exits(0);
    world.run(&["sessions", "delete", &world.session()]).exits(0);
    let book = &files_under(&world.home.join("usage"))[0];
    std::fs::write(book, std::fs::read_to_string(book).unwrap() + "{\"cut off").unwrap();
    std::fs::write(book.with_file_name("2026-01-01.jsonl"), include_str!("../fixtures/usage-v1.jsonl")).unwrap();
    world.mock.expect_new_prefix();
    world.run(&["--model", "=cmd|\"x\"/m", "-p", "go"]).exits(0);

    let csv = world.run(&["usage", "--by", "model", "--csv"]).exits(0);
    let rows: Vec<_> = csv.stdout.lines().skip(1).collect();
    assert_eq!(
        rows,
        [
            "\"custom/mock\",1,100,900,0,50,0,0.00132,,false,false",
            "\"'=cmd|\"\"x\"\"/m\",1,100,900,0,50,0,,0.0011,false,false"
        ]
    );
    assert_has(&csv.stderr, "skipped 1 damaged record");
    assert_has(&world.run(&["usage"]).exits(0).stdout, "$0.0013 + ¥0.0011");
    assert_eq!(usage(&world, &["--all", "--by", "folder"])["rows"][0]["cost_usd"], 0.012345);
    assert_eq!(usage(&world, &["--all", "--since", "2026-01-02"])["total"]["requests"], 2);
}

#[test]
fn the_panel_names_a_miss_and_its_cost_and_the_charts_show_each_request() {
    let thinking =
        Answer { thought: "12345678", counts: [100, 2000, 400, 50], ..Answer::saying("Warm.") }.in_shape("chat");
    let world = World::new([thinking, billed([2600, 0, 0, 50], "Cold.")]).configured(json!({"model": priced("chat")}));
    let pty = world.open(&["one"]);
    pty.settle_on("Warm.");
    assert!(
        ["written 400", "thinking 6", "warm until", "first"].iter().all(|part| pty.text().contains(part)),
        "{}",
        pty.text()
    );
    world.write("AGENTS.md", "New rules.");
    world.mock.expect_new_prefix();
    pty.submit("two");
    pty.settle_on("Cold.");
    assert!(
        pty.text().lines().any(
            |line| line.contains("last miss prompt changed") && line.contains("$0.0067") | line.contains("$0.0068")
        ),
        "{}",
        pty.text()
    );

    pty.submit("/cost");
    pty.wait_for("Total of 2 requests");
    assert!(["80%", "$0.0032", "▅▅▅", "$0.0117"].iter().all(|part| pty.text().contains(part)), "{}", pty.text());
    pty.press("\t", "main: reply");
    pty.press("\t", "custom/mock");
    pty.press("\t", "for 30 days");
    [(1, 1), (30, 6), (80, 24)].into_iter().for_each(|(columns, rows)| pty.resize(columns, rows));
    pty.wait_for("$0.0117");
}

#[test]
fn side_work_goes_to_the_side_model_and_is_billed_at_its_price() {
    let settings = json!({"sideModel": "cheap", "models": {"custom/cheap": {"price": {"input": 0.1, "output": 0.1}}}});
    let world = World::new([say("Answer."), say("Summary.")]).configured(settings);
    let pty = world.open(&["ask"]);
    pty.settle_on("Answer.");
    world.mock.expect_new_prefix();
    pty.submit("/tree");
    pty.wait_for("by turn");
    pty.press("ks", "Summary.");
    let row = &usage(&world, &["--by", "purpose"])["rows"][1];
    assert_eq!(
        (&world.mock.last().body["model"], &row["name"], &row["cost_usd"]),
        (&json!("cheap"), &json!("branch summary"), &json!(0.000105))
    );
}

#[test]
fn writes_that_are_not_split_by_lifetime_cost_what_was_asked_for() {
    let usage = json!({"prompt_tokens": 1000, "prompt_tokens_details": {"cache_creation_input_tokens": 1000}});
    let price = json!({"input": 1, "output": 1, "cacheWrite": 1.25, "cacheWriteLong": 2});
    let world =
        World::new([Reply::new().text("Hi.").event(json!({"choices": [{"finish_reason": "stop"}], "usage": usage}))])
            .configured(json!({"model": {"cache": "marks", "cacheTTL": "1h", "price": price}}));
    assert_eq!(world.run(&["--output-format", "json", "-p", "hi"]).exits(0).json()["total_cost_usd"], 0.002);
}

#[test]
fn a_cap_that_the_last_request_comes_near_is_warned_of() {
    assert_has(
        &World::new([say("Hi.")]).run(&["--max-cost", "0.0014", "-p", "hi"]).exits(0).stderr,
        "$0.0013 is spent",
    );
}

#[test]
fn absurd_counts_break_neither_the_run_nor_the_next() {
    let absurd = || Answer { counts: [u64::MAX, u64::MAX, 5, u64::MAX], ..Answer::saying("Hi.") }.in_shape("messages");
    let world = World::new([absurd(), absurd()]).configured(json!({"model": priced("messages")}));
    world.mock.allow_new_prefixes();
    world.run(&["-p", "hi"]).exits(0);
    world.run(&["-c", "-p", "hi"]).exits(0);
}
