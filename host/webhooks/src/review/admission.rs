//! An AdmissionReview, in and out. Its objects pass through as text.

use reeve_contract::{AdmissionPhase, KUBERNETES, Kind, Review, Subject};
use reeve_core::Resource;
use reeve_engine::{Decision, Phase};
use serde::{Deserialize, Serialize};
use serde_json::{
    json,
    value::{RawValue, to_raw_value},
};

use super::{ReviewError, or_default, parse, response::response};

const KIND: &str = "AdmissionReview";
const V1: &str = "admission.k8s.io/v1";

pub(crate) struct AdmissionReview {
    uid: String,
    pub review: Review,
    pub resource: Resource,
    /// As the request names it, so anyone can choose it.
    pub field_manager: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<'a> {
    api_version: String,
    kind: String,
    #[serde(borrow)]
    request: Option<Request<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request<'a> {
    uid: String,
    kind: GroupVersionKind,
    resource: GroupVersionResource,
    operation: String,
    sub_resource: Option<String>,
    namespace: Option<String>,
    name: Option<String>,
    #[serde(borrow, default, deserialize_with = "or_default")]
    user_info: UserInfo<'a>,
    #[serde(borrow)]
    object: Option<&'a RawValue>,
    #[serde(borrow)]
    old_object: Option<&'a RawValue>,
    #[serde(borrow)]
    dry_run: Option<&'a RawValue>,
    #[serde(borrow)]
    options: Option<&'a RawValue>,
    #[serde(borrow)]
    request_kind: Option<&'a RawValue>,
    #[serde(borrow)]
    request_resource: Option<&'a RawValue>,
    #[serde(borrow)]
    request_sub_resource: Option<&'a RawValue>,
}

#[derive(Serialize, Deserialize)]
struct GroupVersionKind {
    #[serde(default, deserialize_with = "or_default")]
    group: String,
    #[serde(default, deserialize_with = "or_default")]
    version: String,
    kind: String,
}

#[derive(Serialize, Deserialize)]
struct GroupVersionResource {
    #[serde(default, deserialize_with = "or_default")]
    group: String,
    version: String,
    resource: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Options {
    field_manager: Option<String>,
}

#[derive(Default, Deserialize)]
struct UserInfo<'a> {
    username: Option<String>,
    groups: Option<Vec<String>>,
    #[serde(borrow)]
    uid: Option<&'a RawValue>,
    #[serde(borrow)]
    extra: Option<&'a RawValue>,
}

impl AdmissionReview {
    pub(super) fn parse(phase: Phase, body: &[u8]) -> Result<Self, ReviewError> {
        let Envelope { api_version, kind, request } = parse(body)?;
        if (&*api_version, &*kind) != (V1, KIND) {
            return Err(ReviewError::Invalid(
                "apiVersion and kind",
                "expected an AdmissionReview of admission.k8s.io/v1",
            ));
        }
        let request = request.ok_or(ReviewError::Invalid("request", "it is missing"))?;
        // These must be errors. No rule matches an unknown operation or a missing object, so the request would be
        // allowed.
        match &*request.operation {
            "CREATE" | "UPDATE" if !request.object.is_some_and(|object| object.get().starts_with('{')) => {
                return Err(ReviewError::Invalid("request.object", "a create or an update must have an object"));
            }
            "CREATE" | "UPDATE" | "DELETE" | "CONNECT" => {}
            _ => return Err(ReviewError::Invalid("request.operation", "expected CREATE, UPDATE, DELETE or CONNECT")),
        }
        let options = request.options.and_then(|options| serde_json::from_str::<Options>(options.get()).ok());
        let field_manager = options.and_then(|options| options.field_manager);
        let UserInfo { username, groups, uid, extra } = request.user_info;
        let extra = super::extra([
            ("uid", uid),
            ("extra", extra),
            ("dryRun", request.dry_run),
            ("options", request.options),
            ("requestUid", to_raw_value(&request.uid).ok().as_deref()),
            ("kind", to_raw_value(&request.kind).ok().as_deref()),
            ("resource", to_raw_value(&request.resource).ok().as_deref()),
            ("requestKind", request.request_kind),
            ("requestResource", request.request_resource),
            ("requestSubResource", request.request_sub_resource),
            ("phase", to_raw_value(&AdmissionPhase::from(phase)).ok().as_deref()),
        ]);
        let kind = Kind { source: KUBERNETES.into(), group: request.kind.group.into(), name: request.kind.kind.into() };
        // The API server says that a Namespace is in itself.
        let namespace = request.namespace.filter(|_| kind != Kind::NAMESPACE);
        let review = Review {
            domain: KUBERNETES.into(),
            subject: Subject { user: username.unwrap_or_default(), groups: groups.unwrap_or_default() },
            operation: request.operation,
            target: kind.at(namespace.unwrap_or_default(), request.name.unwrap_or_default()),
            subresource: request.sub_resource.unwrap_or_default(),
            object: request.object.map(|object| object.get().to_owned()),
            old_object: request.old_object.map(|object| object.get().to_owned()),
            extra,
        };
        let GroupVersionResource { group, version, resource: plural } = request.resource;
        Ok(Self { uid: request.uid, review, resource: Resource { group, version, plural }, field_manager })
    }

    pub(super) fn reply(&self, decision: &Decision) -> Vec<u8> {
        let response = response(&self.uid, decision);
        serde_json::to_vec(&json!({"apiVersion": V1, "kind": KIND, "response": response})).unwrap_or_default()
    }
}
