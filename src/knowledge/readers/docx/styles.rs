//! Works out whether a Word paragraph is a heading or a list item, from its own properties and its styles.

use std::collections::HashMap;

use crate::knowledge::readers::xml::Element;

/// This also ends a chain of styles that is a circle.
const MAX_STYLE_DEPTH: usize = 16;
const MAX_HEADING_LEVEL: usize = 6;

/// The styles of a document by their ids.
pub struct Styles<'a>(HashMap<&'a str, &'a Element>);

/// What a paragraph's properties mean for its text.
pub struct ParagraphFormat<'a> {
    /// From 1.
    pub heading_level: Option<usize>,
    pub style_id: Option<&'a str>,
    pub list_id: Option<&'a str>,
    /// From 0.
    pub list_level: Option<usize>,
}

impl<'a> Styles<'a> {
    pub fn new(root: &'a Element) -> Self {
        Self(root.children.iter().filter_map(|style| Some((style.attribute("styleId")?, style))).collect())
    }

    pub fn paragraph_format<'p>(&self, own: Option<&'p Element>) -> ParagraphFormat<'p>
    where
        'a: 'p,
    {
        let style_id = own.and_then(|properties| properties.property("pStyle"));
        let style = style_id.and_then(|id| self.0.get(id).copied());
        let based_on = |style: &&'a Element| self.0.get(style.property("basedOn")?).copied();
        let mut nearest_first: Vec<&'p Element> = Vec::from_iter(own);
        for style in std::iter::successors(style, based_on).take(MAX_STYLE_DEPTH) {
            nearest_first.extend(style.child("pPr"));
        }
        let list_property =
            |name: &str| nearest_first.iter().copied().find_map(|properties| properties.child("numPr")?.property(name));
        let outline_level = nearest_first.iter().find_map(|properties| properties.property("outlineLvl"));
        let outline_level = outline_level.and_then(|level| level.parse::<u8>().ok());
        // A built-in style has its English name in every language, while its id may be any number.
        let style_name = style.and_then(|style| style.property("name")).or(style_id);
        let heading_level = style_name.and_then(level_in_name).or(outline_level.map(|level| usize::from(level) + 1));
        ParagraphFormat {
            heading_level: heading_level.filter(|level| (1..=MAX_HEADING_LEVEL).contains(level)),
            style_id,
            list_id: list_property("numId"),
            list_level: list_property("ilvl").and_then(|level| level.parse().ok()),
        }
    }
}

/// The level of a style such as `Title` or `heading 2`.
fn level_in_name(style: &str) -> Option<usize> {
    style.to_lowercase().replace("title", "1").trim_start_matches("heading").trim().parse().ok()
}
