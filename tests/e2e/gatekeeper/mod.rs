//! The plugin `gatekeeper`: on a real API server, offline, on Gatekeeper's own library, and beside the real `opa`.

mod cluster;
mod differential;
mod library;

use anyhow::Result;
use serde_json::{Value, json};

use crate::{binary, printed::Printed};

const POLICIES: &str = include_str!("policies.yaml");

#[tokio::test]
async fn audit_runs_a_folder_of_policies_with_no_cluster_and_the_files_as_the_inventory() -> Result<()> {
    let shell = binary::shell()?;
    shell.write("rules/all.yaml", POLICIES)?;
    let ingress = |name| {
        json!({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": name, "namespace": "shop"},
            "spec": {"rules": [{"host": "shop.example"}]}})
    };
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web", "namespace": "shop"},
        "spec": {"containers": [{"name": "web", "image": "web"}]}});
    shell.write("app.yaml", format!("{}\n---\n{}\n---\n{pod}", ingress("a"), ingress("b")))?;

    let arguments = "audit --builtin gatekeeper --policies rules -f app.yaml -o json";
    let rows = Printed::of(shell.reeve(arguments).output().await?, 1, arguments).json();
    let row = |row: &Value| json!([row["name"], row["policy"], row["rule"], row["verdict"], row["reason"]]);
    // The mutator has given the pod its team.
    let expected = [
        json!(["a", "unique-hosts", "UniqueHosts", "deny", "shop.example is taken by shop/b"]),
        json!(["b", "unique-hosts", "UniqueHosts", "deny", "shop.example is taken by shop/a"]),
        json!(["web", "owners", "RequiredLabels", "deny", r#"you must provide labels: {"owner"}"#]),
    ];
    assert_eq!(Vec::from_iter(rows.as_array().into_iter().flatten().map(row)), expected);

    shell.write("rules/all.yaml", POLICIES.replace("count(missing) > 0", "http.send({})"))?;
    let printed = Printed::of(shell.reeve(arguments).output().await?, 1, arguments);
    printed.says(&["requiredlabels…rego: line 4: http.send is not supported", "is taken by shop/b"]);
    Ok(())
}
