//! Draws the set-up dialog: the answers so far, the question, and its choices or the check's findings.

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::Span;

use super::{SetupDialog, SetupStep};
use crate::config::setup::implied_currency;
use crate::i18n::{Language, Message, id, language, msg, tr};
use crate::protocol::ProviderInfo;
use crate::text::{one_line, width};
use crate::ui::draw::{Canvas, StyledRow, Theme, span, wrap};
use crate::ui::overlay::model_picker::{header_row, model_row};

const PROVIDER_COLUMNS: usize = 23;
const CHINESE_NAME_COLUMNS: usize = 16;

pub fn draw(dialog: &mut SetupDialog, area: Rect, canvas: &mut Canvas) {
    let columns = usize::from(area.width);
    let theme = canvas.theme;
    let mut rows = Vec::new();
    if dialog.step != SetupStep::Provider {
        rows.extend([answers_row(dialog, theme), StyledRow::default()]);
    }
    for (text, style) in paragraphs(dialog, theme) {
        rows.extend(wrap::plain(&text.localized(), style, columns));
        rows.push(StyledRow::default());
    }
    if dialog.step == SetupStep::Model && dialog.listed_models().next().is_some() {
        rows.pop();
        rows.push(header_row(columns, theme));
    }
    let [text_area, list_area] =
        Layout::vertical([Constraint::Length(rows.len() as u16), Constraint::Fill(1)]).areas(area);
    canvas.draw_rows(text_area, &rows);

    let choices = choice_rows(dialog, columns, theme);
    let has_no_match = dialog.step == SetupStep::Provider && !dialog.providers.is_empty();
    let empty_message = has_no_match.then_some(id!("setup-no-such-provider"));
    dialog.selection.draw(list_area, choices.len(), empty_message, canvas, |index| choices[index].clone());
}

fn answers_row(dialog: &SetupDialog, theme: &Theme) -> StyledRow {
    let answers = &dialog.answers;
    let found =
        dialog.check.borrow().as_ref().filter(|_| dialog.step == SetupStep::Check).map(|it| it.provider.clone());
    let provider = dialog.providers.iter().find(|it| Some(&it.name) == found.as_ref()).unwrap_or(&dialog.provider);
    let mut name = provider.name.clone();
    if matches!(dialog.step, SetupStep::Price | SetupStep::PriceCurrency | SetupStep::Check) {
        name = format!("{name}/{}", answers.model);
    }
    let address = if provider.needs_address { answers.base_url.as_deref() } else { Some(provider.address.as_str()) };
    let address = one_line(address.unwrap_or_default());
    StyledRow::from_spans([span(one_line(&name), theme.accent), span(format!("  {address}"), theme.muted)])
}

fn paragraphs(dialog: &SetupDialog, theme: &Theme) -> Vec<(Message, Style)> {
    let provider = &dialog.provider;
    let question = match dialog.step {
        SetupStep::Provider => msg!("setup-ask-provider"),
        SetupStep::Address => msg!("setup-ask-address", example = &provider.address),
        SetupStep::Key => return vec![(msg!("setup-ask-key"), Style::new()), (key_alternative(provider), theme.muted)],
        SetupStep::Currency => msg!("setup-ask-currency"),
        SetupStep::Model if dialog.models.is_none() => msg!("setup-listing-models"),
        SetupStep::Model if dialog.listed_models().next().is_none() => msg!("setup-ask-model-name"),
        SetupStep::Model => msg!("setup-ask-model"),
        SetupStep::Price => match implied_currency(&dialog.answers) {
            Some(currency) => msg!("setup-ask-price", currency = currency.label()),
            None => msg!("setup-ask-price-any-currency"),
        },
        SetupStep::PriceCurrency => msg!("setup-ask-price-currency"),
        SetupStep::Check => {
            let Some(check) = dialog.check.borrow().clone() else {
                return vec![(msg!("setup-checking"), theme.running)];
            };
            let style = if check.passed { theme.ok } else { theme.error };
            return check.findings.into_iter().map(|finding| (finding, style)).collect();
        }
    };
    vec![(question, Style::new())]
}

fn key_alternative(provider: &ProviderInfo) -> Message {
    match &provider.key_variable {
        _ if provider.has_key => msg!("setup-key-is-known"),
        Some(variable) => msg!("setup-key-or-variable", variable = variable),
        None => msg!("setup-key-is-optional"),
    }
}

fn choice_rows(dialog: &SetupDialog, columns: usize, theme: &Theme) -> Vec<StyledRow> {
    match dialog.step {
        SetupStep::Provider => {
            dialog.matching_providers().into_iter().map(|provider| provider_row(provider, columns, theme)).collect()
        }
        SetupStep::Currency | SetupStep::PriceCurrency => {
            let labels = dialog.currencies().iter().map(|currency| currency.label().localized());
            labels.map(|label| StyledRow::text(label, Style::new())).collect()
        }
        SetupStep::Model => {
            let mut rows: Vec<_> =
                dialog.matching_models().into_iter().map(|model| model_row(model, "", columns, theme)).collect();
            let typed = dialog.typed();
            if !typed.is_empty() {
                rows.push(StyledRow::text(tr!("view-models-use-typed", name = one_line(&typed)), theme.muted));
            }
            rows
        }
        SetupStep::Address | SetupStep::Key | SetupStep::Price | SetupStep::Check => Vec::new(),
    }
}

fn provider_row(provider: &ProviderInfo, columns: usize, theme: &Theme) -> StyledRow {
    let host = provider.address.split('/').nth(2).unwrap_or_default();
    let mut names = width::pad(&provider.name, PROVIDER_COLUMNS);
    if language() == Language::Chinese {
        names += &width::pad(provider.chinese_names.first().map_or("", String::as_str), CHINESE_NAME_COLUMNS);
    }
    let left = [Span::raw(names), span(one_line(host), theme.muted)];
    let mut right = Vec::new();
    if provider.has_key {
        right.push(span(format!(" {}", tr!("setup-tag-has-key")), theme.ok));
    }
    if provider.plan {
        right.push(span(format!(" {}", tr!("setup-tag-plan")), theme.muted));
    }
    StyledRow::left_right(left, right, columns)
}
