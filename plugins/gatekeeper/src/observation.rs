//! What the plugin makes of each watched object.

use reeve_sdk::{Fault, KUBERNETES, Policy, ValueExt, isolate, prelude::*, status::is_true};

use crate::{
    config::Config,
    constraint::Constraint,
    expansion::ExpansionTemplate,
    index::{self, Key},
    inventory, kinds,
    mutation::Mutator,
    program::{Program, UNSUPPORTED},
    settings::Settings,
    status::Subject,
    template::Template,
    violations,
};

type Result<T> = serde_json::Result<T>;

/// The entries of one version of a policy, and what is wrong with it.
type Checked = (Observation, Option<Fault>);

pub(crate) fn of(object: &Object, settings: &Settings) -> Result<Observation> {
    let (target, kind) = (&object.reference, &object.reference.kind);
    // The host makes what is nested too deeply shallower, so this doesn't fail.
    let body: Value = object.parse()?;
    let (observation, fault) = match &*kind.group {
        _ if !kinds::is_own(kind) => return Ok(inventory::observe(target, &body)),
        _ if kinds::REPORTS.contains(kind) => return violations::observe(&body),
        _ if kind.is(&kinds::API_RESOURCE) => return index::file_kind(&Kind::parse(&kind.source, &target.name)),
        _ if kind.is(&Kind::CRD) => return definition(&body),
        _ if kind.is(&kinds::TEMPLATE) => template(target, &body, settings)?,
        _ if kind.is(&kinds::CONFIG) => config(target, Config::parse(&body), settings)?,
        _ if kind.is(&kinds::SYNC_SET) => config(target, Config::parse_sync_set(&body), settings)?,
        kinds::CONSTRAINTS => manifest(&index::CONSTRAINTS, target, &body, Constraint::parse(&body).err())?,
        kinds::MUTATIONS => {
            let fault = Mutator::parse(&body).map_or_else(Some, |mutator| mutator.unsupported());
            manifest(&index::MUTATORS, target, &body, fault)?
        }
        _ => manifest(&index::EXPANSIONS, target, &body, ExpansionTemplate::parse(&body).err())?,
    };
    let mut observation = if is_usable(fault.as_ref()) { observation.usable() } else { observation };
    if let Some(fault) = &fault {
        observation = observation.problem(fault.to_string());
    }
    if kind.is(&kinds::CONFIG) || kind.is(&kinds::SYNC_SET) || kind.source != KUBERNETES {
        return Ok(observation);
    }
    Ok(observation.unit(Unit::with(target.to_string(), &Subject::new(target, &body, fault))?))
}

/// A version that uses something unsupported is in force, and fails on what it matches.
fn is_usable(fault: Option<&Fault>) -> bool {
    fault.is_none_or(|fault| fault.reason == UNSUPPORTED)
}

/// Constraints can be watched once their CRD is served.
fn definition(crd: &Value) -> Result<Observation> {
    if crd["spec"]["group"] != kinds::CONSTRAINTS || !is_true(&crd["status"], "Established") {
        return Ok(Observation::default());
    }
    index::file_kind(&Kind::parse(KUBERNETES, &format!("{}.{}", crd.at("spec.names.kind").text(), kinds::CONSTRAINTS)))
}

fn template(target: &ObjectRef, body: &Value, settings: &Settings) -> Result<Checked> {
    let (mut template, mut fault) = match Template::parse(body, settings.preferred_engine) {
        Ok(template) => (template, None),
        Err(fault) => (Template::invalid(&fault), Some(fault)),
    };
    if let Some(code) = &template.code {
        let compiled = isolate(Policy::new(&target.name), || Program::compile(code));
        match compiled.unwrap_or_else(|failure| Err(Fault::new("Invalid", failure))) {
            Ok(program) => template.inventory_kinds = inventory::named_kinds(program.references()),
            Err(failure) => fault = Some(failure),
        }
        template.fault = fault.as_ref().map(Fault::to_string);
    }
    Ok((index::TEMPLATES.file(target, template)?, fault))
}

fn config(target: &ObjectRef, parsed: std::result::Result<Config, Fault>, settings: &Settings) -> Result<Checked> {
    let is_in_place = target.name == "config" && ["", &settings.namespace].contains(&target.namespace.as_str());
    if target.kind.is(&kinds::CONFIG) && !is_in_place {
        let cause = format_args!("only the Config {}/config counts", settings.namespace);
        return Ok((Observation::default(), Some(Fault::new("Ignored", cause))));
    }
    match parsed {
        Ok(config) => {
            let cause = "data.inventory has only the names, labels and annotations of Secrets";
            let fault = config.synced.contains_key("Secret").then(|| Fault::new(UNSUPPORTED, cause));
            Ok((index::CONFIGS.file(target, config)?, fault))
        }
        Err(fault) => Ok((Observation::default(), Some(fault))),
    }
}

/// Files only what the policy means, so that a write to its status or its labels changes nothing.
fn manifest(key: &Key<Value>, target: &ObjectRef, body: &Value, fault: Option<Fault>) -> Result<Checked> {
    if !is_usable(fault.as_ref()) {
        return Ok((Observation::default(), fault));
    }
    let manifest = json!({"kind": target.kind.name, "metadata": {"name": target.name}, "spec": body["spec"]});
    Ok((key.file(target, manifest)?, fault))
}
