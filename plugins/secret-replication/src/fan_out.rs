//! The parent unit: names a child for each namespace, and sums the children up in one status.

use reeve_sdk::{ChildState, finalizer, prelude::*};

use crate::{
    Replication,
    cluster_secret::{CLUSTER_SECRET, ClusterSecret, Fault},
    copy::{self, Job},
    data::CONSENT,
    status::{self, Tally},
    targets::Targets,
    template::Template,
};

/// The ClusterSecret operator put this on each ClusterSecret, and is no longer there to take it off.
const OLD_FINALIZER: &str = "kopf.zalando.org/KopfFinalizerMarker";

/// The namespaces that get a copy, in order, and a tally of those that match and get none.
struct Spread {
    namespaces: Vec<String>,
    edition: u64,
    tally: Tally,
}

impl Replication {
    pub(crate) fn fan_out(&self, cx: &Context, name: &str) -> Result<Answer> {
        let Some(parent) = cx.get::<ClusterSecret>(&CLUSTER_SECRET.named(name))? else { return Ok(Answer::partial()) };
        let mut answer = if parent.metadata.is_deleting() {
            clean_up(cx, &parent)?
        } else {
            match self.spread(cx, &parent) {
                Ok(spread) => replicate(cx, &parent, spread)?,
                Err(fault) => status::report_fault(Answer::partial(), cx, &parent, fault),
            }
        };
        if let Some(namespace) = parent.own_source_namespace() {
            answer.children.push(Unit::with(namespace, &Job::Spare)?);
        }
        Ok(answer)
    }

    fn spread(&self, cx: &Context, parent: &ClusterSecret) -> Result<Spread, Fault> {
        let targets = Targets::new(parent)?;
        let template = Template::new(parent, &self.blocked_labels)?;
        let data = template.origin.read(cx)?;
        let mut spread = Spread { namespaces: Vec::new(), edition: template.edition(&data), tally: Tally::default() };
        let source = parent.own_source_namespace();
        for namespace in targets.find(cx)?.into_iter().filter(|namespace| Some(&*namespace.name) != source) {
            if namespace.terminating {
                spread.tally.fail(namespace.name, "Terminating", "the namespace is terminating");
            } else if self.require_source_consent && !data.consents_to(&namespace.name) {
                spread.tally.fail(
                    namespace.name,
                    "NoConsent",
                    format!("the source's {CONSENT} annotation does not allow it"),
                );
            } else {
                spread.namespaces.push(namespace.name);
            }
        }
        Ok(spread)
    }
}

fn replicate(
    cx: &Context,
    parent: &ClusterSecret,
    Spread { namespaces, edition, mut tally }: Spread,
) -> Result<Answer> {
    let mut answer = Answer::complete();
    let mut strays = copies(cx, parent, &copy::unadopted(&parent.metadata.name))?;
    strays.retain(|namespace| namespaces.binary_search(namespace).is_err());
    answer.children = removals(&strays)?;

    let (ended, payload) = (cx.children(), serde_json::to_vec(&Job::Copy(edition))?);
    let mut all_ended = true;
    for namespace in namespaces {
        let unit = Unit { key: namespace.clone(), payload: payload.clone() };
        let child = ended.binary_search_by(|child| child.unit.key.cmp(&namespace)).ok().map(|at| &ended[at]);
        match child.filter(|child| child.unit == unit).map(|child| (child.state, &*child.summary, &child.error)) {
            None | Some((ChildState::Pending, ..) | (_, copy::OUTDATED, _)) => all_ended = false,
            Some((ChildState::Failed, copy::DISPUTED, error)) => tally.fail(namespace, "Conflict", error),
            Some((ChildState::Failed, _, error)) => tally.fail(namespace, "WriteFailed", error),
            Some((_, copy::CONFLICT, _)) => tally.fail(namespace, "Conflict", "someone else's Secret has this name"),
            Some(_) => tally.synced.push(namespace),
        }
        answer.children.push(unit);
    }
    // So a fan-out of any size is one status write, and a restart is none.
    Ok(if all_ended { status::report_tally(answer, cx, parent, tally) } else { answer })
}

/// A finalizer holds the ClusterSecret. With none, it just goes, and the host prunes its copies.
fn clean_up(cx: &Context, parent: &ClusterSecret) -> Result<Answer> {
    let mut answer = Answer::complete();
    answer.children = removals(&copies(cx, parent, &copy::all(&parent.metadata.name))?)?;
    if answer.children.is_empty() {
        answer.actions.extend(finalizer::release(&CLUSTER_SECRET, &parent.metadata, &[OLD_FINALIZER]));
    }
    Ok(answer)
}

/// The namespaces filed under this key, less the source's.
fn copies(cx: &Context, parent: &ClusterSecret, key: &str) -> Result<Vec<String>> {
    let mut namespaces = cx.lookup::<String>(key)?;
    namespaces.retain(|namespace| Some(&**namespace) != parent.own_source_namespace());
    Ok(namespaces)
}

fn removals(namespaces: &[String]) -> serde_json::Result<Vec<Unit>> {
    namespaces.iter().map(|namespace| Unit::with(namespace, &Job::Remove)).collect()
}
