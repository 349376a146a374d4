//! Turns changed objects into index entries and root units.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use reeve_contract::{Detail, ObjectRef, Observation, Right, Sample};

use super::{Controller, due::Due};
use crate::{
    Effect, Guest, HookError, Input, Object, ReplayInput, Samples,
    controller::{queue::Backoff, units::check_named},
    metrics::take_samples,
    view::{Address, View, index::Entries, reads::Read},
};

#[derive(Default)]
pub(super) struct Observations {
    pub due: Due,
    observed: HashMap<Address, Observed>,
    samples: Samples,
    /// For each root unit, the objects that name it. The first one's payload counts.
    named_by: BTreeMap<(Arc<str>, Address), Arc<[u8]>>,
    failed: BTreeMap<Address, (String, Backoff)>,
    /// Root units seen to go while the index had gaps, whose objects may be pruned all the same.
    pub departed: HashSet<Arc<str>>,
}

/// What the last successful `observe` of one object returned.
#[derive(Default)]
struct Observed {
    entries: Entries,
    units: Vec<Arc<str>>,
}

impl Observations {
    /// A timeout may have been the machine's fault, so a failed object is tried again when idle.
    pub(super) fn retry_one(&mut self, now: Duration) -> bool {
        let due = self.failed.iter().find(|(_, (_, backoff))| backoff.until <= now);
        due.is_some_and(|(address, _)| self.due.insert(address.clone()))
    }

    pub(super) fn retries(&self) -> impl Iterator<Item = Duration> {
        self.failed.values().map(|(_, backoff)| backoff.until)
    }

    pub(super) fn problems(&self) -> impl Iterator<Item = &str> {
        self.failed.values().map(|(problem, _)| problem.as_str())
    }

    /// The keys of the root units that an object names.
    pub(super) fn roots_of(&self, address: &Address) -> &[Arc<str>] {
        self.observed.get(address).map_or(&[], |observed| &observed.units)
    }

    fn payload(&self, key: &Arc<str>) -> Option<Arc<[u8]>> {
        let (found, payload) = self.named_by.range((key.clone(), Address::first())..).next()?;
        (found.0 == *key).then(|| payload.clone())
    }
}

impl Controller {
    /// The objects on which `observe` last failed, each with the reason.
    pub fn unobserved(&self) -> impl ExactSizeIterator<Item = (ObjectRef, &str)> {
        self.observations.failed.iter().map(|(address, (problem, _))| (self.view.reference(address), problem.as_str()))
    }

    /// What `observe` has reported for the plugin's metrics.
    pub fn samples(&self) -> &Samples {
        &self.observations.samples
    }

    pub(super) fn observe(&mut self, guest: &mut dyn Guest, address: Address) {
        self.observations.due.begin(&address, self.queue.now());
        let had_gaps = !self.view.unobserved.is_empty();
        match self.implied_by(guest, &address) {
            Ok((observation, samples)) => {
                if self.observations.failed.remove(&address).is_some() {
                    self.view_mut().unobserved.remove(&address);
                }
                self.file(&address, observation);
                self.follow_edit(&address);
                if !self.rights().metrics.is_empty() {
                    self.observations.samples.set(self.view.reference(&address), samples);
                }
            }
            // What the object implied before stays: a failure is never an empty answer.
            Err(error) => self.fail_observation(address, &error),
        }
        let has_gaps = !self.observations.failed.is_empty();
        if has_gaps != had_gaps {
            self.wake_readers(Read::IndexHealth);
        }
        if !self.observations.departed.is_empty() && self.view.index_is_whole() {
            self.observations.departed.clear();
        }
    }

    /// An object that has gone, or is no longer watched, implies nothing.
    fn implied_by(
        &mut self,
        guest: &mut dyn Guest,
        address: &Address,
    ) -> Result<(Observation, Vec<Sample>), HookError> {
        let is_watched = self.rights().of_table(address.table).access.watch && self.view.allows(Right::Read, address);
        let object = self.view.object(address).filter(|_| is_watched).cloned();
        let (mut observation, samples) = match &object {
            Some(object) => self.call_observe(guest, address, object)?,
            None => Default::default(),
        };
        self.follow_policy(guest, address, object.as_ref(), &mut observation)?;
        Ok((observation, samples))
    }

    /// The error is redacted.
    pub(super) fn call_observe(
        &mut self,
        guest: &mut dyn Guest,
        address: &Address,
        object: &Object,
    ) -> Result<(Observation, Vec<Sample>), HookError> {
        let shown = |view: &View| reeve_contract::Object {
            reference: view.reference(address),
            body: view.present(address.table, object, Detail::Whole),
        };
        let result = guest.observe(shown(&self.view)).map_err(HookError::Call).and_then(|mut observation| {
            check_named(&mut observation.units)?;
            let samples = take_samples(&mut observation.entries, &self.rights().metrics)?;
            Ok((observation, samples))
        });
        let result = result.map_err(|error| error.redacted(|text| self.redact(text)));
        let replay = || ReplayInput::new(Input::Observe(shown(&self.view)), None);
        guest.ended(result.as_ref().err(), &replay);
        result
    }

    fn fail_observation(&mut self, address: Address, error: &HookError) {
        let problem = format!("observing {}: {error}", self.view.reference(&address));
        self.view_mut().unobserved.insert(address.clone());
        let (known, backoff) = self.observations.failed.entry(address).or_default();
        *backoff = backoff.after_failure(self.queue.now());
        if *known != problem {
            known.clone_from(&problem);
            self.effects.push(Effect::Warn(problem));
        }
    }

    fn file(&mut self, address: &Address, observation: Observation) {
        let old = self.observations.observed.remove(address).unwrap_or_default();
        let mut entries: Entries = observation.entries.into_iter().map(|e| (e.key.into(), e.value.into())).collect();
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        if entries == old.entries {
            // These share their bytes with the index.
            entries = old.entries;
        } else {
            for key in self.view_mut().index.replace(address, &old.entries, &entries) {
                self.wake_readers(Read::Index(key));
            }
        }

        for key in &old.units {
            self.observations.named_by.remove(&(key.clone(), address.clone()));
        }
        let mut units = Vec::new();
        for unit in observation.units {
            let key = Arc::<str>::from(unit.key);
            self.observations.named_by.insert((key.clone(), address.clone()), unit.payload.into());
            units.push(key);
        }
        for key in old.units.iter().chain(&units) {
            self.set_root(key, self.observations.payload(key));
            if self.view.object(address).is_none() && self.units.root(key).is_none() {
                self.allow_deletions_of_root(key);
            }
        }
        if !entries.is_empty() || !units.is_empty() {
            self.observations.observed.insert(address.clone(), Observed { entries, units });
        }
    }
}
