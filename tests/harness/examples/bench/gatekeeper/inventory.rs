//! A rule that looks through 10,000 Ingresses in `data.inventory`.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use reeve_harness::report::Target::Under;
use reeve_harness::report::Unit::{Mebibytes, Milliseconds};
use reeve_harness::report::{Figure, highest, mebibytes};
use reeve_harness::{Cluster, Engine, Kind, Webhook, eventually};
use serde_json::{Value, json};

use super::{refusal, rules::Rule};
use crate::reviews::serve_policies;

const INGRESS: Kind = Kind::new("networking.k8s.io/v1", "Ingress", "ingresses");
const INGRESSES: usize = 10_000;
const NAMESPACES: usize = 100;
const REVIEWS: usize = 100;
/// The default of `limits.decisionTime`.
const LIMIT_MS: f64 = 100.0;

const REGO: &str = r#"
is_itself(other) {
  other.metadata.namespace == input.review.object.metadata.namespace
  other.metadata.name == input.review.object.metadata.name
}
violation[{"msg": msg}] {
  host := input.review.object.spec.rules[_].host
  other := data.inventory.namespace[_][version]["Ingress"][_]
  regex.match("^(extensions|networking.k8s.io)/.+$", version)
  other.spec.rules[_].host == host
  not is_itself(other)
  msg := sprintf("%v is taken", [host])
}"#;

pub(super) async fn measure(reeve: &Path, cluster: &Cluster) -> Result<Vec<Figure>> {
    eprintln!("Creating {INGRESSES} Ingresses");
    for number in 0..NAMESPACES {
        cluster.create_namespace(&format!("team-{number}")).await?;
    }
    let creations = stream::iter(0..INGRESSES).map(|number| create(cluster, number));
    creations.buffer_unordered(32).try_collect::<()>().await?;

    let rule = Rule { kind: "UniqueHosts".into(), parameters: json!({}), rego: REGO.into() };
    let synced = json!({"group": "networking.k8s.io", "version": "v1", "kind": "Ingress"});
    let policies = [
        rule.template(),
        rule.constraint("unique", json!({"kinds": [{"apiGroups": ["networking.k8s.io"], "kinds": ["Ingress"]}]})),
        json!({"apiVersion": "syncset.gatekeeper.sh/v1alpha1", "kind": "SyncSet", "metadata": {"name": "ingresses"},
            "spec": {"gvks": [synced]}}),
    ];
    let mut engine = Engine::empty(reeve)?;
    engine.connect_to(cluster);
    let webhook = serve_policies(&mut engine, "gatekeeper", &policies).await?;
    until_taken(&webhook, INGRESSES - 1).await.map_err(|error| engine.explain(error))?;

    eprintln!("Reviewing Ingresses, each just after another was created");
    let mut times = Vec::new();
    for number in INGRESSES..INGRESSES + REVIEWS {
        create(cluster, number).await?;
        let (taken, free) = (number - INGRESSES, number + REVIEWS);
        for (host, expected) in [(taken, Some(message(taken))), (free, None)] {
            let began = Instant::now();
            let reply = webhook.post("/validate", &review(host)).await?;
            times.push(began.elapsed().as_secs_f64() * 1000.0);
            ensure!(refusal(&reply) == expected.as_deref(), "the wrong answer: {reply}");
        }
    }
    until_taken(&webhook, INGRESSES + REVIEWS - 1).await?;
    Ok(vec![
        Figure::new(
            "inventory_slowest",
            "A unique host among 10,000 Ingresses: the slowest",
            Milliseconds,
            highest(&times),
        )
        .with_target(Under(LIMIT_MS)),
        Figure::median("inventory_median", "The median", Milliseconds, times),
        Figure::new("inventory_memory", "Peak memory then", Mebibytes, mebibytes(engine.peak_memory()?)),
    ])
}

fn message(host: usize) -> String {
    format!("[unique] site-{host}.example.com is taken")
}

async fn until_taken(webhook: &Webhook, host: usize) -> Result<()> {
    let is_taken = async || Ok(refusal(&webhook.post("/validate", &review(host)).await?) == Some(&*message(host)));
    eventually("the inventory to have an Ingress", is_taken).await
}

async fn create(cluster: &Cluster, number: usize) -> Result<()> {
    let ingresses = cluster.objects(INGRESS).within(&format!("team-{}", number % NAMESPACES));
    ingresses.create(&format!("site-{number}"), json!({"spec": spec(number)})).await.map(drop)
}

fn spec(host: usize) -> Value {
    let path =
        json!({"path": "/", "pathType": "Prefix", "backend": {"service": {"name": "web", "port": {"number": 80}}}});
    json!({"rules": [{"host": format!("site-{host}.example.com"), "http": {"paths": [path]}}]})
}

fn review(host: usize) -> Value {
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "7f3b1c52-90de-4a6b-8c14-5e2d7a9f0b36", "operation": "CREATE", "namespace": "team-0", "name": "new",
        "kind": {"group": "networking.k8s.io", "version": "v1", "kind": "Ingress"},
        "resource": {"group": "networking.k8s.io", "version": "v1", "resource": "ingresses"},
        "userInfo": {"username": "ada"},
        "object": {"apiVersion": "networking.k8s.io/v1", "kind": "Ingress",
            "metadata": {"name": "new", "namespace": "team-0"}, "spec": spec(host)},
    }})
}
