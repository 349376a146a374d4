//! `data.inventory`. A policy's query is answered in the cheapest way that it allows:
//!
//! | The query has | The answer comes from |
//! |---|---|
//! | a name | that object |
//! | a string that `spec` must hold | the index of such strings |
//! | a namespace | a list of that namespace |
//! | none of these | a parsed copy of the whole kind, which the instance keeps up to date |
//!
//! The first three keep nothing in the instance, and a verdict depends only on the objects that they find.

mod strings;
mod tree;

use std::{cell::RefCell, collections::BTreeMap, sync::Arc, time::SystemTime};

use reeve_rego::{Environment, Json, Key, Query, Reference, Value};
use reeve_sdk::{Context, Filter, KUBERNETES, Kind, Metadata, ObjectRef, ReadError, Result};
use serde::Deserialize;
use serde_json::json;

pub(crate) use self::strings::observe;
use self::tree::Tree;
use crate::{
    config::{self, Config},
    kinds,
};

#[derive(Default)]
pub(crate) struct Inventory {
    kinds: Vec<Kind>,
    /// A copy is never dropped, since the host sends only what has changed since it was last asked.
    copies: RefCell<BTreeMap<Kind, Tree>>,
}

pub(crate) struct Reader<'a> {
    inventory: &'a Inventory,
    cx: &'a Context<'a>,
    config: &'a Config,
    /// That of the request.
    namespace: &'a str,
}

/// The parts of a path, which is `cluster` or `namespace` and a namespace, and then these.
struct Parts<'a, K> {
    namespace: Option<&'a K>,
    api_version: Option<&'a K>,
    kind: Option<&'a K>,
    name: Option<&'a K>,
    /// The position of the first key within an object.
    depth: usize,
}

impl<'a, K> Parts<'a, K> {
    fn of(path: &'a [K], is_namespaced: bool) -> Self {
        let start = if is_namespaced { 2 } else { 1 };
        let [api_version, kind, name] = [0, 1, 2].map(|offset| path.get(start + offset));
        Self { namespace: path.get(1).filter(|_| is_namespaced), api_version, kind, name, depth: start + 3 }
    }
}

/// The kinds that are synced, and offline those of the given files.
pub(crate) fn kinds(config: &Config, known: &[Kind]) -> Vec<Kind> {
    let given = known.iter().filter(|kind| kind.source == kinds::MANIFESTS).map(|kind| kind.in_source(KUBERNETES));
    let mut kinds = Vec::from_iter(config.synced.keys().map(|kind| Kind::parse(KUBERNETES, kind)).chain(given));
    kinds.sort();
    kinds.dedup();
    kinds
}

fn parts_of(reference: &Reference) -> Parts<'_, Key> {
    Parts::of(&reference.path, reference.path.first() != Some(&Key::Constant("cluster".into())))
}

pub(crate) fn named_kinds(references: &[Reference]) -> Vec<String> {
    let named = |reference| {
        if let Some(Key::Constant(kind)) = parts_of(reference).kind { Some(kind.to_string()) } else { None }
    };
    references.iter().filter_map(named).collect()
}

/// Whether a reference will need a copy of the kind.
fn scans(reference: &Reference, kind: &Kind) -> bool {
    let parts = parts_of(reference);
    let is_known = |key: Option<&Key>| key.is_some_and(|key| *key != Key::Every);
    let spec = Key::Constant("spec".into());
    let is_indexed =
        parts.name.is_some() && reference.filter.as_ref().is_some_and(|it| it.get(parts.depth) == Some(&spec));
    let is_other_kind = matches!(parts.kind, Some(Key::Constant(name)) if **name != *kind.name);
    let is_narrow = is_known(parts.namespace) || parts.namespace.is_none() && is_known(parts.name);
    !(is_other_kind || is_indexed || is_narrow)
}

impl Inventory {
    /// Makes the copies that these references will need, so that no request waits for that.
    pub(crate) fn prepare<'a>(
        &mut self,
        cx: &Context,
        kinds: Vec<Kind>,
        references: impl Iterator<Item = &'a Reference>,
    ) {
        self.kinds = kinds;
        let references = Vec::from_iter(references);
        for kind in self.kinds.iter().filter(|kind| !kind.is(&Kind::SECRET)) {
            if references.iter().any(|reference| scans(reference, kind)) {
                // A kind that can't be read fails only the policies that read it, when they do.
                _ = reeve_sdk::isolate(reeve_sdk::Policy::new(&kind.qualified()), || self.copy(cx, kind));
            }
        }
    }

    pub(crate) fn reader<'a>(&'a self, cx: &'a Context, config: &'a Config, namespace: &'a str) -> Reader<'a> {
        Reader { inventory: self, cx, config, namespace }
    }

    fn copy(&self, cx: &Context, kind: &Kind) -> Result<Tree, ReadError> {
        let changes = cx.changes(kind)?;
        let mut copies = self.copies.borrow_mut();
        let copy = copies.entry(kind.clone()).or_default();
        if changes.reset {
            *copy = Tree::default();
        }
        changes.removed.iter().for_each(|removed| copy.remove(removed));
        for object in changes.changed {
            // The host has made each body shallow enough to parse.
            copy.insert(&object.reference, reeve_rego::from_json(&object.body).unwrap_or(Value::Null));
        }
        Ok(copy.clone())
    }
}

impl Environment for Reader<'_> {
    fn read(&self, query: &Query) -> Result<Value> {
        let mut answer = Tree::default();
        for (scope, is_namespaced) in [("cluster", false), ("namespace", true)] {
            if known(query.path.first()).is_some_and(|named| named != scope) {
                continue;
            }
            let parts = Parts::of(&query.path, is_namespaced);
            let group = known(parts.api_version).map(|version| version.split_once('/').map_or("", |(group, _)| group));
            let is_asked = |kind: &&Kind| {
                known(parts.kind).is_none_or(|name| name == kind.name) && group.is_none_or(|group| group == kind.group)
            };
            for kind in self.inventory.kinds.iter().filter(is_asked) {
                answer.merge(&self.read_kind(kind, query, &parts, is_namespaced)?);
            }
        }
        Ok(answer.without_namespaces(|namespace| self.config.excludes(config::SYNC, namespace)))
    }

    fn now_nanos(&self) -> i64 {
        self.cx.now().duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_nanos() as i64)
    }
}

fn known(key: Option<&Option<Arc<str>>>) -> Option<&str> {
    key?.as_deref()
}

impl Reader<'_> {
    fn read_kind(
        &self,
        kind: &Kind,
        query: &Query,
        parts: &Parts<Option<Arc<str>>>,
        is_namespaced: bool,
    ) -> Result<Tree> {
        let namespace = if is_namespaced { known(parts.namespace) } else { Some("") };
        let filter = Filter { namespace: namespace.unwrap_or_default().into(), ..Filter::default() };
        if kind.is(&Kind::SECRET) {
            return self.secrets(&filter);
        }
        let wanted = query.filter.as_ref().filter(|(path, _)| known(path.get(parts.depth)) == Some("spec"));
        let targets = match (namespace.zip(known(parts.name)), wanted) {
            (Some((namespace, name)), _) => vec![kind.at(namespace, name)],
            (_, Some((_, wanted))) if parts.name.is_some() && !kinds::is_own(kind) => {
                // The index has nothing of a kind that can't be read, and only a read of the kind says so.
                self.cx.metadata(&kind.at(self.namespace, ""))?;
                strings::holders(self.cx, kind, wanted)?
            }
            _ if filter.namespace.is_empty() => return Ok(self.inventory.copy(self.cx, kind)?),
            _ => return Ok(tree_of(kind, self.cx.list(kind, &filter)?)),
        };
        let is_in_scope = |target: &&ObjectRef| namespace.is_none_or(|namespace| namespace == target.namespace);
        let objects = targets.iter().filter(is_in_scope).filter_map(|target| self.cx.get::<Json>(target).transpose());
        Ok(tree_of(kind, objects.collect::<Result<_, _>>()?))
    }

    /// A decision can't read a Secret's body.
    fn secrets(&self, filter: &Filter) -> Result<Tree> {
        let secret = |Metadata { name, namespace, labels, annotations, .. }| {
            let metadata = json!({"name": name, "namespace": namespace, "labels": labels, "annotations": annotations});
            Json::deserialize(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata}))
        };
        let secrets = self.cx.list_metadata(&Kind::SECRET, filter)?.into_iter().map(secret);
        Ok(tree_of(&Kind::SECRET, secrets.collect::<Result<_, _>>()?))
    }
}

fn tree_of(kind: &Kind, objects: Vec<Json>) -> Tree {
    let mut tree = Tree::default();
    for Json(object) in objects {
        let field = |name: &str| object["metadata"][name].as_string().map(ToString::to_string).unwrap_or_default();
        tree.insert(&kind.at(field("namespace"), field("name")), object);
    }
    tree
}
