//! Each plugin's calls over the last quarter of an hour, so that a plot needs no Prometheus.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// The buckets of latency start at 1 µs and end past a minute.
const BUCKETS: usize = 105;
const BUCKETS_TO_DOUBLE: f64 = 4.0;

/// One replica's calls, or the sum of several. A step is numbered from the Unix epoch, so those of replicas line up.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallHistory {
    /// The times between which calls were counted, in Unix milliseconds.
    pub from_ms: u64,
    pub until_ms: u64,
    /// By `NAME` or `NAME.candidate`, the steps that had calls.
    pub plugins: BTreeMap<String, BTreeMap<u64, Calls>>,
}

/// The calls of some span of time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Calls {
    pub failures: u64,
    /// The buckets of latency that are not empty, in order, with their counts.
    buckets: Vec<(u8, u64)>,
}

impl CallHistory {
    pub const STEP_MS: u64 = 5000;
    pub const STEPS: u64 = 180;

    /// Adds another replica's.
    pub fn add(&mut self, other: &Self) {
        self.from_ms = self.from_ms.min(other.from_ms);
        // A later step is not yet whole.
        self.until_ms = self.until_ms.min(other.until_ms);
        for (plugin, steps) in &other.plugins {
            let own = self.plugins.entry(plugin.clone()).or_default();
            steps.iter().for_each(|(step, calls)| own.entry(*step).or_default().add(calls));
        }
    }
}

impl Calls {
    pub fn add(&mut self, other: &Self) {
        self.failures += other.failures;
        for &(bucket, count) in &other.buckets {
            match self.buckets.binary_search_by_key(&bucket, |(known, _)| *known) {
                Ok(at) => self.buckets[at].1 += count,
                Err(at) => self.buckets.insert(at, (bucket, count)),
            }
        }
    }

    pub fn count(&self) -> u64 {
        self.buckets.iter().map(|(_, count)| count).sum()
    }

    /// The time within which this share of the calls ended, to within a tenth. None if there were no calls.
    pub fn quantile(&self, share: f64) -> Option<Duration> {
        let (rank, mut seen) = ((self.count() as f64 * share).ceil() as u64, 0);
        let (bucket, _) = self.buckets.iter().find(|(_, count)| {
            seen += count;
            seen >= rank
        })?;
        let microseconds = ((f64::from(*bucket) + 0.5) / BUCKETS_TO_DOUBLE).exp2();
        Duration::try_from_secs_f64(microseconds / 1e6).ok()
    }
}

/// What a plugin's calls add to, without a lock.
pub(super) struct Counters {
    failures: AtomicU32,
    buckets: [AtomicU32; BUCKETS],
}

impl Default for Counters {
    fn default() -> Self {
        Self { failures: AtomicU32::default(), buckets: std::array::from_fn(|_| AtomicU32::default()) }
    }
}

impl Counters {
    pub(super) fn count(&self, elapsed: Duration, has_failed: bool) {
        let bucket = ((elapsed.as_secs_f64() * 1e6).max(1.0).log2() * BUCKETS_TO_DOUBLE) as usize;
        self.buckets[bucket.min(BUCKETS - 1)].fetch_add(1, Relaxed);
        if has_failed {
            self.failures.fetch_add(1, Relaxed);
        }
    }

    fn take(&self) -> Calls {
        let take = |counter: &AtomicU32| u64::from(counter.swap(0, Relaxed));
        let buckets = (0..).zip(self.buckets.iter().map(take)).filter(|(_, count)| *count > 0);
        Calls { failures: take(&self.failures), buckets: buckets.collect() }
    }
}

#[derive(Default)]
pub(crate) struct History(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    started_ms: Option<u64>,
    /// The step in which the calls that the counters hold were made.
    step: u64,
    plugins: BTreeMap<String, Plugin>,
}

#[derive(Default)]
struct Plugin {
    counters: Arc<Counters>,
    /// Oldest first.
    steps: VecDeque<(u64, Calls)>,
}

impl History {
    pub(super) fn counters(&self, plugin: &str) -> Arc<Counters> {
        self.0.lock().plugins.entry(plugin.to_owned()).or_default().counters.clone()
    }

    /// Call it many times in each step.
    pub(crate) fn advance(&self, now_ms: u64) {
        let (mut kept, step) = (self.0.lock(), now_ms / CallHistory::STEP_MS);
        if kept.started_ms.is_none() {
            (kept.started_ms, kept.step) = (Some(now_ms), step);
        }
        if kept.step != step {
            kept.collect();
            kept.step = step;
        }
    }

    /// With the calls of the step that is under way.
    pub(crate) fn read(&self, now_ms: u64) -> CallHistory {
        self.advance(now_ms);
        let mut kept = self.0.lock();
        kept.collect();
        let oldest_ms = kept.step.saturating_sub(CallHistory::STEPS) * CallHistory::STEP_MS;
        let plugins = kept.plugins.iter().map(|(name, plugin)| (name.clone(), plugin.steps.iter().cloned().collect()));
        let from_ms = kept.started_ms.unwrap_or(now_ms).max(oldest_ms).min(now_ms);
        CallHistory { from_ms, until_ms: now_ms, plugins: plugins.collect() }
    }
}

impl Kept {
    fn collect(&mut self) {
        let (step, oldest) = (self.step, self.step.saturating_sub(CallHistory::STEPS));
        self.plugins.retain(|_, Plugin { counters, steps }| {
            // A step is in the future once the clock has been set back.
            steps.retain(|(known, _)| (oldest..=step).contains(known));
            let calls = counters.take();
            match steps.back_mut() {
                _ if calls == Calls::default() => {}
                Some((last, known)) if *last == step => known.add(&calls),
                _ => steps.push_back((step, calls)),
            }
            Arc::strong_count(counters) > 1 || !steps.is_empty()
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    /// Each step of the plugin `p`, with its calls and failures.
    fn steps(history: &CallHistory) -> Vec<(u64, u64, u64)> {
        history.plugins["p"].iter().map(|(step, calls)| (*step, calls.count(), calls.failures)).collect()
    }

    #[test]
    fn a_call_counts_once_in_the_step_in_which_it_ended_and_replicas_add_up() {
        let history = History::default();
        let counters = history.counters("p");
        history.advance(51_000);
        counters.count(MS, false);
        assert_eq!(steps(&history.read(52_000)), [(10, 1, 0)]);
        counters.count(MS, true);
        history.advance(55_010);
        history.advance(60_010);
        counters.count(MS, false);
        let mut sum = history.read(61_000);
        assert_eq!((sum.from_ms, steps(&sum)), (51_000, vec![(10, 2, 1), (12, 1, 0)]));

        let other = History::default();
        other.counters("p").count(MS * 50, true);
        sum.add(&other.read(60_500));
        assert_eq!((sum.from_ms, sum.until_ms, steps(&sum)), (51_000, 60_500, vec![(10, 2, 1), (12, 2, 1)]));
    }

    #[test]
    fn old_steps_go_and_then_a_plugin_that_has_gone() {
        let history = History::default();
        let counters = history.counters("p");
        for step in 0..1000 {
            history.advance(step * CallHistory::STEP_MS);
            counters.count(MS, false);
        }
        let read = history.read(999 * CallHistory::STEP_MS);
        assert_eq!((read.from_ms / CallHistory::STEP_MS, steps(&read)[0].0, steps(&read).len()), (819, 819, 181));
        assert_eq!(steps(&history.read(820 * CallHistory::STEP_MS)).len(), 2, "the clock was set back");
        drop(counters);
        assert_eq!(history.read(2000 * CallHistory::STEP_MS).plugins, BTreeMap::new());
    }

    #[test]
    fn a_quantile_is_within_a_tenth_of_the_truth() {
        let counters = Counters::default();
        assert_eq!(counters.take().quantile(0.5), None);
        (1..=1000).for_each(|number| counters.count(Duration::from_micros(number * 10), false));
        let calls = counters.take();
        for (share, truth) in [(0.5, 0.005), (0.99, 0.0099), (0.001, 0.00001)] {
            let found = calls.quantile(share).unwrap().as_secs_f64();
            assert!((found / truth - 1.0).abs() < 0.1, "{share}: {found}");
        }
        [Duration::ZERO, Duration::MAX].into_iter().for_each(|elapsed| counters.count(elapsed, false));
        assert_eq!(counters.take().count(), 2);
    }
}
