//! `read_file`: reads an image, or a page of a document, a notebook or a text file in any encoding.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::sync::atomic::Ordering;

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{MAX_IN_MEMORY_BYTES, not_found_error, regular_file_metadata, seen_file};
use crate::i18n::Context;
use crate::knowledge::readers::{self, DocumentFormat, DocumentSection};
use crate::policy::{PathZone, ResolvedPath};
use crate::protocol::{SeenExtent, ToolAccess};
use crate::text::encoding::{self, Charset};
use crate::text::{format, line_numbers};
use crate::tools::{
    PathArgument, PreparedCall, Tool, ToolArguments, ToolContext, ToolFuture, ToolKind, ToolOutput, ToolRun, image,
};

const DEFAULT_LINES: usize = 2000;
/// The model learns of `raw` here, so that it costs no description in every request.
const NOTEBOOK_NOTE: &str =
    "[A notebook's cells. Edits apply to its JSON, where each line is a quoted string; read that with raw=true.]";

/// The `read_file` tool.
pub struct ReadFileTool;

impl Tool for ReadFileTool {
    fn name(&self) -> &'static str {
        "read_file"
    }

    fn description(&self) -> &'static str {
        "Read a text file as numbered lines, in pages if long, an image, or a PDF, docx, xlsx, pptx, epub or ipynb."
    }

    fn parameters(&self) -> Value {
        json!({
            "type": "object",
            "properties": {
                "path": {"type": "string"},
                "offset": {"type": "integer", "description": "First line, from 1"},
                "limit": {"type": "integer", "description": "Most lines"},
                "raw": {"type": "boolean"},
            },
            "required": ["path"],
        })
    }

    fn access(&self) -> ToolAccess {
        ToolAccess::Read
    }

    fn supports_parallel(&self) -> bool {
        true
    }

    fn kind(&self) -> ToolKind {
        ToolKind::Read
    }

    fn path_argument(&self) -> Option<PathArgument> {
        Some(PathArgument::File)
    }

    fn prepare(&self, arguments: ToolArguments, tool_context: &ToolContext) -> Result<Box<dyn PreparedCall>> {
        let ReadFileArguments { path, offset, limit, raw } = arguments.parse()?;
        Ok(Box::new(ReadFileCall {
            target: tool_context.resolver.resolve(&path)?,
            first_line: offset.unwrap_or(1).max(1),
            max_lines: limit.filter(|limit| *limit > 0).unwrap_or(DEFAULT_LINES),
            is_raw: raw.unwrap_or(false),
        }))
    }
}

#[derive(Deserialize)]
struct ReadFileArguments {
    #[serde(alias = "file_path")]
    path: String,
    offset: Option<usize>,
    limit: Option<usize>,
    raw: Option<bool>,
}

struct ReadFileCall {
    target: ResolvedPath,
    first_line: usize,
    max_lines: usize,
    /// Whether a notebook is given as its JSON.
    is_raw: bool,
}

/// Line numbers are for finding and citing a place in a file. In text that was made from something else they would
/// only cost tokens.
#[derive(Clone, Copy, PartialEq)]
enum LineStyle {
    Numbered,
    Plain,
}

/// What one call gives of a file.
struct Page {
    text: String,
    extent: SeenExtent,
}

struct PageLine {
    text: String,
    is_truncated: bool,
}

impl PreparedCall for ReadFileCall {
    fn target(&self) -> Option<&ResolvedPath> {
        Some(&self.target)
    }

    fn run(self: Box<Self>, run: ToolRun) -> ToolFuture {
        Box::pin(run.read_blocking(move |run| self.read(run)))
    }
}

impl ReadFileCall {
    fn read(&self, run: &ToolRun) -> Result<ToolOutput> {
        let size = regular_file_metadata(&self.target)?.ok_or_else(|| not_found_error(&self.target))?.len();
        let format = DocumentFormat::from_path(self.target.path());
        if format.is_binary() {
            self.read_document(format, size, run)
        } else if format == DocumentFormat::Notebook && !self.is_raw {
            self.read_notebook(size, run)
        } else {
            self.read_text_or_image(size, run)
        }
    }

    fn read_document(&self, format: DocumentFormat, size: u64, run: &ToolRun) -> Result<ToolOutput> {
        let bytes = self.document_bytes(size)?;
        // Old spreadsheets are often plain text under that name.
        if !bytes.starts_with(b"%PDF") && Charset::detect(&bytes).is_some() {
            return self.read_text_or_image(size, run);
        }
        let sections = readers::read_document(&bytes, format, &|| run.cancel.is_cancelled())
            .with_context(|| format!("cannot read {}", self.target.display_name))?;
        Ok(ToolOutput::ok(self.page_of_sections(&sections, run)?))
    }

    /// The cells do not count as having seen the file, so `write_file` cannot replace JSON that the model has not read.
    fn read_notebook(&self, size: u64, run: &ToolRun) -> Result<ToolOutput> {
        let cells = self
            .document_bytes(size)
            .and_then(|bytes| readers::read_document(&bytes, DocumentFormat::Notebook, &|| run.cancel.is_cancelled()));
        let reason = match cells {
            Ok(cells) if cells.is_empty() => "no cell has text".to_owned(),
            Ok(cells) => {
                return Ok(ToolOutput::ok(format!("{NOTEBOOK_NOTE}\n{}", self.page_of_sections(&cells, run)?)));
            }
            Err(error) => format!("{error:#}"),
        };
        // A notebook that is broken, as by a merge conflict, has to be read to be mended.
        let mut output = self.read_text_or_image(size, run)?;
        output.text.insert_str(0, &format!("[Read as text, since {reason}.]\n"));
        Ok(output)
    }

    fn document_bytes(&self, size: u64) -> Result<Vec<u8>> {
        let name = &self.target.display_name;
        ensure!(size <= readers::MAX_FILE_BYTES, "{name} is larger than {}", format::bytes(readers::MAX_FILE_BYTES));
        fs::read(self.target.path()).with_context(|| format!("cannot read {name}"))
    }

    fn page_of_sections(&self, sections: &[DocumentSection], run: &ToolRun) -> Result<String> {
        let text = readers::join_sections(sections);
        Ok(self.read_page(text.as_bytes(), Charset::utf8(), LineStyle::Plain, run)?.text)
    }

    fn read_text_or_image(&self, size: u64, run: &ToolRun) -> Result<ToolOutput> {
        let name = &self.target.display_name;
        let unreadable = || format!("cannot read {name}");
        let detect = |bytes: &[u8]| {
            Charset::detect(bytes).with_context(|| format!("{name} is binary ({})", format::bytes(size)))
        };
        let style = if self.target.zone() == PathZone::ToolOutputs { LineStyle::Plain } else { LineStyle::Numbered };
        if size > MAX_IN_MEMORY_BYTES {
            let mut reader =
                BufReader::with_capacity(1 << 16, File::open(self.target.path()).with_context(unreadable)?);
            let charset = detect(reader.fill_buf()?)?;
            ensure!(
                !charset.name().starts_with("UTF-16"),
                "{name} is too large for a UTF-16 file; convert it with iconv"
            );
            reader.consume(charset.bom_len);
            return Ok(ToolOutput::ok(self.read_page(reader, charset, style, run)?.text));
        }
        let bytes = fs::read(self.target.path()).with_context(unreadable)?;
        if Charset::detect(&bytes).is_none() {
            if image::media_type(&bytes).is_some() {
                return self.read_image(&run.context);
            }
            if let Some(text) = readers::text_without_stray_nuls(&bytes) {
                return Ok(ToolOutput::ok(self.read_page(text.as_bytes(), Charset::utf8(), style, run)?.text));
            }
        }
        let charset = detect(&bytes)?;
        let mut text = charset.decode(&bytes[charset.bom_len..]);
        if encoding::has_cr_line_ends(&text) {
            text = text.replace('\r', "\n").into();
        }
        let page = self.read_page(text.as_bytes(), Charset::utf8(), style, run)?;
        let mut output = ToolOutput::ok(page.text);
        output.detail.seen = Some(seen_file(&self.target, &bytes, page.extent));
        Ok(output)
    }

    fn read_image(&self, tool_context: &ToolContext) -> Result<ToolOutput> {
        let name = &self.target.display_name;
        ensure!(tool_context.supports_images.load(Ordering::Relaxed), "{name} is an image, and this model takes none");
        let image = image::import(self.target.path(), &tool_context.output_dir)?;
        let mut output = ToolOutput::ok(format!("[An image of {}x{} pixels. It follows.]", image.width, image.height));
        output.detail.image = Some(Box::new(image));
        Ok(output)
    }

    fn read_page(&self, mut reader: impl BufRead, charset: Charset, style: LineStyle, run: &ToolRun) -> Result<Page> {
        let mut number = 1;
        while number < self.first_line && !run.cancel.is_cancelled() && reader.skip_until(b'\n')? > 0 {
            number += 1;
        }
        if reader.fill_buf()?.is_empty() {
            ensure!(
                self.first_line == 1,
                "offset {} is past the end: the file has {}",
                self.first_line,
                format::plural(number - 1, "line")
            );
            return Ok(Page { text: "[The file is empty.]".to_owned(), extent: SeenExtent::Whole });
        }
        let max_bytes = run.context.max_page_bytes();
        let mut text = String::new();
        let mut has_more = true;
        let mut has_truncated_line = false;
        while has_more && number - self.first_line < self.max_lines {
            let PageLine { text: mut line, is_truncated } = self.next_line(&mut reader, charset, max_bytes, run)?;
            if style == LineStyle::Numbered {
                line = line_numbers::add(number, &line);
            }
            if number > self.first_line && text.len() + line.len() > max_bytes {
                break;
            }
            text.push_str(&line);
            has_truncated_line |= is_truncated;
            number += 1;
            has_more = !reader.fill_buf()?.is_empty();
        }
        if has_more {
            text.push_str(&format!("[Lines {}-{}. Continue with offset={number}.]", self.first_line, number - 1));
        }
        let extent = if has_truncated_line {
            SeenExtent::Fragments
        } else if self.first_line == 1 && !has_more {
            SeenExtent::Whole
        } else {
            SeenExtent::Lines { first: self.first_line, last: number - 1, reaches_end: !has_more }
        };
        Ok(Page { text, extent })
    }

    /// Of a line longer than `max_bytes`, only the two ends are ever held in memory.
    fn next_line(
        &self,
        reader: &mut impl BufRead,
        charset: Charset,
        max_bytes: usize,
        run: &ToolRun,
    ) -> io::Result<PageLine> {
        let half = max_bytes / 2;
        let mut kept = Vec::new();
        let mut omitted = 0;
        while !kept.ends_with(b"\n") && !run.cancel.is_cancelled() {
            let available = reader.fill_buf()?;
            let length = memchr::memchr(b'\n', available).map_or(available.len(), |at| at + 1).min(max_bytes);
            if length == 0 {
                break;
            }
            kept.extend_from_slice(&available[..length]);
            reader.consume(length);
            if kept.len() > 2 * half {
                omitted += kept.drain(half..kept.len() - half).len();
            }
        }
        if kept.ends_with(b"\r\n") {
            kept.remove(kept.len() - 2);
        }
        if omitted == 0 {
            return Ok(PageLine { text: charset.decode(&kept).into_owned(), is_truncated: false });
        }
        let (start, end) = kept.split_at(half);
        let gap = format!(
            "[Truncated: {} of this line are only in {}.]",
            format::bytes(omitted as u64),
            self.target.display_name
        );
        let text = format!(
            "{}\n{gap}\n{}",
            charset.decode(start).trim_end_matches('\u{fffd}'),
            charset.decode(end).trim_start_matches('\u{fffd}')
        );
        Ok(PageLine { text, is_truncated: true })
    }
}
