//! Reads a Jupyter notebook: each cell with its text output, and without the data of its pictures.

use anyhow::Result;
use regex::{Captures, Regex};
use serde_json::Value;

use super::{DocumentSection, html};
use crate::i18n::{Context, msg};
use crate::text::{format, sanitize};

pub fn read_cells(json: &str) -> Result<Vec<DocumentSection>> {
    let notebook = parse_json(json).with_context(|| msg!("knowledge-not-notebook"))?;
    // Before version 4 of the format, the cells were in a worksheet.
    let cells = notebook["cells"].as_array().or(notebook["worksheets"][0]["cells"].as_array());
    let cells = cells.with_context(|| msg!("knowledge-not-notebook"))?;
    let metadata = &notebook["metadata"];
    let language = metadata["language_info"]["name"].as_str().or(metadata["kernelspec"]["language"].as_str());
    let embedded_data = Regex::new(r";base64,[A-Za-z0-9+/=]+")?;
    let mut sections = Vec::new();
    for (index, cell) in cells.iter().enumerate() {
        let mut text = multiline(cell.get("source").unwrap_or(&cell["input"]));
        if cell["cell_type"] == "code" && !text.trim().is_empty() {
            text = format::code_block(language.unwrap_or_default(), &text);
        }
        let mut outputs = Vec::new();
        for output in cell["outputs"].as_array().into_iter().flatten() {
            // This drops colour codes, and all but the last state of a progress bar.
            outputs.push(sanitize(&output_text(output)?).trim_end().to_owned());
        }
        outputs.retain(|output| !output.is_empty());
        if !outputs.is_empty() {
            text += &format!("\nOutput:\n{}", outputs.join("\n"));
        }
        if !text.trim().is_empty() {
            let text = embedded_data.replace_all(&text, ";base64,…").into_owned();
            let has_headings = cell["cell_type"] == "markdown";
            sections.push(DocumentSection::new(format!("cell {}", index + 1), text, "", has_headings));
        }
    }
    Ok(sections)
}

/// Python writes `NaN` and `Infinity` into the data of plots, although JSON has neither.
fn parse_json(json: &str) -> Result<Value> {
    if let Ok(value) = serde_json::from_str(json) {
        return Ok(value);
    }
    let string_or_non_finite = Regex::new(r#"("(?:[^"\\]|\\.)*")|NaN|-?Infinity"#)?;
    let with_nulls = string_or_non_finite
        .replace_all(json, |found: &Captures| found.get(1).map_or("null", |string| string.as_str()).to_owned());
    Ok(serde_json::from_str(&with_nulls)?)
}

/// A notebook stores a text as one string, or as a list of its lines.
fn multiline(value: &Value) -> String {
    match value.as_array() {
        Some(lines) => lines.iter().filter_map(Value::as_str).collect(),
        None => value.as_str().unwrap_or_default().to_owned(),
    }
}

fn output_text(output: &Value) -> Result<String> {
    if let Some(name) = output["ename"].as_str() {
        return Ok(format!("{name}: {}", multiline(&output["evalue"])));
    }
    let Some(data) = output["data"].as_object() else { return Ok(multiline(&output["text"])) };
    if data.keys().any(|media_type| media_type.starts_with("image/")) {
        return Ok("[image]".to_owned());
    }
    if let Some(markdown) = data.get("text/markdown") {
        return Ok(multiline(markdown));
    }
    let plain = data.get("text/plain").map(multiline).unwrap_or_default();
    // The plain form of a rich output may be only a name, such as `<IPython.core.display.HTML object>`.
    let is_only_a_name = plain.is_empty() || (plain.starts_with('<') && plain.ends_with('>'));
    match data.get("text/html") {
        Some(page) if is_only_a_name => html::to_markdown(&multiline(page)),
        Some(_) | None => Ok(plain),
    }
}
