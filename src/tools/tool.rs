//! What a built-in tool declares about itself. Other modules ask the tool, so that none needs a list of names.

use anyhow::{Result, anyhow};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{PreparedCall, ToolContext};
use crate::config::Settings;
use crate::policy::PermissionRequest;
use crate::protocol::ToolAccess;

/// A built-in tool. The methods without a default are all that a simple tool needs.
pub trait Tool: Sync {
    fn name(&self) -> &'static str;

    /// The model reads this in every request, so keep it short.
    fn description(&self) -> &'static str;

    /// The JSON Schema of the arguments.
    fn parameters(&self) -> Value;

    /// The access that decides whether the tool is offered. One call may differ: see [`PreparedCall::access`].
    fn access(&self) -> ToolAccess;

    /// Checks the arguments and resolves paths. It must change nothing, since the call is not permitted yet.
    fn prepare(&self, arguments: ToolArguments, tool_context: &ToolContext) -> Result<Box<dyn PreparedCall>>;

    /// Whether neighbouring calls in one reply may run at the same time.
    fn supports_parallel(&self) -> bool {
        false
    }

    fn kind(&self) -> ToolKind {
        match self.access() {
            ToolAccess::Exec => ToolKind::Execute,
            ToolAccess::Network => ToolKind::Fetch,
            ToolAccess::Read | ToolAccess::Write | ToolAccess::Db => ToolKind::Other,
        }
    }

    /// What the `path` argument names, if permission rules for this tool are matched against it.
    fn path_argument(&self) -> Option<PathArgument> {
        None
    }

    /// What the gate is asked for a call with this `action`, where [`Self::access`] does not tell. It lets a call be
    /// explained without its other arguments.
    fn request_for_action(&self, _action: &str) -> Option<PermissionRequest<'static>> {
        None
    }

    /// Whether the settings leave the tool's feature on.
    fn is_enabled(&self, _settings: &Settings) -> bool {
        true
    }

    /// What the model is told if it calls the tool while [`Self::is_enabled`] is false.
    fn how_to_enable(&self) -> Option<&'static str> {
        None
    }

    /// Whether the tool is of use only where someone can answer it.
    fn needs_user(&self) -> bool {
        false
    }

    /// Whether it works on what is stored for the user, such as memories. The demo model gets scratch data instead.
    fn uses_stored_data(&self) -> bool {
        false
    }

    fn is_available_to_subagent(&self, limits: SubagentToolScope) -> bool {
        limits.allows(self.access())
    }

    fn is_available_to_scheduled_job(&self) -> bool {
        true
    }

    /// Whether a call may wait for a subagent. Its caller must then give up its place among the running agents.
    fn may_start_subagent(&self) -> bool {
        false
    }
}

/// What sort of thing a tool does, in the categories of the Agent Client Protocol. Editors choose an icon by it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ToolKind {
    Read,
    Edit,
    Search,
    Execute,
    Fetch,
    Think,
    Other,
}

impl ToolKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Edit => "edit",
            Self::Search => "search",
            Self::Execute => "execute",
            Self::Fetch => "fetch",
            Self::Think => "think",
            Self::Other => "other",
        }
    }
}

/// What a tool's `path` argument names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathArgument {
    File,
    SearchRoot,
}

impl PathArgument {
    /// The key under which a hook written for Claude Code expects the path.
    pub fn hook_key(self) -> &'static str {
        match self {
            Self::File => "file_path",
            Self::SearchRoot => "path",
        }
    }
}

/// The facts about a subagent that decide which tools it is offered.
#[derive(Clone, Copy, Debug)]
pub struct SubagentToolScope {
    /// Whether it may start subagents of its own.
    pub may_delegate: bool,
    pub read_only: bool,
}

impl SubagentToolScope {
    /// A tool that changes things is of no use to a read-only agent.
    pub fn allows(self, access: ToolAccess) -> bool {
        !(self.read_only && access.may_change_things())
    }
}

/// The arguments of a call, with the mistakes that models commonly make mended.
pub struct ToolArguments(Map<String, Value>);

impl ToolArguments {
    /// Models often quote a number or a list, write `3.0` for 3, and send null for what they mean to leave out.
    pub(super) fn new(mut given: Map<String, Value>, schema: &Value) -> Self {
        given.retain(|_, value| !value.is_null());
        for (name, value) in &mut given {
            let expected_type = schema["properties"][name]["type"].as_str();
            if matches!(expected_type, Some("integer" | "number" | "boolean" | "array"))
                && let Some(text) = value.as_str()
                && let Ok(unquoted) = serde_json::from_str(text)
            {
                *value = unquoted;
            }
            if expected_type == Some("integer")
                && value.is_f64()
                && let Some(number) = value.as_f64()
                && number.fract() == 0.0
            {
                *value = (number as i64).into();
            }
        }
        Self(given)
    }

    /// An error names the argument that is wrong.
    pub fn parse<T: DeserializeOwned>(self) -> Result<T> {
        serde_path_to_error::deserialize(Value::Object(self.0)).map_err(|error| match error.path().iter().next() {
            Some(_) => anyhow!("bad argument `{}`: {}", error.path(), error.inner()),
            None => anyhow!("bad arguments: {}", error.inner()),
        })
    }

    pub(super) fn into_map(self) -> Map<String, Value> {
        self.0
    }
}
