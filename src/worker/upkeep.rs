//! The lists that the user browses, and the changes that can be made from them, beside a running turn.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::inventory;
use crate::agent::Services;
use crate::config::update_section;
use crate::extension::skills;
use crate::knowledge::memory::Shelf;
use crate::knowledge::{Chore, Collection, Question};
use crate::policy::{Gate, Resolver};
use crate::process::{blocking, open_in_browser};
use crate::protocol::{Event, Health, ListItem, Listing, Topic, Upkeep};
use crate::session::now;
use crate::text::{format, gist};

const PASSAGES_SHOWN: usize = 30;
const REMARK_BYTES: usize = 300;

pub async fn list(topic: Topic, services: &Services, gate: Arc<Gate>) -> Result<Listing> {
    let (knowledge, places) = (services.knowledge.clone(), services.settings.places.clone());
    match topic {
        Topic::Servers => Ok(inventory::servers(&services.extensions)),
        Topic::Skills => Ok(inventory::skills(&services.extensions, &places)),
        Topic::Plugins => Ok(inventory::plugins(&services.extensions, &places)),
        Topic::Memories => blocking(move || Ok(memories(&knowledge.memories.read()?))).await,
        Topic::MemoryFaults => {
            let shelf = blocking(move || knowledge.memories.read()).await?;
            let items = shelf.lint(&places, now()).into_iter().map(|fault| ListItem {
                detail: shelf.text_of(&fault.key).unwrap_or_default().to_owned(),
                name: fault.key.clone(),
                id: fault.key,
                remark: fault.message,
                standing: fault.kind.replace('_', " "),
                health: Health::Bad,
            });
            Ok(Listing { summary: String::new(), items: items.collect() })
        }
        Topic::Documents => {
            let status = knowledge.status().await?;
            let item = |(name, chunks): &(String, i64)| ListItem {
                id: name.clone(),
                name: name.clone(),
                standing: format::plural(*chunks as usize, "chunk"),
                ..Default::default()
            };
            Ok(Listing { summary: status.summary(), items: status.files.iter().map(item).collect() })
        }
        Topic::Passages(text) => {
            let answer = knowledge
                .search(Question { gate: Some(gate), ..Question::new(&text, Collection::Documents, PASSAGES_SHOWN) })
                .await?;
            knowledge.catch_up(Collection::Documents, &services.events).await;
            let items = answer.hits.iter().map(|hit| ListItem {
                name: hit.citation(),
                remark: gist(&hit.chunk.text, REMARK_BYTES),
                standing: format!("{:.2}", hit.score),
                detail: hit.chunk.text.clone(),
                ..Default::default()
            });
            Ok(Listing { summary: answer.caveat.clone().unwrap_or_default(), items: items.collect() })
        }
    }
}

/// Returns what to tell the user.
pub async fn carry_out(order: Upkeep, services: &Services, gate: Arc<Gate>) -> Result<String> {
    let (knowledge, events) = (services.knowledge.clone(), services.events.clone());
    let resolve = |path: &str| {
        Resolver::new(&services.settings.places).resolve(path.trim_matches(['"', '\''])).map(|it| it.path().to_owned())
    };
    Ok(match order {
        Upkeep::EditMemory { key, listed, text } => {
            let done = format!("{} {key}", if text.is_some() { "Saved" } else { "Deleted" });
            let edit = move || knowledge.memories.change(|shelf| shelf.edit(&key, &listed, text, now()));
            let outcome = blocking(edit).await;
            // Also after a refusal, so that the list shows what stood in the way.
            events.send(Event::Changed).await;
            outcome.map(|()| done)?
        }
        Upkeep::RestartServer(name) => {
            services.extensions.servers.named(&name)?.restart();
            String::new()
        }
        Upkeep::LogIn(name) => {
            let show = async |url: String| {
                open_in_browser(&url, &services.settings.key_variables);
                events.send(Event::Notice(format!("To log in to {name}, open {url}"))).await;
                events.send(Event::Done("Log in in your browser; the address is also in the chat".to_owned())).await;
            };
            services.extensions.servers.named(&name)?.log_in(show).await.map(|()| format!("Logged in to {name}"))?
        }
        Upkeep::Reload => reload(services).await.map(|()| "Read them all again".to_owned())?,
        Upkeep::NewSkill(name) => {
            let path = skills::scaffold(name.trim(), &services.settings.places)?;
            reload(services)
                .await
                .map(|()| format!("Made {}; edit it, and then reload", services.settings.places.with_tilde(&path)))?
        }
        Upkeep::SwitchPlugin(name) => {
            let is_on = || services.extensions.library().plugins.iter().find(|it| it.name == name).map(|it| it.is_on);
            let wanted = !is_on().with_context(|| format!("there is no plugin `{name}`"))?;
            update_section(&services.settings.places, "plugins", &[(&name, wanted.into())])?;
            reload(services).await.map(|()| format!("{name} is {}", if wanted { "on" } else { "off" }))?
        }
        Upkeep::UndoDream => blocking(move || knowledge.memories.undo_dream()).await?,
        Upkeep::Ingest(path) => {
            let roots = (!path.is_empty()).then(|| resolve(&path)).transpose()?;
            knowledge.begin(Chore::Ingest(roots.into_iter().collect(), gate), events).map(|()| String::new())?
        }
        Upkeep::ForgetDocuments(path) => {
            format!("Forgot {}", format::plural(knowledge.forget(&resolve(&path)?).await?, "file"))
        }
        Upkeep::StopIndexing => {
            ensure!(knowledge.stop(), "nothing is being indexed");
            "Stopped; ingest again to go on".to_owned()
        }
        Upkeep::DownloadEmbedder => knowledge.begin(Chore::Download, events).map(|()| String::new())?,
    })
}

async fn reload(services: &Services) -> Result<()> {
    let extensions = services.extensions.clone();
    tokio::task::spawn_blocking(move || extensions.reload()).await?;
    services.extensions.activate();
    services.events.send(Event::Offers(services.extensions.offers().into())).await;
    Ok(())
}

fn memories(shelf: &Shelf) -> Listing {
    let (all, now) = (shelf.memories(), now());
    let file = |key: &str| ListItem {
        id: key.to_owned(),
        detail: shelf.text_of(key).unwrap_or_default().to_owned(),
        ..Default::default()
    };
    let items = all.iter().map(|it| ListItem {
        name: it.name.clone(),
        remark: it.description.clone(),
        standing: format!(
            "{}  {:>10}",
            it.kind.name(),
            if it.has_faded(now) { "faded".to_owned() } else { format::age(it.updated, now) }
        ),
        ..file(&it.key)
    });
    let days = shelf.journal().map(|(key, text)| ListItem {
        name: key.trim_start_matches("project/").to_owned(),
        standing: format::plural(text.lines().count(), "observation"),
        ..file(key)
    });
    let about_the_user = all.iter().filter(|memory| memory.is_in_profile()).count();
    Listing {
        summary: format!("{about_the_user} about you, {} about this project", all.len() - about_the_user),
        items: items.chain(days).collect(),
    }
}
