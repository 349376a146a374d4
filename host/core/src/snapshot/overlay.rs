//! A snapshot in which some objects are replaced, to learn what a plugin would have decided at another time.

use std::{collections::HashMap, sync::Arc};

use reeve_contract::{Detail, ObjectRef, Observation, Right};

use super::Snapshot;
use crate::{
    CallError, Event, HookError, Object,
    view::{Address, View, index::Entries},
};

/// It changes its own copy of the view, and never the snapshot that it came from.
pub struct Overlay {
    view: View,
    unready: Option<String>,
    /// What the index holds for each object that has been replaced.
    entries: HashMap<Address, Entries>,
}

impl Overlay {
    pub fn new(snapshot: &Snapshot) -> Self {
        Self { view: View::clone(&snapshot.view), unready: snapshot.unready.clone(), entries: HashMap::new() }
    }

    /// Replaces an object, or with none, removes it. `observe` is the plugin's hook.
    pub fn replace(
        &mut self,
        target: &ObjectRef,
        object: Option<&Object>,
        observe: impl Fn(reeve_contract::Object) -> Result<Observation, CallError>,
    ) -> Result<(), HookError> {
        let Some(address) = self.view.address(target) else { return Ok(()) };
        let object = object.and_then(|object| self.view.rights.collection(address.table).held(object));
        if self.view.rights.of_table(address.table).access.watch && self.view.allows(Right::Read, &address) {
            let old = match self.entries.remove(&address) {
                Some(entries) => entries,
                None => self.entries_of(&address, self.view.object(&address), &observe)?,
            };
            let new = self.entries_of(&address, object.as_ref(), &observe)?;
            self.view.index.replace(&address, &old, &new);
            self.entries.insert(address.clone(), new);
        }
        let deletion = Event::Delete { name: address.name, revision: 0 };
        self.view.tables[address.table].apply(object.map_or(deletion, Event::Put));
        Ok(())
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot::new(Arc::new(self.view.clone()), self.unready.clone(), HashMap::new())
    }

    fn entries_of(
        &self,
        address: &Address,
        object: Option<&Object>,
        observe: impl Fn(reeve_contract::Object) -> Result<Observation, CallError>,
    ) -> Result<Entries, HookError> {
        let Some(object) = object else { return Ok(Entries::new()) };
        let body = self.view.present(address.table, object, Detail::Whole);
        let observed = observe(reeve_contract::Object { reference: self.view.reference(address), body });
        let filed = observed.map_err(HookError::Unobservable)?.entries;
        let mut entries: Entries = filed.into_iter().map(|entry| (entry.key.into(), entry.value.into())).collect();
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(entries)
    }
}
