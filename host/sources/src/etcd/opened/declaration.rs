//! The body of a `Source`: the pods in which an etcd runs, and the Secrets that open it.

use std::{
    net::{IpAddr, SocketAddr},
    num::NonZeroU16,
    sync::{Mutex, PoisonError},
};

use async_trait::async_trait;
use reeve_contract::{ObjectRef, SecretRef, Selector};
use reeve_core::{Failure, Object, SyncState, Table};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;
use tokio::sync::watch::Receiver;

use crate::{
    Secrets,
    etcd::whereabouts::{Login, Whereabouts},
    failure::{refused, unavailable},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Body {
    r#type: String,
    pods: Pods,
    #[serde(default)]
    logins: Vec<Credentials>,
    #[serde(default, rename = "metadata")]
    _metadata: IgnoredAny,
    #[serde(default, rename = "apiVersion")]
    _api_version: IgnoredAny,
    #[serde(default, rename = "kind")]
    _kind: IgnoredAny,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Pods {
    selector: String,
    port: NonZeroU16,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Credentials {
    user: String,
    password_from: SecretRef,
}

pub(super) fn secrets_of(body: &Value) -> Vec<ObjectRef> {
    let logins = Body::deserialize(body).map(|body| body.logins).unwrap_or_default();
    logins.iter().map(|login| login.password_from.secret()).collect()
}

pub(super) struct Declared {
    namespace: String,
    selector: Selector,
    port: NonZeroU16,
    logins: Vec<Credentials>,
    pods: Receiver<Table>,
    secrets: Secrets,
    /// The endpoints as of a revision of the pods, since every request asks for them.
    found: Mutex<Option<(u64, Vec<String>)>>,
}

impl Declared {
    pub(super) fn new(
        target: &ObjectRef,
        body: &Value,
        pods: Receiver<Table>,
        secrets: Secrets,
    ) -> Result<Self, Failure> {
        if target.namespace.is_empty() || target.namespace.contains('/') {
            return Err(refused("a Source is in the namespace of its pods"));
        }
        let Body { r#type, pods: Pods { selector, port }, logins, .. } =
            serde_path_to_error::deserialize(body).map_err(|error| refused(error.to_string()))?;
        if r#type != "etcd" {
            return Err(refused("type: only `etcd` can be opened"));
        }
        let selector: Selector = selector.parse().map_err(|error| refused(format!("pods.selector: {error}")))?;
        if selector.is_empty() {
            return Err(refused("pods.selector: it is empty, and would match every pod"));
        }
        Ok(Self { namespace: target.namespace.clone(), selector, port, logins, pods, secrets, found: Mutex::default() })
    }

    /// A pod on the host's network has the node's address, and one that has ended may have lost its own.
    fn endpoint(&self, pod: &Object) -> Option<String> {
        let pod = self.selector.matches(&pod.meta().labels).then(|| pod.value())?;
        let address: IpAddr = pod["status"]["podIP"].as_str()?.parse().ok()?;
        let is_its_own = pod["status"]["phase"] == "Running" && pod["spec"]["hostNetwork"] != true;
        is_its_own.then(|| format!("http://{}", SocketAddr::new(address, self.port.get())))
    }
}

#[async_trait]
impl Whereabouts for Declared {
    async fn endpoints(&self) -> Result<Vec<String>, Failure> {
        let mut pods = self.pods.clone();
        let listed = pods.wait_for(|pods| *pods.sync() != SyncState::Starting).await.map(|pods| pods.clone());
        let pods = listed.map_err(|_| unavailable("the pods are no longer watched"))?;
        if let SyncState::Unavailable(why) = pods.sync() {
            return Err(unavailable(format!("cannot list its pods: {why}")));
        }
        let mut found = self.found.lock().unwrap_or_else(PoisonError::into_inner);
        found.take_if(|(revision, _)| *revision != pods.revision());
        let (_, endpoints) = found.get_or_insert_with(|| {
            (pods.revision(), pods.within(&self.namespace, "").filter_map(|pod| self.endpoint(pod)).collect())
        });
        if endpoints.is_empty() { Err(unavailable("none of its pods is running")) } else { Ok(endpoints.clone()) }
    }

    /// One whose Secret can't be read is left out, unless that leaves none.
    async fn logins(&self) -> Result<Vec<Login>, Failure> {
        let (mut logins, mut fault) = (Vec::new(), None);
        for Credentials { user, password_from } in &self.logins {
            match self.secrets.password(password_from).await {
                Ok(password) => logins.push(Login { user: user.clone(), password }),
                Err(failure) => fault = fault.or(Some(failure)),
            }
        }
        fault.filter(|_| logins.is_empty()).map_or(Ok(logins), Err)
    }
}
