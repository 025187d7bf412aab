//! Gathers what was found of other agents' set-ups, and says once that there is something to look at.

use std::collections::BTreeSet;

use crate::agent::SharedServices;
use crate::agent::prompt::instructions;
use crate::config::{Paths, Settings, files};
use crate::extension::{self, ExtensionCatalog};
use crate::i18n::msg;
use crate::import;
use crate::process::run_blocking;
use crate::protocol::{Event, EventSender, ListedPeerItem, PeerAgent, PeerItem, PeerItemKind, ScreenLink};
use crate::sorting::{CompactCollect, CompactSort};

/// This file, in the data folder, says that the notice has been shown.
const ANNOUNCED_MARKER: &str = "switch-announced";
/// Without one of these, nothing is looked for at the start.
const SIGNS_OF_A_PEER: [&str; 14] = [
    "~/.claude",
    "~/.codex",
    "~/.pi/agent",
    "~/.config/opencode",
    "~/.gemini",
    ".claude",
    ".codex",
    ".pi",
    ".opencode",
    ".gemini",
    ".mcp.json",
    "opencode.json",
    "CLAUDE.md",
    "GEMINI.md",
];

/// Everything that was found, in the order that [`ListedPeerItem::runs`] needs. It reads files, so it blocks.
pub fn peer_report(settings: &Settings, catalog: &ExtensionCatalog) -> Vec<ListedPeerItem> {
    let paths = &settings.paths;
    let mut items = instructions::peer_items(settings);
    let restrictions = extension::restrictions::peer_items(settings, catalog);
    // Both lists have what another agent has switched off, and this one names the switch.
    let is_among_restrictions = |item: &PeerItem| {
        let is_same = |other: &PeerItem| other.kind == item.kind && other.file == item.file;
        item.unused_because.is_some()
            && restrictions.iter().any(|other| is_same(other) && other.unused_because.is_some())
    };
    let definitions = extension::peer_items::peer_items(settings, catalog);
    items.extend(definitions.into_iter().filter(|item| !is_among_restrictions(item)));
    items.extend(restrictions);
    items.extend(extension::marketplace::peer_items(settings));
    items.extend(import::peer_items(paths));
    items.compact_sort_by_key(|item| (item.agent, item.kind, item.unused_because.as_ref().map(ToString::to_string)));

    let mut listed = Vec::new();
    for mut item in items {
        item.label = settings.secrets.redact_message(item.label);
        item.unused_because = item.unused_because.map(|reason| settings.secrets.redact_message(reason));
        let place = match item.file.strip_prefix(&paths.workspace) {
            Ok(relative) if !paths.holds_user_home(&paths.workspace) => relative.to_string_lossy().into_owned(),
            Ok(_) | Err(_) => paths.display_with_tilde(&item.file),
        };
        listed.push(ListedPeerItem { item, place });
    }
    add_files_to_counts(&mut listed);
    listed
}

/// Rules and hooks go by their count, and "1 hook, 1 hook" would tell nothing.
fn add_files_to_counts(listed: &mut [ListedPeerItem]) {
    let is_same_row = |a: &ListedPeerItem, b: &ListedPeerItem| {
        (a.item.agent, a.item.kind, &a.item.unused_because) == (b.item.agent, b.item.kind, &b.item.unused_because)
    };
    for row in listed.chunk_by_mut(is_same_row) {
        let has_several_files = row.iter().any(|other| other.place != row[0].place);
        if has_several_files && matches!(row[0].item.kind, PeerItemKind::Rules | PeerItemKind::Hooks) {
            for ListedPeerItem { item, place } in row {
                item.label = msg!("switch-count-in-file", count = &item.label, file = place.as_str());
            }
        }
    }
}

/// Names the other agents at the first start that finds any. It opens no dialog, which would take keys typed ahead.
pub(super) async fn announce_once(services: &SharedServices, screen: Option<&ScreenLink>, events: &EventSender) {
    let marker = services.settings.paths.data_home.join(ANNOUNCED_MARKER);
    if !screen.is_some_and(ScreenLink::is_attached) || marker.exists() || !has_sign_of_a_peer(&services.settings.paths)
    {
        return;
    }
    let settings = services.settings.clone();
    let catalog = services.extensions.catalog();
    let Ok(items) = run_blocking(move || Ok(peer_report(&settings, &catalog))).await else { return };
    let mut agents: BTreeSet<_> = items.iter().map(|listed| listed.item.agent).compact_collect();
    // `AGENTS.md` is our own file too, and tells of no other agent.
    agents.remove(&PeerAgent::Shared);
    // A notice that could not be remembered would come at every start.
    if !agents.is_empty() && files::open_private(&marker).is_ok() {
        events.send_now(Event::PeersFound(agents.into_iter().collect()));
    }
}

fn has_sign_of_a_peer(paths: &Paths) -> bool {
    SIGNS_OF_A_PEER.iter().any(|path| paths.peer_path(path).exists())
}
