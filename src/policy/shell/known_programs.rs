//! What well-known programs do: which only read, which change the files that they name, and which destroy.

use std::path::is_separator;

use super::script::{ShellCommandKind, ShellScript, SimpleShellCommand};
use super::syntax::list_contains;
use super::word::{ShellWord, join_words};

/// These programs open no file, whatever their arguments are.
const NO_FILE_PROGRAMS: &str =
    "echo true false : pwd whoami id uname nproc basename dirname seq sleep tr expr which type exit";
const READ_ONLY_PROGRAMS: &str = "ls cat head tail wc cut nl tac rev stat du df cmp comm diff od strings realpath readlink \
    md5sum sha1sum sha256sum grep egrep fgrep column paste fold cd";
const READ_ONLY_GIT_SUBCOMMANDS: &str =
    "status diff log show blame ls-files ls-tree rev-parse rev-list shortlog describe merge-base grep";
/// With only these options, `git log` prints nothing from inside the files.
const BRIEF_GIT_LOG_OPTIONS: &str = "-- -n --oneline --stat --graph --all --decorate --format --pretty --name-only \
    --name-status --since --author --no-pager";
/// An argument of `find` that begins with one of these runs a command, writes, or reads paths from a file.
const UNSAFE_FIND_PREFIXES: [&str; 6] = ["-exec", "-ok", "-delete", "-fprint", "-fls", "-files0"];
const FIND_NAME_TESTS: &str = "-name -iname -path";
const FILE_MODIFYING_PROGRAMS: &str = "rm rmdir tee touch truncate mkdir shred unlink";
const PROGRAMS_WITH_SUBCOMMANDS: &str =
    "git cargo npm pnpm yarn go pip pip3 uv docker kubectl gh dotnet mvn gradle make just bun";
const PROGRAMS_WITHOUT_SUBCOMMANDS: &str = "pytest ruff mypy tsc eslint prettier rustfmt jest vitest";
const DISK_FORMATTING_PROGRAMS: &str = "mkfs mke2fs mkswap wipefs blkdiscard fdisk sfdisk sgdisk parted";
const DISK_DEVICE_PREFIXES: [&str; 9] = [
    "/dev/sd",
    "/dev/hd",
    "/dev/vd",
    "/dev/xvd",
    "/dev/nvme",
    "/dev/mmcblk",
    "/dev/mapper/",
    "/dev/disk",
    "/dev/rdisk",
];

pub fn opens_no_file(command: &SimpleShellCommand) -> bool {
    list_contains(NO_FILE_PROGRAMS, command.program_name()) || command.program_name() == "printf"
}

/// Whether the command is known to change nothing and to start no other program.
pub fn is_read_only(command: &SimpleShellCommand) -> bool {
    // The folder is part of the name here, because `./ls` could be any program.
    let name = command.words[0].text.as_str();
    let arguments = command.arguments();
    let first = text_at(arguments, 0);
    if list_contains(NO_FILE_PROGRAMS, name) {
        return true;
    }
    if name == "printf" {
        return arguments.first().is_some_and(ShellWord::is_literal) && !first.starts_with('-');
    }
    let may_hide_a_path =
        |word: &ShellWord| word.is_dynamic || (word.is_short_option() && word.text.contains(is_separator));
    if arguments.iter().any(may_hide_a_path) || command.command_line().contains("--files0") {
        return false;
    }
    match name {
        "cd" => arguments.len() == 1 && !first.starts_with('-'),
        // With `-R`, grep follows links out of the folder that it is given.
        "grep" | "egrep" | "fgrep" => {
            !command.has_short_option("R") && !command.has_long_option("dereference-recursive")
        }
        "command" => list_contains("-v -V", first),
        "set" => !first.is_empty() && all_listed("-e -u -x -eu -o -eo -euo -ex pipefail", arguments),
        "date" => arguments.iter().all(|word| word.text.starts_with('+') || list_contains("-u -I -R", &word.text)),
        "rg" => !command.has_short_option("zL") && !command.has_long_option("pre search-zip hostname-bin follow"),
        "sort" => {
            !command.has_short_option("oT") && !command.has_long_option("output compress-program temporary-directory")
        }
        // A second operand of `uniq` is an output file.
        "uniq" => {
            command.operands().count() <= 1
                && !command.has_argument("-")
                && !command.has_argument("--")
                && arguments.iter().all(ShellWord::is_literal)
        }
        "tree" => !command.has_short_option("oR"),
        "file" => !command.has_short_option("C") && !command.has_long_option("compile"),
        "jq" => {
            let line = command.command_line();
            !line.contains("import") && !line.contains("include") && !command.has_short_option("fL")
        }
        "test" => !command.has_short_option("vR"),
        "find" => !arguments.iter().any(|word| UNSAFE_FIND_PREFIXES.iter().any(|prefix| word.text.starts_with(prefix))),
        "sed" => is_read_only_sed(arguments),
        "git" => is_read_only_git(command),
        _ => list_contains(READ_ONLY_PROGRAMS, name),
    }
}

/// Only the form that prints a range of lines is recognised, as in `sed -n 1,20p file`.
fn is_read_only_sed(arguments: &[ShellWord]) -> bool {
    let [option, script, files @ ..] = arguments else { return false };
    let Some(range) = script.text.strip_suffix('p') else { return false };
    option.text == "-n"
        && range.chars().all(|c| c.is_ascii_digit() || ",$".contains(c))
        && files.iter().all(|file| !file.text.starts_with('-'))
}

fn is_read_only_git(command: &SimpleShellCommand) -> bool {
    let arguments = match command.arguments() {
        [first, rest @ ..] if first.text == "--no-pager" => rest,
        all => all,
    };
    let [subcommand, options @ ..] = arguments else { return false };
    match subcommand.text.as_str() {
        "branch" => all_listed("-a -r -v -vv --all --list --show-current", options),
        "remote" | "tag" => all_listed("-v -l --list", options),
        "stash" => join_words(options) == "list",
        other => {
            list_contains(READ_ONLY_GIT_SUBCOMMANDS, other)
                && !command.has_long_option("output ext-diff open-files-in-pager")
                && !command.has_short_option("O")
        }
    }
}

/// Whether the command prints the contents of files that it does not name.
pub fn reads_recursively(command: &SimpleShellCommand) -> bool {
    match command.program_name() {
        "rg" | "diff" => true,
        "grep" | "egrep" | "fgrep" => {
            command.has_short_option("rd") || command.has_long_option("recursive directories")
        }
        "git" => git_prints_file_contents(command),
        _ => false,
    }
}

fn git_prints_file_contents(command: &SimpleShellCommand) -> bool {
    let keeps_log_brief = |word: &ShellWord| {
        let Some(after_dash) = word.text.strip_prefix('-') else { return true };
        let option = word.text.split('=').next().unwrap_or_default();
        let is_commit_count = after_dash.parse::<u32>().is_ok();
        is_commit_count || list_contains(BRIEF_GIT_LOG_OPTIONS, option)
    };
    let is_detailed_log = command.has_argument("log") && !command.arguments().iter().all(keeps_log_brief);
    let is_verbose_status =
        command.has_argument("status") && (command.has_short_option("v") || command.has_long_option("verbose"));
    is_detailed_log || is_verbose_status || ["diff", "show", "grep"].iter().any(|name| command.has_argument(name))
}

/// Whether the command's arguments are files that it prints or copies.
pub fn takes_files(command: &SimpleShellCommand) -> bool {
    list_contains(READ_ONLY_PROGRAMS, command.program_name())
        || list_contains("sed sort uniq rg jq cp mv base64 xxd tar zip", command.program_name())
}

/// Returns every argument, and every part of an argument, that could be a path. Search patterns are left out.
pub fn possible_paths(command: &SimpleShellCommand) -> Vec<ShellWord> {
    let name = command.program_name();
    let pattern = search_pattern(command);
    let mut paths = Vec::new();
    for (previous, word) in command.arguments_with_previous() {
        let is_find_pattern = name == "find" && list_contains(FIND_NAME_TESTS, &previous.text) && word.is_literal();
        if is_find_pattern || pattern.is_some_and(|pattern| std::ptr::eq(pattern, word)) {
            continue;
        }
        paths.push(word.clone());
        if let Some((_, value)) = word.text.split_once('=') {
            paths.push(word.with_text(value));
        }
        // Programs such as curl read the file that is named after an `@`.
        if let Some(file) = word.text.strip_prefix('@') {
            paths.push(word.with_text(file));
        }
        // Git names a file in a commit as `HEAD:path`.
        if name == "git"
            && let Some((_, file)) = word.text.split_once(':')
        {
            paths.push(word.with_text(file));
        }
        // A path may be attached to the last of a few bundled options, as in `-rfPATH`.
        if word.is_short_option() {
            let attached_values = (2..word.text.len().min(8)).filter_map(|start| word.text.get(start..));
            paths.extend(attached_values.map(|value| word.with_text(value)));
        }
    }
    paths
}

/// Returns the operand that grep or ripgrep searches for, if it is certain which one that is.
fn search_pattern(command: &SimpleShellCommand) -> Option<&ShellWord> {
    let first_operand_is_pattern = list_contains("grep egrep fgrep rg", command.program_name())
        && !command.has_short_option("ef")
        && !command.has_long_option("regexp file")
        && !command.has_argument("--")
        && !command.has_argument("-");
    command.operands().next().filter(|word| first_operand_is_pattern && word.is_literal())
}

/// Returns the paths that the command is known to write or remove.
pub fn changed_files(command: &SimpleShellCommand) -> Vec<ShellWord> {
    let operands_after_first = || command.operands().skip(1).cloned().collect();
    match command.program_name() {
        "rm" if is_recursive(command) => operands_with_contents(command),
        "mv" => [operands_with_contents(command), copy_destinations(command)].concat(),
        name if list_contains(FILE_MODIFYING_PROGRAMS, name) => command.operands().cloned().collect(),
        "cp" | "ln" | "install" => copy_destinations(command),
        "sort" if let Some(output) = option_value(command, "-o") => vec![output.clone()],
        "chmod" | "chown" | "chgrp" => operands_after_first(),
        "sed" if command.has_short_option("i") || command.has_long_option("in-place") => operands_after_first(),
        "dd" => command.operands().filter_map(|word| Some(word.with_text(word.text.strip_prefix("of=")?))).collect(),
        _ => Vec::new(),
    }
}

/// Returns each operand with a made-up path inside it. Removing a folder removes its contents, and a rule such as
/// `Edit(folder/**)` matches only those.
fn operands_with_contents(command: &SimpleShellCommand) -> Vec<ShellWord> {
    command.operands().flat_map(|word| [path_inside(word, "any"), word.clone()]).collect()
}

/// Returns the paths that a command like `cp` may write, whether or not its destination is a folder.
fn copy_destinations(command: &SimpleShellCommand) -> Vec<ShellWord> {
    let Some(destination) = option_value(command, "-t").or(command.operands().next_back()) else { return Vec::new() };
    let mut paths = Vec::new();
    if destination.text != "/dev/null" {
        for source in command.operands().filter(|word| word.text != destination.text) {
            let file_name = source.text.trim_end_matches(is_separator).rsplit(is_separator).next().unwrap_or_default();
            paths.push(path_inside(destination, file_name));
        }
    }
    paths.push(destination.clone());
    paths
}

/// Returns the folders that the command would wipe or ruin with all that is in them.
pub fn destroyed_folders(command: &SimpleShellCommand) -> Vec<&ShellWord> {
    match command.program_name() {
        "rm" | "chmod" | "chown" | "chgrp" if is_recursive(command) => command.operands().collect(),
        "mv" => command.operands().rev().skip(1).collect(),
        "find" if find_deletes_everything(command) => {
            command.arguments().iter().take_while(|word| !word.text.starts_with('-')).collect()
        }
        _ => Vec::new(),
    }
}

fn find_deletes_everything(command: &SimpleShellCommand) -> bool {
    let deletes = command.has_argument("-delete") || command.has_argument("rm");
    deletes && !command.arguments().iter().any(|word| list_contains(FIND_NAME_TESTS, &word.text))
}

pub fn is_disk(path: &str) -> bool {
    DISK_DEVICE_PREFIXES.iter().any(|prefix| path.starts_with(prefix))
}

pub fn formats_a_disk(command: &SimpleShellCommand) -> bool {
    // `mkfs.ext4` counts as `mkfs`.
    let name = command.program_name().split('.').next().unwrap_or_default();
    list_contains(DISK_FORMATTING_PROGRAMS, name)
        && command.operands().any(|word| word.is_dynamic || word.text.starts_with("/dev/"))
        && !command.has_argument("-l")
}

pub fn escalates_privileges(command: &SimpleShellCommand) -> bool {
    list_contains("sudo doas pkexec su", command.program_name())
}

/// Whether the script both downloads something and runs code that could be that download, as `curl … | sh` does.
pub fn runs_a_download(script: &ShellScript) -> bool {
    // Awk and `python -c` take their code from an argument, so a download that is piped to them is only data.
    let may_run_its_input = |command: &SimpleShellCommand| {
        command.kind == ShellCommandKind::Opaque
            && !command.program_name().ends_with("awk")
            && !(command.program_name().starts_with("python") && command.has_argument("-c"))
    };
    script.commands.iter().any(|command| list_contains("curl wget fetch aria2c", command.program_name()))
        && script.commands.iter().any(may_run_its_input)
}

/// Writes an allow rule for this command and similar ones, such as `Bash(cargo build *)`, or else for it alone.
pub fn suggested_rule(command: &SimpleShellCommand) -> Option<String> {
    let (words, wildcard) = match rule_prefix_length(command) {
        Some(length) => (&command.words[..length], " *"),
        None => (command.words.as_slice(), ""),
    };
    let can_be_in_rule =
        |word: &ShellWord| word.is_literal() && !word.text.is_empty() && !word.text.contains(['*', '\n']);
    words.iter().all(can_be_in_rule).then(|| format!("Bash({}{wildcard})", join_words(words)))
}

/// Returns how many leading words say what the command does, or `None` if its other arguments matter too.
fn rule_prefix_length(command: &SimpleShellCommand) -> Option<usize> {
    let name = command.program_name();
    let first_argument = text_at(command.arguments(), 0);
    let is_subcommand = |text: &str| !text.is_empty() && !text.starts_with('-');
    if list_contains(PROGRAMS_WITHOUT_SUBCOMMANDS, name) {
        Some(1)
    } else if matches!(first_argument, "run" | "exec" | "-m") {
        is_subcommand(text_at(command.arguments(), 1)).then_some(3)
    } else if list_contains(PROGRAMS_WITH_SUBCOMMANDS, name) && is_subcommand(first_argument) {
        Some(2)
    } else {
        None
    }
}

fn is_recursive(command: &SimpleShellCommand) -> bool {
    command.has_short_option("rR") || command.has_long_option("recursive")
}

fn option_value<'a>(command: &'a SimpleShellCommand, option: &str) -> Option<&'a ShellWord> {
    command.arguments_with_previous().find(|(previous, _)| previous.text == option).map(|(_, value)| value)
}

fn path_inside(folder: &ShellWord, name: &str) -> ShellWord {
    folder.with_text(format!("{}/{name}", folder.text))
}

fn all_listed(list: &str, words: &[ShellWord]) -> bool {
    words.iter().all(|word| list_contains(list, &word.text))
}

/// Returns the text of the word at `index`, or an empty string if there is no such word.
fn text_at(words: &[ShellWord], index: usize) -> &str {
    words.get(index).map_or("", |word| word.text.as_str())
}
