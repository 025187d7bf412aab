//! Derives a session's races from its log, so that a reopened session shows the same table as a live one.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::shape::is_step;
use super::{AncestryKind, SessionTree};
use crate::protocol::{
    BranchAuthors, BranchEnd, BranchState, Entry, EntryBody, FileState, Race, RaceBranch, RaceRecord, RawPath, TurnEnd,
};

const TEST_FOLDERS: [&str; 8] = ["test", "tests", "__tests__", "__snapshots__", "spec", "specs", "testdata", "e2e"];
const TEST_WORDS: [&str; 5] = ["test", "tests", "spec", "conftest", "测试"];
const CHECK_SCRIPT_STARTS: [&str; 3] = ["check", "verify", "validate"];
const TEST_CLASS_ENDINGS: [&str; 3] = ["Test", "Tests", "Spec"];

/// The log cannot tell a branch that still runs from one that was cut off, so every unended branch is the latter.
pub fn races(tree: &SessionTree) -> Vec<Race> {
    let mut races = Vec::new();
    let mut positions_by_branch: BTreeMap<u32, Vec<usize>> = BTreeMap::new();
    let mut authors = BranchAuthors::default();
    for (position, entry) in tree.entries.iter().enumerate() {
        if let Some(number) = authors.observe(entry) {
            positions_by_branch.entry(number).or_default().push(position);
        } else if let Some(record) = entry.as_race() {
            races.push(unstarted_race(record));
        }
    }
    let kept = kept_branches(tree);
    for race in &mut races {
        for branch in &mut race.branches {
            let positions = positions_by_branch.remove(&branch.number).unwrap_or_default();
            take_in_entries(branch, tree, &positions);
            let tests = branch.files.iter().filter(|path| is_test_file(path, race.check.as_deref()));
            branch.test_files = tests.cloned().collect();
        }
        race.proposed = cheapest_passing(&race.branches);
        race.kept = kept.iter().copied().find(|number| race.branch(*number).is_some());
    }
    races
}

/// The entries that the branch with this number has written.
pub fn branch_entries(entries: &[Arc<Entry>], number: u32) -> Vec<Arc<Entry>> {
    let mut authors = BranchAuthors::default();
    entries.iter().filter(|entry| authors.observe(entry) == Some(number)).cloned().collect()
}

/// The entries that no running branch has written, in order.
pub fn entries_outside_branches(entries: &[Arc<Entry>]) -> impl Iterator<Item = &Arc<Entry>> {
    let mut authors = BranchAuthors::default();
    entries.iter().filter(move |entry| authors.observe(entry).is_none())
}

fn unstarted_race(record: &RaceRecord) -> Race {
    let mut branches = Vec::new();
    for (number, model) in (record.first_branch..=u32::MAX).zip(&record.models) {
        branches.push(RaceBranch { number, model: model.clone(), ..Default::default() });
    }
    Race {
        number: record.number,
        kind: record.kind,
        prompt: record.prompt.clone(),
        check: record.check.clone(),
        branches,
        proposed: None,
        kept: None,
    }
}

/// The branches whose changes are among those that made the present files.
fn kept_branches(tree: &SessionTree) -> Vec<u32> {
    let mut kept = Vec::new();
    for position in std::iter::successors(tree.head(), |position| tree.parent(*position, AncestryKind::Files)) {
        if let Some(files) = tree.entries[position].as_file_changes() {
            kept.extend(files.kept_branch);
        }
    }
    kept
}

fn take_in_entries(branch: &mut RaceBranch, tree: &SessionTree, positions: &[usize]) {
    let mut first_and_last_states: BTreeMap<&RawPath, (&FileState, &FileState)> = BTreeMap::new();
    for &position in positions {
        let entry = &tree.entries[position];
        match entry.body() {
            EntryBody::BranchStart { .. } => {
                branch.state = BranchState::CutOff;
                branch.start = Some(entry.id);
                branch.started = Some(entry.time);
            }
            EntryBody::Assistant(_) => branch.steps += 1,
            EntryBody::Request(record) => branch.spent.add(&record.tally()),
            EntryBody::Files(files) => {
                for change in files.changes.iter().filter(|change| !change.is_of_a_folder()) {
                    let states = first_and_last_states.entry(&change.path).or_insert((&change.before, &change.after));
                    states.1 = &change.after;
                }
            }
            EntryBody::BranchEnd(end) => take_in_end(branch, end),
            _ => {}
        }
        if is_step(tree, position) {
            branch.entry = Some(entry.id);
        }
        branch.ended = Some(entry.time);
    }
    first_and_last_states.retain(|_, (first, last)| first != last);
    branch.files = first_and_last_states.into_keys().cloned().collect();
}

fn take_in_end(branch: &mut RaceBranch, end: &BranchEnd) {
    (branch.state, branch.problem) = match &end.end {
        TurnEnd::Done => (BranchState::Done, None),
        TurnEnd::Interrupted => (BranchState::Cancelled, None),
        TurnEnd::Failed { message } => (BranchState::Failed, Some(message.clone())),
        TurnEnd::Braked { message, .. } => (BranchState::Stopped, Some(message.clone())),
    };
    branch.verdict.clone_from(&end.verdict);
}

/// What a plan has paid for costs nothing more, and an unknown price never beats a known one. Amounts in two currencies
/// cannot be compared, so the currency of the first passing branch goes first. The earlier branch wins a tie.
fn cheapest_passing(branches: &[RaceBranch]) -> Option<u32> {
    let passing = || branches.iter().filter(|branch| branch.has_passed());
    let priced = passing().filter(|branch| !branch.spent.unpriced);
    let currency = priced.flat_map(|branch| &branch.spent.cost).next().map(|money| money.currency);
    let cheapest = passing().min_by_key(|branch| {
        let amount = |is_in_currency: bool| {
            let found = branch.spent.cost.iter().find(|money| (Some(money.currency) == currency) == is_in_currency);
            found.map_or(0, |money| money.pico)
        };
        (branch.spent.unpriced, amount(false), amount(true))
    });
    cheapest.map(|branch| branch.number)
}

/// A script that the check names counts too. Any other file that it names is more likely what it checks.
fn is_test_file(path: &Path, check: Option<&str>) -> bool {
    let path = RawPath::new(path);
    let text = path.to_string_lossy();
    let (folders, name) = text.rsplit_once('/').unwrap_or(("", &text));
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    let is_script = name.ends_with(".sh") || CHECK_SCRIPT_STARTS.iter().any(|start| name.starts_with(start));
    let mut check_words = check.unwrap_or_default().split(|c: char| c.is_whitespace() || "'\";&|()".contains(c));
    (is_script && check_words.any(|word| word.trim_start_matches("./") == text))
        || folders.to_lowercase().split('/').any(|folder| TEST_FOLDERS.contains(&folder))
        || stem.to_lowercase().split(['_', '-', '.']).any(|word| TEST_WORDS.contains(&word))
        || TEST_CLASS_ENDINGS.iter().any(|ending| stem.ends_with(ending))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Currency::{Cny, Usd};
    use crate::protocol::{CheckVerdict, Money, UsageTotal};

    fn proposed(totals: &[&UsageTotal]) -> Option<u32> {
        let verdict = CheckVerdict { passed: true, status: Default::default(), output: String::new() };
        let branch = |(spent, number): (&&UsageTotal, u32)| RaceBranch {
            number,
            spent: (*spent).clone(),
            verdict: Some(verdict.clone()),
            ..Default::default()
        };
        cheapest_passing(&totals.iter().zip(1..).map(branch).collect::<Vec<_>>())
    }

    #[test]
    fn the_cheapest_is_found_without_converting_a_currency_or_guessing_a_price() {
        let costing = |amount, currency| UsageTotal { cost: vec![Money::new(amount, currency)], ..Default::default() };
        let (dollar, two_dollars, fen) = (costing(1.0, Usd), costing(2.0, Usd), costing(0.01, Cny));
        let unknown = UsageTotal { unpriced: true, ..Default::default() };
        let plan = UsageTotal { plan: true, ..Default::default() };
        assert_eq!(proposed(&[&two_dollars, &dollar, &dollar]), Some(2));
        assert_eq!(proposed(&[&unknown, &two_dollars]), Some(2));
        assert_eq!(proposed(&[&unknown, &unknown]), Some(1));
        assert_eq!(proposed(&[&dollar, &plan]), Some(2));
        assert_eq!(proposed(&[&two_dollars, &fen, &dollar]), Some(3));
        assert_eq!(proposed(&[&fen, &dollar]), Some(1));
        assert_eq!(proposed(&[]), None);
    }

    #[test]
    fn tests_are_known_by_their_folder_their_name_or_the_check() {
        let is_test = |path: &str| is_test_file(Path::new(path), Some("cat README.md && sh ./verify.sh"));
        let tests =
            ["tests/a.rs", "a/Test/b.c", "test_a.py", "a_test.go", "a.spec.ts", "src/CartTest.java", "verify.sh"];
        for path in tests {
            assert!(is_test(path), "{path}");
        }
        for path in ["src/latest.rs", "contest/a.py", "inspect.py", "app.spec", "README.md"] {
            assert!(!is_test(path), "{path}");
        }
    }
}
