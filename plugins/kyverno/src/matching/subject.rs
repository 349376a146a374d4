//! A request, and what has been read to match it.

use std::{borrow::Cow, cell::OnceCell};

use reeve_sdk::{Context, Kind, matching::NAMESPACE_NAME_LABEL};
use serde::Deserialize;
use serde_json::{Value, json};

use super::roles::{Bindings, Roles};
use crate::{discovery, error::Result, kinds, request::Request};

/// Kyverno's default configuration keeps policies from these, since the control plane stalls if they are refused.
const SYSTEM_NAMESPACES: [&str; 2] = ["kube-node-lease", "kube-public"];
const SYSTEM_KINDS: [(&str, &str); 5] = [
    ("", "Binding"),
    ("", "Event"),
    ("", "Node"),
    ("apiregistration.k8s.io", "APIService"),
    ("events.k8s.io", "Event"),
];
const SYSTEM_GROUPS: [&str; 2] = ["authentication.k8s.io", "authorization.k8s.io"];

pub(crate) struct Subject<'a> {
    pub cx: &'a Context<'a>,
    pub request: &'a Request<'a>,
    /// For a subresource, that of the object which it belongs to.
    kind: Cow<'a, str>,
    /// Only a rule that names its kind matches it.
    pub(super) is_beyond_wildcards: bool,
    pub(super) asker: Asker,
    pub(super) bindings: Bindings,
    namespace_labels: OnceCell<Result<Option<Value>>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Asker {
    /// The user of the request.
    User,
    /// Someone whom no policy names.
    Stranger,
    /// There is no request, and the question is whether any could match.
    Anyone,
}

#[derive(Deserialize)]
struct Namespace {
    metadata: Labelled,
}

#[derive(Deserialize)]
struct Labelled {
    #[serde(default)]
    labels: Value,
}

impl<'a> Subject<'a> {
    pub(crate) fn new(cx: &'a Context<'a>, request: &'a Request<'a>) -> Result<Self> {
        let review = request.review;
        let parent = match &request.extra.resource {
            Some(of) if !review.subresource.is_empty() => discovery::by_plural(cx, &of.group, &of.resource)?,
            _ => None,
        };
        let mut subject = Self {
            cx,
            request,
            kind: parent.map_or(Cow::Borrowed(&*review.target.kind.name), |parent| parent.name.into()),
            is_beyond_wildcards: false,
            asker: Asker::User,
            bindings: Bindings::default(),
            namespace_labels: OnceCell::new(),
        };
        subject.is_beyond_wildcards = subject.is_of_system() && !request.extra.offline;
        Ok(subject)
    }

    /// The user has these roles, whatever the cluster's bindings say.
    #[must_use]
    pub(crate) fn with_roles(self, roles: Roles) -> Self {
        Self { bindings: Bindings::given(roles), ..self }
    }

    /// What `match` asks of the user and of the operation holds, and what `exclude` asks of them doesn't.
    #[must_use]
    pub(crate) fn whoever_asks(self) -> Self {
        Self { asker: Asker::Anyone, ..self }
    }

    #[must_use]
    pub(crate) fn asked_by_stranger(self) -> Self {
        Self { asker: Asker::Stranger, ..self }
    }

    pub(crate) fn has_request(&self) -> bool {
        self.asker != Asker::Anyone
    }

    pub(crate) fn kind(&self) -> &str {
        &self.kind
    }

    pub(crate) fn group(&self) -> &str {
        self.request.extra.resource.as_ref().map_or(&self.request.review.target.kind.group, |it| &it.group)
    }

    pub(super) fn version(&self) -> &str {
        let extra = self.request.extra;
        let of_kind = || extra.kind.as_ref().map_or("", |kind| &kind.version);
        extra.resource.as_ref().map_or_else(of_kind, |resource| &resource.version)
    }

    /// A policy that refused these could keep itself from being corrected.
    pub(crate) fn is_policy(&self) -> bool {
        [kinds::GROUP, kinds::CEL_GROUP].contains(&self.group())
    }

    fn is_of_system(&self) -> bool {
        SYSTEM_NAMESPACES.contains(&self.request.namespace())
            || SYSTEM_KINDS.contains(&(self.group(), self.kind()))
            || SYSTEM_GROUPS.contains(&self.group())
            || self.request.review.subresource == "binding"
            || self.is_policy()
    }

    /// None if the namespace has not been seen. Offline it then has only the label that every namespace has.
    pub(super) fn namespace_labels(&self) -> Result<Option<&Value>> {
        let name = self.request.namespace();
        let read = || {
            let found = self.cx.get::<Namespace>(&Kind::NAMESPACE.named(name))?.map(|it| it.metadata.labels);
            Ok(found.or(self.request.extra.offline.then_some(Value::Null)).map(|labels| {
                let mut labels = if labels.is_object() { labels } else { json!({}) };
                labels[NAMESPACE_NAME_LABEL] = name.into();
                labels
            }))
        };
        self.namespace_labels.get_or_init(read).as_ref().map(Option::as_ref).map_err(Clone::clone)
    }
}
