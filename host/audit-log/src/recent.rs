//! A map of bounded size, which forgets its older half when it is full.

use std::{collections::HashMap, mem};

pub(crate) struct Recent<V> {
    /// Each value with its size.
    newer: HashMap<u64, (V, usize)>,
    older: HashMap<u64, (V, usize)>,
    size_of_newer: usize,
    max_size: usize,
}

impl<V> Recent<V> {
    pub(crate) fn new(max_size: usize) -> Self {
        Self { newer: HashMap::new(), older: HashMap::new(), size_of_newer: 0, max_size }
    }

    pub(crate) fn get(&self, key: u64) -> Option<&V> {
        self.newer.get(&key).or_else(|| self.older.get(&key)).map(|(value, _)| value)
    }

    pub(crate) fn remove(&mut self, key: u64) -> Option<V> {
        let newer = self.newer.remove(&key).inspect(|(_, size)| self.size_of_newer -= size);
        newer.or_else(|| self.older.remove(&key)).map(|(value, _)| value)
    }

    /// Returns what it has forgotten to make room.
    pub(crate) fn insert(&mut self, key: u64, value: V, size: usize) -> impl Iterator<Item = (u64, V)> + use<V> {
        self.remove(key);
        let mut forgotten = HashMap::new();
        if self.size_of_newer + size > self.max_size / 2 {
            forgotten = mem::replace(&mut self.older, mem::take(&mut self.newer));
            self.size_of_newer = 0;
        }
        self.newer.insert(key, (value, size));
        self.size_of_newer += size;
        forgotten.into_iter().map(|(key, (value, _))| (key, value))
    }

    /// As [`Recent::insert`], where what is forgotten is of no use.
    pub(crate) fn put(&mut self, key: u64, value: V, size: usize) {
        drop(self.insert(key, value, size));
    }

    pub(crate) fn into_values(self) -> impl Iterator<Item = V> {
        self.older.into_values().chain(self.newer.into_values()).map(|(value, _)| value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_the_newest_within_its_size_and_hands_back_the_rest() {
        let (mut recent, mut forgotten) = (Recent::new(100), 0);
        for key in 0..1000 {
            forgotten += recent.insert(key, key, 10).count();
            assert!(recent.newer.len() + recent.older.len() <= 10);
        }
        assert_eq!((recent.get(0), recent.get(994), recent.get(999)), (None, Some(&994), Some(&999)));
        assert_eq!(forgotten + recent.into_values().count(), 1000);
    }

    #[test]
    fn what_is_removed_takes_no_room() {
        let mut recent = Recent::new(100);
        recent.put(0, (), 10);
        for key in 1..1000 {
            recent.put(key, (), 10);
            recent.remove(key);
        }
        assert!(recent.get(0).is_some());
    }
}
