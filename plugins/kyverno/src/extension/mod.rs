//! The webhook rules and the reads that the stored policies need.

mod demands;
mod webhook_rules;

use std::collections::{BTreeMap, BTreeSet};

use reeve_sdk::{Access, Context, Extension, ReadError};

pub(crate) use self::demands::Demands;
use self::webhook_rules::WebhookRules;
use crate::index;

/// The host takes 256 kinds in all, so tenants' policies must not be able to ask for that many.
const MAX_KINDS_FOR_TENANTS: usize = 128;

pub(crate) fn of(cx: &Context) -> Result<Extension, ReadError> {
    let mut extension = Extension::default();
    let mut rules = WebhookRules::default();
    let mut of_tenants = BTreeMap::<&str, Vec<&Demands>>::new();
    let mut by_namespace = BTreeMap::<String, Vec<Access>>::new();
    let all = Demands::all(cx)?;
    for demands in &all {
        match demands.origin.confinement() {
            Some(namespace) => of_tenants.entry(namespace).or_default().push(demands),
            None => rules.add(cx, demands)?,
        }
        let known = match demands.origin.confinement() {
            Some(namespace) => by_namespace.entry(namespace.into()).or_default(),
            None => &mut extension.objects,
        };
        for access in demands.accesses(cx)? {
            if !known.contains(&access) {
                known.push(access);
            }
        }
    }
    extension.objects.extend(in_turns(by_namespace.into_values()));
    let rules_of_tenants = WebhookRules::of_tenants(cx, &of_tenants)?;
    extension.admits = BTreeSet::from_iter([rules.finish(), rules_of_tenants.finish()].concat()).into_iter().collect();
    for origin in index::ignored_exceptions(cx)? {
        let why = format!("it has no effect, since the setting exceptionNamespaces does not name {}", origin.namespace);
        extension.warnings.push((origin.reference(), why));
    }
    Ok(extension)
}

/// Each namespace gets its first kind before any gets its second, so that none can crowd another out.
fn in_turns(by_namespace: impl Iterator<Item = Vec<Access>>) -> Vec<Access> {
    let mut asked = Vec::from_iter(by_namespace.flat_map(|accesses| accesses.into_iter().enumerate()));
    asked.sort_by_key(|(turn, _)| *turn);
    let mut kinds = BTreeSet::new();
    let has_room = |access: &Access| {
        kinds.contains(&access.kind) || (kinds.len() < MAX_KINDS_FOR_TENANTS && kinds.insert(access.kind.clone()))
    };
    asked.into_iter().map(|(_, access)| access).filter(has_room).collect()
}
