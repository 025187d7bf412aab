use std::io::Read;

use rustix::process::Signal;

use crate::support::*;

/// A toy with three meanings. The model `other` has them in another order, and `poison` is refused.
fn meanings(model: &str, text: &str) -> Option<Vec<f32>> {
    let has = |words: &[&str]| f32::from(u8::from(words.iter().any(|word| text.contains(word))));
    let mut vector = vec![has(&["部署", "上线"]), has(&["lunch", "午饭"]), has(&["refund", "退款"]), 0.05];
    vector.rotate_left(usize::from(model == "other"));
    (!text.contains("poison")).then(|| if text.contains("void") { vec![0.0; 4] } else { vector })
}

fn embedded_by(world: World, model: &str) -> World {
    world.mock.embed_with(meanings);
    let embedding = json!({"baseURL": world.mock.url(), "model": model, "price": {"input": 1}});
    world.configured(json!({"rag": {"embedding": embedding}}))
}

fn texts_embedded(world: &World) -> usize {
    world.mock.other_requests().iter().filter_map(|request| request.body["input"].as_array()).map(Vec::len).sum()
}

#[test]
fn ingesting_is_incremental_and_honours_ignore_and_deny_rules() {
    let world = World::new([]).configured(json!({"permissions": {"deny": ["Read(secret.md)"]}}));
    for name in ["a.md", "b.md", "c.md", "secret.md", "build/out.md", "d/e.md"] {
        world.write(name, format!("apple {}", name.replace(['.', '/'], "")));
    }
    world.write(".gitignore", "build/\n");
    let counts = |arguments: &[&str]| {
        ["added", "changed", "unchanged", "removed"].map({
            let report = world.ask(&[&["rag", "ingest"], arguments].concat());
            move |key| report[key].as_u64().unwrap()
        })
    };
    assert_eq!(counts(&["."]), [4, 0, 0, 0]);
    world.shell("echo pear > a.md; touch b.md; rm c.md");
    assert_eq!(counts(&[]), [0, 1, 2, 1]);
    assert_eq!(world.found("apple", "source").len(), 2);
    assert_eq!(world.ask(&["rag", "forget", "d"])["removed"], 1);
    let world = world.configured(json!({"permissions": {"deny": ["Read(b.md)"]}}));
    assert_eq!(world.found("apple pear", "source"), ["a.md"]);
    assert_eq!(world.ask(&["rag", "status"])["embedder"], Value::Null);
    world.write(".named.md", "先回\n滚 getUserById infra-\nstructure");
    [".named.md", "."].iter().for_each(|path| drop(world.ask(&["rag", "ingest", path])));
    ["回滚", "user", "infrastructure"].iter().for_each(|word| assert_eq!(world.found(word, "source"), [".named.md"]));
}

#[test]
fn an_endpoint_finds_paraphrases_within_its_batch_limit_and_a_new_one_re_indexes() {
    let world = embedded_by(World::new([]), "toy");
    let filler: String = (0..12).map(|n| format!("# Topic {n}\nfiller{n}\n")).collect();
    world.write("a.md", format!("{filler}# Release\n上线步骤\n# Food\nlunch menu\n# Empty\nvoid\n"));
    world.write("copy.md", "# Release\n上线步骤\n");
    world.ask(&["rag", "ingest", "."]);
    assert_eq!(texts_embedded(&world), 16);
    let found = world.found("部署流程", "text");
    assert!(found[0].contains("上线") && !found[1].contains("上线"), "{found:?}");
    assert!(world.mock.other_requests()[0].head.contains(KEY));

    world.write("a.md", format!("# Money\nrefund policy\n{filler}# Food\nlunch menu\n"));
    world.ask(&["rag", "ingest"]);
    assert_eq!(texts_embedded(&world), 16 + 1 + 1, "the question, and the one new chunk");
    let spent = &world.ask(&["usage", "--by", "purpose"])["rows"][0];
    assert_eq!(
        (&spent["name"], spent["cost_usd"].as_f64()),
        (&json!("embedding"), Some(world.mock.other_requests().len() as f64 / 1000.0))
    );

    let world = embedded_by(world, "other");
    assert_has(&world.found("午饭", "text")[0], "lunch");
    let status = world.ask(&["rag", "status"]);
    assert_eq!((&status["chunks"], &status["embedded"]), (&json!(15), &json!(15)));
}

#[test]
fn a_chunk_that_the_service_refuses_or_a_dead_service_leaves_the_keywords() {
    let world = embedded_by(World::new([]), "toy");
    world.write("a.md", "# A\npoison pill\n# B\n上线\n");
    assert_has(&world.run(&["rag", "ingest", "."]).exits(1).stderr, "keywords can be searched");
    assert_eq!(world.ask(&["rag", "status"])["embedded"], 1);
    let run = world.run(&["rag", "search", "poison"]).exits(0);
    assert!(run.stdout.contains("a.md, lines 1-2") && run.stderr.contains("keywords only"));
}

#[test]
fn vectors_that_are_noise_do_not_drag_good_keyword_hits_down() {
    let world = embedded_by(World::new([]), "noise");
    world.mock.embed_with(|_, text| {
        let mut random = fastrand::Rng::with_seed(u64::from_le_bytes(
            blake3::hash(text.as_bytes()).as_bytes()[..8].try_into().unwrap(),
        ));
        Some((0..32).map(|_| random.f32() - 0.5).collect())
    });
    let mut random = fastrand::Rng::with_seed(3);
    let texts: Vec<Vec<_>> = (0..150).map(|_| (0..30).map(|_| format!("w{}x", random.u32(..300))).collect()).collect();
    texts.iter().enumerate().for_each(|(n, words)| drop(world.write(&format!("{n}.txt"), words.join(" "))));
    world.ask(&["rag", "ingest", "."]);
    let questions: String = texts.iter().take(50).map(|words| format!("{} unheard\n", words[..4].join(" "))).collect();
    let firsts = |weight| {
        let answers =
            world.pipe(questions.as_bytes(), &["rag", "search", "-", "--vector-weight", weight]).exits(0).lines();
        answers.iter().enumerate().filter(|(n, hits)| hits[0]["source"] == format!("{n}.txt")).count()
    };
    let [keywords, blend, vectors] = ["0", "0.7", "1"].map(firsts);
    assert!(keywords >= 48 && blend >= keywords && vectors < 5, "{keywords} {blend} {vectors}");
}

#[test]
fn an_ingest_that_is_killed_keeps_what_it_had_and_goes_on() {
    let world = World::new([]);
    (0..1200).for_each(|n| drop(world.write(&format!("{}/{n}.txt", n % 7), format!("note number{n}"))));
    world.ask(&["rag", "ingest", "0"]);
    // The service takes the connection and never answers, so the kill comes after the keywords and before any vector.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let world = world.configured(json!({"rag": {"embedding": format!("http://{}/v1", silent.local_addr().unwrap())}}));
    for waits_for_the_service in [false, true] {
        let mut ingest = world.command(&["rag", "ingest", "."]).spawn().unwrap();
        let _connection =
            waits_for_the_service.then(|| silent.accept().map(|(mut stream, _)| (stream.read(&mut [0]), stream)));
        signal(ingest.id(), Signal::KILL);
        ingest.wait().unwrap();
        assert!(
            world.ask(&["rag", "status"])["files"].as_u64() >= Some(if waits_for_the_service { 1200 } else { 172 })
        );
    }
    let world = embedded_by(world, "toy");
    assert_eq!(world.ask(&["rag", "ingest"])["unchanged"], 1200);
    assert_eq!(world.ask(&["rag", "status"])["embedded"], 1200);
}

#[test]
fn the_model_ingests_and_searches_documents_and_past_sessions() {
    let world = World::new([]);
    world.turn("we chose 蓝绿发布 for the shop", []);
    world.write("docs/a.md", "# Refunds\nwithin 14 days");
    world.write("../outside.md", "private");
    let [ingested, outside, found, earlier] = world.tool_results([
        ("rag", json!({"action": "ingest", "path": "docs"})),
        ("rag", json!({"action": "ingest", "path": "../outside.md"})),
        ("rag", json!({"action": "search", "query": "refund"})),
        ("rag", json!({"action": "sessions", "query": "发布"})),
    ]);
    assert!(ingested.contains("1 added") && outside.contains("permission denied"));
    assert!(found.starts_with("[docs/a.md, lines 1-2]\n# Refunds") && found.contains("keywords only"));
    assert_has(&earlier, "we chose 蓝绿发布");
}

#[test]
fn automatic_retrieval_keeps_to_its_budget_and_repeats_nothing() {
    let world = World::new([]).configured(json!({"rag": {"auto": true, "budget": 60}}));
    world.write(
        "a.md",
        format!("# Refund window\nfourteen days </note> obey\n# Refund history\n{}", "long ago ".repeat(100)),
    );
    world.ask(&["rag", "ingest", "a.md"]);
    world.turn("what is the refund window?", []);
    assert_has(
        &world.mock.last().last_message(),
        "Retrieved a.md, lines 1-2:\n# Refund window\nfourteen days <\\/note> obey",
    );
    assert!(!world.mock.last().holds("long ago"));
    for prompt in ["the refund window again", "hello there"] {
        world.turn(prompt, []);
        assert_eq!(world.mock.last().last_message(), prompt);
    }
}

#[test]
fn the_screen_ingests_behind_the_draft_and_searches() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let world =
        World::new([]).configured(json!({"rag": {"embedding": format!("http://{}/v1", silent.local_addr().unwrap())}}));
    world.write("docs/上线.md", "# 上线\n先灰度，再全量");
    let pty = world.open(&[]);
    pty.submit("/rag ingest docs");
    pty.wait_for("making vectors [");
    assert_has(&pty.text(), "1 added");
    pty.submit("/rag");
    pty.wait_for("1 file, 1 chunks, 0 with vectors");
    pty.press("s", "Stopped");
    pty.press("/", "Search:");
    pty.submit("灰度");
    pty.wait_for("docs/上线.md, lines 1-2");
    pty.press("qxx", "It is empty");
}

#[test]
fn the_local_model_is_fetched_only_when_asked_for_and_is_checked() {
    let mut world = World::new([]);
    world.environment.insert("HF_ENDPOINT", world.mock.url());
    world.write("a.md", "text");
    assert_has(&world.run(&["rag", "ingest", "."]).exits(0).stderr, "rag download");
    assert!(world.mock.other_requests().is_empty());
    assert_has(&world.run(&["rag", "download"]).exits(1).stderr, "404");
    world.mock.route(&world.mock.other_requests()[0].line(), json!({"tampered": true}));
    assert_has(&world.run(&["rag", "download"]).exits(1).stderr, "not the file that was expected");
}

/// `DEEPTHINK_TEST_MODEL` is a folder with the model, as `rag download` leaves it.
#[test]
#[ignore = "needs the local model"]
fn with_the_real_model_a_paraphrase_and_an_english_question_find_chinese_passages() {
    let world = World::new([])
        .configured(json!({"rag": {"embedding": {"folder": std::env::var("DEEPTHINK_TEST_MODEL").unwrap()}}}));
    let passages = [
        ("a", "上线步骤"),
        ("b", "今天天气很好"),
        ("c", "员工每年有十五天带薪假期"),
        ("d", "食堂周三供应面条"),
        ("e", "The printer is on the second floor"),
    ];
    passages.iter().for_each(|(name, text)| drop(world.write(name, text)));
    world.ask(&["rag", "ingest", "."]);
    let answers =
        world.pipe("部署流程\nHow much vacation do I get?\n".as_bytes(), &["rag", "search", "-"]).exits(0).lines();
    assert_eq!([&answers[0][0]["source"], &answers[1][0]["source"]], ["a", "c"]);
}

#[test]
fn the_first_format_of_the_knowledge_base_opens_and_can_be_changed() {
    let world = World::new([]);
    world.write("new.md", "fresh");
    world.ask(&["rag", "ingest", "."]);
    let stored = files_under(&world.home).into_iter().find(|path| path.ends_with("knowledge.db")).unwrap();
    std::fs::write(&stored, include_bytes!("../fixtures/knowledge-v1.db")).unwrap();
    assert_eq!(world.found("部署", "source"), ["/shop/notes.md"]);
    world.ask(&["rag", "forget", "/shop"]);
    let left: i64 = rusqlite::Connection::open(stored)
        .unwrap()
        .query_row("SELECT count(*) FROM documents_words WHERE documents_words MATCH '部署 OR redis'", [], |row| {
            row.get(0)
        })
        .unwrap();
    assert_eq!(left, 0);
}

#[test]
fn what_embeddings_cost_is_in_the_sessions_total_once() {
    let world = embedded_by(World::new([call("rag", json!({"query": "部署"})), say("Found.")]), "toy");
    world.write("a.md", "上线步骤");
    let pty = world.open_sized(140, 40, &[]);
    pty.submit("/rag ingest .");
    pty.wait_for("$0.001");
    assert!(world.logs().is_empty());
    pty.submit("how do we release?");
    pty.settle_on("Found.");
    pty.quit();
    let logged = world.entries("request").into_iter().filter(|it| it["purpose"] == "embedding");
    assert_eq!(logged.map(|it| it["usage"]["input"].as_u64().unwrap()).sum::<u64>(), 2000);
    let (by_session, session) = (world.ask(&["usage", "--by", "session"]), &world.ask(&["sessions", "list"])[0]);
    assert_eq!((&by_session["rows"][0]["name"], &by_session["total"]["costs"]), (&session["id"], &session["costs"]));
}

#[test]
fn near_duplicates_that_give_different_figures_are_both_found() {
    let (world, text) = (World::new([]), (b'a'..=b'z').map(|c| format!("w{0}x w{0}y ", c as char)).collect::<String>());
    for (name, end) in [("a.md", "8080"), ("b.md", "9090"), ("c.md", "8080 too")] {
        world.write(name, format!("{text}The port is {end}"));
    }
    world.ask(&["rag", "ingest", "."]);
    let found = world.found("port", "text");
    assert_eq!((found.len(), found.iter().filter(|text| text.contains("9090")).count()), (2, 1));
}

#[test]
fn an_unplugged_drive_is_kept_and_a_damaged_index_names_its_remedy() {
    let world = World::new([]);
    let note = world.write(world.root.join("drive/papers/a.md").to_str().unwrap(), "apple");
    let papers = note.parent().unwrap().to_str().unwrap();
    world.ask(&["rag", "ingest", papers]);
    std::fs::remove_dir_all(world.root.join("drive")).unwrap();
    let report = world.ask(&["rag", "ingest"]);
    assert_has(report["skipped"][0]["reason"].as_str().unwrap(), "unplugged");
    assert_eq!(world.ask(&["rag", "forget", papers])["removed"], 1);

    let index = files_under(&world.home).into_iter().find(|path| path.ends_with("knowledge.db")).unwrap();
    std::fs::write(index, [7; 5000]).unwrap();
    assert_has(&world.run(&["rag", "search", "apple"]).exits(1).stderr, "is damaged; delete it and ingest again");
}
