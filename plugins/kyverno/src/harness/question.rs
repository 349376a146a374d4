//! What `reeve test` asks, and the requests that follow from it.

use std::collections::BTreeMap;

use reeve_sdk::{
    GroupVersionKind, GroupVersionResource, KUBERNETES, Kind, ObjectRef, Review, ReviewExtra, Subject, ValueExt,
};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::{matching::Roles, policy::Given, variables::merge_given};

const OPERATION: &str = "request.operation";

#[derive(Deserialize)]
pub(super) struct Question {
    pub resource: Resource,
    /// The existing objects that a policy may mutate.
    pub targets: Vec<Resource>,
    /// Those of the test's cluster.
    pub secrets: Vec<Value>,
    pub user: User,
    /// In the order in which they are applied.
    pub policies: Vec<Asked>,
}

#[derive(Deserialize)]
pub(super) struct Resource {
    pub object: Value,
    kind: GroupVersionKind,
    resource: GroupVersionResource,
    subresource: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct User {
    roles: Vec<String>,
    cluster_roles: Vec<String>,
    user_info: UserInfo,
}

#[derive(Deserialize)]
struct UserInfo {
    username: String,
    uid: String,
    groups: Vec<String>,
    extra: BTreeMap<String, Vec<String>>,
}

#[derive(Deserialize)]
pub(super) struct Asked {
    pub kind: String,
    /// `NAME` or `NAMESPACE/NAME`.
    pub policy: String,
    pub given: Values,
}

/// By dotted names, such as `request.operation`.
#[derive(Default, Deserialize)]
pub(super) struct Values {
    values: Map<String, Value>,
    rules: Vec<RuleValues>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RuleValues {
    name: String,
    values: Map<String, Value>,
    foreach_values: Map<String, Value>,
}

impl Question {
    /// A request about the resource, which earlier policies have turned into `object`.
    pub(super) fn review(&self, resource: &Resource, object: &Value, given: &Values) -> (Review, ReviewExtra) {
        let operation = given.operation();
        let with_values = |field: &str| {
            let mut object = object.clone();
            merge_given(&mut object, &given.values, &["request".into(), field.into()]);
            object.to_string()
        };
        let UserInfo { username, uid, groups, extra } = &self.user.user_info;
        let review = Review {
            domain: KUBERNETES.into(),
            subject: Subject { user: username.clone(), groups: groups.clone() },
            operation: operation.into(),
            target: resource.target(),
            subresource: resource.subresource.clone(),
            object: (operation != "DELETE").then(|| with_values("object")),
            old_object: matches!(operation, "UPDATE" | "DELETE").then(|| with_values("oldObject")),
            extra: None,
        };
        let extra = ReviewExtra {
            uid: uid.clone(),
            extra: extra.clone(),
            kind: Some(resource.kind.clone()),
            resource: Some(resource.resource.clone()),
            offline: true,
            ..ReviewExtra::default()
        };
        (review.with_extras(&extra), extra)
    }
}

impl Resource {
    pub(super) fn target(&self) -> ObjectRef {
        let (group, name) = (self.kind.group.clone().into(), self.kind.kind.clone().into());
        let kind = Kind { source: KUBERNETES.into(), group, name };
        kind.at(self.object.at("metadata.namespace").text(), self.object.at("metadata.name").text())
    }
}

impl User {
    pub(super) fn roles(&self) -> Roles {
        Roles { roles: self.roles.clone(), cluster_roles: self.cluster_roles.clone() }
    }
}

impl Values {
    fn operation(&self) -> &str {
        self.values.get(OPERATION).and_then(Value::as_str).unwrap_or("CREATE")
    }

    /// Less those that are already part of the request. As variables they would also hide what a mutation changes, and
    /// the creation as which an update's old object is judged.
    pub(super) fn variables(&self) -> Given {
        let has_object = self.operation() != "DELETE";
        let mut all = self.values.clone();
        all.retain(|name, _| name != OPERATION && !(has_object && name.starts_with("request.object.")));
        let of_rule = |RuleValues { name, values, foreach_values }: &RuleValues| {
            let for_each = foreach_values.iter().map(|(name, items)| (name.clone(), json!({"$foreach": items})));
            (name.clone(), values.clone().into_iter().chain(for_each).collect())
        };
        Given { all, rules: self.rules.iter().map(of_rule).collect() }
    }
}
