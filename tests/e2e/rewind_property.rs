//! Seeded walks through a session: whatever was done, a jump lands on the recorded files, and nothing is lost.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use crate::support::*;

const TEXT_FILES: [&str; 3] = ["notes.txt", "d/list.txt", "中文.txt"];

/// The start of a reply whose next call may overwrite this file.
fn after_reading(path: &str) -> Reply {
    Reply::new().call("read_file", json!({"path": path}))
}

fn random_call(random: &mut fastrand::Rng) -> Reply {
    let mut path = || {
        let names = ["a", "b.txt", "中文 名", "d"];
        (0..random.usize(1..4)).map(|_| names[random.usize(..names.len())]).collect::<Vec<_>>().join("/")
    };
    let (one, other, number) = (path(), path(), random.u8(..));
    bash(&match random.u8(..13) {
        0 | 1 => {
            let arguments = json!({"path": one, "content": format!("text {number}\n")});
            return after_reading(&one).call("write_file", arguments).finish("tool_calls");
        }
        2 if number.is_multiple_of(2) => {
            let sections =
                format!("*** Update File: {one}\n*** Move to: {other}\n+{number}\n*** Add File: p/{number}\n+x");
            let arguments = json!({"patch": format!("*** Begin Patch\n{sections}\n*** End Patch")});
            return after_reading(&other).call("apply_patch", arguments).finish("tool_calls");
        }
        2 => return call("edit_file", json!({"path": one, "old_string": "text", "new_string": "edited"})),
        3 => {
            return call(
                "run_python",
                json!({"code": format!("open('{one}', 'wb').write(bytes([0, {number}, 255]))")}),
            );
        }
        // The size and the time stay the same, so only the content tells.
        4 => format!("printf {} > a.same; touch -d 2020-01-01 a.same", number % 10),
        5 => format!("mkdir -p '{one}'; echo {number} >> '{one}/b.txt'"),
        6 => format!("rm -rf '{one}'"),
        7 => format!("mv '{one}' '{other}'"),
        8 => format!("chmod {} '{one}'", ["700", "755", "750"][usize::from(number % 3)]),
        9 => format!("rm -rf '{one}'; ln -s missing-{number} '{one}'"),
        10 => format!("rm -rf '{one}'; mkdir -p '{one}'"),
        11 => format!("rm -rf '{one}'; cp -a '{other}' '{one}'"),
        _ => format!("echo {number} > $'gbk-\\xd6\\xd0'"),
    })
}

#[test]
fn after_any_jump_the_folder_is_the_one_recorded_at_that_node() {
    let wander = |seed| {
        let (world, mut random) = (World::new([]), fastrand::Rng::with_seed(seed));
        world.shell("mkdir -p d/d; echo text > d/b.txt; echo text > b.txt; echo text > d/d/a");
        let mut recorded = vec![("start".to_owned(), world.folder())];
        let mut before_last_jump = None;
        for round in 0..40 {
            let ((id, then), now) = (recorded[random.usize(..recorded.len())].clone(), world.folder());
            let (arguments, expected) = match (random.u8(..10), before_last_jump.clone()) {
                (5 | 6, _) if round > 0 => (vec![&*id], then),
                (7, _) if round > 0 => (vec![&*id, "--files"], then),
                (8, _) if round > 0 => (vec![&*id, "--chat"], now.clone()),
                (9, Some(before)) => (vec!["undo"], before),
                _ => {
                    let calls: Vec<_> = (0..random.u8(1..4)).map(|_| random_call(&mut random)).collect();
                    recorded.push((world.turn(&format!("round {round}"), calls), world.folder()));
                    continue;
                }
            };
            world.rewind(&arguments).exits(0);
            assert_eq!(world.folder(), expected, "seed {seed}, round {round}, {arguments:?}");
            before_last_jump = Some(now);
        }
    };
    std::thread::scope(|scope| (1..4).for_each(|seed| drop(scope.spawn(move || wander(seed)))));
}

/// A project in git, in which an agent and a user take turns.
struct Walk {
    world: World,
    random: fastrand::Rng,
    /// The lines that the user has written and that are in the folder now. Each is written only once.
    present_lines: BTreeSet<String>,
    /// For each line that something has taken away, the entries just after that and just before it.
    lost_lines: BTreeMap<String, [String; 2]>,
    users_commits: Vec<String>,
    /// The names of the things that have been done and had an effect.
    done: BTreeSet<&'static str>,
}

impl Walk {
    fn new(seed: u64) -> Self {
        let world = World::new([]);
        world.init_repository();
        world.shell(&format!(
            "mkdir d; seq 40 | tee {} >/dev/null; git add -A; git commit -qm first",
            TEXT_FILES.join(" ")
        ));
        world.turn("begin", []);
        Self {
            world,
            random: fastrand::Rng::with_seed(seed),
            present_lines: BTreeSet::new(),
            lost_lines: BTreeMap::new(),
            users_commits: Vec::new(),
            done: BTreeSet::new(),
        }
    }

    /// The files without git's own, and the commit.
    fn state(&self) -> (Folder, String) {
        let mut folder = self.world.folder();
        folder.retain(|path, _| !path.starts_with(".git"));
        (folder, self.world.git("rev-parse HEAD"))
    }

    fn holds(folder: &Folder, line: &str) -> bool {
        folder.values().any(|(_, bytes)| String::from_utf8_lossy(bytes).contains(line))
    }

    fn last_entry(&self) -> String {
        self.world.log().last().unwrap()["id"].as_str().unwrap().to_owned()
    }

    fn pick(&mut self, items: &Value) -> Option<Value> {
        self.random.choice(items.as_array()?).cloned()
    }

    fn agent_works(&mut self, round: usize) {
        let mut calls = Vec::new();
        for _ in 0..self.random.u8(1..4) {
            let file = TEXT_FILES[self.random.usize(..TEXT_FILES.len())];
            calls.push(match self.random.u8(..6) {
                0 => bash("git add -A; git commit -q --allow-empty -m agent"),
                1..=3 => bash(&format!("sed -i '{}s/.*/agent {round}/' {file}", self.random.u8(1..40))),
                _ => random_call(&mut self.random),
            });
        }
        self.world.turn(&format!("round {round}"), calls);
    }

    fn user_saves(&mut self, round: usize) {
        let line = format!("<the user's line {round}>");
        let own_file = format!("own-{round}");
        let name = self.random.choice([&TEXT_FILES[..], &[&own_file]].concat()).unwrap();
        let path = self.world.project.join(name);
        let text = fs::read_to_string(&path).unwrap_or_default();
        let mut lines: Vec<_> = text.lines().collect();
        lines.insert(self.random.usize(..=lines.len()), &line);
        // The agent may have put something else in the place of the folder.
        if fs::write(path, lines.join("\n") + "\n").is_ok() {
            self.present_lines.insert(line);
        }
        if self.random.u8(..5) == 0 {
            self.world.shell("git add -A; git commit -q --allow-empty -m user");
            self.users_commits.push(self.world.git("rev-parse HEAD"));
        }
    }

    fn revert_hunk(&mut self) -> Option<&'static str> {
        let scope = if self.random.bool() { "branch" } else { "uncommitted" };
        let file = self.pick(&self.world.get(json!({"query": "review", "scope": scope}))["files"])?;
        let review = self.world.get(json!({"query": "review_file", "scope": scope, "file": file}));
        let edits = self.pick(&review["hunks"]).map_or(json!([]), |hunk| hunk["edits"].clone());
        let reply = self.world.send(json!({"type": "revert_hunk", "file": review["file"], "edits": edits}));
        (reply["status"] == "done").then_some("hunk revert")
    }

    fn revert_step(&mut self) -> Option<&'static str> {
        let steps = self.world.tree().into_iter().filter(|step| step["files"] != json!([]));
        let step = self.pick(&steps.rev().take(4).collect())?;
        let run = self.world.run(&["sessions", "revert", &self.world.session(), step["id"].as_str()?]);
        (run.code == 0).then_some("step revert")
    }

    fn jump(&mut self) -> Option<&'static str> {
        let step = self.pick(&self.world.tree().into_iter().rev().take(15).collect())?;
        let id = step["id"].as_str()?;
        let commit = self.state().1;
        let with_git = self.world.rewind(&[id, "--force", "--git"]);
        if with_git.code != 0 {
            assert_has(&with_git.stderr, "git cannot be moved");
            self.world.rewind(&[id, "--force"]).exits(0);
        }
        Some(if self.state().1 == commit { "jump" } else { "jump with git" })
    }

    /// What is refused changes nothing. What is done can be undone, and then done again.
    fn undoably(&mut self, context: &str, action: fn(&mut Self) -> Option<&'static str>) {
        let before = self.state();
        let Some(name) = action(self) else { return assert_eq!(self.state(), before, "{context}") };
        self.done.insert(name);
        let after = self.state();
        for expected in [before, after] {
            self.world.rewind(&["undo", "--force"]).exits(0);
            assert_eq!(self.state(), expected, "{context}, after a {name}");
        }
    }

    fn take_step(&mut self, seed: u64, round: usize) {
        let context = format!("seed {seed}, round {round}");
        let mut before = self.last_entry();
        match self.random.u8(..10) {
            0..=2 => self.agent_works(round),
            3..=5 => self.user_saves(round),
            choice => {
                let action = [Self::revert_hunk, Self::revert_step, Self::jump, Self::jump][usize::from(choice - 6)];
                let rewinds = self.world.entries("rewind").len();
                self.undoably(&context, action);
                // The undo's own entry stands where the files were as before.
                if let Some(undo) = self.world.entries("rewind")[rewinds..].iter().rev().nth(1) {
                    before = undo["id"].as_str().unwrap().to_owned();
                }
            }
        }
        let (folder, _) = self.state();
        let after = self.last_entry();
        for line in self.present_lines.extract_if(.., |line| !Self::holds(&folder, line)) {
            self.lost_lines.insert(line, [after.clone(), before.clone()]);
        }
        for commit in &self.users_commits {
            self.world.git(&format!("merge-base --is-ancestor {commit} main"));
        }
    }
}

#[test]
fn with_commits_saves_and_reverts_every_line_that_the_user_wrote_can_be_brought_back() {
    let walk = |seed| {
        let mut walk = Walk::new(seed);
        for round in 0..36 {
            walk.take_step(seed, round);
        }
        for (line, entries) in &walk.lost_lines {
            for entry in entries {
                walk.world.rewind(&[entry, "--force"]).exits(0);
            }
            assert!(Walk::holds(&walk.state().0, line), "seed {seed}: {line} is not at {entries:?}");
            walk.done.insert("recovery");
        }
        walk.done
    };
    let seeds = std::env::var("REWIND_SEEDS").map_or(3, |count| count.parse().unwrap());
    let done: BTreeSet<_> = std::thread::scope(|scope| {
        let walks: Vec<_> = (1..=seeds).map(|seed| scope.spawn(move || walk(seed))).collect();
        walks.into_iter().flat_map(|walk| walk.join().unwrap()).collect()
    });
    assert_eq!(done, BTreeSet::from(["hunk revert", "jump", "jump with git", "recovery", "step revert"]));
}
