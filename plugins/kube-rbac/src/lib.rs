//! Decides requests by Kubernetes RBAC, and by AccessRules, which can deny, expire and select namespaces.
//!
//! `observe` indexes each role and AccessRule under its own key. It also puts a [`binding_entry`] under each
//! subject that is named. So a [`decision`] is one call to the host whatever the cluster's size: it gets the caller's
//! binding entries, with the roles and AccessRules that they point to.

mod access_rule;
mod binding;
mod binding_entry;
mod builtin;
mod bypasses;
mod decision;
mod equivalents;
mod keys;
mod labels;
mod manifest;
mod namespace;
mod probe;
mod reader;
mod report;
mod role;
mod rules;
mod spelling;
mod status;
mod subject;
#[cfg(test)]
mod tests;
mod window;

use reeve_sdk::{KUBERNETES, Packed, prelude::*};

use crate::{
    manifest::Manifest,
    reader::{Faults, Reader},
};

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
            // In this version, the host keeps a key's last JSON object while its value is anything else.
            .uses(watch(&Kind::KEY).version("json"))
            .uses(Access::read(&probe::REVIEW).optional().and([Right::Create]));
        for kind in [ROLE, CLUSTER_ROLE, ROLE_BINDING, CLUSTER_ROLE_BINDING, Kind::NAMESPACE] {
            description = description.uses(watch(&kind)).uses(watch(&kind.in_source(FILES)));
        }
        Ok(description)
    }
}

impl Observe for KubeRbac {
    /// It never fails, since that would fail every decision. A unit reports what is wrong with an object.
    fn observe(&self, object: &Object) -> Result<Observation> {
        let (target, faults) = (&object.reference, Faults::default());
        let entries = match Manifest::of(object) {
            Ok(Manifest { value, held }) => {
                // The source `files` reports its own.
                if let Some(why) = held.as_ref().filter(|_| target.kind.is(&Kind::KEY)) {
                    faults.add(format!("{why}, so the key's last rule stays if it is a Deny"));
                }
                entries(target, &Reader::root(&value, &faults), held.is_some())
            }
            Err(why) => {
                faults.add(why);
                Vec::new()
            }
        };
        Ok(Observation { entries, units: report::units(target, faults.summary()) })
    }
}

fn entries(target: &ObjectRef, manifest: &Reader, is_held: bool) -> Vec<reeve_sdk::Entry> {
    // As kubectl would apply a manifest: in `default` if it names no namespace, and in none if its kind has none.
    let namespace = if target.namespace.is_empty() { "default" } else { &target.namespace };
    let counts = || !is_held && (target.kind.source != FILES || check_file(target, manifest));
    match &*target.kind.name {
        "Role" => role::entries(target, namespace, counts().then_some(manifest)),
        "ClusterRole" => role::entries(target, "", counts().then_some(manifest)),
        "RoleBinding" if counts() => binding::entries(target, namespace, manifest),
        "ClusterRoleBinding" if counts() => binding::entries(target, "", manifest),
        "Namespace" if counts() => namespace::entries(target, manifest),
        "AccessRule" | "Key" => access_rule::entries(target, manifest, is_held),
        _ => Vec::new(),
    }
}

/// Reports what an API server would refuse at the top of a manifest. Returns whether its version is known.
fn check_file(target: &ObjectRef, manifest: &Reader) -> bool {
    let own: &[&str] = match &*target.kind.name {
        "Role" => &["rules"],
        "ClusterRole" => &["rules", "aggregationRule"],
        "Namespace" => &["spec", "status"],
        _ => &["roleRef", "subjects"],
    };
    manifest.expect_only(&[&["apiVersion", "kind", "metadata"], own].concat());
    let expected = if target.kind.group.is_empty() { "v1" } else { "rbac.authorization.k8s.io/v1" };
    let check = |version: &Reader| {
        // It has the same fields as v1.
        if version.text() != "rbac.authorization.k8s.io/v1beta1" {
            version.expect_default(expected);
        }
    };
    manifest.get("apiVersion").if_valid(check).is_some()
}

/// A decision reads entries in place and steps over what it doesn't need, so a large role costs it no allocation.
fn pack<T: AsRef<[u8]>>(items: impl IntoIterator<Item = T>) -> Vec<u8> {
    Packed::from_iter(items).into()
}

impl Authorize for KubeRbac {
    fn authorize(&self, cx: &Context, question: &Question) -> Result<Verdict> {
        probe::answer(question).map_or_else(|| decision::decide(cx, question), Ok)
    }
}

impl Reconcile for KubeRbac {
    fn reconcile(&self, cx: &Context, work: &Work) -> Result<Answer> {
        report::publish(cx, work)
    }
}

reeve_sdk::export!(KubeRbac: observe, authorize, reconcile);
