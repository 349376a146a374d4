//! The kinds of OpenReports, and definitions of them for a cluster that has none.

use reeve_contract::Kind;
use serde_json::{Value, json};

use crate::content::Outcome;

pub const GROUP: &str = "openreports.io";
pub const PLURALS: [&str; 2] = ["clusterreports", "reports"];
pub const CRDS: [&str; 2] = ["clusterreports.openreports.io", "reports.openreports.io"];
pub(super) const VERSION: &str = "v1alpha1";
pub(super) static KINDS: [Kind; 2] = [Kind::kubernetes(GROUP, "ClusterReport"), Kind::kubernetes(GROUP, "Report")];

/// The position of a scope's kind in these arrays.
pub(super) fn index_for(scope: &str) -> usize {
    usize::from(!scope.is_empty())
}

/// It keeps the fields that it does not name, so other tools can store their reports under it too.
pub(super) fn definition(index: usize) -> Value {
    let map = |description: &str, properties: Value| {
        json!({"type": "object", "description": description, "properties": properties,
            "x-kubernetes-preserve-unknown-fields": true})
    };
    let text = |description: &str| json!({"type": "string", "description": description});
    let list = |description: &str, items: Value| json!({"type": "array", "description": description, "items": items});
    let outcomes = Outcome::ALL.map(Outcome::as_str);

    let result = json!({
        "policy": text("The policy that was checked."),
        "rule": text("The rule within that policy."),
        "result": text("One of pass, fail, warn, error and skip."),
        "message": text("What the policy says of the object."),
        "resources": list("The objects that it is about.", map("An object reference.", json!({}))),
        "properties": map("Further facts. Reeve gives plugin, mode, exemption and foundIn.", json!({})),
        "timestamp": map("When it was first reported.", json!({})),
    });
    let counts = Value::from_iter(outcomes.map(|outcome| (outcome, json!({"type": "integer"}))));
    let report = json!({
        "source": text("The tool that keeps this report."),
        "summary": map("The number of results of each kind, whether or not they are listed.", counts),
        "results": list("The results that are listed.", map("One rule's result for an object.", result)),
    });

    let column = |outcome| json!({"name": outcome, "type": "integer", "jsonPath": format!(".summary.{outcome}")});
    let mut columns = Vec::from(outcomes.map(column));
    columns.push(json!({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}));
    let (scope, short_name) = [("Cluster", "creps"), ("Namespaced", "reps")][index];
    json!({"spec": {
        "group": GROUP,
        "scope": scope,
        "names": {"kind": KINDS[index].name, "plural": PLURALS[index], "shortNames": [short_name]},
        "versions": [{
            "name": VERSION, "served": true, "storage": true, "additionalPrinterColumns": columns,
            "schema": {"openAPIV3Schema": map("What policies say of the cluster's objects.", report)},
        }],
    }})
}
