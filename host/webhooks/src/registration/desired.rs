//! The webhooks that the plugins need, as the API server stores them, defaults and all.

use std::collections::{BTreeMap, BTreeSet};

use base64::{Engine as _, engine::general_purpose::STANDARD};
use reeve_contract::Admits;
use reeve_core::Resource;
use reeve_engine::{Mutations, Phase, Strength, WebhookGroup, WebhookRules};
use serde_json::{Value, json};

use super::{
    Address,
    confinement::Confinement,
    parts::{self, Part},
    scope::Filter,
};
use crate::{
    ReplicaLeases, bootstrap, exempt,
    path::PathEnd,
    review::{MUTATE_ONCE, MUTATE_REPEATABLE},
};

/// The label that holds a namespace's own name.
pub(super) const NAME_LABEL: &str = "kubernetes.io/metadata.name";
/// This is far longer than the plugins may take.
const TIMEOUT_SECONDS: u32 = 10;
/// While Reeve is out of reach, these writes may wait this long to pass. A kubelet gives up after 10 s.
const LENIENT_TIMEOUT_SECONDS: u32 = 3;
/// The shortest timeout that the API server accepts. The reply waits for no plugin.
const SHADOW_TIMEOUT_SECONDS: u32 = 1;

pub(super) struct Desired<'a> {
    pub installation: &'a str,
    pub phase: Phase,
    pub interest: &'a WebhookRules,
    /// Whether each path may say which plugins it is for.
    pub has_keys: bool,
    pub address: &'a Address,
    pub authority: String,
    pub exempt_namespaces: &'a [String],
    pub network_namespaces: &'a BTreeSet<String>,
    pub replica_leases: Option<&'a ReplicaLeases>,
}

/// What sets one webhook apart from the others of its group.
#[derive(Clone)]
struct Variant<'a> {
    name: String,
    path: &'a str,
    /// The `scope` of its rules.
    objects: &'static str,
    fails_closed: bool,
    timeout_seconds: u32,
    is_reinvoked: bool,
    filter: Filter,
}

/// How the names of a group's webhooks start.
pub(super) fn stem_of(strength: Strength, hook: &'static str) -> &'static str {
    match strength {
        Strength::Mirrors => "shadow",
        Strength::Warns => "warn",
        Strength::Decides | Strength::FailsClosed => hook,
    }
}

/// The [tag](WebhookGroup::tag) in a webhook's name.
pub(super) fn tag_in(name: &str) -> Option<&str> {
    name.split(['-', '.']).nth(1).filter(|part| part.len() == 8 && part.bytes().all(|c| c.is_ascii_hexdigit()))
}

impl Desired<'_> {
    /// Empty if no plugin wants this phase. `secret` ends each path, unless it is empty.
    pub(super) fn webhooks(&self, secret: &str) -> Vec<Value> {
        let parts =
            self.interest.groups.iter().flat_map(|group| parts::of(group).into_iter().map(move |it| (group, it)));
        parts.flat_map(|(group, part)| self.of_part(group, part, secret)).collect()
    }

    fn of_part(&self, group: &WebhookGroup, part: Part, secret: &str) -> Vec<Value> {
        let hook = if self.phase == Phase::Mutate { "mutate" } else { "validate" };
        let (stem, hook) = match group.mutations {
            Mutations::All => (stem_of(group.strength, hook), hook),
            Mutations::Once => ("once", MUTATE_ONCE),
            Mutations::Repeatable => (hook, MUTATE_REPEATABLE),
        };
        let end = PathEnd { group: group.key.as_deref().filter(|_| self.has_keys), secret };
        let main = Variant {
            name: group.tag().map_or(stem.to_owned(), |tag| format!("{stem}-{tag}")) + &part.suffix,
            path: &end.after(if group.strength == Strength::Mirrors { stem } else { hook }),
            objects: part.objects,
            fails_closed: part.fails_closed,
            timeout_seconds: match group.strength {
                Strength::Mirrors => SHADOW_TIMEOUT_SECONDS,
                Strength::Warns => LENIENT_TIMEOUT_SECONDS,
                Strength::Decides | Strength::FailsClosed => TIMEOUT_SECONDS,
            },
            is_reinvoked: group.mutations != Mutations::Once,
            filter: part.filter,
        };
        let mut webhooks = self.with_bootstrap(main.clone(), &group.rules);
        let updates = Vec::from_iter(group.rules.iter().filter_map(updates_of_namespaces));
        if let Some(filter) = main.filter.for_relabelled_namespaces().filter(|_| main.objects != "Namespaced") {
            let relabelled = Variant { name: format!("{}-relabelled", main.name), filter, ..main };
            webhooks.extend(self.with_bootstrap(relabelled, &updates));
        }
        webhooks
    }

    /// A webhook that fails closed has a twin that doesn't, for the requests that Reeve's own pods need to start.
    fn with_bootstrap(&self, mut main: Variant, rules: &[Admits]) -> Vec<Value> {
        if !main.fails_closed {
            return self.of_variant(&main, rules);
        }
        let is_needed = bootstrap::admission_condition(self.network_namespaces, self.installation);
        let mut lenient = Variant {
            name: format!("{}-bootstrap", main.name),
            fails_closed: false,
            timeout_seconds: LENIENT_TIMEOUT_SECONDS,
            ..main.clone()
        };
        main.filter.conditions.push(json!({"name": "not-bootstrap", "expression": format!("!({is_needed})")}));
        lenient.filter.conditions.push(json!({"name": "bootstrap", "expression": is_needed}));
        [self.of_variant(&main, rules), self.of_variant(&lenient, rules)].concat()
    }

    /// One validating webhook for each API version. The API server converts an object only if no rule of the webhook
    /// matches it as sent, so in a shared webhook one plugin's rule could hide the object from another. Mutation
    /// has a single webhook, since a second call would repeat the mutations.
    fn of_variant(&self, variant: &Variant, rules: &[Admits]) -> Vec<Value> {
        let mut by_version = BTreeMap::<_, Vec<_>>::new();
        for rule in rules {
            by_version.entry((self.phase == Phase::Validate).then_some(&rule.version)).or_default().push(rule);
        }
        let numbered = by_version.into_values().enumerate();
        numbered.map(|(position, rules)| self.webhook(variant, position, &rules)).collect()
    }

    fn webhook(&self, variant: &Variant, position: usize, rules: &[&Admits]) -> Value {
        let Variant { path, filter, .. } = variant;
        let mut client = match self.address {
            Address::Url(url) => json!({"url": format!("{url}{path}")}),
            Address::Service { namespace, name, port } => {
                json!({"service": {"namespace": namespace, "name": name, "port": port, "path": path}})
            }
        };
        client["caBundle"] = STANDARD.encode(&self.authority).into();
        let exempt = json!({"key": NAME_LABEL, "operator": "NotIn", "values": self.exempt_namespaces});
        let exempt = (!self.exempt_namespaces.is_empty()).then_some(exempt);
        let namespaces = exempt.iter().chain(&filter.namespace_names).chain(&filter.namespace_labels);
        let number = if position == 0 { String::new() } else { format!("-{}", position + 1) };
        let mut webhook = json!({
            "name": format!("{}{number}.reeve.dev", variant.name),
            "clientConfig": client,
            "rules": one_for_each_resource(rules, variant.objects),
            "namespaceSelector": selector(namespaces),
            "objectSelector": selector(&filter.object_labels),
            "failurePolicy": if variant.fails_closed { "Fail" } else { "Ignore" },
            "matchPolicy": "Equivalent",
            // A result of the validating phase may have an object created.
            "sideEffects": if self.phase == Phase::Validate { "NoneOnDryRun" } else { "None" },
            "timeoutSeconds": variant.timeout_seconds,
            "admissionReviewVersions": ["v1"],
        });
        let not_exempt = |is_exempt| json!({"name": "not-exempt", "expression": format!("!({is_exempt})")});
        let not_exempt = exempt::admission_condition(rules, self.installation).map(not_exempt);
        let of_leases = self.replica_leases.and_then(|leases| leases.condition(rules));
        let of_rules = [not_exempt, of_leases, Confinement::condition(rules)].into_iter().flatten();
        let conditions: Vec<_> = filter.conditions.iter().cloned().chain(of_rules).collect();
        if !conditions.is_empty() {
            webhook["matchConditions"] = conditions.into();
        }
        if self.phase == Phase::Mutate {
            webhook["reinvocationPolicy"] = if variant.is_reinvoked { "IfNeeded" } else { "Never" }.into();
        }
        webhook
    }
}

fn selector<'a>(expressions: impl IntoIterator<Item = &'a Value>) -> Value {
    let expressions = Vec::from_iter(expressions);
    if expressions.is_empty() { json!({}) } else { json!({"matchExpressions": expressions}) }
}

/// The part of a rule that names updates of Namespaces, if it has one.
fn updates_of_namespaces(rule: &Admits) -> Option<Admits> {
    let namespaces = Resource { group: String::new(), version: "v1".into(), plural: "namespaces".into() };
    (namespaces.is_named_by(rule, "UPDATE", "") && rule.includes_namespace(""))
        .then(|| Admits::writes("", ["namespaces"]).operations(["UPDATE"]))
}

/// The API server refuses a wildcard beside other names in one rule.
fn one_for_each_resource(rules: &[&Admits], scope: &str) -> Value {
    let mut operations = BTreeMap::<_, BTreeSet<_>>::new();
    for rule in rules {
        for resource in &rule.resources {
            operations.entry((&rule.group, &rule.version, resource)).or_default().extend(&rule.operations);
        }
    }
    let rule = |((group, version, resource), operations)| {
        json!({
            "apiGroups": [group],
            "apiVersions": [version],
            "resources": [resource],
            "operations": operations,
            "scope": scope,
        })
    };
    operations.into_iter().map(rule).collect()
}

#[cfg(test)]
pub(super) mod tests {
    use reeve_core::Match;

    use super::*;

    pub(in crate::registration) fn webhooks(phase: Phase, groups: &[WebhookGroup]) -> Vec<Value> {
        let desired = Desired {
            installation: "reeve",
            phase,
            interest: &WebhookRules { rules: Vec::new(), groups: groups.to_vec() },
            has_keys: true,
            address: &Address::Url("https://reeve.example".into()),
            authority: String::new(),
            exempt_namespaces: &[],
            network_namespaces: &BTreeSet::new(),
            replica_leases: None,
        };
        desired.webhooks("")
    }

    fn group(strength: Strength, resource: &str, scope: Value) -> WebhookGroup {
        let scope: Match = serde_json::from_value(scope).unwrap();
        WebhookGroup::new(strength, vec![Admits::writes("", [resource])], &scope)
    }

    fn texts<'a>(webhooks: &'a [Value], field: &str) -> Vec<&'a str> {
        webhooks.iter().map(|webhook| webhook[field].as_str().unwrap()).collect()
    }

    #[test]
    fn only_the_webhook_of_enforced_plugins_fails_closed() {
        let groups = [Strength::FailsClosed, Strength::Warns, Strength::Mirrors].map(|it| group(it, "pods", json!({})));
        let all = webhooks(Phase::Validate, &groups);
        let names = ["validate.reeve.dev", "validate-bootstrap.reeve.dev", "warn.reeve.dev", "shadow.reeve.dev"];
        assert_eq!(texts(&all, "name"), names);
        assert_eq!(texts(&all, "failurePolicy"), ["Fail", "Ignore", "Ignore", "Ignore"]);
    }

    #[test]
    fn mutating_plugins_are_called_again_after_a_later_change() {
        let all = webhooks(Phase::Mutate, &[group(Strength::FailsClosed, "pods", json!({}))]);
        assert_eq!(texts(&all, "reinvocationPolicy"), ["IfNeeded"; 2]);
    }

    #[test]
    fn a_namespace_that_loses_its_label_is_still_sent() {
        let prod = || json!({"namespaceSelector": {"matchLabels": {"env": "prod"}}});
        assert_eq!(webhooks(Phase::Validate, &[group(Strength::Decides, "pods", prod())]).len(), 1);
        let all = webhooks(Phase::Validate, &[group(Strength::Decides, "*", prod())]);
        assert_eq!(
            (&all[1]["objectSelector"], &all[1]["namespaceSelector"]),
            (&all[0]["namespaceSelector"], &json!({}))
        );
        assert_eq!(all[1]["rules"][0]["resources"], json!(["namespaces"]));
    }
}
