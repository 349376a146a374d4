//! How a description and a grant narrow the watch of a kind, and which reads that leaves without an answer.

use std::collections::BTreeSet;

use reeve_contract::{
    API, Access, Detail, Fields, KUBERNETES, Kind, OPENED, OWNER_ANNOTATION, ObjectRef, ReadError, Right, Selector,
    names,
};
use serde_json::{Value, json};

use super::{Grant, REVIEW};
use crate::{Object, Selection, Shape, pointer};

const MAX_LABEL_KEYS: usize = 16;
/// With any other right alone, the plugin needs to see no object.
const WATCHING: [Right; 4] = [Right::Read, Right::Apply, Right::Patch, Right::Delete];

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Narrowing {
    pub selection: Selection,
    /// What the plugin is shown of the objects in the table, unless that is all of each.
    shown: Option<Fields>,
    /// The source need only give metadata.
    pub needs_only_metadata: bool,
}

impl Narrowing {
    /// By labels and fields. The error says what is wrong with the entry.
    pub(super) fn new(access: &Access) -> Result<Self, String> {
        if let Some(fault) = fault_of(access) {
            return Err(fault.into());
        }
        let labels = access.labels.parse::<Selector>().and_then(|labels| labels.validate().map(|()| labels));
        let labels = labels.map_err(|error| format!("`labels`: {error}"))?;
        let label_keys = BTreeSet::from_iter(labels.keys().map(str::to_owned).chain(access.label_keys.clone()));
        let of_labels = Vec::from_iter(label_keys.iter().map(|key| pointer("/metadata/labels", key)));
        let of_labels = || of_labels.iter().map(String::as_str);
        let (shown, shape, needs_only_metadata) = match &access.fields {
            Some(pointers) => {
                let with = |more: Option<&str>| {
                    let all = pointers.iter().map(String::as_str).chain(of_labels()).chain(more);
                    Fields::of_object(all).map_err(|error| format!("`fields` {error}"))
                };
                let mark = pointer("/metadata/annotations", OWNER_ANNOTATION);
                let held = with(access.verbs.contains(&Right::Apply).then_some(&mark))?;
                // A watch of metadata drops large annotations, which would then seem to be absent.
                let is_metadata =
                    |it: &String| it.starts_with("/metadata/") && !it.starts_with("/metadata/annotations");
                (Some(with(None)?), Shape::Fields(held), pointers.iter().all(is_metadata))
            }
            None if access.on_demand => {
                let shown = Fields::exactly(["/metadata/name", "/metadata/namespace"].into_iter().chain(of_labels()));
                (Some(shown.map_err(|error| format!("`labelKeys` {error}"))?), Shape::Name { label_keys }, true)
            }
            None => (None, Shape::Uncut, false),
        };
        Ok(Self { selection: Selection { namespaces: None, labels, shape }, shown, needs_only_metadata })
    }

    /// Whether the entry asks for less than whole objects with any labels.
    pub(super) fn is_asked_for(access: &Access) -> bool {
        !access.labels.is_empty() || access.fields.is_some() || access.on_demand || !access.label_keys.is_empty()
    }

    /// The answer to a `get` that finds nothing in the table.
    pub(crate) fn absence(&self, target: &ObjectRef) -> Result<(), ReadError> {
        match &self.selection.labels {
            labels if labels.is_empty() => Ok(()),
            labels => Err(ReadError::Denied(format!(
                "{target} may exist without the labels {labels}, which are all that the plugin watches; list by those instead"
            ))),
        }
    }

    /// Whether the table has all that a list with this selector would find.
    pub(crate) fn check_list(&self, kind: &Kind, selector: &Selector) -> Result<(), ReadError> {
        let watched = &self.selection.labels;
        if !selector.implies(watched) {
            return Err(ReadError::Denied(format!(
                "a list of {kind} must select the labels {watched}, or fewer objects"
            )));
        }
        let is_unknown = |key: &&str| self.shown.as_ref().is_some_and(|it| !it.covers(&["metadata", "labels", key]));
        let field = if self.selection.is_on_demand() { "labelKeys" } else { "fields" };
        selector.keys().find(is_unknown).map_or(Ok(()), |key| {
            Err(ReadError::Denied(format!("a list of {kind} can't select by the label {key}, which `{field}` lacks")))
        })
    }

    /// Tells the plugin which fields the object has been cut to, if it has.
    pub(crate) fn announce(&self, body: String) -> String {
        match &self.shown {
            Some(shown) if !self.selection.is_on_demand() => shown.announce(&body),
            _ => body,
        }
    }

    /// For a kind that is held on demand, what a list of metadata gives in place of fetching the object.
    pub(crate) fn name_only(&self, object: &Object, detail: Detail) -> Option<String> {
        let shown = self.shown.as_ref().filter(|_| self.selection.is_on_demand() && detail == Detail::Metadata)?;
        let labels = object.meta().labels.into_iter().filter(|(key, _)| shown.covers(&["metadata", "labels", key]));
        let (name, labels) = (object.name(), Value::from_iter(labels));
        let metadata = json!({"name": name.name(), "namespace": name.namespace(), "labels": labels});
        Some(shown.announce(&json!({"metadata": metadata}).to_string()))
    }
}

/// The namespaces in which the plugin may need to see objects of the kind. None for all.
///
/// What `extend` asks for changes with the policies, and a new watch would make every object seem to go and come. So
/// for a plugin with that hook, only the grant counts.
pub(super) fn namespaces(access: &Access, grant: &Grant, is_extensible: bool) -> Option<BTreeSet<String>> {
    let kind = access.kind();
    if kind.source != KUBERNETES || kind == Kind::NAMESPACE || kind == REVIEW {
        return None;
    }
    let rights = WATCHING.into_iter().filter(|right| is_extensible || access.verbs.contains(right));
    let lists: Option<Vec<_>> = rights.flat_map(|right| grant.scopes(&kind, right)).map(|it| it.namespaces).collect();
    // A plugin that asks for a namespace which it is not granted does not load.
    let asked = access.namespaces.clone().filter(|_| !is_extensible);
    asked.or(lists.map(|lists| lists.concat())).map(BTreeSet::from_iter)
}

fn fault_of(access: &Access) -> Option<&'static str> {
    let kind = access.kind();
    Some(if Narrowing::is_asked_for(access) && [API, OPENED].contains(&&*kind.source) {
        "`labels`, `fields` and `onDemand` are not for the sources `api` and `opened`"
    } else if access.on_demand && kind.source != KUBERNETES {
        "`onDemand` is only for the source `kubernetes`"
    } else if access.on_demand && access.watch {
        "`observe` needs each object, so `watch` can't go with `onDemand`; name `fields` instead"
    } else if access.fields.is_some() && (access.on_demand || kind.is(&Kind::SECRET)) {
        "`fields` is not for Secrets or with `onDemand`, where each object is fetched whole"
    } else if !access.label_keys.is_empty() && !access.on_demand {
        "`labelKeys` needs `onDemand`"
    } else if access.label_keys.len() > MAX_LABEL_KEYS || !access.label_keys.iter().all(|key| names::is_label_key(key))
    {
        "`labelKeys` must be at most 16 keys of labels, such as app.kubernetes.io/name"
    } else {
        return None;
    })
}
