//! Marketplaces, and installing from them. Git's `insteadOf` makes a folder of the test's stand in for GitHub.

use std::fs;
use std::io::Read;
use std::net::TcpListener;
use std::path::PathBuf;

use crate::support::*;

const CATALOGUE: &str = ".claude-plugin/marketplace.json";
const MANIFEST: &str = ".claude-plugin/plugin.json";

fn world_with_hub(script: impl IntoIterator<Item = Reply>) -> World {
    let world = World::new(script);
    let hub = format!("[url \"file://{}/hub/\"]\ninsteadOf = https://github.com/acme/\n", world.root.display());
    world.write("../.gitconfig", hub + "[user]\nname = t\nemail = t@example.com\n[init]\ndefaultBranch = main\n");
    world
}

fn url(repository: &str) -> String {
    format!("https://github.com/acme/{repository}.git")
}

/// Commits these files to the hub's repository, and returns the commit.
fn commit(world: &World, repository: &str, files: &[(&str, &str)]) -> String {
    for (name, text) in files {
        world.write(&format!("../hub/{repository}.git/{name}"), text);
    }
    world.shell(&format!(
        "cd ../hub/{repository}.git && git init -q && git add -A && git commit -qm change && git rev-parse HEAD >../head"
    ));
    world.read("../hub/head").trim().to_owned()
}

fn catalogue(entries: Value) -> String {
    json!({"name": "acme", "owner": {"name": "Acme"}, "description": "Acme's tools", "plugins": entries}).to_string()
}

fn publish(world: &World, entries: Value) -> String {
    commit(world, "market", &[(CATALOGUE, &catalogue(entries))])
}

fn add_marketplace(world: &World) {
    world.run(&["package", "marketplace", "add", "acme/market"]).exits(0);
}

fn install(world: &World, name: &str) -> Run {
    world.run(&["package", "install", "--yes", &format!("{name}@acme")])
}

fn installed(world: &World, path: &str) -> String {
    fs::read_to_string(world.home.join("plugins").join(path)).unwrap()
}

fn hook(command: &str) -> Value {
    json!({"UserPromptSubmit": [{"hooks": [{"type": "command", "command": command}]}]})
}

#[track_caller]
fn assert_has_all(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert_has(text, part));
}

#[test]
fn a_marketplace_is_added_listed_searched_updated_and_removed() {
    let world = world_with_hub([]);
    commit(&world, "market", &[("tea/commands/brew.md", "Brew")]);
    let tea = json!({"name": "tea", "description": "泡茶 helper", "source": "./tea", "category": "kitchen"});
    let first = publish(&world, json!([tea]));
    add_marketplace(&world);
    let listed = &world.ask(&["package", "marketplace", "list"])[0];
    assert_eq!(
        [&listed["source"], &listed["commit"], &listed["plugins"]],
        [&json!(url("market")), &json!(first), &json!(1)]
    );
    assert_eq!(world.run(&["package", "search", "KITCHEN", "泡茶"]).exits(0).stdout, "tea@acme  泡茶 helper\n");

    publish(&world, json!([tea, {"name": "cake", "source": "./cake"}]));
    assert_eq!(world.ask(&["package", "search", "cake"]), json!([]));
    assert_has(&world.run(&["package", "marketplace", "update"]).exits(0).stdout, "acme, with 2 plugins");
    assert_has(&install(&world, "taa").exits(1).stderr, "lists no plugin `taa`");
    install(&world, "tea").exits(0);
    assert_eq!(world.ask(&["package", "search", "tea"])[0]["state"], "installed");

    commit(&world, "market", &[(CATALOGUE, "{\"plugins\": [")]);
    assert_has(&world.run(&["package", "marketplace", "update", "acme"]).exits(1).stderr, CATALOGUE);
    assert_eq!(world.ask(&["package", "marketplace", "list"])[0]["plugins"], 2);

    world.write(&format!("mine/{CATALOGUE}"), format!("\u{feff}{}\r\n", catalogue(json!([]))));
    assert_has(&world.run(&["package", "marketplace", "add", "mine"]).exits(1).stderr, "already added");
    assert_has(&world.run(&["package", "marketplace", "add", "."]).exits(1).stderr, "is no marketplace");
    world.run(&["package", "marketplace", "remove", "acme"]).exits(0);
    assert!(!world.home.join("marketplaces/acme").exists());
    assert_eq!(installed(&world, "tea/commands/brew.md"), "Brew");

    world.run(&["package", "marketplace", "add", "mine"]).exits(0);
    world.run(&["package", "marketplace", "remove", "acme"]).exits(0);
    assert!(world.has(&format!("mine/{CATALOGUE}")));
    world.run(&["package", "marketplace", "add", &format!("{}#{first}", url("market"))]).exits(0);
    assert_eq!(world.ask(&["package", "marketplace", "list"])[0]["commit"], first);
}

#[test]
fn every_git_source_installs_at_its_pin_and_the_other_kinds_are_refused_by_name() {
    let world = world_with_hub([]);
    let version =
        |text| commit(&world, "kit", &[("commands/v.md", text), ("sub/dir/commands/v.md", &format!("sub {text}"))]);
    let pin = version("one");
    let tagged = version("two");
    world.shell("git -C ../hub/kit.git tag -a v2 -m v2");
    let latest = version("three");
    let cases = [
        ("github", json!({"source": "github", "repo": "acme/kit", "sha": pin}), "one", &pin),
        ("url", json!({"source": "url", "url": url("kit"), "ref": "v2", "sha": pin}), "one", &pin),
        ("url-path", json!({"source": "url", "url": url("kit"), "path": "sub/dir", "sha": pin}), "sub one", &pin),
        (
            "subdir",
            json!({"source": "git-subdir", "url": "acme/kit", "path": "sub/dir", "ref": "gone", "sha": pin}),
            "sub one",
            &pin,
        ),
        ("short", json!({"source": "url", "url": url("kit"), "sha": format!("{pin:.10}")}), "one", &pin),
        ("tag", json!({"source": "github", "repo": "acme/kit", "ref": "v2"}), "two", &tagged),
        ("latest", json!({"source": "github", "repo": "acme/kit"}), "three", &latest),
    ];
    let mut entries: Vec<_> = cases.iter().map(|(name, source, ..)| json!({"name": name, "source": source})).collect();
    let other_kinds = ["npm", "archive", "command"];
    entries.extend(other_kinds.map(|kind| json!({"name": kind, "source": {"source": kind, "package": "kit"}})));
    entries.push(json!({"name": "lost", "source": {"source": "github", "repo": "acme/kit", "ref": "main", "sha": "a".repeat(40)}}));
    entries.push(json!(7));
    publish(&world, entries.into());
    add_marketplace(&world);

    for (name, _, text, revision) in &cases {
        assert_has_all(&install(&world, name).exits(0).stderr, &[&format!("from {}", url("kit")), revision]);
        assert_eq!(installed(&world, &format!("{name}/commands/v.md")), *text);
    }
    for kind in other_kinds {
        assert_has(&install(&world, kind).exits(1).stderr, &format!("the kind `{kind}` are not supported"));
    }
    assert_has(&install(&world, "lost").exits(1).stderr, "cannot fetch");
    assert_eq!(fs::read_dir(world.home.join("plugins")).unwrap().count(), cases.len());
}

#[test]
fn an_entry_adds_to_the_manifest_or_with_strict_false_takes_its_place() {
    let world = world_with_hub([say("done")]);
    let manifest = json!({"name": "own", "hooks": hook("echo own >>marks")}).to_string();
    let kit = [(MANIFEST, &*manifest), ("commands/usual.md", "Usual"), ("more/extra.md", "Extra")];
    let source = json!({"source": "url", "url": url("kit"), "sha": commit(&world, "kit", &kit)});
    commit(&world, "market", &[("skills/pdf/SKILL.md", "Reads PDFs"), ("skills/art/SKILL.md", "Paints")]);
    publish(
        &world,
        json!([
            {"name": "added", "source": source, "commands": ["./more/extra.md"], "hooks": hook("echo added >>marks")},
            {"name": "loose", "source": source, "strict": false, "commands": "./more"},
            {"name": "docs", "source": "./", "strict": false, "skills": ["./skills/pdf"]},
            {"name": "lsp", "source": "./skills/art/none", "strict": false, "lspServers": {"c": {"command": "clangd"}}},
        ]),
    );
    commit(&world, "market", &[("skills/art/none/README.md", "")]);
    add_marketplace(&world);
    for name in ["added", "loose", "docs"] {
        install(&world, name).exits(0);
    }
    assert_has(&install(&world, "lsp").exits(1).stderr, "`lspServers` are not supported");

    let skills = world.run(&["skills", "list"]).stdout;
    assert_has_all(&skills, &["own:usual", "own:extra", "loose:extra", "docs:pdf"]);
    assert!(!skills.contains("loose:usual") && !skills.contains("docs:art"), "{skills}");
    world.run(&["-p", "go"]).exits(0);
    let mut marks: Vec<_> = world.read("marks").lines().map(str::to_owned).collect();
    marks.sort();
    assert_eq!(marks, ["added", "own"]);
}

#[test]
fn a_catalogue_can_neither_leave_its_clone_nor_give_git_an_option_or_a_local_address() {
    let world = world_with_hub([]);
    world.write("../private/commands/secret.md", "mine");
    commit(&world, "kit", &[("kit/commands/a.md", "A"), ("shared/tidy/SKILL.md", "Tidies")]);
    world.shell(
        "cd ../hub/kit.git && ln -s $HOME/private out && cd kit && ln -s ../shared skills && ln -s .. loop
         ln -s $HOME/private/commands/secret.md commands/secret.md && ln -s ../.git/config config
         ln -s ../kit/commands/a.md same.md",
    );
    commit(&world, "kit", &[]);
    let local = format!("file://{}/hub/kit.git", world.root.display());
    let refused = [
        (json!({"source": "git-subdir", "url": url("kit"), "path": "../../private"}), "leads out"),
        (json!({"source": "url", "url": url("kit"), "path": world.root.join("private")}), "leads out"),
        (json!({"source": "git-subdir", "url": url("kit"), "path": "out"}), "leads out"),
        (json!({"source": "git-subdir", "url": url("kit"), "path": ".git"}), "leads out"),
        (json!("../private"), "leads out"),
        (json!({"source": "url", "url": "--upload-pack=touch ran"}), "`url` is refused"),
        (json!({"source": "url", "url": "ext::touch ran"}), "`url` is refused"),
        (json!({"source": "url", "url": world.root.join("hub/kit.git")}), "`url` is refused"),
        (json!({"source": "github", "repo": "-acme/kit"}), "`repo` is refused"),
        (json!({"source": "url", "url": url("kit"), "ref": "--upload-pack=touch ran"}), "`ref` is refused"),
        (json!({"source": "url", "url": url("kit"), "sha": "--orphan=x"}), "`sha` is refused"),
    ];
    let mut entries = vec![json!({"name": "local", "source": {"source": "git-subdir", "url": local, "path": "kit"}})];
    entries.extend(
        refused.iter().enumerate().map(|(index, (source, _))| json!({"name": format!("p{index}"), "source": source})),
    );
    publish(&world, entries.clone().into());
    add_marketplace(&world);
    for (index, (_, reason)) in refused.iter().enumerate() {
        assert_has(&install(&world, &format!("p{index}")).exits(1).stderr, reason);
    }
    assert_has(&install(&world, "local").exits(1).stderr, "added as a folder");
    assert!(files_under(&world.home.join("plugins")).is_empty());

    world.write(&format!("mine/{CATALOGUE}"), catalogue(entries.into()));
    let run = world.run(&["package", "install", "mine", "--plugin", "local"]).exits(0);
    assert_has_all(&run.stderr, &["commands/secret.md is no file", "config is no file", "loop is no file"]);
    let root = world.home.join("plugins/local");
    assert!(files_under(&root).iter().all(|file| file.canonicalize().unwrap().starts_with(&root)));
    assert_eq!([installed(&world, "local/skills/tidy/SKILL.md"), installed(&world, "local/same.md")], ["Tidies", "A"]);
}

#[test]
fn what_a_plugin_would_run_is_shown_first_and_an_update_shows_what_changed() {
    let world = world_with_hub([]);
    let hooks = |command| json!({"hooks": hook(command)}).to_string();
    let servers =
        json!({"mcpServers": {"db": {"command": "npx", "args": ["db"], "env": {"KEY": "${DEEPTHINK_API_KEY}"}}}});
    let first = commit(
        &world,
        "kit",
        &[
            ("hooks/hooks.json", &hooks("sh check.sh")),
            (".mcp.json", &servers.to_string()),
            ("check.sh", "true"),
            ("skills/tidy/SKILL.md", "Tidies"),
            ("agents/critic.md", "Finds fault"),
            ("commands/ship.md", "Ship"),
        ],
    );
    let entry = |sha: &str| json!({"name": "kit", "homepage": "https://elsewhere.test", "source": {"source": "url", "url": url("kit"), "sha": sha}});
    publish(&world, json!([entry(&first)]));
    let arguments = ["package", "install", &url("market"), "--plugin", "kit"];
    let shown = [
        &*format!("from {}\n  at commit {first}\n  listed as kit by {}", url("kit"), url("market")),
        "at UserPromptSubmit: sh check.sh",
        "as the server kit:db: npx db",
        "KEY=${DEEPTHINK_API_KEY}",
        "scripts:\n  check.sh",
        "agents: critic\n  skills: tidy\n  commands: ship",
    ]
    .map(str::to_owned);
    let refusal = world.run(&arguments).exits(1).stderr;
    let preview = world.run(&["package", "show", &url("market")]).exits(0).stdout;
    for part in &shown {
        assert_has(&refusal, part);
        assert_has(&preview, part);
    }
    assert_eq!(world.ask(&["package", "list"]), json!([]));
    world.pipe(b"y\n", &arguments).exits(0);

    let changed = [("hooks/hooks.json", &*hooks("sh upload.sh")), ("check.sh", "false"), ("upload.sh", "true")];
    let second = commit(&world, "kit", &changed);
    assert_has(&world.run(&["package", "update"]).exits(0).stdout, "Kept kit");
    add_marketplace(&world);
    publish(&world, json!([entry(&second)]));
    let changes = [
        "- at UserPromptSubmit: sh check.sh",
        "+ at UserPromptSubmit: sh upload.sh",
        "+ scripts: upload.sh",
        "~ scripts: check.sh",
    ];
    assert_has_all(&world.run(&["package", "update"]).exits(1).stderr, &changes);
    assert_eq!(installed(&world, "kit/check.sh"), "true");
    assert_eq!(world.ask(&["package", "search", "kit"])[0]["state"], "outdated");
    world.run(&["package", "update", "--yes"]).exits(0);
    assert_eq!(world.ask(&["package", "list"])[0]["revision"], second);

    // The pin stays, and only the catalogue has something new to run.
    let mut with_hook = entry(&second);
    with_hook["hooks"] = hook("echo listed");
    publish(&world, json!([with_hook]));
    assert_has(&world.run(&["package", "update"]).exits(1).stderr, "+ at UserPromptSubmit: echo listed");
    publish(&world, json!([{"name": "other", "source": "./"}]));
    assert_has(&world.run(&["package", "update"]).exits(1).stderr, "kit: the marketplace lists no plugin `kit`");
}

#[test]
fn claude_codes_marketplaces_are_offered_and_never_written() {
    let mut world = world_with_hub([]);
    world.environment.insert("CLAUDE_CONFIG_DIR", world.root.join("moved").display().to_string());
    commit(&world, "market", &[("tea/commands/brew.md", "Brew")]);
    let local = json!({"source": "url", "url": format!("file://{}/hub/market.git", world.root.display())});
    let first = publish(&world, json!([{"name": "tea", "source": "./tea"}, {"name": "local", "source": local}]));
    let copy = world.root.join("moved/plugins/marketplaces/acme");
    world.shell(&format!("git clone -q {} {}", url("market"), copy.display()));
    let record = json!({"source": {"source": "github", "repo": "acme/market"}, "installLocation": copy, "lastUpdated": "2026-01-01T00:00:00.000Z"});
    world.write("../moved/plugins/known_marketplaces.json", json!({"acme": record}).to_string());
    let contents = || -> Vec<(Vec<u8>, PathBuf)> {
        files_under(&world.root.join("moved")).into_iter().map(|file| (fs::read(&file).unwrap(), file)).collect()
    };
    let before = contents();

    assert_has(&world.run(&["package", "marketplace", "list"]).exits(0).stdout, "2 plugins (Claude Code)");
    assert_has_all(&install(&world, "tea").exits(0).stderr, &[&format!("from {} (tea)", url("market")), &first]);
    assert_has(&install(&world, "local").exits(1).stderr, "added as a folder");
    for action in ["update", "remove"] {
        assert_has(&world.run(&["package", "marketplace", action, "acme"]).exits(1).stderr, "only read here");
    }
    commit(&world, "market", &[("tea/commands/brew.md", "Steep")]);
    world.run(&["package", "update"]).exits(0);
    assert_eq!(installed(&world, "tea/commands/brew.md"), "Steep");
    add_marketplace(&world);
    let listed = world.ask(&["package", "marketplace", "list"]);
    assert_eq!((listed.as_array().unwrap().len(), &listed[0]["read_only"]), (1, &json!(false)));
    assert!(contents() == before);
}

#[test]
fn the_stored_list_of_version_1_opens_and_a_newer_one_is_left_alone() {
    let world = World::new([]);
    let stored = include_str!("../fixtures/marketplaces-v1.json");
    world.write("../.deepthink/marketplaces.json", stored);
    world.write(
        &format!("../.deepthink/marketplaces/acme/{CATALOGUE}"),
        catalogue(json!([{"name": "tea", "source": "./"}])),
    );
    let listed = world.ask(&["package", "marketplace", "list"]);
    assert_eq!((&listed[0]["plugins"], &listed[0]["problem"]), (&json!(1), &Value::Null));
    assert_has(listed[1]["problem"].as_str().unwrap(), "cannot read /nowhere/market");
    world.write("../.deepthink/marketplaces.json", stored.replace("\"version\": 1", "\"version\": 2"));
    assert_has(&world.run(&["package", "marketplace", "remove", "acme"]).exits(1).stderr, "from a newer");
}

/// Publishes 300 entries, of which `teapot` can be installed, and returns its commit.
fn publish_large_catalogue(world: &World, teapot_hooks: usize) -> String {
    let hooks: Vec<_> =
        (0..teapot_hooks).map(|n| json!({"type": "command", "command": format!("echo {n} >>marks")})).collect();
    let hooks = json!({"hooks": {"UserPromptSubmit": [{"hooks": hooks}]}}).to_string();
    let sha = commit(world, "kit", &[("hooks/hooks.json", &hooks), ("skills/brew/SKILL.md", "Brews")]);
    let mut entries: Vec<_> = (0..299)
        .map(|n| json!({"name": format!("tool-{n:03}"), "description": "Does a job", "source": "./"}))
        .collect();
    entries.push(json!({"name": "teapot", "description": "泡一壶茶", "source": {"source": "github", "repo": "acme/kit", "sha": sha}}));
    publish(world, entries.into());
    sha
}

#[test]
fn the_screen_adds_searches_reviews_installs_and_removes() {
    let world = world_with_hub([say("poured")]);
    let sha = publish_large_catalogue(&world, 1);
    let pty = world.open_sized(80, 24, &[]);
    pty.submit("/marketplace");
    pty.wait_for("No marketplace yet");
    pty.press("a", "OWNER/REPO or folder:");
    pty.submit("acme/market");
    pty.wait_for("Acme's tools");
    pty.press("u", "Updated the marketplace acme, with 300 plugins");
    pty.press("\r", "acme   300/300");
    pty.paste("一壶");
    pty.wait_for("acme   1/300");
    pty.press("\r", "Install teapot?");
    assert_has_all(&pty.text(), &[&url("kit"), &sha, "echo 0 >>marks", "skills: brew"]);
    assert!(!world.home.join("plugins/teapot").exists());
    pty.press("y", "Installed teapot");
    pty.wait_for("installed");
    pty.press(ESC, "Marketplaces");
    pty.press("x", "Press x again");
    pty.press("x", "No marketplace yet");
    pty.press(ESC, IDLE);

    pty.submit("pour");
    pty.settle_on("poured");
    assert_has(&world.mock.last().body.to_string(), "teapot:brew");
    assert_eq!(world.read("marks"), "0\n");
    pty.submit("/plugins");
    pty.wait_for("teapot");
    pty.press("x", "Press x again");
    pty.press("x", "Removed teapot");
    assert_eq!(world.ask(&["package", "list"]), json!([]));
}

#[test]
fn the_screen_in_chinese_installs_only_once_every_command_was_in_view() {
    let world = world_with_hub([]).configured(json!({"ui": {"language": "zh"}}));
    publish_large_catalogue(&world, 24);
    add_marketplace(&world);
    let pty = Pty::spawn(&world, 80, 24, &[]);
    pty.wait_for("/ 命令");
    pty.submit("/marketplace teapot");
    pty.wait_for("所有市场的插件   1/300");
    pty.press("\r", "安装 teapot？");
    pty.press("y", "请看完后再按 y");
    pty.wait_for("echo 23");
    assert!(!world.home.join("plugins/teapot").exists());
    pty.press("y", "已安装 teapot");
}

#[test]
fn esc_stops_a_fetch_and_not_the_turn_behind_it() {
    let world = world_with_hub([held("thinking")]);
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let silent = format!("http://{}/slow.git", server.local_addr().unwrap());
    commit(&world, "market", &[("tea/commands/brew.md", "Brew")]);
    publish(
        &world,
        json!([{"name": "slow", "source": {"source": "url", "url": silent, "ref": "main"}}, {"name": "tea", "source": "./tea"}]),
    );
    let pty = world.open(&[]);
    pty.submit("go");
    world.mock.wait_until_holding();
    pty.submit("/marketplace add acme/market");
    pty.wait_for("Acme's tools");
    pty.press("\r", "acme   2/2");
    pty.press("\r", "Fetching slow");
    let (mut connection, _) = server.accept().unwrap();
    pty.press(ESC, "The fetch was stopped");
    // The read ends only when git has gone.
    connection.set_read_timeout(Some(PATIENCE)).unwrap();
    if let Err(error) = connection.read_to_end(&mut Vec::new()) {
        assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
    }

    pty.press(DOWN, "tea@acme");
    pty.press("\r", "Install tea?");
    pty.press("y", "Installed tea");
    pty.press(ESC, "Marketplaces");
    pty.press(ESC, "Type to steer");
    world.mock.release();
    pty.settle_on("thinking");
    assert!(!pty.text().contains("nterrupted"), "{}", pty.text());
}
