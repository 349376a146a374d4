//! What a plugin costs a webhook under load: its requests a second, beside those of an engine with no plugin.

use std::fs;
use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use reeve_harness::machine::Machine;
use reeve_harness::report::Target::AtLeast;
use reeve_harness::report::Unit::{Count, Ratio};
use reeve_harness::report::{Figure, Report};
use reeve_harness::{Engine, Webhook};
use serde_json::{Value, json};

use crate::roles;

const ROLES: usize = 1000;
const REQUESTS: usize = 20_000;
const CLIENTS: usize = 50;
const ROUNDS: usize = 5;

struct Load {
    path: &'static str,
    /// Where a reply has its verdict.
    verdict: &'static str,
    /// Each with the plugin's verdict on it.
    requests: Vec<(Bytes, bool)>,
}

pub(crate) async fn run(reeve: &Path) -> Result<Report> {
    let (mut deciding, mut bare) = (Engine::empty(reeve)?, Engine::empty(reeve)?);
    deciding.install("kube-rbac,pod-security").await?;
    deciding.write("policies/roles.json", roles::manifests(ROLES))?;
    fs::create_dir(bare.directory().join("plugins"))?;
    let sides = [serve(&mut deciding).await?, serve(&mut bare).await?];

    let body = |review: Value| Bytes::from(review.to_string());
    let questions = roles::requests(ROLES, REQUESTS).into_iter();
    let requests = questions.map(|(question, allowed)| (body(roles::access_review(&question)), allowed)).collect();
    let authorize = Load { path: "/authorize", verdict: "/status/allowed", requests };
    let pods = [true, false].map(|allowed| (body(pod_review(!allowed)), allowed));
    let requests = pods.into_iter().cycle().take(REQUESTS).collect();
    let validate = Load { path: "/validate", verdict: "/response/allowed", requests };

    let mut figures = authorize.compare(&sides, ["authorize", "bare_authorize", "authorize_share"]).await?;
    figures.extend(validate.compare(&sides, ["validate", "bare_validate", "validate_share"]).await?);
    Ok(Report { benchmark: "webhooks", machine: Machine::alone()?, figures })
}

async fn serve(engine: &mut Engine) -> Result<Webhook> {
    let address = Webhook::enable(engine)?;
    engine.start().await?;
    Webhook::of(engine, &address)
}

impl Load {
    /// The two sides take turns, after a round that opens their connections.
    async fn compare(&self, [deciding, bare]: &[Webhook; 2], ids: [&'static str; 3]) -> Result<Vec<Figure>> {
        eprintln!("Asking {}", self.path);
        let mut rounds = Vec::new();
        for _ in 0..=ROUNDS {
            let (rate, replies) = self.send(deciding).await?;
            for (reply, (_, allowed)) in replies.iter().zip(&self.requests) {
                let reply: Value = serde_json::from_slice(reply)?;
                ensure!(reply.pointer(self.verdict) == Some(&json!(allowed)), "the wrong verdict: {reply}");
            }
            rounds.push((rate, self.send(bare).await?.0));
        }
        let column = |pick: fn(&(f64, f64)) -> f64| rounds[1..].iter().map(pick).collect();
        Ok(vec![
            Figure::median(ids[0], format!("`{}`, requests a second", self.path), Count, column(|round| round.0)),
            Figure::median(ids[1], "The same with no plugin", Count, column(|round| round.1)),
            Figure::median(ids[2], "Their ratio", Ratio, column(|round| round.0 / round.1)).with_target(AtLeast(0.7)),
        ])
    }

    /// Returns the requests a second, and the replies in the order of the requests.
    async fn send(&self, webhook: &Webhook) -> Result<(f64, Vec<Bytes>)> {
        let asked = stream::iter(self.requests.iter().enumerate()).map(async |(position, (body, _))| {
            let (status, reply) = webhook.send(self.path, body.clone()).await?;
            ensure!(status.is_success(), "{} answered {status}", self.path);
            Ok((position, reply))
        });
        let began = Instant::now();
        let mut replies: Vec<_> = asked.buffer_unordered(CLIENTS).try_collect().await?;
        let rate = (replies.len() as f64 / began.elapsed().as_secs_f64()).round();
        replies.sort_by_key(|(position, _)| *position);
        Ok((rate, replies.into_iter().map(|(_, reply)| reply).collect()))
    }
}

/// The creation of a pod with three containers, as it looks after the API server's defaults.
fn pod_review(privileged: bool) -> Value {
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
