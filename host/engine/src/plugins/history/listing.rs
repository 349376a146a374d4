//! What `reeve plugin history` shows. Scripts read these fields, so they are only ever added to.

use std::{collections::BTreeSet, time::SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{History, StoredRevision};
use crate::Mode;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    pub revision: u64,
    pub version: Option<String>,
    pub digest: String,
    /// The module's reference, unless it is a file.
    pub module: Option<String>,
    pub mode: Mode,
    pub config_hash: String,
    /// The keys of the plugin config that differ from the revision before, and `module` if the digest does.
    pub changes: Vec<String>,
    #[serde(default, with = "humantime_serde")]
    pub from: Option<SystemTime>,
    #[serde(default, with = "humantime_serde")]
    pub until: Option<SystemTime>,
    /// It is the last good version, and is not switched off.
    pub current: bool,
    /// Why it was taken out of service.
    pub out_of_service: Option<String>,
    pub module_kept: bool,
}

impl History {
    /// Oldest first.
    pub fn listing(&self) -> Vec<Revision> {
        let last_good = self.last_good.as_ref().filter(|(_, config)| config.mode != Mode::Off);
        let current = last_good.and_then(|(digest, config)| self.revisions.running(digest, config));
        let all = self.revisions.all();
        let earlier = [None].into_iter().chain(all.iter().map(Some));
        let list = |(it, before): (&StoredRevision, Option<&StoredRevision>)| Revision {
            revision: it.revision,
            version: it.version.clone(),
            digest: it.digest.clone(),
            module: it.origin.as_ref().map(|origin| origin.reference.clone()),
            mode: it.config.mode,
            config_hash: it.config.hash(),
            changes: before.map(|before| changes(before, it)).unwrap_or_default(),
            from: it.from,
            until: it.until,
            current: current.is_some_and(|current| current.revision == it.revision),
            out_of_service: it.out_of_service.clone(),
            module_kept: self.modules.contains(&it.digest),
        };
        all.iter().zip(earlier).map(list).collect()
    }
}

fn changes(before: &StoredRevision, after: &StoredRevision) -> Vec<String> {
    let (old, new) = (json!(before.config), json!(after.config));
    let keys = [&old, &new].into_iter().filter_map(|config| config.as_object()).flat_map(|config| config.keys());
    let mut changed: BTreeSet<_> = keys.filter(|key| old[key] != new[key]).cloned().collect();
    changed.extend((before.digest != after.digest).then(|| "module".to_owned()));
    changed.into_iter().collect()
}
