//! What a plugin costs a webhook under load: its requests a second, beside those of an engine with no plugin.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use bytes::Bytes;
use reeve_harness::machine::Machine;
use reeve_harness::report::Target::AtLeast;
use reeve_harness::report::Unit::{Count, Ratio};
use reeve_harness::report::{Figure, Report};
use reeve_harness::{Engine, Webhook};
use serde_json::{Value, json};

use crate::reviews::{pod_review, send_all, serve};
use crate::roles;

const ROLES: usize = 1000;
const REQUESTS: usize = 20_000;
const ROUNDS: usize = 5;

struct Load {
    path: &'static str,
    /// The least share of the rate with no plugin.
    target: f64,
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
    let authorize = Load { path: "/authorize", target: 0.85, verdict: "/status/allowed", requests };
    let pods = [true, false].map(|allowed| (body(pod_review(!allowed)), allowed));
    let requests = pods.into_iter().cycle().take(REQUESTS).collect();
    let validate = Load { path: "/validate", target: 0.75, verdict: "/response/allowed", requests };

    let mut figures = authorize.compare(&sides, ["authorize", "bare_authorize", "authorize_share"]).await?;
    figures.extend(validate.compare(&sides, ["validate", "bare_validate", "validate_share"]).await?);
    Ok(Report { benchmark: "webhooks", machine: Machine::alone()?, figures })
}

impl Load {
    /// The two sides take turns, after a round that opens their connections.
    async fn compare(&self, [deciding, bare]: &[Webhook; 2], ids: [&'static str; 3]) -> Result<Vec<Figure>> {
        eprintln!("Asking {}", self.path);
        let bodies = Vec::from_iter(self.requests.iter().map(|(body, _)| body.clone()));
        let mut rounds = Vec::new();
        for _ in 0..=ROUNDS {
            let (rate, replies) = send_all(deciding, self.path, &bodies).await?;
            for (reply, (_, allowed)) in replies.iter().zip(&self.requests) {
                let reply: Value = serde_json::from_slice(reply)?;
                ensure!(reply.pointer(self.verdict) == Some(&json!(allowed)), "the wrong verdict: {reply}");
            }
            rounds.push((rate, send_all(bare, self.path, &bodies).await?.0));
        }
        let column = |pick: fn(&(f64, f64)) -> f64| rounds[1..].iter().map(pick).collect();
        Ok(vec![
            Figure::median(ids[0], format!("`{}`, requests a second", self.path), Count, column(|round| round.0)),
            Figure::median(ids[1], "The same with no plugin", Count, column(|round| round.1)),
            Figure::median(ids[2], "Their ratio", Ratio, column(|round| round.0 / round.1))
                .with_target(AtLeast(self.target)),
        ])
    }
}
