//! The CRDs of Gatekeeper's kinds and of constraints. They keep unknown fields, so that a misspelt one is reported
//! and not dropped.

use serde_json::{Value, json};

use crate::{
    kinds::{self, PolicyKind},
    template::Template,
};

pub(crate) const CONSTRAINT_VERSION: &str = "v1beta1";

pub(crate) fn of_policy(own: &PolicyKind) -> Value {
    let PolicyKind { kind, plural, .. } = own;
    let spec = |version| {
        if *kind != kinds::TEMPLATE || version == "v1" {
            return open(json!({}));
        }
        // The version that a template was written in is not stored, and this is all that depends on it.
        let mut validation = open(json!({"legacySchema": {"type": "boolean", "default": true}}));
        validation["default"] = json!({});
        open(json!({"crd": open(json!({"spec": open(json!({"validation": validation}))}))}))
    };
    let versions = own.versions.iter().map(|&name| version(name, name == own.versions[0], &spec(name)));
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{}", kind.group), "annotations": {"reeve.dev/revision": "1"}},
        "spec": {
            "group": kind.group,
            "scope": if *kind == kinds::CONFIG { "Namespaced" } else { "Cluster" },
            "names": {"kind": kind.name, "plural": plural},
            "versions": Vec::from_iter(versions),
        },
    })
}

pub(crate) fn name_of_constraints(template: &str) -> String {
    format!("{template}.{}", kinds::CONSTRAINTS)
}

pub(crate) fn of_constraints(template: &Template) -> Value {
    let spec = open(json!({"enforcementAction": {"type": "string", "default": "deny"}, "parameters": template.schema}));
    let versions = [CONSTRAINT_VERSION, "v1alpha1"].map(|name| {
        let mut version = version(name, name == CONSTRAINT_VERSION, &spec);
        version["additionalPrinterColumns"] = json!([
            {"name": "enforcement-action", "type": "string", "jsonPath": ".spec.enforcementAction"},
            {"name": "total-violations", "type": "integer", "jsonPath": ".status.totalViolations"},
        ]);
        version
    });
    let plural = template.kind.to_lowercase();
    let mut names = json!({"kind": template.kind, "plural": plural, "categories": ["constraint", "constraints"]});
    if !template.short_names.is_empty() {
        names["shortNames"] = json!(template.short_names);
    }
    json!({
        "metadata": {"labels": {"gatekeeper.sh/constraint": "yes"}},
        "spec": {"group": kinds::CONSTRAINTS, "scope": "Cluster", "names": names, "versions": versions},
    })
}

fn version(name: &str, is_stored: bool, spec: &Value) -> Value {
    let schema = open(json!({"spec": spec, "status": open(json!({}))}));
    json!({
        "name": name,
        "served": true,
        "storage": is_stored,
        "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": schema},
    })
}

fn open(properties: Value) -> Value {
    let mut schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    if properties != json!({}) {
        schema["properties"] = properties;
    }
    schema
}
