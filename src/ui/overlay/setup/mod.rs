//! The `/setup` dialog: it asks for a provider, a key and a model, has them checked, and saves them.

mod view;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::Rect;

use super::selection::ListSelection;
use super::text_input::{TextInput, TextInputEvent};
use super::{KeyHints, Overlay, OverlayAction, RefreshPolicy};
use crate::config::setup::{implied_currency, is_unknown_price, parse_price};
use crate::config::{is_well_formed_key, parse_base_url};
use crate::i18n::{Message, MessageId, id, msg, tr};
use crate::protocol::{
    Command, Currency, ModelInfo, ModelSetup, ProviderInfo, Query, QueryResult, Response, SetupCheck,
};
use crate::sorting::CompactSort;
use crate::text::input_method::to_half_width;
use crate::ui::draw::Canvas;
use crate::ui::state::UiState;

/// The questions, in order. One that does not apply to the provider is passed over.
#[derive(Clone, Copy, PartialEq)]
enum SetupStep {
    Provider,
    Address,
    Key,
    Currency,
    Model,
    Price,
    /// For a price that names no currency, where the provider implies none.
    PriceCurrency,
    Check,
}

impl SetupStep {
    const ALL: [Self; 8] = [
        Self::Provider,
        Self::Address,
        Self::Key,
        Self::Currency,
        Self::Model,
        Self::Price,
        Self::PriceCurrency,
        Self::Check,
    ];
}

pub struct SetupDialog {
    step: SetupStep,
    answers: ModelSetup,
    providers: Vec<ProviderInfo>,
    /// The provider to go on with as soon as the list has come.
    preselected: Option<String>,
    /// The one that was chosen.
    provider: ProviderInfo,
    /// `None` until the worker has listed them.
    models: Option<Arc<[ModelInfo]>>,
    input: Option<TextInput>,
    selection: ListSelection,
    /// The handler of the check's reply fills this in.
    check: Rc<RefCell<Option<SetupCheck>>>,
}

impl SetupDialog {
    pub fn open(provider: Option<String>) -> Box<dyn Overlay> {
        let mut dialog = Self {
            step: SetupStep::Provider,
            answers: ModelSetup::default(),
            providers: Vec::new(),
            preselected: provider,
            provider: ProviderInfo::default(),
            models: None,
            input: None,
            selection: ListSelection::default(),
            check: Rc::default(),
        };
        dialog.show(SetupStep::Provider);
        Box::new(dialog)
    }

    fn applies(&self, step: SetupStep) -> bool {
        let provider = &self.provider;
        match step {
            SetupStep::Provider | SetupStep::Model | SetupStep::Check => true,
            SetupStep::Address => provider.needs_address,
            SetupStep::Key => !provider.local,
            SetupStep::Currency => provider.currencies.len() > 1,
            SetupStep::PriceCurrency => {
                let rates = self.answers.price.as_deref().and_then(|price| parse_price(price).ok());
                rates.is_some_and(|rates| rates.currency.is_none()) && implied_currency(&self.answers).is_none()
            }
            SetupStep::Price => {
                let is_priced =
                    self.listed_models().any(|model| model.id == self.answers.model && model.price.is_some());
                !(is_priced || provider.plan || provider.local || provider.reports_cost)
            }
        }
    }

    fn show(&mut self, step: SetupStep) {
        let answer = |text: &Option<String>| text.clone().unwrap_or_default();
        self.step = step;
        self.selection = ListSelection::default();
        self.input = match step {
            SetupStep::Provider => Some(TextInput::new(id!("setup-prompt-provider"), "")),
            SetupStep::Address => Some(TextInput::new(id!("setup-prompt-address"), &answer(&self.answers.base_url))),
            SetupStep::Key => Some(TextInput::hidden(id!("setup-prompt-key"), &answer(&self.answers.api_key))),
            SetupStep::Model => Some(TextInput::new(id!("view-prompt-model"), "")),
            SetupStep::Price => Some(TextInput::new(id!("setup-prompt-price"), &answer(&self.answers.price))),
            SetupStep::Currency | SetupStep::PriceCurrency | SetupStep::Check => None,
        };
        if step == SetupStep::Model {
            self.models = None;
        }
    }

    fn go_on(&mut self) -> OverlayAction {
        let mut later = SetupStep::ALL.into_iter().skip_while(|step| *step != self.step).skip(1);
        let next = later.find(|step| self.applies(*step)).unwrap_or(SetupStep::Check);
        self.show(next);
        if next == SetupStep::Check { self.start_check() } else { OverlayAction::KeepOpen }
    }

    fn go_back(&mut self) {
        let earlier = SetupStep::ALL.into_iter().take_while(|step| *step != self.step);
        if let Some(previous) = earlier.filter(|step| self.applies(*step)).last() {
            self.show(previous);
        }
    }

    fn typed(&self) -> String {
        self.input.as_ref().map(TextInput::text).unwrap_or_default()
    }

    fn listed_models(&self) -> impl Iterator<Item = &ModelInfo> {
        self.models.iter().flat_map(|models| models.iter())
    }

    fn matching_providers(&self) -> Vec<&ProviderInfo> {
        matching(self.providers.iter(), |provider| provider.chinese_names.iter().chain([&provider.name]), &self.typed())
    }

    fn matching_models(&self) -> Vec<&ModelInfo> {
        matching(self.listed_models(), |model| std::iter::once(&model.id), &self.typed())
    }

    fn row_count(&self) -> usize {
        match self.step {
            SetupStep::Provider => self.matching_providers().len(),
            SetupStep::Currency | SetupStep::PriceCurrency => self.currencies().len(),
            // The last row offers the typed text as a model's name.
            SetupStep::Model => self.matching_models().len() + usize::from(!self.typed().is_empty()),
            SetupStep::Address | SetupStep::Key | SetupStep::Price | SetupStep::Check => 0,
        }
    }

    /// A key that was typed for one provider must not be offered to another.
    fn choose_provider(&mut self, provider: ProviderInfo) {
        if provider.name != self.answers.provider {
            self.answers = ModelSetup { provider: provider.name.clone(), ..Default::default() };
        }
        self.provider = provider;
    }

    /// Takes the answer to the current question. Returns false if there is nothing to choose yet.
    fn take_answer(&mut self) -> Result<bool, Message> {
        let typed = self.typed();
        let index = self.selection.index;
        match self.step {
            SetupStep::Provider => {
                let Some(provider) = self.matching_providers().get(index).map(|it| ProviderInfo::clone(it)) else {
                    return Ok(false);
                };
                self.choose_provider(provider);
            }
            SetupStep::Address => {
                parse_base_url(&typed)?;
                self.answers.base_url = Some(typed);
            }
            SetupStep::Key if !is_well_formed_key(&typed) => return Err(msg!("cli-init-invalid-key")),
            SetupStep::Key if typed.is_empty() && self.needs_key() => return Err(msg!("setup-needs-key")),
            SetupStep::Key => self.answers.api_key = (!typed.is_empty()).then_some(typed),
            SetupStep::Currency => self.answers.currency = self.provider.currencies.get(index).copied(),
            SetupStep::Model => {
                let name = self.matching_models().get(index).map_or(typed, |model| model.id.clone());
                if name.is_empty() {
                    return Ok(false);
                }
                self.answers.model = name;
                self.answers.price = None;
            }
            SetupStep::Price if is_unknown_price(&typed) => self.answers.price = None,
            SetupStep::Price => {
                parse_price(&typed)?;
                self.answers.price = Some(typed);
            }
            SetupStep::PriceCurrency => {
                let Some(currency) = self.currencies().get(index) else { return Ok(false) };
                self.answers.price = self.answers.price.as_ref().map(|price| format!("{price} {}", currency.code()));
            }
            SetupStep::Check => return Ok(false),
        }
        Ok(true)
    }

    fn needs_key(&self) -> bool {
        self.provider.key_variable.is_some() && !self.provider.has_key
    }

    /// What the current question offers.
    fn currencies(&self) -> &[Currency] {
        if self.step == SetupStep::PriceCurrency { &Currency::ALL } else { &self.provider.currencies }
    }

    fn submit(&mut self) -> OverlayAction {
        match self.take_answer() {
            Ok(true) => self.go_on(),
            Ok(false) => OverlayAction::KeepOpen,
            Err(error) => OverlayAction::run(|app| app.show_error(error)),
        }
    }

    fn start_check(&mut self) -> OverlayAction {
        // The reply to an earlier check still has the old cell, so it cannot be taken for this one's.
        self.check = Rc::default();
        let check = self.check.clone();
        let answers = self.answers.clone();
        OverlayAction::run(move |app| {
            let provider = answers.provider.clone();
            app.worker.request(Command::CheckSetup(answers), move |_, response| {
                if let Response::SetupChecked(result) = response {
                    check.replace(Some(result));
                } else if let Response::Failed(error) = response {
                    check.replace(Some(SetupCheck { provider, passed: false, findings: vec![error] }));
                }
            });
        })
    }

    fn handle_check_key(&mut self, key: KeyEvent) -> OverlayAction {
        let Some(check) = self.check.borrow().clone() else { return OverlayAction::KeepOpen };
        match key.code {
            KeyCode::Enter if check.passed => self.save(check.provider),
            KeyCode::Enter => self.start_check(),
            KeyCode::Char('s') => self.save(check.provider),
            KeyCode::Char('k') if self.applies(SetupStep::Key) => {
                self.answers.api_key = None;
                self.show(SetupStep::Key);
                OverlayAction::KeepOpen
            }
            _ => OverlayAction::KeepOpen,
        }
    }

    fn save(&self, provider: String) -> OverlayAction {
        let mut answers = self.answers.clone();
        if provider != answers.provider {
            // The other region has prices of its own, in another currency.
            answers = ModelSetup { provider, currency: None, price: None, ..answers };
        }
        OverlayAction::close_and_send(Command::SaveSetup(answers))
    }
}

/// The items with `typed` in one of their names, in any letter case or width. One of exactly that name comes first.
fn matching<'a, T, N: Iterator<Item = &'a String>>(
    items: impl Iterator<Item = &'a T>,
    names: impl Fn(&'a T) -> N,
    typed: &str,
) -> Vec<&'a T> {
    let typed = to_half_width(typed).to_lowercase();
    let mut found: Vec<_> =
        items.filter(|item| names(*item).any(|name| name.to_lowercase().contains(&typed))).collect();
    found.compact_sort_by_key(|item| names(*item).all(|name| name.to_lowercase() != typed));
    found
}

impl Overlay for SetupDialog {
    fn title(&self, _: &UiState) -> String {
        tr!("setup-title")
    }

    fn key_hints(&self) -> KeyHints {
        const NEXT: (&str, MessageId) = ("Enter", id!("setup-hint-next"));
        const CHOOSE: (&str, MessageId) = ("Up Down", id!("view-hint-choose"));
        const BACK: (&str, MessageId) = ("Shift+Tab", id!("setup-hint-back"));
        const RETRY: (&str, MessageId) = ("Enter", id!("setup-hint-retry"));
        const SAVE_ANYWAY: (&str, MessageId) = ("s", id!("setup-hint-save-anyway"));
        match self.step {
            SetupStep::Provider => &[NEXT, CHOOSE],
            SetupStep::Currency | SetupStep::PriceCurrency | SetupStep::Model => &[NEXT, CHOOSE, BACK],
            SetupStep::Address | SetupStep::Key | SetupStep::Price => &[NEXT, BACK],
            SetupStep::Check => match self.check.borrow().as_ref().map(|check| check.passed) {
                None => &[],
                Some(true) => &[("Enter", id!("setup-hint-save")), BACK],
                Some(false) if self.provider.local => &[RETRY, SAVE_ANYWAY, BACK],
                Some(false) => &[RETRY, ("k", id!("setup-hint-other-key")), SAVE_ANYWAY, BACK],
            },
        }
    }

    fn is_full_width(&self) -> bool {
        true
    }

    fn text_input(&mut self) -> Option<&mut TextInput> {
        self.input.as_mut()
    }

    fn queries(&self, _: &UiState) -> Vec<Query> {
        let mut queries = vec![Query::Providers];
        if self.step == SetupStep::Model {
            queries.push(Query::SetupModels(self.answers.clone()));
        }
        queries
    }

    fn refresh_policy(&self) -> RefreshPolicy {
        RefreshPolicy::Never
    }

    fn on_query_result(&mut self, query: &Query, result: QueryResult) {
        if let QueryResult::Providers(providers) = result {
            self.providers = providers;
            let name = self.preselected.take();
            if let Some(provider) = self.providers.iter().find(|provider| Some(&provider.name) == name.as_ref()) {
                self.choose_provider(provider.clone());
                self.go_on();
            }
        } else if let (Query::SetupModels(asked), QueryResult::Models(models)) = (query, result)
            && *asked == self.answers
        {
            self.models = Some(models);
        }
    }

    fn on_query_failed(&mut self, _: &Query, _: &Message) {
        self.models = Some(Arc::default());
    }

    /// An interrupt stops everything that is running, so beside other work the check is left to end by itself.
    fn escape_stops_task(&self, state: &UiState) -> bool {
        let is_checking = self.step == SetupStep::Check && self.check.borrow().is_none();
        is_checking && state.turn.is_none() && state.side_tasks.len() <= 1
    }

    fn handle_key(&mut self, key: KeyEvent, _: &UiState) -> OverlayAction {
        if key.code == KeyCode::BackTab {
            self.go_back();
            return OverlayAction::KeepOpen;
        }
        let event = match &mut self.input {
            Some(input) => input.handle_key(key),
            None if self.step == SetupStep::Check => return self.handle_check_key(key),
            None if key.code == KeyCode::Enter => TextInputEvent::Submitted,
            None => TextInputEvent::Navigated,
        };
        match event {
            TextInputEvent::Cancelled => return OverlayAction::Close,
            TextInputEvent::Submitted => return self.submit(),
            TextInputEvent::Navigated => _ = self.selection.handle_key(key, self.row_count()),
            TextInputEvent::Edited => self.selection.index = 0,
        }
        OverlayAction::KeepOpen
    }

    fn draw(&mut self, area: Rect, _: &UiState, canvas: &mut Canvas) {
        view::draw(self, area, canvas);
    }
}
