//! A throwaway home and project, a mock, and the binary run in them with a bare environment.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::{Mock, Pty, Reply, Value, call, json, say};

pub const BINARY: &str = env!("CARGO_BIN_EXE_deepthink-tui");
pub const KEY: &str = "sk-test-0123456789abcdef";
pub const AUTO: [&str; 2] = ["--permission-mode", "auto"];

/// For a test whose figures must not move with every new tool.
pub const BASIC_TOOLS: &str = "--tools=bash,edit_file,glob,grep,read_file,run_python,todo,write_file";

pub struct World {
    _folder: tempfile::TempDir,
    pub root: PathBuf,
    pub project: PathBuf,
    pub home: PathBuf,
    pub environment: BTreeMap<&'static str, String>,
    pub mock: Mock,
    /// The words that start the program, before its arguments.
    pub program: Vec<String>,
    pub program_in_terminal: Vec<String>,
}

pub struct Run {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "stdout: {}\nstderr: {}", self.stdout, self.stderr);
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    pub fn lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

impl World {
    /// With no model configured.
    pub fn bare() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let (project, home) = (root.join("shop"), root.join(".deepthink"));
        [&project, &home].into_iter().for_each(|path| fs::create_dir(path).unwrap());
        let environment = BTreeMap::from([
            ("HOME", root.display().to_string()),
            ("PATH", "/usr/local/bin:/usr/bin:/bin".into()),
            ("TERM", "xterm-256color".into()),
            ("COLORTERM", "truecolor".into()),
        ]);
        let program = vec![BINARY.to_owned()];
        let program_in_terminal = program.clone();
        Self { _folder: folder, root, project, home, environment, mock: Mock::start(), program, program_in_terminal }
    }

    pub fn new(script: impl IntoIterator<Item = Reply>) -> Self {
        let mut world = Self::bare();
        let model = [
            ("DEEPTHINK_BASE_URL", world.mock.url()),
            ("DEEPTHINK_MODEL", "mock".into()),
            ("DEEPTHINK_API_KEY", KEY.into()),
        ];
        world.environment.extend(model);
        world.mock.script(script);
        world.configured(json!({}))
    }

    /// Writes the user's settings, with a price unless they name one.
    pub fn configured(self, mut settings: Value) -> Self {
        if settings["model"].get("price").is_none() {
            settings["model"]["price"] = json!({"input": 3, "output": 15, "cacheRead": 0.3});
        }
        // Their usual ports are not ours to knock on.
        for local in ["ollama", "llama.cpp", "vllm", "lmstudio"] {
            if settings["providers"].get(local).is_none() {
                settings["providers"][local]["discover"] = false.into();
            }
        }
        fs::write(self.home.join("config.json"), settings.to_string()).unwrap();
        self
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.project.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.project.join(name)).unwrap()
    }

    pub fn has(&self, name: &str) -> bool {
        self.project.join(name).exists()
    }

    /// A named pipe on which a command can wait until the test opens it.
    pub fn gate(&self, name: &str) {
        assert!(Command::new("mkfifo").arg(self.project.join(name)).status().unwrap().success());
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.program[0]);
        command.args(&self.program[1..]).args(arguments).current_dir(&self.project).env_clear().envs(&self.environment);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Run {
        self.pipe(b"", arguments)
    }

    pub fn pipe(&self, input: &[u8], arguments: &[&str]) -> Run {
        let mut child = self.command(arguments).stdin(Stdio::piped()).spawn().unwrap();
        // The program may refuse the input before it has all been written.
        let _ = child.stdin.take().unwrap().write_all(input);
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Run { code: output.status.code().unwrap_or(-1), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    /// Has the model make `calls`, one a step, in a new session. Returns what it was told.
    pub fn tool_results<const N: usize>(&self, calls: [(&str, Value); N]) -> [String; N] {
        self.results_of(calls.map(|(name, arguments)| call(name, arguments)))
    }

    /// As [`Self::tool_results`], for replies that make one call each.
    pub fn results_of<const N: usize>(&self, calls: [Reply; N]) -> [String; N] {
        self.mock.expect_new_prefix();
        self.mock.script(calls.into_iter().chain([say("done")]));
        self.run(&[AUTO[0], AUTO[1], "-p", "go"]).exits(0);
        self.mock.results().try_into().unwrap()
    }

    pub fn open(&self, arguments: &[&str]) -> Pty {
        self.open_sized(120, 40, arguments)
    }

    pub fn open_sized(&self, columns: u16, rows: u16, arguments: &[&str]) -> Pty {
        let pty = Pty::spawn(self, columns, rows, arguments);
        pty.wait_for(" mode ");
        pty
    }

    pub fn logs(&self) -> Vec<PathBuf> {
        files_under(&self.home).into_iter().filter(|path| path.parent().unwrap().ends_with("sessions")).collect()
    }

    /// The records of the only session, header first.
    pub fn log(&self) -> Vec<Value> {
        let [path] = &self.logs()[..] else { panic!("not exactly one session: {:?}", self.logs()) };
        fs::read_to_string(path).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn entries(&self, kind: &str) -> Vec<Value> {
        self.log().into_iter().filter(|entry| entry["kind"] == kind).collect()
    }
}

/// The socket of a running session is left out, since it cannot be read.
pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.filter(|path| path.extension().is_none_or(|extension| extension != "sock"));
    let mut files: Vec<_> =
        paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect();
    files.sort();
    files
}
