//! Kyverno's wildcards: `*` stands for any characters or none, and `?` for exactly one.

use super::masked::Masked;

#[derive(Clone, Copy, PartialEq)]
enum Token {
    Star,
    Any,
    Literal(char),
}

impl Token {
    fn new(written: char, syntax: char) -> Self {
        match syntax {
            '*' => Self::Star,
            '?' => Self::Any,
            _ => Self::Literal(written),
        }
    }
}

pub(crate) fn matches(pattern: &str, text: &str) -> bool {
    tokens_match(pattern.chars().map(|character| Token::new(character, character)), text)
}

/// A pattern in which only the policy's own `*` and `?` are wildcards.
#[derive(Clone)]
pub(super) enum Glob {
    Exact(String),
    Wild(Masked),
}

impl Glob {
    pub(super) fn new(pattern: Masked) -> Self {
        if pattern.syntax().contains(['*', '?']) { Self::Wild(pattern) } else { Self::Exact(pattern.text().into()) }
    }

    pub(super) fn text(&self) -> &str {
        match self {
            Self::Exact(text) => text,
            Self::Wild(pattern) => pattern.text(),
        }
    }

    pub(super) fn matches(&self, text: &str) -> bool {
        match self {
            Self::Exact(exact) => exact == text,
            Self::Wild(pattern) => {
                let characters = pattern.text().chars().zip(pattern.syntax().chars());
                tokens_match(characters.map(|(written, syntax)| Token::new(written, syntax)), text)
            }
        }
    }
}

/// Only the last `*` is ever retried, so no text takes more than its length times the pattern's.
fn tokens_match(mut tokens: impl Iterator<Item = Token> + Clone, text: &str) -> bool {
    let mut text = text.chars();
    let mut last_star = None;
    loop {
        let agrees = match tokens.next() {
            Some(Token::Star) if tokens.clone().next().is_none() => return true,
            Some(Token::Star) => {
                last_star = Some((tokens.clone(), text.clone()));
                true
            }
            Some(Token::Any) => text.next().is_some(),
            Some(Token::Literal(expected)) => text.next() == Some(expected),
            None if text.as_str().is_empty() => return true,
            None => false,
        };
        if !agrees {
            let Some((after_star, unmatched)) = &mut last_star else { return false };
            if unmatched.next().is_none() {
                return false;
            }
            tokens = after_star.clone();
            text = unmatched.clone();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_is_any_run_and_a_question_mark_is_one_character() {
        for (pattern, text, expected) in [
            ("", "", true),
            ("", "a", false),
            ("*", "", true),
            ("?*", "", false),
            ("?*", "a", true),
            ("?", "é", true),
            ("?", "ab", false),
            ("a*", "a/b:c", true),
            ("*:latest", "nginx:latest", true),
            ("*:latest", "nginx:latest2", false),
            ("*ab*c", "aabxabc", true),
            ("a*b*", "acc", false),
            ("a**b", "ab", true),
            ("*a?", "aaa", true),
            ("a.c", "abc", false),
            ("A", "a", false),
        ] {
            assert_eq!(matches(pattern, text), expected, "{pattern} on {text}");
            assert_eq!(Glob::new(Masked::from_policy(pattern)).matches(text), expected, "{pattern} on {text}");
        }
    }

    #[test]
    fn many_stars_do_not_multiply_the_work() {
        assert!(!matches(&format!("{}b", "*a".repeat(30)), &"a".repeat(5000)));
    }
}
