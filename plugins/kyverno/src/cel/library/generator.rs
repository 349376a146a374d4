//! `generator.Apply`. It writes nothing: it adds to the objects that the policy wants.

use reeve_cel::{
    Declarations,
    library::{Arguments, returns, to_json, types::CelBool},
};
use reeve_sdk::ValueExt;
use serde_json::Value;

use super::{Caller, Downstream};
use crate::{
    cel::usage::kind_of,
    discovery,
    error::{Error, Result},
};

pub(super) fn declare(declarations: &mut Declarations) {
    declarations.function("generator.Apply(string, list<map<string, dyn>>) -> bool", |it| {
        let namespace = it.text(0)?;
        let given = to_json(&*it[1]);
        Caller::with(|caller| {
            let given = given.map_err(Error::invalid).and_then(|given| apply(caller, namespace, &given));
            given.map_err(|error| error.context("failed to generate resources"))
        })?;
        returns::<CelBool>(true)
    });
}

fn apply(caller: &Caller, namespace: &str, given: &Value) -> Result<()> {
    for object in given.items() {
        // What `resource.List` returns stands for its items.
        let is_list = object["kind"].text().ends_with("List") && object["items"].is_array();
        for object in if is_list { Vec::from_iter(object["items"].items()) } else { vec![object] } {
            let downstream = downstream(caller, namespace, object.clone())?;
            caller.generated.borrow_mut().push(downstream);
        }
    }
    Ok(())
}

fn downstream(caller: &Caller, namespace: &str, mut object: Value) -> Result<Downstream> {
    let required = |path| match object.at(path).text() {
        "" => Err(Error::invalid(format_args!("an object has no {path}"))),
        text => Ok(text),
    };
    let kind = kind_of(required("apiVersion")?, required("kind")?);
    let reference = kind.at(object.at("metadata.namespace").text(), required("metadata.name")?);
    let is_cluster_scoped = discovery::by_kind(caller.cx, &kind)?.is_some_and(|resource| !resource.is_namespaced);
    if let Some(own) = caller.namespace
        && (namespace != own || is_cluster_scoped)
    {
        return Err(Error::invalid(format_args!("a policy in the namespace {own} may not make a {kind} outside it")));
    }
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.remove("namespace");
        if !is_cluster_scoped && !namespace.is_empty() {
            metadata.insert("namespace".into(), namespace.into());
        }
    }
    Ok(Downstream { object, source: caller.read.borrow().contains(&reference).then_some(reference) })
}
