//! The `ui` section. Where it is silent, the terminal and the locale decide the screen's look and language.

use serde::{Deserialize, Serialize};

use super::schema::{settings_section, variant_names};
use super::{Environment, Paths, files, loose_field};
use crate::i18n::Language;
use crate::platform;

settings_section! {
    /// The `ui` section as the user wrote it.
    #[derive(Clone)]
    pub struct UiSection {
        /// The name of a theme. By default the terminal's background chooses `dark` or `light`.
        "theme" => theme: Option<String>, Text;
        /// The language of the screen, the messages and the help. By default the locale chooses.
        "language" => language: Option<String>, OneOf(&["auto", "en", "zh", "zh-CN"]);
        /// How you are told that a turn has ended or a question has opened.
        "notify" => notify: NotificationMethod, OneOfComputed(variant_names::<NotificationMethod>);
        /// Whether lines and bars are drawn in ASCII. By default they are in the C locale.
        "ascii" => ascii: Option<bool>, Bool;
        /// Whether the terminal draws characters of ambiguous width two columns wide.
        "ambiguousWide" => ambiguous_wide: bool, Bool;
        /// Whether the screen takes mouse input.
        "mouse" => mouse: bool = true, Bool;
        /// Whether the terminal's title shows the folder, and that a turn is running or waiting.
        "title" => title: bool = true, Bool;
    }
}

/// The variables that belong to a terminal and not to a session. A terminal that attaches brings its own.
pub const TERMINAL_VARIABLES: [&str; 12] = [
    "TERM",
    "COLORTERM",
    "COLORFGBG",
    "NO_COLOR",
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "LC_MESSAGES",
    "VISUAL",
    "EDITOR",
    "PAGER",
    "TMUX",
];

/// The resolved settings of the screen.
#[derive(Clone)]
pub struct UiSettings {
    /// With `None`, the theme follows the terminal's background.
    pub theme: Option<String>,
    /// Whether `COLORFGBG` says that the terminal's background is light.
    pub has_light_background: bool,
    pub colour_depth: ColourDepth,
    pub language: Language,
    pub notify: NotificationMethod,
    pub ascii: bool,
    pub ambiguous_wide: bool,
    pub mouse: bool,
    pub title: bool,
    section: UiSection,
}

impl UiSettings {
    /// These settings for a terminal with other [`TERMINAL_VARIABLES`].
    pub fn for_terminal(&self, environment: &Environment) -> Self {
        Self { theme: self.theme.clone(), ..self.section.clone().resolve(environment) }
    }
}

/// How many colours the terminal can show.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ColourDepth {
    None,
    Sixteen,
    Indexed,
    TrueColour,
}

/// How the screen gets the user's attention.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum NotificationMethod {
    #[default]
    Bell,
    Desktop,
    Off,
}

impl UiSection {
    pub(super) fn resolve(self, environment: &Environment) -> UiSettings {
        let background = environment.get("COLORFGBG").and_then(|colours| colours.rsplit(';').next());
        let is_c_locale = matches!(locale("LC_CTYPE", environment), Some("C" | "POSIX"));
        UiSettings {
            theme: self.theme.clone().filter(|name| !name.eq_ignore_ascii_case("auto")),
            has_light_background: matches!(background, Some("7" | "15")),
            colour_depth: detect_colour_depth(environment),
            language: choose_language(self.language.as_deref(), environment),
            notify: self.notify,
            ascii: self.ascii.unwrap_or(is_c_locale),
            ambiguous_wide: self.ambiguous_wide,
            mouse: self.mouse,
            title: self.title,
            section: self,
        }
    }
}

/// The language by the user's settings file and the locale alone. It is needed before the settings are resolved, since
/// resolving them can give errors and warnings.
pub fn preferred_language(paths: Option<&Paths>, environment: &Environment) -> Language {
    let settings = paths.map(|paths| files::read_value_or_null(&paths.user_settings_file())).unwrap_or_default();
    choose_language(loose_field(loose_field(&settings, "ui"), "language").as_str(), environment)
}

fn choose_language(setting: Option<&str>, environment: &Environment) -> Language {
    let name = setting.filter(|name| !name.eq_ignore_ascii_case("auto")).or(locale("LC_MESSAGES", environment));
    let name = name.or(platform::system_locale());
    if name.is_some_and(|name| name.to_lowercase().starts_with("zh")) { Language::Chinese } else { Language::English }
}

fn locale<'a>(category: &str, environment: &'a Environment) -> Option<&'a str> {
    ["LC_ALL", category, "LANG"].iter().find_map(|name| environment.get(name))
}

fn detect_colour_depth(environment: &Environment) -> ColourDepth {
    if environment.get("NO_COLOR").is_some() {
        return ColourDepth::None;
    }
    if matches!(environment.get("COLORTERM"), Some("truecolor" | "24bit")) {
        return ColourDepth::TrueColour;
    }
    match environment.get("TERM").unwrap_or_default() {
        "linux" | "ansi" | "xterm" | "xterm-color" | "screen" => ColourDepth::Sixteen,
        name if name.ends_with("-16color") || name.starts_with("vt") => ColourDepth::Sixteen,
        _ => ColourDepth::Indexed,
    }
}
