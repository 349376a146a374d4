//! The policies that admission runs, as an instance holds them between requests.
//!
//! The cluster-wide ones are compiled in `prepare`. A namespace's own are looked up and compiled by the requests in
//! that namespace. So no tenant's edit prepares an instance again or outdates another namespace's reports, and no
//! number of a tenant's policies can keep an instance from being prepared.

use std::{
    cell::{OnceCell, RefCell},
    collections::HashMap,
    rc::Rc,
};

use reeve_sdk::{Context, Observation, Packed, ValueExt};
use serde::{Deserialize, Serialize};

use crate::{
    compiled::{ANY, Compiled},
    error::{Error, Result},
    exception::Exceptions,
    index::{self, Filed, Origin},
    matching::Subject,
};

/// Past this much text of namespaces' policies, an instance forgets them and starts again.
const MAX_CACHED_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct Catalog {
    pub cluster_wide: PolicySet,
    pub exceptions: Exceptions,
    namespaces: RefCell<HashMap<String, Rc<PolicySet>>>,
}

/// The policies of the cluster, or those of one namespace.
#[derive(Default)]
pub(crate) struct PolicySet {
    /// What the index gave.
    text: Packed,
    /// In the order of kind and name.
    entries: Vec<Rc<Entry>>,
    by_key: HashMap<String, Vec<usize>>,
}

pub(crate) struct Entry {
    pub origin: Origin,
    /// Its name in results.
    pub key: String,
    request_keys: Vec<String>,
    text: Box<[u8]>,
    loaded: OnceCell<Loaded>,
}

pub(crate) struct Loaded {
    pub compiled: Compiled,
    pub severity: String,
    pub category: String,
}

#[derive(Serialize, Deserialize)]
struct Listed<T> {
    request_keys: Vec<String>,
    filed: T,
}

#[derive(Deserialize)]
struct Head {
    origin: Origin,
}

pub(crate) fn file(observation: Observation, filed: &Filed, compiled: &Compiled) -> serde_json::Result<Observation> {
    let key = index_key(filed.origin.confinement().unwrap_or_default());
    observation.entry(key, &Listed { request_keys: compiled.request_keys(), filed })
}

fn index_key(namespace: &str) -> String {
    format!("admission/{namespace}")
}

impl Catalog {
    /// Compiles only the policies that have changed.
    pub(crate) fn update(&mut self, cx: &Context) -> Result<()> {
        self.cluster_wide = self.cluster_wide.updated(lookup(cx, "")?)?;
        self.cluster_wide.entries.iter().for_each(|entry| _ = entry.loaded());
        self.exceptions = Exceptions::compile(&index::exceptions(cx)?);
        Ok(())
    }

    /// None if it has no policies.
    pub(crate) fn of_namespace(&self, cx: &Context, namespace: &str) -> Result<Option<Rc<PolicySet>>> {
        let text = lookup(cx, namespace)?;
        if text.lists().flatten().next().is_none() {
            return Ok(None);
        }
        let mut namespaces = self.namespaces.borrow_mut();
        let known = namespaces.get(namespace).cloned().unwrap_or_default();
        if known.text == text {
            return Ok(Some(known));
        }
        if namespaces.values().map(|set| set.text.as_ref().len()).sum::<usize>() > MAX_CACHED_BYTES {
            namespaces.clear();
        }
        let updated = Rc::new(known.updated(text)?);
        namespaces.insert(namespace.into(), updated.clone());
        Ok(Some(updated))
    }

    /// Every policy that counts in a namespace, in the order in which they run.
    pub(crate) fn all(&self, cx: &Context, namespace: &str) -> Result<Vec<Rc<Entry>>> {
        let own = if namespace.is_empty() { None } else { self.of_namespace(cx, namespace)? };
        Ok(self.cluster_wide.entries.iter().chain(own.iter().flat_map(|set| &set.entries)).cloned().collect())
    }
}

fn lookup(cx: &Context, namespace: &str) -> Result<Packed> {
    Ok(cx.lookup_packed(&Packed::from_iter([index_key(namespace)]))?)
}

impl PolicySet {
    fn updated(&self, text: Packed) -> Result<Self> {
        let known: HashMap<&[u8], _> = self.entries.iter().map(|entry| (&*entry.text, entry)).collect();
        let entry = |text| known.get(text).map_or_else(|| Entry::new(text).map(Rc::new), |&known| Ok(known.clone()));
        let entries = text.lists().flatten().map(entry).collect::<Result<_>>()?;
        let entries = index::in_force(entries, |entry: &Rc<Entry>| &entry.origin);
        let mut by_key = HashMap::<String, Vec<usize>>::new();
        for (position, entry) in entries.iter().enumerate() {
            entry.request_keys.iter().for_each(|key| by_key.entry(key.clone()).or_default().push(position));
        }
        Ok(Self { text, entries, by_key })
    }

    /// The policies that may match, in order. The others cost nothing.
    pub(crate) fn candidates(&self, subject: &Subject) -> impl Iterator<Item = &Entry> + use<'_> {
        let plural = subject.request.extra.resource.as_ref().map_or("", |it| &it.resource);
        let lists = [subject.kind(), plural, ANY].into_iter().filter_map(|key| self.by_key.get(key));
        let mut positions = Vec::from_iter(lists.flatten().copied());
        positions.sort_unstable();
        positions.dedup();
        positions.into_iter().map(|position| &*self.entries[position])
    }
}

impl Entry {
    fn new(text: &[u8]) -> Result<Self> {
        let Listed { request_keys, filed: Head { origin } } = serde_json::from_slice(text).map_err(Error::invalid)?;
        Ok(Self { key: origin.key(), origin, request_keys, text: text.into(), loaded: OnceCell::new() })
    }

    pub(crate) fn is_loaded(&self) -> bool {
        self.loaded.get().is_some()
    }

    pub(crate) fn loaded(&self) -> &Loaded {
        self.loaded.get_or_init(|| {
            let Listed::<Filed> { filed, .. } =
                serde_json::from_slice(&self.text).expect("`observe` should file only what can be read again");
            let annotation = |key: &str| filed.manifest.at("metadata.annotations")[key].text().to_owned();
            Loaded {
                compiled: Compiled::new(&filed),
                severity: annotation("policies.kyverno.io/severity"),
                category: annotation("policies.kyverno.io/category"),
            }
        })
    }

    pub(crate) fn compiled(&self) -> &Compiled {
        &self.loaded().compiled
    }
}
