//! Opens the zip archive that an Office document or an EPUB is, and bounds how much of it is unpacked.

use std::collections::BTreeMap;
use std::io::{Cursor, Read};

use anyhow::{Result, bail, ensure};
use percent_encoding::percent_decode_str;
use zip::ZipArchive;

use super::xml::Element;
use crate::i18n::{Context, Message, msg};
use crate::text::{encoding, format};

const MAX_UNPACKED_BYTES: u64 = 512 << 20;
const ZIP_SIGNATURE: &[u8] = b"PK\x03\x04";
/// The container of `.doc`, `.xls` and `.ppt` files, and of any Office file that has a password.
pub const COMPOUND_FILE_SIGNATURE: &[u8] = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1";

/// An archive of parts.
pub struct Package<'a> {
    archive: ZipArchive<Cursor<&'a [u8]>>,
    /// Each part's index by its name in lower case, since links to parts often differ from them in case.
    parts: BTreeMap<String, usize>,
    /// A part may be linked many times, so the sizes in the archive do not bound this.
    unpacked_bytes: u64,
}

/// A link from one part of an Office document to another.
pub struct Relationship {
    /// The last segment of its type, such as `notesSlide`.
    pub kind: String,
    pub part: String,
}

impl<'a> Package<'a> {
    /// `wrong_format` is the error for a file that is no archive at all.
    pub fn open(bytes: &'a [u8], wrong_format: Message) -> Result<Self> {
        ensure!(!is_encrypted_office_file(bytes), msg!("knowledge-needs-password"));
        ensure!(!bytes.starts_with(COMPOUND_FILE_SIGNATURE), msg!("knowledge-old-office-format"));
        let mut archive = match ZipArchive::new(Cursor::new(bytes)) {
            Ok(archive) => archive,
            Err(_) if bytes.starts_with(ZIP_SIGNATURE) => bail!(msg!("knowledge-cut-short")),
            Err(_) => bail!(wrong_format),
        };
        let mut parts = BTreeMap::new();
        let mut declared_bytes = 0u64;
        for index in 0..archive.len() {
            let file = archive.by_index_raw(index).with_context(|| msg!("knowledge-cut-short"))?;
            ensure!(!file.encrypted(), msg!("knowledge-needs-password"));
            declared_bytes = declared_bytes.saturating_add(file.size());
            parts.insert(file.name()?.replace('\\', "/").to_lowercase(), index);
        }
        ensure_unpacked_size(declared_bytes)?;
        Ok(Self { archive, parts, unpacked_bytes: 0 })
    }

    pub fn has(&self, part: &str) -> bool {
        self.parts.contains_key(&part.to_lowercase())
    }

    /// The names of the XML parts that begin with `prefix`, which is in lower case.
    pub fn xml_parts(&self, prefix: &str) -> Vec<String> {
        self.parts.keys().filter(|name| name.starts_with(prefix) && name.ends_with(".xml")).cloned().collect()
    }

    pub fn text(&mut self, part: &str) -> Result<String> {
        let index =
            *self.parts.get(&part.to_lowercase()).with_context(|| msg!("knowledge-part-missing", part = part))?;
        let unreadable = || msg!("knowledge-part-unreadable", part = part);
        let file = self.archive.by_index(index).with_context(unreadable)?;
        let size = file.size();
        self.unpacked_bytes += size;
        ensure_unpacked_size(self.unpacked_bytes)?;
        let mut bytes = Vec::new();
        // Reading one byte past the end makes the archive check the part's size and checksum.
        file.take(size + 1).read_to_end(&mut bytes).with_context(unreadable)?;
        Ok(encoding::decode(&bytes).into_owned())
    }

    pub fn xml(&mut self, part: &str) -> Result<Element> {
        Element::parse(&self.text(part)?).with_context(|| msg!("knowledge-part-unreadable", part = part))
    }

    /// An empty element stands in for a part that is not there.
    pub fn optional_xml(&mut self, part: &str) -> Result<Element> {
        if self.has(part) { self.xml(part) } else { Ok(Element::default()) }
    }

    /// The links of a part by their ids. Those of the package itself belong to the part `""`.
    pub fn relationships(&mut self, part: &str) -> Result<BTreeMap<String, Relationship>> {
        let file_name = part.rsplit('/').next().unwrap_or_default();
        let folder = part.strip_suffix(file_name).unwrap_or_default();
        let mut relationships = BTreeMap::new();
        for link in &self.optional_xml(&format!("{folder}_rels/{file_name}.rels"))?.children {
            let attribute = |name| link.attribute(name).unwrap_or_default();
            let kind = attribute("Type").rsplit('/').next().unwrap_or_default().to_owned();
            let target = resolve_link(part, attribute("Target"));
            relationships.insert(attribute("Id").to_owned(), Relationship { kind, part: target });
        }
        Ok(relationships)
    }

    /// The name of an Office document's main part, which is nearly always `usual_name`.
    pub fn main_part(&mut self, usual_name: &str) -> Result<String> {
        let linked = self.relationships("")?.into_values().find(|link| link.kind == "officeDocument");
        Ok(linked.map_or_else(|| usual_name.to_owned(), |link| link.part))
    }
}

/// The name of the part that the URL `link` means in the part `base`.
pub fn resolve_link(base: &str, link: &str) -> String {
    let path = percent_decode_str(link.split('#').next().unwrap_or_default()).decode_utf8_lossy();
    let mut segments: Vec<&str> = if path.starts_with('/') { Vec::new() } else { base.split('/').collect() };
    segments.pop();
    for segment in path.split('/') {
        match segment {
            "" | "." => {}
            ".." => _ = segments.pop(),
            name => segments.push(name),
        }
    }
    segments.join("/")
}

/// Office wraps an encrypted archive in a compound file, as a stream of this name.
pub fn is_encrypted_office_file(bytes: &[u8]) -> bool {
    let stream_name: Vec<u8> = "EncryptedPackage".encode_utf16().flat_map(u16::to_le_bytes).collect();
    bytes.starts_with(COMPOUND_FILE_SIGNATURE) && memchr::memmem::find(bytes, &stream_name).is_some()
}

fn ensure_unpacked_size(bytes: u64) -> Result<()> {
    ensure!(
        bytes <= MAX_UNPACKED_BYTES,
        msg!("knowledge-unpacks-too-large", limit = format::bytes(MAX_UNPACKED_BYTES))
    );
    Ok(())
}
