//! What depends only on where a string is in the policy: references such as `$(./../limits)`, and `{{ @ }}`.

use std::{borrow::Cow, fmt::Write, ops::Range};

use reeve_sdk::{Fault, Field};
use serde_json::Value;

use super::{MAX_BYTES, as_text, braces};

const OPERATORS: [&str; 5] = [">=", "<=", ">", "<", "!"];

/// Replaces each reference with what the policy wrote at that path, and each `{{ @ }}` with the path of the same
/// place in the object. An escaped reference is left for [`Text`](super::Text).
pub(crate) fn resolve_references<'a>(tree: &Field<'a>) -> Result<Cow<'a, Value>, Fault> {
    if !may_refer(tree.value()) {
        return Ok(Cow::Borrowed(tree.value()));
    }
    Resolver { root: tree.value(), path: Vec::new(), copied_bytes: 0 }.tree(tree).map(Cow::Owned)
}

/// A field with another's path.
pub(super) fn in_place_of<'a>(field: &Field, value: &'a Value) -> Field<'a> {
    Field::new(field.invalid("").field, value)
}

/// Turns `\$(NAME)` into `$(NAME)`.
pub(super) fn unescape(text: &str) -> Cow<'_, str> {
    if text.contains("\\$(") { text.replace("\\$(", "$(").into() } else { text.into() }
}

fn may_refer(tree: &Value) -> bool {
    match tree {
        Value::String(text) => text.contains("$(") || (text.contains('@') && text.contains("{{")),
        Value::Array(items) => items.iter().any(may_refer),
        Value::Object(fields) => fields.values().any(may_refer),
        _ => false,
    }
}

/// As in Kyverno, a reference runs to the last `)` before a space.
fn references(text: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    let mut offset = 0;
    for word in text.split(' ') {
        let start = word.match_indices("$(").map(|(at, _)| at).find(|at| !word[..*at].ends_with('\\'));
        if let Some((start, end)) = start.zip(word.rfind(')')).filter(|(start, end)| start + 2 < *end) {
            found.push(offset + start..offset + end + 1);
        }
        offset += word.len() + 1;
    }
    found
}

/// `a` for `(a)`, `=(a)` and the other anchors.
fn without_anchor(key: &str) -> &str {
    let inner = key.strip_prefix(['=', '^', 'X', '+', '<']).unwrap_or(key).strip_prefix('(');
    inner.and_then(|inner| inner.strip_suffix(')')).unwrap_or(key)
}

#[derive(Clone, Copy)]
enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

struct Resolver<'a> {
    root: &'a Value,
    path: Vec<Step<'a>>,
    copied_bytes: usize,
}

impl<'a> Resolver<'a> {
    fn tree(&mut self, field: &Field<'a>) -> Result<Value, Fault> {
        match field.value() {
            Value::String(text) => self.string(text, field),
            Value::Array(_) => {
                field.items()?.iter().enumerate().map(|(index, item)| self.below(Step::Index(index), item)).collect()
            }
            Value::Object(_) => {
                let entries = field.entries()?.into_iter();
                entries.map(|(key, value)| Ok((key, self.below(Step::Key(without_anchor(key)), &value)?))).collect()
            }
            scalar => Ok(scalar.clone()),
        }
    }

    fn below(&mut self, step: Step<'a>, field: &Field<'a>) -> Result<Value, Fault> {
        self.path.push(step);
        let resolved = self.tree(field);
        self.path.pop();
        resolved
    }

    fn string(&mut self, text: &str, field: &Field) -> Result<Value, Fault> {
        let mut resolved = String::new();
        let mut end = 0;
        for range in references(text) {
            let inner = &text[range.start + 2..range.end - 1];
            let operator = OPERATORS.into_iter().find(|operator| inner.starts_with(operator)).unwrap_or_default();
            let value = self.referent(&inner[operator.len()..]).ok_or_else(|| {
                field
                    .invalid(format_args!("$({inner}) refers to no string or number here; write \\$({inner}) for text"))
            })?;
            self.copied_bytes += as_text(value).len();
            if self.copied_bytes > MAX_BYTES {
                return Err(field.invalid(format_args!("references may copy at most {} MiB", MAX_BYTES >> 20)));
            }
            if range.len() == text.len() && operator.is_empty() {
                return Ok(value.clone());
            }
            resolved.extend([&text[end..range.start], operator, &as_text(value)]);
            end = range.end;
        }
        Ok(self.with_own_path(&(resolved + &text[end..])).into())
    }

    fn referent(&self, path: &str) -> Option<&'a Value> {
        let mut steps = if path.starts_with('/') { Vec::new() } else { self.path.clone() };
        for segment in path.split('/') {
            match segment {
                "" | "." => {}
                ".." => drop(steps.pop()),
                key => steps.push(Step::Key(key)),
            }
        }
        let found = steps.into_iter().try_fold(self.root, |value, step| match (value, step) {
            (Value::Object(fields), Step::Key(wanted)) => {
                fields.iter().find(|(key, _)| without_anchor(key) == wanted).map(|(_, value)| value)
            }
            (_, Step::Key(index)) => value.get(index.parse::<usize>().ok()?),
            (_, Step::Index(index)) => value.get(index),
        });
        // A string that is only a reference would otherwise find itself.
        found.filter(|value| value.is_number() || value.is_boolean() || value.as_str().is_some_and(has_no_references))
    }

    fn with_own_path(&self, text: &str) -> String {
        let mut written = String::new();
        let mut end = 0;
        for range in braces::variables(text).into_iter().filter(|it| text[it.start + 2..it.end - 2].trim() == "@") {
            written.extend([&text[end..range.start], "{{ (target || request.object)"]);
            for step in &self.path {
                let _ = match step {
                    Step::Key(key) => write!(written, ".{}", Value::from(*key)),
                    Step::Index(index) => write!(written, "[{index}]"),
                };
            }
            written += " }}";
            end = range.end;
        }
        written + &text[end..]
    }
}

fn has_no_references(text: &str) -> bool {
    references(text).is_empty()
}
