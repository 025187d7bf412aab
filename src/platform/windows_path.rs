//! Reads a path as Windows would, and finds where it leads. It works on text, so it is the same on every system.

use std::fmt;
use std::path::Path;

const MAX_LINKS: usize = 40;
/// These begin a path in the system's own namespace, where a drive is only one of many devices.
const NAMESPACE_PREFIXES: [&str; 3] = ["\\\\?\\", "\\\\.\\", "\\??\\"];
const DEVICE_NAMES: [&str; 6] = ["CON", "PRN", "AUX", "NUL", "CONIN$", "CONOUT$"];
/// Where Git Bash's own `/usr` and `/etc` usually are. Wherever they are, it is outside the working folder.
pub const GIT_BASH_ROOT: &str = "C:\\Program Files\\Git";

/// An absolute path without `..`, trailing dots and spaces, or the name of a data stream.
#[derive(Clone, Debug, PartialEq)]
pub struct WindowsPath {
    root: Root,
    names: Vec<String>,
    /// Whether it was written with a stream, as in `a.txt:notes` or `a.txt::$DATA`.
    pub has_stream: bool,
}

#[derive(Clone, Debug, PartialEq)]
enum Root {
    /// A capital letter.
    Drive(char),
    Share {
        server: String,
        share: String,
    },
    /// Anything else, such as `\\.\PhysicalDrive0` or `\\?\GLOBALROOT`. It may lead to any file.
    Device,
}

/// Where a path leads.
#[derive(Debug, PartialEq)]
pub enum Destination {
    /// It has no link or short name left, and what exists of it is spelled as on the disk.
    Checked(WindowsPath),
    /// It is on a device, or on a share that is not in use. Merely looking there would send the user's credentials.
    Unchecked(WindowsPath),
    LinkLoop,
}

/// The two questions that resolving a path asks of the file system.
pub trait Disk {
    /// The target of a symbolic link or a junction.
    fn read_link(&self, path: &WindowsPath) -> Option<String>;
    /// The full name of a file that exists.
    fn final_path(&self, path: &WindowsPath) -> Option<String>;
}

pub struct SystemDisk;

impl Disk for SystemDisk {
    fn read_link(&self, path: &WindowsPath) -> Option<String> {
        Some(Path::new(&path.verbatim()).read_link().ok()?.to_string_lossy().into_owned())
    }

    fn final_path(&self, path: &WindowsPath) -> Option<String> {
        Some(Path::new(&path.verbatim()).canonicalize().ok()?.to_string_lossy().into_owned())
    }
}

impl WindowsPath {
    /// `None` for a path that names no drive, share or device.
    pub fn parse_absolute(text: &str) -> Option<Self> {
        let text = text.replace('/', "\\");
        let (root, rest) = split_root(&text)?;
        Some(Self::at(root).with_names(rest))
    }

    /// Reads any path, with this one as the current folder. On another drive, the current folder is taken to be its root.
    pub fn join(&self, text: &str) -> Self {
        let text = text.replace('/', "\\");
        match split_root(&text) {
            Some((root @ Root::Drive(_), rest)) if root == self.root && !rest.starts_with('\\') => {
                self.clone().with_names(rest)
            }
            Some((root, rest)) => Self::at(root).with_names(rest),
            None if text.starts_with('\\') => Self::at(self.root.clone()).with_names(&text),
            None => self.clone().with_names(&text),
        }
    }

    /// Each path that a word of a command can mean in this folder. The last is what Git Bash itself would open.
    pub fn meanings_of_word(&self, word: &str, temp_dir: &str) -> Vec<Self> {
        let native = self.join(word);
        // `//F` is how an option of a Windows program is written, and more than two slashes are the same as one.
        let is_share = word.strip_prefix("//").is_some_and(|rest| rest.contains(['/', '\\']) && !rest.starts_with('/'));
        if word.starts_with('/') && !is_share {
            let in_git_bash = Self::from_git_bash(word, temp_dir);
            let is_mounted = !in_git_bash.to_string().starts_with(GIT_BASH_ROOT) && !word.contains('\\');
            return if is_mounted || word.starts_with("//") { vec![in_git_bash] } else { vec![native, in_git_bash] };
        }
        let is_relative = !word.starts_with(['/', '\\']) && Self::parse_absolute(word).is_none();
        if is_relative && matches!(self.root, Root::Drive(_)) {
            // In Git Bash, `..` leads out of one drive and into another.
            let in_git_bash = Self::from_git_bash(&format!("{}/{word}", self.portable()), temp_dir);
            if in_git_bash != native {
                return vec![native, in_git_bash];
            }
        }
        vec![native]
    }

    /// Follows links and junctions, and expands short names. Of shares, it looks only at those of `folders_in_use`.
    pub fn resolve(&self, folders_in_use: &[Self], disk: &impl Disk) -> Destination {
        let mut path = self.clone();
        for _ in 0..=MAX_LINKS {
            match path.root_in_use(folders_in_use) {
                Some(root) => path.root = root,
                None => return Destination::Unchecked(path),
            }
            match path.after_first_link(disk) {
                Some(followed) => path = followed,
                None => {
                    let stored = path.as_stored(disk);
                    let root = stored.root_in_use(folders_in_use).unwrap_or_else(|| stored.root.clone());
                    return Destination::Checked(Self { root, ..stored });
                }
            }
        }
        Destination::LinkLoop
    }

    /// Whether opening it could open a device and not a file. `NUL` and `com1.txt` are devices in every folder.
    pub fn names_a_device(&self) -> bool {
        self.root == Root::Device || self.names.iter().any(|name| is_device_name(name))
    }

    /// With forward slashes, and with the drive or the server as its first folder.
    pub fn portable(&self) -> String {
        let root = match &self.root {
            Root::Drive(letter) => format!("/{}", letter.to_ascii_lowercase()),
            // The dot keeps a server with a name of one letter apart from a drive.
            Root::Share { server, share } if server.len() == 1 => format!("/{server}./{share}"),
            Root::Share { server, share } => format!("/{server}/{share}"),
            Root::Device => "/:device".to_owned(),
        };
        self.names.iter().fold(root, |path, name| path + "/" + name)
    }

    /// In this form Windows takes each name as it is, however long the path.
    fn verbatim(&self) -> String {
        let plain = self.to_string();
        match plain.strip_prefix('\\') {
            Some(share) => format!("\\\\?\\UNC{share}"),
            None => format!("\\\\?\\{plain}"),
        }
    }

    fn at(root: Root) -> Self {
        Self { root, names: Vec::new(), has_stream: false }
    }

    /// Windows removes `..` before it looks at any name or follows any link.
    fn with_names(mut self, relative: &str) -> Self {
        for name in relative.split('\\').filter(|name| !matches!(*name, "" | ".")) {
            if name != ".." {
                self.names.push(name.to_owned());
            } else if self.names.pop().is_none() && matches!(self.root, Root::Share { .. }) {
                // Programs disagree on what lies above a share.
                self.root = Root::Device;
            }
        }
        self.has_stream = self.names.iter().any(|name| name.contains(':'));
        let files = self.names.iter().map(|name| name.split(':').next().unwrap_or_default());
        let trimmed = files.map(|name| name.trim_end_matches(['.', ' ']));
        self.names = trimmed.filter(|name| !name.is_empty()).map(str::to_owned).collect();
        self
    }

    fn from_git_bash(absolute: &str, temp_dir: &str) -> Self {
        let git_root = Self::at(Root::Device).join(GIT_BASH_ROOT);
        let mut names = Vec::new();
        for name in absolute.split(['/', '\\']).filter(|name| !matches!(*name, "" | ".")) {
            if name == ".." {
                names.pop();
            } else {
                names.push(name);
            }
        }
        let (folder, rest) = match names.as_slice() {
            ["proc", "cygdrive", drive, rest @ ..] | ["cygdrive", drive, rest @ ..] | [drive, rest @ ..]
                if let Some((root, "")) = split_drive(&format!("{drive}:")) =>
            {
                (Self::at(root), rest)
            }
            ["tmp", rest @ ..] => (git_root.join(temp_dir), rest),
            // It has links to every process's folder, and to the system's namespace.
            all @ ["proc", ..] => (Self::at(Root::Device), all),
            all => (git_root, all),
        };
        folder.with_names(&rest.join("\\"))
    }

    /// The root as the folders in use spell it, or `None` if it must not be looked at.
    fn root_in_use(&self, folders_in_use: &[Self]) -> Option<Root> {
        let name_of = |root: &Root| Self::at(root.clone()).to_string().to_lowercase();
        match &self.root {
            Root::Drive(_) => Some(self.root.clone()),
            Root::Share { .. } => {
                let mut roots = folders_in_use.iter().map(|folder| &folder.root);
                roots.find(|root| name_of(root) == name_of(&self.root)).cloned()
            }
            Root::Device => None,
        }
    }

    fn after_first_link(&self, disk: &impl Disk) -> Option<Self> {
        (1..=self.names.len()).find_map(|count| {
            // A volume that is mounted in a folder is local, and `final_path` knows its usual name.
            let target = disk.read_link(&self.first(count)).filter(|target| !target.starts_with("\\\\?\\Volume{"))?;
            Some(self.first(count - 1).join(&target).followed_by(&self.names[count..]))
        })
    }

    fn as_stored(&self, disk: &impl Disk) -> Self {
        let stored = (0..=self.names.len()).rev().find_map(|count| {
            let existing = Self::parse_absolute(&disk.final_path(&self.first(count))?)?;
            Some(existing.followed_by(&self.names[count..]))
        });
        stored.unwrap_or_else(|| self.clone())
    }

    fn first(&self, count: usize) -> Self {
        Self::at(self.root.clone()).followed_by(&self.names[..count])
    }

    fn followed_by(mut self, names: &[String]) -> Self {
        self.names.extend_from_slice(names);
        self
    }
}

impl fmt::Display for WindowsPath {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let names = self.names.join("\\");
        match &self.root {
            Root::Drive(letter) => write!(formatter, "{letter}:\\{names}"),
            Root::Share { server, share } => write!(formatter, "\\\\{server}\\{share}\\{names}"),
            Root::Device => write!(formatter, "\\\\.\\{names}"),
        }
    }
}

/// `text` has only backslashes. What follows the root keeps the one before it.
fn split_root(text: &str) -> Option<(Root, &str)> {
    let Some(rest) = NAMESPACE_PREFIXES.iter().find_map(|prefix| text.strip_prefix(prefix)) else {
        return text.strip_prefix("\\\\").map(split_share).or_else(|| split_drive(text));
    };
    // Here `..` can lead out of a drive.
    let stays_on_device = rest.split('\\').all(|name| name != "..");
    let on_drive = split_drive(rest).filter(|(_, after)| after.starts_with('\\'));
    let on_share = rest.split_once('\\').filter(|(device, _)| device.eq_ignore_ascii_case("UNC"));
    let known = on_drive.or(on_share.map(|(_, after)| split_share(after)));
    Some(known.filter(|_| stays_on_device).unwrap_or((Root::Device, rest)))
}

fn split_drive(text: &str) -> Option<(Root, &str)> {
    let mut characters = text.chars();
    let letter = characters.next().filter(char::is_ascii_alphabetic)?;
    Some((Root::Drive(letter.to_ascii_uppercase()), characters.as_str().strip_prefix(':')?))
}

fn split_share(text: &str) -> (Root, &str) {
    let (server, after_server) = text.split_once('\\').unwrap_or((text, ""));
    let (share, rest) = after_server.split_once('\\').unwrap_or((after_server, ""));
    if [server, share].iter().any(|name| matches!(*name, "" | "." | "..")) {
        return (Root::Device, text);
    }
    (Root::Share { server: server.to_owned(), share: share.to_owned() }, rest)
}

fn is_device_name(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or_default().trim_end_matches(' ').to_ascii_uppercase();
    let port = stem.strip_prefix("COM").or(stem.strip_prefix("LPT"));
    DEVICE_NAMES.contains(&stem.as_str())
        || port.is_some_and(|number| number.chars().count() == 1 && "123456789¹²³".contains(number))
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILES: [&str; 5] = [
        r"C:\Shop\secret files\Key.pem",
        r"C:\Shop\.env",
        r"C:\Users\Li\.ssh\id",
        r"D:\Data\a",
        r"\\nas\docs\Plans\a.md",
    ];
    const SHORT_NAMES: [(&str, &str); 2] = [("secret~1", "secret files"), ("env~1", ".env")];
    const LINKS: [(&str, &str); 6] = [
        (r"c:\shop\junction", r"\\?\C:\Users\Li"),
        (r"c:\shop\relative", r"..\users\li\.SSH"),
        (r"c:\shop\dangling", r"D:\data\new"),
        (r"c:\shop\remote", r"\\stranger\share"),
        (r"c:\shop\loop", "loop"),
        (r"c:\shop\mounted", r"\\?\Volume{1}\"),
    ];

    /// It ignores letter case, and fails the test if it is asked about a device or an unknown server.
    struct FakeDisk;

    impl Disk for FakeDisk {
        fn read_link(&self, path: &WindowsPath) -> Option<String> {
            let text = path.to_string().to_lowercase();
            assert!(!text.starts_with(r"\\") || text.starts_with(r"\\nas\docs\"), "{text} was touched");
            LINKS.iter().find(|(link, _)| *link == text).map(|(_, target)| (*target).to_owned())
        }

        fn final_path(&self, path: &WindowsPath) -> Option<String> {
            assert!(self.read_link(path).is_none_or(|target| target.contains("Volume")));
            let written = path.to_string().to_lowercase();
            let long = SHORT_NAMES.iter().fold(written, |text, (short, long)| text.replace(short, long));
            let with_folders = |file: WindowsPath| (0..=file.names.len()).map(move |count| file.first(count));
            let mut existing = FILES.map(absolute).into_iter().flat_map(with_folders);
            existing.find(|file| file.to_string().to_lowercase() == long).map(|file| file.verbatim())
        }
    }

    fn absolute(text: &str) -> WindowsPath {
        WindowsPath::parse_absolute(text).unwrap()
    }

    fn resolve(text: &str) -> String {
        match absolute(r"C:\Shop").join(text).resolve(&[absolute(r"\\nas\docs\Plans")], &FakeDisk) {
            Destination::Checked(path) => path.to_string(),
            Destination::Unchecked(_) => "unchecked".to_owned(),
            Destination::LinkLoop => "loop".to_owned(),
        }
    }

    #[test]
    fn each_spelling_leads_where_windows_would_go() {
        let table: [(&str, &[&str]); 11] = [
            (r"C:\Shop\.env", &[".env", ".ENV", "./.env", r"a\..\.env", ".env.", ".env . ", "ENV~1", r"...\..\.env"]),
            (r"C:\Shop\.env", &["c:.env", r"\shop\.env", "/shop/.env", "c:/shop//.env", r"C:\..\..\Shop.\.env"]),
            (r"C:\Shop\.env", &[r"\\?\C:\Shop\.env", r"\\.\c:\shop\.env", "//?/C:/Shop/.env", r"\??\C:\Shop\.env"]),
            (r"C:\Shop\.env", &[".env::$DATA", ".env:x", r"C:\Shop::$INDEX_ALLOCATION\.env", r"junction\..\.env"]),
            (r"C:\Shop\secret files\New", &[r"SECRET~1\New", "Secret Files /New."]),
            (r"C:\Users\Li\.ssh\id", &[r"junction\.ssh\id", "RELATIVE/ID", r"..\users\li\.ssh.\id"]),
            (r"D:\Data\new", &["dangling", r"d:data\new"]),
            (r"\\nas\docs\Plans\a.md", &[r"\\NAS\Docs\plans\A.MD", r"\\?\UNC\nas\docs\Plans\a.md"]),
            (r"C:\Shop\mounted\a", &["mounted/a"]),
            (
                "unchecked",
                &[r"\\stranger\share\a", "//localhost/c$/Shop/.env", r"remote\a", r"\\nas\docs\..\b", r"\\nas"],
            ),
            ("unchecked", &[r"\\.\C:", r"\\.\C:\..\D:\Data", r"\\?\GLOBALROOT\Device\HarddiskVolume1", r"\\.\pipe\a"]),
        ];
        for (expected, spellings) in table {
            for spelling in spellings {
                assert_eq!(resolve(spelling), expected, "{spelling}");
            }
        }
        assert_eq!(resolve(r"loop\a"), "loop");
    }

    #[test]
    fn any_mixture_of_disguises_leads_to_the_same_file() {
        let mut random = fastrand::Rng::with_seed(21);
        for _ in 0..1000 {
            let mut spelling =
                random.choice([r"C:\", "c:/", r"\", r"\\?\C:\", "//./c:/", r"..\", "C:../"]).unwrap().to_owned();
            let may_go_up = !spelling.contains(['?', '.']);
            for choices in [["Shop", "sHOP"], ["secret files", "SECRET~1"], ["Key.pem", "KEY.PEM"]] {
                spelling += random.choice(["", "./", if may_go_up { r"nul\..\" } else { "" }]).unwrap();
                spelling += random.choice(choices).unwrap();
                spelling += random.choice(["", ".", " ", ". .", "::$DATA", ".:a"]).unwrap();
                spelling += random.choice([r"\", "/", r"\\", r"/.\"]).unwrap();
            }
            assert_eq!(resolve(&spelling), FILES[0], "{spelling}");
        }
    }

    #[test]
    fn a_resolved_path_resolves_to_itself_whatever_was_written() {
        let pieces = [r"\", "/", ".", "..", ":", "?", " ", "C", "c$", "UNC", "junction", "remote", "nas", "docs", "中"];
        let mut random = fastrand::Rng::with_seed(21);
        for _ in 0..5000 {
            let text: String = (0..random.usize(..10)).map(|_| random.choice(pieces).unwrap()).collect();
            let resolved = resolve(&text);
            assert!(resolved == "unchecked" || resolve(&resolved) == resolved, "{text}");
            assert!(!absolute(r"C:\Shop").meanings_of_word(&text, r"C:\Temp").is_empty());
        }
    }

    #[test]
    fn a_word_of_a_command_is_read_as_git_bash_reads_it() {
        for (word, meanings) in [
            ("src/a", r"C:\Shop\src\a"),
            ("/c/Users/Li", r"C:\Users\Li"),
            ("///D/Data", r"D:\Data"),
            ("/cygdrive/d", r"D:\"),
            ("/proc/cygdrive/d/a", r"D:\a"),
            ("/tmp/../c/a", r"C:\a"),
            ("/tmp/a", r"C:\Temp\a"),
            ("../../d/Data", r"C:\d\Data | D:\Data"),
            ("/Users/Li", r"C:\Users\Li | C:\Program Files\Git\Users\Li"),
            ("//F", r"F:\"),
            ("//FI", r"C:\Program Files\Git\FI"),
            ("//nas/docs/a", r"\\nas\docs\a"),
            ("/proc/self/cwd/.env", r"\\.\proc\self\cwd\.env"),
            (r"D:\Data", r"D:\Data"),
        ] {
            let found = absolute(r"C:\Shop").meanings_of_word(word, r"C:\Temp");
            assert_eq!(found.iter().map(WindowsPath::to_string).collect::<Vec<_>>().join(" | "), meanings, "{word}");
        }
    }

    #[test]
    fn devices_and_streams_are_told_from_files() {
        let shop = absolute(r"C:\Shop");
        for name in ["NUL", "con.txt", "aux .tar.gz", r"com1\a", "LPT¹", "conin$", "prn.", r"\\.\COM42"] {
            assert!(shop.join(name).names_a_device(), "{name}");
        }
        for name in ["null", "com", "com10", "a.nul", "auxiliary.rs", r"C:\a"] {
            assert!(!shop.join(name).names_a_device() && !shop.join(name).has_stream, "{name}");
        }
        assert!(shop.join("a.txt:notes").has_stream);
    }
}
