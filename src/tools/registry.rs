//! Every tool's name, description, schema, access class and handler.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{Action, Workshop, cron, files, memory, rag, shell, team, todo};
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

/// Sorted by name, because the tools head the cached prefix.
#[derive(Clone)]
pub struct Registry(BTreeMap<String, Arc<Tool>>);

impl Registry {
    /// The tools that the gate offers, narrowed to `only` if given.
    pub fn new(gate: &Gate, only: Option<&[String]>) -> Result<Self> {
        let names = || BUILT_IN.iter().map(|(name, ..)| *name);
        if let Some(unknown) = only.into_iter().flatten().find(|wanted| !names().any(|name| name == *wanted)) {
            let all = names().collect::<Vec<_>>().join(", ");
            bail!("--tools: there is no tool `{unknown}`{}; the tools are {all}", suggestion(unknown, names()));
        }
        let mut wordings: HashMap<&str, Wording> = serde_json::from_str(include_str!("../../assets/tools.json"))?;
        let mut tools = BTreeMap::new();
        for &(name, access, runs, handler) in BUILT_IN {
            let Wording { description, parameters } =
                wordings.remove(name).ok_or_else(|| anyhow!("{name} has no schema"))?;
            if gate.offers(name, access) && only.is_none_or(|only| only.iter().any(|wanted| wanted == name)) {
                let spec = ToolSpec { name: name.to_owned(), description, parameters };
                tools.insert(name.to_owned(), Arc::new(Tool { spec, access, runs, handler }));
            }
        }
        Ok(Self(tools))
    }

    pub fn specs(&self) -> Vec<ToolSpec> {
        self.0.values().map(|tool| tool.spec.clone()).collect()
    }

    pub fn narrowed(&self, keeps: impl Fn(&str, Access) -> bool) -> Self {
        let mut narrowed = self.clone();
        narrowed.0.retain(|name, tool| keeps(name, tool.access));
        narrowed
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn runs_with_others(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|tool| tool.runs == Runs::Together)
    }

    pub fn prepare(&self, call: &ToolCall, workshop: &Workshop) -> Result<(Access, Box<dyn Action>)> {
        let Some(tool) = self.0.get(&call.name) else {
            bail!(
                "there is no tool `{}`; the tools are: {}",
                call.name,
                self.0.keys().cloned().collect::<Vec<_>>().join(", ")
            );
        };
        let arguments = Arguments::new(serde_json::from_str(&call.arguments)?, &tool.spec.parameters);
        let action = (tool.handler)(arguments, workshop)?;
        Ok((action.access().unwrap_or(tool.access), action))
    }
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
            if let (Some(number), Some("integer")) = (value.as_f64().filter(|number| number.fract() == 0.0), wanted) {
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
