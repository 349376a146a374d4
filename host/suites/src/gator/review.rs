//! The review of a case's object, which is an object of any kind or an AdmissionReview.

use reeve_contract::{KUBERNETES, Kind, Review, Subject};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::manifest::{kind_of, version_of};

#[derive(Debug, thiserror::Error)]
pub(super) enum ReviewError {
    #[error("request: {0}")]
    Malformed(#[from] serde_path_to_error::Error<serde_json::Error>),
    #[error("an object must have a `kind`")]
    NoKind,
    #[error("the request must have an `object` or an `oldObject`")]
    NoObject,
    #[error("a request to DELETE must have an `oldObject`")]
    NothingDeleted,
}

/// gator refuses a field that it doesn't know here.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Request {
    uid: Value,
    kind: Value,
    resource: Value,
    sub_resource: Option<String>,
    request_kind: Value,
    request_resource: Value,
    request_sub_resource: Value,
    name: Option<String>,
    namespace: Option<String>,
    operation: Option<String>,
    user_info: Option<UserInfo>,
    object: Value,
    old_object: Value,
    dry_run: Value,
    options: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct UserInfo {
    username: Option<String>,
    groups: Option<Vec<String>>,
    uid: Value,
    extra: Value,
}

pub(super) fn review_of(document: &Value) -> Result<Review, ReviewError> {
    let kind = kind_of(document).ok_or(ReviewError::NoKind)?;
    if kind == Kind::kubernetes("admission.k8s.io", "AdmissionReview") {
        let request: Option<Request> = serde_path_to_error::deserialize(&document["request"])?;
        return of_request(request.unwrap_or_default());
    }
    let text = |field: &str| document["metadata"][field].as_str().unwrap_or_default();
    let kind_fields = json!({"group": kind.group, "version": version_of(document), "kind": kind.name});
    let extra = json!({"audit": true, "offline": true, "phase": "validate", "kind": kind_fields});
    Ok(Review { extra: Some(extra.to_string()), ..Review::create(kind.at(text("namespace"), text("name")), document) })
}

fn of_request(request: Request) -> Result<Review, ReviewError> {
    let objects = [&request.object, &request.old_object];
    let kinds = objects.into_iter().filter(|object| !object.is_null()).map(kind_of);
    let kinds = kinds.collect::<Option<Vec<_>>>().ok_or(ReviewError::NoKind)?;
    let kind = kinds.into_iter().next().ok_or(ReviewError::NoObject)?;
    let operation = request.operation.unwrap_or_default();
    if operation == "DELETE" && request.old_object.is_null() {
        return Err(ReviewError::NothingDeleted);
    }
    let user = request.user_info.unwrap_or_default();
    let extra = [
        ("offline", true.into()),
        ("phase", "validate".into()),
        ("uid", user.uid),
        ("extra", user.extra),
        ("requestUid", request.uid),
        ("kind", request.kind),
        ("resource", request.resource),
        ("requestKind", request.request_kind),
        ("requestResource", request.request_resource),
        ("requestSubResource", request.request_sub_resource),
        ("dryRun", request.dry_run),
        ("options", request.options),
    ];
    let extra: Value = extra.into_iter().filter(|(_, value)| !value.is_null()).collect();
    let text = |object: Value| (!object.is_null()).then(|| object.to_string());
    Ok(Review {
        domain: KUBERNETES.into(),
        subject: Subject { user: user.username.unwrap_or_default(), groups: user.groups.unwrap_or_default() },
        operation,
        target: kind.at(request.namespace.unwrap_or_default(), request.name.unwrap_or_default()),
        subresource: request.sub_resource.unwrap_or_default(),
        object: text(request.object),
        old_object: text(request.old_object),
        extra: Some(extra.to_string()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(request: Value) -> Result<Review, String> {
        let document = json!({"apiVersion": "admission.k8s.io/v1beta1", "kind": "AdmissionReview", "request": request});
        review_of(&document).map_err(|error| error.to_string())
    }

    #[test]
    fn a_request_is_passed_on_as_it_is() {
        let user = json!({"username": "ann", "groups": ["dev"], "uid": "1"});
        let review = request(json!({"operation": "DELETE", "userInfo": user, "oldObject": {"kind": "Pod"}})).unwrap();
        assert_eq!((&*review.operation, &*review.subject.user, review.object), ("DELETE", "ann", None));
        assert_eq!((review.target, review.old_object), (Kind::POD.named(""), Some(r#"{"kind":"Pod"}"#.into())));
        let extra: Value = serde_json::from_str(&review.extra.unwrap()).unwrap();
        assert_eq!(extra, json!({"offline": true, "phase": "validate", "uid": "1"}));
    }

    #[test]
    fn a_request_that_gator_would_refuse_is_refused() {
        for (given, cause) in [
            (Value::Null, "must have an `object` or"),
            (json!({"operation": "CREATE"}), "must have an `object` or"),
            (json!({"operation": "DELETE", "object": {"kind": "Pod"}}), "to DELETE must have"),
            (json!({"object": {"kind": "Pod"}, "oldObject": {}}), "must have a `kind`"),
            (json!({"object": {"kind": "Pod"}, "userInfo": {"name": "ann"}}), "userInfo.name: unknown field"),
        ] {
            assert!(request(given.clone()).is_err_and(|error| error.contains(cause)), "{given}");
        }
    }
}
