//! The versions and configs of one plugin that have served. It does no I/O.

mod listing;
#[cfg(test)]
mod tests;

use std::{collections::BTreeSet, sync::Arc, time::SystemTime};

use serde::{Deserialize, Serialize};

pub use self::listing::Revision;
use crate::{Origin, PluginConfig, PluginSpec};

const FORMAT_VERSION: u32 = 1;
const REVISIONS_KEPT: usize = 10;

/// A plugin's revisions, with what else a rollback must know. It holds configs, so it is not for every viewer.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct History {
    pub revisions: Revisions,
    /// The digest and config of the last good version.
    pub last_good: Option<(String, PluginConfig)>,
    /// The digests of the modules that are stored.
    pub modules: BTreeSet<String>,
}

/// As `plugins/NAME.history` has them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Revisions {
    version: u32,
    /// Oldest first.
    revisions: Vec<StoredRevision>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredRevision {
    pub revision: u64,
    /// What the module calls itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    pub digest: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
    pub config: PluginConfig,
    /// The config as it was written. None if only a last good version tells of this revision.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none", with = "humantime_serde")]
    pub from: Option<SystemTime>,
    #[serde(default, skip_serializing_if = "Option::is_none", with = "humantime_serde")]
    pub until: Option<SystemTime>,
    /// Why it was taken out of service.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub out_of_service: Option<String>,
}

impl StoredRevision {
    /// It has no number yet.
    pub fn new(digest: &str, config: &PluginConfig, origin: Option<Origin>) -> Self {
        Self {
            revision: 0,
            version: None,
            digest: digest.to_owned(),
            origin,
            config: config.clone(),
            text: None,
            from: None,
            until: None,
            out_of_service: None,
        }
    }

    pub(crate) fn of(spec: &PluginSpec) -> Self {
        Self { text: text_of(spec), ..Self::new(&spec.digest, &spec.config, spec.origin.clone()) }
    }

    pub fn spec(&self, module: Arc<[u8]>) -> PluginSpec {
        let (digest, config, origin) = (self.digest.clone(), self.config.clone(), self.origin.clone());
        PluginSpec { module, digest, config, config_text: Arc::default(), origin }
    }

    pub(crate) fn is_version(&self, digest: &str, config: &PluginConfig) -> bool {
        self.digest == digest && self.config == *config
    }

    /// Whether it behaves as that version does. The rest of a config only says where and how that counts.
    pub(crate) fn has_code(&self, digest: &str, config: &PluginConfig) -> bool {
        self.digest == digest && self.config.settings == config.settings && self.config.limits == config.limits
    }

    /// Down to the comments, so that any edit puts a version back in service.
    pub(crate) fn has_files_of(&self, spec: &PluginSpec) -> bool {
        self.is_version(&spec.digest, &spec.config) && self.text == text_of(spec)
    }
}

fn text_of(spec: &PluginSpec) -> Option<String> {
    reeve_formats::decode(&spec.config_text).ok()
}

impl Default for Revisions {
    fn default() -> Self {
        Self { version: FORMAT_VERSION, revisions: Vec::new() }
    }
}

impl FromIterator<StoredRevision> for Revisions {
    fn from_iter<T: IntoIterator<Item = StoredRevision>>(revisions: T) -> Self {
        let mut all = Self::default();
        revisions.into_iter().for_each(|revision| _ = all.append(revision));
        all
    }
}

impl Revisions {
    /// None if it is damaged, or from a later release.
    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        serde_json::from_slice(bytes).ok().filter(|stored: &Self| stored.version == FORMAT_VERSION)
    }

    /// Oldest first.
    pub fn all(&self) -> &[StoredRevision] {
        &self.revisions
    }

    pub fn get(&self, number: u64) -> Option<&StoredRevision> {
        self.revisions.iter().find(|it| it.revision == number)
    }

    fn get_mut(&mut self, number: u64) -> Option<&mut StoredRevision> {
        self.revisions.iter_mut().find(|it| it.revision == number)
    }

    /// Returns the number of a version that has begun to serve. Another replica may have added it already, so it is
    /// looked for from the revision `earliest` on.
    pub(crate) fn place(&mut self, new: &StoredRevision, earliest: u64) -> u64 {
        let mut later = self.revisions.iter().filter(|it| it.revision >= earliest);
        match later.find(|it| it.is_version(&new.digest, &new.config)) {
            Some(known) => known.revision,
            None => self.append(new.clone()),
        }
    }

    /// A last good version may be from before there was a history. Nothing says since when it has served.
    pub(crate) fn include_last_good(&mut self, last_good: StoredRevision) {
        let is_known = self.revisions.iter().any(|it| it.has_code(&last_good.digest, &last_good.config));
        if !is_known && last_good.config.mode != crate::Mode::Off {
            self.append(last_good);
        }
    }

    fn append(&mut self, new: StoredRevision) -> u64 {
        let revision = self.revisions.last().map_or(1, |last| last.revision.saturating_add(1));
        if let Some(last) = self.revisions.last_mut() {
            last.until = last.until.or(new.from);
        }
        self.revisions.push(StoredRevision { revision, ..new });
        self.revisions.drain(..self.revisions.len().saturating_sub(REVISIONS_KEPT));
        revision
    }

    /// An edit that changes only comments or layout is no new revision, but a rollback should bring it back.
    pub(crate) fn reword(&mut self, number: u64, new: &StoredRevision) {
        if let Some(known) = self.get_mut(number).filter(|known| known.out_of_service.is_none()) {
            (known.text, known.version, known.origin) = (new.text.clone(), new.version.clone(), new.origin.clone());
        }
    }

    pub(crate) fn end(&mut self, number: u64, now: SystemTime) {
        if let Some(known) = self.get_mut(number) {
            known.until.get_or_insert(now);
        }
    }

    pub(crate) fn take_out_of_service(&mut self, number: u64, why: &str, now: SystemTime) {
        self.end(number, now);
        if let Some(known) = self.get_mut(number) {
            known.out_of_service.get_or_insert_with(|| why.to_owned());
        }
    }

    /// The revision that a replica must keep out of service, if the last one that it accepted has this number. A
    /// replica that has moved on, or has seen the same version serve again, is free of it.
    pub(crate) fn out_of_service(&self, accepted: u64) -> Option<&StoredRevision> {
        let failed = self.revisions.iter().rfind(|it| it.revision >= accepted && it.out_of_service.is_some())?;
        let mut later = self.revisions.iter().filter(|it| it.revision > failed.revision);
        (!later.any(|it| it.is_version(&failed.digest, &failed.config))).then_some(failed)
    }

    /// Whether neither it, nor the same code under a later config, was taken out of service.
    pub fn is_good(&self, revision: &StoredRevision) -> bool {
        let mut later = self.revisions.iter().filter(|it| it.revision >= revision.revision);
        !later.any(|it| it.out_of_service.is_some() && it.has_code(&revision.digest, &revision.config))
    }

    /// The last good revision from before this code first served. One that came later was rolled back by someone.
    pub fn before(&self, revision: &StoredRevision) -> Option<&StoredRevision> {
        let first = self.revisions.iter().position(|it| it.has_code(&revision.digest, &revision.config))?;
        self.revisions[..first].iter().rfind(|it| self.is_good(it))
    }

    /// The revision that a running version is from. A last good version runs under the newest grant and mode.
    pub(crate) fn running(&self, digest: &str, config: &PluginConfig) -> Option<&StoredRevision> {
        let same = self.revisions.iter().filter(|it| it.has_code(digest, config));
        same.max_by_key(|it| (it.config == *config, it.revision))
    }
}
