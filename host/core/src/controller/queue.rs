//! Which unit runs next. A unit is queued at most once, and never runs beside itself.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use crate::{
    access::TableId,
    view::{Address, children::UnitId, reads::Read},
};

/// What woke a unit.
#[derive(Clone, PartialEq)]
pub(crate) enum Cause {
    Named,
    Payload,
    PolicyEdited,
    Changed(Address),
    /// Something other than an object changed.
    Read(Read),
    /// A watch was lost, or came back.
    Watch(TableId),
    OwnWrite,
    FailedWrite,
    Timer,
}

/// Times are measured from any fixed start.
#[derive(Default)]
pub(crate) struct Queue {
    slots: HashMap<UnitId, Slot>,
    /// Parents come before children, so that no child acts on a payload that is about to change.
    ready: BTreeSet<(usize, u64, UnitId)>,
    timers: BTreeSet<(Duration, UnitId)>,
    turns: u64,
    now: Duration,
}

#[derive(Default)]
struct Slot {
    depth: usize,
    /// Something changed since its last run began.
    dirty: bool,
    /// From the start of a run until its writes have ended and are in the view.
    held: bool,
    /// The first reason since then. A retry or a revisit has none.
    cause: Option<Cause>,
    turn: Option<u64>,
    timer: Option<Duration>,
    rests_until: Duration,
}

impl Queue {
    pub(crate) fn now(&self) -> Duration {
        self.now
    }

    pub(crate) fn advance(&mut self, now: Duration) {
        self.now = now;
        while let Some(&(due, unit)) = self.timers.first()
            && due <= now
        {
            self.clear_timer(unit);
            self.wake(unit);
        }
    }

    pub(crate) fn next_timer(&self) -> Option<Duration> {
        self.timers.first().map(|(due, _)| *due)
    }

    pub(crate) fn add(&mut self, unit: UnitId, depth: usize) {
        self.slots.insert(unit, Slot { depth, ..Slot::default() });
        self.wake_for(unit, Cause::Named);
    }

    pub(crate) fn remove(&mut self, unit: UnitId) {
        self.clear_timer(unit);
        if let Some(Slot { depth, turn: Some(turn), .. }) = self.slots.remove(&unit) {
            self.ready.remove(&(depth, turn, unit));
        }
    }

    pub(crate) fn wake(&mut self, unit: UnitId) {
        self.turns += 1;
        self.enqueue(unit, self.turns);
    }

    pub(crate) fn wake_for(&mut self, unit: UnitId, cause: Cause) {
        self.note_cause(unit, cause);
        self.wake(unit);
    }

    pub(crate) fn note_cause(&mut self, unit: UnitId, cause: Cause) {
        if let Some(slot) = self.slots.get_mut(&unit) {
            slot.cause.get_or_insert(cause);
        }
    }

    pub(crate) fn take_cause(&mut self, unit: UnitId) -> Option<Cause> {
        self.slots.get_mut(&unit)?.cause.take()
    }

    /// Whether no unit is running or queued, not counting retries and revisits.
    pub(crate) fn is_at_rest(&self) -> bool {
        self.slots.values().all(|slot| !slot.dirty && !slot.held && slot.cause.is_none())
    }

    /// Wakes a unit that has already had its turn, ahead of those that are waiting for theirs.
    pub(crate) fn resume(&mut self, unit: UnitId) {
        self.enqueue(unit, 0);
    }

    fn enqueue(&mut self, unit: UnitId, turn: u64) {
        let Some(slot) = self.slots.get_mut(&unit) else { return };
        slot.dirty = true;
        if slot.held || slot.turn.is_some() {
            return;
        }
        let rests_until = slot.rests_until;
        if rests_until > self.now {
            return self.wake_at(unit, rests_until);
        }
        slot.turn = Some(turn);
        self.ready.insert((slot.depth, turn, unit));
    }

    /// Wakes the unit at that time or earlier. Its next run cancels this.
    pub(crate) fn wake_at(&mut self, unit: UnitId, due: Duration) {
        let Some(slot) = self.slots.get_mut(&unit).filter(|slot| slot.timer.is_none_or(|set| due < set)) else {
            return;
        };
        if let Some(later) = slot.timer.replace(due) {
            self.timers.remove(&(later, unit));
        }
        self.timers.insert((due, unit));
    }

    /// Keeps a held unit from running again before then, whatever wakes it.
    pub(crate) fn rest_until(&mut self, unit: UnitId, until: Duration) {
        if let Some(slot) = self.slots.get_mut(&unit) {
            slot.rests_until = slot.rests_until.max(until);
        }
    }

    /// Takes the next unit, and holds it until it is released.
    pub(crate) fn pop(&mut self) -> Option<UnitId> {
        let (_, _, unit) = self.ready.pop_first()?;
        self.clear_timer(unit);
        let slot = self.slots.get_mut(&unit)?;
        (slot.turn, slot.dirty, slot.held) = (None, false, true);
        Some(unit)
    }

    pub(crate) fn release(&mut self, unit: UnitId) {
        let Some(slot) = self.slots.get_mut(&unit) else { return };
        slot.held = false;
        if slot.dirty {
            self.wake(unit);
        }
    }

    pub(crate) fn is_dirty(&self, unit: UnitId) -> bool {
        self.slots.get(&unit).is_some_and(|slot| slot.dirty)
    }

    pub(crate) fn ready(&self) -> usize {
        self.ready.len()
    }

    fn clear_timer(&mut self, unit: UnitId) {
        if let Some(due) = self.slots.get_mut(&unit).and_then(|slot| slot.timer.take()) {
            self.timers.remove(&(due, unit));
        }
    }
}

/// How long to wait before trying again after failures in a row.
#[derive(Clone, Copy, Default)]
pub(crate) struct Backoff {
    failures: u32,
    pub until: Duration,
}

impl Backoff {
    const FIRST: Duration = Duration::from_millis(250);
    /// Nothing announces that a quota was raised or a webhook came back, so this is how late it is noticed.
    const LONGEST: Duration = Duration::from_secs(30);

    #[must_use]
    pub(crate) fn after_failure(self, now: Duration) -> Self {
        let delay = (Self::FIRST * 2u32.pow(self.failures.min(16))).min(Self::LONGEST);
        Self { failures: self.failures.saturating_add(1), until: now + delay }
    }

    /// Counted from the call's end. One that spins gets a fifth of a core, not all of it.
    #[must_use]
    pub(crate) fn after_failed_call(self, began: Duration, took: Duration) -> Self {
        let (ended, rest) = (began + took, took.saturating_mul(4).min(Self::LONGEST));
        let next = self.after_failure(ended);
        Self { until: next.until.max(ended + rest), ..next }
    }

    pub(crate) fn failures(self) -> u32 {
        self.failures
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn drain(queue: &mut Queue) -> Vec<UnitId> {
        std::iter::from_fn(|| queue.pop()).collect()
    }

    #[test]
    fn parents_run_before_children_and_each_unit_once() {
        let mut queue = Queue::default();
        for (unit, depth) in [(1, 1), (2, 0), (3, 1)] {
            queue.add(unit, depth);
        }
        queue.wake(1);
        assert_eq!(drain(&mut queue), [2, 1, 3]);
    }

    #[test]
    fn a_unit_woken_while_held_runs_after_its_release_and_its_rest() {
        let mut queue = Queue::default();
        queue.add(1, 0);
        queue.pop();
        queue.wake(1);
        queue.rest_until(1, SECOND);
        assert_eq!(queue.pop(), None);
        queue.release(1);
        assert_eq!((queue.pop(), queue.next_timer()), (None, Some(SECOND)));
        queue.advance(SECOND);
        assert_eq!(drain(&mut queue), [1]);
    }

    #[test]
    fn the_earliest_timer_wins_and_a_removed_unit_leaves_none() {
        let mut queue = Queue::default();
        queue.add(1, 0);
        [3, 2, 4].into_iter().for_each(|seconds| queue.wake_at(1, SECOND * seconds));
        assert_eq!(queue.next_timer(), Some(SECOND * 2));
        queue.remove(1);
        assert_eq!((queue.pop(), queue.next_timer()), (None, None));
    }

    #[test]
    fn a_failed_call_rests_in_proportion_to_its_time() {
        let rest = |took| Backoff::default().after_failed_call(SECOND, took).until - SECOND - took;
        assert_eq!([SECOND / 1000, 5 * SECOND, 60 * SECOND].map(rest), [SECOND / 4, 20 * SECOND, 30 * SECOND]);
    }

    #[test]
    fn backoff_doubles_up_to_its_cap() {
        let delays = std::iter::successors(Some(Backoff::default()), |last| Some(last.after_failure(Duration::ZERO)));
        let delays: Vec<_> = delays.take(100).map(|backoff| backoff.until.as_millis()).collect();
        assert_eq!((&delays[1..4], delays[99]), (&[250, 500, 1000][..], 30_000));
    }
}
