//! Secret values that a plugin can place without seeing them.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Kind, ObjectRef};

/// One value of a Secret. Naming it in an action needs the verb `use` on that Secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct SecretRef {
    pub namespace: String,
    pub name: String,
    pub key: String,
    /// The write fails as stale if the Secret has another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resource_version: Option<String>,
}

impl SecretRef {
    pub fn secret(&self) -> ObjectRef {
        Kind::SECRET.at(&self.namespace, &self.name)
    }
}

/// Stands in a Secret's `data` for a value that the host puts there as it writes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub enum Placeholder {
    /// The value that the Secret already has, or else a random one.
    #[serde(rename = "$generated")]
    Generated {},
    /// A value of another Secret of the same namespace.
    #[serde(rename = "$from")]
    From(SecretRef),
}

impl Placeholder {
    pub fn parse(value: &Value) -> Option<Self> {
        Self::deserialize(value).ok()
    }
}

impl From<Placeholder> for Value {
    fn from(placeholder: Placeholder) -> Self {
        json!(placeholder)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn placeholders_are_spelt_as_compiled_plugins_spell_them() {
        let from = SecretRef { namespace: "a".into(), name: "b".into(), key: "c".into(), resource_version: None };
        let spelt = json!({"$from": {"namespace": "a", "name": "b", "key": "c"}});
        assert_eq!(Placeholder::parse(&spelt), Some(Placeholder::From(from)));
        assert_eq!(Placeholder::parse(&json!({"$generated": {}})), Some(Placeholder::Generated {}));
        assert_eq!(Placeholder::parse(&json!("$generated")), None);
    }
}
