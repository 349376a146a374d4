//! How `generate` and `targets` name the objects that they read and write. A namespaced policy is confined here.

use reeve_sdk::{Fault, Field, Filter, KUBERNETES, Kind, ObjectRef, Selector, ValueExt};
use serde_json::Value;

use crate::{
    error::{Error, Result, unsupported},
    pattern::wildcard,
    request::MASK,
    variables::{Part, Scope, Template, Text, as_text},
};

const WILDCARDS: [char; 2] = ['*', '?'];

/// The objects that a `namespace`, a `name` and a `selector` choose. A field that is absent chooses all.
pub(crate) struct Selection {
    namespace: Text,
    name: Text,
    selector: Template,
}

impl Selection {
    pub(crate) fn compile(field: &Field) -> Result<Self, Fault> {
        let selector = Template::compile(&field.get("selector"))?;
        if selector.as_constant().is_some() {
            field.get("selector").selector()?;
        }
        Ok(Self {
            namespace: Text::compile(&field.get("namespace"))?,
            name: Text::compile(&field.get("name"))?,
            selector,
        })
    }

    pub(crate) fn find(&self, kind: &Kind, scope: &Scope) -> Result<Vec<(ObjectRef, Value)>> {
        let (namespace, name) = (pattern(&self.namespace, scope)?, pattern(&self.name, scope)?);
        let namespace = match scope.namespace() {
            Some(own) if wildcard::matches(&namespace, own) => own.to_owned(),
            _ => confine(namespace, scope)?,
        };
        let selector = Field::new("selector", &*self.selector.evaluate(scope)?).selector()?;
        let is_exact = |pattern: &str| !pattern.contains(WILDCARDS);
        let objects = if is_exact(&namespace) && is_exact(&name) {
            Vec::from_iter(scope.reader().get(&kind.at(&namespace, &name))?)
        } else {
            let filter = Filter {
                namespace: if is_exact(&namespace) { namespace.clone() } else { String::new() },
                name_prefix: name.split(WILDCARDS).next().unwrap_or_default().into(),
                labels: narrowing(&selector),
            };
            scope.reader().list(kind, &filter)?
        };
        let chosen = objects.into_iter().map(|object| (reference(kind, &object), object)).filter(|(found, object)| {
            wildcard::matches(&namespace, &found.namespace)
                && wildcard::matches(&name, &found.name)
                && selector.matches_with(|key| object["metadata"]["labels"][key].as_str())
        });
        Ok(chosen.collect())
    }
}

/// Only the policy's own text can widen a choice. A variable that is empty or holds a wildcard would choose objects
/// that the policy never meant.
fn pattern(text: &Text, scope: &Scope) -> Result<String> {
    if let Some(written) = text.as_constant() {
        return Ok(if written.is_empty() { "*" } else { written }.into());
    }
    let mut pattern = String::new();
    for part in text.parts() {
        match part {
            Part::Literal(literal) => pattern.push_str(literal),
            Part::Variable(variable) => match as_text(&*variable.evaluate(scope)?) {
                value if value.contains(WILDCARDS) => {
                    return Err(Error::invalid("a variable in a name holds a wildcard"));
                }
                value => pattern.push_str(&value),
            },
        }
    }
    Ok(pattern)
}

/// A part of the selector, so that the host fetches the bodies of fewer Secrets.
fn narrowing(selector: &Selector) -> String {
    let Some((key, values)) = selector.required_label() else { return String::new() };
    let values = Vec::from_iter(values);
    if values.contains(&"") { key.into() } else { format!("{key} in ({})", values.join(",")) }
}

pub(crate) fn name(text: &Text, scope: &Scope) -> Result<String> {
    match &*text.evaluate(scope)? {
        Value::String(name) if !name.is_empty() => Ok(name.clone()),
        Value::Number(number) => Ok(number.to_string()),
        _ => Err(Error::invalid("the name is empty, or is not text")),
    }
}

pub(crate) fn namespace(text: &Text, scope: &Scope) -> Result<String> {
    confine(text.render(scope)?.into_owned(), scope)
}

fn confine(namespace: String, scope: &Scope) -> Result<String> {
    match scope.namespace() {
        Some(own) if namespace.is_empty() => Ok(own.into()),
        Some(own) if namespace != own => Err(outside(own)),
        _ => Ok(namespace),
    }
}

pub(crate) fn outside(own: &str) -> Error {
    Error::Invalid(format!("a policy of the namespace {own} can't reach outside it"))
}

pub(crate) fn reference(kind: &Kind, object: &Value) -> ObjectRef {
    kind.at(object.at("metadata.namespace").text(), object.at("metadata.name").text())
}

/// From the fields `apiVersion` and `kind`.
pub(crate) fn kind_in(field: &Field) -> Result<Kind, Fault> {
    kind_of(field.get("apiVersion").required_text()?, field.get("kind").required_text()?, field)
}

/// The rights for a kind are asked for before any trigger is seen, so it must be spelt out.
pub(crate) fn kind_of(api_version: &str, kind: &str, field: &Field) -> Result<Kind, Fault> {
    if [api_version, kind].iter().any(|text| text.contains(['{', '*', '?'])) {
        return Err(unsupported(field, "a variable or a wildcard in a kind"));
    }
    if kind.is_empty() || !kind.chars().all(|letter| letter.is_ascii_alphanumeric()) {
        return Err(field.invalid(format_args!("{kind:?} is not the name of a kind")));
    }
    Ok(Kind { source: KUBERNETES.into(), group: group_of(api_version).to_owned().into(), name: kind.to_owned().into() })
}

pub(crate) fn group_of(api_version: &str) -> &str {
    api_version.rsplit_once('/').map_or("", |(group, _)| group)
}

pub(crate) fn version_of(api_version: &str) -> &str {
    api_version.rsplit_once('/').map_or(api_version, |(_, version)| version)
}

/// The host cuts off an object that is nested too deeply. What is made from the rest would lose fields.
pub(crate) fn check_readable(reference: &ObjectRef, object: &Value) -> Result<()> {
    if object["unreadable"] == true { Err(Error::Read(format!("{reference} is nested too deeply"))) } else { Ok(()) }
}

/// Whether any value outside its metadata is masked.
pub(crate) fn is_masked(object: &Value) -> bool {
    fn has_mask(value: &Value) -> bool {
        value == MASK || value.items().any(has_mask) || value.entries().any(|(_, inner)| has_mask(inner))
    }
    object.entries().any(|(field, value)| field != "metadata" && has_mask(value))
}
