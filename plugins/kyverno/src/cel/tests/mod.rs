//! Each case compiles a policy and evaluates it against a small cluster, through a plugin that does nothing else.

mod autogen;
mod exceptions;
mod faults;
mod generation;
mod libraries;
mod mutation;
mod rule;
mod validation;

use std::{
    cell::RefCell,
    rc::Rc,
    time::{Duration, SystemTime},
};

use reeve_sdk::{
    AdmissionPhase, GroupVersionKind, GroupVersionResource, ReviewExtra, ValueExt, prelude::*, testing::World,
};

use super::{CelException, CelPolicy, usage::kind_of};
use crate::{
    discovery, error,
    index::Filed,
    kinds::CEL_GROUP,
    outcome::{Mutated, Outcome},
    request::Request,
};

/// 2025-03-05T10:11:12Z.
const NOW: Duration = Duration::from_secs(1_741_169_472);
const NODE: Kind = Kind::kubernetes("", "Node");

type Question = Box<dyn FnOnce(&Context, &Request)>;

thread_local! {
    static QUESTION: RefCell<Option<Question>> = const { RefCell::new(None) };
}

#[derive(Deserialize)]
struct Probe {}

impl Plugin for Probe {
    fn describe(&self) -> Result<Description> {
        let reads = [Kind::CONFIG_MAP, Kind::NAMESPACE, NODE, Kind::CRD.in_source("files")].map(|it| Access::read(&it));
        let uses = reads.into_iter().chain([Access::watch(&Kind::CRD), Access::read(&Kind::SECRET)]);
        Ok(uses.fold(Description::new("1").admits(Admits::writes("*", ["*"])), Description::uses))
    }
}

impl Observe for Probe {
    fn observe(&self, object: &Object) -> Result<Observation> {
        Ok(discovery::observe(Observation::default(), &object.reference, &object.parse()?)?)
    }
}

impl Admit for Probe {
    fn admit(&self, cx: &Context, review: &Review) -> Result<Ruling> {
        QUESTION.take().unwrap()(cx, &Request::new(review, &review.extras()?));
        Ok(Ruling::allow())
    }
}

reeve_sdk::export!(Probe: observe, admit);

fn cluster() -> World<Probe> {
    let mut world = World::new(json!({}));
    let labelled = |key: &str, value: &str| json!({"metadata": {"labels": {key: value}}});
    world.put(&Kind::NAMESPACE.named("shop"), labelled("tier", "gold"));
    world.put(&Kind::NAMESPACE.named("bank"), json!({}));
    world.put(&NODE.named("first"), json!({}));
    for (namespace, name, purpose, most) in
        [("shop", "limits", "pods", "2"), ("shop", "other", "none", "0"), ("bank", "limits", "pods", "9")]
    {
        let fields = json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"most": most}});
        world.put(&Kind::CONFIG_MAP.at(namespace, name), over(labelled("for", purpose), fields));
    }
    world.put(&Kind::SECRET.at("shop", "key"), json!({"data": {"key": "c2VjcmV0"}}));
    let parts = json!({"type": "array", "x-kubernetes-list-type": "set", "items": {"type": "string"}});
    let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": {"parts": parts}}}});
    let definition = json!({"spec": {
        "group": "toys.example", "scope": "Namespaced", "names": {"kind": "Robot", "plural": "robots"},
        "versions": [{"name": "v1", "served": true, "schema": {"openAPIV3Schema": schema}}],
    }});
    world.put(&Kind::CRD.named("robots.toys.example"), definition).settle();
    world
}

fn ask<T: 'static>(review: &Review, question: impl FnOnce(&Context, &Request) -> T + 'static) -> T {
    let answer = Rc::new(RefCell::new(None));
    let answered = answer.clone();
    QUESTION.set(Some(Box::new(move |cx, request| *answered.borrow_mut() = Some(question(cx, request)))));
    // A read that fails also fails the call, and the answer is what the cases look at.
    let ruling = cluster().admit(review, SystemTime::UNIX_EPOCH + NOW);
    answer.take().unwrap_or_else(|| panic!("the plugin should be asked: {ruling:?}"))
}

fn over(mut defaults: Value, fields: Value) -> Value {
    fields.entries().for_each(|(key, value)| defaults[key] = value.clone());
    defaults
}

fn rules(group: &str, plural: &str) -> Value {
    json!({"resourceRules": [{"apiGroups": [group], "apiVersions": ["v1"], "resources": [plural], "operations": ["*"]}]})
}

fn filed(kind: &'static str, name: &str, spec: Value) -> Filed {
    let namespace = if kind.starts_with("Namespaced") || kind == "PolicyException" { "shop" } else { "" };
    Filed::new(&Kind::kubernetes(CEL_GROUP, kind).at(namespace, name), &json!({"spec": spec}))
}

/// A policy `p`, for Pods unless it says otherwise. One of a namespaced kind is in `shop`.
fn policy(kind: &'static str, spec: Value) -> CelPolicy {
    CelPolicy::compile(&filed(kind, "p", over(json!({"matchConstraints": rules("", "pods")}), spec)))
}

fn requiring(expression: &str) -> Value {
    json!({"validations": [{"expression": expression, "message": "no"}]})
}

fn only_if(expression: &str) -> Value {
    json!({"matchConditions": [{"name": "c", "expression": expression}]})
}

fn applying(expression: &str) -> Value {
    json!({"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": expression}})
}

fn patching(expression: &str) -> Value {
    json!({"patchType": "JSONPatch", "jsonPatch": {"expression": expression}})
}

/// The creation of an object, which is the Pod `shop/web` unless it says otherwise.
fn creation(fields: Value) -> Review {
    let mut object = over(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {}}), fields);
    object["metadata"] = over(json!({"name": "web", "namespace": "shop"}), object["metadata"].take());
    let kind = kind_of(object["apiVersion"].text(), object["kind"].text());
    let (group, version) = (kind.group.to_string(), "v1".to_owned());
    let target = kind.at(object.at("metadata.namespace").text(), object.at("metadata.name").text());
    Review::create(target, &object).with_extras(&ReviewExtra {
        resource: Some(GroupVersionResource {
            group: group.clone(),
            version: version.clone(),
            resource: kind.plural(),
        }),
        kind: Some(GroupVersionKind { group, version, kind: kind.name.into() }),
        phase: Some(AdmissionPhase::Validate),
        ..ReviewExtra::default()
    })
}

fn template() -> Value {
    json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "main", "image": "nginx"}]}})
}

fn pod() -> Review {
    creation(template())
}

fn pod_in(namespace: &str) -> Review {
    creation(over(template(), json!({"metadata": {"namespace": namespace}})))
}

fn deployment() -> Review {
    let metadata = json!({"labels": {"app": "outer"}});
    creation(
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": {"template": template()}}),
    )
}

fn cron_job() -> Review {
    creation(
        json!({"apiVersion": "batch/v1", "kind": "CronJob", "spec": {"jobTemplate": {"spec": {"template": template()}}}}),
    )
}

fn described(outcome: error::Result<Option<Outcome>>) -> String {
    match outcome {
        Ok(None) => "no match".into(),
        Ok(Some(Outcome::Pass)) => "pass".into(),
        Ok(Some(Outcome::Fail(message))) => format!("fail: {message}"),
        Ok(Some(Outcome::Skip(reason))) => format!("skip: {reason}"),
        Err(error) => format!("error: {error}"),
    }
}

fn judge_with(policy: CelPolicy, exceptions: Vec<CelException>, review: &Review) -> String {
    let judged = ask(review, move |cx, request| policy.validate(cx, request, &exceptions));
    described(judged.map(|judged| judged.map(|judged| judged.outcome)))
}

fn judge(spec: Value, review: &Review) -> String {
    judge_with(policy("ValidatingPolicy", spec), Vec::new(), review)
}

/// The object as the policy leaves it, or else why it doesn't.
fn changed(mutated: error::Result<Option<Mutated>>) -> Result<Value, String> {
    match mutated {
        Ok(Some(Mutated::Changed(object))) => Ok(object),
        Ok(Some(Mutated::Skip(reason))) => Err(format!("skip: {reason}")),
        other => Err(described(other.map(|_| None))),
    }
}

fn mutate(spec: Value, review: &Review) -> Result<Value, String> {
    let policy = policy("MutatingPolicy", spec);
    changed(ask(review, move |cx, request| policy.mutate(cx, request, request.object()?, &[])))
}
