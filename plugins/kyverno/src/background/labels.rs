//! The labels of a generated object. They are Kyverno's own, so either engine takes over what the other has made.

use std::collections::BTreeSet;

use reeve_sdk::{Context, Filter, KUBERNETES, Kind, Metadata, ObjectRef, PLUGIN_LABEL, ReadError, ValueExt, names};

use super::{
    rule::Rule,
    trigger::{Occasion, digest},
};
use crate::{
    generate::{Downstream, KYVERNO_LABELS},
    index::Origin,
    objects,
};

/// Holds the rule's ID, since Kyverno's labels don't tell the kinds of policy apart.
pub(super) const RULE: &str = "kyverno.reeve.dev/rule";
/// An annotation, since a label can't hold every name.
const TRIGGER: &str = "kyverno.reeve.dev/trigger";
const MAX_LABEL_BYTES: usize = 63;

pub(super) fn add(downstream: &mut Downstream, rule: &Rule, occasion: &Occasion, trigger_uid: &str) {
    let trigger = &occasion.review.target;
    let trigger_version = occasion.extra.kind.as_ref().map_or("", |kind| &kind.version);
    let mut labels = vec![
        ("policy-name", value(&rule.origin.name)),
        ("policy-namespace", rule.origin.confinement().unwrap_or_default().into()),
        ("trigger-group", value(&trigger.kind.group)),
        ("trigger-version", value(trigger_version)),
        ("trigger-kind", value(&trigger.kind.name)),
        ("trigger-namespace", value(&trigger.namespace)),
        ("trigger-uid", value(trigger_uid)),
    ];
    labels.extend((!rule.name.is_empty()).then(|| ("rule-name", value(rule.name))));
    if let Some((source, uid)) = &downstream.source {
        labels.extend([
            ("source-group", value(&source.kind.group)),
            ("source-version", value(objects::version_of(downstream.object["apiVersion"].text()))),
            ("source-kind", value(&source.kind.name)),
            ("source-namespace", value(&source.namespace)),
            ("source-uid", value(uid)),
        ]);
    }
    let metadata = &mut downstream.object["metadata"];
    for (key, value) in labels {
        metadata["labels"][format!("{KYVERNO_LABELS}{key}")] = value.into();
    }
    metadata["labels"]["app.kubernetes.io/managed-by"] = "kyverno".into();
    metadata["labels"][RULE] = rule.id.as_str().into();
    metadata["annotations"][TRIGGER] = spelt(trigger).into();
}

fn value(text: &str) -> String {
    let cut = &text[..text.floor_char_boundary(MAX_LABEL_BYTES)];
    if names::is_label_value(cut) { cut.into() } else { digest(&text) }
}

fn spelt(ObjectRef { kind, namespace, name }: &ObjectRef) -> String {
    format!("{}/{namespace}/{name}", kind.qualified())
}

fn kyvernos<'a>(object: &'a Metadata, key: &str) -> Option<&'a str> {
    object.labels.get(&format!("{KYVERNO_LABELS}{key}")).map(String::as_str)
}

/// Whether Kyverno or this plugin says that the policy generated it. One that another plugin owns is a mere copy.
pub(super) fn is_of_policy(object: &Metadata, policy: &Origin) -> bool {
    kyvernos(object, "policy-name") == Some(&value(&policy.name))
        && kyvernos(object, "policy-namespace").unwrap_or_default() == policy.confinement().unwrap_or_default()
        && (!object.is_marked() || object.labels.contains_key(RULE))
}

pub(super) fn is_clone(object: &Metadata) -> bool {
    kyvernos(object, "source-kind").is_some()
}

/// The trigger for which this rule owns the object.
pub(super) fn owner(object: &Metadata, rule: &Rule) -> Option<ObjectRef> {
    let is_owned = object.is_marked() && object.labels.get(RULE) == Some(&rule.id);
    let (kind, place) = object.annotation(TRIGGER).filter(|_| is_owned)?.split_once('/')?;
    place.split_once('/').map(|(namespace, name)| Kind::parse(KUBERNETES, kind).at(namespace, name))
}

/// The objects of a kind that have a rule's ID and an ownership mark.
pub(super) fn owned(cx: &Context, kind: &Kind, policy: &Origin, rule_id: &str) -> Result<Vec<Metadata>, ReadError> {
    cx.list_metadata(kind, &within(policy, format!("{RULE}={rule_id},{PLUGIN_LABEL}")))
}

/// The triggers for which the rule's objects exist, each by its UID. Kyverno once gave only its [place].
pub(super) fn triggers_of_objects(cx: &Context, rule: &Rule) -> Result<BTreeSet<String>, ReadError> {
    let filter = within(rule.origin, format!("{KYVERNO_LABELS}policy-name={}", value(&rule.origin.name)));
    let is_of_rule = |object: &&Metadata| {
        let is_named =
            kyvernos(object, "rule-name").is_none_or(|name| rule.name.is_empty() || name == value(rule.name));
        is_named && is_of_policy(object, rule.origin)
    };
    let mut triggers = BTreeSet::new();
    for kind in rule.written_kinds(cx)? {
        for object in cx.list_metadata(&kind, &filter)?.iter().filter(is_of_rule) {
            let by_name = kyvernos(object, "trigger-name").zip(kyvernos(object, "trigger-namespace"));
            let by_name = by_name.map(|(name, namespace)| format!("{namespace}/{name}"));
            triggers.extend(kyvernos(object, "trigger-uid").map(String::from).or(by_name));
        }
    }
    Ok(triggers)
}

pub(super) fn place(trigger: &Metadata) -> String {
    format!("{}/{}", trigger.namespace, value(&trigger.name))
}

fn within(policy: &Origin, labels: String) -> Filter {
    Filter { namespace: policy.confinement().unwrap_or_default().into(), labels, ..Filter::default() }
}
