//! Who may use the remote port.
//!
//! Each installation has two service accounts with no rights. RBAC says who may request a token for which, and such
//! a token is the caller's proof. So the pod never sees a credential that the API server would accept.

use std::{fmt, time::Duration};

use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use reeve_core::Failure;
use reeve_sources::{Kubernetes, TokenHolder};
use serde::Deserialize;

use crate::AdminRequest;

pub(crate) const AUDIENCE: &str = "reeve.dev/remote";
/// The shortest that the API server allows.
pub(crate) const TOKEN_LIFETIME: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// Sees states, messages and the names of objects.
    Viewer,
    /// Also sees what is in objects, and releases deletions.
    Operator,
}

impl Role {
    pub(crate) fn needed_for(request: &AdminRequest) -> Self {
        match request {
            AdminRequest::Calls | AdminRequest::Owned | AdminRequest::Violations(_) => Self::Viewer,
            AdminRequest::History { .. } => Self::Viewer,
            AdminRequest::Module { .. } | AdminRequest::Revisions { .. } => Self::Operator,
            AdminRequest::Requests { .. } | AdminRequest::Versions { .. } => Self::Operator,
            AdminRequest::Denials(_) | AdminRequest::Held { .. } | AdminRequest::Why(_) => Self::Viewer,
            AdminRequest::Differences | AdminRequest::Record { .. } | AdminRequest::Release { .. } => Self::Operator,
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Viewer { "viewer" } else { "operator" })
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Denial {
    #[error("this needs a token of Reeve's viewer or operator account, for {AUDIENCE} and at most 10 minutes")]
    Unauthenticated,
    #[error("this needs a token of the service account {0}")]
    Forbidden(String),
    #[error("the replica can't check the token: {0}")]
    Unchecked(#[from] Failure),
}

impl IntoResponse for Denial {
    fn into_response(self) -> Response {
        let status = match self {
            Self::Unauthenticated => StatusCode::UNAUTHORIZED,
            Self::Forbidden(_) => StatusCode::FORBIDDEN,
            Self::Unchecked(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        (status, self.to_string()).into_response()
    }
}

/// The service accounts of one installation.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Accounts {
    pub namespace: String,
    pub installation: String,
}

impl Accounts {
    pub fn new(namespace: &str, installation: &str) -> Self {
        Self { namespace: namespace.to_owned(), installation: installation.to_owned() }
    }

    /// Of the account, and of the Role that lets a user request its tokens.
    pub fn name(&self, role: Role) -> String {
        format!("{}-{role}", self.installation)
    }

    pub(super) async fn authenticate(&self, cluster: &Kubernetes, token: Option<&str>) -> Result<Caller, Denial> {
        let token = token.filter(|token| is_short_lived(token)).ok_or(Denial::Unauthenticated)?;
        let holder = cluster.review_token(token, AUDIENCE).await?.ok_or(Denial::Unauthenticated)?;
        let role = self.role_of(&holder.username).ok_or(Denial::Unauthenticated)?;
        Ok(Caller { role, holder })
    }

    pub(super) fn authorize(&self, caller: &Caller, needed: Role) -> Result<(), Denial> {
        if caller.role >= needed { Ok(()) } else { Err(Denial::Forbidden(self.name(needed))) }
    }

    fn role_of(&self, username: &str) -> Option<Role> {
        let is_it = |role: &Role| username == format!("system:serviceaccount:{}:{}", self.namespace, self.name(*role));
        [Role::Viewer, Role::Operator].into_iter().find(is_it)
    }
}

pub(super) struct Caller {
    role: Role,
    pub holder: TokenHolder,
}

/// Whoever requests a token chooses its lifetime, and could otherwise keep one for years after losing the role.
/// These claims count only because the API server then checks their signature.
fn is_short_lived(token: &str) -> bool {
    #[derive(Deserialize)]
    struct Claims {
        iat: u64,
        exp: u64,
    }
    let payload = token.split('.').nth(1).and_then(|payload| BASE64_URL_SAFE_NO_PAD.decode(payload).ok());
    let claims = payload.and_then(|json| serde_json::from_slice::<Claims>(&json).ok());
    claims.is_some_and(|Claims { iat, exp }| exp.saturating_sub(iat) <= TOKEN_LIFETIME.as_secs())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_installations_two_accounts_have_a_role() {
        for (username, role) in [
            ("system:serviceaccount:tools:blue-viewer", Some(Role::Viewer)),
            ("system:serviceaccount:tools:blue-operator", Some(Role::Operator)),
            ("system:serviceaccount:tenant:blue-operator", None),
            ("system:serviceaccount:tools:green-operator", None),
            ("system:serviceaccount:tools:blue", None),
            ("blue-operator", None),
        ] {
            assert_eq!(Accounts::new("tools", "blue").role_of(username), role, "{username}");
        }
    }

    #[test]
    fn a_token_that_lasts_over_ten_minutes_or_for_ever_is_refused() {
        let with = |claims: &str| format!("head.{}.signature", BASE64_URL_SAFE_NO_PAD.encode(claims));
        assert!(is_short_lived(&with(r#"{"iat": 1000, "exp": 1600}"#)));
        for token in [with(r#"{"iat": 1000, "exp": 1601}"#), with(r#"{"iat": 1000}"#), with("[]"), "opaque".into()] {
            assert!(!is_short_lived(&token), "{token}");
        }
    }
}
