//! Decides requests by Kubernetes RBAC, and by AccessRules, which can deny, expire and select namespaces.
//!
//! `observe` files each role and AccessRule under its own key, and a [`tie`] to it under each subject
//! that it concerns. So a [`decision`] is two lookups whatever the cluster's size: the caller's ties,
//! then what they lead to.

mod access_rule;
mod binding;
mod cluster_scoped;
mod decision;
mod field;
mod keys;
mod namespace;
mod report;
mod role;
mod rules;
mod selector;
mod subject;
#[cfg(test)]
mod tests;
mod tie;
mod window;

use reeve_sdk::{KUBERNETES, Packed, prelude::*};

use crate::field::{Faults, Field};

const RBAC_GROUP: &str = "rbac.authorization.k8s.io";
const ROLE: Kind = Kind::kubernetes(RBAC_GROUP, "Role");
const CLUSTER_ROLE: Kind = Kind::kubernetes(RBAC_GROUP, "ClusterRole");
const ROLE_BINDING: Kind = Kind::kubernetes(RBAC_GROUP, "RoleBinding");
const CLUSTER_ROLE_BINDING: Kind = Kind::kubernetes(RBAC_GROUP, "ClusterRoleBinding");
const ACCESS_RULE: Kind = Kind::kubernetes("reeve.dev", "AccessRule");
const FILES: &str = "files";

#[derive(Deserialize)]
struct KubeRbac;

impl Plugin for KubeRbac {
    fn describe(&self) -> Result<Description> {
        let watch = |kind: &Kind| Access::watch(kind).optional();
        let mut description = Description::new(env!("CARGO_PKG_VERSION"))
            .authorizes(Authorizes::domain(KUBERNETES).and_allows())
            .crd(serde_json::from_str(include_str!("crd.json"))?)
            .uses(watch(&ACCESS_RULE).version("v1").and([Right::Patch]))
            .uses(watch(&ACCESS_RULE.in_source(FILES)))
            .uses(watch(&Kind::KEY));
        for kind in [ROLE, CLUSTER_ROLE, ROLE_BINDING, CLUSTER_ROLE_BINDING, Kind::NAMESPACE] {
            description = description.uses(watch(&kind)).uses(watch(&kind.in_source(FILES)));
        }
        Ok(description)
    }
}

impl Observe for KubeRbac {
    /// Never fails, which would fail every decision. What is wrong with an object is for a unit to report.
    fn observe(&self, object: &Object) -> Result<Observation> {
        let (target, faults) = (&object.reference, Faults::default());
        let entries = match manifest(object) {
            Ok(manifest) => entries(target, &Field::root(&manifest, &faults)),
            Err(why) => {
                faults.add(why);
                Vec::new()
            }
        };
        Ok(Observation { entries, units: report::units(target, faults.summary()) })
    }
}

fn manifest(object: &Object) -> Result<Value, String> {
    let body: Value = object.parse().map_err(|error| error.to_string())?;
    if !object.reference.kind.is(&Kind::KEY) {
        return Ok(body);
    }
    let text = body["value"].as_str().ok_or("the value is not UTF-8")?;
    // A YAML parser would more than triple the module, and with it the time from a drop to serving.
    serde_json::from_str(text).map_err(|error| format!("the value is not JSON: {error}"))
}

fn entries(target: &ObjectRef, manifest: &Field) -> Vec<reeve_sdk::Entry> {
    // As kubectl would apply a manifest: in `default` if it names no namespace, and in none if its kind has none.
    let namespace = if target.namespace.is_empty() { "default" } else { &target.namespace };
    match &*target.kind.name {
        "Role" => role::entries(target, namespace, manifest),
        "ClusterRole" => role::entries(target, "", manifest),
        "RoleBinding" => binding::entries(target, namespace, manifest),
        "ClusterRoleBinding" => binding::entries(target, "", manifest),
        "Namespace" => namespace::entries(target, manifest),
        _ => access_rule::entries(target, manifest),
    }
}

/// A decision reads entries in place and steps over what it doesn't need, so a large role costs it no allocation.
fn pack<T: AsRef<[u8]>>(items: impl IntoIterator<Item = T>) -> Vec<u8> {
    Packed::from_iter(items).into()
}

impl Authorize for KubeRbac {
    fn authorize(&self, cx: &Context, question: &Question) -> Result<Verdict> {
        decision::decide(cx, question)
    }
}

impl Reconcile for KubeRbac {
    fn reconcile(&self, cx: &Context, work: &Work) -> Result<Answer> {
        report::publish(cx, work.unit.parse()?)
    }
}

reeve_sdk::export!(KubeRbac: observe, authorize, reconcile);
