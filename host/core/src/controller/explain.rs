//! Says what a plugin has to do with an object: which units, what they read, what woke them, how they ended.

use reeve_contract::{ObjectRef, Outcome};
use serde::{Deserialize, Serialize};

use super::{Controller, prune::OwnMark};
use crate::{
    controller::{
        queue::Cause,
        units::{Run, Unit},
    },
    ownership::{Ownership, Proof, UnitPath},
    view::{Address, children::UnitId, reads::Read},
};

/// A unit may read and write thousands.
const MAX_LISTED: usize = 50;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub relation: Relation,
    /// The keys of the unit's ancestors, then its own.
    pub unit: Vec<String>,
    /// How it last ended, or what became of it.
    pub outcome: String,
    pub last_run: Option<Waking>,
    /// The last run that had something to write, since this version took over.
    pub last_write: Option<Waking>,
    pub reads: Vec<String>,
    pub actions: Vec<String>,
    /// Why an object that the unit no longer applies is still there.
    pub lingers: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Relation {
    Owns,
    /// `observe` named the unit for this object.
    WorksFor,
    /// Its last answer had an action on the object, which it does not own.
    ActsOn,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Waking {
    pub unix_ms: u64,
    pub cause: String,
}

impl Controller {
    pub fn explain(&mut self, target: &ObjectRef) -> Vec<Explanation> {
        let (address, mut found) = (self.view.address(target), Vec::new());
        let owner = address.as_ref().and_then(|address| self.claims.get(address)).copied();
        if let Some(address) = &address {
            found.extend(owner.and_then(|id| self.account_for(Relation::Owns, id)));
            found.extend(owner.is_none().then(|| self.account_for_orphan(address)).flatten());
            let roots = self.observations.roots_of(address).iter().filter_map(|key| self.units.root(key));
            found.extend(roots.take(MAX_LISTED).filter_map(|id| self.account_for(Relation::WorksFor, id)));
        }
        let acting = self.units.iter().filter(|(_, unit)| unit.last.iter().any(|outcome| outcome.target == *target));
        let mut acting: Vec<_> =
            acting.filter_map(|(id, _)| self.account_for(Relation::ActsOn, id)).take(MAX_LISTED).collect();
        acting.retain(|acts| found.iter().all(|known| known.unit != acts.unit));
        acting.sort_by(|a, b| a.unit.cmp(&b.unit));
        found.extend(acting);
        // The plugin chose the keys and selectors that it read by.
        for Explanation { reads, last_run, last_write, .. } in &mut found {
            let causes = last_run.iter_mut().chain(last_write).map(|waking| &mut waking.cause);
            reads.iter_mut().chain(causes).for_each(|text| *text = self.redact(std::mem::take(text)));
        }
        found
    }

    /// What the plugin sees of an object that it does not own, in words. None if it does not see it.
    pub fn whose(&self, target: &ObjectRef) -> Option<String> {
        match self.ownership(target, &self.view.object(&self.view.address(target)?)?.meta()) {
            Ok(Ownership::Theirs(whose)) => Some(whose),
            Ok(Ownership::Ours(..)) => None,
            Err(_) => Some("has an owner that is unknown until the ownership key is loaded".into()),
        }
    }

    fn account_for_orphan(&self, address: &Address) -> Option<Explanation> {
        let OwnMark { mark, proof, is_deleting } = self.own_mark(address)?;
        let lingers = match () {
            () if is_deleting => "it is being deleted",
            () if self.is_held(address) => "the deletion guard holds its deletion",
            () if mark.retain => "it was applied with `retain`",
            () if self.orphans.get(address).is_some_and(|orphan| self.is_left_behind(orphan)) => {
                "it was applied with `orphanWith`, and that unit has gone"
            }
            () if proof == Proof::OtherObject => "its mark was signed for an earlier object of its name",
            () if proof == Proof::PredatesKey => "its mark was never signed",
            () if self.is_unwanted(address) => "it is due to be pruned",
            () => "nothing is pruned until a complete answer omits it",
        };
        let unit = self.units.nearest(&mark.unit);
        let explanation = match unit.and_then(|id| self.account_for(Relation::Owns, id)) {
            Some(own) if own.unit.len() == mark.unit.0.len() => own,
            Some(ancestor) => {
                let outcome =
                    format!("{} does not name it; of that unit: {}", ancestor.unit.join(" > "), ancestor.outcome);
                Explanation { unit: keys(&mark.unit), outcome, ..ancestor }
            }
            None => Explanation::of(Relation::Owns, &mark.unit, "no object names this unit".into()),
        };
        Some(Explanation { lingers: Some(lingers.into()), ..explanation })
    }

    fn account_for(&self, relation: Relation, id: UnitId) -> Option<Explanation> {
        let unit = self.units.get(id)?;
        let waking = |run: &Run| Waking { unix_ms: run.unix_ms, cause: self.cause_in_words(&run.cause) };
        let action = |Outcome { verb, target, code, message }: &Outcome| match message.as_str() {
            "" => format!("{verb} {target}: {}", code.as_str()),
            message => format!("{verb} {target}: {}: {message}", code.as_str()),
        };
        Some(Explanation {
            last_run: unit.last_run.as_ref().map(waking),
            last_write: unit.last_write.as_ref().map(waking),
            reads: listed(unit.reads.iter().filter_map(|read| self.read_in_words(read))),
            actions: listed(unit.last.iter().map(action)),
            ..Explanation::of(relation, &unit.path, self.outcome_in_words(id, unit))
        })
    }

    fn outcome_in_words(&self, id: UnitId, unit: &Unit) -> String {
        match self.failing.get(&id) {
            Some(problem) => {
                format!("failed: {}", problem.strip_prefix(&format!("unit {}: ", unit.path)).unwrap_or(problem))
            }
            None if unit.last_run.is_none() => "it has yet to run".into(),
            None if unit.suspended => "it waits for something that it reads".into(),
            None if unit.complete => "done".into(),
            None => "done, with a partial answer, which prunes nothing".into(),
        }
    }

    /// None for what is only the host's bookkeeping.
    fn read_in_words(&self, read: &Read) -> Option<String> {
        Some(match read {
            Read::Object(address) if self.view.object(address).is_none() => {
                format!("{} (absent)", self.view.reference(address))
            }
            Read::Object(address) => self.view.reference(address).to_string(),
            Read::List(table, query) => format!("each {}{query}", self.rights().collection(*table).kind),
            Read::Index(key) => format!("the index under {key:?}"),
            Read::Children => "how its children ended".into(),
            Read::Body(_) | Read::Contested(_) | Read::Held(_) | Read::IndexHealth => return None,
        })
    }

    fn cause_in_words(&self, cause: &Cause) -> String {
        match cause {
            Cause::Named => "it was first named, or this version started".into(),
            Cause::Payload => "its payload changed".into(),
            Cause::PolicyEdited => "its policy was edited".into(),
            Cause::Changed(address) | Cause::Read(Read::Object(address) | Read::Body(address)) => {
                format!("{} changed", self.view.reference(address))
            }
            Cause::Read(Read::Index(key)) => format!("the index changed under {key:?}"),
            Cause::Read(Read::IndexHealth) => "the index lost or regained entries".into(),
            Cause::Read(Read::Children) => "a child ended".into(),
            Cause::Read(Read::Contested(address)) => format!("another unit let go of {}", self.view.reference(address)),
            Cause::Read(Read::Held(_)) => "the deletion guard let go".into(),
            Cause::Watch(table) | Cause::Read(Read::List(table, _)) => {
                format!("the watch of {} synced or was lost", self.rights().collection(*table).kind)
            }
            Cause::OwnWrite => "its own write".into(),
            Cause::FailedWrite => "one of its actions failed".into(),
            Cause::Timer => "a retry, or the time at which it asked to look again".into(),
        }
    }
}

impl Explanation {
    fn of(relation: Relation, unit: &UnitPath, outcome: String) -> Self {
        let (last_run, last_write, reads, actions, lingers) = Default::default();
        Self { relation, unit: keys(unit), outcome, last_run, last_write, reads, actions, lingers }
    }
}

fn keys(path: &UnitPath) -> Vec<String> {
    path.0.iter().map(ToString::to_string).collect()
}

fn listed(mut items: impl Iterator<Item = String>) -> Vec<String> {
    let mut list: Vec<_> = items.by_ref().take(MAX_LISTED).collect();
    list.extend(Some(items.count()).filter(|more| *more > 0).map(|more| format!("and {more} more")));
    list
}
