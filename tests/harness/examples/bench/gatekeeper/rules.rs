//! The rules that both engines run, and pods that keep or break them.

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::reviews::pod_review;

/// Each rule may use this.
const PRELUDE: &str = "containers[container] { container := input.review.object.spec.containers[_] }
containers[container] { container := input.review.object.spec.initContainers[_] }";

#[derive(Deserialize)]
pub(super) struct Rule {
    pub kind: String,
    pub parameters: Value,
    pub rego: String,
}

pub(super) fn on_pods() -> Result<Vec<Rule>> {
    Ok(reeve_formats::settings("rules.yaml", include_bytes!("rules.yaml"))?)
}

impl Rule {
    pub(super) fn name(&self) -> String {
        self.kind.to_lowercase()
    }

    pub(super) fn module(&self) -> String {
        format!("package {}\n{PRELUDE}\n{}", self.name(), self.rego)
    }

    pub(super) fn template(&self) -> Value {
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        json!({
            "apiVersion": "templates.gatekeeper.sh/v1", "kind": "ConstraintTemplate", "metadata": {"name": self.name()},
            "spec": {
                "crd": {"spec": {"names": {"kind": self.kind}, "validation": {"openAPIV3Schema": schema}}},
                "targets": [{"target": "admission.k8s.gatekeeper.sh", "rego": self.module()}],
            },
        })
    }

    pub(super) fn constraint(&self, name: &str, matching: Value) -> Value {
        json!({
            "apiVersion": "constraints.gatekeeper.sh/v1beta1", "kind": self.kind, "metadata": {"name": name},
            "spec": {"match": matching, "parameters": self.parameters},
        })
    }
}

/// Every second pod breaks one rule, and they take the rules in turn. No two pods have the same name.
pub(super) fn review(number: usize) -> Value {
    let faults = [
        ("/metadata/labels", json!({"app.kubernetes.io/name": "storefront"})),
        ("/spec/containers/0/image", json!("elsewhere.example.com/shop:1.0")),
        ("/spec/initContainers/0/image", json!("registry.example.com/shop/migrate:latest")),
        ("/spec/containers/1/securityContext/privileged", json!(true)),
        ("/spec/containers/0/securityContext/capabilities/drop", json!(["NET_RAW"])),
        ("/spec/containers/0/resources/limits/memory", json!("2Gi")),
        ("/spec/containers/1/livenessProbe", json!({})),
        ("/spec/volumes/1", json!({"name": "scratch", "hostPath": {"path": "/tmp"}})),
        ("/spec/hostNetwork", json!(true)),
        ("/spec/containers/0/env/3/name", json!("DB_PASSWORD")),
    ];
    let mut review = pod_review(false);
    let request = &mut review["request"];
    request["name"] = format!("storefront-{number}").into();
    request["object"]["metadata"]["name"] = request["name"].clone();
    request["object"]["spec"]["hostNetwork"] = false.into();
    let (pointer, value) = &faults[number / 2 % faults.len()];
    if let Some(field) = request["object"].pointer_mut(pointer).filter(|_| is_faulty(number)) {
        *field = value.clone();
    }
    review
}

pub(super) fn is_faulty(number: usize) -> bool {
    number % 2 == 1
}
