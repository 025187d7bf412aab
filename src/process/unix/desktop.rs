//! The programs that show a web page or a notification on the desktop.

use std::ffi::OsString;

use crate::process::desktop::NotifierCommand;

/// The desktop's own opener, if there is a desktop.
pub fn default_browser() -> Option<Vec<OsString>> {
    if cfg!(target_os = "macos") {
        return Some(vec!["open".into()]);
    }
    let has_desktop = ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| std::env::var_os(name).is_some());
    has_desktop.then(|| vec!["xdg-open".into()])
}

pub fn notifier_command(heading: &str, body: &str) -> Option<NotifierCommand> {
    if cfg!(target_os = "macos") {
        let script = r#"on run argv
            display notification (item 2 of argv) with title (item 1 of argv)
        end run"#;
        let arguments = ["-e", script, "--", heading, body].map(str::to_owned).into();
        return Some(NotifierCommand { program: "osascript", arguments, variables: Vec::new() });
    }
    let has_desktop =
        ["DISPLAY", "WAYLAND_DISPLAY", "DBUS_SESSION_BUS_ADDRESS"].iter().any(|name| std::env::var_os(name).is_some());
    // notify-send expands backslashes in the body, and the desktop then reads it as markup.
    let body = body.replace('\\', "\\\\").replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let arguments = vec!["--".to_owned(), heading.to_owned(), body];
    has_desktop.then(|| NotifierCommand { program: "notify-send", arguments, variables: Vec::new() })
}
