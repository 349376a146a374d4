mod matching;
mod mutation;
mod problems;
mod validation;

use std::time::SystemTime;

use reeve_sdk::{
    AdmissionPhase, GroupVersionKind, GroupVersionResource, KUBERNETES, PolicyOutcome, ReviewExtra, ValueExt, fixture,
    prelude::*, testing::World,
};

use crate::{
    AdmissionPolicy,
    kinds::{FILES, GROUP},
};

const POLICY: Kind = Kind::of(FILES, GROUP, "ValidatingAdmissionPolicy");
const BINDING: Kind = Kind::of(FILES, GROUP, "ValidatingAdmissionPolicyBinding");

fixture!(Fixture(AdmissionPolicy));

impl Fixture {
    fn new() -> Self {
        Self(World::new(json!({})))
    }

    /// A policy `p` in a file, with a binding `b`.
    fn with(policy: Value, binding: Value) -> Self {
        let mut fixture = Self::new();
        fixture.bind(FILES, "p", policy, binding);
        fixture
    }

    /// Unless the specs say otherwise, the policy is for writes of any resource, and the binding denies.
    fn bind(&mut self, source: &'static str, name: &str, policy: Value, binding: Value) -> &mut Self {
        let is_mutating = policy.get("mutations").is_some();
        let [policies, bindings] = match is_mutating {
            true => ["MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding"],
            false => ["ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"],
        }
        .map(|kind| Kind::of(source, GROUP, kind));
        let policy = over(json!({"matchConstraints": {"resourceRules": [rule(json!({}))]}}), policy);
        let defaults = if is_mutating { json!({}) } else { json!({"validationActions": ["Deny"]}) };
        let binding = over(over(defaults, json!({"policyName": name})), binding);
        self.put(&policies.named(name), json!({"spec": policy}));
        self.put(&bindings.named(name.replacen('p', "b", 1)), json!({"spec": binding})).settle();
        self
    }

    fn rule_on(&self, review: &Review) -> Ruling {
        self.admit(review, SystemTime::UNIX_EPOCH).unwrap()
    }

    /// Each result as `POLICY OUTCOME/ACTION: MESSAGE`, or as `POLICY passes`.
    fn results(&self, review: &Review) -> Vec<String> {
        let results = self.rule_on(review).results.into_iter().map(|it| match it.outcome {
            PolicyOutcome::Pass => format!("{} passes", it.policy),
            outcome => format!("{} {outcome:?}/{:?}: {}", it.policy, it.action, it.message),
        });
        results.collect()
    }
}

fn over(mut defaults: Value, fields: Value) -> Value {
    fields.entries().for_each(|(key, value)| defaults[key] = value.clone());
    defaults
}

fn rule(fields: Value) -> Value {
    over(json!({"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"], "operations": ["*"]}), fields)
}

fn requiring(expression: &str) -> Value {
    json!({"validations": [{"expression": expression, "message": "no"}]})
}

/// The creation of an object, which is a Pod `shop/web` unless it says otherwise.
fn creation(fields: Value) -> Review {
    let mut object = over(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {}}), fields);
    object["metadata"] = over(json!({"name": "web", "namespace": "shop"}), object["metadata"].take());
    let api_version = object["apiVersion"].text();
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let (group, version, kind) = (group.to_owned(), version.to_owned(), object["kind"].text().to_owned());
    let target = Kind { source: KUBERNETES.into(), group: group.clone().into(), name: kind.clone().into() };
    let target = target.at(object.at("metadata.namespace").text(), object.at("metadata.name").text());
    let resource = format!("{}s", kind.to_lowercase());
    Review::create(target, &object).with_extras(&ReviewExtra {
        resource: Some(GroupVersionResource { group: group.clone(), version: version.clone(), resource }),
        kind: Some(GroupVersionKind { group, version, kind }),
        phase: Some(AdmissionPhase::Validate),
        ..ReviewExtra::default()
    })
}

fn pod() -> Review {
    creation(json!({}))
}

fn with_extra(review: Review, change: impl FnOnce(&mut ReviewExtra)) -> Review {
    let mut extra = review.extras().unwrap();
    change(&mut extra);
    review.with_extras(&extra)
}

fn offline(review: Review) -> Review {
    with_extra(review, |extra| extra.offline = true)
}
