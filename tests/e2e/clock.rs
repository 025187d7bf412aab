//! What the model is told of the time, and how a session of an earlier release goes on.

use std::fs;

use jiff::{SignedDuration, Timestamp};

use crate::support::*;

fn time_note(time: Timestamp) -> String {
    let local = time.in_tz("Asia/Shanghai").unwrap();
    local.strftime("Today is %A, %Y-%m-%d, %H:%M UTC+08:00 (Asia/Shanghai).").to_string()
}

fn in_shanghai() -> World {
    let mut world = World::new([]);
    world.environment.insert("TZ", "Asia/Shanghai".into());
    world
}

impl World {
    /// Sends a message, and checks that it comes with the present time.
    fn turn_with_time(&self, prompt: &str) {
        let before = Timestamp::now();
        self.turn(prompt, []);
        let expected = [before, Timestamp::now()].map(|time| format!("{prompt}\n\n<note>{}</note>", time_note(time)));
        let message = self.mock.last().last_message();
        assert!(expected.contains(&message), "{message}");
    }

    /// Rewrites the log as if the session had been begun at another time, or by another release.
    fn change_log(&self, change: impl Fn(&mut Value)) {
        let mut records = self.log();
        records.iter_mut().for_each(change);
        fs::write(&self.logs()[0], String::from_iter(records.iter().map(|record| format!("{record}\n")))).unwrap();
        self.mock.expect_new_prefix();
    }

    fn change_time_told(&self, text: &str) {
        self.change_log(|record| {
            if let Some(told) = record.pointer_mut("/notes/0/text") {
                *told = text.into();
            }
        });
    }
}

#[test]
fn the_time_and_the_zone_are_appended_and_told_again_only_when_they_are_behind() {
    let world = in_shanghai();
    world.turn_with_time("离下班还有多久");
    assert!(!world.mock.last().contents("system")[0].contains("Shanghai"));
    world.turn("again", [bash("true")]);
    assert_eq!(world.mock.last().body.to_string().matches("Today is").count(), 1);

    world.change_time_told(&time_note(Timestamp::now() - SignedDuration::from_mins(10)));
    world.turn_with_time("现在呢");
}

#[test]
fn a_session_of_an_earlier_release_keeps_its_wording_and_is_told_the_time() {
    let world = in_shanghai();
    world.turn("one", []);
    world.change_time_told("Today is Friday, 2026-12-25.");
    world.change_log(|record| {
        for tool in record.get_mut("tools").and_then(Value::as_array_mut).into_iter().flatten() {
            tool["description"] = "As it was described before.".into();
            tool["parameters"]["properties"].as_object_mut().unwrap().remove("personal");
        }
    });
    world.turn_with_time("two");
    let request = world.mock.last();
    assert_eq!(request.contents("user")[0], "one\n\n<note>Today is Friday, 2026-12-25.</note>");
    let tools = request.body["tools"].as_array().unwrap();
    assert!(tools.iter().all(|tool| tool["function"]["description"] == "As it was described before."));
    assert_eq!(world.entries("setup").len(), 1);

    // Once the cache is lost anyway, the session takes the present wording.
    world.write("AGENTS.md", "Be terse.");
    world.mock.expect_new_prefix();
    world.turn("three", []);
    assert!(!world.mock.last().body.to_string().contains("described before"));
}
