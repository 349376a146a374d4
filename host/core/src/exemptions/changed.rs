//! Where a change to the exemptions, or to what they depend on, may change which stored objects are covered.

use std::collections::BTreeSet;

use reeve_contract::Kind;
use serde_json::Value;

use super::{Exemption, ExemptionSet};
use crate::{Object, Table};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Changed {
    Everywhere,
    /// The objects in these namespaces, and the Namespace objects themselves.
    In(BTreeSet<String>),
}

impl Default for Changed {
    fn default() -> Self {
        Self::In(BTreeSet::new())
    }
}

impl Changed {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn add(&mut self, more: Self) {
        match (&mut *self, more) {
            (Self::In(namespaces), Self::In(more)) => namespaces.extend(more),
            _ => *self = Self::Everywhere,
        }
    }

    fn by(exemption: &Exemption) -> Self {
        exemption.scope.literal_namespaces().map_or(Self::Everywhere, Self::In)
    }
}

impl ExemptionSet {
    pub fn changed_since(&self, earlier: &Self) -> Changed {
        let mut changed = Changed::default();
        if self.exemptions != earlier.exemptions {
            for (one, other) in [(self, earlier), (earlier, self)] {
                let own = one.exemptions.iter().filter(|exemption| !other.exemptions.contains(exemption));
                own.for_each(|exemption| changed.add(Changed::by(exemption)));
            }
        }

        let scopes = || self.exemptions.iter().map(|exemption| &exemption.scope);
        let mut namespaces = BTreeSet::new();
        for change in earlier.namespaces.changes_to(&self.namespaces) {
            let name = change.name.name();
            let labels = [change.old, change.new].map(|namespace| namespace.map(|it| it.meta().labels));
            let selectors =
                scopes().filter(|it| it.has_namespace(name)).filter_map(|it| it.namespace_selector.as_ref());
            for selector in selectors {
                let [before, now] = labels.each_ref().map(|it| it.as_ref().is_some_and(|it| selector.matches(it)));
                namespaces.extend((before != now).then(|| name.to_owned()));
            }
        }
        let none = Table::default();
        for kind in crate::workload::kinds() {
            let [before, now] = [earlier, self].map(|set| set.lineage.tables.get(kind).unwrap_or(&none));
            for change in before.changes_to(now) {
                let namespace = change.name.namespace();
                if !namespaces.contains(namespace)
                    && self.passes_on_in(namespace)
                    && as_owner(kind, change.old) != as_owner(kind, change.new)
                {
                    namespaces.insert(namespace.to_owned());
                }
            }
        }
        changed.add(Changed::In(namespaces));
        changed
    }
}

/// The parts of a workload that decide what its stored pods inherit.
fn as_owner(kind: &Kind, workload: Option<&Object>) -> Option<impl PartialEq> {
    let body = workload?.value();
    let parts: [Value; 3] =
        [&body["metadata"]["uid"], &body["metadata"]["labels"], &body["spec"]["selector"]].map(Clone::clone);
    Some((parts, crate::workload::controller_of(kind, &body)))
}
