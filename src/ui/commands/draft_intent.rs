//! Tells from a draft's text whether it is meant as a slash command, a shell command or a message.
//!
//! A Chinese input method types `／` or `、` for a slash, `？` for `?` and `！` for `!`. These also begin real sentences,
//! so they count only where what follows reads as a command.

use crate::text::input_method::to_half_width;
use crate::text::is_cjk;

const LIST_COMMA: char = '、';
const SENTENCE_MARKS: [char; 4] = ['，', '。', '？', '！'];
const SHELL_BUILT_INS: [&str; 4] = ["cd", "export", "source", "type"];
/// After a program's name, one of these suggests a sentence, as in "make it faster".
const SENTENCE_WORDS: [&str; 12] = ["a", "an", "and", "is", "it", "me", "my", "please", "that", "the", "this", "you"];
/// Anything longer that is not ASCII is more likely a sentence than a command's name.
const MAX_CHINESE_NAME_CHARS: usize = 4;

/// A draft that begins with a slash, or with what stands for one.
pub struct SlashLine<'a> {
    /// The word after the slash, in lower case and half width.
    pub name: String,
    /// What follows the first space, if there is one.
    pub rest: Option<&'a str>,
    /// Whether the slash was typed as `、`, which may just continue a list.
    pub may_be_prose: bool,
}

impl<'a> SlashLine<'a> {
    pub fn parse(draft: &'a str) -> Option<Self> {
        if matches!(draft.trim_end(), "?" | "？") {
            return Some(Self { name: super::help::HELP.name.to_owned(), rest: None, may_be_prose: false });
        }
        let line = draft.strip_prefix(['/', '／', LIST_COMMA])?;
        let (word, rest) = match line.split_once(char::is_whitespace) {
            Some((word, rest)) => (word, Some(rest)),
            None => (line, None),
        };
        Some(Self { name: fold_name(word), rest, may_be_prose: draft.starts_with(LIST_COMMA) })
    }

    pub fn argument(&self) -> &'a str {
        self.rest.unwrap_or_default().trim()
    }

    /// Whether a name that no command has was still meant as one. A path such as `/etc/hosts` was not.
    pub fn is_mistyped_command(&self, known_names: &[&str]) -> bool {
        let name = &self.name;
        let length = name.chars().count();
        if !name.chars().all(|c| c.is_alphanumeric() || c == '-') {
            return false;
        }
        if self.may_be_prose {
            let is_one_slip_away = known_names.iter().any(|known| strsim::osa_distance(name, known) == 1);
            return length > 2 && is_one_slip_away && (name.is_ascii() || self.argument().is_empty());
        }
        name.is_ascii() || length <= MAX_CHINESE_NAME_CHARS || self.nearest_chinese_name(known_names).is_some()
    }

    /// The name that has at least half of its characters in common with the typed one.
    pub fn nearest_chinese_name<'n>(&self, known_names: &[&'n str]) -> Option<&'n str> {
        let chinese = known_names.iter().filter(|name| !name.is_ascii());
        let scored = chinese.map(|name| (strsim::normalized_damerau_levenshtein(&self.name, name), *name));
        let (score, name) = scored.rev().max_by(|a, b| a.0.total_cmp(&b.0))?;
        (score >= 0.5).then_some(name)
    }
}

/// The form in which two names of commands are compared.
pub fn fold_name(name: &str) -> String {
    to_half_width(name).to_lowercase()
}

/// A draft that begins with an exclamation mark, and is not plainly a sentence.
#[derive(Debug, PartialEq)]
pub enum ShellLine {
    Certain(String),
    /// It begins with a program's name but may be a sentence about it, so the user has to confirm it.
    Doubtful(String),
}

impl ShellLine {
    /// `is_program` says whether a name is on the `PATH`.
    pub fn parse(draft: &str, is_program: impl Fn(&str) -> bool) -> Option<Self> {
        let line = draft.strip_prefix(['!', '！'])?.trim();
        let first_word = line.split(char::is_whitespace).next().unwrap_or_default();
        if draft.starts_with('!') || line.is_empty() {
            let is_sentence = first_word.starts_with(is_cjk) && !first_word.contains('/') && !is_program(first_word);
            return (!is_sentence).then(|| Self::Certain(line.to_owned()));
        }
        if line.contains(SENTENCE_MARKS) {
            return None;
        }
        let folded = to_half_width(line);
        let program = folded.split(char::is_whitespace).next().unwrap_or_default();
        let is_path = ["./", "../", "~/", "/"].iter().any(|start| program.starts_with(start));
        if !is_path && !SHELL_BUILT_INS.contains(&program) && !is_program(program) {
            return None;
        }
        if !folded.is_ascii() {
            return Some(Self::Doubtful(line.to_owned()));
        }
        let reads_as_prose = folded.split_whitespace().any(|word| SENTENCE_WORDS.contains(&word));
        Some(if reads_as_prose { Self::Doubtful(folded) } else { Self::Certain(folded) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_is_told_from_a_sentence() {
        let known = ["help", "race", "记忆", "稍后", "知识库", "重命名"];
        let is_slip = |draft| SlashLine::parse(draft).is_some_and(|line| line.is_mistyped_command(&known));
        for draft in ["/hlep", "／ｈｌｅｐ", "、hlep", "/记意", "/登录", "、知识苦", "/重命名周报"] {
            assert!(is_slip(draft), "{draft}");
        }
        for draft in [
            "/usr/bin 是什么",
            "／文档/合同.docx",
            "/这句话是什么意思",
            "、然后",
            "、React 和 Vue",
            "？为什么",
            " /hlep",
        ] {
            assert!(!is_slip(draft), "{draft}");
        }
    }

    #[test]
    fn a_sentence_is_never_a_certain_shell_command() {
        let parse = |draft| ShellLine::parse(draft, |name| ["ls", "rm", "make"].contains(&name));
        for (draft, command) in [
            ("！ls", "ls"),
            ("！ｌｓ\u{3000}－ｌ", "ls -l"),
            ("！./a.sh", "./a.sh"),
            ("!rm 旧稿", "rm 旧稿"),
            ("!脚本/a", "脚本/a"),
        ] {
            assert_eq!(parse(draft), Some(ShellLine::Certain(command.to_owned())));
        }
        for (draft, command) in [("！rm 掉那个文件", "rm 掉那个文件"), ("！make it faster", "make it faster")]
        {
            assert_eq!(parse(draft), Some(ShellLine::Doubtful(command.to_owned())));
        }
        for draft in ["！太好了", "!太好了", "！！！", "！OK 就这样", "！great job", "！ls 是什么？", "ls"]
        {
            assert_eq!(parse(draft), None, "{draft}");
        }
    }
}
