//! Converts the paragraphs and tables of a Word document to Markdown, as they stand with all tracked changes accepted.

use std::collections::HashMap;

use anyhow::Result;

use super::NOTE_KINDS;
use super::numbering::Numbering;
use super::styles::Styles;
use crate::knowledge::readers::xml::Element;
use crate::knowledge::readers::{TextBudget, collapse_whitespace};

/// Converts the parts of one document, in reading order, since lists and notes are numbered as they are met.
pub struct MarkdownConverter<'a> {
    styles: Styles<'a>,
    numbering: Numbering<'a>,
    /// For each kind of note, the number of each id.
    note_numbers: HashMap<String, HashMap<String, usize>>,
    budget: TextBudget,
}

/// Where a paragraph stands. Only the body has headings.
#[derive(Clone, Copy, PartialEq)]
enum Container {
    Body,
    CellOrTextBox,
}

impl<'a> MarkdownConverter<'a> {
    pub fn new(styles: Styles<'a>, numbering: Numbering<'a>) -> Self {
        Self { styles, numbering, note_numbers: HashMap::new(), budget: TextBudget::default() }
    }

    pub fn convert(&mut self, root: &Element) -> Result<String> {
        Ok(self.blocks(root, Container::Body)?.join("\n\n"))
    }

    /// Notes are numbered in the order of their references, which is not that of their ids.
    pub fn note_number(&mut self, kind: &str, id: &str) -> usize {
        let numbers = self.note_numbers.entry(kind.to_owned()).or_default();
        let next = numbers.len() + 1;
        *numbers.entry(id.to_owned()).or_insert(next)
    }

    fn blocks(&mut self, parent: &Element, container: Container) -> Result<Vec<String>> {
        let mut blocks = Vec::new();
        for child in parent.content() {
            match child.name.as_str() {
                "p" => {
                    let mut text_boxes = Vec::new();
                    blocks.push(self.paragraph(child, container, &mut text_boxes)?);
                    for text_box in text_boxes {
                        let text = self.blocks(text_box, Container::CellOrTextBox)?.join("\n");
                        if !text.is_empty() {
                            blocks.push(format!("[text box] {text}"));
                        }
                    }
                }
                "tbl" => blocks.push(self.table(child)?),
                "del" | "moveFrom" => {}
                _ => blocks.extend(self.blocks(child, container)?),
            }
        }
        blocks.retain(|block| !block.is_empty());
        Ok(blocks)
    }

    fn paragraph<'e>(
        &mut self,
        paragraph: &'e Element,
        container: Container,
        text_boxes: &mut Vec<&'e Element>,
    ) -> Result<String> {
        let mut text = String::new();
        self.append_runs(paragraph, &mut text, text_boxes);
        let properties = paragraph.child("pPr");
        let format = self.styles.paragraph_format(properties);
        let is_removed = properties.is_some_and(|own| own.find("del").or(own.find("moveFrom")).is_some());
        // An empty item takes a number too.
        let label = if is_removed { None } else { self.numbering.next_label(&format) };
        let mut text = text.trim().to_owned();
        if text.is_empty() {
            return Ok(text);
        }
        if let Some(label) = label {
            text = format!("{label} {text}");
        }
        if let Some(level) = format.heading_level
            && container == Container::Body
        {
            text = format!("{} {}", "#".repeat(level), text.replace('\n', " "));
        }
        self.budget.spend(&text)?;
        Ok(text)
    }

    fn append_runs<'e>(&mut self, parent: &'e Element, text: &mut String, text_boxes: &mut Vec<&'e Element>) {
        for child in parent.content() {
            match child.name.as_str() {
                "t" => *text += &child.text,
                "noBreakHyphen" => text.push('-'),
                "br" | "cr" => text.push('\n'),
                "tab" | "ptab" if !text.ends_with(char::is_whitespace) => text.push(' '),
                "txbxContent" => text_boxes.push(child),
                // `rt` is the pinyin above a character, which would split the word.
                "pPr" | "rPr" | "del" | "moveFrom" | "rt" => {}
                name => match name.strip_suffix("Reference").filter(|kind| NOTE_KINDS.contains(kind)) {
                    Some(kind) => {
                        let number = self.note_number(kind, child.attribute("id").unwrap_or_default());
                        *text += &format!("[{kind} {number}]");
                    }
                    None => self.append_runs(child, text, text_boxes),
                },
            }
        }
    }

    /// Gives one line for each row. A cell that is merged down is repeated in each of its rows.
    fn table(&mut self, table: &Element) -> Result<String> {
        let mut lines = Vec::new();
        let mut text_above: HashMap<usize, String> = HashMap::new();
        for row in table.find_all("tr") {
            let row_properties = row.child("trPr");
            if row_properties.is_some_and(|properties| properties.child("del").is_some()) {
                continue;
            }
            let mut column = number_property(row_properties, "gridBefore").unwrap_or(0);
            let mut cells = Vec::new();
            for cell in row.find_all("tc") {
                let properties = cell.child("tcPr");
                let merge = properties.and_then(|properties| properties.child("vMerge"));
                let continues_merge = merge.is_some_and(|merge| merge.attribute("val") != Some("restart"));
                let mut text = collapse_whitespace(&self.blocks(cell, Container::CellOrTextBox)?.join(" "));
                if continues_merge && text.is_empty() {
                    text = text_above.get(&column).cloned().unwrap_or_default();
                    self.budget.spend(&text)?;
                } else {
                    text_above.insert(column, text.clone());
                }
                cells.push(text);
                column += number_property(properties, "gridSpan").unwrap_or(1);
            }
            if cells.iter().any(|cell| !cell.is_empty()) {
                lines.push(cells.join(" | "));
            }
        }
        Ok(lines.join("\n"))
    }
}

fn number_property(properties: Option<&Element>, name: &str) -> Option<usize> {
    properties?.property(name)?.parse::<u16>().ok().map(usize::from)
}
