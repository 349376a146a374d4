//! Installs release 0.1 from its own chart and binary, and upgrades it by the steps in the changelog.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::traffic::{faults_during, is_enforced};
use super::{install, on_cluster};
use crate::drill::etcd::Released;
use crate::drill::none;
use crate::drill::page::Section;
use crate::plugin::RELEASE;
use crate::real_cluster::{Image, PATIENCE, RealCluster};
use crate::report::Figure;
use crate::{Kind, secret, skip};

/// Names a `reeve` that was built from [`RELEASE`].
const BINARY: &str = "REEVE_RELEASED_BINARY";
const NAMESPACES: usize = 12;

pub(in crate::drill) async fn run(reeve: &Path) -> Result<Vec<Figure>> {
    let Some(released) = env::var_os(BINARY).map(PathBuf::from) else {
        skip::announce(&format!("the upgrade needs {BINARY}, the path of a reeve built from the commit {RELEASE}"));
        return Ok(Vec::new());
    };
    let released = released.canonicalize().with_context(|| format!("cannot find {BINARY}"))?;
    let (chart, mut git) = (NamedTempFile::new()?, Command::new("git"));
    git.args(["archive", &format!("{RELEASE}:deploy/helm"), "--output"]).arg(chart.path());
    let has_chart = git.current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")).status()?.success();
    ensure!(has_chart, "the released chart is in the commit {RELEASE}, which this checkout lacks");

    let mut images = vec![Image::reeve("registry.example/reeve:released", &released)];
    images.extend(Released::images()?);
    on_cluster(reeve, 1, images, async move |cluster| {
        install_the_release(cluster, &released, chart.path()).await?;
        let (copies, plugins) = (replicate(cluster).await?, standard_plugins(cluster).await?);
        let mut etcd = Released::create(cluster).await?;

        let steps = Section::of("CHANGELOG.md", "Upgrade with the chart")?.with("NEW", env!("CARGO_PKG_VERSION"));
        let faults = etcd.during(faults_during(cluster, false, steps.follow(cluster))).await?;
        ensure!(standard_plugins(cluster).await? == plugins, "the upgrade changed the standard plugins");
        let now = until_signed(cluster).await?;
        let changed = copies.iter().filter(|copy| !now.contains(copy)).count();

        // The new release must own the old copies.
        cluster.sh("kubectl delete clustersecret shared --timeout=2m").await?;
        PATIENCE.until("the copies to go", async || Ok(copies_of(cluster).await?.is_empty())).await?;
        let mut figures = etcd.finish().await?;
        install::uninstall(cluster).await?;
        figures.extend([
            none("upgrade_faults", "Wrong verdicts and errors during the upgrade from release 0.1", faults),
            none("upgrade_copies", format!("Of its {NAMESPACES} copies, those replaced or given other data"), changed),
        ]);
        Ok(figures)
    })
    .await
}

/// With its default values, and with its own `pod-security` in a ConfigMap.
async fn install_the_release(cluster: &RealCluster, reeve: &Path, chart: &Path) -> Result<()> {
    eprintln!("Installing release 0.1");
    let script = format!(
        "mkdir released && tar -x -f '{}' -C released
        '{}' init site --only pod-security
        kubectl create namespace reeve
        kubectl create configmap policies -n reeve --from-file=site/plugins
        helm install reeve released/reeve -n reeve --wait --timeout=10m --set 'plugins.configMaps={{policies}}' \
          --set image.repository=registry.example/reeve,image.tag=released",
        chart.display(),
        reeve.display(),
    );
    cluster.sh(&script).await?;
    PATIENCE.until("the policy", async || is_enforced(cluster).await).await
}

async fn standard_plugins(cluster: &RealCluster) -> Result<String> {
    cluster.sh("kubectl get deployment reeve -n reeve -o jsonpath='{.spec.template.spec.initContainers[0].args}'").await
}

async fn copies_of(cluster: &RealCluster) -> Result<Vec<Value>> {
    cluster.objects(Kind::SECRET).list_where("metadata.name=shared").await
}

/// All of a copy but its ownership mark, which the new release signs.
fn identity(copy: &Value) -> Value {
    json!([copy["metadata"]["uid"], copy["metadata"]["labels"], copy["type"], copy["data"]])
}

async fn replicate(cluster: &RealCluster) -> Result<Vec<Value>> {
    for number in 0..NAMESPACES {
        cluster.objects(Kind::NAMESPACE).create(&format!("team-{number}"), json!({})).await?;
    }
    let parent = json!({"matchNamespace": ["team-.*"], "data": {"key": secret::encode("value")}});
    cluster.objects(Kind::CLUSTER_SECRET).create("shared", parent).await?;
    let all = async || Ok(Some(copies_of(cluster).await?).filter(|copies| copies.len() == NAMESPACES));
    Ok(PATIENCE.until("the copies", all).await?.iter().map(identity).collect())
}

/// Once every mark is signed, the new leader has been through all the copies.
async fn until_signed(cluster: &RealCluster) -> Result<Vec<Value>> {
    let signed = async || {
        let copies = copies_of(cluster).await?;
        for copy in &copies {
            let mark = copy["metadata"]["annotations"]["reeve.dev/owner"].as_str().unwrap_or_default();
            ensure!(mark.contains(copy["metadata"]["uid"].as_str().unwrap_or_default()), "one has the mark {mark}");
        }
        Ok(Some(copies.iter().map(identity).collect()))
    };
    PATIENCE.until("the marks to be signed", signed).await
}
