//! The variables that come from a request, other than its objects.

use serde_json::{Value, json};

use crate::request::Request;

/// `request`, with the fields of Kubernetes' `AdmissionRequest`.
pub(super) fn attributes(request: &Request) -> Value {
    let Request { review, extra, .. } = request;
    let mut attributes = json!({
        "uid": extra.request_uid,
        "kind": extra.kind,
        "resource": extra.resource,
        "requestKind": extra.request_kind.as_ref().or(extra.kind.as_ref()),
        "requestResource": extra.request_resource.as_ref().or(extra.resource.as_ref()),
        "operation": review.operation,
        "namespace": review.target.namespace,
        "dryRun": extra.dry_run,
        "options": extra.options,
        "userInfo": {},
        "roles": null,
        "clusterRoles": null,
    });
    let names = [
        ("name", &review.target.name),
        ("subResource", &review.subresource),
        ("requestSubResource", &extra.request_sub_resource),
    ];
    names.into_iter().for_each(|(key, name)| add_unless_empty(&mut attributes, key, json!(name)));
    let user = [
        ("username", json!(review.subject.user)),
        ("uid", json!(extra.uid)),
        ("groups", json!(review.subject.groups)),
        ("extra", json!(extra.extra)),
    ];
    user.into_iter().for_each(|(key, value)| add_unless_empty(&mut attributes["userInfo"], key, value));
    attributes
}

fn add_unless_empty(object: &mut Value, key: &str, value: Value) {
    if ![json!(""), json!([]), json!({})].contains(&value) {
        object[key] = value;
    }
}

/// The namespace and the name of the service account that asks. Both are empty for any other user.
pub(super) fn service_account<'a>(request: &Request<'a>) -> (&'a str, &'a str) {
    let account = request.review.subject.user.strip_prefix("system:serviceaccount:");
    account.and_then(|account| account.split_once(':')).unwrap_or_default()
}
