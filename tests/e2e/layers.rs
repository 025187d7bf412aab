//! The direction of imports, as `docs/architecture.md` states it.

use std::path::Path;

use crate::support::files_under;

const ROWS: &[&[&str]] = &[
    &["platform", "i18n", "sorting"],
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
        let uses_unix = ["os::unix", "rustix::", "libc::", "signal::unix", "net::unix", "io::unix"]
            .iter()
            .any(|name| text.contains(name));
        assert!(!uses_unix || ["platform", "process"].contains(&module), "{} goes round `platform`", path.display());
        assert!(
            text.starts_with("//!") || path.ends_with("tests.rs"),
            "{} does not say what it is for",
            path.display()
        );
    }
}
