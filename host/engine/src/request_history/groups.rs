//! The groups of requests that share out the room, in the queue and in the sample.

use std::{
    hash::{BuildHasher, Hash},
    sync::LazyLock,
};

use foldhash::quality::RandomState;
use reeve_contract::{Question, Review};

use super::fingerprint::without_generated_ending;
use crate::{MirroredRequest, Tenant};

/// The groups that one request is in, from the narrowest to the widest. Each is a hash with a random seed.
pub(super) struct Groups {
    /// Those of its action whose names differ only in digits and in a generated ending, as one workload's do.
    pub workload: u64,
    /// Those of its tenant with the same user, verb and kind.
    pub action: u64,
    pub tenant: u64,
    /// Those with its requester, and those in its namespace. Either half of a question can be made up: see [`Tenant`].
    pub halves: [u64; 2],
    /// All questions, or all writes.
    pub hook: u64,
}

impl Groups {
    pub(super) fn of(request: &MirroredRequest) -> Self {
        match request {
            MirroredRequest::Question(question) => Self::of_question(question),
            MirroredRequest::Review(_, review, _) => Self::of_review(review),
        }
    }

    pub(super) fn of_question(question: &Question) -> Self {
        let Question { domain, subject, verb, group, resource, subresource, namespace, name, path, .. } = question;
        // Thousands of kubelets all ask the same, and would leave no room for anyone else.
        let user = if subject.user.starts_with("system:node:") { "system:nodes" } else { &subject.user };
        let requester = hash(("requester", Tenant::of_user(domain, user)));
        let place = if namespace.is_empty() { hash(requester) } else { hash(("namespace", domain, namespace)) };
        let action = (user, verb, group, resource, subresource);
        Self::new("authorize", [requester, place], action, if resource.is_empty() { path } else { name })
    }

    pub(super) fn of_review(review: &Review) -> Self {
        let Review { subject, operation, target, subresource, .. } = review;
        let tenant = hash(Tenant::of_review(review));
        Self::new("admit", [tenant, hash(tenant)], (&subject.user, operation, &target.kind, subresource), &target.name)
    }

    fn new(hook: &str, halves: [u64; 2], action: impl Hash, name: &str) -> Self {
        let tenant = hash(halves);
        let action = hash((tenant, action));
        let words = without_generated_ending(name).split(|c: char| c.is_ascii_digit()).filter(|word| !word.is_empty());
        let workload = words.fold(hash(action), |so_far, word| hash((so_far, word)));
        Self { workload, action, tenant, halves, hook: hash(hook) }
    }
}

fn hash(value: impl Hash) -> u64 {
    static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);
    HASHER.hash_one(value)
}
