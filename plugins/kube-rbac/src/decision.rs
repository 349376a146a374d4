//! A Deny beats everything. Otherwise any binding or Allow will do. Otherwise there is no opinion.

use std::iter::once;

use reeve_sdk::{Items, prelude::*};

use crate::{
    ACCESS_RULE, access_rule,
    binding_entry::{BindingEntry, Effect},
    keys,
    role::Role,
    rules::Attributes,
    subject::caller_keys,
};

const NO_MATCH: &str = "no binding or AccessRule allows it";
const DISCOVERY: [&str; 4] = ["/api", "/apis", "/apis/reeve.dev", "/apis/reeve.dev/v1"];
const MAX_MISSING_ROLES_LISTED: usize = 5;

pub(crate) fn decide(cx: &Context, question: &Question) -> Result<Verdict> {
    // The cluster-wide binding entries, then those of the request's namespace. A URL is in none.
    let namespace = Some(&*question.namespace).filter(|namespace| !namespace.is_empty() && question.path.is_empty());
    let keys = keys::pack(once("").chain(namespace).flat_map(|scope| caller_keys(question, scope)));
    // Each entry comes with the roles or AccessRules that it points to.
    let found = cx.lookup_linked(&keys, BindingEntry::TARGET)?;
    let bindings = || found.iter().map(|(entry, targets)| (BindingEntry::unpack(entry), targets));

    for (binding, targets) in bindings().filter(|(binding, _)| binding.effect == Effect::Deny) {
        if holds(cx, &binding, targets, question)? && !(binding.is_in_cluster && is_for_removal(cx, question)?) {
            return Ok(Verdict::Deny(binding.reason().into()));
        }
    }
    for (binding, targets) in bindings().filter(|(binding, _)| binding.effect != Effect::Deny) {
        if holds(cx, &binding, targets, question)? {
            return Ok(Verdict::Allow(binding.reason().into()));
        }
    }

    let mut reason = String::from(NO_MATCH);
    let lacks_role = |(binding, targets): &(BindingEntry, Items)| {
        binding.effect == Effect::Bind && Role::bound(targets.clone(), binding.is_in_cluster).next().is_none()
    };
    for (binding, _) in bindings().filter(lacks_role).take(MAX_MISSING_ROLES_LISTED) {
        reason.extend(["; ", binding.reason(), ", which does not exist"]);
    }
    Ok(Verdict::NoOpinion(reason))
}

fn holds(cx: &Context, binding: &BindingEntry, mut targets_of: Items, question: &Question) -> Result<bool> {
    if binding.effect != Effect::Bind {
        return targets_of.next().map_or(Ok(false), |rule| access_rule::applies(cx, binding.effect, rule, question));
    }
    for role in Role::bound(targets_of, binding.is_in_cluster) {
        if role.allows(cx, &Attributes::from(question))? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether removing an AccessRule from the cluster takes this request. No Deny in the cluster applies to one that
/// does, or a rule could block its own removal, and two rules each other's.
fn is_for_removal(cx: &Context, question: &Question) -> Result<bool> {
    if question.path.is_empty() {
        let is_on_rule = question.group == ACCESS_RULE.group && question.resource == access_rule::RESOURCE;
        return Ok(is_on_rule && question.subresource.is_empty() && access_rule::is_removal(&question.verb));
    }
    // kubectl looks the kind up first. That stays denied to those who couldn't remove a rule anyway.
    if question.verb != "get" || !DISCOVERY.contains(&&*question.path) {
        return Ok(false);
    }
    let removal = Question {
        subject: question.subject.clone(),
        verb: "delete".into(),
        group: ACCESS_RULE.group.into(),
        resource: access_rule::RESOURCE.into(),
        ..Question::default()
    };
    Ok(matches!(decide(cx, &removal)?, Verdict::Allow(_)))
}
