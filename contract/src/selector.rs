use std::{collections::BTreeMap, fmt, str::FromStr};

/// A label selector as kubectl spells it: `env=prod,tier in (web,db),!legacy`.
///
/// The empty selector matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Selector(Vec<Term>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Term {
    key: String,
    /// Any value will do if none.
    values: Option<Vec<String>>,
    negated: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SelectorError(String);

impl Selector {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.0.iter().all(|Term { key, values, negated }| {
            let found = labels.get(key).is_some_and(|value| values.as_ref().is_none_or(|set| set.contains(value)));
            found != *negated
        })
    }
}

impl FromStr for Selector {
    type Err = SelectorError;

    fn from_str(text: &str) -> Result<Self, SelectorError> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_set = false;
        let terms = text.split(|c| {
            in_set = c == '(' || (in_set && c != ')');
            c == ',' && !in_set
        });
        let terms = terms.map(str::trim).map(|text| term(text).ok_or_else(|| SelectorError(text.to_owned())));
        terms.collect::<Result<_, _>>().map(Self)
    }
}

fn term(text: &str) -> Option<Term> {
    let (key, values, negated) = if let Some((head, set)) = text.split_once('(') {
        let (key, operator) = head.trim_end().split_once(char::is_whitespace)?;
        let negated = match operator.trim() {
            "in" => false,
            "notin" => true,
            _ => return None,
        };
        (key, Some(set.strip_suffix(')')?.split(',').collect()), negated)
    } else if let Some((key, value)) = text.split_once("!=") {
        (key, Some(vec![value]), true)
    } else if let Some((key, value)) = text.split_once("==").or_else(|| text.split_once('=')) {
        (key, Some(vec![value]), false)
    } else {
        text.strip_prefix('!').map_or((text, None, false), |key| (key, None, true))
    };
    let values = match values {
        Some(values) => Some(values.into_iter().map(|value| word(value, "-_.")).collect::<Option<_>>()?),
        None => None,
    };
    Some(Term { key: word(key, "-_./").filter(|key| !key.is_empty())?, values, negated })
}

fn word(text: &str, punctuation: &str) -> Option<String> {
    let text = text.trim();
    text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c)).then(|| text.to_owned())
}

impl fmt::Display for SelectorError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "`{}` is not a label selector term; write key, !key, key=value, key!=value, key in (a,b) or key notin (a,b)",
            self.0
        )
    }
}

impl std::error::Error for SelectorError {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selectors_match_as_in_kubernetes() {
        let labels = [("env", "prod"), ("example.com/tier", "web"), ("blank", "")];
        let labels = labels.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
        for (selector, expected) in [
            ("", true),
            ("env", true),
            ("!env", false),
            ("!other", true),
            ("env=prod", true),
            (" env == prod ", true),
            ("env=dev", false),
            ("env!=dev", true),
            ("other!=dev", true),
            ("blank=", true),
            ("other=", false),
            ("example.com/tier in (db, web),env=prod", true),
            ("env in(dev,qa)", false),
            ("env notin (dev,prod)", false),
            ("other notin (dev)", true),
            ("env=prod,other", false),
        ] {
            assert_eq!(selector.parse::<Selector>().unwrap().matches(&labels), expected, "{selector}");
        }
    }

    #[test]
    fn malformed_selectors_are_errors_and_never_match_everything() {
        for selector in [",", "env=prod,", "=prod", "env: prod", "env in (a", "env on (a)", "!env=a", "a=b=c", "a>1"] {
            assert!(selector.parse::<Selector>().is_err(), "{selector}");
        }
    }
}
