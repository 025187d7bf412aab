//! `/race` and `/ladder` send the next message to several models, and open the table of their branches.

use super::draft_intent::SlashLine;
use super::{UiCommand, chinese};
use crate::config::{Model, demo};
use crate::i18n::{Message, id, msg, tr};
use crate::protocol::{BranchRequest, Command, RaceKind, RacePlan, RewindTarget};
use crate::ui::app::App;
use crate::ui::chat::NoticeLevel;
use crate::ui::overlay::RaceView;

pub const RACE: UiCommand =
    UiCommand::slash("race", id!("race-help-race"), race).argument("[MODELS]").keys(&["F5", "Alt+R"]);

pub const LADDER: UiCommand = UiCommand::slash("ladder", id!("race-help-ladder"), ladder).argument("[MODELS]");

const CHECK_FLAG: &str = "--check";
const CANCEL_WORD: &str = "off";
const QUOTES: [char; 2] = ['"', '\''];

/// The start of a model's name that ends `line`, if `line` is one of these commands and has not reached its check.
pub fn model_being_typed(line: &str) -> Option<&str> {
    let line = SlashLine::parse(line)?;
    let arguments = line.rest?;
    let is_named = |name: &str| name == line.name || chinese::names_of(name).contains(&line.name.as_str());
    let takes_models = is_named(RACE.name) || is_named(LADDER.name);
    if !takes_models || arguments.split(is_separator).any(|word| word.starts_with('-')) {
        return None;
    }
    arguments.rsplit(is_separator).next()
}

/// Steers a branch that is running. One that has ended is taken up again, as a new branch in the background.
pub fn send_to_branch(app: &mut App, number: u32, text: String) {
    let Some((race, branch)) = app.state.races.board.branch(number) else { return };
    let command = match branch.entry {
        Some(entry) if !branch.state.is_live() => Command::StartBranch(BranchRequest {
            from: Some(RewindTarget::After(entry)),
            text: text.clone(),
            model: Some(branch.model.clone()),
            check: race.check.clone(),
        }),
        Some(_) | None => Command::TellBranch { branch: number, text: text.clone() },
    };
    app.send_or_return_to_draft(command, text);
}

fn race(app: &mut App, argument: &str) {
    if !argument.is_empty() {
        arm(app, RaceKind::Race, argument);
    } else if !app.state.races.tables.is_empty() {
        app.open(RaceView::open(&app.state));
    } else if app.state.profile.demo {
        arm_demo(app, RaceKind::Race);
    } else {
        explain(app, msg!("race-usage-race"));
    }
}

fn ladder(app: &mut App, argument: &str) {
    if !argument.is_empty() {
        arm(app, RaceKind::Ladder, argument);
    } else if app.state.profile.demo {
        arm_demo(app, RaceKind::Ladder);
    } else {
        explain(app, msg!("race-usage-ladder"));
    }
}

fn explain(app: &mut App, usage: Message) {
    app.state.chat.scroll_to_end();
    app.state.chat.add_notice(NoticeLevel::Info, usage);
}

fn arm(app: &mut App, kind: RaceKind, argument: &str) {
    if argument.eq_ignore_ascii_case(CANCEL_WORD) {
        app.worker.send(Command::DisarmRace);
        return;
    }
    match parse_plan(kind, argument) {
        Ok(plan) => app.worker.send(Command::ArmRace(plan)),
        Err(error) => app.show_status(error),
    }
}

/// The demo's racers know one task, so that is put into the draft.
fn arm_demo(app: &mut App, kind: RaceKind) {
    let models = demo::racers().iter().map(Model::id).collect();
    let check = Some(demo::RACE_CHECK.to_owned());
    app.worker.send(Command::ArmRace(RacePlan { kind, models, check, ..RacePlan::default() }));
    if app.composer.is_empty() {
        app.composer.set_text(&tr!("race-demo-prompt"));
    }
}

/// Reads `MODEL… [--check COMMAND]`. The command is the rest of the line, and needs no quotes.
fn parse_plan(kind: RaceKind, argument: &str) -> Result<RacePlan, Message> {
    let mut names = argument;
    let mut check = None;
    if let Some((before, after)) = argument.split_once(CHECK_FLAG)
        && (after.is_empty() || after.starts_with(|c: char| c == '=' || c.is_whitespace()))
    {
        let command = after.strip_prefix('=').unwrap_or(after).trim();
        (names, check) = match split_quoted(command) {
            Some((quoted, rest)) if before.trim().is_empty() => (rest, Some(quoted)),
            Some((quoted, "")) => (before, Some(quoted)),
            _ => (before, Some(command)),
        };
    }
    let models: Vec<_> = names.split(is_separator).filter(|name| !name.is_empty()).map(str::to_owned).collect();
    if let Some(option) = models.iter().find(|name| name.starts_with('-')) {
        return Err(msg!("race-unknown-option", option = option));
    }
    if check.is_some_and(|command| command.trim().is_empty()) {
        return Err(msg!("race-check-is-empty"));
    }
    let check = check.map(str::to_owned);
    Ok(RacePlan { kind, models, check, cheapest_first: kind == RaceKind::Ladder, ..RacePlan::default() })
}

/// What is inside the quotes that `text` begins with, and what follows them.
fn split_quoted(text: &str) -> Option<(&str, &str)> {
    QUOTES.iter().find_map(|quote| text.strip_prefix(*quote)?.split_once(*quote))
}

fn is_separator(c: char) -> bool {
    c.is_whitespace() || [',', '，', '、'].contains(&c)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(argument: &str) -> Option<(String, Option<String>)> {
        parse_plan(RaceKind::Race, argument).ok().map(|plan| (plan.models.join("|"), plan.check))
    }

    #[test]
    fn the_check_is_read_with_or_without_quotes() {
        for (argument, check) in [
            ("a b --check cargo fmt --check", "cargo fmt --check"),
            ("a,b --check='cargo test'", "cargo test"),
            ("a， b --check \"cargo test\"", "cargo test"),
            ("--check \"cargo test\" a b", "cargo test"),
            ("a b --check \"./my test\" -q", "\"./my test\" -q"),
        ] {
            assert_eq!(parse(argument), Some(("a|b".to_owned(), Some(check.to_owned()))), "{argument}");
        }
        assert_eq!(parse("a a"), Some(("a|a".to_owned(), None)));
        for argument in ["a b --check", "a b --check ''", "a b --checks x", "a -c x"] {
            assert_eq!(parse(argument), None, "{argument}");
        }
    }

    #[test]
    fn names_complete_until_the_check_begins() {
        assert_eq!(model_being_typed("/race a/b,dee"), Some("dee"));
        assert_eq!(model_being_typed("/ladder a "), Some(""));
        for line in ["/race", "/race a --check car", "/rename a", "race a"] {
            assert_eq!(model_being_typed(line), None, "{line}");
        }
    }
}
