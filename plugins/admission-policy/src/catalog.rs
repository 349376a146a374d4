//! The policies and bindings of all sources, and which binds which.

use std::{collections::BTreeMap, rc::Rc};

use reeve_cel_policy::{ParamKind, schema};
use reeve_sdk::{KUBERNETES, ReadError, isolate, prelude::*};

use crate::{
    kinds::{self, FILES},
    policy::{Binding, Definition},
};

const KEY: &str = "specs";

/// What the index holds of a policy or a binding. A write to its status or metadata leaves this as it is.
#[derive(Deserialize, Serialize)]
struct Entry {
    source: String,
    kind: String,
    name: String,
    spec: Value,
}

pub(crate) fn observe(object: &Object) -> Result<Observation> {
    let reference = &object.reference;
    let spec = object.parse::<Value>().map(|mut object| object["spec"].take()).unwrap_or_default();
    let entry = Entry {
        source: reference.kind.source.to_string(),
        kind: reference.kind.qualified(),
        name: reference.name.clone(),
        spec,
    };
    let observation = Observation::default().entry(KEY, &entry)?;
    let fault = if kinds::is_binding(&reference.kind) {
        Binding::new(reference.clone(), &entry.spec).fault
    } else {
        Definition::new(reference.clone(), entry.spec).expressions().err().map(|broken| broken.fault.clone())
    };
    Ok(match fault {
        None => observation.usable(),
        // An earlier version must not stand in for one that the API server accepts.
        Some(fault) if fault.reason == "Unsupported" || reference.kind.source == KUBERNETES => {
            observation.usable().problem(fault.to_string())
        }
        Some(fault) => observation.problem(fault.to_string()),
    })
}

#[derive(Default)]
pub(crate) struct Catalog {
    pub(crate) definitions: BTreeMap<ObjectRef, Rc<Definition>>,
    /// In the order of the policies' names, and then of the bindings'.
    pub(crate) bound: Vec<Bound>,
    /// The bindings whose policy does not exist.
    pub(crate) dangling: Vec<Binding>,
}

/// A policy with one of its bindings.
pub(crate) struct Bound {
    pub(crate) definition: Rc<Definition>,
    pub(crate) binding: Binding,
    /// Its [optional parameters](Bound::optional_parameters) are of a kind that does not exist.
    pub(crate) lacks_param_kind: bool,
}

impl Bound {
    fn new(cx: &Context, definition: Rc<Definition>, binding: Binding) -> Self {
        let bound = Self { definition, binding, lacks_param_kind: false };
        let exists = |kind: &ParamKind| isolate(bound.policy(), || kind.exists(cx, [FILES, KUBERNETES]));
        let lacks_param_kind = matches!(bound.optional_parameters().map(exists), Some(Ok(Ok(false))));
        Self { lacks_param_kind, ..bound }
    }

    /// A custom `paramKind` whose objects may be missing. If it were misspelt, every request would pass.
    pub(crate) fn optional_parameters(&self) -> Option<&ParamKind> {
        let may_find_none = self.binding.param_ref.as_ref().is_some_and(|param_ref| param_ref.may_find_none);
        self.definition.param_kind.as_ref().filter(|it| may_find_none && !schema::is_built_in(&it.kind.group))
    }

    /// The API server enforces it, so Reeve must not do so again.
    pub(crate) fn is_stored(&self) -> bool {
        self.binding.reference.kind.source == KUBERNETES
    }

    /// Where to look for parameters, in order.
    pub(crate) fn sources(&self) -> [&'static str; 2] {
        if self.is_stored() { [KUBERNETES, FILES] } else { [FILES, KUBERNETES] }
    }
}

impl Catalog {
    /// The catalog as the index has it now. A policy that has not changed stays compiled.
    pub(crate) fn refreshed(&self, cx: &Context) -> Result<Self, ReadError> {
        let mut catalog = Self::default();
        let mut bindings = BTreeMap::new();
        for Entry { source, kind, name, spec } in cx.lookup(KEY)? {
            let reference = Kind::parse(&source, &kind).named(name);
            if kinds::is_binding(&reference.kind) {
                bindings.insert(reference.clone(), Binding::new(reference, &spec));
                continue;
            }
            let unchanged = self.definitions.get(&reference).filter(|known| known.spec == spec).cloned();
            let definition = unchanged.unwrap_or_else(|| Definition::new(reference.clone(), spec).into());
            catalog.definitions.insert(reference, definition);
        }
        // A file stands for the stored binding of its name, so that no violation is listed twice.
        let in_files = bindings.keys().filter(|reference| reference.kind.source == FILES);
        for stored in Vec::from_iter(in_files.map(|file| file.kind.in_source(KUBERNETES).named(&file.name))) {
            bindings.remove(&stored);
        }
        for binding in bindings.into_values() {
            match catalog.definition_of(&binding) {
                Some(definition) => catalog.bound.push(Bound::new(cx, definition, binding)),
                None => catalog.dangling.push(binding),
            }
        }
        catalog.bound.sort_by_cached_key(|it| (it.binding.policy_name.clone(), it.binding.reference.name.clone()));
        Ok(catalog)
    }

    /// A binding in a file may name a stored policy, but a stored binding puts no file in force.
    fn definition_of(&self, binding: &Binding) -> Option<Rc<Definition>> {
        let of_binding = &binding.reference.kind;
        let kind = Kind { name: of_binding.name.trim_end_matches("Binding").to_owned().into(), ..of_binding.clone() };
        let find = |kind: &Kind| self.definitions.get(&kind.named(&binding.policy_name));
        find(&kind).or_else(|| find(&kind.in_source(KUBERNETES))).cloned()
    }

    pub(crate) fn compile(&self) {
        for bound in &self.bound {
            _ = bound.definition.expressions();
        }
    }
}
