//! Parses XML into a tree of bounded depth and size, so that a reader may walk it recursively.

use anyhow::{Result, bail, ensure};
use quick_xml::XmlVersion;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};

use crate::i18n::msg;

const MAX_DEPTH: usize = 256;
const MAX_ELEMENTS: usize = 5_000_000;

/// An XML element. Namespaces are ignored, because the strict and the transitional Office formats differ only in them.
#[derive(Default)]
pub struct Element {
    /// The name without its prefix.
    pub name: String,
    /// Each name with its prefix, and its value.
    attributes: Vec<(String, String)>,
    pub children: Vec<Element>,
    /// The text that is directly inside the element.
    pub text: String,
}

impl Element {
    /// Returns the root element.
    pub fn parse(xml: &str) -> Result<Self> {
        let mut reader = quick_xml::Reader::from_str(xml);
        reader.config_mut().expand_empty_elements = true;
        reader.config_mut().allow_dangling_amp = true;
        let mut ancestors = Vec::new();
        let mut current = Self::default();
        let mut count = 0;
        loop {
            match reader.read_event()? {
                Event::Start(tag) => {
                    count += 1;
                    ensure!(ancestors.len() < MAX_DEPTH, msg!("knowledge-xml-too-deep", limit = MAX_DEPTH));
                    ensure!(count <= MAX_ELEMENTS, msg!("knowledge-xml-too-large", limit = MAX_ELEMENTS));
                    ancestors.push(std::mem::replace(&mut current, Self::from_tag(&tag)));
                }
                Event::End(_) => match ancestors.pop() {
                    Some(mut parent) if !ancestors.is_empty() => {
                        current.children.shrink_to_fit();
                        parent.children.push(current);
                        current = parent;
                    }
                    Some(_) | None => return Ok(current),
                },
                Event::Text(text) => current.text += &text.xml10_content(),
                Event::CData(text) => current.text += &text.xml10_content(),
                Event::GeneralRef(name) => {
                    // An entity that a DTD defines is never expanded.
                    let reference = format!("&{};", name.xml10_content());
                    current.text += unescape(&reference).as_deref().unwrap_or(&reference);
                }
                Event::Eof => bail!(msg!("knowledge-cut-short")),
                _ => {}
            }
        }
    }

    fn from_tag(tag: &BytesStart) -> Self {
        let mut attributes = Vec::new();
        for attribute in tag.attributes().with_checks(false).map_while(Result::ok) {
            let value = attribute.normalized_value(XmlVersion::Implicit1_0).unwrap_or_else(|_| attribute.value.clone());
            attributes.push((attribute.key.into_inner().to_owned(), value.into_owned()));
        }
        attributes.shrink_to_fit();
        Self { name: tag.local_name().into_inner().to_owned(), attributes, ..Self::default() }
    }

    /// The attribute of this name, with any prefix or none.
    pub fn attribute(&self, name: &str) -> Option<&str> {
        let found = self.attributes.iter().find(|(key, _)| key.rsplit(':').next() == Some(name));
        found.map(|(_, value)| value.as_str())
    }

    /// The `r:id` attribute, beside which an element may have a plain `id`.
    pub fn relationship_id(&self) -> Option<&str> {
        self.attributes.iter().find(|(key, _)| key.ends_with(":id")).map(|(_, value)| value.as_str())
    }

    pub fn child(&self, name: &str) -> Option<&Self> {
        self.children.iter().find(|child| child.name == name)
    }

    /// The `val` attribute of a child, which is how Office stores most properties.
    pub fn property(&self, name: &str) -> Option<&str> {
        self.child(name)?.attribute("val")
    }

    /// The outermost elements of this name below this one, in order.
    pub fn find_all(&self, name: &str) -> Vec<&Self> {
        let mut found = Vec::new();
        self.collect_named(name, &mut found);
        found
    }

    pub fn find(&self, name: &str) -> Option<&Self> {
        self.content().find_map(|child| if child.name == name { Some(child) } else { child.find(name) })
    }

    /// The children, except for a `Fallback`, in which Office repeats a text box or a shape for older programs.
    pub fn content(&self) -> impl Iterator<Item = &Self> {
        self.children.iter().filter(|child| child.name != "Fallback")
    }

    fn collect_named<'a>(&'a self, name: &str, found: &mut Vec<&'a Self>) {
        for child in self.content() {
            if child.name == name {
                found.push(child);
            } else {
                child.collect_named(name, found);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn damaged_xml_never_panics() {
        let seed = r#"<?xml version="1.0"?><w:p id="1" r:id="a&amp;b"><w:t>中 &#65;&x;<![CDATA[<]]></w:t><br/></w:p>"#;
        let root = Element::parse(seed).unwrap();
        assert_eq!((root.attribute("id"), root.relationship_id()), (Some("1"), Some("a&b")));
        assert_eq!(root.find("t").unwrap().text, "中 A&x;<");
        crate::text::fuzz::fuzz(&[seed], |bytes| drop(Element::parse(&String::from_utf8_lossy(bytes))));
    }
}
