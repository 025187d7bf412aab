//! Gemini CLI's commands: TOML files whose prompt may hold `{{args}}`, `!{command}` and `@{path}`. It does no I/O.

use anyhow::{Result, bail};
use serde_json::Value;

use super::skills::SkillSegment;
use crate::i18n::{Context, msg};
use crate::text::slice;

const ARGUMENTS: &str = "{{args}}";

/// A command's file.
pub struct GeminiCommand {
    pub prompt: String,
    pub description: Option<String>,
}

impl GeminiCommand {
    pub fn parse(text: &str) -> Result<Self> {
        let table: Value = toml::from_str(&text.replace("\r\n", "\n").replace('\r', "\n"))?;
        let prompt = table["prompt"].as_str().with_context(|| msg!("extension-command-no-prompt"))?;
        split(prompt)?;
        Ok(Self { prompt: prompt.trim().to_owned(), description: table["description"].as_str().map(str::to_owned) })
    }
}

/// The prompt is split before the arguments are filled in, so they cannot bring a command or a file of their own.
pub fn expand(prompt: &str, name: &str, arguments: &str) -> Vec<SkillSegment> {
    let quoted = if arguments.is_empty() { String::new() } else { format!("'{}'", arguments.replace('\'', r"'\''")) };
    // A prompt that cannot be split is not loaded.
    let mut segments = split(prompt).unwrap_or_default();
    for segment in &mut segments {
        match segment {
            SkillSegment::Text(text) => *text = text.replace(ARGUMENTS, arguments),
            SkillSegment::Command(command) => *command = command.replace(ARGUMENTS, &quoted),
            SkillSegment::File(_) => {}
        }
    }
    if !arguments.is_empty() && !prompt.contains(ARGUMENTS) {
        segments.push(SkillSegment::Text(format!("\n\n/{name} {arguments}")));
    }
    segments
}

fn split(prompt: &str) -> Result<Vec<SkillSegment>> {
    let mut segments = Vec::new();
    let mut rest = prompt;
    while let Some(start) = find_block(rest) {
        let block = slice(rest, start..);
        let Some(end) = closing_brace(block) else {
            bail!(msg!("extension-command-open-block", opening = slice(block, ..2)));
        };
        let inside = slice(block, 2..end).trim().to_owned();
        segments.push(SkillSegment::Text(slice(rest, ..start).to_owned()));
        segments.push(if block.starts_with('!') { SkillSegment::Command(inside) } else { SkillSegment::File(inside) });
        rest = slice(block, end + 1..);
    }
    segments.push(SkillSegment::Text(rest.to_owned()));
    Ok(segments)
}

/// In `@{{args}}` the braces belong to the placeholder, and open no block.
fn find_block(text: &str) -> Option<usize> {
    text.match_indices(['!', '@']).map(|(at, _)| at).find(|at| {
        let after = slice(text, at + 1..);
        after.starts_with('{') && !after.starts_with(ARGUMENTS)
    })
}

/// The position of the brace that closes the first one in `block`.
fn closing_brace(block: &str) -> Option<usize> {
    let mut depth = 0usize;
    for (at, brace) in block.match_indices(['{', '}']) {
        depth = if brace == "{" { depth + 1 } else { depth.checked_sub(1)? };
        if depth == 0 {
            return Some(at);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use SkillSegment::{Command, File, Text};

    #[test]
    fn arguments_are_quoted_in_a_command_and_open_no_block() {
        let segments = expand("ask @{{args}}: !{awk '{print}' {{args}}}@{说明.md}", "ask", "it's !{x}");
        let expected = [
            Text("ask @it's !{x}: ".into()),
            Command(r"awk '{print}' 'it'\''s !{x}'".into()),
            Text(String::new()),
            File("说明.md".into()),
            Text(String::new()),
        ];
        assert_eq!(segments, expected);
    }

    #[test]
    fn a_damaged_command_is_refused_or_expands() {
        let seed = "description = '审查'\nprompt = '''\n{{args}} !{echo {a} {{args}}} @{文件}\n'''";
        crate::text::fuzz::fuzz(&[seed], |bytes| {
            if let Ok(command) = GeminiCommand::parse(&String::from_utf8_lossy(bytes)) {
                assert!(!expand(&command.prompt, "a", "b").is_empty());
            }
        });
    }
}
