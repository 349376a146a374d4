//! Says what a plugin has to do with an object: which units, what they read, what woke them, how they ended.

use reeve_contract::{ObjectRef, Outcome};
use serde::{Deserialize, Serialize};

use super::{Controller, prune::OwnMark};
use crate::{
    Reference,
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
    #[serde(default)]
    pub graph: UnitGraph,
}

/// A unit's reads and actions as data, for a picture. The object that was asked about is never left out.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct UnitGraph {
    pub failed: bool,
    pub reads: Vec<ReadNode>,
    pub more_reads: usize,
    pub writes: Vec<WriteNode>,
    pub more_writes: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReadNode {
    pub text: String,
    /// None for a list or an index, and where the name holds a secret value.
    pub object: Option<Reference>,
    pub absent: bool,
    pub is_subject: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WriteNode {
    pub verb: String,
    pub object: Reference,
    pub result: String,
    pub message: String,
    pub failed: bool,
    pub is_subject: bool,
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
            found.extend(owner.and_then(|id| self.account_for(Relation::Owns, id, target)));
            found.extend(owner.is_none().then(|| self.account_for_orphan(address, target)).flatten());
            let roots = self.observations.roots_of(address).iter().filter_map(|key| self.units.root(key));
            found.extend(roots.take(MAX_LISTED).filter_map(|id| self.account_for(Relation::WorksFor, id, target)));
        }
        let acting = self.units.iter().filter(|(_, unit)| unit.last.iter().any(|outcome| outcome.target == *target));
        let mut acting: Vec<_> =
            acting.filter_map(|(id, _)| self.account_for(Relation::ActsOn, id, target)).take(MAX_LISTED).collect();
        acting.retain(|acts| found.iter().all(|known| known.unit != acts.unit));
        acting.sort_by(|a, b| a.unit.cmp(&b.unit));
        found.extend(acting);
        // The plugin chose the keys and selectors that it read by.
        for Explanation { reads, last_run, last_write, graph, .. } in &mut found {
            for read in &mut graph.reads {
                let redacted = self.redact(read.text.clone());
                read.object.take_if(|_| redacted != read.text);
                read.text = redacted;
            }
            let causes = last_run.iter_mut().chain(last_write).map(|waking| &mut waking.cause);
            reads.iter_mut().chain(causes).for_each(|text| *text = self.redact(std::mem::take(text)));
        }
        found
    }

    /// The first few of the objects that it owns.
    pub fn owned(&self, count: usize) -> Vec<Reference> {
        let mut addresses = Vec::from_iter(self.claims.keys());
        if addresses.len() > count {
            addresses.select_nth_unstable(count);
            addresses.truncate(count);
        }
        addresses.sort();
        addresses.into_iter().map(|address| Reference::from(&self.view.reference(address))).collect()
    }

    /// What the plugin sees of an object that it does not own, in words. None if it does not see it.
    pub fn whose(&self, target: &ObjectRef) -> Option<String> {
        match self.ownership(target, &self.view.object(&self.view.address(target)?)?.meta()) {
            Ok(Ownership::Theirs(whose)) => Some(whose),
            Ok(Ownership::Ours(..)) => None,
            Err(_) => Some("has an owner that is unknown until the ownership key is loaded".into()),
        }
    }

    fn account_for_orphan(&self, address: &Address, subject: &ObjectRef) -> Option<Explanation> {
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
        let explanation = match unit.and_then(|id| self.account_for(Relation::Owns, id, subject)) {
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

    fn account_for(&self, relation: Relation, id: UnitId, subject: &ObjectRef) -> Option<Explanation> {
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
            graph: self.graph(id, unit, subject),
            ..Explanation::of(relation, &unit.path, self.outcome_in_words(id, unit))
        })
    }

    fn graph(&self, id: UnitId, unit: &Unit, subject: &ObjectRef) -> UnitGraph {
        let read = |read: &Read| {
            let address = if let Read::Object(address) = read { Some(address) } else { None };
            // A unit is subscribed to all that it applies, which would crowd out what it works from.
            if address.is_some_and(|address| self.claims.get(address) == Some(&id)) {
                return None;
            }
            let object = address.map(|address| self.view.reference(address));
            Some(ReadNode {
                text: self.read_in_words(read)?,
                object: object.as_ref().map(Reference::from),
                absent: address.is_some_and(|address| self.view.object(address).is_none()),
                is_subject: object.as_ref() == Some(subject),
            })
        };
        let write = |Outcome { verb, target, code, message }: &Outcome| WriteNode {
            verb: verb.to_string(),
            object: target.into(),
            result: code.as_str().into(),
            message: message.clone(),
            failed: !code.is_success(),
            is_subject: target == subject,
        };
        let (reads, more_reads) = drawn(unit.reads.iter().filter_map(read), |read| read.is_subject);
        let (writes, more_writes) = drawn(unit.last.iter().map(write), |write| write.is_subject);
        UnitGraph { failed: self.failing.contains_key(&id), reads, more_reads, writes, more_writes }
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
        let (last_run, last_write, reads, actions, lingers, graph) = Default::default();
        Self { relation, unit: keys(unit), outcome, last_run, last_write, reads, actions, lingers, graph }
    }
}

fn keys(path: &UnitPath) -> Vec<String> {
    path.0.iter().map(ToString::to_string).collect()
}

/// The first nodes and the subject, and how many others there are.
fn drawn<T>(mut nodes: impl Iterator<Item = T>, is_subject: impl Fn(&T) -> bool) -> (Vec<T>, usize) {
    let (mut kept, mut more) = (Vec::from_iter(nodes.by_ref().take(MAX_LISTED)), 0);
    for node in nodes {
        if is_subject(&node) { kept.push(node) } else { more += 1 }
    }
    (kept, more)
}

fn listed(mut items: impl Iterator<Item = String>) -> Vec<String> {
    let mut list: Vec<_> = items.by_ref().take(MAX_LISTED).collect();
    list.extend(Some(items.count()).filter(|more| *more > 0).map(|more| format!("and {more} more")));
    list
}
