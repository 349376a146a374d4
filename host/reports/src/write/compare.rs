//! Tells whether two reports say the same, whenever each was written.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    sync::LazyLock,
};

use serde_json::{Value, json};

use super::format::LABEL;

const TIMESTAMP: &str = "timestamp";

/// Its key is random, so nobody can make a false report with the digest of the true one.
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);

pub(super) type Digest = u64;

fn results(report: &Value) -> impl Iterator<Item = &Value> {
    report["results"].as_array().into_iter().flatten()
}

pub(super) fn digest(report: &Value) -> Digest {
    let fields = ["source", "configuration", "summary"].map(|field| &report[field]);
    HASHER.hash_one((&report["metadata"]["labels"][LABEL], fields, Vec::from_iter(results(report).map(of_result))))
}

fn of_result(result: &Value) -> Digest {
    let mut fields: Vec<_> = result.as_object().into_iter().flatten().filter(|(key, _)| *key != TIMESTAMP).collect();
    fields.sort_by_key(|(key, _)| *key);
    HASHER.hash_one(fields)
}

/// When each result was first reported, in seconds. Tools tell new results by it, so a rewrite must not move it.
#[derive(Default)]
pub(super) struct Timestamps(HashMap<Digest, u64>);

impl Timestamps {
    pub(super) fn gather(&mut self, report: &Value) {
        let stamped = |result: &Value| Some((of_result(result), result[TIMESTAMP]["seconds"].as_u64()?));
        self.0.extend(results(report).filter_map(stamped));
    }

    pub(super) fn stamp(&self, report: &mut Value, now: u64) {
        for result in report["results"].as_array_mut().into_iter().flatten() {
            let seconds = self.0.get(&of_result(result)).copied().unwrap_or(now);
            result[TIMESTAMP] = json!({"seconds": seconds, "nanos": 0});
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_keeps_its_first_timestamp_which_is_no_difference() {
        let wanted = json!({"results": [{"policy": "a", "result": "fail"}]});
        let (mut stored, mut timestamps) = (wanted.clone(), Timestamps::default());
        timestamps.stamp(&mut stored, 10);
        stored["metadata"] = json!({"resourceVersion": "7"});
        assert_eq!(digest(&stored), digest(&wanted));

        let mut newer = json!({"results": [{"policy": "b", "result": "fail"}, {"result": "fail", "policy": "a"}]});
        assert_ne!(digest(&newer), digest(&wanted));
        timestamps.gather(&stored);
        timestamps.stamp(&mut newer, 20);
        assert_eq!(Vec::from_iter(results(&newer).map(|result| &result[TIMESTAMP]["seconds"])), [20, 10]);
    }
}
