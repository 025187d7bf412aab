//! That no string lacks its Chinese, and how messages are put into it.

use regex::Regex;

use super::*;

/// What these say is for the model or is stored, and the screen shows it as it is.
const NOT_MESSAGES: [&str; 6] =
    ["tools", "provider/demo", "extension/native", "context/ladder", "session/export", "text/language"];
const NOT_PROSE: [&str; 8] = ["SELECT ", "INSERT ", "UPDATE ", "DELETE ", "CREATE ", "PRAGMA ", "WITH ", "DROP "];

#[test]
fn every_translation_keeps_its_blanks() {
    for (english, chinese) in CHINESE.iter().filter(|(english, _)| !english.starts_with('#')) {
        assert_eq!(english.matches('{').count(), chinese.matches('{').count(), "{english}");
    }
}

#[test]
fn no_string_is_missing() {
    let exempt = include_str!("../../../tests/fixtures/untranslated.txt").lines();
    let exempt: Vec<_> = exempt.filter(|line| !line.starts_with("# ")).map(|line| line.replace("\\n", "\n")).collect();
    let literal = r##"//.*|'"'|r#"[\s\S]*?"#|(\btr\(|phrase!\(\s*|plural\((?:[^"()]|\((?:[^"()]|\([^"()]*\))*\))+|\("[^"]+", )?"((?:[^"\\]|\\[\s\S])*)""##;
    let [literal, prose, line_break] =
        [literal, r"\b[A-Za-z][a-z]+ [a-z]{2,}\b", r"\\\n\s*"].map(|pattern| Regex::new(pattern).unwrap());
    let (root, mut missing, mut seen) = (std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), Vec::new(), 0);
    for file in ignore::Walk::new(&root).flatten() {
        let path = file.path().strip_prefix(&root).unwrap();
        let is_exempt = path.ends_with("tests.rs") || NOT_MESSAGES.iter().any(|folder| path.starts_with(folder));
        let source = std::fs::read_to_string(file.path()).ok().filter(|_| !is_exempt).unwrap_or_default();
        for found in literal.captures_iter(source.split("#[cfg(test)]\nmod").next().unwrap()) {
            let (before, Some(text)) = (found.get(1).map_or("", |it| it.as_str()), found.get(2)) else { continue };
            let text = line_break.replace_all(text.as_str(), "").replace("{{{", "{").replace("}}}", "}");
            let text = shape_of(&text).replace("\\n", "\n").replace("\\\"", "\"");
            let key = match before {
                "tr(" => text.clone(),
                _ if before.starts_with("plural") => format!("# {text}"),
                _ if CHINESE.contains_key(&text) => text.clone(),
                _ => text.trim().to_owned(),
            };
            // On the screen, the second of a pair is what a key does.
            let is_marked = !before.is_empty() && (!before.starts_with('(') || path.starts_with("ui"));
            let is_shown = (is_marked && text.contains(|c: char| c.is_ascii_lowercase())) || prose.is_match(&text);
            seen += usize::from(is_shown);
            let is_there = CHINESE.contains_key(&key) || CHINESE.contains_key(&format!("# {key}"));
            let is_exempt = exempt.iter().map(String::as_str).chain(NOT_PROSE).any(|it| key.starts_with(it));
            if is_shown && !is_there && !is_exempt {
                missing.push(key);
            }
        }
    }
    assert!(missing.is_empty() && seen > 1000, "{seen} seen, and these missing: {missing:#?}");
}

#[test]
fn values_move_into_a_translation_unchanged() {
    let values = values(&shape_of("retry {n} of {of} in {:>3} s"), "retry 1 of {2} in 中 s").unwrap();
    assert_eq!(fill("{3}后 {1}/{2}", &values), "中后 1/{2}");
}

#[test]
fn an_error_is_translated_cause_by_cause_and_the_words_of_others_stay() {
    let table = [
        ("nothing is in {}", "{} 里没有东西"),
        ("it is gone", "它不见了"),
        ("# file", "{} 个文件"),
        ("skipped {}", "跳过 {}"),
        ("it is late; go home", "很晚了，回家吧"),
    ];
    let table = table.map(|(english, chinese)| (english.to_owned(), chinese.to_owned())).into();
    for (english, chinese) in [
        ("  nothing is in a.txt: it is gone\n", Some("  a.txt 里没有东西：它不见了\n")),
        ("b.json: skipped 2 files; quota used", Some("b.json：跳过 2 个文件；quota used")),
        ("$ ls\nit is gone", None),
        ("skipped it is late; go home", Some("跳过 很晚了，回家吧")),
        ("x: y: z", None),
    ] {
        assert_eq!(translate(&table, english, DEEPEST).as_deref(), chinese);
    }
}

#[test]
fn what_others_wrote_is_not_taken_for_ours() {
    for theirs in ["for n in a b; do echo $n; done", "This model's maximum context length is 8192 tokens"] {
        assert_eq!(translate(&CHINESE, theirs, DEEPEST), None);
    }
}
