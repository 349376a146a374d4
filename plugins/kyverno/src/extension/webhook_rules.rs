//! The webhooks' rules for a set of policies.

use std::collections::{BTreeMap, BTreeSet};

use reeve_sdk::{AdmissionPhase, Admits, Context, KUBERNETES, Kind, ReadError};

use super::Demands;
use crate::{
    discovery::{self, Resource},
    matching::{KindPattern, POD_SUBRESOURCES, has_wildcard},
};

/// For the cluster's policies, and again for all tenants'. The host takes 1,024, and the rules that generate need some.
const MAX_RESOURCES: usize = 384;

/// A namespace with more rules than this has its own widened, and nobody else's.
const MAX_RESOURCES_OF_TENANT: usize = 64;
/// In all the rules together, so that no number of tenants makes the answer too large for the host.
const MAX_NAMESPACE_NAMES: usize = 8192;

/// The namespaces from which each operation is sent. An empty set stands for all.
type Operations = BTreeMap<String, BTreeSet<String>>;

/// The rules of either the cluster's policies or the tenants'.
#[derive(Default)]
pub(super) struct WebhookRules {
    /// The keys have one resource, and no operations or namespaces.
    operations: BTreeMap<Admits, Operations>,
}

impl WebhookRules {
    pub(super) fn add(&mut self, cx: &Context, demands: &Demands) -> Result<(), ReadError> {
        for (pattern, rule) in &demands.by_kind {
            let group = if has_wildcard(&pattern.group) { "*" } else { &pattern.group };
            // The API server converts a request to the version that a rule names.
            let rule = rule.clone().version(if has_wildcard(&pattern.version) { "*" } else { &pattern.version });
            let found = if pattern.kind == "*" { Vec::new() } else { pattern.resolve(cx)? };
            found.iter().for_each(|it| self.insert_kind(&rule, pattern, &it.group, &it.plural));
            if pattern.kind == "*" {
                self.insert_kind(&rule, pattern, group, "*");
                if pattern.names("", "Pod") {
                    self.insert_kind(&rule, pattern, "", "pods");
                }
            } else if found.is_empty() && !pattern.has_wildcard_kind() {
                // With the usual plural, the rule holds from the moment that the CRD is served.
                self.insert_kind(&rule, pattern, group, &Kind::parse(KUBERNETES, &pattern.kind).plural());
            }
        }
        for rule in &demands.by_resource {
            rule.resources.iter().for_each(|resource| self.insert(rule, &rule.group, resource.clone()));
        }
        Ok(())
    }

    /// Each namespace's policies have requests sent only from that namespace.
    pub(super) fn of_tenants(cx: &Context, by_namespace: &BTreeMap<&str, Vec<&Demands>>) -> Result<Self, ReadError> {
        let mut all = Self::default();
        if by_namespace.is_empty() {
            return Ok(all);
        }
        let namespaced = Vec::from_iter(discovery::all(cx)?.into_iter().filter(|it| it.is_namespaced));
        for (namespace, demands) in by_namespace {
            let mut own = Self::default();
            demands.iter().for_each(|demands| own.add_for_tenant(&namespaced, demands));
            if own.operations.len() > MAX_RESOURCES_OF_TENANT {
                own = own.widened(Widening::Subresources);
            }
            for rule in own.rules() {
                all.insert(&rule.clone().in_namespaces([*namespace]), &rule.group, rule.resources[0].clone());
            }
        }
        Ok(all)
    }

    /// Whatever a tenant's policy names, only namespaced kinds that exist are sent for it, in no version of its choice.
    fn add_for_tenant(&mut self, namespaced: &[Resource], demands: &Demands) {
        for (pattern, rule) in &demands.by_kind {
            let pattern =
                KindPattern { subresource: known_subresource(&pattern.subresource).into(), ..pattern.clone() };
            let named = namespaced.iter().filter(|it| pattern.names(&it.group, &it.name));
            let named = named.filter(|it| !(pattern.has_wildcard_kind() && is_of_system(it)));
            named.for_each(|it| self.insert_kind(&for_tenant(rule), &pattern, &it.group, &it.plural));
        }
        for (rule, resource) in demands.by_resource.iter().flat_map(|it| it.resources.iter().map(move |one| (it, one)))
        {
            let (plural, subresource) = resource.split_once('/').unwrap_or((resource, ""));
            let fits = |pattern: &str, name: &str| pattern == "*" || pattern == name;
            let rule = for_tenant(rule);
            let named = namespaced.iter().filter(|it| fits(&rule.group, &it.group) && fits(plural, &it.plural));
            for it in named.filter(|it| !(plural == "*" && is_of_system(it))) {
                self.insert(&rule, &it.group, path(&it.plural, known_subresource(subresource)));
            }
        }
    }

    fn insert_kind(&mut self, rule: &Admits, pattern: &KindPattern, group: &str, plural: &str) {
        let subresource = if has_wildcard(&pattern.subresource) { "*" } else { &pattern.subresource };
        self.insert(rule, group, path(plural, subresource));
        if (group, plural, subresource) == ("", "pods", "") && rule.operations.iter().any(|it| it == "UPDATE") {
            let updates = rule.clone().operations(["UPDATE"]);
            POD_SUBRESOURCES.iter().for_each(|subresource| self.insert(&updates, group, path(plural, subresource)));
        }
    }

    fn insert(&mut self, rule: &Admits, group: &str, resource: String) {
        // Pod controllers have rules of their own, so their templates would be judged twice.
        let mut key = rule.clone().no_pod_templates();
        // Each version gets a webhook of its own, so a request would be judged twice if some policies named it.
        if key.version == "v1" && has_only_v1(group, &resource) {
            key.version = "*".into();
        }
        key.group = group.into();
        key.resources = vec![resource];
        let (operations, namespaces) = (std::mem::take(&mut key.operations), std::mem::take(&mut key.namespaces));
        let known = self.operations.entry(key).or_default();
        for operation in operations {
            known.entry(operation).or_default().extend(namespaces.iter().cloned());
        }
    }

    /// One for each resource and set of namespaces.
    fn rules(&self) -> Vec<Admits> {
        let mut rules = Vec::new();
        for (rule, operations) in &self.operations {
            let mut by_namespaces = BTreeMap::<_, Vec<_>>::new();
            for (operation, namespaces) in operations {
                by_namespaces.entry(namespaces).or_default().push(operation);
            }
            let complete = |(namespaces, operations)| rule.clone().operations(operations).in_namespaces(namespaces);
            rules.extend(by_namespaces.into_iter().map(complete));
        }
        rules
    }

    fn widened(&self, widening: Widening) -> Self {
        let mut widened = Self::default();
        for rule in self.rules() {
            let plural = rule.resources[0].split('/').next().unwrap_or_default();
            let (group, plural) = match widening {
                Widening::Everything => ("*", "*"),
                Widening::CustomGroups if !discovery::is_built_in(&rule.group) => (&*rule.group, "*"),
                _ => (&*rule.group, plural),
            };
            widened.insert(&rule, group, path(plural, "*"));
        }
        widened
    }

    /// If there are too many, the rules are widened step by step. To fail instead would let one policy keep all later
    /// ones from taking effect.
    pub(super) fn finish(mut self) -> Vec<Admits> {
        let mut rules = self.rules();
        for widening in [Widening::Subresources, Widening::CustomGroups, Widening::Everything] {
            if rules.len() <= MAX_RESOURCES {
                break;
            }
            self = self.widened(widening);
            rules = self.rules();
        }
        rules.sort_by_key(|rule| rule.namespaces.len());
        let mut names = 0;
        for rule in &mut rules {
            names += rule.namespaces.len();
            if names > MAX_NAMESPACE_NAMES {
                rule.namespaces.clear();
            }
        }
        rules
    }
}

#[derive(Clone, Copy)]
enum Widening {
    Subresources,
    CustomGroups,
    Everything,
}

fn for_tenant(rule: &Admits) -> Admits {
    let rule = rule.clone().version("*");
    if rule.phase == Some(AdmissionPhase::Mutate) { rule.once() } else { rule }
}

/// Every namespace's controllers write these all the time, and stall if they have to wait.
fn is_of_system(resource: &Resource) -> bool {
    let names = ["Binding", "Event", "Lease", "LocalSubjectAccessReview"];
    discovery::is_built_in(&resource.group) && names.contains(&resource.name.as_str())
}

fn has_only_v1(group: &str, resource: &str) -> bool {
    match group {
        "" | "apps" | "batch" | "policy" | "rbac.authorization.k8s.io" => true,
        "networking.k8s.io" => ["ingresses", "networkpolicies"].contains(&resource),
        _ => false,
    }
}

fn path(plural: &str, subresource: &str) -> String {
    if subresource.is_empty() { plural.into() } else { format!("{plural}/{subresource}") }
}

/// Any other name counts as all of them, so that there are only so many rules.
fn known_subresource(name: &str) -> &str {
    const KNOWN: &str = "attach binding ephemeralcontainers eviction exec portforward proxy resize scale status token";
    if name.is_empty() || KNOWN.split(' ').any(|known| known == name) { name } else { "*" }
}
