//! The objects that the stand-in acts on, by watch.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::stream::{BoxStream, ReadyChunks, SelectAll, StreamExt, select_all};
use reeve_contract::{Detail, Kind};
use reeve_core::{Collection, Event, Guard, Name, Object, Operation, Write};
use reeve_sources::{Kubernetes, Source};
use serde_json::Value;

use super::text;

pub(super) static POD: Kind = Kind::kubernetes("", "Pod");
pub(super) const SERVICE: Kind = Kind::kubernetes("", "Service");
pub(super) const API_SERVICE: Kind = Kind::kubernetes("apiregistration.k8s.io", "APIService");
pub(super) const WEBHOOKS: [Kind; 2] = [
    Kind::kubernetes("admissionregistration.k8s.io", "MutatingWebhookConfiguration"),
    Kind::kubernetes("admissionregistration.k8s.io", "ValidatingWebhookConfiguration"),
];

/// All that have come, once there are any.
pub(super) type Events = ReadyChunks<SelectAll<BoxStream<'static, (Kind, Event)>>>;

pub(super) struct View {
    source: Arc<Kubernetes>,
    objects: BTreeMap<Kind, BTreeMap<Name, Value>>,
}

impl View {
    pub(super) fn new(source: Arc<Kubernetes>) -> (Self, Events) {
        let watch = |kind: Kind| {
            let detail = if kind == Kind::CRD { Detail::Metadata } else { Detail::Whole };
            let collection = Collection { detail, ..Collection::of(kind.clone()) };
            source.clone().watch(collection).map(move |event| (kind.clone(), event)).boxed()
        };
        let watches = [POD.clone(), SERVICE, API_SERVICE, Kind::CRD].into_iter().chain(WEBHOOKS).map(watch);
        let events = select_all(watches).ready_chunks(1024);
        (Self { objects: BTreeMap::new(), source }, events)
    }

    pub(super) fn update(&mut self, events: Vec<(Kind, Event)>) {
        let entry = |object: Object| (object.name().clone(), object.value());
        for (kind, event) in events {
            let known = self.objects.entry(kind).or_default();
            match event {
                Event::Put(object) => known.extend([entry(object)]),
                Event::Delete { name, .. } => drop(known.remove(&name)),
                Event::Reset { objects, .. } => *known = objects.into_iter().map(entry).collect(),
                Event::Together(_)
                | Event::Era(_)
                | Event::Partition(..)
                | Event::Absent
                | Event::Lost(_)
                | Event::Resumed => {}
            }
        }
    }

    /// Of CRDs, only the metadata.
    pub(super) fn all<'a>(&'a self, kind: &Kind) -> impl Iterator<Item = &'a Value> + use<'a> {
        self.objects.get(kind).into_iter().flat_map(BTreeMap::values)
    }

    pub(super) fn get(&self, kind: &Kind, namespace: &str, name: &str) -> Option<&Value> {
        self.objects.get(kind)?.get(&Name::new(namespace, name))
    }

    pub(super) async fn fetch(&self, kind: &Kind, name: &str) -> Option<Value> {
        Some(self.source.get(&kind.named(name), None).await.ok()??.value())
    }

    /// A merge patch of the object as it was seen. If that fails, the next pass tries again.
    pub(super) async fn patch(&self, kind: &Kind, seen: &Value, patch: Value) -> bool {
        let [namespace, name, uid, resource_version] =
            ["namespace", "name", "uid", "resourceVersion"].map(|field| text(&seen["metadata"][field]).to_owned());
        let (target, guard) = (kind.at(namespace, name), Guard::Is { uid, resource_version });
        self.source.write(&Write { target, version: None, guard, operation: Operation::Patch { patch } }).await.is_ok()
    }
}
