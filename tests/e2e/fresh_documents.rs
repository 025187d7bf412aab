//! The knowledge base follows its files, has a personal scope, and is known to the model.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rusqlite::Connection;

use crate::support::*;

fn with_embedder(world: World, mut settings: Value) -> World {
    world.mock.embed_with(|_, text| {
        let is_about_lodging = ["住宿", "hotel"].iter().any(|word| text.contains(word));
        Some(vec![f32::from(u8::from(is_about_lodging)), 0.1, (text.len() % 7) as f32 / 100.0, 0.0])
    });
    if settings["rag"].get("embedding").is_none() {
        settings["rag"]["embedding"] = json!({"baseURL": world.mock.url(), "model": "toy", "price": {"input": 1}});
    }
    world.configured(settings)
}

/// The texts that the embedder is sent during `act`, apart from the question `hotel`.
fn embedded_during(world: &World, act: impl FnOnce()) -> Vec<String> {
    let before = world.mock.other_requests().len();
    act();
    let requests = world.mock.other_requests();
    let inputs = requests[before..].iter().flat_map(|request| request.body["input"].as_array().unwrap());
    inputs.map(|text| text.as_str().unwrap().to_owned()).filter(|text| text != "hotel").collect()
}

fn index_files(world: &World) -> Vec<PathBuf> {
    files_under(&world.home).into_iter().filter(|path| path.ends_with("knowledge.db")).collect()
}

/// Searches until the files are old enough for a snapshot, so that it is the quick check that must notice a change.
fn wait_for_snapshot(world: &World) {
    let has_snapshot = |path: &PathBuf| {
        let query = "SELECT EXISTS (SELECT 1 FROM snapshot) OR NOT EXISTS (SELECT 1 FROM roots)";
        Connection::open(path).unwrap().query_row(query, [], |row| row.get::<_, bool>(0)).unwrap()
    };
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        by_keywords(world, "nothing");
        if index_files(world).iter().all(has_snapshot) {
            return;
        }
        assert!(Instant::now() < deadline, "no snapshot was stored");
    }
}

fn by_keywords(world: &World, query: &str) -> Vec<Value> {
    serde_json::from_value(world.ask(&["rag", "search", query, "--vector-weight", "0", "--top", "20"])).unwrap()
}

fn sources(world: &World, query: &str) -> Vec<String> {
    let mut names: Vec<_> =
        by_keywords(world, query).iter().map(|hit| hit["source"].as_str().unwrap().into()).collect();
    names.sort();
    names
}

fn behind(world: &World) -> Vec<String> {
    let status = world.ask(&["rag", "status"]);
    let describe = |item: &Value| format!("{} {}", item["state"].as_str().unwrap(), item["path"].as_str().unwrap());
    status["behind"].as_array().unwrap().iter().map(describe).collect()
}

/// Writes a file in a folder beside the project, and returns the path of that folder.
fn write_outside(world: &World, folder: &str, name: &str, text: &str) -> String {
    world.write(&format!("../{folder}/{name}"), text);
    world.root.join(folder).display().to_string()
}

fn move_to_folder(world: &mut World, name: &str) {
    world.project = world.root.join(name);
    fs::create_dir_all(&world.project).unwrap();
}

fn travel_rules() -> World {
    let world = World::new([]);
    world.write("docs/差旅.md", "住宿每晚 500 元");
    world.write("docs/old.md", "住宿 须提前审批");
    world.write("docs/deep/er/same.md", "unchanged");
    world
}

#[test]
fn changed_deleted_and_new_files_are_named_by_status_and_read_before_a_search() {
    let world = with_embedder(travel_rules(), json!({}));
    world.ask(&["rag", "ingest", "docs"]);
    wait_for_snapshot(&world);
    world.write("docs/差旅.md", "住宿每晚 650 元");
    world.write("docs/deep/new.md", "住宿 发票须盖章");
    world.shell("rm docs/old.md; touch docs/deep/er/same.md");
    assert_eq!(behind(&world), ["changed docs/差旅.md", "new docs/deep/new.md", "deleted docs/old.md"]);
    assert_has(&world.run(&["rag", "status"]).exits(0).stdout, "Behind the files: 1 changed, 1 new, 1 deleted.");

    let mut found = String::new();
    let embedded = embedded_during(&world, || found = world.found("hotel", "text").concat());
    assert_eq!(embedded, ["住宿每晚 650 元", "住宿 发票须盖章"]);
    assert!(found.contains("650") && found.contains("盖章") && !found.contains("500") && !found.contains("审批"));
    assert_eq!(behind(&world), [""; 0]);
}

#[test]
fn the_quick_check_notices_every_kind_of_change() {
    let world = World::new([]);
    world.write("docs/a/b/one.md", "apple one");
    world.write("docs/a/.ignore", "none");
    world.write(".gitignore", "none");
    fs::create_dir(world.project.join("docs/empty")).unwrap();
    world.ask(&["rag", "ingest", "docs"]);
    for (change, found) in [
        ("cp -p docs/a/b/one.md t; printf 'melon one' > docs/a/b/one.md; touch -r t docs/a/b/one.md", ""),
        ("echo apple two > t; mv t docs/a/b/one.md", "docs/a/b/one.md"),
        ("echo apple three > docs/empty/new.md", "docs/a/b/one.md docs/empty/new.md"),
        ("mv docs/a/b docs/a/c", "docs/a/c/one.md docs/empty/new.md"),
        ("echo c > docs/a/.ignore", "docs/empty/new.md"),
        ("echo new.md > .gitignore", ""),
        ("rm docs/a/.ignore", "docs/a/c/one.md"),
        ("mv docs away", ""),
        ("mv away docs", "docs/a/c/one.md"),
        ("rm -r docs/a", ""),
    ] {
        wait_for_snapshot(&world);
        world.shell(change);
        assert_eq!(sources(&world, "apple").join(" "), found, "{change}");
    }
}

#[test]
fn a_move_embeds_nothing_and_an_edited_paragraph_about_one_passage() {
    let world = with_embedder(World::new([]), json!({}));
    let mut paragraphs: Vec<_> =
        (0..60).map(|n| format!("第{n}条：{}", "报销须附发票和审批单。".repeat(3 + n % 9))).collect();
    world.write("docs/rules.txt", paragraphs.join("\n\n"));
    world.write("docs/guide.md", "# Guide\n## Trains\nsecond class\n## Meals\nsixty a day\n");
    assert!(embedded_during(&world, || drop(world.ask(&["rag", "ingest", "docs"]))).len() > 10);
    let embedded_by_search = || embedded_during(&world, || drop(world.found("hotel", "text"))).len();

    paragraphs[2] += &"另加一句很长的补充说明。".repeat(12);
    world.write("docs/rules.txt", paragraphs.join("\n\n"));
    assert!((1..=2).contains(&embedded_by_search()));
    world.shell("mkdir docs/2026; mv docs/rules.txt docs/2026/制度.txt");
    assert_eq!(embedded_by_search(), 0);
    paragraphs[30] = paragraphs[30].replace("第30条", "第30款");
    world.shell("rm -r docs/2026");
    world.write("docs/制度.txt", paragraphs.join("\n\n"));
    assert_eq!(embedded_by_search(), 1, "moved and edited");
    world.write("docs/guide.md", "# Handbook\n## Trains\nsecond class\n## Meals\nsixty a day\n");
    assert_eq!(embedded_by_search(), 1, "only the passage that holds the title");
    world.shell("cd docs; mv guide.md old.md; echo fresh > guide.md");
    assert_eq!(embedded_by_search(), 1, "only the new file");
    world.shell("mv docs manuals");
    assert_eq!((embedded_by_search(), behind(&world)), (0, vec!["deleted docs".to_owned()]));
    assert_eq!(embedded_during(&world, || drop(world.ask(&["rag", "ingest", "manuals"]))), [""; 0]);

    assert_eq!(world.ask(&["rag", "ingest"])["removed"], 3);
    let status = world.ask(&["rag", "status"]);
    assert_eq!((&status["files"], &status["embedded"]), (&json!(3), &status["chunks"]));
    assert_eq!(sources(&world, "sixty"), ["manuals/old.md"]);
}

#[test]
fn with_the_embedder_down_or_the_cap_reached_the_new_text_is_found_by_keywords() {
    for is_capped in [false, true] {
        let mut world = with_embedder(travel_rules(), json!({}));
        world.ask(&["rag", "ingest", "docs"]);
        if is_capped {
            world = with_embedder(world, json!({"limits": {"maxDayCost": 0.0001}}));
        } else {
            world.mock.embed_with(|_, _| None);
        }
        world.write("docs/差旅.md", "住宿每晚 650 元");
        world.shell("rm docs/old.md");
        let run = world.run(&["rag", "search", "住宿"]).exits(0);
        assert!(run.stdout.contains("650") && !run.stdout.contains("500") && !run.stdout.contains("审批"));
        assert_has(&run.stderr, "can be found only by keywords");
    }
}

#[test]
fn when_no_refresh_can_be_done_deleted_text_is_withheld_and_changed_text_is_marked() {
    let world = travel_rules();
    world.ask(&["rag", "ingest", "docs"]);
    world.write("docs/差旅.md", "住宿每晚 650 元");
    world.shell("rm docs/old.md");
    let other_update = fs::File::open(index_files(&world)[0].with_file_name("running/update")).unwrap();
    other_update.lock().unwrap();

    let hits = by_keywords(&world, "住宿");
    assert_eq!((hits.len(), &hits[0]["stale"]), (1, &json!(true)));
    let [told] = world.tool_results([("rag", json!({"action": "search", "query": "住宿"}))]);
    assert!(
        told.starts_with("[docs/差旅.md, line 1 (may be stale: file changed)]") && !told.contains("审批"),
        "{told}"
    );
    assert_has(&told, "not read yet");

    other_update.unlock().unwrap();
    let hits = by_keywords(&world, "住宿");
    assert_eq!((&hits[0]["text"], &hits[0]["stale"]), (&json!("住宿每晚 650 元"), &json!(false)));
}

#[test]
fn automatic_retrieval_refreshes_too() {
    let world = travel_rules().configured(json!({"rag": {"auto": true}}));
    world.ask(&["rag", "ingest", "docs"]);
    world.write("docs/差旅.md", "住宿每晚 650 元");
    world.turn("住宿每晚多少", []);
    assert_has(&world.mock.last().last_message(), "Retrieved docs/差旅.md, line 1:\n住宿每晚 650 元");
}

#[test]
fn esc_stops_a_refresh_and_the_next_search_finishes_it() {
    let world = World::new([call("rag", json!({"action": "search", "query": "住宿"}))]);
    world.write("a.md", "住宿每晚 500 元");
    world.ask(&["rag", "ingest", "."]);
    world.write("a.md", "住宿每晚 650 元");
    let other_instance = Connection::open(&index_files(&world)[0]).unwrap();
    other_instance.execute_batch("BEGIN IMMEDIATE").unwrap();
    let pty = world.open(&["go"]);
    pty.wait_for("running rag");
    pty.send(ESC);
    pty.wait_for_none("running rag");
    drop(other_instance);
    pty.quit();
    assert_eq!(world.entries("tool_result")[0]["status"], "cancelled");
    assert_eq!(world.found("住宿", "text"), ["住宿每晚 650 元"]);
}

#[test]
fn a_large_backlog_is_searched_by_keywords_and_not_embedded_while_the_user_waits() {
    let world = with_embedder(travel_rules(), json!({}));
    world.ask(&["rag", "ingest", "docs"]);
    world.write("docs/big.md", (0..250).map(|n| format!("# Part {n}\nword{n}\n")).collect::<String>());
    let embedded = embedded_during(&world, || {
        assert_has(&world.run(&["rag", "search", "hotel"]).exits(0).stderr, "250 of 253 chunks have no vector yet");
    });
    assert_eq!((embedded.len(), sources(&world, "word249")), (0, vec!["docs/big.md".to_owned()]));
}

#[test]
fn a_folder_that_is_out_of_reach_keeps_its_index_and_its_passages_are_marked() {
    let world = with_embedder(World::new([]), json!({}));
    let papers = write_outside(&world, "drive/papers", "usb/a.md", "apple");
    write_outside(&world, "drive/papers", "b.md", "pear");
    world.ask(&["rag", "ingest", &papers]);
    // Only root can mount a drive, so the index is told that one was there.
    let mount_point = format!("{papers}/usb");
    Connection::open(&index_files(&world)[0])
        .unwrap()
        .execute("INSERT INTO marks VALUES ('drive', ?)", [&mount_point])
        .unwrap();
    let embedded = embedded_during(&world, || {
        for (unplug, plug_in, folder) in [
            ("mv drive off", "mv off drive", &papers),
            ("mv drive/papers off", "mv off drive/papers", &papers),
            (
                "mv drive/papers/usb off; mkdir drive/papers/usb",
                "rmdir drive/papers/usb; mv off drive/papers/usb",
                &mount_point,
            ),
            ("mv drive/papers off; ln -s ../off drive/papers", "rm drive/papers; mv off drive/papers", &papers),
        ] {
            world.shell(&format!("cd ..; {unplug}"));
            wait_for_snapshot(&world);
            assert_eq!(behind(&world), [format!("unreachable {folder}")], "{unplug}");
            if !unplug.contains("ln -s") {
                assert_has(&world.run(&["rag", "search", "apple", "--vector-weight", "0"]).stdout, "file unreachable");
            }
            world.shell(&format!("cd ..; {plug_in}"));
            world.found("hotel", "text");
            assert_eq!((&by_keywords(&world, "apple")[0]["stale"], behind(&world).len()), (&json!(false), 0));
        }
    });
    assert_eq!(embedded, [""; 0]);
}

#[test]
fn a_refresh_reads_only_what_an_ingest_would_and_leaves_forgotten_files_out() {
    let denying = |rule: &str| json!({"permissions": {"deny": [rule]}});
    let world = with_embedder(World::new([]), denying("Read(secret*)"));
    world.write("docs/a.md", "apple a");
    world.write("docs/salary.md", "apple salary");
    world.write(".gitignore", "build/");
    world.ask(&["rag", "ingest", "docs"]);
    world.ask(&["rag", "forget", "docs/salary.md"]);
    world.run(&["rag", "forget", "docs/salary.md"]).exits(1);
    world.write("docs/unread.md", "apple unread");
    assert_eq!(world.ask(&["rag", "forget", "docs/unread.md"])["removed"], 0);
    for name in ["secret.md", "build/out.md", ".hidden.md", "~$合同.docx", ".~lock.a.odt#", "~WRL0001.tmp", "salary.md"]
    {
        world.write(&format!("docs/{name}"), format!("apple {name}"));
    }
    write_outside(&world, "private", "diary.md", "apple diary");
    world.shell("ln -s ../../private docs/link; ln -s ../../private/diary.md docs/diary.md");
    assert_eq!(behind(&world), [""; 0]);
    let embedded = embedded_during(&world, || assert_eq!(world.run(&["rag", "search", "hotel"]).exits(0).stderr, ""));
    assert_eq!((embedded.len(), sources(&world, "apple")), (0, vec!["docs/a.md".to_owned()]));

    // A rule that has gone opens its files, and one that has come hides its own without removing them.
    wait_for_snapshot(&world);
    let world = with_embedder(world, denying("Read(a.md)"));
    assert_eq!(sources(&world, "apple"), ["docs/secret.md"]);
    assert_eq!(world.ask(&["rag", "status"])["files"], 2);

    world.shell("mv docs real; ln -s ../private docs");
    assert_eq!(sources(&world, "diary"), [""; 0]);
    world.shell("rm docs; mv real docs");
    let report = world.ask(&["rag", "ingest", "docs", "docs/~$合同.docx"]);
    assert_eq!((&report["added"], &report["skipped"]), (&json!(2), &json!([])));
}

#[test]
fn a_file_that_has_become_unusable_is_named_once_and_tried_again_when_it_changes() {
    let world = travel_rules();
    world.ask(&["rag", "ingest", "docs"]);
    world.write("docs/old.md", b"\0\x01\x02");
    let search = || world.run(&["rag", "search", "审批"]).exits(0);
    let first = search();
    assert!(first.stdout.is_empty() && first.stderr.contains("Skipped docs/old.md: it is binary."), "{}", first.stderr);
    assert!(!search().stderr.contains("Skipped") && behind(&world).is_empty());
    wait_for_snapshot(&world);
    world.write("docs/old.md", "审批");
    assert_has(&search().stdout, "docs/old.md");
}

#[test]
fn personal_documents_are_found_from_every_folder_and_a_folders_own_only_there() {
    let mut world = with_embedder(World::new([]), json!({}));
    let mine = write_outside(&world, "mine", "差旅.md", "住宿每晚 500 元");
    let document = format!("{mine}/差旅.md");
    world.write("shop.md", "住宿 shop only");
    world.ask(&["rag", "ingest", "."]);
    world.ask(&["rag", "ingest", "--personal", &mine]);
    assert_eq!(sources(&world, "住宿"), [&document, "shop.md"]);
    let status = world.ask(&["rag", "status"]);
    assert_eq!((&status["roots"], &status["personal_roots"]), (&json!([".", mine]), &json!([mine])));

    move_to_folder(&mut world, "other");
    write_outside(&world, "mine", "差旅.md", "住宿每晚 650 元");
    assert_eq!(behind(&world), [format!("changed {document}")]);
    let hits = world.ask(&["rag", "search", "hotel"]);
    assert_eq!(hits.as_array().unwrap().len(), 1);
    assert_eq!((&hits[0]["text"], &hits[0]["scope"]), (&json!("住宿每晚 650 元"), &json!("personal")));
    let [told] = world.tool_results([("rag", json!({"action": "search", "query": "住宿"}))]);
    assert_eq!(told, format!("[{document}, line 1 (personal)]\n住宿每晚 650 元"));
    assert_eq!(world.ask(&["rag", "ingest"])["unchanged"], 1);

    world.run(&["rag", "forget", "--personal", "../shop/shop.md"]).exits(1);
    assert_eq!(world.ask(&["rag", "forget", &mine])["removed"], 1);
    move_to_folder(&mut world, "shop");
    assert_eq!(sources(&world, "住宿"), ["shop.md"]);
}

#[test]
fn one_folders_rules_and_embedder_do_not_change_the_personal_documents_of_another() {
    let world = with_embedder(World::new([]), json!({}));
    let mine = write_outside(&world, "mine", "diary.md", "apple diary");
    write_outside(&world, "mine", "list.md", "apple list");
    world.ask(&["rag", "ingest", "--personal", &mine]);
    let embedding = json!({"baseURL": world.mock.url(), "model": "other"});
    let world = with_embedder(
        world,
        json!({"permissions": {"deny": ["Read(~/mine/diary*)"]}, "rag": {"embedding": embedding}}),
    );
    write_outside(&world, "mine", "diary2.md", "apple second diary");
    assert_eq!(embedded_during(&world, || assert_eq!(world.found("apple", "text"), ["apple list"])), [""; 0]);
    world.turn("hello", []);
    assert!(world.mock.last().holds("list.md") && !world.mock.last().holds("diary"));
    wait_for_snapshot(&world);

    let world = with_embedder(world, json!({}));
    assert_eq!(embedded_during(&world, || drop(world.found("hotel", "text"))), ["apple second diary"]);
    assert_eq!(sources(&world, "apple").len(), 3);
}

#[test]
fn two_scopes_are_ranked_as_one_collection() {
    let world = World::new([]);
    let mine = write_outside(&world, "mine", "rule.md", "refund window fourteen");
    for n in 0..30 {
        world.write(
            &format!("{n}.md"),
            if n == 0 { "refund desk upstairs".to_owned() } else { format!("other note n{n}") },
        );
    }
    world.ask(&["rag", "ingest", "."]);
    world.ask(&["rag", "ingest", "--personal", &mine]);
    let scores: Vec<_> = by_keywords(&world, "refund").iter().map(|hit| hit["score"].as_f64().unwrap()).collect();
    assert!(scores.len() == 2 && (scores[0] - scores[1]).abs() < 1e-9, "{scores:?}");
}

#[test]
fn the_model_is_told_of_documents_once_and_only_while_there_are_any() {
    let world = travel_rules();
    world.turn("hello", []);
    assert!(!world.mock.last().holds("indexed"));
    world.ask(&["rag", "ingest", "docs"]);
    let mine = write_outside(&world, "mine", "a.md", "apple");
    world.ask(&["rag", "ingest", "--personal", &mine]);
    world.turn("住宿能报多少", []);
    let told = world.mock.last().last_message();
    assert_has(&told, &format!("indexed from: docs, {mine} (personal)\nFiles (4): same.md, old.md, 差旅.md, a.md\n"));
    assert_has(&told, "Cite the file and its page, sheet or slide.");

    world.write("docs/new.md", "新规定");
    world.turn("again", [call("rag", json!({"action": "search", "query": "规定"}))]);
    assert_has(&world.mock.last().last_message(), "[docs/new.md, line 1]\n新规定");
    world.turn("and again", []);
    assert_eq!(world.mock.last().contents("user").concat().matches("indexed from").count(), 1);

    world.mock.expect_new_prefix();
    world.mock.script([say("No tool.")]);
    world.run(&[BASIC_TOOLS, "-p", "hello"]).exits(0);
    assert!(!world.mock.last().holds("indexed"));
}

#[test]
fn the_model_is_told_when_the_last_document_has_gone() {
    let world = travel_rules();
    world.ask(&["rag", "ingest", "docs"]);
    world.turn("hello", []);
    world.ask(&["rag", "forget", "docs"]);
    world.turn("again", []);
    assert_has(&world.mock.last().last_message(), "The knowledge base is empty now.");
}

#[test]
fn the_screen_adds_personal_documents_and_shows_what_is_behind_in_chinese() {
    let world = travel_rules().configured(json!({"ui": {"language": "zh"}}));
    write_outside(&world, "mine", "a.md", "# 假期\n年假十五天");
    write_outside(&world, "more", "b.md", "病假");
    world.ask(&["rag", "ingest", "docs"]);
    world.write("docs/差旅.md", "住宿每晚 650 元");
    let pty = Pty::spawn(&world, 120, 40, &[]);
    pty.wait_for("/ 命令");
    pty.submit("/rag ingest --personal ~/mine");
    pty.wait_for("新增 1");
    pty.submit("/rag");
    pty.wait_for("尚未同步：1 个已修改。");
    pty.press("p", "个人文件或文件夹");
    pty.submit("~/more");
    pty.wait_for("more/b.md（个人）");
    pty.press("/", "搜索:");
    pty.submit("年假");
    pty.wait_for("mine/a.md，第 1-2 行（个人）");
    pty.press("q", "docs/差旅.md");
    pty.wait_for_none("尚未同步");
}

#[test]
fn simplified_chinese_finds_traditional_and_the_reverse_in_documents_and_memories() {
    let world = World::new([]);
    world.write("hk.md", "發票報銷流程");
    world.write("cn.md", "软件开发规范");
    world.ask(&["rag", "ingest", "."]);
    assert_eq!(world.found("发票报销", "text"), ["發票報銷流程"]);
    assert_eq!(world.found("為什麼要開發規範", "source"), ["cn.md"]);
    let memory =
        json!({"action": "save", "name": "food", "type": "project", "description": "飲食", "body": "對雞蛋過敏"});
    let [_, recalled] =
        world.tool_results([("memory", memory), ("memory", json!({"action": "search", "query": "鸡蛋过敏"}))]);
    assert_has(&recalled, "對雞蛋過敏");
}

/// Each fixture holds `/shop/notes.md` with this text, and its vectors from the model `toy`.
const STORED_TEXT: &str = "# 報銷\n發票報銷流程\n# 住宿\n每晚 500 元\n";

#[test]
fn every_stored_version_opens_whole_with_its_vectors_and_is_folded() {
    for fixture in ["knowledge-v1-vectors.db", "knowledge-v2.db"] {
        let world = with_embedder(World::new([]), json!({}));
        world.write("notes.md", STORED_TEXT);
        world.run(&["rag", "search", "--sessions", "anything"]).exits(0);
        let stored = &index_files(&world)[0];
        fs::copy(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(fixture), stored).unwrap();
        for table in ["sources", "roots"] {
            let statement = format!("UPDATE {table} SET path = replace(path, '/shop', ?)");
            Connection::open(stored).unwrap().execute(&statement, [world.project.to_str().unwrap()]).unwrap();
        }
        let embedded = embedded_during(&world, || {
            assert_eq!(behind(&world), [""; 0]);
            assert_eq!(world.found("hotel", "heading")[0], "住宿");
            assert_eq!(by_keywords(&world, "发票")[0]["text"], "# 報銷\n發票報銷流程");
            assert_eq!(world.ask(&["rag", "ingest"])["unchanged"], 1);
            world.shell("mv notes.md moved.md");
            assert_eq!(world.found("hotel", "source"), ["moved.md", "moved.md"]);
        });
        assert_eq!(embedded, [""; 0], "{fixture}");
        world.ask(&["rag", "forget", "."]);
        let query = "SELECT count(*) FROM documents_words WHERE documents_words MATCH '发票 OR 發票'";
        assert_eq!(Connection::open(stored).unwrap().query_row(query, [], |row| row.get(0)), Ok(0));
    }
}
