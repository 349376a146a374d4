//! Which exemptions cover a request or a stored object.

mod changed;
mod exemption;
mod lineage;
#[cfg(test)]
mod tests;

use std::{
    cell::LazyCell,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use reeve_contract::{KUBERNETES, Kind, ObjectRef, Review};
use serde_json::Value;

pub use self::{
    changed::Changed,
    exemption::{Exemption, ExemptionError},
};
use self::{
    exemption::Match,
    lineage::{Lineage, Owners},
};
use crate::{
    Name, Object, Resource, SyncState, Table,
    workload::{self, controller_of, labels_of},
};

/// Why a review is being judged.
#[derive(Clone, Copy)]
pub enum Occasion<'a> {
    /// Someone asks for the write.
    Request,
    /// The object is in the cluster already.
    Stored,
    /// The review is of the pod that a workload's template asks for.
    TemplateOf { workload: &'a Review, stored: bool },
}

/// The exemptions that cover one review.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Coverage {
    exemptions: Vec<Arc<Exemption>>,
}

impl Coverage {
    pub fn is_empty(&self) -> bool {
        self.exemptions.is_empty()
    }

    /// The name of the first exemption from a plugin's policy. An empty `policy` is the plugin itself.
    pub fn exemption(&self, plugin: &str, policy: &str) -> Option<&Arc<str>> {
        let is_named = |(named, only): &(String, Option<String>)| {
            named == plugin && only.as_ref().is_none_or(|only| only == policy)
        };
        self.exemptions.iter().find(|it| it.policies.iter().any(is_named)).map(|it| &it.name)
    }

    /// The policies of a plugin that are named one by one.
    pub fn policies_of<'a>(&'a self, plugin: &'a str) -> impl Iterator<Item = &'a str> {
        let policies = self.exemptions.iter().flat_map(|exemption| &exemption.policies);
        policies.filter(move |(named, _)| named == plugin).filter_map(|(_, policy)| policy.as_deref())
    }
}

/// The well-formed exemptions at one moment, with the namespaces and workloads that they need. Clones are cheap.
#[derive(Clone, Default)]
pub struct ExemptionSet {
    exemptions: Arc<[Arc<Exemption>]>,
    namespaces: Table,
    lineage: Lineage,
}

impl ExemptionSet {
    /// The kinds whose tables [`ExemptionSet::update`] needs for these exemptions.
    pub fn needs(exemptions: &[Arc<Exemption>]) -> BTreeSet<Kind> {
        let mut kinds = BTreeSet::new();
        for Exemption { scope, .. } in exemptions.iter().map(Arc::as_ref) {
            kinds.extend(scope.namespace_selector.as_ref().map(|_| Kind::NAMESPACE));
            for kind in workload::kinds().filter(|kind| scope.is_inherited() && scope.has_kind(|it| it.is(kind))) {
                kinds.insert(kind.clone());
                kinds.extend(workload::made_by(kind).filter(|made| **made != Kind::POD).cloned());
            }
        }
        kinds
    }

    /// What the tables of workloads hold in place of each object.
    pub fn summarize(kind: &Kind, workload: &Object) -> Object {
        lineage::summarize(kind, workload)
    }

    /// Of several exemptions that cover the same thing, the first one here is named.
    pub fn update(&mut self, exemptions: &[Arc<Exemption>], mut tables: BTreeMap<Kind, Table>) {
        let has_changed = *self.exemptions != *exemptions;
        if has_changed {
            self.exemptions = exemptions.into();
        }
        // What is out of reach may have changed, so it earns nothing.
        tables.retain(|_, table| !matches!(table.sync(), SyncState::Unavailable(_)));
        self.namespaces = tables.remove(&Kind::NAMESPACE).unwrap_or_default();
        let is_wanted = |target: &ObjectRef| {
            let mut scopes = exemptions.iter().map(|exemption| &exemption.scope);
            scopes.any(|scope| scope.is_inherited() && scope.has_namespace(&target.namespace) && names(scope, target))
        };
        self.lineage.update(tables, is_wanted, has_changed);
    }

    pub fn covering(&self, review: &Review, resource: &Resource, occasion: Occasion, now_ms: u64) -> Coverage {
        let mut coverage = Coverage::default();
        if self.exemptions.is_empty() || review.domain != KUBERNETES {
            return coverage;
        }
        let target = &review.target;
        let namespace = if target.kind == Kind::NAMESPACE { &target.name } else { &target.namespace };
        let object = LazyCell::new(|| object_of(review));
        // Of a name that has yet to be generated, only the start is known.
        let name = match occasion {
            Occasion::TemplateOf { .. } => &format!("{}-", target.name),
            _ if target.name.is_empty() => object["metadata"]["generateName"].as_str().unwrap_or_default(),
            _ => &target.name,
        };
        let namespace_labels = LazyCell::new(|| match target.kind == Kind::NAMESPACE {
            true => Some(labels_of(&object)),
            false => self.namespaces.get(&Name::new("", namespace)).map(|namespace| namespace.meta().labels),
        });
        let owners = LazyCell::new(|| self.owners(review, &object, occasion));

        for exemption in self.exemptions.iter().filter(|exemption| !exemption.is_expired(now_ms)) {
            let scope = &exemption.scope;
            if !scope.may_cover(target) || !scope.has_namespace(namespace) || !scope.has_subject(&review.subject) {
                continue;
            }
            if let Some(selector) = &scope.namespace_selector
                && !namespace_labels.as_ref().is_some_and(|labels| selector.matches(labels))
            {
                continue;
            }
            // The body of a request for a subresource can be of another kind, such as Scale.
            let is_its_kind = |kind: &Kind| {
                kind.is(&target.kind)
                    || (!review.subresource.is_empty()
                        && kind.group == resource.group
                        && kind.plural() == resource.plural)
            };
            let is_covered = scope.has_kind(is_its_kind) && scope.has_name(name) && selects(scope, || &object);
            let is_owner = |(target, owner): &(ObjectRef, Value)| names(scope, target) && selects(scope, || owner);
            if is_covered || (scope.is_inherited() && owners.iter().any(is_owner)) {
                coverage.exemptions.push(exemption.clone());
            }
        }
        coverage
    }

    /// Whether the request's namespace or owner has yet to be seen, although an exemption may depend on it.
    pub fn is_behind(&self, review: &Review) -> bool {
        let Review { domain, operation, subject, target, .. } = review;
        if self.exemptions.is_empty() || domain != KUBERNETES || operation != "CREATE" || target.namespace.is_empty() {
            return false;
        }
        let lacks_namespace = *self.namespaces.sync() == SyncState::Synced
            && self.namespaces.get(&Name::new("", &target.namespace)).is_none();
        lacks_namespace
            || (workload::kinds().any(|kind| workload::is_controller(&subject.user, kind))
                && self.passes_on_in(&target.namespace)
                && self.lineage.lacks_owner(target, &object_of(review), &subject.user))
    }

    /// Whether any exemption may cover a pod in this namespace through its owner.
    fn passes_on_in(&self, namespace: &str) -> bool {
        self.exemptions.iter().any(|it| it.scope.is_inherited() && it.scope.has_namespace(namespace))
    }

    fn owners(&self, review: &Review, object: &Value, occasion: Occasion) -> Owners {
        let kind = &review.target.kind;
        match occasion {
            Occasion::Stored => self.lineage.of_stored(kind, object),
            Occasion::TemplateOf { workload, stored } => {
                let body = object_of(workload);
                let above = if stored { self.lineage.of_stored(&workload.target.kind, &body) } else { Owners::new() };
                [(workload.target.clone(), body)].into_iter().chain(above).collect()
            }
            Occasion::Request if review.operation == "CREATE" => {
                self.lineage.of_new(&review.target, object, &review.subject.user)
            }
            // Others label a pod, set its status and delete it. They can't use its exemption to change what it runs.
            Occasion::Request => {
                let old = review.parse_old().ok().flatten().unwrap_or(Value::Null);
                let owner = controller_of(kind, &old).filter(|old| Some(old) == controller_of(kind, object).as_ref());
                let is_trusted = owner.is_some_and(|it| {
                    old["spec"] == object["spec"] || workload::is_controller(&review.subject.user, &it.owner.kind)
                });
                if is_trusted { self.lineage.of_stored(kind, &old) } else { Owners::new() }
            }
        }
    }
}

/// The object as it will be, or as it was if it is being deleted.
fn object_of(review: &Review) -> Value {
    let text = review.object.as_ref().filter(|_| review.operation != "DELETE").or(review.old_object.as_ref());
    text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

fn names(scope: &Match, target: &ObjectRef) -> bool {
    scope.has_kind(|kind| kind.is(&target.kind)) && scope.has_name(&target.name)
}

/// The object is parsed only if there is a selector. A body with no metadata, such as an exec's, is never selected.
fn selects<'a>(scope: &Match, object: impl Fn() -> &'a Value) -> bool {
    let selector = scope.object_selector.as_ref();
    selector.is_none_or(|selector| object()["metadata"].is_object() && selector.matches(&labels_of(object())))
}
