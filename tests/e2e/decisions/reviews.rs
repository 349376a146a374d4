//! What an API server sends, and what it makes of the replies.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};

pub(super) fn access(user: &str) -> Value {
    json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": {
        "user": user,
        "groups": ["staff"],
        "resourceAttributes": {"verb": "get", "resource": "pods", "namespace": "shop", "name": "web"},
    }})
}

/// The creation of a ConfigMap or a Secret whose data is `text`.
pub(super) fn creation(user: &str, kind: &str, text: &str) -> Value {
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "705ab4f5-6393-11e8-b7cc-42010a800002",
        "kind": {"group": "", "version": "v1", "kind": kind},
        "resource": {"group": "", "version": "v1", "resource": kind.to_lowercase() + "s"},
        "namespace": "shop",
        "name": "web",
        "operation": "CREATE",
        "userInfo": {"username": user, "groups": ["staff"]},
        "object": {"apiVersion": "v1", "kind": kind, "metadata": {"name": "web"}, "data": {"text": text}},
        "oldObject": null,
    }})
}

/// The review's object after the response's patch.
#[track_caller]
pub(super) fn patched(review: &Value, response: &Value) -> Value {
    assert_eq!((&response["allowed"], &response["patchType"]), (&json!(true), &json!("JSONPatch")), "{response}");
    let patch = BASE64_STANDARD.decode(response["patch"].as_str().unwrap()).unwrap();
    let mut object = review["request"]["object"].clone();
    json_patch::patch(&mut object, &serde_json::from_slice::<json_patch::Patch>(&patch).unwrap()).unwrap();
    object
}

/// The message of a response that must be a refusal.
#[track_caller]
pub(super) fn refusal(response: &Value) -> &str {
    assert!(response["allowed"] == false && response.get("patch").is_none(), "{response}");
    response["status"]["message"].as_str().unwrap()
}
