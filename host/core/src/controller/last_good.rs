//! What `observe` says of the objects that are policies: their problems, and each one's last good version.

use std::collections::BTreeMap;

use reeve_contract::{Entry, ObjectRef, Observation, POLICY_KEY, PolicyState};
use serde_json::Value;

use super::Controller;
use crate::{Effect, Guest, HookError, InvalidAnswer, Object, OneLine, view::Address};

const MAX_PROBLEM_BYTES: usize = 2048;

#[derive(Default)]
pub(super) struct Policies {
    pub last_good: BTreeMap<ObjectRef, Object>,
    /// Counts the changes to those.
    revision: u64,
    /// Some were restored, and their objects may have gone since.
    needs_sweeping: bool,
    /// Each policy that has a problem or is not usable.
    pub troubled: BTreeMap<Address, PolicyState>,
}

impl Controller {
    /// What `observe` and `extend` say is wrong with each policy.
    pub fn policy_problems(&self) -> impl Iterator<Item = (ObjectRef, &str)> {
        let observed = self.policies.troubled.iter();
        let observed =
            observed.filter_map(|(address, state)| Some((self.view.reference(address), state.problem.as_deref()?)));
        observed.chain(self.setup.policy_problems.iter().map(|(object, why)| (object.clone(), why.as_str())))
    }

    /// What `extend` says may be a mistake.
    pub fn policy_warnings(&self) -> &[(ObjectRef, String)] {
        &self.setup.policy_warnings
    }

    /// It changes whenever [`Controller::last_good_policies`] does.
    pub fn last_good_revision(&self) -> u64 {
        self.policies.revision
    }

    /// Those that may be stored, which are the ones with no secret fields.
    pub fn last_good_policies(&self) -> impl Iterator<Item = (&ObjectRef, &Object)> {
        self.policies.last_good.iter().filter(|(target, object)| {
            let table = self.rights().table_for(target);
            table.is_none_or(|table| self.rights().of_table(table).secret_paths(object.name()).next().is_none())
        })
    }

    /// Whether each policy is in force in its newest version.
    pub fn policies_are_current(&self) -> bool {
        self.policies.troubled.values().all(|state| state.usable)
    }

    /// Takes versions that were stored. They count only for policies whose newest version is not usable.
    pub fn restore_policies(&mut self, stored: impl IntoIterator<Item = (ObjectRef, Object)>) {
        for (target, object) in stored {
            let unusable = self
                .view
                .address(&target)
                .filter(|it| self.policies.troubled.get(it).is_some_and(|state| !state.usable));
            if unusable.is_some() || !self.policies.last_good.contains_key(&target) {
                self.policies.last_good.insert(target, object);
                self.policies.revision += 1;
                self.policies.needs_sweeping = true;
            }
            unusable.into_iter().for_each(|address| _ = self.observations.due.insert(address));
        }
    }

    /// Forgets the restored versions of objects that no longer exist.
    pub(super) fn sweep_policies(&mut self) {
        if !self.policies.needs_sweeping
            || !self.is_indexed()
            || self.setup_holds_up_units()
            || !self.view.index_is_whole()
        {
            return;
        }
        let (view, policies) = (&self.view, &mut self.policies);
        policies.last_good.retain(|target, _| view.address(target).is_some_and(|it| view.object(&it).is_some()));
        policies.needs_sweeping = false;
        policies.revision += 1;
    }

    /// Takes the policy's state out of an observation, and if need be puts in the last good version's entries.
    pub(super) fn follow_policy(
        &mut self,
        guest: &mut dyn Guest,
        address: &Address,
        object: Option<&Object>,
        observation: &mut Observation,
    ) -> Result<(), HookError> {
        let Some((object, mut state)) = object.zip(take_state(&mut observation.entries)?) else {
            self.policies.troubled.remove(address);
            self.edits.forget(address);
            if !self.policies.last_good.is_empty() {
                self.set_last_good(self.view.reference(address), None);
            }
            return Ok(());
        };
        let target = self.view.reference(address);
        self.edits.note(address, object);
        let mut is_held = false;
        if state.usable {
            self.set_last_good(target.clone(), lasting_part(object));
        } else if let Some(good) =
            self.policies.last_good.get(&target).filter(|good| good.meta().uid == object.meta().uid)
        {
            let (mut earlier, _) = self.call_observe(guest, address, &good.clone())?;
            is_held = take_state(&mut earlier.entries)?.is_some_and(|state| state.usable);
            if is_held {
                observation.entries = earlier.entries;
            }
        }

        let ending = if is_held { "; its last good version stays in force" } else { "" };
        state.problem = state.problem.map(|problem| self.fit_for_status(problem) + ending);
        let known = self.policies.troubled.remove(address).and_then(|known| known.problem);
        if let Some(problem) = state.problem.as_ref().filter(|problem| known.as_ref() != Some(*problem)) {
            self.effects.push(Effect::Warn(format!("{target}: {problem}")));
        }
        if !state.usable || state.problem.is_some() {
            self.policies.troubled.insert(address.clone(), state);
        }
        Ok(())
    }

    fn set_last_good(&mut self, target: ObjectRef, object: Option<Object>) {
        let known = match &object {
            Some(object) => self.policies.last_good.insert(target, object.clone()),
            None => self.policies.last_good.remove(&target),
        };
        self.policies.revision += u64::from(known != object);
    }

    /// A plugin's words, redacted, on one line, and bounded.
    pub(super) fn fit_for_status(&mut self, text: String) -> String {
        let text = self.redact(text);
        let kept = &text[..text.floor_char_boundary(MAX_PROBLEM_BYTES)];
        format!("{}{}", OneLine(kept), if kept.len() < text.len() { "…" } else { "" })
    }
}

/// Without what changes when only its status is written, so that nothing is stored again for that.
fn lasting_part(object: &Object) -> Option<Object> {
    let mut body = object.value();
    body.as_object_mut()?.remove("status");
    body.get_mut("metadata").and_then(Value::as_object_mut)?.remove("resourceVersion");
    Object::new(body).ok()
}

/// Several entries are joined. None if the object is not a policy.
fn take_state(entries: &mut Vec<Entry>) -> Result<Option<PolicyState>, InvalidAnswer> {
    let mut joined = None::<PolicyState>;
    for entry in entries.extract_if(.., |entry| entry.key == POLICY_KEY) {
        let PolicyState { usable, problem } = serde_json::from_slice(&entry.value)
            .map_err(|_| InvalidAnswer(format!("an entry under {POLICY_KEY} has only `usable` and `problem`")))?;
        let state = joined.get_or_insert_default();
        state.usable |= usable;
        state.problem =
            state.problem.take().into_iter().chain(problem).reduce(|first, next| format!("{first}; {next}"));
    }
    Ok(joined)
}
