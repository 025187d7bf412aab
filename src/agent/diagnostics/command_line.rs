//! Puts a file into a diagnostics command. Its name never becomes part of the shell's text: the shell reads it from a
//! variable.

use std::ffi::OsString;
use std::path::Path;

use crate::platform::{ShellKind, programs};
use crate::text::slice;

const PLACEHOLDER: &str = "{file}";
pub const FILE_VARIABLE: &str = "DEEPTHINK_FILE";

/// A command line in which [`FILE_VARIABLE`] has taken the place of each `{file}`.
pub struct ShellScript {
    pub text: String,
    /// Whether the name ends up inside a longer quoted text, as in `sh -c 'lint {file}'`. Another program may run that.
    may_be_run_as_code: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Quoting {
    None,
    Single,
    Double,
}

pub fn takes_a_file(command: &str) -> bool {
    command.contains(PLACEHOLDER)
}

impl ShellScript {
    pub fn of(command: &str) -> Self {
        match programs::shell_kind() {
            ShellKind::Bash => Self::for_bash(command),
            ShellKind::PowerShell => Self::for_windows_shell(command, &format!("\"$env:{FILE_VARIABLE}\"")),
            ShellKind::Cmd => Self::for_windows_shell(command, &format!("\"%{FILE_VARIABLE}%\"")),
        }
    }

    /// Many checkers are `.cmd` scripts there, and cmd reads their arguments as code however they were passed.
    fn for_windows_shell(command: &str, variable: &str) -> Self {
        let unquoted = command.replace("'{file}'", PLACEHOLDER).replace("\"{file}\"", PLACEHOLDER);
        Self { text: unquoted.replace(PLACEHOLDER, variable), may_be_run_as_code: true }
    }

    fn for_bash(command: &str) -> Self {
        let mut script = Self { text: String::new(), may_be_run_as_code: false };
        let mut quoting = Quoting::None;
        let mut rest = command;
        while let Some(character) = rest.chars().next() {
            if let Some(after) = strip_placeholder(rest, quoting) {
                script.push_variable(quoting);
                rest = after;
                continue;
            }
            let is_escape = character == '\\' && quoting != Quoting::Single;
            let length = rest.chars().take(if is_escape { 2 } else { 1 }).map(char::len_utf8).sum();
            script.text += slice(rest, ..length);
            rest = slice(rest, length..);
            quoting = match (quoting, character) {
                (Quoting::None, '\'') => Quoting::Single,
                (Quoting::None, '"') => Quoting::Double,
                (Quoting::Single, '\'') | (Quoting::Double, '"') => Quoting::None,
                (unchanged, _) => unchanged,
            };
        }
        script
    }

    /// Whether the file's name is certain to stay a name in this script.
    pub fn is_safe_for(&self, file: &Path) -> bool {
        let is_plain =
            |name: &str| name.chars().all(|c| c.is_alphanumeric() || "._-+@".contains(c) || std::path::is_separator(c));
        !self.may_be_run_as_code || file.to_str().is_some_and(is_plain)
    }

    fn push_variable(&mut self, quoting: Quoting) {
        self.may_be_run_as_code |= quoting != Quoting::None;
        self.text += &match quoting {
            Quoting::None => format!("\"${FILE_VARIABLE}\""),
            Quoting::Single => format!("'\"${FILE_VARIABLE}\"'"),
            Quoting::Double => format!("${{{FILE_VARIABLE}}}"),
        };
    }
}

/// People also write the placeholder in quotes of its own, which say no more than it does alone.
fn strip_placeholder(text: &str, quoting: Quoting) -> Option<&str> {
    let spellings: &[&str] =
        if quoting == Quoting::None { &[PLACEHOLDER, "'{file}'", "\"{file}\""] } else { &[PLACEHOLDER] };
    spellings.iter().find_map(|spelling| text.strip_prefix(spelling))
}

/// A program would take `-x.py` for an option, and some take `@x.py` for a list of arguments.
pub fn as_argument(file: &Path) -> OsString {
    let may_mislead = file.to_string_lossy().starts_with(['-', '+', '@']);
    if may_mislead { Path::new(".").join(file).into() } else { file.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_placeholder_becomes_a_quoted_variable_in_any_quoting() {
        let odd = Path::new("a b;$(x).py");
        for command in ["lint {file}", "lint '{file}'", r#"lint "{file}""#] {
            let script = ShellScript::of(command);
            assert_eq!(script.text, r#"lint "$DEEPTHINK_FILE""#);
            assert!(script.is_safe_for(odd));
        }
        assert_eq!(ShellScript::of(r"echo \' {file}").text, r#"echo \' "$DEEPTHINK_FILE""#);
        assert_eq!(ShellScript::of(r#"sh -c "x {file}""#).text, r#"sh -c "x ${DEEPTHINK_FILE}""#);
        let nested = ShellScript::of("sh -c 'x {file}'");
        assert_eq!(nested.text, r#"sh -c 'x '"$DEEPTHINK_FILE"''"#);
        assert!(nested.is_safe_for(Path::new("src/模块.py")) && !nested.is_safe_for(odd));
    }
}
