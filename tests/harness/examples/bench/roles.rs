//! A cluster's worth of RBAC objects, and requests whose right answers are known.

use reeve_contract::{KUBERNETES, Question, Subject};
use serde_json::{Value, json};

const RBAC: &str = "rbac.authorization.k8s.io";
const ROLES_PER_NAMESPACE: usize = 10;
const SEED: u64 = 1;

fn namespace(index: usize) -> String {
    format!("team-{}", index / ROLES_PER_NAMESPACE)
}

pub(crate) fn user(index: usize) -> String {
    format!("user-{index}@example.com")
}

pub(crate) fn role(index: usize) -> Value {
    json!({
        "apiVersion": format!("{RBAC}/v1"),
        "kind": "Role",
        "metadata": {"namespace": namespace(index), "name": format!("role-{index}")},
        "rules": [
            {"apiGroups": [""], "resources": ["pods", "services", "configmaps"], "verbs": ["get", "list", "watch"]},
            {"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["get", "create", "delete"]},
            {"apiGroups": ["apps"], "resources": ["deployments", "statefulsets"], "verbs": ["get", "list", "patch"]},
        ],
    })
}

pub(crate) fn binding(index: usize, user: &str) -> Value {
    json!({
        "apiVersion": format!("{RBAC}/v1"),
        "kind": "RoleBinding",
        "metadata": {"namespace": namespace(index), "name": format!("binding-{index}")},
        "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": format!("role-{index}")},
        "subjects": [{"apiGroup": RBAC, "kind": "User", "name": user}],
    })
}

/// That many roles, each bound to its own user, as a file for `policies/`.
pub(crate) fn manifests(roles: usize) -> String {
    (0..roles).flat_map(|index| [role(index), binding(index, &user(index))]).map(|body| format!("{body}\n")).collect()
}

/// Something that the role at this index allows.
pub(crate) fn granted(index: usize, user: &str) -> Question {
    Question {
        domain: KUBERNETES.into(),
        subject: Subject { user: user.into(), groups: vec!["developers".into(), "system:authenticated".into()] },
        verb: "patch".into(),
        group: "apps".into(),
        resource: "deployments".into(),
        namespace: namespace(index),
        name: "storefront".into(),
        ..Question::default()
    }
}

/// Each from a random user in that user's namespace, and so each reads a binding and a role. Half are allowed.
pub(crate) fn requests(roles: usize, count: usize) -> Vec<(Question, bool)> {
    let mut random = fastrand::Rng::with_seed(SEED);
    let request = |_| {
        let (index, allowed) = (random.usize(..roles), random.bool());
        (Question { verb: if allowed { "patch" } else { "delete" }.into(), ..granted(index, &user(index)) }, allowed)
    };
    (0..count).map(request).collect()
}

pub(crate) fn access_review(question: &Question) -> Value {
    let Question { subject, verb, group, resource, namespace, name, .. } = question;
    let attributes = json!({"verb": verb, "group": group, "version": "v1", "resource": resource, "namespace": namespace, "name": name});
    let spec = json!({"user": subject.user, "groups": subject.groups, "resourceAttributes": attributes});
    json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec})
}
