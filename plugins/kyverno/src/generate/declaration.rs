//! One `data`, `clone` or `cloneList`, with the kind and the place of what it makes.

use reeve_sdk::{Fault, Field, Kind, ObjectRef, ValueExt};
use serde_json::Value;

use super::{Downstream, Wanted};
use crate::{
    error::{Error, Result},
    objects::{self, Selection},
    variables::{Scope, Template, Text},
};

pub(super) const FIELDS: [&str; 8] = ["apiVersion", "kind", "name", "namespace", "uid", "data", "clone", "cloneList"];
/// For one trigger. Each is a write, and a tenant may choose the list that a `foreach` goes through.
const MAX_OBJECTS: usize = 10_000;

pub(super) struct Declaration {
    namespace: Text,
    source: Source,
}

enum Source {
    Data { kind: Kind, api_version: String, name: Text, data: Template },
    Clone { kind: Kind, name: Text, from_namespace: Text, from_name: Text },
    List { kinds: Vec<Kind>, from: Selection },
}

impl Declaration {
    pub(super) fn is_in(field: &Field) -> bool {
        given(field).contains(&true)
    }

    pub(super) fn compile(field: &Field) -> Result<Self, Fault> {
        let source = match given(field) {
            [_, false, false] => Source::Data {
                kind: objects::kind_in(field)?,
                api_version: field.get("apiVersion").required_text()?.into(),
                name: required(&field.get("name"))?,
                data: Template::compile(&field.get("data"))?,
            },
            [false, true, false] => {
                let clone = field.get("clone");
                clone.expect_only(&["namespace", "name"])?;
                Source::Clone {
                    kind: objects::kind_in(field)?,
                    name: required(&field.get("name"))?,
                    from_namespace: Text::compile(&clone.get("namespace"))?,
                    from_name: required(&clone.get("name"))?,
                }
            }
            [false, false, true] => {
                let list = field.get("cloneList");
                list.expect_only(&["namespace", "kinds", "selector"])?;
                let kind = |item: &Field| {
                    let text = item.required_text()?;
                    let (api_version, kind) = text.rsplit_once('/').unwrap_or(("v1", text));
                    objects::kind_of(api_version, kind, item)
                };
                let kinds = list.get("kinds").items()?.iter().map(kind).collect::<Result<Vec<_>, _>>()?;
                if kinds.is_empty() {
                    return Err(list.get("kinds").invalid("is required"));
                }
                required(&list.get("namespace"))?;
                Source::List { kinds, from: Selection::compile(&list)? }
            }
            _ => return Err(field.invalid("may have only one of `data`, `clone` and `cloneList`")),
        };
        Ok(Self { namespace: Text::compile(&field.get("namespace"))?, source })
    }

    pub(super) fn kinds(&self) -> impl Iterator<Item = (&Kind, bool)> {
        let (kinds, is_cloned) = match &self.source {
            Source::Data { kind, .. } => (std::slice::from_ref(kind), false),
            Source::Clone { kind, .. } => (std::slice::from_ref(kind), true),
            Source::List { kinds, .. } => (&kinds[..], true),
        };
        kinds.iter().map(move |kind| (kind, is_cloned))
    }

    pub(super) fn add_to(&self, wanted: &mut Wanted, scope: &Scope) -> Result<()> {
        let namespace = objects::namespace(&self.namespace, scope)?;
        match &self.source {
            Source::Data { kind, api_version, name, data } => {
                let target = kind.at(namespace, objects::name(name, scope)?);
                add(wanted, Downstream::new(target, api_version, data.evaluate(scope)?.into_owned())?)
            }
            Source::Clone { kind, name, from_namespace, from_name } => {
                let target = kind.at(namespace, objects::name(name, scope)?);
                let source = kind.at(objects::namespace(from_namespace, scope)?, objects::name(from_name, scope)?);
                match scope.reader().get(&source)? {
                    Some(object) => add_clone(wanted, target, source, object),
                    None => {
                        wanted.missing_sources.push(source);
                        Ok(())
                    }
                }
            }
            Source::List { kinds, from } => kinds.iter().try_for_each(|kind| {
                from.find(kind, scope)?.into_iter().try_for_each(|(source, object)| {
                    add_clone(wanted, kind.at(&namespace, &source.name), source, object)
                })
            }),
        }
    }
}

/// Whether it has `data`, `clone` and `cloneList`. Older releases of Kyverno stored the last two as empty maps.
fn given(field: &Field) -> [bool; 3] {
    let has_entries = |key| field.value()[key].entries().next().is_some();
    [!field.get("data").is_absent(), has_entries("clone"), has_entries("cloneList")]
}

fn required(field: &Field) -> Result<Text, Fault> {
    field.required_text()?;
    Text::compile(field)
}

fn add_clone(wanted: &mut Wanted, target: ObjectRef, source: ObjectRef, object: Value) -> Result<()> {
    // A rule for every namespace also matches the one that the source is in.
    if target == source { Ok(()) } else { add(wanted, Downstream::clone_of(source, object, target)?) }
}

fn add(wanted: &mut Wanted, downstream: Downstream) -> Result<()> {
    if wanted.objects.len() == MAX_OBJECTS {
        return Err(Error::Invalid(format!("a rule may generate at most {MAX_OBJECTS} objects for one trigger")));
    }
    wanted.objects.push(downstream);
    Ok(())
}
