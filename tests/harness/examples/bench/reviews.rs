//! Sends reviews to a webhook from many clients at once.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use reeve_harness::{Engine, Webhook};
use serde_json::{Value, json};

const CLIENTS: usize = 50;

pub(crate) async fn serve(engine: &mut Engine) -> Result<Webhook> {
    let address = Webhook::enable(engine)?;
    engine.start().await?;
    Webhook::of(engine, &address)
}

/// Starts an engine that has only this plugin, and these manifests in `policies/`.
pub(crate) async fn serve_policies(engine: &mut Engine, plugin: &str, policies: &[Value]) -> Result<Webhook> {
    engine.install(plugin).await?;
    engine.write("policies/all.json", json!({"apiVersion": "v1", "kind": "List", "items": policies}).to_string())?;
    let webhook = serve(engine).await?;
    engine.until_active(plugin).await?;
    Ok(webhook)
}

/// Returns the requests a second, and the replies in the order of the requests.
pub(crate) async fn send_all(webhook: &Webhook, path: &str, bodies: &[Bytes]) -> Result<(f64, Vec<Bytes>)> {
    let (rate, replies) = send_timed(webhook, path, bodies).await?;
    Ok((rate, replies.into_iter().map(|(reply, _)| reply).collect()))
}

/// The same, with the time that each reply took.
pub(crate) async fn send_timed(
    webhook: &Webhook,
    path: &str,
    bodies: &[Bytes],
) -> Result<(f64, Vec<(Bytes, Duration)>)> {
    let asked = stream::iter(bodies.iter().enumerate()).map(async |(position, body)| {
        let sent = Instant::now();
        let (status, reply) = webhook.send(path, body.clone()).await?;
        ensure!(status.is_success(), "{path} answered {status}");
        Ok((position, (reply, sent.elapsed())))
    });
    let began = Instant::now();
    let mut replies: Vec<_> = asked.buffer_unordered(CLIENTS).try_collect().await?;
    let rate = (replies.len() as f64 / began.elapsed().as_secs_f64()).round();
    replies.sort_by_key(|(position, _)| *position);
    Ok((rate, replies.into_iter().map(|(_, reply)| reply).collect()))
}

/// The creation of a pod with three containers, as it looks after the API server's defaults.
pub(crate) fn pod_review(privileged: bool) -> Value {
    let probe = json!({"httpGet": {"path": "/healthz", "port": 8080, "scheme": "HTTP"}, "periodSeconds": 10,
        "timeoutSeconds": 1, "successThreshold": 1, "failureThreshold": 3});
    let variable =
        |index| json!({"name": format!("SETTING_{index}"), "value": format!("the value of setting {index}")});
    let container = |name: &str| {
        json!({
            "name": name, "image": format!("registry.example.com/shop/{name}:1.42.0"), "imagePullPolicy": "IfNotPresent",
            "args": ["--listen=:8080", "--log-format=json"], "env": Value::from_iter((0..10).map(variable)),
            "ports": [{"name": "http", "containerPort": 8080, "protocol": "TCP"}],
            "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}},
            "livenessProbe": probe, "readinessProbe": probe,
            "volumeMounts": [{"name": "settings", "mountPath": "/etc/shop", "readOnly": true}, {"name": "scratch", "mountPath": "/tmp"}],
            "securityContext": {"privileged": privileged && name == "proxy", "capabilities": {"drop": ["ALL"]}},
            "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File",
        })
    };
    let toleration =
        |key: &str| json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": "storefront-7d9c6b5f4-x2k8q", "namespace": "shop",
            "labels": {"app.kubernetes.io/name": "storefront", "pod-template-hash": "7d9c6b5f4"},
            "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "storefront-7d9c6b5f4",
                "uid": "5a0c2f1e-7b3d-4c58-9e61-0d4f8a2b6c97", "controller": true}]},
        "spec": {"initContainers": [container("migrate")], "containers": [container("storefront"), container("proxy")],
            "volumes": [{"name": "settings", "configMap": {"name": "storefront"}}, {"name": "scratch", "emptyDir": {}}],
            "tolerations": [toleration("node.kubernetes.io/not-ready"), toleration("node.kubernetes.io/unreachable")],
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
            "serviceAccountName": "storefront", "restartPolicy": "Always", "dnsPolicy": "ClusterFirst"},
    });
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "c1e7a9d2-3f46-4b80-a5d3-92e6f0b4c718", "operation": "CREATE", "namespace": "shop", "name": pod["metadata"]["name"],
        "kind": {"group": "", "version": "v1", "kind": "Pod"}, "resource": {"group": "", "version": "v1", "resource": "pods"},
        "userInfo": {"username": "system:serviceaccount:kube-system:replicaset-controller", "groups": ["system:authenticated"]},
        "object": pod,
    }})
}
