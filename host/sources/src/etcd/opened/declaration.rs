//! The body of a `Source`: the pods in which an etcd runs, and the Secrets that open it.

use async_trait::async_trait;
use etcd_client::TlsOptions;
use parking_lot::Mutex;
use reeve_contract::{Kind, ObjectRef, SecretRef};
use reeve_core::{Failure, SyncState, Table};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;
use tokio::sync::watch::Receiver;

use super::{
    pods::{self, Pods},
    tls::Tls,
};
use crate::{
    Secrets, Subscribe,
    etcd::resolver::{EndpointResolver, Login},
    failure::{refused, unavailable},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Body {
    r#type: String,
    pods: Pods,
    #[serde(default)]
    logins: Vec<Credentials>,
    tls: Option<Tls>,
    #[serde(default, rename = "metadata")]
    _metadata: IgnoredAny,
    #[serde(default, rename = "apiVersion")]
    _api_version: IgnoredAny,
    #[serde(default, rename = "kind")]
    _kind: IgnoredAny,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Credentials {
    user: String,
    password_from: SecretRef,
}

pub(super) fn secrets_of(body: &Value) -> Vec<ObjectRef> {
    let fields = [Kind::SOURCE.password_fields(body), Kind::SOURCE.tls_fields(body)].concat();
    fields.into_iter().filter_map(|from| SecretRef::deserialize(from).ok()).map(|from| from.secret()).collect()
}

pub(super) struct PodResolver {
    namespace: String,
    members: Pods,
    logins: Vec<Credentials>,
    tls: Option<Tls>,
    pods: Receiver<Table>,
    secrets: Secrets,
    /// The endpoints as of a revision of the pods, since every request asks for them.
    found: Mutex<Option<(u64, Vec<String>)>>,
}

impl PodResolver {
    pub(super) fn new(
        target: &ObjectRef,
        body: &Value,
        subscribe: &Subscribe,
        secrets: Secrets,
    ) -> Result<Self, Failure> {
        if target.namespace.is_empty() || target.namespace.contains('/') {
            return Err(refused("a Source is in the namespace of its pods"));
        }
        let Body { r#type, pods: members, logins, tls, .. } =
            serde_path_to_error::deserialize(body).map_err(|error| refused(error.to_string()))?;
        if r#type != "etcd" {
            return Err(refused("type: only `etcd` can be opened"));
        }
        let pods = subscribe(&members.collection(&target.namespace), pods::summarize);
        Ok(Self { namespace: target.namespace.clone(), members, logins, tls, pods, secrets, found: Mutex::default() })
    }
}

#[async_trait]
impl EndpointResolver for PodResolver {
    async fn endpoints(&self) -> Result<Vec<String>, Failure> {
        let mut pods = self.pods.clone();
        let listed = pods.wait_for(|pods| *pods.sync() != SyncState::Starting).await.map(|pods| pods.clone());
        let pods = listed.map_err(|_| unavailable("the pods are no longer watched"))?;
        if let SyncState::Unavailable(why) = pods.sync() {
            return Err(unavailable(format!("cannot list its pods: {why}")));
        }
        let mut found = self.found.lock();
        found.take_if(|(revision, _)| *revision != pods.revision());
        let (_, endpoints) = found.get_or_insert_with(|| {
            let scheme = if self.tls.is_some() { "https" } else { "http" };
            let members = pods.within(&self.namespace, "").filter_map(|pod| self.members.endpoint(scheme, pod));
            (pods.revision(), members.collect())
        });
        if endpoints.is_empty() { Err(unavailable("none of its pods is running")) } else { Ok(endpoints.clone()) }
    }

    /// Skips a login whose Secret can't be read. Fails if that leaves no login.
    async fn logins(&self) -> Result<Vec<Login>, Failure> {
        let (mut logins, mut first_failure) = (Vec::new(), None);
        for Credentials { user, password_from } in &self.logins {
            match self.secrets.password(password_from).await {
                Ok(password) => logins.push(Login { user: user.clone(), password }),
                Err(failure) => first_failure = first_failure.or(Some(failure)),
            }
        }
        first_failure.filter(|_| logins.is_empty()).map_or(Ok(logins), Err)
    }

    async fn tls(&self) -> Result<Option<TlsOptions>, Failure> {
        match &self.tls {
            Some(tls) => tls.options(&self.secrets).await.map(Some),
            None => Ok(None),
        }
    }

    fn has_identity(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| tls.identity.is_some())
    }
}
