//! Stores how each branch of this project's races ended, and which were kept, in one JSONL file.
//!
//! The file outlives the sessions, as the usage files do.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{self, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::local_day;
use super::usage_store::ends_mid_line;
use crate::config::{Paths, files};
use crate::protocol::{ModelRaceStatistics, Money, RaceKind, TokenUsage, UsageTotal};
use crate::sorting::CompactSort;

const FORMAT_VERSION: u32 = 1;

/// One branch that has ended.
#[derive(Clone, Serialize, Deserialize)]
pub struct BranchResult {
    pub race: u32,
    pub branch: u32,
    pub kind: RaceKind,
    /// With its provider.
    pub model: String,
    /// Whether the model finished, so that `spent` is the cost of a whole task.
    pub finished: bool,
    /// Whether the user, or the closing of the terminal, stopped it.
    #[serde(default)]
    pub stopped: bool,
    pub had_check: bool,
    pub passed: bool,
    pub spent: UsageTotal,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RaceEvent {
    Ended(BranchResult),
    /// A later one of the same race replaces it.
    Kept {
        race: u32,
        branch: u32,
    },
}

#[derive(Serialize, Deserialize)]
struct HistoryLine {
    version: u32,
    time: i64,
    session: String,
    #[serde(flatten)]
    event: RaceEvent,
}

/// What the file held when it was read.
#[derive(Default)]
pub struct RaceHistory {
    /// Each with its session.
    results: Vec<(String, BranchResult)>,
    /// The kept branch, by session and race.
    kept: HashMap<(String, u32), u32>,
}

impl RaceHistory {
    pub fn append(paths: &Paths, time: i64, session: &str, event: RaceEvent) -> io::Result<()> {
        let mut file = files::open_private(&file_path(paths))?;
        let separator = if ends_mid_line(&file)? { "\n" } else { "" };
        let line = HistoryLine { version: FORMAT_VERSION, time, session: session.to_owned(), event };
        // The line is written in one call, so that the lines of two instances cannot interleave.
        file.write_all(format!("{separator}{}\n", serde_json::to_string(&line)?).as_bytes())
    }

    /// Reads what has happened from `first_day` on. A line that cannot be read is passed over.
    pub fn since(paths: &Paths, first_day: &str) -> Self {
        let bytes = std::fs::read(file_path(paths)).unwrap_or_default();
        Self::parse(&String::from_utf8_lossy(&bytes), first_day)
    }

    fn parse(text: &str, first_day: &str) -> Self {
        let mut history = Self::default();
        for line in text.trim_start_matches('\u{feff}').lines() {
            let Ok(HistoryLine { version: FORMAT_VERSION, time, session, event }) = serde_json::from_str(line) else {
                continue;
            };
            match event {
                RaceEvent::Ended(result) if *local_day(time) >= *first_day => history.results.push((session, result)),
                RaceEvent::Ended(_) => {}
                RaceEvent::Kept { race, branch } => _ = history.kept.insert((session, race), branch),
            }
        }
        history
    }

    /// The model with the most wins is first.
    pub fn statistics(&self) -> Vec<ModelRaceStatistics> {
        let mut by_model: BTreeMap<&str, ModelRaceStatistics> = BTreeMap::new();
        let mut entered = HashSet::new();
        for (session, result) in &self.results {
            let winner = self.kept.get(&(session.clone(), result.race));
            // A branch that was stopped has lost only if another was kept.
            let has_raced = result.kind != RaceKind::Background && (winner.is_some() || !result.stopped);
            if !has_raced && !result.had_check {
                continue;
            }
            let row = by_model.entry(&result.model).or_default();
            if has_raced {
                row.races += usize::from(entered.insert((session, result.race, &result.model)));
                row.races_won += usize::from(winner == Some(&result.branch));
            }
            if result.had_check {
                row.checks += 1;
                row.checks_passed += usize::from(result.passed);
                row.spent.add(&result.spent);
            }
        }
        let mut rows = Vec::new();
        for (model, row) in by_model {
            let cost_per_passed_check = divide(&row.spent.cost, row.checks_passed);
            rows.push(ModelRaceStatistics { model: model.to_owned(), cost_per_passed_check, ..row });
        }
        rows.compact_sort_by_key(|row| std::cmp::Reverse(row.races_won));
        rows
    }

    /// The mean usage of the branches that this model has finished, and their number.
    pub fn mean_usage(&self, model: &str) -> Option<(TokenUsage, usize)> {
        let mut sum = TokenUsage::default();
        let mut count = 0;
        for (_, result) in self.results.iter().filter(|(_, result)| result.finished && result.model == model) {
            sum.add(&result.spent.usage);
            count += 1;
        }
        let mean = |tokens: u64| tokens.checked_div(count as u64);
        let usage = TokenUsage {
            input: mean(sum.input)?,
            cache_read: mean(sum.cache_read)?,
            cache_write: mean(sum.cache_write)?,
            output: mean(sum.output)?,
            ..TokenUsage::default()
        };
        Some((usage, count))
    }
}

fn file_path(paths: &Paths) -> PathBuf {
    paths.project_data_dir().join("races.jsonl")
}

fn divide(amounts: &[Money], count: usize) -> Vec<Money> {
    amounts.iter().filter_map(|money| Some(Money { pico: money.pico.checked_div(count as u64)?, ..*money })).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Currency;

    #[test]
    fn the_first_format_is_read_and_a_failed_check_raises_the_cost_of_a_passed_one() {
        let text = format!("{}{{\"cut off", include_str!("../../tests/fixtures/races-v1.jsonl"));
        let rows = RaceHistory::parse(&text, "").statistics();
        let counts = |row: &ModelRaceStatistics| [row.races, row.races_won, row.checks, row.checks_passed];
        assert_eq!((&*rows[0].model, counts(&rows[0])), ("custom/small", [1, 1, 2, 1]));
        assert_eq!(rows[0].cost_per_passed_check, [Money::new(0.03, Currency::Usd)]);
        assert_eq!((&*rows[1].model, counts(&rows[1])), ("custom/large", [1, 0, 1, 1]));
        assert!(RaceHistory::parse(&text, "2999-01-01").statistics().is_empty());
    }
}
