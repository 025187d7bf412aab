use rustix::process::{Pid, Signal, WaitOptions, waitpid};

use crate::support::*;

const WHEEL: &str = "\x1b[<64;5;5M";

#[track_caller]
fn assert_restored(pty: &Pty) {
    pty.wait_until("the main screen", |screen| !screen.alternate_screen());
    let (screen, output) = (pty.screen(), pty.output());
    assert!(
        !screen.hide_cursor()
            && !screen.bracketed_paste()
            && screen.mouse_protocol_mode() == vt100::MouseProtocolMode::None
    );
    assert!(pty.modes_are_as_at_start());
    assert_eq!(output.matches("\x1b[>1u").count(), output.matches("\x1b[<u").count());
    assert!(
        output.rfind("\x1b[?7h") > output.rfind("\x1b[?7l")
            && output.rfind("\x1b[?1000l") < output.rfind("\x1b[?1049l")
    );
}

#[test]
fn the_terminal_is_restored_however_the_program_ends() {
    let by_keys = [("/quit\r", 0), ("\x04", 0), ("\x03\x03", 0)].map(|(keys, code)| (Ok(keys), code));
    let by_signal = [Signal::TERM, Signal::INT, Signal::HUP, Signal::QUIT].map(|signal| (Err(signal), 130));
    for (way, code) in by_keys.into_iter().chain(by_signal) {
        let world = World::new([Reply::new().text("Streaming").then(Step::Hold)]);
        let mut pty = world.open(&["go"]);
        pty.wait_for("Streaming");
        pty.send(&WHEEL.repeat(20));
        way.map_or_else(|stop| signal(pty.pid(), stop), |keys| pty.send(keys));
        assert_eq!(pty.exit_code(), code);
        assert_restored(&pty);
        assert_eq!(world.entries("assistant")[0]["text"], "Streaming");
    }
}

#[test]
#[cfg(debug_assertions)]
fn a_panic_restores_the_terminal_and_is_readable() {
    let mut world = World::new([]);
    world.environment.insert("DEEPTHINK_TEST_PANIC", "1".into());
    let mut pty = world.open(&[]);
    pty.control('l');
    assert_eq!(pty.exit_code(), 101);
    assert_restored(&pty);
    assert_has(&pty.text(), "a panic for the test");
}

#[test]
fn suspending_gives_the_terminal_back_and_continuing_takes_it_again() {
    let world = World::new([]);
    let pty = world.open(&[]);
    pty.paste("草稿");
    for by_key in [true, false] {
        pty.wait_for("> 草稿");
        if by_key {
            pty.control('z')
        } else {
            signal(pty.pid(), Signal::TSTP)
        }
        assert!(waitpid(Pid::from_raw(pty.pid() as i32), WaitOptions::UNTRACED).unwrap().unwrap().1.stopped());
        assert_restored(&pty);
        signal(pty.pid(), Signal::CONT);
    }
    pty.wait_for("> 草稿");
    assert!(!pty.modes_are_as_at_start());
}

#[test]
fn no_size_kills_it_and_the_draft_survives() {
    let edit = call("edit_file", json!({"path": "a.rs", "old_string": "旧", "new_string": "新🙂"}));
    let streaming = Reply::new()
        .text("| 表 | 格 |\n|-|-|\n| 一 | 二 |\n\n- 正在写")
        .then(Step::Hold)
        .call("bash", json!({"command": "touch 问"}));
    let world = World::new([edit, streaming.finish("tool_calls")]);
    world.write("a.rs", "// 旧\n");
    let pty = world.open(&["--permission-mode", "accept-edits", "go"]);
    pty.wait_for("正在写");
    pty.paste("中文🙂");
    let through_every_size = |then: &str| {
        pty.wait_for(then);
        for (columns, rows) in [(1, 1), (7, 3), (2, 9), (5, 5), (6, 2), (100, 1), (13, 12), (200, 60)] {
            pty.resize(columns, rows);
        }
        pty.wait_for(then);
    };
    through_every_size("1 + // 新🙂");
    world.mock.release();
    through_every_size("Allow bash?");
    pty.control('o');
    through_every_size("Tool log");
    pty.send("\r");
    through_every_size("Esc close");
    pty.send("qq\x1bOP");
    through_every_size("Keys and commands");
    pty.send("q");
    pty.wait_for("> 中文🙂");
}

#[test]
fn long_chinese_text_is_cut_safely_everywhere() {
    for lead in ["", "a", "aa"] {
        let text = format!("{lead}{}", "汉".repeat(200));
        let plan = json!({"items": [{"text": text, "status": "active"}]});
        let calls = Reply::new().reasoning(&text).call("read_file", json!({"path": text})).call("todo", plan);
        let calls = calls.call(&text, json!({})).call("bash", json!({"command": format!("touch {text}")}));
        let mut world = World::new([calls.finish("tool_calls"), Reply::error(400, &text, None)]);
        world.environment.insert("DEEPTHINK_MODEL", text.clone());
        let pty = world.open_sized(101, 30, &[&text]);
        pty.wait_for("Allow bash?");
        pty.submit(&text);
        pty.wait_for("next step:");
        pty.answer("y");
        pty.settle_on("Press Enter to go on");
        pty.paste(&text);
        pty.send(&format!("{LEFT}\x7f\x17{UP}\x05done"));
        pty.wait_for("done");
    }
}

#[test]
fn control_sequences_from_any_source_are_only_text() {
    let nasty = |name: &str| format!("\x1b[2J\x1b]0;pwned\x07\x1b[?1049l10%\r{name}\tend\x08\u{9b}\n");
    let first = Reply::new().reasoning(&nasty("thought")).text("\x1b").text(nasty("model").trim_start_matches('\x1b'));
    let first =
        first.text("&#27;[2J").call("bash", json!({"command": "cat shell"})).call("read_file", json!({"path": "file"}));
    let world = World::new([first.finish("tool_calls"), Reply::error(400, &nasty("error"), None)]);
    ["shell", "file"].into_iter().for_each(|name| drop(world.write(name, nasty(name))));
    let pty = world.open(&[AUTO[0], AUTO[1], "go"]);
    pty.settle_on("error end");
    pty.control('t');
    ["thought end", "model   end", "shell   end"].into_iter().for_each(|text| pty.wait_for(text));
    pty.control('o');
    pty.send("\r");
    pty.wait_for("file    end");
    for forbidden in ["\x1b[2J", "pwned", "\x1b[?1049l", "\r", "\t", "\x08", "\u{9b}"] {
        assert!(!pty.output().contains(forbidden), "{forbidden:?} reached the terminal");
    }
}

#[test]
fn doubtful_glyphs_leave_the_divider_straight_and_ctrl_l_repaints() {
    let world = World::new([say(&"**⚠️** ♻️ `①②③` 中文 👨‍👩‍👧\n".repeat(60))]);
    let pty = world.open(&["go"]);
    pty.settle_on("①②③");
    pty.send(&WHEEL.repeat(3));
    pty.wait_for("to the latest");
    let screen = pty.screen();
    let divider = find(&screen, "│ Cost").unwrap().1;
    assert!((0..40).all(|row| screen.cell(row, divider).unwrap().contents() == "│"));
    pty.control('l');
    pty.paste("after");
    pty.wait_for("> after");
    assert_eq!(pty.output().matches("\x1b[K").count(), 2 * 40);
}

#[test]
fn with_ambiguous_glyphs_wide_our_own_lines_are_ascii() {
    let world = World::new([call("glob", json!({"pattern": "x".repeat(200)})), say("- ①b\n\n|a|\n|-|\n|c|")])
        .configured(json!({"ui": {"ambiguousWide": true}}));
    let pty = world.open(&["go"]);
    pty.settle_on("① b");
    assert!(pty.output().replace('①', "").is_ascii());
}
