//! Which rule has written an object. As in Kyverno, rules pass over what rules write, to keep out of loops. A tenant
//! must not be able to pass its own writes off as a cluster's rule's, by hand or through a policy of its own.
//!
//! A generated object bears a signature of its place, which only its rule can make. That leaves writes to such an
//! object, which `listeners` hears of. There the host says which requests are the engine's, and no policy can change
//! the marks in those.

use reeve_sdk::{Context, Kind, OWNER_ANNOTATION, ObjectRef, PLUGIN_LABEL, ReadError, ValueExt};
use serde_json::{Map, Value};

use super::{
    labels,
    records::{RULE_RECORD, RuleRecord},
    rule::Rule,
    trigger::digest,
};
use crate::{error::Result, generate::OWN_PREFIX, index::Origin, objects, request::Request};

const SIGNATURE: &str = "kyverno.reeve.dev/signature";
/// Whose `targets` have last changed an object, and the resource version that they changed.
const MUTATED_BY: &str = "kyverno.reeve.dev/mutated-by";
const BY_CLUSTER: &str = "cluster";
const BY_NAMESPACE: &str = "namespace";

#[derive(Clone, Copy, PartialEq)]
enum Writer {
    ClusterRule,
    TenantRule,
    Other,
}

impl Writer {
    fn of(policy: &Origin) -> Self {
        if policy.confinement().is_some() { Self::TenantRule } else { Self::ClusterRule }
    }

    /// A tenant's own policy must be no way round the cluster's.
    fn is_passed_over_by(self, rule: &Rule) -> bool {
        rule.skips_own_writes && (self == Self::ClusterRule || self == Self::of(rule.origin))
    }
}

/// A rule has no salt until its record is stored, as in a plan.
pub(super) fn sign(cx: &Context, rule: &Rule, target: &ObjectRef, object: &mut Value) -> Result<(), ReadError> {
    if let Some(salt) = RuleRecord::find(cx, &rule.id)?.and_then(|record| record.salt) {
        annotate(object, SIGNATURE, signature(&salt, target));
    }
    Ok(())
}

fn signature(salt: &str, ObjectRef { kind, namespace, name }: &ObjectRef) -> String {
    digest(&(SIGNATURE, salt, kind.qualified(), namespace, name))
}

/// Whether the rule passes over a stored object because a rule has generated it.
pub(super) fn is_passed_over(cx: &Context, rule: &Rule, kind: &Kind, object: &Value) -> Result<bool, ReadError> {
    if !generator(cx, kind, object)?.is_passed_over_by(rule) {
        return Ok(false);
    }
    // Nobody listened for a change that is older than the rule. Kyverno takes all existing objects too.
    let since = cx.metadata(&RULE_RECORD.named(&rule.id))?.and_then(|record| record.creation_timestamp);
    let metadata = &object["metadata"];
    let is_older = metadata["creationTimestamp"].as_str().zip(since.as_deref()).is_some_and(|(its, since)| its < since);
    Ok(!is_older || metadata["labels"][labels::RULE] == rule.id)
}

/// Whether the rule passes over a request because a rule makes it.
pub(super) fn is_request_passed_over(cx: &Context, rule: &Rule, request: &Request) -> Result<bool> {
    Ok(writer(cx, request)?.is_passed_over_by(rule))
}

/// A namespace's policies have no say in such a request, or one could keep a NetworkPolicy out.
pub(crate) fn is_by_cluster_rule(cx: &Context, request: &Request) -> Result<bool> {
    Ok(writer(cx, request)? == Writer::ClusterRule)
}

fn generator(cx: &Context, kind: &Kind, object: &Value) -> Result<Writer, ReadError> {
    let metadata = &object["metadata"];
    let Some(id) = metadata["labels"][labels::RULE].as_str() else { return Ok(Writer::Other) };
    let Some(RuleRecord { policy, generates, salt: Some(salt), .. }) = RuleRecord::find(cx, id)? else {
        return Ok(Writer::Other);
    };
    let is_signed = metadata["annotations"][SIGNATURE] == signature(&salt, &objects::reference(kind, object));
    Ok(if is_signed && generates.contains(&kind.qualified()) { Writer::of(&policy) } else { Writer::Other })
}

fn writer(cx: &Context, request: &Request) -> Result<Writer> {
    if !request.extra.own {
        return Ok(Writer::Other);
    }
    let (review, object, old) = (request.review, request.object()?, &request.old_object()?["metadata"]);
    let (labels, mutated_by) = (&object["metadata"]["labels"], &object["metadata"]["annotations"][MUTATED_BY]);
    let is_of_this_write = |(_, version): &(&str, &str)| {
        old["resourceVersion"] == *version && old["annotations"][MUTATED_BY] != *mutated_by
    };
    Ok(match mutated_by.text().split_once(' ').filter(is_of_this_write) {
        Some((BY_CLUSTER, _)) => Writer::ClusterRule,
        Some(_) => Writer::TenantRule,
        // It can bear no mark, so `fire` makes no tenant's write of a status that a cluster's rule would miss.
        None if !review.subresource.is_empty() => Writer::ClusterRule,
        None if review.operation == "CREATE" || labels[labels::RULE].is_string() => {
            generator(cx, &review.target.kind, object)?
        }
        None if labels[PLUGIN_LABEL].is_string() => Writer::Other,
        None => Writer::ClusterRule,
    })
}

/// Marks a mutated target, unless [`writer`] takes the write for a cluster's rule's anyway.
pub(super) fn mark_mutation(rule: &Rule, mutated: &mut Value, resource_version: &str) {
    let is_owned = [labels::RULE, PLUGIN_LABEL].iter().any(|label| !mutated["metadata"]["labels"][label].is_null());
    let by = match Writer::of(rule.origin) {
        Writer::ClusterRule if !is_owned => return,
        Writer::ClusterRule => BY_CLUSTER,
        _ => BY_NAMESPACE,
    };
    annotate(mutated, MUTATED_BY, format!("{by} {resource_version}"));
}

/// Undoes what a policy has done to the labels and annotations that say who wrote or owns an object.
pub(crate) fn keep_marks(original: &Value, mutated: &mut Value) {
    let is_mark = |key: &str| key.starts_with(OWN_PREFIX) || [OWNER_ANNOTATION, PLUGIN_LABEL].contains(&key);
    for field in ["labels", "annotations"] {
        if let Some(Value::Object(map)) = mutated.get_mut("metadata").and_then(|metadata| metadata.get_mut(field)) {
            map.retain(|key, _| !is_mark(key));
        }
        for (key, value) in original["metadata"][field].entries().filter(|(key, _)| is_mark(key)) {
            insert(mutated, field, key, value.clone());
        }
    }
}

pub(super) fn annotate(object: &mut Value, key: &str, value: String) {
    insert(object, "annotations", key, value.into());
}

/// What is no map is left for the server to refuse.
fn insert(object: &mut Value, field: &str, key: &str, value: Value) {
    let mut place = object;
    for step in ["metadata", field, key] {
        if place.is_null() {
            *place = Map::new().into();
        }
        let Value::Object(map) = place else { return };
        place = map.entry(step).or_insert(Value::Null);
    }
    *place = value;
}
