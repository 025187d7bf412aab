//! A program that the system runs for the user from login on: a systemd user unit, or a launchd agent.
//!
//! This gives the file's place and text, and the commands to run. It neither writes nor runs anything.

use std::path::{Path, PathBuf};

/// A service that failed for its settings comes back by itself this soon after they are mended.
const RESTART_SECONDS: u32 = 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ServiceManager {
    Systemd,
    Launchd,
}

/// A service by its name, whether it is installed or not.
pub struct UserService {
    pub manager: ServiceManager,
    pub name: String,
    pub file: PathBuf,
}

/// What a service runs. No text in it may hold a control character, which a property list cannot carry.
pub struct ServiceDefinition {
    pub program: String,
    pub arguments: Vec<String>,
    pub variables: Vec<(String, String)>,
    /// It runs here. That is systemd's default, and launchd has to be told.
    pub user_home: String,
    /// Where its output goes under launchd. systemd has a journal.
    pub log_file: String,
}

/// One call of the manager's program.
pub struct ServiceCommand {
    pub arguments: Vec<String>,
    /// It fails when there is nothing for it to do.
    pub may_fail: bool,
}

impl ServiceManager {
    pub fn of_this_system() -> Option<Self> {
        match std::env::consts::OS {
            "linux" => Some(Self::Systemd),
            "macos" => Some(Self::Launchd),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Systemd => "systemd",
            Self::Launchd => "launchd",
        }
    }

    pub fn program(self) -> &'static str {
        match self {
            Self::Systemd => "systemctl",
            Self::Launchd => "launchctl",
        }
    }
}

impl UserService {
    /// `config_home` is the value of `XDG_CONFIG_HOME`.
    pub fn new(manager: ServiceManager, name: String, user_home: &Path, config_home: Option<&str>) -> Self {
        let file = match manager {
            ServiceManager::Systemd => {
                let config_home = config_home.map(PathBuf::from).filter(|folder| folder.is_absolute());
                config_home.unwrap_or_else(|| user_home.join(".config")).join(format!("systemd/user/{name}.service"))
            }
            ServiceManager::Launchd => user_home.join(format!("Library/LaunchAgents/{name}.plist")),
        };
        Self { manager, name, file }
    }

    pub fn file_text(&self, definition: &ServiceDefinition) -> String {
        match self.manager {
            ServiceManager::Systemd => systemd_unit(&self.name, definition),
            ServiceManager::Launchd => launchd_property_list(&self.name, definition),
        }
    }

    /// It succeeds if the manager is running for this user, which in a container or under WSL it often is not.
    pub fn probe_command(&self) -> ServiceCommand {
        match self.manager {
            ServiceManager::Systemd => required(&["--user", "show", "--property=Version"]),
            ServiceManager::Launchd => required(&["print", &launchd_domain()]),
        }
    }

    /// For after the file is written. They also replace a service that is running.
    pub fn start_commands(&self) -> Vec<ServiceCommand> {
        let target = self.target();
        match self.manager {
            ServiceManager::Systemd => vec![
                required(&["--user", "daemon-reload"]),
                required(&["--user", "enable", &target]),
                required(&["--user", "restart", &target]),
            ],
            ServiceManager::Launchd => vec![
                optional(&["bootout", &target]),
                required(&["enable", &target]),
                required(&["bootstrap", &launchd_domain(), &self.file.to_string_lossy()]),
            ],
        }
    }

    /// For before the file is deleted.
    pub fn stop_command(&self) -> ServiceCommand {
        match self.manager {
            ServiceManager::Systemd => required(&["--user", "disable", "--now", &self.target()]),
            ServiceManager::Launchd => optional(&["bootout", &self.target()]),
        }
    }

    /// For after the file is deleted.
    pub fn forget_command(&self) -> Option<ServiceCommand> {
        match self.manager {
            ServiceManager::Systemd => Some(optional(&["--user", "daemon-reload"])),
            ServiceManager::Launchd => None,
        }
    }

    /// Its output is for [`Self::is_running`].
    pub fn state_command(&self) -> ServiceCommand {
        match self.manager {
            ServiceManager::Systemd => optional(&["--user", "is-active", &self.target()]),
            ServiceManager::Launchd => optional(&["print", &self.target()]),
        }
    }

    pub fn is_running(&self, state_output: &str) -> bool {
        let wanted = match self.manager {
            ServiceManager::Systemd => "active",
            ServiceManager::Launchd => "state = running",
        };
        state_output.lines().any(|line| line.trim() == wanted)
    }

    /// The command that shows the service's output, or the file that holds it.
    pub fn log_location(&self, log_file: &Path) -> String {
        match self.manager {
            ServiceManager::Systemd => format!("journalctl --user -u {}", self.name),
            ServiceManager::Launchd => log_file.display().to_string(),
        }
    }

    fn target(&self) -> String {
        match self.manager {
            ServiceManager::Systemd => format!("{}.service", self.name),
            ServiceManager::Launchd => format!("{}/{}", launchd_domain(), self.name),
        }
    }
}

fn required(arguments: &[&str]) -> ServiceCommand {
    ServiceCommand { arguments: arguments.iter().map(|argument| (*argument).to_owned()).collect(), may_fail: false }
}

fn optional(arguments: &[&str]) -> ServiceCommand {
    ServiceCommand { may_fail: true, ..required(arguments) }
}

fn launchd_domain() -> String {
    #[cfg(unix)]
    let user = rustix::process::getuid().as_raw();
    #[cfg(windows)]
    let user = 0;
    format!("gui/{user}")
}

fn systemd_unit(name: &str, definition: &ServiceDefinition) -> String {
    let mut words = Vec::new();
    // However they are escaped, systemd takes these in an argument but not in the program's own path.
    if definition.program.contains(['"', '\'', '\\', '$']) {
        words.extend(["/bin/sh", "-c", r#"exec "$0" "$@""#]);
    }
    words.push(definition.program.as_str());
    words.extend(definition.arguments.iter().map(String::as_str));
    // Variables are expanded in a command, and not in `Environment`.
    let command: Vec<_> = words.iter().map(|word| systemd_word(word).replace('$', "$$")).collect();
    let command = command.join(" ");
    let mut environment = String::new();
    for (variable, value) in &definition.variables {
        environment += &format!("Environment={}\n", systemd_word(&format!("{variable}={value}")));
    }
    format!(
        r#"[Unit]
Description=Scheduled jobs of deepthink-tui

[Service]
ExecStart={command}
{environment}SyslogIdentifier={name}
Restart=on-failure
RestartSec={RESTART_SECONDS}
SuccessExitStatus=130
KillMode=mixed
TimeoutStopSec=20

[Install]
WantedBy=default.target
"#
    )
}

fn systemd_word(text: &str) -> String {
    if !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-=:".contains(c)) {
        return text.to_owned();
    }
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%"))
}

fn launchd_property_list(name: &str, definition: &ServiceDefinition) -> String {
    let string = |text: &str| format!("<string>{}</string>", quick_xml::escape::escape(text));
    let mut arguments = string(&definition.program);
    for argument in &definition.arguments {
        arguments += &string(argument);
    }
    let mut variables = String::new();
    for (variable, value) in &definition.variables {
        variables += &format!("    <key>{variable}</key>{}\n", string(value));
    }
    let label = string(name);
    let folder = string(&definition.user_home);
    let log = string(&definition.log_file);
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<plist version="1.0">
<dict>
  <key>Label</key>{label}
  <key>ProgramArguments</key><array>{arguments}</array>
  <key>EnvironmentVariables</key>
  <dict>
{variables}  </dict>
  <key>WorkingDirectory</key>{folder}
  <key>StandardOutPath</key>{log}
  <key>StandardErrorPath</key>{log}
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><true/>
  <key>ThrottleInterval</key><integer>{RESTART_SECONDS}</integer>
</dict>
</plist>
"#
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file_text(manager: ServiceManager, program: &str) -> String {
        let definition = ServiceDefinition {
            program: program.into(),
            arguments: vec!["cron".into(), "run".into()],
            variables: vec![("DEEPTHINK_HOME".into(), r#"/家 a/50%h/$x/"q"\<&>"#.into())],
            user_home: "/Users/a&b".into(),
            log_file: "/log".into(),
        };
        UserService::new(manager, "name".into(), Path::new("/home"), None).file_text(&definition)
    }

    #[test]
    fn a_unit_keeps_its_paths_as_text() {
        let line = |program, key| {
            let unit = file_text(ServiceManager::Systemd, program);
            unit.lines().find_map(|line| line.strip_prefix(key)).unwrap().to_owned()
        };
        assert_eq!(line("/bin/tui", "ExecStart="), "/bin/tui cron run");
        assert_eq!(line("/my 100%/tui", "ExecStart="), r#""/my 100%%/tui" cron run"#);
        assert_eq!(line("/it's/$A", "ExecStart="), r#"/bin/sh -c "exec \"$$0\" \"$$@\"" "/it's/$$A" cron run"#);
        assert_eq!(line("/bin/tui", "Environment="), r#""DEEPTHINK_HOME=/家 a/50%%h/$x/\"q\"\\<&>""#);
    }

    #[test]
    fn a_property_list_keeps_its_paths_as_text() {
        let list = file_text(ServiceManager::Launchd, "/a b/</string>");
        for part in [
            "<array><string>/a b/&lt;/string&gt;</string><string>cron</string><string>run</string></array>",
            r"<key>DEEPTHINK_HOME</key><string>/家 a/50%h/$x/&quot;q&quot;\&lt;&amp;&gt;</string>",
            "<key>WorkingDirectory</key><string>/Users/a&amp;b</string>",
        ] {
            assert!(list.contains(part), "{part} is not in {list}");
        }
    }

    #[test]
    fn an_agent_is_loaded_from_the_users_library_and_its_state_is_read() {
        let agent = UserService::new(ServiceManager::Launchd, "name".into(), Path::new("/Users/a"), Some("/ignored"));
        let bootstrap = agent.start_commands().pop().unwrap().arguments;
        assert_eq!(bootstrap, ["bootstrap", &launchd_domain(), "/Users/a/Library/LaunchAgents/name.plist"]);
        assert!(agent.is_running("name = {\n\tstate = running\n}") && !agent.is_running("\tstate = not running"));
    }
}
