//! The etcd clusters that one plugin has declared, as one source.
//!
//! A declaration is an object of the kind `Source`. It lives in memory, since the plugin applies it
//! again after a restart. The objects of a declared cluster have its `NAMESPACE/NAME` as their
//! namespace, and each cluster is in or out of reach by itself.

mod declaration;
mod pods;
mod tls;
mod watch;

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use futures::stream::BoxStream;
use parking_lot::RwLock;
use reeve_contract::{Code, KUBERNETES, Kind, OPENED, ObjectRef, Right};
use reeve_core::{Collection, Event, Failure, Guard, Name, Object, Operation, Rights, Table, Write};
use serde_json::{Value, json};
use tokio::sync::watch::Sender;

use self::declaration::PodResolver;
use super::Etcd;
use crate::{
    Secrets, Source, SourceFactory, Sources, Subscribe,
    failure::{exists, refused, stale},
    feed::Feed,
};

/// Each costs a connection to every member, and a poll each second.
const MAX_SOURCES: usize = 1000;

/// Registers the source `opened`.
pub struct OpenedFactory;

impl SourceFactory for OpenedFactory {
    fn name(&self) -> &str {
        OPENED
    }

    fn create(&self, shared: &Sources, subscribe: Subscribe) -> Arc<dyn Source> {
        let cluster = shared.get(KUBERNETES).cloned();
        Arc::new(Opened { cluster, subscribe, rights: Arc::default(), state: Sender::default() })
    }
}

struct Opened {
    cluster: Option<Arc<dyn Source>>,
    subscribe: Subscribe,
    /// The rights of the plugin version that is writing.
    rights: Arc<RwLock<Option<Rights>>>,
    state: Sender<State>,
}

#[derive(Default)]
struct State {
    declarations: Table,
    /// The open clusters, by the namespace of their objects.
    open: BTreeMap<String, Arc<Etcd>>,
}

impl State {
    fn close(&mut self, target: &ObjectRef) {
        let revision = self.declarations.revision() + 1;
        self.declarations.apply(Event::Delete { name: Name::of(target), revision });
        self.open.remove(&target.inside());
    }
}

impl Opened {
    fn open(&self, target: &ObjectRef, body: &Value) -> Result<Etcd, Failure> {
        let cluster = self.cluster.clone().ok_or_else(|| refused("a Source needs the source kubernetes"))?;
        let (rights, namespace) = (self.rights.clone(), target.namespace.clone());
        // A user's record names a Secret too, and whoever runs that etcd can edit it.
        let secrets = Secrets::new(cluster, move |secret| {
            let rights = rights.read();
            secret.namespace == namespace && rights.as_ref().is_some_and(|rights| rights.allow(Right::Use, secret))
        });
        let etcd = Etcd::with_resolver(PodResolver::new(target, body, &self.subscribe, secrets.clone())?);
        etcd.take_passwords_from(secrets);
        Ok(etcd)
    }

    fn declare(&self, state: &mut State, write: &Write) -> Result<Option<Object>, Failure> {
        let Write { target, guard, operation, .. } = write;
        let old = state.declarations.get(&Name::of(target));
        let mut body = match (operation, old) {
            (Operation::Delete, None) => return Ok(None),
            (Operation::Create { .. }, Some(_)) => return Err(exists(target)),
            (Operation::Patch { .. }, None) => return Err(not_open(&target.inside())),
            _ if *guard != Guard::Any && *guard != old.map_or(Guard::Absent, |old| old.meta().into()) => {
                return Err(stale(target));
            }
            (Operation::Delete, Some(_)) => {
                state.close(target);
                return Ok(None);
            }
            (Operation::Patch { patch }, Some(old)) => {
                let mut body = old.value();
                json_patch::merge(&mut body, patch);
                body
            }
            (_, None) if state.open.len() >= MAX_SOURCES => {
                return Err(refused(format!("a plugin may open at most {MAX_SOURCES} sources")));
            }
            (Operation::Apply { body, .. } | Operation::Recreate { body } | Operation::Create { body }, _) => {
                body.clone()
            }
        };
        let etcd = self.open(target, &body)?;
        let version = (state.declarations.revision() + 1).to_string();
        let metadata =
            json!({"namespace": target.namespace, "name": target.name, "uid": version, "resourceVersion": version});
        json_patch::merge(&mut body, &json!({"apiVersion": "v1", "kind": "Source", "metadata": metadata}));
        let object = Object::new(body).map_err(|error| refused(error.to_string()))?;
        state.declarations.apply(Event::Put(object.clone()));
        state.open.insert(target.inside(), Arc::new(etcd));
        Ok(Some(object))
    }

    /// The cluster that holds an object, and the object's name there.
    fn locate(&self, target: &ObjectRef) -> Result<(Arc<Etcd>, ObjectRef), Failure> {
        let etcd = self.state.borrow().open.get(&target.namespace).cloned();
        Ok((etcd.ok_or_else(|| not_open(&target.namespace))?, target.kind.named(&target.name)))
    }
}

fn not_open(source: &str) -> Failure {
    Failure::new(Code::Missing, format!("the Source {source} is not open"))
}

fn in_namespace(object: &Object, namespace: &str) -> Option<Object> {
    let mut body = object.value();
    body["metadata"]["namespace"] = namespace.into();
    Object::new(body).ok()
}

#[async_trait]
impl Source for Opened {
    fn watch(self: Arc<Self>, collection: Collection) -> BoxStream<'static, Event> {
        if collection.kind.is(&Kind::SOURCE) {
            Feed::stream(|feed| watch::declarations(self, feed))
        } else {
            Feed::stream(|feed| watch::contents(self, collection, feed))
        }
    }

    async fn get(&self, target: &ObjectRef, version: Option<&str>) -> Result<Option<Object>, Failure> {
        if target.kind.is(&Kind::SOURCE) {
            return Ok(self.state.borrow().declarations.get(&Name::of(target)).cloned());
        }
        let (etcd, there) = self.locate(target)?;
        Ok(etcd.get(&there, version).await?.and_then(|object| in_namespace(&object, &target.namespace)))
    }

    async fn write(&self, write: &Write) -> Result<Option<Object>, Failure> {
        if write.target.kind.is(&Kind::SOURCE) {
            let mut result = Ok(None);
            self.state.send_modify(|state| result = self.declare(state, write));
            return result;
        }
        let (etcd, target) = self.locate(&write.target)?;
        if target.kind.is(&Kind::PURGE) && matches!(write.operation, Operation::Create { .. }) {
            return etcd.client.purge(&target.name).await.map(|()| None);
        }
        let written = etcd.write(&Write { target, ..write.clone() }).await?;
        Ok(written.and_then(|object| in_namespace(&object, &write.target.namespace)))
    }

    /// From now on, uses only the Secrets that these rights allow, and closes what they would not open.
    fn confine(&self, rights: &Rights) {
        *self.rights.write() = Some(rights.clone());
        self.state.send_modify(|state| {
            for declaration in state.declarations.clone().objects() {
                let target = declaration.name().reference(&Kind::SOURCE);
                let mut secrets = declaration::secrets_of(&declaration.value()).into_iter();
                if !rights.allow(Right::Apply, &target) || !secrets.all(|secret| rights.allow(Right::Use, &secret)) {
                    state.close(&target);
                }
            }
        });
    }
}
