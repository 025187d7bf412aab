//! How the screen looks and speaks: the `ui` settings, and what the terminal and the locale say where those are silent.

use serde::Deserialize;

use super::{Environment, Places, field, files};

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct UiSection {
    theme: Option<String>,
    language: Option<String>,
    notify: Option<Notify>,
    ascii: Option<bool>,
    ambiguous_wide: Option<bool>,
    mouse: Option<bool>,
}

#[derive(Clone)]
pub struct Look {
    /// `None` follows the terminal's background.
    pub theme: Option<String>,
    /// As far as the environment tells.
    pub is_light: bool,
    pub colours: Colours,
    pub is_chinese: bool,
    pub notify: Notify,
    pub ascii: bool,
    pub ambiguous_wide: bool,
    pub mouse: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Colours {
    None,
    Sixteen,
    Indexed,
    True,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Notify {
    #[default]
    Bell,
    Desktop,
    Off,
}

impl Look {
    pub(super) fn resolve(ui: UiSection, environment: &Environment) -> Self {
        let background = environment.get("COLORFGBG").and_then(|both| both.rsplit(';').next());
        Self {
            theme: ui.theme.filter(|name| !name.eq_ignore_ascii_case("auto")),
            is_light: matches!(background, Some("7" | "15")),
            colours: colours(environment),
            is_chinese: is_chinese(ui.language.as_deref(), environment),
            notify: ui.notify.unwrap_or_default(),
            ascii: ui.ascii.unwrap_or(matches!(locale("LC_CTYPE", environment), Some("C" | "POSIX"))),
            ambiguous_wide: ui.ambiguous_wide.unwrap_or(false),
            mouse: ui.mouse.unwrap_or(true),
        }
    }
}

/// Before the settings are resolved, which may itself have something to say.
pub fn wants_chinese(places: Option<&Places>, environment: &Environment) -> bool {
    let settings = places.map(|places| files::data_or_null(&places.user_settings())).unwrap_or_default();
    is_chinese(field(field(&settings, "ui"), "language").as_str(), environment)
}

fn is_chinese(setting: Option<&str>, environment: &Environment) -> bool {
    let language = setting.filter(|it| !it.eq_ignore_ascii_case("auto")).or(locale("LC_MESSAGES", environment));
    language.is_some_and(|name| name.to_lowercase().starts_with("zh"))
}

fn locale<'a>(category: &str, environment: &'a Environment) -> Option<&'a str> {
    ["LC_ALL", category, "LANG"].iter().find_map(|name| environment.get(name))
}

fn colours(environment: &Environment) -> Colours {
    match (environment.get("NO_COLOR"), environment.get("COLORTERM"), environment.get("TERM").unwrap_or_default()) {
        (Some(_), ..) => Colours::None,
        (_, Some("truecolor" | "24bit"), _) => Colours::True,
        (.., "linux" | "ansi" | "xterm" | "xterm-color" | "screen") => Colours::Sixteen,
        (.., name) if name.ends_with("-16color") || name.starts_with("vt") => Colours::Sixteen,
        _ => Colours::Indexed,
    }
}
