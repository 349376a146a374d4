//! The roles that are bound to the user of a request.

use std::cell::OnceCell;

use reeve_sdk::{Filter, Kind};
use serde::Deserialize;

use super::{Subject, users::Principal};
use crate::error::Result;

pub(crate) const ROLE_BINDING: Kind = Kind::kubernetes("rbac.authorization.k8s.io", "RoleBinding");
pub(crate) const CLUSTER_ROLE_BINDING: Kind = Kind::kubernetes("rbac.authorization.k8s.io", "ClusterRoleBinding");

#[derive(Clone, Debug, Default)]
pub(crate) struct Roles {
    /// As `NAMESPACE:NAME`.
    pub roles: Vec<String>,
    pub cluster_roles: Vec<String>,
}

/// What has been read for one request.
#[derive(Default)]
pub(super) struct Bindings {
    are_given: bool,
    cluster_wide: OnceCell<Result<Roles>>,
    in_namespace: OnceCell<Result<Roles>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Binding {
    role_ref: RoleRef,
    subjects: Option<Vec<Principal>>,
}

#[derive(Deserialize)]
struct RoleRef {
    kind: String,
    name: String,
}

/// Whether a policy's text has one of the variables for the user's roles.
pub(crate) fn names_roles(text: &str) -> bool {
    text.contains("request.roles") || text.contains("request.clusterRoles") || names_whole_request(text)
}

/// The whole of `request` has the user's roles, and the objects with all their fields.
pub(crate) fn names_whole_request(text: &str) -> bool {
    let is_whole = |(start, word): (usize, &str)| {
        let (before, after) = (text[..start].trim_end(), text[start + word.len()..].trim_start());
        ((before.ends_with("{{") || before.ends_with('(')) && after.starts_with(['|', ')', '}', ',']))
            || (before.ends_with(r#""jmesPath":""#) && after.starts_with(['|', '"']))
    };
    text.match_indices("request").any(is_whole)
}

impl Bindings {
    pub(super) fn given(roles: Roles) -> Self {
        Self { are_given: true, cluster_wide: Ok(roles.clone()).into(), in_namespace: Ok(roles).into() }
    }
}

impl Roles {
    pub(super) fn is_empty(&self) -> bool {
        self.roles.is_empty() && self.cluster_roles.is_empty()
    }
}

impl Subject<'_> {
    /// What ClusterRoleBindings give the user. No tenant can add to that.
    pub(crate) fn cluster_wide_roles(&self) -> Result<&Roles> {
        self.bindings.cluster_wide.get_or_init(|| self.bound("")).as_ref().map_err(Clone::clone)
    }

    /// What the RoleBindings of the object's namespace give the user.
    pub(crate) fn local_roles(&self) -> Result<&Roles> {
        let read = || match self.request.namespace() {
            "" => Ok(Roles::default()),
            namespace => self.bound(namespace),
        };
        self.bindings.in_namespace.get_or_init(read).as_ref().map_err(Clone::clone)
    }

    pub(super) fn has_role(&self, role: &str) -> Result<bool> {
        let has_it = |bound: &Roles| bound.roles.iter().any(|held| held == role);
        match role.split_once(':') {
            Some((namespace, _)) if namespace != self.request.namespace() && !self.bindings.are_given => {
                Ok(!namespace.is_empty() && has_it(&self.bound(namespace)?))
            }
            _ => self.local_roles().map(has_it),
        }
    }

    /// Nothing at all is known of who asks.
    pub(super) fn has_no_user(&self) -> Result<bool> {
        let user = &self.request.review.subject;
        let is_nameless = user.user.is_empty() && user.groups.is_empty();
        Ok(is_nameless && (!self.bindings.are_given || self.cluster_wide_roles()?.is_empty()))
    }

    /// With no namespace, it reads the ClusterRoleBindings.
    fn bound(&self, namespace: &str) -> Result<Roles> {
        let kind = if namespace.is_empty() { CLUSTER_ROLE_BINDING } else { ROLE_BINDING };
        let bindings: Vec<Binding> =
            self.cx.list(&kind, &Filter { namespace: namespace.into(), ..Filter::default() })?;
        let user = &self.request.review.subject;
        let mut bound = Roles::default();
        for Binding { role_ref, subjects } in bindings {
            if subjects.iter().flatten().any(|principal| principal.is_bound_to(user, namespace)) {
                match role_ref.kind.as_str() {
                    "Role" => bound.roles.push(format!("{namespace}:{}", role_ref.name)),
                    _ => bound.cluster_roles.push(role_ref.name),
                }
            }
        }
        for names in [&mut bound.roles, &mut bound.cluster_roles] {
            names.sort();
            names.dedup();
        }
        Ok(bound)
    }
}
