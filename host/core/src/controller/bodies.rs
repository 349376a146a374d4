//! Fetches the few bodies that are wanted and that no table holds, and keeps each only while a unit reads it.

use std::{collections::BTreeSet, time::Duration};

use reeve_contract::Code;

use super::Controller;
use crate::{
    Effect, Failure, Fetch, Object,
    view::{Address, Body, children::UnitId, reads::Read},
};

const REFETCH_AFTER: Duration = Duration::from_secs(2);
/// What a plugin may hold on demand of one namespace. Past it, only the units that read more of that namespace fail.
const MAX_MIB_ON_DEMAND: usize = 32;
/// No unit runs while too many fetches are under way, so one that lists thousands of objects gets them a few at a time.
const FETCHES_OF_A_UNIT: usize = 8;

impl Controller {
    /// Takes the result of an [`Effect::Fetch`].
    pub fn fetched(&mut self, fetch: Fetch, result: Result<Option<Object>, Failure>) {
        let address = fetch.address;
        self.fetches -= 1;
        let Some(Body::Fetching(asked)) = self.view_mut().bodies.remove(&address) else { return };
        let readers: Vec<_> = self.subscriptions.readers(Read::Body(address.clone())).collect();
        // One that has left the table since it was asked for may have been deleted after it was sent.
        let has_left = asked > 0 && self.view.object(&address).is_none();
        let listed = self.listed_revision(&address).filter(|_| !readers.is_empty() && !has_left);
        let result = result.and_then(|found| if self.is_full(&address) { Err(too_much()) } else { Ok(found) });
        let body = listed.and_then(|listed| match result {
            Ok(Some(object)) => (object.revision() >= listed || listed == asked).then_some(Body::Held(object)),
            Ok(None) => (listed == asked).then_some(Body::Gone),
            Err(failure) => {
                self.refetch.push_back((self.queue.now() + REFETCH_AFTER, address.clone()));
                Some(Body::Failed(failure.message))
            }
        });
        if let Some(body) = body {
            self.hold_body(address, body);
        }
        readers.into_iter().for_each(|unit| self.queue.resume(unit));
    }

    fn hold_body(&mut self, address: Address, body: Body) {
        if let Some(bytes) = self.size_on_demand(&address, &body) {
            *self.bytes_on_demand.entry(address.name.namespace().to_owned()).or_default() += bytes;
        }
        self.view_mut().bodies.insert(address, body);
    }

    /// Holds what a write has left until its unit runs again, which is likely to read it.
    pub(super) fn keep_written(&mut self, id: UnitId, address: &Address, written: &Object) {
        if !self.view.selection(address.table).is_on_demand() || self.is_full(address) {
            return;
        }
        let is_newest = match self.view.object(address) {
            Some(listed) => listed.revision() <= written.revision() && written.revision() > 0,
            None => !self.view.has_reached(address, written.revision()),
        };
        let is_fetching = matches!(self.view.bodies.get(address), Some(Body::Fetching(_)));
        let Some(unit) = self.units.get(id).filter(|_| is_newest && !is_fetching) else { return };
        let reads = BTreeSet::from_iter(unit.reads.iter().cloned().chain([Read::Body(address.clone())]));
        self.set_reads(id, reads.into_iter().collect());
        self.drop_body(address);
        self.hold_body(address.clone(), Body::Held(written.clone()));
    }

    /// A call stops at the first object that it must wait for. So that it need not be made again for each of the
    /// others, this adds those that it read last time, and in a namespace that is new to it, those that it has applied.
    pub(super) fn read_ahead(&self, id: UnitId, reads: &mut BTreeSet<Read>) {
        let Some(unit) = self.units.get(id) else { return };
        let on_demand = |read: &Read| match read {
            Read::Body(address) if self.view.selection(address.table).is_on_demand() => Some(address.clone()),
            _ => None,
        };
        let (now, earlier) =
            (reads.iter().filter_map(on_demand), Vec::from_iter(unit.reads.iter().filter_map(on_demand)));
        let mut namespaces = BTreeSet::from_iter(now.map(|address| address.name.namespace().to_owned()));
        earlier.iter().for_each(|address| _ = namespaces.remove(address.name.namespace()));
        let tables = (0..self.view.tables.len()).filter(|table| self.view.selection(*table).is_on_demand());
        for (table, namespace) in tables.flat_map(|table| namespaces.iter().map(move |namespace| (table, namespace))) {
            let marked = self.orphans.range(Address::first_in(table, namespace)..);
            let marked =
                marked.take_while(|(address, _)| address.table == table && address.name.namespace() == namespace);
            let own = marked.filter(|(_, orphan)| orphan.unit == unit.path);
            reads.extend(own.map(|(address, _)| Read::Body(address.clone())));
        }
        reads.extend(earlier.into_iter().map(Read::Body));
    }

    /// Starts to fetch what these reads lack, and returns the bodies to wait for.
    pub(super) fn fetch_for(&mut self, reads: &BTreeSet<Read>) -> Vec<Address> {
        let (mut awaited, mut on_demand) = (Vec::new(), 0);
        for read in reads {
            let Read::Body(address) = read else { continue };
            let is_on_demand = self.view.selection(address.table).is_on_demand();
            if (!is_on_demand || on_demand < FETCHES_OF_A_UNIT) && self.fetch(address) {
                awaited.push(address.clone());
                on_demand += usize::from(is_on_demand);
            }
        }
        awaited
    }

    /// Starts to fetch the body unless something is known of it. Returns whether it is being fetched.
    fn fetch(&mut self, address: &Address) -> bool {
        if !self.view.bodies.contains_key(address)
            && let Some(revision) = self.listed_revision(address)
        {
            self.view_mut().bodies.insert(address.clone(), Body::Fetching(revision));
            self.fetches += 1;
            let version = self.rights().collection(address.table).version.clone();
            self.effects.push(Effect::Fetch(Fetch {
                target: self.view.reference(address),
                version,
                address: address.clone(),
            }));
        }
        matches!(self.view.bodies.get(address), Some(Body::Fetching(_)))
    }

    pub(super) fn drop_body(&mut self, address: &Address) {
        if matches!(self.view.bodies.get(address), None | Some(Body::Fetching(_))) {
            return;
        }
        let body = self.view_mut().bodies.remove(address);
        if let Some(bytes) = body.and_then(|body| self.size_on_demand(address, &body))
            && let Some((namespace, held)) = self.bytes_on_demand.remove_entry(address.name.namespace())
            && held > bytes
        {
            self.bytes_on_demand.insert(namespace, held - bytes);
        }
    }

    /// None if the object is known to be absent. One that a watch of labels lacks may exist all the same.
    fn listed_revision(&self, address: &Address) -> Option<u64> {
        let may_be_unseen = !self.view.selection(address.table).labels.is_empty();
        self.view.object(address).map(Object::revision).or(may_be_unseen.then_some(0))
    }

    fn size_on_demand(&self, address: &Address, body: &Body) -> Option<usize> {
        match body {
            Body::Held(object) if self.view.selection(address.table).is_on_demand() => Some(object.body().len()),
            _ => None,
        }
    }

    fn is_full(&self, address: &Address) -> bool {
        self.view.selection(address.table).is_on_demand()
            && self.bytes_on_demand.get(address.name.namespace()).is_some_and(|held| *held >= MAX_MIB_ON_DEMAND << 20)
    }

    /// Drops what is known of an object that has changed or gone since.
    pub(super) fn forget_older_than(&mut self, address: &Address, listed: Option<&Object>) {
        let is_current = |revision: u64| listed.is_some_and(|listed| revision == listed.revision() && revision > 0);
        if !matches!(self.view.bodies.get(address), Some(Body::Held(held)) if is_current(held.revision())) {
            self.drop_body(address);
        }
        if self.last_applied.get(address).is_some_and(|last_applied| !is_current(last_applied.revision)) {
            self.last_applied.remove(address);
        }
    }

    pub(super) fn expire_failed_fetches(&mut self) {
        let now = self.queue.now();
        while let Some((_, address)) = self.refetch.pop_front_if(|(due, _)| *due <= now) {
            if !matches!(self.view.bodies.get(&address), Some(Body::Failed(_))) {
                continue;
            }
            if self.is_full(&address) {
                self.refetch.push_back((now + REFETCH_AFTER, address));
            } else {
                self.drop_body(&address);
                self.wake_readers(Read::Body(address));
            }
        }
    }
}

fn too_much() -> Failure {
    Failure::new(
        Code::Refused,
        format!("the plugin already reads {MAX_MIB_ON_DEMAND} MiB of objects in that namespace"),
    )
}
