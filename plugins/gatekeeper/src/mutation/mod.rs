//! Gatekeeper's mutators, which are applied again and again until the object stops changing.

mod image;
mod location;
mod mutator;
#[cfg(test)]
mod tests;
mod walk;

use reeve_sdk::Fault;
use serde_json::Value;

pub(crate) use self::mutator::Mutator;
use crate::matching::Source;

/// What the object came with.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub namespace: &'a str,
    pub namespace_object: Option<&'a Value>,
    pub source: Source,
    /// Empty if no request is behind the object. Mutators for any operation apply then.
    pub operation: &'a str,
    /// The names of the mutators to leave out.
    pub exempt: &'a [String],
}

#[derive(Default)]
pub(crate) struct Mutators {
    /// In the order of kind and name, which is the order in which they apply.
    usable: Vec<Mutator>,
    conflicting: Vec<(Mutator, Fault)>,
}

#[derive(Default)]
pub(crate) struct Mutated<'a> {
    /// Those that changed something.
    pub applied: Vec<&'a Mutator>,
    pub failed: Vec<(&'a Mutator, Fault)>,
}

impl FromIterator<Mutator> for Mutators {
    fn from_iter<I: IntoIterator<Item = Mutator>>(mutators: I) -> Self {
        let mut all = Vec::from_iter(mutators);
        all.sort_by(|a, b| (a.kind(), a.name()).cmp(&(b.kind(), b.name())));
        let conflict = |mutator: &Mutator| {
            let other = all.iter().find(|other| mutator.conflicts_with(other))?;
            let cause = format!("takes a field to be of another type than {} {} does", other.kind(), other.name());
            Some(Fault::new("Conflict", cause).at("spec.location"))
        };
        let conflicts = Vec::from_iter(all.iter().map(conflict));
        let mut mutators = Self::default();
        for (mutator, conflict) in all.into_iter().zip(conflicts) {
            match conflict {
                Some(fault) => mutators.conflicting.push((mutator, fault)),
                None => mutators.usable.push(mutator),
            }
        }
        mutators
    }
}

impl Mutators {
    pub(crate) fn is_empty(&self) -> bool {
        self.usable.is_empty()
    }

    pub(crate) fn needs_namespace(&self) -> bool {
        self.usable.iter().any(Mutator::needs_namespace)
    }

    /// As in Gatekeeper, none of these is applied.
    pub(crate) fn conflicts(&self) -> impl Iterator<Item = (&Mutator, Fault)> {
        self.conflicting.iter().map(|(mutator, fault)| (mutator, fault.clone()))
    }

    /// A mutator that fails changes nothing, and the others go on.
    pub(crate) fn mutate(&self, object: &mut Value, request: &Request) -> Mutated<'_> {
        let mut mutators = Vec::from_iter(self.usable.iter().filter(|mutator| mutator.is_for(object, request)));
        let mut mutated = Mutated::default();
        while !mutators.is_empty() {
            let mut changed = object.clone();
            match converge(&mutators, &mut changed, request) {
                Ok(applied) => {
                    *object = changed;
                    mutated.applied = applied;
                    break;
                }
                Err((position, fault)) => mutated.failed.push((mutators.remove(position), fault)),
            }
        }
        mutated
    }
}

/// Returns the mutators that changed something, or the position of one that failed.
fn converge<'a>(
    mutators: &[&'a Mutator],
    object: &mut Value,
    request: &Request,
) -> Result<Vec<&'a Mutator>, (usize, Fault)> {
    let mut has_applied = vec![false; mutators.len()];
    let mut last_to_change = 0;
    // Each pass can enable one more mutator, and one more pass shows that nothing is left.
    for _ in 0..=mutators.len() {
        let before = object.clone();
        for (position, mutator) in mutators.iter().enumerate() {
            if mutator.apply(object, request).map_err(|fault| (position, fault))? {
                has_applied[position] = true;
                last_to_change = position;
            }
        }
        if *object == before {
            return Ok(mutators.iter().zip(has_applied).filter_map(|(&mutator, has)| has.then_some(mutator)).collect());
        }
    }
    Err((last_to_change, Fault::new("NotConverging", "it and other mutators never stop changing the object")))
}
