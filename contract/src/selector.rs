use std::{collections::BTreeMap, fmt, str::FromStr};

use crate::{Items, Packed, names};

/// A label selector. The empty one matches everything.
///
/// It parses from kubectl's spelling: `env=prod,tier in (web,db),!legacy`. The SDK's `Field::selector` reads the
/// spelling of manifests.
///
/// It is held [packed](Packed), so a plugin can store it in an index entry and match it in place during a decision.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Selector<Bytes = Vec<u8>>(Bytes);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SelectorError(String);

struct Requirement<'a> {
    key: &'a str,
    /// `In`, `NotIn`, `Exists` or `DoesNotExist`.
    operator: &'a [u8],
    values: Items<'a>,
}

impl Selector {
    /// Adds a requirement. The operator is one of the four that a manifest may have.
    #[doc(hidden)]
    pub fn require(&mut self, key: &str, operator: &str, values: &[&str]) -> Result<(), SelectorError> {
        validate(key, values.iter().copied())?;
        self.push(key, operator, values);
        Ok(())
    }

    fn push(&mut self, key: &str, operator: &str, values: &[&str]) {
        let mut packed = Packed::from(std::mem::take(&mut self.0));
        packed.nest(|requirement| requirement.extend([key, operator].iter().chain(values)));
        self.0 = packed.into();
    }
}

impl<'a> Selector<&'a [u8]> {
    /// Borrows what [`Selector::as_bytes`] returned.
    pub fn from_bytes(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }
}

impl<Bytes: AsRef<[u8]>> Selector<Bytes> {
    pub fn as_bytes(&self) -> &[u8] {
        self.0.as_ref()
    }

    pub fn is_empty(&self) -> bool {
        self.as_bytes().is_empty()
    }

    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.matches_with(|key| labels.get(key))
    }

    /// Like [`Selector::matches`], for labels that are not in a map. `label` returns the value of a key.
    pub fn matches_with<V: AsRef<[u8]>>(&self, label: impl Fn(&str) -> Option<V>) -> bool {
        self.requirements().all(|requirement| requirement.is_met_by(label(requirement.key).as_ref().map(V::as_ref)))
    }

    /// Whether an object with this label can match, whatever its other labels are.
    pub fn permits(&self, key: &str, value: &str) -> bool {
        self.requirements().all(|requirement| requirement.key != key || requirement.is_met_by(Some(value.as_bytes())))
    }

    /// Whether all that this matches, the other matches too. Each requirement of the other must follow from one of these.
    pub fn implies(&self, other: &Selector<impl AsRef<[u8]>>) -> bool {
        other.requirements().all(|wanted| self.requirements().any(|ours| ours.implies(&wanted)))
    }

    /// The label keys that it looks at.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.requirements().map(|requirement| requirement.key)
    }

    /// A key that every match has, with one of these values. Use it to look candidates up in an index.
    pub fn required_label(&self) -> Option<(&str, impl Iterator<Item = &str>)> {
        let requirement = self.requirements().find(|requirement| requirement.operator == b"In")?;
        Some((requirement.key, texts(requirement.values)))
    }

    /// Refuses a key or value that no Kubernetes object could have. Parsing allows some, since the object API does.
    pub fn validate(&self) -> Result<(), SelectorError> {
        self.requirements().try_for_each(|requirement| validate(requirement.key, texts(requirement.values)))
    }

    fn requirements(&self) -> impl Iterator<Item = Requirement<'_>> {
        let requirements = Items::new(self.as_bytes()).map(Items::new);
        requirements.map(|mut fields| Requirement { key: fields.text(), operator: fields.field(), values: fields })
    }
}

impl Requirement<'_> {
    #[inline]
    fn is_met_by(&self, value: Option<&[u8]>) -> bool {
        let is_listed = || self.values.clone().any(|listed| Some(listed) == value);
        match self.operator {
            b"In" => is_listed(),
            b"NotIn" => !is_listed(),
            b"Exists" => value.is_some(),
            _ => value.is_none(),
        }
    }

    fn implies(&self, other: &Self) -> bool {
        self.key == other.key
            && match self.operator {
                b"In" => self.values.clone().all(|value| other.is_met_by(Some(value))),
                b"NotIn" => other.operator == b"NotIn" && other.values.clone().all(|it| !self.is_met_by(Some(it))),
                b"Exists" => other.operator == b"Exists",
                _ => other.is_met_by(None),
            }
    }
}

fn texts(values: Items<'_>) -> impl Iterator<Item = &str> {
    values.map(|value| str::from_utf8(value).unwrap_or_default())
}

/// No object has a key such as `env=prod` or a value such as `prod-*`, so the selector would silently miss.
fn validate<'a>(key: &str, mut values: impl Iterator<Item = &'a str>) -> Result<(), SelectorError> {
    if !names::is_label_key(key) {
        return Err(SelectorError(format!("has {key:?}, which can't be a label")));
    }
    match values.find(|value| !names::is_label_value(value)) {
        Some(value) => Err(SelectorError(format!("has {value:?}, which can't be a label's value"))),
        None => Ok(()),
    }
}

impl Default for Selector {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl FromStr for Selector {
    type Err = SelectorError;

    fn from_str(text: &str) -> Result<Self, SelectorError> {
        const FORMS: &str = "key, !key, key=value, key!=value, key in (a,b) or key notin (a,b)";
        let mut selector = Self::default();
        if text.trim().is_empty() {
            return Ok(selector);
        }
        let mut in_set = false;
        let terms = text.split(|c| {
            in_set = c == '(' || (in_set && c != ')');
            c == ',' && !in_set
        });
        for term in terms.map(str::trim) {
            let malformed = || SelectorError(format!("`{term}` is not a label selector term; write {FORMS}"));
            let (key, operator, values) = parse_term(term).ok_or_else(malformed)?;
            selector.push(key, operator, &values);
        }
        Ok(selector)
    }
}

/// Returns the key, the operator and the values.
fn parse_term(text: &str) -> Option<(&str, &'static str, Vec<&str>)> {
    let (key, operator, values) = if let Some((head, set)) = text.split_once('(') {
        let (key, operator) = head.trim_end().split_once(char::is_whitespace)?;
        let operator = match operator.trim() {
            "in" => "In",
            "notin" => "NotIn",
            _ => return None,
        };
        (key, operator, set.strip_suffix(')')?.split(',').collect())
    } else if let Some((key, value)) = text.split_once("!=") {
        (key, "NotIn", vec![value])
    } else if let Some((key, value)) = text.split_once("==").or_else(|| text.split_once('=')) {
        (key, "In", vec![value])
    } else if let Some(key) = text.strip_prefix('!') {
        (key, "DoesNotExist", Vec::new())
    } else {
        (text, "Exists", Vec::new())
    };
    let values = values.into_iter().map(|value| word(value, "-_.")).collect::<Option<_>>()?;
    Some((word(key, "-_./").filter(|key| !key.is_empty())?, operator, values))
}

fn word<'a>(text: &'a str, punctuation: &str) -> Option<&'a str> {
    Some(text.trim()).filter(|text| text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c)))
}

impl<Bytes: AsRef<[u8]>> fmt::Debug for Selector<Bytes> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let requirements = Items::new(self.as_bytes()).map(|fields| Vec::from_iter(texts(Items::new(fields))));
        f.debug_list().entries(requirements).finish()
    }
}

/// As kubectl spells it.
impl<Bytes: AsRef<[u8]>> fmt::Display for Selector<Bytes> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let term =
            |Requirement { key, operator, values }: Requirement| match (operator, &Vec::from_iter(texts(values))[..]) {
                (b"In", [value]) => format!("{key}={value}"),
                (b"In", values) => format!("{key} in ({})", values.join(",")),
                (b"NotIn", [value]) => format!("{key}!={value}"),
                (b"NotIn", values) => format!("{key} notin ({})", values.join(",")),
                (b"Exists", _) => key.to_owned(),
                _ => format!("!{key}"),
            };
        f.write_str(&Vec::from_iter(self.requirements().map(term)).join(","))
    }
}

impl fmt::Display for SelectorError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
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
    fn one_label_is_judged_only_by_the_requirements_on_its_key() {
        let owned: Selector = "env notin (dev),tier in (web,db)".parse().unwrap();
        let selector = Selector::from_bytes(owned.as_bytes());
        assert_eq!(["prod", "dev"].map(|value| selector.permits("env", value)), [true, false]);
        let (key, values) = selector.required_label().unwrap();
        assert_eq!((key, Vec::from_iter(values)), ("tier", vec!["web", "db"]));
    }

    #[test]
    fn a_selector_is_spelt_as_it_was_parsed() {
        let text = "a=1,b=,c in (1,2),d!=1,e notin (1,2),f,!g";
        assert_eq!(text.parse::<Selector>().unwrap().to_string(), text);
    }

    #[test]
    fn a_term_implies_another_exactly_if_no_label_meets_it_alone() {
        let terms = ["", "a", "!a", "a=1", "a=2", "a!=1", "a in (1,2)", "a notin (1,2)", "b=1"];
        let terms = terms.map(|term| term.parse::<Selector>().unwrap());
        let values = [None, Some("1"), Some("2"), Some("3")];
        for (ours, theirs) in terms.iter().flat_map(|ours| terms.iter().map(move |theirs| (ours, theirs))) {
            let follows = |a, b| {
                let label = |key: &str| -> Option<&str> { if key == "a" { a } else { b } };
                !ours.matches_with(label) || theirs.matches_with(label)
            };
            let expected = values.iter().all(|a| values.iter().all(|b| follows(*a, *b)));
            assert_eq!(ours.implies(theirs), expected, "{ours} implies {theirs}");
        }
    }

    #[test]
    fn malformed_selectors_are_errors_and_never_match_everything() {
        for selector in [",", "env=prod,", "=prod", "env: prod", "env in (a", "env on (a)", "!env=a", "a=b=c", "a>1"] {
            assert!(selector.parse::<Selector>().is_err(), "{selector}");
        }
    }
}
