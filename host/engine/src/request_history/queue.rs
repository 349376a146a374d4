//! The requests that wait to be sampled. One that finds no room is never copied.

use std::{collections::HashMap, time::SystemTime};

use foldhash::fast::RandomState;

use super::groups::Groups;
use crate::MirroredRequest;

pub(super) const CAPACITY: usize = 2 << 20;
pub(super) const MAX_REQUEST_BYTES: usize = 512 << 10;

#[derive(Default)]
pub(super) struct Queue {
    pub requests: Vec<(MirroredRequest, SystemTime)>,
    pub dropped: u64,
    pub bytes: usize,
    pub bytes_by_group: HashMap<u64, usize, RandomState>,
}

impl Queue {
    /// A group may hold only a part of what is still free, as a port may in a switch's shared buffer. So a flood
    /// always leaves room for the groups that it is not in.
    pub(super) fn offer(&mut self, groups: &Groups, bytes: usize, request: impl FnOnce() -> MirroredRequest) {
        let (free, [requester, place]) = (CAPACITY - self.bytes, groups.halves);
        let limits = [(groups.workload, free / 8), (groups.tenant, free / 4), (requester, free), (place, free)];
        let has_room = |(group, limit): &(u64, usize)| self.bytes_by_group.get(group).is_none_or(|held| held < limit);
        if bytes > free.min(MAX_REQUEST_BYTES) || !limits.iter().all(has_room) {
            self.dropped += 1;
            return;
        }
        for (group, _) in limits {
            *self.bytes_by_group.entry(group).or_default() += bytes;
        }
        self.bytes += bytes;
        self.requests.push((request(), SystemTime::now()));
    }
}
