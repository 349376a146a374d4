//! Secret values that a plugin can place without seeing them.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{CertificateRequest, Kind, ObjectRef};

/// What stands in for a secret value that its reader may not see. It is not base64, so no Secret holds it.
pub const MASK: &str = "***";

/// One value of a Secret. Naming it in an action needs the verb `use` on that Secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct SecretRef {
    pub namespace: String,
    pub name: String,
    pub key: String,
    /// The write fails as stale if the Secret has another version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resource_version: Option<String>,
}

impl SecretRef {
    pub fn new(secret: &ObjectRef, key: impl Into<String>) -> Self {
        Self { namespace: secret.namespace.clone(), name: secret.name.clone(), key: key.into(), resource_version: None }
    }

    #[must_use]
    pub fn at_version(self, resource_version: Option<String>) -> Self {
        Self { resource_version, ..self }
    }

    pub fn secret(&self) -> ObjectRef {
        Kind::SECRET.at(&self.namespace, &self.name)
    }
}

/// Stands in a Secret's `data` for a value that the host puts there as it writes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub enum Placeholder {
    /// The value that the Secret already has, or else a random one.
    #[serde(rename = "$generated")]
    #[non_exhaustive]
    Generated {},
    /// A value of another Secret of the same namespace.
    #[serde(rename = "$from")]
    From(SecretRef),
    /// A new private key, at each write.
    #[serde(rename = "$privateKey")]
    #[non_exhaustive]
    PrivateKey {},
    /// A new certificate at each write, followed by those of its issuer.
    #[serde(rename = "$certificate")]
    Certificate(Box<CertificateRequest>),
    /// The certificates of the authorities in these values, in order and each once.
    #[serde(rename = "$authorities")]
    Authorities(Vec<SecretRef>),
}

impl Placeholder {
    pub fn generated() -> Self {
        Self::Generated {}
    }

    pub fn private_key() -> Self {
        Self::PrivateKey {}
    }

    pub fn certificate(request: CertificateRequest) -> Self {
        Self::Certificate(request.into())
    }

    /// The values of Secrets that it is made from.
    #[doc(hidden)]
    pub fn references(&self) -> Vec<&SecretRef> {
        match self {
            Self::Generated {} | Self::PrivateKey {} => Vec::new(),
            Self::From(from) => vec![from],
            Self::Certificate(request) => {
                request.issuer.iter().flat_map(|issuer| [&issuer.certificate_from, &issuer.key_from]).collect()
            }
            Self::Authorities(sources) => sources.iter().collect(),
        }
    }

    #[doc(hidden)]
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

        let from = &spelt["$from"];
        let request = json!({
            "privateKey": "tls.key", "commonName": "db", "dnsNames": ["db"], "usages": ["server", "client", "authority"],
            "days": 1, "issuer": {"certificateFrom": from, "keyFrom": from},
        });
        for (spelt, references) in [
            (json!({"$privateKey": {}}), 0),
            (json!({"$authorities": [from]}), 1),
            (json!({"$certificate": request}), 2),
        ] {
            let parsed = Placeholder::parse(&spelt).unwrap();
            assert_eq!((parsed.references().len(), json!(parsed)), (references, spelt));
        }
    }
}
