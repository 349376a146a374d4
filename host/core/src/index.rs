//! A plugin's own index: what `observe` filed, by key.

use std::sync::Arc;

use imbl::OrdMap;

use crate::view::Address;

pub(crate) type Entries = Vec<(Arc<str>, Arc<[u8]>)>;

/// A clone is a snapshot.
#[derive(Clone, Default)]
pub(crate) struct Index {
    /// By key, then by object, then by position among that object's values for the key.
    values: OrdMap<(Arc<str>, Address, usize), Arc<[u8]>>,
}

impl Index {
    pub(crate) fn lookup<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a [u8]> {
        let first = (Arc::from(key), Address::first(), 0);
        self.values.range(first..).take_while(move |((found, ..), _)| **found == *key).map(|(_, value)| &**value)
    }

    /// Swaps one object's entries, both sorted by key, and returns the keys whose values changed.
    pub(crate) fn replace(&mut self, object: &Address, old: &Entries, new: &Entries) -> Vec<Arc<str>> {
        let mut changed = Vec::new();
        for (ours, theirs, adding) in [(old, new, false), (new, old, true)] {
            for group in ours.chunk_by(|a, b| a.0 == b.0) {
                let key = &group[0].0;
                let (start, end) = (theirs.partition_point(|e| e.0 < *key), theirs.partition_point(|e| e.0 <= *key));
                if *group == theirs[start..end] {
                    continue;
                }
                for (position, (_, value)) in group.iter().enumerate() {
                    let slot = (key.clone(), object.clone(), position);
                    if adding {
                        self.values.insert(slot, value.clone())
                    } else {
                        self.values.remove(&slot)
                    };
                }
                changed.push(key.clone());
            }
        }
        changed
    }
}
