//! A mutator's `location`, such as `spec.containers[name: *].image`.

use std::{iter::Peekable, str::Chars};

use reeve_sdk::{Fault, Field};
use serde_json::Value;

/// A step is a level of recursion, and no stored object is deeper than this.
const MAX_STEPS: usize = 128;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Step {
    Field(String),
    /// The items of a list whose field `key` has this value, or with none, all items.
    Items {
        key: String,
        value: Option<Value>,
    },
}

struct Parser<'a>(Peekable<Chars<'a>>);

/// It has at least one step, starts with a field, and never has two lists in a row.
pub(super) fn parse(field: &Field) -> Result<Vec<Step>, Fault> {
    let text = field.required_text()?;
    let mut parser = Parser(text.chars().peekable());
    let steps = parser.steps().map_err(|expected| {
        let position = text.chars().count() - parser.0.count() + 1;
        field.invalid(format_args!("expected {expected} at character {position}"))
    })?;
    if steps.len() > MAX_STEPS {
        return Err(field.invalid(format_args!("must have at most {MAX_STEPS} parts")));
    }
    Ok(steps)
}

/// Each error is what was expected.
impl Parser<'_> {
    fn steps(&mut self) -> Result<Vec<Step>, &'static str> {
        let mut steps = Vec::new();
        loop {
            steps.push(Step::Field(self.name()?));
            if self.skip('[') {
                steps.push(self.items()?);
            }
            if self.peek().is_none() {
                return Ok(steps);
            }
            self.skip('.').then_some(()).ok_or("a dot")?;
        }
    }

    fn items(&mut self) -> Result<Step, &'static str> {
        let key = self.name()?;
        self.skip(':').then_some(()).ok_or("a colon")?;
        let value = match self.peek() {
            Some('*') => self.0.next().and(None),
            Some('0'..='9') => {
                let digits = self.take_while(|c| c.is_ascii_digit());
                Some(digits.parse::<i64>().map_err(|_| "a smaller number")?.into())
            }
            _ => Some(self.name()?.into()),
        };
        self.skip(']').then_some(Step::Items { key, value }).ok_or("a closing bracket")
    }

    fn name(&mut self) -> Result<String, &'static str> {
        match self.peek() {
            Some(quote @ ('"' | '\'')) => self.quoted(quote),
            Some('a'..='z' | 'A'..='Z' | '_' | '-') => {
                Ok(self.take_while(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-')))
            }
            _ => Err("a name"),
        }
    }

    fn quoted(&mut self, quote: char) -> Result<String, &'static str> {
        self.0.next();
        let mut text = String::new();
        loop {
            match self.0.next().ok_or("a closing quote")? {
                '\\' => text.extend(self.0.next()),
                c if c == quote => return Ok(text),
                c => text.push(c),
            }
        }
    }

    fn take_while(&mut self, is_wanted: impl Fn(char) -> bool) -> String {
        std::iter::from_fn(|| self.0.next_if(|&c| is_wanted(c))).collect()
    }

    /// The next character that is not white space.
    fn peek(&mut self) -> Option<char> {
        self.take_while(|c| c.is_ascii_whitespace());
        self.0.peek().copied()
    }

    fn skip(&mut self, expected: char) -> bool {
        self.peek() == Some(expected) && self.0.next().is_some()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parsed(text: &str) -> Result<Vec<Step>, String> {
        parse(&Field::new("location", &json!(text))).map_err(|fault| fault.cause)
    }

    #[test]
    fn names_may_be_quoted_and_a_key_may_be_a_number() {
        let field = |name: &str| Step::Field(name.into());
        let items = |key: &str, value| Step::Items { key: key.into(), value };
        assert_eq!(parsed(" a-b . c[ k:* ].d "), Ok(vec![field("a-b"), field("c"), items("k", None), field("d")]));
        assert_eq!(parsed(r#""x.io/\"y"['k':"*"]"#), Ok(vec![field("x.io/\"y"), items("k", Some(json!("*")))]));
        assert_eq!(parsed("ports[port: 080]"), Ok(vec![field("ports"), items("port", Some(json!(80)))]));
        assert_eq!(parsed("ports[port: '80']"), Ok(vec![field("ports"), items("port", Some(json!("80")))]));
    }

    #[test]
    fn an_error_says_what_was_expected_and_where() {
        for (text, cause) in [
            ("", "is required"),
            ("spec.", "expected a name at character 6"),
            ("a.b/c", "expected a dot at character 4"),
            ("a[0]", "expected a name at character 3"),
            ("a[name]", "expected a colon at character 7"),
            ("a[k: 1x]", "expected a closing bracket at character 7"),
            ("a[k: *][k: *]", "expected a dot at character 8"),
            ("a.'é", "expected a closing quote at character 5"),
            ("a[k: 99999999999999999999]", "expected a smaller number at character 26"),
            (&["a"; 129].join("."), "must have at most 128 parts"),
        ] {
            assert_eq!(parsed(text), Err(cause.into()), "{text}");
        }
    }
}
