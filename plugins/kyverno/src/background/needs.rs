//! The rights and the requests that a policy's background rules need. `observe` files them, so that `extend` and
//! `prepare` compile nothing.

use std::collections::{BTreeMap, BTreeSet};

use reeve_sdk::{
    Access, AdmissionPhase, Admits, Context, Extension, Fault, KUBERNETES, Kind, Observation, ReadError, Right,
};
use serde::{Deserialize, Serialize};

use super::{
    fire,
    records::RuleRecord,
    rule::{Mode, Rule},
    trigger::Named,
};
use crate::{
    compiled::Compiled,
    discovery::Resource,
    index::{self, Filed, Origin},
    matching::has_wildcard,
};

const KEY: &str = "background/needs";
/// The host takes 256 kinds and 1,024 resources in all, so tenants' policies must not be able to ask for that many.
const MAX_FOR_TENANTS: usize = 64;
/// In one rule of the webhook, which is for all namespaces if it would name more.
const MAX_NAMESPACES: usize = 128;
const OWNING: [Right; 4] = [Right::Read, Right::Apply, Right::Adopt, Right::Patch];

#[derive(Serialize, Deserialize)]
pub(crate) struct Needs {
    pub(super) origin: Origin,
    rules: Vec<OfRule>,
}

#[derive(Serialize, Deserialize)]
struct OfRule {
    mode: Mode,
    /// Each with the operations that only requests show.
    triggers: Vec<(Named, Vec<String>)>,
    /// Those that it must hear of for an object that a rule has generated.
    on_generated: Vec<String>,
    writes: Vec<(Named, bool)>,
}

/// Requests that a policy must hear of.
pub(super) struct Listened<'a> {
    pub policy: &'a Origin,
    pub resource: Resource,
    rule: Admits,
}

impl Needs {
    /// Also returns what is unsupported in these rules alone.
    pub(crate) fn file(
        observation: Observation,
        filed: &Filed,
        compiled: &Compiled,
    ) -> serde_json::Result<(Observation, Vec<Fault>)> {
        let rules = Rule::all(filed, compiled);
        if rules.is_empty() {
            return Ok((observation, Vec::new()));
        }
        let known = compiled.faults();
        let faults =
            rules.iter().filter_map(|rule| rule.fault.clone()).filter(|fault| !known.contains(fault)).collect();
        let needs = Self { origin: filed.origin.clone(), rules: rules.iter().map(OfRule::new).collect() };
        Ok((observation.entry(KEY, &needs)?.entry(filed.origin.index_key(KEY), &needs)?, faults))
    }

    pub(super) fn all(cx: &Context) -> Result<Vec<Self>, ReadError> {
        Ok(index::in_force(cx.lookup(KEY)?, |needs: &Self| &needs.origin))
    }

    /// What one policy's rules need, beside the reads of their `context`.
    pub(crate) fn of_policy(cx: &Context, origin: &Origin) -> Result<Vec<Access>, ReadError> {
        let needs = index::in_force(cx.lookup(&origin.index_key(KEY))?, |needs: &Self| &needs.origin).pop();
        needs.map_or(Ok(Vec::new()), |needs| needs.accesses(cx))
    }

    fn accesses(&self, cx: &Context) -> Result<Vec<Access>, ReadError> {
        let mut accesses = Vec::new();
        for rule in &self.rules {
            for (named, _) in rule.triggers.iter().filter(|(named, _)| matches!(&*named.pattern.subresource, "" | "*"))
            {
                accesses.extend(self.kinds(cx, named)?.iter().map(Access::read));
            }
            for (named, needs_values) in &rule.writes {
                for kind in self.kinds(cx, named)? {
                    let reveal = (*needs_values && kind == Kind::SECRET).then_some(Right::Reveal);
                    accesses.push(Access::to(&kind, rule.verbs(&kind)).and(reveal));
                }
            }
        }
        Ok(accesses.into_iter().map(|access| confined(access, &self.origin)).collect())
    }

    /// A tenant gets only namespaced kinds that exist. For the cluster's policies the CRD may be yet to come.
    fn kinds(&self, cx: &Context, named: &Named) -> Result<Vec<Kind>, ReadError> {
        let found = Vec::from_iter(self.resources(cx, named)?.iter().map(Resource::kind));
        Ok(if found.is_empty() && self.origin.confinement().is_none() { Vec::from_iter(named.exact()) } else { found })
    }

    fn resources(&self, cx: &Context, named: &Named) -> Result<Vec<Resource>, ReadError> {
        let mut found = named.resolve(cx)?;
        found.retain(|resource| resource.is_namespaced || self.origin.confinement().is_none());
        Ok(found)
    }

    pub(super) fn listened<'a>(cx: &Context, all: &'a [Self]) -> Result<Vec<Listened<'a>>, ReadError> {
        let mut generated = BTreeSet::new();
        for needs in all {
            for (named, _) in needs.rules.iter().filter(|rule| rule.mode != Mode::Mutate).flat_map(|rule| &rule.writes)
            {
                generated.extend(needs.resources(cx, named)?);
            }
        }
        let mut listened = Vec::new();
        for (needs, rule) in all.iter().flat_map(|needs| needs.rules.iter().map(move |rule| (needs, rule))) {
            for (named, operations) in &rule.triggers {
                for resource in needs.resources(cx, named)? {
                    let more = rule.on_generated.iter().filter(|_| generated.contains(&resource));
                    let operations = BTreeSet::from_iter(operations.iter().chain(more));
                    let path = match &*named.pattern.subresource {
                        "" => resource.plural.clone(),
                        any if has_wildcard(any) => format!("{}/*", resource.plural),
                        subresource => format!("{}/{subresource}", resource.plural),
                    };
                    if !operations.is_empty() {
                        let rule = Admits::writes(&resource.group, [path]).operations(operations);
                        listened.push(Listened { policy: &needs.origin, resource, rule });
                    }
                }
            }
        }
        Ok(listened)
    }

    /// Whether one of the cluster's rules is to hear of updates of this kind, or of its subresources.
    pub(super) fn cluster_hears_updates(cx: &Context, kind: &Kind) -> Result<bool, ReadError> {
        let hears = |Listened { policy, resource, rule }: &Listened| {
            policy.confinement().is_none()
                && resource.kind() == *kind
                && rule.operations.iter().any(|it| it == "UPDATE")
        };
        Ok(Self::listened(cx, &Self::all(cx)?)?.iter().any(hears))
    }
}

impl OfRule {
    fn new(rule: &Rule) -> Self {
        let operations = |is_wanted: &dyn Fn(&str) -> bool| {
            Vec::from_iter(rule.events.operations.iter().filter(|it| is_wanted(it)).map(|it| it.to_string()))
        };
        let is_write = |operation: &str| rule.events.takes_requests && matches!(operation, "CREATE" | "UPDATE");
        let trigger = |named: &Named| {
            // What a rule with a fault matches fails as the failure policy says.
            let is_heard = |it: &str| {
                rule.events.is_requested(it, &named.pattern.subresource) || (rule.fault.is_some() && is_write(it))
            };
            (named.clone(), operations(&is_heard))
        };
        let is_exact = |named: &Named| !has_wildcard(&named.pattern.kind);
        Self {
            mode: rule.mode,
            triggers: rule.triggers.iter().filter(|named| is_exact(named)).map(trigger).collect(),
            on_generated: operations(&|operation| rule.hears_on_generated(operation)),
            writes: rule.writes.iter().filter(|(named, _)| is_exact(named) && rule.fault.is_none()).cloned().collect(),
        }
    }

    fn verbs(&self, kind: &Kind) -> Vec<Right> {
        // A deletion or a subresource leaves no trigger to keep an object in step with.
        let acts_once = |(named, operations): &(Named, Vec<String>)| {
            !named.pattern.subresource.is_empty() || operations.iter().any(|operation| operation == "DELETE")
        };
        match self.mode {
            Mode::Synchronize { .. } => {
                OWNING.into_iter().chain(self.triggers.iter().any(acts_once).then_some(Right::Create)).collect()
            }
            Mode::Generate if fire::is_unwatched(kind) => vec![Right::Create],
            Mode::Generate => vec![Right::Read, Right::Create],
            Mode::Mutate => vec![Right::Read, Right::Patch],
        }
    }
}

fn confined(access: Access, policy: &Origin) -> Access {
    match policy.confinement() {
        Some(own) => access.namespaces([own]),
        None => access,
    }
}

pub(crate) fn extend(cx: &Context, mut extension: Extension) -> Result<Extension, ReadError> {
    let all = Needs::all(cx)?;
    let mut wanted = Vec::new();
    for needs in &all {
        wanted.extend(needs.accesses(cx)?.into_iter().map(|access| (needs.origin.confinement().is_some(), access)));
        let named = needs
            .rules
            .iter()
            .flat_map(|rule| rule.triggers.iter().map(|it| &it.0).chain(rule.writes.iter().map(|it| &it.0)));
        for named in named {
            if needs.kinds(cx, named)?.is_empty() {
                let warning = format!("no kind {} is known, so no rights are asked for on it", named.pattern.kind);
                extension.warnings.push((needs.origin.reference(), warning));
            }
        }
    }
    // What a rule has left behind must stay in sight, to be pruned or released even after a restart.
    for (_, record) in RuleRecord::all(cx)? {
        let access = |kind: &String, verbs: &[Right]| Access::to(&Kind::parse(KUBERNETES, kind), verbs.iter().copied());
        let owned = record.owns.iter().map(|kind| access(kind, &OWNING));
        let accesses = owned.chain(record.triggers.iter().map(|kind| access(kind, &[Right::Read])));
        wanted.extend(accesses.map(|access| (record.policy.confinement().is_some(), confined(access, &record.policy))));
    }
    let (mut of_tenants, mut known) = (Allowance::default(), BTreeSet::new());
    for (is_tenants, access) in wanted {
        let is_new = known.insert((access.kind.clone(), access.verbs.clone(), access.namespaces.clone()));
        if is_new && (!is_tenants || of_tenants.admits(&access.kind)) {
            extension.objects.push(access);
        }
    }

    // For each resource, its operations and the namespaces that want them. The cluster's policies name none.
    let (mut of_tenants, mut rules) = (Allowance::default(), BTreeMap::<_, (BTreeSet<_>, BTreeSet<_>)>::new());
    for Listened { policy, rule, .. } in Needs::listened(cx, &all)? {
        let own = policy.confinement();
        if own.is_none() || of_tenants.admits(&format!("{}.{}", rule.resources.concat(), rule.group)) {
            let (operations, namespaces) = rules.entry((rule.group, rule.resources, own.is_some())).or_default();
            operations.extend(rule.operations);
            namespaces.extend(own);
        }
    }
    for ((group, resources, _), (operations, mut namespaces)) in rules {
        if namespaces.len() > MAX_NAMESPACES {
            namespaces.clear();
        }
        let rule = Admits::writes(group, resources).operations(operations).in_namespaces(namespaces);
        extension.admits.push(rule.only_in(AdmissionPhase::Validate).no_pod_templates());
    }
    Ok(extension)
}

/// The first so many names.
#[derive(Default)]
struct Allowance(BTreeSet<String>);

impl Allowance {
    fn admits(&mut self, name: &str) -> bool {
        self.0.contains(name) || (self.0.len() < MAX_FOR_TENANTS && self.0.insert(name.into()))
    }
}
