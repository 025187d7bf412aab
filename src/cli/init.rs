//! `init`: asks a few questions, and writes the model's settings to the user's `config.json`.

use std::io::{self, IsTerminal};

use anyhow::{Result, ensure};
use tokio_util::sync::CancellationToken;

use super::output::eprint_message;
use super::terminal_input::{ask, eprint_hint, read_secret};
use crate::config::catalogue::ModelCatalogue;
use crate::config::presets::{self, CUSTOM, ProviderPreset};
use crate::config::setup::{self, KeyOnFile};
use crate::config::{self, CliOverrides, Environment, Paths, Settings, SettingsSources};
use crate::i18n::{self, Context, Language, msg, tr};
use crate::protocol::{Currency, ModelSetup};
use crate::text::input_method::to_half_width;
use crate::text::width::pad;
use crate::worker;

/// Scripts answer with these numbers, so a new preset goes at the end of the list and moves none.
const CUSTOM_NUMBER: usize = 15;
const NAME_COLUMNS: usize = 22;
const CHINESE_NAME_COLUMNS: usize = 16;

pub fn run(paths: &Paths, environment: &Environment) -> Result<()> {
    eprint_message(msg!("cli-init-introduction"));
    eprint_message("");
    let preset = ask_provider()?;
    let needs_address = preset.is_none_or(|preset| preset.url_template.is_some());
    let mut answers = ModelSetup {
        provider: preset.map_or(CUSTOM, |preset| &preset.name).to_owned(),
        base_url: if needs_address { Some(ask_base_url()?) } else { None },
        model: ask_model_name(preset)?,
        api_key: ask_key(preset)?,
        ..Default::default()
    };
    if let Some(provider) = find_region(&answers, paths, environment)? {
        answers.provider = provider;
    }

    let preset = presets::find(&answers.provider);
    let is_cost_known = preset.is_some_and(|preset| has_known_cost(preset, &answers.model, paths));
    if let Some(preset) = preset {
        print_hints(preset, &answers, is_cost_known, environment);
    }
    if !is_cost_known {
        answers.price = ask_price(setup::implied_currency(&answers))?;
    }
    setup::save(paths, &answers, None, KeyOnFile::Remove)?;
    if let Some(price) = setup::describe_price(&answers) {
        eprint_hint(price);
    }
    Ok(())
}

/// For a provider with two regions, sends a test request and returns the preset that the key belongs to.
fn find_region(answers: &ModelSetup, paths: &Paths, environment: &Environment) -> Result<Option<String>> {
    let preset = presets::find(&answers.provider).filter(|preset| preset.other_region().is_some());
    let Some(preset) = preset else { return Ok(None) };
    let Some(key) = answers.api_key.as_deref().or(preset.key_in(environment)) else { return Ok(None) };
    // Only the user's own settings are read. If they are broken, these answers may be what mends them.
    let sources = SettingsSources::read(paths.clone(), environment.clone());
    let Ok(settings) = Settings::resolve(sources, CliOverrides { demo: true, ..Default::default() }) else {
        return Ok(None);
    };
    eprint_hint(msg!("cli-init-checking"));
    let answers = ModelSetup { api_key: Some(key.to_owned()), ..answers.clone() };
    let check = super::block_on(worker::check_setup(&settings, &answers, &CancellationToken::new()))??;
    for finding in check.findings {
        eprint_hint(finding);
    }
    Ok(Some(check.provider))
}

fn print_hints(preset: &ProviderPreset, answers: &ModelSetup, is_cost_known: bool, environment: &Environment) {
    if let Some(variable) = &preset.key_variable
        && answers.api_key.is_none()
        && preset.key_in(environment).is_none()
    {
        eprint_hint(msg!("cli-init-variable-unset", variable = variable));
    }
    if is_cost_known && let [default, other] = preset.currencies() {
        eprint_hint(msg!("cli-init-two-currencies", default = default.code(), other = other.code()));
    }
}

/// Returns `None` for a custom service, which is given by its address.
fn ask_provider() -> Result<Option<&'static ProviderPreset>> {
    let presets = presets::all();
    let mut choices: Vec<_> = presets.iter().map(Some).collect();
    choices.insert(CUSTOM_NUMBER - 1, None);
    for (number, choice) in (1..).zip(&choices) {
        let (name, address) = match choice {
            Some(preset) => (&*preset.name, preset.url_template.as_ref().unwrap_or(&preset.base_url).clone()),
            None => (CUSTOM, tr!("cli-init-custom-provider").to_string()),
        };
        let chinese_name = match (i18n::language(), choice) {
            (Language::English, _) => String::new(),
            (Language::Chinese, Some(preset)) => {
                pad(preset.chinese_names.first().map_or("", String::as_str), CHINESE_NAME_COLUMNS)
            }
            (Language::Chinese, None) => pad(presets::CUSTOM_CHINESE_NAMES[0], CHINESE_NAME_COLUMNS),
        };
        eprint_message(format!("  {number:>2}  {name:<NAME_COLUMNS$} {chinese_name}{address}"));
    }
    eprint_message("");
    ask(msg!("cli-init-provider"), Some(&presets[0].name), |answer| {
        let answer = to_half_width(answer);
        let by_chinese_name = presets.iter().find(|preset| preset.chinese_names.contains(&answer));
        let is_custom = answer.eq_ignore_ascii_case(CUSTOM) || presets::CUSTOM_CHINESE_NAMES.contains(&answer.as_str());
        match answer.parse::<usize>() {
            Ok(number) if (1..=choices.len()).contains(&number) => Ok(choices[number - 1]),
            _ if is_custom => Ok(None),
            _ => presets::find(&answer).or(by_chinese_name).map(Some).context(msg!("cli-init-unknown-provider")),
        }
    })
}

fn ask_base_url() -> Result<String> {
    ask(msg!("cli-init-base-url"), None, |url| {
        config::parse_base_url(url)?;
        Ok(url.to_owned())
    })
}

fn ask_model_name(preset: Option<&ProviderPreset>) -> Result<String> {
    let default = preset.and_then(|preset| preset.model.as_deref());
    ask(msg!("cli-init-model"), default, |name| {
        ensure!(!name.is_empty(), msg!("cli-init-needs-model"));
        Ok(name.to_owned())
    })
}

/// Returns `None` if no key is to be stored.
fn ask_key(preset: Option<&ProviderPreset>) -> Result<Option<String>> {
    let variable = preset.and_then(|preset| preset.key_variable.as_deref());
    let prompt = match variable {
        Some(variable) => tr!("cli-init-key-or-variable", variable = variable),
        // A preset without a variable needs no key.
        None if preset.is_some() => return Ok(None),
        None => tr!("cli-init-key-or-none"),
    };
    loop {
        let key = read_secret(&prompt)?;
        if key.is_empty() {
            return Ok(None);
        }
        if config::is_well_formed_key(&key) {
            return Ok(Some(key));
        }
        eprint_hint(msg!("cli-init-invalid-key"));
    }
}

/// Whether the provider reports each request's cost, is a plan, or has the model in the catalogue.
fn has_known_cost(preset: &ProviderPreset, model_name: &str, paths: &Paths) -> bool {
    let listed = ModelCatalogue::load(paths, &mut Vec::new()).metadata_at(preset, model_name, None);
    preset.reports_cost || preset.plan || listed.price.is_some()
}

/// Without an `implied` currency, it also asks for that, unless the answer names one.
fn ask_price(implied: Option<Currency>) -> Result<Option<String>> {
    eprint_message("");
    eprint_message(msg!("cli-init-price-explanation"));
    if let Some(currency) = implied {
        eprint_message(msg!("cli-init-price-implied", currency = currency.label()));
    }
    let answer = ask(msg!("cli-init-price"), Some(&tr!("cli-init-price-unknown")), |answer| {
        if setup::is_unknown_price(answer) {
            return Ok(None);
        }
        Ok(Some((answer.to_owned(), setup::parse_price(answer)?.currency)))
    })?;
    let Some((price, named)) = answer else { return Ok(None) };
    if named.or(implied).is_some() {
        return Ok(Some(price));
    }
    Ok(Some(format!("{price} {}", ask_currency()?.code())))
}

fn ask_currency() -> Result<Currency> {
    let likely = if i18n::language() == Language::Chinese { Currency::Cny } else { Currency::Usd };
    let parse = |answer: &str| setup::currency_named(answer).context(msg!("cli-init-unknown-currency"));
    match ask(msg!("cli-init-currency"), Some(&likely.label().localized()), parse) {
        // A script that has no line for this question means dollars.
        Err(_) if !io::stdin().is_terminal() => Ok(Currency::Usd),
        answer => answer,
    }
}
