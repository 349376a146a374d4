//! How an operator names an object, and asks for some of the refusals and warnings.

use std::time::{Duration, SystemTime};

use reeve_contract::Kind;
use reeve_core::workload::{CRON_JOB, DEPLOYMENT, JOB, REPLICA_SET};
use serde::{Deserialize, Serialize};

use super::{Denial, denial::is_generated};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ObjectQuery {
    pub source: Option<String>,
    /// A kind, a plural or a CRD's short name, perhaps with its group.
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DenialQuery {
    pub namespace: Option<String>,
    /// By the replica's own clock.
    pub since: Option<Duration>,
    /// The time of the last one that the replica has already given.
    #[serde(with = "humantime_serde")]
    pub after: Option<SystemTime>,
    /// Only those of this object, or of what its controller makes.
    pub object: Option<ObjectQuery>,
}

impl ObjectQuery {
    pub(crate) fn names_kind(&self, kind: &Kind) -> bool {
        self.names_kind_or(kind, |_| false)
    }

    /// `is_alias` knows the kind's other names, in lower case.
    pub(crate) fn names_kind_or(&self, kind: &Kind, is_alias: impl FnOnce(&str) -> bool) -> bool {
        let name = self.kind.to_ascii_lowercase();
        let (name, group) = name.split_once('.').map_or((&*name, None), |(name, group)| (name, Some(group)));
        // The group may come after a version.
        let is_group =
            |group: &str| group == kind.group || group.split_once('.').is_some_and(|(_, group)| group == kind.group);
        (kind.name.eq_ignore_ascii_case(name) || kind.plural() == name || is_alias(name)) && group.is_none_or(is_group)
    }
}

impl DenialQuery {
    pub(super) fn matches(&self, denial: &Denial, now: SystemTime) -> bool {
        let age = now.duration_since(denial.time).unwrap_or_default();
        self.namespace.as_ref().is_none_or(|namespace| *namespace == denial.namespace)
            && self.since.is_none_or(|since| age <= since)
            && self.after.is_none_or(|after| after < denial.time)
            && self.object.as_ref().is_none_or(|object| denial.is_about(object))
    }
}

impl Denial {
    fn is_about(&self, query: &ObjectQuery) -> bool {
        let is_named = match self.name.strip_suffix('*') {
            Some(start) => is_generated(&query.name, start),
            None => self.name == query.name,
        };
        let is_in_namespace = match &query.namespace {
            Some(namespace) => self.namespace == *namespace || self.namespace.is_empty(),
            None => matches!(&*self.namespace, "" | "default"),
        };
        let is_itself = is_named && query.names_kind(&Kind::parse("", &self.kind));
        query.source.as_ref().is_none_or(|source| *source == self.domain)
            && is_in_namespace
            && (is_itself || self.owners().any(|(kind, name)| name == query.name && query.names_kind(&kind)))
    }

    /// A ReplicaSet or a Job is named after its own owner, if it has one.
    fn owners(&self) -> impl Iterator<Item = (Kind, &str)> {
        let nearest = self.owner.as_ref().and_then(|owner| owner.split_once('/'));
        let nearest = nearest.map(|(kind, name)| (Kind::parse("", kind), name));
        let above = nearest.as_ref().and_then(|(kind, name)| {
            let (_, above) =
                [(REPLICA_SET, DEPLOYMENT), (JOB, CRON_JOB)].into_iter().find(|(made, _)| made.is(kind))?;
            Some((above, name.rsplit_once('-')?.0))
        });
        nearest.into_iter().chain(above)
    }
}
