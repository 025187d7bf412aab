//! The menu above the composer: commands after a `/`, the models of a race, and files and resources after an `@`.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::rc::Rc;
use std::sync::Arc;

use nucleo_matcher::pattern::{CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};

use super::commands::draft_intent::{SlashLine, fold_name};
use super::commands::{self, UiCommand, chinese};
use super::composer::Composer;
use super::state::UiState;
use crate::i18n::{Message, tr};
use crate::protocol::{Completion, ModelInfo};
use crate::sorting::CompactSort;

const MAX_MENTIONS: usize = 50;

/// What the draft could be completed to, and which of those is selected.
#[derive(Default)]
pub struct CompletionMenu {
    selected: usize,
    /// The items are asked for with every frame, and there may be 50,000 files to match.
    cache: RefCell<Option<(CompletionCacheKey, Rc<[CompletionMenuItem]>)>>,
}

/// What was typed, and the addresses of the lists that it was matched against.
#[derive(PartialEq)]
struct CompletionCacheKey {
    kind: CompletionKind,
    typed: String,
    files_address: usize,
    completions_address: usize,
    models_address: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum CompletionKind {
    Command,
    Model,
    Mention,
}

/// One row of the [`CompletionMenu`].
#[derive(Clone)]
pub struct CompletionMenuItem {
    /// The completed word, with its `/` or `@`. A model's name has neither.
    pub text: String,
    /// Another name of the command, which is shown beside it.
    pub chinese_name: Option<&'static str>,
    pub argument_hint: String,
    pub help: String,
    pub key_label: &'static str,
    /// `None` for a mention, a skill or a prompt, which goes to the worker in a message.
    pub command: Option<&'static UiCommand>,
}

impl CompletionMenu {
    pub fn items(&self, composer: &Composer, state: &UiState) -> Rc<[CompletionMenuItem]> {
        let command = typed_command_name(composer);
        let (kind, typed) = match (command.as_deref(), typed_model(composer), composer.mention()) {
            (Some(typed), ..) => (CompletionKind::Command, typed),
            (_, Some(typed), _) => (CompletionKind::Model, typed),
            (.., Some(typed)) => (CompletionKind::Mention, typed),
            (None, None, None) => return Rc::default(),
        };
        let key = CompletionCacheKey {
            kind,
            typed: typed.to_owned(),
            files_address: Arc::as_ptr(&state.workspace_files).addr(),
            completions_address: Arc::as_ptr(&state.completions).addr(),
            models_address: Arc::as_ptr(&state.models).addr(),
        };
        let mut cache = self.cache.borrow_mut();
        if let Some((cached_key, items)) = &*cache
            && *cached_key == key
        {
            return items.clone();
        }
        let items = match kind {
            CompletionKind::Command => complete_command(typed, state),
            CompletionKind::Model => complete_model(typed, state),
            CompletionKind::Mention => complete_mention(typed, state),
        };
        let items: Rc<[_]> = items.into();
        *cache = Some((key, items.clone()));
        items
    }

    pub fn selected_index(&self) -> usize {
        self.selected
    }

    pub fn selected_item(&self, composer: &Composer, state: &UiState) -> Option<CompletionMenuItem> {
        self.items(composer, state).get(self.selected).cloned()
    }

    pub fn select_previous(&mut self, item_count: usize) {
        self.selected = (self.selected + item_count - 1) % item_count;
    }

    pub fn select_next(&mut self, item_count: usize) {
        self.selected = (self.selected + 1) % item_count;
    }

    pub fn reset_selection(&mut self) {
        self.selected = 0;
    }

    /// Writes `item` into the draft.
    pub fn accept(&mut self, item: &CompletionMenuItem, composer: &mut Composer) {
        if item.is_mention() {
            composer.complete_mention(&item.text);
        } else if let Some(typed) = typed_model(composer) {
            let line = composer.text();
            composer.set_text(&format!("{}{} ", line.strip_suffix(typed).unwrap_or(&line), item.text));
        } else {
            let is_typed_in_chinese = typed_command_name(composer).is_some_and(|name| !name.is_ascii());
            let name = item.chinese_name.filter(|_| is_typed_in_chinese).unwrap_or(item.name());
            let space = if item.command.is_some() && item.argument_hint.is_empty() { "" } else { " " };
            composer.set_text(&format!("/{name}{space}"));
        }
        self.reset_selection();
    }
}

impl CompletionMenuItem {
    fn built_in(command: &'static UiCommand) -> Self {
        Self {
            text: format!("/{}", command.name),
            chinese_name: chinese::shown_name_of(command.name),
            argument_hint: chinese::localized_hint(command.name, command.argument_hint),
            help: command.help.localized(),
            key_label: command.key_label(),
            command: Some(command),
        }
    }

    fn custom(prefix: &str, completion: &Completion) -> Self {
        let name = format!("{prefix}{}", completion.name);
        Self {
            text: format!("/{name}"),
            chinese_name: chinese::shown_name_of(&name),
            argument_hint: chinese::localized_hint(&name, &completion.argument),
            help: completion.help.localized(),
            key_label: "",
            command: None,
        }
    }

    fn mention(name: &str, help: &str) -> Self {
        let text = if name.contains(char::is_whitespace) { format!("@\"{name}\"") } else { format!("@{name}") };
        Self {
            text,
            chinese_name: None,
            argument_hint: String::new(),
            help: help.to_owned(),
            key_label: "",
            command: None,
        }
    }

    /// A command's name, without its slash.
    pub fn name(&self) -> &str {
        self.text.trim_start_matches('/')
    }

    pub fn is_mention(&self) -> bool {
        self.text.starts_with('@')
    }

    pub fn is_model(&self) -> bool {
        !self.text.starts_with(['@', '/'])
    }
}

/// The built-in commands, and then the user's skills and prompts. One whose name is taken becomes `/skill:NAME`.
pub fn slash_commands(state: &UiState) -> Vec<CompletionMenuItem> {
    let custom = &state.completions.commands;
    let mut built_in: Vec<_> = commands::slash_commands().collect();
    // `/setup` is newer than people's commands of that name, and is needed only until there is a model.
    // `/switch` is newer too, and its key still opens it.
    for (newer, is_needed) in [(&commands::model::SETUP, state.profile.demo), (&commands::switching::SWITCH, false)] {
        if !is_needed && custom.iter().any(|completion| completion.name.eq_ignore_ascii_case(newer.name)) {
            built_in.retain(|command| *command != newer);
        }
    }
    let mut items: Vec<_> = built_in.iter().copied().map(CompletionMenuItem::built_in).collect();
    for completion in custom {
        let is_taken = built_in.iter().any(|command| command.name.eq_ignore_ascii_case(&completion.name));
        items.push(CompletionMenuItem::custom(if is_taken { "skill:" } else { "" }, completion));
    }
    items
}

/// `name` is folded. A command of the user's wins over one of ours that has the same Chinese name.
pub fn find_slash_command(state: &UiState, name: &str) -> Option<CompletionMenuItem> {
    let items = slash_commands(state);
    let by_name = items.iter().find(|item| fold_name(item.name()) == name);
    by_name.or_else(|| items.iter().find(|item| chinese::names_of(item.name()).contains(&name))).cloned()
}

/// The folded start of a command's name, if the draft has nothing after it.
fn typed_command_name(composer: &Composer) -> Option<String> {
    SlashLine::parse(composer.typed_line()?).filter(|line| line.rest.is_none()).map(|line| line.name)
}

/// `typed` is folded. Aliases count only when no name matches.
pub fn complete_command(typed: &str, state: &UiState) -> Vec<CompletionMenuItem> {
    let name_matches = |item: &CompletionMenuItem| {
        let name = fold_name(item.name());
        name.starts_with(typed) || name.split(':').any(|part| part.starts_with(typed))
    };
    let alias_matches = |item: &CompletionMenuItem| {
        item.command.is_some_and(|command| command.aliases.iter().any(|alias| alias.starts_with(typed)))
    };
    let (mut by_name, others): (Vec<_>, Vec<_>) = slash_commands(state).into_iter().partition(name_matches);
    let mut by_chinese_name = Vec::new();
    for item in &others {
        if let Some(name) = chinese::names_of(item.name()).iter().find(|name| name.starts_with(typed)) {
            by_chinese_name.push(CompletionMenuItem { chinese_name: Some(name), ..item.clone() });
        }
    }
    by_chinese_name.compact_sort_by_key(|item| item.chinese_name != Some(typed));
    by_name.extend(by_chinese_name);
    if by_name.is_empty() { others.into_iter().filter(alias_matches).collect() } else { by_name }
}

/// The plugin's skill that earlier releases called `name`, with or without the plugin's name before it.
pub fn find_by_former_name(state: &UiState, name: &str) -> Option<CompletionMenuItem> {
    let is_named = |former: &String| {
        let former = fold_name(former);
        former == name || former.split_once(':').is_some_and(|(_, short_name)| short_name == name)
    };
    let completion = state.completions.commands.iter().find(|command| command.former_names.iter().any(is_named))?;
    slash_commands(state).into_iter().find(|item| item.name() == completion.name)
}

/// The start of a model's name that ends the draft, if the draft is a command that takes several.
pub fn typed_model(composer: &Composer) -> Option<&str> {
    commands::race::model_being_typed(composer.typed_line()?)
}

fn complete_model(typed: &str, state: &UiState) -> Vec<CompletionMenuItem> {
    let mut score = fuzzy_scorer(typed);
    let mut matches: Vec<_> = state.models.iter().filter_map(|model| Some((score(&model.id)?, model))).collect();
    matches.compact_sort_by_key(|(score, _)| Reverse(*score));
    let item = |model: &ModelInfo| CompletionMenuItem {
        text: model.id.clone(),
        chinese_name: None,
        argument_hint: String::new(),
        help: model.price.map(|price| tr!("race-price", price = price.per_million())).unwrap_or_default(),
        key_label: "",
        command: None,
    };
    matches.into_iter().map(|(_, model)| item(model)).collect()
}

fn complete_mention(typed: &str, state: &UiState) -> Vec<CompletionMenuItem> {
    let resources = state.completions.resources.iter().map(|resource| (&resource.name, Some(&resource.help)));
    let files = state.workspace_files.iter().map(|file| (file, None));
    let mut score = fuzzy_scorer(typed);
    let mut matches = Vec::new();
    for (name, help) in resources.chain(files) {
        if let Some(score) = score(name) {
            matches.push((score, name, help));
        }
    }
    matches.compact_sort_by_key(|(score, name, _)| (Reverse(*score), name.len()));
    matches
        .into_iter()
        .take(MAX_MENTIONS)
        .map(|(_, name, help)| CompletionMenuItem::mention(name, &help.map(Message::localized).unwrap_or_default()))
        .collect()
}

/// Returns a function that scores a text which has the letters of `typed` in order. A higher score is a better match.
pub fn fuzzy_scorer(typed: &str) -> impl FnMut(&str) -> Option<u32> + use<> {
    let pattern = Pattern::parse(typed, CaseMatching::Smart, Normalization::Smart);
    let mut matcher = Matcher::new(Config::DEFAULT.match_paths());
    let mut buffer = Vec::new();
    move |text| pattern.score(Utf32Str::new(text, &mut buffer), &mut matcher)
}
