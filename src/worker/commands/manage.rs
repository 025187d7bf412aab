//! Changes what the program keeps for the user: memories, documents, servers, skills and plugins.

use anyhow::{Result, ensure};
use tokio::task::JoinHandle;

use super::lock_wait::notice_if_slow;
use super::memories;
use crate::agent::{ActiveSession, Session};
use crate::config::try_update_user_settings;
use crate::extension::skills;
use crate::i18n::{Context, Message, msg};
use crate::knowledge::{IndexingTask, SearchCollection};
use crate::policy::{PathResolver, ResolvedPath};
use crate::process::{open_in_browser, run_blocking, spawn_blocking_task, spawn_task};
use crate::protocol::{Event, ManageCommand, Responder, Response};

pub fn start(command: ManageCommand, active: ActiveSession, responder: Responder) -> JoinHandle<()> {
    let session = active.session;
    spawn_task(async move { responder.reply(carry_out(command, &session).await.map(Response::Done)) })
}

/// Returns the confirmation, if the outcome does not show by itself.
async fn carry_out(command: ManageCommand, session: &Session) -> Result<Option<Message>> {
    let knowledge = session.services.knowledge.clone();
    let confirmation = match command {
        ManageCommand::EditMemory { key, listed, text } => memories::edit(session, key, listed, text).await?,
        ManageCommand::AddMemory { text, personal } => memories::add(session, text, personal).await?,
        ManageCommand::MoveMemory { key } => memories::move_to_other_scope(session, key).await?,
        ManageCommand::ImportMemories => {
            session.events.notice(memories::import(session).await?);
            return Ok(None);
        }
        ManageCommand::UndoDream => {
            let work = run_blocking(move || knowledge.memories.undo_dream());
            notice_if_slow(&session.events, msg!("worker-waiting-for-memories"), work).await?
        }
        ManageCommand::Ingest { path, personal } => {
            let roots = if path.is_empty() { Vec::new() } else { vec![resolve(session, &path)?.path().to_owned()] };
            let task = IndexingTask::Ingest(roots, SearchCollection::documents(personal), session.permissions.gate());
            knowledge.start_indexing(task, session.events.clone())?;
            return Ok(None);
        }
        ManageCommand::ForgetDocuments { path, personal } => {
            let root = resolve(session, &path)?;
            let work = knowledge.remove_documents(&root, SearchCollection::documents(personal));
            let count = notice_if_slow(&session.events, msg!("worker-waiting-for-documents"), work).await?;
            msg!("worker-forgot", files = msg!("common-files", count = count))
        }
        ManageCommand::StopIndexing => {
            ensure!(knowledge.stop_indexing(), msg!("worker-not-indexing"));
            msg!("worker-indexing-stopped")
        }
        ManageCommand::DownloadEmbedder => {
            knowledge.start_indexing(IndexingTask::DownloadModel, session.events.clone())?;
            return Ok(None);
        }
        ManageCommand::RestartServer { name } => {
            session.services.extensions.servers.find(&name)?.restart();
            return Ok(None);
        }
        ManageCommand::LogIn { name } => log_in(session, &name).await?,
        ManageCommand::Reload => {
            reload(session).await?;
            msg!("worker-reloaded")
        }
        ManageCommand::NewSkill { name } => new_skill(session, name.trim()).await?,
        ManageCommand::TogglePlugin { name } => toggle_plugin(session, &name).await?,
    };
    Ok(Some(confirmation))
}

fn resolve(session: &Session, path: &str) -> Result<ResolvedPath> {
    PathResolver::new(&session.settings().paths).resolve(path.trim_matches(['"', '\'']))
}

async fn log_in(session: &Session, server: &str) -> Result<Message> {
    let show_address = async |url: String| {
        open_in_browser(&url, &session.settings().api_key_variables);
        session.events.notice(msg!("worker-log-in-address", server = server, url = url));
        session.events.send_now(Event::Hint(msg!("worker-log-in-hint")));
    };
    session.services.extensions.servers.find(server)?.log_in(show_address).await?;
    Ok(msg!("worker-logged-in", server = server))
}

async fn new_skill(session: &Session, name: &str) -> Result<Message> {
    let paths = &session.settings().paths;
    let file = skills::scaffold(name, paths)?;
    reload(session).await?;
    Ok(msg!("worker-skill-made", path = paths.display_with_tilde(&file)))
}

async fn toggle_plugin(session: &Session, name: &str) -> Result<Message> {
    let catalog = session.services.extensions.catalog();
    let plugin = catalog.plugins.iter().find(|plugin| plugin.name == name);
    let turns_on = !plugin.with_context(|| msg!("worker-no-such-plugin", name = name))?.is_enabled;
    try_update_user_settings(&session.settings().paths, "plugins", &[(name, turns_on.into())])?;
    reload(session).await?;
    Ok(if turns_on { msg!("worker-plugin-on", name = name) } else { msg!("worker-plugin-off", name = name) })
}

pub(super) async fn reload(session: &Session) -> Result<()> {
    let extensions = &session.services.extensions;
    let to_reload = extensions.clone();
    spawn_blocking_task(move || to_reload.reload()).await?;
    extensions.sync_servers();
    session.events.send_now(Event::Completions(extensions.completions().into()));
    Ok(())
}
