//! What a case expects of the violations' messages.

use std::fmt;

use regex::Regex;
use serde::{Deserialize, Deserializer, de::Error as _};
use serde_json::Value;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Assertion {
    violations: Count,
    /// Only the violations whose messages it matches are counted.
    #[serde(deserialize_with = "pattern")]
    message: Option<Regex>,
}

#[derive(Clone, Copy, Debug, Default)]
enum Count {
    #[default]
    AtLeastOne,
    Exactly(u64),
}

#[derive(Debug, thiserror::Error)]
#[error("expected {expected}{matching}, found {found}")]
pub(super) struct Unmet {
    expected: Count,
    matching: String,
    found: u64,
}

impl Assertion {
    pub(super) fn check(&self, messages: &[String]) -> Result<(), Unmet> {
        let is_counted = |message: &&String| self.message.as_ref().is_none_or(|pattern| pattern.is_match(message));
        let found = messages.iter().filter(is_counted).count() as u64;
        match self.violations {
            Count::AtLeastOne if found > 0 => Ok(()),
            Count::Exactly(expected) if found == expected => Ok(()),
            expected => {
                let matching = self.message.as_ref().map(|pattern| format!(" matching `{pattern}`"));
                Err(Unmet { expected, matching: matching.unwrap_or_default(), found })
            }
        }
    }
}

impl<'de> Deserialize<'de> for Count {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        match (value.as_str(), value.as_u64()) {
            (Some("yes"), _) => Ok(Self::AtLeastOne),
            (Some("no"), _) => Ok(Self::Exactly(0)),
            (_, Some(count)) => Ok(Self::Exactly(count)),
            _ => Err(D::Error::custom("expected yes, no, or a whole number")),
        }
    }
}

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AtLeastOne => f.write_str("a violation"),
            Self::Exactly(0) => f.write_str("no violation"),
            Self::Exactly(1) => f.write_str("exactly 1 violation"),
            Self::Exactly(count) => write!(f, "exactly {count} violations"),
        }
    }
}

fn pattern<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Regex>, D::Error> {
    let pattern = Regex::new(&from_go(&String::deserialize(deserializer)?));
    // The last line has the cause, and those above it quote the pattern.
    pattern.map(Some).map_err(|error| D::Error::custom(error.to_string().lines().last().unwrap_or_default()))
}

/// Rewrites what Go reads as plain text, and this crate as syntax: a brace that starts no count, an escaped angle
/// bracket, and `\Q…\E`. Messages are full of the first two.
fn from_go(pattern: &str) -> String {
    let (mut rewritten, mut rest) = (String::new(), pattern);
    while let Some(first) = rest.chars().next() {
        let after = &rest[first.len_utf8()..];
        let taken = match (first, after.chars().next()) {
            ('\\', Some('Q')) => {
                let (text, following) = after[1..].split_once(r"\E").unwrap_or((&after[1..], ""));
                rewritten.push_str(&regex::escape(text));
                rest = following;
                continue;
            }
            ('\\', Some('<' | '>')) => {
                rest = after;
                continue;
            }
            ('\\', Some('p' | 'P' | 'x')) if after[1..].starts_with('{') => rest.find('}').map_or(2, |end| end + 1),
            ('\\', Some(escaped)) => 1 + escaped.len_utf8(),
            ('{', _) if !starts_a_count(after) => {
                rewritten.push('\\');
                1
            }
            _ => first.len_utf8(),
        };
        rewritten.push_str(&rest[..taken]);
        rest = &rest[taken..];
    }
    rewritten
}

/// Whether this follows the brace of `{2}`, `{2,}` or `{2,5}`.
fn starts_a_count(text: &str) -> bool {
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let end = text.find(|c: char| !c.is_ascii_digit() && c != ',').unwrap_or(text.len());
    let (least, most) = text[..end].split_once(',').unwrap_or((&text[..end], ""));
    text[end..].starts_with('}') && !least.is_empty() && is_digits(most)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(assertion: &str) -> Result<(), String> {
        let assertion: Assertion = reeve_formats::settings("a", assertion.as_bytes()).map_err(|it| it.to_string())?;
        let messages = [r#"container <web> lacks {"owner"}"#, "initContainer <setup> costs $1.00"].map(String::from);
        assertion.check(&messages).map_err(|unmet| unmet.to_string())
    }

    #[test]
    fn an_assertion_counts_the_violations_whose_messages_match() {
        for (assertion, unmet) in [
            ("{}", None),
            ("violations: yes", None),
            ("violations: 2", None),
            ("{violations: 1, message: ^container}", None),
            ("{violations: 'no', message: Web}", None),
            ("{violations: 2, message: ''}", None),
            ("violations: no", Some("expected no violation, found 2")),
            ("violations: 1", Some("expected exactly 1 violation, found 2")),
            ("message: absent", Some("expected a violation matching `absent`, found 0")),
        ] {
            assert_eq!(check(assertion).err().as_deref(), unmet, "{assertion}");
        }
    }

    #[test]
    fn a_pattern_means_what_it_does_in_go() {
        for pattern in
            [r#"lacks {"owner"}"#, r#"\{"owner"\}"#, r"\<web\>", r"\Q$1.0\E0", r"0{2}", r"\p{Lu}o", r"0{1,}$"]
        {
            assert_eq!(check(&format!("violations: 1\nmessage: '{pattern}'")), Ok(()), "{pattern}");
        }
    }

    #[test]
    fn a_malformed_assertion_names_its_field() {
        for (assertion, start) in [
            ("violations: -1", "a:1:13: violations: expected yes, no"),
            ("violations: maybe", "a:1:13: violations: expected yes, no"),
            ("message: '('", "a:1:10: message: error: unclosed group"),
        ] {
            assert!(check(assertion).is_err_and(|error| error.starts_with(start)), "{:?}", check(assertion));
        }
    }
}
