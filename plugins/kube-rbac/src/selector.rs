//! Label selectors as manifests spell them, and the labels that they select by.

use crate::{
    field::Field,
    packed::{List, pack},
};

/// Each label and its value. Packed, the two alternate.
pub(crate) fn read_labels<'a>(labels: &Field<'a>) -> Vec<[&'a str; 2]> {
    labels.entries().iter().filter_map(|(label, value)| Some([*label, value.sound(Field::text)?])).collect()
}

/// Packed requirements, all of which must hold.
#[derive(Clone, Copy)]
pub(crate) struct Selector<'a>(pub &'a [u8]);

pub(crate) struct Requirement<'a> {
    pub label: &'a str,
    operator: &'a [u8],
    values: List<'a>,
}

impl<'a> Selector<'a> {
    pub(crate) fn read(selector: &Field) -> Vec<u8> {
        selector.expect_only(&["matchLabels", "matchExpressions"]);
        let (labels, expressions) = (selector.get("matchLabels").entries(), selector.get("matchExpressions").items());
        let labels = labels.iter().map(|(label, value)| requirement(value, label, "In", &[value.text()]));
        pack(labels.chain(expressions.iter().map(read_expression)))
    }

    pub(crate) fn requirements(self) -> impl Iterator<Item = Requirement<'a>> {
        let unpack =
            |mut fields: List<'a>| Requirement { label: fields.text(), operator: fields.field(), values: fields };
        List(self.0).map(List).map(unpack)
    }

    pub(crate) fn matches(self, labels: &List) -> bool {
        self.requirements().all(|requirement| requirement.is_met_by(value_of(labels.clone(), requirement.label)))
    }

    /// A label that every match has, with one of these values.
    pub(crate) fn required_label(self) -> Option<(&'a str, List<'a>)> {
        self.requirements().find(|it| it.operator == b"In").map(|it| (it.label, it.values))
    }
}

impl Requirement<'_> {
    pub(crate) fn is_met_by(&self, value: Option<&[u8]>) -> bool {
        let is_listed = || self.values.clone().any(|listed| Some(listed) == value);
        match self.operator {
            b"In" => is_listed(),
            b"NotIn" => !is_listed(),
            b"Exists" => value.is_some(),
            _ => value.is_none(),
        }
    }
}

fn value_of<'a>(mut labels: List<'a>, wanted: &str) -> Option<&'a [u8]> {
    loop {
        let (label, value) = (labels.next()?, labels.field());
        if label == wanted.as_bytes() {
            return Some(value);
        }
    }
}

fn read_expression(expression: &Field) -> Vec<u8> {
    expression.expect_only(&["key", "operator", "values"]);
    let (operator, listed) = (expression.get("operator").text(), expression.get("values"));
    let values = listed.strings();
    match (operator, values.is_empty()) {
        ("In" | "NotIn", false) | ("Exists" | "DoesNotExist", true) => {}
        ("In" | "NotIn", true) => listed.fault("must not be empty"),
        ("Exists" | "DoesNotExist", false) => listed.fault("must be empty"),
        _ => expression.get("operator").fault("must be In, NotIn, Exists or DoesNotExist"),
    }
    requirement(expression, expression.get("key").text(), operator, &values)
}

/// No object could have a label such as `env=prod` or a value such as `prod-*`, so a Deny would miss silently.
fn requirement(place: &Field, label: &str, operator: &str, values: &[&str]) -> Vec<u8> {
    let (prefix, name) = label.split_once('/').map_or((None, label), |(prefix, name)| (Some(prefix), name));
    if !is_word(name, 63) || !prefix.is_none_or(|prefix| is_word(prefix, 253)) {
        place.fault(format_args!("has {label:?}, which can't be a label"));
    }
    if let Some(value) = values.iter().find(|value| !value.is_empty() && !is_word(value, 63)) {
        place.fault(format_args!("has {value:?}, which can't be a label's value"));
    }
    pack([label, operator].iter().chain(values))
}

fn is_word(text: &str, max_bytes: usize) -> bool {
    let is_alphanumeric = |c: char| c.is_ascii_alphanumeric();
    text.len() <= max_bytes
        && text.starts_with(is_alphanumeric)
        && text.ends_with(is_alphanumeric)
        && text.chars().all(|c| is_alphanumeric(c) || "-_.".contains(c))
}
