//! Makes a cloned Python environment belong to its copy.
//!
//! An environment names its own folder and each editable install by their full paths. Left as they are, its `pytest`
//! would test the source's code, and its `pip` would install into the source.

use std::fs;
use std::io;
use std::path::Path;

use super::PathContent;

const MAX_SCRIPT_BYTES: u64 = 1 << 20;
/// A path ends at one of these. Before anything else, it is only the start of a longer name.
const PATH_ENDS: &[u8] = b"/\"' \r\n";

/// Rewrites `clone` if `original` is one of the files in which an environment keeps such paths.
pub fn retarget(original: &Path, clone: &Path, source_root: &Path, copy_root: &Path) -> io::Result<()> {
    if !holds_paths(original) || fs::metadata(clone)?.len() > MAX_SCRIPT_BYTES {
        return Ok(());
    }
    let PathContent::File { bytes, mode } = PathContent::read(Path::new(""), clone)? else { return Ok(()) };
    let retargeted =
        replace_path(&bytes, source_root.as_os_str().as_encoded_bytes(), copy_root.as_os_str().as_encoded_bytes());
    // A compiled program would not survive a change of length.
    if retargeted == bytes || bytes.contains(&0) {
        return Ok(());
    }
    PathContent::File { bytes: retargeted, mode }.write_to(clone)
}

fn holds_paths(file: &Path) -> bool {
    let Some((folder, name)) = file.parent().zip(file.file_name()) else { return false };
    let name = name.as_encoded_bytes();
    if folder.ends_with("site-packages") {
        return name.ends_with(b".pth") || name.ends_with(b".egg-link") || name.starts_with(b"__editable__");
    }
    folder.ends_with("bin") && folder.with_file_name("pyvenv.cfg").exists()
}

fn replace_path(text: &[u8], from: &[u8], to: &[u8]) -> Vec<u8> {
    let mut replaced = Vec::new();
    let mut copied_up_to = 0;
    for start in memchr::memmem::find_iter(text, from) {
        let end = start + from.len();
        if text.get(end).is_none_or(|next| PATH_ENDS.contains(next)) {
            replaced.extend(&text[copied_up_to..start]);
            replaced.extend(to);
            copied_up_to = end;
        }
    }
    replaced.extend(&text[copied_up_to..]);
    replaced
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scripts_and_editable_installs_lead_into_the_copy_and_nothing_else_changes() {
        let folder = tempfile::tempdir().unwrap();
        let environment = folder.path().canonicalize().unwrap();
        let retargeted = |name: &str, text: &str| {
            let file = environment.join(name);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(&file, text).unwrap();
            retarget(&file, &file, Path::new("/shop"), Path::new("/copy")).unwrap();
            fs::read_to_string(file).unwrap()
        };
        retargeted("pyvenv.cfg", "");
        assert_eq!(retargeted("bin/pip", "#!/shop/.venv/bin/python\n"), "#!/copy/.venv/bin/python\n");
        assert_eq!(retargeted("lib/site-packages/a.pth", "/shop\n/shop-old\n"), "/copy\n/shop-old\n");
        assert_eq!(retargeted("lib/site-packages/__editable___a.py", "{'a': '/shop/a'}"), "{'a': '/copy/a'}");
        assert_eq!(retargeted("lib/site-packages/other.py", "'/shop/a'"), "'/shop/a'");
        assert_eq!(retargeted("bin/compiled", "\0/shop/a"), "\0/shop/a");
    }
}
