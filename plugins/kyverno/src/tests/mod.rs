//! The plugin in a simulated engine.

mod background;
mod cel;
mod exceptions;
mod lifecycle;
mod matching;
mod mutation;
mod tenants;
mod verdicts;

use std::time::SystemTime;

use reeve_sdk::{
    AdmissionPhase, GroupVersionKind, GroupVersionResource, KUBERNETES, PolicyOutcome, ReviewExtra, Subject, ValueExt,
    prelude::*, testing::World,
};

use crate::{Kyverno, kinds};

reeve_sdk::fixture!(Fixture(Kyverno));

const NOTHING: [&str; 0] = [];
const PODS: &str = "match: {any: [{resources: {kinds: [Pod]}}]}";
const NEEDS_OWNER: &str = "message: it needs an owner, pattern: {metadata: {labels: {owner: '?*'}}}";

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

/// `name` is `NAME` or `NAMESPACE/NAME`, and `fields` are those of a YAML map, without its braces.
fn object(api_version: &str, kind: &str, name: &str, fields: &str) -> Value {
    let mut object = yaml(&format!("{{{fields}}}"));
    (object["apiVersion"], object["kind"]) = (api_version.into(), kind.into());
    let (namespace, name) = name.split_once('/').unwrap_or(("", name));
    object["metadata"]["name"] = name.into();
    if !namespace.is_empty() {
        object["metadata"]["namespace"] = namespace.into();
    }
    object
}

/// A `Policy` if the name has a namespace.
fn policy(name: &str, spec: &str) -> Value {
    let kind = if name.contains('/') { "Policy" } else { "ClusterPolicy" };
    object("kyverno.io/v1", kind, name, &format!("spec: {{{spec}}}"))
}

/// It has the one rule `r`, and enforces it.
fn enforcing(name: &str, rule: &str) -> Value {
    policy(name, &format!("validationFailureAction: Enforce, rules: [{{name: r, {rule}}}]"))
}

fn owners(name: &str) -> Value {
    enforcing(name, &format!("{PODS}, validate: {{{NEEDS_OWNER}}}"))
}

fn pod(namespace: &str, labels: &str) -> Value {
    object("v1", "Pod", &format!("{namespace}/web"), &format!("metadata: {{labels: {{{labels}}}}}"))
}

fn namespace(name: &str, labels: &str) -> Value {
    object("v1", "Namespace", name, &format!("metadata: {{labels: {{{labels}}}}}"))
}

fn definition(kind: &str, group: &str, plural: &str) -> Value {
    let spec = format!("spec: {{group: {group}, scope: Namespaced, names: {{kind: {kind}, plural: {plural}}}}}");
    object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &format!("{plural}.{group}"), &spec)
}

fn group_and_version(object: &Value) -> (&str, &str) {
    let api_version = object["apiVersion"].text();
    api_version.split_once('/').unwrap_or(("", api_version))
}

fn reference(source: &str, object: &Value) -> ObjectRef {
    let qualified = format!("{}.{}", object["kind"].text(), group_and_version(object).0);
    let kind = Kind::parse(source, qualified.trim_end_matches('.'));
    kind.at(object.at("metadata.namespace").text(), object.at("metadata.name").text())
}

/// The creation of an object by `ada`, as the validating webhook is asked about it.
fn creation(object: &Value) -> Review {
    let (target, (group, version)) = (reference(KUBERNETES, object), group_and_version(object));
    let kind = GroupVersionKind { group: group.into(), version: version.into(), kind: target.kind.name.to_string() };
    let resource =
        GroupVersionResource { group: group.into(), version: version.into(), resource: target.kind.plural() };
    let phase = Some(AdmissionPhase::Validate);
    let extra = ReviewExtra { kind: Some(kind), resource: Some(resource), phase, ..ReviewExtra::default() };
    by("ada", Review::create(target, object).with_extras(&extra))
}

fn update(old: &Value, new: &Value) -> Review {
    Review { operation: "UPDATE".into(), old_object: Some(old.to_string()), ..creation(new) }
}

fn deletion(object: &Value) -> Review {
    Review { operation: "DELETE".into(), object: None, ..update(object, object) }
}

fn by(user: &str, review: Review) -> Review {
    Review { subject: Subject { user: user.into(), groups: vec!["staff".into()] }, ..review }
}

fn with(review: Review, change: impl FnOnce(&mut ReviewExtra)) -> Review {
    let mut extra = review.extras().unwrap();
    change(&mut extra);
    review.with_extras(&extra)
}

fn audit(object: &Value) -> Review {
    with(creation(object), |extra| extra.audit = true)
}

fn mutation(object: &Value) -> Review {
    with(creation(object), |extra| extra.phase = Some(AdmissionPhase::Mutate))
}

impl Fixture {
    fn configured(config: Value) -> Self {
        Self(World::granted(config, yaml(include_str!("../../kyverno.yaml"))["grant"].take()))
    }

    fn of<const N: usize>(objects: [Value; N]) -> Self {
        let mut fixture = Self::configured(json!({}));
        fixture.apply(objects);
        fixture
    }

    fn apply<const N: usize>(&mut self, objects: [Value; N]) -> &mut Self {
        self.put_all(KUBERNETES, objects)
    }

    /// Puts objects in `policies/`.
    fn write<const N: usize>(&mut self, objects: [Value; N]) -> &mut Self {
        self.put_all(kinds::FILES, objects)
    }

    fn put_all(&mut self, source: &str, objects: impl IntoIterator<Item = Value>) -> &mut Self {
        objects.into_iter().for_each(|object| _ = self.put(&reference(source, &object), object));
        self.settle();
        self
    }

    fn rule_on(&self, review: &Review) -> Ruling {
        self.admit(review, SystemTime::UNIX_EPOCH).unwrap()
    }

    /// Each result but the passes, as `OUTCOME ACTION POLICY RULE`.
    fn ask(&self, review: &Review) -> Vec<String> {
        let results = self.rule_on(review).results.into_iter().filter(|result| result.outcome != PolicyOutcome::Pass);
        results.map(|it| format!("{:?} {:?} {} {}", it.outcome, it.action, it.policy, it.rule)).collect()
    }

    fn create(&self, object: &Value) -> Vec<String> {
        self.ask(&creation(object))
    }

    fn patched(&self, review: &Review) -> Value {
        let mut object = review.parse().unwrap().unwrap();
        let patch: json_patch::Patch = serde_json::from_value(self.rule_on(review).patch.into()).unwrap();
        json_patch::patch(&mut object, &patch).unwrap();
        object
    }

    fn status(&self, object: &Value) -> Value {
        self.get(&reference(KUBERNETES, object))["status"].take()
    }

    /// The condition `Ready`, as `STATUS REASON: MESSAGE`.
    fn readiness(&self, object: &Value) -> String {
        let status = self.status(object);
        let ready = reeve_sdk::status::condition(status.get("conditionStatus").unwrap_or(&status), "Ready");
        format!("{} {}: {}", ready["status"].text(), ready["reason"].text(), ready["message"].text())
    }

    /// Each rule of the webhooks, as `GROUP/VERSION RESOURCE OPERATIONS`, with the operations' initials.
    fn webhook_rules(&self) -> Vec<String> {
        let spell = |rule: &Admits| {
            let initials =
                String::from_iter(rule.operations.iter().map(|it| if it == "CONNECT" { "X" } else { &it[..1] }));
            format!("{}/{} {} {initials}", rule.group, rule.version, rule.resources.join(","))
        };
        self.admits().iter().map(spell).collect()
    }

    #[track_caller]
    fn expect_problem(&self, words: &str) {
        assert!(self.problems().iter().any(|problem| problem.contains(words)), "{words}: {:?}", self.problems());
    }
}
