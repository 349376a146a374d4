//! One table from the watches of several namespaces.
//!
//! Whoever administers a namespace can take away Reeve's role there. So a namespace that is out of reach by itself
//! fails only the reads that concern it.

use crate::{Event, SyncState, Table};

#[derive(Default)]
pub struct Union {
    table: Table,
    /// Each namespace's table, as it was last merged.
    merged: Vec<Table>,
}

impl Union {
    /// Takes each namespace's newest table, always in the same order. With `is_patient`, a namespace that has never been
    /// listed counts as an outage of all, since the others may merely have been first.
    pub fn update(&mut self, parts: &[(&str, Table)], is_patient: bool) -> &Table {
        let states = || parts.iter().map(|(_, part)| part.sync());
        let is_lost = |part: &Table| matches!(part.sync(), SyncState::Unavailable(_));
        let is_awaited = |part: &Table| is_patient && !part.was_listed();
        let are_all_lost = parts.iter().all(|(_, part)| is_lost(part));
        let outage = parts.iter().find(|(_, part)| is_lost(part) && (are_all_lost || is_awaited(part)));
        match outage.map(|(_, part)| part.sync()) {
            _ if states().any(|state| *state == SyncState::Starting) => {}
            Some(SyncState::Unavailable(why)) => self.table.apply(Event::Lost(why.clone())),
            _ if !parts.is_empty() && states().all(|state| *state == SyncState::Absent) => {
                self.merged.clear();
                self.table.apply(Event::Absent);
            }
            _ => {
                self.merge(parts);
                if parts.iter().any(|(_, part)| part.is_interrupted() && !is_lost(part)) {
                    self.table.interrupt();
                }
            }
        }
        &self.table
    }

    fn merge(&mut self, parts: &[(&str, Table)]) {
        if self.merged.is_empty() {
            self.table.apply(Event::Reset { objects: Vec::new(), revision: 0 });
            self.merged.resize_with(parts.len(), Table::default);
        }
        for ((namespace, part), merged) in parts.iter().zip(&mut self.merged) {
            if part.generation() != merged.generation() {
                self.table.set_partition(namespace, merged, part);
                *merged = part.clone();
            }
        }
        self.table.apply(Event::Resumed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Name, Object};

    fn listed(namespace: &str, revision: u64) -> Event {
        Event::Reset { objects: vec![Object::named(Name::new(namespace, "one"), revision)], revision }
    }

    fn lost() -> Event {
        Event::Lost("forbidden".into())
    }

    #[derive(Default)]
    struct Both(Union, [Table; 2]);

    impl Both {
        fn after(&mut self, part: usize, event: Event, is_patient: bool) -> Table {
            self.1[part].apply(event);
            self.0.update(&[("a", self.1[0].clone()), ("b", self.1[1].clone())], is_patient).clone()
        }
    }

    #[test]
    fn it_is_synced_once_every_namespace_is_and_each_keeps_its_own_revision() {
        let mut both = Both::default();
        assert_eq!(*both.after(0, listed("a", 5), true).sync(), SyncState::Starting);
        let table = both.after(1, listed("b", 9), true);
        assert_eq!((table.sync(), table.count(), table.is_interrupted()), (&SyncState::Synced, 2, false));
        assert_eq!(["a", "b"].map(|namespace| table.partition(namespace).unwrap().revision), [5, 9]);

        let table = both.after(0, Event::Delete { name: Name::new("a", "one"), revision: 11 }, true);
        assert_eq!((table.count(), table.partition("a").unwrap().revision), (1, 11));
        both.after(0, Event::Absent, true);
        assert_eq!(*both.after(1, Event::Absent, true).sync(), SyncState::Absent);
        assert_eq!(both.after(1, listed("b", 12), true).count(), 1);
    }

    #[test]
    fn one_lost_namespace_keeps_its_objects_and_leaves_the_others_readable() {
        let mut both = Both::default();
        both.after(0, listed("a", 5), true);
        both.after(1, listed("b", 5), true);
        let table = both.after(1, lost(), true);
        assert_eq!((table.sync(), table.count(), table.is_interrupted()), (&SyncState::Synced, 2, false));
        assert_eq!(Vec::from_iter(table.lost_partitions()), [("b", "forbidden")]);

        assert_eq!(*both.after(0, lost(), true).sync(), SyncState::Unavailable("forbidden".into()));
        both.after(0, listed("a", 6), true);
        assert_eq!(both.after(1, listed("b", 6), true).lost_partitions().count(), 0);
    }

    #[test]
    fn a_namespace_that_was_never_listed_is_waited_for_only_a_while() {
        let mut both = Both::default();
        both.after(0, listed("a", 5), true);
        assert!(matches!(both.after(1, lost(), true).sync(), SyncState::Unavailable(_)));
        let table = both.after(1, lost(), false);
        assert_eq!((table.sync(), table.lost_partitions().count()), (&SyncState::Synced, 1));
    }

    #[test]
    fn a_short_outage_in_one_namespace_outdates_every_snapshot() {
        let mut both = Both::default();
        both.after(0, listed("a", 5), true);
        let before = both.after(1, listed("b", 5), true);
        both.1[1].interrupt();
        assert!(both.after(0, listed("a", 6), true).is_interrupted() && before.is_interrupted());
        assert!(!both.after(1, Event::Resumed, true).is_interrupted());
    }
}
