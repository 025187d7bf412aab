//! The full screen. It knows commands and events, and nothing of how the worker answers them.

mod actions;
mod app;
mod approval;
mod chat;
mod composer;
mod draft_file;
mod draw;
mod effects;
mod event_loop;
mod keeping;
mod keys;
mod markdown;
mod menu;
mod overlay;
mod panel;
mod perform;
mod picking;
mod pointer;
mod queries;
mod state;
mod status;
mod team;
mod terminal;
mod travel;
mod view;

pub use draw::Theme;
pub use effects::Farewell;
pub use event_loop::{Offer, Start, run};
