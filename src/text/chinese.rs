//! Folds Traditional Chinese into Simplified, a character at a time, so that a search for either finds both.
//!
//! The result is for comparing and never for showing: it also merges a few characters that mean different things.

/// Sorted lines of two characters, each three bytes long. `assets/chinese/make_table.py` makes them from the
/// dictionaries of OpenCC (Apache-2.0).
static PAIRS: &[[u8; 7]] = include_bytes!("../../assets/chinese/simplified.txt").as_chunks().0;

pub fn to_simplified(character: char) -> char {
    if character.len_utf8() != 3 {
        return character;
    }
    let mut bytes = [0; 3];
    character.encode_utf8(&mut bytes);
    let Ok(line) = PAIRS.binary_search_by_key(&bytes, |pair| [pair[0], pair[1], pair[2]]) else { return character };
    str::from_utf8(&PAIRS[line][3..]).ok().and_then(|rest| rest.chars().next()).unwrap_or(character)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_scripts_and_their_regional_forms_fold_alike() {
        let fold = |text: &str| text.chars().map(to_simplified).collect::<String>();
        assert_eq!(fold("發票報銷 帳號 裡裏 綫線 説說 什麼什么 a🙂あ"), "发票报销 账号 里里 线线 说说 什么什么 a🙂あ");
    }

    #[test]
    fn every_line_is_found_and_folding_twice_changes_nothing_more() {
        for line in PAIRS {
            let characters: Vec<_> = str::from_utf8(line).unwrap().chars().collect();
            assert_eq!(characters.iter().copied().map(to_simplified).collect::<Vec<_>>()[..2], [characters[1]; 2]);
        }
    }

    /// Stored terms are deleted by folding their text again, so another table needs a migration of the search index.
    #[test]
    fn the_table_is_the_one_that_stored_indexes_were_made_with() {
        assert_eq!(PAIRS.len(), 3002);
    }
}
