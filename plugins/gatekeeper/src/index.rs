//! How policies are filed in the plugin's index. The host puts a policy's last good version there in place of a
//! broken one, so every other hook reads policies from here and never from the objects.

use std::marker::PhantomData;

use reeve_sdk::{Context, KUBERNETES, Kind, ObjectRef, Observation, ReadError};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{config::Config, kinds::FILES, template::Template};

/// The key under which policies of one type are filed.
pub(crate) struct Key<T>(&'static str, PhantomData<T>);

pub(crate) const TEMPLATES: Key<Template> = Key("templates", PhantomData);
pub(crate) const CONFIGS: Key<Config> = Key("configs", PhantomData);
/// These three hold manifests.
pub(crate) const CONSTRAINTS: Key<Value> = Key("constraints", PhantomData);
pub(crate) const MUTATORS: Key<Value> = Key("mutators", PhantomData);
pub(crate) const EXPANSIONS: Key<Value> = Key("expansions", PhantomData);

/// The kinds that each source is known to hold, as `Origin`s with no name.
const KINDS: &str = "kinds";

/// An [`ObjectRef`] that can be stored.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Origin {
    source: String,
    kind: String,
    namespace: String,
    pub name: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Filed<T> {
    pub origin: Origin,
    pub policy: T,
}

impl Origin {
    pub(crate) fn of(object: &ObjectRef) -> Self {
        let ObjectRef { kind, namespace, name } = object.clone();
        Self { kind: kind.qualified(), source: kind.source.into(), namespace, name }
    }

    pub(crate) fn kind(&self) -> Kind {
        Kind::parse(&self.source, &self.kind)
    }

    pub(crate) fn reference(&self) -> ObjectRef {
        self.kind().at(&self.namespace, &self.name)
    }

    pub(crate) fn is_file(&self) -> bool {
        self.source == FILES
    }
}

impl<T: Serialize + DeserializeOwned> Key<T> {
    pub(crate) fn file(&self, object: &ObjectRef, policy: T) -> serde_json::Result<Observation> {
        let filed = Filed { origin: Origin::of(object), policy };
        Observation::default().entry(self.0, &filed)?.entry(own_key(&object.kind, &object.name), &filed)
    }

    pub(crate) fn all(&self, cx: &Context) -> Result<Vec<Filed<T>>, ReadError> {
        cx.lookup(self.0)
    }

    /// In the order of kind and name. A file hides the cluster's object of the same name.
    pub(crate) fn in_force(&self, cx: &Context) -> Result<Vec<Filed<T>>, ReadError> {
        let mut all = self.all(cx)?;
        all.sort_by_cached_key(|Filed { origin, .. }| (origin.kind.clone(), origin.name.clone(), !origin.is_file()));
        all.dedup_by(|one, other| one.origin.kind == other.origin.kind && one.origin.name == other.origin.name);
        Ok(all)
    }

    pub(crate) fn find(&self, cx: &Context, kind: &Kind, name: &str) -> Result<Option<Filed<T>>, ReadError> {
        Ok(cx.lookup::<Filed<T>>(&own_key(kind, name))?.into_iter().min_by_key(|filed| !filed.origin.is_file()))
    }
}

fn own_key(kind: &Kind, name: &str) -> String {
    format!("{}/{name}", kind.qualified())
}

pub(crate) fn file_kind(kind: &Kind) -> serde_json::Result<Observation> {
    let key = kind_key(&kind.source, &kind.name.to_lowercase());
    Observation::default().entry(KINDS, &Origin::of(&kind.named("")))?.entry(key, &())
}

/// Whether the API server serves the constraints of a template. Unlike [`kinds`], this doesn't depend on other kinds.
pub(crate) fn is_served(cx: &Context, template: &str) -> Result<bool, ReadError> {
    Ok(!cx.lookup::<()>(&kind_key(KUBERNETES, template))?.is_empty())
}

fn kind_key(source: &str, name: &str) -> String {
    format!("{KINDS}/{source}/{name}")
}

pub(crate) fn kinds(cx: &Context) -> Result<Vec<Kind>, ReadError> {
    Ok(cx.lookup(KINDS)?.iter().map(Origin::kind).collect())
}
