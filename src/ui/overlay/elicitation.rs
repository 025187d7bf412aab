//! The form for an MCP server's question to the user: a few fields to fill in, or none for a plain yes or no.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::Span;
use serde_json::{Map, Value};

use super::selection::ListSelection;
use super::text_input::{TextInput, TextInputEvent};
use super::{KeyHints, Overlay, OverlayAction};
use crate::i18n::{id, tr};
use crate::protocol::{Command, ElicitationForm};
use crate::text::input_method::{to_half_width, yes_or_no};
use crate::text::one_line;
use crate::ui::draw::{Canvas, StyledRow, Theme, span, wrap};
use crate::ui::state::UiState;

/// Collects the answers to an [`ElicitationForm`]. Closing it without sending declines the request.
pub struct ElicitationDialog {
    form: ElicitationForm,
    fields: Vec<FormField>,
    selection: ListSelection,
    /// The editor of the selected field, while the user is typing in it.
    input: Option<TextInput>,
}

/// One property of the form's JSON Schema.
struct FormField {
    name: String,
    schema: Value,
    /// What the user has typed, or until then the schema's default.
    text: String,
}

impl ElicitationDialog {
    pub fn open(form: ElicitationForm) -> Box<dyn Overlay> {
        let mut fields = Vec::new();
        if let Some(properties) = form.schema["properties"].as_object() {
            for (name, schema) in properties {
                fields.push(FormField {
                    name: name.clone(),
                    schema: schema.clone(),
                    text: display_value(&schema["default"]),
                });
            }
        }
        Box::new(Self { form, fields, selection: ListSelection::default(), input: None })
    }

    fn is_required(&self, field: &FormField) -> bool {
        self.form.schema["required"].as_array().is_some_and(|names| names.iter().any(|name| *name == field.name))
    }

    /// Sends the answers, or selects the first field that is missing or invalid.
    fn submit(&mut self) -> OverlayAction {
        let mut values = Map::new();
        for (index, field) in self.fields.iter().enumerate() {
            if field.text.is_empty() && !self.is_required(field) {
                continue;
            }
            let Some(value) = parse_value(&field.text, &field.schema) else {
                self.selection.index = index;
                return OverlayAction::ShowMessage(id!("view-form-invalid"));
            };
            values.insert(field.name.clone(), value);
        }
        OverlayAction::close_and_send(Command::FillForm { form: self.form.id, values: Some(values.into()) })
    }

    fn handle_input_key(&mut self, mut input: TextInput, key: KeyEvent) {
        match input.handle_key(key) {
            TextInputEvent::Submitted => {
                self.fields[self.selection.index].text = input.text();
                self.selection.index = (self.selection.index + 1).min(self.fields.len() - 1);
            }
            TextInputEvent::Cancelled => {}
            TextInputEvent::Navigated | TextInputEvent::Edited => self.input = Some(input),
        }
    }
}

impl Overlay for ElicitationDialog {
    fn title(&self, _: &UiState) -> String {
        tr!("view-form-title", server = one_line(&self.form.server))
    }

    fn key_hints(&self) -> KeyHints {
        if self.input.is_some() {
            &[("Enter", id!("view-hint-done"))]
        } else {
            &[("Enter", id!("view-hint-fill-in")), ("F5", id!("view-hint-send")), ("Delete", id!("view-hint-decline"))]
        }
    }

    fn text_input(&mut self) -> Option<&mut TextInput> {
        self.input.as_mut()
    }

    fn cancel_command(&self) -> Option<Command> {
        Some(Command::FillForm { form: self.form.id, values: None })
    }

    fn handle_key(&mut self, key: KeyEvent, _: &UiState) -> OverlayAction {
        if let Some(input) = self.input.take() {
            self.handle_input_key(input, key);
            return OverlayAction::KeepOpen;
        }
        let selected = self.selection.handle_key(key, self.fields.len());
        // No letter sends or declines the form, because the user may have been typing when it opened.
        match (key.code, selected) {
            (KeyCode::Enter, Some(index)) => {
                self.input = Some(TextInput::new(id!("view-prompt-value"), &self.fields[index].text));
                OverlayAction::KeepOpen
            }
            (KeyCode::F(5), _) => self.submit(),
            (KeyCode::Delete, _) => OverlayAction::Close,
            _ => OverlayAction::KeepOpen,
        }
    }

    fn draw(&mut self, area: Rect, _: &UiState, canvas: &mut Canvas) {
        let columns = usize::from(area.width);
        let theme = canvas.theme;
        let message = wrap::plain(&self.form.message, Style::new(), columns);
        let message_height = (message.len() as u16 + 1).min(area.height / 2);
        let [message_area, list_area, help_area] =
            Layout::vertical([Constraint::Length(message_height), Constraint::Fill(1), Constraint::Length(2)])
                .areas(area);
        canvas.draw_rows(message_area, &message);
        let row = |index: usize| self.fields[index].row(columns, theme);
        self.selection.draw(list_area, self.fields.len(), None, canvas, row);
        if let Some(field) = self.fields.get(self.selection.index) {
            let description = display_value(&field.schema["description"]);
            let help = format!("{description} {}", allowed_values(&field.schema).join(" | "));
            canvas.draw_rows(help_area, &wrap::plain(help.trim(), theme.muted, columns));
        }
    }
}

impl FormField {
    fn row(&self, columns: usize, theme: &Theme) -> StyledRow {
        let title = one_line(self.schema["title"].as_str().unwrap_or(&self.name));
        let type_name = one_line(self.schema["type"].as_str().unwrap_or_default());
        let left = [span(format!("{title}  "), theme.accent), Span::raw(one_line(&self.text))];
        StyledRow::left_right(left, [span(type_name, theme.muted)], columns)
    }
}

/// A JSON value as the user would type it.
fn display_value(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(display_value).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}

/// The choices that a field, or each item of an array field, is limited to. It is empty if there is no such limit.
fn allowed_values(schema: &Value) -> Vec<String> {
    let schema = schema.get("items").unwrap_or(schema);
    let choices = ["enum", "oneOf", "anyOf"].iter().filter_map(|key| schema[*key].as_array()).flatten();
    choices.map(|choice| display_value(choice.get("const").unwrap_or(choice))).collect()
}

/// Returns `None` if the text is empty or does not fit the schema.
fn parse_value(text: &str, schema: &Value) -> Option<Value> {
    if text.is_empty() {
        return None;
    }
    let choices = allowed_values(schema);
    match schema["type"].as_str()? {
        "boolean" => text.to_lowercase().parse().ok().or(yes_or_no(text)).map(Value::Bool),
        "integer" => to_half_width(text).parse::<i64>().ok().map(Value::from),
        "number" => to_half_width(text).parse::<serde_json::Number>().ok().map(Value::from),
        "array" => text.split([',', '，']).map(|item| parse_choice(item.trim(), &choices)).collect(),
        _ => parse_choice(text, &choices),
    }
}

/// Finds the choice that `text` names, in any case. Without choices, any text will do.
fn parse_choice(text: &str, choices: &[String]) -> Option<Value> {
    if choices.is_empty() {
        return Some(text.into());
    }
    let choice = choices.iter().find(|choice| choice.eq_ignore_ascii_case(text))?;
    Some(choice.as_str().into())
}
