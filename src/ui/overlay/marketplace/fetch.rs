//! A fetch that a dialog waits for, and that Esc stops without stopping the turn.

use std::cell::Cell;
use std::rc::Rc;

use crossterm::event::KeyEvent;

use super::review::PluginReviewDialog;
use crate::i18n::{id, msg};
use crate::protocol::{Command, MarketplaceCommand, QueryResult, Response};
use crate::ui::overlay::text_input::TextInputEvent;
use crate::ui::overlay::{OverlayAction, TextInput};

#[derive(Default)]
pub(super) struct PendingFetch {
    /// Says what is being fetched. As a field it also has Esc come to the dialog, instead of closing it.
    label: Option<TextInput>,
    /// The handler of the reply shares it. Each fetch has its own, so a late reply is not taken for the next one's.
    is_awaited: Rc<Cell<bool>>,
}

impl PendingFetch {
    pub fn start(&mut self, name: &str, command: MarketplaceCommand) -> OverlayAction {
        self.label = Some(TextInput::new(id!("market-prompt-fetching"), name));
        self.is_awaited = Rc::new(Cell::new(true));
        let is_awaited = self.is_awaited.clone();
        OverlayAction::run(move |app| {
            app.worker.request(Command::Marketplace(command), move |app, response| {
                // Only a dialog that is still open holds the other reference.
                let is_awaited = is_awaited.replace(false) && Rc::strong_count(&is_awaited) > 1;
                match response {
                    Response::Data(QueryResult::PluginReview(review)) if is_awaited => {
                        app.open(PluginReviewDialog::open(review));
                    }
                    Response::Failed(_) if !is_awaited => {}
                    response => app.show_response(response),
                }
            });
        })
    }

    pub fn is_running(&self) -> bool {
        self.is_awaited.get()
    }

    pub fn label(&mut self) -> Option<&mut TextInput> {
        self.label.as_mut().filter(|_| self.is_awaited.get())
    }

    /// Every key but those that cancel is ignored.
    pub fn handle_key(&mut self, key: KeyEvent) -> OverlayAction {
        // The label is not to be edited, so a field that is thrown away tells what the key means.
        let event = TextInput::multiline("").handle_key(key);
        if !matches!(event, TextInputEvent::Cancelled) {
            return OverlayAction::KeepOpen;
        }
        self.is_awaited.set(false);
        OverlayAction::run(|app| {
            app.worker.send(Command::Marketplace(MarketplaceCommand::Stop));
            app.show_error(msg!("market-stopped"));
        })
    }
}
