//! A policy of either family, once it is compiled.

use reeve_sdk::Fault;

use crate::{
    cel::{CelPolicy, PolicyType},
    index::Filed,
    kinds,
    matching::has_wildcard,
    policy::Policy,
};

/// The key of the policies that may match any kind.
pub(crate) const ANY: &str = "*";

pub(crate) enum Compiled {
    Rules(Box<Policy>),
    Cel(Box<CelPolicy>),
}

impl Compiled {
    pub(crate) fn new(filed: &Filed) -> Self {
        match filed.origin.kind().group == kinds::GROUP {
            true => Self::Rules(Policy::compile(filed).into()),
            false => Self::Cel(CelPolicy::compile(filed).into()),
        }
    }

    pub(crate) fn faults(&self) -> Vec<Fault> {
        match self {
            Self::Rules(policy) => policy.faults().cloned().collect(),
            Self::Cel(policy) => policy.fault().into_iter().cloned().collect(),
        }
    }

    /// Whether it generates objects, or mutates existing ones.
    pub(crate) fn is_background(&self) -> bool {
        match self {
            Self::Rules(policy) => policy.rules.iter().any(|rule| !rule.of_type.is_in_admission()),
            Self::Cel(policy) => matches!(policy.of_type, PolicyType::Generating) || policy.mutates_existing(),
        }
    }

    /// The names of the kinds, or else the plurals, of the requests that it may validate or mutate.
    pub(crate) fn request_keys(&self) -> Vec<String> {
        let key = |name: &str| if has_wildcard(name) { ANY.to_owned() } else { name.to_owned() };
        let mut keys: Vec<String> = match self {
            Self::Rules(policy) => {
                let rules = policy.rules.iter().filter(|rule| rule.of_type.is_in_admission());
                rules.flat_map(|rule| rule.matcher.kinds()).map(|pattern| key(&pattern.kind)).collect()
            }
            Self::Cel(policy) => {
                let resources = policy.admits().into_iter().flat_map(|rule| rule.resources);
                resources.map(|resource| key(resource.split('/').next().unwrap_or_default())).collect()
            }
        };
        keys.sort();
        keys.dedup();
        keys
    }
}
