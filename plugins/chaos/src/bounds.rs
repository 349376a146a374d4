//! What the operator's settings let an experiment reach.

use reeve_pod_security::{Standard, Version};
use reeve_sdk::{Fault, ValueExt, prelude::*};

use crate::{Chaos, templates, tree};

/// With the value [`ALLOWED`], these let experiments run in a namespace, and act on it.
const RUN_LABEL: &str = "reeve.dev/chaos-run";
const TARGET_LABEL: &str = "reeve.dev/chaos";
const ALLOWED: &str = "allowed";
/// Whoever can create one of these can run an image with the namespace's Secrets and accounts.
const WORKLOADS: [&str; 8] =
    ["pods", "replicationcontrollers", "deployments", "replicasets", "statefulsets", "daemonsets", "jobs", "cronjobs"];
/// The most combinations of groups, resources and verbs in one rule, since each is checked.
const MAX_COMBINATIONS: usize = 10_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Rule {
    api_groups: Vec<String>,
    resources: Vec<String>,
    verbs: Vec<String>,
}

impl Rule {
    pub(crate) fn of_template(rule: &Value) -> Result<Self, String> {
        let list = |key| tree::strings(rule, key);
        let rule = Self { api_groups: list("apiGroups")?, resources: list("resources")?, verbs: list("verbs")? };
        match rule.api_groups.len().saturating_mul(rule.resources.len()).saturating_mul(rule.verbs.len()) {
            0 => Err("each rule needs `apiGroups`, `resources` and `verbs`".into()),
            1..=MAX_COMBINATIONS => Ok(rule),
            _ => Err(format!("a rule may combine its groups, resources and verbs in at most {MAX_COMBINATIONS} ways")),
        }
    }

    fn allows(&self, group: &str, resource: &str, verb: &str) -> bool {
        let has = |list: &[String], wanted: &str| list.iter().any(|item| item == "*" || item == wanted);
        has(&self.api_groups, group) && has(&self.resources, resource) && has(&self.verbs, verb)
    }
}

pub(crate) fn out_of_bounds(what: String, setting: &str) -> Fault {
    Fault::new("OutOfBounds", format!("{what} is not allowed by the setting `{setting}`"))
}

/// Takes `create` on workloads out of a Role's rules. Returns whether any had it.
pub(crate) fn forbid_running(rules: &mut Vec<Value>) -> bool {
    let mut narrowed = Vec::new();
    for rule in rules.iter() {
        let (workloads, others): (Vec<_>, Vec<_>) =
            rule["resources"].items().partition(|resource| WORKLOADS.contains(&resource.text()));
        let (creates, verbs): (Vec<_>, Vec<_>) = rule["verbs"].items().partition(|verb| *verb == "create");
        if workloads.is_empty() || creates.is_empty() {
            narrowed.push(rule.clone());
            continue;
        }
        for (resources, verbs) in [(others, Vec::from_iter(rule["verbs"].items())), (workloads, verbs)] {
            if !resources.is_empty() && !verbs.is_empty() {
                let mut part = rule.clone();
                (part["resources"], part["verbs"]) = (json!(resources), json!(verbs));
                narrowed.push(part);
            }
        }
    }
    std::mem::replace(rules, narrowed) != *rules
}

fn lists(names: &[String], name: &str) -> bool {
    names.iter().any(|listed| listed == name)
}

fn default_ceiling() -> Vec<Rule> {
    let mut rules: Vec<Rule> =
        serde_json::from_value(templates::built_in()["role"]["rules"].take()).unwrap_or_default();
    // The operator's own template has this rule, which grants nothing, since the core group has no deployments.
    rules.push(Rule {
        api_groups: vec![String::new()],
        resources: vec!["deployments".into()],
        verbs: vec!["*".into()],
    });
    rules
}

impl Chaos {
    pub(crate) fn check_settings(&self) -> Result<(), String> {
        for (setting, names) in [
            ("watchNamespaces", &self.watch_namespaces),
            ("runNamespaces", &self.run_namespaces),
            ("bindNamespaces", &self.bind_namespaces),
        ] {
            if let Some(name) = names.iter().find(|name| !names::is_dns_label(name)) {
                return Err(format!("config.{setting}: `{name}` is not the name of a namespace"));
            }
        }
        Ok(())
    }

    pub(crate) fn watches(&self, namespace: &str) -> bool {
        lists(&self.watch_namespaces, namespace)
    }

    /// Returns whether the namespace exists.
    pub(crate) fn check_run_namespace(&self, cx: &Context, name: &str) -> Result<bool, Fault> {
        self.check_namespace(cx, name, "spec.namespace", &self.run_namespaces, "runNamespaces", RUN_LABEL)
    }

    pub(crate) fn is_run_namespace(&self, cx: &Context, name: &str) -> bool {
        self.check_run_namespace(cx, name).is_ok()
    }

    pub(crate) fn check_bind_namespace(&self, cx: &Context, name: &str) -> Result<(), Fault> {
        let field = "spec.role.binds_to_namespaces";
        let exists = self.check_namespace(cx, name, field, &self.bind_namespaces, "bindNamespaces", TARGET_LABEL)?;
        if exists { Ok(()) } else { Err(Fault::invalid(field, format!("there is no namespace {name}"))) }
    }

    fn check_namespace(
        &self,
        cx: &Context,
        name: &str,
        field: &str,
        listed: &[String],
        setting: &str,
        key: &str,
    ) -> Result<bool, Fault> {
        let namespace = cx.metadata(&Kind::NAMESPACE.named(name))?;
        let is_labelled =
            namespace.as_ref().and_then(|found| found.labels.get(key)).is_some_and(|label| label == ALLOWED);
        if !(lists(listed, name) || self.labelled_namespaces && is_labelled) {
            let mut fault = out_of_bounds(format!("{field}: {name}"), setting);
            if self.labelled_namespaces {
                fault.cause += &format!(", and has no label {key}={ALLOWED}");
            }
            return Err(fault);
        }
        if namespace.as_ref().is_some_and(Metadata::is_deleting) {
            return Err(Fault::invalid(field, format!("the namespace {name} is being deleted")));
        }
        Ok(namespace.is_some())
    }

    pub(crate) fn check_account(&self, name: &str) -> Result<(), Fault> {
        if self.service_accounts.as_ref().is_none_or(|allowed| lists(allowed, name)) {
            return Ok(());
        }
        Err(out_of_bounds(format!("spec.serviceaccount.name: {name}"), "serviceAccounts"))
    }

    /// Whether an existing role may be bound in this namespace.
    pub(crate) fn check_role(&self, cx: &Context, kind: &str, name: &str, namespace: &str) -> Result<(), Fault> {
        let (is_allowed, setting) = match &self.roles {
            _ if kind == "ClusterRole" => (lists(&self.cluster_roles, name), "clusterRoles"),
            Some(allowed) => (lists(allowed, name), "roles"),
            None => (self.is_run_namespace(cx, namespace), "roles"),
        };
        if is_allowed {
            return Ok(());
        }
        Err(out_of_bounds(format!("spec.role.name: the {kind} {name} in {namespace}"), setting))
    }

    pub(crate) fn check_rules(&self, rules: &[Rule]) -> Result<(), Fault> {
        let ceiling: &Vec<Rule> = match &self.max_rules {
            Some(ceiling) => ceiling,
            None => &default_ceiling(),
        };
        for Rule { api_groups, resources, verbs } in rules {
            for (group, resource) in api_groups.iter().flat_map(|group| resources.iter().map(move |one| (group, one))) {
                if let Some(verb) = verbs.iter().find(|verb| !ceiling.iter().any(|it| it.allows(group, resource, verb)))
                {
                    let what = format!("the Role template's `{verb}` on `{resource}` in the API group \"{group}\"");
                    return Err(out_of_bounds(what, "maxRules"));
                }
            }
        }
        Ok(())
    }

    /// Takes the final Pod, or the Job's template for it.
    pub(crate) fn check_pod(&self, pod: &Value) -> Result<(), Fault> {
        if self.allow_host_access {
            return Ok(());
        }
        let cause = match serde_path_to_error::deserialize(pod) {
            Ok(pod) => match Standard::Baseline.check(&pod, Version::default()).first() {
                Some(violation) => format!("the pod's `{}` {}", violation.field, violation.demand),
                None => return Ok(()),
            },
            // A field of the wrong type can't be shown to be harmless.
            Err(error) => format!("the pod's `{}` must have the right type", error.path()),
        };
        Err(Fault::new("OutOfBounds", format!("{cause}, since the setting `allowHostAccess` is off")))
    }
}
