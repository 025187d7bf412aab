//! Puts a mistake in the arguments into words of our own, because clap has its messages only in English.

use std::error::Error as _;
use std::num::{ParseFloatError, ParseIntError};

use clap::error::{ContextKind, ContextValue, Error, ErrorKind};

use crate::i18n::{Message, localize_placeholders, msg};

pub fn describe(error: &Error) -> Message {
    let mut lines = vec![msg!("cli-error", error = describe_cause(error))];
    let choices = [ContextKind::ValidValue, ContextKind::ValidSubcommand].map(|kind| values(error, kind)).concat();
    if !choices.is_empty() {
        lines.push(msg!("cli-help-values", values = Message::list(choices)));
    }
    let suggestions = [ContextKind::SuggestedSubcommand, ContextKind::SuggestedArg, ContextKind::SuggestedValue];
    // clap puts the best of several last.
    if let Some(name) = suggestions.into_iter().find_map(|kind| values(error, kind).pop()) {
        lines.push(msg!("cli-mistake-suggestion", name = name));
    }
    lines.push(Message::default());
    if let Some(usage) = error.get(ContextKind::Usage) {
        lines.push(describe_usage(&usage.to_string()));
    }
    lines.push(msg!("cli-mistake-see-help"));
    Message::lines(lines)
}

/// `usage` is clap's: a title, and then one form of the call on each line.
pub fn describe_usage(usage: &str) -> Message {
    let forms = usage.split_once(':').map_or(usage, |(_, forms)| forms);
    let forms: Vec<_> = forms.lines().map(|form| localize_placeholders(form.trim())).collect();
    Message::join([msg!("cli-help-usage"), forms.join("\n      ").into()], "")
}

fn describe_cause(error: &Error) -> Message {
    let ours = |kind| Message::list(values(error, kind).iter().map(|name| localize_placeholders(name)));
    let typed = |kind| values(error, kind).concat();
    let argument = ours(ContextKind::InvalidArg);
    let value = typed(ContextKind::InvalidValue);
    match error.kind() {
        ErrorKind::UnknownArgument => msg!("cli-mistake-unknown-argument", argument = typed(ContextKind::InvalidArg)),
        ErrorKind::InvalidSubcommand => {
            msg!("cli-mistake-unknown-subcommand", name = typed(ContextKind::InvalidSubcommand))
        }
        ErrorKind::MissingSubcommand => msg!("cli-mistake-missing-subcommand"),
        ErrorKind::MissingRequiredArgument => msg!("cli-mistake-missing-arguments", arguments = argument),
        ErrorKind::InvalidValue if value.is_empty() => msg!("cli-mistake-missing-value", argument = argument),
        ErrorKind::InvalidValue | ErrorKind::ValueValidation | ErrorKind::TooManyValues => {
            let invalid = msg!("cli-mistake-invalid-value", value = value, argument = argument);
            match error.source() {
                Some(cause) => invalid.because(describe_refusal(cause)),
                None => invalid,
            }
        }
        ErrorKind::ArgumentConflict => {
            let others = ours(ContextKind::PriorArg);
            if argument == others {
                msg!("cli-mistake-repeated", argument = argument)
            } else if argument.is_empty() {
                msg!("cli-mistake-conflict", argument = typed(ContextKind::InvalidSubcommand), others = others)
            } else {
                msg!("cli-mistake-conflict", argument = argument, others = others)
            }
        }
        ErrorKind::InvalidUtf8 => msg!("cli-mistake-not-utf8"),
        _ => msg!("cli-mistake-other", argument = argument),
    }
}

/// Why a value was refused. Our own parsers already answer in the user's language.
fn describe_refusal(cause: &(dyn std::error::Error + 'static)) -> Message {
    if cause.is::<ParseIntError>() {
        return msg!("cli-mistake-expected-integer");
    }
    if cause.is::<ParseFloatError>() {
        return msg!("cli-mistake-expected-number");
    }
    if cause.is::<jiff::Error>() {
        return msg!("cli-mistake-expected-date");
    }
    // clap gives the bounds of a number only in its text, which ends as in `1..=1000`.
    let text = cause.to_string();
    match text.rsplit(' ').next().and_then(|range| range.split_once("..=")) {
        Some((min, max)) => msg!("cli-mistake-expected-range", min = min, max = max),
        None => text.into(),
    }
}

fn values(error: &Error, kind: ContextKind) -> Vec<String> {
    match error.get(kind) {
        Some(ContextValue::String(value)) => vec![value.clone()],
        Some(ContextValue::Strings(values)) => values.clone(),
        _ => Vec::new(),
    }
}
