//! The rules for pod controllers, which are generated from a policy's rules for pods.

mod rewrite;
#[cfg(test)]
mod tests;

use reeve_sdk::ValueExt;
use serde_json::{Value, json};

use crate::{
    kinds::{CRON_JOB_TEMPLATE, TEMPLATE},
    matching::KindPattern,
};

pub(crate) const PREFIX: &str = "autogen-";
const ANNOTATION: &str = "pod-policies.kyverno.io/autogen-controllers";
const CRON_JOB: &str = "CronJob";
const CONTROLLERS: [&str; 7] =
    [CRON_JOB, "DaemonSet", "Deployment", "Job", "ReplicaSet", "ReplicationController", "StatefulSet"];
const MAX_NAME_BYTES: usize = 63;

pub(crate) struct Generated {
    /// The position in `spec.rules` of the rule that it is made from.
    pub source: usize,
    pub rule: Value,
}

/// The policy may be malformed.
pub(crate) fn rules(policy: &Value) -> Vec<Generated> {
    let (cron_job, others): (Vec<_>, Vec<_>) = controllers(policy).into_iter().partition(|kind| *kind == CRON_JOB);
    let variants = [(PREFIX, others, TEMPLATE), ("autogen-cronjob-", cron_job, CRON_JOB_TEMPLATE)];
    let mut generated = Vec::new();
    for (source, written) in policy.at("spec.rules").items().enumerate().filter(|(_, rule)| is_for_pods(rule)) {
        for (prefix, kinds, template) in variants.iter().filter(|(_, kinds, _)| !kinds.is_empty()) {
            let mut rule = written.clone();
            let name = [prefix, written["name"].text()].concat();
            rule["name"] = name[..name.floor_char_boundary(MAX_NAME_BYTES)].into();
            // The pod rule covers the other kinds, which have no pod template to look into.
            if let Some(Value::Array(filters)) = rule.pointer_mut("/match/any") {
                filters.retain(|filter| filter["resources"]["kinds"].is_null() || names_pods(&filter["resources"]));
            }
            for block in ["match", "exclude"] {
                rule.get_mut(block).into_iter().for_each(|block| replace_pods(block, kinds));
            }
            rewrite::for_template(&mut rule, template);
            generated.push(Generated { source, rule });
        }
    }
    generated
}

fn controllers(policy: &Value) -> Vec<&str> {
    let rules = || policy.at("spec.rules").items();
    let resources = || rules().flat_map(|rule| resources(&rule["match"]).chain(resources(&rule["exclude"])));
    let is_workload = |kind: &Value| kind == "Pod" || CONTROLLERS.contains(&kind.text());
    let is_needed = resources().any(|resources| resources["kinds"].items().any(is_workload));
    if !is_needed || rules().any(is_bound_to_its_kind) || resources().any(describes_only_pods) {
        return Vec::new();
    }
    match policy.at("metadata.annotations")[ANNOTATION].as_str() {
        None | Some("all") => CONTROLLERS.into(),
        Some("none") => Vec::new(),
        Some(listed) => {
            let mut kinds = Vec::from_iter(listed.split(',').map(str::trim).filter(|kind| !kind.is_empty()));
            kinds.sort_unstable();
            kinds
        }
    }
}

/// One such rule turns the generation off for the whole policy.
fn is_bound_to_its_kind(rule: &Value) -> bool {
    let has_json_patch = |mutation: &Value| !mutation["patchesJson6902"].text().is_empty();
    let mutation = &rule["mutate"];
    rule["generate"].entries().any(|(_, value)| *value != json!({}))
        || has_json_patch(mutation)
        || mutation["foreach"].items().any(has_json_patch)
}

/// A controller doesn't share its pods' names, labels or annotations.
fn describes_only_pods(resources: &Value) -> bool {
    let is_mixed = resources["kinds"].items().count() > 1 && names_pods(resources);
    let has_names = !resources["name"].text().is_empty() || resources["names"].items().next().is_some();
    is_mixed || has_names || !resources["selector"].is_null() || !resources["annotations"].is_null()
}

fn is_for_pods(rule: &Value) -> bool {
    let excludes_kinds = resources(&rule["exclude"]).any(|resources| resources["kinds"].items().next().is_some());
    resources(&rule["match"]).any(names_pods)
        && (!excludes_kinds || resources(&rule["exclude"]).any(names_pods))
        && rule["mutate"]["targets"].is_null()
        && !rule["name"].text().starts_with(PREFIX)
}

/// Each `resources` of a `match` or an `exclude`.
fn resources(block: &Value) -> impl Iterator<Item = &Value> {
    [block].into_iter().chain(block["any"].items()).chain(block["all"].items()).map(|filter| &filter["resources"])
}

fn names_pods(resources: &Value) -> bool {
    resources["kinds"].items().any(|kind| KindPattern::parse(kind.text()).is_some_and(|it| it.kind == "Pod"))
}

fn replace_pods(block: &mut Value, controllers: &[&str]) {
    if names_pods(&block["resources"]) {
        block["resources"]["kinds"] = json!(controllers);
    }
    for list in ["any", "all"] {
        let filters = block.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        filters.for_each(|filter| replace_pods(filter, controllers));
    }
}
