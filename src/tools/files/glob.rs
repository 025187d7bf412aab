//! `glob`: lists the files whose paths match a pattern.

use anyhow::Result;
use globset::GlobMatcher;
use serde::Deserialize;
use serde_json::{Value, json};

use super::walk;
use crate::policy::ResolvedPath;
use crate::protocol::ToolAccess;
use crate::tools::{
    PathArgument, PreparedCall, Tool, ToolArguments, ToolContext, ToolFuture, ToolKind, ToolOutput, ToolRun,
};

const MAX_FILES: usize = 500;

/// The `glob` tool.
pub struct GlobTool;

impl Tool for GlobTool {
    fn name(&self) -> &'static str {
        "glob"
    }

    fn description(&self) -> &'static str {
        "List files by a pattern like src/**/*.rs. Skips ignored files."
    }

    fn parameters(&self) -> Value {
        json!({
            "type": "object",
            "properties": {"pattern": {"type": "string"}, "path": {"type": "string"}},
            "required": ["pattern"],
        })
    }

    fn access(&self) -> ToolAccess {
        ToolAccess::Read
    }

    fn supports_parallel(&self) -> bool {
        true
    }

    fn kind(&self) -> ToolKind {
        ToolKind::Search
    }

    fn path_argument(&self) -> Option<PathArgument> {
        Some(PathArgument::SearchRoot)
    }

    fn prepare(&self, arguments: ToolArguments, tool_context: &ToolContext) -> Result<Box<dyn PreparedCall>> {
        let GlobArguments { pattern, path } = arguments.parse()?;
        Ok(Box::new(GlobCall {
            root: walk::resolve_root(path.as_deref(), tool_context)?,
            matcher: walk::glob_matcher(&pattern)?,
        }))
    }
}

#[derive(Deserialize)]
struct GlobArguments {
    pattern: String,
    path: Option<String>,
}

struct GlobCall {
    root: ResolvedPath,
    matcher: GlobMatcher,
}

impl PreparedCall for GlobCall {
    fn target(&self) -> Option<&ResolvedPath> {
        Some(&self.root)
    }

    fn run(self: Box<Self>, run: ToolRun) -> ToolFuture {
        Box::pin(run.read_blocking(move |run| {
            let mut files = walk::files(&self.root, Some(&self.matcher), run)?;
            let mut names: Vec<_> =
                files.by_ref().take(MAX_FILES).map(|path| run.context.resolver.display_name(&path)).collect();
            if files.next().is_some() {
                names.push(format!("[Stopped at {MAX_FILES} files. Narrow the pattern or the path.]"));
            }
            Ok(ToolOutput::ok(if names.is_empty() { "No files match.".to_owned() } else { names.join("\n") }))
        }))
    }
}
