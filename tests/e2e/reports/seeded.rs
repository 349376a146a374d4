//! After any changes, restarts and changes of leader, the reports equal those of a fresh audit.
//!
//! `REEVE_TEST_ROUNDS` sets how many rounds of changes are made, and `REEVE_TEST_SEED` which.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use reeve_harness::{
    Cluster, Engine, Kind, Objects, eventually,
    reports::{self, REPORT, ensure_current, results},
};
use serde_json::{Map, Value, json};

use super::fixture::{EXEMPTION, INGRESS, configure, contents, deployment, ingress, install_policies, pod, text};
use crate::{
    binary,
    seeded::{setting, without_nulls},
};

const CHANGES_IN_A_ROUND: usize = 16;
const NAMESPACES: [&str; 3] = ["a", "b", "c"];
const NAMES: [&str; 2] = ["x", "y"];
const LABELS: [&str; 2] = ["team", "tier"];

struct World {
    cluster: Cluster,
    replicas: [Engine; 2],
    rng: Rng,
    /// What has been done, for the error.
    history: Vec<String>,
    /// The newest config of each plugin.
    configs: Map<String, Value>,
}

#[tokio::test(flavor = "multi_thread")]
async fn the_reports_equal_a_fresh_audit_after_any_changes() -> Result<()> {
    let (rounds, seed) = (setting("REEVE_TEST_ROUNDS", 3)?, setting("REEVE_TEST_SEED", 1)?);
    let cluster = Cluster::start().await?;
    let replicas = [replica(&cluster, "reeve")?, replica(&cluster, "reeve")?];
    let mut world = World { cluster, replicas, rng: Rng::with_seed(seed), history: Vec::new(), configs: Map::new() };
    let outcome = world.run(rounds).await.with_context(|| format!("seed {seed}, after:\n{}", world.history.join("\n")));
    outcome.map_err(|error| world.replicas.iter().fold(error, |error, replica| replica.explain(error)))
}

fn replica(cluster: &Cluster, installation: &str) -> Result<Engine> {
    let mut engine = binary::engine()?;
    engine.connect_to(cluster);
    let flags = ["--reports", "--leader-elect", "--lease-duration=4s", "--installation", installation];
    engine.flags = flags.map(String::from).into();
    install_policies(&engine).map(|()| engine)
}

impl World {
    async fn run(&mut self, rounds: u64) -> Result<()> {
        for namespace in NAMESPACES {
            self.cluster.create_namespace(namespace).await?;
            let within = |kind| self.cluster.objects(kind).within(namespace);
            within(Kind::SERVICE_ACCOUNT).apply("default", json!({})).await?;
            within(Kind::CONFIG_MAP).apply("checklist", json!({"data": {"team": "deny it is missing"}})).await?;
            within(Kind::DEPLOYMENT).apply("x", deployment("x", 2, json!({}))).await?;
        }
        for replica in &mut self.replicas {
            replica.start().await?;
        }
        self.cluster.wait_for_kind(EXEMPTION).await?;
        self.cluster.wait_for_kind(REPORT).await?;

        let mut compared = 0;
        for round in 0..rounds {
            // A new leader audits everything, which would hide a verdict that the old one had failed to outdate.
            let disturbance = (round % 2 == 1).then(|| self.rng.usize(..CHANGES_IN_A_ROUND / 2));
            for step in 0..CHANGES_IN_A_ROUND {
                if disturbance == Some(step) {
                    self.replace_the_leader().await?;
                }
                self.change().await?;
                // Some changes come together, and some just as an earlier one is being followed.
                tokio::time::sleep(Duration::from_millis(self.rng.u64(..20).pow(2) / 2)).await;
            }
            compared +=
                eventually("the reports to equal `reeve audit`", async || self.compare().await.map(Some)).await?;
            self.history.push("(the reports were right)".into());
        }
        ensure!(compared > 0, "no report ever listed anything");

        // `reeve audit` has no counts of passes, and gives the messages that a report leaves out.
        let mut fresh = replica(&self.cluster, "fresh")?;
        self.configs.iter().try_for_each(|(plugin, config)| configure(&fresh, plugin, config.clone()))?;
        fresh.start().await?;
        let are_equal = async || {
            ensure_current(&fresh).await?;
            let (kept, made) = (contents(&self.cluster, "reeve").await?, contents(&self.cluster, "fresh").await?);
            ensure!(kept == made, "kept: {}\nfresh: {}", json!(kept), json!(made));
            Ok(())
        };
        fresh.until("the reports to equal a new installation's", are_equal).await
    }

    async fn leader(&self) -> Result<usize> {
        for (index, replica) in self.replicas.iter().enumerate() {
            if replica.status().await?.leader {
                return Ok(index);
            }
        }
        anyhow::bail!("no replica leads")
    }

    /// The other replica takes over while changes go on, and this one comes back as a follower.
    async fn replace_the_leader(&mut self) -> Result<()> {
        let old = eventually("a leader", async || self.leader().await.map(Some)).await?;
        let is_killed = self.rng.bool();
        self.history.push(format!("replica {old} is {}", if is_killed { "killed" } else { "stopped" }));
        if is_killed {
            self.replicas[old].kill();
        } else {
            self.replicas[old].terminate().await?;
        }
        for _ in 0..4 {
            self.change().await?;
        }
        eventually("the other replica to lead", async || Ok(self.replicas[1 - old].status().await?.leader)).await?;
        self.replicas[old].start().await
    }

    /// Returns how many results there are.
    async fn compare(&self) -> Result<usize> {
        let leader = &self.replicas[self.leader().await?];
        ensure_current(leader).await?;
        let kubeconfig = self.cluster.plane.kubeconfig().to_string_lossy();
        let output = leader.cli(&["audit", "--kubeconfig", &kubeconfig, "-o", "json", "--fail-on", "never"]).await?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let of_row = |row: &Value| {
            let kind = text(&row["kind"]).split('.').next().unwrap_or_default();
            let result =
                [("deny", "fail"), ("warn", "warn"), ("exempt", "skip")].into_iter().find(|it| row["verdict"] == it.0);
            let fields = ["namespace", "name", "plugin", "policy", "mode", "exemption"].map(|field| text(&row[field]));
            format!("{kind} {} {}", fields.join(" "), result.map_or("error", |it| it.1))
        };
        let of_result = |result: &Value| {
            let paths = "/resources/0/kind /resources/0/namespace /resources/0/name /properties/plugin /policy \
                         /properties/mode /properties/exemption /result";
            Vec::from_iter(paths.split(' ').map(|path| result.pointer(path).map_or("", text))).join(" ")
        };
        let mut audited = Vec::from_iter(serde_json::from_slice::<Vec<Value>>(&output.stdout)?.iter().map(of_row));
        let mut reported =
            Vec::from_iter(reports::of(&self.cluster, "reeve").await?.iter().flat_map(results).map(of_result));
        audited.sort();
        reported.sort();
        ensure!(audited == reported, "audited: {audited:#?}\nreported: {reported:#?}");
        Ok(audited.len())
    }

    fn pick<T, const N: usize>(&mut self, choices: [T; N]) -> T {
        self.rng.choice(choices).unwrap()
    }

    fn some_labels(&mut self, values: [Value; 2]) -> Value {
        let [one, other] = values;
        without_nulls(
            LABELS.map(|label| (label, self.pick([Value::Null, one.clone(), other.clone()]))).into_iter().collect(),
        )
    }

    async fn change(&mut self) -> Result<()> {
        let (namespace, name) = (self.pick(NAMESPACES), self.pick(NAMES));
        let labels = self.some_labels([json!("1"), Value::Null]);
        let (kind, name, object) = match self.rng.u8(..12) {
            0 | 1 => (Kind::DEPLOYMENT, name, deployment(name, self.rng.u32(..3), labels)),
            2 => (Kind::POD, name, pod(labels)),
            3 | 4 => (INGRESS, name, ingress(self.pick(["one.example", "two.example"]))),
            5 | 6 => {
                let data = self.some_labels([json!("deny it is missing"), json!("warn it would be nice")]);
                (Kind::CONFIG_MAP, "checklist", json!({"data": data}))
            }
            7 => {
                let patch = json!({"metadata": {"labels": {"env": self.pick([json!("prod"), Value::Null])}}});
                self.history.push(format!("the namespace {namespace}: {patch}"));
                return self.cluster.objects(Kind::NAMESPACE).patch(namespace, patch).await.map(drop);
            }
            8 | 9 => {
                let exemption = self.exemption(namespace);
                return self.write(self.cluster.objects(EXEMPTION), name, exemption).await;
            }
            10 => return self.reconfigure(namespace),
            _ => {
                self.history.push(format!("the report of {namespace} is emptied"));
                // There may be none.
                drop(self.cluster.objects(REPORT).within(namespace).patch("reeve", json!({"results": []})).await);
                return Ok(());
            }
        };
        self.history.push(format!("in {namespace}, {kind:?}"));
        self.write(self.cluster.objects(kind).within(namespace), name, object).await
    }

    /// Applies the object, or now and then deletes it.
    async fn write(&mut self, objects: Objects, name: &str, object: Value) -> Result<()> {
        if self.rng.u8(..4) == 0 && objects.find(name).await?.is_some() {
            self.history.push(format!("  {name} is deleted"));
            return objects.delete(name).await;
        }
        self.history.push(format!("  {name} becomes {object}"));
        objects.apply(name, object).await.map(drop)
    }

    fn exemption(&mut self, namespace: &str) -> Value {
        let scope = self.pick([
            json!({"namespaces": [namespace]}),
            json!({"namespaces": [namespace], "kinds": ["Deployment.apps"], "names": ["x"]}),
            json!({"namespaceSelector": {"matchLabels": {"env": "prod"}}}),
        ]);
        let soon = humantime::format_rfc3339_seconds(SystemTime::now() + Duration::from_secs(3)).to_string();
        let (policy, end) = (self.pick(["checklist", "checklist/team", "hosts"]), self.pick([Some(soon), None]));
        without_nulls(json!({"spec": {"policies": [policy], "match": scope, "notAfter": end, "reason": "a test"}}))
    }

    /// `checklist` is never off, since `reeve audit` needs a plugin to run.
    fn reconfigure(&mut self, namespace: &str) -> Result<()> {
        let scope = self.pick([
            Value::Null,
            json!({"excludeNamespaces": [namespace]}),
            json!({"namespaceSelector": {"matchLabels": {"env": "prod"}}}),
        ]);
        let (plugin, mode, list) = if self.rng.bool() {
            (
                "checklist",
                self.pick(["enforce", "warn", "audit"]),
                self.pick([json!({"namespace": namespace}), Value::Null]),
            )
        } else {
            ("hosts", self.pick(["enforce", "audit", "off"]), Value::Null)
        };
        let config = json!({"mode": mode, "match": scope, "config": list});
        self.history.push(format!("the plugin {plugin}: {config}"));
        self.replicas.iter().try_for_each(|replica| configure(replica, plugin, config.clone()))?;
        self.configs.insert(plugin.into(), config);
        Ok(())
    }
}
