//! A name with wildcards.

use serde::{Deserialize, Serialize};
use wildmatch::WildMatchPattern;

/// A name in which `*` stands for any text. No other character is special.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Pattern {
    text: String,
    /// The crate wants a wildcard for one character too, so it gets one that no name has.
    compiled: WildMatchPattern<'*', '\0'>,
}

impl Pattern {
    pub fn matches(&self, name: &str) -> bool {
        self.compiled.matches(name)
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn is_literal(&self) -> bool {
        !self.text.contains('*')
    }

    /// Whether some namespace could have a name that matches.
    pub fn fits_a_namespace(&self) -> bool {
        reeve_contract::names::is_dns_label(&self.text.replace('*', "a"))
    }
}

impl From<String> for Pattern {
    fn from(text: String) -> Self {
        Self { compiled: WildMatchPattern::new(&text), text }
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.text
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for Pattern {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_star_is_special_and_the_whole_name_must_match() {
        for (pattern, name, expected) in [
            ("team-*", "team-a", true),
            ("team-*", "team-", true),
            ("team-*", "my-team-a", false),
            ("*-prod", "shop-prod", true),
            ("a*b*c", "a-c-b-c", true),
            ("team", "team-a", false),
            ("a?c", "abc", false),
            ("a.c", "abc", false),
            ("system:serviceaccount:ci:*", "system:serviceaccount:ci:runner", true),
        ] {
            assert_eq!(Pattern::from(pattern.to_owned()).matches(name), expected, "{pattern} {name}");
        }
    }
}
