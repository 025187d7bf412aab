//! What each document format gives to `read_file` and to the knowledge base.

use crate::documents::{pdf_of, utf16, zipped};
use crate::support::*;

fn read(name: &str, content: impl AsRef<[u8]>) -> (World, String) {
    let world = World::new([]);
    world.write(name, content);
    let [text] = world.tool_results([("read_file", json!({"path": name}))]);
    world.ask(&["rag", "ingest", name]);
    (world, text)
}

/// Each relationship is its id, its kind and its target.
fn relationships(links: &[(&str, &str, &str)]) -> String {
    let namespace = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let mut xml = String::new();
    for (id, kind, target) in links {
        xml += &format!(r#"<Relationship Id="{id}" Type="{namespace}/{kind}" Target="{target}"/>"#);
    }
    format!("<Relationships>{xml}</Relationships>")
}

/// Cells are separated by `|`. A number may end in `@1` for a percentage, and `=` begins a formula without a value.
fn workbook(rows: &[&str], merged_ranges: &[&str]) -> Vec<u8> {
    let mut sheet = "<worksheet><sheetData>".to_owned();
    for (row, cells) in (1..).zip(rows) {
        sheet += &format!(r#"<row r="{row}">"#);
        for (column, cell) in ('A'..).zip(cells.split('|')).filter(|(_, cell)| !cell.is_empty()) {
            let (value, style) = cell.split_once('@').unwrap_or((cell, "0"));
            let content = match value.strip_prefix('=') {
                Some(formula) => format!("><f>{formula}</f><v/>"),
                None if value.parse::<f64>().is_ok() => format!("><v>{value}</v>"),
                None => format!(r#" t="inlineStr"><is><t>{value}</t></is>"#),
            };
            sheet += &format!(r#"<c r="{column}{row}" s="{style}"{content}</c>"#);
        }
        sheet += "</row>";
    }
    sheet += "</sheetData><mergeCells>";
    for range in merged_ranges {
        sheet += &format!(r#"<mergeCell ref="{range}"/>"#);
    }
    sheet += "</mergeCells></worksheet>";
    let book = r#"<workbook xmlns:r="r"><sheets><sheet name="预算" sheetId="1" r:id="r1"/></sheets></workbook>"#;
    let styles = r#"<styleSheet><numFmts><numFmt numFmtId="164" formatCode="0.0%"/></numFmts>
        <cellXfs><xf numFmtId="0"/><xf numFmtId="164"/></cellXfs></styleSheet>"#;
    zipped(&[
        ("_rels/.rels", relationships(&[("r1", "officeDocument", "xl/workbook.xml")])),
        ("xl/workbook.xml", book.to_owned()),
        ("xl/_rels/workbook.xml.rels", relationships(&[("r1", "worksheet", "worksheets/sheet1.xml")])),
        ("xl/styles.xml", styles.to_owned()),
        ("xl/worksheets/sheet1.xml", sheet),
    ])
}

#[test]
fn a_row_has_its_merged_cells_every_level_of_its_heading_and_its_values_as_shown() {
    let rows = [
        "年度预算",
        "部门|姓名|一季度||二季度",
        "||收入|增长|收入|增长",
        "市场部|李娜|120|0.125@1|130|=E4/C4-1",
        "|王强|80|0@1|90|0.5@1",
        "以上未经审计",
    ];
    let merged = ["A1:F1", "A2:A3", "B2:B3", "C2:D2", "E2:F2", "A4:A5", "A6:XFD1048576"];
    let (world, text) = read("budget.xlsx", workbook(&rows, &merged));
    let expected = [
        "部门: 市场部 | 姓名: 李娜 | 一季度 收入: 120 | 一季度 增长: 12.5% | 二季度 收入: 130 | 二季度 增长: =E4/C4-1",
        "部门: 市场部 | 姓名: 王强 | 一季度 收入: 80 | 一季度 增长: 0.0% | 二季度 收入: 90 | 二季度 增长: 50.0%",
        "以上未经审计",
    ];
    assert_eq!(text.lines().skip(4).collect::<Vec<_>>(), expected);
    assert_eq!(world.found("王强", "position"), ["sheet 预算, rows 1-6"]);
}

#[test]
fn the_heading_is_found_however_a_table_is_laid_out() {
    let cases: [(&[&str], &[&str], &str); 9] = [
        (&["部门|一季度", "|收入|支出", "市场部|1|2"], &["B1:C1"], "部门: 市场部 | 一季度 收入: 1 | 一季度 支出: 2"),
        (&["|一季度", "|收入|支出", "市场部|1|2"], &["B1:C1"], "市场部 | 一季度 收入: 1 | 一季度 支出: 2"),
        (&["a|b|c|g", "|||x|y", "1|2|3|4|5"], &["D1:E1"], "a: 1 | b: 2 | c: 3 | g x: 4 | g y: 5"),
        (&["|2024", "|上||下", "部|收|支|收|支", "甲|1|2|3|4"], &["B1:E1", "B2:C2", "D2:E2"], "2024 下 收: 3"),
        (&["|Q1||Q2", "team|in|out|in|out", "a|1|2|3|4"], &[], "team: a | Q1 in: 1 | Q1 out: 2 | Q2 in: 3 | Q2 out: 4"),
        (&["单位：元||日期：五月", "a|b|c|d", "1|2|3|4"], &["A1:B1", "C1:D1"], "a: 1 | b: 2 | c: 3 | d: 4"),
        (&["item|count", "nut|1", "bolt|2|late"], &[], "item: bolt | count: 2 | late"),
        (&["item|count", "nut|1", "", "bolt|2", "", "city|rent", "Oslo|9"], &[], "count: 2\n\ncity | rent\ncity: Oslo"),
        (&["住宿|500", "餐饮|100"], &[], "住宿 | 500\n餐饮 | 100"),
    ];
    let world = World::new([]);
    for (rows, merged, expected) in cases {
        world.write("table.xlsx", workbook(rows, merged));
        let [text] = world.tool_results([("read_file", json!({"path": "table.xlsx"}))]);
        assert_has(&text, expected);
    }
}

#[test]
fn word_gives_its_margins_notes_and_text_boxes_once_and_its_clauses_their_numbers() {
    let paragraph = |text: &str| format!("<w:p><w:r><w:t>{text}</w:t></w:r></w:p>");
    let item = |list: u8, level: u8, text: &str| {
        let numbering = format!(r#"<w:numPr><w:ilvl w:val="{level}"/><w:numId w:val="{list}"/></w:numPr>"#);
        format!("<w:p><w:pPr>{numbering}</w:pPr><w:r><w:t>{text}</w:t></w:r></w:p>")
    };
    let clause = |text: &str| format!(r#"<w:p><w:pPr><w:pStyle w:val="7"/></w:pPr><w:r><w:t>{text}</w:t></w:r></w:p>"#);
    let text_box = format!("<w:txbxContent>{}</w:txbxContent>", paragraph("内部资料"));
    let cell = |merge: &str, text: &str| format!("<w:tc><w:tcPr>{merge}</w:tcPr>{}</w:tc>", paragraph(text));
    let body = [
        clause("付款"),
        item(1, 1, "预付"),
        item(1, 1, "尾款"),
        clause("违约"),
        item(1, 1, "赔偿"),
        item(2, 0, "附则"),
        format!(
            r#"<w:p><w:r><w:t>按日计息</w:t><w:footnoteReference w:id="9"/><w:endnoteReference w:id="2"/></w:r>
            <w:del><w:r><w:delText>删去</w:delText></w:r></w:del><w:r><w:commentReference w:id="0"/></w:r>
            <w:r><mc:AlternateContent><mc:Choice>{text_box}</mc:Choice><mc:Fallback>{text_box}</mc:Fallback></mc:AlternateContent></w:r></w:p>"#
        ),
        format!("<w:tbl><w:tr>{}{}</w:tr>", cell(r#"<w:vMerge w:val="restart"/>"#, "甲方"), cell("", "盖章")),
        format!("<w:tr>{}{}</w:tr></w:tbl>", cell("<w:vMerge/>", ""), cell("", "签字")),
    ];
    let styles = r#"<w:styles><w:style w:styleId="7"><w:name w:val="heading 1"/>
        <w:pPr><w:numPr><w:numId w:val="1"/></w:numPr></w:pPr></w:style></w:styles>"#;
    let numbering = r#"<w:numbering><w:abstractNum w:abstractNumId="0">
        <w:lvl w:ilvl="0"><w:start w:val="11"/><w:numFmt w:val="chineseCountingThousand"/><w:lvlText w:val="第%1条"/></w:lvl>
        <w:lvl w:ilvl="1"><w:start w:val="1"/><w:numFmt w:val="decimal"/><w:isLgl/><w:lvlText w:val="%1.%2"/></w:lvl>
        </w:abstractNum><w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num><w:num w:numId="2"><w:abstractNumId w:val="0"/>
        <w:lvlOverride w:ilvl="0"><w:startOverride w:val="1"/></w:lvlOverride></w:num></w:numbering>"#;
    let header = format!("<w:hdr>{}</w:hdr>", paragraph("合同编号 HT2048"));
    let note = |kind: &str, attributes: &str, text: &str| {
        let xml = format!("<w:{kind}s><w:{kind} {attributes}>{}</w:{kind}></w:{kind}s>", paragraph(text));
        (format!("word/{kind}s.xml"), xml)
    };
    let parts = [
        ("word/document.xml".to_owned(), format!("<w:document><w:body>{}</w:body></w:document>", body.concat())),
        ("word/styles.xml".to_owned(), styles.to_owned()),
        ("word/numbering.xml".to_owned(), numbering.to_owned()),
        ("word/header1.xml".to_owned(), header.clone()),
        ("word/header2.xml".to_owned(), header),
        ("word/footer1.xml".to_owned(), format!("<w:ftr>{}{}</w:ftr>", paragraph("机密"), paragraph("1"))),
        note("footnote", r#"w:id="9""#, "不可抗力除外"),
        note("endnote", r#"w:id="2""#, "见民法典"),
        note("comment", r#"w:id="0" w:author="法务""#, "利率待定"),
    ];
    let (world, text) = read("合同.docx", zipped(&parts));
    let expected = [
        "# 第十一条 付款",
        "11.1 预付",
        "11.2 尾款",
        "# 第十二条 违约",
        "12.1 赔偿",
        "第一条 附则",
        "按日计息[footnote 1][endnote 1][comment 1]",
        "[text box] 内部资料",
        "甲方 | 盖章\n甲方 | 签字",
        "[header]\n合同编号 HT2048",
        "[footer]\n机密",
        "[footnote 1]\n不可抗力除外",
        "[endnote 1]\n见民法典",
        "[comment 1]\n法务: 利率待定",
    ];
    assert_eq!(text, expected.join("\n\n"));
    assert_eq!(world.found("HT2048", "position"), ["header"]);
    assert_eq!(world.found("不可抗力", "position"), ["footnote 1"]);
}

#[test]
fn slides_come_in_the_order_shown_with_their_tables_charts_and_notes() {
    let shape = |kind: &str, text: &str| {
        format!(
            r#"<p:sp><p:nvPr><p:ph type="{kind}"/></p:nvPr><p:txBody><a:p><a:r><a:t>{text}</a:t></a:r></a:p></p:txBody></p:sp>"#
        )
    };
    let cell = |text: &str| format!("<a:tc><a:p><a:r><a:t>{text}</a:t></a:r></a:p></a:tc>");
    let table = format!(
        r#"<a:tbl><a:tr>{}{}</a:tr><a:tr><a:tc vMerge="1"/>{}</a:tr></a:tbl><c:chart r:id="c"/>"#,
        cell("华东"),
        cell("上海"),
        cell("杭州")
    );
    let chart = r#"<c:chartSpace><c:ser><c:tx><c:v>销量</c:v></c:tx><c:cat><c:pt idx="0"><c:v>五月</c:v></c:pt></c:cat>
        <c:val><c:pt idx="0"><c:v>7</c:v></c:pt></c:val></c:ser></c:chartSpace>"#;
    let mut parts = Vec::new();
    let mut list = String::new();
    let mut links = String::new();
    for shown in 1..=11 {
        let stored = 12 - shown;
        list += &format!(r#"<p:sldId id="{shown}" r:id="r{stored}"/>"#);
        links += &format!(r#"<Relationship Id="r{stored}" Target="slides/slide{stored}.xml"/>"#);
        let body = if shown == 11 { table.as_str() } else { "" };
        let shapes = [body, &shape("title", &format!("Topic {shown}")), &shape("sldNum", "99")].concat();
        parts.push((format!("ppt/slides/slide{stored}.xml"), format!("<p:sld>{shapes}</p:sld>")));
    }
    for (name, xml) in [
        ("presentation.xml", format!("<p:presentation><p:sldIdLst>{list}</p:sldIdLst></p:presentation>")),
        ("_rels/presentation.xml.rels", format!("<Relationships>{links}</Relationships>")),
        (
            "slides/_rels/slide1.xml.rels",
            relationships(&[("n", "notesSlide", "../notes/a.xml"), ("c", "chart", "/ppt/chart.xml")]),
        ),
        ("notes/a.xml", format!("<p:notes>{}{}</p:notes>", shape("body", "别提预算"), shape("sldNum", "99"))),
        ("chart.xml", chart.to_owned()),
    ] {
        parts.push((format!("ppt/{name}"), xml));
    }
    let (world, text) = read("talk.PPTX", zipped(&parts));
    let slides: Vec<_> = (1..=11).map(|number| format!("[slide {number}]\n# Topic {number}")).collect();
    assert_eq!(text, slides.join("\n\n") + "\n\n华东 | 上海\n华东 | 杭州\n\n销量 | 五月: 7\n\nNotes: 别提预算");
    assert_eq!(world.found("预算", "position"), ["slide 11"]);
}

fn book(encrypted_part: &str) -> Vec<u8> {
    let contents = r#"<package><manifest><item id="a" href="a.xhtml"/><item id="z" href="text/%E5%BA%8F%20z.xhtml"/>
        <item id="cover" href="cover.xhtml"/><item id="nav" href="nav.xhtml" properties="nav"/></manifest><spine>
        <itemref idref="cover"/><itemref idref="nav"/><itemref idref="z"/><itemref idref="a"/></spine></package>"#;
    let encryption = format!(r#"<encryption><CipherReference URI="{encrypted_part}"/></encryption>"#);
    zipped(&[
        ("META-INF/container.xml", r#"<container><rootfile full-path="OPS/book.opf"/></container>"#),
        ("META-INF/encryption.xml", encryption.as_str()),
        ("OPS/book.opf", contents),
        ("OPS/cover.xhtml", r#"<html><head><title>Cover</title></head><body><img src="c.png"/></body></html>"#),
        (
            "OPS/a.xhtml",
            r#"<html><head><title/></head><body><script src="a.js"/><h1>归来</h1><p>灯塔亮了</p></body></html>"#,
        ),
        (
            "OPS/text/序 z.xhtml",
            r#"<?xml version="1.0"?><html><body><h1><a id="top"/>出发</h1><p>清晨</p></body></html>"#,
        ),
    ])
}

#[test]
fn a_book_is_read_in_the_order_of_its_spine() {
    let (world, text) = read("book.epub", book("OPS/font.otf"));
    assert_eq!(text, "[chapter 1]\n# 出发\n\n清晨\n\n[chapter 2]\n# 归来\n\n灯塔亮了");
    assert_eq!(world.found("灯塔", "position"), ["chapter 2"]);
}

#[test]
fn a_notebook_is_read_as_cells_without_pictures_and_can_still_be_edited() {
    let outputs = json!([
        {"output_type": "stream", "text": ["1%\r100%\n", "\u{1b}[32mconverged\u{1b}[0m\n"]},
        {"output_type": "display_data", "data": {"image/png": "iVBORw0KGgo", "text/plain": "<Figure>"}},
        {"output_type": "error", "ename": "KeyError", "evalue": "'x'", "traceback": ["long"]},
    ]);
    let cells = json!([
        {"cell_type": "markdown", "source": "# Study\n![a](data:image/png;base64,iVBORw0KGgo)"},
        {"cell_type": "code", "source": ["rate = 1\n", "fit(rate)"], "outputs": outputs},
    ]);
    let notebook = json!({"cells": cells, "metadata": {"language_info": {"name": "python"}}});
    let (world, text) = read("a.ipynb", format!("{notebook:#}"));
    assert_has(text.lines().next().unwrap(), "raw=true");
    assert_has(
        &text,
        "[cell 2]\n```python\nrate = 1\nfit(rate)\n```\nOutput:\n100%\nconverged\n[image]\nKeyError: 'x'",
    );
    assert!(!text.contains("iVBOR") && world.found("iVBORw0KGgo", "text").is_empty(), "{text}");
    assert_eq!(world.found("converged", "position"), ["cell 2"]);

    world.write("conflict.ipynb", "<<<<<<< ours\n{}");
    let [_, overwrite, _, raw, broken] = world.tool_results([
        ("read_file", json!({"path": "a.ipynb"})),
        ("write_file", json!({"path": "a.ipynb", "content": "rate = 2"})),
        ("edit_file", json!({"path": "a.ipynb", "old_string": "rate = 1", "new_string": "rate = 2"})),
        ("read_file", json!({"path": "a.ipynb", "raw": true})),
        ("read_file", json!({"path": "conflict.ipynb"})),
    ]);
    assert_has(&overwrite, "read it first");
    assert_has(&raw, r#""rate = 2\n","#);
    assert_has(&broken, "it is not a Jupyter notebook");
    assert_has(&broken, "1\t<<<<<<< ours");
    let (_, text) = read("nan.ipynb", r#"{"cells": [{"source": "is \"NaN\"", "metadata": {"y": [NaN, -Infinity]}}]}"#);
    assert_has(&text, "[cell 1]\nis \"NaN\"");
}

#[test]
fn spaced_letters_and_ligatures_in_a_pdf_are_closed_up_but_words_and_cells_are_not() {
    let latin = |operators: &str| format!("/Latin 10 Tf {operators}");
    let song = |text: &str| format!("/Song 10 Tf {} Tj", utf16(text));
    let placed = |font: &str, text: &str, step: u8| {
        let glyphs = text.chars().map(|c| format!("{} Tj {step} 0 Td ", utf16(&c.to_string())));
        format!("/{font} 10 Tf {}", glyphs.collect::<String>())
    };
    let cases = [
        (song("差 旅 报 销"), "差旅报销"),
        (latin("(Q U A R T E R L Y  R E P O R T  2 0 2 6) Tj"), "QUARTERLY REPORT 2026"),
        (format!("/Mapped 10 Tf {} Tj", utf16("ﬁnancial")), "financial"),
        (latin("[(T)-300(O)-300(T)-300(A)-300(L)-900(D)-300(U)-300(E)] TJ"), "TOTAL DUE"),
        (latin("3 Tc [(W)20(ide te)10(xt)] TJ"), "Wide text"),
        (latin("(I am a cat; pick A B C D or x y z in 1 2 3 4) Tj"), "I am a cat; pick A B C D or x y z in 1 2 3 4"),
        (latin("(N) Tj 19 0 Td (A) Tj 19 0 Td (Y) Tj 19 0 Td (O) Tj"), "N A Y O"),
        (latin("(if a:) Tj 0 -12 Td (    b) Tj"), "if a:\n    b"),
        (placed("Song", "会议纪要", 15), "会议纪要"),
        (placed("Song", "男汉是", 40), "男 汉 是"),
        (song("张三 男 是 北京"), "张三 男 是 北京"),
        (song("姓　　名：张三"), "姓名：张三"),
        (song("目　　录"), "目录"),
        (placed("Mapped", "to do", 5), "to do"),
        (format!("/Mapped 10 Tf {} Tj", utf16("\u{2F24}\u{2ED4}")), "大门"),
    ];
    let (world, text) = read("spaced.pdf", pdf_of(&cases.each_ref().map(|(page, _)| page.as_str())));
    let pages: Vec<_> = (1..).zip(cases).map(|(number, (_, text))| format!("[page {number}]\n{text}")).collect();
    assert_eq!(text, pages.join("\n\n"));
    for (query, page) in [("差旅", "page 1"), ("quarterly", "page 2"), ("financial", "page 3")] {
        assert_eq!(world.found(query, "position"), [page]);
    }
}

#[test]
fn exports_with_a_wrong_name_or_a_stray_nul_are_read() {
    let (world, _) = read("page.xls", "<html><table><tr><td>Oslo</td><td>fjord</td></tr></table></html>");
    assert_has(&world.found("Oslo", "text")[0], "| Oslo | fjord |");
    let (world, _) = read("tabs.xls", "city\trent\nOslo\t9\n");
    assert_has(&world.found("Oslo", "text")[0], "city: Oslo | rent: 9");
    let (world, text) = read("padded.csv", "name,city\nBo\0,Oslo\nLi Na,Chengdu\nAna,Lima\n");
    assert_has(&text, "2\tBo,Oslo");
    assert_has(&world.found("Oslo", "text")[0], "name: Bo | city: Oslo");
}

#[test]
fn lines_that_end_in_a_lone_cr_are_numbered_and_can_be_edited() {
    let (world, text) = read("mac.csv", "name,city\rBo,Oslo\r");
    assert_eq!(text, "1\tname,city\n2\tBo,Oslo\n");
    world.tool_results([("edit_file", json!({"path": "mac.csv", "old_string": "city\nBo", "new_string": "town\nLi"}))]);
    assert_eq!(world.read("mac.csv"), "name,town\rLi,Oslo\r");
}

#[test]
fn a_long_run_of_empty_rows_is_skipped() {
    let rows = [&["top"][..], &[""; 5000], &["stray"]].concat();
    assert_eq!(read("far.xlsx", workbook(&rows, &[])).1, "[sheet 预算]\ntop\n[row 5002]\nstray");
}

#[test]
fn a_document_that_is_damaged_locked_or_past_a_limit_is_refused_with_the_cause() {
    let compound_file = |stream: &str| {
        let name = stream.encode_utf16().flat_map(u16::to_le_bytes);
        b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1".iter().copied().chain(name).collect::<Vec<u8>>()
    };
    let word = |body: &str| zipped(&[("word/document.xml", format!("<w:document>{body}</w:document>"))]);
    let declaring_size = |size: u32| {
        let mut archive = word(&"<w:p/>".repeat(1000));
        let entry = archive.windows(4).rposition(|bytes| bytes == b"PK\x01\x02").unwrap();
        archive[entry + 24..entry + 28].copy_from_slice(&size.to_le_bytes());
        archive
    };
    let long_name = format!("{}|b", "a".repeat(1 << 20));
    let repeated_name = [&[long_name.as_str()][..], &["1|2"; 40]].concat();
    let cases = [
        ("locked.docx", compound_file("EncryptedPackage"), "needs a password"),
        ("locked.xlsx", compound_file("EncryptedPackage"), "needs a password"),
        ("old.pptx", compound_file("PowerPoint Document"), "before 2007"),
        ("sold.epub", book("OPS/a.xhtml"), "DRM"),
        ("cut.epub", book("")[..200].to_vec(), "cut short"),
        ("other.pptx", word(""), "not a PowerPoint presentation"),
        ("bomb.docx", declaring_size(1 << 30), "unpacks to more than 512 MB"),
        ("bomb.xlsx", declaring_size(1 << 30), "unpacks to more than 512 MB"),
        ("lying.docx", declaring_size(20), "word/document.xml cannot be read"),
        ("deep.docx", word(&"<w:tbl>".repeat(100_000)), "nest more than 256 deep"),
        ("repeats.xlsx", workbook(&repeated_name, &[]), "more than 32 MB of text"),
    ];
    let world = World::new([]);
    for (name, bytes, _) in &cases {
        world.write(name, bytes);
    }
    let results = world.tool_results(cases.each_ref().map(|(name, ..)| ("read_file", json!({"path": name}))));
    for ((name, _, cause), result) in cases.iter().zip(results) {
        assert_has(&result, cause);
        assert_has(&world.ask(&["rag", "ingest", name])["skipped"].to_string(), cause);
    }
}

#[test]
fn the_model_is_told_which_formats_it_can_read() {
    let world = World::new([say("ok")]);
    world.run(&["-p", "hi"]).exits(0);
    assert_has(&world.entries("setup")[0].to_string(), "PDF, docx, xlsx, pptx, epub or ipynb");
}
