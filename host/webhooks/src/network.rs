//! Finds the namespaces of the cluster's network plugin, without which Reeve's own pods can't start.
//!
//! A name or a label would be no proof, since a tenant may be able to choose it. The proof is a DaemonSet's pod
//! that was admitted with control of its node's network and of the node's CNI configuration.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, stream::BoxStream};
use reeve_contract::Kind;
use reeve_core::{Collection, Event, Failure, Name, SyncState, Table};
use reeve_sources::{Kubernetes, Source};
use serde_json::Value;
use tokio::{sync::watch, time::timeout};

const RETRY_INTERVAL: Duration = Duration::from_secs(10);
/// The webhook configurations wait this long for the first search, and no longer.
const FIRST_SEARCH: Duration = Duration::from_secs(5);
/// Enough to find one pod of the current template during a rollout.
const PODS_LOOKED_AT: usize = 5;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Network {
    pub namespaces: BTreeSet<String>,
    /// Why the search failed, in which case there may be more namespaces.
    pub error: Option<String>,
}

pub struct NetworkSearch {
    cluster: Arc<Kubernetes>,
    events: BoxStream<'static, Event>,
    daemon_sets: Table,
    /// By DaemonSet.
    examined: BTreeMap<Name, Examined>,
}

struct Examined {
    revision: u64,
    uid: String,
    /// This stays true through a rollout, during which there may be no pod.
    is_proven: bool,
}

impl NetworkSearch {
    pub fn new(cluster: Arc<Kubernetes>) -> Self {
        let kind = Kind::kubernetes("apps", "DaemonSet");
        let all = Collection::of(kind).in_version("v1");
        Self { events: cluster.clone().watch(all), cluster, daemon_sets: Table::default(), examined: BTreeMap::new() }
    }

    /// Waits for the DaemonSets to be listed or to change, or for the time to try again.
    pub async fn next(&mut self) -> Network {
        if let Ok(Some(event)) = timeout(RETRY_INTERVAL, self.events.next()).await {
            self.daemon_sets.apply(event);
        }
        let error = match self.daemon_sets.sync().clone() {
            SyncState::Synced | SyncState::Absent => self.examine().await.err().map(|failure| failure.message),
            SyncState::Unavailable(why) => Some(why),
            SyncState::Starting => Some("the DaemonSets are not yet listed".into()),
        };
        let proven = self.examined.iter().filter(|(_, examined)| examined.is_proven);
        Network { namespaces: proven.map(|(name, _)| name.namespace().to_owned()).collect(), error }
    }

    /// Never ends.
    pub(super) async fn follow(mut self, found: &watch::Sender<Option<Network>>) {
        let first = timeout(FIRST_SEARCH, self.next()).await;
        let mut network =
            first.unwrap_or_else(|_| Network { error: Some("the search is not done".into()), ..Network::default() });
        loop {
            found.send_if_modified(|known| known.replace(network.clone()).as_ref() != Some(&network));
            network = self.next().await;
        }
    }

    /// A DaemonSet's status changes when it gets a pod, so each is examined once for each revision.
    async fn examine(&mut self) -> Result<(), Failure> {
        let (daemon_sets, mut outcome) = (self.daemon_sets.clone(), Ok(()));
        self.examined.retain(|name, _| daemon_sets.get(name).is_some());
        let changed = daemon_sets.objects().filter(|daemon_set| {
            self.examined.get(daemon_set.name()).is_none_or(|examined| examined.revision != daemon_set.revision())
        });
        for daemon_set in changed.cloned().collect::<Vec<_>>() {
            let (name, uid, mut body) = (daemon_set.name(), daemon_set.meta().uid, daemon_set.value());
            let mut is_proven = controls_the_network(&body["spec"]["template"]["spec"]);
            if is_proven && !self.examined.get(name).is_some_and(|earlier| earlier.is_proven && earlier.uid == uid) {
                let labels = serde_json::from_value(body["spec"]["template"]["metadata"]["labels"].take());
                match self.cluster.first_pods(name.namespace(), &labels.unwrap_or_default(), PODS_LOOKED_AT).await {
                    Ok(pods) => is_proven = pods.iter().any(|pod| controls_the_network(&pod["spec"])),
                    Err(failure) => {
                        outcome = Err(failure);
                        continue;
                    }
                }
            }
            self.examined.insert(name.clone(), Examined { revision: daemon_set.revision(), uid, is_proven });
        }
        outcome
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn controls_the_network(pod: &Value) -> bool {
    let mut host_paths = items(&pod["volumes"]).filter_map(|volume| volume["hostPath"]["path"].as_str());
    let mut contexts = items(&pod["containers"]).chain(items(&pod["initContainers"])).map(|it| &it["securityContext"]);
    pod["hostNetwork"] == true
        && host_paths.any(|path| path.trim_end_matches('/').ends_with("/cni/net.d"))
        && contexts.any(|it| it["privileged"] == true || items(&it["capabilities"]["add"]).any(|it| it == "NET_ADMIN"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_network_plugin_has_the_hosts_network_its_cni_configuration_and_the_right_to_change_them() {
        let pod = json!({
            "hostNetwork": true,
            "volumes": [{"emptyDir": {}}, {"hostPath": {"path": "/var/lib/rancher/k3s/agent/etc/cni/net.d/"}}],
            "containers": [{"securityContext": {"capabilities": {"add": ["NET_RAW", "NET_ADMIN"]}}}],
        });
        assert!(controls_the_network(&pod));
        for field in ["hostNetwork", "volumes", "containers"] {
            let mut lesser = pod.clone();
            lesser[field].take();
            assert!(!controls_the_network(&lesser), "{field}");
        }
    }
}
