//! Makes a subagent's session from its parent's: its model, its tools, its rights and its log. It never gets more than
//! the parent has.

use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
use tokio::sync::OwnedSemaphorePermit;

use crate::agent::session::{CostLedger, Inbox};
use crate::agent::{ActiveSession, Session, Turn};
use crate::config::{AgentLimits, Model, files};
use crate::extension::agents::AgentDefinition;
use crate::extension::skills::Skills;
use crate::hooks::HookSource;
use crate::i18n::{Context, Message, msg};
use crate::policy::{PermissionRule, SubagentRestrictions};
use crate::private_copy::PrivateCopy;
use crate::process::lock;
use crate::protocol::{CostCaps, EntryBody, RewindRecord, RewindScope, RuleKind, RuleOrigin, RuleText, SubagentRecord};
use crate::session::{SessionLog, SessionRecorder, now};
use crate::tools::{SubagentToolScope, ToolContext, ToolRegistry};

const PRIVATE_COPY_PROMPT: &str = "Your working folder is a private copy of the project. Change nothing outside it.";
const MOUNT_POINT_PROMPT: &str = "A large ignored folder can be emptied, but not removed or renamed.";
/// Claude Code's names for a size of model, which mean nothing to another provider.
const MODEL_SIZE_NAMES: [&str; 5] = ["inherit", "haiku", "sonnet", "opus", "fable"];

/// What only a subagent's session has.
pub struct ParentLink {
    pub parent: Arc<Session>,
    pub definition_name: String,
    pub system_prompt: String,
    /// The names of the skills whose text goes with its first message.
    pub skills: Vec<String>,
    /// A subagent of the main agent has depth 1.
    depth: u32,
    slot: Mutex<Option<OwnedSemaphorePermit>>,
}

impl ParentLink {
    /// With `None`, the subagent gives its slot back.
    pub fn set_slot(&self, slot: Option<OwnedSemaphorePermit>) {
        *lock(&self.slot) = slot;
    }
}

/// All that can be decided about a subagent, and so refused, before it is given a number.
pub(super) struct SubagentPlan {
    definition: AgentDefinition,
    depth: u32,
    model: Arc<Model>,
    tools: ToolRegistry,
    restrictions: Vec<SubagentRestrictions>,
}

impl SubagentPlan {
    pub fn new(parent: &Turn, record: &SubagentRecord) -> Result<Self> {
        let catalog = parent.session.services.extensions.catalog();
        let mut definition = catalog.agents.find(&record.definition)?.clone();
        add_limits_of_skills(&mut definition, &catalog.skills);
        let model = choose_model(parent, record.model.as_deref().or(model_of(&definition, &parent.client.model)))?;
        let depth = parent.session.parent.as_ref().map_or(1, |link| link.depth + 1);

        let deny_rules = parse_rules(parent, &definition, RuleKind::Deny, &definition.disallowed_tools)?;
        // The definition and the call may each have a list, and a tool has to be on both.
        let mut allowlists = Vec::new();
        for list in [&definition.tools, &record.tools].into_iter().flatten() {
            allowlists.push(parse_rules(parent, &definition, RuleKind::Allow, list)?);
        }
        let may_delegate = depth < parent.session.settings().subagents.max_depth;
        let usable =
            parent.session.tools.for_subagent(SubagentToolScope { may_delegate, read_only: definition.read_only });
        let tools = only_listed(&usable, allowlists.clone(), deny_rules.clone());

        let mut restrictions = Vec::new();
        for allowlist in allowlists {
            restrictions.push(SubagentRestrictions { allowlist, ..Default::default() });
        }
        let opencode_rules = definition.opencode_rules.take();
        restrictions.push(SubagentRestrictions {
            read_only: definition.read_only,
            deny_rules,
            opencode_rules,
            ..Default::default()
        });
        Ok(Self { definition, depth, model, tools, restrictions })
    }

    pub fn is_isolated(&self) -> bool {
        self.definition.isolated
    }

    pub fn open_session(
        self,
        parent: &Turn,
        record: &mut SubagentRecord,
        copy: Option<&PrivateCopy>,
        inbox: Arc<Inbox>,
        slot: OwnedSemaphorePermit,
    ) -> Result<ActiveSession> {
        let Self { definition, depth, model, tools, mut restrictions } = self;
        let number = record.number;
        let services = parent.session.services.clone();
        let settings = parent.session.settings();
        let events = parent.events.for_subagent(number);
        let workspace = parent.workspace.for_subagent(&services, number, copy, events.clone());
        if copy.is_some() {
            restrictions
                .push(SubagentRestrictions { isolated_paths: Some(workspace.paths().clone()), ..Default::default() });
        }
        let mut system_prompt = definition.prompt;
        if let Some(copy) = copy {
            system_prompt += &format!("\n{PRIVATE_COPY_PROMPT} {}", copy.describe());
            if copy.is_mounted() {
                system_prompt += &format!(" {MOUNT_POINT_PROMPT}");
            }
        }

        let log = open_log(record, parent.tool_context())?;
        let launcher = workspace.tool_context.launcher.clone();
        let hooks =
            parent.session.hooks.for_subagent(number, &definition.name, log.path(), launcher, workspace.paths());
        // A hook may be all that keeps the agent from writing, so it does not start without one.
        let faults = hooks.add(HookSource::Agent, &definition.hooks, workspace.paths());
        ensure!(faults.is_empty(), Message::lines(faults));
        let recorder = Arc::new(SessionRecorder::new(log, &model, settings.secrets.clone(), events.clone()));
        // The caps are held by the main agent's ledger.
        let ledger = CostLedger::new(recorder.clone(), &services, CostCaps::default(), events.clone());
        let max_steps = definition.max_steps.unwrap_or(settings.limits.max_steps);
        let link = ParentLink {
            parent: parent.session.clone(),
            definition_name: definition.name,
            system_prompt,
            skills: definition.skills,
            depth,
            slot: Mutex::new(Some(slot)),
        };
        let session = Session {
            services,
            audience: parent.session.audience,
            limits: AgentLimits { max_steps, ..parent.session.limits },
            tools: Arc::new(tools),
            events,
            recorder,
            ledger: Arc::new(ledger.booking_to(parent.session.main().ledger.clone(), number)),
            permissions: parent.session.permissions.for_subagent(restrictions),
            inbox,
            models: parent.session.models.for_new_conversation(model, &settings.paths),
            hooks,
            subagents: parent.session.subagents.clone(),
            races: Default::default(),
            branch: None,
            parent: Some(link),
            start_source: Mutex::default(),
            saved_state: None,
            failures: Default::default(),
        };
        let active = ActiveSession { session: Arc::new(session), workspace: Arc::new(workspace) };
        active.follow_branch();
        Ok(active)
    }
}

/// A preloaded skill's prohibitions and hooks hold for the agent that is given its text. It lends no rights.
fn add_limits_of_skills(definition: &mut AgentDefinition, skills: &Skills) {
    for skill in definition.skills.iter().filter_map(|name| skills.find(name)) {
        let prohibitions = skill.rules.iter().filter(|rule| rule.kind == RuleKind::Deny);
        definition.disallowed_tools.extend(prohibitions.map(|rule| rule.text.clone()));
        definition.hooks.extend(skill.hooks.iter().cloned());
    }
}

/// The model that the definition asks for, unless that is one which the parent's provider would not know.
fn model_of<'a>(definition: &'a AgentDefinition, parents: &Model) -> Option<&'a str> {
    let is_offered = definition.model_provider.is_none_or(|provider| parents.id().starts_with(&format!("{provider}/")));
    definition.model.as_deref().filter(|_| is_offered)
}

fn choose_model(parent: &Turn, wanted: Option<&str>) -> Result<Arc<Model>> {
    let current = parent.client.model.clone();
    let settings = parent.session.settings();
    let Some(name) = wanted.map(str::trim).filter(|_| !current.is_demo()) else { return Ok(current) };
    if name.eq_ignore_ascii_case("haiku") {
        return Ok(settings.side_model.clone().unwrap_or(current));
    }
    let is_a_size = MODEL_SIZE_NAMES.iter().any(|size| name.eq_ignore_ascii_case(size));
    if is_a_size || name == current.name || name == current.id() {
        return Ok(current);
    }
    Ok(Arc::new(settings.model_registry.resolve_by_name(name, &current)?))
}

fn parse_rules(
    parent: &Turn,
    definition: &AgentDefinition,
    kind: RuleKind,
    texts: &[String],
) -> Result<Vec<PermissionRule>> {
    let origin = RuleOrigin::Agent(definition.name.clone());
    let parse = |text: &String| {
        PermissionRule::parse(RuleText { kind, text: text.clone(), origin: origin.clone() }, parent.workspace.paths())
    };
    texts.iter().map(parse).collect()
}

fn only_listed(
    tools: &ToolRegistry,
    allowlists: Vec<Vec<PermissionRule>>,
    deny_rules: Vec<PermissionRule>,
) -> ToolRegistry {
    tools.filtered(move |name, _| {
        let names_it = |rule: &PermissionRule| rule.tool == name || rule.matches_tool_group(name);
        let is_on_every_list = allowlists.iter().all(|list| list.iter().any(names_it));
        is_on_every_list && !deny_rules.iter().any(|rule| rule.covers_whole_tool(name))
    })
}

/// Opens the subagent's log at the entry where its record left it, which a rewind may have made an earlier one.
fn open_log(record: &mut SubagentRecord, parent: &ToolContext) -> Result<SessionLog> {
    let paths = &parent.paths;
    let session_id = &parent.subagents.session_id;
    let path = paths.subagent_log_file(session_id, record.number);
    let stored_at = paths.subagent_log_file(&record.session, record.number);
    // A fork must not write into the session that it came from.
    if stored_at != path && stored_at.exists() && !path.exists() {
        let content =
            std::fs::read(&stored_at).with_context(|| msg!("agent-cannot-read", path = stored_at.display()))?;
        files::write_private_atomically(&path, &content)?;
    }
    record.session.clone_from(session_id);
    if !path.exists() {
        return Ok(SessionLog::new(path, &paths.workspace));
    }
    let mut log = SessionLog::open(path, &paths.workspace, &mut Vec::new())?;
    if let Some(entry) = record.at.filter(|entry| *entry < log.last_id()) {
        let rewind = RewindRecord {
            from: log.last_id(),
            files: entry,
            scope: RewindScope::Both,
            notes: Vec::new(),
            git: Vec::new(),
        };
        log.append_under(entry, EntryBody::Rewind(rewind), now())?;
    }
    Ok(log)
}
