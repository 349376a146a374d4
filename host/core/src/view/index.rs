//! A plugin's own index: what `observe` filed, by key.

use std::sync::Arc;

use foldhash::quality::RandomState;
use imbl::{GenericHashMap, OrdMap, shared_ptr::DefaultSharedPtr};

use crate::view::Address;

pub(crate) type Entries = Vec<(Arc<str>, Arc<[u8]>)>;

/// An object, and a position among its values for one key.
type Place = (Address, usize);

/// A clone is a snapshot. The hash has a random seed, and nothing shows its order, so tenants can't aim names at it.
#[derive(Clone, Default)]
pub(crate) struct Index(GenericHashMap<Arc<str>, Values, RandomState, DefaultSharedPtr>);

/// In the order of their places. Most keys have one, for which a tree would be mostly empty space.
#[derive(Clone)]
enum Values {
    One(Place, Arc<[u8]>),
    Many(OrdMap<Place, Arc<[u8]>>),
}

impl Index {
    pub(crate) fn lookup<'a>(&'a self, key: &str) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let (one, many) = match self.0.get(key) {
            Some(Values::One(_, value)) => (Some(value), None),
            Some(Values::Many(values)) => (None, Some(values.values())),
            None => (None, None),
        };
        one.into_iter().chain(many.into_iter().flatten()).map(|value| &**value)
    }

    /// The object that filed each of a key's values.
    pub(crate) fn filers<'a>(&'a self, key: &str) -> impl Iterator<Item = &'a Address> + use<'a> {
        let (one, many) = match self.0.get(key) {
            Some(Values::One(place, _)) => (Some(place), None),
            Some(Values::Many(values)) => (None, Some(values.keys())),
            None => (None, None),
        };
        one.into_iter().chain(many.into_iter().flatten()).map(|(object, _)| object)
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
                    let place = (object.clone(), position);
                    if adding { self.insert(key, place, value.clone()) } else { self.remove(key, &place) }
                }
                changed.push(key.clone());
            }
        }
        changed
    }

    fn insert(&mut self, key: &Arc<str>, place: Place, value: Arc<[u8]>) {
        let values = match self.0.get_mut(key) {
            None => Values::One(place, value),
            Some(Values::One(first, its_value)) => {
                Values::Many(OrdMap::unit(first.clone(), its_value.clone()).update(place, value))
            }
            Some(Values::Many(values)) => return drop(values.insert(place, value)),
        };
        self.0.insert(key.clone(), values);
    }

    fn remove(&mut self, key: &str, place: &Place) {
        match self.0.get_mut(key) {
            Some(Values::Many(values)) if values.len() > 1 => drop(values.remove(place)),
            _ => drop(self.0.remove(key)),
        }
    }
}
