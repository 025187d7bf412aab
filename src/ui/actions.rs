//! The one table of what a user can do. Keys, slash commands, completion and the help all come from it.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Send,
    Tab,
    Newline,
    Stop,
    Clear,
    CycleMode,
    ToolLog,
    Panel,
    Jobs,
    Agents,
    Board,
    Cron,
    Later,
    Memory,
    Dream,
    Rag,
    Servers,
    Skills,
    Plugins,
    Reasoning,
    Copy,
    PageUp,
    PageDown,
    ToStart,
    ToEnd,
    Mouse,
    Repaint,
    Suspend,
    NewSession,
    Tree,
    Rewind,
    Retry,
    OlderBranch,
    NewerBranch,
    Diff,
    Fork,
    Sessions,
    Rename,
    Export,
    Model,
    Effort,
    Image,
    Cost,
    Prices,
    Context,
    Compact,
    SideQuestion,
    Goal,
    Approve,
    Permissions,
    Hooks,
    Palette,
    History,
    Editor,
    Find,
    PreviousTurn,
    NextTurn,
    Clip,
    Pager,
    Theme,
    Shell,
    SetUp,
    Help,
    Quit,
}

pub struct Binding {
    pub action: Action,
    pub command: Option<&'static str>,
    /// What may follow the command; empty if nothing may.
    pub argument: &'static str,
    /// Unless the user has rebound them. The first works in every terminal.
    pub default_keys: &'static [&'static str],
    pub help: &'static str,
}

const fn key(action: Action, keys: &'static [&'static str], help: &'static str) -> Binding {
    Binding { action, command: None, argument: "", default_keys: keys, help }
}

const fn command(action: Action, name: &'static str, keys: &'static [&'static str], help: &'static str) -> Binding {
    Binding { action, command: Some(name), argument: "", default_keys: keys, help }
}

const fn taking(action: Action, name: &'static str, argument: &'static str, help: &'static str) -> Binding {
    Binding { action, command: Some(name), argument, default_keys: &[], help }
}

pub const BINDINGS: &[Binding] = &[
    key(Action::Send, &["Enter"], "Send; during a turn, steer its next step"),
    key(Action::Tab, &["Tab"], "Complete a command; during a turn, queue for after it"),
    key(Action::Newline, &["Ctrl+J", "Alt+Enter", "Shift+Enter"], "New line"),
    key(Action::Stop, &["Esc"], "Stop the turn, or close what is open"),
    key(Action::Clear, &["Ctrl+C"], "Clear the draft, else stop the turn; twice to quit"),
    key(Action::PageUp, &["PgUp"], "Scroll up"),
    key(Action::PageDown, &["PgDn"], "Scroll down"),
    key(Action::ToStart, &["Ctrl+Home"], "Go to the start"),
    key(Action::ToEnd, &["Ctrl+End"], "Go to the end and follow it"),
    key(Action::PreviousTurn, &["Alt+Up"], "Go to your previous message"),
    key(Action::NextTurn, &["Alt+Down"], "Go to your next message"),
    key(Action::Repaint, &["Ctrl+L"], "Repaint the screen"),
    key(Action::Suspend, &["Ctrl+Z"], "Suspend"),
    command(Action::Help, "help", &["F1"], "Keys and commands"),
    command(Action::NewSession, "new", &[], "Start a new session"),
    command(Action::Tree, "tree", &["Esc Esc"], "Walk the session's tree, and rewind chat and files"),
    taking(Action::Rewind, "rewind", "[STEP]", "Go to a step, to the start, or undo the last rewind"),
    taking(Action::Retry, "retry", "[MODEL]", "Run the last turn again, on a new branch"),
    command(Action::OlderBranch, "prev", &["Alt+,"], "Switch to the previous branch"),
    command(Action::NewerBranch, "next", &["Alt+."], "Switch to the next branch"),
    command(Action::Diff, "diff", &[], "What this branch has changed"),
    command(Action::Fork, "fork", &[], "Go on with this branch in a new session"),
    taking(Action::Sessions, "sessions", "[TEXT]", "Open, search, rename, export or delete sessions"),
    taking(Action::Rename, "rename", "TITLE", "Give this session a title"),
    taking(Action::Export, "export", "[FILE]", "Save this branch as Markdown, or as HTML by the extension"),
    taking(Action::Model, "model", "[NAME]", "Switch the model, on any provider"),
    command(Action::SetUp, "setup", &[], "Set up a provider, a model and a key, and start again"),
    taking(Action::Effort, "effort", "[LEVEL]", "How hard the model thinks"),
    taking(Action::Image, "image", "[FILE]", "Attach an image to the next message; alone, drop it"),
    command(Action::Context, "context", &[], "What the next request holds; pin, drop, sum up"),
    taking(Action::Compact, "compact", "[FOCUS]", "Sum up the conversation now"),
    taking(Action::SideQuestion, "btw", "QUESTION", "Ask something that stays out of the history"),
    taking(Action::Goal, "goal", "[TEXT]", "Go on until this holds, or until $ COMMAND succeeds"),
    command(Action::Cost, "cost", &[], "Charts by request, agent, model and day"),
    command(Action::Prices, "prices", &[], "Fetch the latest list prices"),
    Binding {
        argument: "[MODE]",
        ..command(Action::CycleMode, "mode", &["Shift+Tab"], "Ask, accept-edits or plan in turn; auto by name")
    },
    command(Action::Approve, "approve", &[], "Carry out the plan, with edits accepted"),
    taking(Action::Permissions, "permissions", "[CALL]", "Edit the rules, or explain what a call would get"),
    command(Action::Hooks, "hooks", &[], "The hooks in force, and their latest runs"),
    command(Action::Agents, "agents", &["F3", "Alt+A"], "Watch, steer or cancel subagents, and see past ones"),
    command(Action::Board, "board", &[], "The findings and tasks that the agents share"),
    taking(Action::Memory, "memory", "[lint]", "Browse, edit and delete the memories"),
    taking(Action::Dream, "dream", "[undo]", "Have the model merge and prune the memories"),
    taking(Action::Rag, "rag", "[QUERY]", "The knowledge base; also ingest PATH, forget PATH, stop"),
    command(Action::Servers, "mcp", &[], "MCP servers: state, error output, weight; restart one"),
    taking(Action::Skills, "skills", "[new NAME]", "Skills, commands and agents; reload them, or make one"),
    command(Action::Plugins, "plugins", &[], "Turn plugins on and off"),
    taking(Action::Cron, "cron", "[JOB]", "Scheduled jobs; or add one: every 30m PROMPT"),
    taking(Action::Later, "later", "PROMPT", "Hold work until the model's price is off-peak"),
    command(Action::ToolLog, "tools", &["Ctrl+O"], "The tool log, with each call's output"),
    command(Action::Panel, "panel", &["Ctrl+S"], "Cost, context and agents, for a narrow window"),
    command(Action::Jobs, "jobs", &[], "Background jobs"),
    command(Action::Reasoning, "reasoning", &["Ctrl+T"], "Show or fold the model's reasoning"),
    command(Action::Copy, "copy", &["Ctrl+Y"], "Copy the last code block, or else the last answer"),
    command(Action::Clip, "clip", &["Alt+Y"], "Choose a message or a code block to copy"),
    Binding { argument: "[TEXT]", ..command(Action::Find, "find", &["Ctrl+F"], "Search the transcript") },
    command(Action::Pager, "pager", &[], "Read the transcript in your pager"),
    command(Action::Palette, "palette", &["Ctrl+P"], "Find a command by what it does"),
    command(Action::History, "history", &["Ctrl+R"], "Search what you have sent before"),
    command(Action::Editor, "editor", &["Ctrl+G"], "Edit the draft in your editor"),
    taking(Action::Shell, "shell", "COMMAND", "Run a command yourself; ! for short"),
    taking(Action::Theme, "theme", "[NAME]", "Choose the colours, with a preview"),
    command(Action::Mouse, "mouse", &["F2"], "Release the mouse to the terminal, or take it back"),
    command(Action::Quit, "quit", &["Ctrl+D"], "Quit"),
];

/// What people who come from other agents type. These only lead the menu and the palette to our command.
const OTHER_NAMES: [(Action, &str); 4] =
    [(Action::Quit, "exit"), (Action::NewSession, "clear"), (Action::Sessions, "resume"), (Action::Cost, "usage")];

pub fn other_name(action: Action) -> &'static str {
    OTHER_NAMES.iter().find(|(named, _)| *named == action).map_or("", |(_, name)| name)
}

pub fn commands() -> impl Iterator<Item = (&'static str, &'static Binding)> {
    BINDINGS.iter().filter_map(|binding| Some((binding.command?, binding)))
}

/// The word after the slash, when `draft` is meant as a command. A path such as `/etc/hosts` is not.
pub fn command_word(draft: &str) -> Option<&str> {
    let word = draft.strip_prefix('/')?.split(char::is_whitespace).next()?;
    word.chars().all(|c| c.is_ascii_alphanumeric() || c == '-').then_some(word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_every_key_and_command() {
        let manual = include_str!("../../docs/screen.md");
        let commands = commands().map(|(name, _)| format!("/{name}"));
        for name in
            BINDINGS.iter().flat_map(|binding| binding.default_keys).map(|key| (*key).to_owned()).chain(commands)
        {
            assert!(manual.contains(&format!("`{name}`")), "{name} is not documented");
        }
    }
}
