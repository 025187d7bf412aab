//! A server's question to the user: a few fields to fill in, or just a yes or no.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::Span;
use serde_json::{Map, Value};

use super::field::{Field, Typing};
use super::selection::Selection;
use super::{Hints, Overlay, Response};
use crate::protocol::{Command, Form};
use crate::text::language::phrase;
use crate::text::one_line;
use crate::ui::draw::{Canvas, Row, span, wrap};
use crate::ui::state::State;

pub struct FormDialog {
    form: Form,
    /// Each field's name, its schema, and what has been typed for it.
    fields: Vec<(String, Value, String)>,
    selection: Selection,
    typing: Option<Field>,
}

impl FormDialog {
    pub fn open(form: Form) -> Box<dyn Overlay> {
        let field = |(name, schema): (&String, &Value)| (name.clone(), schema.clone(), spelled(&schema["default"]));
        let fields = form.schema["properties"].as_object().into_iter().flatten().map(field).collect();
        Box::new(Self { form, fields, selection: Selection::default(), typing: None })
    }

    /// The error is the field that is missing or wrong.
    fn values(&self) -> Result<Map<String, Value>, usize> {
        let is_required =
            |name: &str| self.form.schema["required"].as_array().is_some_and(|all| all.iter().any(|it| it == name));
        let given = self.fields.iter().enumerate().filter(|(_, (name, _, text))| !text.is_empty() || is_required(name));
        given.map(|(at, (name, schema, text))| Ok((name.clone(), value(text, schema).ok_or(at)?))).collect()
    }
}

impl Overlay for FormDialog {
    fn title(&self, _: &State) -> String {
        phrase!("The server {} asks", one_line(&self.form.server))
    }

    fn hints(&self) -> Hints {
        if self.typing.is_some() {
            &[("Enter", "done")]
        } else {
            &[("Enter", "fill in"), ("F5", "send"), ("Delete", "decline")]
        }
    }

    fn field(&mut self) -> Option<&mut Field> {
        self.typing.as_mut()
    }

    fn farewell(&mut self) -> Option<Command> {
        Some(Command::FillForm(self.form.id, None))
    }

    // No letter answers, since the user may have been typing when this opened.
    fn key(&mut self, key: KeyEvent, _: &State) -> Response {
        if let Some(mut field) = self.typing.take() {
            match field.key(key) {
                Typing::Accepted => {
                    (self.fields[self.selection.at].2, self.selection.at) =
                        (field.text(), (self.selection.at + 1).min(self.fields.len() - 1))
                }
                Typing::Cancelled => {}
                Typing::Moved | Typing::Edited => self.typing = Some(field),
            }
            return Response::Stay;
        }
        match (key.code, self.selection.key(key, self.fields.len()), self.values()) {
            (KeyCode::Enter, Some(at), _) => self.typing = Some(Field::new("Value:", &self.fields[at].2)),
            (KeyCode::F(5), _, Ok(values)) => {
                return Response::Conclude(Command::FillForm(self.form.id, Some(values.into())));
            }
            (KeyCode::F(5), _, Err(at)) => {
                self.selection.at = at;
                return Response::Say("This one is missing, or is not one of the values that it takes");
            }
            (KeyCode::Delete, ..) => return Response::Close(None),
            _ => {}
        }
        Response::Stay
    }

    fn draw(&mut self, area: Rect, _: &State, canvas: &mut Canvas) {
        let (columns, theme) = (usize::from(area.width), canvas.theme);
        let message = wrap::plain(&self.form.message, Style::new(), columns);
        let heights = [
            Constraint::Length((message.len() as u16 + 1).min(area.height / 2)),
            Constraint::Fill(1),
            Constraint::Length(2),
        ];
        let [top, list, below] = Layout::vertical(heights).areas(area);
        canvas.rows(top, &message);
        let row = |at: usize| {
            let (name, schema, text) = &self.fields[at];
            let left = [
                span(format!("{}  ", one_line(schema["title"].as_str().unwrap_or(name))), theme.accent),
                Span::raw(one_line(text)),
            ];
            Row::spread(left, [span(one_line(schema["type"].as_str().unwrap_or_default()), theme.muted)], columns)
        };
        self.selection.draw(list, self.fields.len(), "", canvas, row);
        if let Some((_, schema, _)) = self.fields.get(self.selection.at) {
            canvas.rows(
                below,
                &wrap::plain(
                    format!("{} {}", spelled(&schema["description"]), choices(schema).join(" | ")).trim(),
                    theme.muted,
                    columns,
                ),
            );
        }
    }
}

fn spelled(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(spelled).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}

fn choices(schema: &Value) -> Vec<String> {
    let schema = schema.get("items").unwrap_or(schema);
    let all = ["enum", "oneOf", "anyOf"].iter().filter_map(|key| schema[*key].as_array()).flatten();
    all.map(|choice| spelled(choice.get("const").unwrap_or(choice))).collect()
}

fn value(text: &str, schema: &Value) -> Option<Value> {
    let choices = choices(schema);
    let chosen = |text: &str| {
        if choices.is_empty() {
            Some(text.into())
        } else {
            choices.iter().find(|it| it.eq_ignore_ascii_case(text)).map(|it| Value::from(&**it))
        }
    };
    match (schema["type"].as_str().filter(|_| !text.is_empty())?, &*text.to_lowercase()) {
        ("boolean", "true" | "yes" | "y" | "是") => Some(true.into()),
        ("boolean", "false" | "no" | "n" | "否") => Some(false.into()),
        ("boolean", _) => None,
        ("integer", _) => text.parse::<i64>().ok().map(Value::from),
        ("number", _) => text.parse::<serde_json::Number>().ok().map(Value::from),
        ("array", _) => text.split([',', '，']).map(|item| chosen(item.trim())).collect(),
        _ => chosen(text),
    }
}
