//! What only the owner of the terminal can do.

use std::io::{self, Write};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use crossterm::clipboard::CopyToClipboard;

use super::actions::Action;
use super::draw::Theme;
use super::event_loop::Ui;
use super::overlay::Picker;
use super::pointer::Drag;
use super::terminal::Suspender;
use crate::config::{Notify, files, update_section};
use crate::text::language::{phrase, tr};

/// Someone who has not touched a key for this long may have looked away.
const AWAY_AFTER: Duration = Duration::from_secs(15);

pub enum Effect {
    Repaint,
    Suspend,
    ToggleMouse,
    Copy(String),
    CopySelection(Drag),
    EditDraft,
    Page(String),
    ListThemes,
    TryTheme(String),
    KeepTheme(String),
    SuitBackground { is_light: bool },
    NoteFocus(bool),
    Leave(Farewell),
}

pub enum Farewell {
    Quit,
    SetUp,
    Signal,
}

impl Ui<'_> {
    pub(super) fn carry_out(&mut self, effect: Effect) -> Result<()> {
        match effect {
            Effect::Repaint => {
                #[cfg(debug_assertions)]
                assert!(
                    std::env::var_os("DEEPTHINK_TEST_PANIC").is_none(),
                    "a panic for the test of the terminal's restoration"
                );
                self.screen.invalidate();
            }
            Effect::Suspend => self.suspend(Suspender::Keyboard)?,
            Effect::Copy(text) => crossterm::execute!(io::stdout(), CopyToClipboard::to_clipboard_from(text))?,
            Effect::CopySelection(drag) => {
                let copy = self.app.copied(drag.text(self.screen.shown()));
                self.carry_out(copy)?;
            }
            Effect::ToggleMouse => {
                let message = if self.modes.toggle_mouse()? {
                    "The wheel scrolls again".to_owned()
                } else {
                    phrase!("Mouse released: select as usual; {} takes it back", Action::Mouse.key())
                };
                self.app.message = Some(message);
            }
            Effect::EditDraft => {
                let file = self.hand_over(&self.app.composer.text(), &["VISUAL", "EDITOR"], "vi")?;
                let (before, edited) = (self.app.composer.take(), files::read_text(file.path()).ok().flatten());
                if !edited.is_some_and(|text| self.app.composer.paste(text.trim_end())) {
                    self.app.composer.set_text(&before);
                    bail!("the edited text is too large for a draft, and is kept in {}", file.keep()?.1.display());
                }
            }
            Effect::Page(text) => drop(self.hand_over(&text, &["PAGER"], "less +G")?),
            Effect::ListThemes => {
                self.app.open(Box::new(Picker::of_themes(Theme::names(&self.settings.places), &self.theme.name)));
            }
            Effect::TryTheme(name) => self.wear(&name)?,
            Effect::KeepTheme(name) => {
                self.wear(&name)?;
                update_section(&self.settings.places, "ui", &[("theme", name.into())])?;
                self.app.message = Some("The theme is saved".to_owned());
            }
            Effect::SuitBackground { is_light } if self.settings.look.theme.is_none() => {
                self.wear(Theme::suiting(is_light))?
            }
            Effect::NoteFocus(has_it) => self.has_focus = has_it,
            Effect::SuitBackground { .. } | Effect::Leave(_) => {}
        }
        Ok(())
    }

    pub(super) fn suspend(&mut self, by: Suspender) -> io::Result<()> {
        self.modes.suspend(by)?;
        self.screen.invalidate();
        Ok(())
    }

    pub(super) fn notify(&self, news: &'static str, now: Instant) {
        let signal = match self.settings.look.notify {
            _ if self.has_focus && now < self.last_input + AWAY_AFTER => return,
            Notify::Off => return,
            Notify::Bell => "\x07".to_owned(),
            Notify::Desktop => format!("\x1b]9;deepthink-tui: {}\x07", tr(news)),
        };
        // It goes out with the next frame, which also notices a terminal that has gone.
        let _ = io::stdout().write_all(signal.as_bytes());
    }

    fn wear(&mut self, name: &str) -> Result<()> {
        self.theme = Theme::load(name, self.settings.look.colours, &self.settings.places)?;
        self.app.state.chat.forget_layout();
        Ok(())
    }

    /// Opens `text` in the program that the first of `variables` names, and returns the file that has it.
    fn hand_over(&mut self, text: &str, variables: &[&str], usual: &str) -> Result<tempfile::NamedTempFile> {
        let program = variables.iter().find_map(|name| std::env::var(name).ok().filter(|it| !it.trim().is_empty()));
        let (program, mut file) =
            (program.as_deref().unwrap_or(usual), tempfile::Builder::new().suffix(".md").tempfile()?);
        file.write_all(text.as_bytes())?;
        let status = self.modes.lend(Command::new("sh").args(["-c", &format!("{program} \"$0\"")]).arg(file.path()));
        self.screen.invalidate();
        ensure!(status?.success(), "`{program}` failed, so nothing has changed; {} names another", variables[0]);
        Ok(file)
    }
}
