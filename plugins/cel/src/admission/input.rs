use reeve_sdk::{Kind, MASK, Review, ValueExt};
use serde_json::{Map, Value as Json, json};

use crate::{Declarations, Environment, Scope, Value, Variables, language::Hidden, library};

/// What the expressions of an admission policy see.
#[derive(Clone, Debug, Default)]
pub struct Input {
    pub object: Value,
    pub old_object: Value,
    pub request: Value,
    pub params: Value,
    pub namespace_object: Value,
}

impl Input {
    /// It has no parameters and no namespace.
    pub fn of(review: &Review) -> serde_json::Result<Self> {
        let parse = |json: &Option<String>| match json {
            Some(json) if review.target.kind.is(&Kind::SECRET) => {
                serde_json::from_str(json).map(|it| Self::object(&it))
            }
            Some(json) => Value::parse(json),
            None => Ok(Value::default()),
        };
        Ok(Self {
            object: parse(&review.object)?,
            old_object: parse(&review.old_object)?,
            request: Value::from(&request(review)?),
            ..Self::default()
        })
    }

    /// An object of any kind. An expression fails if it looks at a value that the host has masked in a Secret.
    pub fn object(object: &Json) -> Value {
        if object["kind"] != "Secret" || !object["data"].is_object() {
            return Value::from(object);
        }
        let hide = |value: &Json| if value == MASK { Value::new(Box::new(Hidden)) } else { Value::from(value) };
        Value::map(object.entries().map(|(field, content)| match field.as_str() {
            "data" => (field, Value::map(content.entries().map(|(key, value)| (key, hide(value))))),
            _ => (field, Value::from(content)),
        }))
    }

    /// A Namespace, with only the fields that the API server shows as `namespaceObject`.
    pub fn namespace(namespace: &Json) -> Value {
        const HIDDEN: [&str; 3] = ["managedFields", "ownerReferences", "selfLink"];
        let shown = namespace["metadata"].entries().filter(|(key, _)| !HIDDEN.contains(&key.as_str()));
        let metadata: Map<_, _> = shown.map(|(key, value)| (key.clone(), value.clone())).collect();
        let part = |name| namespace.get(name).cloned().unwrap_or_else(|| json!({}));
        Value::from(&json!({"metadata": metadata, "spec": part("spec"), "status": part("status")}))
    }

    pub fn scope(&self, variables: &Variables) -> Scope {
        variables.scope([
            ("object", self.object.clone()),
            ("oldObject", self.old_object.clone()),
            ("request", self.request.clone()),
            ("params", self.params.clone()),
            ("namespaceObject", self.namespace_object.clone()),
        ])
    }
}

fn request(review: &Review) -> serde_json::Result<Json> {
    let extra = review.extras()?;
    let target = &review.target;
    let kind = extra.kind.map_or_else(
        || json!({"group": target.kind.group, "version": "", "kind": target.kind.name}),
        |kind| json!(kind),
    );
    let resource = json!(extra.resource.unwrap_or_default());
    let mut request = without_empty(json!({
        "requestKind": extra.request_kind.map_or_else(|| kind.clone(), |kind| json!(kind)),
        "requestResource": extra.request_resource.map_or_else(|| resource.clone(), |resource| json!(resource)),
        "requestSubResource": extra.request_sub_resource,
        "kind": kind,
        "resource": resource,
        "subResource": review.subresource,
        "name": target.name,
        "namespace": target.namespace,
        "operation": review.operation,
        "dryRun": extra.dry_run,
        "options": extra.options,
    }));
    let user = &review.subject;
    request["userInfo"] =
        without_empty(json!({"username": user.user, "groups": user.groups, "uid": extra.uid, "extra": extra.extra}));
    Ok(request)
}

/// As Go's `omitempty`, so that `has(request.namespace)` means what it does in the API server.
fn without_empty(mut object: Json) -> Json {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| *value != "" && *value != json!([]) && *value != json!({}));
    }
    object
}

impl Environment {
    /// That of a ValidatingAdmissionPolicy.
    pub fn admission() -> Self {
        Self::new(&[library::kubernetes, Input::declare])
    }
}

impl Input {
    /// A library with the variables that [`Input::scope`] binds.
    pub fn declare(declarations: &mut Declarations) {
        const KIND: &str = "kubernetes.GroupVersionKind";
        const RESOURCE: &str = "kubernetes.GroupVersionResource";
        const STRING: &str = "string";
        const STRINGS: &str = "list<string>";
        for name in ["object", "oldObject", "params"] {
            declarations.variable(name, "dyn");
        }
        declarations.variable("request", "kubernetes.AdmissionRequest");
        declarations.variable("namespaceObject", "kubernetes.Namespace");
        // It would take a call to the API server.
        declarations.unsupported("authorizer");

        declarations.object(KIND, &[("group", STRING), ("version", STRING), ("kind", STRING)]);
        declarations.object(RESOURCE, &[("group", STRING), ("version", STRING), ("resource", STRING)]);
        declarations.object(
            "kubernetes.UserInfo",
            &[("username", STRING), ("uid", STRING), ("groups", STRINGS), ("extra", "map<string, list<string>>")],
        );
        declarations.object(
            "kubernetes.AdmissionRequest",
            &[
                ("kind", KIND),
                ("resource", RESOURCE),
                ("subResource", STRING),
                ("requestKind", KIND),
                ("requestResource", RESOURCE),
                ("requestSubResource", STRING),
                ("name", STRING),
                ("namespace", STRING),
                ("operation", STRING),
                ("userInfo", "kubernetes.UserInfo"),
                ("dryRun", "bool"),
                ("options", "dyn"),
            ],
        );
        declarations.object(
            "kubernetes.Namespace",
            &[
                ("metadata", "kubernetes.NamespaceMetadata"),
                ("spec", "kubernetes.NamespaceSpec"),
                ("status", "kubernetes.NamespaceStatus"),
            ],
        );
        declarations.object(
            "kubernetes.NamespaceMetadata",
            &[
                ("name", STRING),
                ("generateName", STRING),
                ("namespace", STRING),
                ("labels", "map<string, string>"),
                ("annotations", "map<string, string>"),
                ("UID", STRING),
                ("creationTimestamp", "timestamp"),
                ("deletionGracePeriodSeconds", "int"),
                ("deletionTimestamp", "timestamp"),
                ("generation", "int"),
                ("resourceVersion", STRING),
                ("finalizers", STRINGS),
            ],
        );
        declarations.object("kubernetes.NamespaceSpec", &[("finalizers", STRINGS)]);
        declarations.object(
            "kubernetes.NamespaceStatus",
            &[("conditions", "list<kubernetes.NamespaceCondition>"), ("phase", STRING)],
        );
        declarations.object(
            "kubernetes.NamespaceCondition",
            &[
                ("status", STRING),
                ("type", STRING),
                ("lastTransitionTime", "timestamp"),
                ("message", STRING),
                ("reason", STRING),
            ],
        );
    }
}
