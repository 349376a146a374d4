//! Which fields are secret, as marked by Kubernetes, the operator or a plugin.

use std::collections::BTreeSet;

use reeve_contract::Kind;
pub(crate) use reeve_contract::MASK;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::scope::Scope;
use crate::Name;

/// The tokens pass through admission, though they are never stored.
static BUILT_IN: [(Kind, &str); 4] = [
    (Kind::SECRET, "/data"),
    (Kind::SECRET, "/stringData"),
    (Kind::kubernetes("authentication.k8s.io", "TokenReview"), "/spec/token"),
    (Kind::kubernetes("authentication.k8s.io", "TokenRequest"), "/status/token"),
];

/// Tools keep a copy of the whole object in these, secret fields and all.
const ECHOES: [&str; 4] = [
    "/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration",
    "/metadata/annotations/kopf.zalando.org~1last-handled-configuration",
    "/metadata/annotations/kapp.k14s.io~1original",
    "/metadata/annotations/objectset.rio.cattle.io~1applied",
];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct SecretField {
    pub path: String,
    pub scopes: Vec<Scope>,
}

impl SecretField {
    pub(super) fn is_on(&self, kind: &Kind, name: &Name) -> bool {
        self.scopes.iter().any(|scope| scope.holds(kind, name))
    }
}

/// The marks made beyond the built-in ones.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SecretFields(BTreeSet<(Kind, SecretField)>);

impl SecretFields {
    pub(crate) fn from_marks(marks: impl Iterator<Item = (Kind, SecretField)>) -> Self {
        Self(marks.collect())
    }

    /// Marks a field of every object of a kind. In the path, `*` stands for any key or position.
    pub fn mark(&mut self, kind: Kind, path: &str) {
        self.0.insert((kind, everywhere(path)));
    }

    /// Returns whether any mark was new.
    pub fn merge(&mut self, other: &Self) -> bool {
        let before = self.0.len();
        self.0.extend(other.0.iter().cloned());
        self.0.len() > before
    }

    pub fn has_any_in(&self, kind: &Kind) -> bool {
        !self.of(kind).is_empty()
    }

    /// The secret fields of one object.
    pub(crate) fn paths(&self, kind: &Kind, name: &Name) -> Vec<String> {
        self.of(kind).into_iter().filter(|field| field.is_on(kind, name)).map(|field| field.path).collect()
    }

    pub(crate) fn of(&self, kind: &Kind) -> Vec<SecretField> {
        let marked = self.0.iter().filter(|(marked, _)| marked == kind);
        let mut fields: Vec<_> = marked.map(|(_, field)| field.clone()).collect();
        fields.extend(BUILT_IN.iter().filter(|(known, _)| known.is(kind)).map(|(_, path)| everywhere(path)));
        if !fields.is_empty() {
            fields.extend(ECHOES.map(everywhere));
        }
        fields
    }
}

/// As an engine tells a command of them: each mark after its kind's source and name.
impl Serialize for SecretFields {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(|(kind, field)| (&kind.source, kind.qualified(), field)))
    }
}

impl<'de> Deserialize<'de> for SecretFields {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let marks = Vec::<(String, String, SecretField)>::deserialize(deserializer)?.into_iter();
        Ok(Self::from_marks(marks.map(|(source, kind, field)| (Kind::parse(&source, &kind), field))))
    }
}

fn everywhere(path: &str) -> SecretField {
    SecretField { path: path.to_owned(), scopes: vec![Scope::default()] }
}

/// Calls `found` on each value at a JSON pointer in which `*` stands for any key or position.
pub(crate) fn visit(value: &mut Value, path: &str, found: &mut impl FnMut(&mut Value)) {
    let Some(path) = path.strip_prefix('/') else { return found(value) };
    let (step, rest) = path.split_at(path.find('/').unwrap_or(path.len()));
    match value {
        Value::Object(map) if step == "*" => map.values_mut().for_each(|child| visit(child, rest, found)),
        Value::Array(items) if step == "*" => items.iter_mut().for_each(|child| visit(child, rest, found)),
        _ => value.pointer_mut(&format!("/{step}")).into_iter().for_each(|child| visit(child, rest, found)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bearer_tokens_are_secret_with_no_mark() {
        for (kind, path) in [("TokenReview", "/spec/token"), ("TokenRequest", "/status/token")] {
            let paths =
                SecretFields::default().paths(&Kind::kubernetes("authentication.k8s.io", kind), &Name::new("", ""));
            assert!(paths.contains(&path.to_owned()), "{kind}");
        }
    }
}
