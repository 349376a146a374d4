//! A Deny beats everything. Otherwise any binding or Allow will do. Otherwise there is no opinion.

use reeve_sdk::prelude::*;

use crate::{
    access_rule, role,
    subject::caller_keys,
    tie::{Effect, Tie},
};

const NO_MATCH: &str = "no binding or AccessRule allows it";
const MAX_MISSING_ROLES_LISTED: usize = 5;

pub(crate) fn decide(cx: &Context, question: &Question) -> Result<Verdict> {
    let found = cx.lookup_bytes(&tie_keys(question))?;
    let ties: Vec<_> = found.iter().flatten().map(|entry| Tie::unpack(entry)).collect();
    if ties.is_empty() {
        return Ok(Verdict::NoOpinion(NO_MATCH.into()));
    }
    let targets = Targets::fetch(cx, &ties)?;

    for tie in ties.iter().filter(|tie| tie.effect == Effect::Deny) {
        if holds(cx, tie, targets.of(tie), question)? {
            return Ok(Verdict::Deny(tie.reason().into()));
        }
    }
    for tie in ties.iter().filter(|tie| tie.effect != Effect::Deny) {
        if holds(cx, tie, targets.of(tie), question)? {
            return Ok(Verdict::Allow(tie.reason().into()));
        }
    }

    let mut reason = String::from(NO_MATCH);
    for tie in ties.iter().filter(|tie| targets.of(tie).is_empty()).take(MAX_MISSING_ROLES_LISTED) {
        reason.extend(["; ", tie.reason(), ", which does not exist"]);
    }
    Ok(Verdict::NoOpinion(reason))
}

/// The whole cluster's, then those of the request's namespace. A URL is in none.
fn tie_keys(question: &Question) -> Vec<String> {
    let mut keys = Vec::with_capacity(2 * (1 + question.subject.groups.len()));
    keys.extend(caller_keys(question, ""));
    if !question.namespace.is_empty() && question.path.is_empty() {
        keys.extend(caller_keys(question, &question.namespace));
    }
    keys
}

/// A role has two entries if both the cluster and a file define it, and the rules of both count.
fn holds(cx: &Context, tie: &Tie, entries: &[Vec<u8>], question: &Question) -> Result<bool> {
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

/// The roles and AccessRules that the ties lead to, each fetched once however many do.
struct Targets {
    keys: Vec<String>,
    entries: Vec<Vec<Vec<u8>>>,
}

impl Targets {
    fn fetch(cx: &Context, ties: &[Tie]) -> Result<Self> {
        let mut keys: Vec<_> = ties.iter().map(|tie| tie.target.to_owned()).collect();
        keys.sort_unstable();
        keys.dedup();
        Ok(Self { entries: cx.lookup_bytes(&keys)?, keys })
    }

    fn of(&self, tie: &Tie) -> &[Vec<u8>] {
        &self.entries[self.keys.partition_point(|key| key.as_str() < tie.target)]
    }
}
