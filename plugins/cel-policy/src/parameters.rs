//! A policy's `paramKind`, a binding's `paramRef`, and the objects that they name.

use reeve_sdk::{Fault, Field, KUBERNETES, ReadError, Selector, ValueExt, prelude::*};

use crate::fields::one_of;

pub struct ParamKind {
    /// In the source `kubernetes`.
    pub kind: Kind,
    pub version: String,
}

pub struct ParamRef {
    /// None if the selector chooses.
    name: Option<String>,
    selector: Selector,
    /// If empty, that of the request.
    pub namespace: String,
    pub may_find_none: bool,
}

impl ParamKind {
    pub fn parse(field: &Field) -> Result<Option<Self>, Fault> {
        if field.is_absent() {
            return Ok(None);
        }
        field.expect_only(&["apiVersion", "kind"])?;
        let api_version = field.get("apiVersion").required_text()?;
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let name = field.get("kind").required_text()?;
        let is_word = |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        if version.is_empty() || ![name, version].into_iter().chain(group.split('.')).all(is_word) {
            return Err(field.invalid("must name one kind and its apiVersion"));
        }
        let kind = Kind { source: KUBERNETES.into(), group: group.to_owned().into(), name: name.to_owned().into() };
        Ok(Some(Self { kind, version: version.into() }))
    }

    /// Whether a custom kind has a CRD or an object in one of these sources. An aggregated API's kind has no CRD.
    pub fn exists(&self, cx: &Context, sources: [&'static str; 2]) -> Result<bool, ReadError> {
        let ending = format!(".{}", self.kind.group);
        for crds in sources.map(|source| Kind::CRD.in_source(source)) {
            for crd in cx.list_metadata(&crds, &Filter::default())?.iter().filter(|crd| crd.name.ends_with(&ending)) {
                let crd = cx.get::<Value>(&crds.named(&crd.name))?.unwrap_or_default();
                if crd["spec"]["group"] == *self.kind.group && crd["spec"]["names"]["kind"] == *self.kind.name {
                    return Ok(crd
                        .at("spec.versions")
                        .items()
                        .any(|it| it["name"] == self.version && it["served"] == true));
                }
            }
        }
        for source in sources {
            if !cx.list_metadata(&self.kind.in_source(source), &Filter::default())?.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl ParamRef {
    pub fn parse(field: &Field) -> Result<Option<Self>, Fault> {
        if field.is_absent() {
            return Ok(None);
        }
        field.expect_only(&["name", "namespace", "selector", "parameterNotFoundAction"])?;
        let name = field.get("name").text()?;
        if name.is_some() != field.get("selector").is_absent() {
            return Err(field.invalid("must have either a name or a selector"));
        }
        Ok(Some(Self {
            name: name.map(String::from),
            selector: field.get("selector").selector()?,
            namespace: field.get("namespace").text()?.unwrap_or_default().into(),
            may_find_none: one_of(&field.get("parameterNotFoundAction"), &["Allow", "Deny"])? == Some("Allow"),
        }))
    }

    /// The objects in one source. Failing any in the namespace, they are those in none: a kind's scope is not known
    /// here, and a file need not name a namespace.
    pub fn find(&self, cx: &Context, kind: &Kind, of_request: &str) -> Result<Vec<Value>, ReadError> {
        let namespace = if self.namespace.is_empty() { of_request } else { &self.namespace };
        let found = if namespace.is_empty() { Vec::new() } else { self.find_in(cx, kind, namespace)? };
        if found.is_empty() && !is_always_namespaced(kind) {
            return self.find_in(cx, kind, "");
        }
        Ok(found)
    }

    fn find_in(&self, cx: &Context, kind: &Kind, namespace: &str) -> Result<Vec<Value>, ReadError> {
        if let Some(name) = &self.name {
            return Ok(Vec::from_iter(cx.get(&kind.at(namespace, name))?));
        }
        let mut objects = cx.list::<Value>(kind, &Filter { namespace: namespace.into(), ..Filter::default() })?;
        objects.retain(|object| {
            let labels = object.at("metadata.labels");
            object.at("metadata.namespace").text() == namespace
                && self.selector.matches_with(|key| labels[key].as_str())
        });
        Ok(objects)
    }

    /// Whether it can name nothing, for lack of a namespace. A kind's objects tell its scope.
    pub fn lacks_namespace(&self, cx: &Context, kind: &Kind, of_request: &str) -> Result<bool, ReadError> {
        if !self.namespace.is_empty() || !of_request.is_empty() {
            return Ok(false);
        }
        let any_has_one = || Ok(cx.list_metadata(kind, &Filter::default())?.iter().any(|it| !it.namespace.is_empty()));
        if is_always_namespaced(kind) { Ok(true) } else { any_has_one() }
    }
}

fn is_always_namespaced(kind: &Kind) -> bool {
    *kind == Kind::CONFIG_MAP || *kind == Kind::SECRET
}
