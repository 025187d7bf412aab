//! Reads a checker's output as a list of problems, and finds those that an earlier output did not have. It knows no
//! checker, and does no I/O.
//!
//! A problem is a line that names a place, with the indented lines and source excerpts below it. The rest, such as
//! "Found 3 errors", changes without anything being wrong, so it counts only when a failing command says nothing else.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

use crate::sorting::CompactSort;

/// The ways to name a line: `3:5` at the start, `a.py:3:5`, `a.ts(3,5)` and `line 3`. One group holds its number.
static POSITION: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"^\s*([0-9]+):(?:[0-9]+)?|(?:\p{L}[\p{L}_0-9]*):([0-9]+)(?:[:.-][0-9]+)*|\(([0-9]+)(?:,[0-9]+)*\):|(?i:\blines? )([0-9]+)",
    )
});
/// The numbers that move when lines do, also where a message refers to another line.
static MOVING_NUMBERS: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"^\s*[0-9]+:[0-9]*|: [0-9]+:|:[0-9]+(?:[:.-][0-9]+)*|\([0-9]+(?:,[0-9]+)*\):|(?i:\b(?:lines?|col|column) [0-9]+(?:-[0-9]+)?)",
    )
});
static STARTS_WITH_FILE: LazyLock<Regex> = LazyLock::new(|| regex(r"^\S+\.\p{L}\w*: "));
/// A line of quoted source, or of the marks below it.
static EXCERPT: LazyLock<Regex> =
    LazyLock::new(|| regex(r"^\s*>?\s*[0-9]*\s*[|│]|^[0-9]+\s+[+~-] |^\.\.\.|^(?:help|note):"));
/// A count or a time, with the plural of the word after it.
static QUANTITY: LazyLock<Regex> = LazyLock::new(|| regex(r"[0-9][0-9.]*( ?[a-z]+?)?s?\b"));

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// What one run of a command printed.
#[derive(Clone, Default)]
pub struct CheckerOutput {
    pub has_failed: bool,
    /// Those that name a place.
    pub problems: Vec<Problem>,
    pub other_lines: Vec<Problem>,
}

#[derive(Clone)]
pub struct Problem {
    /// As it was printed.
    pub text: String,
    /// The same for the same problem, wherever in its file it has moved.
    key: String,
    pub line: Option<usize>,
}

/// A problem's lines, while they are being gathered.
struct ProblemLines<'a> {
    /// For an indented problem, the line above that names its file.
    heading: Option<&'a str>,
    lines: Vec<&'a str>,
}

impl CheckerOutput {
    /// `file` is the one file that the command was given, if it was. A problem stays the same if that is renamed.
    pub fn parse(output: &str, has_failed: bool, file: Option<&str>) -> Self {
        let mut parsed = Self { has_failed, ..Self::default() };
        for group in group_lines(output) {
            if group.place().is_some() || STARTS_WITH_FILE.is_match(group.lines[0]) {
                parsed.problems.push(group.into_problem(file));
            } else {
                parsed.other_lines.extend(group.lines.into_iter().map(|line| other_line(line, file)));
            }
        }
        parsed
    }

    /// What this run found and `before` did not. Of several copies of a problem, those `is_on_edited_line` are the new.
    pub fn new_since(&self, before: &Self, is_on_edited_line: impl Fn(&Problem) -> bool) -> Vec<&Problem> {
        let new = surplus(&self.problems, &before.problems, &is_on_edited_line);
        let fails_for_another_reason = self.has_failed && (self.problems.is_empty() || !before.has_failed);
        if new.is_empty() && fails_for_another_reason {
            return surplus(&self.other_lines, &before.other_lines, &is_on_edited_line);
        }
        new
    }

    pub fn shares_a_problem_with(&self, other: &Self) -> bool {
        surplus(&self.problems, &other.problems, &|_| false).len() < self.problems.len()
    }
}

fn group_lines(output: &str) -> Vec<ProblemLines<'_>> {
    let mut groups: Vec<ProblemLines> = Vec::new();
    let mut heading = None;
    for line in output.lines().map(str::trim_end).filter(|line| !line.is_empty()) {
        let is_indented = line.starts_with(char::is_whitespace);
        let first_word = line.split_whitespace().next().unwrap_or_default();
        let is_excerpt = EXCERPT.is_match(line);
        // Some checkers indent their problems, below the name of the file.
        let is_listed_problem = is_indented && !is_excerpt && POSITION.is_match(first_word);
        match groups.last_mut() {
            Some(group) if (is_indented || is_excerpt) && !is_listed_problem => group.lines.push(line),
            _ if is_listed_problem => groups.push(ProblemLines { heading, lines: vec![line] }),
            _ => {
                heading = (!line.trim_start().contains(' ')).then_some(line);
                groups.push(ProblemLines { heading: None, lines: vec![line] });
            }
        }
    }
    groups
}

impl<'a> ProblemLines<'a> {
    /// The first of the lines that names a line of a file.
    fn place(&self) -> Option<&'a str> {
        self.lines.iter().copied().find(|line| !EXCERPT.is_match(line) && POSITION.is_match(line))
    }

    fn into_problem(self, file: Option<&str>) -> Problem {
        let place = self.place();
        // An excerpt shows the neighbouring lines too, so it is no part of what makes two problems the same.
        let telling_lines = [self.heading, Some(self.lines[0]), place].into_iter().flatten();
        let key = telling_lines.map(|line| key_of(&MOVING_NUMBERS.replace_all(line, "#"), file)).collect();
        let text = self.heading.into_iter().chain(self.lines).collect::<Vec<_>>().join("\n");
        Problem { text, key, line: place.and_then(line_number) }
    }
}

fn other_line(line: &str, file: Option<&str>) -> Problem {
    let without_file = key_of(line, file);
    Problem { text: line.to_owned(), key: QUANTITY.replace_all(&without_file, "#$1").into_owned(), line: None }
}

/// Checkers align their columns, so the spaces in a problem change with its neighbours.
fn key_of(line: &str, file: Option<&str>) -> String {
    let key = line.split_whitespace().collect::<Vec<_>>().join(" ");
    match file {
        Some(file) => key.replace(file, ""),
        None => key,
    }
}

fn line_number(place: &str) -> Option<usize> {
    POSITION.captures(place)?.iter().skip(1).flatten().next()?.as_str().parse().ok()
}

/// The problems of `after` that are left once each of `before` has been matched with one, in their order.
fn surplus<'a>(after: &'a [Problem], before: &[Problem], is_likely_new: &dyn Fn(&Problem) -> bool) -> Vec<&'a Problem> {
    let mut unmatched: HashMap<&str, usize> = HashMap::new();
    for problem in before {
        *unmatched.entry(&problem.key).or_default() += 1;
    }
    let mut indices: Vec<_> = (0..after.len()).collect();
    indices.compact_sort_by_key(|index| is_likely_new(&after[*index]));
    indices.retain(|index| match unmatched.get_mut(after[*index].key.as_str()) {
        Some(count) if *count > 0 => {
            *count -= 1;
            false
        }
        Some(_) | None => true,
    });
    indices.sort_unstable();
    indices.into_iter().map(|index| &after[index]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An output that begins with `!` is that of a command that failed.
    fn new_in(before: &str, after: &str) -> Vec<String> {
        let parse = |output: &str| CheckerOutput::parse(output.trim_start_matches('!'), output.starts_with('!'), None);
        let is_on_edited_line = |problem: &Problem| problem.line == Some(1);
        parse(after).new_since(&parse(before), is_on_edited_line).iter().map(|problem| problem.text.clone()).collect()
    }

    #[test]
    fn a_problem_that_only_moved_is_not_new_in_any_format() {
        for format in [
            "a.py:§:1: F811 Redefinition of unused `x` from line §",
            "a.py:§: error: Name \"x\" already defined on line §  [no-redef]",
            "src/a.ts(§,5): error TS2322: Type 'string' is not assignable.",
            "/shop/a.js\n  §:7  error  'x' is never used  no-unused-vars\n\n✖ § problems",
            "/shop/a.py\n  /shop/a.py:§:5 - error: \"x\" is not defined",
            "warning: unused variable: `x`\n --> src/a.rs:§:9\n  |\n§ |     let x = §;\n  |         ^\n\n    Finished in 0.§s",
            "F401 [*] `os` imported but unused\n --> a.py:§:8\n  |\n§ | import os\n  |\nhelp: Remove it\n\nFound § errors.",
            "  File \"a.py\", line §\n    x = (\n        ^\nSyntaxError: '(' was never closed",
            "§:TODO later",
        ] {
            let [before, after] = ["9", "10"].map(|number| format!("!{}", format.replace('§', number)));
            assert_eq!(new_in(&before, &after), [""; 0], "{format}");
            assert_eq!(new_in("", &after).len(), 1, "{format}");
        }
    }

    #[test]
    fn a_second_copy_is_new_and_the_one_on_the_edited_line_is_named() {
        assert_eq!(new_in("!a.py:4: bad", "!a.py:1: bad\na.py:5: bad"), ["a.py:1: bad"]);
        assert_eq!(new_in("!a.py:4: E501", "!a.py:4: E502\nb.py:4: E501"), ["a.py:4: E502", "b.py:4: E501"]);
        assert_eq!(
            new_in("!a.js\n  3:1  error  x", "!a.js\n  3:1  error  x\nb.js\n  3:1  error  x"),
            ["b.js\n  3:1  error  x"]
        );
    }

    #[test]
    fn what_names_no_place_counts_only_when_it_is_all_that_explains_a_failure() {
        assert_eq!(new_in("!a.py:1: x\na.py:2: y\nFound 2 errors.", "!a.py:1: x\nFound 1 error."), [""; 0]);
        assert_eq!(new_in("!a.py:1: x\nFound 1 error.", "All checks passed!"), [""; 0]);
        assert_eq!(new_in("!x is bad\ny is bad\n2 problems in 1.5s", "!x is bad\n1 problem in 0.9s"), [""; 0]);
        assert_eq!(new_in("!Problems:\n  x is bad", "!Problems:\n  x is bad\n  y is bad"), ["  y is bad"]);
        assert_eq!(new_in("a.rs:1: warning", "!a.rs:1: warning\nerror: linking failed"), ["error: linking failed"]);
    }
}
