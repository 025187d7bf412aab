//! Reads a PowerPoint presentation: its slides in the order in which they are shown, each with its speaker's notes.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, ensure};

use super::package::{Package, Relationship};
use super::xml::Element;
use super::{DocumentSection, TextBudget, collapse_whitespace};
use crate::i18n::{Context, msg};

pub fn read_slides(bytes: &[u8]) -> Result<Vec<DocumentSection>> {
    let mut package = Package::open(bytes, msg!("knowledge-not-presentation"))?;
    let main_part = package.main_part("ppt/presentation.xml")?;
    ensure!(package.has(&main_part), msg!("knowledge-not-presentation"));
    let presentation = package.xml(&main_part)?;
    ensure!(presentation.name == "presentation", msg!("knowledge-not-presentation"));
    let slides = package.relationships(&main_part)?;
    let mut budget = TextBudget::default();
    let mut sections = Vec::new();
    // The names of the slides' parts keep the order in which they were made.
    for entry in presentation.child("sldIdLst").iter().flat_map(|list| &list.children) {
        let name = format!("slide {}", sections.len() + 1);
        let link = entry.relationship_id().and_then(|id| slides.get(id));
        let part = &link.with_context(|| msg!("knowledge-part-missing", part = name.as_str()))?.part;
        let links = package.relationships(part)?;
        let reader = SlideReader { package: &mut package, links, budget: &mut budget, blocks: Vec::new() };
        sections.push(DocumentSection::new(name, reader.read(part)?, "", true));
    }
    Ok(sections)
}

struct SlideReader<'a, 'bytes> {
    package: &'a mut Package<'bytes>,
    links: BTreeMap<String, Relationship>,
    budget: &'a mut TextBudget,
    blocks: Vec<String>,
}

impl SlideReader<'_, '_> {
    fn read(mut self, part: &str) -> Result<String> {
        let slide = self.package.xml(part)?;
        self.add_shapes(&slide)?;
        if let Some(link) = self.links.values().find(|link| link.kind == "notesSlide") {
            let page = self.package.optional_xml(&link.part)?;
            let mut shapes = page.find_all("sp");
            shapes.retain(|shape| matches!(placeholder_type(shape), None | Some("body")));
            let notes = shapes.into_iter().map(paragraphs).collect::<Vec<_>>().join("\n");
            if !notes.trim().is_empty() {
                self.add(format!("Notes: {}", notes.trim()))?;
            }
        }
        Ok(self.blocks.join("\n\n"))
    }

    fn add(&mut self, block: String) -> Result<()> {
        self.budget.spend(&block)?;
        if !block.is_empty() {
            self.blocks.push(block);
        }
        Ok(())
    }

    fn add_shapes(&mut self, parent: &Element) -> Result<()> {
        for child in parent.content() {
            match child.name.as_str() {
                "sp" => match placeholder_type(child) {
                    Some("title" | "ctrTitle") => self.add_title(child)?,
                    Some("sldNum" | "dt") => {}
                    Some(_) | None => self.add(paragraphs(child))?,
                },
                "tbl" => self.add_table(child)?,
                "chart" => {
                    let chart = self.linked_part(child.relationship_id())?;
                    self.add(chart_text(&chart))?;
                }
                // This links to the text of a SmartArt diagram.
                "relIds" => {
                    let diagram = self.linked_part(child.attribute("dm"))?;
                    self.add(paragraphs(&diagram))?;
                }
                _ => self.add_shapes(child)?,
            }
        }
        Ok(())
    }

    /// Shapes are stored from back to front, so the title may come anywhere.
    fn add_title(&mut self, shape: &Element) -> Result<()> {
        let title = collapse_whitespace(&paragraphs(shape));
        if !title.is_empty() {
            self.add(format!("# {title}"))?;
            self.blocks.rotate_right(1);
        }
        Ok(())
    }

    /// Gives one line for each row. A cell that is merged down is repeated in each of its rows.
    fn add_table(&mut self, table: &Element) -> Result<()> {
        let mut lines = Vec::new();
        let mut above: Vec<String> = Vec::new();
        for row in table.find_all("tr") {
            let mut cells = Vec::new();
            for (column, cell) in row.find_all("tc").into_iter().enumerate() {
                cells.push(match cell.attribute("vMerge") {
                    Some("1" | "true") => above.get(column).cloned().unwrap_or_default(),
                    Some(_) | None => collapse_whitespace(&paragraphs(cell)),
                });
            }
            if cells.iter().any(|cell| !cell.is_empty()) {
                let line = cells.join(" | ");
                self.budget.spend(&line)?;
                lines.push(line);
            }
            above = cells;
        }
        if !lines.is_empty() {
            self.blocks.push(lines.join("\n"));
        }
        Ok(())
    }

    fn linked_part(&mut self, id: Option<&str>) -> Result<Element> {
        match id.and_then(|id| self.links.get(id)) {
            Some(link) => self.package.optional_xml(&link.part),
            None => Ok(Element::default()),
        }
    }
}

fn placeholder_type(shape: &Element) -> Option<&str> {
    shape.find("ph")?.attribute("type")
}

/// The paragraphs below `parent` that have text, one on a line.
fn paragraphs(parent: &Element) -> String {
    let mut lines = Vec::new();
    for paragraph in parent.find_all("p") {
        let mut line = String::new();
        for run in paragraph.content() {
            if run.name == "br" {
                line.push('\n');
            }
            line.extend(run.find_all("t").into_iter().map(|piece| piece.text.as_str()));
        }
        if !line.trim().is_empty() {
            lines.push(line.trim().to_owned());
        }
    }
    lines.join("\n")
}

/// The titles of a chart, and a line for each series with its value in each category.
fn chart_text(chart: &Element) -> String {
    let mut lines: Vec<String> = chart.find_all("title").into_iter().map(paragraphs).collect();
    for series in chart.find_all("ser") {
        let categories: HashMap<_, _> = chart_points(series, "cat").into_iter().rev().collect();
        let mut cells = Vec::new();
        if let Some(name) = series.child("tx").and_then(|name| name.find("v")) {
            cells.push(name.text.clone());
        }
        for (index, value) in chart_points(series, "val") {
            cells.push(match categories.get(index) {
                Some(category) => format!("{category}: {value}"),
                None => value.to_owned(),
            });
        }
        lines.push(cells.join(" | "));
    }
    lines.retain(|line| !line.is_empty());
    lines.join("\n")
}

/// The index and the value of each point in the categories or the values of a series.
fn chart_points<'a>(series: &'a Element, name: &str) -> Vec<(&'a str, &'a str)> {
    let points = series.child(name).map(|data| data.find_all("pt")).unwrap_or_default();
    points.into_iter().filter_map(|point| Some((point.attribute("idx")?, point.child("v")?.text.as_str()))).collect()
}
