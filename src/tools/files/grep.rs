//! `grep`: searches the contents of files, with ripgrep's crates.

use std::fmt::Write;
use std::path::Path;
use std::{fs, io};

use anyhow::{Result, anyhow};
use globset::GlobMatcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{MAX_IN_MEMORY_BYTES, walk};
use crate::policy::ResolvedPath;
use crate::protocol::ToolAccess;
use crate::text::encoding::Charset;
use crate::text::{format, width};
use crate::tools::{
    PathArgument, PreparedCall, Tool, ToolArguments, ToolContext, ToolFuture, ToolKind, ToolOutput, ToolRun,
};

const MAX_MATCHES: usize = 200;
const MAX_CONTEXT_LINES: usize = 20;
const LINE_COLUMNS: usize = 300;
const SEARCH_BUFFER_BYTES: usize = 64 << 20;

/// The `grep` tool.
pub struct GrepTool;

impl Tool for GrepTool {
    fn name(&self) -> &'static str {
        "grep"
    }

    fn description(&self) -> &'static str {
        "Search inside files by regex. Skips ignored files."
    }

    fn parameters(&self) -> Value {
        json!({
            "type": "object",
            "properties": {
                "pattern": {"type": "string"},
                "path": {"type": "string"},
                "glob": {"type": "string"},
                "ignore_case": {"type": "boolean"},
                "literal": {"type": "boolean"},
                "context": {"type": "integer", "description": "Lines around a match"},
            },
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
        let arguments: GrepArguments = arguments.parse()?;
        let filter = match arguments.glob.as_deref() {
            None | Some("") => None,
            Some(glob) => Some(walk::glob_matcher(glob)?),
        };
        let root = walk::resolve_root(arguments.path.as_deref(), tool_context)?;
        Ok(Box::new(GrepCall { root, filter, arguments }))
    }
}

#[derive(Deserialize)]
struct GrepArguments {
    pattern: String,
    path: Option<String>,
    glob: Option<String>,
    #[serde(default)]
    ignore_case: bool,
    #[serde(default)]
    literal: bool,
    #[serde(default)]
    context: usize,
}

struct GrepCall {
    root: ResolvedPath,
    filter: Option<GlobMatcher>,
    arguments: GrepArguments,
}

impl PreparedCall for GrepCall {
    fn target(&self) -> Option<&ResolvedPath> {
        Some(&self.root)
    }

    fn run(self: Box<Self>, run: ToolRun) -> ToolFuture {
        Box::pin(run.read_blocking(move |run| self.search(run)))
    }
}

impl GrepCall {
    fn search(&self, run: &ToolRun) -> Result<ToolOutput> {
        let GrepArguments { pattern, ignore_case, literal, context, .. } = &self.arguments;
        let matcher = RegexMatcherBuilder::new()
            .case_insensitive(*ignore_case)
            .fixed_strings(*literal)
            .multi_line(true)
            .crlf(true)
            .build(pattern);
        let matcher =
            matcher.map_err(|error| anyhow!("bad pattern (set literal to search for plain text): {error}"))?;
        let mut searcher = SearcherBuilder::new()
            .line_terminator(grep_matcher::LineTerminator::crlf())
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(SEARCH_BUFFER_BYTES))
            .before_context(*context.min(&MAX_CONTEXT_LINES))
            .after_context(*context.min(&MAX_CONTEXT_LINES))
            .build();
        let mut sink = GrepMatchSink { run, file: String::new(), text: String::new(), matches: 0 };
        let mut unreadable = 0;
        for path in walk::files(&self.root, self.filter.as_ref(), run)? {
            sink.file = run.context.resolver.display_name(&path);
            if search_file(&mut searcher, &matcher, &path, &mut sink).is_err() {
                unreadable += 1;
            }
            if sink.matches > MAX_MATCHES {
                write!(sink.text, "[Stopped at {MAX_MATCHES} matches. Narrow the pattern or the path.]")?;
                break;
            }
        }
        let mut text = if sink.matches == 0 { "No matches." } else { sink.text.trim_end() }.to_owned();
        if unreadable > 0 {
            write!(text, "\n[{} could not be read.]", format::plural(unreadable, "file"))?;
        }
        Ok(ToolOutput::ok(text))
    }
}

fn search_file(
    searcher: &mut Searcher,
    matcher: &RegexMatcher,
    path: &Path,
    sink: &mut GrepMatchSink,
) -> io::Result<()> {
    let metadata = fs::symlink_metadata(path)?;
    if !metadata.is_file() {
        return Ok(());
    }
    if metadata.len() > MAX_IN_MEMORY_BYTES {
        return searcher.search_path(matcher, path, sink);
    }
    let bytes = fs::read(path)?;
    let Some(charset) = Charset::detect(&bytes) else { return Ok(()) };
    searcher.search_slice(matcher, charset.decode(&bytes[charset.bom_len..]).as_bytes(), sink)
}

/// Collects matches and their context as `file:line:text`.
struct GrepMatchSink<'a> {
    run: &'a ToolRun,
    file: String,
    text: String,
    matches: usize,
}

impl GrepMatchSink<'_> {
    /// Returns whether the search should go on.
    fn add_line(&mut self, separator: char, number: Option<u64>, line: &[u8]) -> io::Result<bool> {
        let line = String::from_utf8_lossy(line);
        // Keys are redacted before the line is cut, because the cut could leave half of one.
        let line = self.run.context.secrets.redact(line.trim_end_matches(['\r', '\n']));
        let line = width::truncate(&line, LINE_COLUMNS);
        let file = &self.file;
        let number = number.unwrap_or_default();
        writeln!(self.text, "{file}{separator}{number}{separator}{line}").map_err(io::Error::other)?;
        Ok(!self.run.cancel.is_cancelled())
    }
}

impl Sink for GrepMatchSink<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch) -> io::Result<bool> {
        self.matches += 1;
        Ok(self.matches <= MAX_MATCHES && self.add_line(':', found.line_number(), found.bytes())?)
    }

    fn context(&mut self, _: &Searcher, context: &SinkContext) -> io::Result<bool> {
        self.add_line('-', context.line_number(), context.bytes())
    }
}
