//! Questions on the plain terminal, before any full screen.

use std::io::{self, BufRead, IsTerminal, Read, Write};

use anyhow::{Result, bail, ensure};
use crossterm::event::{self, Event, KeyCode, KeyModifiers};
use crossterm::terminal;

use super::tell;
use crate::text::encoding;
use crate::text::language::sentence;

const MAX_ANSWER_BYTES: u64 = 64 << 10;

/// Asks until `understand` accepts the answer.
pub fn ask<T>(question: &str, default: Option<&str>, understand: impl Fn(&str) -> Result<T>) -> Result<T> {
    let question = sentence(question);
    loop {
        let answer =
            read_line(&default.map_or(format!("{question}: "), |default| format!("{question} [{default}]: ")))?;
        match understand(if answer.is_empty() { default.unwrap_or_default() } else { &answer }) {
            Ok(value) => return Ok(value),
            Err(error) => tell(&format!("  {error:#}")),
        }
    }
}

pub fn read_secret(prompt: &str) -> Result<String> {
    if !io::stdin().is_terminal() {
        return read_line(prompt);
    }
    let mut secret = String::new();
    let answer = read_keys(prompt, |key| match key {
        KeyCode::Enter => Some(secret.trim().to_owned()),
        KeyCode::Backspace => secret.pop().and(None),
        key => {
            secret.extend(key.as_char());
            None
        }
    })?;
    let Some(answer) = answer else { bail!("cancelled; nothing was saved") };
    Ok(answer)
}

/// Reads keys without echo until `take` has an answer. `None` is Ctrl+C, which in raw mode
/// is a key like any other, and so cannot strand the terminal.
pub fn read_keys<T>(prompt: &str, mut take: impl FnMut(KeyCode) -> Option<T>) -> Result<Option<T>> {
    terminal::enable_raw_mode()?;
    let mut read = || {
        write!(io::stderr(), "{}", sentence(prompt))?;
        loop {
            let Event::Key(key) = event::read()? else { continue };
            let answer = match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
                (KeyCode::Char('c' | 'd'), true) => return Ok(None),
                (KeyCode::Char('j'), true) => take(KeyCode::Enter),
                (_, true) => None,
                (code, false) => take(code),
            };
            if answer.is_some() {
                return Ok(answer);
            }
        }
    };
    let answer = read();
    terminal::disable_raw_mode()?;
    tell("");
    answer
}

fn read_line(prompt: &str) -> Result<String> {
    write!(io::stderr(), "{}", sentence(prompt))?;
    let mut line = Vec::new();
    ensure!(
        io::stdin().lock().take(MAX_ANSWER_BYTES).read_until(b'\n', &mut line)? > 0,
        "the input ended early; nothing was saved"
    );
    ensure!(line.len() < MAX_ANSWER_BYTES as usize, "the answer is longer than 64 KB; nothing was saved");
    Ok(encoding::decode(&line).trim().to_owned())
}
