//! The terminal device: its modes, its input and its output.

mod background;
mod input;
mod modes;
mod screen;

pub use input::{Input, spawn_reader};
pub use modes::{Modes, Suspender};
pub use screen::Screen;
