use std::io::Write;

use crate::support::*;

pub fn zipped(files: &[(impl AsRef<str>, impl AsRef<str>)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, text) in files {
        archive.start_file(name.as_ref(), zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(text.as_ref().as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// An English page, and a Chinese one in a font that is not embedded.
pub fn pdf() -> Vec<u8> {
    pdf_of(&["/Latin 12 Tf (Quarterly turbine report) Tj", &format!("/Song 12 Tf {} Tj", utf16("数据库迁移手册"))])
}

/// A PDF string for the fonts `Song` and `Mapped`.
pub fn utf16(text: &str) -> String {
    format!("<{}>", text.encode_utf16().map(|unit| format!("{unit:04X}")).collect::<String>())
}

/// Each page is the operators of a text object. `Mapped` is a font as browsers write it, with a range of widths.
pub fn pdf_of(pages: &[&str]) -> Vec<u8> {
    let stream = |text: &str| format!("<</Length {}>>\nstream\n{text}\nendstream", text.len());
    let kids: Vec<_> = (0..pages.len()).map(|index| format!("{} 0 R", 8 + 2 * index)).collect();
    let mut objects = vec![
        "<</Type/Catalog/Pages 2 0 R>>".to_owned(),
        format!("<</Type/Pages/Kids[{}]/Count {}>>", kids.join(" "), pages.len()),
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>".to_owned(),
        "<</Type/Font/Subtype/Type0/BaseFont/STSong-Light/Encoding/UniGB-UCS2-H/DescendantFonts[<</Type/Font/Subtype/CIDFontType0>>]>>".to_owned(),
        "<</Type/Font/Subtype/Type0/BaseFont/Mapped/Encoding/Identity-H/DescendantFonts[6 0 R]/ToUnicode 7 0 R>>".to_owned(),
        "<</Type/Font/Subtype/CIDFontType2/CIDSystemInfo<<>>/FontDescriptor<<>>/DW 0/W[32 126 500]>>".to_owned(),
        stream("3 beginbfrange\n<0020> <007E> <0020>\n<2E80> <2FD5> <2E80>\n<FB00> <FB06> <FB00>\nendbfrange\n"),
    ];
    for page in pages {
        let fonts = "/Resources<</Font<</Latin 3 0 R/Song 4 0 R/Mapped 5 0 R>>>>";
        let contents = objects.len() + 2;
        objects.push(format!("<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Contents {contents} 0 R{fonts}>>"));
        objects.push(stream(&format!("BT 50 700 Td {page} ET")));
    }
    let size = objects.len() + 1;
    let mut file = "%PDF-1.4\n".to_owned();
    let mut table = format!("xref\n0 {size}\n0000000000 65535 f \n");
    for (number, object) in (1..).zip(objects) {
        table += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    format!("{file}{table}trailer\n<</Size {size}/Root 1 0 R>>\nstartxref\n{}\n%%EOF\n", file.len()).into_bytes()
}

fn with_documents() -> World {
    let world = World::new([]);
    let word = r#"<w:document xmlns:w="w"><w:body><w:p><w:pPr><w:pStyle w:val="Heading1"/></w:pPr><w:r><w:t>年假</w:t></w:r></w:p>
        <w:p><w:r><w:t>R&amp;D gets fif</w:t></w:r><w:r><w:t>teen days</w:t></w:r></w:p></w:body></w:document>"#;
    let cell = |at: &str, text: &str| format!(r#"<c r="{at}" t="inlineStr"><is><t>{text}</t></is></c>"#);
    let sheet = format!(
        r#"<worksheet><sheetData><row r="2">{}{}</row><row r="3">{}<c r="B3"><v>42</v></c></row></sheetData></worksheet>"#,
        cell("A2", "item"),
        cell("B2", "stock"),
        cell("A3", "螺丝")
    );
    let relation = |kind, target| {
        format!(
            r#"<Relationships><Relationship Id="r1" Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}" Target="{target}"/></Relationships>"#
        )
    };
    let workbook = [
        ("_rels/.rels", &*relation("officeDocument", "xl/workbook.xml")),
        (
            "xl/workbook.xml",
            r#"<workbook xmlns:r="r"><sheets><sheet name="库存" sheetId="1" r:id="r1"/></sheets></workbook>"#,
        ),
        ("xl/_rels/workbook.xml.rels", &relation("worksheet", "worksheets/sheet1.xml")),
        ("xl/worksheets/sheet1.xml", &sheet),
    ];
    world.write("docs/report.PDF", pdf());
    world.write("docs/leave.docx", zipped(&[("word/document.xml", word)]));
    world.write("docs/stock.xlsx", zipped(&workbook));
    world.write("docs/page.html", "<h1>Pricing</h1><script>tracker()</script><p>Enterprise &amp; teams</p>");
    world.write("docs/people.csv", "\u{feff}Staff list\r\nname;city\r\n\"Li, Na\";Chengdu\r\nBo;Oslo\r\n");
    world.write("docs/notes.txt", encoding_rs::GBK.encode("会议纪要\r\n\r\n周五部署redis集群，出问题就回退。\r\n").0);
    world.write("docs/guide.md", "# Guide\nintro\n\n## Cart\nsee src/cart.rs and MAX_ITEMS\n");
    world
}

#[test]
fn every_format_is_searched_and_cited_by_file_and_position() {
    let world = with_documents();
    assert_eq!(world.ask(&["rag", "ingest", "docs"])["added"], 7);
    for (query, source, position, text) in [
        ("turbines", "report.PDF", "page 1", "Quarterly turbine report"),
        ("迁移", "report.PDF", "page 2", "数据库迁移手册"),
        ("fifteen", "leave.docx", "", "# 年假\n\nR&D gets fifteen days"),
        ("螺丝", "stock.xlsx", "sheet 库存, rows 2-3", "item: 螺丝 | stock: 42"),
        ("enterprise", "page.html", "", "Enterprise & teams"),
        ("chengdu", "people.csv", "rows 1-4", "name: Li, Na | city: Chengdu"),
        ("部署", "notes.txt", "lines 1-3", "周五部署redis集群"),
        ("ＲＥＤＩＳ", "notes.txt", "lines 1-3", "redis"),
        ("集群 回滚", "notes.txt", "lines 1-3", "集群"),
        ("-cart.rs\" AND (NEAR* ^:", "guide.md", "lines 4-5", "MAX_ITEMS"),
    ] {
        let hit = &world.ask(&["rag", "search", query])[0];
        assert_eq!((&hit["source"], &hit["position"]), (&json!(format!("docs/{source}")), &json!(position)), "{query}");
        assert_has(hit["text"].as_str().unwrap(), text);
    }
    let run = world.pipe("tracker\n\n年假\r\n".as_bytes(), &["rag", "search", "-", "--json"]).exits(0);
    assert_eq!(run.lines().iter().map(|hits| hits.as_array().unwrap().len()).collect::<Vec<_>>(), [0, 0, 1]);
    assert_has(&run.stderr, "keywords only");
}

#[test]
fn read_file_uses_the_same_readers() {
    let read = |name: &str| ("read_file", json!({"path": format!("docs/{name}")}));
    let [pdf, word, sheet] = with_documents().tool_results(["report.PDF", "leave.docx", "stock.xlsx"].map(read));
    assert_eq!(pdf, "[page 1]\nQuarterly turbine report\n\n[page 2]\n数据库迁移手册");
    assert!(word.starts_with("# 年假") && sheet.starts_with("[sheet 库存]"));
}

#[test]
fn what_cannot_be_read_is_named_and_the_rest_goes_on() {
    let world = World::new([]);
    world.write("good.md", "fine");
    world.write("cut.pdf", &pdf()[..300]);
    world.write("fake.docx", "not a zip");
    world.write("deep.html", "<b><i>".repeat(100_000));
    world.write("blob.dat", b"\0\x01\x02");
    world.gate("pipe.txt");
    std::fs::File::create(world.project.join("huge.txt")).unwrap().set_len(1 << 33).unwrap();
    let report = world.ask(&["rag", "ingest", "."]);
    let skipped = report["skipped"].to_string();
    ["cut.pdf", "fake.docx", "blob.dat", "pipe.txt", "larger than 64 MB"]
        .iter()
        .for_each(|part| assert_has(&skipped, part));
    assert_eq!(world.found("fine", "source"), ["good.md"]);
    assert_has(&world.run(&["rag", "ingest", "nowhere"]).exits(1).stderr, "no file or folder nowhere");
}
