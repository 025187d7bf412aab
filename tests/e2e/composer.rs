use crate::support::*;

fn first_message(world: &World) -> String {
    world.entries("user")[0]["text"].as_str().unwrap().to_owned()
}

fn held_step() -> Reply {
    Reply::new().text("Working.").then(Step::Hold).call("glob", json!({"pattern": "*"})).finish("tool_calls")
}

#[test]
fn a_paste_is_one_draft_with_or_without_its_markers() {
    let long = format!("看这个：\r{}第二行\r", "填充的一行文字\r".repeat(400));
    for text in ["看这个：\r第二行\r", &long] {
        for burst in [text.to_owned(), format!("\x1b[200~{text}\x1b[201~")] {
            let world = World::new([say("Got it.")]);
            let pty = world.open(&[]);
            // The focus report ends the paste, so that what follows is not inside a chip.
            pty.press(&format!("{burst}\x1b[I尾"), "尾");
            pty.submit("end");
            pty.settle_on("Got it.");
            assert_eq!(first_message(&world), text.replace('\r', "\n") + "尾end");
        }
    }
}

#[test]
fn keys_typed_one_at_a_time_each_show_as_the_draft_wraps() {
    let world = World::new([say("Got it.")]);
    let pty = Pty::spawn(&world, 40, 20, &[]);
    pty.wait_for(" > ");
    let draft: String = ('丁'..).take(45).collect();
    for (count, key) in draft.chars().enumerate() {
        pty.press(&key.to_string(), &key.to_string());
        let shown: String = pty.text().chars().filter(|c| !c.is_ascii() && draft.contains(*c)).collect();
        assert_eq!(shown, draft.chars().take(count + 1).collect::<String>());
    }
    pty.press("\r", "Got it.");
    assert_eq!(first_message(&world), draft);
}

#[test]
fn a_paste_past_the_limit_is_refused_and_the_draft_survives() {
    let world = World::new([]);
    let pty = world.open(&[]);
    pty.paste("keep me");
    pty.paste(&"x".repeat(600 << 10));
    pty.wait_for("Not pasted: a draft holds 512");
    assert_has(&pty.text(), "> keep me ");
}

#[test]
fn every_newline_key_works_and_the_hint_names_one_that_always_does() {
    let world = World::new([say("Got it.")]);
    let pty = world.open(&[]);
    for (letter, newline) in [("a", "\n"), ("b", "\x1b\r"), ("c", "\x1b[13;2u"), ("d", "\x1b[106;5u")] {
        pty.paste(letter);
        pty.send(newline);
    }
    pty.wait_for("Ctrl+J new line");
    pty.submit("e");
    pty.settle_on("Got it.");
    assert_eq!(first_message(&world), "a\nb\nc\nd\ne");
}

#[test]
fn the_real_cursor_is_on_the_caret_after_a_dialog_and_while_streaming() {
    let world = World::new([Reply::new().text("one ").then(Step::Hold).text("two").then(Step::Hold)]);
    let pty = world.open(&["go"]);
    let on = |text: &'static str, offset: u16| {
        move |screen: &vt100::Screen| {
            !screen.hide_cursor()
                && find(screen, text).map(|(row, column)| (row, column + offset)) == Some(screen.cursor_position())
        }
    };
    pty.send(&format!("你好ab{LEFT}"));
    pty.wait_until("the caret on b", on("你好ab", 5));
    pty.control('o');
    pty.wait_for("Tool log");
    pty.send(ESC);
    pty.wait_for("你好ab");
    world.mock.release();
    pty.wait_for("one two");
    assert!(on("你好ab", 5)(&pty.screen()));
    pty.paste("👨‍👩‍👧❤️");
    pty.wait_until("the caret after two emoji", on("你好a", 9));
}

#[test]
fn history_comes_back_with_up_also_after_a_restart() {
    let world = World::new([say("One."), say("Two.")]);
    let pty = world.open(&["first 问题"]);
    pty.settle_on("One.");
    pty.submit("second");
    pty.settle_on("Two.");
    pty.quit();
    let pty = world.open(&[]);
    pty.send(&[UP, UP].concat());
    pty.wait_for("> first 问题");
    pty.send(DOWN);
    pty.wait_for("> second");
}

#[test]
fn slash_commands_complete_and_an_unknown_one_keeps_the_draft() {
    let world = World::new([say("A path.")]);
    let mut pty = world.open(&[]);
    pty.send("/");
    pty.wait_for("Start a new session");
    pty.send("he\t");
    pty.wait_for("> /help");
    pty.send("\r");
    pty.wait_for("Commands");
    pty.send(ESC);
    pty.wait_for(IDLE);
    pty.submit("/hlep");
    pty.wait_for("did you mean `help`?");
    assert_has(&pty.text(), "> /hlep");
    pty.control('c');
    pty.submit("/etc/hosts is what?");
    pty.settle_on("A path.");
    pty.send("/q\r");
    assert_eq!(pty.exit_code(), 0);
}

#[test]
fn text_typed_during_a_turn_steers_or_queues_and_can_be_edited() {
    let world = World::new([held_step(), say("Steered."), say("Dequeued.")]);
    let pty = world.open(&["go"]);
    pty.wait_for("Working.");
    pty.paste("later please");
    pty.send("\t");
    pty.wait_for("afterwards: later please");
    pty.submit("use tabs");
    pty.wait_for("next step: use tabs");
    pty.send(UP);
    pty.wait_for("> use tabs");
    pty.submit(", not spaces");
    pty.wait_for("next step: use tabs, not spaces");
    world.mock.release();
    pty.settle_on("Dequeued.");
    let last: Vec<_> = world.mock.requests().iter().skip(1).map(Request::last_message).collect();
    assert_eq!(last, ["use tabs, not spaces", "later please"]);
}

#[test]
fn steering_that_arrives_during_the_last_reply_is_still_answered() {
    let world = World::new([Reply::new().text("Nearly.").then(Step::Hold).finish("stop"), say("Heard you.")]);
    let pty = world.open(&["go"]);
    pty.wait_for("Nearly.");
    pty.submit("one more thing");
    pty.wait_for("next step:");
    world.mock.release();
    pty.settle_on("Heard you.");
    assert_eq!(world.entries("turn_end").len(), 1);
}

#[test]
fn esc_gives_waiting_messages_back_unsent() {
    let world = World::new([held_step()]);
    let pty = world.open(&["go"]);
    pty.wait_for("Working.");
    pty.submit("first thought");
    pty.submit("second thought");
    pty.wait_for("next step: second thought");
    pty.send(ESC);
    pty.wait_for("> first thought");
    assert_has(&pty.text(), "   second thought");
    assert_eq!(world.entries("user").len(), 1);
}
