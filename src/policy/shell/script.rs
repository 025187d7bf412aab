//! Finds every program that a shell script would start, also inside wrappers such as `env`, `xargs` and `sh -c`.

use super::syntax::{self, is_unsafe_variable, list_contains};
use super::word::{ShellWord, join_words};
use crate::platform::PathSyntax;

const MAX_NESTING: usize = 12;
const MAX_COMMANDS: usize = 1000;
const SHELLS: &str = "sh bash dash ash";
/// These programs take code as an argument or as input, in a form that is not analysed.
const OPAQUE_PROGRAMS: &str = "source . trap alias zsh ksh fish csh tcsh pwsh awk gawk mawk su ssh script parallel watch \
    chroot unshare nsenter strace ltrace gdb flock taskset chrt coproc let read mapfile readarray hash enable tmux screen";
const INTERPRETERS: &str = "python perl ruby node nodejs php lua deno bun";

/// A program that runs the command in its remaining arguments.
struct WrapperProgram {
    name: &'static str,
    /// Its options that take no value.
    flags: &'static str,
    value_options: &'static str,
    /// How many operands come before the command, such as the duration of `timeout`.
    own_operands: usize,
}

impl WrapperProgram {
    const fn new(name: &'static str, flags: &'static str, value_options: &'static str, own_operands: usize) -> Self {
        Self { name, flags, value_options, own_operands }
    }
}

const WRAPPERS: [WrapperProgram; 16] = [
    WrapperProgram::new("env", "-i - --ignore-environment", "-u --unset", 0),
    WrapperProgram::new("command", "-p", "", 0),
    WrapperProgram::new("builtin", "", "", 0),
    WrapperProgram::new("exec", "-c -l", "-a", 0),
    WrapperProgram::new("nohup", "", "", 0),
    WrapperProgram::new("time", "-p -v", "", 0),
    WrapperProgram::new("nice", "", "-n --adjustment", 0),
    WrapperProgram::new("ionice", "-t", "-c -n", 0),
    WrapperProgram::new("setsid", "-f -w", "", 0),
    WrapperProgram::new("busybox", "", "", 0),
    WrapperProgram::new("stdbuf", "", "-i -o -e", 0),
    WrapperProgram::new("timeout", "--foreground --preserve-status -v", "-k -s --kill-after --signal", 1),
    WrapperProgram::new("xargs", "-0 -r -t --null --no-run-if-empty", "-n -P -I -d -L -s", 0),
    WrapperProgram::new("sudo", "-E -H -n -S -k", "-u -g", 0),
    WrapperProgram::new("doas", "-n", "-u", 0),
    WrapperProgram::new("pkexec", "", "--user", 0),
];

/// How much of what a command does can be told from its words.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ShellCommandKind {
    /// An ordinary program, which is judged by its name and arguments.
    Program,
    /// It does nothing but run other commands, which are listed separately.
    Wrapper,
    /// It runs code that cannot be analysed.
    Opaque,
}

/// One program with its arguments.
pub struct SimpleShellCommand {
    /// The program's name and then its arguments. This is never empty.
    pub words: Vec<ShellWord>,
    /// The command as it is written in the script. This is empty if the command was found among a wrapper's arguments.
    pub source_text: String,
    pub kind: ShellCommandKind,
    program_name: String,
}

impl SimpleShellCommand {
    /// Returns the name of the program without its folder, and in lower case where the system ignores that.
    pub fn program_name(&self) -> &str {
        &self.program_name
    }

    pub fn arguments(&self) -> &[ShellWord] {
        &self.words[1..]
    }

    /// Pairs each argument with the word before it, as `(previous, argument)`.
    pub fn arguments_with_previous(&self) -> impl Iterator<Item = (&ShellWord, &ShellWord)> {
        self.words.iter().zip(self.arguments())
    }

    pub fn command_line(&self) -> String {
        join_words(&self.words)
    }

    pub fn has_argument(&self, text: &str) -> bool {
        self.arguments().iter().any(|word| word.text == text)
    }

    /// Whether any of the letters is given as a short option, alone or in a bundle as `r` is in `-rf`.
    pub fn has_short_option(&self, letters: &str) -> bool {
        let bundles = self.arguments().iter().filter(|word| word.is_short_option());
        bundles.flat_map(|word| word.text.chars()).any(|letter| letters.contains(letter))
    }

    /// Whether any of the space-separated names is given as a long option.
    /// The option may have a value, and may be abbreviated as GNU programs allow.
    pub fn has_long_option(&self, names: &str) -> bool {
        let mut given = self.arguments().iter().filter_map(|word| word.text.strip_prefix("--")?.split('=').next());
        given.any(|option| !option.is_empty() && names.split(' ').any(|name| name.starts_with(option)))
    }

    /// Returns the arguments that are not options.
    pub fn operands(&self) -> impl DoubleEndedIterator<Item = &ShellWord> {
        self.arguments().iter().filter(|word| !word.text.starts_with('-'))
    }

    /// Returns the words without the program's folder, and without the options that git takes before its subcommand.
    pub fn normalized_words(&self) -> Vec<ShellWord> {
        let mut arguments = self.arguments();
        while let [option, rest @ ..] = arguments
            && self.program_name() == "git"
            && option.text.starts_with('-')
        {
            let takes_value = list_contains("-C -c --git-dir --work-tree --namespace", &option.text);
            arguments = if takes_value { rest.get(1..).unwrap_or_default() } else { rest };
        }
        let mut words = vec![self.words[0].with_text(self.program_name())];
        words.extend_from_slice(arguments);
        words
    }
}

/// Every command and redirect of a script, including those inside wrappers.
#[derive(Default)]
pub struct ShellScript {
    pub commands: Vec<SimpleShellCommand>,
    pub input_redirects: Vec<ShellWord>,
    pub output_redirects: Vec<ShellWord>,
    /// Whether the script may do more than the other fields show.
    pub has_unsupported_syntax: bool,
    /// Whether a limit has kept some of the script from being looked at. Such a script is also unsupported.
    pub exceeds_limits: bool,
    pub sets_unsafe_variable: bool,
    pub has_fork_bomb: bool,
}

impl ShellScript {
    pub fn parse(source: &str) -> Self {
        let mut script = Self::default();
        script.add_source(source, 0);
        script.has_unsupported_syntax |= script.exceeds_limits;
        script
    }

    fn add_source(&mut self, source: &str, depth: usize) {
        let syntax = syntax::parse(source);
        self.input_redirects.extend(syntax.input_redirects);
        self.output_redirects.extend(syntax.output_redirects);
        self.has_unsupported_syntax |= syntax.has_unsupported_syntax;
        self.exceeds_limits |= syntax.exceeds_limits;
        self.sets_unsafe_variable |= syntax.sets_unsafe_variable;
        self.has_fork_bomb |= syntax.has_fork_bomb;
        for (words, source_text) in syntax.commands {
            self.add_command(words, source_text, depth);
        }
    }

    fn add_command(&mut self, words: Vec<ShellWord>, source_text: String, depth: usize) {
        if depth > MAX_NESTING || self.commands.len() > MAX_COMMANDS {
            self.exceeds_limits = true;
            return;
        }
        let has_known_program = words.first().is_some_and(ShellWord::is_literal);
        if !has_known_program {
            self.has_unsupported_syntax = true;
            return;
        }
        let program_name = PathSyntax::NATIVE.program_name(&words[0].text);
        let mut command = SimpleShellCommand { words, source_text, kind: ShellCommandKind::Program, program_name };
        command.kind = self.classify_and_add_nested(&command, depth + 1);
        // A script in the project, such as `./env`, may have a wrapper's name and do something else.
        let folder = command.words[0].text.strip_suffix(command.program_name());
        let is_system_program = matches!(folder, Some("" | "/bin/" | "/usr/bin/"));
        if command.kind == ShellCommandKind::Wrapper && !is_system_program {
            command.kind = ShellCommandKind::Program;
        }
        self.commands.push(command);
    }

    /// Adds the commands that `command` runs, where they can be told, and returns its own kind.
    fn classify_and_add_nested(&mut self, command: &SimpleShellCommand, depth: usize) -> ShellCommandKind {
        let name = command.program_name();
        let arguments = command.arguments();
        let first_argument_is = |options| arguments.first().is_some_and(|word| list_contains(options, &word.text));
        let name_without_version = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        match name {
            // `command -v` only looks a name up.
            "command" if first_argument_is("-v -V") => ShellCommandKind::Program,
            "eval" if arguments.iter().all(ShellWord::is_literal) => {
                self.add_source(&join_words(arguments), depth);
                ShellCommandKind::Wrapper
            }
            "eval" => ShellCommandKind::Opaque,
            "find" => {
                self.add_find_actions(arguments, depth);
                ShellCommandKind::Program
            }
            "git" if first_argument_is("-c") && join_words(arguments).contains("alias.") => ShellCommandKind::Opaque,
            _ if list_contains(SHELLS, name) => match arguments {
                [option, code, ..] if list_contains("-c -lc -ec -xc -euc", &option.text) && code.is_literal() => {
                    self.add_source(&code.text, depth);
                    ShellCommandKind::Wrapper
                }
                _ => ShellCommandKind::Opaque,
            },
            _ if let Some(wrapper) = WRAPPERS.iter().find(|wrapper| wrapper.name == name) => {
                self.add_wrapped_command(command, wrapper, depth)
            }
            _ if list_contains(INTERPRETERS, name_without_version) => classify_interpreter(command),
            _ if list_contains(OPAQUE_PROGRAMS, name) => ShellCommandKind::Opaque,
            _ => ShellCommandKind::Program,
        }
    }

    /// Adds the commands that `find` runs with `-exec` and its relatives.
    fn add_find_actions(&mut self, arguments: &[ShellWord], depth: usize) {
        for action in arguments.split(|word| list_contains("-exec -execdir -ok -okdir", &word.text)).skip(1) {
            let mut words = Vec::new();
            for word in action.iter().take_while(|word| !list_contains("; +", &word.text)) {
                words.push(if word.text.contains("{}") { ShellWord::unknown() } else { word.clone() });
            }
            self.add_command(words, String::new(), depth);
        }
    }

    /// Adds the command that a wrapper runs, and returns the kind of the wrapper's own command.
    fn add_wrapped_command(
        &mut self,
        command: &SimpleShellCommand,
        wrapper: &WrapperProgram,
        depth: usize,
    ) -> ShellCommandKind {
        let Some(wrapped) = self.strip_wrapper(command.arguments(), wrapper) else { return ShellCommandKind::Opaque };
        if wrapped.is_empty() {
            return ShellCommandKind::Program;
        }
        let mut words = wrapped.to_vec();
        if wrapper.name == "xargs" {
            // With `-I` the input may replace any word. Without it, the input is appended.
            self.has_unsupported_syntax |= command.has_short_option("I");
            words.push(ShellWord::unknown());
        }
        self.add_command(words, String::new(), depth);
        ShellCommandKind::Wrapper
    }

    /// Returns the words after a wrapper's own arguments, or `None` if one of those is not understood.
    fn strip_wrapper<'a>(&mut self, mut words: &'a [ShellWord], wrapper: &WrapperProgram) -> Option<&'a [ShellWord]> {
        while let [word, rest @ ..] = words {
            if !word.is_literal() {
                return None;
            }
            let is_flag = word.text == "--" || list_contains(wrapper.flags, &word.text);
            let has_attached_value = wrapper.value_options.split_whitespace().any(|name| word.text.starts_with(name));
            if list_contains(wrapper.value_options, &word.text) {
                let (_, after_value) = rest.split_first().filter(|(value, _)| value.is_literal())?;
                words = after_value;
            } else if is_flag || has_attached_value {
                words = rest;
            } else if word.text.starts_with('-') {
                return None;
            } else if let Some((variable, _)) = word.text.split_once('=')
                && list_contains("env sudo time", wrapper.name)
            {
                self.sets_unsafe_variable |= is_unsafe_variable(variable);
                words = rest;
            } else {
                break;
            }
        }
        words.get(wrapper.own_operands..)
    }
}

/// An interpreter that runs a file or a module is an ordinary program. One that is given code directly is opaque.
fn classify_interpreter(command: &SimpleShellCommand) -> ShellCommandKind {
    let runs_a_file = command.arguments().first().is_some_and(|word| {
        word.is_literal() && (!word.text.starts_with('-') || list_contains("-m --version --test", &word.text))
    });
    if runs_a_file && !command.has_argument("eval") && !command.has_argument("/dev/stdin") {
        ShellCommandKind::Program
    } else {
        ShellCommandKind::Opaque
    }
}
