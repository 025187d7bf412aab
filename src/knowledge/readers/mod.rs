//! Extracts the text of a document. Rich formats are parsed in a child process, which may crash or hang without harm.

mod docx;
mod epub;
mod html;
mod html_nesting;
mod notebook;
mod package;
mod pdf;
mod pptx;
mod sheets;
mod xml;

use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::i18n::{Context, msg};
use crate::knowledge::subprocess_error::ErrorFromChildProcess;
use crate::process::helper::{self, HelperProcess};
use crate::process::stdin_from;
use crate::text::encoding::{self, Charset};
use crate::text::format;

/// Raise this whenever the readers give another text for the same file, so that ingested documents are read again.
pub const READERS_VERSION: u32 = 2;
pub const MAX_FILE_BYTES: u64 = 64 << 20;
const MAX_TEXT_BYTES: usize = 32 << 20;
const MIN_BYTES_PER_STRAY_NUL: usize = 32;
const MAX_EMPTY_ROWS: usize = 3;
const MAX_MEMORY_BYTES: u64 = 2 << 30;
const PARSE_TIMEOUT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// A kind of file whose text can be extracted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum DocumentFormat {
    Markdown,
    Text,
    Csv,
    Html,
    Pdf,
    Docx,
    Sheets,
    Pptx,
    Epub,
    Notebook,
}

/// A page, a sheet, a slide, a chapter, a cell, a note, or all of a document.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct DocumentSection {
    /// A name such as "page 3", which is empty for a whole document.
    pub name: String,
    pub text: String,
    /// What a line of the text stands for in the file: "line", "row", or empty if lines do not correspond to anything.
    pub unit: String,
    /// Whether the text is Markdown, whose headings show where to split it.
    pub has_headings: bool,
}

impl DocumentSection {
    fn new(name: impl Into<String>, text: String, unit: &str, has_headings: bool) -> Self {
        Self { name: name.into(), text, unit: unit.to_owned(), has_headings }
    }
}

impl DocumentFormat {
    pub fn from_path(path: &Path) -> Self {
        match &*path.extension().unwrap_or_default().to_string_lossy().to_lowercase() {
            "md" | "markdown" | "mdx" => Self::Markdown,
            "csv" | "tsv" => Self::Csv,
            "html" | "htm" | "xhtml" => Self::Html,
            "pdf" => Self::Pdf,
            "docx" | "docm" | "dotx" => Self::Docx,
            "xlsx" | "xlsm" | "xls" | "ods" => Self::Sheets,
            "pptx" | "pptm" | "ppsx" => Self::Pptx,
            "epub" => Self::Epub,
            "ipynb" => Self::Notebook,
            _ => Self::Text,
        }
    }

    pub fn is_binary(self) -> bool {
        matches!(self, Self::Pdf | Self::Docx | Self::Sheets | Self::Pptx | Self::Epub)
    }
}

/// What the child process writes as its last line.
type ParserResponse = Result<Vec<DocumentSection>, ErrorFromChildProcess>;

/// Blocks until the document is parsed, or until `should_stop` returns true.
pub fn read_document(
    bytes: &[u8],
    format: DocumentFormat,
    should_stop: &dyn Fn() -> bool,
) -> Result<Vec<DocumentSection>> {
    ensure!(
        bytes.len() as u64 <= MAX_FILE_BYTES,
        msg!("knowledge-file-too-large", limit = format::bytes(MAX_FILE_BYTES))
    );
    if matches!(format, DocumentFormat::Markdown | DocumentFormat::Text) {
        parse(bytes, format)
    } else {
        parse_in_subprocess(bytes, format, should_stop)
    }
}

/// Joins sections into one text, with a line that names each of them.
pub fn join_sections(sections: &[DocumentSection]) -> String {
    let with_name = |DocumentSection { name, text, unit, .. }: &DocumentSection| {
        let text = if unit == "row" { skip_empty_rows(text) } else { text.clone() };
        if name.is_empty() { text } else { format!("[{name}]\n{}", text.trim()) }
    };
    sections.iter().map(with_name).filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n\n")
}

/// Replaces each long run of empty rows with the number of the row after it.
fn skip_empty_rows(rows: &str) -> String {
    let mut text = String::new();
    let mut empty_rows = 0;
    for (index, row) in rows.lines().enumerate() {
        if row.is_empty() {
            empty_rows += 1;
            continue;
        }
        match std::mem::take(&mut empty_rows) {
            count if count > MAX_EMPTY_ROWS => text += &format!("[row {}]\n", index + 1),
            count => text += &"\n".repeat(count),
        }
        text.extend([row, "\n"]);
    }
    text.trim_end().to_owned()
}

/// The child's main function. It reads a document from standard input, and writes its sections or an error as JSON.
pub fn run_parser_subprocess(format: DocumentFormat) -> Result<()> {
    helper::set_resource_limits(MAX_MEMORY_BYTES, PARSE_TIMEOUT.as_secs());
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    let response: ParserResponse = parse(&bytes, format).map_err(ErrorFromChildProcess::from);
    // A parsing library may have printed warnings to standard output, so the response gets a line of its own.
    write!(io::stdout(), "\n{}", serde_json::to_string(&response)?)?;
    Ok(())
}

fn parse_in_subprocess(
    bytes: &[u8],
    format: DocumentFormat,
    should_stop: &dyn Fn() -> bool,
) -> Result<Vec<DocumentSection>> {
    let mut output_file = tempfile::tempfile()?;
    let format_name = format!("{format:?}").to_lowercase();
    let arguments = ["read".as_ref(), format_name.as_ref()];
    let mut child = HelperProcess::start(&arguments, stdin_from(bytes)?, output_file.try_clone()?.into())?;
    let deadline = Instant::now() + PARSE_TIMEOUT;
    while child.0.try_wait()?.is_none() {
        ensure!(!should_stop(), msg!("knowledge-read-stopped"));
        ensure!(Instant::now() < deadline, msg!("knowledge-read-timeout", duration = format::duration(PARSE_TIMEOUT)));
        std::thread::sleep(POLL_INTERVAL);
    }
    let mut output = Vec::new();
    output_file.rewind()?;
    output_file.read_to_end(&mut output)?;
    let last_line = output.rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
    match serde_json::from_slice::<ParserResponse>(last_line) {
        Ok(response) => response.map_err(|error| anyhow!(error.message)),
        Err(_) => bail!(msg!("knowledge-parser-crashed")),
    }
}

fn parse(bytes: &[u8], format: DocumentFormat) -> Result<Vec<DocumentSection>> {
    ensure!(!bytes.is_empty() || !format.is_binary(), msg!("knowledge-empty-file"));
    let whole = |text, unit, has_headings| vec![DocumentSection::new("", text, unit, has_headings)];
    let sections = match format {
        DocumentFormat::Markdown => whole(decode_text(bytes)?, "line", true),
        DocumentFormat::Text => whole(decode_text(bytes)?, "line", false),
        DocumentFormat::Csv => whole(sheets::read_delimited(&decode_text(bytes)?)?, "row", false),
        DocumentFormat::Html => whole(html::to_markdown(&decode_text(bytes)?)?, "", true),
        DocumentFormat::Pdf => pdf::extract_pages(bytes)?,
        DocumentFormat::Docx => docx::read_document(bytes)?,
        // Many systems export a web page or CSV under the name of a workbook, which Excel opens all the same.
        DocumentFormat::Sheets => match decode_text(bytes) {
            Ok(text) if text.to_ascii_lowercase().contains("<table") => {
                whole(html::to_markdown_with_tables(&text)?, "", true)
            }
            Ok(text) if sheets::is_delimited(&text) => whole(sheets::read_delimited(&text)?, "row", false),
            Ok(_) | Err(_) => sheets::read_workbook(bytes)?,
        },
        DocumentFormat::Pptx => pptx::read_slides(bytes)?,
        DocumentFormat::Epub => epub::read_chapters(bytes)?,
        DocumentFormat::Notebook => notebook::read_cells(&decode_text(bytes)?)?,
    };
    let mut budget = TextBudget::default();
    for section in &sections {
        budget.spend(&section.text)?;
    }
    Ok(sections)
}

/// Counts text as it is made. A small file can repeat one string without end, and must be refused before it has.
#[derive(Default)]
struct TextBudget {
    spent_bytes: usize,
}

impl TextBudget {
    fn spend(&mut self, text: &str) -> Result<()> {
        self.spent_bytes += text.len();
        ensure!(
            self.spent_bytes <= MAX_TEXT_BYTES,
            msg!("knowledge-too-much-text", limit = format::bytes(MAX_TEXT_BYTES as u64))
        );
        Ok(())
    }
}

/// Decodes text in any encoding, and makes every line end in `\n`.
fn decode_text(bytes: &[u8]) -> Result<String> {
    let text = match Charset::detect(bytes) {
        Some(charset) => charset.decode(&bytes[charset.bom_len..]),
        None => text_without_stray_nuls(bytes).with_context(|| msg!("knowledge-binary-file"))?.into(),
    };
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Decodes data that only a few NUL bytes mark as binary, as exports from databases and crashed logs have them.
pub fn text_without_stray_nuls(bytes: &[u8]) -> Option<String> {
    let has_other_controls = bytes.iter().any(|byte| matches!(byte, 0x01..=0x08 | 0x0e..=0x1a));
    if has_other_controls || memchr::memchr_iter(0, bytes).count() * MIN_BYTES_PER_STRAY_NUL > bytes.len() {
        return None;
    }
    let kept: Vec<u8> = bytes.iter().copied().filter(|byte| *byte != 0).collect();
    Some(encoding::decode(&kept).into_owned())
}

fn collapse_whitespace(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
