use std::fs;

use anyhow::{Result, ensure};
use reeve_harness::{
    Kind, Objects,
    etcd_cluster::{ETCD_CLUSTER, NAMESPACE, Site},
    upstream_data,
};
use serde_json::{Value, json};

use super::{STATEFUL_SET, reeve, until_parts};

const NUVOLARIS: Kind = Kind::new("nuvolaris.org/v1", "Whisk", "whisks");
const OPENSERVERLESS: Kind = Kind::new("openserverless.org/v1", "Whisk", "whisks");

/// It takes any spec, since the examples give a number where OpenServerless's own CRD wants a string.
async fn install_crd(site: &Site, group: &str, kind: Kind) -> Result<()> {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version =
        json!({"name": "v1", "served": true, "storage": true, "subresources": {"status": {}}, "schema": schema});
    let names = json!({"kind": "Whisk", "plural": "whisks"});
    let spec = json!({"group": group, "scope": "Namespaced", "names": names, "versions": [version]});
    site.cluster.objects(Kind::CRD).create(&format!("whisks.{group}"), json!({"spec": spec})).await?;
    site.cluster.wait_for_kind(kind).await
}

async fn until_state(site: &Site, whisks: &Objects, state: &str) -> Result<()> {
    site.until(&format!("etcd to be {state}"), async || {
        let status = whisks.get("controller").await?["status"].take();
        ensure!(status == json!({"whisk_create": {"etcd": state}}), "it is {status}");
        Ok(())
    })
    .await
}

fn variable(set: &Value, name: &str) -> Value {
    let mut variables = set["spec"]["template"]["spec"]["containers"][0]["env"].as_array().into_iter().flatten();
    variables.find(|variable| variable["name"] == name).map(|variable| variable["value"].clone()).unwrap_or_default()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_whisk_gets_its_cluster_and_its_edits_apply() -> Result<()> {
    let site = Site::start(reeve()).await?;
    install_crd(&site, "openserverless.org", OPENSERVERLESS).await?;
    let (whisks, pod) = (site.objects(OPENSERVERLESS), "openserverless-etcd-0");
    let spec = json!({"components": {"etcd": true}, "etcd": {"replicas": 0, "root": {"password": "first-pass"}}});
    whisks.create("controller", json!({"spec": spec})).await?;
    until_state(&site, &whisks, "on").await?;
    site.log_in(pod, "root", "first-pass").await?.put("kept", "yes", None).await?;
    assert!(!site.objects(ETCD_CLUSTER).get("openserverless-etcd").await?.to_string().contains("first-pass"));

    let edit = json!({"auto_compaction_retention": "30m", "root": {"password": "second-pass"}});
    whisks.patch("controller", json!({"spec": {"etcd": edit}})).await?;
    site.until("a new pod with the data and the new password", async || {
        let kept = site.log_in(pod, "root", "second-pass").await?.get("kept", None).await?;
        Ok(site.members.starts(pod) == 2 && kept.count() == 1)
    })
    .await?;
    whisks.patch("controller", json!({"spec": {"etcd": {"volume-size": -1}}})).await?;
    until_state(&site, &whisks, "error").await?;
    whisks.patch("controller", json!({"spec": {"components": {"etcd": false}}})).await?;
    until_state(&site, &whisks, "off").await?;
    let left = ["claim data-openserverless-etcd-0", "secret openserverless-etcd-root"];
    until_parts(&site, NAMESPACE, "openserverless", &left).await?;
    assert!(!site.engine.log().contains("-pass"));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn each_of_openserverless_examples_gives_the_right_objects_until_etcd_is_switched_off() -> Result<()> {
    let Some(data) = upstream_data("whisk") else { return Ok(()) };
    let mut site = Site::prepare(reeve()).await?;
    install_crd(&site, "nuvolaris.org", NUVOLARIS).await?;
    site.start_engine().await?;
    let mut examples = Vec::new();
    for file in fs::read_dir(data.join("examples"))? {
        let path = file?.path();
        let namespace = path.file_stem().unwrap().display().to_string();
        let spec = serde_saphyr::from_str::<Value>(&fs::read_to_string(&path)?)?["spec"].take();
        site.cluster.create_namespace(&namespace).await?;
        let whisks = site.cluster.objects(NUVOLARIS).within(&namespace);
        whisks.create("controller", json!({"spec": spec})).await?;
        examples.push((namespace, whisks, spec));
    }
    assert!(!examples.is_empty());

    for (namespace, whisks, spec) in &examples {
        if spec["components"]["etcd"] == false {
            until_state(&site, whisks, "off").await?;
            until_parts(&site, namespace, "nuvolaris", &[""; 0]).await?;
            continue;
        }
        until_state(&site, whisks, "on").await?;
        let (etcd, set) =
            (&spec["etcd"], site.cluster.objects(STATEFUL_SET).within(namespace).get("nuvolaris-etcd").await?);
        let (pod, claim) = (&set["spec"]["template"]["spec"], &set["spec"]["volumeClaimTemplates"][0]["spec"]);
        assert_eq!(set["spec"]["replicas"], etcd["replicas"]);
        assert_eq!(claim["resources"]["requests"]["storage"], format!("{}Gi", etcd["volume-size"]));
        assert!(claim["storageClassName"].is_null());
        assert_eq!(
            variable(&set, "ETCD_QUOTA_BACKEND_BYTES"),
            etcd["quota-backend-bytes"].as_u64().unwrap_or(2 << 30).to_string()
        );
        assert_eq!(variable(&set, "ETCD_AUTO_COMPACTION_RETENTION"), "1");
        assert_eq!(pod["containers"][0]["resources"]["limits"], json!({"cpu": "375m", "memory": "384Mi"}));
        assert_eq!(pod["affinity"]["podAntiAffinity"].is_object(), spec["nuvolaris"]["affinity"] == true);
        assert_eq!(pod["tolerations"][0]["key"] == "nuvolaris-role", spec["nuvolaris"]["tolerations"] == true);
        let root = site.cluster.secrets(namespace).get("nuvolaris-etcd-root").await?;
        assert_eq!(reeve_harness::secret::value(&root, "password")?, etcd["root"]["password"]);

        let claims =
            (0..etcd["replicas"].as_u64().unwrap()).map(|ordinal| format!("claim data-nuvolaris-etcd-{ordinal}"));
        let left: Vec<_> = claims.chain(["secret nuvolaris-etcd-root".into()]).collect();
        whisks.patch("controller", json!({"spec": {"components": {"etcd": false}}})).await?;
        until_state(&site, whisks, "off").await?;
        until_parts(&site, namespace, "nuvolaris", &left).await?;
    }
    Ok(())
}
