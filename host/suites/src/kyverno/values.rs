//! The files that say what a cluster would: values, user info and context.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::{Map, Value, json};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Values {
    #[serde(rename = "apiVersion")]
    _api_version: IgnoredAny,
    #[serde(rename = "kind")]
    _kind: IgnoredAny,
    #[serde(rename = "metadata")]
    _metadata: IgnoredAny,
    global_values: Map<String, Value>,
    policies: Vec<PolicyValues>,
    namespace_selector: Vec<NamespaceLabels>,
    namespaces: Vec<Map<String, Value>>,
    pub subresources: Vec<Subresource>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct PolicyValues {
    name: String,
    resources: Vec<ResourceValues>,
    rules: Vec<RuleValues>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ResourceValues {
    name: String,
    values: Map<String, Value>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct RuleValues {
    name: String,
    values: Map<String, Value>,
    foreach_values: BTreeMap<String, Vec<Value>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct NamespaceLabels {
    name: String,
    labels: Map<String, Value>,
}

/// Says that objects of one kind are requests to a subresource of another.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Subresource {
    pub subresource: ApiResource,
    pub parent_resource: ApiResource,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct ApiResource {
    /// Such as `pods`, or `pods/exec`.
    pub name: String,
    pub group: String,
    pub version: String,
    pub kind: String,
}

/// What one policy is given when it is applied to one resource.
#[derive(Serialize)]
pub(super) struct Given<'a> {
    values: Map<String, Value>,
    rules: Vec<&'a RuleValues>,
}

impl Values {
    /// Values for the resource take the place of global ones.
    pub(super) fn given(&self, policy: &str, resource: &str) -> Given<'_> {
        let of_policy = || self.policies.iter().filter(|it| it.name == policy);
        let of_resource = of_policy().flat_map(|it| &it.resources).filter(|it| it.name == resource);
        let mut values = self.global_values.clone();
        values.extend(of_resource.flat_map(|it| it.values.clone()));
        Given { values, rules: of_policy().flat_map(|it| &it.rules).collect() }
    }

    /// Those that are given whole come last, and so count for more.
    pub(super) fn namespaces(&self) -> impl Iterator<Item = Value> {
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let labelled = self.namespace_selector.iter().map(move |NamespaceLabels { name, labels }| {
            let labels: Value = labels.iter().map(|(key, value)| (key, text(value))).collect();
            json!({"metadata": {"name": name, "labels": labels}})
        });
        labelled.chain(self.namespaces.iter().cloned().map(Value::Object)).map(|mut namespace| {
            namespace["apiVersion"] = "v1".into();
            namespace["kind"] = "Namespace".into();
            namespace
        })
    }
}

/// Who makes the requests.
#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct UserInfo {
    #[serde(rename = "apiVersion", skip_serializing)]
    _api_version: IgnoredAny,
    #[serde(rename = "kind", skip_serializing)]
    _kind: IgnoredAny,
    #[serde(rename = "metadata", skip_serializing)]
    _metadata: IgnoredAny,
    roles: Vec<String>,
    cluster_roles: Vec<String>,
    user_info: User,
}

#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
struct User {
    username: String,
    uid: String,
    groups: Vec<String>,
    extra: BTreeMap<String, Vec<String>>,
}

/// A `Context` or a `ClusterResource`, which both hold objects of the cluster.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct ClusterObjects {
    pub spec: ClusterObjectsSpec,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ClusterObjectsSpec {
    pub resources: Vec<Value>,
    /// Paths, relative to this file.
    pub crds: Vec<String>,
    /// Only rules that ask a registry read these, and the plugin names those as unsupported.
    #[serde(rename = "images")]
    _images: IgnoredAny,
}

#[cfg(test)]
mod tests {
    use super::{super::any_case, *};

    #[test]
    fn a_policy_is_given_its_own_values_over_the_global_ones() {
        let rule = json!({"name": "r", "values": {"count": 2}, "foreachValues": {"size": [1]}});
        let values: Values = any_case::deserialize(&json!({
            "globalValues": {"request.operation": "UPDATE", "team": "a"},
            "policies": [{"name": "p", "rules": [rule], "resources": [{"name": "web", "values": {"team": "b"}}]}],
        }))
        .unwrap();
        let given = |team, rules| json!({"values": {"request.operation": "UPDATE", "team": team}, "rules": rules});
        assert_eq!(json!(values.given("p", "web")), given("b", json!([rule])));
        assert_eq!(json!(values.given("p", "db")), given("a", json!([rule])));
        assert_eq!(json!(values.given("q", "web")), given("a", json!([])));
    }

    #[test]
    fn a_namespaces_labels_are_text_however_they_are_written() {
        let values = json!({"namespaceSelector": [{"name": "shop", "labels": {"live": true, "tier": "web"}}]});
        let values: Values = any_case::deserialize(&values).unwrap();
        assert_eq!(values.namespaces().next().unwrap()["metadata"]["labels"], json!({"live": "true", "tier": "web"}));
    }
}
