//! The plugin in a simulated engine.

mod inventory;
mod lifecycle;
mod verdicts;

use std::time::SystemTime;

use reeve_sdk::{
    AdmissionPhase, GroupVersionKind, KUBERNETES, PolicyOutcome, ReviewExtra, ValueExt, prelude::*, testing::World,
};

use crate::{Gatekeeper, kinds, matching::type_of};

reeve_sdk::fixture!(Fixture(Gatekeeper));

const OWNER: &str = r#"violation[{"msg": msg}] {
  label := input.parameters.label
  not input.review.object.metadata.labels[label]
  msg := sprintf("needs %v", [label])
}"#;

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

fn reference(source: &str, object: &Value) -> ObjectRef {
    let [group, _, kind] = type_of(object);
    let kind = Kind::parse(source, format!("{kind}.{group}").trim_end_matches('.'));
    kind.at(object.at("metadata.namespace").text(), object.at("metadata.name").text())
}

/// A template whose parameter `label` is `owner` by default.
fn template(kind: &str, rules: &str) -> Value {
    let schema = yaml("{type: object, default: {}, properties: {label: {type: string, default: owner}}}");
    json!({
        "apiVersion": "templates.gatekeeper.sh/v1", "kind": "ConstraintTemplate",
            "metadata": {"name": kind.to_lowercase()},
        "spec": {
            "crd": {"spec": {"names": {"kind": kind}, "validation": {"openAPIV3Schema": schema}}},
            "targets": [{"target": "admission.k8s.gatekeeper.sh", "rego": format!("package test\n{rules}")}],
        },
    })
}

fn constraint(kind: &str, name: &str, spec: &str) -> Value {
    json!({"apiVersion": "constraints.gatekeeper.sh/v1beta1", "kind": kind, "metadata": {"name": name},
        "spec": yaml(spec)})
}

fn pod(namespace: &str, labels: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web", "namespace": namespace,
        "labels": yaml(labels)}})
}

/// The creation of an object, as the validating webhook is asked about it.
fn creation(object: &Value) -> Review {
    let [group, version, kind] = type_of(object).map(str::to_owned);
    let kind = Some(GroupVersionKind { group, version, kind });
    let extra = ReviewExtra { kind, phase: Some(AdmissionPhase::Validate), ..ReviewExtra::default() };
    Review::create(reference(KUBERNETES, object), object).with_extras(&extra)
}

fn with(review: Review, change: impl FnOnce(&mut ReviewExtra)) -> Review {
    let mut extra = review.extras().unwrap();
    change(&mut extra);
    review.with_extras(&extra)
}

impl Fixture {
    fn with(config: Value) -> Self {
        let config_file = yaml(include_str!("../../gatekeeper.yaml"));
        Self(World::granted(config, config_file["grant"].clone()))
    }

    fn empty() -> Self {
        Self::with(json!({}))
    }

    /// Puts objects in the cluster, and does the API server's part for the CRDs that the plugin then applies.
    fn apply<const N: usize>(&mut self, objects: [Value; N]) -> &mut Self {
        for object in objects {
            self.put(&reference(KUBERNETES, &object), object).settle();
            for crd in self.list(&Kind::CRD) {
                let status = yaml("status: {conditions: [{type: Established, status: 'True'}]}");
                self.put(&Kind::CRD.named(crd.at("metadata.name").text()), status).settle();
            }
        }
        self
    }

    /// Puts objects in `policies/`.
    fn write<const N: usize>(&mut self, objects: [Value; N]) -> &mut Self {
        for object in objects {
            let target = reference(kinds::FILES, &object);
            self.put(&kinds::API_RESOURCE.named(target.kind.qualified()), json!({})).put(&target, object);
        }
        self.settle();
        self
    }

    /// Each result but the passes, as `OUTCOME ACTION MESSAGE`.
    fn ask(&self, review: &Review) -> Vec<String> {
        let results = self.admit(review, SystemTime::UNIX_EPOCH).unwrap().results.into_iter();
        let results = results.filter(|result| result.outcome != PolicyOutcome::Pass);
        results.map(|result| format!("{:?} {:?} {}", result.outcome, result.action, result.worded())).collect()
    }

    fn create(&self, object: &Value) -> Vec<String> {
        self.ask(&creation(object))
    }

    fn status(&self, object: &Value) -> Value {
        self.get(&reference(KUBERNETES, object))["status"].take()
    }

    fn errors(&self, object: &Value) -> Vec<String> {
        self.status(object)["byPod"][0]["errors"].items().map(|error| error["message"].text().into()).collect()
    }

    #[track_caller]
    fn expect_problem(&self, words: &str) {
        assert!(self.problems().iter().any(|problem| problem.contains(words)), "{words}: {:?}", self.problems());
    }
}

const NOTHING: [&str; 0] = [];
