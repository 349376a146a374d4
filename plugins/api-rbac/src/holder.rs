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
    pub grants: Vec<Grants>,
}

impl<'a> Holder<'a> {
    pub(crate) fn find(cx: &Context, user: &'a str) -> Result<Self> {
        Ok(Self { user, grants: index::grants(cx, user)? })
    }

    fn holds(&self, need: Need) -> bool {
        self.grants.iter().any(|grants| grants.meets(need))
    }

    /// Why the user may not write the role or change who has it. What an odd role was meant to
    /// grant can't be known, so it takes every right.
    pub(crate) fn shortfall(&self, settings: &ApiRbac, role: &Role) -> Option<String> {
        if self.holds(Need::EVERYTHING) {
            return None;
        }
        let (user, name) = (self.user, &role.name);
        match &role.grants {
            Ok(grants) => {
                let need = grants.rights(settings).find(|need| !self.holds(*need))?;
                Some(format!("the role {name} lets its users {need}, which {user} may not do"))
            }
            Err(fault) => Some(format!("the role {name} is malformed, so changing it takes every right: {fault}")),
        }
    }
}
