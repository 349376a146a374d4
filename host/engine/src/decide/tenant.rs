//! Whose request it is, for sharing out the processors.

use std::{
    hash::{BuildHasher, RandomState},
    sync::LazyLock,
};

use reeve_contract::{Question, Review};

/// Who asks, and in which namespace. A service account stands for its namespace, which can make any number of them.
///
/// Either half of a question can be made up. Anyone can ask about any namespace, and a namespace's admin can have
/// any user asked about there. But nobody can make up both halves of another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tenant {
    pub(super) requester: Party,
    /// The requester again, for a request that is in no namespace.
    pub(super) place: Party,
    /// Questions run up a debt of their own, so that cheap ones, which have a short timeout, never wait behind costly writes.
    pub(super) is_question: bool,
}

/// A user or a namespace. It is a hash, since a client chooses how long its name is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Party(u64);

impl Party {
    fn new(domain: &str, class: &str, name: &str) -> Self {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        Self(HASHER.hash_one((domain, class, name)))
    }

    fn namespace(domain: &str, name: &str) -> Option<Self> {
        (!name.is_empty()).then(|| Self::new(domain, "namespace", name))
    }

    fn user(domain: &str, name: &str) -> Self {
        let home = name.strip_prefix("system:serviceaccount:").and_then(|account| account.split_once(':'));
        home.and_then(|(home, _)| Self::namespace(domain, home)).unwrap_or_else(|| Self::new(domain, "user", name))
    }
}

impl Tenant {
    pub fn of_question(question: &Question) -> Self {
        let requester = Party::user(&question.domain, &question.subject.user);
        let place = Party::namespace(&question.domain, &question.namespace).unwrap_or(requester);
        Self { requester, place, is_question: true }
    }

    /// A write has been authorized, so it is its namespace's, even if a controller makes it.
    pub fn of_review(review: &Review) -> Self {
        let namespace = Party::namespace(&review.domain, &review.target.namespace);
        Self::alone(namespace.unwrap_or_else(|| Party::user(&review.domain, &review.subject.user)))
    }

    /// For its requests to plugins in `warn` and `audit`, which must not keep its other requests waiting.
    #[must_use]
    pub fn advisory(self) -> Self {
        Self::alone(Party(!self.place.0))
    }

    pub fn of_user(domain: &str, user: &str) -> Self {
        Self::alone(Party::user(domain, user))
    }

    pub(super) fn alone(party: Party) -> Self {
        Self { requester: party, place: party, is_question: false }
    }

    /// Its questions and its writes wait in one queue.
    pub(super) fn queue(self) -> Self {
        Self { is_question: false, ..self }
    }
}
