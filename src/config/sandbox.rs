//! The `sandbox` section: what commands may write to and reach.

use std::path::PathBuf;

use super::schema::settings_section;
use super::{Environment, Paths};

const DEFAULT_TEMP_DIRS: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];
/// Builds need to write to their package managers' caches.
const CACHE_DIRS: [&str; 9] = [
    "~/go/pkg",
    "~/.gradle/caches",
    "~/.m2/repository",
    "~/.bun/install/cache",
    "~/.local/share/pnpm/store",
    "~/.yarn/berry/cache",
    "~/.ccache",
    "~/Library/Caches",
    "~/Library/pnpm/store",
];
const CACHE_VARIABLES: [&str; 6] =
    ["CARGO_TARGET_DIR", "VIRTUAL_ENV", "PIP_CACHE_DIR", "UV_CACHE_DIR", "GOCACHE", "GOMODCACHE"];
/// Not all of Cargo's home is writable, because its `bin` and its settings decide what runs outside the sandbox.
const CARGO_LOCK_FILES: [&str; 3] = [".package-cache", ".package-cache-mutate", ".global-cache"];

settings_section! {
    /// The `sandbox` section as the user wrote it.
    pub struct SandboxSection {
        /// What confines commands. `auto` takes the first that this system has.
        "kind" => kind: String = "auto".to_owned(), OneOf(&["auto", "landlock", "bubblewrap", "seatbelt", "off"]);
        /// Whether commands may use the network. With false, only Unix sockets can be opened.
        "network" => network: bool = true, Bool;
        /// More folders that commands may write to.
        "writable" => writable: Vec<String>, List(&Text);
        /// The temporary folders, in place of /tmp, /var/tmp, /dev/shm and $TMPDIR.
        "temporary" => temporary: Option<Vec<String>>, List(&Text);
    }
}

/// The resolved sandbox settings, with absolute paths.
pub struct SandboxSettings {
    /// `auto`, `landlock`, `bubblewrap`, `seatbelt` or `off`.
    pub kind: String,
    pub network: bool,
    pub temp_dirs: Vec<PathBuf>,
    /// What commands may write to besides the workspace and the temporary folders.
    pub writable_paths: Vec<PathBuf>,
    /// Caches that a tool could not create from inside the sandbox, each with the program that needs it.
    pub tool_caches: Vec<(&'static str, PathBuf)>,
}

impl SandboxSection {
    /// Returns whether the user had asked for more than the default, which is now not in force.
    pub(super) fn switch_off(&mut self) -> bool {
        let was_asked_for = self.kind != "off" && (self.kind != "auto" || !self.network);
        self.kind = "off".to_owned();
        was_asked_for
    }

    pub(super) fn resolve(self, paths: &Paths, environment: &Environment) -> SandboxSettings {
        let folder_from = |variable, default| paths.absolute(environment.get(variable).unwrap_or(default));
        let cargo_home = folder_from("CARGO_HOME", "~/.cargo");
        let tool_caches = vec![
            ("sh", folder_from("XDG_CACHE_HOME", "~/.cache")),
            ("npm", folder_from("npm_config_cache", "~/.npm")),
            ("cargo", cargo_home.join("registry")),
            ("cargo", cargo_home.join("git")),
        ];

        let mut writable = CACHE_DIRS.to_vec();
        writable.extend(CACHE_VARIABLES.iter().filter_map(|name| environment.get(name)));
        writable.extend(self.writable.iter().map(String::as_str));
        let mut writable_paths: Vec<_> = writable.iter().map(|path| paths.absolute(path)).collect();
        writable_paths.extend(CARGO_LOCK_FILES.map(|name| cargo_home.join(name)));
        writable_paths.push(paths.demo_scratch_dir());

        let temporary = self.temporary.unwrap_or_else(|| default_temp_dirs(environment));
        let temp_dirs = temporary.iter().map(|path| paths.absolute(path)).collect();
        SandboxSettings { kind: self.kind, network: self.network, temp_dirs, writable_paths, tool_caches }
    }
}

fn default_temp_dirs(environment: &Environment) -> Vec<String> {
    let mut folders = DEFAULT_TEMP_DIRS.map(str::to_owned).to_vec();
    if let Some(folder) = environment.get("TMPDIR") {
        folders.push(folder.to_owned());
        // macOS gives each user a folder for caches beside the temporary one, and its compilers need both.
        if let Some(users_own) =
            folder.trim_end_matches('/').strip_suffix("/T").filter(|_| folder.contains("/var/folders/"))
        {
            folders.push(format!("{users_own}/C"));
        }
    }
    folders
}
