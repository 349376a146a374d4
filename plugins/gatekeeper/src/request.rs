//! One review, and the objects in it as each engine is shown them. Each form is made when it is first needed.

use std::{borrow::Cow, cell::OnceCell};

use reeve_rego::{Json, from_json, object};
use reeve_sdk::{GroupVersionKind, ReviewExtra, Subject, ValueExt, prelude::*};

use crate::{
    matching::{Match, Source, type_of},
    mutation::{self, Mutators},
};

pub(crate) struct Request<'a> {
    pub cx: &'a Context<'a>,
    pub review: &'a Review,
    pub extra: ReviewExtra,
    namespace: OnceCell<Option<Value>>,
}

/// What constraints judge: the object of a request, or one that an expansion template makes of it.
pub(crate) struct Judged<'a> {
    pub review: Cow<'a, Review>,
    pub source: Source,
    extra: Cow<'a, ReviewExtra>,
    heads: OnceCell<Vec<Value>>,
    bare_heads: OnceCell<Vec<Value>>,
    rego: OnceCell<reeve_rego::Value>,
    cel: OnceCell<reeve_cel::Input>,
}

/// What `match` looks at. Reading only this much is several times as fast as reading the object.
#[derive(Deserialize)]
struct Head {
    metadata: Option<Metadata>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: Value,
    generate_name: Value,
    namespace: Value,
    labels: Value,
}

impl<'a> Request<'a> {
    pub(crate) fn new(cx: &'a Context<'a>, review: &'a Review) -> Result<Self> {
        Ok(Self { cx, review, extra: review.extras()?, namespace: OnceCell::new() })
    }

    /// A Namespace counts as being in itself.
    pub(crate) fn namespace_name(&self) -> &str {
        let target = &self.review.target;
        if target.kind.is(&Kind::NAMESPACE) { &target.name } else { &target.namespace }
    }

    /// The Namespace that the object is in, if there is one and it is known.
    pub(crate) fn namespace(&self) -> Result<Option<&Value>> {
        let target = &self.review.target;
        let is_in_one = !target.namespace.is_empty() && !target.kind.is(&Kind::NAMESPACE);
        let read = || if is_in_one { self.cx.get(&Kind::NAMESPACE.named(&target.namespace)) } else { Ok(None) };
        Ok(cached(&self.namespace, read)?.as_ref())
    }

    pub(crate) fn for_mutators(&self, mutators: &Mutators) -> Result<mutation::Request<'_>> {
        Ok(mutation::Request {
            namespace: &self.review.target.namespace,
            namespace_object: if mutators.needs_namespace() { self.namespace()? } else { None },
            source: Source::Original,
            operation: &self.review.operation,
            exempt: &self.extra.exempt,
        })
    }
}

impl<'a> Judged<'a> {
    pub(crate) fn original(request: &'a Request) -> Self {
        let review = request.review;
        if request.extra.audit {
            let kind = request.extra.kind.clone();
            return Self::unrequested(review.target.clone(), kind, review.object.clone(), Source::Original);
        }
        // Gatekeeper shows what is being deleted as the object too.
        let review = match review.operation.as_str() {
            "DELETE" => Cow::Owned(Review { object: review.old_object.clone(), ..review.clone() }),
            _ => Cow::Borrowed(review),
        };
        Self::new(review, Source::Original, Cow::Borrowed(&request.extra))
    }

    fn new(review: Cow<'a, Review>, source: Source, extra: Cow<'a, ReviewExtra>) -> Self {
        let (heads, bare_heads, rego, cel) = Default::default();
        Self { review, source, extra, heads, bare_heads, rego, cel }
    }

    pub(crate) fn generated(object: &Value) -> Self {
        let [group, version, kind] = type_of(object).map(str::to_owned);
        let target =
            Kind { source: reeve_sdk::KUBERNETES.into(), group: group.clone().into(), name: kind.clone().into() };
        let target = target.at(object.at("metadata.namespace").text(), object.at("metadata.name").text());
        Self::unrequested(
            target,
            Some(GroupVersionKind { group, version, kind }),
            Some(object.to_string()),
            Source::Generated,
        )
    }

    /// With no request behind an object, Gatekeeper gives no operation and no user.
    fn unrequested(target: ObjectRef, kind: Option<GroupVersionKind>, object: Option<String>, source: Source) -> Self {
        let extra = ReviewExtra { kind, ..ReviewExtra::default() };
        let review = Review {
            operation: String::new(),
            object,
            subject: Subject::default(),
            ..Review::create(target, &Value::Null)
        };
        Self::new(Cow::Owned(review.with_extras(&extra)), source, Cow::Owned(extra))
    }

    pub(crate) fn api_version(&self) -> String {
        let version = self.extra.kind.as_ref().map_or("", |kind| &kind.version);
        match &*self.review.target.kind.group {
            "" => version.into(),
            group => format!("{group}/{version}"),
        }
    }

    /// The heads of the object and the old object, with as much as this `match` looks at.
    pub(crate) fn heads(&self, matcher: &Match) -> serde_json::Result<&[Value]> {
        let Review { target, object, old_object, .. } = &*self.review;
        let objects = object.iter().chain(old_object);
        let head = |metadata: Option<Metadata>| json!({"apiVersion": self.api_version(), "kind": target.kind.name, "metadata": metadata});
        if !matcher.needs_metadata() && !target.namespace.is_empty() && !target.kind.is(&Kind::NAMESPACE) {
            return Ok(self.bare_heads.get_or_init(|| objects.take(1).map(|_| head(None)).collect()));
        }
        let read = || objects.map(|json| Ok(head(serde_json::from_str::<Head>(json)?.metadata))).collect();
        cached(&self.heads, read).map(Vec::as_slice)
    }

    pub(crate) fn for_cel(&self) -> serde_json::Result<&reeve_cel::Input> {
        cached(&self.cel, || reeve_cel::Input::of(&self.review))
    }

    /// `input.review`: an AdmissionRequest as Go writes it.
    pub(crate) fn for_rego(&self) -> serde_json::Result<&reeve_rego::Value> {
        use reeve_rego::Value;
        cached(&self.rego, || {
            let (Review { target, subject, operation, subresource, .. }, extra) = (&*self.review, &*self.extra);
            let parse = |json: &Option<String>| json.as_deref().map_or(Ok(Value::Null), from_json);
            let text = |text: &str| if text.is_empty() { Value::Undefined } else { text.into() };
            let list = |items: &[String]| Value::from(Vec::from_iter(items.iter().map(|item| item.as_str().into())));
            let typed = |group: &str, version: &str, field, name: &str| {
                object([("group", group.into()), ("version", version.into()), (field, name.into())])
            };
            let kind = |it: &GroupVersionKind| typed(&it.group, &it.version, "kind", &it.kind);
            let resource =
                |it: &reeve_sdk::GroupVersionResource| typed(&it.group, &it.version, "resource", &it.resource);
            let present = |is_present: bool, value| if is_present { value } else { Value::Undefined };
            let defined =
                |fields: Vec<(&str, Value)>| object(fields.into_iter().filter(|it| !matches!(it.1, Value::Undefined)));
            let user_extra = object(extra.extra.iter().map(|(key, values)| (key.as_str(), list(values))));
            let user = defined(vec![
                ("username", text(&subject.user)),
                ("uid", text(&extra.uid)),
                ("groups", present(!subject.groups.is_empty(), list(&subject.groups))),
                ("extra", present(!extra.extra.is_empty(), user_extra)),
            ]);
            let version = extra.kind.as_ref().map_or("", |kind| &kind.version);
            Ok(defined(vec![
                ("dryRun", present(!operation.is_empty(), extra.dry_run.into())),
                ("kind", typed(&target.kind.group, version, "kind", &target.kind.name)),
                ("name", text(&target.name)),
                ("namespace", text(&target.namespace)),
                ("object", parse(&self.review.object)?),
                ("oldObject", parse(&self.review.old_object)?),
                ("operation", operation.as_str().into()),
                ("options", Json::deserialize(&extra.options)?.0),
                ("requestKind", extra.request_kind.as_ref().map_or(Value::Undefined, kind)),
                ("requestResource", extra.request_resource.as_ref().map_or(Value::Undefined, resource)),
                ("requestSubResource", text(&extra.request_sub_resource)),
                ("resource", extra.resource.as_ref().map_or_else(|| resource(&Default::default()), resource)),
                ("subResource", text(subresource)),
                ("uid", extra.request_uid.as_str().into()),
                ("userInfo", user),
            ]))
        })
    }
}

fn cached<T, E>(cell: &OnceCell<T>, make: impl FnOnce() -> Result<T, E>) -> Result<&T, E> {
    match cell.get() {
        Some(value) => Ok(value),
        None => make().map(|value| cell.get_or_init(|| value)),
    }
}
