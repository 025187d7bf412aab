//! The Windows program, run under Wine. `.ci/windows` builds it, and names its folder in `DEEPTHINK_TEST_WINDOWS`.
//!
//! Most commands run in cmd, since PowerShell takes seconds to start and bash cannot fork under Wine.
//! `tests/windows/stand_in.rs` supplies the programs that they start. A new headless case needs only
//! `World::new(…).on_windows()`.

use std::fs;
use std::io::{ErrorKind, Read};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use crate::support::*;

const CRLF_FILE: &str = "fn total() {\r\n    0 // 空车\r\n}\r\n";
/// With this, a line that the gate cannot analyse runs without a question.
const UNASKED: &str = "--throwaway-container";

/// Where the program under Wine finds a path of this system.
fn windows_path(path: &Path) -> String {
    format!("Z:{}", path.display()).replace('/', "\\")
}

fn built_folder() -> PathBuf {
    std::env::var("DEEPTHINK_TEST_WINDOWS").expect("run these tests with .ci/windows").into()
}

impl World {
    fn on_windows(mut self) -> Self {
        let folder = built_folder();
        self.environment.extend([
            ("WINEPREFIX", folder.join("prefix").display().to_string()),
            ("WINEPATH", [folder.as_path(), &self.root].map(windows_path).join(";")),
            ("WINEDEBUG", "-all".into()),
            ("LANG", "C.UTF-8".into()),
            ("DEEPTHINK_HOME", windows_path(&self.home)),
            ("DEEPTHINK_SHELL", "cmd".into()),
        ]);
        let program = windows_path(&folder.join("deepthink-tui.exe"));
        self.program = vec!["wine".into(), program.clone()];
        // Wine leaves the terminal in its line mode until the console is first read, which can be after the first
        // frame. A key that came before then would be echoed by the kernel, and Enter would arrive as a newline.
        let through_pipe = r#"stty -icanon -echo -icrnl; trap "" INT; wine stand-in.exe terminal "$@" | cat"#;
        self.program_in_terminal = ["bash", "-c", through_pipe, "bash", &program].map(str::to_owned).into();
        self
    }

    /// Leaves the choice of shell to the program, which finds PowerShell on `PATH`.
    fn with_powershell(mut self) -> Self {
        let powershell = windows_path(&built_folder().join("shells/powershell"));
        self.environment.remove("DEEPTHINK_SHELL");
        self.environment.entry("WINEPATH").and_modify(|path| *path = format!("{path};{powershell}"));
        self.environment.extend([
            // Or it would call its maker's servers.
            ("POWERSHELL_TELEMETRY_OPTOUT", "1".into()),
            ("POWERSHELL_UPDATECHECK", "Off".into()),
            // Or it would start Wine's desktop, which holds the command's output open.
            ("WINEDLLOVERRIDES", "explorer.exe=d".into()),
        ]);
        self
    }

    /// Git Bash is a build of this one.
    fn with_msys2_bash(mut self) -> Self {
        self.environment.extend([
            ("DEEPTHINK_SHELL", windows_path(&built_folder().join("shells/Library/usr/bin/bash.exe"))),
            ("WINEDLLOVERRIDES", "explorer.exe=d".into()),
        ]);
        self
    }
}

impl Pty {
    /// Wine's console knows neither the marks of a paste nor a focus report.
    #[track_caller]
    fn enter(&self, text: &str) {
        self.send(text);
        self.wait_until(&format!("{text:?} in the draft"), |screen| {
            let (row, column) = screen.cursor_position();
            screen.contents_between(row, 0, row, column).ends_with(text)
        });
        self.send("\r");
    }

    /// The terminal has to be kept for as long as a host that it started runs, which Wine would end with it.
    #[track_caller]
    fn leave(&self, command: &str) -> String {
        self.enter(command);
        self.wait_for("[exit 0]");
        assert!(!self.screen().alternate_screen());
        self.text()
    }
}

/// The port to which `stand-in connect` holds a connection for as long as it runs.
struct Lifeline {
    port: u16,
    connections: mpsc::Receiver<TcpStream>,
}

impl Lifeline {
    fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let (sender, connections) = mpsc::channel();
        std::thread::spawn(move || sender.send(listener.accept().unwrap().0));
        Self { port, connections }
    }

    #[track_caller]
    fn wait_for_process(&self) -> TcpStream {
        self.connections.recv_timeout(PATIENCE).expect("the process never started")
    }
}

#[track_caller]
fn assert_ends(mut process: TcpStream) {
    process.set_read_timeout(Some(PATIENCE)).unwrap();
    let outcome = process.read(&mut [0]).map_err(|error| error.kind());
    assert!(matches!(outcome, Ok(0) | Err(ErrorKind::ConnectionReset)), "the process still runs");
}

#[test]
#[ignore = "needs Wine"]
fn headless_it_reads_edits_a_crlf_file_runs_a_command_rewinds_and_resumes() {
    let world = World::new([]).on_windows();
    world.write("src/购物车.rs", CRLF_FILE);
    world.write("src/old/gone.txt", "kept");
    let calls = [
        read(r"src\购物车.rs"),
        edit("src/购物车.rs", "    0 // 空车\n}", "    1\n}"),
        bash(r#"stand-in write src/old/gone.txt "by a command""#),
        bash("stand-in write src/old/new.txt new"),
        bash("stand-in exit 3"),
    ];
    world.turn("mend it", calls);
    let results = world.mock.results();
    assert_has(&results[0], "0 // 空车");
    assert_has(&results[4], "exit code 3");
    assert_eq!(world.read("src/购物车.rs"), "fn total() {\r\n    1\r\n}\r\n");
    assert_eq!(world.read("src/old/gone.txt"), "by a command");
    assert!(world.mock.last().holds("runs one line of cmd.exe"));
    assert_has(&json!(world.entries("files")).to_string(), r#""src/old/new.txt""#);

    world.turn("go on", []);
    assert!(world.mock.last().holds("did mend it"));
    world.rewind(&["start"]).exits(0);
    assert_eq!([world.read("src/购物车.rs"), world.read("src/old/gone.txt")], [CRLF_FILE, "kept"]);
    assert!(!world.has("src/old/new.txt"));
}

#[test]
#[ignore = "needs Wine"]
fn on_screen_it_reads_edits_runs_a_command_stops_a_tree_on_esc_resumes_and_rewinds() {
    let lifeline = Lifeline::new();
    let world =
        World::new([read("cart.rs"), edit("cart.rs", "0 //", "1 //"), bash("echo a& echo b>made"), say("Mended.")]);
    let world = world.on_windows();
    world.write("cart.rs", CRLF_FILE);
    let pty = world.open(&AUTO);
    pty.wait_for("no sandbox");
    pty.enter("修一下 cart");
    pty.wait_for("not a plain command");
    pty.answer("y");
    pty.settle_on("Mended.");
    assert_eq!([world.read("cart.rs"), world.read("made")], [CRLF_FILE.replace("0 //", "1 //"), "b\r\n".into()]);

    world.mock.script([bash(&format!("stand-in parent connect {}", lifeline.port))]);
    pty.enter("wait");
    let grandchild = lifeline.wait_for_process();
    pty.send(ESC);
    assert_ends(grandchild);
    pty.wait_for(IDLE);
    assert_has(&pty.leave("/quit"), &world.session());

    let pty = world.open(&["--continue"]);
    pty.settle_on("修一下 cart");
    pty.enter("/rewind start");
    pty.wait_for("Restores 2 files");
    pty.press("\r", "Restored 2 files.");
    assert!(world.read("cart.rs") == CRLF_FILE && !world.has("made"));
}

#[test]
#[ignore = "needs Wine"]
fn a_file_that_is_open_elsewhere_is_written_and_a_read_only_one_is_refused_but_restored() {
    let lifeline = Lifeline::new();
    let world = World::new([]).on_windows();
    world.write("open.txt", "old text");
    let locked = world.write("locked.txt", "old");
    fs::set_permissions(&locked, fs::Permissions::from_mode(0o444)).unwrap();
    let mut other = std::process::Command::new("wine");
    other.args(["stand-in.exe", "hold-open", "open.txt", &lifeline.port.to_string()]);
    other.current_dir(&world.project).env_clear().envs(&world.environment).stdout(std::process::Stdio::null());
    let mut other = other.spawn().unwrap();
    let holder = lifeline.wait_for_process();

    let edits =
        [read("open.txt"), edit("open.txt", "old text", "new"), read("locked.txt"), edit("locked.txt", "old", "new")];
    world.turn("edit", edits);
    assert_eq!(world.read("open.txt"), "new");
    assert_has(&world.mock.results()[3], "read-only");
    world.turn("force", [bash("attrib -r locked.txt"), bash("stand-in write locked.txt new")]);
    assert_eq!(world.read("locked.txt"), "new");
    world.rewind(&["start"]).exits(0);
    assert_eq!([world.read("open.txt"), world.read("locked.txt")], ["old text", "old"]);
    assert!(locked.metadata().unwrap().permissions().readonly());
    assert_eq!(files_under(&world.project).len(), 2);
    drop(holder);
    other.wait().unwrap();
}

#[test]
#[ignore = "needs Wine"]
fn searches_and_new_files_name_paths_with_slashes() {
    let world = World::new([]).on_windows();
    world.write("src/deep/cart.rs", CRLF_FILE);
    world.write("src/deep/built.rs", CRLF_FILE);
    world.write(".gitignore", "/src/deep/built.rs\r\n");
    let [listed, found, written] = world.tool_results([
        ("glob", json!({"pattern": "src/**/*.rs"})),
        ("grep", json!({"pattern": "空车$", "path": "src", "glob": "*.rs"})),
        ("write_file", json!({"path": r"docs\新\a.md", "content": "a"})),
    ]);
    assert_eq!(listed.trim(), "src/deep/cart.rs");
    assert_has(&found, "src/deep/cart.rs");
    assert_has(&written, "docs/新/a.md");
    assert_eq!(world.read("docs/新/a.md"), "a");
}

#[test]
#[ignore = "needs Wine"]
fn a_line_that_is_not_plain_needs_a_person_and_a_deny_rule_holds() {
    let rules = json!({"permissions": {"allow": ["Bash(stand-in:*)"], "deny": ["Bash(rm:*)"]}});
    let world = World::new([]).configured(rules).on_windows();
    world.write("kept", "");
    let [plain, hidden, denied] = world.results_of([
        bash("stand-in print a"),
        bash("stand-in print 'a & stand-in write made x'"),
        bash("DEL kept"),
    ]);
    assert_eq!(plain.trim(), r#"["a"]"#);
    assert_has(&hidden, "not a plain command");
    assert_has(&denied, "Bash(rm:*)");
    assert!(world.has("kept") && !world.has("made"));
}

#[test]
#[ignore = "needs Wine"]
fn a_line_reaches_cmd_whole_and_its_output_is_read_in_the_consoles_code_page() {
    let calls =
        [bash(r#"stand-in print "a & b" c\\d 茶"#), bash("stand-in print-file oem.txt"), bash("echo a\necho b")];
    let world = World::new(calls.into_iter().chain([say("done")])).on_windows();
    world.write("oem.txt", b"Gr\x94\xe1e\r\n");
    world.run(&[UNASKED, "-p", "go"]).exits(0);
    let results = world.mock.results();
    assert_eq!([&results[0], &results[1]].map(|text| text.trim()), [r#"["a & b", "c\\\\d", "茶"]"#, "Größe"]);
    assert_has(&results[2], "one line");
}

#[test]
#[ignore = "needs Wine"]
fn powershell_gets_a_line_whole_and_a_failure_loses_none_of_its_output() {
    let calls = [
        bash(r#"stand-in print "a & b" 'c "d"' 茶"#),
        bash("$cart = '购物车'\nSet-Content \"$cart.txt\" $cart -NoNewline\nGet-Content \"$cart.txt\" # 读"),
        bash("stand-in exit 3"),
        bash("Set-StrictMode -Version Latest; Get-Item 购物车.txt, missing.txt | Select-Object Name"),
        bash("echo unfinished |"),
    ];
    let world = World::new(calls.into_iter().chain([say("done")])).on_windows().with_powershell();
    world.run(&[UNASKED, "-p", "go"]).exits(0);
    let results = world.mock.results();
    assert!(world.mock.last().holds("PowerShell"));
    assert_eq!([&results[0], &results[1]].map(|text| text.trim()), [r#"["a & b", "c \"d\"", "茶"]"#, "购物车"]);
    assert_eq!(world.read("购物车.txt"), "购物车");
    assert_has(&results[2], "exit code 3");
    for text in ["购物车.txt", "Cannot find path", "exit code 1"] {
        assert_has(&results[3], text);
    }
    assert_has(&results[4], "exit code 1");
}

#[test]
#[ignore = "needs Wine"]
fn bash_gets_a_line_whole_and_reports_its_failure() {
    let calls = [
        bash(r#"printf '[%s]' "a \\ b" 'c* "d"' %PATH% 茶 "${DEEPTHINK_COMMAND-unset}""#),
        bash("cart=购物车\nprintf %s $cart >$cart.txt\nexit 3"),
    ];
    let world = World::new(calls.into_iter().chain([say("done")])).on_windows().with_msys2_bash();
    world.run(&[UNASKED, "-p", "go"]).exits(0);
    let results = world.mock.results();
    // A warning about Wine comes first.
    assert_eq!(results[0].lines().last(), Some(r#"[a \ b][c* "d"][%PATH%][茶][unset]"#));
    assert_has(&results[1], "exit code 3");
    assert_eq!(world.read("购物车.txt"), "购物车");
}

#[test]
#[ignore = "needs Wine"]
fn a_server_starts_from_a_cmd_script_and_a_hook_gets_its_input() {
    let hooks = json!({"PostToolUse": [{"hooks": [{"command": "stand-in save-input hook.json"}]}]});
    let servers = json!({"shop": {"command": "serve", "args": ["mcp"]}});
    let world = World::new([]).configured(json!({"mcpServers": servers, "hooks": hooks})).on_windows();
    fs::write(world.root.join("serve"), "#!/bin/sh\n").unwrap();
    fs::write(world.root.join("serve.cmd"), "@stand-in %1\r\n").unwrap();
    assert_eq!(world.tool_results([("mcp__shop__ping", json!({}))]), ["pong"]);
    assert_has(&world.read("hook.json"), "mcp__shop__ping");
}

#[test]
#[ignore = "needs Wine"]
fn a_background_job_is_stopped_with_all_that_it_started() {
    let lifeline = Lifeline::new();
    let start = json!({"command": format!("stand-in parent connect {}", lifeline.port), "background": true});
    let stop = Reply::new().then(Step::Hold).call("job", json!({"action": "stop", "number": 1})).finish("tool_calls");
    let world = World::new([call("bash", start), stop, held("done")]).on_windows();
    let mut program = world.command(&[AUTO[0], AUTO[1], "-p", "go"]).spawn().unwrap();
    let grandchild = lifeline.wait_for_process();
    world.mock.wait_until_holding();
    assert_has(&world.mock.results()[0], "Still running as job 1");
    world.mock.release();
    assert_ends(grandchild);
    world.mock.wait_until_holding();
    world.mock.release();
    assert!(program.wait().unwrap().success());
}

#[test]
#[ignore = "needs Wine"]
fn a_command_gets_a_terminal_and_can_be_typed_into() {
    let world = World::new([]).on_windows();
    let results = world.tool_results([
        ("bash", json!({"command": "stand-in greet", "tty": true})),
        ("job", json!({"action": "send", "number": 1, "text": "tea\n"})),
        ("job", json!({"action": "wait", "number": 1})),
    ]);
    assert_has(&results[0], "Still running as job 1");
    assert_has(&results.concat(), "hello-tea");
}

#[test]
#[ignore = "needs Wine"]
fn ctrl_c_ends_a_headless_run_and_its_command() {
    let lifeline = Lifeline::new();
    let world = World::new([bash(&format!("stand-in parent connect {}", lifeline.port))]).on_windows();
    let pty = Pty::spawn(&world, 100, 30, &[AUTO[0], AUTO[1], "-p", "go"]);
    let grandchild = lifeline.wait_for_process();
    pty.control('c');
    assert_ends(grandchild);
    pty.wait_for("[exit 130]");
    assert_eq!(world.entries("turn_end")[0]["reason"], "interrupted");
}

#[test]
#[ignore = "needs Wine"]
fn a_session_starts_in_the_background_and_is_attached_detached_and_attached_again() {
    let world = World::new([Reply::new().text("Half of it").then(Step::Hold).text(" and the rest").finish("stop")]);
    let world = world.on_windows();
    let start = Pty::spawn(&world, 100, 30, &["-p", "go", "--background"]);
    start.wait_for("[exit 0]");
    world.mock.wait_until_holding();
    let id = world.session();
    assert_has(&start.text(), &id);
    assert_eq!(world.sessions(&["list"])[0]["state"], "running");

    let first = world.open(&["-r", &id]);
    first.wait_for("Half of it");
    assert_has(&first.leave("/detach"), "goes on in the background");
    let second = world.open_sized(90, 30, &["--continue"]);
    second.wait_for("Half of it");
    world.mock.release();
    second.settle_on("Half of it and the rest");
    second.leave("/quit");
    assert_eq!(world.mock.requests().len(), 1);
}

#[test]
#[ignore = "needs Wine"]
fn a_turn_is_detached_from_its_first_console_and_stopped_from_elsewhere() {
    let world = World::new([held("Half of it")]).on_windows();
    let pty = world.open(&["go"]);
    pty.wait_for("Half of it");
    assert_has(&pty.leave("/detach"), "goes on in the background");
    assert_eq!(world.sessions(&["list"])[0]["state"], "running");
    world.run(&["sessions", "stop", &world.session()]).exits(0);
    assert_eq!(world.entries("turn_end")[0]["reason"], "interrupted");
}

#[test]
#[ignore = "needs Wine"]
fn the_editor_gets_the_draft() {
    let mut world = World::new([]).on_windows();
    fs::write(world.root.join("my editor.cmd"), "@stand-in write %2 %1\r\n").unwrap();
    world.environment.insert("EDITOR", r#""my editor" from-the-editor"#.into());
    let pty = world.open(&[]);
    pty.control('g');
    pty.wait_for("from-the-editor");
    pty.press("-and-typed", "from-the-editor-and-typed");
}

#[test]
#[ignore = "needs Wine"]
fn a_scheduled_job_fires_and_rpc_answers() {
    let world = World::new([say("Tidied.")]).on_windows();
    world.run(&["cron", "add", "--every", "1d", "tidy"]).exits(0);
    world.run(&["cron", "now", "1"]).exits(0);
    world.run(&["cron", "run", "--once"]).exits(0);
    assert_eq!(world.ask(&["inbox"])[0]["text"], "Tidied.");
    assert_has(&world.run(&["cron", "service", "install"]).stderr, "Task Scheduler");
    assert_eq!(world.send(json!({"type": "get", "query": "cost"}))["status"], "data");
}

#[test]
#[ignore = "needs Wine"]
fn a_ladder_works_in_a_plain_copy_and_its_changes_are_kept() {
    let world = World::new([write("src/price.txt", "right"), say("done")]).on_windows();
    world.write("src/cart.rs", CRLF_FILE);
    let check = "stand-in print-file src/price.txt";
    world.run(&[AUTO[0], AUTO[1], "-p", "go", "--ladder", "mock", "--check", check]).exits(0);
    assert_eq!([world.read("src/price.txt"), world.read("src/cart.rs")], ["right", CRLF_FILE]);
}

#[test]
#[ignore = "needs Wine"]
fn documents_are_ingested_searched_and_kept_fresh() {
    let world = World::new([]).on_windows();
    world.write("notes/tea.md", "Oolong is brewed at ninety degrees.\r\n");
    world.write("notes/page.html", "<p>Oolong leaves are rolled.</p>");
    world.run(&["rag", "ingest", "notes"]).exits(0);
    assert_eq!(world.found("oolong", "text").len(), 2);
    world.write("notes/tea.md", "Sencha is brewed at seventy degrees.\r\n");
    fs::remove_file(world.project.join("notes/page.html")).unwrap();
    assert_has(&world.found("sencha", "text")[0], "seventy");
    assert!(world.found("oolong", "text").is_empty());
    world.run(&["rag", "forget", "notes"]).exits(0);
    assert!(!world.run(&["rag", "search", "sencha"]).stdout.contains("seventy"));
}

#[test]
#[ignore = "needs Wine"]
fn no_spelling_of_a_path_gets_round_a_rule() {
    let rules = json!({"permissions": {"deny": ["Read(keys.txt)", r"Edit(locked files\**)"]}});
    let world = World::new([]).configured(rules).on_windows();
    world.write("keys.txt", "hunter2");
    world.write("locked files/a", "old");
    let full = windows_path(&world.project.join("keys.txt"));
    let denied = [
        "KEYS.TXT".to_owned(),
        "keys.txt.".to_owned(),
        "keys.txt ".to_owned(),
        "z:keys.txt".to_owned(),
        r"missing\..\keys.txt".to_owned(),
        full.replace("Z:", ""),
        full.to_uppercase().replace('\\', "/"),
        format!(r"\\?\{full}"),
        format!(r"\\.\{full}"),
    ];
    let others = [read("keys.txt::$DATA"), read("NUL"), bash("type KEYS.TXT"), write(r"LOCKED FILES.\a", "new")];
    world.turn("try", denied.iter().map(|path| read(path)).chain(others).chain([write(r".GIT\hooks\x", "x")]));

    let results = world.mock.results();
    let (of_denied, of_others) = results.split_at(denied.len());
    of_denied.iter().for_each(|result| assert_has(result, "Read(keys.txt)"));
    for (result, reason) in of_others.iter().zip(["data stream", "device", "Read(keys.txt)", "Edit(locked files"]) {
        assert_has(result, reason);
    }
    assert!(!world.mock.last().holds("hunter2"));
    assert_eq!(world.read("locked files/a"), "old");
    assert!(!world.has(".GIT"));
}
