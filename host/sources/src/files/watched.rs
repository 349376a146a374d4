//! The kinds that plugins are watching. A manifest of any other kind has no effect, and may be misspelt.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use parking_lot::Mutex;

use crate::own_kinds;

/// Kinds as kubectl writes them, such as `Deployment.apps`.
pub(super) type Kinds = BTreeSet<String>;

/// How many watches each kind has.
#[derive(Clone, Default)]
pub(super) struct Watched(Arc<Mutex<BTreeMap<String, usize>>>);

/// One watch of a kind, which is counted until this is dropped.
pub(super) struct Watch(Watched, String);

impl Watched {
    pub(super) fn add(&self, kind: String) -> Watch {
        *self.0.lock().entry(kind.clone()).or_default() += 1;
        Watch(self.clone(), kind)
    }

    pub(super) fn kinds(&self) -> Kinds {
        self.0.lock().iter().filter(|(_, watches)| **watches > 0).map(|(kind, _)| kind.clone()).collect()
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let Self(Watched(watches), kind) = self;
        watches.lock().entry(kind.clone()).and_modify(|count| *count -= 1);
    }
}

/// Whether a kind has the name, or the named group, of one of these. Unrelated plugins share Reeve's own group, so
/// there the names must be alike too.
pub(super) fn resembles(kind: &str, kinds: &Kinds) -> bool {
    let (name, group) = kind.split_once('.').unwrap_or((kind, ""));
    kinds.iter().map(|other| other.split_once('.').unwrap_or((other, ""))).any(|(other_name, other_group)| {
        let is_related = group != own_kinds::GROUP || strsim::damerau_levenshtein(name, other_name) <= 2;
        other_name.eq_ignore_ascii_case(name) || (!group.is_empty() && other_group == group && is_related)
    })
}

/// Whether a kind is within a slip of the keyboard of one of these. A short name, such as `Role`, is near too many.
pub(super) fn is_misspelling(kind: &str, kinds: &Kinds) -> bool {
    let is_near = |other: &String| other.contains('.') && strsim::damerau_levenshtein(kind, other) <= 2;
    !kinds.contains(kind) && kinds.iter().any(is_near)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_of_another_plugin_is_no_misspelling() {
        let watched = ["Exemption.reeve.dev".to_owned(), "Team.example.com".to_owned()].into();
        for kind in ["Exemtpion.reeve.dev", "Exemption.reeve.io", "Squad.example.com"] {
            assert!(resembles(kind, &watched), "{kind}");
        }
        assert!(!resembles("AccessRule.reeve.dev", &watched) && !resembles("Pod", &watched));
        let kinds = ["Taem.example.com", "Team.exmaple.com", "Team.example.com", "Squad.example.com"];
        assert_eq!(kinds.map(|kind| is_misspelling(kind, &watched)), [true, true, false, false]);
    }
}
