//! Counts the items of Word's lists. A document stores only which list a paragraph is in, and not its number.

use std::collections::{HashMap, HashSet};

use super::numerals;
use super::styles::ParagraphFormat;
use crate::knowledge::readers::xml::Element;

const LEVELS: usize = 9;

/// The lists of a document, and how far each has counted.
pub struct Numbering<'a> {
    lists: HashMap<&'a str, List<'a>>,
    /// The latest number at each level, by definition: lists that share a definition go on from each other.
    counters: HashMap<&'a str, [Option<u32>; LEVELS]>,
    /// The lists and levels that have had an item.
    started: HashSet<(&'a str, usize)>,
}

struct List<'a> {
    definition_id: &'a str,
    levels: [Option<&'a Element>; LEVELS],
    /// Where a level starts again at this list's first item.
    restarts: [Option<u32>; LEVELS],
}

impl<'a> Numbering<'a> {
    pub fn new(root: &'a Element) -> Self {
        let mut definitions = HashMap::new();
        let mut definitions_by_style = HashMap::new();
        for definition in root.find_all("abstractNum") {
            definitions.insert(definition.attribute("abstractNumId"), definition);
            if let Some(style) = definition.property("styleLink") {
                definitions_by_style.insert(style, definition);
            }
        }
        let mut lists = HashMap::new();
        for list in root.find_all("num") {
            let Some(&definition) = definitions.get(&list.property("abstractNumId")) else { continue };
            let linked = definition.property("numStyleLink").and_then(|style| definitions_by_style.get(style).copied());
            lists.insert(list.attribute("numId").unwrap_or_default(), List::new(list, linked.unwrap_or(definition)));
        }
        Self { lists, counters: HashMap::new(), started: HashSet::new() }
    }

    /// Counts a paragraph, and returns what Word shows before it, such as `3.2` or `第十二条`.
    pub fn next_label(&mut self, paragraph: &ParagraphFormat) -> Option<String> {
        let (&list_id, list) = self.lists.get_key_value(paragraph.list_id?)?;
        let level = paragraph.list_level.or_else(|| list.level_of_style(paragraph.style_id?)).unwrap_or(0);
        if level >= LEVELS {
            return None;
        }
        let counters = self.counters.entry(list.definition_id).or_default();
        if self.started.insert((list_id, level)) && list.restarts[level].is_some() {
            counters[level] = None;
        }
        counters[level] = Some(counters[level].map_or(list.start(level), |number| number.saturating_add(1)));
        for (other, counter) in counters.iter_mut().enumerate() {
            if other < level {
                counter.get_or_insert(list.start(other));
            } else if other > level && list.restarts_after(other, level) {
                *counter = None;
            }
        }
        list.label(level, counters).filter(|label| !label.is_empty())
    }
}

impl<'a> List<'a> {
    fn new(list: &'a Element, definition: &'a Element) -> Self {
        let level_of = |element: &Element| element.attribute("ilvl")?.parse::<usize>().ok().filter(|n| *n < LEVELS);
        let mut levels = [None; LEVELS];
        for element in definition.find_all("lvl").into_iter().chain(list.find_all("lvl")) {
            if let Some(level) = level_of(element) {
                levels[level] = Some(element);
            }
        }
        let mut restarts = [None; LEVELS];
        for element in list.find_all("lvlOverride") {
            if let Some(level) = level_of(element) {
                restarts[level] = element.property("startOverride").and_then(|start| start.parse().ok());
            }
        }
        Self { definition_id: definition.attribute("abstractNumId").unwrap_or_default(), levels, restarts }
    }

    fn property(&self, level: usize, name: &str) -> Option<&'a str> {
        self.levels[level]?.find(name)?.attribute("val")
    }

    fn level_of_style(&self, style_id: &str) -> Option<usize> {
        (0..LEVELS).find(|level| self.property(*level, "pStyle") == Some(style_id))
    }

    fn start(&self, level: usize) -> u32 {
        self.restarts[level].or_else(|| self.property(level, "start")?.parse().ok()).unwrap_or(1)
    }

    /// Articles often count on through the chapters of a contract, which `lvlRestart` says.
    fn restarts_after(&self, level: usize, outer_level: usize) -> bool {
        let restarting_levels = self.property(level, "lvlRestart").and_then(|count| count.parse::<usize>().ok());
        restarting_levels.is_none_or(|count| outer_level < count)
    }

    fn label(&self, level: usize, counters: &[Option<u32>; LEVELS]) -> Option<String> {
        // A bullet is often a private character of a symbol font.
        if self.property(level, "numFmt") == Some("bullet") {
            return Some("-".to_owned());
        }
        let is_all_decimal = self.levels[level]?.child("isLgl").is_some_and(|flag| flag.attribute("val") != Some("0"));
        let mut label = self.property(level, "lvlText")?.to_owned();
        for (shown, counter) in counters.iter().enumerate().take(level + 1) {
            let format = self.property(shown, "numFmt").filter(|_| !is_all_decimal).unwrap_or("decimal");
            label = label.replace(&format!("%{}", shown + 1), &numerals::format((*counter)?, format));
        }
        Some(label.trim().to_owned())
    }
}
