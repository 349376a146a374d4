//! Runs Reeve with no more rights than the chart gives it.

use std::{fs, path::Path};

use anyhow::Result;
use reeve_harness::{Cluster, Engine, Shell};
use serde_json::{Value, json};

use crate::{binary::CHECKOUT, printed::Printed};

/// Applies the rights of the release `reeve` in `ops`, rendered with these arguments, and has the engine use its account.
pub(crate) async fn log_in(cluster: &Cluster, shell: &Shell, engine: &mut Engine, arguments: &str) -> Result<()> {
    shell.link("chart", &Path::new(CHECKOUT).join("deploy/helm/reeve").canonicalize()?)?;
    let render = format!("template reeve chart/ -n ops -s templates/rbac.yaml {arguments}");
    shell.write("rights.yaml", Printed::of(shell.helm(&render)?.output().await?, 0, &render).stdout)?;
    cluster.create_namespace("ops").await?;
    let kubectl = async |arguments| anyhow::Ok(Printed::of(shell.kubectl(arguments)?.output().await?, 0, arguments));
    kubectl("apply -f rights.yaml").await?;
    let mut kubeconfig: Value = reeve_formats::settings("kubeconfig", &fs::read(cluster.plane.kubeconfig())?)?;
    kubeconfig["users"][0]["user"] = json!({"token": kubectl("-n ops create token reeve").await?.stdout.trim()});
    engine.flags.push("--kubeconfig=kubeconfig".into());
    engine.write("kubeconfig", kubeconfig.to_string())
}
