//! What a worker hands to decisions: the last view whose index matched its tables.

use std::{sync::Arc, time::Duration};

use arc_swap::ArcSwap;
use reeve_core::{Controller, Snapshot};

use super::moment::Moment;

pub(crate) struct Published {
    pub(super) snapshot: ArcSwap<Snapshot>,
    /// When the worker got changes that the snapshot still lacks.
    behind_since: Moment,
}

impl Published {
    pub(super) fn lag(&self) -> Option<Duration> {
        self.behind_since.elapsed()
    }
}

/// The worker's end.
pub(crate) struct Publisher(pub Arc<Published>);

impl Publisher {
    pub(crate) fn new(controller: &Controller) -> Self {
        Self(Arc::new(Published {
            snapshot: ArcSwap::from_pointee(controller.snapshot()),
            behind_since: Moment::unset(),
        }))
    }

    /// Call it between the controller's steps, saying whether a table has changed since the last time.
    pub(crate) fn follow(&self, controller: &Controller, has_moved: bool) {
        match (controller.is_indexed(), self.0.lag().is_some()) {
            (false, false) => self.0.behind_since.set_now(),
            (true, is_behind) if is_behind || has_moved => {
                self.0.snapshot.store(controller.snapshot().into());
                self.0.behind_since.clear();
            }
            _ => {}
        }
    }
}

/// A snapshot whose worker has ended, by a crash too, must go stale like any other.
impl Drop for Publisher {
    fn drop(&mut self) {
        if self.0.lag().is_none() {
            self.0.behind_since.set_now();
        }
    }
}
