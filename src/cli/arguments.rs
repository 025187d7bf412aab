//! The program's flags and its list of subcommands. A subcommand's own flags are in its module.
//!
//! clap turns doc comments into help, and one on a type would replace the description of the command that uses it.
//! So the types that derive from clap have plain comments. The Chinese help is described in [`super::help`].

use clap::{Parser, ValueEnum};

use super::cron::CronFlags;
use super::doctor::DoctorFlags;
use super::inbox::InboxFlags;
use super::mcp::McpFlags;
use super::memory::MemoryFlags;
use super::package::PackageFlags;
use super::prices::PricesFlags;
use super::race::RaceFlags;
use super::rag::RagFlags;
use super::rpc::RpcFlags;
use super::sessions::SessionsFlags;
use super::skills::SkillsFlags;
use super::slips::HELP_WORDS;
use super::usage::UsageFlags;
use crate::config::CliOverrides;
use crate::i18n::tr;
use crate::knowledge::readers::DocumentFormat;
use crate::protocol::{Effort, PermissionMode, UserRole};
use crate::session::SessionSelector;

// The whole command line.
#[derive(Parser)]
#[command(version, about, args_conflicts_with_subcommands = true, disable_help_subcommand = true)]
pub struct CliArguments {
    /// A first message
    #[arg(value_name = "PROMPT")]
    words: Vec<String>,

    /// Run one turn without the screen; piped input is appended to the prompt
    #[arg(short, long, value_name = "PROMPT", num_args = 0..=1, default_missing_value = "")]
    pub print: Option<String>,

    /// How --print reports [default: text]
    #[arg(long, value_name = "FORMAT", requires = "print")]
    pub output_format: Option<OutputFormat>,

    /// With --print: return at once with the session's id, and leave it working
    #[arg(long, requires = "print")]
    pub background: bool,

    /// Continue this folder's latest session
    #[arg(short, long = "continue", group = "existing_session")]
    continue_latest: bool,

    /// Continue the session with this id, or choose one from a list
    #[arg(short, long, value_name = "ID", group = "existing_session")]
    resume: Option<Option<String>>,

    /// With --continue or --resume ID: go on in a copy of that session
    #[arg(long, requires = "existing_session")]
    pub fork: bool,

    /// Attach an image to the first message; may be repeated
    #[arg(long = "image", value_name = "FILE")]
    pub images: Vec<String>,

    /// What must hold before the turn may end: words for a model to judge, or `$ COMMAND`
    #[arg(long, value_name = "TEXT")]
    pub goal: Option<String>,

    #[command(flatten)]
    pub race: RaceFlags,

    #[command(flatten)]
    pub agent: AgentFlags,

    #[command(subcommand)]
    pub subcommand: Option<CliSubcommand>,
}

// The flags of a subcommand that works on the current folder.
#[derive(clap::Args)]
pub struct WorkspaceFlags {
    /// Report as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// Trust this folder's configuration for this run
    #[arg(long, global = true)]
    pub trust: bool,
}

// Which model a session or a scheduled job uses, and what it may do.
#[derive(clap::Args)]
pub struct AgentFlags {
    /// The model, optionally on another provider
    #[arg(long, value_name = "[PROVIDER/]NAME", conflicts_with = "demo")]
    model: Option<String>,

    /// How hard the model thinks [default: the provider's]
    #[arg(long, value_name = "LEVEL", ignore_case = true)]
    effort: Option<Effort>,

    /// What runs without asking; auto skips routine questions only [default: ask]
    #[arg(long, value_name = "MODE", ignore_case = true)]
    permission_mode: Option<PermissionMode>,

    /// Only where nothing can be harmed: ask nothing, use no sandbox or brake, and leave servers running
    #[arg(long, conflicts_with = "permission_mode")]
    pub throwaway_container: bool,

    /// A collaborator cannot run commands, and a guest can only read
    #[arg(long, default_value = "owner", ignore_case = true)]
    role: UserRole,

    /// Also work in this folder; may be repeated
    #[arg(long, value_name = "PATH")]
    add_dir: Vec<String>,

    /// Offer only these tools
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    tools: Option<Vec<String>>,

    /// Pause when the session has cost this much, in the currency of the model's price
    #[arg(long, value_name = "AMOUNT", value_parser = parse_amount)]
    max_cost: Option<f64>,

    /// Trust this folder's configuration for this run
    #[arg(long)]
    pub trust: bool,

    /// Use the built-in scripted model
    #[arg(long)]
    demo: bool,
}

// The subcommands, in the order in which the help lists them.
// Deferring builds a subcommand's flags only when it is used, which saves a millisecond at every start.
#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum CliSubcommand {
    /// Choose a provider, a model and a key
    Init,
    /// List, search, rewind, export and delete this folder's sessions
    Sessions(SessionsFlags),
    /// Fill and search this folder's knowledge base
    Rag(RagFlags),
    /// List, search, check and tidy the memories
    Memory(MemoryFlags),
    #[command(subcommand, hide = true)]
    Helper(InternalSubcommand),
    /// Add, list and call MCP servers
    Mcp(McpFlags),
    /// List the skills, commands and agents that are loaded
    Skills(SkillsFlags),
    /// Install, update and remove plugins
    Package(PackageFlags),
    /// Take commands and give events as JSON lines
    Rpc(RpcFlags),
    /// Serve an editor over the Agent Client Protocol
    Acp(AgentFlags),
    /// Schedule prompts, and run them while you are away
    Cron(CronFlags),
    /// Read the results of scheduled jobs, and the reminders that have fired
    Inbox(InboxFlags),
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man,
    /// Print the JSON Schema of the settings, for editors
    Schema,
    /// Report what has been spent, across sessions
    Usage(UsageFlags),
    /// List the known models' prices, or refresh them
    Prices(PricesFlags),
    /// Check the settings, the key, the connection, tool calling and the terminal; it makes one small request
    Doctor(DoctorFlags),
}

// The hidden subcommands with which the program starts itself as a subprocess. No script may rely on them.
#[derive(clap::Subcommand)]
pub enum InternalSubcommand {
    Read { format: DocumentFormat },
    Embed { folder: std::path::PathBuf },
    KeepOutput { log: std::path::PathBuf, max_log_bytes: u64 },
}

// The values of `--output-format`.
#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum OutputFormat {
    #[default]
    Text,
    Json,
    StreamJson,
}

impl CliArguments {
    pub fn prompt(&self) -> Option<String> {
        let words: Vec<_> =
            self.print.iter().chain(&self.words).map(String::as_str).filter(|word| !word.trim().is_empty()).collect();
        if words.is_empty() { None } else { Some(words.join(" ")) }
    }

    /// The words of a first message that may have been meant as a subcommand. With `--print` or a session, they were not.
    pub fn doubtful_words(&self) -> &[String] {
        // The demo costs nothing, and answers `help` itself.
        let asks_demo_for_help = self.agent.demo && self.words.iter().any(|word| HELP_WORDS.contains(&word.as_str()));
        if self.print.is_some() || !self.starts_new_session() || asks_demo_for_help { &[] } else { &self.words }
    }

    pub fn session_selection(&self) -> SessionSelector {
        match &self.resume {
            Some(Some(id)) => SessionSelector::ById(id.clone()),
            None if self.continue_latest => SessionSelector::Latest,
            None | Some(None) => SessionSelector::New,
        }
    }

    pub fn starts_new_session(&self) -> bool {
        self.resume.is_none() && !self.continue_latest
    }

    pub fn wants_session_picker(&self) -> bool {
        self.resume == Some(None)
    }

    /// Whether there are flags that a session which is already running cannot take on.
    pub fn has_flags_for_a_start(&self) -> bool {
        let agent = &self.agent;
        let chooses_model = agent.model.is_some() || agent.effort.is_some();
        let sets_rights = agent.has_permission_mode() || agent.tools.is_some() || !agent.add_dir.is_empty();
        chooses_model || sets_rights || agent.max_cost.is_some() || self.goal.is_some() || !self.images.is_empty()
    }

    /// Makes these the arguments for going on with another session. What was granted for one folder stays behind there.
    pub fn switch_to(&mut self, session: String, is_other_folder: bool) {
        self.resume = Some(Some(session));
        self.continue_latest = false;
        self.fork = false;
        self.words.clear();
        self.images.clear();
        self.goal = None;
        if is_other_folder {
            self.agent.trust = false;
            self.agent.add_dir.clear();
            self.agent.permission_mode = None;
        }
    }
}

impl AgentFlags {
    /// A mode that is given as a flag wins over the one that a reopened session was left in.
    pub fn has_permission_mode(&self) -> bool {
        self.permission_mode.is_some() || self.throwaway_container
    }

    pub fn overrides(&self) -> CliOverrides {
        let trimmed = |names: &Vec<String>| {
            names.iter().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()).collect()
        };
        CliOverrides {
            model: self.model.clone(),
            effort: self.effort,
            demo: self.demo,
            mode: if self.throwaway_container {
                PermissionMode::Auto
            } else {
                self.permission_mode.unwrap_or_default()
            },
            role: self.role,
            added_folders: self.add_dir.clone(),
            tools: self.tools.as_ref().map(trimmed),
            max_cost: self.max_cost,
            is_throwaway: self.throwaway_container,
        }
    }
}

/// Parses an amount of money.
pub fn parse_amount(text: &str) -> Result<f64, String> {
    match text.trim().parse() {
        Ok(amount) if (0.0..=1e6).contains(&amount) => Ok(amount),
        _ => Err(tr!("cli-invalid-amount")),
    }
}
