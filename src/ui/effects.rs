//! What only the owner of the terminal can do. Commands queue these effects, and the event loop applies them.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use crossterm::clipboard::CopyToClipboard;
use tempfile::TempPath;

use super::app::App;
use super::draw::Theme;
use super::mouse::MouseSelection;
use super::overlay::{RefreshReason, SearchPicker};
use super::terminal::{ScreenRenderer, TerminalGuard, tmux};
use super::{commands, editor};
use crate::config::{Environment, NotificationMethod, Settings, UiSettings, files, try_update_user_settings};
use crate::i18n::{Context, Message, msg};
use crate::platform::host;
use crate::platform::programs::{self, DEFAULT_EDITOR, DEFAULT_PAGER};
use crate::protocol::{AttachRequest, RawPath, SessionState, SuspendCause};
use crate::text::{head, one_line};

/// Someone who has not touched a key for this long may have looked away.
const AWAY_AFTER: Duration = Duration::from_secs(15);
const MAX_NOTIFICATION_BYTES: usize = 240;
const EDITOR_VARIABLES: [&str; 2] = ["VISUAL", "EDITOR"];

/// Something for the [`TerminalHost`] to do.
pub enum TerminalEffect {
    Repaint,
    Resized,
    Suspend,
    ToggleMouse,
    Copy(String),
    CopySelection(MouseSelection),
    EditDraft,
    EditFile {
        path: PathBuf,
        line: usize,
    },
    OpenPager(String),
    OpenThemePicker,
    PreviewTheme(String),
    SaveTheme(String),
    /// Chooses the light or the dark theme, unless the settings name one.
    MatchBackground {
        is_light: bool,
    },
    FocusChanged(bool),
    Exit(UiExitReason),
}

/// Why the screen left its terminal.
pub enum UiExitReason {
    Quit,
    Signal,
    /// The terminal was closed.
    Hangup,
    ClientGone,
    Detach,
    /// Detaches, and has the client go on with another session.
    Switch {
        session: String,
        folder: RawPath,
    },
    /// Another terminal is attaching.
    Replaced(Box<AttachRequest>),
}

/// Owns the terminal while the screen is up, and does the I/O that the [`App`] asks for.
pub struct TerminalHost<'a> {
    settings: &'a Settings,
    ui: UiSettings,
    /// These name the editor, the pager and the tmux server.
    client_variables: Environment,
    guard: TerminalGuard,
    state_in_title: Option<SessionState>,
    pub screen: ScreenRenderer,
    has_focus: bool,
    pub last_input: Instant,
}

impl<'a> TerminalHost<'a> {
    pub fn new(settings: &'a Settings, ui: UiSettings, client_variables: Environment, guard: TerminalGuard) -> Self {
        Self {
            settings,
            ui,
            client_variables,
            guard,
            state_in_title: None,
            screen: ScreenRenderer::default(),
            has_focus: true,
            last_input: Instant::now(),
        }
    }

    /// Restores the terminal, and returns the settings with what the user has changed in them.
    pub fn into_settings(self) -> UiSettings {
        self.ui
    }

    pub fn show_in_title(&mut self, state: SessionState) -> io::Result<()> {
        if self.state_in_title.replace(state) == Some(state) {
            return Ok(());
        }
        let mark = state.label().map(|label| format!("[{}] ", label.localized())).unwrap_or_default();
        let folder = self.settings.paths.workspace.file_name().unwrap_or_default();
        self.guard.set_title(&format!("{mark}{} - deepthink-tui", folder.display()))
    }

    /// Applies the effects that `app` has queued, and those that they queue in turn, until one asks to exit.
    pub fn apply_effects(&mut self, app: &mut App) -> Option<UiExitReason> {
        while !app.effects.is_empty() {
            let effect = app.effects.remove(0);
            match self.apply_effect(effect, app) {
                Ok(None) => {}
                Ok(Some(reason)) => return Some(reason),
                Err(error) => app.show_error(error),
            }
        }
        None
    }

    fn apply_effect(&mut self, effect: TerminalEffect, app: &mut App) -> Result<Option<UiExitReason>> {
        match effect {
            TerminalEffect::Repaint => {
                #[cfg(debug_assertions)]
                assert!(
                    std::env::var_os("DEEPTHINK_TEST_PANIC").is_none(),
                    "a panic for the test of the terminal's restoration"
                );
                self.screen.invalidate();
            }
            TerminalEffect::Resized => self.screen.invalidate(),
            TerminalEffect::Suspend if !host::CAN_SUSPEND => app.show_status(msg!("session-cannot-suspend")),
            TerminalEffect::Suspend => self.suspend(SuspendCause::Keyboard)?,
            TerminalEffect::Copy(text) => self.copy(text)?,
            TerminalEffect::CopySelection(selection) => app.copy_to_clipboard(selection.text(self.screen.shown())),
            TerminalEffect::ToggleMouse => {
                if self.guard.toggle_mouse()? {
                    app.show_status(msg!("command-mouse-captured"));
                } else {
                    app.show_status(msg!("command-mouse-released", key = commands::terminal::MOUSE.key_label()));
                }
            }
            TerminalEffect::EditDraft => self.edit_draft(app)?,
            TerminalEffect::EditFile { path, line } => {
                let program = self.configured_program(&EDITOR_VARIABLES, DEFAULT_EDITOR);
                let has_succeeded = self.run_program(&program, &editor::arguments(&program, &path, line));
                app.overlays.request_refresh(RefreshReason::Command);
                app.settle(Instant::now());
                ensure!(has_succeeded?, msg!("review-editor-failed", program = program));
            }
            TerminalEffect::OpenPager(text) => {
                self.open_in_external_program(&text, &["PAGER"], DEFAULT_PAGER)?;
            }
            TerminalEffect::OpenThemePicker => {
                let names = Theme::names(&self.settings.paths);
                app.open(Box::new(SearchPicker::for_themes(names, &app.theme.name)));
            }
            TerminalEffect::PreviewTheme(name) => self.load_theme(&name, app)?,
            TerminalEffect::SaveTheme(name) => {
                self.load_theme(&name, app)?;
                self.ui.theme = Some(name.clone());
                try_update_user_settings(&self.settings.paths, "ui", &[("theme", name.into())])?;
                app.show_status(msg!("command-theme-saved"));
            }
            TerminalEffect::MatchBackground { is_light } => {
                let name = Theme::name_for_background(is_light);
                if self.ui.theme.is_none() && app.theme.name != name {
                    self.load_theme(name, app)?;
                }
            }
            TerminalEffect::FocusChanged(has_focus) => {
                if has_focus && !self.has_focus {
                    // The user may have edited a file that a view shows.
                    app.overlays.request_refresh(RefreshReason::Session);
                }
                self.has_focus = has_focus;
            }
            TerminalEffect::Exit(reason) => return Ok(Some(reason)),
        }
        Ok(None)
    }

    pub fn suspend(&mut self, cause: SuspendCause) -> io::Result<()> {
        self.guard.suspend(cause)?;
        self.screen.invalidate();
        Ok(())
    }

    /// Rings the bell or sends a desktop notification, unless the user seems to be watching.
    pub fn notify(&self, text: impl Into<Message>, now: Instant) {
        if self.has_focus && now < self.last_input + AWAY_AFTER {
            return;
        }
        let sequence = match self.ui.notify {
            NotificationMethod::Off => return,
            NotificationMethod::Bell => "\x07".to_owned(),
            NotificationMethod::Desktop => {
                // The text may be a job's, and must not be able to end the sequence.
                let line = one_line(&text.into().localized());
                format!("\x1b]9;deepthink-tui: {}\x07", head(&line, MAX_NOTIFICATION_BYTES))
            }
        };
        // It goes out with the next frame, which also notices a terminal that has gone.
        let _ = io::stdout().write_all(sequence.as_bytes());
    }

    fn copy(&self, text: String) -> Result<()> {
        crossterm::execute!(io::stdout(), CopyToClipboard::to_clipboard_from(&text))?;
        match self.client_variables.get("TMUX") {
            Some(server) => tmux::load_buffer(server, text).context(msg!("switch-tmux-failed")),
            None => Ok(()),
        }
    }

    fn load_theme(&self, name: &str, app: &mut App) -> Result<()> {
        app.theme = Rc::new(Theme::load(name, self.ui.colour_depth, &self.settings.paths)?);
        app.state.chat.invalidate_layout();
        Ok(())
    }

    fn edit_draft(&mut self, app: &mut App) -> Result<()> {
        let file = self.open_in_external_program(&app.composer.text(), &EDITOR_VARIABLES, DEFAULT_EDITOR)?;
        let original = app.composer.take();
        let edited = files::read_text(&file).ok().flatten();
        if !edited.is_some_and(|text| app.composer.paste(text.trim_end())) {
            app.composer.set_text(&original);
            let path = file.keep()?;
            bail!(msg!("command-edited-draft-too-large", path = path.display()));
        }
        Ok(())
    }

    /// Opens `text` in the program named by the first of `variables` that is set, and returns the file that has it.
    fn open_in_external_program(&mut self, text: &str, variables: &[&str], fallback: &str) -> Result<TempPath> {
        let program = self.configured_program(variables, fallback);
        let mut file = tempfile::Builder::new().suffix(".md").tempfile()?;
        file.write_all(text.as_bytes())?;
        // On Windows, many editors cannot save a file that is open here.
        let file = file.into_temp_path();
        let has_succeeded = self.run_program(&program, &[file.as_os_str().into()])?;
        ensure!(has_succeeded, msg!("command-external-program-failed", program = program, variable = variables[0]));
        Ok(file)
    }

    /// `program` is a command line of the user's. The shell never reads `arguments` as code.
    fn run_program(&mut self, program: &str, arguments: &[OsString]) -> io::Result<bool> {
        let folder = &self.settings.paths.workspace;
        let (program, arguments) = programs::with_arguments(program, arguments, folder);
        let has_succeeded = self.guard.run_in_foreground(program, arguments, folder);
        self.screen.invalidate();
        has_succeeded
    }

    /// The value of the first of `variables` that is set.
    fn configured_program(&self, variables: &[&str], fallback: &str) -> String {
        variables.iter().find_map(|name| self.client_variables.get(name)).unwrap_or(fallback).to_owned()
    }
}
