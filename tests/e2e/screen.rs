use crate::support::*;

fn click(pty: &Pty, text: &str) {
    let (row, column) = find(&pty.screen(), text).unwrap();
    pty.send(&format!("\x1b[<0;{0};{1}M\x1b[<0;{0};{1}m", column + 1, row + 1));
}

fn colour_of(screen: &vt100::Screen, text: &str) -> Option<vt100::Color> {
    find(screen, text).map(|(row, column)| screen.cell(row, column).unwrap().fgcolor())
}

#[test]
fn cost_and_context_move_while_the_reply_streams_and_settle_on_the_report() {
    let reply = Reply::new()
        .text("Start ")
        .then(Step::Hold)
        .text(&"word ".repeat(800))
        .text("End")
        .then(Step::Hold)
        .finish("stop");
    let world = World::new([reply]).configured(json!({"model": {"contextWindow": 10_000}, "limits": {"maxCost": 2}}));
    let pty = world.open(&[BASIC_TOOLS, "go"]);
    pty.wait_for("out 2");
    assert_has(&pty.text(), "main  writing");
    assert_has(&pty.text(), "turn ~$0.003");
    world.mock.release();
    pty.wait_for("out 851");
    assert_has(&pty.text(), "turn ~$0.01");
    // The prompt's size varies a little with the day's name and the zone's.
    assert!(["1.9k of 10k", "2.0k of 10k"].iter().any(|size| pty.text().contains(size)), "{}", pty.text());
    world.mock.release();
    pty.settle_on("turn $0.0013");
    for figure in ["$0.0013 of $2.00", "in 100", "cached 900", "out 50", "cache 90%", "saved $0.0024", "main  idle"] {
        assert_has(&pty.text(), figure);
    }
}

#[test]
fn an_unknown_price_is_not_shown_as_zero() {
    let world = World::new([say("Hello.")]).configured(json!({"model": {"price": null}}));
    let pty = world.open(&["go"]);
    pty.settle_on("Hello.");
    assert!(pty.text().contains("price unknown") && !pty.text().contains('$'));
}

#[test]
fn a_narrow_window_folds_the_panel_into_the_status_line() {
    let world = World::new([say("Hello.")]);
    let pty = world.open_sized(80, 24, &[BASIC_TOOLS, "go"]);
    pty.settle_on("$0.0013  cache 90%  ctx 1.0k");
    assert!(!pty.text().contains("Agents"));
    pty.control('s');
    pty.wait_for("main  idle");
}

#[test]
fn markdown_is_rendered_and_code_takes_the_themes_colours() {
    let text = "# 标题\n\n**注意：**后面\n\n| 名称 | n |\n|---|--:|\n| 购物车 | 12 |\n\n```python\nlambda: 1\n```\n";
    let reply = text.chars().fold(Reply::new(), |reply, c| reply.text(&c.to_string())).finish("stop");
    let world = World::new([reply]).configured(json!({"ui": {"theme": "mine"}}));
    std::fs::create_dir(world.home.join("themes")).unwrap();
    std::fs::write(world.home.join("themes/mine.toml"), "\u{feff}[code]\r\nkeyword = \"#010203\"\r\n").unwrap();
    let pty = world.open(&["go"]);
    pty.wait_until("coloured code", |screen| colour_of(screen, "lambda") == Some(vt100::Color::Rgb(1, 2, 3)));
    assert_has(&pty.text(), "购物车 │ 12");
    assert_has(&pty.text(), " 注意：后面 ");
}

#[test]
fn a_broken_theme_is_explained_and_no_color_is_obeyed() {
    let mut world = World::new([say("**Hello.**")]).configured(json!({"ui": {"theme": "sepia"}}));
    let mut pty = Pty::spawn(&world, 200, 24, &[]);
    assert_eq!(pty.exit_code(), 2);
    assert_has(&pty.text(), "`ui.theme`: there is no theme");
    world = world.configured(json!({}));
    world.environment.insert("NO_COLOR", "1".into());
    let pty = world.open(&["go"]);
    pty.settle_on("Hello.");
    assert!(["38;2;", "38;5;", "48;2;", "48;5;"].iter().all(|colour| !pty.output().contains(colour)));
}

#[test]
fn reasoning_is_live_then_folded_and_opens_by_key_or_click() {
    let world = World::new([Reply::new().reasoning("先看看文件").then(Step::Hold).text("Answer.").finish("stop")]);
    let pty = world.open(&["go"]);
    pty.wait_for("先看看文件");
    world.mock.release();
    pty.settle_on("+ thought for");
    assert!(!pty.text().contains("先看看文件"));
    pty.control('t');
    pty.wait_for("先看看文件");
    click(&pty, "thought for");
    pty.wait_for_none("先看看文件");
}

#[test]
fn the_tool_log_has_status_and_time_and_opens_an_output() {
    let plan = json!({"items": [{"text": "读文件", "status": "done"}, {"text": "改代码", "status": "active"}]});
    let world =
        World::new([call("read_file", json!({"path": "a.txt"})), bash("exit 4"), call("todo", plan), say("Over.")]);
    world.write("a.txt", (1..=100).map(|n| format!("第{n}行\n")).collect::<String>());
    let pty = world.open(&[AUTO[0], AUTO[1], "go"]);
    pty.settle_on("Over.");
    for shown in ["ok   read_file a.txt", "fail bash exit 4", "│ [>] 改代码", "1 of 2"] {
        assert_has(&pty.text(), shown);
    }
    assert!(pty.text().lines().any(|line| line.contains("ok   read_file") && line.trim_end().ends_with("s")));
    pty.control('o');
    pty.wait_for("Tool log   3 calls");
    pty.send(&[UP, UP, "\r"].concat());
    pty.wait_for("第1行");
    pty.send("G");
    pty.wait_for("第100行");
    pty.send("qq");
    pty.wait_for(IDLE);
    click(&pty, "• bash");
    pty.wait_for("Esc close");
    assert_has(&pty.text(), "[Failed with exit code 4.]");
}

#[test]
fn the_wheel_scrolls_and_new_output_never_moves_a_scrolled_view() {
    let lines = |range: std::ops::Range<u32>| range.map(|n| format!("line {n}.\n")).collect::<String>();
    let world = World::new([Reply::new().text(&lines(0..200)).then(Step::Hold).text(&lines(200..500)).finish("stop")]);
    let pty = world.open_sized(80, 24, &["go"]);
    pty.wait_for("line 199.");
    pty.send(&"\x1b[<64;5;5M".repeat(80));
    pty.wait_for("> go");
    pty.send("\x1b[6~");
    pty.wait_for_none("> go");
    let place = find(&pty.screen(), "line 20.").unwrap();
    world.mock.release();
    pty.wait_for("cache 90%");
    assert_eq!(find(&pty.screen(), "line 20."), Some(place));
    pty.send("\x1b[1;5F");
    pty.wait_for("line 499.");
    assert!(!pty.output().contains("\x1b[2J"), "the whole screen was cleared");
    assert_eq!(pty.output().matches("\x1b[K").count(), 24, "the whole screen was repainted");
}

#[test]
fn one_key_releases_the_mouse_and_one_copies_code_from_its_source() {
    let world = World::new([say(&format!("Run:\n\n```sh\n{}\n```\n", "abc".repeat(100)))]);
    let pty = world.open_sized(80, 24, &["go"]);
    pty.settle_on("abcabc");
    pty.control('y');
    pty.wait_for_bytes(&format!("\x1b]52;c;{}\x1b\\", "YWJj".repeat(100)));
    pty.send("\x1bOQ");
    pty.wait_until("a free mouse", |screen| screen.mouse_protocol_mode() == vt100::MouseProtocolMode::None);
}
