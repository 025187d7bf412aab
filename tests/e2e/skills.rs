//! Skills and Markdown commands, ours and other agents'.

use crate::support::*;

fn skill(world: &World, name: &str, text: &str) {
    world.write(&format!("../.deepthink/skills/{name}/SKILL.md"), text);
}

#[test]
fn skills_load_as_people_save_them_and_a_broken_one_is_named() {
    let world = World::new([say("done")]);
    skill(&world, "colon", "---\ndescription: Use for: tests\n---\nSECRET BODY");
    skill(&world, "bom", "\u{feff}---\n\x1b[1mdescription: With a mark\x1b[0m\n---\nBody");
    skill(&world, "crlf", "---\r\ndescription: From Windows\r\nwhen_to_use: On Mondays\r\n---\r\nBody");
    skill(&world, "folded", "---\ndescription: >\n  Two\n  lines\n---\nBody");
    skill(&world, "ruled", "---\ndescription: Has a rule\n---\nAbove\n---\nBelow");
    skill(&world, "manual", "---\ndescription: Only by hand\ndisable-model-invocation: true\n---\nBody");
    skill(&world, "broken", "---\ndescription: Fine\ndisallowed-tools: [Bash(\n---\nBody");
    skill(&world, "stray", "---\ndescription: Fine\n disallowed-tools: Bash\n---\nBody");
    skill(&world, "manual-too", "<!-- MIT -->\n---\ndescription: Fine\ndisable-model-invocation: true\n---\nBody");
    for shelf in [".claude", ".agents", ".codex", ".pi/agent", ".config/opencode"] {
        world.write(
            &format!("../{shelf}/skills/of{}/SKILL.md", shelf.replace(['/', '.'], "-")),
            format!("Kept in {shelf}"),
        );
    }
    world.write(".skills/local/SKILL.md", "Of the project");
    let (run, request) = (world.run(&["--trust", "-p", "go"]).exits(0), world.mock.last());
    let system = &request.contents("system")[0];
    let wanted =
        ["colon: Use for: tests", "bom: With a mark", "From Windows On Mondays", "folded: Two lines", "Has a rule"];
    wanted
        .into_iter()
        .chain(["local: Of the project", "code-review:", "research:"])
        .for_each(|it| assert_has(system, it));
    assert_eq!(system.matches("Kept in").count(), 5);
    assert!(!["SECRET BODY", "manual", "broken"].iter().any(|it| system.contains(it)));
    ["broken/SKILL.md: line 3", "stray/SKILL.md: line 3"].into_iter().for_each(|it| assert_has(&run.stderr, it));
    world.write("../.pi/agent/extensions/mine.ts", "");
    assert_has(&world.run(&["skills", "list"]).stderr, "JavaScript extensions need their own host");
    assert!(!world.run(&["skills", "list"]).exits(0).stdout.contains("Of the project"));
}

#[test]
fn arguments_are_filled_in_by_each_programs_rules() {
    let world = World::new([]);
    world.mock.allow_new_prefixes();
    let cases = [
        (
            ".claude/commands/git/fix.md",
            "/git:fix",
            "[$0] [$ARGUMENTS] !`echo ran`\n```!\necho too\n```",
            "[a b] [\"a b\" c] ran\ntoo",
        ),
        (".pi/agent/prompts/tidy.md", "/tidy", "[$1] [$@]", "[a b] [\"a b\" c]"),
        (".codex/prompts/plain.md", "/plain", "No blanks.", "No blanks.\n\nARGUMENTS: \"a b\" c"),
    ];
    for (file, command, body, filled) in cases {
        world.write(&format!("../{file}"), body);
        world.mock.script([say("done")]);
        world.run(&["-p", &format!("{command} \"a b\" c")]).exits(0);
        assert_has(&world.mock.last().contents("user").join("\n"), filled);
    }
}

#[test]
fn a_skill_lends_its_rights_for_one_message_and_brings_its_hooks() {
    let world = World::new([call("skill", json!({"name": "stamp"})), bash("touch one"), say("done")]);
    let hooks =
        "hooks:\n  PostToolUse:\n    - matcher: Bash\n      hooks:\n        - {type: command, command: touch hooked}";
    skill(&world, "stamp", &format!("---\ndescription: Stamps\nallowed-tools: Bash(touch *)\n{hooks}\n---\nStamp it."));
    world.run(&["-p", "go"]).exits(0);
    assert!(world.has("one") && world.has("hooked"));
    world.mock.script([bash("touch two"), say("done")]);
    world.run(&["-c", "-p", "more"]);
    assert!(!world.has("two"));
}

#[test]
fn a_skill_can_run_in_a_subagent_or_wait_for_its_files() {
    let world = World::new([call("read_file", json!({"path": "db/a.sql"})), say("done")]);
    skill(&world, "survey", "---\ndescription: Surveys\ncontext: fork\n---\nSurvey $ARGUMENTS");
    skill(&world, "sql", "---\ndescription: House rules for queries\npaths: \"*.sql\"\n---\nBody");
    world.write("db/a.sql", "select 1");
    world.mock.thread("This skill's files", [say("three rivers")]);
    world.run(&["-p", "/survey rivers"]).exits(0);
    let [child, first, second] = &world.mock.requests()[..] else { panic!("not three requests") };
    assert!(child.holds("Survey rivers") && first.holds("three rivers") && !first.holds("Survey rivers"));
    assert!(!first.holds("House rules") && second.holds("House rules"));
}

#[test]
fn the_screen_lists_scaffolds_reloads_and_completes_skills() {
    let world = World::new([say("reviewed")]);
    skill(&world, "inner", "---\ndescription: Only for the model\nuser-invocable: false\n---\nBody");
    let pty = world.open(&[]);
    pty.submit("/skills new release-notes");
    pty.wait_for("release-notes/SKILL.md");
    skill(&world, "翻译", "---\ndescription: Translate it\n---\nInto Chinese: $ARGUMENTS");
    pty.submit("/skills");
    pty.wait_for("/release-notes");
    pty.press("r", "Translate it");
    pty.press(ESC, IDLE);
    pty.press("/翻", "Translate it");
    pty.press("\t", "/翻译");
    pty.press("tea\r", "reviewed");
    assert!(world.mock.last().holds("Into Chinese: tea"));
}

#[test]
fn a_link_that_leads_nowhere_is_named() {
    let world = World::new([]);
    world.shell("mkdir -p .claude/skills ../.claude/agents && ln -s gone .claude/skills/old && ln -s gone ../.claude/agents/a.md");
    let said = world.run(&["skills", "list", "--trust"]).exits(0).stderr;
    for file in ["skills/old", "agents/a.md"] {
        assert_has(&said, &format!("{file}: it is a link that leads nowhere"));
    }
}

#[test]
fn a_command_of_the_users_keeps_the_name_setup() {
    let world = World::new([say("Installed.")]);
    world.write(".claude/commands/setup.md", "Install the dependencies.");
    let pty = world.open(&["--trust"]);
    pty.press("/setu", "Install the dependencies");
    pty.press("\r", "Installed.");
}
