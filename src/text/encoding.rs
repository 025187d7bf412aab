//! Reads text in whatever encoding it was saved in, and writes it back in the same one.

use std::borrow::Cow;
use std::sync::atomic::{AtomicBool, Ordering};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use crate::i18n::Language;

/// How much of the start of the data is searched for a NUL byte, which marks it as binary.
const SNIFF_BYTES: usize = 64 << 10;

static EXPECTS_CHINESE: AtomicBool = AtomicBool::new(false);

/// Tells the guesses of this process which language the user reads, whatever language its messages are in.
pub fn expect_text_in(language: Language) {
    EXPECTS_CHINESE.store(language == Language::Chinese, Ordering::Relaxed);
}

/// The encoding of some text, and the length of its byte order mark.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Charset {
    encoding: &'static Encoding,
    pub bom_len: usize,
}

impl Charset {
    pub fn utf8() -> Self {
        Self { encoding: UTF_8, bom_len: 0 }
    }

    /// Goes by the byte order mark, or else by chardetng's guess. Returns `None` for binary data.
    pub fn detect(bytes: &[u8]) -> Option<Self> {
        if let Some((encoding, bom_len)) = Encoding::for_bom(bytes) {
            return Some(Self { encoding, bom_len });
        }
        if memchr::memchr(0, &bytes[..bytes.len().min(SNIFF_BYTES)]).is_some() {
            return None;
        }
        // chardetng gives the same answer for valid UTF-8, but reads Chinese text at only 10 MB a second.
        if Encoding::utf8_valid_up_to(bytes) == bytes.len() {
            return Some(Self::utf8());
        }
        // ISO-2022-JP is ASCII with escape sequences, as the coloured output of a command is.
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        // The bytes may be only the start of a file or a stream, so they are allowed to end inside a character.
        let is_end_of_stream = false;
        detector.feed(bytes, is_end_of_stream);
        // A word or two of GBK needs this hint. Others do not get it, since it makes German and Korean pass for GBK too.
        let region: Option<&[u8]> = EXPECTS_CHINESE.load(Ordering::Relaxed).then_some(b"cn");
        Some(Self { encoding: detector.guess(region, Utf8Detection::Allow), bom_len: 0 })
    }

    pub fn name(self) -> &'static str {
        self.encoding.name()
    }

    /// Decodes bytes that come after the byte order mark.
    pub fn decode(self, bytes: &[u8]) -> Cow<'_, str> {
        self.encoding.decode_without_bom_handling(bytes).0
    }

    /// Returns `None` if `text` has a character that this encoding lacks.
    pub fn encode(self, text: &str) -> Option<Cow<'_, [u8]>> {
        if self.encoding == UTF_16LE {
            return Some(text.encode_utf16().flat_map(u16::to_le_bytes).collect());
        }
        if self.encoding == UTF_16BE {
            return Some(text.encode_utf16().flat_map(u16::to_be_bytes).collect());
        }
        // Some encoders substitute a look-alike without saying so, hence the round trip.
        let (bytes, _, lossy) = self.encoding.encode(text);
        (!lossy && self.decode(&bytes) == text).then_some(bytes)
    }
}

/// Decodes text that will not be written back: the byte order mark is dropped and broken bytes are replaced.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let charset = Charset::detect(bytes).unwrap_or_else(Charset::utf8);
    charset.decode(&bytes[charset.bom_len..])
}

/// Whether all the lines of `text` end in a lone CR, as in a CSV file from Excel for Mac.
pub fn has_cr_line_ends(text: &str) -> bool {
    !text.contains('\n') && text.contains('\r')
}

#[cfg(test)]
mod tests {
    use encoding_rs::{BIG5, GBK, SHIFT_JIS, WINDOWS_1252};

    use super::*;

    #[test]
    fn reads_files_as_people_save_them() {
        for (encoding, text) in [
            (GBK, "// 中文\n"),
            (GBK, "名"),
            (GBK, "// 计算购物车的总价，空车返回零\nfn total() {}\n"),
            (BIG5, "// 計算購物車的總價，空車返回零\n"),
            (SHIFT_JIS, "// 合計金額を計算する。空のカートはゼロを返す\n"),
            (WINDOWS_1252, "café crème\n"),
            (WINDOWS_1252, "Größe = 1\n"),
            (UTF_8, "\x1b[31m中文\x1b[0m"),
        ] {
            assert_eq!(decode(&encoding.encode(text).0), text);
        }
        assert_eq!(decode(b"\xef\xbb\xbfkey"), "key");
        assert_eq!(decode(b"\xff\xfe\x2d\x4e\n\0"), "中\n");
        assert_eq!(Charset::detect(b"\x7fELF\0\0"), None);
    }

    #[test]
    fn ascii_and_utf8_that_is_cut_inside_a_character_are_utf8() {
        assert_eq!(Charset::detect(b"plain"), Some(Charset::utf8()));
        assert_eq!(decode(&"中文".as_bytes()[..5]), "中\u{fffd}");
    }

    #[test]
    fn utf8_with_a_stray_byte_is_read_in_an_encoding_that_keeps_every_byte() {
        let bytes = ["中文注释".as_bytes(), b"\xff\n"].concat();
        let charset = Charset::detect(&bytes).unwrap();
        assert_eq!(charset.encode(&charset.decode(&bytes)).as_deref(), Some(&bytes[..]));
    }

    #[test]
    fn refuses_to_encode_unfaithfully() {
        let gbk = Charset { encoding: GBK, bom_len: 0 };
        assert_eq!(gbk.encode("中").as_deref(), Some(&b"\xd6\xd0"[..]));
        assert_eq!(gbk.encode("🙂"), None);
    }
}
