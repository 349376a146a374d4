//! The `Exemption` objects of all sources, each parsed or refused, and the status of each.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use reeve_core::{Exemption, ExemptionError, Object, SyncState, Table};
use reeve_sources::Resources;

use crate::{ExemptionState, ExemptionStatus};

#[derive(Default)]
pub(super) struct Listing {
    /// In name order.
    pub entries: Vec<Entry>,
}

pub(super) struct Entry {
    source: &'static str,
    object: Object,
    parsed: Result<Arc<Exemption>, ExemptionError>,
}

impl Listing {
    /// A table that is out of reach gives none, since any of its exemptions may have been withdrawn.
    pub(super) fn new(tables: &[(&'static str, Table)]) -> Self {
        let (mut entries, built_in) = (Vec::new(), Resources::built_in());
        let parse = |object: &Object| -> Result<_, ExemptionError> {
            let exemption = Exemption::parse(object)?;
            exemption.check_kinds(|kind| built_in.find(kind).is_some_and(|found| found.namespaced))?;
            Ok(Arc::new(exemption))
        };
        for (source, table) in tables.iter().filter(|(_, table)| *table.sync() == SyncState::Synced) {
            let entry = |object: &Object| Entry { source, object: object.clone(), parsed: parse(object) };
            entries.extend(table.objects().map(entry));
        }
        entries.sort_by(|a, b| a.name().cmp(b.name()));
        Self { entries }
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.entries.iter().any(|entry| entry.name() == name)
    }

    pub(super) fn in_force(&self, now_ms: u64) -> Vec<Arc<Exemption>> {
        let valid = self.entries.iter().filter_map(|entry| entry.parsed.as_ref().ok());
        valid.filter(|exemption| !exemption.is_expired(now_ms)).cloned().collect()
    }
}

impl Entry {
    pub(super) fn name(&self) -> &str {
        self.object.name().name()
    }

    pub(super) fn status(&self, now_ms: u64, last_used_ms: Option<u64>, objects: Option<usize>) -> ExemptionStatus {
        let (exemption, body) = (self.parsed.as_ref().ok(), self.object.value());
        let state = match exemption {
            None => ExemptionState::Invalid,
            Some(exemption) if exemption.is_expired(now_ms) => ExemptionState::Expired,
            Some(_) => ExemptionState::Active,
        };
        // The cluster's object has the last use on any replica, also from before this one started.
        let stored = body["status"]["lastUsed"].as_str().and_then(|text| humantime::parse_rfc3339(text).ok());
        let own = last_used_ms.map(|ms| SystemTime::UNIX_EPOCH + Duration::from_millis(ms));
        // An earlier exemption may have had the same name.
        let own = own.filter(|used| self.object.meta().created.is_none_or(|created| created <= *used));
        ExemptionStatus {
            name: self.name().to_owned(),
            source: self.source.to_owned(),
            generation: body["metadata"]["generation"].as_u64(),
            state,
            plugins: exemption.into_iter().flat_map(|it| it.plugins()).map(str::to_owned).collect(),
            not_after: exemption.and_then(|it| it.not_after).map(|time| time.to_string()),
            // The audit takes a moment to notice that it has ended.
            objects: objects.map(|count| if state == ExemptionState::Active { count } else { 0 }),
            last_used: own.max(stored).map(|time| humantime::format_rfc3339_seconds(time).to_string()),
            error: self.parsed.as_ref().err().map(ExemptionError::to_string),
        }
    }
}
