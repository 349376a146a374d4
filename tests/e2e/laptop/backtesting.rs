//! `reeve backtest` on a laptop that has none of the plugin's files.

use anyhow::Result;
use serde_json::{Value, json};

use super::fixture::{Fixture, NAMESPACE};
use crate::backtest::groups;

/// The same object is created in `shop`, and in Reeve's own namespace.
fn write_log(fixture: &Fixture, resource: &str, object: &Value) -> Result<()> {
    let event = |namespace| {
        json!({
            "auditID": namespace, "stage": "ResponseComplete", "verb": "create", "responseStatus": {"code": 201},
            "requestURI": format!("/api/v1/namespaces/{namespace}/{resource}"), "responseObject": object,
            "objectRef": {"apiVersion": "v1", "resource": resource, "namespace": namespace},
            "user": {"username": "ann", "groups": ["system:masters"]},
        })
    };
    fixture.laptop.write("audit.log", format!("{}\n{}\n", event("shop"), event(NAMESPACE)))
}

/// The replicas run a candidate of `judge` that denies everything.
pub(super) async fn a_candidate_in_the_replicas(fixture: &Fixture) -> Result<()> {
    write_log(fixture, "configmaps", &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}))?;
    // It is for an engine on the laptop, so its folders play no part.
    fixture.laptop.write("local/reeve.yaml", "{plugins: plugins, policies: policies}")?;
    fixture.laptop.write("local/plugins/judge.candidate.yaml", "module: builtin:pod-security")?;
    let command = "backtest judge --audit-log audit.log --config local/reeve.yaml --json";
    fixture.run("viewer", command, 2).await.says(&["the Role reeve-operator"]);
    let report = fixture.run("operator", command, 1).await.json();
    assert_eq!(groups(&report), ["judge shop ann allow>deny: shop"]);
    assert_eq!((&report["candidate"]["mode"], &report["notAsked"]), (&json!("enforce"), &json!(1)));
    Ok(())
}

/// The `Plugin` object `pods` is in shadow, and has a candidate.
pub(super) async fn a_candidate_in_an_object(fixture: &Fixture) -> Result<()> {
    let spec = json!({"hostPID": true, "containers": []});
    write_log(fixture, "pods", &json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": spec}))?;
    let report = fixture.run("admin", "backtest pods --audit-log audit.log --json", 1).await.json();
    assert_eq!(groups(&report), ["pods shop ann allow>deny: shop"]);
    assert_eq!(
        (&report["serving"], &report["candidate"]["origin"]),
        (&Value::Null, &json!("Plugin pods: spec.candidate"))
    );
    Ok(())
}
