//! Other projects' bundles, which are not part of this repository.

use anyhow::{Result, ensure};
use reeve_formats::Manifest;
use reeve_harness::{Kind, Patience, bundle, eventually, upstream_data};
use serde_json::{Value, json};

use super::{beside_kubectl::managers, fixture::Fixture};
use crate::printed::Printed;

const CLIENT_SIDE: &str = "apply";
/// For a bundle with a CRD that is too large for kubectl's annotation.
const SERVER_SIDE: &str = "apply --server-side";

/// `kubectl` is its command that installs the bundle. `rerun` is how a second run of Reeve ends. `mend` is for a bundle
/// that can't be installed as it is.
async fn check(
    name: &str,
    kubectl: &str,
    rerun: &str,
    mend: impl AsyncFnOnce(&Fixture) -> Result<&'static str>,
) -> Result<()> {
    let Some(upstream) = upstream_data("bundles") else { return Ok(()) };
    let (fixture, folder) = (Fixture::start().await?, upstream.join(name));
    fixture.shell.link("bundle", &folder)?;
    let path = mend(&fixture).await?;
    let manifests = bundle::read(&fixture.shell.path(path))?;
    fixture.shell.write("shuffled.json", bundle::shuffled(&manifests, 1))?;
    let (apply, count) = (|path| format!("apply -f {path} --timeout 3m"), manifests.len());

    install_with_kubectl(&fixture, kubectl, &manifests).await?;
    let pods = running(&fixture).await?;
    fixture.reeve(0, &apply(path)).await.says(&["taken over from kubectl"]);
    let written = records(&fixture).await?;
    fixture.reeve(0, &apply(path)).await.says(&[rerun]);
    assert_eq!(records(&fixture).await?, written);
    assert_eq!(running(&fixture).await?, pods);

    fixture.reeve(0, &format!("delete -f {path} --timeout 3m")).await;
    // That each is created anew shows that the cluster was left empty, but for what is marked to be kept.
    let is_kept = |it: &&Manifest| it.value["metadata"]["annotations"]["helm.sh/resource-policy"] == "keep";
    let summary = match manifests.iter().filter(is_kept).count() {
        0 => format!("{count} created in"),
        kept => format!("{} created, {kept} unchanged in", count - kept),
    };
    fixture.reeve(0, &apply("shuffled.json")).await.says(&[&summary]);
    fixture.reeve(0, &apply(path)).await.says(&[rerun]);
    Ok(())
}

/// kubectl knows no order, so it gets the namespaces and CRDs first. The rest is repeated until the webhooks serve.
async fn install_with_kubectl(fixture: &Fixture, command: &str, manifests: &[Manifest]) -> Result<()> {
    let is_first = |manifest: &&Manifest| matches!(manifest.kind(), "Namespace" | "CustomResourceDefinition");
    // Gateway API's policy refuses every write to the CRDs of its own bundle, so its binding is left to Reeve.
    let installed = manifests.iter().filter(|manifest| manifest.kind() != "ValidatingAdmissionPolicyBinding");
    let (first, rest): (Vec<_>, Vec<_>) = installed.partition(is_first);
    for part in [first, rest].iter().filter(|part| !part.is_empty()) {
        fixture.shell.write("part.json", part.iter().map(|it| it.value.to_string()).collect::<String>())?;
        let install = async || {
            let output = fixture.shell.kubectl(&format!("{command} -f part.json"))?.output().await?;
            ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            Ok(())
        };
        Patience::default().until("kubectl to succeed", install).await?;
    }
    Ok(())
}

/// The spec of each workload and the UID of each of their pods, once they all have their pods.
async fn running(fixture: &Fixture) -> Result<Vec<Value>> {
    let look = async || {
        let mut found = Vec::new();
        for kind in [Kind::DEPLOYMENT, Kind::new("apps/v1", "DaemonSet", "daemonsets")] {
            for workload in fixture.cluster.objects(kind).list().await? {
                let (spec, status) = (&workload["spec"], &workload["status"]);
                let is_ready = if spec["replicas"].is_null() {
                    status["observedGeneration"].is_number()
                        && status["numberReady"] == status["desiredNumberScheduled"]
                } else {
                    status["readyReplicas"] == spec["replicas"]
                };
                ensure!(is_ready, "{} has the status {status}", workload["metadata"]["name"]);
                found.push(spec.clone());
            }
        }
        let pods = fixture.cluster.objects(Kind::POD).list().await?.into_iter();
        let lasting = pods.filter(|pod| pod["spec"]["restartPolicy"] == "Always");
        found.extend(lasting.map(|pod| pod["metadata"]["uid"].clone()));
        Ok(Some(found))
    };
    eventually("the workloads to have their pods", look).await
}

/// Reeve's entry in the `managedFields` of each object, which any write that changes something renews. No object may
/// have an entry of kubectl's.
async fn records(fixture: &Fixture) -> Result<Vec<Value>> {
    let get = "get -f shuffled.json --ignore-not-found --show-managed-fields -o json";
    let list = Printed::of(fixture.shell.kubectl(get)?.output().await?, 0, get).json();
    let mut records = Vec::new();
    for object in list["items"].as_array().into_iter().flatten().filter(|object| object["kind"] != "Job") {
        let names = managers(object);
        ensure!(!names.iter().any(|it| it.starts_with("kubectl") || *it == "reeve-merge"), "{names:?} manage {object}");
        let entries = object["metadata"]["managedFields"].as_array().into_iter().flatten();
        for mut entry in entries.filter(|entry| entry["manager"] == "reeve").cloned() {
            // A controller applies the status of this kind, and the server sorts the entries of applies by time. When
            // an apply that changes nothing reorders them, its time is stored. So only the generation shows a change.
            if object["kind"] == "ValidatingAdmissionPolicy" {
                entry["time"].take();
                records.push(object["metadata"]["generation"].clone());
            }
            records.push(entry);
        }
    }
    ensure!(!records.is_empty(), "Reeve manages nothing");
    Ok(records)
}

macro_rules! bundles {
    ($($test:ident: $name:literal, $kubectl:ident, $rerun:literal;)*) => {$(
        #[tokio::test]
        async fn $test() -> Result<()> {
            check($name, $kubectl, $rerun, async |_| Ok("bundle")).await
        }
    )*};
}

bundles! {
    cert_manager_barman: "cert-manager-barman", SERVER_SIDE, "96 unchanged in";
    gateway_api: "gateway-api", SERVER_SIDE, "23 unchanged in";
    kube_prometheus: "kube-prometheus", SERVER_SIDE, "131 unchanged in";
    metallb: "metallb", CLIENT_SIDE, "32 unchanged in";
    microservices_demo: "microservices-demo", CLIENT_SIDE, "35 unchanged in";
}

/// It is a kustomize base, whose Deployment has no selector until kustomize adds the labels.
#[tokio::test]
async fn metrics_server() -> Result<()> {
    check("metrics-server", CLIENT_SIDE, "9 unchanged in", async |fixture| {
        fixture
            .reeve(1, "apply -f bundle --dry-run")
            .await
            .says(&["spec.selector: Required value", "8 created, 1 failed"]);
        let (mut manifests, labels) =
            (bundle::read(&fixture.shell.path("bundle"))?, json!({"k8s-app": "metrics-server"}));
        for manifest in &mut manifests {
            let patch = match manifest.kind() {
                "Deployment" => {
                    json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}})
                }
                "Service" => json!({"selector": labels}),
                _ => continue,
            };
            json_patch::merge(&mut manifest.value["spec"], &patch);
        }
        fixture.shell.write("labelled.json", manifests.iter().map(|it| it.value.to_string()).collect::<String>())?;
        Ok("labelled.json")
    })
    .await
}

/// Its example Ingress has a placeholder for a host. Its two Jobs are deleted as they end, so each run
/// makes them again, as kubectl's does.
#[tokio::test]
async fn ingress_nginx() -> Result<()> {
    check("ingress-nginx", CLIENT_SIDE, "2 created, 23 unchanged in", async |fixture| {
        let manifests = bundle::read(&fixture.shell.path("bundle"))?;
        let text: String = manifests.iter().map(|manifest| manifest.value.to_string()).collect();
        fixture.shell.write("filled.json", text.replace("<your domain>", "example.com"))?;
        Ok("filled.json")
    })
    .await
}
