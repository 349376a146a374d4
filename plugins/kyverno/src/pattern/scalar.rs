//! Patterns for one value, such as `true`, `?*`, `>=1Gi & <8Gi` and `1-10 | 20`.

use std::{borrow::Cow, cmp::Ordering};

use reeve_gotime::duration;
use reeve_sdk::Quantity;
use serde_json::{Number, Value};

use super::{masked::Masked, wildcard::Glob};

pub(super) enum Scalar {
    /// It matches any zero value.
    Null,
    Flag(bool),
    Number(Number),
    /// The whole text, and its terms: `|` parts the outer list, and `&` the inner ones.
    Text(String, Vec<Vec<Term>>),
}

pub(super) enum Term {
    Compare(Operator, Operand),
    /// `LOW-HIGH`, with both ends.
    Within(Operand, Operand),
    /// `LOW!-HIGH`
    Outside(Operand, Operand),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Operator {
    Equal,
    NotEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

/// A value is compared as a duration if both sides are one, else as a quantity if both are, and else as text.
pub(super) struct Operand {
    duration: Option<i64>,
    quantity: Option<Quantity>,
    glob: Glob,
}

/// Whether the value matches a pattern that is all the policy's own text.
pub(crate) fn matches_text_pattern(value: &Value, pattern: &str) -> bool {
    Scalar::from_text(&Masked::from_policy(pattern)).matches(value)
}

/// Whether it is of the form `LOW-HIGH`.
pub(crate) fn is_range(pattern: &str) -> bool {
    range(&Masked::from_policy(pattern), "-").is_some()
}

impl Scalar {
    pub(super) fn from_text(text: &Masked) -> Self {
        let alternatives = text.split('|').map(|all| all.split('&').map(Term::new).collect());
        Self::Text(text.text().into(), alternatives.collect())
    }

    /// An absent value is null.
    pub(super) fn matches(&self, value: &Value) -> bool {
        match (self, value) {
            (Self::Null, _) => value.is_null() || value == false || value == "" || value.as_f64() == Some(0.0),
            (Self::Flag(expected), _) => value == expected,
            (Self::Number(expected), _) => equals_number(value, expected),
            (Self::Text(whole, _), Value::String(text)) if whole == text => true,
            (Self::Text(_, any), _) => any.iter().any(|all| all.iter().all(|term| term.matches(value))),
        }
    }
}

fn equals_number(value: &Value, expected: &Number) -> bool {
    match (value, expected.as_i64()) {
        (Value::Number(number), Some(whole)) if number.is_i64() => value == whole,
        (Value::Number(number), _) => number.as_f64() == expected.as_f64(),
        (Value::String(text), Some(whole)) => text.parse() == Ok(whole),
        (Value::String(text), None) => text.parse().ok() == expected.as_f64(),
        _ => false,
    }
}

impl Term {
    fn new(text: Masked) -> Self {
        const PREFIXES: [(&str, Operator); 5] = [
            (">=", Operator::AtLeast),
            ("<=", Operator::AtMost),
            (">", Operator::Greater),
            ("<", Operator::Less),
            ("!", Operator::NotEqual),
        ];
        let length = text.syntax().len();
        // A single character stands for itself.
        let prefixed = PREFIXES.iter().find(|(prefix, _)| length > 1 && text.syntax().starts_with(prefix));
        if let Some((prefix, operator)) = prefixed {
            Self::Compare(*operator, Operand::new(text.slice(prefix.len()..length)))
        } else if let Some((low, high)) = range(&text, "!-") {
            Self::Outside(low, high)
        } else if let Some((low, high)) = range(&text, "-") {
            Self::Within(low, high)
        } else {
            Self::Compare(Operator::Equal, Operand::new(text))
        }
    }

    fn matches(&self, value: &Value) -> bool {
        match self {
            Self::Compare(operator, operand) => operand.holds(value, *operator),
            Self::Within(low, high) => low.holds(value, Operator::AtLeast) && high.holds(value, Operator::AtMost),
            Self::Outside(low, high) => low.holds(value, Operator::Less) || high.holds(value, Operator::Greater),
        }
    }
}

fn range(text: &Masked, separator: &str) -> Option<(Operand, Operand)> {
    // The first character may be a minus sign.
    let end = text.syntax().get(1..)?.find(separator)? + 1;
    let start = end + separator.len();
    let is_range = is_amount(&text.text()[..end]) && is_amount(&text.text()[start..]);
    is_range.then(|| (Operand::new(text.slice(0..end)), Operand::new(text.slice(start..text.text().len()))))
}

/// A number that may have a sign, a fraction and a unit.
fn is_amount(text: &str) -> bool {
    let number = text.strip_prefix(['+', '-']).unwrap_or(text).trim_end_matches(|it: char| it.is_ascii_alphabetic());
    number.splitn(2, '.').all(|digits| !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()))
}

impl Operand {
    fn new(text: Masked) -> Self {
        let text = text.trimmed();
        Self { duration: duration::parse(text.text()), quantity: text.text().parse().ok(), glob: Glob::new(text) }
    }

    fn holds(&self, value: &Value, operator: Operator) -> bool {
        match (self.order_of(value), operator) {
            (Some(order), Operator::Equal) => order.is_eq(),
            (Some(order), Operator::NotEqual) => order.is_ne(),
            (Some(order), Operator::Less) => order.is_lt(),
            (Some(order), Operator::AtMost) => order.is_le(),
            (Some(order), Operator::Greater) => order.is_gt(),
            (Some(order), Operator::AtLeast) => order.is_ge(),
            (None, Operator::Equal) => as_text(value).is_some_and(|text| self.glob.matches(&text)),
            (None, Operator::NotEqual) => as_text(value).is_some_and(|text| !self.glob.matches(&text)),
            (None, _) => false,
        }
    }

    /// How the value compares with this. None unless both are amounts.
    fn order_of(&self, value: &Value) -> Option<Ordering> {
        if self.duration.is_none() && self.quantity.is_none() {
            return None;
        }
        let amount: Cow<str> = match value {
            Value::Null => "0".into(),
            Value::String(text) => text.into(),
            Value::Number(number) if number.is_f64() => format!("{:.6}", number.as_f64()?).into(),
            Value::Number(number) => number.to_string().into(),
            _ => return None,
        };
        let as_duration = self.duration.and_then(|operand| Some(duration::parse(&amount)?.cmp(&operand)));
        as_duration.or_else(|| Some(amount.parse::<Quantity>().ok()?.cmp(self.quantity.as_ref()?)))
    }
}

fn as_text(value: &Value) -> Option<Cow<'_, str>> {
    Some(match value {
        Value::String(text) => text.into(),
        Value::Bool(flag) => if *flag { "true" } else { "false" }.into(),
        // Kyverno writes 1.5 as 1.5E+00.
        Value::Number(number) if number.is_f64() => {
            let scientific = format!("{:E}", number.as_f64()?);
            let (digits, exponent) = scientific.split_once('E')?;
            format!("{digits}E{:+03}", exponent.parse::<i32>().ok()?).into()
        }
        Value::Number(number) => number.to_string().into(),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_text_pattern_matches_these_values_and_not_those() {
        for (pattern, matching, others) in [
            ("false", json!([false, "false"]), json!([true, null, 0])),
            ("?*", json!(["a", 0, false]), json!(["", null, {}])),
            ("", json!([""]), json!(["a", null])),
            ("!", json!(["!"]), json!(["a"])),
            ("!a*", json!(["b", 1, ""]), json!(["ab", null, {}])),
            ("a | b*", json!(["a", "bc", "a | b*"]), json!(["c", "a "])),
            ("!a & !b", json!(["c"]), json!(["a", "b"])),
            ("a* & *z | m", json!(["az", "m"]), json!(["a", "z"])),
            (">0", json!([1, "1m", 0.5]), json!([0, null, "a", true, -1])),
            ("<5", json!([4, null, "4999m"]), json!([5, "5"])),
            (">= 1Gi", json!(["1024Mi", "2G"]), json!(["1G"])),
            ("<=500m", json!([0.5, "0.1"]), json!([1])),
            ("1Gi", json!(["1024Mi", 1 << 30]), json!(["1G"])),
            ("!1k", json!([999, "a"]), json!([1000])),
            (">1h", json!(["61m", "1h1s"]), json!(["60m", 7200])),
            ("1m", json!(["60s", 0.001]), json!([60])),
            (">a", json!([]), json!(["b"])),
            ("1-10", json!([1, 10, "5"]), json!([0, 11, "a"])),
            ("-5--1", json!([-5, -1]), json!([0])),
            ("128Mi-1.5Gi", json!(["1Gi"]), json!(["2Gi"])),
            ("1!-10", json!([0, 11]), json!([1, 10, "a"])),
            ("1-a", json!(["1-a"]), json!([1])),
            ("é-1", json!(["é-1"]), json!([1])),
            ("1*", json!([10, 1.5]), json!([0.5])),
            ("2.5E-0?", json!([0.25]), json!([2.5])),
        ] {
            for (values, expected) in [(matching, true), (others, false)] {
                for value in values.as_array().unwrap() {
                    assert_eq!(matches_text_pattern(value, pattern), expected, "{pattern:?} on {value}");
                }
            }
        }
    }

    #[test]
    fn other_patterns_match_equal_values() {
        let number = |value: Value| Scalar::Number(value.as_number().unwrap().clone());
        for (pattern, matching, others) in [
            (Scalar::Null, json!([null, 0, 0.0, "", false]), json!([1, "a", true, {}, []])),
            (Scalar::Flag(false), json!([false]), json!(["false", null, 0])),
            (number(json!(0)), json!([0, 0.0, "0"]), json!([null, 0.5, "0.0", false])),
            (number(json!(1.5)), json!([1.5, "1.50"]), json!([1, "a"])),
            (number(json!(i64::MAX)), json!([i64::MAX]), json!([i64::MAX - 1])),
        ] {
            assert!(matching.as_array().unwrap().iter().all(|value| pattern.matches(value)), "{matching}");
            assert!(!others.as_array().unwrap().iter().any(|value| pattern.matches(value)), "{others}");
        }
    }

    #[test]
    fn a_range_has_an_amount_at_each_end() {
        assert!(["1-2", "-1.5Gi-+2Gi"].into_iter().all(is_range));
        assert!(!["", "-", "-1", "1!-2", "1.-2", "a-b", "1-2-3"].into_iter().any(is_range));
    }
}
