//! Finds out which types the cluster serves, and again after each change to its CRDs.

use std::{collections::BTreeMap, convert::Infallible, time::Duration};

use reeve_contract::{Detail, Kind};
use reeve_core::{Collection, Failure};
use reeve_engine::Engine;
use reeve_sources::{Kubernetes, ResourceType};
use tokio::time::{sleep, timeout};

/// A new CRD is served a moment after it has changed. So the cluster is asked again soon, and then ever less often.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
/// Nothing is watched that would tell of a new aggregated API.
const LAST_PAUSE: Duration = Duration::from_mins(5);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Served {
    /// The preferred version of a kind comes first.
    pub types: Vec<ResourceType>,
    /// Why the types of these groups are not known.
    pub failed: BTreeMap<String, String>,
}

impl Served {
    /// A group that fails keeps the types that it had, so that its objects don't seem deleted.
    fn update(&mut self, groups: Vec<(String, Result<Vec<ResourceType>, Failure>)>) {
        let failures = groups.iter().filter_map(|(group, types)| Some((group.clone(), types.clone().err()?.message)));
        self.failed = failures.collect();
        self.types.retain(|known| self.failed.contains_key(&known.group));
        for found in groups.into_iter().flat_map(|(_, types)| types.unwrap_or_default()) {
            if !self.types.contains(&found) {
                self.types.push(found);
            }
        }
    }
}

pub(super) async fn follow(
    engine: &Engine,
    cluster: &Kubernetes,
    tell: impl Fn(Result<Served, Failure>),
) -> Infallible {
    let crds = Collection { detail: Detail::Metadata, ..Collection::of(Kind::CRD) };
    let (mut crds, mut served, mut pause) = (engine.subscribe(&crds), Served::default(), FIRST_PAUSE);
    loop {
        crds.mark_unchanged();
        let found = cluster.resource_types().await.map(|groups| served.update(groups));
        if found.is_err() {
            pause = pause.min(PAUSE_AFTER_FAILURE);
        }
        tell(found.map(|()| served.clone()));
        sleep(FIRST_PAUSE).await;
        pause = match timeout(pause - FIRST_PAUSE, crds.changed()).await {
            Ok(_) => FIRST_PAUSE,
            Err(_) => LAST_PAUSE.min(2 * pause),
        };
    }
}

#[cfg(test)]
mod tests {
    use reeve_sources::failure::unavailable;

    use super::*;

    #[test]
    fn a_group_that_fails_keeps_its_types_and_one_that_goes_does_not() {
        let serves =
            |group: &str| (group.to_owned(), Ok(vec![ResourceType { group: group.into(), ..Default::default() }]));
        let mut served = Served::default();
        served.update(vec![serves("failing"), serves("going")]);
        served.update(vec![("failing".into(), Err(unavailable("down"))), serves("new")]);
        assert_eq!(Vec::from_iter(served.types.iter().map(|found| &*found.group)), ["failing", "new"]);
        assert_eq!(served.failed, [("failing".into(), "down".into())].into());
    }
}
