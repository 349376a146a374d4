//! What the audit hands to the writer. A newer content replaces an older one, so a slow writer skips to the present.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use parking_lot::Mutex;

use crate::content::Content;

/// The namespace that a report is in. It is empty for the ClusterReport.
pub(crate) type Scope = Arc<str>;

pub(crate) type Board = Mutex<Posted>;

#[derive(Default)]
pub(crate) struct Posted {
    /// None until every kind has been listed. Then a scope that is absent has no report, and one with none is still
    /// being audited.
    contents: Option<BTreeMap<Scope, Option<Arc<Content>>>>,
    /// The scopes whose content the writer has yet to look at.
    pub changed: BTreeSet<Scope>,
    /// Some plugin judges objects of the cluster.
    pub has_policies: bool,
    /// No content is posted for now, as while a kind is being listed.
    pub is_held_up: bool,
    pub objects: usize,
    /// The objects that wait to be judged, and the scopes whose content waits to be posted.
    pub pending: usize,
    pub problems: Vec<String>,
}

impl Posted {
    pub(crate) fn knows_the_scopes(&self) -> bool {
        self.contents.is_some()
    }

    /// Says which scopes have objects. The reports of all others may now be deleted.
    pub(crate) fn announce(&mut self, scopes: impl Iterator<Item = Scope>) {
        self.contents = Some(scopes.map(|scope| (scope, None)).collect());
    }

    pub(crate) fn post(&mut self, scope: Scope, content: Content) {
        let Some(contents) = &mut self.contents else { return };
        if contents.get(&scope).is_some_and(|old| old.as_deref() == Some(&content)) {
            return;
        }
        if content.is_empty() {
            contents.remove(&scope);
        } else {
            contents.insert(scope.clone(), Some(content.into()));
        }
        self.changed.insert(scope);
    }

    /// None while it is not known.
    pub(crate) fn content(&self, scope: &str) -> Option<Arc<Content>> {
        self.contents.as_ref()?.get(scope).map_or_else(|| Some(Arc::default()), Clone::clone)
    }

    /// The contents that are known, and whether they cover every object as it is now. None until every kind has been listed.
    pub(crate) fn audited(&self) -> Option<(Vec<Arc<Content>>, bool)> {
        let contents = self.contents.as_ref()?;
        let known = Vec::from_iter(contents.values().flatten().cloned());
        let is_current = known.len() == contents.len() && self.pending == 0 && !self.is_held_up;
        Some((known, is_current && self.problems.is_empty()))
    }

    /// For each exemption, the number of listed objects that rely on it. None until the first audit has ended.
    pub(crate) fn reliance(&self) -> Option<BTreeMap<Arc<str>, usize>> {
        let mut total = BTreeMap::new();
        for content in self.contents.as_ref()?.values() {
            for (exemption, objects) in &content.as_ref()?.reliance {
                *total.entry(exemption.clone()).or_default() += objects;
            }
        }
        Some(total)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scope_is_never_taken_for_empty_before_it_has_been_audited() {
        let (mut board, passing) = (Posted::default(), || Content::new(3, Vec::new()));
        assert_eq!((board.content("a"), board.content("gone")), (None, None));

        board.announce(["a".into()].into_iter());
        assert_eq!((board.content("a"), board.reliance()), (None, None));
        assert!(board.content("gone").unwrap().is_empty());

        board.post("a".into(), passing());
        assert_eq!((board.content("a"), board.reliance()), (Some(passing().into()), Some(BTreeMap::new())));
        assert!(board.changed.remove("a"));
        board.post("a".into(), passing());
        assert!(board.changed.is_empty());
    }
}
