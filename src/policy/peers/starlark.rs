//! The part of Starlark that rule files are written in: calls and assignments of strings, lists and their sums.
//!
//! Nothing is run. A statement of any other kind is reported as not understood, and costs only itself.

use std::collections::HashMap;
use std::iter::Peekable;
use std::str::Chars;

use serde_json::Value;

const MAX_DEPTH: usize = 16;
/// Variables that are added to themselves would otherwise double without end.
const MAX_COPIED_BYTES: usize = 4 << 20;

/// A statement that is not an assignment.
pub struct Statement {
    pub line: usize,
    /// It is `None` if the statement was not understood.
    pub call: Option<Call>,
}

pub struct Call {
    pub function: String,
    /// Each argument, with its keyword if it has one.
    pub arguments: Vec<(Option<String>, Value)>,
}

#[derive(PartialEq)]
enum Token {
    Name(String),
    Text(String),
    Symbol(char),
    /// A string that does not end, or has an escape that is not known here.
    Unreadable,
}

pub fn parse(source: &str) -> Vec<Statement> {
    let source = source.replace("\r\n", "\n").replace('\r', "\n");
    let mut variables = Variables::default();
    let mut statements = Vec::new();
    for (line, tokens) in split_statements(&source) {
        match &tokens[..] {
            // A string on its own is a comment.
            [Token::Text(_)] => {}
            [Token::Name(name), Token::Symbol('='), rest @ ..] => {
                let mut parser = Parser { tokens: rest, variables: &mut variables };
                match parser.sum(0).filter(|_| parser.tokens.is_empty()) {
                    Some(value) => _ = variables.values.insert(name.clone(), value),
                    None => {
                        variables.values.remove(name);
                        statements.push(Statement { line, call: None });
                    }
                }
            }
            tokens => statements.push(Statement { line, call: Parser { tokens, variables: &mut variables }.call() }),
        }
    }
    statements
}

/// Returns each statement's first line and its tokens. A block, such as a loop, is one statement.
fn split_statements(source: &str) -> Vec<(usize, Vec<Token>)> {
    let mut lexer = Lexer { characters: source.chars().peekable(), line: 1 };
    let mut statements: Vec<(usize, Vec<Token>)> = Vec::new();
    let mut depth = 0_usize;
    let mut is_block = false;
    let mut is_first_on_line = true;
    let mut is_indented = false;
    while let Some(character) = lexer.next() {
        let line = lexer.line;
        let token = match character {
            '\n' => {
                is_first_on_line = true;
                is_indented = false;
                continue;
            }
            ';' if depth == 0 => {
                is_first_on_line = !is_block;
                continue;
            }
            '#' => {
                while lexer.characters.next_if(|next| *next != '\n').is_some() {}
                continue;
            }
            '\\' if lexer.characters.peek() == Some(&'\n') => {
                lexer.next();
                continue;
            }
            _ if character.is_whitespace() => {
                is_indented = true;
                continue;
            }
            _ => lexer.token(character),
        };
        // A rule at the margin begins a statement even after a bracket that was never closed.
        let is_rule = !is_indented && matches!(&token, Token::Name(name) if name.ends_with("_rule"));
        if statements.is_empty() || (is_first_on_line && (is_rule || (depth == 0 && !(is_block && is_indented)))) {
            statements.push((line, Vec::new()));
            depth = 0;
            is_block = false;
        }
        is_first_on_line = false;
        match token {
            Token::Symbol('(' | '[' | '{') => depth += 1,
            Token::Symbol(')' | ']' | '}') => depth = depth.saturating_sub(1),
            Token::Symbol(':') => is_block |= depth == 0,
            Token::Symbol(_) | Token::Name(_) | Token::Text(_) | Token::Unreadable => {}
        }
        if let Some((_, tokens)) = statements.last_mut() {
            tokens.push(token);
        }
    }
    statements
}

struct Lexer<'a> {
    characters: Peekable<Chars<'a>>,
    line: usize,
}

impl Lexer<'_> {
    fn next(&mut self) -> Option<char> {
        let character = self.characters.next()?;
        self.line += usize::from(character == '\n');
        Some(character)
    }

    fn token(&mut self, first: char) -> Token {
        let is_quote = |character: &char| matches!(*character, '"' | '\'');
        let is_in_name = |character: &char| character.is_alphanumeric() || *character == '_';
        if is_quote(&first) {
            return self.string(first, false);
        }
        if first == 'r'
            && let Some(quote) = self.characters.next_if(is_quote)
        {
            return self.string(quote, true);
        }
        if !is_in_name(&first) {
            return Token::Symbol(first);
        }
        let mut name = String::from(first);
        while let Some(character) = self.characters.next_if(is_in_name) {
            name.push(character);
        }
        Token::Name(name)
    }

    /// Reads on from after the opening quote.
    fn string(&mut self, quote: char, is_raw: bool) -> Token {
        let is_triple = self.skip_two(quote);
        let mut text = String::new();
        let mut is_readable = true;
        while is_triple || self.characters.peek() != Some(&'\n') {
            let Some(character) = self.next() else { break };
            if character == quote && (!is_triple || self.skip_two(quote)) {
                return if is_readable { Token::Text(text) } else { Token::Unreadable };
            }
            if character != '\\' {
                text.push(character);
                continue;
            }
            match self.next() {
                Some(escaped) if is_raw => text.extend(['\\', escaped]),
                Some('\n') => {}
                Some('n') => text.push('\n'),
                Some('r') => text.push('\r'),
                Some('t') => text.push('\t'),
                Some('u') => {
                    let digits: String = self.characters.clone().take(4).collect();
                    match u32::from_str_radix(&digits, 16).ok().and_then(char::from_u32) {
                        Some(decoded) => {
                            text.push(decoded);
                            self.characters.nth(3);
                        }
                        None => is_readable = false,
                    }
                }
                Some(escaped @ ('\\' | '"' | '\'')) => text.push(escaped),
                Some('a' | 'b' | 'f' | 'v' | 'x' | 'U' | '0'..='7') | None => is_readable = false,
                Some(escaped) => text.extend(['\\', escaped]),
            }
        }
        Token::Unreadable
    }

    fn skip_two(&mut self, quote: char) -> bool {
        let is_pair = self.characters.clone().take(2).eq([quote, quote]);
        if is_pair {
            self.characters.nth(1);
        }
        is_pair
    }
}

#[derive(Default)]
struct Variables {
    values: HashMap<String, Value>,
    copied_bytes: usize,
}

/// Each method returns `None` for what it does not understand.
struct Parser<'a> {
    tokens: &'a [Token],
    variables: &'a mut Variables,
}

impl Parser<'_> {
    fn call(&mut self) -> Option<Call> {
        let [Token::Name(function), Token::Symbol('('), rest @ ..] = self.tokens else { return None };
        self.tokens = rest;
        let mut arguments = Vec::new();
        while !self.skip(')') {
            let mut keyword = None;
            if let [Token::Name(name), Token::Symbol('='), rest @ ..] = self.tokens {
                keyword = Some(name.clone());
                self.tokens = rest;
            }
            arguments.push((keyword, self.sum(0)?));
            self.end_item(')')?;
        }
        self.tokens.is_empty().then(|| Call { function: function.clone(), arguments })
    }

    fn sum(&mut self, depth: usize) -> Option<Value> {
        let mut sum = self.value(depth)?;
        while self.skip('+') {
            match (&mut sum, self.value(depth)?) {
                (Value::String(text), Value::String(more)) => text.push_str(&more),
                (Value::Array(items), Value::Array(more)) => items.extend(more),
                _ => return None,
            }
        }
        Some(sum)
    }

    fn value(&mut self, depth: usize) -> Option<Value> {
        let (token, rest) = self.tokens.split_first().filter(|_| depth <= MAX_DEPTH)?;
        self.tokens = rest;
        match token {
            Token::Text(text) => Some(text.as_str().into()),
            Token::Name(name) if name == "None" => Some(Value::Null),
            Token::Name(name) if self.variables.copied_bytes <= MAX_COPIED_BYTES => {
                let value = self.variables.values.get(name)?;
                self.variables.copied_bytes += value.to_string().len();
                (depth + depth_of(value) <= MAX_DEPTH).then(|| value.clone())
            }
            Token::Symbol('(') => self.sum(depth + 1).filter(|_| self.skip(')')),
            Token::Symbol('[') => {
                let mut items = Vec::new();
                while !self.skip(']') {
                    items.push(self.sum(depth + 1)?);
                    self.end_item(']')?;
                }
                Some(Value::Array(items))
            }
            Token::Name(_) | Token::Symbol(_) | Token::Unreadable => None,
        }
    }

    /// An item is followed by a comma or by the closing bracket, which is left in place.
    fn end_item(&mut self, closing: char) -> Option<()> {
        (self.skip(',') || self.tokens.first() == Some(&Token::Symbol(closing))).then_some(())
    }

    fn skip(&mut self, symbol: char) -> bool {
        let is_next = self.tokens.first() == Some(&Token::Symbol(symbol));
        if is_next {
            self.tokens = &self.tokens[1..];
        }
        is_next
    }
}

fn depth_of(value: &Value) -> usize {
    value.as_array().map_or(0, |items| 1 + items.iter().map(depth_of).max().unwrap_or(0))
}
