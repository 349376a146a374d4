//! Puts a generated object in the form that the API server stores, so that an unchanged one is seen to be unchanged.

use base64::{Engine, engine::general_purpose::STANDARD};
use reeve_sdk::{Kind, Quantity, ValueExt};
use serde_json::{Map, Value, json};

const RBAC: &str = "rbac.authorization.k8s.io";
/// The maps of quantities, by kind. A `*` is each item of a list.
const QUANTITIES: [(&str, &str); 8] = [
    ("ResourceQuota", "spec.hard"),
    ("LimitRange", "spec.limits.*.default"),
    ("LimitRange", "spec.limits.*.defaultRequest"),
    ("LimitRange", "spec.limits.*.max"),
    ("LimitRange", "spec.limits.*.maxLimitRequestRatio"),
    ("LimitRange", "spec.limits.*.min"),
    ("PersistentVolumeClaim", "spec.resources.limits"),
    ("PersistentVolumeClaim", "spec.resources.requests"),
];

pub(super) fn normalize(kind: &Kind, object: &mut Value) {
    let kind = kind.qualified();
    for (_, path) in QUANTITIES.iter().filter(|(of, _)| *of == kind) {
        canonical_quantities(object, &Vec::from_iter(path.split('.')));
    }
    match kind.as_str() {
        "Secret" => fold_string_data(object),
        "NetworkPolicy.networking.k8s.io" => fill_in_network_policy(object),
        _ => {}
    }
}

/// The maps in which a key that someone adds is removed again. In these the server adds none of its own. One more
/// `ingress` would otherwise undo a NetworkPolicy, and one more `scopes` a quota.
pub(super) fn exact_maps(kind: &Kind, object: &Value) -> &'static [&'static str] {
    match kind.qualified().as_str() {
        // A controller fills this one in.
        "Secret" if object["type"] == "kubernetes.io/service-account-token" => &[],
        "Secret" => &["/data"],
        "ConfigMap" => &["/data", "/binaryData"],
        "ResourceQuota" | "LimitRange" => &["/spec"],
        "NetworkPolicy.networking.k8s.io" | "PodDisruptionBudget.policy" => &["/spec"],
        _ => &[],
    }
}

/// A list that grants rights is given as empty if the rule leaves it out, so that what someone puts there is removed.
pub(super) fn fill_in_lists(kind: &Kind, object: &mut Value) {
    let list = match (&*kind.group, &*kind.name) {
        // A controller fills in the rules of an aggregated role.
        (RBAC, "Role" | "ClusterRole") if object["aggregationRule"].is_null() => "rules",
        (RBAC, "RoleBinding" | "ClusterRoleBinding") => "subjects",
        _ => return,
    };
    if object[list].is_null() {
        object[list] = json!([]);
    }
}

fn canonical_quantities(value: &mut Value, path: &[&str]) {
    match (path.split_first(), value) {
        (Some((&"*", rest)), Value::Array(items)) => items.iter_mut().for_each(|item| canonical_quantities(item, rest)),
        (Some((key, rest)), Value::Object(map)) => {
            map.get_mut(*key).into_iter().for_each(|it| canonical_quantities(it, rest))
        }
        (None, Value::Object(map)) => {
            for amount in map.values_mut() {
                if let Ok(quantity) = Quantity::of(amount) {
                    *amount = quantity.to_string().into();
                }
            }
        }
        _ => {}
    }
}

/// What is malformed is left for the server to refuse.
fn fold_string_data(secret: &mut Value) {
    let encoded = |(key, value): (&String, &Value)| Some((key.clone(), STANDARD.encode(value.as_str()?).into()));
    let Some(folded) =
        secret["stringData"].as_object().and_then(|it| it.iter().map(encoded).collect::<Option<Map<_, _>>>())
    else {
        return;
    };
    if secret["data"].is_null() {
        secret["data"] = json!({});
    }
    let Some(data) = secret["data"].as_object_mut() else { return };
    data.extend(folded);
    secret.as_object_mut().map(|fields| fields.remove("stringData"));
}

fn fill_in_network_policy(policy: &mut Value) {
    if policy["spec"].is_null() {
        policy["spec"] = json!({});
    }
    let has_egress = policy.at("spec.egress").items().next().is_some();
    let Some(spec) = policy["spec"].as_object_mut() else { return };
    spec.entry("podSelector").or_insert(json!({}));
    if spec.get("policyTypes").is_none_or(|types| types.items().next().is_none()) {
        spec.insert("policyTypes".into(), if has_egress { json!(["Ingress", "Egress"]) } else { json!(["Ingress"]) });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_comes_out_as_the_server_stores_it() {
        for (kind, mut written, stored) in [
            (
                "Secret",
                json!({"stringData": {"a": "hi"}, "data": {"b": "Yg=="}}),
                json!({"data": {"a": "aGk=", "b": "Yg=="}}),
            ),
            ("Secret", json!({"stringData": {"a": 1}}), json!({"stringData": {"a": 1}})),
            (
                "ResourceQuota",
                json!({"spec": {"hard": {"cpu": 0.5, "pods": 4}}}),
                json!({"spec": {"hard": {"cpu": "500m", "pods": "4"}}}),
            ),
            (
                "LimitRange",
                json!({"spec": {"limits": [{"max": {"memory": "1024Mi"}}]}}),
                json!({"spec": {"limits": [{"max": {"memory": "1Gi"}}]}}),
            ),
            (
                "NetworkPolicy.networking.k8s.io",
                json!({}),
                json!({"spec": {"podSelector": {}, "policyTypes": ["Ingress"]}}),
            ),
            ("ConfigMap", json!({"stringData": {"a": "hi"}}), json!({"stringData": {"a": "hi"}})),
        ] {
            normalize(&Kind::parse("kubernetes", kind), &mut written);
            assert_eq!(written, stored);
        }
    }
}
