//! Which spellings of a path mean the same file, on each system. The system is a value, so any of them can be tested on
//! any other. Only [`PathSyntax::stored_spelling`] looks at the disk.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;

use super::RealPath;
use super::windows_path::WindowsPath;

/// On macOS the user's files are here as well as under `/`, and no link shows that.
const MACOS_DATA_VOLUME: &str = "/system/volumes/data";
/// On macOS each of these is a link to the same name under `/private`.
const MACOS_PRIVATE_FOLDERS: [&str; 3] = ["/etc", "/tmp", "/var"];
/// A shell runs a file with one of these when it is given the name alone.
const WINDOWS_PROGRAM_SUFFIXES: [&str; 5] = [".exe", ".com", ".cmd", ".bat", ".ps1"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathSyntax {
    /// Two names are the same only if their bytes are.
    Posix,
    /// Most volumes ignore letter case, and whether an accent is a character of its own.
    MacOs,
    /// Most folders ignore letter case. See [`WindowsPath`] for the rest.
    Windows,
}

impl PathSyntax {
    pub const NATIVE: Self = if cfg!(windows) {
        Self::Windows
    } else if cfg!(target_os = "macos") {
        Self::MacOs
    } else {
        Self::Posix
    };

    pub fn ignores_case(self) -> bool {
        self != Self::Posix
    }

    /// The path as rules name it. On Windows, `C:\a` is `/c/a` and `\\server\share` is `/server/share`.
    pub fn portable(self, path: &Path) -> Cow<'_, Path> {
        if self != Self::Windows {
            return Cow::Borrowed(path);
        }
        let text = path.to_string_lossy();
        match WindowsPath::parse_absolute(&text) {
            Some(absolute) => Cow::Owned(absolute.portable().into()),
            None => Cow::Owned(self.with_slashes(&text).into()),
        }
    }

    /// A form that is the same for all spellings of one file. Two files may share it, on a volume that tells letter case
    /// apart, so it can show that something is forbidden but never that it is allowed.
    pub fn folded(self, path: &Path) -> Cow<'_, Path> {
        if self == Self::Posix {
            return Cow::Borrowed(path);
        }
        Cow::Owned(self.fold_portable(&self.portable(path).to_string_lossy()).into())
    }

    /// As [`Self::folded`], for a portable path or a pattern for such paths.
    pub fn fold_portable(self, text: &str) -> String {
        let folded = self.fold_text(text);
        match self {
            Self::Posix => folded,
            Self::MacOs => without_macos_alias(&folded),
            Self::Windows => administrative_share_as_drive(&folded).unwrap_or(folded),
        }
    }

    /// Takes out of a name what a file system may ignore in it.
    pub fn fold_text(self, text: &str) -> String {
        match self {
            Self::Posix => text.to_owned(),
            Self::MacOs | Self::Windows if text.is_ascii() => text.to_ascii_lowercase(),
            Self::MacOs => fold_case(text.nfd()).filter(|character| !is_ignored_by_hfs(*character)).nfd().collect(),
            Self::Windows => fold_case(text.chars()).collect(),
        }
    }

    /// Whether `path` could be `folder` or lie in it. As with [`Self::folded`], use it only to forbid.
    pub fn may_be_inside(self, path: &Path, folder: &Path) -> bool {
        self.folded(path).starts_with(self.folded(folder))
    }

    pub fn with_slashes(self, text: &str) -> String {
        if self == Self::Windows { text.replace('\\', "/") } else { text.to_owned() }
    }

    /// Rewrites the path in a rule with forward slashes, and with `//c/` for a drive.
    pub fn rule_pattern(self, pattern: &str) -> String {
        if self != Self::Windows {
            return pattern.to_owned();
        }
        let slashed = separators_as_slashes(pattern);
        let plain = match slashed.strip_prefix("//?/").or(slashed.strip_prefix("//./")) {
            Some(rest) if split_drive(rest, ":").is_some() => rest.to_owned(),
            Some(rest) if rest.starts_with("UNC/") => rest.replacen("UNC", "/", 1),
            Some(_) | None => slashed,
        };
        let on_drive = split_drive(&plain, ":").or_else(|| split_drive(plain.strip_prefix("//")?, "/"));
        match on_drive {
            Some((drive, rest)) => format!("//{drive}/{}", rest.trim_start_matches('/')),
            None => plain,
        }
    }

    /// The name by which a command's first word is known, whatever folder, letter case or suffix it was given with.
    pub fn program_name(self, word: &str) -> String {
        let name = self.fold_text(self.with_slashes(word).rsplit('/').next().unwrap_or_default());
        let without_suffix = WINDOWS_PROGRAM_SUFFIXES.iter().find_map(|suffix| name.strip_suffix(suffix));
        match without_suffix {
            Some(stem) if self == Self::Windows => stem.to_owned(),
            Some(_) | None => name,
        }
    }

    /// The absolute path, with those of its names that exist spelled as the disk has them. No link is followed.
    pub fn stored_spelling(self, path: &Path) -> PathBuf {
        let respelled = path.ancestors().find_map(|ancestor| {
            let stored = ancestor.real_path().ok().filter(|stored| self.folded(stored) == self.folded(ancestor))?;
            Some(stored.components().chain(path.strip_prefix(ancestor).ok()?.components()).collect())
        });
        respelled.unwrap_or_else(|| path.to_owned())
    }
}

/// Going through capitals joins the letters that have several small forms, such as `s` and `ſ`.
fn fold_case(characters: impl Iterator<Item = char>) -> impl Iterator<Item = char> {
    characters.flat_map(char::to_lowercase).flat_map(char::to_uppercase).flat_map(char::to_lowercase)
}

/// HFS+ skips these invisible characters when it compares names.
fn is_ignored_by_hfs(character: char) -> bool {
    matches!(character, '\u{200C}'..='\u{200F}' | '\u{202A}'..='\u{202E}' | '\u{206A}'..='\u{206F}' | '\u{FEFF}')
}

fn without_macos_alias(folded: &str) -> String {
    let path = match strip_folder(folded, MACOS_DATA_VOLUME) {
        Some("") => "/",
        Some(rest) => rest,
        None => folded,
    };
    let is_private = MACOS_PRIVATE_FOLDERS.iter().any(|folder| strip_folder(path, folder).is_some());
    if is_private { format!("/private{path}") } else { path.to_owned() }
}

fn strip_folder<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    path.strip_prefix(folder).filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Turns `/server/c$/a` into `/c/a`. Only the network could tell whether the server is this machine.
fn administrative_share_as_drive(folded: &str) -> Option<String> {
    let (server, share_and_rest) = folded.strip_prefix('/')?.split_once('/')?;
    let (drive, rest) = split_drive(share_and_rest, "$")?;
    (server.len() > 1 && (rest.is_empty() || rest.starts_with('/'))).then(|| format!("/{drive}{rest}"))
}

/// Splits off one letter, which is returned in lower case, and the `mark` after it.
fn split_drive<'a>(text: &'a str, mark: &str) -> Option<(char, &'a str)> {
    let mut characters = text.chars();
    let letter = characters.next().filter(char::is_ascii_alphabetic)?;
    Some((letter.to_ascii_lowercase(), characters.as_str().strip_prefix(mark)?))
}

/// A backslash stays an escape before a space, and before a bracket in a pattern that has forward slashes.
fn separators_as_slashes(pattern: &str) -> String {
    let escapable = if pattern.contains('/') { " []{}" } else { " " };
    let mut slashed = String::new();
    let mut characters = pattern.chars().peekable();
    while let Some(character) = characters.next() {
        let is_separator = character == '\\' && !characters.peek().is_some_and(|next| escapable.contains(*next));
        slashed.push(if is_separator { '/' } else { character });
    }
    slashed
}

#[cfg(test)]
mod tests {
    use super::PathSyntax::{MacOs, Posix, Windows};
    use super::*;

    #[test]
    fn spellings_of_one_file_fold_alike() {
        for (syntax, folded, spellings) in [
            (MacOs, "/users/li/.ssh", &["/Users/Li/.SSH", "/users/li/.ſsh", "/System/Volumes/Data/Users/li/.ssh"][..]),
            (MacOs, "/private/etc/hosts", &["/etc/hosts", "/ETC/hosts", "/System/Volumes/Data/private/etc/hosts"]),
            (MacOs, "/a/cafe\u{301}", &["/a/café", "/a/CAFÉ", "/a/CAFE\u{301}"]),
            (MacOs, "/a/.git/strasse", &["/a/.g\u{200c}it/straße", "/a/.GIT/STRAẞE"]),
            (MacOs, "/a/.skills", &["/a/.s\u{212a}ills"]),
            (MacOs, "/etcetera/中文", &["/Etcetera/中文"]),
            (Windows, "/c/shop/.env", &[r"C:\Shop\.ENV", "c:/shop/.env. ", r"\\?\C:\shop\.env::$DATA"]),
            (Windows, "/c/shop/.env", &[r"\\localhost\C$\shop\.env", r"\\?\UNC\127.0.0.1\c$\shop\.env"]),
            (Windows, "/d/c$/a", &[r"D:\C$\a"]),
            (Windows, "/c./shop/ж", &[r"\\c\shop\Ж"]),
            (Windows, "src/.git", &[r"Src\.GIT"]),
            (Posix, r"/tmp/A\É. ", &[r"/tmp/A\É. "]),
        ] {
            for spelling in spellings {
                assert_eq!(syntax.folded(Path::new(spelling)), Path::new(folded), "{spelling}");
            }
        }
    }

    #[test]
    fn no_change_of_case_or_normal_form_survives_folding() {
        let letters: Vec<char> = "aiksßſẞİıσςΣéÅǅﬁжŉ中한./".chars().collect();
        let mut random = fastrand::Rng::with_seed(21);
        for _ in 0..2000 {
            let name: String = (0..random.usize(1..8)).map(|_| letters[random.usize(..letters.len())]).collect();
            for other in [name.to_uppercase(), name.to_lowercase()] {
                assert_eq!(Windows.fold_text(&other), Windows.fold_text(&name), "{name}");
                for form in [other.nfc().collect::<String>(), other.nfd().collect()] {
                    assert_eq!(MacOs.fold_text(&form), MacOs.fold_text(&name), "{name}");
                }
            }
        }
    }

    #[test]
    fn a_rule_for_windows_takes_either_slash() {
        for (written, pattern) in [
            (r"secrets\**", "secrets/**"),
            (r"~\notes\*.md", "~/notes/*.md"),
            (r"C:\Data\**", "//c/Data/**"),
            ("C:/Data/**", "//c/Data/**"),
            ("//C/Data/**", "//c/Data/**"),
            (r"\\?\C:\Data", "//c/Data"),
            (r"\\nas\docs\**", "//nas/docs/**"),
            (r"\\?\UNC\nas\docs", "//nas/docs"),
            ("//?/Data", "//?/Data"),
            (r"app\[ab]\x", "app/[ab]/x"),
            (r"/app/\[id\]/my\ page", r"/app/\[id\]/my\ page"),
        ] {
            assert_eq!(Windows.rule_pattern(written), pattern);
            assert_eq!(MacOs.rule_pattern(written), written);
        }
    }

    #[test]
    fn a_program_is_known_by_its_plain_name() {
        assert_eq!(Windows.program_name(r"C:\Git\bin\GIT.exe"), "git");
        assert_eq!(["Rm.COM", "./rm.ps1", "."].map(|word| Windows.program_name(word)), ["rm", "rm", "."]);
        assert_eq!(MacOs.program_name("/BIN/RM.exe"), "rm.exe");
        assert_eq!(Posix.program_name(r"/bin/a\RM"), r"a\RM");
    }
}
