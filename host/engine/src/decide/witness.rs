//! Whose failed call it is, in a way that one tenant can't pass for several.
//!
//! A tenant may have any number of namespaces and service accounts, and can have the cluster's controllers act in each.
//! It can also ask about any namespace, and have any user asked about in its own.

use reeve_contract::{KUBERNETES, Question, Review};
use reeve_core::{Name, Table};
use tokio::sync::watch;

pub(crate) enum Tenants {
    /// The users whom the cluster's authenticator vouches for. No tenant can make more of those.
    Users,
    /// The values of a label on namespaces, which the operator says that no tenant can set.
    Labelled { key: String, namespaces: watch::Receiver<Table> },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Witness {
    pub tenant: String,
    /// Users who write to the same namespace are one team.
    pub place: String,
}

impl Witness {
    fn alone(tenant: String) -> Self {
        // No namespace has a slash in its name.
        Self { place: format!("/{tenant}"), tenant }
    }
}

impl Tenants {
    /// A write has been authorized, so its user and its namespace are both real.
    pub(super) fn of_review(&self, review: &Review) -> Option<Witness> {
        let (user, namespace) = (&review.subject.user, &review.target.namespace);
        match self {
            _ if review.domain != KUBERNETES => None,
            Self::Users if namespace.is_empty() => person(user).map(Witness::alone),
            Self::Users => person(user).map(|tenant| Witness { tenant, place: namespace.to_string() }),
            Self::Labelled { .. } => self.owner_of(namespace).map(Witness::alone),
        }
    }

    pub(super) fn of_question(&self, question: &Question) -> Option<Witness> {
        let (user, namespace) = (&question.subject.user, &question.namespace);
        match self {
            _ if question.domain != KUBERNETES => None,
            Self::Users => person(user).filter(|_| namespace.is_empty()).map(Witness::alone),
            Self::Labelled { .. } => {
                let (home, _) = user.strip_prefix("system:serviceaccount:")?.split_once(':')?;
                self.owner_of(home).filter(|owner| self.owner_of(namespace).as_ref() == Some(owner)).map(Witness::alone)
            }
        }
    }

    fn owner_of(&self, namespace: &str) -> Option<String> {
        let Self::Labelled { key, namespaces } = self else { return None };
        namespaces.borrow().get(&Name::new("", namespace))?.meta().labels.remove(key)
    }
}

/// Service accounts, nodes, controllers and the anonymous user all have names with this prefix.
fn person(user: &str) -> Option<String> {
    (!user.is_empty() && !user.starts_with("system:")).then(|| user.to_owned())
}
