//! Roles and ClusterRoles, and aggregation where no controller manager has done it.

use std::collections::BTreeSet;

use reeve_sdk::{Entry, Items, Packed, prelude::*};

use crate::{
    FILES,
    field::Field,
    keys, pack, rules,
    selector::{self, Selector},
};

pub(crate) fn entries(target: &ObjectRef, scope: &str, role: &Field) -> Vec<Entry> {
    let key = String::from(keys::role(scope, &target.name));
    if !scope.is_empty() {
        let rules = role.get("rules").sound_items(read_namespaced_rule);
        return vec![Entry { key, value: pack([pack(rules)]) }];
    }

    let (metadata, aggregation) = (role.get("metadata"), role.get("aggregationRule"));
    let labels = selector::read_labels(&metadata.get("labels"));
    let is_stored = target.kind.source != FILES && !metadata.get("resourceVersion").text().is_empty();
    let (rules, selectors) = if is_stored || aggregation.is_absent() {
        (role.get("rules").sound_items(rules::read), Vec::new())
    } else {
        // The controller manager would overwrite the rules that such a role lists.
        (Vec::new(), read_aggregation(&aggregation))
    };
    let value = pack([pack(rules), pack(selectors), pack(labels.as_flattened())]);
    let finders = labels.iter().map(|[label, value]| keys::labelled(label, value)).chain([keys::cluster_roles()]);
    let mut entries: Vec<_> = finders.map(|finder| Entry { key: finder.into(), value: key.clone().into() }).collect();
    entries.push(Entry { key, value });
    entries
}

fn read_namespaced_rule(rule: &Field) -> Vec<u8> {
    let urls = rule.get("nonResourceURLs");
    if !urls.strings().is_empty() {
        urls.fault("are only for ClusterRoles");
    }
    rules::read(rule)
}

fn read_aggregation(aggregation: &Field) -> Vec<Vec<u8>> {
    let selectors = aggregation.get("clusterRoleSelectors").sound(Field::required_items);
    selectors.iter().flatten().filter_map(|selector| selector.sound(Selector::read)).collect()
}

struct Role<'a> {
    rules: Items<'a>,
    /// Of the ClusterRoles whose rules it takes.
    selectors: Items<'a>,
    labels: Items<'a>,
}

impl<'a> Role<'a> {
    fn unpack(entry: &'a [u8]) -> Self {
        let mut fields = Items::new(entry);
        Self { rules: fields.list(), selectors: fields.list(), labels: fields.list() }
    }
}

pub(crate) fn allows(cx: &Context, entry: &[u8], question: &Question) -> Result<bool> {
    let role = Role::unpack(entry);
    if role.selectors.is_empty() {
        Ok(rules::cover(role.rules, question))
    } else {
        aggregate_allows(cx, role.selectors, question)
    }
}

/// Follows each selector once, so it reaches the fixed point and a cycle ends.
fn aggregate_allows(cx: &Context, selectors: Items, question: &Question) -> Result<bool> {
    let mut pending: Vec<_> = selectors.map(<[u8]>::to_vec).collect();
    let mut followed = BTreeSet::new();
    while let Some(packed) = pending.pop() {
        if !followed.insert(packed.clone()) {
            continue;
        }
        let selector = Selector(&packed);
        for entry in candidates(cx, selector)?.lists().flatten() {
            let role = Role::unpack(entry);
            if selector.matches(&role.labels) {
                if rules::cover(role.rules, question) {
                    return Ok(true);
                }
                pending.extend(role.selectors.map(<[u8]>::to_vec));
            }
        }
    }
    Ok(false)
}

/// The ClusterRoles that have a label on which the selector insists, or else all of them.
fn candidates(cx: &Context, selector: Selector) -> Result<Packed> {
    let roles = match selector.required_label() {
        Some((label, values)) => {
            keys::lookup(cx, values.map(|value| keys::labelled(label, str::from_utf8(value).unwrap_or_default())))?
        }
        None => keys::lookup(cx, [keys::cluster_roles()])?,
    };
    Ok(cx.lookup_packed(&roles.lists().flatten().collect())?)
}
