//! The keys of the index. A scope is a namespace, or empty for the whole cluster.

use sha2::{Digest, Sha256};

use crate::subject::Class;

/// Longer keys are hashed. RBAC names have no limit, and the host would fail a lookup of a huge one.
const MAX_PLAIN_BYTES: usize = 250;

/// The ties of a user or group.
pub(crate) fn subject(scope: &str, class: Class, name: &str) -> String {
    key(if class == Class::User { 'U' } else { 'G' }, scope, name)
}

pub(crate) fn role(scope: &str, name: &str) -> String {
    key('R', scope, name)
}

/// Rules of one name in several sources are separate rules, so `place` tells them apart.
pub(crate) fn access_rule(place: &str, name: &str) -> String {
    key('A', place, name)
}

/// A Namespace's labels.
pub(crate) fn namespace(name: &str) -> String {
    key('N', "", name)
}

/// The keys of the ClusterRoles that have this label.
pub(crate) fn labelled(label: &str, value: &str) -> String {
    key('L', label, value)
}

/// The keys of all ClusterRoles.
pub(crate) fn cluster_roles() -> String {
    key('C', "", "")
}

/// The first part's length says where it ends, as no separator could: names may hold any character.
fn key(tag: char, first: &str, second: &str) -> String {
    if first.len() + second.len() > MAX_PLAIN_BYTES {
        return hashed(tag, first, second);
    }
    let mut key = String::with_capacity(3 + first.len() + second.len());
    key.push(tag);
    key.push(char::from(first.len() as u8));
    key.push_str(first);
    key.push_str(second);
    key
}

#[cold]
fn hashed(tag: char, first: &str, second: &str) -> String {
    let digest = Sha256::digest(crate::packed::pack([first, second]));
    // No plain key has this for a length.
    [tag, char::from(u8::MAX)].into_iter().chain(digest.into_iter().map(char::from)).collect()
}
