//! Text that looks like a secret is not remembered, since a memory is sent again in later sessions.

use std::sync::LazyLock;

use anyhow::{Result, ensure};
use regex::Regex;

use crate::text::redact::{MARK, Secrets};

static TOKENS: LazyLock<Regex> = LazyLock::new(|| {
    let shapes = [
        r"(?-u:\b)(sk|pk|rk)[-_][A-Za-z0-9_-]*[A-Za-z0-9]{16,}",
        r"(AKIA|ASIA|LTAI|AKID)[A-Za-z0-9]{12,}",
        r"(gh[pousr]_|github_pat_|glpat-|xox[abprs]-|hf_|npm_|tvly-|AIza)[A-Za-z0-9_-]{20,}",
        r"-----BEGIN [A-Z ]*PRIVATE KEY",
        r"eyJ[A-Za-z0-9_-]{10,}\.[A-Za-z0-9_-]{10,}\.",
        r"://[^ /:@]*:[^ /@$<{]{3,}@",
    ];
    Regex::new(&shapes.join("|")).expect("a built-in pattern")
});
static LABELLED: LazyLock<Regex> = LazyLock::new(|| {
    let label = r"(?i)(password|passwd|passphrase|secret|token|api[ _-]?key|access[ _-]?key|密码|密钥|口令|令牌)";
    Regex::new(&format!(r#"{label}["'`]?\s*(:|=|：|is|是|为)\s*["'`]?([!-~]{{6,}})"#)).expect("a built-in pattern")
});

pub fn refuse(text: &str, known: &Secrets) -> Result<()> {
    // Where a secret is kept is worth remembering: a variable, a path, or plain words.
    let is_a_value = |value: &str| {
        value.contains(|c: char| c.is_ascii_digit())
            && !value.starts_with(['$', '~', '/', '<'])
            && !value.contains("://")
    };
    let is_labelled = LABELLED.captures_iter(text).any(|found| is_a_value(&found[3]));
    ensure!(
        !(known.found_in(text) || text.contains(MARK) || TOKENS.is_match(text) || is_labelled),
        "that looks like a password or a key, so it was not saved; save where it is kept instead"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_value_is_refused_and_its_place_is_not() {
        let is_refused = |text: &str| super::refuse(text, &Default::default()).is_err();
        let secrets = [
            "密钥sk-abcdef0123456789abcd",
            "数据库密码是 hunter22",
            "postgres://app:s3cret@db/x",
            "API_KEY=a1b2c3d4",
            "AKIAABCDEFGHIJKLMNOP",
        ];
        let places = [
            "The token is in ~/.vault",
            "password: $DB_PASSWORD2",
            "密码是保存在1Password里",
            "task-runner-configuration is 2 files",
        ];
        assert_eq!((secrets.map(is_refused), places.map(is_refused)), ([true; 5], [false; 4]));
    }
}
