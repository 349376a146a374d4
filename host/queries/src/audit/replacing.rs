//! Finds the manifests that change what the policies read. A pull request could pass by editing its own allow-list.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use reeve_contract::Kind;
use reeve_core::Reads;
use reeve_engine::Admitter;
use reeve_sources::{Kubernetes, Source, own_kinds};
use serde_json::Value;

use crate::target::ManifestObject;

const EXEMPTION: Kind = Kind::kubernetes(own_kinds::GROUP, "Exemption");

/// What the calls of each plugin read.
pub(super) type Calls = HashMap<Arc<str>, HashSet<Reads>>;

/// What to tell the reviewer, if anything. With no cluster there is nothing to replace, and only an exemption is named.
pub(super) async fn check(
    manifest: &ManifestObject,
    cluster: Option<&Kubernetes>,
    plugins: &[Admitter],
    calls: &Calls,
) -> Option<String> {
    let ManifestObject { target, resource, object, .. } = manifest;
    let reads_it = |plugin: &&Admitter| {
        (plugin.selects_namespaces && target.kind == Kind::NAMESPACE)
            || plugin.snapshot.depends_on(target, calls.get(&plugin.name).into_iter().flatten())
    };
    let readers: Vec<_> =
        plugins.iter().filter(|_| cluster.is_some()).filter(reads_it).map(|plugin| &*plugin.name).collect();
    let is_exemption = target.kind == EXEMPTION;
    if readers.is_empty() && !is_exemption {
        return None;
    }
    let stored = match cluster {
        Some(cluster) => cluster.get(target, Some(&resource.version)).await,
        None => Ok(None),
    };
    let (readers, used) = (readers.join(" and "), "the verdicts are those with this file");
    match stored {
        Ok(Some(stored)) if !differs(&object.value(), &stored.value()) => None,
        _ if is_exemption => Some(format!("it is an exemption among the checked files; {used}")),
        Ok(Some(_)) => Some(format!("it would replace the one in the cluster, which is read by {readers}; {used}")),
        Ok(None) => None,
        Err(failure) => Some(format!("it is read by {readers}, and can't be compared with the cluster: {failure}")),
    }
}

/// The server adds to a built-in kind's `spec`, and tools add annotations. Elsewhere, a field that is gone is a change.
fn differs(manifest: &Value, stored: &Value) -> bool {
    let group = manifest["apiVersion"].as_str().and_then(|version| version.split_once('/')).unwrap_or_default().0;
    let is_built_in = !group.contains('.') || group.ends_with(".k8s.io");
    let fields = [manifest, stored].into_iter().filter_map(Value::as_object).flat_map(|fields| fields.keys());
    fields.into_iter().any(|field| match field.as_str() {
        "status" => false,
        "metadata" => {
            manifest[field]["labels"] != stored[field]["labels"]
                || !is_part_of(&manifest[field]["annotations"], &stored[field]["annotations"])
        }
        "spec" if is_built_in => !is_part_of(&manifest[field], &stored[field]),
        _ => manifest[field] != stored[field],
    })
}

fn is_part_of(part: &Value, whole: &Value) -> bool {
    match (part, whole) {
        (Value::Null, _) => true,
        (Value::Object(fields), _) => fields.iter().all(|(name, field)| is_part_of(field, &whole[name])),
        (Value::Array(items), Value::Array(others)) => {
            items.len() == others.len() && items.iter().zip(others).all(|(item, other)| is_part_of(item, other))
        }
        _ => part == whole,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_the_server_adds_is_no_difference_and_what_the_file_removes_is_one() {
        let with = |api_version: &str, mut object: Value| {
            object["apiVersion"] = api_version.into();
            object
        };
        let added =
            json!({"metadata": {"uid": "1", "annotations": {"a": "b"}}, "spec": {"a": [{"b": 1}]}, "status": 1});
        for (api_version, manifest, stored, expected) in [
            ("v1", json!({"spec": {"a": [{}]}}), added.clone(), false),
            ("v1", json!({"spec": {"a": []}}), added.clone(), true),
            ("v1", json!({"spec": {"a": [{"b": 2}]}}), added.clone(), true),
            ("example.com/v1", json!({"spec": {}}), added, true),
            ("v1", json!({"data": {"a": "1"}}), json!({"data": {"a": "1", "b": "2"}}), true),
            ("v1", json!({}), json!({"metadata": {"labels": {"env": "prod"}}}), true),
        ] {
            assert_eq!(
                differs(&with(api_version, manifest.clone()), &with(api_version, stored)),
                expected,
                "{manifest}"
            );
        }
    }
}
