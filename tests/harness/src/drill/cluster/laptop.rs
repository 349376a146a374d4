//! The commands that need only a kubeconfig, as users with the chart's two Roles and with neither.

use std::fs;
use std::pin::pin;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::release::WAIT;
use super::{GUARD, MOUNTED, traffic};
use crate::real_cluster::PATIENCE;
use crate::{Kind, Patience, RealCluster};

/// It leaves both policies as they were.
pub(super) async fn run(cluster: &RealCluster) -> Result<()> {
    for user in ["viewer", "operator", "nobody"] {
        fs::copy(cluster.add_user(user, None)?, cluster.home().join(user))?;
    }
    let script = "kubectl create rolebinding viewers -n reeve --role reeve-viewer --user viewer
        kubectl create rolebinding operators -n reeve --role reeve-operator --user operator";
    cluster.sh(script).await?;

    let says = async |command: &str, code: u8, part: &str| {
        let printed = cluster.sh(&format!("reeve {command} 2>&1 && echo exit 0 || echo exit $?")).await?;
        let has_code = printed.trim_end().ends_with(&format!("exit {code}"));
        ensure!(has_code && printed.contains(part), "reeve {command} printed: {printed}");
        Ok(())
    };
    let is_well = async || says("status --kubeconfig viewer", 0, "reeve/reeve has 2 of 2 replicas ready").await;
    Patience::default().until("the viewer's status", is_well).await?;
    says("status --kubeconfig nobody", 1, "forbidden").await?;
    says("why widget/web --kubeconfig viewer", 2, "no running plugin").await?;
    says("why pod/web --kubeconfig viewer", 1, "No policy has recently refused it").await?;
    says("plugin release guard --kubeconfig operator", 1, "holds nothing").await?;
    says("plugin record guard --kubeconfig viewer", 1, "needs the Role reeve-operator").await?;

    let mut record = pin!(cluster.sh("reeve plugin record guard --hook admit --kubeconfig operator"));
    let keep_asking = async || traffic::try_to_create(&cluster.client(), Some(GUARD)).await.map(|_| false);
    let file = tokio::select! {
        file = &mut record => file?,
        outcome = PATIENCE.until("a recording", keep_asking) => bail!("{outcome:?}"),
    };
    let recording: Value = serde_json::from_slice(&fs::read(cluster.home().join(file.trim_end()))?)?;
    ensure!(recording["plugin"] == GUARD.name, "it recorded {recording}");

    // Each candidate is the version that serves, so nothing is compiled.
    let script = format!(
        r#"kubectl patch plugin guard --type merge -p '{{"spec": {{"candidate": {{"onError": "deny"}}}}}}'
        kubectl patch configmap policies -n reeve --type json \
          -p '[{{"op": "copy", "from": "/data/{0}.yaml", "path": "/data/{0}.candidate.yaml"}}]'"#,
        MOUNTED.name,
    );
    cluster.sh(&script).await?;
    PATIENCE
        .until("a refusal", async || says("plugin promote guard --kubeconfig operator", 1, "forbidden").await)
        .await?;
    for (policy, kept) in [(GUARD, "reeve.dev/previous"), (MOUNTED, "mounted.yaml.previous")] {
        let command = format!("plugin promote {} --reeve-namespace reeve", policy.name);
        PATIENCE.until("a promotion", async || says(&command, 0, kept).await).await?;
    }
    let spec = cluster.objects(Kind::PLUGIN).get(GUARD.name).await?["spec"].take();
    let is_pinned = spec["module"].as_str().context("it has no module")?.contains("team/guard:1@sha256:");
    ensure!(is_pinned && spec["onError"] == json!("deny") && spec["candidate"].is_null(), "its spec is {spec}");
    cluster.sh(WAIT).await.map(drop)
}
