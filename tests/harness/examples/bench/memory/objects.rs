//! The objects of a large cluster, none of which concerns a standard plugin.

use std::ops::Range;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use kube::api::{Patch, PatchParams};
use reeve_harness::{Cluster, Kind};
use serde_json::{Value, json};

use crate::fan_out::CONCURRENCY;
use crate::reviews::pod_review;
use crate::roles;

/// Each object takes its name and its namespace from numbers, so that a stand-in can make any number from one.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sort {
    Namespace,
    /// Kubernetes gives each namespace one, as it does the next.
    Account,
    RootCertificate,
    Binding,
    Pod,
    /// A ConfigMap of 1 MB, with every label that a standard plugin looks for.
    LargeMap,
}

pub(super) fn namespace(number: usize) -> String {
    format!("team-{number}")
}

impl Sort {
    pub(super) fn plural(self) -> &'static str {
        match self {
            Self::Namespace => "namespaces",
            Self::Account => "serviceaccounts",
            Self::RootCertificate | Self::LargeMap => "configmaps",
            Self::Binding => "rolebindings",
            Self::Pod => "pods",
        }
    }

    /// Its kind, its name and its body.
    fn object(self, number: usize) -> (Kind, String, Value) {
        match self {
            Self::Namespace => {
                let labels = json!({"team": format!("team-{number}"), "environment": "production"});
                (Kind::NAMESPACE, namespace(number), json!({"metadata": {"labels": labels}}))
            }
            Self::Account => (Kind::SERVICE_ACCOUNT, "default".into(), json!({})),
            Self::RootCertificate => {
                (Kind::CONFIG_MAP, "kube-root-ca.crt".into(), json!({"data": {"ca.crt": "A".repeat(1100)}}))
            }
            Self::Binding => {
                (Kind::ROLE_BINDING, format!("binding-{number}"), roles::binding(number, &roles::user(number)))
            }
            Self::Pod => (Kind::POD, format!("storefront-7d9c6b5f4-{number}"), pod()),
            Self::LargeMap => {
                let labels = json!({
                    "reeve.dev/plugin": "chaos", "reeve.dev/experiment": "any",
                    "reeve.dev/etcd-cluster": "any", "app.kubernetes.io/name": "etcd",
                });
                let body = json!({"metadata": {"labels": labels}, "data": {"text": "x".repeat(1_000_000)}});
                (Kind::CONFIG_MAP, format!("large-{number}"), body)
            }
        }
    }

    pub(super) async fn create(self, cluster: &Cluster, number: usize, home: usize) -> Result<Value> {
        let ((kind, name, mut body), home) = (self.object(number), namespace(home));
        if self == Self::Namespace {
            return cluster.objects(kind).create(&name, body).await;
        }
        body["metadata"]["namespace"] = home.clone().into();
        let created = cluster.objects(kind).within(&home).create(&name, body).await?;
        if self != Self::Pod {
            return Ok(created);
        }
        let pods = kube::core::Request::new(format!("/api/v1/namespaces/{home}/pods"));
        let as_kubelet = PatchParams { field_manager: Some("kubelet".into()), ..PatchParams::default() };
        let request = pods.patch_subresource("status", &name, &as_kubelet, &Patch::Merge(running(&created)))?;
        Ok(cluster.client().request(request).await?)
    }

    /// They take turns among this many namespaces.
    pub(super) async fn create_all(self, cluster: &Cluster, numbers: Range<usize>, namespaces: usize) -> Result<()> {
        eprintln!("Creating {} {}", numbers.len(), self.plural());
        let create = async |number| self.create(cluster, number, number % namespaces).await.map(drop);
        stream::iter(numbers).map(create).buffer_unordered(CONCURRENCY).try_collect().await
    }
}

fn pod() -> Value {
    let mut pod = pod_review(false)["request"]["object"].take();
    // An API server refuses probes on an init container that is no sidecar.
    pod["spec"]["initContainers"][0]["restartPolicy"] = "Always".into();
    pod["spec"]["nodeName"] = "node-1".into();
    pod
}

fn running(pod: &Value) -> Value {
    const SINCE: &str = "2026-01-01T00:00:00Z";
    let statuses = |containers: &Value| {
        Value::from_iter(containers.as_array().into_iter().flatten().map(|container| {
            json!({
                "name": container["name"], "image": container["image"], "ready": true, "started": true, "restartCount": 0,
                "imageID": format!("registry.example.com/shop@sha256:{}", "a".repeat(64)),
                "containerID": format!("containerd://{}", "b".repeat(64)), "state": {"running": {"startedAt": SINCE}},
            })
        }))
    };
    let conditions = ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"];
    let conditions = conditions.map(|name| json!({"type": name, "status": "True", "lastTransitionTime": SINCE}));
    json!({"status": {
        "phase": "Running", "startTime": SINCE, "hostIP": "127.0.0.1", "podIP": "127.0.0.2", "conditions": conditions,
        "initContainerStatuses": statuses(&pod["spec"]["initContainers"]),
        "containerStatuses": statuses(&pod["spec"]["containers"]),
    }})
}
