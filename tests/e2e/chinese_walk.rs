//! Opens every command and every subcommand's help in Chinese, and looks for English of ours.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::*;

/// What may stay besides the names of commands, tools, providers and themes, and what [`english_in`] takes for code.
const MAY_STAY: [&str; 5] = [
    // Keys.
    "Enter Tab Esc Ctrl Alt Shift Up Down Left Right Home End PgUp PgDn Space Backspace",
    // Units, and terms that Chinese writes in Latin letters.
    "ms KB MB UTC token shell git cron AI API ID MCP ACP JSON Schema CSV HTML ATIF Markdown OAuth HTTP webhook",
    // Names of programs, services and models.
    "deepthink deepthink-tui man cargo test Bash LiteLLM Hugging Face Supabase Open-Meteo OpenAI custom mock",
    "GitHub Claude Code Codex pi opencode Gemini CLI",
    // Names of what is built in or can be set, and words that a command takes.
    "code-review research init explorer worker supabase weather PreToolUse user project every ingest forget stop",
];

/// What to type after a command, and a text that shows it has been carried out. Any other command is run bare.
const EXAMPLES: &[(&str, &str, &str)] = &[
    ("help", "", "跳到开头"),
    ("tree", "", "会话树   "),
    ("rewind", "开头", "吗？"),
    ("revert", "第９９步", "99"),
    ("retry", "", "吗？"),
    ("diff", "", "茶"),
    ("blame", "甲", "第 3 步"),
    ("sessions", "", "个回合"),
    ("rename", "茶", "已重命名为 茶"),
    ("export", "记录.md", "记录.md"),
    ("model", "", "custom/mock"),
    ("setup", "", "api.deepseek.com"),
    ("add-dir", "无", "文件或文件夹不存在"),
    ("context", "", "行为准则"),
    ("compact", "", "不作总结"),
    ("btw", "什么茶", "红茶"),
    ("cost", "", "合计"),
    ("prices", "", "已更新"),
    ("effort", "", "当前思考强度：默认"),
    ("mode", "无", "可用的模式"),
    ("hooks", "", "PreToolUse"),
    ("cron", "every 1h 喝水", "任务 1"),
    ("later", "检查", "错峰"),
    ("shell", "exit 3", "运行失败（退出码 3）"),
    ("bisect", "cd .", "cd ."),
    ("theme", "", "合计"),
    ("skills", "", "explorer"),
    ("plugins", "", "weather"),
    ("marketplace", "", "还没有插件市场"),
];

/// These leave the screen or the session, so there would be nothing of theirs to read.
const LEAVING: [&str; 6] = ["quit", "detach", "editor", "pager", "new", "fork"];

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The first group of each match in the file, or in the files of the folder.
fn names_in(path: &str, pattern: &str) -> BTreeSet<String> {
    let path = in_repository(path);
    let files = if path.is_dir() { files_under(&path) } else { vec![path] };
    let text: String = files.iter().map(|file| fs::read_to_string(file).unwrap()).collect();
    Regex::new(pattern).unwrap().captures_iter(&text).map(|found| found[1].to_owned()).collect()
}

/// Gathers the lines that have an English word.
struct Proofreader {
    allowed: BTreeSet<String>,
    code: Regex,
    word: Regex,
    faults: BTreeSet<String>,
}

impl Proofreader {
    fn new() -> Self {
        let mut allowed: BTreeSet<_> = MAY_STAY.iter().flat_map(|words| words.split(' ')).map(str::to_owned).collect();
        allowed.extend(names_in("assets/providers.toml", r#"(?m)^name = "(.*)""#));
        // Code is what is quoted, a call of the program, a flag and its values, or a word with a slash, a dot,
        // an underscore or a digit in it, as a slash command, a path, an address, a setting and a variable have.
        let code = r#"`[^`]*`|"[^"]*"|deepthink-tui[ a-z-]*|--[a-z-]+|(默认|可选值)：[a-z, -]+|[!-~]*[/._0-9][!-~]*"#;
        let word = Regex::new("[A-Za-z][A-Za-z-]*[A-Za-z]").unwrap();
        Self { allowed, code: Regex::new(code).unwrap(), word, faults: BTreeSet::new() }
    }

    fn english_in(&self, text: &str) -> BTreeSet<String> {
        let prose = self.code.replace_all(text, " ");
        let words = self.word.find_iter(&prose).map(|word| word.as_str().to_owned());
        words.filter(|word| !self.allowed.contains(word)).collect()
    }

    fn read(&mut self, place: &str, text: &str) {
        for line in text.lines() {
            let english = self.english_in(line);
            if !english.is_empty() {
                self.faults.insert(format!(
                    "{place}: {english:?} in {:?}",
                    line.split_whitespace().collect::<Vec<_>>().join(" ")
                ));
            }
        }
    }

    #[track_caller]
    fn finish(self) {
        assert!(self.faults.is_empty(), "{}", Vec::from_iter(self.faults).join("\n"));
    }
}

fn chinese_world() -> World {
    let mut world = World::new([]);
    world.environment.insert("LANG", "zh_CN.UTF-8".into());
    let prices = json!({"m": {"litellm_provider": "openai", "mode": "chat", "input_cost_per_token": 1e-6, "output_cost_per_token": 2e-6}});
    world.mock.route("GET /v1/prices", prices);
    let settings = json!({
        "network": {"pricesURL": format!("{}/prices", world.mock.url())},
        "hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": ":"}]}]},
    });
    world.configured(settings)
}

/// Removes what the model reads, which is English by design: the text of a skill, the notes that `/context` lists, and
/// the results of tools that `/find` searches. The sample of `/theme` is code.
fn without_quoted_text(command: &str, screen: &str) -> String {
    let without_rows = |kind: &str| screen.lines().filter(|line| !line.contains(kind)).collect::<Vec<_>>().join("\n");
    let source = match command {
        "skills" => "assets/skills",
        "theme" => "assets/theme-sample.zh-CN.md",
        "context" => return without_rows("备注"),
        "find" => return without_rows("工具"),
        _ => return screen.to_owned(),
    };
    let mut quoted = names_in(source, "([A-Za-z]+)");
    quoted.extend(["let", "price", "count", "amount"].map(str::to_owned));
    let word = Regex::new("[A-Za-z]+").unwrap();
    word.replace_all(
        screen,
        |found: &regex::Captures| if quoted.contains(&found[0]) { "_".into() } else { found[0].to_owned() },
    )
    .into_owned()
}

#[test]
fn no_command_shows_english() {
    let world = chinese_world();
    world.turn("泡茶", [write("甲", "茶\n"), bash("exit 1"), bash(":")]);
    world.mock.allow_new_prefixes();
    world.mock.answer_when("This is a side question", say("红茶"));
    world.mock.answer_when("for your later self", Reply::error(400, "不作总结", None));
    let commands = names_in("src/ui/commands", r#"UiCommand::slash\(\s*"([\w-]+)""#);
    assert!(commands.len() > 50);
    let mut reader = Proofreader::new();
    reader.allowed.extend(world.mock.last().tool_names().into_iter().map(str::to_owned));
    for theme in files_under(&in_repository("themes")) {
        reader.allowed.insert(theme.file_stem().unwrap().to_string_lossy().into_owned());
    }
    // What this test itself types, and the mock's reply.
    reader.allowed.extend(["exit", "cd", "did"].map(str::to_owned));

    let pty = Pty::spawn(&world, 180, 110, &["-c"]);
    pty.wait_for("/ 命令");
    for command in commands.iter().filter(|command| !LEAVING.contains(&command.as_str())) {
        let example = EXAMPLES.iter().find(|(name, ..)| name == command);
        let (_, argument, shown) = example.copied().unwrap_or_default();
        pty.press(&format!("/{command}"), &format!("> /{command}"));
        reader.read("the menu", &pty.text());
        pty.send(&format!(" {argument}\r\x1b[I"));
        pty.wait_until(&format!("/{command} show {shown:?}"), |screen| {
            let text = text_of(screen);
            text.contains(shown) && !text.contains(&format!("> /{command}")) && !text.contains("正在读取")
        });
        let screen = pty.text();
        reader.read(&format!("/{command}"), &without_quoted_text(command, &screen));
        if screen.contains("Esc 关闭") || screen.contains("Esc 取消") {
            pty.send(ESC);
            pty.wait_until("the view close", |screen| {
                !["Esc 关闭", "Esc 取消"].iter().any(|it| text_of(screen).contains(it))
            });
        }
    }
    reader.finish();
}

#[test]
fn what_a_session_stored_is_chinese_when_it_is_opened_again() {
    let world = chinese_world();
    world.turn("泡茶", [bash("exit 1")]);
    let pty = Pty::spawn(&world, 120, 40, &["-c"]);
    pty.wait_for("运行失败（退出码 1）");
    pty.press("\x0f", "1 个钩子");
    pty.press("\r", "PreToolUse 钩子 `:`：完成");
    assert_has(world.entries("tool_result")[0]["output"].as_str().unwrap(), "[Failed with exit code 1.]");
}

#[test]
fn a_checkpoint_that_failed_is_explained_in_chinese() {
    let world = chinese_world();
    world.turn("泡茶", [write("甲", "茶")]);
    let store = world.checkpoint_store();
    fs::remove_file(&store).unwrap();
    fs::create_dir(&store).unwrap();
    world.mock.expect_new_prefix();
    world.mock.script([bash("touch 乙"), say("好")]);
    let run = world.run(&[AUTO[0], AUTO[1], "--output-format", "json", "-p", "再泡"]).exits(0).json();
    fs::remove_dir(&store).unwrap();
    let printed =
        printed_by(&world, &["sessions", "rewind", run["session_id"].as_str().unwrap(), "start", "--dry-run"]);
    assert_has(&printed, "所做的改动（没有检查点");
}

/// What a call that ends by itself prints in a terminal.
fn printed_by(world: &World, arguments: &[&str]) -> String {
    let mut pty = Pty::spawn(world, 240, 100, arguments);
    pty.exit_code();
    pty.text()
}

#[test]
fn no_help_or_usage_error_shows_english() {
    let world = chinese_world();
    let mut reader = Proofreader::new();
    let mut waiting = vec![Vec::<String>::new()];
    let mut walked = 0;
    while let Some(path) = waiting.pop() {
        let call =
            |last: &[&'static str]| path.iter().map(String::as_str).chain(last.iter().copied()).collect::<Vec<_>>();
        let help = printed_by(&world, &call(&["--help"]));
        let listed = help.lines().skip_while(|line| !line.starts_with("命令：")).skip(1);
        for name in listed.map_while(|line| line.split_whitespace().next()) {
            reader.allowed.insert(name.to_owned());
            waiting.push([path.clone(), vec![name.to_owned()]].concat());
        }
        let place = path.join(" ");
        reader.read(&place, &help);
        let refusal = printed_by(&world, &call(&["--help=无"]));
        assert_has(&refusal, "--help 不接受 `无`");
        reader.read(&place, &refusal);
        let usage = help.lines().find(|line| line.starts_with("用法：")).unwrap();
        if usage.contains('<') {
            reader.read(&place, &printed_by(&world, &call(&[])));
        }
        walked += 1;
    }
    assert!(walked > 50);
    reader.finish();
}

#[test]
fn the_usual_errors_and_lists_are_chinese() {
    let mut world = chinese_world();
    world.turn("泡茶", []);
    let mut reader = Proofreader::new();
    for (call, said) in [
        ("sessions lst", "是不是 `list`"),
        ("sesions list", "是不是 `deepthink-tui sessions list`"),
        ("--contnue", "是不是 `--continue`"),
        ("sessions list --无", "无法识别的参数 `--无`"),
        ("--effort 猛", "可选值：off"),
        ("--model", "--model <[服务商/]名称> 需要一个值"),
        ("--demo --model 甲", "不能与"),
        ("--demo --demo", "只能指定一次"),
        ("--fork", "缺少必需的参数"),
        ("--max-cost 多", "0 到 1000000"),
        ("sessions list --limit 多", "非负整数"),
        ("rag search 茶 --top 0", "1 到 1000"),
        ("usage --since 昨天", "请给出日期"),
        ("--add-dir 无 -p 好", "文件或文件夹不存在"),
        ("sessions tree 无", "没有会话"),
        ("sessions list", "刚刚"),
        ("usage", "合计"),
    ] {
        let printed = printed_by(&world, &call.split(' ').collect::<Vec<_>>());
        assert_has(&printed, said);
        reader.read(call, &printed);
    }

    // A socket that is bound but does not listen refuses every connection.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap();
    world.environment.insert("DEEPTHINK_BASE_URL", format!("http://{address}/v1"));
    let report = printed_by(&world, &["doctor"]);
    assert_has(&report, "连接被拒绝");
    reader.finish();
}
