//! The engine asks pod-security about every kind that holds a pod template.

use anyhow::{Context, Result};
use serde_json::json;

use super::installation::{Installation, Write};

#[tokio::test]
async fn a_bad_template_is_refused_in_every_workload_by_the_plugins_name() -> Result<()> {
    let workloads = [
        ("v1", "PodTemplate", "template"),
        ("v1", "ReplicationController", "spec.template"),
        ("apps/v1", "DaemonSet", "spec.template"),
        ("apps/v1", "Deployment", "spec.template"),
        ("apps/v1", "ReplicaSet", "spec.template"),
        ("apps/v1", "StatefulSet", "spec.template"),
        ("batch/v1", "Job", "spec.template"),
        ("batch/v1", "CronJob", "spec.jobTemplate.spec.template"),
    ];
    let installation = Installation::of("pod-security", None).await?;
    for (api_version, kind, path) in workloads {
        let mut workload = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "web"}});
        *path.split('.').fold(&mut workload, |outer, key| &mut outer[key]) = json!({"spec": {"hostPID": true}});
        let plural = format!("{}s", kind.to_lowercase());

        let denial = installation.denial(Write::create(&plural, "shop", &workload)).await?.context(kind)?;
        assert!(denial.contains("pod-security"), "{denial}");
        assert!(denial.contains(&format!(" {path}.spec.hostPID must not be true")), "{denial}");
    }
    Ok(())
}
