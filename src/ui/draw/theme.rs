//! Themes, which are read from the files in `themes/`. A style is named for its meaning.
//! Widgets ask for `error`, never for red.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use ratatui::style::{Modifier, Style};

use super::colour::{blend, degrade};
use crate::config::{ColourDepth, Paths, UiSettings, files, loose_field};
use crate::i18n::{Context, msg};
use crate::protocol::DiffLineKind;
use crate::text::did_you_mean;
use crate::text::width::ascii_only;

macro_rules! built_in {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../../../themes/", $name, ".toml")))),*] };
}

/// The name and the TOML of each built-in theme.
const BUILT_IN: &[(&str, &str)] =
    built_in!("dark", "light", "dusk", "paper", "high-contrast", "colour-blind", "colour-blind-light");

const DARK: &str = "dark";
const LIGHT: &str = "light";

/// Declares [`Theme`] with a field for each style, and the name that the style has in a theme file.
macro_rules! theme {
    ($($field:ident = $name:literal,)*) => {
        /// The styles and glyphs that the screen is drawn with.
        #[derive(Clone, Default)]
        pub struct Theme {
            pub name: String,
            pub glyphs: Glyphs,
            $(pub $field: Style,)*
        }

        impl Theme {
            const NAMES: &[&str] = &[$($name),*];

            fn style_mut(&mut self, name: &str) -> Option<&mut Style> {
                match name {
                    $($name => Some(&mut self.$field),)*
                    _ => None,
                }
            }
        }
    };
}

theme! {
    accent = "ui.accent",
    muted = "ui.muted",
    rule = "ui.rule",
    title = "ui.title",
    key = "ui.key",
    selected = "ui.selected",
    banner = "ui.banner",
    ok = "state.ok",
    warning = "state.warning",
    error = "state.error",
    running = "state.running",
    user = "chat.user",
    reasoning = "chat.reasoning",
    heading = "chat.heading",
    link = "chat.link",
    quote = "chat.quote",
    inline_code = "chat.code",
    tool = "chat.tool",
    added = "diff.added",
    removed = "diff.removed",
    context_system = "context.system",
    context_chat = "context.chat",
    context_results = "context.results",
    code_block = "code.block",
    comment = "code.comment",
    string = "code.string",
    constant = "code.constant",
    keyword = "code.keyword",
    function = "code.function",
    type_name = "code.type",
}

/// The characters for lines, bars and the spinner, in Unicode or in plain ASCII.
#[derive(Clone)]
pub struct Glyphs {
    pub horizontal: &'static str,
    pub vertical: &'static str,
    pub cross: &'static str,
    pub tee: &'static str,
    pub bullet: &'static str,
    pub full: &'static str,
    pub empty: &'static str,
    pub bar_levels: [&'static str; 7],
    pub spinner: &'static [&'static str],
}

impl Default for Glyphs {
    fn default() -> Self {
        if ascii_only() {
            Self {
                horizontal: "-",
                vertical: "|",
                cross: "+",
                tee: "+",
                bullet: "-",
                full: "#",
                empty: ".",
                bar_levels: ["_", ".", ":", "-", "=", "*", "#"],
                spinner: &["|", "/", "-", "\\"],
            }
        } else {
            Self {
                horizontal: "─",
                vertical: "│",
                cross: "┼",
                tee: "├",
                bullet: "•",
                full: "█",
                empty: "░",
                bar_levels: ["▁", "▂", "▃", "▄", "▅", "▆", "▇"],
                spinner: &["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"],
            }
        }
    }
}

impl Theme {
    /// The dark theme, which also supplies every style that another theme leaves out.
    pub fn standard(depth: ColourDepth) -> Self {
        let mut theme = Self::default();
        theme.apply_toml(built_in_toml(DARK).unwrap_or_default(), depth).expect("a built-in asset");
        theme
    }

    /// The theme that the settings name, or else the one that suits the terminal's background.
    pub fn initial(ui: &UiSettings, paths: &Paths) -> Result<Self> {
        let name = ui.theme.as_deref().unwrap_or(Self::name_for_background(ui.has_light_background));
        Self::load(name, ui.colour_depth, paths).context("`ui.theme`")
    }

    pub fn name_for_background(light_background: bool) -> &'static str {
        if light_background { LIGHT } else { DARK }
    }

    /// Loads the user's `themes/NAME.toml`, or else a built-in theme, or else a plugin's.
    pub fn load(name: &str, depth: ColourDepth, paths: &Paths) -> Result<Self> {
        let built_in = built_in_toml(name);
        let mut path = paths.data_home.join("themes").join(format!("{name}.toml"));
        if built_in.is_none() && !path.exists() {
            let has_name = |file: &PathBuf| file.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case(name));
            path = theme_files(paths).into_iter().find(has_name).unwrap_or(path);
        }
        let Some(text) = files::read_text(&path)?.or(built_in.map(str::to_owned)) else {
            bail!(msg!("ui-theme-unknown", name = name, names = Self::names(paths).join(", "), path = path.display()));
        };
        let mut theme = Self { name: name.to_lowercase(), ..Self::standard(depth) };
        if built_in_toml(DARK) != Some(&text) {
            theme.apply_toml(&text, depth).with_context(|| path.display().to_string())?;
        }
        Ok(theme)
    }

    /// The themes to offer: the built-in ones, and then the others by name.
    pub fn names(paths: &Paths) -> Vec<String> {
        let settings = files::read_value_or_null(&paths.user_settings_file());
        // A disabled plugin's themes are not offered. They still load, so that disabling it cannot stop the next start.
        let is_offered = |path: &PathBuf| {
            let plugin = path.strip_prefix(paths.user_plugins_dir()).ok().and_then(|rest| rest.iter().next()?.to_str());
            plugin.is_none_or(|name| loose_field(&settings, "plugins")[name] != false)
        };
        let mut others: Vec<_> = theme_files(paths)
            .into_iter()
            .filter(is_offered)
            .filter_map(|path| Some(path.file_stem()?.to_str()?.to_lowercase()))
            .collect();
        others.retain(|name| built_in_toml(name).is_none());
        others.sort();
        others.dedup();
        BUILT_IN.iter().map(|(name, _)| (*name).to_owned()).chain(others).collect()
    }

    pub fn diff_line(&self, kind: DiffLineKind) -> Style {
        match kind {
            DiffLineKind::Removed => self.removed,
            DiffLineKind::Added => self.added,
            DiffLineKind::Context => self.muted,
        }
    }

    /// The style of the words that differ within a diff line of the given style.
    pub fn changed_words_style(line: Style) -> Style {
        let stronger = line.bg.zip(line.fg).and_then(|(background, foreground)| blend(background, foreground));
        match stronger {
            Some(colour) => Style::new().bold().bg(colour),
            None => Style::new().bold().underlined(),
        }
    }

    fn apply_toml(&mut self, text: &str, depth: ColourDepth) -> Result<()> {
        let groups: BTreeMap<String, BTreeMap<String, String>> = toml::from_str(text)?;
        for (group, styles) in groups {
            for (key, style) in styles {
                let name = format!("{group}.{key}").to_lowercase();
                let Some(target) = self.style_mut(&name) else {
                    let suggestion = did_you_mean(&name, Self::NAMES.iter().copied());
                    bail!(msg!("ui-theme-unknown-style", name = name, suggestion = suggestion));
                };
                *target = parse_style(&style, depth).with_context(|| format!("`{name}`"))?;
            }
        }
        if matches!(depth, ColourDepth::None | ColourDepth::Sixteen) {
            // These terminals get no background colours, so the two styles that rely on one use reverse video.
            self.selected = Style::new().reversed();
            self.banner = Style::new().reversed();
        }
        Ok(())
    }
}

fn built_in_toml(name: &str) -> Option<&'static str> {
    BUILT_IN.iter().find(|(built_in, _)| built_in.eq_ignore_ascii_case(name)).map(|(_, toml)| *toml)
}

/// Parses a style such as `bold #ff0000 on #080808`.
fn parse_style(text: &str, depth: ColourDepth) -> Result<Style> {
    let mut style = Style::new();
    let mut is_background = false;
    for word in text.to_lowercase().split_whitespace() {
        if word == "on" {
            is_background = true;
        } else if word == "crossed" {
            style = style.crossed_out();
        } else if let Some(modifier) = Modifier::from_name(&word.to_uppercase()) {
            style = style.add_modifier(modifier);
        } else {
            let Ok(colour) = word.parse() else { bail!(msg!("ui-theme-bad-colour", word = word)) };
            let colour = degrade(colour, depth, is_background);
            if is_background {
                style.bg = colour;
            } else {
                style.fg = colour;
            }
        }
    }
    Ok(style)
}

/// The user's theme files, and then those of the user's plugins.
fn theme_files(paths: &Paths) -> Vec<PathBuf> {
    let mut files = folder_entries(&paths.data_home.join("themes"));
    for plugin in folder_entries(&paths.user_plugins_dir()) {
        files.extend(folder_entries(&plugin.join("themes")));
    }
    files.retain(|path| path.extension().is_some_and(|extension| extension == "toml"));
    files
}

/// A folder that cannot be read counts as empty.
fn folder_entries(folder: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(folder) else { return Vec::new() };
    entries.flatten().map(|entry| entry.path()).collect()
}

#[cfg(test)]
mod tests {
    use ratatui::style::Color;

    use super::*;

    #[test]
    fn built_in_themes_set_every_style() {
        for (name, text) in BUILT_IN {
            let mut theme = Theme::default();
            theme.apply_toml(text, ColourDepth::TrueColour).unwrap();
            for style in Theme::NAMES {
                assert_ne!(*theme.style_mut(style).unwrap(), Style::new(), "{name} lacks {style}");
            }
        }
    }

    /// The contrast ratio as WCAG defines it.
    fn contrast(one: Color, other: Color) -> f64 {
        let luminance = |colour| {
            let Color::Rgb(r, g, b) = colour else { panic!("{colour} is not exact") };
            let linear =
                |value: f64| if value <= 0.04045 { value / 12.92 } else { ((value + 0.055) / 1.055).powf(2.4) };
            let [r, g, b] = [r, g, b].map(|part| linear(f64::from(part) / 255.0));
            0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05
        };
        (luminance(one) / luminance(other)).max(luminance(other) / luminance(one))
    }

    #[test]
    fn text_can_be_read_in_every_built_in_theme() {
        let mut faint = Vec::new();
        for (name, text) in BUILT_IN {
            let mut theme = Theme::default();
            theme.apply_toml(text, ColourDepth::TrueColour).unwrap();
            let dark = Color::Rgb(0x1e, 0x1e, 0x1e);
            let light = Color::Rgb(255, 255, 255);
            let (terminal_bg, terminal_fg) =
                if text.contains("a light background") { (light, dark) } else { (dark, light) };
            let min_ratio = if *name == "high-contrast" { 7.0 } else { 4.5 };
            for style in Theme::NAMES.iter().filter(|style| **style != "ui.rule") {
                let Style { fg, bg, .. } = *theme.style_mut(style).unwrap();
                let block_bg = if style.starts_with("code.") { theme.code_block.bg } else { None };
                let ratio = contrast(fg.unwrap_or(terminal_fg), bg.or(block_bg).unwrap_or(terminal_bg));
                if ratio < min_ratio {
                    faint.push(format!("{name} {style} {ratio:.1}"));
                }
            }
        }
        assert_eq!(faint, [""; 0]);
    }

    #[test]
    fn styles_suit_the_terminal() {
        let parse = |depth| parse_style("Bold #ff0000 on #080808", depth).unwrap();
        assert_eq!(parse(ColourDepth::Indexed), Style::new().bold().fg(Color::Indexed(196)).bg(Color::Indexed(232)));
        assert_eq!(parse(ColourDepth::Sixteen), Style::new().bold().fg(Color::Red));
        assert_eq!(parse(ColourDepth::None), Style::new().bold());
        assert!(parse_style("#12中", ColourDepth::TrueColour).is_err());
    }
}
