//! How a policy for Pods also covers their controllers.
//!
//! Kyverno rewrites the text of each expression. Here the expressions are compiled once, and are shown the
//! controller's pod template in place of the Pod.

use reeve_cel::Input;
use reeve_sdk::{Kind, ValueExt};
use serde_json::{Map, Value, json};

/// The group, plural and kind of each controller that a policy covers unless it names some.
const CONTROLLERS: [(&str, &str, &str); 6] = [
    ("apps", "daemonsets", "DaemonSet"),
    ("apps", "deployments", "Deployment"),
    ("apps", "replicasets", "ReplicaSet"),
    ("apps", "statefulsets", "StatefulSet"),
    ("batch", "cronjobs", "CronJob"),
    ("batch", "jobs", "Job"),
];

/// The controllers that one policy covers.
pub(super) struct Controllers {
    covered: Vec<(&'static str, &'static str, &'static str)>,
    operations: Value,
}

/// The path of the pod template in a controller.
#[derive(Clone, Copy)]
pub(super) struct Template(&'static [&'static str]);

impl Controllers {
    /// None unless the policy is for all Pods and for nothing else.
    pub(super) fn of(spec: &Value) -> Option<Self> {
        let constraints = &spec["matchConstraints"];
        let [rule] = &constraints["resourceRules"].as_array()?[..] else { return None };
        let is_empty = |value: &Value| value.items().next().is_none() && value.entries().next().is_none();
        let selects_all = |name: &str| constraints[name].entries().all(|(_, requirements)| is_empty(requirements));
        let is_for_pods = [("apiGroups", ""), ("apiVersions", "v1"), ("resources", "pods")]
            .iter()
            .all(|(field, only)| rule[field] == json!([only]));
        let is_for_all = selects_all("namespaceSelector")
            && selects_all("objectSelector")
            && is_empty(&constraints["excludeResourceRules"])
            && is_empty(&rule["resourceNames"]);

        let named = spec.at("autogen.podControllers.controllers");
        let is_named = |plural: &str| named.is_null() || named.items().any(|name| name == plural);
        let covered: Vec<_> = CONTROLLERS.into_iter().filter(|(_, plural, _)| is_named(plural)).collect();
        let operations = rule["operations"].clone();
        (is_for_pods && is_for_all && !covered.is_empty()).then_some(Self { covered, operations })
    }

    /// As a policy's `matchConstraints`.
    pub(super) fn constraints(&self) -> Value {
        let rule = |&(group, plural, _): &(&str, &str, &str)| json!({"apiGroups": [group], "apiVersions": ["v1"], "resources": [plural], "operations": self.operations});
        json!({"resourceRules": Vec::from_iter(self.covered.iter().map(rule))})
    }

    /// In the form of Kyverno's `status.autogen`.
    pub(super) fn status(&self) -> Value {
        let mut configs = Map::new();
        for (name, is_for_cron_jobs) in [("defaults", false), ("cronjobs", true)] {
            let covered = self.covered.iter().filter(|(_, plural, _)| (*plural == "cronjobs") == is_for_cron_jobs);
            let part = Self { covered: covered.copied().collect(), operations: self.operations.clone() };
            let target = |(group, plural, kind): &(&str, &str, &str)| json!({"group": group, "version": "v1", "resource": plural, "kind": kind});
            let targets = Vec::from_iter(part.covered.iter().map(target));
            if !targets.is_empty() {
                configs
                    .insert(name.into(), json!({"targets": targets, "spec": {"matchConstraints": part.constraints()}}));
            }
        }
        json!({"configs": configs})
    }
}

impl Template {
    pub(super) fn of(controller: &Kind) -> Self {
        match &*controller.name {
            "CronJob" => Self(&["spec", "jobTemplate", "spec", "template"]),
            _ => Self(&["spec", "template"]),
        }
    }

    /// The input, with each of its controllers shown as a Pod.
    pub(super) fn show(self, input: &Input) -> Input {
        Input {
            object: self.as_pod(&input.object, false),
            old_object: self.as_pod(&input.old_object, false),
            ..input.clone()
        }
    }

    /// As [`Template::show`], but `object.spec.template` is still there. Kyverno leaves the variables of a
    /// MutatingPolicy as they are written, so they may name the controller's own path.
    pub(super) fn show_with_own_path(self, input: &Input) -> Input {
        Input {
            object: self.as_pod(&input.object, true),
            old_object: self.as_pod(&input.old_object, true),
            ..input.clone()
        }
    }

    /// Turns an apply configuration for a Pod into one for the controller.
    pub(super) fn wrap(self, mut configuration: Value) -> Value {
        if let Some(fields) = configuration.as_object_mut() {
            fields.retain(|field, _| field != "apiVersion" && field != "kind");
        }
        self.0.iter().rfold(configuration, |inner, field| json!({*field: inner}))
    }

    /// The controller with its template's `spec` and `metadata`. It keeps its kind, as in Kyverno. It also keeps its
    /// name and namespace, which a template lacks.
    fn as_pod(self, controller: &reeve_cel::Value, keeps_path: bool) -> reeve_cel::Value {
        if controller.is_null() {
            return controller.clone();
        }
        let field = |of: &reeve_cel::Value, name: &str| of.get(name).unwrap_or_default();
        let template = self.0.iter().fold(controller.clone(), |within, name| field(&within, name));
        let (own_metadata, metadata) = (field(controller, "metadata"), field(&template, "metadata"));
        let identity = own_metadata.entries().filter(|(key, _)| ["name", "namespace"].contains(key));
        let metadata = reeve_cel::Value::map(metadata.entries().chain(identity));
        let mut spec = field(&template, "spec");
        if keeps_path {
            let path = (self.0[1], field(&field(controller, "spec"), self.0[1]));
            spec = reeve_cel::Value::map(spec.entries().chain([path]));
        }
        reeve_cel::Value::map(controller.entries().chain([("metadata", metadata), ("spec", spec)]))
    }
}
