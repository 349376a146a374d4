//! The parent unit: names a child for each namespace, and sums the children up in one status.

use std::time::Duration;

use reeve_sdk::{CHILDREN_KEY, Child, ChildState, Fault, Items, Packed, prelude::*};

use crate::{
    Replication,
    anchor::{self, Anchor},
    cluster_secret::{CLUSTER_SECRET, ClusterSecret},
    copy::{self, Job},
    data::CONSENT,
    restrictions::{self, Restrictions},
    spelling,
    status::{self, SyncResults},
    targets::{Namespace, Targets},
    template::Template,
};

/// The parent runs again when its new children have ended. This is for one that takes its time.
const NEWCOMERS_TIMEOUT: Duration = Duration::from_secs(2);

/// The namespaces that get a copy, in order, and the failures of those that match and get none.
struct Placement {
    namespaces: Packed,
    revision: u64,
    results: SyncResults,
}

impl Placement {
    /// Those of these namespaces that neither get a copy nor hold the source.
    fn unwanted(&self, parent: &ClusterSecret, mut namespaces: Vec<String>) -> Vec<String> {
        if !namespaces.is_empty() {
            let (wanted, source) = (Vec::from_iter(self.namespaces.items()), parent.own_source_namespace());
            namespaces.retain(|name| wanted.binary_search(&name.as_bytes()).is_err() && Some(&**name) != source);
        }
        namespaces
    }
}

impl Replication {
    pub(crate) fn fan_out(&self, cx: &Context, name: &str) -> Result<Answer> {
        let parent = cx.get::<ClusterSecret>(&CLUSTER_SECRET.named(name))?;
        let anchors = anchor::find(cx, name)?;
        let mut answer = match &parent {
            Some(parent) if !parent.metadata.is_deleting() => self.replicate(cx, parent, anchors)?,
            _ => self.clean_up(cx, name, parent.as_ref(), &anchors)?,
        };
        if let Some(namespace) = parent.as_ref().and_then(ClusterSecret::own_source_namespace) {
            answer.children.push(Unit::with(namespace, &Job::Spare)?);
        }
        Ok(answer)
    }

    fn replicate(&self, cx: &Context, parent: &ClusterSecret, anchors: Vec<Anchor>) -> Result<Answer> {
        let (own, earlier): (Vec<_>, Vec<_>) = anchors.into_iter().partition(|it| it.uid == parent.metadata.uid);
        let mut recorded = restrictions::in_status(parent);
        recorded.extend(own.into_iter().flat_map(|anchor| anchor.restrictions));

        let placement = match self.placement(cx, parent, &recorded) {
            Ok(placement) => placement,
            Err(fault) => {
                // An edit that is not carried out lifts nothing.
                recorded.extend(restrictions::set_on(parent));
                let mut answer = Answer::partial();
                answer.children.push(anchor_unit(parent, &recorded)?);
                return Ok(status::report_fault(answer, cx, parent, &recorded, fault));
            }
        };

        let mut answer = Answer::complete();
        let mut leftovers = Vec::new();
        if earlier.is_empty() {
            leftovers = placement.unwanted(parent, copy::left_by_old_operator(cx, parent)?);
        } else {
            let copies = placement.unwanted(parent, copy::deletable(cx, &parent.metadata.name, Some(parent))?);
            self.follow_anchors(&mut answer, &earlier, &copies)?;
        }
        if earlier.is_empty()
            && leftovers.is_empty()
            && let Some(answer) = name_only_newcomers(cx, parent, &placement)?
        {
            return Ok(answer);
        }
        name_children(answer, cx, parent, placement, &leftovers)
    }

    fn placement(&self, cx: &Context, parent: &ClusterSecret, recorded: &Restrictions) -> Result<Placement, Fault> {
        let applied = parent.as_last_applied();
        spelling::check(parent, applied.as_ref())?;
        let targets = Targets::new(parent)?;
        let template = Template::new(parent, &self.blocked_labels)?;
        restrictions::check(parent, recorded)?;
        restrictions::check(parent, &applied.as_ref().map(restrictions::set_on).unwrap_or_default())?;

        let data = template.origin.read(cx)?;
        let mut placement = Placement {
            namespaces: Packed::default(),
            revision: template.revision(&data),
            results: SyncResults::default(),
        };
        let source = parent.own_source_namespace();
        targets.find(cx, |Namespace { name, terminating }| {
            if Some(name) == source {
                return;
            }
            if terminating {
                placement.results.fail(name.into(), "Terminating", "the namespace is terminating");
            } else if self.require_source_consent && !data.consents_to(name) {
                placement.results.fail(
                    name.into(),
                    "NoConsent",
                    format!("the source's {CONSENT} annotation does not allow it"),
                );
            } else {
                placement.namespaces.push(name);
            }
        })?;
        Ok(placement)
    }
}

/// A partial answer, if all that has changed is that some namespaces have yet to get a child. So their copies don't
/// wait for thousands of others to be named again. There is no status to write until they have ended.
fn name_only_newcomers(cx: &Context, parent: &ClusterSecret, placement: &Placement) -> Result<Option<Answer>> {
    let payload = serde_json::to_vec(&Job::Copy(placement.revision))?;
    let children = cx.lookup_packed(&Packed::from_iter([CHILDREN_KEY]))?;
    let (mut wanted, mut newcomers, mut has_copies) = (placement.namespaces.items(), Vec::new(), false);
    let source = parent.own_source_namespace().map(str::as_bytes);
    for mut child in children.items().list().map(Items::new) {
        let key = child.field();
        if key == anchor::UNIT.as_bytes() || Some(key) == source {
            continue;
        }
        // Both are in order, so the namespaces before this child's have none.
        loop {
            match wanted.next() {
                Some(namespace) if namespace == key && child.field() == payload => break,
                Some(namespace) if namespace < key => newcomers.push(namespace),
                _ => return Ok(None),
            }
        }
        has_copies = true;
    }
    newcomers.extend(wanted);
    if newcomers.is_empty() || !has_copies {
        return Ok(None);
    }
    let mut answer = Answer::partial().revisit_after(NEWCOMERS_TIMEOUT);
    answer.children.extend(newcomers.into_iter().map(|name| Unit { key: text(name), payload: payload.clone() }));
    answer.children.push(anchor_unit(parent, &restrictions::set_on(parent))?);
    Ok(Some(answer))
}

fn text(name: &[u8]) -> String {
    String::from_utf8_lossy(name).into_owned()
}

/// Status is written only once all of them have ended. So a fan-out of any size is one status write, and a
/// restart is none.
fn name_children(
    mut answer: Answer,
    cx: &Context,
    parent: &ClusterSecret,
    Placement { namespaces, revision, mut results }: Placement,
    leftovers: &[String],
) -> Result<Answer> {
    let (children, payload) = (cx.children(), serde_json::to_vec(&Job::Copy(revision))?);
    let mut all_ended = true;
    for namespace in namespaces.items().map(text) {
        let unit = Unit { key: namespace.clone(), payload: payload.clone() };
        match ended(&children, &unit).map(|child| (child.state, &*child.summary, &child.error)) {
            None | Some((_, copy::OUTDATED, _)) => all_ended = false,
            Some((ChildState::Failed, copy::DISPUTED, error)) => results.fail(namespace, "Conflict", error),
            Some((ChildState::Failed, _, error)) => results.fail(namespace, "WriteFailed", error),
            Some((_, copy::CONFLICT, _)) => results.fail(namespace, "Conflict", "someone else's Secret has this name"),
            Some(_) => results.synced.push(namespace),
        }
        answer.children.push(unit);
    }

    let restrictions = restrictions::set_on(parent);
    let anchor = anchor_unit(parent, &restrictions)?;
    match ended(&children, &anchor) {
        None => all_ended = false,
        Some(child) if child.state == ChildState::Failed => results.fail_anchor(&child.error),
        Some(child) => results.fail_anchor(&String::from_utf8_lossy(&child.summary)),
    }
    answer.children.push(anchor);

    let removals = Job::Remove.in_each(leftovers)?;
    let refused = removals.iter().filter_map(|unit| ended(&children, unit)).find(|it| it.state == ChildState::Failed);
    answer.children.extend(removals);
    Ok(match refused {
        Some(child) => {
            let fault = Fault::new("WriteFailed", &child.error).at(&child.unit.key);
            status::report_fault(answer, cx, parent, &restrictions, fault)
        }
        // The first results in the status end the takeover, so they wait until the leftover copies are gone.
        None if all_ended && leftovers.is_empty() => status::report_results(answer, cx, parent, &restrictions, results),
        None => answer,
    })
}

fn anchor_unit(parent: &ClusterSecret, restrictions: &Restrictions) -> serde_json::Result<Unit> {
    Unit::with(anchor::UNIT, &Job::Anchor { uid: parent.metadata.uid.clone(), restrictions: restrictions.clone() })
}

/// The child, if it has run to its end with this unit's payload.
fn ended<'a>(children: &'a [Child], unit: &Unit) -> Option<&'a Child> {
    let child = &children[children.binary_search_by(|child| child.unit.key.cmp(&unit.key)).ok()?];
    (child.unit == *unit && child.state != ChildState::Pending).then_some(child)
}
