//! What the tasks that speak to the cluster send to the audit's thread.

use std::sync::{Arc, mpsc};

use reeve_core::{Event, Failure};
use reeve_sources::Unparsed;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{discovery::Served, ledger::TypeId};
use crate::board::Scope;

pub(super) enum Input {
    Served(Result<Served, Failure>),
    Event(TypeId, Event),
    Fetched(Scope, TypeId, Unparsed),
    FetchEnded(Scope, Result<(), Failure>),
}

/// The sender has room for another once this is dropped.
pub(super) struct Sent {
    pub input: Input,
    _room: Option<OwnedSemaphorePermit>,
}

impl From<Input> for Sent {
    fn from(input: Input) -> Self {
        Self { input, _room: None }
    }
}

/// Each task has a bound of its own, so that a long list delays another task's inputs by only so many.
pub(super) struct BoundedSender {
    inputs: mpsc::Sender<Sent>,
    room: Arc<Semaphore>,
}

impl BoundedSender {
    pub(super) fn new(inputs: &mpsc::Sender<Sent>, bound: usize) -> Self {
        Self { inputs: inputs.clone(), room: Semaphore::new(bound).into() }
    }

    pub(super) async fn send(&self, input: Input) {
        let room = self.room.clone().acquire_owned().await.ok();
        // The thread ends its tasks as it ends.
        drop(self.inputs.send(Sent { input, _room: room }));
    }
}
