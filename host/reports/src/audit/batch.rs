//! Judges what is in the queue for a moment, on one thread or on several. The ledger is only read meanwhile.

use std::{
    iter, panic, thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use reeve_core::{Failure, Object};
use reeve_engine::plugin_thread;

use super::{
    input::Input,
    ledger::{Key, Ledger, State, Verdict},
    policies::{AllReads, Policies, UNREADABLE},
    queue::{Queue, Work},
};
use crate::{board::Scope, content::Entry};

pub(super) enum Done {
    Judged(Key, Verdict<AllReads>),
    /// This revision can't be judged now, and must be fetched later.
    PutOff(Key, u64),
    FetchEnded(Scope, Result<(), Failure>),
}

pub(super) struct Batch<'a> {
    pub ledger: &'a Ledger<AllReads>,
    /// None while nothing may be judged.
    pub policies: Option<&'a Policies>,
}

impl Batch<'_> {
    /// Each thread takes work until the time is up, and at least once. The results are in the queue's order.
    pub(super) fn run(&self, queue: &mut Queue, threads: usize, time: Duration) -> Vec<Done> {
        let (helpers, end) = (threads.min(queue.len()).saturating_sub(1), Instant::now() + time);
        let queue = Mutex::new(iter::from_fn(|| queue.pop()).enumerate());
        let take_work = || {
            let (mut done, next) = (Vec::new(), || queue.lock().next());
            while let Some((position, work)) = next() {
                done.extend(self.work(work).map(|result| (position, result)));
                if Instant::now() >= end {
                    break;
                }
            }
            done
        };
        let mut done = thread::scope(|scope| {
            // If the system refuses a thread, the others do its share.
            let spawn = |_| plugin_thread("audit").spawn_scoped(scope, take_work).ok();
            let helpers: Vec<_> = (0..helpers).filter_map(spawn).collect();
            let mut done = take_work();
            for helper in helpers {
                done.extend(helper.join().unwrap_or_else(|cause| panic::resume_unwind(cause)));
            }
            done
        });
        done.sort_by_key(|(position, _)| *position);
        done.into_iter().map(|(_, result)| result).collect()
    }

    /// None for a body that is not of the object's newest revision, or whose verdict is current.
    fn work(&self, work: Work) -> Option<Done> {
        match work {
            Work::Changed(id, object) => {
                let key = (id, object.name().clone());
                self.ledger.state(&key, object.revision()).map(|_| self.judge(key, &object))
            }
            Work::Fetch(sent) => match sent.input {
                Input::Fetched(_, id, fetched) => {
                    let key = (id, fetched.name().clone());
                    self.ledger.state(&key, fetched.revision()).filter(|state| *state == State::Outdated)?;
                    Some(match fetched.parse() {
                        Ok(object) => self.judge(key, &object),
                        Err(_) => Done::Judged(
                            key,
                            Verdict { entries: vec![Entry::of_gap(UNREADABLE)], ..Verdict::default() },
                        ),
                    })
                }
                Input::FetchEnded(scope, result) => Some(Done::FetchEnded(scope, result)),
                Input::Served(_) | Input::Event(..) => None,
            },
        }
    }

    fn judge(&self, key: Key, object: &Object) -> Done {
        let judges = self.policies.zip(self.ledger.resource(key.0));
        match judges.map(|(policies, resource)| policies.judge(resource, object, self.ledger.scope_of(&key))) {
            Some(Ok(verdict)) => Done::Judged(key, verdict),
            Some(Err(_)) | None => Done::PutOff(key, object.revision()),
        }
    }
}
