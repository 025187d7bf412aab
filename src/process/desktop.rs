//! Reaches the user on the desktop: with a web page, or with a notification from a process that has no terminal.

use std::ffi::OsString;
use std::process::Stdio;
use std::time::Duration;

use super::{ProcessLauncher, system};

const NOTIFIER_TIMEOUT: Duration = Duration::from_secs(5);

/// The texts are among its arguments or its variables, and never part of any code.
pub struct NotifierCommand {
    pub program: &'static str,
    pub arguments: Vec<String>,
    pub variables: Vec<(&'static str, String)>,
}

/// Does nothing where there is no desktop or no notifier.
pub async fn notify_desktop(launcher: &ProcessLauncher, heading: &str, body: &str) {
    let Some(notifier) = system::desktop::notifier_command(heading, body) else { return };
    let variables: Vec<_> = notifier.variables.iter().map(|(name, value)| (*name, value.as_str())).collect();
    let running = launcher.run(notifier.program, &notifier.arguments, &variables, "");
    let _ = tokio::time::timeout(NOTIFIER_TIMEOUT, running).await;
}

/// Opens a web address in `$BROWSER` or the desktop's own. Callers also show the address, so a failure is ignored.
pub fn open_in_browser(url: &str, hidden_variables: &[OsString]) {
    if !url.starts_with("http") {
        return;
    }
    let words = std::env::var_os("BROWSER").map(|program| vec![program]).or_else(system::desktop::default_browser);
    let Some((program, arguments)) = words.as_deref().and_then(<[_]>::split_first) else { return };
    let mut browser = tokio::process::Command::new(program);
    for name in hidden_variables {
        browser.env_remove(name);
    }
    browser.args(arguments).arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    system::keep_off_terminal(browser.as_std_mut());
    let _ = browser.spawn();
}
