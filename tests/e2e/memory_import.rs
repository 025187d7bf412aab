//! Importing the `.memory/` folder of deepthink-agent.

use std::fs;
use std::path::PathBuf;

use crate::support::*;

fn memory_file(name: &str, kind: &str, body: &str) -> String {
    format!("---\nname: {name}\ndescription: 关于{name}\ntype: {kind}\n---\n\n{body}\n")
}

fn source_files(world: &World) -> Vec<(Vec<u8>, PathBuf)> {
    files_under(&world.project).into_iter().map(|path| (fs::read(&path).unwrap(), path)).collect()
}

#[test]
fn files_as_people_save_them_are_imported_once_to_the_folder_and_stay_unchanged() {
    let world = World::new([]);
    let gbk = memory_file("预发环境", "Reference", "预发环境在杭州机房，由运维同事负责");
    world.write(".memory/MEMORY.md", "# Memory Index\n\n- [饮食](a.md) — 关于饮食\n周五不开会\n");
    world.write(".memory/a.md", format!("\u{feff}{}", memory_file("饮食", "user", "对花生过敏").replace('\n', "\r\n")));
    world.write(".memory/b.MD", encoding_rs::GBK.encode(&gbk).0);
    world.write(".memory/c.md", memory_file("饮食", "project", "团建订川菜"));
    world.write(".memory/d-unclosed.md", "---\nname: x\nbody");
    world.write(".memory/e-binary.md", b"\x7fELF\0\0");
    world.write(".memory/f-empty.md", "");
    world.write(".memory/g-secret.md", memory_file("db", "project", "数据库密码是 hunter22"));
    fs::write(world.root.join("private.md"), "not this folder's").unwrap();
    std::os::unix::fs::symlink(world.root.join("private.md"), world.project.join(".memory/h-link.md")).unwrap();
    let before = source_files(&world);
    assert!(!world.anew("花生", []).contains("过敏"), "nothing is read unasked");

    let report = world.ask(&["memory", "import"]);
    assert_eq!(report["imported"], json!(["index-notes", "饮食", "预发环境", "c"]));
    let skipped = report["skipped"].to_string();
    for cause in ["line 1", "not text", "it is empty", "looks like a password", "leads out of this folder"] {
        assert_has(&skipped, cause);
    }
    let expected = [
        "folder project 团建订川菜",
        "folder project 周五不开会",
        "folder reference 预发环境在杭州机房，由运维同事负责",
        "folder user 对花生过敏",
    ];
    assert_eq!(world.scoped_memories(), expected);
    assert_has(&world.anew("花生", []), "对花生过敏");

    world.ask(&["memory", "move", "饮食", "--to", "personal"]);
    let list = world.ask(&["memory", "list"]);
    let again = world.ask(&["memory", "import"]);
    assert_eq!((&again["imported"], &again["already_present"]), (&json!([]), &json!(4)));
    assert_eq!(source_files(&world), before);
    world.write(".memory/a.md", memory_file("饮食", "user", "什么都吃"));
    assert_has(&world.run(&["memory", "import"]).exits(0).stdout, "Left out a.md: a memory `饮食` with another text");
    assert_eq!(world.ask(&["memory", "list"]), list);
}

#[test]
fn an_import_stops_at_the_limits_and_says_so() {
    let world = World::bare();
    assert_has(&world.run(&["memory", "import"]).exits(1).stderr, "no .memory/");
    let write = |number| drop(world.write(&format!(".memory/{number:04}.md"), format!("fact {number}")));
    (0..201).for_each(write);
    let report = world.ask(&["memory", "import"]);
    assert_eq!(report["imported"].as_array().unwrap().len(), 200);
    assert_has(report["skipped"][0]["reason"].as_str().unwrap(), "is full");
    (201..1001).for_each(write);
    assert_has(&world.run(&["memory", "import"]).exits(1).stderr, "more than 1000 files");
}

#[test]
fn the_screen_offers_the_import_once_and_imports_when_asked() {
    let world = World::new([say("Hello.")]);
    world.write(".memory/MEMORY.md", "- [diet](user_diet.md) — diet\n");
    world.write(".memory/user_diet.md", memory_file("diet", "user", "No peanuts"));
    let pty = world.open(&[]);
    pty.wait_for("This folder has a memory in .memory/. Type /memory import");
    pty.quit();
    assert!(world.scoped_memories().is_empty());

    let pty = world.open(&["hi"]);
    pty.settle_on("Hello.");
    assert!(!pty.text().contains("/memory import"));
    pty.submit("/memory import");
    pty.wait_for("Imported 1 from .memory/");
    assert_eq!(world.scoped_memories(), ["folder user No peanuts"]);
}
