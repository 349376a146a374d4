//! What `--reports` needs. The chart's `reports.yaml` has the same, but for the rights of each plugin.

use reeve_contract::KUBERNETES;
use reeve_engine::Needs;
use reeve_reports::{CRDS, GROUP, PLURALS};
use serde_json::{Value, json};

use super::{RBAC, Rules, Target, crds};
use crate::settings::Settings;

const READ: &[&str] = &["list", "watch"];
/// What policies commonly judge. Plugins that follow stored policies don't say beforehand which kinds they will.
const AUDITED: [(&str, &str); 9] = [
    (
        "",
        "configmaps endpoints limitranges namespaces nodes persistentvolumeclaims persistentvolumes pods podtemplates \
         replicationcontrollers resourcequotas serviceaccounts services",
    ),
    ("apiextensions.k8s.io", "customresourcedefinitions"),
    ("apps", "daemonsets deployments replicasets statefulsets"),
    ("autoscaling", "horizontalpodautoscalers"),
    ("batch", "cronjobs jobs"),
    ("networking.k8s.io", "ingressclasses ingresses networkpolicies"),
    ("policy", "poddisruptionbudgets"),
    (RBAC, "clusterrolebindings clusterroles rolebindings roles"),
    ("storage.k8s.io", "storageclasses"),
];

fn audited() -> impl Iterator<Item = Target> {
    AUDITED.into_iter().flat_map(|(group, plurals)| plurals.split(' ').map(move |plural| Target::new(group, plural)))
}

pub(super) fn of_engine(settings: &Settings) -> Rules {
    let mut rules = Rules::default();
    if !settings.keeps_reports() {
        return rules;
    }
    audited().for_each(|target| rules.allow(None, target, READ));
    for (plural, crd) in PLURALS.into_iter().zip(CRDS) {
        rules.allow(None, Target::new(GROUP, plural), &["create", "delete", "get", "list", "patch", "watch"]);
        // A server-side apply names what it creates.
        rules.allow(None, crds().named(crd), &["create", "patch"]);
    }
    // To tell that a report is refused because its namespace is being deleted.
    rules.allow(None, Target::new("", "namespaces"), &["get"]);
    if let Some(owner) = &settings.reports_owner {
        rules.allow(None, Target::new(RBAC, "clusterroles").named(owner), &["get"]);
    }
    rules
}

/// The further resources that a plugin's rules name. A wildcard that would cover Secrets is left to the operator.
pub fn to_report_on(settings: &Settings, Needs { mode, rights, .. }: &Needs) -> Rules {
    let mut rules = Rules::default();
    let admits =
        rights.decisions().admission_rules(KUBERNETES).filter(|_| settings.keeps_reports() && mode.is_reported());
    for rule in admits.filter(|rule| rule.group != "*" && rule.operations.iter().any(|name| name == "CREATE")) {
        let plurals = rule.resources.iter().map(|resource| resource.trim_end_matches("/*"));
        for plural in plurals.filter(|plural| !plural.contains('/') && (*plural != "*" || !rule.group.is_empty())) {
            let target = Target::new(&rule.group, plural);
            if audited().all(|common| common != target) {
                rules.allow(None, target, READ);
            }
        }
    }
    rules
}

/// Kubernetes adds this role's rules to `view`, `edit` and `admin`. The ClusterReport is not in it, as it names Secrets.
pub fn for_report_viewers(settings: &Settings) -> Vec<Value> {
    let role = json!({
        "apiVersion": format!("{RBAC}/v1"), "kind": "ClusterRole",
        "metadata": {
            "name": format!("{}-view-reports", settings.installation()),
            "labels": {format!("{RBAC}/aggregate-to-view"): "true"},
        },
        "rules": [{"apiGroups": [GROUP], "resources": ["reports"], "verbs": ["get", "list", "watch"]}],
    });
    Vec::from_iter(settings.keeps_reports().then_some(role))
}
