//! A binding entry links a user or group to a role or an AccessRule. It holds the reason to give if that one decides.

use reeve_sdk::{Entry, Items, SUBJECTS_KEY};

use crate::{
    pack,
    reader::{Reader, clip},
    subject::Subject,
};

/// Half of what the host lets `observe` return by default. Anyone who may write a RoleBinding could
/// otherwise fail it, and so every decision, with very long names and tens of thousands of subjects.
const MAX_BYTES_PER_OBJECT: usize = 16 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    Bind,
    Allow,
    Deny,
}

pub(crate) struct BindingEntry<'a> {
    pub effect: Effect,
    /// The binding or AccessRule is in the cluster, and not in a file or in etcd.
    pub is_in_cluster: bool,
    /// It stays packed, since most entries never need it.
    reason: Items<'a>,
}

impl<'a> BindingEntry<'a> {
    /// The position of the key of its role or AccessRule.
    pub(crate) const TARGET: u32 = 1;

    pub(crate) fn unpack(entry: &'a [u8]) -> Self {
        let mut fields = Items::new(entry);
        let (tags, _target) = (fields.field(), fields.field());
        let effect = match *tags {
            [tag, _] if tag == Effect::Bind as u8 => Effect::Bind,
            [tag, _] if tag == Effect::Allow as u8 => Effect::Allow,
            _ => Effect::Deny,
        };
        Self { effect, is_in_cluster: tags.ends_with(&[1]), reason: fields }
    }

    pub(crate) fn reason(&self) -> &'a str {
        self.reason.clone().text()
    }
}

/// What the entries of one binding or AccessRule share.
pub(crate) struct BindingEntries<'a> {
    pub scope: &'a str,
    pub effect: Effect,
    pub is_in_cluster: bool,
    pub target: &'a str,
    /// The words of the reason before and after the subject.
    pub reason: [&'a str; 2],
}

impl BindingEntries<'_> {
    /// Also makes each subject known to `reeve who-can`.
    pub(crate) fn entries(&self, subjects: &[Subject], listed_at: &Reader) -> Vec<Entry> {
        let (mut entries, mut bytes) = (Vec::new(), 0);
        for (count, subject) in subjects.iter().enumerate() {
            let reason = [self.reason[0], " ", subject.class(), " ", clip(subject.name()), self.reason[1]].concat();
            let tags = [self.effect as u8, u8::from(self.is_in_cluster)];
            let binding = pack([&tags, self.target.as_bytes(), reason.as_bytes()]);
            let pair = [
                Entry { key: subject.key(self.scope), value: binding },
                Entry { key: SUBJECTS_KEY.into(), value: [subject.class(), ":", subject.name()].concat().into() },
            ];
            bytes += pair.iter().map(|entry| entry.key.len() + entry.value.len()).sum::<usize>();
            if bytes > MAX_BYTES_PER_OBJECT {
                listed_at.fault(format_args!("are too many, and only the first {count} count"));
                break;
            }
            entries.extend(pair);
        }
        entries
    }
}
