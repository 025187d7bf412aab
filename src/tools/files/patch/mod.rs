//! `apply_patch`: adds, changes, moves and deletes files, by a patch in the format that some models are trained on.

mod chunks;
mod parser;

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use self::parser::{BEGIN_PATCH, PatchChunk, PatchSection};
use super::change::FileChangeCall;
use super::plan::{FileOperation, TextEdit};
use crate::i18n::Context;
use crate::policy::ResolvedPath;
use crate::protocol::{APPLY_PATCH, ToolAccess};
use crate::tools::{PathArgument, PreparedCall, SingleFileCall, Tool, ToolArguments, ToolContext, ToolKind};

/// The `apply_patch` tool.
pub struct ApplyPatchTool;

impl Tool for ApplyPatchTool {
    fn name(&self) -> &'static str {
        APPLY_PATCH
    }

    fn description(&self) -> &'static str {
        "Change files, all or none. Read a file before you replace or delete it.\n\
         *** Begin Patch\n\
         *** Add File: PATH\n\
         +line\n\
         *** Update File: PATH\n\
         *** Move to: PATH (optional)\n\
         @@ an earlier line (optional)\n context\n\
         -old\n\
         +new\n\
         *** Delete File: PATH\n\
         *** End Patch"
    }

    fn parameters(&self) -> Value {
        json!({"type": "object", "properties": {"patch": {"type": "string"}}, "required": ["patch"]})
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
        let ApplyPatchArguments { patch } = arguments.parse()?;
        let mut operations = Vec::new();
        let mut single_file_calls = Vec::new();
        for section in parser::parse(&patch)? {
            operations.push(prepare_section(section, tool_context, &mut single_file_calls)?);
        }
        // Unlike the path of an edit, those in a patch are no argument that a hook could rewrite.
        for call in &mut single_file_calls {
            call.arguments.push(("file_path", call.target.location().to_string_lossy().into_owned()));
        }
        Ok(FileChangeCall::boxed(operations, single_file_calls))
    }
}

#[derive(Deserialize)]
struct ApplyPatchArguments {
    patch: String,
}

fn prepare_section(
    section: PatchSection,
    tool_context: &ToolContext,
    single_file_calls: &mut Vec<SingleFileCall>,
) -> Result<FileOperation> {
    match section {
        PatchSection::Add { path, content } => {
            let target = tool_context.resolver.resolve(&path)?;
            single_file_calls.push(SingleFileCall::write(&target, content.clone()));
            Ok(FileOperation::Write { target, content })
        }
        PatchSection::Delete { path } => {
            let target = tool_context.resolver.resolve(&path)?;
            ensure_not_a_link(&target, &path, tool_context)?;
            single_file_calls
                .push(SingleFileCall { removes_file: true, ..SingleFileCall::write(&target, String::new()) });
            Ok(FileOperation::Delete { target })
        }
        PatchSection::Update { path, move_to, chunks } => {
            let target = tool_context.resolver.resolve(&path)?;
            let move_to = match move_to {
                Some(destination) => resolve_destination(&destination, &target, tool_context)?,
                None => None,
            };
            single_file_calls.push(SingleFileCall { removes_file: move_to.is_some(), ..as_one_edit(&target, &chunks) });
            if let Some(destination) = &move_to {
                ensure_not_a_link(&target, &path, tool_context)?;
                single_file_calls.push(as_one_edit(destination, &chunks));
            }
            let name = target.display_name.clone();
            let edit: TextEdit = Box::new(move |file, remarks| {
                let (patched, doubts) = chunks::apply(file, &chunks).with_context(|| format!("cannot patch {name}"))?;
                remarks.extend(doubts.into_iter().map(|doubt| format!("In {name}, {doubt}.")));
                Ok(patched)
            });
            Ok(FileOperation::Edit { target, edit, move_to })
        }
    }
}

/// `None` if the file stays where it is.
fn resolve_destination(path: &str, source: &ResolvedPath, tool_context: &ToolContext) -> Result<Option<ResolvedPath>> {
    let mut destination = tool_context.resolver.resolve(path)?;
    // A file may be given a name that looks like its old one.
    if destination.path() == source.path() {
        destination = tool_context.resolver.resolve_path(&tool_context.paths.absolute(path))?;
    }
    Ok((destination.path() != source.path()).then_some(destination))
}

/// A path is resolved to where it leads, so removing it would remove that file and leave the link.
fn ensure_not_a_link(target: &ResolvedPath, path: &str, tool_context: &ToolContext) -> Result<()> {
    let is_link = !target.is_unchecked() && tool_context.paths.on_disk(target.lexical_path()).is_symlink();
    ensure!(!is_link, "{path} is a symbolic link; move or delete it with a command");
    Ok(())
}

fn as_one_edit(target: &ResolvedPath, chunks: &[PatchChunk]) -> SingleFileCall {
    let old: Vec<_> = chunks.iter().flat_map(PatchChunk::old_lines).collect();
    let new: Vec<_> = chunks.iter().flat_map(PatchChunk::new_lines).collect();
    SingleFileCall::edit(target, old.join("\n"), new.join("\n"))
}

/// Whether a command line hands a patch to `apply_patch`, which some other programs provide as a command.
pub fn is_patch_command(command: &str) -> bool {
    let Some((before_patch, _)) = command.split_once(BEGIN_PATCH) else { return false };
    // What follows the first line with a here-document is data, which may only quote such a command.
    let line = before_patch.lines().find(|line| line.contains("<<")).or(before_patch.lines().last());
    line.unwrap_or_default().split([';', '&', '|', '(']).any(|part| {
        let program = part.trim_start().split([' ', '\t', '<']).next();
        matches!(program, Some(APPLY_PATCH | "applypatch"))
    })
}
