//! Two replicas, whose leader is lost in the middle of a fan-out and of some experiments' launches.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::{Form, bare_cluster, none, seconds};
use crate::chaos::{self, POD, RUN};
use crate::report::Figure;
use crate::{Cluster, Engine, Kind, Patience, eventually, secret};

const NAME: &str = "fanned";
const EXPERIMENTS_A_ROUND: usize = 5;
/// A list of every copy is costly, and takes the processor from the fan-out.
const SELDOM: Patience = Patience { deadline: Duration::from_secs(120), interval: Duration::from_millis(100) };

struct Stage {
    leader: Engine,
    follower: Engine,
    cluster: Cluster,
    namespaces: usize,
    /// As the round began.
    followers_writes: f64,
    /// By experiment, how many Pods it has had.
    launches: BTreeMap<String, usize>,
}

pub(super) async fn run(reeve: &Path, form: Form) -> Result<Vec<Figure>> {
    let mut stage = Stage::start(reeve, form).await?;
    let figures = stage.lose_leaders(form).await;
    figures.map_err(|error| stage.follower.explain(stage.leader.explain(error)))
}

async fn writes(engine: &Engine) -> Result<f64> {
    engine.metric("reeve_writes_total", "secret-replication").await
}

impl Stage {
    async fn start(reeve: &Path, form: Form) -> Result<Self> {
        let (cluster, namespaces) = (bare_cluster().await?, form.pick(300, 1000));
        let names = (0..namespaces).map(|index| format!("drill-{index}")).chain([chaos::HOME.to_owned()]);
        let created = stream::iter(names).map(async |name| cluster.create_namespace(&name).await);
        created.buffer_unordered(32).try_collect::<()>().await?;
        let labels = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}});
        cluster.objects(Kind::NAMESPACE).create(RUN, labels).await?;

        let replica = async || {
            let mut engine = Engine::init(reeve, &cluster).await?;
            chaos::install(&engine).await?;
            engine.flags = vec!["--leader-elect".into()];
            engine.flags.extend(form.pick(Some("--lease-duration=6s".into()), None));
            engine.start().await?;
            chaos::wait_until_active(&engine).await.map(|()| engine)
        };
        let leader = replica().await?;
        eventually("a leader", async || Ok(leader.status().await?.leader)).await?;
        let follower = replica().await?;
        cluster.cluster_secrets().create(NAME, json!({"matchNamespace": ["none"], "data": {}})).await?;
        Ok(Self { leader, follower, cluster, namespaces, followers_writes: 0.0, launches: BTreeMap::new() })
    }

    async fn lose_leaders(&mut self, form: Form) -> Result<Vec<Figure>> {
        self.begin("killed").await?;
        self.leader.kill();
        let after_kill = self.take_over("killed", Instant::now()).await?;
        self.follower.start().await?;

        self.begin("frozen").await?;
        self.leader.process()?.freeze();
        let after_freeze = self.take_over("frozen", Instant::now()).await?;
        self.set("newer").await?;
        let before = self.until_all_hold("newer").await?;
        self.follower.process()?.thaw();
        eventually("the old leader to follow", async || Ok(!self.follower.status().await?.leader)).await?;
        self.cluster.settle().await?;
        let after = self.cluster.secrets_named(NAME).await?;
        let undone = before.iter().filter(|(namespace, copy)| after.get(*namespace) != Some(copy)).count();

        // The replica that was frozen takes over, so it must have campaigned again.
        self.begin("terminated").await?;
        let signalled = Instant::now();
        ensure!(self.leader.terminate().await?.success(), "the leader ended badly on SIGTERM");
        let after_signal = self.take_over("terminated", signalled).await?;

        ensure!(!self.launches.is_empty(), "no experiment ran");
        let repeats = self.launches.values().filter(|pods| **pods > 1).count();
        let fan_out = format!("A fan-out to {} namespaces ends after", self.namespaces);
        Ok(vec![
            form.at_most(seconds("after_kill_s", format!("{fan_out} kill -9 of the leader"), after_kill), 20.0),
            form.at_most(seconds("after_freeze_s", format!("{fan_out} SIGSTOP"), after_freeze), 20.0),
            form.at_most(seconds("after_sigterm_s", format!("{fan_out} SIGTERM"), after_signal), 3.0),
            none("undone", "Copies that the frozen leader changed once it was resumed", undone),
            none("ran_twice", format!("Experiments that ran twice, of the {} that ran", self.launches.len()), repeats),
        ])
    }

    async fn set(&self, value: &str) -> Result<()> {
        let patch = json!({"matchNamespace": ["drill-"], "data": {"round": secret::encode(value)}});
        self.cluster.cluster_secrets().patch(NAME, patch).await.map(drop)
    }

    /// Returns once the leader has begun the round's writes.
    async fn begin(&mut self, round: &str) -> Result<()> {
        ensure!(!self.follower.status().await?.leader, "both replicas lead");
        let before = writes(&self.leader).await?;
        self.followers_writes = writes(&self.follower).await?;
        for number in 0..EXPERIMENTS_A_ROUND {
            let name = format!("{round}-{number}");
            let experiment = json!({"metadata": {"labels": {"drill": name}}, "spec": {}});
            chaos::experiments(&self.cluster).create(&name, experiment).await?;
        }
        self.set(round).await?;
        eventually("the fan-out to begin", async || Ok(writes(&self.leader).await? >= before + 20.0)).await?;
        ensure!(writes(&self.follower).await? == self.followers_writes, "the follower wrote");
        Ok(())
    }

    /// How long after `lost` the follower had finished the round. The two then change names.
    async fn take_over(&mut self, round: &str, lost: Instant) -> Result<Duration> {
        self.reap_pods().await?;
        eventually("the follower to lead", async || Ok(self.follower.status().await?.leader)).await?;
        let is_idle = async || Ok(self.follower.plugin_status("secret-replication").await?.details["pending"] == 0);
        SELDOM.until("it to have no more work", is_idle).await?;
        self.until_all_hold(round).await?;
        let time = lost.elapsed();
        let has_written = writes(&self.follower).await? > self.followers_writes + 1.0;
        ensure!(has_written, "the fan-out had ended before the leader was lost");
        // A second launch would be refused for its name if the first Pod were still there.
        for _ in 0..2 {
            self.cluster.settle().await?;
            self.reap_pods().await?;
        }
        std::mem::swap(&mut self.leader, &mut self.follower);
        Ok(time)
    }

    async fn until_all_hold(&self, value: &str) -> Result<BTreeMap<String, Value>> {
        let all = async || {
            let copies = self.cluster.secrets_named(NAME).await?;
            let right = copies.values().filter(|copy| secret::value(copy, "round").is_ok_and(|it| it == value)).count();
            ensure!(right == self.namespaces, "{right} of them do");
            Ok(Some(copies))
        };
        SELDOM.until(&format!("every copy to say {value}"), all).await
    }

    /// Counts each Pod and deletes it. With no node, it goes at once.
    async fn reap_pods(&mut self) -> Result<()> {
        let pods = self.cluster.objects(POD).within(RUN);
        for pod in pods.list().await? {
            let text = |path| pod.pointer(path).and_then(Value::as_str).with_context(|| format!("a Pod lacks {path}"));
            *self.launches.entry(text("/metadata/labels/drill")?.to_owned()).or_default() += 1;
            pods.delete(text("/metadata/name")?).await?;
        }
        Ok(())
    }
}
