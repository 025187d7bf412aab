//! The programs that show a web page or a notification on the desktop.

use std::ffi::OsString;

use crate::process::desktop::NotifierCommand;

/// A toast must come from a registered application, so it borrows the name of PowerShell, which shows it.
const TOAST_SCRIPT: &str = r#"$manager = [Windows.UI.Notifications.ToastNotificationManager, Windows.UI.Notifications, ContentType = WindowsRuntime]; $toast = $manager::GetTemplateContent('ToastText02'); $lines = $toast.GetElementsByTagName('text'); $lines.Item(0).InnerText = $env:DEEPTHINK_HEADING; $lines.Item(1).InnerText = $env:DEEPTHINK_BODY; $manager::CreateToastNotifier('{1AC14E77-02E7-4E5D-B744-2EB1AE5198B7}\WindowsPowerShell\v1.0\powershell.exe').Show([Windows.UI.Notifications.ToastNotification]::new($toast))"#;

/// Unlike cmd's `start`, this takes `&` in an address for text.
pub fn default_browser() -> Option<Vec<OsString>> {
    Some(vec!["rundll32".into(), "url.dll,FileProtocolHandler".into()])
}

pub fn notifier_command(heading: &str, body: &str) -> Option<NotifierCommand> {
    Some(NotifierCommand {
        program: "powershell",
        arguments: ["-NoProfile", "-NonInteractive", "-Command", TOAST_SCRIPT].map(str::to_owned).into(),
        variables: vec![("DEEPTHINK_HEADING", heading.to_owned()), ("DEEPTHINK_BODY", body.to_owned())],
    })
}
