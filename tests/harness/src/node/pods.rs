//! The scheduler's and the kubelet's parts: binding pods, reporting their status, and finishing their deletion.

use std::collections::HashMap;
use std::net::Ipv4Addr;

use async_trait::async_trait;
use futures::future::join_all;
use http::Method;
use serde_json::{Value, json};

use super::view::{POD, View};
use super::{NAME, items, now, text};

/// What becomes of the pods on the node.
#[async_trait]
pub trait Runtime: Send + 'static {
    /// Starts the pod if it is new, and says how it is. It is asked several times a second until the pod ends.
    async fn run(&mut self, pod: &Value) -> PodState;

    /// The pod is being deleted, or has gone. It is told once.
    async fn stop(&mut self, _pod: &Value) {}

    /// Where the pod can be dialled, if anything listens for it. Endpoints refuse an address on loopback.
    fn address(&self, _pod: &Value) -> Option<Ipv4Addr> {
        None
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PodState {
    /// Its containers have not started, for a reason such as `ContainerCreating` or `ImagePullBackOff`.
    Waiting(String),
    /// It is not ready.
    Running,
    Ready,
    Succeeded,
    Failed,
}

pub(super) struct Pods<R> {
    client: kube::Client,
    runtime: R,
    /// The pods that the runtime has been given, by UID, each with the state that the server last took.
    running: HashMap<String, (Value, Option<PodState>)>,
}

fn uid(pod: &Value) -> &str {
    text(&pod["metadata"]["uid"])
}

pub(super) fn is_ready(pod: &Value) -> bool {
    let is_ready = |condition: &Value| condition["type"] == "Ready" && condition["status"] == "True";
    items(&pod["status"]["conditions"]).any(is_ready) && pod["metadata"]["deletionTimestamp"].is_null()
}

impl<R: Runtime> Pods<R> {
    pub(super) fn new(client: kube::Client, runtime: R) -> Self {
        Self { client, runtime, running: HashMap::new() }
    }

    pub(super) async fn pass(&mut self, view: &View) {
        let (live, deleting): (Vec<_>, Vec<_>) =
            view.all(&POD).partition(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        let gone: Vec<_> = self.running.extract_if(|known, _| live.iter().all(|pod| uid(pod) != known)).collect();
        for (_, (pod, _)) in gone {
            self.runtime.stop(&pod).await;
        }
        let lingering = deleting.iter().filter(|pod| pod["metadata"]["deletionGracePeriodSeconds"] != 0);
        let unbound = live.iter().filter(|pod| pod["spec"]["nodeName"].is_null());
        let client = &self.client;
        join_all(lingering.map(|pod| remove(client, pod))).await;
        join_all(unbound.map(|pod| bind(client, pod))).await;

        let mut news = Vec::new();
        for pod in live.into_iter().filter(|pod| pod["spec"]["nodeName"] == NAME) {
            if matches!(text(&pod["status"]["phase"]), "Pending" | "Running") {
                let state = self.runtime.run(pod).await;
                let (_, reported) = self.running.entry(uid(pod).to_owned()).or_insert_with(|| (pod.clone(), None));
                news.extend((reported.as_ref() != Some(&state)).then_some((pod, state)));
            }
        }
        let status =
            |(pod, state): &(&Value, PodState)| json!({"status": status(pod, state, self.runtime.address(pod))});
        let patches: Vec<_> = news.iter().map(status).collect();
        let reports = news.iter().zip(patches).map(|((pod, _), patch)| view.patch(&POD, pod, patch));
        let taken = join_all(reports).await;
        for ((pod, state), _) in news.into_iter().zip(taken).filter(|(_, is_taken)| *is_taken) {
            self.running.entry(uid(pod).to_owned()).and_modify(|(_, reported)| *reported = Some(state));
        }
    }
}

async fn bind(client: &kube::Client, pod: &Value) {
    let metadata = json!({"name": pod["metadata"]["name"], "uid": uid(pod)});
    send(client, Method::POST, pod, "/binding", json!({"metadata": metadata, "target": {"name": NAME}})).await;
}

async fn remove(client: &kube::Client, pod: &Value) {
    send(client, Method::DELETE, pod, "", json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid(pod)}})).await;
}

/// If it fails, the next pass tries again.
async fn send(client: &kube::Client, method: Method, pod: &Value, subresource: &str, body: Value) {
    let [namespace, name] = ["namespace", "name"].map(|field| text(&pod["metadata"][field]));
    let request = http::Request::builder()
        .method(method)
        .uri(format!("/api/v1/namespaces/{namespace}/pods/{name}{subresource}"))
        .header("content-type", "application/json");
    if let Ok(request) = request.body(body.to_string().into_bytes()) {
        drop(client.request_text(request).await);
    }
}

fn status(pod: &Value, state: &PodState, address: Option<Ipv4Addr>) -> Value {
    // A merge patch replaces a list whole, so no earlier state is left behind.
    let (phase, container) = match state {
        PodState::Waiting(reason) => ("Pending", json!({"waiting": {"reason": reason}})),
        PodState::Running | PodState::Ready => ("Running", json!({"running": {"startedAt": now()}})),
        PodState::Succeeded => ("Succeeded", json!({"terminated": {"exitCode": 0, "reason": "Completed"}})),
        PodState::Failed => ("Failed", json!({"terminated": {"exitCode": 1, "reason": "Error"}})),
    };
    let ready = *state == PodState::Ready;
    let condition = |(kind, truth): (&str, bool)| json!({"type": kind, "status": if truth { "True" } else { "False" }, "lastTransitionTime": now()});
    let conditions = [("PodScheduled", true), ("Initialized", true), ("ContainersReady", ready), ("Ready", ready)];
    let containers = items(&pod["spec"]["containers"]).map(|it| {
        json!({"name": it["name"], "image": it["image"], "imageID": "", "restartCount": 0, "ready": ready, "state": container})
    });
    json!({"phase": phase, "podIP": address, "conditions": conditions.map(condition), "containerStatuses": Vec::from_iter(containers)})
}
