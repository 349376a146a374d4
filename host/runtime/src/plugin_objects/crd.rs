//! Installs the CRD, and tells one CRD from another that has taken its name.

use reeve_contract::Kind;
use reeve_core::Failure;
use reeve_sources::{
    Kubernetes, Source,
    failure::refused,
    own_kinds::{PLUGIN, PLUGIN_CRD},
};
use serde_json::Value;

use crate::own_crd;

fn definition() -> Value {
    own_crd::parse(include_bytes!("crd.yaml"))
}

/// Returns the CRD's UID once its kind is served.
pub(super) async fn install(cluster: &Kubernetes) -> Result<String, Failure> {
    own_crd::install(cluster, &PLUGIN, definition()).await?;
    uid(cluster).await
}

/// Fails if the CRD is being deleted, as the API server then deletes each of its objects.
pub(super) async fn uid(cluster: &Kubernetes) -> Result<String, Failure> {
    let live = cluster.get(&Kind::CRD.named(PLUGIN_CRD), Some("v1")).await?;
    let live = live.map(|live| live.meta()).filter(|live| !live.deleting);
    live.map(|live| live.uid).ok_or_else(|| refused(format!("the CRD {PLUGIN_CRD} is being deleted")))
}

#[cfg(test)]
mod tests {
    use reeve_engine::PluginConfig;
    use serde_json::json;

    use super::*;

    fn schema() -> Value {
        definition()["spec"]["versions"][0]["schema"]["openAPIV3Schema"].take()
    }

    #[test]
    fn no_map_of_the_spec_loses_an_unknown_key() {
        fn check(schema: &Value, path: &str) {
            if schema["type"] == "object" {
                assert_eq!(schema["x-kubernetes-preserve-unknown-fields"], true, "{path}");
            }
            let properties = schema["properties"].as_object().into_iter().flatten();
            properties.for_each(|(key, schema)| check(schema, &format!("{path}.{key}")));
            schema.get("items").into_iter().for_each(|items| check(items, path));
        }
        check(&schema()["properties"]["spec"], "spec");
    }

    #[test]
    fn every_key_of_a_plugin_config_is_explained() {
        fn check(config: &Value, schema: &Value) {
            for (key, value) in config.as_object().into_iter().flatten() {
                assert!(schema["properties"][key]["description"].is_string(), "{key}");
                check(value, &schema["properties"][key]);
            }
            config.as_array().into_iter().flatten().for_each(|item| check(item, &schema["items"]));
        }
        let text = "module: builtin:a\nguard: {count: 1}\ngrant: {crds: [a], allow: [api], order: [a], serve: [a], \
                    domains: [], objects: [{kinds: [Pod], verbs: [read], namespaces: [], prefixes: []}]}\n\
                    match: {namespaces: [a], excludeNamespaces: [a], excludeUsers: [a], excludeGroups: [a], \
                    namespaceSelector: &any {matchExpressions: [{key: a, operator: In, values: [a]}]}, \
                    objectSelector: *any}";
        let config = PluginConfig::parse("a.yaml", text.as_bytes(), &[]).unwrap();
        check(&json!(config), &schema()["properties"]["spec"]);
    }
}
