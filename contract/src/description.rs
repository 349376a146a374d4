use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Admits, Authorizes, Extended, Kind, Metric, Orders, Route, ServedKind, Serves, Verb};

/// What a plugin is and needs. It gets nothing that it does not ask for here.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Description {
    /// The plugin's own version, shown in status.
    pub version: String,
    /// One entry for each kind that it uses.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub objects: Vec<Access>,
    /// CustomResourceDefinitions to create where they are absent.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub crds: Vec<Value>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub authorizes: Vec<Authorizes>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub admits: Vec<Admits>,
    /// By kind, the only fields that `admit` is shown, as in [`Access::fields`]. Objects of other kinds are whole.
    #[serde(default, rename = "admitFields", skip_serializing_if = "BTreeMap::is_empty")]
    pub admit_fields: BTreeMap<String, Vec<String>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub orders: Vec<Orders>,
    /// The numbers that `observe` may report about an object.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub metrics: Vec<Metric>,
    /// What it adds to the object API.
    #[serde(default, skip_serializing_if = "Serves::is_empty")]
    pub api: Serves,
    /// The fields that its `extend` hook adds to.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub extends: BTreeSet<Extended>,
}

impl Description {
    pub fn new(version: impl Into<String>) -> Self {
        Self { version: version.into(), ..Self::default() }
    }

    #[must_use]
    pub fn uses(mut self, access: Access) -> Self {
        self.objects.push(access);
        self
    }

    #[must_use]
    pub fn crd(mut self, definition: Value) -> Self {
        self.crds.push(definition);
        self
    }

    #[must_use]
    pub fn authorizes(mut self, domain: Authorizes) -> Self {
        self.authorizes.push(domain);
        self
    }

    #[must_use]
    pub fn admits(mut self, rule: Admits) -> Self {
        self.admits.push(rule);
        self
    }

    #[must_use]
    pub fn admit_fields(mut self, kind: &Kind, pointers: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.admit_fields.insert(kind.qualified(), pointers.into_iter().map(Into::into).collect());
        self
    }

    /// Its `extend` hook returns more admission rules.
    #[must_use]
    pub fn extends_admits(mut self) -> Self {
        self.extends.insert(Extended::Admits);
        self
    }

    /// Its `extend` hook returns more kinds.
    #[must_use]
    pub fn extends_objects(mut self) -> Self {
        self.extends.insert(Extended::Objects);
        self
    }

    /// Has its `order` and `health` hooks asked about the objects of this source.
    #[must_use]
    pub fn orders(mut self, source: impl Into<String>) -> Self {
        self.orders.push(Orders { source: source.into() });
        self
    }

    #[must_use]
    pub fn metric(mut self, metric: Metric) -> Self {
        self.metrics.push(metric);
        self
    }

    #[must_use]
    pub fn serves(mut self, kind: ServedKind) -> Self {
        self.api.kinds.push(kind);
        self
    }

    #[must_use]
    pub fn route(mut self, route: Route) -> Self {
        self.api.routes.push(route);
        self
    }

    #[must_use]
    pub fn first_object(mut self, object: Value) -> Self {
        self.api.first_objects.push(object);
        self
    }
}

/// Something that a plugin can do with a kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Right {
    Read,
    /// See secret fields unmasked.
    Reveal,
    /// Apply objects, and so prune them.
    Apply,
    /// Apply objects that are someone else's.
    Adopt,
    Create,
    Patch,
    Delete,
    /// Patch objects as they are admitted. The kind's source is the domain.
    Mutate,
    /// Have the host use a Secret's values, unseen: see [`SecretRef`](crate::SecretRef).
    Use,
}

impl From<Verb> for Right {
    fn from(verb: Verb) -> Self {
        match verb {
            Verb::Apply => Self::Apply,
            Verb::Create => Self::Create,
            Verb::Patch => Self::Patch,
            Verb::Delete => Self::Delete,
        }
    }
}

impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Read => "read",
            Self::Reveal => "reveal",
            Self::Apply => "apply",
            Self::Adopt => "adopt",
            Self::Create => "create",
            Self::Patch => "patch",
            Self::Delete => "delete",
            Self::Mutate => "mutate",
            Self::Use => "use",
        })
    }
}

/// How a plugin uses one kind.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Access {
    /// `kubernetes` if empty.
    pub source: String,
    /// As kubectl spells it: `Secret`, `Deployment.apps`. For `mutate` alone, `*` or `*.GROUP` is each granted kind.
    pub kind: String,
    /// The API version; the server's preferred one if none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    pub verbs: BTreeSet<Right>,
    /// Each object goes to `observe`. It needs the verb `read`.
    pub watch: bool,
    /// The plugin runs without this kind, which then reads as empty.
    pub optional: bool,
    /// For a watched kind that `extend` adds. While it can't be listed, lookups go on without it, and only its own
    /// reads fail. A policy that relies on its entries must read it too.
    #[serde(skip_serializing_if = "crate::is_default")]
    pub isolated: bool,
    /// For a watched kind that `extend` adds, whose objects no other policy relies on, such as a kind of policies. Once
    /// the plugin serves, nothing waits for the kind's first list.
    #[serde(skip_serializing_if = "crate::is_default")]
    pub lazy: bool,
    /// If none, every namespace that the grant allows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespaces: Option<Vec<String>>,
    /// Prefixes of names or etcd keys. If none, every prefix that the grant allows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prefixes: Option<Vec<String>>,
    /// JSON pointers to fields that are masked for plugins without `reveal`, and kept out of all
    /// output. Marking them needs `reveal`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub secret_fields: Vec<String>,
    /// A label selector. Only the objects that match are watched. A read that could concern any other is denied.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub labels: String,
    /// JSON pointers to the only [fields](crate::Fields) that are held and shown. If none, objects are whole.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fields: Option<Vec<String>>,
    /// The host holds only names, and fetches the objects that `reconcile` reads.
    #[serde(skip_serializing_if = "crate::is_default")]
    pub on_demand: bool,
    /// With `on_demand`, the labels by which a list may select. The host holds these beside each name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub label_keys: Vec<String>,
}

impl Access {
    /// Reads the kind, and has each object of it observed.
    pub fn watch(kind: &Kind) -> Self {
        Self { watch: true, ..Self::read(kind) }
    }

    pub fn read(kind: &Kind) -> Self {
        Self::to(kind, [Right::Read])
    }

    pub fn to(kind: &Kind, verbs: impl IntoIterator<Item = Right>) -> Self {
        Self { source: kind.source.to_string(), kind: kind.qualified(), ..Self::default() }.and(verbs)
    }

    pub fn kind(&self) -> Kind {
        Kind::parse(if self.source.is_empty() { "kubernetes" } else { &self.source }, &self.kind)
    }

    #[must_use]
    pub fn and(mut self, verbs: impl IntoIterator<Item = Right>) -> Self {
        self.verbs.extend(verbs);
        self
    }

    #[must_use]
    pub fn version(mut self, version: impl Into<String>) -> Self {
        self.version = Some(version.into());
        self
    }

    #[must_use]
    pub fn optional(mut self) -> Self {
        self.optional = true;
        self
    }

    #[must_use]
    pub fn isolated(mut self) -> Self {
        self.isolated = true;
        self
    }

    #[must_use]
    pub fn lazy(mut self) -> Self {
        self.lazy = true;
        self
    }

    #[must_use]
    pub fn namespaces(mut self, namespaces: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.namespaces = Some(namespaces.into_iter().map(Into::into).collect());
        self
    }

    #[must_use]
    pub fn prefixes(mut self, prefixes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.prefixes = Some(prefixes.into_iter().map(Into::into).collect());
        self
    }

    #[must_use]
    pub fn labels(mut self, selector: impl Into<String>) -> Self {
        self.labels = selector.into();
        self
    }

    #[must_use]
    pub fn fields(mut self, pointers: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.fields = Some(pointers.into_iter().map(Into::into).collect());
        self
    }

    #[must_use]
    pub fn on_demand(mut self) -> Self {
        self.on_demand = true;
        self
    }

    #[must_use]
    pub fn label_keys(mut self, keys: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.label_keys = keys.into_iter().map(Into::into).collect();
        self
    }

    /// Marks a field as secret, and asks to see it.
    #[must_use]
    pub fn secret_field(mut self, path: impl Into<String>) -> Self {
        self.secret_fields.push(path.into());
        self.and([Right::Reveal])
    }
}
