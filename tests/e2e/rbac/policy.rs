//! A cluster's RBAC objects at one moment.

use std::collections::BTreeSet;

use anyhow::Result;
use reeve_harness::{Cluster, Kind, Objects, eventually};
use serde_json::{Value, json};

/// The name of the objects that mark a point in a watch. They are no part of a [`Policy`].
pub(super) const SENTINEL: &str = "sentinel";
const API_VERSION: &str = "rbac.authorization.k8s.io/v1";
const KINDS: [(&str, &str); 4] = [
    ("Role", "roles"),
    ("ClusterRole", "clusterroles"),
    ("RoleBinding", "rolebindings"),
    ("ClusterRoleBinding", "clusterrolebindings"),
];

/// The objects of an RBAC kind in one namespace or, if that is empty, in the cluster.
pub(super) fn objects(cluster: &Cluster, kind: &str, namespace: &str) -> Objects {
    let (kind, plural) = KINDS.into_iter().find(|(name, _)| *name == kind).expect("a kind of RBAC");
    let objects = cluster.objects(Kind::new(API_VERSION, kind, plural));
    if namespace.is_empty() { objects } else { objects.within(namespace) }
}

/// Makes the object, or replaces the fields that it has.
pub(super) async fn put(objects: &Objects, name: &str, object: Value) -> Result<()> {
    let Some(old) = objects.find(name).await? else { return objects.create(name, object).await.map(drop) };
    // The role of a binding can't be changed.
    if ["kind", "name"].iter().any(|field| old["roleRef"][field] != object["roleRef"][field]) {
        objects.delete(name).await?;
        return objects.create(name, object).await.map(drop);
    }
    objects.patch(name, object).await.map(drop)
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

#[derive(Clone, PartialEq)]
pub(super) struct Policy(Vec<Value>);

impl Policy {
    pub(super) async fn read(cluster: &Cluster) -> Result<Self> {
        let mut all = Vec::new();
        for (kind, _) in KINDS {
            for mut object in objects(cluster, kind, "").list().await? {
                (object["apiVersion"], object["kind"]) = (API_VERSION.into(), kind.into());
                all.push(object);
            }
        }
        all.retain(|object| object["metadata"]["name"] != SENTINEL);
        Ok(Self(all))
    }

    /// Waits for the controller manager to fill in the aggregated roles.
    pub(super) async fn aggregated(cluster: &Cluster) -> Result<Self> {
        eventually("roles to be aggregated", async || Ok(Some(Self::read(cluster).await?).filter(Self::is_aggregated)))
            .await
    }

    /// Those that bind somebody.
    pub(super) fn bindings(&self) -> Vec<&Value> {
        self.0.iter().filter(|object| !items(&object["subjects"]).is_empty()).collect()
    }

    pub(super) fn rules(&self) -> Vec<&Value> {
        self.0.iter().flat_map(|role| items(&role["rules"])).collect()
    }

    pub(super) fn role_of(&self, binding: &Value) -> Option<&Value> {
        let (kind, name) = (&binding["roleRef"]["kind"], &binding["roleRef"]["name"]);
        let namespace = if kind == "Role" { &binding["metadata"]["namespace"] } else { &Value::Null };
        let mut of_kind = self.0.iter().filter(|role| role["kind"] == *kind);
        of_kind.find(|role| role["metadata"]["name"] == *name && role["metadata"]["namespace"] == *namespace)
    }

    /// No selector here has more than `matchLabels`.
    fn is_aggregated(&self) -> bool {
        let rules = |role: &Value| items(&role["rules"]).iter().map(Value::to_string).collect::<Vec<_>>();
        self.0.iter().filter(|role| role.get("aggregationRule").is_some()).all(|aggregate| {
            let is_part = |role: &&Value| {
                items(&aggregate["aggregationRule"]["clusterRoleSelectors"]).iter().any(|selector| {
                    let mut labels = selector["matchLabels"].as_object().into_iter().flatten();
                    labels.all(|(label, value)| role["metadata"]["labels"][label] == *value)
                })
            };
            self.0.iter().filter(is_part).flat_map(rules).collect::<BTreeSet<_>>()
                == BTreeSet::from_iter(rules(aggregate))
        })
    }

    /// As an author would write them: aggregated roles have no rules yet.
    pub(super) fn manifests(&self) -> Value {
        let mut manifests = self.0.clone();
        for role in manifests.iter_mut().filter(|role| role.get("aggregationRule").is_some()) {
            role["rules"] = json!([]);
        }
        json!({"apiVersion": "v1", "kind": "List", "items": manifests})
    }
}
