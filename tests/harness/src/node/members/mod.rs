//! A runtime that runs each pod's own command and environment as a local etcd.
//!
//! The command is looked up by its file name, a volume is a folder for each claim, and the [`network`]
//! is on loopback. The readiness probe is run; the liveness probe, the image and the limits are not.

mod container;
mod network;
mod relay;

use std::collections::{BTreeSet, HashMap};
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use futures::FutureExt;
use reeve_local::Process;
use serde_json::Value;
use tempfile::TempDir;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use self::network::Network;
use super::{PodState, Runtime, text};
use crate::{Cluster, admin};

const RESTART_PAUSE: Duration = Duration::from_millis(500);
const PROBE_INTERVAL: Duration = Duration::from_millis(500);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
/// etcd waits many seconds for its clients to hang up. What it acknowledged is on disk.
const STOP_GRACE: Duration = Duration::from_secs(1);

/// Clones share their pods. The processes end when the last clone is dropped.
#[derive(Clone)]
pub struct Members {
    client: kube::Client,
    network: Arc<Network>,
    state: Arc<Mutex<State>>,
    // Last, so that it is removed only when the processes are gone.
    directory: Arc<TempDir>,
}

#[derive(Default)]
struct State {
    /// By UID.
    pods: HashMap<String, Pod>,
    /// The name of each pod whose container was started, once for each start.
    starts: Vec<String>,
    halted: BTreeSet<String>,
    variables: Vec<(String, String)>,
}

struct Pod {
    name: String,
    address: Ipv4Addr,
    container: Option<Container>,
    next_start: Instant,
    has_started: bool,
    _relay: JoinSet<()>,
}

struct Container {
    process: Process,
    is_ready: Arc<AtomicBool>,
    _probe: JoinSet<()>,
}

impl Members {
    pub fn new(cluster: &Cluster) -> Result<Self> {
        let (network, directory) = (Network::claim()?.into(), TempDir::with_prefix("reeve-members-")?.into());
        Ok(Self { client: cluster.client(), network, state: Arc::default(), directory })
    }

    /// Where a client reaches the pod of this name.
    pub fn url(&self, pod: &str) -> Result<String> {
        let address = self.state().pods.values().find(|it| it.name == pod).map(|it| it.address);
        Ok(format!("http://{}:{}", address.with_context(|| format!("there is no pod {pod}"))?, relay::PORT))
    }

    /// How often a container has been started in a pod of this name.
    pub fn starts(&self, pod: &str) -> usize {
        self.state().starts.iter().filter(|started| *started == pod).count()
    }

    /// Kills the pod's process, and starts none until [`Members::resume`].
    pub fn halt(&self, pod: &str) {
        let mut state = self.state();
        state.halted.insert(pod.to_owned());
        state.pods.values_mut().filter(|it| it.name == pod).for_each(|it| it.container = None);
    }

    pub fn resume(&self, pod: &str) {
        self.state().halted.remove(pod);
    }

    /// Adds to the environment of the containers that start from now on.
    pub fn add_variable(&self, name: &str, value: &str) {
        self.state().variables.push((name.to_owned(), value.to_owned()));
    }

    /// The folder that stands for a claim's volume.
    pub fn volume(&self, claim: &Value) -> PathBuf {
        container::volume(self.directory.path(), claim)
    }

    /// Runs `etcdctl` as if in the cluster, where the pods have their names.
    pub async fn etcdctl(&self, arguments: &[&str]) -> Result<()> {
        let arguments = arguments.iter().map(|word| self.network.localize(word)).collect::<Result<Vec<_>>>()?;
        let mut command = tokio::process::Command::new(reeve_local::find_program("etcdctl")?);
        let output = command.env_clear().args(arguments).kill_on_drop(true).output().await?;
        ensure!(output.status.success(), "etcdctl failed: {}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives the pod its address if it is new, and says whether its container should be started.
    fn is_due(&self, pod: &Value) -> Result<bool> {
        let [uid, name] = ["uid", "name"].map(|field| text(&pod["metadata"][field]).to_owned());
        let mut state = self.state();
        let is_halted = state.halted.contains(&name);
        if !state.pods.contains_key(&uid) {
            let (address, server) = (self.network.new_address()?, self.network.address_of(&network::host_of(pod))?);
            let _relay = relay::start(address, server, self.network.clone())?;
            let new = Pod { name, address, container: None, next_start: Instant::now(), has_started: false, _relay };
            state.pods.insert(uid.clone(), new);
        }
        let pod = state.pods.get_mut(&uid).context("the pod has gone")?;
        if pod.container.take_if(|it| it.process.exited().now_or_never().is_some()).is_some() {
            pod.next_start = Instant::now() + RESTART_PAUSE;
        }
        Ok(pod.container.is_none() && !is_halted && pod.next_start <= Instant::now())
    }

    async fn start(&self, pod: &Value) -> Result<()> {
        let mut command = container::command(&self.client, pod, &self.network, self.directory.path()).await?;
        command.envs(self.state().variables.clone());
        let (server, path) = container::readiness_probe(pod, &self.network)?;
        let [uid, name] = ["uid", "name"].map(|field| text(&pod["metadata"][field]));
        let process = Process::spawn(command, &self.directory.path().join(format!("{uid}.log")))?;
        let (is_ready, mut probe) = (Arc::new(AtomicBool::new(false)), JoinSet::new());
        let verdict = is_ready.clone();
        probe.spawn(async move {
            loop {
                verdict.store(matches!(timeout(PROBE_TIMEOUT, admin::get(&server, &path)).await, Ok(Ok(_))), Relaxed);
                sleep(PROBE_INTERVAL).await;
            }
        });
        let mut state = self.state();
        state.starts.push(name.to_owned());
        let pod = state.pods.get_mut(uid).context("the pod has gone")?;
        (pod.container, pod.has_started) = (Some(Container { process, is_ready, _probe: probe }), true);
        Ok(())
    }
}

#[async_trait]
impl Runtime for Members {
    async fn run(&mut self, pod: &Value) -> PodState {
        let started = async { if self.is_due(pod)? { self.start(pod).await } else { Ok(()) } }.await;
        match self.state().pods.get(text(&pod["metadata"]["uid"])) {
            Some(Pod { container: Some(container), .. }) if container.is_ready.load(Relaxed) => PodState::Ready,
            Some(Pod { has_started: true, .. }) => PodState::Running,
            _ => PodState::Waiting(started.map_or_else(|error| format!("{error:#}"), |()| "ContainerCreating".into())),
        }
    }

    async fn stop(&mut self, pod: &Value) {
        let pod = self.state().pods.remove(text(&pod["metadata"]["uid"]));
        if let Some(container) = pod.and_then(|pod| pod.container) {
            container.process.terminate(STOP_GRACE).await;
        }
    }

    fn address(&self, pod: &Value) -> Option<Ipv4Addr> {
        self.state().pods.get(text(&pod["metadata"]["uid"])).map(|pod| pod.address)
    }
}
