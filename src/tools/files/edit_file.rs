//! `edit_file`: replaces text, in one place or in several at once.

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::change::FileChangeCall;
use super::plan::{FileOperation, TextEdit};
use super::replace;
use super::text_file::TextFile;
use crate::i18n::Context;
use crate::policy::ResolvedPath;
use crate::protocol::ToolAccess;
use crate::tools::{PathArgument, PreparedCall, SingleFileCall, Tool, ToolArguments, ToolContext, ToolKind};

const MAX_EDITS: usize = 500;

/// The `edit_file` tool.
pub struct EditFileTool;

impl Tool for EditFileTool {
    fn name(&self) -> &'static str {
        "edit_file"
    }

    fn description(&self) -> &'static str {
        "Replace exact text in a file. old_string must occur once, unless replace_all. For several, give \
         edits instead: in order, all or none."
    }

    fn parameters(&self) -> Value {
        json!({
            "type": "object",
            "properties": {
                "path": {"type": "string"},
                "old_string": {"type": "string"},
                "new_string": {"type": "string"},
                "replace_all": {"type": "boolean"},
                "edits": {"type": "array", "items": replacement_schema()},
            },
            "required": ["path"],
        })
    }

    fn access(&self) -> ToolAccess {
        ToolAccess::Write
    }

    fn kind(&self) -> ToolKind {
        ToolKind::Edit
    }

    fn path_argument(&self) -> Option<PathArgument> {
        Some(PathArgument::File)
    }

    fn prepare(&self, arguments: ToolArguments, tool_context: &ToolContext) -> Result<Box<dyn PreparedCall>> {
        let EditFileArguments { path, edits, single } = arguments.parse()?;
        let target = tool_context.resolver.resolve(&path)?;
        let mut replacements = parse_edits(edits)?;
        let mut single_file_calls = Vec::new();
        if replacements.is_empty() {
            replacements.push(Replacement::parse(single)?);
        } else {
            // Some models fill in every argument, with empty text for those that they do not mean.
            let has_single = single.get("old_string").is_some_and(|text| text != "");
            ensure!(!has_single, "give either edits, or old_string and new_string");
            single_file_calls.push(as_one_edit(&target, &replacements));
        }
        let edit: TextEdit = Box::new(move |file, _| apply_in_order(file, &replacements));
        Ok(FileChangeCall::boxed(vec![FileOperation::Edit { target, edit, move_to: None }], single_file_calls))
    }
}

#[derive(Deserialize)]
struct EditFileArguments {
    #[serde(alias = "file_path")]
    path: String,
    #[serde(default)]
    edits: Value,
    #[serde(flatten)]
    single: Map<String, Value>,
}

#[derive(Deserialize)]
struct Replacement {
    old_string: String,
    new_string: String,
    #[serde(default)]
    replace_all: bool,
}

impl Replacement {
    fn parse(given: Map<String, Value>) -> Result<Self> {
        ToolArguments::new(given, &replacement_schema()).parse()
    }

    fn apply(&self, file: &TextFile) -> Result<TextFile> {
        file.apply_splices(&replace::splices(&file.text, &self.old_string, &self.new_string, self.replace_all)?)
    }
}

fn replacement_schema() -> Value {
    json!({
        "type": "object",
        "properties": {
            "old_string": {"type": "string"},
            "new_string": {"type": "string"},
            "replace_all": {"type": "boolean"},
        },
        "required": ["old_string", "new_string"],
    })
}

/// A lone object is taken as a list of one. A list that came as JSON in a string has been unquoted already.
fn parse_edits(edits: Value) -> Result<Vec<Replacement>> {
    let items = match edits {
        Value::Null => Vec::new(),
        Value::Array(items) => items,
        lone => vec![lone],
    };
    ensure!(items.len() <= MAX_EDITS, "a call takes at most {MAX_EDITS} edits");
    let mut replacements = Vec::new();
    for (index, item) in items.into_iter().enumerate() {
        let Value::Object(given) = item else {
            bail!("bad argument `edits`: give a JSON list of objects with old_string and new_string")
        };
        replacements.push(Replacement::parse(given).with_context(|| format!("edit {}", index + 1))?);
    }
    Ok(replacements)
}

fn apply_in_order(file: &TextFile, replacements: &[Replacement]) -> Result<TextFile> {
    if let [only] = replacements {
        return only.apply(file);
    }
    let mut edited = file.clone();
    for (index, replacement) in replacements.iter().enumerate() {
        edited = replacement
            .apply(&edited)
            .with_context(|| format!("edit {} of {} failed, so none was made", index + 1, replacements.len()))?;
    }
    Ok(edited)
}

fn as_one_edit(target: &ResolvedPath, replacements: &[Replacement]) -> SingleFileCall {
    let old: Vec<_> = replacements.iter().map(|replacement| &*replacement.old_string).collect();
    let new: Vec<_> = replacements.iter().map(|replacement| &*replacement.new_string).collect();
    SingleFileCall::edit(target, old.join("\n"), new.join("\n"))
}
