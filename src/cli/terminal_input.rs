//! Asks questions on the plain terminal, outside the full screen.

use std::io::{self, IsTerminal, Read, Write};

use anyhow::{Result, ensure};
use crossterm::event::{Event, KeyCode, KeyModifiers};

use super::output::{eprint_message, localized};
use crate::i18n::{Context, Message, msg};
use crate::platform::terminal;
use crate::text::encoding;

const MAX_ANSWER_BYTES: usize = 64 << 10;

/// Asks until `parse` accepts the answer. An empty answer stands for `default`.
pub fn ask<T>(question: Message, default: Option<&str>, parse: impl Fn(&str) -> Result<T>) -> Result<T> {
    let prompt = match default {
        Some(default) => format!("{} [{default}]:", question.localized()),
        None => format!("{}:", question.localized()),
    };
    loop {
        let typed = read_line(&prompt)?;
        let answer = if typed.is_empty() { default.unwrap_or_default() } else { &typed };
        match parse(answer) {
            Ok(value) => return Ok(value),
            Err(error) => eprint_hint(error),
        }
    }
}

/// Prints a remark on an answer, indented under the question.
pub fn eprint_hint(hint: impl Into<Message>) {
    eprint_message(format!("  {}", localized(hint)));
}

/// Reads a line without showing it.
pub fn read_secret(prompt: &str) -> Result<String> {
    if !io::stdin().is_terminal() {
        return read_line(prompt);
    }
    let mut secret = String::new();
    let answer = read_keys(prompt, |key| {
        match key {
            KeyCode::Enter => return Some(secret.trim().to_owned()),
            KeyCode::Backspace => {
                secret.pop();
            }
            KeyCode::Char(character) => secret.push(character),
            _ => {}
        }
        None
    })?;
    answer.context(msg!("cli-input-cancelled"))
}

/// Reads keys without echo until `on_key` gives an answer. Returns `None` on Ctrl+C or Ctrl+D.
///
/// In raw mode Ctrl+C is an ordinary key, so it cannot end the program and leave the terminal in that mode.
pub fn read_keys<T>(prompt: &str, on_key: impl FnMut(KeyCode) -> Option<T>) -> Result<Option<T>> {
    terminal::enable_raw_mode()?;
    let answer = read_keys_in_raw_mode(prompt, on_key);
    terminal::disable_raw_mode()?;
    eprint_message("");
    answer
}

fn read_keys_in_raw_mode<T>(prompt: &str, mut on_key: impl FnMut(KeyCode) -> Option<T>) -> Result<Option<T>> {
    write!(io::stderr(), "{prompt} ")?;
    loop {
        let Event::Key(key) = terminal::read_event()? else { continue };
        let has_control = key.modifiers.contains(KeyModifiers::CONTROL);
        let answer = match key.code {
            code if !has_control => on_key(code),
            KeyCode::Char('c' | 'd') => return Ok(None),
            // In raw mode, a line feed arrives as Ctrl+J.
            KeyCode::Char('j') => on_key(KeyCode::Enter),
            _ => None,
        };
        if answer.is_some() {
            return Ok(answer);
        }
    }
}

fn read_line(prompt: &str) -> Result<String> {
    write!(io::stderr(), "{prompt} ")?;
    let mut line = Vec::new();
    for byte in io::stdin().lock().bytes() {
        let byte = byte?;
        line.push(byte);
        ensure!(line.len() < MAX_ANSWER_BYTES, msg!("cli-input-too-long"));
        if byte == b'\n' {
            break;
        }
    }
    ensure!(!line.is_empty(), msg!("cli-input-ended"));
    Ok(encoding::decode(&line).trim().to_owned())
}
