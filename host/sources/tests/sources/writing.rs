//! Short ways to write to a source.

use reeve_contract::{Code, ObjectRef};
use reeve_core::{Failure, Guard, Object, Operation, Write};
use reeve_sources::Source;
use serde_json::Value;

pub(crate) fn apply(body: Value) -> Operation {
    Operation::Apply { body, supersede: Vec::new() }
}

pub(crate) fn is(object: &Object) -> Guard {
    let meta = object.meta();
    Guard::Is { uid: meta.uid, resource_version: meta.resource_version }
}

pub(crate) trait Writing: Source {
    async fn attempt(&self, target: &ObjectRef, guard: Guard, operation: Operation) -> Result<Option<Object>, Failure> {
        self.write(&Write { target: target.clone(), version: None, guard, operation }).await
    }

    async fn must(&self, target: &ObjectRef, guard: Guard, operation: Operation) -> Object {
        self.attempt(target, guard, operation).await.unwrap().unwrap()
    }

    async fn code(&self, target: &ObjectRef, guard: Guard, operation: Operation) -> Code {
        self.attempt(target, guard, operation).await.map_or_else(|failure| failure.code, |_| Code::Done)
    }

    async fn put(&self, target: &ObjectRef, body: Value) -> Object {
        self.must(target, Guard::Any, apply(body)).await
    }

    async fn remove(&self, target: &ObjectRef) {
        assert_eq!(self.attempt(target, Guard::Any, Operation::Delete).await, Ok(None));
    }

    async fn live(&self, target: &ObjectRef) -> Option<Object> {
        self.get(target, None).await.unwrap()
    }
}

impl<S: Source> Writing for S {}

/// The rules for guards, which are the same in every source. `body` gives a different body for each number.
pub(crate) async fn check_every_guard(source: &impl Source, target: &ObjectRef, body: impl Fn(u8) -> Value) {
    let create = |n| Operation::Create { body: body(n) };
    let recreate = |n| Operation::Recreate { body: body(n) };
    let patch = |n| Operation::Patch { patch: body(n) };

    let first = source.must(target, Guard::Absent, apply(body(1))).await;
    let second = source.must(target, is(&first), apply(body(2))).await;
    let current = source.must(target, is(&second), patch(3)).await;
    assert!(first.revision() < second.revision() && second.revision() < current.revision());

    let impostor = Guard::Is { uid: "12345678".into(), resource_version: current.meta().resource_version };
    for guard in [Guard::Absent, is(&second), impostor] {
        for operation in [apply(body(9)), recreate(9), patch(9), Operation::Delete] {
            let result = source.attempt(target, guard.clone(), operation.clone()).await;
            assert!(matches!(result, Err(Failure { code: Code::Stale, .. })), "{operation:?} {guard:?}: {result:?}");
        }
    }
    for guard in [Guard::Any, Guard::Absent, is(&current)] {
        assert_eq!(source.code(target, guard, create(9)).await, Code::Exists);
    }
    assert_eq!(source.live(target).await.as_ref(), Some(&current));

    let last = source.must(target, is(&current), recreate(4)).await;
    assert_eq!(source.attempt(target, is(&last), Operation::Delete).await, Ok(None));
    for guard in [Guard::Any, Guard::Absent, is(&last)] {
        assert_eq!(source.code(target, guard.clone(), Operation::Delete).await, Code::Done);
        assert_eq!(source.code(target, guard, patch(9)).await, Code::Missing);
    }
    for operation in [apply(body(9)), recreate(9), create(9)] {
        assert_eq!(source.code(target, is(&last), operation.clone()).await, Code::Stale, "{operation:?}");
    }
    assert_eq!(source.live(target).await, None);
    assert_ne!(source.must(target, Guard::Any, create(5)).await.meta().uid, last.meta().uid);
}
