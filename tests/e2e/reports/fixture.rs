use std::sync::LazyLock;

use anyhow::Result;
use reeve_harness::{Cluster, Engine, Kind, judge::with, plugin, reports};
use serde_json::{Value, json};

pub(super) const INGRESS: Kind = Kind::new("networking.k8s.io/v1", "Ingress", "ingresses");
pub(super) const EXEMPTION: Kind = Kind::new("reeve.dev/v1", "Exemption", "exemptions");

static CHECKLIST: LazyLock<Vec<u8>> = LazyLock::new(|| plugin::build("checklist").unwrap());
static UNIQUE_HOSTS: LazyLock<Vec<u8>> = LazyLock::new(|| plugin::build("unique-ingress-hosts").unwrap());

/// Writes a plugin's config: `audit` with time enough on the busiest machine, and these changes.
pub(super) fn configure(engine: &Engine, plugin: &str, changes: Value) -> Result<()> {
    let mut config = json!({"mode": "audit", "limits": {"decisionTime": "30s"}});
    if plugin == "checklist" {
        config["grant"] = json!({"objects": [{"kinds": ["ConfigMap"], "verbs": ["read"]}]});
    }
    engine.write(format!("plugins/{plugin}.yaml"), with(config, changes).to_string())
}

/// `checklist` reads an object for each verdict, and `hosts` an index that spans the namespaces.
pub(super) fn install_policies(engine: &Engine) -> Result<()> {
    for (name, module) in [("checklist", &*CHECKLIST), ("hosts", &*UNIQUE_HOSTS)] {
        configure(engine, name, json!({}))?;
        engine.drop_plugin(name, module)?;
    }
    Ok(())
}

pub(super) fn pod(labels: Value) -> Value {
    json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": "none"}]}})
}

pub(super) fn deployment(name: &str, replicas: u32, labels: Value) -> Value {
    let template = pod(with(labels, json!({"app": name})));
    json!({"spec": {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}})
}

pub(super) fn ingress(host: &str) -> Value {
    json!({"spec": {"rules": [{"host": host}]}})
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// All that an installation's reports say, but for who wrote them and when.
pub(super) async fn contents(cluster: &Cluster, installation: &str) -> Result<Vec<Value>> {
    let mut all = reports::of(cluster, installation).await?;
    for report in &mut all {
        let part = text(&report["metadata"]["name"]).trim_start_matches(installation);
        report["metadata"] = json!({"namespace": report["metadata"]["namespace"], "part": part});
        report["results"].as_array_mut().into_iter().flatten().for_each(|result| result["timestamp"] = Value::Null);
    }
    Ok(all)
}
