//! The admission rules and the rights that the bound policies need.

use std::rc::Rc;

use reeve_cel_policy::schema;
use reeve_sdk::{AdmissionPhase, Extension, KUBERNETES, Policy, isolate, prelude::*};

use crate::{
    catalog::{Bound, Catalog},
    kinds::{FILES, SOURCES},
};

pub(crate) fn of(cx: &Context, catalog: &Catalog) -> Extension {
    let mut extension = Extension::default();
    for bound in &catalog.bound {
        let definition = &bound.definition;
        let phase = if definition.is_mutating() { AdmissionPhase::Mutate } else { AdmissionPhase::Validate };
        for rule in definition.constraints.iter().flat_map(|constraints| constraints.admits()) {
            extension.objects.extend(for_rule(bound, &rule));
            let rule = rule.only_in(phase);
            let rule = if definition.is_mutating() && !definition.is_reinvoked() { rule.once() } else { rule };
            extension.admits.push(if bound.is_stored() { rule.audit_only() } else { rule });
        }
        extension.objects.extend(for_parameters(cx, bound));
        if let Some(params) = bound.optional_parameters().filter(|_| bound.lacks_param_kind) {
            let (kind, version) = (params.kind.qualified(), &params.version);
            let message =
                format!("spec.paramKind: there is no kind {kind} in {version}; with no cluster, give its CRD");
            extension.problems.push((definition.reference.clone(), message));
        }
    }

    // In a cluster these are ordinary steps of a rollout, but a file that does nothing is likely a mistake.
    for binding in catalog.dangling.iter().filter(|it| it.reference.kind.source == FILES && it.fault.is_none()) {
        let message = format!("spec.policyName: there is no policy named {}", binding.policy_name);
        extension.problems.push((binding.reference.clone(), message));
    }
    for (reference, definition) in catalog.definitions.iter().filter(|(it, _)| it.kind.source == FILES) {
        if !catalog.bound.iter().any(|bound| Rc::ptr_eq(&bound.definition, definition)) {
            extension.warnings.push((reference.clone(), "no binding names it, so it is not in force".into()));
        }
    }
    extension
}

fn for_rule(bound: &Bound, rule: &Admits) -> Vec<Access> {
    let definition = &bound.definition;
    let mut accesses = Vec::new();
    if definition.is_mutating() {
        accesses.push(Access::to(&Kind::parse(KUBERNETES, "*"), [Right::Mutate]));
    }
    let names_versions = definition.constraints.iter().chain([&bound.binding.resources]).any(|it| it.names_versions());
    if !schema::is_built_in(&rule.group) && (names_versions || definition.applies_configurations()) {
        accesses.extend(SOURCES.map(|source| Access::read(&Kind::CRD.in_source(source))));
    }
    let names_secrets = matches!(&*rule.group, "" | "*") && rule.resources.iter().any(|it| it == "secrets");
    let written = definition.spec.to_string();
    if names_secrets && [".data", "?data", "'data'"].iter().any(|field| written.contains(field)) {
        accesses.push(Access::to(&Kind::SECRET, [Right::Reveal]));
    }
    accesses
}

fn for_parameters(cx: &Context, bound: &Bound) -> Vec<Access> {
    let (Some(kind), Some(param_ref)) = (&bound.definition.param_kind, &bound.binding.param_ref) else {
        return Vec::new();
    };
    let in_files = kind.kind.in_source(FILES);
    let mut accesses = vec![Access::read(&in_files)];
    // Parameters that are in files need no right in the cluster.
    let policy = Policy::new(&bound.binding.policy_name).rule(&bound.binding.reference.name);
    let has_files = || param_ref.find(cx, &in_files, "").is_ok_and(|found| !found.is_empty());
    if bound.is_stored() || !isolate(policy, has_files).unwrap_or(false) {
        accesses.push(Access::read(&kind.kind).version(&kind.version));
    }
    if kind.kind == Kind::SECRET {
        accesses = accesses.into_iter().map(|access| access.and([Right::Reveal])).collect();
    }
    if bound.optional_parameters().is_some() {
        accesses.extend(SOURCES.map(|source| Access::read(&Kind::CRD.in_source(source))));
    }
    accesses
}
