//! The plugin `gatekeeper` beside OPA's own server, on the same rules and reviews.

mod inventory;
mod opa;
mod rules;

use std::path::Path;

use anyhow::{Result, ensure};
use bytes::Bytes;
use reeve_harness::machine::{Machine, peak_memory_of};
use reeve_harness::report::Target::{AtLeast, AtMost, Under};
use reeve_harness::report::Unit::{Count, Mebibytes, Ratio};
use reeve_harness::report::{Figure, Report, mebibytes};
use reeve_harness::{Cluster, Engine, Webhook};
use serde_json::{Value, json};

use self::{opa::Opa, rules::Rule};
use crate::reviews::{send_all, serve_policies};

const REVIEWS: usize = 4000;
const ROUNDS: usize = 5;
const IDLE_CONSTRAINTS: usize = 190;

struct Round {
    opa: f64,
    reeve: f64,
    among_200: f64,
}

pub(crate) async fn run(reeve: &Path) -> Result<Report> {
    let mut figures = compare(reeve).await?;
    let cluster = Cluster::start_bare().await?;
    figures.extend(inventory::measure(reeve, &cluster).await?);
    Ok(Report { benchmark: "gatekeeper", machine: Machine::hosting(&cluster).await?, figures })
}

async fn compare(reeve: &Path) -> Result<Vec<Figure>> {
    let rules = rules::on_pods()?;
    let bodies = Vec::from_iter((0..REVIEWS).map(|number| Bytes::from(rules::review(number).to_string())));
    let on_pods =
        |rule: &Rule| rule.constraint(&rule.name(), json!({"kinds": [{"apiGroups": [""], "kinds": ["Pod"]}]}));
    let mut policies = Vec::from_iter(rules.iter().flat_map(|rule| [rule.template(), on_pods(rule)]));
    let (mut engine, mut crowded_engine) = (Engine::empty(reeve)?, Engine::empty(reeve)?);
    let webhook = serve_policies(&mut engine, "gatekeeper", &policies).await?;
    policies.extend(rules.iter().cycle().take(IDLE_CONSTRAINTS).enumerate().map(idle_constraint));
    let crowded = serve_policies(&mut crowded_engine, "gatekeeper", &policies).await?;
    let opa = fastest_opa(&rules, &bodies).await?;

    eprintln!("Sending reviews");
    let mut rounds = Vec::new();
    for _ in 0..=ROUNDS {
        let (opa, expected) = send_all(&opa.client, opa::PATH, &bodies).await?;
        let reeve = checked_rate(&webhook, &bodies, &expected).await?;
        rounds.push(Round { opa, reeve, among_200: checked_rate(&crowded, &bodies, &expected).await? });
    }
    // The first round opened the connections.
    let column = |pick: fn(&Round) -> f64| rounds[1..].iter().map(pick).collect();
    let opa_memory = mebibytes(peak_memory_of(&opa.process)?);
    Ok(vec![
        Figure::median(
            "reeve",
            "`/validate` with 10 constraints, reviews a second",
            Count,
            column(|round| round.reeve),
        ),
        Figure::median("opa", "The same in `opa run --server`", Count, column(|round| round.opa)),
        Figure::median("speed", "Their ratio", Ratio, column(|round| round.reeve / round.opa))
            .with_target(AtLeast(2.0)),
        Figure::new("memory", "Reeve's peak memory", Mebibytes, mebibytes(engine.peak_memory()?))
            .with_target(Under(opa_memory)),
        Figure::new("opa_memory", "OPA's", Mebibytes, opa_memory),
        Figure::median(
            "among_200",
            "A review's time with 190 more constraints that don't match",
            Ratio,
            column(|round| round.reeve / round.among_200),
        )
        .with_target(AtMost(1.5)),
    ])
}

/// Half are for another kind, and half for the pods of another namespace.
fn idle_constraint((number, rule): (usize, &Rule)) -> Value {
    let matching = match number % 2 {
        0 => json!({"kinds": [{"apiGroups": ["batch"], "kinds": ["Job"]}]}),
        _ => json!({"kinds": [{"apiGroups": [""], "kinds": ["Pod"]}], "namespaces": [format!("team-{number}")]}),
    };
    rule.constraint(&format!("idle-{number}"), matching)
}

/// Whether the optimiser helps depends on the rules, so both are tried. At level 2, OPA 1.17 can't load its own bundle.
async fn fastest_opa(rules: &[Rule], bodies: &[Bytes]) -> Result<Opa> {
    let mut fastest = (0.0, 0);
    for level in 0..=1 {
        let (rate, _) = send_all(&Opa::start(rules, level).await?.client, opa::PATH, bodies).await?;
        eprintln!("OPA answers {rate} reviews a second with --optimize {level}");
        if rate > fastest.0 {
            fastest = (rate, level);
        }
    }
    Opa::start(rules, fastest.1).await
}

/// Fails unless each answer is OPA's, which must be one violation for a faulty pod and none for another.
async fn checked_rate(webhook: &Webhook, bodies: &[Bytes], expected: &[Bytes]) -> Result<f64> {
    let (rate, replies) = send_all(webhook, "/validate", bodies).await?;
    for (number, (reply, expected)) in replies.iter().zip(expected).enumerate() {
        let (reply, expected): (Value, Vec<String>) =
            (serde_json::from_slice(reply)?, serde_json::from_slice(expected)?);
        ensure!(expected.len() == usize::from(rules::is_faulty(number)), "OPA found {expected:?} in pod {number}");
        ensure!(refusal(&reply) == expected.first().map(String::as_str), "OPA found {expected:?}, and Reeve {reply}");
    }
    Ok(rate)
}

/// The message of a refusal, without the plugin's name.
fn refusal(reply: &Value) -> Option<&str> {
    let message = reply["response"]["status"]["message"].as_str().unwrap_or_default();
    (reply["response"]["allowed"] != true).then(|| message.trim_start_matches("gatekeeper: "))
}
