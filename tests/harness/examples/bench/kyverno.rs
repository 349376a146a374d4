//! The plugin `kyverno` on Kyverno's own library: its Pod Security policies, and 300 policies at once.

use std::{fs, path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use reeve_harness::machine::Machine;
use reeve_harness::report::Target::{AtLeast, AtMost};
use reeve_harness::report::Unit::{Count, Mebibytes, Milliseconds, Ratio};
use reeve_harness::report::{Figure, Report, mebibytes};
use reeve_harness::{Engine, Webhook, bundle, upstream_data};
use serde_json::{Value, json};

use crate::reviews::{pod_review, send_all, send_timed, serve_policies};

const REVIEWS: usize = 4000;
const ROUNDS: usize = 5;
const MANY: usize = 300;

pub(crate) async fn run(reeve: &Path) -> Result<Report> {
    let library = upstream_data("kyverno").context("this benchmark needs Kyverno's library of policies")?;
    let mut standards = policies_in(&library.join("pod-security/baseline"))?;
    standards.extend(policies_in(&library.join("pod-security/restricted"))?);
    let mut many = policies_in(&library)?;
    ensure!(many.len() >= MANY, "the library has only {} ClusterPolicies", many.len());
    many.truncate(MANY);
    // Several folders use the same names.
    for (number, policy) in many.iter_mut().enumerate() {
        let name = &mut policy["metadata"]["name"];
        *name = format!("{}-{number}", name.as_str().unwrap_or_default()).into();
    }

    let mut engine = Engine::empty(reeve)?;
    let webhook = serve_policies(&mut engine, "kyverno", &standards).await?;
    let mut figures = pod_security(&webhook, standards.len()).await?;
    figures.extend(among_many(reeve, &many, mebibytes(engine.peak_memory()?)).await?);
    Ok(Report { benchmark: "kyverno", machine: Machine::alone()?, figures })
}

/// The ClusterPolicies in a folder and below it, each set to enforce.
fn policies_in(folder: &Path) -> Result<Vec<Value>> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    let mut policies = Vec::new();
    for path in paths {
        if path.is_dir() && !path.ends_with(".kyverno-test") {
            policies.extend(policies_in(&path)?);
        } else if path.file_stem() == folder.file_name() {
            for manifest in bundle::read(&path)?.into_iter().filter(|manifest| manifest.kind() == "ClusterPolicy") {
                let mut policy = manifest.value;
                policy["spec"]["validationFailureAction"] = "Enforce".into();
                policies.push(policy);
            }
        }
    }
    Ok(policies)
}

/// Every second pod has a privileged container.
fn pods() -> Vec<Bytes> {
    let review = |number: usize| {
        let mut review = pod_review(number % 2 == 1);
        let request = &mut review["request"];
        request["name"] = format!("storefront-{number}").into();
        request["object"]["metadata"]["name"] = request["name"].clone();
        for list in ["initContainers", "containers"] {
            for container in request["object"]["spec"][list].as_array_mut().into_iter().flatten() {
                container["securityContext"]["allowPrivilegeEscalation"] = false.into();
            }
        }
        Bytes::from(review.to_string())
    };
    (0..REVIEWS).map(review).collect()
}

async fn pod_security(webhook: &Webhook, policies: usize) -> Result<Vec<Figure>> {
    eprintln!("Sending pods to {policies} policies");
    let (bodies, mut rounds) = (pods(), Vec::new());
    for _ in 0..=ROUNDS {
        let (rate, replies) = send_timed(webhook, "/validate", &bodies).await?;
        for (number, (reply, _)) in replies.iter().enumerate() {
            let response = &serde_json::from_slice::<Value>(reply)?["response"];
            let message = response["status"]["message"].as_str().unwrap_or_default();
            let is_right = match number % 2 {
                0 => response["allowed"] == true,
                _ => response["allowed"] == false && message.contains("Privileged mode is disallowed"),
            };
            ensure!(is_right, "pod {number} got {response}");
        }
        let mut times = Vec::from_iter(replies.into_iter().map(|(_, took)| took));
        times.sort();
        let percentile = |percent: usize| Duration::as_secs_f64(&times[times.len() * percent / 100]) * 1000.0;
        rounds.push([rate, percentile(50), percentile(99)]);
    }
    // The first round opened the connections.
    let column = |pick: fn(&[f64; 3]) -> f64| rounds[1..].iter().map(pick).collect();
    let rate = format!("`/validate` with {policies} Pod Security policies, reviews a second");
    Ok(vec![
        Figure::median("rate", rate, Count, column(|round| round[0])).with_target(AtLeast(1000.0)),
        Figure::median("median", "A review's median time", Milliseconds, column(|round| round[1])),
        Figure::median("p99", "Its p99", Milliseconds, column(|round| round[2])),
        Figure::median("p99_ratio", "Their ratio", Ratio, column(|round| round[2] / round[1])).with_target(AtMost(5.0)),
    ])
}

/// `usual_memory` is the peak with the Pod Security policies.
async fn among_many(reeve: &Path, many: &[Value], usual_memory: f64) -> Result<Vec<Figure>> {
    let matching = Vec::from_iter(many.iter().filter(|policy| may_match_config_maps(policy)).cloned());
    let (mut engine, mut crowded_engine) = (Engine::empty(reeve)?, Engine::empty(reeve)?);
    let alone = serve_policies(&mut engine, "kyverno", &matching).await?;
    let crowded = serve_policies(&mut crowded_engine, "kyverno", many).await?;

    eprintln!("Sending ConfigMaps to {} policies, and to {MANY}", matching.len());
    let (bodies, mut ratios) = (Vec::from_iter((0..REVIEWS).map(config_map)), Vec::new());
    for _ in 0..=ROUNDS {
        let (rate, expected) = send_all(&alone, "/validate", &bodies).await?;
        let (crowded_rate, replies) = send_all(&crowded, "/validate", &bodies).await?;
        ensure!(replies == expected, "{:?} is answered among all policies, and {:?} alone", replies[0], expected[0]);
        ratios.push(rate / crowded_rate);
    }
    // Most policies are about pods, and memory counts once they have run.
    for path in ["/mutate", "/validate"] {
        send_all(&crowded, path, &pods()[..REVIEWS / 10]).await?;
    }
    let more_memory = mebibytes(crowded_engine.peak_memory()?) - usual_memory;
    let ratio = format!("A ConfigMap's time among them, over that with the {} that match it", matching.len());
    Ok(vec![
        Figure::new("memory", "Peak memory", Mebibytes, usual_memory),
        Figure::new("more_memory", format!("What {MANY} policies add to that"), Mebibytes, more_memory)
            .with_target(AtMost(100.0)),
        Figure::median("among_many", ratio, Ratio, ratios.split_off(1)).with_target(AtMost(1.5)),
    ])
}

/// Whether a rule names that kind, or has a wildcard or no kind at all.
fn may_match_config_maps(policy: &Value) -> bool {
    let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let filters = |it: &Value| [vec![it.clone()], items(&it["any"]), items(&it["all"])].concat();
    let is_named = |kind: &Value| kind.as_str().is_some_and(|kind| kind.ends_with("ConfigMap") || kind == "*");
    items(&policy["spec"]["rules"]).iter().any(|rule| {
        let kinds = Vec::from_iter(filters(&rule["match"]).iter().flat_map(|it| items(&it["resources"]["kinds"])));
        kinds.is_empty() || kinds.iter().any(is_named)
    })
}

fn config_map(number: usize) -> Bytes {
    let (mut review, name) = (pod_review(false), format!("settings-{number}"));
    let data = Value::from_iter((0..10).map(|index| (format!("setting-{index}"), format!("the value of {index}"))));
    let metadata = json!({"name": name, "namespace": "shop", "labels": {"app.kubernetes.io/name": "storefront"}});
    let request = &mut review["request"];
    request["object"] = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
    request["name"] = name.into();
    request["kind"]["kind"] = "ConfigMap".into();
    request["resource"]["resource"] = "configmaps".into();
    review.to_string().into()
}
