//! What release 0.1 left in a cluster and in its directory, as a file, so that the test needs no binary of that release.

use std::{collections::BTreeMap, fs};

use anyhow::{Context, Result};
use reeve_harness::{Cluster, Engine, Kind, chaos};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::binary::CHECKOUT;

/// Each kind that the release wrote or read, with the start of its keys in etcd.
const KINDS: [(Kind, &str); 13] = [
    (Kind::CRD, "apiextensions.k8s.io/customresourcedefinitions"),
    (Kind::NAMESPACE, "namespaces"),
    (Kind::SECRET, "secrets"),
    (Kind::CONFIG_MAP, "configmaps"),
    (Kind::SERVICE_ACCOUNT, "serviceaccounts"),
    (Kind::ROLE_BINDING, "rolebindings"),
    (Kind::POD, "pods"),
    (chaos::ROLE, "roles"),
    (chaos::CRON_JOB, "cronjobs"),
    (Kind::CLUSTER_SECRET, "clustersecret.io/clustersecrets"),
    (Kind::ACCESS_RULE, "reeve.dev/accessrules"),
    (chaos::EXPERIMENT, "chaostoolkit.org/chaosexperiments"),
    (chaos::RECORD, "reeve.dev/chaosrecords"),
];
/// The modules are left out, and so are the last good versions, which hold them.
const FOLDERS: [(&str, &str); 3] = [("", "yaml"), ("plugins", "yaml"), (".reeve/plugins", "settled")];

#[derive(Serialize, Deserialize)]
pub(super) struct Capture {
    files: BTreeMap<String, String>,
    /// As JSON, by their keys in etcd.
    objects: BTreeMap<String, String>,
}

/// The objects that Kubernetes did not make itself, by their keys in etcd.
pub(super) async fn objects(cluster: &Cluster) -> Result<BTreeMap<String, Value>> {
    let mut objects = BTreeMap::new();
    for (kind, prefix) in KINDS {
        for object in cluster.objects(kind).list().await? {
            let [namespace, name] = ["namespace", "name"].map(|field| object["metadata"][field].as_str());
            let name = name.context("an object has no name")?;
            let place = namespace.unwrap_or(name);
            if place.starts_with("kube-") || place == "default" {
                continue;
            }
            // An item of a list lacks the kind, which etcd must have.
            match namespace {
                Some(namespace) => objects.insert(
                    format!("/registry/{prefix}/{namespace}/{name}"),
                    cluster.objects(kind).within(namespace).get(name).await?,
                ),
                None => objects.insert(format!("/registry/{prefix}/{name}"), cluster.objects(kind).get(name).await?),
            };
        }
    }
    Ok(objects)
}

impl Capture {
    fn path() -> String {
        format!("{CHECKOUT}/tests/e2e/upgrade/release_1.json")
    }

    pub(super) async fn save(cluster: &Cluster, engine: &Engine) -> Result<()> {
        let mut files = BTreeMap::new();
        for (folder, extension) in FOLDERS {
            for entry in fs::read_dir(engine.directory().join(folder))? {
                let path = entry?.path();
                if path.extension().is_some_and(|found| found == extension) {
                    let name = path.strip_prefix(engine.directory())?.display().to_string();
                    files.insert(name, fs::read_to_string(&path)?);
                }
            }
        }
        let stored = |(key, mut object): (String, Value)| {
            object["metadata"].as_object_mut().map(|metadata| metadata.remove("resourceVersion"));
            (key, object.to_string())
        };
        let capture = Self { files, objects: objects(cluster).await?.into_iter().map(stored).collect() };
        Ok(fs::write(Self::path(), serde_json::to_string_pretty(&capture)? + "\n")?)
    }

    /// It writes straight to etcd, since the API server would give each object a new UID.
    pub(super) async fn restore(cluster: &Cluster, engine: &Engine) -> Result<()> {
        let Self { files, objects } = serde_json::from_str(&fs::read_to_string(Self::path())?)?;
        files.iter().try_for_each(|(name, text)| engine.write(name, text))?;
        fs::create_dir(engine.directory().join("policies"))?;
        let mut etcd = cluster.etcd().await?;
        for (key, object) in objects {
            etcd.put(key, object, None).await?;
        }
        for (kind, _) in KINDS {
            cluster.wait_for_kind(kind).await?;
        }
        Ok(())
    }
}
