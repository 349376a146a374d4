//! The latest refusals and warnings. When there are too many, the tenant that has the most loses its oldest.

use std::{
    collections::{HashMap, VecDeque},
    time::{Duration, SystemTime},
};

use super::Denial;
use crate::Tenant;

pub(super) const CAPACITY: usize = 2000;

#[derive(Default)]
pub(super) struct Recent {
    /// Oldest first.
    by_tenant: HashMap<Tenant, VecDeque<Denial>>,
    count: usize,
    latest: Option<SystemTime>,
}

impl Recent {
    pub(super) fn add(&mut self, tenant: Tenant, denial: Denial, now: SystemTime) {
        // Whoever follows the list asks for what is later than the last one seen, so times must only grow.
        let time = self.latest.map_or(now, |latest| now.max(latest + Duration::from_micros(1)));
        self.latest = Some(time);
        let own = self.by_tenant.entry(tenant).or_default();
        let earlier = own.iter().rposition(|known| known.repeats(&denial)).and_then(|at| own.remove(at));
        self.count += usize::from(earlier.is_none());
        own.push_back(match earlier {
            Some(earlier) => Denial { time, count: earlier.count + 1, ..earlier },
            None => Denial { time, first_time: time, ..denial },
        });
        if self.count > CAPACITY {
            self.drop_one();
        }
    }

    fn drop_one(&mut self) {
        let rank = |denials: &VecDeque<Denial>| (denials.len(), std::cmp::Reverse(denials.front().map(|it| it.time)));
        let Some((&tenant, denials)) = self.by_tenant.iter_mut().max_by_key(|(_, denials)| rank(denials)) else {
            return;
        };
        denials.pop_front();
        // A tenant that once had all the room must not keep the memory for it.
        denials.shrink_to(denials.len() * 2);
        if denials.is_empty() {
            self.by_tenant.remove(&tenant);
        }
        self.count -= 1;
    }

    pub(super) fn matching(&self, is_wanted: impl Fn(&Denial) -> bool) -> Vec<Denial> {
        let mut all = Vec::from_iter(self.by_tenant.values().flatten().filter(|it| is_wanted(it)).cloned());
        all.sort_by_key(|denial| denial.time);
        all
    }
}
