//! The schemas of Kubernetes' own kinds and of custom ones, as far as a mutation needs them.

use std::sync::LazyLock;

use reeve_sdk::{ValueExt, prelude::*};

/// The API server's OpenAPI document, cut down. `kinds` maps `GROUP/VERSION/KIND` to a name in `types`. A schema
/// that is a string is such a name, or a scalar type. An end-to-end test checks it against the real server.
static BUILT_IN: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("schemas.json")).expect("the schemas should be JSON"));

/// Whether the group is one of Kubernetes' own.
pub fn is_built_in(group: &str) -> bool {
    const NAMED: &str = "admissionregistration apiextensions apiregistration authentication authorization \
                         certificates coordination discovery events flowcontrol.apiserver internal.apiserver \
                         networking node rbac.authorization resource scheduling storage storagemigration";
    match group.strip_suffix(".k8s.io") {
        Some(name) => NAMED.split(' ').any(|named| named == name),
        // A custom group must have a dot.
        None => !group.contains(['.', '*']),
    }
}

/// Of Kubernetes' own kinds.
pub fn is_served(kind: &Kind, version: &str) -> bool {
    is_built_in(&kind.group) && Schema::built_in(kind, version).is_some()
}

#[derive(Clone, Copy)]
pub struct Schema<'a> {
    /// What the field says, which may override `of_type`.
    own: &'a Value,
    of_type: &'a Value,
    /// It has `apiVersion`, `kind` and `metadata`, which a CRD's schema need not describe.
    is_resource: bool,
}

impl<'a> Schema<'a> {
    pub const ANY: Self = Self { own: &Value::Null, of_type: &Value::Null, is_resource: false };

    pub fn built_in(kind: &Kind, version: &str) -> Option<Self> {
        BUILT_IN["kinds"].get(format!("{}/{version}/{}", kind.group, kind.name)).map(Self::new)
    }

    pub fn custom(definition: &'a Value, version: &str) -> Option<Self> {
        let listed = definition.at("spec.versions").items().find(|listed| listed["name"] == version)?;
        Some(Self { is_resource: true, ..Self::new(listed.at("schema.openAPIV3Schema")) })
    }

    fn new(own: &'a Value) -> Self {
        let name = own.as_str().or(own["$ref"].as_str());
        let of_type = name.and_then(|name| BUILT_IN["types"].get(name)).unwrap_or(own);
        Self { own, of_type, is_resource: own["x-kubernetes-embedded-resource"] == true }
    }

    pub(crate) fn is_custom(self) -> bool {
        self.is_resource
    }

    fn get(self, key: &str) -> &'a Value {
        self.own.get(key).unwrap_or(&self.of_type[key])
    }

    /// Such as `object` or `integer`. It is empty if any type will do.
    pub(crate) fn type_name(self) -> &'a str {
        self.of_type.as_str().unwrap_or(self.get("type").text())
    }

    /// A field that the schema names.
    pub(crate) fn declared(self, key: &str) -> Option<Self> {
        match key {
            "metadata" if self.is_resource => Some(Self::new(&BUILT_IN["types"]["meta.v1.ObjectMeta"])),
            "apiVersion" | "kind" if self.is_resource => Some(Self::ANY),
            _ => self.get("properties").get(key).map(Self::new),
        }
    }

    /// None if the schema allows no such key.
    pub fn field(self, key: &str) -> Option<Self> {
        self.declared(key).or_else(|| match self.get("additionalProperties") {
            Value::Null | Value::Bool(false) => {
                let is_open = self.get("x-kubernetes-preserve-unknown-fields") == true;
                (is_open || (self.get("properties").is_null() && !self.is_resource)).then_some(Self::ANY)
            }
            values => Some(Self::new(values)),
        })
    }

    pub fn item(self) -> Self {
        Self::new(self.get("items"))
    }

    pub fn default_of(self, key: &str) -> Option<&'a Value> {
        self.declared(key).map(|field| field.get("default")).filter(|default| !default.is_null())
    }

    pub(crate) fn is_atomic_map(self) -> bool {
        self.get("x-kubernetes-map-type") == "atomic"
    }

    /// The fields that identify an item. There are none in a set, and None in a list that is only replaced whole.
    pub fn list_keys(self) -> Option<Vec<&'a str>> {
        let is_associative = matches!(self.get("x-kubernetes-list-type").text(), "map" | "set");
        is_associative.then(|| self.get("x-kubernetes-list-map-keys").items().map(ValueExt::text).collect())
    }
}
