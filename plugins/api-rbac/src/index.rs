//! A user leads to the names of roles, and a name to its grants, so that those are filed only once.

use reeve_sdk::prelude::*;

use crate::{grants::Grants, role::Role};

pub(crate) fn file(role: &Role) -> serde_json::Result<Observation> {
    let mut observation = Observation::default();
    if let Ok(grants) = &role.grants {
        observation = observation.entry(role_key(&role.name), grants)?;
    }
    role.users.iter().try_fold(observation, |observation, user| observation.entry(user_key(user), &role.name))
}

/// The names of the roles that list the user, odd ones included.
pub(crate) fn memberships(cx: &Context, user: &str) -> Result<Vec<String>> {
    Ok(cx.lookup(&user_key(user))?)
}

/// The user's sound roles, by name.
pub(crate) fn grants(cx: &Context, user: &str) -> Result<Vec<(String, Grants)>> {
    let roles = memberships(cx, user)?;
    let filed = cx.lookup_bytes(&roles.iter().map(|role| role_key(role)).collect::<Vec<_>>())?;
    let sound = roles.into_iter().zip(filed).filter_map(|(role, mut values)| Some((role, values.pop()?)));
    sound.map(|(role, grants)| Ok((role, serde_json::from_slice(&grants)?))).collect()
}

fn user_key(user: &str) -> String {
    format!("user:{user}")
}

fn role_key(role: &str) -> String {
    format!("role:{role}")
}
