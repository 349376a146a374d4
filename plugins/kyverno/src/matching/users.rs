//! `subjects`, `roles` and `clusterRoles`.

use reeve_sdk::{Fault, Field};
use serde::Deserialize;

use super::{Side, Subject, owned_strings, subject::Asker};
use crate::{error::Result, pattern::wildcard};

/// The user must fit each list that is not empty.
pub(super) struct Users {
    subjects: Vec<Principal>,
    roles: Vec<String>,
    cluster_roles: Vec<String>,
}

/// A user, a group or a service account.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Principal {
    kind: String,
    name: String,
    namespace: String,
}

impl Users {
    pub(super) fn compile(filter: &Field) -> Result<Self, Fault> {
        Ok(Self {
            subjects: filter.get("subjects").items()?.iter().map(Principal::compile).collect::<Result<_, _>>()?,
            roles: owned_strings(&filter.get("roles"))?,
            cluster_roles: owned_strings(&filter.get("clusterRoles"))?,
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.subjects.is_empty() && !self.has_roles()
    }

    pub(super) fn has_roles(&self) -> bool {
        !self.roles.is_empty() || !self.cluster_roles.is_empty()
    }

    pub(super) fn include(&self, subject: &Subject, side: Side) -> Result<bool> {
        if self.is_empty() {
            return Ok(true);
        }
        match subject.asker {
            Asker::Stranger => Ok(false),
            Asker::User if !subject.has_no_user()? => {
                let user = &subject.request.review.subject;
                let is_named = self.subjects.is_empty() || self.subjects.iter().any(|it| it.matches(user));
                Ok(is_named && self.has_role(subject)? && self.has_cluster_role(subject, side)?)
            }
            _ => Ok(side == Side::Match),
        }
    }

    fn has_role(&self, subject: &Subject) -> Result<bool> {
        Ok(self.roles.is_empty() || super::any(&self.roles, |role| subject.has_role(role))?)
    }

    /// A tenant can bind a ClusterRole in their own namespace, so such a binding lets nobody off.
    fn has_cluster_role(&self, subject: &Subject, side: Side) -> Result<bool> {
        let is_among = |held: &[String]| held.iter().any(|role| self.cluster_roles.contains(role));
        Ok(self.cluster_roles.is_empty()
            || is_among(&subject.cluster_wide_roles()?.cluster_roles)
            || (side == Side::Match && is_among(&subject.local_roles()?.cluster_roles)))
    }
}

impl Principal {
    fn compile(field: &Field) -> Result<Self, Fault> {
        field.expect_only(&["apiGroup", "kind", "name", "namespace"])?;
        let kind = field.get("kind").required_text()?;
        let namespace = match kind {
            "ServiceAccount" => field.get("namespace").required_text()?,
            "User" | "Group" => "",
            _ => return Err(field.get("kind").invalid("must be User, Group or ServiceAccount")),
        };
        Ok(Self { kind: kind.into(), name: field.get("name").required_text()?.into(), namespace: namespace.into() })
    }

    /// In a policy, names may hold wildcards.
    fn matches(&self, user: &reeve_sdk::Subject) -> bool {
        self.is(user, &self.namespace, wildcard::matches)
    }

    /// In a binding they are exact, and a service account's namespace is the binding's unless it is given.
    pub(super) fn is_bound_to(&self, user: &reeve_sdk::Subject, of_binding: &str) -> bool {
        let namespace = if self.namespace.is_empty() { of_binding } else { &self.namespace };
        self.is(user, namespace, |one, other| one == other)
    }

    fn is(&self, user: &reeve_sdk::Subject, namespace: &str, fits: fn(&str, &str) -> bool) -> bool {
        match self.kind.as_str() {
            "User" => fits(&self.name, &user.user),
            "Group" => user.groups.iter().any(|group| fits(&self.name, group)),
            _ => {
                let account = user.user.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split_once(':'));
                account.is_some_and(|account| fits(namespace, account.0) && fits(&self.name, account.1))
            }
        }
    }
}
