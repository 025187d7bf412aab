//! `cron service`, with a stand-in for `systemctl` as the only program on the PATH.
#![cfg(target_os = "linux")]

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use crate::support::*;

/// It notes its calls, and fails the one that `$FAILING` names.
const SYSTEMCTL: &str = r#"#!/bin/sh
echo "$*" >> "$HOME/calls"
if [ "$2" = "$FAILING" ]; then echo "Failed to connect to bus" >&2; exit 1; fi
if [ "$2" = is-active ]; then echo "${STATE:-active}"; fi
"#;

fn with_systemctl(mut world: World) -> World {
    let programs = world.root.join("bin");
    fs::create_dir(&programs).unwrap();
    fs::write(programs.join("systemctl"), SYSTEMCTL).unwrap();
    fs::set_permissions(programs.join("systemctl"), fs::Permissions::from_mode(0o755)).unwrap();
    world.environment.insert("PATH", programs.display().to_string());
    world
}

fn service(world: &World, action: &str) -> Run {
    world.run(&["cron", "service", action, "--json"])
}

fn unit_file(world: &World) -> PathBuf {
    world.root.join(".config/systemd/user/deepthink-tui.service")
}

#[test]
fn the_service_is_installed_reported_and_removed() {
    let model = json!({"provider": "deepseek", "apiKey": KEY});
    let mut world = with_systemctl(World::bare().configured(json!({"model": model})));
    world.environment.insert("LANG", "zh_CN.UTF-8".into());
    assert_eq!(service(&world, "status").exits(0).json()["installed"], false);

    let installed = service(&world, "install").exits(0).json();
    assert_eq!((&installed["running"], &installed["warnings"]), (&json!(true), &json!([])));
    let unit = fs::read_to_string(unit_file(&world)).unwrap();
    assert_has(&unit, " cron run\n");
    assert_has(&unit, &format!("DEEPTHINK_HOME={}", world.home.display()));
    assert_has(&unit, &format!("PATH={}", world.environment["PATH"]));
    assert_has(&unit, "Environment=LANG=zh_CN.UTF-8\n");
    assert!(!unit.contains(KEY));

    world.environment.insert("STATE", "activating".into());
    assert_has(&world.run(&["cron", "service", "status"]).exits(0).stdout, "installed, but not running");
    assert_eq!(service(&world, "remove").exits(0).json()["installed"], false);
    assert!(!unit_file(&world).exists());
    assert_has(&world.run(&["cron", "service", "remove"]).exits(0).stdout, "not installed");
    let calls = fs::read_to_string(world.root.join("calls")).unwrap().replace(" deepthink-tui.service", " UNIT");
    let calls: Vec<_> = calls.lines().map(|call| call.strip_prefix("--user ").unwrap()).collect();
    assert_eq!(
        calls.join(", "),
        "show --property=Version, daemon-reload, enable UNIT, restart UNIT, is-active UNIT, is-active UNIT, \
         disable --now UNIT, daemon-reload"
    );
}

#[test]
fn a_key_that_is_only_in_the_shell_is_named_and_never_written() {
    for settings in [json!({}), json!({"model": {"provider": "deepseek", "apiKey": "${DEEPSEEK_API_KEY}"}})] {
        let mut world = with_systemctl(World::bare());
        fs::write(world.home.join("config.json"), settings.to_string()).unwrap();
        world.environment.insert("DEEPSEEK_API_KEY", KEY.into());
        world.environment.insert("HTTPS_PROXY", "http://me:hunter2@127.0.0.1:1".into());
        let run = service(&world, "install").exits(0);
        assert_has(&run.stderr, "only in this shell's DEEPSEEK_API_KEY");
        assert_has(&run.stderr, "`model.apiKey` in ~/.deepthink/config.json");
        assert_has(&run.stderr, "does not get HTTPS_PROXY");
        assert_eq!(run.json()["warnings"].as_array().unwrap().len(), 2);
        let written = fs::read_to_string(unit_file(&world)).unwrap() + &run.stdout + &run.stderr;
        assert!(!written.contains(KEY) && !written.contains("hunter2"), "{written}");
    }
}

#[test]
fn another_data_folder_has_a_service_of_its_own_and_its_path_stays_text() {
    let mut world = with_systemctl(World::bare());
    world.environment.insert("DEEPTHINK_HOME", format!("{}/我的 100%h \"$USER\"", world.root.display()));
    let installed = service(&world, "install").exits(0).json();
    assert_has(installed["warnings"][0].as_str().unwrap(), "name no model");
    let unit = fs::read_to_string(installed["file"].as_str().unwrap()).unwrap();
    assert_has(&unit, r#"/我的 100%%h \"$USER\"""#);
    assert!(!unit_file(&world).exists());

    world.environment.insert("DEEPTHINK_HOME", format!("{}/a\nb", world.root.display()));
    assert_has(&service(&world, "install").exits(1).stderr, "control character");
}

#[test]
fn without_a_working_manager_nothing_is_left_behind_and_the_error_says_why() {
    let mut world = with_systemctl(World::bare());
    for (failing, cause) in [("show", "start `deepthink-tui cron run` yourself"), ("restart", "restart deepthink-tui")]
    {
        world.environment.insert("FAILING", failing.into());
        let error = service(&world, "install").exits(1).stderr;
        assert!(error.contains(cause) && error.contains("Failed to connect to bus"), "{error}");
        assert!(!unit_file(&world).exists());
    }
    fs::remove_file(world.root.join("bin/systemctl")).unwrap();
    assert_has(&service(&world, "install").exits(1).stderr, "`systemctl` is not on the PATH");
}
