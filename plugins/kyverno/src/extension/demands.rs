//! What one policy needs of the host. `observe` files this, so that `extend` need not compile every policy.

use std::{collections::BTreeSet, mem::take};

use reeve_sdk::{Access, AdmissionPhase, Admits, Context, KUBERNETES, Kind, Observation, ReadError, Right};
use serde::{Deserialize, Serialize};

use crate::{
    compiled::Compiled,
    context::Need,
    discovery,
    index::{self, Origin},
    matching::{CLUSTER_ROLE_BINDING, KindPattern, OPERATIONS, ROLE_BINDING},
    policy::{Policy, RuleType},
};

const KEY: &str = "demands";
/// `extend` reads the demands of all policies at once, so a tenant must not be able to make theirs large.
const MAX_TENANT_BYTES: usize = 16 << 10;

#[derive(Serialize, Deserialize)]
pub(crate) struct Demands {
    pub(super) origin: Origin,
    /// Each rule lacks its group, version and resources, which depend on the kinds that the cluster has.
    pub(super) by_kind: BTreeSet<(KindPattern, Admits)>,
    pub(super) by_resource: Vec<Admits>,
    reads: BTreeSet<Read>,
    reveals_secrets: bool,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Read {
    Kind(String),
    Resource { group: String, plural: String },
}

impl Demands {
    pub(crate) fn new(origin: &Origin) -> Self {
        let origin = origin.clone();
        Self {
            origin,
            by_kind: BTreeSet::new(),
            by_resource: Vec::new(),
            reads: BTreeSet::new(),
            reveals_secrets: false,
        }
    }

    pub(crate) fn of(origin: &Origin, compiled: &Compiled) -> Self {
        let mut demands = Self::new(origin);
        match compiled {
            Compiled::Rules(policy) => demands.add_rules(policy),
            Compiled::Cel(policy) => {
                demands.by_resource = policy.admits();
                demands.reveals_secrets =
                    policy.reveals_secrets() || (compiled.is_background() && has_secrets(&policy.needs()));
                demands.add_reads(policy.needs());
            }
        }
        demands
    }

    fn add_rules(&mut self, policy: &Policy) {
        for rule in &policy.rules {
            // What a rule reads of other Secrets has their values only in a reconcile.
            let needs = rule.needs();
            self.reveals_secrets |=
                rule.reads_secret_values || (!rule.of_type.is_in_admission() && has_secrets(&needs));
            self.add_reads(needs);
            if rule.needs_roles {
                self.add_roles();
            }
            let admits = Admits::default().operations(rule.matcher.operations().iter().copied());
            let admits = match (rule.of_type, policy.is_in_admission) {
                (RuleType::Validate, true) => admits.only_in(AdmissionPhase::Validate),
                (RuleType::Validate, false) => admits.only_in(AdmissionPhase::Validate).audit_only(),
                (RuleType::Mutate, true) if policy.is_repeatable() => admits.only_in(AdmissionPhase::Mutate),
                (RuleType::Mutate, true) => admits.only_in(AdmissionPhase::Mutate).once(),
                _ => continue,
            };
            if !admits.operations.is_empty() {
                self.by_kind.extend(rule.matcher.kinds().map(|pattern| (pattern.clone(), admits.clone())));
            }
        }
    }

    pub(crate) fn add_reads(&mut self, needs: Vec<Need>) {
        self.reads.extend(needs.into_iter().map(|need| match need {
            Need::Kind(kind) => Read::Kind(kind.qualified()),
            Need::Resource { group, plural } => Read::Resource { group, plural },
        }));
    }

    pub(crate) fn add_roles(&mut self) {
        self.add_reads([ROLE_BINDING, CLUSTER_ROLE_BINDING].map(Need::Kind).into());
    }

    pub(crate) fn file(mut self, observation: Observation) -> serde_json::Result<Observation> {
        if self.is_of_tenant() && serde_json::to_vec(&self)?.len() > MAX_TENANT_BYTES {
            self.widen();
        }
        observation.entry(KEY, &self)?.entry(self.origin.index_key(KEY), &self)
    }

    /// Asks for every kind in place of a long list.
    fn widen(&mut self) {
        let [group, version, kind, subresource] = ["*"; 4].map(String::from);
        let everything = KindPattern { group, version, kind, subresource };
        let rules = take(&mut self.by_kind).into_iter().map(|(_, rule)| rule).chain(take(&mut self.by_resource));
        for mut rule in rules {
            (rule.group, rule.resources) = Default::default();
            self.by_kind.insert((everything.clone(), rule.version("*").operations(OPERATIONS)));
        }
        let is_short = |read: &Read| serde_json::to_vec(read).is_ok_and(|text| text.len() < 512);
        self.reads = take(&mut self.reads).into_iter().filter(is_short).take(MAX_TENANT_BYTES / 512).collect();
    }

    pub(super) fn all(cx: &Context) -> Result<Vec<Self>, ReadError> {
        Self::under(cx, KEY)
    }

    pub(crate) fn find(cx: &Context, origin: &Origin) -> Result<Option<Self>, ReadError> {
        Ok(Self::under(cx, &origin.index_key(KEY))?.pop())
    }

    fn under(cx: &Context, key: &str) -> Result<Vec<Self>, ReadError> {
        Ok(index::in_force(cx.lookup(key)?, |demands: &Self| &demands.origin))
    }

    pub(super) fn is_of_tenant(&self) -> bool {
        self.origin.confinement().is_some()
    }

    pub(crate) fn accesses(&self, cx: &Context) -> Result<Vec<Access>, ReadError> {
        let mut accesses = Vec::new();
        for read in &self.reads {
            let kind = match read {
                Read::Resource { group, plural } => discovery::by_plural(cx, group, plural)?.map(|it| it.kind()),
                // A tenant can name any number of kinds that don't exist.
                Read::Kind(name) if self.is_of_tenant() => {
                    discovery::by_kind(cx, &Kind::parse(KUBERNETES, name))?.map(|it| it.kind())
                }
                Read::Kind(name) => Some(Kind::parse(KUBERNETES, name)),
            };
            accesses.extend(kind.as_ref().map(Access::read));
        }
        accesses.extend(self.reveals_secrets.then(|| Access::to(&Kind::SECRET, [Right::Reveal])));
        Ok(accesses)
    }

    /// The kinds that its rules name and the cluster lacks. One may be misspelt, or its CRD may be yet to come.
    pub(crate) fn unknown_kinds(&self, cx: &Context) -> Result<BTreeSet<String>, ReadError> {
        let mut unknown = BTreeSet::new();
        for (pattern, _) in self.by_kind.iter().filter(|(pattern, _)| !pattern.has_wildcard_kind()) {
            if pattern.resolve(cx)?.is_empty() {
                unknown.insert(format!("{}.{}", pattern.kind, pattern.group).trim_end_matches(['.', '*']).to_owned());
            }
        }
        Ok(unknown)
    }
}

fn has_secrets(needs: &[Need]) -> bool {
    needs.iter().any(|need| match need {
        Need::Kind(kind) => kind.is(&Kind::SECRET),
        Need::Resource { group, plural } => group.is_empty() && plural == "secrets",
    })
}
