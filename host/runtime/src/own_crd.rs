//! Installs the CRD of one of Reeve's own kinds, or brings it up to this release's revision.

use std::time::Duration;

use reeve_contract::Kind;
use reeve_core::{Failure, Guard, Operation, Write};
use reeve_sources::{Kubernetes, Source, failure::unavailable};
use serde_json::Value;
use tokio::time::{Instant, sleep};
use tracing::{info, warn};

const REVISION: &str = "reeve.dev/revision";
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// It takes milliseconds, or about five seconds where there are several API servers.
const ESTABLISH_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) fn parse(yaml: &[u8]) -> Value {
    reeve_formats::manifests("crd.yaml", yaml).expect("a test reads it").remove(0).value
}

fn revision(crd: &Value) -> u64 {
    crd["metadata"]["annotations"][REVISION].as_str().and_then(|number| number.parse().ok()).unwrap_or(0)
}

/// Returns once the kind is served.
pub(crate) async fn install(cluster: &Kubernetes, kind: &Kind, body: Value) -> Result<(), Failure> {
    let name = body["metadata"]["name"].as_str().unwrap_or_default().to_owned();
    let target = Kind::CRD.named(&name);
    let live = cluster.get(&target, Some("v1")).await?;
    if live.as_ref().is_none_or(|live| revision(&live.value()) < revision(&body)) {
        let operation = Operation::Apply { body, supersede: Vec::new() };
        let write = Write { target, version: None, guard: Guard::Any, operation };
        match cluster.write_unrestricted(&write).await {
            Ok(_) => info!("{write}"),
            // An older schema keeps the keys that it does not know, so it will do.
            Err(failure) if live.is_some() => warn!("can't update the CRD {name}: {failure}"),
            Err(failure) => return Err(failure),
        }
    }
    let deadline = Instant::now() + ESTABLISH_TIMEOUT;
    while cluster.resource_type(kind).await?.is_none() {
        if Instant::now() > deadline {
            return Err(unavailable(format!("the CRD {name} is not established")));
        }
        sleep(POLL_INTERVAL).await;
    }
    Ok(())
}
