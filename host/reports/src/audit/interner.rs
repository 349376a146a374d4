//! Keeps one copy of each value. Most objects have the same verdict as thousands of others.

use std::{collections::HashSet, hash::Hash, sync::Arc};

/// Unused values are dropped once the set has doubled, and has at least this many.
const MIN_SWEEP: usize = 1024;

pub(super) struct Interner<T> {
    values: HashSet<Arc<T>>,
    sweep_at: usize,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self { values: HashSet::new(), sweep_at: MIN_SWEEP }
    }
}

impl<T: Eq + Hash> Interner<T> {
    pub(super) fn intern(&mut self, value: T) -> Arc<T> {
        if let Some(shared) = self.values.get(&value) {
            return shared.clone();
        }
        if self.values.len() >= self.sweep_at {
            self.values.retain(|shared| Arc::strong_count(shared) > 1);
            self.sweep_at = MIN_SWEEP.max(2 * self.values.len());
        }
        let shared = Arc::new(value);
        self.values.insert(shared.clone());
        shared
    }

    pub(super) fn in_use(&self) -> impl Iterator<Item = &Arc<T>> {
        self.values.iter().filter(|shared| Arc::strong_count(shared) > 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_values_are_shared_and_unused_ones_do_not_pile_up() {
        let mut interner = Interner::default();
        let kept = interner.intern(0);
        (1..10 * MIN_SWEEP).for_each(|value| drop(interner.intern(value)));
        assert!(Arc::ptr_eq(&kept, &interner.intern(0)));
        assert!(interner.values.len() <= MIN_SWEEP);
        assert_eq!(Vec::from_iter(interner.in_use()), [&kept]);
    }
}
