//! Themes, poor terminals, word-level diffs, and the screen in Chinese.

use vt100::Color;

use crate::support::*;

fn cell(screen: &vt100::Screen, text: &str) -> Option<vt100::Cell> {
    find(screen, text).and_then(|(row, column)| screen.cell(row, column)).cloned()
}

#[track_caller]
fn wait_for_heading(pty: &Pty, colour: Color) {
    pty.wait_until("the colour", |screen| cell(screen, "Context").is_some_and(|it| it.fgcolor() == colour));
}

#[test]
fn the_background_picks_the_theme_until_one_is_chosen_with_a_preview() {
    let (world, light, dusk) = (World::new([]), Color::Rgb(0x05, 0x50, 0xae), Color::Rgb(0xe8, 0xa8, 0x68));
    world.write("../.deepthink/plugins/kit/themes/Mine.toml", "[chat]\nheading = \"#010203\"");
    let pty = world.open(&[]);
    pty.wait_for_bytes("\x1b]11;?");
    pty.send("a\x1b]11;rgb:ffff/fafa/f0f0\x1b\\b");
    wait_for_heading(&pty, light);
    pty.wait_for("> ab ");
    pty.control('u');
    pty.submit("/theme");
    pty.press(DOWN, "Themes   8/8");
    wait_for_heading(&pty, dusk);
    pty.press(ESC, IDLE);
    wait_for_heading(&pty, light);
    pty.submit("/theme");
    pty.press("mine\r", "The theme is saved");
    pty.quit();
    let pty = world.open(&[]);
    wait_for_heading(&pty, Color::Rgb(1, 2, 3));
    assert!(!pty.output().contains("]11;?"));
    pty.quit();
    let world = world.configured(json!({"plugins": {"kit": false}}));
    let pty = world.open(&[]);
    pty.submit("/theme");
    pty.wait_for("Themes   7/7");
}

#[test]
fn a_poor_terminal_gets_sixteen_colours_and_ascii() {
    let mut world = World::new([say("# Title\n\n- one\n\n> two\n\n| a |\n|---|\n| b |")]);
    world.environment.remove("COLORTERM");
    world.environment.extend([("TERM", "linux".into()), ("LC_ALL", "C".into())]);
    let pty = world.open(&["go"]);
    pty.settle_on("Title");
    wait_for_heading(&pty, Color::Idx(12));
    for view in ["/cost", "/context", "/tree"] {
        pty.submit(view);
        pty.wait_for("Esc close");
        pty.press(ESC, IDLE);
    }
    assert_eq!(pty.output().matches(|c: char| !c.is_ascii()).collect::<String>(), "");
}

#[test]
fn a_diff_marks_the_words_that_changed() {
    let world = World::new([call("read_file", json!({"path": "a.rs"})), write("a.rs", "let 价 = price * amount;\n")]);
    world.write("a.rs", "let 价 = price * count;\n");
    let pty = world.open(&["go"]);
    pty.wait_for("y yes");
    let [same, added, removed] = ["* amount", "amount", "count;"].map(|text| cell(&pty.screen(), text).unwrap());
    assert!(added.bold() && removed.bold() && !same.bold() && added.bgcolor() != same.bgcolor());
}

#[test]
fn the_locale_or_the_setting_chooses_chinese_and_what_was_said_stays_as_it_is() {
    let mut world = World::new([write("a.txt", "Help"), say("Nothing matches.")]);
    world.environment.insert("LANG", "zh_CN.UTF-8".into());
    let pty = Pty::spawn(&world, 120, 40, &["Commands"]);
    ["允许 write_file 吗？", "原因：它会修改文件。", "询问模式", "上下文", "y 是"]
        .into_iter()
        .for_each(|it| pty.wait_for(it));
    pty.press("y", "/ 命令");
    ["> Commands", "Nothing matches."].into_iter().for_each(|it| pty.wait_for(it));
    pty.submit("/rename Tea");
    pty.wait_for("已重命名为 Tea");
    pty.press("?", "开始新会话");
    world.configured(json!({"ui": {"language": "en"}})).open(&[]).wait_for("ask mode");
}

#[test]
fn no_view_shows_english_that_has_a_translation() {
    let files = files_under(&std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("assets/locales/en"));
    let english: String = files.iter().map(|path| std::fs::read_to_string(path).unwrap()).collect();
    let syntax = regex::Regex::new(r"(?m)^#.*|^[\w-]+ =|\{[^{}\n]*\}?|\*?\[\w+\]|\}|\n").unwrap();
    let phrases: Vec<_> =
        syntax.split(&english).map(str::trim).filter(|phrase| phrase.len() > 8 && phrase.contains(' ')).collect();
    assert!(phrases.len() > 1000);
    let world = World::new([write("a", "茶"), say("好")]).configured(json!({"ui": {"language": "zh"}}));
    let pty = Pty::spawn(&world, 140, 90, &[AUTO[0], AUTO[1], "写"]);
    ["好", "/ 命令"].into_iter().for_each(|text| pty.wait_for(text));
    let views = [
        ("help", "开始新会话"),
        ("tree", "会话树   "),
        ("diff", "茶"),
        ("blame a", "第 3 步"),
        ("sessions", "个回合"),
        ("context", "预计缓存"),
        ("cost", "合计"),
        ("permissions", "还没有规则"),
        ("agents", "还没有子代理"),
        ("board", "看板是空的"),
        ("memory", "还没有记忆"),
        ("mcp", "没有服务器"),
        ("marketplace", "还没有插件市场"),
        ("cron", "没有任务"),
        ("inbox", "收件箱"),
        ("tools", "工具日志"),
        ("jobs", "没有后台任务"),
        ("hooks", "钩子"),
        ("rag", "关键词"),
        ("permissions Bash(rm -rf /)", "拒绝"),
    ];
    for (command, shows) in views {
        pty.submit(&format!("/{command}"));
        pty.wait_until(shows, |screen| [shows, "Esc 关闭"].iter().all(|text| text_of(screen).contains(text)));
        let text = pty.text();
        assert_eq!(phrases.iter().find(|phrase| text.contains(**phrase)), None, "{text}");
        pty.press(ESC, "/ 命令");
    }
}

#[test]
fn the_command_line_speaks_chinese_to_a_person_and_english_to_a_script() {
    let mut world = World::new([]);
    world.environment.insert("LANG", "zh_CN.UTF-8".into());
    for (arguments, chinese) in
        [(&["sessions", "--help"][..], "用法："), (&["--resume", "nothing"], "错误："), (&["usage"], "合计")]
    {
        Pty::spawn(&world, 100, 40, arguments).wait_for(chinese);
        let run = world.run(arguments);
        assert!(run.stdout.is_ascii() && run.stderr.is_ascii(), "{}{}", run.stdout, run.stderr);
    }
}

#[test]
fn the_users_own_words_are_not_translated_and_a_stored_notice_still_is_when_reopened() {
    let world = World::new([say("好"), Reply::new().text("太长").finish("length")])
        .configured(json!({"ui": {"language": "zh"}}));
    world.write("history", "text");
    let pty = Pty::spawn(&world, 120, 40, &["看看 @history"]);
    pty.wait_for("已附加 history");
    pty.wait_for("/ 命令");
    pty.submit("/rename history");
    pty.wait_for("已重命名为 history");
    pty.submit("继续");
    pty.wait_for("输出上限");
    pty.quit();
    assert_eq!(world.entries("turn_end")[1]["message"], "The reply reached the model's output limit.");

    let pty = Pty::spawn(&world, 120, 40, &["-c"]);
    pty.wait_for("已附加 history");
    pty.wait_for("输出上限");
}
