//! The direction of imports, as `docs/architecture.md` states it.

use std::path::Path;

use crate::support::files_under;

const ROWS: &[&[&str]] = &[
    &["i18n", "sorting"],
    &["platform"],
    &["protocol"],
    &["text"],
    &["process", "config"],
    &["provider", "cost", "debug_log"],
    &["context"],
    &["session"],
    &["policy"],
    &["extension", "schedule", "knowledge", "private_copy"],
    &["checkpoint", "tools", "hooks"],
    &["agent", "bisect", "import", "relocation"],
    &["worker"],
    &["ui"],
    &["cli"],
];
const KNOWN_TO_UI: &[&str] = &["platform", "i18n", "sorting", "protocol", "text", "config"];
/// The last four exist on Windows too, but lock a file against its readers there.
const SYSTEM_NAMES: &[&str] = &[
    "::unix",
    "os::fd",
    "os::windows",
    "rustix::",
    "libc::",
    "windows_sys::",
    "cfg(unix",
    "cfg(windows",
    "cfg!(unix",
    "cfg!(windows",
    "file.lock()",
    "file.try_lock()",
    ".lock_shared()",
    ".try_lock_shared()",
];

#[test]
fn a_module_imports_only_from_the_rows_above_it() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for path in files_under(&source).iter().filter(|path| path.parent() != Some(&source)) {
        let module = path.strip_prefix(&source).unwrap().iter().next().unwrap().to_str().unwrap();
        let row = ROWS.iter().position(|row| row.contains(&module)).unwrap_or_else(|| panic!("{module} has no row"));
        let allowed = if module == "ui" { KNOWN_TO_UI.to_vec() } else { ROWS[..row].concat() };
        let text = std::fs::read_to_string(path).unwrap();
        for rest in text.split("crate::").skip(1) {
            let names =
                rest.strip_prefix('{').map_or(rest.split([':', ';']).next(), |group| group.split('}').next()).unwrap();
            for name in names.split(',').map(str::trim) {
                assert!(name == module || allowed.contains(&name), "{} imports {name}", path.display());
            }
        }
        if !["platform", "process"].contains(&module) && !path.ends_with("tests.rs") {
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            for name in SYSTEM_NAMES {
                assert!(!code.contains(name), "{} goes round `platform` with {name}", path.display());
            }
        }
        assert!(
            text.starts_with("//!") || path.ends_with("tests.rs"),
            "{} does not say what it is for",
            path.display()
        );
    }
}
