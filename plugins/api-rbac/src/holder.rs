//! A user, and all that their roles let them do.

use reeve_sdk::prelude::*;

use crate::{
    ApiRbac,
    grants::{Grants, Need},
    index,
    role::Role,
};

pub(crate) struct Holder<'a> {
    pub user: &'a str,
    pub roles: Vec<(String, Grants)>,
}

impl<'a> Holder<'a> {
    pub(crate) fn find(cx: &Context, user: &'a str) -> Result<Self> {
        Ok(Self { user, roles: index::grants(cx, user)? })
    }

    pub(crate) fn role_with(&self, need: Need) -> Option<&str> {
        self.roles.iter().find(|(_, grants)| grants.meets(need)).map(|(role, _)| role.as_str())
    }

    /// Why the user may not write the role or change who has it. What an odd role was meant to
    /// grant can't be known, so it takes every right.
    pub(crate) fn shortfall(&self, settings: &ApiRbac, role: &Role) -> Option<String> {
        if self.role_with(Need::EVERYTHING).is_some() {
            return None;
        }
        let (user, name) = (self.user, &role.name);
        match &role.grants {
            Ok(grants) => {
                let need = grants.rights(settings).find(|need| self.role_with(*need).is_none())?;
                Some(format!("the role {name} lets its users {need}, which {user} may not do"))
            }
            Err(fault) => Some(format!("the role {name} is malformed, so changing it takes every right: {fault}")),
        }
    }
}
