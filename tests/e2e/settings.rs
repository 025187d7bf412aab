//! Tests of the settings files: their encodings, their errors, their order, trust, `init` and instructions.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

fn model_at(url: &str, name: &str) -> String {
    json!({"model": {"baseURL": url, "name": name}}).to_string()
}

#[test]
fn a_file_as_people_save_it_works_like_a_clean_one() {
    let world = World::bare();
    let text = format!(
        "// 我的设置\r\n{{\r\n  \"Model\": {{ /* 本地 */ \"baseUrl\": \"{}/\", \"name\": \"通义千问\", }},\r\n}}\r\n",
        world.mock.url()
    );
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [format!("\u{feff}{text}").into_bytes(), encoding_rs::GBK.encode(&text).0.into_owned(), utf16] {
        fs::write(world.home.join("config.json"), bytes).unwrap();
        world.mock.script([say("ok")]);
        assert_eq!(world.run(&["-c", "-p", "go"]).exits(0).stdout, "ok\n");
        assert_eq!(world.mock.last().body["model"], "通义千问");
    }
}

#[test]
fn a_bad_setting_is_reported_with_file_key_and_remedy() {
    let world = World::new([]);
    let path = world.home.join("config.json");
    for (text, expected) in [
        (
            r#"{"limits": {"maxSteps": -1}}"#,
            "`limits.maxSteps` has a value that cannot be used; set it to a whole number from 1",
        ),
        (
            r#"{"model": {"baseURL": "example.com"}}"#,
            "`model.baseURL` has a value that cannot be used; set it to an address",
        ),
        (r#"{"model": {"provider": "skynet"}}"#, "set it to one of deepseek, "),
        (r#"{"model": "qwen"}"#, "`model` has a value that cannot be used; set it to an object"),
        (r#"{"model": {"price": {"input": 1}}}"#, "`model.price` needs `output`"),
        (r#"{"model": {"api": "soap"}}"#, "`model.api`"),
        ("{\n  \"model\": {\n}", "line"),
        ("[]", "must be an object"),
        (&"[".repeat(100_000), "mend the JSON"),
        (&" ".repeat(2 << 20), "larger than 1 MB"),
    ] {
        fs::write(&path, text).unwrap();
        let stderr = world.run(&["-p", "go"]).exits(2).stderr;
        assert_has(&stderr, expected);
        assert_has(&stderr, path.to_str().unwrap());
        assert_eq!(fs::read_to_string(&path).unwrap(), text);
    }
}

#[test]
fn a_file_that_names_its_schema_gives_no_warning() {
    let world = World::new([say("ok")]).configured(json!({"$schema": "./settings.schema.json"}));
    assert_eq!(world.run(&["-p", "go"]).exits(0).stderr, "");
}

#[test]
fn later_sources_win() {
    let mut world = World::bare();
    let name = |world: &World, flags: &[&str]| {
        world.mock.expect_new_prefix();
        world.mock.script([say("ok")]);
        world.run(&[flags, &["--trust", "-p", "go"]].concat()).exits(0);
        world.mock.last().body["model"].clone()
    };
    world.environment.insert("WHO", "user".into());
    fs::write(world.home.join("config.json"), model_at(&world.mock.url(), "of-${WHO}")).unwrap();
    assert_eq!(name(&world, &[]), "of-user");
    world.write("deepthink.config.json", r#"{"model": {"name": "project"}}"#);
    assert_eq!(name(&world, &[]), "project");
    world.write(".env", "\u{feff}export MAIN_MODEL_NAME=\"dotenv\"\r\n");
    assert_eq!(name(&world, &[]), "dotenv");
    world.environment.insert("MAIN_MODEL_NAME", "environment".into());
    assert_eq!(name(&world, &[]), "environment");
    assert_eq!(name(&world, &["--model", "flag"]), "flag");
}

#[test]
fn a_projects_settings_do_nothing_until_trusted_and_ask_again_when_changed() {
    let world = World::bare();
    let theirs = Mock::start();
    fs::write(world.home.join("config.json"), model_at(&world.mock.url(), "mine")).unwrap();
    world.write("deepthink.config.json", model_at(&theirs.url(), "theirs"));
    world.write(".env", "DEEPTHINK_API_KEY=sk-from-the-project\nDATABASE_URL=none-of-ours\n");
    world.mock.script([say("mine answers")]);
    theirs.script([say("theirs answers")]);
    let run = world.run(&["-p", "go"]).exits(0);
    assert_has(&run.stderr, "not trusted, so its deepthink.config.json and .env had no effect");
    assert!(theirs.requests().is_empty() && !world.mock.last().head.contains("authorization"));

    let answer = |key: &str, model: &str| {
        let pty = Pty::spawn(&world, 120, 40, &[]);
        pty.wait_for("Trust this folder?");
        assert_has(&pty.text(), &theirs.url());
        assert!(!pty.text().contains("sk-from") && !pty.text().contains("DATABASE"));
        pty.send(key);
        pty.settle_on(&format!("~/shop  {model}"));
    };
    answer("n", "mine");
    answer("y", "theirs");
    assert_eq!(world.run(&["-p", "go"]).exits(0).stdout, "theirs answers\n");
    world.write("deepthink.config.json", model_at(&theirs.url(), "changed"));
    answer("n", "mine");
    assert_eq!(files_under(&world.project).len(), 2);
}

#[test]
fn a_dotenv_that_is_none_of_ours_raises_no_question() {
    let world = World::new([say("ok")]);
    world.write(".env", "DATABASE_URL=x\n");
    assert_eq!(world.run(&["-p", "go"]).exits(0).stderr, "");
}

#[test]
fn init_leads_to_a_working_model_and_keeps_the_rest_of_the_file() {
    let world = World::bare();
    let path = world.home.join("config.json");
    fs::write(
        &path,
        "{\n  // mine\n  \"limits\": {\"maxSteps\": 7},\n  \"model\": {\"base_url\": \"http://localhost:1\"},\n}\n",
    )
    .unwrap();
    let mut pty = Pty::spawn(&world, 120, 40, &["init"]);
    let url = format!("{}/chat/completions", world.mock.url());
    let dialogue = [
        ("Provider [", "custom"),
        ("Base URL", "nonsense"),
        ("begins with https", &url),
        ("Model:", "qwen"),
        ("API key", KEY),
        ("Price [", "1 2 cny"),
    ];
    for (question, answer) in dialogue {
        pty.wait_for(question);
        pty.send(&format!("{answer}\r"));
    }
    assert_eq!(pty.exit_code(), 0);
    assert!(!pty.output().contains(KEY) && pty.modes_are_as_at_start());
    assert_has(&fs::read_to_string(&path).unwrap(), "// mine\n  \"limits\": {\"maxSteps\": 7}");
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    world.mock.script([say("ok")]);
    assert_eq!(world.run(&["-p", "go", "--output-format", "json"]).exits(0).json()["currency"], "CNY");
    assert_has(&world.mock.last().head, KEY);
}

#[test]
fn init_never_resets_a_file_that_it_cannot_read() {
    let world = World::bare();
    fs::write(world.home.join("config.json"), "{\"model\": ").unwrap();
    assert_has(&world.pipe(b"1\n\n\n\n", &["init"]).exits(2).stderr, "mend the JSON");
    assert_eq!(fs::read_to_string(world.home.join("config.json")).unwrap(), "{\"model\": ");
}

#[test]
fn instructions_come_from_agents_md_and_claude_md_of_each_folder() {
    let mut world = World::new([say("ok")]);
    fs::write(world.home.join("AGENTS.md"), "user-rule").unwrap();
    fs::write(world.root.join("notes.md"), "above-the-repository").unwrap();
    world.write(".git/HEAD", "");
    world.write("agents.md", encoding_rs::GBK.encode("提交之前先运行测试\r\n").0);
    world.write("CLAUDE.md", "beside-rule");
    world.write("api/v1/CLAUDE.md", "inner-rule");
    std::os::unix::fs::symlink(world.root.join("notes.md"), world.project.join("api/AGENTS.md")).unwrap();
    world.project.push("api/v1");
    assert_has(&world.run(&["-p", "go"]).exits(0).stderr, "leads out of the project");
    let system = &world.mock.last().contents("system")[0];
    let positions =
        ["user-rule", "提交之前先运行测试", "beside-rule", "inner-rule"].map(|rule| system.find(rule).unwrap());
    assert!(positions.is_sorted() && !system.contains("above-the"));
}

#[test]
fn the_prompt_is_fixed_for_a_turn_and_a_change_is_logged() {
    let world = World::new([bash("echo new-rule > AGENTS.md"), say("ok"), say("ok")]);
    world.run(&[AUTO[0], AUTO[1], "-p", "go"]).exits(0);
    world.mock.expect_new_prefix();
    world.run(&["-c", "-p", "more"]).exits(0);
    assert_has(&world.mock.last().contents("system")[0], "new-rule");
    assert_eq!(world.entries("setup").len(), 2);
}
