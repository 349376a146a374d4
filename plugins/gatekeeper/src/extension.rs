//! The webhook's rules and the watches that the stored policies need, and the problems that lie between policies.

use std::collections::BTreeMap;

use reeve_sdk::{AdmissionPhase, Extension, Fault, KUBERNETES, prelude::*};

use crate::{
    config::Config,
    constraint::{AUDIT_POINT, Constraint, VALIDATION_POINT},
    crds,
    expansion::ExpansionTemplate,
    index::{self, Filed},
    inventory, kinds,
    mutation::Mutator,
    policies,
    settings::Settings,
    template::{Code, Template},
};

pub(crate) fn of(cx: &Context, settings: &Settings) -> Result<Extension> {
    let mut extension = Extension::default();
    let known_kinds = index::kinds(cx)?;
    let templates = index::TEMPLATES.in_force(cx)?;
    let constraints = index::CONSTRAINTS.in_force(cx)?;
    let config: Config = index::CONFIGS.all(cx)?.into_iter().map(|filed| filed.policy).collect();
    let synced = inventory::kinds(&config, &known_kinds);

    extension.objects.extend(known_kinds.iter().filter(|kind| kind.group == kinds::CONSTRAINTS).map(watch_constraints));
    // If one of these can't be listed, only the policies that read it fail.
    extension.objects.extend(synced.iter().map(|kind| watch_inventory(kind, &config).isolated()));
    if constraints.iter().any(|filed| !filed.origin.is_file()) {
        extension.objects.extend(kinds::REPORTS.iter().map(|kind| Access::watch(kind).isolated().lazy()));
    }

    // Offline the given files are the inventory, whichever kinds they have.
    let is_offline = settings.is_gator() || known_kinds.iter().any(|kind| kind.source == kinds::MANIFESTS);
    let templates = BTreeMap::from_iter(templates.iter().map(|filed| (&filed.origin.name, &filed.policy)));
    for Filed { origin, policy } in &constraints {
        let constraint = Constraint::parse(policy)?;
        let template = templates.get(&constraint.template()).copied();
        let problem = constraint.problem(template).map(|(fault, _)| fault);
        let problem = problem.or_else(|| template.filter(|_| !is_offline).and_then(|it| not_synced(it, &synced)));
        extension.problems.extend(problem.map(|fault| (origin.reference(), fault.to_string())));
        if let Some(template) = template {
            extension.admits.extend(constraint_rules(&constraint, template, settings));
            extension.objects.extend(reveal_secrets(&constraint, template));
        }
    }

    let mutators = index::MUTATORS.in_force(cx)?;
    for filed in &mutators {
        let mutator = Mutator::parse(&filed.policy)?;
        extension.admits.extend(rules(&mutator.kinds(), &mutator.operations(), AdmissionPhase::Mutate));
    }
    let expansions = index::EXPANSIONS.in_force(cx)?;
    for filed in &expansions {
        let expansion = ExpansionTemplate::parse(&filed.policy)?;
        extension.admits.extend(rules(&expansion.kinds(), &settings.operations, AdmissionPhase::Validate));
    }
    let conflicts = policies::conflicts(&mutators, &expansions)?;
    extension.problems.extend(conflicts.into_iter().map(|(origin, fault)| (origin.reference(), fault.to_string())));
    Ok(extension)
}

fn watch_constraints(kind: &Kind) -> Access {
    if kind.source == kinds::FILES {
        return Access::watch(kind);
    }
    Access::watch(&kind.in_source(KUBERNETES)).and([Right::Patch]).version(crds::CONSTRAINT_VERSION).lazy()
}

/// Several versions of a kind are named so that one of them is served, and the preferred one is.
fn watch_inventory(kind: &Kind, config: &Config) -> Access {
    match config.synced.get(&kind.qualified()).filter(|versions| versions.len() == 1).and_then(|it| it.first()) {
        Some(version) if !kinds::is_own(kind) => Access::watch(kind).version(version),
        _ => Access::watch(kind),
    }
}

fn not_synced(template: &Template, synced: &[Kind]) -> Option<Fault> {
    let missing = template.inventory_kinds.iter().find(|name| synced.iter().all(|kind| kind.name != **name))?;
    let cause =
        format_args!("its template reads {missing} from data.inventory, and no Config or SyncSet names that kind");
    Some(Fault::new("NotSynced", cause))
}

fn constraint_rules(constraint: &Constraint, template: &Template, settings: &Settings) -> Vec<Admits> {
    let operations = if template.operations.is_empty() { &settings.operations } else { &template.operations };
    let rules = rules(&constraint.matcher.kinds(), operations, AdmissionPhase::Validate);
    let point = settings.enforcement_point.as_deref();
    match (constraint.action(point.unwrap_or(VALIDATION_POINT)), constraint.action(point.unwrap_or(AUDIT_POINT))) {
        (Some(_), _) => rules,
        (None, Some(_)) => rules.into_iter().map(Admits::audit_only).collect(),
        (None, None) => Vec::new(),
    }
}

fn rules(kinds: &[(&str, &str)], operations: &[impl AsRef<str>], phase: AdmissionPhase) -> Vec<Admits> {
    let rules = kinds.iter().flat_map(|(group, kind)| Admits::for_kind(group, kind));
    rules.map(|rule| rule.operations(operations.iter().map(AsRef::as_ref)).only_in(phase)).collect()
}

/// Without this right a rule would see a Secret's values masked. Asking has status name it if it is not granted.
fn reveal_secrets(constraint: &Constraint, template: &Template) -> Option<Access> {
    let is_for_secrets = constraint.matcher.kinds().iter().any(|kind| matches!(kind, ("" | "*", "Secret" | "*")));
    let reads_data = || template.code.as_ref().is_some_and(Code::reads_data);
    (is_for_secrets && reads_data()).then(|| Access::to(&Kind::SECRET, [Right::Reveal]))
}
