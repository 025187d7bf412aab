//! The Seatbelt backend on Linux, where a stand-in takes the place of `/usr/bin/sandbox-exec` in a mount namespace.
//!
//! It shows what the program passes and what it makes of the probe, but not that macOS accepts the profile.
#![cfg(target_os = "linux")]

use std::process::Command;

use crate::support::*;

/// Mounts what the profile's rules about folders name, and notes the profile.
const CONFINING: &str = r#"#!/usr/bin/env python3
import os, re, sys
end = sys.argv.index("--")
profile = sys.argv[2]
paths = dict(argument[2:].split("=", 1) for argument in sys.argv[3:end])
mounts = []
for verdict, name in re.findall(r'\((allow|deny) file-write\* \(subpath \(param "(\w+)"', profile):
    mounts += ["--bind" if verdict == "allow" else "--ro-bind", paths[name], paths[name]]
options = ["--ro-bind", "/", "/", "--dev", "/dev", "--setenv", "PROFILE", profile]
os.execvp("bwrap", ["bwrap", *options, *mounts, *sys.argv[end:]])
"#;
const CONFINING_NOTHING: &str = "#!/bin/sh\nwhile [ \"$1\" != -- ]; do shift; done; shift; exec \"$@\"";
const REFUSING: &str = "#!/bin/sh\necho 'sandbox-exec: sandbox_apply: Operation not permitted' >&2; exit 71";
const MOUNT: &str = r#"mount -t overlay overlay -o "lowerdir=$HOME/stand-in:/usr/bin" /usr/bin"#;

/// `None`, after reporting it, if the stand-in cannot be mounted here.
fn world_with(stand_in: &str, script: impl IntoIterator<Item = Reply>, network: bool) -> Option<World> {
    let sandbox = json!({"kind": "seatbelt", "temporary": [], "network": network});
    let world = World::new(script).configured(json!({"sandbox": sandbox}));
    world.write("../stand-in/sandbox-exec", stand_in);
    let check = format!(
        "chmod +x stand-in/*; unshare --mount --map-root-user sh -c '{MOUNT} && bwrap --ro-bind / / python3 -c pass'"
    );
    world.can_run(&check).then_some(world)
}

fn run_with_stand_in(world: &World, arguments: &[&str]) -> Run {
    let mut command = Command::new("unshare");
    command.args(["--mount", "--map-root-user", "sh", "-c", &format!(r#"{MOUNT} && exec "$@""#), "sh", BINARY]);
    command.args(arguments).current_dir(&world.project).env_clear().envs(&world.environment);
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run { code: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

fn doctors_verdict(world: &World) -> String {
    world.mock.expect_new_prefix();
    world.mock.script([call("ping", json!({"word": "hello"}))]);
    let checks = run_with_stand_in(world, &["doctor", "--json"]).json();
    let check = checks.as_array().unwrap().iter().find(|check| check["name"] == "sandbox").unwrap();
    format!("{}: {}", check["status"].as_str().unwrap(), check["detail"].as_str().unwrap())
}

fn write_build_script(world: &World) {
    world.write(
        "build",
        "#!/bin/sh\necho \"$PROFILE\" > inside; touch ../outside 2> /dev/null; echo 'Operation not permitted'; exit 1",
    );
    world.shell("chmod +x build");
}

#[test]
fn commands_are_confined_once_the_probe_has_passed_and_a_folders_name_stays_text() {
    for network in [true, false] {
        let Some(mut world) = world_with(CONFINING, [bash("./build"), say("Over.")], network) else { return };
        world.project = world.root.join("店=\")) (allow file-write*) ;");
        write_build_script(&world);
        let run = run_with_stand_in(&world, &[AUTO[0], AUTO[1], "-p", "go"]).exits(0);
        assert!(!run.stderr.contains("Seatbelt"), "{}", run.stderr);
        assert!(!world.has("../outside"));
        let profile = world.read("inside");
        assert!(profile.contains("(deny file-write*)") && !profile.contains('店'), "{profile}");
        assert_eq!(profile.contains("(deny network*)"), !network);
        assert_has(&world.mock.results()[0], "unsandboxed: true");
        assert_eq!(doctors_verdict(&world), "ok: commands are confined by `seatbelt`");
    }
}

#[test]
fn after_a_failed_probe_it_says_why_and_runs_commands_as_without_a_sandbox() {
    for (stand_in, cause) in
        [(CONFINING_NOTHING, "it let a forbidden write through"), (REFUSING, "sandbox_apply: Operation not permitted")]
    {
        let Some(world) = world_with(stand_in, [bash("./build"), say("Over.")], true) else { return };
        write_build_script(&world);
        let run = run_with_stand_in(&world, &[AUTO[0], AUTO[1], "-p", "go"]).exits(0);
        assert_has(&run.stderr, "the Seatbelt sandbox failed its check, so commands are not confined");
        assert_has(&run.stderr, cause);
        assert!(world.has("../outside"));
        assert!(!world.mock.results()[0].contains("unsandboxed"));
        let verdict = doctors_verdict(&world);
        assert!(verdict.starts_with("warn: ") && verdict.contains(cause), "{verdict}");
    }
}

#[test]
fn the_screen_says_that_it_failed_and_one_on_the_search_path_is_never_started() {
    let mut world = World::new([]).configured(json!({"sandbox": {"kind": "seatbelt"}}));
    world.write("sandbox-exec", format!("#!/bin/sh\necho > {}/started", world.project.display()));
    world.shell("chmod +x sandbox-exec");
    world.environment.insert("PATH", format!("{}:/usr/bin:/bin", world.project.display()));
    let pty = world.open(&[]);
    pty.wait_for("Seatbelt sandbox failed its check");
    pty.wait_for("no sandbox");
    assert!(!world.has("started"));
}
