//! What installs and upgrades make of the cluster's objects. No pod starts, so each rollout stays under way.

use std::fs;

use anyhow::{Result, ensure};
use reeve_harness::{Cluster, Kind, Shell, chaos, eventually};
use serde_json::{Value, json};

use super::{RELEASED_PLUGINS, shell, stdout};

/// A release, in a namespace of the same name.
struct Release<'a> {
    name: &'static str,
    cluster: &'a Cluster,
    shell: &'a Shell,
}

impl Release<'_> {
    async fn helm(&self, verb: &str, rest: &str) -> Result<String> {
        stdout(self.shell.helm(&format!("{verb} {0} {rest} -n {0}", self.name))?.output().await?)
    }

    async fn pod(&self) -> Result<Value> {
        let mut deployment = self.cluster.objects(Kind::DEPLOYMENT).within(self.name).get(self.name).await?;
        Ok(deployment["spec"]["template"]["spec"].take())
    }

    async fn standard_plugins(&self) -> Result<String> {
        Ok(self.pod().await?["initContainers"][0]["args"][3].as_str().unwrap_or_default().to_owned())
    }

    async fn may(&self, question: &str) -> Result<bool> {
        let arguments = format!("auth can-i {question} --as system:serviceaccount:{0}:{0}", self.name);
        Ok(self.shell.kubectl(&arguments)?.output().await?.stdout.starts_with(b"yes"))
    }

    /// A file of the plugin directory, as a pod with this spec sees it.
    async fn file(&self, pod: &Value, name: &str) -> Result<Option<Value>> {
        let volume = pod["volumes"].as_array().into_iter().flatten().find(|it| it["name"] == "plugins");
        let mut file = None;
        for source in volume.and_then(|it| it["projected"]["sources"].as_array()).into_iter().flatten() {
            let config_maps = self.cluster.objects(Kind::CONFIG_MAP).within(self.name);
            let config_map = config_maps.find(source["configMap"]["name"].as_str().unwrap_or_default()).await?;
            file = config_map.and_then(|it| it["data"].get(name).cloned()).or(file);
        }
        Ok(file)
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_install_has_only_what_was_asked_for_and_an_upgrade_keeps_what_runs() -> Result<()> {
    let (cluster, mut shell) = (Cluster::start().await?, shell()?);
    shell.connect_to(&cluster);
    let release = |name| Release { name, cluster: &cluster, shell: &shell };
    tokio::try_join!(
        a_default_install_runs_nothing(release("new")),
        each_kind_of_upgrade_keeps_an_old_default(release("old")),
        old_pods_keep_the_config_and_rights_of_a_removed_plugin(release("less")),
    )
    .map(drop)
}

async fn a_default_install_runs_nothing(release: Release<'_>) -> Result<()> {
    let notes = release.helm("install", "chart/ --create-namespace").await?;
    ensure!(notes.contains("Standard plugins: none") && release.standard_plugins().await?.is_empty(), "{notes}");
    eventually("its own rights", async || release.may("list daemonsets -A").await).await?;
    for question in ["list secrets -A", "create secrets -n kube-system", "create pods", "get clusterroles"] {
        ensure!(!release.may(question).await?, "it may {question}");
    }

    // With no role to own it, a hook deletes the configuration.
    release.helm("upgrade", "chart/ --set rbac.create=false").await?;
    let kind = "ValidatingWebhookConfiguration";
    let webhooks = Kind::new("admissionregistration.k8s.io/v1", kind, "validatingwebhookconfigurations");
    release.cluster.objects(webhooks).create(release.name, json!({})).await?;
    release.helm("uninstall", "").await?;
    ensure!(release.cluster.objects(webhooks).find(release.name).await?.is_none(), "the configuration remains");
    Ok(())
}

/// This chart with the defaults of release 0.1, which `--reuse-values` carries over. The drill has the real one.
fn write_chart_with_old_defaults(shell: &Shell) -> Result<()> {
    let mut values: Value = reeve_formats::settings("values.yaml", &fs::read(shell.path("chart/values.yaml"))?)?;
    let old = json!({
        "plugins": {"standard": RELEASED_PLUGINS, "objects": null},
        "priorityClassName": "",
        "access": null,
        "registries": null,
        "topologySpreadConstraints": null,
    });
    json_patch::merge(&mut values, &old);
    shell.write("old/values.yaml", values.to_string())?;
    let link = |part| shell.link(&format!("old/{part}"), &shell.path(&format!("chart/{part}")));
    ["Chart.yaml", "files", "templates"].into_iter().try_for_each(link)
}

async fn each_kind_of_upgrade_keeps_an_old_default(release: Release<'_>) -> Result<()> {
    write_chart_with_old_defaults(release.shell)?;
    release.helm("install", "old/ --create-namespace").await?;
    for flags in ["--reuse-values", "--reset-then-reuse-values", "", "--reuse-values --set replicas=3"] {
        release.helm("upgrade", &format!("chart/ {flags}")).await?;
        ensure!(release.standard_plugins().await? == RELEASED_PLUGINS.join(","), "{flags:?} changed the plugins");
        ensure!(release.may("list secrets -A").await?, "{flags:?} took their rights");
    }
    release.helm("upgrade", "chart/ --reuse-values --set plugins.standard={}").await?;
    release.helm("upgrade", "chart/ --reset-values").await?;
    ensure!(release.standard_plugins().await?.is_empty(), "removed plugins came back");
    Ok(())
}

async fn old_pods_keep_the_config_and_rights_of_a_removed_plugin(release: Release<'_>) -> Result<()> {
    let with_chaos = "--set plugins.standard={chaos},plugins.sidecars.chaos.config.paused=true";
    release.helm("install", &format!("chart/ --create-namespace {with_chaos}")).await?;
    let pods = release.cluster.objects(chaos::POD).within(release.name);
    eventually("two pods", async || Ok(pods.list().await?.len() == 2)).await?;
    let old = release.pod().await?;
    let config = release.file(&old, "chaos.yaml").await?;
    ensure!(config.as_ref().is_some_and(|text| text.to_string().contains("paused: true")), "{config:?}");

    let without = "chart/ --reset-then-reuse-values --set plugins.standard={},plugins.sidecars.chaos=null";
    let waited = release.helm("upgrade", &format!("{without} --wait --timeout 10s")).await;
    ensure!(waited.is_err_and(|error| error.to_string().contains("Deployment")), "it did not wait for the pods");
    ensure!(release.file(&old, "chaos.yaml").await? == config, "the old pods would start the experiments");
    ensure!(release.file(&release.pod().await?, "chaos.yaml").await?.is_none());
    // The second is from a Role.
    let rights = ["create cronjobs -A", "patch secrets/less-ownership-key -n kube-system"];
    for right in rights {
        ensure!(release.may(right).await?, "the old pods may not {right}");
    }

    release.helm("upgrade", without).await?;
    for right in rights {
        eventually("the rights to go", async || Ok(!release.may(right).await?)).await?;
    }
    Ok(())
}
