//! Continuous reports on 10,000 workloads and 20 policies: the first audit, a change, rest, and what admission feels.
//!
//! `REEVE_BENCH_WORKLOADS` sets another number of workloads, and `REEVE_BENCH_PODS` gives each that many pods.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{env, ops::Range};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use reeve_harness::machine::Machine;
use reeve_harness::report::Target::{AtMost, Exactly};
use reeve_harness::report::Unit::{Count, Mebibytes, Milliseconds, Ratio, Seconds};
use reeve_harness::report::{Figure, Report, highest, mebibytes};
use reeve_harness::reports::{self, REPORT, ensure_current, results};
use reeve_harness::{Cluster, Engine, Kind, Patience, Webhook, labelled};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::arrivals::DEADLINE;
use crate::fan_out::{CONCURRENCY, namespace};
use crate::reviews::pod_review;

const REPLICA_SET: Kind = Kind::new("apps/v1", "ReplicaSet", "replicasets");
const WORKLOADS: usize = 10_000;
const IN_A_NAMESPACE: usize = 50;
/// Each is a plugin of its own, which costs more than one plugin that holds them all. The last is `pod-security`.
const POLICIES: usize = 20;
/// One workload in so many lacks a label.
const VIOLATORS: usize = 5;
const AUDITS: usize = 3;
const CHANGES: usize = 10;
/// Longer than a watch lasts, so that each is opened again meanwhile.
const REST: Duration = Duration::from_secs(35);
const QUIET_WINDOW: Duration = Duration::from_secs(10);
/// Between one admission request and the next.
const PAUSE: Duration = Duration::from_millis(4);
const PATIENCE: Patience = Patience { deadline: DEADLINE, interval: Duration::from_millis(100) };

struct Bench {
    cluster: Cluster,
    engine: Engine,
    workloads: usize,
    pods: usize,
}

pub(crate) async fn run(reeve: &Path) -> Result<Report> {
    let size = |name, default| env::var(name).map_or(Ok(default), |text| text.parse()).context(name);
    let (workloads, pods) = (size("REEVE_BENCH_WORKLOADS", WORKLOADS)?, size("REEVE_BENCH_PODS", 0)?);
    ensure!(workloads >= IN_A_NAMESPACE, "REEVE_BENCH_WORKLOADS must be at least {IN_A_NAMESPACE}");
    let mut bench = Bench { cluster: Cluster::start_bare().await?, engine: Engine::empty(reeve)?, workloads, pods };
    let figures = bench.measure().await.map_err(|error| bench.engine.explain(error))?;
    Ok(Report { benchmark: "reports", machine: Machine::hosting(&bench.cluster).await?, figures })
}

fn label(policy: usize) -> String {
    format!("label-{policy:02}")
}

/// A pod of three containers, with all the labels but this one.
fn template(name: &str, lacking: Option<usize>) -> Value {
    let labels = (1..POLICIES).filter(|policy| Some(*policy) != lacking).map(|policy| (label(policy), "yes"));
    let labels = Value::from_iter(labels.chain([("app".to_owned(), name)]));
    let mut spec = pod_review(false)["request"]["object"]["spec"].take();
    // An API server refuses probes on an init container that is no sidecar.
    spec["initContainers"][0]["restartPolicy"] = "Always".into();
    json!({"metadata": {"labels": labels}, "spec": spec})
}

fn workload(name: &str, lacking: Option<usize>) -> Value {
    json!({"spec": {"selector": {"matchLabels": {"app": name}}, "template": template(name, lacking)}})
}

fn owned_by(owner: &Value, mut object: Value) -> Value {
    let Value::Object(metadata) = &owner["metadata"] else { return object };
    object["metadata"]["ownerReferences"] = json!([{"apiVersion": owner["apiVersion"], "kind": owner["kind"],
        "name": metadata["name"], "uid": metadata["uid"], "controller": true}]);
    object
}

/// In milliseconds, of the requests that began in the window.
fn p99(answers: &[(Instant, Duration)], window: &Range<Instant>) -> Result<f64> {
    let mut times: Vec<_> = answers.iter().filter(|(at, _)| window.contains(at)).map(|(_, took)| *took).collect();
    times.sort();
    Ok(times.get(times.len() * 99 / 100).context("no request was answered in time")?.as_secs_f64() * 1000.0)
}

impl Bench {
    async fn measure(&mut self) -> Result<Vec<Figure>> {
        eprintln!("Creating {} workloads", self.workloads);
        self.create_workloads().await?;
        let address = self.install().await?;

        let mut audits = Vec::new();
        for _ in 0..AUDITS {
            eprintln!("Auditing them with {POLICIES} policies");
            audits.push(self.first_audit().await?);
        }
        let memory = mebibytes(self.engine.peak_memory()?);
        eprintln!("Changing one at a time");
        let changes = self.changes().await?;
        eprintln!("Resting");
        PATIENCE.until("every report", async || ensure_current(&self.engine).await.map(drop)).await?;
        let before = reports::writes(&self.cluster).await?;
        sleep(REST).await;
        let writes = reports::writes(&self.cluster).await? - before;

        let (webhook, mut rounds) = (Webhook::of(&self.engine, &address)?, Vec::new());
        for round in 0..AUDITS {
            eprintln!("Admitting pods, without an audit and during one");
            rounds.push(self.admit_during_an_audit(&webhook, ["warn", "audit"][round % 2]).await?);
        }
        let column = |pick: fn(&[f64; 3]) -> f64| rounds.iter().map(pick).collect();
        let size = format!("{} workloads, {} pods and {POLICIES} policies", self.workloads, self.workloads * self.pods);
        Ok(vec![
            Figure::median("first_audit", format!("A first audit of {size}"), Seconds, audits)
                .with_target(AtMost(30.0)),
            Figure::new("memory", "Reeve's peak memory", Mebibytes, memory),
            Figure::median("change", "A change, until its report has it", Seconds, changes.clone()),
            Figure::new("slowest_change", "The slowest of those", Seconds, highest(&changes)).with_target(AtMost(5.0)),
            Figure::new("writes_at_rest", format!("Writes in {} s at rest", REST.as_secs()), Count, writes as f64)
                .with_target(Exactly(0.0)),
            Figure::median("quiet_p99", "`/validate`'s p99 with no audit", Milliseconds, column(|round| round[0])),
            Figure::median("audit_p99", "The same during a full audit", Milliseconds, column(|round| round[1])),
            Figure::median("p99_ratio", "Their ratio", Ratio, column(|round| round[1] / round[0]))
                .with_target(AtMost(1.5)),
            Figure::median("busy_audit", "That audit, while pods are admitted", Seconds, column(|round| round[2])),
        ])
    }

    async fn create_workloads(&self) -> Result<()> {
        for namespace in (0..self.workloads.div_ceil(IN_A_NAMESPACE)).map(namespace) {
            self.cluster.create_namespace(&namespace).await?;
            self.cluster.objects(Kind::SERVICE_ACCOUNT).within(&namespace).create("storefront", json!({})).await?;
        }
        let create = async |index: usize| {
            let (name, namespace) = (format!("workload-{index}"), namespace(index / IN_A_NAMESPACE));
            let within = |kind| self.cluster.objects(kind).within(&namespace);
            let lacking = index.is_multiple_of(VIOLATORS).then_some(1 + index % (POLICIES - 1));
            let deployment = within(Kind::DEPLOYMENT).create(&name, workload(&name, lacking)).await?;
            if self.pods > 0 {
                let set = owned_by(&deployment, workload(&name, lacking));
                let set = within(REPLICA_SET).create(&format!("{name}-1"), set).await?;
                for pod in 0..self.pods {
                    within(Kind::POD)
                        .create(&format!("{name}-1-{pod}"), owned_by(&set, template(&name, lacking)))
                        .await?;
                }
            }
            anyhow::Ok(())
        };
        stream::iter(0..self.workloads).map(create).buffer_unordered(CONCURRENCY).try_collect().await
    }

    /// Returns the address of the webhooks.
    async fn install(&mut self) -> Result<String> {
        self.engine.connect_to(&self.cluster);
        self.engine.install("pod-security").await?;
        let module = labelled::in_rust('1')?;
        for policy in 1..POLICIES {
            self.configure(policy, "audit")?;
            self.engine.drop_plugin(&label(policy), &module)?;
        }
        self.engine.flags.push("--reports".into());
        Webhook::enable(&mut self.engine)
    }

    fn configure(&self, policy: usize, mode: &str) -> Result<()> {
        let config = json!({"mode": mode, "config": {"label": label(policy)}});
        self.engine.write(format!("plugins/{}.yaml", label(policy)), config.to_string())
    }

    /// The seconds from the start of the process until every report is written, with none there before.
    async fn first_audit(&mut self) -> Result<f64> {
        self.engine.kill();
        for report in reports::of(&self.cluster, "reeve").await.unwrap_or_default() {
            let [namespace, name] = ["namespace", "name"].map(|it| report["metadata"][it].as_str().unwrap_or_default());
            self.cluster.objects(REPORT).within(namespace).delete(name).await?;
        }
        let began = Instant::now();
        self.engine.spawn()?;
        PATIENCE.until("the first audit", async || ensure_current(&self.engine).await.map(drop)).await?;
        let took = began.elapsed();

        let all = reports::of(&self.cluster, "reeve").await?;
        let total = |outcome| all.iter().filter_map(|report| report["summary"][outcome].as_u64()).sum::<u64>() as usize;
        let violations = self.workloads.div_ceil(VIOLATORS);
        let found = (all.iter().flat_map(results).count(), total("fail"), total("pass"));
        let expected = (violations, violations, self.workloads * POLICIES - violations);
        ensure!(found == expected, "the reports list, fail and pass {found:?}, and not {expected:?}");
        Ok(took.as_secs_f64())
    }

    /// All are in one namespace, each just after the last was reported. That is the slowest case, as writes are batched.
    async fn changes(&self) -> Result<Vec<f64>> {
        let (within, mut times) = (|kind| self.cluster.objects(kind).within(&namespace(0)), Vec::new());
        for name in (0..CHANGES).map(|index| format!("workload-{}", index * VIOLATORS + 1)) {
            let began = Instant::now();
            let patch = json!({"spec": {"template": {"metadata": {"labels": {label(1): null}}}}});
            within(Kind::DEPLOYMENT).patch(&name, patch).await?;
            let is_listed = async || {
                Ok(results(&within(REPORT).get("reeve").await?).any(|result| result["resources"][0]["name"] == name))
            };
            Patience::default().until("the change to be reported", is_listed).await?;
            times.push(began.elapsed().as_secs_f64());
        }
        Ok(times)
    }

    /// A change to one policy's mode has everything judged again, and many reports written. Returns the p99 before it
    /// and during it, and the audit's seconds.
    async fn admit_during_an_audit(&self, webhook: &Webhook, mode: &str) -> Result<[f64; 3]> {
        let mut review = pod_review(false);
        review["request"]["object"]["metadata"]["labels"] = template("admitted", None)["metadata"]["labels"].take();
        let (review, is_done) = (Bytes::from(review.to_string()), AtomicBool::new(false));
        let admit = async {
            let mut answers = Vec::new();
            while !is_done.load(Relaxed) {
                let at = Instant::now();
                let (status, reply) = webhook.send("/validate", review.clone()).await?;
                answers.push((at, at.elapsed()));
                let reply: Value = serde_json::from_slice(&reply)?;
                ensure!(status.is_success() && reply["response"]["allowed"] == true, "a pod was refused: {reply}");
                sleep(PAUSE).await;
            }
            anyhow::Ok(answers)
        };
        let audit = async {
            let pending =
                async || anyhow::Ok(reports::status(&self.engine).await?["pending"].as_u64().unwrap_or(0) as usize);
            // Status is polled in both windows, so that its cost is in both.
            let began = Instant::now();
            PATIENCE
                .until("time to pass", async || Ok(pending().await? == 0 && began.elapsed() > QUIET_WINDOW))
                .await?;
            let quiet = began..Instant::now();
            self.configure(1, mode)?;
            PATIENCE.until("the audit to begin", async || Ok(pending().await? > 0)).await?;
            let began = Instant::now();
            PATIENCE.until("the audit to end", async || ensure_current(&self.engine).await.map(drop)).await?;
            is_done.store(true, Relaxed);
            anyhow::Ok((quiet, began..Instant::now()))
        };
        let (answers, (quiet, busy)) = tokio::try_join!(admit, audit)?;
        Ok([p99(&answers, &quiet)?, p99(&answers, &busy)?, (busy.end - busy.start).as_secs_f64()])
    }
}
