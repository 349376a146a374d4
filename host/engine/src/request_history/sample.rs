//! The requests that are kept, and which of them go when there are too many.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
    ops::Bound,
    time::{Duration, SystemTime},
};

use reeve_core::SecretFields;

use super::{PastRequest, RequestHistoryPage, fingerprint, groups::Groups};
use crate::MirroredRequest;

/// A weekly job has run twice in this time.
pub(super) const MAX_AGE: Duration = Duration::from_hours(15 * 24);
const PAGE_BYTES: usize = 4 << 20;

pub(super) struct Sample {
    /// By fingerprint. They are boxed, since a tree's nodes may be half empty.
    requests: BTreeMap<String, Box<PastRequest>>,
    bytes: usize,
    max_bytes: usize,
    /// Every request is masked by these. They only grow.
    fields: SecretFields,
    pub since: SystemTime,
    pub dropped: u64,
    pub is_unsaved: bool,
}

/// A request's claim to stay.
struct Claim<'a> {
    key: &'a str,
    past: &'a PastRequest,
    groups: Groups,
    bytes: usize,
    turn: usize,
}

impl Sample {
    pub(super) fn new(max_bytes: usize, since: SystemTime) -> Self {
        let (requests, fields) = Default::default();
        Self { requests, bytes: 0, max_bytes, fields, since, dropped: 0, is_unsaved: false }
    }

    pub(super) fn requests(&self) -> impl Iterator<Item = &PastRequest> {
        self.requests.values().map(|past| &**past)
    }

    pub(super) fn count_dropped(&mut self, count: u64) {
        self.dropped = self.dropped.saturating_add(count);
    }

    pub(super) fn add_new(&mut self, request: MirroredRequest, time: SystemTime) {
        self.add(PastRequest::new(request, time, &self.fields));
    }

    pub(super) fn add(&mut self, mut past: PastRequest) {
        self.is_unsaved = true;
        if past.bytes() > self.max_bytes / 8 {
            return self.count_dropped(past.count);
        }
        let key = fingerprint::of(&past);
        if let Some(mut known) = self.remove(&key) {
            known.merge(past);
            past = known;
        }
        self.bytes += past.bytes();
        self.requests.insert(key, past.into());
        if self.bytes > self.max_bytes {
            // More than is needed, since choosing takes a pass over all of them.
            self.shrink_to(self.max_bytes - self.max_bytes / 8);
        }
    }

    /// A plugin may mark a field as secret after requests with it were kept.
    pub(super) fn mask(&mut self, fields: &SecretFields) {
        if !self.fields.merge(fields) {
            return;
        }
        for mut past in self.remove_where(PastRequest::has_secret_fields) {
            past.mask(&self.fields);
            self.add(past);
        }
    }

    pub(super) fn expire(&mut self, now: SystemTime) {
        let Some(oldest) = now.checked_sub(MAX_AGE).filter(|oldest| *oldest > self.since) else { return };
        self.since = oldest;
        self.remove_where(|past, _| past.time < oldest);
    }

    pub(super) fn page(&self, after: &str) -> RequestHistoryPage {
        let mut page = RequestHistoryPage::empty(self.since, self.dropped);
        let mut bytes = 0;
        for (key, past) in self.requests.range::<str, _>((Bound::Excluded(after), Bound::Unbounded)) {
            if bytes >= PAGE_BYTES {
                page.has_more = true;
                break;
            }
            bytes += past.bytes();
            page.requests.insert(key.clone(), PastRequest::clone(past));
        }
        page
    }

    fn remove(&mut self, key: &str) -> Option<PastRequest> {
        let past = self.requests.remove(key)?;
        self.bytes -= past.bytes();
        self.is_unsaved = true;
        Some(*past)
    }

    fn remove_where(&mut self, is_chosen: impl Fn(&PastRequest, &SecretFields) -> bool) -> Vec<PastRequest> {
        let chosen = self.requests.iter().filter(|(_, past)| is_chosen(past, &self.fields));
        let keys = Vec::from_iter(chosen.map(|(key, _)| key.clone()));
        keys.iter().filter_map(|key| self.remove(key)).collect()
    }

    /// A request that is made often will soon be back, so the rare ones come first, and among those the latest. Then
    /// the groups take turns, from the narrowest to the widest, so that whoever has the most loses first.
    fn shrink_to(&mut self, max_bytes: usize) {
        let mut claims = Vec::new();
        for (key, past) in &self.requests {
            claims.push(Claim { key, past, groups: Groups::of(&past.request), bytes: past.bytes(), turn: 0 });
        }
        claims.sort_by_key(|claim| (claim.past.count, Reverse(claim.past.time)));
        take_turns(&mut claims, |groups| [groups.workload], |_| 1);
        take_turns(&mut claims, |groups| [groups.action], |_| 1);
        take_turns(&mut claims, |groups| [groups.tenant], |claim| claim.bytes);
        take_turns(&mut claims, |groups| groups.halves, |claim| claim.bytes);
        take_turns(&mut claims, |groups| [groups.hook], |claim| claim.bytes);

        let (mut bytes, mut losers) = (self.bytes, Vec::new());
        while let Some(last) = claims.pop().filter(|_| bytes > max_bytes) {
            bytes -= last.bytes;
            losers.push(last.key.to_owned());
        }
        for key in losers {
            let count = self.remove(&key).map_or(0, |past| past.count);
            self.count_dropped(count);
        }
    }
}

/// Orders the claims by how much their groups have had up to each. Within a group, and among equals, the order stays.
fn take_turns<const N: usize>(claims: &mut [Claim], groups: fn(&Groups) -> [u64; N], cost: fn(&Claim) -> usize) {
    let mut had = HashMap::<u64, usize>::new();
    for claim in claims.iter_mut() {
        claim.turn = 0;
        for group in groups(&claim.groups) {
            let so_far = had.entry(group).or_default();
            *so_far += cost(claim);
            claim.turn = claim.turn.max(*so_far);
        }
    }
    claims.sort_by_key(|claim| claim.turn);
}
