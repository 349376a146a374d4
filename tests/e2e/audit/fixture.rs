//! Installations whose plugins are the one in `tests/guests/labeller`.

use std::sync::LazyLock;

use reeve_harness::{Cluster, Engine, judge::with};
use reeve_local::Options;
use serde_json::{Value, json};

use crate::printed::Printed;

static LABELLER: LazyLock<Vec<u8>> = LazyLock::new(|| reeve_harness::plugin::build("labeller").unwrap());

/// Runs a command, whose arguments hold no spaces, that must exit with this code.
pub(super) async fn exits_with(code: i32, engine: &Engine, command: &str) -> Printed {
    Printed::by(engine, &Vec::from_iter(command.split(' ')), code).await
}

/// The config of a labeller for ConfigMaps, Pods and ClusterRoles, which may mutate them if a step does.
pub(super) fn labeller(steps: Value) -> Value {
    let rule =
        |group, resources| json!({"group": group, "version": "v1", "resources": resources, "operations": ["CREATE"]});
    let admits = [rule("", json!(["configmaps", "pods"])), rule("rbac.authorization.k8s.io", json!(["clusterroles"]))];
    let mutates = steps.as_array().unwrap().iter().any(|step| step["does"].as_str().unwrap().starts_with(['+', '-']));
    let config = json!({"limits": {"decisionTime": "30s"}, "config": {"admits": admits, "steps": steps}});
    if !mutates {
        return config;
    }
    let kinds = ["ConfigMap", "Pod", "ClusterRole.rbac.authorization.k8s.io"];
    let uses = kinds.map(|kind| json!({"kind": kind, "verbs": ["mutate"]}));
    with(config, json!({"config": {"uses": uses}, "grant": {"objects": [{"kinds": kinds, "verbs": ["mutate"]}]}}))
}

pub(super) fn install(engine: &Engine, name: &str, config: &Value) {
    engine.write(format!("plugins/{name}.yaml"), config.to_string()).unwrap();
    engine.drop_plugin(name, &LABELLER).unwrap();
}

/// One file of manifests, each on a line of its own with `---` between them. So they start on lines 1, 3, 5 and so on.
pub(super) fn write_manifests(engine: &Engine, file: &str, manifests: &[Value]) {
    engine.write(file, Vec::from_iter(manifests.iter().map(Value::to_string)).join("\n---\n")).unwrap();
}

pub(super) fn config_map(namespace: &str, name: &str, labels: Value) -> Value {
    let metadata = json!({"name": name, "namespace": namespace, "labels": labels});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
}

pub(super) fn exemption(name: &str, policy: &str, scope: Value) -> Value {
    let spec = json!({"policies": [policy], "match": scope, "reason": "for a test"});
    json!({"apiVersion": "reeve.dev/v1", "kind": "Exemption", "metadata": {"name": name}, "spec": spec})
}

/// Each row of `-o json`, as these of its fields with spaces between them.
pub(super) fn rows(printed: &Printed, fields: &[&str]) -> Vec<String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let line = |row: &Value| Vec::from_iter(fields.iter().map(|field| text(&row[field]))).join(" ");
    printed.json().as_array().unwrap().iter().map(line).collect()
}

/// A control plane whose own admission plugins add nothing to a pod.
pub(super) async fn plain_cluster() -> Cluster {
    let flag =
        "--disable-admission-plugins=ServiceAccount,DefaultTolerationSeconds,Priority,StorageObjectInUseProtection";
    Cluster::start_with(Options { controller_manager: false, api_server_flags: vec![flag.into()] }).await.unwrap()
}

/// A folder laid out as Gatekeeper's library is, with one template.
pub(super) const LIBRARY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/e2e/audit/library");
