//! `Config` and `SyncSet`: which kinds are in `data.inventory`, and which namespaces are left alone.

use std::collections::{BTreeMap, BTreeSet};

use reeve_sdk::{Fault, Field};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::matching::wildcard_matches;

pub(crate) const AUDIT: &str = "audit";
pub(crate) const MUTATION: &str = "mutation-webhook";
pub(crate) const SYNC: &str = "sync";
pub(crate) const WEBHOOK: &str = "webhook";
const PROCESSES: [&str; 5] = ["*", AUDIT, MUTATION, SYNC, WEBHOOK];

/// One object's settings, or those of several together.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Config {
    /// The versions that are named of each kind, such as `Ingress.networking.k8s.io`.
    pub synced: BTreeMap<String, BTreeSet<String>>,
    /// Pairs of a process and a pattern of namespaces.
    excluded: Vec<(String, String)>,
}

impl Config {
    pub(crate) fn parse(object: &Value) -> Result<Self, Fault> {
        let spec = Field::new("spec", &object["spec"]);
        spec.expect_only(&["sync", "match", "validation", "readiness"])?;
        spec.get("sync").expect_only(&["syncOnly"])?;
        let mut config = Self::syncing(&spec.at("sync.syncOnly"))?;
        for entry in spec.get("match").items()? {
            entry.expect_only(&["processes", "excludedNamespaces"])?;
            for process in entry.get("processes").strings()? {
                if !PROCESSES.contains(&process) {
                    return Err(entry.get("processes").invalid(format_args!("must be of {}", PROCESSES.join(", "))));
                }
                let patterns = entry.get("excludedNamespaces").strings()?;
                config.excluded.extend(patterns.into_iter().map(|pattern| (process.into(), pattern.into())));
            }
        }
        Ok(config)
    }

    pub(crate) fn parse_sync_set(object: &Value) -> Result<Self, Fault> {
        let spec = Field::new("spec", &object["spec"]);
        spec.expect_only(&["gvks"])?;
        Self::syncing(&spec.get("gvks"))
    }

    fn syncing(list: &Field) -> Result<Self, Fault> {
        let mut config = Self::default();
        for entry in list.items()? {
            entry.expect_only(&["group", "version", "kind"])?;
            let (group, kind) = (entry.get("group").text()?, entry.get("kind").required_text()?);
            if !kind.chars().all(|letter| letter.is_ascii_alphanumeric()) {
                return Err(entry.get("kind").invalid("must be the name of one kind"));
            }
            let kind = group.map_or(kind.into(), |group| format!("{kind}.{group}"));
            config.synced.entry(kind).or_default().insert(entry.get("version").required_text()?.into());
        }
        Ok(config)
    }

    pub(crate) fn excludes(&self, process: &str, namespace: &str) -> bool {
        let covers = |(named, pattern): &(String, String)| {
            (named == "*" || named == process) && wildcard_matches(pattern, namespace)
        };
        !namespace.is_empty() && self.excluded.iter().any(covers)
    }
}

impl FromIterator<Self> for Config {
    fn from_iter<I: IntoIterator<Item = Self>>(configs: I) -> Self {
        let mut all = Self::default();
        for config in configs {
            all.excluded.extend(config.excluded);
            config.synced.into_iter().for_each(|(kind, versions)| all.synced.entry(kind).or_default().extend(versions));
        }
        all
    }
}
