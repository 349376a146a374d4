//! A Deny beats everything. Otherwise any binding or Allow will do. Otherwise there is no opinion.

use std::iter::once;

use reeve_sdk::{Items, prelude::*};

use crate::{
    access_rule, keys, role,
    subject::caller_keys,
    tie::{Effect, Tie},
};

const NO_MATCH: &str = "no binding or AccessRule allows it";
const MAX_MISSING_ROLES_LISTED: usize = 5;

pub(crate) fn decide(cx: &Context, question: &Question) -> Result<Verdict> {
    // The whole cluster's ties, then those of the request's namespace. A URL is in none.
    let namespace = Some(&*question.namespace).filter(|namespace| !namespace.is_empty() && question.path.is_empty());
    let found = keys::lookup(cx, once("").chain(namespace).flat_map(|scope| caller_keys(question, scope)))?;
    let ties: Vec<_> = found.lists().flatten().map(Tie::unpack).collect();
    if ties.is_empty() {
        return Ok(Verdict::NoOpinion(NO_MATCH.into()));
    }

    // The roles and AccessRules that the ties lead to, each fetched once however many do.
    let mut targets: Vec<_> = ties.iter().map(|tie| tie.target).collect();
    targets.sort_unstable();
    targets.dedup();
    let found = cx.lookup_packed(&targets.iter().collect())?;
    let found: Vec<_> = found.lists().collect();
    let entries = |tie: &Tie| found[targets.partition_point(|target| *target < tie.target)].clone();

    for tie in ties.iter().filter(|tie| tie.effect == Effect::Deny) {
        if holds(cx, tie, entries(tie), question)? {
            return Ok(Verdict::Deny(tie.reason().into()));
        }
    }
    for tie in ties.iter().filter(|tie| tie.effect != Effect::Deny) {
        if holds(cx, tie, entries(tie), question)? {
            return Ok(Verdict::Allow(tie.reason().into()));
        }
    }

    let mut reason = String::from(NO_MATCH);
    for tie in ties.iter().filter(|tie| entries(tie).is_empty()).take(MAX_MISSING_ROLES_LISTED) {
        reason.extend(["; ", tie.reason(), ", which does not exist"]);
    }
    Ok(Verdict::NoOpinion(reason))
}

/// A role has two entries if both the cluster and a file define it, and the rules of both count.
fn holds(cx: &Context, tie: &Tie, entries: Items, question: &Question) -> Result<bool> {
    for entry in entries {
        let holds = match tie.effect {
            Effect::Bind => role::allows(cx, entry, question)?,
            effect => access_rule::applies(cx, effect, entry, question)?,
        };
        if holds {
            return Ok(true);
        }
    }
    Ok(false)
}
