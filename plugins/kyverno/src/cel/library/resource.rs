//! `resource.Get`, `resource.List` and `resource.ToGVR`.

use reeve_cel::{
    Declarations,
    library::{
        Arguments, CowVal, ExecutionError, Opaque, OpaqueType, Returned, failure, no_such_overload, returns, to_json,
        types::{self, CelString, Type},
    },
};
use reeve_sdk::{Filter, Selector, ValueExt};
use serde_json::{Value, json};

use super::Caller;
use crate::{
    cel::usage::{group_of, kind_of},
    discovery::{self, Resource},
    error::{Error, Result},
};

/// A group, a version and a resource.
#[derive(Clone, Debug, PartialEq)]
struct Gvr {
    api_version: String,
    plural: String,
}

impl OpaqueType for Gvr {
    const TYPE: &'static Type = &Type::simple_type(types::Kind::Opaque, "schema.GroupVersionResource");
}

pub(super) fn declare(declarations: &mut Declarations) {
    const LABELS: &str = ", map<string, string>";
    declarations.function(&format!("resource.ToGVR(string, string) -> {}", Gvr::TYPE.name()), to_gvr);
    for resource in ["string, string", Gvr::TYPE.name()] {
        // A namespaced policy may leave the namespace out.
        for namespace in [", string", ""] {
            declarations.function(&format!("resource.Get({resource}{namespace}, string) -> map<string, dyn>"), get);
            for labels in ["", LABELS] {
                declarations
                    .function(&format!("resource.List({resource}{namespace}{labels}) -> map<string, dyn>"), list);
            }
        }
    }
}

fn to_gvr<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Returned<'b, 'v> {
    let (api_version, kind) = (arguments.text(0)?, arguments.text(1)?);
    let resource = Caller::with(|caller| Ok(discovery::by_kind(caller.cx, &kind_of(api_version, kind))?))?;
    let unknown = || failure(format_args!("no matches for kind {kind:?} in version {api_version:?}"));
    returns::<Opaque<Gvr>>(Gvr { api_version: api_version.into(), plural: resource.ok_or_else(unknown)?.plural })
}

fn get<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Returned<'b, 'v> {
    let (gvr, mut rest) = split(&arguments)?;
    let name = rest.pop().ok_or_else(no_such_overload)?;
    let found = Caller::with(|caller| {
        let Some((resource, namespace)) = locate(caller, &gvr, rest.pop())? else { return Ok(None) };
        // No object has such a name, and it must not reach an API path.
        if [name, namespace].iter().any(|part| part.contains(['/', '%'])) || ["", ".", ".."].contains(&name) {
            return Ok(None);
        }
        caller.get(resource.kind().at(namespace, name))
    })?;
    let absent = || failure(format_args!("failed to get resource: {} {name:?} not found", gvr.plural));
    returns::<reeve_cel::Value>(found.ok_or_else(absent)?)
}

fn list<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Returned<'b, 'v> {
    let (gvr, mut rest) = split(&arguments)?;
    let labels = match arguments.last() {
        Some(last) if last.get_type().kind() == types::Kind::Map => selector(&to_json(&**last).map_err(failure)?)?,
        _ => String::new(),
    };
    let found = Caller::with(|caller| {
        let Some((resource, namespace)) = locate(caller, &gvr, rest.pop())? else { return Ok(None) };
        let filter = Filter { namespace: namespace.into(), labels, ..Filter::default() };
        Ok(Some((caller.list(&resource.kind(), &filter)?, resource.name)))
    })?;
    let absent = || failure(format_args!("failed to list resource: {} resource not found", gvr.plural));
    let (items, kind) = found.ok_or_else(absent)?;
    returns::<reeve_cel::Value>(reeve_cel::Value::map([
        ("apiVersion", (&json!(gvr.api_version)).into()),
        ("kind", (&json!(kind + "List")).into()),
        ("metadata", (&json!({})).into()),
        ("items", items),
    ]))
}

/// The resource that a call names, and the strings that follow it.
fn split<'a>(arguments: &'a Vec<CowVal>) -> Result<(Gvr, Vec<&'a str>), ExecutionError> {
    let (gvr, taken) = match arguments.at::<Opaque<Gvr>>(0) {
        Ok(gvr) => (gvr.0.clone(), 1),
        Err(_) => (Gvr { api_version: arguments.text(0)?.into(), plural: arguments.text(1)?.into() }, 2),
    };
    let rest = (taken..arguments.len()).filter_map(|index| arguments.at::<CelString>(index).ok());
    Ok((gvr, rest.map(CelString::inner).collect()))
}

/// The kind to read and the namespace to read it in, if the caller may. None if there is no such kind.
fn locate<'a>(caller: &Caller<'a>, gvr: &Gvr, namespace: Option<&'a str>) -> Result<Option<(Resource, &'a str)>> {
    let namespace = namespace.or(caller.namespace).ok_or_else(|| Error::invalid("the call must name a namespace"))?;
    let resource = discovery::by_plural(caller.cx, group_of(&gvr.api_version), &gvr.plural)?;
    if let Some(own) = caller.namespace
        && (namespace != own || resource.as_ref().is_some_and(|resource| !resource.is_namespaced))
    {
        return Err(Error::Read(format!("a policy in the namespace {own} may not read {} outside it", gvr.plural)));
    }
    Ok(resource.map(|resource| (resource, namespace)))
}

/// A value such as `a,b` is refused, or text from an object could add to the selector.
fn selector(labels: &Value) -> Result<String, ExecutionError> {
    let mut requirements = Vec::new();
    for (key, value) in labels.entries() {
        let value = value.as_str().ok_or_else(no_such_overload)?;
        let checked = Selector::default().require(key, "In", &[value]);
        checked.map_err(|error| failure(format_args!("failed to list resource: {error}")))?;
        requirements.push(format!("{key}={value}"));
    }
    Ok(requirements.join(","))
}
