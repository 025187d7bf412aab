//! Dated prices, the lists in yuan, aliases, and the script that writes the catalogue.

use std::fs;
use std::process::Command;

use crate::support::*;

/// The settings are given a `providers` entry that sends the model's provider to the mock.
fn world_for(model: &str, mut settings: Value) -> World {
    let world = World::bare();
    settings["providers"][model.split('/').next().unwrap()]["baseURL"] = world.mock.url().into();
    settings["model"]["price"] = Value::Null;
    world.configured(settings)
}

fn billed(counts: Counts) -> Reply {
    Answer { counts, ..Answer::saying("ok") }.in_shape("chat")
}

/// The cost and the currency of one request.
fn cost_in(world: &World, model: &str, counts: Counts) -> (f64, String) {
    world.mock.expect_new_prefix();
    world.mock.script([billed(counts)]);
    let result = world.run(&["--model", model, "-p", "go", "--output-format", "json"]).exits(0).json();
    (result["total_cost"].as_f64().unwrap(), result["currency"].as_str().unwrap().to_owned())
}

fn cost(model: &str, settings: Value) -> (f64, String) {
    cost_in(&world_for(model, settings), model, [1000, 0, 0, 1000])
}

/// The lines of `prices` for one model at one time.
fn listed(world: &World, id: &str, time: &str) -> String {
    let listing = world.run(&["prices", "--at", time]).exits(0).stdout;
    listing.lines().filter(|line| line.starts_with(&format!("{id} "))).collect::<Vec<_>>().join("\n")
}

fn row(provider: &str, input: f64, output: f64) -> Value {
    json!({"litellm_provider": provider, "mode": "chat", "max_input_tokens": 64000,
           "input_cost_per_token": input, "output_cost_per_token": output})
}

/// Refreshes the prices, and dates the result so that it is newer than the built-in list whatever today is.
fn refresh(world: &World, list: Value) {
    world.write("list.json", list.to_string());
    world.run(&["prices", "--refresh", "list.json"]).exits(0);
    let path = world.home.join("models.json");
    let mut stored: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    stored["date"] = "2999-01-01".into();
    fs::write(path, stored.to_string()).unwrap();
}

#[test]
fn a_request_is_priced_by_the_list_in_force_at_its_time() {
    let changes = json!([
        {"from": "2999-01-01", "input": 900, "output": 900},
        {"from": "2001-01-01T08:00:00+08:00", "input": 3, "output": 4},
        {"from": "2000-01-01", "input": 50, "output": 50},
    ]);
    let with_changes =
        |changes| json!({"models": {"work/m": {"price": {"input": 1, "output": 1, "changes": changes}}}});
    assert_eq!(cost("work/m", with_changes(changes)).0, 0.007);
    for (change, complaint) in [
        (json!({"from": "next week", "input": 1, "output": 1}), "a date such as"),
        (json!({"input": 1, "output": 1}), "`from`, `input` and `output` in each of its `changes`"),
    ] {
        assert_has(&world_for("work/m", with_changes(change)).run(&["-p", "go"]).exits(2).stderr, complaint);
    }
}

#[test]
fn geminis_price_doubles_on_its_date_and_deepseeks_holidays_are_off_peak_also_after_a_refresh() {
    let world = World::bare();
    let check = || {
        let before = listed(&world, "gemini/gemini-3.8-flash", "2026-12-31T23:59Z");
        assert!(before.contains("$0.75 / $3.75") && before.contains("$1.5 / $7.5 from 2027-01-01"), "{before}");
        let after = listed(&world, "gemini/gemini-3.8-flash", "2027-01-01");
        assert!(after.contains("$1.5 / $7.5") && !after.contains("$0.75"), "{after}");

        let holiday = listed(&world, "deepseek/deepseek-flash", "2027-01-01T10:00+08:00");
        assert!(holiday.contains("off-peak at $0.15 / $0.6") && holiday.contains("off-peak at ¥1 / ¥4"), "{holiday}");
        assert!(!listed(&world, "deepseek/deepseek-flash", "2027-01-08T10:00+08:00").contains("off-peak"));
    };
    check();
    let mut deepseek = row("deepseek", 3e-7, 1.2e-6);
    deepseek["off_peak_pricing"] =
        json!({"input_cost_per_token": 1.5e-7, "windows": [{"hours_utc": "00:00-00:00", "weekdays": [6, 7]}]});
    refresh(&world, json!({"deepseek-flash": deepseek, "gemini/gemini-3.8-flash": row("gemini", 7.5e-7, 3.75e-6)}));
    check();
    assert_has(&listed(&world, "anthropic/claude-opus-5-5", "2027-01-01"), "as of 2026-12-27");
    assert_has(&world.run(&["prices", "--at", "soon"]).exits(2).stderr, "give a date");
}

#[test]
fn a_refresh_reads_scheduled_prices_aliases_and_retirements() {
    let world = world_for("xai/any", json!({}));
    let mut scheduled = row("xai", 1e-6, 2e-6);
    scheduled["scheduled_pricing"] = json!([
        {"effective_at": "2999-01-01T00:00:00Z", "output_cost_per_token": 9e-6},
        {"effective_at": "2001-01-01T00:00:00Z", "input_cost_per_token": 5e-6},
        {"effective_at": "some day", "input_cost_per_token": 1e-4},
        7,
    ]);
    scheduled["deprecation_date"] = "2002-02-02".into();
    let list = json!({
        "xai/next": scheduled,
        "xai/latest": {"alias_of": "xai/next"},
        "newest": {"alias_of": "xai/latest"},
        "elsewhere/next": {"alias_of": "xai/next"},
        "xai/loop": {"alias_of": "xai/loop"},
        "volcengine/converted": row("volcengine", 1e-6, 1e-6),
    });
    refresh(&world, list);
    for model in ["xai/next", "xai/latest", "xai/newest"] {
        assert_eq!(cost_in(&world, model, [1000, 0, 0, 1000]).0, 0.007, "{model}");
    }
    let line = listed(&world, "xai/next", "2027-01-01");
    assert!(line.contains("$5 / $9 from 2999-01-01") && line.contains("retired on 2002-02-02"), "{line}");
    assert!(!listed(&world, "volcengine/converted", "2027-01-01").contains('$'));
    let aliases = world.run(&["prices", "--json"]).json()["aliases"].to_string();
    assert!(!aliases.contains("elsewhere") && !aliases.contains("loop"), "{aliases}");

    world.mock.expect_new_prefix();
    world.mock.script([say("ok")]);
    assert_has(&world.run(&["--model", "xai/next", "-p", "go"]).stderr, "xai/next was due to retire on 2002-02-02");
}

#[test]
fn deepseeks_old_names_have_the_window_and_price_of_the_model_that_serves_them() {
    for name in ["deepseek/deepseek-v4-flash", "deepseek/deepseek-v4-flash-vision-exp"] {
        let world = world_for(name, json!({}));
        // Which of the two it is depends on the hour.
        assert!([0.0015, 0.00075].contains(&cost_in(&world, name, [1000, 0, 0, 1000]).0));
        world.open(&["--model", name]).wait_for("of 1M");
    }
}

#[test]
fn a_mainland_address_is_priced_in_yuan_and_deepseeks_currency_is_a_setting() {
    for (model, amount, currency) in [
        ("zhipu/glm-5.3", 0.036, "CNY"),
        ("zhipu-intl/glm-5.3", 0.0058, "USD"),
        ("moonshot/kimi-k2.7-code", 0.0335, "CNY"),
        ("dashscope/qwen3.8-max", 0.048, "CNY"),
    ] {
        assert_eq!(cost(model, json!({})), (amount, currency.to_owned()), "{model}");
    }
    let (amount, currency) = cost("deepseek/deepseek-flash", json!({"providers": {"deepseek": {"currency": "cny"}}}));
    assert!([0.01, 0.005].contains(&amount) && currency == "CNY");

    let world = world_for("zhipu/glm-5.3", json!({"model": {"provider": "zhipu", "currency": "USD"}}));
    assert_has(&world.run(&["-p", "go"]).exits(2).stderr, "zhipu bills in CNY, so it has no prices in USD");
}

#[test]
fn the_age_of_a_price_is_in_the_cost_view_and_in_doctor() {
    let world = world_for("zhipu/glm-5.3", json!({"model": {"provider": "zhipu"}}));
    world.mock.script([call("ping", json!({"word": "hello"}))]);
    assert_has(&world.run(&["doctor"]).stdout, "¥8 / ¥28 per million tokens in / out, as of 2026-10-27");
    let pty = world.open(&[]);
    pty.submit("/cost");
    pty.wait_for("list prices of 2026-10-27");
}

#[test]
fn a_price_from_the_settings_is_not_called_a_list_price() {
    let world = World::new([say("Hello.")]);
    let pty = world.open(&["go"]);
    pty.settle_on("Hello.");
    pty.submit("/cost");
    pty.wait_for("entry and model");
    assert!(!pty.text().contains("list prices"), "{}", pty.text());
}

#[test]
fn a_cap_without_a_currency_holds_in_yuan_and_still_in_dollars() {
    let step = || Answer { counts: [1000, 0, 0, 1000], ..Answer::calling("mock") }.in_shape("chat");
    let world = world_for("zhipu/glm-5.3", json!({"model": {"provider": "zhipu"}}));
    world.mock.script([step()]);
    assert_has(&world.run(&["--max-cost", "0.03", "-p", "go"]).exits(3).stderr, "cost cap of ¥0.03");

    // These settings meant dollars when the main model had no price, and its fallback was what they counted.
    let mut settings =
        json!({"model": {"provider": "zhipu"}, "fallback": "zhipu-intl/glm-5.3", "limits": {"maxCost": 0.005}});
    let fallback = Mock::start();
    settings["providers"]["zhipu-intl"]["baseURL"] = fallback.url().into();
    let world = world_for("zhipu/glm-5.3", settings);
    world.mock.script([Reply::error(402, "empty", None)]);
    fallback.script([step()]);
    assert_has(&world.run(&["-p", "go"]).exits(3).stderr, "cost cap of $0.0050");

    let in_dollars = json!({"model": {"provider": "zhipu"}, "limits": {"maxCost": 1, "currency": "USD"}});
    let world = world_for("zhipu/glm-5.3", in_dollars);
    world.mock.script([say("ok")]);
    assert_has(&world.run(&["-p", "go"]).exits(0).stderr, "it is in USD and glm-5.3 is priced in CNY");
}

#[test]
fn a_model_without_a_cache_rate_gets_no_assumed_discount() {
    let cached = |model| cost_in(&world_for(model, json!({})), model, [0, 10_000, 0, 0]).0;
    assert_eq!(["dashscope-intl/qwen-plus-latest", "dashscope-intl/qwen-plus"].map(cached), [0.004, 0.0008]);
}

#[test]
fn current_claude_models_are_listed_with_their_true_output_limit() {
    let models = World::bare().run(&["prices", "--json"]).exits(0).json()["models"].take();
    for name in ["fable-5-2", "fable-5-1", "opus-5-5", "opus-4-8", "opus-4-6", "sonnet-5-5", "sonnet-4-6", "haiku-5-5"]
    {
        assert_eq!(models[format!("anthropic/claude-{name}")]["outputLimit"], 128_000, "{name}");
    }
}

#[test]
fn the_script_lays_the_table_over_the_list_and_always_writes_the_same_bytes() {
    let world = World::bare();
    if !world.can_run("python3 -c 'import tomllib'") {
        return;
    }
    let mut cheap_at_night = row("deepseek", 1e-6, 2e-6);
    cheap_at_night["off_peak_pricing"] = json!({"input_cost_per_token": 5e-7, "hours_utc": "16:00-00:00"});
    world.write(
        "list.json",
        json!({"deepseek/a": cheap_at_night, "deepseek/unwanted": row("deepseek", 0.0, 0.0)}).to_string(),
    );
    let table = r#"
        version = "9.9"
        date = "2999-03-04"
        aliases = { "deepseek/old" = "deepseek/a" }
        holidays = { deepseek = ["2999-05-01"] }
        yuan = { "deepseek/a" = { input = 7, output = 15 } }
        [models]
        "deepseek/a" = { outputLimit = 99, price = { changes = [{ from = "2999-06-01", input = 3, output = 4 }] } }
    "#;
    let generate = |table: &str| {
        world.write("table.toml", table);
        let mut script = Command::new("python3");
        script.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/assets/catalogue/generate.py"));
        script.args(["list.json", "--table", "table.toml", "--output", "out.json", "--program", BINARY]);
        let output = script.current_dir(&world.project).env_clear().envs(&world.environment).output().unwrap();
        if output.status.success() { world.read("out.json") } else { String::from_utf8(output.stderr).unwrap() }
    };
    let written = generate(table);
    assert_eq!(generate(table), written);
    assert!(
        written.contains("LiteLLM 9.9") && written.contains("2999-03-04") && !written.contains("unwanted"),
        "{written}"
    );

    fs::write(world.home.join("models.json"), written).unwrap();
    let lines = listed(&world, "deepseek/a", "2999-05-01T03:00Z");
    for part in ["64k", "$1 / $2", "off-peak at $0.5 / $1", "$3 / $4 from 2999-06-01", "off-peak at ¥3.5 / ¥7.5"] {
        assert_has(&lines, part);
    }
    assert_has(&listed(&world, "deepseek/old", "2999-05-01"), "the same as deepseek/a");
    assert_has(&generate(&format!("{table}\n\"deepseek/gone\" = {{}}")), "deepseek/gone is not in the list");
}
