//! Hands the view to decisions, which run on other threads.

use super::{Controller, Readiness};
use crate::{Snapshot, view::Unready};

impl Controller {
    /// The index matches the tables only while the controller [is indexed](Controller::is_indexed).
    pub fn snapshot(&self) -> Snapshot {
        let unready = match self.readiness() {
            Readiness::Ready => None,
            Readiness::Syncing(why) | Readiness::Unavailable(why) | Readiness::Idle(why) => Some(why),
        };
        Snapshot::new(self.view.clone(), unready)
    }

    /// As [`Controller::readiness`], but counting optional watches too: a reconcile can wait for
    /// one, and a decision can't.
    pub fn readiness_to_decide(&self) -> Readiness {
        let each = (0..self.view.tables.len()).filter_map(|table| match self.view.table(table).err()? {
            Unready::Coming => {
                Some(Readiness::Syncing(format!("{} is not synced yet", self.rights().collection(table).kind)))
            }
            Unready::Unavailable(why) => Some(Readiness::Unavailable(why)),
        });
        each.fold(self.readiness(), Readiness::max)
    }
}
