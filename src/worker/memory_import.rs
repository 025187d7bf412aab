//! Offers, once for each folder, to import the memories that another agent keeps in it.

use crate::agent::SharedServices;
use crate::config::MemoryMode;
use crate::knowledge::memory;
use crate::process::run_blocking;
use crate::protocol::{EventSender, ScreenLink};
use crate::session::now;

/// The offer is a notice and not a question, so that it takes no key that the user has typed ahead.
pub async fn offer(services: &SharedServices, screen: Option<&ScreenLink>, events: &EventSender) {
    let settings = services.settings.clone();
    let is_watched = screen.is_some_and(ScreenLink::is_attached);
    if !is_watched || settings.memory.mode == MemoryMode::Off || !memory::has_import_source(&settings.paths) {
        return;
    }
    let memories = services.knowledge.memories.clone();
    // Nobody asked for this, so a fault is left for `memory import` to name.
    if let Ok(Some(offer)) = run_blocking(move || memories.take_import_offer(&settings.paths, now())).await {
        events.notice(offer);
    }
}
