//! The objects that set a rule off, and the requests that they stand for.

use std::time::SystemTime;

use reeve_sdk::{
    Context, Filter, GroupVersionKind, GroupVersionResource, KUBERNETES, Kind, Metadata, ObjectRef, ReadError, Review,
    ReviewExtra, ValueExt,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::{
    discovery::{self, Resource},
    matching::{KindPattern, has_wildcard},
    objects,
    request::Request,
};

/// The Deployment controller writes it along with the status.
const REVISION_ANNOTATION: &str = "deployment.kubernetes.io/revision";

/// A kind as a policy names it. Any part may hold a wildcard, but the name.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Named {
    #[serde(flatten)]
    pub pattern: KindPattern,
    /// The pattern's `kind` is a plural.
    pub is_plural: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct TriggerKind {
    pub resource: Resource,
    /// The one that the rule names, if any.
    pub version: Option<String>,
}

/// One stored trigger. Records hold it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Trigger {
    /// As kubectl spells it.
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

/// A request for a trigger, as it was made or as it would have been.
pub(super) struct Occasion {
    pub review: Review,
    pub extra: ReviewExtra,
    /// What the rule's clock reads, so that it gives the same each time.
    pub time: SystemTime,
}

impl Named {
    pub(super) fn kind(kind: &Kind) -> Self {
        let (group, kind) = (kind.group.to_string(), kind.name.to_string());
        Self { pattern: KindPattern { group, version: "*".into(), kind, subresource: String::new() }, is_plural: false }
    }

    /// `resource` may name a subresource after a slash.
    pub(super) fn plural(group: &str, version: &str, resource: &str) -> Self {
        let (plural, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let [group, version, kind, subresource] = [group, version, plural, subresource].map(String::from);
        Self { pattern: KindPattern { group, version, kind, subresource }, is_plural: true }
    }

    /// Those that the cluster is known to have.
    pub(super) fn resolve(&self, cx: &Context) -> Result<Vec<Resource>, ReadError> {
        let KindPattern { group, kind, .. } = &self.pattern;
        match self.is_plural {
            false => self.pattern.resolve(cx),
            true if has_wildcard(group) => {
                Ok(discovery::all(cx)?.into_iter().filter(|it| it.plural == *kind).collect())
            }
            true => Ok(Vec::from_iter(discovery::by_plural(cx, group, kind)?)),
        }
    }

    /// Known without the cluster's help, if the policy gives both the group and the name.
    pub(super) fn exact(&self) -> Option<Kind> {
        let KindPattern { group, kind, .. } = &self.pattern;
        let exact = Kind { source: KUBERNETES.into(), group: group.clone().into(), name: kind.clone().into() };
        (!self.is_plural && !has_wildcard(group)).then_some(exact)
    }
}

impl TriggerKind {
    pub(super) fn list(&self, cx: &Context, namespace: &str) -> Result<Vec<Metadata>, ReadError> {
        cx.list_metadata(&self.resource.kind(), &Filter { namespace: namespace.into(), ..Filter::default() })
    }

    /// The object, or for a Secret only its metadata, since the host would have to fetch and hold the rest.
    pub(super) fn read(&self, cx: &Context, metadata: &Metadata) -> Result<Option<Value>, ReadError> {
        let kind = self.resource.kind();
        if kind == Kind::SECRET {
            Ok(Some(self.head(metadata)))
        } else {
            cx.get(&kind.at(&metadata.namespace, &metadata.name))
        }
    }

    /// As much of the object as a `match` looks at.
    pub(super) fn head(&self, metadata: &Metadata) -> Value {
        let Metadata { name, namespace, uid, resource_version, labels, annotations, .. } = metadata;
        let mut head = json!({"kind": self.resource.name, "metadata": {
            "name": name, "uid": uid, "resourceVersion": resource_version, "labels": labels, "annotations": annotations,
        }});
        if let Some(created) = &metadata.creation_timestamp {
            head["metadata"]["creationTimestamp"] = created.as_str().into();
        }
        if !namespace.is_empty() {
            head["metadata"]["namespace"] = namespace.as_str().into();
        }
        head
    }

    /// The object is in the server's preferred version, and is shown as the one that the rule names. To watch that one
    /// instead would take every trigger for deleted once the server drops it.
    pub(super) fn occasion(&self, object: &Value, operation: &str, seed: &str, time: SystemTime) -> Occasion {
        let Resource { group, name, plural, .. } = self.resource.clone();
        let stored = object["apiVersion"].as_str().map_or("v1", objects::version_of);
        let version = self.version.as_deref().unwrap_or(stored).to_owned();
        let extra = ReviewExtra {
            request_uid: seed.into(),
            kind: Some(GroupVersionKind { group: group.clone(), version: version.clone(), kind: name }),
            resource: Some(GroupVersionResource { group, version, resource: plural }),
            ..ReviewExtra::default()
        };
        let created = Review::create(objects::reference(&self.resource.kind(), object), object);
        Occasion { review: Review { operation: operation.into(), ..created }.with_extras(&extra), extra, time }
    }
}

impl Trigger {
    pub(super) fn new(kind: &Kind, metadata: &Metadata) -> Self {
        let Metadata { namespace, name, uid, .. } = metadata;
        Self { kind: kind.qualified(), namespace: namespace.clone(), name: name.clone(), uid: uid.clone() }
    }

    pub(super) fn reference(&self) -> ObjectRef {
        Kind::parse(KUBERNETES, &self.kind).at(&self.namespace, &self.name)
    }

    /// None if it has gone, even if another has its name.
    pub(super) fn metadata(&self, cx: &Context) -> Result<Option<Metadata>, ReadError> {
        Ok(cx.metadata(&self.reference())?.filter(|metadata| metadata.uid == self.uid))
    }
}

impl Occasion {
    pub(super) fn request(&self) -> Request<'_> {
        Request::new(&self.review, &self.extra).at(self.time)
    }
}

/// Changes with each update of a trigger but those of its status. No digest of a Secret's values is stored.
pub(super) fn fingerprint(kind: &Kind, object: &Value) -> String {
    if *kind == Kind::SECRET {
        return digest(&object["metadata"]["resourceVersion"]);
    }
    let body = object.entries().filter(|(field, _)| !matches!(field.as_str(), "apiVersion" | "metadata" | "status"));
    let annotations = object.at("metadata.annotations").entries().filter(|(key, _)| *key != REVISION_ANNOTATION);
    let owned = |(key, value): (&String, &Value)| (key.clone(), value.clone());
    digest(&(Map::from_iter(body.map(owned)), object.at("metadata.labels"), Map::from_iter(annotations.map(owned))))
}

/// Sixteen hex digits. Records and labels hold them, so they must never change.
pub(super) fn digest(value: &impl Serialize) -> String {
    let bytes = Sha256::digest(serde_json::to_vec(value).unwrap_or_default());
    bytes[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}
