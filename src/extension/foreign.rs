//! What other agents have here that does not load. It is listed on request, since nothing about it is broken.

use crate::config::{Places, field, files};

const SCRIPT_FOLDERS: [&str; 6] = [
    "~/.pi/agent/extensions",
    ".pi/extensions",
    "~/.config/opencode/plugins",
    "~/.config/opencode/plugin",
    ".opencode/plugins",
    ".opencode/plugin",
];
const OPENCODE_KEYS: &[(&str, &str)] = &[("command", AS_FILES), ("agent", AS_FILES), ("plugin", SCRIPTS)];
const PI_KEYS: &[(&str, &str)] = &[("packages", AS_PACKAGES), ("skills", AS_PACKAGES), ("extensions", SCRIPTS)];
const SETTINGS: [(&str, &[(&str, &str)]); 4] = [
    ("opencode.json", OPENCODE_KEYS),
    ("~/.config/opencode/opencode.json", OPENCODE_KEYS),
    (".pi/settings.json", PI_KEYS),
    ("~/.pi/agent/settings.json", PI_KEYS),
];
const SCRIPTS: &str = "JavaScript extensions need their own host";
const AS_FILES: &str = "save each as a Markdown file";
const AS_PACKAGES: &str = "`package install` takes each one's folder or git address";

pub fn not_loaded(places: &Places) -> Vec<String> {
    let scripts = SCRIPT_FOLDERS.iter().filter(|folder| places.absolute(folder).is_dir());
    let mut all: Vec<_> = scripts.map(|folder| format!("{folder}: not loaded; {SCRIPTS}")).collect();
    for (file, keys) in SETTINGS {
        let root = files::data_or_null(&places.absolute(file));
        let present = keys.iter().filter(|(key, _)| !field(&root, key).is_null());
        all.extend(present.map(|(key, why)| format!("{file}: `{key}` is not loaded; {why}")));
    }
    let repository =
        places.workspace.ancestors().find(|it| it.join(".git").exists()).filter(|it| *it != places.workspace);
    let above =
        repository.into_iter().flat_map(|root| [".claude", ".deepthink", ".mcp.json"].map(|name| root.join(name)));
    let above = above.filter(|path| path.exists() && path.parent() != Some(&places.absolute("~")));
    all.extend(above.map(|path| format!("{}: not loaded; start in the repository's root", places.with_tilde(&path))));
    all
}
