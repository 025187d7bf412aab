//! Tests of other agents' instruction files and of the settings that name them.

use std::fs;
use std::os::unix::fs::symlink;

use crate::support::*;

/// The system prompt of a new session, and its warnings.
fn prompt_and_warnings(world: &World, flags: &[&str]) -> (String, String) {
    world.mock.allow_new_prefixes();
    world.mock.script([say("ok")]);
    let warnings = world.run(&[flags, &["-p", "go"]].concat()).exits(0).stderr;
    (world.mock.last().contents("system").concat(), warnings)
}

/// Writes files that each hold `[` and `]` around their own name.
fn write_marked(world: &World, names: &[&str]) {
    for name in names {
        world.write(name, format!("[{name}]\n"));
    }
}

/// The names that [`write_marked`] wrote, in their order in `text`.
fn marks_in(text: &str) -> Vec<&str> {
    let bracketed = text.split('[').skip(1).filter_map(|rest| Some(rest.split_once(']')?.0));
    bracketed.filter(|name| name.ends_with(".md")).collect()
}

/// How often the latest request holds each text.
fn times_sent<const N: usize>(world: &World, texts: [&str; N]) -> [usize; N] {
    let messages = world.mock.last().body["messages"].to_string();
    texts.map(|text| messages.matches(text).count())
}

fn scoped(paths: &str, text: &str) -> String {
    format!("\u{feff}---\r\npaths:\r\n  - \"{paths}\"\r\n---\r\n{text}\r\n")
}

#[test]
fn every_agents_files_are_sent_from_the_users_down_to_the_working_folders() {
    let mut world = World::new([]);
    let in_order = [
        "../.deepthink/AGENTS.md",
        "../.claude/CLAUDE.md",
        "../.claude/rules/style/go.md",
        "../.codex/AGENTS.override.md",
        "../.pi/agent/AGENTS.md",
        "../.pi/agent/APPEND_SYSTEM.md",
        "../.config/opencode/AGENTS.md",
        "../.gemini/GEMINI.md",
        "../CLAUDE.md",
        "AGENTS.md",
        "repo/AGENTS.override.md",
        "repo/CLAUDE.md",
        "repo/.claude/CLAUDE.md",
        "repo/gemini.md",
        "repo/.claude/rules/a.md",
        "repo/.claude/rules/deep/b.md",
        "repo/CLAUDE.local.md",
        "repo/api/AGENTS.md",
    ];
    write_marked(&world, &in_order);
    write_marked(&world, &["../.codex/AGENTS.md", "repo/AGENTS.md", "repo/web/CLAUDE.md", "repo/.git/x.md"]);
    world.write("repo/api/AGENTS.override.md", "\u{feff} \r\n");
    world.write("repo/.claude/rules/notes.txt", "[notes.md]");
    world.project.push("repo/api");
    let (prompt, warnings) = prompt_and_warnings(&world, &[]);
    assert_eq!((marks_in(&prompt), warnings.contains("left out")), (in_order.to_vec(), false), "{warnings}");

    // Outside the home folder, nothing above the repository counts.
    world.environment.insert("HOME", world.root.join("elsewhere").display().to_string());
    world.environment.insert("DEEPTHINK_HOME", world.home.display().to_string());
    assert_eq!(marks_in(&prompt_and_warnings(&world, &[]).0), [&in_order[..1], &in_order[10..]].concat());
}

#[test]
fn moved_home_folders_are_followed_and_a_projects_variables_do_not_move_them() {
    let mut world = World::new([]);
    let moved = ["../c/CLAUDE.md", "../x/AGENTS.md", "../p/CLAUDE.md"];
    let usual = ["../.claude/CLAUDE.md", "../.codex/AGENTS.md", "../.pi/agent/AGENTS.md"];
    write_marked(&world, &[moved, usual].concat());
    world.write(".env", "CLAUDE_CONFIG_DIR=~/c\nCODEX_HOME=~/x\nPI_CODING_AGENT_DIR=~/p\n");
    assert_eq!(marks_in(&prompt_and_warnings(&world, &["--trust"]).0), usual);
    for (variable, folder) in [("CLAUDE_CONFIG_DIR", "c"), ("CODEX_HOME", "x"), ("PI_CODING_AGENT_DIR", "p")] {
        world.environment.insert(variable, world.root.join(folder).display().to_string());
    }
    assert_eq!(marks_in(&prompt_and_warnings(&world, &[]).0), moved);
}

#[test]
fn a_copy_a_link_and_an_import_of_the_same_text_are_sent_once() {
    let world = World::new([]);
    for name in ["AGENTS.md", "../.codex/AGENTS.md", "web/CLAUDE.md"] {
        world.write(name, "one-rule\ntwo\n");
    }
    world.write("../.gemini/GEMINI.md", "\u{feff}one-rule\r\ntwo");
    world.write("CLAUDE.md", "@AGENTS.md\n\nclaude-rule");
    symlink("AGENTS.md", world.project.join("GEMINI.md")).unwrap();
    for name in ["api/AGENTS.md", "api/GEMINI.md", "jobs/AGENTS.md"] {
        world.write(name, "server-rule");
    }
    world.write("api/CLAUDE.md", "@AGENTS.md\n");
    world.turn("change", ["web/a", "api/a", "jobs/a", "api/b"].map(|name| write(name, "x")));
    world.turn("again", [write("jobs/b", "x")]);
    assert_eq!(times_sent(&world, ["one-rule", "claude-rule", "server-rule", "api/CLAUDE.md"]), [1, 1, 1, 0]);
    assert_eq!(times_sent(&world, ["For the files in jobs/", "the same as those of api/AGENTS.md"]), [1, 1]);
}

#[test]
fn gemini_imports_five_deep_and_claude_code_four() {
    let world = World::new([]);
    for (file, prefix) in [("GEMINI.md", "g"), ("../.claude/CLAUDE.md", "../.claude/c")] {
        let stem = prefix.rsplit('/').next().unwrap();
        world.write(file, format!("@./{stem}1.md first"));
        for depth in 1..=6 {
            world.write(
                &format!("{prefix}{depth}.md"),
                format!("{stem}-depth-{depth} @{stem}{}.md @{stem}1.md", depth + 1),
            );
        }
    }
    let (_, warnings) = prompt_and_warnings(&world, &[]);
    assert_eq!(times_sent(&world, ["g-depth-1", "g-depth-5", "g-depth-6", "c-depth-4", "c-depth-5"]), [1, 1, 0, 1, 0]);
    assert_has(&warnings, "g5.md imports @g6.md, which is left out: imports are followed 5 deep");
}

#[test]
fn a_scoped_rule_waits_for_its_file_and_is_sent_once_across_a_resume_a_rewind_and_a_summary() {
    let world = World::new([]);
    world.write(".claude/rules/api.md", scoped("src/**/*.{ts,tsx}", "typed-rule @../../docs/more.md"));
    world.write("docs/more.md", "imported-rule");
    world.write("../.claude/rules/python.md", scoped("*.py", "python-rule"));
    world.write("src/.claude/rules/css.md", scoped("ui/*.css", "style-rule"));
    world.write("src/.claude/CLAUDE.md", "folder-rule");
    world.write("long.txt", "some words to sum up\n".repeat(1000));
    let rules = ["typed-rule", "imported-rule", "python-rule", "style-rule", "folder-rule"];
    let before = world.turn("hello", [write("a.ts", "x")]);
    assert_eq!(times_sent(&world, rules), [0; 5]);
    world.turn("types", [write("src/ui/a.tsx", "x"), read("src/ui/a.tsx")]);
    assert_eq!(times_sent(&world, rules), [1, 1, 0, 0, 1]);
    assert!(world.mock.last().holds("that match src/**/*.{ts,tsx}, follow") && !world.mock.last().holds("paths:"));
    let touch_all =
        |round: &str| ["src/b.ts", "b.py", "src/ui/b.css"].map(|name| write(&name.replace('b', round), "x"));
    world.turn("all", touch_all("c"));
    assert_eq!(times_sent(&world, rules), [1; 5]);
    assert_eq!(world.entries("setup").len(), 1);

    world.rewind(&[&before]).exits(0);
    world.turn("other", []);
    assert_eq!(times_sent(&world, rules), [0; 5]);
    world.turn("all again", touch_all("d").into_iter().chain([read("long.txt")]));
    world.mock.script([say("We changed files.")]);
    assert_eq!(world.send(json!({"type": "compact"}))["status"], "done");
    world.mock.expect_new_prefix();
    world.turn("go on", touch_all("e"));
    assert_eq!(times_sent(&world, rules), [1; 5]);
}

#[test]
fn a_pattern_in_paths_may_have_a_space_in_a_rule_and_in_a_skill() {
    let world = World::new([read("my"), read("my notes/a.md"), say("done")]);
    world.write(".claude/rules/a.md", "---\npaths: \"my notes/**\"\n---\nquoted-rule");
    world.write(".claude/rules/b.md", "---\npaths: **/*.{ts,tsx}, my notes/*.md\n---\nunquoted-rule");
    world.write(".claude/rules/c.md", "---\npaths:\n  - **/*.ts\n  - my notes/**\n---\nlisted-rule");
    world.write("../.claude/skills/d/SKILL.md", "---\ndescription: noted-skill\npaths: [\"my notes/**\"]\n---\nBody");
    world.write("my", "text");
    world.write("my notes/a.md", "text");
    world.run(&["-p", "go"]).exits(0);
    let [_, before, after] = &world.mock.requests()[..] else { panic!("not three requests") };
    for text in ["quoted-rule", "unquoted-rule", "listed-rule", "noted-skill"] {
        assert!(!before.holds(text) && after.holds(text), "{text}");
    }
}

#[test]
fn a_rule_with_broken_paths_always_applies_and_is_named() {
    let world = World::new([]);
    world.write(".claude/rules/a.md", scoped("src/{a", "careful-rule"));
    world.write(".claude/rules/b.md", "---\ndescription: hidden-field\n---\nplain-rule");
    let (_, warnings) = prompt_and_warnings(&world, &[]);
    assert_eq!(times_sent(&world, ["careful-rule", "plain-rule", "hidden-field"]), [1, 1, 0]);
    assert_has(&warnings, ".claude/rules/a.md cannot be read, so it applies to every file");
}

#[test]
fn excludes_and_deny_rules_keep_files_out_without_trust() {
    let mut world = World::new([]).configured(json!({"permissions": {"deny": ["Read(CLAUDE.local.md)"]}}));
    let names =
        ["../.claude/CLAUDE.md", "CLAUDE.md", ".claude/rules/old/a.md", "app/CLAUDE.local.md", "app/x/CLAUDE.md"];
    write_marked(&world, &names);
    write_marked(&world, &[".git/x.md", "app/CLAUDE.md", ".claude/rules/b.md"]);
    world.write(
        "../.claude/settings.json",
        json!({"claudeMdExcludes": ["**/rules/old/**", "~/.claude/*.md"]}).to_string(),
    );
    let local = json!({"claudeMdExcludes": [world.project.join("CLAUDE.md"), "**/x/CLAUDE.md"]});
    world.write(".claude/settings.local.json", local.to_string());
    world.project.push("app");
    world.mock.script([write("x/a", "x"), say("ok")]);
    let warnings = world.run(&[AUTO[0], AUTO[1], "-p", "go"]).exits(0).stderr;
    assert_eq!(marks_in(&world.mock.last().body["messages"].to_string()), [".claude/rules/b.md", "app/CLAUDE.md"]);
    assert_has(&warnings, "CLAUDE.local.md is left out, because it may not be read");
}

#[test]
fn the_users_settings_add_and_rename_files() {
    let world = World::new([]);
    world.write("../.codex/config.toml", "project_doc_fallback_filenames = [\"EMPTY.md\", \"TEAM.md\", \"LAST.md\"]\n");
    world.write("../.gemini/settings.json", r#"{"context": {"fileName": ["CONTEXT.md"]}}"#);
    let listed = r#"{"instructions": ["~/notes/*.md", "docs/**/rule.md", "https://example.invalid/a.md"], /* mine */}"#;
    world.write("../.config/opencode/opencode.jsonc", listed);
    world.write("EMPTY.md", "\n");
    world.write("../.pi/agent/SYSTEM.md", "You are pi.");
    let sent = ["../.gemini/CONTEXT.md", "../notes/a.md", "TEAM.md", "CONTEXT.md", "docs/a/b/rule.md"];
    let later = ["api/TEAM.md", "web/AGENTS.md", "web/CONTEXT.md"];
    write_marked(&world, &[&sent[..], &later, &["LAST.md", "GEMINI.md", "web/TEAM.md", "docs/other.md"]].concat());
    world.mock.script([write("api/a", "x"), write("web/a", "x"), say("ok")]);
    let warnings = world.run(&[AUTO[0], AUTO[1], "-p", "go"]).exits(0).stderr;
    assert_eq!(marks_in(&world.mock.last().body["messages"].to_string()), [&sent[..], &later].concat());
    let named = ["not fetched from an address", "SYSTEM.md is left out"];
    assert_eq!(named.map(|text| warnings.matches(text).count()), [1, 1], "{warnings}");
}

#[test]
fn a_projects_settings_add_files_only_once_it_is_trusted() {
    let world = World::new([]).configured(json!({"permissions": {"deny": ["Read(docs/private.md)"]}}));
    world.write(".codex/config.toml", "project_doc_fallback_filenames = [\"TEAM.md\"]\n");
    world.write(".gemini/settings.json", r#"{"context": {"fileName": "CONTEXT.md"}}"#);
    world.write("opencode.json", r#"{"instructions": ["docs/*.md", "gone.md", "../outside.md"]}"#);
    let added = ["TEAM.md", "CONTEXT.md", ".pi/APPEND_SYSTEM.md", "docs/a.md"];
    write_marked(&world, &[&added[..], &["GEMINI.md", "docs/private.md", "../outside.md"]].concat());
    let (prompt, warnings) = prompt_and_warnings(&world, &[]);
    assert_eq!(marks_in(&prompt), ["GEMINI.md"]);
    assert!(warnings.contains("not trusted") && warnings.contains("opencode.json"), "{warnings}");

    let (prompt, warnings) = prompt_and_warnings(&world, &["--trust"]);
    assert_eq!(marks_in(&prompt), added);
    for named in ["gone.md", "docs/private.md is left out", "../outside.md is left out"] {
        assert_has(&warnings, named);
    }

    let pty = Pty::spawn(&world, 120, 40, &[]);
    pty.wait_for("sends docs/*.md, gone.md, ../outside.md as instructions");
    pty.answer("y");
    pty.wait_for(" mode ");
    pty.quit();
    assert_eq!(marks_in(&prompt_and_warnings(&world, &[]).0), added);
    world.write("opencode.json", r#"{"instructions": ["docs/**"]}"#);
    assert_eq!(marks_in(&prompt_and_warnings(&world, &[]).0), ["GEMINI.md"]);
}

#[test]
fn an_import_leaves_the_project_only_with_a_yes_for_that_file() {
    let world = World::new([]).configured(json!({"permissions": {"allow": ["Read", "Read(~/**)"]}}));
    world.write("CLAUDE.md", "See @~/.codex/AGENTS.md, @~/team.md and @~/.ssh/config.md");
    world.write("../.codex/AGENTS.md", "read-anyway");
    write_marked(&world, &["../team.md", "../.ssh/config.md", "../shared/rule.md"]);
    fs::create_dir_all(world.project.join(".claude/rules")).unwrap();
    symlink(world.root.join("shared"), world.project.join(".claude/rules/shared")).unwrap();
    let (prompt, warnings) = prompt_and_warnings(&world, &["--trust", AUTO[0], AUTO[1]]);
    assert_eq!(marks_in(&prompt), [""; 0]);
    assert!(prompt.contains("read-anyway") && !warnings.contains(".codex"), "{warnings}");
    assert_has(&warnings, &format!("the allow rule Read(/{}/team.md)", world.root.display()));

    world.mock.script([say("Without."), say("Still without.")]);
    let pty = world.open(&["go"]);
    pty.wait_for("~/team.md, ~/shared/rule.md");
    pty.answer("n");
    pty.settle_on("Without.");
    pty.submit("more");
    pty.settle_on("Still without.");
    pty.quit();
    assert_eq!(times_sent(&world, ["[../"]), [0]);

    world.mock.script([say("With them.")]);
    let pty = world.open(&["go"]);
    pty.answer("s");
    pty.wait_for("save the rule");
    pty.send("\r");
    pty.settle_on("With them.");
    pty.quit();
    let allowed = ["../team.md", "../shared/rule.md"];
    assert_eq!(marks_in(&world.mock.last().contents("system").concat()), allowed);
    assert_eq!(marks_in(&prompt_and_warnings(&world, &[]).0), allowed);
}

#[test]
fn further_files_share_a_quarter_of_the_window_and_the_rest_is_named() {
    let world = World::new([]).configured(json!({"model": {"contextWindow": 32_000}}));
    let filler = |name: &str| format!("[{name}.md] {}", "word ".repeat(1900));
    write_marked(&world, &["AGENTS.md", "CLAUDE.local.md"]);
    for number in 0..6 {
        world.write(&format!(".claude/rules/{number}.md"), filler(&number.to_string()));
        world.write(&format!(".claude/rules/py{number}.md"), scoped("*.py", &filler(&format!("py{number}"))));
    }
    world.mock.script([write("a.py", "x"), write("b.py", "x"), say("ok")]);
    let warnings = world.run(&[AUTO[0], AUTO[1], "-p", "go"]).exits(0).stderr;
    let sent = ["AGENTS.md", "0.md", "1.md", "2.md", "CLAUDE.local.md", "py0.md", "py1.md", "py2.md"];
    assert_eq!(marks_in(&world.mock.last().body["messages"].to_string()), sent);
    assert_has(
        &warnings,
        "31.2 KB together, so these are left out: .claude/rules/3.md, .claude/rules/4.md, .claude/rules/5.md",
    );
    assert_eq!(warnings.matches(".claude/rules/py5.md").count(), 1, "{warnings}");
}

/// An earlier release read only the main files, so its log is that of a session that began without the others.
#[test]
fn a_session_that_began_without_the_further_files_keeps_its_cache_and_gets_them_once() {
    let world = World::new([]);
    write_marked(&world, &["AGENTS.md", "../.deepthink/AGENTS.md"]);
    world.write("long.txt", "some words to sum up\n".repeat(1000));
    world.turn("one", [read("long.txt")]);
    write_marked(&world, &["CLAUDE.md", "../.claude/CLAUDE.md"]);
    world.write("../.codex/AGENTS.md", "[AGENTS.md]");
    let all = ["[AGENTS.md]", "[../.deepthink/AGENTS.md]", "[CLAUDE.md]", "[../.claude/CLAUDE.md]"];
    world.turn("two", [write("a", "x")]);
    world.turn("three", []);
    assert_eq!((times_sent(&world, all), world.entries("setup").len()), ([1; 4], 1));

    world.mock.script([say("We read a file.")]);
    assert_eq!(world.send(json!({"type": "compact"}))["status"], "done");
    world.mock.expect_new_prefix();
    world.turn("four", []);
    assert_eq!(times_sent(&world, all), [1; 4]);

    world.write("AGENTS.md", "[AGENTS.md] changed");
    fs::remove_file(world.root.join(".codex/AGENTS.md")).unwrap();
    world.mock.expect_new_prefix();
    world.turn("five", []);
    world.turn("six", []);
    assert_eq!((times_sent(&world, all), world.entries("setup").len()), ([1; 4], 2));
}

#[test]
fn the_context_view_names_each_file() {
    let world = World::new([read("web/a.ts"), say("Seen.")]);
    write_marked(
        &world,
        &["../.claude/CLAUDE.md", "AGENTS.md", ".claude/rules/git.md", "web/GEMINI.md", "api/AGENTS.md"],
    );
    world.write("web/a.ts", "x");
    world.write("api/b.py", "x");
    let pty = world.open(&["see @api/b.py now"]);
    pty.settle_on("Seen.");
    pty.submit("/context");
    for row in
        ["~/.claude/CLAUDE.md", "prompt  AGENTS.md", ".claude/rules/git.md", "note    web/GEMINI.md", "+ api/AGENTS.md"]
    {
        pty.wait_for(row);
    }
}
