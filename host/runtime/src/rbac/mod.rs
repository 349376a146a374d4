//! The Kubernetes RBAC that an engine needs for its plugins' grants.

mod remote;
mod reports;
mod rules;

use std::collections::BTreeSet;

use reeve_contract::{KUBERNETES, Kind, Right};
use reeve_core::{Collection, Rule, Shape, workload};
use reeve_engine::{Mode, Needs};
use reeve_sources::{ResourceType, Resources, own_kinds, ownership_key_name};

pub(crate) use self::rules::Permission;
use self::rules::Target;
pub use self::{
    remote::for_remote_users,
    reports::{for_report_viewers, to_report_on},
    rules::Rules,
};
use crate::settings::Settings;

const RBAC: &str = "rbac.authorization.k8s.io";
/// Every kind in a grant, and every resource or group in a role.
const ANY: &str = "*";

fn crds() -> Target {
    Target::new("apiextensions.k8s.io", "customresourcedefinitions")
}

/// What the host sends on behalf of a right. `apply` also prunes, and a patch of status goes to that subresource.
fn requests(right: Right) -> &'static [(&'static str, &'static str)] {
    match right {
        Right::Read | Right::Use => &[("", "get")],
        Right::Apply => &[("", "get"), ("", "create"), ("", "patch"), ("", "delete")],
        Right::Create => &[("", "create")],
        Right::Patch => &[("", "get"), ("", "patch"), ("/status", "patch")],
        Right::Delete => &[("", "delete")],
        _ => &[],
    }
}

/// Without this verb, the server accepts a role or binding only if Reeve itself has every right in it.
fn rbac_verb(kind: &Kind, right: Right) -> Option<(&'static str, &'static str)> {
    match &*kind.name {
        _ if kind.group != RBAC || !matches!(right, Right::Apply | Right::Create | Right::Patch) => None,
        "Role" => Some(("roles", "escalate")),
        "RoleBinding" => Some(("roles", "bind")),
        "ClusterRole" => Some(("clusterroles", "escalate")),
        _ => Some(("clusterroles", "bind")),
    }
}

pub fn of_plugin(Needs { mode, scope, description, rights }: &Needs, resources: &Resources) -> Rules {
    let (mut rules, is_writing) = (Rules::default(), *mode == Mode::Enforce);
    let resource = |kind: &Kind| resources.of_kind(kind);
    // A namespace's administrator can delete a Role there, and a lost watch fails decisions in every namespace.
    let decides =
        !(description.authorizes.is_empty() && description.admits.is_empty() && description.extends.is_empty());
    for Collection { kind, selection, .. } in rights.collections().filter(|it| it.kind.source == KUBERNETES) {
        // What a narrowed table can't say of an object is fetched.
        let is_narrowed = selection.shape != Shape::Uncut || !selection.labels.is_empty();
        let verbs: &[_] = if is_narrowed { &["get", "list", "watch"] } else { &["list", "watch"] };
        allow_in(&mut rules, &resource(kind), selection.watched_namespaces().filter(|_| !decides), verbs);
    }
    if scope.selects_namespaces() {
        rules.allow(None, Target::new("", "namespaces"), &["list", "watch"]);
    }
    for (kind, right, namespaces) in rights.each().filter(|(_, right, _)| is_writing || *right == Right::Read) {
        if *kind == Kind::SOURCE && right == Right::Apply {
            allow_in(&mut rules, &resource(&Kind::POD), namespaces.as_ref(), &["list", "watch"]);
        }
        if kind.source == KUBERNETES {
            allow_right(&mut rules, &resource(kind), right, namespaces);
        }
    }
    if !rights.extensible().is_empty() {
        rules.extend(of_extensible(rights.extensible(), is_writing, resources));
    }
    for metadata in description.crds.iter().filter(|_| is_writing).map(|crd| &crd["metadata"]) {
        // Only a CRD with a revision is ever updated.
        let is_updated = metadata["annotations"]["reeve.dev/revision"].is_string();
        let verbs: &[_] = if is_updated { &["get", "patch"] } else { &["get"] };
        rules.allow_creating(None, crds(), metadata["name"].as_str().unwrap_or_default(), verbs);
    }
    rules
}

/// With no namespaces, or for a resource that is in none, the one place is the whole cluster.
fn places(
    resource: &ResourceType,
    namespaces: Option<impl IntoIterator<Item = impl AsRef<str>>>,
) -> Vec<Option<String>> {
    match namespaces.filter(|_| resource.namespaced) {
        Some(namespaces) => namespaces.into_iter().map(|namespace| Some(namespace.as_ref().to_owned())).collect(),
        None => vec![None],
    }
}

fn allow_in(
    rules: &mut Rules,
    resource: &ResourceType,
    namespaces: Option<impl IntoIterator<Item = impl AsRef<str>>>,
    verbs: &[&'static str],
) {
    places(resource, namespaces)
        .iter()
        .for_each(|place| rules.allow(place.as_deref(), Target::of(resource, ""), verbs));
}

fn allow_right(
    rules: &mut Rules,
    resource: &ResourceType,
    right: Right,
    namespaces: Option<impl IntoIterator<Item = impl AsRef<str>>>,
) {
    for place in places(resource, namespaces).iter().map(Option::as_deref) {
        for (subresource, verb) in requests(right) {
            rules.allow(place, Target::of(resource, subresource), &[verb]);
        }
        if let Some((roles, verb)) = rbac_verb(&resource.to_kind(), right) {
            rules.allow(place, Target::new(RBAC, roles), &[verb]);
        }
    }
}

/// A plugin's policies decide later which kinds it uses, so Reeve needs all that its grant leaves room for.
fn of_extensible(grant: &[Rule], is_writing: bool, resources: &Resources) -> Rules {
    let mut rules = Rules::default();
    for rule in grant.iter().chain([&Rule::readable_by_default()]).filter(|rule| rule.source == KUBERNETES) {
        for kind in rule.kinds() {
            let mut resource = resources.of_kind(&kind);
            if kind.name == ANY {
                resource.plural = ANY.into();
                resource.group = if kind.group.is_empty() { ANY.into() } else { kind.group.to_string() };
            }
            if rule.verbs.iter().any(|right| matches!(right, Right::Read | Right::Apply | Right::Patch | Right::Delete))
            {
                rules.allow(None, Target::of(&resource, ""), &["list", "watch"]);
            }
            for right in rule.verbs.iter().filter(|right| is_writing || **right == Right::Read) {
                allow_right(&mut rules, &resource, *right, rule.namespaces.as_ref());
            }
        }
    }
    rules
}

/// The kinds whose resource [`of_plugin`] has to guess, each with that guess.
pub fn guesses(needs: &Needs, resources: &Resources) -> Vec<(Kind, String)> {
    let kinds = needs.description.objects.iter().map(|access| access.kind());
    let kinds = BTreeSet::from_iter(kinds.chain(needs.rights.extensible().iter().flat_map(Rule::kinds)));
    let is_unknown = |kind: &Kind| kind.source == KUBERNETES && kind.name != ANY && resources.find(kind).is_none();
    let unknown = kinds.into_iter().filter(is_unknown);
    unknown.map(|kind| (kind.clone(), resources.of_kind(&kind).plural)).collect()
}

/// A plugin that applies objects has Reeve sign their marks, with a key that it makes at its first start.
pub fn of_ownership_key(installation: &str, key_namespace: &str, Needs { mode, rights, .. }: &Needs) -> Rules {
    let mut rules = Rules::default();
    let may_apply = |rule: &Rule| rule.source == KUBERNETES && rule.verbs.contains(&Right::Apply);
    if rights.each().any(|(kind, right, _)| kind.source == KUBERNETES && right == Right::Apply)
        || rights.extensible().iter().any(may_apply)
    {
        let verbs: &[_] = if *mode == Mode::Enforce { &["create", "get", "patch"] } else { &["get"] };
        rules.allow(Some(key_namespace), Target::new("", "secrets").named(&ownership_key_name(installation)), verbs);
    }
    rules
}

/// What the engine itself needs under these settings. The chart's `rbac.yaml` has the same.
pub fn of_engine(settings: &Settings, namespace: &str) -> Rules {
    let (mut rules, name) = (reports::of_engine(settings), settings.installation());
    let namespace = Some(settings.lease_namespace.as_deref().unwrap_or(namespace));
    let leases = Target::new("coordination.k8s.io", "leases");
    if settings.elects_leader() {
        rules.allow_creating(namespace, leases.clone(), name, &["get", "patch"]);
    }
    if settings.remote_port.is_some() {
        rules.allow(None, Target::new("authentication.k8s.io", "tokenreviews"), &["create"]);
    }
    if settings.serves_plugin_objects() {
        // A server-side apply names what it creates.
        rules.allow(None, crds().named(own_kinds::PLUGIN_CRD), &["create", "get", "patch"]);
        rules.allow(None, Target::new(own_kinds::GROUP, own_kinds::PLUGINS), &["list", "watch"]);
        rules.allow(None, Target::new(own_kinds::GROUP, "plugins/status"), &["patch"]);
    }
    if settings.writes_events() {
        rules.allow(None, Target::new("", "events"), &["create"]);
    }
    if settings.serves_plugin_objects() && settings.elects_leader() {
        rules.allow(namespace, leases, &["create", "delete", "list", "patch", "watch"]);
    }
    if settings.uses_exemptions() {
        rules.extend(for_exemptions());
    }
    if settings.keeps_cluster_state() {
        let (states, chunks) =
            (Target::new(own_kinds::GROUP, "savedstates"), Target::new(own_kinds::GROUP, "savedchunks"));
        for crd in ["savedchunks.reeve.dev", "savedstates.reeve.dev"] {
            rules.allow(None, crds().named(crd), &["create", "get", "patch"]);
        }
        rules.allow_creating(namespace, states, name, &["get", "update"]);
        rules.allow(namespace, chunks, &["create", "delete", "get", "list"]);
    }
    if let Some(owner) = &settings.state_owner {
        rules.allow(namespace, Target::new("", "serviceaccounts").named(owner), &["get"]);
    }
    for resource in ["mutatingwebhookconfigurations", "validatingwebhookconfigurations"] {
        if settings.manages_webhooks() {
            let target = Target::new("admissionregistration.k8s.io", resource);
            rules.allow(None, target.clone(), &["list", "watch"]);
            rules.allow_creating(None, target, name, &["delete", "patch"]);
        }
    }
    if settings.manages_webhooks() && settings.network_namespaces.is_none() {
        rules.allow(None, Target::new("apps", "daemonsets"), &["list", "watch"]);
        rules.allow(None, Target::new("", "pods"), &["list"]);
    }
    if let Some(owner) = settings.webhook_owner.as_deref().filter(|_| settings.manages_webhooks()) {
        rules.allow(None, Target::new(RBAC, "clusterroles").named(owner), &["get"]);
    }
    rules
}

/// An exemption may select namespaces by their labels, and covers the pods of the workloads that it names.
fn for_exemptions() -> Rules {
    let (mut rules, resources) = (Rules::default(), Resources::built_in());
    rules.allow(None, crds().named(own_kinds::EXEMPTION_CRD), &["create", "get", "patch"]);
    rules.allow(None, Target::new(own_kinds::GROUP, "exemptions"), &["list", "watch"]);
    rules.allow(None, Target::new(own_kinds::GROUP, "exemptions/status"), &["patch"]);
    for kind in workload::kinds().cloned().chain([Kind::NAMESPACE]) {
        rules.allow(None, Target::of(&resources.of_kind(&kind), ""), &["list", "watch"]);
    }
    rules
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_kinds_that_policies_may_add_get_their_rights_and_mutating_needs_none() {
        let grant: Vec<Rule> = serde_json::from_value(json!([
            {"kinds": ["*.example.com"], "verbs": ["read", "patch"]},
            {"kinds": ["ConfigMap"], "verbs": ["read"], "namespaces": ["params"]},
            {"kinds": ["*"], "verbs": ["mutate"]},
            {"source": "files", "kinds": ["*"], "verbs": ["read"]},
        ]))
        .unwrap();
        let listed = |grant, is_writing| {
            let permissions = Vec::from_iter(of_extensible(grant, is_writing, &Resources::built_in()).permissions());
            Permission::listed(permissions.iter())
        };
        let by_default = listed(&[], true);
        let added =
            |is_writing| Vec::from_iter(listed(&grant, is_writing).into_iter().filter(|it| !by_default.contains(it)));
        assert!(by_default.contains(&"get, list, watch ingresses.networking.k8s.io".into()), "{by_default:?}");
        let (watch, get) = ("list, watch configmaps", "get configmaps in the namespace params");
        assert_eq!(added(true), [watch, "get, list, patch, watch *.example.com", "patch *.example.com/status", get]);
        assert_eq!(added(false), [watch, "get, list, watch *.example.com", get]);
    }
}
