//! The menu above the composer: commands after a `/`, and files and resources after an `@`.

use nucleo_matcher::pattern::{CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};

use super::actions::{self, Action};
use super::state::State;
use crate::protocol::Offer;
use crate::text::language::tr;

const MOST_MENTIONS: usize = 50;

#[derive(Clone)]
pub struct Choice {
    /// With its `/` or `@`.
    pub text: String,
    pub argument: String,
    pub help: String,
    pub key: &'static str,
    /// `None` goes to the worker as a message.
    pub action: Option<Action>,
}

impl Choice {
    fn offered(mark: char, offer: &Offer) -> Self {
        Self {
            text: format!("{mark}{}", offer.name),
            argument: offer.argument.clone(),
            help: offer.help.clone(),
            key: "",
            action: None,
        }
    }
}

/// Ours, and then the skills and prompts whose names ours leave free.
pub fn commands(state: &State) -> impl Iterator<Item = Choice> {
    // `/setup` is newer than people's commands of that name, and is needed only until there is a model.
    let is_theirs = |name: &str| {
        name == "setup"
            && !state.profile.demo
            && state.offers.commands.iter().any(|it| it.name.eq_ignore_ascii_case(name))
    };
    let kept = move || actions::commands().filter(move |(name, _)| !is_theirs(name));
    let ours = kept().map(|(name, binding)| Choice {
        text: format!("/{name}"),
        argument: binding.argument.to_owned(),
        help: tr(binding.help).to_owned(),
        key: binding.action.key(),
        action: Some(binding.action),
    });
    let offered = move |offer: &Offer| match kept().any(|(name, _)| name.eq_ignore_ascii_case(&offer.name)) {
        true => Choice::offered('/', &Offer { name: format!("skill:{}", offer.name), ..offer.clone() }),
        false => Choice::offered('/', offer),
    };
    ours.chain(state.offers.commands.iter().map(offered))
}

/// `typed` is the whole draft, without its slash.
pub fn for_command(typed: &str, state: &State) -> Vec<Choice> {
    let typed = typed.to_lowercase();
    let fits = |choice: &Choice| {
        let name = choice.text.trim_start_matches('/').to_lowercase();
        name.starts_with(&typed) || name.split(':').any(|part| part.starts_with(&typed))
    };
    let is_meant =
        |choice: &Choice| choice.action.is_some_and(|action| actions::other_name(action).starts_with(&typed));
    let (mut fitting, others): (Vec<_>, Vec<_>) = commands(state).partition(fits);
    if fitting.is_empty() {
        fitting.extend(others.into_iter().filter(is_meant));
    }
    fitting
}

/// How well a text has the letters of `typed`, in order.
pub fn scorer(typed: &str) -> impl FnMut(&str) -> Option<u32> + use<> {
    let pattern = Pattern::parse(typed, CaseMatching::Smart, Normalization::Smart);
    let (mut matcher, mut buffer) = (Matcher::new(Config::DEFAULT.match_paths()), Vec::new());
    move |text| pattern.score(Utf32Str::new(text, &mut buffer), &mut matcher)
}

pub fn for_mention(typed: &str, state: &State) -> Vec<Choice> {
    let mut score = scorer(typed);
    let all =
        state.offers.resources.iter().map(|it| (&it.name, &*it.help)).chain(state.files.iter().map(|file| (file, "")));
    let mut scored: Vec<_> = all.filter_map(|it| Some((score(it.0)?, it))).collect();
    scored.sort_by_key(|(score, (name, _))| (std::cmp::Reverse(*score), name.len()));
    let choice = |(_, (name, help)): (_, (&String, &str))| {
        let name = if name.contains(char::is_whitespace) { format!("\"{name}\"") } else { name.clone() };
        Choice::offered('@', &Offer { name, argument: String::new(), help: help.to_owned() })
    };
    scored.into_iter().take(MOST_MENTIONS).map(choice).collect()
}
