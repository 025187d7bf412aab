//! The sections that are used just as they are written: `checkpoints`, `context`, `goal`, `subagents`, `workspace` and
//! `cron`.

use serde::{Deserialize, Serialize};

use super::schema::{AMOUNT, SECONDS, SettingType, settings_section, variant_names};

const PERCENT: SettingType = SettingType::Integer(5..=100);

settings_section! {
    /// The `checkpoints` section.
    #[derive(Clone, Copy)]
    pub struct CheckpointLimits {
        /// Whether files are captured so that a rewind can restore them.
        "enabled" => pub enabled: bool = true, Bool;
        /// A larger file is not captured.
        "maxFileBytes" => pub max_file_bytes: u64 = 16 << 20, Integer(1..=500_000_000);
        /// How many files and folders are watched. Beyond that, the deepest folders are left out.
        "maxFiles" => pub max_files: usize = 100_000, Integer(1..=10_000_000);
        /// The size of the checkpoint store. The largest and oldest contents are dropped as it fills.
        "maxStoreBytes" => pub max_store_bytes: u64 = 2 << 30, Integer(1_000_000..=1_000_000_000_000);
    }
}

settings_section! {
    /// The `context` section: the thresholds of each stage of compaction.
    #[derive(Clone, Copy)]
    pub struct CompactionSettings {
        /// New tool results are cut when they pass this percentage of the context window.
        "resultPercent" => pub result_percent: u64 = 50, PERCENT;
        /// Above this percentage of the window, the context is tight and room is made.
        "tightPercent" => pub tight_percent: u64 = 75, PERCENT;
        /// Whether outdated file reads, repeated results and old images are pruned.
        "micro" => pub micro: bool = true, Bool;
        /// When old tool results are pruned: `batch` waits until it is worth losing the cache, and `clock` does not.
        "age" => pub age: AgePruningMode = AgePruningMode::Batch, OneOfComputed(variant_names::<AgePruningMode>);
        /// Seconds after which a tool result keeps only its two ends.
        "trimAfter" => pub trim_after: f64 = 300.0, Number(0.0..=1e7);
        /// Seconds after which a tool result is reduced to one line.
        "clearAfter" => pub clear_after: f64 = 600.0, Number(0.0..=1e7);
        /// How many characters a trimmed result keeps at each end.
        "trimChars" => pub trim_chars: usize = 1500, Integer(0..=1_000_000);
        /// If pruning cannot bring a tight context down to this percentage, a span in its middle is summarised.
        "collapsePercent" => pub collapse_percent: u64 = 50, PERCENT;
        /// At this percentage of the window, all but the latest work is summarised.
        "summaryPercent" => pub summary_percent: u64 = 80, PERCENT;
    }
}

/// When tool results are pruned for their age.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum AgePruningMode {
    Batch,
    Clock,
    Off,
}

/// What becomes of a running turn when its terminal is closed.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum HangupAction {
    #[default]
    Stop,
    Finish,
}

settings_section! {
    /// The `goal` section.
    #[derive(Clone)]
    pub struct GoalSettings {
        /// The goal of a headless run, written as for `/goal`.
        "text" => pub text: Option<String>, Text;
        /// How many checks may fail before the turn pauses.
        "maxChecks" => pub max_checks: u32 = 5, Integer(1..=1000);
        /// Seconds that a goal's command may take.
        "timeout" => pub timeout: f64 = 600.0, SECONDS;
    }
}

settings_section! {
    /// The `subagents` section.
    #[derive(Clone, Copy)]
    pub struct SubagentLimits {
        /// How many levels of subagents there may be. 0 switches them off.
        "maxDepth" => pub max_depth: u32 = 1, Integer(0..=16);
        /// How many subagents may work at once.
        "maxConcurrent" => pub max_concurrent: usize = 3, Integer(1..=128);
        /// How many subagents one turn may start.
        "maxPerTurn" => pub max_per_turn: u32 = 50, Integer(1..=10_000);
    }
}

settings_section! {
    /// The `workspace` section.
    pub struct WorkspaceSettings {
        /// The command that prepares a private copy that could not be given the ignored folders, such as `npm ci`.
        "setup" => pub setup: Option<String>, Text;
        /// Whether a private copy is mounted at the folder's own path, where the system allows it.
        "mount" => pub mount: bool = true, Bool;
    }
}

settings_section! {
    /// The `cron` section.
    #[derive(Clone, Copy)]
    pub struct CronSettings {
        /// Whether scheduled jobs run while the screen is open.
        "enabled" => pub enabled: bool = true, Bool;
        /// The most that one run may cost, for a job that is made without a cap of its own.
        "maxCost" => pub max_cost: f64 = 1.0, AMOUNT;
    }
}
