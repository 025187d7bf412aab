//! Tests of the `SessionStart` hooks that run after a summary.

use crate::support::*;

const SUMMARY_PROMPT: &str = "Goal, Constraints, Decisions";
const REMINDER: &str = "Use bun, not npm.";

fn world_with_hook(window: u64, script: impl IntoIterator<Item = Reply>) -> World {
    let world = World::new(script).configured(json!({"model": {"contextWindow": window}}));
    let command = format!("(cat; echo) >> fired; echo '{REMINDER}'");
    let hooks = json!({"SessionStart": [{"matcher": "compact", "hooks": [{"type": "command", "command": command}]}]});
    world.write("../.claude/settings.json", json!({"hooks": hooks}).to_string());
    world.mock.allow_new_prefixes();
    world
}

fn long_steps(count: usize) -> impl Iterator<Item = Reply> {
    (0..count).map(|step| {
        Reply::new()
            .text(&format!("step{step} word word word\n").repeat(240))
            .call("glob", json!({"pattern": step.to_string()}))
            .uncounted()
    })
}

/// Checks that the hook ran once for each summary, and that the next request after one had its output, once.
fn assert_reminded_after_each_summary(world: &World) {
    let is_summary = |entry: &Value| entry["rung"] == "summary" || entry["rung"] == "collapse";
    let summaries = world.entries("reduction").into_iter().filter(is_summary).count();
    assert!(summaries > 0);
    assert_eq!(world.read("fired").matches(r#""source":"compact""#).count(), summaries);
    let requests = world.mock.requests();
    assert!(!requests[0].holds(REMINDER));
    for pair in requests.windows(2).filter(|pair| pair[0].holds(SUMMARY_PROMPT) && !pair[1].holds(SUMMARY_PROMPT)) {
        assert!(pair[1].holds(REMINDER));
    }
    assert!(world.mock.last().holds(REMINDER));
}

#[test]
fn a_manual_summary_fires_it_and_the_output_outlasts_the_process() {
    let world = world_with_hook(128_000, []);
    world.turn("one", long_steps(2));
    assert!(!world.has("fired"));
    world.mock.script([Reply::error(400, "no summary today", None)]);
    assert_ne!(world.send(json!({"type": "compact"}))["status"], "done");
    assert!(!world.has("fired"));
    world.mock.script([say("Two steps were taken.")]);
    assert_eq!(world.send(json!({"type": "compact"}))["status"], "done");
    world.turn("two", []);
    assert_reminded_after_each_summary(&world);
    assert_eq!(world.mock.last().body.to_string().matches(REMINDER).count(), 1);
}

#[test]
fn an_automatic_summary_fires_it_in_the_middle_of_a_turn() {
    let world = world_with_hook(8000, long_steps(9).chain([answer("Done.")]));
    world.mock.answer_when(SUMMARY_PROMPT, answer("Steps were taken."));
    world.run(&[BASIC_TOOLS, "-p", "go"]).exits(0);
    assert_reminded_after_each_summary(&world);
}

#[test]
fn a_summary_after_an_overflow_fires_it_before_the_retry_which_has_the_subfolders_rules_again() {
    let overflow = Reply::error(400, "This model's maximum context length is 8000 tokens", None);
    let first = Reply::new().call("read_file", json!({"path": "web/a.ts"})).uncounted();
    let script = [first].into_iter().chain(long_steps(4)).chain([overflow, answer("Done.")]);
    let world = world_with_hook(128_000, script);
    world.write("web/a.ts", "x");
    world.write("web/CLAUDE.md", "web-rule");
    world.mock.answer_when(SUMMARY_PROMPT, answer("Steps were taken."));
    world.run(&["-p", "go"]).exits(0);
    assert_reminded_after_each_summary(&world);
    assert_eq!(world.mock.last().body.to_string().matches("web-rule").count(), 1);
}
