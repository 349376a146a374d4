//! The variables of one rule's evaluation.

use std::{borrow::Cow, cell::OnceCell, iter};

use reeve_jmespath::{self as jmespath, Error::MissingKey, descend};
use reeve_sdk::ValueExt;
use serde_json::{Map, Value, json};

use super::{ImageExtractors, Query, Reader, Source, given, images, request};
use crate::{error::Result, request::Request};

type Found<'a> = jmespath::Result<Cow<'a, Value>>;
type Lazy = OnceCell<Result<Value>>;

/// Variables that are loaded when they are first read, each in a scope that has those before it.
pub(crate) trait Entries {
    fn count(&self) -> usize;

    fn name(&self, index: usize) -> &str;

    /// Whether a value that a test gives takes its place.
    fn is_read(&self, index: usize) -> bool;

    fn load(&self, index: usize, earlier: &Scope) -> Result<Value>;

    fn source(&self, index: usize, earlier: &Scope) -> Source;

    /// See [`Scope::has_own_wildcard`]. None if the entry is read from the cluster.
    fn has_own_wildcard(&self, index: usize, earlier: &Scope) -> Option<bool>;
}

#[derive(Clone, Default)]
struct Loaded {
    value: Lazy,
    source: OnceCell<Source>,
    has_own_wildcard: OnceCell<bool>,
}

/// A list of frames, each of which borrows the one before and hides what that binds. A value is borrowed where it
/// can be, and is otherwise made when an expression first reads it.
pub(crate) struct Scope<'a> {
    parent: Option<&'a Scope<'a>>,
    frame: Frame<'a>,
    reader: &'a dyn Reader,
    namespace: Option<&'a str>,
    request: Option<&'a Request<'a>>,
}

enum Frame<'a> {
    Empty,
    Request {
        request: &'a Request<'a>,
        attributes: OnceCell<Value>,
        images: Lazy,
    },
    Object {
        object: &'a Value,
        images: Lazy,
    },
    Extractors {
        extractors: &'a ImageExtractors,
        images: Lazy,
    },
    Named {
        name: &'a str,
        value: &'a Value,
    },
    Made {
        name: &'a str,
        make: &'a dyn Fn() -> Result<Value>,
        value: Lazy,
    },
    Element {
        element: &'a Value,
        index: usize,
        nesting: usize,
        /// The expression that gave the loop's list.
        list: Option<&'a Query>,
    },
    Entries {
        entries: &'a dyn Entries,
        loaded: Vec<Loaded>,
    },
    /// What one of the entries sees of them: those before it.
    Earlier {
        entries: &'a dyn Entries,
        loaded: &'a [Loaded],
    },
    Given(&'a Map<String, Value>),
}

impl<'a> Scope<'a> {
    pub(crate) fn new(reader: &'a dyn Reader) -> Self {
        Self { parent: None, frame: Frame::Empty, reader, namespace: None, request: None }
    }

    fn child(&'a self, frame: Frame<'a>) -> Self {
        Self { parent: Some(self), frame, ..*self }
    }

    /// Binds `request`, `images`, `serviceAccountName` and `serviceAccountNamespace`.
    pub(crate) fn with_request(&'a self, request: &'a Request<'a>) -> Self {
        let frame = Frame::Request { request, attributes: OnceCell::new(), images: Lazy::new() };
        Self { request: Some(request), ..self.child(frame) }
    }

    /// Binds `request.object`, and its `images`.
    pub(crate) fn with_object(&'a self, object: &'a Value) -> Self {
        self.child(Frame::Object { object, images: Lazy::new() })
    }

    /// The name may have dots, as `request.oldObject` does.
    pub(crate) fn with(&'a self, name: &'a str, value: &'a Value) -> Self {
        self.child(Frame::Named { name, value })
    }

    pub(crate) fn with_lazy(&'a self, name: &'a str, make: &'a dyn Fn() -> Result<Value>) -> Self {
        self.child(Frame::Made { name, make, value: Lazy::new() })
    }

    pub(crate) fn with_image_extractors(&'a self, extractors: &'a ImageExtractors) -> Self {
        self.child(Frame::Extractors { extractors, images: Lazy::new() })
    }

    /// Binds `element` and `elementIndex`, both also with the loop's nesting after the name.
    pub(crate) fn with_element(&'a self, element: &'a Value, index: usize, nesting: usize) -> Self {
        self.child(Frame::Element { element, index, nesting, list: None })
    }

    /// As [`Scope::with_element`], where conditions may need to know what the list was made from.
    pub(crate) fn with_element_of(&'a self, list: &'a Query, element: &'a Value, index: usize, nesting: usize) -> Self {
        self.child(Frame::Element { element, index, nesting, list: Some(list) })
    }

    pub(crate) fn with_entries(&'a self, entries: &'a dyn Entries) -> Self {
        self.child(Frame::Entries { entries, loaded: vec![Loaded::default(); entries.count()] })
    }

    /// A test's values, under dotted names. They are merged over what is bound so far, and they take the place of
    /// any later entry of that name which would read the cluster.
    pub(crate) fn with_values(&'a self, values: &'a Map<String, Value>) -> Self {
        self.child(Frame::Given(values))
    }

    /// Keeps the reads of every entry within one namespace, whichever frame declared it.
    pub(crate) fn confined_to(&'a self, namespace: &'a str) -> Self {
        Self { namespace: Some(namespace), ..self.child(Frame::Empty) }
    }

    /// The namespace that it is confined to.
    pub(crate) fn namespace(&self) -> Option<&'a str> {
        self.namespace
    }

    /// It is not confined, so check [`Scope::namespace`].
    pub(crate) fn reader(&self) -> &'a dyn Reader {
        self.reader
    }

    /// Whether this text is within one of the strings or keys of the request's object, in any case.
    pub(crate) fn object_contains(&self, text: &str) -> bool {
        let text = text.to_lowercase();
        self.object().is_ok_and(|object| any_string(object, &|string| string.to_lowercase().contains(&text)))
    }

    /// Whether a `*` or a `?` can reach the variable from the policy, or from what that reads in the cluster.
    pub(super) fn has_own_wildcard(&self, name: &str) -> bool {
        let is_in_value =
            || self.variable(&[name.into()]).is_ok_and(|it| any_string(&it, &|it| it.contains(['*', '?'])));
        let found = self.frames().find_map(|scope| match &scope.frame {
            Frame::Given(values) if name != "request" && given::has(values, name) => Some(is_in_value()),
            Frame::Element { list, nesting, .. } if is_element(name, "element", *nesting) => {
                Some(list.zip(scope.parent).is_some_and(|(list, outer)| list.has_own_wildcard(outer)))
            }
            _ => scope.entry(name).map(|(entries, loaded, index)| {
                let earlier = scope.before(entries, &loaded[..index], self);
                let find = || entries.has_own_wildcard(index, &earlier).unwrap_or_else(is_in_value);
                *loaded[index].has_own_wildcard.get_or_init(find)
            }),
        });
        found.unwrap_or(false)
    }

    pub(super) fn is_delete(&self) -> bool {
        self.request.is_some_and(|request| request.review.operation == "DELETE")
    }

    /// It differs for each request and each element. The API server makes a request's UID at random.
    pub(super) fn seed(&self) -> String {
        let request = self.request.map(|request| (&request.extra.request_uid, &request.review.target));
        let uid = self.object().map(|object| object.at("metadata.uid").text()).unwrap_or_default();
        format!("{request:?} {uid} {:?}", self.element_indexes().collect::<Vec<_>>())
    }

    pub(super) fn now(&self) -> std::time::SystemTime {
        self.request.and_then(|request| request.time).unwrap_or_else(|| self.reader.now())
    }

    pub(super) fn variable(&self, path: &[String]) -> Found<'_> {
        let field = |index: usize, names: &[&str]| path.get(index).is_none_or(|key| names.contains(&key.as_str()));
        // An expression would take a Secret's mask for its value.
        if field(0, &["request"]) && field(1, &["object", "oldObject"]) && field(2, &["data"]) {
            self.request.map_or(Ok(()), Request::check_revealed)?;
        }
        self.resolve(path, self)
    }

    pub(super) fn source(&self, name: &str) -> Source {
        let found = self.frames().find_map(|scope| match &scope.frame {
            Frame::Given(values) if name != "request" && given::has(values, name) => Some(Source::Configuration),
            _ => scope.entry(name).map(|(entries, loaded, index)| {
                *loaded[index]
                    .source
                    .get_or_init(|| entries.source(index, &scope.before(entries, &loaded[..index], self)))
            }),
        });
        found.unwrap_or(Source::Request)
    }

    /// From the newest to the oldest.
    fn frames(&self) -> impl Iterator<Item = &Scope<'a>> {
        iter::successors(Some(self), |scope| scope.parent)
    }

    fn element_indexes(&self) -> impl Iterator<Item = usize> {
        self.frames().filter_map(|scope| match scope.frame {
            Frame::Element { index, .. } => Some(index),
            _ => None,
        })
    }

    fn object(&self) -> Result<&'a Value> {
        let found = self.frames().find_map(|scope| match scope.frame {
            Frame::Object { object, .. } => Some(Ok(object)),
            Frame::Request { request, .. } => Some(request.resource()),
            _ => None,
        });
        found.unwrap_or(Ok(&Value::Null))
    }

    /// Looks in this frame, and then in those before it. `asker` is the scope of the expression.
    fn resolve<'s>(&'s self, path: &[String], asker: &Scope) -> Found<'s> {
        let Some((name, rest)) = path.split_first() else { return Err(MissingKey(String::new())) };
        match &self.frame {
            Frame::Request { images, .. } | Frame::Object { images, .. } if name == "images" => {
                let extract = || Ok(images::of_containers(self.object()?, self)?.into());
                found_images(forced(images, extract)?, rest)
            }
            Frame::Extractors { extractors, images } if name == "images" && extractors.has_kind_of(self.object()?) => {
                found_images(forced(images, || self.custom_images(extractors))?, rest)
            }
            Frame::Request { request, attributes, .. } => match (name.as_str(), request::service_account(request)) {
                ("request", _) => in_request(request, attributes, rest),
                ("serviceAccountNamespace", (text, _)) | ("serviceAccountName", (_, text)) => owned(json!(text), rest),
                _ => self.in_parent(path, asker),
            },
            Frame::Object { object, .. } => self.under_name("request.object", || Ok(object), path, asker),
            Frame::Named { name, value } => self.under_name(name, || Ok(value), path, asker),
            Frame::Made { name, make, value } => self.under_name(name, || forced(value, make), path, asker),
            Frame::Element { element, nesting, .. } if is_element(name, "element", *nesting) => borrowed(element, rest),
            Frame::Element { index, nesting, .. } if is_element(name, "elementIndex", *nesting) => {
                owned(json!(index), rest)
            }
            Frame::Given(values) => self.with_given(values, path, asker),
            _ => match self.entry(name) {
                Some((entries, loaded, index)) => {
                    let load = || entries.load(index, &self.before(entries, &loaded[..index], asker));
                    borrowed(forced(&loaded[index].value, load)?, rest)
                }
                None => self.in_parent(path, asker),
            },
        }
    }

    fn in_parent<'s>(&'s self, path: &[String], asker: &Scope) -> Found<'s> {
        match self.parent {
            Some(parent) => parent.resolve(path, asker),
            None => Err(MissingKey(path[0].clone())),
        }
    }

    /// What the earlier frames have at this path, to be added to.
    fn copy_from_parent(&self, path: &[String], asker: &Scope) -> jmespath::Result<Value> {
        match self.in_parent(path, asker) {
            Err(MissingKey(_)) => Ok(Value::Null),
            found => found.map(Cow::into_owned),
        }
    }

    fn under_name<'s>(
        &'s self,
        name: &str,
        value: impl FnOnce() -> Result<&'s Value>,
        path: &[String],
        asker: &Scope,
    ) -> Found<'s> {
        let keys = name.split('.');
        if keys.clone().zip(path).any(|(one, other)| one != other) {
            return self.in_parent(path, asker);
        }
        if let Some(rest) = path.get(keys.clone().count()..) {
            return borrowed(value()?, rest);
        }
        // The path leads to an object of which this frame binds only a part.
        let mut whole = self.copy_from_parent(path, asker)?;
        *keys.skip(path.len()).fold(&mut whole, field_of) = value()?.clone();
        Ok(Cow::Owned(whole))
    }

    fn with_given<'s>(&'s self, values: &Map<String, Value>, path: &[String], asker: &Scope) -> Found<'s> {
        let Some(value) = given::at(values, path, asker.element_indexes().next()) else {
            return self.in_parent(path, asker);
        };
        let mut merged = self.copy_from_parent(path, asker)?;
        given::merge(&mut merged, value);
        Ok(Cow::Owned(merged))
    }

    /// The last entry of this name in this frame, unless a test's value stands in for it.
    fn entry(&self, name: &str) -> Option<(&'a dyn Entries, &[Loaded], usize)> {
        let (entries, loaded) = match &self.frame {
            Frame::Entries { entries, loaded } => (*entries, &loaded[..]),
            Frame::Earlier { entries, loaded } => (*entries, *loaded),
            _ => return None,
        };
        let is_given = || self.frames().any(|it| matches!(it.frame, Frame::Given(values) if given::has(values, name)));
        let is_wanted = |index: &usize| entries.name(*index) == name && !(entries.is_read(*index) && is_given());
        Some((entries, loaded, (0..loaded.len()).rfind(is_wanted)?))
    }

    /// The scope in which one of this frame's entries is loaded.
    fn before<'s>(&'s self, entries: &'s dyn Entries, loaded: &'s [Loaded], asker: &Scope<'s>) -> Scope<'s> {
        Scope { frame: Frame::Earlier { entries, loaded }, namespace: asker.namespace, ..*self }
    }

    fn custom_images(&self, extractors: &ImageExtractors) -> Result<Value> {
        let object = self.object()?;
        let mut images = images::of_containers(object, self)?;
        // An extractor's expression can't read `images`, which it is making.
        extractors.extract(object, &Scope::new(self.reader), &mut images)?;
        Ok(images.into())
    }
}

fn in_request<'s>(request: &'s Request, attributes: &'s OnceCell<Value>, path: &[String]) -> Found<'s> {
    let attributes = || attributes.get_or_init(|| request::attributes(request));
    match path {
        [key, rest @ ..] if key == "object" => borrowed(request.object()?, rest),
        [key, rest @ ..] if key == "oldObject" => borrowed(request.old_object()?, rest),
        // Preconditions often read only these, and then nothing else need be built.
        [key] if key == "operation" => Ok(Cow::Owned(request.review.operation.as_str().into())),
        [key] if key == "namespace" => Ok(Cow::Owned(request.review.target.namespace.as_str().into())),
        [] => {
            let mut whole = attributes().clone();
            whole["object"] = request.object()?.clone();
            whole["oldObject"] = request.old_object()?.clone();
            Ok(Cow::Owned(whole))
        }
        _ => borrowed(attributes(), path),
    }
}

/// An object with no images has no variable `images`.
fn found_images<'s>(images: &'s Value, path: &[String]) -> Found<'s> {
    if images.entries().next().is_none() { Err(MissingKey("images".into())) } else { borrowed(images, path) }
}

fn is_element(name: &str, stem: &str, nesting: usize) -> bool {
    name.strip_prefix(stem).is_some_and(|suffix| suffix.is_empty() || suffix.parse() == Ok(nesting))
}

fn forced(cell: &Lazy, make: impl FnOnce() -> Result<Value>) -> Result<&Value> {
    cell.get_or_init(make).as_ref().map_err(Clone::clone)
}

fn borrowed<'s>(value: &'s Value, path: &[String]) -> Found<'s> {
    descend(value, path).map(Cow::Borrowed)
}

fn owned<'s>(scalar: Value, path: &[String]) -> Found<'s> {
    Ok(Cow::Owned(if path.is_empty() { scalar } else { Value::Null }))
}

fn field_of<'v>(object: &'v mut Value, key: &str) -> &'v mut Value {
    if !object.is_object() {
        *object = Value::Null;
    }
    &mut object[key]
}

fn any_string(tree: &Value, test: &dyn Fn(&str) -> bool) -> bool {
    match tree {
        Value::String(string) => test(string),
        Value::Array(items) => items.iter().any(|item| any_string(item, test)),
        Value::Object(fields) => fields.iter().any(|(key, value)| test(key) || any_string(value, test)),
        _ => false,
    }
}
