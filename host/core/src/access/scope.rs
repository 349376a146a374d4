//! Part of a kind, chosen by namespaces and name prefixes.

use reeve_contract::Kind;
use serde::{Deserialize, Serialize};

use crate::Name;

/// `None` leaves a choice open; an empty list allows nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Scope {
    pub namespaces: Option<Vec<String>>,
    pub prefixes: Option<Vec<String>>,
    /// For CRDs, the one group that they must define a kind of.
    pub group: Option<String>,
}

impl Scope {
    pub(crate) fn holds(&self, kind: &Kind, name: &Name) -> bool {
        let namespace = if kind.is(&Kind::NAMESPACE) { name.name() } else { kind.home(name.namespace()) };
        let is_in_group = self.group.as_deref().is_none_or(|group| group_of_crd(name.name()) == Some(group));
        self.covers(Some(namespace), Some(name.name())) && is_in_group
    }

    /// Whether it has all of that namespace and prefix, where they are given.
    pub(crate) fn covers(&self, namespace: Option<&str>, prefix: Option<&str>) -> bool {
        let namespaces = self.namespaces.as_ref().zip(namespace);
        let prefixes = self.prefixes.as_ref().zip(prefix);
        namespaces.is_none_or(|(allowed, namespace)| allowed.iter().any(|allowed| allowed == namespace))
            && prefixes.is_none_or(|(allowed, prefix)| allowed.iter().any(|allowed| prefix.starts_with(allowed)))
    }

    /// Whether each namespace and prefix that this names is in one of those scopes. What it leaves
    /// open, they may narrow.
    pub(crate) fn fits(&self, granted: &[Self]) -> bool {
        fn choices(list: Option<&Vec<String>>) -> Vec<Option<&str>> {
            list.map_or(vec![None], |list| list.iter().map(|choice| Some(choice.as_str())).collect())
        }
        let prefixes = choices(self.prefixes.as_ref());
        choices(self.namespaces.as_ref())
            .into_iter()
            .all(|namespace| prefixes.iter().all(|prefix| granted.iter().any(|scope| scope.covers(namespace, *prefix))))
    }
}

/// A CRD is named `PLURAL.GROUP`.
pub(super) fn group_of_crd(name: &str) -> Option<&str> {
    Some(name.split_once('.')?.1)
}
