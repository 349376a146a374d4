//! What an RBAC decision costs, in process beside native engines and over HTTPS, as the cluster grows.

use std::fmt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use reeve_contract::Question;
use reeve_harness::machine::Machine;
use reeve_harness::report::{Target, Unit, table};
use reeve_harness::{Engine, Webhook};
use serde::Serialize;
use serde_json::Value;

use crate::in_process::InProcess;
use crate::peers::Peers;
use crate::roles;

const SIZES: [usize; 3] = [10, 1000, 100_000];
const IN_PROCESS_REQUESTS: usize = 200_000;
/// The engines take turns at this many, so that a slow spell of the machine falls on all of them.
const TURN: usize = 10_000;
const HTTPS_REQUESTS: usize = 50_000;
const WARM_UP: usize = 2000;
const CLIENTS: usize = 50;

/// As JSON, it is its rows alone.
#[derive(Serialize)]
#[serde(transparent)]
pub(crate) struct Report {
    rows: Vec<Row>,
    #[serde(skip)]
    machine: Machine,
}

#[derive(Serialize)]
struct Row {
    roles: usize,
    /// The mean time of a decision in process.
    reeve_ns: u128,
    cedar_ns: u128,
    regorus_ns: u128,
    in_process: Timing,
    https_one_client: Timing,
    https_many_clients: Timing,
    /// The median time from a binding's watch event to its effect.
    changed_binding_ns: u128,
}

#[derive(Clone, Copy, Serialize)]
struct Timing {
    p50_ns: u128,
    p99_ns: u128,
    per_second: u64,
}

impl Timing {
    fn of(mut times: Vec<Duration>, whole: Duration) -> Self {
        times.sort();
        let percentile = |percent: usize| times[times.len() * percent / 100].as_nanos();
        Self {
            p50_ns: percentile(50),
            p99_ns: percentile(99),
            per_second: (times.len() as f64 / whole.as_secs_f64()) as u64,
        }
    }
}

pub(crate) async fn run(reeve: &Path) -> Result<Report> {
    let mut rows = Vec::new();
    for roles in SIZES {
        eprintln!("Deciding among {roles} roles");
        let mut engine = Engine::empty(reeve)?;
        engine.install("kube-rbac").await?;
        let requests = roles::requests(roles, IN_PROCESS_REQUESTS);

        let in_process = InProcess::load(&engine.directory().join("plugins"), roles).await?;
        let (times, [cedar_ns, regorus_ns]) =
            in_turns(&in_process, Peers::start(reeve, roles, &requests)?, &requests).await?;
        let changes = in_process.time_changes()?;
        drop(in_process);

        let webhook = serve(&mut engine, roles).await.map_err(|error| engine.explain(error))?;
        over_https(&webhook, &requests[..WARM_UP], CLIENTS).await?;
        let whole: Duration = times.iter().sum();
        rows.push(Row {
            roles,
            reeve_ns: whole.as_nanos() / times.len() as u128,
            cedar_ns,
            regorus_ns,
            in_process: Timing::of(times, whole),
            https_one_client: over_https(&webhook, &requests[..HTTPS_REQUESTS], 1).await?,
            https_many_clients: over_https(&webhook, &requests[..HTTPS_REQUESTS], CLIENTS).await?,
            changed_binding_ns: Timing::of(changes, whole).p50_ns,
        });
    }
    Ok(Report { rows, machine: Machine::alone()? })
}

/// Reeve's time for each request, and the peers' means.
async fn in_turns(
    reeve: &InProcess,
    mut peers: Peers,
    requests: &[(Question, bool)],
) -> Result<(Vec<Duration>, [u128; 2])> {
    peers.time(0..WARM_UP).await?;
    reeve.time_decisions(&requests[..WARM_UP])?;
    let (mut times, mut sums) = (Vec::new(), [0; 2]);
    for turn in requests.chunks(TURN) {
        let [cedar, regorus] = peers.time(times.len()..times.len() + turn.len()).await?;
        sums = [sums[0] + cedar, sums[1] + regorus];
        times.extend(reeve.time_decisions(turn)?);
    }
    Ok((times, sums.map(|sum| sum / requests.len() as u128)))
}

/// The engine reads the roles from `policies/`, so that no API server takes processor time from it.
async fn serve(engine: &mut Engine, roles: usize) -> Result<Webhook> {
    engine.write("policies/roles.json", roles::manifests(roles))?;
    let address = Webhook::enable(engine)?;
    engine.start().await?;
    Webhook::of(engine, &address)
}

/// Each client keeps its connection, and sends its next request when it has the last one's answer.
async fn over_https(webhook: &Webhook, requests: &[(Question, bool)], clients: usize) -> Result<Timing> {
    let bodies: Vec<Bytes> =
        requests.iter().map(|(question, _)| roles::access_review(question).to_string().into()).collect();
    let ask = async |body| {
        let began = Instant::now();
        let (_, reply) = webhook.send("/authorize", body).await?;
        anyhow::Ok((began.elapsed(), reply))
    };
    let began = Instant::now();
    let asked = stream::iter(bodies.into_iter().zip(requests))
        .map(async |(body, request)| anyhow::Ok((ask(body).await?, request)));
    let answers: Vec<_> = asked.buffer_unordered(clients).try_collect().await?;
    let whole = began.elapsed();
    for ((_, reply), (question, expected)) in &answers {
        ensure!(
            serde_json::from_slice::<Value>(reply)?["status"]["allowed"] == *expected,
            "the wrong verdict on {question:?}"
        );
    }
    Ok(Timing::of(answers.into_iter().map(|((time, _), _)| time).collect(), whole))
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let micros = |ns: u128| format!("{:.1} µs", ns as f64 / 1000.0);
        let line = |name: &str, cell: &dyn Fn(&Row) -> String| {
            [name.to_owned()].into_iter().chain(self.rows.iter().map(cell)).collect()
        };
        let mut lines: Vec<Vec<String>> = vec![line("decide", &|row| format!("{} roles", row.roles))];
        lines.push(line("In process, mean", &|row| micros(row.reeve_ns)));
        let ratio = |row: &Row, other_ns: u128, limit: f64| {
            let ratio = row.reeve_ns as f64 / other_ns as f64;
            format!("{}: {}", Unit::Ratio.show(ratio), Target::AtMost(limit).verdict(ratio))
        };
        lines.push(line("Over the first column (at most 2×)", &|row| ratio(row, self.rows[0].reeve_ns, 2.0)));
        lines.push(line("Cedar, native, mean", &|row| micros(row.cedar_ns)));
        lines.push(line("Reeve over Cedar (at most 1×)", &|row| ratio(row, row.cedar_ns, 1.0)));
        lines.push(line("regorus, native, mean", &|row| micros(row.regorus_ns)));
        lines.push(line("Reeve over regorus (at most 0.33×)", &|row| ratio(row, row.regorus_ns, 1.0 / 3.0)));
        let many = format!("HTTPS, {CLIENTS} clients");
        for (position, name) in ["In process", "HTTPS, 1 client", &many].into_iter().enumerate() {
            let timing = |row: &Row| [row.in_process, row.https_one_client, row.https_many_clients][position];
            lines.push(line(&format!("{name}, p50"), &|row| micros(timing(row).p50_ns)));
            lines.push(line(&format!("{name}, p99"), &|row| micros(timing(row).p99_ns)));
            lines.push(line(&format!("{name}, requests a second"), &|row| timing(row).per_second.to_string()));
        }
        lines.push(line("A changed binding taking effect, p50", &|row| micros(row.changed_binding_ns)));
        writeln!(f, "{}\n{}", table(lines), self.machine)
    }
}
