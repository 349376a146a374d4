//! Helm installs the chart on a real API server, and its pods run every standard plugin as its service account.

use std::process::Output;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use reeve_harness::{
    Cluster, Kind, Members, Node, Patience, Shell, chaos,
    etcd_cluster::{ETCD_CLUSTER, ETCD_USER, says},
    eventually, judge, secret,
};
use serde_json::{Value, json};

use super::{chart_folder, chart_pod::Pod, reeve};

const NAMESPACE: &str = "ops";
const DEPLOYMENT: Kind = Kind::new("apps/v1", "Deployment", "deployments");
const SERVICE: Kind = Kind::new("v1", "Service", "services");
const VALIDATING: Kind =
    Kind::new("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "validatingwebhookconfigurations");

fn shell() -> Result<Shell> {
    let shell = Shell::new(reeve())?;
    shell.link("chart", &chart_folder().canonicalize()?).map(|()| shell)
}

fn stdout(Output { status, stdout, stderr }: Output) -> Result<String> {
    ensure!(status.success(), "{}", String::from_utf8_lossy(&stderr));
    Ok(String::from_utf8(stdout)?)
}

#[tokio::test(flavor = "multi_thread")]
async fn the_chart_runs_every_standard_plugin_as_its_own_account() -> Result<()> {
    let (cluster, mut shell) = (Cluster::start().await?, shell()?);
    shell.connect_to(&cluster);
    let restricted = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    cluster.objects(Kind::NAMESPACE).create(NAMESPACE, restricted).await?;
    let module = BASE64_STANDARD.encode(judge::module('1'));
    let sidecar = judge::with(judge::that("deny"), json!({"config": {"admits": [denied_kind()]}})).to_string();
    let own = json!({"binaryData": {"judge.wasm": module}, "data": {"judge.yaml": sidecar}});
    cluster.objects(Kind::CONFIG_MAP).within(NAMESPACE).create("own", own).await?;
    cluster.secrets(NAMESPACE).create("admin", json!({"stringData": {"password": "correct horse"}})).await?;
    let values = json!({
        "plugins": {"configMaps": ["own"]},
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
        .objects(DEPLOYMENT)
        .within(NAMESPACE)
        .patch("reeve", json!({"spec": {"paused": true, "replicas": 0}}))
        .await?;
    let service = cluster.objects(SERVICE).within(NAMESPACE).get("reeve").await?;
    let address = service["spec"]["clusterIP"].as_str().context("no cluster IP")?;
    let pod = Pod::start(&cluster, &made[0], address).await?;
    let _node = Node::start(&cluster, Members::new(&cluster)?).await?;

    let outcome = async {
        each_plugin_works(&cluster, &pod).await?;
        its_account_can_do_no_more(&shell).await?;
        an_upgrade_changes_a_sidecar_and_keeps_the_certificate(&cluster, &shell, &pod, &release).await
    };
    outcome.await.map_err(|error| pod.engine.explain(error))?;
    assert!(!pod.engine.log().contains("is forbidden: User"), "{}", pod.engine.log());

    // Left behind, the configuration would refuse requests for ever.
    stdout(shell.helm(&format!("uninstall reeve -n {NAMESPACE}"))?.output().await?)?;
    eventually("the webhooks to go", async || Ok(cluster.objects(VALIDATING).list().await?.is_empty())).await
}

fn denied_kind() -> Value {
    json!({"group": "", "version": "v1", "resources": ["limitranges"], "operations": ["CREATE"]})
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

    let limits = cluster.objects(Kind::new("v1", "LimitRange", "limitranges")).within("default");
    eventually("a policy from the ConfigMap to refuse", async || match limits.create("a", json!({})).await {
        Ok(_) => limits.delete("a").await.map(|()| false),
        Err(error) => Ok(format!("{error:#}").contains("as ordered")),
    })
    .await?;
    eventually("a copy", async || Ok(cluster.secrets_named("shared").await?.len() == 1)).await?;
    let has_pod = async || Ok(chaos::children(cluster, chaos::RUN).await?.iter().any(|it| it.starts_with("Pod")));
    eventually("the experiment's Pod", has_pod).await?;
    let patience = Patience { deadline: std::time::Duration::from_secs(120), ..Patience::default() };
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
        ("patch leases/other -n ops", "no"),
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

async fn an_upgrade_changes_a_sidecar_and_keeps_the_certificate(
    cluster: &Cluster,
    shell: &Shell,
    pod: &Pod,
    release: &str,
) -> Result<()> {
    let lasting = async || {
        let mut deployment = cluster.objects(DEPLOYMENT).within(NAMESPACE).get("reeve").await?;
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

#[tokio::test]
async fn each_choice_of_values_renders_what_it_says() -> Result<()> {
    let shell = shell()?;
    let render = async |values: Value| {
        shell.write("values.yaml", values.to_string())?;
        let text = stdout(shell.helm("template reeve chart/ -n ops -f values.yaml")?.output().await?)?;
        anyhow::Ok(reeve_formats::manifests("stdout", text.as_bytes())?)
    };
    stdout(shell.helm("lint --strict chart/")?.output().await?)?;
    let manifests = render(json!({
        "plugins": {"standard": ["kube-rbac"], "image": "example.com/plugins:1", "sidecars": {"kube-rbac": {"required": false}}},
        "webhooks": {"issuerRef": {"kind": "ClusterIssuer", "name": "internal"}},
        "monitoring": {"serviceMonitor": true, "alerts": true, "dashboard": true, "labels": {"team": "ops"}},
        "rbac": {"plugins": {"own": {"namespaces": {"shop": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["delete"]}]}}}},
    }));
    let manifests = manifests.await?;
    let find = |kind, namespace, name| {
        let found = manifests.iter().find(|it| (it.kind(), it.namespace(), it.name()) == (kind, namespace, name));
        found.map(|it| it.value.clone()).unwrap_or_default()
    };
    assert!(
        !find("ClusterRole", "", "reeve").to_string().contains("secrets")
            && find("Secret", "ops", "reeve-tls").is_null()
    );
    assert_eq!(find("Role", "shop", "reeve")["rules"][0]["verbs"], json!(["delete"]));
    assert_eq!(find("Certificate", "ops", "reeve")["spec"]["dnsNames"], json!(["reeve.ops.svc"]));
    assert_eq!(find("PrometheusRule", "ops", "reeve")["spec"]["groups"][0]["name"], "reeve");
    assert_eq!(find("ServiceMonitor", "ops", "reeve")["metadata"]["labels"]["team"], "ops");
    let text = |name, file: &str| find("ConfigMap", "ops", name)["data"][file].as_str().unwrap().to_owned();
    assert_eq!(serde_json::from_str::<Value>(&text("reeve-dashboard", "reeve.json"))?["title"], "Reeve");
    let sidecar = text("reeve-sidecars", "kube-rbac.yaml");
    assert!(sidecar.contains("required: false") && sidecar.contains("accessrules.reeve.dev"), "{sidecar}");
    let pod = find("Deployment", "ops", "reeve")["spec"]["template"].to_string();
    assert!(
        pod.contains(r#"{"reference":"example.com/plugins:1"}"#) && pod.contains("/reeve/plugin-image,/reeve/standard")
    );

    for (values, words) in [
        (json!({"plugins": {"standard": ["caos"]}}), "plugins.standard: \"caos\" is none of"),
        (json!({"api": {"enabled": true}}), "api.enabled needs settings.etcd"),
    ] {
        let error = render(values).await.err().context(words)?;
        assert!(error.to_string().contains(words), "{error}");
    }
    Ok(())
}
