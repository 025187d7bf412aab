//! Makes a message of a chunk's position. Positions are stored in English, which is what the model and JSON get.

use crate::i18n::{Message, msg};

/// Describes a position such as "page 2" or "sheet Sales, rows 3-9". Its English is the position itself.
pub fn describe(position: &str) -> Message {
    if let Some((outer, inner)) = position.rsplit_once(", ")
        && let Some(inner) = describe_numbered(inner)
    {
        return msg!("knowledge-location-within", outer = describe_part(outer), inner = inner);
    }
    describe_part(position)
}

fn describe_part(part: &str) -> Message {
    if let Some(name) = part.strip_prefix("sheet ") {
        return msg!("knowledge-location-sheet", name = name);
    }
    match part {
        "header" => msg!("knowledge-location-header"),
        "footer" => msg!("knowledge-location-footer"),
        _ => describe_numbered(part).unwrap_or_else(|| Message::verbatim(part)),
    }
}

fn describe_numbered(part: &str) -> Option<Message> {
    let (unit, number) = part.split_once(' ')?;
    if unit == "step" {
        return Some(msg!("knowledge-location-step", number = number));
    }
    if !number.chars().all(|c| c.is_ascii_digit() || "-/".contains(c)) {
        return None;
    }
    Some(match unit {
        "line" => msg!("knowledge-location-line", number = number),
        "lines" => msg!("knowledge-location-lines", number = number),
        "row" => msg!("knowledge-location-row", number = number),
        "rows" => msg!("knowledge-location-rows", number = number),
        "page" => msg!("knowledge-location-page", number = number),
        "slide" => msg!("knowledge-location-slide", number = number),
        "chapter" => msg!("knowledge-location-chapter", number = number),
        "cell" => msg!("knowledge-location-cell", number = number),
        "footnote" => msg!("knowledge-location-footnote", number = number),
        "endnote" => msg!("knowledge-location-endnote", number = number),
        "comment" => msg!("knowledge-location-comment", number = number),
        "part" => msg!("knowledge-location-part", number = number),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::i18n::Language;

    #[test]
    fn a_position_keeps_its_english_and_only_our_words_are_translated() {
        for (position, chinese) in [
            ("lines 1-2", "第 1-2 行"),
            ("page 12", "第 12 页"),
            ("slide 3", "第 3 张幻灯片"),
            ("chapter 2", "第 2 章"),
            ("cell 4, line 1", "第 4 个单元格，第 1 行"),
            ("header", "页眉"),
            ("footnote 2", "脚注 2"),
            ("part 1/2", "第 1/2 部分"),
            ("sheet page 1, lines, rows 2-3", "工作表 page 1, lines，第 2-3 行"),
            ("page one", "page one"),
        ] {
            assert_eq!(describe(position).to_string(), position);
            assert_eq!(describe(position).in_language(Language::Chinese), chinese);
        }
    }
}
