//! The bodies that wait to be judged. The scopes take turns, so one whose objects are many or slow delays no other.

use std::collections::{HashMap, VecDeque};

use reeve_core::Object;

use super::{input::Sent, ledger::TypeId};
use crate::board::Scope;

const MAX_OF_A_SCOPE: usize = 64;
const MAX_BYTES: usize = 16 << 20;

pub(super) enum Work {
    /// What a watch brought.
    Changed(TypeId, Object),
    /// What a fetch sent, which has a bound of its own.
    Fetch(Sent),
}

#[derive(Default)]
pub(super) struct Queue {
    /// No list is empty.
    work: HashMap<Scope, VecDeque<Work>>,
    turns: VecDeque<Scope>,
    bytes: usize,
}

impl Queue {
    /// Returns whether there was room. An object that is turned away must be fetched later.
    pub(super) fn offer(&mut self, scope: Scope, id: TypeId, object: Object) -> bool {
        if self.bytes >= MAX_BYTES || self.work.get(&scope).is_some_and(|work| work.len() >= MAX_OF_A_SCOPE) {
            return false;
        }
        self.bytes += object.body().len();
        self.push(scope, Work::Changed(id, object));
        true
    }

    pub(super) fn push(&mut self, scope: Scope, work: Work) {
        if !self.work.contains_key(&scope) {
            self.turns.push_back(scope.clone());
        }
        self.work.entry(scope).or_default().push_back(work);
    }

    pub(super) fn pop(&mut self) -> Option<Work> {
        let scope = self.turns.pop_front()?;
        let mut rest = self.work.remove(&scope)?;
        let work = rest.pop_front()?;
        if !rest.is_empty() {
            self.work.insert(scope.clone(), rest);
            self.turns.push_back(scope);
        }
        if let Work::Changed(_, object) = &work {
            self.bytes -= object.body().len();
        }
        Some(work)
    }

    pub(super) fn len(&self) -> usize {
        self.work.values().map(VecDeque::len).sum()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.turns.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn object(bytes: usize) -> Object {
        Object::new(json!({"metadata": {"name": "x"}, "data": "x".repeat(bytes)})).unwrap()
    }

    #[test]
    fn a_flood_in_one_namespace_neither_crowds_out_nor_delays_another() {
        let mut queue = Queue::default();
        assert_eq!((0..1000).filter(|_| queue.offer("flood".into(), 0, object(1))).count(), MAX_OF_A_SCOPE);
        assert!(queue.offer("quiet".into(), 1, object(1)));
        assert!(matches!([queue.pop(), queue.pop()], [Some(Work::Changed(0, _)), Some(Work::Changed(1, _))]));
    }

    #[test]
    fn the_bodies_together_are_bounded() {
        let (mut queue, large) = (Queue::default(), object(1 << 20));
        assert_eq!((0..100).filter(|scope| queue.offer(scope.to_string().into(), 0, large.clone())).count(), 16);
        while queue.pop().is_some() {}
        assert_eq!((queue.bytes, queue.work.len()), (0, 0));
    }
}
