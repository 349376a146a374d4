//! The CRDs of the kinds that Reeve runs. They keep unknown fields, so that a misspelt one is reported and not dropped.

use reeve_sdk::crd;
use serde_json::{Value, json};

use crate::kinds::{self, Family, OwnKind};

const REVISION: u32 = 1;

/// None for a kind that is unsupported.
pub(crate) fn of(own: &OwnKind) -> Option<Value> {
    let OwnKind { kind, family, is_namespaced, short_name } = own;
    // The first is stored, as it is in Kyverno 1.17.
    let versions: &[&str] = match family {
        Family::ImageValidating | Family::Cleanup => return None,
        Family::Rules => &["v1", "v2beta1"],
        Family::Exception if kind.group == kinds::GROUP => &["v2", "v2beta1"],
        Family::Cel if *is_namespaced => &["v1beta1", "v1"],
        Family::Cel | Family::Exception => &["v1beta1", "v1", "v1alpha1"],
    };
    let version = |&name: &&str| {
        let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let schema = json!({"type": "object", "properties": {"spec": open, "status": open}});
        let mut version = json!({"name": name, "served": true, "storage": name == versions[0], "schema": {"openAPIV3Schema": schema}});
        if *family != Family::Exception {
            version["subresources"] = json!({"status": {}});
            version["additionalPrinterColumns"] = columns(*family);
        }
        version
    };
    let mut names = json!({"kind": kind.name, "plural": kind.plural(), "categories": ["kyverno"]});
    if !short_name.is_empty() {
        names["shortNames"] = json!([short_name]);
    }
    let mut definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{}.{}", kind.plural(), kind.group)},
        "spec": {
            "group": kind.group,
            "scope": if *is_namespaced { "Namespaced" } else { "Cluster" },
            "names": names,
            "versions": Vec::from_iter(versions.iter().map(version)),
        },
    });
    crd::open(&mut definition, REVISION);
    Some(definition)
}

fn columns(family: Family) -> Value {
    let status = if family == Family::Rules { ".status" } else { ".status.conditionStatus" };
    let of_ready = |field| format!(r#"{status}.conditions[?(@.type == "Ready")].{field}"#);
    json!([
        {"name": "Ready", "type": "string", "jsonPath": of_ready("status")},
        {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
        {"name": "Message", "type": "string", "jsonPath": of_ready("message")},
    ])
}
