//! Lays out the help page from the table of commands.

use ratatui::style::Style;

use crate::i18n::{MessageId, id, tr};
use crate::text::width::{pad, width};
use crate::ui::commands::{self, chinese};
use crate::ui::draw::{StyledRow, Theme, hanging_indent, span, wrap};

const NAME_COLUMNS: usize = 26;
/// Of the name's columns, a slash command and its argument take this many, and its keys take the rest.
const COMMAND_COLUMNS: usize = 17;

/// The composer handles these keys itself, so they are not in the table of commands.
const COMPOSER_KEYS: [(&str, MessageId); 6] = [
    ("@", id!("view-help-attach")),
    ("!", id!("view-help-shell")),
    ("Up, Down", id!("view-help-history")),
    ("Ctrl+A, Ctrl+E", id!("view-help-line-ends")),
    ("Ctrl+W, Ctrl+U, Ctrl+K", id!("view-help-delete")),
    ("Ctrl+_", id!("view-help-undo")),
];

pub fn rows(columns: usize, theme: &Theme) -> Vec<StyledRow> {
    let mut rows = vec![StyledRow::text(tr!("view-help-keys"), theme.title)];
    for command in commands::key_only_commands() {
        let keys = command.bound_keys();
        let (main_key, other_keys) = keys.split_first().unwrap_or((&"", &[]));
        let mut help = command.help.localized();
        if !other_keys.is_empty() {
            help.push(' ');
            help.push_str(&tr!("view-help-other-keys", keys = other_keys.join(", ")));
        }
        rows.extend(entry_rows(main_key, "", &help, columns, theme));
    }
    for (keys, help) in COMPOSER_KEYS {
        rows.extend(entry_rows(keys, "", &help.localized(), columns, theme));
    }

    rows.push(StyledRow::default());
    rows.push(StyledRow::text(tr!("view-help-commands"), theme.title));
    for command in commands::slash_commands() {
        let usage = format!("/{} {}", command.name, chinese::localized_hint(command.name, command.argument_hint));
        let name = pad(&usage, COMMAND_COLUMNS) + &command.bound_keys().join(", ");
        let chinese_name = chinese::name_column(chinese::shown_name_of(command.name));
        rows.extend(entry_rows(&name, &chinese_name, &command.help.localized(), columns, theme));
    }
    rows
}

fn entry_rows(name: &str, chinese_name: &str, help: &str, columns: usize, theme: &Theme) -> Vec<StyledRow> {
    let names = format!("{} {chinese_name}", pad(name, NAME_COLUMNS + 1));
    let help = wrap::plain(help, Style::new(), columns.saturating_sub(width(&names)));
    hanging_indent(span(names, theme.accent), help)
}
