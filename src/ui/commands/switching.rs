//! What carries over from other agents.

use super::UiCommand;
use crate::i18n::{Message, id, msg};
use crate::protocol::PeerAgent;
use crate::ui::app::App;
use crate::ui::overlay::PeerOverview;

pub const SWITCH: UiCommand = UiCommand::slash("switch", id!("switch-help"), open).keys(&["F6"]);

fn open(app: &mut App, _: &str) {
    app.open(Box::<PeerOverview>::default());
}

/// What the first start says about the agents that it has found.
pub fn announcement(agents: &[PeerAgent]) -> Message {
    let agents = Message::list(agents.iter().map(|agent| agent.name()));
    let key = SWITCH.bound_keys().first().copied().unwrap_or("/switch");
    msg!("switch-announcement", agents = agents, key = key)
}
