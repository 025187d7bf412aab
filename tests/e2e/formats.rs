//! The small records that a release has stored, as it stored them. The logs and databases have their own tests.

use crate::support::*;

#[test]
fn trust_rules_memories_packages_and_drafts_of_version_1_still_hold() {
    let world = World::new([say("One."), bash("rm keep"), say("Two.")]);
    world.run(&["-p", "make the folders"]).exits(0);
    let data = world.logs()[0].ancestors().nth(2).unwrap().to_owned();
    let key = data.to_str().unwrap().rsplit('-').next().unwrap();
    world.write("deepthink.config.json", r#"{"limits": {"maxSteps": 7}}"#);
    world.write(".claude/skills/tea/SKILL.md", "Brew.");
    let trust =
        r#"{"version":1,"folder":"/shop","digest":"f3431cfe19a4f166b5798ad59783a5d7990c11a6b46acbfc38332010b313751d"}"#;
    let packages = r#"{"version":1,"packages":{"kit":{"source":"/kit","plugin":null,"revision":"95090f414911cf7b"}}}"#;
    let memory = "---\nname: day\ndescription: Releases\ntype: project\nsession: s\nupdated: 2026-12-25T09:15:00Z\n---\nTuesday.";
    for (path, content) in [
        (world.home.join(format!("trust/{key}.json")), trust),
        (world.home.join("packages.json"), packages),
        (world.home.join("plugins/kit/skills/brew/SKILL.md"), "Brew."),
        (data.join("permissions.json"), r#"{"version":1,"deny":["Bash(rm *)"],"ask":[],"allow":[]}"#),
        (data.join("memory/day.md"), memory),
        (data.join("memory/.uses.json"), r#"{"version":1,"used":{"project/day.md":1798190100000}}"#),
        (data.join("drafts-1/0.txt"), "an unsent draft"),
    ] {
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    world.mock.allow_new_prefixes();
    assert!(!world.run(&[AUTO[0], AUTO[1], "-p", "go"]).exits(0).stderr.contains("not trusted"));
    assert_has(&world.mock.results()[0], "Bash(rm *)");
    assert_eq!(world.ask(&["memory", "list"])[0]["name"], "day");
    assert_eq!(world.ask(&["package", "list"])[0]["revision"], "95090f414911cf7b");
    Pty::spawn(&world, 80, 24, &[]).wait_for("an unsent draft");
}
