//! Judges each object when it changes, and again when its verdict is outdated. One thread holds all the state.

mod auditor;
mod batch;
mod discovery;
mod fetches;
mod input;
mod interner;
mod ledger;
mod pace;
mod policies;
mod queue;
mod watches;

use std::{
    io,
    sync::{Arc, mpsc},
};

use reeve_engine::Engine;
use reeve_sources::Kubernetes;
use tokio::{runtime::Handle, sync::oneshot};

use self::{auditor::Auditor, input::Input};
use crate::board::Board;

/// The thread ends when this is dropped. It returns only if the thread has failed.
pub(crate) async fn run(engine: &Arc<Engine>, cluster: &Arc<Kubernetes>, board: Arc<Board>) -> io::Error {
    let ((sender, inputs), (alive, ended)) = (mpsc::channel(), oneshot::channel::<()>());
    let auditor = Auditor::new(engine.clone(), cluster, &sender, board);
    let runtime = Handle::current();
    let audit = move || {
        let _runtime = runtime.enter();
        auditor.run(&inputs, || alive.is_closed());
    };
    if let Err(error) = reeve_engine::plugin_thread("audit").spawn(audit) {
        return error;
    }
    tokio::select! {
        _ = ended => io::Error::other("its thread crashed, which is a fault in Reeve; see the log"),
        never = discovery::follow(engine, cluster, |served| drop(sender.send(Input::Served(served).into()))) => match never {},
    }
}
