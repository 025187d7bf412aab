//! Makes a subagent from its parent: its model, its tools, its rights and its log. Never more than the parent has.

use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::sync::OwnedSemaphorePermit;

use super::crew::Parent;
use super::{Agent, Journal, Site};
use crate::config::{CheckpointLimits, Limits, Model, files};
use crate::extension::agents::Definition;
use crate::policy::{Narrowing, Rule};
use crate::protocol::{AgentRecord, Body, Rewind, RuleKind, RuleOrigin, RuleText, Scope};
use crate::session::{SessionLog, now};
use crate::tools::team::{PrivateCopy, SPAWN};
use crate::tools::{Registry, Workshop};

const IN_A_COPY: &str =
    "Your working folder is a private copy of the project, without its ignored files. Change nothing outside it.";
/// Claude Code's names for a size of model, which mean nothing to another provider.
const SIZES: [&str; 5] = ["inherit", "haiku", "sonnet", "opus", "fable"];

/// What only a subagent has.
pub(super) struct Post {
    pub kind: String,
    pub prompt: String,
    pub depth: u32,
    pub seat: Option<OwnedSemaphorePermit>,
}

/// All that can be settled, and so refused, before the agent is given a number.
pub(super) struct Outfit {
    pub definition: Definition,
    model: Arc<Model>,
    registry: Registry,
    narrowings: Vec<Narrowing>,
}

impl Outfit {
    pub fn new(parent: &Parent, record: &AgentRecord) -> Result<Self> {
        let (services, settings) = (&parent.services, &parent.services.settings);
        let definition = services.extensions.library().agents.named(&record.definition)?.clone();
        let current = services.line.model.clone();
        let model = match record.model.as_ref().or(definition.model.as_ref()).map(|name| name.trim()) {
            _ if current.is_demo() => current,
            Some(name) if name.eq_ignore_ascii_case("haiku") => settings.side_model.clone().unwrap_or(current),
            Some(name) if !SIZES.contains(&&*name.to_lowercase()) && name != current.name && name != current.id() => {
                Arc::new(settings.roster.named(name, &current)?)
            }
            _ => current,
        };

        let rules = |kind, texts: &[String]| {
            let origin = RuleOrigin::File(format!("the agent {}", definition.name));
            let rule = |text: &String| RuleText { kind, text: text.clone(), origin: origin.clone() };
            texts.iter().map(|text| Rule::parse(rule(text), &parent.workshop.places)).collect::<Result<Vec<_>>>()
        };
        let denied = rules(RuleKind::Deny, &definition.without_tools)?;
        let lists = definition.tools.iter().chain(&record.tools).map(|tools| rules(RuleKind::Allow, tools));
        let lists = lists.collect::<Result<Vec<_>>>()?;
        let may_delegate = parent.depth + 1 < settings.subagents.max_depth;
        let (listed, without, read_only) = (lists.clone(), denied.clone(), definition.read_only);
        let registry = services.registry.narrowed(move |name, access| {
            let is_listed = |list: &Vec<Rule>| list.iter().any(|rule| rule.tool == name || rule.is_group_of(name));
            let is_of_no_use = read_only && access.may_change_things() && name != "bash";
            let is_not_for_it =
                ["cron", "memory"].contains(&name) || (!may_delegate && [SPAWN, "subagent"].contains(&name));
            !is_of_no_use
                && !is_not_for_it
                && listed.iter().all(is_listed)
                && !without.iter().any(|it| it.covers_all_of(name))
        });
        let fences = lists.into_iter().map(|only| Narrowing { only, ..Default::default() });
        let narrowings =
            fences.chain([Narrowing { read_only: definition.read_only, denied, ..Default::default() }]).collect();
        Ok(Self { definition, model, registry, narrowings })
    }

    pub fn into_agent(
        self,
        parent: &Parent,
        record: &mut AgentRecord,
        copy: Option<&PrivateCopy>,
        seat: OwnedSemaphorePermit,
    ) -> Result<Agent> {
        let Self { definition, model, registry, mut narrowings } = self;
        let (number, team, settings) = (record.number, parent.workshop.team.clone(), &parent.services.settings);
        let log = open_log(record, &parent.workshop)?;
        let (mut places, mut site, mut prompt) =
            (parent.workshop.places.clone(), parent.site.clone(), definition.prompt);
        if let Some(copy) = copy {
            places = places.in_copy(copy.workspace.clone());
            site = Site::new(&places, CheckpointLimits { enabled: false, ..settings.checkpoints }, &team.session);
            narrowings.push(Narrowing { places: Some(places.clone()), ..Default::default() });
        }
        prompt.extend(places.original.as_ref().map(|_| format!("\n{IN_A_COPY}")));

        let events = parent.services.events.of_agent(number);
        let limits =
            Limits { max_steps: definition.max_steps.unwrap_or(settings.limits.max_steps), ..parent.services.limits };
        let services = parent.services.apart(model, registry, limits, events);
        let workshop = Arc::new(services.workshop(places, team, Some(number)));
        let hooks =
            parent.hooks.for_agent(number, &definition.name, log.path(), workshop.launcher.clone(), &workshop.places);
        let (journal, controls) =
            (Journal::new(log, &services, workshop, None), Arc::new(parent.controls.for_child(narrowings)));
        let post = Post { kind: definition.name, prompt, depth: parent.depth + 1, seat: Some(seat) };
        Ok(Agent { post: Some(post), ..Agent::assemble(services, journal, controls, hooks, site, parent.roll.clone()) })
    }
}

/// At the place where the record left it.
fn open_log(record: &mut AgentRecord, parent: &Workshop) -> Result<SessionLog> {
    let (places, session) = (&parent.places, &parent.team.session);
    let (path, stored) = (places.agent_log(session, record.number), places.agent_log(&record.session, record.number));
    // A fork must not write into the session that it came from.
    if stored != path && stored.exists() && !path.exists() {
        let content = std::fs::read(&stored).with_context(|| format!("cannot read {}", stored.display()))?;
        files::replace_private(&path, &content)?;
    }
    record.session.clone_from(session);
    if !path.exists() {
        return Ok(SessionLog::unwritten(path, &places.workspace));
    }
    let mut log = SessionLog::open(path, &places.workspace, &mut Vec::new())?;
    if let Some(at) = record.at.filter(|at| *at < log.last_id()) {
        let rewind = Rewind { from: log.last_id(), files: at, scope: Scope::Both, notes: Vec::new() };
        log.append_under(at, Body::Rewind(rewind), now())?;
    }
    Ok(log)
}
