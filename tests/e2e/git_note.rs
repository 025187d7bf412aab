//! Tests of the note that tells the model the git branch and what is uncommitted.

use crate::support::*;

fn committed() -> World {
    let world = World::new([]);
    world.init_repository();
    world.shell("mkdir web && echo 1 > a.txt && echo 1 > web/b.txt && git add . && git commit -qm first");
    world
}

/// The notes about git in the latest request.
fn notes(world: &World) -> Vec<String> {
    let messages = world.mock.last().contents("user").concat();
    messages.split("<note>Git: ").skip(1).map(|rest| rest.split("</note>").next().unwrap().to_owned()).collect()
}

#[test]
fn the_note_is_appended_and_repeated_only_for_what_the_model_cannot_know() {
    let world = committed();
    world.shell("echo 2 > a.txt && echo 1 > '新 文件.txt'");
    world.turn("first", [write("made/by-tool.txt", "x"), bash("echo 2 > web/b.txt")]);
    let head = world.git("rev-parse --short=7 HEAD");
    assert_eq!(notes(&world), [format!("on branch main at {head}.\nUncommitted:\n M a.txt\n?? 新 文件.txt")]);
    assert!(!world.mock.last().contents("system")[0].contains("a.txt"));

    world.shell("echo 3 > a.txt && git add a.txt");
    world.turn("second", []);
    assert_eq!(notes(&world).len(), 1);
    for (change, news) in [
        ("echo 1 > mine.txt", "?? mine.txt"),
        ("git switch -qc feature", "on branch feature"),
        ("git add . && git commit -qm all", "Nothing is uncommitted."),
        ("git switch -q --detach", "detached at"),
    ] {
        let count = notes(&world).len();
        world.shell(change);
        world.turn("again", []);
        assert_has(&notes(&world)[count], news);
    }
}

#[test]
fn the_first_note_of_a_script_has_what_a_hook_has_just_done() {
    for event in ["SessionStart", "UserPromptSubmit"] {
        let hooks = json!({event: [{"hooks": [{"command": "git switch -qc by-hook"}]}]});
        let world = committed().configured(json!({"hooks": hooks}));
        world.turn("go", []);
        assert_has(&notes(&world)[0], "on branch by-hook");
    }
}

#[test]
fn the_list_is_bounded_and_names_no_denied_file() {
    let world = committed().configured(json!({"permissions": {"deny": ["Read(*.pem)", "Read(payroll/**)"]}}));
    world.shell("mkdir payroll && touch a.pem payroll/x && for n in $(seq 100 399); do touch f$n; done");
    world.turn("go", []);
    let [note] = &notes(&world)[..] else { panic!("not one note") };
    assert!(note.ends_with("?? f119\n+280 more, which git status lists\n+2 that you may not read"), "{note}");
    assert!(!note.contains("pem") && !note.contains("payroll"));
    world.turn("again", []);
    assert_eq!(notes(&world).len(), 1);
}

#[test]
fn a_subfolder_hears_of_its_own_files_and_a_repository_of_dotfiles_is_passed_over() {
    let mut world = committed();
    world.shell("echo 2 > a.txt && echo 2 > web/b.txt");
    world.project.push("web");
    world.turn("go", []);
    assert!(notes(&world)[0].ends_with("Uncommitted:\n M b.txt"));

    let world = World::new([]);
    world.shell("git init -q ..");
    world.turn("go", []);
    assert!(notes(&world).is_empty());
}

#[test]
fn nothing_that_the_repositorys_settings_name_is_run() {
    let world = committed();
    let mark = format!("touch {}", world.root.join("ran").display());
    world.shell(&format!(
        "echo '* filter=x' > .gitattributes && git config filter.x.clean '{mark}' && git config core.fsmonitor '{mark}'"
    ));
    world.write("a.txt", "2\n");
    world.turn("go", []);
    assert_has(&notes(&world)[0], " M a.txt");
    assert!(!world.has("../ran"));
}

#[test]
fn git_is_not_run_at_the_start_and_a_slow_ones_note_follows_with_a_later_step() {
    let mut world = committed();
    world.gate("../slow");
    world.write("../bin/git", "#!/bin/sh\necho >> ~/ran\ncase \"$*\" in *status*) cat ~/slow;; esac\nexec /usr/bin/env PATH=/usr/local/bin:/usr/bin:/bin git \"$@\"\n");
    world.shell("chmod +x ../bin/git");
    world.environment.insert("PATH", format!("{}:/usr/local/bin:/usr/bin:/bin", world.root.join("bin").display()));
    let stalled = Reply::new().then(Step::Hold).call("glob", json!({"pattern": "*"})).finish("tool_calls");
    let more_steps = (0..40).map(|step| bash(&format!("sleep 0.2; echo {step}")));
    world.mock.script([say("Without git."), stalled].into_iter().chain(more_steps));
    let pty = world.open(&AUTO);
    assert!(!world.has("../ran"));
    pty.submit("go");
    pty.settle_on("Without git.");
    assert!(notes(&world).is_empty());
    pty.submit("and now");
    world.mock.wait_until_holding();

    // Opening the pipe lets git go on. The model keeps working until the note has come.
    world.write("../slow", "");
    world.mock.answer_when("Git: on branch main", say("With git."));
    world.mock.release();
    pty.settle_on("With git.");
    assert!(world.mock.last().last_message().starts_with("<note>Git: "));
    pty.quit();
}

#[test]
fn the_first_request_stays_in_budget_with_the_longest_note_a_search_key_and_a_screen() {
    for (provider, name) in [("chat", "mock"), ("responses", "mock"), ("anthropic", "claude-sonnet-5-5")] {
        let mut world = World::with_provider(provider, json!({"name": name}));
        world.environment.insert("TAVILY_API_KEY", "tvly-0123456789".into());
        world.init_repository();
        world.shell("git commit -qm first --allow-empty && git switch -qc $(printf %0120d 1)");
        world.shell("for n in $(seq 30); do touch $(printf %047d $n); done");
        let api = if provider == "anthropic" { "messages" } else { provider };
        world.mock.script([Answer::saying("All done.").in_shape(api)]);
        world.open(&["hi"]).wait_for("All done.");
        let body = world.mock.last().body.to_string();
        assert!(body.contains("Uncommitted:") && body.len() < 10_000, "{provider}: {}", body.len());
    }
}
