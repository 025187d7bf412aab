//! Tells the user's editor which line of a file to open at.

use std::ffi::OsString;
use std::path::Path;

/// These take `--goto FILE:LINE`.
const GOTO_EDITORS: [&str; 6] = ["code", "code-insiders", "codium", "cursor", "windsurf", "trae"];
/// These take `FILE:LINE`.
const SUFFIX_EDITORS: [&str; 5] = ["subl", "zed", "zeditor", "hx", "helix"];
/// These take `--line LINE FILE`.
const LINE_FLAG_EDITORS: [&str; 7] = ["idea", "pycharm", "webstorm", "goland", "rustrover", "kate", "mate"];

/// `editor` is the command line in `$EDITOR`. Any editor that is not known here gets vi's `+LINE`, as most take.
pub fn arguments(editor: &str, path: &Path, line: usize) -> Vec<OsString> {
    let names = editor.split_whitespace().map(program_name);
    let is_among = |known: &[&str]| names.clone().any(|name| known.contains(&name));
    let mut path_and_line = path.as_os_str().to_owned();
    path_and_line.push(format!(":{line}"));
    if is_among(&GOTO_EDITORS) {
        vec!["--goto".into(), path_and_line]
    } else if is_among(&SUFFIX_EDITORS) {
        vec![path_and_line]
    } else if is_among(&LINE_FLAG_EDITORS) {
        vec!["--line".into(), line.to_string().into(), path.into()]
    } else if is_among(&["notepad"]) {
        vec![path.into()]
    } else {
        vec![format!("+{line}").into(), path.into()]
    }
}

fn program_name(word: &str) -> &str {
    let name = word.trim_matches(['"', '\'']).rsplit(std::path::is_separator).next().unwrap_or(word);
    name.trim_end_matches(".exe").trim_end_matches(".cmd")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_editor_gets_the_line_in_its_own_way() {
        let arguments = |editor| arguments(editor, Path::new("/a b"), 7);
        assert_eq!(arguments("nvim -u NONE"), ["+7", "/a b"]);
        assert_eq!(arguments("'/opt/VS Code/code' --wait"), ["--goto", "/a b:7"]);
        assert_eq!(arguments("hx"), ["/a b:7"]);
        assert_eq!(arguments("idea --wait"), ["--line", "7", "/a b"]);
    }
}
