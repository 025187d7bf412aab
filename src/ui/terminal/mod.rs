//! The terminal device: its modes, its input and its output.

mod background_colour;
mod guard;
mod input;
mod screen;
pub mod tmux;

pub use guard::{SavedTerminal, TerminalGuard};
pub use input::{InputThread, TerminalInput, join_pasted_lines, spawn_reader};
pub use screen::ScreenRenderer;
