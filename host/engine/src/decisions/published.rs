//! What a worker hands to decisions: the last view whose index matched its tables.

use std::time::Duration;

use arc_swap::ArcSwap;
use reeve_core::{Controller, Snapshot};

use super::moment::Moment;

pub(crate) struct Published {
    pub(super) snapshot: ArcSwap<Snapshot>,
    /// When the worker got changes that the snapshot still lacks.
    behind_since: Moment,
}

impl Published {
    pub(crate) fn new(snapshot: Snapshot) -> Self {
        Self { snapshot: ArcSwap::from_pointee(snapshot), behind_since: Moment::unset() }
    }

    /// Call it between the controller's steps, saying whether a table has changed since the last time.
    pub(crate) fn follow(&self, controller: &Controller, has_moved: bool) {
        match (controller.is_indexed(), self.lag().is_some()) {
            (false, false) => self.behind_since.set_now(),
            (true, is_behind) if is_behind || has_moved => {
                self.snapshot.store(controller.snapshot().into());
                self.behind_since.clear();
            }
            _ => {}
        }
    }

    pub(super) fn lag(&self) -> Option<Duration> {
        self.behind_since.elapsed()
    }
}
