//! Kubernetes Events about plugins.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, SystemTime},
};

use reeve_contract::{Code, Kind};
use reeve_core::{Failure, Guard, Operation, Write};
use reeve_engine::Engine;
use reeve_sources::Kubernetes;
use serde_json::json;
use tokio::time::timeout;
use tracing::warn;

pub(crate) const OUT_OF_SERVICE: &str = "OutOfService";
/// A status changes a moment after the policy chain does, and a write that failed is tried again.
const RECHECK_INTERVAL: Duration = Duration::from_secs(5);

pub(crate) struct Warning<'a> {
    pub installation: &'a str,
    pub plugin: &'a str,
    /// Of its `Plugin` object, if it has one.
    pub uid: Option<&'a str>,
    pub reason: &'a str,
    pub message: &'a str,
    /// Two warnings about one plugin with the same time are one Event.
    pub time: SystemTime,
}

impl Warning<'_> {
    pub(crate) fn write(&self) -> Write {
        let time = humantime::format_rfc3339_seconds(self.time).to_string();
        let body = json!({
            "involvedObject": {"apiVersion": "reeve.dev/v1", "kind": "Plugin", "name": self.plugin, "uid": self.uid},
            "type": "Warning",
            "reason": self.reason,
            "message": self.message,
            "source": {"component": self.installation},
            "firstTimestamp": time,
            "lastTimestamp": time,
            "count": 1,
        });
        let nanoseconds = self.time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos();
        // That is where the Events of an object in no namespace go.
        let target = Kind::EVENT.at("default", format!("{}.{nanoseconds:x}", self.plugin));
        Write { target, version: None, guard: Guard::Absent, operation: Operation::Create { body } }
    }
}

/// For the plugins of the directory. The Event of a `Plugin` object is written with its status.
pub(crate) async fn report_removals(cluster: Arc<Kubernetes>, engine: Arc<Engine>, installation: String) {
    let (mut changes, mut reported) = (engine.decisions().changes(), BTreeSet::new());
    loop {
        for status in engine.status().plugins.iter().filter(|plugin| plugin.generation.is_none()) {
            let since = status.out_of_service.as_ref().and_then(|removed| removed.since);
            let Some((time, message)) = since.zip(status.error.as_deref()) else { continue };
            let (plugin, reason) = (&*status.name, OUT_OF_SERVICE);
            if !engine.leadership().leads() || !reported.insert((plugin.to_owned(), time)) {
                continue;
            }
            let warning = Warning { installation: &installation, plugin, uid: None, reason, message, time };
            match cluster.write_unrestricted(&warning.write()).await {
                // An earlier leader has written it.
                Ok(_) | Err(Failure { code: Code::Exists, .. }) => {}
                Err(Failure { code: Code::Unavailable, .. }) => _ = reported.remove(&(plugin.to_owned(), time)),
                Err(failure) => warn!(%plugin, "can't write the Event that says that it is out of service: {failure}"),
            }
        }
        drop(timeout(RECHECK_INTERVAL, changes.changed()).await);
    }
}
