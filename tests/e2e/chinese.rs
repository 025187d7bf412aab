//! Typing with a Chinese input method, slips that must cost nothing, and a set-up in yuan.

use std::fs;

use crate::support::*;

const CHINESE_IDLE: &str = "/ 命令";

fn in_chinese(mut world: World) -> World {
    world.environment.insert("LANG", "zh_CN.UTF-8".into());
    world
}

fn open(world: &World, arguments: &[&str]) -> Pty {
    let pty = Pty::spawn(world, 120, 40, arguments);
    pty.wait_for("询问模式");
    pty
}

fn settle_on(pty: &Pty, text: &str) {
    pty.wait_until(text, |screen| [text, CHINESE_IDLE].iter().all(|part| text_of(screen).contains(part)));
}

fn saved_model(world: &World) -> Value {
    let settings: Value = serde_json::from_slice(&fs::read(world.home.join("config.json")).unwrap()).unwrap();
    settings["model"].clone()
}

#[test]
fn commands_run_and_complete_with_the_input_method_on() {
    let world = in_chinese(World::new([]));
    world.write("茶单.txt", "");
    let pty = open(&world, &[]);
    for (typed, shown) in [
        ("／help", "跳到开头"),
        ("、help", "跳到开头"),
        ("／ｈｅｌｐ", "跳到开头"),
        ("/帮助", "跳到开头"),
        ("？", "跳到开头"),
        ("/记忆", "还没有记忆"),
        ("、记忆\u{3000}检查", "记忆没有问题"),
    ] {
        pty.submit(typed);
        pty.wait_for(shown);
        pty.press("ｑ", CHINESE_IDLE);
    }
    pty.submit("！ls");
    pty.wait_for("茶单.txt");
    pty.submit("、模式 计划");
    pty.wait_for("计划模式");

    pty.press("、知", "/rag");
    pty.press("\t", "> /知识库");
    pty.press("\x15／mem", "/记忆");
    pty.press("\t", "> /memory");
    pty.press("\x15？", "按键与命令");
    assert!(world.mock.requests().is_empty());
}

#[test]
fn a_mistyped_command_keeps_the_draft_and_a_sentence_goes_to_the_model() {
    let sentences =
        ["/usr/bin 是什么", "、然后呢", "？为什么", "！太好了", "!太好了", "！OK 就这样", "/这句话是什么意思"];
    let world = in_chinese(World::new((0..sentences.len()).map(|number| say(&format!("第{number}答")))));
    world.write("旧稿", "");
    let pty = open(&world, &[]);
    for (typed, meant) in
        [("/hlep", "help"), ("／hlep", "help"), ("、hlep", "help"), ("/记意", "记忆"), ("/知识苦", "知识库")]
    {
        pty.submit(typed);
        pty.wait_for(&format!("是不是 `{meant}`"));
        assert_has(&pty.text(), &format!("> {typed}"));
        pty.press("\x15", CHINESE_IDLE);
    }
    for (typed, draft) in [("！rm 旧稿 行不行", "> !rm 旧稿"), ("、shell rm 旧稿", "> /shell rm 旧稿")] {
        pty.submit(typed);
        pty.wait_for("再按 Enter 作为命令运行");
        assert_has(&pty.text(), draft);
        pty.press("\x15", CHINESE_IDLE);
    }
    assert!(world.has("旧稿") && world.mock.requests().is_empty());

    for (number, sentence) in sentences.iter().enumerate() {
        pty.submit(sentence);
        settle_on(&pty, &format!("第{number}答"));
        assert_has(&world.mock.last().contents("user").concat(), sentence);
    }
}

#[test]
fn a_command_of_the_users_wins_over_a_chinese_name() {
    let world = in_chinese(World::new([say("照办")]));
    fs::create_dir(world.home.join("commands")).unwrap();
    fs::write(world.home.join("commands/总结.md"), "写一份周报").unwrap();
    let pty = open(&world, &[]);
    pty.press("、总", "写一份周报");
    pty.send("\x15");
    pty.submit("、总结");
    settle_on(&pty, "照办");
    assert!(world.mock.last().holds("写一份周报"));
}

#[test]
fn an_approval_takes_chinese_answers_but_not_the_start_of_a_sentence() {
    let calls = ["甲", "乙", "丙", "丁"].map(|name| write(name, "茶"));
    let world = in_chinese(World::new(calls.into_iter().chain([say("写完了")])));
    let pty = open(&world, &["写"]);
    let wait_for_question = |file: &str| {
        pty.wait_until(file, |screen| {
            let text = text_of(screen);
            text.contains("y 是") && text.lines().any(|line| line.trim_start().starts_with(file))
        });
    };
    wait_for_question("甲");
    pty.press("是不是", "作为消息发送");
    assert!(!world.has("甲"));
    pty.press("\x15", "y 是");
    pty.press("好的", "Enter 是");
    pty.send("\r");
    wait_for_question("乙");
    pty.press("否", "Enter 否");
    pty.send("\r");
    wait_for_question("丙");
    pty.send("ｙ");
    wait_for_question("丁");
    pty.send("ｎ");
    settle_on(&pty, "写完了");
    assert_eq!(["甲", "乙", "丙", "丁"].map(|file| world.has(file)), [true, false, true, false]);
    assert_has(&pty.text(), "未获许可，没有运行：你拒绝了。");
    assert_eq!(world.mock.results()[1], "Not run, permission denied: the user said no.");
}

#[test]
fn a_question_takes_a_full_width_number_and_a_confirmation_a_chinese_yes() {
    let question = json!({"questions": [{"question": "喝什么", "options": ["红茶", "绿茶"]}]});
    let world = in_chinese(World::new([call("ask_user", question), held("正在泡")]));
    let pty = open(&world, &["泡茶"]);
    pty.wait_for("请回答上面的问题");
    pty.submit("２");
    pty.wait_for("正在泡");
    assert_has(&world.mock.results()[0], "绿茶");
    pty.submit("/新会话");
    pty.wait_for("停止本回合吗");
    pty.send("否");
    pty.wait_for_none("停止本回合吗");
    pty.submit("/新会话");
    pty.wait_for("停止本回合吗");
    pty.press("是", "可以询问这个项目");
}

#[test]
fn words_that_were_meant_as_a_subcommand_are_never_sent() {
    let world = World::new([]);
    for (arguments, code, printed) in [
        (&["help"][..], 0, "Commands:"),
        (&["帮助"], 0, "Commands:"),
        (&["help", "sessions", "list"], 0, "sessions list [OPTIONS]"),
        (&["version"], 0, env!("CARGO_PKG_VERSION")),
        (&["verison"], 2, "`deepthink-tui --version`"),
        (&["sesions", "list"], 2, "`deepthink-tui sessions list`"),
        (&["sesions", "list", "--json"], 2, "`deepthink-tui sessions list --json`"),
        (&["Doctor"], 2, "`deepthink-tui doctor`"),
        (&["--trust", "memory", "list"], 2, "`deepthink-tui memory list`"),
        (&["setup"], 2, "`deepthink-tui init`"),
        (&["会话", "list"], 2, "`deepthink-tui sessions list`"),
    ] {
        let mut pty = Pty::spawn(&world, 160, 160, arguments);
        assert_eq!(pty.exit_code(), code, "{arguments:?}");
        assert_has(&pty.text(), printed);
    }
    assert!(world.mock.requests().is_empty());
}

#[test]
fn real_prompts_and_scripts_are_sent_as_before() {
    let world = World::new([]);
    world.mock.allow_new_prefixes();
    for words in [&["help", "me", "write"][..], &["can", "you", "help"], &["version", "this"], &["--", "help"]] {
        world.mock.script([say("Sent.")]);
        let pty = world.open(words);
        pty.settle_on("Sent.");
        assert!(world.mock.last().holds(words.join(" ").trim_start_matches("-- ")));
        pty.quit();
    }
    for arguments in [&["-p", "help"][..], &["-p", "sesions", "list"]] {
        world.mock.script([say("Sent.")]);
        assert_eq!(world.run(arguments).exits(0).stdout.trim(), "Sent.");
    }
}

#[test]
fn init_takes_chinese_answers_and_the_currency_of_the_provider() {
    for (provider, price, amounts) in [
        ("dashscope", "0.8 2", [0.8, 2.0]),
        ("通义千问", "2元 8元", [2.0, 8.0]),
        ("２", "¥2 ¥8", [2.0, 8.0]),
        ("深度求索", "２ ８ 人民币", [2.0, 8.0]),
        ("deepseek", "2 8\n元", [2.0, 8.0]),
    ] {
        let world = World::bare();
        let run = world.pipe(format!("{provider}\nunlisted\n\n{price}\n").as_bytes(), &["init"]).exits(0);
        assert_has(&run.stderr, &format!("in CNY per million tokens: ¥{} input, ¥{} output", amounts[0], amounts[1]));
        let saved = &saved_model(&world)["price"];
        assert_eq!([&saved["input"], &saved["output"]], amounts);
        assert_eq!(saved["currency"], "CNY");
    }
    let world = World::bare();
    world.pipe("智谱\nunlisted\n\n未知\n".as_bytes(), &["init"]).exits(0);
    assert_eq!(saved_model(&world), json!({"provider": "zhipu", "name": "unlisted"}));
    // A script that has no answer for the currency still ends well.
    world.pipe(format!("15\n{}\nmine\n\n1 2\n", world.mock.url()).as_bytes(), &["init"]).exits(0);
    assert_eq!(saved_model(&world)["price"]["currency"], "USD");
}

#[test]
fn init_in_chinese_asks_for_a_currency_that_nothing_implies() {
    let world = in_chinese(World::bare());
    let mut pty = Pty::spawn(&world, 120, 60, &["init"]);
    let url = world.mock.url();
    for (question, answer) in [
        ("服务商 [", "自定义"),
        ("接口地址", &url),
        ("模型:", "mine"),
        ("API 密钥", ""),
        ("价格 [未知]", "2 8"),
        ("[人民币]", ""),
    ] {
        pty.wait_for(question);
        pty.send(&format!("{answer}\r"));
    }
    assert_eq!(pty.exit_code(), 0);
    assert_has(&pty.text(), "已保存价格（人民币，每百万 token）：输入 ¥2，输出 ¥8");
}

#[test]
fn the_screens_set_up_finds_chinese_names_and_asks_for_the_currency() {
    let world = in_chinese(World::bare());
    world.mock.route("GET /v1/models", json!({"data": [{"id": "mock"}]}));
    world.mock.script([call("ping", json!({"word": "hello"}))]);
    let pty = open(&world, &[]);
    pty.submit("/配置");
    pty.wait_for("api.deepseek.com");
    pty.send("千问");
    pty.wait_for_none("api.deepseek.com");
    pty.wait_for("dashscope.aliyuncs.com");
    pty.send("\x15");
    let url = world.mock.url();
    for (question, answer) in
        [("api.deepseek.com", "自定义"), ("地址:", &url), ("密钥:", KEY), ("请选择模型", "mock"), ("价格:", "２ ８")]
    {
        pty.wait_for(question);
        pty.submit(answer);
    }
    pty.wait_for("以哪种货币计");
    pty.send(DOWN);
    pty.press("\r", "已应答");
    pty.press("\r", "输入 ¥2，输出 ¥8");
    assert_eq!(saved_model(&world)["price"]["currency"], "CNY");
}

#[test]
fn near_a_cap_and_past_it_are_different_messages() {
    for (cap, said, unsaid) in [("0.0014", "接近", "超过"), ("0.0009", "已超过", "接近")] {
        let world = in_chinese(World::new([say("好")]));
        let mut pty = Pty::spawn(&world, 120, 40, &["--max-cost", cap, "-p", "你好"]);
        assert_eq!(pty.exit_code(), 0);
        assert_has(&pty.text(), said);
        assert!(!pty.text().contains(unsaid));
    }
    let world = World::new([call("glob", json!({"pattern": "*"})), say("Done.")]);
    let warnings = world.run(&["--max-cost", "0.0015", "-p", "go"]).exits(0).stderr;
    assert_has(&warnings, "$0.0013 is spent of the session's");
    assert_has(&warnings, "$0.0026 is spent, which is past the session's");
}

#[test]
fn a_value_stands_in_its_message_as_it_was_given() {
    let world = in_chinese(World::new([]));
    let pty = open(&world, &[]);
    pty.submit("/later 检查");
    pty.wait_for("mock 未来一周没有错峰时段");
    pty.submit("/sessions 住宿");
    pty.wait_for("含 住宿 的会话");
}
