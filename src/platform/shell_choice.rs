//! Which shell runs commands on Windows, and how it is given one. It does no I/O, so it is tested on every system.

use std::io;

use super::ShellKind;
use crate::i18n::msg;

/// Bash and PowerShell each read a command line by rules of their own, so the text travels in this variable.
pub const SCRIPT_VARIABLE: &str = "DEEPTHINK_COMMAND";
const CHOICE_VARIABLE: &str = "DEEPTHINK_SHELL";
/// In UTF-16 units. A variable holds 32,767 and a line of cmd's 8,191, with what is added here.
const MAX_SCRIPT_LENGTH: usize = 32_000;
const MAX_CMD_LENGTH: usize = 8000;

const BASH_ARGUMENTS: &str = r#"-c "eval \"unset DEEPTHINK_COMMAND; $DEEPTHINK_COMMAND\"""#;
const POWERSHELL_ARGUMENTS: &str = r#"-NoLogo -NoProfile -Command "$ProgressPreference = 'SilentlyContinue'; $LASTEXITCODE = 0; try { $OutputEncoding = [Console]::OutputEncoding = [Text.UTF8Encoding]::new($false) } catch {}; Invoke-Expression $env:DEEPTHINK_COMMAND""#;
/// Without this, PowerShell would report success whatever became of the last command. `exit` drops a table that is
/// still being laid out, so it is only for where a policy forbids the method. The `;` ends an unfinished line.
const POWERSHELL_EXIT: &str = "; if (-not $?) { if (-not $LASTEXITCODE) { $LASTEXITCODE = 1 }; \
    try { $Host.SetShouldExit($LASTEXITCODE) } catch { exit $LASTEXITCODE } }";

#[derive(Debug, PartialEq)]
pub struct Shell {
    pub kind: ShellKind,
    pub program: String,
}

/// What follows the shell's name on its command line, and the value of [`SCRIPT_VARIABLE`].
#[derive(Debug, PartialEq)]
pub struct ShellInvocation {
    pub arguments: String,
    pub script: Option<String>,
}

/// Git Bash if it is installed, or else PowerShell, or else cmd. `DEEPTHINK_SHELL` names one of them, or its path.
///
/// `bash.exe` is never looked for on `PATH`, where it is usually WSL's and would run commands in another system.
pub fn choose(variable: impl Fn(&str) -> Option<String>, is_file: impl Fn(&str) -> bool) -> io::Result<Shell> {
    let search_path = variable("PATH").unwrap_or_default();
    let folders = search_path.split(';').map(|folder| folder.trim_matches('"').trim_end_matches('\\'));
    let folders: Vec<_> = folders.filter(|folder| is_absolute(folder)).collect();
    let inside = |name: &str, path: &str| variable(name).map(|folder| format!(r"{folder}\{path}"));

    let mut candidates = Vec::new();
    for folder in folders.iter().filter(|folder| is_file(&format!(r"{folder}\git.exe"))) {
        // Git is in `cmd`, `bin` or `mingw64\bin` of its installation.
        for (separator, _) in folder.rmatch_indices('\\').take(2) {
            candidates.push((ShellKind::Bash, Some(format!(r"{}\bin\bash.exe", folder.split_at(separator).0))));
        }
    }
    candidates.push((ShellKind::Bash, inside("ProgramFiles", r"Git\bin\bash.exe")));
    candidates.push((ShellKind::Bash, inside("LOCALAPPDATA", r"Programs\Git\bin\bash.exe")));
    candidates.extend(folders.iter().map(|folder| (ShellKind::PowerShell, Some(format!(r"{folder}\pwsh.exe")))));
    candidates.push((ShellKind::PowerShell, inside("SystemRoot", r"System32\WindowsPowerShell\v1.0\powershell.exe")));
    candidates.push((ShellKind::Cmd, inside("SystemRoot", r"System32\cmd.exe")));
    let mut installed = candidates
        .into_iter()
        .filter_map(|(kind, program)| Some(Shell { kind, program: program.filter(|program| is_file(program))? }));

    let Some(wanted) = variable(CHOICE_VARIABLE).filter(|wanted| !wanted.trim().is_empty()) else {
        return installed.next().ok_or_else(|| io::Error::other(msg!("text-no-shell")));
    };
    let wanted = wanted.trim().trim_matches('"');
    let chosen = match kind_of(wanted) {
        Some(kind) if is_absolute(wanted) => is_file(wanted).then(|| Shell { kind, program: wanted.to_owned() }),
        Some(kind) => installed.find(|shell| shell.kind == kind),
        None => None,
    };
    chosen.ok_or_else(|| io::Error::other(msg!("text-unknown-shell", shell = wanted)))
}

fn is_absolute(path: &str) -> bool {
    matches!(path.as_bytes(), [_, b':', b'\\' | b'/', ..] | [b'\\', b'\\', ..])
}

fn kind_of(program: &str) -> Option<ShellKind> {
    let path = program.to_lowercase().replace('/', "\\");
    let (folder, name) = path.rsplit_once('\\').unwrap_or(("", &path));
    let is_wsl = folder.ends_with(r"\system32") || folder.ends_with(r"\windowsapps");
    match name.strip_suffix(".exe").unwrap_or(name) {
        "bash" if !is_wsl => Some(ShellKind::Bash),
        "pwsh" | "powershell" => Some(ShellKind::PowerShell),
        "cmd" => Some(ShellKind::Cmd),
        _ => None,
    }
}

pub fn invocation(kind: ShellKind, line: &str) -> io::Result<ShellInvocation> {
    let limit = if kind == ShellKind::Cmd { MAX_CMD_LENGTH } else { MAX_SCRIPT_LENGTH };
    if line.encode_utf16().count() > limit {
        return Err(io::Error::other(msg!("text-command-too-long", shell = kind.name(), limit = limit)));
    }
    let (arguments, script) = match kind {
        ShellKind::Bash => (BASH_ARGUMENTS.to_owned(), Some(line.to_owned())),
        ShellKind::PowerShell => (POWERSHELL_ARGUMENTS.to_owned(), Some(format!("{line}\n{POWERSHELL_EXIT}"))),
        // It would run the first line, and drop the others in silence.
        ShellKind::Cmd if line.trim().contains(['\r', '\n']) => {
            return Err(io::Error::other(msg!("text-command-of-several-lines")));
        }
        // With `/s` it takes off the outer quotes, and leaves all between them as it is.
        ShellKind::Cmd => (format!("/d /v:off /s /c \"{}\"", line.trim()), None),
    };
    Ok(ShellInvocation { arguments, script })
}

/// The words of a line such as `"C:\Program Files\Vim\vim.exe" -f`. Quotes hold a word together, and a backslash is text.
pub fn split_words(line: &str) -> Vec<String> {
    let mut words = vec![String::new()];
    let mut open_quote = None;
    for character in line.chars() {
        let last = words.len() - 1;
        match character {
            _ if open_quote == Some(character) => open_quote = None,
            '"' if open_quote.is_none() => open_quote = Some(character),
            '\'' if open_quote.is_none() && words[last].is_empty() => open_quote = Some(character),
            ' ' | '\t' if open_quote.is_none() => words.push(String::new()),
            _ => words[last].push(character),
        }
    }
    words.retain(|word| !word.is_empty());
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    const WSL: &str = r"C:\Windows\System32\bash.exe";
    const CMD: &str = r"C:\Windows\System32\cmd.exe";
    const POWERSHELL: &str = r"C:\Windows\System32\WindowsPowerShell\v1.0\powershell.exe";
    const PWSH: &str = r"C:\PowerShell 7\pwsh.exe";
    const GIT: &str = r"D:\工具\Git\cmd\git.exe";
    const GIT_BASH: &str = r"D:\工具\Git\bin\bash.exe";
    const USUAL_GIT_BASH: &str = r"C:\Program Files\Git\bin\bash.exe";

    fn chosen(files: &[&str], wanted: Option<&str>) -> Option<(ShellKind, String)> {
        let variable = |name: &str| match name {
            "PATH" => Some(r#".;C:\Windows\System32;"C:\PowerShell 7\";;D:\工具\Git\cmd"#.to_owned()),
            "SystemRoot" => Some(r"C:\Windows".to_owned()),
            "ProgramFiles" => Some(r"C:\Program Files".to_owned()),
            CHOICE_VARIABLE => wanted.map(str::to_owned),
            _ => None,
        };
        choose(variable, |path| files.contains(&path)).ok().map(|shell| (shell.kind, shell.program))
    }

    #[test]
    fn git_bash_comes_first_then_powershell_then_cmd_and_never_wsl_or_the_working_folder() {
        let mut files = vec![WSL, r".\pwsh.exe", GIT];
        assert_eq!(chosen(&files, None), None);
        for (kind, program) in [
            (ShellKind::Cmd, CMD),
            (ShellKind::PowerShell, POWERSHELL),
            (ShellKind::PowerShell, PWSH),
            (ShellKind::Bash, USUAL_GIT_BASH),
            (ShellKind::Bash, GIT_BASH),
        ] {
            files.push(program);
            assert_eq!(chosen(&files, None), Some((kind, program.to_owned())));
        }
    }

    #[test]
    fn the_user_can_name_a_shell_or_its_path() {
        let files = [WSL, CMD, POWERSHELL, PWSH, USUAL_GIT_BASH];
        assert_eq!(chosen(&files, Some("CMD.exe")), Some((ShellKind::Cmd, CMD.to_owned())));
        assert_eq!(chosen(&files, Some(POWERSHELL)), Some((ShellKind::PowerShell, POWERSHELL.to_owned())));
        for refused in [WSL, "fish", GIT_BASH] {
            assert_eq!(chosen(&files, Some(refused)), None, "{refused}");
        }
    }

    #[test]
    fn a_command_reaches_its_shell_as_it_was_written() {
        let line = r#"echo "a \\ b" 'c*' %PATH% $x 茶"#;
        for kind in [ShellKind::Bash, ShellKind::PowerShell] {
            let ShellInvocation { arguments, script } = invocation(kind, line).unwrap();
            assert!(arguments.contains(SCRIPT_VARIABLE) && !arguments.contains("echo"));
            assert_eq!(script.unwrap().lines().next(), Some(line));
            assert!(invocation(kind, &"a".repeat(MAX_SCRIPT_LENGTH + 1)).is_err());
        }
        assert!(invocation(ShellKind::Cmd, line).unwrap().arguments.ends_with(&format!("/s /c \"{line}\"")));
        assert!(invocation(ShellKind::Cmd, "a\nb").is_err());
    }

    #[test]
    fn an_editors_path_may_be_quoted() {
        assert_eq!(split_words(r#""C:\O'Neil B\vim.exe"  -f 'a b'"#), [r"C:\O'Neil B\vim.exe", "-f", "a b"]);
    }
}
