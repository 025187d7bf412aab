//! The lists of servers, skills and plugins, with whatever could not be loaded.

use crate::config::Places;
use crate::extension::mcp::Server;
use crate::extension::{Extensions, foreign};
use crate::protocol::{Health, ListItem, Listing};
use crate::text::language::{phrase, plural, sentence, tr};
use crate::text::{format, gist, tail, tokens};

const REMARK_BYTES: usize = 300;
const ERROR_OUTPUT_BYTES: usize = 3000;

/// In tokens, if all of its tools are listed in a request.
pub fn weight_of(server: &Server) -> u64 {
    server.state().tools.iter().map(|tool| tokens::of_tool(&tool.spec).tokens()).sum()
}

pub fn servers(extensions: &Extensions) -> Listing {
    let item = |server: &Server| {
        let ((standing, cause), state, spec) = (server.standing(), server.state(), &server.spec);
        let weight = phrase!("{}, {} tokens", plural(state.tools.len(), "tool"), format::count(weight_of(server)));
        let tools: String = state
            .tools
            .iter()
            .map(|it| format!("\n{}  {}", it.spec.name, gist(&it.spec.description, REMARK_BYTES)))
            .collect();
        let errors = Some(server.error_output()).filter(|text| !text.trim().is_empty());
        let errors = errors
            .map(|text| format!("\n\n{}\n{}", tr("Its error output:"), tail(text.trim(), ERROR_OUTPUT_BYTES)))
            .unwrap_or_default();
        ListItem {
            id: spec.name.clone(),
            name: spec.name.clone(),
            detail: format!(
                "{}\n{} {}{errors}\n{tools}",
                spec.describe(),
                phrase!("From {}.", spec.file),
                sentence(&cause)
            ),
            remark: if cause.is_empty() { weight } else { cause },
            standing: standing.to_owned(),
            health: match standing {
                "ready" => Health::Good,
                "starting" => Health::Plain,
                _ => Health::Bad,
            },
        }
    };
    with_problems(extensions.servers.all().iter().map(|server| item(server)), &extensions.library().problems.servers)
}

pub fn skills(extensions: &Extensions, places: &Places) -> Listing {
    let library = extensions.library();
    let item = |name: String, description: &str, kind: &str, path: Option<&std::path::Path>, body: &str| ListItem {
        id: name.clone(),
        name,
        remark: gist(tr(description), REMARK_BYTES),
        standing: kind.to_owned(),
        health: Health::Plain,
        detail: format!("{}\n\n{body}", path.map_or(tr("Built in").to_owned(), |path| places.with_tilde(path))),
    };
    let skills = library.skills.0.iter().map(|it| {
        item(
            format!("{}{}", if it.is_for_the_user { "/" } else { "" }, it.name),
            &it.description,
            it.kind.name(),
            it.path.as_deref(),
            &it.body,
        )
    });
    let agents = library
        .agents
        .0
        .iter()
        .map(|it| item(it.name.clone(), &it.description, "agent", it.path.as_deref(), &it.prompt));
    with_problems(skills.chain(agents), &[library.problems.files.clone(), foreign::not_loaded(places)].concat())
}

pub fn plugins(extensions: &Extensions, places: &Places) -> Listing {
    let library = extensions.library();
    let items = library.plugins.iter().map(|plugin| {
        let place = plugin.root.as_ref().map_or(tr("Built in").to_owned(), |root| places.with_tilde(root));
        let runs = plugin.commands().into_iter().map(|line| phrase!("Runs {line}"));
        ListItem {
            id: plugin.name.clone(),
            name: format!("{} {}", plugin.name, plugin.version),
            remark: tr(&plugin.description).to_owned(),
            standing: if plugin.is_on { "on" } else { "off" }.to_owned(),
            health: if plugin.is_on { Health::Good } else { Health::Plain },
            detail: [place, plugin.contents(plural)]
                .into_iter()
                .chain(plugin.remarks.iter().map(|it| sentence(it)))
                .chain(runs)
                .collect::<Vec<_>>()
                .join("\n"),
        }
    });
    with_problems(items, &library.problems.plugins)
}

/// They come first, so that they are seen.
fn with_problems(items: impl Iterator<Item = ListItem>, problems: &[String]) -> Listing {
    let problem = |text: &String| ListItem {
        name: text.clone(),
        standing: "problem".to_owned(),
        health: Health::Bad,
        detail: sentence(text),
        ..Default::default()
    };
    Listing { summary: String::new(), items: problems.iter().map(problem).chain(items).collect() }
}
