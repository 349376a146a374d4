//! Creates, changes and deletes roles and bindings at random.

use anyhow::Result;
use fastrand::Rng;
use reeve_harness::Cluster;
use serde_json::{Value, json};

use super::{
    policy::{objects, put},
    vocabulary::{API_GROUPS, NAMES, NAMESPACES, RESOURCES, SUBRESOURCES, URLS, VERBS, account, one_in, pick, subject},
};

/// Roles and ClusterRoles share these, so that one can be mistaken for the other.
const ROLES: [&str; 8] = ["a", "b", "c", "d", "e", "A", "shop:a", "a.b"];
const AGGREGATES: [&str; 2] = ["all-red", "all-blue"];
const COLOURS: [&str; 2] = ["red", "blue"];
const TO_VIEW: &str = "rbac.authorization.k8s.io/aggregate-to-view";

pub(super) async fn prepare(cluster: &Cluster) -> Result<()> {
    for namespace in NAMESPACES.into_iter().filter(|namespace| *namespace != "default") {
        cluster.create_namespace(namespace).await?;
    }
    // One feeds `view`, and so `edit` and `admin`. None is in a cycle, on which the controller manager never rests.
    for (name, colour) in AGGREGATES.into_iter().zip(COLOURS) {
        let mut role = json!({"aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {"colour": colour}}]}});
        role["metadata"]["labels"][TO_VIEW] = (colour == "red").to_string().into();
        objects(cluster, "ClusterRole", "").create(name, role).await?;
        // So that it has rules to aim at, whatever the churn does.
        let rule = json!({"verbs": ["get"], "apiGroups": [""], "resources": [colour]});
        let part = json!({"metadata": {"labels": {"colour": colour}}, "rules": [rule]});
        objects(cluster, "ClusterRole", "").create(colour, part).await?;
    }
    Ok(())
}

pub(super) async fn churn(cluster: &Cluster, rng: &mut Rng, changes: usize) -> Result<()> {
    for _ in 0..changes {
        let (namespace, role_name) = (pick(rng, &NAMESPACES), pick(rng, &ROLES).to_owned());
        let (kind, namespace, name, object) = match rng.u8(..10) {
            0..2 => ("ClusterRole", "", role_name, cluster_role(rng)),
            2..5 => ("Role", namespace, role_name, json!({"rules": several(rng, 4, resource_rule)})),
            5..7 => ("ClusterRoleBinding", "", format!("made-{}", rng.u8(..30)), binding(rng, false)),
            _ => ("RoleBinding", namespace, format!("made-{}", rng.u8(..15)), binding(rng, true)),
        };
        let objects = objects(cluster, kind, namespace);
        match (objects.find(&name).await?, rng.u8(..3)) {
            (Some(_), 0) => objects.delete(&name).await?,
            (Some(_), 1) if kind.ends_with("Binding") => {
                objects.patch(&name, json!({"subjects": object["subjects"]})).await?;
            }
            _ => put(&objects, &name, object).await?,
        }
    }
    Ok(())
}

fn several<T>(rng: &mut Rng, at_most: usize, mut make: impl FnMut(&mut Rng) -> T) -> Vec<T> {
    (0..rng.usize(1..=at_most)).map(|_| make(rng)).collect()
}

fn cluster_role(rng: &mut Rng) -> Value {
    let rules = several(rng, 5, |rng| if one_in(rng, 3) { url_rule(rng) } else { resource_rule(rng) });
    json!({"metadata": {"labels": {"colour": pick(rng, &["red", "blue", "none"])}}, "rules": rules})
}

fn resource_rule(rng: &mut Rng) -> Value {
    let resource = |rng: &mut Rng| match rng.u8(..8) {
        0 => format!("*/{}", pick(rng, &SUBRESOURCES)),
        1 => format!("{}/*", pick(rng, &RESOURCES)),
        2 | 3 => format!("{}/{}", pick(rng, &RESOURCES), pick(rng, &SUBRESOURCES)),
        _ => pick(rng, &RESOURCES).into(),
    };
    json!({
        "verbs": several(rng, 3, |rng| pick(rng, &VERBS)),
        "apiGroups": several(rng, 2, |rng| pick(rng, &API_GROUPS)),
        "resources": several(rng, 3, resource),
        "resourceNames": if one_in(rng, 3) { several(rng, 2, |rng| pick(rng, &NAMES)) } else { Vec::new() },
    })
}

fn url_rule(rng: &mut Rng) -> Value {
    json!({"verbs": several(rng, 3, |rng| pick(rng, &VERBS)), "nonResourceURLs": several(rng, 3, |rng| pick(rng, &URLS))})
}

fn binding(rng: &mut Rng, is_namespaced: bool) -> Value {
    let kind = if is_namespaced && rng.bool() { "Role" } else { "ClusterRole" };
    let role = match rng.u8(..10) {
        0 => pick(rng, &["view", "edit", "admin", "cluster-admin", "missing"]),
        1 => pick(rng, &AGGREGATES),
        _ => pick(rng, &ROLES),
    };
    let subjects = several(rng, 3, |rng| match rng.u8(..6) {
        0 if is_namespaced => json!({"kind": "ServiceAccount", "name": account(rng)}),
        0 | 1 => json!({"kind": "ServiceAccount", "name": account(rng), "namespace": pick(rng, &NAMESPACES)}),
        2 | 3 => json!({"kind": "Group", "name": subject(rng)}),
        _ => json!({"kind": "User", "name": subject(rng)}),
    });
    json!({"roleRef": {"kind": kind, "name": role}, "subjects": subjects})
}
