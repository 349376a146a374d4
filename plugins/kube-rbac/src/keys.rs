//! The keys of the index. A scope is a namespace, or empty for the whole cluster.

use reeve_sdk::{Context, Packed, ReadError};
use sha2::{Digest, Sha256};

use crate::subject::Class;

/// Longer keys are hashed. RBAC names have no limit, and the host would fail a lookup of a huge one.
const MAX_PLAIN_BYTES: usize = 250;
/// Holds the keys of a usual caller.
const KEYS_CAPACITY: usize = 512;

/// A tag and two parts. It is spelt out only where it is needed, so that a lookup allocates once.
pub(crate) struct Key<'a>(u8, &'a str, &'a str);

/// The binding entries of a user or group.
pub(crate) fn subject<'a>(scope: &'a str, class: Class, name: &'a str) -> Key<'a> {
    Key(if class == Class::User { b'U' } else { b'G' }, scope, name)
}

pub(crate) fn role<'a>(scope: &'a str, name: &'a str) -> Key<'a> {
    Key(b'R', scope, name)
}

/// Rules of one name in several sources are separate rules, so `place` tells them apart.
pub(crate) fn access_rule<'a>(place: &'a str, name: &'a str) -> Key<'a> {
    Key(b'A', place, name)
}

/// A Namespace's labels.
pub(crate) fn namespace(name: &str) -> Key<'_> {
    Key(b'N', "", name)
}

/// The keys of the ClusterRoles that have this label.
pub(crate) fn labelled<'a>(label: &'a str, value: &'a str) -> Key<'a> {
    Key(b'L', label, value)
}

/// The keys of all ClusterRoles.
pub(crate) fn cluster_roles() -> Key<'static> {
    Key(b'C', "", "")
}

/// For each key, the list of its entries.
pub(crate) fn lookup<'a>(cx: &Context, keys: impl IntoIterator<Item = Key<'a>>) -> Result<Packed, ReadError> {
    cx.lookup_packed(&pack(keys))
}

pub(crate) fn pack<'a>(keys: impl IntoIterator<Item = Key<'a>>) -> Packed {
    let mut packed = Packed::with_capacity(KEYS_CAPACITY);
    keys.into_iter().for_each(|key| key.push_to(&mut packed));
    packed
}

impl Key<'_> {
    /// The first part's length says where it ends, as no separator could: names may hold any character.
    fn push_to(self, keys: &mut Packed) {
        let Self(tag, first, second) = self;
        if first.len() + second.len() > MAX_PLAIN_BYTES {
            return keys.push(self.hashed());
        }
        // In two halves, since a key must be UTF-8.
        let length = first.len() as u8;
        keys.push_joined(&[&[tag, length >> 4, length & 0xf], first.as_bytes(), second.as_bytes()]);
    }

    #[cold]
    fn hashed(self) -> String {
        let digest = Sha256::digest(crate::pack([self.1, self.2]));
        // No plain key has this for a length.
        [self.0, b'#'].into_iter().chain(digest).map(char::from).collect()
    }
}

impl From<Key<'_>> for String {
    fn from(key: Key) -> Self {
        let mut packed = Packed::default();
        key.push_to(&mut packed);
        packed.items().text().to_owned()
    }
}
