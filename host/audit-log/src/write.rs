//! What the API server sent to admission for a request.

use reeve_contract::{AdmissionPhase, GroupVersionKind, GroupVersionResource, KUBERNETES, Kind, Review, ReviewExtra};
use reeve_core::Resource;
use serde_json::{Value, json};

use crate::{
    Gap, LoggedRequest,
    event::{Event, Head, Target},
};

/// It has at least one of the two.
#[derive(Debug)]
pub struct LoggedWrite {
    /// The review of the mutating phase, with the object as the client sent it.
    pub sent: Option<Review>,
    /// The review of the validating phase, with the object as every mutation left it.
    pub admitted: Option<Review>,
}

impl LoggedRequest {
    /// The review with no objects and no kind, which is enough to tell whom it concerns. None for a read, and for a
    /// write that the API server refused before it would have come to a validating webhook.
    pub fn outline(&self) -> Option<(Review, Resource)> {
        let (event, target) = (&self.event, self.event.object_ref.as_ref()?);
        let operation = match &*event.verb {
            _ if target.connects() => "CONNECT",
            "create" => "CREATE",
            "update" | "patch" if event.code() == 201 => "CREATE",
            "update" | "patch" => "UPDATE",
            "delete" | "deletecollection" => "DELETE",
            _ => return None,
        };
        if !self.has_reached_admission(target) {
            return None;
        }
        let is_namespace = target.api_group.is_empty() && target.resource == "namespaces";
        let target_of_review = match is_namespace {
            true => Kind::NAMESPACE.named(&target.name),
            false => kind(&target.api_group, "").at(event.namespace(target), &target.name),
        };
        let review = Review {
            domain: KUBERNETES.into(),
            subject: event.acting_user().subject(),
            operation: operation.into(),
            target: target_of_review,
            subresource: target.subresource.clone(),
            object: None,
            old_object: None,
            extra: None,
        };
        Some((review, target.to_resource()))
    }

    /// There are several for a `deletecollection`, or none. It builds [`LoggedWrite::sent`] only if that is wanted, or is all
    /// that the log has.
    pub fn writes(&self, wants_sent: bool) -> Result<Vec<LoggedWrite>, Gap> {
        let (event, Some((outline, resource))) = (&self.event, self.outline()) else { return Ok(Vec::new()) };
        if event.is_unfinished() {
            return Err(Gap::NoResponse);
        }
        let reviews = Reviews { event, outline, resource };
        let lack = |gap| if event.is_truncated() { Gap::Truncated } else { gap };
        let only_admitted = |review| LoggedWrite { sent: None, admitted: Some(review) };
        match &*reviews.outline.operation {
            "CONNECT" => Ok(Vec::from_iter(reviews.of_connect().map(only_admitted))),
            "DELETE" => {
                let reviews_of = |old: Vec<String>| old.into_iter().filter_map(|old| reviews.of_delete(old));
                self.deleted().map(|old| reviews_of(old).map(only_admitted).collect()).ok_or(lack(Gap::NoOldObject))
            }
            operation => {
                // The response to creating an eviction, a binding or a token is not what was admitted.
                let response =
                    event.response().filter(|_| operation == "UPDATE" || reviews.outline.subresource.is_empty());
                let body = event
                    .request_object
                    .as_ref()
                    .filter(|_| event.verb != "patch" && (wants_sent || response.is_none()));
                let sent = body.and_then(|body| Some((Head::of(body.get())?, body.get())));
                if sent.is_none() && response.is_none() {
                    let has_patch = event.verb == "patch" && event.request_object.is_some();
                    return Err(lack(if has_patch { Gap::OnlyThePatch } else { Gap::NoObject }));
                }
                let old = match operation {
                    "UPDATE" => Some(self.old_object.as_deref().ok_or(Gap::NoOldObject)?),
                    _ => None,
                };
                let sent = sent.map(|(head, body)| {
                    let object = with_namespace(body, &reviews.outline.target.namespace);
                    reviews.review(AdmissionPhase::Mutate, &head, Some(object), old.map(str::to_owned))
                });
                let admitted = response.map(|(head, body)| {
                    let object = before_storing(&head, body, old);
                    reviews.review(AdmissionPhase::Validate, &head, Some(object), old.map(str::to_owned))
                });
                Ok(vec![LoggedWrite { sent, admitted }])
            }
        }
    }

    /// Webhooks validate last but for quotas, after the API server's own checks and policies. Storing comes after them.
    fn has_reached_admission(&self, target: &Target) -> bool {
        let event = &self.event;
        if !self.has_reached_authorization() || event.was_authorized() == Some(false) {
            return false;
        }
        let Some(status) = event.response_status.as_ref().filter(|status| (400..500).contains(&status.code)) else {
            return true;
        };
        // Older releases log only the code, so there is no telling who refused.
        let is_unexplained = status.code == 403 && status.message.is_empty();
        let is_of_a_later_step = ["admission webhook \"", "exceeded quota", "failed quota", "disruption budget"];
        (event.was_authorized().is_some() && (target.connects() || is_unexplained))
            || status.reason == "AlreadyExists"
            || is_of_a_later_step.iter().any(|words| status.message.contains(words))
    }

    /// The objects of a delete, as they were before it.
    fn deleted(&self) -> Option<Vec<String>> {
        if let Some(old) = &self.old_object {
            return Some(vec![old.to_string()]);
        }
        let (head, body) = self.event.response()?;
        let mut body: Value = serde_json::from_str(body).ok()?;
        let is_list = self.event.verb == "deletecollection";
        let mut objects = match body.get_mut("items").filter(|_| is_list).map(Value::take) {
            Some(Value::Array(items)) => items,
            _ if is_list => Vec::new(),
            _ => vec![body],
        };
        for object in objects.iter_mut().filter_map(Value::as_object_mut) {
            object.entry("apiVersion").or_insert_with(|| json!(head.api_version));
            object.entry("kind").or_insert_with(|| json!(head.kind.strip_suffix("List")));
            // The response to a single delete has the marks that it made. A list is from before.
            if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut).filter(|_| !is_list) {
                metadata.retain(|key, _| key != "deletionTimestamp" && key != "deletionGracePeriodSeconds");
            }
        }
        Some(objects.iter().map(Value::to_string).collect())
    }
}

struct Reviews<'a> {
    event: &'a Event,
    outline: Review,
    resource: Resource,
}

impl Reviews<'_> {
    fn of_delete(&self, old: String) -> Option<Review> {
        Some(self.review(AdmissionPhase::Validate, &Head::of(&old)?, None, Some(old)))
    }

    /// Its object is the query's options, so the level `Metadata` is enough.
    fn of_connect(&self) -> Option<Review> {
        let (event, subresource) = (self.event, &*self.outline.subresource);
        let kind = match (&*self.resource.plural, subresource) {
            ("pods", "exec") => "PodExecOptions",
            ("pods", "attach") => "PodAttachOptions",
            ("pods", "portforward") => "PodPortForwardOptions",
            ("pods", _) => "PodProxyOptions",
            ("services", _) => "ServiceProxyOptions",
            ("nodes", _) => "NodeProxyOptions",
            _ => return None,
        };
        let mut options = json!({"kind": kind, "apiVersion": "v1"});
        let mut set = |key: &str, value: Value| {
            if !matches!(&value, Value::Null | Value::Bool(false)) && value != "" && value != json!([]) {
                options[key] = value;
            }
        };
        match subresource {
            "exec" | "attach" => {
                for stream in ["stdin", "stdout", "stderr", "tty"] {
                    let is_on = |value: &str| value != "0" && !value.eq_ignore_ascii_case("false");
                    set(stream, event.parameters(stream).next().is_some_and(|value| is_on(&value)).into());
                }
                set("container", json!(event.parameters("container").next()));
                set("command", json!(Vec::from_iter(event.parameters("command").filter(|_| subresource == "exec"))));
            }
            "portforward" => {
                let lists = Vec::from_iter(event.parameters("ports"));
                let ports = lists.iter().flat_map(|list| list.split(',')).filter_map(|port| port.parse::<u16>().ok());
                set("ports", json!(Vec::from_iter(ports)));
            }
            _ => {
                let (path, start) = (event.path(), format!("/{}/proxy", self.outline.target.name));
                set("path", json!(path.split_once(&start).map(|(_, rest)| rest)));
            }
        }
        let head = Head { api_version: "v1".into(), kind: kind.into(), ..Head::default() };
        Some(self.review(AdmissionPhase::Validate, &head, Some(options.to_string()), None))
    }

    fn review(&self, phase: AdmissionPhase, head: &Head, object: Option<String>, old_object: Option<String>) -> Review {
        let (group, version) = head.api_version.rsplit_once('/').unwrap_or(("", &head.api_version));
        let (user, outline) = (self.event.acting_user(), &self.outline);
        let name = if outline.target.name.is_empty() { &head.metadata.name } else { &outline.target.name };
        let target = kind(group, &head.kind).at(&outline.target.namespace, name);
        let kind = Some(GroupVersionKind { group: group.into(), version: version.into(), kind: head.kind.clone() });
        let Resource { group, version, plural } = self.resource.clone();
        let resource = Some(GroupVersionResource { group, version, resource: plural });
        let extra = ReviewExtra {
            uid: user.uid.clone(),
            extra: user.extra.clone().unwrap_or_default(),
            dry_run: self.event.is_dry_run(),
            options: self.options(),
            request_uid: self.event.audit_id.clone(),
            request_kind: kind.clone(),
            request_resource: resource.clone(),
            request_sub_resource: outline.subresource.clone(),
            kind,
            resource,
            phase: Some(phase),
            ..ReviewExtra::default()
        };
        Review { target, object, old_object, ..outline.clone() }.with_extras(&extra)
    }

    fn options(&self) -> Value {
        let (kind, parameters) = match &*self.outline.operation {
            "CREATE" => ("CreateOptions", &["fieldManager", "fieldValidation"][..]),
            "UPDATE" => ("UpdateOptions", &["fieldManager", "fieldValidation"][..]),
            "DELETE" => ("DeleteOptions", &["propagationPolicy"][..]),
            _ => return Value::Null,
        };
        let mut options = self.event.delete_options().unwrap_or_else(|| json!({}));
        options["kind"] = kind.into();
        options["apiVersion"] = "meta.k8s.io/v1".into();
        for name in parameters {
            self.event.parameters(name).take(1).for_each(|value| options[name] = json!(value));
        }
        if self.event.is_dry_run() {
            options["dryRun"] = json!(["All"]);
        }
        options
    }
}

fn kind(group: &str, name: &str) -> Kind {
    Kind { source: KUBERNETES.into(), group: group.to_owned().into(), name: name.to_owned().into() }
}

/// The API server sets the URL's namespace after it has logged the object.
fn with_namespace(body: &str, namespace: &str) -> String {
    let Ok(mut object) = serde_json::from_str::<Value>(body) else { return body.to_owned() };
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.remove("namespace");
        metadata.extend((!namespace.is_empty()).then(|| ("namespace".to_owned(), json!(namespace))));
    }
    object.to_string()
}

/// Admission saw the old object's `resourceVersion`, or none. It edits the text, since a parse would cost more than
/// many policies do.
fn before_storing(head: &Head, body: &str, old: Option<&str>) -> String {
    let field = |head: &Head| format!(r#""resourceVersion":"{}","#, head.metadata.resource_version);
    body.replacen(&field(head), &old.and_then(Head::of).map(|old| field(&old)).unwrap_or_default(), 1)
}
