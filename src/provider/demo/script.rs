//! Chooses the demo model's next reply from `assets/demo/script.toml`. It does no I/O.
//!
//! Like a real model, it answers in the language that the user wrote in, whatever the language of the interface.

use std::path::Path;
use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::Value;

use crate::protocol::ModelMessage;
use crate::text::{head, is_cjk, line_numbers, slice, tail, width};

pub const DOCUMENTS_FOLDER: &str = "documents";
const MAX_QUOTED_LINES: usize = 12;
/// The script gives each text as a pair, and these are the positions of the languages in it.
const ENGLISH: usize = 0;
const CHINESE: usize = 1;

static SCRIPT: LazyLock<DemoScript> =
    LazyLock::new(|| toml::from_str(include_str!("../../../assets/demo/script.toml")).expect("a built-in asset"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DemoScript {
    /// The reply to a prompt that no scene matches.
    fallback: DemoStep,
    /// The reply after a tool call that failed or was not run.
    failure: DemoStep,
    scene: Vec<DemoScene>,
}

/// The replies to one kind of prompt.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DemoScene {
    /// The prompts that start the scene. A `*` matches any text, which becomes `{argument}`.
    phrases: Vec<String>,
    /// The name of the only model that plays it, if it is a part in the race.
    model: Option<String>,
    step: Vec<DemoStep>,
    /// Whether the last step repeats when the steps run out.
    #[serde(default)]
    again: bool,
    #[serde(default)]
    failures: u32,
    #[serde(default)]
    slow: bool,
}

/// One reply of a scene.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct DemoStep {
    think: [String; 2],
    say: [String; 2],
    calls: Vec<DemoToolCall>,
    cold: bool,
}

#[derive(Deserialize)]
struct DemoToolCall {
    tool: String,
    arguments: serde_json::Map<String, Value>,
}

/// A step of the script, in one language and with its placeholders filled in.
pub struct DemoReply {
    pub reasoning: String,
    pub text: String,
    pub calls: Vec<(String, Value)>,
    /// How many attempts at this reply must fail first.
    pub failures: u32,
    /// A scene that works on the sample file starts here, so the file must be reset.
    pub needs_fresh_sample: bool,
    /// A call names the sample documents, so they must be written.
    pub needs_documents: bool,
    /// The simulated cache has lost the prompt.
    pub cache_is_cold: bool,
    pub slow: bool,
}

/// Chooses the reply that continues `messages`. `sample` is the path of the sample file.
pub fn next_reply(messages: &[ModelMessage], model: &str, sample: &str) -> DemoReply {
    let (prompt_index, prompt) = latest_prompt(messages).unwrap_or_default();
    let mut steps_done = 0;
    let mut last_result = "";
    for message in messages.get(prompt_index..).unwrap_or_default() {
        match message {
            ModelMessage::Assistant(reply) if !reply.calls.is_empty() => steps_done += 1,
            ModelMessage::ToolResult { output, .. } => last_result = output,
            ModelMessage::Assistant(_) | ModelMessage::User(..) => {}
        }
    }

    let (scene, argument) = find_scene(prompt, model).unzip();
    let argument = argument.unwrap_or_default();
    let step = choose_step(scene, steps_done, last_result);
    // In a prompt that matches a scene, Chinese after an English start is only the argument.
    let first_word = prompt.trim_start_matches(|c: char| c.is_ascii_digit());
    let is_chinese = first_word.starts_with(is_cjk) || (scene.is_none() && prompt.contains(is_cjk));
    let language = if is_chinese { CHINESE } else { ENGLISH };
    let template = TemplateValues { language, sample, argument };
    let uses =
        |placeholder: &str| step.calls.iter().any(|call| call.arguments.values().any(|value| value == placeholder));
    DemoReply {
        reasoning: template.fill(&step.think[language]),
        text: template.fill(&step.say[language]).replace("{result}", &quote_result(last_result, argument)),
        calls: step.calls.iter().map(|call| (call.tool.clone(), template.fill_arguments(call))).collect(),
        cache_is_cold: step.cold,
        slow: scene.is_some_and(|scene| scene.slow),
        failures: scene.map_or(0, |scene| scene.failures),
        needs_fresh_sample: steps_done == 0 && uses("{sample}"),
        needs_documents: uses("{documents}"),
    }
}

/// What fills the placeholders in a step.
struct TemplateValues<'a> {
    language: usize,
    sample: &'a str,
    argument: &'a str,
}

impl TemplateValues<'_> {
    fn fill(&self, text: &str) -> String {
        let [first, second, third] = first_three_items(self.argument);
        let documents = Path::new(self.sample).with_file_name(DOCUMENTS_FOLDER);
        text.replace("{sample}", self.sample)
            .replace("{documents}", &documents.to_string_lossy())
            .replace("{1}", first)
            .replace("{2}", second)
            .replace("{3}", third)
            .replace("{argument}", self.argument)
    }

    /// An argument may be one string, or a pair with one for each language. Any other value is left as it is.
    fn fill_arguments(&self, call: &DemoToolCall) -> Value {
        let mut arguments = call.arguments.clone();
        for value in arguments.values_mut() {
            if let Some(text) = value.get(self.language).unwrap_or(value).as_str() {
                *value = self.fill(text).into();
            }
        }
        Value::Object(arguments)
    }
}

/// The index and the text of the last message that the user typed, without the notes that the agent added to it.
fn latest_prompt<'a>(messages: &'a [ModelMessage]) -> Option<(usize, &'a str)> {
    messages.iter().enumerate().rev().find_map(|(index, message)| {
        let ModelMessage::User(text, _) = message else { return None };
        let typed = text.split("<note").next()?.trim();
        if typed.is_empty() { None } else { Some((index, typed)) }
    })
}

/// The first scene that matches the prompt, and its argument.
fn find_scene<'a>(prompt: &'a str, model: &str) -> Option<(&'static DemoScene, &'a str)> {
    let mut scenes = SCRIPT.scene.iter().filter(|scene| scene.model.as_deref().is_none_or(|name| name == model));
    scenes.find_map(|scene| {
        let argument = scene.phrases.iter().find_map(|phrase| match_phrase(phrase, prompt))?;
        Some((scene, argument))
    })
}

fn choose_step(scene: Option<&'static DemoScene>, steps_done: usize, last_result: &str) -> &'static DemoStep {
    let Some(scene) = scene else { return &SCRIPT.fallback };
    if ["Error:", "Not run", "Cancelled"].iter().any(|prefix| last_result.starts_with(prefix)) {
        return &SCRIPT.failure;
    }
    let repeated = if scene.again { scene.step.last() } else { None };
    scene.step.get(steps_done).or(repeated).unwrap_or(&SCRIPT.fallback)
}

/// If `prompt` matches `phrase`, returns the text that stands for the phrase's `*`, which is empty if it has none.
fn match_phrase<'a>(phrase: &str, mut prompt: &'a str) -> Option<&'a str> {
    for polite in ["please ", "请", "帮我"] {
        prompt = strip_prefix_ignore_case(polite, prompt).unwrap_or(prompt).trim_start();
    }
    let prompt = prompt.trim_end_matches(['。', '！', '？', '!', '?', '.']);
    let Some((prefix, suffix)) = phrase.split_once('*') else {
        let normalize = |text: &str| text.replace(char::is_whitespace, "").to_lowercase();
        return (normalize(head(prompt, 100)) == normalize(phrase)).then_some("");
    };
    let argument = strip_suffix_ignore_case(suffix, strip_prefix_ignore_case(prefix, prompt)?)?;
    let argument = argument.trim_start_matches([':', '：', ',', '，']).trim().trim_matches(['"', '`', '\'', '“', '”']);
    if argument.is_empty() { None } else { Some(argument) }
}

/// The first three things in a list. The whole list stands in for any that it lacks.
fn first_three_items(list: &str) -> [&str; 3] {
    let parts = list
        .split([',', '，', '、', '和', '与'])
        .flat_map(|part| part.split(" and "))
        .flat_map(|part| part.split(" vs "));
    let mut parts = parts.map(str::trim).filter(|part| !part.is_empty());
    std::array::from_fn(|_| parts.next().unwrap_or(list))
}

fn strip_prefix_ignore_case<'a>(prefix: &str, text: &'a str) -> Option<&'a str> {
    head(text, prefix.len()).eq_ignore_ascii_case(prefix).then(|| slice(text, prefix.len()..))
}

fn strip_suffix_ignore_case<'a>(suffix: &str, text: &'a str) -> Option<&'a str> {
    tail(text, suffix.len()).eq_ignore_ascii_case(suffix).then(|| slice(text, ..text.len() - suffix.len()))
}

fn quote_result(result: &str, file_name: &str) -> String {
    let language = file_name
        .rsplit_once('.')
        .map(|(_, extension)| extension)
        .filter(|text| text.chars().all(char::is_alphanumeric));
    let unnumbered = result.lines().map(|line| line_numbers::strip(line).unwrap_or(line));
    let lines: Vec<_> = unnumbered.take(MAX_QUOTED_LINES).map(|line| width::truncate(line, 200)).collect();
    format!("~~~~{}\n{}\n~~~~", language.unwrap_or_default(), lines.join("\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_call(prompt: &str) -> Option<String> {
        let reply = next_reply(&[ModelMessage::user(format!("{prompt}\n\n<note>x</note>"))], "demo", "/scratch");
        reply.calls.first().map(|(tool, arguments)| format!("{tool} {arguments}"))
    }

    #[test]
    fn phrases_are_matched_loosely() {
        for prompt in ["read Cargo.toml", "Please READ `Cargo.toml`.", "帮我读一下Cargo.toml。", "读一下 Cargo.toml"]
        {
            assert_eq!(first_call(prompt).as_deref(), Some(r#"read_file {"path":"Cargo.toml"}"#), "{prompt}");
        }
        assert_eq!(first_call("测试 BASH"), first_call("test bash"));
        assert_eq!(first_call("ready?"), None);
        assert_eq!(first_call("Remind me to stretch in 10 minutes."), first_call("10分钟后提醒我，stretch"));
        assert_eq!(first_call("remind me to stretch tomorrow"), None);
    }

    #[test]
    fn every_write_goes_to_the_sample_or_to_the_folder_of_the_race() {
        for (is_racer, place) in [(false, "{sample}"), (true, "race-demo/")] {
            let scenes = SCRIPT.scene.iter().filter(|scene| scene.model.is_some() == is_racer);
            let calls = scenes.flat_map(|scene| &scene.step).flat_map(|step| &step.calls);
            let writes: Vec<_> = calls.filter(|call| ["edit_file", "write_file"].contains(&&*call.tool)).collect();
            assert!(!writes.is_empty());
            assert!(writes.iter().all(|call| call.arguments["path"].as_str().unwrap().starts_with(place)));
        }
    }
}
