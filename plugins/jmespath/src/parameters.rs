//! Gaps in an expression. Each token that has one is replaced by a marker, and gets its value after parsing.

use std::{borrow::Cow, iter::Peekable, vec};

use serde_json::Value;

use crate::{Error, Result, as_text};

/// Starts a string or a name that stands for a token, and is followed by the token's number.
const MARKER: char = '\u{e000}';
/// An index that stands for a token is this plus the token's number.
const INDEX_MARKER: u32 = 2_000_000_000;
/// The crate's parser has no limit on its recursion.
const MAX_OPERATORS: usize = 400;

#[derive(Clone, Copy, Debug)]
pub enum Piece<'a> {
    Text(&'a str),
    Parameter,
}

#[derive(Clone, Copy)]
enum Item {
    Character(char),
    Parameter(usize),
}

#[derive(Debug)]
enum Fragment {
    Text(String),
    Parameter(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Form {
    /// Within `'`.
    String,
    /// Within backticks.
    Json,
    /// Within `"`, after a dot, or joined to other letters.
    Key,
    /// Alone in a list's brackets.
    Index,
    /// Alone anywhere else. A string is a key, and any other value stands for itself.
    Operand,
}

#[derive(Debug)]
pub(crate) struct Token {
    pub form: Form,
    fragments: Vec<Fragment>,
}

/// An expression's text with markers in it, and the tokens that they stand for.
pub(crate) struct Skeleton {
    pub text: String,
    pub tokens: Vec<Token>,
}

type Items = Peekable<vec::IntoIter<Item>>;

impl Skeleton {
    pub(crate) fn new(pieces: &[Piece]) -> Result<Self> {
        let mut items = Vec::new();
        let mut parameters = 0..;
        for piece in pieces {
            match piece {
                Piece::Text(text) => items.extend(text.chars().map(Item::Character)),
                Piece::Parameter => items.extend(parameters.next().map(Item::Parameter)),
            }
        }
        let mut items = items.into_iter().peekable();
        let mut skeleton = Self { text: String::new(), tokens: Vec::new() };
        let mut operators = 0;
        while let Some(&item) = items.peek() {
            match item {
                Item::Character(quote @ ('\'' | '"' | '`')) => skeleton.quoted(quote, &mut items)?,
                Item::Character(character) if !item.is_in_word() => {
                    operators += usize::from("([{.|&!=<>*".contains(character));
                    skeleton.text.push(character);
                    items.next();
                }
                _ => skeleton.word(&mut items),
            }
        }
        if operators > MAX_OPERATORS {
            return Err(Error::invalid(format_args!("an expression has at most {MAX_OPERATORS} operators")));
        }
        Ok(skeleton)
    }

    fn quoted(&mut self, quote: char, items: &mut Items) -> Result<()> {
        items.next();
        let mut fragments = Vec::new();
        let mut is_escaped = false;
        loop {
            match items.next().ok_or_else(|| Error::invalid(format_args!("a {quote} is not closed")))? {
                Item::Character(character) if character == quote && !is_escaped => break,
                item => {
                    is_escaped = !is_escaped && matches!(item, Item::Character('\\'));
                    push(&mut fragments, item);
                }
            }
        }
        if let Some(text) = plain(&fragments) {
            self.text.extend([quote].into_iter().chain(text.chars()).chain([quote]));
            return Ok(());
        }
        for fragment in &mut fragments {
            if let Fragment::Text(text) = fragment {
                *text = match quote {
                    '"' => serde_json::from_str(&format!("\"{text}\"")).map_err(Error::invalid)?,
                    _ => text.replace(&format!("\\{quote}"), &quote.to_string()),
                };
            }
        }
        let form = match quote {
            '\'' => Form::String,
            '"' => Form::Key,
            _ => Form::Json,
        };
        self.mark(Token { form, fragments });
        Ok(())
    }

    fn word(&mut self, items: &mut Items) {
        let mut fragments = Vec::new();
        while let Some(item) = items.next_if(Item::is_in_word) {
            push(&mut fragments, item);
        }
        if let Some(text) = plain(&fragments) {
            return self.text.push_str(text);
        }
        while items.next_if(|item| matches!(item, Item::Character(' '))).is_some() {}
        let before = self.text.trim_end();
        let ends_index = matches!(items.peek(), Some(Item::Character(']' | ':')));
        let form = match fragments.len() {
            1 if before.ends_with(['[', ':', '-']) && ends_index => Form::Index,
            1 if !before.ends_with('.') => Form::Operand,
            _ => Form::Key,
        };
        self.mark(Token { form, fragments });
    }

    fn mark(&mut self, token: Token) {
        let number = self.tokens.len();
        self.text += &match token.form {
            Form::String | Form::Json => format!("'{MARKER}{number}'"),
            Form::Key | Form::Operand => format!("\"{MARKER}{number}\""),
            Form::Index => format!("{}", INDEX_MARKER as usize + number),
        };
        self.tokens.push(token);
    }
}

impl Item {
    fn is_in_word(&self) -> bool {
        match self {
            Self::Character(character) => character.is_ascii_alphanumeric() || *character == '_',
            Self::Parameter(_) => true,
        }
    }
}

fn push(fragments: &mut Vec<Fragment>, item: Item) {
    match (item, fragments.last_mut()) {
        (Item::Character(character), Some(Fragment::Text(text))) => text.push(character),
        (Item::Character(character), _) => fragments.push(Fragment::Text(character.into())),
        (Item::Parameter(index), _) => fragments.push(Fragment::Parameter(index)),
    }
}

fn plain(fragments: &[Fragment]) -> Option<&str> {
    match fragments {
        [] => Some(""),
        [Fragment::Text(text)] => Some(text),
        _ => None,
    }
}

/// The number of the token that a string or a name stands for.
pub(crate) fn marked(text: &str, tokens: &[Token]) -> Option<usize> {
    text.strip_prefix(MARKER)?.parse().ok().filter(|number| *number < tokens.len())
}

/// The number of the token that an index stands for.
pub(crate) fn marked_index(index: i32, tokens: &[Token]) -> Option<usize> {
    Some(index.unsigned_abs().checked_sub(INDEX_MARKER)? as usize).filter(|number| *number < tokens.len())
}

impl Token {
    pub(crate) fn has_wildcard(&self) -> bool {
        self.fragments.iter().any(|fragment| matches!(fragment, Fragment::Text(text) if text.contains(['*', '?'])))
    }

    pub(crate) fn bind(&self, parameters: &[Cow<Value>]) -> Result<Value> {
        let mut written = String::new();
        let mut json = JsonState::default();
        for fragment in &self.fragments {
            match fragment {
                Fragment::Text(text) => {
                    json.read(text);
                    written += text;
                }
                Fragment::Parameter(index) => {
                    let value = parameters.get(*index).ok_or_else(|| Error::invalid("a parameter has no value"))?;
                    match self.form {
                        Form::Operand => return Ok(value.as_ref().clone()),
                        Form::Json => written += &json.write(value)?,
                        _ => written += &as_text(value),
                    }
                }
            }
        }
        match self.form {
            Form::Json => serde_json::from_str(&written).map_err(|_| not_json()),
            Form::Index => {
                written.parse::<i32>().map(Value::from).map_err(|_| Error::invalid("an index is no integer"))
            }
            _ => Ok(written.into()),
        }
    }
}

/// Where the policy's own text has got to within a JSON literal.
#[derive(Default)]
struct JsonState {
    is_in_string: bool,
    is_escaped: bool,
}

impl JsonState {
    fn read(&mut self, text: &str) {
        for character in text.chars() {
            self.is_in_string ^= character == '"' && !self.is_escaped;
            self.is_escaped = character == '\\' && !self.is_escaped;
        }
    }

    /// A value is part of one string, or else one whole JSON value. So it can't add a key or an item beside itself.
    fn write(&self, value: &Value) -> Result<String> {
        if self.is_escaped {
            return Err(not_json());
        }
        let text = as_text(value);
        if self.is_in_string {
            let quoted = Value::from(text).to_string();
            return Ok(quoted[1..quoted.len() - 1].into());
        }
        serde_json::from_str::<serde::de::IgnoredAny>(&text).map_err(|_| not_json())?;
        Ok(text.into())
    }
}

fn not_json() -> Error {
    Error::invalid("a literal in backticks is not JSON once its variables are filled in")
}
