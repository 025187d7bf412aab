//! Builds the system prompt from named sections. The most stable come first, so that a change spoils the least cache.
//!
//! Nothing that varies from turn to turn belongs here; that is what notes are for.

use std::path::Path;

use crate::i18n::{Message, MessageId, id};
use crate::protocol::PromptSection;

pub const USER_INSTRUCTIONS: &str = "user instructions";
pub const PROJECT_INSTRUCTIONS: &str = "project instructions";
const BEFORE_FILE_NAME: &str = "Follow these instructions from ";

/// The facts about a session that go into its system prompt.
#[derive(Default)]
pub struct SystemPromptInputs {
    /// A subagent's own prompt, which replaces the main agent's identity.
    pub subagent_prompt: Option<String>,
    /// The names and texts of further sections, which list what the tools can reach, such as the user's own agents.
    pub extra_sections: Vec<(&'static str, String)>,
    pub workspace: String,
    pub operating_system: &'static str,
    /// Each file is followed by those that it imports.
    pub user_instructions: Vec<InstructionFile>,
    /// These are in order from the outermost folder down to the workspace.
    pub project_instructions: Vec<InstructionFile>,
}

/// A file of instructions for the model, such as `AGENTS.md`.
#[derive(Clone)]
pub struct InstructionFile {
    pub path: String,
    pub text: String,
}

struct BuiltInSection {
    /// This is stored in the log.
    name: &'static str,
    label: MessageId,
    build: fn(&SystemPromptInputs) -> String,
}

const SECTIONS: [BuiltInSection; 5] = [
    BuiltInSection { name: "identity", label: id!("context-section-identity"), build: identity },
    BuiltInSection { name: "conduct", label: id!("context-section-conduct"), build: conduct },
    BuiltInSection { name: USER_INSTRUCTIONS, label: id!("context-section-user"), build: user_instructions },
    BuiltInSection { name: "environment", label: id!("context-section-environment"), build: environment },
    BuiltInSection { name: PROJECT_INSTRUCTIONS, label: id!("context-section-project"), build: project_instructions },
];

pub fn build(inputs: &SystemPromptInputs) -> Vec<PromptSection> {
    let mut sections = Vec::new();
    for section in &SECTIONS {
        sections.push(PromptSection { name: section.name.to_owned(), text: (section.build)(inputs) });
    }
    for (name, text) in &inputs.extra_sections {
        sections.push(PromptSection { name: (*name).to_owned(), text: text.clone() });
    }
    sections.retain(|section| !section.text.is_empty());
    sections
}

/// A section's name as a person is shown it. One that this release does not write stays as it is.
pub fn section_label(name: &str) -> Message {
    match SECTIONS.iter().find(|section| section.name == name) {
        Some(section) => section.label.into(),
        None if name == "agents" => id!("context-section-agents").into(),
        None if name == "skills" => id!("context-section-skills").into(),
        None => Message::verbatim(name),
    }
}

fn identity(inputs: &SystemPromptInputs) -> String {
    match &inputs.subagent_prompt {
        Some(role) => format!("{}\n{role}", include_str!("../../assets/prompt/subagent.md")),
        None => include_str!("../../assets/prompt/identity.md").trim().to_owned(),
    }
}

fn conduct(_: &SystemPromptInputs) -> String {
    include_str!("../../assets/prompt/conduct.md").trim().to_owned()
}

fn user_instructions(inputs: &SystemPromptInputs) -> String {
    format_instruction_files(&inputs.user_instructions)
}

fn environment(inputs: &SystemPromptInputs) -> String {
    format!("Working folder: {}\nSystem: {}", inputs.workspace, inputs.operating_system)
}

fn project_instructions(inputs: &SystemPromptInputs) -> String {
    format_instruction_files(&inputs.project_instructions)
}

pub fn instructions_heading(path: &str) -> String {
    format!("{BEFORE_FILE_NAME}{path}:\n")
}

/// The files that a logged section was built from. Only the two sections of instructions have any.
pub fn instruction_files_in(section: &PromptSection) -> Vec<InstructionFile> {
    let is_instructions = [USER_INSTRUCTIONS, PROJECT_INSTRUCTIONS].contains(&section.name.as_str());
    let Some(quoted) = section.text.strip_prefix(BEFORE_FILE_NAME).filter(|_| is_instructions) else {
        return Vec::new();
    };
    let separator = format!("\n\n{BEFORE_FILE_NAME}");
    let mut files: Vec<InstructionFile> = Vec::new();
    for part in quoted.split(&separator) {
        match part.split_once(":\n").filter(|(path, _)| Path::new(path).is_absolute()) {
            Some((path, text)) => files.push(InstructionFile { path: path.to_owned(), text: text.to_owned() }),
            // A file may itself have a sentence that begins like a heading.
            None => {
                if let Some(file) = files.last_mut() {
                    file.text.extend([separator.as_str(), part]);
                }
            }
        }
    }
    files
}

/// Line endings are normalised, so that a checkout on another system does not change the prompt.
fn format_instruction_files(files: &[InstructionFile]) -> String {
    let mut quoted = Vec::new();
    for file in files {
        let text = file.text.trim().replace("\r\n", "\n").replace('\r', "\n");
        if !text.is_empty() {
            quoted.push(instructions_heading(&file.path) + &text);
        }
    }
    quoted.join("\n\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(path: &str, text: &str) -> InstructionFile {
        InstructionFile { path: path.into(), text: text.into() }
    }

    fn inputs() -> SystemPromptInputs {
        SystemPromptInputs {
            workspace: "/shop".into(),
            operating_system: "linux",
            user_instructions: vec![file("/me/AGENTS.md", "Be terse.\n")],
            project_instructions: vec![
                file("/AGENTS.md", "a\rb\r\n"),
                file("/x", " \n"),
                file("/shop/CLAUDE.md", "用中文"),
            ],
            ..Default::default()
        }
    }

    #[test]
    fn identity_asks_for_the_users_language() {
        assert!(identity(&inputs()).contains("user's language"));
    }

    #[test]
    fn conduct_explains_notes() {
        assert!(conduct(&inputs()).contains("<note>"));
    }

    #[test]
    fn user_instructions_name_their_file() {
        assert_eq!(user_instructions(&inputs()), "Follow these instructions from /me/AGENTS.md:\nBe terse.");
    }

    #[test]
    fn environment_holds_nothing_that_changes() {
        assert_eq!(environment(&inputs()), "Working folder: /shop\nSystem: linux");
    }

    #[test]
    fn project_instructions_go_from_general_to_specific() {
        let expected = "Follow these instructions from /AGENTS.md:\na\nb\n\nFollow these instructions from /shop/CLAUDE.md:\n用中文";
        assert_eq!(project_instructions(&inputs()), expected);
    }

    #[test]
    fn a_section_is_split_into_the_files_that_it_was_built_from() {
        let texts = ["a\n\nFollow these instructions from the team:\nb", "c"];
        let files = vec![file("/AGENTS.md", texts[0]), file("/shop/CLAUDE.md", texts[1])];
        let section = build(&SystemPromptInputs { project_instructions: files, ..inputs() }).pop().unwrap();
        assert_eq!(instruction_files_in(&section).iter().map(|file| &*file.text).collect::<Vec<_>>(), texts);
    }

    #[test]
    fn stable_sections_lead_and_empty_ones_are_left_out() {
        let names: Vec<_> = build(&SystemPromptInputs { user_instructions: Vec::new(), ..inputs() })
            .into_iter()
            .map(|section| section.name)
            .collect();
        assert_eq!(names, ["identity", "conduct", "environment", "project instructions"]);
    }
}
