//! Makes lines and words of the glyphs of a page. A PDF says only where each glyph is drawn.

use pdf_extract::{MediaBox, OutputDev, OutputError, Transform};
use unicode_normalization::UnicodeNormalization;

use super::letter_spacing::{self, Word};

// These distances are in ems, which are multiples of the font's size.
const MIN_WORD_GAP: f64 = 0.1;
const MIN_LINE_STEP: f64 = 0.5;
const MIN_PARAGRAPH_STEP: f64 = 1.5;
/// Accents and kerning move back by less than this.
const MIN_JUMP_BACK: f64 = 2.0;

/// Radicals to which fonts map the characters below, and which Unicode does not normalise to them.
const RADICALS: &str = "⺠⻁⻄⻅⻆⻉⻋⻓⻔⻘⻙⻚⻛⻜⻝⻢⻣⻤⻥⻦⻧⻨⻩⻬⻮⻰⻳";
const RADICALS_AS_CHARACTERS: &str = "民虎西见角贝车长门青韦页风飞食马骨鬼鱼鸟卤麦黄齐齿龙龟";

/// Collects the text of a page from its glyphs, in the order in which they are drawn.
#[derive(Default)]
pub struct PageLayout {
    text: String,
    line: Vec<Word>,
    previous: Option<GlyphEnd>,
    /// The width of the space characters since the last visible glyph, if there were any.
    spaces: Option<f64>,
    /// How many of those are on the last one's baseline, which is at `indent_y`. They may indent a line of code.
    indent: usize,
    indent_y: f64,
}

/// Where a visible glyph ended on the page.
struct GlyphEnd {
    x: f64,
    y: f64,
    /// The character spacing that was in force, in ems. It is no gap between words.
    spacing: f64,
}

impl PageLayout {
    /// `width` is in ems. `spacing` and `font_size` are in text space, which `transform` maps to the page.
    pub fn add_glyph(&mut self, transform: &Transform, width: f64, spacing: f64, font_size: f64, text: &str) {
        let spacing = (spacing / font_size).max(0.0);
        if !text.is_empty() && text.trim().is_empty() {
            *self.spaces.get_or_insert(0.0) += width + spacing;
            self.indent = if transform.m32 == self.indent_y { self.indent + 1 } else { 1 };
            self.indent_y = transform.m32;
            return;
        }
        // This vector is one em along the baseline, which may be turned.
        let em_x = transform.m11 * font_size;
        let em_y = transform.m12 * font_size;
        let end = GlyphEnd { x: transform.m31 + em_x * width, y: transform.m32 + em_y * width, spacing };
        let spaces = self.spaces.take();
        let mut gap = 0.0;
        if let Some(previous) = self.previous.replace(end) {
            let dx = transform.m31 - previous.x;
            let dy = transform.m32 - previous.y;
            let em_width = em_x.hypot(em_y);
            let em_height = (transform.m21.hypot(transform.m22) * font_size).abs();
            let along = (dx * em_x + dy * em_y) / em_width / em_width;
            let across = ((dy * em_x - dx * em_y) / em_width / em_height).abs();
            if across > MIN_PARAGRAPH_STEP {
                self.finish_line();
            }
            if along < 0.0 && across > MIN_LINE_STEP {
                self.finish_line();
            }
            let is_elsewhere = along < -MIN_JUMP_BACK || across > MIN_LINE_STEP;
            gap = if is_elsewhere { f64::INFINITY } else { along - previous.spacing };
        }
        let indent = std::mem::take(&mut self.indent);
        if self.line.is_empty() && transform.m32 == self.indent_y {
            self.text += &" ".repeat(indent);
        }
        let starts_word = spaces.is_some() || gap > MIN_WORD_GAP;
        match self.line.last_mut() {
            Some(word) if !starts_word => word.text += text,
            Some(_) | None => self.line.push(Word { text: text.to_owned(), gap, spaces }),
        }
    }

    /// Makes the next glyph start a word, wherever it is drawn.
    pub fn separate(&mut self) {
        self.spaces.get_or_insert(0.0);
    }

    pub fn into_text(mut self) -> String {
        self.finish_line();
        self.text.trim().to_owned()
    }

    fn finish_line(&mut self) {
        for c in letter_spacing::join_words(&std::mem::take(&mut self.line)).chars() {
            if is_glyph_variant(c) {
                let listed = RADICALS.chars().zip(RADICALS_AS_CHARACTERS.chars()).find(|(radical, _)| *radical == c);
                self.text.extend(listed.map_or(c, |(_, character)| character).nfkc());
            } else {
                self.text.push(c);
            }
        }
        self.text.push('\n');
    }
}

/// Ligatures such as `ﬁ`, and the radicals and duplicates to which fonts map common Chinese characters, such as `⼈`.
/// Other compatibility characters are left, since `m²` and `，` mean more than their plain forms.
fn is_glyph_variant(c: char) -> bool {
    matches!(c, '\u{FB00}'..='\u{FB06}' | '\u{2E80}'..='\u{2FDF}' | '\u{F900}'..='\u{FAFF}')
}

impl OutputDev for PageLayout {
    fn output_character(
        &mut self,
        transform: &Transform,
        width: f64,
        spacing: f64,
        font_size: f64,
        text: &str,
    ) -> Result<(), OutputError> {
        self.add_glyph(transform, width, spacing, font_size, text);
        Ok(())
    }

    fn begin_page(&mut self, _: u32, _: &MediaBox, _: Option<(f64, f64, f64, f64)>) -> Result<(), OutputError> {
        Ok(())
    }

    fn end_page(&mut self) -> Result<(), OutputError> {
        Ok(())
    }

    fn begin_word(&mut self) -> Result<(), OutputError> {
        Ok(())
    }

    fn end_word(&mut self) -> Result<(), OutputError> {
        Ok(())
    }

    fn end_line(&mut self) -> Result<(), OutputError> {
        Ok(())
    }
}
