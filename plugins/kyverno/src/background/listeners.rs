//! Records the requests that set a rule off, where no stored object will show what the rule needs to know.

use std::collections::{BTreeMap, BTreeSet};

use reeve_sdk::{Context, Kind, Policy, PolicyAction, PolicyResult, ReadError, ReviewExtra, ValueExt, isolate};
use serde_json::{Value, json};

use super::{
    needs::{Listened, Needs},
    provenance,
    records::{RecordedRequest, TriggerRecord},
    rule::{InForce, Rule},
    trigger::Trigger,
};
use crate::{
    error::Result,
    index::Origin,
    request::{MASK, Request},
    settings::Settings,
};

/// The policies that listen, by the group and plural of the resource. Few do, so each is compiled when it is needed.
#[derive(Default)]
pub(crate) struct Listeners(BTreeMap<String, BTreeMap<String, BTreeSet<Origin>>>);

impl Listeners {
    pub(crate) fn prepare(cx: &Context) -> Result<Self, ReadError> {
        let mut listeners = Self::default();
        for Listened { policy, resource, .. } in Needs::listened(cx, &Needs::all(cx)?)? {
            listeners.0.entry(resource.group).or_default().entry(resource.plural).or_default().insert(policy.clone());
        }
        Ok(listeners)
    }

    /// Call it in the validating phase.
    pub(crate) fn admit(&self, cx: &Context, request: &Request, settings: &Settings) {
        let ReviewExtra { resource: Some(resource), audit: false, offline: false, dry_run: false, .. } = request.extra
        else {
            return;
        };
        let policies = self.0.get(&resource.group).and_then(|plurals| plurals.get(&resource.resource));
        let is_in_reach = |origin: &&Origin| origin.confinement().is_none_or(|own| own == request.namespace());
        let mut added = 0;
        for origin in policies.into_iter().flatten().filter(is_in_reach) {
            let key = origin.key();
            let find = || Result::<_, ReadError>::Ok((InForce::find(cx, origin)?, settings.ignored_triggers(cx)?));
            let Ok(Ok((Some(policy), ignored))) = isolate(Policy::new(&key), find) else { continue };
            for rule in policy.rules().into_iter().map(|rule| rule.ignoring(&ignored)) {
                if let Some(result) = hear(cx, &rule, Policy::new(&key).rule(rule.name), request, &mut added) {
                    cx.report(result);
                }
            }
        }
    }
}

fn hear(cx: &Context, rule: &Rule, policy: Policy, request: &Request, added: &mut usize) -> Option<PolicyResult> {
    // In doubt the request is recorded. Its unit can read what `admit` can't, and reports what still fails.
    let is_set_off = isolate(policy.on_failure(PolicyAction::Audit), || is_set_off(cx, rule, request));
    let policy = policy.on_failure(rule.on_failure);
    match (is_set_off, &rule.fault) {
        (Ok(Ok(false)), _) => None,
        (_, Some(fault)) => Some(policy.error(fault.to_string())),
        (_, None) => {
            Some(match record(cx, rule, request).and_then(|record| record.reserve(cx, added).map(|()| record)) {
                Ok(record) => policy.create(&record.target(), json!({"spec": record})),
                Err(error) => policy.error(error.to_string()),
            })
        }
    }
}

fn is_set_off(cx: &Context, rule: &Rule, request: &Request) -> Result<bool> {
    let (review, events) = (request.review, &rule.events);
    let is_generated = || {
        provenance::is_passed_over(cx, rule, &review.target.kind, request.resource()?)
            .map_err(crate::error::Error::from)
    };
    let is_heard = match review.operation.as_str() {
        _ if rule.ignores(&review.target) => false,
        operation if !events.takes_requests && !rule.hears_on_generated(operation) => false,
        operation if !events.operations.contains(&operation) => false,
        _ if provenance::is_request_passed_over(cx, rule, request)? => false,
        // Someone else writes an object that a rule has generated, which the trigger's unit passes over.
        operation => rule.fault.is_some() || events.is_requested(operation, &review.subresource) || is_generated()?,
    };
    Ok(is_heard && rule.is_set_off_by(cx, request)?)
}

fn record(cx: &Context, rule: &Rule, request: &Request) -> Result<TriggerRecord> {
    let (review, object, old) = (request.review, request.object()?, request.old_object()?);
    let metadata = &request.resource()?["metadata"];
    let trigger = Trigger {
        kind: review.target.kind.qualified(),
        namespace: review.target.namespace.clone(),
        // With `generateName`, only the object has its name.
        name: if review.target.name.is_empty() { metadata["name"].text() } else { &review.target.name }.into(),
        uid: metadata["uid"].text().into(),
    };
    let kept = |object: &Value, is_needed: bool| {
        (is_needed && !object.is_null()).then(|| without_secrets(&review.target.kind, object))
    };
    let recorded = RecordedRequest {
        operation: review.operation.clone(),
        subresource: review.subresource.clone(),
        user: review.subject.user.clone(),
        groups: review.subject.groups.clone(),
        extra: request.extra.clone(),
        resource_version: old.at("metadata.resourceVersion").text().into(),
        object: kept(object, !review.subresource.is_empty()),
        old_object: kept(old, rule.uses_old_object || object.is_null()),
        is_kept: false,
    };
    Ok(TriggerRecord { request: Some(recorded), ..TriggerRecord::new(rule, &trigger, cx.now()) })
}

/// A record is no Secret, so it never holds a Secret's values, even where the plugin may see them.
fn without_secrets(kind: &Kind, object: &Value) -> String {
    let mut object = object.clone();
    object["metadata"].as_object_mut().map(|metadata| metadata.remove("managedFields"));
    if *kind == Kind::SECRET {
        let values =
            object.get_mut("data").and_then(Value::as_object_mut).into_iter().flat_map(|data| data.values_mut());
        values.for_each(|value| *value = MASK.into());
        // Several tools keep a copy of the whole object in one.
        let annotations = object.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut);
        annotations.into_iter().for_each(|all| all.retain(|_, value| !value.text().contains(['{', '\n'])));
    }
    object.to_string()
}
