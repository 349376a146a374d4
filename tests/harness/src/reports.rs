//! The reports that `reeve run --reports` keeps.

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::{Cluster, Engine, Kind};

pub const REPORT: Kind = Kind::new("openreports.io/v1alpha1", "Report", "reports");
pub const CLUSTER_REPORT: Kind = Kind::new("openreports.io/v1alpha1", "ClusterReport", "clusterreports");

/// The `reports` of the engine's status.
pub async fn status(engine: &Engine) -> Result<Value> {
    Ok(serde_json::from_str::<Value>(&engine.get("/status").await?)?["reports"].take())
}

/// Fails unless the engine has nothing left to judge or to write.
pub async fn ensure_current(engine: &Engine) -> Result<Value> {
    let status = status(engine).await?;
    ensure!(status["current"] == true, "the reports are not current: {status}");
    Ok(status)
}

/// The ClusterReports of one installation, and then its Reports.
pub async fn of(cluster: &Cluster, installation: &str) -> Result<Vec<Value>> {
    let mut all = [cluster.objects(CLUSTER_REPORT).list().await?, cluster.objects(REPORT).list().await?].concat();
    all.retain(|report| report["metadata"]["labels"]["reeve.dev/installation"] == installation);
    Ok(all)
}

pub fn results(report: &Value) -> impl Iterator<Item = &Value> {
    report["results"].as_array().into_iter().flatten()
}

/// The writes that the API server has counted to reports of either kind.
pub async fn writes(cluster: &Cluster) -> Result<u64> {
    Ok(cluster.writes().await?.to_objects(&["reports", "clusterreports"]))
}
