//! Lays out a page that the library cannot, such as one in a Chinese font that is not embedded.
//!
//! The widths of glyphs are estimated: an em for a Chinese character, and half of one for any other.

use encoding_rs::{BIG5, GB18030, UTF_16BE};
use pdf_extract::content::{Content, Operation};
use pdf_extract::{Dictionary, Document, Object, ObjectId, Transform};

use super::layout::PageLayout;
use crate::text::is_cjk;

/// What the operators `q` and `Q` save and restore.
#[derive(Clone, Copy)]
struct GraphicsState<'a> {
    transform: Transform,
    font: Option<&'a Dictionary>,
    font_size: f64,
    character_spacing: f64,
    leading: f64,
}

struct Interpreter<'a> {
    document: &'a Document,
    state: GraphicsState<'a>,
    saved_states: Vec<GraphicsState<'a>>,
    line_start: Transform,
    position: Transform,
    /// How many glyphs that are not Chinese, and so of uncertain width, lie between `line_start` and `position`.
    uncertain_widths: usize,
    layout: PageLayout,
}

pub fn lay_out_page(document: &Document, page: ObjectId) -> Option<PageLayout> {
    let fonts = document.get_page_fonts(page).ok()?;
    let content = document.get_page_content(page).ok()?;
    let identity = Transform::identity();
    let mut interpreter = Interpreter {
        document,
        state: GraphicsState { transform: identity, font: None, font_size: 1.0, character_spacing: 0.0, leading: 0.0 },
        saved_states: Vec::new(),
        line_start: identity,
        position: identity,
        uncertain_widths: 0,
        layout: PageLayout::default(),
    };
    for operation in Content::decode(&content).ok()?.operations {
        if operation.operator == "Tf" {
            let font = operation.operands.first().and_then(|name| fonts.get(name.as_name().ok()?));
            interpreter.state.font = font.copied();
        }
        interpreter.run(&operation);
    }
    Some(interpreter.layout)
}

impl Interpreter<'_> {
    fn run(&mut self, Operation { operator, operands }: &Operation) {
        let numbers: Vec<f64> = operands.iter().flat_map(Object::as_float).map(f64::from).collect();
        match (operator.as_str(), numbers.as_slice()) {
            ("q", _) => self.saved_states.push(self.state),
            ("Q", _) => self.state = self.saved_states.pop().unwrap_or(self.state),
            ("cm", &[a, b, c, d, x, y]) => {
                self.state.transform = Transform::row_major(a, b, c, d, x, y).post_transform(&self.state.transform);
            }
            ("BT", _) => self.start_line(Transform::identity()),
            ("Tm", &[a, b, c, d, x, y]) => self.start_line(Transform::row_major(a, b, c, d, x, y)),
            ("Td", &[x, y]) => self.move_line(x, y),
            ("TD", &[x, y]) => {
                self.state.leading = -y;
                self.move_line(x, y);
            }
            ("T*", _) => self.move_line(0.0, -self.state.leading),
            ("TL", &[leading]) => self.state.leading = leading,
            ("Tc", &[spacing]) => self.state.character_spacing = spacing,
            ("Tf", &[size]) => self.state.font_size = size,
            ("Tj" | "TJ", _) => self.draw(operands.last()),
            ("'" | "\"", _) => {
                self.move_line(0.0, -self.state.leading);
                self.draw(operands.last());
            }
            _ => {}
        }
    }

    fn start_line(&mut self, start: Transform) {
        // Widths that were guessed too large would add up, and hide the gap before the next word or cell.
        if std::mem::take(&mut self.uncertain_widths) > 1 {
            self.layout.separate();
        }
        self.line_start = start;
        self.position = start;
    }

    fn move_line(&mut self, x: f64, y: f64) {
        self.start_line(Transform::create_translation(x, y).post_transform(&self.line_start));
    }

    fn advance(&mut self, distance: f64) {
        self.position = Transform::create_translation(distance, 0.0).post_transform(&self.position);
    }

    /// The operand is a string, or a list of strings and of steps back in thousandths of an em.
    fn draw(&mut self, operand: Option<&Object>) {
        let GraphicsState { transform, font: Some(font), font_size, character_spacing, .. } = self.state else {
            return;
        };
        let Some(operand) = operand else { return };
        for item in operand.as_array().map_or(std::slice::from_ref(operand), Vec::as_slice) {
            if let Ok(step) = item.as_float() {
                self.advance(-f64::from(step) / 1000.0 * font_size);
            }
            let Ok(bytes) = item.as_str() else { continue };
            for c in decode_string(self.document, font, bytes).chars() {
                let width = if is_cjk(c) { 1.0 } else { 0.5 };
                let on_page = self.position.post_transform(&transform);
                self.layout.add_glyph(&on_page, width, character_spacing, font_size, c.encode_utf8(&mut [0; 4]));
                self.advance(width * font_size + character_spacing);
                self.uncertain_widths += usize::from(!is_cjk(c));
            }
        }
    }
}

/// The predefined Chinese encodings, such as `UniGB-UCS2-H`, `GBK-EUC-H` and `ETen-B5-H`, are known by their names.
fn decode_string(document: &Document, font: &Dictionary, bytes: &[u8]) -> String {
    let encoding_name = font.get(b"Encoding").and_then(Object::as_name).unwrap_or_default();
    if encoding_name.starts_with(b"Uni") {
        UTF_16BE.decode_without_bom_handling(bytes).0.into_owned()
    } else if encoding_name.starts_with(b"GB") {
        GB18030.decode(bytes).0.into_owned()
    } else if encoding_name.starts_with(b"ETen") || encoding_name.starts_with(b"B5") {
        BIG5.decode(bytes).0.into_owned()
    } else {
        font.get_font_encoding(document)
            .and_then(|encoding| Document::decode_text(&encoding, bytes))
            .unwrap_or_default()
    }
}
