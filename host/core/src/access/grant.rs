//! What the operator allows a plugin, as written in its config.

use std::{collections::BTreeSet, fmt};

use reeve_contract::{API, Kind, Right, Route};
use serde::{Deserialize, Serialize};

use super::{
    decisions::{UnknownDomain, check_domains},
    scope::{Scope, group_of_crd},
};

/// Every plugin may read these in the source `kubernetes`, so that a plain policy needs no plugin config.
const READABLE_BY_DEFAULT: [&str; 15] = [
    "Namespace",
    "Pod",
    "ReplicationController",
    "Service",
    "DaemonSet.apps",
    "Deployment.apps",
    "ReplicaSet.apps",
    "StatefulSet.apps",
    "CronJob.batch",
    "Job.batch",
    "Ingress.networking.k8s.io",
    "ClusterRole.rbac.authorization.k8s.io",
    "ClusterRoleBinding.rbac.authorization.k8s.io",
    "Role.rbac.authorization.k8s.io",
    "RoleBinding.rbac.authorization.k8s.io",
];

/// Every plugin may create and read these. A review stores nothing in the cluster, and tells little more than the roles do.
pub(crate) const REVIEW: Kind = Kind::kubernetes("authorization.k8s.io", "SubjectAccessReview");

/// Where an API server keeps everything, Secrets included.
const KUBERNETES_ROOT: &str = "/registry/";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Grant {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub objects: Vec<Rule>,
    /// The CustomResourceDefinitions that the plugin may create, by name. With `*.GROUP`, it may manage that group's.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub crds: Vec<String>,
    /// The domains in which it may allow requests, and not only deny them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allow: Vec<String>,
    /// The sources in which it may see and order other plugins' writes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub order: Vec<String>,
    /// The kinds and routes that it may serve in the object API, and `pods` and `probe`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub serve: Vec<String>,
    /// The domains in which it is asked at all; if none, all that it declares.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub domains: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    #[serde(default = "kubernetes")]
    pub source: String,
    /// As kubectl spells them: `Secret`, `Deployment.apps`. `*` is every kind, and `*.GROUP` every kind of a group.
    pub kinds: Vec<String>,
    pub verbs: BTreeSet<Right>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespaces: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prefixes: Option<Vec<String>>,
}

fn kubernetes() -> String {
    Kind::SECRET.source.into()
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum GrantError {
    #[error("grant.{0}: {1}")]
    Domain(&'static str, UnknownDomain),
    #[error("grant.objects[{0}]: a rule for etcd keys must list `prefixes`")]
    NoPrefixes(usize),
    #[error(
        "grant.objects[{rule}].prefixes: {prefix:?} overlaps {reserved:?}, which can't be granted; choose a narrower prefix"
    )]
    Reserved { rule: usize, prefix: String, reserved: String },
}

impl GrantError {
    /// Its path in the plugin config.
    pub fn field(&self) -> String {
        match self {
            Self::Domain(key, _) => format!("grant.{key}"),
            Self::NoPrefixes(rule) => format!("grant.objects[{rule}]"),
            Self::Reserved { rule, .. } => format!("grant.objects[{rule}].prefixes"),
        }
    }
}

impl Grant {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn extend(&mut self, more: Self) {
        self.objects.extend(more.objects);
        self.crds.extend(more.crds);
        self.allow.extend(more.allow);
        self.order.extend(more.order);
        self.serve.extend(more.serve);
    }

    /// Refuses a grant that reaches an API server's keys, or those under the `reserved` prefixes.
    pub fn check(&self, reserved: &[String]) -> Result<(), GrantError> {
        check_domains(self.allow.iter()).map_err(|why| GrantError::Domain("allow", why))?;
        check_domains(self.domains.iter().flatten()).map_err(|why| GrantError::Domain("domains", why))?;
        for (position, rule) in self.objects.iter().enumerate() {
            if !rule.kinds().any(|kind| kind.is(&Kind::KEY)) {
                continue;
            }
            for prefix in rule.prefixes.as_ref().ok_or(GrantError::NoPrefixes(position))? {
                let overlaps = |reserved: &&str| prefix.starts_with(reserved) || reserved.starts_with(prefix);
                if let Some(reserved) = reserved.iter().map(String::as_str).chain([KUBERNETES_ROOT]).find(overlaps) {
                    return Err(GrantError::Reserved {
                        rule: position,
                        prefix: prefix.clone(),
                        reserved: reserved.into(),
                    });
                }
            }
        }
        Ok(())
    }

    pub(crate) fn scopes(&self, kind: &Kind, right: Right) -> Vec<Scope> {
        if right == Right::Read && kind.source == kubernetes() && READABLE_BY_DEFAULT.contains(&&*kind.qualified()) {
            return vec![Scope::default()];
        }
        if *kind == REVIEW && matches!(right, Right::Read | Right::Create) {
            return vec![Scope::default()];
        }
        // A plugin that may allow any request there could let anyone list the users. Their hashes stay hidden.
        if right == Right::Read && *kind == Kind::api("User") && self.allow.iter().any(|domain| domain == API) {
            return vec![Scope::default()];
        }
        let rules =
            self.objects.iter().filter(|rule| rule.verbs.contains(&right) && rule.kinds().any(|it| covers(&it, kind)));
        let manages_crds =
            *kind == Kind::CRD && matches!(right, Right::Read | Right::Apply | Right::Adopt | Right::Patch);
        let groups = self.crd_groups().filter(|_| manages_crds);
        rules
            .map(Rule::scope)
            .chain(groups.map(|group| Scope { group: Some(group.into()), ..Scope::default() }))
            .collect()
    }

    pub(super) fn allows_crd(&self, name: &str) -> bool {
        self.crds.iter().any(|granted| granted == name)
            || self.crd_groups().any(|group| group_of_crd(name) == Some(group))
    }

    /// `GROUP` for each `*.GROUP`.
    fn crd_groups(&self) -> impl Iterator<Item = &str> {
        self.crds.iter().filter_map(|name| name.strip_prefix("*."))
    }

    /// Each right in plain words.
    pub fn phrases(&self) -> impl Iterator<Item = String> {
        let crds = self.crds.iter().map(|name| format!("install the CRD {name}"));
        let allow = self.allow.iter().map(|domain| format!("allow any request in the domain {domain}"));
        let order =
            self.order.iter().map(|source| format!("see and order other plugins' writes to the source {source}"));
        let serve = self.serve.iter().map(|served| match served.as_str() {
            Route::PODS => "choose the pods whose logs and shells the object API's users reach".into(),
            Route::PROBE => "have clusters checked for reach".into(),
            _ => format!("serve {served} in the object API"),
        });
        self.objects.iter().map(Rule::to_string).chain(crds).chain(allow).chain(order).chain(serve)
    }
}

impl Rule {
    /// What every plugin may read with no grant.
    pub fn readable_by_default() -> Self {
        let kinds = READABLE_BY_DEFAULT.map(str::to_owned).into();
        Self { source: kubernetes(), kinds, verbs: [Right::Read].into(), namespaces: None, prefixes: None }
    }

    /// A wildcard has the name `*`.
    pub fn kinds(&self) -> impl Iterator<Item = Kind> {
        self.kinds.iter().map(|kind| Kind::parse(&self.source, kind))
    }

    pub(super) fn scope(&self) -> Scope {
        Scope { namespaces: self.namespaces.clone(), prefixes: self.prefixes.clone(), ..Scope::default() }
    }
}

pub(super) fn is_wildcard(kind: &Kind) -> bool {
    kind.name == "*"
}

/// A wildcard never stands for etcd's keys, which are granted only by prefix.
pub(super) fn covers(pattern: &Kind, kind: &Kind) -> bool {
    let is_in_group = pattern.group.is_empty() || pattern.group == kind.group;
    pattern == kind || (is_wildcard(pattern) && pattern.source == kind.source && is_in_group && !kind.is(&Kind::KEY))
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verbs: Vec<_> = self.verbs.iter().map(Right::to_string).collect();
        let kinds: Vec<_> = self.kinds().map(|kind| kind.to_string()).collect();
        write!(f, "{} {}", verbs.join(", "), kinds.join(", "))?;
        if let Some(namespaces) = &self.namespaces {
            write!(f, " in the namespaces {namespaces:?}")?;
        }
        match self.prefixes.as_deref() {
            Some([]) => f.write_str(" under prefixes of your choice"),
            Some(prefixes) => write!(f, " under {prefixes:?}"),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plugin_that_may_allow_in_the_object_api_reads_its_users_with_no_rule() {
        let has = |domain: &str, kind, right| {
            !Grant { allow: vec![domain.into()], ..Grant::default() }.scopes(&Kind::api(kind), right).is_empty()
        };
        assert!(has(API, "User", Right::Read));
        assert!(!has("kubernetes", "User", Right::Read));
        assert!(!has(API, "User", Right::Patch) && !has(API, "Invite", Right::Read));
    }
}
