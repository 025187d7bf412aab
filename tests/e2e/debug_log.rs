//! The debug log that `DEEPTHINK_LOG` turns on.

use crate::support::*;

fn logged(world: &World) -> String {
    files_under(&world.home.join("logs")).iter().map(|file| std::fs::read_to_string(file).unwrap()).collect()
}

#[test]
fn it_has_requests_retries_hooks_and_servers_and_no_key() {
    let busy = Reply::error(503, &format!("no room for {KEY}"), Some("Retry-After: 0"));
    let hooks = json!({"Stop": [{"hooks": [{"type": "command", "command": format!("true {KEY}")}]}]});
    let servers = json!({"absent": {"command": "no-such-program"}});
    let mut world = World::new([busy, say("Done.")]).configured(json!({"hooks": hooks, "mcpServers": servers}));
    world.environment.insert("DEEPTHINK_LOG", "debug".into());
    assert_eq!(world.run(&["-p", "a private prompt"]).exits(0).stdout, "Done.\n");
    let log = logged(&world);
    for event in ["HTTP request", "retrying the request", "request ended", "hook finished", "absent", "[redacted key]"]
    {
        assert_has(&log, event);
    }
    assert!(!log.contains(KEY) && !log.contains("a private prompt"), "{log}");
}

#[test]
fn an_event_is_one_line_of_text_and_warn_leaves_out_the_lesser_ones() {
    let mut world = World::new([Reply::error(400, "first\nsecond \x1b[2J", None)]);
    world.environment.insert("DEEPTHINK_LOG", "warn".into());
    world.run(&["-p", "go"]).exits(1);
    let log = logged(&world);
    let start = regex::Regex::new(r"^\d{4}-\d\d-\d\dT[\d:]{8}\.\d{6}Z  WARN deepthink_tui::").unwrap();
    assert!(log.lines().all(|line| start.is_match(line)) && !log.contains('\x1b'), "{log}");
    assert!(log.lines().any(|line| line.contains("first") && line.contains("second")), "{log}");
}

#[test]
fn it_is_off_unless_asked_for_and_doctor_names_it() {
    let mut world = World::bare();
    let report = world.run(&["doctor"]).stdout;
    assert!(report.contains("DEEPTHINK_LOG=debug") && report.contains("logs"), "{report}");
    assert!(!world.home.join("logs").exists());
    world.environment.insert("DEEPTHINK_LOG", "loud".into());
    assert_has(&world.run(&["--demo", "-p", "hi"]).exits(0).stderr, "DEEPTHINK_LOG is `loud`");
}

#[test]
fn only_the_newest_files_are_kept() {
    let mut world = World::new([say("Done.")]);
    let folder = world.home.join("logs");
    std::fs::create_dir(&folder).unwrap();
    for day in 10..20 {
        std::fs::write(folder.join(format!("deepthink.2020-01-{day}.log")), "old").unwrap();
    }
    world.environment.insert("DEEPTHINK_LOG", "debug".into());
    world.run(&["-p", "go"]).exits(0);
    assert_eq!(files_under(&folder).len(), 7);
    assert_has(&logged(&world), "request ended");
}
