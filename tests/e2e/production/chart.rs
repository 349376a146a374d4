//! Helm installs the chart on a real API server, and its pods run every standard plugin as its service account.

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use reeve_harness::{
    Cluster, Kind, Members, Node, Patience, Shell, Webhook, chaos,
    etcd_cluster::{ETCD_CLUSTER, ETCD_USER, says},
    eventually, judge, secret,
};
use serde_json::{Value, json};

use super::{RELEASED_PLUGINS, chart_pod::Pod, shell, stdout};

const NAMESPACE: &str = "ops";
const VALIDATING: Kind =
    Kind::new("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "validatingwebhookconfigurations");

#[tokio::test(flavor = "multi_thread")]
async fn the_chart_runs_every_standard_plugin_as_its_own_account() -> Result<()> {
    let (cluster, mut shell) = (Cluster::start().await?, shell()?);
    shell.connect_to(&cluster);
    let restricted = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    cluster.objects(Kind::NAMESPACE).create(NAMESPACE, restricted).await?;
    let module = BASE64_STANDARD.encode(judge::module('1'));
    let config = judge::with(judge::that("deny"), json!({"config": {"admits": [denied_kind()]}})).to_string();
    let own = json!({"binaryData": {"judge.wasm": module}, "data": {"judge.yaml": config}});
    cluster.objects(Kind::CONFIG_MAP).within(NAMESPACE).create("own", own).await?;
    cluster.secrets(NAMESPACE).create("admin", json!({"stringData": {"password": "correct horse"}})).await?;
    let values = json!({
        "plugins": {"standard": RELEASED_PLUGINS, "configMaps": ["own"]},
        "settings": {"etcd": cluster.plane.etcd_url(), "shutdownDelay": "0s"},
        "api": {"enabled": true, "adminSecret": "admin"},
        "webhooks": {"port": 9443},
    });
    shell.write("values.yaml", values.to_string())?;
    let release = format!("reeve chart/ -n {NAMESPACE} -f values.yaml");
    stdout(shell.helm(&format!("install {release}"))?.output().await?)?;

    // The API server has admitted them under the restricted level.
    let pods = cluster.objects(chaos::POD).within(NAMESPACE);
    let made = eventually("two pods", async || Ok(Some(pods.list().await?).filter(|pods| pods.len() == 2))).await?;
    cluster
        .objects(Kind::DEPLOYMENT)
        .within(NAMESPACE)
        .patch("reeve", json!({"spec": {"paused": true, "replicas": 0}}))
        .await?;
    let service = cluster.objects(Kind::SERVICE).within(NAMESPACE).get("reeve").await?;
    let address = service["spec"]["clusterIP"].as_str().context("no cluster IP")?;
    let mut pod = Pod::start(&cluster, &made[0], address).await?;
    let _node = Node::start(&cluster, Members::new(&cluster)?).await?;

    let outcome = async {
        each_plugin_works(&cluster, &pod).await?;
        its_account_can_do_no_more(&shell).await?;
        an_upgrade_changes_a_config_and_keeps_the_certificate(&cluster, &shell, &pod, &release).await?;
        upgrades_switch_a_policy_off_and_replace_its_rights(&cluster, &shell, &pod).await?;
        a_new_name_is_trusted_by_the_old_authority(&cluster, &shell, &pod, address).await?;
        null_takes_back_a_config_and_rights(&cluster, &shell, &pod).await?;
        a_missing_config_map_lifts_no_policy(&cluster, &mut pod).await
    };
    outcome.await.map_err(|error| pod.engine.explain(error))?;
    assert!(!pod.engine.log().contains("is forbidden: User"), "{}", pod.engine.log());

    // Left behind, the configuration would refuse requests for ever.
    stdout(shell.helm(&format!("uninstall reeve -n {NAMESPACE}"))?.output().await?)?;
    eventually("the webhooks to go", async || Ok(cluster.objects(VALIDATING).list().await?.is_empty())).await?;
    eventually("the state to go", async || {
        let kinds = "leases,savedstates,savedchunks,secrets,resourcequotas";
        let left = stdout(shell.kubectl(&format!("get {kinds} -n {NAMESPACE} -o name"))?.output().await?)?;
        ensure!(left == "secret/admin\n", "{left}");
        Ok(())
    })
    .await
}

fn denied_kind() -> Value {
    json!({"group": "", "version": "v1", "resources": ["limitranges"], "operations": ["CREATE"]})
}

async fn until_the_policy_refuses(cluster: &Cluster) -> Result<()> {
    let limits = cluster.objects(Kind::new("v1", "LimitRange", "limitranges")).within("default");
    eventually("a policy from the ConfigMap to refuse", async || match limits.create("a", json!({})).await {
        Ok(_) => limits.delete("a").await.map(|()| false),
        Err(error) => Ok(format!("{error:#}").contains("as ordered")),
    })
    .await
}

async fn each_plugin_works(cluster: &Cluster, pod: &Pod) -> Result<()> {
    eventually("every plugin to be active", async || {
        let status = pod.engine.status().await?;
        ensure!(status.leader && status.plugins.iter().filter(|it| it.state == "active").count() == 8, "{status:?}");
        Ok(())
    })
    .await?;
    let labels = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}});
    cluster.objects(Kind::NAMESPACE).create(chaos::RUN, labels).await?;
    cluster.create_namespace(chaos::HOME).await?;
    chaos::experiments(cluster).create("drill", json!({"spec": {}})).await?;
    let parent = json!({"matchNamespace": ["default"], "data": {"key": secret::encode("value")}});
    cluster.cluster_secrets().create("shared", parent).await?;
    cluster.objects(ETCD_CLUSTER).within("default").create("store", json!({"spec": {}})).await?;
    let users = cluster.objects(ETCD_USER).within("default");
    users.create("app", json!({"spec": {"clusterRef": {"name": "store"}, "prefix": "app"}})).await?;

    until_the_policy_refuses(cluster).await?;
    eventually("a copy", async || Ok(cluster.secrets_named("shared").await?.len() == 1)).await?;
    let has_pod = async || Ok(chaos::children(cluster, chaos::RUN).await?.iter().any(|it| it.starts_with("Pod")));
    eventually("the experiment's Pod", has_pod).await?;
    let patience = Patience::default();
    patience.until("an etcd user", async || Ok(says(&users.get("app").await?, "Ready", ""))).await?;

    cluster.cluster_secrets().delete("shared").await?;
    chaos::experiments(cluster).delete("drill").await?;
    let is_clean = async || {
        Ok(cluster.secrets_named("shared").await?.is_empty() && chaos::experiments(cluster).list().await?.is_empty())
    };
    eventually("their objects to go", is_clean).await
}

async fn its_account_can_do_no_more(shell: &Shell) -> Result<()> {
    for (question, answer) in [
        ("patch leases/reeve -n ops", "yes"),
        ("create events -n default", "yes"),
        ("get leases/other -n ops", "no"),
        ("patch plugins.reeve.dev", "no"),
        ("patch customresourcedefinitions/clustersecrets.clustersecret.io", "no"),
        ("patch leases/reeve -n kube-system", "no"),
        ("create clusterrolebindings", "no"),
        ("escalate clusterroles", "no"),
        ("bind clusterroles", "no"),
        ("impersonate users", "no"),
        ("create pods --subresource=exec", "no"),
        ("patch deployments", "no"),
        ("delete namespaces", "no"),
        ("delete customresourcedefinitions", "no"),
        ("patch validatingwebhookconfigurations/other", "no"),
    ] {
        let output =
            shell.kubectl(&format!("auth can-i {question} --as system:serviceaccount:ops:reeve"))?.output().await?;
        ensure!(String::from_utf8(output.stdout)?.trim() == answer, "{question} should be {answer}");
    }
    Ok(())
}

async fn an_upgrade_changes_a_config_and_keeps_the_certificate(
    cluster: &Cluster,
    shell: &Shell,
    pod: &Pod,
    release: &str,
) -> Result<()> {
    let lasting = async || {
        let mut deployment = cluster.objects(Kind::DEPLOYMENT).within(NAMESPACE).get("reeve").await?;
        anyhow::Ok([
            deployment["spec"]["template"].take(),
            cluster.secrets(NAMESPACE).get("reeve-tls").await?["data"].take(),
        ])
    };
    let before = lasting().await?;
    let changes = "--set plugins.sidecars.chaos.config.paused=true,replicas=0";
    stdout(shell.helm(&format!("upgrade {release} {changes}"))?.output().await?)?;
    ensure!(lasting().await? == before, "the upgrade changed the pods or the certificate");
    let loads = async || pod.engine.metric("reeve_plugin_loads_total", r#"plugin="chaos",result="served""#).await;
    let earlier = loads().await?;
    pod.sync_volumes(cluster).await?;
    eventually("a reload", async || Ok(loads().await? > earlier)).await?;
    chaos::experiments(cluster).create("later", json!({"spec": {}})).await?;
    chaos::verdict(cluster, "later", "Paused", "").await.map(drop)
}

async fn upgrade(cluster: &Cluster, shell: &Shell, pod: &Pod, flags: &str) -> Result<()> {
    stdout(shell.helm(&format!("upgrade reeve chart/ -n {NAMESPACE} {flags}"))?.output().await?)?;
    pod.sync_volumes(cluster).await
}

async fn until_judge_is(pod: &Pod, state: &str) -> Result<()> {
    let holds = async || Ok(pod.engine.plugin_status("judge").await?.state == state);
    eventually(&format!("the policy to be {state}"), holds).await
}

/// The resources in the release's Role in `kube-public`, if there is one.
async fn public_rights(cluster: &Cluster) -> Result<Value> {
    let role = cluster.objects(chaos::ROLE).within("kube-public").find("reeve").await?;
    Ok(role.unwrap_or_default()["rules"][0]["resources"].clone())
}

async fn upgrades_switch_a_policy_off_and_replace_its_rights(
    cluster: &Cluster,
    shell: &Shell,
    pod: &Pod,
) -> Result<()> {
    let rules = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]);
    let rights = json!({"cluster": [], "namespaces": [{"name": "kube-public", "rules": rules}]});
    shell.write("wide.yaml", json!({"rbac": {"plugins": {"judge": rights}}}).to_string())?;
    upgrade(cluster, shell, pod, "--reuse-values -f wide.yaml").await?;
    ensure!(public_rights(cluster).await? == json!(["pods"]));

    let derived =
        shell.reeve("rbac --helm --plugins").arg(pod.engine.directory().join("reeve/configmaps/own")).output().await;
    shell.write("rights.yaml", stdout(derived?)?)?;
    upgrade(cluster, shell, pod, "--reuse-values -f rights.yaml --set plugins.sidecars.judge.mode=off").await?;
    ensure!(public_rights(cluster).await?.is_null(), "the earlier rights remain");
    until_judge_is(pod, "off").await?;
    eventually("the webhooks to go", async || Ok(cluster.objects(VALIDATING).list().await?.is_empty())).await
}

async fn a_new_name_is_trusted_by_the_old_authority(
    cluster: &Cluster,
    shell: &Shell,
    pod: &Pod,
    address: &str,
) -> Result<()> {
    let authority = secret::value(&cluster.secrets(NAMESPACE).get("reeve-tls").await?, "ca.crt")?;
    shell.write("ca.crt", &authority)?;
    let webhook = Webhook::new(&format!("{address}:9443"), &shell.path("ca.crt"), None)?;
    ensure!(webhook.connect().await.is_err(), "the certificate already has the address");
    let flags = format!("--reuse-values -f wide.yaml --set webhooks.extraNames={{{address}}}");
    // Without the annotation it is release 0.1's, whose API server may have no token.
    let as_released = json!({"metadata": {"annotations": {"reeve.dev/webhook-tokens": null}}});
    cluster.objects(Kind::DEPLOYMENT).within(NAMESPACE).patch("reeve", as_released).await?;
    let refusal = upgrade(cluster, shell, pod, &flags).await.err().context("the upgrade could lock everyone out")?;
    ensure!(refusal.to_string().contains("/authorize now needs a token"), "{refusal}");
    upgrade(cluster, shell, pod, &format!("{flags} --set webhooks.tokenSecret=token")).await?;
    eventually("a certificate for the address", async || webhook.connect().await.map(drop)).await?;

    shell.write("token", "0123456789abcdef0123456789abcdef")?;
    let flags =
        format!("--webhook-url https://{address}:9443 --tls-ca ca.crt --webhook-token-file token --exempt-user robot");
    stdout(shell.reeve(&format!("authorization-config {flags}")).output().await?)?;
    let kubeconfig: Value = reeve_formats::settings("it", &std::fs::read(shell.path("reeve-authorizer.kubeconfig"))?)?;
    let trusted = kubeconfig["clusters"][0]["cluster"]["certificate-authority-data"].as_str().unwrap_or_default();
    let trusted = String::from_utf8(BASE64_STANDARD.decode(trusted)?)?;
    ensure!(trusted.lines().eq(authority.lines()), "the API server would trust another authority");
    Ok(())
}

async fn null_takes_back_a_config_and_rights(cluster: &Cluster, shell: &Shell, pod: &Pod) -> Result<()> {
    ensure!(!public_rights(cluster).await?.is_null());
    // Under `--reuse-values`, the old values would come back as the chart's defaults.
    let flags = "--reset-then-reuse-values --set plugins.sidecars.judge=null,rbac.plugins.judge=null";
    upgrade(cluster, shell, pod, flags).await?;
    ensure!(public_rights(cluster).await?.is_null(), "the rights remain");
    until_judge_is(pod, "active").await?;
    eventually("the webhooks", async || Ok(cluster.objects(VALIDATING).list().await?.len() == 1)).await
}

async fn a_missing_config_map_lifts_no_policy(cluster: &Cluster, pod: &mut Pod) -> Result<()> {
    let is_saved = async || Ok(pod.engine.metric("reeve_state_unsaved_files", "").await? == 0.0);
    eventually("the state to be saved", is_saved).await?;
    cluster.objects(Kind::CONFIG_MAP).within(NAMESPACE).delete("own").await?;
    pod.replace(cluster).await?;
    until_the_policy_refuses(cluster).await?;
    let status = pod.engine.get("/status").await?;
    ensure!(status.contains("its ConfigMap is missing"), "{status}");
    Ok(())
}
