//! `/import`: makes sessions of other agents' conversations, beside whatever else is running.

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use crate::agent::Session;
use crate::i18n::{Message, msg};
use crate::import::Importer;
use crate::protocol::{Event, Response};

/// More would push the conversation out of the chat.
const MAX_WARNINGS_SHOWN: usize = 10;

pub async fn run(
    session: &Session,
    path: Option<String>,
    cancel: CancellationToken,
    show_progress: impl Fn(Message),
) -> Result<Response> {
    let settings = session.settings();
    // A path that is dragged into a terminal arrives in quotes.
    let path = path.map(|path| settings.paths.absolute(path.trim().trim_matches(['"', '\''])));
    let importer = Importer { paths: settings.paths.clone(), secrets: settings.secrets.clone(), cancel };
    let report = importer.run(path, show_progress).await?;
    for warning in report.warnings.iter().take(MAX_WARNINGS_SHOWN) {
        session.events.warn(warning.clone());
    }
    if report.warnings.len() > MAX_WARNINGS_SHOWN {
        session.events.warn(msg!("import-more-warnings", count = report.warnings.len() - MAX_WARNINGS_SHOWN));
    }
    session.events.send_now(Event::ListsChanged);
    let mut sentences = vec![report.summary()];
    if !report.sessions.is_empty() {
        sentences.push(msg!("import-where-to-find"));
    }
    Ok(Response::confirmation(Message::sentences(sentences)))
}
