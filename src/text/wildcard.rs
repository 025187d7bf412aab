//! Patterns in which `*` stands for any text, slashes included.

/// Matches the whole of `text`.
pub fn matches(pattern: &str, text: &str) -> bool {
    let mut literals = pattern.split('*');
    let Some(mut rest) = text.strip_prefix(literals.next().unwrap_or_default()) else { return false };
    let Some(suffix) = literals.next_back() else { return rest.is_empty() };
    for literal in literals {
        let Some((_, after)) = rest.split_once(literal) else { return false };
        rest = after;
    }
    rest.ends_with(suffix)
}

/// As [`matches`], and `?` stands for one character.
pub fn matches_with_question_marks(pattern: &str, text: &str) -> bool {
    if !pattern.contains('?') {
        return matches(pattern, text);
    }
    let mut pattern = pattern.chars();
    let mut text = text.chars();
    let mut after_last_star = None;
    loop {
        let wanted = pattern.next();
        if wanted == Some('*') {
            after_last_star = Some((pattern.clone(), text.clone()));
            continue;
        }
        match (wanted, text.next()) {
            (None, None) => return true,
            (Some(wanted), Some(found)) if wanted == '?' || wanted == found => {}
            _ => {
                // The last star takes one more character, and the rest is tried again.
                let Some((rest_of_pattern, rest_of_text)) = &mut after_last_star else { return false };
                if rest_of_text.next().is_none() {
                    return false;
                }
                pattern = rest_of_pattern.clone();
                text = rest_of_text.clone();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_what_its_regular_expression_does() {
        let mut rng = fastrand::Rng::with_seed(3);
        let mut word =
            |letters: &[char]| -> String { (0..rng.usize(..6)).map(|_| letters[rng.usize(..letters.len())]).collect() };
        for _ in 0..100 {
            let pattern = word(&['a', '中', '*', '?']);
            let regex = regex::Regex::new(&format!("^{}$", pattern.replace('?', ".").replace('*', ".*"))).unwrap();
            for _ in 0..30 {
                let text = word(&['a', '中', '/']);
                assert_eq!(matches_with_question_marks(&pattern, &text), regex.is_match(&text), "{pattern} {text}");
            }
        }
    }
}
