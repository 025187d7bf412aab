//! Every tool's name, description, schema, access class and handler.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{Action, Workshop, cron, external, files, memory, rag, shell, skill, team, todo, web};
use crate::extension::external::External;
use crate::extension::{Extensions, schema};
use crate::policy::Gate;
use crate::protocol::{Access, ToolCall, ToolSpec};
use crate::text::suggestion;

type Handler = fn(Arguments, &Workshop) -> Result<Box<dyn Action>>;

/// Whether neighbouring calls in one reply may run at the same time.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Runs {
    Together,
    Alone,
}

/// The class is the least that any of the tool's actions has.
const BUILT_IN: &[(&str, Access, Runs, Handler)] = &[
    ("read_file", Access::Read, Runs::Together, files::read_file::prepare),
    ("write_file", Access::Write, Runs::Alone, files::write_file::prepare),
    ("edit_file", Access::Write, Runs::Alone, files::edit_file::prepare),
    ("glob", Access::Read, Runs::Together, files::glob::prepare),
    ("grep", Access::Read, Runs::Together, files::grep::prepare),
    ("bash", Access::Exec, Runs::Alone, shell::bash::prepare),
    ("run_python", Access::Exec, Runs::Alone, shell::run_python::prepare),
    ("todo", Access::Read, Runs::Together, todo::prepare),
    (team::SPAWN, Access::Read, Runs::Together, team::spawn::prepare),
    ("subagent", Access::Read, Runs::Alone, team::review::prepare),
    ("board", Access::Read, Runs::Alone, team::board::prepare),
    ("memory", Access::Read, Runs::Alone, memory::prepare),
    ("rag", Access::Read, Runs::Alone, rag::prepare),
    ("skill", Access::Read, Runs::Alone, skill::prepare),
    ("web_search", Access::Network, Runs::Together, web::search::prepare),
    ("web_fetch", Access::Network, Runs::Together, web::fetch::prepare),
    (external::SEARCH, Access::Read, Runs::Together, external::prepare_search),
    (external::INVOKE, Access::Read, Runs::Alone, external::prepare_invoke),
    ("cron", Access::Write, Runs::Alone, cron::prepare),
];

/// Whether or not the tool is on offer.
pub fn access_of(tool: &str) -> Option<Access> {
    BUILT_IN.iter().find(|(name, ..)| *name == tool).map(|(_, access, ..)| *access)
}

#[derive(Deserialize)]
struct Wording {
    description: String,
    parameters: Value,
}

struct Tool {
    spec: ToolSpec,
    access: Access,
    runs: Runs,
    handler: Handler,
}

type Filter = Arc<dyn Fn(&str, Access) -> bool + Send + Sync>;

#[derive(Clone)]
pub struct Registry {
    /// Sorted by name, because the tools head the cached prefix.
    built_in: BTreeMap<String, Arc<Tool>>,
    /// Kept, since the tools of servers and plugins come and go.
    filters: Vec<Filter>,
}

impl Registry {
    /// The tools that the gate offers, narrowed to `only` if given.
    pub fn new(gate: &Gate, only: Option<&[String]>) -> Result<Self> {
        let names = || BUILT_IN.iter().map(|(name, ..)| *name);
        let is_known = |wanted: &&String| wanted.contains("__") || names().any(|name| name == *wanted);
        if let Some(unknown) = only.into_iter().flatten().find(|wanted| !is_known(wanted)) {
            let all = names().collect::<Vec<_>>().join(", ");
            bail!("--tools: there is no tool `{unknown}`{}; the tools are {all}", suggestion(unknown, names()));
        }
        let mut wordings: HashMap<&str, Wording> = serde_json::from_str(include_str!("../../assets/tools.json"))?;
        let mut built_in = BTreeMap::new();
        for &(name, access, runs, handler) in BUILT_IN {
            let Wording { description, parameters } =
                wordings.remove(name).ok_or_else(|| anyhow!("{name} has no schema"))?;
            let spec = ToolSpec { name: name.to_owned(), description, parameters };
            built_in.insert(name.to_owned(), Arc::new(Tool { spec, access, runs, handler }));
        }
        let (gate, only) = (gate.clone(), only.map(<[String]>::to_vec));
        let covers = |wanted: &str, name: &str| {
            name.strip_prefix(wanted).is_some_and(|rest| rest.is_empty() || rest.starts_with("__"))
        };
        let all = Self { built_in, filters: Vec::new() };
        Ok(all.narrowed(move |name, access| {
            gate.offers(name, access) && only.as_ref().is_none_or(|only| only.iter().any(|it| covers(it, name)))
        }))
    }

    pub fn specs(&self) -> Vec<ToolSpec> {
        self.built_in.values().filter(|tool| !is_a_door(&tool.spec.name)).map(|tool| tool.spec.clone()).collect()
    }

    /// The two tools through which the deferred ones are reached.
    pub fn doors(&self) -> Vec<ToolSpec> {
        self.built_in.values().filter(|tool| is_a_door(&tool.spec.name)).map(|tool| tool.spec.clone()).collect()
    }

    /// The doors stay, since they only lead to what is left.
    pub fn narrowed(&self, keeps: impl Fn(&str, Access) -> bool + Send + Sync + 'static) -> Self {
        let mut narrowed = self.clone();
        narrowed.built_in.retain(|name, tool| is_a_door(name) || keeps(name, tool.access));
        narrowed.filters.push(Arc::new(keeps));
        narrowed
    }

    pub fn allows(&self, name: &str, access: Access) -> bool {
        self.filters.iter().all(|keeps| keeps(name, access))
    }

    pub fn externals(&self, extensions: &Extensions) -> Vec<Arc<External>> {
        extensions.tools().into_iter().filter(|tool| self.allows(&tool.spec.name, tool.access)).collect()
    }

    pub fn has(&self, name: &str) -> bool {
        self.built_in.contains_key(name)
    }

    pub fn runs_with_others(&self, name: &str) -> bool {
        self.built_in.get(name).is_some_and(|tool| tool.runs == Runs::Together)
    }

    pub fn prepare(&self, call: &ToolCall, workshop: &Workshop) -> Result<(Access, Box<dyn Action>)> {
        let given: Map<String, Value> = serde_json::from_str(&call.arguments)?;
        if let Some(tool) = self.built_in.get(&call.name) {
            let action = (tool.handler)(Arguments::new(given, &tool.spec.parameters), workshop)?;
            return Ok((action.access().unwrap_or(tool.access), action));
        }
        let externals = self.externals(&workshop.extensions);
        let Some(tool) = externals.iter().find(|tool| tool.spec.name == call.name) else {
            let hint = suggestion(&call.name, externals.iter().map(|tool| &*tool.spec.name));
            let names: Vec<_> = self.specs().into_iter().map(|spec| spec.name).collect();
            bail!("there is no tool `{}`{hint}; the tools are: {}", call.name, names.join(", "));
        };
        let nulls: Vec<_> = given
            .iter()
            .filter(|(name, it)| it.is_null() && takes_null(&tool.spec.parameters["properties"][name]))
            .map(|(name, _)| (name.clone(), Value::Null))
            .collect();
        let Arguments(mut arguments) = Arguments::new(given, &schema::adapt(&tool.spec.parameters, true));
        arguments.extend(nulls);
        Ok((tool.access, Box::new(external::Call { tool: tool.clone(), arguments: arguments.into() })))
    }
}

/// Where it is a value of its own, such as to clear a field.
fn takes_null(schema: &Value) -> bool {
    let mut branches = ["anyOf", "oneOf"].iter().filter_map(|key| schema[key].as_array()).flatten();
    crate::config::items(&schema["type"]).contains(&"null".into())
        || schema["nullable"] == true
        || branches.any(|it| it["type"] == "null")
}

fn is_a_door(name: &str) -> bool {
    [external::SEARCH, external::INVOKE].contains(&name)
}

pub struct Arguments(Map<String, Value>);

impl Arguments {
    /// Models often quote a number or a list, and send null for what they mean to leave out.
    fn new(mut given: Map<String, Value>, schema: &Value) -> Self {
        given.retain(|_, value| !value.is_null());
        for (name, value) in &mut given {
            let wanted = schema["properties"][name]["type"].as_str();
            if let (Some(text), Some("integer" | "number" | "boolean" | "array")) = (value.as_str(), wanted) {
                *value = serde_json::from_str(text).unwrap_or_else(|_| value.clone());
            }
            if let (Some(number), Some("integer")) =
                (value.as_f64().filter(|number| value.is_f64() && number.fract() == 0.0), wanted)
            {
                *value = (number as i64).into();
            }
        }
        Self(given)
    }

    pub fn parse<T: DeserializeOwned>(self) -> Result<T> {
        serde_path_to_error::deserialize(Value::Object(self.0)).map_err(|error| match error.path().iter().next() {
            Some(_) => anyhow!("bad argument `{}`: {}", error.path(), error.inner()),
            None => anyhow!("bad arguments: {}", error.inner()),
        })
    }
}
