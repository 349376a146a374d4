//! An event of `audit.k8s.io/v1`. Its objects stay text until something needs them.

use std::{borrow::Cow, collections::BTreeMap};

use reeve_contract::Subject;
use reeve_core::Resource;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Event {
    /// The client may choose it, so it is not unique.
    #[serde(rename = "auditID")]
    pub audit_id: String,
    pub stage: Option<Stage>,
    #[serde(rename = "requestURI")]
    pub request_uri: String,
    pub verb: String,
    pub user: User,
    pub impersonated_user: Option<User>,
    pub object_ref: Option<Target>,
    pub response_status: Option<Status>,
    /// After decoding and defaulting, and before any mutation. For a patch, it is the patch.
    pub request_object: Option<Box<RawValue>>,
    pub response_object: Option<Box<RawValue>>,
    pub request_received_timestamp: String,
    pub stage_timestamp: String,
    pub annotations: Option<Annotations>,
    /// If this is an `EventList`, as the webhook backend sends.
    pub items: Option<Vec<Event>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
pub(crate) enum Stage {
    RequestReceived,
    /// For requests that last, such as a watch, and for those that fail authentication.
    ResponseStarted,
    ResponseComplete,
    Panic,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct User {
    pub username: String,
    pub uid: String,
    pub groups: Option<Vec<String>>,
    pub extra: Option<BTreeMap<String, Vec<String>>>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Target {
    pub api_group: String,
    pub api_version: String,
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    pub name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Status {
    pub code: u16,
    pub reason: String,
    pub message: String,
}

#[derive(Default, Deserialize)]
pub(crate) struct Annotations {
    #[serde(rename = "authorization.k8s.io/decision")]
    decision: Option<String>,
    #[serde(rename = "audit.k8s.io/truncated")]
    truncated: Option<String>,
}

/// What says which object a body is, and which state of it.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Head {
    pub api_version: String,
    pub kind: String,
    pub metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Metadata {
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: u64,
}

impl Head {
    /// None unless it is one whole object. A client can ask for a table or for metadata in its place.
    pub(crate) fn of(body: &str) -> Option<Self> {
        let head: Self = serde_json::from_str(body).ok()?;
        let is_stand_in =
            head.api_version.starts_with("meta.k8s.io/") || (head.api_version == "v1" && head.kind == "Status");
        (!head.kind.is_empty() && !is_stand_in).then_some(head)
    }
}

impl User {
    pub(crate) fn subject(&self) -> Subject {
        Subject { user: self.username.clone(), groups: self.groups.clone().unwrap_or_default() }
    }
}

impl Target {
    pub(crate) fn to_resource(&self) -> Resource {
        Resource { group: self.api_group.clone(), version: self.api_version.clone(), plural: self.resource.clone() }
    }

    /// Whether it is one of the subresources whose requests admission sees as `CONNECT`.
    pub(crate) fn connects(&self) -> bool {
        self.api_group.is_empty() && matches!(&*self.subresource, "exec" | "attach" | "portforward" | "proxy")
    }
}

impl Event {
    /// Whom the request was authorized and admitted for.
    pub(crate) fn acting_user(&self) -> &User {
        self.impersonated_user.as_ref().unwrap_or(&self.user)
    }

    pub(crate) fn is_unfinished(&self) -> bool {
        self.stage == Some(Stage::RequestReceived)
    }

    pub(crate) fn code(&self) -> u16 {
        self.response_status.as_ref().map_or(0, |status| status.code)
    }

    pub(crate) fn has_succeeded(&self) -> bool {
        (200..300).contains(&self.code())
    }

    /// What the API server's authorizers decided, if the log says.
    pub(crate) fn was_authorized(&self) -> Option<bool> {
        Some(self.annotations.as_ref()?.decision.as_ref()? == "allow")
    }

    pub(crate) fn is_truncated(&self) -> bool {
        self.annotations.as_ref().is_some_and(|annotations| annotations.truncated.is_some())
    }

    pub(crate) fn path(&self) -> Cow<'_, str> {
        let path = self.request_uri.split_once('?').map_or(&*self.request_uri, |(path, _)| path);
        percent_encoding::percent_decode_str(path).decode_utf8_lossy()
    }

    /// The namespace in the URL. The API server fills the one in `objectRef` from the body, if the URL has none.
    pub(crate) fn namespace<'a>(&self, target: &'a Target) -> &'a str {
        if self.path().contains("/namespaces/") { &target.namespace } else { "" }
    }

    /// Each value of a parameter of the query.
    pub(crate) fn parameters<'a>(&'a self, name: &'a str) -> impl Iterator<Item = Cow<'a, str>> {
        let query = self.request_uri.split_once('?').map_or("", |(_, query)| query);
        url::form_urlencoded::parse(query.as_bytes()).filter(move |(key, _)| key == name).map(|(_, value)| value)
    }

    /// The body of a delete, which has its options.
    pub(crate) fn delete_options(&self) -> Option<Value> {
        let body = self.request_object.as_ref().filter(|_| self.verb.starts_with("delete"))?;
        serde_json::from_str(body.get()).ok().filter(Value::is_object)
    }

    pub(crate) fn is_dry_run(&self) -> bool {
        self.parameters("dryRun").next().is_some()
            || self.delete_options().is_some_and(|it| it["dryRun"][0].is_string())
    }

    /// The object that the API server answered with.
    pub(crate) fn response(&self) -> Option<(Head, &str)> {
        let body = self.response_object.as_ref().filter(|_| self.has_succeeded())?.get();
        Some((Head::of(body)?, body))
    }

    /// About how much memory it takes.
    pub(crate) fn size(&self) -> usize {
        const USUAL_FIELDS_BYTES: usize = 1024;
        let bodies = [&self.request_object, &self.response_object].into_iter().flatten();
        let texts = [&self.request_uri, &self.audit_id, &self.user.username].into_iter();
        let texts = texts.chain(self.response_status.iter().map(|status| &status.message));
        let texts = texts.chain(self.acting_user().groups.iter().flatten());
        USUAL_FIELDS_BYTES + texts.map(String::len).sum::<usize>() + bodies.map(|it| it.get().len()).sum::<usize>()
    }
}
