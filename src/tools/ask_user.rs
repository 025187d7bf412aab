//! `ask_user`: puts questions to the user, and waits for the answers.

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::{PreparedCall, SubagentToolScope, Tool, ToolArguments, ToolContext, ToolFuture, ToolOutput, ToolRun};
use crate::i18n::Context;
use crate::protocol::{
    ASK_USER, ElicitationForm, Event, Question, QuestionAnswer, QuestionOption, ToolAccess, ToolStatus,
    answers_from_form,
};
use crate::text::one_line;

const MAX_QUESTIONS: usize = 10;
const MAX_OPTIONS: usize = 20;
const MAX_TEXT_BYTES: usize = 8000;

// Our name comes first. The others are those that models have learned from other agents.
const QUESTION_KEYS: [&str; 3] = ["question", "prompt", "text"];
const OPTIONS_KEYS: [&str; 2] = ["options", "choices"];
const MULTIPLE_KEYS: [&str; 4] = ["multiple", "multiSelect", "multi_select", "allow_multiple"];
const LABEL_KEYS: [&str; 5] = ["label", "title", "text", "name", "value"];

const DECLINED: &str = "The user declined to answer. Do not ask this again. Unless their next message settles it, use \
    your best judgement and say what you assumed.";
const STOPPED: &str = "The user stopped the turn without answering.";

/// The `ask_user` tool.
pub struct AskUserTool;

impl Tool for AskUserTool {
    fn name(&self) -> &'static str {
        ASK_USER
    }

    fn description(&self) -> &'static str {
        "Ask the user what only they can decide. They can also type an answer."
    }

    fn parameters(&self) -> Value {
        json!({
            "type": "object",
            "properties": {
                "questions": {
                    "type": "array",
                    "items": {
                        "type": "object",
                        "properties": {
                            "question": {"type": "string"},
                            "options": {"type": "array", "items": {"type": "string"}},
                            "multiple": {"type": "boolean"},
                        },
                        "required": ["question"],
                    },
                },
            },
            "required": ["questions"],
        })
    }

    fn access(&self) -> ToolAccess {
        ToolAccess::Read
    }

    fn needs_user(&self) -> bool {
        true
    }

    /// The user has not followed a subagent's work. It reports what is unclear to its parent, which can ask.
    fn is_available_to_subagent(&self, _: SubagentToolScope) -> bool {
        false
    }

    fn prepare(&self, arguments: ToolArguments, _: &ToolContext) -> Result<Box<dyn PreparedCall>> {
        Ok(Box::new(AskUserCall { questions: parse_questions(&arguments.into_map().into())? }))
    }
}

struct AskUserCall {
    questions: Vec<Question>,
}

impl PreparedCall for AskUserCall {
    fn run(self: Box<Self>, run: ToolRun) -> ToolFuture {
        Box::pin(async move {
            let open_forms = &run.context.extensions.servers.elicitations;
            let (id, filled) = open_forms.open();
            let form = ElicitationForm::for_questions(id, run.call_id.clone(), self.questions.clone());
            run.events.send_now(Event::Form(form));
            let Some(filled) = run.cancel.run_until_cancelled(filled).await else {
                open_forms.answer(id, None);
                return Ok(self.output_without_answers(ToolStatus::Cancelled, STOPPED));
            };
            let values = filled.ok().flatten().unwrap_or_else(|| json!({}));
            let answers = answers_from_form(&self.questions, &values).context("the answers could not be read")?;
            if answers.iter().all(QuestionAnswer::is_empty) {
                return Ok(self.output_without_answers(ToolStatus::Ok, DECLINED));
            }
            let mut output = ToolOutput::ok(describe_answers(&answers));
            output.detail.answers = answers;
            Ok(output)
        })
    }
}

impl AskUserCall {
    fn output_without_answers(&self, status: ToolStatus, text: &str) -> ToolOutput {
        let mut output = ToolOutput::new(status, text);
        output.detail.answers = self.questions.iter().map(Question::unanswered).collect();
        output
    }
}

fn describe_answers(answers: &[QuestionAnswer]) -> String {
    let mut text = "The user answered.".to_owned();
    for answer in answers {
        text += &format!("\n\n{}", answer.question);
        for label in &answer.chosen {
            text += &format!("\nChose: {label}");
        }
        if !answer.text.is_empty() {
            text += &format!("\nWrote: {}", answer.text);
        }
        if answer.is_empty() {
            text += "\nSkipped this one.";
        }
    }
    text
}

/// A single question may also stand in the arguments themselves.
fn parse_questions(arguments: &Value) -> Result<Vec<Question>> {
    let given = match arguments.get("questions") {
        Some(questions) => as_list(questions),
        None if first_of(arguments, &QUESTION_KEYS).is_some() => vec![arguments.clone()],
        None => Vec::new(),
    };
    ensure!((1..=MAX_QUESTIONS).contains(&given.len()), "give 1 to {MAX_QUESTIONS} `questions`");
    let mut questions = Vec::new();
    for (index, question) in given.iter().enumerate() {
        questions.push(parse_question(question).with_context(|| format!("bad argument `questions[{index}]`"))?);
    }
    Ok(questions)
}

fn parse_question(given: &Value) -> Result<Question> {
    let Some(question) = text_of(first_of(given, &QUESTION_KEYS).unwrap_or(given))? else {
        bail!("`question` is missing or empty");
    };
    let given_options = first_of(given, &OPTIONS_KEYS).map(as_list).unwrap_or_default();
    ensure!(given_options.len() <= MAX_OPTIONS, "a question has at most {MAX_OPTIONS} options");
    let mut options: Vec<QuestionOption> = Vec::new();
    for option in &given_options {
        let option = parse_option(option)?;
        // An answer names its option by the label.
        ensure!(options.iter().all(|earlier| earlier.label != option.label), "two options are `{}`", option.label);
        options.push(option);
    }
    let multiple = first_of(given, &MULTIPLE_KEYS).is_some_and(|flag| *flag == true || *flag == "true");
    Ok(Question { question, header: text_of(&given["header"])?, multiple: multiple && !options.is_empty(), options })
}

fn parse_option(given: &Value) -> Result<QuestionOption> {
    let label = text_of(first_of(given, &LABEL_KEYS).unwrap_or(given))?.unwrap_or_default();
    let label = one_line(&label);
    ensure!(!label.is_empty(), "an option is a string, or an object with a `label`, and is not empty");
    Ok(QuestionOption { label, description: text_of(&given["description"])? })
}

fn first_of<'a>(object: &'a Value, keys: &[&str]) -> Option<&'a Value> {
    keys.iter().map(|key| &object[*key]).find(|value| !value.is_null())
}

/// Models also send a list as a string of JSON, and a list of one as that item alone.
fn as_list(value: &Value) -> Vec<Value> {
    match value {
        Value::Array(items) => items.clone(),
        Value::String(text) if text.trim().is_empty() => Vec::new(),
        Value::String(text) => serde_json::from_str(text).unwrap_or_else(|_| vec![value.clone()]),
        single => vec![single.clone()],
    }
}

/// `None` if the value is blank, or is nothing that could be shown as text.
fn text_of(value: &Value) -> Result<Option<String>> {
    let text = match value {
        Value::String(text) => text.trim().to_owned(),
        Value::Number(_) | Value::Bool(_) => value.to_string(),
        Value::Null | Value::Array(_) | Value::Object(_) => String::new(),
    };
    ensure!(text.len() <= MAX_TEXT_BYTES, "a text is at most {MAX_TEXT_BYTES} bytes");
    Ok((!text.is_empty()).then_some(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_gives_the_same_question() {
        let option = |label: &str| QuestionOption { label: label.to_owned(), description: None };
        let expected = [Question {
            question: "How many?".to_owned(),
            header: None,
            options: vec![option("1"), option("2")],
            multiple: true,
        }];
        for arguments in [
            json!({"questions": [{"question": "How many?", "options": ["1", "2"], "multiple": true}]}),
            json!({"questions": {"question": "How many?", "options": [1, 2], "multiSelect": "true", "header": null}}),
            json!({"questions": [{"id": "n", "prompt": "How many?", "choices": "[1, 2]", "allow_multiple": true}]}),
            json!({"question": " How many? ", "options": [{"label": "1"}, {"value": "2"}], "multi_select": true}),
        ] {
            assert_eq!(parse_questions(&arguments).unwrap(), expected, "{arguments}");
        }
        assert_eq!(parse_questions(&json!({"questions": ["Why?"]})).unwrap()[0].question, "Why?");
    }

    #[test]
    fn an_error_names_what_is_wrong() {
        let too_many: Vec<_> = (0..=MAX_OPTIONS).collect();
        for (arguments, cause) in [
            (json!({}), "give 1 to 10"),
            (json!({"questions": vec!["Why?"; 11]}), "give 1 to 10"),
            (json!({"questions": ["Why?", {"options": ["a"]}]}), "`questions[1]`: `question` is missing"),
            (json!({"question": "Why?", "options": [{}]}), "`label`"),
            (json!({"question": "Why?", "options": ["a", "a"]}), "two options"),
            (json!({"question": "Why?", "options": too_many}), "at most 20"),
            (json!({"question": "?".repeat(MAX_TEXT_BYTES + 1)}), "at most 8000"),
        ] {
            let error = format!("{:#}", parse_questions(&arguments).unwrap_err());
            assert!(error.contains(cause), "{error}");
        }
    }
}
